"""A table of operator calls, built as one module."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Call:
    operator: str
    operands: str  # As the script spells them; a, b, c... are the inputs.
    inputs: list
    attributes: dict
    reference: object
    tolerance: float

    def __str__(self):
        return f"R.{self.operator}({', '.join([self.operands, *(f'{k}={v!r}' for k, v in self.attributes.items())])})"

    def parameters(self, function):
        return {f"{function}_{letter}": array for letter, array in zip("abcdefg", self.inputs, strict=False)}

    def function(self, name, symbolic):
        """With `symbolic`, the sizes of the first input that are over 1 are unknown until the call."""
        declarations, body = [], ""
        for parameter, array in self.parameters(name).items():
            sizes = [f"n{i}" if symbolic and not body and n > 1 else n for i, n in enumerate(array.shape)]
            declarations.append(f"{parameter}: R.Tensor({sizes!r}, '{array.dtype}')")
            body += f"        {parameter[-1]} = {parameter}\n"
        return f"    @R.function\n    def {name}({', '.join(declarations)}):\n{body}        return {self}\n"

    def wanted(self):
        with np.errstate(all="ignore"):
            results = self.reference(*self.inputs, **self.attributes)
        return [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]


class Table(list):
    def add(self, operator, reference, *inputs, operands=None, tolerance=2e-5, **attributes):
        operands = operands or ", ".join("abcdefg"[: len(inputs)])
        tolerance = 2e-3 if inputs[0].dtype == "float16" else tolerance
        self.append(Call(operator, operands, [np.asarray(x) for x in inputs], attributes, reference, tolerance))

    def script(self, symbolic):
        return "@I.ir_module\nclass Module:\n" + "\n".join(c.function(f"f{i}", symbolic) for i, c in enumerate(self))

    def weights(self):
        return {name: array for i, call in enumerate(self) for name, array in call.parameters(f"f{i}").items()}

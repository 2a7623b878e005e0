"""Calls the functions of a library: arguments by position or by name, and results as NumPy arrays."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tvm_ffi

from . import _library

_Conversion = Callable[[Any], Any]
_DLPACK_CPU = 1
_array_item = tvm_ffi.get_global_func("ffi.ArrayGetItem")
_array_item.release_gil = False


def _unchanged(value: Any) -> Any:
    return value


def _plan_results(description: Any, library: _library.Library) -> _Conversion:
    """Works out once what each call does with its results."""
    if isinstance(description, list):
        fields = list(enumerate(_plan_results(field, library) for field in description))
        return lambda items: tuple([convert(_array_item(items, index)) for index, convert in fields])
    conversions: dict[str, _Conversion] = {"tensor": library.array, "shape": tuple}
    return conversions.get(description["kind"], _unchanged) if description else _unchanged


def _is_on_cpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CPU


def _acceptable(value: Any, description: Any) -> Any:
    """The value, or a copy of it in a form that a library takes. What the function writes is never copied."""
    if isinstance(description, list):
        if not isinstance(value, tuple | list) or len(value) != len(description):
            return value
        fields = tuple(map(_acceptable, value, description))
        return value if all(new is old for new, old in zip(fields, value, strict=True)) else fields
    if description["kind"] != "tensor" or description["written"]:
        return value
    if isinstance(value, np.ndarray | np.generic):
        return np.require(value, requirements=["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
    try:
        view = np.from_dlpack(value) if _is_on_cpu(value) else None
    except (BufferError, RuntimeError):
        return value
    return value if view is None or view.flags.c_contiguous else view.copy()


def _names(description: Any) -> tuple[str | None, ...]:
    fields = description if isinstance(description, list) else [description] if description else []
    return tuple(field["name"] if isinstance(field, dict) else None for field in fields)


class Function:
    """One function of a model. In `inputs` and `outputs`, a tuple has None for a name."""

    def __init__(self, library: _library.Library, description: Mapping[str, Any]) -> None:
        self.name: str = description["name"]
        self.inputs = _names(description["parameters"])
        self.outputs = _names(description["results"])
        self._parameters = description["parameters"]
        self._function = library.function(description["ffi_name"])
        self._convert = _plan_results(description["results"], library)
        library.keep_for(self)

    def __repr__(self) -> str:
        return f"<tenon.Function {self.name}({', '.join(name or '(...)' for name in self.inputs)})>"

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        return self._call(arguments, named)

    def _call(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if named or len(arguments) != len(self.inputs):
            arguments = self._bind(arguments, named)
        try:
            results = self._function(*arguments)
        except (BufferError, TypeError, ValueError):
            # Looking at each argument beforehand would slow every call.
            copies = _acceptable(arguments, self._parameters)
            if copies is arguments:
                raise
        else:
            return self._convert(results)
        return self._convert(self._function(*copies))

    def _bind(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        rest = self.inputs[len(arguments) :]
        if len(arguments) + len(named) == len(self.inputs):
            try:
                return arguments + tuple([named[name] for name in rest])  # type: ignore[index]
            except KeyError:
                pass
        raise TypeError(f"{self.name}: {self._explain(len(arguments), named)}")

    def _explain(self, count: int, named: dict[str, Any]) -> str:
        if count > len(self.inputs):
            return f"it takes {len(self.inputs)} argument{'s' * (len(self.inputs) != 1)}, but is given {count}"
        for name in named:
            if name in self.inputs[:count]:
                return f"`{name}` is given twice"
            if name not in self.inputs:
                return (
                    f"it has no input `{name}`, only {', '.join(f'`{own}`' for own in self.inputs if own) or 'tuples'}"
                )
        missing = next(name for name in self.inputs[count:] if name not in named)
        return f"`{missing}` is missing" if missing else "a tuple is missing, and must be given by position"


class Model(Mapping[str, Function]):
    """A compiled model: its functions by name. Calling it calls `main`, or else its only function."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __init__(self, path: Path, report: Mapping[str, Any]) -> None:
        self.report = report
        self._library = _library.load(path, self)
        self._functions = {each["name"]: Function(self._library, each) for each in report["functions"]}
        self._main = self._functions.get(next(iter(self)) if len(self) == 1 else "main")

    def __repr__(self) -> str:
        return f"<tenon.Model with {', '.join(self)}>"

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if self._main is None:
            raise TypeError(f"the model has no `main`; choose one of {', '.join(self)}, as in model[NAME](...)")
        return self._main._call(arguments, named)

    def seed(self, seed: int) -> None:
        """Starts the model's random numbers again. It does nothing to a model that draws none."""
        if name := self.report["ffi_seed"]:
            self._library.function(name)(seed)

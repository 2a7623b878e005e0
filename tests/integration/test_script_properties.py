"""Seeded properties of the printer, `diff` and `hash`, on random modules.

A module is written with `$N` for each name, and `<<a||b>>` for each place where two spellings differ in meaning.
"""

import random
import re

import pytest

CHOICE = re.compile(r"<<(.*?)\|\|(.*?)>>")
NAMES = ["x", "i", "data", "min", "input", "v_1", "été", "lv", "cls_", "Buffer", "print", "n", "v", "handle"]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.count = 0

    def name(self) -> str:
        self.count += 1
        return f"${self.count}"

    def either(self, options: list[str]) -> str:
        return "<<{}||{}>>".format(*self.random.sample(options, 2))

    def integer(self, scope: list[str], depth: int) -> str:
        """An int32 that is never a constant, so nothing is folded away."""
        kind = self.random.randrange(8) if depth else 0
        if kind == 0:
            return self.either(scope)
        a, b = self.integer(scope, depth - 1), self.integer(scope, depth - 1)
        return [
            f"({a} {self.either(['+', '-', '*', '//', '%'])} {b})",
            f"({self.either(['2', '-3', '2147483647'])} - {a})",
            f"T.{self.either(['min', 'max', 'truncdiv', 'truncmod', 'bitwise_xor', 'shift_left'])}({a}, {b})",
            f"T.{self.either(['Select', 'if_then_else'])}({self.condition(scope, depth - 1)}, {a}, {b})",
            f"$2[{a}]",
            f'T.Cast("int32", T.Cast("{self.either(["int8", "uint16", "int64"])}", {a}))',
            f'T.Cast("int32", {self.real(scope, depth - 1)})',
        ][kind - 1]

    def condition(self, scope: list[str], depth: int) -> str:
        kind = self.random.randrange(4) if depth else 0
        if kind == 0:
            return f"({self.integer(scope, depth)} {self.either(['<', '<=', '==', '!='])} {self.integer(scope, 0)})"
        a, b = self.condition(scope, depth - 1), self.condition(scope, depth - 1)
        return [f"(not {a})", f"({a} {self.either(['and', 'or'])} {b})", f"T.EQ({a}, {b})"][kind - 1]

    def real(self, scope: list[str], depth: int) -> str:
        kind = self.random.randrange(5) if depth else 0
        if kind == 0:
            return f"$1[{self.integer(scope, 0)}, {self.integer(scope, depth and 1)}]"
        a, b = self.real(scope, depth - 1), self.real(scope, depth - 1)
        literals = ["0.0", "-0.0", '"nan"', '"-inf"', "1e-45", "3.4028234e38", repr(self.random.random())]
        return [
            f"({a} {self.either(['+', '-', '*', '/'])} {b})",
            f"(T.float32({self.either(literals)}) / {a})",
            f"T.{self.either(['exp', 'sqrt', 'fabs', 'round'])}({a})",
            f"(-{a})",
        ][kind - 1]

    def statements(self, scope: list[str], depth: int) -> list[str]:
        lines = []
        for _ in range(self.random.randint(1, 2)):
            name, kind = self.name(), self.random.randrange(7) if depth else 0
            if kind == 1:
                lines.append(f"{name}: T.let[T.int32] = {self.integer(scope, 2)}")
                scope = [*scope, name]
            elif kind == 2:
                lines.append(f'assert {self.condition(scope, 1)}, "{self.either(["no", "a # b", chr(92) + "n"])}"')
            elif kind:
                lines += self.compound(kind, name, scope, depth)
            lines.append(f"$1[{self.integer(scope, 1)}, {self.integer(scope, 0)}] = {self.real(scope, 2)}")
        return lines

    def compound(self, kind: int, name: str, scope: list[str], depth: int) -> list[str]:
        if kind == 3:
            loop = self.either(["range", "T.parallel", "T.unroll"])
            head, scope = (
                f"for {name} in {loop}({self.either(['0', '1', '$3'])}, {self.either(['8', '$4'])}):",
                [*scope, name],
            )
        else:
            head = {4: "if {}:", 5: "while {}:", 6: 'with T.sblock("{1}"):'}[kind]
            head = head.replace("{}", "{0}").format(self.condition(scope, 2), self.name())
        body = []
        if kind == 6:
            body = [f"{name} = T.axis.{self.either(['spatial', 'reduce'])}(8, {self.integer(scope, 1)})"]
            scope = [*scope, name]
        lines = [head, *indent(body + self.statements(scope, depth - 1))]
        if kind == 4 and self.random.random() < 0.5:
            lines += ["else:", *indent(self.statements(scope, depth - 1))]
        return lines

    def bindings(self, tensors: list[str], depth: int) -> list[str]:
        """Lines that bind tensors of one type, and add their names to `tensors`."""
        lines = []
        for _ in range(self.random.randint(2, 4)):
            name, a, b, kind = self.name(), self.either(tensors), self.either(tensors), self.random.randrange(7 + depth)
            if kind >= 7:
                for head in ("if $8:", "else:"):
                    inner = list(tensors)
                    lines += [head, *indent([*self.bindings(inner, depth - 1), f"{name} = R.negative({inner[-1]})"])]
            else:
                lines.append(f"{name} = " + [
                    f"R.{self.either(['add', 'multiply', 'maximum'])}({a}, {b})",
                    f"R.nn.softmax({a}, axis={self.either(['0', '1'])})",
                    f"R.nn.leakyrelu({a}, alpha={self.either(['0.01', '0.1', '1e-30'])})",
                    f'R.add({a}, R.const({self.either(["0.5", "-0.0", "[1, 2, 3]", "[1, 2, 4]"])}, "float32"))',
                    f"R.clip({a}, {self.either(['-1', '0', '0.25'])}, 6)",
                    f'R.match_cast({a}, R.Tensor(($5, 3), "float32"))',
                    f"Module.helper({a}, ({b}, R.shape([$5 * {self.either(['2', '3'])}])))",
                ][kind])  # fmt: skip
            tensors.append(name)
        return lines

    def module(self) -> str:
        self.count, tensors, tensor = 10, ["$6", "$7"], 'R.Tensor(("$5", 3), "float32")'
        functions = [
            "@T.prim_func",
            'def kernel($1: T.Buffer((8, 8)), $2: T.Buffer((8,), "int32"), $3: T.int32, $4: T.int32):',
            *indent(self.statements(["$3", "$4"], 2)),
            f"@R.function(private={self.either(['True', 'False'])})",
            f"def helper($9: {tensor}, $10: R.Tuple({tensor}, R.Shape(ndim=1))):",
            "    return $9",
            "@R.function",
            f'def main($6: {tensor}, $7: {tensor}, $8: R.Tensor((), "bool")):',
            *indent(["$5 = T.int64()", *self.bindings(tensors, 2), f"return {tensors[-1]}"]),
        ]
        return "\n".join(["@I.ir_module", "class Module:", *indent(functions), ""])

    def write(self, module: str, mutated: int = -1) -> str:
        """The module with random names, and the second spelling at one of its choices."""
        names = [*NAMES, *(f"name{number}" for number in range(self.count))]
        self.random.shuffle(names)
        places = iter(range(len(module)))
        module = CHOICE.sub(lambda choice: choice[2 if next(places) == mutated else 1], module)
        return re.sub(r"\$(\d+)", lambda name: names[int(name[1])], module)


def indent(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


@pytest.mark.parametrize("seed", range(20))
def test_print_then_read_is_the_identity(tenon, seed):
    generator = Generator(seed)
    original = tenon.write(generator.write(generator.module()))
    printed = tenon.write(tenon("opt", original).stdout, "printed.py")
    tenon("diff", original, printed)
    assert tenon("opt", printed).stdout == printed.read_text(encoding="utf-8")


@pytest.mark.parametrize("seed", range(100, 115))
def test_hash_and_diff_ignore_names_and_see_each_mutation(tenon, seed):
    generator = Generator(seed)
    module = generator.module()
    original = tenon.write(generator.write(module))
    hashes = tenon("hash", original).stdout
    for mutated in [-1, *generator.random.sample(range(len(CHOICE.findall(module))), 6)]:
        other = tenon.write(generator.write(module, mutated), "other.py")
        tenon("diff", original, other, status=int(mutated >= 0))
        assert (tenon("hash", other).stdout == hashes) == (mutated < 0)

"""Raising never changes a result: random loop nests, most of them nearly plain, give what they give as written."""

import random

import numpy as np
from harness import Random
from harness.project import LONG

FUNCTIONS = 500 if LONG else 40
SIGNATURE = 'A: T.Buffer((3, 3), "int32"), B: T.Buffer((3, 3), "int32"), C: T.Buffer((3,), "int32")'
TEMPORARIES = ["M = T.alloc_buffer((3, 3), 'int32')", "S = T.alloc_buffer((1,), 'int32')"]
CLEARING = ["for i, j in T.grid(3, 3):", "    M[i, j] = i - j", "S[0] = 2"]


def indent(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def rarely(self) -> bool:
        return self.random.random() < 0.1

    def element(self, buffer: str, axes: list[str]) -> str:
        indices = [self.random.choice([*axes, "0", f"2 - {axes[0]}"]) if self.rarely() else axis for axis in axes[:2]]
        return {"S": "S[0]", "C": f"C[{indices[0]}]"}.get(buffer, f"{buffer}[{indices[0]}, {indices[-1]}]")

    def value(self, axes: list[str]) -> str:
        buffer = self.random.choice("BCMS" if self.rarely() else "AAAM")
        return f"({self.element(buffer, self.random.sample(axes, len(axes)))} + {self.random.choice(axes)})"

    def update(self, target: str, axes: list[str]) -> list[str]:
        form = self.random.choice(["{0} + {1}", "{1} + {0} + 1", "T.max({0}, {1})", "{0} * {1}", "{0} * 2 - {1}"])
        lines = [f"{target} = {form.format(target, self.value(axes))}"]
        return [f"if {self.value(axes)} > 0:", *indent(lines)] if self.rarely() else lines

    def body(self, target: str, axes: list[str]) -> list[str]:
        kind, inner = self.random.randrange(5), [*axes, "k"]
        start = f"{target} = {self.value(axes)}"
        loop = f"for k in range({self.random.choice(['3', '3', '1', '0', axes[0]])}):"
        if kind == 0:
            return [start]
        if kind == 1:
            return [*([] if self.rarely() else [start]), loop, *indent(self.update(target, inner))]
        if kind == 2:
            head = [] if self.rarely() else ["S[0] = 1"]
            return [*head, loop, *indent(self.update("S[0]", inner)), f"{target} = S[0] - {self.value(axes)}"]
        if kind == 3:
            axis = f"v = T.axis.{'spatial' if self.rarely() else 'reduce'}(3, k)"
            block = [axis, "with T.init():", *indent([start]), *self.update(target, [*axes, "v"])]
            return ["for k in range(3):", *indent(["with T.sblock('update'):", *indent(block)])]
        return [start, f"kept: T.let[T.int32] = {target}", *self.update(target, axes), f"{target} += kept"]

    def nest(self, buffer: str) -> list[str]:
        axes = ["i"] if buffer == "C" and not self.rarely() else ["i", "j"]
        extents = ", ".join("2" if self.rarely() else "3" for _ in axes)
        lines = self.body(self.element(buffer, axes), axes)
        if self.rarely():
            lines += self.update(self.element(self.random.choice("BCM"), axes), axes)
        return [f"for {', '.join(self.random.sample(axes, len(axes)))} in T.grid({extents}):", *indent(lines)]

    def function(self, name: str) -> list[str]:
        nests = [line for _ in range(self.random.randint(1, 2)) for line in self.nest(self.random.choice("BBCCM"))]
        return ["@T.prim_func", f"def {name}({SIGNATURE}):", *indent(TEMPORARIES + CLEARING + nests)]


def test_raised_functions_agree_with_their_loops(tenon):
    functions = [Generator(seed).function(f"f{seed}") for seed in range(FUNCTIONS)]
    script = tenon.write("\n".join(["@I.ir_module", "class Module:", *(line for f in functions for line in indent(f))]))
    kernels = tenon("opt", script, "--passes", "kernels").stdout.split("def kernel")[1:]
    assert 0.2 < np.mean(["T.stage(" in kernel for kernel in kernels]) < 0.8
    raised, written = tenon.build(script), tenon.build(script, "--plain", name="libplain.so")
    arrays = Random()
    arguments = [arrays(*shape, dtype="int32") for shape in [(3, 3), (3, 3), (3,)]]
    for seed, lines in enumerate(functions):
        got, wanted = (tenon.run(library, *arguments, entry=f"f{seed}") for library in (raised, written))
        assert all(map(np.array_equal, got, wanted)), "\n".join(lines)

"""A call needs at most 32 KiB of its caller's stack. callers/stack.c measures it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from harness import Random
from harness.outside import call

CALLER = Path(__file__).parent / "callers" / "stack.c"
LIMIT = 32 << 10
TENON_FAILED = 2

ATTENTION = """
@R.function
def main(x: R.Tensor((1, 4, 256, 32), "float32")):
    return R.matmul(R.nn.softmax(R.matmul(x, R.permute_dims(x, [0, 1, 3, 2]))), x)
"""

CONVOLUTIONS = """
@R.function
def main(
    x: R.Tensor((1, 64, 28, 28), "float32"),
    a: R.Tensor((64, 64, 3, 3), "float32"),
    b: R.Tensor((64, 1, 3, 3), "float32"),
    c: R.Tensor((32, 64, 1, 1), "float32"),
):
    y = R.nn.relu(R.nn.conv2d(x, a, padding=1))
    y = R.nn.conv2d(R.nn.relu(R.nn.conv2d(y, b, padding=1, groups=64)), c)
    return R.nn.max_pool2d(y, (3, 3), (2, 2))
"""

# Each function of the chain has a buffer of 64 KiB, and the second has one for each thread.
SUBROUTINES = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def inner(value: T.float32) -> T.float32:
        table = T.alloc_buffer((16384,), "float32")
        for i in range(16384):
            table[i] = value + T.Cast("float32", i)
        return table[T.Cast("int32", value)]

    @T.prim_func(private=True)
    def outer(x: T.Buffer((64,), "float32"), y: T.Buffer((64,), "float32")):
        for row in T.parallel(64):
            table = T.alloc_buffer((16384,), "float32")
            for i in range(16384):
                table[i] = x[row] + T.Cast("float32", i)
            y[row] = Module.inner(x[row]) + table[T.Cast("int32", x[row])]

    @R.function
    def main(x: R.Tensor((64,), "float32")):
        return R.call_tir(Module.outer, (x,), R.Tensor((64,), "float32"))
"""

# Each `if` takes words, and makes host code longer.
BRANCHES = (
    '@R.function\ndef main(x: R.Tensor((), "float32")):\n    y = x\n'
    + "    if y > x:\n        y = y + x\n    else:\n        y = y + y\n" * 300
    + "    return y\n"
)

PRIM_FUNC_RECURSION = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def depth(n: T.int32) -> T.int32:
        table = T.alloc_buffer((100,), "int32")
        for i in range(100):
            table[i] = i
        if n == 0:
            return 0
        return Module.depth(n - 1) + table[n % 100] - n % 100 + 1

    @T.prim_func(private=True)
    def kernel(x: T.Buffer((8,), "float32"), y: T.Buffer((8,), "float32")):
        for i in T.parallel(8):
            y[i] = T.Cast("float32", Module.depth(T.Cast("int32", x[i])))

    @R.function
    def main(x: R.Tensor((8,), "float32")):
        return R.call_tir(Module.kernel, (x,), R.Tensor((8,), "float32"))
"""

RELAX_RECURSION = """
@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((), "float32")) -> R.Tensor((), "float32"):
        if x > R.const(0.0):
            y = Module.main(x - R.const(1.0)) + R.const(1.0)
        else:
            y = x
        return y
"""

LOOP = """
@R.function
def main(x: R.Tensor((), "float32")):
    @R.function
    def step(left: R.Tensor((), "float32"), total: R.Tensor((), "float32")) -> R.Tensor((), "float32"):
        if left > R.const(0.0):
            y = step(left - R.const(1.0), total + R.const(1.0))
        else:
            y = total
        return y

    return step(x, x)
"""

# Only the call can tell that the sizes stay the same.
DATA_DEPENDENT_LOOP = """
@R.function
def main(x: R.Tensor((2,), "float32")):
    @R.function
    def step(v: R.Tensor(dtype="float32", ndim=1)) -> R.Tensor((), "float32"):
        if R.sum(v + R.max(x)) > R.const(0.0):
            y = step(R.unique(v) - R.const(1.0))
        else:
            y = R.sum(v)
        return y

    return step(x)
"""

WIDE_VECTORS = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def kernel(x: T.Buffer((4096,), "float32"), y: T.Buffer((4096,), "float32")):
        for i in T.parallel(4):
            a = T.Cast("float64x1024", x[i * 1024 : i * 1024 + 1024])
            b = T.sin(a)
            c = T.cos(b)
            y[i * 1024 : i * 1024 + 1024] = T.Cast("float32x1024", a * b + c * T.sin(c))

    @R.function
    def main(x: R.Tensor((4096,), "float32")):
        return R.call_tir(Module.kernel, (x,), R.Tensor((4096,), "float32"))
"""


class Outcome(NamedTuple):
    status: int
    allocations: int
    value: float
    message: str


def measure(tenon, program: Path, mode: str, value: float) -> Outcome:
    numbers, message = call(tenon, program, mode, value).split("\n", 1)
    status, stack, allocations, first = numbers.split()
    assert 0 < int(stack) <= LIMIT
    return Outcome(int(status), int(allocations), float(first), message)


def link(tenon, library: str) -> Path:
    call(tenon, "cc", "-std=c11", "-I.", CALLER, library, "-lm", "-pthread", "-o", "stack")
    return tenon.folder / "stack"


def build(tenon, script: str, target: str, weights=None) -> Path:
    tenon.build(script, "--target", target, weights=weights, name="libmodel.a")
    return link(tenon, "libmodel.a")


def assert_fits(tenon, program: Path, value: float, expected: float) -> None:
    """Only a pool of the caller's own needs memory beyond the workspace, and it can do without."""
    for mode in "default", "workspace", "own-pool", "own-pool,spare", "own-pool,no-memory":
        outcome = measure(tenon, program, mode, value)
        assert outcome.status == 0, outcome.message
        assert outcome.value == pytest.approx(expected, rel=1e-4)
        assert outcome.allocations <= (mode == "own-pool")


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize(
    ("script", "value", "expected"),
    [(ATTENTION, 0.5, 0.5), (SUBROUTINES, 3, 12), (BRANCHES, 0.25, 75.25)],
    ids=["attention", "subroutines", "branches"],
)
def test_large_buffers_lie_in_the_workspace(tenon, target, script, value, expected):
    assert_fits(tenon, build(tenon, script, target), value, expected)


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_convolutions(tenon, target):
    random = Random(0)
    weights = {"a": random(64, 64, 3, 3), "b": random(64, 1, 3, 3), "c": random(32, 64, 1, 1)}
    plain = tenon.build(CONVOLUTIONS, "--plain", weights=weights)
    expected = tenon.run(plain, np.ones((1, 64, 28, 28), "float32"))[0].flat[0]
    assert_fits(tenon, build(tenon, CONVOLUTIONS, target, weights), 1, expected)


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize("script", [PRIM_FUNC_RECURSION, RELAX_RECURSION], ids=["prim_func", "relax"])
def test_recursion_goes_deep_and_then_fails(tenon, target, script):
    program = build(tenon, script, target)
    for mode in "default", "own-pool":
        assert measure(tenon, program, mode, 3000).value == 3000
        endless = measure(tenon, program, mode, 1e7)
        assert endless.status == TENON_FAILED
        assert "too deep" in endless.message


def test_recursion_without_a_system(tenon):
    tenon.build(PRIM_FUNC_RECURSION, "--target", "c", "--emit", "c", "--prefix", "model", name="model.c")
    call(tenon, "cc", "-std=c11", "-O1", "-ffreestanding", "-c", "model.c")
    program = link(tenon, "model.o")
    assert measure(tenon, program, "no-memory", 5).value == 5
    assert "too deep" in measure(tenon, program, "no-memory", 3000).message
    assert measure(tenon, program, "workspace", 3000).value == 3000


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_a_million_trips_need_neither_stack_nor_memory(tenon, target):
    assert_fits(tenon, build(tenon, LOOP, target), 1e6, 2e6)


def test_allocations_do_not_grow_with_the_trips(tenon):
    program = build(tenon, DATA_DEPENDENT_LOOP, "llvm")
    few, many = (measure(tenon, program, "workspace", trips) for trips in (3, 3000))
    assert (few.value, many.value) == (-3, -3000)
    assert few.allocations == many.allocations


def test_wide_vectors_get_a_stack_of_their_own(tenon):
    program = build(tenon, WIDE_VECTORS, "llvm")
    for mode in "default", "own-pool":
        assert measure(tenon, program, mode, 0).value == pytest.approx(np.sin(1))
    assert "cannot allocate a stack" in measure(tenon, program, "no-memory", 0).message

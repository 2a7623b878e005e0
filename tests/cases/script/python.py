"""The Python around a script: constants, imports and helpers are evaluated when the script needs them."""

import functools
import math
import operator
import sys
from tvm.script import ir as Ir, relax as Rx
import numpy
import pytest
import tvm.script.tirx

ROWS, COLUMNS = 2, 3
ROWS += 2
DTYPE = f"float{8 * 4}"
SIZES = {"rows": ROWS, **dict(columns=COLUMNS)}
UNUSED = open("/no/such/file").read()

if ROWS > 3:
    SCALE = 0.5
else:
    SCALE = sys.exit(1)

try:
    OFFSET = -7 // 2
except ImportError:
    OFFSET = 0


def shape_of(*names, extra=()):
    sizes = [SIZES[name] for name in names if name in SIZES]
    for size in extra:
        sizes += [size]
    return tuple(sizes)


# same: Computed Literal
@Ir.ir_module
class Computed:
    @Rx.function
    def main(x: Rx.Tensor(shape_of("rows", "none", "columns", extra=[1]), DTYPE)):
        flat = Rx.reshape(x, [functools.reduce(operator.mul, shape_of("rows", "columns"))])
        return flat * Rx.const(SCALE, "%s%d" % ("float", 32)) + Rx.const(OFFSET, "{}{bits}".format("float", bits=32))


@I.ir_module
class Literal:
    @R.function
    def main(x: R.Tensor((4, 3, 1), "float32")):
        flat = R.reshape(x, (12,))
        scaled = R.multiply(flat, R.const(0.5, "float32"))
        return R.add(scaled, R.const(-4.0, "float32"))


ROWS = 100  # Too late for the modules above.


# part: numbers
# run: numbers() -> [-4, 1, -1, 1024, 15, 255, 1000000, 3, 6, 5, 2**63 - 1, 4, 1], [-1.5, 0.125, 1e-3, 3.0, inf]
@R.function
def numbers():
    whole = R.const(
        [
            -7 // 2, -7 % 2, ~0, 2**10, 0o17 | 0b11, 0xFF, 1_000_000, math.ceil(2.5), max(1, 6, 2),
            sum(a * b for a, b in zip([1, 2], reversed(range(1, 3)))) + len("é"), numpy.iinfo(numpy.int64).max,
            [0, 2, 4, 6][::-1][1], 1 < 2 <= 2 and not None,
        ],
        "int64",
    )  # fmt: skip
    return whole, R.const([-3 / 2, 2**-3, 1e-3, math.sqrt(9), float("inf")], "float64")


# part: arrays
# run: arrays() -> np.arange(6, dtype="float32").reshape(2, 3), np.full(3, 7, "int8"), np.float16([0.1, -2]), np.int32(3)
@R.function
def arrays():
    return (
        R.const(numpy.arange(6).reshape(2, 3).astype("float32")),
        R.const(numpy.full(3, 7, dtype=numpy.int8)),
        R.const(numpy.array([0.1, -2]), "float16"),
        R.const(3),
    )


# part: numbers_in_strings
# run: numbers_in_strings() -> [2**53 + 1, 12, 1, 1, 1]
@R.function
def numbers_in_strings():
    formats = [f"{1e6}" == "1000000.0", f"{1e16} {1e-5} {0.1}" == "1e+16 1e-05 0.1", str(-math.inf) == "-inf"]
    return R.const([int("9007199254740993"), int(" 12 "), *formats], "int64")


STEP = 2


def stepped(start, step=STEP):
    return start + step


STEP = 100
SCALERS = [lambda x, k=k: x * k for k in range(3)]
MERGED = {**{"a": 1, "b": 2}, "a": 3}


# part: as_python_does
# run: as_python_does() -> [3, 0, 10, 20, 2, 3, 2, 1, 9], np.arange(6).reshape(3, 2), [2.0**63]
@R.function
def as_python_does():
    defaults = [stepped(1), *[scale(10) for scale in SCALERS]]
    dictionaries = [len(MERGED), *MERGED.values(), MERGED == {"b": 2, "a": 3}]
    return (
        R.const([*defaults, *dictionaries, 1.0 // 0.1], "int64"),
        R.const(numpy.arange(6).reshape(-1, 2), "int64"),
        R.const(numpy.array([2**63], "uint64"), "float64"),
    )


def make_fill(count, value=1):
    @tvm.script.tirx.prim_func
    def fill(A: T.Buffer(count, "int32")):
        for i in range(count):
            A[i] = value

    return fill


made = make_fill(3, value=9)


@pytest.mark.parametrize("dtype, count", [("int32", 3), ("int8", 1)])
def test_fill(dtype, count, value=9):
    broken = undefined_name + 1

    @T.prim_func
    def inner(A: T.Buffer(count, dtype)):
        for i in range(count):
            A[i] = value

    match count:
        case 3:
            print(broken)


# same: made written
# same: test_fill.inner written
@T.prim_func
def written(B: T.Buffer((3,), "int32")):
    for j in T.serial(0, 3):
        B[j] = 9


# A function from outside the class can join it, and one function can be picked out of a module.
# part: Borrows
# run: main() -> [9, 9, 9]
# same: Borrows.kernel written
@I.ir_module
class Borrows:
    kernel = made

    @R.function
    def main():
        return R.call_tir(Borrows.kernel, (), R.Tensor((3,), "int32"))


n = TypeVar("n")
PAIR = R.Tensor((n, n * 2), "float32")


# same: sizes_from_outside sizes_in_strings
# same: sizes_as_type_parameters sizes_in_strings
@R.function
def sizes_from_outside(x: PAIR):
    return R.reshape(x, (n * 2, n))


@R.function
def sizes_as_type_parameters[k](x: R.Tensor((k, 2 * k), "float32")):
    return R.reshape(x, (k + k, k))


@R.function
def sizes_in_strings(x: R.Tensor(("m", "m * 2"), "float32")):
    m = T.int64()
    return R.reshape(x, (m * 2, m))

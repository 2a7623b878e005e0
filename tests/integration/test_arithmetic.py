"""Scalar operations mean the same on every kind of machine, in vectors and outside them."""

import math
import platform

import numpy as np
import pytest

INTEGERS = ["int8", "uint16", "int32", "int64", "uint64"]

# The unfused, unmasked baseline takes other paths through the lowering than a recent CPU does.
MACHINES = {"native": [], "c": ["--target", "c"]}
if platform.machine() == "x86_64":
    MACHINES["baseline"] = ["--cpu", "x86-64"]


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def power(a, b, bits):
    return pow(a, b, 2**bits) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


# In Python's unbounded integers. `d` is `b`, or 1 in place of zero.
INTEGER_ROWS = {
    "a + b": lambda a, b, bits: a + b,
    "a * b - a": lambda a, b, bits: a * b - a,
    "a // d": lambda a, b, bits: a // (b or 1),
    "a % d": lambda a, b, bits: a % (b or 1),
    "T.truncdiv(a, d)": lambda a, b, bits: truncated(a, b or 1),
    "T.truncmod(a, d)": lambda a, b, bits: a - truncated(a, b or 1) * (b or 1),
    "a // T.TYPE(8)": lambda a, b, bits: a // 8,
    "a % T.TYPE(8)": lambda a, b, bits: a % 8,
    "a // T.TYPE(7)": lambda a, b, bits: a // 7,
    "a << b": lambda a, b, bits: a << b if 0 <= b < bits else 0,
    "a >> b": lambda a, b, bits: a >> (b if 0 <= b < bits else bits),
    "T.max(a, b)": lambda a, b, bits: max(a, b),
    "T.abs(a)": lambda a, b, bits: abs(a),
    "T.pow(a, T.TYPE(5))": lambda a, b, bits: a**5,
    "T.popcount(a)": lambda a, b, bits: (a % 2**bits).bit_count(),
    "T.clz(a)": lambda a, b, bits: bits - (a % 2**bits).bit_length(),
}

FLOAT_ROWS = {
    "T.max(a, b)": np.maximum,
    "T.min(a, b)": np.minimum,
    "T.max(a, T.TYPE(0))": lambda a, b: np.maximum(a, 0),
    "T.min(T.TYPE(2), a)": lambda a, b: np.minimum(a, 2),
    "a * b": np.multiply,
    "a / b": np.divide,
    "a - a": lambda a, b: a - a,
    "T.round(a)": lambda a, b: np.round(a),
    "T.fmod(a, b)": np.fmod,
    "T.nextafter(a, b)": np.nextafter,
    "T.Select(a != b, a, T.TYPE(1))": lambda a, b: np.where(a != b, a, 1),
}

# The reference in float64, and the greatest error allowed in units of the last place.
FUNCTIONS = {
    "T.exp(a)": (np.exp, 3),
    "T.log(a)": (np.log, 2),
    "T.sin(a)": (np.sin, 1),
    "T.cos(a)": (np.cos, 1),
    "T.tanh(a)": (np.tanh, 7),
    "T.erf(a)": (np.vectorize(math.erf), 7),
    "T.sigmoid(a)": (lambda x: np.exp(-np.logaddexp(0, -x)), 4),
    "T.rsqrt(a)": (lambda x: 1 / np.sqrt(x), 2),
    "T.pow(a, T.float32(3))": (lambda x: x**3, 2),
    "T.pow(a, T.float32(0.5))": (lambda x: np.where(x == -np.inf, np.inf, np.sqrt(x)), 1),
}

SATURATED = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]


def kernel(name, given, result, rows, lanes=4):
    """Computes each row twice: by a plain loop, then by a vectorized one."""
    text = f"""
    @T.prim_func
    def {name}(x: T.handle, y: T.handle, out: T.handle):
        n = T.int64()
        A = T.match_buffer(x, (n, {lanes}), "{given}")
        B = T.match_buffer(y, (n, {lanes}), "{given}")
        Out = T.match_buffer(out, (2, {len(rows)}, n, {lanes}), "{result}")
        for i in range(n):"""
    for copy, loop in enumerate(["range", "T.vectorized"]):
        text += f"""
            for j in {loop}({lanes}):
                a = A[i, j]
                b = B[i, j]
                d = T.Select(b == T.{given}(0), T.{given}(1), b)"""
        for number, row in enumerate(rows):
            text += f"\n                Out[{copy}, {number}, i, j] = {row.replace('TYPE', given)}"
    return text + "\n"


KERNELS = {
    **{f"of_{dtype}": (dtype, dtype, list(INTEGER_ROWS)) for dtype in INTEGERS},
    **{f"of_{dtype}": (dtype, dtype, list(FLOAT_ROWS)) for dtype in ["float16", "float32"]},
    "power": ("int8", "int8", ["T.pow(a, b)"]),
    "dot": ("int32", "int32", ["T.dot_bytes(a, b, a)"]),
    "functions": ("float32", "float32", list(FUNCTIONS), 16),
    "saturate": ("float32", "int64", [f'T.Cast("int64", T.Cast("{dtype}", a))' for dtype in SATURATED]),
    "widen": ("uint16", "float32", [f'T.Cast("float32", T.reinterpret("{t}", a))' for t in ["float16", "bfloat16"]]),
    "narrow": ("float64", "uint16", [f'T.reinterpret("uint16", T.Cast("{t}", a))' for t in ["float16", "bfloat16"]]),
}


@pytest.fixture(scope="module", params=MACHINES)
def compute(request, module_tenon):
    """Runs a kernel on flat arrays, and yields the rows of the plain loop and then those of the vectorized one."""
    script = "@I.ir_module\nclass Module:" + "".join(kernel(name, *rest) for name, rest in KERNELS.items())
    library = module_tenon.build(script, *MACHINES[request.param], name=f"lib{request.param}.so")

    def run(name, a, b=None):
        _, result, rows, *lanes = KERNELS[name]
        width = lanes[0] if lanes else 4
        shape = (-(-len(a) // width), width)
        out = np.zeros((2, len(rows), *shape), result)
        out = module_tenon.run(library, np.resize(a, shape), np.resize(a if b is None else b, shape), out, entry=name)[
            2
        ]
        return out.reshape(2, len(rows), -1)[:, :, : len(a)]

    with np.errstate(all="ignore"):
        yield run


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def wrapped(numbers, dtype):
    return np.array([number % 2**64 for number in numbers], "uint64").astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(compute, dtype):
    info = np.iinfo(dtype)
    a, b = pairs(wrapped([info.min, info.max, -17, -8, -1, 0, 1, 2, 7, 9, info.bits - 1, info.bits, 100], dtype))
    for rows in compute(f"of_{dtype}", a, b):
        for got, (text, meaning) in zip(rows, INTEGER_ROWS.items(), strict=True):
            wanted = [meaning(x, y, info.bits) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
            np.testing.assert_array_equal(got, wrapped(wanted, dtype), text)


def test_integer_powers(compute):
    a, b = pairs(np.array([-128, -3, -2, -1, 0, 1, 2, 3, 7, 127], "int8"))
    wanted = wrapped([power(x, y, 8) for x, y in zip(a.tolist(), b.tolist(), strict=True)], "int8")
    for rows in compute("power", a, b):
        np.testing.assert_array_equal(rows[0], wanted)


def test_dot_products_of_bytes_do_not_saturate(compute):
    a, b = pairs(wrapped([0xFFFFFFFF, 0x80808080, 0x7F7F7F7F, 0x01FE7F80, 0x7FFFFFFF, 0], "int32"))
    products = a.view("uint8").astype("int32") * b.view("int8")
    for rows in compute("dot", a, b):
        np.testing.assert_array_equal(rows[0], a + products.reshape(-1, 4).sum(1, dtype="int32"))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_floats(compute, dtype):
    a, b = pairs(np.array([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, 2.5, -2.5, 1e-7, 0.1, -300, 60000], dtype))
    for rows in compute(f"of_{dtype}", a, b):
        for got, (text, meaning) in zip(rows, FLOAT_ROWS.items(), strict=True):
            np.testing.assert_array_equal(got, meaning(a, b).astype(dtype), text)


def test_functions_are_within_a_few_last_places(compute):
    everywhere = np.arange(0, 2**32, 65521, dtype="uint32").view("float32")
    special = [np.inf, -np.inf, np.nan, 0, -0.0, 1, -1, 88.72, 88.73, -87.4, -103.9, -104.1, 1e-45, 3.4028235e38]
    x = np.concatenate([everywhere, np.linspace(-105, 90, 20001), np.linspace(-5, 5, 40001), special]).astype("float32")
    results = compute("functions", x)
    for number, (text, (reference, limit)) in enumerate(FUNCTIONS.items()):
        exact = reference(x.astype("float64"))
        rounded = exact.astype("float32")
        finite = np.isfinite(rounded) & (np.abs(rounded) < np.finfo("float32").max)
        for got in results[:, number]:
            np.testing.assert_array_equal(got[~finite], rounded[~finite], text)
            errors = np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
            assert errors.max() <= limit, f"{text} at {x[finite][errors.argmax()]}"


def test_saturating_functions_reach_their_limits_exactly(compute):
    x = np.array([-np.inf, -1e30, -200, 200, 1e30, np.inf], "float32")
    for rows in compute("functions", x):
        results = dict(zip(FUNCTIONS, rows.tolist(), strict=True))
        assert results["T.tanh(a)"] == results["T.erf(a)"] == [-1, -1, -1, 1, 1, 1]
        assert results["T.sigmoid(a)"] == [0, 0, 0, 1, 1, 1]
        assert results["T.exp(a)"] == [0, 0, 0, np.inf, np.inf, np.inf]


def test_casts_to_integers_truncate_and_saturate(compute):
    edges = [0.9, 127.9, 128, 255.5, 256, 2**31 - 128, 2**31, 2**32, 2**63, 2**64, 1e30]
    x = np.array([*edges, *(-edge for edge in edges), np.nan, np.inf, -np.inf], "float32")
    for rows in compute("saturate", x):
        for got, dtype in zip(rows, SATURATED, strict=True):
            info = np.iinfo(dtype)
            wanted = [0 if math.isnan(v) else int(min(max(v, info.min), info.max)) for v in x.tolist()]
            np.testing.assert_array_equal(got, wrapped(wanted, "int64"), dtype)


def from_bfloat16(bits):
    return (bits.astype("uint32") << 16).view("float32")


def test_every_narrow_float_widens(compute):
    bits = np.arange(2**16, dtype="uint16")
    for half, brain in compute("widen", bits):
        np.testing.assert_array_equal(half, bits.view("float16").astype("float32"))
        np.testing.assert_array_equal(brain, from_bfloat16(bits))


@pytest.mark.parametrize(("row", "infinity"), [(0, 0x7C00), (1, 0x7F80)], ids=["float16", "bfloat16"])
def test_narrowing_rounds_once_with_ties_to_even(compute, row, infinity):
    def value(bits):
        return (from_bfloat16(bits) if row else bits.view("float16")).astype("float64")

    below = np.arange(infinity, dtype="uint16")
    steps = np.diff(value(below))
    ties = value(below) + np.append(steps, steps[-1]) / 2
    x = np.concatenate([value(below), np.nextafter(ties, 0), ties, -np.nextafter(ties, np.inf), [1e300, np.nan]])
    wanted = np.concatenate([below, below, below + below % 2, (below + 1) | 0x8000, [infinity]])
    for rows in compute("narrow", x):
        np.testing.assert_array_equal(rows[row][:-1], wanted)
        assert np.isnan(value(rows[row][-1:]))

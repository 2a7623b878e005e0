"""The rarer float functions round as well as libm's, over float32's whole range and at its special values."""

import platform

import numpy as np
import pytest

# name: the options, and the greatest error in units of the last place. C calls its own library.
MACHINES = {"native": ([], 0.6), "c": (["--target", "c"], 2.5)}
if platform.machine() == "x86_64":
    MACHINES["no_fma"] = (["--cpu", "x86-64"], 0.6)

FUNCTIONS = {
    "T.tan(a)": np.tan,
    "T.asin(a)": np.arcsin,
    "T.acos(a)": np.arccos,
    "T.atan(a)": np.arctan,
    "T.sinh(a)": np.sinh,
    "T.cosh(a)": np.cosh,
    "T.asinh(a)": np.arcsinh,
    "T.acosh(a)": np.arccosh,
    "T.atanh(a)": np.arctanh,
    "T.exp2(a)": np.exp2,
    "T.exp10(a)": lambda a: np.power(10, a),
    "T.expm1(a)": np.expm1,
    "T.log2(a)": np.log2,
    "T.log10(a)": np.log10,
    "T.log1p(a)": np.log1p,
}
PAIR_FUNCTIONS = {
    "T.atan2(a, b)": np.arctan2,
    "T.hypot(a, b)": np.hypot,
    "T.pow(a, b)": np.power,
    "T.fmod(a, b)": np.fmod,
}
ROWS = FUNCTIONS | PAIR_FUNCTIONS

LANES, COUNT = 8, 1 << 14
SPECIAL = [0, 1e-45, 1e-38, 0.5, 1 - 2**-24, 1, 1 + 2**-23, 2, 2.5, 3, 89, 2**23 + 1, 2**24, 3e38, np.inf, np.nan]


def script():
    text = f"""
    @T.prim_func
    def main(x: T.handle, y: T.handle, out: T.handle):
        n = T.int64()
        A = T.match_buffer(x, (n, {LANES}), "float32")
        B = T.match_buffer(y, (n, {LANES}), "float32")
        Out = T.match_buffer(out, ({len(ROWS)}, n, {LANES}), "float32")
        for i in range(n):
            for j in T.vectorized({LANES}):
                a = A[i, j]
                b = B[i, j]"""
    return text + "".join(f"\n                Out[{number}, i, j] = {row}" for number, row in enumerate(ROWS))


def operands():
    """Any bits, moderate numbers, numbers near 0 and near 1, powers that stay in range, and all special pairs."""
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], (2, COUNT))
    small = signs * 2 ** rng.uniform(-40, 0, (2, COUNT))
    near_one = np.float32(1 + signs[0] * 2 ** rng.uniform(-22, -1, COUNT))
    periods = np.float32(rng.uniform(0.1, 2, COUNT))
    special = np.float32([*SPECIAL, *-np.array(SPECIAL, "float64")])
    parts = [
        rng.integers(0, 1 << 32, (2, COUNT), "uint32").view("float32"),
        rng.uniform(-1, 1, (2, COUNT)),
        rng.uniform(-110, 110, (2, COUNT)),
        small,
        [near_one * signs[1], small[0]],
        [near_one, rng.uniform(-100, 88, COUNT) / np.log(near_one)],
        [rng.uniform(-9, 9, COUNT), rng.integers(-40, 40, COUNT)],
        [rng.integers(-40000, 40000, COUNT) * np.pi / 2, periods],
        [periods * np.round(2 ** rng.uniform(0, 30, COUNT)), periods],
        np.reshape(np.meshgrid(special, special), (2, -1)),
    ]
    return np.concatenate([np.float32(part) for part in parts], axis=1)


@pytest.fixture(scope="module", params=MACHINES)
def computed(request, module_tenon):
    options, bound = MACHINES[request.param]
    a, b = operands()
    library = module_tenon.build(script(), *options, name=f"lib{request.param}.so")
    out = np.zeros((len(ROWS), len(a) // LANES, LANES), "float32")
    results = module_tenon.run(library, a.reshape(-1, LANES), b.reshape(-1, LANES), out)[-1]
    return a, b, dict(zip(ROWS, results.reshape(len(ROWS), -1), strict=True)), bound


@pytest.mark.parametrize("row", ROWS)
@np.errstate(all="ignore")
def test_function(computed, row):
    a, b, results, bound = computed
    exact = ROWS[row](*np.float64([a] if row in FUNCTIONS else [a, b]))
    result, rounded = results[row], np.float32(exact)
    assert (np.isnan(result) == np.isnan(exact)).all()
    assert (np.signbit(result) == np.signbit(exact))[~np.isnan(exact)].all()
    differs = (result != rounded) & ~np.isnan(exact)
    errors = np.abs(result - exact)[differs] / np.spacing(np.abs(rounded[differs]))
    # A remainder is exact, and the tangent of a huge angle is the C library's.
    bound = {"T.fmod(a, b)": 0, "T.tan(a)": max(bound, 1)}.get(row, bound)
    assert (errors <= bound).all(), (errors.max(), a[differs][errors.argmax()])

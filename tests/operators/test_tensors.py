"""Each tensor operator against NumPy: once with static shapes, and once knowing only the ranks."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from harness import Random, assert_close

random = Random(4)
nan, inf = np.nan, np.inf

INPUTS = {
    "x": random(2, 3, 4),
    "m": random(3, 4),
    "w": random(4, 5),
    "v": random(4),
    "column": random(3, 1),
    "positive": random(3, 4, low=1, high=5),
    "scalar": random(),
    "empty": random(0, 3),
    "special": np.float32([nan, inf, -inf, 0, -0.0, 0.5, 1.5, -2.5, 3e9]),
    "holed": np.float32([[1, nan, 3, nan], [-inf, -inf, -inf, -inf], [2, 7, 7, 0]]),
    "half": np.ones((2, 3000), "float16"),
    "double": random(3, 4, dtype="float64") + 1e8,
    "i": np.int32([7, -7, 7, -7, 0, -(2**31)]),
    "j": np.int32([2, 2, -2, -2, 3, -1]),
    "counts": np.int32([0, 1, 5, 31, 32, -1]),
    "small": np.int8([[100, 100, -128], [3, -4, 127]]),
    "u": np.uint8([0, 3, 200, 255]),
    "p": np.array([True, True, False, False]),
    "q": np.array([True, False, True, False]),
    "picks": np.int64([[2, -1], [0, -3]]),
    "wild": np.int32([-5, -1, 0, 3, 4, 9]),
    "pairs": np.int64([[1, -1], [0, 2]]),
    "lengths": np.int32([1, 4, 3]),
    "bag": np.float32([3, nan, 1, 3, nan, -2, 1, 3]),
    "rows": np.int64([[2, 1], [1, 9], [2, 1], [2, 0]]),
}


def each(names, call, reference):
    """Cases for operators that share a form. `ours:theirs` gives NumPy's name where it differs."""
    return [(call.format(name.split(":")[0]), reference.format(name.split(":")[-1])) for name in names.split()]


ELEMENTWISE = [
    *each(
        "acos:arccos asin:arcsin asinh:arcsinh atan:arctan atanh:arctanh cos cosh exp expm1 sin sinh tan tanh",
        "R.{}(m)",
        "np.{}(m)",
    ),
    *each("coarse:copy", "R.{}(m)", "np.{}(m)"),
    *each("acosh:arccosh log log1p sqrt", "R.{}(positive)", "np.{}(positive)"),
    *each("abs ceil floor isfinite isinf isnan negative round sign square trunc", "R.{}(special)", "np.{}(special)"),
    *each("abs bitwise_not:invert isnan negative round sign", "R.{}(i)", "np.{}(i)"),
    ("R.rsqrt(positive), R.sigmoid(m)", "1 / np.sqrt(positive), 1 / (1 + np.exp(-m))"),
    ("R.erf(v)", "np.float32([math.erf(each) for each in v])"),
    ("R.logical_not(p), R.bitwise_not(p), R.sign(u)", "~p, ~p, np.sign(u)"),
    ("R.astype(special, 'int32')", "np.int32([0, 2**31 - 1, -2**31, 0, 0, 0, 1, -2, 2**31 - 1])"),
    ("R.astype(special, 'bool'), R.wrap_param(v, 'float16')", "special != 0, v.astype('float16')"),
    ("R.reinterpret(m, 'int32'), R.reinterpret(u, 'bool')", "m.view('int32'), u != 0"),
    ("R.clip(special, -1, 1.25)", "np.clip(special, -1, 1.25)"),
    ("R.clip(small, -1000, 50), R.clip(u, -1.0, 1e30)", "np.minimum(small, 50), u"),
    *each("add atan2:arctan2 divide log_add_exp:logaddexp multiply subtract", "R.{}(x, column)", "np.{}(x, column)"),
    *each("equal greater greater_equal less less_equal not_equal", "R.{}(holed, v)", "np.{}(holed, v)"),
    *each("maximum minimum", "R.{}(holed, scalar)", "np.{}(holed, scalar)"),
    *each("floor_divide floor_mod:mod mod:fmod", "R.{}(m, column)", "np.{}(m, column)"),
    *each("floor_divide floor_mod:mod mod:fmod bitwise_and bitwise_or bitwise_xor", "R.{}(i, j)", "np.{}(i, j)"),
    *each("left_shift right_shift", "R.{}(i, counts)", "np.{}(i, counts)"),
    *each("add bitwise_xor logical_and logical_or logical_xor multiply", "R.{}(p, q)", "np.{}(p, q)"),
    ("R.divide(i, j)", "np.int32([3, -3, -3, 3, 0, -2**31])"),
    ("R.power(positive, m), R.power(u, u)", "positive**m, u**u"),
    ("R.log_add_exp(special, special)", "np.logaddexp(special, special)"),
    ("R.add(v, T.float32(2)), R.multiply(v, p)", "v + 2, v * p"),
    ("R.add(empty, scalar)", "empty"),
    ("R.ewise_fma(m, positive, m)", "m * positive + m"),
    ("R.where(p, x, column), R.masked_fill(m, p, scalar)", "np.where(p, x, column), np.where(p, scalar, m)"),
]

CREATION = [
    ("R.arange(5), R.arange(7, -2, -3, 'int8'), R.arange(3, 1)", "np.arange(5), np.int8([7, 4, 1]), np.arange(0)"),
    ("R.arange(0.5, 2, 0.25)", "np.arange(0.5, 2, 0.25, 'float32')"),
    ("R.eye(3), R.eye(2, 4, 1, 'int32')", "np.eye(3, dtype='float32'), np.eye(2, 4, 1, 'int32')"),
    ("R.eye_like(m, -1)", "np.eye(3, 4, -1, 'float32')"),
    ("R.full((2, 3), scalar), R.full_like(u, R.const(7))", "np.full((2, 3), scalar), np.full_like(u, 7)"),
    ("R.ones((2, 0), 'bool'), R.zeros((), 'uint16')", "np.ones((2, 0), bool), np.uint16(0)"),
    ("R.ones_like(m, 'int8'), R.zeros_like(p)", "np.ones_like(m, 'int8'), np.zeros_like(p)"),
    ("R.hamming_window(6, False, 0.54, 0.46, 'float64')", "np.hamming(6)"),
    ("R.hamming_window(6, True, 0.5, 0.5, 'float64')", "np.hanning(7)[:6]"),
    ("R.one_hot(wild, 5, -1, 4, axis=0)", "np.where(np.arange(4)[:, None] == wild, 5, -1)"),
    ("R.shape_to_tensor(R.shape_of(x)), R.size(x)", "np.int64(x.shape), np.int64(24)"),
    ("R.tril(x, -1), R.triu(holed, 2)", "np.tril(x, -1), np.triu(holed, 2)"),
]

MANIPULATION = [
    ("R.expand(column, (2, 1, 4))", "np.broadcast_to(column, (2, 3, 4))"),
    ("R.broadcast_to(column, (2, 3, 5))", "np.broadcast_to(column, (2, 3, 5))"),
    ("R.concat((m, column, positive), axis=-1)", "np.concatenate((m, column, positive), -1)"),
    ("R.concat((empty, R.permute_dims(m), empty))", "m.T"),
    ("R.expand_dims(m, [-1, 0]), R.flatten(x), R.flatten(scalar)", "m[None, ..., None], x.ravel(), scalar.ravel()"),
    ("R.flip(x, 1)", "x[:, ::-1]"),
    (
        "R.layout_transform(m, lambda a, b: (b // 3, a, b % 3), 9)",
        "np.pad(m, [(0, 0), (0, 2)], constant_values=9).reshape(3, 2, 3).transpose(1, 0, 2)",
    ),
    ("R.meshgrid((v, special))", "np.meshgrid(v, special, indexing='ij')"),
    ("R.meshgrid((v, special, v), 'xy')", "np.meshgrid(v, special, v)"),
    ("R.permute_dims(x), R.permute_dims(x, [1, -1, 0])", "x.T, x.transpose(1, 2, 0)"),
    ("R.repeat(m, 2), R.repeat(x, 3, axis=1)", "np.repeat(m, 2), np.repeat(x, 3, 1)"),
    (
        "R.reshape(x, (4, -1)), R.reshape(x, (0, 12)), R.reshape(empty, (0, 5))",
        "x.reshape(4, 6), x.reshape(2, 12), empty.reshape(0, 5)",
    ),
    ("R.split(x, [-9, -3, 1, 2, -1], axis=2)", "np.split(x, [-9, -3, 1, 2, -1], 2)"),
    ("R.split(special, 4)", "np.split(special, [3, 6, 9])"),
    ("R.split(x, [1, 3, 7], axis=2)", "np.split(x, [1, 3, 7], 2)"),
    ("R.squeeze(column, [-1])", "column[:, 0]"),
    ("R.stack((m, positive, m), axis=1)", "np.stack((m, positive, m), 1)"),
    ("R.tile(m, 2), R.tile(v, (2, 1, 3))", "np.tile(m, 2), np.tile(v, (2, 1, 3))"),
]

INDEXING = [
    ("R.strided_slice(x, [2, 0], [-3, 1], [99, 2], [2, 1])", "x[1:2, :, -3:99:2]"),
    ("R.strided_slice(special, [0], [-2], [-99], [-3])", "special[-2::-3]"),
    ("R.strided_slice(m, [1], [3], [1])", "m[:, 3:1]"),
    (
        "R.dynamic_strided_slice(m, R.const([-1, 1], 'int64'), R.const([-9, 9], 'int64'), R.const([-2, 2], 'int64'))",
        "m[::-2, 1::2]",
    ),
    ("R.take(x, picks, axis=1), R.take(m, -1, axis=0)", "x[:, picks], m[-1]"),
    *each("clip wrap", "R.take(v, wild, mode='{}')", "np.take(v, wild, mode='{}')"),
    ("R.take(v, wild, mode='nan')", "np.float32([nan, nan, v[0], v[3], nan, nan])"),
    ("R.gather_elements(m, picks, axis=1)", "np.take_along_axis(m[:2], picks, 1)"),
    ("R.gather_nd(x, R.const([[1, -1], [0, 2]], 'int64'))", "x[[1, 0], [-1, 2]]"),
    ("R.gather_nd(x, R.const([[1], [-1]], 'int64'), batch_dims=1)", "x[[0, 1], [1, -1]]"),
    ("R.index_tensor(x, (R.const([1, -2], 'int32'), picks))", "x[[1, -2], picks]"),
    ("R.reverse_sequence(m, lengths)", "np.stack([[*row[:n][::-1], *row[n:]] for row, n in zip(m, lengths)])"),
]

REDUCTIONS = [
    *each("max mean min prod std sum variance:var", "R.{}(x, [0, -1], True)", "x.{}((0, -1), keepdims=True)"),
    *each("argmax argmin max min", "R.{}(holed, 1)", "holed.{}(1)"),
    ("R.argmax(x), R.argmin(x, keepdims=True), R.argmax(q)", "x.argmax(), x.argmin(keepdims=True), q.argmax()"),
    ("R.sum(empty, 0), R.prod(empty), R.max(empty, 0)", "empty.sum(0), empty.prod(), empty.max(0, initial=-inf)"),
    ("R.sum(m, []), R.mean(scalar)", "m, scalar"),
    ("R.sum(half, 1), R.mean(half)", "np.float16([3000, 3000]), np.float16(1)"),
    ("R.sum(small), R.mean(small, 1)", "small.sum(dtype='int8'), np.int8([24, 42])"),
    ("R.sum(p), R.prod(p), R.max(p), R.min(p)", "p.any(), p.all(), p.any(), p.all()"),
    ("R.variance(double)", "double.var()"),
    ("R.collapse_sum_like(x, column)", "x.sum((0, 2))[:, None]"),
    ("R.collapse_sum_to(x, (1, 4))", "x.sum((0, 1))[None]"),
    ("R.matmul(x, w), R.matmul(x, v), R.matmul(v, w), R.matmul(v, v)", "x @ w, x @ v, v @ w, v @ v"),
    ("R.matmul(small, R.permute_dims(small), 'int32')", "np.int32(small) @ np.int32(small).T"),
    ("R.matmul(half, R.permute_dims(half))", "np.full((2, 2), 3000, 'float16')"),
    ("R.matmul(R.permute_dims(empty), empty), R.matmul(p, q)", "empty.T @ empty, p @ q"),
    ("R.outer(v, special)", "np.outer(v, special)"),
    ("R.linear(x, m, scalar)", "x @ m.T + scalar"),
]

SETS = [
    (
        "R.nonzero(holed), R.nonzero(scalar), R.nonzero(empty)",
        "np.stack(holed.nonzero()), np.int64([[0]]), np.stack(empty.nonzero())",
    ),
    ("R.unique(rows), R.unique(empty)", "np.unique(rows), np.unique(empty)"),
    ("R.unique(bag, True, True, True, True)", "np.unique(bag, True, True, True)"),
    ("R.unique(bag, False, True, True, True)", "[3, nan, 1, -2], [0, 1, 2, 5], [0, 1, 2, 0, 1, 3, 2, 0], [3, 2, 2, 1]"),
    ("R.unique(rows, return_counts=True, axis=0)", "np.unique(rows, return_counts=True, axis=0)"),
    ("R.unique(rows, axis=-1)", "np.unique(rows, axis=-1)"),
]

SPECTRUM = "(lambda z: np.float32(np.stack([z.real, z.imag], -1)))"

FOURIER = [
    ("R.fft(R.reshape(m, (3, 4, 1)), 8, onesided=True)", SPECTRUM + "(np.fft.rfft(m, 8))"),
    ("R.fft(R.reshape(m, (6, 2)), 5, inverse=True)", SPECTRUM + "(np.fft.ifft(m.reshape(6, 2) @ [1, 1j], 5))"),
]

FAMILIES = {
    "Elementwise": ELEMENTWISE,
    "Creation": CREATION,
    "Manipulation": MANIPULATION,
    "Indexing": INDEXING,
    "Reductions and products": REDUCTIONS,
    "Sets": SETS,
    "Fourier transforms": FOURIER,
}


EVERY_DTYPE = [
    ("R.maximum(a, b), R.less(a, b), R.multiply(R.add(a, b), b)", "np.maximum(a, b), a < b, (a + b) * b"),
    ("R.abs(a), R.astype(a, 'float64'), R.triu(a)", "abs(a), np.float64(a), np.triu(a)"),
    ("R.sum(a, 1), R.min(a, 1), R.argmax(a, 1)", "a.sum(1, a.dtype), a.min(1), a.argmax(1)"),
    ("R.matmul(a, R.permute_dims(b)), R.unique(a)", "a @ b.T, np.unique(a)"),
]


def flatten(values):
    return [leaf for value in values for leaf in flatten(value)] if isinstance(values, tuple) else [values]


def expected(call, reference, inputs):
    with np.errstate(all="ignore"):
        values = eval(reference, {"np": np, "math": math, "nan": nan, "inf": inf, **inputs})
    return flatten(tuple(values) if isinstance(values, list) and "split" in call else values)


def annotation(array, is_static):
    return f'R.Tensor({array.shape}, "{array.dtype}")' if is_static else f'R.Tensor("{array.dtype}", ndim={array.ndim})'


def check(tenon, cases, inputs, is_static=True):
    parameters = ", ".join(f"{name}: {annotation(array, is_static)}" for name, array in inputs.items())
    results = "".join(f"        ({call}),\n" for call, _ in cases)
    library = tenon.build(f"@R.function\ndef main({parameters}):\n    return (\n{results}    )\n")
    got = iter(tenon.run(library, *inputs.values()))
    for call, reference in cases:
        for wanted in expected(call, reference, inputs):
            try:
                assert_close(next(got), wanted)
            except AssertionError as error:
                raise AssertionError(f"{call}: {error}") from None
    assert next(got, None) is None


@pytest.mark.parametrize("is_static", [True, False], ids=["static", "ranked"])
@pytest.mark.parametrize("family", FAMILIES)
def test_against_numpy(tenon, family, is_static):
    check(tenon, FAMILIES[family], INPUTS, is_static)


@pytest.mark.parametrize("dtype", "bool int8 uint8 int16 uint16 uint32 int64 uint64 float16 float64".split())
def test_other_dtypes(tenon, dtype):
    """Negative numbers become large unsigned ones."""
    a, b = (Random(seed)(3, 19, dtype="int64", low=-5, high=6).astype(dtype) for seed in (1, 2))
    check(tenon, EVERY_DTYPE, {"a": a, "b": b})


def test_bfloat16_accumulates_in_float32(tenon):
    ones = "R.astype(a, 'bfloat16')"
    cases = [(f"R.astype(R.{call}, 'float32')", "a.sum()") for call in (f"sum({ones})", f"matmul({ones}, {ones})")]
    check(tenon, cases, {"a": np.ones(1024, "float32")})


def test_many_tensors_are_joined_in_order(tenon):
    many = "(" + "a, b, b, " * 45 + ")"
    cases = [
        (f"R.{ours}({many}, 1)", f"np.{theirs}({many}, 1)")
        for ours, theirs in [("concat", "concatenate"), ("stack", "stack")]
    ]
    check(tenon, cases, {"a": INPUTS["m"], "b": INPUTS["positive"]})


def test_sizes_do_not_grow_along_a_chain(tenon):
    chain = "    x = R.strided_slice(x, [0], [1], [-1])\n" * 40
    script = tenon.write(f'@R.function\ndef main(x: R.Tensor(("n",), "int64")):\n{chain}    return x + x\n')
    assert len(tenon("opt", script).stdout) < 1_000_000
    assert_close(tenon.run(tenon.build(script), np.arange(83))[0], [80, 82, 84])


def test_a_slice_of_a_table_is_not_broadcast_in_the_call(tenon):
    script = tenon.write("""
@R.function
def main(x: R.Tensor(("n",), "int64")):
    n = T.int64()
    return R.strided_slice(R.arange(4), [0], [0], [n]) + x
""")
    assert '-> R.Tensor(("n",), dtype="int64")' in tenon("opt", script).stdout
    library = tenon.build(script)
    assert_close(tenon.run(library, np.arange(3))[0], [0, 2, 4])
    assert "cannot be broadcast" in tenon.run_fails(library, np.arange(5))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_row_has_a_case(family):
    manual = (Path(__file__).parents[2] / "docs/operators.md").read_text(encoding="utf-8")
    section = manual.split(f"### {family}\n")[1].split("###")[0]
    called = {name for call, _ in FAMILIES[family] for name in re.findall(r"R\.(\w+)\(", call)}
    assert set(re.findall(r"`(\w+)`", section)) - called == set()

"""Products that take two terms in one multiplication: their accuracy, and the weights that must not get them."""

from pathlib import Path

import numpy as np
import pytest

ZEN4 = ["--triple", "x86_64-linux-gnu", "--cpu", "znver4"]

# On a machine that cannot run Zen 4's code, the same values are asked of its own.
OPTIONS = ZEN4 if "avx512_vnni" in Path("/proc/cpuinfo").read_text() else []


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def script(x_shape, w_shape, expression="R.matmul(x, w)", stored="float32"):
    parameters = f'x: R.Tensor({x_shape}, "float32"), w: R.Tensor({w_shape}, "{stored}")'
    return f"@R.function\ndef main({parameters}):\n    return {expression}\n"


def is_paired(tenon, text, w):
    return "vfnmadd" in tenon.build(text, *ZEN4, "--emit", "asm", weights={"w": w}, name="out.py").read_text()


def assert_accurate(result, expected, tolerance=1e-5):
    """Each row's error is small beside the row's own size."""
    errors = np.abs(result - expected).max(-1)
    assert result.shape == expected.shape
    assert (errors <= tolerance * np.abs(expected).max(-1)).all()


# name: the shapes of x and w, Relax, NumPy
FORMS = {
    "terms_left_over": ((19, 197), (197, 150), "R.matmul(x, w)", np.matmul),
    "padded_rows": (
        (2, 9, 256),
        (130, 256),
        "R.nn.silu(R.linear(x, w))",
        lambda x, w: (y := x @ w.T) / (1 + np.exp(-y)),
    ),
    "joined_heads": (
        (8, 20, 32),
        (256, 128),
        "R.matmul(R.reshape(R.permute_dims(x, [1, 0, 2]), (20, 256)), w)",
        lambda x, w: x.transpose(1, 0, 2).reshape(20, 256) @ w,
    ),
    "split_heads": (
        (12, 192),
        (192, 160),
        "R.permute_dims(R.reshape(R.matmul(x, w), (12, 4, 40)), [1, 0, 2])",
        lambda x, w: (x @ w).reshape(12, 4, 40).transpose(1, 0, 2),
    ),
    "more_rows_than_columns": ((700, 200), (200, 200), "R.matmul(R.matmul(x, w), w)", lambda x, w: x @ w @ w),
    "pointwise_convolution": (
        (1, 200, 7, 9),
        (136, 200, 1, 1),
        "R.permute_dims(R.nn.conv2d(x, w), [0, 2, 3, 1])",
        lambda x, w: np.einsum("nchw,oc->nhwo", x, w[:, :, 0, 0]),
    ),
    "patches": (
        (1, 3, 32, 72),
        (128, 3, 8, 8),
        "R.permute_dims(R.nn.conv2d(x, w, strides=8), [0, 2, 3, 1])",
        lambda x, w: np.einsum("nchrws,ocrs->nhwo", x.reshape(1, 3, 4, 8, 9, 8), w),
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms(tenon, name):
    x_shape, w_shape, expression, reference = FORMS[name]
    text, x, w = script(x_shape, w_shape, expression), normal(*x_shape), normal(*w_shape) / 16
    assert is_paired(tenon, text, w)
    (result,) = tenon.run(tenon.build(text, *OPTIONS, weights={"w": w}), x)
    assert_accurate(result, reference(x.astype("float64"), w.astype("float64")))


@pytest.mark.parametrize("stored", ["float16", "float32"])
def test_weights_that_are_stored_narrow(tenon, stored):
    x, w = normal(5, 200), normal(200, 128).astype("float16").astype(stored)
    text = script(("n", 200), w.shape, 'R.matmul(x, R.astype(w, "float32"))', stored)
    assert is_paired(tenon, text, w)
    (result,) = tenon.run(tenon.build(text, *OPTIONS, weights={"w": w}), x)
    assert_accurate(result, x.astype("float64") @ w)


DEPTH, COLUMNS = 512, 144
ANY_ROWS = script(("n", DEPTH), (DEPTH, COLUMNS))
WEIGHT = normal(DEPTH, COLUMNS) / 32


@pytest.fixture(scope="module")
def multiply(module_tenon):
    assert is_paired(module_tenon, ANY_ROWS, WEIGHT)
    library = module_tenon.build(ANY_ROWS, *OPTIONS, weights={"w": WEIGHT})
    return lambda x: module_tenon.run(library, x)[0]


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 21])
def test_any_number_of_rows(multiply, rows):
    x = normal(rows, DEPTH)
    assert_accurate(multiply(x), x.astype("float64") @ WEIGHT)


def test_rows_of_any_size_and_sign(multiply):
    sizes = np.array([0, 1e-35, 1e-25, 1e-6, 1, 1e6, 1e25, 1e37], "float32")[:, None]
    noise = normal(len(sizes), DEPTH)
    x = np.concatenate([noise * sizes, np.abs(noise) * sizes, np.ones_like(noise) * sizes])
    x[4, 100] = 1e9
    assert_accurate(multiply(x), x.astype("float64") @ WEIGHT)


def test_the_worst_row_has_its_bulk_in_one_pair(multiply):
    x = normal(8, DEPTH)
    x[:, :2] = 1e4
    assert_accurate(multiply(x), x.astype("float64") @ WEIGHT, DEPTH * np.finfo("float32").eps)


def test_infinity_and_nan_stay_in_their_rows(multiply):
    x = normal(20, DEPTH)
    for row, column in enumerate([0, 1, 2, 3, 4, 5, DEPTH - 1]):
        x[row, column] = np.inf
    x[7, [0, 1]] = np.inf, -np.inf
    x[8, 7] = x[9, DEPTH - 1] = np.nan
    with np.errstate(invalid="ignore"):
        expected = (x[:, :, None].astype("float64") * WEIGHT).sum(1)
    result = multiply(x)
    np.testing.assert_array_equal(result[:10], expected[:10])
    assert_accurate(result[10:], expected[10:])


def scaled(index, factor):
    weight = WEIGHT.copy()
    weight[index] *= factor
    return weight


UNEVEN = {
    "banded": np.triu(np.tril(WEIGHT, 40), -400),
    "ignored_input": scaled(5, 0),
    "faint_input": scaled(5, 1e-3),
    "faint_output": scaled((slice(None), 5), 1e-3),
    "loud_output": scaled((slice(None), 5), 1e3),
    "infinite": scaled((5, 5), np.inf),
    "vanishing": scaled(slice(None), 1e-25),
}


@pytest.mark.parametrize("name", UNEVEN)
def test_uneven_weights_are_multiplied_term_by_term(tenon, name):
    assert not is_paired(tenon, ANY_ROWS, UNEVEN[name])

"""One library for symbolic sizes, called at sizes that take each version of its kernels; and the tasks they offer."""

import numpy as np
import pytest
from harness import Random, assert_close
from numpy.lib.stride_tricks import sliding_window_view


def function(body, dtype="float32", **shapes):
    parameters = ", ".join(f'{name}: R.Tensor({shape}, "{dtype}")' for name, shape in shapes.items())
    return f"@R.function\ndef main({parameters}):\n    return {body}\n"


def windows(x, size, stride, fill):
    padded = np.pad(x, [(0, 0), (0, 0), *[(size // 2, size // 2)] * 2], constant_values=fill)
    return sliding_window_view(padded, (size, size), axis=(2, 3))[:, :, ::stride, ::stride]


# One column, a few rows of a large matrix with and without tails, a packed matrix, small, deep and empty ones.
PRODUCTS = [
    (37, 700, 1),
    (1, 31, 1),
    (1, 515, 1101),
    (5, 1024, 256),
    (6, 700, 301),
    (50, 700, 301),
    (7, 9, 21),
    (13, 8300, 19),
    (1, 1500, 300),
    (4, 1027, 2045),
    (33, 9001, 65),
    (3, 0, 9),
]


def test_products(tenon):
    library = tenon.build(function("R.tanh(R.matmul(a, b) + c)", a=("m", "k"), b=("k", "n"), c=("n",)))
    random = Random()
    for m, k, n in PRODUCTS:
        a, b, c = random(m, k) / 8, random(k, n), random(n)
        assert_close(tenon.run(library, a, b, c)[0], np.tanh(a @ b + c), 1e-4, 1e-4)


def test_products_of_sizes_with_bounds(tenon):
    """Loops that the bounds leave one trip are dropped."""
    script = function("R.nn.relu(R.matmul(a, b))", a=("m", "k"), b=("k", "n"))
    library = tenon.build(script, "--dim=m=1..4", "--dim=n=1..16")
    for m, k, n in [(1, 40, 1), (4, 9, 16), (3, 70, 9)]:
        a, b = Random()(m, k), Random()(k, n)
        assert_close(tenon.run(library, a, b)[0], np.maximum(a @ b, 0), 1e-4, 1e-4)


def test_products_by_a_transposed_matrix(tenon):
    library = tenon.build(function("R.matmul(a, R.permute_dims(b))", a=("m", "k"), b=("n", "k")))
    random = Random()
    for m, k, n in [(1, 70, 3), (7, 131, 45), (8, 131, 45), (21, 5, 1), (0, 4, 4)]:
        a, b = random(m, k), random(n, k)
        assert_close(tenon.run(library, a, b)[0], a @ b.T, 1e-4, 1e-4)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1100, 300), (3, 300, 1001), (33, 2051, 65)])
def test_deep_products_of_fixed_sizes(tenon, m, k, n):
    a, b = Random()(m, k), Random()(k, n)
    library = tenon.build(function("R.nn.relu(R.matmul(a, b))", a=a.shape, b=b.shape))
    assert_close(tenon.run(library, a, b)[0], np.maximum(a @ b, 0), 1e-4, 1e-3)


IMAGES = {
    "maximum": ("R.nn.max_pool2d(x, 3, strides=2, padding=1)", lambda x: windows(x, 3, 2, -np.inf).max((4, 5))),
    "average": (
        "R.nn.avg_pool2d(x, 5, padding=2, count_include_pad=False)",
        lambda x: np.nanmean(windows(x, 5, 1, np.nan), (4, 5)),
    ),
    "padding": ("R.nn.pad(x, [0, 0, 0, 0, 1, 2, 11, 3])", lambda x: np.pad(x, [(0, 0), (0, 0), (1, 2), (11, 3)])),
    "reflection": (
        'R.nn.pad(x, [0, 0, 0, 0, 2, 2, 4, 9], pad_mode="reflect")',
        lambda x: np.pad(x, [(0, 0), (0, 0), (2, 2), (4, 9)], "reflect"),
    ),
    "resizing": (
        'R.image.resize2d(x, (20, 30), method="nearest_neighbor", coordinate_transformation_mode="asymmetric", '
        'rounding_method="floor")',
        lambda x: x[:, :, np.arange(20) * x.shape[2] // 20][..., np.arange(30) * x.shape[3] // 30],
    ),
    "softmax": ("R.nn.softmax(x)", lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True)),
    "column_sums": ("R.sum(x, axis=2)", lambda x: x.sum(2)),
    "running_sums": ("R.cumsum(x, axis=2)", lambda x: x.cumsum(2)),
    "sums_of_rows": ("R.sum(x, axis=3)", lambda x: x.sum(3)),
    "small_windows": ("R.nn.max_pool2d(x, 3, padding=1)", lambda x: windows(x, 3, 1, -np.inf).max((4, 5))),
    "concatenation": ("R.concat([x, R.exp(x)], axis=3)", lambda x: np.concatenate([x, np.exp(x)], 3)),
    "dear_work": ("R.tanh(R.flip(x, axis=2))", lambda x: np.tanh(x[:, :, ::-1])),
    "transposition": ("R.permute_dims(x, [0, 1, 3, 2])", lambda x: x.swapaxes(2, 3)),
}


@pytest.mark.parametrize("name", IMAGES)
def test_images(tenon, name):
    body, reference = IMAGES[name]
    library = tenon.build(function(body, x=("n", 3, "h", "w")), "--checked-all")
    for height, width in [(1, 1), (3, 45), (29, 5), (67, 11), (17, 300), (8, 16), (15, 33), (2, 4101), (9, 1031)]:
        x = Random()(2, 3, height, width)
        assert_close(tenon.run(library, x)[0], reference(x), 1e-4, 1e-4)


@pytest.mark.parametrize("name", IMAGES)
def test_images_with_bounds(tenon, name):
    body, reference = IMAGES[name]
    library = tenon.build(function(body, x=("n", 3, "h", "w")), "--dim=h=1..7", "--dim=w=8..16")
    for height, width in [(1, 8), (7, 16), (4, 11)]:
        x = Random()(2, 3, height, width)
        assert_close(tenon.run(library, x)[0], reference(x), 1e-4, 1e-4)


def test_softmax_of_few_long_rows_and_of_many_short_ones(tenon):
    library = tenon.build(function("R.nn.softmax(x)", x=("m", "n")))
    for shape in [(1, 40003), (2, 40003), (1, 5), (67, 10), (65, 3), (0, 9)]:
        x = Random()(*shape)
        assert_close(tenon.run(library, x)[0], np.exp(x) / np.exp(x).sum(-1, keepdims=True), 1e-4, 1e-7)


def test_long_running_sums_of_columns_keep_their_digits(tenon):
    library = tenon.build(function("R.cumsum(x, axis=0)", x=("m", "n")))
    for rows in [512, 513, 100000]:
        x = np.full((rows, 3), 0.1, "float32")
        assert_close(tenon.run(library, x)[0], x.cumsum(0, "float64").astype("float32"), 2e-5, 0)


LOOKUPS = """
@T.prim_func
def pick(x_handle: T.handle, y_handle: T.handle):
    m, n = T.int64(), T.int64()
    x, y = T.match_buffer(x_handle, (m, n), "float32"), T.match_buffer(y_handle, (m, 50), "float32")
    for i, j in T.grid(m, 50):
        y[i, j] = x[i, j * j % n]
"""


def test_columns_from_a_table_in_no_order(tenon):
    """The ends of a vector are often near each other while the columns between them are not."""
    library = tenon.build(LOOKUPS)
    for width in [1, 3, 7, 11, 13, 49]:
        x = Random()(19, width)
        picked = tenon.run(library, x, np.zeros((19, 50), "float32"), entry="pick")[-1]
        np.testing.assert_array_equal(picked, x[:, np.arange(50) ** 2 % width])


@pytest.mark.parametrize("shape", [("h", "w"), (35, 50), (16, 9)])
def test_bytes_are_transposed(tenon, shape):
    library = tenon.build(function("R.permute_dims(x)", "int8", x=shape))
    for sizes in [(35, 50), (9, 40), (40, 9)] if "h" in shape else [shape]:
        x = Random()(*sizes, dtype="int8")
        np.testing.assert_array_equal(tenon.run(library, x)[0], x.T)


TASKS = {
    "mean": ("R.mean(a, axis=1)", {"a": ("n", "m", 128)}, [(1, 4000, 128)]),
    "running_sums": ("R.cumsum(a, axis=0)", {"a": ("m", "n")}, [(200, 2000)]),
    "one_symbolic_row": ("R.matmul(a, b)", {"a": ("m", "k"), "b": ("k", "n")}, [(1, 2048), (2048, 2048)]),
    "one_row": ("R.matmul(a, b)", {"a": (1, 2048), "b": (2048, 512)}, [(1, 2048), (2048, 512)]),
}


@pytest.mark.parametrize("name", TASKS)
def test_heavy_kernels_offer_sixteen_tasks(tenon, name):
    body, shapes, sizes = TASKS[name]
    paths = [tenon.folder / f"{i}.npy" for i in range(len(sizes))]
    for path, size in zip(paths, sizes, strict=True):
        np.save(path, np.zeros(size, "float32"))
    profile = tenon("bench", tenon.build(function(body, **shapes)), *paths, "--profile", "--seconds", "0").stdout
    assert max(int(row.split()[6]) for row in profile.splitlines()[2:]) >= 16

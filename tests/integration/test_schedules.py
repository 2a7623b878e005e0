"""Each kind of tile that the CPU schedule has, at sizes that leave tails, against NumPy and on each vector width."""

import numpy as np
import pytest
from harness import Random, assert_close
from numpy.lib.stride_tricks import sliding_window_view


def windows(x, size, stride, fill=0.0):
    pad = (size - 1) // 2
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(padded, (size, size), axis=(2, 3))[:, :, ::stride, ::stride]


def conv(x, w, stride=1, groups=1):
    parts = zip(np.split(windows(x, w.shape[2], stride), groups, 1), np.split(w, groups))
    return np.concatenate([np.einsum("nchwrs,ocrs->nohw", a, b, optimize=True) for a, b in parts], 1)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def normalized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def relu(x):
    return np.maximum(x, 0)


# name: (the shapes of a, b, ...; a capital is a weight, and "n" and "m" are symbolic sizes), Relax, NumPy
FUNCTIONS = {
    "packed_product": (
        {"a": (37, 50), "B": (50, 83), "C": (83,)},
        "R.tanh(R.matmul(a, B) + C)",
        lambda a, b, c: np.tanh(a @ b + c),
    ),
    "narrow_product": ({"a": (300, 9), "B": (9, 3)}, "R.matmul(a, B)", np.matmul),
    "vector_product": ({"a": (1, 131), "B": (150, 131)}, "R.matmul(a, R.permute_dims(B))", lambda a, b: a @ b.T),
    "dot_product": ({"a": (1, 131), "b": (21, 131)}, "R.matmul(a, R.permute_dims(b))", lambda a, b: a @ b.T),
    "packed_in_call": ({"a": (40, 19), "b": (70, 19)}, "R.matmul(a, R.permute_dims(b))", lambda a, b: a @ b.T),
    "symbolic_rows": ({"a": ("n", 20), "B": (20, 70)}, "R.matmul(a, B)", np.matmul),
    "attention": (
        {"a": (8, "n", 16), "b": (8, "n", 16)},
        "R.matmul(R.nn.softmax(R.matmul(a, R.permute_dims(b, [0, 2, 1]))), b)",
        lambda a, b: softmax(a @ b.transpose(0, 2, 1)) @ b,
    ),
    "long_softmax": ({"a": (9, "n", 400)}, "R.nn.softmax(R.reshape(a, (9, -1)))", lambda a: softmax(a.reshape(9, -1))),
    "appended_cache": (
        {"a": (3, 1, 32), "b": (3, 20, 32), "c": (3, 1, 32)},
        "R.matmul(a, R.permute_dims(R.concat((b, c), axis=1), [0, 2, 1]))",
        lambda a, b, c: a @ np.concatenate([b, c], 1).transpose(0, 2, 1),
    ),
    "strided_conv": (
        {"a": (2, 3, 17, 19), "B": (24, 3, 3, 3)},
        "R.nn.relu(R.nn.conv2d(a, B, strides=2, padding=1))",
        lambda a, b: relu(conv(a, b, 2)),
    ),
    "winograd_with_residual": (
        {"a": (1, 64, 18, 15), "B": (64, 64, 3, 3), "C": (64, 64, 3, 3)},
        "R.nn.relu(R.nn.conv2d(R.nn.relu(R.nn.conv2d(a, B, padding=1)), C, padding=1) + a)",
        lambda a, b, c: relu(conv(relu(conv(a, b)), c) + a),
    ),
    "winograd_small_image": ({"a": (1, 96, 5, 7), "B": (104, 96, 3, 3)}, "R.nn.conv2d(a, B, padding=1)", conv),
    "depthwise": (
        {"a": (1, 4, 13, 21), "B": (40, 4, 1, 1), "C": (40, 1, 5, 5)},
        "R.nn.conv2d(R.nn.conv2d(a, B), C, padding=2, groups=40)",
        lambda a, b, c: conv(conv(a, b), c, groups=40),
    ),
    "grouped": (
        {"a": (1, 12, 9, 9), "B": (60, 4, 3, 3)},
        "R.nn.conv2d(a, B, padding=1, groups=3)",
        lambda a, b: conv(a, b, groups=3),
    ),
    "transposed_conv": (
        {"a": (2, 6, 5, "n"), "B": (6, 24, 2, 2)},
        "R.nn.conv2d_transpose(a, B, strides=2, groups=2)",
        lambda a, b: np.einsum("ngchw,gcors->ngohrws", a.reshape(2, 2, 3, 5, -1), b.reshape(2, 3, 24, 2, 2)).reshape(
            2, 48, 10, -1
        ),
    ),
    "pool": (
        {"a": (2, 3, 11, 70)},
        "R.nn.max_pool2d(a, 3, strides=2, padding=1)",
        lambda a: windows(a, 3, 2, -np.inf).max((4, 5)),
    ),
    "row_norm": (
        {"a": ("n", 100), "B": (100,), "C": (100,)},
        "R.nn.layer_norm(a, B, C, axes=[-1])",
        lambda a, b, c: normalized(a) * b + c,
    ),
    "column_softmax": ({"a": (9, 7, 150)}, "R.nn.softmax(a, axis=1)", lambda a: softmax(a, 1)),
    "long_sum": ({"a": (300, 1001)}, "R.mean(a * a)", lambda a: np.mean(a * a)),
    "symbolic_sum": ({"a": (5, "n")}, "R.sum(a, axis=1)", lambda a: a.sum(1)),
    "transpose": (
        {"a": (2, 29, 43), "b": (2, 43, 29)},
        "R.permute_dims(a, [0, 2, 1]) + b",
        lambda a, b: a.transpose(0, 2, 1) + b,
    ),
    "symbolic_transpose": (
        {"a": (2, "n", "m"), "b": (2, "m", "n")},
        "R.permute_dims(a, [0, 2, 1]) + b",
        lambda a, b: a.transpose(0, 2, 1) + b,
    ),
    "symbolic_separable": (
        {"a": (2, 4, "m", "n"), "B": (24, 4, 1, 1), "C": (24, 1, 5, 5), "D": (16, 24, 1, 1)},
        "R.nn.conv2d(R.nn.conv2d(R.nn.conv2d(a, B), C, strides=2, padding=2, groups=24), D)",
        lambda a, b, c, d: conv(conv(conv(a, b), c, 2, groups=24), d),
    ),
    "symbolic_pool": (
        {"a": (1, 3, "m", "n")},
        "R.nn.max_pool2d(a, 3, padding=1)",
        lambda a: windows(a, 3, 1, -np.inf).max((4, 5)),
    ),
    "symbolic_reflection": (
        {"a": ("m", "n")},
        'R.nn.pad(a, [1, 1, 9, 3], pad_mode="reflect")',
        lambda a: np.pad(a, [(1, 1), (9, 3)], "reflect"),
    ),
    "reversed_and_joined": (
        {"a": (3, 37), "b": (3, 5)},
        "R.concat((R.flip(a, 1), R.exp(b), a), axis=1)",
        lambda a, b: np.concatenate([a[:, ::-1], np.exp(b), a], 1),
    ),
}
LENGTHS = (1, 7, 16, 75)


def script():
    lines = ["@I.ir_module", "class Module:"]
    for name, (shapes, relax, _) in FUNCTIONS.items():
        parameters = ", ".join(f'{name}_{letter}: R.Tensor({shape}, "float32")' for letter, shape in shapes.items())
        lines += ["    @R.function", f"    def {name}({parameters}):"]
        lines += [f"        {letter} = {name}_{letter}" for letter in shapes] + [f"        return {relax}"]
    return "\n".join(lines) + "\n"


def make_array(shape, length, seed):
    sizes = [{"n": length, "m": 2 + 20 * length % 37}.get(size, size) for size in shape]
    return np.random.default_rng(seed).standard_normal(sizes).astype("float32")


def make_weight(shape):
    """Small multiples of 1/256 are exact in bfloat16, so the larger weights are stored narrow."""
    return np.round(make_array(shape, 0, len(shape)) * 16) / 256


@pytest.fixture(scope="module", params=["native", "x86-64-v3", "x86-64"])
def library(request, module_tenon):
    shapes = {f"{name}_{letter}": shape for name, row in FUNCTIONS.items() for letter, shape in row[0].items()}
    weights = {name: make_weight(shape) for name, shape in shapes.items() if name[-1].isupper()}
    options = [] if request.param == "native" else ["--cpu", request.param]
    return module_tenon.build(script(), *options, weights=weights)


@pytest.mark.parametrize("length", [8_000_003, "n"])
def test_long_sum_does_not_drift(tenon, length):
    library = tenon.build(f'@R.function\ndef main(x: R.Tensor(({length!r},), "float32")):\n    return R.sum(x)')
    for size in [8_000_003, 5, 0] if length == "n" else [length]:
        assert_close(tenon.run(library, np.full(size, 0.1, "float32"))[0], np.float32(size / 10), 1e-4, 0)


def test_sizes_broadcast_during_the_call(tenon):
    library = tenon.build("""
        @R.function
        def main(a: R.Tensor(("i", "j"), "float32"), b: R.Tensor(("k", "l"), "float32")):
            return R.subtract(a, b)
    """)
    random = Random()
    for left, right in [((5, 43), (5, 43)), ((5, 1), (1, 43)), ((1, 3), (9, 1)), ((1, 1), (2, 0))]:
        a, b = random(*left), random(*right)
        assert_close(tenon.run(library, a, b)[0], a - b)


def test_symbolic_product_packs_only_large_matrices(tenon):
    library = tenon.build("""
        @R.function
        def main(a: R.Tensor((2, "m", "k"), "float32"), b: R.Tensor((2, "k", "n"), "float32")):
            return R.matmul(a, b)
    """)
    random = Random()
    for m, k, n in [(53, 700, 301), (3, 700, 301), (53, 9, 37), (53, 0, 5)]:
        a, b = random(2, m, k), random(2, k, n)
        assert_close(tenon.run(library, a, b)[0], a @ b, 1e-4, 1e-3)


def test_mean_of_a_large_symbolic_image(tenon):
    library = tenon.build("""
        @R.function
        def main(x: R.Tensor(("n", "h", "w", 96), "float32")):
            return R.mean(x, axis=[1, 2])
    """)
    for shape in [(2, 37, 41, 96), (1, 1, 3, 96)]:
        x = Random()(*shape)
        assert_close(tenon.run(library, x)[0], x.mean((1, 2)), 1e-4, 1e-5)


def test_padding_meets_infinite_weights(tenon):
    """Rows that lie wholly in the padding have a loop of their own, in which zero times infinity is still NaN."""
    x, w = Random()(1, 16, 4, 40), np.ones((16, 1, 3, 3), "float32")
    w[3, 0, 0, 1] = np.inf
    text = """
        @R.function
        def main(x: R.Tensor((1, "h", "w", 16), "float32"), k: R.Tensor((16, 1, 3, 3), "float32")):
            return R.nn.conv2d(x, k, padding=1, groups=16, data_layout="NHWC")
    """
    (result,) = tenon.run(tenon.build(text, weights={"k": w}), x.transpose(0, 2, 3, 1).copy())
    with np.errstate(invalid="ignore"):
        wanted = (windows(x, 3, 1) * w[None, :, :, None]).sum((4, 5))
    assert np.isnan(wanted[0, 3, 0]).all()
    assert_close(result, wanted.transpose(0, 2, 3, 1), 1e-4, 1e-4)


def test_dequantized_weights_stay_narrow_for_one_row(tenon):
    random = Random()
    x, w, scale = random(1, 500), random(600, 500, dtype="int8"), random(600, 1)
    text = """
        @R.function
        def main(x: R.Tensor((1, 500), "float32"), w: R.Tensor((600, 500), "int8"), scale: R.Tensor((600, 1), "float32")):
            return R.matmul(x, R.permute_dims(R.astype(w, "float32") * scale))
    """
    library = tenon.build(text, weights={"w": w, "scale": scale})
    assert_close(tenon.run(library, x)[0], x @ (w * scale).T, 1e-4, 1e-4)
    assert library.stat().st_size < 2 * w.nbytes


@pytest.mark.parametrize("name", FUNCTIONS)
def test_matches_numpy(module_tenon, library, name):
    shapes, _, reference = FUNCTIONS[name]
    for length in LENGTHS if any("n" in shape for shape in shapes.values()) else LENGTHS[:1]:
        arrays = {
            key: make_weight(shape) if key.isupper() else make_array(shape, length, ord(key))
            for key, shape in shapes.items()
        }
        (result,) = module_tenon.run(library, *(array for key, array in arrays.items() if key.islower()), entry=name)
        wanted = reference(*(array.astype("float64") for array in arrays.values()))
        assert_close(result, np.asarray(wanted, "float32"), 1e-4, 1e-4)

"""Winograd's convolution serves learned weights, and never shows beyond a direct sum's rounding."""

import functools
import itertools

import numpy as np
import pytest
from harness import assert_close
from numpy.lib.stride_tricks import sliding_window_view

CHANNELS = 32
FILTERS = (CHANNELS, CHANNELS, 3, 3)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def whole(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape).astype("float32")


def convolve(x, w):
    padded = np.pad(x.astype("float64"), [(0, 0), (0, 0), (1, 1), (1, 1)])
    with np.errstate(all="ignore"):
        return np.einsum("nchwrs,ocrs->nohw", sliding_window_view(padded, (3, 3), (2, 3)), w.astype("float64"))


def script(weights, filters="w", result="y", image=(1, CHANNELS, 18, 21)):
    parameters = "".join(f', {name}: R.Tensor({w.shape}, "{w.dtype}")' for name, w in weights.items())
    return f"""
        @R.function
        def main(x: R.Tensor({image}, "float32"){parameters}):
            y = R.nn.conv2d(x, {filters}, padding=1)
            return {result}
    """


def holds_transformed_filters(tenon, text, weights):
    """Transformed filters are at least 16/9 as large as the plain ones, which are kept too."""
    tenon.build(text, "--weights", "external", weights=weights or None, name="libsized.so")
    return next(tenon.folder.glob("*sized.weights")).stat().st_size > 2.5 * LEARNED.nbytes


def is_transformed(tenon, weights, **parts):
    return holds_transformed_filters(tenon, script(weights, **parts), weights)


LEARNED = normal(*FILTERS) / 17
SCALE = 1 + normal(CHANNELS, 1, 1, 1) / 8
ZERO = 'R.const(0, "float32")'


def in_bfloat16(w):
    return (w.view("uint32") & 0xFFFF0000).view("float32")


def with_filter(number, w):
    return np.concatenate([LEARNED[:number], np.broadcast_to(np.float32(w), LEARNED[:1].shape), LEARNED[number + 1 :]])


# name: the weights, and the filters as an expression of them
TRANSFORMED = {
    "plain": ({"w": LEARNED}, "w"),
    "learned_in_bfloat16": ({"w": in_bfloat16(LEARNED)}, "w"),
    "float16": ({"w": LEARNED.astype("float16")}, 'R.astype(w, "float32")'),
    "scaled_and_turned": ({"w": LEARNED.T.copy(), "s": SCALE}, "R.permute_dims(w) * s"),
    "pruned": ({"w": LEARNED * (normal(*FILTERS, seed=1) > 0)}, "w"),
    "with_a_dead_filter": ({"w": with_filter(3, 0)}, "w"),
    "inline": ({}, f'R.const({LEARNED.tolist()}, "float32")'),
}


@pytest.mark.parametrize("name", TRANSFORMED)
def test_learned_filters_are_transformed(tenon, name):
    weights, filters = TRANSFORMED[name]
    assert is_transformed(tenon, weights, filters=filters)


# name: the weights, the filters as an expression of them, and their values
EXACT = {
    "ones": ({}, f'R.ones({FILTERS}, "float32")', np.ones(FILTERS)),
    "whole_numbers": ({"w": (w := whole(-500, 500, *FILTERS))}, "w", w),
    "eighths": ({"w": w / 8}, "w", w / 8),
    "inline": ({}, f'R.const({w.tolist()}, "float32")', w),
    "bytes": ({"w": (w := whole(-128, 128, *FILTERS).astype("int8"))}, 'R.astype(w, "float32")', w),
    "signs": ({"w": LEARNED}, "R.sign(w)", np.sign(LEARNED)),
    "rounded": ({"w": LEARNED * 64}, "R.round(w)", np.round(LEARNED * 64)),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_sums_stay_exact(tenon, name):
    weights, filters, values = EXACT[name]
    x = whole(1, 16, 1, CHANNELS, 18, 21)
    (result,) = tenon.run(tenon.build(script(weights, filters), weights=weights or None), x)
    assert (result == convolve(x, values)).all()


@pytest.mark.parametrize("odd_one", [1 / 9, whole(-99, 99, 1, CHANNELS, 3, 3), np.inf, normal(1, CHANNELS, 3, 3) * 1e9])
def test_one_filter_that_is_not_learned_decides(tenon, odd_one):
    assert not is_transformed(tenon, {"w": with_filter(5, odd_one)})


@pytest.mark.parametrize(
    ("result", "is_decisive"),
    [
        (f"y > {ZERO}", True),
        ('R.astype(R.nn.max_pool2d(R.nn.relu(y + x), [2, 2]), "uint8")', True),
        ("R.floor(R.cumsum(y, axis=3))", True),
        ("R.argmax(y, axis=1)", True),
        ("R.argsort(y)", True),
        ("R.sign(y)", True),
        ("R.nn.leakyrelu(y)", False),
        (f"R.where(y > {ZERO}, y, y * x)", False),
        (f"R.where(y > {ZERO}, y, x * (R.exp(y) - R.ones_like(y)))", False),
        (f"R.where(y > {ZERO}, x, x * x)", True),
        (f"R.where(y > {ZERO}, y, y + x)", True),
        (f"(y, R.where(x > {ZERO}, y, x))", False),
        ("R.argmax(R.matmul(y, R.permute_dims(x, [0, 1, 3, 2])), axis=1)", False),
    ],
)
def test_a_result_that_decides_something_is_direct(tenon, result, is_decisive):
    assert is_transformed(tenon, {"w": LEARNED}, result=result) != is_decisive


def spoil(x, name):
    if name == "fill_value":
        x[0, 0, 5, 6] = 1e20
    elif name == "large_pixels":
        x[-1, :, 2, 1], x[-1, :, -1, -1] = 1e4, -1e7
    elif name == "faint_region":
        x[:, :, 1:6, 2:7] *= 1e-8
    elif name == "hole":
        x[:, :, 2:5, 3:6] = 0
    elif name == "not_finite":
        x[0, 3, 5, 6], x[0, 7, -1, -1], x[-1, 1, 1, 1] = np.inf, -np.inf, np.nan
    elif name == "channel_of_nan":
        x[0, 4] = np.nan
    elif name == "nearly_overflowing":
        x *= 2e37


# The shapes of the image in the script and in the call, and the number of filters. "small" is small enough for F(2, 3).
# The resident layers' filters are transformed by the call, all at once. The deep layers' go in pieces: in blocks of
# channels, in padded panels, and whole.
LAYERS = {
    "fixed": ((1, CHANNELS, 18, 21), (1, CHANNELS, 18, 21), CHANNELS),
    "symbolic": (("n", CHANNELS, "h", "v"), (2, CHANNELS, 13, 10), CHANNELS),
    "small": ((1, CHANNELS, 6, 8), (1, CHANNELS, 6, 8), CHANNELS),
    "resident": ((1, 64, 34, 37), (1, 64, 34, 37), 60),
    "resident_and_symbolic": (("n", 64, "h", "v"), (2, 64, 13, 10), 64),
    "deep_and_small": ((1, 256, 7, 8), (1, 256, 7, 8), 64),
    "deep_and_odd": ((1, 131, 14, 13), (1, 131, 14, 13), 72),
    "deep_and_symbolic": (("n", 128, "h", "v"), (2, 128, 13, 10), 96),
}


def build_layer(tenon, layer):
    declared, shape, filters = LAYERS[layer]
    w = normal(filters, shape[1], 3, 3) / np.float32(3 * shape[1] ** 0.5)
    return tenon.build(script({"w": w}, image=declared), weights={"w": w}), shape, w


def assert_accurate(result, x, w, reference):
    wanted = reference(x, w)
    is_finite = np.isfinite(wanted)
    assert_close(result[~is_finite], wanted[~is_finite].astype("float32"))
    errors = np.abs(result[is_finite] - wanted[is_finite])
    assert (errors <= 4e-6 * reference(np.abs(x), np.abs(w))[is_finite]).all()


@pytest.mark.parametrize("layer", LAYERS)
def test_each_result_is_accurate_beside_its_own_window(tenon, layer):
    library, shape, w = build_layer(tenon, layer)
    names = ["none", "fill_value", "large_pixels", "faint_region", "hole", "not_finite", "channel_of_nan"]
    for name in [*names, "nearly_overflowing"]:
        x = normal(*shape)
        spoil(x, name)
        assert_accurate(tenon.run(library, x)[0], x, w, convolve)


@pytest.mark.parametrize(("precision", "bound"), [("bfloat16", 0.003), ("int8", 0.015)])
def test_narrowed_small_tiles_keep_each_result_to_its_own_window(tenon, precision, bound):
    """They have no direct sum to fall back on, so the library holds only the transformed filters."""
    w = normal(256, 256, 3, 3) / np.float32(48)
    library = tenon.build(script({"w": w}, image=(1, 256, 7, 8)), "--precision", precision, weights={"w": w})
    assert library.stat().st_size < w.nbytes + 2e5
    for name in ["none", "large_pixels", "faint_region", "hole", "not_finite"]:
        x = normal(1, 256, 7, 8)
        spoil(x, name)
        (result,), wanted = tenon.run(library, x), convolve(x, w)
        is_finite = np.isfinite(wanted)
        assert (np.isfinite(result) == is_finite).all(), name
        errors = np.abs(result[is_finite] - wanted[is_finite])
        assert (errors <= bound * convolve(np.abs(x), np.abs(w))[is_finite]).all(), name


@pytest.mark.parametrize("layer", LAYERS)
def test_padding_and_rectified_pixels_are_not_computed_directly(tenon, layer):
    """A row that was computed directly would keep its bits when a NaN at its edge sends it there."""
    library, shape, _ = build_layer(tenon, layer)
    x = np.maximum(normal(*shape), 0)
    (quick,) = tenon.run(library, x)
    x[:, :, :, 0] = np.nan
    (direct,) = tenon.run(library, x)
    assert_close(quick[..., 2:], direct[..., 2:])
    assert (quick != direct)[..., 2:].any(axis=(0, 1, 3)).all()


def convolve_signal(x, w, dilation):
    reach = dilation * (w.shape[2] - 1)
    padded = np.pad(x.astype("float64"), [(0, 0), (0, 0), (reach // 2, reach - reach // 2)])
    with np.errstate(all="ignore"):
        return np.einsum(
            "nctk,ock->not", sliding_window_view(padded, reach + 1, 2)[..., ::dilation], w.astype("float64")
        )


# name: the taps, the dilation, and the shapes of the signal in the script and in the calls
SIGNALS = {
    "three": (3, 1, (1, 224, 1003), [(1, 224, 1003)]),
    "five_dilated": (5, 2, (2, 64, 150), [(2, 64, 150)]),
    "six": (6, 1, (1, 195, 802), [(1, 195, 802)]),
    "seven_dilated": (7, 5, ("n", 96, "t"), [(2, 96, 112), (1, 96, 16), (0, 96, 16)]),
    "eleven": (11, 1, ("n", 256, "t"), [(1, 256, 61), (3, 256, 1), (1, 256, 2)]),
    "five_and_deep": (5, 1, (1, 512, 130), [(1, 512, 130)]),
}


def build_signal_layer(tenon, name, *options):
    """The pool makes the planner expect a long signal."""
    taps, dilation, declared, shapes = SIGNALS[name]
    w, reach = normal(136, declared[1], taps) / np.float32((taps * declared[1]) ** 0.5), dilation * (taps - 1)
    text = f"""
        @R.function
        def main(x: R.Tensor({declared}, "float32"), w: R.Tensor({w.shape}, "float32")):
            y = R.nn.conv1d(x, w, padding=({reach // 2}, {reach - reach // 2}), dilation={dilation})
            return y, R.nn.max_pool1d(x, 1, strides=32)
    """
    return tenon.build(text, *options, weights={"w": w}), shapes, w, dilation


def spoil_signal(x, name):
    place = x.shape[2] // 3
    if name == "large_pixel":
        x[-1:, :, place] = 1e7
    elif name == "silence":
        x[:, :, place : 2 * place] = 0
    elif name == "fading":
        x *= np.float32(0.5) ** (np.arange(x.shape[2]) % 40)
    elif name == "not_finite":
        x[:, 3, place], x[:, 7, -1] = np.inf, np.nan


@pytest.mark.parametrize("signal", SIGNALS)
def test_each_result_of_a_signal_is_accurate_beside_its_own_window(tenon, signal):
    library, shapes, w, dilation = build_signal_layer(tenon, signal, "--checked-all")
    for shape, name in itertools.product(shapes, ["none", "large_pixel", "silence", "fading", "not_finite"]):
        x = normal(*shape)
        spoil_signal(x, name)
        assert_accurate(tenon.run(library, x)[0], x, w, functools.partial(convolve_signal, dilation=dilation))


def assert_mostly_transformed(tenon, library, shape):
    """A NaN sends its tile to the direct sums, which changes the bits of the results there whose windows lack it."""
    x = np.maximum(normal(*shape), 0)
    quick = tenon.run(library, x)[0]
    x[(0,) * x.ndim] = x[(-1,) * x.ndim] = x[tuple(size // 2 for size in shape)] = np.nan
    direct = tenon.run(library, x)[0]
    is_finite = np.isfinite(direct)
    assert_close(quick[is_finite], direct[is_finite])
    assert 0 < (quick != direct)[is_finite].mean() < 0.5


@pytest.mark.parametrize("signal", SIGNALS)
def test_a_signal_is_not_computed_directly(tenon, signal):
    library, shapes, _, _ = build_signal_layer(tenon, signal)
    assert_mostly_transformed(tenon, library, shapes[0])


def test_a_signal_that_may_be_short_is_computed_directly(tenon):
    """A few positions would not repay the transform of the filters."""
    text = """
        @R.function
        def main(x: R.Tensor((1, 256, "t"), "float32"), w: R.Tensor((256, 256, 5), "float32")):
            return R.nn.conv1d(x, w, padding=2)
    """
    library, x = tenon.build(text, weights={"w": normal(256, 256, 5) / 36}), normal(1, 256, 40)
    (before,) = tenon.run(library, x)
    x[0, 0, 0] = np.nan
    assert (tenon.run(library, x)[0] == before)[..., 3:].all()


# name: the call, and the shapes of the image and the filters
FOLDED = {
    "dilated": ("R.nn.conv2d(x, w, padding=2, dilation=2)", (1, 64, 33, 38), (64, 64, 3, 3)),
    "frames": ("R.nn.conv3d(x, w, padding=(0, 1, 1))", (2, 64, 3, 14, 13), (48, 64, 1, 3, 3)),
    "across_frames": ("R.nn.conv3d(x, w, padding=(1, 0, 0))", (1, 192, 15, 9, 8), (192, 192, 3, 1, 1)),
    "strided_rows": ("R.nn.conv2d(x, w, padding=(0, 3), strides=(2, 1))", (1, 128, 41, 27), (128, 128, 1, 7)),
}


@pytest.mark.parametrize("name", FOLDED)
def test_other_axes_and_dilations_are_folded_into_a_batch(tenon, name):
    call, image, filters = FOLDED[name]
    x, weights = normal(*image), {"w": normal(*filters) / 25}
    text = f"""
        @R.function
        def main(x: R.Tensor({image}, "float32"), w: R.Tensor({filters}, "float32")):
            y = R.nn.relu({call})
            return y
    """
    library = tenon.build(text, "--checked-all", weights=weights)
    assert_close(
        tenon.run(library, x)[0], tenon.run(tenon.build(text, "--plain", weights=weights, name="libplain.so"), x)[0]
    )
    assert_mostly_transformed(tenon, library, image)


def test_a_chain_that_may_go_in_bands_is_folded(tenon):
    """Its steps stand twice, so they can give no size a name."""
    weights = {"u": normal(128, 128, 7, 1) / 30, "v": normal(128, 128, 1, 7) / 30}
    text = """
        @R.function
        def main(x: R.Tensor((1, 128, "h", "w"), "float32"), u: R.Tensor((128, 128, 7, 1), "float32"),
                 v: R.Tensor((128, 128, 1, 7), "float32")):
            return R.nn.conv2d(R.nn.relu(R.nn.conv2d(x, u, padding=(3, 0))), v, padding=(0, 3))
    """
    x, plain = normal(1, 128, 13, 10), tenon.build(text, "--plain", weights=weights, name="libplain.so")
    assert_close(tenon.run(tenon.build(text, weights=weights), x)[0], tenon.run(plain, x)[0])


def test_a_result_that_leaves_a_branch_may_be_compared_outside(tenon):
    text = f"""
        @R.function
        def main(x: R.Tensor((1, {CHANNELS}, 18, 21), "float32"), c: R.Tensor((), "bool"), w: R.Tensor({FILTERS}, "float32")):
            if c:
                y = R.nn.conv2d(x, w, padding=1)
            else:
                y = x
            return y > {ZERO}
    """
    assert not holds_transformed_filters(tenon, text, {"w": LEARNED})


@pytest.mark.parametrize(("result", "is_decisive"), [("x", False), (f"Model.step(x, n - 1) > {ZERO}", True)])
def test_a_public_function_may_be_compared_by_its_caller(tenon, result, is_decisive):
    """A recursive call is not inlined, so the comparison and the convolution stay in different bodies."""
    image = f'R.Tensor((1, {CHANNELS}, 18, 21), "float32")'
    text = f"""
        @I.ir_module
        class Model:
            @R.function
            def step(x: {image}, n: R.Prim("int64")) -> {image}:
                if n > 0:
                    y = R.astype({result}, "float32")
                else:
                    y = x
                return R.nn.conv2d(y, R.const({LEARNED.tolist()}, "float32"), padding=1)
    """
    assert holds_transformed_filters(tenon, text, None) != is_decisive

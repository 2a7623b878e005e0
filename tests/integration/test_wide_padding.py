"""A window leaves out the terms that read padding, but only where that changes nothing."""

import numpy as np
import pytest
from harness import assert_close
from numpy.lib.stride_tricks import sliding_window_view

CHANNELS = 40


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def convolve(x, w, dilation=1):
    reach = dilation * (w.shape[-1] // 2)
    padded = np.pad(x, [(0, 0), (0, 0), (reach, reach), (reach, reach)]).astype("float64")
    windows = sliding_window_view(padded, (2 * reach + 1,) * 2, (2, 3))[..., ::dilation, ::dilation]
    with np.errstate(all="ignore"):
        return np.einsum("nchwrs,crs->nchw" if w.ndim == 3 else "nchwrs,ocrs->nohw", windows, w.astype("float64"))


def build(tenon, w, dilation, sides, *options):
    groups = CHANNELS // w.shape[1]
    weights = {"u": normal(CHANNELS, 4, 1, 1), "w": w, "v": normal(16, CHANNELS, 1, 1) / 6}
    parameters = "".join(f', {name}: R.Tensor({array.shape}, "float32")' for name, array in weights.items())
    script = f"""
        @R.function
        def main(x: R.Tensor({(1, 4, *sides)}, "float32"){parameters}):
            image = R.nn.conv2d(x, u)
            y = R.nn.conv2d(image, w, padding={dilation * (w.shape[-1] // 2)}, dilation={dilation}, groups={groups})
            return R.nn.conv2d(y, v)
    """

    def reference(x):
        y = convolve(convolve(x, weights["u"]), w if groups == 1 else w[:, 0], dilation)
        return convolve(y, weights["v"]).astype("float32")

    return tenon.build(script, *options, weights=weights), reference


@pytest.mark.parametrize("target", ["llvm", "c"])
@pytest.mark.parametrize(("window", "dilation", "depth"), [(3, 5, CHANNELS), (7, 1, CHANNELS), (5, 2, 1)])
def test_a_nan_reaches_only_the_windows_over_it(tenon, target, window, dilation, depth):
    w = normal(CHANNELS, depth, window, window) / 20
    library, reference = build(tenon, w, dilation, (9, 13), "--target", target)
    x = normal(1, 4, 9, 13)
    x[0, 0, 0, 0] = np.nan
    assert 0 < np.isnan(reference(x)).mean() < 0.5
    assert_close(tenon.run(library, x)[0], reference(x), 1e-4, 1e-4)


def test_any_sides(tenon):
    library, reference = build(tenon, normal(CHANNELS, CHANNELS, 3, 3) / 20, 24, ("h", "w"))
    for sides in [(1, 1), (2, 7), (26, 3), (25, 31), (5, 50)]:
        x = normal(1, 4, *sides)
        assert_close(tenon.run(library, x)[0], reference(x), 1e-4, 1e-4)


@pytest.mark.parametrize("dilation", [1, 5])
def test_few_filters_sum_along_the_channels(tenon, dilation):
    weights = {"u": normal(CHANNELS, 4, 1, 1), "w": normal(3, CHANNELS, 3, 3) / 20}
    script = f"""
        @R.function
        def main(x: R.Tensor((1, 4, "m", "n"), "float32"), u: R.Tensor(({CHANNELS}, 4, 1, 1), "float32"),
                 w: R.Tensor((3, {CHANNELS}, 3, 3), "float32")):
            return R.nn.conv2d(R.nn.conv2d(x, u), w, padding={dilation}, dilation={dilation})
    """
    library = tenon.build(script, weights=weights)
    for sides in [(1, 2), (7, 9), (12, 30)]:
        x = normal(1, 4, *sides)
        expected = convolve(convolve(x, weights["u"]), weights["w"], dilation)
        assert_close(tenon.run(library, x)[0], expected.astype("float32"), 1e-4, 1e-4)


def test_padding_times_an_infinite_weight_is_nan(tenon):
    w = normal(CHANNELS, CHANNELS, 3, 3) / 20
    w[0, 0, 0, 0] = np.inf
    library, _ = build(tenon, w, 12, (9, 9))
    assert np.isnan(tenon.run(library, normal(1, 4, 9, 9))[0]).all()

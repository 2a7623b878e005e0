"""Resizing, sampling and the suppression of boxes."""

import itertools

import numpy as np
import pytest
from harness import Random, Tenon
from harness.onnx_layers import assert_layers_agree
from harness.onnx_models import by_reference, onnx_model, refusal

random = Random(29)
TRANSFORMATIONS = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
IMAGES = [{"x": random(1, 2, 7, 10)}, {"x": random(2, 2, 4, 5)}]
OPEN = {"x": "n,2,h,w"}
TARGETS = {
    "up": np.float32([1, 1, 1.5, 2]),
    "down": np.float32([1, 1, 0.7, 0.6]),
    "pair": np.float32([2.7, 0.5]),
    "size": np.array([9, 3]),
    "roi": np.float32([0.1, -0.2, 0.9, 0.8]),
}


def nearest(transformation: str, rounding: str, operands: str) -> str:
    return f'Resize<coordinate_transformation_mode = "{transformation}", nearest_mode = "{rounding}">({operands})'


def test_ties_fall_as_in_onnx_runtime(tenon: Tenon) -> None:
    """At these sizes and scales, some source positions are whole or half pixels but for rounding."""
    modes = list(itertools.product(TRANSFORMATIONS[:3], ROUNDINGS))
    layers = [nearest(*mode, operands) for mode in modes for operands in ("x, , scale", "x, , , size")]
    calls = [
        {"x": np.arange(old, dtype="float32"), "scale": np.float32([scale]), "size": np.array([new])}
        for old, scale, new in [(14, 1.1, 46), (20, 0.3, 6), (30, 0.7, 22), (26, 1.2, 44), (10, 2.5, 1), (6, 3, 74)]
    ]
    assert_layers_agree(tenon, layers, *calls, shapes={"x": "n"})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_constant_scales(tenon: Tenon, mode: str) -> None:
    pairs = zip(TRANSFORMATIONS, itertools.cycle(["up", "down"]))
    layers = [f'Resize<mode = "{mode}", coordinate_transformation_mode = "{t}">(x, , {s})' for t, s in pairs]
    assert_layers_agree(tenon, layers, *IMAGES, weights=TARGETS, shapes=OPEN)


def test_options(tenon: Tenon) -> None:
    crop = 'coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 5.0'
    layers = [
        'Resize<mode = "linear", antialias = 1>(x, , down)',
        'Resize<mode = "cubic", antialias = 1, exclude_outside = 1, axes = [3, 2]>(x, , pair)',
        'Resize<mode = "cubic", cubic_coeff_a = -0.5, exclude_outside = 1, axes = [2, 3]>(x, , , size)',
        'Resize<mode = "linear", antialias = 1, axes = [2, 3], keep_aspect_ratio_policy = "not_larger">(x, , , size)',
        'Resize<axes = [2, 3], keep_aspect_ratio_policy = "not_smaller">(x, , , size)',
        f'Resize<mode = "linear", axes = [2, 3], {crop}>(x, roi, , size)',
        'Resize<mode = "linear", axes = [1, 3]>(x, , pair)',
    ]
    assert_layers_agree(tenon, layers, *IMAGES, weights=TARGETS, shapes=OPEN, peer=by_reference)


def test_scales_that_come_from_sizes(tenon: Tenon) -> None:
    layer = """$s = Shape(x) $f = Cast<to = 1>($s) $t = Add($f, more) $r = Div($t, $f)
               $y = Resize<mode = "linear">(x, , $r) $i = Cast<to = 7>($t) $z = Resize(x, , , $i)"""
    assert_layers_agree(tenon, [layer], *IMAGES, weights={"more": np.float32([0, 0, 4, 3])}, shapes=OPEN)


@pytest.mark.parametrize(
    ("opset", "layers"),
    [
        (7, ["Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"]),
        (9, ['Upsample<mode = "linear">(x, up)']),
        (10, ["Resize(x, down)", "Resize(x, up)", 'Resize<mode = "linear">(x, down)']),
        (11, [nearest("tf_half_pixel_for_nn", "floor", "x, none, up"), "$s = Shape(x) $y = Resize(x, none, none, $s)"]),
    ],
)
def test_old_opsets(tenon: Tenon, opset: int, layers: list[str]) -> None:
    assert_layers_agree(tenon, layers, *IMAGES, weights=TARGETS | {"none": np.float32([])}, shapes=OPEN, opset=opset)


def test_integers(tenon: Tenon) -> None:
    inputs = {"x": random(1, 2, 4, 5, dtype="uint8", high=256)}
    layers = ["Resize(x, , twice)", 'Resize<mode = "linear">(x, , twice)']
    assert_layers_agree(tenon, layers, inputs, weights={"twice": np.float32([1, 1, 2, 2])})


def test_grids(tenon: Tenon) -> None:
    inputs = IMAGES[1] | {"theta": random(2, 2, 3) * 1.5}
    layer = """$s = Shape(x) $g = AffineGrid(theta, $s) $y = GridSample(x, $g)
               $z = GridSample<mode = "cubic", padding_mode = "reflection", align_corners = 1>(x, $g)"""
    assert_layers_agree(tenon, [layer], inputs, shapes=OPEN)
    line = {"x": random(2, 3, 6), "g": random(2, 5, 1) * 1.2}
    assert_layers_agree(tenon, ['GridSample<padding_mode = "border">(x, g)'], line, peer=by_reference)


@pytest.mark.parametrize("opset", [10, 16])
def test_regions(tenon: Tenon, opset: int) -> None:
    rois = np.float32([[1, 0.5, 1, 7, 6.5], [0, -3, -1, 3.2, 2], [1, 4, 4, 4.2, 20]])
    inputs = IMAGES[1] | {"all": rois, "r": rois[:, 1:], "b": rois[:, 0].astype("int64")}
    layers = [
        "RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5>(x, r, b)",
        'RoiAlign<mode = "max", output_height = 2, sampling_ratio = 2>(x, r, b)',
        "MaxRoiPool<pooled_shape = [2, 2], spatial_scale = 0.5>(x, all)",
    ]
    assert_layers_agree(tenon, layers, inputs, shapes=OPEN, opset=opset)


def test_suppression_gives_a_size_that_later_nodes_can_use(tenon: Tenon) -> None:
    calls = [{"boxes": random(2, count, 4) + 1, "scores": random(2, 3, count)} for count in (12, 1)]
    layers = [
        "$y = NonMaxSuppression(boxes, scores, most, half, zero) $s = Shape($y) $t = Transpose($y)",
        "NonMaxSuppression<center_point_box = 1>(boxes, scores, most)",
        "NonMaxSuppression(boxes, scores)",
    ]
    weights = {"most": np.array([4]), "half": np.float32([0.2]), "zero": np.float32(0)}
    assert_layers_agree(tenon, layers, *calls, weights=weights, shapes={"boxes": "2,n,4", "scores": "2,3,n"})


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("Resize(x)", "either 'scales' or 'sizes'"),
        ("Resize(x, , pair)", "'scales' must have 4 values"),
        ("Resize(x, , roi)", "a scale must be positive"),
        ('Resize<coordinate_transformation_mode = "tf_crop_and_resize">(x, , up)', "needs the input 'roi'"),
        ('Resize<mode = "area">(x, , up)', "'mode' cannot be 'area'"),
    ],
)
def test_refusals(tenon: Tenon, layer: str, message: str) -> None:
    assert message in refusal(tenon, onnx_model(f"y = {layer}", IMAGES[0], TARGETS))

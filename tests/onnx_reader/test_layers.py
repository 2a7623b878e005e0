"""Convolutions, pools, norms, softmax and losses."""

from typing import Any

import numpy as np
import pytest
from harness import Random, Tenon
from harness.onnx_layers import assert_layers_agree
from harness.onnx_models import by_reference, onnx_model, refusal

random = Random(23)
IMAGES = [{"x": random(2, 4, 7, 9)}, {"x": random(1, 4, 6, 5)}]
OPEN = {"x": "n,4,h,w"}
WEIGHTS = {"w": random(6, 2, 3, 2), "t": random(4, 3, 3, 2), "b": random(6)}


def test_convolutions(tenon: Tenon) -> None:
    layers = [
        "Conv<group = 2, pads = [1, 0, 2, 1], dilations = [2, 1], strides = [1, 2]>(x, w, b)",
        'Conv<group = 2, auto_pad = "SAME_UPPER", strides = [2, 3]>(x, w)',
        'Conv<group = 2, auto_pad = "SAME_LOWER", strides = [3, 1], kernel_shape = [3, 2]>(x, w, b)',
        'Conv<group = 2, auto_pad = "VALID">(x, w)',
        'com.microsoft.FusedConv<group = 2, activation = "HardSigmoid", activation_params = [0.3, 0.4]>(x, w, b)',
        '$z = Conv<group = 2>(x, w) $y = com.microsoft.FusedConv<group = 2, activation = "Relu">(x, w, b, $z)',
        "ConvTranspose<group = 2, strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2]>(x, t, b)",
        'ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 1]>(x, t)',
        'ConvTranspose<auto_pad = "SAME_LOWER", strides = [2, 2], dilations = [1, 2]>(x, t)',
    ]
    assert_layers_agree(tenon, layers, *IMAGES, weights=WEIGHTS, shapes=OPEN)


@pytest.mark.parametrize("shapes", [OPEN, None])
def test_a_transpose_with_a_stated_size(tenon: Tenon, shapes: dict[str, str] | None) -> None:
    layers = [f"ConvTranspose<strides = [2, 2], output_shape = {size}>(x, t)" for size in ([13, 10], [14, 11])]
    assert_layers_agree(tenon, layers, IMAGES[1], weights=WEIGHTS, shapes=shapes)


def test_patches(tenon: Tenon) -> None:
    inputs = {
        "x": random(2, 4, 5, 4),
        "at": random(2, 24, 2, 4) * 3,
        "mask": random(2, 12, 2, 4),
        "c": random(2, 12, 9),
    }
    layers = [
        "DeformConv<group = 2, offset_group = 2, strides = [2, 1], pads = [0, 1, 0, 0]>(x, w, at, b, mask)",
        "Col2Im<strides = [2, 1], pads = [1, 0, 1, 1], dilations = [1, 2]>(c, size, block)",
    ]
    weights = WEIGHTS | {"size": np.array([5, 4]), "block": np.array([3, 2])}
    assert_layers_agree(tenon, layers, inputs, weights=weights, shapes={"x": "n,4,h,w"}, opset=22)


def test_pools(tenon: Tenon) -> None:
    window = "kernel_shape = [3, 2], strides = [2, 2]"
    layers = [
        f'MaxPool<{window}, auto_pad = "SAME_LOWER">(x)',
        f"$y, $i = MaxPool<{window}, pads = [1, 0, 1, 1], ceil_mode = 1, dilations = [1, 2]>(x)",
        f"$y, $i = MaxPool<{window}, storage_order = 1>(x)",
        f"$y, $i = MaxPool<{window}>(x) $s = Shape(x) $u = MaxUnpool<{window}>($y, $i, $s)",
        f'AveragePool<{window}, auto_pad = "SAME_UPPER">(x)',
        f'AveragePool<{window}, auto_pad = "SAME_UPPER", count_include_pad = 1>(x)',
        f"AveragePool<{window}, pads = [1, 1, 0, 1], ceil_mode = 1, count_include_pad = 1>(x)",
        f"LpPool<{window}, p = 3, pads = [1, 1, 0, 0], ceil_mode = 1>(x)",
        "GlobalAveragePool(x)",
        "GlobalMaxPool(x)",
        "GlobalLpPool<p = 1>(x)",
    ]
    assert_layers_agree(tenon, layers, *IMAGES, shapes=OPEN)


def test_norms(tenon: Tenon) -> None:
    weights = {"s": random(4), "b": random(4), "v": random(4) + 2, "one": random(1), "plane": random(4, 1, 1)}
    layers = [
        "BatchNormalization<epsilon = 0.1>(x, s, b, b, v)",
        "$y, $m, $v = BatchNormalization<training_mode = 1, momentum = 0.8>(x, s, b, b, v)",
        "InstanceNormalization(x, s, b)",
        "GroupNormalization<num_groups = 2>(x, s, b)",
        "$y, $m, $d = LayerNormalization<axis = 1>(x, plane, plane)",
        "LayerNormalization(x, plane)",
        "RMSNormalization<axis = -2>(x, one)",
        "SimplifiedLayerNormalization<axis = 1, epsilon = 0.01>(x, plane)",
        "LRN<size = 3, alpha = 2.0, beta = 0.6, bias = 1.5>(x)",
        "LpNormalization<axis = 1, p = 1>(x)",
        "$z = Sub(x, x) $y = LpNormalization($z)",
        "MeanVarianceNormalization(x)",
    ]
    assert_layers_agree(tenon, layers, *IMAGES, weights=weights, shapes=OPEN, opset=23)


@pytest.mark.parametrize(
    ("opset", "layer"),
    [
        (7, "BatchNormalization<spatial = 0>(x, each, each, each, each)"),
        (11, "$y = Softmax(x) $z = LogSoftmax<axis = -2>(x)"),
        (13, "$y = Softmax(x) $z = LogSoftmax<axis = 1>(x)"),
    ],
)
def test_each_opset_keeps_its_meaning(tenon: Tenon, opset: int, layer: str) -> None:
    weights = {"each": random(4, 7, 9) + 2}
    assert_layers_agree(tenon, [layer], IMAGES[0], weights=weights, shapes={"x": "n,4,7,9"}, opset=opset)


def test_groups_once_shared_their_scales(tenon: Tenon) -> None:
    def peer(_: Any, inputs: Any) -> list[Any]:
        weights = {"s": np.repeat(scales, 2)}
        return by_reference(onnx_model(f"y = {layer}", inputs, weights), inputs)

    layer, scales = "GroupNormalization<num_groups = 2>(x, s, s)", random(2)
    assert_layers_agree(tenon, [layer], IMAGES[0], weights={"s": scales}, opset=18, peer=peer)


def test_losses(tenon: Tenon) -> None:
    inputs = {"x": random(3, 4, 5), "t": random(3, 5, dtype="int64", low=0, high=4)}
    layers = [
        "NegativeLogLikelihoodLoss<ignore_index = 2>(x, t, w)",
        '$y, $p = SoftmaxCrossEntropyLoss<reduction = "none">(x, t)',
    ]
    assert_layers_agree(tenon, layers, inputs, weights={"w": random(4) + 2}, shapes={"x": "n,4,m"}, peer=by_reference)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("Conv<group = 2, strides = [1]>(x, w)", "'strides' must have 2 values"),
        ("Conv<group = 2, pads = [0, 0, -1, 0]>(x, w)", "'pads' cannot hold -1"),
        ("Conv<group = 2, kernel_shape = [3, 3]>(x, w)", "kernel_shape must match"),
        ('Conv<group = 2, auto_pad = "SAME">(x, w)', "'auto_pad' cannot be 'SAME'"),
        ("Conv(x, b)", "'W' must have 4 dimensions"),
        ("ConvTranspose(x, t, b)", "one element for each channel"),
        ("MaxPool(x)", "needs the attribute 'kernel_shape'"),
        ("LRN<size = 0>(x)", "'size' must be from 1 to 2147483647, but is 0"),
        ("Softmax<axis = 4>(x)", "axis 4 is out of range"),
    ],
)
def test_refusals(tenon: Tenon, layer: str, message: str) -> None:
    assert message in refusal(tenon, onnx_model(f"y = {layer}", IMAGES[0], WEIGHTS))

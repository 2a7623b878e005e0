"""Sizes that a model computes, slices and bounds stay expressions of its inputs' sizes."""

import numpy as np
from harness import Random
from harness.onnx_models import assert_agrees, onnx_model, save_onnx

array = Random()
INTEGERS = {name: np.int64([value]) for name, value in {"zero": 0, "one": 1, "two": 2}.items()}


def script_of(tenon, model) -> str:
    return tenon("opt", save_onnx(tenon, model)).stdout


def test_a_table_of_positions_bounds_the_length(tenon):
    nodes = """
        sizes = Shape(x)
        length = Gather(sizes, zero)
        positions = Slice(table, zero, length)
        y = Add(x, positions)
    """
    model = onnx_model(nodes, {"x": array(3, 4)}, {"table": array(9, 4), **INTEGERS}, shapes={"x": "n,4"})
    assert_agrees(tenon, model, *({"x": array(length, 4)} for length in (0, 1, 9)))
    script = script_of(tenon, model)
    assert '"tir_var_upper_bound": {"n": 9}' in script
    assert "match_cast" not in script


def test_a_size_that_cannot_be_negative_bounds_the_length(tenon):
    nodes = """
        length = Shape(x)
        twice = Mul(length, two)
        odd = Sub(twice, one)
        row = ConstantOfShape(odd)
        last = Sub(length, one)
        half = Slice(row, last, odd)
        y = Add(x, half)
    """
    model = onnx_model(nodes, {"x": array(3)}, INTEGERS, shapes={"x": "n"})
    assert_agrees(tenon, model, {"x": array(1)}, {"x": array(5)})
    script = script_of(tenon, model)
    assert '"tir_var_lower_bound": {"n": 1}' in script
    assert "match_cast" not in script


def test_a_slice_to_a_billion_keeps_the_size(tenon):
    nodes = """
        whole = Slice(x, zero, far)
        y = Add(x, whole)
    """
    model = onnx_model(nodes, {"x": array(3)}, {"far": np.int64([10**9]), **INTEGERS}, shapes={"x": "n"})
    assert_agrees(tenon, model, {"x": array(0)}, {"x": array(5)})
    assert "T.min" not in script_of(tenon, model)


def test_a_repeated_nonzero_gives_one_size(tenon):
    nodes = """
        first = NonZero(x)
        second = NonZero(x)
        y = Add(first, second)
    """
    inputs = {"x": np.float32([0, 2, 0, 3])}
    model = onnx_model(nodes, inputs)
    assert_agrees(tenon, model, inputs)
    assert script_of(tenon, model).count("match_cast") == 1


def test_a_size_that_is_halved_by_truncation_is_the_tensors_own(tenon):
    """PyTorch's exporter spells the side of a strided convolution's result so."""
    nodes = """
        c = Conv<strides=[2], pads=[1, 1]>(x, w)
        h = Shape<start=2>(x)
        less = Sub(h, one)
        half = Div(less, two)
        side = Add(half, one)
        shape = Concat<axis=0>(two, side)
        y = Reshape<allowzero=1>(c, shape)
    """
    weights = {"w": np.ones((2, 1, 3), "float32"), "one": [1], "two": [2]}
    calls = [{"x": np.arange(h, dtype="float32").reshape(1, 1, h)} for h in (1, 6, 7)]
    model = onnx_model(nodes, calls[0], weights, shapes={"x": "1,1,h"})
    assert "match_cast" not in script_of(tenon, model)
    assert_agrees(tenon, model, *calls)

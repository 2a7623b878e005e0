"""Models whose data movement once led the planner to slow kernels: each is right, and its plan has the intended form."""

import json
import re

import numpy as np
from harness import Random
from harness.onnx_models import assert_agrees, onnx_model, save_onnx


def plan_of(tenon, model):
    return tenon("opt", save_onnx(tenon, model), "--passes", "plan").stdout


def test_shuffled_concatenations_do_not_nest(tenon):
    """As in ShuffleNet, half of the channels pass each block untouched."""
    random, nodes = Random(), ""
    for i in range(4):
        nodes += f"""
            kept{i}, taken{i} = Split<axis=1, num_outputs=2>(x{i})
            made{i} = MatMul(taken{i}, w)
            joined{i} = Concat<axis=1>(kept{i}, made{i})
            halves{i} = Reshape(joined{i}, halved)
            turned{i} = Transpose<perm=[0, 2, 1]>(halves{i})
            x{i + 1} = Reshape(turned{i}, whole)
        """
    inputs = {"x0": random(40, 116)}
    model = onnx_model(
        nodes, inputs, {"w": random(58, 58) / 8, "halved": [40, 2, 58], "whole": [40, 116]}, outputs="x4"
    )
    assert_agrees(tenon, model, inputs)
    assert max(line.count("if_then_else") for line in plan_of(tenon, model).splitlines()) <= 3


def test_a_product_takes_its_rows_along_the_sequence(tenon):
    random = Random()
    nodes = "t = Transpose<perm=[1, 0, 2]>(x) y = MatMul(t, w)"
    inputs = {"x": random(2, 50, 32)}
    model = onnx_model(nodes, inputs, {"w": random(32, 48)})
    assert_agrees(tenon, model, inputs)
    extents = re.findall(r"T\.stage\((.*), plan=\{\"dot\"", plan_of(tenon, model))
    assert extents == ["T.int64(2), T.int64(50), T.int64(48)"]


def test_a_product_after_an_enlarged_image_keeps_whole_tiles(tenon):
    random = Random()
    nodes = """
        large = Resize<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor">(a, , scales)
        joined = Concat<axis=3>(large, b)
        y = MatMul(joined, w)
    """
    inputs = {"a": random(1, 20, 20, 32), "b": random(1, 40, 40, 32)}
    model = onnx_model(nodes, inputs, {"w": random(64, 32), "scales": np.float32([1, 2, 2, 1])})
    assert_agrees(tenon, model, inputs)
    assert not re.search(r"T\.stage\(T\.int64\(2\), .*plan=\{\"dot\"", plan_of(tenon, model))


def test_a_weight_that_layers_share_is_packed_by_the_build(tenon):
    """As in ALBERT. The packed copies are equal, and so do not swell the library."""
    random = Random()
    nodes = " ".join(f"h{i} = MatMul(x{i}, w) x{i + 1} = Tanh(h{i})" for i in range(6))
    model = onnx_model(nodes, {"x0": random(64, 512)}, {"w": random(512, 512) / 20}, outputs="x6")
    tenon.build(save_onnx(tenon, model), "--report", "report.json")
    units = json.loads((tenon.folder / "report.json").read_text())["unit_list"]
    assert {unit["name"] for unit in units} == {"matmul", "main"}


def test_a_named_size_is_as_long_as_its_expression(tenon):
    """Two lengths that may broadcast give the sum a length with a name. Only a long signal is worth transforming."""
    random = Random()
    nodes = """
        long = Resize<mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor">(a, , scales)
        sum = Add(long, b)
        y = Conv<pads=[9, 9], dilations=[3]>(sum, w)
    """
    inputs = {"a": random(1, 96, 5), "b": random(1, 96, 100)}
    weights = {"w": random(96, 96, 7) / 25, "scales": np.float32([1, 1, 20])}
    model = onnx_model(nodes, inputs, weights, shapes={"a": "1,96,n", "b": "1,96,m"})
    assert_agrees(tenon, model, inputs)
    assert "lines" in tenon("build", save_onnx(tenon, model), "--emit", "tir", "-o", "-").stdout


def test_an_enlarged_result_is_turned_over_after_it_is_computed(tenon):
    """The convolution leaves its channels last, and the result has them first."""
    random = Random()
    nodes = 'small = Conv(x, w) y = Resize<mode="linear">(small, , scales)'
    inputs = {"x": random(1, 8, 6, 7)}
    weights = {"w": random(21, 8, 1, 1), "scales": np.float32([1, 1, 8, 8])}
    assert_agrees(tenon, onnx_model(nodes, inputs, weights, shapes={"x": "n,8,h,w"}), inputs)

"""Constants, in each spelling."""

import numpy as np
from harness import Random
from harness.onnx_models import assert_agrees, onnx_model


def test_every_kind_of_constant_reaches_the_results(tenon):
    inputs = {"x": Random()(2, 3)}
    nodes = """
        y = Identity(x)
        one = Constant<value_float = 1.5>()
        some = Constant<value_floats = [1.5, 2.5]>()
        count = Constant<value_int = 7>()
        sizes = Constant<value_ints = [1, 2, 3]>()
        table = Constant<value = float[2, 2] {1, 2, 3, 4}>()
        copy = Identity(w)
    """
    weights = {"w": np.arange(300, dtype="int16")}
    model = onnx_model(nodes, inputs, weights, outputs="y, one, some, count, sizes, table, copy", shapes={"x": "n,3"})
    assert_agrees(tenon, model, inputs)

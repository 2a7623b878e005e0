"""What ONNX models need of the device beyond plain kernels: random keys, and tensors that grow in a loop."""

import numpy as np
import pytest
from harness import Random, Tenon, assert_close
from harness.onnx_models import assert_agrees, onnx_model, save_onnx

random = Random(3)


def test_draws_are_those_of_the_cpu(tenon: Tenon) -> None:
    x = np.zeros(500, "float32")
    nodes = "a = RandomNormalLike<mean=1.0>(x) b = RandomUniformLike<low=-2.0, high=5.0>(x)"
    model = save_onnx(tenon, onnx_model(nodes, {"x": x}, outputs="a, b"))
    tenon("build", model, "-o", "libcpu.so")
    for got, wanted in zip(tenon.run(tenon.build(model), x), tenon.run(tenon.folder / "libcpu.so", x), strict=True):
        assert_close(got, wanted, 0, 0)


def test_pads_that_are_data(tenon: Tenon) -> None:
    """The address of each result is a polynomial with as many terms as the simplifier holds."""
    inputs = {"x": random(1, 3, 4, 5), "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1])}
    assert_agrees(tenon, onnx_model('y = Pad<mode="edge">(x, pads)', inputs), inputs)


@pytest.mark.parametrize(
    "nodes",
    [
        'y = LSTM<hidden_size=2, direction="bidirectional">(x, W, W)',
        "y = DFT(x, five, zero)",
        "y = DFT(x, length, zero)",
        """empty = SequenceEmpty() list = Loop(five, "", empty) <body = g (int64 i, bool c, old) => (bool d, new) {
            d = Identity(c) part = Gather(x, i) new = SequenceInsert(old, part) }> y = ConcatFromSequence<axis=0>(list)""",
    ],
    ids=["lstm", "dft of 5", "dft of 64", "list"],
)
def test_agrees_with_onnx_runtime(tenon: Tenon, nodes: str) -> None:
    inputs = {"x": random(6, 1, 2)}
    weights = {"W": random(2, 8, 2), "zero": np.int64(0), "five": np.int64(5), "length": np.int64(64)}
    assert_agrees(tenon, onnx_model(nodes, inputs, weights, shapes={"x": "n,1,2"}), inputs)

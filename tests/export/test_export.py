"""examples/export.py, from an ONNX model to a library. PyTorch is too large to install for a test."""

import sys

import numpy as np
import onnx
from harness import Random, assert_close
from harness.outside import CHECKOUT, call
from onnx import helper, numpy_helper
from safetensors.numpy import save_file

EXPORT = CHECKOUT / "examples/export.py"
random = Random()


def export(tenon, nodes, weights):
    """Builds a model from `in` to `out`, both of four columns, as docs/importing.md does."""
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 4]) for name in ["in", "out"])
    arrays = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "model", [x], [y], arrays)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), tenon.folder / "model.onnx")
    call(tenon, sys.executable, EXPORT, "model.onnx", "model.py")
    return tenon.build(tenon.folder / "model.py", "--params", "model.safetensors")


def test_each_weight_reaches_its_parameter_whatever_its_name(tenon):
    names = ["fc.weight", "fc_weight", "fc/weight", "onnx::MatMul_7", "0.bias", "lambda", "R", "größe", "lv"]
    weights = {name: random(4, 4) for name in names}
    values = ["in", *(f"value{index}" for index in range(len(names) - 1)), "out"]
    nodes = [helper.make_node("MatMul", [values[i], name], [values[i + 1]]) for i, name in enumerate(names)]
    library = export(tenon, nodes, weights)
    for x in [random(1, 4), random(5, 4)]:
        assert_close(tenon.run(library, x)[0], np.linalg.multi_dot([x, *weights.values()]))


def test_a_model_without_weights(tenon):
    x = random(2, 4)
    assert_close(tenon.run(export(tenon, [helper.make_node("Relu", ["in"], ["out"])], {}), x)[0], np.maximum(x, 0))


def test_mistakes(tenon):
    tenon.write("", "model.onnx")
    assert "not a .onnx or .pt2 file" in call(tenon, sys.executable, EXPORT, "model.pth", "model.py", fails=True)
    assert "must be a .py file" in call(tenon, sys.executable, EXPORT, "model.onnx", "model.so", fails=True)


def test_only_an_earlier_export_is_overwritten(tenon):
    for _ in range(2):
        export(tenon, [helper.make_node("Add", ["in", "bias"], ["out"])], {"bias": random(4)})
    source = tenon.write("import torch\n", "network.py")
    save_file({"w": random(2)}, tenon.folder / "trained.safetensors", {"format": "pt"})
    for script in "network.py", "trained.py":
        assert "would be overwritten" in call(tenon, sys.executable, EXPORT, "model.onnx", script, fails=True)
    assert source.read_text() == "import torch\n"

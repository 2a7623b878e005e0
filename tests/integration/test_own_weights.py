"""Weights that belong to one entry, and weights that can be replaced after the build."""

import json
import shutil

import numpy as np
import pytest
from harness import Random, assert_close, save_weights
from harness.onnx_models import by_runtime, onnx_model, save_onnx

X = Random(1)(4, 128)
SCRIPT = """
    @R.function
    def main(x: R.Tensor((4, 128), "float32"), v: R.Tensor((128, 128), "float32"), w: R.Tensor((128, 128), "float32")):
        R.func_attr({"num_input": 1})
        return R.matmul(R.nn.relu(R.matmul(x, v)), w)
"""
V, W, OTHER = (Random(seed)(128, 128) / 8 for seed in (2, 3, 4))
REPLACEABLE = ["--weights", "replaceable"]


def expected(v, w):
    return np.maximum(X @ v, 0) @ w


def test_each_entry_has_its_own_and_equal_ones_are_stored_once(tenon):
    tenon.write(SCRIPT)
    for name, weights in {"a": {"v": V, "w": W}, "b": {"w": OTHER}, "all": {"v": V, "w": V}}.items():
        save_weights(tenon.folder / f"{name}.safetensors", weights)
    build = ["build", "a=model.py", "b=model.py", "-o", "libboth.so", "--report", "report.json"]
    tenon(*build, "--params=a=a.safetensors", "--params=b=b.safetensors", "--params=all.safetensors")
    assert_close(tenon.run(tenon.folder / "libboth.so", X, entry="a")[0], expected(V, W))
    assert_close(tenon.run(tenon.folder / "libboth.so", X, entry="b")[0], expected(V, OTHER))
    assert json.loads((tenon.folder / "report.json").read_text())["weights"] == 3
    assert "ENTRY=FILE" in tenon(*build, "--params=a.safetensors", "--params=b.safetensors", status=1).stderr
    assert "a, b" in tenon(*build, "--params=third=a.safetensors", status=1).stderr
    assert "parameter 'v' is a weight" in tenon(*build, "--params=a=a.safetensors", status=1).stderr


def retrain(tenon, source, *options):
    """Writes the weights alone, and checks that a whole build gives the same file and the old library."""
    before = (tenon.folder / "libmodel.so").read_bytes()
    tenon("build", source, *options, *REPLACEABLE, *tenon.options, "--emit", "weights", "-o", "model.weights")
    tenon("build", source, *options, *REPLACEABLE, *tenon.options, "-o", "again/libmodel.so")
    assert (tenon.folder / "again/libmodel.so").read_bytes() == before
    assert (tenon.folder / "again/model.weights").read_bytes() == (tenon.folder / "model.weights").read_bytes()


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_narrow_weights_can_be_replaced_too(tenon, precision):
    options = ["--precision", precision]
    library = tenon.build(SCRIPT, *REPLACEABLE, *options, weights={"v": 0 * V, "w": 1e6 * W})
    retrain(tenon, "model.py", *options, "--params", save_weights(tenon.folder / "new.safetensors", {"w": W, "v": V}))
    assert np.abs(tenon.run(library, X)[0] - expected(V, W)).max() < 0.05 * np.abs(expected(V, W)).max()


def test_the_library_is_the_same_whatever_the_values(tenon):
    """The first weights are equal, and would fit in bfloat16."""
    ones = np.ones_like(V)
    library = tenon.build(SCRIPT, *REPLACEABLE, weights={"v": ones, "w": ones})
    retrain(tenon, "model.py", "--params", save_weights(tenon.folder / "new.safetensors", {"w": W, "v": V}))
    assert_close(tenon.run(library, X)[0], expected(V, W))
    written = library.stat().st_mtime_ns
    tenon.build(SCRIPT, *REPLACEABLE, weights={"v": W, "w": V})
    assert library.stat().st_mtime_ns == written
    assert_close(tenon.run(library, X)[0], expected(W, V))


@pytest.mark.parametrize(
    ("mode", "script"), [("external", SCRIPT), ("replaceable", SCRIPT.replace("v)), w)", "w)), v)"))]
)
def test_a_file_of_another_build_or_layout_is_refused(tenon, mode, script):
    library = tenon.build(SCRIPT, "--weights", mode, weights={"v": V, "w": W})
    tenon.build(script, "--weights", mode, weights={"v": W, "w": V}, name="libother.so")
    shutil.copy(tenon.folder / "other.weights", tenon.folder / "model.weights")
    assert "another build" in tenon.run_fails(library, X)


IMAGE = {"x": Random(5)(1, 32, 16, 16)}


def network(filters, gain, offset, columns=16):
    nodes = f"""
        wide = Conv<pads = [1, 1, 1, 1]>(x, filters)
        offset = Constant<value = float[1] {{{offset}}}>()
        scaled = Mul(wide, gain)
        moved = Add(scaled, offset)
        y = Reshape(moved, shape)
    """
    return onnx_model(nodes, IMAGE, {"filters": filters, "gain": np.float32(gain), "shape": np.int64([-1, columns])})


def test_an_onnx_files_scalars_are_weights_too_and_its_sizes_are_not(tenon):
    filters = Random(6)(32, 32, 3, 3) / 16
    library = tenon.build(save_onnx(tenon, network(np.zeros_like(filters), 1, 0.0)), *REPLACEABLE)
    retrained = network(filters, 1.5, 0.25)
    retrain(tenon, save_onnx(tenon, retrained))
    assert_close(tenon.run(library, IMAGE["x"])[0], by_runtime(retrained, IMAGE)[0])
    reshaped = save_onnx(tenon, network(filters, 1.5, 0.25, columns=8))
    tenon("build", reshaped, *REPLACEABLE, "--emit", "weights", "-o", "model.weights")
    assert "another build" in tenon.run_fails(library, IMAGE["x"])


def test_the_steps_can_link_external_weights_apart(tenon):
    tenon.build(SCRIPT, "--weights=external", weights={"v": V, "w": W})

    def split():
        words = ["model.py", "--params=libmodel.so.safetensors", "--weights=external", *tenon.options]
        tenon("split", *words, "-o", "out/libmodel.so")
        return (tenon.folder / "out/model.layout").read_bytes()

    layout = split()
    tenon("codegen", "out/model.0.units", "-o", "code.part")
    tenon("pack", "out/model.0.folds", "-o", "weights.part")
    tenon("link", "out/model.recipe", "code.part", "--code-only", "-o", "out/libmodel.so")
    tenon("link", "out/model.layout", "weights.part", "-o", "out/model.weights")
    for name in ("libmodel.so", "model.weights"):
        assert (tenon.folder / "out" / name).read_bytes() == (tenon.folder / name).read_bytes()
    tenon.write("\n" + SCRIPT.replace("R.nn.relu", "R.abs"))
    assert split() == layout

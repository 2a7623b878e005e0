"""Which parameters `--params` binds, and what it says when it cannot."""

import json
import struct

import numpy as np
import pytest
from harness import Random, assert_close, save_weights

random = Random()
X, W, B = random(3, 4), random(4, 2), random(2)

SCALE = '@R.function\ndef main(w: R.Tensor((2,), "float32")):\n    return w + w\n'
LAYER = """
    @I.ir_module
    class Module:
        @R.function
        def main(x: R.Tensor(("n", "k"), "float32"), fc_weight: R.Tensor(("k", 2), "float32"), bias: R.Tensor((2,), "float32")):
            R.func_attr({"num_input": 1})
            return R.matmul(x, fc_weight) + bias

        @R.function
        def negated(x: R.Tensor((3, 4), "float32"), w: R.Tensor((4, 2), "float32"), bias: R.Tensor((2,), "float32")):
            return Module.main(x, w, R.negative(bias))
"""


def test_weights_leave_the_signature_and_fix_its_sizes(tenon):
    library = tenon.build(LAYER, weights={"fc.weight": W, "bias": B, "unused": X})
    assert_close(tenon.run(library, X)[0], X @ W + B)
    assert "4" in tenon.run_fails(library, random(3, 5))
    assert_close(tenon.run(library, X, W * 2, entry="negated")[0], X @ W * 2 - B)


def test_a_weight_never_takes_the_place_of_an_input(tenon):
    library = tenon.build(LAYER, weights={"x": X * 0, "fc.weight": W, "bias": B})
    assert_close(tenon.run(library, X)[0], X @ W + B)
    script = tenon.write(SCALE.replace("return", 'R.func_attr({"num_input": 1}); return'))
    weights = save_weights(tenon.folder / "w.safetensors", {"w": B})
    assert "binds nothing" in tenon("build", script, "--params", weights, "-o", "liba.a", status=1).stderr


def test_an_empty_file_leaves_no_weight_an_argument(tenon):
    weights = save_weights(tenon.folder / "w.safetensors", {})
    errors = tenon("build", tenon.write(LAYER), "--params", weights, "-o", "liba.a", status=1).stderr
    assert "parameter 'bias' is a weight" in errors


@pytest.mark.parametrize(
    ("dtype", "size", "message"),
    [("F4", 1, "an unknown dtype"), ("C64", 16, "an unknown dtype"), ("F8_E4M3", 2, "the dtype float8_e4m3fn")],
)
def test_a_tensor_of_another_dtype_counts_only_if_it_is_used(tenon, dtype, size, message):
    table = {
        "w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
        "odd": {"dtype": dtype, "shape": [2], "data_offsets": [8, 8 + size]},
    }
    head = json.dumps(table).encode()
    path = tenon.folder / "w.safetensors"
    path.write_bytes(struct.pack("<Q", len(head)) + head + B.tobytes() + bytes(size))
    assert_close(tenon.run(tenon.build(SCALE, "--params", path))[0], B * 2)
    script = tenon.write("@R.function\ndef main(odd: R.Tensor((2,))):\n    return odd\n")
    errors = tenon("build", script, "--params", path, "-o", "liba.a", status=1).stderr
    assert f"model.py:2:10: error: weight 'odd' has {message}" in errors


def test_an_exact_name_wins(tenon):
    library = tenon.build(LAYER, weights={"fc.weight": W * 0, "fc_weight": W, "fc/weight": W * 0, "bias": B})
    assert_close(tenon.run(library, X)[0], X @ W + B)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"fc.weight": W}, "parameter 'bias' is a weight, being past num_input"),
        ({"fc.weight": W, "biass": B}, "did you mean 'biass'?"),
        ({"fc.weight": X, "bias": B}, "(k, 2), dtype=\"float32\"), but weight 'fc.weight' is R.Tensor((3, 4)"),
        ({"fc.weight": W, "bias": B.astype(np.float16)}, 'is R.Tensor((2,), dtype="float16")'),
        ({"fc.weight": W, "fc/weight": W, "bias": B}, "could be weight"),
    ],
)
def test_a_fault_names_the_parameter(tenon, weights, message):
    path = save_weights(tenon.folder / "weights.safetensors", weights)
    errors = tenon("build", tenon.write(LAYER), "--params", path, "-o", "libmodel.so", status=1).stderr
    assert "model.py:5:" in errors
    assert message in errors


def test_weights_that_bind_nothing_are_a_mistake(tenon):
    script = tenon.write('@R.function\ndef main(w: R.Tensor((2,), "float32")):\n    return w\n')
    weights = save_weights(tenon.folder / "w.safetensors", {"layer.w": np.ones(2, "float32")})
    assert "such as 'layer.w'" in tenon("build", script, "--params", weights, "-o", "liba.a", status=1).stderr


def test_a_product_of_two_weights_is_computed_by_the_build(tenon):
    text = """
        @R.function
        def main(x: R.Tensor((300,), "float32"), a: R.Tensor((200, 150), "float32"), b: R.Tensor((150, 300), "float32")):
            return R.matmul(a, b) + x
    """
    x, weights = random(300), {"a": random(200, 150), "b": random(150, 300)}
    library = tenon.build(text, weights=weights)
    assert_close(tenon.run(library, x)[0], weights["a"].astype("float64").dot(weights["b"]).astype("float32") + x)
    assert "matmul" not in tenon("bench", library, "--profile").stdout


@pytest.mark.parametrize(("name", "is_noted"), [("bais", True), ("scale", False)])
def test_a_mistyped_weight_is_noted_without_num_input(tenon, name, is_noted):
    script = tenon.write(LAYER.replace('"num_input"', '"other"'))
    path = save_weights(tenon.folder / "weights.safetensors", {"fc.weight": W, name: B})
    notes = tenon("build", script, "--params", path, "-o", "libmodel.so").stderr
    assert (f"no weight is called 'bias', so it stays an argument; did you mean '{name}'?" in notes) == is_noted

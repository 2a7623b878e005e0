"""ONNX files as they really are: odd signatures, data in other files, functions, and damage."""

import random

import numpy as np
import onnx
import pytest
from harness import Random, assert_close
from harness.onnx_models import assert_agrees, by_reference, onnx_model, refusal, save_onnx
from onnx import TensorProto, helper

array = Random()
X, W = array(2, 3), array(3, 4)


def linear(**options):
    return onnx_model("h = MatMul(x, w)  y = Relu(h)", {"x": X}, {"w": W}, **options)


def assert_linear(tenon, path, *options):
    assert_close(tenon.run(tenon.build(path, *options), X)[0], np.maximum(X @ W, 0))


def header_of(tenon, model, *options):
    tenon.build(save_onnx(tenon, model), *options)
    return (tenon.folder / "model.h").read_text()


def test_an_initializer_is_a_weight_even_among_the_inputs(tenon):
    model = linear()
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, W.shape))
    assert_linear(tenon, save_onnx(tenon, model))


def test_order_stale_shapes_unused_opsets_and_unused_nodes_do_not_matter(tenon):
    model = linear()
    nodes = [*reversed(model.graph.node), helper.make_node("Unheard", ["y"], ["unused"], domain="far.away")]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [7]))
    model.graph.value_info.append(helper.make_tensor_value_info("h", TensorProto.INT8, [1, 1, 1]))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 99))
    assert_linear(tenon, save_onnx(tenon, model))


@pytest.mark.parametrize("size", [None, "?", -1, ""])
def test_each_unnamed_size_is_its_own(tenon, size):
    model = onnx_model("y = Transpose(x)", {"x": X})
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, [size, size]))
    assert_close(tenon.run(tenon.build(save_onnx(tenon, model)), X)[0], X.T)


def test_a_name_is_only_a_name(tenon):
    model = onnx_model("y = Transpose(x)", {"x": X})
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, ["past", "past + 1"]))
    assert_close(tenon.run(tenon.build(save_onnx(tenon, model)), X.T)[0], X)
    assert "dimension 1" in tenon.run_fails(tenon.build(save_onnx(tenon, model), "--dim", "past + 1=3"), X.T)


def test_a_forced_size_becomes_a_constant(tenon):
    model = linear(shapes={"x": "n,depth"})
    assert "depth" not in header_of(tenon, model)
    assert "dimension 1" in tenon.run_fails(tenon.folder / "libmodel.so", array(2, 5))


def test_shape_restates_an_input(tenon):
    library = tenon.build(save_onnx(tenon, linear()), "--shape", "x=batch,rows,3", "--dim", "batch=1..8")
    x = array(4, 5, 3)
    assert_close(tenon.run(library, x)[0], np.maximum(x @ W, 0))
    assert "batch" in tenon.run_fails(library, array(9, 5, 3))
    assert "did you mean 'x'" in refusal(tenon, linear(), "--shape", "xx=1,3")
    tenon("check", "model.onnx", "--shape", "x=1,,3", status=2)


def test_an_input_of_unknown_rank_needs_its_shape(tenon):
    model = linear()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert "input 'x': the file does not say its rank" in refusal(tenon, model)
    assert_linear(tenon, save_onnx(tenon, model), "--shape", "x=2,3")


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "uint16", "int64", "uint64", "bool"])
def test_weights_may_be_lists_of_numbers(tenon, dtype):
    weight = array(5, 7, dtype=dtype)
    model = onnx_model("y = Identity(w)", {"x": X})
    model.graph.initializer.append(
        helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(weight.dtype), [5, 7], weight)
    )
    assert_close(tenon.run(tenon.build(save_onnx(tenon, model)), X)[0], weight)


@pytest.mark.parametrize("indices", [[1, 10], [[0, 1], [2, 2]]])
def test_a_sparse_weight(tenon, indices):
    model = onnx_model("y = MatMul(x, w)", {"x": X})
    values, dense = onnx.numpy_helper.from_array(np.float32([2, 3]), "w"), np.zeros((3, 4), "float32")
    dense[0, 1], dense[2, 2] = 2, 3
    sparse = helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(np.int64(indices)), [3, 4])
    model.graph.sparse_initializer.append(sparse)
    assert_close(tenon.run(tenon.build(save_onnx(tenon, model)), X)[0], X @ dense)


def save_external(tenon, location="weights.bin"):
    model = linear()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, 8, W.nbytes)
    model.graph.initializer[0].ClearField("raw_data")
    path = save_onnx(tenon, model, "snapshot/model.onnx")
    (path.parent / "weights.bin").write_bytes(bytes(8) + W.tobytes())
    return path


def test_external_data_is_found_through_links(tenon):
    path = save_external(tenon)
    (tenon.folder / "blobs").mkdir()
    for number, file in enumerate([path, path.parent / "weights.bin"]):
        file.rename(tenon.folder / "blobs" / str(number))
        file.symlink_to(f"../blobs/{number}")
    assert_linear(tenon, path)


def test_new_external_data_is_built(tenon):
    path = save_external(tenon)
    assert_linear(tenon, path)
    (path.parent / "weights.bin").write_bytes(bytes(8) + (-W).tobytes())
    assert_close(tenon.run(tenon.build(path), X)[0], np.maximum(X @ -W, 0))


@pytest.mark.parametrize("location", ["../snapshot/weights.bin", "a/../weights.bin", "ABSOLUTE"])
def test_external_data_must_lie_beside_the_model(tenon, location):
    path = save_external(tenon, location.replace("ABSOLUTE", str(tenon.folder / "snapshot/weights.bin")))
    assert "must be a relative path without '..'" in tenon("check", path, status=1).stderr


def test_external_data_that_is_cut_or_missing(tenon):
    path = save_external(tenon)
    data = path.parent / "weights.bin"
    data.write_bytes(W.tobytes())
    assert "tensor 'w' ends at byte 56" in tenon("check", path, status=1).stderr
    data.unlink()
    assert "weights.bin, which is missing" in tenon("check", path, status=1).stderr


FUNCTIONS = """
    <domain: "local", opset_import: ["" : 21]>
    leak<slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
    <domain: "local", opset_import: ["" : 21, "local" : 1]>
    twice<slope> (a) => (c) { b = local.leak<slope: float = @slope>(a)  c = local.leak(b) }
"""


def test_functions_pass_attributes_on(tenon):
    model = onnx_model("h = local.twice<slope = 0.5>(x)  y = local.twice(h)", {"x": X}, functions=FUNCTIONS)
    assert_close(tenon.run(tenon.build(save_onnx(tenon, model)), X)[0], np.where(X < 0, X * 0.5 * 0.25**3, X))


def test_a_function_that_calls_itself_is_refused(tenon):
    function = '<domain: "local", opset_import: ["local" : 1]> again (a) => (b) { b = local.again(a) }'
    message = refusal(tenon, onnx_model("y = local.again(x)", {"x": X}, functions=function))
    assert "nested more than 100 deep" in message
    assert message.count("\n") < 20


def test_one_run_lists_every_missing_operator(tenon):
    message = refusal(tenon, onnx_model("a = Foo(x)  b = far.Bar(a)  c = Foo(b)  y = Baz(c)", {"x": X}))
    assert [line.split("operator ")[1].split()[0] for line in message.splitlines()[:-1]] == ["Foo", "far.Bar", "Baz"]
    assert "--replace Foo=FILE:NAME" in message.splitlines()[-1]


@pytest.mark.parametrize(
    ("nodes", "text"),
    [
        ("y = MatMul(x, x)", "model.onnx:1:1: error: node for 'y' (MatMul): "),
        ("y = MatMul(x, x)", "'x' is R.Tensor((2, 3)"),
        ("y = Relu<slope = 2>(x)", "the attribute 'slope' is not supported"),
        ("y = Relu(x, x)", "input number 2"),
        ("y = MatMul(x)", "it needs the input"),
        ("y = Relu(z)", "nothing gives 'z' a value"),
        ("y = Relu(h)  h = Relu(y)", "cycle"),
        ("y = Relu(x)  y = Neg(x)", "'y' is given a value twice"),
        ("h, y = Relu(x)", "output number 2"),
    ],
)
def test_faults_are_named(tenon, nodes, text):
    assert text in refusal(tenon, onnx_model(nodes, {"x": X}))


def test_an_opset_from_the_future_is_refused(tenon):
    assert "opset 99 is newer than Tenon" in refusal(tenon, linear(opset=99))


@pytest.mark.parametrize(
    ("contents", "text"),
    [(b"", "it is empty"), (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"), (b"just words", "damaged")],
)
def test_what_is_no_model(tenon, contents, text):
    (tenon.folder / "model.onnx").write_bytes(contents)
    assert text in tenon("check", "model.onnx", status=1).stderr


def test_a_cut_or_damaged_file_never_crashes(tenon):
    whole, chance = linear().SerializeToString(), random.Random(0)
    graph_end = whole.rindex(b"y") + 1
    for size in range(1, graph_end, 5):
        (tenon.folder / "model.onnx").write_bytes(whole[:size])
        assert "damaged or cut short" in tenon("check", "model.onnx", status=1).stderr
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        (tenon.folder / "model.onnx").write_bytes(damaged)
        assert tenon.status_of("check", "model.onnx") in (0, 1)


def test_narrow_weights_keep_their_values(tenon):
    codes = np.arange(15, dtype="uint8") * 17 + 3
    for kind in ["INT4", "UINT4", "INT2", "FLOAT8E4M3FN", "FLOAT8E5M2FNUZ", "FLOAT4E2M1", "FLOAT8E8M0"]:
        count = 15 * {"2": 4, "4": 2}.get(kind.lstrip("UINTFLOA")[0], 1) - ("8" not in kind)
        model = onnx_model("y = Cast<to = 1>(w)", {"x": X}, opset=25)
        weight = TensorProto(name="w", data_type=getattr(TensorProto, kind), dims=[count], raw_data=codes.tobytes())
        model.graph.initializer.append(weight)
        assert_agrees(tenon, model, {"x": X}, peer=by_reference)

"""An ONNX file through each subcommand, under the model's own names."""

import json

import numpy as np
import pytest
from harness import Random, assert_close
from harness.onnx_models import by_runtime, onnx_model, save_onnx
from harness.outside import call

array = Random()
INPUTS = {"ids": np.int64([[3, 1, 4]])}
NODES = """
    rows = Gather(table, ids)
    hidden = MatMul(rows, matrix)
    scaled = Mul(hidden, half)
    logits = {activation}(scaled)
    sizes = Shape(logits)
    front = Slice(sizes, zero, one)
    flat_shape = Concat<axis = 0>(front, rest)
    flat = Reshape(rows, flat_shape)
"""


def network(activation="Tanh", seed=0):
    weight = Random(seed)
    weights = {"table": weight(10, 32), "matrix": weight(32, 48), "half": np.float32(0.5)}
    weights |= {"zero": [0], "one": [1], "rest": [-1]}
    shapes = {"ids": "batch,length"}
    model = onnx_model(NODES.format(activation=activation), INPUTS, weights, outputs="logits, flat", shapes=shapes)
    for node in model.graph.node:
        node.name = f"/block/{node.op_type}"
    return model


def renamed(model, names):
    graph = model.graph
    for value in [*graph.input, *graph.output, *graph.initializer]:
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:], node.output[:] = ([names.get(name, name) for name in part] for part in (node.input, node.output))
    return model


def report_of(tenon, *words):
    tenon("build", *words, "-o", "libmodel.so", "--report", "report.json")
    return json.loads((tenon.folder / "report.json").read_text())


def assert_right(tenon, model, entry="main"):
    got = tenon.run(tenon.folder / "libmodel.so", *INPUTS.values(), entry=entry)
    for result, wanted in zip(got, by_runtime(model, INPUTS), strict=True):
        assert_close(result, wanted)


@pytest.fixture
def own_store(tenon):
    tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / "store")


def test_the_header_has_the_models_names(tenon):
    tenon.build(save_onnx(tenon, network()))
    header = " ".join((tenon.folder / "model.h").read_text().split())
    assert "model_main(const TenonTensor *ids, TenonTensor *logits, TenonTensor *flat," in header
    assert "model_main_logits_shape(int64_t batch, int64_t length," in header


def test_errors_and_reports_name_nodes(tenon, own_store):
    library = tenon.build(save_onnx(tenon, network()))
    assert "model.onnx: node '/block/" in tenon("explain").stdout
    assert "node '/block/" in tenon("graph").stdout
    assert "model.onnx: node '/block/Gather' (Gather): " in tenon.run_fails(library, np.int64([[10]]))
    np.save(tenon.folder / "ids.npy", INPUTS["ids"])
    assert "node '/block/" in tenon("bench", library, "ids.npy", "--profile", "--seconds", 0).stdout


def test_dump_stays_in_its_folder(tenon):
    save_onnx(tenon, renamed(network(), {"hidden": "../block/hidden"}))
    np.save(tenon.folder / "ids.npy", INPUTS["ids"])
    tenon("run", "model.onnx", "ids.npy", "--dump", "../block/hidden", "-o", "out")
    assert_close(np.tanh(np.load(tenon.folder / "out/.._block_hidden.npy") / 2), np.load(tenon.folder / "out/0.npy"))


def test_dump_gives_a_weight_only_by_its_name(tenon):
    x, weight = array(2, 4), array(4, 4)
    save_onnx(tenon, onnx_model("y = MatMul(x, w)", {"x": x}, {"w": weight}))
    np.save(tenon.folder / "x.npy", x)
    tenon("run", "model.onnx", "x.npy", "--dump", "all", "-o", "all")
    assert sorted(path.name for path in (tenon.folder / "all").iterdir()) == ["0.npy", "y.npy"]
    tenon("run", "model.onnx", "x.npy", "--dump", "w", "-o", "one")
    assert_close(np.load(tenon.folder / "one/w.npy"), weight)


def test_dump_passes_over_checks_of_sizes(tenon):
    x = array(3, 2)
    save_onnx(tenon, onnx_model("flat = Squeeze(x) y = Neg(flat)", {"x": x}, shapes={"x": "n,2"}))
    np.save(tenon.folder / "x.npy", x)
    tenon("run", "model.onnx", "x.npy", "--dump", "all", "-o", "out")
    assert_close(np.load(tenon.folder / "out/flat.npy"), x)


def test_a_weight_is_imported_under_the_name_that_safetensors_reserves(tenon):
    weight = np.float32([1, 2, 3, 4])
    save_onnx(tenon, onnx_model("y = Add(x, __metadata__)", {"x": weight}, {"__metadata__": weight}))
    tenon("import", "model.onnx", "-o", "imported.py")
    library = tenon.build(tenon.folder / "imported.py", "--params", "imported.safetensors")
    assert_close(tenon.run(library, weight)[0], 2 * weight)


def test_a_new_export_compiles_only_what_changed(tenon, own_store):
    report_of(tenon, save_onnx(tenon, network()))
    assert report_of(tenon, save_onnx(tenon, network(seed=1)))["compiled"] == 0
    assert_right(tenon, network(seed=1))
    assert report_of(tenon, save_onnx(tenon, network("Erf", seed=1)))["compiled"] == 1
    assert_right(tenon, network("Erf", seed=1))


def test_explain_says_when_values_changed_a_stored_type(tenon, own_store):
    x, weight = array(1, 512), array(512, 512)
    for values in (weight, weight.astype("float16").astype("float32")):
        report = report_of(tenon, save_onnx(tenon, onnx_model("y = MatMul(x, w)", {"x": x}, {"w": values})))
    assert report["compiled"] >= 1
    assert "only weights changed, but that changed" in tenon("explain").stdout


def test_models_keep_their_own_weights_in_one_library(tenon):
    save_onnx(tenon, network(), "a.onnx"), save_onnx(tenon, network(seed=1), "b.onnx")
    tenon.write('@R.function\ndef main(x: R.Tensor((2,), "float32")):\n    return x')
    tenon("build", "first=a.onnx", "second=b.onnx", "model.py", "-o", "libmodel.so")
    assert_right(tenon, network(), "first")
    assert_right(tenon, network(seed=1), "second")
    assert "ENTRY=FILE" in tenon("build", "a.onnx", "model.py", "-o", "libmodel.so", status=1).stderr


def test_hash_and_diff_see_structure(tenon):
    for name, model in {"a": network(), "b": renamed(network(seed=1), {"hidden": "h"}), "c": network("Erf")}.items():
        save_onnx(tenon, model, f"{name}.onnx")
    assert tenon("hash", "a.onnx").stdout == tenon("hash", "b.onnx").stdout != tenon("hash", "c.onnx").stdout
    assert "erf" in tenon("diff", "a.onnx", "c.onnx", status=1).stdout


ODD_NAMES = {"table": "a.b", "matrix": "a/b", "rows": 'x */ "\n→ $(y)', "logits": "int", "flat": "0", "hidden": "class"}


@pytest.mark.parametrize("names", [{}, ODD_NAMES], ids=["plain", "odd"])
def test_an_imported_script_gives_the_same_units(tenon, own_store, names):
    model = renamed(network(), names)
    direct = report_of(tenon, save_onnx(tenon, model))
    tenon("import", "model.onnx", "-o", "out/model.py")
    imported = report_of(tenon, "out/model.py", "--params", "out/model.safetensors")
    assert (imported["compiled"], imported["packed"], imported["units"]) == (0, 0, direct["units"])
    assert_right(tenon, model)
    tenon("diff", "model.onnx", "out/model.py")
    call(tenon, "cc", "-fsyntax-only", "-Wall", "-Werror", "-xc", "model.h")
    script = (tenon.folder / "out/model.py").read_text()
    assert "metadata" not in script
    assert names or "= R.matmul(rows, matrix)" in script


@pytest.mark.parametrize("kept", ["model.py", "model.safetensors"])
def test_import_overwrites_nothing_unasked(tenon, kept):
    save_onnx(tenon, network())
    tenon.write("mine", kept)
    assert "--force" in tenon("import", "model.onnx", "-o", "model.py", status=1).stderr
    assert {path.name for path in tenon.folder.iterdir()} == {"model.onnx", kept}
    assert (tenon.folder / kept).read_text() == "mine"
    tenon("import", "model.onnx", "-o", "model.py", "--force")
    tenon("check", "model.py")

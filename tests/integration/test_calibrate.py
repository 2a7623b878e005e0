"""`tenon calibrate`, and the files that it writes for --precision."""

import json
import platform
import re

import numpy as np
import onnx
import pytest
from harness import Random, save_weights
from harness.onnx_models import onnx_model, save_onnx
from harness.products import normal, script

SIZE = 128
X = Random(1)(16, SIZE)
SCRIPT = """
    @I.ir_module
    class Model:
        @R.function
        def main(x: R.Tensor((16, 128), "float32"), u: R.Tensor((128, 128), "float32"),
                 v: R.Tensor((128, 128), "float32"), w: R.Tensor((128, 128), "float32")):
            R.func_attr({"num_input": 1})
            first = R.matmul(x, u)
            loud = R.matmul(x, v)
            last = R.matmul(x, w)
            return first + loud + last + R.const(OFFSET, "float32")

        @R.function
        def other(x: R.Tensor((16, 128), "float32"), u: R.Tensor((128, 128), "float32")):
            R.func_attr({"num_input": 1})
            unseen = R.matmul(x, u)
            return unseen
"""
WEIGHTS = {"u": Random(2)(SIZE, SIZE), "v": 30 * Random(3)(SIZE, SIZE), "w": Random(4)(SIZE, SIZE)}
MODEL = ["model.py", "--params", "w.safetensors"]


@pytest.fixture
def model(tenon):
    """Nearly all of its error comes from the product `loud`. The offset would hide that from a plain relative error."""
    tenon.write(SCRIPT.replace("OFFSET", "3000"))
    save_weights(tenon.folder / "w.safetensors", WEIGHTS)
    np.save(tenon.folder / "x.npy", X)
    return tenon


def relative_error(got, wanted):
    pairs = [(got.astype("float64"), wanted.astype("float64"))]
    pairs.append(tuple(array - array.mean(-1, keepdims=True) for array in pairs[0]))
    return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs)


def result(tenon, precision, x=X, source=MODEL):
    tenon("build", *source, "--precision", precision, "-o", "libmodel.so")
    return tenon.run(tenon.folder / "libmodel.so", x)[0]


def calibrate(tenon, *words, status=0):
    return tenon("calibrate", *words, "-o", "model.precision", status=status)


def choices(printed):
    return {line.split()[-1]: line.split()[0] for line in printed.splitlines() if re.match(r"\w+\d +[~\d]", line)}


def test_the_product_that_loses_most_is_spared(model):
    exact = result(model, "float32")
    bound = relative_error(result(model, "int8"), exact) / 1.2
    done = calibrate(model, *MODEL, "x.npy", "--within", bound)
    chosen = choices(done.stdout)
    assert chosen.pop("loud") in ("float32", "bfloat16")
    assert chosen == {"first": "int8", "last": "int8", "unseen": "float32"}
    assert "probing" in done.stderr

    got = result(model, "model.precision")
    assert 0 < relative_error(got, exact) <= bound
    assert float(re.search(r"relative error (\S+),", done.stdout)[1]) == pytest.approx(relative_error(got, exact), 0.01)
    assert f"the largest in {np.sum(got.argmax(-1) == exact.argmax(-1))} of 16 rows" in done.stdout

    written = (model.folder / "model.precision").read_text()
    assert "default float32" in written
    calibrate(model, *MODEL, "x.npy", "--within", bound)
    assert (model.folder / "model.precision").read_text() == written


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the instruction is named")
@pytest.mark.parametrize(
    ("bound", "choice", "method"), [("0.1", "bfloat16", "pmaddwd, 16-bit weights"), ("1e-9", "float32", "fma")]
)
def test_winograd_layers_are_named_as_they_run(tenon, bound, choice, method):
    """Its transformed filters take no fewer than 16 bits, so `int8` is no choice of its own."""
    arrays = {"x": normal(1, 64, 28, 28), "w": normal(64, 64, 3, 3)}
    tenon.write(script("y = R.nn.conv2d(x, w, padding=1); return y", arrays))
    save_weights(tenon.folder / "w.safetensors", {"w": arrays["w"]})
    np.save(tenon.folder / "x.npy", arrays["x"])
    printed = calibrate(tenon, *MODEL, "x.npy", "--cpu", "x86-64", "--within", bound).stdout
    assert re.search(rf"^{choice} +\S+  Winograd \dx\d, {method} +y$", printed, re.MULTILINE), printed


def test_a_bound_that_nothing_keeps_leaves_float32(model):
    assert set(choices(calibrate(model, *MODEL, "x.npy", "--within", 1e-12).stdout).values()) == {"float32"}
    assert (model.folder / "model.precision").read_text().splitlines()[1:] == ["default float32"]


def test_every_sample_keeps_the_bound(model):
    """The second sample lies where `loud` nearly cancels, so that its rounding errors stand out."""
    quiet = (np.linalg.svd(WEIGHTS["v"])[0].T[-16:] * 8).astype("float32")
    for folder, name, x in [("a", "x.npy", X), ("b", "input_0.npy", quiet), (".hidden", "x.npy", X[:1])]:
        (model.folder / "samples" / folder).mkdir(parents=True)
        np.save(model.folder / "samples" / folder / name, x)
    np.save(model.folder / "samples/b/label.npy", 0)
    easy, hard = (relative_error(result(model, "int8", x), result(model, "float32", x)) for x in (X, quiet))
    assert hard > 3 * easy
    assert choices(calibrate(model, *MODEL, "x.npy", "--within", 2 * easy).stdout)["loud"] == "int8"
    printed = calibrate(model, *MODEL, "--samples", "samples", "--within", 2 * easy).stdout
    assert "on 2 samples" in printed
    assert "of 32 rows" in printed
    assert relative_error(result(model, "model.precision", quiet), result(model, "float32", quiet)) <= 2 * easy

    (model.folder / "samples" / "c").mkdir()
    assert (
        "samples/c needs one file for 'x'"
        in calibrate(model, *MODEL, "--samples=samples", "--within=1", status=1).stderr
    )


def test_infinities_and_integers_must_stay(model):
    mask = np.where(np.arange(SIZE) % 2, -np.inf, 0).astype("float32")
    save_onnx(model, onnx_model("p = MatMul(x, u) y = Add(p, mask)", {"x": X}, {"u": WEIGHTS["u"], "mask": mask}))
    assert list(choices(calibrate(model, "model.onnx", "x.npy", "--within", 0.05).stdout).values()) == ["int8"]
    nodes = "y = MatMul(x, u) big = Mul(y, scale) n = Cast<to=7>(big)"
    weights = {"u": WEIGHTS["u"], "scale": np.float32(1e6)}
    save_onnx(model, onnx_model(nodes, {"x": X}, weights, outputs="y, n"))
    assert list(choices(calibrate(model, "model.onnx", "x.npy", "--within", 0.05).stdout).values()) == ["float32"]
    save_onnx(model, onnx_model(nodes, {"x": X}, weights, outputs="n"))
    assert "no result of floats" in calibrate(model, "model.onnx", "x.npy", "--within", 0.05, status=1).stderr


@pytest.mark.parametrize("name", ["/layer 1/é:0", ' a # "b"\ndefault int4\\\x1b'])
def test_names_stay_text(model, name):
    nodes = "first = MatMul(x, u) loud = MatMul(x, v) last = MatMul(x, w) y = Sum(first, loud, last)"
    graph = onnx_model(nodes, {"x": X}, WEIGHTS)
    graph.graph.node[1].output[0] = graph.graph.node[3].input[1] = name
    onnx.save(graph, model.folder / "model.onnx")
    exact = result(model, "float32", source=["model.onnx"])
    bound = relative_error(result(model, "int8", source=["model.onnx"]), exact) / 1.2
    assert "\x1b" not in calibrate(model, "model.onnx", "x.npy", "--within", bound).stdout
    _, default, line = (model.folder / "model.precision").read_text(encoding="utf-8").splitlines()
    spelled = line.split(maxsplit=1)[1]
    assert default == "default int8"
    assert (json.loads(spelled) if spelled.startswith('"') else spelled).startswith(name)
    assert relative_error(result(model, "model.precision", source=["model.onnx"]), exact) <= bound


def test_files_are_read_as_people_save_them(model):
    path = model.folder / "model.precision"
    path.write_text("default int8\nfloat32 loud\n")
    exact, narrow, mixed = (result(model, precision) for precision in ("float32", "int8", path))
    assert 0 < relative_error(mixed, exact) < relative_error(narrow, exact) / 5
    written = (model.folder / "libmodel.so").stat().st_mtime_ns
    for text in [
        "\ufeffdefault int8\r\nfloat32 loud\r\n",
        "default int8\rfloat32 loud",
        "\n# A remark.\n  Float32\tloud \t# It loses most.\n\n\tDEFAULT   INT8#\n\n",
        'default int8\nfloat32 "loud" # Quoted.\ndefault int8',
    ]:
        path.write_bytes(text.encode())
        np.testing.assert_array_equal(result(model, path), mixed)
    assert (model.folder / "libmodel.so").stat().st_mtime_ns == written

    path.write_text("default int8\nfloat32 first\n")
    assert not np.array_equal(result(model, path), mixed)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("default int8\nfloat32 lout\n", r"model.precision:2:9: .* named 'lout'; did you mean 'loud'"),
        ("loud int8\n", "1:1: error: a line starts with float32"),
        ("int8\n", "write 'default int8'"),
        ("default int7\n", "1:9: error: the default is"),
        ("default int8 int4\n", "1:14: error: only a comment"),
        ("default int8\ndefault int4\n", "2:9: error: an earlier line makes int8"),
        ("int8 loud\nint4 loud\n", "2:6: error: an earlier line chooses int8"),
        ('int8 "loud\n', "JSON string"),
        ("# Nothing.\n", "chooses no precision"),
        ("default int8\n".encode("utf-16"), "not a file of precisions"),
    ],
)
def test_bad_files(model, text, message):
    (model.folder / "model.precision").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert re.search(message, model("build", *MODEL, "--precision=model.precision", "-o", "libm.so", status=1).stderr)


def test_wrong_usage(model):
    assert "--within E" in calibrate(model, *MODEL, "x.npy", status=2).stderr
    assert "above 0" in calibrate(model, *MODEL, "x.npy", "--within=5%", status=2).stderr
    assert "not a library" in calibrate(model, "libmodel.so", "x.npy", "--within=1", status=2).stderr
    assert "neither --precision" in calibrate(model, *MODEL, "--precision=int8", "--within=1", status=2).stderr
    assert "--params" in calibrate(model, "model.py", "x.npy", "--within=1", status=1).stderr
    assert "takes 1 argument, not 0" in calibrate(model, *MODEL, "--within=1", status=1).stderr
    assert "no such folder" in calibrate(model, *MODEL, "--samples=none", "--within=1", status=1).stderr
    assert "or a file" in model("build", *MODEL, "--precision=int7", "-o", "libm.so", status=2).stderr


def test_no_file_of_the_users_is_replaced(model):
    own = model.write("default int8\n", "model.precision")
    assert "in the way" in calibrate(model, *MODEL, "x.npy", "--within=1", status=1).stderr
    assert own.read_text() == "default int8\n"
    for path in ("x.npy", "w.safetensors"):
        assert "would be overwritten" in model("calibrate", *MODEL, "x.npy", "--within=1", "-o", path, status=2).stderr
    assert (
        "would be overwritten" in model("build", *MODEL, "--precision", own, "--emit=tir", "-o", own, status=2).stderr
    )

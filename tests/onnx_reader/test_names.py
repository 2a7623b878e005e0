"""Names from an ONNX file stay text in all that Tenon writes. Every name of the model here ends in one odd string."""

import ast
import json
import re
import unicodedata

import numpy as np
import pytest
from harness import Random, assert_close
from harness.outside import call

from .wire import INT64, field, graph, model, node, tensor

ODD_NAMES = {
    "C": b'*/ #error "/* ??/\n#error \\\n%s%n\\',
    "Python": b"''' \"\"\" {x} \\N \r#\n    raise 1 \\",
    "shell and Ninja": b"$(touch struck) `touch struck` $in ;touch struck |:$\nbuild all: phony\n",
    "Graphviz and JSON": b'"]; struck -> struck [label="\\N &amp; <b> \\u0000 ", "a": "\\',
    "terminal": b"\x1b[2J\x07\x7f\xc2\x9b\r",
    "Unicode": "\u202e\u2028 \U0001f600\u0301\ufb01 \u00b2\u00ab".encode(),
    "not UTF-8": b"\xff\xc3 \xed\xa0\x80",
    "long": b"/layer.0" * 1000,
}
X, IDS, WEIGHT = Random(1)(3, 64), np.int64([2, 0]), Random(2)(64, 64)
Y = (X @ WEIGHT)[IDS]


def odd_model(odd):
    x, ids, weight, hidden, y, rows = (stem + odd for stem in (b"x", b"ids", b"weight", b"hidden", b"y", b"rows"))

    def declared(name, element, *sizes):
        shape = b"".join(field(1, field(1 if isinstance(size, int) else 2, size)) for size in sizes)
        return field(1, name) + field(2, field(1, field(1, element) + field(2, shape)))

    nodes = [
        node("MatMul", [x, weight], [hidden]) + field(3, b"product" + odd),
        node("Gather", [hidden, ids], [y]) + field(3, b"lookup" + odd),
    ]
    inputs = [declared(x, 1, rows, 64), declared(ids, INT64, 2)]
    return model(graph(nodes, inputs, [y], field(5, tensor(weight, WEIGHT.shape, WEIGHT.tobytes()))))


@pytest.fixture(params=ODD_NAMES.values(), ids=ODD_NAMES)
def odd(tenon, request):
    (tenon.folder / "model.onnx").write_bytes(odd_model(request.param))
    np.save(tenon.folder / "x.npy", X)
    np.save(tenon.folder / "ids.npy", IDS)
    tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / "store")
    yield request.param
    assert not list(tenon.folder.rglob("struck"))


def assert_harmless(text):
    """Nothing in it steers a terminal."""
    assert not [letter for letter in text if unicodedata.category(letter) == "Cc" and letter not in "\n\t"]


def test_in_the_header_and_in_c(tenon, odd):
    tenon("build", "model.onnx", "--emit", "c", "-o", "model.c")
    strict = ["-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    call(tenon, "cc", "-std=c11", *strict, "model.c")
    call(tenon, "clang++-19", "-std=c++14", *strict, "-Wno-unused", "-xc++", "model.h")
    assert_harmless((tenon.folder / "model.h").read_text(encoding="utf-8"))


def test_in_a_build_and_what_describes_it(tenon, odd):
    """With two jobs the units go through Ninja, and with -g their names go into the library."""
    options = ["-g", "-j", 2, "-B", "work", "--report", "report.json", "--trace", "trace.json"]
    library = tenon.build(tenon.folder / "model.onnx", *options)
    assert_close(tenon.run(library, X, IDS)[0], Y)
    assert "struck" not in call(tenon, "ninja", "-C", "work", "-t", "commands")
    assert json.loads((tenon.folder / "trace.json").read_bytes())
    report = json.loads((tenon.folder / "report.json").read_bytes())
    assert report["functions"][0]["results"]["name"] == "y" + odd.decode(errors="backslashreplace").replace("\\x", "%")

    tenon.write(tenon("graph", "-B", "work").stdout, "units.dot")
    drawn = json.loads(call(tenon, "dot", "-Tjson", "units.dot"))["objects"]
    assert len(drawn) == report["units"]
    lines = [step["text"] for unit in drawn for step in unit["_ldraw_"] if step["op"] == "T"]
    if odd == ODD_NAMES["Graphviz and JSON"]:
        assert f"model.onnx: node 'lookup{odd.decode()}' (Gather)" in lines

    assert_harmless(tenon("explain", "-B", "work").stdout)
    assert_harmless(tenon("bench", library, "x.npy", "ids.npy", "--profile", "--seconds", 0).stdout)
    assert_harmless(tenon.run_fails(library, X, IDS + 5) + tenon.run_fails(library, X.T, IDS))


def test_in_the_message_for_a_size_out_of_bounds(tenon):
    odd = ODD_NAMES["terminal"]
    (tenon.folder / "model.onnx").write_bytes(odd_model(odd))
    message = tenon.run_fails(tenon.build(tenon.folder / "model.onnx", "--dim", f"rows{odd.decode()}=4..8"), X, IDS)
    assert "must be at least 4" in message
    assert_harmless(message)


def test_in_messages(tenon, odd):
    message = tenon("check", "model.onnx", "--dim", "absent=1", status=1).stderr
    contents = odd_model(odd).replace(field(4, "Gather"), field(4, "MatMul"))
    (tenon.folder / "model.onnx").write_bytes(contents)
    message += tenon("check", "model.onnx", status=1).stderr
    assert_harmless(message)
    assert all(re.match("tenon: |model.onnx:", line) for line in message.split("\n")[:-1])


def test_in_an_imported_script(tenon, odd):
    tenon("import", "model.onnx", "-o", "imported.py")
    tree = ast.parse((tenon.folder / "imported.py").read_bytes())
    assert not [part for part in ast.walk(tree) if isinstance(part, ast.Raise)]
    tenon("diff", "model.onnx", "imported.py")
    assert_close(tenon.run(tenon.build(tenon.folder / "imported.py", "--params", "imported.safetensors"), X, IDS)[0], Y)


def test_in_a_file_of_precisions(tenon, odd):
    tenon("calibrate", "model.onnx", "x.npy", "ids.npy", "--within", 1e-9, "-o", "model.precision")
    assert_close(tenon.run(tenon.build(tenon.folder / "model.onnx", "--precision", "model.precision"), X, IDS)[0], Y)


def test_in_the_names_of_dumped_files(tenon, odd):
    tenon("run", "model.onnx", "x.npy", "ids.npy", "--dump", "all", "-o", "out")
    (hidden,) = (tenon.folder / "out").glob("hidden*.npy")
    assert_close(np.load(hidden), X @ WEIGHT)

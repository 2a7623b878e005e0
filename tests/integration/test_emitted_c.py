"""Emitted C with each width of vector, and its weights as bytes."""

import platform
import re
import shutil

import numpy as np
import pytest
from harness import Random, assert_close
from harness.onnx_models import by_runtime, onnx_model, save_onnx
from harness.outside import call

STRICT = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
IS_X86 = platform.machine() == "x86_64"

# Its sizes leave lanes over in every width.
LAYERS = """
    a = Conv <pads = [1, 1, 1, 1]> (x, filters)
    b = HardSwish(a)
    c = Conv <pads = [1, 1, 1, 1], strides = [2, 2], group = 38> (b, depthwise)
    d = Reshape(c, rows)
    e = Transpose <perm = [0, 2, 1]> (d)
    f = MatMul(e, matrix)
    g = LayerNormalization(f, scale)
    keys = Transpose <perm = [0, 2, 1]> (g)
    scores = MatMul(g, keys)
    shares = Softmax(scores)
    y = MatMul(shares, f)
    picked = Gather <axis = 2> (d, picks)
    size = Abs(picked)
    large = Greater(size, half)
    root = Sqrt(size)
    chosen = Where(large, root, picked)
    whole = Cast <to = 7> (large)
"""


@pytest.fixture(scope="module")
def layers(module_tenon):
    random = Random(0)
    inputs = {"x": random(1, 32, 14, 14)}
    weights = {
        "filters": random(38, 32, 3, 3) / 8,
        "depthwise": random(38, 1, 3, 3),
        "rows": np.int64([1, 38, 49]),
        "matrix": random(38, 70) / 8,
        "scale": random(70),
        "picks": np.arange(21) * 5 % 49,
        "half": np.float32(0.5),
    }
    model = onnx_model(LAYERS, inputs, weights, outputs="y, large, chosen, whole")
    source = module_tenon.build(save_onnx(module_tenon, model), "--emit", "c", name="layers.c")
    return source, inputs["x"], by_runtime(model, inputs)


@pytest.mark.parametrize(
    "compiler",
    ["cc -O0", "cc -O2", "cc -Og -march=native", "clang-19 -O2" + " -march=native -mno-avx512f" * IS_X86],
)
def test_each_width_gives_the_results_on_a_small_stack(tenon, layers, compiler):
    source, x, expected = layers
    call(tenon, *compiler.split(), *STRICT, "-fPIC", "-fstack-usage", "-c", source, "-o", "layers.o")
    call(tenon, "cc", "-shared", "layers.o", "-lm", "-o", "liblayers.so")
    for got, wanted in zip(tenon.run(tenon.folder / "liblayers.so", x), expected, strict=True):
        assert_close(got, wanted, 1e-3, 1e-4)
    frames = re.findall(r"_[0-9a-f]{16}\S*\t(\d+)", (tenon.folder / "layers.su").read_text())
    assert max(map(int, frames)) < 16 << 10
    has_vectors = "tenon_fma_float32x" in call(tenon, *compiler.split(), "-E", source).partition("tenon_enter")[2]
    assert has_vectors == ("-O0" not in compiler)


def test_other_compilers_see_plain_c(tenon, layers):
    shutil.copy(layers[0], tenon.folder)
    tenon.write("", "math.h")
    text = call(tenon, "cc", "-std=c11", "-O2", "-U__GNUC__", "-ffreestanding", "-I.", "-E", "-P", "layers.c")
    assert "layers_main" in text and not re.search(r"vector_size|tenon_float32x|convertvector", text)


def emit_table(tenon, *options, value=1, name="out/table.c"):
    """A model with over a mebibyte of weights, which gives one of them."""
    table = np.random.default_rng(value).random(300_000, "float32")
    model = onnx_model("y = Gather(table, x)", {"x": np.int64([0])}, {"table": table})
    return tenon.build(save_onnx(tenon, model), "--emit", "c", *options, name=name), table


def last_weight(tenon, *command):
    call(tenon, *command, *STRICT, "-shared", "-fPIC", "-lm", "-o", "libtable.so")
    return tenon.run(tenon.folder / "libtable.so", np.int64([-1]))[0]


@pytest.mark.parametrize("compiler", ["cc", "clang-19", "clang-19 -DTENON_PREFERS_EMBED="])
def test_large_weights_are_included_as_bytes(tenon, compiler):
    source, table = emit_table(tenon, "-g")
    assert source.stat().st_size < table.nbytes
    moved = source.parent.rename(tenon.folder / "moved élsewhere")
    assert last_weight(tenon, *compiler.split(), moved / "table.c") == table[-1]


def test_included_weights_must_be_the_sources_own(tenon):
    source, _ = emit_table(tenon)
    other, _ = emit_table(tenon, value=2, name="other/table.c")
    call(tenon, "cc", "-shared", "-fPIC", f'-DTENON_WEIGHTS_PATH="{other}.weights"', source, "-o", "libtable.so")
    assert "weights" in tenon.run_fails(tenon.folder / "libtable.so", np.int64([0]))

    weights = source.with_suffix(".c.weights")
    weights.unlink()
    emit_table(tenon)
    assert weights.exists()
    weights.write_text("a checkpoint")
    assert "is in the way" in tenon("build", "model.onnx", "--emit", "c", "-o", source, status=1).stderr


def test_weights_stay_text_where_one_file_is_wanted(tenon):
    source, table = emit_table(tenon)
    plain = ["cc", "-U__GNUC__", "-ffreestanding", "-E", "-o", "plain.i"]
    assert "add --weights embedded" in call(tenon, *plain, source, fails=True)
    emit_table(tenon, "--weights", "embedded")
    source.with_suffix(".c.weights").unlink()
    assert last_weight(tenon, "cc", source) == table[-1]
    assert tenon("build", "model.onnx", "--emit", "c", "--prefix", "table", "-o", "-").stdout == source.read_text()


@pytest.mark.parametrize("triple", ["aarch64-apple-darwin", "x86_64-w64-mingw32", "x86_64-pc-windows-msvc", "wasm32"])
def test_each_object_format_includes_bytes(tenon, triple):
    source, table = emit_table(tenon)
    tenon.write("", "math.h")
    path = f'-DTENON_WEIGHTS_PATH="{source}.weights"'
    call(tenon, "clang-19", f"--target={triple}", *STRICT, "-ffreestanding", "-I.", path, "-c", source, "-o", "table.o")
    assert table.tobytes() in (tenon.folder / "table.o").read_bytes()

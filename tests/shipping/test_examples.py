"""The examples, as they are installed. Small stand-ins take the place of the models that would be downloaded."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness.onnx_models import onnx_model, save_onnx
from harness.outside import call, copy_example, edit

# The score of each class is the mean of one colour, or a constant.
CLASSIFIER = """
    levels = Cast<to = 1>(pixels)
    means = ReduceMean<keepdims = 0>(levels, plane)
    colours = Div(means, white)
    scores = Concat<axis = 0>(colours, others)
    chances, classes = TopK(scores, five)
"""

# The cache holds the tokens so far. The next token is one more than their sum, modulo the vocabulary.
STEP = """
        rows = R.broadcast_to(R.reshape(R.astype(tokens, "float32"), (1, 1, 1, {count}, 1)), (30, 1, 3, {count}, 64))
        new_keys, new_values = {keys}, {values}
        total = R.sum(R.astype(R.strided_slice(new_keys - new_values, (0, 2, 4), (29, 2, 63), (30, 3, 64)), "int64"))
        following = R.floor_mod(total / R.const(2, "int64") + R.const(1, "int64"), R.const(49152, "int64"))
        scores = R.astype(R.equal(R.arange(0, 49152, 1, "int64"), following), "float32")
        return R.reshape(scores, (1, 1, 49152)), new_keys, new_values
"""
PREFILL = """
    @R.function
    def main(tokens: R.Tensor((1, "n"), "int64")):
        n = T.int64()
""" + STEP.format(count="n", keys="rows", values="-rows")
DECODE = """
    @R.function
    def main(tokens: R.Tensor((1, 1), "int64"), keys: R.Tensor((30, 1, 3, "n", 64), "float32"),
             values: R.Tensor((30, 1, 3, "n", 64), "float32")):
""" + STEP.format(count=1, keys="R.concat((keys, rows), axis=3)", values="R.concat((values, -rows), axis=3)")


@pytest.fixture
def examples(prefix):
    return prefix / "share/doc/tenon/examples"


def test_python(tenon, examples):
    library = tenon.build(examples / "cmake/pitch.py", name="libpitch.so")
    printed = call(tenon, sys.executable, examples / "python/tune.py", library)
    assert re.findall(r"(\d+) Hz,", printed) == ["260", "330", "390"]


def test_kernel(tenon, prefix):
    page = (copy_example(prefix, "kernel", tenon.folder) / "README.md").read_text()
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("--profile", "--profile --seconds 0")
    tenon.environment["PATH"] = f"{prefix / 'bin'}:{Path(sys.executable).parent}:{tenon.environment['PATH']}"
    printed = call(tenon, "sh", "-ec", commands.replace(" && ", "\n"))
    assert "the results agree" in printed and "100% tests passed" in printed
    edit(tenon.folder / "kernels.py", "(n + 2.0)", "(n + 3.0)")
    call(tenon, "cmake", "--build", "build")
    assert "values (Failed)" in call(tenon, "ctest", "--test-dir", "build", fails=True)


def test_classify(tenon, prefix, examples):
    weights = {"plane": [0, 1], "white": np.float32(255), "others": np.float32([0.5, 0.1, -1]), "five": [5]}
    graph = onnx_model(CLASSIFIER, {"pixels": np.zeros((224, 224, 3), "uint8")}, weights, outputs="chances, classes")
    model = save_onnx(tenon, graph, "model/resnet.onnx").parent
    tenon.write('"red", "green", "blue", "half", "tenth", "never",', "model/classes.inc")
    call(tenon, "cmake", "-S", examples / "classify", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", f"-DMODEL={model}")
    call(tenon, "cmake", "--build", "out")
    for height, width in [(500, 700), (9, 5)]:
        # Only the square in the middle counts.
        photo, side = np.zeros((height, width, 3), "uint8"), min(height, width)
        photo[(height - side) // 2 :, (width - side) // 2 :][:side, :side] = (51, 255, 0)
        (tenon.folder / "photo.ppm").write_bytes(f"P6 {width} {height} 255\n".encode() + photo.tobytes())
        printed = " ".join(call(tenon, "out/classify", "photo.ppm").split())
        assert printed == "photo.ppm 100.0% green 50.0% half 20.0% red 10.0% tenth 0.0% blue"
    assert "absent.png: " in call(tenon, "out/classify", "absent.png", fails=True)


def test_generate(tenon, examples):
    scripts = [f"{name}={tenon.write(text, f'{name}.py')}" for name, text in [("prefill", PREFILL), ("decode", DECODE)]]
    tenon("build", *scripts, "-o", "libsmollm.a")
    call(
        tenon, "cc", "-Wall", "-Werror", "-I.", examples / "generate/generate.c", "libsmollm.a", "-lm", "-o", "generate"
    )
    tokens = [5, 40000, 7]
    printed = subprocess.check_output([tenon.folder / "generate"], input=" ".join(map(str, tokens)), text=True)
    for _ in range(256):
        tokens.append((sum(tokens) + 1) % 49152)
    assert list(map(int, printed.split())) == tokens[3:]

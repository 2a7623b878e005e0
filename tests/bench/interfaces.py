#!/usr/bin/env python3
"""Times every way to use Tenon, on a tiny module and on a large one, and prints a table of milliseconds.

The large one is a decoder with ten times SmolLM2's calls. With `--onnx`, both are ONNX files.
Bazel is timed if BAZEL names the one that `./dev bazel` installs, build/bazel-tools/bin/bazel.
"""

import argparse
import copy
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tvm_ffi

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(CHECKOUT / "tests/harness"), str(CHECKOUT / "integrations/python")]
import decoders  # noqa: E402
import offline_bazel  # noqa: E402
import tenon as tenon_module  # noqa: E402

SECONDS_PER_ROW = 0.5

Rows = Iterator[tuple[str, float]]

PROGRAM = r"""
#include "model.h"
#include <stdio.h>
#include <time.h>

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Prints the seconds of the first call, and of the best batch's average call. */
int main(void) {
    static float in[MODEL_MAIN_X_COUNT], out[MODEL_MAIN_X_COUNT];
    TenonTensor x = model_main_x(in), y = model_main_x(out);
    double start = now();
    int status = model_main(&x, &y, NULL);
    double first = now() - start, best = first;
    for (int batch = 1; now() < start + 0.5; batch += batch < 1024 && best * batch < 1e-3 ? batch : 0) {
        double before = now();
        for (int i = 0; i < batch; i++)
            status |= model_main(&x, &y, NULL);
        double each = (now() - before) / batch;
        best = each < best ? each : best;
    }
    printf("%g %g\n", first, best);
    return status;
}
"""

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.21)
project(Timed LANGUAGES C)
find_package(Tenon REQUIRED)
add_tensor_module(model ${ARGUMENTS})
add_executable(program main.c)
target_link_libraries(program PRIVATE model)
"""

BAZEL_BUILD = """
load("@rules_tenon//:defs.bzl", "tensor_module")
tensor_module(name = "model", {})
cc_binary(name = "program", srcs = ["main.c"], deps = [":model"])
"""


class Project:
    """A model in a folder, with a store of its own. Each edit gives a model that has not been built before."""

    sources: tuple[str, ...]
    cmake_sources: str
    bazel_sources: str
    operator_count: int

    def __init__(self, tenon: Path, folder: Path, shapes: decoders.Shapes) -> None:
        self.tenon, self.folder = tenon, folder
        self.environment = {**os.environ, "TENON_CACHE_DIR": str(folder / "store"), "TENON_CACHE_LIMIT": "1T"}
        self.operators = itertools.product(decoders.OPERATORS, repeat=2)
        self.edits: dict[str, Callable[[], None]] = {"an operator edited": self.edit_operator}
        self.x = np.ones(shapes["x"], np.float32)
        folder.mkdir()
        for name, text in {"main.c": PROGRAM, "CMakeLists.txt": CMAKE_LISTS}.items():
            (folder / name).write_text(text)
        weights = {name: shape for name, shape in shapes.items() if name != "x"}
        self.first_weight = decoders.write_weights(folder / "w.safetensors", weights)
        np.save(folder / "x.npy", self.x)

    def edit_operator(self) -> None:
        raise NotImplementedError

    def run(self, *words: object) -> str:
        done = subprocess.run(
            list(map(str, words)), cwd=self.folder, env=self.environment, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise SystemExit(f"{' '.join(done.args)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def once(self, *words: object) -> float:
        start = time.perf_counter()
        self.run(*words)
        return time.perf_counter() - start

    def median(self, *words: object, before: Callable[[], None] = lambda: None) -> float:
        """Of up to five runs, or of one if it is slow."""
        times: list[float] = []
        while len(times) < 5 and sum(times) < SECONDS_PER_ROW:
            before()
            times.append(self.once(*words))
        return statistics.median(times)

    def forget(self, *names: str) -> None:
        for name in ["store", *names]:
            shutil.rmtree(self.folder / name, ignore_errors=True)


class ScriptProject(Project):
    sources = ("model.py", "--params", "w.safetensors")
    cmake_sources = "SOURCES;model.py;PARAMS;w.safetensors"
    bazel_sources = 'srcs = ["model.py"], params = ["w.safetensors"]'

    def __init__(self, tenon: Path, folder: Path, body: str, shapes: decoders.Shapes) -> None:
        super().__init__(tenon, folder, shapes)
        # A library records its lines, for messages, so a comment that moves them has it linked again.
        comments = {"a comment at the end": self.edit_comment, "a comment that moves all lines": self.move_lines}
        self.edits, self.comments = comments | self.edits, itertools.count()
        self.operator_count = body.count("R.") - body.count("R.const") + 1
        parameters = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in shapes.items())
        lines = [" " * 12 + line.strip() for line in body.splitlines() if line.strip()]
        self.original = decoders.SCRIPT.format(parameters=parameters, body="\n".join(lines))
        self.save(self.original)

    def save(self, text: str) -> None:
        self.text = text
        (self.folder / "model.py").write_text(text)

    def edit_comment(self) -> None:
        self.save(f"{self.text}# Remark {next(self.comments)}\n")

    def move_lines(self) -> None:
        self.save(f"# Remark {next(self.comments)}\n{self.text}")

    def edit_operator(self) -> None:
        self.save(self.original.replace("R.abs(x)", "R.{}(R.{}(x))".format(*next(self.operators))))


class OnnxProject(Project):
    sources = ("model.onnx",)
    cmake_sources = "SOURCES;model.onnx"
    bazel_sources = 'srcs = ["model.onnx", "w.safetensors"]'

    def __init__(self, tenon: Path, folder: Path, body: str, shapes: decoders.Shapes) -> None:
        super().__init__(tenon, folder, shapes)
        self.original = decoders.onnx_model(body, shapes, "w.safetensors", self.first_weight)
        self.operator_count = len(self.original.graph.node)
        onnx.save(self.original, folder / "model.onnx")

    def edit_operator(self) -> None:
        model = copy.deepcopy(self.original)
        for node, operator in zip(model.graph.node[-2:], next(self.operators), strict=True):
            node.op_type = operator.capitalize()
        onnx.save(model, self.folder / "model.onnx")


def rebuilds(project: Project, title: str, *words: object) -> Rows:
    project.run(*words)
    project.run(*words)  # Bazel's server settles only on its second build.
    yield f"{title}, no-op", project.median(*words)
    for name, edit in project.edits.items():
        yield f"{title}, {name}", project.median(*words, before=edit)


def builds(project: Project) -> Rows:
    build = [project.tenon, "build", *project.sources, "-o"]
    yield "`build`, cold", project.median(*build, "out/libmodel.so", before=lambda: project.forget("out"))
    yield from rebuilds(project, "`build`", *build, "out/libmodel.so")
    external = [*build, "external/libmodel.so", "--weights", "external"]
    project.run(*external)
    yield "`build --weights external`, an operator edited", project.median(*external, before=project.edit_operator)


def subcommands(project: Project) -> Rows:
    script, file = project.sources, project.sources[0]
    project.run(project.tenon, "run", *script, "x.npy")
    for title, words in {
        "`run` of a model that is built": ["run", *script, "x.npy", "-o", "results"],
        "`run` of a library": ["run", "out/libmodel.so", "x.npy", "-o", "results"],
        "`bench --seconds 0`, which makes 7 calls": ["bench", "out/libmodel.so", "--seconds", "0"],
        "`check`": ["check", file],
        "`opt`": ["opt", file],
        "`opt --passes legalize-ops`": ["opt", file, "--passes", "legalize-ops"],
        "`diff`": ["diff", file, file],
        "`hash`": ["hash", file],
        "`explain`": ["explain"],
        "`graph`": ["graph"],
        "`cache stats`": ["cache", "stats"],
        "`cache gc`": ["cache", "gc"],
        "`cache verify`": ["cache", "verify"],
    }.items():
        yield title, project.median(project.tenon, *words)


def calls_from_c(project: Project, folder: str) -> list[float]:
    """The first call's time, and a later one's."""
    project.run("cc", "-O2", f"-I{folder}", "main.c", f"-L{folder}", "-lmodel", f"-Wl,-rpath,{folder}", "-o", "caller")
    return [float(word) for word in project.run("./caller").split()]


def calls_from_python(title: str, load: Callable[[], Callable[[np.ndarray], object]], x: np.ndarray) -> Rows:
    start = time.perf_counter()
    function = load()
    function(x)
    yield f"{title}, load and first call", (loaded := time.perf_counter()) - start
    times: list[float] = []
    while (before := time.perf_counter()) < loaded + SECONDS_PER_ROW:
        function(x)
        times.append(time.perf_counter() - before)
    yield f"{title}, call", statistics.median(times)


def calls(project: Project) -> Rows:
    yield from zip(["C, first call", "C, call"], calls_from_c(project, "out"), strict=True)
    library = str(project.folder / "out/libmodel.so")
    yield from calls_from_python("Python", lambda: tvm_ffi.load_module(library)["main"], project.x)


def load_in_onnxruntime(file: Path) -> Callable[[np.ndarray], object]:
    session = onnxruntime.InferenceSession(file)
    return lambda x: session.run(None, {"x": x})


def onnx_features(project: OnnxProject) -> Rows:
    file = project.folder / "model.onnx"
    os.environ.update(TENON=str(project.tenon), TENON_CACHE_DIR=project.environment["TENON_CACHE_DIR"])
    yield from calls_from_python(
        "`tenon.compile` of a model that is built", lambda: tenon_module.compile(file), project.x
    )
    yield from calls_from_python("ONNX Runtime", lambda: load_in_onnxruntime(file), project.x)
    yield "`import`", project.median(project.tenon, "import", file, "-o", "imported.py", "--force")
    (project.folder / "imported.safetensors").unlink()
    for precision in ["bfloat16", "int8", "int4"]:
        title = f"`--precision {precision}`"
        build = [project.tenon, "build", file, "--precision", precision, "-o", "narrow/libmodel.so"]
        yield f"{title}, cold", project.median(*build, before=lambda: project.forget("narrow"))
        yield f"{title}, an operator edited", project.median(*build, before=project.edit_operator)
        yield f"{title}, C, call", calls_from_c(project, "narrow")[1]
    onnx.save(project.original, file)
    yield (
        "`calibrate`",
        project.once(project.tenon, "calibrate", file, "x.npy", "--within", "0.01", "-o", "m.precision"),
    )


def through_cmake(project: Project) -> Rows:
    for title, form in {"CMake": "STATIC", "CMake with `EXTERNAL_WEIGHTS`": "EXTERNAL_WEIGHTS"}.items():
        settings = [f"-DTenon_DIR={project.tenon.parent}", f"-DARGUMENTS={project.cmake_sources};{form}"]
        project.run("cmake", "-B", "cmake", "-G", "Ninja", *settings)
        yield from rebuilds(project, title, "cmake", "--build", "cmake")
        shutil.rmtree(project.folder / "cmake")


def through_bazel(project: Project, bazel: Path) -> Rows:
    project.forget("out", "external")
    workspace, modules = project.folder, project.folder / "modules"
    modules.mkdir()
    options = offline_bazel.options(str(bazel), CHECKOUT / "integrations/bazel", modules)
    files = {"BUILD.bazel": BAZEL_BUILD.format(project.bazel_sources)}
    offline_bazel.write_module(workspace, files, 'bazel_dep(name = "rules_tenon")\n')
    tools = bazel.parents[1]
    project.environment |= {"CONDA_PREFIX": str(tools), "JAVA_HOME": str(tools / "lib/jvm")}
    build = [bazel, "build", *options, f"--repo_env=TENON={project.tenon}", "//:program"]
    try:
        yield from rebuilds(project, "Bazel", *build)
    finally:
        project.run(bazel, "clean", "--expunge", *options)


def measure(project: Project, parts: list[str]) -> dict[str, float]:
    rows = dict(builds(project))
    if "commands" in parts:
        rows |= subcommands(project)
    if "calls" in parts:
        rows |= calls(project)
    if "onnx" in parts and isinstance(project, OnnxProject):
        rows |= onnx_features(project)
    if "cmake" in parts:
        rows |= through_cmake(project)
    if "bazel" in parts and "BAZEL" in os.environ:
        rows |= through_bazel(project, Path(os.environ["BAZEL"]).absolute())
    return rows


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.01 else f"{seconds * 1e3:.2g}"


def main() -> None:
    parts = ["commands", "calls", "onnx", "cmake", "bazel"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, default=CHECKOUT / "build/tenon", help="in its build folder")
    parser.add_argument("--layers", type=int, default=330, help="of the large module (default: 330)")
    parser.add_argument("--megabytes", type=float, default=540, help="of its weights, about (default: 540)")
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts, help="what to time beside `build`")
    parser.add_argument("--onnx", action="store_true", help="time ONNX files, with the precisions, and not scripts")
    given = parser.parse_args()
    tiny = "y0 = MatMul(x, w) last = Add(y0, b)" if given.onnx else "x = R.add(R.matmul(x, w), b)"
    models = {
        "tiny": (tiny, {"x": (1, 16), "w": (16, 16), "b": (16,)}),
        "large": (decoders.onnx_decoder if given.onnx else decoders.decoder)(given.layers, given.megabytes),
    }
    titles, columns = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, (body, shapes) in models.items():
            kind = OnnxProject if given.onnx else ScriptProject
            project = kind(given.tenon.resolve(), Path(scratch) / name, body, shapes)
            megabytes = (project.folder / "w.safetensors").stat().st_size / 1e6
            titles.append(f"{project.operator_count:,} operators, {megabytes:.0f} MB")
            columns.append(measure(project, given.parts))
    print(f"| ms | {' | '.join(titles)} |\n|---|--:|--:|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(milliseconds(column[row]) for column in columns)} |")


if __name__ == "__main__":
    main()

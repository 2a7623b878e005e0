#!/usr/bin/env python3
"""Times every way to use Tenon, on a tiny module and on a large one, and prints a table of milliseconds.

The large one is a decoder with ten times SmolLM2's calls. Bazel is timed if BAZEL names the one that
`./dev bazel` installs, build/bazel-tools/bin/bazel.
"""

import argparse
import itertools
import json
import math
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
import tvm_ffi

CHECKOUT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(CHECKOUT / "tests/harness"))
import offline_bazel  # noqa: E402

HEADS, CACHED_TOKENS = 3, 16
SECONDS_PER_ROW = 0.5

Shapes = dict[str, tuple[int, ...]]
Rows = Iterator[tuple[str, float]]

# The scripts. `R.abs` is the operator that an edit replaces, each time by one that the store has not seen.

SCRIPT = """\
@I.ir_module
class Model:
    @R.function
    def main({parameters}):
        R.func_attr({{"num_input": 1}})
        with R.dataflow():
{body}
            y = R.abs(x)
            R.output(y)
        return y
"""
OPERATORS = "negative sin cos tanh sigmoid exp atan floor ceil square sign erf sinh cosh asinh round".split()


def norm(weight: str) -> str:
    """As an exporter writes it, like the other parts."""
    return f"""
        n = R.mean(R.power(x, R.const(2.0, "float32")), axis=[-1], keepdims=True)
        n = R.multiply({weight}, R.multiply(x, R.rsqrt(R.add(n, R.const(1e-5, "float32")))))"""


def linear(result: str, operand: str, weight: str) -> str:
    return f"""
        {result} = R.matmul(R.reshape({operand}, (1, -1)), R.permute_dims({weight}, axes=[1, 0]))
        {result} = R.reshape({result}, (1, 1, -1))"""


def heads(name: str, weight: str, size: int) -> str:
    return f"""{linear(name, "n", weight)}
        {name} = R.permute_dims(R.reshape({name}, (1, 1, -1, {size})), axes=[0, 2, 1, 3])"""


def rotate(name: str, size: int) -> str:
    return f"""
        low = R.strided_slice({name}, (3,), (0,), ({size // 2},))
        high = R.negative(R.strided_slice({name}, (3,), ({size // 2},), ({size},)))
        {name} = R.multiply({name}, R.expand_dims(cosines, axis=[1]))
        {name} = R.add({name}, R.multiply(R.concat((high, low), axis=-1), R.expand_dims(sines, axis=[1])))"""


def remember(name: str, cache: str, size: int) -> str:
    return f"""
        {name} = R.expand_dims(R.concat(({cache}, {name}), axis=-2), axis=[2])
        {name} = R.broadcast_to({name}, (1, 1, {HEADS}, {CACHED_TOKENS + 1}, {size}))
        {name} = R.reshape({name}, (1, {HEADS}, {CACHED_TOKENS + 1}, {size}))"""


def attend(size: int) -> str:
    return f"""
        k = R.reshape(R.permute_dims(k, axes=[0, 1, 3, 2]), ({HEADS}, {size}, -1))
        a = R.reshape(R.matmul(R.reshape(q, ({HEADS}, 1, {size})), k), (1, {HEADS}, 1, -1))
        a = R.nn.softmax(R.add(R.multiply(a, R.const(0.125, "float32")), mask), axis=-1)
        a = R.matmul(R.reshape(a, ({HEADS}, 1, -1)), R.reshape(v, ({HEADS}, -1, {size})))
        a = R.reshape(R.permute_dims(R.reshape(a, (1, {HEADS}, 1, {size})), axes=[0, 2, 1, 3]), (1, 1, -1))"""


def layer(i: int, size: int) -> tuple[str, Shapes]:
    width, hidden, cache = HEADS * size, 8 * size, (1, 1, CACHED_TOKENS, size)
    parts = [norm(f"first{i}"), *(heads(name, f"{name}{i}", size) for name in "qkv"), rotate("q", size)]
    parts += [rotate("k", size), remember("k", f"keys{i}", size), remember("v", f"values{i}", size), attend(size)]
    parts += [linear("a", "a", f"out{i}"), "x = R.add(x, a)", norm(f"second{i}"), linear("g", "n", f"gate{i}")]
    parts += [linear("u", "n", f"up{i}"), "g = R.multiply(R.multiply(g, R.sigmoid(g)), u)"]
    parts += [linear("g", "g", f"down{i}"), "x = R.add(x, g)"]
    shapes: Shapes = {"first": (width,), "second": (width,), "keys": cache, "values": cache}
    shapes |= {"q": (width, width), "k": (size, width), "v": (size, width), "out": (width, width)}
    shapes |= {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    return "\n".join(parts), {f"{name}{i}": shape for name, shape in shapes.items()}


def decoder(layers: int, megabytes: float) -> tuple[str, Shapes]:
    """A layer's matrices hold 96 floats for each square of a head's size."""
    size = 2 * max(1, round(math.sqrt(megabytes * 1e6 / layers / 4 / 96) / 2))
    shapes: Shapes = {"x": (1, 1, HEADS * size), "cosines": (1, 1, size), "sines": (1, 1, size)}
    shapes["mask"] = (CACHED_TOKENS + 1,)
    bodies = []
    for body, weights in (layer(i, size) for i in range(layers)):
        bodies.append(body)
        shapes |= weights
    return "\n".join(bodies), shapes


def write_weights(path: Path, shapes: Shapes) -> None:
    ends = itertools.accumulate(4 * math.prod(shape) for shape in shapes.values())
    table = {
        name: {"dtype": "F32", "shape": shape, "data_offsets": [end - 4 * math.prod(shape), end]}
        for (name, shape), end in zip(shapes.items(), ends, strict=True)
    }
    text, generator = json.dumps(table).encode(), np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shape in shapes.values():
            ((generator.random(shape, np.float32) - 0.5) / shape[-1]).tofile(file)


# The projects around them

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
add_tensor_module(model SOURCES model.py PARAMS w.safetensors ${FORM})
add_executable(program main.c)
target_link_libraries(program PRIVATE model)
"""

BAZEL_BUILD = """
load("@rules_tenon//:defs.bzl", "tensor_module")
tensor_module(name = "model", srcs = ["model.py"], params = ["w.safetensors"])
cc_binary(name = "program", srcs = ["main.c"], deps = [":model"])
"""


class Project:
    """A model in a folder, with a store of its own. Each edit gives a script that has not been built before."""

    def __init__(self, tenon: Path, folder: Path, body: str, shapes: Shapes) -> None:
        self.tenon, self.folder = tenon, folder
        self.environment = {**os.environ, "TENON_CACHE_DIR": str(folder / "store"), "TENON_CACHE_LIMIT": "1T"}
        self.operators, self.comments = itertools.count(), itertools.count()
        parameters = ", ".join(f'{name}: R.Tensor({shape}, "float32")' for name, shape in shapes.items())
        lines = [" " * 12 + line.strip() for line in body.splitlines() if line.strip()]
        self.original = self.text = SCRIPT.format(parameters=parameters, body="\n".join(lines))
        self.x = np.ones(shapes["x"], np.float32)
        folder.mkdir()
        for name, text in {"model.py": self.text, "main.c": PROGRAM, "CMakeLists.txt": CMAKE_LISTS}.items():
            (folder / name).write_text(text)
        write_weights(folder / "w.safetensors", {name: shape for name, shape in shapes.items() if name != "x"})
        np.save(folder / "x.npy", self.x)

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

    def save(self, text: str) -> None:
        self.text = text
        (self.folder / "model.py").write_text(text)

    def edit_comment(self) -> None:
        self.save(f"{self.text}# Remark {next(self.comments)}\n")

    def move_lines(self) -> None:
        self.save(f"# Remark {next(self.comments)}\n{self.text}")

    def edit_operator(self) -> None:
        outer, inner = divmod(next(self.operators), len(OPERATORS))
        self.save(self.original.replace("R.abs(x)", f"R.{OPERATORS[outer]}(R.{OPERATORS[inner]}(x))"))

    def forget(self, *names: str) -> None:
        for name in ["store", *names]:
            shutil.rmtree(self.folder / name, ignore_errors=True)


def rebuilds(project: Project, title: str, *words: object) -> Rows:
    """A library records its lines, for messages, so a comment that moves them has it linked again."""
    project.run(*words)
    project.run(*words)  # Bazel's server settles only on its second build.
    yield f"{title}, no-op", project.median(*words)
    yield f"{title}, a comment at the end", project.median(*words, before=project.edit_comment)
    yield f"{title}, a comment that moves all lines", project.median(*words, before=project.move_lines)
    yield f"{title}, an operator edited", project.median(*words, before=project.edit_operator)


def builds(project: Project) -> Rows:
    build = [project.tenon, "build", "model.py", "--params", "w.safetensors", "-o"]
    yield "`build`, cold", project.median(*build, "out/libmodel.so", before=lambda: project.forget("out"))
    yield from rebuilds(project, "`build`", *build, "out/libmodel.so")
    external = [*build, "external/libmodel.so", "--weights", "external"]
    project.run(*external)
    yield "`build --weights external`, an operator edited", project.median(*external, before=project.edit_operator)


def subcommands(project: Project) -> Rows:
    script = ["model.py", "--params", "w.safetensors"]
    project.run(project.tenon, "run", *script, "x.npy")
    for title, words in {
        "`run` of a script that is built": ["run", *script, "x.npy", "-o", "results"],
        "`run` of a library": ["run", "out/libmodel.so", "x.npy", "-o", "results"],
        "`bench --seconds 0`, which makes 7 calls": ["bench", "out/libmodel.so", "--seconds", "0"],
        "`check`": ["check", "model.py"],
        "`opt`": ["opt", "model.py"],
        "`opt --passes legalize-ops`": ["opt", "model.py", "--passes", "legalize-ops"],
        "`diff`": ["diff", "model.py", "model.py"],
        "`hash`": ["hash", "model.py"],
        "`explain`": ["explain"],
        "`graph`": ["graph"],
        "`cache stats`": ["cache", "stats"],
        "`cache gc`": ["cache", "gc"],
        "`cache verify`": ["cache", "verify"],
    }.items():
        yield title, project.median(project.tenon, *words)


def calls(project: Project) -> Rows:
    project.run("cc", "-O2", "-Iout", "main.c", "-Lout", "-lmodel", "-Wl,-rpath,out", "-o", "caller")
    yield from zip(["C, first call", "C, call"], map(float, project.run("./caller").split()), strict=True)
    start = time.perf_counter()
    function = tvm_ffi.load_module(str(project.folder / "out/libmodel.so"))["main"]
    function(project.x)
    yield "Python, load and first call", time.perf_counter() - start
    times: list[float] = []
    while (before := time.perf_counter()) < start + SECONDS_PER_ROW or not times:
        function(project.x)
        times.append(time.perf_counter() - before)
    yield "Python, call", statistics.median(times)


def through_cmake(project: Project) -> Rows:
    for title, form in {"CMake": "STATIC", "CMake with `EXTERNAL_WEIGHTS`": "EXTERNAL_WEIGHTS"}.items():
        project.run("cmake", "-B", "cmake", "-G", "Ninja", f"-DTenon_DIR={project.tenon.parent}", f"-DFORM={form}")
        yield from rebuilds(project, title, "cmake", "--build", "cmake")
        shutil.rmtree(project.folder / "cmake")


def through_bazel(project: Project, bazel: Path) -> Rows:
    project.forget("out", "external")
    workspace, modules = project.folder, project.folder / "modules"
    modules.mkdir()
    options = offline_bazel.options(str(bazel), CHECKOUT / "integrations/bazel", modules)
    offline_bazel.write_module(workspace, {"BUILD.bazel": BAZEL_BUILD}, 'bazel_dep(name = "rules_tenon")\n')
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
    if "cmake" in parts:
        rows |= through_cmake(project)
    if "bazel" in parts and "BAZEL" in os.environ:
        rows |= through_bazel(project, Path(os.environ["BAZEL"]).absolute())
    return rows


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.01 else f"{seconds * 1e3:.2g}"


def main() -> None:
    parts = ["commands", "calls", "cmake", "bazel"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, default=CHECKOUT / "build/tenon", help="in its build folder")
    parser.add_argument("--layers", type=int, default=330, help="of the large module (default: 330)")
    parser.add_argument("--megabytes", type=float, default=540, help="of its weights, about (default: 540)")
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts, help="what to time beside `build`")
    given = parser.parse_args()
    models = {
        "tiny": ("x = R.add(R.matmul(x, w), b)", {"x": (1, 16), "w": (16, 16), "b": (16,)}),
        "large": decoder(given.layers, given.megabytes),
    }
    titles, columns = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, (body, shapes) in models.items():
            project = Project(given.tenon.resolve(), Path(scratch) / name, body, shapes)
            count = body.count("R.") - body.count("R.const") + 1
            titles.append(f"{count:,} calls, {(project.folder / 'w.safetensors').stat().st_size / 1e6:.0f} MB")
            columns.append(measure(project, given.parts))
    print(f"| ms | {' | '.join(titles)} |\n|---|--:|--:|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(milliseconds(column[row]) for column in columns)} |")


if __name__ == "__main__":
    main()

"""The Bazel rules, as examples/bazel uses them, against an installed Tenon."""

import json
import os
import platform
import re
import socket
import subprocess
import time
from collections import Counter

import numpy as np
import pytest
from harness import save_weights
from harness.onnx_models import save_rounding_model, save_scaling_model
from harness.outside import copy_example, edit, execute
from harness.platforms import PLATFORMS
from harness.released import VERSIONS, copy_programs

MORE_TARGETS = """
tensor_module(
    name = "pair",
    srcs = ["a.py", "b.py"],
    entries = {"a.py": "square"},
    parts = {"b.py": "Second"},
    cpus = select({"@platforms//cpu:x86_64": ["x86-64", "x86-64-v3"], "//conditions:default": []}),
    dims = {"n": "1..8"},
    shards = 2,
)

tensor_module(name = "through_c", srcs = ["a.py"], target = "c", shards = 1)

cc_binary(name = "both", srcs = ["both.c"], deps = [":digits", ":pair", ":through_c"])

tensor_module_test(name = "scales", module = ":pair", inputs = ["x.npy", -2], results = ["scaled.npy"])
tensor_module_test(name = "squares", module = ":pair", entry = "square", inputs = ["x.npy"], results = ["squared.npy"])
tensor_module(name = "scale", srcs = ["scale.onnx", "scale.onnx.data"], shapes = {"x": "2"}, shards = 1)
tensor_module_test(name = "from_onnx", module = ":scale", inputs = ["x.npy"], results = ["scaled.npy"])
tensor_module_test(name = "wrong", module = ":through_c", inputs = ["x.npy"], results = ["scaled.npy"])
"""

SQUARE = """
@I.ir_module
class First:
    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        return x * x
"""

SCALE = """
@I.ir_module
class Second:
    @R.function
    def main(x: R.Tensor(("n",), "float32"), by: R.Tensor((), "float32")):
        return x * by
"""

BOTH = r"""
#include "digits.h"
#include "pair.h"
#include "through_c.h"
#include <stdio.h>

int main(void) {
    TenonTensor x = tenon_tensor((float[]){3}, TENON_FLOAT, 32, 1, (int64_t[]){1}), y = {0}, z = {0};
    if (pair_square(&x, &y, NULL) || through_c_main(&y, &z, NULL) || digits_main(&x, &y, &y, NULL) == TENON_OK)
        return 1;
    printf("%g\n", *(float *)z.data);
}
"""


class Workspace:
    def __init__(self, prefix, folder, options):
        self.folder = copy_example(prefix, "bazel", folder)
        self.options = options
        self.home = folder.parent / f"{folder.name}-home"
        self.home.mkdir()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(("TENON", "XDG"))}
        self.environment["HOME"] = str(self.home)

    def bazel(self, *words, fails=False):
        return execute(os.environ["BAZEL"], *words, folder=self.folder, environment=self.environment, fails=fails)

    def __call__(self, command, *words, fails=False):
        """Runs a command, and returns what it prints. `spawns` then counts its actions by mnemonic and runner."""
        log = self.home.with_suffix(".json")
        printed = self.bazel(command, *self.options, f"--execution_log_json_file={log}", *words, fails=fails)
        spawns = json.loads("[" + log.read_text().replace("}{", "},{") + "]")
        self.spawns = Counter((spawn["mnemonic"], spawn["runner"]) for spawn in spawns)
        return printed

    def steps(self):
        return Counter(mnemonic for mnemonic, _ in self.spawns.elements())

    def runners(self):
        return {runner for mnemonic, runner in self.spawns if mnemonic.startswith("Tenon")}

    def output(self, name):
        return self.folder / "bazel-bin" / name


@pytest.fixture(scope="module")
def workspaces(prefix, tmp_path_factory, offline_options):
    opened = []

    def open_workspace(name):
        opened.append(Workspace(prefix, tmp_path_factory.mktemp("bazel") / name, offline_options))
        return opened[-1]

    yield open_workspace
    for workspace in opened:
        workspace.bazel("clean", "--expunge", *offline_options)


@pytest.fixture(scope="module")
def workspace(workspaces):
    return workspaces("local")


def test_example_builds_in_a_sandbox_with_no_store(workspace):
    assert "a 4, with chance 1.000" in workspace("run", "//:read")
    steps = workspace.steps()
    assert [steps[f"Tenon{step}"] for step in ["Split", "Codegen", "Pack", "Link"]] == [1, 8, 8, 1]
    assert all(runner.endswith("-sandbox") for runner in workspace.runners())
    assert not list(workspace.home.rglob("tenon"))
    assert "PASSED" in workspace("test", "//:reads_a_faint_seven")
    workspace("build", "//:read")
    assert not workspace.spawns


def test_an_edit_reruns_one_shard(workspace):
    workspace("build", "//:read")
    edit(workspace.folder / "digits.py", "-3.0", "-1.0")
    assert "a 4, with chance 0.878" in workspace("run", "//:read")
    assert workspace.steps() == {"TenonSplit": 1, "TenonCodegen": 1, "TenonLink": 1, "CppLink": 1}


def test_new_weights_compile_nothing(workspace):
    workspace("build", "//:read")
    font = np.zeros((10, 5, 3), "float32")
    font[6] = [[1, 0, 1], [1, 0, 1], [1, 1, 1], [0, 0, 1], [0, 0, 1]]
    save_weights(workspace.folder / "font.safetensors", {"font": font})
    assert "a 6," in workspace("run", "//:read")
    assert "TenonPack" in workspace.steps()
    assert not {"TenonCodegen", "CppCompile"} & set(workspace.steps())


def test_attributes_and_several_modules(workspace):
    for name, text in {"a.py": SQUARE, "b.py": SQUARE + SCALE, "both.c": BOTH}.items():
        (workspace.folder / name).write_text(text)
    for name, values in {"x": [1, 2], "scaled": [-2, -4], "squared": [1, 4]}.items():
        np.save(workspace.folder / f"{name}.npy", np.array(values, "float32"))
    save_scaling_model(workspace.folder, -2)
    edit(workspace.folder / "MODULE.bazel", "\n\nbazel_dep", '\nbazel_dep(name = "platforms")\nbazel_dep')
    with (workspace.folder / "BUILD.bazel").open("a") as build:
        build.write(MORE_TARGETS)
    assert workspace("run", "//:both").endswith("81\n")
    printed = workspace(
        "test", "--test_output=errors", "//:scales", "//:squares", "//:from_onnx", "//:wrong", fails=True
    )
    outcomes = dict(re.findall(r"^//:(\w+) +(PASSED|FAILED)", printed, re.MULTILINE))
    assert outcomes == {"scales": "PASSED", "squares": "PASSED", "from_onnx": "PASSED", "wrong": "FAILED"}
    assert "scaled.npy" in printed


OWN = """
load("@rules_tenon//:defs.bzl", "tensor_module", "tensor_module_test")

tensor_module(
    name = "own",
    srcs = ["own.py"],
    entry_params = {"own.safetensors": "main"},
    imports = ["config.py", "mine.py"],
    replace = {"R.multiply": "mine.py:combine"},
    shards = 1,
    visibility = ["//visibility:public"],
    weights = "external",
)
tensor_module_test(name = "values", module = ":own", inputs = ["x.npy"], results = ["y.npy"])
"""
FAR = """
load("@rules_tenon//:defs.bzl", "tensor_weights")

tensor_weights(name = "weights", module = "//own")
cc_binary(name = "far", srcs = ["far.c"], data = [":weights"], deps = ["//own"])
"""
FAR_PROGRAM = r"""
#include "own.h"
#include <stdio.h>

int main(void) {
    TenonTensor x = tenon_tensor((float[]){3}, TENON_FLOAT, 32, 1, (int64_t[]){1}), y = {0};
    return own_main(&x, &y, NULL) ? puts(own_error()) : printf("%g\n", *(float *)y.data) < 0;
}
"""


def test_own_kernels_and_external_weights(workspace):
    mine = "import config\n@R.function\ndef combine(a: R.Tensor(), b: R.Tensor()):\n    return config.combine(a, b)\n"
    files = {"own/BUILD.bazel": OWN, "own/own.py": SCALE, "own/mine.py": mine, "own/config.py": "combine = R.add\n"}
    for name, text in (files | {"far/BUILD.bazel": FAR, "far/far.c": FAR_PROGRAM}).items():
        (workspace.folder / name).parent.mkdir(exist_ok=True)
        (workspace.folder / name).write_text(text)
    save_weights(workspace.folder / "own/own.safetensors", {"by": np.float32(2)})
    for name, value in {"x": 3, "y": 5}.items():
        np.save(workspace.folder / f"own/{name}.npy", np.float32([value]))
    assert workspace("run", "//far").endswith("5\n")
    assert "PASSED" in workspace("test", "//own:values")
    edit(workspace.folder / "own/config.py", "R.add", "R.subtract")
    assert workspace("run", "//far").endswith("1\n")
    assert not {"TenonPack", "TenonWeights"} & set(workspace.steps())


PRECISIONS = """
load("@rules_tenon//:defs.bzl", "tensor_module", "tensor_module_test")

tensor_module(name = "narrow", srcs = ["wide.onnx"], precision = "int8", shards = 1)
tensor_module(name = "chosen", srcs = ["wide.onnx"], precision = "wide.precision", shards = 1)
tensor_module_test(name = "narrow_is_exact", module = ":narrow", inputs = ["x.npy"], results = ["y.npy"])
tensor_module_test(name = "chosen_is_exact", module = ":chosen", inputs = ["x.npy"], results = ["y.npy"])
"""


def test_precisions_by_name_and_from_a_file(workspace):
    folder = workspace.folder / "wide"
    folder.mkdir()
    save_rounding_model(folder)
    (folder / "BUILD.bazel").write_text(PRECISIONS)
    (folder / "wide.precision").write_text("default int8\n")
    assert "2 fail" in workspace("test", "//wide:all", fails=True)
    edit(folder / "wide.precision", "int8", "float32")
    assert "PASSED" in workspace("test", "//wide:chosen_is_exact")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_project_from_a_released_manual(workspaces, version):
    workspace = workspaces(f"released-{version}")
    copy_programs(version, workspace.folder)
    assert "77" in workspace("run", "//:call").split()
    assert "PASSED" in workspace("test", "//:values")
    workspace("build", "//:linear", "--output_groups=shared")
    assert workspace.output("liblinear.so").is_file()


def test_awkward_names(workspace):
    name = "-a b'c$d=e#"
    (workspace.folder / f"{name}.py").write_text(SCALE)
    save_weights(workspace.folder / f"{name}.safetensors", {"by": np.float32(2)})
    np.save(workspace.folder / f"{name}.npy", np.zeros(2, "float32"))
    with (workspace.folder / "BUILD.bazel").open("a") as build:
        build.write(f'tensor_module(name = "odd", srcs = ["{name}.py"], params = ["{name}.safetensors"], shards = 1)\n')
        build.write(
            f'tensor_module_test(name = "odd_test", module = ":odd", inputs = ["{name}.npy"], results = ["{name}.npy"])\n'
        )
    assert "PASSED" in workspace("test", "//:odd_test")


def test_a_cross_build_takes_the_toolchains_compiler(workspaces):
    """Bazel's own guess at a toolchain cannot link for another system, so the program is linked here."""
    cross = workspaces("cross")
    edit(cross.folder / "BUILD.bazel", 'name = "digits",', 'name = "digits", triple = "aarch64-linux-gnu",')
    cross("build", "--repo_env=CC=aarch64-linux-gnu-gcc", "//:digits")
    made = cross.output("digits.tenon/static")
    execute(
        "aarch64-linux-gnu-gcc", "-I", made, "read.c", made / "libdigits.a", "-lm", "-o", "read", folder=cross.folder
    )
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"] if platform.machine() == "x86_64" else []
    assert "a 4, with chance 1.000" in execute(*emulator, cross.folder / "read")


ARM_PLATFORM = """
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

ARM = ["@platforms//cpu:aarch64", "@platforms//os:linux"]
TOOLS = ["ar", "cpp", "gcc", "gcov", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]

platform(name = "arm", constraint_values = ARM)
filegroup(name = "none")
cc_toolchain_config(
    name = "config", cpu = "aarch64", compiler = "gcc", toolchain_identifier = "arm", host_system_name = "local",
    target_system_name = "arm", target_libc = "glibc", abi_version = "local", abi_libc_version = "local",
    cxx_builtin_include_directories = ["/usr"], tool_paths = {tool: "/usr/bin/aarch64-linux-gnu-" + tool for tool in TOOLS},
)
cc_toolchain(
    name = "gcc", toolchain_config = ":config", all_files = ":none", compiler_files = ":none", dwp_files = ":none",
    linker_files = ":none", objcopy_files = ":none", strip_files = ":none",
)
toolchain(name = "toolchain", toolchain = ":gcc", toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
          target_compatible_with = ARM)
"""


def test_the_target_platform_gives_the_triple(workspaces):
    workspace = workspaces("platforms")
    with (workspace.folder / "MODULE.bazel").open("a") as module:
        module.write('bazel_dep(name = "platforms", version = "0.0.9")\n')
    (workspace.folder / "cross").mkdir()
    (workspace.folder / "cross/BUILD.bazel").write_text(ARM_PLATFORM)
    workspace("build", "--platforms=//cross:arm", "--extra_toolchains=//cross:toolchain", "//:read")
    assert "a 4, with chance 1.000" in execute(*PLATFORMS["aarch64"].emulator, workspace.output("read"))


def test_a_new_tenon_reruns_the_actions(workspace, prefix):
    workspace("build", "//:digits")
    with (prefix / "bin/tenon").open("ab") as program:
        program.write(b"\0")
    workspace("build", "//:digits")
    assert workspace.steps()["TenonCodegen"] == 8


def test_errors_name_the_line(workspace):
    edit(workspace.folder / "digits.py", "R.argmax", "R.argmux")
    assert re.search(r"digits.py:\d+:\d+: error: .*argmux", workspace("build", "//:digits", fails=True))


@pytest.fixture
def executor(tmp_path):
    """A Remote Execution API server on loopback. Its actions see nothing but their declared inputs."""
    tools = os.environ.get("BUILDBOX")
    assert tools, "BUILDBOX must name the folder of buildbox-casd; `./dev bazel` installs it"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [f"{tools}/buildbox-casd", f"--bind=127.0.0.1:{port}", f"--buildbox-run={tools}/buildbox-run"]
    with subprocess.Popen([*words, tmp_path / "cas"], stdout=subprocess.DEVNULL) as server:
        while server.poll() is None and not is_listening(port):
            time.sleep(0.1)
        yield f"grpc://127.0.0.1:{port}"
        server.terminate()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_remote_execution_and_cache(workspaces, executor):
    # The server has no C compiler, so those actions run here, and only their results go to its cache.
    remote = [f"--remote_executor={executor}", "--strategy_regexp=read=sandboxed", "--strategy=CppLink=sandboxed"]
    first, second = workspaces("first"), workspaces("second")
    assert "a 4," in first("run", *remote, "//:read")
    assert first.runners() - {"remote cache hit"} == {"remote"}
    assert first.spawns["TenonCodegen", "remote"] == 8

    assert "a 4," in second("run", *remote, "//:read")
    assert second.steps() == first.steps()
    assert {runner for _, runner in second.spawns} == {"remote cache hit"}

"""add_tensor_module() in outside projects, against an installed Tenon."""

import json
import os
import platform
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import save_weights
from harness.onnx_models import onnx_model, save_onnx, save_rounding_model, save_scaling_model
from harness.onnx_project import run_onnx_project
from harness.outside import CHECKOUT, call, copy_example, edit, knows_its_users
from harness.project import LONG

HEAD = "cmake_minimum_required(VERSION 3.21)\nproject(Outside LANGUAGES {})\nfind_package(Tenon REQUIRED)\n"
IS_X86 = platform.machine() == "x86_64"

AARCH64 = """
    set(CMAKE_SYSTEM_NAME Linux)
    set(CMAKE_SYSTEM_PROCESSOR aarch64)
    set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
    set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)
    set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
    set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
"""


class Tree:
    """A source folder and its build folder, with a store of their own."""

    def __init__(self, tenon, prefix, name="source"):
        self.tenon, self.prefix = tenon, prefix
        self.source, self.binary = tenon.folder / name, tenon.folder / name / "out"
        self.source.mkdir()
        tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / "store")

    def configure(self, *options, generator="Ninja", fails=False):
        words = ["-S", self.source, "-B", self.binary, "-G", generator, f"-DCMAKE_PREFIX_PATH={self.prefix}", *options]
        printed = call(self.tenon, "cmake", "-Werror=dev", *words, fails=fails)
        return " ".join(printed.split())

    def build(self, configuration="Release", fails=False):
        return call(self.tenon, "cmake", "--build", self.binary, "--config", configuration, "-j4", fails=fails)

    def run(self, name="program"):
        return call(self.tenon, self.binary / name)

    def explain(self, module):
        (folder,) = [path for path in self.binary.glob(f"**/{module}.tenon/**/work") if "Debug" not in path.parts]
        return self.tenon("explain", "-B", folder).stdout

    def write_lists(self, text, languages="C"):
        (self.source / "CMakeLists.txt").write_text(HEAD.format(languages) + text)

    def add_project(self):
        shutil.copytree(Path(__file__).parent / "project", self.source, dirs_exist_ok=True)
        models = self.source / "models"
        save_weights(models / "w.safetensors", {"w": np.eye(2, dtype="float32")})
        save_weights(models / "b.safetensors", {"b": np.float32([10, 20])})
        (models / "weights.index.json").write_text(json.dumps({"weight_map": {n: f"{n}.safetensors" for n in "wb"}}))
        np.save(models / "x.npy", np.float32([[1, 2], [3, 4]]))
        np.save(models / "y.npy", np.float32([[11, 23], [13, 27]]))
        np.save(models / "near.npy", np.float32([[11, 23], [13, 27.1]]))
        return models


@pytest.fixture
def tree(tenon, prefix):
    return Tree(tenon, prefix)


def does_nothing(printed):
    return not any(word in printed for word in ["Building", "Linking", "Generating"])


def replace_by_older(path, old, new):
    edit(path, old, new)
    os.utime(path, (0, 0))


@pytest.mark.parametrize("generator", ["Ninja", "Ninja Multi-Config", "Unix Makefiles"])
def test_rebuilds_do_the_least(tenon, prefix, generator):
    tree = Tree(tenon, prefix, "a b $c é")
    models = tree.add_project()
    tree.configure(generator=generator)
    assert tree.build().count("Updating tensor module") == 3
    assert tree.run() == "27 27 -1"
    assert does_nothing(tree.build())

    edit(models / "affine.py", "b)\n", "b)  # A remark.\n")
    assert does_nothing(tree.build())
    shutil.rmtree(tenon.folder / "store")
    assert does_nothing(tree.build())

    edit(models / "affine.py", "R.add", "R.multiply")
    assert "Building C" not in tree.build()
    assert tree.run() == "140 140 -1"
    assert sum(int(tree.explain(name).split("compiled ")[1].split()[0]) for name in ["affine", "twin"]) in (1, 2)
    assert does_nothing(tree.build())

    save_weights(models / "b.safetensors", {"b": np.float32([10, 30])})
    assert "Building C" not in tree.build()
    assert tree.run() == "210 210 -1"

    older = save_weights(models / "older.safetensors", {"b": np.float32([10, 40])})
    os.utime(older, (0, 0))
    (models / "b.safetensors").rename(models / "newer.safetensors")
    for name, wanted in [("older", "280 280 -1"), ("newer", "210 210 -1")]:
        (models / "b.safetensors").unlink(missing_ok=True)
        (models / "b.safetensors").symlink_to(f"{name}.safetensors")
        tree.build()
        assert tree.run() == wanted
    replace_by_older(models / "affine.py", "R.multiply", "R.add")
    tree.build()
    assert tree.run() == "37 37 -1"
    assert does_nothing(tree.build())

    edit(models / "affine.py", "def main", "def other")
    assert "affine_main" in tree.build(fails=True)
    edit(models / "affine.py", "R.sort", "R.sorted")
    assert "affine.py:7:" in tree.build(fails=True)
    assert "affine.py:7:" in tree.build(fails=True)

    edit(models / "affine.py", "R.sorted", "R.sort")
    edit(models / "affine.py", "def other", "def main")
    call(tenon, "cmake", "--build", tree.binary, "--config", "Release", "--target", "clean")
    tree.build()
    assert tree.run() == "37 37 -1"
    if "Multi" in generator:
        tree.build("Debug")
        assert does_nothing(tree.build("Debug"))
        assert not re.search("Building|libaffine|librenamed", tree.build("Release"))


def test_an_edit_writes_around_large_weights(tenon, tree):
    (tree.source / "m.py").write_text(
        '@R.function\ndef main(i: R.Tensor((1,), "int32"), w: R.Tensor((400000,), "float32")):\n'
        "    return R.abs(R.take(w, i, axis=0))\n"
    )
    save_weights(tree.source / "w.safetensors", {"w": np.arange(400000, dtype="float32")})
    program = """
        #include "moving.h"
        #include "still.h"
        #include <stdio.h>
        int main(void) {
            TenonTensor i = still_main_i(&(int32_t){399999}), a = {0}, b = {0};
            if (!still_main(&i, &a, NULL) && !moving_main(&i, &b, NULL))
                printf("%g %g", *(float *)a.data, *(float *)b.data);
        }
    """
    tenon.write(program, tree.source / "main.c")
    tree.write_lists("""
        add_tensor_module(still SOURCES m.py PARAMS w.safetensors STATIC)
        add_tensor_module(moving SOURCES m.py PARAMS w.safetensors SHARED)
        set_target_properties(moving PROPERTIES VERSION 1.2)
        add_executable(program main.c)
        target_link_libraries(program still moving)
    """)
    tree.configure()
    tree.build()
    assert tree.run() == "399999 399999"
    libraries = [tree.binary / "libstill.a", tree.binary / "libmoving.so"]
    before = [library.stat().st_ino for library in libraries]
    edit(tree.source / "m.py", "R.abs", "R.negative")
    tree.build()
    assert tree.run() == "-399999 -399999"
    assert ([library.stat().st_ino for library in libraries] == before) == knows_its_users(tenon)
    assert does_nothing(tree.build())


def test_imports_and_retrained_weights_for_one_entry(tenon, tree):
    models = tree.add_project()
    edit(models / "affine.py", "R.add", "combine")
    tenon.write("from config import combine\n" + (models / "affine.py").read_text(), models / "affine.py")
    tenon.write("combine = R.add\n", models / "config.py")
    tree.write_lists("""
        add_tensor_module(affine SOURCES models/affine.py PARAMS main=models/weights.index.json SHARED REPLACEABLE_WEIGHTS)
        add_tensor_module(twin SOURCES models/affine.py PARAMS models/weights.index.json REPLACEABLE_WEIGHTS)
        add_executable(program programs/main.c)
        target_link_libraries(program affine twin)
    """)
    tree.configure()
    tree.build()
    assert tree.run() == "27 27"
    save_weights(models / "b.safetensors", {"b": np.float32([10, 30])})
    assert does_nothing(tree.build())
    assert tree.run() == "37 37"
    edit(models / "config.py", "R.add", "R.multiply")
    tree.build()
    assert tree.run() == "210 210"


def test_targets_are_tested_installed_and_exported(tenon, tree):
    tree.add_project()
    tree.configure()
    tree.build()
    printed = call(tenon, "ctest", "--test-dir", tree.binary, "--output-on-failure", fails=True)
    assert "1 tests failed out of 4" in printed and "wrong (Failed)" in printed and "27.1" in printed

    call(tenon, "cmake", "--install", tree.binary, "--prefix", "installed")
    shutil.rmtree(tree.binary)
    library = tenon.folder / "installed/lib/librenamed.so.1.2.3"
    assert "soname: [librenamed.so.1]" in call(tenon, "readelf", "-d", library)
    assert "__tvm_ffi_main" in call(tenon, "nm", "-D", library)
    tree.source, tree.prefix = tree.source / "consumer", tenon.folder / "installed"
    tree.configure()
    tree.build()
    assert tree.run() == "27 27"


@pytest.mark.parametrize("shared", ["OFF", "ON"])
def test_example(tenon, tree, shared):
    copy_example(tree.prefix, "cmake", tree.source)
    tree.configure(f"-DBUILD_SHARED_LIBS={shared}")
    tree.build()
    assert tree.run("tuner") == "pitch 440 Hz, level 0.58\n"
    assert "100% tests passed" in call(tenon, "ctest", "--test-dir", tree.binary)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_other_forms(tenon, tree, generator):
    """From C++ alone, with weights beside the library; and a C file for a system that has no heap."""
    tree.add_project()
    shutil.copy(tree.source / "programs/main.c", tree.source / "main.cpp")
    tree.write_lists(
        """
        set(BUILD_SHARED_LIBS ON)
        set(model SOURCES models/affine.py PARAMS models/weights.index.json)
        add_tensor_module(affine ${model} EXTERNAL_WEIGHTS TARGET c)
        add_tensor_module(twin ${model} EXTERNAL_WEIGHTS STATIC)
        add_tensor_module(unused SOURCES models/calls.py:NotPicked EXCLUDE_FROM_ALL)
        add_executable(program main.cpp)
        target_link_libraries(program affine twin)
        enable_language(C)
        add_tensor_module(bare ${model} FREESTANDING)
        target_compile_options(bare PRIVATE -fno-stack-protector -fno-pic)
        """,
        languages="CXX",
    )
    tree.configure(generator=generator)
    theirs = tenon.write("a checkpoint", tree.binary / "affine.weights")
    assert "is in the way" in " ".join(tree.build(fails=True).split()) and theirs.read_text() == "a checkpoint"
    theirs.unlink()
    tree.build()
    assert tree.run() == "27 27"
    assert does_nothing(tree.build())
    assert (tree.binary / "libaffine.so").exists() and (tree.binary / "affine.weights").exists()
    needed = set(call(tenon, "nm", "-uj", tree.binary / "libbare.a").split())
    assert needed <= {"memcpy", "memmove", "memset", "memcmp"}
    edit(tree.source / "models/affine.py", "b)\n", "b)  # A remark.\n")
    assert not re.search("Building C|Linking", tree.build())
    replace_by_older(tree.source / "models/affine.py", "R.add", "R.multiply")
    assert "libbare.c.o" in tree.build()
    assert tree.run() == "140 140"


@pytest.mark.parametrize("generator", ["Unix Makefiles", "Ninja Multi-Config"])
def test_the_manuals_external_weights(tenon, tree, generator):
    """A static module, whose program is in another folder."""
    page = (CHECKOUT / "docs/cmake.md").read_text()
    (recipe,) = [block for block in re.findall(r"```cmake\n(.*?)```", page, re.DOTALL) if "TENON_WEIGHTS" in block]
    tree.add_project()
    tree.write_lists(
        """
        set(model SOURCES models/affine.py PARAMS models/weights.index.json)
        add_tensor_module(model ${model} PREFIX affine EXTERNAL_WEIGHTS)
        add_tensor_module(twin ${model})
        file(WRITE "${CMAKE_BINARY_DIR}/affine.h" "#include <model.h>")
        add_executable(program programs/main.c)
        target_include_directories(program PRIVATE "${CMAKE_BINARY_DIR}")
        target_link_libraries(program model twin)
        set_property(TARGET program PROPERTY RUNTIME_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}/elsewhere>")
        install(TARGETS program)
        """
        + recipe
    )
    tree.configure(generator=generator)
    tree.build()
    assert tree.run("elsewhere/program") == "27 27"
    call(tenon, "cmake", "--install", tree.binary, "--config", "Release", "--prefix", tenon.folder / "installed")
    shutil.rmtree(tree.binary)
    assert call(tenon, tenon.folder / "installed/bin/program") == "27 27"


@pytest.mark.parametrize("name", ["a b'c$d", "e=f:g", "-h#é(&)"])
def test_awkward_names(tenon, tree, name):
    """Of a script, an index, a file that it names, and the folder of a compiler that takes an option."""
    models = tree.add_project()
    (models / "affine.py").rename(tree.source / f"{name}.py")
    shard = tree.source / f"{name}.safetensors"
    save_weights(shard, {"w": np.eye(2, dtype="float32"), "b": np.float32([10, 20])})
    (tree.source / f"{name}.json").write_text(json.dumps({"weight_map": dict.fromkeys("wb", shard.name)}))
    shutil.copy(tree.source / "programs/main.c", tree.source / "main.cpp")
    compiler = tenon.write('#!/bin/sh\nexec c++ "$@"\n', "my tools/c++")
    compiler.chmod(0o755)
    tree.write_lists(
        f"""
        add_tensor_module(affine SOURCES [[{name}.py]] PARAMS [[{name}.json]] TARGET c)
        add_tensor_module(twin SOURCES [[{name}.py:Affine]] PARAMS [[{name}.safetensors]])
        add_executable(program main.cpp)
        target_link_libraries(program affine twin)
        """,
        languages="CXX",
    )
    tree.configure(f"-DCMAKE_CXX_COMPILER={compiler}")
    tree.build()
    assert tree.run() == "27 27"
    save_weights(shard, {"w": np.eye(2, dtype="float32"), "b": np.float32([10, 30])})
    tree.build()
    assert tree.run() == "37 37"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("add_tensor_module(m SOURCE m.py)", "m: unknown argument 'SOURCE'. The keywords are SOURCES,"),
        ("add_tensor_module(m SOURCES m.py CPU x86-64 SHARD)", "unknown argument 'SHARD'"),
        ("add_tensor_module(m SOURCES m.py shared)", "shared does not exist"),
        ("add_tensor_module(m SOURCES m.py PARAMS)", "PARAMS needs a value"),
        ("add_tensor_module(m SOURCES m.py REPLACE m.py:f)", "REPLACE takes WHAT=FILE:NAME"),
        ("add_tensor_module(m STATIC)", "SOURCES must name"),
        ("add_tensor_module(m SOURCES m.py STATIC SHARED)", "exclude each other"),
        ("add_tensor_module(m SOURCES m.py TARGET gpu)", "llvm, c or cuda, not 'gpu'"),
        ("add_tensor_module(m SOURCES m.py CPU skylak)", "'skylak'"),
        ("add_tensor_module(m SOURCES m.py TARGET cuda CUDA_ARCHITECTURES 9)", "not 'sm_9'"),
        ("add_tensor_module(m SOURCES m.py FREESTANDING SHARED)", "FREESTANDING makes a static library"),
        ("add_tensor_module_test(t MODULE m RESULTS m.py)", "MODULE must name a target"),
        ("add_tensor_module(m SOURCES m.py)\nadd_tensor_module_test(t MODULE m)", "RESULTS must name"),
    ],
)
def test_mistakes_stop_the_configuration(tree, line, message):
    (tree.source / "m.py").touch()
    tree.write_lists(f"set(CMAKE_C_COMPILER_LOADED TRUE)\n{line}", languages="NONE")
    assert message in tree.configure(fails=True)


def test_cross_build_takes_the_toolchain_file(tenon, tree):
    tree.add_project()
    toolchain = tenon.write(AARCH64, "aarch64.cmake")
    tree.configure(f"--toolchain={toolchain}", f"-DTenon_DIR={tree.prefix}/lib/cmake/Tenon")
    tree.build()
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"] if IS_X86 else []
    assert call(tenon, *emulator, tree.binary / "program") == "27 27 -1"


@pytest.mark.parametrize("setting", ["-DCMAKE_SYSROOT={}", "-DCMAKE_C_FLAGS=-O1 --sysroot {}"])
def test_a_sysroot_makes_a_cross_build(tenon, tree, setting):
    root = tenon.folder / "root"
    root.symlink_to("/")
    tree.add_project()
    tree.write_lists("""
        add_tensor_module(far SOURCES models/affine.py PARAMS models/weights.index.json SHARED)
        get_target_property(words far TENON_ARGUMENTS)
        file(WRITE ${CMAKE_BINARY_DIR}/words "${words}")
    """)
    tree.configure(setting.format(root), f"-DTenon_DIR={tree.prefix}/lib/cmake/Tenon")
    tree.build()
    assert re.search(rf"--triple;.*--cc;.* --sysroot[= ]{re.escape(str(root))}", (tree.binary / "words").read_text())
    call(tenon, "patchelf", "--set-rpath", "$ORIGIN/" + "far/" * 500, tree.binary / "libfar.so")
    tenon("run", tree.binary / "libfar.so", tree.source / "models/x.npy", "--expect", tree.source / "models/y.npy")


def test_cuda_target(tenon, tree):
    stand_in = tenon.binary.parent / "tests/cuda"
    if not (stand_in / "libcuda.so.1").exists():
        pytest.skip("the stand-in for the driver needs the CUDA Toolkit")
    tree.add_project()
    tree.write_lists("""
        enable_testing()
        add_tensor_module(m SOURCES models/affine.py PARAMS models/weights.index.json SHARED
            TARGET cuda CUDA_ARCHITECTURES 80 sm_90)
        set_target_properties(m PROPERTIES OUTPUT_NAME gpu)
        add_tensor_module_test(values MODULE m ARGS models/x.npy RESULTS models/y.npy)
    """)
    tree.configure()
    tree.build()
    assert b".target sm_" in (tree.binary / "libgpu.so").read_bytes()
    tenon.environment["LD_LIBRARY_PATH"] = str(stand_in)
    assert "100% tests passed" in call(tenon, "ctest", "--test-dir", tree.binary)


def test_an_llvm_without_libraries_is_passed_over(tenon):
    script = "#!/bin/sh\ncase $1 in --version) echo 22.1.0;; --includedir) echo /nowhere;; *) exit 1;; esac\n"
    bare = tenon.write(script, "tools/llvm-config-22")
    bare.chmod(0o755)
    tenon.environment["PATH"] = f"{bare.parent}:{tenon.environment['PATH']}"
    lists = f"""
        cmake_minimum_required(VERSION 3.21)
        project(Probe NONE)
        include("{CHECKOUT}/targets/llvm/find.cmake")
        message("Chose ${{TENON_LLVM_CONFIG}}")
    """
    tenon.write(lists, "CMakeLists.txt")
    assert Path(re.search("Chose (.*)", call(tenon, "cmake", "-B", "out"))[1]) != bare
    printed = call(tenon, "cmake", "-B", "out", f"-DTENON_LLVM_CONFIG={bare}", fails=True)
    assert f"{bare} has no static libraries" in " ".join(printed.split())


def test_fetch_content(tenon):
    """Compiling Tenon again takes minutes, so only a long run does."""
    repository = tenon.folder / "tenon.git"
    shutil.copytree(CHECKOUT, repository, ignore=shutil.ignore_patterns(".git", "build", "build-*", "bazel-*"))
    for words in [["init", "-b", "main"], ["add", "."], ["commit", "-m", "Copy"]]:
        call(tenon, "git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@invalid", *words)
    fetch = f"include(FetchContent)\nFetchContent_Declare(Tenon GIT_REPOSITORY {repository.as_uri()} GIT_TAG main)\n"
    options = [] if LONG else [f"-DTENON_EXECUTABLE={tenon.binary}"]
    run_onnx_project(tenon, f"enable_testing()\n{fetch}FetchContent_MakeAvailable(Tenon)", *options)
    assert "Total Tests: 0" in call(tenon, "ctest", "--test-dir", "scaling/out", "--show-only")
    call(tenon, "cmake", "--install", "scaling/out", "--prefix", "installed")
    assert not (tenon.folder / "installed").exists()


def test_precisions_by_name_and_from_a_file(tree):
    tree.write_lists("""
        enable_testing()
        add_tensor_module(narrow SOURCES wide.onnx PRECISION int8)
        add_tensor_module(chosen SOURCES wide.onnx PRECISION wide.precision)
        add_tensor_module_test(narrow_is_exact MODULE narrow ARGS x.npy RESULTS y.npy)
        add_tensor_module_test(chosen_is_exact MODULE chosen ARGS x.npy RESULTS y.npy)
    """)
    save_rounding_model(tree.source)
    assert "wide.precision does not exist" in tree.configure(fails=True)
    (tree.source / "wide.precision").write_text("default int8\n")
    tree.configure()
    tree.build()
    assert "2 tests failed" in call(tree.tenon, "ctest", "--test-dir", tree.binary, fails=True)
    replace_by_older(tree.source / "wide.precision", "int8", "float32")
    assert "libchosen" in tree.build()
    assert "1 tests failed" in call(tree.tenon, "ctest", "--test-dir", tree.binary, fails=True)


def test_freestanding_weights_reach_the_compiler(tenon, tree):
    tree.write_lists("""
        add_tensor_module(table SOURCES table.onnx FREESTANDING)
        target_compile_options(table PRIVATE "-ffile-prefix-map=${CMAKE_BINARY_DIR}=elsewhere")
    """)
    table = np.random.default_rng(0).random(300_000, "float32")
    save_onnx(tenon, onnx_model("y = Gather(w, x)", {"x": np.int64([0])}, {"w": table}), tree.source / "table.onnx")
    tree.configure()
    tree.build()
    assert table.tobytes() in (tree.binary / "libtable.a").read_bytes()


def test_an_onnx_model_follows_its_external_data(tree):
    tree.write_lists("""
        enable_testing()
        add_tensor_module(scale SOURCES scale.onnx SHAPES x=rows,2)
        add_tensor_module_test(triples MODULE scale ARGS x.npy RESULTS y.npy)
    """)
    np.save(tree.source / "x.npy", np.float32([[1, 2], [3, 4]]))
    np.save(tree.source / "y.npy", np.float32([[3, 6], [9, 12]]))
    save_scaling_model(tree.source, 2)
    tree.configure()
    tree.build()
    assert "0% tests passed" in call(tree.tenon, "ctest", "--test-dir", tree.binary, fails=True)
    (tree.source / "scale.onnx.data").write_bytes((np.eye(2, dtype="float32") * 3).tobytes())
    tree.build()
    assert "100% tests passed" in call(tree.tenon, "ctest", "--test-dir", tree.binary)

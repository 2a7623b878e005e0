"""CMake takes the platform from a toolchain file."""

import sys

import pytest
from harness.outside import call, copy_example, edit
from harness.platforms import NODE

MINGW = """
    set(CMAKE_SYSTEM_NAME Windows)
    set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc)
    set(CMAKE_CROSSCOMPILING_EMULATOR wine)
"""
WASI = f"""
    set(CMAKE_SYSTEM_NAME Generic)
    set(CMAKE_C_COMPILER clang-19)
    set(CMAKE_C_COMPILER_TARGET wasm32-wasi)
    set(CMAKE_CROSSCOMPILING_EMULATOR "{";".join(NODE)}")
"""
MUSL = """
    set(CMAKE_SYSTEM_NAME Linux)
    set(CMAKE_C_COMPILER musl-gcc)
    set(CMAKE_CROSSCOMPILING_EMULATOR env)
"""
MACOS = """
    set(CMAKE_SYSTEM_NAME Darwin)
    set(CMAKE_C_COMPILER ${CMAKE_CURRENT_LIST_DIR}/zig-cc)
    set(CMAKE_AR /usr/bin/llvm-ar-19)
    set(CMAKE_RANLIB /usr/bin/llvm-ranlib-19)
    set(CMAKE_INSTALL_NAME_TOOL /usr/bin/llvm-install-name-tool-19)
"""
# Without an SDK, no program can be linked.
MSVC = """
    set(CMAKE_SYSTEM_NAME Windows)
    set(CMAKE_C_COMPILER /usr/lib/llvm-19/bin/clang-cl)
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
"""


def build(tenon, prefix, toolchain, *options, target="all"):
    words = [
        f"--toolchain={tenon.write(toolchain, 'toolchain.cmake')}",
        f"-DTenon_DIR={prefix}/lib/cmake/Tenon",
        *options,
    ]
    call(tenon, "cmake", "-S", "source", "-B", "out", "-G", "Ninja", *words)
    call(tenon, "cmake", "--build", "out", "--target", target)


@pytest.fixture
def source(tenon, prefix):
    return copy_example(prefix, "cmake", tenon.folder / "source")


@pytest.mark.parametrize(
    ("toolchain", "shared", "command"),
    [
        (MINGW, "OFF", ["wine", "out/tuner.exe"]),
        (MINGW, "ON", ["wine", "out/tuner.exe"]),
        (WASI, "OFF", [*NODE, "out/tuner"]),
        (MUSL, "ON", ["out/tuner"]),
    ],
    ids=["windows", "dll", "wasm", "alpine"],
)
def test_the_example_and_its_test_run_under_the_emulator(tenon, prefix, source, toolchain, shared, command):
    build(tenon, prefix, toolchain, f"-DBUILD_SHARED_LIBS={shared}")
    assert call(tenon, *command).strip() == "pitch 440 Hz, level 0.58"
    assert "100% tests passed, 0 tests failed out of 1" in call(tenon, "ctest", "--test-dir", "out")
    edit(source / "pitch.py", "R.mean", "R.max")
    call(tenon, "cmake", "--build", "out")
    assert call(tenon, *command).strip() == "pitch 440 Hz, level 1.00"
    assert "1 tests failed" in call(tenon, "ctest", "--test-dir", "out", fails=True)


@pytest.mark.usefixtures("source")
@pytest.mark.parametrize("shared", ["OFF", "ON"])
def test_macos(tenon, prefix, shared):
    tenon.write(
        f'#!/bin/sh\nexec "{sys.executable}" -m ziglang cc -target aarch64-macos.11.0 -O2 "$@"\n', "zig-cc"
    ).chmod(0o755)
    build(tenon, prefix, MACOS, f"-DBUILD_SHARED_LIBS={shared}")
    found = "_pitch_main (from libpitch)" if shared == "ON" else "external _pitch_main"
    assert found in call(tenon, "llvm-nm-19", "-m", "out/tuner")
    assert "Disabled" in call(tenon, "ctest", "--test-dir", "out")


@pytest.mark.usefixtures("source")
def test_clang_cl(tenon, prefix):
    build(tenon, prefix, MSVC, target="pitch")
    symbols = call(tenon, "llvm-nm-19", "out/pitch.lib")
    assert "T pitch_main" in symbols
    assert "U __imp_CreateThread" in symbols

"""Libraries for other systems. Those that can run here are run, and the others are linked and inspected."""

import json
import os
import re
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from harness.outside import call
from harness.platforms import PLATFORMS, command_text

CALLERS = Path(__file__).parent / "callers"
MODEL, CALLER = CALLERS / "model.py", CALLERS / "caller.c"
WEIGHTS = {"w": np.full((256, 1280), 1 / 256, "float32")}
PRINTED = ["shown [2.0 1e+20]", "passed"]
WINDOWS, WASM = PLATFORMS["windows"], PLATFORMS["wasm"]
MSVC = ["--triple", "x86_64-pc-windows-msvc", "--cc", "clang-19"]
RUNNABLE = ["windows", "wasm", "alpine"]
APPLE = ["aarch64", "x86_64"]


def zig(architecture):
    return [sys.executable, "-m", "ziglang", "cc", "-target", f"{architecture}-macos.11.0"]


def build(tenon, name, *options):
    return tenon.build(MODEL, *options, name=name, weights=WEIGHTS)


def link(tenon, platform, *inputs):
    call(tenon, *platform.compiler, "-O1", "-I.", *inputs, "-lm", "-o", "caller.exe")


def run(tenon, platform, fails=False):
    tenon.environment["TENON_NUM_THREADS"] = "3"
    return call(tenon, *platform.emulator, "./caller.exe", fails=fails).splitlines()


def check(tenon, platform, *inputs):
    link(tenon, platform, CALLER, *inputs)
    assert run(tenon, platform) == PRINTED


# Those that run


@pytest.mark.parametrize("name", RUNNABLE)
@pytest.mark.parametrize("options", [[], ["--target", "c"], ["-g", "--checked"]], ids=["llvm", "c", "debug"])
def test_a_static_library(tenon, name, options):
    check(tenon, PLATFORMS[name], build(tenon, "libmodel.a", *PLATFORMS[name].options, *options))


@pytest.mark.parametrize("name", RUNNABLE)
def test_external_weights(tenon, name):
    platform, weights = PLATFORMS[name], tenon.folder / "model.weights"
    check(tenon, platform, build(tenon, "libmodel.a", *platform.options, "--weights", "external"))
    for contents in weights.read_bytes()[:-1] + b"?", b"short":
        weights.write_bytes(contents)
        assert "another build" in run(tenon, platform, fails=True)[-1]
    weights.unlink()
    assert "cannot load the weights from `model.weights`" in run(tenon, platform, fails=True)[-1]


@pytest.mark.parametrize("name", RUNNABLE)
def test_two_libraries_with_the_same_kernels_share_a_program(tenon, name):
    platform = PLATFORMS[name]
    libraries = [build(tenon, f"lib{prefix}.a", *platform.options) for prefix in ("other", "model")]
    other = '#include "other.h"\nint64_t use_other(void) { return other_main_workspace_bytes(1); }\n'
    check(tenon, platform, tenon.write(other, "other.c"), *libraries)


@pytest.mark.parametrize("name", RUNNABLE)
def test_emitted_c(tenon, name):
    build(tenon, "model.c", "--emit", "c")
    check(tenon, PLATFORMS[name], "-std=c11", "-Wall", "-Wextra", "-Werror", "model.c")


@pytest.mark.parametrize(("name", "option"), [("windows", "-march=native"), ("wasm", "-msimd128")])
def test_emitted_c_with_vectors_and_included_weights(tenon, name, option):
    weights = WEIGHTS["w"].copy()
    weights[:2] += np.float32([[2**-20], [-(2**-20)]])  # They no longer fit in 16 bits.
    tenon.build(MODEL, "--emit", "c", name="model.c", weights={"w": weights})
    assert (tenon.folder / "model.c.weights").exists()
    check(tenon, PLATFORMS[name], option, "model.c")


@pytest.mark.parametrize("name", RUNNABLE)
def test_run_goes_through_the_emulator(tenon, name):
    def run_entry(entry, *words, status=0):
        options = ["--params", "libmodel.a.safetensors", *PLATFORMS[name].run_options, "--weights", "external"]
        return tenon("run", MODEL, *options, "--entry", entry, *words, status=status)

    build(tenon, "libmodel.a")
    for file, array in {"x": np.ones((2, 256), "float32"), "y": np.ones(2, "float32"), "out": np.zeros(7)}.items():
        np.save(tenon.folder / file, array)
    run_entry("main", "x.npy", "--expect", "y.npy")
    assert run_entry("show", "y.npy").stdout == "shown [1.0 1.0]\n0: float32[2] [1, 1]\n"
    assert "-2" in run_entry("mix", -2, 0.5, "true", 1, 2, 3, 0, "out.npy").stdout
    assert "`x`" in run_entry("main", "y.npy", status=1).stderr


@pytest.mark.parametrize(
    ("triple", "compiler", "name"),
    [
        (WINDOWS.triple, WINDOWS.compiler, "model.dll"),
        (WINDOWS.triple, WINDOWS.compiler, "libmodel.a"),
        (WASM.triple, WASM.compiler, "model.wasm"),
        ("aarch64-apple-darwin", zig("aarch64"), "libmodel.dylib"),
    ],
    ids=["dll", "archive", "wasm", "dylib"],
)
def test_a_build_is_the_same_in_any_folder_and_store(tenon, triple, compiler, name):
    built = []
    for folder in "first", "second folder":
        (tenon.folder / folder).mkdir()
        tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / folder / "store")
        built.append(build(tenon, f"{folder}/{name}", "--triple", triple, "--cc", command_text(compiler)).read_bytes())
    assert built[0] == built[1]
    # This store knows nothing of the first library, and must see by its contents that it may be replaced.
    assert build(tenon, f"first/{name}", "--triple", triple, "--cc", command_text(compiler)).read_bytes() == built[0]


# Windows


@pytest.mark.parametrize("weights", ["embedded", "external"])
def test_a_dll_for_several_cpus(tenon, weights):
    library = build(
        tenon, "model.dll", "--triple", WINDOWS.triple, "--cpu", "x86-64,x86-64-v3,x86-64-v4", "--weights", weights
    )
    check(tenon, WINDOWS, library)
    described = call(tenon, "llvm-readobj-19", "--coff-imports", "--coff-exports", library)
    assert set(re.findall(r"Name: (\S+\.dll)", described)) == {"KERNEL32.dll", "msvcrt.dll"}
    exported = re.findall(r"Export {\n.*\n *Name: (\S+)", described)
    assert "model_main" in exported
    assert all(name.startswith("model_") for name in exported)


def test_a_dll_has_threads_and_can_be_freed(tenon):
    (tenon.folder / "plüg").mkdir()
    build(tenon, "plüg/model.dll", *WINDOWS.options, "--weights", "external")
    link(tenon, WINDOWS, "-Iplüg", CALLERS / "plugin.c")
    tenon.environment["LC_ALL"] = "C.UTF-8"
    processors = len(os.sched_getaffinity(0))
    threads = min(3, processors)
    assert run(tenon, WINDOWS) == [f"{threads} threads, {'loaded' if threads > 1 else 'unloaded'}"]
    assert call(tenon, "wine", "caller.exe", "own").strip() == f"{min(5, processors)} threads, unloaded"


def test_a_manifest_with_more_pointers_than_coff_counts(tenon):
    lines = "".join(f"    y = R.print(x, format='{i}')\n" for i in range(22000))
    script = f'@R.function(pure=False)\ndef main(x: R.Tensor((), "int32")):\n{lines}    return x\n'
    assert tenon("run", tenon.write(script), 7, *WINDOWS.run_options).stdout.split()[-4] == "21999"


def test_the_archive_for_msvc_links_and_runs(tenon):
    """There is no SDK here, so MinGW's C library stands in for Microsoft's, and LLD for its linker."""
    archive = build(tenon, "model.lib", *MSVC)
    defined, needed = (
        set(call(tenon, "llvm-nm-19", "-j", option, archive).split()) for option in ("--defined-only", "-u")
    )
    outside = {name for name in needed - defined if not name.startswith("__imp_")}
    c_library = "__acrt_iob_func calloc fflush free fwrite getenv malloc memcpy memmove memset snprintf"
    assert outside <= {"__chkstk", "_fltused", *c_library.split()}

    start = 'int _fltused;\n__asm__(".globl __chkstk\\n__chkstk: jmp ___chkstk_ms");\n'
    call(tenon, "llvm-ar-19", "rc", "liblegacy_stdio_definitions.a")
    libgcc = Path(call(tenon, *WINDOWS.compiler, "-print-libgcc-file-name").strip()).parent
    clang = WINDOWS._replace(compiler=["clang-19", f"--target={WINDOWS.triple}", "-fuse-ld=lld", f"-L{libgcc}", "-L."])
    link(tenon, clang, CALLER, tenon.write(start, "start.c"), archive)
    assert run(tenon, WINDOWS)[-1] == "passed"


def test_functions_that_msvc_has_only_in_its_headers(tenon):
    script = """
        @T.prim_func
        def main(x: T.Buffer((3,), "float32")):
            x[0] = T.hypot(x[1], x[2]) + T.ldexp(x[1], T.Cast("int32", x[2]))
    """
    symbols = call(tenon, "llvm-nm-19", "-u", "-j", tenon.build(script, *MSVC, name="model.lib")).split()
    assert {name for name in symbols if name.startswith(("hypotf", "ldexp"))} == {"ldexp"}


@pytest.mark.parametrize("language", ["/TC", "/TP"])
def test_the_header_suits_msvc(tenon, language):
    build(tenon, "model.lib", *MSVC)
    words = ["--driver-mode=cl", "/W4", "/WX", "/Zs", language, "--", tenon.write('#include "model.h"\n', "user.c")]
    call(tenon, "clang-19", *words)


# Those that cannot run


@pytest.mark.parametrize("architecture", APPLE)
@pytest.mark.parametrize("name", ["libmodel.a", "libmodel.dylib", "model.c"])
def test_macos(tenon, architecture, name):
    target = ["--triple", f"{architecture}-apple-darwin", "--cc", command_text(zig(architecture))]
    library = build(tenon, name, *(["--emit", "c"] if name == "model.c" else target))
    call(tenon, *zig(architecture), "-O2", "-Wall", "-Werror", "-I.", CALLER, library, "-o", "caller")
    holder = library if name.endswith(".dylib") else tenon.folder / "caller"
    symbols = call(tenon, "llvm-nm-19", "-m", holder)
    assert re.search(r"__TEXT,__text\) external _model_main$", symbols, re.M)
    assert "_pthread_create (from libSystem)" in symbols
    assert "dynamically looked up" not in symbols


@pytest.mark.parametrize("architecture", APPLE)
def test_the_manifest_for_macos_leads_to_its_weights_and_kernels(tenon, architecture):
    """LLD is a second linker, and one that leaves plain addresses where this can follow them."""
    target = ["--triple", f"{architecture}-apple-darwin", "--cc", command_text(zig(architecture))]
    archive = build(tenon, "libmodel.a", *target, "--exports")
    machine = ["-arch", architecture.replace("aarch64", "arm64"), "-platform_version", "macos", "11.0", "11.0"]
    loose = ["-undefined", "dynamic_lookup", "-no_fixup_chains", "-dylib", "-u", "_model_main"]
    call(tenon, "ld64.lld-19", "-fatal_warnings", *machine, *loose, archive, "-o", "linked")
    image = (tenon.folder / "linked").read_bytes()
    places = {
        name: int(at, 16) for at, name in re.findall(r"^(\w+) \w (\S+)$", call(tenon, "llvm-nm-19", "linked"), re.M)
    }

    def pointer(at):
        return struct.unpack_from("<Q", image, at)[0]

    manifest = places["___tvm_ffi__tenon_manifest"]
    variant, weights = pointer(manifest + 32), pointer(manifest + 40)
    build(tenon, "libmodel.a", *target, "--weights", "external")
    assert weights % 64 == 0
    assert image[weights:].startswith((tenon.folder / "model.weights").read_bytes())
    kernel = pointer(variant + 8)
    assert pointer(kernel) == places["_" + image[pointer(kernel + 16) :].partition(b"\0")[0].decode()]


# What Bionic has at level 24, of all that the runtime and this model's kernels call.
BIONIC = """
    __errno __sched_cpucount access calloc clock_gettime close fclose fflush fgets fopen free fwrite getenv getpid
    lseek madvise malloc memchr memcmp memcpy memmove memset mmap munmap open pthread_attr_destroy pthread_attr_init
    pthread_attr_setstacksize pthread_cond_broadcast pthread_cond_destroy pthread_cond_wait pthread_create pthread_join
    pthread_mutex_destroy pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock pthread_self pthread_sigmask
    sched_getaffinity sched_yield sigfillset snprintf stdout strchr strcspn strerror strlen strrchr strstr sysconf
    getauxval
"""


def test_android(tenon):
    """There is no NDK here. The headers are glibc's, with Bionic's name for `errno`, and no library is linked."""
    (tenon.folder / "empty").mkdir()
    call(tenon, "llvm-ar-19", "rc", "empty/libm.a")
    headers = ["-nostdlibinc", "-isystem", "/usr/aarch64-linux-gnu/include", "-D__errno_location=__errno"]
    compiler = ["clang-19", *headers, "-nostdlib", "-fuse-ld=lld", f"-L{tenon.folder}/empty", "-Qunused-arguments"]
    library = build(tenon, "libmodel.so", "--triple", "aarch64-linux-android24", "--cc", command_text(compiler))
    code = call(tenon, "llvm-objdump-19", "-d", "--no-show-raw-insn", library)
    assert "x17" in code
    assert not re.search(r"(?<!0)\b[xw]18\b", code)

    segments = json.loads(call(tenon, "llvm-readobj-19", "--elf-output-style=JSON", "-l", library))[0]["ProgramHeaders"]
    loaded = [each["ProgramHeader"] for each in segments if each["ProgramHeader"]["Type"]["Name"] == "PT_LOAD"]
    assert len(loaded) > 2
    assert all(each["Alignment"] >= 16384 and (each["Offset"] - each["VirtualAddress"]) % 16384 == 0 for each in loaded)
    needed = set(re.findall(r"U (\S+)", call(tenon, "llvm-nm-19", "-D", library)))
    assert "pthread_create" in needed
    assert needed - set(BIONIC.split()) == set()

    build(tenon, "model.c", "--emit", "c")
    call(tenon, *compiler, "--target=aarch64-linux-android24", "-fsyntax-only", "-Wall", "-Werror", "model.c")

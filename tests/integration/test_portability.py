"""Libraries away from the machine that built them: other C libraries and CPUs, packaging tools, and hosts with a state."""

import json
import platform
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close
from harness.outside import call

CALLERS = Path(__file__).parent / "callers"
MACHINE = platform.machine()
ARM = ["--triple", "aarch64-linux-gnu"]
ARM_COMPILER = "aarch64-linux-gnu-gcc"
ARM_EMULATOR = ["qemu-aarch64", "-cpu", "max", "-L", "/usr/aarch64-linux-gnu"] if MACHINE != "aarch64" else []
PROTECTION = {"x86_64": "x86 feature: IBT, SHSTK", "aarch64": "AArch64 feature: BTI"}

# Each has this name, and the same meaning, in musl and in every glibc from 2.17 on. Check that before adding one: the
# headers turn strtol, sscanf, fstat and many others into symbols that only some versions have.
PORTABLE_SYMBOLS = """
    __errno_location __sched_cpucount access bcmp calloc clock_gettime close dlerror dlopen dlsym fclose fflush fgets
    fopen free fwrite getauxval getenv getpid lseek madvise malloc memchr memcmp memcpy memmove memset mmap munmap open
    pthread_attr_destroy pthread_attr_getstack pthread_attr_init pthread_attr_setstacksize pthread_cond_broadcast
    pthread_cond_destroy pthread_cond_wait pthread_create pthread_getattr_np pthread_join pthread_mutex_destroy
    pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock pthread_self pthread_sigmask realloc sched_getaffinity
    sched_yield sem_init sem_post sem_trywait sigfillset snprintf stdout strchr strcspn strerror strlen strpbrk strrchr strstr sysconf tdelete tdestroy
    tfind tsearch twalk vsnprintf
"""

SCRIPT = """
    @R.function
    def main(x: R.Tensor((40000,), "float32"), w: R.Tensor((40000,), "float32")):
        return R.exp(R.astype(x * w, "float64"))
"""
WEIGHTS = {"w": np.linspace(0, 1, 40000, dtype="float32")}
PROGRAM = """
    #include "model.h"
    #include <stdio.h>
    int main(void) {
        static float data[MODEL_MAIN_X_COUNT] = {[MODEL_MAIN_X_COUNT - 1] = 2};
        TenonTensor x = model_main_x(data), y = {0};
        if (model_main(&x, &y, NULL))
            return puts(model_error());
        printf("%.3f", ((double *)y.data)[MODEL_MAIN_X_COUNT - 1]);
    }
"""


def check_values(tenon, library):
    assert_close(tenon.run(library, np.ones(40000, "float32"))[0], np.exp(WEIGHTS["w"].astype("float64")))


def run_program(tenon, compiler, *words, emulator=()):
    call(tenon, compiler, "-I.", tenon.write(PROGRAM, "main.c"), *words, "-Wl,-rpath,$ORIGIN", "-lm", "-o", "main")
    assert call(tenon, *emulator, "./main") == "7.389"


def write_compiler(tenon, command):
    """A compiler that keeps its arguments in the file `calls`."""
    path = tenon.write(f'#!/bin/sh\necho "$@" >> "{tenon.folder}/calls"\nexec {command} "$@"\n', "logged-cc")
    path.chmod(0o755)
    return path


# C libraries


@pytest.mark.parametrize("name", ["runtime.o", "cuda/cuda.o"])
def test_the_runtime_calls_only_what_every_c_library_has(tenon, name):
    needed = set(re.findall(r"U (\w+)", call(tenon, "nm", "-u", tenon.binary.parent / "runtime" / name)))
    assert "malloc" in needed
    assert needed - {"_GLOBAL_OFFSET_TABLE_", *PORTABLE_SYMBOLS.split()} == set()


@pytest.mark.parametrize("options", [[], ["--target", "c"], ARM], ids=["llvm", "c", "aarch64"])
def test_a_shared_library_asks_only_for_glibc_2_17(tenon, options):
    library = tenon.build(SCRIPT, *options, weights=WEIGHTS)
    needed = dict(re.findall(r"U (\w+)@?(\S*)", call(tenon, "nm", "-D", library)))
    assert {"exp", "memcpy", "pthread_create"} <= set(needed)
    assert all(re.fullmatch(r"GLIBC_2\.(\d|1[0-7])(\.\d)?", version) for version in needed.values()), needed

    # An old loader looks for a symbol in the file that its version names.
    number = re.search(r"pthread_create@\S+ \((\d+)\)", call(tenon, "readelf", "-W", "--dyn-syms", library))[1]
    files = call(tenon, "readelf", "-V", library).split("File: ")[1:]
    assert [text.split()[0] for text in files if re.search(rf"none +Version: {number}\n", text)] == ["libpthread.so.0"]


@pytest.mark.parametrize("weights", ["embedded", "external"])
def test_a_static_library_links_against_musl(tenon, weights):
    tenon.build(SCRIPT, "--weights", weights, name="libmodel.a", weights=WEIGHTS)
    run_program(tenon, "musl-gcc", "-static", "libmodel.a")


def test_a_shared_library_for_musl(tenon):
    library = tenon.build(SCRIPT, "--triple", f"{MACHINE}-linux-musl", weights=WEIGHTS)
    assert b"GLIBC" not in library.read_bytes()
    run_program(tenon, "musl-gcc", "libmodel.so")


# Compilers


def test_the_chosen_compiler_makes_the_runtime_and_links(tenon):
    (tenon.folder / "root").symlink_to("/")
    options = ["--cc", f"{write_compiler(tenon, 'cc')} --sysroot=root"]
    check_values(tenon, tenon.build(SCRIPT, *options, weights=WEIGHTS))
    calls = [
        line
        for line in (tenon.folder / "calls").read_text().splitlines()
        if line.split()[-1] not in ("--version", "-dumpmachine")
    ]
    assert [("unit.c" in line, "-shared" in line) for line in calls] == [(True, False), (False, True)]
    assert all(f"--sysroot={tenon.folder}/root " in line for line in calls)


@pytest.mark.skipif(MACHINE == "aarch64", reason="only a cross build has a compiler without --cc")
def test_naming_the_usual_compiler_links_again(tenon):
    def built(folder, *options):
        tenon("build", tenon.write(SCRIPT), *ARM, *options, "-o", f"{folder}/libmodel.so")
        return (tenon.folder / folder / "libmodel.so").read_bytes()

    assert built("used") != built("used", "--cc", ARM_COMPILER) == built("clean", "--cc", ARM_COMPILER)


def test_a_compiler_that_cannot_be_used_is_an_error(tenon):
    def refusal(compiler):
        return tenon("build", tenon.write(SCRIPT), "--cc", compiler, "-o", "libmodel.a", status=1).stderr

    assert "needs the C compiler 'no-such-cc'" in refusal("no-such-cc")
    assert "No such file" in refusal(f"gcc --sysroot={tenon.folder}/empty")
    other = "aarch64" if MACHINE == "x86_64" else "x86_64"
    assert f"add --triple {other}-" in refusal(f"clang-19 --target={other}-linux-gnu")
    assert f"add --triple {MACHINE}-" in refusal(f"clang-19 --target={MACHINE}-linux-android24")
    assert "cannot build for" in refusal(f"clang-19 --target={MACHINE}-freebsd")
    assert "needs a value" in tenon("build", tenon.write(SCRIPT), "--cc", " ", "-o", "libmodel.a", status=2).stderr


# Systems and CPUs


def tuning(tenon, *options):
    """The CPUs that code is made for. LLVM complains of any that it does not know."""
    script = '@T.prim_func\ndef main(A: T.Buffer((1,), "float32")):\n    A[0] = 1.0\n'
    done = tenon("build", tenon.write(script), *options, "--emit", "llvm", "-o", "-")
    assert not done.stderr
    return set(re.findall(r'"tune-cpu"="(.*?)"', done.stdout))


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "x86_64-poky-linux", "x86_64-alpine-linux-musl", "x86_64-elf"])
def test_a_cross_build_is_for_the_baseline(tenon, triple):
    assert tuning(tenon, "--triple", triple) == {"x86-64"}
    assert tuning(tenon, "--triple", triple, "--cpu", "haswell") == {"haswell"}


def test_a_sysroot_makes_a_cross_build(tenon):
    assert tuning(tenon, "--cc", "cc --sysroot /") == tuning(tenon, "--cpu", "generic")


@pytest.mark.parametrize(
    "triple",
    [
        "armv7a-linux-androideabi24",
        "aarch64-pc-windows-msvc",
        "wasm32-unknown-unknown",
        "aarch64-linux-ohos",
        "x86_64-buildroot-linux-uclibc",
        "x86_64-linux-gnux32",
        "x86_64-freebsd-elf",
        "x86_64-pc-windows-elf",
        "arm64-apple-ios17",
        "x86_64-",
    ],
)
def test_other_systems_are_refused(tenon, triple):
    errors = tenon("build", tenon.write(SCRIPT), "--triple", triple, "-o", "libmodel.a", status=1).stderr
    assert f"cannot build for '{triple}'" in errors


def test_every_cpu_that_llvm_knows(tenon):
    x86 = call(tenon, "clang-19", "--target=x86_64", "-march=?", "-E", "-xc", "/dev/null", fails=True)
    arm = call(tenon, "clang-19", "--target=aarch64", "--print-supported-cpus")
    names = {
        "x86_64-linux-gnu": re.search(r"values are: (.*)", x86)[1].split(", "),
        "aarch64-linux-gnu": [*re.findall(r"\t(\S+)", arm), "apple-m1", "grace"],
    }
    for triple, cpus in names.items():
        assert len(cpus) > 60
        for cpu in cpus:
            assert len(tuning(tenon, "--triple", triple, "--cpu", cpu)) == 1


def test_weights_that_no_aarch64_program_could_link_are_refused(tenon):
    size = 2**31
    header = json.dumps({"w": {"dtype": "I8", "shape": [size], "data_offsets": [0, size]}}).encode()
    with (tenon.folder / "w.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(file.tell() + size)
    script = f'@R.function\ndef main(x: R.Tensor((), "int8"), w: R.Tensor(({size},), "int8")):\n    return x + w\n'
    words = ["build", tenon.write(script), "--params", "w.safetensors", *ARM, "-o", "libmodel.a"]
    assert "make them external" in tenon(*words, status=1).stderr


# Packaging


@pytest.mark.parametrize("count", [40000, 300000, 1100000], ids=["small", "reserved", "huge pages"])
def test_packaging_tools_leave_a_library_whole(tenon, count):
    weights = np.linspace(0, 1, count, dtype="float32")
    built = tenon.build(SCRIPT.replace("40000", str(count)), "-g", weights={"w": weights})
    for tools in (
        [["patchelf", "--set-rpath", "$ORIGIN/" + "far/" * 500], ["patchelf", "--set-soname", "libanother.so.1"]],
        [["dwz"], ["strip"], ["patchelf", "--add-needed", "librt.so.1"]],
    ):
        library = shutil.copy(built, tenon.folder / "libcopy.so")
        for tool in tools:
            assert "warning" not in call(tenon, *tool, library)
        assert_close(tenon.run(library, np.ones(count, "float32"))[0], np.exp(weights.astype("float64")))


def test_the_build_id_follows_code_and_weights(tenon):
    def build_id(script, weights):
        return re.search(r"Build ID: (\w{32})", call(tenon, "readelf", "-n", tenon.build(script, weights=weights)))[1]

    first = build_id(SCRIPT, WEIGHTS)
    assert first != build_id(SCRIPT, {"w": -WEIGHTS["w"]})
    assert first != build_id(SCRIPT.replace("x * w", "x + w"), WEIGHTS)
    assert first == build_id(SCRIPT, WEIGHTS)


def test_lld_links_too(tenon):
    (tenon.folder / "bin").mkdir()
    for name, program in {"ld": "ld.lld", "ninja": "ninja"}.items():
        (tenon.folder / "bin" / name).symlink_to(shutil.which(program))
    tenon.environment["PATH"] = str(tenon.folder / "bin")
    library = tenon.build(SCRIPT, weights=WEIGHTS)
    assert b"LLD" in library.read_bytes()
    check_values(tenon, library)


@pytest.mark.parametrize("options", [[], ["--target", "c"], ARM], ids=["llvm", "c", "aarch64"])
def test_indirect_branches_have_landing_pads(tenon, options):
    machine = "aarch64" if options == ARM else MACHINE
    archive = tenon.build(SCRIPT, *options, name="libmodel.a", weights=WEIGHTS)
    notes = call(tenon, "readelf", "-n", archive)
    assert notes.count(PROTECTION[machine]) == notes.count("File: ") > 3
    library = tenon.build(SCRIPT, *options, weights=WEIGHTS)
    assert PROTECTION[machine] in call(tenon, "readelf", "-n", library)

    code = call(tenon, f"{machine}-linux-gnu-objdump", "-d", "--no-show-raw-insn", archive)
    starts = dict(re.findall(r"<(model_\w+|\w+[0-9a-f]{16}(?:_\w*task)?)>:\n *\w+:\s+(\w+)", code))
    assert len(starts) > 6
    assert set(starts.values()) <= {"endbr64", "bti"}, starts


def test_an_aarch64_library_runs_where_landing_pads_are_enforced(tenon):
    tenon.build(SCRIPT, *ARM, weights=WEIGHTS)
    run_program(tenon, ARM_COMPILER, "libmodel.so", emulator=ARM_EMULATOR)


# The state of the host process


def run_guest(tenon, check, *options, compiler="cc", emulator=()):
    tenon.build(CALLERS / "guest.py", *options, name="libguest.a")
    call(tenon, compiler, "-O1", "-I.", CALLERS / "guest.c", "libguest.a", "-lm", "-o", "guest")
    tenon.environment["TENON_NUM_THREADS"] = "3"
    call(tenon, *emulator, "./guest", check)


@pytest.mark.parametrize("options", [[], ["--cpu", "generic"], ["--target", "c"]], ids=["native", "baseline", "c"])
def test_results_do_not_depend_on_the_callers_floating_point_mode(tenon, options):
    run_guest(tenon, "modes", *options)


def test_nor_do_they_on_aarch64(tenon):
    run_guest(tenon, "modes", *ARM, compiler=ARM_COMPILER, emulator=ARM_EMULATOR)


def test_varying_sizes_do_not_pile_up_memory(tenon):
    run_guest(tenon, "varying_sizes")

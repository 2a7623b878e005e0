"""The C target, other CPUs, debugging information, and the instructions that matter for speed."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import Random, assert_close

CASES = Path(__file__).parents[1] / "cases" / "codegen"
COMPILERS = {"gcc": shutil.which("gcc"), "clang": shutil.which("clang") or shutil.which("clang-19")}
STRICT = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]

SUBROUTINE = """
    @I.ir_module
    class Module:
        @T.prim_func
        def main(A: T.Buffer((256,), "float32")):
            reverse = T.alloc_buffer((256,), "float32")
            for i in range(256):
                reverse[255 - i] = A[i]
            for i in range(256):
                A[i] = reverse[i]
            Module.subroutine(A.data)

        @T.prim_func(private=True)
        def subroutine(first: T.handle("float32")):
            First = T.decl_buffer((1,), "float32", data=first)
            First[0] = 7.0
"""

ELEMENTWISE = """
    @T.prim_func
    def main(A: T.Buffer((16,), "{0}"), B: T.Buffer((16,), "{0}")):
        for i in T.vectorized(16):
            B[i] = {1}
"""


def emit(tenon, script, kind, *options):
    source = script if isinstance(script, Path) else tenon.write(script)
    tenon("build", source, "--emit", kind, *options, "-o", f"model.{kind}")
    return (tenon.folder / f"model.{kind}").read_text()


def compile_strictly(tenon, *options, compiler="cc"):
    subprocess.run([compiler, *STRICT, "model.c", *options], cwd=tenon.folder, check=True)


def library_from_c(tenon):
    compile_strictly(tenon, "-fPIC", "-shared", "-o", "libmodel.so", "-lm")
    return tenon.folder / "libmodel.so"


def test_c_declares_and_defines_its_functions(tenon):
    source = emit(tenon, SUBROUTINE, "c")
    assert source.count("__tvm_ffi_main(void*") == 2
    assert source.count("subroutine(float*") == 2
    assert source.count("subroutine(") == 3
    assert "((float*)TVMBackendAllocWorkspace(" in source
    x = Random()(256)
    assert_close(tenon.run(library_from_c(tenon), x)[0], np.append(np.float32(7), x[-2::-1]))


@pytest.mark.parametrize("case", ["calls.py", "loops.py"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_c_has_no_warnings(tenon, case, compiler):
    if not COMPILERS[compiler]:
        pytest.skip(f"{compiler} is not installed")
    emit(tenon, CASES / case, "c")
    compile_strictly(tenon, "-fsyntax-only", compiler=COMPILERS[compiler])


def test_names_cannot_break_c(tenon):
    names = [
        "int",
        "errno",
        "NAN",
        "frame",
        "floorf",
        "int32_t",
        "M_PI",
        "linux",
        "_Bool",
        "größe",
        "t",
        "t1",
        "unused",
    ]
    script = "@T.prim_func\ndef free(A: T.Buffer((1,), 'float32')):\n"
    script += "".join(f"    {name} = A[0] + {number}.5\n" for number, name in enumerate(names))
    script += f"    A[0] = T.floor(T.max({' + '.join(names[:-1])}, A[0]))\n"
    emit(tenon, script, "c")
    assert_close(tenon.run(library_from_c(tenon), np.zeros(1, "float32"), entry="free")[0], [72])


@pytest.mark.parametrize("dtype", ["int16", "int32"])
def test_c_reduces_signed_integers(tenon, dtype):
    script = f'@R.function\ndef main(x: R.Tensor((361,), "{dtype}")):\n    return (R.sum(x), R.min(x))\n'
    x = (np.arange(361) % 7 - 2).astype(dtype)
    x[5] = -9
    assert list(tenon.run(tenon.build(script, "--target", "c"), x)) == [x.sum(), -9]


def test_c_rounds_and_reinterprets(tenon):
    script = """
        @T.prim_func
        def main(A: T.Buffer((4,), "float32"), B: T.Buffer((4, 4), "float32")):
            for i in range(4):
                B[0, i] = T.ceil(A[i])
                B[1, i] = T.floor(A[i])
                B[2, i] = T.round(A[i])
                B[3, i] = T.reinterpret("float32", T.reinterpret("int32", A[i]) + 2)
    """
    x = np.array([0.5, 1.5, -2.5, 3.25], "float32")
    got = tenon.run(tenon.build(script, "--target", "c"), x, np.zeros((4, 4), "float32"))[1]
    assert_close(got, np.stack([np.ceil(x), np.floor(x), np.round(x), (x.view("int32") + 2).view("float32")]), 0, 0)


def assembly(tenon, dtype, expression, triple, cpu):
    return emit(
        tenon, ELEMENTWISE.format(dtype, expression), "asm", "--target", "llvm", "--triple", triple, "--cpu", cpu
    )


def test_a_clip_is_two_instructions(tenon):
    code = assembly(tenon, "float32", "T.min(T.max(A[i], 0.0), 6.0)", "x86_64-linux-gnu", "x86-64-v4")
    assert (code.count("vmaxps"), code.count("vminps"), code.count("vcmp")) == (1, 1, 0)


def test_exp_is_a_dozen_instructions(tenon):
    code = assembly(tenon, "float32", "T.exp(A[i])", "x86_64-linux-gnu", "x86-64-v4")
    assert "vscalefps" in code
    assert len(re.findall(r"\tv(?!broadcast|mov)\w+ps", code)) <= 12


def test_aarch64_gets_neon(tenon):
    code = assembly(tenon, "float32", "T.max(T.tanh(A[i]), B[i])", "aarch64-linux-gnu", "neoverse-n1")
    assert re.search(r"fmla\s+v\d+\.4s", code)
    assert re.search(r"fmax\s+v\d+\.4s", code)


@pytest.mark.parametrize("triple", ["x86_64-linux-gnu", "aarch64-linux-gnu"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_need_no_helpers(tenon, dtype, triple):
    code = assembly(tenon, dtype, f'T.Cast("{dtype}", T.Cast("float64", A[i] * B[i]) / 3.0)', triple, "generic")
    assert not re.search(r"__(extend|trunc|gnu_)", code)


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_debuggers_see_the_script(tenon, target):
    library = tenon.build(SUBROUTINE, "-g", "--target", target)
    lines = subprocess.check_output(["objdump", "--dwarf=decodedline", library], text=True)
    assert re.search(r"model\.py +16 ", lines)
    assert "subroutine" in subprocess.check_output(["nm", library], text=True)


def test_unknown_machines_are_named(tenon):
    def refusal(*options):
        return tenon("build", tenon.write(SUBROUTINE), *options, "-o", "libmodel.so", status=1).stderr

    assert "did you mean 'znver4'?" in refusal("--triple", "x86_64-linux-gnu", "--cpu", "znvr4")
    assert "--triple" in refusal("--cpu", "cortex-a72" if platform.machine() == "x86_64" else "haswell")
    assert "use --emit c" in refusal("--triple", "riscv64-linux-gnu")


def test_chain_of_choices_in_a_vectorized_loop(tenon):
    script = '@T.prim_func\ndef main(A: T.Buffer((8,), "int32")):\n    for i in T.vectorized(8):\n        x0 = i\n'
    lane = wanted = np.arange(8, dtype="int32")
    for link in range(60):
        script += f"        x{link + 1} = T.if_then_else(i > {link % 8}, x{link} + 3, x{link} - 1)\n"
        wanted = np.where(lane > link % 8, wanted + 3, wanted - 1)
    assert_close(tenon.run(tenon.build(script + "        A[i] = x60\n"), lane)[0], wanted)


def test_external_function_keeps_its_name(tenon):
    script = """
        @T.prim_func
        def main(A: T.Buffer((1,), "int32")):
            assert A[0] == 0, "a message is a constant table"
            A[0] = T.call_extern("int32", "table")
    """
    assert "@table()" in emit(tenon, script, "llvm")

"""Libraries as C and C++ programs see them. callers/ has the programs that are longer than a few lines."""

import os
import platform
import re
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close

CALLERS = Path(__file__).parent / "callers"
STRICT = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"]
CHECKS = re.findall(r"^static void test_(\w+)", (CALLERS / "caller.c").read_text(), re.MULTILINE)

DOUBLE = """
@R.function
def main(x: R.Tensor((4,), "float32")):
    return R.exp(x * R.const(0.0)) * (x + x)
"""


def call(tenon, *words):
    environment = {**os.environ, "TENON_NUM_THREADS": "3", "LD_LIBRARY_PATH": str(tenon.folder)}
    done = subprocess.run(
        list(map(str, words)),
        cwd=tenon.folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"
    return done.stdout


def link(tenon, name, *words, compiler="cc"):
    call(tenon, compiler, *STRICT, "-I.", *words, "-lm", "-o", name)
    return tenon.folder / name


@pytest.fixture(scope="module")
def model(module_tenon):
    for name in "libmodel.a", "libmodel.so":
        module_tenon.build(CALLERS / "model.py", name=name)
    call(module_tenon, "cc", *STRICT, "-std=c11", "-I.", "-c", CALLERS / "caller.c")
    link(module_tenon, "static", "caller.o", "libmodel.a")
    link(module_tenon, "shared", "caller.o", "-L.", "-lmodel")
    return module_tenon


@pytest.mark.parametrize("kind", ["static", "shared"])
@pytest.mark.parametrize("check", CHECKS)
def test_caller(model, kind, check):
    call(model, f"./{kind}", check)


@pytest.mark.parametrize(
    ("sanitizers", "checks"),
    [("thread", ["concurrent_callers"]), ("address,undefined", sorted(set(CHECKS) - {"fork"}))],
)
def test_emitted_runtime_is_clean_under_sanitizers(model, sanitizers, checks):
    model.build(CALLERS / "model.py", "--target", "c", "--emit", "c", "--prefix", "model", name="model.c")
    program = link(
        model, "checked", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", CALLERS / "caller.c", "model.c"
    )
    for check in checks:
        call(model, "setarch", "-R", program, check)


def test_thread_sanitizer_understands_a_plain_library(model):
    program = link(model, "watched", "-fsanitize=thread", CALLERS / "caller.c", "libmodel.a")
    call(model, "setarch", "-R", program, "concurrent_callers")


def test_unloading_leaves_nothing_even_if_malloc_fails(model):
    call(model, link(model, "loader", CALLERS / "loader.c", "-ldl"), "./libmodel.so")


def test_ffi(model):
    model.build(CALLERS / "model.py", "--exports", name="exports/libmodel.a")
    words = ["-fsanitize=address", "-Wl,--wrap=malloc", CALLERS / "ffi.c", "exports/libmodel.a"]
    call(model, "setarch", "-R", link(model, "ffi", *words))


def test_symbols_carry_the_prefix_or_a_key(model):
    for words in (["-D", "libmodel.so"], ["-g", "libmodel.a"]):
        names = re.findall(r"^[0-9a-f]+ \w (\S+)$", call(model, "nm", "--defined-only", *words), re.MULTILINE)
        assert "model_main" in names
        assert all(re.fullmatch(r"model_\w+|__tvm_ffi_\w+|tenon_\w*[0-9a-f]{16}", name) for name in names), names
    assert "__tvm_ffi_" not in call(model, "nm", "libmodel.a")


@pytest.mark.parametrize("suffix", ["a", "so"])
def test_two_libraries_in_one_cpp_program(tenon, suffix):
    tenon.build(DOUBLE, name=f"libfirst.{suffix}")
    tenon.build(DOUBLE.replace("x + x", "x * x"), name=f"libsecond.{suffix}")
    source = """
        #include "first.h"
        #include "second.h"
        int main() {
            const float data[FIRST_MAIN_X_COUNT] = {1, 2, 3, 4};
            TenonTensor x = first_main_x(data), y{}, z{};
            if (first_main(&x, &y, nullptr) || second_main(&y, &z, nullptr)) return 1;
            bool is_right = static_cast<float *>(z.data)[2] == 36;
            first_release(&y);
            second_release(&z);
            return !is_right;
        }"""
    libraries = ["-Wl,--whole-archive", "-L.", "-lfirst", "-lsecond", "-Wl,--no-whole-archive"]
    call(
        tenon,
        link(tenon, "both", "-std=c++11", "-pedantic", tenon.write(source, "both.cpp"), *libraries, compiler="c++"),
    )


def test_hostile_names_stay_names(tenon):
    script = """
        @I.ir_module
        class Module:
            @R.function
            def error(int: R.Tensor((1,), "float32"), new: R.Tensor((1,), "float32"), result: R.Tensor((1,), "float32"),
                      context: R.Prim("int64"), NULL: R.Tensor(("errno",), "float32"), größe: R.Prim("int64")):
                return int + new + result

            @R.function(pure=False)
            def release(TenonTensor: R.Tensor((), "bool"), __LINE__: R.Tensor((), "bool")):
                R.assert_op(TenonTensor, format='*/ "%s" \\\\ ??/ {{}}\\n')
                return R.call_packed("free", __LINE__, "*/\\"", ty_args=R.Tuple())

            @R.function
            def error_int(x: R.Tensor((1,), "float32")):
                return x
        """
    source = """
        #include <errno.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include "m.h"
        int free_(const TenonTensor *flag, const char *text) { return !flag || puts(text) < 0; }
        int main(void) {
            bool no = false, yes = true;
            TenonTensor fails = m_release_vTenonTensor(&no), holds = m_release_vTenonTensor(&yes);
            return m_release(&holds, &holds, NULL) || !m_release(&fails, &holds, NULL) || puts(m_error_()) < 0;
        }"""
    tenon.build(script, name="libm.a")
    tenon.build(script, "--target", "c", "--emit", "c", "--prefix", "m", name="m.c")
    main = tenon.write(source, "main.c")
    for words in (
        ["-std=c11", "-pedantic", main, "libm.a"],
        ["-std=c11", main, "m.c"],
        ["-xc++", main, "-xnone", "libm.a"],
    ):
        printed = call(tenon, link(tenon, "hostile", *words))
        assert printed == '*/"\nrelease: model.py:11: assertion failed: */ "%s" \\ ??/ {}\n\n'


def script_with_parameters(names, tensor_type):
    parameters = ", ".join(f"{name}: {tensor_type}" for name in names)
    return f"@R.function\ndef {{}}({parameters}):\n    return {names[0]}\n"


def test_parameters_may_be_called_as_macros_are(tenon):
    headers = "complex errno fenv float inttypes limits locale math signal stdint stdio stdlib time wchar"
    includes = "".join(f"#include <{header}.h>\n" for header in headers.split())
    defined = call(tenon, "cc", "-D_GNU_SOURCE", "-dM", "-E", tenon.write(includes, "macros.c"))
    names = [name for name in re.findall(r"#define ([A-Za-z]\w+) ", defined) if name.isidentifier()]
    names += ["LHS", "main", "free", "α", "β", "γ", "δ", "ε", "M_FIRST_WORKSPACE_BYTES", "st_mtime"]
    tensor = 'R.Tensor((1,), "float32")'
    functions = script_with_parameters(["x"], tensor).format("first") + script_with_parameters(names, tensor).format(
        "f"
    )
    script = "@I.ir_module\nclass Module:\n" + textwrap.indent(functions, "    ")
    tenon.build(script, "--target", "c", "--emit", "c", name="m.c")
    call(tenon, "cc", *STRICT, "-fsyntax-only", "m.c")
    assert re.search(r"\* +v_+ \(β\): float32", (tenon.folder / "m.h").read_text(encoding="utf-8"))
    user = tenon.write(includes + '#include "m.h"\nint f(void) { return m_f_LHS(NULL).ndim; }\n', "user.c")
    for language in (
        ["-std=c99"],
        ["-std=c11"],
        ["-std=c2x", "-D_GNU_SOURCE"],
        ["-xc++", "-std=c++17", "-Wold-style-cast"],
    ):
        call(tenon, "cc", *language, *STRICT, "-Wpedantic", "-fsyntax-only", user)


def test_thousands_of_names_may_clash(tenon):
    names = [chr(ord("一") + i) for i in range(3000)]
    tenon.build(script_with_parameters(names, 'R.Tensor(ndim=1, dtype="float32")').format("main"))
    header = (tenon.folder / "model.h").read_text(encoding="utf-8")
    assert "一_size_0" in header
    assert len(header) < 200 * len(names)
    call(tenon, "cc", *STRICT, "-fsyntax-only", tenon.write('#include "model.h"', "user.c"))


def test_emitted_c_cannot_take_the_runtimes_names(tenon):
    done = tenon("build", tenon.write(DOUBLE), "--target", "c", "--emit", "c", "-o", "tenon.c", status=1)
    assert "`tenon_release` too; choose another --prefix" in done.stderr


def test_weights_are_found_in_a_folder_of_any_name(tenon):
    script = '@R.function\ndef main(x: R.Tensor((4,), "float32"), w: R.Tensor((4,), "float32")):\n    return x + w'
    x = np.arange(4, dtype="float32")
    tenon.build(script, "--weights", "external", weights={"w": x})
    folder = tenon.folder / 'a "b\n\\ */ é\n'
    folder.mkdir(parents=True)
    for name in "libmodel.so", "model.weights":
        (tenon.folder / name).rename(folder / name)
    assert_close(tenon.run(folder / "libmodel.so", x)[0], x + x)


def test_no_memory_for_external_weights_is_out_of_memory(tenon):
    script = '@R.function\ndef main(w: R.Tensor((4,), "float32")):\n    return w + w'
    source = """
        #include "model.h"
        void *__real_malloc(size_t bytes);
        static int calls;
        void *__wrap_malloc(size_t bytes) { return calls++ ? __real_malloc(bytes) : NULL; }
        int main(void) {
            TenonTensor y = {0};
            return model_main(&y, NULL) != TENON_OUT_OF_MEMORY || model_main(&y, NULL) != TENON_OK;
        }"""
    tenon.build(script, "--weights", "external", weights={"w": np.ones(4, "float32")}, name="libmodel.a")
    call(tenon, link(tenon, "starved", "-Wl,--wrap=malloc", tenon.write(source, "main.c"), "libmodel.a"))


@pytest.mark.parametrize("start", ["", "a"])
def test_a_long_message_is_cut_between_characters(tenon, start):
    script = f"""
        @R.function(pure=False)
        def main(holds: R.Prim("bool")):
            R.assert_op(holds, format="{start}{"é" * 600}")
            return holds
        """
    assert tenon.run_fails(tenon.build(script), False).endswith("éé...\n")


def test_packed_calls_are_c_functions(tenon):
    script = """
        @R.function(pure=False)
        def main(x: R.Tensor(("n",), "float32")):
            n, m = T.int64(), T.int64()
            y = R.call_dps_packed("my.scale", (x, R.prim_value(2.5)), R.Tensor((n,), "float32"))
            z = R.call_inplace_packed("my.negate", y, inplace_indices=[0], ty_args=R.Tensor((n,), "float32"))
            count = R.call_packed("my.count", R.shape([n, 2]), ty_args=R.Prim("int64"))
            tail = R.call_pure_packed("my.tail", z, count, ty_args=R.Tensor(ndim=1, dtype="float32"))
            known = R.match_cast(tail, R.Tensor((m,), "float32"))
            ones = R.ones((2,), "float32")
            R.call_packed("cbrt", ones, ty_args=R.Tuple())
            R.print(known + known, y, count, ones, format="{} {} {} {}")
            return R.tuple()
        """
    source = """
        #include <stdio.h>
        #include "model.h"
        #define FLOATS(tensor) ((float *)(tensor)->data)
        int my_scale(const TenonTensor *x, double factor, TenonTensor *y) {
            for (int64_t i = 0; i < x->shape[0]; i++) FLOATS(y)[i] = FLOATS(x)[i] * (float)factor;
            return x->shape[0] > 3 ? 42 : 0;
        }
        int my_negate(TenonTensor *x) {
            for (int64_t i = 0; i < x->shape[0]; i++) FLOATS(x)[i] *= -1;
            return 0;
        }
        int cbrt_(const TenonTensor *x) { FLOATS(x)[1] = 7; return 0; }
        int my_count(const TenonTensor *shape, int64_t *count) { *count = ((int64_t *)shape->data)[1]; return 0; }
        int my_tail(const TenonTensor *x, int64_t count, TenonTensor *tail) {
            static int64_t shape[1];
            shape[0] = count;
            *tail = tenon_tensor(FLOATS(x) + x->shape[0] - count, TENON_FLOAT, 32, 1, shape);
            return 0;
        }
        int main(void) {
            int64_t shape[] = {3};
            TenonTensor x = tenon_tensor((float[]){1, 2, 3, 4}, TENON_FLOAT, 32, 1, shape);
            if (model_main(&x, NULL)) return 1;
            shape[0] = 4;
            return model_main(&x, NULL) != TENON_FAILED || puts(model_error()) < 0;
        }"""
    tenon.build(script, name="libmodel.a")
    printed = call(tenon, link(tenon, "packed", tenon.write(source, "main.c"), "libmodel.a"))
    assert printed == "[-10.0 -15.0] [2.5 5.0 7.5] 2 [1.0 7.0]\nmain: model.py:5: `my.scale` returned 42\n"


def test_freestanding_needs_no_heap_threads_or_files(tenon):
    script = """
        @R.function
        def main(x: R.Tensor((2, 300), "float32")):
            y = R.matmul(R.permute_dims(x), x)
            return R.sum(R.matmul(y, y))
        """
    source = """
        #include "model.h"
        static float data[MODEL_MAIN_X_COUNT] = {2}, sum;
        static char workspace[MODEL_MAIN_WORKSPACE_BYTES];
        int main(void) {
            TenonTensor x = model_main_x(data), result = model_main_result(&sum);
            TenonContext context = {workspace, sizeof workspace};
            return model_main(&x, &result, NULL) != TENON_OUT_OF_MEMORY || model_main(&x, &result, &context) || sum != 16;
        }"""
    tenon.build(script, "--target", "c", name="libmodel.a")
    tenon.build(script, "--target", "c", "--emit", "c", "--prefix", "model", name="model.c")
    call(tenon, "cc", *STRICT, "-std=c11", "-ffreestanding", "-fno-stack-protector", "-fno-pic", "-c", "model.c")
    assert set(call(tenon, "nm", "-uj", "model.o").split()) <= {"memcpy", "memmove", "memset", "memcmp"}
    call(tenon, link(tenon, "bare", "-no-pie", tenon.write(source, "main.c"), "model.o"))


@pytest.mark.parametrize("option", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_emitted_c_refuses_fast_math(tenon, option):
    tenon.build(DOUBLE, "--target", "c", "--emit", "c", name="model.c")
    command = ["cc", "-fsyntax-only", "-DTENON_FREESTANDING", option, "model.c"]
    assert "add -fno-fast-math" in subprocess.run(command, cwd=tenon.folder, capture_output=True, text=True).stderr
    call(tenon, *command, "-fno-fast-math")


def test_freestanding_keeps_small_float16_values_when_the_caller_flushes_to_zero(tenon):
    script = """
        @R.function
        def main(x: R.Tensor((1024,), "float16")):
            return x + x
        """
    source = """
        #include "model.h"
        static uint16_t data[1024], sums[1024];
        int main(void) {
            volatile float least = 0x1p-149f;
            for (int i = 0; i < 1024; i++)
                data[i] = (uint16_t)i;
            TenonTensor x = model_main_x(data), result = model_main_result(sums);
            int is_wrong = least * 2 != 0 || model_main(&x, &result, NULL);
            for (int i = 0; i < 1024; i++)
                is_wrong |= sums[i] != 2 * i;
            return is_wrong;
        }"""
    tenon.build(script, "--target", "c", "--emit", "c", "--prefix", "model", name="model.c")
    call(tenon, "cc", "-DTENON_FREESTANDING", "-c", "model.c", tenon.write(source, "main.c"))
    call(tenon, "cc", "-ffast-math", "-o", "flushing", "main.o", "model.o")  # Its startup code sets that mode.
    call(tenon, "./flushing")


def test_the_best_cpu_is_picked_and_a_lesser_one_refused(tenon):
    x = np.arange(4, dtype="float32")
    cpus = {"x86_64": "x86-64,x86-64-v4,x86-64-v2", "aarch64": "generic,neoverse-n1"}[platform.machine()]
    assert_close(tenon.run(tenon.build(DOUBLE, "--cpu", cpus), x)[0], x + x)
    if platform.machine() != "x86_64":
        return
    source = """
        #include <stdio.h>
        #include "model.h"
        int main(void) {
            TenonTensor x = model_main_x((float[]){1, 2, 3, 4}), y = {0};
            int status = model_main(&x, &y, NULL);
            printf("%d %g %s", status, status ? 0 : ((float *)y.data)[3], model_error());
        }"""
    for built_for, printed in (cpus, "0 8 "), ("x86-64-v3", "4 0 main: this CPU lacks instructions of `x86-64-v3`"):
        tenon.build(DOUBLE, "--cpu", built_for, name="libmodel.a")
        program = link(tenon, "picks", tenon.write(source, "main.c"), "libmodel.a")
        assert call(tenon, "qemu-x86_64", "-cpu", "Nehalem", program).startswith(printed)


def test_arguments_reach_a_library_for_aarch64(model):
    native = platform.machine() == "aarch64"
    model.build(CALLERS / "model.py", "--triple", "aarch64-linux-gnu", name="arm/libmodel.a")
    compiler = "cc" if native else "aarch64-linux-gnu-gcc"
    program = link(model, "arm/caller", "-static", CALLERS / "caller.c", "arm/libmodel.a", compiler=compiler)
    for check in "scalars", "simple", "failing_allocations":
        call(model, *([] if native else ["qemu-aarch64"]), program, check)


def test_the_manuals_examples(tenon):
    manual = (Path(__file__).parents[2] / "docs" / "c-interface.md").read_text()
    tenon.build(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0], name="libmodel.a")
    examples = re.findall(r"```c\n(.*?)```", manual, re.DOTALL)
    assert len(examples) == 3
    for source in examples:
        printed = call(tenon, link(tenon, "example", tenon.write(source, "main.c"), "libmodel.a"))
        assert printed.split() == re.findall(r"/\* prints (\S+) \*/", source)


def test_only_a_library_that_draws_has_a_seed(tenon):
    tenon.build(DOUBLE)
    assert "seed" not in (tenon.folder / "model.h").read_text()
    script = (CALLERS / "dice.py").read_text()
    tenon.build(script, name="libdice.so")
    call(tenon, link(tenon, "shared", CALLERS / "dice.c", "-L.", "-ldice"))
    tenon.build(script, "--target", "c", "--emit", "c", "--prefix", "dice", name="dice.c")
    call(tenon, "setarch", "-R", link(tenon, "emitted", "-fsanitize=thread", CALLERS / "dice.c", "dice.c"))

"""`tenon check`, `opt`, `diff` and `hash`."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import Random, assert_close

CALLS = """
    @I.ir_module
    class Module:
        @T.prim_func(private=True)
        def kernel(A: T.Buffer((4,)), B: T.Buffer((4,))):
            for i in range(4):
                B[i] = A[i] * 2.0

        @R.function
        def even(x: R.Tensor((4,), "float32")) -> R.Tensor((4,), "float32"):
            return Module.odd(R.call_tir(Module.kernel, (x,), out_ty=R.Tensor((4,), "float32")))

        @R.function
        def odd(x: R.Tensor((4,), "float32")) -> R.Tensor((4,), "float32"):
            return Module.even(R.exp(x))

        @R.function
        def main(x: R.Tensor((4,), "float32")):
            return Module.odd(x)

        @R.function
        def apart(x: R.Tensor((4,), "float32")):
            return x + R.const([1, 2, 3, 4], "float32")
"""


def hashes(tenon, text: str) -> dict[str, str]:
    return {name: digits for digits, name in map(str.split, tenon("hash", tenon.write(text)).stdout.splitlines())}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("2.0", "3.0", {"kernel", "even", "odd", "main"}),
        ("R.exp", "R.log", {"even", "odd", "main"}),
        ("return Module.odd(x)", "return Module.even(x)", {"main"}),
        ("3, 4]", "3, 5]", {"apart"}),
    ],
)
def test_a_hash_covers_what_the_function_reaches(tenon, old, new, changed):
    before, after = hashes(tenon, CALLS), hashes(tenon, CALLS.replace(old, new))
    assert {name for name in before if before[name] != after[name]} == changed


def test_a_hash_holds_no_name(tenon):
    renamed = hashes(tenon, CALLS.replace("kernel", "twice").replace("odd", "uneven"))
    assert list(renamed.values()) == list(hashes(tenon, CALLS).values())


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("2.0", "3.5", r"in 'kernel':\na.py:7:\d+: 2.0 \(float32\)\nb.py:7:\d+: 3.5 \(float32\)\n"),
        ("R.exp", "R.log", r"in 'odd':\na.py:15:\d+: R.exp\nb.py:15:\d+: R.log\n"),
        ("in range(4)", "in T.parallel(4)", r"a.py:6:\d+: for i in range\(4\):\nb.py:6:\d+: for i in T.parallel\(4\):"),
        ("def apart", "def aside", r"in 'apart':\na.py:\d+:\d+: this function\nb.py: nothing\n"),
        ("3, 4]", "3, 5]", r"a constant .* whose bytes hash to"),
    ],
)
def test_diff_shows_the_first_difference(tenon, old, new, report):
    tenon.write(CALLS, "a.py")
    tenon.write(CALLS.replace(old, new), "b.py")
    assert re.search(report, tenon("diff", "a.py", "b.py", status=1).stdout)


def test_opt_prints_inferred_types(tenon):
    assert ': R.Tensor((4,), dtype="float32") = R.exp(x)' in tenon("opt", tenon.write(CALLS)).stdout


@pytest.mark.parametrize(
    ("passes", "message"), [("simplfy", "did you mean 'simplify'?"), ("kernels,legalize-ops", "cannot follow")]
)
def test_opt_refuses_passes_before_it_reads(tenon, passes, message):
    assert message in tenon("opt", "absent.py", "--passes", passes, status=2).stderr


def test_opt_shows_the_plan(tenon):
    assert "T.stage(" in tenon("opt", tenon.write(CALLS), "--passes", "plan").stdout


def test_opt_shows_a_constant_that_is_made_from_nothing(tenon):
    script = tenon.write('@R.function\ndef main():\n    return R.ones((3,), "float32")\n')
    assert "R.fold(kernel0)" in tenon("opt", script, "--passes", "plan").stdout


def test_opt_shows_each_argument_of_a_fold(tenon):
    script = """
        @R.function
        def main():
            total = R.add(R.const([1, 2], "int32"), R.const([3, 4], "int32"))
            return (R.arange(0, 4, 1, "int32"), total)
    """
    folds = re.findall(r"R\.fold\((.*)\)", tenon("opt", tenon.write(script), "--passes", "plan").stdout)
    assert sorted(fold.count("R.const") for fold in folds) == [0, 2]


def test_check_reports_every_file(tenon):
    paths = [tenon.write(CALLS.replace("R.exp", "R.nothing"), name) for name in ("a.py", "b.py")]
    errors = tenon("check", *paths, status=1).stderr
    assert "a.py:15:" in errors
    assert "b.py:15:" in errors


def test_a_legalized_module_gives_the_same_results(tenon):
    script = tenon.write("""
        @R.function
        def main(x: R.Tensor(("n", 2, 6, 6), "float32"), w: R.Tensor((3, 2, 3, 3), "float32"), at: R.Tensor((2,), "int64")):
            y = R.nn.conv2d(x, w, padding=[1, 1])
            pooled = R.nn.adaptive_avg_pool2d(y, output_size=[4, 4])
            halves = R.split(R.nn.softmax(pooled), 2, axis=3)
            return (R.take(halves[1], at, axis=1), R.mean(y, axis=[2, 3]), R.cumsum(y, axis=3), R.argmax(y, axis=1))
    """)
    text = tenon("opt", script, "--passes", "legalize-ops").stdout
    assert set(re.findall(r"= (R\.[\w.]+)\(", text)) == {"R.call_tir"}
    random = Random()
    inputs = random(2, 2, 6, 6), random(3, 2, 3, 3)
    legalized = tenon.build(tenon.write(text, "legalized.py"), name="liblegalized.so")
    wanted = tenon.run(tenon.build(script), *inputs, np.array([2, -3]))
    for got, value in zip(tenon.run(legalized, *inputs, np.array([2, -3])), wanted, strict=True):
        assert_close(got, value)
    assert "out of range" in tenon.run_fails(legalized, *inputs, np.array([3, 0]))


def test_every_case_reads_back_as_it_was_printed(tenon):
    """The other tests' scripts cover the language, so they are the printer's tests too."""
    printed = 0
    for path in sorted((Path(__file__).parents[1] / "cases").rglob("*.py")):
        parts = re.split(r"^(?=@[IRT]\.)", path.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]
        for part in (part for part in parts if "# error" not in part):
            found = re.match(r"@(?:I.ir_module|R.function|T.prim_func).*\n(?:class|def) (\w+)", part)
            if found:
                source = f"{path}:{found[1]}"
                tenon("diff", source, tenon.write(tenon("opt", source).stdout, "printed.py"))
                printed += 1
    assert printed > 20


def test_a_shared_expression_is_printed_once(tenon):
    steps = "".join(f"    x{i + 1} = T.meta_var(T.if_then_else(x{i} > 0.5, x{i} - 0.5, x{i} * 2))\n" for i in range(9))
    script = tenon.write(f"@T.prim_func\ndef f(A: T.Buffer((1,))):\n    x0 = T.meta_var(A[0])\n{steps}    A[0] = x9\n")
    printed = tenon("opt", script).stdout
    assert len(printed) < 2000
    tenon("diff", script, tenon.write(printed, "printed.py"))

"""`tenon bench` of two models, and the counts behind a profile. Nothing here depends on how long a call takes."""

import re

import numpy as np
import pytest
from harness import Random

SCRIPT = """
    @R.function
    def main(x: R.Tensor((64, 64), "float32")):
        y = R.matmul(x, x)
        return R.sum(R.{}(R.sort(y)), axis=0)
"""


def bench(tenon, *words):
    return tenon("bench", *words, "--seconds=0.01").stdout


def test_two_scripts_in_one_work_folder(tenon):
    first, second = tenon.write(SCRIPT.format("exp"), "a.py"), tenon.write(SCRIPT.format("cos"), "b.py")
    printed = bench(tenon, first.name, second.name, "-B", "work", "--profile")
    assert re.match(r"A, a.py: median .*\nB, b.py: median .*\n.* times as fast as .* rounds\n", printed)
    assert "the results differ: B's result 0 differs from A in 64 of 64 elements" in printed
    side = r" +[\d.]+ .s +1 +[\d.]+"
    assert re.search(rf"^{side}{side} +[-+][\d.]+ .s  matmul  b\.py:4$", printed, re.MULTILINE)
    assert re.search(rf"^{side}{side} .* sum -> sum  b\.py:5$", printed, re.MULTILINE)
    assert "the results agree, to within" in bench(tenon, first, second, "--tolerance=1,0")


def test_a_library_beside_a_script_with_arguments(tenon):
    library = tenon.build(SCRIPT.format("abs").replace("(64, 64)", '("n", "n")'))
    np.save(tenon.folder / "x.npy", Random()(9, 9))
    done = tenon("bench", library, "model.py", "x.npy", "--dim=n=1..16", "--seconds=0")
    assert "the results agree" in done.stdout and not done.stderr
    assert "the results agree exactly" in bench(tenon, library, library, "x.npy")


def test_profile_counts_tasks(tenon):
    script = """
        @T.prim_func
        def main(x: T.Buffer((37, 5), "float32")):
            for i in T.parallel(37):
                for j in range(5):
                    x[i, j] = x[i, j] * 0.5
    """
    header, row = bench(tenon, tenon.write(script), "--profile").splitlines()[1:]
    assert header.split()[5] == "tasks" and row.split()[6] == "37"


def test_a_prompt_offers_tasks_to_every_thread(tenon):
    """One batch has few heads of keys, and its positions could share a kernel with the rotation."""
    script = """
        @R.function
        def main(q: R.Tensor(("b", "n", 6, 64), "float32"), k: R.Tensor(("b", "n", 2, 64), "float32"),
                 table: R.Tensor((512, 32), "float32"), starts: R.Tensor(("b", 1), "int64")):
            n = T.int64()
            positions = starts + R.arange(n, dtype="int64")
            rotated = R.nn.rotary_embedding(q, table, table, positions)
            keys = R.nn.rotary_embedding(k, table, table, positions)
            return R.nn.attention(rotated, keys, k, causal_mask="TopLeft")
    """
    for name, shape in {"q": (1, 192, 6, 64), "k": (1, 192, 2, 64), "table": (512, 32)}.items():
        np.save(tenon.folder / f"{name}.npy", np.ones(shape, "float32"))
    np.save(tenon.folder / "starts.npy", np.array([[3]]))
    rows = bench(tenon, tenon.write(script), "q.npy", "k.npy", "table.npy", "starts.npy", "--profile").splitlines()[2:]
    tasks = [int(row.split()[6]) for row in rows if row.split()[8] in ("attention", "nn.rotary_embedding")]
    assert len(tasks) == 3 and min(tasks) >= 16, rows


def operations(tenon, script, *arguments):
    """The least and the most that the kernels' times and rates, which are rounded, can stand for."""
    for index, argument in enumerate(arguments):
        np.save(tenon.folder / f"{index}.npy", argument)
    printed = bench(tenon, tenon.write(script), *(f"{index}.npy" for index in range(len(arguments))), "--profile")
    rows = re.findall(r"^ *([\d.]+) ([um])s +[\d.]+% +\d+ +([\d.]+)", printed, re.MULTILINE)
    spans = [(float(time) * (1e3 if unit == "u" else 1e6), float(rate)) for time, unit, rate in rows]
    return [sum(nanoseconds * (rate + rounding) for nanoseconds, rate in spans) for rounding in (-0.06, 0.06)]


TWO_PRODUCTS = """
    @R.function
    def main(a: R.Tensor((8, "n"), "float32"), b: R.Tensor(("n", 64), "float32"),
             c: R.Tensor((8, "m"), "float32"), d: R.Tensor(("m", 64), "float32")):
        return R.call_tir(both, (a, b, c, d), R.Tensor((8, 64), "float32"))
"""
BOTH = """
    @T.prim_func(private=True)
    def both(a: T.Buffer((8, "n")), b: T.Buffer(("n", 64)), c: T.Buffer((8, "m")), d: T.Buffer(("m", 64)), y: T.Buffer((8, 64))):
        for i in T.parallel(8):
            for k, j in T.grid(a.shape[1], 64):
                y[i, j] = a[i, k] * b[k, j]
            for k, j in T.grid(c.shape[1], 64):
                y[i, j] += c[i, k] * d[k, j]
"""


@pytest.mark.parametrize(("n", "m"), [(2000, 1), (1, 2000)])
def test_operations_are_counted_for_each_symbolic_size(tenon, n, m):
    low, high = operations(
        tenon, BOTH + TWO_PRODUCTS, *(Random()(*shape) for shape in [(8, n), (n, 64), (8, m), (m, 64)])
    )
    assert low * 0.99 <= 8 * 64 * (n + m) <= high * 1.01


@pytest.mark.parametrize("rows", [5, 33, 200])
def test_operations_are_counted_in_blocks_of_rows(tenon, rows):
    script = """
        @R.function
        def main(x: R.Tensor(("n", 256), "float32")):
            w = R.const(np.ones((256, 256)), "float32")
            return R.nn.softmax(R.matmul(x, w))
    """
    low, high = operations(tenon, script, Random()(rows, 256))
    assert low * 0.95 <= 2 * rows * 256 * 256 <= high * 1.01


def test_the_header_shows_every_bound(tenon):
    tenon.build("""
        @R.function
        def main(x: R.Tensor(("n", "m", "k", "free"), "float32")):
            R.func_attr({"tir_var_lower_bound": {"n": 3, "m": 2}, "tir_var_upper_bound": {"m": 9, "k": 5}})
            return x
    """)
    assert re.findall(r"\* (\w+ is (?:at|from) .*\d)\.", (tenon.folder / "model.h").read_text()) == [
        "n is at least 3",
        "m is from 2 to 9",
        "k is from 0 to 5",
    ]

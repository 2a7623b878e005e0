"""Attention under random masks, of which Tenon works out the keys that it may leave out, gives NumPy's results.

TENON_TEST_MASKS is their number, or a range of seeds such as `100..200`.
"""

import os
import random

import numpy as np
import pytest
from harness import assert_close
from harness.attention import INF, LOWEST, attend, operands, script, softmax_of

FIRST, _, END = os.environ.get("TENON_TEST_MASKS", "12").rpartition("..")

# Each form gives text that both a script and `NUMPY` can read. `c(5)` is a constant, and `length` an argument.
POSITIONS = ["i", "i", "i + c({k})", "i - c({k})", "i + (c(m) - c(n))", "i * c(2)", "c(m) - i", "c({k})", "length"]
POSITIONS += ["R.floor_divide(i, c({k})) * c({k})", "R.maximum(i, c({k}))", "length + i", "R.minimum(i, length)"]
TESTS = ["j <= {p}", "j < {p}", "j > {p}", "j >= {p}", "{p} - j < c({k})", "R.abs({p} - j) <= c({k})"]
TESTS += ["R.equal(R.floor_divide(j, c({k})), R.floor_divide({p}, c({k})))", "R.not_equal(j, {p})", "j * c(3) <= {p}"]
SCORES = ["R.where({t}, s, hidden)", "R.where({t}, hidden, s)", "s + R.where({t}, zero, hidden)"]
SCORES += [f"s + R.where({{t}}, zero, R.const({LOWEST}))", f"R.where({{t}}, s, R.const({LOWEST}))"]
SCORES += ["R.where({t}, R.tanh(s), hidden)", 'R.where({t}, s - R.astype(R.abs(i - j), "float32"), hidden)']


class Numpy:
    """Stands for `R`."""

    const = staticmethod(np.float32)
    astype = staticmethod(lambda x, dtype: x.astype(dtype))

    def __getattr__(self, name):
        return getattr(np, name)


NUMPY = {"R": Numpy(), "c": np.int64, "zero": np.float32(0), "hidden": np.float32(-INF)}


def random_test(pick, depth):
    if depth and pick([True, True, False]):
        form = pick(["R.logical_and({}, {})", "R.logical_and({}, {})", "R.logical_or({}, {})", "R.logical_not({})"])
        return form.format(random_test(pick, depth - 1), random_test(pick, depth - 1))
    position = pick(POSITIONS).format(k=pick([1, 3, 40, 150]))
    return pick(TESTS).format(p=f"({position})", k=pick([2, 20, 64, 200]))


def in_script(score, sizes):
    for name, size in sizes.items():
        score = score.replace(f"c({name})", f"R.reshape(R.shape_to_tensor(R.shape([{size}])), ())")
    for k in 1, 2, 3, 20, 40, 64, 150, 200:
        score = score.replace(f"c({k})", f'R.const({k}, "int64")')
    return score


@pytest.mark.parametrize("seed", range(int(FIRST or 0), int(END)))
def test_random_mask(tenon, seed):
    pick = random.Random(seed).choice
    score = pick(SCORES).format(t=random_test(pick, 2))
    heads, shared = pick([(1, 1), (2, 2), (3, 1), (4, 2)])
    form = {"heads": heads, "shared": shared, "depth": pick([8, 20, 64]), "width": pick([8, 33, 64])}
    calls = [(pick([1, 2, 7, 40, 100, 301]), pick([1, 19, 130, 300, 700])) for _ in range(3)]
    sizes = dict(zip("nm", pick(["nm", "nm", calls[0]]), strict=True))
    text = script(softmax_of(in_script(score, sizes)), *sizes.values(), **form, extra=', length: R.Tensor((), "int64")')
    precision, tolerance = pick([("float32", 1e-4)] * 2 + [("bfloat16", 0.05)])
    print(score, form, sizes, calls, precision)
    library = tenon.build(text, "--precision", precision)
    for n, m in calls if sizes["n"] == "n" else calls[:1]:
        arguments, length = operands(n, m, **form), np.array(pick([-5, 0, 17, 290, 10**12]))
        names = NUMPY | {"n": n, "m": m, "length": length}
        wanted = attend(*arguments, lambda s, i, j, names=names: eval(score, names | {"s": s, "i": i, "j": j}))
        assert_close(tenon.run(library, *arguments, length)[0], wanted, rtol=tolerance, atol=tolerance)

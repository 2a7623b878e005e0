"""Attention in many spellings, with operands and right results."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from harness.command import Tenon

Formula = Callable[..., Any]
Size = int | str

INF = float("inf")
LOWEST = float(np.finfo("float32").min)


def normal(*shape: int, seed: int = 0, dtype: str = "float32") -> Any:
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def operands(
    queries: int, keys: int, heads: int = 2, shared: int = 2, depth: int = 24, width: int = 24, dtype: str = "float32"
) -> list[Any]:
    shapes = [(1, heads, queries, depth), (1, shared, keys, depth), (1, shared, keys, width)]
    return [normal(*shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]


def attend(q: Any, k: Any, v: Any, score: Formula = lambda s, i, j: s, guard: Formula = lambda p, s: p) -> Any:
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], axis=1).astype("float64") for x in (k, v))
    i, j = np.arange(q.shape[2])[:, None], np.arange(k.shape[2])
    with np.errstate(all="ignore"):
        s = score((q.astype("float64") @ k.swapaxes(2, 3) / 4).astype("float32"), i, j).astype("float64")
        e = np.exp(s - s.max(-1, keepdims=True, initial=-INF))
        return (guard(e / e.sum(-1, keepdims=True), s) @ v).astype(q.dtype)


def script(
    result: str,
    queries: Size = "n",
    keys: Size = "m",
    heads: int = 2,
    shared: int = 2,
    depth: Size = 24,
    width: Size = 24,
    dtype: str = "float32",
    extra: str = "",
) -> str:
    """In `result`, `s` is the scaled dots, `v` has a head for each of q's, and `i` and `j` are the positions."""
    repeated = f"R.repeat(X, {heads // shared}, axis=1)" if heads != shared else "X"
    return f"""
        @R.function
        def main(q: R.Tensor((1, {heads}, {queries!r}, {depth!r}), "{dtype}"),
                 k: R.Tensor((1, {shared}, {keys!r}, {depth!r}), "{dtype}"),
                 values: R.Tensor((1, {shared}, {keys!r}, {width!r}), "{dtype}"){extra}):
            n, m, d, w = T.int64(), T.int64(), T.int64(), T.int64()
            i = R.reshape(R.arange({queries}, dtype="int64"), ({queries}, 1))
            j = R.arange({keys}, dtype="int64")
            zero, hidden = R.const(0, "{dtype}"), R.const(float("-inf"), "{dtype}")
            v = {repeated.replace("X", "values")}
            s = R.matmul(q, R.permute_dims({repeated.replace("X", "k")}, [0, 1, 3, 2])) * R.const(0.25, "{dtype}")
            return {result}
    """


def build(tenon: Tenon, text: str, *options: str) -> Path:
    """The library, whose plan must have one stage that attends."""
    assert tenon("opt", tenon.write(text), "--passes", "plan").stdout.count('"attention": ') == 1
    return tenon.build(text, *options)


def softmax_of(score: str) -> str:
    return f"R.matmul(R.nn.softmax({score}), v)"


PLAIN = softmax_of("s")


def by_hand(score: str) -> str:
    powers = f"R.exp({score} - R.max({score}, axis=-1, keepdims=True))"
    return f"R.matmul({powers} / R.sum({powers}, axis=-1, keepdims=True), v)"


LATE = "R.where(j < i - R.const(2, 'int64'), s, hidden)"


def late(s: Any, i: Any, j: Any) -> Any:
    return np.where(j < i - 2, s, -INF)


# name: the result, and the arguments of `attend` that give it. The first rows of `late` see no key.
MASKS: dict[str, tuple[Any, ...]] = {
    "causal": (softmax_of("R.where(j <= i, s, hidden)"), lambda s, i, j: np.where(j <= i, s, -INF)),
    "late": (softmax_of(LATE), late),
    "window": (
        softmax_of("R.where(R.logical_or(j > i, i - j >= R.const(20, 'int64')), hidden, s)"),
        lambda s, i, j: np.where((j > i) | (i - j >= 20), -INF, s),
    ),
    "added_infinity": (
        softmax_of("s + R.triu(R.full((n, m), hidden), 1)"),
        lambda s, i, j: s + np.where(j > i, -INF, 0),
    ),
    "added_lowest": (
        softmax_of(f"s + R.where(j < i, zero, R.const({LOWEST}))"),
        lambda s, i, j: s + np.where(j < i, 0, LOWEST).astype("float32"),
    ),
    "multiplied": (
        softmax_of('s + R.astype(j > i, "float32") * R.const(-10000.0)'),
        lambda s, i, j: s + np.float32(-10000) * (j > i).astype("float32"),
    ),
    "guard_for_empty_rows": (
        f"R.matmul(R.where(R.logical_not(R.max(R.logical_not(R.equal({LATE}, hidden)), axis=-1, keepdims=True)), "
        f"zero, R.nn.softmax({LATE})), v)",
        late,
        lambda p, s: np.where((s == -INF).all(-1, keepdims=True), 0, p),
    ),
    "guard_for_nan": (
        f"R.matmul(R.where(R.isnan(R.nn.softmax({LATE})), zero, R.nn.softmax({LATE})), v)",
        late,
        lambda p, s: np.where(np.isnan(p), 0, p),
    ),
    "by_hand": (by_hand("s"), lambda s, i, j: s),
}


def spoiled(queries: int, keys: int) -> Iterator[list[Any]]:
    """Ordinary operands, and then ones with a number in the last key, in its value, or in a query, that is not."""
    yield operands(queries, keys)
    for which, number in [(1, np.nan), (1, 1e6), (2, INF), (0, INF)]:
        arguments = operands(queries, keys)
        arguments[which][0, 1, -1 if which else 0, 3] = number
        yield arguments

"""Sorting, scans, scatters and einsum."""

import numpy as np
from harness import Random

from .calls import Table

CALLS = Table()
add, random = CALLS.add, Random(3)


def argsort(x, axis=-1, descending=False, dtype="int32"):
    if descending:
        return x.shape[axis] - 1 - np.flip(argsort(np.flip(x, axis), axis, dtype=dtype), axis)
    return np.argsort(x, axis, kind="stable").astype(dtype)


def top_k(x, k, axis=-1, largest=True, ret_type="both", dtype="int32"):
    places = argsort(x, axis, largest, dtype).take(range(k or x.shape[axis]), axis)
    values = np.take_along_axis(x, places, axis)
    return {"both": (values, places), "values": values, "indices": places}[ret_type]


def median(x, axis=None, keepdims=False):
    if not axis or len(axis) > 1:
        return np.quantile(x, 0.5, axis, method="lower", keepdims=keepdims)
    places = argsort(x, axis[0], dtype="int64").take([(x.shape[axis[0]] - 1) // 2], axis[0])
    places = np.where(np.isnan(x).any(axis[0], keepdims=True), np.isnan(x).argmax(axis[0], keepdims=True), places)
    return tuple(y if keepdims else y.squeeze(axis[0]) for y in (np.take_along_axis(x, places, axis[0]), places))


SPECIAL = np.float32([0.0, np.nan, -np.inf, -0.0, 2, -np.nan, np.inf, 0.0, -3, 2])
for values in [
    SPECIAL,
    SPECIAL.astype("float64"),
    SPECIAL.astype("float16"),
    random(3, 200, dtype="int8"),
    random(9, dtype="bool"),
    np.uint32([2**31, 1, 2**32 - 1, 0]),
    np.uint64([2**63, 1, 2**64 - 1, 1]),
]:
    add("argsort", argsort, values, descending=values.itemsize % 4 > 0)
add("argsort", argsort, random(40, 3, dtype="int64"), axis=0, descending=True, dtype="int64")
add("sort", lambda x, axis: np.sort(x, axis), random(2, 33, 3), axis=1)
add("sort", np.sort, random(3, 0))
add("topk", top_k, random(3, 500).round(1), k=7)
add("topk", top_k, random(9, 2, dtype="int64"), k=1, axis=0, largest=False, ret_type="indices", dtype="int64")
add("topk", top_k, SPECIAL, k=0, ret_type="values")
add("dynamic_topk", top_k, random(3, 9), k=4)
add("dynamic_topk", lambda x, k, ret_type: x[:, :0], random(3, 9), k=0, ret_type="values")
add("logcumsumexp", np.logaddexp.accumulate, np.float32([[-np.inf, -np.inf, 200, 200], [1, 2, np.inf, 3]]), axis=1)
add("det", np.linalg.det, random(2, 3, 5, 5))
add("det", np.linalg.det, np.float64([[[0, 1], [2, 0]], [[0, 1], [0, 2]]]))
for size in (5, 20, 21, 22, 1003):  # Around a whole number of the runs that a long line is screened in.
    tied = random(size, dtype="int64", low=-99, high=99)
    for largest in (True, False):
        add("topk", top_k, np.float32([np.arange(size), -np.arange(size), [7] * size, tied]), k=5, largest=largest)
add("median", median, random(3, 4))
add("median", median, random(3, 2, 4), axis=[0, 2], keepdims=True)
add("median", median, np.stack([SPECIAL, random(10)]), axis=[1])
add("median", median, random(5, 3, dtype="int32"), axis=[0], keepdims=True)
add("bucketize", lambda x, edges: np.searchsorted(edges, x), SPECIAL.reshape(2, 5), np.float32([-3, 0, 0, 2, 5]))
add(
    "bucketize",
    lambda x, edges, **_: np.searchsorted(edges, x, "right").astype("int32"),
    random(9, dtype="int64"),
    np.float32([-2.5, 0, 3]),
    right=True,
    out_int32=True,
)


def scan(function):
    def reference(x, axis=None, dtype=None, exclusive=False):
        x, axis, dtype = x.ravel() if axis is None else x, axis or 0, dtype or x.dtype
        if exclusive:
            x = np.delete(np.insert(x, 0, function.identity, axis), -1, axis)
        return function.accumulate(x, axis, "float64" if dtype == "float16" else dtype).astype(dtype)

    return reference


def multinomial(odds, samples, rows):
    return (odds.cumsum(1)[rows[:, 0], :-1] <= samples).sum(1, keepdims=True)


add("cumsum", scan(np.add), random(3, 4), exclusive=True)
add("cumsum", scan(np.add), random(2, 40, 37, dtype="int8"), axis=1, exclusive=True)
add("cumsum", scan(np.add), random(2, 9, dtype="bool"), axis=-1, dtype="int64")
add("cumsum", scan(np.add), np.ones(3000, "float16"), axis=0)
add("cumsum", scan(np.add), random(2, 9, 3, 347, dtype="int32"), axis=1)
add("cumsum", scan(np.add), random(7, 90, 1, dtype="int64"), axis=1, exclusive=True)
add("cumsum", scan(np.add), random(300, 0), axis=0)
add("cumprod", scan(np.multiply), random(5, 3), axis=0, exclusive=True)
add("cumprod", scan(np.multiply), random(3, 200) / 9 + 1, axis=1)
add(
    "multinomial_from_uniform",
    multinomial,
    np.float32([[0.25, 0, 0.5, 0.25], [0, 0.5, 0.25, 0]]),
    np.float32([[0], [0.25], [0], [0.9]]),
    np.int64([[0], [0], [1], [1]]),
)

COMBINATIONS = {
    "update": lambda _, new: new,
    "add": np.add,
    "mul": np.multiply,
    "mean": lambda a, b: (a + b) / 2,
    "min": min,
    "max": max,
}


def scatter_elements(x, indices, updates, axis, reduction):
    x = x.copy()
    for at in np.ndindex(indices.shape):
        place = (*at[:axis], indices[at], *at[axis + 1 :])
        x[place] = COMBINATIONS[reduction](x[place], updates[at])
    return x


def scatter_nd(x, indices, updates, reduction="update"):
    x = x.copy()
    for at in np.ndindex(indices.shape[:-1]):
        x[*indices[at]] = COMBINATIONS[reduction](x[*indices[at]], updates[at])
    return x


def index_put(x, *operands, accumulate=False):
    x = x.copy()
    (np.add.at if accumulate else np.ndarray.__setitem__)(x, operands[:-1], operands[-1])
    return x


def slice_scatter(x, source, start, end, step, axis):
    return index_put(x, *[slice(None)] * axis, slice(start, end, step), source)


for number, name in enumerate(COMBINATIONS):
    add(
        "scatter_elements",
        scatter_elements,
        random(4, 20),
        random(3, 18, dtype="int32", low=-4, high=4),
        random(3, 18),
        axis=number % 2,
        reduction=name,
    )
add("scatter_nd", scatter_nd, random(3, 4, 19), random(2, 5, 2, dtype="int64", low=-3, high=3), random(2, 5, 19))
add(
    "scatter_nd",
    scatter_nd,
    random(4, dtype="int8"),
    random(9, 1, dtype="int64", low=0, high=4),
    random(9, dtype="int8"),
    reduction="add",
)
add(
    "index_put",
    index_put,
    random(3, 4),
    np.int64([[0], [-1], [0]]),
    np.int64([1, 1]),
    random(2),
    operands="a, (b, c), d",
    accumulate=True,
)
add("index_put", index_put, random(3, 4), np.int32([2, 0]), random(2, 4), operands="a, (b,), c")
add("slice_scatter", slice_scatter, random(2, 9), random(2, 3), start=-8, end=2**63 - 1, step=3, axis=1)

for subscripts, shapes in {
    "bij,bkj->bik": [(2, 3, 4), (1, 5, 4)],
    "ii": [(3, 3)],
    "ba": [(2, 3)],
    "...ii->...i": [(2, 3, 3)],
    "i..., ...": [(2, 3, 1), (4,)],
    "ab,bc,cd,a->d": [(2, 3), (3, 4), (4, 5), (2,)],
}.items():
    operands = f"[{', '.join('abcd'[: len(shapes)])}]"
    add(
        "einsum",
        lambda *arrays, subscripts: np.einsum(subscripts, *arrays),
        *(random(*shape) for shape in shapes),
        operands=operands,
        subscripts=subscripts,
    )

"""A value of which only a slice is read is computed only for that slice."""

import re

import numpy as np
import pytest
from harness import Random, assert_close
from harness.onnx_models import assert_agrees, onnx_model, save_onnx

LAYER = """
    h = MatMul(x, w)
    r = Add(x, h)
    l = LayerNormalization(r, gamma)
    g = MatMul(l, w)
    s = Softmax(g)
"""

# name: the nodes that take a part of `s`, and their constants
PARTS = {
    "first": ("y = Gather<axis=1>(s, index)", {"index": 0}),
    "last": ("y = Gather<axis=1>(s, index)", {"index": -1}),
    "tail": ("y = Slice(s, start, end, axis)", {"start": [-2], "end": [1 << 40], "axis": [1]}),
    "every_fifth": ("y = Slice(s, start, end, axis, step)", {"start": [3], "end": [1 << 40], "axis": [1], "step": [5]}),
    "backwards": ("y = Slice(s, start, end, axis, step)", {"start": [-1], "end": [-99], "axis": [1], "step": [-7]}),
    "two_rows": ("a = Gather<axis=1>(s, i) b = Gather<axis=1>(l, j) y = Add(a, b)", {"i": 0, "j": -1}),
}


def layer(name, sizes):
    random, (nodes, constants) = Random(), PARTS[name]
    weights = {"w": random(24, 24) / 5, "gamma": random(24), **constants}
    return onnx_model(LAYER + nodes, {"x": random(2, 40, 24)}, weights, shapes={"x": sizes})


@pytest.mark.parametrize("name", PARTS)
def test_the_part_is_right(tenon, name):
    calls = [{"x": Random()(batch, length, 24)} for batch, length in [(2, 40), (1, 1), (3, 9)]]
    assert_agrees(tenon, layer(name, "b,n,24"), *calls)


@pytest.mark.parametrize(("name", "sizes"), [("first", "b,n,24"), ("last", "b,n,24"), ("last", "2,40,24")])
def test_no_stage_goes_over_all_rows(tenon, name, sizes):
    plan = tenon("opt", save_onnx(tenon, layer(name, sizes)), "--passes", "plan").stdout
    extents = re.findall(r"T\.stage\((.*), plan", plan)
    assert extents
    assert not any(re.search(r"\b(n|40)\b", line) for line in extents)


def test_a_bad_index_outside_the_part_still_fails(tenon):
    library = tenon.build("""
        @R.function
        def main(table: R.Tensor((5, 8), "float32"), rows: R.Tensor((16,), "int64")):
            return R.strided_slice(R.nn.softmax(R.take(table, rows, axis=0)), [0], [0], [1])
    """)
    table, rows = np.zeros((5, 8), "float32"), np.zeros(16, "int64")
    assert_close(tenon.run(library, table, rows)[0], np.full((1, 8), 1 / 8, "float32"))
    rows[9] = 5
    assert "out of range" in tenon.run_fails(library, table, rows)


@pytest.mark.parametrize("row", [0, 1, 39])
def test_a_row_of_a_running_sum(tenon, row):
    """The number of terms depends on the cropped axis, and may become one."""
    library = tenon.build(f"""
        @R.function
        def main(x: R.Tensor((40, 24), "float32")):
            sums = R.cumsum(R.exp(x), axis=0)
            return R.strided_slice(R.nn.softmax(sums), [0], [{row}], [{row + 1}])
    """)
    x = Random()(40, 24)
    powers = np.exp(np.exp(x.astype("float64")).cumsum(axis=0)[row : row + 1])
    assert_close(tenon.run(library, x)[0], (powers / powers.sum()).astype("float32"), rtol=1e-3)


@pytest.mark.parametrize("name", ["first", "tail", "every_fifth"])
def test_empty_batches_and_parts(tenon, name):
    assert_agrees(tenon, layer(name, "b,n,24"), {"x": Random()(0, 5, 24)}, {"x": Random()(2, 2, 24)})

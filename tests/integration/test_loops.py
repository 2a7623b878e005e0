"""What a loop costs in memory. tests/cases/host/loops.py has the values."""

import re

from harness import Random

COLLECT = """
n = TypeVar("n")

@R.function
def main(x: R.Tensor((ROWS, 64), "float32"), w: R.Tensor((64, 64), "float32")):
    turned = R.permute_dims(w)

    @R.function
    def step(
        t: R.Prim("int64"), h: R.Tensor((1, 64), "float32"), rows: R.Tensor((ROWS, 64), "float32")
    ) -> R.Tensor((ROWS, 64), "float32"):
        if t < ROWS:
            state = R.tanh(R.take(x, R.prim_value(t), axis=0) + R.matmul(h, turned))
            y = step(t + 1, state, R.slice_scatter(rows, state, t, t + 1, 1, axis=0))
        else:
            y = rows
        return y

    return step(0, R.zeros((1, 64), "float32"), x + x)
"""

SMOOTH = """
n = TypeVar("n")

@R.function
def main(k: R.Prim("int64"), x: R.Tensor((n, n), "float32")) -> R.Tensor((n, n), "float32"):
    if k > 0:
        y = main(k - 1, R.matmul(R.cumsum(x, axis=0), x))
    else:
        y = x
    return y
"""

WEIGHTS = {"w": Random(0)(64, 64)}


def header_of(tenon, script: str, weights=None) -> str:
    tenon.build(script, weights=weights)
    return (tenon.folder / "model.h").read_text()


def test_rows_are_collected_in_the_result(tenon):
    """With no second buffer for the rows, no trip can copy them."""
    header = header_of(tenon, COLLECT.replace("ROWS", "10000"), WEIGHTS)
    assert int(re.search(r"MODEL_MAIN_WORKSPACE_BYTES (\d+)", header)[1]) < 4096
    assert "It allocates" not in header


def test_symbolic_sizes_are_planned_before_the_loop(tenon):
    assert "It allocates" not in header_of(tenon, COLLECT.replace("ROWS", "n"), WEIGHTS)
    assert "It allocates" not in header_of(tenon, SMOOTH)


def test_a_weight_that_is_turned_outside_is_packed_for_the_loop(tenon):
    script = COLLECT.replace("ROWS", "n").replace(', w: R.Tensor((64, 64), "float32")', "")
    script = script.replace("(w)", '(R.reshape(R.arange(0, 4096, dtype="float32"), (64, 64)))')
    plan = tenon("opt", tenon.write(script), "--passes", "plan").stdout
    call = re.search(r"= kernel\d+\(.*sources=.*", plan)[0]
    assert "R.fold(" in call
    assert "turned" not in call

"""A vectorized loop reads and writes no lane that its conditions leave out, whatever its width."""

import itertools
import platform

import numpy as np
import pytest
from harness import assert_close

CPUS = ["native", "generic"] + ["x86-64-v3"] * (platform.machine() == "x86_64")
ROWS, USED_ROWS, WIDTH = 4, 2, 40


def forms():
    """The lanes of a loop, the range of those that load, and how many store."""
    for lanes in 4, 8, 9, 16, 17, 32:
        for (first, end), stored in itertools.product([(1, lanes // 2), (0, 3), (lanes // 2, lanes)], [0, 1, 2]):
            yield lanes, first, end, [lanes, lanes // 2 + 1, lanes // 2][stored]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", ["float32", "int64", "int16"])
def test_lanes_that_are_off(tenon, cpu, dtype):
    x = np.arange(1, ROWS * WIDTH + 1, dtype=dtype).reshape(ROWS, WIDTH)
    wanted = np.full((len(list(forms())), *x.shape), -1, dtype)
    buffers = f'A: T.Buffer({x.shape}, "{dtype}"), B: T.Buffer({wanted.shape}, "{dtype}")'
    lines = ["@T.prim_func", f"def main({buffers}, rows: T.int64, used: T.int64):"]
    for index, (lanes, first, end, stored) in enumerate(forms()):
        value = f"T.if_then_else(r < used and i >= {first} and i < {end}, A[r, i], T.{dtype}(0))"
        lines += ["    for r in range(rows):", f"        for i in T.vectorized({lanes}):"]
        lines += [f"            if i < {stored}:", f"                B[{index}, r, i] = {value}"]
        wanted[index, :, :stored] = 0
        wanted[index, :USED_ROWS, first : min(end, stored)] = x[:USED_ROWS, first : min(end, stored)]
    library = tenon.build("\n".join(lines), "--cpu", cpu)
    assert_close(tenon.run(library, x, np.full_like(wanted, -1), ROWS, USED_ROWS)[1], wanted, 0, 0)

"""What decides the speed of the schedules, as the stand-in counts it."""

import numpy as np
import pytest
from harness import Random, Tenon, assert_close

from cuda.counting import Counts, run_counted

random = Random(5)


def count_launch(tenon: Tenon, script: str, wanted: np.ndarray, *arguments: np.ndarray) -> Counts:
    """Of a function that is one launch, and must give that result."""
    result, (counts,) = run_counted(tenon, tenon.build(script), *arguments)
    assert_close(result, wanted, 0, 0)
    return counts


def count_product(tenon: Tenon, a: np.ndarray, b: np.ndarray, transposed: str) -> Counts:
    """Of `a @ b`, where the factors that `transposed` names are stored the other way round."""
    stored = [np.ascontiguousarray(x.T if name in transposed else x, "float16") for name, x in zip("ab", (a, b))]
    factors = ", ".join(f"R.permute_dims({name})" if name in transposed else name for name in "ab")
    script = f"""
        @R.function
        def main(a: R.Tensor({stored[0].shape}, "float16"), b: R.Tensor({stored[1].shape}, "float16")):
            return R.matmul({factors}, out_dtype="float32")
    """
    return count_launch(tenon, script, (a @ b).astype("float32"), *stored)


def test_known_counts(counter: Tenon) -> None:
    script = """
        @T.prim_func
        def main(A: T.Buffer((32, 16), "int32")):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                A[t, 0] = t
    """
    table = np.zeros((32, 16), "int32")
    counts = count_launch(counter, script, np.where(np.arange(16), table, np.arange(32, dtype="int32")[:, None]), table)
    assert (counts["requests"], counts["moved_bytes"], counts["used_bytes"]) == (1, 32 * 32, 32 * 4)


@pytest.mark.parametrize("transposed", ["", "a", "b"])
def test_tensor_cores_have_no_deep_conflicts(counter: Tenon, transposed: str) -> None:
    counts = count_product(counter, random(64, 96, dtype="int32"), random(96, 64, dtype="int32"), transposed)
    assert counts["multiply_adds"] == 64 * 96 * 64
    assert 1 <= counts["worst_conflict"] <= 2
    assert counts["moved_bytes"] == counts["used_bytes"]


def test_matrix_times_vector_reads_wide(counter: Tenon) -> None:
    counts = count_product(counter, random(1, 576, dtype="int32"), random(576, 40, dtype="int32"), "b")
    assert counts["used_bytes"] / counts["requests"] > 4 * 32 * 2

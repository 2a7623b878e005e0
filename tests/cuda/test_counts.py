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
def test_tensor_cores_have_no_conflicts(counter: Tenon, transposed: str) -> None:
    counts = count_product(counter, random(64, 96, dtype="int32"), random(96, 64, dtype="int32"), transposed)
    assert counts["multiply_adds"] == 64 * 96 * 64
    assert counts["worst_conflict"] == 1
    assert counts["moved_bytes"] == counts["used_bytes"]


@pytest.mark.parametrize("transposed", ["", "b"])
def test_matrix_times_vector_reads_wide(counter: Tenon, transposed: str) -> None:
    """If the matrix lies across the sum, each element of the vector is read by itself."""
    a, b = random(1, 576, dtype="int32"), random(576, 64, dtype="int32")
    counts = count_product(counter, a, b, transposed)
    assert counts["used_bytes"] / counts["requests"] > 32 * 6
    assert counts["narrow_bytes"] <= (0 if transposed else 2 * a.size * 2)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_transpose_uses_whole_sectors(counter: Tenon, dtype: str) -> None:
    x = random(2, 64, 5, 16) * 50
    script = f"""
        @R.function
        def main(x: R.Tensor({x.shape}, "float32")):
            return R.astype(R.permute_dims(x, [0, 2, 3, 1]), "{dtype}")
    """
    counts = count_launch(counter, script, x.transpose(0, 2, 3, 1).astype(dtype), x)
    assert counts["moved_bytes"] == counts["used_bytes"]


def test_mean_of_small_images_reads_along_them(counter: Tenon) -> None:
    x = random(64, 7, 7, dtype="int32")
    script = """
        @R.function
        def main(x: R.Tensor((64, 7, 7), "int32")):
            return R.sum(x, axis=[1, 2])
    """
    counts = count_launch(counter, script, x.sum((1, 2), "int32"), x)
    assert counts["moved_bytes"] < 2 * counts["used_bytes"]


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_trips_of_a_product_do_not_divide(counter: Tenon, precision: str) -> None:
    """The rows are the pixels of images whose sizes are symbolic."""
    divisions = []
    for channels in 128, 176:
        w = random(16, channels, 1, 1)
        script = f"""
            @R.function
            def main(x: R.Tensor((2, {channels}, "h", "w"), "float32"), k: R.Tensor({w.shape}, "float32")):
                return R.nn.conv2d(x, k, strides=2)
        """
        library = counter.build(script, "--precision", precision, weights={"k": w})
        divisions.append(run_counted(counter, library, random(2, channels, 5, 7))[1][-1]["divisions"])
    assert divisions[0] == divisions[1]

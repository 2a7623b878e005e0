"""How many launches a call makes: the report's number is the stand-in's, and the results are right."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from harness import Random, Tenon, assert_close

from cuda.counting import run_counted

random = Random(11)


def build(tenon: Tenon, script: str, *options: str) -> tuple[Path, int | None]:
    library = tenon.build(script, "--report", "report.json", *options)
    return library, json.loads((tenon.folder / "report.json").read_text())["launches"]


def launches(tenon: Tenon, body: str, wanted: list[np.ndarray], **arguments: np.ndarray) -> int | None:
    """Of a function of the arguments. A dimension of 13 is symbolic."""
    parameters = ", ".join(f'{name}: R.Tensor({x.shape}, "{x.dtype}")' for name, x in arguments.items())
    lines = "".join(f"    {line.strip()}\n" for line in body.strip().splitlines())
    symbolic = parameters.replace("(13,", '("n",')
    library, reported = build(tenon, f"@R.function\ndef main({symbolic}):\n{lines}")
    tenon.environment["STAND_IN_COUNTS"] = "1"
    _, counted = run_counted(tenon, library, *arguments.values())
    for number, result in enumerate(wanted):
        assert_close(np.load(tenon.folder / "out" / f"{number}.npy"), result.astype("float32"), 1e-3, 1e-3)
    assert reported == len(counted) or os.environ.get("TENON_TEST_GPU")  # A real GPU counts nothing.
    return reported


def normalize(x: np.ndarray, scale: np.ndarray) -> np.ndarray:
    normal: np.ndarray = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale
    return normal


@pytest.mark.parametrize("rows", [20, 13])
def test_a_deep_product_is_one_launch(tenon: Tenon, rows: int) -> None:
    a, b, c = random(rows, 500), random(500, 40), random(40)
    assert launches(tenon, "return R.nn.relu(R.matmul(a, b) + c)", [np.maximum(a @ b + c, 0)], a=a, b=b, c=c) == 1


@pytest.mark.parametrize(("shape", "axis"), [((140_001,), 0), ((4501, 40), 0), ((7, 3, 19_001), (0, 2))])
def test_a_long_reduction_is_one_launch(tenon: Tenon, shape: tuple[int, ...], axis: int | tuple[int, ...]) -> None:
    x = random(*shape)
    assert launches(tenon, f"return R.tanh(R.max(x, axis={axis}))", [np.tanh(x.max(axis))], x=x) == 1


@pytest.mark.parametrize("rows", [40, 13])
def test_products_that_share_an_input_are_one_launch(tenon: Tenon, rows: int) -> None:
    """They have different tiles, their sums are split, and the second is written after a use of the first."""
    x, a, b, c = random(rows, 200), random(200, 24), random(200, 70), random(200, 9)
    body = """
        first = R.matmul(x, a)
        total = R.sum(first, axis=0)
        return total, R.matmul(x, b), R.tanh(R.matmul(x, c))
    """
    assert launches(tenon, body, [(x @ a).sum(0), x @ b, np.tanh(x @ c)], x=x, a=a, b=b, c=c) == 2


def test_a_product_waits_for_what_it_reads(tenon: Tenon) -> None:
    x, a, b = random(24, 24), random(24, 24), random(24, 24)
    body = """
        y = R.matmul(x, a)
        return y, R.matmul(x, R.nn.softmax(y, axis=0)), R.matmul(x, b)
    """
    powers = np.exp(x @ a)
    assert launches(tenon, body, [x @ a, x @ (powers / powers.sum(0)), x @ b], x=x, a=a, b=b) == 2


def test_a_norm_is_computed_by_its_users(tenon: Tenon) -> None:
    x, scale, a, b = random(1, 250), random(250), random(150, 250), random(250, 140)
    body = """
        y = R.nn.rms_norm(x, scale, axes=[1], epsilon=1e-5)
        return R.matmul(y, R.permute_dims(a)), R.matmul(y, b), y
    """
    y = normalize(x, scale)
    assert launches(tenon, body, [y @ a.T, y @ b, y], x=x, scale=scale, a=a, b=b) == 1


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_gated_layer_and_its_norm_are_one_launch(tenon: Tenon, is_transposed: bool) -> None:
    x, scale, a, b = random(1, 250), random(250), random(250, 150), random(250, 150)
    y = normalize(x, scale)
    wanted, gate, up = np.tanh(y @ a) * (y @ b), "a", "b"
    if is_transposed:
        a, b, gate, up = a.T.copy(), b.T.copy(), "R.permute_dims(a)", "R.permute_dims(b)"
    body = f"""
        y = R.nn.rms_norm(x, scale, axes=[1], epsilon=1e-5)
        return R.tanh(R.matmul(y, {gate})) * R.matmul(y, {up})
    """
    assert launches(tenon, body, [wanted], x=x, scale=scale, a=a, b=b) == 1


def test_a_rotation_and_a_growing_cache_are_read_by_attention(tenon: Tenon) -> None:
    q, k, v = (random(1, 1, 2, 16) for _ in range(3))
    keys, values, cosines, sines = random(1, 150, 2, 16), random(1, 150, 2, 16), random(16), random(16)
    body = """
        halves = R.split(q, 2, axis=3)
        query = q * cosines + R.concat((R.negative(halves[1]), halves[0]), axis=3) * sines
        halves = R.split(k, 2, axis=3)
        key = k * cosines + R.concat((R.negative(halves[1]), halves[0]), axis=3) * sines
        return R.nn.attention(query, R.concat((keys, key), axis=1), R.concat((values, v), axis=1)), key
    """
    query, key = (x * cosines + np.concatenate((-x[..., 8:], x[..., :8]), 3) * sines for x in (q, k))
    powers = np.exp(np.einsum("bihd,bjhd->bihj", query, np.concatenate((keys, key), 1)) / 4)
    wanted = np.einsum("bihj,bjhd->bihd", powers / powers.sum(3, keepdims=True), np.concatenate((values, v), 1))
    assert (
        launches(tenon, body, [wanted, key], q=q, k=k, v=v, keys=keys, values=values, cosines=cosines, sines=sines) == 1
    )


def test_a_check_is_not_repeated_by_its_users(tenon: Tenon) -> None:
    table, row, w = random(5, 250), np.array([3]), random(250, 140)
    body = "return R.matmul(R.take(table, row, axis=0), w)"
    assert launches(tenon, body, [table[row] @ w], table=table, row=row, w=w) == 2


def test_branches_and_loops(tenon: Tenon) -> None:
    script = """
        @T.prim_func
        def main(A: T.Buffer((64,), "float32"), n: T.int32):
            for step in range(TRIPS):
                for i in T.parallel(64):
                    A[i] += T.float32(step)
            if n > 0:
                for i in T.parallel(32):
                    A[i] = A[i + 32]
            else:
                for i in T.parallel(32):
                    A[i + 32] = A[i]
    """
    assert build(tenon, script.replace("TRIPS", "5"))[1] == 6
    assert build(tenon, script.replace("TRIPS", "n"))[1] is None


def test_a_report_of_a_build_that_had_nothing_to_do(tenon: Tenon) -> None:
    script = '@R.function\ndef main(x: R.Tensor((17, 3), "float32")):\n    return R.exp(x)\n'
    tenon.build(script)
    assert [build(tenon, script)[1] for _ in range(2)] == [1, 1]

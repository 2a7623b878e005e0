"""Attention is one launch for any number of queries, and gives what the spelled-out form gives."""

import re
from typing import Any

import numpy as np
import pytest
from harness import Tenon, assert_close
from harness.attention import INF, LOWEST, MASKS, PLAIN, attend, build, normal, operands, script, softmax_of, spoiled

from cuda.counting import run_counted


@pytest.mark.parametrize(
    "form",
    [
        {"heads": 6, "depth": 64, "width": 64},
        {"heads": 3, "shared": 1, "depth": 5, "width": 41},
        {"heads": 1, "shared": 1, "depth": 140, "width": 300},
        {"width": 1},
        {"dtype": "float64"},
    ],
    ids=str,
)
def test_any_lengths(tenon: Tenon, form: dict[str, Any]) -> None:
    library = build(tenon, script(PLAIN, **form))
    for lengths in [(1, 1), (1, 150), (9, 33), (35, 16), (3, 0), (20, 0), (0, 3)]:
        arguments = operands(*lengths, **form)
        assert_close(tenon.run(library, *arguments)[0], attend(*arguments))


@pytest.mark.parametrize("lengths", [(1, 130), (16, 16), (70, 45)])
def test_fixed_lengths(counter: Tenon, lengths: tuple[int, int]) -> None:
    arguments = operands(*lengths, heads=4, depth=32, width=32)
    result, (counts,) = run_counted(counter, build(counter, script(PLAIN, *lengths, 4, 2, 32, 32)), *arguments)
    assert_close(result, attend(*arguments))
    assert counts["moved_bytes"] < 1.1 * counts["used_bytes"]
    assert counts["worst_conflict"] <= 2


def test_symbolic_features(tenon: Tenon) -> None:
    library = build(tenon, script(PLAIN, depth="d", width="w"))
    for lengths, depth, width in [((2, 40), 3, 300), ((2, 9), 70, 5), ((12, 40), 70, 9), ((12, 5), 0, 70)]:
        arguments = operands(*lengths, depth=depth, width=width)
        assert_close(tenon.run(library, *arguments)[0], attend(*arguments))


@pytest.mark.parametrize(
    ("dtype", "precision", "instruction", "error"),
    [
        ("float32", "float32", None, 1e-5),
        ("float16", "float32", "f16", 4e-3),
        ("float32", "bfloat16", "bf16", 0.02),
        ("float32", "int8", "bf16", 0.02),
    ],
)
def test_tensor_cores(tenon: Tenon, dtype: str, precision: str, instruction: str | None, error: float) -> None:
    result, score = MASKS["causal"]
    text = script(result, dtype=dtype, depth=40)
    code = tenon("build", tenon.write(text), "--target", "cuda", "--precision", precision, "--emit", "ptx", "-o", "-")
    assert set(re.findall(r"mma\.\S*\.(\w+)\.f32 ", code.stdout)) == {instruction} - {None}
    library = build(tenon, text, "--precision", precision)
    for lengths in [(1, 70), (100, 131)]:
        arguments = operands(*lengths, dtype=dtype, depth=40)
        assert_close(tenon.run(library, *arguments)[0], attend(*arguments, score), atol=error)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_keys_and_values_that_are_stored_turned_over(tenon: Tenon, precision: str) -> None:
    extra = ', t: R.Tensor((1, 2, 24, "m"), "float32"), u: R.Tensor((1, 2, 24, "m"), "float32")'
    text = script("R.matmul(R.nn.softmax(R.matmul(q, t)), R.permute_dims(u, [0, 1, 3, 2]))", extra=extra)
    library = build(tenon, text, "--precision", precision)
    for lengths in [(1, 50), (20, 37)]:
        q, k, v = operands(*lengths)
        (result,) = tenon.run(library, q, k, v, k.swapaxes(2, 3) / 4, v.swapaxes(2, 3).copy())
        assert_close(result, attend(q, k, v), atol=1e-5 if precision == "float32" else 0.02)


def test_operands_that_are_literals(tenon: Tenon) -> None:
    ones = 'R.ones((1, 2, m, 24), "float32")'
    text = script(f"R.matmul(R.nn.softmax(R.matmul(q, R.permute_dims({ones}, [0, 1, 3, 2]))), {ones})")
    library = build(tenon, text)
    for queries in 1, 20:
        assert_close(tenon.run(library, *operands(queries, 50))[0], np.ones((1, 2, queries, 24), "float32"))


def test_stored_bias(tenon: Tenon) -> None:
    library = build(tenon, script(softmax_of("s + b"), extra=', b: R.Tensor(("n", "m"), "float32")'))
    for queries in 5, 20:
        arguments, bias = operands(queries, 70), normal(queries, 70)
        bias[3, :66] = bias[4] = -INF
        assert_close(tenon.run(library, *arguments, bias)[0], attend(*arguments, lambda s, i, j, b=bias: s + b))


@pytest.mark.parametrize("name", MASKS)
def test_masks_and_numbers_that_are_not_finite(tenon: Tenon, name: str) -> None:
    result, *reference = MASKS[name]
    library = build(tenon, script(result, depth=8, width=8))
    for spoilt in [*spoiled(100, 100), *spoiled(4, 40)]:
        arguments = [np.ascontiguousarray(operand[..., :8]) for operand in spoilt]
        assert_close(tenon.run(library, *arguments)[0], attend(*arguments, *reference), atol=1e-4)


@pytest.mark.parametrize(("name", "share"), [("causal", 0.65), ("multiplied", 0.65), ("window", 0.35)])
def test_hidden_keys_are_left_out(counter: Tenon, name: str, share: float) -> None:
    form: dict[str, Any] = {"heads": 1, "shared": 1, "depth": 8, "width": 8}
    arguments = operands(192, 192, **form)
    masked, plain = (
        run_counted(counter, build(counter, script(result, **form)), *arguments)[1]
        for result in (MASKS[name][0], PLAIN)
    )
    assert len(masked) == len(plain) == 1
    assert masked[0]["multiply_adds"] < share * plain[0]["multiply_adds"]


def test_one_query_reads_only_its_window(counter: Tenon) -> None:
    """With 280 keys it sees none, and then takes them all."""
    outside = 'R.logical_or(j < R.const(300, "int64"), j >= R.const(340, "int64"))'
    library = build(counter, script(softmax_of(f"s + R.where({outside}, R.const({LOWEST}), zero)")))
    for keys in 280, 2000:
        arguments = operands(1, keys)
        result, (counts,) = run_counted(counter, library, *arguments)
        wanted = attend(*arguments, lambda s, i, j: s + np.where((j < 300) | (j >= 340), LOWEST, 0).astype("float32"))
        assert_close(result, wanted)
    assert counts["used_bytes"] < arguments[1].nbytes / 10


@pytest.mark.parametrize("name", ["plain", "window", "guard_for_nan"])
def test_long_caches_are_divided(tenon: Tenon, name: str) -> None:
    """The last case's rows see no key."""
    outside = 'R.logical_or(j < R.const(100, "int64"), j >= R.const(900, "int64"))'
    cases: dict[str, tuple[Any, ...]] = {
        "plain": (PLAIN,),
        "window": (
            softmax_of(f"R.where({outside}, hidden, s)"),
            lambda s, i, j: np.where((j < 100) | (j >= 900), -INF, s),
        ),
        "guard_for_nan": MASKS["guard_for_nan"],
    }
    result, *reference = cases[name]
    library = build(tenon, script(result))
    for keys in 520, 1301:
        for arguments in spoiled(2, keys):
            if name != "plain" and not all(np.isfinite(operand).all() for operand in arguments[1:]):
                continue  # A few queries take their hidden keys and values to be ordinary numbers.
            assert_close(tenon.run(library, *arguments)[0], attend(*arguments, *reference), atol=1e-4)


def test_parts_that_see_only_minus_infinity_take_the_hidden_keys(tenon: Tenon) -> None:
    """All that the row sees is lower than what the mask leaves of the rest."""
    outside = 'R.logical_or(j < R.const(100, "int64"), j >= R.const(900, "int64"))'
    library = build(tenon, script(softmax_of(f"s + R.where({outside}, R.const({LOWEST}), zero)")))
    q, k, v = operands(1, 1100)
    q[..., 0], k[:, :, 100:900, 0] = 1e30, -1e30
    wanted = attend(q, k, v, lambda s, i, j: s + np.where((j < 100) | (j >= 900), LOWEST, 0).astype("float32"))
    assert_close(tenon.run(library, q, k, v)[0], wanted, atol=1e-4)


def test_workspace_is_linear(tenon: Tenon) -> None:
    header = tenon.build(script(MASKS["added_lowest"][0], 4096, 4096), name="liblong.a").with_name("long.h").read_text()
    assert int(re.findall(r"WORKSPACE_BYTES\D*(\d+)", header)[0]) < 1 << 20


@pytest.mark.parametrize("queries", [1, 20])
def test_trips_do_not_divide(counter: Tenon, queries: int) -> None:
    """The heads are cut out of rows, as in a transformer, and every size but theirs is symbolic."""
    library = counter.build("""
        @R.function
        def main(x: R.Tensor(("b", "n", 32), "float32"), y: R.Tensor(("b", "m", 32), "float32")):
            b, n, m = T.int64(), T.int64(), T.int64()
            q = R.permute_dims(R.reshape(x, (b, n, 2, 16)), [0, 2, 1, 3])
            v = R.permute_dims(R.reshape(y, (b, m, 2, 16)), [0, 2, 1, 3])
            s = R.matmul(R.reshape(q, (b * 2, n, 16)), R.permute_dims(R.reshape(v, (b * 2, m, 16)), [0, 2, 1]))
            return R.matmul(R.nn.softmax(s), R.reshape(v, (b * 2, m, 16)))
    """)
    (short,), (long,) = (run_counted(counter, library, normal(2, queries, 32), normal(2, m, 32))[1] for m in (2, 500))
    assert short["divisions"] == long["divisions"]

"""Narrow products run on tensor cores where their plan says so, and quantized ones keep exactly their meaning."""

import re
from typing import Any

import numpy as np
import pytest
from harness import Tenon, assert_close
from harness.products import (
    BOUNDS,
    Arrays,
    codes,
    convolve,
    four_bit_product,
    normal,
    quantized_convolution,
    relative_error,
    script,
)

from cuda.counting import run_counted


def instructions(tenon: Tenon, text: str, weights: Arrays, *options: str) -> set[str]:
    """The types of the factors of each `mma`."""
    code = tenon.build(text, "--emit", "ptx", *options, weights=weights, name="model.ptx").read_text()
    return set(re.findall(r"mma\.\S*\.col\.\w+\.(\w+\.\w+)\.", code))


def compute(tenon: Tenon, text: str, arguments: Arrays, weights: Arrays, *options: str) -> list[Any]:
    return tenon.run(tenon.build(text, *options, weights=weights), *arguments.values())


@pytest.mark.parametrize(
    ("left", "right", "depth", "instruction"),
    [
        ("uint8", "int8", 64, "u8.s8"),
        ("int8", "uint8", 61, "s8.u8"),
        ("uint8", "uint8", 400, "u8.u8"),
        ("int8", "int8", 24, "s8.s8"),
    ],
)
def test_integer_products_are_exact(tenon: Tenon, left: str, right: str, depth: int, instruction: str) -> None:
    """The second product's factors are both arguments, and the third has one row."""
    arguments = {"x": codes(left, 19, depth), "p": codes(left, 19, 1), "v": codes(right, depth, 21)}
    weights = {"w": codes(right, depth, 50), "q": codes(right, 50)}
    body = """a = R.astype(x, "int32") - R.astype(p, "int32"); b = R.astype(w, "int32") - R.astype(q, "int32")"""
    body += (
        """; return R.matmul(a, b), R.matmul(a, R.astype(v, "int32")), R.matmul(R.strided_slice(a, [0], [0], [1]), b)"""
    )
    text = script(body, arguments | weights)
    assert instructions(tenon, text, weights) == {instruction}
    a, b = arguments["x"].astype("int32") - arguments["p"], weights["w"].astype("int32") - weights["q"]
    for got, wanted in zip(
        compute(tenon, text, arguments, weights), [a @ b, a @ arguments["v"], a[:1] @ b], strict=True
    ):
        np.testing.assert_array_equal(got, wanted)


def test_bytes_of_any_depth(tenon: Tenon) -> None:
    text = """
        @R.function
        def main(x: R.Tensor((20, "k"), "uint8"), w: R.Tensor(("k", 24), "int8")):
            return R.matmul(x, w, out_dtype="int32")
    """
    assert instructions(tenon, text, {}) == {"u8.s8"}
    for depth in 0, 70:
        x, w = codes("uint8", 20, depth), codes("int8", depth, 24)
        np.testing.assert_array_equal(tenon.run(tenon.build(text), x, w)[0], x.astype("int32") @ w)


@pytest.mark.parametrize(("channels", "zero_of_weights"), [(3, 0), (18, -5), (32, 0)])
def test_dequantized_convolution_is_exact(tenon: Tenon, channels: int, zero_of_weights: int) -> None:
    text, arguments, weights, wanted = quantized_convolution(channels, zero_of_weights)
    assert instructions(tenon, text, weights) <= {"u8.s8", "s8.u8"}
    assert instructions(tenon, text, weights)
    np.testing.assert_array_equal(compute(tenon, text, arguments, weights)[0], wanted)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_convolution_with_groups(tenon: Tenon, precision: str) -> None:
    x, w = normal(1, 64, 4, 5), normal(24, 32, 3, 3)
    text = script("return R.nn.conv2d(x, w, padding=1, groups=2)", {"x": x, "w": w})
    assert instructions(tenon, text, {"w": w}, "--precision", precision)
    wanted = np.concatenate([convolve(*pair) for pair in zip(np.split(x, 2, 1), np.split(w, 2))], 1)
    assert (
        relative_error(compute(tenon, text, {"x": x}, {"w": w}, "--precision", precision)[0], wanted)
        < BOUNDS[precision]
    )


def test_many_images_stay_on_tensor_cores(tenon: Tenon) -> None:
    """A block for each image could round it and then convolve it, but not in tiles."""
    arrays = {"x": np.zeros((32, 128, 28, 28), "float32"), "w": normal(128, 128, 3, 3)}
    text = script("return R.nn.conv2d(x, w, padding=1)", arrays)
    assert instructions(tenon, text, {"w": arrays["w"]}, "--precision", "int8") == {"s8.s8"}


def with_fixed_rows(operand: str, rows: int, columns: int, depth: int) -> tuple[str, Arrays, Arrays, Any]:
    text, arguments, weights, wanted = four_bit_product(operand, rows, columns, depth)
    return text.replace("'n'", str(rows)), arguments, weights, wanted


@pytest.mark.parametrize(
    ("operand", "precision", "used"),
    [("x", "float32", set()), ("x", "bfloat16", {"bf16.bf16"}), ("R.coarse(x)", "float32", {"s8.u8"})],
)
def test_four_bit_blocks(tenon: Tenon, operand: str, precision: str, used: set[str]) -> None:
    """The rows are whole numbers, which none of the instructions rounds. The depth is split into parts."""
    text, arguments, weights, wanted = with_fixed_rows(operand, 13, 43, 320)
    assert instructions(tenon, text, weights, "--precision", precision) == used
    assert relative_error(compute(tenon, text, arguments, weights, "--precision", precision)[0], wanted) < 1e-6


@pytest.mark.parametrize(
    ("precision", "used"),
    [("float32", set()), ("bfloat16", {"bf16.bf16"}), ("int8", {"s8.s8"}), ("int4", {"s8.s8"})],
)
def test_precision_bounds_the_error(tenon: Tenon, precision: str, used: set[str]) -> None:
    """The products have rows of very different sizes and ragged blocks, very many columns, and a window."""
    arguments = {"x": normal(10, 333) * np.float32(10) ** np.arange(-9, 10, 2, dtype="float32")[:, None]}
    arguments |= {"y": normal(9, 48), "image": normal(1, 40, 5, 6)}
    weights = {"w": normal(401, 333), "v": normal(48, 500) + 3, "k": normal(30, 40, 3, 3)}
    body = "return R.matmul(x, R.permute_dims(w)), R.matmul(y, v), R.nn.conv2d(image, k, padding=1, strides=2)"
    text, bound = script(body, arguments | weights), BOUNDS.get(precision, 1e-6)
    assert instructions(tenon, text, weights, "--precision", precision) == used
    rows, wide, image = compute(tenon, text, arguments, weights, "--precision", precision)
    errors = [relative_error(*pair) for pair in zip(rows, arguments["x"].astype("float64") @ weights["w"].T)]
    assert bound / 100 < min(errors) <= max(errors) < bound
    at_most_bytes = min(bound, BOUNDS["int8"])
    assert relative_error(wide, arguments["y"] @ weights["v"]) < at_most_bytes
    assert relative_error(image, convolve(arguments["image"], weights["k"], 2)) < at_most_bytes


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_bad_row_spoils_no_other(tenon: Tenon, precision: str) -> None:
    x, w = normal(9, 96), np.sign(normal(96, 16))
    x[7:, 5] = np.nan, np.inf
    (y,) = compute(
        tenon, script("return R.matmul(x, w)", {"x": x, "w": w}), {"x": x}, {"w": w}, "--precision", precision
    )
    assert_close(y[:7], x[:7] @ w, 0.05, 0.3)
    assert not np.isfinite(y[7:]).any()


@pytest.mark.parametrize(("precision", "bits"), [("bfloat16", 16), ("int8", 8), ("int4", 4.5)])
def test_one_row_and_many_share_their_weights(tenon: Tenon, precision: str, bits: float) -> None:
    arrays = {"x": normal(1, 512), "y": normal(32, 512), "w": normal(512, 256)}
    text = script("return R.matmul(x, w), R.matmul(y, w)", arrays)
    tenon.build(text, "--precision", precision, "--weights", "external", weights={"w": arrays["w"]})
    assert (tenon.folder / "model.weights").stat().st_size < 1.1 * bits / 8 * arrays["w"].size


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_small_products_of_one_input_share_a_launch(counter: Tenon, precision: str) -> None:
    x, weights = normal(16, 128), {"a": normal(128, 64), "b": normal(128, 72)}
    text = script("return R.matmul(x, a), R.matmul(x, b)", {"x": x} | weights)
    launches = run_counted(counter, counter.build(text, "--precision", precision, weights=weights), x)[1]
    assert launches[-1]["multiply_adds"] > x.size * (64 + 72)


def test_rounding_to_bfloat16_takes_no_launch(counter: Tenon) -> None:
    x, w = normal(1, 32, 8, 8), normal(32, 32, 3, 3)
    text = script("return R.nn.conv2d(x, w, padding=1)", {"x": x, "w": w})
    result, launches = run_counted(counter, counter.build(text, "--precision", "bfloat16", weights={"w": w}), x)
    assert len(launches) == 1
    assert relative_error(result, convolve(x, w)) < BOUNDS["bfloat16"]


@pytest.mark.parametrize(("depth", "columns"), [(3328, 40), (128, 1056)])
@pytest.mark.parametrize(("precision", "bits"), [("bfloat16", 16), ("int8", 8), ("int4", 4)])
def test_one_row_reads_weights_wide(counter: Tenon, precision: str, bits: int, depth: int, columns: int) -> None:
    """Only the 16-bit scales of 4-bit blocks are read one by one."""
    x, w = normal(1, depth), normal(depth, columns)
    text = script("return R.matmul(x, w)", {"x": x, "w": w})
    result, launches = run_counted(counter, counter.build(text, "--precision", precision, weights={"w": w}), x)
    assert relative_error(result, x @ w) < BOUNDS[precision]
    assert launches[-1]["narrow_bytes"] <= (w.size // 32 * 2 if bits == 4 else 0)


@pytest.mark.parametrize(("operand", "precision"), [("x", "float32"), ("x", "bfloat16"), ("R.coarse(x)", "float32")])
def test_tiles_read_four_bits_wide(counter: Tenon, operand: str, precision: str) -> None:
    """Only their zero points are read one by one, by each of the four warps at most."""
    text, arguments, weights, _ = with_fixed_rows(operand, 32, 32, 128)
    library = counter.build(text, "--precision", precision, weights=weights)
    counts = run_counted(counter, library, arguments["x"])[1][-1]
    assert counts["narrow_bytes"] <= 4 * weights["z"].nbytes < weights["w"].nbytes
    assert counts["worst_conflict"] <= 2

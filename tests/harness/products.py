"""Products for the tests of precision: scripts with their arguments, weights and right results."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Arrays = dict[str, Any]

# The relative error of one product of normal numbers.
BOUNDS = {"bfloat16": 0.004, "int8": 0.015, "int4": 0.1}


def script(body: str, arrays: Arrays, is_symbolic: bool = False) -> str:
    shapes = {name: array.shape for name, array in arrays.items()}
    if is_symbolic:
        shapes["x"] = ("n", *shapes["x"][1:])
    parameters = ", ".join(f'{name}: R.Tensor({shapes[name]}, "{array.dtype}")' for name, array in arrays.items())
    return f"@R.function\ndef main({parameters}):\n    " + body.strip().replace("; ", "\n    ") + "\n"


def codes(dtype: str, *shape: int) -> Any:
    """Mostly the extremes, on which an instruction that saturates would."""
    limits = np.iinfo(dtype)
    draws = np.random.default_rng(shape).integers(limits.min - 200, limits.max + 200, shape)
    return draws.clip(limits.min, limits.max).astype(dtype)


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def convolve(x: Any, w: Any, stride: int = 1) -> Any:
    """The shapes tell the number of groups."""
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), w.shape[2:], (2, 3))
    groups = x.shape[1] // w.shape[1]
    pairs = zip(np.split(windows[:, :, ::stride, ::stride], groups, 1), np.split(w, groups))
    return np.concatenate([np.einsum("nchwrs,ocrs->nohw", *pair) for pair in pairs], 1)


def relative_error(got: Any, wanted: Any) -> float:
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


def quantized_convolution(
    channels: int, zero_of_weights: int, groups: int = 1, zero: int = 111
) -> tuple[str, Arrays, Arrays, Any]:
    x, w = codes("uint8", 2, channels, 9, 7), codes("int8", 20, channels // groups, 3, 3)
    weights = {"w": w, "s": np.float32(0.25), "p": np.uint8(zero), "t": 2.0 ** -np.arange(20, dtype="float32")}
    weights = {name: np.asarray(array) for name, array in weights.items()} | {"q": np.full(20, zero_of_weights, "int8")}
    factors = "R.dequantize(x, s, p), R.dequantize(w, t, q, axis=0)"
    body = f"return R.nn.conv2d({factors}, padding=1, strides=2, groups={groups})"
    sums = convolve(x.astype("int64") - zero, w.astype("int64") - zero_of_weights, 2)
    wanted = sums.astype("float32") * (weights["t"] / 4)[:, None, None]
    return script(body, {"x": x} | weights), {"x": x}, weights, wanted


def four_bit_product(operand: str, rows: int, columns: int, depth: int) -> tuple[str, Arrays, Arrays, Any]:
    """Each block of the rows holds whole numbers up to 127, so that 8 bits lose nothing, and 16 very little."""
    x = codes("int8", rows, depth).clip(-127, 127).astype("float32")
    x[:, ::32] = 127
    w, z, s = (
        codes("uint8", columns, depth // 2),
        codes("uint8", columns, depth // 32) % 16,
        normal(columns, depth // 32),
    )
    unpacked = np.stack([w % 16, w // 16], -1).reshape(columns, -1, 32).astype("float64")
    wanted = x @ ((unpacked - z[..., None]) * s[..., None]).reshape(columns, depth).T
    body = f"return R.matmul({operand}, R.permute_dims(R.dequantize(R.unpack_bits(w, 4), s, z)))"
    weights = {"w": w, "z": z, "s": s}
    return script(body, {"x": x} | weights, is_symbolic=True), {"x": x}, weights, wanted

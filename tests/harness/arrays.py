"""Arguments, weights and results as NumPy arrays."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

TOLERANCE = (1e-4, 1e-5)


def shape(*sizes: int) -> str:
    """An argument for an `R.Shape` parameter."""
    return "shape:" + ",".join(map(str, sizes))


class Random:
    """Seeded arrays: `random(2, 3)` is float32, and `random(4, dtype="int8", low=0, high=5)` leaves out `high`."""

    def __init__(self, seed: int = 0) -> None:
        self.generator = np.random.default_rng(seed)

    def __call__(self, *sizes: int, dtype: str = "float32", low: float | None = None, high: float | None = None) -> Any:
        kind = np.dtype(dtype).kind
        least, end = {"f": (-1, 1), "i": (-9, 10), "u": (0, 10), "b": (0, 2)}[kind]
        values = self.generator.uniform(least if low is None else low, end if high is None else high, sizes)
        return np.asarray(values if kind == "f" else np.floor(values)).astype(dtype)


def assert_close(got: Any, wanted: Any, rtol: float = TOLERANCE[0], atol: float = TOLERANCE[1]) -> None:
    """The same shape, dtype and values. A plain Python number or list is compared in the dtype of `got`."""
    __tracebackhide__ = True
    wanted = np.asarray(wanted) if isinstance(wanted, np.ndarray | np.generic) else np.asarray(wanted, got.dtype)
    have, want = (f"{array.dtype}{list(array.shape)}" for array in (got, wanted))
    assert have == want, f"got {have}, wanted {want}"
    if wanted.dtype.kind == "f":
        np.testing.assert_allclose(got.astype("float64"), wanted.astype("float64"), rtol, atol, equal_nan=True)
    else:
        np.testing.assert_array_equal(got, wanted)


def save_weights(path: Path, weights: Mapping[str, Any]) -> Path:
    """Writes a .safetensors file."""
    header, data = {}, b""
    for name, array in weights.items():
        dtype = "BOOL" if array.dtype.kind == "b" else f"{array.dtype.kind.upper()}{array.dtype.itemsize * 8}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path

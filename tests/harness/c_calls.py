"""Calls of a library's C interface, with results in memory of the test's choosing."""

import ctypes
from typing import Any

import numpy as np

CPU, CUDA = 1, 2
TYPE_CODES = {"i": 0, "u": 1, "f": 2}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def describe(array: Any, address: int, device: int) -> Tensor:
    numbers = ctypes.c_int64 * array.ndim
    dtype = (TYPE_CODES[array.dtype.kind], 8 * array.itemsize, 1, 0)
    strides = numbers(*(stride // array.itemsize for stride in array.strides))
    return Tensor(address, (device, 0), array.ndim, dtype, numbers(*array.shape), strides)


def owner(array: Any) -> Any:
    return array if array.base is None else array.base


def call_with_arrays(library: ctypes.CDLL, entry: str, *arrays: Any, device: Any = None) -> None:
    """Passes arguments and then results, which may be views of one array. A `cuda.device.Device` holds them meanwhile."""
    owners = {id(owner(array)): owner(array) for array in arrays}
    starts = {key: device.upload(whole).value if device else whole.ctypes.data for key, whole in owners.items()}
    addresses = [starts[id(owner(array))] + array.ctypes.data - owner(array).ctypes.data for array in arrays]
    tensors = [describe(array, at, CUDA if device else CPU) for array, at in zip(arrays, addresses, strict=True)]
    library.model_error.restype = ctypes.c_char_p
    assert library[f"model_{entry}"](*map(ctypes.byref, tensors), None) == 0, library.model_error()
    for key, whole in owners.items():
        if device:
            np.copyto(whole, device.download(ctypes.c_void_p(starts[key]), whole))

"""Calls a CUDA library through tvm_ffi, with a tensor that it knows only by DLPack, and prints the result."""

import ctypes
import sys

import numpy as np
import tvm_ffi
from device import Device

CUDA, FLOAT = 2, 2


class ManagedTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rest", ctypes.c_void_p * 4),
    )


device = Device("libcuda.so.1")
x = np.arange(300, dtype="float32").reshape(1, 300)
managed = ManagedTensor(device.upload(x), (CUDA, 0), x.ndim, (FLOAT, 32, 1, 0), (ctypes.c_int64 * 2)(*x.shape))
ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
capsule = ctypes.pythonapi.PyCapsule_New(ctypes.byref(managed), b"dltensor", None)

result = tvm_ffi.load_module(sys.argv[1])["main"](tvm_ffi.from_dlpack(capsule))
assert result.__dlpack_device__() == (CUDA, 0)
print(*device.download(ctypes.c_void_p(result.data_ptr()), x).astype(int).flat)

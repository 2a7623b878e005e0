"""Calls a CUDA library through tvm_ffi, with a tensor that it knows only by DLPack, and prints the result."""

import ctypes
import sys

import numpy as np
import tvm_ffi
from harness.c_calls import CUDA, Tensor, describe

from cuda.device import Device


class ManagedTensor(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p))


device = Device("libcuda.so.1")
x = np.arange(300, dtype="float32").reshape(1, 300)
managed = ManagedTensor(describe(x, device.upload(x).value, CUDA))
ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
capsule = ctypes.pythonapi.PyCapsule_New(ctypes.byref(managed), b"dltensor", None)

result = tvm_ffi.load_module(sys.argv[1])["main"](tvm_ffi.from_dlpack(capsule))
assert result.__dlpack_device__() == (CUDA, 0)
print(*device.download(ctypes.c_void_p(result.data_ptr()), x).astype(int).flat)

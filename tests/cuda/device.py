"""The CUDA driver from Python: enough to hold arrays on the device and to launch kernels."""

import ctypes
from typing import Any

import numpy as np


class DriverError(Exception):
    """Holds the name of a CUresult."""


class Device:
    """Device 0's primary context, current in this thread until `close`."""

    def __init__(self, driver: str) -> None:
        self.driver = ctypes.CDLL(driver)
        self.call("cuInit", 0)
        self.call("cuCtxPushCurrent_v2", self.create("cuDevicePrimaryCtxRetain", 0))

    def close(self) -> None:
        self.call("cuCtxPopCurrent_v2", None)
        self.call("cuDevicePrimaryCtxRelease_v2", 0)

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.driver, name)(*arguments):
            text = ctypes.c_char_p()
            self.driver.cuGetErrorName(status, ctypes.byref(text))
            raise DriverError((text.value or b"").decode())

    def create(self, name: str, *arguments: Any) -> ctypes.c_void_p:
        """Calls a function whose first parameter receives a handle or an address."""
        handle = ctypes.c_void_p()
        self.call(name, ctypes.byref(handle), *arguments)
        return handle

    def upload(self, array: np.ndarray) -> ctypes.c_void_p:
        size = ctypes.c_size_t(array.nbytes)
        address = self.create("cuMemAlloc_v2", size)
        self.call("cuMemcpyHtoDAsync_v2", address, array.tobytes(), size, None)
        self.call("cuCtxSynchronize")
        return address

    def download(self, address: ctypes.c_void_p, like: np.ndarray) -> np.ndarray:
        array = np.empty(like.shape, like.dtype)
        self.call("cuCtxSynchronize")
        self.call(
            "cuMemcpyDtoHAsync_v2", ctypes.c_void_p(array.ctypes.data), address, ctypes.c_size_t(array.nbytes), None
        )
        return array

    def launch(
        self, ptx: bytes, name: str, grid: tuple[int, ...], block: tuple[int, ...], *arrays: np.ndarray, shared: int = 0
    ) -> np.ndarray:
        """Runs a kernel whose parameters are all pointers, and returns what it left in the last array."""
        function = self.create("cuModuleGetFunction", self.create("cuModuleLoadData", ptx), name.encode())
        addresses = [self.upload(array) for array in arrays]
        parameters = (ctypes.c_void_p * len(arrays))(*map(ctypes.addressof, addresses))
        self.call("cuLaunchKernel", function, *(*grid, 1, 1)[:3], *(*block, 1, 1)[:3], shared, None, parameters, None)
        return self.download(addresses[-1], arrays[-1])

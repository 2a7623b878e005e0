"""Loads libraries, and unloads each once nothing can reach its code.

A result is freed by code in its library, and tvm-ffi does not keep a library for the sake of its results. So each
result is watched. Its array dies just before its memory is freed, which is too soon to unload anything; the next
load does that.
"""

import atexit
import os
import shutil
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tvm_ffi


class _Watch(weakref.ref[Any]):
    """A weak reference that a set can hold, though an array has no hash."""

    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


class Library:
    """A shared library under a path that no other has had, in a folder that is removed with it."""

    def __init__(self, path: Path) -> None:
        self._path, self._process = path, os.getpid()
        self._users: set[_Watch] = set()
        self._is_pinned = False
        self._module: Any = tvm_ffi.load_module(path, keep_module_alive=False)

    def function(self, name: str) -> Any:
        function = self._module[name]
        function.release_gil = True
        return function

    def keep_for(self, user: object) -> None:
        self._users.add(_Watch(user, self._users.discard))

    def array(self, tensor: Any) -> Any:
        """The tensor as a NumPy array, if NumPy has its dtype and can reach its memory."""
        try:
            array = np.from_dlpack(tensor)
        except (BufferError, RuntimeError):
            self.pin()  # DLPack can pass the tensor on to where it cannot be watched.
            return tensor
        self._users.add(_Watch(array, self._users.discard))
        return array

    def pin(self) -> None:
        """Leaves the code in place until the process ends."""
        if not self._is_pinned:
            tvm_ffi.load_module(self._path, keep_module_alive=True)
            self._is_pinned = True

    def is_in_use(self) -> bool:
        return bool(self._users)

    def remove_files(self) -> None:
        if os.getpid() == self._process:
            shutil.rmtree(self._path.parent, ignore_errors=True)


_loaded: list[Library] = []
_lock = threading.Lock()


def load(path: Path, user: object) -> Library:
    library = Library(path)
    library.keep_for(user)
    with _lock:
        for unused in [each for each in _loaded if not each.is_in_use()]:
            unused.remove_files()
            _loaded.remove(unused)
        _loaded.append(library)
    return library


@atexit.register
def _finish() -> None:
    """From here on, Python frees objects in any order."""
    for library in _loaded:
        library.pin()
        library.remove_files()

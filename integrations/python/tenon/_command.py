"""Finds the `tenon` program and runs it."""

import importlib.metadata
import os
import subprocess
import warnings


class Error(RuntimeError):
    """A build has failed. The text is what the command printed."""


def find_program() -> str:
    """The program that $TENON names, or the one that was installed with this module, or the one in PATH."""
    if chosen := os.environ.get("TENON"):
        return chosen
    for distribution in importlib.metadata.distributions(name="tenon"):
        for file in distribution.files or []:
            if file.match("bin/tenon") and os.path.exists(path := str(file.locate())):
                return path
    return "tenon"


def run(*words: str) -> None:
    program = find_program()
    try:
        done = subprocess.run([program, *words], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise Error(f"cannot run '{program}': {error.strerror}; install Tenon, or name its program in TENON") from None
    message = done.stderr.decode(errors="replace").strip()
    if done.returncode:
        raise Error(message or f"'{program}' failed with status {done.returncode}")
    if message:
        warnings.warn(message, stacklevel=3)

"""Runs `tenon` with little memory, so that what grows too fast fails."""

import functools
import subprocess
from pathlib import Path

from .command import Tenon

MEMORY_CAP = 1 << 30
CPU_SECONDS_CAP = 60  # It stops what is exponential, and measures nothing.


@functools.cache
def is_sanitized(binary: Path) -> bool:
    """AddressSanitizer reserves terabytes, so its memory cannot be capped."""
    probe = subprocess.run([binary, "--version"], env={"ASAN_OPTIONS": "help=1"}, capture_output=True, check=True)
    return b"AddressSanitizer" in probe.stderr


def capped(tenon: Tenon, *words: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    """As `tenon(WORDS...)`."""
    __tracebackhide__ = True
    caps = [f"--cpu={CPU_SECONDS_CAP}"] + ([] if is_sanitized(tenon.binary) else [f"--as={MEMORY_CAP}"])
    return tenon(*words, status=status, under=["prlimit", *caps])

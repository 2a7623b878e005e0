"""Chooses the driver for the CUDA tests: the stand-in, or the machine's own if TENON_TEST_GPU is set."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from cuda.device import Device
from harness.command import SETUP


@pytest.fixture(scope="session")
def stand_in(pytestconfig: pytest.Config) -> Path:
    path = pytestconfig.stash[SETUP].binary.parent / "tests" / "cuda" / "libcuda.so.1"
    if not path.exists():
        pytest.skip(f"{path} was not built; it needs the CUDA Toolkit")
    return path


@pytest.fixture(scope="session")
def driver(stand_in: Path) -> str:
    return "libcuda.so.1" if os.environ.get("TENON_TEST_GPU") else str(stand_in)


@pytest.fixture
def device(driver: str) -> Iterator[Device]:
    opened = Device(driver)
    yield opened
    opened.close()

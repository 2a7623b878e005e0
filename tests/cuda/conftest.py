"""Builds for CUDA, and runs on the stand-in driver, or on the machine's own if TENON_TEST_GPU is set."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pytest
from harness.case_file import CaseFile
from harness.command import SETUP, Tenon

from cuda.device import Device

CASES = Path(__file__).resolve().parent / "cases"
ON_GPU = bool(os.environ.get("TENON_TEST_GPU"))


def find_stand_in(config: pytest.Config) -> Path:
    path = config.stash[SETUP].binary.parent / "tests" / "cuda" / "libcuda.so.1"
    if not path.exists():
        pytest.skip(f"{path} was not built; it needs the CUDA Toolkit")
    return path


def tenon_for_cuda(config: pytest.Config) -> Tenon:
    setup = config.stash[SETUP]
    tenon = Tenon(setup if "cuda" in setup.options else replace(setup, options=["--target", "cuda"]))
    if not ON_GPU:
        tenon.environment["LD_LIBRARY_PATH"] = str(find_stand_in(config).parent)
        tenon.environment["STAND_IN_STRICT"] = "1"
    return tenon


class CudaCaseFile(CaseFile):
    @cached_property
    def tenon(self) -> Tenon:
        return tenon_for_cuda(self.config)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    is_case = file_path.suffix == ".py" and file_path.parent == CASES
    return CudaCaseFile.from_parent(parent, path=file_path) if is_case else None


@pytest.fixture
def tenon(pytestconfig: pytest.Config) -> Tenon:
    return tenon_for_cuda(pytestconfig)


@pytest.fixture(scope="module")
def module_tenon(pytestconfig: pytest.Config) -> Tenon:
    return tenon_for_cuda(pytestconfig)


@pytest.fixture(scope="session")
def stand_in(pytestconfig: pytest.Config) -> Path:
    return find_stand_in(pytestconfig)


@pytest.fixture
def device(pytestconfig: pytest.Config) -> Iterator[Device]:
    opened = Device("libcuda.so.1" if ON_GPU else str(find_stand_in(pytestconfig)))
    yield opened
    opened.close()


@pytest.fixture
def counter(tenon: Tenon, stand_in: Path) -> Tenon:
    """Always the stand-in, which then prints its counts."""
    tenon.environment |= {"LD_LIBRARY_PATH": str(stand_in.parent), "STAND_IN_COUNTS": "1"}
    return tenon

"""Gives pytest the `tenon` fixture and teaches it to collect case files. README.md describes both."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness.case_file import CaseFile
from harness.command import SETUP, Setup, Tenon
from harness.outside import installed

TESTS = Path(__file__).resolve().parent


def pytest_configure(config: pytest.Config) -> None:
    binary = Path(os.environ.get("TENON", TESTS.parent / "build" / "tenon")).resolve()
    if not binary.is_file():
        raise pytest.UsageError(f"{binary} does not exist; build it, or name another in TENON")
    scratch = Path(tempfile.mkdtemp(prefix="tenon-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    config.stash[SETUP] = Setup(binary, shlex.split(os.environ.get("TENON_TEST_OPTIONS", "")), scratch)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix == ".py" and TESTS / "cases" in file_path.parents:
        return CaseFile.from_parent(parent, path=file_path)
    return None


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """A case file named on the command line must not be imported as Python."""
    if TESTS in module_path.parents and "cases" in module_path.relative_to(TESTS).parts:
        return NotPython.from_parent(parent, path=module_path)
    return None


class NotPython(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        return iter(())


@pytest.fixture
def tenon(pytestconfig: pytest.Config) -> Tenon:
    """The command under test, in a folder of the test's own."""
    return Tenon(pytestconfig.stash[SETUP])


@pytest.fixture(scope="module")
def module_tenon(pytestconfig: pytest.Config) -> Tenon:
    """The same, for fixtures that build once for a whole file."""
    return Tenon(pytestconfig.stash[SETUP])


@pytest.fixture(scope="session")
def prefix(pytestconfig: pytest.Config) -> Path:
    """An installed Tenon, for the tests of outside projects."""
    return installed(pytestconfig.stash[SETUP])

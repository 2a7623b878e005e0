"""Gives the tests of the Bazel rules a Bazel that needs no network."""

import os

import pytest
from harness import offline_bazel


@pytest.fixture(scope="session")
def offline_options(tmp_path_factory, prefix):
    assert "BAZEL" in os.environ, "BAZEL must name conda-forge's Bazel 7; `./dev bazel` installs it"
    return offline_bazel.options(os.environ["BAZEL"], prefix / "share/tenon/bazel", tmp_path_factory.mktemp("modules"))

"""Gives the tests of outside projects an installed Tenon."""

import pytest
from harness.command import SETUP
from harness.outside import installed


@pytest.fixture(scope="session")
def prefix(pytestconfig):
    return installed(pytestconfig.stash[SETUP])

"""Caches and states that are supplied in their arguments' memory."""

import pytest
from harness import Tenon
from harness.caches import CHECKS


@pytest.mark.parametrize("name", CHECKS)
def test_in_place(tenon: Tenon, name: str) -> None:
    CHECKS[name](tenon, None)

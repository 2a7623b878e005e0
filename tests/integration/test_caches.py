"""Caches and states that are supplied in their arguments' memory."""

import pytest
from harness import Tenon
from harness.caches import CHECKS


@pytest.mark.parametrize("name", CHECKS)
def test_in_place(tenon: Tenon, name: str) -> None:
    CHECKS[name](tenon, None)


def test_only_an_argument_is_offered_to_a_result(tenon: Tenon) -> None:
    tenon.build("""
        @R.function
        def main(x: R.Tensor(dtype="float32")):
            y = R.match_cast(x, R.Tensor(("n",), "float32"))
            return R.exp(y), R.sum(y)
    """)
    assert "may be supplied in the memory" not in (tenon.folder / "model.h").read_text()

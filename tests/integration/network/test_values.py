"""Every call gives NumPy's values, with static sizes and with symbolic ones."""

import pytest
from harness import assert_close

from . import images, layers, orders
from .calls import Table

CALLS = Table(layers.CALLS + images.CALLS + orders.CALLS)


@pytest.fixture(scope="module", params=["static", "symbolic"])
def library(request, module_tenon):
    return module_tenon.build(CALLS.script(request.param == "symbolic"), name=f"lib{request.param}.so")


@pytest.mark.parametrize("index", range(len(CALLS)), ids=lambda index: f"{CALLS[index].operator}-{index}")
def test_call(module_tenon, library, index):
    call = CALLS[index]
    for got, wanted in zip(module_tenon.run(library, *call.inputs, entry=f"f{index}"), call.wanted(), strict=True):
        assert_close(got, wanted, call.tolerance, call.tolerance)

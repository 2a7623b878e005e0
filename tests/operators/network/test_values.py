"""Every call gives NumPy's values, with static sizes, with symbolic ones, and computed at build time."""

import pytest
from harness import assert_close

from . import images, layers, orders
from .calls import Table

CALLS = Table(layers.CALLS + images.CALLS + orders.CALLS)


@pytest.fixture(scope="module", params=["static", "symbolic", "folded"])
def form(request):
    return request.param


@pytest.fixture(scope="module")
def library(form, module_tenon):
    weights = CALLS.weights() if form == "folded" else None
    return module_tenon.build(CALLS.script(form == "symbolic"), name=f"lib{form}.so", weights=weights)


@pytest.mark.parametrize("index", range(len(CALLS)), ids=lambda index: f"{CALLS[index].operator}-{index}")
def test_call(module_tenon, form, library, index):
    call = CALLS[index]
    results = module_tenon.run(library, *([] if form == "folded" else call.inputs), entry=f"f{index}")
    for got, wanted in zip(results, call.wanted(), strict=True):
        assert_close(got, wanted, call.tolerance, call.tolerance)

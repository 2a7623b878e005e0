"""Seeded random graphs with symbolic sizes give what ONNX Runtime does, with their nodes in any order."""

import pytest
from harness.onnx_models import assert_agrees
from harness.project import LONG

from .graphs import RandomGraph


@pytest.mark.parametrize("seed", range(500 if LONG else 12))
def test_random_graph(tenon, seed):
    graph = RandomGraph(seed, length=12)
    model = graph.model(list(graph.leaves), shuffled=True)
    assert_agrees(tenon, model, *graph.calls(), tolerance=(1e-3, 1e-3))

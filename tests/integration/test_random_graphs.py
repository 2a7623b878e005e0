"""The fused, scheduled, threaded build of a random graph gives what its `--plain` build gives.

TENON_TEST_GRAPHS is the number of graphs, or a range of seeds such as `5000..6000`.
"""

import os

import pytest
from harness import assert_close, shape
from harness.random_graphs import LARGEST_SYMBOL, SYMBOLS, Graph

FIRST, _, END = os.environ.get("TENON_TEST_GRAPHS", "12").rpartition("..")


def sizes_to_try(graph):
    if not graph.is_symbolic:
        return [(LARGEST_SYMBOL, 16)]
    return [(LARGEST_SYMBOL, 16), (1, 3), (8, 1), *[(0, 5), (2, 0)] * graph.allows_empty()]


def compare_builds(tenon, graph):
    tenon.environment["TENON_NUM_THREADS"] = "3"
    weights = graph.arrays(bound=True)
    script = tenon.write(graph.script(), "graph.py")
    if graph.seed % 4 == 3:  # These reach the planner as loops, which must be raised to stages.
        script = tenon.write(tenon("opt", script, "--passes", "legalize-ops").stdout, "legalized.py")
    tuned = tenon.build(script, name="libtuned.so", weights=weights)
    plain = tenon.build(graph.script(), "--plain", name="libplain.so", weights=weights)
    for sizes in sizes_to_try(graph):
        arguments = shape(*sizes), *graph.arrays(False, dict(zip(SYMBOLS, sizes, strict=True))).values()
        results = zip(graph.results, tenon.run(tuned, *arguments), tenon.run(plain, *arguments), strict=True)
        for value, got, wanted in results:
            assert_close(got, wanted, rtol=0, atol=2 * value.error)


@pytest.mark.parametrize("seed", range(int(FIRST or 0), int(END)))
def test_tuned_equals_plain(tenon, seed):
    graph = Graph(seed)
    print(graph.script())
    compare_builds(tenon, graph)

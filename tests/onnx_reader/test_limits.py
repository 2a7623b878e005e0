"""A file that is past a limit is refused by name, and one that is merely extreme is read. Both happen within 1 GiB."""

import numpy as np
import pytest
from harness import assert_close
from harness.capped import capped, is_sanitized

from .wire import BOOL, INT64, attribute, declared, field, fields, function, graph, model, node, opset, tensor

X, TRIPS, TRUTH = declared("x"), declared("trips", [], INT64), declared("truth", [], BOOL)
NEGATE = node("Neg", ["x"], ["y"])


def simple(nodes, *inputs, more=b"", functions=()):
    return model(graph(nodes, [X, *inputs], ["y"], more), functions)


def names(count, stem="v"):
    return [f"{stem}{i}" for i in range(count)]


def doubling(levels, leaf=NEGATE):
    """Each function calls the one before it twice."""
    callers = [function(f"f{i + 1}", [node(f"f{i}", ["x"], ["h"]), node(f"f{i}", ["h"], ["y"])]) for i in range(levels)]
    return simple([node(f"f{levels}", ["x"], ["y"])], functions=[function("f0", [leaf]), *callers])


def loop(body, carried=("x",), results=("y",), outputs=("y",)):
    inputs = [declared("trip", [], INT64), TRUTH, *map(declared, carried)]
    body = attribute("body", graph=graph([body], inputs, ["truth", *results]))
    return node("Loop", ["trips", "", *["x"] * len(carried)], outputs, body)


def nested_loops(depth):
    inner = NEGATE
    for _ in range(depth):
        inner = loop(inner)
    return simple([inner], TRIPS)


def branch(condition, then, otherwise):
    arms = {"then_branch": then, "else_branch": otherwise}
    return node("If", [condition], ["y"], *(attribute(key, graph=graph([arm], [], ["y"])) for key, arm in arms.items()))


def nested_branches(depth):
    """One arm of each cannot be built, so the other is translated twice."""
    inner, faulty = NEGATE, node("Transpose", ["x"], ["y"], attribute("perm", integers=b"\5"))
    for condition in names(depth):
        inner = branch(condition, faulty, inner)
    return simple([inner], *(declared(condition, [], BOOL) for condition in names(depth)))


def shifting_loop(count):
    """Each trial of the body shows that one more value changes."""
    carried = ["x", *names(count)]
    return simple([loop(NEGATE, carried, ["y", *carried[:-1]], [*names(count, "last"), "y"])], TRIPS)


def sparse(name):
    parts = field(1, tensor(name, [0], b"")) + field(2, tensor("", [0], b"", INT64))
    return field(15, parts + field(3, 1 << 26))


RECORDS, ENTRIES = "more than 1000000 nodes, attributes", "more than 8000000 names and numbers"
PASSES = "takes more than 32 passes over the model"

PAST_THE_LIMITS = {
    "nodes": (lambda: simple([], more=field(1, NEGATE) * 1_100_000), RECORDS),
    "nodes with attributes": (lambda: simple([], more=field(1, NEGATE + field(5, attribute("a"))) * 600_000), RECORDS),
    "tensors": (lambda: simple([NEGATE], more=field(5, b"") * 10**7), RECORDS),
    "parameters": (lambda: simple([NEGATE], functions=[field(4, "") * 10**7]), RECORDS),
    "inputs of a node": (lambda: simple([NEGATE + field(1, "") * 10**7]), ENTRIES),
    "integers": (lambda: simple([NEGATE + field(5, attribute("a", integers=bytes(10**7)))]), ENTRIES),
    "attributes": (lambda: simple([NEGATE + field(5, attribute("_a")) * 1001]), "more than 1000 attributes"),
    "expanded nodes": (lambda: doubling(60), "with its functions expanded, the model has " + RECORDS),
    "expanded names": (lambda: doubling(12, NEGATE + field(3, "n" * 10**6)), "expanded, the model has " + ENTRIES),
    "nested graphs": (lambda: nested_loops(101), "nested more than 100 deep"),
    "nested loops": (lambda: nested_loops(40), PASSES),
    "nested branches": (lambda: nested_branches(40), PASSES),
    "carried values": (lambda: shifting_loop(3000), PASSES),
    "recursion in both branches": (
        lambda: simple(
            [node("again", ["x"], ["y"])],
            functions=[
                function(
                    "again",
                    [
                        node("ReduceSum", ["x"], ["sum"]),
                        node("IsNaN", ["sum"], ["odd"]),
                        branch("odd", *[node("again", ["x"], ["y"])] * 2),
                    ],
                )
            ],
        ),
        PASSES,
    ),
    "dimensions": (lambda: simple([NEGATE], declared("z", [1] * 33)), "at most 32 dimensions"),
    "sizes": (lambda: simple([NEGATE], *(declared(name, [None]) for name in names(1025))), "1024 symbolic sizes"),
    "sparse tensors": (lambda: simple([NEGATE], more=b"".join(map(sparse, names(17)))), "at most 4 GiB"),
}


def save(tenon, contents):
    (tenon.folder / "model.onnx").write_bytes(contents)
    return tenon.folder / "model.onnx"


@pytest.mark.parametrize("kind", PAST_THE_LIMITS)
def test_past_a_limit(tenon, kind):
    make, reason = PAST_THE_LIMITS[kind]
    path = save(tenon, make())
    assert reason in capped(tenon, "build", path, "-o", "libmodel.a", status=1).stderr
    path.unlink()


def test_a_file_that_is_larger_than_memory(tenon):
    path = save(tenon, simple([NEGATE]))
    with path.open("ab") as file:
        file.truncate(2000 << 20)
    reason = "damaged" if is_sanitized(tenon.binary) else "its 2000 MiB do not fit this process's limit of 1024 MiB"
    assert reason in capped(tenon, "check", path, status=1).stderr


def test_too_many_files_of_data(tenon):
    (tenon.folder / "data").touch()
    places = ("".join("./" if i >> bit & 1 else ".//" for bit in range(15)) + "data" for i in range(30_001))
    weights = (tensor("w", [0], b"") + field(13, field(1, "location") + field(2, at)) + field(14, 1) for at in places)
    path = save(tenon, simple([NEGATE], more=fields(5, weights)))
    assert "the limit is 30000" in capped(tenon, "check", path, status=1).stderr


@pytest.mark.parametrize(
    ("contents", "more", "sign"),
    [(doubling(10), [], 1), (nested_loops(8), [np.int64(3)], -1)],
    ids=["functions", "loops"],
)
def test_deep_nesting_within_the_limits(tenon, contents, more, sign):
    x = np.float32([1, -2])
    assert_close(tenon.run(tenon.build(save(tenon, contents)), x, *more)[0], sign * x)


def appending(count):
    appends = [node("SequenceInsert", [f"v{i}", "x"], [f"v{i + 1}"]) for i in range(count)]
    end = node("ConcatFromSequence", [f"v{count}"], ["y"], attribute("axis"))
    return simple([node("SequenceEmpty", [], ["v0"]), *appends, end])


def test_a_list_that_grows_long_is_packed(tenon):
    x = np.float32([1, -2])
    assert_close(tenon.run(tenon.build(save(tenon, appending(2060))), x)[0], np.tile(x, 2060))
    capped(tenon, "check", save(tenon, appending(15_000)))


def test_many_opsets_and_many_nodes(tenon):
    count = 50_000
    chain = [node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in range(count)]
    main = graph(chain, [declared("v0")], [f"v{count}"])
    capped(tenon, "check", save(tenon, model(main, more=fields(8, map(opset, names(count))))))

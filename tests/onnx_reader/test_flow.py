"""If, Loop, Scan, sequences and optionals."""

import numpy as np
import pytest
from harness import Random, assert_close
from harness.onnx_models import assert_agrees, onnx_model, refusal, save_onnx

random = Random(7)
CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "two": np.int64(2),
    "last": np.int64(-1),
    "at0": np.int64([0]),
    "at1": np.int64([1]),
    "yes": np.True_,
    "no": np.False_,
    "half": np.float32(0.5),
}
SIZES = "shape = Shape(x) n = Gather(shape, zero) "


def model_of(nodes, outputs="y", opset=21):
    """It takes a matrix of n rows and an integer."""
    return onnx_model(SIZES + nodes, call(1, 1), CONSTANTS, outputs=outputs, shapes={"x": "n,3"}, opset=opset)


def call(rows, k):
    return {"x": random(rows, 3), "k": np.array(k, "int64")}


def branch(condition, then, otherwise, outputs="y"):
    """The branches give `a` and `b`."""
    return (
        f"{outputs} = If({condition}) <then_branch = t () => (a) {{ {then} }}, "
        f"else_branch = e () => (b) {{ {otherwise} }}> "
    )


def loop(outputs, inputs, carried, results, body, goes_on="going = Identity(c)"):
    """The body sees the trip's number as `i`."""
    signature = f"(int64 i, bool c{', ' if carried else ''}{carried}) => (bool going, {results})"
    return f"{outputs} = Loop({inputs}) <body = trip {signature} {{ {body} {goes_on} }}> "


def appending(item):
    """Makes the sequence `list` of an item for each row."""
    body = f"{item} longer = SequenceInsert(old, item)"
    return "empty = SequenceEmpty() " + loop("list", "n, yes, empty", "old", "longer", body)


ROW = "row = Gather(x, i) item = Mul(row, half)"
PREFIX = "next = Add(i, one) end = Unsqueeze(next, at0) item = Slice(x, at0, end, at0)"
IS_BIG = "big = Greater(k, one) "

CASES = {
    "if on data": (IS_BIG + branch("big", "a = Neg(x)", "b = Concat<axis=0>(x, x)"), "y"),
    "if on a size": ("long = Greater(n, two) " + branch("long", "a = Exp(x)", "b = Identity(x)"), "y"),
    "ranks that meet again later": (
        "pair = Equal(n, two) "
        + branch("pair", "a = ReduceSum<keepdims=0>(x, at0)", "b = Identity(x)", "first")
        + branch("pair", "a = Identity(half)", "b = Neg(x)", "second")
        + IS_BIG
        + branch("big", "a = Gather(x, zero)", "b = Exp(x)", "third")
        + "both = Mul(first, second) y = Sum(both, third, x)",
        "y",
    ),
    "ranks that meet outside a known branch": (
        IS_BIG
        + "pair = Equal(n, two) "
        + "part = If(yes) <else_branch = f () => (q) { q = Neg(x) }, then_branch = g () => (p) { "
        + branch("big", "a = Identity(half)", "b = Exp(x)", "first")
        + branch("pair", "a = Gather(x, one)", "b = Neg(half)", "second")
        + "p = Mul(first, second) }> y = Add(part, x)",
        "y",
    ),
    "a rank that the rest cannot take": (
        "single = Equal(n, one) "
        + branch("single", "a = Squeeze(x, at0)", "b = Identity(x)", "squeezed")
        + "y = Softmax<axis=1>(squeezed)",
        "y",
    ),
    "if of sequences": (
        IS_BIG
        + branch("big", "a = SequenceConstruct(x)", "t = Concat<axis=0>(x, x) b = SequenceConstruct(x, t)", "list")
        + "y = ConcatFromSequence<axis=0>(list) z = SequenceLength(list)",
        "y, z",
    ),
    "if of optionals": (
        IS_BIG
        + "maybe = If(big) <then_branch = t () => (p) { p = Optional(x) }, "
        + "else_branch = e () => (q) { q = Optional<type = float[n,3]>() }> z = OptionalHasElement(maybe) "
        + branch("z", "a = OptionalGetElement(maybe)", "b = Neg(x)"),
        "y, z",
    ),
    "counted loop": (
        loop("y, z", 'k, "", x', "v", "w, r", "w = Mul(v, half) s = Gather(w, zero) r = Tanh(s)"),
        "y, z",
    ),
    "growing value": (loop("y", "k, yes, x", "v", "w", "w = Concat<axis=0>(v, x)"), "y"),
    "swapped values": (
        loop("y, z", "k, yes, x, half", "u, v", "p, q", "p = Add(u, v) q = ReduceSum<keepdims=0>(u)"),
        "y, z",
    ),
    "sum that starts as a number": (
        loop("y, z", "n, yes, half", "v", "w, r", "r = Gather(x, i) w = Add(v, r)"),
        "y, z",
    ),
    "while loop": (
        loop("y, z", '"", yes, zero', "v", "w, r", "w = Add(v, one) r = Mul(v, v)", "going = Less(r, k)"),
        "y, z",
    ),
    "loop that may not start": (IS_BIG + loop("y", "n, big, x", "v", "w", "w = Add(v, x)"), "y"),
    "rows of a size from data": (
        loop("y", "k, yes", "", "r", "s = Greater(x, half) found = NonZero(s) r = Add(found, i)"),
        "y",
    ),
    "nested loops": (
        loop(
            "y",
            "k, yes, x",
            "v",
            "w",
            "w = Loop(i, yes, v) <body = inner (int64 j, bool d, p) => (bool e, q) { e = Identity(d) q = Add(p, x) }>",
        ),
        "y",
    ),
    "scan": (
        """first = ReduceMax<keepdims=0>(x, at0)
        y, z = Scan(first, x, x) <num_scan_inputs=2, scan_input_directions=[0, 1], scan_output_axes=[-1],
            scan_output_directions=[1], body = g (s, p, q) => (t, r) { u = Sub(p, q) t = Add(s, u) r = Mul(t, q) }>""",
        "y, z",
    ),
    "scan of columns": (
        "y = Scan(x) <num_scan_inputs=1, scan_input_axes=[1], body = g (p) => (r) { r = Softmax(p) }>",
        "y",
    ),
    "appended rows": (
        appending(ROW)
        + "y = ConcatFromSequence<axis=1, new_axis=1>(list) z = ConcatFromSequence<axis=0>(list) "
        + "u = SequenceAt(list, last)",
        "y, z, u",
    ),
    "appended prefixes": (
        appending(PREFIX) + "y = ConcatFromSequence<axis=0>(list) z = SequenceAt(list, k) u = SequenceLength(list)",
        "y, z, u",
    ),
    "edited in the call": (
        appending(PREFIX)
        + "more = SequenceInsert(list, x, k) fewer = SequenceErase(more, one) popped = SequenceErase(fewer) "
        + "again = SequenceInsert(popped, x) y = ConcatFromSequence<axis=0>(again)",
        "y",
    ),
    "list at a position from data": (
        "m = Neg(x) list = SequenceConstruct(x, m, m, x) y = SequenceAt(list, k) "
        + "fewer = SequenceErase(list, k) z = ConcatFromSequence<axis=1>(fewer)",
        "y, z",
    ),
    "unbound rows": (
        "list = SplitToSequence<keepdims=0>(x) row = SequenceAt(list, k) wide = Concat<axis=0>(row, row) "
        + "more = SequenceInsert(list, wide) y = ConcatFromSequence<axis=0>(more)",
        "y",
    ),
    "rows repeated as PyTorch does it": (
        "count = Unsqueeze(n, at0) ones = ConstantOfShape<value = int64[1] {1}>(count) steps = Range(zero, n, one) "
        + "rows = SplitToSequence(x, ones) repeats = SplitToSequence(steps, ones) empty = SequenceEmpty() "
        + loop(
            "list",
            "count, yes, empty",
            "old",
            "longer",
            "row = SequenceAt(rows, i) times = SequenceAt(repeats, i) wanted = Concat<axis=0>(times, at1) "
            + "item = Expand(row, wanted) longer = SequenceInsert(old, item)",
        )
        + "y = ConcatFromSequence<axis=0>(list)",
        "y",
    ),
    "pieces of sizes from data": (
        "rest = Sub(n, k) p = Unsqueeze(k, at0) q = Unsqueeze(rest, at0) sizes = Concat<axis=0>(p, q) "
        + "list = SplitToSequence(x, sizes) y = SequenceAt(list, one) z = SequenceAt(list, zero)",
        "y, z",
    ),
    "chunks": (
        "t = Transpose(x) list = SplitToSequence<axis=1>(t, k) y = SequenceAt(list, last) "
        + "mapped = SequenceMap(list, half) <body = g (float[3,m] p, float q) => (float[3,m] r) { r = Mul(p, q) }> "
        + "z = ConcatFromSequence<axis=-1>(mapped)",
        "y, z",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(tenon, name):
    assert_agrees(tenon, model_of(*CASES[name]), call(2, 1), call(7, 3))


def test_a_loop_may_make_no_trip(tenon):
    library = tenon.build(save_onnx(tenon, model_of(*CASES["counted loop"])))
    for trips in (0, -2):
        x, k = call(2, trips).values()
        y, z = tenon.run(library, x, k)
        assert_close(y, x)
        assert z.shape == (0, 3)


def test_a_loop_may_make_very_many_trips(tenon):
    library = tenon.build(save_onnx(tenon, model_of(*CASES["while loop"])))
    _, squares = tenon.run(library, *call(1, 300_000**2).values())
    assert_close(squares, np.arange(300_001) ** 2)


def test_scan_of_opset_8_has_a_batch_and_lengths(tenon):
    inputs = {"lengths": np.int64([3, 1]), "s": random(2, 4), "x": random(2, 3, 4)}
    nodes = """y, z = Scan(lengths, s, x) <num_scan_inputs=1, directions=[1],
        body = g (float[4] p, float[4] q) => (float[4] t, float[4] r) { t = Add(p, q) r = Neg(t) }>"""
    assert_agrees(tenon, onnx_model(nodes, inputs, outputs="y, z", opset=8), inputs)


@pytest.mark.parametrize(
    "nodes",
    [
        "wide = Gather(shape, one) is_one = Equal(wide, one) " + branch("is_one", "a = Squeeze(x, at1)", "b = Exp(x)"),
        "m = Exp(x) list = SequenceConstruct(x, m) more = SequenceInsert(list, x, zero) y = SequenceAt(more, last)",
    ],
    ids=["if", "list"],
)
def test_what_is_known_costs_nothing(tenon, nodes):
    printed = tenon("opt", save_onnx(tenon, model_of(nodes))).stdout
    assert "R.exp" in printed and " if " not in printed and "R.concat" not in printed and "R.stack" not in printed


@pytest.mark.parametrize(
    ("nodes", "good", "bad", "reason"),
    [
        (
            IS_BIG + branch("big", "a = MatMul(x, at0)", "b = Neg(x)"),
            (2, 1),
            (2, 2),
            "only 'else_branch' could be built",
        ),
        ("single = Equal(n, k) " + branch("single", "a = Neg(x)", "b = Squeeze(x, at1)"), (2, 2), (2, 1), "(Squeeze)"),
        (
            "single = Equal(n, one) " + branch("single", "a = Squeeze(x, at0)", "b = Identity(x)"),
            (1, 0),
            (2, 0),
            "dimension 0",
        ),
        (loop("y", "k, yes, half", "v", "w", "w = Add(v, x)"), (2, 1), (2, 0), "must make a trip"),
        (appending(ROW) + "y = SequenceAt(list, k)", (3, -3), (3, 3), "outside the sequence"),
        (loop("y", "k, yes", "", "item", PREFIX), (3, 1), (3, 2), "must have one shape"),
    ],
)
def test_what_cannot_run_fails_the_call(tenon, nodes, good, bad, reason):
    library = tenon.build(save_onnx(tenon, model_of(nodes)))
    assert tenon.run(library, *call(*good).values())[0].size
    assert reason in tenon.run_fails(library, *call(*bad).values())


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        (IS_BIG + branch("big", "a = Identity(k)", "b = Identity(x)"), "int64 and rank 0 in one branch"),
        (IS_BIG + branch("big", "a = Squeeze(x, at1)", "b = Squeeze(x, at1)"), "(Squeeze)"),
        (loop("y", "k, yes, x", "v", "w", "w = Unsqueeze(v, at0)"), "a trip makes it a tensor of float32 and rank 4"),
        ("list = SequenceConstruct(x, half) y = SequenceAt(list, k)", "must have one rank"),
        ("list = SequenceConstruct(x) y = SequenceAt(list, one)", "outside the sequence"),
        ("list = SequenceEmpty() y = ConcatFromSequence<axis=0>(list)", "the sequence is empty"),
        ("y = SequenceLength(x)", "must be a sequence"),
        ("y = SequenceConstruct(x)", "no sequence"),
        ("none = Optional<type = float>() y = OptionalGetElement(none)", "the optional is empty"),
        ("y = Scan(x) <num_scan_inputs=2, body = g (p) => (r) { r = Neg(p) }>", "'num_scan_inputs'"),
    ],
)
def test_refusals(tenon, nodes, reason):
    assert reason in refusal(tenon, model_of(nodes))


@pytest.mark.parametrize("name", ["if of optionals", "while loop", "scan", "edited in the call"])
def test_an_imported_script_gives_the_same_results(tenon, name):
    model, inputs = save_onnx(tenon, model_of(*CASES[name])), call(5, 2).values()
    tenon("import", model, "-o", "model.py")
    imported = tenon.run(tenon.build(tenon.folder / "model.py"), *inputs)
    for got, wanted in zip(imported, tenon.run(tenon.build(model), *inputs), strict=True):
        assert_close(got, wanted, 0, 0)

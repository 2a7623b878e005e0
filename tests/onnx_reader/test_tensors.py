"""Operators on plain tensors, with symbolic sizes. Each line of a table is a few nodes, of which the last gives results."""

import re

import numpy as np
import pytest
from harness import Random, assert_close
from harness.onnx_models import assert_agrees, by_reference, by_runtime, onnx_model, refusal, save_onnx

nan, inf = np.nan, np.inf


def inputs_of(n):
    random = Random(n)
    return {
        "x": random(n, 3, 4, low=-3, high=3),
        "m": random(n, 4, low=0.5, high=3),
        "image": random(1, 4, 2 * n, 2),
        "i": random(n, 4, dtype="int32"),
        "u": random(n, 4, dtype="uint8", high=8),
        "p": random(n, dtype="bool"),
        "picks": random(n, 4, dtype="int64", low=-4, high=4),
        "special": np.float32([nan, inf, -inf, 0, 1e-9, 0.4, -19.1, 465, 1e5]),
        "axis": np.int64([n % 3 - 3]),
        "sizes": np.int64([0, -1] if n % 2 else [-1, 2]),
        "widths": np.int64([n % 2, -1, 2, n]),
    }


SHAPES = {"x": "n,3,4", "m": "n,4", "image": "1,4,h,2", "i": "n,4", "u": "n,4", "p": "n", "picks": "n,4"}
WEIGHTS = {"w": Random()(5, 4), "v": Random()(4), "bias": Random()(5)}


def model_of(lines, opset):
    """`[1, 2]` among a node's inputs is an int64 vector, and `1` or `1.0` a scalar. `$y` and `$z` are a line's results."""
    weights, nodes = dict(WEIGHTS), ""

    def constant(match):
        value = eval(match[0])
        weights[name := f"constant{len(weights)}"] = np.asarray(value, "float32" if "." in match[0] else "int64")
        return name

    for number, line in enumerate(lines):
        line = line if "$y" in line else f"$y = {line}"
        line = re.sub(r"\(.*?\)", lambda inputs: re.sub(r"\[.*?\]|(?<!\w)-?\d[\d.]*", constant, inputs[0]), line)
        nodes += re.sub(r"\$(\w+)", rf"\1_{number}", line).replace(";", "\n") + "\n"
    outputs = ", ".join(dict.fromkeys(re.findall(r"\b[yz]\d?_\d+", nodes)))
    return onnx_model(nodes, inputs_of(1), weights, outputs=outputs, shapes=SHAPES, opset=opset)


def each(names, rest):
    return [name + rest for name in names.split()]


ELEMENTWISE = [
    *each("Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor Neg Round Sign Sin Sinh", "(x)"),
    *each("Gelu HardSwish Mish Relu Selu Sigmoid Softplus Softsign Tanh", "(x)"),
    *each("Celu Elu HardSigmoid LeakyRelu ThresholdedRelu com.microsoft.QuickGelu", "<alpha = 0.7>(x)"),
    *each("Log Reciprocal Sqrt", "(m)"),
    *each("Add Div GreaterOrEqual Less Mul Pow PRelu Sub com.microsoft.BiasGelu com.microsoft.FastGelu", "(m, v)"),
    *each("Max Mean Min Sum", "(m, v, 1.0)"),
    *[f"Pow(m, {exponent})" for exponent in ("2", "3.0", "4.0", "0.5", "-0.5", "-1.0", "[1.5]", "picks")],
    "Pow(i, 3)",
    "Shrink<bias = 0.25, lambd = 1.0>(x)",
    'Gelu<approximate = "tanh">(x)',
    'BitShift<direction = "LEFT">(u, u)',
    "$y = Mod(picks, -3); $z = Mod<fmod = 1>(x, -0.7); $z2 = Div(picks, 3)",
    "$y = Clip(x, , 1.0); $z = Clip(x, 1.0, -1.0)",
    "$y = IsInf<detect_positive = 0>(special); $z = IsNaN(special)",
    "$a = Not(p); $y = Xor($a, p); $b = Unsqueeze(p, [1]); $z = Where($b, m, v)",
]

MOVEMENT = [
    "$y = Shape<start = -2>(x); $z = Size(x)",
    "$y = Reshape(x, [0, -1, 2]); $z = Flatten<axis = -1>(x)",
    "$a = Unsqueeze(x, [-1, 1]); $y = Squeeze($a, [1]); $z = Transpose(x)",
    "$y, $z = Split<axis = 1, num_outputs = 2>(x); $y2, $z2 = Split<axis = -1>(x, [1, 3])",
    "$y = Slice(x, [1, -1], [9223372036854775807, -9], [0, 2], [2, -3]); $z = Slice(x, [-9], [-99], [0], [-1])",
    "$a = Shape(m); $y = Expand(v, $a); $z = Tile(m, $a); $z2 = Expand(m, [2, 1, 1])",
    *[f'Pad<mode = "{mode}">(x, [0, 1, -1, 0, 2, 2], 7.0)' for mode in ("constant", "edge", "reflect", "wrap")],
    "CenterCropPad<axes = [0, 2]>(x, [2, 7])",
    *each('DepthToSpace<blocksize=2> DepthToSpace<blocksize=2,mode="CRD"> SpaceToDepth<blocksize=2>', "(image)"),
    "$y = Trilu<upper = 0>(m, 1); $z = EyeLike<k = 1, dtype = 7>(m)",
    "ReverseSequence(m, [1, 0, 1, 1])",
    "$y = Gather<axis = 2>(x, picks); $z = GatherElements<axis = 1>(m, picks); $z2 = GatherND(x, [-1, 2])",
    'ScatterElements<axis = 1, reduction = "add">(m, picks, m)',
    "$y = Compress<axis = 0>(x, p); $z = NonZero(i); $z2 = OneHot<axis = 1>(picks, 3, [0.5, 2.0])",
    "$a = Shape(x); $y = ConstantOfShape<value = int8[1] {3}>($a)",
    "$a = Size(p); $y = Range($a, -2, -2); $b = Cast<to = 1>($a); $z = Range(0.5, $b, 0.3)",
]

REDUCTIONS = [
    *each("ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceProd ReduceSumSquare", "(x, [0, -1])"),
    "$y = ReduceLogSum<keepdims = 0>(m); $z = ReduceSum<noop_with_empty_axes = 1>(x); $z2 = ReduceMin(i, [0])",
    "$y = ArgMax<axis = 1, select_last_index = 1>(u); $z = ArgMin<keepdims = 0>(x); $z2 = Hardmax<axis = 1>(x)",
    "CumSum<exclusive = 1, reverse = 1>(x, 0)",
    "$y, $z = TopK<largest = 0>(i, [2])",
    "$y, $y2, $z, $z2 = Unique<sorted = 0>(picks)",
    "$y = MatMul(x, v); $z = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(m, w, bias); $z2 = Gemm<transA = 1>(m, m)",
    'com.microsoft.FusedGemm<transB = 1, activation = "LeakyRelu", activation_alpha = 0.3>(m, w, bias)',
    "com.microsoft.FusedMatMul<alpha = 0.5, transA = 1, transBatchA = 1, transBatchB = 1>(x, x)",
    '$y = Einsum<equation = "bij, bj -> ib">(x, m); $a = Slice(x, [1], [4], [2]); $z = Det($a)',
]

FROM_DATA = [
    "$y = ReduceMean<keepdims = 0>(x, axis); $z = ReduceMax(x, axis); $z2 = CumSum(x, axis)",
    "$y = Unsqueeze(m, axis); $z = Squeeze($y, axis); $z2 = Slice(x, [1], [3], axis)",
    "$y = Reshape(x, sizes); $a = Abs(sizes); $z = Tile(m, $a)",
    '$y = Pad(m, widths); $z = Pad<mode = "edge">(m, widths); $z2 = Pad(x, [1, 2], 0.5, axis)',
    "$a = Neg(axis); $y, $z = TopK(x, $a)",
]

OPSET_9 = [
    "ImageScaler<scale = 0.25, bias = [1.0, -2.0, 0.5, 3.0]>(image)",
    "$y = Clip<min = -0.5>(x); $z = Hardmax(x); $z2 = ReduceSum<axes = [1], keepdims = 0>(x)",
    "$y = Slice<starts = [1, -3], ends = [2147483647, -1]>(x); $z = Pad<pads = [1, 0, 0, 2], value = 3.0>(m)",
    "$a = Unsqueeze<axes = [0, 2]>(x); $y = Squeeze<axes = [2]>($a); $z, $z2 = Split<axis = 2, split = [3, 1]>(x)",
    "$y, $z = TopK<k = 2, axis = 1>(x)",
]

NEWEST = [
    *each("Expm1 Log1p Swish<alpha=0.5> LogCumSumExp BitCast<to=6>", "(m)"),
    "$y = CumProd<exclusive = 1>(x, 1); $z = Mod(x, -0.7); $z2 = Gemm<transB = 1>(x, w, bias)",
    'ScatterElements<axis = 1, reduction = "mean">(i, picks, i)',
    "$y = Pack<bits = 3, axis = 0>(u); $a = Size(p); $z = Unpack<bits = 3, axis = 0>($y, $a)",
    "$y = Pack<radix = 9, group_size = 3, output_type = 12>(u); $z = Unpack<radix = 9, group_size = 3>($y, 4)",
    "$a = Reshape(image, [4, -1, 1]); $b = Slice($a, [0], [2], [1]); $c = Tile($b, [1, 2, 3]); $d = Abs(picks);"
    "$e = Mod($d, 4); $y = GroupedMatMul(m, $c, $e)",
    *[
        f"$a = Cast<to = {to}, saturate = {on}>(special); $y = Cast<to = 1>($a)"
        for to in range(17, 21)
        for on in (0, 1)
    ],
    *[f"$a = Cast<to = {to}>(i); $b = CastLike(picks, $a); $y = Cast<to = 1>($b)" for to in (21, 22, 23, 25, 26)],
    *[f'$a = Cast<to = 24, round_mode = "{way}">(m); $y = Cast<to = 1>($a)' for way in ("up", "down", "nearest")],
]

TABLES = {
    "elementwise": (ELEMENTWISE, 21, by_runtime),
    "movement": (MOVEMENT, 21, by_runtime),
    "reductions": (REDUCTIONS, 21, by_runtime),
    "from_data": (FROM_DATA, 21, by_runtime),
    "opset_9": (OPSET_9, 9, by_runtime),
    "newest": (NEWEST, 29, by_reference),
}


@pytest.mark.parametrize("table", TABLES)
def test_against_a_peer(tenon, table):
    lines, opset, peer = TABLES[table]
    assert_agrees(tenon, model_of(lines, opset), *map(inputs_of, (1, 2, 9)), peer=peer)


def test_empty_tensors(tenon):
    lines = ["Reshape(x, [0, -1])", "ReduceSum(x, [0])", "ReduceLogSumExp(m, [0])", "Pad(m, [1, 0, 0, 0], 2.0)"]
    results = tenon.run(tenon.build(save_onnx(tenon, model_of(lines, 21))), *inputs_of(0).values())
    wanted = [np.zeros((0, 12)), np.zeros((1, 3, 4)), np.full((1, 4), -inf), np.full((1, 4), 2)]
    for got, array in zip(results, wanted, strict=True):
        assert_close(got, np.float32(array))


def test_a_computed_size_of_reshape_may_be_special(tenon):
    """The size is -1, 0 and 1 in turn."""
    lines = [
        "$a = Shape<end = 1>(x); $b = Sub($a, [2]); $c = Concat<axis = 0>($b, [3], [4]); $d = ReduceSum(x, [0]);"
        "$y = Reshape($d, $c)",
        "$a = Shape<end = 1>(x); $b = Mod($a, [2]); $c = Concat<axis = 0>($b, [-1]); $y = Reshape(x, $c)",
    ]
    assert_agrees(tenon, model_of(lines, 21), *map(inputs_of, (1, 2, 3)), peer=by_runtime)


def test_reshape_copies_a_size_where_an_empty_axis_moves(tenon):
    """With no rows, (0, 3, 4) becomes (2, 3, 0)."""
    moved = "$a = Shape<end = 1>(x); $b = Concat<axis = 0>([2], $a, [-1]); "
    lines = [
        moved + "$y = Reshape(x, $b)",
        moved + "$c = Reshape(x, $b); $d = Abs($c); $y = Transpose<perm = [2, 0, 1]>($d)",
        moved + "$c = Reshape(x, $b); $y = ReduceSum($c, [2])",
        moved + "$c = Reshape(x, $b); $y = Shape($c)",
    ]
    assert_agrees(tenon, model_of(lines, 21), *map(inputs_of, (0, 1, 5)), peer=by_runtime)


def test_computed_shapes_keep_their_sizes(tenon):
    lines = [
        "$a = Shape<end = 1>(x); $b = Concat<axis = 0>([2], $a, [-1]); $c = Reshape(x, $b);"
        "$d = Transpose<perm = [0, 2, 1]>($c); $y = MatMul($c, $d)",
        "$a = Size(p); $b = Cast<to = 1>($a); $c = Range(0.0, $b, 1.0); $d = Shape<end = 1>(x);"
        "$e = Concat<axis = 0>($d, [1]); $y = Expand($c, $e)",
        "$a = Slice(x, [0], [9223372036854775807]); $y = Concat<axis = 0>($a, x)",
    ]
    script = tenon("opt", save_onnx(tenon, model_of(lines, 21))).stdout
    assert "match_cast" not in script
    assert re.findall(r"y_\d: R.Tensor\((\(.*?\))", script) == ["(2, n, n)", "(n, n)", "(n * 2, 3, 4)"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Reshape(x, [-1, -1])", "only one size may be -1"),
        ("Reshape(w, [3, 7])", "another number of elements"),
        ("Squeeze(x, [1])", "squeezed axis is not 1"),
        ("ReduceSum(x, [1, -2])", "named twice"),
        ("Unsqueeze(x, [4])", "axis 4 is out of range for rank 4"),
        ("Slice(x, [0], [1, 2])", "must have one length"),
        ("Pad(x, [1, 2])", "two numbers for each axis"),
        ("$y, $z = Split<axis = 1>(x, [1, 1])", "do not add up"),
        ("ImageScaler<bias = [1.0]>(image)", "a number for each channel"),
        ("Add(x, p)", "must have one type"),
        ("Cast<to = 8>(x)", "string, which is not supported"),
        ("Range(0, [1, 2], 1)", "'limit' must have one element"),
        ("$a = Cast<to = 7>(p); $y = Reshape(x, $a)", "must have a fixed number of elements"),
    ],
)
def test_refusals(tenon, line, message):
    assert message in refusal(tenon, model_of([line], 21))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Squeeze(x)", "symbolic size that is 1"),
        ("$a = Mul(axis, 9); $y = ReduceSum(x, $a)", "an axis is out of range"),
        ("$a = Neg(sizes); $y = Reshape(x, $a)", "another number of elements"),
    ],
)
def test_failed_calls(tenon, line, message):
    library = tenon.build(save_onnx(tenon, model_of([line], 21)))
    assert message in tenon.run_fails(library, *inputs_of(1).values())


def test_elu_is_accurate_near_zero(tenon):
    x = np.concatenate([-np.geomspace(1e-30, 100, 5000), [0, 3, 1e30, inf, -inf, nan]]).astype("float32")
    (result,) = tenon.run(tenon.build(save_onnx(tenon, onnx_model("y = Elu(x)", {"x": x}))), x)
    wanted = np.where(x > 0, x, np.expm1(np.minimum(x, 0).astype("float64")))
    assert_close(result, wanted.astype("float32"), rtol=5e-7, atol=0)

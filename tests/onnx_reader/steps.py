"""The steps of which graphs.py makes random graphs. Each adds nodes that use `x`, and names its result, or gives None."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LAST = 2**63 - 1


@dataclass
class Value:
    name: str
    arrays: list[Any]  # One for each call.
    is_exact: bool  # It has not been rounded, so that comparing it gives the same answer everywhere.

    @property
    def rank(self) -> int:
        return int(self.arrays[0].ndim)

    @property
    def dtype(self) -> Any:
        return self.arrays[0].dtype

    def fixed(self, axis: int) -> int:
        """The size if it is the same in every call, and otherwise 0."""
        sizes = {array.shape[axis] for array in self.arrays}
        return int(sizes.pop()) if len(sizes) == 1 else 0


class Graph:
    def __init__(self, chance: random.Random, opset: int) -> None:
        self.chance, self.opset = chance, opset
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.values: list[Value] = []
        self.numbers = itertools.count()
        self.is_exact = True  # Of the step that is being added.

    def __call__(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        """Adds a node, and names one of its outputs."""
        names = [self.name(operator) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return self.chance.choice(names)

    def name(self, word: str) -> str:
        return f"{word}{next(self.numbers)}"

    def as_data(self, array: Any) -> str:
        raise NotImplementedError

    def pick(self, *choices: Any) -> Any:
        return self.chance.choice(choices)

    def quarters(self, sizes: list[int]) -> Any:
        generator = np.random.default_rng(self.chance.getrandbits(32))
        return np.asarray(generator.integers(-6, 7, sizes) / 4, "float32")

    def constant(self, numbers: Any, dtype: Any = "int64") -> str:
        tensor = numpy_helper.from_array(np.asarray(numbers, dtype), self.name("weight"))
        if self.pick(True, False):
            return self("Constant", value=tensor)
        self.weights.append(tensor)
        return str(tensor.name)

    def weight(self, *sizes: int, dtype: Any = "float32") -> str:
        return self.constant(self.quarters(list(sizes)), dtype)

    def integers(self, numbers: Any) -> str:
        """Mostly a constant, but sometimes an input of the graph."""
        return self.as_data(np.asarray(numbers, "int64")) if self.chance.random() < 0.08 else self.constant(numbers)

    def with_axes(self, operator: str, since: int, x: str, axes: list[int], **attributes: Any) -> str:
        """A node whose axes became an input in that opset."""
        if self.opset < since:
            return self(operator, x, axes=axes, **attributes)
        return self(operator, x, self.integers(axes), **attributes)

    def axes(self, rank: int, count: int = 0) -> list[int]:
        axes = self.chance.sample(range(rank), count or self.chance.randint(1, rank))
        return [axis - rank if self.opset >= 11 and self.pick(True, False) else axis for axis in axes]

    def axis(self, x: Value) -> int:
        return self.axes(x.rank, 1)[0]

    def other(self, x: Value) -> Value:
        other = self.chance.choice([value for value in self.values if value.dtype == x.dtype])
        self.is_exact &= other.is_exact
        return other

    def size(self, x: Value, axis: int) -> str:
        """A size as a vector of one element."""
        axis %= x.rank
        shape, way = self("Shape", x.name), self.pick("gather", "scalar", "narrow", "part")
        if way == "part" and self.opset >= 15:
            return self("Shape", x.name, start=axis, end=axis + 1)
        if way == "scalar":
            return self.with_axes("Unsqueeze", 13, self("Gather", shape, self.constant(axis)), [0])
        if way == "narrow":
            narrow = self("Gather", self("Cast", shape, to=TensorProto.INT32), self.constant([axis]))
            return self("Cast", narrow, to=TensorProto.INT64)
        return self("Gather", shape, self.constant([axis]))

    def computed_size(self, x: Value, axis: int) -> str:
        size = self.size(x, axis)
        operator = self.pick(None, None, "Add", "Sub", "Mul", "Div", "Mod", "Min", "Max")
        return self(operator, size, self.constant([self.pick(1, 2, 3)])) if operator else size

    def any_size(self) -> str:
        x = self.chance.choice([value for value in self.values if value.rank])
        return self.computed_size(x, self.axis(x))

    def scalar(self, vector: str) -> str:
        return self.with_axes("Squeeze", 13, vector, [0])

    def joined(self, *vectors: str) -> str:
        return self("Concat", *vectors, axis=0)


Step = Callable[[Graph, Value], str | None]
STEPS: list[Step] = []


def step(rank: int = 0, *, floats: bool = False, exact: bool = False, rounds: bool = False) -> Callable[[Step], Step]:
    """Registers a step for values of at least that rank, which may have to be floats, or exact."""

    def register(function: Step) -> Step:
        def guarded(graph: Graph, x: Value) -> str | None:
            if x.rank < rank or (floats and x.dtype != "float32") or (exact and not x.is_exact):
                return None
            graph.is_exact &= not rounds
            return function(graph, x)

        STEPS.append(guarded)
        return function

    return register


# Elementwise


@step(floats=True, rounds=True)
def smooth(graph: Graph, x: Value) -> str:
    names = "Sigmoid Tanh Erf Sin Softplus Softsign Elu Selu HardSigmoid HardSwish LeakyRelu Gelu Mish Celu"
    return graph(graph.pick(*names.split()), x.name)


@step(exact=True)
def abrupt(graph: Graph, x: Value) -> str:
    return graph(graph.pick("Floor", "Ceil", "Round", "Sign", "Abs", "Neg", "Relu"), x.name)


@step()
@step()
def binary(graph: Graph, x: Value) -> str:
    sizes = [graph.pick(1, x.fixed(axis) or 1) for axis in range(graph.chance.randint(0, x.rank), x.rank)]
    other = graph.other(x).name if graph.pick(True, True, False) else graph.weight(*sizes, dtype=x.dtype)
    return graph(graph.pick("Add", "Sub", "Mul", "Max", "Min", "Sum"), *graph.chance.sample([x.name, other], 2))


@step(floats=True, rounds=True)
def scale(graph: Graph, x: Value) -> str:
    size = graph("Cast", graph.any_size(), to=TensorProto.FLOAT)
    return graph.pick(graph("Div", x.name, graph("Sqrt", size)), graph("Pow", x.name, graph.constant(2, "float32")))


@step(exact=True)
def choose(graph: Graph, x: Value) -> str | None:
    other = graph.other(x)
    condition = graph(graph.pick("Less", "Greater", "Equal", "LessOrEqual"), x.name, other.name)
    return graph("Where", condition, graph.weight(dtype=x.dtype), x.name) if other.is_exact else None


@step(exact=True)
def cast(graph: Graph, x: Value) -> str:
    types = [TensorProto.FLOAT] * 3 + [TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL]
    return graph("Cast", x.name, to=graph.pick(*types))


@step()
def to_float(graph: Graph, x: Value) -> str | None:
    return graph("Cast", x.name, to=TensorProto.FLOAT) if x.dtype != "float32" else None


# Shapes and movement


@step(1)
@step(2)
def reshape(graph: Graph, x: Value) -> str:
    sizes = [graph.size(x, axis) for axis in range(x.rank)]
    at, way = graph.chance.randrange(x.rank), graph.pick("merge", "split", "shuffle", "copy")
    if way == "merge" and at:
        sizes[at - 1 : at + 1] = [graph("Mul", sizes[at - 1], sizes[at])]
    elif way == "split" and all(array.shape[at] % 2 == 0 for array in x.arrays):
        sizes[at : at + 1] = graph.chance.sample([graph.constant([2]), graph("Div", sizes[at], graph.constant([2]))], 2)
    elif way == "copy":
        sizes[at:] = [graph.integers([0]), graph.constant([1]), *sizes[at + 1 :]]
    else:
        graph.chance.shuffle(sizes)
    if graph.pick(True, False):
        sizes[graph.chance.randrange(len(sizes))] = graph.integers([-1])
    return graph("Reshape", x.name, graph.joined(*sizes))


@step()
def change_rank(graph: Graph, x: Value) -> str:
    ones = [axis for axis in range(x.rank) if x.fixed(axis) == 1]
    if ones:
        return graph.with_axes("Squeeze", 13, x.name, [graph.pick(*ones)])
    if x.rank > 2:
        return graph("Flatten", x.name, axis=graph.axis(x))
    return graph.with_axes("Unsqueeze", 13, x.name, graph.axes(x.rank + 2, 2))


@step(2)
def transpose(graph: Graph, x: Value) -> str:
    return graph("Transpose", x.name, perm=graph.chance.sample(range(x.rank), x.rank))


@step(1)
def concat(graph: Graph, x: Value) -> str:
    return graph("Concat", x.name, graph.other(x).name, *[x.name] * graph.pick(0, 1), axis=graph.axis(x))


@step(1)
def split(graph: Graph, x: Value) -> str:
    axis = graph.axis(x)
    if graph.opset < 13 or graph.pick(True, False):
        return graph("Split", x.name, outputs=2, axis=axis, **({"num_outputs": 2} if graph.opset >= 18 else {}))
    first = graph.pick(graph.integers([1]), graph.computed_size(x, axis))
    return graph("Split", x.name, graph.joined(first, graph("Sub", graph.size(x, axis), first)), outputs=2, axis=axis)


@step(1)
@step(1)
def slice_of(graph: Graph, x: Value) -> str:
    axis, stride = graph.axis(x), graph.pick(1, 1, 1, 2, 3, -1, -2)
    start = graph.pick(0, 0, 1, 2, -1, -2, -9) if stride > 0 else graph.pick(-1, -1, -2, -9, 2, LAST)
    end = graph.pick(LAST, LAST, -1, 1, 3, 2**31 - 1) if stride > 0 else graph.pick(-LAST, -LAST, 0, -3)
    if graph.opset < 10:
        return graph("Slice", x.name, starts=[start], ends=[end], axes=[axis])
    bounds = [graph.integers([start]), graph.integers([end])]
    if graph.pick(True, False):
        size = graph.any_size()
        bounds[graph.pick(0, 1, 1)] = graph.pick(size, size, graph("Neg", size))
    return graph("Slice", x.name, *bounds, graph.integers([axis]), graph.integers([stride]))


@step()
def expand(graph: Graph, x: Value) -> str:
    """PyTorch replaces each -1 with a 1 in this way."""
    sizes = [graph.any_size() if x.fixed(axis) == 1 else graph.constant([-1]) for axis in range(x.rank)]
    sizes = [graph.size(x, axis) if graph.pick(0, 0, 1) else size for axis, size in enumerate(sizes)]
    shape = graph.joined(graph.any_size(), *sizes)
    ones = graph("ConstantOfShape", graph("Shape", shape), value=numpy_helper.from_array(np.ones(1, "int64")))
    return graph("Expand", x.name, graph("Where", graph("Equal", shape, graph("Neg", ones)), ones, shape))


@step(1)
def tile(graph: Graph, x: Value) -> str:
    counts = [graph.any_size() if graph.pick(0, 0, 1) else graph.integers([graph.pick(1, 1, 2)]) for _ in range(x.rank)]
    return graph("Tile", x.name, graph.joined(*counts))


@step(1)
def pad(graph: Graph, x: Value) -> str:
    mode = graph.pick("constant", "constant", "edge", "reflect", "wrap")
    widths = [graph.pick(0, 0, 0, 1, 2, -1 if mode == "constant" else 1) for _ in range(2 * x.rank)]
    if graph.opset < 11:
        return graph("Pad", x.name, pads=widths, mode=mode, value=1.5)
    last = graph.any_size() if graph.pick(0, 0, 1) and mode != "reflect" else graph.constant(widths[-1:])
    return graph("Pad", x.name, graph.joined(graph.integers(widths[:-1]), last), graph.weight(dtype=x.dtype), mode=mode)


@step(2)
def triangle(graph: Graph, x: Value) -> str:
    return graph("Trilu", x.name, graph.pick(graph.integers(0), graph.scalar(graph.any_size())), upper=graph.pick(0, 1))


# Indexing


@step(1)
def gather(graph: Graph, x: Value) -> str:
    axis = graph.axis(x)
    limit = graph.scalar(graph.computed_size(x, axis))
    positions = graph("Range", graph.constant(graph.pick(0, 0, 1, -1)), limit, graph.integers(graph.pick(1, 1, 2)))
    indices = graph.pick(positions, positions, limit, graph.integers(graph.pick(0, -1, [0, -1], [[0], [-1]])))
    return graph("Gather", x.name, indices, axis=axis)


@step(1, floats=True)
def add_positions(graph: Graph, x: Value) -> str:
    size = graph.size(x, -1)
    if graph.pick(True, False):
        return graph("Add", x.name, graph("Slice", graph.weight(64), graph.constant([0]), size))
    limit = graph("Cast", graph.scalar(size), to=TensorProto.FLOAT)
    return graph("Sub", x.name, graph("Range", graph.constant(0, "float32"), limit, graph.constant(1, "float32")))


@step(1, exact=True)
def select_by_data(graph: Graph, x: Value) -> str:
    is_chosen = graph("Greater", x.name, graph.constant(-1, x.dtype))
    if graph.pick(True, False):
        return graph("Compress", x.name, graph("Reshape", is_chosen, graph.constant([-1])))
    places = graph("Transpose", graph("NonZero", is_chosen))
    chosen = graph("GatherND", x.name, places)
    return graph.pick(chosen, graph("ScatterND", x.name, places, graph("Neg", chosen)))


@step(1, exact=True)
def order(graph: Graph, x: Value) -> str:
    axis = graph.axis(x)
    if graph.pick(True, False):
        count = graph.pick(graph.integers([1]), graph.computed_size(x, axis))
        return graph("TopK", x.name, count, outputs=2, axis=axis)
    places = graph(graph.pick("ArgMax", "ArgMin"), x.name, axis=axis)
    picked = graph("GatherElements", x.name, places, axis=axis)
    return graph.pick(places, picked, graph("ScatterElements", x.name, places, graph("Neg", picked), axis=axis))


# Reductions and products


@step(1)
def reduce(graph: Graph, x: Value) -> str:
    rounding = ["Mean", "L2", "LogSumExp"] if x.dtype.kind == "f" else []
    name = graph.pick("Sum", "Max", "Min", "L1", "SumSquare", *rounding)
    graph.is_exact &= name not in rounding
    since = 13 if name == "Sum" else 18
    return graph.with_axes(f"Reduce{name}", since, x.name, graph.axes(x.rank), keepdims=graph.pick(0, 1))


@step(1)
def running_sum(graph: Graph, x: Value) -> str:
    return graph("CumSum", x.name, graph.integers(graph.axis(x)), exclusive=graph.pick(0, 1), reverse=graph.pick(0, 1))


@step(1, floats=True)
def linear(graph: Graph, x: Value) -> str:
    depth, width = x.fixed(-1) or 1, graph.pick(1, 4, 6, 17)
    if x.rank == 2:
        return graph("Gemm", x.name, graph.weight(width, depth), graph.weight(width), transB=1, alpha=0.5)
    return graph("MatMul", x.name, graph.weight(depth, width))


@step(2, floats=True, rounds=True)
def attend(graph: Graph, x: Value) -> str:
    bounded = graph("Tanh", x.name)
    keys = graph("Transpose", bounded, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = graph.pick(
        graph("MatMul", bounded, keys), graph("Einsum", bounded, bounded, equation="...ik,...jk->...ij")
    )
    return graph("MatMul", graph("Softmax", scores, axis=x.rank - 1), x.name)


# Layers of networks


@step(1, floats=True, rounds=True)
def normalize(graph: Graph, x: Value) -> str:
    if graph.opset >= 17 and x.fixed(-1):
        return graph("LayerNormalization", x.name, graph.weight(x.fixed(-1)), graph.weight(x.fixed(-1)), epsilon=0.1)
    if x.rank > 2 and x.fixed(1):
        return graph("InstanceNormalization", x.name, graph.weight(x.fixed(1)), graph.weight(x.fixed(1)), epsilon=0.1)
    return graph(graph.pick("Softmax", "LogSoftmax"), x.name, axis=graph.axis(x))


def window(graph: Graph, x: Value) -> dict[str, Any]:
    """The padding makes room for the window in any image."""
    taps = [graph.pick(1, 2, 3) for _ in range(x.rank - 2)]
    pads = [count // 2 for count in taps] + [(count - 1) // 2 for count in taps]
    return {"kernel_shape": taps, "pads": pads, "strides": [graph.pick(1, 1, 2) for _ in taps]}


@step(3, floats=True, rounds=True)
@step(3, floats=True, rounds=True)
def convolve(graph: Graph, x: Value) -> str:
    options, depth = window(graph, x), x.fixed(1) or 1
    if graph.pick(0, 0, 1):
        return graph("ConvTranspose", x.name, graph.weight(depth, 3, *options["kernel_shape"]), **options)
    groups = graph.pick(1, depth)
    weight = graph.weight(2 * depth, depth // groups, *options["kernel_shape"])
    return graph("Conv", x.name, weight, graph.weight(2 * depth), group=groups, **options)


@step(3, floats=True, rounds=True)
def pool(graph: Graph, x: Value) -> str:
    operator = graph.pick("MaxPool", "AveragePool", "GlobalAveragePool")
    return graph(operator, x.name, **({} if operator.startswith("Global") else window(graph, x)))


@step(3, floats=True, rounds=True)
def resize(graph: Graph, x: Value) -> str:
    scales = graph.constant([1] * (x.rank - 2) + [graph.pick(1, 2, 0.5), graph.pick(2, 1.5)], "float32")
    return graph("Resize", x.name, graph.constant([], "float32"), scales, mode=graph.pick("nearest", "linear"))


@step(2, floats=True, rounds=True)
def batch_norm(graph: Graph, x: Value) -> str:
    depth = x.fixed(1) or 1
    variance = graph.constant(abs(graph.quarters([depth])) + 1, "float32")
    return graph("BatchNormalization", x.name, graph.weight(depth), graph.weight(depth), graph.weight(depth), variance)


@step(floats=True, exact=True)
def quantize(graph: Graph, x: Value) -> str:
    scale, zero = graph.constant(graph.pick(0.125, 0.5), "float32"), graph.constant(3, graph.pick("int8", "uint8"))
    return graph("DequantizeLinear", graph("QuantizeLinear", x.name, scale, zero), scale, zero)


@step(3, floats=True, rounds=True)
def recur(graph: Graph, x: Value) -> str:
    (operator, gates), count = graph.pick(("GRU", 3), ("LSTM", 4)), graph.pick(1, 2)
    weights = graph.weight(count, gates * 2, x.fixed(-1) or 1), graph.weight(count, gates * 2, 2)
    direction = "bidirectional" if count == 2 else graph.pick("forward", "reverse")
    return graph(operator, graph("Tanh", x.name), *weights, outputs=2, hidden_size=2, direction=direction)


# Control flow


def subgraph(graph: Graph, inputs: list[onnx.ValueInfoProto], build: Callable[[], list[str]]) -> onnx.GraphProto:
    """Moves the nodes that `build` adds into a graph of their own, whose outputs it names."""
    first = len(graph.nodes)
    outputs = [onnx.ValueInfoProto(name=name) for name in build()]
    nodes, graph.nodes[first:] = graph.nodes[first:], []
    return helper.make_graph(nodes, "inner", inputs, outputs)


@step(1)
def branch(graph: Graph, x: Value) -> str:
    condition = graph("Greater", graph.any_size(), graph.constant([2]))
    arms = [subgraph(graph, [], lambda: [graph.pick(slice_of, concat, running_sum, pad)(graph, x)]) for _ in range(2)]
    return graph("If", condition, then_branch=arms[0], else_branch=arms[1])


@step(1, floats=True)
def loop(graph: Graph, x: Value) -> str:
    """It carries a tensor, which may grow, and collects a row from each trip."""
    trip, going, carried = (graph.name(word) for word in ("trip", "going", "carried"))
    inputs = [
        helper.make_tensor_value_info(trip, TensorProto.INT64, []),
        helper.make_tensor_value_info(going, TensorProto.BOOL, []),
        helper.make_tensor_value_info(carried, TensorProto.FLOAT, [None] * x.rank),
    ]

    def build() -> list[str]:
        row = graph("Gather", x.name, trip)
        after = graph("Concat", carried, x.name, axis=0) if graph.pick(0, 0, 1) else graph("Add", carried, row)
        return [graph("Identity", going), after, graph("Neg", row)]

    count = graph.scalar(graph.computed_size(x, 0))
    return graph("Loop", count, graph.constant(True, "bool"), x.name, outputs=2, body=subgraph(graph, inputs, build))

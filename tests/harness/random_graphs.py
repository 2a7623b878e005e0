"""Random graphs of operators, whose results can be compared between two builds without false alarms.

Inputs are small whole numbers, so most arithmetic is exact in any order. Each value carries a bound on its elements and
on their error. An operator with a jump, such as a comparison, is applied only to exact values.
"""

import math
import random
import re
from dataclasses import dataclass

import numpy as np

SIZES = [1, 1, 2, 3, 3, 4, 5, 7, 8, 8, 13, 16, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100]
SYMBOLS = ["n", "m"]
LARGEST_SYMBOL = 37
WIDTHS = [3, 16, 24, 32, 40, 64, 64, 96, 128, 130, 257]
MOST_ELEMENTS = 400_000
DTYPES = ["float32"] * 8 + ["float16", "float64", "int32", "int8"]


@dataclass
class Value:
    name: str
    shape: tuple  # Of numbers, and of expressions in the symbols as text.
    bound: float
    error: float = 0
    call: str = ""  # Empty for a parameter.
    dtype: str = ""
    low: int = 0  # A parameter's least element.
    is_weight: bool = False


class Unsuitable(Exception):
    """The operator does not apply to the value that was drawn."""


def need(condition):
    if not condition:
        raise Unsuitable


def size_at(size, symbols=None):
    return eval(str(size).replace("T.min", "min"), symbols or dict.fromkeys(SYMBOLS, LARGEST_SYMBOL))


def product(sizes):
    if all(isinstance(size, int) for size in sizes):
        return math.prod(sizes)
    return sizes[0] if len(sizes) == 1 else " * ".join(f"({size})" for size in sizes)


def replaced(shape, axis, *sizes):
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def shape_text(shape, quote=""):
    return "[" + ", ".join(str(size) if isinstance(size, int) else f"{quote}{size}{quote}" for size in shape) + "]"


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.seed = seed
        self.dtype = self.random.choice(DTYPES)
        self.is_float = self.dtype.startswith("float")
        self.is_symbolic = self.random.random() < 0.4
        self.epsilon = float(np.finfo(self.dtype).eps) if self.is_float else 0
        self.attributes = {"tir_var_upper_bound": {"n": LARGEST_SYMBOL}} if self.chance(0.5) else {}
        self.values = []
        start, self.operators = self.random.choice(THEMES)
        self.parameter(start(self), may_bind=False)
        calls = self.random.randint(3, 14)
        for _ in range(200):
            if len(self.computed()) < calls:
                self.grow()
        self.results = [value for value in self.computed() if not self.is_used(value) or self.chance(0.1)]

    def computed(self):
        return [value for value in self.values if value.call]

    def parameters(self, bound):
        return [value for value in self.values if not value.call and value.is_weight == bound]

    def is_used(self, value):
        return any(value.name in other.call for other in self.values)

    def allows_empty(self):
        """Whether a symbol may be 0."""
        return not re.search("argmax|conv|pool|resize", self.script())

    def script(self):
        parameters = [
            f'{value.name}: R.Tensor({shape_text(value.shape, chr(34))}, "{value.dtype}")'
            for value in self.parameters(False) + self.parameters(True)
        ]
        results = ", ".join(value.name for value in self.results)
        lines = [
            "@R.function",
            f"def main(sizes: R.Shape({SYMBOLS}), {', '.join(parameters)}):",
            f"    R.func_attr({self.attributes})",
            *(f"    {symbol} = T.int64()" for symbol in SYMBOLS),
            *(f"    {value.name} = {value.call}" for value in self.computed()),
            f"    return ({results},)",
        ]
        return "\n".join(lines) + "\n"

    def arrays(self, bound, symbols=None):
        generator = np.random.default_rng(self.seed + bound)
        return {
            value.name: np.asarray(
                generator.integers(value.low, value.bound + 1, [size_at(size, symbols) for size in value.shape])
            ).astype(value.dtype)
            for value in self.parameters(bound)
        }

    # Drawing

    def chance(self, probability):
        return self.random.random() < probability

    def size(self, choices=SIZES):
        return self.random.choice(SYMBOLS if self.is_symbolic and self.chance(0.3) else choices)

    def axis(self, x):
        need(x.shape)
        return self.random.randrange(len(x.shape))

    def static_axis(self, x):
        axis = self.axis(x)
        need(isinstance(x.shape[axis], int))
        return axis

    def add(self, value):
        value.name, value.dtype = f"g{self.seed}v{len(self.values)}_", value.dtype or self.dtype
        self.values.append(value)
        return value

    def parameter(self, shape, low=-3, high=3, dtype="", may_bind=True):
        shape = list(shape)
        while not may_bind and size_at(product(shape)) > MOST_ELEMENTS // 4:
            shape[self.random.randrange(len(shape))] = self.random.choice(SIZES[:8])
        need(size_at(product(shape)) <= MOST_ELEMENTS)
        is_weight = may_bind and isinstance(product(shape), int) and self.chance(0.7)
        return self.add(Value("", tuple(shape), max(high, 0), dtype=dtype, low=low, is_weight=is_weight))

    def operands(self):
        return [value for value in self.values if value.dtype == self.dtype and (value.call or value.low < 0)]

    def partner(self, shape):
        """An earlier value of that shape, or a new parameter."""
        alike = [value for value in self.operands() if value.shape == tuple(shape)]
        return self.random.choice(alike) if alike and self.chance(0.7) else self.parameter(shape)

    def emit(self, call, shape, bound, error=0, roundings=0):
        """`roundings` is how many epsilons of the bound the call may add, unless all stays whole and small."""
        need(size_at(product(shape)) <= MOST_ELEMENTS and len(shape) <= 5)
        if error or bound * self.epsilon > 1:
            error += roundings * self.epsilon * bound
        need(not self.is_float or (bound < 3e4 and error <= 0.02 * max(bound, 1)))
        return self.add(Value("", tuple(shape), min(bound, 1e9), error, call))

    def moved(self, call, shape, *sources):
        return self.emit(call, shape, max(x.bound for x in sources), max(x.error for x in sources))

    def smooth(self, call, shape, bound, error):
        need(self.is_float)
        return self.emit(call, shape, bound, error + self.epsilon * bound, roundings=16)

    def summed(self, call, shape, count, a, b=None):
        """A sum of `count` elements of a, or of products with b's."""
        count, factor, slip = size_at(count), b.bound if b else 1, b.error if b else 0
        error = count * (a.error * (factor + slip) + slip * a.bound)
        return self.emit(call, shape, count * a.bound * factor, error, roundings=4 + math.sqrt(count))

    def grow(self):
        before = len(self.values)
        operands = self.operands()
        latest = [value for value in operands if value.call][-1:] or operands
        try:
            self.random.choice(self.operators)(self, self.random.choice(latest if self.chance(0.7) else operands))
        except Unsuitable:
            del self.values[before:]


# Operators. Each adds a call on x to the graph.


def unary(graph, x):
    name = graph.random.choice(["abs", "negative", "nn.relu"])
    graph.moved(f"R.{name}({x.name})", x.shape, x)


def clip(graph, x):
    graph.emit(f"R.clip({x.name}, -2, 3)", x.shape, 3, x.error)


def activation(graph, x):
    name = graph.random.choice(["tanh", "sigmoid", "erf", "nn.gelu", "nn.silu", "nn.gelu_tanh"])
    graph.smooth(f"R.{name}({x.name})", x.shape, max(x.bound, 1) if "nn" in name else 1, 1.2 * x.error)


def binary(graph, x):
    shape = x.shape
    if graph.chance(0.5):
        shape = [1 if graph.chance(0.4) else size for size in shape[graph.random.randint(0, len(shape)) :]]
    a, b = graph.random.sample([x, graph.partner(shape)], 2)
    name = graph.random.choice(["add", "add", "subtract", "multiply", "multiply", "maximum", "minimum"])
    call = f"R.{name}({a.name}, {b.name})"
    if name == "multiply":
        graph.summed(call, x.shape, 1, a, b)
    else:
        graph.emit(call, x.shape, a.bound + b.bound, a.error + b.error, roundings=1)


def scale(graph, x):
    graph.emit(f'R.multiply({x.name}, R.const(2, "{graph.dtype}"))', x.shape, 2 * x.bound, 2 * x.error)


def choose(graph, x):
    y, z = graph.partner(x.shape), graph.partner(x.shape[1:])
    need(not x.error and not z.error)
    graph.moved(f"R.where(R.less({x.name}, {z.name}), {y.name}, {x.name})", x.shape, x, y)


def convert(graph, x):
    need(not x.error)
    other = graph.random.choice(["int32", "int8", "float64", "bool", "bfloat16"])
    graph.emit(f'R.astype(R.astype({x.name}, "{other}"), "{graph.dtype}")', x.shape, x.bound * 1.01)


def permute(graph, x):
    order = graph.random.sample(range(len(x.shape)), len(x.shape))
    graph.moved(f"R.permute_dims({x.name}, {order})", [x.shape[axis] for axis in order], x)


def reshape(graph, x):
    axis = graph.axis(x)
    merged = x.shape[axis : axis + graph.random.randint(1, 3)]
    size = product(merged)
    sizes = [size]
    if isinstance(size, int) and graph.chance(0.7):
        factor = graph.random.choice([each for each in range(1, size + 1) if size % each == 0])
        sizes = [factor, size // factor]
    shape = (*x.shape[:axis], *sizes, *x.shape[axis + len(merged) :])
    graph.moved(f"R.reshape({x.name}, {shape_text(shape)})", shape, x)


def broadcast(graph, x):
    axis = graph.random.randint(0, len(x.shape))
    shape = (*x.shape[:axis], graph.random.choice([1, 2, 3, graph.size()]), *x.shape[axis:])
    graph.moved(f"R.broadcast_to(R.expand_dims({x.name}, {axis}), {shape_text(shape)})", shape, x)


def cut(graph, x):
    axis = graph.static_axis(x)
    size = x.shape[axis]
    begin, end = graph.random.randint(-size, size), graph.random.randint(-size - 1, size + 1)
    stride = graph.random.choice([1, 1, 1, 2, 3, -1])
    length = len(range(size)[begin:end:stride])
    need(length)
    graph.moved(
        f"R.strided_slice({x.name}, [{axis}], [{begin}], [{end}], [{stride}])", replaced(x.shape, axis, length), x
    )


def trim(graph, x):
    """The start or the end of an axis, whose size may be symbolic."""
    axis, most = graph.axis(x), graph.random.choice(SIZES)
    size = x.shape[axis]
    begin, end = graph.random.choice([(0, most), (-most, 2**63 - 1)])
    shape = replaced(x.shape, axis, min(size, most) if isinstance(size, int) else f"T.min({size}, {most})")
    graph.moved(f"R.strided_slice({x.name}, [{axis}], [{begin}], [{end}])", shape, x)


def halve(graph, x):
    axis = graph.static_axis(x)
    need(x.shape[axis] % 2 == 0)
    shape = replaced(x.shape, axis, x.shape[axis] // 2)
    a, b = (graph.moved(f"R.split({x.name}, 2, {axis})[{part}]", shape, x) for part in range(2))
    graph.moved(f"R.concat((R.negative({b.name}), {a.name}), {axis})", x.shape, x)


def join(graph, x):
    axis = graph.axis(x)
    y = graph.partner(x.shape if graph.chance(0.5) else replaced(x.shape, axis, graph.size()))
    sizes = x.shape[axis], y.shape[axis]
    size = sum(sizes) if isinstance(product(sizes), int) else "{} + {}".format(*sizes)
    graph.moved(f"R.concat(({x.name}, {y.name}), {axis})", replaced(x.shape, axis, size), x, y)


def repeat(graph, x):
    axis = graph.axis(x)
    tiles = [2 if each == axis else 1 for each in range(len(x.shape))]
    call = graph.random.choice([f"R.repeat({x.name}, 2, {axis})", f"R.tile({x.name}, {tiles})"])
    graph.moved(call, replaced(x.shape, axis, product([x.shape[axis], 2])), x)


def mirror(graph, x):
    need(len(x.shape) > 1)
    graph.moved(graph.random.choice([f"R.flip({x.name}, {graph.axis(x)})", f"R.tril({x.name}, 1)"]), x.shape, x)


def pad(graph, x):
    axis = graph.static_axis(x)
    widths = [0] * (2 * len(x.shape))
    widths[2 * axis : 2 * axis + 2] = graph.random.randint(0, 2), graph.random.randint(0, 2)
    mode = graph.random.choice(["constant", "constant", "replicate"])
    graph.moved(f'R.nn.pad({x.name}, {widths}, "{mode}")', replaced(x.shape, axis, x.shape[axis] + sum(widths)), x)


def take(graph, x):
    axis = graph.static_axis(x)
    indices = graph.parameter([graph.size()], -x.shape[axis], x.shape[axis] - 1, "int64")
    graph.moved(f"R.take({x.name}, {indices.name}, {axis})", replaced(x.shape, axis, *indices.shape), x)


def reduce(graph, x):
    axes = sorted({graph.axis(x) for _ in range(graph.random.randint(1, 2))})
    keeps = graph.chance(0.6)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes]
    name, count = graph.random.choice(["sum", "max", "min", "mean"]), product([x.shape[axis] for axis in axes])
    call = f"R.{name}({x.name}, {axes}, {keeps})"
    if name == "sum":
        y = graph.summed(call, shape, count, x)
    else:
        y = graph.smooth(call, shape, x.bound, x.error) if name == "mean" else graph.moved(call, shape, x)
    if keeps and graph.chance(0.6):
        graph.emit(f"R.subtract({x.name}, {y.name})", x.shape, x.bound + y.bound, x.error + y.error, roundings=1)


def locate(graph, x):
    axis = graph.axis(x)
    need(not x.error and size_at(x.shape[axis]) < 128)
    graph.emit(f'R.astype(R.argmax({x.name}, {axis}), "{graph.dtype}")', replaced(x.shape, axis), 128)


def accumulate(graph, x):
    axis = graph.axis(x)
    graph.summed(f"R.cumsum({x.name}, {axis})", x.shape, x.shape[axis], x)


def multiply_matrices(graph, x):
    need(x.shape)
    batch = x.shape[:-2] if graph.chance(0.4) else ()
    depth, width = x.shape[-1], graph.size(SIZES + WIDTHS)
    if graph.chance(0.5):
        y = graph.partner((*batch, depth, width))
        operand = y.name
    else:
        y = graph.partner((*batch, width, depth))
        operand = f"R.permute_dims({y.name}, {[*range(len(batch)), len(batch) + 1, len(batch)]})"
    graph.summed(f"R.matmul({x.name}, {operand})", (*x.shape[:-1], width), depth, x, y)


def softmax(graph, x):
    graph.smooth(f"R.nn.softmax({x.name}, {graph.axis(x)})", x.shape, 1, 2 * x.error)


def normalize(graph, x):
    need(x.shape)
    gain, bias = graph.parameter(x.shape[-1:]), graph.parameter(x.shape[-1:])
    call = graph.random.choice(
        [
            f"R.nn.layer_norm({x.name}, {gain.name}, {bias.name}, [-1], epsilon=1.0)",
            f"R.nn.rms_norm({x.name}, {gain.name}, [-1], epsilon=1.0)",
        ]
    )
    bound = 3 * min(2 * x.bound, math.sqrt(size_at(x.shape[-1]))) + 3
    graph.smooth(call, x.shape, bound, 12 * (x.error + graph.epsilon * x.bound))


def normalize_batch(graph, x):
    need(len(x.shape) == 4)
    names = ", ".join(graph.parameter(x.shape[1:2], low).name for low in (-3, -3, -3, 1))
    graph.smooth(f"R.nn.batch_norm({x.name}, {names}, 1, training=False)[0]", x.shape, 3 * x.bound + 12, 3 * x.error)


def attend(graph, x):
    need(len(x.shape) == 4)
    keys, values = graph.partner(x.shape), graph.partner(x.shape)
    depth = size_at(x.shape[3])
    slip = depth * (x.error * keys.bound + keys.error * x.bound + graph.epsilon * x.bound * keys.bound) / 8
    mask = graph.random.choice([None, "TopLeft"])
    call = f"R.nn.attention({x.name}, {keys.name}, {values.name}, scale=T.float32(0.125), causal_mask={mask!r})"
    graph.smooth(call, x.shape, values.bound, values.error + 2 * slip * values.bound)


def attend_by_hand(graph, x):
    """Heads are split off, and a causal mask is made from the positions."""
    need(len(x.shape) == 3 and isinstance(x.shape[2], int))
    batch, length, width = x.shape
    heads = math.gcd(width, graph.random.choice([1, 2, 4, 12]))
    depth = width // heads
    split = shape_text((batch, length, heads, depth))
    queries, keys, values = (
        graph.moved(
            f"R.permute_dims(R.reshape({y.name}, {split}), {order})",
            [(batch, length, heads, depth)[axis] for axis in order],
            y,
        )
        for y, order in [
            (x, [0, 2, 1, 3]),
            (graph.partner(x.shape), [0, 2, 3, 1]),
            (graph.partner(x.shape), [0, 2, 1, 3]),
        ]
    )
    scores = graph.summed(
        f"R.matmul({queries.name}, {keys.name})", (batch, heads, length, length), depth, queries, keys
    )
    logits = f'R.multiply({scores.name}, R.const(0.03125, "{graph.dtype}"))'
    if graph.chance(0.5):
        visible = f"R.less_equal(R.arange({length}), R.expand_dims(R.arange({length}), 1))"
        logits = f'R.where({visible}, {logits}, R.const(float("-inf"), "{graph.dtype}"))'
    mixed = f"R.permute_dims(R.matmul(R.nn.softmax({logits}), {values.name}), [0, 2, 1, 3])"
    slip = (scores.error + graph.epsilon * scores.bound) / 16
    graph.smooth(
        f"R.reshape({mixed}, {shape_text(x.shape)})", x.shape, values.bound, values.error + slip * values.bound
    )


def window(graph, x, dilation=1):
    """A window's sizes, its arguments, and the sizes that it gives."""
    need(len(x.shape) == 4)
    draw = graph.random.choice
    spans = [(draw([1, 1, 2, 3, 3, 3, 3, 5, 7]), draw([1, 1, 1, 2])) for _ in range(2)]
    spans = spans if graph.chance(0.2) else spans[:1] * 2
    padding = [size // 2 if graph.chance(0.8) else graph.random.randint(0, size // 2) for size, _ in spans * 2]
    sizes = []
    for old, (size, stride), before, after in zip(x.shape[2:], spans, padding[:2], padding[2:], strict=True):
        change = before + after - dilation * (size - 1) - 1
        need((old if isinstance(old, int) else 1) + change >= 0)
        sizes.append((old + change) // stride + 1 if isinstance(old, int) else f"(({old}) + {change}) // {stride} + 1")
    kernel, strides = zip(*spans, strict=True)
    return kernel, f"strides={strides}, padding={padding}, dilation={dilation}", sizes


def convolve(graph, x):
    kernel, arguments, sizes = window(graph, x, graph.random.choice([1, 1, 1, 1, 2]))
    channels = x.shape[1]
    need(isinstance(channels, int))
    groups = graph.random.choice([1, 1, 1, channels, math.gcd(channels, 2)])
    features = groups * graph.random.choice(SIZES + WIDTHS if groups <= 2 else [1, 1, 2])
    weight = graph.parameter((features, channels // groups, *kernel), -1, 1)
    call = f"R.nn.conv2d({x.name}, {weight.name}, {arguments}, groups={groups})"
    y = graph.summed(call, (x.shape[0], features, *sizes), product(weight.shape[1:]), x, weight)
    may_be_winograd = kernel == (3, 3) or (min(kernel) == 1 and max(kernel) >= 3)
    if may_be_winograd and weight.is_weight and graph.dtype == "float32":  # Winograd's transforms round.
        y.error += 16 * graph.epsilon * y.bound


def enlarge(graph, x):
    need(len(x.shape) == 4 and isinstance(x.shape[1], int))
    sizes = [product([size, 2]) for size in x.shape[2:]]
    if graph.chance(0.5):
        arguments = 'method="nearest_neighbor", coordinate_transformation_mode="asymmetric", rounding_method="floor"'
        graph.moved(f"R.image.resize2d({x.name}, {shape_text(sizes)}, {arguments})", (*x.shape[:2], *sizes), x)
    else:
        size = graph.random.choice([2, 4])
        weight = graph.parameter((x.shape[1], graph.random.choice(SIZES), size, size), -1, 1)
        call = f"R.nn.conv2d_transpose({x.name}, {weight.name}, strides=2, padding={size // 2 - 1})"
        graph.summed(call, (x.shape[0], weight.shape[1], *sizes), x.shape[1] * 4, x, weight)


def pool(graph, x):
    kernel, arguments, sizes = window(graph, x)
    shape = (*x.shape[:2], *sizes)
    if graph.chance(0.6):
        graph.moved(f"R.nn.max_pool2d({x.name}, {kernel}, {arguments})", shape, x)
    else:
        graph.smooth(f"R.nn.avg_pool2d({x.name}, {kernel}, {arguments})", shape, x.bound, x.error)


MOVES = [permute, permute, reshape, reshape, broadcast, cut, trim, halve, join, repeat, mirror, pad, take]
LAYERS = [binary, binary, binary, clip, clip, unary, activation, scale, reduce]
OTHERS = [choose, convert, locate, accumulate, softmax, normalize, attend, multiply_matrices, convolve, pool]

# Each is the first input's shape, and the operators to draw from.
THEMES = [
    (lambda graph: [graph.size() for _ in range(graph.random.randint(1, 4))], MOVES + LAYERS + OTHERS),
    (lambda graph: [graph.size(SIZES[:12]) for _ in range(graph.random.randint(2, 4))], MOVES * 3 + LAYERS + OTHERS),
    (
        lambda graph: [
            graph.size([1, 1, 2]),
            graph.random.choice(WIDTHS),
            graph.size(SIZES[:19]),
            graph.size(SIZES[:19]),
        ],
        [convolve] * 12 + [pool, normalize_batch, enlarge, join] * 2 + LAYERS * 2 + MOVES,
    ),
    (
        lambda graph: [graph.size([1, 1, 2]), graph.size(), graph.random.choice(WIDTHS)],
        [multiply_matrices] * 8 + [attend_by_hand, normalize, softmax] * 3 + LAYERS * 2 + MOVES,
    ),
]

"""Single operators at shapes that no example model has, each spelled for Tenon and for ONNX."""

from dataclasses import dataclass, field
from math import prod


@dataclass
class Operand:
    shape: tuple
    dtype: str = "float32"
    constant: bool = False
    sizes: str = ""  # A letter for each leading dimension when sizes are symbolic. A dot is one that stays fixed.
    below: int = 0  # For indices: one past the greatest.
    value: tuple = ()  # For an operand that only ONNX takes.


@dataclass
class Workload:
    name: str
    relax: str  # An expression in a, b, c.
    onnx: str
    operands: list
    attributes: dict = field(default_factory=dict)
    operations: float = 0
    results: int = 1
    symbolic: bool = False  # Its sizes are symbolic beside ONNX Runtime too.


def varying(shape, dtype="float32"):
    """An operand all of whose sizes may be symbolic."""
    return Operand(shape, dtype, sizes="ijklm"[: len(shape)])


def image(shape, dtype="float32"):
    """One whose channels are fixed."""
    return Operand(shape, dtype, sizes="n.hwz"[: len(shape)])


def listed(*values, dtype="int64"):
    return Operand((len(values),), dtype, constant=True, value=values)


def label(shape):
    return "x".join(map(str, shape))


def product(m, k, n, batch=(), constant=True, symbolic=False, dtype="float32"):
    name = f"matmul {label((*batch, m, k, n))}" + " symbolic" * symbolic + " run-time" * (not constant)
    left = Operand((*batch, m, k), dtype, sizes="i" * len(batch) + ("m" if constant else "mk"))
    right = Operand((k, n), dtype, True) if constant else Operand((*batch, k, n), dtype, sizes="i" * len(batch) + "kn")
    relax, onnx = "R.matmul(a, b)", "MatMul"
    if dtype == "int8":
        left.dtype = "uint8"
        relax, onnx = 'R.matmul(R.astype(a, "int32"), R.astype(b, "int32"))', "MatMulInteger"
    name += "" if dtype == "float32" else f" {dtype}"
    return Workload(name, relax, onnx, [left, right], operations=2 * prod(batch) * m * k * n, symbolic=symbolic)


def transposed_product(m, k, n, left):
    a = Operand((k, m), sizes="km") if left else Operand((m, k), sizes="mk")
    b = Operand((k, n), sizes="kn") if left else Operand((n, k), sizes="nk")
    relax = "R.matmul(R.permute_dims(a), b)" if left else "R.matmul(a, R.permute_dims(b))"
    name = f"matmul {m}x{k}x{n} {'A' if left else 'B'} transposed"
    return Workload(name, relax, "Gemm", [a, b], {"transA" if left else "transB": 1}, 2 * m * k * n)


def convolution(shape, filters, window, stride=1, dilation=1, groups=1, dtype="float32"):
    rank, pad = len(shape) - 2, dilation * (window - 1) // 2
    weights = Operand((filters, shape[1] // groups, *[window] * rank), dtype, constant=True)
    strides, dilations, pads = [stride] * rank, [dilation] * rank, [pad] * 2 * rank
    relax = f"R.nn.conv{rank}d(a, b, strides={strides}, padding={pads}, dilation={dilations}, groups={groups})"
    name = f"conv {label(shape)} -> {filters} k{window} s{stride} d{dilation} g{groups}"
    points = shape[0] * prod(-(-size // stride) for size in shape[2:])
    attributes = {"strides": strides, "pads": pads, "dilations": dilations, "group": groups}
    name += "" if dtype == "float32" else f" {dtype}"
    return Workload(name, relax, "Conv", [image(shape, dtype), weights], attributes, 2 * points * prod(weights.shape))


def transposed_convolution(shape, filters, window, stride):
    rank, pad = len(shape) - 2, (window - stride) // 2
    weights = Operand((shape[1], filters, *[window] * rank), constant=True)
    strides, pads = [stride] * rank, [pad] * 2 * rank
    relax = f"R.nn.conv{rank}d_transpose(a, b, strides={strides}, padding={pads})"
    name = f"conv transposed {label(shape)} -> {filters} k{window} s{stride}"
    operations = 2 * shape[0] * prod(shape[2:]) * prod(weights.shape)
    attributes = {"strides": strides, "pads": pads}
    return Workload(name, relax, "ConvTranspose", [image(shape), weights], attributes, operations)


def pooling(kind, shape, window, stride):
    rank = len(shape) - 2
    sizes, strides, pads = [window] * rank, [stride] * rank, [(window - 1) // 2] * 2 * rank
    relax = f"R.nn.{kind}_pool{rank}d(a, {sizes}, strides={strides}, padding={pads}, count_include_pad=False)"
    attributes = {"kernel_shape": sizes, "strides": strides, "pads": pads}
    onnx = "MaxPool" if kind == "max" else "AveragePool"
    return Workload(f"{kind} pool {label(shape)} k{window} s{stride}", relax, onnx, [image(shape)], attributes)


def reduction(kind, shape, axes):
    relax = f"R.{kind}(a, axis={list(axes)}, keepdims=True)"
    return Workload(
        f"{kind} {label(shape)} over {axes}", relax, f"Reduce{kind.title()}", [varying(shape), listed(*axes)]
    )


def softmax(shape, axis, dtype="float32"):
    name = f"softmax {label(shape)} axis {axis} {dtype}"
    return Workload(name, f"R.nn.softmax(a, axis={axis})", "Softmax", [varying(shape, dtype)], {"axis": axis})


def layer_norm(shape, dtype="float32"):
    operands = [Operand(shape, dtype, sizes="n"), *(Operand(shape[-1:], dtype, constant=True) for _ in range(2))]
    relax = "R.nn.layer_norm(a, b, c, axes=[-1])"
    return Workload(f"layer norm {label(shape)} {dtype}", relax, "LayerNormalization", operands)


def instance_norm(shape):
    operands = [image(shape), *(Operand(shape[1:2], constant=True) for _ in range(2))]
    relax = "R.nn.instance_norm(a, b, c, channel_axis=1, axes=[2, 3])"
    return Workload(f"instance norm {label(shape)}", relax, "InstanceNormalization", operands)


def transpose(shape, order, dtype="float32"):
    name = f"transpose {label(shape)} to {order} {dtype}"
    return Workload(name, f"R.permute_dims(a, {list(order)})", "Transpose", [varying(shape, dtype)], {"perm": order})


def unfolding(shape):
    """An image's pixels as rows of channels, which a vision transformer starts from."""
    relax = "R.reshape(R.permute_dims(a, [0, 2, 3, 1]), (-1,))"
    return Workload(
        f"transpose and reshape {label(shape)}", relax, "Transpose", [varying(shape)], {"perm": (0, 2, 3, 1)}
    )


def padding(shape, width, mode):
    widths = [0, 0, *[width] * (len(shape) - 2)]
    relax = f'R.nn.pad(a, {[side for side in widths for _ in range(2)]}, pad_mode="{mode}")'
    operands = [varying(shape), listed(*widths, *widths)]
    return Workload(f"pad {label(shape)} by {width} {mode}", relax, "Pad", operands, {"mode": mode})


def addition(shape, other):
    """The operands' sizes are unrelated, so only the call can tell which of them broadcast."""
    operands = [varying(shape), Operand(other, sizes="pqrst"[: len(other)])]
    return Workload(f"add {label(shape)} and {label(other)}", "R.add(a, b)", "Add", operands)


def gather(shape, count, axis):
    operands = [varying(shape), Operand((count,), "int64", sizes="n", below=shape[axis])]
    name = f"gather {count} from {label(shape)} axis {axis}"
    return Workload(name, f"R.take(a, b, axis={axis})", "Gather", operands, {"axis": axis})


def resize(shape, size, method):
    modes = {"linear": ("linear", "half_pixel"), "nearest": ("nearest_neighbor", "asymmetric")}[method]
    relax = f'R.image.resize2d(a, ({size}, {size}), method="{modes[0]}", coordinate_transformation_mode="{modes[1]}", '
    attributes = {"mode": method, "coordinate_transformation_mode": modes[1], "nearest_mode": "floor"}
    operands = [image(shape), None, None, listed(*shape[:2], size, size)]
    name = f"resize {label(shape)} to {size} {method}"
    return Workload(name, relax + 'rounding_method="floor")', "Resize", operands, attributes)


def top(shape, count):
    relax = f'R.topk(a, k={count}, dtype="int64")'
    return Workload(
        f"top {count} of {label(shape)}", relax, "TopK", [Operand(shape, sizes="n"), listed(count)], results=2
    )


def scan(shape, axis):
    operands = [varying(shape), Operand((), "int64", constant=True, value=(axis,))]
    return Workload(f"cumsum {label(shape)} axis {axis}", f"R.cumsum(a, axis={axis})", "CumSum", operands)


WORKLOADS = [
    product(1024, 1024, 1024),
    product(2000, 2000, 2000),
    product(1024, 1024, 1024, constant=False),
    product(256, 256, 256, constant=False),
    product(1, 4096, 4096),
    product(1, 2048, 2048, constant=False),
    product(4, 1024, 3000),
    product(4096, 64, 10),
    product(3000, 1000, 1, constant=False),
    product(127, 509, 251),
    product(33, 8191, 65, constant=False),
    product(96, 48, 96, batch=(40,), constant=False),
    product(7, 9, 5, batch=(2000,), constant=False),
    product(200, 512, 640, symbolic=True),
    product(1, 512, 640, symbolic=True),
    product(300, 320, 200, constant=False, symbolic=True),
    product(256, 768, 512, dtype="float16"),
    product(1, 2048, 2048, dtype="float16"),
    product(256, 768, 512, dtype="int8"),
    product(1, 2048, 2048, dtype="int8"),
    transposed_product(500, 400, 300, left=True),
    transposed_product(500, 400, 300, left=False),
    transposed_product(2, 1000, 1000, left=False),
    convolution((1, 80, 1000), 192, 3),
    convolution((2, 64, 4000), 64, 9, stride=4),
    convolution((1, 96, 40, 40), 96, 3),
    convolution((4, 32, 30, 30), 48, 3),
    convolution((1, 48, 80, 80), 96, 3, stride=2),
    convolution((1, 64, 33, 33), 64, 3, dilation=2),
    convolution((1, 20, 50, 50), 50, 5),
    convolution((1, 320, 20, 20), 160, 1),
    convolution((1, 3, 256, 256), 384, 16, stride=16),
    convolution((1, 32, 128, 128), 3, 3),
    convolution((1, 128, 28, 28), 128, 3, groups=4),
    convolution((1, 128, 28, 28), 128, 3, groups=32),
    convolution((1, 96, 64, 64), 96, 3, groups=96),
    convolution((1, 192, 28, 28), 192, 7, groups=192),
    convolution((1, 64, 80, 80), 64, 3, stride=2, groups=64),
    convolution((1, 16, 12, 24, 24), 32, 3),
    convolution((1, 64, 40, 40), 64, 3, dtype="float16"),
    transposed_convolution((1, 64, 32, 32), 32, 2, 2),
    transposed_convolution((1, 64, 24, 24), 48, 4, 2),
    transposed_convolution((1, 128, 200), 64, 16, 8),
    pooling("max", (1, 48, 100, 100), 2, 2),
    pooling("max", (1, 128, 20, 20), 5, 1),
    pooling("avg", (2, 64, 35, 35), 3, 1),
    pooling("max", (1, 16, 16, 32, 32), 3, 2),
    layer_norm((400, 1000)),
    layer_norm((5000, 48)),
    layer_norm((256, 1024), "float16"),
    instance_norm((2, 32, 60, 60)),
    softmax((300, 1000), -1),
    softmax((20000, 10), -1),
    softmax((1, 50000), -1),
    softmax((2, 21, 100, 100), 1),
    softmax((256, 512), -1, "float16"),
    reduction("sum", (60, 100, 120), (0,)),
    reduction("sum", (60, 100, 120), (1,)),
    reduction("sum", (60, 100, 120), (2,)),
    reduction("sum", (1000, 1000), (0, 1)),
    reduction("max", (500, 700), (1,)),
    reduction("mean", (4, 96, 30, 30), (2, 3)),
    transpose((1000, 700), (1, 0)),
    transpose((2, 48, 60, 60), (0, 2, 3, 1)),
    transpose((8, 100, 12, 40), (0, 2, 1, 3)),
    transpose((1, 300, 300, 3), (0, 3, 1, 2)),
    transpose((1024, 1024), (1, 0), "int8"),
    unfolding((2, 96, 56, 56)),
    padding((1, 32, 120, 120), 3, "reflect"),
    padding((1, 32, 120, 120), 3, "constant"),
    addition((500, 1000), (500, 1000)),
    addition((8, 100, 384), (8, 100, 1)),
    gather((20000, 256), 1000, 0),
    gather((300, 2000), 500, 1),
    resize((1, 32, 50, 50), 100, "nearest"),
    resize((1, 21, 40, 40), 150, "linear"),
    top((64, 5000), 10),
    top((16, 4000), 4000),
    scan((200, 2000), 1),
    scan((200, 2000), 0),
]

"""Six architectures with generated weights. Each is written out twice, line for line: as a script, and for PyTorch."""

import math
from collections.abc import Callable, Sequence

import torch


class Network:
    """Values are names. If it `is_small`, the architectures keep their layers' kinds but little of their size."""

    def __init__(self, batch: int, dtype: str, is_small: bool) -> None:
        self.batch, self.dtype, self.is_small = batch, dtype, is_small
        self.inputs: dict[str, torch.Tensor] = {}
        self.weights: dict[str, torch.Tensor] = {}
        self.lines: list[tuple[str, str]] = []

    def size(self, real: int, small: int) -> int:
        return small if self.is_small else real

    def script(self) -> str:
        parameters = ", ".join(
            f'{name}: R.Tensor({tuple(tensor.shape)}, "{str(tensor.dtype).removeprefix("torch.")}")'
            for name, tensor in (self.inputs | self.weights).items()
        )
        return "@R.function\n" + self._function(parameters, [line[0] for line in self.lines])

    def python(self) -> str:
        header = "import torch\nimport torch.nn.functional as F\n"
        return header + self._function(", ".join(self.inputs | self.weights), [line[1] for line in self.lines])

    def _function(self, parameters: str, lines: Sequence[str]) -> str:
        body = "".join(f"    v{number} = {line}\n" for number, line in enumerate(lines))
        return f"def main({parameters}):\n{body}    return v{len(lines) - 1}\n"

    def line(self, script: str, python: str | None = None) -> str:
        self.lines.append((script, python or script))
        return f"v{len(self.lines) - 1}"

    def input(self, tensor: torch.Tensor) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = tensor.to(getattr(torch, self.dtype)) if tensor.is_floating_point() else tensor
        return name

    def weight(self, *shape: int, spread: float = 0.1, mean: float = 0) -> str:
        name = f"w{len(self.weights)}"
        self.weights[name] = (torch.randn(shape) * spread + mean).to(getattr(torch, self.dtype))
        return name

    def activate(self, name: str, x: str) -> str:
        return self.line(f"R.nn.{name}({x})", f"F.{name}({x})")

    def gate(self, x: str) -> str:
        """The hard sigmoid."""
        three, six = (f'R.const({number}, "{self.dtype}")' for number in (3, 6))
        return self.line(f"R.clip({x} + {three}, 0, 6) / {six}", f"F.hardsigmoid({x})")

    def reshape(self, x: str, *shape: int) -> str:
        return self.line(f"R.reshape({x}, {shape})", f"{x}.reshape({shape})")

    def permute(self, x: str, *axes: int) -> str:
        return self.line(f"R.permute_dims({x}, {list(axes)})", f"{x}.permute({axes})")

    def part(self, x: str, axis: int, start: int, end: int) -> str:
        return self.line(
            f"R.strided_slice({x}, [{axis}], [{start}], [{end}])", f"{x}.narrow({axis}, {start}, {end - start})"
        )

    def join(self, axis: int, first: str, second: str) -> str:
        return self.line(f"R.concat(({first}, {second}), axis={axis})", f"torch.cat(({first}, {second}), {axis})")

    def pool(self, x: str) -> str:
        return self.line(f"R.mean({x}, axis=[2, 3], keepdims=True)", f"{x}.mean((2, 3), keepdim=True)")

    def project(self, x: str, weight: str) -> str:
        return self.line(f"R.matmul({x}, R.permute_dims({weight}))", f"F.linear({x}, {weight})")

    def linear(self, x: str, width: int, outputs: int, has_bias: bool = True) -> str:
        weight = self.weight(outputs, width, spread=width**-0.5)
        if not has_bias:
            return self.project(x, weight)
        bias = self.weight(outputs)
        return self.line(f"R.matmul({x}, R.permute_dims({weight})) + {bias}", f"F.linear({x}, {weight}, {bias})")

    def convolve(self, x: str, width: int, outputs: int, side: int = 1, stride: int = 1, groups: int = 1) -> str:
        """With a bias, which is what a batch norm leaves once it is folded."""
        weight = self.weight(outputs, width // groups, side, side, spread=(width // groups * side * side) ** -0.5)
        bias, options = self.weight(outputs), f"padding={side // 2}, groups={groups}"
        return self.line(
            f"R.nn.conv2d({x}, {weight}, strides={stride}, {options}) + R.reshape({bias}, ({outputs}, 1, 1))",
            f"F.conv2d({x}, {weight}, {bias}, stride={stride}, {options})",
        )

    def layer_norm(self, x: str, width: int) -> str:
        scale, bias = self.weight(width, mean=1), self.weight(width)
        return self.line(
            f"R.nn.layer_norm({x}, {scale}, {bias}, axes=[-1])", f"F.layer_norm({x}, ({width},), {scale}, {bias})"
        )

    def rms_norm(self, x: str, width: int) -> str:
        scale = self.weight(width, mean=1)
        return self.line(
            f"R.nn.rms_norm({x}, {scale}, axes=[-1], epsilon=1e-5)", f"F.rms_norm({x}, ({width},), {scale}, 1e-5)"
        )

    def embed(self, length: int, vocabulary: int, width: int) -> tuple[str, str]:
        """The embedded words, and the table."""
        words, table = self.input(torch.randint(vocabulary, (self.batch, length))), self.weight(vocabulary, width)
        return self.line(f"R.take({table}, {words}, axis=0)", f"F.embedding({words}, {table})"), table

    def attend(self, query: str, keys: str, values: str, is_causal: bool = False) -> str:
        """Each is of batch, length, heads and depth."""
        moved = ", ".join(f"{x}.transpose(1, 2)" for x in (query, keys, values))
        mask = ', causal_mask="TopLeft"' if is_causal else ""
        return self.line(
            f"R.nn.attention({query}, {keys}, {values}{mask})",
            f"F.scaled_dot_product_attention({moved}, is_causal={is_causal}).transpose(1, 2)",
        )

    def image(self) -> str:
        return self.input(torch.randn(self.batch, 3, *[self.size(224, 16)] * 2))


def mlp(net: Network) -> None:
    x = net.linear(net.input(torch.randn(net.batch, 32)), 32, 128)
    x = net.activate("relu", net.linear(net.line(f"R.tanh({x})", f"torch.tanh({x})"), 128, 128))
    x = net.linear(x, 128, 10)
    net.line(f"R.nn.softmax({x})", f"F.softmax({x}, -1)")


def resnet18(net: Network) -> None:
    width = net.size(64, 8)
    x = net.activate("relu", net.convolve(net.image(), 3, width, 7, 2))
    x = net.line(f"R.nn.max_pool2d({x}, pool_size=3, strides=2, padding=1)", f"F.max_pool2d({x}, 3, 2, 1)")
    for stride in (1, 2) if net.is_small else (1, 1, 2, 1, 2, 1, 2, 1):
        outputs = width * stride
        y = net.convolve(net.activate("relu", net.convolve(x, width, outputs, 3, stride)), outputs, outputs, 3)
        shortcut = net.convolve(x, width, outputs, 1, stride) if stride > 1 else x
        x, width = net.activate("relu", net.line(f"{y} + {shortcut}")), outputs
    net.linear(net.reshape(net.pool(x), net.batch, width), width, net.size(1000, 10))


# For each block: the window, the inner and the outer width, the stride, and the width of its squeeze, if it has one.
MOBILE_BLOCKS = (
    (3, 16, 16, 2, 8), (3, 72, 24, 2, 0), (3, 88, 24, 1, 0), (5, 96, 40, 2, 24), (5, 240, 40, 1, 64), (5, 240, 40, 1, 64),
    (5, 120, 48, 1, 32), (5, 144, 48, 1, 40), (5, 288, 96, 2, 72), (5, 576, 96, 1, 144), (5, 576, 96, 1, 144),
)  # fmt: skip


def mobilenetv3(net: Network) -> None:
    def hard_swish(x: str) -> str:
        return net.line(f"{x} * {net.gate(x)}")

    x, width = hard_swish(net.convolve(net.image(), 3, 16, 3, 2)), 16
    for side, inner, outputs, stride, squeeze in MOBILE_BLOCKS[: net.size(len(MOBILE_BLOCKS), 1)]:
        activate = hard_swish if side == 5 else lambda x: net.activate("relu", x)
        y = activate(net.convolve(x, width, inner)) if inner != width else x
        y = activate(net.convolve(y, inner, inner, side, stride, groups=inner))
        if squeeze:
            squeezed = net.activate("relu", net.convolve(net.pool(y), inner, squeeze))
            y = net.line(f"{y} * {net.gate(net.convolve(squeezed, squeeze, inner))}")
        y = net.convolve(y, inner, outputs)
        x, width = net.line(f"{x} + {y}") if stride == 1 and outputs == width else y, outputs
    last, hidden = net.size(576, 16), net.size(1024, 16)
    x = net.reshape(net.pool(hard_swish(net.convolve(x, width, last))), net.batch, last)
    net.linear(hard_swish(net.linear(x, last, hidden)), hidden, net.size(1000, 10))


def self_attention(net: Network, x: str, length: int, width: int, is_causal: bool) -> str:
    heads = net.size(12, 2)
    query, keys, values = (
        net.reshape(net.linear(x, width, width), net.batch, length, heads, width // heads) for _ in range(3)
    )
    return net.linear(net.reshape(net.attend(query, keys, values, is_causal), net.batch, length, width), width, width)


def feed_forward(net: Network, x: str, width: int) -> str:
    return net.linear(net.activate("gelu", net.linear(x, width, 4 * width)), 4 * width, width)


def minilm(net: Network) -> None:
    length, width = net.size(128, 8), net.size(384, 16)
    words, _ = net.embed(length, net.size(30522, 50), width)
    x = net.layer_norm(net.line(f"{words} + {net.weight(length, width)}"), width)
    for _ in range(net.size(6, 1)):
        x = net.layer_norm(net.line(f"{x} + {self_attention(net, x, length, width, False)}"), width)
        x = net.layer_norm(net.line(f"{x} + {feed_forward(net, x, width)}"), width)


def distilgpt2(net: Network) -> None:
    length, width = net.size(64, 8), net.size(768, 16)
    words, table = net.embed(length, net.size(50257, 50), width)
    x = net.line(f"{words} + {net.weight(length, width)}")
    for _ in range(net.size(6, 1)):
        x = net.line(f"{x} + {self_attention(net, net.layer_norm(x, width), length, width, True)}")
        x = net.line(f"{x} + {feed_forward(net, net.layer_norm(x, width), width)}")
    net.project(net.layer_norm(net.part(x, 1, length - 1, length), width), table)


def smollm2(net: Network) -> None:
    """One more word after a prompt."""
    groups, members, depth, past = 3, 3, net.size(64, 4), net.size(128, 4)
    width, hidden = groups * members * depth, net.size(1536, 16)
    x, table = net.embed(1, net.size(49152, 50), width)
    cosines, sines = (net.weight(depth // 2, mean=math.sqrt(0.5)) for _ in range(2))

    def heads(y: str, count: int, rotates: bool) -> str:
        y = net.reshape(net.linear(y, width, groups * count * depth, False), net.batch, groups, count, depth)
        if rotates:
            low, high = net.part(y, 3, 0, depth // 2), net.part(y, 3, depth // 2, depth)
            y = net.join(
                3, net.line(f"{low} * {cosines} - {high} * {sines}"), net.line(f"{high} * {cosines} + {low} * {sines}")
            )
        return net.permute(y, 0, 2, 1, 3)

    for _ in range(net.size(30, 1)):
        y = net.rms_norm(x, width)
        keys, values = (
            net.join(1, net.input(torch.randn(net.batch, past, groups, depth)), heads(y, 1, rotates))
            for rotates in (True, False)
        )
        y = net.permute(net.attend(heads(y, members, True), keys, values), 0, 2, 1, 3)
        x = net.line(f"{x} + {net.linear(net.reshape(y, net.batch, 1, width), width, width, False)}")
        y = net.rms_norm(x, width)
        y = net.line(
            f"{net.activate('silu', net.linear(y, width, hidden, False))} * {net.linear(y, width, hidden, False)}"
        )
        x = net.line(f"{x} + {net.linear(y, hidden, width, False)}")
    net.project(net.rms_norm(x, width), table)


ARCHITECTURES: dict[str, Callable[[Network], None]] = {
    each.__name__: each for each in (mlp, mobilenetv3, resnet18, minilm, distilgpt2, smollm2)
}

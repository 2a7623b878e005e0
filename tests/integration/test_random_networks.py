"""Random networks, large enough for tiles, packing, Winograd and row kernels, give what their `--plain` builds give.
In a narrow precision, they nearly do.

TENON_TEST_NETWORKS is their number, or a range of seeds such as `100..200`.
"""

import os
import random

import numpy as np
import pytest
from harness import assert_close
from harness.products import BOUNDS, relative_error

FIRST, _, END = os.environ.get("TENON_TEST_NETWORKS", "8").rpartition("..")
SEEDS = range(int(FIRST or 0), int(END))


class Network:
    """A chain of layers on `x`. Each keeps its values near 1, so that one tolerance serves."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.lines, self.weights = [], {}
        self.binds = self.random.random() < 0.8
        self.width = self.pick([3, 16, 24, 40, 64, 70])
        self.is_image = seed % 2 == 0
        batch = self.pick([1, 1, 2, "n"])
        if self.is_image:
            self.input = [batch, self.width, self.pick([7, 14, 19, 32, "m"]), self.pick([5, 14, 28, 33])]
            layers = [self.convolution] * 3 + [self.depthwise, self.pool, self.excite, self.join, self.upsample]
        else:
            self.input = [batch, self.pick([1, 9, 50, 130, "m"]), self.width]
            layers = [self.linear, self.norm, self.attention, self.gate]
        for _ in range(self.random.randint(2, 5)):
            self.pick(layers)()

    def assign(self, expression, name="x"):
        self.lines.append(f"{name} = {expression}")

    def weight(self, *shape, fan_in=1):
        name = f"w{len(self.weights)}"
        self.weights[name] = (self.numbers.standard_normal(shape) / np.sqrt(fan_in)).astype("float32")
        return name

    def activated(self, expression):
        return self.pick(["{}", "R.nn.relu({})", "R.nn.gelu({})", "R.tanh({})"]).format(expression)

    def convolve(self, filters, size, groups=1, stride=1, dilation=1):
        inputs = self.width // groups
        weight = self.weight(filters, inputs, size, size, fan_in=inputs * size * size)
        options = f"strides={stride}, padding={dilation * (size // 2)}, dilation={dilation}, groups={groups}"
        return self.activated(f"R.nn.conv2d(x, {weight}, {options}) + {self.weight(filters, 1, 1)}")

    def convolution(self):
        filters, groups = self.pick([self.width, 8, 32, 48, 66]), self.pick([1, 1, 1, 2])
        groups = 1 if self.width % groups or filters % groups else groups
        stride, dilation = self.pick([(1, 1)] * 4 + [(2, 1), (1, 2)])
        residual = " + x" if filters == self.width and stride == 1 else ""
        self.assign(self.convolve(filters, self.pick([1, 3, 3]), groups, stride, dilation) + residual)
        self.width = filters

    def depthwise(self):
        self.assign(self.convolve(self.width, self.pick([3, 5, 7]), self.width, self.pick([1, 1, 2])))

    def pool(self):
        self.assign(f"R.nn.{self.pick(['max', 'avg'])}_pool2d(x, 3, strides={self.pick([1, 2])}, padding=1)")

    def excite(self):
        self.assign("x * R.sigmoid(R.mean(x, axis=[2, 3], keepdims=True))")

    def join(self):
        filters = self.pick([5, 16])
        self.assign(f"R.concat((x, {self.convolve(filters, 1)}), axis=1)")
        self.width += filters

    def upsample(self):
        filters, size = self.pick([4, 20]), self.pick([2, 4])
        weight = self.weight(self.width, filters, size, size, fan_in=self.width * size)
        self.assign(f"R.nn.conv2d_transpose(x, {weight}, strides=2, padding={size // 2 - 1})")
        self.width = filters

    def project(self, width):
        return f"R.matmul(x, R.permute_dims({self.weight(width, self.width, fan_in=self.width)}))"

    def linear(self):
        width = self.pick([7, 48, 100, 256])
        self.assign(self.activated(f"{self.project(width)} + {self.weight(width)}"))
        self.width = width

    def norm(self):
        self.assign(f"R.nn.layer_norm(x, {self.weight(self.width)}, {self.weight(self.width)}, axes=[-1], epsilon=0.1)")

    def gate(self):
        self.assign(f"x + R.nn.silu({self.project(self.width)}) * R.tanh({self.project(self.width)})")

    def attention(self):
        heads, size = self.pick([1, 3, 8]), self.pick([8, 20, 32])
        for name, order in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]:
            self.assign(
                f"R.permute_dims(R.reshape({self.project(heads * size)}, (0, 0, {heads}, {size})), {order})", name
            )
        self.assign('R.matmul(R.nn.softmax(R.matmul(q, k) * R.const(0.1, "float32")), v)')
        self.assign(f"R.reshape(R.permute_dims(x, [0, 2, 1, 3]), (0, 0, {heads * size}))")
        self.width = heads * size

    def script(self):
        types = {"x": (tuple(self.input), "float32")} | {name: (w.shape, w.dtype) for name, w in self.weights.items()}
        parameters = ", ".join(f'{name}: R.Tensor({shape}, "{dtype}")' for name, (shape, dtype) in types.items())
        return "\n    ".join([f"@R.function\ndef main({parameters}):", *self.lines, "return x\n"])


class QuantizedNetwork(Network):
    """Its filters, its matrices and each layer's result have codes. Scales are powers of two, so most sums are exact."""

    def __init__(self, seed):
        super().__init__(seed)
        self.lines.insert(0, f"x = {self.rounded('x')}")

    def rounded(self, expression):
        dtype, zero = self.pick([("uint8", 128), ("uint8", 100), ("uint8", 0), ("int8", 0), ("int8", -20)])
        parameters = f'R.const({self.pick([1 / 16, 1 / 32])}, "float32"), R.const({zero}, "{dtype}")'
        return f'R.dequantize(R.quantize({expression}, {parameters}, out_dtype="{dtype}"), {parameters})'

    def assign(self, expression, name="x"):
        super().assign(self.rounded(expression), name)

    def weight(self, *shape, fan_in=1):
        name = super().weight(*shape, fan_in=fan_in)
        if fan_in == 1:
            return name
        scale, zero = 2.0 ** -round(np.log2(32 * np.sqrt(fan_in))), self.pick([0, 0, 9])
        self.weights[name] = np.rint(self.weights[name] / scale + zero).clip(-128, 127).astype("int8")
        return f'R.dequantize({name}, R.const({scale}, "float32"), R.const({zero}, "int8"))'


def calls_of(network):
    passed = [] if network.binds else network.weights.values()
    for sizes in [{"n": 3, "m": 37}, {"n": 1, "m": 2}][: 2 if {"n", "m"} & set(network.input) else 1]:
        shape = [sizes.get(size, size) for size in network.input]
        yield [network.numbers.standard_normal(shape).astype("float32"), *passed]


def build(tenon, network, name, *options):
    tenon.environment["TENON_NUM_THREADS"] = "3"
    return tenon.build(network.script(), *options, name=f"lib{name}.so", weights=network.binds and network.weights)


@pytest.mark.parametrize("seed", SEEDS)
def test_tuned_equals_plain(tenon, seed):
    network = Network(seed)
    print(network.script())
    precision = network.pick(list(BOUNDS))
    tuned, plain = build(tenon, network, "tuned"), build(tenon, network, "plain", "--plain")
    narrow = build(tenon, network, "narrow", "--precision", precision)
    for arguments in calls_of(network):
        (wanted,) = tenon.run(plain, *arguments)
        assert_close(tenon.run(tuned, *arguments)[0], wanted, rtol=1e-3, atol=1e-3)
        assert relative_error(tenon.run(narrow, *arguments)[0], wanted) < 4 * BOUNDS[precision]


@pytest.mark.parametrize("seed", SEEDS)
def test_quantized_equals_plain(tenon, seed):
    """A value that falls between two codes may get either, and later layers spread that."""
    network = QuantizedNetwork(seed)
    print(network.script())
    tuned, plain = build(tenon, network, "tuned"), build(tenon, network, "plain", "--plain")
    for arguments in calls_of(network):
        (got,), (wanted,) = tenon.run(tuned, *arguments), tenon.run(plain, *arguments)
        assert np.abs(got - wanted).max() <= 1 / 8
        assert np.mean(got != wanted) < 0.1

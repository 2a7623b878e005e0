"""Random products, with factors that come quantized or that a precision rounds, give what their `--plain` builds give.

TENON_TEST_PRODUCTS is their number, or a range of seeds such as `100..200`.
"""

import os
import platform
import random

import numpy as np
import pytest
from harness.products import BOUNDS, codes

FIRST, _, END = os.environ.get("TENON_TEST_PRODUCTS", "24").rpartition("..")
CPUS = ["native"] * 4 + ["generic"] + ["x86-64-v2", "x86-64-v2,alderlake"] * (platform.machine() == "x86_64")
SIDES = {1: [23, 100, 517, "n", "n"], 2: [9, 10, 14, 23, "n"], 3: [9, 10, 14]}
TAPS = {1: [1, 2, 3, 5, 7, 11], 2: [1, 2, 3, 5], 3: [1, 2, 3]}
EXACT = 1e-5  # The plain build rounds each term, where the other sums integers.


class Product:
    """One product of `x` and a weight, with perhaps something after it. The size `n` is symbolic."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.weights = {}
        self.precision = self.pick(["float32", *BOUNDS])
        self.weight_form = self.pick([self.tensor_codes, self.column_codes, self.column_codes, self.block_codes])
        self.input_dtype = self.pick(["uint8", "int8", "float32"])
        if self.random.random() < 0.6:
            self.weight_form, self.input_dtype = self.reals, "float32"
        product = self.pick([self.matrices, self.convolution, self.convolution, self.transposed_convolution])()
        self.result = self.pick(["{}", "{}", "R.nn.relu({})", 'R.const(0.5, "float32") * {}']).format(product)

    def bind(self, array):
        name = f"w{len(self.weights)}"
        self.weights[name] = np.asarray(array)
        return name

    def scales(self, *shape):
        return self.bind(self.numbers.uniform(0.01, 0.02, shape).astype("float32"))

    def zero_points(self, dtype, *shape):
        limits = np.iinfo(dtype)
        anywhere = self.numbers.integers(limits.min, limits.max + 1, shape)
        middle = np.full(shape, (limits.min + limits.max + 1) // 2)
        return self.bind(self.pick([anywhere, middle, np.full(shape, limits.min)]).astype(dtype))

    def reals(self, shape, columns):
        return self.bind(self.numbers.standard_normal(shape).astype("float32"))

    def tensor_codes(self, shape, columns):
        dtype = self.pick(["int8", "uint8"])
        return f"R.dequantize({self.bind(codes(dtype, *shape))}, {self.scales()}, {self.zero_points(dtype)})"

    def column_codes(self, shape, columns):
        dtype = self.pick(["int8", "uint8"])
        parameters = f"{self.scales(shape[columns])}, {self.zero_points(dtype, shape[columns])}"
        return f"R.dequantize({self.bind(codes(dtype, *shape))}, {parameters}, axis={columns})"

    def block_codes(self, shape, columns):
        """Codes of four bits or eight, in blocks along the last dimension."""
        sizes = [size for size in (8, 16, 32, 64, 128) if shape[-1] % size == 0]
        if not sizes:
            return self.column_codes(shape, columns)
        blocks, bits = (*shape[:-1], shape[-1] // self.pick(sizes)), self.pick([4, 4, 8])
        packed = self.bind(codes("uint8", *shape[:-1], shape[-1] * bits // 8))
        zero = self.bind(self.numbers.integers(0, 1 << bits, blocks).astype("uint8"))
        unpacked = f"R.unpack_bits({packed}, 4)" if bits == 4 else packed
        return f"R.dequantize({unpacked}, {self.scales(*blocks)}, {zero})"

    def factor(self, *shape):
        self.input = shape
        if self.input_dtype == "float32":
            return "x"
        return f"R.dequantize(x, {self.scales()}, {self.zero_points(self.input_dtype)})"

    def matrices(self):
        depth, columns = self.pick([3, 30, 64, 96, 200, 384, 1027]), self.pick([1, 7, 16, 50, 129, 800])
        batch = self.pick([(), (), (3,), ("n",)])
        x = self.factor(*batch, self.pick([1, 2, 7, 33, "n"]), depth)
        if self.random.random() < 0.6:
            return f"R.matmul({x}, R.permute_dims({self.weight_form((columns, depth), 0)}))"
        stack = batch if batch == (3,) and self.random.random() < 0.5 else ()
        return f"R.matmul({x}, {self.weight_form((*stack, depth, columns), len(stack) + 1)})"

    def window(self, rank):
        """Its sides, and the options that go with them."""
        if self.random.random() < 0.4:
            return [3] * rank, "padding=1"
        sides = [self.pick(TAPS[rank]) for _ in range(rank)]
        strides, dilation = ([self.pick([1, 1, 2]) for _ in sides] for _ in range(2))
        padding = [self.pick([side - 1, side // 2, 0]) for side in sides * 2]
        return sides, f"strides={strides}, dilation={dilation}, padding={padding}"

    def image(self, rank):
        groups = self.pick([1, 1, 1, 1, 2, 24])
        widths = [1, 2, 5] if groups > 2 else [1, 3, 4, 10, 32, 64, 72, 130][: 4 if rank == 3 else 8]
        sides = [self.pick(SIDES[rank]) for _ in range(rank)]
        return groups, self.pick(widths), self.pick(widths), sides

    def convolution(self):
        rank = self.pick([1, 2, 2, 2, 2, 3])
        (groups, channels, filters, sides), (window, options) = self.image(rank), self.window(rank)
        batch = self.pick([1, 1, 2])
        if rank == 2 and self.random.random() < 0.25:
            x = self.factor(batch, *sides, groups * channels)
            w = self.weight_form((groups * filters, *window, channels), 0)
            options += ', data_layout="NHWC", kernel_layout="OHWI"'
        else:
            x = self.factor(batch, groups * channels, *sides)
            w = self.weight_form((groups * filters, channels, *window), 0)
        return f"R.nn.conv{rank}d({x}, {w}, groups={groups}, {options})"

    def transposed_convolution(self):
        rank, side, stride = self.pick([1, 2]), self.pick([2, 3, 4]), self.pick([1, 2, 2])
        groups, channels, filters, sides = self.image(rank)
        x = self.factor(1, groups * channels, *sides)
        w = self.weight_form((groups * channels, filters, *[side] * rank), 1)
        options = f"strides={stride}, padding={self.pick([0, 1])}, groups={groups}"
        return f"R.nn.conv{rank}d_transpose({x}, {w}, {options})"

    def script(self):
        types = {"x": (self.input, self.input_dtype)} | {name: (w.shape, w.dtype) for name, w in self.weights.items()}
        parameters = ", ".join(f'{name}: R.Tensor({shape}, "{dtype}")' for name, (shape, dtype) in types.items())
        return f"@R.function\ndef main({parameters}):\n    return {self.result}\n"

    def argument(self, n):
        shape = [n if size == "n" else size for size in self.input]
        if self.input_dtype == "float32":
            return self.numbers.standard_normal(shape).astype("float32")
        return codes(self.input_dtype, *shape)

    def choose_bound(self):
        """Mostly the weights, but sometimes nothing, or the other factor."""
        constant_input = {} if "n" in self.input else {"x": self.argument(None)}
        return self.pick([self.weights] * 6 + [{}, constant_input])

    @property
    def error(self):
        """The usual relative error. Only a factor without codes may be rounded."""
        return EXACT if self.precision == "float32" or self.input_dtype != "float32" else BOUNDS[self.precision]


@pytest.mark.parametrize("seed", range(int(FIRST or 0), int(END)))
def test_product_equals_plain(tenon, seed):
    product = Product(seed)
    options = ["--precision", product.precision, "--cpu", product.pick(CPUS)]
    print(product.script(), *options)
    tenon.environment["TENON_NUM_THREADS"] = "2"
    bound = product.choose_bound()
    tuned = tenon.build(product.script(), *options, name="libtuned.so", weights=bound)
    plain = tenon.build(product.script(), "--plain", name="libplain.so", weights=bound)
    for n in [21, 66][: 1 + ("n" in product.input)]:
        passed = [array for name, array in ({"x": product.argument(n)} | product.weights).items() if name not in bound]
        (got,), (wanted,) = (tenon.run(library, *passed) for library in (tuned, plain))
        # The largest error shows a wrong edge, which would vanish in a mean.
        assert np.abs(got - wanted).max() <= 2.5 * product.error * max(np.abs(wanted).max(), 1)

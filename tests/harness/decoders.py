"""The models of bench/interfaces.py, as scripts and as ONNX files. Each ends in `abs`, the operator that an edit replaces."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import onnx

HEADS, CACHED_TOKENS = 3, 16

Shapes = dict[str, tuple[int, ...]]

SCRIPT = """\
@I.ir_module
class Model:
    @R.function
    def main({parameters}):
        R.func_attr({{"num_input": 1}})
        with R.dataflow():
{body}
            y = R.abs(x)
            R.output(y)
        return y
"""
OPERATORS = "sin cos tanh sigmoid exp atan floor ceil sign erf sinh cosh asinh round".split()


def norm(weight: str) -> str:
    """As an exporter writes it, like the other parts."""
    return f"""
        n = R.mean(R.power(x, R.const(2.0, "float32")), axis=[-1], keepdims=True)
        n = R.multiply({weight}, R.multiply(x, R.rsqrt(R.add(n, R.const(1e-5, "float32")))))"""


def linear(result: str, operand: str, weight: str) -> str:
    return f"""
        {result} = R.matmul(R.reshape({operand}, (1, -1)), R.permute_dims({weight}, axes=[1, 0]))
        {result} = R.reshape({result}, (1, 1, -1))"""


def heads(name: str, weight: str, size: int) -> str:
    return f"""{linear(name, "n", weight)}
        {name} = R.permute_dims(R.reshape({name}, (1, 1, -1, {size})), axes=[0, 2, 1, 3])"""


def rotate(name: str, size: int) -> str:
    return f"""
        low = R.strided_slice({name}, (3,), (0,), ({size // 2},))
        high = R.negative(R.strided_slice({name}, (3,), ({size // 2},), ({size},)))
        {name} = R.multiply({name}, R.expand_dims(cosines, axis=[1]))
        {name} = R.add({name}, R.multiply(R.concat((high, low), axis=-1), R.expand_dims(sines, axis=[1])))"""


def remember(name: str, cache: str, size: int) -> str:
    return f"""
        {name} = R.expand_dims(R.concat(({cache}, {name}), axis=-2), axis=[2])
        {name} = R.broadcast_to({name}, (1, 1, {HEADS}, {CACHED_TOKENS + 1}, {size}))
        {name} = R.reshape({name}, (1, {HEADS}, {CACHED_TOKENS + 1}, {size}))"""


def attend(size: int) -> str:
    return f"""
        k = R.reshape(R.permute_dims(k, axes=[0, 1, 3, 2]), ({HEADS}, {size}, -1))
        a = R.reshape(R.matmul(R.reshape(q, ({HEADS}, 1, {size})), k), (1, {HEADS}, 1, -1))
        a = R.nn.softmax(R.add(R.multiply(a, R.const(0.125, "float32")), mask), axis=-1)
        a = R.matmul(R.reshape(a, ({HEADS}, 1, -1)), R.reshape(v, ({HEADS}, -1, {size})))
        a = R.reshape(R.permute_dims(R.reshape(a, (1, {HEADS}, 1, {size})), axes=[0, 2, 1, 3]), (1, 1, -1))"""


def layer(i: int, size: int) -> tuple[str, Shapes]:
    width, hidden, cache = HEADS * size, 8 * size, (1, 1, CACHED_TOKENS, size)
    parts = [norm(f"first{i}"), *(heads(name, f"{name}{i}", size) for name in "qkv"), rotate("q", size)]
    parts += [rotate("k", size), remember("k", f"keys{i}", size), remember("v", f"values{i}", size), attend(size)]
    parts += [linear("a", "a", f"out{i}"), "x = R.add(x, a)", norm(f"second{i}"), linear("g", "n", f"gate{i}")]
    parts += [linear("u", "n", f"up{i}"), "g = R.multiply(R.multiply(g, R.sigmoid(g)), u)"]
    parts += [linear("g", "g", f"down{i}"), "x = R.add(x, g)"]
    shapes: Shapes = {"first": (width,), "second": (width,), "keys": cache, "values": cache}
    shapes |= {"q": (width, width), "k": (size, width), "v": (size, width), "out": (width, width)}
    shapes |= {"gate": (hidden, width), "up": (hidden, width), "down": (width, hidden)}
    return "\n".join(parts), {f"{name}{i}": shape for name, shape in shapes.items()}


def head_size(layers: int, megabytes: float) -> int:
    """A layer's matrices hold 96 floats for each square of it."""
    return 2 * max(1, round(math.sqrt(megabytes * 1e6 / layers / 4 / 96) / 2))


def decoder(layers: int, megabytes: float) -> tuple[str, Shapes]:
    size = head_size(layers, megabytes)
    shapes: Shapes = {"x": (1, 1, HEADS * size), "cosines": (1, 1, size), "sines": (1, 1, size)}
    shapes["mask"] = (CACHED_TOKENS + 1,)
    bodies = []
    for body, weights in (layer(i, size) for i in range(layers)):
        bodies.append(body)
        shapes |= weights
    return "\n".join(bodies), shapes


def write_weights(path: Path, shapes: Shapes) -> int:
    """Writes a .safetensors file, and returns where its elements begin."""
    ends = itertools.accumulate(4 * math.prod(shape) for shape in shapes.values())
    table = {
        name: {"dtype": "F32", "shape": shape, "data_offsets": [end - 4 * math.prod(shape), end]}
        for (name, shape), end in zip(shapes.items(), ends, strict=True)
    }
    text, generator = json.dumps(table).encode(), np.random.default_rng(0)
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shape in shapes.values():
            ((generator.random(shape, np.float32) - 0.5) / shape[-1]).tofile(file)
    return 8 + len(text)


# The same kind of decoder in ONNX's text. `#` stands for the layer's number, and `x#` is its input.

ONNX_NORM = """
    {y}square = Mul({x}, {x})  {y}mean = ReduceMean<axes = [-1]>({y}square)  {y}sum = Add({y}mean, epsilon)
    {y}root = Sqrt({y}sum)  {y}unit = Div({x}, {y}root)  {y} = Mul({y}unit, {weight})"""
ONNX_HEADS = """
    {y}flat = MatMul(n#, {weight})  {y}split = Reshape({y}flat, split)  {y} = Transpose<perm = [0, 2, 1, 3]>({y}split)"""
ONNX_ROTATION = """
    {x}low, {x}high = Split<axis = -1>({x})  {x}minus = Neg({x}high)  {x}turned = Concat<axis = -1>({x}minus, {x}low)
    {x}cos = Mul({x}, cosines)  {x}sin = Mul({x}turned, sines)  {x}rotated = Add({x}cos, {x}sin)"""
ONNX_LAYER = (
    ONNX_NORM.format(x="x#", y="n#", weight="first#")
    + "".join(ONNX_HEADS.format(y=f"{name}#_", weight=f"{name}#") for name in "qkv")
    + "".join(ONNX_ROTATION.format(x=f"{name}#_") for name in "qk")
    + """
    all_keys# = Concat<axis = 2>(keys#, k#_rotated)  all_values# = Concat<axis = 2>(values#, v#_)
    columns# = Transpose<perm = [0, 1, 3, 2]>(all_keys#)  dots# = MatMul(q#_rotated, columns#)
    scores# = Add(dots#, mask)  weights# = Softmax(scores#)  heads# = MatMul(weights#, all_values#)
    joined# = Reshape(heads#, join)  attended# = MatMul(joined#, out#)  middle# = Add(x#, attended#)"""
    + ONNX_NORM.format(x="middle#", y="m#", weight="second#")
    + """
    g# = MatMul(m#, gate#)  u# = MatMul(m#, up#)  s# = Sigmoid(g#)  silu# = Mul(g#, s#)  hidden# = Mul(silu#, u#)
    fed# = MatMul(hidden#, down#)  xNEXT = Add(middle#, fed#)"""
)


def onnx_decoder(layers: int, megabytes: float) -> tuple[str, Shapes]:
    """ONNX's matrices are the script's, transposed."""
    text = f"""
        x0 = Identity(x)  epsilon = Constant<value_float = 1e-5>()  join = Constant<value_ints = [1, 1, -1]>()
        split = Constant<value_ints = [1, 1, -1, {head_size(layers, megabytes)}]>()"""
    text += "".join(ONNX_LAYER.replace("#", str(i)).replace("NEXT", str(i + 1)) for i in range(layers))
    shapes = {name: shape[::-1] if len(shape) == 2 else shape for name, shape in decoder(layers, megabytes)[1].items()}
    return f"{text} last = Identity(x{layers})", shapes


def onnx_model(body: str, shapes: Shapes, location: str, offset: int) -> onnx.ModelProto:
    """`body` makes `last` from `x`. The other shapes are of weights, which lie one after another in an external file."""
    tensor = f"float{list(shapes['x'])}"
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 17]> main ({tensor} x) => ({tensor} y) {{ {body} z = Abs(last) y = Abs(z) }}'
    )
    for name, shape in shapes.items():
        if name != "x":
            weight = model.graph.initializer.add(name=name, dims=shape, data_type=onnx.TensorProto.FLOAT)
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": location, "offset": offset, "length": 4 * math.prod(shape)}.items():
                weight.external_data.add(key=key, value=str(value))
            offset += 4 * math.prod(shape)
    return model

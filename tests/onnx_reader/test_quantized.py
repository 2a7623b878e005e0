"""Quantized operators."""

from typing import Any

import numpy as np
import onnx
import pytest
from harness import Random, Tenon, assert_close
from harness.onnx_layers import assert_layers_agree
from harness.onnx_models import assert_agrees, by_reference, by_runtime, onnx_model, refusal, save_onnx

random = Random(31)
SCALARS = {"s": np.float32(0.0371), "t": np.float32(0.0113), "u": np.float32(0.29), "z": np.uint8(119), "i": np.int8(3)}


def unsigned(*sizes: int) -> Any:
    return random(*sizes, dtype="uint8", high=256)


def signed(*sizes: int) -> Any:
    """Small enough that a peer's 16-bit sums of two products do not saturate."""
    return random(*sizes, dtype="int8", low=-64, high=64)


def typed(array: Any, name: str) -> Any:
    return array.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name)))


@pytest.mark.parametrize("name", ["INT2", "UINT4", "INT4", "INT8", "UINT16", "FLOAT8E4M3FN", "FLOAT4E2M1"])
def test_round_trips(tenon: Tenon, name: str) -> None:
    weights, layers = {}, []
    for number, (sizes, attributes) in enumerate([((), ""), ((3,), "<axis = 0>"), ((3, 3), "<block_size = 4>")]):
        weights[f"s{number}"] = random(*sizes, low=0.1, high=0.4)
        weights[f"z{number}"] = typed(random(*sizes, dtype="int8", low=0, high=2) * ("INT" in name), name)
        operands = f"s{number}, z{number})"
        layers += [f"q{number} = QuantizeLinear{attributes}(x, {operands}"]
        layers[-1] += f" $y = DequantizeLinear{attributes}(q{number}, {operands}"
    assert_layers_agree(tenon, layers, {"x": random(3, 10) * 40}, weights=weights, opset=25, peer=by_reference)


def test_conversions(tenon: Tenon) -> None:
    calls = [{"x": x} for x in (random(2, 8), random(3, 8) + 2, np.zeros((1, 8), "float32"))]
    layers = [
        "$y, $s, $z = DynamicQuantizeLinear(x)",
        "QuantizeLinear(x, t)",
        "QuantizeLinear<output_dtype = 5>(x, t)",
        "$q = com.microsoft.QuantizeLinear(x, t, z) $y = com.microsoft.DequantizeLinear($q, t, z)",
        "DequantizeLinear<axis = 0>(bias, each)",
        "DequantizeLinear<axis = 0, block_size = 2>(w, blocks)",
    ]
    weights = SCALARS | {"bias": random(3, dtype="int32") * 9999, "each": random(3)}
    weights |= {"w": typed(random(4, 3, dtype="int8", low=-8, high=8), "INT4"), "blocks": random(2, 3, dtype="float16")}
    assert_layers_agree(tenon, layers, *calls, weights=weights, shapes={"x": "n,8"}, tolerance=(1e-3, 0))


def test_products(tenon: Tenon) -> None:
    calls = [{"a": unsigned(2, n, 13), "m": unsigned(13, n), "f": random(2, n, 13)} for n in (1, 9)]
    weights = SCALARS | {"b": signed(13, 20), "zs": signed(20) // 8, "ss": random(20, low=0.01, high=0.02)}
    weights |= {"bias": random(20), "c": random(20, dtype="int32") * 99, "bt": signed(20, 13)}
    layers = [
        "MatMulInteger(a, b, z, zs)",
        "MatMulInteger(a, b)",
        "QLinearMatMul(a, s, z, b, ss, zs, u, z)",
        "com.microsoft.MatMulIntegerToFloat(a, b, s, ss, z, zs, bias)",
        "com.microsoft.DynamicQuantizeMatMul(f, b, t, i, bias)",
        "com.microsoft.QGemm<transA = 1, transB = 1, alpha = 0.5>(m, s, z, bt, ss, zs, c, u, z)",
        "com.microsoft.QGemm<transA = 1>(m, s, z, b, t, i)",
    ]
    assert_layers_agree(tenon, layers, *calls, weights=weights, shapes={"a": "2,n,13", "m": "13,n", "f": "2,n,13"})


def test_a_zero_point_for_each_row(tenon: Tenon) -> None:
    def peer(_: Any, inputs: Any) -> list[Any]:
        return [(inputs["a"].astype("int32") - inputs["z"][:, None]) @ inputs["b"]]

    inputs = {"a": unsigned(3, 3), "b": signed(3, 2), "z": unsigned(3)}
    assert_layers_agree(tenon, ["MatMulInteger(a, b, z)"], inputs, peer=peer)


def test_layers(tenon: Tenon) -> None:
    calls = [{"x": unsigned(n, 4, 5, 4), "v": unsigned(4), "c": random(5, 1, dtype="bool")} for n in (1, 2)]
    weights = SCALARS | {"w": signed(6, 2, 3, 2), "ss": random(6, low=0.01, high=0.02), "zs": np.zeros(6, "int8")}
    weights |= {"b": random(6, dtype="int32") * 99, "p": np.float32(1 / 256), "o": np.uint8(0)}
    window = "kernel_shape = [3, 2], pads = [1, 0, 1, 1]"
    layers = [f"ConvInteger<group = 2, {window}>(x, w, z, i)"]
    layers += ['QLinearConv<group = 2, auto_pad = "SAME_UPPER", strides = [2, 2]>(x, s, z, w, ss, zs, u, z, b)']
    layers += [
        f"com.microsoft.QLinear{layer}"
        for layer in [
            f"Conv<group = 2, channels_last = 1, {window}>(x, s, z, w, t, i, u, z)",
            "Add(x, s, z, v, t, o, u, z)",
            "Mul(x, s, z, v, t, z, u, z)",
            "Where(c, x, s, z, v, t, z, u, z)",
            "Sigmoid(x, s, z, p, o)",
            "LeakyRelu<alpha = 0.3>(x, s, z, u, z)",
            "Softmax<axis = 1, opset = 13>(x, s, z, p, o)",
            f"AveragePool<{window}, channels_last = 1>(x, s, z, t, z)",
            "GlobalAveragePool<channels_last = 0>(x, s, z, t, z)",
            "Concat<axis = 2>(u, z, x, s, z, x, t, o)",
        ]
    ]
    assert_layers_agree(tenon, layers, *calls, weights=weights, shapes={"x": "n,4,5,4"})


def test_a_mean(tenon: Tenon) -> None:
    def peer(_: Any, inputs: Any) -> list[Any]:
        nodes = "f = DequantizeLinear(x, s, z) m = ReduceMean<axes = [1]>(f) y = QuantizeLinear(m, t, z)"
        return by_runtime(onnx_model(nodes, inputs, SCALARS, opset=13), inputs)

    layer = "com.microsoft.QLinearReduceMean<axes = [1], keepdims = 1>(x, s, z, t, z)"
    assert_layers_agree(tenon, [layer], {"x": unsigned(3, 7)}, weights=SCALARS, peer=peer)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_products_with_few_bits(tenon: Tenon, bits: int) -> None:
    weights = {"b": unsigned(5, 3, 2 * bits), "s": random(5, 3) / 9, "bias": random(5)}
    weights |= {"packed": unsigned(5, -(-3 * bits // 8)), "real": random(5, 3) + 2}
    weights |= {"groups": random(48, dtype="int32", low=0, high=3)}
    cases = [("x", 40, ""), ("x", 40, ", packed, , bias")]
    cases += [("x", 40, ", real"), ("whole", 48, ", real, groups")] * (bits == 4)
    layers = [
        f"com.microsoft.MatMulNBits<K = {depth}, N = 5, bits = {bits}, block_size = 16>({x}, b, s{rest})"
        for x, depth, rest in cases
    ]
    inputs = {"x": random(2, 3, 40), "whole": random(2, 48)}
    assert_layers_agree(tenon, layers, inputs, weights=weights, shapes={"x": "b,n,40"}, tolerance=(1e-4, 1e-4))


def test_gathers(tenon: Tenon) -> None:
    weights = {"bytes": unsigned(6, 24), "s": random(6, 3), "z": unsigned(6, 2), "columns": random(2, 6)}
    weights |= {"nibbles": typed(random(20, 6, dtype="int8", low=-8, high=8), "INT4")}
    layers = [
        "com.microsoft.GatherBlockQuantized<block_size = 16>(bytes, i, s)",
        "com.microsoft.GatherBlockQuantized<block_size = 16>(bytes, i, s, z)",
        "com.microsoft.GatherBlockQuantized<block_size = 16, gather_axis = 1, quantize_axis = 0>(nibbles, i, columns)",
    ]
    assert_layers_agree(tenon, layers, {"i": np.array([[5, 0], [-2, 6]])}, weights=weights, shapes={"i": "n,2"})


@pytest.mark.parametrize("bits", [4, 8])
def test_packed_weights_stay_narrow(tenon: Tenon, bits: int) -> None:
    weights = {"b": unsigned(2048, 16, 4 * bits), "s": random(2048, 16) / 4**bits * 9, "table": unsigned(2048, 256)}
    nodes = f"""x = com.microsoft.GatherBlockQuantized<block_size = 32>(table, i, s)
               y = com.microsoft.MatMulNBits<K = 512, N = 2048, bits = {bits}, block_size = 32>(x, b, s)"""
    inputs = {"i": random(11, dtype="int64", high=2048)}
    model = onnx_model(nodes, inputs, weights, shapes={"i": "n"})
    library = tenon.build(save_onnx(tenon, model))
    assert library.stat().st_size < 2 * sum(weight.nbytes for weight in weights.values())
    assert_close(tenon.run(library, inputs["i"])[0], by_runtime(model, inputs)[0], 1e-4, 1e-4)


GGUF_BLOCKS = {"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22)}
GGUF_BLOCKS |= {"q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "iq4_nl": (32, 18), "mxfp4": (32, 17)}
GGUF_BLOCKS |= {"q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210)}
GGUF_BLOCKS |= {"q8_k": (256, 292), "tq2_0": (256, 66), "iq4_xs": (256, 136)}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_gguf_blocks(tenon: Tenon) -> None:
    inputs = {name: unsigned(3 * size) for name, (_, size) in GGUF_BLOCKS.items()}
    layers = [
        f'DequantizePacked<format = "gguf:{name}", shape = [3, {count}]>({name})'
        for name, (count, _) in GGUF_BLOCKS.items()
    ]
    assert_layers_agree(tenon, layers, inputs, opset=29, peer=by_reference)


def test_new_scales_compile_nothing(tenon: Tenon) -> None:
    def units(scale: float) -> str:
        model = onnx_model("y = QuantizeLinear(x, s, z)", inputs, SCALARS | {"s": np.float32(scale)})
        assert_agrees(tenon, model, inputs)
        return tenon("hash", save_onnx(tenon, model)).stdout

    inputs = {"x": random(9)}
    assert units(0.25) == units(0.03)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("QuantizeLinear<block_size = 2>(x, plane)", "a scale and a zero point for each block"),
        ("QuantizeLinear(x, plane)", "'scale' must have 1 dimensions"),
        ("QuantizeLinear<output_dtype = 3>(x, s, z)", "must be the type of the zero point"),
        ("MatMulInteger(x, x)", "factors must be integers"),
        ('DequantizePacked<format = "gguf:iq1_s", shape = [256]>(z)', "'gguf:iq1_s' is not supported"),
        ("com.microsoft.MatMulNBits<K = 8, N = 1, block_size = 16, weight_prepacked = 1>(x, z, s)", "GPU kernels"),
    ],
)
def test_refusals(tenon: Tenon, layer: str, message: str) -> None:
    model = onnx_model(f"y = {layer}", {"x": random(2, 8)}, SCALARS | {"plane": random(2, 2)}, opset=29)
    assert message in refusal(tenon, model)

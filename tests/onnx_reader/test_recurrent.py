"""RNN, GRU and LSTM."""

import numpy as np
import pytest
from harness import Random
from harness.onnx_models import assert_agrees, by_reference, by_runtime, onnx_model, refusal, save_onnx

random = Random(8)
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INPUT, WIDTH = 5, 6
BOTH = 'direction="bidirectional"'


def layer(cell, attributes, operands, directions):
    """The node, its outputs and its weights."""
    gates = GATES[cell] * WIDTH
    outputs = "y, last, cell" if cell == "LSTM" else "y, last"
    weights = {
        "W": random(directions, gates, INPUT),
        "R": random(directions, gates, WIDTH),
        "B": random(directions, 2 * gates),
        "P": random(directions, 3 * WIDTH),
    }
    return f"{outputs} = {cell}<hidden_size={WIDTH}, {attributes}>(x, W, R{operands})", outputs, weights


def inputs_for(steps, batch, directions):
    state = (directions, batch, WIDTH)
    lengths = np.int32([steps, 1, 0][:batch])
    return {"x": random(steps, batch, INPUT), "lengths": lengths, "h": random(*state), "c": random(*state)}


@pytest.mark.parametrize(
    ("cell", "attributes", "operands"),
    [
        ("RNN", 'direction="reverse"', ""),
        ("RNN", BOTH + ', activations=["Relu", "LeakyRelu"], activation_alpha=[0.2, 0.2]', ", B, lengths, h"),
        ("GRU", BOTH + ", clip=0.7", ", B, lengths, h"),
        ("GRU", "linear_before_reset=1", ', B, "", h'),
        ("LSTM", BOTH + ", clip=0.9", ", B, lengths, h, c, P"),
        ("LSTM", "input_forget=1", ", B"),
        (
            "LSTM",
            'activations=["HardSigmoid", "Softsign", "ScaledTanh"], activation_alpha=[0.3, 2.0], activation_beta=[0.4, 0.6]',
            ', "", "", h, c',
        ),
    ],
)
def test_agrees_with_onnx_runtime(tenon, cell, attributes, operands):
    directions = 1 + (BOTH in attributes)
    nodes, outputs, weights = layer(cell, attributes, operands, directions)
    calls = [inputs_for(1, 1, directions), inputs_for(7, 3, directions)]
    shapes = {"x": f"t,b,{INPUT}", "lengths": "b", "h": f"{directions},b,{WIDTH}", "c": f"{directions},b,{WIDTH}"}
    assert_agrees(tenon, onnx_model(nodes, calls[0], weights, outputs=outputs, shapes=shapes), *calls)


@pytest.mark.parametrize("sizes", ["0,2", "t,b"])
def test_without_steps_the_state_stays(tenon, sizes):
    nodes, outputs, weights = layer("GRU", "clip=9.0", ', B, "", h', 1)
    inputs = {"x": random(0, 2, INPUT), "h": random(1, 2, WIDTH)}
    model = onnx_model(nodes, inputs, weights, outputs=outputs, shapes={"x": f"{sizes},{INPUT}"})
    y, last = tenon.run(tenon.build(save_onnx(tenon, model)), *inputs.values())
    assert y.shape == (0, 1, 2, WIDTH) and np.array_equal(last, inputs["h"])


@pytest.mark.parametrize("steps", [1, 4])
def test_the_batch_may_come_first(tenon, steps):
    nodes, outputs, weights = layer("GRU", "layout=1", ", B", 1)
    inputs = {"x": random(2, steps, INPUT)}
    assert_agrees(tenon, onnx_model(nodes, inputs, weights, outputs=outputs), inputs, peer=by_reference)


@pytest.mark.parametrize("scales", [(2,), (2, 4 * WIDTH)], ids=["per tensor", "per column"])
def test_quantized_lstm(tenon, scales):
    weights = {
        "W": random(2, INPUT, 4 * WIDTH, dtype="int8", low=-60, high=60),
        "R": random(2, WIDTH, 4 * WIDTH, dtype="int8", low=-60, high=60),
        "B": random(2, 8 * WIDTH),
        "scale": random(*scales, low=0.005, high=0.02),
        "zero": np.zeros(scales, "int8"),
    }
    nodes = f"""y, last = com.microsoft.DynamicQuantizeLSTM<hidden_size={WIDTH}, {BOTH}>(
        x, W, R, B, "", "", "", "", scale, zero, scale, zero)"""
    inputs = {"x": random(6, 2, INPUT)}
    model = onnx_model(nodes, inputs, weights, outputs="y, last", shapes={"x": f"t,2,{INPUT}"})
    assert_agrees(tenon, model, inputs, tolerance=(0, 0.01))


@pytest.mark.parametrize(
    ("attributes", "operands", "reason"),
    [
        (BOTH, "", "the shape of 'W'"),
        ('direction="forward"', ", P", "the shape of 'B'"),
        ('activations=["Tanh"]', "", "must name 3 functions"),
        ('activations=["Tanh", "Tanh", "Cube"]', "", "Cube"),
    ],
)
def test_refusals(tenon, attributes, operands, reason):
    nodes, outputs, weights = layer("LSTM", attributes, operands, 1)
    assert reason in refusal(tenon, onnx_model(nodes, {"x": random(2, 2, INPUT)}, weights, outputs=outputs))


def test_float16_keeps_its_state_in_float32(tenon):
    nodes, outputs, weights = layer("LSTM", 'direction="forward"', ", B", 1)
    narrow = {name: array.astype("float16") for name, array in {**weights, "x": random(40, 2, INPUT)}.items()}
    wide = {name: array.astype("float32") for name, array in narrow.items()}
    x, wide_x = {"x": narrow.pop("x")}, {"x": wide.pop("x")}
    wanted = by_runtime(onnx_model(nodes, wide_x, wide, outputs=outputs), wide_x)
    model = onnx_model(nodes, x, narrow, outputs=outputs)
    assert_agrees(
        tenon, model, x, peer=lambda *_: [array.astype("float16") for array in wanted], tolerance=(1e-3, 1e-6)
    )

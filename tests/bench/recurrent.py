#!/usr/bin/env python3
"""Times ONNX's recurrent layers over 100 steps, Tenon beside ONNX Runtime. The length and the batch are symbolic."""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from operators import isolated, time_peer, time_tenon

STEPS, INPUTS = 100, 32
GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}

# The operator, its units, the batch, and the number of directions.
LAYERS = [
    ("LSTM", 16, 1, 1),
    ("LSTM", 64, 1, 2),
    ("LSTM", 256, 1, 2),
    ("LSTM", 512, 1, 1),
    ("LSTM", 100, 3, 1),
    ("LSTM", 64, 16, 1),
    ("LSTM", 256, 16, 2),
    ("GRU", 64, 1, 1),
    ("GRU", 256, 1, 2),
    ("GRU", 128, 16, 1),
    ("RNN", 256, 1, 2),
]


def build_model(operator, units, directions, random):
    rows = GATES[operator] * units
    shapes = {"W": (directions, rows, INPUTS), "R": (directions, rows, units), "B": (directions, 2 * rows)}
    weights = [
        numpy_helper.from_array(random.standard_normal(shape, "float32") / units**0.5, name)
        for name, shape in shapes.items()
    ]
    attributes = {"linear_before_reset": 1} if operator == "GRU" else {}
    direction = "bidirectional" if directions == 2 else "forward"
    node = helper.make_node(operator, ["X", *shapes], ["Y"], hidden_size=units, direction=direction, **attributes)
    inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, ["steps", "batch", INPUTS])]
    graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info("Y")], weights)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)]).SerializeToString()


def compare(operator, units, batch, directions, options):
    """Tenon's and ONNX Runtime's seconds for a step in one direction."""
    random = np.random.default_rng(0)
    model = build_model(operator, units, directions, random)
    inputs = {"X": random.standard_normal((STEPS, batch, INPUTS), "float32")}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m.onnx").write_bytes(model)
        subprocess.run(
            [options.tenon.resolve(), "build", "m.onnx", "-B", "work", "-o", "libm.so"], cwd=folder, check=True
        )
        own, got = isolated(time_tenon, Path(folder, "libm.so"), inputs, options.threads, options.seconds)
    peer, wanted = isolated(time_peer, model, inputs, options.threads, options.seconds)
    np.testing.assert_allclose(got, wanted, atol=1e-4)
    return own / STEPS / directions, peer / STEPS / directions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only the layers whose names match this pattern")
    parser.add_argument("--tenon", type=Path, default=Path("build/tenon"))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=0.2, help="for each side")
    options = parser.parse_args()

    print(f"{f'us a step, {options.threads} threads':44}{'tenon':>9}{'peer':>9}{'ratio':>7}")
    for operator, units, batch, directions in LAYERS:
        name = f"{operator} of {units}, batch {batch}" + ", bidirectional" * (directions == 2)
        if re.search(options.k, name):
            own, peer = compare(operator, units, batch, directions, options)
            print(f"{name:44}{own * 1e6:9.2f}{peer * 1e6:9.2f}{peer / own:7.2f}", flush=True)


if __name__ == "__main__":
    main()

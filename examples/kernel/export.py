#!/usr/bin/env python3
"""Stands in for your training and export: writes model.onnx, an input as x.npy, and the right result as y.npy."""

import argparse

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--width", type=int, default=512, help="of the hidden layer")
width = parser.parse_args().width

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21]>
    network (float[batch, 16] x) => (float[batch, 4] y) {
        hidden = MatMul(x, first)
        active = Mish(hidden)
        y = MatMul(active, second)
    }
""")
random = np.random.default_rng(width)
for name, shape in {"first": (16, width), "second": (width, 4)}.items():
    weight = random.normal(0, shape[0] ** -0.5, shape).astype("float32")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
onnx.save(model, "model.onnx")

x = random.normal(0, 2, (256, 16)).astype("float32")
np.save("x.npy", x)
np.save("y.npy", ReferenceEvaluator(model).run(None, {"x": x})[0])

"""Many nodes over the same inputs, checked with one build."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .arrays import TOLERANCE, assert_close
from .command import Tenon
from .onnx_models import Arrays, by_runtime, onnx_model, save_onnx


def assert_layers_agree(
    tenon: Tenon,
    layers: Sequence[str],
    *calls: Arrays,
    weights: Arrays | None = None,
    shapes: Mapping[str, str] | None = None,
    opset: int = 21,
    peer: Any = by_runtime,
    tolerance: tuple[float, float] = TOLERANCE,
) -> None:
    """A layer is the right side of a node with one output, or else whole nodes, in which each `$name` is an output."""
    __tracebackhide__ = True
    nodes, outputs = [], {}
    for number, layer in enumerate(layers):
        text = (layer if "$" in layer else f"$y = {layer}").replace("$", f"out{number}_")
        nodes.append(text)
        words = text.replace(",", " ").replace("(", " ").replace(")", " ").split()
        outputs |= {word: layer for word in words if word.startswith(f"out{number}_")}
    model = onnx_model("\n".join(nodes), calls[0], weights, outputs=", ".join(outputs), shapes=shapes, opset=opset)
    library = tenon.build(save_onnx(tenon, model))
    faults = []
    for inputs in calls:
        results = tenon.run(library, *inputs.values())
        for layer, got, wanted in zip(outputs.values(), results, peer(model, inputs), strict=True):
            try:
                assert_close(got, np.asarray(wanted), *tolerance)
            except AssertionError as error:
                faults.append(f"{layer}: {error}")
    assert not faults, "\n".join(faults)

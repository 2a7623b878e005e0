"""Random ONNX graphs with symbolic sizes.

A graph grows by one step at a time: a few nodes, as an exporter would write them. ONNX Runtime then runs it on each set of
inputs, and a step that fails there is taken back. So a step need not know which sizes fit together."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from harness.onnx_models import IR_VERSION, by_runtime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from .steps import STEPS, Graph, Value

OPSETS = [9, 10, 11, 12, 13, 14, 17, 18, 19, 21, 23]
REFUSALS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)
MOST_ELEMENTS = 50_000


@dataclass
class Input:
    sizes: list[Any]
    arrays: list[Any]  # One for each call.


class RandomGraph(Graph):
    def __init__(self, seed: int, length: int) -> None:
        chance = random.Random(seed)
        super().__init__(chance, chance.choice(OPSETS))
        self.inputs: dict[str, Input] = {}
        self.sizes = [
            {name: chance.randint(least, least + 6) for name in "nm"} for least in (1, 2, chance.choice([4, 15]))
        ]
        self.sizes[0][chance.choice("nm")] = 1
        for _ in range(chance.randint(1, 3)):
            self.add_input(chance.choices(["n", "m", "n", "m", 1, 2, 3, 4, 8], k=chance.choice([1, 2, 2, 3, 3, 4, 4])))
        self.leaves = dict.fromkeys(self.inputs)
        for _ in range(length * 5):
            length -= length > 0 and self.try_step()

    def add_input(self, sizes: list[Any]) -> None:
        """Now and then the file gives a symbolic size no name."""
        arrays = [self.quarters([call.get(size, size) for size in sizes]) for call in self.sizes]
        declared = [None if isinstance(size, str) and self.chance.random() < 0.1 else size for size in sizes]
        self.values.append(Value(self.declare(Input(declared, arrays)), arrays, is_exact=True))

    def declare(self, given: Input) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = given
        return name

    def as_data(self, array: Any) -> str:
        return self.declare(Input(list(array.shape), [array] * len(self.sizes)))

    def calls(self) -> list[dict[str, Any]]:
        return [{name: given.arrays[i] for name, given in self.inputs.items()} for i in range(len(self.sizes))]

    def model(self, outputs: list[str], *, shuffled: bool = False) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(given.arrays[0].dtype), given.sizes)
            for name, given in self.inputs.items()
        ]
        nodes = self.chance.sample(self.nodes, len(self.nodes)) if shuffled else self.nodes
        graph = helper.make_graph(
            nodes, "random", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], self.weights
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=IR_VERSION)

    def evaluate(self, name: str) -> list[Any] | None:
        """The value in each call; or None unless it is tame: not empty, and neither large nor infinite."""
        model = self.model([name])
        try:
            arrays = [by_runtime(model, call)[0] for call in self.calls()]
        except REFUSALS:
            return None
        is_tame = all(0 < x.size <= MOST_ELEMENTS and x.ndim <= 5 and np.all(abs(x * 1.0) < 200) for x in arrays)
        return arrays if is_tame else None

    def try_step(self) -> bool:
        node_count, weight_count, inputs = len(self.nodes), len(self.weights), dict(self.inputs)
        x = self.chance.choice(self.values[-2:] if self.chance.random() < 0.7 else self.values)
        self.is_exact = x.is_exact
        name = self.chance.choice(STEPS)(self, x)
        arrays = self.evaluate(name) if name else None
        if not name or not arrays:
            del self.nodes[node_count:], self.weights[weight_count:]
            self.inputs = inputs
            return False
        is_exact = arrays[0].dtype.kind != "f" or (self.is_exact and all(np.all(x * 64 % 1 == 0) for x in arrays))
        self.values.append(Value(name, arrays, is_exact))
        if self.chance.random() < 0.9:
            self.leaves.pop(x.name, None)
        self.leaves[name] = None
        return True

"""Checks that caches and states are right in their arguments' memory, on any target."""

import ctypes
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Random, assert_close
from .c_calls import call_with_arrays
from .command import Tenon
from .onnx_models import by_reference, by_runtime, onnx_model, save_onnx

random = Random(3)
CAPACITY = 12

LAYERS = """
    @R.function
    def main(cache: R.Tensor((2, 1, 3, "n", 8), "float32"), rows: R.Tensor((1, 3, "m", 8), "float32")):
        first = R.concat((R.take(cache, R.const(0, "int64"), axis=0), rows), axis=2)
        second = R.concat((R.take(cache, 1, axis=0), rows + R.sum(first, axis=[2], keepdims=True)), axis=2)
        return R.sum(second, axis=[2]), R.concat((R.expand_dims(first, 0), R.expand_dims(second, 0)))
"""

GROUP_QUERY = """
    shape = Shape<start = 1>(mask)
    total = Cast<to = 6>(shape)
    y, next_keys, next_values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
        x, , , keys, values, lasts, total)
"""


def build(tenon: Tenon, source: str | Path, *offers: str) -> ctypes.CDLL:
    """The header must offer the memory of those arguments."""
    library = tenon.build(source)
    assert set(offers) <= set(
        re.findall(r"may be supplied in the memory of (\w+)", (tenon.folder / "model.h").read_text())
    )
    return ctypes.CDLL(str(library))


def unwritten(*sizes: int) -> Any:
    return np.full(sizes, np.nan, "float32")


def check_stacked_layers(tenon: Tenon, device: Any) -> None:
    library, cache, length = build(tenon, LAYERS, "cache"), unwritten(2, 1, 3, CAPACITY, 8), 0
    for count in (3, 1, 5):
        old, rows, sums = cache[..., :length, :], random(1, 3, count, 8), unwritten(1, 3, 8)
        first = np.concatenate([old[0], rows], 2)
        wanted = np.stack([first, np.concatenate([old[1], rows + first.sum(2, keepdims=True)], 2)])
        length += count
        for result in (unwritten(*wanted.shape), unwritten(2, 1, 3, length, 9)[..., :8], cache[..., :length, :]):
            call_with_arrays(library, "main", old, rows, sums, result, device=device)
            assert_close(result, wanted)
            assert_close(sums, wanted[1].sum(2))
        assert np.isnan(cache[..., length:, :]).all()


def check_group_query_attention(tenon: Tenon, device: Any) -> None:
    keys, values = unwritten(2, 2, CAPACITY, 8), unwritten(2, 2, CAPACITY, 8)

    def arguments(count: int, past: int, *lengths: int) -> dict[str, Any]:
        tokens = {"x": random(2, count, 64), "mask": np.ones((2, max(lengths)), "int64")}
        return tokens | {
            "lasts": np.array(lengths, "int32") - 1,
            "keys": keys[:, :, :past],
            "values": values[:, :, :past],
        }

    shapes = {"x": "b,n,64", "mask": "b,t", "lasts": "b", "keys": "b,2,p,8", "values": "b,2,p,8"}
    model = onnx_model(GROUP_QUERY, arguments(1, 1, 2, 2), outputs="y, next_keys, next_values", shapes=shapes)
    library = build(tenon, save_onnx(tenon, model), "keys", "values")
    for count, past, *lengths in [(5, 0, 5, 5), (1, 5, 6, 3), (1, 6, 7, 4)]:
        inputs = arguments(count, past, *lengths)
        wanted = by_runtime(model, {name: array.copy() for name, array in inputs.items()})
        results = unwritten(2, count, 32), keys[:, :, : lengths[0]], values[:, :, : lengths[0]]
        call_with_arrays(library, "main", *inputs.values(), *results, device=device)
        for got, expected in zip(results, wanted, strict=True):
            assert_close(got, expected)
        assert np.isnan(keys[:, :, lengths[0] :]).all()


def check_state(nodes: str, state: Any, **others: Any) -> Callable[[Tenon, Any], None]:
    def check(tenon: Tenon, device: Any) -> None:
        inputs = others | {"state": state.copy()}
        model = onnx_model(nodes, inputs, outputs="y, next", opset=27)
        library = build(tenon, save_onnx(tenon, model), "state")
        for _ in range(2):
            wanted = by_reference(model, {name: array.copy() for name, array in inputs.items()})
            output = unwritten(*wanted[0].shape)
            call_with_arrays(library, "main", *inputs.values(), output, inputs["state"], device=device)
            assert_close(output, wanted[0])
            assert_close(inputs["state"], wanted[1])

    return check


SCATTER = 'once = TensorScatter<mode = "{}">(state, x, at) next = TensorScatter(once, x) y = ReduceSum(next)'
LINEAR = 'y, next = LinearAttention<q_num_heads = 2, kv_num_heads = 2, update_rule = "linear">(x, x, x, state)'

CHECKS = {
    "stacked layers": check_stacked_layers,
    "group query attention": check_group_query_attention,
    "scatter": check_state(SCATTER.format("linear"), random(2, 2, 9, 4), x=random(2, 2, 2, 4), at=np.array([7, 3])),
    "circular scatter": check_state(
        SCATTER.format("circular"), random(2, 9, 4), x=random(2, 2, 4), at=np.array([8, 3])
    ),
    "shifted state": check_state(
        "y, next = CausalConvWithState(x, w, , state)", random(1, 5, 40), x=random(1, 5, 1), w=random(5, 1, 41)
    ),
    "state of a loop": check_state(LINEAR, random(1, 2, 4, 4), x=random(1, 3, 8)),
    "turned state": check_state("next = Transpose(state) y = MatMul(x, state)", random(20, 20), x=random(1, 20)),
}

"""Attention and the other layers of transformers, in their standard forms and in ONNX Runtime's."""

from typing import Any

import numpy as np
import pytest
from harness import Random, Tenon, assert_close
from harness.onnx_models import Arrays, assert_agrees, by_reference, by_runtime, onnx_model, refusal, save_onnx

random = Random(17)
ANGLES = np.outer(np.arange(16), 0.7 ** np.arange(16)).astype("float32")
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}


def with_batch(**shapes: str) -> dict[str, str]:
    return {name: f"b,{sizes}" for name, sizes in shapes.items()}


@pytest.mark.parametrize(
    "attributes",
    ["is_causal = 1, softcap = 2.0, qk_matmul_output_mode = 3", "left_window_size = 2, right_window_size = 1"],
)
def test_attention_after_a_cache(tenon: Tenon, attributes: str) -> None:
    def call(batch: int, count: int, past: int, masked: int) -> Arrays:
        mask = random(count, masked) > -0.7
        mask[0] = False
        rows = {"q": random(batch, count, 16), "k": random(batch, count, 8), "v": random(batch, count, 6)}
        return rows | {"mask": mask, "pk": random(batch, 2, past, 4), "pv": random(batch, 2, past, 3)}

    node = f"y, nk, nv, qk = Attention<q_num_heads = 4, kv_num_heads = 2, {attributes}>(q, k, v, mask, pk, pv)"
    shapes = with_batch(q="n,16", k="n,8", v="n,6", pk="2,p,4", pv="2,p,3") | {"mask": "n,m"}
    model = onnx_model(node, call(1, 1, 1, 1), outputs="y, nk, nv, qk", shapes=shapes, opset=25)
    assert_agrees(tenon, model, call(2, 5, 3, 8), call(1, 19, 0, 17), call(3, 2, 20, 22), peer=by_reference)


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_attention_over_a_scattered_cache(tenon: Tenon, mode: str) -> None:
    def call(count: int, *starts: int) -> Arrays:
        rows = {"q": random(2, 2, count, 4), "k": random(2, 1, count, 4)}
        return rows | {"cache": random(2, 1, 9, 4), "at": np.array(starts), "lengths": np.array([7, 1])}

    nodes = f'''present = TensorScatter<mode = "{mode}">(cache, k, at)
                y = Attention<is_causal = 1>(q, present, present, , , , lengths)'''
    model = onnx_model(nodes, call(1, 0, 0), outputs="y, present", shapes={"q": "2,2,n,4", "k": "2,1,n,4"}, opset=24)
    wrapping = [call(3, 8, 20)] if mode == "circular" else []
    assert_agrees(tenon, model, call(3, 6, 0), call(1, 2, 8), *wrapping, peer=by_reference)
    if not wrapping:
        assert "out of range" in tenon.run_fails(tenon.build(save_onnx(tenon, model)), *call(3, 7, 0).values())


# GroupQueryAttention, with four heads of 32 features that share two of the keys'.

LENGTHS = """one = Constant<value_ints = [1]>()
    sums = ReduceSum<keepdims = 0>(mask, one)
    lasts64 = Sub(sums, one)
    lasts = Cast<to = 6>(lasts64)
    shape = Shape<start = 1>(mask)
    total64 = Squeeze(shape)
    total = Cast<to = 6>(total64)"""


def decoder_call(count: int, past: int, *lengths: int) -> dict[str, Any]:
    mask = (np.arange(max(count, *lengths)) < np.array(lengths)[:, None]).astype("int64")
    caches = {name: random(len(lengths), 2, past, 32) for name in ("pk", "pv")}
    return {"x": random(len(lengths), count, 256), "mask": mask} | caches


def decoder(attributes: str, more_inputs: str = "", projections: str = "x, , ") -> Any:
    nodes = f"""{LENGTHS}
        q, k, v = Split<axis = 2>(x, widths)
        y, nk, nv = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {attributes}>(
            {projections}, pk, pv, lasts, total {more_inputs})"""
    weights = TABLES | {"widths": np.array([128, 64, 64]), "sinks": random(4)}
    weights |= {f"half_{name}": table[:, :8] for name, table in TABLES.items()}
    shapes = with_batch(x="n,256", mask="t", pk="2,p,d", pv="2,p,d")
    return onnx_model(nodes, decoder_call(1, 1, 2), weights, outputs="y, nk, nv", shapes=shapes)


def assert_decodes(tenon: Tenon, model: Any, *calls: Arrays, resident: Any = lambda length: length) -> None:
    """What follows an entry's last token or row is unspecified."""
    library = tenon.build(save_onnx(tenon, model))
    for inputs in calls:
        got, wanted = tenon.run(library, *inputs.values()), by_runtime(model, inputs)
        assert [array.shape for array in got] == [array.shape for array in wanted]
        for entry, length in enumerate(inputs["mask"].sum(1)):
            assert_close(got[0][entry, :length], wanted[0][entry, :length])
            for cache in (1, 2):
                assert_close(got[cache][entry, :, : resident(length)], wanted[cache][entry, :, : resident(length)])


@pytest.mark.parametrize(
    "arguments",
    [
        ("do_rotary = 1, scale = 0.2, softcap = 0.0, local_window_size = -1", ", cos, sin"),
        ("do_rotary = 1, rotary_interleaved = 1, local_window_size = 3", ", cos, sin, , , sinks", "q, k, v"),
        ("do_rotary = 1, softcap = 0.5, smooth_softmax = 1", ", half_cos, half_sin"),
        ("causal = 0",),
    ],
    ids=["llama", "window and sinks", "partial and capped", "bidirectional"],
)
def test_group_query_attention(tenon: Tenon, arguments: tuple[str, ...]) -> None:
    prompt, token, turn = decoder_call(6, 0, 6, 4), decoder_call(1, 6, 7, 5), decoder_call(5, 7, 12)
    assert_decodes(tenon, decoder(*arguments), prompt, token, turn, decoder_call(1, 12, 3, 6))


def test_group_query_attention_with_a_windowed_cache(tenon: Tenon) -> None:
    model = decoder("do_rotary = 1, local_window_size = 3, sliding_window_cache = 1", ", cos, sin")
    calls = decoder_call(9, 5, 9, 9), decoder_call(1, 5, 6, 5, 11), decoder_call(7, 5, 15), decoder_call(2, 5, 2)
    assert_decodes(tenon, model, *calls, resident=lambda length: length - max(length - 3, 0) // 3 * 3)


def test_group_query_attention_checks_its_cache(tenon: Tenon) -> None:
    library = tenon.build(save_onnx(tenon, decoder("causal = 1")))
    assert "out of range" in tenon.run_fails(library, *decoder_call(1, 3, 5).values())
    narrow = decoder_call(1, 3, 4) | {"pk": random(1, 2, 3, 8)}
    assert "must be 32" in tenon.run_fails(library, *narrow.values())


def test_group_query_attention_with_positions_and_a_bias(tenon: Tenon) -> None:
    def call(count: int, past: int) -> Arrays:
        positions = np.arange(count)[None] * 2 + 3
        return decoder_call(count, past, count + past) | {"at": positions, "bias": random(1, 4, count, count + past)}

    nodes = f"""{LENGTHS}
        y, nk, nv, weights = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1, qk_output = 2>(
            x, , , pk, pv, lasts, total, cos, sin, at, bias)"""
    shapes = with_batch(x="n,256", mask="t", pk="2,p,d", pv="2,p,d", at="n", bias="4,n,t")
    model = onnx_model(nodes, call(1, 1), TABLES, outputs="y, nk, nv, weights", shapes=shapes)
    assert_agrees(tenon, model, call(4, 0), call(3, 4))


def test_group_query_attention_normalizes_heads(tenon: Tenon) -> None:
    """ONNX Runtime has this only on GPUs, so it gets the norms as nodes of their own."""
    weights = {"widths": np.array([4, 2, 2]), "heads": np.array([0, 0, -1, 32]), "flat": np.array([0, 0, -1])}
    weights |= TABLES | {"wq": random(32), "wk": random(32)}
    node = "y, nk, nv = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1{}>({})"
    fused = node.format(", qk_norm_epsilon = 0.1", "x, , , pk, pv, lasts, total, cos, sin, , , , , , wq, wk")
    apart = """all = Reshape(x, heads) q, k, v = Split<axis = 2>(all, widths)
        qn = RMSNormalization<epsilon = 0.1>(q, wq) kn = RMSNormalization<epsilon = 0.1>(k, wk)
        joined = Concat<axis = 2>(qn, kn, v) packed = Reshape(joined, flat)
        """ + node.format("", "packed, , , pk, pv, lasts, total, cos, sin")
    call = decoder_call(3, 2, 5)
    models = [onnx_model(f"{LENGTHS} {nodes}", call, weights, opset=23) for nodes in (fused, apart)]
    assert_agrees(tenon, models[0], call, peer=lambda _, inputs: by_runtime(models[1], inputs))


# What the optimizer leaves in encoders.

MASKS = {
    "ends": ("b", np.int32([5, 2])),
    "ends and starts": ("m", np.int32([5, 4, 1, 2])),
    "keys": ("b,t", np.int32([[1, 1, 0, 1, 1], [1, 1, 1, 0, 0]])),
    "pairs": ("b,n,t", np.int32(random(2, 3, 5) > -0.5)),
}


@pytest.mark.parametrize("form", MASKS)
def test_projected_attention(tenon: Tenon, form: str) -> None:
    sizes, mask = MASKS[form]
    inputs = {"x": random(2, 3, 6), "mask": mask, "past": random(2, 2, 2, 2, 4)}
    node = f"""y, present = com.microsoft.Attention<num_heads = 2, unidirectional = {int(form == "keys")}>(
        x, w, bias, mask, past)"""
    shapes = {"x": "b,n,6", "mask": sizes, "past": "2,b,2,p,4"}
    weights = {"w": random(6, 24), "bias": random(24)}
    assert_agrees(tenon, onnx_model(node, inputs, weights, outputs="y, present", shapes=shapes), inputs)


ENCODER_LAYERS = {
    "unequal projections": (
        "y = com.microsoft.Attention<num_heads = 2, qkv_hidden_sizes = [4, 4, 10], scale = 0.3>(x, w, b, mask, , add)",
        {"w": random(16, 18), "b": random(18), "mask": np.int32([3, 2]), "add": random(1, 2, 3, 3)},
    ),
    "quantized": (
        """codes, scale, zero = DynamicQuantizeLinear(x)
           y = com.microsoft.QAttention<num_heads = 2>(codes, w, bias, scale, scales, mask, zero, zeros)""",
        {"w": np.int8(random(16, 12) * 60), "scales": random(12) / 60, "zeros": np.int8(random(12) * 3)}
        | {"bias": random(12), "mask": np.int32([3, 2])},
    ),
    "cross attention": (
        """y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, k, v, bias, mask)""",
        {"k": random(2, 7, 16), "v": random(2, 7, 6), "bias": random(38), "mask": np.int32([7, 3])},
    ),
    "cached cross attention": (
        "y = com.microsoft.MultiHeadAttention<num_heads = 2>(x, k, v, bias)",
        {"k": random(2, 2, 7, 8), "v": random(2, 2, 7, 8), "bias": random(48)},
    ),
    "causal self attention": (
        """z, k, v = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, x, x, , , , past, past)
           y = Concat<axis = 2>(k, v)""",
        {"past": random(2, 2, 3, 8)},
    ),
    "rotation from a position": (
        "y = com.microsoft.RotaryEmbedding(x, at, cos, sin)",
        {name: table[:, :4] for name, table in TABLES.items()} | {"at": np.array([4])},
    ),
    "partial rotation": (
        "y = com.microsoft.RotaryEmbedding<num_heads = 2, rotary_embedding_dim = 4, interleaved = 1>(x, at, cos, sin)",
        {name: table[:, :2] for name, table in TABLES.items()} | {"at": np.array([[4, 0, 9], [1, 2, 15]])},
    ),
    "skip norm": (
        "z, , , y = com.microsoft.SkipLayerNormalization<epsilon = 0.01>(x, skip, gamma, beta, bias)",
        {"skip": random(3, 16), "gamma": random(16), "beta": random(16), "bias": random(16)},
    ),
    "simplified skip norm": (
        "z, , , y = com.microsoft.SkipSimplifiedLayerNormalization(x, x, gamma)",
        {"gamma": random(16)},
    ),
    "causal convolution": (
        'z, y = com.microsoft.CausalConvWithState<activation = "silu">(x, w, bias, past)',
        {"w": random(3, 1, 4), "bias": random(3), "past": random(2, 3, 3)},
    ),
}


@pytest.mark.parametrize("name", ENCODER_LAYERS)
def test_encoder_layer(tenon: Tenon, name: str) -> None:
    (nodes, weights), inputs = ENCODER_LAYERS[name], {"x": random(2, 3, 16)}
    outputs = "y, z" if nodes.startswith("z") else "y"
    assert_agrees(tenon, onnx_model(nodes, inputs, weights, outputs=outputs, shapes={"x": "b,n,16"}), inputs)


def test_packed_attention(tenon: Tenon) -> None:
    """ONNX Runtime has packed inputs only on GPUs."""
    inputs, node = {"x": random(2, 3, 2, 3, 4)}, "y = com.microsoft.MultiHeadAttention<num_heads = 2>"
    apart = {name: inputs["x"][:, :, :, part].reshape(2, 3, 8) for part, name in enumerate("qkv")}
    wanted = by_runtime(onnx_model(f"{node}(q, k, v)", apart), apart)
    assert_agrees(tenon, onnx_model(f"{node}(x)", inputs), inputs, peer=lambda *_: wanted)


def test_embedding_norm(tenon: Tenon) -> None:
    inputs = {"ids": np.int32([[3, 0, 8], [1, 1, 2]]), "segments": np.int32([[0, 1, 1], [0, 0, 1]])}
    inputs["mask"] = np.int32([[1, 1, 1], [1, 0, 0]])
    weights = {"words": random(9, 8), "places": random(5, 8), "kinds": random(2, 8), "g": random(8), "b": random(8)}
    node = "y, ends, sum = com.microsoft.EmbedLayerNormalization(ids, segments, words, places, kinds, g, b, mask)"
    model = onnx_model(node, inputs, weights, outputs="y, ends, sum", shapes=dict.fromkeys(inputs, "batch,n"))
    assert_agrees(tenon, model, inputs)


@pytest.mark.parametrize(
    ("node", "heads", "peer"),
    [
        ("LinearAttention<q_num_heads = 2, kv_num_heads = 2, v_num_heads = 4>", 4, by_reference),
        ("com.microsoft.LinearAttention<q_num_heads = 2, kv_num_heads = 4, scale = 0.4>", 4, by_runtime),
        ("LinearAttention<q_num_heads = 2, kv_num_heads = 1>", 1, by_reference),
    ],
)
def test_linear_attention(tenon: Tenon, node: str, heads: int, peer: Any) -> None:
    def call(count: int) -> Arrays:
        widths = {"q": 6, "k": 3 * min(heads, 2), "v": 5 * heads, "decay": heads, "beta": heads}
        return {name: random(2, count, width) for name, width in widths.items()} | {"state": random(2, heads, 3, 5)}

    shapes = {name: f"b,n,{array.shape[2]}" for name, array in call(1).items() if name != "state"}
    nodes = f"y, next = {node}(q, k, v, state, decay, beta)"
    model = onnx_model(nodes, call(1), outputs="y, next", shapes=shapes, opset=29 if peer is by_reference else 21)
    assert_agrees(tenon, model, call(4), call(1), peer=peer)


@pytest.mark.parametrize("node", ["SwiGLU<alpha = 0.5>", 'GeGLU<approximate = "tanh">'])
def test_gated_unit(tenon: Tenon, node: str) -> None:
    inputs = {"a": random(3, 5), "b": random(3, 5)}
    model = onnx_model(f"y = {node}(a, b)", inputs, shapes={"a": "n,5", "b": "m,5"}, opset=29)
    assert_agrees(tenon, model, inputs, peer=by_reference)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Attention(x, x, x)", "needs the attribute 'q_num_heads'"),
        ("Attention<q_num_heads = 3, kv_num_heads = 1>(x, x, x)", "must divide the features"),
        ("Attention<q_num_heads = 2, kv_num_heads = 2, left_window_size = -2>(x, x, x)", "must not be negative"),
        ("com.microsoft.MultiHeadAttention<num_heads = 0>(x, x, x)", "'num_heads' must be from 1"),
        ("com.microsoft.Attention<num_heads = 2, qkv_hidden_sizes = [8, 8]>(x, w)", "must be three integers"),
        ("com.microsoft.Attention<num_heads = 2, do_rotary = 1>(x, w)", "not supported"),
        ('com.microsoft.GroupQueryAttention<k_quant_type = "PER_TENSOR">(x, x, x, , , n, n)', "'k_quant_type' cannot"),
        ("com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2, do_rotary = 1>(x, x, x, , , n, n)", "cos"),
        ("TensorScatter<axis = 0>(x, x)", "cannot be the batch"),
    ],
)
def test_refusals(tenon: Tenon, node: str, message: str) -> None:
    inputs = {"x": random(1, 3, 8), "w": random(8, 24), "n": np.int32([3])}
    assert message in refusal(tenon, onnx_model(f"y = {node}", inputs, opset=25))

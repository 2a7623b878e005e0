"""Convolution, pooling, norms, attention and activations."""

import itertools
import math

import numpy as np
from harness import Random

from .calls import Table

CALLS = Table()
add, random = CALLS.add, Random(1)


def to_plain(x, layout, letters):
    """From a layout, whose one block must come last, to the order of the letters."""
    if layout[-1].islower():
        outer = layout.index(layout[-1].upper())
        x = np.moveaxis(x, -1, outer + 1)
        x = x.reshape(*x.shape[:outer], -1, *x.shape[outer + 2 :])
    return x.transpose([layout.index(letter) for letter in letters])


def from_plain(x, layout, letters):
    x = x.transpose([letters.index(letter) for letter in layout[: x.ndim]])
    if layout[-1].islower():
        outer = layout.index(layout[-1].upper())
        x = x.reshape(*x.shape[:outer], -1, int(layout[x.ndim : -1]), *x.shape[outer + 1 :])
        x = np.moveaxis(x, outer + 1, -1)
    return x


def each(value, count):
    return list(np.resize(value, count))


def padded(x, padding, fill):
    rank = x.ndim - 2
    pairs = [(0, 0), (0, 0), *zip(padding[:rank], padding[rank:], strict=True)]
    x = np.pad(x, np.maximum(pairs, 0), constant_values=fill)
    return x[tuple(slice(max(-a, 0), n + min(b, 0)) for (a, b), n in zip(pairs, x.shape, strict=True))]


def strided(tap, counts, strides, dilation):
    steps = zip(tap, counts, strides, dilation, strict=True)
    return (..., *(slice(t * d, t * d + n * s, s) for t, n, s, d in steps))


def convolution(x, w, strides=1, padding=0, dilation=1, groups=1, output_padding=None, **names):
    rank = sum(map(str.isupper, names.get("data_layout", "N" * x.ndim))) - 2
    space, is_transposed = "DHW"[-rank:], output_padding is not None
    dtype, weight_letters = names.get("out_dtype", x.dtype), ("IO" if is_transposed else "OI") + space
    x = to_plain(x, names.get("data_layout", "NC" + space), "NC" + space).astype("float64")
    w = to_plain(w, names.get("kernel_layout", weight_letters), weight_letters).astype("float64")
    strides, padding, dilation = each(strides, rank), each(padding, 2 * rank), each(dilation, rank)
    spans = (np.array(w.shape[2:]) - 1) * dilation + 1
    w = w.reshape(groups, -1, *w.shape[1:])
    if is_transposed:
        sizes = (np.array(x.shape[2:]) - 1) * strides + spans + output_padding
        out = np.zeros((len(x), groups, w.shape[2], *sizes))
    else:
        x = padded(x, padding, 0)
        out = np.zeros((len(x), groups, w.shape[1], *(x.shape[2:] - spans) // strides + 1))
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    for tap in np.ndindex(w.shape[3:]):
        if is_transposed:
            out[strided(tap, x.shape[3:], strides, dilation)] += np.einsum("ngi...,gio->ngo...", x, w[..., *tap])
        else:
            out += np.einsum("ngi...,goi->ngo...", x[strided(tap, out.shape[3:], strides, dilation)], w[..., *tap])
    out = out.reshape(len(x), -1, *out.shape[3:])
    out = padded(out, [-p for p in padding], 0) if is_transposed else out
    return from_plain(out, names.get("out_layout", names.get("data_layout", "NC" + space)), "NC" + space).astype(dtype)


add("nn.conv1d", convolution, random(2, 4, 11), random(6, 2, 3), strides=2, padding=[1, 2], dilation=2, groups=2)
# The taps lie further apart than the positions reach.
add("nn.conv1d", convolution, random(1, 2, 9), random(3, 2, 3), strides=2, padding=[7, 10], dilation=11)
add("nn.conv2d", convolution, random(1, 4, 6, 7), random(5, 4, 3, 2), padding=[9, 0, 9, 3], dilation=[9, 6])
add("nn.conv2d", convolution, random(1, 3, 7, 8), random(3, 1, 3, 2), strides=[2, 1], padding=[1, -1, 0, 2], groups=3)
add(
    "nn.conv2d",
    convolution,
    random(2, 5, 6, 3),
    random(2, 2, 3, 4),
    data_layout="NHWC",
    kernel_layout="HWIO",
    out_layout="NCHW",
)
add(
    "nn.conv2d",
    convolution,
    random(1, 2, 5, 5, 2),
    random(2, 4, 3, 3, 2),
    padding=1,
    data_layout="NCHW2c",
    kernel_layout="OIHW2o",
)
add("nn.conv2d", convolution, random(1, 9, 4, 4, dtype="int8") * 9, random(2, 9, 2, 2, dtype="int8"), out_dtype="int32")
add("nn.conv2d", convolution, random(1, 300, 3, 3, dtype="float16"), random(2, 300, 3, 3, dtype="float16"))
add("nn.conv3d", convolution, random(1, 2, 4, 5, 6), random(3, 2, 2, 3, 1), strides=[1, 2, 3], padding=[1, 0, 1])
for taps, stride, spacing, pads, extra in [
    (4, 2, 1, [1, 1], 0),
    (5, 3, 1, [4, 0], 2),
    (2, 5, 1, [0, 1], 1),
    (4, 4, 6, [3, 2], 3),
    (7, 5, 3, [1, 6], 0),
    (3, 1, 2, [0, 3], 1),
]:
    steps = {"strides": stride, "dilation": spacing, "padding": pads, "output_padding": extra}
    add("nn.conv1d_transpose", convolution, random(2, 4, 5), random(4, 3, taps), groups=2, **steps)
add(
    "nn.conv2d_transpose",
    convolution,
    random(1, 3, 4, 2),
    random(3, 3, 4, 2),
    strides=2,
    padding=1,
    output_padding=[1, 0],
    data_layout="NHWC",
    kernel_layout="HWOI",
)
add(
    "nn.conv3d_transpose",
    convolution,
    random(1, 2, 2, 3, 2),
    random(2, 2, 3, 2, 2),
    strides=[2, 2, 1],
    output_padding=0,
)
add("nn.conv1d_transpose", convolution, np.float32([[[1, np.inf, 2, 3]]]), random(1, 1, 3), strides=2, output_padding=0)


def pool(x, pool_size, strides=1, padding=0, dilation=1, ceil_mode=False, count_include_pad=None, layout=None):
    """Averages if `count_include_pad` is given."""
    rank = len(pool_size)
    letters = "NC" + "DHW"[-rank:]
    x = to_plain(x, layout or letters, letters)
    strides, padding, dilation = each(strides, rank), each(padding, 2 * rank), each(dilation, rank)
    windows = []
    for size, taps, stride, step, before, after in zip(
        x.shape[2:], pool_size, strides, dilation, padding[:rank], padding[rank:], strict=True
    ):
        end = size + after - (taps - 1) * step
        starts = range(-before, min(end + stride - 1, size) if ceil_mode else end, stride)
        windows.append([np.arange(start, min(start + taps * step, size + after), step) for start in starts])
    out = np.zeros((*x.shape[:2], *map(len, windows)), x.dtype)
    for at in np.ndindex(out.shape[2:]):
        places = [window[i] for window, i in zip(windows, at, strict=True)]
        inside = [place[(place >= 0) & (place < size)] for place, size in zip(places, x.shape[2:], strict=True)]
        values = x[:, :, *np.ix_(*inside)].reshape(*x.shape[:2], -1)
        count = math.prod(map(len, places if count_include_pad else inside))
        out[:, :, *at] = values.max(-1) if count_include_pad is None else values.sum(-1, dtype="float64") / count
    return from_plain(out, layout or letters, letters)


def adaptive_pool(x, output_size=None):
    for axis, count in enumerate(output_size or x.shape[2:], 2):
        size = x.shape[axis]
        x = np.stack(
            [x.take(range(i * size // count, -(-(i + 1) * size // count)), axis).mean(axis) for i in range(count)], axis
        )
    return x


add("nn.max_pool1d", pool, random(2, 2, 9, dtype="int8") - 20, pool_size=[3], strides=2, padding=[1, 2], dilation=2)
add(
    "nn.max_pool2d",
    pool,
    np.where(random(1, 2, 9, 9) > 0.95, np.nan, random(1, 2, 9, 9)),
    pool_size=[2, 2],
    strides=2,
    padding=1,
    ceil_mode=True,
)
add("nn.max_pool2d", pool, random(1, 2, 5, 6, 4), pool_size=[3, 2], layout="NCHW4c")
add("nn.max_pool2d", pool, random(1, 2, 9, 8), pool_size=[5, 7], padding=[2, 3, 1, 0], strides=[2, 1], ceil_mode=True)
add("nn.max_pool3d", pool, random(1, 5, 4, 6, 2), pool_size=[2, 2, 3], strides=2, ceil_mode=True, layout="NDHWC")
for counted in (False, True):
    add(
        "nn.avg_pool1d",
        pool,
        random(1, 2, 10),
        pool_size=[3],
        strides=3,
        padding=[2, 1],
        dilation=2,
        ceil_mode=True,
        count_include_pad=counted,
    )
    add("nn.avg_pool2d", pool, random(2, 2, 7, 6), pool_size=[3, 3], strides=2, padding=1, count_include_pad=counted)
add("nn.avg_pool2d", pool, random(1, 1, 4, 4, dtype="int8") * 12, pool_size=[2, 3], count_include_pad=False)
add("nn.avg_pool3d", pool, random(1, 1, 4, 5, 4), pool_size=[2, 2, 3], padding=[0, 1, 1], count_include_pad=True)
add("nn.adaptive_avg_pool1d", adaptive_pool, random(2, 3, 4), output_size=[7])
add("nn.adaptive_avg_pool2d", adaptive_pool, random(1, 3, 7, 6), output_size=[3, 1])
add("nn.adaptive_avg_pool3d", adaptive_pool, random(1, 2, 3, 2, 2))


def pad(x, pad_width, pad_mode="constant", pad_value=0):
    options = {"constant_values": pad_value} if pad_mode == "constant" else {}
    mode = {"replicate": "edge", "circular": "wrap"}.get(pad_mode, pad_mode)
    return np.pad(x, np.reshape(pad_width, (-1, 2)), mode, **options)


for mode in ("constant", "reflect", "replicate", "circular"):
    add("nn.pad", pad, random(3, 4, dtype="int32"), pad_width=[1, 2, 9, 0], pad_mode=mode, pad_value=7.0)
    add(
        "nn.dynamic_pad",
        lambda x, value, pad_mode: pad(x[:, 1:], [1, 2, 0, 7], pad_mode, value),
        random(3, 4),
        random(),
        operands="a, [1, 2, -1, 7], b",
        pad_mode=mode,
    )
add("nn.pad", lambda x, pad_width: np.pad(x[2:], (0, 1)), random(5), pad_width=[-2, 1])


def softmax(x, axis=-1):
    powers = np.exp(x.astype("float64") - x.max(axis, keepdims=True))
    return (powers / powers.sum(axis, keepdims=True)).astype(x.dtype)


def standardize(x, axes, epsilon=1e-5):
    wide = x.astype("float64")
    return ((wide - wide.mean(axes, keepdims=True)) / np.sqrt(wide.var(axes, keepdims=True) + epsilon)).astype(x.dtype)


def batch_norm(x, gamma, beta, mean, variance, axis, training=True, center=True, scale=True):
    x = np.moveaxis(x, axis, -1)
    others = tuple(range(x.ndim - 1))
    out = standardize(x, others) if training else (x - mean) / np.sqrt(variance + 1e-5)
    out = np.moveaxis(out * (gamma if scale else 1) + (beta if center else 0), -1, axis)
    if training:
        return out, 0.9 * mean + 0.1 * x.mean(others), 0.9 * variance + 0.1 * x.var(others)
    return out, mean, variance


def group_norm(x, gamma, beta, num_groups, **_):
    out = standardize(x.reshape(len(x), num_groups, -1), 2).reshape(x.shape)
    return out * gamma[:, None] + beta[:, None]


add("nn.softmax", softmax, random(3, 5, 4) * 200, axis=1)
add("nn.softmax", softmax, random(2, 3000, dtype="float16"))
add("nn.log_softmax", lambda x, axis: np.log(softmax(x, axis)), random(6, 3), axis=0)
for flags in [{}, {"training": False}, {"training": False, "center": False}, {"scale": False}]:
    add("nn.batch_norm", batch_norm, random(2, 3, 4), random(3), random(3), random(3), random(3) + 2, axis=-2, **flags)
add(
    "nn.layer_norm",
    lambda x, g, b, axes: standardize(x, (1, 2)) * g + b,
    random(2, 3, 5) + 1000,
    random(3, 5),
    random(3, 5),
    axes=[1, -1],
    tolerance=1e-3,
)
add("nn.group_norm", group_norm, random(2, 6, 5), random(6), random(6), num_groups=2, channel_axis=1, axes=[2])
add(
    "nn.instance_norm",
    lambda x, g, b, **_: standardize(x, 1) * g + b,
    random(2, 5, 3),
    random(3),
    random(3),
    channel_axis=2,
    axes=[1],
)
add(
    "nn.rms_norm",
    lambda x, w: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w,
    random(3, 7, dtype="float64"),
    random(7, dtype="float64"),
    tolerance=1e-12,
)


def attention(q, k, v, bias=0, scale=None, causal_mask=None, window_size=None):
    k, v = (np.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = np.einsum("bihd,bjhd->bhij", q, k) * (scale or q.shape[3] ** -0.5) + bias
    i, j = np.ogrid[: q.shape[1], : k.shape[1]]
    ahead = j - i - (k.shape[1] - q.shape[1] if causal_mask == "BottomRight" else 0)
    hidden = (ahead > 0) & bool(causal_mask) | (ahead <= -(window_size or np.inf))
    return np.einsum("bhij,bjhd->bihd", softmax(np.where(hidden, -np.inf, scores)), v)


def packed_attention(q, k, v, starts, **options):
    pieces = [slice(*ends) for ends in itertools.pairwise(starts)]
    return np.concatenate([attention(q[:, at], k[:, at], v[:, at], **options) for at in pieces], 1)


for options in [{}, {"causal_mask": "TopLeft", "scale": 0.7}, {"causal_mask": "BottomRight", "window_size": 2}]:
    add("nn.attention", attention, random(2, 3, 4, 6), random(2, 5, 2, 6), random(2, 5, 2, 3), **options)
for name in ("nn.attention", "nn.attention_bias"):
    add(name, attention, random(2, 3, 2, 4), random(2, 5, 2, 4), random(2, 5, 2, 4), random(2, 1, 3, 5))


def dot_product_attention(q, k, v, mask, offsets, lengths, sinks, softcap, left_window, right_window, result):
    k, v = (np.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = softcap * np.tanh(np.einsum("bihd,bjhd->bhij", q, k) * q.shape[3] ** -0.5 / softcap)
    i, j = np.ogrid[: q.shape[1], : k.shape[1]]
    ahead = j - i - offsets.reshape(-1, 1, 1, 1)
    visible = mask & (j < lengths.reshape(-1, 1, 1, 1)) & (-left_window <= ahead) & (ahead <= right_window)
    scores = np.where(visible, scores, -np.inf)
    weights = np.exp(scores) / (np.exp(scores).sum(-1, keepdims=True) + np.exp(sinks).reshape(-1, 1, 1))
    return {"scores": scores, "weights": weights, "output": np.einsum("bhij,bjhd->bihd", weights, v)}[result]


for result in ("output", "scores", "weights"):
    add(
        "nn.dot_product_attention",
        dot_product_attention,
        *(random(2, 3, 4, 6), random(2, 5, 2, 6), random(2, 5, 2, 3)),
        *(random(3, 5) > -0.6, np.int32([2, -2]), np.int32([4, 5]), random(4)),
        operands="a, b, c, None, d, e, f, g",
        softcap=0.5,
        left_window=2,
        right_window=1,
        result=result,
    )


def rotary_embedding(x, cos, sin, positions=None, interleaved=False):
    turns = cos + 1j * sin if positions is None else (cos + 1j * sin)[positions]
    pairs, out = cos.shape[-1], x.copy()
    first, second = (
        (np.s_[0 : 2 * pairs : 2], np.s_[1 : 2 * pairs : 2])
        if interleaved
        else (np.s_[:pairs], np.s_[pairs : 2 * pairs])
    )
    turned = (x[..., first] + 1j * x[..., second]) * turns[:, :, None]
    out[..., first], out[..., second] = turned.real, turned.imag
    return out


add("nn.rotary_embedding", rotary_embedding, random(2, 3, 2, 6), random(2, 3, 3), random(2, 3, 3))
add(
    "nn.rotary_embedding",
    rotary_embedding,
    random(2, 3, 2, 6),
    random(5, 2),
    random(5, 2),
    np.int32([[4, 0, 2]]),
    interleaved=True,
)


def update_cache(cache, update, starts, length=0, circular=False):
    out = np.pad(cache, [(0, 0), (0, max(length - cache.shape[1], 0)), (0, 0)])
    for entry, start in enumerate(starts):
        out[entry, start:length] = 0
        out[entry, (start + np.arange(update.shape[1])) % out.shape[1]] = update[entry]
    return out


for options in [{}, {"length": 4}, {"length": 7}]:
    add("nn.update_cache", update_cache, random(2, 5, 3), random(2, 2, 3), np.int64([2, 0]), **options)
add("nn.update_cache", update_cache, random(2, 5, 3), random(2, 2, 3), np.int64([4, 11]), circular=True)
add(
    "nn.attention_var_len",
    packed_attention,
    *(random(1, 7, 2, 4) for _ in "qkv"),
    np.int32([0, 3, 4, 7]),
    operands="a, b, c, d, 3",
    causal_mask="TopLeft",
)


def likelihood(x, targets, weights=None, reduction="mean", ignore_index=-100):
    counts = (targets != ignore_index) * (np.float32(1) if weights is None else weights[targets])
    losses = -np.take_along_axis(x, targets[:, None], 1)[:, 0] * counts
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / counts.sum()}[reduction]


def pixel_shuffle(x, upscale_factor):
    channels, height, width = x.shape
    x = x.reshape(-1, upscale_factor, upscale_factor, height, width).transpose(0, 3, 1, 4, 2)
    return x.reshape(channels // upscale_factor**2, height * upscale_factor, -1)


WIDE = np.float32([np.nan, np.inf, -1e30, -100, -0.0, 1e-20, 25, *random(30) * 6])
erf = np.vectorize(math.erf, ["float32"])
add("nn.relu", lambda x: np.maximum(x, 0), WIDE)
add("nn.relu", lambda x: np.maximum(x, 0), random(9, dtype="int8"))
add("nn.relu6", lambda x: np.clip(x, 0, 6), WIDE)
add("nn.leakyrelu", lambda x, alpha: np.where(x > 0, x, x * alpha), WIDE, alpha=0.2)
add("nn.prelu", lambda x, slope: np.where(x > 0, x, x * slope[:, None]), random(2, 3, 4), random(3))
add("nn.prelu", lambda x, slope, axis: np.where(x > 0, x, x * slope), random(2, 3), random(1), axis=-1)
add("nn.gelu", lambda x: x * (1 + erf(x / 2**0.5)) / 2, WIDE)
add("nn.gelu_tanh", lambda x: x * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2, WIDE)
add("nn.selu", lambda x: 1.050700987 * np.where(x > 0, x, 1.673263242 * np.expm1(x)), WIDE)
add("nn.silu", lambda x: x / (1 + np.exp(-x)), WIDE)
add("nn.softplus", lambda x, beta, threshold: np.logaddexp(0, x * beta) / beta, WIDE, beta=5.0, threshold=1e9)
add("nn.dropout", lambda x: (x, np.ones_like(x)), random(2, 3))
add("nn.batch_flatten", lambda x: x.reshape(2, 12), random(2, 3, 4))
add("nn.pixel_shuffle", pixel_shuffle, random(8, 2, 3), upscale_factor=2)
add("nn.cross_entropy_with_logits", lambda x, y: -(x * y).sum() / 3, random(3, 4), random(3, 4))
TARGETS = random(4, 2, dtype="int64", low=0, high=3)
add("nn.nll_loss", likelihood, random(4, 3, 2), TARGETS, random(3) + 2, ignore_index=1)
add("nn.nll_loss", likelihood, random(4, 3, 2), TARGETS, reduction="none", ignore_index=2)
add("nn.nll_loss", lambda x, target, reduction: -x[target], random(5), np.int32(3), reduction="sum")


def quantize(x, scale, zero, axis=-1, out_dtype="int8"):
    limits = np.iinfo(out_dtype)
    return np.moveaxis(
        np.clip(np.round(np.moveaxis(x, axis, -1) / scale) + zero, limits.min, limits.max), -1, axis
    ).astype(out_dtype)


add("quantize", quantize, np.float32([0.5, 1.5, -2.5, 900, -900]), np.float32(1), np.int8(3))
add("quantize", quantize, random(3, 4) * 9, random(3) / 20 + 0.1, random(3, dtype="uint8"), axis=0, out_dtype="uint8")
add(
    "dequantize",
    lambda x, scale, zero: (x.astype("float32") - zero) * scale,
    random(2, 3, dtype="int8") * 14,
    random(3),
    np.int8([-100]),
)
add(
    "dequantize",
    lambda x, scale, zero: (x.astype("float32") - zero) * scale.repeat(3, 1),
    random(2, 6, dtype="int8"),
    random(2, 2),
    np.int8([[1], [-2]]),
)


def unpack_bits(x, bits):
    runs = np.unpackbits(x, -1, bitorder="little").reshape(len(x), -1, bits)
    return np.packbits(runs, -1, bitorder="little")[..., 0]


for width in (3, 4):
    add("unpack_bits", unpack_bits, random(2, 6, dtype="uint8", high=256), bits=width)


def fold(x, output_size, kernel_size, strides, padding, dilation):
    out = np.zeros((len(x), x.shape[1] // kernel_size[0], output_size[0] + sum(padding)), x.dtype)
    for tap in range(kernel_size[0]):
        out[strided([tap], x.shape[2:], strides, dilation)] += x[:, tap :: kernel_size[0]]
    return padded(out, [-p for p in padding], 0)


def deformed_unfold(x, offsets, kernel_size, strides, padding, dilation):
    starts = np.arange(offsets.shape[-1]) * strides[0] - padding[0]
    places = starts + np.arange(kernel_size[0])[:, None] * dilation[0] + offsets[0, 0, :, 0]
    lines = [np.interp(places, np.arange(-1, len(line) + 1), np.pad(line, 1)) for line in x[0]]
    return np.concatenate(lines, dtype=x.dtype)[None]


STEPS = {"kernel_size": [3], "strides": [2], "padding": [1, 2], "dilation": [2]}
add("nn.fold", fold, random(2, 6, 3), output_size=[7], **STEPS)
add("nn.deformed_unfold", deformed_unfold, random(1, 2, 7), random(1, 1, 3, 1, 3) * 2, **STEPS)


def pair_pool(reduce):
    """For windows of two along the last dimension, which is odd and so is padded at its end."""

    def reference(x, **_):
        pairs = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 1)]).reshape(*x.shape[:-1], -1, 2)
        offsets = np.arange(x[0, 0].size).reshape(x.shape[2:])[..., ::2]
        return pairs.sum(-1) if reduce == "sum" else offsets + pairs.argmax(-1)

    return reference


for kind, spatial in itertools.product(["sum", "argmax"], [(5,), (2, 3), (2, 1, 3)]):
    pair = [1] * (len(spatial) - 1) + [2]
    window = {"pool_size": pair, "strides": pair, "padding": "same_upper"}
    add(f"nn.{kind}_pool{len(spatial)}d", pair_pool(kind), random(2, 2, *spatial) + 2, **window)

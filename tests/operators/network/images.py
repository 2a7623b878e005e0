"""Resizing, sampling and detection."""

import itertools
import math
from fractions import Fraction

import numpy as np
from harness import Random

from .calls import Table
from .layers import softmax

CALLS = Table()
add, random = CALLS.add, Random(2)
HALF = Fraction(1, 2)


def cubic(distance, a=-0.75):
    return np.polyval([a + 2, -a - 3, 0, 1] if distance <= 1 else [a, -5 * a, 8 * a, -4 * a], distance)


def neighbours(x, is_cubic, alpha=-0.75):
    """Pixels and their weights."""
    pixels = [math.floor(x) + step for step in (range(-1, 3) if is_cubic else range(2))]
    return [(i, cubic(float(abs(x - i)), alpha) if is_cubic else 1 - float(abs(x - i))) for i in pixels]


def source(mode, i, old, new, start, end):
    return {
        "half_pixel": Fraction(old, new) * (i + HALF) - HALF,
        "pytorch_half_pixel": Fraction(old, new) * (i + HALF) - HALF if new > 1 else 0,
        "tf_half_pixel_for_nn": Fraction(old, new) * (i + HALF),
        "asymmetric": Fraction(old, new) * i,
        "align_corners": Fraction(old - 1, max(new - 1, 1)) * i,
        "tf_crop_and_resize": (start + (end - start) * (i / (new - 1) if new > 1 else 0.5)) * (old - 1),
    }[mode]


ROUNDINGS = {
    "round": round,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def resize(x, size, method="linear", coordinate_transformation_mode="half_pixel", roi=(0,) * 6, **options):
    dtype, first, outside = x.dtype, 1 if options.get("layout") == "NHWC" else 2, False
    for n, new in enumerate(size):
        old = x.shape[first + n]
        places = [source(coordinate_transformation_mode, i, old, new, roi[n], roi[n + len(size)]) for i in range(new)]
        matrix = np.zeros((new, old))
        for row, place in zip(matrix, places, strict=True):
            near = neighbours(place, method == "cubic", options.get("cubic_alpha", -0.75))
            if method == "nearest_neighbor":
                near = [(ROUNDINGS[options["rounding_method"]](place), 1)]
            for pixel, weight in near:
                row[np.clip(pixel, 0, old - 1)] += (
                    0 if options.get("cubic_exclude") and not 0 <= pixel < old else weight
                )
        x = np.moveaxis(np.moveaxis(x, first + n, -1) @ (matrix.T / matrix.sum(1)), -1, first + n)
        outside = np.logical_or.outer(outside, [not 0 <= place <= old - 1 for place in places])
    return (np.where(outside, options["extrapolation_value"], x) if "extrapolation_value" in options else x).astype(
        dtype
    )


for mode, rounding in zip(
    ["half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"], ROUNDINGS, strict=True
):
    add("image.resize2d", resize, random(1, 2, 4, 5), size=(7, 1), coordinate_transformation_mode=mode)
    nearest = {"method": "nearest_neighbor", "rounding_method": rounding, "coordinate_transformation_mode": mode}
    add("image.resize2d", resize, random(1, 1, 6, 4, dtype="int64") + 2**40, size=(3, 7), **nearest)
add("image.resize2d", resize, random(2, 5, 4, 3), size=(3, 9), method="cubic", layout="NHWC")
add(
    "image.resize2d",
    resize,
    random(1, 1, 5, 4, dtype="float16"),
    size=(8, 4),
    method="cubic",
    cubic_exclude=1,
    cubic_alpha=-0.5,
)
add(
    "image.resize2d",
    resize,
    random(1, 2, 5, 6),
    size=(4, 3),
    roi=[0.1, -0.3, 1.2, 0.8],
    coordinate_transformation_mode="tf_crop_and_resize",
    extrapolation_value=9.0,
)
add("image.resize3d", resize, random(1, 2, 3, 4, 2), size=(5, 2, 3))
add("image.resize_axis", lambda x, size: resize(x, size), random(2, 3, 5), size=(8,))
add(
    "image.resize_axis",
    lambda x, scale, size, axis: np.float32(np.interp((np.arange(7) + 0.5) / scale - 0.5, range(5), x)),
    random(5),
    np.float32([1.5]),
    operands="a, scale=b",
    size=(7,),
    axis=0,
)


def grid_sample(x, grid, method, padding_mode, align_corners, layout=None):
    def fold(place, size):
        low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
        while padding_mode == "reflection" and not low <= place <= high:
            place = 2 * (low if place < low else high) - place
        return place if padding_mode == "zeros" else np.clip(place, 0, size - 1)

    def near(place, size):
        place = (place + 1) / 2 * (size - 1) if align_corners else ((place + 1) * size - 1) / 2
        if method == "bicubic":
            return [(int(fold(pixel, size)), weight) for pixel, weight in neighbours(place, True)]
        return [(round(fold(place, size)), 1)] if method == "nearest" else neighbours(fold(place, size), False)

    out = np.zeros((*x.shape[:2], *grid.shape[2:]), x.dtype)
    for batch, *at in np.ndindex(grid[:, 0].shape):
        for corner in itertools.product(*map(near, grid[batch, ::-1, *at], x.shape[2:])):
            pixel, weights = zip(*corner, strict=True)
            if all(0 <= i < size for i, size in zip(pixel, x.shape[2:], strict=True)):
                out[batch, :, *at] += x[batch, :, *pixel] * np.prod(weights)
    return out


def affine_grid(matrices, size, align_corners=True):
    lines = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in size]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size)])
    return np.tensordot(matrices, points, 1).astype(matrices.dtype)


MARGINS = itertools.product(["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"])
for number, (kind, margin) in enumerate(MARGINS):
    add(
        "image.grid_sample",
        grid_sample,
        random(2, 2, 4, 5),
        random(2, 2, 3, 4) * 2.5,
        method=kind,
        padding_mode=margin,
        align_corners=number % 2 == 1,
    )
add(
    "image.grid_sample",
    grid_sample,
    random(1, 2, 3, 4, 2),
    random(1, 3, 2, 2, 3) * 1.2,
    method="bilinear",
    padding_mode="zeros",
    align_corners=False,
    layout="NCDHW",
)
add("image.affine_grid", affine_grid, random(2, 2, 3), size=(3, 4))
add("image.affine_grid", affine_grid, random(1, 3, 4), size=(2, 1, 3), align_corners=False)


def roi_align(x, rois, pooled_size, spatial_scale, sample_ratio=-1, aligned=False, mode="avg"):
    def sample(image, *places):
        if not all(-1 <= place <= size for place, size in zip(places, image.shape[1:], strict=True)):
            return np.zeros(len(image))
        for place in places:
            last = image.shape[1] - 1
            image = sum(image[:, min(i, last)] * weight for i, weight in neighbours(np.clip(place, 0, last), False))
        return image

    out = np.zeros((len(rois), x.shape[1], *pooled_size), x.dtype)
    for row, *at in np.ndindex(out[:, 0].shape):
        start, end = rois[row, [2, 1]] * spatial_scale, rois[row, [4, 3]] * spatial_scale
        width = (end - start if aligned else np.maximum(end - start, 1)) / pooled_size
        counts = [sample_ratio] * 2 if sample_ratio > 0 else np.ceil(width).astype(int)
        places = [start + width * (at + (np.array(i) + 0.5) / counts) for i in np.ndindex(*counts)]
        values = [sample(x[int(rois[row, 0])], *place) for place in places]
        out[row, :, *at] = (np.mean if mode == "avg" else np.max)(values, 0)
    return out


def roi_pool(x, rois, pooled_size, spatial_scale):
    out = np.zeros((len(rois), x.shape[1], *pooled_size), x.dtype)
    for row, *at in np.ndindex(out[:, 0].shape):
        start, end = np.floor(rois[row, [[2, 1], [4, 3]]] * spatial_scale + 0.5)
        width = np.maximum(end - start + 1, 1) / pooled_size
        ends = np.maximum([start + np.floor(width * at), start + np.ceil(width * np.add(at, 1))], 0).astype(int)
        values = x[int(rois[row, 0]), :, *map(slice, *ends)]
        out[row, :, *at] = values.max((1, 2)) if values.size else 0
    return out


ROIS = np.float32([[1, 0.6, 1, 13, 9.4], [0, -5, 4, 3, 4.5], [0, 8, 9, 30, 22]])
add("vision.roi_align", roi_align, random(2, 3, 6, 7), ROIS, pooled_size=[2, 3], spatial_scale=0.5)
add(
    "vision.roi_align",
    roi_align,
    random(2, 3, 6, 7),
    ROIS,
    pooled_size=[2, 2],
    spatial_scale=0.5,
    sample_ratio=2,
    aligned=True,
    mode="max",
)
add("vision.roi_pool", roi_pool, random(2, 3, 6, 7), ROIS, pooled_size=[2, 4], spatial_scale=0.5)


def overlap(a, b):
    a, b = np.sort(np.reshape([a, b], (2, 2, 2)), 1)
    shared = np.maximum(np.minimum(a[1], b[1]) - np.maximum(a[0], b[0]), 0).prod()
    return shared / ((a[1] - a[0]).prod() + (b[1] - b[0]).prod() - shared)


def each_class(boxes, scores, most, limit, least, output_format="onnx"):
    rows = []
    for batch, label in np.ndindex(scores.shape[:2]):
        kept = []
        for i in np.argsort(-scores[batch, label], kind="stable"):
            if scores[batch, label, i] > least and all(overlap(*boxes[batch, [i, k]]) <= limit for k in kept):
                kept.append(i)
        rows += [(batch, label, i) for i in kept[: most.item()]]
    rows = np.array(rows, "int64").reshape(-1, 3)
    if output_format == "onnx":
        return rows, np.array([len(rows)])
    places, values = (
        np.zeros((len(scores), scores[0].size, 2), "int64"),
        np.zeros((len(scores), scores[0].size), "float32"),
    )
    for batch in range(len(scores)):
        own = rows[rows[:, 0] == batch]
        places[batch, : len(own)], values[batch, : len(own)] = own[:, 1:], scores[*own.T]
    return places, values, np.bincount(rows[:, 0])


def valid_counts(data, score_threshold):
    records, origins = np.full_like(data, -1), np.full(data.shape[:2], -1, "int32")
    for batch, rows in enumerate(data):
        [valid] = np.nonzero((rows[:, 1] > score_threshold) & (rows[:, 0] >= 0))
        records[batch, : len(valid)], origins[batch, : len(valid)] = rows[valid], valid
    return (origins >= 0).sum(1, dtype="int32"), records, origins


def suppress(data, counts, indices, iou_threshold, soft_nms_sigma=0, score_threshold=0, **options):
    records, origins = np.full_like(data, -1), np.full_like(indices, -1)
    for batch, rows in enumerate(data.copy()):
        order = list(np.argsort(-rows[: counts[batch], 1], kind="stable")[: options.get("top_k")])
        alive = order
        for kept in range(options.get("max_output_size", len(rows))):
            if not (alive := [i for i in alive if rows[i, 1] > score_threshold]):
                break
            alive.remove(best := max(alive, key=rows[:, 1].item))
            place = kept if soft_nms_sigma or options.get("invalid_to_bottom") else order.index(best)
            records[batch, place], origins[batch, kept] = rows[best], indices[batch, best]
            for i in alive:
                if options.get("force_suppress") or rows[i, 0] == rows[best, 0]:
                    shared = overlap(rows[i, 2:], rows[best, 2:])
                    rows[i, 1] *= (shared < iou_threshold) * np.exp(-0.5 * shared**2 / (soft_nms_sigma or np.inf))
    found = origins, (origins >= 0).sum(1, dtype="int32", keepdims=True)
    return records if "return_indices" in options else (records, *found) if soft_nms_sigma else found


def multibox(logits, offsets, anchors, variances, threshold, **_):
    moves, sizes = offsets.reshape(len(logits), -1, 4) * np.float32(variances), anchors[..., 2:] - anchors[..., :2]
    centres, halves = anchors[..., :2] + sizes * (0.5 + moves[..., :2]), np.exp(moves[..., 2:]) * sizes / 2
    scores = softmax(logits, 1)
    scores[:, 0] = scores[scores < threshold] = 0
    return np.concatenate([centres - halves, centres + halves], 2)[..., [1, 0, 3, 2]].clip(0, 1), scores


for form, floor in [("onnx", -0.5), ("onnx", 2), ("tensorflow", 0)]:
    limits = np.int64(5), np.float32([0.2]), np.float32(floor)
    add(
        "vision.all_class_non_max_suppression",
        each_class,
        random(2, 12, 4),
        random(2, 3, 12).round(1),
        *limits,
        output_format=form,
    )
RECORDS = np.concatenate([np.floor(random(2, 14, 1) + 0.7), random(2, 14, 1) + 0.7, random(2, 14, 4)], 2)
add("vision.get_valid_counts", valid_counts, RECORDS, score_threshold=0.4)
for options in [
    {},
    {"return_indices": False, "top_k": 9},
    {"return_indices": False, "invalid_to_bottom": True, "force_suppress": True},
    {"max_output_size": 3},
    {"soft_nms_sigma": 0.05, "score_threshold": 0.3},
]:
    add(
        "vision.non_max_suppression",
        suppress,
        RECORDS,
        np.int32([14, 11]),
        np.arange(28, dtype="int32").reshape(2, 14),
        iou_threshold=0.2,
        **options,
    )
add(
    "vision.multibox_transform_loc",
    multibox,
    random(2, 3, 5),
    random(2, 20),
    random(1, 5, 4),
    variances=[0.1, 0.3, 0.2, 0.4],
    threshold=0.3,
    clip=True,
    keep_background=False,
)

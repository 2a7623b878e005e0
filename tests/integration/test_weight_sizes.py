"""A weight is stored once, and no wider than it came: a library is at most 1.3 times its weights, and a megabyte."""

import os
import platform
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close
from harness.products import BOUNDS, codes, convolve, relative_error

ROWS, COLUMNS = 1024, 2003
TOKENS = np.array([0, 2002, 23, 24, 1999, 7])

# The first picks code for wide vectors when it runs, and the second for narrow ones.
CPU_LISTS = ["x86-64-v2,x86-64-v3,x86-64-v4", "x86-64,x86-64-v2"]
if platform.machine() != "x86_64":
    CPU_LISTS = ["generic,neoverse-n1"]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32") / np.float32(32)


def rounded(w, dtype):
    """Still float32."""
    if dtype == "bfloat16":
        return (w.view("uint32") & 0xFFFF0000).view("float32")
    return w.astype(dtype).astype("float32")


def function(name, weights, result, **arguments):
    shapes = arguments | {key: f'{w.shape}, "{w.dtype}"' for key, w in weights.items()}
    parameters = ", ".join(f"{key}: R.Tensor({shape})" for key, shape in shapes.items())
    return f"@R.function\ndef {name}({parameters}):\n    return {result}\n"


def module(*functions):
    return "@I.ir_module\nclass Module:\n" + "".join(f"    {line}\n" for line in "".join(functions).splitlines())


def build_within_bound(tenon, text, weights, *options, counted=None):
    library = tenon.build(text, *options, weights=weights)
    assert library.stat().st_size <= 1.3 * (counted or sum(w.nbytes for w in weights.values())) + 1e6
    return library


@pytest.mark.parametrize("cpus", CPU_LISTS)
@pytest.mark.parametrize("exact_in", ["float32", "bfloat16", "float16"])
def test_entries_and_cpus_share_a_matrix(tenon, cpus, exact_in):
    weights = {"w": rounded(normal(ROWS, COLUMNS), exact_in)}
    entries = {"many": 96, "one": 1, "some": '"n"'}
    functions = [
        function(name, weights, "R.matmul(x, w)", x=f'({n}, {ROWS}), "float32"') for name, n in entries.items()
    ]
    library = build_within_bound(tenon, module(*functions), weights, "--cpu", cpus)
    for name, rows in zip(entries, [96, 1, 7], strict=True):
        x = normal(rows, ROWS)
        assert_close(tenon.run(library, x, entry=name)[0], x @ weights["w"])


@pytest.mark.parametrize("exact_in", ["float32", "bfloat16"])
@pytest.mark.parametrize("form", ["one_name", "two_names", "two_entries"])
def test_a_tied_embedding_stands_once(tenon, form, exact_in):
    table = rounded(normal(COLUMNS, ROWS), exact_in)
    weights = {"w": table, "v": table} if form == "two_names" else {"w": table}
    looked_up, tokens = "R.take(w, t, axis=0)", '("n",), "int64"'
    head = f"R.permute_dims({list(weights)[-1]})"
    if form == "two_entries":
        text = module(
            function("embed", weights, looked_up, t=tokens),
            function("head", weights, f"R.matmul(x, {head})", x=f'("n", {ROWS}), "float32"'),
        )
    else:
        text = function("embed", weights, f"({looked_up}, R.matmul({looked_up}, {head}))", t=tokens)
    library = build_within_bound(tenon, text, weights, counted=table.nbytes // (1 + (exact_in == "bfloat16")))
    results = tenon.run(library, TOKENS, entry="embed")
    if form == "two_entries":
        results += tenon.run(library, results[0], entry="head")
    assert (results[0] == table[TOKENS]).all()
    assert_close(results[1], table[TOKENS] @ table.T)
    assert "out of" in tenon.run_fails(library, np.array([COLUMNS]), entry="embed")


@pytest.mark.parametrize(
    ("precision", "bytes_each", "bound"), [("bfloat16", 2, 0.004), ("int8", 1, 0.015), ("int4", 1, 0.015)]
)
@pytest.mark.parametrize("order", [["embed", "head"], ["head", "embed"]], ids=" ".join)
@pytest.mark.parametrize("rows", [COLUMNS, 8 * 256 + 3], ids=["plain", "balanced"])
def test_a_tied_embedding_reads_what_its_product_has_rounded(tenon, rows, order, precision, bytes_each, bound):
    weights = {"w": normal(rows, ROWS if rows == COLUMNS else 256) + np.float32(0.01)}
    table = weights["w"]
    functions = {
        "embed": function("embed", weights, "R.take(w, t, axis=0)", t='("n",), "int64"'),
        "head": function("head", weights, "R.matmul(x, R.permute_dims(w))", x=f'("n", {table.shape[1]}), "float32"'),
    }
    library = tenon.build(module(*map(functions.get, order)), "--precision", precision, weights=weights)
    assert library.stat().st_size < 1.1 * bytes_each * table.size + 2e5
    assert relative_error(tenon.run(library, TOKENS, entry="embed")[0], table[TOKENS]) < bound
    assert relative_error(tenon.run(library, table[:5], entry="head")[0], table[:5] @ table.T) < bound
    assert "out of" in tenon.run_fails(library, np.array([rows]), entry="embed")


def shifted_nibbles(w, rows):
    codes = f'R.right_shift(R.expand_dims({w}, 2), R.const([0, 4], "uint8"))'
    return f'R.astype(R.reshape(R.bitwise_and({codes}, R.const(15, "uint8")), ({rows}, {2 * ROWS})), "float32")'


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint4"])
def test_a_tied_quantized_embedding_stands_once(tenon, dtype, precision):
    w = np.random.default_rng(0).integers(0, 256, (COLUMNS, ROWS), "uint8").view(dtype.replace("4", "8"))
    widen = shifted_nibbles if dtype == "uint4" else lambda w, _: f'R.astype({w}, "float32")'
    table = np.stack([w & 15, w >> 4], 2).reshape(COLUMNS, -1) if dtype == "uint4" else w
    looked_up = widen("R.take(w, t, axis=0)", len(TOKENS))
    result = f"({looked_up}, R.matmul({looked_up}, R.permute_dims({widen('w', COLUMNS)})))"
    text = function("main", {"w": w}, result, t=f'({len(TOKENS)},), "int64"')
    rows, products = tenon.run(build_within_bound(tenon, text, {"w": w}, "--precision", precision), TOKENS)
    assert (rows == table[TOKENS]).all()
    np.testing.assert_allclose(products, np.float64(table[TOKENS]) @ table.T, atol=0.01 * products.max())


@pytest.mark.parametrize("options", [[], ["--cpu", CPU_LISTS[0]], ["--precision", "bfloat16"]], ids=" ".join)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_transformed_filters_stay_within_the_bound(tenon, options, dtype):
    channels = [64, 64, 64, 128, 128, 256, 256, 256, 256]
    weights, result = {}, "x"
    for i in range(1, len(channels)):
        weights[f"w{i}"] = normal(channels[i], channels[i - 1], 3, 3 + i)[..., :3].astype(dtype)
        result = f'R.nn.conv2d({result}, R.astype(w{i}, "float32"), padding=1)'
    entries = [function(f"of_{n}", weights, result, x=f'({n}, 64, 14, 14), "float32"') for n in [1, 4]]
    build_within_bound(tenon, module(*entries), weights, *options)


def test_four_bit_blocks_stay_four_bits_wide(tenon):
    rng = np.random.default_rng(0)
    weights = {"w": rng.integers(0, 256, (4096, 32, 16), "uint8"), "s": rng.random((4096, 32, 1)).astype("float16")}
    halves = 'R.bitwise_and(w, R.const(15, "uint8")), R.right_shift(w, R.const(4, "uint8"))'
    codes = f'R.astype(R.concat(({halves}), axis=2), "float32") - R.const(8, "float32")'
    matrix = f'R.permute_dims(R.reshape(({codes}) * R.astype(s, "float32"), (4096, 1024)))'
    build_within_bound(tenon, function("main", weights, f"R.matmul(x, {matrix})", x='("n", 1024), "float32"'), weights)


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_matrix_that_is_used_both_ways_stands_once(tenon, dtype, rows):
    w = normal(ROWS, 2 * COLUMNS)
    weights, x = {"w": w if dtype == "float32" else (w * 500).astype(dtype)}, normal(rows, ROWS)
    matrix = 'R.astype(w, "float32")'
    result = f"R.matmul(R.matmul(x, {matrix}), R.permute_dims({matrix}))"
    library = build_within_bound(tenon, function("main", weights, result, x=f'{x.shape}, "float32"'), weights)
    assert relative_error(tenon.run(library, x)[0], x @ weights["w"] @ weights["w"].T) < 1e-5


def test_a_library_with_room_packs_a_matrix_both_ways(tenon):
    weights = {"w": normal(256, 512), "v": normal(256, 8192)}
    result = "R.matmul(R.matmul(R.matmul(x, w), R.permute_dims(w)), v)"
    tenon.build(function("main", weights, result, x='(40, 256), "float32"'), "--weights", "external", weights=weights)
    assert (tenon.folder / "model.weights").stat().st_size >= 2 * weights["w"].nbytes + weights["v"].nbytes


@pytest.mark.parametrize("scales", [(), (COLUMNS,), (ROWS, 1)], ids=str)
def test_a_widened_and_scaled_weight_stays_narrow(tenon, scales):
    weights = {"w": normal(ROWS, COLUMNS).astype("float16"), "s": np.asarray(normal(*scales, 1)[..., 0])}
    text = function("main", weights, 'R.matmul(x, R.astype(w, "float32") * s)', x=f'("n", {ROWS}), "float32"')
    library = build_within_bound(tenon, text, weights)
    for x in normal(1, ROWS), normal(13, ROWS):
        assert relative_error(tenon.run(library, x)[0], x @ (weights["w"].astype("float32") * weights["s"])) < 1e-5


def test_widened_and_scaled_filters_stay_narrow(tenon):
    x, weights = normal(1, 512, 6, 6), {"w": normal(512, 512, 3, 3).astype("float16"), "s": normal(512, 1, 1, 1)}
    result = 'R.nn.conv2d(x, R.astype(w, "float32") * s, padding=1)'
    library = build_within_bound(tenon, function("main", weights, result, x=f'{x.shape}, "float32"'), weights)
    assert relative_error(tenon.run(library, x)[0], convolve(x, weights["w"].astype("float32") * weights["s"])) < 1e-4


# Prints the kilobytes of a library's mappings that have been told to keep to small pages.
SMALL_PAGES = """
import re, sys, numpy, tvm_ffi
tvm_ffi.load_module(sys.argv[1])["main"](tvm_ffi.from_dlpack(numpy.array([3, 2002])))
found = re.findall(r"libmodel.so\\nSize: +(\\d+)(?:.*\\n)+?VmFlags:(.*)", open("/proc/self/smaps").read())
print(sum(int(size) for size, flags in found if " nh" in flags))
"""


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="the system has no huge pages")
@pytest.mark.parametrize("is_tied", [False, True])
def test_a_table_that_is_only_looked_up_in_keeps_to_small_pages(tenon, is_tied):
    """A few of its rows would otherwise make all of it resident."""
    weights = {"w": normal(COLUMNS, ROWS)}
    result = "R.matmul(R.take(w, t, axis=0), R.permute_dims(w))" if is_tied else "R.take(w, t, axis=0)"
    library = tenon.build(function("main", weights, result, t='(2,), "int64"'), weights=weights)
    kilobytes = int(subprocess.check_output([sys.executable, "-c", SMALL_PAGES, library]))
    assert kilobytes == 0 if is_tied else kilobytes > 4000


def random_matrix(pick, rows, columns):
    """The weights that it is stored as, its expression, and its value."""
    real, scales = normal(rows, columns), np.abs(normal(rows, columns // 32)) / 8 + np.float32(0.001)
    packed, whole = codes("uint8", rows, columns // 2), codes("int8", rows, columns)
    nibbles = np.stack([packed % 16, packed // 16], -1).reshape(rows, columns).astype("float32")
    four_bits = 'R.dequantize(R.unpack_bits(w, 4), s, R.const(8, "uint8"))'
    eight_bits = 'R.dequantize(w, s, R.const(0, "int8"), axis=0)'
    return pick(
        [
            ({"w": real}, "w", real),
            ({"w": real}, "w", real),
            ({"w": rounded(real, "bfloat16")}, "w", rounded(real, "bfloat16")),
            ({"w": real.astype("float16")}, 'R.astype(w, "float32")', rounded(real, "float16")),
            ({"w": whole, "s": scales[:, 0].copy()}, eight_bits, whole * scales[:, :1]),
            ({"w": packed, "s": scales}, four_bits, (nibbles - 8) * scales.repeat(32, 1)),
        ]
    )


def random_use(pick, text, w):
    """An argument, a result in terms of it and of the matrix, and the value of that."""
    rows, columns = w.shape
    count, half = pick([1, 3, 40]), rows // 2
    x, y, image = normal(count, rows), normal(count, columns), normal(1, columns, 3, count)
    tokens = np.arange(count) * 37 % min(w.shape)
    filters = f"R.reshape({text}, ({rows}, {columns}, 1, 1))"
    return pick(
        [
            (x, f"R.matmul(x, {text})", x @ w),
            (y, f"R.matmul(x, R.permute_dims({text}))", y @ w.T),
            (y.T.copy(), f"R.matmul({text}, x)", w @ y.T),
            (y, f"R.matmul(x, R.permute_dims(R.strided_slice({text}, [0], [{half}], [{rows}])))", y @ w[half:].T),
            (x, f'R.matmul(x, {text} * R.const(0.5, "float32"))', x @ w / 2),
            (tokens, f"R.take({text}, x, axis=0)", w[tokens]),
            (tokens, f"R.take({text}, x, axis=1)", w[:, tokens]),
            (image, f"R.nn.conv2d(x, {filters})", np.einsum("oc,nchw->nohw", w, image)),
            (y[0], f"R.max({text} * x, axis=1)", (w * y[0]).max(1)),
        ]
    )


@pytest.mark.parametrize("seed", range(200 if os.environ.get("TENON_LONG_TESTS") else 12))
def test_random_uses_share_a_matrix(tenon, seed):
    pick = random.Random(seed).choice
    weights, text, w = random_matrix(pick, pick([1030, 2048]), pick([1024, 1568]))
    uses = {f"use{i}": random_use(pick, text, w) for i in range(pick([1, 2, 2, 3]))}
    functions = []
    for name, (x, result, _) in uses.items():
        shape = tuple(pick([size, "n"]) if size in (1, 40) and x.ndim < 4 else size for size in x.shape)
        functions.append(function(name, weights, result, x=f'{shape}, "{x.dtype}"'))
    precision = pick(["float32", "float32", *BOUNDS])
    options = ["--precision", precision, "--cpu", pick(["native"] * 3 + CPU_LISTS)]
    print(module(*functions), *options)
    library = build_within_bound(tenon, module(*functions), weights, *options)
    for name, (x, _, wanted) in uses.items():
        assert relative_error(tenon.run(library, x, entry=name)[0], wanted) < 1.5 * BOUNDS.get(precision, 1e-5)

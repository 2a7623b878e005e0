"""Quantized products are exact on every instruction, and --precision rounds no more than it says."""

import platform
import re
from typing import Any

import numpy as np
import pytest
from harness import Tenon, assert_close, save_weights
from harness.products import (
    BOUNDS,
    Arrays,
    codes,
    convolve,
    four_bit_product,
    normal,
    quantized_convolution,
    relative_error,
    script,
)

IS_X86 = platform.machine() == "x86_64"
ARM = ["--triple", "aarch64-linux-gnu", "--emulator", "qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu"] * IS_X86

# Between them they have every row of the table but those that take AVX-512 or AVX-VNNI, whose plans Arm's share.
MACHINES = {
    "native": [],
    "baseline": ["--cpu", "generic"],
    "c": ["--target", "c"],
    "sdot": [*ARM, "--cpu", "neoverse-n1"],
    "i8mm": [*ARM, "--cpu", "neoverse-v1"],
}


def compute(tenon: Tenon, text: str, arguments: Arrays, weights: Arrays, *options: str) -> list[Any]:
    for name, array in arguments.items():
        np.save(tenon.folder / f"{name}.npy", array)
    params = ["--params", save_weights(tenon.folder / "weights.safetensors", weights)] if weights else []
    tenon("run", tenon.write(text), *params, *(f"{name}.npy" for name in arguments), *options, "-o", "out")
    return [np.load(path) for path in sorted((tenon.folder / "out").glob("*.npy"))]


def assembly(tenon: Tenon, text: str, weights: Arrays, *options: str) -> str:
    return tenon.build(text, "--emit", "asm", *options, weights=weights, name="model.s").read_text()


def centred(name: str, zero: str) -> str:
    return f'(R.astype({name}, "int32") - R.astype({zero}, "int32"))'


# Models that come quantized


@pytest.mark.parametrize(
    ("machine", "left", "right", "depth"),
    [
        (MACHINES["native"], "uint8", "int8", 64),
        (MACHINES["native"], "int8", "uint8", 61),
        (MACHINES["sdot"], "uint8", "uint8", 61),
        (MACHINES["i8mm"], "int8", "uint8", 61),
    ],
)
def test_integer_products_are_exact(tenon: Tenon, machine: list[str], left: str, right: str, depth: int) -> None:
    """The second product's factors are both arguments."""
    arguments = {"x": codes(left, 19, depth), "p": codes(left, 19, 1), "v": codes(right, depth, 21)}
    weights = {"w": codes(right, depth, 50), "q": codes(right, 50)}
    body = f'a = {centred("x", "p")}; return R.matmul(a, {centred("w", "q")}), R.matmul(a, R.astype(v, "int32"))'
    first, second = compute(tenon, script(body, arguments | weights), arguments, weights, *machine)
    a = arguments["x"].astype("int32") - arguments["p"]
    np.testing.assert_array_equal(first, a @ (weights["w"].astype("int32") - weights["q"]))
    np.testing.assert_array_equal(second, a @ arguments["v"])


@pytest.mark.parametrize(
    ("machine", "channels", "zero_of_weights"), [([], 3, 0), *((machine, 18, -5) for machine in MACHINES.values())]
)
def test_dequantized_convolution_is_exact(
    tenon: Tenon, machine: list[str], channels: int, zero_of_weights: int
) -> None:
    text, arguments, weights, wanted = quantized_convolution(channels, zero_of_weights)
    np.testing.assert_array_equal(compute(tenon, text, arguments, weights, *machine)[0], wanted)


@pytest.mark.parametrize(
    ("machine", "channels", "groups", "zero_of_weights", "zero"),
    [
        ("native", 20, 20, 0, 0),
        ("native", 20, 20, -5, 111),
        ("c", 10, 10, 0, 111),
        ("native", 28, 4, -5, 111),
        ("i8mm", 28, 4, -5, 0),
        ("i8mm", 16, 1, 0, 0),
    ],
)
def test_groups_and_padding_are_exact(
    tenon: Tenon, machine: str, channels: int, groups: int, zero_of_weights: int, zero: int
) -> None:
    """Rows of padding whose code is 0 are skipped."""
    text, arguments, weights, wanted = quantized_convolution(channels, zero_of_weights, groups, zero)
    np.testing.assert_array_equal(compute(tenon, text, arguments, weights, *MACHINES[machine])[0], wanted)


@pytest.mark.parametrize("machine", ["native", "sdot"])
def test_groups_with_filters_that_are_an_argument(tenon: Tenon, machine: str) -> None:
    text, arguments, weights, wanted = quantized_convolution(28, -5, 4)
    np.testing.assert_array_equal(compute(tenon, text, arguments | weights, {}, *MACHINES[machine])[0], wanted)


@pytest.mark.skipif(not IS_X86, reason="only x86 has an instruction for shorts and none for bytes")
@pytest.mark.parametrize(
    ("cpu", "channels", "filters", "dtype", "is_symbolic"),
    [("x86-64-v3", 64, 48, "int8", True), ("x86-64", 896, 32, "uint8", False)],
)
def test_winograd_on_codes_is_exact(
    tenon: Tenon, cpu: str, channels: int, filters: int, dtype: str, is_symbolic: bool
) -> None:
    """The first image and filter give the largest sums there can be."""
    x, w = codes("uint8", 2, channels, 13, 15), codes(dtype, filters, channels, 3, 3)
    q = codes(dtype, filters, 1, 1, 1)
    x[0], w[0], q[0] = 0, np.iinfo(dtype).min, np.iinfo(dtype).max
    weights = {"w": w, "q": q, "p": np.array(255, "uint8")}
    body = f"return R.nn.conv2d({centred('x', 'p')}, {centred('w', 'q')}, padding=1)"
    text = script(body, {"x": x} | weights, is_symbolic)
    (y,) = compute(tenon, text, {"x": x}, weights, "--cpu", cpu)
    np.testing.assert_array_equal(y, convolve(x.astype("int32") - 255, w.astype("int32") - q))
    assert "vpsrad" in assembly(tenon, text, weights, "--cpu", "haswell")


def test_depthwise_sums_of_integers(tenon: Tenon) -> None:
    """Its first pixels have the largest sums that 64 terms can."""
    x, w = codes("uint8", 1, 9, 12, 11), codes("uint8", 9, 1, 8, 8)
    x[0, :2], w[0], w[1] = 255, 255, 0
    weights = {"w": w, "q": np.arange(9, dtype="uint8").reshape(9, 1, 1, 1) * 255}
    body = f'return R.nn.conv2d(R.astype(x, "int32"), {centred("w", "q")}, padding=1, groups=9)'
    (y,) = compute(tenon, script(body, {"x": x} | weights), {"x": x}, weights)
    np.testing.assert_array_equal(y, convolve(x.astype("int32"), w.astype("int32") - weights["q"]))


def quantize(x: Any, scale: Any, zero: Any) -> Any:
    limits = np.iinfo(zero.dtype)
    return np.nan_to_num(np.rint(x / scale) + zero).clip(limits.min, limits.max).astype(zero.dtype)


@pytest.mark.parametrize("machine", ["native", "c"])
@pytest.mark.parametrize(("dtype", "zero"), [("uint8", 77), ("int8", -31)])
def test_rounding_to_codes(tenon: Tenon, machine: str, dtype: str, zero: int) -> None:
    """Ties go to the even step, whatever the zero point. Dividing by this scale differs from multiplying."""
    extremes = [np.nan, np.inf, -np.inf, 3e38, -3e38, 2.0**23, -(2.0**23), -(2.0**22), -1.3e6, 2.6e6, -0.0]
    scale, point = np.array(0.1, "float32"), np.array(zero, dtype)
    x = np.concatenate([np.arange(-300, 300, 0.5, dtype="float32") * scale, np.array(extremes, "float32")])
    rounded = f'R.quantize(x, s, z, out_dtype="{dtype}")'
    body = f"return {rounded}, R.dequantize({rounded.replace('(x', '(-x')}, s, z)"
    weights = {"s": scale, "z": point}
    got = compute(tenon, script(body, {"x": x} | weights), {"x": x}, weights, *MACHINES[machine])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(got[0], quantize(x, scale, point))
        np.testing.assert_array_equal(got[1], (quantize(-x, scale, point).astype("float32") - point) * scale)


@pytest.mark.parametrize(("machine", "dtype"), [("native", "uint8"), ("i8mm", "int8")])
def test_chain_of_quantized_products(tenon: Tenon, machine: str, dtype: str) -> None:
    """The scales are powers of two, so that their order changes nothing, and many results are ties."""
    x, w, b = codes(dtype, 11, 8), codes("int8", 8, 8) // 16, np.arange(8, dtype="float32") * 4
    weights = {"w": w, "b": b, "s": np.array(8, "float32"), "t": np.array(2**-3, "float32")}
    weights |= {"z": np.array(101, dtype), "q": np.array(0, "int8")}
    layer = "R.matmul(R.dequantize({}, s, z), R.dequantize(w, t, q)) + b"
    rounded = f'R.quantize({layer}, s, z, out_dtype="{dtype}")'
    (y,) = compute(
        tenon,
        script(f"return {rounded.format(rounded.format('x'))}", {"x": x} | weights),
        {"x": x},
        weights,
        *MACHINES[machine],
    )
    for _ in range(2):
        x = quantize((x.astype("float32") - 101) @ w + b, 8, weights["z"])
    np.testing.assert_array_equal(y, x)


@pytest.mark.parametrize("machine", [MACHINES[name] for name in ["native", "baseline", "sdot"]])
@pytest.mark.parametrize(("operand", "bound"), [("x", 1e-6), ("R.coarse(x)", 3e-4)])
def test_four_bit_blocks(tenon: Tenon, machine: list[str], operand: str, bound: float) -> None:
    text, arguments, weights, wanted = four_bit_product(operand, 13, 203, 96)
    assert relative_error(compute(tenon, text, arguments, weights, *machine)[0], wanted) < bound


def test_only_coarse_factors_are_rounded(tenon: Tenon) -> None:
    x = {"x": normal(13, 96)}
    cpu = ["--cpu", "x86-64-v2" if IS_X86 else "neoverse-n1"]
    products = [four_bit_product(operand, 13, 203, 96) for operand in ["x", "R.coarse(x)"]]
    exact, rounded = (compute(tenon, text, x, weights, *cpu)[0] for text, _, weights, _ in products)
    assert 1e-3 < relative_error(rounded, exact) < 1e-2


@pytest.mark.parametrize("operand", ["x", "R.coarse(x)"])
def test_four_bits_stay_four_bits(tenon: Tenon, operand: str) -> None:
    text, _, weights, _ = four_bit_product(operand, 64, 1024, 1024)
    tenon.build(text, "--weights", "external", weights=weights)
    assert (tenon.folder / "model.weights").stat().st_size < 1.1 * sum(array.nbytes for array in weights.values())


@pytest.mark.parametrize(
    ("cpu", "instruction"), [("znver4", "vpdpbusd.*zmm"), ("alderlake", "vpdpbusd.*ymm"), ("haswell", "vpmaddwd")]
)
def test_quantized_convolution_runs_on_integers(tenon: Tenon, cpu: str, instruction: str) -> None:
    text, _, weights, _ = quantized_convolution(18, 0)
    code = assembly(tenon, text, weights, "--triple", "x86_64-linux-gnu", "--cpu", cpu)
    assert re.search(instruction, code)
    assert "vpmaddubsw" not in code


# Precisions


@pytest.mark.parametrize(
    ("machine", "precision"),
    [(MACHINES[name], precision) for name in ["native", "i8mm"] for precision in BOUNDS] + [(MACHINES["c"], "int4")],
)
def test_precision_bounds_the_error(tenon: Tenon, machine: list[str], precision: str) -> None:
    """The products have rows of very different sizes and ragged blocks, very many columns, and a window."""
    arguments = {"x": normal(7, 333) * np.float32(10) ** np.arange(-9, 10, 3, dtype="float32")[:, None]}
    arguments |= {"y": normal(3, 48), "image": normal(1, 40, 5, 6)}
    weights = {"w": normal(401, 333), "v": normal(48, 500) + 3, "k": normal(70, 40, 3, 3)}
    body = "return R.matmul(x, R.permute_dims(w)), R.matmul(y, v), R.nn.conv2d(image, k, padding=1, strides=2)"
    text = script(body, arguments | weights, is_symbolic=True)
    rows, wide, image = compute(tenon, text, arguments, weights, "--precision", precision, *machine)
    errors = [relative_error(*pair) for pair in zip(rows, arguments["x"].astype("float64") @ weights["w"].T)]
    assert BOUNDS[precision] / 100 < min(errors) <= max(errors) < BOUNDS[precision]
    at_most_bytes = min(BOUNDS[precision], BOUNDS["int8"])
    assert relative_error(wide, arguments["y"] @ weights["v"]) < at_most_bytes
    assert relative_error(image, convolve(arguments["image"], weights["k"], 2)) < at_most_bytes


@pytest.mark.parametrize(("machine", "precision"), [("native", "bfloat16"), ("i8mm", "bfloat16"), ("i8mm", "int8")])
def test_groups_are_narrowed(tenon: Tenon, machine: str, precision: str) -> None:
    x, w = normal(1, 3 * 80, 5, 6), normal(3 * 48, 80, 3, 3)
    text = script("return R.nn.conv2d(x, w, padding=1, groups=3)", {"x": x, "w": w})
    (y,) = compute(tenon, text, {"x": x}, {"w": w}, "--precision", precision, *MACHINES[machine])
    assert BOUNDS[precision] / 200 < relative_error(y, convolve(x, w)) < BOUNDS[precision]


@pytest.mark.parametrize("channels", [3, 24])
def test_each_image_has_scales_of_its_own(tenon: Tenon, channels: int) -> None:
    """A picture of three channels has one, and any other image has one for each pixel."""
    x, w = normal(3, channels, 9, 21) * np.float32([1e-6, 1, 1e6])[:, None, None, None], normal(160, channels, 3, 3)
    text = script("return R.nn.conv2d(x, w, padding=1)", {"x": x, "w": w}, is_symbolic=True)
    (y,) = compute(tenon, text, {"x": x}, {"w": w}, "--precision", "int8", *MACHINES["i8mm"])
    for got, wanted in zip(y, convolve(x, w)):
        assert BOUNDS["bfloat16"] < relative_error(got, wanted) < BOUNDS["int8"]


@pytest.mark.parametrize("precision", BOUNDS)
def test_extreme_rows(tenon: Tenon, precision: str) -> None:
    """A row that lies along a column has the largest sum there can be. A bad row spoils no other."""
    w = np.sign(normal(2048, 96))
    x = np.stack([w[:, 0], -w[:, 1], np.zeros(2048, "float32"), w[:, 2], w[:, 3]])
    x[3:, 5] = np.nan, np.inf
    text = script("return R.matmul(x, w)", {"x": x, "w": w})
    (y,) = compute(tenon, text, {"x": x}, {"w": w}, "--precision", precision)
    assert_close(y[:3], x[:3] @ w, 0.08, 8)
    assert not y[2].any()
    assert not np.isfinite(y[3:]).any()


def test_huge_channel_does_not_drown_a_wide_product(tenon: Tenon) -> None:
    x, w = normal(4, 64), normal(64, 1024)
    x[:, 7], w[7] = 300, 1 + w[7] / 300
    text = script("return R.matmul(x, w)", {"x": x, "w": w})
    (y,) = compute(tenon, text, {"x": x}, {"w": w}, "--precision", "int8")
    assert relative_error(y - 300, x @ w - 300) < 0.05


def test_four_bits_keep_the_channels_that_have_small_weights(tenon: Tenon) -> None:
    """A weight that is not finite spoils no other column."""
    sizes = 2 ** normal(384).clip(-3, 3)
    x, w = normal(4, 384) / sizes, normal(384, 512) * sizes[:, None]
    text = script("return R.matmul(x, w)", {"x": x, "w": w})
    (y,) = compute(tenon, text, {"x": x}, {"w": w}, "--precision", "int4")
    assert relative_error(y, x @ w) < BOUNDS["int4"]
    w[5, 0] = np.inf
    (y,) = compute(tenon, text, {"x": x}, {"w": w}, "--precision", "int4")
    assert not np.isfinite(y[:, 0]).any() and relative_error(y[:, 1:], x @ w[:, 1:]) < 2 * BOUNDS["int4"]


@pytest.mark.parametrize("cpus", ["native", "x86-64-v3,sapphirerapids"] if IS_X86 else ["native"])
def test_small_weights_keep_16_bits(tenon: Tenon, cpus: str) -> None:
    x, w = normal(50, 32), normal(32, 120)
    text = script("return R.matmul(x, w)", {"x": x, "w": w})
    (y,) = compute(tenon, text, {"x": x}, {"w": w}, "--precision", "int8", "--cpu", cpus)
    assert relative_error(y, x @ w) < BOUNDS["bfloat16" if IS_X86 else "int8"]


def test_winograd_in_16_bits(tenon: Tenon) -> None:
    x, w = normal(1, 128, 28, 28), normal(128, 128, 3, 3)
    text = script("return R.nn.conv2d(x, w, padding=1)", {"x": x, "w": w})
    (y,) = compute(tenon, text, {"x": x}, {"w": w}, "--precision", "bfloat16")
    assert relative_error(y, convolve(x, w)) < BOUNDS["bfloat16"]


@pytest.mark.parametrize(("precision", "bits"), [("bfloat16", 16), ("int8", 8), ("int4", 4.5)])
def test_size_of_weights(tenon: Tenon, precision: str, bits: float) -> None:
    arrays = {"x": normal(2, 512), "w": normal(512, 768)}
    text = script("return R.matmul(x, w)", arrays, is_symbolic=True)
    tenon.build(text, "--precision", precision, "--weights", "external", weights={"w": arrays["w"]})
    assert (tenon.folder / "model.weights").stat().st_size < 1.08 * bits / 8 * arrays["w"].size


@pytest.mark.parametrize(
    ("cpu", "precision", "instruction"),
    [
        ("znver4", "bfloat16", "vdpbf16ps"),
        ("cascadelake", "bfloat16", "vpdpwssd"),
        ("haswell", "bfloat16", "vpmaddwd"),
        ("znver4", "int4", "vpdpbusd"),
        ("haswell", "int4", "vpmaddubsw"),
        ("neoverse-v1", "bfloat16", "bfdot"),
        ("neoverse-v1", "int8", "usdot"),
        ("neoverse-n1", "int8", "\tsdot"),
    ],
)
def test_instruction(tenon: Tenon, cpu: str, precision: str, instruction: str) -> None:
    arrays = {"x": normal(8, 512), "w": normal(512, 256)}
    triple = "aarch64-linux-gnu" if cpu.startswith("neoverse") else "x86_64-linux-gnu"
    options = ["--triple", triple, "--cpu", cpu, "--precision", precision]
    assert instruction in assembly(tenon, script("return R.matmul(x, w)", arrays), {"w": arrays["w"]}, *options)


def test_products_share_the_codes_of_a_reshaped_input(tenon: Tenon) -> None:
    arrays = {"x": normal(1, 32, 256), "w": normal(256, 192), "v": normal(256, 128)}
    body = "return R.matmul(R.reshape(x, (32, 256)), w), R.matmul(R.reshape(x, (32, 256)), v)"
    library = tenon.build(script(body, arrays), "--precision", "int8", weights={"w": arrays["w"], "v": arrays["v"]})
    np.save(tenon.folder / "x.npy", arrays["x"])
    profile = tenon("bench", library, "x.npy", "--profile", "--seconds", "0.01").stdout
    assert {line.split()[3] for line in profile.splitlines() if " quantize " in line} == {"1"}


def test_unknown_precision(tenon: Tenon) -> None:
    text = script("return x", {"x": normal(1)})
    assert "bfloat16" in tenon("build", tenon.write(text), "--precision", "int7", "-o", "libm.so", status=2).stderr


# Several CPUs


@pytest.mark.parametrize("rows", [1, 30])
def test_cpus_share_their_weights(tenon: Tenon, rows: int) -> None:
    arrays = {"x": normal(rows, 200), "w": normal(200, 1013)}
    text, weights = script("return R.matmul(x, w)", arrays), {"w": arrays["w"]}
    for cpus in ["x86-64,x86-64-v4", "x86-64-v2,x86-64-v3,znver4"] if IS_X86 else ["generic,neoverse-v1"]:
        library = tenon.build(text, "--cpu", cpus, "--weights", "external", weights=weights)
        assert (tenon.folder / "model.weights").stat().st_size < 1.05 * arrays["w"].nbytes
        assert_close(tenon.run(library, arrays["x"])[0], arrays["x"] @ arrays["w"], 1e-4, 1e-4)


# The machine runs code for a CPU that has lesser instructions than the last.
MIXED = {"arm": [*(w.replace("max", "cortex-a53") for w in ARM), "--cpu", "generic,neoverse-n1,neoverse-v1"]}
if IS_X86:
    MIXED |= {"x86": ["--cpu", "x86-64-v2,x86-64-v3,sapphirerapids"], "sse2": ["--cpu", "x86-64,sapphirerapids"]}


def count_weight_bytes(tenon: Tenon, text: str, weights: Arrays, *options: str) -> int:
    built = [word for word in options if word != "--emulator" and not word.startswith("qemu")]
    tenon.build(text, *built, "--weights", "external", weights=weights, name="libmodel.a")
    return (tenon.folder / "model.weights").stat().st_size


@pytest.mark.parametrize("cpus", MIXED)
@pytest.mark.parametrize(("precision", "bits"), [("bfloat16", 16), ("int8", 8), ("int4", 4.5)])
def test_cpus_share_rounded_weights(tenon: Tenon, cpus: str, precision: str, bits: float) -> None:
    x, w = normal(9, 352), normal(352, 1013)
    text, options = script("return R.matmul(x, w)", {"x": x, "w": w}, True), [*MIXED[cpus], "--precision", precision]
    assert count_weight_bytes(tenon, text, {"w": w}, *options) < 1.25 * w.size * bits / 8
    for rows in x, x[:1]:
        assert relative_error(compute(tenon, text, {"x": rows}, {"w": w}, *options)[0], rows @ w) < BOUNDS[precision]


@pytest.mark.parametrize("cpus", MIXED)
@pytest.mark.parametrize("form", ["convolution", "four_bits"])
def test_cpus_share_quantized_weights(tenon: Tenon, cpus: str, form: str) -> None:
    text, arguments, weights, wanted = (
        quantized_convolution(203, -5) if form == "convolution" else four_bit_product("R.coarse(x)", 13, 203, 512)
    )
    one = count_weight_bytes(tenon, text, weights, *MIXED[cpus][:-1], MIXED[cpus][-1].split(",")[-1])
    assert count_weight_bytes(tenon, text, weights, *MIXED[cpus]) < 1.5 * one
    assert relative_error(compute(tenon, text, arguments, weights, *MIXED[cpus])[0], wanted) < 1e-6


@pytest.mark.parametrize("cpus", MIXED)
def test_cpus_share_filters_that_one_alone_would_transform(tenon: Tenon, cpus: str) -> None:
    x, weights = codes("uint8", 2, 64, 13, 15), {"w": codes("int8", 48, 64, 3, 3)}
    text = script('return R.nn.conv2d(R.astype(x, "int32"), R.astype(w, "int32"), padding=1)', {"x": x} | weights)
    assert count_weight_bytes(tenon, text, weights, *MIXED[cpus]) < 1.1 * weights["w"].nbytes
    (y,) = compute(tenon, text, {"x": x}, weights, *MIXED[cpus])
    np.testing.assert_array_equal(y, convolve(x.astype("int32"), weights["w"].astype("int32")))


def test_arm_features_are_checked(tenon: Tenon) -> None:
    """A Cortex-A53 has none of them, and a Neoverse N1 has only sdot."""
    text, arguments, weights, wanted = quantized_convolution(3, 0)

    def on(cpu: str) -> list[str]:
        return ["--triple", "aarch64-linux-gnu", "--emulator", f"qemu-aarch64 -cpu {cpu} -L /usr/aarch64-linux-gnu"]

    for cpu in "cortex-a53", "neoverse-n1":
        (y,) = compute(tenon, text, arguments, weights, *on(cpu), "--cpu", "neoverse-v1,neoverse-n1,generic")
        np.testing.assert_array_equal(y, wanted)
    words = ["run", "model.py", "--params", "weights.safetensors", "x.npy", *on("cortex-a53"), "--cpu", "neoverse-n1"]
    assert "neoverse-n1" in tenon(*words, status=1).stderr

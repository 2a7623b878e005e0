"""Code for x86's dot instructions, on a machine that may lack them.

A library is built as usual, and its units are then compiled again from their LLVM IR, for any x86-64, with each such
instruction replaced by a function that does what Intel's manual says. So all is run but the last step of LLVM.
"""

import platform
import re
import struct
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from harness import Tenon
from harness.products import BOUNDS, convolve, four_bit_product, normal, quantized_convolution, relative_error, script

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the library is loaded into this process")

# The element of each factor as it lies in memory, what it stands for, and the type of the sum.
INSTRUCTIONS = {
    "vpdpbusd": ("unsigned char", "signed char", "(x)", "int"),
    "vpdpwssd": ("short", "short", "(x)", "int"),
    "dpbf16ps": (
        "unsigned short",
        "unsigned short",
        "((union { unsigned u; float f; }){(unsigned)(x) << 16}.f)",
        "float",
    ),
}

DEFINITION = """
#define VALUE(x) {value}
void defined_{name}({total} *sums, const {first} *a, const {second} *b, int lanes) {{
    int terms = sizeof *sums / sizeof *a;
    for (int i = 0; i < lanes * terms; i++)
        sums[i / terms] += VALUE(a[i]) * VALUE(b[i]);
}}
#undef VALUE
"""

DECLARATION = re.compile(
    r"^declare (<(\d+) x \w+>) @llvm\.x86\.\w+\.(\w+)\.(\d+)\((<.*?>), (<.*?>), (<.*?>)\).*", re.MULTILINE
)

# What every CPU of x86-64-v3 has in ECX of CPUID's first leaf. A variant's five words of needs begin with it.
FIRST_NEED = struct.pack("<I", sum(1 << bit for bit in [0, 9, 12, 13, 19, 20, 22, 23, 26, 27, 28, 29]))


def wrapper(declaration: re.Match[str]) -> str:
    result, lanes, name, bits, *types = declaration.groups()
    stores = "".join(f"  %p{i} = alloca {kind}\n  store {kind} %a{i}, ptr %p{i}\n" for i, kind in enumerate(types))
    parameters = ", ".join(f"{kind} %a{i}" for i, kind in enumerate(types))
    return (
        f"define internal {result} @{name}.{bits}({parameters}) {{\n{stores}"
        f"  call void @defined_{name}(ptr %p0, ptr %p1, ptr %p2, i32 {lanes})\n"
        f"  %sums = load {result}, ptr %p0\n  ret {result} %sums\n}}"
    )


def without_instructions(module: str) -> str:
    """Even moving a bfloat calls a helper on other CPUs, so those become integers."""
    module = DECLARATION.sub(wrapper, module.replace("x bfloat>", "x i16>"))
    module += "".join(f"\ndeclare void @defined_{name}(ptr, ptr, ptr, i32)" for name in INSTRUCTIONS)
    return re.sub(r"@llvm\.x86\.\w+\.(\w+\.\d+)\(", r"@\1(", module).replace("define weak hidden", "define hidden")


def build_for_any_cpu(tenon: Tenon, text: str, weights: dict[str, Any], instruction: str, *options: str) -> Path:
    code = tenon.build(text, *options, "--emit", "llvm", weights=weights, name="model.ll").read_text()
    assert f".{instruction}." in code
    sources = [
        tenon.write(without_instructions(f"; {module}"), f"{i}.ll")
        for i, module in enumerate(code.split("; ModuleID")[1:])
    ]
    definitions = [
        DEFINITION.format(name=name, first=first, second=second, value=value, total=total)
        for name, (first, second, value, total) in INSTRUCTIONS.items()
    ]
    archive = tenon.build(text, *options, "--exports", weights=weights, name="libmodel.a").read_bytes()
    archive, count = re.subn(re.escape(FIRST_NEED) + b".{16}", bytes(20), archive, flags=re.DOTALL)
    assert count == 1
    (tenon.folder / "libany.a").write_bytes(archive)
    whole = ["-Wl,--whole-archive", "libany.a", "-Wl,--no-whole-archive"]
    command = ["clang-19", "-w", "-shared", "-fPIC", *sources, tenon.write("".join(definitions), "defined.c"), *whole]
    subprocess.run([*command, "-lm", "-o", "libany.so"], cwd=tenon.folder, check=True)
    return tenon.folder / "libany.so"


@pytest.mark.parametrize(
    ("cpu", "channels", "groups", "instruction"),
    [("znver4", 18, 1, "vpdpbusd"), ("alderlake", 18, 1, "vpdpbusd"), ("znver4", 20, 20, "vpdpwssd")],
)
def test_quantized_convolution(tenon: Tenon, cpu: str, channels: int, groups: int, instruction: str) -> None:
    text, arguments, weights, wanted = quantized_convolution(channels, -5, groups)
    library = build_for_any_cpu(tenon, text, weights, instruction, "--cpu", cpu)
    np.testing.assert_array_equal(tenon.run(library, arguments["x"])[0], wanted)


def test_four_bit_blocks(tenon: Tenon) -> None:
    text, arguments, weights, wanted = four_bit_product("R.coarse(x)", 13, 203, 96)
    library = build_for_any_cpu(tenon, text, weights, "vpdpbusd", "--cpu", "znver4")
    for rows in 1, 13:
        assert relative_error(tenon.run(library, arguments["x"][:rows])[0], wanted[:rows]) < 1e-6


@pytest.mark.parametrize(
    ("cpu", "precision", "instruction"),
    [("znver4", "bfloat16", "dpbf16ps"), ("cascadelake", "bfloat16", "vpdpwssd"), ("znver4", "int8", "vpdpbusd")],
)
def test_precision(tenon: Tenon, cpu: str, precision: str, instruction: str) -> None:
    x, image, w, k = normal(9, 333), normal(1, 80, 5, 6), normal(333, 200), normal(70, 80, 3, 3)
    body = "return R.matmul(x, w), R.nn.conv2d(image, k, padding=1, strides=2)"
    text = script(body, {"x": x, "image": image, "w": w, "k": k})
    library = build_for_any_cpu(tenon, text, {"w": w, "k": k}, instruction, "--cpu", cpu, "--precision", precision)
    for got, wanted in zip(tenon.run(library, x, image), [x @ w, convolve(image, k, 2)], strict=True):
        assert BOUNDS[precision] / 100 < relative_error(got, wanted) < BOUNDS[precision]


@pytest.mark.parametrize(
    ("cpu", "precision", "instruction"), [("znver4", "bfloat16", "dpbf16ps"), ("znver4", "int8", "vpdpbusd")]
)
def test_picture(tenon: Tenon, cpu: str, precision: str, instruction: str) -> None:
    x, w = normal(2, 4, 9, 40), normal(256, 4, 3, 3)
    text = script("return R.nn.conv2d(x, w, padding=1)", {"x": x, "w": w})
    library = build_for_any_cpu(tenon, text, {"w": w}, instruction, "--cpu", cpu, "--precision", precision)
    assert relative_error(tenon.run(library, x)[0], convolve(x, w)) < BOUNDS[precision]

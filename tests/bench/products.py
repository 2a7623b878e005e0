#!/usr/bin/env python3
"""Times products on one core of an x86 CPU with AVX2, in each precision, beside a bare loop of their instruction.

The share is that of the product's own kernel, with its scales and bias. The call also rounds the other factor.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from harness import save_weights  # noqa: E402
from harness.products import normal, script  # noqa: E402

ROUNDS = 3
MATRICES = "R.matmul(x, w)"

# The operator, and the shapes of its argument and its weight. Winograd's method takes neither convolution.
WORKLOADS = {
    "128 x 384 x 1536": (MATRICES, (128, 384), (384, 1536)),
    "128 x 1536 x 384": (MATRICES, (128, 1536), (1536, 384)),
    "16 x 384 x 1536": (MATRICES, (16, 384), (384, 1536)),
    "3x3, stride 2, 128 to 256": ("R.nn.conv2d(x, w, strides=2, padding=1)", (1, 128, 72, 72), (256, 128, 3, 3)),
}


def measure_peaks(scratch: Path) -> dict[str, float]:
    subprocess.run(["cc", "-O1", TESTS / "bench" / "peaks.c", "-o", scratch / "peaks"], check=True)
    lines = subprocess.check_output([scratch / "peaks"], text=True).splitlines()
    return {name: float(peak) for name, peak in map(str.split, lines)}


def build(tenon: str, scratch: Path, workload: str, precision: str) -> list[str]:
    """Returns the command that times it."""
    operator, *shapes = WORKLOADS[workload]
    x, w = (normal(*shape) for shape in shapes)
    np.save(scratch / "x.npy", x)
    (scratch / "model.py").write_text(script(f"return {operator}", {"x": x, "w": w}))
    weights = save_weights(scratch / "w.safetensors", {"w": w})
    library = str(scratch / "libmodel.so")
    options = ["--params", str(weights), "--precision", precision, "-o", library]
    subprocess.run([tenon, "build", str(scratch / "model.py"), *options], check=True)
    return [tenon, "bench", library, str(scratch / "x.npy"), "--profile", "--seconds", "0.1"]


def time_call(command: list[str]) -> tuple[float, float]:
    """The rate of the kernel that takes longest, and the call's milliseconds."""
    lines = subprocess.check_output(command, env=os.environ | {"TENON_NUM_THREADS": "1"}, text=True).splitlines()
    found = re.search(r"median ([\d.]+) (us|ms)", lines[0])
    assert found
    return float(lines[2].split()[4]), float(found[1]) / (1000 if found[2] == "us" else 1)


def find_instruction(library: str, peaks: dict[str, float]) -> str:
    code = subprocess.check_output(["objdump", "-d", library], text=True)
    names = ["vdpbf16ps", "vpdpbusd", "vpdpwssd", "pmaddubsw", "pmaddwd"]
    return next((name for name in names if name in peaks and name in code), "fma")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", default=str(TESTS.parent / "build" / "tenon"))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        peaks = measure_peaks(Path(folder))
        print(
            f"{'product':26} {'precision':9} {'instruction':11} {'peak':>6} {'GOP/s':>6} {'share':>5} {'call, ms':>8}"
        )
        for workload in WORKLOADS:
            for precision in "float32", "bfloat16", "int8", "int4":
                command = build(given.tenon, Path(folder), workload, precision)
                rate, milliseconds = max(time_call(command) for _ in range(ROUNDS))
                name = find_instruction(command[2], peaks)
                figures = f"{peaks[name]:6.0f} {rate:6.0f} {rate / peaks[name]:5.0%} {milliseconds:8.3f}"
                print(f"{workload:26} {precision:9} {name:11} {figures}", flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times calls under Wine and in WebAssembly, beside the same calls on Linux. `./dev platforms` installs the tools.

The folder holds NAME.py, NAME.safetensors and NAME.npz for each model. The input is the one of the script's first
`# run:` line. Each pair takes turns for some rounds, and the best median of each counts.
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
sys.path.insert(0, str(TESTS / "harness"))

from platforms import PLATFORMS  # noqa: E402

ROUNDS = 3
ALL_THREADS = str(os.cpu_count())
WINE = [*PLATFORMS["windows"].run_options, "--cpu", "native"]

# The name, the options on Linux and on the other side, and the number of threads.
PAIRS = [
    ("Wine", [], WINE, ALL_THREADS),
    ("Wine", [], WINE, "1"),
    ("WebAssembly", ["--cpu", "x86-64-v2"], PLATFORMS["wasm"].run_options, "1"),
]


def milliseconds(command: list[str], threads: str) -> float:
    environment = os.environ | {"TENON_NUM_THREADS": threads, "WINEDEBUG": "-all"}
    found = re.search(r"median ([\d.]+) (us|ms)", subprocess.check_output(command, env=environment, text=True))
    assert found
    return float(found[1]) / (1000 if found[2] == "us" else 1)


def save_inputs(script: Path, scratch: Path) -> list[str]:
    found = re.search(r"^# run: main (.*) ->", script.read_text(), re.M)
    assert found
    arrays = np.load(script.with_suffix(".npz"))
    for name in found[1].split():
        np.save(scratch / name, arrays[name])
    return [str(scratch / f"{name}.npy") for name in found[1].split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=["minilm", "mobilenetv3"])
    parser.add_argument("--tenon", default=str(TESTS.parent / "build" / "tenon"))
    given = parser.parse_args()
    os.environ.setdefault("WINEPREFIX", str(TESTS.parent / "build" / "wine"))
    print(f"{'ms a call':26} {'threads':>7} {'Linux':>9} {'there':>9} {'ratio':>6}")
    for model in given.models:
        script = given.folder / f"{model}.py"
        with tempfile.TemporaryDirectory() as scratch:
            inputs = save_inputs(script, Path(scratch))
            command = [given.tenon, "bench", str(script), "--params", str(script.with_suffix(".safetensors")), *inputs]
            for name, *sides, threads in PAIRS:
                rounds = [[milliseconds([*command, *side], threads) for side in sides] for _ in range(ROUNDS)]
                linux, there = map(min, zip(*rounds))
                print(
                    f"{model + ', ' + name:26} {threads:>7} {linux:9.3f} {there:9.3f} {there / linux:6.2f}", flush=True
                )


if __name__ == "__main__":
    main()

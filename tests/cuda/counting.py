"""Runs libraries on the stand-in, and reads what it has counted."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from harness import Tenon

Counts = dict[str, int]


def run_counted(tenon: Tenon, library: Path, *arguments: Any) -> tuple[Any, list[Counts]]:
    """The first result, and the counts of each launch. `tenon` is the `counter` fixture."""
    for number, argument in enumerate(arguments):
        np.save(tenon.folder / f"{number}.npy", argument)
    printed = tenon("run", library, *(f"{number}.npy" for number in range(len(arguments))), "-o", "out").stderr
    lines = re.findall("counts:.*", printed)
    launches = [{name: int(number) for name, number in re.findall(r"(\w+)=(\d+)", line)} for line in lines]
    return np.load(tenon.folder / "out" / "0.npy"), launches

"""Programs that were written from a released manual. Each folder in integration/released/ holds those of one version, and
is never edited to make a test pass: a change that breaks one needs an upgrade step in the changelog first."""

import shutil
from pathlib import Path

import numpy as np

from .arrays import save_weights

RELEASED = Path(__file__).parents[1] / "integration" / "released"
VERSIONS = sorted(path.name for path in RELEASED.iterdir() if path.is_dir())
X, W = np.array([[1, 0], [1, 1]], "float32"), np.array([[1, 2], [3, 4]], "float32")


def copy_programs(version: str, folder: Path) -> None:
    """Adds the arrays that they use too."""
    shutil.copytree(RELEASED / version, folder, dirs_exist_ok=True)
    np.save(folder / "x.npy", X)
    np.save(folder / "y.npy", X @ W)
    for name in ("w.safetensors", "model.safetensors"):
        save_weights(folder / name, {"w": W})

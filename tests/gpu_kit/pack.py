"""`pack.py BUILD` writes BUILD/gpu-kit: all that another machine needs to test and time Tenon on its GPU."""

import gzip
import importlib.util
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TESTS = ("conftest.py", "pytest.ini", "harness", "cuda", "operators", "cases/operators")
PACKAGES = ("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments")  # All are pure Python.
MANUAL = "docs/operators.md"  # A test holds its list to the cases.
MOST_BYTES = 56_000_000


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)


def main(build: Path) -> None:
    kit, stand_in = build / "gpu-kit", build / "tests" / "cuda" / "libcuda.so.1"
    shutil.rmtree(kit, ignore_errors=True)
    copy(stand_in, kit / "stand-in.so")
    copy(HERE / "run.py", kit / "run")
    for name in ("trial.py", "networks.py", "commands.py"):
        copy(HERE / name, kit / name)
    for name in TESTS:
        copy(HERE.parent / name, kit / "tests" / name)
    copy(HERE.parents[1] / MANUAL, kit / MANUAL)
    for name in PACKAGES:
        found = importlib.util.find_spec(name)
        if not found or not found.origin:
            sys.exit(f"the kit brings {name} with it, but this Python has none")
        source = Path(found.origin).parent if found.submodule_search_locations else Path(found.origin)
        copy(source, kit / "packages" / source.name)
    (kit / "tenon.gz").write_bytes(gzip.compress((build / "tenon").read_bytes(), compresslevel=3))
    size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
    if size > MOST_BYTES:
        sys.exit(f"{kit} takes {size / 1e6:.0f} MB, more than the {MOST_BYTES / 1e6:.0f} that it may")
    print(f"{kit} takes {size / 1e6:.0f} MB. Copy it to a machine with a GPU, and start its `run`.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Usage: includes.py docs/architecture.md FILE...

Checks that includes point down the table of folders, and that only their owners use the outside libraries.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What a folder may include, where that is less than all that stands below it.
NARROWER = {"store/": ("store/", "core/support/"), "graphgen/": ("graphgen/", "store/", "core/")}
OWNERS = {"llvm": ("targets/", "driver/"), "sqlite3": ("store/",), "pb_": ("core/onnx/file/",)}


def row_of(folders: list[str], path: str) -> str:
    """The innermost folder of the table that holds a path, or ""."""
    return max((folder for folder in folders if path.startswith(folder)), key=len, default="")


def faults(folders: list[str], path: str) -> Iterator[str]:
    own = row_of(folders, path)
    if not own:
        if not path.startswith(("tests/", "examples/")):
            yield f"{path}:1: error: its folder is not in the table"
        return
    allowed = [folder for folder in folders[folders.index(own) :] if folder.startswith(NARROWER.get(own, ""))]
    for number, line in enumerate(Path(path).read_text(encoding="utf-8").splitlines(), start=1):
        if not (match := re.match(r'#include (["<])([^">]+)', line)):
            continue
        owners = next((owners for library, owners in OWNERS.items() if match[2].startswith(library)), ("",))
        if not (row_of(folders, match[2]) in allowed if match[1] == '"' else path.startswith(owners)):
            yield f"{path}:{number}: error: {own} may not include {match[2]}"


def main(table: str, *paths: str) -> int:
    folders = re.findall(r"^\| `([\w/]+/)` \|", Path(table).read_text(encoding="utf-8"), re.MULTILINE)
    found = [fault for path in paths for fault in faults(folders, path)]
    print("\n".join(found) or f"The includes of {len(paths)} files follow {table}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Runs the `tenon` command."""

import os
import subprocess
import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from .arrays import save_weights

SECONDS_PER_COMMAND = 300


@dataclass(frozen=True)
class Setup:
    """What all tests of a run share."""

    binary: Path
    options: list[str]
    scratch: Path


SETUP = pytest.StashKey[Setup]()


class Tenon:
    """Commands run in `folder`, with `environment`. Its store is shared, unless a test sets TENON_CACHE_DIR there."""

    def __init__(self, setup: Setup) -> None:
        self.binary = setup.binary
        self.options = setup.options
        self.folder = Path(tempfile.mkdtemp(dir=setup.scratch))
        self.environment = {**os.environ, "TENON_CACHE_DIR": str(setup.scratch / "store"), "TENON_VERIFY": "1"}

    def __call__(self, *words: object, status: int = 0, under: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
        """Runs `tenon WORDS...`, which must exit with that status. `under` is a command that starts it."""
        __tracebackhide__ = True
        done = self._start(words, under)
        if done.returncode != status:
            raise AssertionError(
                f"{' '.join(done.args)}\nexited with {done.returncode}, not {status}\n{done.stdout[-2000:]}{done.stderr}"
            )
        return done

    def status_of(self, *words: object) -> int:
        """The exit status of `tenon WORDS...`, whatever it is."""
        return self._start(words).returncode

    def write(self, text: str, name: str = "model.py") -> Path:
        """Writes a file, without the text's common indentation."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def build(
        self, script: str | Path, *options: object, name: str = "libmodel.so", weights: Mapping[str, Any] | None = None
    ) -> Path:
        """Builds a script, given as a path or as text, and returns the library."""
        __tracebackhide__ = True
        source = script if isinstance(script, Path) else self.write(script)
        if weights:
            options += ("--params", save_weights(self.folder / f"{name}.safetensors", weights))
        self("build", source, *self.options, *options, "-o", name)
        return self.folder / name

    def run(self, library: Path, *arguments: Any, entry: str = "main") -> list[Any]:
        """Calls an entry with arrays, numbers and `shape(...)`s, and returns its flattened results."""
        __tracebackhide__ = True
        results = self._call(library, entry, arguments, status=0)[1]
        return [np.load(results / f"{index}.npy") for index in range(len(list(results.glob("*.npy"))))]

    def run_fails(self, library: Path, *arguments: Any, entry: str = "main") -> str:
        """Makes a call that must fail, and returns its message."""
        __tracebackhide__ = True
        return self._call(library, entry, arguments, status=1)[0]

    def _start(self, words: Sequence[object], under: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
        command = [*under, str(self.binary), *map(str, words)]
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=SECONDS_PER_COMMAND,
            check=False,
        )

    def _call(self, library: Path, entry: str, arguments: Sequence[Any], status: int) -> tuple[str, Path]:
        __tracebackhide__ = True
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        words = [_word(argument, folder / f"argument{index}.npy") for index, argument in enumerate(arguments)]
        return self(
            "run", library, "--entry", entry, *words, "-o", folder / "out", status=status
        ).stderr, folder / "out"


def _word(argument: Any, path: Path) -> object:
    if not isinstance(argument, np.ndarray | np.generic):
        return int(argument) if isinstance(argument, bool) else argument
    np.save(path, argument)
    return path

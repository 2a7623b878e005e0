"""What the tests of outside projects share: an installed Tenon, and a way to run other programs."""

import functools
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .command import SECONDS_PER_COMMAND, Setup, Tenon

CHECKOUT = Path(__file__).resolve().parents[2]


def execute(
    *words: object, folder: Path | None = None, environment: Mapping[str, str] | None = None, fails: bool = False
) -> str:
    """Runs a program that must succeed, or fail, and returns all that it prints."""
    __tracebackhide__ = True
    done = subprocess.run(
        list(map(str, words)),
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=3 * SECONDS_PER_COMMAND,
        check=False,
    )
    assert bool(done.returncode) == fails, f"{' '.join(done.args)}\nexited with {done.returncode}\n{done.stdout}"
    return done.stdout


def call(tenon: Tenon, *words: object, fails: bool = False) -> str:
    """The same, in a test's folder and environment."""
    __tracebackhide__ = True
    return execute(*words, folder=tenon.folder, environment=tenon.environment, fails=fails)


@functools.cache
def _install(build: Path, scratch: Path) -> Path:
    place = Path(tempfile.mkdtemp(dir=scratch))
    execute("cmake", "--install", build, "--prefix", place / "first")
    return (place / "first").rename(place / "moved préfix")


def installed(setup: Setup) -> Path:
    """A prefix that has been moved since Tenon was installed in it."""
    return _install(setup.binary.parent, setup.scratch)


def copy_example(prefix: Path, name: str, folder: Path) -> Path:
    return Path(shutil.copytree(prefix / "share/doc/tenon/examples" / name, folder, dirs_exist_ok=True))


def edit(path: Path, old: str, new: str) -> None:
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def knows_its_users(tenon: Tenon) -> bool:
    """Whether a test's folder is on a file system where Tenon can tell that an old library is not in use."""
    return call(tenon, "stat", "-f", "-c", "%T", ".").strip() in ("ext2/ext3", "xfs", "btrfs", "tmpfs")

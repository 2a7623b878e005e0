"""How large weights get into a library: past the linker, and from the library before."""

import mmap
import os
import shutil

import numpy as np
import pytest
from harness import assert_close, save_weights
from harness.outside import call, knows_its_users

COUNT = 1100000
WEIGHTS = np.linspace(0, 1, COUNT, dtype="float32")
ONES = np.ones(COUNT, "float32")
SCRIPT = f"""
    @R.function
    def main(x: R.Tensor(({COUNT},), "float32"), w: R.Tensor(({COUNT},), "float32")):
        return R.OPERATOR(x, w)
"""
BUILD = ["build", "model.py", "--params", "w.safetensors"]


@pytest.fixture(autouse=True)
def weights(tenon):
    save_weights(tenon.folder / "w.safetensors", {"w": WEIGHTS})


def link_outside(tenon, operator, linker="bfd", folder="one", fills=True):
    """Does what CMake does for a shared module."""
    tenon.write(SCRIPT.replace("OPERATOR", operator))
    library, archive = tenon.folder / folder / "libmodel.so", f"{folder}/libmodel.a"
    words = [*BUILD, "--exports", "--hollow", "-o", archive, "-B", f"{folder}/work"]
    tenon(*words)
    assert (tenon.folder / archive).stat().st_size < WEIGHTS.nbytes / 4
    library.unlink(missing_ok=True)
    whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
    call(tenon, "cc", "-shared", f"-fuse-ld={linker}", *whole, "-lm", "-o", library)
    if fills:
        tenon(*words, "--fill", library)
    return library


def check(tenon, library, operator):
    assert_close(tenon.run(library, ONES)[0], getattr(np, operator)(ONES, WEIGHTS))


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_room_is_filled_after_any_linker(tenon, linker):
    library = link_outside(tenon, "add", linker)
    check(tenon, library, "add")
    assert os.access(library, os.X_OK)
    copy = shutil.copy(library, tenon.folder / "libcopy.so")
    assert not call(tenon, "strip", copy)
    check(tenon, copy, "add")


def test_a_library_that_was_never_filled_says_so(tenon):
    assert "lacks its weights" in tenon.run_fails(link_outside(tenon, "add", fills=False), ONES)


def test_an_edit_gives_a_clean_builds_bytes_in_the_old_file(tenon):
    before = link_outside(tenon, "add").stat().st_ino
    edited = link_outside(tenon, "subtract")
    assert (edited.stat().st_ino == before) == knows_its_users(tenon)
    assert edited.read_bytes() == link_outside(tenon, "subtract", folder="two").read_bytes()
    check(tenon, edited, "subtract")


def test_a_library_that_is_mapped_or_has_another_name_stays_as_it_is(tenon):
    library = link_outside(tenon, "add")
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        before = bytes(mapped)
        check(tenon, link_outside(tenon, "subtract"), "subtract")
        assert bytes(mapped) == before
    moved = library.rename(tenon.folder / "libmoved.so")
    check(tenon, link_outside(tenon, "multiply"), "multiply")
    check(tenon, moved, "subtract")


def damage(library):
    before = library.stat()
    with library.open("r+b") as file:
        file.seek(before.st_size - WEIGHTS.nbytes // 2)
        file.write(b"\x55" * 64)
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_weights_are_not_taken_from_a_damaged_library(tenon):
    damage(link_outside(tenon, "add"))
    check(tenon, link_outside(tenon, "subtract"), "subtract")
    tenon(*BUILD, "-o", "libdirect.so")
    damage(tenon.folder / "libdirect.so")
    tenon.write(SCRIPT.replace("OPERATOR", "add"))
    tenon(*BUILD, "-o", "libdirect.so")
    check(tenon, tenon.folder / "libdirect.so", "add")


@pytest.mark.parametrize("name", ["libmodel.so", "libmodel.a"])
def test_a_direct_edit_gives_a_clean_builds_bytes(tenon, name):
    for operator, folder in [("add", "one"), ("subtract", "one"), ("subtract", "two")]:
        tenon.write(SCRIPT.replace("OPERATOR", operator))
        tenon(*BUILD, "-o", f"{folder}/{name}")
    assert (tenon.folder / "one" / name).read_bytes() == (tenon.folder / "two" / name).read_bytes()

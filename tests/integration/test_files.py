"""No command writes over an input, or over a file that Tenon did not write."""

import os
import subprocess

import numpy as np
import pytest
from harness import save_weights

SCRIPT = """
    @R.function
    def main(x: R.Tensor((2,), "float32"), w: R.Tensor((2,), "float32")):
        y = R.multiply(x, w)
        return R.add(y, x)
"""
MODEL = "model.py --params index.json"
EXTERNAL = f"{MODEL} --weights external"
SPLIT = f"split {EXTERNAL} -o steps/libnet.a"
LINK = "link steps/net.recipe code.part weights.part"


@pytest.fixture
def folder(tenon):
    tenon.write(SCRIPT)
    tenon.write('{"weight_map": {"w": "shard.safetensors"}}', "index.json")
    save_weights(tenon.folder / "shard.safetensors", {"w": np.float32([2, 3])})
    np.save(tenon.folder / "x.npy", np.float32([1, 1]))
    np.save(tenon.folder / "expected.npy", np.float32([3, 4]))
    return tenon.folder


def prepare(tenon, command):
    """Runs the steps that a later one needs."""
    if "steps/" in command and not command.startswith("split"):
        tenon(*SPLIT.split())
        tenon("codegen", "steps/net.0.units", "-o", "code.part")
        tenon("pack", "steps/net.0.folds", "-o", "weights.part")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "tenon.lock"}


def refusal(tenon, command, status):
    """The message of a command that must fail and change nothing."""
    before = contents(tenon.folder)
    errors = tenon(*command.split(), status=status).stderr
    assert contents(tenon.folder) == before
    return errors


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(
    ("command", "victim", "output"),
    [
        (f"build {MODEL} -o libnet.a", "model.py", "libnet.a"),
        (f"build {MODEL} -o libnet.a", "index.json", "net.h"),
        (f"build {EXTERNAL} -o libnet.so", "shard.safetensors", "net.weights"),
        (f"build {MODEL} -o libnet.a --trace log", "shard.safetensors", "log"),
        (f"build {EXTERNAL} --emit c -o net.c", "shard.safetensors", "net.weights"),
        (f"build {MODEL} --emit tir -o net.py", "shard.safetensors", "net.py"),
        (f"build {MODEL} -o libnet.a --stamp stamp --link-to out", "shard.safetensors", "out"),
        (f"run {MODEL} x.npy --report log", "x.npy", "log"),
        (f"bench {MODEL} x.npy --trace log", "x.npy", "log"),
        (f"run {MODEL} x.npy -o .", "x.npy", "0.npy"),
        (f"run {MODEL} x.npy --dump all --expect expected.npy -o .", "expected.npy", "y.npy"),
        (f"split {MODEL} -o libnet.a", "shard.safetensors", "net.0.folds"),
        ("legalize steps/net.0.units -o out", "steps/net.0.units", "out"),
        (f"{LINK} -o libnet.a", "code.part", "libnet.a"),
        (f"{LINK} -o libnet.a", "weights.part", "net.weights"),
    ],
)
def test_an_output_never_replaces_an_input(tenon, folder, command, victim, output, link):
    prepare(tenon, command)
    link(folder / victim, folder / output)
    errors = refusal(tenon, command, status=2)
    assert "overwritten" in errors and victim in errors and output in errors


@pytest.mark.parametrize("spelling", ["./model.py", "new/../model.py", "new/a/../../here/model.py", "here//model.py"])
def test_any_spelling_of_an_input_is_seen(tenon, folder, spelling):
    (folder / "here").symlink_to(".")
    assert "overwritten" in tenon("build", "model.py:main", "--emit", "tir", "-o", spelling, status=2).stderr
    assert "def main" in (folder / "model.py").read_text() and not (folder / "new").exists()


def test_a_result_is_not_replaced_while_it_is_an_argument(tenon, folder):
    tenon(*f"run {MODEL} x.npy -o out".split())
    assert "out/0.npy" in refusal(tenon, f"run {MODEL} out/0.npy -o out", status=2)


@pytest.mark.parametrize("options", ["--report new/net.h", "--report log --trace ./log", "--trace new/../new/libnet.a"])
def test_two_outputs_are_never_one_file(tenon, folder, options):
    assert "one file" in refusal(tenon, f"build {MODEL} -o new/libnet.a {options}", status=2)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"build {MODEL} -o libnet.a", "libnet.a"),
        (f"build {MODEL} -o libnet.so", "libnet.so"),
        (f"build {MODEL} -o libnet.a --stamp stamp --link-to out", "out"),
        (f"build {MODEL} -o libnet.a", "net.h"),
        (f"build {EXTERNAL} -o libnet.so", "net.weights"),
        (f"build {MODEL} -o libnet.a --report log", "log"),
        (f"build {MODEL} -o libnet.a --trace log", "log"),
        (f"build {MODEL} -o libnet.a -B work", "work/tenon.json"),
        (f"build {MODEL} -o libnet.a -B work", f"work/{'a' * 32}.o"),
        (f"build {MODEL} -o libnet.a --stamp stamp", "stamp"),
        (f"build {MODEL} --emit asm -o net.s", "net.s"),
        (f"build {MODEL} --emit c -o net.c", "net.c"),
        (f"build {MODEL} --emit c -o net.c", "net.h"),
        (f"build {EXTERNAL} --emit c -o net.c", "net.weights"),
        (f"run {EXTERNAL} x.npy -B .", "model.weights"),
        (f"run {MODEL} x.npy --dump all -o out", "out/y.npy"),
        (SPLIT, "steps/net.h"),
        (SPLIT, "steps/net.recipe"),
        ("pack steps/net.0.folds -o out", "out"),
        (f"{LINK} -o libnet.a", "libnet.a"),
        (f"{LINK} -o libnet.a", "net.weights"),
    ],
)
def test_only_tenons_own_files_are_replaced(tenon, folder, command, name):
    prepare(tenon, command)
    theirs = tenon.write("", name)
    with theirs.open("wb") as file:
        np.save(file, np.float32([0] * 28 + [1, 2, 3, 4]))  # It ends much as a file of weights does.
    if "-B ." in command:
        assert name in tenon(*command.split(), status=1).stderr and np.load(theirs).sum() == 10
    else:
        assert f"{name} is in the way" in refusal(tenon, command, status=1)
    theirs.unlink()
    tenon(*command.split())
    tenon.write(SCRIPT.replace("R.add", "R.subtract"))
    tenon.environment["TENON_CACHE_DIR"] = str(folder / "another store")
    tenon(*command.split())


@pytest.mark.parametrize(
    ("name", "make"), [("libnet.a", "ar rcs libnet.a own.o"), ("libnet.so", "cc -shared own.o libused.a -o libnet.so")]
)
def test_a_users_own_library_is_spared(tenon, folder, name, make):
    """It calls a model, and so has some of Tenon's names in it."""
    tenon(*f"build {MODEL} -o libused.a".split())
    tenon.write('#include "used.h"\nconst char *last(void) { return used_error(); }', "own.c")
    subprocess.run(["sh", "-ec", f"cc -fPIC -c own.c; {make}"], cwd=folder, check=True)
    assert f"{name} is in the way" in refusal(tenon, f"build {MODEL} -o {name}", status=1)


@pytest.mark.parametrize("member", ["own.o", "an_object_with_a_long_name.o"])
@pytest.mark.parametrize(
    ("command", "name"), [(f"build {MODEL} -o libnet.a", "libnet.a"), ("pack steps/net.0.folds -o out", "out")]
)
def test_an_archive_with_a_users_object_is_spared(tenon, folder, command, name, member):
    prepare(tenon, command)
    tenon(*command.split())
    tenon.write("int own;", "own.c")
    subprocess.run(["sh", "-ec", f"cc -c own.c -o {member}; ar rs {name} {member}"], cwd=folder, check=True)
    assert f"{name} is in the way" in refusal(tenon, command, status=1)
    subprocess.run(["ar", "ds", name, member], cwd=folder, check=True)
    tenon(*command.split())


@pytest.mark.parametrize("name", ["libnet.a", "libnet.so"])
@pytest.mark.parametrize("harm", ["truncate -s 0", "truncate -s 10000", "strip --strip-unneeded"])
def test_an_empty_cut_or_stripped_library_is_replaced(tenon, folder, name, harm):
    tenon(*f"build {MODEL} -o {name}".split())
    whole = (folder / name).read_bytes()
    subprocess.run([*harm.split(), name], cwd=folder, check=True)
    tenon(*f"build {MODEL} -o {name}".split())
    assert (folder / name).read_bytes() == whole


def test_a_step_spares_the_weights_that_it_reads(tenon, folder):
    tenon(*SPLIT.split())
    assert "overwritten" in refusal(tenon, "pack steps/net.0.folds -o shard.safetensors", status=1)


def test_files_of_the_first_release_are_tenons_own(tenon, folder):
    header = tenon.write("/* The functions of the library `net`. Tenon writes this file.\n */\n", "net.h")
    (folder / "net.weights").write_bytes(bytes(176) + bytes.fromhex("21d4731efbabe52f6e6bf246126448b4"))
    tenon(*f"build {EXTERNAL} -o libnet.so".split())
    assert "net_main" in header.read_text()
    tenon("run", "libnet.so", "x.npy", "--expect", "expected.npy")


def test_only_a_library_with_room_for_weights_is_filled(tenon, folder):
    tenon.write(SCRIPT.replace("(2,)", "(1048576,)"))
    save_weights(folder / "shard.safetensors", {"w": np.ones(1 << 20, "float32")})
    tenon(*f"build {MODEL} --hollow -o libnet.a".split())
    theirs = tenon.write("mine", "libnet.so")
    tenon(*f"build {MODEL} --hollow -o libnet.a --fill libnet.so".split(), status=1)
    assert theirs.read_text() == "mine"


def test_a_users_temporary_file_is_not_taken_for_an_abandoned_one(tenon, folder):
    theirs = tenon.write("mine", "net.h.20260101.tmp")
    tenon(*f"build {MODEL} -o libnet.a".split())
    assert theirs.exists()


def test_text_is_added_to_the_standard_output(tenon, folder):
    command = '{ echo first; "$0" build model.py --emit tir -o -; echo last; } > log'
    subprocess.run(["sh", "-ec", command, tenon.binary], cwd=folder, env=tenon.environment, check=True)
    text = (folder / "log").read_text()
    assert text.startswith("first\n") and "prim_func" in text and text.endswith("\nlast\n")


@pytest.mark.parametrize("output", ["-o libnet.so", "--emit c -o net.c"])
def test_outputs_follow_the_inputs_and_keep_their_times_otherwise(tenon, folder, output):
    def build():
        tenon(*f"build {EXTERNAL} {output}".split())
        return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.glob("*net.*")}

    first = build()
    assert len(first) == 3 and build() == first
    tenon.environment["TENON_CACHE_DIR"] = str(folder / "another store")
    assert build() == first
    for name in first:
        (folder / name).unlink()
        assert build()[name][1] == first[name][1]
    os.utime(save_weights(folder / "shard.safetensors", {"w": np.float32([4, 5])}), (0, 0))
    assert build()["net.weights"][1] != first["net.weights"][1]


def test_a_stamp_stands_for_the_library_until_that_is_linked(tenon, folder):
    def build(*options):
        tenon(*f"build {MODEL} -o out/libnet.a --stamp stamp".split(), *options)
        return (folder / "stamp").stat().st_mtime_ns, (folder / "stamp").read_text()

    first = build()
    assert (folder / "out/net.h").exists() and not (folder / "out/libnet.a").exists()
    tenon.environment["TENON_CACHE_DIR"] = str(folder / "another store")
    assert build() == build("--link-to", "renamed.a") == first
    tenon(*f"build {MODEL} -o libnet.a".split())
    assert (folder / "renamed.a").read_bytes() == (folder / "libnet.a").read_bytes()
    save_weights(folder / "shard.safetensors", {"w": np.float32([4, 5])})
    assert build()[1] != first[1]

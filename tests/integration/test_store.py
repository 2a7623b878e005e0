"""Whatever happens to a build or to the store, the next library is right and nothing needs cleaning by hand."""

import contextlib
import os
import random
import re
import resource
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from harness.project import LONG, OPERATORS, Project

# Says that a file is about to be deleted, and waits.
SLOW_DISK = """
    #include <unistd.h>

    int remove(const char *path) {
        char answer;
        return write(1, "?", 1) + read(0, &answer, 1);
    }
"""

# SQLite counts the time that it has asked to sleep, so with this it gives up on a lock at once.
NO_SLEEP = """
    int usleep(unsigned microseconds) { return 0; }
    int nanosleep(const void *wanted, void *left) { return 0; }
"""


def preloading(tenon, source):
    """An environment in which the functions of that C source take the place of the system's."""
    hook = tenon.folder / "hook.so"
    subprocess.run(["cc", "-shared", "-fPIC", tenon.write(source, "hook.c"), "-o", hook], check=True)
    return tenon.environment | {"LD_PRELOAD": str(hook), "ASAN_OPTIONS": "verify_asan_link_order=0"}


@pytest.fixture
def project(tenon):
    return Project(tenon)


def finish(process):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors


def running_in(session):
    """The live processes of a session."""
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, owner = status.read_text().rpartition(")")[2].split()[:4]
            if int(owner) == session and state != "Z":
                found.append(int(status.parent.name))
    return found


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stalling_compiler(project):
    """Options for a build that waits in its first compilation until the file `go` appears."""
    script = f"""\
        #!/bin/sh
        case "$*" in *unit.c*) touch '{project.folder}/waiting'; until [ -e '{project.folder}/go' ]; do sleep 0.02; done; esac
        exec cc "$@"
    """
    wrapper = project.tenon.write(script, "stalling-cc")
    wrapper.chmod(0o755)
    return ["--target", "c", "--cc", wrapper]


def test_builds_killed_at_random_moments(project):
    chance = random.Random(1)
    wanted = {}
    for operator in OPERATORS:
        project.edit(operator=operator)
        started = time.monotonic()
        wanted[operator] = project.clean_build()
        duration = time.monotonic() - started
    for step in range(500 if LONG else 16):
        project.edit(operator=chance.choice(list(OPERATORS)))
        if step % 2:
            project.tenon("cache", "gc", "--limit", "0")
        process = project.start("-B", "work")
        time.sleep(chance.uniform(0, duration))
        for victim in chance.choice([[process.pid], running_in(process.pid)]):
            with contextlib.suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
        process.communicate()
        assert not project.library.exists() or project.library.read_bytes() in wanted.values()
        if chance.random() < 0.5:
            project.build("-B", "work")
            assert project.library.read_bytes() == wanted[project.model.operator]
    project.edit(decay=0.125)
    project.build("-B", "work")
    project.check()
    assert not list(project.folder.glob("libmodel.so.*")) and len(list((project.folder / "work").iterdir())) < 12


@pytest.mark.parametrize("how", ["interrupt", "kill"])
def test_stopping_a_build_stops_its_children(project, how):
    process = project.start(*stalling_compiler(project))
    wait_until((project.folder / "waiting").exists)
    if how == "interrupt":
        os.killpg(process.pid, signal.SIGINT)
    else:
        process.kill()
    process.communicate()
    assert process.returncode != 0
    wait_until(lambda: not running_in(process.pid))
    assert not project.library.exists()


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x10
    status = path.stat()
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_each_damaged_or_missing_file_is_made_again(project):
    project.build()
    wanted = project.library.read_bytes()
    harms = [flip, Path.unlink, lambda path: path.write_bytes(b"")]
    for index, path in enumerate(project.stored()):
        harms[index % len(harms)](path)
        flip(project.library)
        report = project.build()
        assert project.library.read_bytes() == wanted and report["compiled"] + report["packed"] <= 1
    assert "0 damaged" in project.tenon("cache", "verify").stdout


def test_verify_finds_and_drops_damage(project):
    project.build()
    victim = project.stored()[0]
    flip(victim)
    assert victim.name in project.tenon("cache", "verify", status=1).stderr
    assert not victim.exists() and "0 damaged" in project.tenon("cache", "verify").stdout


def test_a_damaged_index_is_started_again(project):
    project.build()
    wanted = project.library.read_bytes()
    (index,) = project.store.glob("*/index.sqlite")
    chance = random.Random(2)

    def scribble():
        data = bytearray(index.read_bytes())
        for _ in range(40):
            data[chance.randrange(len(data))] = chance.randrange(256)
        index.write_bytes(data)

    def from_the_future():
        with contextlib.closing(sqlite3.connect(index)) as database:
            database.execute("PRAGMA user_version = 99")

    harms = [from_the_future, index.unlink, lambda: index.write_bytes(b"not a database" * 99)]
    for harm in [*harms, lambda: os.truncate(index, 5000), *[scribble] * (200 if LONG else 4)]:
        harm()
        project.library.unlink()
        project.build()
        assert project.library.read_bytes() == wanted
    project.build()
    project.library.unlink()
    project.build()
    project.library.unlink()
    assert project.build()["compiled"] == 0


def test_a_full_disk_leaves_the_previous_library(project):
    project.build()
    for limit in [0, 300, 2000, 9000, 20000]:
        previous = project.library.read_bytes()
        project.edit(decay=limit / 65536)
        process = project.start(preexec_fn=lambda size=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
        errors = process.communicate()[1]
        assert process.returncode == 1 and "error" in errors and project.library.read_bytes() == previous
        project.build()
        project.check()


def test_a_failed_build_leaves_the_previous_library(project):
    project.build()
    previous = project.library.read_bytes()
    project.edit(operator="no_such_operator")
    project.tenon(*project.words(), status=1)
    assert project.library.read_bytes() == previous


def test_a_failed_step_names_its_line(project):
    script = f"""\
        #!/bin/sh
        if [ -e '{project.folder}/broken' ] && grep -qs '0[.]375' unit.c; then echo 'out of luck'; exit 7; fi
        exec cc "$@"
    """
    wrapper = project.tenon.write(script, "flaky-cc")
    wrapper.chmod(0o755)
    options = ["--target", "c", "--cc", wrapper]
    project.edit(decay=0.375)
    (project.folder / "broken").touch()
    for _ in range(2):  # Under Ninja, and then as the only unit left.
        errors = project.tenon(*project.words(*options), status=1).stderr
        assert re.match(r"model\.py:\d+:\d+: error: .*status 7:\n +def .*\n +\^\nout of luck", errors)
        project.edit(decay=0.5)
        project.build(*options)
        project.edit(decay=0.375)
    (project.folder / "broken").unlink()
    assert project.build(*options)["compiled"] == 1


def test_many_builds_at_once_on_a_cold_store(project):
    places = [(f"out{index}", f"work{index // 2}") for index in range(16)] + [("out0", "another")]
    for process in [project.start("-B", work, output=f"{out}/libmodel.so") for out, work in places]:
        finish(process)
    assert {(project.folder / out / "libmodel.so").read_bytes() for out, _ in places} == {project.clean_build()}
    assert "0 damaged" in project.tenon("cache", "verify").stdout


def test_collection_spares_what_a_running_build_uses(project):
    options = stalling_compiler(project)
    (project.folder / "go").touch()
    project.build(*options)
    (project.folder / "go").unlink()
    (project.folder / "waiting").unlink()
    project.edit(operator="subtract")
    process = project.start(*options)
    wait_until((project.folder / "waiting").exists)
    before = project.stored()
    project.tenon("cache", "gc", "--limit", "0")
    assert 0 < len(project.stored()) < len(before)
    (project.folder / "go").touch()
    finish(process)
    project.check()
    project.tenon("cache", "gc", "--limit", "0")
    assert sorted(path.name for path in project.store.glob("*/**/*")) == ["index.sqlite", "objects", "pins", "work"]


def test_collection_does_not_hold_the_index_while_it_deletes(project):
    project.build()
    environment = preloading(project.tenon, SLOW_DISK)
    words = [project.tenon.binary, "cache", "gc", "--limit", "0"]
    with subprocess.Popen(words, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as collector:
        assert collector.stdout.read(1) == b"?"
        with contextlib.closing(sqlite3.connect(project.store / "v1/index.sqlite", timeout=0)) as database:
            database.execute("BEGIN IMMEDIATE")
        collector.kill()
    project.tenon("cache", "gc")
    assert not (project.store / "v1/trash").exists()


def test_a_locked_index_is_not_damaged(project):
    project.build()
    stored, index = project.stored(), project.store / "v1/index.sqlite"
    project.tenon.environment = preloading(project.tenon, NO_SLEEP)
    with contextlib.closing(sqlite3.connect(index)) as database:
        database.execute("BEGIN EXCLUSIVE")
        for action in ["verify", "gc", "stats"]:
            errors = project.tenon("cache", action, status=1).stderr
            assert "locked" in errors and "damaged" not in errors
        assert "locked" in project.tenon(*project.words()).stderr
    project.library.unlink()
    assert project.stored() == stored and project.build()["compiled"] == 0


def test_collection_spares_what_is_not_the_stores(project):
    theirs = project.tenon.write("mine", "store/v1/work/notes.txt")
    project.tenon("cache", "gc", "--limit", "0")
    assert theirs.read_text() == "mine"


def test_the_store_keeps_to_its_limit_by_last_use(project):
    def size():
        return sum(path.stat().st_size for path in project.store.glob("*/*/**/*") if path.is_file())

    limit = 200_000
    project.tenon.environment["TENON_CACHE_LIMIT"] = str(limit)
    for step in range(14):
        project.edit(decay=step / 16)
        report = project.build(output=f"lib{step}.so")
        assert report["compiled"] == (1 if step else report["units"]) and size() <= limit
    project.edit(decay=12 / 16)
    assert project.build()["compiled"] == 0
    project.edit(decay=0.0)
    assert project.build()["compiled"] == 1
    assert "195.3 KiB" in project.tenon("cache", "stats").stdout


def test_builds_need_no_home(project):
    environment = project.tenon.environment
    for name in ["TENON_CACHE_DIR", "XDG_CACHE_HOME", "HOME"]:
        environment.pop(name, None)
    environment["TMPDIR"] = str(project.folder)
    project.build()
    project.check()
    environment["HOME"] = "/proc"  # Not even root can write there.
    project.library.unlink()
    assert project.build()["compiled"] == 0
    environment["TENON_CACHE_DIR"] = "/proc/store"
    assert "cannot write to /proc/store" in project.tenon(*project.words("-B", "work")).stderr
    project.check()


def test_a_work_folder_may_hold_other_files_but_no_other_build(project):
    project.build("-B", ".")
    project.edit(operator="subtract")
    project.build("-B", ".")
    project.check()
    theirs = project.tenon.write("rule cc\n", "theirs/build.ninja")
    project.edit(operator="maximum")
    assert "another build" in project.tenon(*project.words("-B", "theirs"), status=1).stderr
    assert theirs.read_text() == "rule cc\n"

"""A store that a group shares works for each member, whatever their umask, or says why it does not."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import save_weights
from harness.project import Model

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as several users")

TEAM, ANN, BOB = 61000, 61001, 61002


@pytest.fixture(scope="module")
def program(module_tenon):
    """A copy of `tenon` that any user can reach."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(shutil.copy(module_tenon.binary, folder))


class Team:
    """Each user has a home with the model in it, and a primary group of their own."""

    def __init__(self, program, mode, umask=0o022):
        self.program, self.umask = program, umask
        self.folder = Path(tempfile.mkdtemp(dir=program.parent))
        self.folder.chmod(0o755)
        self.store = self.folder / "store"
        self.store.mkdir()
        os.chown(self.store, 0, TEAM)
        self.store.chmod(mode)
        for user in ANN, BOB:
            self.home(user).mkdir()
            os.chown(self.home(user), user, user)
            save_weights(self.home(user) / "weights.safetensors", Model().weights()).chmod(0o644)
            self.edit(user, Model())

    def home(self, user):
        return self.folder / str(user)

    def edit(self, user, model):
        (self.home(user) / "model.py").write_text(model.text())
        (self.home(user) / "model.py").chmod(0o644)

    def start(self, user, *words):
        places = {"HOME": str(self.home(user)), "TENON_CACHE_DIR": str(self.store), "XDG_CACHE_HOME": ""}
        identity = {"user": user, "group": user, "extra_groups": [TEAM], "umask": self.umask}
        return subprocess.Popen(
            [self.program, *words], cwd=self.home(user), env=os.environ | places, stderr=subprocess.PIPE, **identity
        )

    def start_build(self, user, *options, name="model"):
        words = ["model.py", "--params", "weights.safetensors", "-o", f"lib{name}.so", "--report", f"{name}.json"]
        return self.start(user, "build", *words, *options)

    def compiled(self, user, *options, name):
        assert said(self.start_build(user, *options, name=name)) == ""
        return json.loads((self.home(user) / f"{name}.json").read_text())["compiled"]


def said(process):
    errors = process.communicate(timeout=120)[1].decode()
    assert process.returncode == 0, errors
    return errors


@pytest.mark.parametrize(("mode", "umask"), [(0o2775, 0o002), (0o2770, 0o022), (0o770, 0o077)])
def test_members_use_and_evict_each_others_work(program, mode, umask):
    team = Team(program, mode, umask)
    assert team.compiled(ANN, "-B", "work", name="a") > 1
    assert team.compiled(BOB, name="b") == 0
    for user in ANN, BOB:
        team.edit(user, Model(decay=0.25))
    assert [team.compiled(user, name="c") for user in (BOB, ANN)] == [1, 0]
    assert (team.home(ANN) / "libc.so").stat().st_mode & 0o777 == 0o666 & ~umask
    assert said(team.start(BOB, "cache", "verify")) == said(team.start(ANN, "cache", "gc", "--limit", "0")) == ""
    assert sorted(path.name for path in team.store.glob("*/**/*")) == ["index.sqlite", "objects", "pins", "work"]


def test_members_start_a_store_at_once(program):
    team = Team(program, 0o2770)
    builds = [team.start_build(user, name=f"m{index}") for index in range(3) for user in (ANN, BOB)]
    assert [said(build) for build in builds] == [""] * len(builds)
    assert team.compiled(ANN, name="last") == team.compiled(BOB, name="last") == 0


def test_a_member_is_told_of_a_private_index_until_its_owner_builds(program):
    team = Team(program, 0o2775)
    team.compiled(ANN, name="a")
    (team.store / "v1/index.sqlite").chmod(0o644)
    errors = said(team.start_build(BOB))
    assert "index.sqlite (Permission denied)" in errors and "chmod" in errors
    assert list(team.home(BOB).glob(".cache/tenon/v1/objects/*"))
    team.compiled(ANN, name="a")
    assert team.compiled(BOB, name="b") == 0


@pytest.mark.parametrize("mode", [0o755, 0o1777])
def test_a_store_that_is_not_the_groups_stays_private(program, mode):
    team = Team(program, mode)
    os.chown(team.store, ANN, TEAM)
    team.compiled(ANN, name="a")
    assert not any(path.stat().st_mode & 0o022 for path in team.store.rglob("*"))
    assert "Permission denied" in said(team.start_build(BOB))

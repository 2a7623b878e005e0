"""A rebuild does only what changed, says why, and gives what a clean build gives."""

import json
import os
import random
import shutil
import subprocess
import time

import pytest
from harness import Random, assert_close
from harness.project import LONG, OPERATORS, Project

# Puts another library in place at the very moment that a build has put its own there.
RIVAL = """
    #include <stdio.h>
    #include <string.h>

    int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
        if (strcmp(to, "libmodel.so") != 0)
            return -1;
        rename("rival.so", to);
        return 0;
    }
"""


@pytest.fixture
def project(tenon):
    return Project(tenon)


def compiled(report):
    return [unit for unit in report["unit_list"] if unit["compiled"]]


def line_of(project, text):
    return next(number for number, line in enumerate(project.model.text().splitlines(), 1) if text in line)


def test_only_what_changed_is_built(project):
    cold = project.build("-B", "work")
    assert cold["compiled"] == cold["units"] >= 3 and cold["packed"] == cold["weights"] == 3
    assert all(unit["seconds"] > 0 for unit in cold["unit_list"])
    graph = (project.folder / "work/build.ninja").read_text()
    assert ": legalize " in graph and ": codegen " in graph and ": pack " in graph
    project.check()

    written = project.library.stat().st_mtime_ns, (project.folder / "model.h").stat().st_mtime_ns
    again = project.build("-B", "work")
    assert (again["compiled"], again["reused"], again["linked"]) == (0, cold["units"], False)
    assert "read" not in again["phases"]

    project.edit(name="renamed", comment="# a remark\n")
    renamed = project.build("-B", "work")
    assert (renamed["compiled"], renamed["packed"], renamed["linked"]) == (0, 0, False)
    assert project.library.stat().st_mtime_ns == written[0]

    project.edit(operator="subtract")
    edited = project.build("-B", "work")
    assert (edited["compiled"], edited["packed"]) == (1, 0)
    assert (project.folder / "model.h").stat().st_mtime_ns == written[1]
    project.check()

    project.edit(decay=0.25)
    assert [unit["name"] for unit in compiled(project.build("-B", "work"))] == ["tally"]
    project.check()

    project.edit(seeds=(1, 2, 4))
    reweighted = project.build("-B", "work")
    assert (reweighted["compiled"], reweighted["packed"]) == (0, 1)
    project.check()

    elsewhere = project.build("-B", "other", output="two/libmodel.so")
    assert (elsewhere["compiled"], elsewhere["packed"]) == (0, 0)
    assert (project.folder / "two/libmodel.so").read_bytes() == project.library.read_bytes() == project.clean_build()


def test_models_share_their_layers(project):
    first = project.build()
    project.tenon.write(project.model.text().replace("tally", "scan").replace("R.add", "R.maximum"))
    second = project.build(output="libsecond.a")
    assert (second["compiled"], second["reused"]) == (1, first["units"] - 1)


def test_content_decides_and_not_time(project):
    files = [project.folder / "model.py", project.folder / "weights.safetensors"]
    time.sleep(0.05)  # The weights are now old enough to be remembered.
    project.build()
    before = [path.stat() for path in files]
    project.edit(decay=0.7, seeds=(5, 2, 3))
    for path, status in zip(files, before, strict=True):
        assert path.stat().st_size == status.st_size
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    project.build()
    project.check()


def test_a_rebuild_does_not_read_the_weights(tenon):
    tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / "store")
    script = """
        @R.function
        def main(x: R.Tensor((1, 2048), "float32"), w: R.Tensor((2048, 4096), "float32")):
            return R.exp(R.matmul(x, w))
    """
    x, w = Random()(1, 2048) / 64, Random()(2048, 4096)
    library = tenon.build(script, "--weights", "external", weights={"w": w})
    words = ["build", "model.py", "--params", "libmodel.so.safetensors", "--weights", "external", "-o", "libmodel.so"]
    time.sleep(0.05)
    tenon(*words)
    packed = (tenon.folder / "model.weights").stat()
    tenon.write(script.replace("R.exp", "R.negative"))
    tenon(*words, "--report", "report.json")
    report = json.loads((tenon.folder / "report.json").read_text())
    assert (report["compiled"], report["packed"], report["bytes_hashed"]) == (1, 0, 0)
    assert (tenon.folder / "model.weights").stat().st_mtime_ns == packed.st_mtime_ns
    assert library.stat().st_size < w.nbytes / 20
    assert_close(tenon.run(library, x)[0], -(x @ w), 1e-3, 1e-3)
    os.utime(tenon.folder / "libmodel.so.safetensors")
    tenon(*words, "--report", "report.json")
    report = json.loads((tenon.folder / "report.json").read_text())
    assert (report["linked"], report["bytes_hashed"]) == (False, w.nbytes)


def test_external_weights_are_checked_on_load(project):
    project.build("--weights", "external")
    project.check()
    old = (project.folder / "model.weights").read_bytes()
    project.edit(seeds=(7, 8, 9))
    project.build("--weights", "external")
    (project.folder / "model.weights").write_bytes(old)
    assert "model.weights" in project.tenon.run_fails(project.library, Random()(2, 16))
    project.build("--weights", "external")
    project.check()


def test_equal_weights_are_stored_once_and_unused_ones_not_at_all(tenon):
    script = """
        @R.function
        def main(x: R.Tensor((65536,), "float32"), a: R.Tensor((65536,), "float32"), b: R.Tensor((65536,), "float32"),
                 spare: R.Tensor((65536,), "float32")):
            return R.multiply(R.add(x, a), b)
    """
    random_array = Random()
    x, w = random_array(65536), random_array(65536)
    tenon.build(script, "--weights", "external", weights={"a": w, "b": w, "spare": random_array(65536)})
    assert w.nbytes < (tenon.folder / "model.weights").stat().st_size < w.nbytes + 4096
    assert_close(tenon.run(tenon.folder / "libmodel.so", x)[0], (x + w) * w)


@pytest.mark.parametrize("seed", range(10 if LONG else 1))
def test_any_history_ends_as_a_clean_build(project, seed):
    choose = random.Random(seed).choice
    variations = [[], [], ["--plain"], ["--checked"], ["-g"], ["--prefix", "other"], ["--weights", "external"]]
    for step in range(40 if LONG else 12):
        edits = {
            "operator": choose(list(OPERATORS)),
            "decay": choose([0.5, 0.25]),
            "name": choose(["y", "value"]),
            "comment": choose(["", "# a remark\n"]),
            "seeds": (choose([1, 4]), 2, choose([3, 5])),
        }
        kind = choose(list(edits))
        project.edit(**{kind: edits[kind]})
        options, name = choose(variations), choose(["libmodel.so", "libmodel.so", "libmodel.a"])
        project.build(*options, *choose([[], ["-B", "work"]]), "-j", choose([1, 2, 7]), output=name)
        if LONG or step % 3 == 2:
            assert (project.folder / name).read_bytes() == project.clean_build(*options, name=name)


def test_another_c_compiler_compiles_again(project):
    wrapper = project.tenon.write('#!/bin/sh\nexec cc "$@"\n', "my cc")
    wrapper.chmod(0o755)
    options = ["--target", "c", "--cc", wrapper]
    units = project.build(*options)["units"]
    assert project.build(*options)["compiled"] == 0
    wrapper.write_text('#!/bin/sh\nexec cc -fno-inline "$@"\n')
    assert project.build(*options)["compiled"] == units
    assert "the C compiler changed" in project.tenon("explain").stdout
    project.check()


def test_the_c_compiler_may_have_a_relative_path(project):
    project.tenon.write('#!/bin/sh\nexec cc "$@"\n', "tools/my cc").chmod(0o755)
    for command in ["tools/my cc", r"tools/my\ cc -fno-inline"]:
        assert project.build("--target", "c", "--cc", command)["compiled"]
        project.check()


@pytest.mark.parametrize("target", ["llvm", "c"])
def test_the_default_linker_need_not_read_scripts(project, target):
    project.tenon.write("#!/bin/sh\nexit 1\n", "tools/ld").chmod(0o755)
    project.tenon.environment["PATH"] = f"{project.folder}/tools:{os.environ['PATH']}"
    project.build("--target", target)
    project.check()


def test_a_library_that_another_build_slips_in_is_not_trusted(project):
    project.build(output="rival.so")
    project.edit(decay=0.25)
    source = project.tenon.write(RIVAL, "rival.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", project.folder / "hook.so"], check=True)
    usual = project.tenon.environment
    sanitizer = usual.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    project.tenon.environment = {**usual, "LD_PRELOAD": str(project.folder / "hook.so"), "ASAN_OPTIONS": sanitizer}
    project.build()
    project.tenon.environment = usual
    assert not (project.folder / "rival.so").exists()
    assert project.build()["linked"]
    project.check()


def test_another_tenon_shares_the_store_but_not_its_units(project):
    units = project.build()["units"]
    original, program = project.tenon.binary, bytearray(project.tenon.binary.read_bytes())
    build_id = b"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0"
    program[program.index(build_id) + len(build_id)] ^= 1
    project.tenon.binary = project.folder / "it's $another | tenon"
    project.tenon.binary.write_bytes(program)
    shutil.copymode(original, project.tenon.binary)
    assert project.build()["compiled"] == units
    assert "tenon changed" in project.tenon("explain").stdout
    project.tenon.binary = original
    assert project.build()["compiled"] == 0
    project.check()


def test_explain_names_the_cause(project):
    def explained(*options):
        project.build(*options)
        return project.tenon("explain").stdout

    assert "no build is recorded" in project.tenon("explain", status=1).stderr
    assert "first build" in explained()
    assert "compiled 0 of" in explained()
    project.edit(decay=0.75)
    text = explained()
    assert "tally in main" in text and f"source changed at model.py:{line_of(project, '0.75')}\n" in text
    assert "codegen" in text and "link" in text
    project.edit(operator="multiply")
    assert f"source changed at model.py:{line_of(project, 'R.multiply')}\n" in explained()
    assert "--checked changed from 'off' to 'on'" in explained("--checked")
    project.tenon("cache", "gc", "--limit", "0")
    project.build("-B", "work")
    project.tenon("cache", "gc", "--limit", "0")
    project.library.unlink()
    assert "evicted" in explained("-B", "work")


def test_the_graph_and_the_trace_show_each_unit(project):
    report = project.build("--trace", "trace.json", output='lib"odd\\.so')
    graph = project.tenon("graph").stdout
    assert graph.startswith('digraph "lib\\"odd\\\\.so" {') and 'label="tally\\nmodel.py:' in graph
    assert graph.count("[label=") == report["units"] and graph.count(" -> ") == report["units"] - 1
    events = json.loads((project.folder / "trace.json").read_text())["traceEvents"]
    assert {"read", "link", "legalize tally", "codegen tally"} <= {event["name"] for event in events}
    assert all(event["ph"] == "X" and event["ts"] >= 0 and event["dur"] >= 0 for event in events)


def test_the_slowest_units_start_first(project):
    first = project.build()
    for path in project.stored() + [project.library]:
        path.unlink()
    project.build("-B", "work", "-j", 1, "--trace", "trace.json")
    events = json.loads((project.folder / "trace.json").read_text())["traceEvents"]
    started = [event["name"].removeprefix("codegen ") for event in events if event["cat"] == "codegen"]
    assert started == [unit["name"] for unit in sorted(first["unit_list"], key=lambda unit: -unit["seconds"])]

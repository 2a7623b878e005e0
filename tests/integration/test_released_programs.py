"""What was written from a released manual still builds and runs. tests/bazel has the same for Bazel."""

import json
import sys

import numpy as np
import pytest
from harness import assert_close
from harness.outside import call
from harness.released import VERSIONS, W, X, copy_programs

REPORT_FIELDS = "units compiled reused weights packed bytes_hashed linked seconds phases steps settings unit_list"
UNIT_FIELDS = "name function file line key callees compiled seconds"


@pytest.fixture(params=VERSIONS, autouse=True)
def programs(tenon, request):
    copy_programs(request.param, tenon.folder)


def test_commands(tenon):
    tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / "store")
    printed = call(tenon, "sh", "-ec", 'tenon() { "$0" "$@"; }; . ./commands.sh', tenon.binary)
    assert "-1.5" in printed
    assert_close(np.load(tenon.folder / "out/0.npy"), X @ W)
    assert_close(tenon.run(tenon.folder / "libtwo.so", X, entry="first")[0], X @ W)
    report = json.loads((tenon.folder / "report.json").read_text())
    assert set(REPORT_FIELDS.split()) <= set(report)
    assert set(UNIT_FIELDS.split()) <= set(report["unit_list"][0])


@pytest.mark.parametrize(("program", "printed"), [("call.c", "77\n"), ("memory.c", "14\n")])
def test_c(tenon, program, printed):
    tenon("build", "model.py", "-o", "libmodel.a")
    call(tenon, "cc", "-Wall", "-Werror", program, "libmodel.a", "-lm")
    assert call(tenon, "./a.out") == printed


def test_python(tenon):
    tenon("build", "model.py", "-o", "libmodel.so")
    assert call(tenon, sys.executable, "call.py") == "[3. 3.]\n"


def test_cmake(tenon, prefix):
    call(tenon, "cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_INSTALL_LIBDIR=lib")
    call(tenon, "cmake", "--build", "build", "--target", "all", "bare")
    assert call(tenon, "build/call") == "77\n"
    assert "100% tests passed" in call(tenon, "ctest", "--test-dir", "build")
    assert "libmodel.a" in tenon("explain", "-B", "build/model.tenon/work").stdout
    call(tenon, "cmake", "--install", "build", "--prefix", "installed")
    assert (tenon.folder / "installed/include/model.h").is_file()
    assert_close(tenon.run(tenon.folder / "installed/lib/liblinear.so", X, entry="product")[0], X @ W)

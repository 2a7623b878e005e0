"""Libraries for CUDA: how they are built, and how they use the driver."""

import ctypes
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import Tenon

HERE = Path(__file__).resolve().parent
TOOLKIT = Path(shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas").resolve().parents[1]
WEIGHTS = {"w": np.eye(300, dtype="float32")}
MODEL = """
@I.ir_module
class Model:
    @R.function
    def main(x: R.Tensor((1, 300), "float32"), w: R.Tensor((300, 300), "float32")):
        y = R.matmul(x, w)
        return R.matmul(R.multiply(y, y), w)

    @R.function
    def flat(x: R.Tensor((1, 300), "float32")):
        return R.memory.view(x, R.shape([300]))

    @R.function
    def pick(x: R.Tensor((1, 300), "float32"), row: R.Prim("int64")):
        return R.take(x, R.arange(row, row + 1), axis=0)
"""
MORE_ENTRIES = """
    @R.function
    def pick_and_copy(x: R.Tensor((1, 300), "float32"), row: R.Prim("int64")):
        return R.matmul(R.take(x, R.arange(row, row + 1), axis=0), R.eye(300, dtype="float32")), x

    @R.function
    def count(x: R.Tensor((1, 300), "float32"), size: R.Prim("int64")):
        return R.add(x, R.astype(R.shape_to_tensor(R.shape([size])), "float32"))

    @R.function
    def deep(x: R.Tensor((1, 300), "float32")):
        rows = R.maximum(x, R.eye(8, 300, dtype="float32"))
        return R.matmul(rows, R.permute_dims(rows))

    @R.function
    def long_sum(x: R.Tensor((1, 300), "float32"), shift: R.Prim("int64")):
        return R.sum(R.take(x, R.arange(shift, shift + 140_000) // R.const(500, "int64"), axis=1))

    @R.function
    def branch(x: R.Tensor((1, 300), "float32")):
        if R.greater(R.sum(x), R.const(0, "float32")):
            y = R.exp(x)
        else:
            y = R.negative(x)
        return y
"""


@pytest.fixture(scope="module")
def library(module_tenon: Tenon) -> Path:
    return module_tenon.build(MODEL, weights=WEIGHTS)


def run(tenon: Tenon, *command: object) -> str:
    done = subprocess.run(
        list(map(str, command)), cwd=tenon.folder, env=tenon.environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def call_from_python(tenon: Tenon, library: Path) -> list[str]:
    tenon.environment["PYTHONPATH"] = str(HERE.parent)
    return run(tenon, sys.executable, "-B", HERE / "caller.py", library).split()


def test_static_library_from_c(tenon: Tenon, stand_in: Path) -> None:
    tenon.build(MODEL + MORE_ENTRIES, weights=WEIGHTS, name="libmodel.a")
    run(
        tenon,
        "cc",
        HERE / "caller.c",
        "-I.",
        f"-I{TOOLKIT}/include",
        "libmodel.a",
        stand_in,
        "-lm",
        "-pthread",
        "-o",
        "caller",
    )
    run(tenon, "./caller")


def test_cuda_tensors_from_python(tenon: Tenon, library: Path) -> None:
    pytest.importorskip("tvm_ffi")
    assert call_from_python(tenon, library) == [str(i * i) for i in range(300)]


def test_weights_go_up_once_and_calls_replay_a_graph(tenon: Tenon, library: Path, stand_in: Path) -> None:
    tenon.environment |= {"LD_LIBRARY_PATH": str(stand_in.parent), "STAND_IN_TRACE": "1"}
    done = tenon("bench", library, "--seconds", 0)
    calls = Counter(done.stderr.split())
    assert calls["cuMemcpyHtoDAsync_v2"] == 2  # The argument, and the weights.
    assert calls["cuLaunchKernel"] == calls["cuGraphAddKernelNode_v2"] == 2
    assert calls["cuGraphLaunch"] >= 5
    assert calls["cuGraphExecKernelNodeSetParams_v2"] == 0
    assert calls["cuMemAlloc_v2"] == calls["cuMemFree_v2"] == 4
    assert calls["cuModuleLoadData"] == 2 * calls["cuModuleUnload"]  # The stand-in refuses each cubin.
    assert f"units loaded: 0 from cubins, {calls['cuModuleUnload']} from PTX" in done.stdout


def test_a_call_from_python_with_no_stream_waits(tenon: Tenon, library: Path, stand_in: Path) -> None:
    tenon.environment |= {"LD_LIBRARY_PATH": str(stand_in.parent), "STAND_IN_TRACE": "1"}
    pytest.importorskip("tvm_ffi")
    calls = call_from_python(tenon, library)
    assert calls[calls.index("cuLaunchKernel") :][:3] == ["cuLaunchKernel", "cuLaunchKernel", "cuStreamSynchronize"]


def test_no_gpu_is_a_status(tenon: Tenon, library: Path) -> None:
    tenon.environment["CUDA_VISIBLE_DEVICES"] = ""
    assert "cannot find a GPU" in tenon.run_fails(library, np.ones((1, 300), "float32"))


def test_no_driver_is_a_status(tenon: Tenon, library: Path) -> None:
    tenon.write("This hides any real driver.", "libcuda.so.1")
    tenon.environment["LD_LIBRARY_PATH"] = str(tenon.folder)
    assert "needs an NVIDIA GPU, but its driver" in tenon.run_fails(library, np.ones((1, 300), "float32"))
    assert ctypes.CDLL(str(library)).model_main


def test_only_cuda_needs_the_toolkit(tenon: Tenon) -> None:
    tenon.environment["CUDA_HOME"] = str(tenon.folder)
    script = tenon.write(MODEL)
    assert "needs the CUDA Toolkit" in tenon("build", script, "--target", "cuda", "-o", "libm.so", status=1).stderr
    tenon("build", script, "-o", "libm.so")


def test_each_architecture_has_a_cubin(tenon: Tenon) -> None:
    code = tenon.build(MODEL, "--cuda-arch", "sm_80,sm_90").read_bytes()
    assert code.count(b"\x7fELF") - 1 == 2 * code.count(b".target sm_80") > 0
    refusal = tenon("build", "model.py", "--target", "cuda", "--cuda-arch", "sm_52", "-o", "libm.so", status=1).stderr
    assert "sm_80 and later" in refusal


def test_rebuilds(tenon: Tenon) -> None:
    def build(script: str, store: str) -> tuple[int, bytes]:
        tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / store)
        code = tenon.build(script, "-B", f"{store}-work", "--report", "report.json").read_bytes()
        return json.loads((tenon.folder / "report.json").read_text())["compiled"], code

    edited = MODEL.replace("R.multiply", "R.maximum")
    everything, _ = build(MODEL, "first")
    compiled, code = build(edited, "first")
    assert compiled == 1
    assert code == build(edited, "second")[1]

    wrapper = tenon.write(f'#!/bin/sh\nexec {TOOLKIT}/bin/ptxas "$@"\n', "other/bin/ptxas")
    wrapper.chmod(0o755)
    (tenon.folder / "other" / "nvvm").symlink_to(TOOLKIT / "nvvm")
    tenon.environment["CUDA_HOME"] = str(tenon.folder / "other")
    assert build(MODEL, "first")[0] == everything


def test_kernel_with_many_parameters(tenon: Tenon) -> None:
    def script(count: int) -> str:
        parameters = "".join(f', A{i}: T.Buffer((1,), "int32")' for i in range(count))
        additions = "".join(f"    total[0] += A{i}[0]\n" for i in range(count))
        return f'@T.prim_func\ndef main(total: T.Buffer((1,), "int32"){parameters}):\n{additions}'

    assert tenon.run(tenon.build(script(600)), *[np.ones(1, "int32")] * 601)[0] == 601
    refusal = tenon("build", tenon.write(script(4094)), "--target", "cuda", "-o", "libm.so", status=1).stderr
    assert "uses 4095 buffers and scalars, and a GPU takes at most 4094" in refusal


def test_products_use_tensor_cores_and_only_registers(tenon: Tenon, stand_in: Path) -> None:
    text = tenon("build", f"{HERE}/cases/stages.py:Products", "--emit", "ptx", "-o", "-").stdout
    assert ".f32.f16.f16.f32" in text
    assert ".f32.bf16.bf16.f32" in text
    assert ".local" not in text
    for unit in re.findall(r"\.version.*?(?=\.version|\Z)", text, re.DOTALL):
        if ".maxntid 256" in unit:
            report = run(tenon, TOOLKIT / "bin" / "ptxas", "-v", "-arch=sm_90", tenon.write(unit, "unit.ptx"))
            assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}


def test_host_code_is_for_the_baseline_cpu(tenon: Tenon) -> None:
    usual = tenon.build(MODEL, weights=WEIGHTS).read_bytes()
    assert tenon.build(MODEL, "--cpu", "generic", weights=WEIGHTS).read_bytes() == usual

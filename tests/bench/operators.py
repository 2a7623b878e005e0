#!/usr/bin/env python3
"""Times single operators, Tenon beside ONNX Runtime, each in a process of its own. Wrong results are not timed.

With `--symbolic`, Tenon has symbolic sizes, and its peer is Tenon with fixed ones.
"""

import argparse
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tvm_ffi
from safetensors.numpy import save_file
from workloads import WORKLOADS


def make_array(operand, random):
    if operand.value:
        return np.array(operand.value, operand.dtype).reshape(operand.shape)
    if operand.below or "int" in operand.dtype:
        return random.integers(0, operand.below or 64, operand.shape).astype(operand.dtype)
    return random.standard_normal(operand.shape).astype(operand.dtype)


def symbolic_shape(operand):
    letters = operand.sizes.ljust(len(operand.shape), ".")
    return tuple(size if letter == "." else f"size_{letter}" for letter, size in zip(letters, operand.shape))


def build_library(tenon, workload, arrays, folder, symbolic):
    folder.mkdir()
    parameters, weights = [], {}
    for name, operand in zip("abcd", workload.operands):
        if operand and not operand.value:
            shape = symbolic_shape(operand) if symbolic else operand.shape
            parameters.append(f'{name}: R.Tensor({shape}, "{operand.dtype}")')
            weights |= {name: arrays[name]} if operand.constant else {}
    (folder / "m.py").write_text(f"@R.function\ndef main({', '.join(parameters)}):\n    return {workload.relax}\n")
    save_file(weights, folder / "m.safetensors")
    options = ["--params", "m.safetensors"] if weights else []
    subprocess.run([*tenon, "m.py", *options, "-B", "work", "-o", "libm.so"], cwd=folder, check=True)
    return folder / "libm.so"


def build_model(workload, arrays):
    names = [name if operand else "" for name, operand in zip("abcd", workload.operands)]
    results = ["y", "z"][: workload.results]
    node = onnx.helper.make_node(workload.onnx, names, results, **workload.attributes)
    inputs, constants = [], []
    for name, operand in zip(names, workload.operands):
        if operand and operand.constant:
            constants.append(onnx.numpy_helper.from_array(arrays[name], name))
        elif operand:
            kind = onnx.helper.np_dtype_to_tensor_dtype(arrays[name].dtype)
            inputs.append(onnx.helper.make_tensor_value_info(name, kind, operand.shape))
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in results]
    graph = onnx.helper.make_graph([node], "g", inputs, outputs, constants)
    model = onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", 19)])
    return model.SerializeToString()


def median_seconds(call, seconds):
    samples, deadline = [], time.perf_counter() + seconds
    while len(samples) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def time_tenon(library, inputs, threads, seconds):
    os.environ["TENON_NUM_THREADS"] = str(threads)
    function = tvm_ffi.load_module(str(library))["main"]
    tensors = [tvm_ffi.from_dlpack(array) for array in inputs.values()]
    result = function(*tensors)
    first = np.from_dlpack(result if hasattr(result, "__dlpack__") else result[0]).copy()
    return median_seconds(lambda: function(*tensors), seconds), first


def time_peer(model, inputs, threads, seconds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return median_seconds(lambda: session.run(None, inputs), seconds), session.run(None, inputs)[0]


def isolated(job, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(job, *arguments).result()


def compare(workload, options):
    """Tenon's and the peer's best times over the rounds."""
    random = np.random.default_rng(0)
    operands = {name: operand for name, operand in zip("abcd", workload.operands) if operand}
    arrays = {name: make_array(operand, random) for name, operand in operands.items()}
    inputs = {name: arrays[name] for name, operand in operands.items() if not operand.constant}
    with tempfile.TemporaryDirectory() as folder:
        command = [options.tenon.resolve(), "build", *options.options.split()]
        own = build_library(command, workload, arrays, Path(folder, "own"), options.symbolic or workload.symbolic)
        if options.symbolic:
            peer = time_tenon, build_library(command, workload, arrays, Path(folder, "fixed"), symbolic=False)
        else:
            peer = time_peer, build_model(workload, arrays)
        jobs = [(time_tenon, own), peer]
        rounds = [
            [isolated(job, built, inputs, options.threads, options.seconds) for job, built in jobs]
            for _ in range(options.rounds)
        ]
    got, wanted = (result.astype("float64").ravel() for _, result in rounds[0])
    tolerance = 1e-2 if workload.operands[0].dtype == "float16" else 1e-4
    np.testing.assert_allclose(got, wanted, atol=tolerance * np.abs(wanted).max(), err_msg=workload.name)
    return [min(results[side][0] for results in rounds) for side in range(2)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only the workloads whose names match this pattern")
    parser.add_argument("--tenon", type=Path, default=Path("build/tenon"))
    parser.add_argument("--options", default="", help="build options, as in --options='--cpu x86-64-v3'")
    parser.add_argument("--symbolic", action="store_true", help="compare symbolic sizes with fixed ones")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each round of each side")
    parser.add_argument("--worst", type=float, default=0, help="least speed-up for exit status 0")
    options = parser.parse_args()

    print(f"{f'ms a call, {options.threads} threads':52}{'tenon':>9}{'peer':>9}{'ratio':>7}{'GFLOP/s':>9}")
    ratios = []
    for workload in (workload for workload in WORKLOADS if re.search(options.k, workload.name)):
        own, peer = compare(workload, options)
        ratios.append(peer / own)
        rate = f"{workload.operations / own / 1e9:9.0f}" if workload.operations else ""
        print(f"{workload.name:52}{own * 1e3:9.3f}{peer * 1e3:9.3f}{peer / own:7.2f}{rate}", flush=True)
    print(f"{len(ratios)} workloads: geometric mean {statistics.geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")
    return 0 if min(ratios) >= options.worst else 1


if __name__ == "__main__":
    sys.exit(main())

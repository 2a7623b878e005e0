"""One model, at one batch and dtype: `trial.py NAME BATCH DTYPE ARCHITECTURE|stand-in`, in a folder of its own.

It builds and checks Tenon's library, and then compiles PyTorch's. That is timed only when a line comes on standard
input, once the machine is quiet. The files `checked` and `compiled` tell how far it has got.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from commands import SCRIPT, WEIGHTS, build_command
from networks import ARCHITECTURES, Network

ERRORS = {"float32": 1e-4, "bfloat16": 6e-2}  # The most, relative to the norm of the result in float32.
SECONDS = 0.25

Model = Callable[..., torch.Tensor]


def save_weights(weights: Mapping[str, torch.Tensor]) -> None:
    header, end = {}, 0
    for name, tensor in weights.items():
        dtype = "BF16" if tensor.dtype == torch.bfloat16 else "F32"
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [end, end := end + tensor.nbytes]}
    text = json.dumps(header).encode()
    with open(WEIGHTS, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in weights.values():
            tensor.view(torch.uint8).numpy().tofile(file)


def widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def relative_error(got: torch.Tensor, wanted: torch.Tensor) -> float:
    return float((got.cpu().float() - wanted).norm() / wanted.norm())


def check_tenon(net: Network, architecture: str, wanted: torch.Tensor) -> None:
    Path(SCRIPT).write_text(net.script())
    save_weights(net.weights)
    arguments = [f"argument{number:03}.npy" for number in range(len(net.inputs))]
    for path, tensor in zip(arguments, net.inputs.values(), strict=True):
        np.save(path, widened(tensor).numpy())
    options = ["--target", "cuda", "--cuda-arch", architecture, "-j", "4", "--report", "report.json"]
    subprocess.run(build_command("libgpu.so", *options), check=True)
    subprocess.run(["tenon", "run", "libgpu.so", *arguments, "-o", "results"], check=True)
    error = relative_error(torch.from_numpy(np.load("results/0.npy")), wanted)
    print(f"Tenon's relative error is {error:.1e}", flush=True)
    if error <= ERRORS[net.dtype]:
        launches = json.loads(Path("report.json").read_text())["launches"]
        Path("checked").write_text(f"{launches} launches, error {error:.1e}")


def microseconds(call: Callable[[], object], wait: Callable[[], None]) -> float:
    """The median, with a wait for the GPU after each call, as `tenon bench` has."""
    times, end = [], time.perf_counter() + SECONDS
    while len(times) < 10 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        wait()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def compile_peer(function: Model, arguments: list[torch.Tensor]) -> tuple[str, Model]:
    """Inductor needs a C++ compiler and Python's headers. Without them, PyTorch is timed as it is."""
    compiled = torch.compile(function)
    try:
        compiled(*arguments)
    except RuntimeError:
        traceback.print_exc()
        return "PyTorch, which could not compile it,", function
    return "torch.compile", compiled


def time_peer(function: Model, net: Network, on_gpu: bool, wanted: torch.Tensor) -> None:
    arguments = [tensor.to("cuda" if on_gpu else "cpu") for tensor in (net.inputs | net.weights).values()]
    label, compiled = compile_peer(function, arguments)
    for _ in range(3):
        error = relative_error(compiled(*arguments), wanted)
    calls = {label: lambda: compiled(*arguments)}
    if on_gpu:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            compiled(*arguments)
        calls["in a graph"] = graph.replay
    Path("compiled").touch()
    if sys.stdin.readline():
        wait = torch.cuda.synchronize if on_gpu else lambda: None
        times = ", ".join(f"{name} {microseconds(call, wait):.1f} us" for name, call in calls.items())
        Path("peer").write_text(f"{times}, error {error:.1e}")


def main(name: str, batch: str, dtype: str, architecture: str) -> None:
    on_gpu = architecture != "stand-in"
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    net = Network(int(batch), dtype, is_small=not on_gpu)
    ARCHITECTURES[name](net)
    Path("reference.py").write_text(net.python())
    sys.path.insert(0, ".")
    function = importlib.import_module("reference").main
    wanted = function(*map(widened, (net.inputs | net.weights).values()))
    try:
        check_tenon(net, architecture if on_gpu else "sm_80", wanted)
    except subprocess.CalledProcessError as failure:
        print(f"tenon {failure.cmd[1]} exited with {failure.returncode}", flush=True)
    time_peer(function, net, on_gpu, wanted)


if __name__ == "__main__":
    main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(0)  # PyTorch takes seconds to shut down, and the next model is waiting.

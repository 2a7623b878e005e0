#!/usr/bin/env python3
"""Tests and times Tenon on this machine's GPU. It goes on past a failure, and writes each result as it comes.

The results go to results.txt, profiles.txt and log.txt, in $OUT if that is set and otherwise in the current folder.
"""

import argparse
import contextlib
import gzip
import importlib.util
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import build_command

KIT = Path(__file__).resolve().parent
TESTS = KIT / "tests"
PARTS = ("tests", "models", "threads")
MODELS = ("mlp", "mobilenetv3", "resnet18", "minilm", "distilgpt2", "smollm2")
SANITIZED = {
    "memcheck": ("cuda/cases/stages.py", "cuda/test_launches.py"),
    "racecheck": ("cuda/cases/sums.py", "cuda/test_launches.py"),
    "synccheck": ("cuda/cases/threads.py", "cuda/test_launches.py"),
}
REHEARSED = (
    ["cuda/cases/sums.py"],
    ["cases/operators/take_types.py"],
    ["operators/test_tensors.py", "-k", "every_row"],
)
NEED_ONNX = ("test_onnx.py", "test_caches.py")

# Tests, builds and PyTorch's compiler share the machine for the first part of the time. Timings then have it alone.
PREPARATION, GPU_TIMINGS = 0.6, 0.85

# NVIDIA's Python packages may already have taken the name `cuda` when Python starts.
PYTEST = "import sys, pytest; sys.modules.pop('cuda', None); sys.exit(pytest.console_main())"


def sanitizer(tool: str) -> list[str]:
    """It would otherwise wait only a minute for the first use of the GPU, and count a cubin that the driver refuses."""
    words = f"compute-sanitizer --tool {tool} --target-processes all --error-exitcode 9 --launch-timeout 0"
    return (words + (" --report-api-errors no --padding 256" if tool == "memcheck" else "")).split()


def stop(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Kit:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.start = options, scratch, time.monotonic()
        self.output = Path(os.environ.get("OUT") or ".").resolve()
        self.output.mkdir(parents=True, exist_ok=True)
        self.has_failed = False
        self.architecture = "stand-in"
        self.environment = os.environ | {
            "PATH": os.pathsep.join(
                [str(scratch), os.environ["PATH"], os.path.dirname(sys.executable), "/usr/local/cuda/bin"]
            ),
            "TENON": str(scratch / "tenon"),
            "TENON_CACHE_DIR": str(scratch / "store"),
            "TMPDIR": str(scratch),
            "PYTHONUNBUFFERED": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "1" if shutil.which("openssl") else "0",  # They need it.
            "OMP_NUM_THREADS": "2",
        }

    def unpack(self) -> None:
        with gzip.open(KIT / "tenon.gz") as packed, open(self.scratch / "tenon", "wb") as program:
            shutil.copyfileobj(packed, program)
        (self.scratch / "tenon").chmod(0o755)
        stand_in = self.scratch / "tests" / "cuda"
        stand_in.mkdir(parents=True)
        shutil.copy(KIT / "stand-in.so", stand_in / "libcuda.so.1")
        if self.options.stand_in:
            self.environment["LD_LIBRARY_PATH"] = str(stand_in)

    def seconds_until(self, share: float) -> float:
        return max(0.0, self.start + share * self.options.seconds - time.monotonic())

    def write(self, name: str, text: str) -> None:
        with open(self.output / name, "a") as file:
            file.write(text + "\n")

    def report(self, line: str, is_good: bool = True) -> None:
        self.has_failed |= not is_good
        line = f"{time.monotonic() - self.start:4.0f} s  {'' if is_good else 'FAILED '}{line}"
        self.write("results.txt", line)
        print(line, flush=True)

    def command(
        self, words: Sequence[object], seconds: float, folder: Path = TESTS, settings: Mapping[str, str] = {}
    ) -> tuple[bool, str]:
        """Whether it succeeded in that time, and what it printed."""
        if seconds <= 0:
            return False, "no time was left"
        with tempfile.TemporaryFile("w+", errors="replace") as printed:
            try:
                process = subprocess.Popen(
                    list(map(str, words)),
                    cwd=folder,
                    env=self.environment | dict(settings),
                    stdin=subprocess.DEVNULL,
                    stdout=printed,
                    stderr=printed,
                    text=True,
                    start_new_session=True,
                )
            except OSError as error:
                return False, str(error)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            ending = " (stopped for lack of time)" if process.poll() is None else ""
            stop(process)
            printed.seek(0)
            text = printed.read().strip() + ending
        self.write("log.txt", f"\n$ {' '.join(map(str, words))[:300]}\n{text[-200_000:]}")
        return not process.returncode, text

    def find_gpu(self) -> None:
        """PyTorch may be what is broken, so the driver is asked."""
        query = (
            "import ctypes as c; cuda, major, minor = c.CDLL('libcuda.so.1'), c.c_int(), c.c_int(); "
            "assert not cuda.cuInit(0) and not cuda.cuDeviceComputeCapability(c.byref(major), c.byref(minor), 0); "
            "print(f'sm_{major.value}{minor.value}')"
        )
        is_found, text = self.command([sys.executable, "-c", query], 60)
        self.architecture = text.split()[-1] if is_found else "sm_80"
        self.report(f"the GPU: {last_line(text)}", is_found)
        self.command(["nvidia-smi"], 20)

    def test(self, arguments: Sequence[str], tool: str | None = None) -> None:
        options = "--target cuda" + ("" if self.options.stand_in else f" --cuda-arch {self.architecture}")
        settings = {"TENON_TEST_OPTIONS": options, "PYTHONPATH": str(KIT / "packages")}
        settings |= {} if self.options.stand_in else {"TENON_TEST_GPU": "1"}
        words = [*(sanitizer(tool) if tool else []), sys.executable, "-c", PYTEST, "-q", "--tb=short", "-rfEs"]
        is_good, text = self.command([*words, *arguments], self.seconds_until(PREPARATION), settings=settings)
        summaries = re.findall(r"^\d+ .* in [\d.]+s", text, re.MULTILINE)[-1:] if tool else []
        name = arguments[0] + (f" under {tool}" if tool else "")
        self.report(f"{name}: {'; '.join([*summaries, last_line(text)])}", is_good)

    def test_files(self) -> list[str]:
        patterns = ("cuda/cases/*.py", "cuda/test_*.py", "operators/**/test_*.py", "cases/operators/*.py")
        paths = [path for pattern in patterns for path in sorted(TESTS.glob(pattern))]
        if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
            self.report(f"left out, since they need onnx and onnxruntime: {', '.join(NEED_ONNX)}")
            paths = [path for path in paths if path.name not in NEED_ONNX]
        return [str(path.relative_to(TESTS)) for path in paths]

    def test_jobs(self) -> list[tuple[Sequence[str], str | None]]:
        """A rehearsal runs only a few tests, but loads them all."""
        files = self.test_files()
        if self.options.stand_in:
            return [(arguments, None) for arguments in (["--collect-only", *files], *REHEARSED)]
        sanitized = [([path], tool) for tool, paths in SANITIZED.items() for path in paths]
        return [*sanitized, *(([path], None) for path in files)]

    def bench(self, folder: Path, library: str, share: float, settings: Mapping[str, str] = {}) -> tuple[bool, str]:
        words = [
            "tenon",
            "bench",
            library,
            *sorted(path.name for path in folder.glob("argument*.npy")),
            "--seconds",
            0.2,
        ]
        words += ["--profile"] if library == "libgpu.so" else []
        return self.command(words, min(40, self.seconds_until(share)), folder, settings)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][-200:]


def median_in(text: str) -> str:
    found = re.search(r"median (\S+ \w+)", text)
    return found[1] if found else last_line(text)


class Trial:
    """A running trial.py."""

    def __init__(self, kit: Kit, model: str, batch: int, dtype: str) -> None:
        self.kit, self.name = kit, f"{model}, batch {batch}, {dtype}"
        self.suits_cpu = batch == 1 and dtype == "float32"
        self.folder = kit.scratch / f"{model}-{batch}-{dtype}"
        self.folder.mkdir()
        words = ["nice", sys.executable, str(KIT / "trial.py"), model, str(batch), dtype, kit.architecture]
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(
                words,
                cwd=self.folder,
                env=kit.environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def await_preparation(self) -> None:
        while self.process.poll() is None and not (self.folder / "compiled").exists():
            if not self.kit.seconds_until(PREPARATION):
                stop(self.process)
            time.sleep(0.2)

    def time_peer(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.communicate("go\n", min(20, self.kit.seconds_until(GPU_TIMINGS)))
        stop(self.process)
        peer = self.folder / "peer"
        return peer.read_text() if peer.exists() else ""

    def time_gpu(self) -> None:
        kit, checked = self.kit, self.folder / "checked"
        is_good, own = False, "did not build, or gave no right result, in time"
        if checked.exists():
            is_good, text = kit.bench(self.folder, "libgpu.so", GPU_TIMINGS)
            kit.write("profiles.txt", f"== {self.name}\n{text}\n")
            is_good &= kit.options.stand_in or " 0 from PTX" in text
            own = f"{median_in(text)}, {checked.read_text()}{'' if ' 0 from PTX' in text else ', not from cubins'}"
        peer = self.time_peer()
        kit.write("log.txt", f"\n== {self.name}\n{(self.folder / 'log').read_text(errors='replace')[-20_000:]}")
        is_good &= peer.startswith("torch.compile")
        kit.report(f"{self.name}: Tenon {own}; {peer or 'PyTorch failed, or was not ready in time'}", is_good)

    def time_cpu(self) -> None:
        kit, times = self.kit, []
        is_good, text = kit.command(build_command("libcpu.so"), kit.seconds_until(1), self.folder)
        for count in (1, 2, 4, 8, 16):
            if is_good and count <= len(os.sched_getaffinity(0)):
                is_good, text = kit.bench(self.folder, "libcpu.so", 1, {"TENON_NUM_THREADS": str(count)})
                times.append(f"{count}: {median_in(text)}")
        kit.report(f"{self.name}, on the CPU, by threads: {'; '.join(times) or last_line(text)}", is_good)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stand-in", action="store_true", help="rehearse with no GPU, at the smallest sizes")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=(1, 32))
    parser.add_argument("--dtypes", nargs="+", choices=("float32", "bfloat16"), default=("float32", "bfloat16"))
    parser.add_argument("--seconds", type=float, default=470, help="the most that the whole run takes")
    return parser.parse_args()


def run_parts(kit: Kit, trials: list[Trial]) -> None:
    options = kit.options
    if not options.stand_in:
        kit.find_gpu()
    if {"models", "threads"} & set(options.parts):
        for batch, dtype, model in itertools.product(options.batches, options.dtypes, options.models):
            trials.append(Trial(kit, model, batch, dtype))
    if "tests" in options.parts:
        with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) * 3 // 4)) as pool:
            list(pool.map(lambda job: kit.test(*job), kit.test_jobs()))
    for trial in trials:
        trial.await_preparation()
    for trial in trials if "models" in options.parts else ():
        trial.time_gpu()
    for trial in trials:
        if trial.suits_cpu and "threads" in options.parts:
            trial.time_cpu()


def main() -> int:
    options = read_options()
    trials: list[Trial] = []
    with tempfile.TemporaryDirectory(prefix="gpu-kit-", ignore_cleanup_errors=True) as scratch:
        kit = Kit(options, Path(scratch))
        kit.unpack()
        try:
            run_parts(kit, trials)
        finally:
            for trial in trials:
                stop(trial.process)
    return int(kit.has_failed)


if __name__ == "__main__":
    sys.exit(main())

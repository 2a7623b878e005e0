"""The stand-in driver, on PTX from nvcc. With TENON_TEST_GPU these compare its rules with a real GPU's."""

import math
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

from cuda.device import Device, DriverError

DYNAMIC_SHARED_BYTES = 8


@pytest.fixture(scope="module")
def ptx(stand_in: Path) -> bytes:
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    source = Path(__file__).with_name("kernels.cu")
    return subprocess.run([nvcc, "-arch=sm_80", "-ptx", source, "-o", "-"], check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture
def checker(stand_in: Path) -> Iterator[Device]:
    """Always the stand-in: a GPU does not notice every fault."""
    opened = Device(str(stand_in))
    yield opened
    opened.close()
    opened.call("cuDevicePrimaryCtxReset_v2", 0)  # A library that another test has loaded would keep a fault alive.


@pytest.mark.parametrize(
    ("kernel", "dtype", "tolerance"), [("singles", "float32", 1e-6), ("doubles", "float64", 1e-14)]
)
def test_libdevice(device: Device, ptx: bytes, kernel: str, dtype: str, tolerance: float) -> None:
    x = np.random.default_rng(0).normal(0, 3, 128).astype(dtype)
    a, b, far = (x.astype("float64"), np.abs(x.astype("float64")), (x * 1000000).astype("float64"))
    wanted = [np.exp(a), np.log(b), np.sin(far), np.tan(a), np.tanh(a), list(map(math.erf, a)), b**a, 1 / a]
    wanted += [np.sqrt(b), 1 / np.sqrt(b), np.arcsinh(a), np.arctan(a), np.rint(a), np.floor(a), np.fmod(a, 0.75)]
    got = device.launch(ptx, kernel, (2,), (64,), x, np.zeros((128, 15), dtype))
    np.testing.assert_allclose(got.T, wanted, rtol=tolerance)


def test_integers(device: Device, ptx: bytes) -> None:
    a = np.random.default_rng(0).integers(-(2**62), 2**62, 64)
    b, low = np.fmod(a[np.arange(64) ^ 1], 1000) | 1, a.astype("int32").astype("int64")
    wanted = [(a - np.fmod(a, b)) // b, np.fmod(a, b), (a - np.fmod(a, 7)) // 7, (low - np.fmod(low, 10)) // 10]
    wanted += [low >> (b & 31), a.astype("int8"), [(int(v) % 2**64).bit_count() for v in a]]
    wanted += [[32 - (int(v) % 2**32 | 1).bit_length() for v in a], np.minimum(a, b), a >> 13 & 1023]
    wanted += [low % 2**32 % 9, low * low]
    np.testing.assert_array_equal(device.launch(ptx, "integers", (1,), (64,), a, np.zeros((64, 12), "int64")).T, wanted)


def test_conversions(device: Device, ptx: bytes) -> None:
    x = np.array([0.1, -2.5, 1 + 2**-11, 1 + 3 * 2**-11, 3e-8, -6e-6, 65519, 65520, 1 + 2**-8, 3e9, -3e9], "float32")
    bits = x.view("uint32")
    brain = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view("float32")
    with np.errstate(over="ignore"):
        wanted = [x.astype("float16"), brain, x.astype("float16") * np.float16(1.5)]
    wanted += [np.clip(np.floor(x), -(2**31), 2**31), np.nextafter(x, np.float32("inf"))]
    got = device.launch(ptx, "conversions", (1,), (len(x),), x, np.zeros((len(x), 5), "float32"))
    np.testing.assert_array_equal(got.T, wanted)


def test_recursion(device: Device, ptx: bytes) -> None:
    assert device.launch(ptx, "calls", (2,), (4,), np.arange(8, dtype="int32")).tolist() == [0, 1, 1, 2, 3, 5, 8, 13]


def test_shuffles_and_votes(device: Device, ptx: bytes) -> None:
    lane = np.arange(32)
    wanted = [np.where(lane % 16 < 3, lane, lane - 3), np.where(lane % 16 > 12, lane, lane + 3), lane ^ 5]
    wanted += [lane // 8 * 8 + 2, np.full(32, 0x49249249)]
    np.testing.assert_array_equal(device.launch(ptx, "lanes", (1,), (32,), np.zeros((32, 5), "int32")).T, wanted)


def test_barriers_and_atomics(device: Device, ptx: bytes) -> None:
    x = np.arange(3 * 128, dtype="int32")
    assert device.launch(ptx, "total", (1, 3), (16, 8), x, np.zeros(1, "int32"), shared=512) == x.sum()


def test_matrix_product(device: Device, ptx: bytes) -> None:
    a, b, c = (np.random.default_rng(0).integers(-9, 9, shape) for shape in [(16, 16), (8, 16), (16, 8)])
    got = device.launch(ptx, "product", (1,), (32,), a.astype("float16"), b.astype("float16"), c.astype("float32"))
    np.testing.assert_array_equal(got, a @ b.T + c)


def test_matrix_product_of_bytes(device: Device, ptx: bytes) -> None:
    """The sums wrap."""
    a, b = (np.random.default_rng(0).integers(0, 256, (rows, 32)).astype("uint8") for rows in (16, 8))
    c = np.full((16, 8), 2**31 - 9, "int32")
    got = device.launch(ptx, "byte_product", (1,), (32,), a, b, c)
    np.testing.assert_array_equal(got, a.astype("int32") @ b.view("int8").T + c)


@pytest.mark.parametrize(
    ("grid", "block", "shared"),
    [
        ((0,), (1,), 0),
        ((1, 65536), (1,), 0),
        ((1,), (1025,), 0),
        ((1,), (32, 33), 0),
        ((1,), (1, 1, 65), 0),
        ((1,), (1,), 49153),
    ],
)
def test_launch_limits(device: Device, ptx: bytes, grid: tuple[int, ...], block: tuple[int, ...], shared: int) -> None:
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        device.launch(ptx, "calls", grid, block, np.zeros(1, "int32"), shared=shared)


@pytest.mark.parametrize(
    ("kernel", "status", "report"),
    [
        ("overruns", "ILLEGAL_ADDRESS", "thread 31: a store of 4 bytes"),
        ("misaligns", "MISALIGNED_ADDRESS", "is misaligned"),
        ("races", "LAUNCH_FAILED", "a race with thread"),
    ],
)
def test_faults(
    checker: Device, ptx: bytes, capfd: pytest.CaptureFixture[str], kernel: str, status: str, report: str
) -> None:
    with pytest.raises(DriverError, match=status):
        checker.launch(ptx, kernel, (1,), (32,), np.zeros(32, "int32"))
    assert report in capfd.readouterr().err
    with pytest.raises(DriverError, match=status):
        checker.upload(np.zeros(1))


def test_strict_mode(
    checker: Device, ptx: bytes, capfd: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("STAND_IN_STRICT", "1")
    function = checker.create("cuModuleGetFunction", checker.create("cuModuleLoadData", ptx), b"total")
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        checker.call("cuFuncSetAttribute", function, DYNAMIC_SHARED_BYTES, 100 * 1024)
    with pytest.raises(DriverError, match="LAUNCH_FAILED"):
        checker.launch(ptx, "overtakes", (2,), (1,), np.zeros(2, "int32"))
    assert "of another block for global memory" in capfd.readouterr().err


def test_unknown_instruction(checker: Device, ptx: bytes, capfd: pytest.CaptureFixture[str]) -> None:
    with pytest.raises(DriverError, match="INVALID_PTX"):
        checker.create("cuModuleLoadData", ptx.replace(b"add.s32", b"add.odd.s32"))
    assert "'add.odd.s32' with 3 operands is not supported" in capfd.readouterr().err

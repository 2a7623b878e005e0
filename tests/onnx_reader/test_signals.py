"""Fourier transforms, windows and mel filters."""

import numpy as np
import pytest
from harness import Random, assert_close
from harness.onnx_models import assert_agrees, by_reference, onnx_model, refusal, save_onnx

random = Random(9)
TRANSFORMS = [
    ("a = DFT(real)", "a"),
    ("b = DFT<onesided=1>(real, seven)", "b"),
    ("c = DFT<inverse=1>(complex, sixteen)", "c"),
    ("d = DFT<inverse=1, onesided=1>(complex)", "d"),
    ("e = DFT<inverse=1, onesided=1>(complex, seven)", "e"),
    ('f = DFT(complex, "", zero)', "f"),
]
NUMBERS = {"zero": np.int64(0), "three": np.int64(3), "seven": np.int64(7), "sixteen": np.int64(16)}


def signals(length):
    return {"real": random(2, length, 1), "complex": random(3, length, 2)}


@pytest.mark.parametrize("lengths", [[12], [2, 8, 37]], ids=["fixed", "symbolic"])
def test_dft(tenon, lengths):
    calls = [signals(length) for length in lengths]
    shapes = {"real": "2,n,1", "complex": "3,n,2"} if len(calls) > 1 else {}
    nodes, outputs = zip(*TRANSFORMS, strict=True)
    model = onnx_model(" ".join(nodes), calls[0], NUMBERS, outputs=", ".join(outputs), shapes=shapes)
    assert_agrees(tenon, model, *calls, peer=by_reference)


@pytest.mark.parametrize("length", [1 << 16, 100_003])
def test_a_long_transform_is_rounded_once(tenon, length):
    x = random(1, length, 1)
    (y,) = tenon.run(tenon.build(save_onnx(tenon, onnx_model("y = DFT(x)", {"x": x}, opset=17))), x)
    spectrum = np.fft.fft(np.float64(x), axis=1)
    assert_close(y, np.float32(np.concatenate([spectrum.real, spectrum.imag], -1)), 2e-7, 1e-8)


def test_stft(tenon):
    nodes = """window = HannWindow(sixteen) y = STFT(real, three, window)
        z = STFT<onesided=0>(real, seven, "", seven)"""
    calls = [{"real": random(2, length, 1)} for length in (16, 50)]
    assert_agrees(tenon, onnx_model(nodes, calls[0], NUMBERS, outputs="y, z", shapes={"real": "2,n,1"}), *calls)


def test_windows_and_filters(tenon):
    nodes = """a = HannWindow<periodic=0>(n) b = HammingWindow(n) c = BlackmanWindow<output_datatype=11>(n)
        d = MelWeightMatrix(seven, n, rate, low, high)"""
    weights = NUMBERS | {"rate": np.int64(16000), "low": np.float32(30), "high": np.float32(7000)}
    calls = [{"n": np.array(size)} for size in (9, 400)]
    assert_agrees(tenon, onnx_model(nodes, calls[0], weights, outputs="a, b, c, d", opset=17), *calls)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("y = DFT(real, zero)", "the length must be"),
        ("two = Constant<value_int=2>() y = DFT(real, seven, two)", "cannot be transformed"),
        ("wide = Concat<axis=2>(complex, complex) y = DFT(wide)", "a last size of 1 or 2"),
        ('y = STFT(real, zero, "", three)', "must be positive"),
        ('y = STFT(real, three, "", sixteen)', "shorter than a frame"),
    ],
)
def test_refusals(tenon, nodes, reason):
    assert reason in refusal(tenon, onnx_model(nodes, signals(8), NUMBERS))

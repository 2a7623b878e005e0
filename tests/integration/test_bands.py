"""A large image goes through a chain of convolutions in bands, which must not show in the result."""

import ctypes
import re

import numpy as np
import pytest
from harness import assert_close

CHANNELS, WIDTH = 16, 1024


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, "float32")


WEIGHTS = {"w": normal(CHANNELS, CHANNELS, 3, 3) / 12, "b": normal(CHANNELS, 1, 1)}


def script(body, height, width):
    return f"""
        @R.function
        def main(x: R.Tensor((1, {CHANNELS}, {height}, {width}), "float32"),
                 w: R.Tensor({WEIGHTS["w"].shape}, "float32"), b: R.Tensor({WEIGHTS["b"].shape}, "float32")):
            {body}
    """


def layer(x, options="padding=1"):
    return f"R.nn.relu(R.nn.conv2d({x}, w, {options}) + b)"


def workspace_share(tenon, body, height, width=WIDTH):
    """The workspace, in images."""
    header = tenon.build(script(body, height, width), name="libsized.a", weights=WEIGHTS).with_name("sized.h")
    return int(re.findall(r"WORKSPACE_BYTES\D*(\d+)", header.read_text())[0]) / (4 * CHANNELS * height * width)


# name: the height, and the body. Columns are only ever padded, so a narrow image shows what a wide one's first give.
CHAINS = {
    "two_layers": (512, f"return {layer(layer('x'))}"),
    "odd_height": (523, f"y = {layer('x')}; return y + {layer(layer('y'))}"),
    "unpadded_and_strided": (601, f"return {layer(layer('x', 'dilation=2'), 'strides=2, padding=1')}"),
    "pooled_and_enlarged": (
        512,
        "return " + layer(f"R.repeat(R.nn.max_pool2d({layer('x')}, [2, 1], strides=[2, 1]), 2, axis=2)"),
    ),
    "inner_result": (512, f"y = {layer('x')}; return y, {layer('y')}"),
}


@pytest.mark.parametrize("name", CHAINS)
def test_bands_give_what_the_whole_does(tenon, name):
    height, body = CHAINS[name]
    x = normal(1, CHANNELS, height, WIDTH)
    results = tenon.run(tenon.build(script(body, height, WIDTH), weights=WEIGHTS), x)
    narrow = tenon.build(script(body, height, 24), "--plain", name="libnarrow.so", weights=WEIGHTS)
    for got, wanted in zip(results, tenon.run(narrow, x[..., :24].copy()), strict=True):
        assert_close(got[..., :8], wanted[..., :8], atol=1e-4)
    assert workspace_share(tenon, body, height) < 2.5


@pytest.mark.parametrize(("layers", "most"), [(2, 0.6), (12, 2.8)])
def test_workspace_stays_near_the_image(tenon, layers, most):
    body = "; ".join([f"x = {layer('x')}"] * layers) + "; return x"
    assert workspace_share(tenon, body, 2160, 3840) < most


@pytest.mark.parametrize("name", CHAINS)
def test_a_symbolic_image_is_cut_if_it_is_large(tenon, name):
    height, body = CHAINS[name]
    library = tenon.build(script(body, '"h"', '"v"'), weights=WEIGHTS)
    plain = tenon.build(script(body, '"h"', '"v"'), "--plain", name="libplain.so", weights=WEIGHTS)
    for x in normal(1, CHANNELS, height + 10, WIDTH), normal(1, CHANNELS, 7, 24):
        for got, wanted in zip(tenon.run(library, x), tenon.run(plain, x[..., :24].copy()), strict=True):
            assert_close(got[..., :8], wanted[..., :8], atol=1e-4)


def test_a_symbolic_image_has_a_small_workspace_too(tenon):
    library = tenon.build(script(CHAINS["two_layers"][1], '"h"', '"v"'), weights=WEIGHTS)
    workspace_bytes = ctypes.CDLL(str(library)).model_main_workspace_bytes
    workspace_bytes.argtypes, workspace_bytes.restype = [ctypes.c_int64] * 2, ctypes.c_int64
    assert 0 < workspace_bytes(2160, 3840) < 0.6 * 4 * CHANNELS * 2160 * 3840


def test_the_scores_of_attention_are_not_computed_in_bands(tenon):
    script = """
        @R.function
        def main(x: R.Tensor((1, 16, 4000), "float32"), w: R.Tensor((16, 16, 3), "float32")):
            q = R.permute_dims(R.nn.conv1d(x, w, padding=1), axes=[0, 2, 1])
            scores = R.matmul(q, R.permute_dims(q, axes=[0, 2, 1]))
            return R.matmul(R.nn.softmax(scores), q)
    """
    library = tenon.build(script)
    profile = tenon("bench", library, "--profile", "--seconds", "0").stdout
    assert "attention" in profile
    assert "matmul" not in profile and "softmax" not in profile

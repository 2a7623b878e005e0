"""Operators that draw random numbers, and the seed of a library."""

import numpy as np
from harness import assert_close
from harness.onnx_models import onnx_model, save_onnx

COUNT = 200_000
NOISE = """a = RandomNormalLike(x) b = RandomNormalLike(x) c = RandomUniform<shape=[5000], seed=1.0>()
    d = RandomUniform<shape=[5000], seed=1.0>() three = Constant<value_int=3>()
    e = Loop(three, "") <body = g (int64 i, bool p) => (bool q, r) { q = Identity(p) r = RandomUniformLike(x) }>"""


def build(tenon, nodes, outputs, x, *options, weights=None):
    return tenon.build(save_onnx(tenon, onnx_model(nodes, {"x": x}, weights, outputs=outputs)), *options)


def draw(tenon, library, x, *options):
    np.save(tenon.folder / "x.npy", x)
    tenon("run", library, "x.npy", "-o", "drawn", *options)
    return [np.load(path) for path in sorted((tenon.folder / "drawn").glob("*.npy"))]


def test_distributions(tenon):
    nodes = f"""a = RandomNormalLike<mean=3.0, scale=2.0>(x) b = RandomUniform<shape=[{COUNT}], low=-1.0, high=3.0>()
        c = RandomUniformLike<dtype=10>(x) d = Bernoulli<dtype=9>(x) e, f = Dropout(x, ratio, yes)
        g = Multinomial<sample_size={COUNT}>(scores)"""
    x = np.full(COUNT, 0.3, "float32")
    odds = np.float32([[0.1, 0.2, 0.7], [0.5, 0.5, 1e-30]])
    weights = {"ratio": np.float32(0.25), "yes": np.True_, "scores": np.log(odds) + 4}
    a, b, c, d, e, f, g = tenon.run(build(tenon, nodes, "a, b, c, d, e, f, g", x, weights=weights), x)
    assert np.allclose([a.mean(), a.std(), (a > 7).mean()], [3, 2, 0.0228], 0.01, 0.002)
    assert np.allclose(np.histogram(b, 4, (-1, 3))[0] / COUNT, 0.25, 0, 0.005) and -1 <= b.min() and b.max() <= 3
    assert c.dtype == "float16" and c.min() == 0 and 0.999 < c.max() < 1
    assert np.allclose([d.mean(), f.mean()], [0.3, 0.75], 0, 0.005)
    assert_close(e, x * f / 0.75)
    assert g.dtype == "int32" and np.allclose([np.bincount(row, minlength=3) / COUNT for row in g], odds, 0, 0.005)
    assert abs(np.corrcoef([a[1:], a[:-1], b[1:]]) - np.eye(3)).max() < 0.01


def test_no_two_draws_share_numbers_and_a_seed_repeats_them(tenon):
    x = np.zeros(5000, "float32")
    library = build(tenon, NOISE, "a, b, c, d, e", x)
    first = np.vstack(draw(tenon, library, x, "--seed", 2**64 - 1))
    both = np.vstack([first, *draw(tenon, library, x)])
    assert abs(np.corrcoef(both) - np.eye(len(both))).max() < 0.07
    tenon.environment["TENON_NUM_THREADS"] = "3"
    for each in (library, build(tenon, NOISE, "a, b, c, d, e", x, "--target", "c")):
        assert_close(np.vstack(draw(tenon, each, x, "--seed", 2**64 - 1)), first, 0, 0)
    assert "--seed takes" in tenon("run", library, "x.npy", "--seed", "-1", status=2).stderr

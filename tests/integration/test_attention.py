"""Attention is one stage however it is spelled, takes linear memory, and gives what the spelled-out form gives."""

import platform
import re

import numpy as np
import pytest
from harness import assert_close
from harness.attention import INF, LOWEST, MASKS, PLAIN, attend, build, normal, operands, script, softmax_of, spoiled

LENGTHS = [(1, 1), (1, 700), (5, 129), (17, 16), (800, 257), (3, 0), (0, 3)]
BIAS = ', b: R.Tensor(("n", "m"), "float32")'


def workspace_bytes(tenon, text):
    header = tenon.build(text, name="liblong.a").with_name("long.h").read_text()
    return int(re.findall(r"WORKSPACE_BYTES\D*(\d+)", header)[0])


@pytest.mark.parametrize(
    "form",
    [
        {"heads": 6, "depth": 64, "width": 64},
        {"heads": 9, "shared": 1, "depth": 5, "width": 41},
        {"heads": 7, "shared": 1},
        {"width": 1},
        {"depth": 300, "width": 270},
        {"dtype": "float64"},
    ],
    ids=str,
)
def test_any_lengths(tenon, form):
    library = build(tenon, script(PLAIN, **form))
    for lengths in LENGTHS:
        arguments = operands(*lengths, **form)
        assert_close(tenon.run(library, *arguments)[0], attend(*arguments))


@pytest.mark.parametrize("lengths", [(1, 300), (16, 16), (101, 133)])
def test_fixed_lengths(tenon, lengths):
    arguments = operands(*lengths, heads=4)
    assert_close(tenon.run(build(tenon, script(PLAIN, *lengths, heads=4)), *arguments)[0], attend(*arguments))


def test_only_the_last_query_is_used(tenon):
    result, score = MASKS["causal"]
    library = build(tenon, script(f"R.strided_slice({result}, [2], [99], [100])", 100, heads=4))
    arguments = operands(100, 700, heads=4)
    assert_close(tenon.run(library, *arguments)[0], attend(*arguments, score)[:, :, -1:])


def test_symbolic_features(tenon):
    library = build(tenon, script(PLAIN, depth="d", width="w"))
    for lengths, depth, width in [((2, 300), 3, 50), ((30, 40), 70, 9)]:
        arguments = operands(*lengths, depth=depth, width=width)
        assert_close(tenon.run(library, *arguments)[0], attend(*arguments))


def test_float16(tenon):
    library = build(tenon, script(PLAIN, dtype="float16"))
    for lengths in [(1, 300), (40, 150)]:
        arguments = operands(*lengths, dtype="float16")
        assert_close(tenon.run(library, *arguments)[0], attend(*arguments), rtol=1e-2, atol=4e-3)


@pytest.mark.parametrize("machine", [["--target", "c"], ["--cpu", "generic"]], ids=str)
def test_other_machines(tenon, machine):
    library = build(tenon, script(softmax_of("R.where(j <= i, s, hidden)"), heads=4), *machine)
    for lengths in [(1, 300), (130, 150)]:
        arguments = operands(*lengths, heads=4)
        assert_close(tenon.run(library, *arguments)[0], attend(*arguments, lambda s, i, j: np.where(j <= i, s, -INF)))


def test_keys_that_are_stored_turned_over(tenon):
    text = script("R.matmul(R.nn.softmax(R.matmul(q, t)), v)", extra=', t: R.Tensor((1, 2, 24, "m"), "float32")')
    library = build(tenon, text)
    for lengths in [(1, 150), (20, 37)]:
        q, k, v = operands(*lengths)
        assert_close(tenon.run(library, q, k, v, k.swapaxes(2, 3) / 4)[0], attend(q, k, v))


def test_operands_that_are_literals(tenon):
    ones = 'R.ones((1, 2, m, 24), "float32")'
    text = script(f"R.matmul(R.nn.softmax(R.matmul(q, R.permute_dims({ones}, [0, 1, 3, 2]))), {ones})")
    assert_close(tenon.run(build(tenon, text), *operands(20, 150))[0], np.ones((1, 2, 20, 24), "float32"))


def test_stored_bias(tenon):
    library = build(tenon, script(softmax_of("s + b"), extra=BIAS))
    arguments, bias = operands(20, 150), normal(20, 150)
    bias[3, :140] = bias[4] = -INF
    assert_close(tenon.run(library, *arguments, bias)[0], attend(*arguments, lambda s, i, j: s + bias))


@pytest.mark.parametrize("name", MASKS)
def test_masks_and_numbers_that_are_not_finite(tenon, name):
    result, *reference = MASKS[name]
    library = build(tenon, script(result))
    in_parts = spoiled(4, 200) if name.startswith("guard") else []
    for arguments in [*spoiled(200, 200), *in_parts]:
        assert_close(tenon.run(library, *arguments)[0], attend(*arguments, *reference), atol=1e-4)


@pytest.mark.parametrize("name", ["causal", "window", "added_lowest"])
def test_strips_of_one_task_see_different_keys(tenon, name):
    """With many heads, a task has many rows. Their keys fill several blocks."""
    result, score = MASKS[name]
    library = build(tenon, script(result, heads=8, shared=8, depth=8, width=8))
    q, k, v = operands(420, 420, heads=8, shared=8, depth=8, width=8)
    v[0, 0, 100, 1] = v[0, 1, 400, 2] = np.nan
    assert_close(tenon.run(library, q, k, v)[0], attend(q, k, v, score), atol=1e-4)


def test_hidden_keys_are_left_out(tenon):
    """The scores of a million keys would take terabytes, and all their products far longer than a command may."""
    library = tenon.build("""
        @R.function
        def main(x: R.Tensor((1, "n", 1, 2), "float32")):
            return R.nn.attention(x, x, x, causal_mask="TopLeft", window_size=3)
    """)
    x = normal(1, 1 << 20, 1, 2)
    last = x[:, -3:].swapaxes(1, 2)
    assert_close(tenon.run(library, x)[0][:, -1:], attend(last[:, :, -1:] * np.float32(4 / 2**0.5), last, last))


LAST = "(i + R.shape_to_tensor(R.shape([m - n])))"
OUTSIDE = f'R.logical_or(j > {LAST} - R.const(100, "int64"), j < {LAST} - R.const(300, "int64"))'


@pytest.mark.parametrize(
    ("score", "addend", "are_read"),
    [
        (f"R.where({OUTSIDE}, hidden, s)", -INF, False),
        (f"s + R.where({OUTSIDE}, R.const({LOWEST}), zero)", LOWEST, False),
        (f"s + R.where({OUTSIDE}, R.const(-1e9), zero)", -1e9, False),
        (f"s + R.where({OUTSIDE}, R.const(-1e4), zero)", -1e4, True),
    ],
    ids=["selected", "lowest", "billion", "moderate"],
)
def test_few_queries_read_only_their_window(tenon, score, addend, are_read):
    """A NaN shows what is read. A moderate addend hides no key with a huge dot, and a row that sees no key takes all."""

    def masked(s, i, j):
        behind = i + s.shape[-1] - s.shape[-2] - j
        return s + np.where((behind < 100) | (behind > 300), addend, 0).astype("float32")

    library = build(tenon, script(softmax_of(score), heads=4))
    for queries, keys in [(1, 3000), (7, 700), (1, 301), (60, 3001), (96, 260), (90, 150)]:
        q, k, v = operands(queries, keys, heads=4)
        k[0, 0, -1] = 1e5 * q[0, 0, 0]
        wanted = attend(q, k, v, masked)
        assert_close(tenon.run(library, q, k, v)[0], wanted, atol=1e-3)
    q, k, v = operands(1, 3000, heads=4)
    assert_close(tenon.run(library, q * 1e6, k * 1e6, v)[0], attend(q * 1e6, k * 1e6, v, masked), atol=1e-3)
    wanted = attend(q, k, v, masked)
    v[:, :, :2699] = v[:, :, 2900:] = np.nan
    assert_close(tenon.run(library, q, k, v)[0], wanted * np.float32(np.nan if are_read else 1), atol=1e-4)


ONES = 'R.ones((n, m), "float32")'


@pytest.mark.parametrize(
    ("score", "wanted"),
    [
        ("R.where(R.abs(i - j) > R.const(5, 'int64'), hidden, s)", lambda s, b, d: np.where(abs(d) > 5, -INF, s)),
        (
            f"R.where(R.equal(R.tril({ONES}) * R.triu({ONES}, -5), zero), hidden, s)",
            lambda s, b, d: np.where((d < 0) | (d > 5), -INF, s),
        ),
        (
            f"R.maximum(s + R.where(j <= i, zero, hidden), R.const({LOWEST}))",
            lambda s, b, d: np.maximum(s + np.where(d < 0, -INF, 0), LOWEST),
        ),
        ("s - b + R.where(j <= i, zero, R.const(-1e9))", lambda s, b, d: s - b + np.where(d < 0, -1e9, 0)),
    ],
    ids=["distance", "triangles", "clamped", "biased"],
)
def test_further_masks_hide_keys(tenon, score, wanted):
    """One query does not read a NaN in a hidden value. Many do, and also a bias that outweighs the mask."""
    library = build(tenon, script(softmax_of(score), extra=BIAS))
    for queries in 1, 300:
        (q, k, v), b = operands(queries, 300), normal(queries, 300)
        b[20:21, 200] = -2e9
        expected = attend(q, k, v, lambda s, i, j, b=b: wanted(s, b, i - j))
        assert_close(tenon.run(library, q, k, v, b)[0], expected, atol=1e-4)
        v[:, :, -1] = np.nan
        assert np.isnan(tenon.run(library, q, k, v, b)[0]).all() == (queries > 1)


@pytest.mark.parametrize(
    ("dtype", "cache"), [("float32", "(X * R.sqrt(R.const(0.25)))"), ("float16", 'R.astype(X, "float32")')]
)
def test_a_cache_is_not_copied_to_be_scaled_or_widened(tenon, dtype, cache):
    k, v = (cache.replace("X", f"R.repeat({name}, 2, axis=1)") for name in "kv")
    text = f"""
        @R.function
        def main(q: R.Tensor((1, 4, 1, 24), "float32"), k: R.Tensor((1, 2, 9000, 24), "{dtype}"),
                 v: R.Tensor((1, 2, 9000, 24), "{dtype}")):
            return R.matmul(R.nn.softmax(R.matmul(q, R.permute_dims({k}, [0, 1, 3, 2])) * R.const(0.25)), {v})
    """
    q, k, v = operands(1, 9000, heads=4)
    k, v, scale = k.astype(dtype), v.astype(dtype), 0.5 if dtype == "float32" else 1
    assert_close(tenon.run(build(tenon, text), q, k, v)[0], attend(q, k * scale, v * scale))
    assert workspace_bytes(tenon, text) < 1 << 20


@pytest.mark.parametrize("name", ["causal", "added_lowest", "guard_for_empty_rows"])
def test_workspace_is_linear(tenon, name):
    assert workspace_bytes(tenon, script(MASKS[name][0], 4096, 4096)) < 1 << 20


@pytest.mark.parametrize("queries", [1, 24, 60])
def test_a_long_cache_offers_many_tasks(tenon, queries):
    form = {"heads": 9, "shared": 3, "depth": 64, "width": 64}
    library, arguments = build(tenon, script(PLAIN, **form)), operands(queries, 1500, **form)
    assert_close(tenon.run(library, *arguments)[0], attend(*arguments))
    for name, array in zip("qkv", arguments, strict=True):
        np.save(tenon.folder / name, array)
    profile = tenon("bench", library, "q.npy", "k.npy", "v.npy", "--profile", "--seconds", "0").stdout
    assert int(profile.splitlines()[2].split()[6]) >= 16


def test_threads_do_not_change_the_result(tenon):
    library, arguments, results = build(tenon, script(PLAIN)), operands(1, 5000), []
    for threads in (1, 3):
        tenon.environment["TENON_NUM_THREADS"] = str(threads)
        results += tenon.run(library, *arguments)
    assert (results[0] == results[1]).all()


@pytest.mark.parametrize(
    ("result", "wanted"),
    [
        ("R.matmul(R.nn.softmax(s, axis=2), v)", lambda s, v: (np.exp(s) / np.exp(s).sum(2, keepdims=True)) @ v),
        ("R.matmul(R.exp(s), v)", lambda s, v: np.exp(s) @ v),
        (
            "R.matmul(R.exp(s - R.max(s, axis=3, keepdims=True)) / R.sum(R.exp(s), axis=3, keepdims=True), v)",
            lambda s, v: (np.exp(s - s.max(3, keepdims=True)) / np.exp(s).sum(3, keepdims=True)) @ v,
        ),
        (
            "R.matmul(R.permute_dims(R.nn.softmax(s), [0, 1, 3, 2]), v)",
            lambda s, v: (np.exp(s) / np.exp(s).sum(3, keepdims=True)).swapaxes(2, 3) @ v,
        ),
    ],
)
def test_what_only_looks_like_attention(tenon, result, wanted):
    q, k, v = operands(24, 24)
    assert_close(
        tenon.run(tenon.build(script(result, 24, 24)), q, k, v)[0], wanted(q @ k.swapaxes(2, 3) / 4, v), atol=1e-4
    )


def test_bfloat16(tenon):
    """Arm's instruction stands in for x86's, which no emulator here has. One query is not rounded at all."""
    result, score = MASKS["causal"]
    model = tenon.write(script(result, heads=4))
    emulated = ["--triple", "aarch64-linux-gnu", "--emulator", "qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu"]
    is_emulated = platform.machine() == "x86_64"
    options = [*emulated * is_emulated, "--cpu", "neoverse-v1,generic", "--precision", "bfloat16"]
    with_nan = operands(20, 20, heads=4)
    with_nan[1].view("uint32")[0, 0, 5, 3] = 0xFFFFFFFF
    for arguments, error in [(operands(133, 141, heads=4), 0.02), (with_nan, 0.02), (operands(1, 70, heads=4), 1e-5)]:
        for name, array in zip("qkv", arguments, strict=True):
            np.save(tenon.folder / name, array)
        tenon("run", model, "q.npy", "k.npy", "v.npy", *options, "-o", "out")
        got, wanted = np.load(tenon.folder / "out/0.npy"), attend(*arguments, score)
        assert_close(got, wanted, atol=error)
        assert np.nanmax(abs(got - wanted)) > error / 100 or error < 1e-3 or not is_emulated


on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 multiplies pairs of 16-bit integers")
IN_INTEGERS = ["--target", "llvm", "--cpu", "x86-64-v2", "--precision", "bfloat16"]


@on_x86
@pytest.mark.parametrize(
    "form", [{"heads": 6, "depth": 64, "width": 64}, {"depth": 20, "width": 41}, {"depth": 900, "width": 800}], ids=str
)
def test_integers_of_16_bits(tenon, form):
    """A few rows are not rounded at all."""
    result, score = MASKS["causal"]
    library = build(tenon, script(result, **form), *IN_INTEGERS)
    for lengths, rounds in [((300, 301), True), ((13, 7), True), ((2, 70), False), ((20, 0), False)]:
        q, k, v = operands(*lengths, **form)
        q *= np.float32(4 / form["depth"] ** 0.5)
        got, wanted = tenon.run(library, q, k, v)[0], attend(q, k, v, score)
        assert_close(got, wanted, atol=0.01 if rounds else 1e-5)
        assert (abs(got - wanted).max() > 1e-5) == rounds


@on_x86
def test_integers_have_a_scale_for_each_key_and_value(tenon):
    """Equal weights on values that lie along one axis give the largest sum that there can be."""
    result, score = MASKS["causal"]
    library = build(tenon, script(result), *IN_INTEGERS)
    q, k, v = operands(600, 600)
    k[:, :, -1] *= 1e8
    v[:, :, -1] *= 1e12
    v[:, :, :-1] *= 1e-6
    assert_close(tenon.run(library, q, k, v)[0][:, :, :-1], attend(q, k, v, score)[:, :, :-1], atol=1e-8)
    v[:] = np.arange(24) == 3
    assert_close(tenon.run(library, q * 0, k, v)[0], v, atol=1e-3)
    for arguments in spoiled(200, 200):
        got, wanted = tenon.run(library, *arguments)[0], attend(*arguments, score)
        is_finite = np.isfinite(wanted).all(-1)
        assert (np.isfinite(got).all(-1) == is_finite).all()
        assert_close(got[is_finite], wanted[is_finite], atol=0.01)


@pytest.mark.parametrize(
    ("cpu", "precision", "instructions"),
    [("znver4", "float32", []), ("znver4", "int8", ["vdpbf16ps"]), ("icelake-server", "int8", ["vpdpwssd"])],
)
def test_precision_decides_the_instruction(tenon, cpu, precision, instructions):
    options = ["--triple", "x86_64-linux-gnu", "--cpu", cpu, "--precision", precision, "--emit", "asm", "-o", "-"]
    assembly = tenon("build", tenon.write(script(PLAIN)), *options).stdout
    assert [name for name in ("vdpbf16ps", "vpdpwssd") if name in assembly] == instructions

"""Scripts that are legal but extreme give the right result or a refusal, in bounded time and memory."""

import os

import numpy as np
import pytest
from harness import Random, assert_close, shape
from harness.capped import capped, is_sanitized


def script(parameters, lines):
    """`parameters` maps names to float32 shapes, or to types."""
    types = {
        name: kind if isinstance(kind, str) else f'R.Tensor({kind}, "float32")' for name, kind in parameters.items()
    }
    signature = ", ".join(f"{name}: {kind}" for name, kind in types.items())
    return f"@R.function\ndef main({signature}):\n" + "".join(f"    {line}\n" for line in lines)


def build_capped(tenon, text):
    capped(tenon, "build", tenon.write(text), *tenon.options, "-o", "libmodel.so")
    return tenon.folder / "libmodel.so"


CHAINS = {
    "shuffles": ("R.reshape(R.permute_dims(x), (6, 10))", lambda x: x.T.reshape(6, 10), 101),
    "rotations": ("R.strided_slice(R.concat((x, x)), [0], [1], [7])", lambda x: np.roll(x, -1, 0), 200),
    "doublings": ("R.maximum(x, x)", lambda x: x, 3000),
}


@pytest.mark.parametrize("kind", CHAINS)
def test_a_long_chain(tenon, kind):
    link, step, length = CHAINS[kind]
    x = wanted = Random()(6, 10)
    for _ in range(length):
        wanted = step(wanted)
    library = build_capped(tenon, script({"x": (6, 10)}, [f"x = {link}"] * length + ["return x"]))
    assert_close(tenon.run(library, x)[0], wanted)


@pytest.mark.parametrize(("join", "count", "rows"), [("concat", 2000, 2), ("stack", 2000, 2), ("concat", 130, "n")])
def test_many_tensors_are_joined(tenon, join, count, rows):
    x, y = Random(1)(2, 3), Random(2)(2, 3)
    picks = ["y" if i % 7 == 3 else "x" for i in range(count)]
    axis = 0 if rows == "n" else 1
    text = script({"x": (rows, 3), "y": (rows, 3)}, [f"return R.{join}(({', '.join(picks)}), axis={axis})"])
    wanted = (np.stack if join == "stack" else np.concatenate)([{"x": x, "y": y}[pick] for pick in picks], axis)
    assert_close(tenon.run(build_capped(tenon, text), x, y)[0], wanted)


def test_the_most_sections_of_a_split(tenon):
    path = tenon.write("""
        @I.ir_module
        class Module:
            I.module_global_infos({"vdevice": [I.vdevice("llvm")]})

            @R.function
            def main(x: R.Tensor((65536,), "float32", "llvm")):
                return R.split(x, 65536)[65535]
    """)
    assert '-> R.Tensor((1,), dtype="float32", vdevice=' in capped(tenon, "opt", path).stdout


@pytest.mark.parametrize("target", ["llvm", "cuda"])
def test_more_parallel_loops_than_a_tensor_has_dimensions(tenon, target):
    loops = "".join(f"{' ' * (i + 1)}for i{i} in T.parallel(2):\n" for i in range(40))
    text = f'@T.prim_func\ndef main(A: T.Buffer((2,), "float32")):\n{loops}{" " * 41}A[i0] = 1.0\n'
    assert (
        "T.float32(1"
        in capped(tenon, "build", tenon.write(text), "--target", target, "--emit", "tir", "-o", "-").stdout
    )


def test_the_highest_rank(tenon):
    x = Random()(*(2, 1, 1, 1) * 8)
    library = build_capped(tenon, script({"x": x.shape}, ["return R.sum(R.permute_dims(x), axis=[3, 30])"]))
    assert_close(tenon.run(library, x)[0], x.T.sum((3, 30)))


@pytest.mark.parametrize(
    "constant",
    [f'R.ones(({2**40},), "float32")', "R.matmul(R.eye(20000), R.eye(20000))"],
)
def test_large_constants_are_not_folded(tenon, constant):
    library = build_capped(tenon, script({"x": (1,)}, [f"return x + R.sum({constant})"]))
    assert library.stat().st_size < 1 << 20


@pytest.mark.parametrize(
    "call",
    [
        f"R.tile(x, [{2**62}, {2**62}])",
        f"R.repeat(x, {2**62})",
        f"R.nn.pad(x, [0, 0, {2**63 - 1}, {2**63 - 1}])",
        f"R.nn.pad(x, [0, 0, {-(2**63)}, {-(2**63)}])",
        f"R.broadcast_to(x, ({2**31}, {2**31}, 4, 4))",
        f"R.broadcast_to(x, ({2**40}, 4, 4))",
    ],
)
def test_a_size_that_is_too_large_is_refused_at_its_line(tenon, call):
    message = tenon("build", tenon.write(script({"x": (4, 4)}, [f"return {call}"])), "-o", "liba.a", status=1).stderr
    assert "model.py:3:" in message
    assert "large" in message


@pytest.mark.parametrize("result", ["y", "R.sum(y)"])
def test_a_size_that_overflows_fails_the_call(tenon, result):
    library = tenon.build(script({"size": 'R.Shape(["n", "m"])'}, ['y = R.ones(size, "float32")', f"return {result}"]))
    assert tenon.run(library, shape(3, 5))[0].sum() == 15
    for sizes in [(2**32, 2**32), (2**62 + 1, 4)]:
        assert "model.py:3: a size is too large" in tenon.run_fails(library, shape(*sizes))


def test_a_split_into_the_most_sections_allowed_builds(tenon):
    library = build_capped(tenon, script({"x": (65536, 2)}, ["y = R.split(x, 65536)", "return R.add(y[1], y[65535])"]))
    x = np.arange(65536 * 2, dtype="float32").reshape(65536, 2)
    assert np.array_equal(tenon.run(library, x)[0], x[1:2] + x[65535:])


def test_a_negative_size_fails_the_call_even_if_nothing_stores_the_tensor(tenon):
    lines = ["n = T.int64()", 'y = R.ones((n - 5,), "float32")', "return R.sum(y)"]
    library = tenon.build(script({"size": 'R.Shape(["n"])'}, lines))
    assert tenon.run(library, shape(7))[0] == 2
    assert "model.py:4: a size is negative" in tenon.run_fails(library, shape(4))


def test_a_product_that_is_simplified_away(tenon):
    path = tenon.write("""
        @R.function
        def main(x: R.Tensor((2, 32, 1, 2), "int32"), w: R.Tensor((4294967296, 32, 1, 3), "int32")):
            y = R.clip(R.nn.conv2d(x, w, padding=[1, 1, 1, 1]), -2, 3)
            return R.strided_slice(y - y, [3], [-16], [9223372036854775807]) * R.const(2, "int32")
    """)
    machine = ["--triple", "x86_64-linux-gnu", "--cpu", "x86-64-v3"]
    assert "T.prim_func" in capped(tenon, "build", path, *machine, "--emit", "tir", "-o", "-").stdout


def test_a_long_sum_that_is_simplified_away(tenon):
    path = tenon.write("""
        @R.function
        def main(x: R.Tensor((1000000,), "int32")):
            return R.astype(R.argmax(R.sum(x, [0], keepdims=True), 0), "int32")
    """)
    assert tenon.run(path, np.ones(1000000, "int32"))[0] == 0


def write_huge(tenon, start, size):
    """After `start` it holds zeros, which take no room on the disk."""
    path = tenon.folder / "huge.py"
    path.write_bytes(start)
    os.truncate(path, size)
    return path


def test_a_huge_script_of_code_is_refused_by_its_beginning(tenon):
    path = write_huge(tenon, b"x = (1, 2, 3, 4, 5, 6, 7)\n" * 10**6, 900 << 20)
    assert "more than 8000000 names, numbers and operators" in capped(tenon, "check", path, status=1).stderr
    path.unlink()


def test_a_script_that_does_not_fit_names_the_limit_on_memory(tenon):
    if is_sanitized(tenon.binary):
        pytest.skip("memory cannot be capped under AddressSanitizer")
    message = capped(tenon, "check", write_huge(tenon, b'DATA = """' + b"A" * 10**4, 2 << 30), status=1).stderr
    assert "huge.py has 2048 MiB" in message
    assert "limit is 1024 MiB" in message

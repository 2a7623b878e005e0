"""The Python module, from its source. test_packages.py tries the one in a wheel."""

import gc
import importlib
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tvm_ffi
from harness import assert_close
from harness.onnx_models import onnx_model, save_scaling_model
from harness.outside import CHECKOUT, call

SOURCE = CHECKOUT / "integrations/python"
X = np.arange(6, dtype="float32").reshape(3, 2)
SCRIPT = """
@I.ir_module
class Model:
    @R.function
    def main(x: R.Tensor(("n", 2), "float32"), self: R.Tensor((), "float32")):
        return x * self

    @R.function
    def nested(pair: R.Tuple(R.Tensor((3, 2), "float32"), R.Tensor((3, 2), "float32")), count: R.Prim("int64")):
        return pair[0] - pair[1], (R.shape_of(pair[0]), count)

    @R.function
    def narrow(x: R.Tensor((3, 2), "float32")):
        return R.astype(x, "bfloat16")

    @T.prim_func
    def double(a: T.Buffer((2, 2), "float32"), b: T.Buffer((2, 2), "float32")):
        for i, j in T.grid(2, 2):
            b[i, j] = a[i, j] * 2

    @T.prim_func
    def meet(flags: T.Buffer((2,), "int32"), own: T.int32):
        flags[own] = 1
        while flags[1 - own] == 0:
            T.call_extern("int32", "sched_yield")
"""


def import_module(tenon, patch):
    patch.syspath_prepend(SOURCE)
    patch.chdir(tenon.folder)
    patch.setenv("TENON", str(tenon.binary))
    patch.setenv("TENON_CACHE_DIR", tenon.environment["TENON_CACHE_DIR"])
    return importlib.import_module("tenon")


@pytest.fixture
def python(tenon, monkeypatch):
    return import_module(tenon, monkeypatch)


@pytest.fixture(scope="module")
def model(module_tenon):
    with pytest.MonkeyPatch.context() as patch:
        return import_module(module_tenon, patch).compile(module_tenon.write(SCRIPT))


def test_arguments_go_by_position_or_by_name(model):
    three = np.array(3, "float32")
    for result in [model(X, three), model(X, self=three), model["main"](self=three, x=X)]:
        assert type(result) is np.ndarray and result.flags.writeable
        assert_close(result, X * 3)
    assert model["main"].inputs == ("x", "self") and set(model) == {"main", "nested", "narrow", "double", "meet"}


def test_tuples_shapes_and_numbers(model):
    difference, rest = model["nested"]((X * 3, np.asfortranarray(X)), count=7)
    assert_close(difference, X * 2)
    assert rest == ((3, 2), 7) and type(rest[0]) is tuple


@pytest.mark.parametrize("x", [X[::-1], np.asfortranarray(X), np.broadcast_to(X[0], (3, 2))])
def test_any_array_will_do(model, x):
    assert_close(model(x, np.float32(2)), x * 2)


def test_other_dlpack_arrays(model):
    assert_close(model(tvm_ffi.from_dlpack(np.asfortranarray(X)), np.float32(2)), X * 2)
    assert str(model["narrow"](X).dtype) == "bfloat16"


def test_what_a_kernel_writes_is_never_copied(model):
    b = np.zeros((2, 2), "float32")
    assert model["double"](X[:2].T, b) is None
    assert_close(b, X[:2].T * 2)
    with pytest.raises(ValueError, match="`b`"):
        model["double"](X[:2], b.T)


def test_bad_calls(model):
    one = np.float32(1)
    for arguments, named, kind, message in [
        ((X.astype("int8"), one), {}, ValueError, "main: `x`.*int8"),
        ((X.T, one), {}, ValueError, "dimension 1 must be 2"),
        (("text", one), {}, TypeError, "`x` must be a tensor"),
        ((X,), {}, TypeError, "`self` is missing"),
        ((X,), {"x": X}, TypeError, "`x` is given twice"),
        ((X,), {"y": X}, TypeError, "no input `y`, only `x`, `self`"),
        ((X, one, X), {}, TypeError, "takes 2 arguments, but is given 3"),
    ]:
        with pytest.raises(kind, match=message):
            model(*arguments, **named)


def test_a_call_releases_the_gil(tenon):
    """Each thread waits inside its call for the other, so the program hangs unless both can run."""
    tenon.write(SCRIPT)
    program = """
import threading, numpy, tenon
meet, flags = tenon.compile("model.py:Model.meet"), numpy.zeros(2, "int32")
threading.Thread(target=meet, args=(flags, 0)).start()
meet(flags, 1)
print(flags)
"""
    tenon.environment |= {"PYTHONPATH": str(SOURCE), "TENON": str(tenon.binary), "TMPDIR": str(tenon.folder)}
    assert call(tenon, sys.executable, "-B", "-c", program) == "[1 1]\n"
    assert not list(tenon.folder.glob("tenon-*"))


def loaded_models():
    return {line.split()[5] for line in Path("/proc/self/maps").read_text().splitlines() if "/libmodel.so" in line}


def test_an_edit_gives_a_new_model_and_the_old_one_lasts_as_long_as_its_results(tenon, python):
    def compile_scaling(factor):
        save_scaling_model(tenon.folder, factor)
        gc.collect()
        return python.compile("scale.onnx", shapes={"x": ["rows", 2]})

    before = loaded_models()
    old = compile_scaling(2)
    (library,) = loaded_models() - before
    new = compile_scaling(3)
    assert_close(new(x=X), X * 3)
    row = old(X)[1]
    del old
    compile_scaling(4)
    assert_close(row, X[1] * 2)
    assert library in loaded_models()
    del row
    assert compile_scaling(5).report["compiled"] == 0
    assert library not in loaded_models() and not Path(library).parent.exists()


def test_options(tenon, python):
    weights = np.random.default_rng(0).normal(size=(64, 64)).astype("float32")
    x = np.ones((8, 64), "float32")
    onnx.save(onnx_model("y = MatMul(x, w)", {"x": x}, {"w": weights}, shapes={"x": "n,64"}), "-m.onnx")
    model = python.compile({"apply": Path("-m.onnx")}, precision="int8", dims={"n": (1, 8)}, jobs=1)
    assert 1e-4 < np.abs(model["apply"](x) - x @ weights).max() < 0.5
    with pytest.raises(ValueError, match="8"):
        model(np.ones((9, 64), "float32"))
    external = python.compile("-m.onnx", options=["--weights", "external"], target="c", checked=True)
    assert_close(external(x), x @ weights)


def test_seed(python):
    onnx.save(onnx_model("y = RandomUniformLike(x)", {"x": X}), "random.onnx")
    model = python.compile("random.onnx")
    first, second = model(X), model(X)
    model.seed(0)
    assert (first != second).any() and (model(X) == first).all()


def test_a_failed_build_raises_the_message(tenon, python, monkeypatch):
    tenon.write(SCRIPT.replace("x * self", "x * missing"))
    with pytest.raises(python.Error, match=r"model.py:\d+:\d+: error: .*missing"):
        python.compile("model.py")
    with pytest.raises(TypeError, match="not a int"):
        python.compile(3)
    monkeypatch.setenv("TENON", "absent")
    with pytest.raises(python.Error, match="cannot run 'absent'"):
        python.compile("model.py")

"""--replace, in scripts and in ONNX models."""

import json

import numpy as np
import pytest
from harness import Random, assert_close
from harness.onnx_models import onnx_model, save_onnx
from harness.outside import call

X, W = Random(1)(5, 8), Random(2)(8, 8)

KERNELS = """
    @T.prim_func
    def square(x: T.Buffer(("n", "m"), "float32"), y: T.Buffer(("n", "m"), "float32")):
        for i, j in T.grid(x.shape[0], x.shape[1]):
            y[i, j] = x[i, j] * x[i, j]

    @T.prim_func
    def scheduled(x: T.Buffer(("n", 8), "float32"), y: T.Buffer(("n", 8), "float32")):
        for i in T.parallel(x.shape[0]):
            for j in T.vectorized(8):
                y[i, j] = x[i, j] * x[i, j]

    @T.prim_func
    def shift(x: T.Buffer(("n", "m"), "float32"), y: T.Buffer(("n", "m"), "float32"), alpha: T.float32, m: T.int32):
        for i, j in T.grid(x.shape[0], m):
            y[i, j] = x[i, j] + alpha

    @T.prim_func
    def warp(x: T.Buffer(("n", "m"), "float32"), order: T.Buffer((2,), "int64"), times: T.int32,
             y: T.Buffer(("n", "m * times"), "float32"), z: T.Buffer(("n", 2), "float32")):
        for i, j in T.grid(y.shape[0], y.shape[1]):
            y[i, j] = x[i, j // times]
        for i, j in T.grid(z.shape[0], 2):
            z[i, j] = x[i, order[j]]

    @T.prim_func
    def through_c(x: T.Buffer(("n", "m"), "float32"), y: T.Buffer(("n", "m"), "float32")):
        for i, j in T.grid(x.shape[0], x.shape[1]):
            y[i, j] = T.call_extern("float32", "thrice", x[i, j])

    @T.prim_func
    def flat(x: T.Buffer(("n",), "float32"), y: T.Buffer(("n",), "float32")):
        for i in range(x.shape[0]):
            y[i] = x[i]

    @I.ir_module
    class More:
        @R.function
        def doubled(x: R.Tensor(dtype="float32")):
            return More.twice(R.nn.relu(x))

        @R.function
        def twice(x: R.Tensor(dtype="float32")):
            return x + x

        @R.function
        def scaled(x: R.Tensor(("n", 8), "float32"), alpha: R.Tensor((), "float32")):
            return x * alpha

        @R.function
        def summed(x: R.Tensor(("n", 8), "float32")):
            return R.sum(x, axis=1)

        @R.function
        def difference(a: R.Tensor(("n", 8), "float32"), b: R.Tensor(("n", 8), "float32")):
            return a - b

        @R.function(pure=False)
        def packed(x: R.Tensor(("n", 8), "float32")):
            R.call_packed("note", x, ty_args=R.Tuple())
            return x * x
"""

SCRIPT = """
    @I.ir_module
    class Model:
        @R.function
        def main(x: R.Tensor(("batch", 8), "float32"), w: R.Tensor((8, 8), "float32")):
            with R.dataflow():
                first = R.nn.relu(R.matmul(x, w))
                second = R.nn.relu(R.nn.leakyrelu(first - x, alpha=0.25))
                third = R.nn.relu6(second) + x
                R.output(third)
            return third
"""
NODES = """
    product = MatMul(x, w)
    [early] first = Relu(product)
    less = Sub(first, x)
    leaked = LeakyRelu<alpha = 0.25>(less)
    second = Relu(leaked)
    most = Min(second, six)
    y = Add(most, x)
"""


def relu(x):
    return np.maximum(x, 0)


def expected(first=relu, leaky=lambda x: np.where(x > 0, x, x / 4), second=relu):
    return np.minimum(second(leaky(first(X @ W) - X)), 6) + X


def save_graph(tenon, nodes, outputs="y", **more):
    weights = {"w": W, "six": np.float32(6)}
    return save_onnx(tenon, onnx_model(nodes, {"x": X}, weights, outputs=outputs, shapes={"x": "batch,8"}, **more))


class Model:
    """One model in either form, with that form's words for its parts."""

    def __init__(self, tenon, form):
        self.tenon, is_script = tenon, form == "script"
        self.path = tenon.write(SCRIPT) if is_script else save_graph(tenon, NODES)
        self.weights = {"w": W} if is_script else None
        self.relu, self.leaky = ("R.nn.relu", "R.nn.leakyrelu") if is_script else ("Relu", "LeakyRelu")
        self.early = "first" if is_script else "early"

    def build(self, *words, options=()):
        return self.tenon.build(self.path, *replacing(*words), *options, weights=self.weights)

    def run(self, *words):
        return self.tenon.run(self.build(*words), X)[0]

    def refusal(self, *words):
        return self.tenon("check", self.path, *replacing(*words), status=1).stderr


def replacing(*words):
    return [f"--replace={word.replace('=', '=kernels.py:')}" for word in words]


@pytest.fixture(autouse=True)
def kernels(tenon):
    return tenon.write(KERNELS, "kernels.py")


@pytest.fixture(params=["script", "onnx"])
def model(request, tenon):
    return Model(tenon, request.param)


@pytest.mark.parametrize("name", ["square", "scheduled"])
def test_an_operator_by_a_kernel(model, name):
    assert_close(model.run(f"{model.relu}={name}"), expected(first=np.square, second=np.square))


def test_a_relax_function_may_use_what_it_replaces(model):
    assert_close(model.run(f"{model.relu}=More.doubled"), expected(lambda x: 2 * relu(x), second=lambda x: 2 * relu(x)))


def test_a_name_comes_before_an_operator(model):
    assert_close(model.run(f"{model.early}=square"), expected(first=np.square))
    got = model.run(f"{model.relu}=More.twice", "main.second=square")
    assert_close(got, expected(first=lambda x: 2 * x, second=np.square))


def test_attributes_reach_parameters_of_their_names(model):
    assert_close(model.run(f"{model.leaky}=shift"), expected(leaky=lambda x: x + 0.25))
    assert_close(model.run(f"{model.leaky}=More.scaled"), expected(leaky=lambda x: x * 0.25))


def test_a_plain_kernel_is_fused_and_an_edit_compiles_only_its_unit(tenon, model, kernels):
    def report(*words):
        model.build(*words, options=["--report", "report.json"])
        return json.loads((tenon.folder / "report.json").read_text())

    tenon.environment["TENON_CACHE_DIR"] = str(tenon.folder / "store")
    units = report()["units"]
    assert report(f"{model.early}=square")["units"] == units < report(f"{model.early}=scheduled")["units"]
    kernels.write_text(kernels.read_text().replace("x[i, j] * x[i, j]", "x[i, j] + x[i, j]"))
    assert report(f"{model.early}=scheduled")["compiled"] == report(f"{model.early}=square")["compiled"] == 1
    assert_close(model.run(f"{model.early}=square"), expected(first=lambda x: 2 * x))


def test_it_may_call_c(tenon, model):
    tenon.write("float thrice(float x) { return 3 * x; }\nint note(const void *x) { return !x; }", "mine.c")
    call(tenon, "cc", "-shared", "-fPIC", "mine.c", "-o", "libmine.so")
    library = model.build(f"{model.early}=through_c", "second=More.packed")
    call(tenon, "patchelf", "--add-needed", tenon.folder / "libmine.so", library)
    assert_close(tenon.run(library, X)[0], expected(first=lambda x: 3 * x, second=np.square))


@pytest.mark.parametrize(
    ("name", "cause", "signature"),
    [
        ("flat", "its buffer 'x' is R.Tensor((n,)", "flat(x: R.Tensor((n,)"),
        ("warp", "it takes 4 buffers, but there are 1 input and 1 output", "warp("),
        ("shift", "'alpha' is neither an attribute", "alpha: "),
        ("More.summed", "it gives R.Tensor((batch,)", "summed(x: R.Tensor((n, 8)"),
        ("More.difference", "it takes 2 tensors, not 1", "b: R.Tensor((n, 8)"),
    ],
)
def test_a_misfit_shows_both_sides(model, name, cause, signature):
    message = model.refusal(f"{model.early}={name}")
    assert cause in message and f"the model has {model.relu}(R.Tensor((batch, 8)" in message
    assert signature in message.split("the replacement is")[1] and "kernels.py:" in message


def test_what_matches_nothing_is_an_error(tenon, model):
    message = model.refusal(f"{model.relu}x=square")
    assert "matches nothing" in message and f"did you mean '{model.relu}'" in message and model.leaky in message
    assert "needs one function" in model.refusal(f"{model.relu}=More")
    assert "WHAT=FILE:NAME" in tenon("check", model.path, "--replace", "kernels.py", status=2).stderr
    assert "twice" in tenon("check", model.path, *replacing("first=square", "first=flat"), status=2).stderr


def test_the_printed_model_holds_the_function(tenon, model):
    printed = tenon("opt", model.path, *replacing(f"{model.leaky}=shift")).stdout
    weights = {"w": W} if "w:" in printed else None
    got = tenon.run(tenon.build(tenon.write(printed, "printed.py"), weights=weights), X)[0]
    assert_close(got, expected(leaky=lambda x: x + 0.25))


def test_a_script_as_it_is_spelled(tenon):
    script = """
        @I.ir_module
        class Model:
            @R.function
            def helper(x: R.Tensor((5, 8), "float32")):
                y = R.exp(x)
                return y

            @R.function
            def main(x: R.Tensor((5, 8), "float32")):
                y = R.nn.relu6(x)
                return Model.helper(y), R.clip(x, 0, 1), R.concat((x, y))
    """
    got = tenon.run(tenon.build(script, *replacing("R.nn.relu6=square", "helper=More.twice")), X)
    assert_close(got[0], 2 * X * X)
    assert_close(got[1], np.clip(X, 0, 1))
    assert "two parts have this name" in tenon("check", "model.py", *replacing("y=square"), status=1).stderr
    assert (
        "the model has R.concat(R.Tensor((5, 8)"
        in tenon("check", "model.py", *replacing("R.concat=More.difference"), status=1).stderr
    )


def test_a_custom_operator_takes_its_types_from_the_kernel(tenon):
    path = save_graph(tenon, "wide, z = local.Warp<times = 3, order = [7, 2]>(x)\ny = Neg(wide)", "y, z")
    assert "--replace local.Warp=FILE:NAME" in tenon("check", path, status=1).stderr
    y, z = tenon.run(tenon.build(path, *replacing("local.Warp=warp")), X)
    assert_close(y, -np.repeat(X, 3, axis=1))
    assert_close(z, X[:, [7, 2]])


def test_defaults_of_operators_and_of_the_models_functions(tenon):
    function = '<domain: "local", opset_import: ["" : 21]> Own<alpha: float = 2.0>(a) => (b) { b = Unheard(a) }'
    path = save_graph(tenon, "some = LeakyRelu(x)\ny = local.Own(some)", functions=function)
    assert_close(tenon.run(tenon.build(path, *replacing("LeakyRelu=shift", "local.Own=shift")), X)[0], X + 2.01)

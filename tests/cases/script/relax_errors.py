"""Ill-formed Relax functions. One run reports every faulty statement."""

import numpy as np
from settings import WIDTH


@R.function
def bindings(x: R.Tensor((2, 3), "float32"), weight: R.Tensor((3,), "float32")):
    a: R.Tensor((2, 4), "float32") = x + weight  # error: annotated as R.Tensor((2, 4), dtype="float32"), but its value is R.Tensor((2, 3)
    b = R.exp(a)  # The failure above is not reported again.
    c = R.add(x, wieght)  # error: did you mean 'weight'?
    d = R.relu(x)  # error: did you mean 'R.nn.relu'?
    e = R.multipy(x, x)  # error: did you mean 'R.multiply'?
    q = R.astype(x, "flot16")  # error: did you mean 'float16'?
    f = x * 2  # error: write R.const(2, dtype)
    g = x == x  # error: use R.equal
    h = x[0]  # error: use R.take or R.strided_slice
    i = R.split(x, 2)[2]  # error: the index 2 is outside a tuple of 2
    j = R.match_cast(x, R.Tensor((2,)))  # error: can never match
    k = R.const([[1, 2], [3]])  # error: differ in length
    m = R.const(300, "uint8")  # error: does not fit in uint8
    n = R.add(x, metadata["ir.GenericConst"][0])  # error: show_meta=True
    o = R.reshape(x, (WIDTH,))  # error: 'settings.WIDTH' is Python code that is not run
    p = R.const(np.random.rand(3))  # error: random constants
    R.exp(x)  # error: must be bound to a name
    R.print(x)  # error: must be declared with @R.function(pure=False)
    for _ in range(2):  # error: a loop is not supported
        x = x + x
    return x


@R.function
def parameters(
    a: R.Tensor((2, 3), ndim=3),  # error: the shape has 2 dimensions, not 3
    b: R.Tensor(4, "float32"),  # error: expected a shape
    c: R.Tensor(("n +",)),  # error: expected an expression
    d: int,  # error: expected a type such as R.Tensor
    e: R.DTensor((2,), "float32", "mesh[0]", "R"),  # error: distributed types are not supported
    f: R.Tensor([1] * 33),  # error: at most 32 dimensions
):
    return a


@R.function(pure=False)
def dataflow(c: R.Tensor((), "bool"), x: R.Tensor((2,), "float32")):
    with R.dataflow():
        R.print(x)  # error: cannot be called in a dataflow block
        if c:  # error: 'if' cannot stand in a dataflow block
            y = x
        else:
            y = x
    return x


@R.function
def hidden(c: R.Tensor((), "bool"), x: R.Tensor((2,), "float32")):
    with R.dataflow():
        inner = R.exp(x)
        outer = R.exp(inner)
        R.output(outer)
    if c:
        temporary = R.exp(outer)
        y = temporary
    else:
        y = outer
    a = R.exp(inner)  # error: name it in the R.output of its dataflow block
    b = R.exp(temporary)  # error: it is bound inside a branch
    return y


@R.function
def branches(c: R.Tensor((), "bool"), x: R.Tensor((2,), "int32")):
    if c:  # error: they bind 'y' and 'z'
        y = x
    else:
        z = x
    if c:  # error: needs an 'else'
        y = x
    if x:  # error: a tensor of one element
        y = x
    else:
        y = x
    return x


@R.function
def size_used_early(x: R.Tensor(ndim=1, dtype="float32")):
    n = T.int64()
    y = R.zeros((n,), "float32")  # error: nothing gives 'n' a value
    z = R.match_cast(x, R.Tensor((n,), "float32"))
    return y


@R.function
def size_in_expression(x: R.Tensor(("n * 2",), "float32")):  # error: nothing gives 'n' a value
    return x


@R.function
def wrong_result(x: R.Tensor((2,), "float32")) -> R.Tensor((3,), "float32"):
    return x  # error: declared to return R.Tensor((3,), dtype="float32"), but this is R.Tensor((2,)


@R.function
def no_result(x: R.Tensor((2,), "float32")):  # error: must end by returning a value
    y = x


@R.function(privat=True)  # error: did you mean 'private'?
def wrong_option():
    return R.const(1)


@I.ir_module
class Calls:
    I.module_global_infos({"vdevice": [I.vdevice("llvm")]})

    @T.prim_func
    def copy(A: T.Buffer(("n",), "float32"), B: T.Buffer(("n",), "float32")):
        B[0] = A[0]

    @R.function
    def square(x: R.Tensor(("n", "n"), "float32")):
        return x

    @R.function
    def main(x: R.Tensor((2, 3), "float32"), v: R.Tensor((4,), "float32")):
        a = Calls.square(x)  # error: parameter 'x' of 'square' must be R.Tensor((2, 2)
        b = Calls.square()  # error: takes 1 argument, but is given 0
        c = R.call_tir(Calls.copy, (v,), R.Tensor((5,), "float32"))  # error: parameter 'B' of 'copy' must be R.Tensor((4,)
        d = R.call_tir(Calls.square, (x,), R.Tensor((2, 3), "float32"))  # error: 'square' is a Relax function
        Calls.copy(v, v)  # error: 'copy' may have effects
        e = R.to_vdevice(x, "cuda")  # error: no vdevice 'cuda'
        return x

    def helper(x):  # error: must be decorated
        return x


@R.function
def refused_as_python_would():
    a = R.const(0**-1)  # error: this divides by zero
    b = R.const((-8) ** 0.5)  # error: is a complex number
    c = R.const(float("0x10"))  # error: '0x10' is not a number
    d = R.const(int("99999999999999999999"))  # error: is not an integer of 64 bits
    e = R.str("ab".replace("", "-"))  # error: must not be empty
    return a

"""The library that caller.c uses."""


@I.ir_module
class Model:
    @T.prim_func
    def mix(
        a: T.int32,
        b: T.float64,
        c: T.bool,
        d: T.float32,
        e: T.int64,
        f: T.float64,
        g: T.bool,
        out: T.Buffer((7,), "float64"),
    ):
        out[0] = T.Cast("float64", a)
        out[1] = b
        out[2] = T.Cast("float64", c)
        out[3] = T.Cast("float64", d)
        out[4] = T.Cast("float64", e)
        out[5] = f
        out[6] = T.Cast("float64", g)

    @R.function
    def main(x: R.Tensor(("n", 256), "float32"), w: R.Tensor((256, 1280), "float32")):
        R.func_attr({"num_input": 1})
        return R.sum(R.nn.softmax(R.matmul(x, w)) * R.matmul(x, w), axis=1)

    @R.function
    def scale(x: R.Tensor((262144,), "float32")):
        return x * R.const(0.3)

    @R.function
    def count(x: R.Tensor((), "float32")) -> R.Tensor((), "float32"):
        if x > R.const(0.0):
            y = Model.count(x - R.const(1.0)) + R.const(1.0)
        else:
            y = x
        return y

    # Its vectors are so wide that it runs on a stack of the call's own, in a frame of many pages.
    @T.prim_func
    def wide(x: T.Buffer((256,), "float32")):
        a = T.Cast("float64x256", x[0:256])
        b = T.sqrt(a * a + a)
        x[0:256] = T.Cast("float32x256", a + b * T.sqrt(b))

    @R.function(pure=False)
    def show(x: R.Tensor((2,), "float32")):
        R.print(x, format="shown {}")
        return x

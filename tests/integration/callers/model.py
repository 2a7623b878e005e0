"""The library that caller.c uses."""


@I.ir_module
class Model:
    @T.prim_func(private=True)
    def running_sum(a: T.handle, b: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n, 64), "float32")
        B = T.match_buffer(b, (n, 64), "float32")
        for i in T.parallel(n):
            B[i, 0] = A[i, 0]
            for j in range(1, 64):
                B[i, j] = B[i, j - 1] + A[i, j]

    @R.function
    def main(x: R.Tensor((2, 64), "float32")):
        y = R.call_tir(Model.running_sum, (x + x,), R.Tensor((2, 64), "float32"))
        return y + x

    @R.function
    def rows(x: R.Tensor(("n", 64), "float32")):
        R.func_attr({"tir_var_upper_bound": {"n": 5000}})
        n = T.int64()
        y = R.call_tir(Model.running_sum, (x + x,), R.Tensor((n, 64), "float32"))
        return y + x

    @R.function
    def grow(x: R.Tensor(("n",), "int32")) -> R.Tuple(R.Tensor(ndim=1, dtype="int32"), R.Tensor(ndim=1, dtype="int32")):
        n = T.int64()
        if R.prim_value(n < 16):
            both = Model.grow(R.concat((x, x + x)))
        else:
            both = (x, R.unique(x))
        return both

    @R.function
    def scalars(
        a: R.Prim("int64"),
        f0: R.Prim("float64"),
        b: R.Prim("int8"),
        c: R.Prim("bool"),
        d: R.Prim("int64"),
        e: R.Prim("int64"),
        g: R.Prim("int64"),
        h: R.Prim("int64"),
        i: R.Prim("int64"),
        f1: R.Prim("float32"),
        sizes: R.Shape(["p", "q"]),
    ):
        p, q = T.int64(), T.int64()
        return (
            R.prim_value(a + T.Cast("int64", b) * 10 + T.Cast("int64", c) * 100 + d + e + g + h + i * 1000),
            R.prim_value(f0 - T.Cast("float64", f1)),
            R.shape([q, p * q]),
        )

    @R.function
    def window(x: R.Tensor((8,), "float32")):
        return R.memory.view(x, R.shape([2, 2]), relative_byte_offset=R.prim_value(16))

    @T.prim_func
    def add(a: T.Buffer((4,), "float32"), b: T.Buffer((4,), "float32"), c: T.Buffer((4,), "float32")):
        for i in range(4):
            c[i] = a[i] + b[i]

    @T.prim_func(private=True)
    def bump(a: T.Buffer((4,), "float32")):
        for i in range(4):
            a[i] = a[i] + 1

    @R.function
    def bumped(x: R.Tensor((4,), "float32")):
        return R.call_tir_inplace(Model.bump, (x,), [0], R.Tensor((4,), "float32"))

    @R.function
    def append(cache: R.Tensor((2, "n", 4), "float32"), row: R.Tensor((2, 1, 4), "float32")):
        longer = R.concat((cache, row + row), axis=1)
        return (R.sum(longer, axis=[1]), longer)

    @R.function
    def square(x: R.Tensor(("n",), "float32"), unused: R.Prim("int64"), parts: R.Prim("int64")):
        R.func_attr({"tir_var_lower_bound": {"unused": 1}})
        n = T.int64()
        return R.zeros((n // parts - 5, n // parts - 5), "float32")

    @R.function
    def view_and_whole(x: R.Tensor((2, 2), "float32")):
        return (R.memory.view(x), x)

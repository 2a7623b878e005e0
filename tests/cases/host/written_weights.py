"""A constant that turns out at run time to be what a PrimFunc writes to is copied first."""

# let: x = np.array([10, 20], "int32")
# run: chosen(True, x) -> [11, 21]
# run: chosen(False, x) -> [2, 3]
# run: repeat(0, x) -> [11, 21]
# run: repeat(3, x) -> [2, 3]
@I.ir_module
class Weights:
    @T.prim_func(private=True)
    def bump(a: T.Buffer((2,), "int32")):
        for i in range(2):
            a[i] = a[i] + 1

    @R.function(pure=False)
    def chosen(c: R.Prim("bool"), x: R.Tensor((2,), "int32")):
        if c:
            y = x
        else:
            y = R.const([1, 2], "int32")
        Weights.bump(y)
        return y

    @R.function(pure=False)
    def repeat(k: R.Prim("int64"), x: R.Tensor((2,), "int32")) -> R.Tensor((2,), "int32"):
        Weights.bump(x)
        if k > 0:
            y = Weights.repeat(k - 1, R.const([1, 2], "int32"))
        else:
            y = x
        return y

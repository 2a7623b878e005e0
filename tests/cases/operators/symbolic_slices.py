"""The sizes of slices with symbolic bounds, and their kernels."""


# same: inferred stated
@R.function(private=True)
def inferred(x: R.Tensor(("n", 4), "float32"), y: R.Tensor((12,), "float32"), k: T.int64):
    return (
        R.strided_slice(x, [0], [2], [5]),
        R.strided_slice(x, [0], [2], [11], [4]),
        R.strided_slice(y, [0], [k], [12]),
        R.strided_slice(y, [0], [0], [k]),
    )


@R.function(private=True)
def stated(x: R.Tensor(("n", 4), "float32"), y: R.Tensor((12,), "float32"), k: T.int64) -> R.Tuple(
    R.Tensor(("T.min(5, n) - T.min(2, n)", 4), "float32"),
    R.Tensor(("(T.min(11, n) + 3 - T.min(2, n)) // 4", 4), "float32"),
    R.Tensor(("T.max(12 - T.max(T.if_then_else(k < 0, k + 12, k), 0), 0)",), "float32"),
    R.Tensor(("T.min(T.max(T.if_then_else(k < 0, k + 12, k), 0), 12)",), "float32"),
):
    return (
        R.strided_slice(x, [0], [2], [5]),
        R.strided_slice(x, [0], [2], [11], [4]),
        R.strided_slice(y, [0], [k], [12]),
        R.strided_slice(y, [0], [0], [k]),
    )


# after: legalize-ops Window LegalizedWindow
@I.ir_module
class Window:
    @R.function
    def main(x: R.Tensor((12,), "float32"), where: R.Shape(["k"])):
        k = T.int64()
        return R.strided_slice(x, [0], [k], [k + 3], assume_inbound=True)


@I.ir_module
class LegalizedWindow:
    @T.prim_func(private=True)
    def strided_slice(x: T.Buffer((T.int64(12),), "float32"), k: T.int64, y: T.Buffer((T.int64(3),), "float32")):
        T.func_attr({"tirx.noalias": True})
        for i in range(T.int64(3)):
            with T.sblock("slice"):
                v = T.axis.spatial(T.int64(3), i)
                y[v] = x[v + k]

    @R.function
    def main(x: R.Tensor((12,), "float32"), where: R.Shape(["k"])):
        k = T.int64()
        return R.call_tir(LegalizedWindow.strided_slice, (x, k), R.Tensor((3,), "float32"))


# part: Tail
# let: x = random(12)
# omits: legalize-ops Tail -> R.strided_slice
# run: main(x, shape(5)) -> x[5:]
# run: main(x, shape(40)) -> []
# run: put(x, -5, 99) -> np.concatenate([x[:7], [0], x[8:10], [0], x[11:]], dtype="float32")
# run-fails: put(x, 0, 2) -> shape of the slice
@I.ir_module
class Tail:
    @R.function
    def main(x: R.Tensor((12,), "float32"), where: R.Shape(["k"])):
        k = T.int64()
        return R.strided_slice(x, [0], [k], [2**63 - 1])

    @R.function
    def put(x: R.Tensor((12,), "float32"), start: T.int64, end: T.int64):
        return R.slice_scatter(x, R.zeros((2,), "float32"), start, end, 3)

"""R.emit_te makes a PrimFunc of `te.compute`s, and a call of it."""

from tvm import te, topi


def shifted(A, offset):
    return te.compute([A.shape[0] - 2], lambda i: A[i + offset], name="B")


# same: Built Written
@I.ir_module
class Built:
    @R.function
    def main(x: R.Tensor((10,), "float32"), s: R.Shape(["m"])):
        m = T.int64()
        return R.emit_te(shifted, x, m)


@I.ir_module
class Written:
    @T.prim_func(private=True)
    def shifted(A: T.Buffer((T.int64(10),)), m: T.int64, B: T.Buffer((T.int64(8),))):
        T.func_attr({"tirx.noalias": True})
        for i in range(T.int64(8)):
            with T.sblock("B"):
                vi = T.axis.remap("S", [i])
                B[vi] = A[vi + m]

    @R.function
    def main(x: R.Tensor((10,), "float32"), s: R.Shape(["m"])):
        m = T.int64()
        return R.call_tir(Written.shifted, (x, m), R.Tensor((8,), "float32"))


def softmax_parts(A, scale=1.0):
    rows, columns = A.shape
    j, k = te.reduce_axis((0, columns)), te.reduce_axis((1, columns), "k")
    top = te.compute(rows, lambda i: te.max(A[i, j], axis=j))
    raised = te.compute(A.shape, lambda *at: te.exp(A(*at) - top[at[0]]) * scale)
    return te.compute((rows,), lambda i: te.sum(raised[i, k], axis=[k])), top


# part: Computes
# let: x = random(3, 5)
# run: main(x, 2) -> x[2] * 2, 2 * np.exp(x - x.max(1, keepdims=True))[:, 1:].sum(1), x.max(1), x.T
@I.ir_module
class Computes:
    @R.function
    def main(x: R.Tensor(("n", 5), "float32"), row: T.int64):
        with R.dataflow():
            picked = R.emit_te(lambda A, r: te.compute([A.shape[1]], lambda j: A[r, j]), x, row)
            twice = R.emit_te(lambda A: te.compute(A.shape, lambda j: A[j] + A[j]), picked)
            total, top = R.emit_te(softmax_parts, x, scale=2.0, primfunc_name_hint="parts")
            turned = R.emit_te(topi.transpose, x)
            R.output(twice, total, top, turned)
        return twice, total, top, turned


@R.function
def faults(x: R.Tensor((4,), "float32"), y: R.Tensor(ndim=1)):
    a = R.emit_te(lambda A: A[0], x)  # error: expected the result of a te.compute
    b = R.emit_te(lambda A: te.compute((4,), lambda i, j: A[i]), x)  # error: needs the argument 'j'
    c = R.emit_te(lambda A: te.compute((4,), lambda i: te.sum(A[i], axis=i)), x)  # error: an axis from te.reduce_axis
    d = te.compute((4,), lambda i: i)  # error: must stand in a function that is given to R.emit_te
    e = R.emit_te(lambda A: A, y)  # error: known rank and dtype
    return x


@R.function
def unreduced(x: R.Tensor((4,), "float32")):
    return R.emit_te(lambda A: te.compute((4,), lambda i: A[te.reduce_axis((0, 4))]), x)  # error: nothing gives 'k' a value

# `legalize-ops`, and the builder behind it that scripts reach by R.emit_te.


# Equal calls share a kernel, a size that a shape gives is no parameter, and a reduction has an init.
# after: legalize-ops Operators Legalized
@I.ir_module
class Operators:
    @R.function
    def main(x: R.Tensor(("n", 3), "float32")):
        once = R.exp(x)
        twice = R.exp(once)
        total = R.sum(twice, axis=[1])
        return total


@I.ir_module
class Legalized:
    @T.prim_func(private=True)
    def exp(x: T.handle, y: T.handle):
        T.func_attr({"tirx.noalias": True})
        n = T.int64()
        X = T.match_buffer(x, (n, T.int64(3)))
        Y = T.match_buffer(y, (n, T.int64(3)))
        for i, j in T.grid(n, T.int64(3)):
            with T.sblock("exp"):
                vi, vj = T.axis.remap("SS", [i, j])
                Y[vi, vj] = T.exp(X[vi, vj])

    @T.prim_func(private=True)
    def sum(x: T.handle, y: T.handle):
        T.func_attr({"tirx.noalias": True})
        n = T.int64()
        X = T.match_buffer(x, (n, T.int64(3)))
        Y = T.match_buffer(y, (n,))
        for i, k in T.grid(n, T.int64(3)):
            with T.sblock("sum"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    Y[vi] = T.float32(0)
                Y[vi] = Y[vi] + X[vi, vk]

    @R.function
    def main(x: R.Tensor(("n", 3), "float32")):
        n = T.int64()
        once = R.call_tir(Legalized.exp, (x,), out_ty=R.Tensor((n, 3), "float32"))
        twice = R.call_tir(Legalized.exp, (once,), out_ty=R.Tensor((n, 3), "float32"))
        total = R.call_tir(Legalized.sum, (twice,), out_ty=R.Tensor((n,), "float32"))
        return total


# A call whose sizes are unknown, or must be compared when it runs, stays an operator.
# after: legalize-ops Unproved Unproved
@I.ir_module
class Unproved:
    @R.function
    def main(x: R.Tensor(("n", "k"), "float32"), y: R.Tensor(("j", 2), "float32"), z: R.Tensor(ndim=1)):
        return (R.matmul(x, y), R.negative(z))


# A size that only the computation uses is passed as a scalar, before the outputs or by tir_vars after them.
# same: Shifted ScalarFirst
# same: Shifted ScalarLast
# part: Shifted
# let: x = random(9)
# run: main(x, shape(4)) -> x[4:9]
@I.ir_module
class Shifted:
    @R.function
    def main(x: R.Tensor((9,), "float32"), by: R.Shape(["k"])):
        k = T.int64()
        y = R.emit_te(lambda a, d: te.compute((5,), lambda i: a[i + d]), x, k, primfunc_name_hint="shift")
        return y


@I.ir_module
class ScalarFirst:
    @T.prim_func(private=True)
    def shift(A: T.Buffer((T.int64(9),)), d: T.int64, B: T.Buffer((T.int64(5),))):
        T.func_attr({"tirx.noalias": True})
        for i in range(T.int64(5)):
            with T.sblock("shift"):
                v = T.axis.spatial(T.int64(5), i)
                B[v] = A[v + d]

    @R.function
    def main(x: R.Tensor((9,), "float32"), by: R.Shape(["k"])):
        k = T.int64()
        y = R.call_tir(ScalarFirst.shift, (x, k), out_ty=R.Tensor((5,), "float32"))
        return y


@I.ir_module
class ScalarLast:
    @T.prim_func(private=True)
    def shift(A: T.Buffer((T.int64(9),)), B: T.Buffer((T.int64(5),)), d: T.int64):
        T.func_attr({"tirx.noalias": True})
        for i in range(T.int64(5)):
            with T.sblock("shift"):
                v = T.axis.spatial(T.int64(5), i)
                B[v] = A[v + d]

    @R.function
    def main(x: R.Tensor((9,), "float32"), by: R.Shape(["k"])):
        k = T.int64()
        y = R.call_tir(ScalarLast.shift, (x,), out_ty=R.Tensor((5,), "float32"), tir_vars=R.shape([k]))
        return y


# A scalar parameter of the Relax function is one of the kernel's.
# prints: none Column -> (x, which), out_ty=R.Tensor((3,), dtype="float32"))
# part: Column
# let: x = random(3, 5)
# run: main(x, 2) -> x[:, 2]
@I.ir_module
class Column:
    @R.function
    def main(x: R.Tensor((3, 5), "float32"), which: R.Prim("int64")):
        y = R.emit_te(lambda a, j: te.compute((a.shape[0],), lambda i: a[i, j]), x, which)
        return y


# A public kernel's signature is its callers', so its scalars stay where they are.
# prints: none PublicKernel -> tir_vars=R.shape([k])
# part: PublicKernel
# run: main(shape(7)) -> [7, 8]
@I.ir_module
class PublicKernel:
    @T.prim_func
    def count(B: T.Buffer((2,), "int64"), start: T.int64):
        for i in range(2):
            B[i] = start + i

    @R.function
    def main(start: R.Shape(["k"])):
        k = T.int64()
        return R.call_tir(PublicKernel.count, (), out_ty=R.Tensor((2,), "int64"), tir_vars=R.shape([k]))

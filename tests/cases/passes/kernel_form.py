# Calls of PrimFuncs, of other functions and of closures, and what is dropped on the way to kernel form.


# part: Kernels
# let: x, y = random(5), random(10)
# run: sizes(x, y) -> x + y[::2]
# run-fails: sizes(x, random(9)) -> dimension 0 of argument 1
# run: unknown_type(x, y) -> x + y[::2]
# run-fails: unknown_type(random(5, 1), y) -> rank
# run: strides(y.reshape(2, 5)) -> y.reshape(2, 5) + 51
# run: input_is_spared(x) -> x, x + 1
# run: in_place(x) -> x * 2, x * 2 + 1
# run: narrow_scalar(7) -> [7]
# run-fails: narrow_scalar(2**31) -> does not fit
# run-fails: padded(y.reshape(2, 5)) -> tensors are compact
@I.ir_module
class Kernels:
    @T.prim_func(private=True)
    def add_evens(a: T.handle, b: T.handle, c: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n,))
        B = T.match_buffer(b, (n * 2,))
        C = T.match_buffer(c, (n,))
        for i in range(n):
            C[i] = A[i] + B[i * 2]

    @T.prim_func(private=True)
    def add_layout(a: T.handle, B: T.Buffer((2, 5))):
        outer, inner = T.int32(), T.int32()
        A = T.match_buffer(a, (2, 5), strides=[outer, inner], offset_factor=1)
        for i, j in T.grid(2, 5):
            B[i, j] = A[i, j] + T.Cast("float32", outer * 10 + inner + A.elem_offset)

    @T.prim_func(private=True)
    def scribble(A: T.Buffer((5,)), B: T.Buffer((5,))):
        for i in range(5):
            A[i] += T.float32(1)
            B[i] = A[i]

    @T.prim_func(private=True)
    def increment(A: T.Buffer((5,))):
        for i in range(5):
            A[i] += T.float32(1)

    @T.prim_func(private=True)
    def fill(value: T.int32, B: T.Buffer((1,), "int32")):
        B[0] = value

    @T.prim_func
    def padded(a: T.handle):
        A = T.match_buffer(a, (2, 5), strides=[8, 1])
        A[1, 0] = T.float32(0)

    @R.function
    def sizes(x: R.Tensor(("n",), "float32"), y: R.Tensor(("m",), "float32")):
        n = T.int64()
        return R.call_tir(Kernels.add_evens, (x, y), out_ty=R.Tensor((n,), "float32"))

    @R.function
    def unknown_type(x: R.Tensor(), y: R.Tensor(ndim=1)):
        return R.call_tir(Kernels.add_evens, (x, y), out_ty=R.Tensor((5,), "float32"))

    @R.function
    def strides(x: R.Tensor((2, 5), "float32")):
        return R.call_tir(Kernels.add_layout, (x,), out_ty=R.Tensor((2, 5), "float32"))

    @R.function
    def input_is_spared(x: R.Tensor((5,), "float32")):
        y = R.call_tir(Kernels.scribble, (x,), out_ty=R.Tensor((5,), "float32"))
        return (x, y)

    @R.function
    def in_place(x: R.Tensor((5,), "float32")):
        doubled = x + x
        result = R.call_tir_inplace(Kernels.increment, (x + x,), [0], out_ty=R.Tensor((5,), "float32"))
        return (doubled, result)

    @R.function
    def narrow_scalar(k: R.Prim("int64")):
        return R.call_tir(Kernels.fill, (k,), out_ty=R.Tensor((1,), "int32"))


# Calls are inlined with the sizes of their arguments, but for recursive ones.
# omits: kernels Calls -> def normalize(
# prints: kernels Calls -> def recursive_closure_repeat(
# part: Calls
# run: two_sizes(x, y) -> x - x.max(), y - y.max()
# run: closures(x) -> np.concatenate([x * x, x]) + 5
# run: recursive_closure(x, 3) -> x**4
# run: bounded(x) -> x
# run-fails: bounded(y) -> 8
# run: size_in_each_branch(np.True_, x, y) -> [5]
# run: size_in_each_branch(np.False_, x, y) -> [10]
@I.ir_module
class Calls:
    @R.function(private=True)
    def normalize(v: R.Tensor(("k",), "float32")):
        return v - R.max(v)

    @R.function(private=True)
    def short(v: R.Tensor(("k",), "float32")):
        R.func_attr({"tir_var_upper_bound": {"k": 8}})
        return v

    @R.function
    def two_sizes(x: R.Tensor((5,), "float32"), y: R.Tensor(("n",), "float32")):
        return (Calls.normalize(x), Calls.normalize(y))

    @R.function
    def bounded(x: R.Tensor(("n",), "float32")):
        return Calls.short(x)

    @R.function
    def closures(x: R.Tensor(("n",), "float32")):
        n = T.int64()

        @R.function
        def append(v: R.Tensor(("m",), "float32")):
            return R.concat((v, x))

        @R.function
        def shift(v: R.Tensor((n,), "float32")):
            return append(v) + R.astype(R.shape_to_tensor(R.shape([n])), "float32")

        return shift(x * x)

    @R.function
    def recursive_closure(x: R.Tensor((5,), "float32"), times: R.Prim("int64")):
        @R.function
        def repeat(left: R.Prim("int64")) -> R.Tensor((5,), "float32"):
            if left > 0:
                y = repeat(left - 1) * x
            else:
                y = x
            return y

        return repeat(times)

    @R.function
    def size_in_each_branch(first: R.Tensor((), "bool"), x: R.Tensor(ndim=1), y: R.Tensor(ndim=1)):
        n = T.int64()
        if first:
            known = R.match_cast(x, R.Tensor((n,)))
            size = R.shape_to_tensor(R.shape([n]))
        else:
            known = R.match_cast(y, R.Tensor((n,)))
            size = R.shape_to_tensor(R.shape([n]))
        return size


# What nothing uses goes, but checks and effects stay.
# omits: kernels Dead -> exp
# omits: kernels Dead -> unreached
# part: Dead
# run: main(x, np.True_) -> -x
# run-fails: main(y, np.True_) -> 5
# run-fails: main(x, np.False_) -> stop here
@I.ir_module
class Dead:
    @R.function(private=True)
    def unreached(x: R.Tensor((5,), "float32")):
        return x

    @R.function(pure=False)
    def main(x: R.Tensor(("n",), "float32"), fine: R.Tensor((), "bool")):
        unused = R.exp(x)
        checked = R.match_cast(x, R.Tensor((5,), "float32"))
        if fine:
            ignored = R.exp(unused)
        else:
            R.assert_op(fine, format="stop here")
            ignored = x
        if fine:
            pure = R.exp(x)
        else:
            pure = x
        return R.negative(x)


@I.ir_module
class WrongOnceInlined:
    @T.prim_func(private=True)
    def kernel(A: T.Buffer((4,)), B: T.Buffer((1,))):
        B[0] = A[3]

    @R.function(private=True)
    def last(v: R.Tensor(("n",), "float32")):
        y = R.call_tir(WrongOnceInlined.kernel, (v,), out_ty=R.Tensor((1,), "float32"))  # error[build]: parameter 'A'
        return y

    @R.function
    def main(x: R.Tensor((3,), "float32")):
        return WrongOnceInlined.last(x)


# A PrimFunc that is called directly writes to its argument, even one whose first value is known when building.
# part: Direct
# run: known_at_first() -> [0] * 4, [2] * 4, [2] * 4, [0] * 4
# run: through_a_view() -> [1, 1, 1, 1, 0, 0]
# run: with_a_result() -> [3] * 4, 5
# run: result_ignored() -> [3] * 4
@I.ir_module
class Direct:
    @T.prim_func(private=True)
    def increment(A: T.Buffer((4,))):
        for i in range(4):
            A[i] += T.float32(1)

    @T.prim_func(private=True)
    def fill(A: T.Buffer((4,))) -> T.int32:
        for i in range(4):
            A[i] = T.float32(3)
        return 5

    @R.function(pure=False)
    def known_at_first():
        z = R.zeros((4,), "float32")
        before = z + z
        Direct.increment(z)
        between = z + z
        Direct.increment(z)
        return (before, between, z, R.zeros((4,), "float32"))

    @R.function(pure=False)
    def through_a_view():
        z = R.zeros((6,), "float32")
        Direct.increment(R.memory.view(z, R.shape([4])))
        return R.abs(z)

    @R.function(pure=False)
    def with_a_result():
        z = R.builtin.alloc_tensor(R.shape([4]), "float32", 0)
        status = Direct.fill(z)
        return (z, status)

    @R.function
    def result_ignored():
        return R.call_tir(Direct.fill, (), R.Tensor((4,), "float32"))


@I.ir_module
class WritesToAConstant:
    @T.prim_func(private=True)
    def clear(A: T.Buffer((1,))):
        A[0] = T.float32(0)

    @R.function(pure=False)
    def main():
        z = R.const([1], "float32")
        WritesToAConstant.clear(z)  # error[build]: which is a constant
        return z


# A call is inlined even if it passes functions, or if only the running program can tell the callee's sizes.
# omits: kernels Inlined -> Module.
# part: Inlined
# run: twice(x) -> x * x * x
# run: late_sizes(np.arange(4), np.arange(3)) -> [0, 1, 2, 3, 0, 1, 2]
# run-fails: late_sizes(np.arange(4), np.arange(2)) -> is 4, but must be 3
@I.ir_module
class Inlined:
    @R.function
    def twice(x: R.Tensor((5,), "float32")):
        @R.function
        def scale(v: R.Tensor((5,), "float32")):
            return v * x

        @R.function
        def compose(f: R.Callable((R.Tensor((5,), "float32"),), R.Tensor((5,), "float32"))):
            return f(scale(x))

        return compose(scale)

    @R.function(private=True)
    def join(a: R.Tensor(("k + 1",), "int64"), b: R.Tensor(("k",), "int64")):
        return R.concat((a, b))

    @R.function
    def late_sizes(a: R.Tensor(dtype="int64", ndim=1), b: R.Tensor(dtype="int64", ndim=1)):
        return Inlined.join(a, b)

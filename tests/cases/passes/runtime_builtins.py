# `lower-runtime-builtin` writes a view out as a call of the runtime, and `legalize-ops` leaves it alone.
# after: lower-runtime-builtin Views Lowered
# after: legalize-ops Views Views
# let: x = np.arange(24, dtype="float32")
# let: results = x.reshape(4, 6), x.view("int32"), x, x[4:10].view("uint16").reshape(3, 4)
# part: Lowered
# run: main(x) -> *results
# run: loose(x) -> x[:6].reshape(2, 3)


@I.ir_module
class Views:
    @R.function
    def main(x: R.Tensor((24,), "float32")):
        reshaped = R.memory.view(x, shape=R.shape([4, 6]))
        retyped = R.memory.view(x, dtype=R.dtype("int32"))
        same = R.memory.view(x, relative_byte_offset=R.prim_value(0))
        moved = R.memory.view(x, R.shape([3, 4]), R.dtype("uint16"), R.prim_value(16))
        return (reshaped, retyped, same, moved)

    @R.function
    def loose(x: R.Tensor(dtype="float32")):
        y = R.memory.view(x, shape=R.shape([2, 3]))
        return y


VIEW = R.ExternFunc("runtime.TVMTensorCreateView", R.Callable(derive_func="tvm.relax.type.infer_view_ty", purity=True))


@I.ir_module
class Lowered:
    @R.function
    def main(x: R.Tensor((24,), "float32")):
        reshaped = VIEW(x, R.shape([4, 6]), R.dtype("float32"), R.prim_value(0))
        retyped = VIEW(x, R.shape([24]), R.dtype("int32"), R.prim_value(0))
        same = VIEW(x, R.shape([24]), R.dtype("float32"), R.prim_value(0))
        moved = VIEW(x, R.shape([3, 4]), R.dtype("uint16"), R.prim_value(16))
        return (reshaped, retyped, same, moved)

    @R.function
    def loose(x: R.Tensor(dtype="float32")):
        y = VIEW(x, R.shape([2, 3]), R.dtype("float32"), R.prim_value(0))
        return y


@I.ir_module
class UnknownShape:
    @R.function
    def main(x: R.Tensor(dtype="float32")):
        y = R.memory.view(x, dtype=R.dtype("int32"))  # error[lower-runtime-builtin]: must state the shape
        return y

"""What TVM's passes and importers print, and what its older releases wrote."""

# let: x = random(3, 5); order = np.argsort(-x, 0, kind="stable"); top = np.argsort(-x, 1)[:, :2].astype("int32")
# run: ordered(x, np.zeros((3, 5), "int64"), x) -> x, order, np.sort(x, 1)
# run: greatest(x, x[:, :2], top * 0) -> x, np.take_along_axis(x, top, 1), top
# run: runtime_calls(np.float32([2, 0, 2, 1]), np.array(True)) -> [[0, 2, 3]], [0, 1, 2], [[2, 0], [2, 1]], [4]
# run-fails: runtime_calls(np.float32([2, 0, 2, 1]), np.array(False)) -> refused 4
# run: counts_down() -> [18, 14, 10, 6, 2]
# run: old_table(np.float32([-1, 2, -3])) -> [10, 40, 90]
# run: stops_early(np.int32([0, 0, 0])) -> [1, 1, 0]
def array(buffer):
    return T.tvm_stack_make_array(
        buffer.data, T.tvm_stack_make_shape(*buffer.shape), 0, 2, T.Cast(buffer.dtype, 0), T.int64(0)
    )


@I.ir_module
class Module:
    @T.prim_func
    def ordered(x: T.Buffer(("n", "m")), order: T.Buffer(("n", "m"), "int64"), values: T.Buffer(("n", "m"))):
        T.call_packed("tvm.contrib.sort.argsort", array(x), array(order), 0, T.bool(False))
        T.call_packed("tvm.contrib.sort.sort", array(x), array(values), -1, 1)

    @T.prim_func
    def greatest(x: T.Buffer((3, 5)), values: T.Buffer((3, 2)), places: T.Buffer((3, 2), "int32")):
        T.call_packed("tvm.contrib.sort.topk", array(x), array(values), array(places), 2, -1, "both", T.bool(False))

    @R.function(pure=False)
    def runtime_calls(x: R.Tensor((4,), "float32"), allowed: R.Tensor((), "bool")):
        R.call_packed("relax.run.assert_op", allowed, R.str("refused {}"), R.prim_value(4), ty_args=(R.Tuple,))
        places = R.call_pure_packed("relax.run.nonzero", x, ty_args=R.Tensor(dtype="int64", ndim=2))
        values = R.call_pure_packed("relax.run.unique", x, True, False, False, False, ty_args=R.Tensor(ndim=1))
        square = R.call_pure_packed("vm.builtin.reshape", x, R.shape([2, 2]), ty_args=R.Tensor((2, 2), "float32"))
        return (places, values, square, R.call_pure_packed("vm.builtin.shape_of", x, ty_args=R.Shape(ndim=1)))

    @R.function
    def counts_down() -> R.Tensor((6,), "int64"):
        odd: R.Tensor((6,), "int64") = R.arange(9, 0, -2, dtype="int64")
        even: R.Tensor((6,), "int64") = R.add(odd, odd)
        return even

    @T.prim_func
    def old_table(x: T.Buffer((3,))):
        data = T.allocate_const([10, 20, 30], "float32", [3])
        table = T.Buffer((3,), "float32", data=data)
        for i in range(3):
            x[i] = table[i] * T.call_llvm_pure_intrin("float32", "llvm.fabs", T.uint32(1), x[i])

    @T.prim_func
    def stops_early(x: T.Buffer((3,), "int32")):
        for i in range(3):
            if i == 2:
                return 0
            x[i] = 1

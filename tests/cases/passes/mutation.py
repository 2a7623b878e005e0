# A direct call changes its argument and no other tensor, however the kernel reaches the memory.
# let: ones = np.ones(4, "float32"); changed = np.float32([1, 7, 1, 1])
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def set_cell(pointer: T.handle("float32")):
        cell = T.decl_buffer((1,), "float32", data=pointer)
        cell[0] = 7.0

    @T.prim_func(private=True)
    def through_call(A: T.Buffer((4,), "float32")):
        Module.set_cell(T.address_of(A[1]))

    @T.prim_func(private=True)
    def through_handle(A: T.Buffer((4,), "float32")):
        pointer: T.handle("float32") = A.data
        square = T.decl_buffer((2, 2), "float32", data=pointer)
        square[0, 1] = 7.0

    @T.prim_func(private=True)
    def through_address(A: T.Buffer((4,), "float32")):
        cell = T.decl_buffer((1,), "float32", data=T.address_of(A[1]))
        cell[0] = 7.0

    # run: direct() -> changed, changed, changed, ones
    @R.function(pure=False)
    def direct():
        a = R.ones((4,), "float32")
        b = R.ones((4,), "float32")
        c = R.ones((4,), "float32")
        Module.through_call(a)
        Module.through_handle(b)
        Module.through_address(c)
        return a, b, c, R.ones((4,), "float32")

    @R.function(pure=False, private=True)
    def change(x: R.Tensor((4,), "float32")):
        Module.through_call(x)
        return x

    # run: by_closure(np.array(True)) -> changed
    @R.function(pure=False)
    def by_closure(flag: R.Tensor((), "bool")):
        a = R.ones((4,), "float32")
        if flag:
            closure = R.make_closure(Module.change, ())
        else:
            closure = R.make_closure(Module.change, ())
        _ = R.invoke_closure(closure, (a,), R.Tensor((4,), "float32"))
        return a

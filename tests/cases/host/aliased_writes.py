# A kernel that writes to a constant gets a copy of it, however it reaches the memory.
# let: x = np.array([1, 2, 3, 4], "float32")
# run: matched(x) -> x * 11
# run: declared(x) -> x * 11
# run: called(x) -> x * 11
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def through_match(X: T.Buffer((4,), "float32"), Scratch: T.Buffer((4,), "float32"), Y: T.Buffer((4,), "float32")):
        for i in range(4):
            with T.sblock("outer"):
                part = T.match_buffer(Scratch[i : i + 1], (1,), offset_factor=1)
                with T.sblock("inner"):
                    cell = T.match_buffer(part[0], (), offset_factor=1)
                    cell[()] = cell[()] + X[i]
            Y[i] = Scratch[i]

    @T.prim_func(private=True)
    def through_data(X: T.Buffer((4,), "float32"), Scratch: T.Buffer((4,), "float32"), Y: T.Buffer((4,), "float32")):
        square = T.decl_buffer((2, 2), "float32", data=Scratch.data)
        for i in range(4):
            square[i // 2, i % 2] = Scratch[i] + X[i]
            Y[i] = Scratch[i]

    @T.prim_func(private=True)
    def add_to(pointer: T.handle("float32"), value: T.float32):
        cell = T.decl_buffer((1,), "float32", data=pointer)
        cell[0] = cell[0] + value

    @T.prim_func(private=True)
    def through_call(X: T.Buffer((4,), "float32"), Scratch: T.Buffer((4,), "float32"), Y: T.Buffer((4,), "float32")):
        for i in range(4):
            Module.add_to(T.address_of(Scratch[i]), X[i])
            Y[i] = Scratch[i]

    @R.function
    def matched(x: R.Tensor((4,), "float32")):
        return R.call_tir(Module.through_match, (x, R.const([10, 20, 30, 40], "float32")), R.Tensor((4,), "float32"))

    @R.function
    def declared(x: R.Tensor((4,), "float32")):
        return R.call_tir(Module.through_data, (x, R.const([10, 20, 30, 40], "float32")), R.Tensor((4,), "float32"))

    @R.function
    def called(x: R.Tensor((4,), "float32")):
        return R.call_tir(Module.through_call, (x, R.const([10, 20, 30, 40], "float32")), R.Tensor((4,), "float32"))

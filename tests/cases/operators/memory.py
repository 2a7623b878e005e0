"""Views, explicit storage, closures and markers, run."""

# let: x = random(24); raw = x.view("uint8")
# part: Module


@I.ir_module
class Module:
    I.module_global_infos({"vdevice": [I.vdevice("llvm")]})

    # run: views(x) -> x, x.reshape(4, 6), x[12:18].reshape(2, 3), x.view("uint32")
    @R.function
    def views(x: R.Tensor((24,), "float32")):
        return (
            R.memory.view(x),
            R.memory.view(x, R.shape([4, 6])),
            R.memory.view(x, R.shape([2, 3]), relative_byte_offset=12 * 4),
            R.memory.view(x, dtype="uint32"),
        )

    # run: carve(raw) -> raw[:32].view("int64"), raw[32:].view("int16").reshape(4, 8), x[10:12]
    @R.function
    def carve(raw: R.Tensor((96,), "uint8")):
        head = R.memory.view(raw, R.shape([4]), R.dtype("int64"))
        tail = R.memory.view(raw, R.shape([4, 8]), R.dtype("int16"), R.prim_value(32))
        inner = R.memory.view(tail, R.shape([2]), R.dtype("float32"), R.prim_value(8))
        return head, tail, R.memory.ensure_zero_offset(inner)

    # run: rounded_up(x) -> x.reshape(4, 6)
    # run-fails: rounded_up(x[:23]) -> view
    @R.function
    def rounded_up(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        return R.memory.view(x, R.shape([(n + 5) // 6, 6]))

    # run: offsets(x) -> 0, 0
    @R.function
    def offsets(x: R.Tensor((24,), "float32")):
        return R.inspect.tensor_byte_offset(x), R.inspect.tensor_elem_offset(x)

    @T.prim_func(private=True)
    def double(a: T.Buffer((24,), "float32"), b: T.Buffer((24,), "float32")):
        for i in range(24):
            b[i] = a[i] * 2

    # run: by_hand(x) -> x * 4
    @R.function(pure=False)
    def by_hand(x: R.Tensor((24,), "float32")):
        storage = R.vm.alloc_storage(R.shape([128]), 0, "uint8")
        first = R.vm.alloc_tensor(storage, 32, R.shape([24]), "float32")
        R.vm.call_tir_dyn(Module.double, (x, first, R.shape([])))
        second = R.add(first, first)
        R.memory.kill_tensor(first)
        R.vm.kill_object(storage)
        return second

    # run: marked(x) -> x + x
    @R.function
    def marked(x: R.Tensor((24,), "float32")):
        y = R.hint_on_device(R.builtin.stop_lift_params(x), R.device(1, 0))
        return R.to_vdevice(R.add(y, y), "llvm")

    @R.function(private=True)
    def minus(a: R.Tensor((24,), "float32"), captured: R.Tensor((24,), "float32")):
        return R.subtract(a, captured)

    # run: closures(x) -> -x - x - x
    @R.function(pure=False)
    def closures(x: R.Tensor((24,), "float32")):
        closure = R.make_closure(Module.minus, (x,))
        once = R.invoke_pure_closure(closure, (-x,), ty_args=R.Tensor((24,), "float32"))
        return R.invoke_closure(closure, (once,), ty_args=R.Tensor((24,), "float32"))


# after: legalize-ops View View
@I.ir_module
class View:
    @R.function
    def main(x: R.Tensor((24,), "float32")):
        return R.memory.view(x, R.shape([2, 3]))

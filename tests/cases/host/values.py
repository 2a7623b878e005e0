"""Sizes, views and values whose types are known only at run time."""

# part: Messages
# run-fails: shown(np.array([[1.5, -2], [0, 65504]], "float16"), 7) -> 7 {[[1.5 -2.0] [0.0 6.55e+04]]} (2, 2) False
# run-fails: inner(np.array([1, 0], "int32")) -> inner: values.py:21: positive: values.py:17: not positive
@I.ir_module
class Messages:
    @R.function(pure=False)
    def shown(x: R.Tensor((2, 2), "float16"), k: R.Prim("int64")):
        R.assert_op(k < 0, [x, k, R.shape_of(x), R.const(False)], format="{1} {{{0}}} {2} {3:>5}")
        return x

    @T.prim_func(private=True)
    def positive(a: T.Buffer((2,), "int32"), b: T.Buffer((2,), "int32")):
        for i in range(2):
            b[i] = a[i]
            assert a[i] > 0, "not positive"

    @R.function
    def inner(x: R.Tensor((2,), "int32")):
        return R.call_tir(Messages.positive, (x,), R.Tensor((2,), "int32"))


# part: Sizes
# run: divides(7, 2) -> np.ones(3, "int8")
# run-fails: divides(7, 0) -> divided by zero
# run-fails: divides(-7, 2) -> negative size -4
# run: squares(3) -> np.ones((3, 3), "int32")
# run-fails: squares(1 << 32) -> too large
# run-fails: squares(1 << 30) -> too large
# run-fails: shorter(1) -> `result` has a negative size: (-4,)
# run: wraps(1 << 62) -> 0
# run-fails: from_data(np.array([2, -1])) -> negative size -1
# run: from_data(np.array([2, 0])) -> np.ones((2, 0), "int8")
# run-fails: together(random(2), random(3)) -> together: dimension 0 of `y` is 3, but must be 2 (n)
@I.ir_module
class Sizes:
    @R.function
    def divides(a: R.Prim("int64"), b: R.Prim("int64")):
        return R.ones((a // b,), "int8")

    @R.function
    def squares(n: R.Prim("int64")):
        return R.ones((n, n), "int32")

    @R.function
    def shorter(n: R.Prim("int64")):
        return R.shape([n - 5])

    @R.function
    def wraps(n: R.Prim("int64")):
        return R.prim_value(n * 4)

    @R.function
    def from_data(sizes: R.Tensor((2,), "int64")):
        a, b = T.int64(), T.int64()
        shape = R.match_cast(R.tensor_to_shape(sizes), R.Shape([a, b]))
        return R.ones(shape, "int8")

    @R.function
    def together(x: R.Tensor(("n",), "float32"), y: R.Tensor(("n",), "float32")):
        return x + y


# part: Unknown
# let: x = random(2, 3, 4, dtype="float16")
# run: same(x) -> x, [2, 3, 4]
# run: same(np.array(True)) -> np.array(True), np.zeros(0, "int64")
# run: fields(x, 1) -> 3, 3, 4, 2, 16, 1
# run-fails: fields(x, 3) -> rank 3 has no axis 3
# run: narrowed(np.arange(3, dtype="int32")) -> [0, 2, 4]
# run-fails: narrowed(np.arange(3)) -> has dtype int64, but must have int32
# run: any_shape(np.array([4, 5, 6])) -> [4, 5, 6]
# run: nested(x, 3, shape(1, 2)) -> [1, 2], 3, x
@I.ir_module
class Unknown:
    @R.function
    def same(x: R.Tensor):
        return (x, R.shape_of(x))

    @R.function
    def fields(x: R.Tensor, axis: R.Prim("int64")):
        return (
            R.inspect.tensor_ndim(x),
            R.inspect.tensor_shape_i(x, axis),
            R.inspect.tensor_stride_i(x, axis),
            R.inspect.tensor_dtype_code(x),
            R.inspect.tensor_dtype_bits(x),
            R.inspect.tensor_dtype_lanes(x),
        )

    @R.function
    def narrowed(x: R.Object):
        n = T.int64()
        y = R.match_cast(x, R.Tensor((n,), "int32"))
        return y + y

    @R.function
    def any_shape(x: R.Tensor(("n",), "int64")):
        return R.tensor_to_shape(x)

    @R.function
    def nested(t: R.Tuple(R.Tensor, R.Tuple(R.Prim("int32"), R.Shape(ndim=2)))):
        return (t[1][1], t[1][0], R.null_value(), t[0])


# part: Memory
# let: x = np.arange(8, dtype="float32")
# run: window(x, 2, 8) -> x[2:4] * 2
# run: window(x, 0, 32) -> x[:0]
# run-fails: window(x, 2, 28) -> a view of 8 bytes at offset 28 lies outside its source of 32 bytes
# run-fails: window(x, 2, -4) -> outside
# run-fails: window(x, (1 << 61) - 1, 8) -> too large
# run-fails: window(x, 1, (1 << 63) - 4) -> too large
# run: part_of_temporary(x) -> x[4:] * 2, x * 2
# run: old_and_new(x) -> x * 2, x * 2 + 2, x + 1, x
# run: by_hand(x) -> x + 1
@I.ir_module
class Memory:
    @R.function
    def window(x: R.Tensor((8,), "float32"), n: R.Prim("int64"), at: R.Prim("int64")):
        v = R.memory.view(x, R.shape([n]), relative_byte_offset=at)
        return v + v

    @R.function
    def part_of_temporary(x: R.Tensor((8,), "float32")):
        y = x + x
        return (R.memory.view(y, R.shape([4]), relative_byte_offset=R.prim_value(16)), y)

    @T.prim_func(private=True)
    def bump(a: T.Buffer((8,), "float32")):
        for i in range(8):
            a[i] = a[i] + 1

    @R.function
    def old_and_new(x: R.Tensor((8,), "float32")):
        y = x + x
        once = R.call_tir_inplace(Memory.bump, (y,), [0], R.Tensor((8,), "float32"))
        twice = R.call_tir_inplace(Memory.bump, (once,), [0], R.Tensor((8,), "float32"))
        return (y, twice, R.call_tir_inplace(Memory.bump, (x,), [0], R.Tensor((8,), "float32")), x)

    @T.prim_func(private=True)
    def plus_one(a: T.Buffer((8,), "float32"), b: T.Buffer((8,), "float32")):
        for i in range(8):
            b[i] = a[i] + 1

    @R.function(pure=False)
    def by_hand(x: R.Tensor((8,), "float32")):
        storage = R.memory.alloc_storage(R.shape([96]), 0, "global", "uint8")
        y = R.memory.alloc_tensor(storage, 64, R.shape([8]), "float32")
        Memory.plus_one(x, y)
        R.memory.kill_storage(storage)
        return y


@R.function
def takes_function(f: R.Callable((R.Tensor,), R.Tensor), x: R.Tensor):  # error[build]: is a function
    return x


@R.function
def enormous():
    return R.zeros((1073741824, 1073741824), "int8")  # error[build]: large

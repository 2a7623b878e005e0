"""A shape that is computed in small tensors keeps its symbolic sizes."""


# part: Known
# let: x = random(6, 8)
# run: reshaped(x) -> np.exp(x.reshape(12, 4))
# run: reshaped(x[:0]) -> np.zeros((0, 4), "float32")
# run: narrow(x) -> x.reshape(8, 6)
# run: expanded(x) -> np.broadcast_to(x, (3, 6, 8))
# run: sliced(x) -> x[1:5, ::-2]
# run: sliced(x[:1]) -> x[:0, ::-2]
# run: shorter(x) -> np.ones((4, 6), "int8")
# run-fails: shorter(x[:1]) -> a computed size is negative
# run: scaled(x) -> np.ones((4, 5), "int8")
# run: scaled(x[:3]) -> np.ones((2, 5), "int8")
# run: counted(x) -> np.arange(0, 6, 0.75, dtype="float32")
# run: chosen(x) -> -x
# run: chosen(x[:2]) -> x[:2]
# prints: kernels Known -> R.Tensor((n * 2, 4), dtype="float32") =
# omits: kernels Known -> tensor_to_
# omits: kernels Known -> shape_to_tensor
@I.ir_module
class Known:
    @R.function
    def reshaped(x: R.Tensor(("n", 8), "float32")):
        a, b = T.int64(), T.int64()
        rows = R.take(R.shape_to_tensor(R.shape_of(x)), R.const(0, "int64"), axis=0)
        doubled = R.expand_dims(rows * R.const(2, "int64"), axis=0)
        sizes = R.match_cast(R.tensor_to_shape(R.concat((doubled, R.const([4], "int64")))), R.Shape([a, b]))
        return R.exp(R.reshape(x, R.shape([a, b])))

    @R.function
    def narrow(x: R.Tensor(("n", 8), "float32")):
        sizes = R.flip(R.astype(R.shape_to_tensor(R.shape_of(x)), "int32"), axis=0)
        return R.reshape(x, R.tensor_to_shape(R.astype(sizes, "int64")))

    @R.function
    def expanded(x: R.Tensor(("n", 8), "float32")):
        wanted = R.concat((R.const([-1], "int64"), R.shape_to_tensor(R.shape_of(x))))
        sizes = R.where(R.equal(wanted, R.const(-1, "int64")), R.const(3, "int64"), wanted)
        return R.broadcast_to(x, R.tensor_to_shape(sizes))

    @R.function
    def sliced(x: R.Tensor(("n", 8), "float32")):
        end = R.shape_to_tensor(R.shape_of(x)) - R.const([1, 100], "int64")
        return R.dynamic_strided_slice(x, R.const([1, -1], "int64"), end, R.const([1, -2], "int64"))

    @R.function
    def shorter(x: R.Tensor(("n", 8), "float32")):
        return R.ones(R.tensor_to_shape(R.shape_to_tensor(R.shape_of(x)) - R.const(2, "int64")), "int8")

    @R.function
    def scaled(x: R.Tensor(("n", 8), "float32")):
        sizes = R.floor(R.astype(R.shape_to_tensor(R.shape_of(x)), "float32") * R.const(0.7, "float32"))
        return R.ones(R.tensor_to_shape(R.astype(sizes, "int64")), "int8")

    @R.function
    def counted(x: R.Tensor(("n", 8), "float32")):
        n = T.int64()
        return R.arange(0, n, 0.75)

    @R.function
    def chosen(x: R.Tensor(("n", 8), "float32")):
        if R.greater(R.prod(R.shape_to_tensor(R.shape_of(x))), R.const(20, "int64")):
            y = R.negative(x)
        else:
            y = x
        return y


# Only the size that depends on data is new, and it is one size wherever it turns up.
# part: FromData
# run: main(x, np.array([3])) -> np.ones((6, 3), "float32") + np.ones(3, "float32")
# run-fails: main(x, np.array([-3])) -> negative size -3
# run: sliced(x, np.array([2])) -> np.exp(x[:, :2])
# run: scalar(np.array([[-4]], "int8")) -> np.arange(-4, 2)
# prints: kernels FromData -> R.Tensor((n, size_1), dtype="float32") =
# omits: kernels FromData -> R.Tensor((T.min(n,
# omits: kernels FromData -> cannot be broadcast
@I.ir_module
class FromData:
    @R.function
    def main(x: R.Tensor(("n", 8), "float32"), count: R.Tensor((1,), "int64")):
        rows = R.strided_slice(R.shape_to_tensor(R.shape_of(x)), [0], [0], [1])
        matrix = R.ones(R.tensor_to_shape(R.concat((rows, count))), "float32")
        return matrix + R.ones(R.tensor_to_shape(count), "float32")

    @R.function
    def sliced(x: R.Tensor(("n", 8), "float32"), count: R.Tensor((1,), "int64")):
        end = R.concat((R.const([2**62], "int64"), count))
        return R.exp(R.dynamic_strided_slice(x, R.const([0, 0], "int64"), end, R.const([1, 1], "int64")))

    @R.function
    def scalar(first: R.Tensor((1, 1), "int8")):
        start = R.tensor_to_scalar(first)
        return R.arange(start, 2)


# What a kernel may have written to is no longer known.
# part: Written
# run: main(x) -> np.ones((2, 8), "int8")
@I.ir_module
class Written:
    @T.prim_func(private=True)
    def overwrite(sizes: T.Buffer((2,), "int64")):
        sizes[0] = T.int64(2)

    @R.function(pure=False)
    def main(x: R.Tensor(("n", 8), "float32")):
        sizes = R.shape_to_tensor(R.shape_of(x))
        Written.overwrite(sizes)
        return R.ones(R.tensor_to_shape(sizes), "int8")


# A weight's values stay out of the code, so that new ones compile nothing.
# part: Weighted
# weights: {"sizes": np.array([4, 12])}
# run: main(x) -> x.reshape(4, 12)
@I.ir_module
class Weighted:
    @R.function
    def main(x: R.Tensor((6, 8), "float32"), sizes: R.Tensor((2,), "int64")):
        return R.reshape(x, R.tensor_to_shape(sizes))


@R.function
def not_one_integer(x: R.Tensor((2,), "int64")):
    return R.tensor_to_scalar(x)  # error: the tensor must hold one integer or one bool


# What kernels use of the sizes is one stage, or a literal, however it was computed.
# part: Used
# run: main(x) -> x * np.sqrt(np.float32(8)), np.array([42, 72])
# prints: kernels,plan Used -> * T.float32(2.828427)
# prints: kernels Used -> T.Select(i0 == 0, n + n * n, T.int64(72))
# omits: kernels Used -> sqrt(
@I.ir_module
class Used:
    @R.function
    def main(x: R.Tensor(("n", 8), "float32")):
        sizes = R.shape_to_tensor(R.shape_of(x))
        scale = R.sqrt(R.astype(R.take(sizes, R.const(1, "int64"), axis=0), "float32"))
        return (x * scale, sizes * sizes + sizes)


# Sizes that are broadcast together again and again make one new size.
# part: Masked
# let: a = random(5); b = random(5)
# run: main(a, b) -> (a + b) * b + (a + b) - a
# run: main(a[:1], b) -> (a[0] + b) * b + (a[0] + b) - a[0]
# run: main(a, b[:1]) -> (a + b[0]) * b[0] + (a + b[0]) - a
# run-fails: main(a, b[:2]) -> cannot be broadcast
# omits: kernels Masked -> size_1: R.Prim
@I.ir_module
class Masked:
    @R.function
    def main(x: R.Tensor(("n",), "float32"), mask: R.Tensor(("m",), "float32")):
        y = x + mask
        return R.negative(x) + (y * mask + y)


# Only a 0 that is written out copies the old size.
# part: Zero
# run: computed(random(0, 3, 4)) -> np.zeros((3, 4, 0), "float32")
# run-fails: computed(random(4, 3, 4)) -> another number of elements
# run: inlined(random(0, 3, 4)) -> np.zeros((3, 4, 0), "float32")
# run-fails: inlined(random(4, 3, 4)) -> another number of elements
@I.ir_module
class Zero:
    @R.function
    def computed(x: R.Tensor(("n", 3, 4), "float32")):
        return R.reshape(x, R.tensor_to_shape(R.const([3, 4, 0], "int64")))

    @R.function(private=True)
    def shaped(x: R.Tensor(("n", 3, 4), "float32"), sizes: R.Shape(["k"])):
        k = T.int64()
        return R.reshape(x, (3, 4, k))

    @R.function
    def inlined(x: R.Tensor(("n", 3, 4), "float32")):
        return Zero.shaped(x, R.shape([0]))

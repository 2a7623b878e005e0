"""What operators decide, and refuse, only when they run."""

# let: x = random(10); column = random(3, 1); row = random(1, 4); matrix = random(3, 4)


@I.ir_module
class Module:
    # run: broadcast(column, row) -> column + row
    # run: broadcast(matrix, column) -> matrix + column
    # run: broadcast(matrix, matrix) -> matrix + matrix
    # run-fails: broadcast(matrix, random(2, 4)) -> cannot be broadcast
    @R.function
    def broadcast(a: R.Tensor(("m", "n"), "float32"), b: R.Tensor(("p", "q"), "float32")):
        return R.add(a, b)

    # run: multiply(column, row) -> column @ row
    # run-fails: multiply(row, column) -> the inner sizes differ
    @R.function
    def multiply(a: R.Tensor("float32", ndim=2), b: R.Tensor("float32", ndim=2)):
        return R.matmul(a, b)

    # run: reshape(x, shape(5, 2)) -> x.reshape(5, 2)
    # run-fails: reshape(x, shape(5, 3)) -> another number of elements
    @R.function
    def reshape(x: R.Tensor((10,), "float32"), sizes: R.Shape(ndim=2)):
        return R.reshape(x, sizes)

    # run: join(column, matrix) -> np.hstack([column, matrix])
    # run-fails: join(row, matrix) -> sizes differ
    @R.function
    def join(a: R.Tensor("float32", ndim=2), b: R.Tensor("float32", ndim=2)):
        pair = (a, b)
        return R.concat(pair, axis=1)

    # run: symbolic_axis(x) -> x[1:3], x[1:8:3], x[-4:], x[:-4:-1]
    # run: symbolic_axis(x[:2]) -> x[1:2], x[1:2], x[:2], x[1::-1]
    # run: symbolic_axis(x[:0]) -> [], [], [], []
    @R.function
    def symbolic_axis(x: R.Tensor(("n",), "float32")):
        return (
            R.strided_slice(x, [0], [1], [3]),
            R.strided_slice(x, [0], [1], [8], [3]),
            R.strided_slice(x, [0], [-4], [2**63 - 1]),
            R.strided_slice(x, [0], [2**63 - 1], [-4], [-1]),
        )

    # run: symbolic_bounds(x, 2, 9, 3) -> x[2:9:3]
    # run: symbolic_bounds(x, -3, 99, 1) -> x[-3:]
    # run: symbolic_bounds(x, 99, -99, -4) -> x[::-4]
    # run: symbolic_bounds(x, 7, 2, 1) -> []
    # run: symbolic_bounds(x, 2**63 - 1, -2**63, -2**63) -> x[-1:]
    # run: symbolic_bounds(x, 2**63 - 1, -2**63, 2**63 - 1) -> []
    # run-fails: symbolic_bounds(x, 2, 9, 0) -> a stride is zero
    @R.function
    def symbolic_bounds(x: R.Tensor((10,), "float32"), begin: T.int64, end: T.int64, stride: T.int64):
        return R.strided_slice(x, [0], [begin], [end], [stride])

    # run: assumed(x, shape(7)) -> x[7:9]
    # run-fails: assumed(x, shape(9)) -> out of bounds
    @R.function
    def assumed(x: R.Tensor((10,), "float32"), where: R.Shape(["k"])):
        k = T.int64()
        return R.strided_slice(x, [0], [k], [k + 2], assume_inbound=True)

    # run: bounds_in_tensors(x, *np.int64([[-2], [-2**63], [-3]])) -> x[-2::-3]
    # run: bounds_in_tensors(x, *np.int64([[1], [2**63 - 1], [2**63 - 1]])) -> x[1:2]
    # run-fails: bounds_in_tensors(x, *np.int64([[0], [5], [0]])) -> stride of zero
    @R.function
    def bounds_in_tensors(
        x: R.Tensor((10,), "float32"),
        begin: R.Tensor((1,), "int64"),
        end: R.Tensor((1,), "int64"),
        stride: R.Tensor((1,), "int64"),
    ):
        return R.dynamic_strided_slice(x, begin, end, stride)

    # run: take(x, np.int32([-10, 9])) -> x[[0, 9]]
    # run-fails: take(x, np.int32([0, 10])) -> index is out of range
    # run-fails: take(x, np.int32([-11, 0])) -> index is out of range
    @R.function
    def take(x: R.Tensor((10,), "float32"), indices: R.Tensor((2,), "int32")):
        return R.take(x, indices)

    # run-fails: divide(np.int32([1, 0])) -> divided by zero
    @R.function
    def divide(x: R.Tensor((2,), "int32")):
        return R.floor_mod(x, x)

    # run: argmax(x) -> x.argmax()
    # run-fails: argmax(x[:0]) -> an empty axis
    @R.function
    def argmax(x: R.Tensor(("n",), "float32")):
        return R.argmax(x)

    # run: count(-3, 8, 4, 0.75) -> [-3, 1, 5], [0, 0.75, 1.5]
    # run: count(8, -3, -5, -1.0) -> [8, 3, -2], []
    # run-fails: count(0, 1, 0, 1.0) -> the step is zero
    @R.function
    def count(start: T.int64, end: T.int64, step: T.int64, fraction: T.float64):
        return R.arange(start, end, step), R.arange(0, 2, fraction)

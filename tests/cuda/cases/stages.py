"""Each schedule for stages, at sizes that are not multiples of its tiles."""


@I.ir_module
class Elementwise:
    # part: Elementwise
    # let: x, b = random(132, 516), random(516)
    # run: wide(x, b) -> np.maximum(x + b, 0), x.astype("float16")
    @R.function
    def wide(x: R.Tensor((132, 516), "float32"), b: R.Tensor((516,), "float32")):
        return R.nn.relu(R.add(x, b)), R.astype(x, "float16")

    # A view that starts one element in is not aligned for wide loads.
    # let: x = random(70001)
    # run: shifted(x) -> x[1:] * x[1:]
    @R.function
    def shifted(x: R.Tensor((70001,), "float32")):
        tail = R.memory.view(x, R.shape([70000]), relative_byte_offset=4)
        return R.multiply(tail, tail)

    # let: x = random(5, 7)
    # run: symbolic(x) -> np.sin(x.T.astype("float64"))
    # run: symbolic(x[:0]) -> np.zeros((7, 0))
    @R.function
    def symbolic(x: R.Tensor(("n", "m"), "float32")):
        return R.sin(R.astype(R.permute_dims(x), "float64"))

    # let: x = random(70, 45)
    # run: transposed(x, x.T.copy()) -> x.T * 2
    @R.function
    def transposed(x: R.Tensor((70, 45), "float32"), y: R.Tensor((45, 70), "float32")):
        return R.add(R.permute_dims(x), y)


@I.ir_module
class Reductions:
    # part: Reductions
    # tolerance: 1e-4 1e-4
    # let: x = random(37, 1100)
    # run: axes(x) -> x.sum(1), x.max(0), x.argmin(1)
    @R.function
    def axes(x: R.Tensor((37, 1100), "float32")):
        return R.sum(x, axis=1), R.max(x, axis=0), R.argmin(x, axis=1)

    # let: x = random(150001, dtype="int64", low=-(2**40), high=2**40)
    # run: in_parts(x) -> x.sum()
    @R.function
    def in_parts(x: R.Tensor((150001,), "int64")):
        return R.sum(x)

    # let: x = random(3, 200); x[1, 77] = nan
    # run: symbolic(x) -> x.min(1), x.sum(0)
    @R.function
    def symbolic(x: R.Tensor(("n", "m"), "float32")):
        return R.min(x, axis=1), R.sum(x, axis=0)

    # let: x, g = random(9, 700), random(700)
    # let: e = np.exp(x - x.max(1, keepdims=True))
    # let: normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + np.float32(1e-5))
    # run: rows(x, g) -> e / e.sum(1, keepdims=True), normal * g + g
    @R.function
    def rows(x: R.Tensor((9, 700), "float32"), g: R.Tensor((700,), "float32")):
        return R.nn.softmax(x), R.nn.layer_norm(x, g, g, axes=[1])

    # let: x, w = random(1, 40), random(40, 24)
    # let: e = np.exp(np.tanh(x @ w) @ w.T)
    # run: small(x, w) -> e / e.sum()
    @R.function
    def small(x: R.Tensor((1, 40), "float32"), w: R.Tensor((40, 24), "float32")):
        return R.nn.softmax(R.matmul(R.tanh(R.matmul(x, w)), R.permute_dims(w)))


@I.ir_module
class Products:
    # part: Products
    # tolerance: 1e-3 1e-3
    # let: a, b, c = random(3, 37, 21), random(3, 21, 70), random(70)
    # run: batched(a, b, c) -> np.tanh(a @ b + c)
    @R.function
    def batched(a: R.Tensor((3, 37, 21), "float32"), b: R.Tensor((3, 21, 70), "float32"), c: R.Tensor((70,), "float32")):
        return R.tanh(R.add(R.matmul(a, b), c))

    # let: a, b = random(20, 1003), random(33, 1003)
    # run: deep(a, b) -> np.maximum(a @ b.T, 0)
    @R.function
    def deep(a: R.Tensor((20, 1003), "float32"), b: R.Tensor((33, 1003), "float32")):
        return R.nn.relu(R.matmul(a, R.permute_dims(b)))

    # let: a, b = random(1410, 12), random(12, 1284)
    # run: large(a, b) -> a @ b
    @R.function
    def large(a: R.Tensor((1410, 12), "float32"), b: R.Tensor((12, 1284), "float32")):
        return R.matmul(a, b)

    # let: a, b = random(41, 19, dtype="int32", low=-99, high=99), random(19, 9, dtype="int32", low=-99, high=99)
    # run: symbolic(a, b) -> a @ b
    # run: symbolic(a[:, :0], b[:0]) -> np.zeros((41, 9), "int32")
    @R.function
    def symbolic(a: R.Tensor(("m", "k"), "int32"), b: R.Tensor(("k", "n"), "int32")):
        return R.matmul(a, b)

    # let: w, x, y = random(50, 300), random(300), random(50)
    # run: vectors(w, x, y) -> w @ x, y @ w
    @R.function
    def vectors(w: R.Tensor((50, 300), "float32"), x: R.Tensor((300,), "float32"), y: R.Tensor((50,), "float32")):
        return R.matmul(w, x), R.matmul(y, w)

    # let: x, w = random(2, 5, 9, 11), random(12, 5, 3, 3)
    # let: windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    # run: convolution(x, w) -> np.einsum("nchwij,ocij->nohw", windows[:, :, ::2, ::2], w)
    @R.function
    def convolution(x: R.Tensor((2, 5, 9, 11), "float32"), w: R.Tensor((12, 5, 3, 3), "float32")):
        return R.nn.conv2d(x, w, strides=[2, 2], padding=[1, 1])

    # Small integers are exact in both narrow types.
    # tolerance: 0 0
    # let: a, b = (random(*sizes, dtype="int8", low=-4, high=5).astype("float16") for sizes in [(45, 72), (72, 50)])
    # run: halves(a, b) -> a.astype("float32") @ b
    # run: brains(a.astype("float32"), b.T.astype("float32")) -> a.astype("float32") @ b
    @R.function
    def halves(a: R.Tensor((45, 72), "float16"), b: R.Tensor((72, 50), "float16")):
        return R.matmul(a, b, out_dtype="float32")

    @R.function
    def brains(a: R.Tensor((45, 72), "bfloat16"), b: R.Tensor((50, 72), "bfloat16")):
        return R.matmul(a, R.permute_dims(b), out_dtype="float32")

    # let: a, b = (random(*sizes, dtype="int8", low=-4, high=5).astype("float16") for sizes in [(1410, 16), (16, 1288)])
    # run: large_halves(a, b) -> (a.astype("float32") @ b.astype("float32")).astype("float16")
    @R.function
    def large_halves(a: R.Tensor((1410, 16), "float16"), b: R.Tensor((16, 1288), "float16")):
        return R.matmul(a, b)

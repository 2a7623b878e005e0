# Results that a quicker way to compute would get wrong.

# let: tenths = lambda *shape: np.full(shape, 0.1, "float32")
# let: N = 1_500_001


@I.ir_module
class Sums:
    @R.function
    def columns(x: R.Tensor(("n", "h", "w", 3), "float32")):
        return R.mean(x, axis=[1, 2]), R.variance(x, axis=[1, 2])

    @R.function
    def rows(x: R.Tensor(("n", "m"), "float32"), gamma: R.Tensor(("m",), "float32")):
        return R.sum(x, axis=1), R.nn.log_softmax(x), R.nn.rms_norm(x, gamma, epsilon=0.0), R.cumsum(x, axis=1)

    @R.function
    def pool(x: R.Tensor(("n", 1, "h", "w"), "float32")):
        return R.nn.adaptive_avg_pool2d(x, (2, 1))

    @R.function
    def product(a: R.Tensor(("n", "k"), "float32"), b: R.Tensor(("k", 9), "float32")):
        return R.matmul(a, b)

    @T.prim_func
    def written(x: T.handle, total: T.Buffer((1,), "float32")):
        n = T.int64()
        X = T.match_buffer(x, (n,), "float32")
        for i, k in T.grid(1, n):
            with T.sblock("sum"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    total[vi] = T.float32(0)
                total[vi] = total[vi] + X[vk]


# part: Sums
# tolerance: 1e-5 1e-9
# run: columns(tenths(1, 701, 1000, 3)) -> tenths(1, 3), 0 * tenths(1, 3)
# run: columns(tenths(2, 200_000, 2, 3)) -> tenths(2, 3), 0 * tenths(2, 3)
# run: rows(tenths(1, N), tenths(N)) -> [N / 10], np.full((1, N), -np.log(N), "f"), tenths(1, N),
#   np.arange(1, N + 1, dtype="f")[None] / 10
# run: rows(tenths(2, 0), tenths(0)) -> [0, 0], ..., ..., ...
# run: pool(tenths(1, 1, 1501, 1000)) -> tenths(1, 1, 2, 1)
# run: product(tenths(5, 200_001), tenths(200_001, 9)) -> np.full((5, 9), 2000.01, "f")
# run: written(tenths(N), tenths(1)) -> ..., [N / 10]
# options: --target c
# run: columns(tenths(1, 701, 1000, 3)) -> tenths(1, 3), 0 * tenths(1, 3)
# run: product(tenths(5, 200_001), tenths(200_001, 9)) -> np.full((5, 9), 2000.01, "f")
# run: written(tenths(N), tenths(1)) -> ..., [N / 10]


@I.ir_module
class Exact:
    @R.function
    def mean(x: R.Tensor((16, 41), "float32"), y: R.Tensor((16, 41), "float32")):
        return R.mean(x * y, axis=[1]), R.matmul(x, R.permute_dims(y)) / R.const(41, "float32")

    @R.function
    def scaled(x: R.Tensor((4, 8), "float32"), s: R.Tensor((4, 1), "float32"), y: R.Tensor((8, 8), "float32")):
        return R.matmul(x * s, y)

    @R.function
    def lookup(x: R.Tensor((64, 256), "float32"), table: R.Tensor((256, 256), "float32")):
        return R.matmul(x, table)

    @R.function
    def scatters(x: R.Tensor((2,), "float16"), i: R.Tensor((5000,), "int64"), u: R.Tensor((5000,), "float16")):
        return (
            R.scatter_elements(x, i, u, reduction="add"),
            R.scatter_nd(x, R.expand_dims(i, 1), u, reduction="add"),
            R.index_put(x, (i,), u, accumulate=True),
        )


# part: Exact
# options:
# tolerance: 0 0
# let: ids = random(256, 256, dtype="int32", low=1, high=1000).astype("f")
# weights: {"table": ids}
# run: mean(np.ones((16, 41), "f"), np.ones((16, 41), "f")) -> np.ones(16, "f"), np.ones((16, 16), "f")
# run: scaled(np.full((4, 8), 2.0**100, "f"), np.full((4, 1), 2.0**-100, "f"), np.full((8, 8), 2.0**100, "f"))
#   -> np.full((4, 8), 2.0**103, "f")
# run: lookup(np.eye(256, dtype="f")[::4]) -> ids[::4]
# run: scatters(np.zeros(2, "e"), np.zeros(5000, "l"), np.ones(5000, "e")) -> [5000, 0], [5000, 0], [5000, 0]


# The trips of these loops depend on each other.
@I.ir_module
class Vectorized:
    @T.prim_func
    def two_stores(A: T.Buffer((9,), "int32")):
        for i in T.vectorized(8):
            A[i] = i
            A[i + 1] = -1

    @T.prim_func
    def inner_loop(A: T.Buffer((9,), "int32")):
        for i in T.vectorized(8):
            for j in range(2):
                A[i + j] = A[i + j] * 10 + i

    @T.prim_func
    def both_stored(A: T.Buffer((9,), "int32")):
        for i in T.vectorized(8):
            A[i + 1] = A[i] + 1
            A[i] = A[i] * 2

    @T.prim_func
    def named_index(A: T.Buffer((9,), "int32")):
        for i in T.vectorized(8):
            after = T.bind(i + 1)
            A[after] = A[i] + 1

    @T.prim_func
    def other_pointer(A: T.Buffer((9,), "int32")):
        B = T.decl_buffer((8,), "int32", data=T.address_of(A[1]))
        for i in T.vectorized(8):
            B[i] = A[i] + 1


# part: Vectorized
# let: zeros = np.zeros(9, "int32")
# run: two_stores(zeros) -> [0, 1, 2, 3, 4, 5, 6, 7, -1]
# run: inner_loop(zeros) -> [0, 1, 12, 23, 34, 45, 56, 67, 7]
# run: both_stored(zeros) -> [0, 2, 4, 6, 8, 10, 12, 14, 8]
# run: named_index(zeros) -> [0, 1, 2, 3, 4, 5, 6, 7, 8]
# run: other_pointer(zeros) -> [0, 1, 2, 3, 4, 5, 6, 7, 8]

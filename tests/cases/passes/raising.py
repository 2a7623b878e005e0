# Plain loop nests are raised to stages; any that stages would compute differently stay loops.


# prints: kernels Raised -> T.stage(
# omits: kernels Raised -> in range(4):
# omits: kernels Raised -> T.grid(
# part: Raised
# let: a, b, out, row = random(4, 6), random(6, 4), np.zeros((4, 4), "float32"), np.zeros(4, "float32")
# run: blocks(a, b, out) -> a, b, a @ b
# run: init_between_loops(a, b, out) -> a, b, a @ b + 1
# run: init_in_its_own_nest(a, b, out) -> a, b, (a @ b + 2) * 3
# run: scalar_accumulator(a, row) -> a, np.sqrt((a * a).sum(1))
# run: two_results(a, row, row) -> a, a.max(1), a.prod(1)
# run: conditions(a, row) -> a, np.where([1, 0, 1, 0], (a * (a > 0)).sum(1), -1).astype("float32")
# run: triangle(out + 1, row) -> out + 1, [1, 2, 3, 4]
# run: offset_loop(row + 1, row) -> row + 1, [3, 4, 5, 6]
# run: symbolic(a, row) -> a, a.sum(1)
# run: symbolic(a[:, :0], row + 1) -> a[:, :0], row
# run: integers_wrap(np.zeros(4, "int32")) -> (np.arange(4) * 1500000000).astype("int32")
@I.ir_module
class Raised:
    @T.prim_func
    def blocks(A: T.Buffer((4, 6)), B: T.Buffer((6, 4)), C: T.Buffer((4, 4))):
        for k, i, j in T.grid(6, 4, 4):
            with T.sblock("product"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    C[vi, vj] = T.float32(0)
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]

    @T.prim_func
    def init_between_loops(A: T.Buffer((4, 6)), B: T.Buffer((6, 4)), C: T.Buffer((4, 4))):
        for i, j in T.grid(4, 4):
            C[i, j] = T.float32(1)
            for k in range(6):
                C[i, j] += A[i, k] * B[k, j]

    @T.prim_func
    def init_in_its_own_nest(A: T.Buffer((4, 6)), B: T.Buffer((6, 4)), C: T.Buffer((4, 4))):
        for i, j in T.grid(4, 4):
            C[i, j] = T.float32(2)
        for i, k, j in T.grid(4, 6, 4):
            C[i, j] += A[i, k] * B[k, j]
        for j, i in T.grid(4, 4):
            C[i, j] *= T.float32(3)

    @T.prim_func
    def scalar_accumulator(A: T.Buffer((4, 6)), B: T.Buffer((4,))):
        total = T.alloc_buffer((1,), "float32")
        for i in range(4):
            total[0] = T.float32(0)
            for j, k in T.grid(2, 3):
                total[0] += A[i, j * 3 + k] * A[i, j * 3 + k]
            B[i] = T.sqrt(total[0])

    @T.prim_func
    def two_results(A: T.Buffer((4, 6)), High: T.Buffer((4,)), Product: T.Buffer((4,))):
        for i, k in T.grid(4, 6):
            with T.sblock("both"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    High[vi] = T.min_value("float32")
                    Product[vi] = T.float32(1)
                high: T.let[T.float32] = T.max(High[vi], A[vi, vk])
                product: T.let[T.float32] = Product[vi] * A[vi, vk]
                High[vi] = high
                Product[vi] = product

    @T.prim_func
    def conditions(A: T.Buffer((4, 6)), B: T.Buffer((4,))):
        for i in range(4):
            if i % 2 == 0:
                B[i] = T.float32(0)
                for k in range(6):
                    if A[i, k] > T.float32(0):
                        B[i] += A[i, k]
            else:
                B[i] = T.float32(-1)

    @T.prim_func
    def triangle(A: T.Buffer((4, 4)), B: T.Buffer((4,))):
        for i in range(4):
            B[i] = T.float32(0)
            for k in range(i + 1):
                B[i] += A[i, k]

    @T.prim_func
    def offset_loop(A: T.Buffer((4,)), B: T.Buffer((4,))):
        for i in range(2, 6):
            B[i - 2] = A[i - 2] + T.Cast("float32", i)

    @T.prim_func
    def symbolic(a: T.handle, b: T.handle):
        n, m = T.int32(), T.int32()
        A = T.match_buffer(a, (n, m))
        B = T.match_buffer(b, (n,))
        for i, k in T.grid(n, m):
            with T.sblock("sum"):
                vi, vk = T.axis.remap("SR", [i, k])
                with T.init():
                    B[vi] = T.float32(0)
                B[vi] += A[vi, vk]

    @T.prim_func
    def integers_wrap(B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = i * 1500000000


# omits: kernels Kept -> T.stage(
# part: Kept
# let: x, y = np.array([1, 2, 3, 4], "int32"), np.array([10, 20, 30, 40], "int32")
# run: reads_before_writing(x, y) -> x, x + y
# run: writes_a_part(x, y) -> x, [1, 2, 3, 40]
# run: writes_under_a_condition(x, y) -> x, [10, 2, 30, 4]
# run: overwrites_what_was_read(x, y) -> [0, 0, 0, 0], x[::-1]
# run: reads_a_neighbour(x, y) -> x, [1, 3, 6, 10]
# run: carries_a_scalar(x, y) -> x, [1, 3, 6, 10]
# run: does_not_commute(x, y) -> x, [26] * 4
# run: results_depend_on_each_other(x, y, y) -> x, [10] * 4, [20] * 4
# run: keeps_an_earlier_value(x, y) -> x, x * 4
# run: init_runs_twice(x, y) -> x, [7] * 4
# run: writes_a_diagonal(x, np.zeros((4, 4), "int32")) -> x, np.diag(x)
# run: scheduled(x, y) -> x, x
@I.ir_module
class Kept:
    @T.prim_func
    def reads_before_writing(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] += A[i]

    @T.prim_func
    def writes_a_part(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(3):
            B[i] = A[i]

    @T.prim_func
    def writes_under_a_condition(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            with T.sblock("odd"):
                v = T.axis.spatial(4, i)
                T.where(i % 2 == 1)
                B[v] = A[v]

    @T.prim_func
    def overwrites_what_was_read(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = A[3 - i]
        for i in range(4):
            A[i] = 0

    @T.prim_func
    def reads_a_neighbour(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = T.if_then_else(i > 0, B[i - 1], 0) + A[i]

    @T.prim_func
    def carries_a_scalar(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        total = T.alloc_buffer((1,), "int32")
        total[0] = 0
        for i in range(4):
            total[0] += A[i]
            B[i] = total[0]

    @T.prim_func
    def does_not_commute(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = 0
            for k in range(4):
                B[i] = B[i] * 2 + A[k]

    @T.prim_func
    def results_depend_on_each_other(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32"), C: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = 0
            C[i] = 0
            for k in range(4):
                B[i] += A[k]
                C[i] += B[i]

    @T.prim_func
    def keeps_an_earlier_value(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in range(4):
            B[i] = A[i]
        for i in range(4):
            first: T.let[T.int32] = B[i]
            for k in range(3):
                B[i] += first

    @T.prim_func
    def init_runs_twice(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i, j, k in T.grid(4, 2, 2):
            with T.sblock("sum"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    B[vi] = 0
                B[vi] += A[vj * 2 + vk]

    @T.prim_func
    def writes_a_diagonal(A: T.Buffer((4,), "int32"), B: T.Buffer((4, 4), "int32")):
        for i in range(4):
            B[i, i] = A[i]

    @T.prim_func
    def scheduled(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in T.vectorized(4):
            B[i] = A[i]


# A loop with a negative extent does not run, and two of them do not make a positive one.
# part: Backwards
# run: fixed(np.ones(64, "float32"), np.float32([5])) -> ..., [7]
# run: square(np.ones(1, "float32"), np.float32([5])) -> ..., [7]
# run: square(np.ones(5, "float32"), np.float32([5])) -> ..., [11]
@I.ir_module
class Backwards:
    @T.prim_func
    def fixed(A: T.Buffer((64,), "float32"), B: T.Buffer((1,), "float32")):
        B[0] = T.float32(7)
        for k in range(-40):
            B[0] += A[k]

    @T.prim_func
    def square(a: T.handle, B: T.Buffer((1,), "float32")):
        n = T.int64()
        A = T.match_buffer(a, (n,), "float32")
        B[0] = T.float32(7)
        for j, k in T.grid(n - 3, n - 3):
            B[0] += A[0]

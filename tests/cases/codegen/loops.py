# A loop's annotation does not change its result.
# let: x = random(21, dtype="int32")
# let: zeros = np.zeros(21, "int32")
# let: i = np.arange(21, dtype="int32")
# run: masked(x, zeros) -> ..., np.where(x > 0, 100 // np.maximum(x, 1), np.where(i > 0, np.roll(x, 1), -5))
# run: dependent(x, zeros) -> np.cumsum(x, dtype="int32"), [x.sum()] + [0] * 20
# run: strided(x, zeros) -> ..., np.where((i >= 2) & (i % 3 == 2), x[::-1] + x[np.abs(x)], 0).astype("int32")
# run: leaves_early(zeros) -> [1, 1, 1, 0, 0, 0, 0, 0, 2, 0, 2, 0, 3, 3, 0, 0, 0, 0, 0, 0, 0]
# run: captures(zeros, 3, 0.5, True) -> np.where((i >= 3) & (i % 2 == 1), i * 2, 0).astype("int32")
# run: captures(zeros, 30, 0.5, True) -> zeros
# run: long_unroll(zeros) -> [100000] + [0] * 20
# run: threads(x, zeros) -> ..., x * 2
# run: limit_is_read_once(np.array([4, 0], "int32")) -> [0, 4]
@I.ir_module
class Module:
    @T.prim_func
    def masked(A: T.Buffer((21,), "int32"), B: T.Buffer((21,), "int32")):
        for outer in range(3):
            for inner in T.vectorized(8):
                i = outer * 8 + inner
                if i < 21:
                    value = A[i]
                    if value > 0:
                        B[i] = 100 // value
                    else:
                        B[i] = T.if_then_else(i > 0, A[i - 1], -5)

    @T.prim_func
    def dependent(A: T.Buffer((21,), "int32"), B: T.Buffer((21,), "int32")):
        for i in T.vectorized(21):
            B[0] += A[i]
        for i in T.vectorized(1, 21):
            A[i] += A[i - 1]

    @T.prim_func
    def strided(A: T.Buffer((21,), "int32"), B: T.Buffer((21,), "int32")):
        for i in T.vectorized(7):
            B[i * 3 + 2] = A[18 - i * 3] + A[T.abs(A[i * 3 + 2])]

    @T.prim_func
    def leaves_early(A: T.Buffer((21,), "int32")):
        for i in T.unroll(8):
            if i == 3:
                break
            A[i] = 1
        for i in T.parallel(8, 12):
            scratch = T.alloc_buffer((100000,), "int32")
            scratch[i] = i % 2
            if scratch[i] == 1:
                continue
            A[i] = 2
        for i in T.parallel(12, 21):
            if i == 14:
                break
            A[i] = 3

    @T.prim_func
    def captures(A: T.Buffer((21,), "int32"), first: T.int32, scale: T.float32, wanted: T.bool):
        half = T.Cast("float16", scale)
        for i in T.parallel(first, 21, step=2):
            for j in T.parallel(2):
                if wanted and j == 0:
                    A[i] = T.Cast("int32", T.Cast("float16", i) / half)

    @T.prim_func
    def long_unroll(A: T.Buffer((21,), "int32")):
        for i in T.unroll(100):
            for j in T.unroll(1000):
                A[0] += 1

    @T.prim_func
    def threads(A: T.Buffer((21,), "int32"), B: T.Buffer((21,), "int32")):
        for block in T.thread_binding(3, thread="blockIdx.x"):
            for thread in T.thread_binding(7, thread="threadIdx.x"):
                B[block * 7 + thread] = A[block * 7 + thread] * 2

    @T.prim_func
    def limit_is_read_once(A: T.Buffer((2,), "int32")):
        for i in range(A[0]):
            A[0] -= 1
            A[1] += 1


@I.ir_module
class Ranges:
    # part: Ranges
    # The distance between the ends, or the step past the last value, does not fit the variable's dtype.
    # run: signed(np.zeros(1, "int32"), -2000000000, 2000000000, 1000000000) -> [4]
    # run: signed(np.zeros(1, "int32"), 2147483640, 2147483647, 5) -> [2]
    @T.prim_func
    def signed(A: T.Buffer((1,), "int32"), first: T.int32, end: T.int32, step: T.int32):
        for i in T.serial(first, end, step=step):
            A[0] += 1

    # run: unsigned(np.zeros(1, "int32"), 5, 3) -> [0]
    @T.prim_func
    def unsigned(A: T.Buffer((1,), "int32"), first: T.uint32, end: T.uint32):
        for i in range(first, end):
            A[0] += 1

    # run: narrow(np.zeros(2, "int32")) -> [200, 128]
    @T.prim_func
    def narrow(A: T.Buffer((2,), "int32")):
        for i in T.serial(T.int8(-100), T.int8(100)):
            A[0] += 1
        for j in T.serial(T.uint8(0), T.uint8(255), step=T.uint8(2)):
            A[1] += 1

    # run: nested_unroll(np.zeros(1, "int32")) -> [27000000]
    @T.prim_func
    def nested_unroll(A: T.Buffer((1,), "int32")):
        for i in T.unroll(300):
            for j in T.unroll(300):
                for k in T.unroll(300):
                    A[0] += 1

    # A condition guards a division in a vectorized loop as it does in any other.
    # run: guarded(np.array([[0, 1, 2, 4]] * 3, "int32"), 0) -> [[1, 8, 4, 2], [0, 9, 9, 4], [0, 1, 2, 4]]
    @T.prim_func
    def guarded(A: T.Buffer((3, 4), "int32"), n: T.int32):
        for i in T.vectorized(4):
            A[0, i] = T.Select(A[0, i] != 0, 8 // A[0, i], 1)
        for i in T.vectorized(4):
            if A[1, i] != 0 and 8 // A[1, i] > 2:
                A[1, i] = 9
        for i in T.vectorized(4):
            if i < n:
                A[2 // n, i] = 7


# part: unrolled_buffers
# run: unrolled_buffers(np.zeros((3, 3), "int64")) -> [[299999, 300000, 300001], [999, 2000, 3001], [7, 8, 9]]
@T.prim_func
def unrolled_buffers(B: T.Buffer((3, 3), "int64")):
    for i in T.unroll(3):
        large = T.alloc_buffer((300000,), "int64")
        for j in range(300000):
            large[j] = i + j
        B[0, i] = large[299999]
    for i in T.unroll(3):
        growing = T.alloc_buffer((1000 * (i + 1),), "int64")
        for j in range(1000 * (i + 1)):
            growing[j] = i + j
        B[1, i] = growing[1000 * i + 999]
    for i in T.unroll(3):
        small = T.alloc_buffer((8,), "int64")
        for j in range(8):
            small[j] = i + j
        B[2, i] = small[7]

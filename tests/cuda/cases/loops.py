"""Loops that nobody has bound to threads, calls, and failures on the device."""


@I.ir_module
class Loops:
    # part: Loops
    # Each trip has a buffer too large for its registers.
    # let: a = random(70, 300)
    # run: parallel(a, a) -> ..., a[:, ::-1]
    @T.prim_func
    def parallel(a: T.handle, b: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (70, n), "float32")
        B = T.match_buffer(b, (70, n), "float32")
        for i in T.parallel(70):
            row = T.alloc_buffer((n,), "float32")
            for j in range(n):
                row[n - 1 - j] = A[i, j]
            for j in range(n):
                B[i, j] = row[j]

    # One thread finds a value that many then use.
    # run: phases(np.array([4, 9, 2, 0, 7], "int32"), 2.5) -> [11, 16, 9, 7, 14]
    @T.prim_func
    def phases(A: T.Buffer((5,), "int32"), scale: T.float32):
        count = T.alloc_buffer((1,), "int32", scope="local")
        count[0] = 0
        while A[count[0]] != 0:
            count[0] = count[0] + 1
        step: T.int32 = T.Cast("int32", T.Cast("float32", count[0]) * scale)
        for i in T.parallel(5):
            A[i] = A[i] + step

    @T.prim_func(private=True)
    def triangle(n: T.int32) -> T.int32:
        if n == 0:
            return 0
        return n + Loops.triangle(n - 1)

    @T.prim_func(private=True)
    def square(x: T.float32) -> T.float32:
        return x * x

    # let: a = random(6)
    # run: calls(a) -> np.cbrt(a * a) + np.array([0, 1, 3, 6, 10, 15], "float32")
    @T.prim_func
    def calls(A: T.Buffer((6,), "float32")):
        for i in T.parallel(6):
            A[i] = T.call_extern("float32", "cbrtf", Loops.square(A[i])) + T.Cast("float32", Loops.triangle(i))


@I.ir_module
class Failures:
    # part: Failures
    # let: x = random(5, 3)
    # run: gathers(x, np.array([4, -1])) -> np.exp(x[[4, -1]]).sum(0)
    # run-fails: gathers(x, np.array([4, 5])) -> loops.py:60: an index is out of range
    @R.function
    def gathers(x: R.Tensor((5, 3), "float32"), at: R.Tensor((2,), "int64")):
        picked = R.take(x, at, axis=0)
        return R.sum(R.exp(picked), axis=0)

    # run: asserts(np.ones(40, "int32")) -> np.ones(40, "int32")
    # run-fails: asserts(np.arange(40, dtype="int32")) -> loops.py:68: must be positive
    @T.prim_func
    def asserts(A: T.Buffer((40,), "int32")):
        for t in T.thread_binding(40, thread="threadIdx.x"):
            assert A[t] > 0, "must be positive"


# part: checked
# options: --checked
# run: checked(np.array([1, 0], "int32")) -> [1, 7]
# run-fails: checked(np.array([2, 0], "int32")) -> loops.py:78: an index is out of range
@T.prim_func
def checked(A: T.Buffer((2,), "int32")):
    for t in T.thread_binding(1, thread="threadIdx.x"):
        A[A[t]] = 7


@T.prim_func
def calls_host(A: T.Buffer((2,), "int32")):
    A[0] = T.call_extern("int32", "getpid")  # error[build]: a GPU cannot call the external function 'getpid'


@I.ir_module
class Lines:
    # part: Lines
    # let: x = random(3, 700, dtype="int64", low=-(2**40), high=2**40)
    # run: scans(x) -> x.cumsum(1), x.cumsum(1) - x, x.cumsum(0)
    @R.function
    def scans(x: R.Tensor(("n", "m"), "int64")):
        return R.cumsum(x, axis=1), R.cumsum(x, axis=1, exclusive=True), R.cumsum(x, axis=0)

    # Many keys are equal, so the order shows whether the sort is stable.
    # let: x = random(3, 333, dtype="int32", low=-9, high=9).astype("float32")
    # run: sorts(x) -> np.argsort(x, 1, "stable").astype("int32"), np.sort(x, 0)
    # run: sorts(x[:, :0]) -> np.zeros((3, 0), "int32"), np.zeros((3, 0), "float32")
    @R.function
    def sorts(x: R.Tensor(("n", "m"), "float32")):
        return R.argsort(x, axis=1), R.sort(x, axis=0)

    # let: x = random(1025, dtype="float64")
    # run: greatest(x) -> np.sort(x)[::-1][:5], np.argsort(-x)[:5].astype("int32")
    @R.function
    def greatest(x: R.Tensor((1025,), "float64")):
        return R.topk(x, k=5)


# part: strays
# options: --target cuda
# run: strays(np.ones(3, "float32"), np.zeros(6, "float32")) -> ..., [1, 1, 1, 2, 2, 2]
@T.prim_func
def strays(A: T.Buffer((3,), "float32"), B: T.Buffer((6,), "float32")):
    for i in range(6):
        with T.sblock("B"):
            v = T.axis.spatial(6, i)
            B[v] = T.Select(v < 3, A[v], T.float32(2))


@T.prim_func
def returns(A: T.Buffer((2,), "int32")) -> T.int32:  # error[build]: cannot return a value; store it in a buffer
    return A[0]


@T.prim_func
def loads_size(A: T.Buffer((4,), "int32")):
    scratch = T.alloc_buffer((A[0] + 3,), "int32")  # error[build]: cannot depend on a buffer's elements
    scratch[A[1]] = 5
    A[2] = scratch[A[1]]


@T.prim_func
def grows(A: T.Buffer((4,), "int64"), n: T.int64):
    for t in T.parallel(n):
        scratch = T.alloc_buffer((t + 1,), "int64")  # error[build]: needs a constant upper bound
        scratch[A[t]] = t
        A[t] = scratch[A[t]]


@T.prim_func
def calls_itself(A: T.Buffer((2,), "int32")):
    A[0] = T.call_extern("int32", "kernel0")  # error[build]: a GPU cannot call the external function 'kernel0'


@T.prim_func
def calls_llvm(A: T.Buffer((2,), "int32")):
    A[0] = T.call_extern("int32", "llvm.x86.rdpkru")  # error[build]: must be a C identifier


# part: guarded
# let: table = np.zeros((8, 64), "int32")
# run: guarded(np.array([7], "int32"), table) -> [7], np.where(np.arange(8)[:, None] == 7, table + 1, 0)
# run-fails: guarded(np.array([1000], "int32"), table) -> the row must exist
@T.prim_func
def guarded(at: T.Buffer((1,), "int32"), table: T.Buffer((8, 64), "int32")):
    assert 0 <= at[0] and at[0] < 8, "the row must exist"
    for i in T.parallel(64):
        assert table[0, i] == 0, "the first row is clear"
    for i in T.parallel(64):
        table[at[0], i] = 1

# What fails a call, and what fails a build.
# part: Calls
# let: zeros = np.zeros(4, "int32")
# run: guarded(np.array([0, 2, 0, 5], "int32"), zeros) -> ..., [-1, 6, -1, 2]
# run-fails: divides(np.array([1, 2, 0, 5], "int32")) -> divided by zero
# run-fails: allocates(zeros, 2**40) -> out of memory
# run: allocates(zeros, 2) -> [7, 0, 0, 0]
# options: --checked
# run: gathers(np.array([3, 0, 1, 2], "int32"), zeros) -> ..., [2, 3, 0, 1]
# run-fails: gathers(np.array([3, 0, 4, 2], "int32"), zeros) -> failures.py:34
# run-fails: gathers(np.array([3, -1, 1, 2], "int32"), zeros) -> out of range
@I.ir_module
class Calls:
    @T.prim_func
    def guarded(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in T.unroll(4):
            B[i] = T.Select(A[i] != 0 and 12 // A[i] > 0, 12 // A[i], -1)

    @T.prim_func
    def divides(A: T.Buffer((4,), "int32")):
        for i in T.parallel(2):
            for j in T.vectorized(2):
                A[i * 2 + j] = 10 % A[i * 2 + j]

    @T.prim_func
    def allocates(A: T.Buffer((4,), "int32"), n: T.int64):
        Square = T.alloc_buffer((n, n), "int32")
        Square[A[1], A[2]] = 7
        A[0] = Square[A[2], A[3]]

    @T.prim_func
    def gathers(A: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
        for i in T.vectorized(4):
            B[i] = A[A[i]]


@T.prim_func
def past_the_end(A: T.Buffer((4, 6), "float32")):
    for i, j in T.grid(4, 6):
        A[i, j] = A[i + 1, j]  # error[build]: A[4, 5] is outside its buffer


@T.prim_func
def before_the_start(a: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n,))
    for i in range(n):
        A[n - 2 - i] = 0.0  # error[build]: A[-1] is outside its buffer


@T.prim_func
def for_a_gpu(A: T.Buffer((4,), "float32")):
    T.tvm_storage_sync("shared")  # error[build]: build this with --target cuda


@T.prim_func
def shares_memory(A: T.Buffer((4,), "float32")):
    Shared = T.alloc_buffer((4,), "float32", scope="shared")
    thread = T.launch_thread("threadIdx.x", 4)
    Shared[thread] = A[thread]  # error[build]: threads that share memory cannot run on a CPU
    A[thread] = Shared[3 - thread]


@T.prim_func
def odd_name(A: T.Buffer((4,), "float32")):
    A[0] = T.call_extern("float32", "f(); g")  # error[build]: must be a C identifier


# options:
# part: never_reached
# run: never_reached(np.array([1, 2, 3], "int32")) -> [2, 4, 3]
@T.prim_func
def never_reached(A: T.Buffer((3,), "int32")):
    for i in range(3):
        for j in range(i):
            A[i - 1] += 1
    for i in range(9):
        if i == 0:
            break
        A[i] = 0


# part: steps
# run: steps(np.zeros(4, "int32"), 3) -> [1, 0, 0, 1]
# run-fails: steps(np.zeros(4, "int32"), 0) -> the step of a loop must be positive
@T.prim_func
def steps(A: T.Buffer((4,), "int32"), step: T.int32):
    for i in range(0, 4, step):
        A[i] = 1


@T.prim_func
def reads_its_neighbour(A: T.Buffer((4,), "float32")):
    Shared = T.alloc_buffer((4,), "float32", scope="shared")
    for thread in T.thread_binding(4, thread="threadIdx.x"):
        Shared[thread] = A[thread]  # error[build]: threads that share memory cannot run on a CPU
        A[thread] = Shared[3 - thread]


@T.prim_func
def too_wide(A: T.Buffer((2000,), "float32")):
    A[0:2000] = T.Broadcast(T.float32(1), 2000)  # error[build]: at most 1024 lanes

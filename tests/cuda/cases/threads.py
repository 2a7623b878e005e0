"""Loops that are bound to threads. The stand-in driver reports any race for shared memory, so a missing barrier fails."""


@I.ir_module
class Shared:
    # part: Shared
    # Declared whole, the buffer would take 400 KB.
    # let: a = random(100002)
    # run: halo(a, np.zeros(100000, "float32")) -> ..., a[:-2] + a[2:]
    @T.prim_func
    def halo(A: T.Buffer((100002,), "float32"), B: T.Buffer((100000,), "float32")):
        near = T.sblock_alloc_buffer((100002,), "float32", scope="shared")
        for b in T.thread_binding(500, thread="blockIdx.x"):
            for t in T.thread_binding(202, thread="threadIdx.x"):
                near[b * 200 + t] = A[b * 200 + t]
            for t in T.thread_binding(200, thread="threadIdx.x"):
                B[b * 200 + t] = near[b * 200 + t] + near[b * 200 + t + 2]

    # The barrier lies under a condition on the thread, and another is needed between trips.
    # let: a = random(3, 20)
    # run: guarded(a, a) -> ..., a[:, ::-1]
    @T.prim_func
    def guarded(A: T.Buffer((3, 20), "float32"), B: T.Buffer((3, 20), "float32")):
        row = T.sblock_alloc_buffer((3, 20), "float32", scope="shared")
        for t in T.thread_binding(64, thread="threadIdx.x"):
            if t < 20:
                for i in range(3):
                    row[i, t] = A[i, t]
                    B[i, t] = row[i, 19 - t]

    # More than a block gets without asking.
    # let: a = random(15000)
    # run: large(a, a) -> ..., a[::-1]
    @T.prim_func
    def large(A: T.Buffer((15000,), "float32"), B: T.Buffer((15000,), "float32")):
        t = T.launch_thread("threadIdx.x", 100)
        whole = T.alloc_buffer((15000,), "float32", scope="shared.dyn")
        for i in range(150):
            whole[i * 100 + t] = A[i * 100 + t]
        for i in range(150):
            B[i * 100 + t] = whole[14999 - i * 100 - t]

    # Each virtual thread reads what the other fetched.
    # let: a = random(4, 16)
    # run: virtual(a, a) -> ..., np.roll(a, 8, 1) * 2
    @T.prim_func
    def virtual(A: T.Buffer((4, 16), "float32"), B: T.Buffer((4, 16), "float32")):
        row = T.sblock_alloc_buffer((4, 16), "float32", scope="shared")
        own = T.sblock_alloc_buffer((4, 16), "float32", scope="local")
        for b in T.thread_binding(4, thread="blockIdx.x"):
            for v in T.thread_binding(2, thread="vthread.x"):
                for t in T.thread_binding(8, thread="threadIdx.x"):
                    row[b, v * 8 + t] = A[b, v * 8 + t]
                    own[b, v * 8 + t] = row[b, (1 - v) * 8 + t]
                    B[b, v * 8 + t] = own[b, v * 8 + t] * 2.0


@I.ir_module
class Exchanges:
    # part: Exchanges
    # The second nest reads from global memory what other threads wrote in the first.
    # let: a = random(3, 64)
    # run: through_global(a, a, a) -> ..., a * 2, a[:, ::-1] * 2
    @T.prim_func
    def through_global(A: T.Buffer((3, 64), "float32"), B: T.Buffer((3, 64), "float32"), C: T.Buffer((3, 64), "float32")):
        for b in T.thread_binding(3, thread="blockIdx.x"):
            for t in T.thread_binding(64, thread="threadIdx.x"):
                B[b, t] = A[b, t] * 2.0
            for t in T.thread_binding(64, thread="threadIdx.x"):
                C[b, t] = B[b, 63 - t]

    # run: sliding(np.zeros(66, "int32")) -> [1, 2] + [3] * 62 + [2, 1]
    @T.prim_func
    def sliding(A: T.Buffer((66,), "int32")):
        for b in T.thread_binding(1, thread="blockIdx.x"):
            for k in range(3):
                for t in T.thread_binding(64, thread="threadIdx.x"):
                    A[t + k] += 1

    # The loop's condition reads a local buffer.
    # let: a = np.arange(64, dtype="int32")
    # run: counted(a) -> np.roll(a, -5)
    @T.prim_func
    def counted(A: T.Buffer((64,), "int32")):
        t = T.launch_thread("threadIdx.x", 64)
        row = T.alloc_buffer((64,), "int32", scope="shared")
        own = T.alloc_buffer((2,), "int32", scope="local")
        own[0] = 0
        own[1] = A[t]
        while own[0] < 5:
            row[t] = own[1]
            own[1] = row[(t + 1) % 64]
            own[0] += 1
        A[t] = own[1]

    # Each thread makes another number of trips, and some none.
    # run: staggered(np.zeros(64, "int32")) -> [sum(range(t + 1, 41)) if t < 40 else 0 for t in range(64)]
    @T.prim_func
    def staggered(A: T.Buffer((64,), "int32")):
        t = T.launch_thread("threadIdx.x", 64)
        row = T.alloc_buffer((1,), "int32", scope="shared")
        if t < 40:
            for k in range(t, 40):
                if t == 0:
                    row[0] = k + 1
                A[t] += row[0] + t

    # run: cut(np.arange(64, dtype="int32"), np.zeros(64, "int32")) -> np.roll(np.arange(64, dtype="int32"), -3), ...
    @T.prim_func
    def cut(A: T.Buffer((64,), "int32"), B: T.Buffer((64,), "int32")):
        for b in T.thread_binding(1, thread="blockIdx.x"):
            for k in range(100):
                if k % 2 == 0:
                    continue
                if A[0] == 3:
                    break
                for t in T.thread_binding(64, thread="threadIdx.x"):
                    B[t] = A[(t + 1) % 64]
                for t in T.thread_binding(64, thread="threadIdx.x"):
                    A[t] = B[t]


@I.ir_module
class Grids:
    # part: Grids
    # A grid may have only 65535 rows.
    # run: tall(np.zeros((70000, 2), "int32")) -> np.arange(140000).reshape(70000, 2).astype("int32")
    @T.prim_func
    def tall(A: T.Buffer((70000, 2), "int32")):
        for y in T.thread_binding(70000, thread="blockIdx.y"):
            for x in T.thread_binding(2, thread="blockIdx.x"):
                A[y, x] = y * 2 + x

    # A store outside the threads' loop happens once, and a loop around the blocks is the host's.
    # run: steps(np.zeros((2, 33), "int32")) -> [[3] * 33] * 2
    @T.prim_func
    def steps(A: T.Buffer((2, 33), "int32")):
        for step in range(3):
            for b in T.thread_binding(2, thread="blockIdx.x"):
                A[b, 32] = A[b, 32] + 1
                for t in T.thread_binding(32, thread="threadIdx.x"):
                    A[b, t] = A[b, t] + 1

    # A buffer with no scope belongs to each thread, so each of them stores to it.
    # run: unscoped(np.zeros(4, "int32")) -> [1, 2, 3, 4]
    @T.prim_func
    def unscoped(A: T.Buffer((4,), "int32")):
        for b in T.thread_binding(4, thread="blockIdx.x"):
            own = T.alloc_buffer((1,), "int32")
            own[0] = b + 1
            for t in T.thread_binding(2, thread="threadIdx.x"):
                if t == 1:
                    A[b] = own[0]

    # run: sized(np.zeros(5, "int64")) -> [0, 1, 2, 3, 4]
    # run-fails: sized(np.zeros(1025, "int64")) -> a GPU cannot run 1 blocks of 1025 threads
    @T.prim_func
    def sized(a: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n,), "int64")
        for t in T.thread_binding(n, thread="threadIdx.x"):
            A[t] = t


@I.ir_module
class Across:
    # part: Across
    # Twenty-four threads are no whole warp, and the rows lie across them.
    # let: a = random(5, 100, dtype="float64")
    # run: sums(a, np.ones(5), np.ones(5)) -> ..., a.sum(1), (a * a).sum(1)
    @T.prim_func
    def sums(A: T.Buffer((5, 100), "float64"), B: T.Buffer((5,), "float64"), C: T.Buffer((5,), "float64")):
        for y in T.thread_binding(24, thread="threadIdx.y"):
            for x in T.thread_binding(5, thread="threadIdx.x"):
                for k in range(5):
                    with T.sblock("sums"):
                        i = T.axis.spatial(5, x)
                        j = T.axis.reduce(100, k * 24 + y)
                        T.where(k * 24 + y < 100)
                        with T.init():
                            B[i] = T.float64(0)
                            C[i] = T.float64(0)
                        plain: T.float64 = B[i] + A[i, j]
                        square: T.float64 = C[i] + A[i, j] * A[i, j]
                        B[i] = plain
                        C[i] = square

    # let: a = random(3, 128)
    # run: argmax(a, np.zeros(3, "int32"), a[:, 0].copy()) -> ..., a.argmax(1).astype("int32"), a.max(1)
    @T.prim_func
    def argmax(A: T.Buffer((3, 128), "float32"), At: T.Buffer((3,), "int32"), Best: T.Buffer((3,), "float32")):
        for b in T.thread_binding(3, thread="blockIdx.x"):
            for y in T.thread_binding(8, thread="threadIdx.y"):
                for x in T.thread_binding(16, thread="threadIdx.x"):
                    with T.sblock("argmax"):
                        i = T.axis.spatial(3, b)
                        j = T.axis.reduce(128, y * 16 + x)
                        with T.init():
                            At[i] = -1
                            Best[i] = T.min_value("float32")
                        at: T.int32 = T.Select(Best[i] >= A[i, j], At[i], j)
                        best: T.float32 = T.Select(Best[i] >= A[i, j], Best[i], A[i, j])
                        At[i] = at
                        Best[i] = best

    # let: a = random(96, dtype="int64", low=0, high=2**50)
    # run: allreduce(a, a) -> ..., np.full(96, a[:70].max())
    @T.prim_func
    def allreduce(A: T.Buffer((96,), "int64"), B: T.Buffer((96,), "int64")):
        t = T.launch_thread("threadIdx.x", 96)
        most = T.alloc_buffer((1,), "int64", scope="local")
        with T.attr(T.comm_reducer(lambda a, b: T.max(a, b), [T.int64(0)]), "reduce_scope", T.reinterpret("handle", T.uint64(0))):
            T.tvm_thread_allreduce(T.uint32(1), A[t], t < 70, most[0], t)
        B[t] = most[0]

    # let: a = random(32, dtype="float16")
    # run: shuffles(a, np.stack([a, a])) -> ..., np.stack([np.repeat(a[3::8], 8), np.append(a[1:], a[-1])])
    @T.prim_func
    def shuffles(A: T.Buffer((32,), "float16"), B: T.Buffer((2, 32), "float16")):
        t = T.launch_thread("threadIdx.x", 32)
        B[0, t] = T.tvm_warp_shuffle(T.tvm_warp_activemask(), A[t], 3, 8, 32)
        B[1, t] = T.tvm_warp_shuffle_down(T.uint32(0xFFFFFFFF), A[t], 1, 32, 32)


@T.prim_func
def too_wide(A: T.Buffer((2048,), "int32")):
    for y in T.thread_binding(2, thread="threadIdx.y"):  # error[build]: a block of 2048 threads is more than the 1024
        for x in T.thread_binding(1024, thread="threadIdx.x"):
            A[y * 1024 + x] = 0


@T.prim_func
def too_much_shared(A: T.Buffer((100000,), "int32")):
    for x in T.thread_binding(1, thread="threadIdx.x"):  # error[build]: 400000 bytes of shared memory
        whole = T.alloc_buffer((100000,), "int32", scope="shared")
        whole[A[0]] = 1
        A[1] = whole[A[2]]


@T.prim_func
def unknown_thread(A: T.Buffer((4,), "int32")):
    for x in T.thread_binding(4, thread="pipeline"):  # error[build]: CUDA has no thread 'pipeline'
        A[x] = 0


@T.prim_func
def across_blocks(A: T.Buffer((4,), "int32"), B: T.Buffer((1,), "int32")):
    for x in T.thread_binding(4, thread="blockIdx.x"):
        with T.sblock("sum"):  # error[build]: a reduction can be bound only to a threadIdx
            k = T.axis.reduce(4, x)
            B[0] = B[0] + A[k]


@I.ir_module
class Dependent:
    # part: Dependent
    # The host cannot follow these conditions, and the blocks of one launch would change them under each other.
    # run: repeats(np.zeros(64, "int32")) -> [3] * 64
    @T.prim_func
    def repeats(A: T.Buffer((64,), "int32")):
        while A[0] < 3:
            for b in T.thread_binding(64, thread="blockIdx.x"):
                A[b] = A[b] + 1

    # run: fills(np.zeros(64, "int32")) -> [1] * 64
    @T.prim_func
    def fills(A: T.Buffer((64,), "int32")):
        if A[63] == 0:
            for b in T.thread_binding(64, thread="blockIdx.x"):
                A[b] = 1

    # run: chooses(np.ones(1, "int32"), np.zeros(64, "int32")) -> ..., np.arange(64, dtype="int32")[::-1]
    @T.prim_func
    def chooses(wanted: T.Buffer((1,), "int32"), A: T.Buffer((64,), "int32")):
        row = T.alloc_buffer((64,), "int32", scope="shared")
        if wanted[0] == 1:
            for t in T.thread_binding(64, thread="threadIdx.x"):
                row[t] = t
                A[t] = row[63 - t]


@T.prim_func
def repeats_together(A: T.Buffer((64,), "int32")):
    while A[0] < 3:  # error[build]: a loop or branch around launches cannot depend on a buffer's elements
        for t in T.thread_binding(64, thread="threadIdx.x"):
            row = T.alloc_buffer((64,), "int32", scope="shared")
            row[t] = A[t]
            A[t] = row[63 - t] + 1


@T.prim_func
def counts_threads(A: T.Buffer((64,), "int32")):
    for t in T.thread_binding(A[0], thread="threadIdx.x"):  # error[build]: cannot depend on a buffer's elements
        A[t + 1] = 1


@T.prim_func
def outlives_launch(A: T.Buffer((4,), "int32")):
    row = T.alloc_buffer((4,), "int32", scope="shared")
    for t in T.thread_binding(4, thread="threadIdx.x"):
        row[t] = t
    for t in T.thread_binding(4, thread="threadIdx.x"):  # error[build]: in a shared or local buffer, which does not last
        A[t] = row[3 - t]


@T.prim_func
def reduces_nothing(A: T.Buffer((4,), "int32")):
    for t in T.thread_binding(4, thread="threadIdx.x"):
        with T.sblock("empty"):  # error[build]: cannot be reduced across threads
            k = T.axis.reduce(4, t)
            T.reads(A[k])


@T.prim_func
def reduces_too_wide(A: T.Buffer((4,), "int32")):
    for y in T.thread_binding(2**63 - 1, thread="threadIdx.y"):  # error[build]: threads is more than the 1024
        for x in T.thread_binding(5, thread="threadIdx.x"):
            with T.sblock("sum"):
                j, k = T.axis.remap("RR", [y, x])
                A[0] += A[1]


# A thread's own buffer may be larger than a CPU's kernel keeps on its stack.
# part: LargeLocal
# run: main(np.arange(4, dtype="int32")) -> [0, 2, 4, 6]
@I.ir_module
class LargeLocal:
    @T.prim_func
    def main(a: T.Buffer((4,), "int32")):
        for i in T.thread_binding(4, thread="threadIdx.x"):
            table = T.alloc_buffer((2048,), "int32", scope="local")
            for j in range(2048):
                table[j] = j + a[i]
            a[i] = table[a[i]]

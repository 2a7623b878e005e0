# When a block's init runs, and which buffers the trips of a parallel loop share.
# let: x = random(3, 10)
# let: out = np.full(3, 9, "float32")
# run: split_sum(x, out) -> ..., x.sum(1) + 5
# run: split_sum(random(3, 0), out) -> ..., [5, 5, 5]
# run: reduce_outside(x, out) -> ..., x.max(1)
# run: reduce_outside(random(3, 0), out) -> ..., [-7, -7, -7]
# run: init_reads_the_loop(x, out) -> ..., x.sum(1) + 2 * x[:, 0]
# let: line = random(4098)
# run: overlapping_tiles(line, np.zeros(4096, "float32")) -> ..., 3 * (line[:-2] + line[1:-1] + line[2:])
# run: carried_between_runs(x, out) -> ..., x.sum(1)
@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def split_sum(a: T.handle, S: T.Buffer((3,), "float32")):
        n = T.int32()
        A = T.match_buffer(a, (3, n))
        for i, outer in T.grid(3, (n + 3) // 4):
            for inner in T.unroll(4):
                with T.sblock("sum"):
                    vi = T.axis.spatial(3, i)
                    vk = T.axis.reduce(n, outer * 4 + inner)
                    T.where(outer * 4 + inner < n)
                    with T.init():
                        S[vi] = 5.0
                    S[vi] += A[vi, vk]

    @T.prim_func(s_tir=True)
    def reduce_outside(a: T.handle, S: T.Buffer((3,), "float32")):
        n = T.int32()
        A = T.match_buffer(a, (3, n))
        for k in range(n):
            for i in T.vectorized(3):
                with T.sblock("max"):
                    vi, vk = T.axis.remap("SR", [i, k])
                    with T.init():
                        S[vi] = -7.0
                    S[vi] = T.max(S[vi], A[vi, vk])

    @T.prim_func(s_tir=True)
    def init_reads_the_loop(A: T.Buffer((3, 10), "float32"), S: T.Buffer((3,), "float32")):
        Twice = T.sblock_alloc_buffer((3,))
        for i in T.unroll(3):
            for k in range(10):
                Twice[i] = A[i, k] * 2.0
                with T.sblock("sum"):
                    vi, vk = T.axis.remap("SR", [i, k])
                    with T.init():
                        S[vi] = Twice[vi]
                    S[vi] += A[vi, vk]

    @T.prim_func(s_tir=True)
    def overlapping_tiles(A: T.Buffer((4098,), "float32"), B: T.Buffer((4096,), "float32")):
        Tripled = T.sblock_alloc_buffer((4098,))
        for tile in T.parallel(1024):
            for j in range(6):
                Tripled[tile * 4 + j] = 0.0
            for repeat, j in T.grid(3, 6):
                Tripled[tile * 4 + j] += A[tile * 4 + j]
            for j in range(4):
                B[tile * 4 + j] = Tripled[tile * 4 + j] + Tripled[tile * 4 + j + 1] + Tripled[tile * 4 + j + 2]

    @T.prim_func(s_tir=True)
    def carried_between_runs(A: T.Buffer((3, 10), "float32"), S: T.Buffer((3,), "float32")):
        Total = T.sblock_alloc_buffer((3,))
        for k in range(10):
            for i in T.parallel(3):
                Total[i] = T.if_then_else(k == 0, 0.0, Total[i]) + A[i, k]
                S[i] = Total[i]

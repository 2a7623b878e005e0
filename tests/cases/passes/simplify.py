# The `simplify` pass knows the range of each loop, and leaves alone what it cannot shorten.


# after: simplify ranges ranges_simplified
@T.prim_func
def ranges(A: T.Buffer((4, 8), "int32"), n: T.int32):
    for i, j in T.grid(4, 8):
        A[(i * 8 + j) // 8, (i * 8 + j) % 8] = T.min(j, 7) + (n + 1 - n)
        if j < 8:
            A[i, j] = T.max(i, n)
        else:
            A[i, j] = 0
        assert i >= 0, "never"
    for k in range(2, 4):
        with T.sblock("tail"):
            v = T.axis.spatial(4, k)
            T.reads()
            T.writes(A[v, 0])
            A[v % 4, 0] = n * v * (n * 3)


@T.prim_func
def ranges_simplified(A: T.Buffer((4, 8), "int32"), n: T.int32):
    for i, j in T.grid(4, 8):
        A[i, j] = j + 1
        A[i, j] = T.max(i, n)
    for k in range(2, 4):
        with T.sblock("tail"):
            v = T.axis.spatial(4, k)
            T.reads()
            T.writes(A[v, 0])
            A[v, 0] = n * v * (n * 3)


# Masks are printed as TVM 0.27 spells them.
# prints: simplify masked -> T.masked_store(A, T.masked_load("float32x4", A, T.Ramp(4, 1, 4), T.Ramp(
@T.prim_func
def masked(A: T.Buffer((8,), "float32"), n: T.int32):
    mask = T.meta_var(T.Ramp(0, 1, 4) < T.Broadcast(n, 4))
    A.vstore([T.Ramp(0, 1, 4)], A.vload([T.Ramp(4, 1, 4)], predicate=mask), predicate=mask)


# Floats are not folded, and a domain that its binding leaves proves nothing.
# after: simplify untouched untouched
@T.prim_func
def untouched(A: T.Buffer((8,), "float32")):
    for i in range(8):
        with T.sblock("wide"):
            v = T.axis.spatial(4, i)
            A[v % 4] = A[v] * T.float32(0) + (A[v] - A[v])

"""What PrimFuncs mean: literals, promotion, locals, regions and vectors."""


# same: promoted explicit
@T.prim_func
def promoted(H: T.Buffer(2, "float16"), D: T.Buffer(2, "float64"), B: T.Buffer(2, "int8"), U: T.Buffer(2, "uint32")):
    H[0] = H[1] * 2.0
    H[1] = H[0] * 2
    D[0] = D[1] * 0.1 + B[0]
    B[0] = B[1] + 1
    B[1] = B[0] == 1
    U[0] = U[1] + B[0]
    D[1] = 3000000000 + U[0]


@T.prim_func
def explicit(H: T.Buffer(2, "float16"), D: T.Buffer(2, "float64"), B: T.Buffer(2, "int8"), U: T.Buffer(2, "uint32")):
    H[0] = T.Cast("float16", T.Cast("float32", H[1]) * T.float32(2))
    H[1] = H[0] * T.float16(2)
    D[0] = D[1] * T.float64(0.1) + T.Cast("float64", B[0])
    B[0] = T.Cast("int8", T.Cast("int32", B[1]) + T.int32(1))
    B[1] = T.Cast("int8", B[0] == T.int8(1))
    U[0] = U[1] + T.Cast("uint32", B[0])
    D[1] = T.Cast("float64", T.int64(3000000000) + T.Cast("int64", U[0]))


# same: inferred_regions stated_regions
@T.prim_func
def inferred_regions(A: T.Buffer((16, 16)), At: T.Buffer(16, "int32"), B: T.Buffer((16, 16))):
    for i in range(4):
        with T.sblock():
            vi = T.axis.spatial(4, i)
            scratch = T.sblock_alloc_buffer(4)
            row = vi * 4
            for j in range(4):
                scratch[j] = A[row + j, 3 - j] + A[row + j + 1, 0]
                with T.sblock():
                    vj = T.axis.spatial(4, j)
                    B[At[row + vj], vj * 2] = scratch[vj]


@T.prim_func
def stated_regions(A: T.Buffer((16, 16)), At: T.Buffer(16, "int32"), B: T.Buffer((16, 16))):
    for i in range(4):
        with T.sblock():
            vi = T.axis.spatial(4, i)
            T.reads(A[vi * 4 : vi * 4 + 5, 0:4], At[vi * 4 : vi * 4 + 4])
            T.writes(B[:, 0:7])
            scratch = T.sblock_alloc_buffer(4)
            row = vi * 4
            for j in range(4):
                scratch[j] = A[row + j, 3 - j] + A[row + j + 1, 0]
                with T.sblock():
                    vj = T.axis.spatial(4, j)
                    T.reads(scratch[vj], At[row + vj])
                    T.writes(B[At[row + vj], vj * 2])
                    B[At[row + vj], vj * 2] = scratch[vj]


# same: sliced ramped
@T.prim_func
def sliced(A: T.Buffer((2, 16)), B: T.Buffer(8)):
    B[0:4] = A[1, 2:10:2] + 1.0
    B.vstore([4], A.vload([0, 0], "float32x4"))


@T.prim_func
def ramped(A: T.Buffer((2, 16)), B: T.Buffer(8)):
    B[T.Ramp(0, 1, 4)] = A[1, T.Ramp(2, 2, 4)] + T.Broadcast(T.float32(1), 4)
    B[T.Ramp(4, 1, 4)] = A[0, T.Ramp(0, 1, 4)]


# same: predicated masked
# after: none masked masked
# part: masked
# run: masked(np.int32([1, 2, 3]), np.int32([9, 9, 9, 9]), 2) -> ..., [1, 2, 0, 9]
@T.prim_func
def predicated(A: T.Buffer(3, "int32"), B: T.Buffer(4, "int32"), n: T.int32):
    lanes = T.meta_var(T.Ramp(0, 1, 4))
    B.vstore([lanes], A.vload([lanes], predicate=lanes < n), predicate=lanes < 3)


@T.prim_func
def masked(A: T.Buffer(3, "int32"), B: T.Buffer(4, "int32"), n: T.int32):
    lanes = T.meta_var(T.Ramp(0, 1, 4))
    T.evaluate(T.masked_store(B, T.masked_load("int32x4", A, lanes, lanes < n), lanes, lanes < 3))


# part: Locals
# run: main(np.int32([3, 10, 0, 0, 0, 0])) -> [10, 3, 3, 55, 89, 6]
# run: limits(np.zeros(4, "int64"), np.zeros(2, "float32")) -> [-128, 65535, -1, 40], [-65504.0, -inf]
@I.ir_module
class Locals:
    @T.prim_func
    def main(A: T.Buffer(6, "int32")):
        first = A[0]  # Keeps its value across the store.
        A[0], A[1] = A[1], A[0]
        A[2] = first
        a, b = 0, 1
        for _ in range(A[0]):
            a, b = b, a + b
        A[3] = a
        A[4] = b
        if 2 > 1:
            total = 0
        for i, j in T.grid(2, (1, 2)):
            if 0 < j < 3:
                total += j
        A[5] = total

    @T.prim_func
    def limits(A: T.Buffer(4, "int64"), F: T.Buffer(2, "float32")):
        A[0] = T.min_value("int8")
        A[1] = T.max_value("uint16")
        A[2] = T.reinterpret("int64", T.uint64(0xFFFFFFFFFFFFFFFF))
        x = T.int32()
        A[3] = T.Let(x * 4, where={x: 10})
        F[0] = T.min_value("float16")
        F[1] = -T.infinity("float32")


# after: none opaque opaque
# after: none scalable scalable
@T.prim_func
def opaque(A: T.Buffer(16, "float32"), n: T.int32):
    T.func_attr({"target": T.target({"kind": "cuda", "arch": "sm_80"}, host="llvm")})
    T.assume(n > 0)
    with T.attr(T.comm_reducer(lambda x, y: x + y, [T.float32(0)]), "reduce_scope", T.uint64(0)):
        T.tvm_thread_allreduce(T.uint32(1), A[0], True, A[1], n)
    A[2] = T.call_llvm_pure_intrin("float32", "llvm.sqrt", T.tvm_warp_shuffle(T.uint32(1), A[3], 0, 32, 32))
    T.call_packed("hook", A.access_ptr("rw", offset=4))


@T.prim_func
def scalable(A: T.Buffer(64, "float32")):
    A[0 : 4 * T.vscale()] = T.Broadcast(T.float32(1), 4 * T.vscale())  # error[build]: not supported in a build


# accepts: loose
@T.prim_func(check_well_formed=False)
def loose(A: T.Buffer(4, "int32")):
    n = T.int32()
    A[0] = n  # error[build]: nothing gives 'n' a value


# after: none narrow_ranges narrow_ranges
@T.prim_func
def narrow_ranges(A: T.Buffer((4,), "int32")):
    for i in T.serial(T.int16(0), T.int16(4)):
        with T.sblock("narrow"):
            v = T.axis.spatial((T.int16(0), T.int16(4)), i)
            A[v] = 1

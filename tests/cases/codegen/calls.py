# Subroutines, external functions, built-in calls and vectors.
# let: zeros = np.zeros(4, "int32")
# run: counts(zeros) -> [6, 3, 3, 2]
# run: returns(np.array([3, 12, -1, 0], "int32")) -> [3, 12, 9, 144]
# run-fails: returns(np.array([-3, 12, -1, 0], "int32")) -> no negative sizes
# run: external(np.array([8, 0], "float64")) -> [2, 5]
# run: built_in(np.array([100, 7, 0, 0], "int32")) -> [100, 7, 25, 7]
# run: by_name(np.array([9, 7], "float32")) -> [3, 3]
# let: x = np.arange(8, dtype="int32")
# run: vectors(x, np.zeros(8, "uint8")) -> [4, 5, 6, 7, 0, 1, 2, 3], [4, 0, 0, 0, 5, 0, 0, 0]
# run: mixed_shuffle(x, 9) -> [2, 9, 0, 7, 9, 7, 6, 7]
# run: two_types(np.array([1, 2], "float32")) -> [-1, -2]
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def advance(counter: T.handle("int32")) -> T.int32:
        Counter = T.decl_buffer((1,), "int32", data=counter)
        Counter[0] += 1
        return Counter[0]

    @T.prim_func
    def counts(A: T.Buffer((4,), "int32")):
        A[1] = Module.advance(A.data) + Module.advance(A.data)
        A[2] = T.if_then_else(A[1] == 3, T.abs(Module.advance(A.data)), Module.advance(A.data) * 100)
        while Module.advance(A.data) < 6:
            A[3] += 1

    @T.prim_func(private=True)
    def last_square(n: T.int32) -> T.int64:
        assert n >= 0, "no negative sizes"
        Squares = T.alloc_buffer((n + 1,), "int64")
        for i in range(n + 1):
            Squares[i] = i * i
            if i == n:
                return Squares[i]
        return T.int64(-1)

    @T.prim_func
    def returns(A: T.Buffer((4,), "int32")):
        for i in T.parallel(2):
            A[i + 2] = T.Cast("int32", Module.last_square(A[i]))

    @T.prim_func
    def external(A: T.Buffer((2,), "float64")):
        A[0] = T.call_extern("float64", "cbrt", A[0])
        A[1] = T.Cast("float64", T.call_extern("uint64", "strlen", 'a"??/'))

    @T.prim_func
    def built_in(A: T.Buffer((4,), "int32")):
        T.assume(A[0] > 0)
        A[2] = T.q_multiply_shift(A[0], 1 << 30, 31, -1)
        Second = T.decl_buffer((1,), "int32", data=T.tvm_access_ptr(T.type_annotation("int32"), A.data, 1, 1, 1))
        A[3] = T.Select(T.isnullptr(A.data), 0, Second[0])

    @T.prim_func
    def vectors(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "uint8")):
        Quads = T.decl_buffer((2,), "int32x4", data=A.data)
        A[0:8] = T.vectorcombine("int32x8", Quads[1], T.vectorlow("int32x4", A[0:8]))
        B[0:8] = T.reinterpret("uint8x8", A[0:2])

    @T.prim_func
    def two_types(A: T.Buffer((2,), "float32")):
        Bits = T.decl_buffer((2,), "uint32", data=A.data)
        for i in range(2):
            A[i] = A[i] * 0.5
            Bits[i] = Bits[i] ^ T.uint32(0x80000000)
            A[i] = A[i] * 2.0

    @T.prim_func
    def by_name(A: T.Buffer((2,), "float32")):
        A[0] = T.call_intrin("float32", "tirx.sqrt", A[0])
        A[1] = T.Cast("float32", T.call_llvm_pure_intrin("int32", "llvm.ctpop.i32", T.Cast("int32", A[1])))

    @T.prim_func
    def mixed_shuffle(A: T.Buffer((8,), "int32"), x: T.int32):
        A[0:4] = T.Shuffle([x, A[0:3], A[7]], [3, 0, 1, 4])
        A[4:6] = T.Shuffle([x, A[7]], [0, 1])


@I.ir_module
class Order:
    # part: Order
    @T.prim_func(private=True)
    def bump(first: T.handle("int32")) -> T.int32:
        First = T.decl_buffer((1,), "int32", data=first)
        First[0] += 10
        return 100

    # Operands are evaluated from left to right.
    # run: main(np.array([1, 0], "int32")) -> [11, 1 + 100 + 11]
    @T.prim_func
    def main(A: T.Buffer((2,), "int32")):
        A[1] = A[0] + Order.bump(A.data) + A[0]

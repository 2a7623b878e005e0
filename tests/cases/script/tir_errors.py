"""Ill-formed PrimFuncs. One run reports every faulty statement."""


@T.prim_func
def expressions(A: T.Buffer((4, 4), "float32"), N: T.Buffer(4, "int32"), p: T.handle):
    A[0] = 1.0  # error: A has 2 dimensions, but is given 1 index
    A[0, 0.5] = 1.0  # error: expected an integer index, but found a float
    A[0, 0] = N[0] / N[1]  # error: '/' on integers is ambiguous
    A[0, 0] = A[0, 1] // 2  # error: take integers, not float32
    A[0, 0] = A[0, 1] & 1  # error: T.bitwise_and cannot be applied to float32
    N[0] = N[1] and N[2]  # error: take bools, not int32
    N[0] = N[1] % 0  # error: divides an integer by zero
    N[0] = T.int8(200)  # error: does not fit in int8
    N[0] = p + 1  # error: a handle cannot be combined with a number
    N[0] = A  # error: expected a scalar, but found a buffer
    N[0] = T.reinterpret("int16", A[0, 0])  # error: another number of bits
    N[0] = T.Cast("flaot32", 1)  # error: did you mean 'float32'?
    A[0, 0] = T.sqr(A[0, 1])  # error: did you mean 'T.sqrt'?
    A[0, 0] = T.max(A[0, 1])  # error: T.max needs the argument 'b'
    A[0, 0:4] = A[1, 0:2]  # error: expected a value of type float32x4
    A[0:2, 0] = 0.0  # error: only the last index may be a vector
    A[0, 0 : N[0]] = 0.0  # error: a constant number of lanes
    N[0] = T.Shuffle([N[0:2]], [2])  # error: no lane 2


@T.prim_func
def statements(A: T.Buffer(4, "float32")):
    break  # error: 'break' must stand in a loop
    if A[0]:  # error: expected a condition, but found a value of type float32
        pass
    for i in range(0, 4, -1):  # error: must be positive
        pass
    for i, j in T.grid(4, 4, 4):  # error: 2 names here, but 3 values
        pass
    for i in T.thread_binding(4):  # error: needs the argument 'thread'
        pass
    T.serial(4)  # error: at the head of a 'for' loop
    T.reads(A[0])  # error: directly inside a block
    B = T.alloc_buffer(4, dtpye="int32")  # error: did you mean 'dtype'?
    B[0] = 1  # The failure above is not reported again.
    C = T.alloc_buffer((2, -1))  # error: the size -1 is negative
    D = T.alloc_buffer((2**40, 2**40))  # error: more elements than can be addressed
    for index in range(4):
        pass
    A[index] = 0.0  # error: 'index' is not defined here
    del A  # error: 'del' is not supported


@T.prim_func
def blocks(A: T.Buffer((4, 4), "float32")):
    for i in range(4):
        with T.sblock():
            vi = T.axis.remap("SS", [i])  # error: an 'S' or an 'R' for each of the 1 loops
            vj = T.axis.remap("S", [i + 1])  # error: expected the variable of a loop
            T.writes(A[i, 0])
            T.writes(A[i, 1])  # error: has a T.writes already
            B = T.match_buffer(A[i, 0:4], (4,), "int32")  # error: cannot name a region of float32
        with T.sblock():
            value = A[i, 0] + 1.0  # error: the head and the init of a block cannot use this
            with T.init():
                A[i, 1] = value


@T.prim_func
def unbound_size(a: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n * 2,))  # error: nothing gives 'n' a value


@T.prim_func
def size_outside_its_block(A: T.Buffer((4, 4), "int32")):
    stride = T.int32()
    with T.sblock():
        B = T.match_buffer(A[0:2, 0:2], (2, 2), "int32", strides=[stride, 1])
    A[0, 0] = stride  # error: nothing gives 'stride' a value


@T.prim_func
def computed_parameter(N: T.Buffer(1, "int32"), a: T.handle):
    A = T.match_buffer(a, (N[0],))  # error: cannot depend on what the function computes


@T.prim_func
def unannotated(A):  # error: a name with a type annotation
    pass


@I.ir_module
class Calls:
    @T.prim_func
    def twice(x: T.int32) -> T.int32:
        return x * 2

    @T.prim_func
    def main(A: T.Buffer(1, "int32")):
        A[0] = Calls.twice(1, 2)  # error: 'twice' takes 1 arguments, but is given 2
        A[0] = Calls.twice(A.data)  # error: expected a value of type int32
        A[0] = Calls.twise(1)  # error: did you mean 'twice'?
        T.undeclared(A.data, dtype="handle")  # error: there is no 'T.undeclared'


@T.prim_func
def other_dialects(A: T.Buffer(256, "float16")):
    T.tvm_fill_fragment(A.data, 16, 16, 16, 0, 0.0)  # error: tensor-core intrinsics are not supported
    T.ptx.cp_async(A.data)  # error: tensor-core intrinsics are not supported
    T.device_entry()  # error: the tile-level dialect is not supported
    Tx.fill(A[0:4], 0.0)  # error: the tile-level dialect is not supported


@T.prim_func
def mistyped(
    A: T.Buffer((4,), "float32"),
    B: T.Buffer((4,), "unit16"),  # error: did you mean 'uint16'?
    C: T.Bufer((4,), "float32"),  # error: did you mean 'T.Buffer'?
    n: T.itn32,  # error: did you mean 'T.int32'?
):
    A[0] = T.Cast("fp32", 1)  # error: spelled like 'float32'
    A[0] = A.shpe[0]  # error: did you mean 'shape'?
    A[0] = A.vlaod(0)  # error: did you mean 'vload'?
    A[0] = true  # error: did you mean 'True'?
    for i in rnage(4):  # error: did you mean 'range'?
        A[i] = B[i]

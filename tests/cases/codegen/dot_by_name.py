# Only the functions that TVM has can be called by name.
@T.prim_func
def main(A: T.Buffer((3,), "float32")):
    A[0] = T.call_intrin("float32", "tirx.dot_bytes", A[0], A[1], A[2])  # error[build]: cannot be compiled

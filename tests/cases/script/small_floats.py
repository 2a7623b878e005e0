"""A dtype that cannot be built is refused at its place, however it comes into a module."""


@R.function
def cast(x: R.Tensor((4,), "float32")):
    y = R.astype(x, "float8_e4m3fn")  # error[build]: the dtype float8_e4m3fn is not supported
    return R.astype(y, "float32")


@R.function
def cast_for_a_plan(x: R.Tensor((4,), "float32")):
    y = R.astype(x, "float8_e5m2")  # error[plan]: the dtype float8_e5m2 is not supported
    return y


@R.function
def product(x: R.Tensor((4, 4), "float32")):
    y = R.matmul(x, x, out_dtype="float8_e5m2")  # error[build]: the dtype float8_e5m2 is not supported
    return y


@R.function
def filled():
    y = R.zeros((4,), "float4_e2m1fn")  # error[build]: the dtype float4_e2m1fn is not supported
    return y


@R.function
def narrow(x: R.Tensor((4,), "int32")):
    y = R.astype(x, "int4")  # error[build]: the dtype int4 is not supported
    return y


@R.function
def viewed(x: R.Tensor((4,), "uint8")):
    y = R.memory.view(x, dtype="float8_e4m3fn")  # error[build]: the dtype float8_e4m3fn is not supported
    return y


@R.function
def allocated():
    y = R.builtin.alloc_tensor(R.shape([4]), "float8_e5m2", 0)  # error[build]: the dtype float8_e5m2 is not
    return y


@T.prim_func
def scalar(A: T.Buffer((4,), "float32"), x: T.float8_e5m2):  # error[build]: the dtype float8_e5m2 is not supported
    A[0] = x


@T.prim_func
def converted(A: T.Buffer((4,), "float32")):
    A[0] = T.Cast("float8_e5m2", A[1])  # error[build]: the dtype float8_e5m2 is not supported

"""The spellings of different releases read to one IR."""

# same: rows_2022 rows_today
@T.prim_func
def rows_2022(a: T.handle, b: T.handle) -> None:
    T.func_attr({"global_symbol": "rows_2022", "tir.noalias": T.bool(True)})
    n = T.var("int32")
    A = T.match_buffer(a, [n, 4], dtype="float32")
    B = T.match_buffer(b, [n])
    with T.block("root"):
        T.reads([])
        T.writes([])
        S = T.alloc_buffer([n], dtype="float32")
        for i in T.serial(0, n):
            for k in T.serial(0, 4):
                with T.block("S"):
                    vi = T.axis.S(n, i)
                    vk = T.axis.R(4, k)
                    T.reads([A[vi, vk]])
                    T.writes([S[vi]])
                    T.block_attr({"level": T.int32(1)})
                    with T.init():
                        S[vi] = 0.0
                    value: T.float32 = T.exp(A[vi, vk], dtype="float32")
                    S[vi] = S[vi] + value
        for i in T.serial(n):
            B[i] = S[i] * T.cast(i, "float32")


@T.prim_func(s_tir=True)
def rows_today(A: T.Buffer(("n", 4), "float32"), B: T.Buffer((n,), "float32")):
    n = T.int32()
    T.func_attr({"tirx.noalias": True})
    S = T.sblock_alloc_buffer((n,))
    for i, k in T.grid(n, 4):
        with T.sblock("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            T.sblock_attr({"level": 1})
            with T.init():
                S[vi] = T.float32(0.0)
            value: T.let[T.float32] = T.exp(A[vi, vk])
            S[vi] += value
    for i in range(n):
        B[i] = S[i] * T.Cast("float32", i)


# same: storage_2022 storage_today
# same: storage_2023 storage_today
@T.prim_func
def storage_2022(A: T.Buffer[(8,), "int32"], p: T.Ptr[T.int32]):
    tx = T.env_thread("threadIdx.x")
    T.launch_thread(tx, 8)
    scratch = T.allocate([8], "int32", "local")
    x = T.var("int32")
    with T.let(x, A[tx] + 1):
        scratch[tx] = x
        T.evaluate(T.call_extern("consume", p, T.reinterpret(scratch[tx], dtype="float32"), dtype="int32"))


@T.prim_func
def storage_2023(A: T.Buffer((8,), "int32"), p: T.handle("int32", "global")):
    with T.launch_thread("threadIdx.x", 8) as tx:
        data = T.allocate([8], "int32", "local")
        scratch = T.Buffer((8,), "int32", data=data, scope="local")
        with T.LetStmt(A[tx] + 1) as x:
            scratch[tx] = x
            T.call_extern("int32", "consume", p, T.reinterpret("float32", scratch[tx]))


@T.prim_func
def storage_today(A: T.Buffer((8,), "int32"), p: T.handle("int32")):
    tx = T.launch_thread("threadIdx.x", 8)
    scratch = T.alloc_local((8,), "int32")
    x = T.bind(A[tx] + 1)
    scratch[tx] = x
    T.call_extern("int32", "consume", p, T.reinterpret("float32", scratch[tx]))


# same: returns_2023 returns_today
@T.prim_func
def returns_2023(x: T.int32) -> T.int32:
    assert x > 0, "x is not positive"
    T.evaluate(T.ret(x + 1))


@T.prim_func
def returns_today(x: T.int32) -> T.int32:
    assert x > 0, ("ValueError", ["x is ", "not positive"])
    return x + 1


# same: Graph2023 GraphToday
@tvm.script.ir_module
class Graph2023:
    @T.prim_func(private=True)
    def shift(A: T.Buffer(8, "float32"), B: T.Buffer(4, "float32"), start: T.int64):
        for i in range(4):
            B[i] = A[start + i]

    @R.function
    def main(x: R.Tensor((8,), "float32"), at: R.Prim(value="start"), extra: R.Object):
        start = T.int64()
        y = R.call_tir(shift, (x,), out_sinfo=R.Tensor((4,), "float32"), tir_vars=R.shape([start]))
        z = R.call_tir("outside", (y,), R.Tensor((4,), "float32"))
        return R.call_pure_packed("other", z, R.prim_value(1), sinfo_args=R.Object)


@I.ir_module
class GraphToday:
    @T.prim_func(private=True)
    def shift(A: T.Buffer(8, "float32"), start: T.int64, B: T.Buffer(4, "float32")):
        for i in range(4):
            B[i] = A[start + i]

    @R.function
    def main(x: R.Tensor((8,), "float32"), start: T.int64, extra: R.Any):
        cls = GraphToday
        y = R.call_tir(cls.shift, (x, start), out_ty=R.Tensor((4,), "float32"))
        z = R.call_dps_packed("outside", (y,), out_ty=R.Tensor((4,), "float32"))
        return R.call_pure_packed("other", z, 1, ty_args=R.Any)


# same: minifloat_2024 minifloat_today
# after: none minifloat_today minifloat_today
@T.prim_func
def minifloat_2024(A: T.Buffer(4, "e4m3_float8"), B: T.Buffer(4, "int4")):
    B[0] = A[0]


@T.prim_func
def minifloat_today(A: T.Buffer(4, "float8_e4m3fn"), B: T.Buffer(4, "int4")):  # error[build]: is not supported in a build
    B[0] = T.Cast("int4", A[0])


# part: GenericCalls
# run: generic_calls(np.float32([1, -2])) -> np.float32([2, 4])
@I.ir_module
class GenericCalls:
    @T.prim_func(private=True)
    def magnitude(A: T.Buffer((2,), "float32"), B: T.Buffer((2,), "float32")):
        for i in range(2):
            B[i] = T.Call("float32", "tirx.fabs", [A[i]])

    @R.function
    def generic_calls(x: R.Tensor((2,), "float32")):
        y = R.Call("relax.add", [x, x])
        return R.call_tir(GenericCalls.magnitude, (y,), R.Tensor((2,), "float32"))

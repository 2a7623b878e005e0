from tvm.script import tirx as T


# Mish is x * tanh(log(1 + exp(x))). With n = e * (e + 2) for e = exp(x), that is x * n / (n + 2): one call, not three.
@T.prim_func
def mish(x: T.Buffer(("rows", "columns"), "float32"), y: T.Buffer(("rows", "columns"), "float32")):
    for i, j in T.grid(x.shape[0], x.shape[1]):
        e = T.exp(T.min(x[i, j], 20.0))
        n = e * (e + 2.0)
        y[i, j] = x[i, j] * n / (n + 2.0)

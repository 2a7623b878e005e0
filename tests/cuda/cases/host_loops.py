"""Loops in host code, whose carried tensors lie on the device."""

n = TypeVar("n")


# let: w, steps = random(16, 16) / 4, random(6, 2, 16)
# let: def states(h, t): return [] if t == 6 else [h := np.tanh(steps[t] + h @ w), *states(h, t + 1)]
# weights: {"w": w}
# run: recurrent(steps) -> np.stack(states(np.zeros((2, 16), "float32"), 0))
# run: grow(np.ones(3, "int32")) -> np.ones(192, "int32")
@I.ir_module
class Module:
    @R.function
    def recurrent(x: R.Tensor((n, 2, 16), "float32"), w: R.Tensor((16, 16), "float32")):
        @R.function
        def step(
            t: R.Prim("int64"), h: R.Tensor((2, 16), "float32"), rows: R.Tensor((n, 2, 16), "float32")
        ) -> R.Tensor((n, 2, 16), "float32"):
            if t < n:
                state = R.tanh(R.take(x, R.prim_value(t), axis=0) + R.matmul(h, w))
                y = step(t + 1, state, R.slice_scatter(rows, R.expand_dims(state, 0), t, t + 1, 1, axis=0))
            else:
                y = rows
            return y

        return step(0, R.zeros((2, 16), "float32"), R.zeros((n, 2, 16), "float32"))

    @R.function
    def grow(x: R.Tensor((n,), "int32")) -> R.Tensor(dtype="int32", ndim=1):
        if R.sum(x) < R.const(100, "int32"):
            y = Module.grow(R.concat((x, x)))
        else:
            y = x
        return y

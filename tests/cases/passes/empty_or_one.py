"""A size that is at most 1 may be 0."""


# let: none = random(0, 40); some = random(3, 40); one = some[:1]
# run: first_row(none) -> none, np.zeros(40, "float32")
# run: first_row(some) -> np.exp(one), np.exp(some[0])
# run: bounded(none) -> np.zeros((40, 40), "float32"), np.zeros((0, 0), "float32")
# run: bounded(one) -> one.T @ one, one @ one.T
# run: one_panel(none, some) -> np.zeros((3, 0), "float32")
# run: one_panel(some, some) -> some @ some.T
@I.ir_module
class Module:
    @R.function
    def first_row(x: R.Tensor(("n", 40), "float32")):
        y = R.exp(R.strided_slice(x, [0], [0], [1]))
        return (y, R.sum(y, axis=0))

    @R.function
    def bounded(x: R.Tensor(("n", 40), "float32")):
        R.func_attr({"tir_var_upper_bound": {"n": 1}})
        turned = R.permute_dims(x)
        return (R.matmul(turned, x), R.matmul(x, turned))

    @R.function
    def one_panel(keys: R.Tensor(("n", 40), "float32"), queries: R.Tensor(("m", 40), "float32")):
        R.func_attr({"tir_var_upper_bound": {"n": 16}})
        return R.matmul(queries, R.permute_dims(keys))

# Long sums whose sizes are symbolic, so that one thread takes all of the terms.

# let: tenths = lambda *shape: np.full(shape, 0.1, "float32")


@I.ir_module
class Sums:
    @R.function
    def columns(x: R.Tensor(("m", 2), "float32")):
        return R.mean(x, axis=0), R.cumsum(x, axis=0)

    @R.function
    def product(a: R.Tensor((8, "k"), "float32"), b: R.Tensor(("k", 8), "float32")):
        return R.matmul(a, b)


# tolerance: 2e-5 0
# run: columns(tenths(60_001, 2)) -> tenths(2), np.arange(1, 60_002, dtype="f").repeat(2).reshape(-1, 2) / 10
# run: product(tenths(8, 9001), np.ones((9001, 8), "f")) -> np.full((8, 8), 900.1, "f")

"""Branches, recursion and functions as values."""

# part: Branches
# let: x = random(5)
# run: tail(True, x) -> np.exp(x)
# run: tail(False, x) -> x
# run: shared(True, x) -> x + x, x + x
# run: shared(False, x) -> (x + x) * x, x + x
# run: ranks(np.array(1, "int8"), x) -> x.sum(), 1, [5]
# run: ranks(np.array(0, "int8"), x) -> np.concatenate([x, x]), 2, [10, 1]
# run: untaken(x[:2]) -> x[:2]
# run: untaken(x) -> np.zeros(2, "float32")
# run: later_sizes(x, True) -> np.sort(x) * 2 + np.sort(x)
# run: later_sizes(x, False) -> np.sort(x) * 2
@I.ir_module
class Branches:
    @R.function
    def tail(c: R.Prim("bool"), x: R.Tensor((5,), "float32")):
        if c:
            y = R.exp(x)
        else:
            y = x
        return y

    @R.function
    def shared(c: R.Prim("bool"), x: R.Tensor((5,), "float32")):
        twice = x + x
        if c:
            y = twice
        else:
            y = twice * x
        return (y, twice)

    @R.function
    def ranks(c: R.Tensor((), "int8"), x: R.Tensor(("n",), "float32")):
        n = T.int64()
        if c:
            y = (R.sum(x), R.prim_value(1), R.shape([n]))
        else:
            y = (R.concat((x, x)), R.prim_value(2), R.shape([2 * n, 1]))
        return y

    @R.function
    def untaken(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        if R.prim_value(n > 3):
            y = R.zeros((n - 3,), "float32")
        else:
            y = x
        return y

    @R.function
    def later_sizes(x: R.Tensor(("n",), "float32"), c: R.Prim("bool")):
        m = T.int64()
        u = R.match_cast(R.unique(x), R.Tensor((m,), "float32"))
        twice = u + u
        if c:
            y = twice + u
        else:
            y = twice
        return y


# part: Recursion
# run: count(3000, np.zeros(2, "int32")) -> [3000, 3000]
# run-fails: count(100000000, np.zeros(2, "int32")) -> too deep
# run-fails: kernel(np.array([100000000])) -> the recursion of `fibonacci` is too deep
# run: pairs(10, np.array(0), np.array(1)) -> 55, 89, 0
# run: chosen(True, np.array([1.0, 2.0])) -> [2.0, 4.0]
# run: chosen(False, np.array([1.0, 3.0])) -> [2.0, 18.0]
@I.ir_module
class Recursion:
    @T.prim_func(private=True)
    def fibonacci(n: T.int64) -> T.int64:
        if n < 2:
            return n
        return Recursion.fibonacci(n - 1) + Recursion.fibonacci(n - 2)

    @T.prim_func
    def kernel(a: T.Buffer((1,), "int64")):
        a[0] = Recursion.fibonacci(a[0])

    @R.function
    def count(k: R.Prim("int64"), x: R.Tensor((2,), "int32")) -> R.Tensor((2,), "int32"):
        if k > 0:
            y = Recursion.count(k - 1, x) + R.const(1, "int32")
        else:
            y = x
        return y

    @R.function
    def pairs(
        k: R.Prim("int64"), a: R.Tensor((), "int64"), b: R.Tensor((), "int64")
    ) -> R.Tuple(R.Tuple(R.Tensor((), "int64"), R.Tensor((), "int64")), R.Prim("int64")):
        if k > 0:
            y = Recursion.pairs(k - 1, b, a + b)
        else:
            y = ((a, b), k)
        return y

    @R.function
    def chosen(c: R.Prim("bool"), x: R.Tensor((2,), "float64")):
        @R.function
        def plus(v: R.Tensor((2,), "float64")) -> R.Tensor((2,), "float64"):
            return v + x

        @R.function
        def times(v: R.Tensor((2,), "float64")) -> R.Tensor((2,), "float64"):
            return plus(v) * x

        if c:
            f = plus
        else:
            f = times
        return f(x)

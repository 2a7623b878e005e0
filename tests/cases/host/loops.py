"""A function that calls itself in tail position is a loop."""

n = TypeVar("n")
m = TypeVar("m")


# prints: kernels Scalars -> def loop(
# part: Scalars
# run: total(1000000, 0) -> 500000500000
# run: total(0, 7) -> 7
# run: divisor(1071, 462) -> 21
# run: halves(3, 1.0) -> 0.125
# run: collatz(27, 0) -> 111
# run: ackermann(2, 3) -> 9
# run: checked(2) ->
# run-fails: checked(9) -> 5 is unlucky
# run: sizes(3, shape(1, 2)) -> [3, 3]
@I.ir_module
class Scalars:
    @R.function
    def total(k: R.Prim("int64"), sum: R.Prim("int64")) -> R.Prim("int64"):
        if k > 0:
            y = Scalars.total(k - 1, sum + k)
        else:
            y = sum
        return y

    # The values change places, so all must be read before any is written.
    @R.function
    def divisor(a: R.Prim("int32"), b: R.Prim("int32")) -> R.Prim("int32"):
        if b == 0:
            y = a
        else:
            y = Scalars.divisor(b, a % b)
        return y

    @R.function
    def halves(k: R.Prim("int64"), x: R.Prim("float32")) -> R.Prim("float32"):
        if k > 0:
            y = Scalars.halves(k - 1, x * T.float32(0.5))
        else:
            y = x
        return y

    @R.function
    def collatz(k: R.Prim("int64"), steps: R.Prim("int64")) -> R.Prim("int64"):
        if k % 2 == 0:
            y = Scalars.collatz(k // 2, steps + 1)
        else:
            if k == 1:
                y = steps
            else:
                y = Scalars.collatz(3 * k + 1, steps + 1)
        return y

    @R.function
    def ackermann(a: R.Prim("int64"), b: R.Prim("int64")) -> R.Prim("int64"):
        if a == 0:
            y = b + 1
        else:
            if b == 0:
                y = Scalars.ackermann(a - 1, 1)
            else:
                y = Scalars.ackermann(a - 1, Scalars.ackermann(a, b - 1))
        return y

    @R.function(pure=False)
    def checked(k: R.Prim("int64")) -> R.Tuple():
        R.assert_op(R.prim_value(k != 5), (k,), format="{} is unlucky")
        if k > 0:
            y = Scalars.checked(k - 1)
        else:
            y = ()
        return y

    @R.function
    def sizes(k: R.Prim("int64"), s: R.Shape([n, m])) -> R.Shape(ndim=2):
        if k > 0:
            y = Scalars.sizes(k - 1, R.shape([m, n + 1]))
        else:
            y = s
        return y


# part: Tensors
# let: x, y = random(5), random(5)
# let: def swapped(k, a, b): return (a, b) if k == 0 else swapped(k - 1, b, a + b)
# run: count(20000, np.zeros(2, "int32")) -> [20000, 20000]
# run: swap(0, x, y) -> x, y
# run: swap(7, x, y) -> swapped(7, x, y)[0], swapped(7, x, y)[1]
# run: in_tuple(4, x, y) -> swapped(4, x, y)[0], swapped(4, x, y)[1]
# run: until(np.ones(3, "float32")) -> np.full(3, 64, "float32")
# run: grow(4, x) -> np.tile(x, 16)
# run: grow(3, x[:0]) -> x[:0]
# run: distinct(np.array([9, 4, 5, 1, 8])) -> [0]
# run: any_rank(3, x) -> x.reshape(5, 1)
# run: any_rank(0, x) -> x
# run: never_run(x[:1], 0) -> x[:1]
# run: first_is_kept(x, 3) -> 8 * (x + x), x + x
@I.ir_module
class Tensors:
    @R.function
    def count(k: R.Prim("int64"), x: R.Tensor((2,), "int32")) -> R.Tensor((2,), "int32"):
        if k > 0:
            y = Tensors.count(k - 1, x + R.const(1, "int32"))
        else:
            y = x
        return y

    @R.function
    def swap(
        k: R.Prim("int64"), a: R.Tensor((n,), "float32"), b: R.Tensor((n,), "float32")
    ) -> R.Tuple(R.Tensor((n,), "float32"), R.Tensor((n,), "float32")):
        if k > 0:
            both = Tensors.swap(k - 1, b, a + b)
            y = (both[0], both[1])
        else:
            y = (a, b)
        return y

    @R.function
    def in_tuple(k: R.Prim("int64"), a: R.Tensor((5,), "float32"), b: R.Tensor((5,), "float32")):
        @R.function
        def step(
            i: R.Prim("int64"), pair: R.Tuple(R.Tensor((5,), "float32"), R.Tensor((5,), "float32"))
        ) -> R.Tuple(R.Tensor((5,), "float32"), R.Tensor((5,), "float32")):
            if i < k:
                y = step(i + 1, (pair[1], pair[0] + pair[1]))
            else:
                y = pair
            return y

        return step(0, (a, b))

    # The value that leaves the loop is the one that would have gone round.
    @R.function
    def until(x: R.Tensor((n,), "float32")) -> R.Tensor((n,), "float32"):
        doubled = x + x
        if R.sum(doubled) < R.const(100.0):
            y = Tensors.until(doubled)
        else:
            y = doubled
        return y

    @R.function
    def grow(k: R.Prim("int64"), x: R.Tensor((n,), "float32")) -> R.Tensor(dtype="float32", ndim=1):
        if k > 0:
            y = Tensors.grow(k - 1, R.concat((x, x)))
        else:
            y = x
        return y

    @R.function
    def distinct(x: R.Tensor((n,), "int64")) -> R.Tensor(dtype="int64", ndim=1):
        if n > 1:
            y = Tensors.distinct(R.unique(R.floor_divide(x, R.const(2, "int64"))))
        else:
            y = x
        return y

    @R.function
    def any_rank(k: R.Prim("int64"), x: R.Tensor()) -> R.Tensor():
        if k > 0:
            y = Tensors.any_rank(k - 1, R.memory.view(x, R.shape([5, 1]), "float32"))
        else:
            y = x
        return y

    # A size that would be negative does no harm while no trip needs it.
    @R.function
    def never_run(x: R.Tensor((n,), "float32"), k: R.Prim("int64")) -> R.Tensor((n,), "float32"):
        if k > 0:
            y = Tensors.never_run(x + R.sum(R.cumsum(R.ones((n - 3,), "float32"))), k - 1)
        else:
            y = x
        return y

    @R.function
    def first_is_kept(x: R.Tensor((n,), "float32"), k: R.Prim("int64")):
        @R.function
        def double(i: R.Prim("int64"), v: R.Tensor((n,), "float32")) -> R.Tensor((n,), "float32"):
            if i < k:
                y = double(i + 1, v + v)
            else:
                y = v
            return y

        first = x + x
        return (double(0, first), first)


# Weights stay constants inside a loop, even when they are rearranged outside it.
# let: w, steps = random(16, 16) / 4, random(6, 2, 16)
# let: def states(h, t): return [] if t == 6 else [h := np.tanh(steps[t] + h @ w.T), *states(h, t + 1)]
# prints: kernels Recurrent -> sources=
# part: Recurrent
# weights: {"w": w}
# run: main(steps) -> np.stack(states(np.zeros((2, 16), "float32"), 0))
# run: main(steps[:0]) -> steps[:0]
@I.ir_module
class Recurrent:
    @R.function
    def main(x: R.Tensor((n, 2, 16), "float32"), w: R.Tensor((16, 16), "float32")):
        turned = R.permute_dims(w)

        @R.function
        def cell(row: R.Tensor((2, 16), "float32"), h: R.Tensor((2, 16), "float32")):
            return R.tanh(row + R.matmul(h, turned))

        @R.function
        def step(
            t: R.Prim("int64"), h: R.Tensor((2, 16), "float32"), rows: R.Tensor((n, 2, 16), "float32")
        ) -> R.Tensor((n, 2, 16), "float32"):
            if t < n:
                state = cell(R.take(x, R.prim_value(t), axis=0), h)
                y = step(t + 1, state, R.slice_scatter(rows, R.expand_dims(state, 0), t, t + 1, 1, axis=0))
            else:
                y = rows
            return y

        return step(0, R.zeros((2, 16), "float32"), R.zeros((n, 2, 16), "float32"))


# part: Updates
# run: table(3, 4) -> np.arange(12).reshape(3, 4)
# run: table(0, 4) -> np.zeros((0, 4), "int64")
# run: evens(50) -> np.pad(np.arange(0, 50, 2), (0, 7)), 25
# run: old_is_read(4) -> [0, 1, 2, 3], [0, 1, 2, 0]
@I.ir_module
class Updates:
    @R.function
    def table(rows: R.Prim("int64"), columns: R.Prim("int64")):
        zeros = R.match_cast(R.zeros((rows * columns,), "int64"), R.Tensor((n,), "int64"))

        @R.function
        def outer(i: R.Prim("int64"), all: R.Tensor((n,), "int64")) -> R.Tensor((n,), "int64"):
            @R.function
            def inner(j: R.Prim("int64"), part: R.Tensor((n,), "int64")) -> R.Tensor((n,), "int64"):
                if j < (i + 1) * columns:
                    y = inner(j + 1, R.slice_scatter(part, R.shape_to_tensor(R.shape([j])), j, j + 1, 1))
                else:
                    y = part
                return y

            if i < rows:
                z = outer(i + 1, inner(i * columns, all))
            else:
                z = all
            return z

        return R.reshape(outer(0, zeros), (rows, columns))

    # A list whose capacity doubles, and which only some trips add to.
    @R.function
    def evens(end: R.Prim("int64")):
        @R.function
        def collect(
            i: R.Prim("int64"), count: R.Prim("int64"), found: R.Tensor((m,), "int64")
        ) -> R.Tuple(R.Tensor(dtype="int64", ndim=1), R.Prim("int64")):
            if i < end:
                if count < m:
                    room = found
                else:
                    room = R.concat((found, R.zeros((m,), "int64")))
                sized = R.match_cast(room, R.Tensor((n,), "int64"))
                if i % 2 == 0:
                    more = R.slice_scatter(sized, R.shape_to_tensor(R.shape([i])), count, count + 1, 1)
                else:
                    more = sized
                y = collect(i + 1, (i + 2) // 2, more)
            else:
                y = (found, count)
            return y

        return collect(0, 0, R.zeros((1,), "int64"))

    @R.function
    def old_is_read(end: R.Prim("int64")):
        @R.function
        def fill(
            i: R.Prim("int64"), new: R.Tensor((4,), "int64"), old: R.Tensor((4,), "int64")
        ) -> R.Tuple(R.Tensor((4,), "int64"), R.Tensor((4,), "int64")):
            if i < end:
                y = fill(i + 1, R.slice_scatter(new, R.shape_to_tensor(R.shape([i])), i, i + 1, 1), new)
            else:
                y = (new, old)
            return y

        zeros = R.zeros((4,), "int64")
        return fill(0, zeros, zeros)


# A write to a tensor that is passed on must reach the caller's, so this stays recursion.
# omits: kernels Writes -> def loop(
# part: Writes
# run: main(np.zeros(1, "int32")) -> [2], [1]
@I.ir_module
class Writes:
    @T.prim_func(private=True)
    def bump(a: T.Buffer((1,), "int32")):
        a[0] = a[0] + 1

    @R.function(pure=False, private=True)
    def alternate(k: R.Prim("int64"), a: R.Tensor((1,), "int32"), b: R.Tensor((1,), "int32")) -> R.Tuple():
        if k > 0:
            Writes.bump(a)
            y = Writes.alternate(k - 1, b, a)
        else:
            y = ()
        return y

    @R.function(pure=False)
    def main(x: R.Tensor((1,), "int32")):
        a = x + x
        b = x * x
        Writes.alternate(3, a, b)
        return (a, b)


# options: --target c
# part: Tensors
# run: swap(7, x, y) -> swapped(7, x, y)[0], swapped(7, x, y)[1]
# run: grow(4, x) -> np.tile(x, 16)
# part: Updates
# run: table(3, 4) -> np.arange(12).reshape(3, 4)

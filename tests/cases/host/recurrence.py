"""A loop that counts its trips is one kernel, and the gates of a recurrent cell are computed beside their product."""

n = TypeVar("n")
b = TypeVar("b")


# The units do not fill their last block. The weights are arguments at first, and then constants.
# let: w, xs = random(37, 148) / 6, random(7, 5, 148)
# let: def sigmoid(x): return 1 / (1 + np.exp(-x))
# let: def cell(s, c): return (c := sigmoid(s[2]) * c + sigmoid(s[0]) * np.tanh(s[3])), sigmoid(s[1]) * np.tanh(c)
# let: def step(x, state): return cell(np.split(x + state[1] @ w, 4, 1), state[0])
# let: def states(xs, state): return [state, *states(xs[1:], step(xs[0], state))] if len(xs) else [state]
# let: def lstm(xs): return np.array(states(xs, 2 * [np.zeros((xs.shape[1], 37), "float32")]))
# prints: plan Cells -> for trip in range(n):
# prints: plan Cells -> gate, unit in T.stage(
# prints: plan Cells -> for row, unit in T.stage(
# omits: plan Cells -> def loop(
# part: Cells
# run: main(xs, w) -> lstm(xs)[1:, 1], lstm(xs)[-1, 0]
# run: main(xs[:4, :1], w) -> lstm(xs[:4, :1])[1:, 1], lstm(xs[:4, :1])[-1, 0]
# run: main(xs[:0], w) -> lstm(xs[:0])[1:, 1], lstm(xs[:0])[-1, 0]
# part: Cells
# weights: {"w": w}
# run: main(xs) -> lstm(xs)[1:, 1], lstm(xs)[-1, 0]
# let: many = random(4, 61, 148)
# run: main(many) -> lstm(many)[1:, 1], lstm(many)[-1, 0]
# run: main(xs[:, :0]) -> lstm(xs[:, :0])[1:, 1], lstm(xs[:, :0])[-1, 0]
@I.ir_module
class Cells:
    @R.function
    def main(xs: R.Tensor((n, b, 148), "float32"), w: R.Tensor((37, 148), "float32")):
        @R.function
        def step(
            t: R.Prim("int64"),
            h: R.Tensor((b, 37), "float32"),
            c: R.Tensor((b, 37), "float32"),
            rows: R.Tensor((n, b, 37), "float32"),
        ) -> R.Tuple(R.Tensor((n, b, 37), "float32"), R.Tensor((b, 37), "float32")):
            if t < n:
                s = R.split(R.take(xs, R.prim_value(t), axis=0) + R.matmul(h, w), 4, axis=1)
                cell = R.sigmoid(s[2]) * c + R.sigmoid(s[0]) * R.tanh(s[3])
                state = R.sigmoid(s[1]) * R.tanh(cell)
                y = step(t + 1, state, cell, R.slice_scatter(rows, R.expand_dims(state, 0), t, t + 1, 1, axis=0))
            else:
                y = (rows, c)
            return y

        zeros = R.zeros((b, 37), "float32")
        return step(0, zeros, zeros, R.zeros((n, b, 37), "float32"))


# omits: plan Counts -> def loop(
# part: Counts
# let: x = random(3, 9)
# run: by_threes(x, 2, 12) -> x + 2 + 5 + 8 + 11, 14
# run: by_threes(x, 2, 11) -> x + 2 + 5 + 8 + 11, 14
# run: by_threes(x, 2, 10) -> x + 2 + 5 + 8, 11
# run: by_threes(x, 5, -4) -> x, 5
# run: by_threes(x, 5, -(2**63)) -> x, 5
# run: by_threes(x, 2**63 - 1, -4) -> x, 2**63 - 1
# run: down_to_zero(x) -> x * 8
# run: down_to_zero(x[:0]) -> x[:0]
# run: at_least_once(x, 0) -> x * 2
# run: at_least_once(x, 4) -> x * 16
# run: columns(x) -> np.cumsum(x, 1)
# run: past_the_end(x, 3) -> x.sum(0)
# run-fails: past_the_end(x, 4) -> out of
@I.ir_module
class Counts:
    @R.function
    def by_threes(x: R.Tensor((n, 9), "float32"), first: R.Prim("int64"), last: R.Prim("int64")):
        @R.function
        def add(
            i: R.Prim("int64"), v: R.Tensor((n, 9), "float32")
        ) -> R.Tuple(R.Tensor((n, 9), "float32"), R.Prim("int64")):
            if i > last:
                y = (v, i)
            else:
                y = add(i + 3, v + R.astype(R.shape_to_tensor(R.shape([i])), "float32"))
            return y

        return add(first, x)

    @R.function
    def down_to_zero(x: R.Tensor((n, 9), "float32")):
        @R.function
        def double(k: R.Prim("int64"), v: R.Tensor((n, 9), "float32")) -> R.Tensor((n, 9), "float32"):
            if k == 0:
                y = v
            else:
                y = double(k - 1, v + v)
            return y

        return double(n, x)

    @R.function
    def at_least_once(x: R.Tensor((n, 9), "float32"), k: R.Prim("int64")):
        @R.function
        def double(i: R.Prim("int64"), v: R.Tensor((n, 9), "float32")) -> R.Tensor((n, 9), "float32"):
            twice = v + v
            if i + 1 < k:
                y = double(i + 1, twice)
            else:
                y = twice
            return y

        return double(0, x)

    # What is collected does not lie side by side.
    @R.function
    def columns(x: R.Tensor((n, 9), "float32")):
        @R.function
        def add(
            i: R.Prim("int64"), total: R.Tensor((n,), "float32"), all: R.Tensor((n, 9), "float32")
        ) -> R.Tensor((n, 9), "float32"):
            if i < 9:
                more = total + R.take(x, R.prim_value(i), axis=1)
                y = add(i + 1, more, R.slice_scatter(all, R.expand_dims(more, 1), i, i + 1, 1, axis=1))
            else:
                y = all
            return y

        return add(0, R.zeros((n,), "float32"), x)

    @R.function
    def past_the_end(x: R.Tensor((n, 9), "float32"), k: R.Prim("int64")):
        @R.function
        def add(i: R.Prim("int64"), total: R.Tensor((9,), "float32")) -> R.Tensor((9,), "float32"):
            if i < k:
                y = add(i + 1, total + R.take(x, R.prim_value(i), axis=0))
            else:
                y = total
            return y

        return add(0, R.zeros((9,), "float32"))


# options: --target c
# part: Cells
# run: main(xs, w) -> lstm(xs)[1:, 1], lstm(xs)[-1, 0]

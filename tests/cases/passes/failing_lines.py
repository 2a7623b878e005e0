# A fused kernel that fails names the line of the operator that did.
# let: x = np.arange(8, dtype="int32")
# run: fused(x, x + 1) -> np.abs(-x // (x + 1)) + x
# run-fails: fused(x, x) -> failing_lines.py:20
# run: after_a_sum(x, x + 1) -> x.sum(dtype="int32") // (x + 1) + x
# run-fails: after_a_sum(x, x) -> failing_lines.py:27
# run: in_a_loop(x, x * 0 + 1, 3) -> x * 8
# run-fails: in_a_loop(x, x, 3) -> failing_lines.py:36
# run: two_in_a_loop(x, x * 0 + 1, x + 9, 3) -> x
# run-fails: two_in_a_loop(x, x, x + 1, 3) -> failing_lines.py:49
# run-fails: two_in_a_loop(x, x + 1, x, 3) -> failing_lines.py:50
Row = R.Tensor((8,), "int32")


@I.ir_module
class Divisions:
    @R.function
    def fused(x: Row, d: Row):
        a = R.negative(x)
        b = R.floor_divide(a, d)
        c = R.abs(b)
        return c + x

    @R.function
    def after_a_sum(x: Row, d: Row):
        a = R.sum(x)
        b = R.floor_divide(a, d)
        return b + x

    @R.function
    def in_a_loop(x: Row, d: Row, trips: R.Prim("int64")):
        @R.function
        def step(i: R.Prim("int64"), v: Row) -> Row:
            if i < trips:
                a = v + v
                b = R.floor_divide(a, d)
                y = step(i + 1, R.abs(b))
            else:
                y = v
            return y

        return step(0, x)

    @R.function
    def two_in_a_loop(x: Row, d: Row, e: Row, trips: R.Prim("int64")):
        @R.function
        def step(i: R.Prim("int64"), v: Row, w: Row) -> Row:
            if i < trips:
                a = R.floor_divide(v, d)
                b = R.floor_mod(w, e)
                y = step(i + 1, a, b)
            else:
                y = R.minimum(v, w)
            return y

        return step(0, x, x)

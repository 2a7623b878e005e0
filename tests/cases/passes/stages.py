# Stages with reductions in awkward places give the same values scheduled, and as the plain loops that they expand to.
# let: x = random(4, 4)
# let: prefixes = np.tril(x).sum(1)
# let: guarded = np.append(x[1:].max(1) - x[1:].min(1), np.float32(7))
# let: nothing = np.zeros((4, 0), "float32")
# run: main(x, nothing) -> prefixes, guarded, [1] * 4
# options: --plain
# run: main(x, nothing) -> prefixes, guarded, [1] * 4


def prefix_sums(a):
    def row(i):
        k = te.reduce_axis((0, i + 1))
        return te.sum(a[i, k], axis=k)

    return te.compute((4,), row)


def range_of_next_row(a):
    k = te.reduce_axis((0, 4))
    spread = lambda i: te.max(a[i + 1, k], axis=k) - te.min(a[i + 1, k], axis=k)
    return te.compute((4,), lambda i: T.if_then_else(i < 3, spread(i), T.float32(7)))


def one_more_than_sum(a):
    k = te.reduce_axis((0, a.shape[1]))
    return te.compute((4,), lambda i: te.sum(a[i, k], axis=k) + T.float32(1))


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((4, 4), "float32"), y: R.Tensor((4, "n"), "float32")):
        return (R.emit_te(prefix_sums, x), R.emit_te(range_of_next_row, x), R.emit_te(one_more_than_sum, y))

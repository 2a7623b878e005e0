"""Numbers near the limits of int64 give NumPy's result, or an error."""

# part: Module
# let: x = random(4); most = 2**63 - 1; i = np.arange(12)


@I.ir_module
class Module:
    # run: long_steps(x) -> [0], [0], [0]
    @R.function
    def long_steps(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        return R.arange(0, 10, 2**63 - 1), R.arange(0, -10, -(2**63)), R.arange(0, n, 2**63 - 1)

    # run: positions_wrap(i) -> i * 1103515245 * 1103515245 < 0, i + most > 0, i[:4] + most > 0
    @R.function
    def positions_wrap(x: R.Tensor(("n",), "int64")):
        n = T.int64()
        factor = R.const(1103515245, "int64")
        most = R.const(2**63 - 1, "int64")
        zero = R.const(0, "int64")
        return R.arange(n) * factor * factor < zero, R.arange(n) + most > zero, R.arange(4) + most > zero

    # run: scalars_wrap() -> -most - 1
    @R.function
    def scalars_wrap():
        return R.add(T.int64(2**63 - 1), T.int64(1))

    # run: falling_map(x) -> x[::-1]
    @R.function
    def falling_map(x: R.Tensor((4,), "float32")):
        return R.layout_transform(x, lambda i: (i * -1 + 3,))


@R.function
def range_too_long():
    return R.arange(-(2**63), 2**63 - 1)  # error: too large


@R.function
def window_too_wide(x: R.Tensor((1, 1, 4), "float32")):
    return R.nn.max_pool1d(x, [2**62 + 1], dilation=4)  # error: too large


@R.function
def other_sizes_too_large(x: R.Tensor((4,), "float32")):
    return R.reshape(x, (-1, 2**32, 2**32))  # error: too large


@R.function
def places_are_shared(x: R.Tensor((4,), "float32")):
    return R.layout_transform(x, lambda i: (i // 2,))  # error: a place of its own


@R.function
def nothing_to_attend_to(x: R.Tensor((1, 4, 1, 1), "float32")):
    return R.nn.attention(x, x, x, window_size=0)  # error: must be positive


@R.function
def too_many_samples(x: R.Tensor((1, 1, 4, 4), "float32"), regions: R.Tensor((1, 5), "float32")):
    return R.vision.roi_align(x, regions, 2, 1.0, sample_ratio=2**62)  # error: must be at most

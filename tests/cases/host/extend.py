"""Results that extend an argument."""

# let: cache, rows, join = random(2, 3, 4, 8), random(2, 3, 2, 8), np.concatenate
# run: plain(cache[0], rows[0]) -> join([cache[0], rows[0] * 2], 1), join([cache[0], rows[0] * 2], 1).max(1)
# run: plain(cache[0, :, :0], rows[0]) -> rows[0] * 2, rows[0].max(1) * 2
# run: plain(cache[0, :, :1], rows[0, :, :0]) -> cache[0, :, :1], cache[0, :, 0]
# run: also_read(cache[0], rows[0]) -> join([cache[0], rows[0]], 1), -cache[0], join([cache[0], rows[0]], 1)
# let: first = join([cache[0], rows[0]], 1); second = join([cache[1], first.sum(1, keepdims=True) + rows[1]], 1)
# run: layers(cache, rows) -> second.sum(1), np.stack([first, second])
# run: swapped(cache, rows[0]) -> join([cache[::-1], np.stack([rows[0], rows[0]])], 2)
# run: unproved(cache[0, 0], rows[0, 0]) -> join([cache[0, 0], rows[0, 0]])
# run-fails: unproved(cache[0, 0], rows[0, 0, :, :7]) -> sizes differ
# let: flat = join([cache[0, 0, 0], rows[0, 0, 0]])
# run: with_views(cache[0, 0, 0], rows[0, 0, 0]) -> flat[:2], flat, flat[None]
@I.ir_module
class Module:
    @R.function
    def with_views(cache: R.Tensor(("n",), "float32"), rows: R.Tensor((8,), "float32")):
        longer = R.concat((cache, rows))
        return (R.memory.view(longer, R.shape([2])), longer, R.expand_dims(longer, 0))

    @R.function
    def unproved(cache: R.Tensor(("n", "a"), "float32"), rows: R.Tensor(("m", "b"), "float32")):
        return R.concat((cache, rows))

    @R.function
    def plain(cache: R.Tensor((3, "n", 8), "float32"), rows: R.Tensor((3, "m", 8), "float32")):
        longer = R.concat((cache, rows + rows), axis=1)
        return (longer, R.max(longer, axis=[1]))

    @R.function
    def also_read(cache: R.Tensor((3, "n", 8), "float32"), rows: R.Tensor((3, 2, 8), "float32")):
        longer = R.concat((cache, rows), axis=-2)
        return (longer, R.negative(cache), longer)

    @R.function
    def layers(cache: R.Tensor((2, 3, "n", 8), "float32"), rows: R.Tensor((2, 3, 2, 8), "float32")):
        first = R.concat((R.take(cache, R.const(0, "int64"), axis=0), R.take(rows, 0, axis=0)), axis=1)
        next_rows = R.sum(first, axis=[1], keepdims=True) + R.take(rows, 1, axis=0)
        second = R.concat((R.take(cache, R.const(1, "int64"), axis=0), next_rows), axis=1)
        return (R.sum(second, axis=[1]), R.stack((first, second)))

    @R.function
    def swapped(cache: R.Tensor((2, 3, "n", 8), "float32"), rows: R.Tensor((3, 2, 8), "float32")):
        first = R.concat((R.take(cache, 1, axis=0), rows), axis=1)
        return R.stack((first, R.concat((R.take(cache, 0, axis=0), rows), axis=1)))

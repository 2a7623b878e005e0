"""What `R.take` infers from whole and partial types, and what it refuses."""


@R.function(private=True)
def known_shapes(x: R.Tensor((5, 7), "float32"), v: R.Tensor((7,), "float32"), i: R.Tensor((3,), "int64"), grid: R.Tensor((3, 2), "int64"), one: R.Tensor((), "int64"), k: T.int64):
    """The indices' shape takes the axis's place."""
    # prints: none known_shapes -> r0: R.Tensor((5, 3), dtype="float32") =
    r0 = R.take(x, i, axis=1)
    # prints: none known_shapes -> r1: R.Tensor((3, 7), dtype="float32") =
    r1 = R.take(x, i, axis=-2)
    # prints: none known_shapes -> r2: R.Tensor((3, 2, 7), dtype="float32") =
    r2 = R.take(x, grid, axis=0)
    # prints: none known_shapes -> r3: R.Tensor((5, 3, 2), dtype="float32") =
    r3 = R.take(x, grid, axis=1)
    # prints: none known_shapes -> r4: R.Tensor((3, 2), dtype="float32") =
    r4 = R.take(v, grid)
    # prints: none known_shapes -> r5: R.Tensor((7,), dtype="float32") =
    r5 = R.take(x, one, axis=0)
    # prints: none known_shapes -> r6: R.Tensor((5,), dtype="float32") =
    r6 = R.take(x, k, axis=1)
    return r0, r1, r2, r3, r4, r5, r6


@R.function(private=True)
def unknown_shapes(x: R.Tensor((5, 7), "float32"), ranked: R.Tensor("float32", ndim=2), vector: R.Tensor("float32", ndim=1), loose: R.Tensor("float32"), i: R.Tensor((3,), "int64"), grid: R.Tensor("int64", ndim=2)):
    """Unless both shapes are known, only the rank is; unless both ranks are, not even that."""
    # prints: none unknown_shapes -> r0: R.Tensor(dtype="float32", ndim=2) =
    r0 = R.take(ranked, i, axis=1)
    # prints: none unknown_shapes -> r1: R.Tensor(dtype="float32", ndim=3) =
    r1 = R.take(x, grid, axis=0)
    # prints: none unknown_shapes -> r2: R.Tensor(dtype="float32", ndim=3) =
    r2 = R.take(ranked, grid, axis=1)
    # prints: none unknown_shapes -> r3: R.Tensor(dtype="float32", ndim=1) =
    r3 = R.take(vector, i)
    # prints: none unknown_shapes -> r4: R.Tensor(dtype="float32") =
    r4 = R.take(loose, i, axis=1)
    # prints: none unknown_shapes -> r5: R.Tensor(dtype="float32") =
    r5 = R.take(loose, grid, axis=0)
    return r0, r1, r2, r3, r4, r5


@R.function(private=True)
def dtypes(x: R.Tensor((5, 7)), ranked: R.Tensor(ndim=2), loose: R.Tensor, short: R.Tensor((5,), "int16"), half: R.Tensor((5,), "float16"), i: R.Tensor((3,)), narrow: R.Tensor((3,), "int8"), unsigned: R.Tensor((3,), "uint32")):
    """The result has the data's dtype, known or not, whatever the indices' is."""
    # prints: none dtypes -> r0: R.Tensor((5, 3)) =
    r0 = R.take(x, narrow, axis=1)
    # prints: none dtypes -> r1: R.Tensor(ndim=2) =
    r1 = R.take(ranked, i, axis=1)
    # prints: none dtypes -> r2: R.Tensor() =
    r2 = R.take(loose, i, axis=1)
    # prints: none dtypes -> r3: R.Tensor((3,), dtype="int16") =
    r3 = R.take(short, i)
    # prints: none dtypes -> r4: R.Tensor((3,), dtype="float16") =
    r4 = R.take(half, unsigned)
    return r0, r1, r2, r3, r4


@R.function(private=True)
def symbolic(x: R.Tensor(("m", "n"), "float32"), v: R.Tensor(("n",)), i: R.Tensor(("a", "b"), "int32")):
    # prints: none symbolic -> r0: R.Tensor((m, a, b), dtype="float32") =
    r0 = R.take(x, i, axis=1)
    # prints: none symbolic -> r1: R.Tensor((a, b)) =
    r1 = R.take(v, i)
    return r0, r1


@R.function(private=True)
def shape_variables(known: R.Shape([5, 7]), ranked: R.Shape(ndim=2), loose: R.Shape, x: R.Tensor(known, "float32"), y: R.Tensor(ranked, "float32"), z: R.Tensor(loose, "float32"), i: R.Tensor((3,), "int64")):
    """A shape held in a variable counts as unknown."""
    # prints: none shape_variables -> r0: R.Tensor(dtype="float32", ndim=2) =
    r0 = R.take(x, i, axis=1)
    # prints: none shape_variables -> r1: R.Tensor(dtype="float32", ndim=2) =
    r1 = R.take(y, i, axis=1)
    # prints: none shape_variables -> r2: R.Tensor(dtype="float32") =
    r2 = R.take(z, i, axis=1)
    return r0, r1, r2


@I.ir_module
class Devices:
    I.module_global_infos({"vdevice": [I.vdevice("llvm")]})

    @R.function
    def main(x: R.Tensor((5, 7), "float32", "llvm"), i: R.Tensor((3,), "int64", "llvm")):
        # prints: none Devices -> result: R.Tensor((5, 3), dtype="float32", vdevice="llvm:0
        result = R.take(x, i, axis=1)
        return result


@R.function
def float_indices(x: R.Tensor((5, 7), "float32"), i: R.Tensor((3,), "float32")):
    return R.take(x, i, axis=0)  # error: indices must have an integer dtype


@R.function
def matrix_without_axis(x: R.Tensor((5, 7), "float32"), i: R.Tensor((3,), "int64")):
    return R.take(x, i)  # error: without an axis, x must have rank 1


@R.function
def unknown_rank_without_axis(x: R.Tensor("float32"), i: R.Tensor((3,), "int64")):
    return R.take(x, i)  # error: without an axis, x must have rank 1


@R.function
def axis_too_high(x: R.Tensor((5, 7), "float32"), i: R.Tensor((3,), "int64")):
    return R.take(x, i, axis=2)  # error: axis 2 is out of range for rank 2


@R.function
def axis_too_low(x: R.Tensor((5, 7), "float32"), i: R.Tensor((3,), "int64")):
    return R.take(x, i, axis=-3)  # error: axis -3 is out of range for rank 2


@R.function
def shape_as_data(x: R.Shape([5, 7]), i: R.Tensor((3,), "int64")):
    return R.take(x, i, axis=0)  # error: 'x' must be a tensor, but it is R.Shape


@R.function
def shape_as_indices(x: R.Tensor((5, 7), "float32"), i: R.Shape([3])):
    return R.take(x, i, axis=0)  # error: 'indices' must be a tensor of integers


@R.function
def unknown_mode(x: R.Tensor((5, 7), "float32"), i: R.Tensor((3,), "int64")):
    return R.take(x, i, 0, "raise")  # error: must be "fast", "clip", "wrap" or "nan"

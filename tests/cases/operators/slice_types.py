"""What the slices infer from whole and partial types, and what they refuse."""


@R.function(private=True)
def constant_bounds(x: R.Tensor((12, 6, 9), "float32")):
    """Bounds count from the end if negative, and are clamped."""
    # prints: none constant_bounds -> r0: R.Tensor((4, 6, 4), dtype="float32") =
    r0 = R.strided_slice(x, [0, 2], [1, 7], [11, 0], [3, -2])
    # prints: none constant_bounds -> r1: R.Tensor((4, 6, 4), dtype="float32") =
    r1 = R.strided_slice(x, axes=[-1, -3], begin=[7, 1], end=[0, 11], strides=[-2, 3])
    # prints: none constant_bounds -> r2: R.Tensor((12, 3, 9), dtype="float32") =
    r2 = R.strided_slice(x, [1], [2], [5])
    # prints: none constant_bounds -> r3: R.Tensor((11, 2, 9), dtype="float32") =
    r3 = R.strided_slice(x, [0, 1], [500, 6], [0, 0], [-1, -4])
    # prints: none constant_bounds -> r4: R.Tensor((1, 1, 9), dtype="float32") =
    r4 = R.strided_slice(x, [0, 1], [-13, -99], [1, 2], [777, 777])
    # prints: none constant_bounds -> r5: R.Tensor((0, 6, 9), dtype="float32") =
    r5 = R.strided_slice(x, [0], [8], [2])
    return r0, r1, r2, r3, r4, r5


@R.function(private=True)
def partial_types(ranked: R.Tensor("float32", ndim=2), loose: R.Tensor("float32"), untyped: R.Tensor((5, 7)), bare: R.Tensor(ndim=2), nothing: R.Tensor, whole: R.Tensor((5,), "int32")):
    # prints: none partial_types -> r0: R.Tensor(dtype="float32", ndim=2) =
    r0 = R.strided_slice(ranked, [0], [1], [3])
    # prints: none partial_types -> r1: R.Tensor(dtype="float32") =
    r1 = R.strided_slice(loose, [0], [1], [3])
    # prints: none partial_types -> r2: R.Tensor((2, 7)) =
    r2 = R.strided_slice(untyped, [0], [1], [3])
    # prints: none partial_types -> r3: R.Tensor(ndim=2) =
    r3 = R.strided_slice(bare, [0], [1], [3])
    # prints: none partial_types -> r4: R.Tensor() =
    r4 = R.strided_slice(nothing, [0], [1], [3])
    # prints: none partial_types -> r5: R.Tensor((2,), dtype="int32") =
    r5 = R.strided_slice(whole, [0], [1], [3])
    return r0, r1, r2, r3, r4, r5


@R.function(private=True)
def shape_variables(known: R.Shape([5, 7]), ranked: R.Shape(ndim=2), loose: R.Shape, x: R.Tensor(known, "float32"), y: R.Tensor(ranked, "float32"), z: R.Tensor(loose, "float32")):
    """Known values are used. With no axis to slice, an unknown shape stays the same variable."""
    # prints: none shape_variables -> r0: R.Tensor((2, 7), dtype="float32") =
    r0 = R.strided_slice(x, [0], [1], [3])
    # prints: none shape_variables -> r1: R.Tensor(dtype="float32", ndim=2) =
    r1 = R.strided_slice(y, [0], [1], [3])
    # prints: none shape_variables -> r2: R.Tensor(dtype="float32") =
    r2 = R.strided_slice(z, [0], [1], [3])
    # prints: none shape_variables -> r3: R.Tensor((5, 7), dtype="float32") =
    r3 = R.strided_slice(x, [], [], [])
    # prints: none shape_variables -> r4: R.Tensor(ranked, dtype="float32") =
    r4 = R.strided_slice(y, [], [], [])
    # prints: none shape_variables -> r5: R.Tensor(loose, dtype="float32") =
    r5 = R.strided_slice(z, [], [], [])
    return r0, r1, r2, r3, r4, r5


@R.function(private=True)
def assumed_inbound(x: R.Tensor((12,), "float32"), k: T.int64):
    """Nothing is adjusted."""
    # prints: none assumed_inbound -> r0: R.Tensor((12 - k,), dtype="float32") =
    r0 = R.strided_slice(x, [0], [k], [12], assume_inbound=True)
    # prints: none assumed_inbound -> r1: R.Tensor((k,), dtype="float32") =
    r1 = R.strided_slice(x, [0], [0], [k], assume_inbound=True)
    # prints: none assumed_inbound -> r2: R.Tensor(((k + 11) // k,), dtype="float32") =
    r2 = R.strided_slice(x, [0], [0], [12], [k], assume_inbound=True)
    return r0, r1, r2


@I.ir_module
class Devices:
    I.module_global_infos({"vdevice": [I.vdevice("llvm")]})

    @R.function
    def main(x: R.Tensor((5, 7), "float32", "llvm")):
        # prints: none Devices -> result: R.Tensor((2, 7), dtype="float32", vdevice="llvm:0
        result = R.strided_slice(x, [0], [1], [3])
        return result


@R.function(private=True)
def bounds_in_tensors(x: R.Tensor((5, 7), "float32"), symbolic: R.Tensor(("m", "n"), "float32"), ranked: R.Tensor(ndim=2), loose: R.Tensor("float32"), i: R.Tensor((2,), "int64"), untyped: R.Tensor((2,))):
    """Only the rank and the dtype carry over."""
    # prints: none bounds_in_tensors -> r0: R.Tensor(dtype="float32", ndim=2) =
    r0 = R.dynamic_strided_slice(x, i, i, i)
    # prints: none bounds_in_tensors -> r1: R.Tensor(dtype="float32", ndim=2) =
    r1 = R.dynamic_strided_slice(symbolic, untyped, untyped, untyped)
    # prints: none bounds_in_tensors -> r2: R.Tensor(ndim=2) =
    r2 = R.dynamic_strided_slice(ranked, i, i, i)
    # prints: none bounds_in_tensors -> r3: R.Tensor(dtype="float32") =
    r3 = R.dynamic_strided_slice(loose, i, i, i)
    return r0, r1, r2, r3


# same: bare_bounds typed_bounds
@R.function(private=True)
def bare_bounds(x: R.Tensor((5, 7), "float32")):
    return R.strided_slice(x, [1], [2], [6])


@R.function(private=True)
def typed_bounds(x: R.Tensor((5, 7), "float32")):
    return R.strided_slice(x, axes=(1,), begin=(T.int32(2),), end=(R.prim_value(6),), strides=(T.int64(1),))


@R.function
def too_few_ends(x: R.Tensor((5, 7), "float32")):
    return R.strided_slice(x, [1], [0], [])  # error: must have one length


@R.function
def too_few_strides(x: R.Tensor((5, 7), "float32")):
    return R.strided_slice(x, [1], [0], [3], [])  # error: must have one length


@R.function
def axis_twice(x: R.Tensor((5, 7), "float32")):
    return R.strided_slice(x, [0, -2], [0, 0], [1, 1])  # error: axis 0 is repeated


@R.function
def axis_out_of_range(x: R.Tensor((5, 7), "float32")):
    return R.strided_slice(x, [-3], [0], [1])  # error: axis -3 is out of range for rank 2


@R.function
def zero_stride(x: R.Tensor((5, 7), "float32")):
    return R.strided_slice(x, [0], [0], [1], [0])  # error: a stride is zero


@R.function
def shape_as_data(x: R.Shape([5, 7])):
    return R.strided_slice(x, [0], [1], [3])  # error: 'x' must be a tensor


@R.function
def function_as_data(x: R.Callable((), R.Tensor((5, 7), "float32"))):
    return R.strided_slice(x, [0], [1], [3])  # error: 'x' must be a tensor


@R.function
def tensors_as_constant_bounds(x: R.Tensor((5, 7), "float32"), i: R.Tensor((2,), "int64")):
    return R.strided_slice(x, i, i, i)  # error: 'axes' must be a tuple of integer scalars


@R.function
def float_bounds(x: R.Tensor((5, 7), "float32"), i: R.Tensor((2,), "float32")):
    return R.dynamic_strided_slice(x, i, i, i)  # error: begin must have an integer dtype


@R.function
def matrix_of_bounds(x: R.Tensor((5, 7), "float32"), i: R.Tensor("int64", ndim=2)):
    return R.dynamic_strided_slice(x, i, i, i)  # error: begin must be a tensor of rank 1


@R.function
def too_few_bounds(x: R.Tensor((5, 7), "float32"), i: R.Tensor((1,), "int64")):
    return R.dynamic_strided_slice(x, i, i, i)  # error: which is the rank of x


@R.function
def symbolic_number_of_bounds(x: R.Tensor((5, 7), "float32"), i: R.Tensor(("k",), "int64")):
    return R.dynamic_strided_slice(x, i, i, i)  # error: must have a constant length

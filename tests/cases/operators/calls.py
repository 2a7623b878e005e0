"""Binding arguments, and the errors that operators give."""


# same: by_position by_keyword
@R.function(private=True)
def by_position(x: R.Tensor((2, 6), "float32")):
    a = R.sum(x, 1)
    b = R.reshape(x, (-1, 0))
    c = R.matmul(a, b, "void")
    d = R.arange(6)
    return c, d


@R.function(private=True)
def by_keyword(x: R.Tensor((2, 6), "float32")):
    a = R.sum(keepdims=False, axis=[1], x=x)
    b = R.reshape(x, R.shape([2, 6]))
    c = R.matmul(a, b, out_dtype=None)
    d = R.arange(R.prim_value(0), 6, step=1, dtype="int64")
    return c, d


# same: abbreviated spelled_out
@R.function(private=True)
def abbreviated(x: R.Tensor((2, 6), "float32"), w: R.Tensor((3, 6), "float32"), b: R.Tensor((3,), "float32")):
    return R.linear(x, w, b)


@R.function(private=True)
def spelled_out(x: R.Tensor((2, 6), "float32"), w: R.Tensor((3, 6), "float32"), b: R.Tensor((3,), "float32")):
    return R.add(R.matmul(x, R.permute_dims(w)), b)


@R.function(private=True)
def partial_types(anything: R.Tensor, loose: R.Tensor("float32"), ranked: R.Tensor("float32", ndim=2), m: R.Tensor(("m",), "float32"), n: R.Tensor(("n",), "float32")):
    """A result says whatever holds for every rank and dtype that the operands may have."""
    # prints: none partial_types -> r0: R.Tensor((), dtype="float32") =
    r0 = R.sum(loose)
    # prints: none partial_types -> r1: R.Tensor(dtype="bool") =
    r1 = R.less(anything, anything)
    # prints: none partial_types -> r2: R.Tensor() =
    r2 = R.exp(anything)
    # prints: none partial_types -> r3: R.Tensor((2, 3), dtype="float32") =
    r3 = R.reshape(loose, (2, 3))
    # prints: none partial_types -> r4: R.Tensor(ndim=1) =
    r4 = R.flatten(anything)
    # prints: none partial_types -> r5: R.Tensor(dtype="float32", ndim=2) =
    r5 = R.add(ranked, m)
    # prints: none partial_types -> r6: R.Tensor(dtype="float32", ndim=1) =
    r6 = R.add(m, n)
    # prints: none partial_types -> r7: R.Tensor(dtype="float32") =
    r7 = R.squeeze(ranked)
    # prints: none partial_types -> r8: R.Tensor(dtype="int64", ndim=2) =
    r8 = R.nonzero(loose)
    return r0, r1, r2, r3, r4, r5, r6, r7, r8


@R.function
def mistyped_keyword(x: R.Tensor((5, 7), "float32")):
    return R.sum(x, keepdim=True)  # error: there is no parameter 'keepdim'; did you mean 'keepdims'?


@R.function
def given_twice(x: R.Tensor((5, 7), "float32")):
    return R.sum(x, 0, axis=1)  # error: 'axis' is given twice


@R.function
def too_many(x: R.Tensor((5, 7), "float32")):
    return R.exp(x, x)  # error: too many arguments


@R.function
def too_few(x: R.Tensor((5, 7), "float32")):
    return R.astype(x)  # error: it needs 'dtype'


@R.function
def wrong_kind(x: R.Tensor((5, 7), "float32")):
    return R.flip(x, "last")  # error: 'axis' must be a constant integer


@R.function
def shapes_in_the_message(x: R.Tensor((5, 7), "float32"), y: R.Tensor((5,), "float32")):
    return R.add(x, y)  # error: x1 is R.Tensor((5, 7), dtype="float32"), x2 is R.Tensor((5,), dtype="float32")


@R.function
def mixed_dtypes(x: R.Tensor((5, 7), "float32"), y: R.Tensor((7,), "int64")):
    return R.multiply(x, y)  # error: the dtypes float32 and int64 differ


@R.function
def mixed_dtypes_of_unknown_rank(x: R.Tensor("float32"), y: R.Tensor("int8")):
    return R.matmul(x, y)  # error: the dtypes float32 and int8 differ


@R.function
def integer_function(x: R.Tensor((7,), "int64")):
    return R.sqrt(x)  # error: x must have a floating-point dtype


@R.function
def inner_sizes(x: R.Tensor((5, 7), "float32")):
    return R.matmul(x, x)  # error: the inner sizes differ


@R.function
def symbolic_count(x: R.Tensor(("n",), "int8")):
    n = T.int64()
    return R.reshape(x, (n + 1,))  # error: another number of elements


@R.function
def two_sizes_left_open(x: R.Tensor((5, 7), "float32")):
    return R.reshape(x, (-1, -1))  # error: only one size may be -1


@R.function
def unlike_pieces(x: R.Tensor((5, 7), "float32")):
    return R.concat((x, R.permute_dims(x)))  # error: the tensors' sizes differ


@R.function
def not_a_permutation(x: R.Tensor((5, 7), "float32")):
    return R.permute_dims(x, [1, 1])  # error: axis 1 is repeated


@R.function
def too_large(x: R.Tensor((5, 7), "float32")):
    return R.tile(x, [2**40, 2**40])  # error: is too large


@R.function
def too_many_dimensions(x: R.Tensor((5, 7), "float32")):
    return R.expand_dims(x, list(range(31)))  # error: at most 32 dimensions


@R.function
def nothing_in_place(x: R.Tensor((5, 7), "float32")):
    return R.call_inplace_packed("f", x, inplace_indices=[-1], ty_args=R.Tensor((5, 7), "float32"))  # error: at least one output must be in place


@R.function
def output_without_shape(x: R.Tensor((5, 7), "float32")):
    return R.call_dps_packed("f", (x,), R.Tensor("float32", ndim=2))  # error: must be a tensor with a shape


@R.function
def unknown_rank(x: R.Tensor("float32")):
    return R.exp(x)  # error[build]: give its rank and dtype with R.match_cast


@R.function
def distributed(x: R.Tensor((5, 7), "float32")):
    return R.ccl.allreduce(x)  # error[build]: R.ccl.allreduce is not supported


@R.function
def training(x: R.Tensor((5, 7), "float32")):
    return R.grad.no_grad(x)  # error[build]: R.grad.no_grad is not supported

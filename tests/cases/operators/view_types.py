"""What `R.memory.view` infers, and the overruns that it refuses before running."""


@R.function(private=True)
def shapes(anything: R.Tensor, untyped: R.Tensor((6, 8)), x: R.Tensor((48,), "float32")):
    """The shape given is the result's. The source's need not be known, or be used up."""
    # prints: none shapes -> r0: R.Tensor((3, 99)) =
    r0 = R.memory.view(anything, R.shape([3, 99]))
    # prints: none shapes -> r1: R.Tensor((2, 24)) =
    r1 = R.memory.view(untyped, R.shape([2, 24]))
    # prints: none shapes -> r2: R.Tensor((5,)) =
    r2 = R.memory.view(untyped, R.shape([5]))
    # prints: none shapes -> r3: R.Tensor((3, 3), dtype="float32") =
    r3 = R.memory.view(x, (3, 3))
    # prints: none shapes -> r4: R.Tensor((48,), dtype="float32") =
    r4 = R.memory.view(x)
    return r0, r1, r2, r3, r4


@R.function(private=True)
def symbolic_shapes(x: R.Tensor(("n",))):
    """A view that fits for some sizes is left to the call to check."""
    n = T.int64()
    # prints: none symbolic_shapes -> r0: R.Tensor((n // 3,)) =
    r0 = R.memory.view(x, R.shape([n // 3]))
    # prints: none symbolic_shapes -> r1: R.Tensor((n // 6, 6)) =
    r1 = R.memory.view(x, R.shape([n // 6, 6]))
    # prints: none symbolic_shapes -> r2: R.Tensor(((n + 5) // 6, 6)) =
    r2 = R.memory.view(x, R.shape([(n + 5) // 6, 6]))
    return r0, r1, r2


@R.function(private=True)
def dtypes(anything: R.Tensor, words: R.Tensor("uint32"), raw: R.Tensor((24,), "uint8"), x: R.Tensor((6,), "float32"), given: R.Any):
    """A dtype may be narrower, or wider with fewer elements, or known only at run time."""
    named = R.dtype("float16")
    # prints: none dtypes -> r0: R.Tensor(dtype="int16") =
    r0 = R.memory.view(anything, dtype=R.dtype("int16"))
    # prints: none dtypes -> r1: R.Tensor(dtype="int8") =
    r1 = R.memory.view(words, dtype="int8")
    # prints: none dtypes -> r2: R.Tensor((3,), dtype="float64") =
    r2 = R.memory.view(raw, R.shape([3]), "float64")
    # prints: none dtypes -> r3: R.Tensor((24,), dtype="uint8") =
    r3 = R.memory.view(x, R.shape([24]), "uint8")
    # prints: none dtypes -> r4: R.Tensor() =
    r4 = R.memory.view(words, dtype=given)
    # prints: none dtypes -> r5: R.Tensor(dtype="float16") =
    r5 = R.memory.view(anything, dtype=named)
    return r0, r1, r2, r3, r4, r5


@R.function(private=True)
def offsets(anything: R.Tensor, offset: T.int64):
    """An offset that may be zero is allowed."""
    # prints: none offsets -> r0: R.Tensor() =
    r0 = R.memory.view(anything, relative_byte_offset=0)
    # prints: none offsets -> r1: R.Tensor() =
    r1 = R.memory.view(anything, relative_byte_offset=offset)
    return r0, r1


@R.function
def scalar_as_shape(x: R.Tensor((12,))):
    return R.memory.view(x, R.prim_value(3))  # error: 'shape' must be a shape


@R.function
def void_dtype(x: R.Tensor("int8")):
    return R.memory.view(x, dtype=R.dtype("void"))  # error: other than void


@R.function
def one_too_many(x: R.Tensor((12,))):
    return R.memory.view(x, R.shape([13]))  # error: reaches past the end of its source


@R.function
def matrix_too_large(x: R.Tensor((12,))):
    return R.memory.view(x, R.shape([2, 7]))  # error: reaches past the end of its source


@R.function
def always_longer(x: R.Tensor(("n",))):
    n = T.int64()
    return R.memory.view(x, R.shape([n + 2]))  # error: reaches past the end of its source


@R.function
def longer_since_sizes_are_not_negative(x: R.Tensor(("n",))):
    n = T.int64()
    return R.memory.view(x, R.shape([n + T.if_then_else(n < 0, -2, 2)]))  # error: reaches past the end of its source


@R.function
def one_row_too_many(x: R.Tensor(("n",))):
    n = T.int64()
    return R.memory.view(x, R.shape([n // 6 + 1, 6]))  # error: reaches past the end of its source


@R.function
def wider_dtype(x: R.Tensor((12,), "int16")):
    return R.memory.view(x, dtype="int32")  # error: reaches past the end of its source


@R.function
def too_many_bytes(x: R.Tensor((12,), "int16")):
    return R.memory.view(x, R.shape([25]), "int8")  # error: reaches past the end of its source


@R.function
def offset_alone(x: R.Tensor):
    return R.memory.view(x, relative_byte_offset=4)  # error: reaches past the end of its source


@R.function
def offset_too_far(x: R.Tensor((12,), "int16")):
    return R.memory.view(x, R.shape([10]), relative_byte_offset=6)  # error: reaches past the end of its source


@R.function
def negative_offset(x: R.Tensor((12,), "int16")):
    return R.memory.view(x, R.shape([1]), relative_byte_offset=-2)  # error: the offset is negative

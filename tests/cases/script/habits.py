"""What people write who come from NumPy or PyTorch gets a message that says what to write instead."""


@R.function
def operators(x: R.Tensor((2, 2), "float32")):
    a = x @ x  # error: use R.matmul
    c = R.transpose(x)  # error: did you mean 'R.permute_dims'?
    d = R.mul(x, x)  # error: did you mean 'R.multiply'?
    e = R.nn.softmax(x, dim=1)  # error: there is no parameter 'dim'; the parameters are data, axis
    f = R.astype(x, "float")  # error: did you mean 'float32'?
    return x


@R.function
def unquoted(x: R.Tensor((batch, 2), "float32")):  # error: if it is a symbolic size, write "batch"
    return x


@R.function
def negative(x: R.Tensor((-1, 2), "float32")):  # error: give a size that varies a name
    return x


@R.function
def none(x: R.Tensor((None, 2), "float32")):  # error: a number, or a name such as "n"
    return x

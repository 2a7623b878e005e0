# Calls that cannot be right are refused where they stand.


@R.function
def channels_differ(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((2, 3, 3, 3), "float32")):
    return R.nn.conv2d(a, b)  # error: the data's channels must equal


@R.function
def groups_do_not_divide(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((3, 2, 3, 3), "float32")):
    return R.nn.conv2d(a, b, groups=2)  # error: the groups must divide


@R.function
def zero_stride(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((2, 4, 3, 3), "float32")):
    return R.nn.conv2d(a, b, strides=0)  # error: strides must be between 1 and


@R.function
def window_too_large(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((2, 4, 3, 3), "float32")):
    return R.nn.conv2d(a, b, dilation=5)  # error: the window must fit


@R.function
def unknown_layout(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((2, 4, 3, 3), "float32")):
    return R.nn.conv2d(a, b, data_layout="NCHH")  # error: data_layout must have each of the letters NCHW


@R.function
def block_does_not_divide(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((2, 4, 3, 3), "float32")):
    return R.nn.conv2d(a, b, out_layout="NCHW4c")  # error: block must divide


@R.function
def mixed_dtypes(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((2, 4, 3, 3), "int8")):
    return R.nn.conv2d(a, b)  # error: float32 and int8 differ


@R.function
def output_padding_too_large(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((4, 2, 3, 3), "float32")):
    return R.nn.conv2d_transpose(a, b, output_padding=1)  # error: output_padding


@R.function
def empty_window(a: R.Tensor((1, 4, 6, 6), "float32")):
    return R.nn.max_pool2d(a, pool_size=0)  # error: must not be empty


@R.function
def pad_widths_missing(a: R.Tensor((3, 4), "float32")):
    return R.nn.pad(a, [1, 1])  # error: two numbers for each dimension


@R.function
def reflecting_nothing(a: R.Tensor((0,), "float32")):
    return R.nn.pad(a, [1, 1], "reflect")  # error: an empty dimension


@R.function
def integer_softmax(a: R.Tensor((4,), "int32")):
    return R.nn.softmax(a)  # error: floating-point


@R.function
def short_gamma(a: R.Tensor((3, 4), "float32"), b: R.Tensor((3,), "float32")):
    return R.nn.layer_norm(a, b, b, axes=-1)  # error: gamma must match


@R.function
def channel_among_axes(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((4,), "float32")):
    return R.nn.group_norm(a, b, b, 2, 1, [1, 2])  # error: must not be among


@R.function
def heads_do_not_divide(a: R.Tensor((1, 3, 4, 8), "float32"), b: R.Tensor((1, 3, 3, 8), "float32")):
    return R.nn.attention(a, b, b)  # error: heads must divide


@R.function
def unknown_method(a: R.Tensor((1, 4, 6, 6), "float32")):
    return R.image.resize2d(a, (2, 2), method="area")  # error: "linear" or "cubic"


@R.function
def grid_in_last_dimension(a: R.Tensor((1, 4, 6, 6), "float32"), b: R.Tensor((1, 5, 5, 2), "float32")):
    return R.image.grid_sample(a, b)  # error: the grid must be


@R.function
def field_outside_record(a: R.Tensor((1, 5, 6), "float32")):
    return R.vision.get_valid_counts(a, score_index=6)  # error: score_index must lie within


@R.function
def too_many_wanted(a: R.Tensor((4,), "float32")):
    return R.topk(a, k=5)  # error: k must not exceed


@R.function
def median_of_nothing(a: R.Tensor((0,), "float32")):
    return R.median(a)  # error: no median


@R.function
def misshapen_updates(a: R.Tensor((3, 4), "float32"), b: R.Tensor((2, 1), "int64")):
    return R.scatter_nd(a, b, a)  # error: one slice of the data for each index


@R.function
def unknown_result_letter(a: R.Tensor((3, 4), "float32")):
    return R.einsum([a], "ij->k")  # error: in some operand


@R.function
def term_without_operand(a: R.Tensor((3, 4), "float32")):
    return R.einsum([a], "ij,j")  # error: a term for each operand


@R.function
def scale_off_the_axis(a: R.Tensor((3, 4), "float32"), b: R.Tensor((3,), "float32")):
    return R.quantize(a, b, b)  # error: a vector along the axis

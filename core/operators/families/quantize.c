/* Linear quantization, with one scale and zero point for the tensor or for each slice along an axis. */
#include "core/operators/families.h"

static Node *parameter(Builder *builder, const char *name, const Node *axes) {
    Node *tensor = builder_argument(builder, name);
    if (node_is_integer(make_product(builder->context, buffer_shape(tensor)), 1))
        return builder_load_only(builder, tensor);
    Node *axis = item_of(axes, builder_axis(builder, "axis", (int)axes->count));
    return builder_load_expanded(builder, tensor, LIST_OF(axis_extent(axis)), LIST_OF(axis),
                                 "the scale and zero point must each have one element, or be a vector along the axis");
}

/* A cast to an integer saturates by itself; one to float16 is kept finite. */
static Node *finish(Builder *builder, Node *axes, DataType dtype, Node *value) {
    const double largest_half = 65504;
    if (dtype_equal(dtype, DTYPE_FLOAT(16)))
        value = GREATEST(LEAST(value, largest_half), -largest_half);
    return builder_stage(builder, builder->row->name, axes, CAST(dtype, value));
}

static Node *quantize(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *axes = builder_axes(builder, buffer_shape(data));
    builder_require_float(builder, data);
    builder_require_float(builder, builder_argument(builder, "scale"));
    DataType dtype = builder_dtype(builder, "out_dtype", DTYPE_INT(8));
    Node *x = builder_load(builder, data, axes), *scale = parameter(builder, "scale", axes);
    DataType common = x->dtype.bits >= scale->dtype.bits ? x->dtype : scale->dtype;
    Node *scaled = builder_widen(OVER(CAST(common, x), CAST(common, scale)));
    Node *rounded = dtype_is_float(dtype) ? scaled : MATH(ROUND, scaled);
    return finish(builder, axes, dtype, PLUS(rounded, CAST(rounded->dtype, parameter(builder, "zero_point", axes))));
}

static Node *dequantize(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *axes = builder_axes(builder, buffer_shape(data));
    builder_require_float(builder, builder_argument(builder, "scale"));
    DataType dtype = builder_dtype(builder, "out_dtype", DTYPE_FLOAT(32));
    if (!dtype_is_float(dtype))
        builder_fail(builder, "out_dtype must be a float type");
    DataType wide = DTYPE_FLOAT(dtype.bits == 64 ? 64 : 32);
    Node *x = builder_load(builder, data, axes), *zero = parameter(builder, "zero_point", axes);
    DataType exact =
        dtype_is_float(x->dtype) || dtype_is_float(zero->dtype) ? wide : DTYPE_INT(x->dtype.bits < 32 ? 32 : 64);
    Node *offset = CAST(wide, MINUS(CAST(exact, x), CAST(exact, zero)));
    return finish(builder, axes, dtype, TIMES(offset, CAST(wide, parameter(builder, "scale", axes))));
}

const Operator QUANTIZATION_OPERATORS[] = {
    {"quantize", "data, scale, zero_point, axis:int=-1, out_dtype:dtype='int8'", .build = quantize},
    {"dequantize", "data, scale, zero_point, axis:int=-1, out_dtype:dtype='float32'", .build = dequantize},
    {0},
};

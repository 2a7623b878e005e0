/* Linear quantization, with one scale and zero point for the tensor, for each slice along an axis, or for each block.
 */
#include "core/operators/families.h"

/* The tensor has the data's rank, and each of its elements serves a block of the data. */
static Node *block_parameter(Builder *builder, Node *tensor, const Node *axes) {
    Node *indices[MAXIMUM_RANK];
    for (int i = 0; i < rank_of(tensor); i++) {
        Node *axis = item_of(axes, i), *size = axis_extent(axis), *blocks = size_of(tensor, i);
        Node *length = prove_equal(builder->context, size, blocks) ? INDEX(1) : QUOTIENT(size, GREATEST(blocks, 1));
        indices[i] = INDEX(0);
        if (node_is_integer(blocks, 1))
            continue;
        builder_require(builder, EQUAL(TIMES(length, blocks), size), "the blocks must divide the data evenly");
        indices[i] = QUOTIENT(axis, GREATEST(length, 1));
    }
    return make_load(builder->context, tensor, indices, axes->count);
}

static Node *parameter(Builder *builder, const char *name, const Node *axes) {
    Node *tensor = builder_argument(builder, name);
    if (node_is_integer(make_product(builder->context, buffer_shape(tensor)), 1))
        return builder_load_only(builder, tensor);
    if (rank_of(tensor) > 1 && rank_of(tensor) == (int)axes->count)
        return block_parameter(builder, tensor, axes);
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

/* Along the last axis, a byte for each run of bits, the lowest first. A run may end in the next byte. */
static Node *unpack_bits(Builder *builder) {
    enum { BYTE = 8 };
    Node *data = builder_argument(builder, "data");
    int64_t bits = builder_integer(builder, "bits");
    if (!dtype_equal(data->dtype, DTYPE_UINT(BYTE)) || !rank_of(data) || bits < 1 || bits > BYTE)
        builder_fail(builder, "it needs a uint8 tensor with at least one dimension, and 1 to 8 bits");
    Node *size = size_of(data, -1), *count = QUOTIENT(TIMES(size, BYTE), bits);
    Node *axes = builder_axes(builder, items_splice(buffer_shape(data), -1, 1, LIST_OF(count))),
         *run = item_of(axes, -1);
    bool straddles = BYTE % bits;
    Node *byte = straddles ? QUOTIENT(TIMES(run, bits), BYTE) : QUOTIENT(run, BYTE / bits);
    Node *shift = straddles ? MODULO(TIMES(run, bits), BYTE) : TIMES(MODULO(run, BYTE / bits), bits);
    Node *word = CAST(DTYPE_INT(32), builder_load(builder, data, items_splice(axes, -1, 1, LIST_OF(byte))));
    if (straddles) {
        Node *next =
            builder_load(builder, data, items_splice(axes, -1, 1, LIST_OF(LEAST(PLUS(byte, 1), MINUS(size, 1)))));
        word = PLUS(word, TIMES(CAST(word->dtype, next), 1 << BYTE));
    }
    Node *code = MATH(BITWISE_AND, MATH(SHIFT_RIGHT, word, CAST(word->dtype, shift)),
                      make_integer(builder->context, word->dtype, (1 << bits) - 1));
    return builder_stage(builder, "unpacked", axes, CAST(data->dtype, code));
}

const Operator QUANTIZATION_OPERATORS[] = {
    {"quantize", "data, scale, zero_point, axis:int=-1, out_dtype:dtype='int8'", .build = quantize},
    {"dequantize", "data, scale, zero_point, axis:int=-1, out_dtype:dtype='float32'", .build = dequantize},
    {"unpack_bits", "data, bits:int", .build = unpack_bits},
    {0},
};

/* DequantizePacked, for GGUF's block formats. A format is a row of the table below, which says where a block keeps the
 * parts of `scale * step * level(code) - minimum * floor`. A step and a floor serve a part of the block; without them,
 * it is `scale * level(code) + minimum`. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"

#include <math.h>
#include <string.h>

enum { BYTE = 8 };

/* Numbers of `bits` bits in `size` bytes. Each run of `group` bytes holds the lowest bits of all of them first. */
typedef struct {
    int offset, size, bits, group;
} Field;

/* The number is `low + (high << low.bits) - bias`. A field that a format lacks is all zeros. */
typedef struct {
    Field low, high;
    int bias;
    bool is_signed; /* For whole bytes. */
} Numbers;

typedef enum { HALF, SINGLE, POWER_OF_TWO } ScaleKind;

typedef struct {
    const char *name;
    int elements, bytes;
    int scale, minimum;   /* Their offsets in a block. A minimum, which is a float16, is never at 0, so 0 means none. */
    Numbers codes, steps; /* With a minimum, the second half of the steps are the floors. */
    const int8_t *levels; /* For each code, unless a code is its own level. */
    ScaleKind scale_kind;
    bool has_six_bit_parts; /* Its steps and floors are interleaved, as `six_bit_parts` reads them. */
} BlockFormat;

static const int8_t NONLINEAR[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
static const int8_t TWICE_FLOAT4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
static const int8_t SIGNS[] = {-1, 1};

static const BlockFormat FORMATS[] = {
    {"gguf:q1_0", 128, 18, .codes = {.low = {2, 16, 1, 1}}, .levels = SIGNS},
    {"gguf:q2_0", 64, 18, .codes = {{2, 16, 2, 1}, .bias = 1}},
    {"gguf:q4_0", 32, 18, .codes = {{2, 16, 4, 16}, .bias = 8}},
    {"gguf:q4_1", 32, 20, .minimum = 2, .codes = {.low = {4, 16, 4, 16}}},
    {"gguf:q5_0", 32, 22, .codes = {{6, 16, 4, 16}, {2, 4, 1, 1}, .bias = 16}},
    {"gguf:q5_1", 32, 24, .minimum = 2, .codes = {{8, 16, 4, 16}, .high = {4, 4, 1, 1}}},
    {"gguf:q8_0", 32, 34, .codes = {{2, 32, 8, 1}, .is_signed = true}},
    {"gguf:q8_1", 32, 36, .codes = {{4, 32, 8, 1}, .is_signed = true}},
    {"gguf:q2_k", 256, 84, 80, 82, {.low = {16, 64, 2, 32}}, .steps = {.low = {0, 16, 4, 16}}},
    {"gguf:q3_k", 256, 110, 108, .codes = {{32, 64, 2, 32}, {0, 32, 1, 32}, .bias = 4},
     .steps = {{96, 8, 4, 8}, {104, 4, 2, 4}, .bias = 32}},
    {"gguf:q4_k", 256, 144, .minimum = 2, .codes = {.low = {16, 128, 4, 32}}, .has_six_bit_parts = true},
    {"gguf:q5_k", 256, 176, .minimum = 2, .codes = {{48, 128, 4, 32}, .high = {16, 32, 1, 32}},
     .has_six_bit_parts = true},
    {"gguf:q6_k", 256, 210, 208, .codes = {{0, 128, 4, 64}, {128, 64, 2, 32}, .bias = 32},
     .steps = {{192, 16, 8, 1}, .is_signed = true}},
    {"gguf:q8_k", 256, 292, .codes = {{4, 256, 8, 1}, .is_signed = true}, .scale_kind = SINGLE},
    {"gguf:tq2_0", 256, 66, 64, .codes = {{0, 64, 2, 32}, .bias = 1}},
    {"gguf:iq4_nl", 32, 18, .codes = {.low = {2, 16, 4, 16}}, .levels = NONLINEAR},
    {"gguf:iq4_xs", 256, 136, .codes = {.low = {8, 128, 4, 16}}, .steps = {{4, 4, 4, 1}, {2, 2, 2, 1}, .bias = 32},
     .levels = NONLINEAR},
    {"gguf:mxfp4", 32, 17, .codes = {.low = {1, 16, 4, 16}}, .levels = TWICE_FLOAT4, .scale_kind = POWER_OF_TWO},
};

/* These take and give tensors with a row for each block. */

static Node *bytes_at(OnnxCall *call, Node *blocks, int offset, int size) {
    return onnx_slice(call, blocks, 1, INDEX(offset), INDEX(offset + size));
}

static Node *in_parts(OnnxCall *call, Node *rows, int64_t parts) {
    return onnx_reshape(call, rows, LIST_OF(tensor_size(rows, 0), INDEX(parts), QUOTIENT(tensor_size(rows, 1), parts)));
}

static Node *read_field(OnnxCall *call, Node *blocks, Field field) {
    int each = BYTE / field.bits;
    Node *count = tensor_size(blocks, 0), *bytes = bytes_at(call, blocks, field.offset, field.size);
    Node *sizes = LIST_OF(count, INDEX(field.size / field.group), INDEX(field.group), INDEX(each));
    Node *runs = onnx_reshape(call, onnx_unpack(call, bytes, field.bits), sizes);
    Node *planes = R("permute_dims", runs, LIST_OF(INDEX(0), INDEX(1), INDEX(3), INDEX(2)));
    return onnx_reshape(call, planes, LIST_OF(count, INDEX(field.size * each)));
}

static Node *join_bits(OnnxCall *call, Node *low, Node *high, int low_bits) {
    return R("bitwise_or", low, R("left_shift", high, onnx_like(call, high, low_bits)));
}

static Node *read_numbers(OnnxCall *call, Node *blocks, const Numbers *numbers) {
    Node *codes = read_field(call, blocks, numbers->low);
    if (numbers->high.size)
        codes = join_bits(call, codes, read_field(call, blocks, numbers->high), numbers->low.bits);
    if (numbers->is_signed)
        codes = R("reinterpret", codes, DTYPE(DTYPE_INT(BYTE)));
    codes = onnx_cast(call, codes, DTYPE_FLOAT(32));
    return numbers->bias ? R("subtract", codes, onnx_like(call, codes, numbers->bias)) : codes;
}

/* Twelve bytes hold eight steps and eight floors of six bits. The first eight bytes have four of each in their low
 * bits, and in their top two bits the high bits of the other eight, whose low nibbles are in the last four bytes. */
static Node *six_bit_parts(OnnxCall *call, Node *blocks) {
    Node *bytes = bytes_at(call, blocks, 4, 8), *early = R("bitwise_and", bytes, onnx_like(call, bytes, 63));
    Node *tops = R("right_shift", bytes, onnx_like(call, bytes, 6));
    Node *late = join_bits(call, read_field(call, blocks, (Field){12, 4, 4, 4}), tops, 4);
    early = in_parts(call, early, 2);
    Node *parts = R("concat", LIST_OF(early, in_parts(call, late, 2)), INDEX(2));
    return onnx_cast(call, onnx_reshape(call, parts, LIST_OF(tensor_size(blocks, 0), INDEX(16))), DTYPE_FLOAT(32));
}

static Node *look_up(OnnxCall *call, const NodeList *table, Node *codes) {
    Node *numbers = make_list(call->context, LIST_ITEMS(table));
    return R("take(axis)", onnx_literal(call, DTYPE_FLOAT(32), LIST_OF(INDEX(numbers->count)), numbers), codes,
             INDEX(0));
}

static Node *read_levels(OnnxCall *call, Node *blocks, const BlockFormat *format) {
    if (!format->levels)
        return read_numbers(call, blocks, &format->codes);
    NodeList levels = {0};
    for (int code = 0; code < 1 << format->codes.low.bits; code++)
        LIST_PUSH(call->context->arena, &levels, INDEX(format->levels[code]));
    return look_up(call, &levels, read_field(call, blocks, format->codes.low));
}

static Node *read_scale(OnnxCall *call, Node *blocks, int offset, ScaleKind kind) {
    if (kind == POWER_OF_TWO) {
        NodeList powers = {0};
        for (int code = 0; code <= UINT8_MAX; code++)
            LIST_PUSH(call->context->arena, &powers, REAL(ldexp(1, code + INT8_MIN)));
        return look_up(call, &powers, bytes_at(call, blocks, offset, 1));
    }
    int bits = kind == HALF ? 16 : 32;
    Node *word = NULL;
    for (int i = 0; i < bits / BYTE; i++) {
        Node *byte = onnx_cast(call, bytes_at(call, blocks, offset + i, 1), DTYPE_UINT(bits));
        word = word ? join_bits(call, word, byte, i * BYTE) : byte;
    }
    return onnx_widen(call, R("reinterpret", word, DTYPE(DTYPE_FLOAT(bits))));
}

static Node *decode(OnnxCall *call, Node *blocks, const BlockFormat *format) {
    Node *scales = read_scale(call, blocks, format->scale, format->scale_kind);
    Node *minima = format->minimum ? read_scale(call, blocks, format->minimum, HALF) : NULL;
    Node *steps = format->has_six_bit_parts ? six_bit_parts(call, blocks)
                  : format->steps.low.size  ? read_numbers(call, blocks, &format->steps)
                                            : NULL;
    int64_t parts = steps ? tensor_size(steps, 1)->value.integer / (minima ? 2 : 1) : 1;
    if (steps)
        scales = R("multiply", scales, onnx_slice(call, steps, 1, INDEX(0), INDEX(parts)));
    if (steps && minima)
        minima = R("negative", R("multiply", minima, onnx_slice(call, steps, 1, INDEX(parts), INDEX(2 * parts))));
    Node *levels = in_parts(call, read_levels(call, blocks, format), parts);
    Node *values = R("multiply", levels, in_parts(call, scales, parts));
    return minima ? R("add", values, in_parts(call, minima, parts)) : values;
}

static const BlockFormat *find_format(OnnxCall *call) {
    const char *name = onnx_string(call, "format", "");
    for (const BlockFormat *format = FORMATS; format < FORMATS + COUNT_OF(FORMATS); format++)
        if (!strcmp(format->name, name))
            return format;
    ONNX_FAIL(call, "the format '%s' is not supported", name);
}

static Node *translate_packed(OnnxCall *call) {
    const BlockFormat *format = find_format(call);
    const OnnxElement *stated = onnx_element_type(call, "output_dtype");
    Node *bytes = onnx_input(call, "x"), *shape = onnx_indices(call, "shape");
    if (!shape || !shape->count || item_of(shape, -1)->value.integer % format->elements)
        ONNX_FAIL(call, "'shape' must end with a multiple of %d", format->elements);
    if (!dtype_equal(tensor_dtype(bytes), DTYPE_UINT(BYTE)) || (stated && onnx_element_is_narrow(stated)))
        ONNX_FAIL(call, "it needs a uint8 tensor, and gives float16 or wider");
    Node *count = QUOTIENT(make_product(call->context, tensor_shape(bytes)), format->bytes);
    Node *values = decode(call, onnx_reshape(call, bytes, LIST_OF(count, INDEX(format->bytes))), format);
    return onnx_cast(call, onnx_reshape(call, values, onnx_sizes(call, shape)),
                     stated ? stated->dtype : DTYPE_FLOAT(32));
}

const OnnxOperator ONNX_GGUF_OPERATORS[] = {
    {"DequantizePacked", 29, "x; format, output_dtype, shape", translate_packed, NULL},
    {0},
};

/* ONNX Runtime's operators for weights of a few bits, with a scale for each block. A weight is unpacked and dequantized
 * whole, and then used as any other; the planner moves both steps into whatever reads it. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/quantized.h"

enum { BYTE = 8, LEVEL_OF_BYTES = 4 /* The `accuracy_level` that permits an input of 8 bits. */ };

static int read_bits(OnnxCall *call) {
    return (int)onnx_in_range(call, "bits", onnx_integer(call, "bits", 4), 1, BYTE);
}

/* Whole bytes are unpacked too, since that is what keeps a weight narrow in the library. */
static Node *unpack_codes(OnnxCall *call, Node *bytes) {
    return R("unpack_bits", bytes, INDEX(read_bits(call)));
}

static Node *first_columns(OnnxCall *call, Node *tensor, Node *count) {
    return tensor_size(tensor, -1) == count ? tensor
                                            : onnx_slice(call, tensor, tensor_rank(tensor) - 1, INDEX(0), count);
}

/* Zero points in the shape of the scales. Packed ones start a new byte with each row, and the default is the middle. */
static Node *read_zero_points(OnnxCall *call, const Node *scales) {
    int bits = read_bits(call);
    Node *zero = onnx_weight(call, "zero_points"), *shape = tensor_shape(scales), *count = tensor_size(scales, -1);
    if (!zero)
        return onnx_literal(call, DTYPE_UINT(BYTE), EMPTY_LIST, LIST_OF(INDEX(1 << (bits - 1))));
    if (dtype_is_float(tensor_dtype(zero)))
        return onnx_reshape(call, zero, shape);
    zero = onnx_reshape(call, zero, items_splice(shape, -1, 1, LIST_OF(CEILING_QUOTIENT(TIMES(count, bits), BYTE))));
    return first_columns(call, onnx_unpack(call, zero, bits), count);
}

/* With `g_idx`, each column names its block. */
static Node *regrouped(OnnxCall *call, Node *parameter, Node *groups) {
    return tensor_rank(parameter) ? R("take(axis)", parameter, groups, INDEX(1)) : parameter;
}

/* The weight as (outputs, depth). */
static Node *dequantize_matrix(OnnxCall *call, Node *outputs, Node *depth) {
    int64_t block_size = onnx_count(call, "block_size");
    int bits = read_bits(call);
    Node *blocks = CEILING_QUOTIENT(depth, block_size), *groups = onnx_input(call, "g_idx");
    if (block_size * bits % BYTE)
        ONNX_FAIL(call, "a block must fill whole bytes");
    Node *bytes = onnx_reshape(call, onnx_input(call, "B"), LIST_OF(outputs, TIMES(blocks, block_size * bits / BYTE)));
    OnnxQuantized weight = {.codes = unpack_codes(call, bytes)};
    weight.scale = onnx_reshape(call, onnx_weight(call, "scales"), LIST_OF(outputs, blocks));
    weight.zero = read_zero_points(call, weight.scale);
    if (groups) {
        onnx_require_rank(call, "g_idx", groups, 1, 1);
        groups = first_columns(call, groups, depth);
        weight.codes = first_columns(call, weight.codes, depth);
        weight.scale = regrouped(call, weight.scale, groups);
        weight.zero = regrouped(call, weight.zero, groups);
    }
    return first_columns(call, onnx_dequantize(call, weight, -1), depth);
}

/* `accuracy_level` permits a narrower input, and does not ask for one. Only its 8 bits gain enough to be taken up. */
static Node *translate_product(OnnxCall *call) {
    if (onnx_integer(call, "weight_prepacked", 0))
        ONNX_FAIL(call, "its weight is laid out for one of ONNX Runtime's GPU kernels, which is not supported");
    Node *outputs = INDEX(onnx_in_range(call, "N", onnx_required_integer(call, "N"), 0, INT32_MAX));
    Node *depth = INDEX(onnx_in_range(call, "K", onnx_required_integer(call, "K"), 0, INT32_MAX));
    Node *input = onnx_input(call, "A"), *bias = onnx_input(call, "bias");
    bool is_omitted = node_is_integer(make_product(call->context, tensor_shape(onnx_input(call, "B"))), 0);
    Node *weight = is_omitted ? R("zeros", LIST_OF(outputs, depth), DTYPE(DTYPE_FLOAT(32)))
                              : dequantize_matrix(call, outputs, depth);
    weight = R("permute_dims", weight);
    Node *wide = onnx_widen(call, input);
    Node *product =
        R("matmul", onnx_integer(call, "accuracy_level", 0) == LEVEL_OF_BYTES ? R("coarse", wide) : wide, weight);
    return onnx_cast(call, bias ? R("add", product, onnx_widen(call, bias)) : product, tensor_dtype(input));
}

static Node *dequantize_table(OnnxCall *call) {
    OnnxQuantized table = onnx_quantized(call, "data", "scales", "zero_points");
    int rank = tensor_rank(table.codes), axis = onnx_axis(call, onnx_integer(call, "quantize_axis", 1), rank);
    onnx_require_rank(call, "scales", table.scale, rank, rank);
    if (!onnx_value(call, "data").narrow) {
        if (!dtype_equal(tensor_dtype(table.codes), DTYPE_UINT(BYTE)))
            ONNX_FAIL(call, "'data' must be bytes, or a stored tensor of a narrow type");
        table.codes = unpack_codes(call, table.codes);
        table.zero = read_zero_points(call, table.scale);
    }
    int64_t block_size = onnx_integer(call, "block_size", 128);
    if (block_size) {
        table.scale = onnx_blocks(call, table.scale, table.codes, axis, block_size);
        table.zero = onnx_blocks(call, table.zero, table.codes, axis, block_size);
    }
    return onnx_dequantize(call, table, axis);
}

/* An index out of range gives zeros. */
static Node *translate_gather(OnnxCall *call) {
    Node *table = dequantize_table(call), *indices = onnx_input(call, "indices");
    int rank = tensor_rank(table), axis = onnx_axis(call, onnx_integer(call, "gather_axis", 0), rank);
    if (!dtype_is_integer(tensor_dtype(indices)))
        ONNX_FAIL(call, "'indices' must hold integers");
    indices = onnx_cast(call, indices, DTYPE_INDEX);
    Node *size = onnx_reshape(call, R("shape_to_tensor", LIST_OF(tensor_size(table, axis))), EMPTY_LIST);
    Node *zero = onnx_like(call, indices, 0), *is_negative = R("less", indices, zero);
    indices = R("where", is_negative, R("add", indices, size), indices);
    Node *is_above = R("greater_equal", indices, zero),
         *is_inside = R("logical_and", is_above, R("less", indices, size));
    is_inside =
        onnx_reshape(call, is_inside, items_join(tensor_shape(indices), items_repeat(INDEX(1), rank - axis - 1)));
    Node *rows = R("take", table, indices, INDEX(axis), STRING("clip"));
    call->narrow = NULL;
    return onnx_cast(call, R("where", is_inside, rows, onnx_like(call, rows, 0)),
                     tensor_dtype(onnx_weight(call, "scales")));
}

const OnnxOperator ONNX_QUANTIZED_WEIGHT_OPERATORS[] = {
    {"com.microsoft.MatMulNBits", 1,
     "A, B, scales, zero_points?, g_idx?, bias?; K, N, accuracy_level, bits, block_size, weight_prepacked",
     translate_product, NULL},
    {"com.microsoft.GatherBlockQuantized", 1,
     "data, indices, scales, zero_points?; bits, block_size, gather_axis, quantize_axis", translate_gather, NULL},
    {0},
};

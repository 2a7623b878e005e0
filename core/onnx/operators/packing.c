/* Pack and Unpack. Both only change the base in which a row of digits is written, with the lowest digit first:
 * codes become the numbers of their groups, those become bits, and the bits become words.
 *
 *     radix 3, groups of 2:   [1, 2, 0, 1]  ->  [7, 3]  ->  [1, 1, 1, 0, 1, 1, 0, 0]  ->  [55] */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"

/* A way to write a number: as `length` digits below `radix`. */
typedef struct {
    int64_t radix, length;
} Digits;

static Node *place_values(OnnxCall *call, Digits digits) {
    Node *values = LIST_OF(INDEX(1));
    while (values->count < digits.length)
        values = items_join(values, LIST_OF(TIMES(item_of(values, -1), digits.radix)));
    return onnx_literal(call, DTYPE_INDEX, LIST_OF(INDEX(digits.length)), values);
}

/* Each run of digits along the last axis as one number. Zeros complete the last run. */
static Node *join_digits(OnnxCall *call, Node *x, Digits digits) {
    if (digits.length == 1)
        return x;
    Node *size = tensor_size(x, -1), *count = CEILING_QUOTIENT(size, digits.length);
    Node *missing = simplify(call->context, MINUS(TIMES(count, digits.length), size));
    Node *widths = items_join(items_repeat(INDEX(0), 2 * tensor_rank(x) - 1), LIST_OF(missing));
    Node *padded = R("nn.dynamic_pad", x, widths, onnx_like(call, x, 0));
    Node *runs = onnx_reshape(call, padded, items_splice(tensor_shape(x), -1, 1, LIST_OF(count, INDEX(digits.length))));
    return R("sum(axis)", R("multiply", runs, place_values(call, digits)), INDEX(-1));
}

static Node *split_digits(OnnxCall *call, Node *x, Digits digits) {
    Node *shifted = R("floor_divide", R("expand_dims", x, INDEX(-1)), place_values(call, digits));
    Node *sizes = items_splice(tensor_shape(x), -1, 1, LIST_OF(TIMES(tensor_size(x, -1), digits.length)));
    return onnx_reshape(call, R("floor_mod", shifted, onnx_like(call, x, (double)digits.radix)), sizes);
}

typedef struct {
    Digits codes, bits; /* Two ways to write the number of a group. */
    Node *order;        /* Exchanges the packed axis with the last. */
} BitPacking;

static Digits read_codes(OnnxCall *call) {
    if (!onnx_has(call, "bits"))
        return (Digits){onnx_required_integer(call, "radix"), onnx_required_integer(call, "group_size")};
    int64_t bits = onnx_integer(call, "bits", 0);
    if (bits < 1 || bits > 8 || onnx_has(call, "radix") || onnx_has(call, "group_size"))
        ONNX_FAIL(call, "'bits' must be from 1 to 8, and excludes 'radix' and 'group_size'");
    return (Digits){1 << bits, 1};
}

static BitPacking read_packing(OnnxCall *call, const Node *x) {
    BitPacking packing = {read_codes(call), {2, 0}, onnx_first_axes(call, tensor_rank(x))};
    int64_t numbers = 1;
    if (packing.codes.radix < 2 || packing.codes.radix > 256 || packing.codes.length < 1)
        ONNX_FAIL(call, "'radix' must be from 2 to 256, and 'group_size' must be positive");
    for (int64_t i = 0; i < packing.codes.length; i++)
        if (__builtin_mul_overflow(numbers, packing.codes.radix, &numbers))
            ONNX_FAIL(call, "a group must fit in an int64");
    while ((numbers - 1) >> packing.bits.length)
        packing.bits.length++;
    int axis = onnx_axis(call, onnx_integer(call, "axis", -1), tensor_rank(x));
    packing.order = items_splice(packing.order, axis, 1, LIST_OF(item_of(packing.order, -1)));
    packing.order = items_splice(packing.order, -1, 1, LIST_OF(INDEX(axis)));
    return packing;
}

static Digits word_of(OnnxCall *call, DataType dtype) {
    if (!dtype_equal(dtype, DTYPE_UINT(8)) && !dtype_equal(dtype, DTYPE_UINT(32)))
        ONNX_FAIL(call, "packed words must be uint8 or uint32");
    return (Digits){2, dtype.bits};
}

static Node *translate_pack(OnnxCall *call) {
    Node *x = onnx_input(call, "X");
    BitPacking packing = read_packing(call, x);
    const OnnxElement *element = onnx_element_type(call, "output_type");
    DataType dtype = element ? element->dtype : DTYPE_UINT(8);
    Node *codes = onnx_cast(call, R("permute_dims", x, packing.order), DTYPE_INDEX);
    Node *bits = split_digits(call, join_digits(call, codes, packing.codes), packing.bits);
    return R("permute_dims", onnx_cast(call, join_digits(call, bits, word_of(call, dtype)), dtype), packing.order);
}

static Node *translate_unpack(OnnxCall *call) {
    Node *x = onnx_input(call, "X"), *count = relax_as_size(call->builder, onnx_index(call, "count"));
    BitPacking packing = read_packing(call, x);
    Node *words = onnx_cast(call, R("permute_dims", x, packing.order), DTYPE_INDEX);
    Node *groups = join_digits(call, split_digits(call, words, word_of(call, tensor_dtype(x))), packing.bits);
    Node *codes = onnx_slice(call, split_digits(call, groups, packing.codes), tensor_rank(x) - 1, INDEX(0), count);
    return R("permute_dims", onnx_cast(call, codes, DTYPE_UINT(8)), packing.order);
}

const OnnxOperator ONNX_PACKING_OPERATORS[] = {
    {"Pack", 1, "X; axis, bits, radix, group_size, output_type", translate_pack, NULL},
    {"Unpack", 1, "X, count; axis, bits, radix, group_size", translate_unpack, NULL},
    {0},
};

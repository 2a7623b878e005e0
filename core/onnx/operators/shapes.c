/* Operators that read a tensor's shape, or give its elements another. */
#include "core/ir/walk.h"
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/reader.h"

/* A bound of Python's slices, as a position from 0 to `rank`. */
static int clamp_position(int64_t position, int rank) {
    position = position < 0 ? position + rank : position;
    return position < 0 ? 0 : position > rank ? rank : (int)position;
}

static Node *translate_shape(OnnxCall *call) {
    Node *data = onnx_input(call, "data");
    int rank = tensor_rank(data), start = clamp_position(onnx_integer(call, "start", 0), rank);
    int end = clamp_position(onnx_integer(call, "end", rank), rank);
    Node *sizes = items_slice(tensor_shape(data), start, end > start ? end : start);
    if (onnx_are_constant(sizes))
        return onnx_literal(call, DTYPE_INDEX, LIST_OF(INDEX(sizes->count)), sizes);
    return R("shape_to_tensor", sizes);
}

static Node *translate_size(OnnxCall *call) {
    return R("size", onnx_input(call, "data"));
}

/* Reshape */

/* The quotient if the divisor is plainly a factor, even where it is 0; or NULL. */
static Node *exact_quotient(OnnxCall *call, Node *size, Node *divisor) {
    Node *quotient = simplify(call->context, QUOTIENT(size, divisor));
    return prove_equal(call->context, TIMES(quotient, divisor), size) ? quotient : NULL;
}

/* The product of the old sizes over that of the new ones. Sizes on both sides cancel first: the simplifier cannot see
 * a factor such as `h // 2 + 1` once it is multiplied out, and one that is 0 would leave nothing to divide by. */
static Node *remaining_size(OnnxCall *call, const Node *old, const Node *new) {
    Node *divisor = INDEX(1);
    NODE_FOR_EACH (size, new) {
        int position = node_index_of(old, *size);
        if (position >= 0)
            old = items_splice(old, position, 1, NULL);
        else
            divisor = TIMES(divisor, *size);
    }
    if (node_is_integer(divisor, 0))
        ONNX_FAIL(call, "a size of -1 cannot be worked out beside a size of 0");
    Node *count = make_product(call->context, old), *exact = exact_quotient(call, count, divisor);
    return exact ? exact : QUOTIENT(count, GREATEST(divisor, 1));
}

/* Whether a size can be 0 or less only if a tensor of that shape is empty. */
static bool is_factor_of(OnnxCall *call, Node *size, const Node *shape) {
    if (node_index_of(shape, size) >= 0 || prove(call->context, GREATER(size, 0)))
        return true;
    if (size->kind == NODE_MULTIPLY)
        return is_factor_of(call, size->operands[BINARY_LEFT], shape) &&
               is_factor_of(call, size->operands[BINARY_RIGHT], shape);
    NODE_FOR_EACH (old, shape)
        if (exact_quotient(call, *old, size))
            return true;
    return exact_quotient(call, make_product(call->context, shape), size);
}

/* Most computed entries only regroup the tensor's own sizes, as `b` and `s` do for a shape of (b * s, 768). */
static bool only_regroups(OnnxCall *call, Node *entry, const Node *shape) {
    return entry->kind != NODE_INTEGER && size_is_plain(entry) && is_factor_of(call, entry, shape);
}

static Node *floor_division(void *state, Node *node) {
    (void)state;
    bool truncates = node->kind == NODE_DIVIDE && dtype_is_integer(node->dtype);
    return truncates ? QUOTIENT(node->operands[BINARY_LEFT], node->operands[BINARY_RIGHT]) : node;
}

/* PyTorch writes the size `(h - 1) // 2 + 1` with a Div, which truncates. That hides that it is one of the tensor's own
 * sizes, and differs only if the tensor is empty. So such a dividend is required not to be negative. */
static Node *without_truncation(OnnxCall *call, Node *entry, const Node *shape) {
    Context *context = call->context;
    NodeList divisions = node_collect(context, entry, NODE_DIVIDE);
    Node *floored = simplify(context, node_rewrite(context, entry, &(Rewriter){.after = floor_division}));
    if (!divisions.count || !only_regroups(call, floored, shape))
        return entry;
    LIST_FOR_EACH (division, &divisions) {
        Node *divisor = (*division)->operands[BINARY_RIGHT];
        Node *are_alike = AND(AT_LEAST((*division)->operands[BINARY_LEFT], 0), GREATER(divisor, 0));
        relax_require(call->builder, are_alike, "Reshape computes a size by dividing a negative number");
    }
    return floored;
}

static Node *is_minus_one(OnnxCall *call, Node *entry, const Node *shape) {
    return only_regroups(call, entry, shape) ? BOOLEAN(false) : simplify(call->context, EQUAL(entry, -1));
}

/* Whether the result can be empty even though the entry at that axis has copied a size that is not 0. */
static bool can_stay_empty(OnnxCall *call, const Node *entries, int axis) {
    for (int i = 0; i < (int)entries->count; i++) {
        Node *other = item_of(entries, i);
        if (i != axis && (node_is_integer(other, -1) || exact_quotient(call, other, item_of(entries, axis))))
            return true;
    }
    return false;
}

/* An entry of 0 copies the old size at its place, even if it is computed: with n = 0, reshaping (n, 12) to (3, n, -1)
 * gives (3, 12, 0). In general the size is therefore a choice between the two.
 *
 * Such a choice hides from later operators that their sizes agree, which would make products slow. An entry that only
 * regroups is 0 only for an empty tensor, so before a product it is taken at its word, and that case fails the call.
 * The same is done where ONNX fails the call too, since the copied size would give too many elements. */
static Node *copy_if_zero(OnnxCall *call, const Node *entries, const Node *shape, int axis) {
    Node *entry = item_of(entries, axis), *old = item_of(shape, axis);
    Node *copies = simplify(call->context, EQUAL(entry, 0));
    if (!only_regroups(call, entry, shape) || node_is_integer(copies, 0))
        return SELECT(copies, old, entry);
    if (exact_quotient(call, old, entry))
        return entry;
    Node *stays = OR(NOT_EQUAL(entry, 0), EQUAL(old, 0));
    if (can_stay_empty(call, entries, axis) && !prove(call->context, stays) && !onnx_may_feed_product(call))
        return SELECT(copies, old, entry);
    relax_require(call->builder, stays,
                  "Reshape moves a size of 0 to another axis, which needs the attribute allowzero");
    return entry;
}

static Node *translate_reshape(OnnxCall *call) {
    Node *data = onnx_input(call, "data"), *entries = onnx_indices(call, "shape");
    for (int i = 0; i < (int)entries->count; i++)
        entries = node_with(call->context, entries, (size_t)i,
                            without_truncation(call, item_of(entries, i), tensor_shape(data)));
    Node *given = entries, *missing_count = INDEX(0);
    bool copies_zeros = !onnx_integer(call, "allowzero", 0);
    for (int i = 0; i < (int)entries->count; i++) {
        Node *size = item_of(entries, i), *is_missing = is_minus_one(call, size, tensor_shape(data));
        if (copies_zeros && i < tensor_rank(data))
            size = copy_if_zero(call, entries, tensor_shape(data), i);
        given = node_with(call->context, given, (size_t)i, relax_as_size(call->builder, SELECT(is_missing, 1, size)));
        missing_count = PLUS(missing_count, CAST(DTYPE_INDEX, is_missing));
    }
    relax_require(call->builder, AT_MOST(missing_count, 1), "only one size may be -1");
    Node *rest = node_is_integer(missing_count, 0) ? INDEX(1) : remaining_size(call, tensor_shape(data), given);
    for (int i = 0; i < (int)entries->count; i++)
        given = node_with(call->context, given, (size_t)i,
                          SELECT(is_minus_one(call, item_of(entries, i), tensor_shape(data)), rest, item_of(given, i)));
    return onnx_reshape(call, data, onnx_sizes(call, given));
}

static Node *translate_flatten(OnnxCall *call) {
    Node *data = onnx_input(call, "input"), *shape = tensor_shape(data);
    int rank = tensor_rank(data);
    int64_t given = onnx_integer(call, "axis", 1);
    int axis = given == rank ? rank : onnx_axis(call, given, rank);
    return onnx_reshape(call, data,
                        LIST_OF(make_product(call->context, items_slice(shape, 0, axis)),
                                make_product(call->context, items_slice(shape, axis, rank))));
}

/* Axes of size 1 */

/* Without axes, the rank of the result would depend on each symbolic size, so those are taken not to be 1. */
static Node *squeeze_all(OnnxCall *call, Node *data) {
    NODE_FOR_EACH (size, tensor_shape(data))
        if ((*size)->kind != NODE_INTEGER)
            relax_require(call->builder, NOT_EQUAL(*size, 1),
                          "Squeeze without axes met a symbolic size that is 1; fix that size with --dim or --shape");
    return R("squeeze", data);
}

static Node *translate_squeeze(OnnxCall *call) {
    Node *data = onnx_input(call, "data"), *axes = onnx_axes(call, "axes", tensor_rank(data));
    if (!axes || !axes->count)
        return squeeze_all(call, data);
    for (int i = 0; i < tensor_rank(data); i++)
        relax_require(call->builder, OR(NOT(onnx_is_listed(call, axes, i)), EQUAL(tensor_size(data, i), 1)),
                      "the size of a squeezed axis is not 1");
    if (onnx_are_constant(axes))
        return R("squeeze(axis)", data, axes);
    return onnx_reshape(call, data, onnx_unlisted(call, tensor_shape(data), axes));
}

static Node *translate_unsqueeze(OnnxCall *call) {
    Node *data = onnx_input(call, "data"), *given = onnx_indices(call, "axes");
    if (!given)
        ONNX_FAIL(call, "it needs the attribute 'axes'");
    int rank = tensor_rank(data) + (int)given->count;
    Node *axes = onnx_axes(call, "axes", rank);
    if (onnx_are_constant(axes))
        return R("expand_dims(axis)", data, axes);
    Node *places = onnx_unlisted(call, onnx_first_axes(call, rank), axes), *sizes = EMPTY_LIST;
    for (int i = 0; i < rank; i++)
        sizes = items_join(sizes, LIST_OF(onnx_value_for(places, tensor_shape(data), i, INDEX(1))));
    return onnx_reshape(call, data, onnx_sizes(call, sizes));
}

const OnnxOperator ONNX_SHAPE_OPERATORS[] = {
    {"Flatten", 1, "input; axis", translate_flatten, NULL},
    {"Reshape", 5, "data, shape; allowzero", translate_reshape, NULL},
    {"Shape", 1, "data; start, end", translate_shape, NULL},
    {"Size", 1, "data", translate_size, NULL},
    {"Squeeze", 1, "data; axes", translate_squeeze, NULL},
    {"Squeeze", 13, "data, axes?", translate_squeeze, NULL},
    {"Unsqueeze", 1, "data; axes", translate_unsqueeze, NULL},
    {"Unsqueeze", 13, "data, axes", translate_unsqueeze, NULL},
    {0},
};

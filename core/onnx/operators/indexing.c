/* Operators that read or write elements at indices held in tensors. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"

/* A fixed index is checked against the sizes, so that the size is known to be that long: `x[:, 0]` has a token. */
static void require_inside(OnnxCall *call, Node *indices, Node *size) {
    Node *known = size->variables && !tensor_rank(indices) ? relax_known_elements(call->builder, indices) : NULL;
    if (!known || !node_is(item_of(known, 0), NODE_INTEGER))
        return;
    int64_t index = item_of(known, 0)->value.integer;
    relax_require(call->builder, GREATER(size, index < 0 ? -(index + 1) : index), "an index is out of range");
}

static Node *translate_gather(OnnxCall *call) {
    Node *data = onnx_input(call, "data");
    int axis = onnx_axis(call, onnx_integer(call, "axis", 0), tensor_rank(data));
    Node *indices = onnx_input(call, "indices");
    require_inside(call, indices, tensor_size(data, axis));
    return R(call->row->variant, data, indices, INDEX(axis));
}

static Node *translate_gather_nd(OnnxCall *call) {
    Node *data = onnx_input(call, "data");
    return R("gather_nd(batch_dims)", data, onnx_input(call, "indices"), INDEX(onnx_integer(call, "batch_dims", 0)));
}

static Node *translate_nonzero(OnnxCall *call) {
    Node *x = onnx_input(call, "X"), *positions = R("nonzero", x);
    return onnx_slice(call, positions, 0, INDEX(0), INDEX(tensor_rank(x)));
}

static Node *translate_compress(OnnxCall *call) {
    Node *input = onnx_input(call, "input"), *condition = onnx_input(call, "condition");
    onnx_require_rank(call, "condition", condition, 1, 1);
    input = onnx_has(call, "axis") ? input : R("flatten", input);
    int axis = onnx_axis(call, onnx_integer(call, "axis", 0), tensor_rank(input));
    return R("take(axis)", input, R("flatten", R("nonzero", condition)), INDEX(axis));
}

/* Scattering */

static Node *scatter(OnnxCall *call, Node *data, Node *updates, const char *reduction) {
    Node *indices = onnx_input(call, "indices");
    if (!call->row->variant)
        return R("scatter_nd(reduction)", data, indices, updates, STRING(reduction));
    return R(call->row->variant, data, indices, updates, INDEX(onnx_integer(call, "axis", 0)), STRING(reduction));
}

/* The mean of an element and all its updates. That of integers is rounded down. */
static Node *scatter_mean(OnnxCall *call, Node *data, Node *updates) {
    bool is_float = dtype_is_float(tensor_dtype(data));
    DataType wide = is_float ? DTYPE_FLOAT(64) : tensor_dtype(data).bits == 64 ? tensor_dtype(data) : DTYPE_INDEX;
    Node *start = onnx_cast(call, data, wide), *total = scatter(call, start, onnx_cast(call, updates, wide), "add");
    Node *ones = R("ones_like", data, DTYPE(DTYPE_INDEX));
    Node *count = scatter(call, ones, R("ones_like", updates, DTYPE(DTYPE_INDEX)), "add");
    return onnx_cast(call, R(is_float ? "divide" : "floor_divide", total, onnx_cast(call, count, wide)),
                     tensor_dtype(data));
}

static Node *translate_scatter(OnnxCall *call) {
    static const char *const REDUCTIONS[] = {"update", "add", "mul", "max", "min", NULL};
    const char *reduction = REDUCTIONS[onnx_choice(call, "reduction", "none|add|mul|max|min|mean")];
    Node *data = onnx_input(call, "data"), *updates = onnx_input(call, "updates");
    return reduction ? scatter(call, data, updates, reduction) : scatter_mean(call, data, updates);
}

#define ELEMENTS "scatter_elements(axis, reduction)"

const OnnxOperator ONNX_INDEXING_OPERATORS[] = {
    {"Compress", 1, "input, condition; axis", translate_compress, NULL},
    {"Gather", 1, "data, indices; axis", translate_gather, "take(axis)"},
    {"GatherElements", 1, "data, indices; axis", translate_gather, "gather_elements(axis)"},
    {"GatherND", 1, "data, indices; batch_dims", translate_gather_nd, NULL},
    {"NonZero", 1, "X", translate_nonzero, NULL},
    {"Scatter", 1, "data, indices, updates; axis", translate_scatter, ELEMENTS},
    {"ScatterElements", 1, "data, indices, updates; axis, reduction", translate_scatter, ELEMENTS},
    {"ScatterND", 1, "data, indices, updates; reduction", translate_scatter, NULL},
    {0},
};

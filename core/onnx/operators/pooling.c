/* Pools, and the operator that undoes one. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/normalization.h"
#include "core/onnx/operators/window.h"

static Node *kernel_shape(OnnxCall *call, int rank) {
    if (!onnx_has(call, "kernel_shape"))
        ONNX_FAIL(call, "it needs the attribute 'kernel_shape'");
    return onnx_steps(call, "kernel_shape", rank, 0);
}

static Node *pool(OnnxCall *call, const char *kind, Node *image) {
    OnnxWindow window = onnx_window(call, onnx_spatial_rank(call, image));
    return R(text_format(call->context->arena, "nn.%s_pool%dd", kind, window.rank), image,
             kernel_shape(call, window.rank), window.strides, window.padding, window.dilations,
             BOOLEAN(onnx_integer(call, "ceil_mode", 0)), BOOLEAN(onnx_integer(call, "count_include_pad", 0)));
}

Node *onnx_average_pool(OnnxCall *call, Node *image) {
    return pool(call, "avg", image);
}

static Node *translate_average_pool(OnnxCall *call) {
    return onnx_average_pool(call, onnx_input(call, "X"));
}

/* For each element of an image, its offset when the spatial dimensions are stored in reverse. */
static Node *column_major_offsets(OnnxCall *call, const Node *sizes, Node *count) {
    Node *reversed = EMPTY_LIST;
    NODE_FOR_EACH (size, sizes)
        reversed = items_join(LIST_OF(*size), reversed);
    Node *offsets = onnx_reshape(call, R("arange(dtype)", count, DTYPE(DTYPE_INDEX)), reversed);
    return R("flatten", R("permute_dims", offsets));
}

/* Offsets into the whole tensor. */
static Node *maximum_indices(OnnxCall *call, Node *image) {
    Node *offsets = pool(call, "argmax", image);
    int rank = tensor_rank(image);
    Node *spatial = items_slice(tensor_shape(image), 2, rank), *count = make_product(call->context, spatial);
    if (onnx_integer(call, "storage_order", 0))
        offsets = R("take(axis)", column_major_offsets(call, spatial, count), offsets, INDEX(0));
    Node *planes = R("arange(dtype)", TIMES(tensor_size(image, 0), tensor_size(image, 1)), DTYPE(DTYPE_INDEX));
    Node *starts = R("multiply", planes, R("shape_to_tensor", MAKE(call->context, NODE_SHAPE, count)));
    Node *sizes = items_join(items_slice(tensor_shape(image), 0, 2), items_repeat(INDEX(1), rank - 2));
    return R("add", offsets, onnx_reshape(call, starts, sizes));
}

static Node *translate_max_pool(OnnxCall *call) {
    Node *image = onnx_input(call, "X");
    if (onnx_wants(call, 1))
        onnx_output(call, 1, maximum_indices(call, image));
    return pool(call, "max", image);
}

static Node *translate_lp_pool(OnnxCall *call) {
    Node *image = onnx_input(call, "X");
    Node *root = onnx_lp_root(call, pool(call, "sum", onnx_lp_terms(call, image)));
    return onnx_cast(call, root, tensor_dtype(image));
}

/* Global pools */

Node *onnx_global_pool(OnnxCall *call, const char *reduction, Node *image) {
    onnx_require_rank(call, "X", image, 2, MAXIMUM_RANK);
    int rank = tensor_rank(image);
    return rank == 2 ? image : R(reduction, image, onnx_axis_range(call, 2, rank), BOOLEAN(true));
}

static Node *translate_global_pool(OnnxCall *call) {
    return onnx_global_pool(call, call->row->variant, onnx_input(call, "X"));
}

static Node *translate_global_lp_pool(OnnxCall *call) {
    Node *image = onnx_input(call, "X");
    Node *root = onnx_lp_root(call, onnx_global_pool(call, "sum", onnx_lp_terms(call, image)));
    return onnx_cast(call, root, tensor_dtype(image));
}

/* Unpooling */

static Node *unpooled_shape(OnnxCall *call, const Node *image) {
    int rank = tensor_rank(image) - 2;
    OnnxWindow window = onnx_window(call, rank);
    Node *taps = kernel_shape(call, rank), *sizes = onnx_indices(call, "output_shape");
    if (sizes && (int)sizes->count != rank + 2)
        ONNX_FAIL(call, "'output_shape' must have %d values, but has %u", rank + 2, sizes->count);
    Node *shape = items_slice(tensor_shape(image), 0, 2);
    for (int i = 0; i < rank; i++) {
        Node *reach = PLUS(TIMES(MINUS(tensor_size(image, i + 2), 1), item_of(window.strides, i)), item_of(taps, i));
        Node *size = MINUS(reach, PLUS(item_of(window.padding, i), item_of(window.padding, rank + i)));
        shape = items_join(shape, LIST_OF(relax_as_size(call->builder, sizes ? item_of(sizes, i + 2) : size)));
    }
    return shape;
}

static Node *translate_max_unpool(OnnxCall *call) {
    Node *image = onnx_input(call, "X"), *indices = onnx_input(call, "I");
    onnx_require_rank(call, "X", image, 3, MAXIMUM_RANK);
    Node *shape = unpooled_shape(call, image);
    Node *zeros = R("flatten", R("zeros", shape, DTYPE(tensor_dtype(image))));
    Node *places = R("flatten", R("reshape", indices, tensor_shape(image)));
    return onnx_reshape(call, R("scatter_elements", zeros, places, R("flatten", image)), shape);
}

#define POOL_ATTRIBUTES "ceil_mode, " ONNX_WINDOW_ATTRIBUTES

const OnnxOperator ONNX_POOLING_OPERATORS[] = {
    {"AveragePool", 1, "X; count_include_pad, " POOL_ATTRIBUTES, translate_average_pool, NULL},
    {"MaxPool", 1, "X; storage_order, " POOL_ATTRIBUTES, translate_max_pool, NULL},
    {"LpPool", 2, "X; p, " POOL_ATTRIBUTES, translate_lp_pool, NULL},
    {"GlobalAveragePool", 1, "X", translate_global_pool, "mean"},
    {"GlobalMaxPool", 1, "X", translate_global_pool, "max"},
    {"GlobalLpPool", 2, "X; p", translate_global_lp_pool, NULL},
    {"MaxUnpool", 9, "X, I, output_shape?; kernel_shape, pads, strides", translate_max_unpool, NULL},
    {0},
};

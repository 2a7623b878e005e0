/* Buffers become flat views of pointers, with scalar elements and 64-bit offsets. For a buffer of shape (m, n):
 *
 *     A[i, j]    =>    A[int64(i) * n + int64(j)]
 */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

/* More elements than any machine has room for, yet few enough that their size in bytes does not overflow. */
#define TOO_MANY_ELEMENTS 0x1p56

/* A deeper index is widened as a whole: it may share its parts, and `widen` meets each as often as it is used. */
enum { DEEPEST_WIDENED = 16 };

typedef struct {
    Context *context;
    Map views; /* By the original buffer. */
} Flattening;

/* Widens before the arithmetic, not after it, so that offsets past 2^31 are right and loops see affine addresses. */
static Node *widen(Context *context, Node *index) {
    bool is_polynomial = node_is_in(index, KINDS_POLYNOMIAL) && index->depth < DEEPEST_WIDENED;
    if (is_polynomial && dtype_equal(index->dtype, DTYPE_INT(32)) && !(index->summary & HAS_LOAD))
        return BINARY(index->kind, widen(context, index->operands[BINARY_LEFT]),
                      widen(context, index->operands[BINARY_RIGHT]));
    return CAST(DTYPE_INDEX, index);
}

static Node *scalar_offset(Context *context, const Node *buffer, Node *const *indices) {
    const Node *shape = buffer_shape(buffer), *strides = buffer->operands[BUFFER_STRIDES];
    Node *offset = make_index(context, 0);
    for (size_t i = 0; i < shape->count; i++) {
        Node *index = widen(context, indices[i]);
        if (strides)
            index = TIMES(index, widen(context, strides->operands[i]));
        else
            offset = TIMES(offset, widen(context, shape->operands[i]));
        offset = PLUS(offset, index);
    }
    if (buffer->operands[BUFFER_OFFSET])
        offset = PLUS(offset, widen(context, buffer->operands[BUFFER_OFFSET]));
    return shape->count > 1 && !offset->summary ? simplify(context, offset) : offset;
}

static Node *element_offset(Context *context, const Node *buffer, Node *const *indices) {
    size_t rank = buffer_shape(buffer)->count;
    if (!rank || indices[rank - 1]->dtype.lanes == 1)
        return scalar_offset(context, buffer, indices);
    Node *last = indices[rank - 1], **first = arena_copy(context->arena, indices, rank * sizeof(Node *));
    const Node *strides = buffer->operands[BUFFER_STRIDES];
    Node *stride = strides ? widen(context, strides->operands[rank - 1]) : make_index(context, 1);
    first[rank - 1] = last->kind == NODE_RAMP ? last->operands[RAMP_BASE] : make_index(context, 0);
    Node *base = scalar_offset(context, buffer, first);
    if (last->kind == NODE_RAMP)
        return make_ramp(context, base, TIMES(widen(context, last->operands[RAMP_STRIDE]), stride), last->dtype.lanes);
    Node *offsets = CAST(DTYPE_INDEX, last);
    if (!node_is_integer(stride, 1))
        offsets = TIMES(offsets, stride);
    return node_is_integer(base, 0) ? offsets : PLUS(base, offsets);
}

/* Lane i of the result is lane i / repeats % lanes of the vector. */
static Node *repeat_lanes(Context *context, Node *vector, int repeats, int count) {
    int *picks = ARENA_NEW(context->arena, int, count);
    for (int i = 0; i < count; i++)
        picks[i] = i / repeats % vector->dtype.lanes;
    return make_shuffle(context, NODES(vector), picks, count);
}

/* The offsets of all the lanes of the elements at `offset`, in a buffer whose elements are vectors. */
static Node *lane_offsets(Context *context, Node *offset, int width) {
    int count = offset->dtype.lanes * width;
    bool is_dense = offset->kind == NODE_RAMP && node_is_integer(offset->operands[RAMP_STRIDE], 1);
    Node *first = TIMES(is_dense ? offset->operands[RAMP_BASE] : offset, width);
    if (first->dtype.lanes == 1)
        return make_consecutive(context, first, count);
    Node *within = make_consecutive(context, make_index(context, 0), width);
    return PLUS(repeat_lanes(context, first, width, count), repeat_lanes(context, within, 1, count));
}

/* One past the last element's offset, in index or float64 arithmetic. */
static Node *span(Context *context, const Node *buffer, DataType dtype) {
    const Node *shape = buffer_shape(buffer), *strides = buffer->operands[BUFFER_STRIDES];
    Node *total = make_integer(context, dtype, 1);
    for (size_t i = 0; i < shape->count; i++) {
        Node *size = widen(context, shape->operands[i]);
        if (lane_bounds(context, size).low < 0)
            size = GREATEST(size, 0);
        size = CAST(dtype, size);
        if (strides)
            total = PLUS(total, TIMES(size, CAST(dtype, strides->operands[i])));
        else
            total = TIMES(total, size);
    }
    if (buffer->operands[BUFFER_OFFSET])
        total = PLUS(total, CAST(dtype, buffer->operands[BUFFER_OFFSET]));
    return TIMES(total, buffer->dtype.lanes);
}

/* A size that overflows becomes one that is merely too large, so that its allocation fails as any other would. */
static Node *allocation_size(Context *context, const Node *buffer) {
    double most = buffer->dtype.lanes;
    NODE_FOR_EACH (size, buffer_shape(buffer))
        most *= (double)lane_bounds(context, *size).high;
    Node *size = span(context, buffer, DTYPE_INDEX);
    if (most < TOO_MANY_ELEMENTS && (!buffer->operands[BUFFER_STRIDES] || size->kind == NODE_INTEGER))
        return size;
    Node *limit = make_float(context, DTYPE_FLOAT(64), TOO_MANY_ELEMENTS);
    Node *fits = LESS(span(context, buffer, DTYPE_FLOAT(64)), limit);
    return SELECT(fits, size, make_index(context, (int64_t)TOO_MANY_ELEMENTS));
}

static Node *define_view(Flattening *flattening, Node *buffer, Node *data, Node *size) {
    Context *context = flattening->context;
    if (!data)
        data = make_pointer(context, buffer->name, buffer->dtype, NULL);
    Node *view = make_view(context, data, buffer->dtype, size, buffer->operands[BUFFER_SCOPE]);
    map_put(&flattening->views, buffer, view);
    return view;
}

static Node *view_of(Flattening *flattening, Node *buffer) {
    Node *view = map_get(&flattening->views, buffer);
    return view ? view : define_view(flattening, buffer, buffer->operands[BUFFER_DATA], NULL);
}

static Node *pointer_of(Flattening *flattening, Node *buffer) {
    return view_of(flattening, buffer)->operands[BUFFER_DATA];
}

static Node *flatten_access(Flattening *flattening, Node *access) {
    Context *context = flattening->context;
    Node *buffer = access->operands[LOAD_BUFFER], *mask = access->operands[LOAD_MASK];
    Node *view = view_of(flattening, buffer);
    Node *index = element_offset(context, buffer, access->operands + access_first_index(access));
    if (buffer->dtype.lanes > 1)
        index = lane_offsets(context, index, buffer->dtype.lanes);
    int lanes = index->dtype.lanes;
    if (mask && mask->dtype.lanes > 1 && mask->dtype.lanes < lanes)
        mask = repeat_lanes(context, mask, buffer->dtype.lanes, lanes);
    Node *vector_mask = mask && lanes > 1 ? make_broadcast(context, mask, lanes) : NULL;
    if (access->kind == NODE_LOAD) {
        Node *load = make_masked_load(context, view, vector_mask, NODES(index));
        return mask && lanes == 1 ? IF_THEN_ELSE(mask, load, make_integer(context, load->dtype, 0)) : load;
    }
    Node *value = make_broadcast(context, access->operands[STORE_VALUE], lanes);
    Node *store = make_masked_store(context, view, vector_mask, value, NODES(index));
    return mask && lanes == 1 ? make_if(context, mask, store, NULL) : store;
}

static Node *flatten_definition(Flattening *flattening, Node *statement) {
    Context *context = flattening->context;
    Node *buffer = statement->operands[ALLOCATE_BUFFER], *data = buffer->operands[BUFFER_DATA];
    if (statement->kind == NODE_ALLOCATE || !data) {
        Node *view = map_get(&flattening->views, buffer);
        view = view ? view : define_view(flattening, buffer, data, allocation_size(context, buffer));
        return MAKE(context, NODE_ALLOCATE, view);
    }
    if (data->kind == NODE_VARIABLE)
        return make_nothing(context);
    Node *pointer = make_variable(context, buffer->name, DTYPE_HANDLE);
    define_view(flattening, buffer, pointer, NULL);
    return MAKE(context, NODE_BIND, pointer, data);
}

/* A buffer that is a parameter or an argument stands for its pointer. */
static Node *as_pointer(void *flattening, Node *node) {
    return node_is(node, NODE_BUFFER) ? pointer_of(flattening, node) : node;
}

static Node *flatten(void *state, Node *node) {
    Flattening *flattening = state;
    switch (node->kind) {
    case NODE_LOAD:
    case NODE_STORE: return flatten_access(flattening, node);
    case NODE_DATA: return pointer_of(flattening, node->operands[DATA_BUFFER]);
    case NODE_ALLOCATE:
    case NODE_DECLARE: return flatten_definition(flattening, node);
    case NODE_CALL:
    case NODE_OPAQUE:
    case NODE_LIST: return node_map(flattening->context, node, as_pointer, flattening);
    case NODE_SEQUENCE: return make_sequence(flattening->context, node->operands, node->count);
    default: return node;
    }
}

Node *lower_buffers(Context *context, Node *function) {
    return lower_each(context, function, flatten, &(Flattening){context, {.arena = context->arena}});
}

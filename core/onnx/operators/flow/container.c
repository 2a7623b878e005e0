/* Packing, growing and reading sequences. container.h has the layouts. */
#include "core/onnx/operators/flow/container.h"

#include "core/onnx/operators/flow/flow.h"

OnnxValue container_value(OnnxCall *call, OnnxContainer container) {
    return (OnnxValue){make_node(call->context, NODE_TUPLE, NULL, 0), .narrow = call->narrow,
                       .container = arena_copy(call->context->arena, &container, sizeof container)};
}

Node *sizes_join(const Node *first, const Node *second) {
    Node *shared[MAXIMUM_RANK];
    if (first->count != second->count)
        return NULL;
    for (int i = 0; i < (int)first->count; i++) {
        Node *a = item_of(first, i), *b = item_of(second, i);
        shared[i] = a && b && prove_equal(first->context, a, b) ? a : NULL;
    }
    return make_list(first->context, shared, first->count);
}

Node *zeros_of(OnnxCall *call, DataType dtype, const Node *sizes) {
    NodeList all = {0};
    NODE_FOR_EACH (size, sizes)
        LIST_PUSH(call->context->arena, &all, *size ? *size : INDEX(0));
    return R("zeros", make_shape(call->context, LIST_ITEMS(&all)), DTYPE(dtype));
}

/* Piles */

Node *pile_front(OnnxCall *call, Node *pile, Node *count) {
    return onnx_slice(call, pile, 0, INDEX(0), relax_as_size(call->builder, count));
}

Node *pile_put(OnnxCall *call, Node *pile, Node *position, Node *rows) {
    Node *start = relax_as_size(call->builder, position);
    return R("slice_scatter", pile, rows, start, simplify(call->context, PLUS(start, tensor_size(rows, 0))), INDEX(1));
}

static Node *with_count(const Node *rows, Node *count) {
    return node_with(rows->context, tensor_shape(rows), 0, count);
}

static Node *pile_grow(OnnxCall *call, Node *pile, Node *added, const Node *rows) {
    Node *capacity = tensor_size(pile, 0), *agrees = BOOLEAN(true);
    for (int axis = 1; axis < tensor_rank(rows); axis++)
        agrees = AND(agrees, EQUAL(tensor_size(pile, axis), tensor_size(rows, axis)));
    relax_require(call->builder, OR(EQUAL(capacity, 0), agrees), "tensors that are stacked must have one shape");
    Node *old = onnx_reshape(call, pile, with_count(rows, capacity));
    return R("concat", LIST_OF(old, R("zeros", with_count(rows, added), DTYPE(tensor_dtype(rows)))));
}

Node *pile_push(OnnxCall *call, Node *pile, Node *position, Node *rows) {
    RelaxBuilder *builder = call->builder;
    Node *needed = simplify(call->context, PLUS(relax_as_size(builder, position), tensor_size(rows, 0)));
    relax_body_open(builder);
    Node *grown = relax_body_close(builder, pile_grow(call, pile, needed, rows));
    relax_body_open(builder);
    Node *kept = relax_body_close(builder, pile);
    Node *room = relax_bind_conditional(builder, "room", GREATER(needed, tensor_size(pile, 0)), grown, kept);
    Node *shape = with_count(rows, make_size(call->context, "capacity"));
    room = relax_match_cast(builder, "room", room, make_tensor_type(call->context, tensor_dtype(rows), shape));
    return pile_put(call, room, position, rows);
}

/* Sequences */

OnnxContainer sequence_listed(Node *items) {
    return (OnnxContainer){CONTAINER_LISTED, make_index(items->context, items->count),
                           .items = items_slice(items, 0, (int)items->count)};
}

DataType sequence_dtype(OnnxContainer sequence) {
    if (sequence.kind == CONTAINER_PACKED)
        return tensor_dtype(sequence.elements ? sequence.elements : sequence.rows);
    return sequence.items->count ? tensor_dtype(item_of(sequence.items, 0)) : DTYPE_VOID;
}

Node *sequence_shapes(OnnxContainer sequence) {
    Context *context = sequence.length->context;
    if (sequence.kind == CONTAINER_PACKED)
        return MAKE(context, NODE_LIST, sequence.sizes);
    NodeList shapes = {0};
    NODE_FOR_EACH (item, sequence.items)
        LIST_PUSH(context->arena, &shapes, items_slice(tensor_shape(*item), 0, tensor_rank(*item)));
    return make_list(context, LIST_ITEMS(&shapes));
}

/* What the sizes, which may be NULL, have in common with all items. */
static Node *shared_sizes(OnnxCall *call, OnnxContainer sequence, Node *sizes) {
    Node *shapes = sequence_shapes(sequence);
    NODE_FOR_EACH (shape, shapes)
        if (!(sizes = sizes_join(sizes ? sizes : *shape, *shape)))
            ONNX_FAIL(call, "a sequence's tensors must have one rank, unless its length and positions are constants");
    if (!sizes)
        ONNX_FAIL(call, "the sequence is empty");
    return sizes;
}

/* A row of a packed sequence's table. */
static Node *entry_for(OnnxCall *call, Node *offset, const Node *sizes) {
    Node *entry = items_join(LIST_OF(relax_as_size(call->builder, offset)), sizes);
    return R("expand_dims", R("shape_to_tensor", make_shape(call->context, entry->operands, entry->count)), INDEX(0));
}

static void pack_ragged_list(OnnxCall *call, OnnxContainer *packed, DataType dtype, const Node *items) {
    Context *context = call->context;
    NodeList entries = {0}, vectors = {0};
    LIST_PUSH(context->arena, &entries,
              zeros_of(call, DTYPE_INDEX, LIST_OF(INDEX(0), INDEX(packed->sizes->count + 1))));
    LIST_PUSH(context->arena, &vectors, zeros_of(call, dtype, LIST_OF(INDEX(0))));
    packed->used = INDEX(0);
    NODE_FOR_EACH (item, items) {
        Node *entry = entry_for(call, packed->used, tensor_shape(*item)), *vector = R("flatten", *item);
        LIST_PUSH(context->arena, &entries, entry);
        LIST_PUSH(context->arena, &vectors, vector);
        packed->used = simplify(context, PLUS(packed->used, tensor_size(vector, 0)));
    }
    packed->rows = R("concat", make_list(context, LIST_ITEMS(&entries)));
    packed->elements = R("concat", make_list(context, LIST_ITEMS(&vectors)));
}

static void make_ragged(OnnxCall *call, OnnxContainer *packed, OnnxContainer uniform) {
    Node *each = simplify(call->context, make_product(call->context, uniform.sizes));
    Node *numbers = R("expand_dims", R("arange", tensor_size(uniform.rows, 0)), INDEX(1));
    Node *offsets = R("multiply", numbers, entry_for(call, each, items_repeat(INDEX(0), (int)uniform.sizes->count)));
    packed->rows = R("add", offsets, entry_for(call, INDEX(0), uniform.sizes));
    packed->elements = R("flatten", uniform.rows);
    packed->used = simplify(call->context, TIMES(uniform.length, each));
}

OnnxContainer sequence_pack(OnnxCall *call, OnnxContainer sequence, DataType dtype, Node *sizes) {
    OnnxContainer packed = sequence;
    packed.kind = CONTAINER_PACKED;
    packed.sizes = sizes ? sizes : shared_sizes(call, sequence, NULL);
    if (sequence.kind == CONTAINER_PACKED) {
        if (sizes_vary(packed.sizes) && !sequence.elements)
            make_ragged(call, &packed, sequence);
    } else if (sizes_vary(packed.sizes)) {
        pack_ragged_list(call, &packed, dtype, sequence.items);
    } else {
        packed.rows = sequence.items->count ? R("stack", sequence.items)
                                            : zeros_of(call, dtype, items_join(LIST_OF(INDEX(0)), packed.sizes));
    }
    return packed;
}

OnnxContainer sequence_append(OnnxCall *call, OnnxContainer sequence, Node *tensor) {
    DataType dtype = sequence_dtype(sequence);
    if (!dtype_is_void(dtype) && !dtype_equal(dtype, tensor_dtype(tensor)))
        ONNX_FAIL(call, "the tensors of a sequence must have one dtype");
    /* Appending to a list copies it, so a longer one is packed into a tensor. */
    enum { LONGEST_GROWING_LIST = 2048 };
    if (sequence.kind == CONTAINER_LISTED && sequence.items->count < LONGEST_GROWING_LIST)
        return sequence_listed(items_join(sequence.items, LIST_OF(tensor)));
    sequence = sequence_pack(call, sequence, dtype, shared_sizes(call, sequence, tensor_shape(tensor)));
    Node *row =
        sequence.elements ? entry_for(call, sequence.used, tensor_shape(tensor)) : R("expand_dims", tensor, INDEX(0));
    sequence.rows = pile_push(call, sequence.rows, sequence.length, row);
    sequence.length = PLUS(sequence.length, 1);
    if (sequence.elements) {
        Node *vector = R("flatten", tensor);
        sequence.elements = pile_push(call, sequence.elements, sequence.used, vector);
        sequence.used = PLUS(sequence.used, tensor_size(vector, 0));
    }
    return sequence;
}

Node *sequence_at(OnnxCall *call, OnnxContainer sequence, Node *position) {
    Context *context = call->context;
    if (sequence.kind == CONTAINER_LISTED && position->kind == NODE_INTEGER &&
        prove(context, INSIDE(position, sequence.length)))
        return item_of(sequence.items, (int)position->value.integer);
    sequence = sequence_pack(call, sequence, sequence_dtype(sequence), NULL);
    Node *row = R("take(axis)", sequence.rows, position, INDEX(0)), *sizes = sequence.sizes;
    if (!sequence.elements)
        return row;
    Node *entry = relax_read_elements(call->builder, row);
    for (int axis = 0; axis < (int)sizes->count; axis++)
        if (!item_of(sizes, axis))
            sizes = node_with(context, sizes, (size_t)axis, relax_as_size(call->builder, item_of(entry, axis + 1)));
    Node *start = relax_as_size(call->builder, item_of(entry, 0));
    return onnx_reshape(call, onnx_slice(call, sequence.elements, 0, start, PLUS(start, make_product(context, sizes))),
                        sizes);
}

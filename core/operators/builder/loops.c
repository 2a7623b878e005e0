/* The builder's loop code. */
#include "core/operators/draft.h"

#include <assert.h>

static Node *new_buffer(Builder *builder, const char *name, DataType dtype, const Node *sizes) {
    Node *shape = simplify(builder->context, make_shape(builder->context, sizes->operands, sizes->count));
    builder_check_shape(builder, shape);
    return make_buffer(builder->context, name, dtype, shape);
}

Node *builder_allocate(Builder *builder, const char *name, DataType dtype, const Node *sizes) {
    Node *buffer = new_buffer(builder, name, dtype, sizes);
    if (builder->draft->constructs.count)
        draft_add_statement(builder, MAKE(builder->context, NODE_ALLOCATE, buffer));
    else
        draft_add_storage(builder, buffer);
    return buffer;
}

Node *builder_copy(Builder *builder, const char *name, Node *source) {
    assert(!builder->draft->constructs.count);
    Node *buffer = make_buffer(builder->context, name, source->dtype, buffer_shape(source));
    DraftBuffer *original = map_get(&builder->draft->storage_of, source);
    original->is_kept = true;
    draft_add_storage(builder, buffer)->source = original;
    draft_end_kernel(builder);
    return buffer;
}

Node *builder_local(Builder *builder, const char *name, Node *initial) {
    Node *local = builder_load(builder, builder_allocate(builder, name, initial->dtype, EMPTY_LIST), EMPTY_LIST);
    builder_assign(builder, local, initial);
    return local;
}

Node *builder_let(Builder *builder, const char *name, Node *value) {
    Node *variable = make_variable(builder->context, name, value->dtype);
    draft_add_statement(builder, MAKE(builder->context, NODE_BIND, variable, value));
    return variable;
}

void builder_assign(Builder *builder, Node *load, Node *value) {
    assert(load->kind == NODE_LOAD && dtype_equal(load->dtype, value->dtype));
    draft_add_statement(builder, make_assignment(builder->context, load, value));
}

static void open_construct(Builder *builder, NodeKind kind, LoopKind loop_kind, Node *head) {
    LIST_PUSH(builder->context->arena, &builder->draft->constructs,
              (Construct){.kind = kind, .loop_kind = loop_kind, .head = head});
}

/* An axis's bounds hold for good, so they cannot be left to read memory that may change. */
static Node *steady(Builder *builder, Node *extent) {
    return extent->summary ? builder_let(builder, "extent", extent) : extent;
}

Node *builder_for(Builder *builder, const char *name, Node *extent) {
    Node *axis = AXIS(name, steady(builder, extent));
    open_construct(builder, NODE_FOR, LOOP_SERIAL, LIST_OF(axis));
    return axis;
}

Node *builder_for_each(Builder *builder, LoopKind kind, const Node *sizes) {
    Node *extents = items_slice(sizes, 0, (int)sizes->count);
    for (size_t i = 0; i < sizes->count; i++)
        extents = node_with(builder->context, extents, i, steady(builder, sizes->operands[i]));
    if (kind != LOOP_PARALLEL || sizes->count < 2) {
        Node *axes = builder_axes(builder, extents);
        open_construct(builder, NODE_FOR, kind, axes);
        return axes;
    }
    Node *point = AXIS("point", make_product(builder->context, extents));
    open_construct(builder, NODE_FOR, kind, LIST_OF(point));
    return builder_unflatten(builder, extents, point);
}

void builder_while(Builder *builder, Node *condition) {
    open_construct(builder, NODE_WHILE, LOOP_SERIAL, condition);
}

void builder_attribute(Builder *builder, const char *key, Node *subject, Node *value) {
    open_construct(builder, NODE_ATTRIBUTE, LOOP_SERIAL, LIST_OF(make_string(builder->context, key), subject, value));
}

void builder_if(Builder *builder, Node *condition) {
    open_construct(builder, NODE_IF, LOOP_SERIAL, condition);
}

static Construct *innermost(const Builder *builder) {
    assert(builder->draft->constructs.count);
    return &builder->draft->constructs.items[builder->draft->constructs.count - 1];
}

void builder_annotate(Builder *builder, const char *key, Node *value) {
    Construct *loop = innermost(builder);
    loop->annotations = make_entry(builder->context, loop->annotations, key, value);
}

void builder_break(Builder *builder) {
    draft_add_statement(builder, make_node(builder->context, NODE_BREAK, NULL, 0));
}

/* An IF is not folded, so that each buffer keeps the kernel that defines it. */
static Node *close_construct(Context *context, const Construct *construct) {
    Node *body = make_sequence(context, LIST_ITEMS(&construct->statements)), *head = construct->head;
    switch (construct->kind) {
    case NODE_WHILE: return MAKE(context, NODE_WHILE, head, body);
    case NODE_IF: return MAKE(context, NODE_IF, head, body, NULL);
    case NODE_ATTRIBUTE:
        return node_create(context, NODE_ATTRIBUTE, DTYPE_VOID, item_of(head, 0)->value,
                           NODES(item_of(head, 1), item_of(head, 2), body));
    default: break;
    }
    for (size_t i = head->count; i-- > 0;)
        body = make_loop(context, construct->loop_kind, head->operands[i], body);
    return construct->annotations ? node_with(context, body, FOR_ANNOTATIONS, construct->annotations) : body;
}

void builder_end(Builder *builder) {
    Node *statement = close_construct(builder->context, innermost(builder));
    builder->draft->constructs.count--;
    draft_add_statement(builder, statement);
}

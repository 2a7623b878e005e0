/* Collects what an operator's row builds, as a list of steps. Neighbouring stages share a step, and so does
 * neighbouring loop code; each such step becomes a kernel (finish.c). A size that depends on data ends the kernel,
 * because the host must read it before anything of that size can be allocated. For `nonzero`:
 *
 *     stages:   count[0] = sum(x[i] != 0)
 *     host:     size = count[0]
 *     loops:    fill positions, of shape (1, size)
 */
#include "core/operators/draft.h"

#include "core/ir/print.h"

#include <assert.h>

static DraftStep *add_step(Builder *builder, int kind) {
    DraftStep *step = ARENA_NEW(builder->context->arena, DraftStep, 1);
    step->kind = kind;
    LIST_PUSH(builder->context->arena, &builder->draft->steps, step);
    return step;
}

static DraftStep *last_step(const Draft *draft) {
    return draft->steps.items[draft->steps.count - 1];
}

Builder *builder_create(Context *context) {
    Builder *builder = ARENA_NEW(context->arena, Builder, 1);
    *builder = (Builder){.context = context, .draft = ARENA_NEW(context->arena, Draft, 1)};
    builder->draft->storage_of.arena = builder->draft->size_names.arena = context->arena;
    builder->draft->host = add_step(builder, STEP_HOST);
    return builder;
}

Builder *builder_for_call(Context *context, const Operator *row, Node *const *arguments) {
    Builder *builder = builder_create(context);
    builder->row = row;
    builder->arguments =
        arena_copy(context->arena, arguments, operator_signature(context, row)->count * sizeof(Node *));
    builder->draft->given = arguments;
    return builder;
}

DraftBuffer *draft_add_storage(Builder *builder, Node *inner) {
    DraftBuffer *storage = ARENA_NEW(builder->context->arena, DraftBuffer, 1);
    storage->inner = inner;
    LIST_PUSH(builder->context->arena, &builder->draft->storages, storage);
    map_put(&builder->draft->storage_of, inner, storage);
    return storage;
}

void draft_add_host(Builder *builder, Node *statement) {
    LIST_PUSH(builder->context->arena, &builder->draft->host->statements, statement);
}

void draft_add_statement(Builder *builder, Node *statement) {
    Draft *draft = builder->draft;
    NodeList *statements;
    if (draft->constructs.count) {
        assert(statement->kind != NODE_STAGE);
        statements = &draft->constructs.items[draft->constructs.count - 1].statements;
    } else {
        int kind = statement->kind == NODE_STAGE ? STEP_STAGES : STEP_LOOPS;
        statements = &((int)last_step(draft)->kind == kind ? last_step(draft) : add_step(builder, kind))->statements;
    }
    LIST_PUSH(builder->context->arena, statements, statement);
}

void draft_end_kernel(Builder *builder) {
    add_step(builder, STEP_HOST);
}

/* Sizes known only at run time */

static Node *new_size(Builder *builder) {
    Node *size = make_size(builder->context, "size");
    LIST_PUSH(builder->context->arena, &builder->draft->new_sizes, size);
    return size;
}

static Node *new_shape(Builder *builder, int64_t rank) {
    Node *sizes[MAXIMUM_RANK];
    builder_check_rank(builder, rank);
    for (int i = 0; i < rank; i++)
        sizes[i] = new_size(builder);
    return make_shape(builder->context, sizes, (size_t)rank);
}

static Node *match_cast(Builder *builder, Node *value, Node *type) {
    Node *variable = make_typed_variable(builder->context, "matched", type);
    draft_add_host(builder, MAKE(builder->context, NODE_MATCH_CAST, variable, value));
    return variable;
}

/* Everything shaped by one variable gets the same sizes. `variable` may be NULL. */
static Node *sizes_for(Builder *builder, Node *variable, int64_t rank) {
    LIST_FOR_EACH (known, &builder->draft->shape_variables)
        if (known->variable == variable)
            return known->shape;
    Node *shape = new_shape(builder, rank);
    if (variable)
        LIST_PUSH(builder->context->arena, &builder->draft->shape_variables, (ShapeVariable){variable, shape});
    return shape;
}

static Node *index_shape(Builder *builder, Node *shape) {
    builder_check_shape(builder, shape);
    for (size_t i = 0; i < shape->count; i++)
        shape = node_with(builder->context, shape, i, CAST(DTYPE_INDEX, shape->operands[i]));
    return shape;
}

Node *draft_input_shape(Builder *builder, Node *variable, int rank) {
    Node *shape = type_shape(variable->operands[VARIABLE_TYPE]);
    if (shape)
        return index_shape(builder, shape);
    shape = sizes_for(builder, variable, rank);
    match_cast(builder, variable, type_of(builder->context, shape));
    return shape;
}

static Node *shallow_shape(Builder *builder, Node *shape) {
    Map *names = &builder->draft->size_names;
    for (size_t i = 0; i < shape->count; i++) {
        Node *size = shape->operands[i];
        if (size->depth <= DEEPEST_SIZE)
            continue;
        if (!map_get(names, size))
            map_put(names, size, builder_name_size(builder, size));
        shape = node_with(builder->context, shape, i, map_get(names, size));
    }
    return shape;
}

Node *builder_input(Builder *builder, Node *value) {
    Context *context = builder->context;
    Node *type = type_of(context, value), *inner = value;
    if (type->kind == NODE_PRIM_TYPE && (value->kind != NODE_VARIABLE || map_get(&builder->draft->storage_of, value)))
        return value;
    if (type->kind != NODE_PRIM_TYPE) {
        if (type->kind != NODE_TENSOR_TYPE || dtype_is_void(type->dtype) || type->value.integer == UNKNOWN_RANK)
            builder_fail(builder, "an operand must be a scalar, or a tensor of known rank and dtype, but one is %s",
                         node_text(context, type));
        Node *shape = type_shape(type);
        const char *name = value->name ? value->name : "input";
        if (!shape) {
            shape = sizes_for(builder, type->operands[TYPE_SHAPE], type->value.integer);
            value = match_cast(builder, value, make_tensor_type(context, type->dtype, shape));
        }
        inner = make_buffer(context, name, type->dtype, shallow_shape(builder, index_shape(builder, shape)));
    }
    DraftBuffer *storage = draft_add_storage(builder, inner);
    storage->outer = value;
    storage->is_declared = !builder->row;
    return inner;
}

Node *builder_name_size(Builder *builder, Node *value) {
    Node *size = new_size(builder);
    draft_add_host(builder, MAKE(builder->context, NODE_BIND, size, value));
    return size;
}

Node *builder_read_sizes(Builder *builder, Node *vector) {
    Context *context = builder->context;
    Node *shape = new_shape(builder, size_of(vector, 0)->value.integer);
    Node *type = node_with(context, type_of(context, shape), TYPE_SHAPE, NULL);
    Node *read = make_typed_variable(context, "sizes", type);
    Node *call = MAKE(context, NODE_APPLY, type, make_named(context, NODE_OPERATOR, "tensor_to_shape"), vector);
    builder->draft->host = add_step(builder, STEP_HOST);
    draft_add_host(builder, MAKE(context, NODE_BIND, read, call));
    match_cast(builder, read, type_of(context, shape));
    return shape;
}

Node *builder_read_size(Builder *builder, Node *value) {
    Node *vector;
    if (last_step(builder->draft)->kind == STEP_LOOPS && !(value->summary & HAS_REDUCE)) {
        vector = builder_allocate(builder, "count", DTYPE_INDEX, LIST_OF(INDEX(1)));
        builder_assign(builder, LOAD(vector, INDEX(0)), value);
    } else {
        vector = builder_stage(builder, "count", LIST_OF(AXIS("i", INDEX(1))), value);
    }
    return item_of(builder_read_sizes(builder, vector), 0);
}

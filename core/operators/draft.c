/* A builder's inputs and steps, and how they become kernel-form statements. */
#include "core/operators/draft.h"

#include "core/ir/print.h"
#include "core/ir/walk.h"

#include <assert.h>

static Step *add_step(Builder *builder, int kind) {
    Step *step = ARENA_NEW(builder->context->arena, Step, 1);
    step->kind = kind;
    LIST_PUSH(builder->context->arena, &builder->draft->steps, step);
    return step;
}

static Step *last_step(const Draft *draft) {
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

Storage *draft_add_storage(Builder *builder, Node *inner) {
    Storage *storage = ARENA_NEW(builder->context->arena, Storage, 1);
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

static void check_rank(Builder *builder, int64_t rank) {
    if (rank > MAXIMUM_RANK)
        builder_fail(builder, "a tensor may have at most %d dimensions", MAXIMUM_RANK);
}

void draft_check_shape(Builder *builder, const Node *sizes) {
    check_rank(builder, sizes->count);
    int64_t bytes = sizeof(int64_t);
    NODE_FOR_EACH (size, sizes) {
        int64_t constant = (*size)->kind == NODE_INTEGER ? (*size)->value.integer : 1;
        if (constant < 0)
            builder_fail(builder, "a size of %s is negative", node_text(builder->context, (Node *)sizes));
        if (__builtin_mul_overflow(bytes, constant ? constant : 1, &bytes))
            builder_fail(builder, "a tensor of shape %s is too large", node_text(builder->context, (Node *)sizes));
    }
}

/* Sizes known only at run time */

static Node *new_size(Builder *builder) {
    Node *size = make_bounded(builder->context, "size", DTYPE_INDEX, INDEX(0), NULL);
    LIST_PUSH(builder->context->arena, &builder->draft->new_sizes, size);
    return size;
}

static Node *new_shape(Builder *builder, int64_t rank) {
    Node *sizes[MAXIMUM_RANK];
    check_rank(builder, rank);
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
    NodeList *known = &builder->draft->shape_variables;
    for (size_t i = 0; i < known->count; i += 2)
        if (known->items[i] == variable)
            return known->items[i + 1];
    Node *shape = new_shape(builder, rank);
    if (variable) {
        LIST_PUSH(builder->context->arena, known, variable);
        LIST_PUSH(builder->context->arena, known, shape);
    }
    return shape;
}

static Node *index_shape(Builder *builder, Node *shape) {
    draft_check_shape(builder, shape);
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
            shape = sizes_for(builder, type->operands[0], type->value.integer);
            value = match_cast(builder, value, make_tensor_type(context, type->dtype, shape));
        }
        inner = make_buffer(context, name, type->dtype, shallow_shape(builder, index_shape(builder, shape)));
    }
    Storage *storage = draft_add_storage(builder, inner);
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
    Node *type = node_with(context, type_of(context, shape), 0, NULL);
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

/* Finishing */

static Node *outer_value(const Storage *storage) {
    return storage->outer || !storage->source ? storage->outer : outer_value(storage->source);
}

/* What one kernel does with what lies outside it. */
typedef struct {
    Arena *arena;
    Map bound, used, written;
    NodeList free_variables;
} Usage;

static void note_bound(Usage *usage, const Node *variables) {
    NODE_FOR_EACH (variable, variables)
        map_put(&usage->bound, *variable, *variable);
}

static WalkStep note_usage(void *state, Node *node) {
    Usage *usage = state;
    switch (node->kind) {
    case NODE_STAGE: note_bound(usage, node->operands[STAGE_AXES]); /* fall through */
    case NODE_STORE: map_put(&usage->written, node->operands[0], node); break;
    case NODE_REDUCE: note_bound(usage, node->operands[REDUCE_AXES]); break;
    case NODE_FOR:
    case NODE_BIND:
    case NODE_LET: map_put(&usage->bound, node->operands[0], node); break;
    case NODE_BUFFER: map_put(&usage->used, node, node); break;
    case NODE_VARIABLE:
        if (map_get(&usage->bound, node))
            break;
        LIST_PUSH(usage->arena, &usage->free_variables, node);
        return WALK_PRUNE;
    default: break;
    }
    return WALK_CONTINUE;
}

static Usage usage_of(Context *context, Node *root) {
    Arena *arena = context->arena;
    Usage usage = {arena, {.arena = arena}, {.arena = arena}, {.arena = arena}, {0}};
    node_walk(context, root, note_usage, &usage);
    return usage;
}

/* An INVOKE in the making. */
typedef struct {
    NodeList parameters, arguments, outputs, sources, statements;
    bool has_source;
} Invocation;

static void pass(Context *context, Invocation *invocation, Node *parameter, Node *argument) {
    LIST_PUSH(context->arena, &invocation->parameters, parameter);
    LIST_PUSH(context->arena, &invocation->arguments, argument);
}

static void pass_output(Context *context, Invocation *invocation, Storage *storage) {
    Node *buffer = storage->inner, *source = outer_value(storage);
    storage->outer =
        make_typed_variable(context, buffer->name, make_tensor_type(context, buffer->dtype, buffer_shape(buffer)));
    pass(context, invocation, buffer, storage->outer);
    LIST_PUSH(context->arena, &invocation->outputs, storage->outer);
    LIST_PUSH(context->arena, &invocation->sources, source);
    invocation->has_source |= source != NULL;
}

static Node *as_list(Context *context, const NodeList *nodes) {
    return make_list(context, nodes->items, nodes->count);
}

/* The function, with parameters of its own for the sizes and scalars that it uses. */
static Node *close_function(Builder *builder, Invocation *invocation) {
    Context *context = builder->context;
    Node *body = make_sequence(context, invocation->statements.items, invocation->statements.count);
    NodeList free = usage_of(context, LIST_OF(as_list(context, &invocation->parameters), body)).free_variables;
    Node **own = ARENA_NEW(context->arena, Node *, free.count);
    for (size_t i = 0; i < free.count; i++) {
        Node *variable = free.items[i], *low = variable->operands[VARIABLE_LOW],
             *end = variable->operands[VARIABLE_END];
        own[i] = make_bounded(context, variable->name, variable->dtype, node_is(low, NODE_INTEGER) ? low : NULL,
                              node_is(end, NODE_INTEGER) ? end : NULL);
        if (!map_get(&builder->draft->storage_of, variable))
            pass(context, invocation, variable, variable);
    }
    Node *function = make_prim_func(context, as_list(context, &invocation->parameters), body);
    function = node_substitute(context, function, free.items, own, free.count);
    function->name = builder->row ? builder->row->name : NULL;
    return function;
}

static Node *make_invoke(Builder *builder, const Step *step, const Usage *usage) {
    Context *context = builder->context;
    Invocation invocation = {0};
    LIST_FOR_EACH (each, &builder->draft->storages) {
        Storage *storage = *each;
        bool is_used = storage->is_declared || map_get(&usage->used, storage->inner);
        if (is_used && outer_value(storage) && !map_get(&usage->written, storage->inner))
            pass(context, &invocation, storage->inner, outer_value(storage));
    }
    LIST_FOR_EACH (each, &builder->draft->storages) {
        Storage *storage = *each;
        if (!map_get(&usage->used, storage->inner) ||
            (outer_value(storage) && !map_get(&usage->written, storage->inner)))
            continue;
        if (storage->is_kept || storage->last_user != step || outer_value(storage))
            pass_output(context, &invocation, storage);
        else
            LIST_PUSH(context->arena, &invocation.statements, MAKE(context, NODE_ALLOCATE, storage->inner));
    }
    LIST_FOR_EACH (statement, &step->statements)
        LIST_PUSH(context->arena, &invocation.statements, *statement);
    Node *function = close_function(builder, &invocation);
    return MAKE(context, NODE_INVOKE, function, as_list(context, &invocation.arguments),
                as_list(context, &invocation.outputs),
                invocation.has_source ? as_list(context, &invocation.sources) : NULL);
}

static Node *buffer_to_tensor(void *state, Node *node) {
    const Draft *draft = state;
    if (node->kind == NODE_BUFFER)
        return outer_value(map_get(&draft->storage_of, node));
    return node->kind == NODE_VARIABLE ? node : NULL;
}

static Node *with_tensors(Builder *builder, Node *node) {
    return node_rewrite(builder->context, node, &(Rewriter){.before = buffer_to_tensor, .state = builder->draft});
}

/* Records that a step, or the result if that is NULL, needs the buffers in `root`. */
static void note_user(Builder *builder, const Step *step, Node *root) {
    NodeList buffers = node_collect(builder->context, root, NODE_BUFFER);
    LIST_FOR_EACH (buffer, &buffers) {
        Storage *storage = map_get(&builder->draft->storage_of, *buffer);
        if (storage) {
            storage->is_kept |= !step || step->kind == STEP_HOST;
            storage->last_user = step;
        }
    }
}

Node *builder_finish(Builder *builder, Node *result) {
    Context *context = builder->context;
    Draft *draft = builder->draft;
    assert(!draft->constructs.count);
    LIST_FOR_EACH (step, &draft->steps)
        note_user(builder, *step, as_list(context, &(*step)->statements));
    note_user(builder, NULL, result);
    NodeList statements = {0};
    LIST_FOR_EACH (step, &draft->steps) {
        if ((*step)->kind == STEP_HOST) {
            LIST_FOR_EACH (statement, &(*step)->statements)
                LIST_PUSH(context->arena, &statements, with_tensors(builder, *statement));
        } else {
            Usage usage = usage_of(context, as_list(context, &(*step)->statements));
            LIST_PUSH(context->arena, &statements, make_invoke(builder, *step, &usage));
        }
    }
    Node *sequence = make_node(context, NODE_SEQUENCE, statements.items, statements.count);
    return MAKE(context, NODE_BODY, sequence, with_tensors(builder, result));
}

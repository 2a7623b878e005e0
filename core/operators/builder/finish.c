/* Turns a builder's steps into statements in kernel form. A row never lists a kernel's parameters: they are found
 * from what the kernel uses. A buffer that it only reads is an input, and one that a later step or the result needs
 * is an output. Any other is allocated inside it:
 *
 *     m[i] = max(x[i, k] for k)          ->    y = INVOKE(kernel(x, y, n): allocate m; both stages)
 *     y[i, j] = x[i, j] - m[i]
 */
#include "core/ir/variables.h"
#include "core/ir/walk.h"
#include "core/operators/draft.h"

#include <assert.h>

static Node *outer_value(const DraftBuffer *storage) {
    return storage->outer || !storage->source ? storage->outer : outer_value(storage->source);
}

/* The BUFFERs that one kernel touches. */
typedef struct {
    Map used, written;
} Usage;

static WalkStep note_usage(void *state, Node *node) {
    Usage *usage = state;
    if (node->kind == NODE_BUFFER)
        map_put(&usage->used, node, node);
    else if (node->kind == NODE_STAGE || node->kind == NODE_STORE)
        map_put(&usage->written, node->operands[ACCESS_BUFFER], node);
    return WALK_CONTINUE;
}

static Usage usage_of(Context *context, const DraftStep *step) {
    Usage usage = {{.arena = context->arena}, {.arena = context->arena}};
    node_walk(context, make_list(context, LIST_ITEMS(&step->statements)), note_usage, &usage);
    return usage;
}

/* Whether the kernel only reads a value that exists before it starts. */
static bool is_input(const Usage *usage, const DraftBuffer *storage) {
    return outer_value(storage) && !map_get(&usage->written, storage->inner);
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

static void pass_output(Context *context, Invocation *invocation, DraftBuffer *storage) {
    Node *buffer = storage->inner, *source = outer_value(storage);
    storage->outer =
        make_typed_variable(context, buffer->name, make_tensor_type(context, buffer->dtype, buffer_shape(buffer)));
    pass(context, invocation, buffer, storage->outer);
    LIST_PUSH(context->arena, &invocation->outputs, storage->outer);
    LIST_PUSH(context->arena, &invocation->sources, source);
    invocation->has_source |= source != NULL;
}

static Node *copy_with_constant_bounds(Context *context, const Node *variable) {
    Node *low = variable->operands[VARIABLE_LOW], *end = variable->operands[VARIABLE_END];
    return make_bounded(context, variable->name, variable->dtype, node_is(low, NODE_INTEGER) ? low : NULL,
                        node_is(end, NODE_INTEGER) ? end : NULL);
}

/* The function, with parameters of its own for the sizes and scalars that it uses. */
static Node *close_function(Builder *builder, Invocation *invocation) {
    Context *context = builder->context;
    Node *body = make_sequence(context, invocation->statements.items, invocation->statements.count);
    Node *declared = make_list(context, LIST_ITEMS(&invocation->parameters));
    NodeList free = node_free_variables_with_extents(context, LIST_OF(declared, body));
    Node **own = ARENA_NEW(context->arena, Node *, free.count);
    for (size_t i = 0; i < free.count; i++) {
        Node *variable = free.items[i];
        own[i] = copy_with_constant_bounds(context, variable);
        if (!map_get(&builder->draft->storage_of, variable))
            pass(context, invocation, variable, variable);
    }
    Node *function = make_prim_func(context, make_list(context, LIST_ITEMS(&invocation->parameters)), body);
    function = node_substitute(context, function, free.items, own, free.count);
    function->name = builder->row ? builder->row->name : NULL;
    return function;
}

/* Inputs come first, and then outputs. What no later step needs is the kernel's own. */
static void pass_storages(Builder *builder, Invocation *invocation, const DraftStep *step) {
    Context *context = builder->context;
    Usage usage = usage_of(context, step);
    LIST_FOR_EACH (each, &builder->draft->storages) {
        const DraftBuffer *storage = *each;
        if (is_input(&usage, storage) && (storage->is_declared || map_get(&usage.used, storage->inner)))
            pass(context, invocation, storage->inner, outer_value(storage));
    }
    LIST_FOR_EACH (each, &builder->draft->storages) {
        DraftBuffer *storage = *each;
        if (is_input(&usage, storage) || !map_get(&usage.used, storage->inner))
            continue;
        if (storage->is_kept || storage->last_user != step || outer_value(storage))
            pass_output(context, invocation, storage);
        else
            LIST_PUSH(context->arena, &invocation->statements, MAKE(context, NODE_ALLOCATE, storage->inner));
    }
}

static Node *make_invoke(Builder *builder, const DraftStep *step) {
    Context *context = builder->context;
    Invocation invocation = {0};
    pass_storages(builder, &invocation, step);
    LIST_FOR_EACH (statement, &step->statements)
        LIST_PUSH(context->arena, &invocation.statements, *statement);
    Node *function = close_function(builder, &invocation);
    Node *arguments = make_list(context, LIST_ITEMS(&invocation.arguments));
    Node *outputs = make_list(context, LIST_ITEMS(&invocation.outputs));
    Node *sources = invocation.has_source ? make_list(context, LIST_ITEMS(&invocation.sources)) : NULL;
    return MAKE(context, NODE_INVOKE, function, arguments, outputs, sources);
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
static void note_user(Builder *builder, const DraftStep *step, Node *root) {
    NodeList buffers = node_collect(builder->context, root, NODE_BUFFER);
    LIST_FOR_EACH (buffer, &buffers) {
        DraftBuffer *storage = map_get(&builder->draft->storage_of, *buffer);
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
        note_user(builder, *step, make_list(context, LIST_ITEMS(&(*step)->statements)));
    note_user(builder, NULL, result);
    NodeList statements = {0};
    LIST_FOR_EACH (step, &draft->steps) {
        if ((*step)->kind == STEP_HOST) {
            LIST_FOR_EACH (statement, &(*step)->statements)
                LIST_PUSH(context->arena, &statements, with_tensors(builder, *statement));
        } else {
            LIST_PUSH(context->arena, &statements, make_invoke(builder, *step));
        }
    }
    Node *sequence = make_node(context, NODE_SEQUENCE, statements.items, statements.count);
    return MAKE(context, NODE_BODY, sequence, with_tensors(builder, result));
}

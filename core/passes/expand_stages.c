/* Writes stages as plain loop nests of blocks, with no schedule. A stage that is one reduction accumulates in its
 * buffer under a `T.init()`, as in TVM. Any other reduction accumulates in a scalar of its own, just before its
 * value is needed:
 *
 *                                            for i in range(n):
 *                                                total = 0
 *     B[i] = sqrt(sum(k < m: A[i, k]))  =>       for k in range(m): total += A[i, k]
 *                                                B[i] = sqrt(total)
 *
 * A reduction that a choice guards stays under that choice, since the condition may protect its loads. */
#include "core/passes/passes.h"

#include "core/arithmetic/regions.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/module.h"

/* The statements that must run before some expression. `computed` has the value of each part that they have taken out.
 */
typedef struct Prelude {
    Context *context;
    const struct Prelude *outer;
    unsigned taken; /* The NodeSummary of what is taken out of expressions. */
    NodeList statements;
    Map computed;
} Prelude;

static Prelude prelude_open(const Prelude *outer) {
    return (Prelude){outer->context, outer, outer->taken, .computed.arena = outer->context->arena};
}

static void prelude_add(Prelude *prelude, Node *statement) {
    LIST_PUSH(prelude->context->arena, &prelude->statements, statement);
}

static Node *prelude_close(Prelude *prelude, Node *last) {
    prelude_add(prelude, last);
    return make_sequence(prelude->context, LIST_ITEMS(&prelude->statements));
}

/* Copies of axes, since a variable is defined once but an axis may serve many stages and reductions. */
typedef struct {
    NodeList old, fresh;
} AxisCopies;

static Node *rename_in(Context *context, const AxisCopies *renaming, Node *node) {
    return node_substitute(context, node, renaming->old.items, renaming->fresh.items, renaming->old.count);
}

static void rename_axis(Context *context, AxisCopies *renaming, Node *axis, const char *prefix, Node *extent) {
    const char *name = text_format(context->arena, "%s%s", prefix, axis->name ? axis->name : "i");
    LIST_PUSH(context->arena, &renaming->old, axis);
    LIST_PUSH(context->arena, &renaming->fresh, make_axis(context, name, extent));
}

static AxisCopies rename_axes(Context *context, const Node *axes, const char *prefix) {
    AxisCopies renaming = {0};
    NODE_FOR_EACH (axis, axes)
        rename_axis(context, &renaming, *axis, prefix, rename_in(context, &renaming, axis_extent(*axis)));
    return renaming;
}

static Node *wrap_in_loops(Context *context, const NodeList *axes, Node *body) {
    for (size_t i = axes->count; i-- > 0;)
        body = make_loop(context, LOOP_SERIAL, axes->items[i], body);
    return body;
}

static Node *take_reductions(Prelude *prelude, Node *value);

static Node *new_scalar(Prelude *prelude, const char *name, DataType dtype) {
    Context *context = prelude->context;
    Node *scalar = make_buffer(context, name, dtype, make_shape(context, NODES(make_index(context, 1))));
    scalar = node_with(context, scalar, BUFFER_SCOPE, make_string(context, "local"));
    prelude_add(prelude, MAKE(context, NODE_ALLOCATE, scalar));
    return LOAD(scalar, make_index(context, 0));
}

/* Statements that set an element to the value, in a scope of their own. */
static Node *compute_into(const Prelude *outer, Node *element, Node *value) {
    Prelude inner = prelude_open(outer);
    return prelude_close(&inner, make_assignment(outer->context, element, take_reductions(&inner, value)));
}

/* Opens the loop of one axis, and then of the rest; a later extent may use an earlier axis, or hold a reduction. */
static Node *accumulate(Prelude *prelude, Node *total, NodeKind combiner, Node *axes, Node *source) {
    Context *context = prelude->context;
    if (!axes->count)
        return make_assignment(context, total, BINARY(combiner, total, take_reductions(prelude, source)));
    AxisCopies renaming = {0};
    rename_axis(context, &renaming, item_of(axes, 0), "", take_reductions(prelude, axis_extent(item_of(axes, 0))));
    Node *rest = MAKE(context, NODE_LIST, make_list(context, axes->operands + 1, axes->count - 1), source);
    rest = rename_in(context, &renaming, rest);
    Prelude inner = prelude_open(prelude);
    Node *body = accumulate(&inner, total, combiner, item_of(rest, 0), item_of(rest, 1));
    return wrap_in_loops(context, &renaming.fresh, prelude_close(&inner, body));
}

static Node *take_reduce(Prelude *prelude, const Node *reduce) {
    Node *initial = take_reductions(prelude, reduce->operands[REDUCE_INITIAL]);
    Node *total = new_scalar(prelude, "total", reduce->dtype);
    prelude_add(prelude, make_assignment(prelude->context, total, initial));
    prelude_add(prelude, accumulate(prelude, total, (NodeKind)reduce->value.integer, reduce_axes(reduce),
                                    reduce_source(reduce)));
    return total;
}

/* The condition may guard a branch's loads, so a reduction there must stay under it. */
static Node *take_choice(Prelude *prelude, const Node *choice) {
    Node *condition = take_reductions(prelude, choice->operands[CHOICE_CONDITION]);
    Node *chosen = new_scalar(prelude, "chosen", choice->dtype);
    Node *then = compute_into(prelude, chosen, choice->operands[CHOICE_THEN]);
    prelude_add(prelude, make_if(prelude->context, condition, then,
                                 compute_into(prelude, chosen, choice->operands[CHOICE_ELSE])));
    return chosen;
}

static Node *take_let(Prelude *prelude, const Node *let) {
    Context *context = prelude->context;
    Node *old = let->operands[LET_VARIABLE], *fresh = make_variable(context, old->name, old->dtype);
    prelude_add(prelude, MAKE(context, NODE_BIND, fresh, take_reductions(prelude, let->operands[LET_VALUE])));
    return take_reductions(prelude, node_replace(context, let->operands[LET_RESULT], old, fresh));
}

static Node *take_require(Prelude *prelude, const Node *require) {
    Context *context = prelude->context;
    Node *condition = take_reductions(prelude, require->operands[REQUIRE_CONDITION]);
    Node *check = make_require(context, (Failure)require->value.integer, condition, make_index(context, 0));
    if (prelude->taken & HAS_REQUIRE)
        prelude_add(prelude, MAKE(context, NODE_ASSERT, condition,
                                  make_string(context, failure_message((Failure)require->value.integer))));
    else
        prelude_add(prelude, MAKE(context, NODE_EVALUATE, check));
    return take_reductions(prelude, require->operands[REQUIRE_RESULT]);
}

static bool needs_statements(const Prelude *prelude, const Node *node) {
    return node->summary & prelude->taken;
}

static bool arms_need_statements(const Prelude *prelude, const Node *choice) {
    return needs_statements(prelude, choice->operands[CHOICE_THEN]) ||
           needs_statements(prelude, choice->operands[CHOICE_ELSE]);
}

static Node *take_one(void *state, Node *node) {
    Prelude *prelude = state;
    if (!needs_statements(prelude, node) || node->kind == NODE_VARIABLE)
        return node;
    Node *result = NULL;
    for (const Prelude *at = prelude; at && !result; at = at->outer)
        result = map_get(&at->computed, node);
    if (result)
        return result;
    if (node->kind == NODE_REDUCE)
        result = take_reduce(prelude, node);
    else if (node->kind == NODE_IF_THEN_ELSE && arms_need_statements(prelude, node))
        result = take_choice(prelude, node);
    else if (node->kind == NODE_LET)
        result = take_let(prelude, node);
    else if (node->kind == NODE_REQUIRE)
        result = take_require(prelude, node);
    map_put(&prelude->computed, node, result);
    return result;
}

/* The value with no REDUCE left in it, given what is added to the prelude. */
static Node *take_reductions(Prelude *prelude, Node *value) {
    return node_rewrite(prelude->context, value, &(Rewriter){.before = take_one, .state = prelude});
}

/* Whether the stage is one reduction over a box, whose loops can stand beside the stage's own. */
static bool is_plain_reduction(Context *context, const Node *stage) {
    Node *value = stage_value(stage);
    if (value->kind != NODE_REDUCE || !dtype_equal(value->dtype, stage->operands[STAGE_BUFFER]->dtype))
        return false;
    NODE_FOR_EACH (operand, value)
        if ((*operand)->summary & HAS_REDUCE)
            return false;
    NODE_FOR_EACH (axis, reduce_axes(value)) {
        if (axis_extent(*axis)->summary)
            return false;
        NodeList used = node_collect(context, axis_extent(*axis), NODE_VARIABLE);
        LIST_FOR_EACH (variable, &used)
            if (node_index_of(stage_axes(stage), *variable) >= 0 || node_index_of(reduce_axes(value), *variable) >= 0)
                return false;
    }
    return true;
}

static Node *bind_iterators(Context *context, const NodeList *variables, const NodeList *loops, size_t spatial_count) {
    Node **iterators = ARENA_NEW(context->arena, Node *, loops->count);
    for (size_t i = 0; i < loops->count; i++) {
        Node *variable = variables->items[i];
        Node *domain = MAKE(context, NODE_RANGE, variable->operands[VARIABLE_LOW], axis_extent(variable));
        NodeValue kind = INTEGER_VALUE(i < spatial_count ? ITERATOR_SPATIAL : ITERATOR_REDUCE);
        iterators[i] = node_create(context, NODE_ITERATOR, DTYPE_VOID, kind, NODES(variable, domain, loops->items[i]));
    }
    return make_list(context, iterators, loops->count);
}

/* The allocations that open a block's body are the block's own, as when a script is read. */
static Node *adopt_allocations(Context *context, Node *block) {
    const Node *body = block->operands[BLOCK_BODY];
    NodeList buffers = {0};
    while (body->kind == NODE_SEQUENCE && body->operands[buffers.count]->kind == NODE_ALLOCATE)
        LIST_PUSH(context->arena, &buffers, body->operands[buffers.count]->operands[ALLOCATE_BUFFER]);
    if (!buffers.count)
        return block;
    block = node_with(context, block, BLOCK_ALLOCATIONS, make_list(context, LIST_ITEMS(&buffers)));
    return node_with(context, block, BLOCK_BODY,
                     make_sequence(context, body->operands + buffers.count, body->count - buffers.count));
}

static Node *expand_stage(const Prelude *outermost, Node *stage) {
    Context *context = outermost->context;
    Node *axes = stage_axes(stage), *value = stage_value(stage), *none = make_list(context, NULL, 0);
    bool in_place = is_plain_reduction(context, stage);
    const Node *reduced = in_place ? reduce_axes(value) : none;
    Node *all_axes = node_join(context, axes, axes->operands, axes->count, reduced->operands, reduced->count);
    AxisCopies loops = rename_axes(context, all_axes, ""), variables = rename_axes(context, all_axes, "v_");
    Node *indices = rename_in(context, &variables, stage->operands[STAGE_INDICES]);
    Node *element = make_load(context, stage->operands[STAGE_BUFFER], indices->operands, indices->count);
    value = rename_in(context, &variables, value);

    Node *operands[BLOCK_OPERANDS] = {
        [BLOCK_ITERATORS] = bind_iterators(context, &variables.fresh, &loops.fresh, axes->count),
        [BLOCK_ALLOCATIONS] = none,
        [BLOCK_MATCHES] = none,
    };
    if (in_place) {
        operands[BLOCK_INIT] = make_assignment(context, element, value->operands[REDUCE_INITIAL]);
        value = BINARY((NodeKind)value->value.integer, element, reduce_source(value));
    }
    operands[BLOCK_BODY] = compute_into(outermost, element, value);
    Node *block = adopt_allocations(context, make_node(context, NODE_BLOCK, operands, BLOCK_OPERANDS));
    block->name = stage->operands[STAGE_BUFFER]->name;
    return wrap_in_loops(context, &loops.fresh, infer_block_regions(context, block));
}

/* A statement of loop code with the checks in its own expressions before it. */
static Node *expand_checks(const Prelude *outermost, Node *statement) {
    Prelude prelude = prelude_open(outermost);
    for (size_t i = 0; i < statement->count; i++)
        if (statement->operands[i] && !dtype_is_void(statement->operands[i]->dtype))
            statement = node_with(prelude.context, statement, i, take_reductions(&prelude, statement->operands[i]));
    bool is_spent = statement->kind == NODE_EVALUATE && !statement->summary;
    return prelude_close(&prelude, is_spent ? NULL : statement);
}

static Node *expand_before(void *state, Node *node) {
    const Prelude *outermost = state;
    if (node->kind != NODE_STAGE)
        return dtype_is_void(node->dtype) ? NULL : node;
    Location outer = outermost->context->location;
    outermost->context->location = node->location;
    Node *loops = expand_stage(outermost, node);
    outermost->context->location = outer;
    return loops;
}

/* Whether ASSERTs for the statement's own expressions can stand just before it. */
static bool may_take_checks(const Node *statement) {
    switch (statement->kind) {
    case NODE_STORE:
    case NODE_EVALUATE:
    case NODE_BIND:
    case NODE_ALLOCATE:
    case NODE_DECLARE:
    case NODE_FOR:
    case NODE_WHILE:
    case NODE_IF: return true;
    default: return false;
    }
}

static Node *expand_after(void *state, Node *node) {
    if (node->kind == NODE_SEQUENCE)
        return make_sequence(((const Prelude *)state)->context, node->operands, node->count);
    return node->summary & HAS_REQUIRE && may_take_checks(node) ? expand_checks(state, node) : node;
}

Node *expand_stages(Context *context, Node *root) {
    return node_rewrite(context, root,
                        &(Rewriter){.before = expand_before, .state = &(Prelude){context, .taken = HAS_REDUCE}});
}

static Node *forget_bounds(void *state, Node *node) {
    bool has_bounds = node->kind == NODE_VARIABLE && node->depth && !node->operands[VARIABLE_TYPE];
    return has_bounds ? make_variable(state, node->name, node->dtype) : NULL;
}

Node *expand_stages_for_script(Context *context, Node *root) {
    Prelude outermost = {context, .taken = HAS_REDUCE | HAS_REQUIRE};
    root =
        node_rewrite(context, root, &(Rewriter){.before = expand_before, .after = expand_after, .state = &outermost});
    return node_rewrite(context, root, &(Rewriter){.before = forget_bounds, .state = context});
}

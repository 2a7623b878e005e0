/* Drops the pure bindings of a function in script form that nothing uses, in one backward sweep. A MATCH_CAST stays
 * if it is the first to give a value to a size that is used, even if its own variable is not:
 *
 *     a = nonzero(x); b = match_cast(a, (2, n)); c = exp(x); return zeros((n,))    loses only c */
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/relax/function.h"
#include "core/relax/types/type.h"

typedef struct {
    Context *context;
    Map used;
    Map binders;        /* size -> the first MATCH_CAST or FUNCTION that has it standing alone */
    const Node *binder; /* The one at hand. */
    bool binds_used_size;
} UseAnalysis;

static void note_binder(void *state, Node *size, Node *value) {
    UseAnalysis *analysis = state;
    (void)value;
    if (!map_get(&analysis->binders, size))
        map_put(&analysis->binders, size, (Node *)analysis->binder);
}

static WalkStep find_binders(void *state, Node *node) {
    UseAnalysis *analysis = state;
    analysis->binder = node;
    if (node->kind == NODE_FUNCTION)
        NODE_FOR_EACH (parameter, node->operands[FUNCTION_PARAMETERS])
            type_match_sizes(type_of(analysis->context, *parameter), NULL, note_binder, analysis);
    if (node->kind == NODE_MATCH_CAST)
        type_match_sizes(type_of(analysis->context, node->operands[BIND_VARIABLE]), NULL, note_binder, analysis);
    return node_kind_is_shared(node->kind) || node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

static WalkStep mark_one(void *state, Node *node) {
    UseAnalysis *analysis = state;
    if (!node->variables || map_get(&analysis->used, node) || node->kind == NODE_BODY)
        return WALK_PRUNE;
    if (node->kind == NODE_VARIABLE)
        map_put(&analysis->used, node, node);
    return WALK_CONTINUE;
}

static WalkStep avoid_effects(void *state, Node *node) {
    Context *context = state;
    if (node->kind != NODE_APPLY)
        return node_kind_is_shared(node->kind) || node->kind == NODE_FUNCTION ? WALK_PRUNE : WALK_CONTINUE;
    const Operator *row = operator_of(context, node);
    const Node *type = type_of(context, node->operands[APPLY_CALLEE]);
    bool is_pure_function = type->kind == NODE_FUNCTION_TYPE && !(type->value.integer & FUNCTION_IMPURE);
    return (row ? !(row->flags & OPERATOR_IMPURE) : is_pure_function) ? WALK_PRUNE : WALK_ABORT;
}

static void note_used_size(void *state, Node *size, Node *value) {
    UseAnalysis *analysis = state;
    (void)value;
    analysis->binds_used_size |=
        map_get(&analysis->binders, size) == analysis->binder && map_get(&analysis->used, size);
}

static bool is_needed(UseAnalysis *analysis, Node *statement) {
    if (statement->kind != NODE_BIND && statement->kind != NODE_MATCH_CAST)
        return true;
    Node *variable = statement->operands[BIND_VARIABLE];
    analysis->binder = statement;
    analysis->binds_used_size = false;
    if (statement->kind == NODE_MATCH_CAST)
        type_match_sizes(type_of(analysis->context, variable), NULL, note_used_size, analysis);
    return map_get(&analysis->used, variable) || analysis->binds_used_size ||
           !node_walk(analysis->context, statement->operands[BIND_VALUE], avoid_effects, analysis->context);
}

static Node *sweep_body(void *state, Node *body) {
    UseAnalysis *analysis = state;
    Context *context = analysis->context;
    if (body->kind != NODE_BODY)
        return node_kind_is_shared(body->kind) || body->kind == NODE_VARIABLE ? body : NULL;
    const Node *old = body->operands[BODY_STATEMENTS];
    Node **kept = ARENA_NEW(context->arena, Node *, old->count);
    size_t first = old->count;
    node_walk(context, body->operands[BODY_RESULT], mark_one, analysis);
    for (size_t i = old->count; i-- > 0;) {
        if (!is_needed(analysis, old->operands[i]))
            continue;
        node_walk(context, old->operands[i], mark_one, analysis);
        kept[--first] = node_rewrite(context, old->operands[i], &(Rewriter){.before = sweep_body, .state = analysis});
    }
    return node_with(context, body, BODY_STATEMENTS, node_rebuild(context, old, kept + first, old->count - first));
}

Node *relax_without_unused(Context *context, Node *function) {
    UseAnalysis analysis = {context, {.arena = context->arena}, .binders = {.arena = context->arena}};
    node_walk(context, function, find_binders, &analysis);
    return node_with(context, function, FUNCTION_BODY, sweep_body(&analysis, function->operands[FUNCTION_BODY]));
}

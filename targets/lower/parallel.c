/* A parallel loop becomes a task: a function for a range of its trips, which the runtime calls from its threads. The
 * task gets the variables that it uses from a closure, which has a 64-bit word for each.
 *
 *     for i in T.parallel(n):    =>    def task(closure, begin, end):
 *         B[i] = A[i] * s                  for i in range(begin, end): B[i] = A[i] * s
 *                                      frame.parallel(task, (A, B, s), n)
 *
 * Only the outermost of nested parallel loops is shared. A loop that can be left early stays serial. */
#include "core/host/program.h"
#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"
#include "targets/lower/nest.h"
#include "targets/target.h"

typedef struct {
    UnitLowering *unit;
    Node *attributes;
    Map derived; /* The pointers into memory that has another pointer too. */
} Outlining;

/* The LIST of the variables that a statement uses and does not define, or NULL if one does not fit in a word. */
static Node *captured_by(const UnitLowering *unit, Node *statement, const Node *range) {
    Context *context = unit->context;
    NodeList used = node_free_variables(context, statement), captured = {0};
    LIST_FOR_EACH (variable, &used) {
        if ((*variable)->dtype.lanes > 1)
            return NULL;
        if (*variable != unit->frame && node_index_of(range, *variable) < 0)
            LIST_PUSH(context->arena, &captured, *variable);
    }
    return make_list(context, LIST_ITEMS(&captured));
}

/* A task cannot make its whole unit return, as the script's own `return` does. The other RETURNs only pass on a
 * failure, which a task can do too. */
static WalkStep find_success(void *state, Node *node) {
    (void)state;
    if (node->kind == NODE_RETURN && node->operands[RETURN_VALUE]->kind == NODE_INTEGER)
        return WALK_ABORT;
    return is_statement(node) ? WALK_CONTINUE : WALK_PRUNE;
}

/* Evaluates a loop's start or step once, outside of its tasks. */
static Node *fix_operand(Context *context, NodeList *statements, Node *loop, size_t position) {
    Node *value = loop->operands[position];
    if (!value || !value->summary)
        return loop;
    Node *variable = make_variable(context, NULL, value->dtype);
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_BIND, variable, value));
    return node_with(context, loop, position, variable);
}

/* Defines the task with that body, and returns its GLOBAL. */
static Node *define_task(const Outlining *outlining, Node *captured, Node *range, Node *body) {
    UnitLowering *unit = outlining->unit;
    Context *context = unit->context;
    const char *name = text_format(context->arena, "%s_%zu_task", unit->symbol, unit->functions.count);
    Node *attributes = outlining->attributes;
    NODE_FOR_EACH (variable, captured)
        if (map_get(&outlining->derived, *variable))
            attributes = make_entry(context, attributes, ATTRIBUTE_DISTINCT, NULL);
    Node *task = node_with(context, make_prim_func(context, captured, body), FUNCTION_ATTRIBUTES, attributes);
    bool is_distinct = node_lookup(attributes, ATTRIBUTE_DISTINCT);
    frame_define(unit, task, range, name, is_distinct ? text_format(context->arena, "%s_body", name) : NULL);
    return make_named(context, NODE_GLOBAL, name);
}

static Node *outline(const Outlining *outlining, Node *whole) {
    const UnitLowering *unit = outlining->unit;
    Context *context = unit->context;
    NodeList statements = {0};
    Node *loop = fix_operand(context, &statements, fix_operand(context, &statements, whole, FOR_START), FOR_STEP);
    Node *begin = make_variable(context, "begin", DTYPE_INDEX), *end = make_variable(context, "end", DTYPE_INDEX);
    Node *range = MAKE(context, NODE_LIST, begin, end);
    SharedNest nest = nest_open(loop, node_lookup(outlining->attributes, ATTRIBUTE_SCHEDULED), &statements);
    Node *body = make_sequence(context, NODES(nest_part(&nest, begin, end), frame_success(context)));
    Node *captured = captured_by(unit, body, range);
    if (!captured)
        return whole;
    Node *task = define_task(outlining, captured, range, body);
    Node *closure = frame_pack(context, &statements, captured->operands, captured->count, 0);
    Node *call = frame_call(unit, FRAME_PARALLEL, DTYPE_STATUS, NODES(task, closure, nest.tasks));
    LIST_PUSH(context->arena, &statements, frame_propagate(unit, call));
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *outline_outermost(void *state, Node *node) {
    const Outlining *outlining = state;
    Context *context = outlining->unit->context;
    if (!is_statement(node))
        return node;
    if (node->kind != NODE_FOR || node->value.integer != LOOP_PARALLEL)
        return NULL;
    Node *body = node->operands[FOR_BODY];
    if (body_leaves_by(context, body, NODE_BREAK) || !node_walk(context, body, find_success, NULL))
        return NULL;
    context->location = node->location;
    return outline(outlining, node);
}

Node *lower_parallel_loops(UnitLowering *unit, Node *function) {
    Outlining outlining = {unit, function->operands[FUNCTION_ATTRIBUTES], {.arena = unit->context->arena}};
    NodeList binds = node_collect(unit->context, function, NODE_BIND);
    LIST_FOR_EACH (bind, &binds) {
        Node *variable = (*bind)->operands[BIND_VARIABLE], *value = (*bind)->operands[BIND_VALUE];
        if (variable->dtype.code == TYPE_HANDLE &&
            !(value->kind == NODE_CALL && value->operands[CALL_CALLEE]->kind == NODE_FIELD))
            map_put(&outlining.derived, variable, value);
    }
    Rewriter rewriter = {.before = outline_outermost, .state = &outlining};
    return node_with(unit->context, function, FUNCTION_BODY,
                     node_rewrite(unit->context, function->operands[FUNCTION_BODY], &rewriter));
}

/* Recognizes a stage that copies a tensor but for one box of its elements, and makes it write only that box.
 *
 *     out[i, j] = row[i - t, j] if t <= i and i < t + 1 else data[i, j]
 *       =>  `out` starts with the contents of `data`;  out[t + i, j] = row[i, j]
 *
 * If `data` is then dead, the memory plan gives `out` its place and nothing is copied. So a loop that collects one row
 * on each trip takes linear time. Outside loops the stage is left as it is, since the planner can fuse it. */
#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/kernel_form/kernel_form.h"
#include "core/relax/types/type.h"

/* The points at which a condition holds: along each axis, from `low` up to `end`. */
typedef struct {
    Context *context;
    const Node *axes;
    Node *low[MAXIMUM_RANK], *end[MAXIMUM_RANK];
    Node *guard; /* What it says of no axis. NULL means true. */
} Box;

/* Narrows the box to where `slack >= 0`. False unless that bounds a single axis. */
static bool require_slack(Box *box, Node *slack) {
    Context *context = box->context;
    size_t used = 0, axis = 0;
    for (size_t i = 0; i < box->axes->count; i++)
        if (node_uses(context, slack, box->axes->operands[i])) {
            used++;
            axis = i;
        }
    const Node *stride = used == 1 ? stride_of(context, slack, box->axes->operands[axis]) : NULL;
    if (!node_is_integer(stride, 1) && !node_is_integer(stride, -1))
        return false;
    Node *at_zero = node_substitute(context, slack, &box->axes->operands[axis], NODES(make_index(context, 0)));
    if (node_is_integer(stride, 1))
        box->low[axis] = GREATEST(box->low[axis], MINUS(0, at_zero));
    else
        box->end[axis] = LEAST(box->end[axis], PLUS(at_zero, 1));
    return true;
}

static bool uses_axes(const Box *box, Node *node) {
    NODE_FOR_EACH (axis, box->axes)
        if (node_uses(box->context, node, *axis))
            return true;
    return false;
}

/* Narrows the box to where the condition holds. False if that is no box. */
static bool require(Box *box, Node *condition) {
    if (!uses_axes(box, condition)) {
        box->guard = AND(box->guard, condition);
        return true;
    }
    if (!node_is_in(condition, KINDS_BINARY))
        return false;
    Node *left = condition->operands[BINARY_LEFT], *right = condition->operands[BINARY_RIGHT];
    if (condition->kind == NODE_AND)
        return require(box, left) && require(box, right);
    if (!dtype_equal(left->dtype, DTYPE_INDEX))
        return false;
    switch (condition->kind) {
    case NODE_EQUAL: return require_slack(box, MINUS(left, right)) && require_slack(box, MINUS(right, left));
    case NODE_LESS: return require_slack(box, MINUS(MINUS(right, left), 1));
    case NODE_LESS_EQUAL: return require_slack(box, MINUS(right, left));
    case NODE_GREATER: return require_slack(box, MINUS(MINUS(left, right), 1));
    case NODE_GREATER_EQUAL: return require_slack(box, MINUS(left, right));
    default: return false;
    }
}

static bool find_box(Box *box, Node *condition) {
    for (size_t i = 0; i < box->axes->count; i++) {
        box->low[i] = make_index(box->context, 0);
        box->end[i] = axis_extent(box->axes->operands[i]);
    }
    return box->axes->count && !condition->summary && require(box, condition);
}

/* The stage's points inside the box alone, where it takes that value. */
static Node *restrict_stage(const Box *box, Node *stage, Node *value) {
    Context *context = box->context;
    NodeList axes = {0}, indices = {0};
    for (size_t i = 0; i < box->axes->count; i++) {
        Node *low = simplify(context, LEAST(box->low[i], axis_extent(box->axes->operands[i])));
        Node *extent = MINUS(GREATEST(box->end[i], low), low);
        extent = i == 0 && box->guard ? SELECT(box->guard, extent, 0) : extent;
        Node *axis = make_axis(context, box->axes->operands[i]->name, simplify(context, extent));
        LIST_PUSH(context->arena, &axes, axis);
        LIST_PUSH(context->arena, &indices, PLUS(axis, low));
    }
    value = simplify(context, node_substitute(context, value, box->axes->operands, LIST_ITEMS(&indices)));
    stage = node_with(context, stage, STAGE_AXES, make_list(context, LIST_ITEMS(&axes)));
    stage = node_with(context, stage, STAGE_INDICES, make_list(context, LIST_ITEMS(&indices)));
    return node_with(context, stage, STAGE_VALUE, value);
}

/* The buffer whose element at the stage's own point the value is, if it has the stage's shape; or NULL. */
static Node *copied_buffer(Context *context, const Node *stage, const Node *value) {
    Node *buffer = value->kind == NODE_LOAD && !value->operands[LOAD_MASK] ? value->operands[LOAD_BUFFER] : NULL;
    if (!buffer || !prove_equal(context, buffer_shape(buffer), buffer_shape(stage->operands[STAGE_BUFFER])))
        return NULL;
    for (size_t i = 0; i < stage_axes(stage)->count; i++)
        if (simplify(context, value->operands[LOAD_INDICES + i]) != simplify(context, stage_axes(stage)->operands[i]))
            return NULL;
    return buffer;
}

/* The kernel's one stage, if that chooses between two values and fills the one output. */
static Node *choosing_stage(Context *context, const Node *invoke) {
    const Node *statements = statements_of(context, invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_BODY]);
    Node *stage = statements->count == 1 ? item_of(statements, 0) : NULL;
    bool is_plain = node_is(stage, NODE_STAGE) && stage->operands[STAGE_INDICES] == stage_axes(stage);
    bool has_new_output = invoke->operands[INVOKE_OUTPUTS]->count == 1 && !invoke->operands[INVOKE_SOURCES];
    return is_plain && has_new_output && node_is_in(stage_value(stage), KINDS_CHOICE) ? stage : NULL;
}

Node *as_update(Context *context, Node *invoke) {
    Node *stage = choosing_stage(context, invoke), *function = invoke->operands[INVOKE_FUNCTION];
    const Node *choice = stage ? stage_value(stage) : NULL;
    Node *data = stage ? copied_buffer(context, stage, choice->operands[CHOICE_ELSE]) : NULL;
    Node *parameters = function->operands[FUNCTION_PARAMETERS], *arguments = invoke->operands[INVOKE_ARGUMENTS];
    int position = data ? node_index_of(parameters, data) : -1;
    if (position < 0 || node_uses(context, choice->operands[CHOICE_THEN], data))
        return invoke;
    Node *source = item_of(arguments, position), *output = item_of(invoke->operands[INVOKE_OUTPUTS], 0);
    bool is_whole = source->kind != NODE_VIEW && type_fits(context, type_of(context, source), type_of(context, output));
    Box box = {.context = context, .axes = stage_axes(stage)};
    if (!is_whole || !find_box(&box, choice->operands[CHOICE_CONDITION]))
        return invoke;
    function = node_with(context, function, FUNCTION_BODY, restrict_stage(&box, stage, choice->operands[CHOICE_THEN]));
    function = node_with(context, function, FUNCTION_PARAMETERS, items_splice(parameters, position, 1, NULL));
    invoke = node_with(context, invoke, INVOKE_FUNCTION, function);
    invoke = node_with(context, invoke, INVOKE_ARGUMENTS, items_splice(arguments, position, 1, NULL));
    return node_with(context, invoke, INVOKE_SOURCES, make_list(context, &source, 1));
}

/* Recognizes a stage that copies a tensor but for one box of its elements, and makes it write only that box.
 *
 *     out[i, j] = row[i - t, j] if t <= i and i < t + 1 else data[i, j]
 *       =>  `out` starts with the contents of `data`;  out[t + i, j] = row[i, j]
 *
 * If `data` is then dead, the memory plan gives `out` its place and nothing is copied. So a loop that collects one row
 * on each trip takes linear time. Along one axis the box may be ragged: its ends are then loaded, at indices that the
 * axes before it give. */
#include "core/passes/updates.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/relax/types/type.h"

/* The points at which a condition holds: along each axis, from `low` up to `end`. */
typedef struct {
    Context *context;
    const Node *axes;
    Node *low[MAXIMUM_RANK], *end[MAXIMUM_RANK];
    Node *guard; /* What it says of no axis. NULL means true. */
} UpdatedBox;

/* Narrows the box to where `slack >= 0`: `i - t` gives the axis i the low end t, and `t - i` gives it the end t + 1.
 * False unless the slack bounds a single axis in that way. */
static bool require_slack(UpdatedBox *box, Node *slack) {
    Context *context = box->context;
    size_t used = 0, axis = 0;
    for (size_t i = 0; i < box->axes->count; i++)
        if (node_uses(context, slack, box->axes->operands[i])) {
            used++;
            axis = i;
        }
    bool is_ragged = slack->summary & HAS_LOAD;
    const Node *stride = used == 1 || (used && is_ragged) ? stride_of(context, slack, box->axes->operands[axis]) : NULL;
    if (!node_is_integer(stride, 1) && !node_is_integer(stride, -1))
        return false;
    for (size_t i = 0; is_ragged && i < box->axes->count; i++)
        if (i != axis && (box->low[i]->summary || box->end[i]->summary))
            return false;
    Node *at_zero = node_substitute(context, slack, &box->axes->operands[axis], NODES(make_index(context, 0)));
    if (node_is_integer(stride, 1))
        box->low[axis] = GREATEST(box->low[axis], MINUS(0, at_zero));
    else
        box->end[axis] = LEAST(box->end[axis], PLUS(at_zero, 1));
    return true;
}

static bool uses_axes(const UpdatedBox *box, Node *node) {
    NODE_FOR_EACH (axis, box->axes)
        if (node_uses(box->context, node, *axis))
            return true;
    return false;
}

/* Narrows the box to where the condition holds. False if that is no box. */
static bool require(UpdatedBox *box, Node *condition) {
    if (!uses_axes(box, condition)) {
        box->guard = AND(box->guard, condition);
        return !condition->summary;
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

/* The same for where it does not hold. */
static bool forbid(UpdatedBox *box, Node *condition) {
    return condition->kind == NODE_LESS &&
           require(box, AT_LEAST(condition->operands[BINARY_LEFT], condition->operands[BINARY_RIGHT]));
}

static UpdatedBox whole_box(Context *context, const Node *axes) {
    UpdatedBox box = {.context = context, .axes = axes};
    for (size_t i = 0; i < axes->count; i++) {
        box.low[i] = make_index(context, 0);
        box.end[i] = axis_extent(axes->operands[i]);
    }
    return box;
}

/* The stage's points inside the box alone, where it takes that value. */
static Node *restrict_stage(const UpdatedBox *box, Node *stage, Node *value) {
    Context *context = box->context;
    NodeList axes = {0}, indices = {0};
    for (size_t i = 0; i < box->axes->count; i++) {
        Node *ends = MAKE(context, NODE_LIST, box->low[i], box->end[i]);
        ends = node_substitute(context, ends, box->axes->operands, LIST_ITEMS(&indices));
        Node *low = simplify(context, LEAST(item_of(ends, 0), axis_extent(box->axes->operands[i])));
        Node *extent = MINUS(GREATEST(item_of(ends, 1), low), low);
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

/* The buffer whose element at the stage's own point the value is, or NULL. */
static Node *copied_buffer(Context *context, const Node *stage, const Node *value) {
    Node *buffer = value->kind == NODE_LOAD && !value->operands[LOAD_MASK] ? value->operands[LOAD_BUFFER] : NULL;
    if (!buffer || buffer_shape(buffer)->count != stage_axes(stage)->count)
        return NULL;
    for (size_t i = 0; i < stage_axes(stage)->count; i++)
        if (simplify(context, value->operands[LOAD_INDICES + i]) != simplify(context, stage_axes(stage)->operands[i]))
            return NULL;
    return buffer;
}

static Node *statements_in(Context *context, const Node *invoke) {
    return statements_of(context, invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_BODY]);
}

Node *invoke_argument_for(const Node *invoke, const Node *parameter) {
    int position = node_index_of(invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_PARAMETERS], parameter);
    return position < 0 ? NULL : item_of(invoke->operands[INVOKE_ARGUMENTS], position);
}

/* The kernel's last stage, if that chooses between two values and fills the one output. */
static Node *choosing_stage(Context *context, const Node *invoke) {
    const Node *statements = statements_in(context, invoke), *outputs = invoke->operands[INVOKE_OUTPUTS];
    Node *stage = statements->count ? item_of(statements, -1) : NULL;
    bool is_plain = node_is(stage, NODE_STAGE) && stage->operands[STAGE_INDICES] == stage_axes(stage);
    if (!is_plain || !stage_axes(stage)->count || outputs->count != 1 || invoke->operands[INVOKE_SOURCES])
        return NULL;
    bool fills_output = invoke_argument_for(invoke, stage->operands[STAGE_BUFFER]) == item_of(outputs, 0);
    return fills_output && node_is_in(stage_value(stage), KINDS_CHOICE) ? stage : NULL;
}

/* Tries the choice's arm `kept` as the one that copies. */
static bool find_changes(Context *context, Update *update, int kept) {
    const Node *choice = stage_value(update->whole);
    Node *condition = choice->operands[CHOICE_CONDITION],
         *arm = choice->operands[kept == CHOICE_THEN ? CHOICE_ELSE : CHOICE_THEN];
    update->data = copied_buffer(context, update->whole, choice->operands[kept]);
    update->source = update->data ? invoke_argument_for(update->invoke, update->data) : NULL;
    if (!update->source || update->source->kind == NODE_VIEW || condition->summary & ~(unsigned)HAS_LOAD)
        return false;
    UpdatedBox box = whole_box(context, stage_axes(update->whole));
    if (!(kept == CHOICE_ELSE ? require : forbid)(&box, condition))
        return false;
    update->changes = restrict_stage(&box, update->whole, arm);
    return !node_uses(context, update_function(context, update, update->changes)->operands[FUNCTION_BODY],
                      update->data);
}

bool update_find(Context *context, Node *invoke, Update *update) {
    *update = (Update){invoke, .whole = choosing_stage(context, invoke)};
    return update->whole && (find_changes(context, update, CHOICE_ELSE) || find_changes(context, update, CHOICE_THEN));
}

bool update_keeps_type(Context *context, const Update *update) {
    Node *output = item_of(update->invoke->operands[INVOKE_OUTPUTS], 0);
    return prove_equal(context, buffer_shape(update->data), buffer_shape(update->whole->operands[STAGE_BUFFER])) &&
           type_fits(context, type_of(context, update->source), type_of(context, output));
}

Node *update_function(Context *context, const Update *update, Node *last) {
    Node *statements = items_splice(statements_in(context, update->invoke), -1, 1, MAKE(context, NODE_LIST, last));
    return node_with(context, update->invoke->operands[INVOKE_FUNCTION], FUNCTION_BODY,
                     make_sequence(context, statements->operands, statements->count));
}

Node *update_in_place(Context *context, const Update *update) {
    Node *function = update_function(context, update, update->changes), *invoke = update->invoke;
    Node *parameters = function->operands[FUNCTION_PARAMETERS], *arguments = invoke->operands[INVOKE_ARGUMENTS];
    int position = node_index_of(parameters, update->data);
    function = node_with(context, function, FUNCTION_PARAMETERS, items_splice(parameters, position, 1, NULL));
    invoke = node_with(context, invoke, INVOKE_FUNCTION, function);
    invoke = node_with(context, invoke, INVOKE_ARGUMENTS, items_splice(arguments, position, 1, NULL));
    return node_with(context, invoke, INVOKE_SOURCES, make_list(context, &update->source, 1));
}

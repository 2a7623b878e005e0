/* The values that are made for a product to read: codes, scales and sums. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/coding.h"

#include <math.h>

Node *coding_axis(const Coding *coding, const char *role, size_t position, Node *extent) {
    return graph_axis(coding->graph, role, position, extent);
}

Node *long_axes(Context *context, const Node *axes) {
    NodeList kept = {0};
    NODE_FOR_EACH (axis, axes)
        if (!node_is_integer(axis_extent(*axis), 1))
            LIST_PUSH(context->arena, &kept, *axis);
    return make_list(context, LIST_ITEMS(&kept));
}

typedef struct {
    Graph *graph;
    NodeList axes;
} UnknownSearch;

static WalkStep find_unknown(void *state, Node *node) {
    UnknownSearch *search = state;
    if (node->kind == NODE_REDUCE)
        node_list_append(search->graph->context, &search->axes, reduce_axes(node));
    if (node->kind == NODE_VARIABLE)
        return node_list_has(&search->axes, node) ? WALK_PRUNE : WALK_ABORT;
    bool is_unknown = node->kind == NODE_LOAD && !graph_source(search->graph, node)->is_constant;
    return is_unknown || node->kind == NODE_REQUIRE ? WALK_ABORT : WALK_CONTINUE;
}

bool coding_is_constant(const Coding *coding, const Node *axes, Node *expression) {
    UnknownSearch search = {coding->graph, {0}};
    node_list_append(coding->context, &search.axes, axes);
    return !extents_of(coding->context, axes)->variables &&
           node_walk(coding->context, expression, find_unknown, &search);
}

static Value *add_value(const Coding *coding, Node *axes, Node *expression) {
    Value *value = graph_add_stage(coding->graph, coding->value, axes, expression);
    value->name = "quantize";
    value->role = VALUE_FACTOR;
    value->is_constant = value->fold.is_from_weights = coding_is_constant(coding, axes, stage_value(value->stage));
    LIST_PUSH(coding->context->arena, coding->steps, (Step){.value = value});
    return value;
}

Node *coding_add(const Coding *coding, const NodeList *axes, Node *expression) {
    Context *context = coding->context;
    Node *list = make_list(context, LIST_ITEMS(axes));
    Node *key = MAKE(context, NODE_LIST, list, expression, make_index(context, coding->value->segment));
    Value *value = map_get(&coding->graph->values, key);
    if (!value)
        map_put(&coding->graph->values, key, value = add_value(coding, list, expression));
    return make_load(context, value->buffer, LIST_ITEMS(axes));
}

WeightUsage *coding_weight(const Coding *coding) {
    Graph *graph = coding->graph;
    const Node *load = graph_largest_load(graph, coding->factors[RIGHT].value);
    const Node *origin = load ? graph_origin(graph, graph_source(graph, load)) : NULL;
    return origin ? graph_weight(graph, origin) : NULL;
}

Node *used_axes(Context *context, const Node *candidates, Node *expression) {
    NodeList used = {0};
    NODE_FOR_EACH (axis, candidates)
        if (node_uses(context, expression, *axis))
            LIST_PUSH(context->arena, &used, *axis);
    return make_list(context, LIST_ITEMS(&used));
}

Node *coding_add_over(const Coding *coding, const Node *candidates, Node *expression) {
    Node *axes = used_axes(coding->context, candidates, expression);
    return coding_add(coding, &(NodeList){axes->operands, axes->count, axes->count}, expression);
}

Node *rounded_bits(Node *real) {
    return make_reinterpret(real->context, DTYPE_INT(32), PLUS(real, ROUNDER));
}

Node *whole_number(Node *real) {
    if (real->kind == NODE_FLOAT) {
        bool is_small = fabs(real->value.real) <= INT16_MAX && real->value.real == trunc(real->value.real);
        return is_small ? make_integer(real->context, DTYPE_INT(32), (int64_t)real->value.real) : NULL;
    }
    Node *operand = real->kind == NODE_CAST ? real->operands[UNARY_OPERAND] : NULL;
    return operand && is_byte(operand->dtype) ? CAST(DTYPE_INT(32), operand) : NULL;
}

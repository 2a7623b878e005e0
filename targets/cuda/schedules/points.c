/* What every schedule does with the points of a stage: ordering them, finding one by its number, computing it. */
#include "core/ir/notation.h"
#include "core/passes/passes.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/schedule.h"

#include <stdlib.h>

/* For an address that is not linear in an axis: longer than a dense step, shorter than a row. */
enum { IRREGULAR_STEP = 2 };

Node *at_number(Context *context, Node *node, const Node *axes, Node *number) {
    Node **extents = ARENA_NEW(context->arena, Node *, axes->count);
    for (size_t i = 0; i < axes->count; i++)
        extents[i] = axis_extent(axes->operands[i]);
    Node *indices = unflatten_offset(context, make_shape(context, extents, axes->count), simplify(context, number));
    return simplify(context, node_substitute(context, node, axes->operands, indices->operands, axes->count));
}

Node *code_number_blocks(Code *code, const Node *axes) {
    Context *context = code->context;
    Node *block = make_axis(context, "block", count_points(context, axes));
    const Node *indices = unflatten_offset(context, extents_of(context, axes), block);
    for (size_t i = 0; i < axes->count; i++)
        code_add(code, MAKE(context, NODE_BIND, axes->operands[i], indices->operands[i]));
    return block;
}

Node *stage_at(Context *context, Node *stage, Node *number) {
    return at_number(context, node_with(context, stage, STAGE_AXES, make_list(context, NULL, 0)), stage_axes(stage),
                     number);
}

static Node *guard_select(void *state, Node *node) {
    if (node->kind != NODE_SELECT || node->dtype.lanes > 1 || node->summary & (HAS_REQUIRE | HAS_REDUCE))
        return node;
    Context *context = state;
    NodeList loads = loads_in(context, make_list(context, node->operands + CHOICE_THEN, 2));
    LIST_FOR_EACH (load, &loads) {
        Node *offset = offset_of(context, *load);
        Node *size = make_product(context, buffer_shape((*load)->operands[LOAD_BUFFER]));
        if (!prove(context, AND(simplify(context, LESS(make_index(context, -1), offset)),
                                simplify(context, LESS(offset, size)))))
            return IF_THEN_ELSE(node->operands[CHOICE_CONDITION], node->operands[CHOICE_THEN],
                                node->operands[CHOICE_ELSE]);
    }
    return node;
}

Node *guard_selects(Context *context, Node *root) {
    return lower_each(context, root, guard_select, context);
}

Node *code_compute(Code *code, Node *value) {
    Context *context = code->context;
    if (!(value->summary & HAS_REDUCE))
        return value;
    Node *cell = code_buffer(code, "value", value->dtype, make_index(context, 1), "local");
    Node *stage = make_stage(context, cell, make_list(context, NULL, 0), nest_long_sums(context, value));
    code_add(code, expand_stages(context, node_with(context, stage, STAGE_INDICES,
                                                    MAKE(context, NODE_LIST, make_index(context, 0)))));
    return element_at(cell, make_index(context, 0));
}

Node *store_point(Context *context, Node *stage) {
    Code code = {.context = context};
    Node *value = code_compute(&code, stage_value(stage)), *indices = stage->operands[STAGE_INDICES];
    code_add(&code, make_store(context, stage->operands[STAGE_BUFFER], value, indices->operands, indices->count));
    Node *where = stage_plan(stage, PLAN_WHERE);
    return where ? make_if(context, where, code_sequence(&code), NULL) : code_sequence(&code);
}

Node *offset_of(Context *context, const Node *access) {
    if (access->kind == NODE_STAGE)
        return flatten_indices(context, buffer_shape(access->operands[STAGE_BUFFER]),
                               access->operands[STAGE_INDICES]->operands);
    return flatten_indices(context, buffer_shape(access->operands[LOAD_BUFFER]), access->operands + LOAD_INDICES);
}

static int64_t step_of(Context *context, const Node *access, Node *axis) {
    Node *stride = stride_of(context, offset_of(context, access), axis);
    return stride ? llabs(estimate_size(context, stride)) : IRREGULAR_STEP;
}

int64_t step_along(Context *context, Node *user, Node *axis) {
    if (user->kind == NODE_STAGE)
        return step_of(context, user, axis);
    int64_t longest = 0;
    NodeList loads = loads_in(context, user);
    LIST_FOR_EACH (load, &loads)
        longest = integer_maximum(longest, step_of(context, *load, axis));
    return longest;
}

Node *order_axes(Context *context, const Node *axes, Node *user) {
    Node **ordered = ARENA_NEW(context->arena, Node *, axes->count);
    int64_t *steps = ARENA_NEW(context->arena, int64_t, axes->count);
    for (size_t i = 0; i < axes->count; i++) {
        int64_t step =
            node_is_integer(axis_extent(axes->operands[i]), 1) ? 0 : step_along(context, user, axes->operands[i]);
        step = step ? step : INT64_MAX;
        size_t place = i;
        for (; place && steps[place - 1] < step; place--) {
            ordered[place] = ordered[place - 1];
            steps[place] = steps[place - 1];
        }
        ordered[place] = axes->operands[i];
        steps[place] = step;
    }
    return make_list(context, ordered, axes->count);
}

Node *stage_in_store_order(Context *context, Node *stage) {
    return node_with(context, stage, STAGE_AXES, order_axes(context, stage_axes(stage), stage));
}

typedef struct {
    bool enters_reductions;
    void (*visit)(void *state, Node *node);
    void *state;
    Map seen;
} Evaluation;

static void visit_evaluated(Evaluation *evaluation, Node *node) {
    if (!node || !(node->summary & (HAS_LOAD | HAS_REDUCE)) || map_get(&evaluation->seen, node))
        return;
    map_put(&evaluation->seen, node, node);
    switch (node->kind) {
    case NODE_VARIABLE:
    case NODE_LET: return;
    case NODE_IF_THEN_ELSE:
    case NODE_REQUIRE: visit_evaluated(evaluation, node->operands[FIRST_OPERAND]); break;
    case NODE_REDUCE:
        visit_evaluated(evaluation, evaluation->enters_reductions ? reduce_source(node) : NULL);
        visit_evaluated(evaluation, node->operands[REDUCE_INITIAL]);
        break;
    default: NODE_FOR_EACH (operand, node) visit_evaluated(evaluation, *operand);
    }
    evaluation->visit(evaluation->state, node);
}

void for_each_evaluated(Context *context, Node *value, bool enters_reductions, void (*visit)(void *state, Node *node),
                        void *state) {
    visit_evaluated(&(Evaluation){enters_reductions, visit, state, {.arena = context->arena}}, value);
}

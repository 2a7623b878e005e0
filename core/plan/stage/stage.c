/* Small questions about a stage. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/kernel.h"

enum { LONGEST_SELECTOR = 8 };

Node *stage_plan(const Node *stage, const char *key) {
    return node_lookup(stage->operands[STAGE_PLAN], key);
}

Node *stage_with_plan(Context *context, Node *stage, const char *key, Node *value) {
    return node_with(context, stage, STAGE_PLAN, make_entry(context, stage->operands[STAGE_PLAN], key, value));
}

Node *stage_reduce(const Node *stage) {
    Node *node = stage_value(stage);
    while (node->summary & HAS_REDUCE && node->kind != NODE_REDUCE) {
        Node *const *operand = node->operands;
        while (!*operand || !((*operand)->summary & HAS_REDUCE))
            operand++;
        node = *operand;
    }
    return node->kind == NODE_REDUCE ? node : NULL;
}

Node *stage_reduce_axes(Context *context, const Node *stage) {
    Node *reduce = stage_reduce(stage);
    return reduce ? reduce_axes(reduce) : make_list(context, NULL, 0);
}

bool stage_has_axis(const Node *stage, const Node *node) {
    if (node_index_of(stage_axes(stage), node) >= 0)
        return true;
    Node *reduce = stage_reduce(stage);
    return reduce && node_index_of(reduce_axes(reduce), node) >= 0;
}

bool stage_is_rectangular(Context *context, const Node *stage) {
    Node *reduce = stage_reduce(stage);
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (reduce && node_uses(context, reduce_axes(reduce), *axis))
            return false;
    return true;
}

bool stage_has_spatial_vector(const Node *stage) {
    return node_index_of(stage_axes(stage), stage_plan(stage, PLAN_VECTOR)) >= 0;
}

bool is_contiguous(Context *context, const Node *access, Node *axis) {
    return node_is_integer(stride_of(context, address_of(access), axis), 1);
}

bool may_broadcast(Context *context, Node *stride) {
    if (!stride || stride->summary)
        return false;
    Bounds bounds = bounds_of(context, stride);
    return bounds.low == 0 && bounds.high == 1;
}

bool starts_afresh(Context *context, const Node *reduce) {
    return reduce->operands[REDUCE_INITIAL] == make_identity(context, (NodeKind)reduce->value.integer, reduce->dtype);
}

bool is_sum_from_zero(Context *context, const Node *reduce) {
    return reduce->value.integer == NODE_ADD && starts_afresh(context, reduce);
}

Node *at_first_point(Context *context, Node *expression, const Node *axes) {
    NODE_FOR_EACH (axis, axes)
        expression = node_substitute(context, expression, axis, NODES(make_index(context, 0)));
    return expression;
}

static bool is_floor_division(const Node *node) {
    return node->kind == NODE_FLOOR_DIVIDE || node->kind == NODE_FLOOR_MODULO;
}

int count_divisions(Context *context, Node *expression) {
    return node_count(context, expression, is_floor_division);
}

typedef struct {
    Arena *arena;
    NodeList loads;
} LoadSearch;

static WalkStep note_load(void *state, Node *node) {
    LoadSearch *search = state;
    if (node->kind == NODE_LOAD)
        LIST_PUSH(search->arena, &search->loads, node);
    return node->summary & HAS_LOAD ? WALK_CONTINUE : WALK_PRUNE;
}

NodeList loads_in(Context *context, Node *expression) {
    LoadSearch search = {.arena = context->arena};
    node_walk(context, expression, note_load, &search);
    return search.loads;
}

typedef struct {
    Node *(*rewrite)(void *state, Node *load);
    void *state;
} LoadRewriter;

static Node *skip_load_free(void *state, Node *node) {
    (void)state;
    return node->summary & HAS_LOAD ? NULL : node;
}

static Node *rewrite_load(void *state, Node *node) {
    const LoadRewriter *rewriter = state;
    return node->kind == NODE_LOAD ? rewriter->rewrite(rewriter->state, node) : node;
}

Node *rewrite_loads(Context *context, Node *root, Node *(*rewrite)(void *state, Node *load), void *state) {
    LoadRewriter loads = {rewrite, state};
    return node_rewrite(context, root, &(Rewriter){.before = skip_load_free, .after = rewrite_load, .state = &loads});
}

static WalkStep find_selection(void *state, Node *node) {
    const Node *axis = *(const Node **)state;
    if (node->kind == NODE_SELECT && node->operands[CHOICE_CONDITION]->kind == NODE_EQUAL &&
        node->operands[CHOICE_CONDITION]->operands[BINARY_LEFT] == axis &&
        node->operands[CHOICE_CONDITION]->operands[BINARY_RIGHT]->kind == NODE_INTEGER)
        return WALK_ABORT;
    return node->variables & axis->variables && node->kind != NODE_LOAD ? WALK_CONTINUE : WALK_PRUNE;
}

bool stage_selects_by(Context *context, const Node *stage, const Node *axis) {
    const Node *extent = axis_extent(axis);
    return extent->kind == NODE_INTEGER && extent->value.integer <= LONGEST_SELECTOR &&
           !(stage->summary & HAS_REDUCE) && !node_walk(context, stage_value(stage), find_selection, &axis);
}

bool is_lookup(const Node *load) {
    for (size_t i = LOAD_INDICES; i < load->count; i++)
        if (load->operands[i]->summary & HAS_LOAD)
            return true;
    return false;
}

static WalkStep find_unsafe_division(void *state, Node *node) {
    if (!(node->summary & HAS_LOAD))
        return WALK_PRUNE;
    if (!node_divides_integers(node))
        return WALK_CONTINUE;
    Bounds divisor = bounds_of(state, node->operands[BINARY_RIGHT]);
    return divisor.low <= 0 && divisor.high >= 0 ? WALK_ABORT : WALK_CONTINUE;
}

bool may_fail(Node *code) {
    return code->summary & HAS_REQUIRE || !node_walk(code->context, code, find_unsafe_division, code->context);
}

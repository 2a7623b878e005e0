/* Attention's weights as one expression. Every value between the first product and the second is inlined, reductions
 * too, so reshapes cancel and what a row's statistics are taken of becomes one shared node:
 *
 *     p[i, j] = e[i, j] * r[i]   becomes   exp(s - max(j: s)) * (1 / sum(j: exp(s - max(j: s))))
 *
 * So are masks and biases that would otherwise take an element for each query and key, unless they are expensive:
 * all heads and layers would compute those again. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/parts.h"

enum { MOST_OPENED = 200, MOST_MASK_OPERATIONS = 24, DEEPEST_EXPANSION = 100, MOST_MOVES = 8 };

typedef struct {
    AttentionMatch *candidate;
    Context *context;
    Map expansions; /* By load. */
    Map descends;   /* The values that are made from the dots. */
    Values passed;  /* Those of them that have been inlined. */
    int opened;
    bool has_failed;
} Expander;

static const Lineage *lineage_of(const Expander *expander, const Value *value) {
    return map_get(expander->candidate->lineages, value);
}

static void mark_descendants(Expander *expander, const Value *value) {
    bool is_too_late = lineage_of(expander, value)->place >= lineage_of(expander, expander->candidate->result)->place;
    if (is_too_late || map_get(&expander->descends, value) || expander->descends.count > MOST_OPENED)
        return;
    map_put(&expander->descends, value, expander);
    Values readers = readers_of(expander->candidate->readers, value);
    LIST_FOR_EACH (reader, &readers)
        mark_descendants(expander, *reader);
}

static bool is_plain_load(const Node *node) {
    for (size_t i = LOAD_INDICES; node->kind == NODE_LOAD && i < node->count; i++)
        if (node->operands[i]->summary)
            return false;
    return node->kind == NODE_LOAD;
}

static bool is_one_number(const Node *node) {
    for (size_t i = LOAD_INDICES; node->kind == NODE_LOAD && i < node->count; i++)
        if (node->operands[i]->variables)
            return false;
    return node->kind == NODE_LOAD || !node->variables;
}

static bool scales_or_widens_load(const Node *node) {
    if (node->kind == NODE_CAST) {
        const Node *narrow = node->operands[UNARY_OPERAND];
        return is_plain_load(narrow) && dtype_is_float(narrow->dtype) && narrow->dtype.bits < node->dtype.bits;
    }
    if (node->kind != NODE_MULTIPLY && node->kind != NODE_DIVIDE)
        return false;
    const Node *left = node->operands[BINARY_LEFT], *right = node->operands[BINARY_RIGHT];
    return (is_plain_load(left) && is_one_number(right)) || (is_plain_load(right) && is_one_number(left));
}

/* Looks through the stages that only move elements. */
static Node *expand_operand_load(void *state, Node *load) {
    const AttentionMatch *candidate = state;
    Context *context = candidate->graph->context;
    Node *element = load;
    for (int opened = 0; opened < MOST_MOVES && is_plain_load(element); opened++) {
        const Value *source = graph_source(candidate->graph, element);
        bool can_inline = source->stage && !source->is_constant && !source->traits.is_irregular &&
                          !source->is_borrowed && source->segment == candidate->result->segment;
        if (!can_inline || source->stage->summary & HAS_REDUCE)
            return load;
        element = simplify(context, value_at(context, source, element));
    }
    bool is_key_or_value = node_uses(context, load, candidate->attention.key_axis);
    return is_key_or_value && scales_or_widens_load(element) ? element : load;
}

Node *expand_operand(AttentionMatch *candidate, Node *factor) {
    if (candidate->graph->machine->is_gpu)
        return factor;
    return rewrite_loads(candidate->graph->context, factor, expand_operand_load, candidate);
}

static Node *expand_load(void *state, Node *load);

/* The source's expression at the load's indices, with `axis` for that of its REDUCE if it has one. */
static Node *open_load(Expander *expander, const Value *source, const Node *load, Node *axis) {
    Context *context = expander->context;
    Value renamed = *source;
    if (axis)
        renamed.stage =
            node_replace(context, source->stage, item_of(stage_reduce_axes(context, source->stage), 0), axis);
    expander->opened++;
    Node *expression = value_at(context, &renamed, load);
    if (source == expander->candidate->dots)
        return expand_operand(expander->candidate, expression);
    return rewrite_loads(context, expression, expand_load, expander);
}

static bool reduces_row(const Expander *expander, const Value *source, Node *load) {
    Context *context = expander->context;
    Node *key = expander->candidate->attention.key_axis, *axes = stage_reduce_axes(context, source->stage);
    return axes->count == 1 && !node_uses(context, load, key) &&
           prove_equal(context, axis_extent(item_of(axes, 0)), axis_extent(key));
}

static Node *expand_descendant(Expander *expander, Value *source, Node *load) {
    const AttentionMatch *candidate = expander->candidate;
    bool is_dots = source == candidate->dots, reduces = source->stage->summary & HAS_REDUCE;
    expander->has_failed |= source->is_pinned || source->traits.is_irregular ||
                            source->segment != candidate->result->segment ||
                            (reduces && !is_dots && !reduces_row(expander, source, load));
    if (expander->has_failed)
        return load;
    LIST_PUSH(expander->context->arena, &expander->passed, source);
    Node *axis = is_dots ? candidate->attention.feature_axis : reduces ? candidate->attention.key_axis : NULL;
    return open_load(expander, source, load, axis);
}

static bool varies_by_query_and_key(const Expander *expander, Node *load) {
    const AttentionMatch *candidate = expander->candidate;
    Context *context = expander->context;
    NODE_FOR_EACH (axis, stage_axes(candidate->result->stage))
        if (node_uses(context, load, *axis) && !node_uses(context, candidate->attention.value, *axis))
            return node_uses(context, load, candidate->attention.key_axis);
    return false;
}

static WalkStep find_failure(void *state, Node *node) {
    (void)state;
    bool may_divide_by_zero = node_divides_integers(node) && node->operands[BINARY_RIGHT]->summary;
    return may_divide_by_zero ? WALK_ABORT : node->summary ? WALK_CONTINUE : WALK_PRUNE;
}

static Node *expand_mask(Expander *expander, const Value *source, Node *load) {
    Context *context = expander->context;
    bool can_move = !source->is_constant && source->segment == expander->candidate->result->segment;
    bool is_wanted = lineage_of(expander, source)->is_formula || (can_move && varies_by_query_and_key(expander, load));
    if (!is_wanted || lineage_of(expander, source)->is_expensive)
        return load;
    bool must_be_stored = source->traits.is_irregular || source->is_borrowed || source->stage->summary & HAS_REDUCE;
    if (must_be_stored || !node_walk(context, stage_value(source->stage), find_failure, NULL))
        return load;
    Node *mask = simplify(context, open_load(expander, source, load, NULL));
    bool is_cheap = estimate_operations(context, mask) <= MOST_MASK_OPERATIONS;
    return is_cheap && !(mask->summary & HAS_REQUIRE) ? mask : load;
}

static Node *expand_load(void *state, Node *load) {
    Expander *expander = state;
    Value *source = graph_source(expander->candidate->graph, load);
    Node *expansion = map_get(&expander->expansions, load);
    expander->has_failed |= expander->opened > MOST_OPENED;
    if (expansion || expander->has_failed || !source->stage)
        return expansion ? expansion : load;
    if (map_get(&expander->descends, source))
        expansion = expand_descendant(expander, source, load);
    else
        expansion = load->summary & HAS_REQUIRE ? load : expand_mask(expander, source, load);
    expander->has_failed |= expansion->depth > DEEPEST_EXPANSION;
    map_put(&expander->expansions, load, expansion);
    return expansion;
}

static bool has_passed(const Expander *expander, const Value *value) {
    LIST_FOR_EACH (passed, &expander->passed)
        if (*passed == value)
            return true;
    return false;
}

static bool has_other_readers(const Expander *expander) {
    LIST_FOR_EACH (passed, &expander->passed) {
        Values readers = readers_of(expander->candidate->readers, *passed);
        LIST_FOR_EACH (reader, &readers)
            if (*reader != expander->candidate->result && !has_passed(expander, *reader))
                return true;
    }
    return false;
}

/* `abs(i - j) > w` becomes `i - j > w or j - i > w`, each of which limits the keys. */
static Node *split_distance(void *state, Node *node) {
    Context *context = state;
    if (!node_is_in(node, KINDS_ORDERING) || node->summary || node->operands[BINARY_LEFT]->dtype.code != TYPE_INT)
        return node;
    size_t side = node_is_intrinsic(node->operands[BINARY_LEFT], INTRINSIC_ABS) ? BINARY_LEFT : BINARY_RIGHT;
    if (!node_is_intrinsic(node->operands[side], INTRINSIC_ABS))
        return node;
    Node *difference = argument_of(node->operands[side], 0);
    bool is_less = node->kind == NODE_LESS || node->kind == NODE_LESS_EQUAL;
    return BINARY(is_less == (side == BINARY_LEFT) ? NODE_AND : NODE_OR, node_with(context, node, side, difference),
                  node_with(context, node, side, MINUS(0, difference)));
}

Node *expand_weights(AttentionMatch *candidate, Node *weights) {
    Context *context = candidate->graph->context;
    Map empty = {.arena = context->arena};
    Expander expander = {candidate, context, .expansions = empty, .descends = empty};
    mark_descendants(&expander, candidate->dots);
    weights = rewrite_loads(context, weights, expand_load, &expander);
    weights = simplify(context, node_rewrite(context, weights, &(Rewriter){.after = split_distance, .state = context}));
    bool is_usable = !expander.has_failed && !(weights->summary & HAS_REQUIRE) && !has_other_readers(&expander);
    return is_usable ? weights : NULL;
}

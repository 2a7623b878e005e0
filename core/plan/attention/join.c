/* Finds attention, however it was spelled, and makes it one stage (attention.h). It is a sum of products whose one
 * factor is a softmax, along the summed axis, of a formula of another sum of products:
 *
 *     s = q @ k;  p = softmax(s * c + mask);  y = p @ v   becomes   y = sum(j: exp(...) * v[j]) / sum(j: exp(...))
 *
 * The values in between lose their reader, and `drop_dead_values` then removes them. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/parts.h"
#include "core/plan/product/product.h"

/* With more features than this, the products are better off with tiles and panels of their own. */
enum { MOST_FEATURES = 1024 };

static bool sums_products(Context *context, const Value *value) {
    Node *reduce = stage_reduce(value->stage);
    Contraction contraction;
    if (value->traits.is_irregular || value->is_constant || value->stage->summary & HAS_REQUIRE ||
        !find_contraction(context, value->stage, reduce, &contraction))
        return false;
    bool is_plain = contraction.term == reduce_source(reduce) && contraction.term->kind == NODE_MULTIPLY;
    return is_plain && dtype_is_float(reduce->dtype) && is_sum_from_zero(context, reduce) &&
           reduce_axes(reduce)->count == 1 && stage_is_rectangular(context, value->stage);
}

static Lineage *lineage_of(Graph *graph, Map *lineages, const Value *value) {
    Lineage *lineage = map_get(lineages, value);
    if (!lineage)
        map_put(lineages, value, lineage = ARENA_NEW(graph->context->arena, Lineage, 1));
    return lineage;
}

static WalkStep find_exponential(void *state, Node *node) {
    (void)state;
    return node_is_intrinsic(node, INTRINSIC_EXP) ? WALK_ABORT : node->kind == NODE_LOAD ? WALK_PRUNE : WALK_CONTINUE;
}

static bool is_expensive_matrix(Context *context, const Node *stage) {
    return stage_axes(stage)->count > 1 && estimate_operations(context, stage_value(stage)) >= TRANSCENDENTAL_CYCLES;
}

static void trace_lineage(Graph *graph, Map *lineages, Value *value, size_t place) {
    Context *context = graph->context;
    Lineage *own = lineage_of(graph, lineages, value);
    bool reduces = value->stage->summary & HAS_REDUCE;
    own->place = place;
    own->is_formula = !reduces;
    NodeList loads = loads_in(context, stage_value(value->stage));
    LIST_FOR_EACH (load, &loads) {
        const Value *source = graph_source(graph, *load);
        const Lineage *earlier = lineage_of(graph, lineages, source);
        own->is_formula &= earlier->is_formula;
        own->is_expensive |= earlier->is_expensive;
        if (!reduces && earlier->dots && (!own->dots || earlier->has_powers > own->has_powers)) {
            own->dots = earlier->dots;
            own->has_powers = earlier->has_powers;
        }
    }
    own->is_expensive = own->is_formula && (own->is_expensive || is_expensive_matrix(context, value->stage));
    if (sums_products(context, value))
        own->dots = value;
    else if (own->dots)
        own->has_powers |= !node_walk(context, stage_value(value->stage), find_exponential, NULL);
}

/* The sum of products that a factor is made from through an exponential, or NULL. */
static const Value *dots_behind(const AttentionMatch *candidate, Node *factor) {
    NodeList loads = loads_in(candidate->graph->context, factor);
    if (loads.count != 1)
        return NULL;
    const Lineage *lineage = map_get(candidate->lineages, graph_source(candidate->graph, loads.items[0]));
    return lineage->has_powers ? lineage->dots : NULL;
}

static bool has_few_features(Context *context, const AttentionMatch *candidate) {
    const Attention *attention = &candidate->attention;
    double columns = estimate_repeats(context, stage_axes(candidate->result->stage), attention->score);
    return columns <= MOST_FEATURES && estimate_size(context, axis_extent(attention->feature_axis)) <= MOST_FEATURES;
}

/* Returns the factor of the powers if the product's operand on that side is attention's weights. */
static Node *match_weights(AttentionMatch *candidate, int side) {
    Context *context = candidate->graph->context;
    Attention *attention = &candidate->attention;
    const Node *reduce = stage_reduce(candidate->result->stage);
    candidate->dots = dots_behind(candidate, reduce_source(reduce)->operands[side]);
    if (!candidate->dots)
        return NULL;
    Node *key = item_of(reduce_axes(reduce), 0),
         *feature = item_of(reduce_axes(stage_reduce(candidate->dots->stage)), 0);
    attention->key_axis = make_axis(context, "key", axis_extent(key));
    attention->feature_axis = make_axis(context, "feature", axis_extent(feature));
    Node *term = node_replace(context, reduce_source(reduce), key, attention->key_axis);
    attention->value = expand_operand(candidate, term->operands[!side]);
    Node *weights = expand_weights(candidate, term->operands[side]);
    Node *factor = weights ? match_softmax(context, attention, weights) : NULL;
    return factor && has_few_features(context, candidate) ? factor : NULL;
}

/* The row that takes two factors as they are. */
static const Dot *own_dot(const Machine *machine, Node *left, Node *right) {
    return contraction_dot(machine, &(Contraction){.term = TIMES(left, right), .factors = {left, right}});
}

/* The instruction of the two products. If queries, keys and values all have 16 bits, the weights get as many.
 * bfloat16 is better than integers, whose scales take time. */
static const Dot *choose_dot(const AttentionMatch *candidate) {
    const Graph *graph = candidate->graph;
    const Attention *attention = &candidate->attention;
    const Dot *own = own_dot(graph->machine, attention->query, attention->key);
    if (own != plain_dot() && own == own_dot(graph->machine, attention->value, attention->value))
        return own;
    bool may_round = precision_of(graph->precisions, candidate->result->binding) != PRECISION_FLOAT32 &&
                     precision_of(graph->precisions, candidate->dots->binding) != PRECISION_FLOAT32;
    if (!may_round || !dtype_equal(attention->value->dtype, DTYPE_FLOAT(32)))
        return plain_dot();
    const Dot *dot = find_dot(graph->machine, DTYPE_BFLOAT16, DTYPE_BFLOAT16);
    dot = dot ? dot : find_dot(graph->machine, DTYPE_INT(16), DTYPE_INT(16));
    return dot ? dot : plain_dot();
}

static void join_if_attention(Graph *graph, const Map *lineages, const Map *readers, Value *value, Steps *steps) {
    Context *context = graph->context;
    AttentionMatch candidate = {graph, lineages, readers, value, NULL, {0}};
    Node *factor = match_weights(&candidate, BINARY_LEFT);
    factor = factor ? factor : match_weights(&candidate, BINARY_RIGHT);
    if (!factor)
        return;
    limit_keys(&candidate, steps);
    Node *has_keys = simplify(context, GREATER(axis_extent(candidate.attention.key_axis), 0));
    Node *mean = TIMES(make_weighted_sum(&candidate.attention), SELECT(has_keys, factor, 0));
    Node *stage = node_replace(context, value->stage, stage_reduce(value->stage), mean);
    value->stage = stage_with_plan(context, stage, PLAN_ATTENTION, make_string(context, choose_dot(&candidate)->name));
    value->traits.is_irregular = true;
    value->name = "attention";
}

void join_attention(Graph *graph) {
    Map lineages = {.arena = graph->context->arena}, readers = graph_find_readers(graph);
    LIST_FOR_EACH (step, &graph->steps)
        if (step->value)
            trace_lineage(graph, &lineages, step->value, (size_t)(step - graph->steps.items));
    Steps steps = {0};
    LIST_FOR_EACH (step, &graph->steps) {
        if (step->value && sums_products(graph->context, step->value))
            join_if_attention(graph, &lineages, &readers, step->value, &steps);
        LIST_PUSH(graph->context->arena, &steps, *step);
    }
    graph->steps = steps;
}

/* Decides which values are computed at build time, and finds the other facts that flow forward through the graph. A
 * value is constant if all that it reads is constant, and its sizes are static. It must also be cheap, little larger
 * than what it reads, and unable to fail, since an error belongs to the call that meets it. For a weight w:
 *
 *     transpose(w)                        is constant
 *     broadcast_to(w, (100000, 64))       is not, as it would swell the library
 *     reshape(w, (n, -1))                 is not, as its sizes are symbolic
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

/* A folded value may be this much larger than what it is made from, or else this small; and the same for its work. */
enum { GROWTH = 2, SMALL_ELEMENTS = 1 << 16, WORK_PER_ELEMENT = 16, SMALL_WORK = 1 << 22, DEEPEST_FOLD = 100 };

/* Weights get more work, which is enough for a product of two of them. */
enum { WORK_PER_WEIGHT = 512 };

typedef struct {
    Context *context;
    const Value *value;
} ObstacleSearch;

static bool is_static_axis(Context *context, const Node *stage, Node *variable) {
    if (!node_is(axis_extent(variable), NODE_INTEGER) || !node_is_integer(variable->operands[VARIABLE_LOW], 0))
        return false;
    /* An axis of extent 1 is no longer listed. */
    return stage_has_axis(stage, variable) || simplify(context, variable) != variable;
}

/* Finds a symbolic size, or something that may fail. The check of an index into weights is no obstacle. */
static WalkStep find_obstacle(void *state, Node *node) {
    const ObstacleSearch *search = state;
    if (node->kind == NODE_VARIABLE)
        return is_static_axis(search->context, search->value->stage, node) ? WALK_PRUNE : WALK_ABORT;
    bool may_fail_check = node->kind == NODE_REQUIRE && !search->value->fold.is_from_weights;
    bool may_divide_by_zero =
        node_divides_integers(node) && bounds_of(search->context, node->operands[BINARY_RIGHT]).low <= 0;
    return may_fail_check || may_divide_by_zero ? WALK_ABORT : WALK_CONTINUE;
}

static bool is_worth_folding(Context *context, const Value *value, double input_elements) {
    const Node *stage = value->stage;
    double elements = estimate_points(context, stage_axes(stage));
    double work = elements * estimate_points(context, stage_reduce_axes(context, stage));
    return elements <= SMALL_ELEMENTS + GROWTH * input_elements &&
           work <= SMALL_WORK + (value->fold.is_from_weights ? WORK_PER_WEIGHT : WORK_PER_ELEMENT) * input_elements;
}

static void mark_constant(Graph *graph, Value *value, const NodeList *loads) {
    Context *context = graph->context;
    double input_elements = 0;
    int depth = 0;
    LIST_FOR_EACH (load, loads) {
        const Value *source = graph_source(graph, *load);
        if (!source->is_constant)
            return;
        input_elements += (double)estimate_size(context, value_size(context, source));
        value->fold.is_from_weights |= source->fold.is_from_weights;
        depth = source->fold.depth > depth ? source->fold.depth : depth;
    }
    value->is_constant = depth < DEEPEST_FOLD && !value->is_borrowed && !value->traits.is_irregular &&
                         is_worth_folding(context, value, input_elements) &&
                         node_walk(context, value->stage, find_obstacle, &(ObstacleSearch){context, value});
    value->fold.depth = value->is_constant ? depth + 1 : 0;
}

/* A plan describes one reduction, under no guard. */
static WalkStep count_reductions(void *state, Node *node) {
    int *reductions = state;
    if (!(node->summary & HAS_REDUCE))
        return WALK_PRUNE;
    *reductions += node->kind == NODE_REDUCE;
    return *reductions > 1 || node->kind == NODE_IF_THEN_ELSE ? WALK_ABORT : WALK_CONTINUE;
}

static bool is_irregular(Context *context, const Value *value) {
    return node_is_integer(value_size(context, value), 0) ||
           !node_walk(context, stage_value(value->stage), count_reductions, &(int){0});
}

static bool could_be_epilogue(Graph *graph, const Value *value, const NodeList *loads) {
    LIST_FOR_EACH (load, loads) {
        const Value *source = graph_source(graph, *load);
        if (source->traits.may_be_epilogue && value_size(graph->context, source) == value_size(graph->context, value))
            return true;
    }
    return value->stage->summary & HAS_REDUCE;
}

static double count_bytes(Context *context, const Value *value) {
    return (double)estimate_size(context, value_size(context, value)) * (double)dtype_bytes(value->buffer->dtype);
}

/* Whether it is made, element by element, from large weights of a narrow dtype, and takes more room than they do. */
static bool is_inflated(Graph *graph, const Value *value, const NodeList *loads) {
    Context *context = graph->context;
    const Node *size = value_size(context, value);
    if (!loads->count || value->stage->summary & HAS_REDUCE || size->kind != NODE_INTEGER ||
        size->value.integer < SMALL_ELEMENTS)
        return false;
    bool follows = false;
    LIST_FOR_EACH (load, loads) {
        const Value *source = graph_source(graph, *load);
        if (!source->is_constant && !source->traits.is_inflated)
            return false;
        follows |= source->traits.is_inflated;
    }
    const Value *largest = graph_source(graph, graph_largest_load(graph, stage_value(value->stage)));
    DataType dtype = largest->buffer->dtype;
    bool is_narrow = largest->fold.is_from_weights && (dtype_is_integer(dtype) || dtype.bits == 16);
    return follows || (is_narrow && count_bytes(context, value) >= GROWTH * count_bytes(context, largest));
}

/* A product keeps more bits of a weight that is looked up too. */
static void mark_tables(Graph *graph, const NodeList *loads) {
    LIST_FOR_EACH (load, loads) {
        const Node *origin = is_lookup(*load) ? graph_origin(graph, graph_source(graph, *load)) : NULL;
        WeightUsage *weight = origin ? graph_weight(graph, origin) : NULL;
        if (weight && !weight->is_table) {
            weight->is_table = true;
            graph->shared->has_duplicate |= weight->has_four_bits;
        }
    }
}

void mark_constants(Graph *graph) {
    LIST_FOR_EACH (step, &graph->steps) {
        Value *value = step->value;
        if (!value)
            continue;
        NodeList loads = loads_in(graph->context, stage_value(value->stage));
        value->traits.is_irregular = is_irregular(graph->context, value);
        value->traits.may_be_epilogue = could_be_epilogue(graph, value, &loads);
        value->traits.is_inflated = is_inflated(graph, value, &loads);
        mark_constant(graph, value, &loads);
        if (!value->is_constant)
            mark_tables(graph, &loads);
    }
}

/* Chooses the axis along which a stage's vectors run. Each axis gets a cost in cycles, from the stride that every
 * load and the store would have along it, and the cheapest wins. A constant counts as contiguous, since it can be
 * packed. For `y[o, h, w] = sum(c: x[c, h, w] * f[o, c])`:
 *
 *     o    broadcasts x, and loads whole vectors of f
 *     w    loads whole vectors of x, but wastes lanes at the end of each row
 *     c    gathers x, and adds up the lanes of each result
 *
 * The choice decides the layout of the result and of the packed operands too, so convolutions come out channels-last
 * without anything knowing what a channel is. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

#include <math.h>

/* In cycles. The horizontal cost is for adding up lanes, and the distant one for a load that misses the cache. */
static const double BROADCAST_COST = 0.25, SHUFFLE_COST = 1.5, GATHER_COST_PER_LANE = 1.5, PACK_COST_PER_ELEMENT = 1,
                    HORIZONTAL_COST = 8, DISTANT_COST = 2;

enum { MOST_REUSE = 6, WARP_LANES = 32, SCATTERED_ROWS = 48, FEWEST_PACKED_ROWS = 8 };

/* What the costs of all of a stage's axes are worked out from. */
typedef struct {
    Graph *graph;
    const Value *value;
    Node *reduce;
    NodeList loads;
    double lanes, results, depth;
} StageCosts;

static double stride_cost(Node *stride, double lanes) {
    if (stride && may_broadcast(stride->context, stride))
        return SHUFFLE_COST;
    int64_t step = node_is(stride, NODE_INTEGER) ? stride->value.integer : INT64_MAX;
    if (step == 0 || step == 1)
        return step ? 1 : BROADCAST_COST;
    double gather = lanes * GATHER_COST_PER_LANE;
    return step >= -1 && step <= LONGEST_SHUFFLED_STRIDE ? fmin(gather, SHUFFLE_COST * fmax((double)step, 2)) : gather;
}

/* How many elements a packed copy of the operand would have. */
static double copy_elements(Context *context, const Node *stage, Node *load) {
    return estimate_distinct(context, stage_axes(stage), load) *
           estimate_distinct(context, stage_reduce_axes(context, stage), load);
}

static bool uses_sizes(Context *context, const Node *stage, Node *address) {
    NodeList variables = node_collect(context, address, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if (!stage_has_axis(stage, *variable))
            return true;
    return false;
}

bool can_pack(Graph *graph, const Node *stage, Node *load) {
    Context *context = graph->context;
    const Value *source = graph_source(graph, load);
    Node *address = address_of(load), *size = value_size(context, source);
    if (graph->machine->is_gpu || address->summary || source->role == VALUE_COPY ||
        !stage_is_rectangular(context, stage))
        return false;
    if (source->is_constant && (uses_sizes(context, stage, address) ||
                                copy_elements(context, stage, load) > 2.0 * (double)size->value.integer))
        return false;
    /* CPUs that share their weights agree only on a product's panels. */
    if (graph->machine->common && large_weight(graph, source) &&
        !find_contraction(context, stage, stage_reduce(stage), &(Contraction){0}))
        return false;
    /* A guarded load may name elements that are not there. */
    return bounds_of(context, address).low >= 0 && prove(context, LESS(address, size));
}

/* How many times a stage reads each element of a load. */
static Node *count_rereads(Context *context, const Node *stage, Node *load) {
    Node *count = make_index(context, 1);
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (!node_uses(context, load, *axis))
            count = TIMES(count, axis_extent(*axis));
    return count;
}

/* The condition under which a matrix is worth packing because its rows lie far apart, and so crowd into few cache
 * sets and pages. If neither of its sides is fixed, the call decides. */
static Node *when_scattered(Graph *graph, const Node *stage, Node *load) {
    Context *context = graph->context;
    Node *axes = reduce_axes(stage_reduce(stage)), *depth = count_points(context, axes);
    Node *step = stride_of(context, address_of(load), item_of(axes, -1));
    int64_t most = graph->machine->level2_bytes / 4 / dtype_bytes(load->dtype);
    bool has_symbolic_sides = step && step->variables && depth->variables;
    if (has_symbolic_sides && axes->count == 1 && graph->machine->vector_bytes) {
        Node *is_reread = AT_LEAST(count_rereads(context, stage, load), SCATTERED_ROWS);
        return simplify(context, AND(is_reread, GREATER(TIMES(depth, step), most)));
    }
    double span = step ? estimate_distinct(context, axes, load) * (double)estimate_size(context, step) : 0;
    return make_bool(context,
                     estimate_repeats(context, stage_axes(stage), load) >= SCATTERED_ROWS && span > (double)most);
}

/* The same for a matrix whose columns do not lie side by side. If its terms do, a few rows can take it as it is. */
static Node *when_to_transpose(Graph *graph, const Node *stage, Node *load) {
    Context *context = graph->context;
    if (estimate_repeats(context, stage_axes(stage), load) <= 2 || !can_pack(graph, stage, load))
        return make_bool(context, false);
    const Node *axes = stage_reduce_axes(context, stage);
    Node *rereads = count_rereads(context, stage, load);
    bool has_adjacent_terms = axes->count == 1 && is_contiguous(context, load, item_of(axes, 0));
    bool is_plain = stage_dot(stage) == plain_dot() && !stage_plan(stage, PLAN_CODED) && graph->machine->vector_bytes;
    bool may_do_without = rereads->variables && has_adjacent_terms && is_plain && !graph->inner_result;
    return may_do_without ? simplify(context, AT_LEAST(rereads, FEWEST_PACKED_ROWS)) : make_bool(context, true);
}

Node *when_to_pack_in_call(Graph *graph, const Node *stage, Node *load) {
    Context *context = graph->context;
    if (!is_contiguous(context, load, stage_plan(stage, PLAN_VECTOR)))
        return when_to_transpose(graph, stage, load);
    Node *condition = when_scattered(graph, stage, load);
    double elements = (double)estimate_size(context, value_size(context, graph_source(graph, load)));
    bool may_pack = !node_is_integer(condition, 0) && copy_elements(context, stage, load) <= elements &&
                    can_pack(graph, stage, load);
    return may_pack ? condition : make_bool(context, false);
}

/* Whether the part of an operand that is reread outgrows the cache. A sum that runs along its vectors has no panels,
 * and so would fetch it again for each use. */
static bool is_beyond_cache(const StageCosts *costs, Node *load) {
    const Machine *machine = costs->graph->machine;
    const Node *stage = costs->value->stage, *axes = stage_axes(stage);
    Context *context = costs->graph->context;
    double bytes = estimate_distinct(context, reduce_axes(costs->reduce), load) * (double)dtype_bytes(load->dtype);
    for (int i = (int)axes->count; i-- > 0 && node_uses(context, load, item_of(axes, i));)
        bytes *= (double)estimate_size(context, axis_extent(item_of(axes, i)));
    return machine->vector_bytes && bytes > machine->level2_bytes;
}

/* `reads_weights` is set if the load reads weights that will be packed for the axis. */
static double load_cost(const StageCosts *costs, Node *load, Node *axis, double vectors, bool *reads_weights) {
    Context *context = costs->graph->context;
    const Node *stage = costs->value->stage;
    bool reduced = node_uses(context, costs->reduce, load), varies = node_uses(context, load, axis);
    double rereads = reduced && varies ? estimate_repeats(context, stage_axes(stage), load) : 1;
    double count = vectors / fmin(rereads, MOST_REUSE);
    if (varies && graph_source(costs->graph, load)->is_constant && can_pack(costs->graph, stage, load)) {
        *reads_weights |= rereads > 1 || reduced;
        return count;
    }
    if (rereads > FEW_SUMS && node_index_of(stage_axes(stage), axis) < 0 && is_beyond_cache(costs, load))
        count = vectors * DISTANT_COST;
    double cost = count * stride_cost(stride_of(context, address_of(load), axis), costs->lanes);
    if (cost > count && rereads > 2 && node_index_of(stage_axes(stage), axis) >= 0)
        return fmin(cost, count + copy_elements(context, stage, load) * PACK_COST_PER_ELEMENT);
    return cost;
}

/* A result that no statement sees will have the axis's dimension last. */
static Node *store_stride(Context *context, const StageCosts *costs, Node *axis) {
    const Value *value = costs->value;
    const Node *indices = value->stage->operands[STAGE_INDICES];
    if (has_fixed_layout(costs->graph, value))
        return stride_of(context, flatten_indices(context, buffer_shape(value->buffer), indices->operands), axis);
    NODE_FOR_EACH (index, indices)
        if (node_uses(context, *index, axis))
            return stride_of(context, *index, axis);
    return NULL;
}

static double axis_cost(const StageCosts *costs, Node *axis, bool is_spatial) {
    Context *context = costs->graph->context;
    double extent = (double)estimate_size(context, axis_extent(axis)), share = ceil(extent / costs->lanes) / extent;
    double inner = costs->results * costs->depth * share, outer = costs->results * (is_spatial ? share : 1);
    double finish = is_spatial ? stride_cost(store_stride(context, costs, axis), costs->lanes) : HORIZONTAL_COST;
    double cost = inner + outer * finish;
    bool reads_weights = false;
    LIST_FOR_EACH (load, &costs->loads)
        cost += load_cost(costs, *load, axis, node_uses(context, costs->reduce, *load) ? inner : outer, &reads_weights);
    /* All else being equal, the result keeps the layout that its users were written for. */
    const Node *axes = stage_axes(costs->value->stage);
    if (is_spatial && axis != axes->operands[axes->count - 1])
        cost *= 1.15;
    /* Following the weights keeps one layout along a whole chain of layers, which no single stage can see. */
    return reads_weights && is_spatial && 2 * extent >= costs->lanes ? cost / 2 : cost;
}

static bool can_vectorize(Context *context, const Node *stage, const Node *axis) {
    const Node *reduced = stage_reduce_axes(context, stage);
    NODE_FOR_EACH (other, reduced)
        if (node_uses(context, axis_extent(*other), axis))
            return false;
    return !stage_selects_by(context, stage, axis);
}

typedef struct {
    Node *axis;
    double cost;
} AxisChoice;

/* Of axes that cost the same, the last wins. */
static void consider_axes(const StageCosts *costs, const Node *axes, bool are_spatial, AxisChoice *best) {
    NODE_FOR_EACH (axis, axes) {
        if (!can_vectorize(costs->graph->context, costs->value->stage, *axis))
            continue;
        double cost = axis_cost(costs, *axis, are_spatial);
        if (cost <= best->cost)
            *best = (AxisChoice){*axis, cost};
    }
}

/* The LIST of axes along which a coded product can run. NULL for any other stage, and if fusion has left it no columns
 * that can be packed: it is then computed as its expression stands. */
static Node *coded_columns(Graph *graph, const Node *stage) {
    Context *context = graph->context;
    Contraction contraction;
    if (!stage_plan(stage, PLAN_CODED) || !find_contraction(context, stage, stage_reduce(stage), &contraction))
        return NULL;
    Node *load = graph_largest_load(graph, contraction.factors[RIGHT]), *columns = contraction.own_axes[RIGHT];
    return columns->count && can_pack(graph, stage, load) ? columns : NULL;
}

Node *choose_vector_axis(Graph *graph, const Value *value) {
    Context *context = graph->context;
    const Node *stage = value->stage, *reduced = stage_reduce_axes(context, stage);
    StageCosts costs = {graph, value, stage_reduce(stage), .loads = loads_in(context, stage_value(stage))};
    costs.lanes = graph->machine->is_gpu ? WARP_LANES : stage_lanes(graph->machine, stage);
    costs.results = estimate_points(context, stage_axes(stage));
    costs.depth = estimate_points(context, reduced);
    AxisChoice best = {NULL, INFINITY};
    Node *columns = coded_columns(graph, stage);
    if (!columns)
        consider_axes(&costs, reduced, false, &best);
    if (value->traits.is_slight && best.axis)
        return best.axis;
    if (value->traits.is_gate)
        columns = MAKE(context, NODE_LIST, item_of(stage_axes(stage), -1));
    consider_axes(&costs, columns ? columns : stage_axes(stage), true, &best);
    return best.axis;
}

/* Whether it is a depthwise window whose vectors run along the image. A product's tile would reuse none of its
 * loads. */
static bool is_sliding_window(Context *context, const Product *product) {
    NodeList loads = loads_in(context, product->panel);
    const Node *axes = reduce_axes(product->reduce);
    if (product->row_axis || loads.count != 1 || axes->count < 2)
        return false;
    /* A strided one is better off in a single row of vectors, if those can be fitted to the image. */
    if (!is_contiguous(context, loads.items[0], product->column_axis) && !axis_extent(product->column_axis)->variables)
        return false;
    NODE_FOR_EACH (axis, axes)
        if (is_contiguous(context, loads.items[0], *axis))
            return true;
    return false;
}

void plan_product(Graph *graph, Value *value) {
    Context *context = graph->context;
    Node *stage = value->stage;
    if (graph->machine->is_gpu ? stage_plan(stage, PLAN_CODED) : coded_columns(graph, stage))
        return;
    stage = value->stage = stage_with_codes(context, stage, NULL);
    Contraction contraction;
    if (!find_contraction(context, stage, stage_reduce(stage), &contraction))
        return;
    stage = stage_with_dot(context, stage, contraction_dot(graph->machine, &contraction));
    Product product;
    bool has_matrices = contraction.own_axes[LEFT]->count && contraction.own_axes[RIGHT]->count;
    if ((graph->machine->is_gpu && has_matrices) ||
        (stage_is_product(context, stage, &product) && !is_sliding_window(context, &product)))
        value->stage = stage;
}

/* Finds the values that go band by band together. A chain grows backwards from its end. Each member's loads say
 * which rows of their sources one band needs, and a source joins if only members read it. For two convolutions with
 * 3x3 windows:
 *
 *     z = conv(y)    rows 64 p     .. 64 p + 63
 *     y = conv(x)    rows 64 p - 1 .. 64 p + 64
 *     x              rows 64 p - 2 .. 64 p + 65
 *
 * Windows make the run of rows longer at each step back, and neighbouring bands compute the extra rows twice. So a
 * chain stops before that costs much. */
#include "core/plan/bands/chain.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/product.h"
#include "core/support/integer.h"

/* Readers and rows */

static bool uses_any(Context *context, Node *index, const Node *axes) {
    NODE_FOR_EACH (axis, axes)
        if (node_uses(context, index, *axis))
            return true;
    return false;
}

/* The first of the value's long dimensions whose axis an index of one of its loads follows; or -1. */
static int dimension_behind(const Graph *graph, const Value *value, Node *index) {
    Context *context = graph->context;
    const Node *axes = value->stage->operands[STAGE_INDICES];
    for (size_t i = 0; i < axes->count; i++) {
        Node *axis = axes->operands[i];
        if (axis->kind == NODE_VARIABLE && node_uses(context, index, axis) &&
            estimate_rows(graph, axis_extent(axis)) >= FEWEST_BAND_ROWS)
            return (int)i;
    }
    return -1;
}

static int find_row_dimension(const Graph *graph, const Map *usages, const Value *value, const Node *load) {
    Context *context = graph->context;
    const ValueUsage *source = map_get(usages, graph_source(graph, load));
    const Node *window = stage_reduce_axes(context, value->stage);
    for (size_t i = LOAD_INDICES; i < load->count; i++) {
        bool slides = uses_any(context, load->operands[i], window) && !count_divisions(context, load->operands[i]);
        bool counts_rows = slides || (source && (int)i - LOAD_INDICES == source->row_dimension);
        int dimension = counts_rows ? dimension_behind(graph, value, load->operands[i]) : -1;
        if (dimension >= 0)
            return dimension;
    }
    return -1;
}

Map find_value_usages(Graph *graph) {
    Arena *arena = graph->context->arena;
    Map usages = {.arena = arena}, readers = graph_find_readers(graph);
    LIST_FOR_EACH (step, &graph->steps) {
        const Value *value = step->value;
        if (!value)
            continue;
        ValueUsage usage = {.readers = readers_of(&readers, value).count, .row_dimension = -1};
        NodeList loads = loads_in(graph->context, stage_value(value->stage));
        for (size_t i = 0; i < loads.count && usage.row_dimension < 0; i++)
            usage.row_dimension = find_row_dimension(graph, &usages, value, loads.items[i]);
        map_put(&usages, value, arena_copy(arena, &usage, sizeof usage));
    }
    return usages;
}

/* Growing */

/* Works out the rows that one load needs. The dimension is -1 if they are the same in all bands. False if they are
 * no run of rows. */
static bool read_demand(Context *context, const Node *load, Node *position, Demand *demand) {
    *demand = (Demand){.dimension = -1};
    for (size_t i = LOAD_INDICES; i < load->count; i++) {
        Node *index = load->operands[i];
        if (!node_uses(context, index, position))
            continue;
        const Node *step = index->summary ? NULL : stride_of(context, index, position);
        if (demand->dimension >= 0 || !node_is(step, NODE_INTEGER) || step->value.integer <= 0)
            return false;
        Bounds rows =
            bounds_of(context, simplify(context, node_replace(context, index, position, make_index(context, 0))));
        if (rows.low < INT32_MIN || rows.high > INT32_MAX)
            return false;
        int64_t high = integer_maximum(rows.high, rows.low + step->value.integer - 1);
        *demand =
            (Demand){.dimension = (int)i - LOAD_INDICES, .step = step->value.integer, .low = rows.low, .high = high};
    }
    return true;
}

static bool reads_runs_of_rows(Graph *graph, const Chain *chain, const Value *value, const NodeList *loads) {
    LIST_FOR_EACH (load, loads) {
        Demand demand;
        if (!read_demand(graph->context, *load, chain->unit, &demand))
            return false;
        /* Weights are packed for the whole of a product. */
        if (demand.dimension >= 0 && graph_source(graph, *load)->is_constant && value->stage->summary & HAS_REDUCE)
            return false;
        const Demand *known = map_get(&chain->demands, graph_source(graph, *load));
        if (known && (known->dimension != demand.dimension || known->step != demand.step))
            return false;
    }
    return true;
}

/* Returns how many values have a demand for the first time. */
static int add_demands(Graph *graph, Chain *chain, const NodeList *loads) {
    int added = 0;
    LIST_FOR_EACH (load, loads) {
        const Value *source = graph_source(graph, *load);
        Demand demand, *known = map_get(&chain->demands, source);
        read_demand(graph->context, *load, chain->unit, &demand);
        if (!known) {
            map_put(&chain->demands, source, known = arena_copy(graph->context->arena, &demand, sizeof demand));
            added += source->stage != NULL;
        }
        chain->has_failed |= known->dimension != demand.dimension || known->step != demand.step;
        known->low = integer_minimum(known->low, demand.low);
        known->high = integer_maximum(known->high, demand.high);
        known->readers++;
    }
    return added;
}

static WalkStep find_division(void *state, Node *node) {
    (void)state;
    return node_divides_integers(node) && node->operands[BINARY_RIGHT]->kind != NODE_INTEGER ? WALK_ABORT
                                                                                             : WALK_CONTINUE;
}

/* Rows past the edges are computed from zeros, which must not fail the call. */
static bool can_be_member(Context *context, const Value *value, const Value *end, int dimension) {
    bool is_plain =
        !value->is_constant && !value->traits.is_irregular && !value->is_borrowed && !value->traits.is_inflated;
    if (!is_plain || value->segment != end->segment || dimension < 0)
        return false;
    bool has_rows = item_of(value->stage->operands[STAGE_INDICES], dimension)->kind == NODE_VARIABLE;
    bool cannot_fail =
        !(value->stage->summary & HAS_REQUIRE) && node_walk(context, stage_value(value->stage), find_division, NULL);
    return has_rows && cannot_fail && stage_is_rectangular(context, value->stage);
}

/* An epilogue is judged like the reduction before it, so that they stay together. */
static bool repeats_little(const Chain *chain, const Value *value, const Demand *demand) {
    int64_t share = demand->step * least_band_units(chain), extra = demand->high - demand->low + 1 - demand->step;
    return extra * (value->traits.may_be_epilogue ? ROWS_PER_EXTRA_ROW : 1) <= share;
}

static Node *row_at(Node *position, const Demand *demand, Node *row) {
    return PLUS(PLUS(TIMES(position, demand->step), demand->low), row);
}

Node *band_row(const Chain *chain, const Demand *demand, Node *row) {
    return row_at(chain->bands.position, demand, row);
}

Node *band_rows(const Chain *chain, const Demand *demand, const char *name) {
    Context *context = chain->unit->context;
    Node *rows = PLUS(TIMES(MINUS(chain->bands.stride, 1), demand->step), demand->high - demand->low + 1);
    return make_axis(context, name, simplify(context, rows));
}

/* Makes the value a member if its loads allow that. Returns how many values have a demand for the first time. */
static int try_member(Graph *graph, Chain *chain, Value *value, Demand *demand) {
    Context *context = graph->context;
    Node *axis = item_of(value->stage->operands[STAGE_INDICES], demand->dimension);
    Node *row = make_axis(context, axis->name, make_index(context, demand->high - demand->low + 1));
    Node *in_unit = node_replace(context, stage_value(value->stage), axis, row_at(chain->unit, demand, row));
    NodeList loads = loads_in(context, simplify(context, in_unit));
    bool keeps_loads =
        loads.count == loads_in(context, stage_value(value->stage)).count; /* Readers are counted by them. */
    if (!keeps_loads || !reads_runs_of_rows(graph, chain, value, &loads))
        return 0;
    demand->row = band_rows(chain, demand, axis->name);
    Node *in_band = node_replace(context, stage_value(value->stage), axis, band_row(chain, demand, demand->row));
    demand->expression = simplify(context, in_band);
    LIST_PUSH(context->arena, &chain->members, value);
    return add_demands(graph, chain, &loads);
}

static bool is_dense_product(Context *context, const Node *stage) {
    Contraction product;
    return find_contraction(context, stage, stage_reduce(stage), &product) && product.own_axes[LEFT]->count &&
           product.own_axes[RIGHT]->count;
}

/* Bands save memory only if the chain stores something between its members: the result of a first reduction, or what
 * a dense product sets aside. */
static bool is_worth_cutting(const Graph *graph, const Chain *chain) {
    Context *context = graph->context;
    bool has_large_member = false;
    int stored = 0;
    LIST_FOR_EACH (member, &chain->members) {
        has_large_member |= is_large(graph, *member);
        stored += (stage_reduce((*member)->stage) != NULL) + is_dense_product(context, (*member)->stage);
    }
    return has_large_member && stored >= 2 && !chain->has_failed;
}

Chain *find_chain(Graph *graph, const Map *usages, size_t last_step) {
    Context *context = graph->context;
    Value *end = graph->steps.items[last_step].value;
    const ValueUsage *usage = map_get(usages, end);
    if (usage->is_banded || !can_be_member(context, end, end, usage->row_dimension))
        return NULL;
    const Node *shape = buffer_shape(end->buffer);
    Node *height = item_of(shape, usage->row_dimension);
    /* Signals are mostly short, and their windows wide. */
    bool is_signal = value_size(context, end)->variables && usage->row_dimension + 1 == (int)shape->count;
    Chain *chain = ARENA_NEW(context->arena, Chain, 1);
    chain->demands.arena = context->arena;
    int64_t unit = is_signal ? 0 : divide_rows(graph, chain, height);
    if (!unit)
        return NULL;
    Demand first = {.dimension = usage->row_dimension, .step = unit, .high = unit - 1};
    Demand *own = arena_copy(context->arena, &first, sizeof first);
    map_put(&chain->demands, end, own);
    int pending = try_member(graph, chain, end, own);
    for (size_t i = last_step; pending && i-- > 0;) {
        Value *value = graph->steps.items[i].value;
        Demand *demand = value ? map_get(&chain->demands, value) : NULL;
        if (!demand)
            continue;
        pending--;
        bool is_private = !value->is_pinned && demand->readers == ((const ValueUsage *)map_get(usages, value))->readers;
        if (is_private && can_be_member(context, value, end, demand->dimension) && repeats_little(chain, value, demand))
            pending += try_member(graph, chain, value, demand);
    }
    return is_worth_cutting(graph, chain) ? chain : NULL;
}

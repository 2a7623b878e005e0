/* Finds the values that go band by band together. A chain grows backwards from its end: each member's loads say which
 * rows of their sources one band needs, and a source joins if only members read it. Windows make the run of rows longer
 * at each step back, and neighbouring bands compute those rows twice, so a chain stops before that costs much. */
#include "core/plan/bands/chain.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/support/integer.h"

enum {
    LARGE_BYTES = 32 << 20, /* A tensor of this size does not stay in any cache. */
    FEWEST_BANDS = 4,
    MOST_BANDS = 16,
    FEWEST_BAND_ROWS = 64,
    ROW_MULTIPLE = 4,        /* Of Winograd's tiles, and of the usual enlargements. */
    ROWS_PER_EXTRA_ROW = 16, /* Of those that are computed twice. */
};

/* Surveying */

static bool uses_any(Context *context, Node *index, const Node *axes) {
    NODE_FOR_EACH (axis, axes)
        if (node_uses(context, index, *axis))
            return true;
    return false;
}

/* The first of the value's long dimensions whose axis an index of one of its loads follows; or -1. */
static int dimension_behind(Context *context, const Value *value, Node *index) {
    const Node *axes = value->stage->operands[STAGE_INDICES];
    for (size_t i = 0; i < axes->count; i++) {
        Node *axis = axes->operands[i];
        if (axis->kind == NODE_VARIABLE && node_uses(context, index, axis) &&
            least_size(context, axis_extent(axis)) >= FEWEST_BAND_ROWS)
            return (int)i;
    }
    return -1;
}

static int find_row_dimension(Context *context, const Value *value, const Node *load, const ValueUsage *source) {
    const Node *window = stage_reduce_axes(context, value->stage);
    for (size_t i = LOAD_INDICES; i < load->count; i++) {
        bool slides = uses_any(context, load->operands[i], window) && !count_divisions(context, load->operands[i]);
        bool counts_rows = slides || (int)i - LOAD_INDICES == source->row_dimension;
        int dimension = counts_rows ? dimension_behind(context, value, load->operands[i]) : -1;
        if (dimension >= 0)
            return dimension;
    }
    return -1;
}

static ValueUsage *survey_of(Graph *graph, Map *surveys, const Value *value) {
    ValueUsage *survey = map_get(surveys, value);
    if (!survey)
        map_put(surveys, value,
                survey = arena_copy(graph->context->arena, &(ValueUsage){.row_dimension = -1}, sizeof *survey));
    return survey;
}

Map survey_values(Graph *graph) {
    Map surveys = {.arena = graph->context->arena};
    LIST_FOR_EACH (step, &graph->steps) {
        if (!step->value)
            continue;
        ValueUsage *own = survey_of(graph, &surveys, step->value);
        NodeList loads = loads_in(graph->context, stage_value(step->value->stage));
        LIST_FOR_EACH (load, &loads) {
            ValueUsage *source = survey_of(graph, &surveys, graph_source(graph, *load));
            source->readers++;
            if (own->row_dimension < 0)
                own->row_dimension = find_row_dimension(graph->context, step->value, *load, source);
        }
    }
    return surveys;
}

bool is_large(Context *context, const Value *value) {
    const Node *size = value_size(context, value);
    return size->kind == NODE_INTEGER && size->value.integer >= LARGE_BYTES / dtype_bytes(value->buffer->dtype);
}

/* Growing */

/* What one load needs. The dimension is -1 if it is the same in all bands. False if it is no run of rows. */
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
        *demand = (Demand){
            .dimension = (int)i - LOAD_INDICES, .step = step->value.integer, .low = rows.low, .high = rows.high};
    }
    return true;
}

static bool reads_runs_of_rows(Graph *graph, const Chain *chain, const Value *value, const NodeList *loads) {
    LIST_FOR_EACH (load, loads) {
        Demand demand;
        if (!read_demand(graph->context, *load, chain->bands.position, &demand))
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
        read_demand(graph->context, *load, chain->bands.position, &demand);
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
    return is_plain && value->segment == end->segment && value_size(context, value)->kind == NODE_INTEGER &&
           dimension >= 0 && item_of(value->stage->operands[STAGE_INDICES], dimension)->kind == NODE_VARIABLE &&
           !(value->stage->summary & HAS_REQUIRE) && stage_is_rectangular(context, value->stage) &&
           node_walk(context, stage_value(value->stage), find_division, NULL);
}

/* An epilogue is judged like the reduction before it, so that they stay together. */
static bool repeats_little(const Chain *chain, const Value *value, const Demand *demand) {
    int64_t share = demand->step * chain->bands.stride, extra = demand->high - demand->low + 1 - share;
    return extra * (value->traits.may_be_epilogue ? ROWS_PER_EXTRA_ROW : 1) <= share;
}

/* Returns what `add_demands` does. */
static int try_member(Graph *graph, Chain *chain, Value *value, Demand *demand) {
    Context *context = graph->context;
    Node *axis = item_of(value->stage->operands[STAGE_INDICES], demand->dimension);
    Node *row = make_axis(context, axis->name, make_index(context, demand->high - demand->low + 1));
    Node *expression = node_replace(context, stage_value(value->stage), axis, band_row(chain, demand, row));
    expression = simplify(context, expression);
    NodeList loads = loads_in(context, expression);
    bool keeps_loads =
        loads.count == loads_in(context, stage_value(value->stage)).count; /* Readers are counted by them. */
    if (!keeps_loads || !reads_runs_of_rows(graph, chain, value, &loads))
        return 0;
    demand->row = row;
    demand->expression = expression;
    LIST_PUSH(context->arena, &chain->members, value);
    return add_demands(graph, chain, &loads);
}

Node *band_row(const Chain *chain, const Demand *demand, Node *row) {
    return PLUS(PLUS(TIMES(chain->bands.position, demand->step), demand->low), row);
}

/* The last band steps back over its neighbour, so a position counts the rows in units that divide both. */
static Demand cut_end(Context *context, Chain *chain, int dimension, int64_t height) {
    int64_t count = integer_minimum(height / FEWEST_BAND_ROWS, MOST_BANDS), rows;
    for (;; count--) {
        rows = integer_ceiling_divide(height, count * ROW_MULTIPLE) * ROW_MULTIPLE;
        if (count == FEWEST_BANDS || integer_floor_modulo(-height, rows) * 3 * ROWS_PER_EXTRA_ROW <= height)
            break;
    }
    int64_t unit = integer_common_divisor(rows, height), last = (height - rows) / unit;
    chain->bands = (Bands){make_axis(context, "band", make_index(context, last + 1)), rows / unit};
    return (Demand){.dimension = dimension, .step = unit, .high = rows - 1};
}

static bool is_worth_cutting(Context *context, const Chain *chain) {
    bool has_large_member = false, has_reduction = false;
    LIST_FOR_EACH (member, &chain->members) {
        has_large_member |= is_large(context, *member);
        has_reduction |= (*member)->stage->summary & HAS_REDUCE;
    }
    return has_large_member && has_reduction && !chain->has_failed;
}

Chain *find_chain(Graph *graph, const Map *surveys, size_t last_step) {
    Context *context = graph->context;
    Value *end = graph->steps.items[last_step].value;
    const ValueUsage *survey = map_get(surveys, end);
    if (survey->is_banded || !can_be_member(context, end, end, survey->row_dimension))
        return NULL;
    int64_t height = estimate_size(context, item_of(buffer_shape(end->buffer), survey->row_dimension));
    if (height < (int64_t)FEWEST_BANDS * FEWEST_BAND_ROWS || height > INT32_MAX)
        return NULL;
    Chain *chain = ARENA_NEW(context->arena, Chain, 1);
    chain->demands.arena = context->arena;
    Demand first = cut_end(context, chain, survey->row_dimension, height),
           *own = arena_copy(context->arena, &first, sizeof first);
    map_put(&chain->demands, end, own);
    int pending = try_member(graph, chain, end, own);
    for (size_t i = last_step; pending && i-- > 0;) {
        Value *value = graph->steps.items[i].value;
        Demand *demand = value ? map_get(&chain->demands, value) : NULL;
        if (!demand)
            continue;
        pending--;
        bool is_private =
            !value->is_pinned && demand->readers == ((const ValueUsage *)map_get(surveys, value))->readers;
        if (is_private && can_be_member(context, value, end, demand->dimension) && repeats_little(chain, value, demand))
            pending += try_member(graph, chain, value, demand);
    }
    return is_worth_cutting(context, chain) ? chain : NULL;
}

/* The gates of a recurrent cell are equal parts of one product, and each unit of the state needs one column of every
 * part. This cuts the product and the stages that follow it into blocks of units, so that they make one kernel. A task
 * then takes one block from the weights to the new state, and a thread reads the same weights on every step:
 *
 *     s[b, c] = sum(k: h[b, k] * w[k, c])           s[u, b, g, j] = sum(k: h[b, k] * w[k, 64 * g + 16 * u + j])
 *     y[b, i] = f(s[b, i], s[b, 64 + i], ...)  =>   y[b, 16 * u + j] = f(s[u, b, 0, j], s[u, b, 1, j], ...)
 *
 * The last block steps back over its neighbour. */
#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"
#include "core/plan/product/product.h"
#include "core/support/integer.h"

/* Two parts are a gated feed-forward layer, whose many rows are better taken in blocks. */
enum { FEWEST_GATES = 3 };

/* What is done to a value. Its last axis has `gates` parts of `units` each. */
typedef struct {
    int64_t units, gates;
    Value *sums; /* With several gates: the value that takes its place. */
} GateCut;

typedef struct {
    Graph *graph;
    Map readers; /* From `graph_find_readers`. */
    Map cuts;
    Node *block, *gate, *column, *rows; /* Of the stage in hand. The rows are a LIST. */
} GateCutter;

/* The extent of the last axis, if the value has such a fixed one and its stage can be rearranged; or else 0. */
static int64_t count_columns(const Value *value) {
    bool is_regular = !value->is_constant && !value->traits.is_irregular && !value->traits.is_ragged;
    bool has_free_layout = !value->band.whole && value->role == VALUE_ORDINARY && !value->stage->operands[STAGE_PLAN];
    const Node *axes = stage_axes(value->stage);
    const Node *extent = is_regular && has_free_layout && axes->count ? axis_extent(item_of(axes, -1)) : NULL;
    return node_is(extent, NODE_INTEGER) ? extent->value.integer : 0;
}

static Node *row_axes(const Value *value) {
    return items_slice(stage_axes(value->stage), 0, (int)stage_axes(value->stage)->count - 1);
}

/* How far past its reader's own column a load of the source lies, in the reader's own row; -1 if it lies elsewhere. */
static int64_t column_offset(Context *context, const Value *reader, const Value *source, const Node *load) {
    const Node *own = stage_axes(reader->stage), *theirs = stage_axes(source->stage);
    if (extents_of(context, row_axes(reader)) != extents_of(context, row_axes(source)))
        return -1;
    Node *point = source->stage->operands[STAGE_INDICES], *shape = buffer_shape(source->buffer);
    point = node_substitute(context, point, theirs->operands, own->operands, own->count);
    Node *read = flatten_indices(context, shape, load->operands + LOAD_INDICES);
    const Node *offset = simplify(context, MINUS(read, flatten_indices(context, shape, point->operands)));
    return offset->kind == NODE_INTEGER ? offset->value.integer : -1;
}

/* Whether each load of the source is at the reader's own point of some part. */
static bool reads_own_units(Graph *graph, const Value *reader, const Value *source) {
    int64_t columns = count_columns(reader), all = count_columns(source);
    NodeList loads = loads_in(graph->context, stage_value(reader->stage));
    LIST_FOR_EACH (load, &loads) {
        if (graph_source(graph, *load) != source)
            continue;
        int64_t offset = columns ? column_offset(graph->context, reader, source, *load) : -1;
        if (offset < 0 || offset % columns || offset + columns > all)
            return false;
    }
    return true;
}

/* Finding */

static void set_cut(GateCutter *cutter, const Value *value, int64_t units) {
    GateCut cut = {.units = units, .gates = count_columns(value) / units};
    map_put(&cutter->cuts, value, arena_copy(cutter->graph->context->arena, &cut, sizeof cut));
}

/* The units in which all of a product's readers take it; 0 if they do not. A reader may be another such product. */
static int64_t count_units(const GateCutter *cutter, const Value *product) {
    Values readers = readers_of(&cutter->readers, product);
    int64_t units = 0;
    for (size_t i = 0; i < readers.count; i++) {
        const Value *reader = readers.items[i];
        const GateCut *cut = map_get(&cutter->cuts, reader);
        int64_t own = cut ? cut->units : reader->stage->summary & HAS_REDUCE ? 0 : count_columns(reader);
        if (!own || (units && own != units) || !reads_own_units(cutter->graph, reader, product))
            return 0;
        units = own;
    }
    return units;
}

/* Blocks want their weights in panels. One that is an argument is packed only once if the body is a loop's. */
static bool is_product_by_weights(Graph *graph, const Value *value) {
    Contraction product;
    if (!find_contraction(graph->context, value->stage, stage_reduce(value->stage), &product))
        return false;
    Side side = node_index_of(product.own_axes[LEFT], item_of(stage_axes(value->stage), -1)) >= 0 ? LEFT : RIGHT;
    const Node *weights = graph_largest_load(graph, product.factors[side]);
    return weights && (graph_source(graph, weights)->is_constant || graph->inner_result);
}

static void find_gates(GateCutter *cutter, const Value *value) {
    int64_t columns = count_columns(value);
    bool is_product = columns && !value->is_pinned && is_product_by_weights(cutter->graph, value);
    int64_t units = is_product ? count_units(cutter, value) : 0;
    if (!units || columns % units || columns / units < FEWEST_GATES)
        return;
    set_cut(cutter, value, units);
    Values readers = readers_of(&cutter->readers, value);
    LIST_FOR_EACH (reader, &readers)
        set_cut(cutter, *reader, units);
}

/* What only works on a new state, point by point, joins the kernel too. */
static void find_followers(GateCutter *cutter, const Value *value) {
    const GateCut *cut = map_get(&cutter->cuts, value);
    bool is_state = cut && cut->units && cut->gates == 1;
    Values readers = is_state ? readers_of(&cutter->readers, value) : (Values){0};
    for (size_t i = 0; i < readers.count; i++) {
        const Value *reader = readers.items[i];
        bool is_pointwise = !(reader->stage->summary & HAS_REDUCE) && count_columns(reader) == cut->units;
        if (is_pointwise && reads_own_units(cutter->graph, reader, value))
            set_cut(cutter, reader, cut->units);
    }
}

/* Cutting */

/* Two vectors make a good tile. All CPUs of a library must agree, since they share the packed weights. */
static int64_t choose_block(const Machine *machine, int64_t units) {
    int64_t two_vectors = 2 * machine->vector_bytes / (int64_t)sizeof(float);
    return integer_minimum(units, integer_maximum(machine->common ? 0 : two_vectors, SHARED_COLUMNS));
}

typedef struct {
    const GateCutter *cutter;
    const Value *reader;
} GateReader;

static Node *read_gate(void *state, Node *load) {
    const GateReader *reading = state;
    const GateCutter *cutter = reading->cutter;
    Context *context = cutter->graph->context;
    const Value *source = graph_source(cutter->graph, load);
    const GateCut *cut = map_get(&cutter->cuts, source);
    if (!cut || !cut->sums)
        return load;
    Node *gate = PLUS(cutter->gate, column_offset(context, reading->reader, source, load) / cut->units);
    const Node *indices = items_join(MAKE(context, NODE_LIST, cutter->block), cutter->rows);
    indices = items_join(indices, MAKE(context, NODE_LIST, gate, cutter->column));
    return make_load(context, cut->sums->buffer, indices->operands, indices->count);
}

/* The stage, still with its own axes, in terms of the cutter's new ones. */
static Node *in_blocks(GateCutter *cutter, const Value *value, const GateCut *cut) {
    Context *context = cutter->graph->context;
    int64_t width = choose_block(cutter->graph->machine, cut->units);
    cutter->block =
        graph_axis(cutter->graph, "block", 0, make_index(context, integer_ceiling_divide(cut->units, width)));
    cutter->gate = graph_axis(cutter->graph, "gate", 0, make_index(context, cut->gates));
    cutter->column = graph_axis(cutter->graph, "unit", 0, make_index(context, width));
    cutter->rows = row_axes(value);
    Node *first = LEAST(TIMES(cutter->block, width), cut->units - width);
    Node *position = simplify(context, PLUS(PLUS(TIMES(cutter->gate, cut->units), first), cutter->column));
    Node *expression = rewrite_loads(context, stage_value(value->stage), read_gate, &(GateReader){cutter, value});
    Node *parts = MAKE(context, NODE_LIST, value->stage->operands[STAGE_INDICES], expression);
    parts = simplify(context, node_replace(context, parts, item_of(stage_axes(value->stage), -1), position));
    Node *stage = node_with(context, value->stage, STAGE_INDICES, item_of(parts, 0));
    return node_with(context, stage, STAGE_VALUE, item_of(parts, 1));
}

/* Returns the value that stands for it. Those that are cut into blocks keep their layouts, but for the products. */
static Value *cut_value(GateCutter *cutter, Value *value, GateCut *cut) {
    Context *context = cutter->graph->context;
    Node *stage = in_blocks(cutter, value, cut);
    Node *axes = items_join(MAKE(context, NODE_LIST, cutter->block), cutter->rows);
    axes = items_join(axes, cut->gates > 1 ? MAKE(context, NODE_LIST, cutter->gate, cutter->column)
                                           : MAKE(context, NODE_LIST, cutter->column));
    Value *blocks = graph_add_stage(cutter->graph, value, axes, stage_value(stage));
    if (cut->gates > 1) {
        blocks->stage = stage_with_plan(context, blocks->stage, PLAN_BATCH, make_bool(context, true));
        return cut->sums = blocks;
    }
    value->stage = node_with(context, stage, STAGE_AXES, stage_axes(blocks->stage));
    return value;
}

void cut_gates(Graph *graph) {
    if (graph->machine->is_gpu)
        return;
    GateCutter cutter = {graph, graph_find_readers(graph), .cuts.arena = graph->context->arena};
    for (size_t i = graph->steps.count; i-- > 0;)
        if (graph->steps.items[i].value)
            find_gates(&cutter, graph->steps.items[i].value);
    LIST_FOR_EACH (step, &graph->steps) {
        GateCut *cut = step->value ? map_get(&cutter.cuts, step->value) : NULL;
        if (cut) {
            find_followers(&cutter, step->value);
            step->value = cut_value(&cutter, step->value, cut);
            step->value->traits.is_gate = cut->units > 1;
        }
    }
}

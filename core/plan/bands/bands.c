/* A large image goes through a chain of convolutions one band of rows at a time, so the values inside the chain, and
 * whatever their algorithms set aside, take only a band's memory. Each becomes a value of that size, and the last
 * writes its rows into the whole. The exporter then calls the chain's kernels once for each band:
 *
 *     y = conv(conv(x))   becomes   for each band:  a = x[first - 2 : end + 2];  b = conv(a);  y[first : end] = conv(b)
 *
 * Rows past the image's edges are zero where they enter the chain. What is computed from them reaches no result, since
 * the stages still test their padding against the whole image. */
#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/bands/chain.h"

typedef struct {
    Graph *graph;
    const Chain *chain;
    Steps *steps;
} Cutter;

/* A LIST with an axis for each dimension of the value: its stage's if it has one, and `row` for the rows. */
static Node *band_axes(Context *context, const Value *value, const Demand *demand, Node *row) {
    NodeList axes = {0};
    NODE_FOR_EACH (size, buffer_shape(value->buffer)) {
        Node *own = demand->expression ? item_of(value->stage->operands[STAGE_INDICES], (int)axes.count) : NULL;
        Node *axis = node_is(own, NODE_VARIABLE) ? own : make_axis(context, "i", *size);
        LIST_PUSH(context->arena, &axes, (int)axes.count == demand->dimension ? row : axis);
    }
    return make_list(context, LIST_ITEMS(&axes));
}

/* The band of a value from outside the chain. */
static Value *add_entry(const Cutter *cutter, const Value *source, const Demand *demand) {
    Context *context = cutter->graph->context;
    Node *row = band_rows(cutter->chain, demand, "row");
    Node *axes = band_axes(context, source, demand, row),
         *whole_row = simplify(context, band_row(cutter->chain, demand, row));
    const Node *indices = node_with(context, axes, (size_t)demand->dimension, whole_row);
    Node *is_inside = INSIDE(whole_row, item_of(buffer_shape(source->buffer), demand->dimension));
    Node *element = IF_THEN_ELSE(is_inside, make_load(context, source->buffer, indices->operands, indices->count), 0);
    Value *entry = graph_add_stage(cutter->graph, cutter->chain->members.items[0], axes, element);
    LIST_PUSH(context->arena, cutter->steps, (Step){.value = entry});
    return entry;
}

static Node *read_band(void *state, Node *load) {
    const Cutter *cutter = state;
    Context *context = cutter->graph->context;
    const Value *source = graph_source(cutter->graph, load);
    Demand *demand = map_get(&cutter->chain->demands, source);
    if (demand->dimension < 0)
        return load;
    if (!demand->band)
        demand->band = add_entry(cutter, source, demand);
    size_t place = LOAD_INDICES + (size_t)demand->dimension;
    Node *row = MINUS(load->operands[place], band_row(cutter->chain, demand, make_index(context, 0)));
    return node_with(context, node_with(context, load, place, simplify(context, row)), LOAD_BUFFER,
                     demand->band->buffer);
}

static Value *add_band(Cutter *cutter, const Value *member) {
    Context *context = cutter->graph->context;
    Demand *demand = map_get(&cutter->chain->demands, member);
    Node *expression = rewrite_loads(context, demand->expression, read_band, cutter);
    Value *band = graph_add_stage(cutter->graph, member, band_axes(context, member, demand, demand->row), expression);
    Node *buffer = band->buffer, *stage = band->stage;
    *band = *member;
    band->buffer = buffer;
    band->stage = stage;
    LIST_PUSH(context->arena, cutter->steps, (Step){.value = band});
    return demand->band = band;
}

static void cut_chain(Graph *graph, Chain *chain, Steps *steps) {
    Context *context = graph->context;
    Cutter cutter = {graph, chain, steps};
    for (size_t i = chain->members.count; i-- > 0;)
        check_sizes(context, chain->members.items[i], steps);
    Node *binding = bind_stride(graph, chain);
    if (binding)
        LIST_PUSH(context->arena, steps, (Step){.statement = binding});
    LIST_PUSH(context->arena, steps,
              (Step){.statement = make_node(context, NODE_SEQUENCE, NULL, 0), .bands = &chain->bands});
    for (size_t i = chain->members.count; i-- > 1;)
        add_band(&cutter, chain->members.items[i]);
    Value *whole = chain->members.items[0], *last = add_band(&cutter, whole);
    const Demand *demand = map_get(&chain->demands, whole);
    Node *zero = make_index(context, 0), *origin = items_repeat(zero, (int)buffer_shape(whole->buffer)->count);
    last->band.origin = node_with(context, origin, (size_t)demand->dimension, band_row(chain, demand, zero));
    last->band.whole = whole;
    whole->stage = NULL;
}

static bool has_large_value(const Graph *graph) {
    LIST_FOR_EACH (step, &graph->steps)
        if (step->value && !step->value->is_constant && is_large(graph, step->value))
            return true;
    return false;
}

void cut_into_bands(Graph *graph) {
    if (graph->machine->is_gpu || !has_large_value(graph))
        return;
    Arena *arena = graph->context->arena;
    Map usages = find_value_usages(graph);
    Steps old = graph->steps;
    Chain **chains = ARENA_NEW(arena, Chain *, old.count);
    for (size_t i = old.count; i-- > 0;) {
        chains[i] = old.items[i].value ? find_chain(graph, &usages, i) : NULL;
        for (size_t j = 0; chains[i] && j < chains[i]->members.count; j++)
            ((ValueUsage *)map_get(&usages, chains[i]->members.items[j]))->is_banded = true;
    }
    graph->steps = (Steps){0};
    for (size_t i = 0; i < old.count; i++) {
        const ValueUsage *usage = old.items[i].value ? map_get(&usages, old.items[i].value) : NULL;
        if (chains[i])
            cut_chain(graph, chains[i], &graph->steps);
        else if (!usage || !usage->is_banded)
            LIST_PUSH(arena, &graph->steps, old.items[i]);
    }
}

/* Keeps the work of translating a model in proportion to the model.
 *
 * Two things multiply that work. A call of a local function is expanded, so thirty functions that each call the next
 * twice make a billion nodes. That is counted beforehand, once for each function. And a Loop or an If tries its graph
 * several times to learn its types, so each level of nesting can double the work. That shows only on the way, so the
 * translation has a budget of steps: one for each node and graph, and one for each of their inputs and outputs. */
#include "core/onnx/reader.h"

enum { FREE_STEPS = 100000, STEPS_PER_ENTRY = 32 };

typedef struct {
    Context *context;
    OnnxTable *table;
    Map expanded; /* From a function to its OnnxBulk, with that of the calls in it. */
    int depth;
} BulkCounter;

static void add_calls(BulkCounter *counter, const OnnxOpsets *opsets, const OnnxGraph *graph, OnnxBulk *total);

/* Calls that are nested too deep, or recurse, count too little here. The translation refuses them. */
static OnnxBulk expanded_bulk(BulkCounter *counter, const OnnxFunction *function) {
    OnnxBulk *bulk = map_get(&counter->expanded, function);
    if (!bulk) {
        bulk = arena_copy(counter->context->arena, &function->bulk, sizeof *bulk);
        map_put(&counter->expanded, function, bulk);
        add_calls(counter, &function->opsets, &function->graph, bulk);
    }
    return *bulk;
}

static void add_call(BulkCounter *counter, const OnnxNode *node, const OnnxFunction *function, OnnxBulk *total) {
    Context *context = counter->context;
    const char *limit = onnx_bulk_add(context->arena, total, expanded_bulk(counter, function));
    if (limit)
        diagnostics_fail(context->diagnostics, node->location,
                         "with its functions expanded, the model has more than %s", limit);
}

static void add_calls(BulkCounter *counter, const OnnxOpsets *opsets, const OnnxGraph *graph, OnnxBulk *total) {
    if (counter->depth > MOST_NESTED_GRAPHS)
        return;
    counter->depth++;
    LIST_FOR_EACH (node, &graph->nodes) {
        const OnnxFunction *function = onnx_table_find(counter->table, opsets, *node).function;
        if (function)
            add_call(counter, *node, function, total);
        LIST_FOR_EACH (attribute, &(*node)->attributes)
            if (attribute->graph)
                add_calls(counter, opsets, attribute->graph, total);
    }
    counter->depth--;
}

OnnxBudget onnx_budget(Context *context, OnnxTable *table, const OnnxModel *model) {
    OnnxBulk total = model->bulk;
    if (model->functions.count)
        add_calls(&(BulkCounter){context, table, .expanded.arena = context->arena}, &model->opsets, &model->graph,
                  &total);
    return (OnnxBudget){.steps_left = FREE_STEPS + STEPS_PER_ENTRY * total.entries};
}

void onnx_require_budget(const OnnxReader *reader) {
    if (reader->budget.is_spent)
        diagnostics_fail(
            reader->context->diagnostics, reader->budget.place,
            "finding the types in its loops and branches takes more than %d passes over the model; nest fewer of them",
            STEPS_PER_ENTRY);
}

void onnx_spend(OnnxReader *reader, size_t steps) {
    OnnxBudget *budget = &reader->budget;
    if (!budget->is_spent && steps > budget->steps_left)
        *budget = (OnnxBudget){.is_spent = true, .place = reader->context->location};
    onnx_require_budget(reader);
    budget->steps_left -= steps;
}

/* Lists the sizes of a function's arguments on which its workspace and its results' shapes depend. They are the
 * parameters of the header's functions that give those: `main(x: [n, 4], y: [n, m])` has the symbols n and m. */
#include "core/host/trace.h"
#include "core/ir/walk.h"

static WalkStep note_symbol(void *state, Node *node) {
    Trace *trace = state;
    if (node->kind != NODE_VARIABLE)
        return WALK_CONTINUE;
    size_t local = (size_t)trace_local_of(trace, node);
    if (local < trace->entry_symbols.count && !trace->entry_symbols.items[local])
        trace->entry_symbols.items[local] = node;
    return WALK_PRUNE;
}

/* For the header: a size that the script leaves unnamed is called after its place. */
static void name_sizes(Arena *arena, const ProgramSpec *parameter) {
    for (int axis = 0; axis < parameter->rank; axis++)
        if (parameter->sizes[axis]->kind == NODE_VARIABLE && parameter->sizes[axis]->name == UNNAMED_SYMBOL)
            parameter->sizes[axis]->name = text_format(arena, "%s_size_%d", parameter->name, axis);
}

void trace_list_symbols(Trace *trace) {
    ProgramFunction *function = trace->function;
    const Segment *first = trace->segments.items[0];
    for (size_t i = 0; i < function->parameter_count; i++) {
        name_sizes(trace->arena, &function->specs.items[i]);
        /* A scalar parameter is listed only if a size needs it. */
        trace->entry_symbols.items[function->specs.items[i].local + TENON_VALUE_DATA] = NULL;
    }
    LIST_FOR_EACH (storage, &first->storages)
        node_walk(trace->context, (*storage)->bytes, note_symbol, trace);
    LIST_FOR_EACH (definition, &first->definitions) {
        node_walk(trace->context, definition->symbol, note_symbol, trace);
        node_walk(trace->context, definition->value, note_symbol, trace);
    }
    LIST_FOR_EACH (result, &function->results)
        for (int i = 0; i < result->rank; i++)
            node_walk(trace->context, result->sizes[i], note_symbol, trace);
    for (size_t local = 0; local < trace->entry_symbols.count; local++)
        if (trace->entry_symbols.items[local])
            LIST_PUSH(trace->arena, &function->symbols,
                      (ProgramSymbol){trace->entry_symbols.items[local], (int32_t)local});
}

static WalkStep find_unlisted_symbol(void *state, Node *node) {
    const Trace *trace = state;
    if (node->kind != NODE_VARIABLE)
        return WALK_CONTINUE;
    size_t local = (size_t)trace_local_of(trace, node);
    return local < trace->entry_symbols.count && !trace->entry_symbols.items[local] ? WALK_ABORT : WALK_PRUNE;
}

bool trace_can_measure(Trace *trace, Node *expression) {
    return node_walk(trace->context, expression, find_unlisted_symbol, trace);
}

/* Puts a graph's nodes in an order in which they can run, and drops those that no output needs. A file that is in order
 * keeps its order; otherwise a node moves up to just before its first user:
 *
 *     y = Relu(h); unused = Neg(x); h = Conv(x, w)    becomes    h = Conv(x, w); y = Relu(h)
 *
 * A node needs its inputs, and whatever the graphs in its attributes capture. */
#include "core/onnx/file/decoder.h"

typedef struct {
    OnnxNode *node; /* NULL for a graph's input or initializer. */
    Strings needs;
    size_t needs_met;
    bool is_needed, is_begun, is_placed;
} Producer;

typedef LIST(Producer *) Producers;

typedef struct {
    Diagnostics *diagnostics;
    Arena *arena;
    OnnxGraph *graph;
    Map producers; /* By the names of values. */
    Producer given;
    Producers stack;
} Sorter;

static Producer *enlist(Sorter *sorter, OnnxNode *node) {
    Producer *producer = ARENA_NEW(sorter->arena, Producer, 1);
    producer->node = node;
    LIST_FOR_EACH (name, &node->inputs)
        if (**name)
            LIST_PUSH(sorter->arena, &producer->needs, *name);
    LIST_FOR_EACH (attribute, &node->attributes) {
        if (!attribute->graph)
            continue;
        graph_order(sorter->diagnostics, attribute->graph);
        LIST_FOR_EACH (name, &attribute->graph->captures)
            LIST_PUSH(sorter->arena, &producer->needs, *name);
    }
    LIST_FOR_EACH (name, &node->outputs) {
        if (**name && map_get_string(&sorter->producers, *name))
            diagnostics_fail(sorter->diagnostics, node->location, "'%s' is given a value twice", *name);
        map_put_string(&sorter->producers, *name, producer);
    }
    return producer;
}

static void need(Sorter *sorter, const char *name) {
    Producer *producer = map_get_string(&sorter->producers, name);
    if (!producer) {
        map_put_string(&sorter->producers, name, &sorter->given);
        LIST_PUSH(sorter->arena, &sorter->graph->captures, name);
    } else if (!producer->is_needed) {
        producer->is_needed = true;
        LIST_PUSH(sorter->arena, &sorter->stack, producer);
    }
}

static void mark_needed(Sorter *sorter) {
    LIST_FOR_EACH (output, &sorter->graph->outputs)
        need(sorter, output->name);
    while (sorter->stack.count) {
        const Producer *producer = sorter->stack.items[--sorter->stack.count];
        LIST_FOR_EACH (name, &producer->needs)
            need(sorter, *name);
    }
}

static void begin(Sorter *sorter, Producer *producer) {
    if (producer->is_placed)
        return;
    if (producer->is_begun)
        diagnostics_fail(sorter->diagnostics, producer->node->location,
                         "it needs its own result: the graph has a cycle");
    producer->is_begun = true;
    LIST_PUSH(sorter->arena, &sorter->stack, producer);
}

/* The search keeps its own stack, since a chain of nodes can be very long. */
static void place(Sorter *sorter, Producer *root) {
    for (begin(sorter, root); sorter->stack.count;) {
        Producer *top = sorter->stack.items[sorter->stack.count - 1];
        if (top->needs_met < top->needs.count) {
            begin(sorter, map_get_string(&sorter->producers, top->needs.items[top->needs_met++]));
            continue;
        }
        top->is_placed = true;
        sorter->stack.count--;
        LIST_PUSH(sorter->arena, &sorter->graph->nodes, top->node);
    }
}

void graph_order(Diagnostics *diagnostics, OnnxGraph *graph) {
    Arena *arena = diagnostics->arena;
    Sorter sorter = {diagnostics, arena, graph, {.arena = arena}, .given = {.is_needed = true, .is_placed = true}};
    LIST_FOR_EACH (input, &graph->inputs)
        map_put_string(&sorter.producers, input->name, &sorter.given);
    LIST_FOR_EACH (tensor, &graph->initializers)
        map_put_string(&sorter.producers, (*tensor)->name, &sorter.given);
    Producers all = {0};
    LIST_FOR_EACH (node, &graph->nodes)
        LIST_PUSH(arena, &all, enlist(&sorter, *node));
    mark_needed(&sorter);
    graph->nodes.count = 0;
    LIST_FOR_EACH (producer, &all)
        if ((*producer)->is_needed)
            place(&sorter, *producer);
}

/* The loops around a tile. The outer ones are fused into one parallel loop; enough inner ones stay serial that taking
 * the fused counter apart costs nothing beside their work. */
#include "targets/cpu/tile.h"

#include <math.h>

enum { GRAIN_CYCLES = 400 };

Node *emit_serial_loops(Context *context, Node *const *axes, size_t count, Node *body) {
    while (count--)
        body = make_loop(context, LOOP_SERIAL, axes[count], body);
    return body;
}

static Node *parallel_loop(Context *context, Node *const *axes, size_t count, Node *body) {
    if (count == 1)
        return make_loop(context, LOOP_PARALLEL, axes[0], body);
    NodeList extents = {0}, statements = {0};
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(context->arena, &extents, axis_extent(axes[i]));
    Node *task = make_axis(context, "task", count_points(context, make_list(context, axes, count)));
    Node *digits = unflatten_offset(context, make_list(context, extents.items, count), task);
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(context->arena, &statements, MAKE(context, NODE_BIND, axes[i], digits->operands[i]));
    LIST_PUSH(context->arena, &statements, body);
    return make_loop(context, LOOP_PARALLEL, task, make_sequence(context, LIST_ITEMS(&statements)));
}

/* Replaces the axis by one that counts chunks, and returns the loop over one chunk. */
static Node *chunk_loop(Context *context, Node **axis, int64_t size, Node *body) {
    Node *extent = axis_extent(*axis), *variable = *axis;
    *axis = make_axis(context, "chunk", count_pieces(context, extent, size));
    Node *start = make_with_integer(context, NODE_MULTIPLY, *axis, size);
    Node *length =
        simplify(context, make_with_integer(context, NODE_MINIMUM, make_subtract(context, extent, start), size));
    return make_for(context, LOOP_SERIAL, variable, start, length, body);
}

Node *emit_loops(Context *context, const NodeList *axes, Node *body, double cycles, bool parallel) {
    Node *all = make_list(context, LIST_ITEMS(axes));
    bool is_static = count_points(context, all)->kind == NODE_INTEGER;
    double total = cycles * estimate_points(context, all);
    if (!parallel || !axes->count || (is_static && total < PARALLEL_CYCLES))
        return emit_serial_loops(context, axes->items, axes->count, body);
    size_t outer = axes->count;
    for (; outer > 1; outer--) {
        Node *extent = axis_extent(axes->items[outer - 1]);
        if (extent->kind != NODE_INTEGER || cycles * (double)extent->value.integer > 2 * GRAIN_CYCLES)
            break;
        cycles *= (double)extent->value.integer;
        body = make_loop(context, LOOP_SERIAL, axes->items[outer - 1], body);
    }
    /* A symbolic loop may be short, and then one chunk keeps it on the caller's thread. */
    double grain = is_static || outer > 1 ? GRAIN_CYCLES : PARALLEL_CYCLES / 2.0;
    if (cycles * 2 < grain)
        body = chunk_loop(context, &axes->items[outer - 1], (int64_t)ceil(grain / fmax(cycles, 1)), body);
    return parallel_loop(context, axes->items, outer, body);
}

/* The loops around a tile. Threads share the points of the outer ones, and short inner ones stay whole. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

#include <math.h>

/* The cycles of a task. It is as long as leaves enough tasks to share out, up to this. */
enum { LARGEST_GRAIN = 4000, AMPLE_TASKS = 96 };

Node *emit_serial_loops(Context *context, Node *const *axes, size_t count, Node *body) {
    while (count--)
        body = make_loop(context, LOOP_SERIAL, axes[count], body);
    return body;
}

/* One loop, each of whose trips divides its number to find its place along the axes. */
static Node *emit_dividing_loop(Context *context, Node *axes, Node *all_cycles, Node *body) {
    NodeList statements = {0};
    Node *task = make_axis(context, "task", count_points(context, axes));
    Node *digits = unflatten_offset(context, extents_of(context, axes), task);
    for (size_t i = 0; i < axes->count; i++)
        LIST_PUSH(context->arena, &statements, MAKE(context, NODE_BIND, axes->operands[i], digits->operands[i]));
    LIST_PUSH(context->arena, &statements, body);
    return make_shared_loops(context, &task, 1, all_cycles, make_sequence(context, LIST_ITEMS(&statements)));
}

Node *emit_fused_loops(Context *context, Node *axes, Node *all_cycles, Node *body) {
    if (axes->count == 1 || extents_of(context, axes)->variables)
        return make_shared_loops(context, axes->operands, axes->count, all_cycles, body);
    return emit_dividing_loop(context, axes, all_cycles, body);
}

/* The cycles that one pass of the body takes. */
static double estimate_body(const Schedule *schedule, const NodeList *axes) {
    Context *context = schedule->context;
    double cycles = estimate_cycles(context, schedule->machine, schedule->stage) /
                    fmax(estimate_points(context, make_list(context, LIST_ITEMS(axes))), 1);
    /* A sum of unknown length may be worth threads however few its results. */
    Node *terms = count_points(context, stage_reduce_axes(context, schedule->stage));
    return bounds_of(context, terms).high == INT64_MAX ? fmax(cycles, SMALLEST_GRAIN) : cycles;
}

static double choose_grain(Context *context, const NodeList *axes, double body_cycles) {
    double least_passes = (double)least_size(context, count_points(context, make_list(context, LIST_ITEMS(axes))));
    return fmin(fmax(least_passes * body_cycles / AMPLE_TASKS, SMALLEST_GRAIN), LARGEST_GRAIN);
}

Node *emit_parallel_loops(const Schedule *schedule, NodeList *axes, Node *body) {
    Context *context = schedule->context;
    Node *all_cycles = count_cycles(context, schedule->machine, schedule->stage);
    if (!axes->count || (all_cycles->kind == NODE_FLOAT && all_cycles->value.real < PARALLEL_CYCLES))
        return emit_serial_loops(context, LIST_ITEMS(axes), body);
    double cycles = estimate_body(schedule, axes), grain = choose_grain(context, axes, cycles);
    size_t outer = axes->count;
    for (; outer > 1; outer--) {
        Node *extent = axis_extent(axes->items[outer - 1]);
        if (extent->kind != NODE_INTEGER || cycles * (double)extent->value.integer > 2 * grain)
            break;
        cycles *= (double)extent->value.integer;
        body = make_loop(context, LOOP_SERIAL, axes->items[outer - 1], body);
    }
    /* In a nest, LLVM takes three times as long over the dozens of addresses of such a tile. */
    if (outer > 1 && schedule->selectors.count > 1)
        return emit_dividing_loop(context, make_list(context, axes->items, outer), all_cycles, body);
    if (cycles * 2 < grain)
        return make_shared_loops(context, axes->items, outer, all_cycles, body);
    return emit_fused_loops(context, make_list(context, axes->items, outer), all_cycles, body);
}

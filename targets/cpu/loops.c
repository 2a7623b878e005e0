/* The loops around a tile. The outer ones are fused into one parallel loop; enough inner ones stay serial that taking
 * the fused counter apart costs nothing beside their work. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

#include <math.h>

/* The cycles of a task. It is as long as leaves enough tasks to share out, within these limits. */
enum { SMALLEST_GRAIN = 400, LARGEST_GRAIN = 4000, AMPLE_TASKS = 96 };
enum { SYMBOLIC_GRAINS = 3 };

Node *emit_serial_loops(Context *context, Node *const *axes, size_t count, Node *body) {
    while (count--)
        body = make_loop(context, LOOP_SERIAL, axes[count], body);
    return body;
}

Node *emit_fused_loops(Context *context, Node *axes, Node *all_cycles, Node *body) {
    if (axes->count == 1)
        return make_shared_loop(context, item_of(axes, 0), all_cycles, body);
    NodeList statements = {0};
    Node *task = make_axis(context, "task", count_points(context, axes));
    Node *digits = unflatten_offset(context, extents_of(context, axes), task);
    for (size_t i = 0; i < axes->count; i++)
        LIST_PUSH(context->arena, &statements, MAKE(context, NODE_BIND, axes->operands[i], digits->operands[i]));
    LIST_PUSH(context->arena, &statements, body);
    return make_shared_loop(context, task, all_cycles, make_sequence(context, LIST_ITEMS(&statements)));
}

/* Replaces the axis by one that counts chunks, and returns the loop over one chunk. */
static Node *chunk_loop(Context *context, Node **axis, Node *size, Node *body) {
    Node *extent = axis_extent(*axis), *variable = *axis;
    *axis = make_axis(context, "chunk", simplify(context, CEILING_QUOTIENT(extent, size)));
    Node *start = TIMES(*axis, size);
    Node *length = simplify(context, LEAST(MINUS(extent, start), size));
    return make_for(context, LOOP_SERIAL, variable, start, length, body);
}

/* Gives a task `passes` of the body along the last axis. If the call finds that axis shorter, the task takes several
 * of its runs. It then takes more, since symbolic extents make the counter dearer to take apart. */
static Node *chunk_loops(Context *context, Node **axes, size_t count, int64_t passes, Node *body) {
    Node *extent = axis_extent(axes[count - 1]);
    body = chunk_loop(context, &axes[count - 1], make_index(context, passes), body);
    if (extent->kind == NODE_INTEGER || count == 1)
        return body;
    Node *runs = QUOTIENT(make_index(context, SYMBOLIC_GRAINS * passes), GREATEST(extent, 1));
    return chunk_loop(context, &axes[count - 2], simplify(context, GREATEST(runs, 1)), body);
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
    if (cycles * 2 < grain)
        body = chunk_loops(context, axes->items, outer, (int64_t)ceil(grain / fmax(cycles, 1)), body);
    return emit_fused_loops(context, make_list(context, axes->items, outer), all_cycles, body);
}

/* Finds a kernel's stages, and orders the loops around each one's tile. */
#include "targets/cpu/schedule.h"

#include "targets/cpu/tile.h"

#include <math.h>

static Node *count_axis(Context *context, const char *name, const Node *axis, int64_t size) {
    return make_axis(context, name, axis ? count_pieces(context, axis_extent(axis), size) : make_index(context, 1));
}

/* The larger operand of a product is gone through once, and shared out among the threads. */
static bool keeps_panel(const Schedule *schedule, Product *product) {
    Context *context = schedule->context;
    if (!stage_is_product(context, schedule->stage, product))
        return false;
    const Node *axes = stage_axes(schedule->stage);
    double columns = estimate_repeats(context, axes, product->broadcast);
    double rows = estimate_repeats(context, axes, product->panel);
    double depth = product_depth(context, product);
    return columns > rows ||
           columns * depth * (double)dtype_bytes(product->panel->dtype) > schedule->machine->level2_bytes / 2.0;
}

static NodeList order_loops(Schedule *schedule, Node *strip, Node *panel) {
    Context *context = schedule->context;
    Product product;
    bool panel_first = keeps_panel(schedule, &product);
    NodeList loops = {0}, inner = {0};
    NODE_FOR_EACH (axis, stage_axes(schedule->stage)) {
        Node *loop = *axis == schedule->row_axis ? strip : *axis;
        if (*axis != schedule->column_axis && !node_list_has(&schedule->selectors, *axis) &&
            !node_is_integer(axis_extent(loop), 1))
            LIST_PUSH(context->arena, panel_first && !node_uses(context, product.panel, *axis) ? &inner : &loops, loop);
    }
    if (!node_is_integer(axis_extent(panel), 1))
        LIST_PUSH(context->arena, &loops, panel);
    LIST_FOR_EACH (loop, &inner)
        LIST_PUSH(context->arena, &loops, *loop);
    if (panel_first)
        schedule->prefetch = emit_prefetch(schedule, &product, panel, make_list(context, LIST_ITEMS(&inner)));
    return loops;
}

static Node *schedule_stage(Context *context, const Machine *machine, Node *stage, bool parallel) {
    context->location = stage->location;
    Schedule schedule = choose_schedule(context, machine, stage);
    Node *strip = count_axis(context, "strip", schedule.row_axis, schedule.tile.rows);
    Node *panel = count_axis(context, "panel", schedule.column_axis, panel_width(&schedule));
    NodeList loops = order_loops(&schedule, strip, panel);
    Node *body = emit_strip(&schedule, strip, panel);
    double cycles = estimate_cycles(context, machine, schedule.stage) /
                    fmax(estimate_points(context, make_list(context, LIST_ITEMS(&loops))), 1);
    /* A sum of unknown length may be worth threads however few its results. */
    if (schedule.reduce && bounds_of(context, count_points(context, reduce_axes(schedule.reduce))).high == INT64_MAX)
        cycles = fmax(cycles, PARALLEL_CYCLES / 8.0);
    return emit_loops(context, &loops, body, cycles, parallel);
}

typedef struct {
    Context *context;
    const Machine *machine;
    bool parallel;
} Scheduler;

static Node *schedule_statement(void *state, Node *node) {
    const Scheduler *scheduler = state;
    Context *context = scheduler->context;
    if (node->kind == NODE_STAGE)
        return node->operands[STAGE_PLAN] ? schedule_stage(context, scheduler->machine, node, scheduler->parallel)
                                          : node;
    if (node->kind != NODE_FOR || node->value.integer != LOOP_PARALLEL || !scheduler->parallel)
        return NULL;
    Scheduler inner = {context, scheduler->machine, false};
    return node_rewrite(context, node, &(Rewriter){.before = schedule_statement, .state = &inner});
}

Node *cpu_schedule(Context *context, Node *function, const Machine *machine) {
    return node_rewrite(context, function,
                        &(Rewriter){.before = schedule_statement, .state = &(Scheduler){context, machine, true}});
}

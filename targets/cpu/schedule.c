/* Finds a kernel's stages, and orders the loops around each one's tile. A strip is a tile's rows, and a panel is its
 * columns. A product whose right factor is the larger keeps one panel in the cache while the strips pass:
 *
 *                                            for block of rows, panel:      in parallel
 *     y[i, j] = sum(k: x[i, k] * w[k, j])  =>    for strip in the block:
 *                                                    tile(strip, panel)
 *
 * Any other stage has its panels innermost. The tiles cover every point, and those that overlap store equal values. */
#include "targets/cpu/schedule.h"

#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "core/plan/attention/attention.h"
#include "targets/cpu/attention/schedule.h"
#include "targets/cpu/tile.h"

enum { BLOCK_ROWS = 64, LONG_ROW = 1 << 15, MOST_ROW_OPERATIONS = 32 };

/* The counters of a stage's tiles. */
typedef struct {
    Node *block, *strip, *panel; /* Axes. A strip is counted within its block of rows. */
    Node *strips;                /* How many there are in all. */
} Counters;

/* How many pieces of that size cover an axis, which may be NULL. */
static Node *count_along(Context *context, const Node *axis, int64_t size) {
    return axis ? count_pieces(context, axis_extent(axis), size) : make_index(context, 1);
}

/* Whether the loop over panels goes outside the strips. Then the right factor is read only once, and its panels are
 * shared out among the threads, which is best if it is the larger factor. */
static bool keeps_panel(const Schedule *schedule) {
    Context *context = schedule->context;
    const Product *product = schedule->product;
    if (!product)
        return false;
    const Node *axes = stage_axes(schedule->stage);
    double columns = estimate_repeats(context, axes, product->broadcast);
    double rows = estimate_repeats(context, axes, product->panel);
    double depth = product_depth(context, product);
    bool may_be_vast =
        axis_extent(product->column_axis)->variables && count_points(context, reduce_axes(product->reduce))->variables;
    return columns > rows || may_be_vast ||
           columns * depth * (double)dtype_bytes(product->panel->dtype) > schedule->machine->level2_bytes / 2.0;
}

/* A product that keeps its panel goes over one block of rows at a time. The block stays in the cache; and a thread
 * mostly reads the rows that it wrote itself in the kernel before, which counts where cores share no cache. */
static Counters count_tiles(const Schedule *schedule, bool has_blocks) {
    Context *context = schedule->context;
    Node *strips = count_along(context, schedule->row_axis, schedule->tile.rows), *blocks = make_index(context, 1);
    if (has_blocks && schedule->row_axis) {
        blocks = QUOTIENT(axis_extent(schedule->row_axis), BLOCK_ROWS);
        blocks = simplify(context, GREATEST(blocks, 1));
    }
    return (Counters){make_axis(context, "block", blocks),
                      make_axis(context, "strip", simplify(context, CEILING_QUOTIENT(strips, blocks))),
                      make_axis(context, "panel", count_along(context, schedule->column_axis, panel_width(schedule))),
                      strips};
}

static void add_loop(Context *context, NodeList *loops, Node *axis) {
    if (!node_is_integer(axis_extent(axis), 1))
        LIST_PUSH(context->arena, loops, axis);
}

/* The guards of an unrolled tile, if they give it masks that only the call can work out; or NULL. */
static Node *dear_masks(const Schedule *schedule) {
    Context *context = schedule->context;
    if (!has_symbolic_selections(schedule))
        return NULL;
    NodeList choices = node_collect(context, stage_value(schedule->stage), NODE_IF_THEN_ELSE), guards = {0};
    LIST_FOR_EACH (choice, &choices)
        if (node_uses(context, (*choice)->operands[CHOICE_CONDITION], schedule->column_axis))
            LIST_PUSH(context->arena, &guards, (*choice)->operands[CHOICE_CONDITION]);
    return guards.count ? make_list(context, LIST_ITEMS(&guards)) : NULL;
}

/* `product` is NULL unless it keeps its panel. Then the loops that the panel does not depend on go inside its own. */
static NodeList order_loops(Schedule *schedule, const Counters *counters, const Product *product) {
    Context *context = schedule->context;
    NodeList loops = {0}, inner = {0};
    Node *kept = product ? product->panel : dear_masks(schedule);
    NODE_FOR_EACH (axis, stage_axes(schedule->stage)) {
        NodeList *list = kept && !node_uses(context, kept, *axis) ? &inner : &loops;
        if (*axis != schedule->column_axis && !node_list_has(&schedule->selectors, *axis))
            add_loop(context, list, *axis == schedule->row_axis ? counters->strip : *axis);
    }
    add_loop(context, &loops, counters->block);
    add_loop(context, &loops, counters->panel);
    Node *strips = make_list(context, LIST_ITEMS(&inner));
    if (stage_plan(schedule->stage, PLAN_AHEAD))
        schedule->prefetch = emit_planned_prefetch(schedule);
    else if (product)
        schedule->prefetch = emit_prefetch(schedule, product, counters->panel, strips);
    node_list_append(context, &loops, strips);
    return loops;
}

/* The last block may have fewer strips. */
static Node *emit_counted_tile(const Schedule *schedule, const Counters *counters) {
    Context *context = schedule->context;
    Node *strip = point_number(context, MAKE(context, NODE_LIST, counters->block, counters->strip));
    Node *exists = simplify(context, LESS(strip, counters->strips));
    return make_if(context, exists, emit_strip(schedule, strip, counters->panel), NULL);
}

static Node *emit_arm(const Schedule *schedule, const Counters *counters, int arm) {
    Schedule taken = *schedule;
    taken.stage = node_replace(schedule->context, schedule->stage, schedule->branch, schedule->branch->operands[arm]);
    return emit_counted_tile(&taken, counters);
}

/* A lazy stage mostly does nothing, so the loops that its condition does not use leave `loops` and go under it. */
static Node *emit_branch(const Schedule *schedule, const Counters *counters, NodeList *loops) {
    Context *context = schedule->context;
    Node *condition = schedule->branch->operands[CHOICE_CONDITION], *then = emit_arm(schedule, counters, CHOICE_THEN);
    if (!stage_plan(schedule->stage, PLAN_LAZY))
        return make_if(context, condition, then, emit_arm(schedule, counters, CHOICE_ELSE));
    while (loops->count && !node_uses(context, condition, loops->items[loops->count - 1]))
        then = make_loop(context, LOOP_SERIAL, loops->items[--loops->count], then);
    return make_if(context, condition, then, NULL);
}

static Node *emit_loops(const Schedule *schedule, NodeList *loops, Node *body, bool parallel) {
    return parallel ? emit_parallel_loops(schedule, loops, body)
                    : emit_serial_loops(schedule->context, LIST_ITEMS(loops), body);
}

/* The spans go far out, so that what follows from them is seldom worked out. But a batch stays outermost, so that a
 * thread mostly reads what it wrote itself in the kernel before. */
static Node *schedule_sweeps(Schedule schedule, bool parallel) {
    Context *context = schedule.context;
    Counters counters = count_tiles(&schedule, false);
    counters.panel = make_axis(context, "span", make_index(context, 1));
    NodeList inner = order_loops(&schedule, &counters, NULL), loops = {0}, statements = {0};
    Node *strips = make_list(context, LIST_ITEMS(&inner));
    schedule.sweeps = true;
    if (parallel) {
        schedule.span = choose_span(&schedule, count_points(context, strips), &statements);
        Node *spans = CEILING_QUOTIENT(axis_extent(schedule.column_axis), schedule.span);
        counters.panel = make_axis(context, "span", simplify(context, spans));
    }
    int outer = strips->count > 1;
    node_list_append(context, &loops, items_slice(strips, 0, outer));
    add_loop(context, &loops, counters.panel);
    node_list_append(context, &loops, items_slice(strips, outer, (int)strips->count));
    LIST_PUSH(context->arena, &statements,
              emit_loops(&schedule, &loops, emit_counted_tile(&schedule, &counters), parallel));
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *schedule_strips(Schedule schedule, bool parallel) {
    if (can_sweep(&schedule))
        return schedule_sweeps(schedule, parallel);
    bool panel_first = keeps_panel(&schedule);
    Counters counters = count_tiles(&schedule, panel_first && parallel);
    NodeList loops = order_loops(&schedule, &counters, panel_first ? schedule.product : NULL);
    Node *body = schedule.branch ? emit_branch(&schedule, &counters, &loops) : emit_counted_tile(&schedule, &counters);
    return emit_loops(&schedule, &loops, body, parallel);
}

Node *emit_tiled_stage(Schedule schedule, bool parallel) {
    Context *context = schedule.context;
    Node *has_few_rows = when_to_stream(&schedule);
    if (node_is_integer(has_few_rows, 0))
        return schedule_strips(schedule, parallel);
    NodeList loops = {0};
    Node *body = emit_streams(schedule, &loops), *streamed = emit_loops(&schedule, &loops, body, parallel);
    schedule.has_whole_strip = true;
    return node_is_integer(has_few_rows, 1)
               ? streamed
               : make_if(context, has_few_rows, streamed, schedule_strips(schedule, parallel));
}

static Node *schedule_stage(Context *context, const Machine *machine, Node *stage, bool parallel) {
    context->location = stage->location;
    return emit_versions(choose_schedule(context, machine, stage), parallel);
}

typedef struct {
    Context *context;
    const Machine *machine;
    bool parallel;
} Scheduler;

/* How many points the last elementwise stage in a loop over rows has on each trip. NULL if there is none, or if the
 * stages are of a kind whose rows are many, or are too long to compile twice. */
static Node *row_length(Context *context, Node *loop) {
    NodeList stages = node_collect(context, loop->operands[FOR_BODY], NODE_STAGE);
    Node *length = NULL;
    int operations = 0;
    LIST_FOR_EACH (stage, &stages) {
        operations += estimate_operations(context, stage_value(*stage));
        if (stage_attends(*stage) || stage_dot(*stage) || stage_plan(*stage, PLAN_LAZY) ||
            operations > MOST_ROW_OPERATIONS)
            return NULL;
        length = stage_reduce(*stage) ? length : count_points(context, stage_axes(*stage));
    }
    NodeList bound = node_bound_variables(context, loop);
    LIST_FOR_EACH (variable, &bound)
        if (length && node_uses(context, length, *variable))
            return NULL;
    return length && !length->summary ? length : NULL;
}

/* The condition under which such a loop has one row, which is long enough for its stages to use the threads. Rows that
 * come in twos, or are as many as they are long, are not given the code for that. */
static Node *when_one_long_row(Context *context, Node *loop) {
    Node *rows = loop->operands[FOR_EXTENT], *length = row_length(context, loop);
    bool may_be = length && guess_size(context, rows, 1) == 1;
    NodeList sizes = node_collect(context, rows, NODE_VARIABLE);
    LIST_FOR_EACH (size, &sizes)
        if (may_be && bounds_of(context, *size).high >= LONG_ROW)
            may_be = !node_uses(context, length, *size);
    return may_be ? simplify(context, AND(EQUAL(rows, 1), AT_LEAST(length, LONG_ROW))) : make_bool(context, false);
}

static Node *schedule_statement(void *state, Node *node);

static Node *schedule_rows(const Scheduler *scheduler, Node *loop, bool stages_are_parallel) {
    Scheduler inner = {scheduler->context, scheduler->machine, stages_are_parallel};
    return node_rewrite(inner.context, stages_are_parallel ? make_serial(inner.context, loop) : loop,
                        &(Rewriter){.before = schedule_statement, .state = &inner});
}

static Node *schedule_statement(void *state, Node *node) {
    const Scheduler *scheduler = state;
    Context *context = scheduler->context;
    if (node->kind == NODE_STAGE && stage_attends(node))
        return schedule_attention(context, scheduler->machine, node);
    if (node->kind == NODE_STAGE)
        return node->operands[STAGE_PLAN] ? schedule_stage(context, scheduler->machine, node, scheduler->parallel)
                                          : node;
    if (node->kind != NODE_FOR || node->value.integer != LOOP_PARALLEL || !scheduler->parallel)
        return NULL;
    Node *has_one_row = when_one_long_row(context, node);
    return EITHER(context, has_one_row, schedule_rows(scheduler, node, true), schedule_rows(scheduler, node, false));
}

Node *cpu_schedule(Context *context, Node *function, const Machine *machine) {
    return node_rewrite(context, function,
                        &(Rewriter){.before = schedule_statement, .state = &(Scheduler){context, machine, true}});
}

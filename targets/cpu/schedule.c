/* Picks each stage's tile and the order of the loops around it. */
#include "targets/cpu/schedule.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "targets/cpu/tile.h"

#include <math.h>

enum {
    WINDOW_ROWS = 8,
    COLUMN_VECTORS = 8,
    DOT_ROWS = 4,
    TRANSPOSE_LANES = 8,
    MOST_SELECTIONS = 64,
    CHEAP_OPERATIONS = 8,
    CACHE_LINE = 64,
    STREAM_AHEAD_BYTES = 2048,
};

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static bool is_contiguous(Context *context, const Node *access, Node *axis) {
    return node_is_integer(stride_of(context, address_of(access), axis), 1);
}

/* Equal strips of at most `most`, so that the last overlaps its neighbour as little as it can. */
static int even_share(int64_t count, int most) {
    return (int)divide_up(count, divide_up(count, most));
}

static void choose_rows(Schedule *schedule, int most) {
    Context *context = schedule->context;
    NODE_FOR_EACH (axis, stage_axes(schedule->stage))
        if (*axis != schedule->column_axis)
            schedule->row_axis = *axis;
    Node *axis = schedule->row_axis;
    if (axis && node_uses(context, schedule->reduce->operands[REDUCE_AXES], axis))
        schedule->row_axis = NULL;
    else if (axis)
        schedule->tile.rows =
            axis_extent(axis)->kind == NODE_INTEGER ? even_share(axis_extent(axis)->value.integer, most) : DOT_ROWS;
}

static int64_t count_vectors(const Schedule *schedule) {
    return divide_up(estimate_size(schedule->context, axis_extent(schedule->column_axis)), schedule->lanes);
}

static void choose_reduction_tile(Schedule *schedule) {
    Product product;
    if (stage_is_product(schedule->context, schedule->stage, &product)) {
        schedule->row_axis = product.row_axis;
        schedule->tile = product_tile(schedule->context, schedule->machine, schedule->stage, &product);
        /* One row against a matrix as it lies reads it fastest in long pieces. */
        if (!product.row_axis && !stage_plan(schedule->stage, PLAN_PANEL) &&
            count_vectors(schedule) > 2 * schedule->tile.vectors)
            schedule->tile.vectors =
                even_share(divide_up(count_vectors(schedule), 2), schedule->machine->vector_registers / 2);
    } else if (!schedule->column_axis) {
        choose_rows(schedule, DOT_ROWS);
    } else {
        /* Neighbouring windows share their loads; plain sums of columns read long runs instead. */
        if (schedule->reduce->operands[REDUCE_AXES]->count > 1 || count_vectors(schedule) < COLUMN_VECTORS / 2)
            choose_rows(schedule, schedule->machine->vector_registers > 16 ? WINDOW_ROWS : WINDOW_ROWS - 1);
        schedule->tile.vectors = even_share(count_vectors(schedule), COLUMN_VECTORS / schedule->tile.rows);
    }
}

static bool is_transposed(const Schedule *schedule, Node *load, Node *row_axis) {
    Context *context = schedule->context;
    return !address_of(load)->summary && is_contiguous(context, load, row_axis) &&
           node_uses(context, load, schedule->column_axis) && !is_contiguous(context, load, schedule->column_axis);
}

static void find_transposition(Schedule *schedule) {
    Context *context = schedule->context;
    NodeList loads = loads_in(context, stage_value(schedule->stage));
    int lanes = schedule->lanes < TRANSPOSE_LANES ? schedule->lanes : TRANSPOSE_LANES;
    if (lanes == 1 || node_collect(context, stage_value(schedule->stage), NODE_IF_THEN_ELSE).count)
        return;
    NODE_FOR_EACH (axis, stage_axes(schedule->stage)) {
        if (schedule->row_axis || *axis == schedule->column_axis || axis_extent(*axis)->kind != NODE_INTEGER ||
            axis_extent(*axis)->value.integer < lanes)
            continue;
        LIST_FOR_EACH (load, &loads)
            if (is_transposed(schedule, *load, *axis))
                LIST_PUSH(context->arena, &schedule->transposed, *load);
        if (schedule->transposed.count) {
            schedule->row_axis = *axis;
            schedule->tile.rows = schedule->lanes = lanes;
        }
    }
}

static bool find_interleaving(Schedule *schedule) {
    Context *context = schedule->context;
    Node *stride = stride_of(context, address_of(schedule->stage), schedule->column_axis);
    if (!node_is(stride, NODE_INTEGER) || stride->value.integer > LONGEST_SHUFFLED_STRIDE || schedule->lanes == 1 ||
        stage_plan(schedule->stage, PLAN_WHERE))
        return false;
    NODE_FOR_EACH (axis, stage_axes(schedule->stage))
        if (axis_extent(*axis) == stride && is_contiguous(context, schedule->stage, *axis)) {
            LIST_PUSH(context->arena, &schedule->selectors, *axis);
            return schedule->interleaves = true;
        }
    return false;
}

static void choose_elementwise_tile(Schedule *schedule) {
    Context *context = schedule->context;
    int64_t selections = 1;
    NODE_FOR_EACH (axis, stage_axes(schedule->stage))
        if (*axis != schedule->column_axis && stage_selects_by(context, schedule->stage, *axis) &&
            (selections *= axis_extent(*axis)->value.integer) <= MOST_SELECTIONS)
            LIST_PUSH(context->arena, &schedule->selectors, *axis);
    if (schedule->selectors.count || !schedule->column_axis)
        return;
    if (find_interleaving(schedule))
        return;
    /* Turning loads over is cheaper than scattering stores. */
    NODE_FOR_EACH (axis, stage_axes(schedule->stage))
        if (is_contiguous(context, schedule->stage, *axis) &&
            estimate_size(context, axis_extent(*axis)) >= TRANSPOSE_LANES)
            schedule->column_axis = *axis;
    find_transposition(schedule);
    if (!schedule->row_axis && schedule->lanes > 1 && count_vectors(schedule) > 1 &&
        axis_extent(schedule->column_axis)->kind == NODE_INTEGER &&
        estimate_operations(context, stage_value(schedule->stage)) <= CHEAP_OPERATIONS)
        schedule->tile.vectors = 2;
}

static Schedule choose_schedule(Context *context, const Machine *machine, Node *stage) {
    stage = stage_merge_axes(context, stage);
    Schedule schedule = {context, machine, stage, stage_reduce(stage), stage_lanes(machine, stage), .tile = {1, 1}};
    Node *vector = stage_plan(stage, PLAN_VECTOR);
    if (vector->kind == NODE_VARIABLE)
        *(node_index_of(stage_axes(stage), vector) >= 0 ? &schedule.column_axis : &schedule.sum_axis) = vector;
    else
        schedule.lanes = 1;
    while (schedule.sum_axis && schedule.lanes / 2 >= bounds_of(context, axis_extent(vector)).high &&
           schedule.lanes > 1)
        schedule.lanes /= 2;
    (schedule.reduce ? choose_reduction_tile : choose_elementwise_tile)(&schedule);
    return schedule;
}

/* The runs that cover `length` columns from `start`. A short last one steps back over its neighbour if it may. */
static Runs static_runs(const Schedule *schedule, Node *start, int64_t length, bool may_step_back) {
    Context *context = schedule->context;
    Runs runs = {0};
    for (int64_t offset = 0; offset < length; offset += schedule->lanes) {
        int64_t used = length - offset < schedule->lanes ? length - offset : schedule->lanes;
        int64_t back = may_step_back || offset ? schedule->lanes - used : 0;
        LIST_PUSH(
            context->arena, &runs,
            make_run(schedule, make_with_integer(context, NODE_ADD, start, offset - back), (int)(used + back), NULL));
    }
    return runs;
}

static Node *emit_whole_panel(const Schedule *schedule, Node *first_row, Node *start) {
    Runs runs = static_runs(schedule, start, (int64_t)schedule->tile.vectors * schedule->lanes, false);
    return emit_tile(schedule, first_row, &runs);
}

static Node *emit_last_panel(const Schedule *schedule, Node *first_row, Node *start) {
    Context *context = schedule->context;
    Node *extent = axis_extent(schedule->column_axis),
         *length = simplify(context, make_subtract(context, extent, start));
    if (length->kind == NODE_INTEGER) {
        /* Another panel's code may sum in another order, and two threads must not store different values. */
        bool may_step_back = !schedule->reduce && bounds_of(context, start).low >= schedule->lanes;
        Runs runs = static_runs(schedule, start, length->value.integer, may_step_back);
        return emit_tile(schedule, first_row, &runs);
    }
    /* Saying that there are fewer vectors than in a panel keeps a packed operand's address affine. */
    Node *vector = make_axis(context, "vector", make_index(context, schedule->tile.vectors));
    Run run =
        make_run(schedule, make_add(context, start, make_with_integer(context, NODE_MULTIPLY, vector, schedule->lanes)),
                 schedule->lanes, extent);
    Node *count = simplify(context, make_ceiling_divide(context, length, make_index(context, schedule->lanes)));
    return make_for(context, LOOP_SERIAL, vector, make_index(context, 0), count,
                    emit_tile(schedule, first_row, &(Runs){&run, 1, 1}));
}

static Node *emit_panel(const Schedule *schedule, Node *first_row, Node *panel) {
    Context *context = schedule->context;
    if (!schedule->column_axis) {
        Run run = make_run(schedule, make_index(context, 0), 1, NULL);
        return emit_tile(schedule, first_row, &(Runs){&run, 1, 1});
    }
    int64_t width = (int64_t)schedule->tile.vectors * schedule->lanes;
    Node *extent = axis_extent(schedule->column_axis), *start = make_with_integer(context, NODE_MULTIPLY, panel, width);
    Node *whole = simplify(context, make_with_integer(context, NODE_FLOOR_DIVIDE, extent, width));
    if (prove_equal(context, whole, axis_extent(panel)))
        return emit_whole_panel(schedule, first_row, start);
    if (node_is_integer(whole, 0))
        return emit_last_panel(schedule, first_row, start);
    /* Doing a little twice is better than a second copy of the code. */
    if (extent->kind == NODE_INTEGER && !stage_plan(schedule->stage, PLAN_PANEL) &&
        (schedule->tile.vectors == 1 || whole->value.integer >= 16))
        return emit_whole_panel(schedule, first_row,
                                make_with_integer(context, NODE_MINIMUM, start, extent->value.integer - width));
    Node *inner = make_axis(context, "panel", whole);
    Node *first = emit_whole_panel(schedule, first_row, make_with_integer(context, NODE_MULTIPLY, inner, width));
    Node *last =
        emit_last_panel(schedule, first_row,
                        whole->kind == NODE_INTEGER ? make_with_integer(context, NODE_MULTIPLY, whole, width) : start);
    panel = simplify(context, panel);
    return make_if(context, make_binary(context, NODE_LESS, panel, whole),
                   make_sequence(context, NODES(MAKE(context, NODE_BIND, inner, panel), first)), last);
}

static Node *count_axis(Context *context, const char *name, const Node *axis, int64_t size) {
    Node *count =
        axis ? make_ceiling_divide(context, axis_extent(axis), make_index(context, size)) : make_index(context, 1);
    return make_axis(context, name, simplify(context, count));
}

static bool is_listed(const NodeList *list, const Node *node) {
    LIST_FOR_EACH (item, list)
        if (*item == node)
            return true;
    return false;
}

/* The larger operand of a product is gone through once, and shared out among the threads. */
static bool keeps_panel(const Schedule *schedule, Product *product) {
    Context *context = schedule->context;
    if (!stage_is_product(context, schedule->stage, product))
        return false;
    const Node *axes = stage_axes(schedule->stage);
    double columns = estimate_points(context, axes, product->broadcast, false),
           rows = estimate_points(context, axes, product->panel, false);
    double depth = estimate_points(context, schedule->reduce->operands[REDUCE_AXES], NULL, true);
    return columns > rows ||
           columns * depth * (double)dtype_bytes(product->panel->dtype) > schedule->machine->level2_bytes / 2.0;
}

/* While the strips of rows go over one packed panel, they fetch a share each of the next, which lies right after it.
 * A lone strip is a stream, and only looks a little ahead. */
static Node *plan_prefetch(const Schedule *schedule, const Product *product, Node *panel, Node *strips) {
    Context *context = schedule->context;
    NodeList loads = loads_in(context, product->panel), statements = {0}, extents = {0}, depths = {0};
    if (!stage_plan(schedule->stage, PLAN_PANEL) || loads.count != 1 || schedule->lanes == 1)
        return NULL;
    const Node *axes = schedule->reduce->operands[REDUCE_AXES];
    int64_t width = (int64_t)schedule->tile.vectors * schedule->lanes, bytes = dtype_bytes(loads.items[0]->dtype);
    NODE_FOR_EACH (axis, strips)
        LIST_PUSH(context->arena, &extents, axis_extent(*axis));
    NODE_FOR_EACH (axis, axes)
        LIST_PUSH(context->arena, &depths, axis_extent(*axis));
    Node *count = count_points(context, strips), *depth = count_points(context, axes);
    Node *strip = flatten_indices(context, make_list(context, extents.items, extents.count), strips->operands);
    Node *step = flatten_indices(context, make_list(context, depths.items, depths.count), axes->operands);
    Node *share =
        make_ceiling_divide(context, make_index(context, width), make_with_integer(context, NODE_MAXIMUM, count, 1));
    Node *here = node_substitute(context, address_of(loads.items[0]), &schedule->column_axis,
                                 NODES(make_with_integer(context, NODE_MULTIPLY, panel, width)));
    Node *ahead =
        make_add(context, make_with_integer(context, NODE_MULTIPLY, make_subtract(context, depth, step), width),
                 make_multiply(context, make_add(context, make_multiply(context, strip, depth), step), share));
    if (node_is_integer(count, 1))
        ahead = make_index(context, STREAM_AHEAD_BYTES / bytes);
    int64_t lines = divide_up(width * bytes, CACHE_LINE * (count->kind == NODE_INTEGER ? count->value.integer : 2));
    for (int64_t line = 0; line < lines; line++) {
        Node *address = make_with_integer(context, NODE_ADD, make_add(context, here, ahead), line * CACHE_LINE / bytes);
        Node *pointer = MAKE_INTRINSIC(context, ADDRESS_OF,
                                       node_with(context, loads.items[0], LOAD_INDICES, simplify(context, address)));
        LIST_PUSH(context->arena, &statements,
                  MAKE(context, NODE_EVALUATE, MAKE_INTRINSIC(context, PREFETCH, pointer)));
    }
    return make_sequence(context, statements.items, statements.count);
}

static NodeList order_loops(Schedule *schedule, Node *strip, Node *panel) {
    Context *context = schedule->context;
    Product product;
    bool panel_first = keeps_panel(schedule, &product);
    NodeList loops = {0}, inner = {0};
    NODE_FOR_EACH (axis, stage_axes(schedule->stage)) {
        Node *loop = *axis == schedule->row_axis ? strip : *axis;
        if (*axis != schedule->column_axis && !is_listed(&schedule->selectors, *axis) &&
            !node_is_integer(axis_extent(loop), 1))
            LIST_PUSH(context->arena, panel_first && !node_uses(context, product.panel, *axis) ? &inner : &loops, loop);
    }
    if (!node_is_integer(axis_extent(panel), 1))
        LIST_PUSH(context->arena, &loops, panel);
    LIST_FOR_EACH (loop, &inner)
        LIST_PUSH(context->arena, &loops, *loop);
    if (panel_first)
        schedule->prefetch = plan_prefetch(schedule, &product, panel, make_list(context, inner.items, inner.count));
    return loops;
}

/* The last strip steps back over its neighbour, and stores the same values again. Rows too few for that go singly. */
static Node *emit_strip(const Schedule *schedule, Node *strip, Node *panel) {
    Context *context = schedule->context;
    int rows = schedule->tile.rows;
    Node *first_row = make_with_integer(context, NODE_MULTIPLY, strip, rows);
    if (rows == 1)
        return emit_panel(schedule, first_row, panel);
    Node *extent = axis_extent(schedule->row_axis);
    first_row = make_binary(context, NODE_MINIMUM, first_row, make_with_integer(context, NODE_SUBTRACT, extent, rows));
    Node *whole = emit_panel(schedule, simplify(context, first_row), panel);
    Node *fits = simplify(context, make_with_integer(context, NODE_GREATER_EQUAL, extent, rows));
    if (node_is_integer(fits, 1))
        return whole;
    Schedule single = *schedule;
    single.tile.rows = 1;
    single.prefetch = NULL;
    Node *row = make_axis(context, "row", extent);
    return make_if(context, fits, whole, make_loop(context, LOOP_SERIAL, row, emit_panel(&single, row, panel)));
}

static Node *schedule_stage(Context *context, const Machine *machine, Node *stage, bool parallel) {
    context->location = stage->location;
    Schedule schedule = choose_schedule(context, machine, stage);
    Node *strip = count_axis(context, "strip", schedule.row_axis, schedule.tile.rows);
    Node *panel = count_axis(context, "panel", schedule.column_axis, (int64_t)schedule.tile.vectors * schedule.lanes);
    NodeList loops = order_loops(&schedule, strip, panel);
    Node *body = emit_strip(&schedule, strip, panel);
    double cycles = estimate_cycles(context, machine, schedule.stage) /
                    fmax(estimate_points(context, make_list(context, loops.items, loops.count), NULL, true), 1);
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

/* Chooses a stage's tile: the points that one step of the innermost loop computes in registers. A tile is some rows
 * by some vectors, along the axis that the planner chose for vectors. Its shape lets points share their loads:
 *
 *     a product                  several rows by several vectors, as product_tile() says
 *     a window, as in a pool     several rows, whose windows overlap
 *     a sum along its vectors    a few rows, each with a vector of partial sums
 *     a transposition            a square, which is turned over in registers
 *     columns from a table       a few rows of one vector
 *     any other elementwise      one row of a few vectors
 */
#include "targets/cpu/tile.h"

enum {
    WINDOW_ROWS = 8,
    COLUMN_VECTORS = 8,
    DOT_ROWS = 4,
    MOST_DOTS = 12,
    TRANSPOSE_LANES = 8,
    TRANSPOSE_BYTES = 16,
    MOST_SELECTIONS = 64,
    CHEAP_OPERATIONS = 8,
};

/* An even number of symbolic rows divides the blocks of a group. */
static int count_rows(Context *context, Node *extent, int most) {
    if (extent->kind == NODE_INTEGER)
        return even_share(extent->value.integer, most);
    if (estimate_size(context, extent) < 2 * most && most >= DOT_ROWS)
        return DOT_ROWS;
    return bounds_of(context, extent).high < INT64_MAX ? most - most % 2 : most;
}

static void choose_rows(Schedule *schedule, int most) {
    Context *context = schedule->context;
    NODE_FOR_EACH (axis, stage_axes(schedule->stage))
        if (*axis != schedule->column_axis && !node_list_has(&schedule->selectors, *axis))
            schedule->row_axis = *axis;
    Node *axis = schedule->row_axis;
    if (axis && node_uses(context, stage_reduce_axes(context, schedule->stage), axis))
        schedule->row_axis = NULL;
    else if (axis)
        schedule->tile.rows = count_rows(context, axis_extent(axis), most);
}

static int64_t count_vectors(const Schedule *schedule) {
    return integer_ceiling_divide(estimate_size(schedule->context, axis_extent(schedule->column_axis)),
                                  schedule->lanes);
}

static void choose_product_tile(Schedule *schedule, const Product *product) {
    schedule->product = product;
    schedule->row_axis = product->row_axis;
    schedule->tile = product_tile(schedule->context, schedule->machine, schedule->stage, product);
    /* One row against a matrix as it lies reads it fastest in long pieces, of which there are two at least. */
    int64_t vectors = count_vectors(schedule);
    if (!product->row_axis && !stage_plan(schedule->stage, PLAN_PANEL) && vectors > 2 * schedule->tile.vectors)
        schedule->tile.vectors =
            even_share(integer_ceiling_divide(vectors, 2), schedule->machine->vector_registers / 2);
}

/* Neighbouring windows share their loads; plain sums of columns read long runs instead. */
static void choose_column_tile(Schedule *schedule) {
    const Node *axes = reduce_axes(schedule->reduce);
    bool is_window =
        axes->count > 1 || (axis_extent(schedule->column_axis)->variables &&
                            bounds_of(schedule->context, axis_extent(item_of(axes, 0))).high <= WINDOW_ROWS);
    if (is_window || count_vectors(schedule) < COLUMN_VECTORS / 2)
        choose_rows(schedule, schedule->machine->vector_registers > 2 * WINDOW_ROWS ? WINDOW_ROWS : WINDOW_ROWS - 1);
    schedule->tile.vectors = even_share(count_vectors(schedule), COLUMN_VECTORS / schedule->tile.rows);
    /* A single vector can step back at the end of a symbolic row, where more would leave a rest to be masked. */
    if (schedule->tile.rows > 1 && axis_extent(schedule->column_axis)->variables)
        schedule->tile.vectors = 1;
}

/* Whether some of what a sum loads is the same all along a short axis, as an image is for three filters. */
static bool is_short_and_shares(const Schedule *schedule, Node *axis) {
    Context *context = schedule->context;
    Node *extent = axis_extent(axis);
    if (extent->kind != NODE_INTEGER || extent->value.integer > FEW_SUMS ||
        node_uses(context, reduce_axes(schedule->reduce), axis))
        return false;
    NodeList loads = loads_in(context, reduce_source(schedule->reduce));
    LIST_FOR_EACH (load, &loads)
        if (node_uses(context, *load, schedule->sum_axis) && !node_uses(context, *load, axis))
            return true;
    return false;
}

/* Sums that run along their vectors. Each row takes a short axis whole, if that lets it load less. */
static void choose_dot_tile(Schedule *schedule) {
    const Node *axes = stage_axes(schedule->stage);
    int rows = DOT_ROWS;
    NODE_FOR_EACH (axis, axes)
        if (schedule->sum_axis && axes->count > 1 && !schedule->selectors.count &&
            is_short_and_shares(schedule, *axis)) {
            LIST_PUSH(schedule->context->arena, &schedule->selectors, *axis);
            rows = (int)integer_minimum(rows, MOST_DOTS / axis_extent(*axis)->value.integer);
        }
    choose_rows(schedule, rows);
}

static void choose_reduction_tile(Schedule *schedule) {
    Product *product = ARENA_NEW(schedule->context->arena, Product, 1);
    if (stage_is_product(schedule->context, schedule->stage, product))
        choose_product_tile(schedule, product);
    else if (schedule->column_axis)
        choose_column_tile(schedule);
    else
        choose_dot_tile(schedule);
}

static bool is_transposed(const Schedule *schedule, Node *load, Node *row_axis) {
    Context *context = schedule->context;
    return !address_of(load)->summary && is_contiguous(context, load, row_axis) &&
           node_uses(context, load, schedule->column_axis) && !is_contiguous(context, load, schedule->column_axis);
}

/* Whether the stage only copies bytes, and its rows have enough of them for a wider square. */
static bool moves_bytes(const Schedule *schedule) {
    const Node *value = stage_value(schedule->stage);
    NODE_FOR_EACH (axis, stage_axes(schedule->stage))
        if (value->kind == NODE_LOAD && is_contiguous(schedule->context, value, *axis) &&
            estimate_size(schedule->context, axis_extent(*axis)) >= TRANSPOSE_BYTES)
            return value->dtype.bits == 8;
    return false;
}

/* If some load runs along another axis than the store, the tile is a square that is turned over in registers. */
static void find_transposition(Schedule *schedule) {
    Context *context = schedule->context;
    NodeList loads = loads_in(context, stage_value(schedule->stage));
    int lanes = schedule->lanes < TRANSPOSE_LANES ? schedule->lanes : TRANSPOSE_LANES;
    if (lanes > 1 && moves_bytes(schedule))
        lanes = TRANSPOSE_BYTES;
    if (lanes == 1 || node_collect(context, stage_value(schedule->stage), NODE_IF_THEN_ELSE).count)
        return;
    NODE_FOR_EACH (axis, stage_axes(schedule->stage)) {
        if (schedule->row_axis || *axis == schedule->column_axis || estimate_size(context, axis_extent(*axis)) < lanes)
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

/* If the columns come from a table, several rows share the work on its entries. */
static void find_table_lookups(Schedule *schedule) {
    Schedule shared = *schedule;
    bool has_several = loads_in(schedule->context, stage_value(schedule->stage)).count > 2;
    choose_rows(&shared, has_several ? DOT_ROWS : WINDOW_ROWS);
    shared.lookups = shared.tile.rows > 1 ? table_lookups_in(&shared) : (NodeList){0};
    if (shared.lookups.count)
        *schedule = shared;
}

/* If the columns are stored a short stride apart and a short axis fills the gaps, both are stored at once. */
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

bool is_cheap_value(const Schedule *schedule) {
    return estimate_operations(schedule->context, stage_value(schedule->stage)) <= CHEAP_OPERATIONS;
}

bool can_mask_loads(const Schedule *schedule) {
    NodeList loads = loads_in(schedule->context, stage_value(schedule->stage));
    LIST_FOR_EACH (load, &loads)
        if ((*load)->dtype.bits < 32)
            return false;
    return schedule->machine->vector_bytes >= 32;
}

/* Several vectors let their activations be joined, and halve the cost of a cheap loop's counter. */
static int count_elementwise_vectors(const Schedule *schedule) {
    Context *context = schedule->context;
    Node *value = stage_value(schedule->stage);
    if (activations_in(context, value).count)
        return even_share(count_vectors(schedule), ACTIVATIONS_AT_ONCE);
    return is_cheap_value(schedule) && count_vectors(schedule) > 1 ? 2 : 1;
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
    if (!schedule->row_axis)
        find_table_lookups(schedule);
    if (!schedule->row_axis && schedule->lanes > 1)
        schedule->tile.vectors = count_elementwise_vectors(schedule);
}

bool varies_in_tile(const Schedule *schedule, Node *node) {
    Context *context = schedule->context;
    LIST_FOR_EACH (selector, &schedule->selectors)
        if (node_uses(context, node, *selector))
            return true;
    return (schedule->row_axis && node_uses(context, node, schedule->row_axis)) ||
           (schedule->column_axis && node_uses(context, node, schedule->column_axis));
}

/* Points share no work that a guard protects, so a guard that data decides is better put around the tile. */
static WalkStep find_branch(void *state, Node *node) {
    Schedule *schedule = state;
    bool is_lazy = node == stage_value(schedule->stage) && stage_plan(schedule->stage, PLAN_LAZY);
    if (node->kind != (is_lazy ? NODE_SELECT : NODE_IF_THEN_ELSE))
        return is_lazy || node->kind == NODE_REDUCE ? WALK_PRUNE : WALK_CONTINUE;
    Node *condition = node->operands[CHOICE_CONDITION];
    if (condition->kind != NODE_LOAD || address_of(condition)->summary || varies_in_tile(schedule, condition))
        return WALK_PRUNE;
    schedule->branch = node;
    return WALK_ABORT;
}

Schedule choose_schedule(Context *context, const Machine *machine, Node *stage) {
    stage = stage_merge_axes(context, stage);
    Schedule schedule = {context, machine, stage, stage_reduce(stage), stage_lanes(machine, stage), .tile = {1, 1}};
    Node *vector = stage_plan(stage, PLAN_VECTOR);
    if (vector->kind != NODE_VARIABLE)
        schedule.lanes = 1;
    else if (node_index_of(stage_axes(stage), vector) >= 0)
        schedule.column_axis = vector;
    else
        schedule.sum_axis = vector;
    while (schedule.sum_axis && schedule.lanes / 2 >= bounds_of(context, axis_extent(vector)).high &&
           schedule.lanes > 1)
        schedule.lanes /= 2;
    (schedule.reduce ? choose_reduction_tile : choose_elementwise_tile)(&schedule);
    schedule.always_masks = has_symbolic_selections(&schedule) && can_mask_loads(&schedule);
    if (schedule.selectors.count || stage_plan(stage, PLAN_LAZY))
        node_walk(context, stage_value(stage), find_branch, &schedule);
    return schedule;
}

/* A stage with symbolic sizes is tiled for a guess at them. Where other values want another kind of loop, the stage
 * stands in several versions, and the call picks one before any loop starts:
 *
 *     y[i, j] = sum(k: x[i, k] * w[k, j])     if j has one value:    dot products, with the vectors along k
 *                                             elif k has many:       parts of the sum, each in one of these ways
 *                                             elif i has few:        passes along the rows of w (lengthwise.c)
 *                                             else:                  tiles
 *
 * The choice follows from the sizes alone, so a result is the same with any number of threads. Each version is more
 * code to compile. Products by constant weights, which most of a model is, need none. */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

enum { MOST_BROADCASTS = 2, SHORTEST_DOT = 32, MOST_PARTS = 64 };

typedef struct {
    Node *old, *replacement;
} KnownValue;

/* Buffers and variables must stay themselves, whatever their sizes mention. */
static Node *put_known(void *state, Node *node) {
    const KnownValue *known = state;
    return node == known->old                                         ? known->replacement
           : node->kind == NODE_BUFFER || node->kind == NODE_VARIABLE ? node
                                                                      : NULL;
}

static Node *knowing(Context *context, Node *stage, Node *old, Node *replacement) {
    Rewriter rewriter = {.before = put_known, .state = &(KnownValue){old, replacement}};
    return simplify(context, node_rewrite(context, stage, &rewriter));
}

static Schedule with_replacement(const Schedule *schedule, Node *old, Node *replacement) {
    return choose_schedule(schedule->context, schedule->machine,
                           knowing(schedule->context, schedule->stage, old, replacement));
}

/* Operands that may broadcast */

/* A stride along the vectors that the call finds to be 0 or 1; NULL if there is none, or too many. */
static Node *find_broadcast(const Schedule *schedule) {
    Context *context = schedule->context;
    NodeList loads = loads_in(context, stage_value(schedule->stage)), strides = {0};
    LIST_FOR_EACH (load, &loads) {
        Node *stride = stride_of(context, address_of(*load), schedule->column_axis);
        bool is_open = may_broadcast(context, stride) && node_uses(context, address_of(*load), stride) &&
                       at_first_point(context, stride, stage_axes(schedule->stage)) == stride;
        if (is_open && !node_list_has(&strides, stride))
            LIST_PUSH(context->arena, &strides, stride);
    }
    return strides.count && strides.count <= MOST_BROADCASTS ? strides.items[0] : NULL;
}

static Node *emit_broadcasts(const Schedule *schedule, Node *stride, bool parallel) {
    Context *context = schedule->context;
    Node *runs = emit_versions(with_replacement(schedule, stride, make_integer(context, stride->dtype, 1)), parallel);
    Node *stays = emit_versions(with_replacement(schedule, stride, make_integer(context, stride->dtype, 0)), parallel);
    return make_if(context, EQUAL(stride, 1), runs, stays);
}

/* Products of two arguments */

/* The choice between a packed matrix and the one that it was made from, or NULL. */
static Node *find_packing(const Schedule *schedule) {
    Context *context = schedule->context;
    NodeList choices = node_collect(context, schedule->product->panel, NODE_IF_THEN_ELSE);
    if (choices.count != 1 || !stage_plan(schedule->stage, PLAN_PANEL))
        return NULL;
    Node *condition = choices.items[0]->operands[CHOICE_CONDITION];
    Node *axes = items_join(stage_axes(schedule->stage), reduce_axes(schedule->reduce));
    return !condition->summary && at_first_point(context, condition, axes) == condition ? choices.items[0] : NULL;
}

/* The stage as it reads its matrix where that is not packed. */
static Node *unpacked_stage(const Schedule *schedule, Node *packing) {
    Context *context = schedule->context;
    Node *stage = stage_with_plan(context, schedule->stage, PLAN_PANEL, NULL);
    return packing ? node_replace(context, stage, packing, packing->operands[CHOICE_ELSE]) : stage;
}

/* How far a factor's only load moves with each term; NULL if it has no such load. */
static Node *depth_stride(const Schedule *schedule, Node *factor) {
    NodeList loads = loads_in(schedule->context, factor);
    Node *depth = item_of(reduce_axes(schedule->reduce), 0);
    return loads.count == 1 ? stride_of(schedule->context, address_of(loads.items[0]), depth) : NULL;
}

/* The product with its vectors along the sum. A tile's columns stay in the cache while the `row` axis passes. */
static Node *emit_dots(const Schedule *product, Node *stage, Node *row, bool parallel) {
    Context *context = product->context;
    stage = stage_with_dot(context, stage, NULL);
    if (row && axis_extent(row)->variables) {
        /* Rows go in pairs, which share their loads of the matrix. An odd one goes twice, at no cost in time. */
        Node *pair = make_axis(context, "pair", count_pieces(context, axis_extent(row), 2));
        Node *second = make_axis(context, "second", make_index(context, 2));
        Node *position = LEAST(PLUS(TIMES(pair, 2), second), MINUS(axis_extent(row), 1));
        stage = stage_replace_axis(context, stage, row, NODES(second, pair), position);
        row = pair;
    }
    stage = stage_with_plan(context, stage, PLAN_VECTOR, item_of(stage_reduce_axes(context, stage), 0));
    Schedule dots = choose_schedule(context, product->machine, stage);
    const Node *axes = stage_axes(dots.stage);
    int place = row ? node_index_of(axes, row) : -1;
    if (place >= 0)
        dots.stage = node_with(context, dots.stage, STAGE_AXES,
                               items_join(items_splice(axes, place, 1, NULL), MAKE(context, NODE_LIST, row)));
    return emit_tiled_stage(dots, parallel);
}

/* Whether the condition says, among other things, that a size is at least so large. */
static bool promises(const Node *condition, const Node *size, int64_t least) {
    if (condition->kind == NODE_AND)
        return promises(condition->operands[BINARY_LEFT], size, least) ||
               promises(condition->operands[BINARY_RIGHT], size, least);
    return condition->kind == NODE_GREATER_EQUAL && condition->operands[BINARY_LEFT] == size &&
           condition->operands[BINARY_RIGHT]->kind == NODE_INTEGER &&
           condition->operands[BINARY_RIGHT]->value.integer >= least;
}

static Node *emit_packed(const Schedule *schedule, Node *packing, bool parallel) {
    Schedule packed = with_replacement(schedule, packing, packing->operands[CHOICE_THEN]);
    packed.has_whole_strip = packed.row_axis && promises(packing->operands[CHOICE_CONDITION],
                                                         axis_extent(packed.row_axis), packed.tile.rows);
    return emit_tiled_stage(packed, parallel);
}

/* The condition under which the matrix is one column, whose terms lie side by side. */
static Node *when_one_column(const Schedule *plain) {
    Context *context = plain->context;
    Node *columns = axis_extent(plain->column_axis), *depth = count_points(context, reduce_axes(plain->reduce));
    bool may_be = columns->kind == NODE_VARIABLE && depth_stride(plain, plain->product->panel) == columns &&
                  node_is_integer(depth_stride(plain, plain->product->broadcast), 1) &&
                  stage_is_rectangular(context, plain->stage);
    return may_be ? simplify(context, AND(EQUAL(columns, 1), AT_LEAST(depth, SHORTEST_DOT)))
                  : make_bool(context, false);
}

static Node *emit_one_column(const Schedule *plain, bool parallel) {
    Context *context = plain->context;
    Node *stage = stage_replace_axis(context, plain->stage, plain->column_axis, NULL, 0, make_index(context, 0));
    stage = knowing(context, stage, axis_extent(plain->column_axis), make_index(context, 1));
    return emit_dots(plain, stage, NULL, parallel);
}

/* Along the rows of the matrix, or in tiles. */
static Node *emit_in_one_part(const Schedule *plain, bool parallel) {
    Context *context = plain->context;
    Node *goes_lengthwise = parallel ? when_to_go_lengthwise(plain) : make_bool(context, false);
    return EITHER(context, goes_lengthwise, emit_lengthwise(plain), emit_tiled_stage(*plain, parallel));
}

/* Threads share out the depth, and a second stage adds up their results. */
static Node *emit_in_parts(const Schedule *plain, Node *count) {
    Context *context = plain->context;
    Node *parts =
        make_bounded(context, "parts", DTYPE_INDEX, make_index(context, 2), make_index(context, MOST_PARTS + 1));
    Cut cut = {item_of(reduce_axes(plain->reduce), 0), parts, 1};
    ReductionParts split = split_reduction(context, plain->stage, plain->reduce, cut);
    DataType dtype = split.buffer->dtype;
    Node *scratch = make_buffer(context, "parts", dtype,
                                MAKE(context, NODE_SHAPE, make_index(context, PARTS_BYTES / dtype_bytes(dtype))));
    Schedule partial =
        choose_schedule(context, plain->machine, node_replace(context, split.partial, split.buffer, scratch));
    partial.is_part = true;
    Node *total = stage_with_dot(context, node_replace(context, split.total, split.buffer, scratch), NULL);
    return make_sequence(
        context, NODES(MAKE(context, NODE_BIND, parts, LEAST(count, MOST_PARTS)), MAKE(context, NODE_ALLOCATE, scratch),
                       partial.product ? emit_in_one_part(&partial, true) : emit_tiled_stage(partial, true),
                       emit_tiled_stage(choose_schedule(context, plain->machine, total), true)));
}

static Node *emit_wider(const Schedule *plain, bool parallel) {
    Node *count = parallel ? stage_plan(plain->stage, PLAN_PARTS) : NULL, *whole = emit_in_one_part(plain, parallel);
    return count ? make_if(plain->context, GREATER(count, 1), emit_in_parts(plain, count), whole) : whole;
}

/* The product of a matrix as it lies. */
static Node *emit_unpacked(const Schedule *schedule, Node *packing, bool parallel) {
    Context *context = schedule->context;
    Schedule plain = choose_schedule(context, schedule->machine, unpacked_stage(schedule, packing));
    if (!plain.product)
        return emit_tiled_stage(plain, parallel);
    if (packing && node_is_integer(depth_stride(&plain, plain.product->panel), 1))
        return emit_dots(&plain, plain.stage, plain.row_axis, parallel);
    Node *has_one_column = when_one_column(&plain);
    return EITHER(context, has_one_column, emit_one_column(&plain, parallel), emit_wider(&plain, parallel));
}

static Node *emit_product(const Schedule *schedule, bool parallel) {
    Node *packing = find_packing(schedule);
    if (!packing)
        return stage_plan(schedule->stage, PLAN_PANEL) ? emit_tiled_stage(*schedule, parallel)
                                                       : emit_unpacked(schedule, NULL, parallel);
    Node *packed = emit_packed(schedule, packing, parallel);
    return make_if(schedule->context, packing->operands[CHOICE_CONDITION], packed,
                   emit_unpacked(schedule, packing, parallel));
}

static bool is_plain_product(const Schedule *schedule) {
    const Node *stage = schedule->stage;
    if (!schedule->product || schedule->product->dot != plain_dot())
        return false;
    bool is_rewritten = stage_plan(stage, PLAN_CODED) || stage_plan(stage, PLAN_AHEAD) || stage_plan(stage, PLAN_LAZY);
    return !is_rewritten && schedule->lanes > 1 && reduce_axes(schedule->reduce)->count == 1;
}

/* Tiles with two symbolic sides */

/* Part of a square is still turned over faster than its rows are gathered. */
static Node *emit_wide(Schedule schedule, bool parallel) {
    Context *context = schedule.context;
    if (!schedule.transposed.count)
        return emit_tiled_stage(schedule, parallel);
    Node *is_high = simplify(context, AT_LEAST(axis_extent(schedule.row_axis), schedule.tile.rows));
    Schedule low = schedule;
    schedule.has_whole_strip = low.lacks_rows = true;
    return EITHER(context, is_high, emit_tiled_stage(schedule, parallel), emit_tiled_stage(low, parallel));
}

/* The code for narrower shapes would otherwise stand in the same loops, and take registers from the usual tile. */
static Node *emit_fitting(Schedule schedule, bool parallel) {
    Context *context = schedule.context;
    Node *is_wide = simplify(context, AT_LEAST(axis_extent(schedule.column_axis), panel_width(&schedule)));
    Schedule wide = schedule;
    wide.has_whole_panel = schedule.lacks_columns = true;
    return EITHER(context, is_wide, emit_wide(wide, parallel), emit_tiled_stage(schedule, parallel));
}

Node *emit_versions(Schedule schedule, bool parallel) {
    if (is_plain_product(&schedule))
        return emit_product(&schedule, parallel);
    if (schedule.product || !schedule.column_axis || !axis_extent(schedule.column_axis)->variables)
        return emit_tiled_stage(schedule, parallel);
    Node *stride = schedule.reduce ? NULL : find_broadcast(&schedule);
    if (stride)
        return emit_broadcasts(&schedule, stride, parallel);
    bool has_two_sides = schedule.tile.rows > 1 && schedule.tile.vectors == 1;
    return has_two_sides ? emit_fitting(schedule, parallel) : emit_tiled_stage(schedule, parallel);
}

/* Weights come from memory once a call. While the strips of rows go over one packed panel, they fetch a share each of
 * the next, which lies right after it. A lone strip is a stream, and only looks a little ahead. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

enum { STREAM_AHEAD_BYTES = 2048 };

/* From the start of the panel in hand to the element that a step fetches. */
static Node *distance_ahead(Context *context, const Node *steps, const Node *strips, int64_t width, int64_t bytes) {
    Node *depth = count_points(context, steps), *count = GREATEST(count_points(context, strips), 1);
    Node *share = CEILING_QUOTIENT(make_index(context, width), count);
    Node *turn = PLUS(TIMES(point_number(context, strips), depth), point_number(context, steps));
    Node *lead = SELECT(EQUAL(count, 1), STREAM_AHEAD_BYTES / bytes, TIMES(depth, width));
    return PLUS(lead, TIMES(turn, share));
}

Node *fetch_lines(Context *context, Node *load, Node *first, int64_t count) {
    NodeList statements = {0};
    for (int64_t line = 0; line < count; line++) {
        Node *address = PLUS(first, line * CACHE_LINE / dtype_bytes(load->dtype));
        Node *element = node_with(context, load, LOAD_INDICES, simplify(context, address));
        Node *fetch = MATH(PREFETCH, MATH(ADDRESS_OF, element));
        LIST_PUSH(context->arena, &statements, MAKE(context, NODE_EVALUATE, fetch));
    }
    return make_sequence(context, LIST_ITEMS(&statements));
}

/* Those of the sum's axes that move the load, but for the terms of one instruction. */
static Node *steps_of(Context *context, const Product *product, Node *load) {
    NodeList steps = {0};
    NODE_FOR_EACH (axis, reduce_axes(product->reduce))
        if (*axis != product->term_axis && node_uses(context, load, *axis))
            LIST_PUSH(context->arena, &steps, *axis);
    return make_list(context, LIST_ITEMS(&steps));
}

/* The one load of the panel that most of the sum's axes move, or NULL. Zero points move only with its blocks. */
static Node *streamed_load(Context *context, const Product *product) {
    NodeList loads = loads_in(context, product->panel);
    Node *streamed = NULL;
    size_t most = 0;
    LIST_FOR_EACH (load, &loads) {
        size_t steps = steps_of(context, product, *load)->count;
        if (steps >= most) {
            streamed = steps > most ? *load : NULL;
            most = steps;
        }
    }
    return streamed;
}

static Node *address_at(const Schedule *schedule, Node *load, Node *column) {
    Context *context = schedule->context;
    Node *address = node_substitute(context, address_of(load), &schedule->column_axis, &column, 1);
    Node *term_axis = schedule->product->term_axis;
    return term_axis ? node_replace(context, address, term_axis, make_index(context, 0)) : address;
}

/* A tile may be as wide as several of the panels that CPUs share, and each is a stream. */
static Node *fetch_streams(const Schedule *schedule, Node *load, Node *first_column, int64_t columns) {
    Context *context = schedule->context;
    int64_t bytes = dtype_bytes(load->dtype);
    int64_t lines = integer_ceiling_divide(columns * schedule->product->dot->terms * bytes, CACHE_LINE);
    /* Steps that take several lines of several streams keep memory busy by themselves, and fetching only slows them. */
    if (schedule->streams > 1 && lines > 1)
        return NULL;
    int64_t distance = STREAM_AHEAD_BYTES / bytes / integer_maximum(schedule->streams, 1);
    NodeList statements = {0};
    for (int64_t column = 0; column < panel_width(schedule); column += columns) {
        Node *ahead = PLUS(address_at(schedule, load, PLUS(first_column, column)), distance);
        LIST_PUSH(context->arena, &statements, fetch_lines(context, load, ahead, lines));
    }
    return make_sequence(context, LIST_ITEMS(&statements));
}

Node *emit_prefetch(const Schedule *schedule, const Product *product, Node *panel, const Node *strips) {
    Context *context = schedule->context;
    Node *load = streamed_load(context, product), *count = count_points(context, strips);
    if (!stage_plan(schedule->stage, PLAN_PANEL) || !load || schedule->lanes == 1)
        return NULL;
    const Node *shared = stage_plan(schedule->stage, PLAN_SHARED), *steps = steps_of(context, product, load);
    int64_t stored = shared ? shared->value.integer : panel_width(schedule);
    Node *column = TIMES(panel, panel_width(schedule));
    if (node_is_integer(count, 1))
        return fetch_streams(schedule, load, column, stored);
    int64_t width = integer_maximum(panel_width(schedule), stored) * product->dot->terms;
    int64_t sharers = count->kind == NODE_INTEGER ? count->value.integer : 2;
    Node *start = at_first_point(context, address_at(schedule, load, column), steps);
    return fetch_lines(context, load,
                       PLUS(start, distance_ahead(context, steps, strips, width, dtype_bytes(load->dtype))),
                       integer_ceiling_divide(width * dtype_bytes(load->dtype), CACHE_LINE * sharers));
}

Node *emit_planned_prefetch(const Schedule *schedule) {
    const Node *ahead = stage_plan(schedule->stage, PLAN_AHEAD);
    Node *load = item_of(ahead, 0);
    int64_t bytes = item_of(ahead, 1)->value.integer * dtype_bytes(load->dtype);
    return fetch_lines(schedule->context, load, address_of(load), integer_ceiling_divide(bytes, CACHE_LINE));
}

/* A row need not begin with a line, so it may end in one more. */
static Node *fetch_row(const Schedule *schedule, Node *load, Node *row, Node *first_column) {
    Point point = {0};
    place_point(schedule->context, &point, schedule->row_axis, row);
    place_point(schedule->context, &point, schedule->column_axis, first_column);
    int64_t lines = integer_ceiling_divide(panel_width(schedule) * dtype_bytes(load->dtype), CACHE_LINE) + 1;
    return fetch_lines(schedule->context, load, at_point(schedule, &point, address_of(load)), lines);
}

Node *fetch_addends(const Schedule *schedule, Node *first_row, Node *first_column) {
    Context *context = schedule->context;
    if (!schedule->product || schedule->lanes == 1 || schedule->selectors.count)
        return NULL;
    Node *zero = make_integer(context, schedule->reduce->dtype, 0);
    NodeList loads = loads_in(context, node_replace(context, stage_value(schedule->stage), schedule->reduce, zero));
    NodeList fetches = {0};
    LIST_FOR_EACH (load, &loads) {
        bool is_matrix = schedule->row_axis && node_uses(context, *load, schedule->row_axis);
        if (!is_matrix || address_of(*load)->summary || !is_contiguous(context, *load, schedule->column_axis))
            continue;
        for (int row = 0; row < schedule->tile.rows; row++)
            LIST_PUSH(context->arena, &fetches, fetch_row(schedule, *load, PLUS(first_row, row), first_column));
    }
    return make_sequence(context, LIST_ITEMS(&fetches));
}

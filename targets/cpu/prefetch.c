/* Weights come from memory once a call. While the strips of rows go over one packed panel, they fetch a share each of
 * the next, which lies right after it. A lone strip is a stream, and only looks a little ahead. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

enum { CACHE_LINE = 64, STREAM_AHEAD_BYTES = 2048 };

/* From the element that a step reads to the one that it fetches. */
static Node *distance_ahead(Context *context, const Node *steps, const Node *strips, int64_t width) {
    Node *depth = count_points(context, steps), *step = point_number(context, steps);
    Node *to_next_panel = TIMES(MINUS(depth, step), width);
    Node *count = GREATEST(count_points(context, strips), 1);
    Node *share = CEILING_QUOTIENT(make_index(context, width), count);
    Node *turn = PLUS(TIMES(point_number(context, strips), depth), step);
    return PLUS(to_next_panel, TIMES(turn, share));
}

static Node *fetch_lines(Context *context, Node *load, Node *first, int64_t count) {
    NodeList statements = {0};
    for (int64_t line = 0; line < count; line++) {
        Node *address = PLUS(first, line * CACHE_LINE / dtype_bytes(load->dtype));
        Node *element = node_with(context, load, LOAD_INDICES, simplify(context, address));
        Node *fetch = MATH(PREFETCH, MATH(ADDRESS_OF, element));
        LIST_PUSH(context->arena, &statements, MAKE(context, NODE_EVALUATE, fetch));
    }
    return make_sequence(context, LIST_ITEMS(&statements));
}

Node *emit_prefetch(const Schedule *schedule, const Product *product, Node *panel, const Node *strips) {
    Context *context = schedule->context;
    NodeList loads = loads_in(context, product->panel);
    if (!stage_plan(schedule->stage, PLAN_PANEL) || loads.count != 1 || schedule->lanes == 1)
        return NULL;
    Node *load = loads.items[0], *count = count_points(context, strips);
    int64_t width = panel_width(schedule), bytes = dtype_bytes(load->dtype);
    Node *column = TIMES(panel, panel_width(schedule));
    Node *here = node_substitute(context, address_of(load), &schedule->column_axis, &column, 1);
    Node *ahead = node_is_integer(count, 1) ? make_index(context, STREAM_AHEAD_BYTES / bytes)
                                            : distance_ahead(context, reduce_axes(schedule->reduce), strips, width);
    int64_t sharers = count->kind == NODE_INTEGER ? count->value.integer : 2;
    return fetch_lines(context, load, PLUS(here, ahead), integer_ceiling_divide(width * bytes, CACHE_LINE * sharers));
}

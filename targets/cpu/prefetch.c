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

/* Those of the sum's axes that move the load, but for the terms of one instruction. */
static Node *steps_of(Context *context, const Product *product, Node *load) {
    NodeList steps = {0};
    NODE_FOR_EACH (axis, reduce_axes(product->reduce))
        if (*axis != product->term_axis && node_uses(context, load, *axis))
            LIST_PUSH(context->arena, &steps, *axis);
    return make_list(context, LIST_ITEMS(&steps));
}

/* The one load of the panel that the sum goes through, or NULL. Zero points move with its blocks at most. */
static Node *streamed_load(const Schedule *schedule, const Product *product) {
    Context *context = schedule->context;
    NodeList loads = loads_in(context, product->panel);
    Node *streamed = NULL, *most = NULL;
    LIST_FOR_EACH (load, &loads) {
        Node *steps = steps_of(context, product, *load);
        if (!most || steps->count >= most->count)
            streamed = most && steps->count == most->count ? NULL : *load;
        most = !most || steps->count > most->count ? steps : most;
    }
    return streamed;
}

Node *emit_prefetch(const Schedule *schedule, const Product *product, Node *panel, const Node *strips) {
    Context *context = schedule->context;
    Node *load = streamed_load(schedule, product), *count = count_points(context, strips);
    if (!stage_plan(schedule->stage, PLAN_PANEL) || !load || schedule->lanes == 1)
        return NULL;
    int64_t width = panel_width(schedule) * product->dot->terms, bytes = dtype_bytes(load->dtype);
    Node *column = TIMES(panel, panel_width(schedule));
    Node *here = node_substitute(context, address_of(load), &schedule->column_axis, &column, 1);
    if (product->term_axis)
        here = node_replace(context, here, product->term_axis, make_index(context, 0));
    Node *ahead = node_is_integer(count, 1) ? make_index(context, STREAM_AHEAD_BYTES / bytes)
                                            : distance_ahead(context, steps_of(context, product, load), strips, width);
    int64_t sharers = count->kind == NODE_INTEGER ? count->value.integer : 2;
    return fetch_lines(context, load, PLUS(here, ahead), integer_ceiling_divide(width * bytes, CACHE_LINE * sharers));
}

Node *emit_planned_prefetch(const Schedule *schedule) {
    const Node *ahead = stage_plan(schedule->stage, PLAN_AHEAD);
    Node *load = item_of(ahead, 0);
    int64_t bytes = item_of(ahead, 1)->value.integer * dtype_bytes(load->dtype);
    return fetch_lines(schedule->context, load, address_of(load), integer_ceiling_divide(bytes, CACHE_LINE));
}

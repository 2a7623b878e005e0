/* Which values are large, and how high their bands are. A symbolic height is divided during the call, and an image
 * that turns out small is one band. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/bands/chain.h"
#include "core/support/integer.h"

enum {
    LARGE_BYTES = 32 << 20, /* A tensor of this size does not stay in any cache. */
    MEGAPIXEL_SIDE = 1000,
    FEWEST_BANDS = 4,
    MOST_BANDS = 16,
    ROW_MULTIPLE = 4, /* Of Winograd's tiles, and of the usual enlargements. */
};

int64_t estimate_rows(const Graph *graph, Node *height) {
    Context *context = graph->context;
    if (height->kind == NODE_INTEGER)
        return height->value.integer;
    NodeList variables = node_collect(context, height, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if (!map_get(&graph->input_sizes, *variable))
            return 1;
    return guess_size(context, height, MEGAPIXEL_SIDE);
}

bool is_large(const Graph *graph, const Value *value) {
    const Node *shape = buffer_shape(value->buffer);
    double bytes = (double)dtype_bytes(value->buffer->dtype);
    for (size_t i = 0; i < shape->count; i++)
        if (i || !shape->operands[i]->variables)
            bytes *= (double)estimate_rows(graph, shape->operands[i]);
    return bytes >= LARGE_BYTES;
}

/* The last band steps back over its neighbour, and should repeat little of it. */
static int64_t choose_fixed_rows(int64_t height) {
    for (int64_t count = integer_minimum(height / FEWEST_BAND_ROWS, MOST_BANDS);; count--) {
        int64_t rows = integer_ceiling_divide(height, count * ROW_MULTIPLE) * ROW_MULTIPLE;
        if (count == FEWEST_BANDS || integer_floor_modulo(-height, rows) * 3 * ROWS_PER_EXTRA_ROW <= height)
            return rows;
    }
}

/* A unit divides both the height and a band. */
int64_t divide_rows(const Graph *graph, Chain *chain, Node *height) {
    Context *context = graph->context;
    int64_t expected = estimate_rows(graph, height), unit = ROW_MULTIPLE;
    if (expected < (int64_t)FEWEST_BANDS * FEWEST_BAND_ROWS || expected > INT32_MAX)
        return 0;
    Node *stride;
    if (height->kind == NODE_INTEGER) {
        unit = integer_common_divisor(choose_fixed_rows(expected), expected);
        stride = make_index(context, choose_fixed_rows(expected) / unit);
    } else {
        while (unit > 1 && !size_divides(context, make_index(context, unit), height))
            unit /= 2;
        int64_t typical = integer_ceiling_divide(estimate_size(context, height), unit);
        stride = size_with_typical(context, make_size(context, "band_units"), typical);
    }
    Node *units = size_quotient(context, height, make_index(context, unit));
    chain->unit = make_axis(context, "unit", units);
    chain->bands = (Bands){make_axis(context, "band", simplify(context, PLUS(MINUS(units, stride), 1))), stride};
    return unit;
}

static int64_t unit_rows(const Chain *chain) {
    return ((const Demand *)map_get(&chain->demands, chain->members.items[0]))->step;
}

int64_t least_band_units(const Chain *chain) {
    const Node *stride = chain->bands.stride;
    return stride->kind == NODE_INTEGER ? stride->value.integer : FEWEST_BAND_ROWS / unit_rows(chain);
}

/* Whether the call finds some member large. */
static Node *has_large_member(const Graph *graph, const Chain *chain) {
    Context *context = graph->context;
    NodeList tests = {0};
    Node *any = make_bool(context, false);
    LIST_FOR_EACH (member, &chain->members) {
        Node *test = AT_LEAST(value_size(context, *member), LARGE_BYTES / dtype_bytes((*member)->buffer->dtype));
        if (is_large(graph, *member) && !node_list_has(&tests, test)) {
            LIST_PUSH(context->arena, &tests, test);
            any = OR(any, test);
        }
    }
    return any;
}

Node *bind_stride(const Graph *graph, const Chain *chain) {
    Context *context = graph->context;
    if (chain->bands.stride->kind == NODE_INTEGER)
        return NULL;
    int64_t multiple = ROW_MULTIPLE / unit_rows(chain);
    Node *units = GREATEST(axis_extent(chain->unit), 0);
    Node *count = GREATEST(LEAST(QUOTIENT(units, least_band_units(chain)), MOST_BANDS), 1);
    Node *share = LEAST(TIMES(CEILING_QUOTIENT(units, TIMES(count, multiple)), multiple), units);
    Node *stride = simplify(context, SELECT(has_large_member(graph, chain), share, units));
    return MAKE(context, NODE_BIND, chain->bands.stride, stride);
}

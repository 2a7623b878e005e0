/* F(2, 3) for a quantized convolution, on a CPU whose instruction takes shorts. Its transforms only add, so codes less
 * their zero points stay within 16 bits, and once the filters are doubled along each side, every step is exact:
 *
 *     y = sum(c, r, s: x * w)   becomes   y = output(input(x) @ filter(w)) / 4
 *
 * The sums may wrap on the way. The library holds the weight's codes, and each call transforms them. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/coding.h"
#include "core/plan/winograd/convolution.h"

enum {
    TAPS = 3,
    MOST_CHANNELS = INT32_MAX / (4 * TAPS * TAPS * UINT8_MAX * UINT8_MAX),
    PAIR = 2, /* The terms of one instruction. */
};

/* The filters are transformed straight into the order that the instruction takes. */
typedef struct {
    const Coding *coding;
    const Convolution *convolution;
    Node *panel, *pair; /* Axes that count the panels of filters, and the pairs of channels. */
    Node *slot;         /* Goes through one pair for each filter of a panel. */
} PairedFilters;

/* Times twice the scales, which are -1, 1/2, 1/2 and 1. */
static void doubled_filter(const Variant *variant, Node *const *in, Node **out) {
    filter_transform(variant, in, out);
    out[0] = TIMES(out[0], -2);
    out[3] = PLUS(out[3], out[3]);
}

/* Stores an expression of the weight for the slots, and for the taps if it uses them. Returns its load as a short. */
static Node *store_in_slots(const PairedFilters *filters, Node *expression, DataType dtype) {
    const Convolution *convolution = filters->convolution;
    Context *context = expression->context;
    Node *old[] = {convolution->filter, convolution->channel};
    Node *places[] = {PLUS(TIMES(filters->panel, PANEL_WIDTH), QUOTIENT(filters->slot, PAIR)),
                      PLUS(TIMES(filters->pair, PAIR), MODULO(filters->slot, PAIR))};
    expression = factor_in_product(&filters->coding->factors[RIGHT], expression);
    if (expression->kind == NODE_INTEGER)
        return CAST(DTYPE_INT(SHORT_BITS), expression);
    Node *axes = MAKE(context, NODE_LIST, filters->panel, filters->pair, convolution->taps[0], convolution->taps[1],
                      filters->slot);
    expression = CAST(dtype, node_substitute(context, expression, old, places, COUNT_OF(old)));
    return CAST(DTYPE_INT(SHORT_BITS), coding_add_over(filters->coding, axes, expression));
}

/* Returns a load of them at the convolution's points and filter, a pair, and a term of that. */
static Node *transform_filters(const PairedFilters *filters, Node *term) {
    const Convolution *convolution = filters->convolution;
    Context *context = term->context;
    const Factor *factor = &filters->coding->factors[RIGHT];
    DataType byte = factor->range.low < 0 ? DTYPE_INT(BYTE_BITS) : DTYPE_UINT(BYTE_BITS);
    Node *weight = MINUS(store_in_slots(filters, factor->codes, byte),
                         store_in_slots(filters, factor->zero, DTYPE_INT(SHORT_BITS)));
    Node *const *points = convolution->points;
    Grid taps = {0};
    for (int i = 0; i < TAPS; i++)
        for (int j = 0; j < TAPS; j++)
            taps.cells[i][j] = node_substitute(context, weight, convolution->taps,
                                               NODES(make_index(context, i), make_index(context, j)));
    Value *value =
        convolution_add_stage(convolution, NODES(filters->panel, points[0], filters->pair, points[1], filters->slot),
                              transform_grid(convolution, doubled_filter, &taps, points));
    value->role = VALUE_FACTOR;
    Node *filter = convolution->filter;
    return LOAD(value->buffer, QUOTIENT(filter, PANEL_WIDTH), points[0], filters->pair, points[1],
                PLUS(TIMES(MODULO(filter, PANEL_WIDTH), PAIR), term));
}

/* Returns the buffer of the products. */
static Node *multiply(const Coding *coding, const Convolution *convolution, const Dot *dot) {
    Context *context = coding->context;
    PairedFilters filters = {coding, convolution,
                             make_axis(context, "panel", QUOTIENT(axis_extent(convolution->filter), PANEL_WIDTH)),
                             make_axis(context, "pair", QUOTIENT(axis_extent(convolution->channel), PAIR)),
                             make_axis(context, "slot", make_index(context, PANEL_WIDTH * PAIR))};
    Node *left = add_transformed_input(convolution);
    Node *term = make_axis(context, "term", make_index(context, PAIR)), *right = transform_filters(&filters, term);
    graph_source(coding->graph, left)->role = VALUE_FACTOR;
    left = node_replace(context, left, convolution->channel, PLUS(TIMES(filters.pair, PAIR), term));
    Node *product = MATH(MULTIPLY_ADD, CAST(dot->sum, left), CAST(dot->sum, right), make_integer(context, dot->sum, 0));
    Node *sums = add_tiled(convolution, convolution->filter,
                           REDUCE(NODE_ADD, MAKE(context, NODE_LIST, filters.pair, term), product));
    Value *value = graph_source(coding->graph, sums);
    Node *column = make_axis(context, "column", make_index(context, PANEL_WIDTH));
    if (!has_resident_filters(convolution))
        value->stage = order_by_piece(value->stage, convolution->filter, filters.panel, column);
    value->stage = stage_with_codes(context, value->stage, dot);
    return value->buffer;
}

static bool has_byte_codes(const Factor *factor) {
    int64_t lowest = factor->range.low < 0 ? INT8_MIN : 0;
    return factor->codes && factor->range.low >= lowest && factor->range.high <= lowest + UINT8_MAX;
}

static bool has_fitting_factors(const Coding *coding) {
    const Factor *left = &coding->factors[LEFT], *right = &coding->factors[RIGHT];
    if (!left->codes || !has_byte_codes(right) || !right->is_constant || right->inside || has_nibbles(right))
        return false;
    Context *context = coding->context;
    Node *parameters = MAKE(context, NODE_LIST, factor_in_product(left, left->scale),
                            factor_in_product(right, MAKE(context, NODE_LIST, right->scale, right->zero)));
    return !used_axes(context, reduce_axes(coding->reduce), parameters)->count;
}

bool rewrite_with_winograd(const Coding *coding, const Dot *dot) {
    Context *context = coding->context;
    Node *const *operands = reduce_source(coding->reduce)->operands;
    Convolution convolution = {coding->graph, coding->value, coding->steps, .image = operands[BINARY_LEFT],
                               .weights = operands[BINARY_RIGHT]};
    if (dot->right.bits != SHORT_BITS || !dtype_is_integer(dot->sum) || !has_fitting_factors(coding) ||
        !match_axes(&convolution) || convolution.needs_folding || length_of(convolution.filter) % PANEL_WIDTH ||
        coding->channels % PAIR || coding->channels > MOST_CHANNELS)
        return false;
    convolution.origin = find_origin(coding->graph, graph_largest_load(coding->graph, coding->factors[RIGHT].codes));
    if (!choose_exact_method(&convolution))
        return false;
    convolution.image = store_centred_left(coding, dot->left);
    match_axes(&convolution);
    cut_into_tiles(&convolution);
    Node *sum = transform_output(&convolution, multiply(coding, &convolution, dot));
    sum = MATH(SHIFT_RIGHT, sum, make_integer(context, sum->dtype, 2));
    replace_sum(coding, scale_sum(coding, sum));
    coding->value->traits.is_ragged = true;
    return true;
}

/* Finding a factor's codes. However a model spells a quantized tensor, its stages come to codes that span at most a
 * byte, less a zero point, times a scale, perhaps padded with zeros. This follows a factor back through them:
 *
 *     padded[y, x]  = real[y - 1, x - 1] if inside else 0
 *     real[y, x]    = float(int(q[y, x]) - int(z)) * s        gives   codes q[y - 1, x - 1], zero z, scale s, inside
 */
#include "core/ir/notation.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/plan/product/coding.h"
#include "core/support/integer.h"

enum {
    MOST_STAGES = 16,   /* That one search looks into. */
    LARGEST_SPAN = 255, /* From the least code or zero point to the greatest. */
    SMALLEST_BLOCK = 8, /* Of channels that share a scale. */
};

/* Looking into stages */

typedef struct {
    const Coding *coding;
    int stages; /* How many have been looked into. */
} FactorSearch;

/* What the load reads, as an expression; NULL if the product cannot compute that in its place. */
static Node *look_into(FactorSearch *search, Node *load) {
    const Value *source = graph_source(search->coding->graph, load);
    if (!source->stage)
        return NULL;
    bool must_be_stored = source->is_borrowed || source->role == VALUE_FACTOR;
    bool is_elementwise = !source->traits.is_irregular && !source->traits.is_ragged &&
                          !((source->stage->summary | load->summary) & (HAS_REDUCE | HAS_REQUIRE));
    if (must_be_stored || !is_elementwise)
        return NULL;
    bool is_current = source->is_constant || source->segment == search->coding->value->segment;
    return is_current && search->stages++ < MOST_STAGES ? value_at(search->coding->context, source, load) : NULL;
}

static Node *expand_wide(void *state, Node *load) {
    FactorSearch *search = state;
    Node *inner = is_byte(load->dtype) ? NULL : look_into(search, load);
    return inner ? rewrite_loads(search->coding->context, inner, expand_wide, search) : load;
}

/* A constant that is computed from floats is left whole. */
static Node *expand_all(void *state, Node *load) {
    FactorSearch *search = state;
    Context *context = search->coding->context;
    Node *inner = look_into(search, load);
    if (!inner)
        return load;
    Graph *graph = search->coding->graph;
    bool computes = loads_in(context, inner).count > 1 && dtype_is_float(graph_largest_load(graph, inner)->dtype);
    return graph_source(graph, load)->is_constant && computes ? load
                                                              : rewrite_loads(context, inner, expand_all, search);
}

Node *from_weights(const Coding *coding, const Factor *factor, Node *expression) {
    Context *context = coding->context;
    Node *expanded = simplify(context, rewrite_loads(context, expression, expand_all, &(FactorSearch){coding, 0}));
    return coding_is_constant(coding, factor->axes, expanded) ? expanded : expression;
}

Node *before_moves(const Coding *coding, Node *load) {
    FactorSearch search = {coding, 0};
    while (load->kind == NODE_LOAD && !graph_source(coding->graph, load)->accuracy.is_coarse) {
        Node *inner = look_into(&search, load);
        if (!node_is(inner, NODE_LOAD) || loads_in(coding->context, inner).count > 1 ||
            count_divisions(coding->context, inner))
            break;
        load = inner;
    }
    return load;
}

/* Codes */

static bool spans_byte(Bounds bounds) {
    return bounds.low >= INT16_MIN && bounds.high <= INT16_MAX && bounds.high - bounds.low <= LARGEST_SPAN;
}

static bool parse(FactorSearch *search, Node *expression, Factor *factor);

static bool parse_scaled(FactorSearch *search, Node *product, Factor *factor) {
    for (int side = BINARY_LEFT; side <= BINARY_RIGHT; side++) {
        Factor trial = *factor;
        Node *scale = product->operands[side == BINARY_LEFT ? BINARY_RIGHT : BINARY_LEFT];
        trial.scale = factor->scale ? TIMES(factor->scale, scale) : scale;
        if (parse(search, product->operands[side], &trial)) {
            *factor = trial;
            return true;
        }
    }
    return false;
}

/* A float32 that is a small whole number, as an int32; or NULL. */
static Node *as_integer(FactorSearch *search, Node *real) {
    if (real->kind != NODE_LOAD)
        return whole_number(real);
    Node *inner = look_into(search, real);
    return inner ? as_integer(search, inner) : NULL;
}

static bool parse_real_difference(FactorSearch *search, Node *difference, Factor *factor) {
    Node *zero = difference->kind == NODE_SUBTRACT ? as_integer(search, difference->operands[BINARY_RIGHT]) : NULL;
    if (!zero)
        return false;
    factor->zero = PLUS(factor->zero, zero);
    return parse(search, difference->operands[BINARY_LEFT], factor);
}

/* Finds `codes - zero` in an integer sum, which the simplifier may have put in any order. */
static bool parse_difference(FactorSearch *search, Node *difference, Factor *factor) {
    Context *context = search->coding->context;
    Node *load = graph_largest_load(search->coding->graph, difference);
    if (!load || difference->dtype.bits < SHORT_BITS || difference->dtype.code != TYPE_INT)
        return false;
    bool is_plain = difference->kind == NODE_SUBTRACT && !node_uses(context, difference->operands[BINARY_RIGHT], load);
    Node *minuend = is_plain ? difference->operands[BINARY_LEFT] : CAST(difference->dtype, load);
    Node *zero = is_plain ? difference->operands[BINARY_RIGHT] : simplify(context, MINUS(minuend, difference));
    if (node_uses(context, zero, load))
        return false;
    factor->zero = PLUS(factor->zero, CAST(factor->zero->dtype, zero));
    return parse(search, minuend, factor);
}

static bool parse_cast(FactorSearch *search, Node *cast, Factor *factor) {
    Node *operand = cast->operands[UNARY_OPERAND];
    bool keeps_value = dtype_is_float(cast->dtype) ? cast->dtype.bits == 32
                                                   : cast->dtype.code == TYPE_INT && cast->dtype.bits >= SHORT_BITS;
    return keeps_value && dtype_is_integer(operand->dtype) && parse(search, operand, factor);
}

static bool parse(FactorSearch *search, Node *expression, Factor *factor) {
    Context *context = search->coding->context;
    bool is_integer = dtype_is_integer(expression->dtype);
    if (is_integer && expression->summary & HAS_LOAD && spans_byte(bounds_of(context, expression))) {
        factor->codes = CAST(DTYPE_INT(32), expression);
        return true;
    }
    switch (expression->kind) {
    case NODE_LOAD: {
        Node *inner = look_into(search, expression);
        return inner && parse(search, inner, factor);
    }
    case NODE_IF_THEN_ELSE:
        factor->inside = AND(factor->inside, expression->operands[CHOICE_CONDITION]);
        return expression->operands[CHOICE_ELSE] == make_integer(context, expression->dtype, 0) &&
               node_is_integer(factor->zero, 0) && parse(search, expression->operands[CHOICE_THEN], factor);
    case NODE_CAST: return parse_cast(search, expression, factor);
    case NODE_MULTIPLY:
        return !is_integer && node_is_integer(factor->zero, 0) && parse_scaled(search, expression, factor);
    case NODE_ADD:
    case NODE_SUBTRACT: return (is_integer ? parse_difference : parse_real_difference)(search, expression, factor);
    default: return false;
    }
}

static Node *without_zeros(void *state, Node *load) {
    const Graph *graph = state;
    const Node *tensor = graph_source(graph, load)->tensor;
    bool is_zero = node_is(tensor, NODE_CONSTANT) && tensor->value.tensor->is_zero;
    return is_zero ? make_integer(graph->context, load->dtype, 0) : load;
}

/* The zero point in terms of the bytes that it is loaded from, so that its bounds show. */
static Node *plain_zero_point(const Coding *coding, const Factor *factor) {
    Context *context = coding->context;
    Node *zero =
        from_weights(coding, factor, rewrite_loads(context, factor->zero, expand_wide, &(FactorSearch){coding, 0}));
    return simplify(context, rewrite_loads(context, zero, without_zeros, coding->graph));
}

/* The number of channels over which the parameters stay the same; 0 for all. */
static int64_t find_block(const Coding *coding, const Factor *factor, Node *parameters) {
    Context *context = coding->context;
    if (!node_uses(context, parameters, factor->channel))
        return 0;
    int64_t block = coding->channels;
    NodeList quotients = node_collect(context, parameters, NODE_FLOOR_DIVIDE);
    LIST_FOR_EACH (quotient, &quotients) {
        Node *divisor = (*quotient)->operands[BINARY_RIGHT];
        if ((*quotient)->operands[BINARY_LEFT] == factor->channel && divisor->kind == NODE_INTEGER)
            block = integer_minimum(block, integer_maximum(divisor->value.integer, 1));
    }
    Node *blocks = make_axis(context, "block", make_index(context, integer_ceiling_divide(coding->channels, block)));
    Node *within = make_axis(context, "channel", make_index(context, block));
    return node_uses(context, at_channel(factor, parameters, PLUS(TIMES(blocks, block), within)), within) ? 1 : block;
}

/* Whether the scale and the zero point stay the same along each padded axis. The product reads them in the padding
 * too. */
static bool is_padded_evenly(Context *context, const Factor *factor, Node *parameters) {
    NODE_FOR_EACH (axis, factor->axes)
        if (node_uses(context, factor->inside, *axis) && node_uses(context, parameters, *axis))
            return false;
    return !factor->inside || !factor->inside->summary;
}

void read_codes(const Coding *coding, Factor *factor) {
    Context *context = coding->context;
    Factor coded = *factor;
    coded.zero = make_integer(context, DTYPE_INT(32), 0);
    if (!parse(&(FactorSearch){coding, 0}, factor->value, &coded))
        return;
    coded.codes = from_weights(coding, &coded, coded.codes);
    coded.zero = plain_zero_point(coding, &coded);
    coded.range = bounds_of(context, coded.codes);
    coded.is_constant = coding_is_constant(coding, coded.axes, MAKE(context, NODE_LIST, coded.codes, coded.zero));
    Node *parameters = MAKE(context, NODE_LIST, coded.zero, coded.scale);
    coded.block = find_block(coding, &coded, parameters);
    Bounds zero = bounds_of(context, coded.zero);
    Bounds both = {integer_minimum(coded.range.low, zero.low), integer_maximum(coded.range.high, zero.high)};
    if (spans_byte(both) && !(coded.block % SMALLEST_BLOCK) && is_padded_evenly(context, &coded, parameters))
        *factor = coded;
}

Node *at_channel(const Factor *factor, Node *expression, Node *channel) {
    Context *context = channel->context;
    return simplify(context, node_substitute(context, expression, &factor->channel, &channel, 1));
}

NodeList other_axes(const Factor *factor) {
    NodeList axes = {0};
    NODE_FOR_EACH (axis, factor->axes)
        if (*axis != factor->channel)
            LIST_PUSH(factor->axes->context->arena, &axes, *axis);
    return axes;
}

Node *factor_in_product(const Factor *factor, Node *expression) {
    Context *context = factor->axes->context;
    const Node *indices = factor->indices;
    return simplify(context,
                    node_substitute(context, expression, factor->axes->operands, indices->operands, indices->count));
}

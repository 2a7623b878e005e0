/* Rounding a factor to integers and scales: by the build if it is a weight, and otherwise in the call. No scale comes
 * from a sample, so no input is out of range.
 *
 * Bytes get a scale for each block of channels, from its largest element, so that an outlier spoils only its own block.
 * Shorts get theirs from the length of a whole row: rows of lengths a and b have a product of at most a * b, which is
 * how 32 bits hold a sum of any number of them. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/coding.h"
#include "core/support/integer.h"

#include <math.h>

enum { BYTE_BLOCK = 64, BLOCK_ALIGNMENT = 16 };

/* The elements that share one scale. */
typedef struct {
    NodeList axes; /* Of the scales, with the blocks last. */
    Node *members; /* The LIST of axes that go through the elements. */
    Node *element;
} ScaleGroup;

static bool is_tap(const Coding *coding, const Factor *factor, size_t dimension) {
    NODE_FOR_EACH (tap, coding->taps)
        if (item_of(factor->indices, (int)dimension) == *tap)
            return true;
    return false;
}

/* Without blocks, a weight has one scale for all taps. An image has one for each pixel, unless it is a picture. */
static bool lies_within_scale(const Coding *coding, const Factor *factor, size_t dimension) {
    if (factor->is_constant)
        return !factor->block && is_tap(coding, factor, dimension);
    return factor->is_picture && slides_along(coding, factor, dimension);
}

static ScaleGroup share_scales(const Coding *coding, const Factor *factor) {
    Context *context = coding->context;
    ScaleGroup sharing = {0};
    NodeList members = {0};
    for (size_t i = 0; i < factor->axes->count; i++) {
        bool is_member = lies_within_scale(coding, factor, i);
        if (factor->axes->operands[i] != factor->channel)
            LIST_PUSH(context->arena, is_member ? &members : &sharing.axes, factor->axes->operands[i]);
    }
    int64_t length = factor->block ? factor->block : coding->channels;
    Node *block =
        coding_axis(coding, "block", 0, make_index(context, integer_ceiling_divide(coding->channels, length)));
    Node *within = coding_axis(coding, "channel", 0, make_index(context, length));
    Node *channel = simplify(context, PLUS(TIMES(block, length), within));
    LIST_PUSH(context->arena, &sharing.axes, block);
    LIST_PUSH(context->arena, &members, within);
    sharing.members = make_list(context, LIST_ITEMS(&members));
    sharing.element =
        IF_THEN_ELSE(simplify(context, LESS(channel, coding->channels)), at_channel(factor, factor->value, channel), 0);
    return sharing;
}

/* Stores the scales, and returns the one of an element of the factor. */
static Node *add_scales(const Coding *coding, const Factor *factor, const ScaleGroup *sharing, Node *scale) {
    Node *load = coding_add(coding, &sharing->axes, scale);
    Node *block = factor->block ? QUOTIENT(factor->channel, factor->block) : make_index(coding->context, 0);
    return CAST(DTYPE_FLOAT(32), simplify(coding->context, node_with(coding->context, load, load->count - 1, block)));
}

/* For an image, and for rows that have blocks, the reciprocals of the scales are a stage too. They are then made a
 * vector at a time, and a thread takes a row through each stage, so that no pixel or block waits for its own scale. */
static Node *invert_scale(const Coding *coding, const Factor *factor, const ScaleGroup *sharing, Node *scale) {
    bool has_row_of_scales = coding->taps->count >= 2 || factor->block;
    if (factor->is_constant || factor->is_picture || !has_row_of_scales)
        return OVER(1, scale);
    Node *each = make_load(coding->context, scale->operands[LOAD_BUFFER], LIST_ITEMS(&sharing->axes));
    return add_scales(coding, factor, sharing, OVER(1, each));
}

static void set_codes(const Coding *coding, Factor *factor, const ScaleGroup *sharing, Node *scale, int bits) {
    Context *context = scale->context;
    scale = add_scales(coding, factor, sharing, scale);
    Node *shifted = MATH(MULTIPLY_ADD, factor->value, invert_scale(coding, factor, sharing, scale),
                         make_float(context, scale->dtype, ROUNDER));
    int64_t largest = (1 << (bits - 1)) - 1;
    factor->codes = CAST(DTYPE_INT(32), CAST(DTYPE_INT(bits), make_reinterpret(context, DTYPE_INT(32), shifted)));
    factor->zero = make_integer(context, DTYPE_INT(32), 0);
    factor->scale = scale;
    factor->range = (Bounds){-largest - 1, largest};
}

static void quantize_to_shorts(const Coding *coding, Factor *factor, double length) {
    ScaleGroup sharing = share_scales(coding, factor);
    Node *squares = REDUCE(NODE_ADD, sharing.members, TIMES(sharing.element, sharing.element));
    Node *scale = TIMES(MATH(SQRT, PLUS(squares, TINY * TINY)), 1 / length);
    set_codes(coding, factor, &sharing, scale, SHORT_BITS);
}

/* Magnitudes have the order of their bits, in which NaN is the largest. */
static Node *largest_magnitude(Context *context, const ScaleGroup *sharing) {
    Node *bits = make_reinterpret(context, DTYPE_INT(32), MATH(ABS, sharing->element));
    return PLUS(make_reinterpret(context, DTYPE_FLOAT(32), REDUCE(NODE_MAXIMUM, sharing->members, bits)), TINY);
}

static void quantize_to_bytes(const Coding *coding, Factor *factor, int64_t block) {
    factor->block = block < coding->channels ? block : 0;
    Factor measured = factor->is_picture ? without_padding(coding, factor) : *factor;
    ScaleGroup sharing = share_scales(coding, &measured);
    Node *scale = TIMES(largest_magnitude(coding->context, &sharing), 1.0 / INT8_MAX);
    set_codes(coding, factor, &sharing, scale, BYTE_BITS);
}

/* Four bits */

enum { LOWEST_NIBBLE = -8, HIGHEST_NIBBLE = 7 };

static Node *nearest_nibble(Node *element, Node *scale) {
    return LEAST(GREATEST(MATH(ROUND, TIMES(element, OVER(1, scale))), LOWEST_NIBBLE), HIGHEST_NIBBLE);
}

/* The element furthest from zero, with its sign. */
static Node *add_extremes(const Coding *coding, const ScaleGroup *sharing) {
    Node *high = coding_add(coding, &sharing->axes, REDUCE(NODE_MAXIMUM, sharing->members, sharing->element));
    Node *low = coding_add(coding, &sharing->axes, REDUCE(NODE_MINIMUM, sharing->members, sharing->element));
    return SELECT(GREATER(PLUS(high, low), 0), PLUS(high, TINY), MINUS(low, TINY));
}

/* The extreme element goes to the side that has eight steps, or a little short of its end or beyond it: whichever
 * loses least. A scale has only 16 bits, and is tried as such. */
static Node *search_scale(const Coding *coding, const ScaleGroup *sharing) {
    static const double STEPS[] = {-8, -7.4, -8.6};
    Node *extreme = add_extremes(coding, sharing), *best = NULL, *least = NULL;
    for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
        Node *candidate = CAST(DTYPE_BFLOAT16, TIMES(extreme, 1 / STEPS[i])), *scale = CAST(DTYPE_FLOAT(32), candidate);
        Node *miss = MINUS(TIMES(nearest_nibble(sharing->element, scale), scale), sharing->element);
        Node *loss = coding_add(coding, &sharing->axes, REDUCE(NODE_ADD, sharing->members, TIMES(miss, miss)));
        best = best ? SELECT(LESS(loss, least), candidate, best) : candidate;
        least = least ? LEAST(loss, least) : loss;
    }
    return best;
}

static void quantize_to_nibbles(const Coding *coding, Factor *factor) {
    factor->block = NIBBLE_BLOCK;
    ScaleGroup sharing = share_scales(coding, factor);
    factor->scale = add_scales(coding, factor, &sharing, search_scale(coding, &sharing));
    factor->codes = CAST(DTYPE_INT(32), nearest_nibble(factor->value, factor->scale));
    factor->zero = make_integer(coding->context, DTYPE_INT(32), 0);
    factor->range = (Bounds){LOWEST_NIBBLE, HIGHEST_NIBBLE};
}

/* Both factors */

/* Equal blocks of whole vectors, which overrun the channels as little as they can. */
static int64_t choose_block(const Coding *coding) {
    int64_t blocks = integer_ceiling_divide(coding->channels, BYTE_BLOCK);
    return integer_ceiling_divide(coding->channels, blocks * BLOCK_ALIGNMENT) * BLOCK_ALIGNMENT;
}

/* The length that a row of shorts is scaled to. Rounding may lengthen it, for which half of an int32 is spare. */
static double row_length(const Coding *coding) {
    const Factor *right = &coding->factors[RIGHT];
    bool has_shorts = right->range.high - right->range.low > UINT8_MAX;
    return has_shorts ? INT16_MAX : fmin(INT16_MAX, 0x1p30 / (UINT8_MAX * sqrt((double)coding->channels)));
}

void quantize_factors(Coding *coding, Method method) {
    Factor *left = &coding->factors[LEFT], *right = &coding->factors[RIGHT];
    bool takes_integers = dtype_is_integer(method.dot->sum);
    WeightUsage *weight = coding_weight(coding);
    if (weight)
        weight->has_four_bits |= method.weight_bits == NIBBLE_BITS;
    coding->unrounded = method.weight_bits ? right->value : NULL;
    if (method.weight_bits && method.weight_bits <= BYTE_BITS)
        balance_factors(coding, method.weight_bits);
    if (method.weight_bits == NIBBLE_BITS)
        quantize_to_nibbles(coding, right);
    else if (method.weight_bits == BYTE_BITS)
        quantize_to_bytes(coding, right, 0);
    else if (method.weight_bits && takes_integers)
        quantize_to_shorts(coding, right, INT16_MAX);
    if (left->codes || !takes_integers)
        return;
    left->is_picture = takes_picture(coding, method.dot);
    if (method.dot->right.bits == SHORT_BITS)
        quantize_to_shorts(coding, left, row_length(coding));
    else
        quantize_to_bytes(coding, left, right->block ? right->block : choose_block(coding));
}

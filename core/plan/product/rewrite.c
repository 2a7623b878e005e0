/* Writing a product for its instruction. Each factor is stored with its channels last, in the dtype that the
 * instruction takes. Zero points leave the inner loop, since over one block of channels
 *
 *     sum((l - p) * (r - q))   is   sum(l * r) - p * sum(r) - q * sum(l - p)
 *
 * and scales leave it too: to the end of each block if they change along the sum, and otherwise to the end of all. */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/coding.h"
#include "core/support/integer.h"

/* A factor as it lies in memory. The expressions are in terms of the factor's axes. */
typedef struct {
    const Factor *factor;
    Node *element; /* At any channel below the padded number. */
    Node *zero;    /* NULL if the element is the factor's value itself. */
} Stored;

typedef struct {
    const Coding *coding;
    const Dot *dot;
    int64_t block, blocks; /* The channels are padded to whole blocks. */
    Node *block_axis;
    int block_axes; /* How many of the outer axes count blocks: up to the last that a scale or a zero point uses. */
    Stored sides[SIDES];
} ProductRewriter;

int64_t common_block(const Coding *coding) {
    int64_t left = coding->factors[LEFT].block, right = coding->factors[RIGHT].block;
    return left && right ? integer_common_divisor(left, right) : left + right;
}

/* Storing */

/* Stores `element`, an expression of `place`, for each of the factor's other axes. Returns its load at `index`. */
static Node *add_rows(const ProductRewriter *writer, const Factor *factor, Node *place, Node *element, Node *index) {
    Context *context = writer->coding->context;
    NodeList axes = other_axes(factor);
    LIST_PUSH(context->arena, &axes, place);
    Node *load = coding_add(writer->coding, &axes, element);
    return node_with(context, load, load->count - 1, index);
}

static Node *padded_at(const ProductRewriter *writer, const Factor *factor, Node *element, Node *padding,
                       Node *channel) {
    Context *context = writer->coding->context;
    Node *inside = AND(at_channel(factor, factor->inside, channel), LESS(channel, writer->coding->channels));
    return IF_THEN_ELSE(simplify(context, inside), at_channel(factor, element, channel),
                        at_channel(factor, padding, channel));
}

static Node *store_elements(const ProductRewriter *writer, const Factor *factor, Node *element, Node *padding) {
    Node *length = make_index(writer->coding->context, writer->blocks * writer->block);
    Node *place = coding_axis(writer->coding, "place", 0, length);
    return add_rows(writer, factor, place, padded_at(writer, factor, element, padding, place), factor->channel);
}

/* A run of bytes holds the terms of one instruction in its low halves, and those of the next in its high ones. */
static Node *store_nibbles(const ProductRewriter *writer, const Factor *factor, Node *element, Node *padding) {
    Context *context = writer->coding->context;
    int64_t terms = writer->dot->terms;
    Node *place = coding_axis(writer->coding, "place", 0, make_index(context, writer->blocks * writer->block / 2));
    Node *first = PLUS(TIMES(QUOTIENT(place, terms), 2 * terms), MODULO(place, terms)), *channel = factor->channel;
    Node *bits = make_integer(context, element->dtype, NIBBLE_BITS);
    Node *high = MATH(SHIFT_LEFT, padded_at(writer, factor, element, padding, PLUS(first, terms)), bits);
    Node *byte =
        add_rows(writer, factor, place, MATH(BITWISE_OR, padded_at(writer, factor, element, padding, first), high),
                 PLUS(TIMES(QUOTIENT(channel, 2 * terms), terms), MODULO(channel, terms)));
    Node *shift = CAST(byte->dtype, TIMES(MODULO(QUOTIENT(channel, terms), 2), NIBBLE_BITS));
    return MATH(BITWISE_AND, MATH(SHIFT_RIGHT, byte, shift),
                make_integer(context, byte->dtype, (1 << NIBBLE_BITS) - 1));
}

/* What must be added to the codes for them to fit a byte of that dtype. */
static int64_t shift_into(DataType dtype, Bounds range) {
    int64_t low = dtype.code == TYPE_INT ? INT8_MIN : 0;
    return range.low >= low && range.high <= low + UINT8_MAX ? 0 : low - range.low;
}

/* Padding is the zero point, which must fit too. */
static Bounds padded_range(Context *context, const Factor *factor) {
    Bounds zero = bounds_of(context, factor->zero);
    return (Bounds){integer_minimum(factor->range.low, zero.low), integer_maximum(factor->range.high, zero.high)};
}

/* A lookup in the same weight may read the `element`, which is `shift` more than the code. */
static void offer_codes(const ProductRewriter *writer, const Factor *factor, Node *element, int64_t shift,
                        int per_byte) {
    Node *stored = MINUS(CAST(factor->codes->dtype, element), shift);
    if (factor->is_constant && !factor->inside)
        note_stored_codes(writer->coding->graph, factor->channel, factor->codes, stored, per_byte);
}

static Stored store_bytes(const ProductRewriter *writer, const Factor *factor, DataType dtype) {
    Context *context = writer->coding->context;
    int64_t shift = shift_into(dtype, padded_range(context, factor));
    Node *zero = PLUS(factor->zero, shift);
    Node *element = store_elements(writer, factor, CAST(dtype, PLUS(factor->codes, shift)), CAST(dtype, zero));
    offer_codes(writer, factor, element, shift, 1);
    return (Stored){factor, element, zero};
}

/* A dtype that is wider than a byte has room for the difference. */
static Stored store_centred(const ProductRewriter *writer, const Factor *factor, DataType dtype) {
    Context *context = writer->coding->context;
    Node *element = CAST(dtype, MINUS(factor->codes, factor->zero));
    return (Stored){factor, store_elements(writer, factor, element, make_integer(context, dtype, 0)),
                    make_integer(context, DTYPE_INT(32), 0)};
}

/* A GPU rounds what the call computes as it fetches it, since a stage for that would be a launch. */
static Stored store_values(const ProductRewriter *writer, Factor *factor, DataType dtype) {
    *factor =
        (Factor){factor->axes, factor->indices, factor->channel, factor->value, .is_constant = factor->is_constant};
    bool is_rounded_late = writer->coding->graph->machine->is_gpu && !factor->is_constant;
    bool is_ready = (is_rounded_late || dtype_equal(dtype, factor->value->dtype)) &&
                    writer->blocks * writer->block == writer->coding->channels;
    Node *element = CAST(dtype, factor->value), *zero = make_integer(writer->coding->context, dtype, 0);
    return (Stored){factor, is_ready ? element : store_elements(writer, factor, element, zero), NULL};
}

static Stored store_left(const ProductRewriter *writer, Factor *factor) {
    DataType dtype = writer->dot == plain_dot() ? factor->value->dtype : writer->dot->left;
    if (!dtype_is_integer(writer->dot->sum))
        return store_values(writer, factor, dtype);
    return dtype.bits == BYTE_BITS ? store_bytes(writer, factor, dtype) : store_centred(writer, factor, dtype);
}

/* Codes stay as narrow as they are, and are widened in registers if the instruction takes more. */
static Stored store_right(const ProductRewriter *writer, Factor *factor) {
    Context *context = writer->coding->context;
    if (!factor->codes)
        return store_values(writer, factor, DTYPE_BFLOAT16);
    if (factor->range.high - factor->range.low > UINT8_MAX)
        return store_centred(writer, factor, DTYPE_INT(SHORT_BITS));
    if (has_nibbles(factor) && !factor->inside) {
        Node *element = CAST(DTYPE_UINT(BYTE_BITS), MINUS(factor->codes, factor->range.low));
        Node *nibble = store_nibbles(writer, factor, element, make_integer(context, element->dtype, 0));
        offer_codes(writer, factor, nibble, -factor->range.low, 2);
        return (Stored){factor, nibble, MINUS(factor->zero, factor->range.low)};
    }
    DataType own = padded_range(context, factor).low < 0 ? DTYPE_INT(BYTE_BITS) : DTYPE_UINT(BYTE_BITS);
    return store_bytes(writer, factor, writer->dot->right.bits == BYTE_BITS ? writer->dot->right : own);
}

/* A lookup in a weight that has been rounded may read what is stored of it. */
static void offer_rounded(const Coding *coding, const Stored *stored) {
    Node *rounded = stored->zero ? MINUS(CAST(stored->zero->dtype, stored->element), stored->zero) : stored->element;
    rounded = CAST(coding->unrounded->dtype, rounded);
    rounded = stored->factor->scale ? TIMES(rounded, stored->factor->scale) : rounded;
    rounded = coding->share ? TIMES(rounded, coding->share) : rounded;
    note_rounded_weight(coding->graph, coding->unrounded, coding->mean ? PLUS(rounded, coding->mean) : rounded);
}

/* The sum */

/* An expression of a factor, where the product reads it for a place in the block. */
static Node *in_product(const ProductRewriter *writer, Side side, Node *expression, Node *place) {
    Factor factor = writer->coding->factors[side];
    Node *channel = PLUS(TIMES(writer->block_axis, writer->block), place);
    factor.indices =
        node_with(place->context, factor.indices, (size_t)node_index_of(factor.axes, factor.channel), channel);
    return factor_in_product(&factor, expression);
}

static Node *in_block(const ProductRewriter *writer, Side side, Node *expression) {
    return in_product(writer, side, expression, make_index(writer->coding->context, 0));
}

static Node *outer_axes(const ProductRewriter *writer) {
    Context *context = writer->coding->context;
    return long_axes(context, items_join(writer->coding->taps, MAKE(context, NODE_LIST, writer->block_axis)));
}

static bool changes_along_sum(const ProductRewriter *writer, Node *expression) {
    return used_axes(writer->coding->context, outer_axes(writer), expression)->count;
}

/* Those of the outer axes that lie within a block, and then a LIST of others. */
static Node *axes_in_block(const ProductRewriter *writer, const Node *inner) {
    const Node *outer = outer_axes(writer);
    return items_join(items_slice(outer, writer->block_axes, (int)outer->count), inner);
}

/* Stores them for the axes that they use, or once for each group, and returns their load. */
static Node *add_sums(const Coding *coding, const Node *candidates, Node *sums) {
    Context *context = coding->context;
    if (!coding->group || !node_uses(context, sums, coding->group))
        return coding_add_over(coding, candidates, sums);
    Node *group = coding->group_axis;
    Node *load = coding_add_over(coding, items_join(candidates, MAKE(context, NODE_LIST, group)),
                                 node_replace(context, sums, coding->group, group));
    return node_replace(context, load, group, coding->group);
}

/* Minus the `zero` point of the other side, times the sum of one side's elements less `less`. */
static Node *correction(const ProductRewriter *writer, Side side, Node *less, Node *zero) {
    const Coding *coding = writer->coding;
    Context *context = coding->context;
    if (node_is_integer(zero, 0))
        return zero;
    Node *place = coding_axis(coding, "channel", 0, make_index(context, writer->block));
    Node *term = MINUS(CAST(zero->dtype, in_product(writer, side, writer->sides[side].element, place)), less);
    Node *sum = REDUCE(NODE_ADD, axes_in_block(writer, MAKE(context, NODE_LIST, place)), term);
    Node *candidates =
        items_join(stage_axes(coding->value->stage), items_slice(outer_axes(writer), 0, writer->block_axes));
    Node *negated = MINUS(0, zero);
    return zero->kind == NODE_INTEGER ? add_sums(coding, candidates, TIMES(sum, negated))
                                      : TIMES(add_sums(coding, candidates, sum), negated);
}

/* What the zero points add to a block, or to the whole sum. */
static Node *find_offset(const ProductRewriter *writer) {
    if (!dtype_is_integer(writer->dot->sum))
        return make_integer(writer->coding->context, writer->coding->reduce->dtype, 0);
    Node *left = in_block(writer, LEFT, writer->sides[LEFT].zero),
         *right = in_block(writer, RIGHT, writer->sides[RIGHT].zero);
    Node *columns = correction(writer, RIGHT, make_integer(left->context, left->dtype, 0), left);
    return PLUS(columns, correction(writer, LEFT, left, right));
}

/* The axes that go through a block: words, perhaps the two halves of their bytes, and the terms of an instruction. */
static Node *inner_axes(const ProductRewriter *writer) {
    const Coding *coding = writer->coding;
    Context *context = coding->context;
    int64_t terms = writer->dot->terms, halves = has_nibbles(&coding->factors[RIGHT]) ? 2 : 1;
    return long_axes(context, MAKE(context, NODE_LIST,
                                   coding_axis(coding, "word", 0, make_index(context, writer->block / terms / halves)),
                                   coding_axis(coding, "half", 0, make_index(context, halves)),
                                   coding_axis(coding, "term", 0, make_index(context, terms))));
}

/* Arithmetic in floats subtracts the zero point from each code. */
static Node *operand_at(const ProductRewriter *writer, Side side, Node *place, DataType dtype) {
    const Stored *stored = &writer->sides[side];
    Node *element = in_product(writer, side, stored->element, place);
    if (stored->zero && !dtype_is_integer(writer->dot->sum))
        element = MINUS(CAST(stored->zero->dtype, element), in_block(writer, side, stored->zero));
    return CAST(dtype, element);
}

/* `value` times those of the scales that change along the sum, or those that do not. */
static Node *scaled(const ProductRewriter *writer, Node *value, bool along_sum) {
    Node *scale = NULL;
    for (Side side = LEFT; side < SIDES; side++) {
        Node *own = in_block(writer, side, writer->coding->factors[side].scale);
        if (own && changes_along_sum(writer, own) == along_sum)
            scale = scale ? TIMES(scale, own) : own;
    }
    return scale ? TIMES(value, scale) : value;
}

/* Marks the terms that read only padding, so that a schedule may skip them. A whole block of padding adds zero. A
 * single term does so only if the zero point, which is the padding's code, is 0. */
static Node *guarded(const ProductRewriter *writer, Node *term) {
    Node *counts = writer->coding->unpadded, *zero = writer->sides[LEFT].zero;
    if (counts && zero && !writer->block_axes)
        counts = simplify(term->context, OR(counts, NOT_EQUAL(in_block(writer, LEFT, zero), 0)));
    return counts ? SELECT(counts, term, 0) : term;
}

static Node *write_sum(const ProductRewriter *writer) {
    Context *context = writer->coding->context;
    DataType result = writer->coding->reduce->dtype, dtype = writer->dot == plain_dot() ? result : writer->dot->sum;
    Node *inner = inner_axes(writer), *axes = items_join(outer_axes(writer), inner),
         *place = point_number(context, inner);
    Node *left = operand_at(writer, LEFT, place, dtype), *right = operand_at(writer, RIGHT, place, dtype);
    Node *offset = find_offset(writer), *zero = make_integer(context, dtype, 0);
    if (!writer->block_axes) {
        Node *sum = REDUCE(NODE_ADD, axes, guarded(writer, MATH(MULTIPLY_ADD, left, right, zero)));
        return scaled(writer, CAST(result, offset == zero ? sum : PLUS(sum, offset)), false);
    }
    Node *is_first = EQUAL(point_number(context, axes_in_block(writer, inner)), 0);
    Node *term = MATH(MULTIPLY_ADD, left, right, offset == zero ? zero : SELECT(is_first, offset, zero));
    return scaled(writer, REDUCE(NODE_ADD, axes, guarded(writer, scaled(writer, CAST(result, term), true))), false);
}

static int count_block_axes(const ProductRewriter *writer) {
    Context *context = writer->coding->context;
    const Factor *left = &writer->coding->factors[LEFT], *right = &writer->coding->factors[RIGHT];
    Node *parameters =
        MAKE(context, NODE_LIST, in_block(writer, LEFT, MAKE(context, NODE_LIST, left->scale, left->zero)),
             in_block(writer, RIGHT, MAKE(context, NODE_LIST, right->scale, right->zero)));
    const Node *outer = outer_axes(writer), *used = used_axes(context, outer, parameters);
    return used->count ? node_index_of(outer, item_of(used, -1)) + 1 : 0;
}

Node *store_centred_left(const Coding *coding, DataType dtype) {
    ProductRewriter writer = {coding, .block = coding->channels, .blocks = 1};
    return factor_in_product(&coding->factors[LEFT], store_centred(&writer, &coding->factors[LEFT], dtype).element);
}

Node *scale_sum(const Coding *coding, Node *sum) {
    const Factor *left = &coding->factors[LEFT], *right = &coding->factors[RIGHT];
    Node *first = factor_in_product(left, left->scale), *second = factor_in_product(right, right->scale);
    Node *scale = first && second ? TIMES(first, second) : first ? first : second;
    sum = CAST(coding->reduce->dtype, sum);
    return scale ? TIMES(sum, scale) : sum;
}

void replace_sum(const Coding *coding, Node *sum) {
    Context *context = coding->context;
    if (!starts_afresh(context, coding->reduce))
        sum = PLUS(coding->reduce->operands[REDUCE_INITIAL], sum);
    coding->value->stage = simplify(context, node_replace(context, coding->value->stage, coding->reduce, sum));
}

void rewrite_product(Coding *coding, Method method) {
    Context *context = coding->context;
    Value *value = coding->value;
    int64_t unit = method.dot->terms * (has_nibbles(&coding->factors[RIGHT]) ? 2 : 1), block = common_block(coding);
    ProductRewriter writer = {coding, method.dot,
                              .block = block ? block : integer_ceiling_divide(coding->channels, unit) * unit};
    writer.blocks = integer_ceiling_divide(coding->channels, writer.block);
    writer.block_axis = coding_axis(coding, "block", 0, make_index(context, writer.blocks));
    writer.sides[LEFT] = store_left(&writer, &coding->factors[LEFT]);
    writer.sides[RIGHT] = store_right(&writer, &coding->factors[RIGHT]);
    if (coding->unrounded && !has_nibbles(&coding->factors[RIGHT]))
        offer_rounded(coding, &writer.sides[RIGHT]);
    writer.block_axes = count_block_axes(&writer);
    Node *sum = write_sum(&writer);
    if (coding->addend)
        sum = PLUS(sum, in_block(&writer, LEFT, coding->addend));
    replace_sum(coding, sum);
    value->stage = stage_with_codes(context, value->stage, method.dot);
}

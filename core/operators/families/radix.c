/* A radix sort, from the least significant digit on. Each pass moves keys and positions between the two halves of their
 * scratch, and keeps the order of equal digits. The least key is taken off all, so that a narrow range takes few
 * passes:
 *
 *     keys 312 301 311   less 301: 11 0 10   by the last digit: 0 10 11   by the first: 0 10 11   positions 1 2 0
 */
#include "core/ir/walk.h"
#include "core/operators/families/sort.h"

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

typedef struct {
    Node *length;
    Node *keys, *positions; /* With a row for each half. */
    Node *starts;           /* For each digit, where its next key goes. */
    Node *half, *shift;     /* Of the pass in hand. */
} RadixSort;

/* Returns the union of the keys' bits. */
static Node *fill_keys(Builder *builder, const RadixSort *sort, Node *key, Node *position) {
    Context *context = builder->context;
    DataType dtype = sort->keys->dtype;
    Node *least = builder_local(builder, "least", make_identity(context, NODE_MINIMUM, key->dtype));
    Node *at = builder_for(builder, "read", sort->length);
    builder_assign(builder, least, LEAST(least, node_replace(context, key, position, at)));
    builder_end(builder);

    Node *bits = builder_local(builder, "bits", make_integer(context, dtype, 0));
    at = builder_for(builder, "filled", sort->length);
    Node *own = CAST(dtype, node_replace(context, key, position, at));
    Node *excess = builder_let(builder, "excess", MINUS(own, CAST(dtype, least)));
    builder_assign(builder, LOAD(sort->keys, INDEX(0), at), excess);
    builder_assign(builder, LOAD(sort->positions, INDEX(0), at), at);
    builder_assign(builder, bits, MATH(BITWISE_OR, bits, excess));
    builder_end(builder);
    return bits;
}

static Node *start_for(Builder *builder, const RadixSort *sort, Node *at) {
    Node *rest = CAST(DTYPE_INDEX, MATH(SHIFT_RIGHT, LOAD(sort->keys, sort->half, at), sort->shift));
    return LOAD(sort->starts, builder_let(builder, "digit", MATH(BITWISE_AND, rest, DIGITS - 1)));
}

static void find_starts(Builder *builder, const RadixSort *sort) {
    builder_assign(builder, LOAD(sort->starts, builder_for(builder, "cleared", INDEX(DIGITS))), INDEX(0));
    builder_end(builder);
    Node *count = start_for(builder, sort, builder_for(builder, "counted", sort->length));
    builder_assign(builder, count, PLUS(count, 1));
    builder_end(builder);
    Node *total = builder_local(builder, "total", INDEX(0));
    Node *start = LOAD(sort->starts, builder_for(builder, "summed", INDEX(DIGITS)));
    count = builder_let(builder, "count", start);
    builder_assign(builder, start, total);
    builder_assign(builder, total, PLUS(total, count));
    builder_end(builder);
}

static void move_keys(Builder *builder, const RadixSort *sort) {
    Node *at = builder_for(builder, "moved", sort->length), *start = start_for(builder, sort, at);
    Node *place = builder_let(builder, "place", start), *other = MINUS(1, sort->half);
    builder_assign(builder, start, PLUS(place, 1));
    builder_assign(builder, LOAD(sort->keys, other, place), LOAD(sort->keys, sort->half, at));
    builder_assign(builder, LOAD(sort->positions, other, place), LOAD(sort->positions, sort->half, at));
    builder_end(builder);
}

void radix_sort(Builder *builder, Node *order, Node *key, Node *position) {
    DataType dtype = DTYPE_UINT(key->dtype.bits);
    RadixSort sort = {.length = size_of(order, 0)};
    sort.keys = builder_allocate(builder, "keys", dtype, LIST_OF(INDEX(2), sort.length));
    sort.positions = builder_allocate(builder, "positions", DTYPE_INDEX, LIST_OF(INDEX(2), sort.length));
    sort.starts = builder_allocate(builder, "starts", DTYPE_INDEX, LIST_OF(INDEX(DIGITS)));
    Node *bits = fill_keys(builder, &sort, key, position), *half = builder_local(builder, "half", INDEX(0));

    Node *pass = builder_for(builder, "pass", INDEX((dtype.bits + DIGIT_BITS - 1) / DIGIT_BITS));
    sort.shift = CAST(dtype, TIMES(pass, DIGIT_BITS));
    sort.half = builder_let(builder, "from", half);
    Node *digits = MATH(BITWISE_AND, CAST(DTYPE_INDEX, MATH(SHIFT_RIGHT, bits, sort.shift)), DIGITS - 1);
    builder_if(builder, NOT_EQUAL(digits, 0));
    find_starts(builder, &sort);
    move_keys(builder, &sort);
    builder_assign(builder, half, MINUS(1, sort.half));
    builder_end(builder);
    builder_end(builder);

    Node *at = builder_for(builder, "placed", sort.length);
    builder_assign(builder, LOAD(order, at), LOAD(sort.positions, half, at));
    builder_end(builder);
}

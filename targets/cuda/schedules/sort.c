/* A stable merge sort with a thread for each element. An element first finds its place in a short run by counting
 * the elements that precede it. Then, at each doubling, its place in the joined run is its place in its own half
 * plus the number that precede it in the other half, which a binary search finds:
 *
 *     [2 5 7] [3 4 9]      5 is at 1, and two of the other half precede it, so it moves to 3
 *
 * Equal keys keep their order, so no two elements get the same place. */
#include "core/ir/notation.h"
#include "core/operators/operator.h"
#include "targets/cuda/schedules/lines.h"

#include <string.h>

enum { FIRST_RUN_BITS = 5, FIRST_RUN = 1 << FIRST_RUN_BITS };

typedef struct {
    Context *context;
    Node *row, *length;     /* An axis, and the number of elements in each of its lines. */
    Node *key, *position;   /* An expression, and its variable. */
    Node *keys, *positions; /* Each has two copies of every line, which take turns. */
} SortBuffers;

static Node *slot(const SortBuffers *sort, Node *buffer, Node *turn, Node *place) {
    Node *line = PLUS(TIMES(MODULO(turn, 2), axis_extent(sort->row)), sort->row);
    return LOAD(buffer, PLUS(TIMES(line, sort->length), place));
}

static Node *for_each_element(const SortBuffers *sort, Node *element, Node *body) {
    return make_loop(sort->context, LOOP_PARALLEL, sort->row, make_loop(sort->context, LOOP_PARALLEL, element, body));
}

static Node *code_let(Code *code, const char *name, Node *value) {
    Node *variable = make_variable(code->context, name, value->dtype);
    code_add(code, MAKE(code->context, NODE_BIND, variable, value));
    return variable;
}

/* Of equal keys, the earlier comes first. */
static Node *precedes(Node *other, Node *own, Node *is_earlier) {
    Node *wins_tie = AND(EQUAL(other, own), is_earlier);
    return OR(LESS(other, own), wins_tie);
}

static void code_put(Code *code, const SortBuffers *sort, Node *turn, Node *place, Node *key, Node *position) {
    code_add(code, make_assignment(code->context, slot(sort, sort->keys, turn, place), key));
    code_add(code, make_assignment(code->context, slot(sort, sort->positions, turn, place), position));
}

static Node *sort_first_runs(const SortBuffers *sort) {
    Context *context = sort->context;
    Code code = {.context = context};
    Node *own = make_axis(context, "own", sort->length), *start = TIMES(QUOTIENT(own, FIRST_RUN), FIRST_RUN);
    Node *key = code_let(&code, "key", node_replace(context, sort->key, sort->position, own));
    Node *place = code_cell(&code, "place", start);
    Node *step = make_axis(context, "step", LEAST(MINUS(sort->length, start), FIRST_RUN));
    Node *other = PLUS(start, step);
    Node *counts =
        precedes(node_replace(context, sort->key, sort->position, other), key, simplify(context, LESS(other, own)));
    Node *advance = make_assignment(context, place, PLUS(place, CAST(DTYPE_INDEX, counts)));
    code_add(&code, make_loop(context, LOOP_SERIAL, step, advance));
    code_put(&code, sort, make_index(context, 0), place, key, own);
    return for_each_element(sort, own, code_sequence(&code));
}

/* Narrows the cells `low` and `high` down to the first element between them that does not precede `own`. */
static Node *binary_search(const SortBuffers *sort, Node *level, Node *own, Node *key, Node *low, Node *high) {
    Context *context = sort->context;
    Code step = {.context = context};
    Node *middle = code_let(&step, "middle", MATH(SHIFT_RIGHT, PLUS(low, high), 1));
    Node *other = slot(sort, sort->keys, level, middle), *is_earlier = LESS(middle, own);
    Node *go_up = make_assignment(context, low, PLUS(middle, 1));
    Node *go_down = make_assignment(context, high, middle);
    code_add(&step, make_if(context, precedes(other, key, is_earlier), go_up, go_down));
    return MAKE(context, NODE_WHILE, LESS(low, high), code_sequence(&step));
}

static Node *merge_runs(const SortBuffers *sort, Node *level) {
    Context *context = sort->context;
    Code code = {.context = context};
    Node *own = make_axis(context, "own", sort->length);
    Node *width = code_let(&code, "width", MATH(SHIFT_LEFT, make_index(context, FIRST_RUN), level));
    Node *own_start = code_let(&code, "start", MATH(BITWISE_AND, own, MINUS(make_index(context, 0), width)));
    Node *other_start = MATH(BITWISE_XOR, own_start, width);
    Node *key = code_let(&code, "key", slot(sort, sort->keys, level, own));
    Node *low = code_cell(&code, "low", other_start);
    Node *high = code_cell(&code, "high", LEAST(PLUS(other_start, width), sort->length));
    code_add(&code, binary_search(sort, level, own, key, low, high));

    /* The joined run starts at the lesser of the two starts. */
    Node *place = MINUS(PLUS(own, low), GREATEST(own_start, other_start));
    code_put(&code, sort, PLUS(level, 1), place, key, slot(sort, sort->positions, level, own));
    return for_each_element(sort, own, code_sequence(&code));
}

static Node *count_levels(Context *context, Node *length) {
    Node *runs = simplify(context, GREATEST(count_pieces(context, length, FIRST_RUN), 1));
    if (runs->kind == NODE_INTEGER)
        return make_index(context,
                          runs->value.integer > 1 ? 64 - __builtin_clzll((uint64_t)runs->value.integer - 1) : 0);
    Node *zeros = MATH(COUNT_LEADING_ZEROS, MINUS(runs, 1));
    return MINUS(make_index(context, 64), CAST(DTYPE_INDEX, zeros));
}

static Node *merge_sort(Context *context, Node *row, const Node *mark) {
    Node *first = mark->operands[ATTRIBUTE_SUBJECT], *let = mark->operands[ATTRIBUTE_VALUE];
    SortBuffers sort = {context, row, let->operands[LET_VALUE], let->operands[LET_RESULT],
                        .position = let->operands[LET_VARIABLE]};
    Code code = {.context = context};
    Node *size = TIMES(TIMES(axis_extent(row), 2), sort.length);
    sort.keys = code_buffer(&code, "keys", sort.key->dtype, size, NULL);
    sort.positions = code_buffer(&code, "positions", DTYPE_INDEX, size, NULL);
    Node *level = make_axis(context, "level", count_levels(context, sort.length));
    code_add(&code, sort_first_runs(&sort));
    if (!node_is_integer(axis_extent(level), 0))
        code_add(&code, make_loop(context, LOOP_SERIAL, level, merge_runs(&sort, level)));
    const Node *shape = buffer_shape(first->operands[LOAD_BUFFER]);
    Node *place = make_axis(context, "place", shape->operands[shape->count - 1]);
    Node *copy = make_assignment(context, node_with(context, first, first->count - 1, place),
                                 slot(&sort, sort.positions, axis_extent(level), place));
    code_add(&code, for_each_element(&sort, place, copy));
    return code_sequence(&code);
}

/* A script may carry the mark too, as a legalized module does. */
static bool is_sort(const Node *node) {
    if (node->kind != NODE_ATTRIBUTE || strcmp(node->value.text, ATTRIBUTE_SORTS) != 0)
        return false;
    const Node *first = node->operands[ATTRIBUTE_SUBJECT], *let = node->operands[ATTRIBUTE_VALUE];
    if (!node_is(first, NODE_LOAD) || first->count <= LOAD_INDICES || !node_is(let, NODE_LET))
        return false;
    const Node *length = let->operands[LET_VALUE];
    bool gives_positions =
        dtype_equal(first->dtype, DTYPE_INDEX) && dtype_equal(item_of(first, -1)->dtype, DTYPE_INDEX);
    bool has_plain_length = dtype_equal(length->dtype, DTYPE_INDEX) && !length->summary;
    return gives_positions && has_plain_length && dtype_is_integer(let->dtype);
}

static Node *replace_sort(void *state, Node *node) {
    Context *context = state;
    if (is_statement(node))
        context->location = node->location;
    if (is_sort(node))
        return merge_sort(context, make_axis(context, "row", make_index(context, 1)), node);
    if (node->kind != NODE_FOR)
        return NULL;
    Node *row = make_axis(context, "row", simplify(context, loop_trips(node)));
    Node *body = node->operands[FOR_BODY];
    if (node->value.integer != LOOP_PARALLEL || !is_sort(body) ||
        node_uses(context, body->operands[ATTRIBUTE_VALUE]->operands[LET_VALUE], node->operands[FOR_VARIABLE]))
        return node;
    return merge_sort(context, row, node_replace(context, body, node->operands[FOR_VARIABLE], loop_value(node, row)));
}

Node *parallelize_sorts(Context *context, Node *function) {
    return node_rewrite(context, function, &(Rewriter){.before = replace_sort, .state = context});
}

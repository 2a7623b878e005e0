/* The simplifier: what it must see, and that it never changes a value. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define NUMBER(value) make_index(context, value)

static int set_up(void **state) {
    *state = context_create(diagnostics_create(arena_create()));
    return 0;
}

static int tear_down(void **state) {
    arena_destroy(((Context *)*state)->arena);
    return 0;
}

static Node *size_variable(Context *context, Node *end) {
    return make_bounded(context, "n", DTYPE_INDEX, NUMBER(0), end);
}

static void check_round_trip(Context *context, Node *from, Node *through) {
    Node *axes[MAXIMUM_RANK];
    for (size_t i = 0; i < from->count; i++)
        axes[i] = make_axis(context, "i", from->operands[i]);
    Node *offset = flatten_indices(context, from, axes);
    Node *again = flatten_indices(context, through, unflatten_offset(context, through, offset)->operands);
    assert_ptr_equal(again, offset);
    Node *back = unflatten_offset(context, from, again);
    for (size_t i = 0; i < from->count; i++)
        assert_ptr_equal(back->operands[i], simplify(context, axes[i]));
}

static void reshapes_cancel(void **state) {
    Context *context = *state;
    Node *n = size_variable(context, NULL), *m = size_variable(context, NULL);
    check_round_trip(context, MAKE(context, NODE_SHAPE, NUMBER(6), NUMBER(1), NUMBER(20)),
                     MAKE(context, NODE_SHAPE, NUMBER(4), NUMBER(3), NUMBER(2), NUMBER(5)));
    check_round_trip(context, MAKE(context, NODE_SHAPE, n, NUMBER(384)),
                     MAKE(context, NODE_SHAPE, NUMBER(1), n, NUMBER(12), NUMBER(32)));
    check_round_trip(context, MAKE(context, NODE_SHAPE, NUMBER(12), n, n),
                     MAKE(context, NODE_SHAPE, NUMBER(3), NUMBER(4), n, n));
    check_round_trip(context, MAKE(context, NODE_SHAPE, m, n, NUMBER(8)),
                     MAKE(context, NODE_SHAPE, TIMES(m, n), NUMBER(8)));
    check_round_trip(context, MAKE(context, NODE_SHAPE, NUMBER(3), PLUS(n, NUMBER(1))),
                     MAKE(context, NODE_SHAPE, NUMBER(1), NUMBER(3), PLUS(n, NUMBER(1))));
}

static void bounds_prove_claims(void **state) {
    Context *context = *state;
    Node *n = size_variable(context, NULL), *length = size_variable(context, NUMBER(513));
    Node *i = make_axis(context, "i", n), *half = make_axis(context, "h", QUOTIENT(n, NUMBER(2)));
    assert_ptr_equal(simplify(context, LEAST(length, NUMBER(512))), length);
    assert_ptr_equal(simplify(context, LEAST(NUMBER(INT64_MAX), n)), n);
    assert_true(prove(context, LESS(i, n)));
    assert_true(prove(context, LESS(PLUS(TIMES(half, NUMBER(2)), NUMBER(1)), n)));
    assert_false(prove(context, LESS(PLUS(i, NUMBER(1)), n)));
    assert_false(prove_equal(context, n, length));
}

static void loaded_values_may_wrap(void **state) {
    Context *context = *state;
    for (uint8_t bits = 8; bits && bits <= 64; bits *= 2) {
        Node *x = make_load(context, make_buffer(context, "x", DTYPE_INT(bits), make_shape(context, NULL, 0)), NULL, 0);
        Node *claim = GREATER(PLUS(x, 1), x);
        assert_ptr_equal(simplify(context, claim), claim);
    }
}

typedef struct {
    Context *context;
    unsigned seed;
    Node *variables[5];
    int shortfall; /* The symbolic axis is shorter than the size by this. */
} Random;

static int below(Random *random, int end) {
    return rand_r(&random->seed) % end;
}

static NodeKind random_kind(Random *random, unsigned classes) {
    NodeKind kind;
    do
        kind = (NodeKind)below(random, NODE_KIND_COUNT);
    while (!kind_is_in(kind, classes));
    return kind;
}

static Node *random_divisor(Random *random) {
    Context *context = random->context;
    Node *number = NUMBER(1 + below(random, 12)), *size = random->variables[0];
    return below(random, 4) ? number : PLUS(TIMES(size, number), NUMBER(below(random, 2) - random->shortfall));
}

static Node *random_index(Random *random, int depth) {
    Context *context = random->context;
    if (!depth || !below(random, 8))
        return below(random, 4) ? random->variables[below(random, 5)] : NUMBER(below(random, 25) - 8);
    Node *a = random_index(random, depth - 1), *b = random_index(random, depth - 1);
    switch (below(random, 9)) {
    case 0: return MINUS(a, b);
    case 1: return TIMES(a, depth < 3 ? b : NUMBER(below(random, 9) - 2));
    case 2:
    case 3: return BINARY(random_kind(random, KINDS_DIVISION), a, random_divisor(random));
    case 4: return BINARY(random_kind(random, KINDS_EXTREME), a, b);
    case 5: return SELECT(BINARY(random_kind(random, KINDS_COMPARISON), a, b), b, NUMBER(3));
    case 6: {
        Node *divisor = random_divisor(random), *high = QUOTIENT(a, divisor);
        high = below(random, 2) ? high : MODULO(high, random_divisor(random));
        return PLUS(TIMES(high, divisor), MODULO(a, divisor));
    }
    default: return PLUS(TIMES(a, random_divisor(random)), b);
    }
}

/* Only the constructors' folding of two constants is trusted here. */
static Node *fold(void *state, Node *node) {
    (void)state;
    if (node->kind == NODE_SELECT)
        return node->operands[node->operands[CHOICE_CONDITION]->value.integer ? CHOICE_THEN : CHOICE_ELSE];
    return node->count == 2 ? BINARY(node->kind, node->operands[BINARY_LEFT], node->operands[BINARY_RIGHT]) : node;
}

static int64_t value_at(Random *random, Node *index, Node *const *point) {
    Node *closed = node_substitute(random->context, index, random->variables, point, 5);
    Node *value = node_rewrite(random->context, closed, &(Rewriter){.after = fold, .state = random->context});
    assert_int_equal(value->kind, NODE_INTEGER);
    return value->value.integer;
}

static void check_random_indices(Context *context, int shortfall) {
    Node *n = make_bounded(context, "n", DTYPE_INDEX, NUMBER(1 - shortfall), NULL);
    Random random = {context,
                     1,
                     {n, make_axis(context, "i", MINUS(n, shortfall)), make_axis(context, "j", NUMBER(4)),
                      make_axis(context, "k", NUMBER(24)), make_variable(context, "x", DTYPE_INDEX)},
                     shortfall};
    for (int trial = 0; trial < 6000; trial++) {
        Node *index = random_index(&random, 1 + trial % 4), *simplified = simplify(context, index);
        Bounds bounds = bounds_of(context, simplified);
        for (int sample = 0; sample < 8; sample++) {
            int size = 1 + below(&random, 7);
            Node *point[] = {NUMBER(size + shortfall), NUMBER(below(&random, size)), NUMBER(below(&random, 4)),
                             NUMBER(below(&random, 24)), NUMBER(below(&random, 61) - 30)};
            int64_t value = value_at(&random, index, point);
            assert_int_equal(value_at(&random, simplified, point), value);
            assert_true(bounds.low <= value && value <= bounds.high);
        }
    }
}

static void random_indices_keep_their_values(void **state) {
    check_random_indices(*state, 0);
    check_random_indices(*state, 1);
}

static void an_axis_shows_that_its_extent_is_positive(void **state) {
    Context *context = *state;
    Node *length = MINUS(make_size(context, "n"), 1), *head = make_axis(context, "head", NUMBER(12));
    Node *row = make_axis(context, "row", length), *column = make_axis(context, "column", length);
    Node *offset = PLUS(TIMES(PLUS(TIMES(head, length), row), length), column);
    assert_ptr_equal(simplify(context, MODULO(offset, length)), column);
    assert_ptr_equal(simplify(context, MODULO(QUOTIENT(offset, length), length)), row);
    assert_ptr_equal(simplify(context, QUOTIENT(QUOTIENT(offset, length), length)), head);
    assert_true(prove(context, LESS(offset, TIMES(TIMES(length, length), 12))));
    assert_false(prove(context, AT_LEAST(TIMES(head, length), 0)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshapes_cancel),
        cmocka_unit_test(bounds_prove_claims),
        cmocka_unit_test(loaded_values_may_wrap),
        cmocka_unit_test(an_axis_shows_that_its_extent_is_positive),
        cmocka_unit_test(random_indices_keep_their_values),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

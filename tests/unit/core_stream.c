/* The walker and the canonical stream, on which every key rests. */
#include "core/ir/notation.h"
#include "core/ir/stream.h"
#include "core/ir/variables.h"
#include "core/ir/walk.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static int set_up(void **state) {
    *state = context_create(diagnostics_create(arena_create()));
    return 0;
}

static int tear_down(void **state) {
    arena_destroy(((Context *)*state)->arena);
    return 0;
}

/* for i in range(n): a[i] = a[i] * factor */
static Node *scaling(Context *context, const char *name, double factor) {
    Node *n = make_variable(context, name, DTYPE_INDEX), *i = make_axis(context, name, n);
    Node *a = make_buffer(context, name, DTYPE_FLOAT(32), make_shape(context, &n, 1));
    Node *value = TIMES(make_load(context, a, &i, 1), make_float(context, a->dtype, factor));
    Node *loop = make_loop(context, LOOP_SERIAL, i, make_store(context, a, value, &i, 1));
    return make_prim_func(context, MAKE(context, NODE_LIST, a, n), loop);
}

static bool same_stream(Context *context, Node *a, Node *b) {
    Bytes first = stream_write(context, a, STREAM_BARE).bytes, second = stream_write(context, b, STREAM_BARE).bytes;
    return first.size == second.size && !memcmp(first.data, second.data, first.size);
}

static void streams_see_bits_but_no_names(void **state) {
    Context *context = *state;
    assert_true(same_stream(context, scaling(context, "x", 0.0), scaling(context, "y", 0.0)));
    assert_false(same_stream(context, scaling(context, "x", 0.0), scaling(context, "x", -0.0)));
}

static void sites_lead_back_to_the_nodes_written(void **state) {
    Context *context = *state;
    Node *function = scaling(context, "x", 2);
    Stream stream = stream_write(context, function, STREAM_BARE);
    Node *copy = stream_read(context, stream.bytes);
    assert_true(same_stream(context, function, copy));
    assert_ptr_equal(stream.nodes.items[copy->operands[FUNCTION_BODY]->location - 1],
                     function->operands[FUNCTION_BODY]);
}

typedef struct {
    Context *context;
    Bytes bytes;
} Reading;

static void read_stream(void *state) {
    const Reading *reading = state;
    stream_read(reading->context, reading->bytes);
}

static void any_damaged_byte_is_noticed(void **state) {
    Context *context = *state;
    Bytes bytes = stream_write(context, scaling(context, "x", 2), STREAM_BARE).bytes;
    for (size_t at = 0; at < bytes.size; at++) {
        char *damaged = arena_copy(context->arena, bytes.data, bytes.size);
        damaged[at] ^= 4;
        assert_false(diagnostics_try(context->diagnostics, read_stream, &(Reading){context, {damaged, bytes.size}}));
        assert_false(diagnostics_try(context->diagnostics, read_stream, &(Reading){context, {bytes.data, at}}));
    }
}

typedef struct {
    Context *context;
    Node *root;
    int visits;
} Nesting;

static WalkStep fail_at_a_leaf(void *state, Node *node) {
    if (!node->count)
        CONTEXT_FAIL((Context *)state, "stopped");
    return WALK_CONTINUE;
}

static void walk_and_fail(void *state) {
    const Nesting *nesting = state;
    node_walk(nesting->context, nesting->root, fail_at_a_leaf, nesting->context);
}

static WalkStep walk_again(void *state, Node *node) {
    Nesting *nesting = state;
    (void)node;
    nesting->visits++;
    node_collect(nesting->context, nesting->root, NODE_ADD);
    assert_false(diagnostics_try(nesting->context->diagnostics, walk_and_fail, nesting));
    return WALK_CONTINUE;
}

static void shared_nodes_are_met_once_despite_inner_walks(void **state) {
    Context *context = *state;
    Nesting nesting = {context, make_float(context, DTYPE_FLOAT(32), 1), 0};
    for (int i = 0; i < 60; i++)
        nesting.root = PLUS(nesting.root, nesting.root);
    assert_true(node_walk(context, nesting.root, walk_again, &nesting));
    assert_int_equal(nesting.visits, 61);
}

static void variables_are_bound_or_free(void **state) {
    Context *context = *state;
    Node *function = scaling(context, "x", 2), *loop = function->operands[FUNCTION_BODY];
    NodeList free = node_free_variables(context, loop), bound = node_bound_variables(context, loop);
    assert_int_equal(free.count, 1);
    assert_ptr_equal(free.items[0], loop->operands[FOR_EXTENT]);
    assert_int_equal(bound.count, 1);
    assert_ptr_equal(bound.items[0], loop->operands[FOR_VARIABLE]);
    assert_int_equal(node_free_variables(context, function).count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_see_bits_but_no_names),
        cmocka_unit_test(sites_lead_back_to_the_nodes_written),
        cmocka_unit_test(any_damaged_byte_is_noticed),
        cmocka_unit_test(shared_nodes_are_met_once_despite_inner_walks),
        cmocka_unit_test(variables_are_bound_or_free),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

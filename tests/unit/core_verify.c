/* The verifier finds what a faulty pass would leave. */
#include "core/ir/notation.h"
#include "core/ir/verify.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    Context *context;
    Node *buffer, *axis;
} Fixture;

static int set_up(void **state) {
    Context *context = context_create(diagnostics_create(arena_create()));
    Node *size = make_index(context, 8);
    Fixture fixture = {context, make_buffer(context, "A", DTYPE_INDEX, MAKE(context, NODE_SHAPE, size)),
                       make_axis(context, "i", size)};
    *state = arena_copy(context->arena, &fixture, sizeof fixture);
    return 0;
}

static int tear_down(void **state) {
    arena_destroy(((Fixture *)*state)->context->arena);
    return 0;
}

static Node *store(const Fixture *fixture, Node *value) {
    return make_store(fixture->context, fixture->buffer, value, NODES(fixture->axis));
}

static Node *loop(const Fixture *fixture, Node *body) {
    return make_loop(fixture->context, LOOP_SERIAL, fixture->axis, body);
}

static const char *fault_in(const Fixture *fixture, Node *body) {
    Context *context = fixture->context;
    const char *fault = verify_fault(make_prim_func(context, make_list(context, NODES(fixture->buffer)), body), NULL);
    return fault ? fault : "none";
}

static void finds_wrong_operands(void **state) {
    const Fixture *fixture = *state;
    Context *context = fixture->context;
    assert_string_equal(fault_in(fixture, loop(fixture, store(fixture, PLUS(fixture->axis, 1)))), "none");
    assert_string_equal(fault_in(fixture, loop(fixture, fixture->axis)), "FOR has VARIABLE for operand 6");
    assert_string_equal(fault_in(fixture, loop(fixture, store(fixture, NULL))), "STORE has nothing for operand 2");
    assert_string_equal(fault_in(fixture, MAKE(context, NODE_WHILE, make_bool(context, true))), "WHILE has 1 operands");
}

static void finds_wrong_dtypes(void **state) {
    const Fixture *fixture = *state;
    Context *context = fixture->context;
    Node *half = make_float(context, DTYPE_FLOAT(32), 0.5), *i = fixture->axis;
    Node *mixed = node_create(context, NODE_ADD, DTYPE_INDEX, NO_VALUE, NODES(i, half));
    assert_non_null(strstr(fault_in(fixture, loop(fixture, store(fixture, mixed))), "ADD has operands whose dtypes"));
    assert_non_null(strstr(fault_in(fixture, loop(fixture, store(fixture, half))), "STORE has operands whose dtypes"));
    assert_non_null(strstr(fault_in(fixture, loop(fixture, store(fixture, LOAD(fixture->buffer, i, i)))), "LOAD has"));
}

static void finds_uses_out_of_scope(void **state) {
    const Fixture *fixture = *state;
    Context *context = fixture->context;
    Node *local = make_variable(context, "v", DTYPE_INDEX), *bind = MAKE(context, NODE_BIND, local, fixture->axis);
    Node *use = store(fixture, local), *other = make_buffer(context, "B", DTYPE_INDEX, buffer_shape(fixture->buffer));
    assert_string_equal(fault_in(fixture, loop(fixture, make_sequence(context, NODES(bind, use)))), "none");
    assert_string_equal(fault_in(fixture, loop(fixture, make_sequence(context, NODES(use, bind)))),
                        "VARIABLE v is used where it is not defined");
    assert_string_equal(fault_in(fixture, make_sequence(context, NODES(loop(fixture, bind), loop(fixture, use)))),
                        "VARIABLE v is used where it is not defined");
    assert_string_equal(fault_in(fixture, loop(fixture, make_sequence(context, NODES(bind, bind)))),
                        "VARIABLE v is defined twice");
    assert_string_equal(fault_in(fixture, loop(fixture, store(fixture, LOAD(other, fixture->axis)))),
                        "BUFFER B is used where it is not defined");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_wrong_operands),
        cmocka_unit_test(finds_wrong_dtypes),
        cmocka_unit_test(finds_uses_out_of_scope),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

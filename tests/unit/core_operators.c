/* The stage builder and the operator framework, from C. */
#include "core/ir/stream.h"
#include "core/ir/walk.h"
#include "core/operators/builder.h"
#include "core/passes/passes.h"
#include "core/script/print.h"
#include "core/script/read.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static int set_up(void **state) {
    *state = builder_create(context_create(diagnostics_create(arena_create())));
    return 0;
}

static int tear_down(void **state) {
    arena_destroy(((Builder *)*state)->context->arena);
    return 0;
}

static Node *tensor(Builder *builder, const Node *sizes) {
    Node *shape = make_shape(builder->context, sizes->operands, sizes->count);
    return make_typed_variable(builder->context, "tensor", make_tensor_type(builder->context, DTYPE_FLOAT(32), shape));
}

static Node *size(Builder *builder, const char *name) {
    return make_bounded(builder->context, name, DTYPE_INDEX, INDEX(0), NULL);
}

static Node *only_statement(const Node *body) {
    assert_int_equal(body->operands[BODY_STATEMENTS]->count, 1);
    return item_of(body->operands[BODY_STATEMENTS], 0);
}

static Bytes stream_of_script(Context *context, const char *script) {
    ScriptInput input = {.path = "kernel.py", .text = {script, strlen(script)}};
    Node *module = script_read(context, &(ScriptRequest){.inputs = &input, .input_count = 1}).module;
    return stream_write(context, item_of(module->operands[MODULE_DEFINITIONS], 0)->operands[DEFINITION_FUNCTION],
                        STREAM_BARE)
        .bytes;
}

/* The kernel, printed as loops, reads back as the PrimFunc in the script. */
static void assert_kernel_is(Context *context, const Node *invoke, const char *script) {
    Node *loops = expand_stages(context, invoke->operands[INVOKE_FUNCTION]);
    Bytes built = stream_of_script(context, script_print(context, loops)), wanted = stream_of_script(context, script);
    assert_int_equal(built.size, wanted.size);
    assert_memory_equal(built.data, wanted.data, built.size);
}

static void a_size_that_is_only_used_follows_the_output(void **state) {
    Builder *builder = *state;
    Node *x = tensor(builder, LIST_OF(INDEX(12))), *shift = make_variable(builder->context, "shift", DTYPE_INDEX);
    Node *source = builder_input(builder, x), *i = AXIS("i", INDEX(7));
    Node *body = builder_finish(builder, builder_stage(builder, "shifted", LIST_OF(i), LOAD(source, PLUS(i, shift))));
    Node *invoke = only_statement(body);
    assert_ptr_equal(invoke->operands[INVOKE_ARGUMENTS], LIST_OF(x, body->operands[BODY_RESULT], shift));
    assert_kernel_is(builder->context, invoke,
                     "@T.prim_func(private=True)\n"
                     "def f(x: T.Buffer((T.int64(12),)), y: T.Buffer((T.int64(7),)), shift: T.int64):\n"
                     "    for i in range(T.int64(7)):\n"
                     "        with T.sblock('shifted'):\n"
                     "            v = T.axis.spatial(T.int64(7), i)\n"
                     "            y[v] = x[v + shift]\n");
}

static void a_scalar_input_keeps_its_place(void **state) {
    Builder *builder = *state;
    Node *x = tensor(builder, LIST_OF(INDEX(3), INDEX(5))), *k = make_variable(builder->context, "k", DTYPE_INDEX);
    Node *source = builder_input(builder, x), *column = builder_input(builder, k), *i = AXIS("i", size_of(source, 0));
    Node *body = builder_finish(builder, builder_stage(builder, "column", LIST_OF(i), LOAD(source, i, column)));
    Node *invoke = only_statement(body);
    assert_ptr_equal(invoke->operands[INVOKE_ARGUMENTS], LIST_OF(x, k, body->operands[BODY_RESULT]));
    assert_kernel_is(builder->context, invoke,
                     "@T.prim_func(private=True)\n"
                     "def f(x: T.Buffer((T.int64(3), T.int64(5))), k: T.int64, y: T.Buffer((T.int64(3),))):\n"
                     "    for i in range(T.int64(3)):\n"
                     "        with T.sblock('column'):\n"
                     "            v = T.axis.spatial(T.int64(3), i)\n"
                     "            y[v] = x[v, k]\n");
}

static void a_kernel_has_sizes_and_scratch_of_its_own(void **state) {
    Builder *builder = *state;
    Node *n = size(builder, "n"), *x = tensor(builder, LIST_OF(TIMES(n, 2)));
    Node *source = builder_input(builder, x), *i = AXIS("i", n), *j = AXIS("j", n);
    Node *evens = builder_stage(builder, "evens", LIST_OF(i), LOAD(source, TIMES(i, 2)));
    Node *total = builder_stage(builder, "total", EMPTY_LIST, REDUCE(NODE_ADD, LIST_OF(j), LOAD(evens, j)));
    Node *body = builder_finish(builder, total), *invoke = only_statement(body);
    assert_ptr_equal(invoke->operands[INVOKE_ARGUMENTS], LIST_OF(x, body->operands[BODY_RESULT], n));
    assert_false(node_uses(builder->context, invoke->operands[INVOKE_FUNCTION], n));
    assert_int_equal(node_collect(builder->context, invoke, NODE_ALLOCATE).count, 1);
}

static void loop_code_takes_over_what_it_changes(void **state) {
    Builder *builder = *state;
    Node *zeros = builder_stage(builder, "zeros", LIST_OF(AXIS("i", INDEX(4))), INDEX(0));
    Node *marked = builder_copy(builder, "marked", zeros);
    builder_assign(builder, LOAD(marked, INDEX(2)), INDEX(1));
    const Node *statements = builder_finish(builder, marked)->operands[BODY_STATEMENTS];
    assert_int_equal(statements->count, 2);
    assert_ptr_equal(item_of(statements, 1)->operands[INVOKE_SOURCES],
                     item_of(statements, 0)->operands[INVOKE_OUTPUTS]);
}

static NodeList lower_sum(Builder *builder, Node *a, Node *b) {
    NodeList statements = {0};
    operator_lower(builder->context, operator_call(builder->context, "add", NODES(a, b)), "sum", &statements);
    return statements;
}

static void like_calls_share_a_kernel_but_not_a_result(void **state) {
    Builder *builder = *state;
    Node *sizes = LIST_OF(size(builder, "n"), INDEX(3)), *a = tensor(builder, sizes), *b = tensor(builder, sizes);
    NodeList first = lower_sum(builder, a, b), second = lower_sum(builder, b, b);
    assert_true(first.count == 1 && second.count == 1);
    assert_ptr_equal(first.items[0]->operands[INVOKE_FUNCTION], second.items[0]->operands[INVOKE_FUNCTION]);
    assert_ptr_not_equal(first.items[0]->operands[INVOKE_OUTPUTS], second.items[0]->operands[INVOKE_OUTPUTS]);
    assert_ptr_equal(item_of(second.items[0]->operands[INVOKE_ARGUMENTS], 0), b);
}

static void a_check_that_cannot_be_proved_runs_first_and_names_no_variable(void **state) {
    Builder *builder = *state;
    NodeList statements =
        lower_sum(builder, tensor(builder, LIST_OF(size(builder, "my_size"))), tensor(builder, LIST_OF(INDEX(3))));
    assert_true(statements.count == 2 && statements.items[0]->kind == NODE_ASSERT);
    assert_null(strstr(statements.items[0]->operands[ASSERT_MESSAGE]->value.text, "my_size"));
}

static void every_row_is_found_by_name_and_is_complete(void **state) {
    Context *context = ((Builder *)*state)->context;
    const Operator *row;
    for (size_t i = 0; (row = operator_at(i)); i++) {
        assert_ptr_equal(operator_find(context, row->name), row);
        assert_true(row->build || row->infer || row->flags & OPERATOR_ABBREVIATION);
        LIST_FOR_EACH (parameter, operator_signature(context, row))
            assert_true(*parameter->name);
    }
    assert_null(operator_find(context, "relax.add"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_size_that_is_only_used_follows_the_output),
        TEST(a_scalar_input_keeps_its_place),
        TEST(a_kernel_has_sizes_and_scratch_of_its_own),
        TEST(loop_code_takes_over_what_it_changes),
        TEST(like_calls_share_a_kernel_but_not_a_result),
        TEST(a_check_that_cannot_be_proved_runs_first_and_names_no_variable),
        TEST(every_row_is_found_by_name_and_is_complete),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* From a compute definition to a PrimFunc and its call: the builder, and the loops that its stages become. */
#include "core/ir/structure.h"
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

static Node *tensor(Builder *builder, Node *const *sizes, size_t rank) {
    Context *context = builder->context;
    return make_typed_variable(context, "x",
                               make_tensor_type(context, DTYPE_FLOAT(32), make_shape(context, sizes, rank)));
}

static Node *define(Context *context, const char *name, Node *function) {
    return MAKE(context, NODE_DEFINITION, make_named(context, NODE_GLOBAL, name), function);
}

typedef struct {
    Context *context;
    Node *module;
    const char *script;
} Comparison;

static void compare(void *state) {
    const Comparison *comparison = state;
    Context *context = comparison->context;
    ScriptInput input = {.path = "expected.py", .text = {comparison->script, strlen(comparison->script)}};
    Script expected = script_read(context, &(ScriptRequest){.inputs = &input, .input_count = 1});
    if (structure_compare(context, comparison->module, expected.module, expected.bare))
        diagnostics_fail_quoting(context->diagnostics, NO_LOCATION, script_print(context, comparison->module),
                                 "the module is");
}

static void assert_module(Context *context, Node *const *definitions, size_t count, const char *script) {
    Node *module = MAKE(context, NODE_MODULE, make_list(context, definitions, count), NULL, NULL);
    if (!diagnostics_protect(context->diagnostics, compare, &(Comparison){context, module, script}))
        fail_msg("%s", text_string(&context->diagnostics->messages));
}

/* Compares the module whose `main` calls what was built. */
static void assert_call(Builder *builder, Node *parameters, Node *result, const char *script) {
    Context *context = builder->context;
    Node *body = builder_finish(builder, result), *output = body->operands[BODY_RESULT], *inputs;
    Node *kernel = invoke_as_script(context, item_of(body->operands[BODY_STATEMENTS], 0), &inputs),
         *type = type_of(context, output);
    Node *call = operator_call(context, "call_tir", NODES(make_named(context, NODE_GLOBAL, "kernel"), inputs, type));
    body = MAKE(context, NODE_BODY, MAKE(context, NODE_SEQUENCE, MAKE(context, NODE_BIND, output, call)), output);
    Node *function = MAKE(context, NODE_FUNCTION, parameters, type, NULL, body);
    assert_module(context, NODES(define(context, "kernel", kernel), define(context, "main", function)), script);
}

static void a_size_from_a_shape_is_passed_as_a_scalar(void **state) {
    Builder *builder = *state;
    Context *context = builder->context;
    Node *step = make_bounded(context, "step", DTYPE_INDEX, INDEX(0), NULL), *x = tensor(builder, NODES(INDEX(12)));
    Node *shape = make_typed_variable(context, "s", type_of(context, make_shape(context, NODES(step))));
    Node *source = builder_input(builder, x), *i = AXIS("i", INDEX(4));
    assert_call(
        builder, LIST_OF(x, shape), builder_stage(builder, "B", LIST_OF(i), LOAD(source, TIMES(i, step))),
        "@I.ir_module\n"
        "class Module:\n"
        "    @T.prim_func(private=True)\n"
        "    def kernel(A: T.Buffer((T.int64(12),)), B: T.Buffer((T.int64(4),)), step: T.int64):\n"
        "        T.func_attr({'tirx.noalias': True})\n"
        "        for i in range(T.int64(4)):\n"
        "            with T.sblock('B'):\n"
        "                v = T.axis.spatial(T.int64(4), i)\n"
        "                B[v] = A[v * step]\n"
        "    @R.function\n"
        "    def main(x: R.Tensor((12,), 'float32'), s: R.Shape(['step'])):\n"
        "        step = T.int64()\n"
        "        return R.call_tir(Module.kernel, (x,), R.Tensor((4,), 'float32'), tir_vars=R.shape([step]))\n");
}

static void a_scalar_parameter_is_an_ordinary_argument(void **state) {
    Builder *builder = *state;
    Node *x = tensor(builder, NODES(INDEX(3), INDEX(5))), *column = make_variable(builder->context, "c", DTYPE_INDEX);
    Node *source = builder_input(builder, x), *j = builder_input(builder, column), *i = AXIS("i", INDEX(3));
    assert_call(builder, LIST_OF(x, column), builder_stage(builder, "B", LIST_OF(i), LOAD(source, i, j)),
                "@I.ir_module\n"
                "class Module:\n"
                "    @T.prim_func(private=True)\n"
                "    def kernel(A: T.Buffer((T.int64(3), T.int64(5))), j: T.int64, B: T.Buffer((T.int64(3),))):\n"
                "        T.func_attr({'tirx.noalias': True})\n"
                "        for i in range(T.int64(3)):\n"
                "            with T.sblock('B'):\n"
                "                v = T.axis.spatial(T.int64(3), i)\n"
                "                B[v] = A[v, j]\n"
                "    @R.function\n"
                "    def main(x: R.Tensor((3, 5), 'float32'), c: R.Prim('int64')):\n"
                "        return R.call_tir(Module.kernel, (x, c), R.Tensor((3,), 'float32'))\n");
}

/* The stage writes backwards. Its sum stays under its guard, is computed once though used twice, and holds a maximum
 * over a range that depends on both outer axes. */
static void reductions_stand_where_they_are_needed(void **state) {
    Builder *builder = *state;
    Context *context = builder->context;
    Node *shape = make_shape(context, NODES(INDEX(4)));
    Node *a = make_buffer(context, "A", DTYPE_FLOAT(32), shape), *b = make_buffer(context, "B", DTYPE_FLOAT(32), shape);
    Node *i = AXIS("i", INDEX(4)), *j = AXIS("j", i), *k = AXIS("k", j);
    Node *sum = REDUCE(NODE_ADD, LIST_OF(j), REDUCE(NODE_MAXIMUM, LIST_OF(k), LOAD(a, k)));
    Node *stage = make_stage(context, b, LIST_OF(i), IF_THEN_ELSE(GREATER(i, 1), TIMES(sum, sum), 0));
    stage = node_with(context, stage, STAGE_INDICES, LIST_OF(MINUS(3, i)));
    const char *text = script_print(context, expand_stages(context, stage));
    assert_string_equal(strstr(text, "        if v_i"),
                        "        if v_i > 1:\n"
                        "            total = T.alloc_buffer((T.int64(1),), \"float32\", scope=\"local\")\n"
                        "            total[T.int64(0)] = T.float32(0.0)\n"
                        "            for j in range(v_i):\n"
                        "                total_1 = T.alloc_buffer((T.int64(1),), \"float32\", scope=\"local\")\n"
                        "                total_1[T.int64(0)] = T.float32(\"-inf\")\n"
                        "                for k in range(j):\n"
                        "                    total_1[T.int64(0)] = T.max(total_1[T.int64(0)], A[k])\n"
                        "                total[T.int64(0)] = total[T.int64(0)] + total_1[T.int64(0)]\n"
                        "            chosen[T.int64(0)] = total[T.int64(0)] * total[T.int64(0)]\n"
                        "        else:\n"
                        "            chosen[T.int64(0)] = T.float32(0.0)\n"
                        "        B[3 - v_i] = chosen[T.int64(0)]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_size_from_a_shape_is_passed_as_a_scalar, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_scalar_parameter_is_an_ordinary_argument, set_up, tear_down),
        cmocka_unit_test_setup_teardown(reductions_stand_where_they_are_needed, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

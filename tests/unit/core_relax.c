/* The builder of Relax functions: known elements, new sizes, and that what it builds reads back from its text. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/structure.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/relax/function.h"
#include "core/script/print.h"
#include "core/script/read.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

/* A function of `x: float32 (n, 8)` and `k: int64 (2,)`. */
typedef struct {
    Arena *arena;
    Context *context;
    RelaxBuilder *builder;
    Node *n, *x, *k;
} Fixture;

#define INDEX(number) make_index(f->context, number)
#define SHAPE(...) MAKE(f->context, NODE_SHAPE, __VA_ARGS__)
#define TUPLE(...) MAKE(f->context, NODE_TUPLE, __VA_ARGS__)
#define FLOATS(...) make_tensor_type(f->context, DTYPE_FLOAT(32), SHAPE(__VA_ARGS__))
#define CALL(name, ...) relax_bind(f->builder, "lv", operator_call(f->context, name, NODES(__VA_ARGS__)))
#define AS_TYPE(tensor, dtype) CALL("astype", tensor, make_dtype(f->context, dtype))
#define VECTOR(...) vector(f, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))
#define ASSERT_TEXT(node, text) assert_string_equal(node_text(f->context, node), text)

static Node *vector(Fixture *f, const int64_t *numbers, size_t bytes) {
    TensorData data = {.bytes = {arena_copy(f->arena, numbers, bytes), bytes}};
    data.hash = hash_bytes(data.bytes.data, bytes);
    Node *type = make_tensor_type(f->context, DTYPE_INDEX, SHAPE(INDEX((int64_t)(bytes / sizeof *numbers))));
    NodeValue value = {.tensor = arena_copy(f->arena, &data, sizeof data)};
    return node_create(f->context, NODE_CONSTANT, DTYPE_VOID, value, NODES(type));
}

static Node *shape_of(Fixture *f, Node *tensor) {
    return type_shape(type_of(f->context, tensor));
}

static Node *sizes_of_x(Fixture *f) {
    return CALL("shape_to_tensor", shape_of(f, f->x));
}

static Node *module_of(Context *context, Node *function) {
    Node *definition = MAKE(context, NODE_DEFINITION, make_named(context, NODE_GLOBAL, "main"), function);
    return MAKE(context, NODE_MODULE, MAKE(context, NODE_LIST, definition), NULL, NULL);
}

/* Closes the function, checks that its text reads back equal, and returns that text. */
static const char *finish_with(Fixture *f, Node *result) {
    Context *context = f->context;
    Node *module = module_of(context, relax_without_unused(context, relax_function_close(f->builder, result)));
    const char *text = script_print(context, module);
    ScriptInput input = {.path = "built.py", .text = {(const void *)text, strlen(text)}};
    Node *again = script_read(context, &(ScriptRequest){.inputs = &input, .input_count = 1}).module;
    if (structure_compare(context, module, again, false))
        fail_msg("%s\nreads back as\n%s", text, script_print(context, again));
    return text;
}

static size_t count_in(const char *text, const char *word) {
    size_t count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

static void computed_shapes_keep_their_sizes(void **state) {
    Fixture *f = *state;
    Node *sizes = sizes_of_x(f), *rows = CALL("take", sizes, VECTOR(-2));
    Node *joined = CALL("concat", TUPLE(CALL("multiply", rows, VECTOR(2)), VECTOR(-1, 4)));
    ASSERT_TEXT(relax_known_elements(f->builder, joined), "[n * 2, -1, 4]");
    Node *filled = CALL("where", CALL("equal", joined, VECTOR(-1)), VECTOR(1), joined);
    ASSERT_TEXT(relax_known_elements(f->builder, filled), "[n * 2, 1, 4]");
    ASSERT_TEXT(relax_known_elements(f->builder, CALL("prod", filled)), "[n * 8]");
    Node *reversed =
        CALL("strided_slice", filled, TUPLE(INDEX(0)), TUPLE(INDEX(-1)), TUPLE(INDEX(INT64_MIN)), TUPLE(INDEX(-2)));
    Node *elements = relax_read_elements(f->builder, reversed);
    ASSERT_TEXT(elements, "[4, n * 2]");
    const char *text = finish_with(f, CALL("reshape", f->x, make_shape(f->context, elements->operands, 2)));
    assert_int_equal(count_in(text, " = R."), 1);
}

static void narrowed_sizes_are_checked_once(void **state) {
    Fixture *f = *state;
    Node *narrow = AS_TYPE(sizes_of_x(f), DTYPE_INT(32)), *doubled = CALL("add", narrow, narrow);
    ASSERT_TEXT(relax_read_elements(f->builder, doubled), "[n * 2, 16]");
    ASSERT_TEXT(relax_known_elements(f->builder, AS_TYPE(doubled, DTYPE_INDEX)), "[n * 2, 16]");
    assert_int_equal(count_in(finish_with(f, f->x), "assert "), 1);
}

static void a_size_that_passed_through_floats_is_named(void **state) {
    Fixture *f = *state;
    Node *roots = CALL("ceil", CALL("sqrt", AS_TYPE(sizes_of_x(f), DTYPE_FLOAT(32))));
    Node *elements = relax_read_elements(f->builder, AS_TYPE(roots, DTYPE_INDEX));
    Node *size = relax_as_size(f->builder, item_of(elements, 0));
    ASSERT_TEXT(item_of(elements, 1), "3");
    assert_int_equal(size->kind, NODE_VARIABLE);
    assert_ptr_equal(relax_as_size(f->builder, item_of(elements, 0)), size);
    Node *ones = CALL("ones", SHAPE(size), make_dtype(f->context, DTYPE_BOOL));
    assert_null(strstr(finish_with(f, ones), "tensor_to_"));
}

static void data_is_read_once_at_its_source(void **state) {
    Fixture *f = *state;
    Node *last = CALL("take", f->k, VECTOR(1)), *joined = CALL("concat", TUPLE(sizes_of_x(f), last));
    assert_null(item_of(relax_known_elements(f->builder, joined), 2));
    Node *read = item_of(relax_read_elements(f->builder, joined), 2);
    Node *next = item_of(relax_known_elements(f->builder, CALL("add", last, VECTOR(1))), 0);
    assert_true(prove_equal(f->context, next, PLUS(read, 1)));
    Node *range = CALL("arange", relax_as_size(f->builder, read));
    assert_int_equal(item_of(shape_of(f, range), 0)->kind, NODE_VARIABLE);
    assert_int_equal(count_in(finish_with(f, range), "tensor_to_scalar"), 1);
}

static void only_what_depends_on_data_is_a_new_size(void **state) {
    Fixture *f = *state;
    Node *positions = relax_with_shape(f->builder, CALL("nonzero", f->x));
    ASSERT_TEXT(shape_of(f, positions), "(2, size)");
    assert_ptr_equal(relax_with_shape(f->builder, CALL("nonzero", f->x)), positions);
    Node *count = CALL("shape_to_tensor", SHAPE(item_of(shape_of(f, positions), 1)));
    assert_non_null(strstr(finish_with(f, count), "R.nonzero"));
}

static void branches_keep_the_sizes_that_they_share(void **state) {
    Fixture *f = *state;
    relax_body_open(f->builder);
    Node *inside = item_of(relax_read_elements(f->builder, f->k), 0);
    Node *part = CALL("strided_slice", f->x, TUPLE(INDEX(1)), TUPLE(INDEX(0)), TUPLE(inside));
    Node *then = relax_body_close(f->builder, TUPLE(relax_with_shape(f->builder, part), f->x));
    relax_body_open(f->builder);
    Node *otherwise = relax_body_close(f->builder, TUPLE(CALL("exp", f->x), f->x));
    Node *both = relax_bind_conditional(f->builder, "both", LESS(f->n, 3), then, otherwise);
    Node *first =
        relax_bind(f->builder, "first", node_create(f->context, NODE_FIELD, DTYPE_VOID, INTEGER_VALUE(0), NODES(both)));
    first = relax_with_shape(f->builder, first);
    ASSERT_TEXT(shape_of(f, first), "(n, size)");
    assert_null(item_of(relax_known_elements(f->builder, f->k), 0));
    finish_with(f, first);
}

static void a_nested_function_calls_itself(void **state) {
    Fixture *f = *state;
    RelaxBuilder *outer = f->builder, *inner = f->builder = relax_nested_open(outer, "loop");
    Node *m = relax_size(inner, "m");
    Node *i = relax_parameter(inner, "i", make_prim_type(f->context, DTYPE_INDEX));
    Node *rows = relax_parameter(inner, "rows", FLOATS(m, INDEX(8)));
    Node *loop = relax_declare_result(inner, node_with(f->context, FLOATS(m, m), TYPE_SHAPE, NULL));
    relax_body_open(inner);
    Node *call = relax_call_function(inner, loop, NODES(PLUS(i, 1), CALL("concat", TUPLE(rows, f->x))));
    Node *again = relax_body_close(inner, relax_bind(inner, "again", call));
    relax_body_open(inner);
    Node *done = relax_body_close(inner, rows);
    relax_function_close(inner, relax_bind_conditional(inner, "result", LESS(i, f->n), again, done));
    f->builder = outer;
    Node *result = relax_bind(outer, "result", relax_call_function(outer, loop, NODES(INDEX(0), f->x)));
    assert_non_null(strstr(finish_with(f, relax_with_shape(outer, result)), "def loop("));
}

static void checks_force_sizes(void **state) {
    Fixture *f = *state;
    Node *m = relax_size(f->builder, "m"), *p = relax_size(f->builder, "p");
    Node *w = relax_parameter(f->builder, "w", FLOATS(m, p));
    CALL("matmul", f->x, w);
    relax_body_open(f->builder);
    relax_require(f->builder, EQUAL(f->n, 5), "only in a branch");
    relax_body_close(f->builder, f->x);
    relax_require(f->builder, EQUAL(PLUS(TIMES(p, 2), 1), 7), "p is odd");
    relax_as_size(f->builder, MINUS(TIMES(f->n, 2), 3));
    CALL("add", f->x, CALL("ones", SHAPE(LEAST(f->n, 512), INDEX(8)), make_dtype(f->context, DTYPE_FLOAT(32))));
    Dim of_m = relax_allowed_range(f->builder, m), of_p = relax_allowed_range(f->builder, p);
    Dim of_n = relax_allowed_range(f->builder, f->n);
    assert_true(of_m.low == 8 && of_m.high == 8 && of_p.low == 3 && of_p.high == 3);
    assert_true(of_n.low == 2 && of_n.high == 512);
}

static void weights_are_seen_only_when_revealed(void **state) {
    Fixture *f = *state;
    Node *weight = VECTOR(3, 4);
    ((TensorData *)weight->value.tensor)->name = "weight";
    assert_null(item_of(relax_known_elements(f->builder, CALL("negative", weight)), 0));
    relax_reveal(f->builder, f->k, weight);
    ASSERT_TEXT(relax_known_elements(f->builder, CALL("negative", f->k)), "[-3, -4]");
}

static void a_long_chain_takes_bounded_depth(void **state) {
    Fixture *f = *state;
    Node *sizes = sizes_of_x(f), *one = VECTOR(1);
    for (int i = 0; i < 20000; i++)
        sizes = CALL("add", sizes, one);
    assert_non_null(item_of(relax_read_elements(f->builder, sizes), 0));
}

static int start(void **state) {
    Arena *arena = arena_create();
    Fixture *f = *state = ARENA_NEW(arena, Fixture, 1);
    f->arena = arena;
    f->context = context_create(diagnostics_create(arena));
    f->builder = relax_function_open(f->context, "main", 0, NULL);
    f->n = relax_size(f->builder, "n");
    f->x = relax_parameter(f->builder, "x", FLOATS(f->n, INDEX(8)));
    f->k = relax_parameter(f->builder, "k", make_tensor_type(f->context, DTYPE_INDEX, SHAPE(INDEX(2))));
    return 0;
}

static int finish(void **state) {
    Fixture *f = *state;
    arena_destroy(f->arena);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(computed_shapes_keep_their_sizes),
        TEST(narrowed_sizes_are_checked_once),
        TEST(a_size_that_passed_through_floats_is_named),
        TEST(data_is_read_once_at_its_source),
        TEST(only_what_depends_on_data_is_a_new_size),
        TEST(branches_keep_the_sizes_that_they_share),
        TEST(a_nested_function_calls_itself),
        TEST(checks_force_sizes),
        TEST(weights_are_seen_only_when_revealed),
        TEST(a_long_chain_takes_bounded_depth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

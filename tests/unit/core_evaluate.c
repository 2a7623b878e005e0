/* The build-time evaluator, against plain C. */
#include "core/arithmetic/evaluate.h"
#include "core/arithmetic/float16.h"
#include "core/ir/notation.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define INDEX(value) make_index(context, value)
#define AXIS(extent) make_axis(context, "i", INDEX(extent))
#define LIST_OF(...) make_list(context, NODES(__VA_ARGS__))
#define VECTOR(dtype, count) make_buffer(context, "b", dtype, MAKE(context, NODE_SHAPE, INDEX(count)))
#define FLOAT32 DTYPE_FLOAT(32)

static int set_up(void **state) {
    *state = context_create(diagnostics_create(arena_create()));
    return 0;
}

static int tear_down(void **state) {
    arena_destroy(((Context *)*state)->arena);
    return 0;
}

static size_t bytes_of(Context *context, const Node *buffer) {
    return (size_t)(make_product(context, buffer_shape(buffer))->value.integer * dtype_bytes(buffer->dtype));
}

/* Runs a body from one buffer to another. The input is put at an odd address. */
static void *fold(Context *context, Node *from, const void *input, Node *to, Node *body) {
    Node *function = make_prim_func(context, LIST_OF(from, to), body);

    char *unaligned = ARENA_NEW(context->arena, char, bytes_of(context, from) + 1) + 1;
    memcpy(unaligned, input, bytes_of(context, from));
    void *result = arena_allocate(context->arena, bytes_of(context, to), 1);
    evaluate_fold(context, function, &(Bytes){unaligned, bytes_of(context, from)}, result);
    return result;
}

static Node *store(Context *context, Node *buffer, Node *axes, Node *index, Node *value) {
    return MAKE(context, NODE_STAGE, buffer, axes, LIST_OF(index), value, NULL);
}

static float *counting(Context *context, size_t count) {
    float *values = ARENA_NEW(context->arena, float, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(i % 1009) / 7 - 50;
    return values;
}

static void halves_convert_exactly(void **state) {
    (void)state;
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        assert_int_equal(float16_narrow(float16_widen((uint16_t)bits)), bits);
        assert_int_equal(bfloat16_narrow(bfloat16_widen((uint16_t)bits)), bits);
    }
    /* Every tie of either format, and its neighbours. */
    for (uint32_t high = 0; high < 1U << 20; high++) {
        Float32 value = {.bits = (high << 12) + high % 3 - 1};
        Float32 half = {.bits = float16_widen(float16_narrow(value.bits))};
        Float32 brain = {.bits = bfloat16_widen(bfloat16_narrow(value.bits))};
        if (isnan(value.real))
            assert_true(isnan(half.real) && isnan(brain.real));
        else
            assert_true(half.real == dtype_round(DTYPE_FLOAT(16), value.real) &&
                        brain.real == dtype_round(DTYPE_BFLOAT16, value.real));
    }
}

static void check_packing(Context *context, int64_t rows, int64_t depth, int64_t width, bool is_copy) {
    int64_t panels = (rows + width - 1) / width;
    Node *from = VECTOR(FLOAT32, rows * depth), *to = VECTOR(DTYPE_BFLOAT16, panels * depth * width);
    Node *panel = AXIS(panels), *k = AXIS(depth), *lane = AXIS(width);
    Node *row = PLUS(TIMES(panel, width), lane);
    Node *value = LOAD(from, PLUS(TIMES(row, depth), k));
    value = CAST(to->dtype, is_copy ? value : TIMES(value, 1));
    value = IF_THEN_ELSE(LESS(row, rows), value, make_integer(context, to->dtype, 0));
    Node *index = PLUS(TIMES(PLUS(TIMES(panel, depth), k), width), lane);
    const float *input = counting(context, (size_t)(rows * depth));
    const uint16_t *packed = fold(context, from, input, to, store(context, to, LIST_OF(panel, k, lane), index, value));
    for (int64_t i = 0; i < panels * depth * width; i++) {
        int64_t source = i / (depth * width) * width + i % width;
        Float32 wanted = {source < rows ? input[source * depth + i / width % depth] : 0};
        assert_int_equal(packed[i], bfloat16_narrow(wanted.bits));
    }
}

static void packing_pads_and_narrows(void **state) {
    static const int64_t SIZES[][3] = {{1, 1, 1}, {5, 3, 16}, {130, 257, 64}, {1000, 9, 48}, {64, 512, 64}};
    for (size_t i = 0; i < 2 * COUNT_OF(SIZES); i++)
        check_packing(*state, SIZES[i / 2][0], SIZES[i / 2][1], SIZES[i / 2][2], i % 2);
}

static void copies_reverse_and_repeat(void **state) {
    Context *context = *state;
    Node *from = VECTOR(FLOAT32, 9000), *to = VECTOR(FLOAT32, 3 * 9000 + 1), *i = AXIS(9000), *j = AXIS(3);
    Node *index = PLUS(PLUS(TIMES(i, 3), j), 1);
    const float *input = counting(context, 9000);
    const float *result =
        fold(context, from, input, to, store(context, to, LIST_OF(j, i), index, LOAD(from, MINUS(INDEX(8999), i))));
    for (int at = 0; at <= 3 * 9000; at++)
        assert_true(result[at] == (at ? input[8999 - (at - 1) / 3] : 0));
}

/* As in a Winograd transform, the loads do not depend on two of the axes. */
static void coefficients_follow_their_axes(void **state) {
    Context *context = *state;
    enum { COUNT = 1300 };
    Node *from = VECTOR(FLOAT32, 2 * COUNT), *to = VECTOR(FLOAT32, 6 * COUNT), *a = AXIS(3), *b = AXIS(2),
         *i = AXIS(COUNT);
    Node *first = SELECT(EQUAL(a, 1), make_float(context, FLOAT32, 0.5), CAST(FLOAT32, a));
    Node *value =
        PLUS(TIMES(LOAD(from, TIMES(i, 2)), first), TIMES(LOAD(from, PLUS(TIMES(i, 2), 1)), CAST(FLOAT32, b)));
    Node *index = PLUS(TIMES(PLUS(TIMES(a, 2), b), COUNT), i);
    const float *input = counting(context, (size_t)2 * COUNT);
    const float *result = fold(context, from, input, to, store(context, to, LIST_OF(a, b, i), index, value));
    for (size_t at = 0; at < (size_t)6 * COUNT; at++) {
        const float *pair = input + at % COUNT * 2, firsts[] = {0, 0.5F, 2}, seconds[] = {0, 1};
        assert_true(result[at] == pair[0] * firsts[at / COUNT / 2] + pair[1] * seconds[at / COUNT % 2]);
    }
}

static void reductions_nest_and_vary(void **state) {
    Context *context = *state;
    enum { COUNT = 700 };
    Node *from = VECTOR(DTYPE_INT(16), COUNT), *sums = VECTOR(DTYPE_INT(16), COUNT), *to = VECTOR(DTYPE_INT(16), COUNT);
    Node *i = AXIS(COUNT), *earlier = make_axis(context, "k", i), *j = AXIS(COUNT), *tap = AXIS(3), *all = AXIS(COUNT);
    Node *scan = make_stage(context, sums, LIST_OF(i), REDUCE(NODE_ADD, LIST_OF(earlier), LOAD(from, earlier)));
    Node *least = REDUCE(NODE_MINIMUM, LIST_OF(all), LOAD(from, all));
    Node *element = MINUS(LOAD(sums, MODULO(PLUS(j, tap), COUNT)), least);
    Node *pool = make_stage(context, to, LIST_OF(j), REDUCE(NODE_MAXIMUM, LIST_OF(tap), element));
    int16_t input[COUNT], shifted[COUNT];
    for (int at = 0, sum = 0; at < COUNT; at++) {
        shifted[at] = (int16_t)(sum + 500);
        sum += input[at] = (int16_t)(at * 37 % 2001 - 500);
    }
    const int16_t *result =
        fold(context, from, input, to, make_sequence(context, NODES(MAKE(context, NODE_ALLOCATE, sums), scan, pool)));
    for (int at = 0; at < COUNT; at++)
        assert_true(result[at] == fmax(shifted[at], fmax(shifted[(at + 1) % COUNT], shifted[(at + 2) % COUNT])));
}

typedef struct {
    Context *context;
    Node *from, *axis, *value;
} Attempt;

static void attempt_fold(void *state) {
    const Attempt *attempt = state;
    Context *context = attempt->context;
    Node *to = VECTOR(DTYPE_INDEX, 4);
    fold(context, attempt->from, (int64_t[]){3, 0, 1, 2}, to,
         make_stage(context, to, LIST_OF(attempt->axis), attempt->value));
}

static void only_chosen_failures_count(void **state) {
    Context *context = *state;
    Node *from = VECTOR(DTYPE_INDEX, 4), *i = AXIS(4), *x = LOAD(from, i);
    const struct {
        Node *guard, *value;
        const char *message;
    } cases[] = {
        {NOT_EQUAL(x, 0), QUOTIENT(i, x), "divided by zero"},
        {LESS(i, 3), LOAD(from, PLUS(i, 1)), "out of range"},
        {LESS(x, 3), PLUS(make_require(context, FAILURE_STRIDE, NOT_EQUAL(x, 3), x), 1), "stride"},
    };
    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        Attempt attempt = {context, from, i, IF_THEN_ELSE(cases[n].guard, cases[n].value, i)};
        assert_true(diagnostics_protect(context->diagnostics, attempt_fold, &attempt));
        attempt.value = cases[n].value;
        assert_false(diagnostics_protect(context->diagnostics, attempt_fold, &attempt));
        assert_non_null(strstr(text_string(&context->diagnostics->messages), cases[n].message));
    }
}

static void scalars_keep_their_meaning(void **state) {
    Context *context = *state;
#define I8(value) make_integer(context, DTYPE_INT(8), value)
#define I32(value) make_integer(context, DTYPE_INT(32), value)
#define U64(value) make_integer(context, DTYPE_UINT(64), value)
#define F16(value) make_float(context, DTYPE_FLOAT(16), value)
#define F32(value) make_float(context, FLOAT32, value)
    Node *const pairs[][2] = {
        {OVER(INDEX(INT64_MIN), INDEX(-1)), INDEX(INT64_MIN)},
        {QUOTIENT(U64(-2), U64(2)), U64(INT64_MAX)},
        {LESS(U64(-1), U64(1)), make_bool(context, false)},
        {MATH(ABS, I8(-128)), I8(-128)},
        {MATH(POW, I8(3), I8(5)), I8(-13)},
        {MATH(POW, I8(-1), I8(-3)), I8(-1)},
        {MATH(POW, I8(2), I8(-1)), I8(0)},
        {MATH(SHIFT_LEFT, I8(1), I8(8)), I8(0)},
        {MATH(SHIFT_RIGHT, I8(-5), I8(-1)), I8(-1)},
        {MATH(DOT_BYTES, I32(0xFF000102), I32(0x807F03FF), I32(5)), I32(255 * -128 + 3 - 2 + 5)},
        {MATH(POPCOUNT, I8(-1)), I8(8)},
        {MATH(COUNT_LEADING_ZEROS, I8(3)), I8(6)},
        {MATH(BITWISE_NOT, make_bool(context, true)), make_bool(context, false)},
        {CAST(DTYPE_INT(8), F32(-1e9)), I8(-128)},
        {CAST(DTYPE_INT(8), F32(NAN)), I8(0)},
        {CAST(DTYPE_UINT(64), F32(INFINITY)), U64(-1)},
        {CAST(DTYPE_BOOL, F32(NAN)), make_bool(context, true)},
        {CAST(FLOAT32, INDEX((1LL << 60) + (1LL << 36) + 1)), F32(0x1.000002p60)},
        {make_reinterpret(context, DTYPE_INT(16), F16(-2)), make_integer(context, DTYPE_INT(16), -0x4000)},
        {PLUS(F16(2048), F16(1)), F16(2048)},
        {GREATEST(F32(1), F32(NAN)), F32(NAN)},
        {LEAST(F32(NAN), F32(1)), F32(NAN)},
        {MODULO(F32(-7), F32(2)), F32(1)},
        {MATH(ROUND, F32(2.5)), F32(2)},
        {MATH(NEXTAFTER, F16(0), F16(-1)), F16(-0x1p-24)},
        {MATH(SIGMOID, F32(-1e30)), F32(0)},
        {MATH(LOG1P, F32(1e-30)), F32(1e-30)},
        {MATH(EXP, F32(1)), F32(M_E)},
        {OVER(INDEX(1), INDEX(0)), NULL},
        {PLUS(AXIS(3), 1), NULL},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (evaluate_scalar(context, pairs[i][0]) != pairs[i][1])
            fail_msg("pair %zu differs", i);
}

static void one_element_decides_the_exact_dtype(void **state) {
    (void)state;
    float values[2500] = {1.5F, -INFINITY, 0x1p-24F};
    const struct {
        float last;
        DataType dtype;
    } cases[] = {{1e-3F, FLOAT32}, {1 + 0x1p-10F, DTYPE_FLOAT(16)}, {0x1p100F, DTYPE_BFLOAT16}, {2049, FLOAT32}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        values[COUNT_OF(values) - 1] = cases[i].last;
        assert_true(
            dtype_equal(narrowest_exact_dtype(FLOAT32, (Bytes){(char *)values, sizeof values}), cases[i].dtype));
    }
}

int main(void) {
#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(halves_convert_exactly),     TEST(packing_pads_and_narrows),
        TEST(copies_reverse_and_repeat),  TEST(coefficients_follow_their_axes),
        TEST(reductions_nest_and_vary),   TEST(only_chosen_failures_count),
        TEST(scalars_keep_their_meaning), TEST(one_element_decides_the_exact_dtype),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

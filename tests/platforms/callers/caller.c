/* A program for any platform that calls the library of model.py. Its weights are all 1/256. It prints what the library
 * does, and then "passed". */
#include "model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(claim) \
    ((claim) ? (void)0 : (fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #claim, model_error()), exit(1)))

/* These are DLTensor's. */
_Static_assert(sizeof(TenonTensor) == (sizeof(void *) == 4 ? 40 : 48), "the size of a tensor");
_Static_assert(offsetof(TenonTensor, shape) == (sizeof(void *) == 4 ? 20 : 24), "the place of its shape");

enum { ROWS = 600, COLUMNS = 256, STACK_LIMIT = 32 << 10, PAINT = 0xA5 };

static void test_arguments(void) {
    double out[7], wanted[] = {-3, 0.25, 1, -1.5, -0x1p40, 1e300, 0};
    TenonTensor tensor = model_mix_out(out);
    CHECK(model_mix(-3, 0.25, true, -1.5, -((int64_t)1 << 40), 1e300, false, &tensor, NULL) == TENON_OK);
    for (int i = 0; i < 7; i++)
        CHECK(out[i] == wanted[i]);
    CHECK(model_scale(&tensor, &(TenonTensor){0}, NULL) == TENON_BAD_ARGUMENT && strstr(model_error(), "float64"));
    CHECK(model_main_workspace_bytes((int64_t)1 << 30) > (int64_t)1 << 40);
}

static void call_main(TenonContext *context) {
    static float x[ROWS][COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++)
        x[i / COLUMNS][i % COLUMNS] = (float)(i / COLUMNS % 7);
    int64_t shape[] = {ROWS, COLUMNS};
    TenonTensor input = tenon_tensor(x, TENON_FLOAT, 32, 2, shape), y = {0};
    CHECK(model_main(&input, &y, context) == TENON_OK && y.shape[0] == ROWS);
    for (int i = 0; i < ROWS; i++)
        CHECK(fabsf(((float *)y.data)[i] - (float)(i % 7)) < 1e-3F);
    model_release(&y);
}

static void test_threads(void) {
    TenonContext own = {.threads = 4};
    for (int i = 0; i < 4; i++)
        call_main(i % 2 ? &own : NULL);
    model_destroy_context(&own);
}

static int count(float depth) {
    float result = 0;
    TenonTensor x = model_count_x(&depth), y = model_count_x(&result);
    int status = model_count(&x, &y, NULL);
    CHECK(status || result == depth);
    return status;
}

static void test_large_stacks(void) {
    static float data[MODEL_WIDE_X_COUNT] = {[MODEL_WIDE_X_COUNT - 1] = 1};
    TenonTensor x = model_wide_x(data);
    CHECK(model_wide(&x, NULL) == TENON_OK && fabs(data[MODEL_WIDE_X_COUNT - 1] - 1 - sqrt(2) * sqrt(sqrt(2))) < 1e-6);
    CHECK(count(100) == TENON_OK);
    CHECK(count(1e7F) == TENON_FAILED && strstr(model_error(), "too deep"));
}

/* Paints the stack below its caller, and says how much of it has been used since the last time. */
__attribute__((noinline)) static size_t repaint_stack(void) {
    volatile unsigned char room[STACK_LIMIT + 8192], *volatile bytes = room;
    size_t untouched = 0;
    while (untouched < sizeof room && bytes[untouched] == PAINT) /* NOLINT: it reads what the last calls left */
        untouched++;
    for (size_t i = 0; i < sizeof room; i++)
        bytes[i] = PAINT;
    return sizeof room - untouched;
}

static void test_floating_point_mode(void) {
#ifdef __x86_64__
    enum { USUAL_MODE = 0x1F80, FLUSHING_MODE = 0x9FC0, FLAGS = 0x3F };
    static float x[MODEL_SCALE_X_COUNT], y[MODEL_SCALE_X_COUNT];
    for (int i = 0; i < MODEL_SCALE_X_COUNT; i++)
        x[i] = 0x1p-140F;
    TenonTensor input = model_scale_x(x), output = model_scale_x(y);
    __builtin_ia32_ldmxcsr(FLUSHING_MODE);
    CHECK(model_scale(&input, &output, NULL) == TENON_OK && (__builtin_ia32_stmxcsr() & ~FLAGS) == FLUSHING_MODE);
    __builtin_ia32_ldmxcsr(USUAL_MODE);
    for (int i = 0; i < MODEL_SCALE_X_COUNT; i++)
        CHECK(y[i] == 0x1p-140F * 0.3F);
#endif
}

int main(void) {
    test_arguments();
    repaint_stack();
    test_threads();
    test_large_stacks();
    size_t used = repaint_stack();
    CHECK(used > 1024 && used <= STACK_LIMIT);
    test_floating_point_mode();
    float shown[] = {2, 1e20F};
    TenonTensor x = model_show_x(shown), same = {0};
    CHECK(model_show(&x, &same, NULL) == TENON_OK);
    puts("passed");
    return 0;
}

/* Uses the library of model.py as programs do. The argument names a test. */
#define _GNU_SOURCE
#include "model.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(claim) \
    ((claim) ? (void)0 : (fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #claim, model_error()), exit(1)))
#define REFUSED(call, status, text) (CHECK((call) == (status)), CHECK(strstr(model_error(), text)))

enum { WIDTH = 64, MOST_ROWS = 300 };

static float input[MOST_ROWS * WIDTH];

static void check_rows(const float *result, int64_t rows) {
    for (int64_t i = 0; i < rows; i++) {
        float sum = 0;
        for (int64_t j = i * WIDTH; j < (i + 1) * WIDTH; j++)
            CHECK(result[j] == (sum += 2 * input[j]) + input[j]);
    }
}

static void run_rows(int64_t rows, TenonContext *context) {
    int64_t shape[] = {rows, WIDTH};
    TenonTensor x = tenon_tensor(input, TENON_FLOAT, 32, 2, shape), result = {0};
    CHECK(model_rows(&x, &result, context) == TENON_OK);
    CHECK(result.ndim == 2 && result.shape[0] == rows && (uintptr_t)result.data % 64 == 0);
    check_rows(result.data, rows);
    model_release(&result);
    CHECK(!result.data);
}

/* An allocator that counts, and fails when its countdown reaches zero. */
typedef struct {
    int live, countdown;
} Heap;

static void *heap_allocate(void *user, size_t bytes) {
    Heap *heap = user;
    if (heap->countdown-- == 0)
        return NULL;
    heap->live++;
    return malloc(bytes);
}

static void heap_release(void *user, void *memory) {
    ((Heap *)user)->live--;
    free(memory);
}

static bool same_bytes(const void *first, const void *second, size_t size) {
    return !memcmp(first, second, size);
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    int count = 0;
    for (struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void test_simple(void) {
    TenonTensor x = model_main_x(input), result = {0};
    CHECK(model_main(&x, &result, NULL) == TENON_OK);
    check_rows(result.data, 2);
    model_release(&result);
    model_release(&result);
    for (int64_t rows = 0; rows < MOST_ROWS; rows = 2 * rows + 1)
        run_rows(rows, NULL);
}

static void test_supplied(void) {
    static char workspace[MODEL_MAIN_WORKSPACE_BYTES + 1];
    static float output[MOST_ROWS * WIDTH];
    Heap heap = {0, 0};
    TenonContext context = {workspace + 1, MODEL_MAIN_WORKSPACE_BYTES, heap_allocate, heap_release, .user = &heap};
    TenonTensor x = model_main_x(input), result = model_main_result(output);
    CHECK(model_main(&x, &result, &context) == TENON_OK && result.data == output);
    check_rows(output, 2);

    int64_t shape[2];
    CHECK(model_rows_result_shape(77, shape) == TENON_OK && shape[0] == 77 && shape[1] == WIDTH);
    context.workspace = malloc(context.workspace_bytes = (size_t)model_rows_workspace_bytes(77));
    x.shape = result.shape = shape;
    CHECK(model_rows(&x, &result, &context) == TENON_OK && heap.countdown == 0);
    check_rows(output, 77);
    context.workspace_bytes -= 128;
    REFUSED(model_rows(&x, &result, &context), TENON_BAD_ARGUMENT, "rows: the workspace has");
    CHECK(model_rows_workspace_bytes(-1) == -1 && model_rows_workspace_bytes(INT64_MAX) == -1);
    free(context.workspace);
}

static void test_sizes(void) {
    int64_t shape[2];
    CHECK(model_square_workspace_bytes(7, 1) == 0);
    CHECK(model_square_result_shape(14, 2, shape) == TENON_OK && shape[0] == 2 && shape[1] == 2);
    REFUSED(model_square_result_shape(1, 1, shape), TENON_BAD_ARGUMENT, "`result` has a negative size: (-4, -4)");
    REFUSED(model_square_result_shape(7, 0, shape), TENON_FAILED, "divided by zero");
    REFUSED(model_square_result_shape(INT64_MAX, 1, shape), TENON_OUT_OF_MEMORY, "too large");
    REFUSED(model_square_result_shape(7, 1, NULL), TENON_BAD_ARGUMENT, "`shape` is a null pointer");
}

static void test_arguments(void) {
    const TenonTensor good = model_main_x(input);
    TenonTensor x = good, result = {0};
    x.dtype.code = TENON_INT;
    REFUSED(model_main(&x, &result, NULL), TENON_BAD_ARGUMENT, "main: `x` has dtype int32, but must have float32");
    x = good, x.shape = (int64_t[]){2, 63};
    REFUSED(model_main(&x, &result, NULL), TENON_BAD_ARGUMENT, "`x` has shape (2, 63), but dimension 1 must be 64");
    x = good, x.ndim = 1;
    REFUSED(model_main(&x, &result, NULL), TENON_BAD_ARGUMENT, "must have rank 2");
    x = good, x.strides = (int64_t[]){1, 2};
    REFUSED(model_main(&x, &result, NULL), TENON_BAD_ARGUMENT, "`x` has strides");
    x = good, x.data = NULL;
    REFUSED(model_main(&x, &result, NULL), TENON_BAD_ARGUMENT, "`x` has no data");
    x = good, x.byte_offset = 1;
    REFUSED(model_main(&x, &result, NULL), TENON_BAD_ARGUMENT, "`x` is not aligned");
    x = good, x.device.device_type = TENON_CUDA;
    REFUSED(model_main(&x, &result, NULL), TENON_BAD_ARGUMENT, "CPU's memory");
    x = good, x.shape = (int64_t[]){5001, WIDTH};
    REFUSED(model_rows(&x, &result, NULL), TENON_BAD_ARGUMENT, "rows: `n` is 5001, but must be at most 5000");
    x = good, x.shape = (int64_t[]){INT64_MAX / 2, WIDTH};
    REFUSED(model_rows(&x, &result, NULL), TENON_BAD_ARGUMENT, "`x` is too large");
    x = good, x.shape = (int64_t[]){-1, WIDTH};
    REFUSED(model_rows(&x, &result, NULL), TENON_BAD_ARGUMENT, "negative");
    REFUSED(model_main(NULL, &result, NULL), TENON_BAD_ARGUMENT, "`x` is a null pointer");
    REFUSED(model_main(&good, NULL, NULL), TENON_BAD_ARGUMENT, "`result` is a null pointer");
    CHECK(!result.data);

    float output[3 * WIDTH];
    result = tenon_tensor(output, TENON_FLOAT, 32, 2, (int64_t[]){3, WIDTH});
    REFUSED(model_rows(&good, &result, NULL), TENON_BAD_ARGUMENT,
            "`result` has shape (3, 64), but dimension 0 must be 2");
    result = model_main_result(input + 1);
    REFUSED(model_main(&good, &result, NULL), TENON_BAD_ARGUMENT, "`result`, which is written, overlaps `x`");
    result = model_main_result(output);
    REFUSED(model_main(&good, &result, &(TenonContext){.workspace = output, .workspace_bytes = 9999}),
            TENON_BAD_ARGUMENT, "overlaps the workspace");
}

static void test_layouts(void) {
    float spread[2][WIDTH + 3], output[MODEL_MAIN_RESULT_COUNT];
    for (int i = 0; i < 2; i++)
        memcpy(&spread[i][3], input + i * WIDTH, WIDTH * sizeof(float));
    TenonTensor x = model_main_x(spread), result = model_main_result(output);
    x.byte_offset = 3 * sizeof(float);
    x.strides = (int64_t[]){WIDTH + 3, 1};
    CHECK(model_main(&x, &result, NULL) == TENON_OK);
    check_rows(output, 2);
    TenonTensor compact = model_main_x(input);
    CHECK(model_main(&compact, &x, NULL) == TENON_OK &&
          same_bytes(&spread[1][3], output + WIDTH, WIDTH * sizeof(float)));

    x = model_window_x(input), result = (TenonTensor){0};
    CHECK(model_window(&x, &result, NULL) == TENON_OK && result.data == input + 4 && result.shape[1] == 2);
    model_release(&result);

    /* A view of a compact copy must not lie in another result. */
    TenonTensor whole = {0};
    x = model_view_and_whole_x(input), x.strides = (int64_t[]){3, 1};
    CHECK(model_view_and_whole(&x, &result, &whole, NULL) == TENON_OK && result.data != whole.data);
    model_release(&whole);
    CHECK(((float *)result.data)[2] == input[3]);
    model_release(&result);
}

static void test_in_place(void) {
    float a[] = {1, 2, 3, 4}, c[4];
    TenonTensor first = model_add_a(a), third = model_add_c(c), result = {0};
    CHECK(model_add(&first, &first, &third, NULL) == TENON_OK && c[3] == 8);
    REFUSED(model_add(&first, &third, &third, NULL), TENON_BAD_ARGUMENT, "`c`, which is written, overlaps `b`");
    CHECK(model_bumped(&first, &result, NULL) == TENON_OK && ((float *)result.data)[3] == 5 && a[3] == 4);
    model_release(&result);
    CHECK(model_bumped(&first, &first, NULL) == TENON_OK && a[3] == 5);
}

static void test_append(void) {
    enum { ROOM = 5 };
    float cache[2][ROOM][4] = {0}, sums[2][4], row[2][4];
    int64_t strides[] = {ROOM * 4, 4, 1}, before[] = {2, 0, 4}, after[] = {2, 1, 4};
    TenonTensor old = tenon_tensor(cache, TENON_FLOAT, 32, 3, before),
                longer = tenon_tensor(cache, TENON_FLOAT, 32, 3, after);
    TenonTensor new = model_append_row(row), total = model_append_result_0(sums), copy = {0};
    old.strides = longer.strides = strides;
    for (int step = 1; step <= ROOM; step++, before[1]++, after[1]++) {
        for (int i = 0; i < 8; i++)
            row[i / 4][i % 4] = (float)(step * i);
        CHECK(model_append(&old, &new, &total, &longer, NULL) == TENON_OK);
        CHECK(cache[1][step - 1][3] == 14.0F * step && sums[1][3] == 7.0F * step * (step + 1));
    }
    CHECK(model_append(&old, &new, &total, &copy, NULL) == TENON_OK && copy.shape[1] == ROOM + 1);
    CHECK(same_bytes((float *)copy.data + 4 * (ROOM + 1), cache[1], sizeof cache[1]));
    model_release(&copy);
    REFUSED(model_append(&old, &new, &total, &longer, NULL), TENON_BAD_ARGUMENT, "`result_1` has strides");
    before[1] = 2, after[1] = 3, old.strides = NULL;
    REFUSED(model_append(&old, &new, &total, &longer, NULL), TENON_BAD_ARGUMENT, "the same strides");
}

static void test_scalars(void) {
    int64_t integer, *sizes = (int64_t[]){3, 5};
    double real;
    TenonTensor shape = tenon_tensor(sizes, TENON_INT, 64, 1, (int64_t[]){2}), result = {0};
    CHECK(model_scalars(1, 2.5, -2, true, 1, 1, 1, 1, 7, 0.25, &shape, &integer, &real, &result, NULL) == TENON_OK);
    CHECK(integer == 7085 && real == 2.25 && result.shape[0] == 2 && ((int64_t *)result.data)[1] == 15);
    model_release(&result);
    REFUSED(model_scalars(1, 0, 200, true, 1, 1, 1, 1, 7, 0, &shape, &integer, &real, &result, NULL),
            TENON_BAD_ARGUMENT, "`b` is 200, which does not fit in int8");
    sizes[0] = sizes[1] = (int64_t)1 << 32;
    REFUSED(model_scalars(1, 0, 0, true, 1, 1, 1, 1, 7, 0, &shape, &integer, &real, &result, NULL), TENON_OUT_OF_MEMORY,
            "too large");
}

static void test_failing_allocations(void) {
    TenonTensor x = tenon_tensor((int32_t[]){1, 2}, TENON_INT, 32, 1, (int64_t[]){2});
    for (int failing = 0;; failing++) {
        Heap heap = {0, failing};
        TenonTensor all = {0}, distinct = {0};
        TenonContext context = {.allocate = heap_allocate, .release = heap_release, .user = &heap};
        int status = model_grow(&x, &all, &distinct, &context);
        if (heap.countdown < 0) {
            REFUSED(status, TENON_OUT_OF_MEMORY, "out of memory");
            CHECK(!heap.live && !all.data && !distinct.data);
            continue;
        }
        CHECK(status == TENON_OK && failing > 3 && heap.live == 2 && all.shape[0] == 16 && distinct.shape[0] == 5);
        model_release(&all);
        model_release(&distinct);
        CHECK(!heap.live);
        return;
    }
}

static void *call_often(void *argument) {
    TenonContext context = {.threads = (int32_t)(intptr_t)argument % 3};
    TenonTensor x = tenon_tensor(input, TENON_FLOAT, 32, 2, (int64_t[]){6000 + (intptr_t)argument, WIDTH}),
                result = {0};
    char text[16];
    snprintf(text, sizeof text, "is %d,", (int)x.shape[0]);
    for (int i = 0; i < 100; i++) {
        CHECK(model_rows(&x, &result, &context) == TENON_BAD_ARGUMENT);
        run_rows(1 + i * 7 % 70, &context);
        CHECK(strstr(model_error(), text));
    }
    model_destroy_context(&context);
    return NULL;
}

static void test_concurrent_callers(void) {
    pthread_t threads[5];
    for (intptr_t i = 0; i < 5; i++)
        CHECK(!pthread_create(&threads[i], NULL, call_often, (void *)i));
    for (int i = 0; i < 5; i++)
        pthread_join(threads[i], NULL);
}

static void run_backwards(void *user, void (*work)(void *job, int32_t index), void *job, int32_t threads) {
    ++*(int *)user;
    while (threads--)
        work(job, threads);
}

static bool threads_come_to(int count) {
    for (int i = 0; i < 1000 && count_threads() != count; i++)
        usleep(1000);
    return count_threads() == count;
}

static void test_thread_counts(void) {
    int loops = 0;
    run_rows(MOST_ROWS, &(TenonContext){.threads = 1});
    run_rows(MOST_ROWS, &(TenonContext){.threads = 7, .parallel = run_backwards, .user = &loops});
    CHECK(count_threads() == 1 && loops > 0);
    TenonContext context = {.threads = 1000};
    run_rows(MOST_ROWS, &context);
    cpu_set_t allowed;
    int most = count_threads(); /* A cgroup's quota may keep it below the number of processors. */
    CHECK(!sched_getaffinity(0, sizeof allowed, &allowed) && most <= CPU_COUNT(&allowed));
    context.threads = 2;
    run_rows(MOST_ROWS, &context);
    CHECK(threads_come_to(most < 2 ? most : 2));
    model_destroy_context(&context);
    CHECK(threads_come_to(1));
    run_rows(MOST_ROWS, NULL);
    const char *threads = getenv("TENON_NUM_THREADS");
    CHECK(threads && count_threads() == (most < atoi(threads) ? most : atoi(threads)));
}

static void test_affinity(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(!unsetenv("TENON_NUM_THREADS") && !sched_setaffinity(0, sizeof one, &one));
    run_rows(MOST_ROWS, NULL);
    CHECK(count_threads() == 1);
}

/* Whether the workers were spinning or asleep, the child gets new ones, and exits cleanly with or without them. */
static void test_fork(void) {
    for (int i = 0; i < 6; i++) {
        run_rows(MOST_ROWS, NULL);
        usleep(i % 2 ? 5000 : 0);
        int threads = count_threads();
        pid_t child = fork();
        for (int calls = 0; !child && calls < 10 * i; calls++)
            run_rows(MOST_ROWS, NULL);
        if (!child)
            exit(i < 2 || count_threads() == threads ? 0 : 1);
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(void);
    } tests[] = {
#define TEST(name) {#name, test_##name}
        TEST(simple),
        TEST(sizes),
        TEST(supplied),
        TEST(arguments),
        TEST(layouts),
        TEST(in_place),
        TEST(append),
        TEST(scalars),
        TEST(fork),
        TEST(affinity),
        TEST(concurrent_callers),
        TEST(thread_counts),
        TEST(failing_allocations),
    };
    for (int i = 0; i < MOST_ROWS * WIDTH; i++)
        input[i] = (float)(i % 13);
    for (size_t i = 0; count == 2 && i < sizeof tests / sizeof *tests; i++)
        if (!strcmp(words[1], tests[i].name))
            return tests[i].run(), 0;
    return 2;
}

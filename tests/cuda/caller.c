/* Calls a CUDA library as a program would: on streams, from threads, with its own and with the library's results. */
#include "model.h"

#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = MODEL_MAIN_X_COUNT, THREADS = 4, CALLS = 6, CAPTURES = 8, PATIENCE_SECONDS = 60 };

#define CHECK(condition)                                                               \
    do {                                                                               \
        if (!(condition)) {                                                            \
            fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, model_error()); \
            exit(EXIT_FAILURE);                                                        \
        }                                                                              \
    } while (0)

static CUcontext primary;

static void *fill(void *address, float value, CUstream stream) {
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = value;
    CHECK(!cuMemcpyHtoDAsync((uintptr_t)address, values, sizeof values, stream));
    return address;
}

static void *upload(float value, CUstream stream) {
    CUdeviceptr address;
    CHECK(!cuMemAlloc(&address, COUNT * sizeof value));
    return fill((void *)(uintptr_t)address, value, stream);
}

static float element_of(const TenonTensor *tensor, size_t index, CUstream stream) {
    float value;
    CUdeviceptr address = (uintptr_t)tensor->data + tensor->byte_offset + index * sizeof value;
    CHECK(!cuMemcpyDtoHAsync(&value, address, sizeof value, stream) && !cuStreamSynchronize(stream));
    return value;
}

static float last_of(const TenonTensor *tensor, CUstream stream) {
    return element_of(tensor, COUNT - 1, stream);
}

/* Its blocks share a sum, so it needs counters that are zero. */
static void check_deep_product(const TenonTensor *x, float value, TenonContext *context) {
    TenonTensor result = {0};
    CHECK(model_deep(x, &result, context) == TENON_OK);
    CHECK(element_of(&result, 0, context->stream) == COUNT * value * value);
    model_release(&result);
}

/* Each call has other addresses, which a replayed graph must take up. The weights are the identity matrix. */
static void *call_often(void *unused) {
    TenonContext context = {0};
    CHECK(!cuCtxPushCurrent(primary) && !cuStreamCreate((CUstream *)&context.stream, CU_STREAM_NON_BLOCKING));
    for (int i = 1; i <= CALLS; i++) {
        TenonTensor x = model_main_x(upload((float)i, context.stream)), result = {0};
        if (i % 2)
            result = model_main_result(upload(0, context.stream));
        CHECK(model_main(&x, &result, &context) == TENON_OK);
        CHECK(result.device.device_type == TENON_CUDA && last_of(&result, context.stream) == (float)(i * i));
        if (!(i % 2))
            model_release(&result);
        if (i <= 3)
            check_deep_product(&x, (float)i, &context);
    }
    CHECK(!cuStreamDestroy(context.stream) && !cuCtxPopCurrent(NULL));
    return unused;
}

static void check_views_and_failures(void) {
    TenonTensor x = model_main_x(upload(3, NULL)), result = {0};
    CHECK(model_flat(&x, &result, NULL) == TENON_OK && result.data == x.data);
    model_release(&result);

    CHECK(model_pick(&x, COUNT, &result, NULL) == TENON_FAILED && strstr(model_error(), "out of range") &&
          !result.data);
    CHECK(model_pick(&x, 0, &result, NULL) == TENON_OK && last_of(&result, NULL) == 3);
    model_release(&result);

    x.device.device_type = TENON_CPU;
    CHECK(model_main(&x, &result, NULL) == TENON_BAD_ARGUMENT && strstr(model_error(), "must be on the GPU"));
}

/* Neither a kernel nor a copy runs after a check has failed. */
static void check_failure_stops_the_call(void) {
    TenonTensor x = model_main_x(upload(3, NULL)), first = model_main_x(upload(7, NULL)),
                second = model_main_x(upload(7, NULL));
    CHECK(model_pick_and_copy(&x, COUNT, &first, &second, NULL) == TENON_FAILED);
    CHECK(last_of(&first, NULL) == 7 && last_of(&second, NULL) == 7);
    CHECK(model_pick_and_copy(&x, 0, &first, &second, NULL) == TENON_OK);
    CHECK(last_of(&first, NULL) == 3 && last_of(&second, NULL) == 3);
}

/* Only the later blocks fail, so the others have been counted. */
static void check_failure_in_shared_sum(void) {
    TenonTensor x = model_main_x(upload(2, NULL)), result = {0};
    CHECK(model_long_sum(&x, 80000, &result, NULL) == TENON_FAILED);
    CHECK(model_long_sum(&x, 0, &result, NULL) == TENON_OK && element_of(&result, 0, NULL) == 280000);
    model_release(&result);
}

static void check_per_thread_stream(void) {
    TenonContext context = {.stream = CU_STREAM_PER_THREAD};
    TenonTensor x = model_main_x(upload(2, context.stream)), result = {0};
    CHECK(model_main(&x, &result, &context) == TENON_OK && last_of(&result, context.stream) == 4);
    model_release(&result);
}

static CUgraphExec end_capture(CUstream stream) {
    CUgraph graph;
    CUgraphExec instance;
    CHECK(!cuStreamEndCapture(stream, &graph) && !cuGraphInstantiate(&instance, graph, 0) && !cuGraphDestroy(graph));
    return instance;
}

/* Replays see new arguments, and the calls between them never get the graph's memory. */
static void check_capture(TenonContext *context, TenonTensor *x) {
    TenonTensor picked = {0}, squares = {0}, counted[2] = {{0}}, other = {0}, refused = {0}, deep = {0};
    CHECK(!cuStreamBeginCapture(context->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(model_pick(x, 0, &picked, context) == TENON_OK && model_main(&picked, &squares, context) == TENON_OK);
    model_release(&picked);
    CHECK(model_deep(x, &deep, context) == TENON_OK);
    for (int i = 0; i < 2; i++)
        CHECK(model_count(x, 10 + i, &counted[i], context) == TENON_OK);
    CHECK(model_branch(x, &refused, context) == TENON_BAD_ARGUMENT && strstr(model_error(), "a captured call cannot"));
    CUgraphExec instance = end_capture(context->stream);
    for (int i = 2; i < 4; i++) {
        fill(x->data, 9, context->stream);
        CHECK(model_main(x, &other, context) == TENON_OK);
        fill(x->data, (float)i, context->stream);
        CHECK(!cuGraphLaunch(instance, context->stream) && last_of(&squares, context->stream) == (float)(i * i));
        CHECK(last_of(&other, context->stream) == 81 &&
              element_of(&deep, 0, context->stream) == (float)(COUNT * i * i));
        model_release(&other);
        for (int j = 0; j < 2; j++)
            CHECK(last_of(&counted[j], context->stream) == (float)(i + 10 + j));
    }
    CHECK(!cuGraphExecDestroy(instance));
    model_release(&squares);
    model_release(&deep);
    model_release(&counted[0]);
    model_release(&counted[1]);
}

static size_t free_bytes(void) {
    size_t available, total;
    CHECK(!cuMemGetInfo(&available, &total));
    return available;
}

/* The first of these is the program's first call. */
static void check_captures(void) {
    TenonContext context = {0};
    CHECK(!cuStreamCreate((CUstream *)&context.stream, CU_STREAM_NON_BLOCKING));
    TenonTensor x = model_main_x(upload(1, context.stream));
    size_t before = 0;
    for (int i = 0; i < CAPTURES; i++) {
        check_capture(&context, &x);
        TenonTensor result = {0}; /* A call that needs new memory frees what ended captures have left. */
        TenonContext fresh = {0};
        CHECK(!cuStreamCreate((CUstream *)&fresh.stream, 0) && model_main(&x, &result, &fresh) == TENON_OK);
        CHECK(last_of(&result, fresh.stream) == 9);
        model_release(&result);
        before = i == 1 ? free_bytes() : before;
    }
    CHECK(free_bytes() >= before || getenv("TENON_TEST_GPU")); /* Other programs share a real GPU's memory. */
}

static void check_fork(void) {
    TenonTensor x = model_main_x(upload(2, NULL)), held = {0}, result = {0};
    CHECK(model_main(&x, &held, NULL) == TENON_OK);
    pid_t child = fork();
    if (!child) {
        alarm(PATIENCE_SECONDS);
        CHECK(model_main(&x, &result, NULL) == TENON_UNAVAILABLE && strstr(model_error(), "after `fork`"));
        model_release(&held);
        _exit(EXIT_SUCCESS);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status && last_of(&held, NULL) == 4);
    model_release(&held);
}

/* Results from before a reset are released after it, when others may have been given their addresses. */
static void check_reset(void) {
    TenonTensor old[CALLS] = {{0}}, results[CALLS] = {{0}};
    for (int round = 0; round < 3; round++) {
        CHECK(!cuDevicePrimaryCtxReset(0) && !cuDevicePrimaryCtxRetain(&primary, 0));
        TenonTensor x = model_main_x(upload(0, NULL));
        for (int i = 0; i < CALLS; i++) {
            fill(x.data, (float)i, NULL);
            results[i] = (TenonTensor){0};
            CHECK(model_main(&x, &results[i], NULL) == TENON_OK);
            model_release(&old[i]);
        }
        for (int i = 0; i < CALLS; i++)
            CHECK(last_of(&results[i], NULL) == (float)(i * i));
        check_deep_product(&x, CALLS - 1, &(TenonContext){0});
        memcpy(old, results, sizeof old);
    }
}

/* A replay has no status of its own to give. This ends the context, so it comes last. */
static void check_failure_in_replay(void) {
    TenonContext context = {0};
    CHECK(!cuStreamCreate((CUstream *)&context.stream, CU_STREAM_NON_BLOCKING));
    TenonTensor x = model_main_x(upload(1, context.stream)), result = {0};
    CHECK(!cuStreamBeginCapture(context.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(model_pick(&x, COUNT, &result, &context) == TENON_OK);
    CHECK(!cuGraphLaunch(end_capture(context.stream), context.stream) && cuStreamSynchronize(context.stream));
    model_release(&result);
    CHECK(model_main(&x, &result, NULL) != TENON_OK);
}

int main(void) {
    pthread_t threads[THREADS];
    CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&primary, 0) && !cuCtxPushCurrent(primary));
    check_captures();
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, call_often, NULL));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    check_views_and_failures();
    check_failure_stops_the_call();
    check_failure_in_shared_sum();
    check_per_thread_stream();
    check_fork();
    check_reset();
    check_failure_in_replay();
    return EXIT_SUCCESS;
}

/* Calls a CUDA library as a program would: on streams, from threads, with its own and with the library's results. */
#include "model.h"

#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = MODEL_MAIN_X_COUNT, THREADS = 4, CALLS = 6 };

#define CHECK(condition)                                                               \
    do {                                                                               \
        if (!(condition)) {                                                            \
            fprintf(stderr, "line %d: %s: %s\n", __LINE__, #condition, model_error()); \
            exit(EXIT_FAILURE);                                                        \
        }                                                                              \
    } while (0)

static CUcontext primary;

static void *upload(float value, CUstream stream) {
    float values[COUNT];
    CUdeviceptr address;
    for (int i = 0; i < COUNT; i++)
        values[i] = value;
    CHECK(!cuMemAlloc(&address, sizeof values) && !cuMemcpyHtoDAsync(address, values, sizeof values, stream));
    return (void *)(uintptr_t)address;
}

static float last_of(const TenonTensor *tensor, CUstream stream) {
    float value;
    CUdeviceptr address = (uintptr_t)tensor->data + tensor->byte_offset + (COUNT - 1) * sizeof value;
    CHECK(!cuMemcpyDtoHAsync(&value, address, sizeof value, stream) && !cuStreamSynchronize(stream));
    return value;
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

static void check_special_streams(void) {
    TenonContext context = {.stream = CU_STREAM_PER_THREAD};
    TenonTensor x = model_main_x(upload(2, context.stream)), result = {0};
    CHECK(model_main(&x, &result, &context) == TENON_OK && last_of(&result, context.stream) == 4);
    model_release(&result);

    CHECK(!cuStreamCreate((CUstream *)&context.stream, 0) &&
          !cuStreamBeginCapture(context.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    CHECK(model_main(&x, &result, &context) == TENON_BAD_ARGUMENT && strstr(model_error(), "cannot be captured"));
}

int main(void) {
    pthread_t threads[THREADS];
    CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&primary, 0) && !cuCtxPushCurrent(primary));
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, call_often, NULL));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    check_views_and_failures();
    check_special_streams();
    return EXIT_SUCCESS;
}

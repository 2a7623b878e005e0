/* The program that `tenon run --emulator` links a library into. It reads one request from its input, and writes the
 * answer after whatever the library prints. driver/call/emulation.c is the other side.
 *
 * Both are 64-bit words, with bytes after their count. The answer's last word is its size without that word. */
#include "targets/runtime/manifest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>

/* <windows.h> would take longer to compile than all the rest. */
__declspec(dllimport) int QueryPerformanceCounter(int64_t *ticks);
__declspec(dllimport) int QueryPerformanceFrequency(int64_t *ticks);

static void use_binary_streams(void) {
    _setmode(0, _O_BINARY);
    _setmode(1, _O_BINARY);
}

static double seconds_now(void) {
    int64_t ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (double)ticks / (double)per_second;
}
#else
#include <time.h>

static void use_binary_streams(void) {
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
#endif

extern const TenonLibrary __tvm_ffi__tenon_manifest;
static const TenonLibrary *const library = &__tvm_ffi__tenon_manifest;
static int64_t answer_size;

static void require(bool holds, const char *failure) {
    if (holds)
        return;
    fputs(failure, stderr);
    exit(1);
}

static void *allocate(int64_t count, size_t size) {
    void *memory = (uint64_t)count < SIZE_MAX / size ? calloc((size_t)count + 1, size) : NULL;
    require(memory, "out of memory\n");
    return memory;
}

static void take_into(void *place, int64_t size) {
    require(fread(place, 1, (size_t)size, stdin) == (size_t)size, "the request is cut short\n");
}

static TenonWord take_word(void) {
    TenonWord word;
    take_into(&word, sizeof word);
    return word;
}

static void *take_bytes(void) {
    int64_t size = take_word().integer;
    void *bytes = allocate(size, 1);
    take_into(bytes, size);
    return bytes;
}

static void put(const void *bytes, size_t size) {
    answer_size += size ? (int64_t)fwrite(bytes, 1, size, stdout) : 0;
}

static void put_word(int64_t word) {
    put(&word, sizeof word);
}

static void put_bytes(const void *bytes, size_t size) {
    put_word((int64_t)size);
    put(bytes, size);
}

static void describe_function(const TenonFunction *function) {
    put_bytes(function->name, strlen(function->name));
    put_word(function->is_kernel);
    put_word(function->parameter_count);
    put_word(function->result_count);
    for (int i = 0; i < function->parameter_count + function->result_count; i++) {
        const TenonSpec *spec = &function->specs[i];
        put_bytes(spec->name, strlen(spec->name));
        put_word(spec->kind);
        put_word(spec->dtype);
        put_word(spec->rank);
        put_bytes(spec->sizes, spec->sizes ? (size_t)spec->rank * sizeof *spec->sizes : 0);
    }
}

static void describe_library(void) {
    const TenonVariant *variant = library->variants;
    int count = 0;
    while (count < variant->function_count && variant->functions[count].is_public)
        count++;
    put_word(count);
    for (int i = 0; i < count; i++)
        describe_function(&variant->functions[i]);
}

static TenonTensor take_tensor(void) {
    TenonTensor tensor = tenon_tensor(NULL, 0, 0, (int)take_word().integer, NULL);
    TenonWord dtype = take_word();
    memcpy(&tensor.dtype, &dtype, sizeof tensor.dtype);
    tensor.shape = take_bytes();
    tensor.data = take_bytes();
    return tensor;
}

static void put_tensor(const TenonTensor *tensor) {
    int64_t dtype = 0, size = tensor->dtype.bits / 8 * tensor->dtype.lanes;
    memcpy(&dtype, &tensor->dtype, sizeof tensor->dtype);
    for (int i = 0; i < tensor->ndim; i++)
        size *= tensor->shape[i];
    put_word(tensor->ndim);
    put_word(dtype);
    put_bytes(tensor->shape, (size_t)tensor->ndim * sizeof *tensor->shape);
    put_bytes(size ? (const char *)tensor->data + tensor->byte_offset : NULL, (size_t)size);
}

/* Each has an item for each parameter, and then for each result. */
typedef struct {
    const TenonFunction *function;
    int count;
    TenonWord *words, *scalars;
    TenonTensor *tensors;
} GuestValues;

static GuestValues take_values(const TenonFunction *function) {
    int count = function->parameter_count + function->result_count;
    GuestValues values = {function, count, allocate(count, sizeof(TenonWord)), allocate(count, sizeof(TenonWord)),
                          allocate(count, sizeof(TenonTensor))};
    for (int i = 0; i < count; i++) {
        bool is_scalar = function->specs[i].kind == TENON_KIND_SCALAR;
        values.words[i].pointer = is_scalar ? (void *)&values.scalars[i] : &values.tensors[i];
        if (i < function->parameter_count && is_scalar)
            values.words[i] = take_word();
        else if (i < function->parameter_count)
            values.tensors[i] = take_tensor();
    }
    return values;
}

/* A PrimFunc's buffers go back too. */
static void put_values(const GuestValues *values) {
    for (int i = values->function->is_kernel ? 0 : values->function->parameter_count; i < values->count; i++)
        if (values->function->specs[i].kind == TENON_KIND_SCALAR)
            put_word(values->scalars[i].integer);
        else
            put_tensor(&values->tensors[i]);
}

/* It calls for so many seconds, within the least and the most calls. The program then ends, so nothing is freed. */
/* NOLINTBEGIN(clang-analyzer-unix.Malloc) */
static void make_calls(int32_t index) {
    tenon_set_seed(library->state, (uint64_t)take_word().integer);
    int64_t fewest = take_word().integer, most = take_word().integer, count = 0;
    double seconds = take_word().real, *times = allocate(most, sizeof *times);
    GuestValues values = take_values(&library->variants->functions[index]);
    int32_t status = TENON_OK;
    for (double now = seconds_now(), end = now + seconds; !status && (count < fewest || (now < end && count < most));) {
        double start = now;
        for (int i = values.function->parameter_count; i < values.count; i++)
            library->runtime->release(&values.tensors[i]);
        status = library->runtime->call(library, index, values.words, NULL, NULL);
        now = seconds_now();
        times[count++] = now - start;
    }
    const char *message = status ? library->runtime->error() : "";
    put_bytes(message, strlen(message));
    put_bytes(times, (size_t)count * sizeof *times);
    if (!status)
        put_values(&values);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

int main(void) {
    use_binary_streams();
    int32_t function = (int32_t)take_word().integer;
    if (function < 0)
        describe_library();
    else
        make_calls(function);
    put_word(answer_size);
    return fflush(stdout);
}

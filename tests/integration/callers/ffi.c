/* Stands in for tvm-ffi's library, and calls the library of model.py as its Python module does. It is linked
 * with `--wrap=malloc`. */
#include "model.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NONE = 0, INT = 1, BOOL = 2, FLOAT = 3, TENSOR_POINTER = 7, SHAPE = 69, TENSOR = 70, ARRAY = 71 };

enum { RAN_OUT = 77 /* An exit status. */ };

typedef struct {
    int32_t tag, zero;
    union {
        int64_t integer;
        double real;
        void *pointer;
    };
} Any;

typedef struct Managed {
    TenonTensor tensor;
    void *owner;
    void (*deleter)(struct Managed *managed);
} Managed;

typedef struct {
    const void *data;
    size_t size;
} Span;

typedef struct {
    int64_t references;
    Managed *managed;
    int64_t count;
    union {
        TenonTensor tensor;
        Span shape;
    };
    Any items[4];
    int64_t sizes[4];
} Object;

static int live_objects;
static char raised[600];

/* The allocation, by either library, that brings this below zero fails. */
static int countdown = -1;

static bool runs_out(void) {
    if (countdown-- != 0)
        return false;
    snprintf(raised, sizeof raised, "MemoryError");
    return true;
}

void *__real_malloc(size_t bytes);

void *__wrap_malloc(size_t bytes) {
    return countdown-- == 0 ? NULL : __real_malloc(bytes);
}

static Object *object_create(void) {
    Object *object = calloc(1, sizeof *object);
    object->references = 1;
    live_objects++;
    return object;
}

int TVMFFIObjectIncRef(Object *object) {
    object->references++;
    return 0;
}

int TVMFFIObjectDecRef(Object *object) {
    if (--object->references)
        return 0;
    if (object->managed)
        object->managed->deleter(object->managed);
    for (int64_t i = 0; i < object->count; i++)
        if (object->items[i].tag >= SHAPE)
            TVMFFIObjectDecRef(object->items[i].pointer);
    free(object);
    live_objects--;
    return 0;
}

int TVMFFITensorFromDLPack(Managed *managed, int32_t alignment, int32_t compact, Object **object) {
    if (runs_out())
        return -1;
    *object = object_create();
    (*object)->managed = managed;
    (*object)->tensor = managed->tensor;
    return alignment || compact;
}

int TVMFFIFunctionGetGlobal(const Span *name, const void **function) {
    *function = name->data;
    return 0;
}

int TVMFFIFunctionCall(const char *function, Any *arguments, int32_t count, Any *result) {
    Object *object = arguments[0].pointer;
    if (!strcmp(function, "ffi.ArraySize") || !strcmp(function, "ffi.ArrayGetItem")) {
        *result = count == 1 ? (Any){INT, .integer = object->count} : object->items[arguments[1].integer];
        return result->tag >= SHAPE ? TVMFFIObjectIncRef(result->pointer) : 0;
    }
    if (runs_out())
        return -1;
    object = object_create();
    object->shape = (Span){object->sizes, (size_t)(object->count = count)};
    for (int32_t i = 0; i < count; i++) {
        object->sizes[i] = (object->items[i] = arguments[i]).integer;
        if (arguments[i].tag >= SHAPE)
            TVMFFIObjectIncRef(arguments[i].pointer);
    }
    *result = (Any){strcmp(function, "ffi.Array") ? SHAPE : ARRAY, .pointer = object};
    return 0;
}

void TVMFFIErrorSetRaisedFromCStr(const char *kind, const char *message) {
    snprintf(raised, sizeof raised, "%s: %s", kind, message);
}

typedef int Function(void *handle, Any *arguments, int32_t count, Any *result);
extern Function __tvm_ffi_add, __tvm_ffi_bumped, __tvm_ffi_window, __tvm_ffi_grow, __tvm_ffi_scalars;

static Any tensor_object(TenonTensor tensor) {
    Object *object = object_create();
    object->tensor = tensor;
    Any any = {TENSOR};
    any.pointer = object;
    return any;
}

static Object *object_of(Any any, int tag) {
    assert(any.tag == tag);
    return any.pointer;
}

static void call_with_tensors(void) {
    float data[8] = {1, 2, 3, 4, 5, 6, 7, 8}, output[4] = {0};
    TenonTensor a = model_add_a(data), c = model_add_c(output);
    Any result,
        three[] = {{TENSOR_POINTER, .pointer = &a}, {TENSOR_POINTER, .pointer = &a}, {TENSOR_POINTER, .pointer = &c}};
    assert(!__tvm_ffi_add(NULL, three, 3, &result) && result.tag == NONE && output[3] == 8);
    assert(!__tvm_ffi_bumped(NULL, three + 1, 2, &result) && result.tag == NONE && output[3] == 5);
    assert(__tvm_ffi_add(NULL, three, 2, &result) &&
           !strcmp(raised, "TypeError: add takes 3 arguments, but is given 2"));
    assert(__tvm_ffi_window(NULL, three, 1, &result) && strstr(raised, "ValueError: window: `x` has shape (4,)"));
    assert(__tvm_ffi_window(NULL, &(Any){INT}, 1, &result) &&
           strstr(raised, "TypeError: window: `x` must be a tensor"));

    Any source = tensor_object(model_window_x(data));
    assert(!__tvm_ffi_window(NULL, &source, 1, &result) && object_of(result, TENSOR)->tensor.data == data + 4);
    TVMFFIObjectDecRef(source.pointer);
    assert(live_objects == 2);
    TVMFFIObjectDecRef(result.pointer);

    source = tensor_object(tenon_tensor((int32_t[]){1, 2}, TENON_INT, 32, 1, (int64_t[]){2}));
    assert(!__tvm_ffi_grow(NULL, &source, 1, &result));
    assert(object_of(object_of(result, ARRAY)->items[1], TENSOR)->tensor.shape[0] == 5);
    TVMFFIObjectDecRef(source.pointer);
    TVMFFIObjectDecRef(result.pointer);
}

static void call_with_scalars(const char *sequence) {
    Any one = {INT, .integer = 1}, half = {FLOAT, .real = 0.5}, sizes, result;
    TVMFFIFunctionCall(sequence, (Any[]){{INT, .integer = 3}, {INT, .integer = 5}}, 2, &sizes);
    Any arguments[] = {one, one, one, {BOOL, .integer = 1}, one, one, one, one, one, half, sizes};
    assert(!__tvm_ffi_scalars(NULL, arguments, 11, &result));
    const Any *items = object_of(result, ARRAY)->items;
    assert(items[0].tag == INT && items[0].integer == 1115 && items[1].tag == FLOAT && items[1].real == 0.5);
    assert(object_of(items[2], SHAPE)->sizes[1] == 15);
    TVMFFIObjectDecRef(result.pointer);
    arguments[0] = half;
    assert(__tvm_ffi_scalars(NULL, arguments, 11, &result) && strstr(raised, "`a` must be an integer"));
    TVMFFIObjectDecRef(sizes.pointer);
}

/* Each try has a process of its own, in which the library has kept no memory yet, and which is checked for leaks. */
static void fail_each_allocation(Function *function, Any *arguments, int32_t count) {
    int status = 1, failing = 0;
    for (; status; failing++) {
        pid_t child = fork();
        if (!child) {
            int objects_before = live_objects;
            Any result;
            countdown = failing;
            int failed = function(NULL, arguments, count, &result);
            assert(countdown < 0 ? failed && !strncmp(raised, "MemoryError", strlen("MemoryError")) : !failed);
            if (!failed)
                TVMFFIObjectDecRef(result.pointer);
            assert(live_objects == objects_before);
            exit(failed ? RAN_OUT : 0);
        }
        assert(waitpid(child, &status, 0) == child && (!status || WEXITSTATUS(status) == RAN_OUT));
    }
    assert(failing > 3);
}

static void call_without_memory(void) {
    Any one = {INT, .integer = 1}, sizes;
    TenonTensor x = tenon_tensor((int32_t[]){1, 2}, TENON_INT, 32, 1, (int64_t[]){2});
    fail_each_allocation(__tvm_ffi_grow, &(Any){TENSOR_POINTER, .pointer = &x}, 1);
    assert(!TVMFFIFunctionCall("ffi.Array", (Any[]){one, one}, 2, &sizes));
    fail_each_allocation(__tvm_ffi_scalars, (Any[]){one, one, one, one, one, one, one, one, one, one, sizes}, 11);
    TVMFFIObjectDecRef(sizes.pointer);
}

int main(void) {
    call_without_memory();
    call_with_tensors();
    call_with_scalars("ffi.Shape");
    call_with_scalars("ffi.Array");
    return live_objects;
}

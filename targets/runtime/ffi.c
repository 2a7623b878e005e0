/* Calls through TVM's FFI, from Python for one. Its library is reached by weak references, which are null, and never
 * used, in a program that has no TVM. */
#include "targets/runtime/runtime.h"

#if TENON_FFI

#include <stdlib.h>
#include <string.h>

/* The tags of its values. */
enum {
    TENON_FFI_NONE = 0,
    TENON_FFI_INT = 1,
    TENON_FFI_BOOL = 2,
    TENON_FFI_FLOAT = 3,
    TENON_FFI_POINTER = 4,
    TENON_FFI_TENSOR_POINTER = 7,
    TENON_FFI_FIRST_OBJECT = 64,
    TENON_FFI_SHAPE = 69,
    TENON_FFI_TENSOR = 70,
    TENON_FFI_ARRAY = 71,
};

enum { TENON_FFI_OBJECT_HEADER = 24 /* Bytes before an object's fields. */, TENON_HANDLE = 3 /* A dtype's code. */ };

typedef struct {
    int32_t tag, zero;
    TenonWord value;
} TenonAny;

typedef struct {
    const void *data;
    size_t size;
} TenonSpan;

#define TENON_WEAK __attribute__((weak, visibility("default")))
TENON_WEAK int TVMFFIObjectIncRef(void *object);
TENON_WEAK int TVMFFIObjectDecRef(void *object);
TENON_WEAK int TVMFFIFunctionGetGlobal(const TenonSpan *name, void **function);
TENON_WEAK int TVMFFIFunctionCall(void *function, TenonAny *arguments, int32_t count, TenonAny *result);
TENON_WEAK int TVMFFITensorFromDLPack(TenonManagedTensor *tensor, int32_t alignment, int32_t compact, void **object);
TENON_WEAK void TVMFFIErrorSetRaisedFromCStr(const char *kind, const char *message);
TENON_WEAK void *TVMFFIEnvGetStream(int32_t device_type, int32_t device_id);

typedef enum { TENON_MAKE_ARRAY, TENON_MAKE_SHAPE, TENON_ARRAY_SIZE, TENON_ARRAY_ITEM } TenonGlobal;

/* What one parameter or result needs during a call. */
typedef struct {
    TenonTensor tensor;
    TenonWord scalar;
    void *object; /* An argument's tensor object. */
    int64_t *sizes;
} TenonSlot;

typedef struct {
    const TenonFunction *function;
    const char *layout;
    int32_t next; /* The next flattened value. */
    TenonWord *values;
    TenonSlot *slots;
    TenonAny *stack; /* Items of the tuples under construction. */
} TenonFfiCall;

static int tenon_raise(const char *kind, const char *message) {
    if (TVMFFIErrorSetRaisedFromCStr)
        TVMFFIErrorSetRaisedFromCStr(kind, message);
    return -1;
}

/* Raises a TypeError, with a format as for `tenon_write`. */
static int tenon_refuse_call(const char *format, ...) {
    char message[TENON_MESSAGE_BYTES];
    TenonText text = {.data = message, .capacity = sizeof message};
    va_list arguments;
    va_start(arguments, format);
    tenon_write_list(&text, format, arguments);
    va_end(arguments);
    tenon_mark_cut(&text);
    return tenon_raise("TypeError", message);
}

static int tenon_raise_type(const TenonFfiCall *call, const char *wanted) {
    return tenon_refuse_call("%s: `%s` must be %s", call->function->name, call->function->specs[call->next].name,
                             wanted);
}

static int tenon_call_global(TenonGlobal which, TenonAny *arguments, int32_t count, TenonAny *result) {
    static const char *const names[] = {"ffi.Array", "ffi.Shape", "ffi.ArraySize", "ffi.ArrayGetItem"};
    static _Atomic(void *) functions[sizeof names / sizeof *names];
    void *function = atomic_load_explicit(&functions[which], memory_order_acquire);
    *result = (TenonAny){0};
    if (!function) {
        TenonSpan name = {names[which], strlen(names[which])};
        if (!TVMFFIFunctionGetGlobal || TVMFFIFunctionGetGlobal(&name, &function) || !function)
            return tenon_raise("RuntimeError", "tvm-ffi lacks its array functions");
        atomic_store_explicit(&functions[which], function, memory_order_release);
    }
    return TVMFFIFunctionCall(function, arguments, count, result);
}

static void tenon_drop(TenonAny any) {
    if (any.tag >= TENON_FFI_FIRST_OBJECT)
        TVMFFIObjectDecRef(any.value.pointer);
}

static void *tenon_object_body(TenonAny any) {
    return (char *)any.value.pointer + TENON_FFI_OBJECT_HEADER;
}

/* Arguments */

/* -1 unless it is an array. */
static int64_t tenon_array_size(TenonAny array) {
    TenonAny size;
    if (array.tag != TENON_FFI_ARRAY || tenon_call_global(TENON_ARRAY_SIZE, &array, 1, &size))
        return -1;
    return size.value.integer;
}

/* The array keeps the item alive. */
static TenonAny tenon_array_item(TenonAny array, int64_t index) {
    TenonAny item, arguments[] = {array, {TENON_FFI_INT, 0, {.integer = index}}};
    if (!tenon_call_global(TENON_ARRAY_ITEM, arguments, 2, &item))
        tenon_drop(item);
    return item;
}

static int tenon_take_scalar(TenonFfiCall *call, TenonAny any, int32_t dtype) {
    TenonWord *value = &call->values[call->next];
    bool is_integer = any.tag == TENON_FFI_INT || any.tag == TENON_FFI_BOOL;
    bool is_handle = tenon_code(dtype) == TENON_HANDLE && (any.tag == TENON_FFI_NONE || any.tag == TENON_FFI_POINTER);
    *value = any.value;
    if (!tenon_is_float(dtype))
        return is_integer || is_handle ? 0 : tenon_raise_type(call, "an integer");
    if (is_integer)
        value->real = (double)any.value.integer;
    return is_integer || any.tag == TENON_FFI_FLOAT ? 0 : tenon_raise_type(call, "a number");
}

static int tenon_take_shape(TenonFfiCall *call, TenonAny any) {
    TenonSlot *slot = &call->slots[call->next];
    const TenonSpan *shape = any.tag == TENON_FFI_SHAPE ? tenon_object_body(any) : NULL;
    int64_t count = slot->scalar.integer = shape ? (int64_t)shape->size : tenon_array_size(any);
    if (count < 0 || count > TENON_MAXIMUM_RANK)
        return tenon_raise_type(call, "a shape");
    if (!shape && !(slot->sizes = malloc(TENON_MAXIMUM_RANK * sizeof *slot->sizes)))
        return tenon_raise("MemoryError", "out of memory");
    for (int64_t i = 0; !shape && i < count; i++) {
        TenonAny size = tenon_array_item(any, i);
        if (size.tag != TENON_FFI_INT)
            return tenon_raise_type(call, "a shape");
        slot->sizes[i] = size.value.integer;
    }
    slot->tensor = tenon_tensor(shape ? shape->data : slot->sizes, TENON_INT, 64, 1, &slot->scalar.integer);
    call->values[call->next].pointer = &slot->tensor;
    return 0;
}

static int tenon_take_leaf(TenonFfiCall *call, TenonAny any) {
    const TenonSpec *spec = &call->function->specs[call->next];
    int status = 0;
    if (spec->kind == TENON_KIND_SCALAR) {
        status = tenon_take_scalar(call, any, spec->dtype);
    } else if (any.tag == TENON_FFI_TENSOR) {
        call->slots[call->next].object = any.value.pointer;
        call->values[call->next].pointer = tenon_object_body(any);
    } else if (any.tag == TENON_FFI_TENSOR_POINTER) {
        call->values[call->next] = any.value;
    } else {
        status = spec->kind == TENON_KIND_SHAPE ? tenon_take_shape(call, any) : tenon_raise_type(call, "a tensor");
    }
    call->next++;
    return status;
}

/* The number of items in the tuple that the layout opens. */
static int32_t tenon_tuple_size(const char *layout) {
    int32_t count = 0;
    for (int depth = 1; depth;) {
        char letter = *++layout;
        count += depth == 1 && letter != ')';
        depth += (letter == '(') - (letter == ')');
    }
    return count;
}

static int tenon_take_argument(TenonFfiCall *call, int64_t position, TenonAny any) {
    if (*call->layout++ == '.')
        return tenon_take_leaf(call, any);
    int32_t count = tenon_tuple_size(call->layout - 1);
    if (tenon_array_size(any) != count)
        return tenon_refuse_call("%s: argument %d does not nest as its type does: a tuple of %d items is missing",
                                 call->function->name, position + 1, (int64_t)count);
    for (int32_t i = 0; i < count; i++)
        if (tenon_take_argument(call, position, tenon_array_item(any, i)))
            return -1;
    call->layout++;
    return 0;
}

/* Results */

static void tenon_delete_managed(TenonManagedTensor *managed) {
    void *source = managed->owner;
    tenon_release_result(&managed->tensor);
    if (source)
        TVMFFIObjectDecRef(source);
}

/* The tensor object takes the block over. A view keeps its argument alive. */
static int tenon_give_tensor(TenonFfiCall *call, const TenonSpec *spec, TenonTensor *tensor, TenonAny *any) {
    TenonManagedTensor *managed = &((TenonBlock *)(uintptr_t)tensor->shape)->managed;
    *managed = (TenonManagedTensor){*tensor, NULL, tenon_delete_managed};
    if (!TVMFFITensorFromDLPack)
        return tenon_raise("RuntimeError", "tvm-ffi lacks its tensor functions");
    if (TVMFFITensorFromDLPack(managed, 0, 0, &any->value.pointer))
        return -1;
    if (spec->flags & TENON_SPEC_VIEW && (managed->owner = call->slots[spec->argument].object))
        TVMFFIObjectIncRef(managed->owner);
    *tensor = (TenonTensor){0};
    any->tag = TENON_FFI_TENSOR;
    return 0;
}

static int tenon_give_shape(const TenonTensor *vector, TenonAny *any) {
    TenonAny sizes[TENON_MAXIMUM_RANK];
    for (int64_t i = 0; i < vector->shape[0]; i++)
        sizes[i] = (TenonAny){TENON_FFI_INT, 0, {.integer = ((const int64_t *)vector->data)[i]}};
    return tenon_call_global(TENON_MAKE_SHAPE, sizes, (int32_t)vector->shape[0], any);
}

static int tenon_give_leaf(TenonFfiCall *call, TenonAny *any) {
    const TenonSpec *spec = &call->function->specs[call->next];
    TenonSlot *slot = &call->slots[call->next++];
    if (spec->kind == TENON_KIND_TENSOR)
        return tenon_give_tensor(call, spec, &slot->tensor, any);
    if (spec->kind == TENON_KIND_SHAPE)
        return tenon_give_shape(&slot->tensor, any);
    int32_t integer_tag = tenon_code(spec->dtype) == TENON_BOOL ? TENON_FFI_BOOL : TENON_FFI_INT;
    *any = (TenonAny){tenon_is_float(spec->dtype) ? TENON_FFI_FLOAT : integer_tag, 0, slot->scalar};
    return 0;
}

static int tenon_give_result(TenonFfiCall *call, TenonAny *any) {
    char letter = *call->layout++;
    *any = (TenonAny){0};
    if (letter != '(')
        return letter == '.' ? tenon_give_leaf(call, any) : 0;
    TenonAny *items = call->stack;
    int status = 0;
    while (!status && *call->layout != ')')
        status = tenon_give_result(call, call->stack++);
    call->layout++;
    status = status ? status : tenon_call_global(TENON_MAKE_ARRAY, items, (int32_t)(call->stack - items), any);
    while (call->stack > items)
        tenon_drop(*--call->stack);
    return status;
}

/* The call */

enum { TENON_FFI_HANDLE, TENON_FFI_ARGUMENTS, TENON_FFI_COUNT, TENON_FFI_RESULT }; /* What TVM passes. */

TENON_INTERNAL int32_t tenon_seed_from_ffi(const TenonExport *exported, const TenonWord *arguments) {
    const TenonAny *seed = arguments[TENON_FFI_ARGUMENTS].pointer;
    if ((int32_t)arguments[TENON_FFI_COUNT].integer != 1 || seed->tag != TENON_FFI_INT)
        return tenon_refuse_call("seed takes one integer");
    tenon_set_seed(exported->library->state, (uint64_t)seed->value.integer);
    *(TenonAny *)arguments[TENON_FFI_RESULT].pointer = (TenonAny){0};
    return 0;
}

static int tenon_take_output(TenonFfiCall *call, TenonAny any) {
    bool is_tensor = any.tag == TENON_FFI_TENSOR || any.tag == TENON_FFI_TENSOR_POINTER;
    if (call->function->specs[call->next].kind == TENON_KIND_SCALAR)
        return tenon_raise_type(call, "returned, so no result can be supplied");
    return is_tensor ? tenon_take_leaf(call, any) : tenon_raise_type(call, "a tensor");
}

/* After the arguments, a caller may supply an array for every result. */
static int tenon_take_all(TenonFfiCall *call, const TenonAny *arguments, int32_t count) {
    const TenonFunction *function = call->function;
    int32_t wanted = tenon_tuple_size(function->parameter_layout);
    if (count != wanted && count != wanted + function->result_count)
        return tenon_refuse_call("%s takes %d argument%s, but is given %d", function->name, (int64_t)wanted,
                                 wanted == 1 ? "" : "s", (int64_t)count);
    call->layout = function->parameter_layout + 1;
    for (int32_t i = 0; i < count; i++)
        if (i < wanted ? tenon_take_argument(call, i, arguments[i]) : tenon_take_output(call, arguments[i]))
            return -1;
    for (int32_t i = call->next; i < tenon_passed_count(function); i++)
        call->values[i].pointer = function->specs[i].kind == TENON_KIND_SCALAR ? (void *)&call->slots[i].scalar
                                                                               : (void *)&call->slots[i].tensor;
    return 0;
}

static int tenon_raise_status(int32_t status) {
    const char *kind = status == TENON_OUT_OF_MEMORY ? "MemoryError" : "RuntimeError";
    return tenon_raise(status == TENON_BAD_ARGUMENT ? "ValueError" : kind, tenon_last_error());
}

static int tenon_convert_and_call(TenonFfiCall *call, const TenonExport *exported, const TenonWord *ffi) {
    const TenonFunction *function = call->function;
    const TenonAccelerator *accelerator = exported->library->accelerator;
    TenonContext context = {0};
    if (tenon_take_all(call, ffi[TENON_FFI_ARGUMENTS].pointer, (int32_t)ffi[TENON_FFI_COUNT].integer))
        return -1;
    /* No stream is set for an array that has only `__dlpack__`. Its owner could not wait for one, so the call does. */
    if (accelerator && TVMFFIEnvGetStream)
        context.stream = TVMFFIEnvGetStream(accelerator->device_type, tenon_device_of(function, call->values));
    int32_t status = tenon_call(exported->library, exported->function, call->values, &context, NULL);
    if (status)
        return tenon_raise_status(status);
    bool has_outputs = call->next > function->parameter_count;
    call->layout = has_outputs || (function->is_kernel && !function->result_count) ? "-" : function->result_layout;
    return tenon_give_result(call, ffi[TENON_FFI_RESULT].pointer);
}

TENON_INTERNAL int32_t tenon_call_from_ffi(const TenonExport *exported, const TenonWord *arguments) {
    const TenonFunction *function = &exported->library->variants[0].functions[exported->function];
    size_t values = (size_t)tenon_passed_count(function);
    size_t slot_words = values * sizeof(TenonSlot) / sizeof(TenonWord);
    size_t count = values + slot_words + strlen(function->result_layout) * sizeof(TenonAny) / sizeof(TenonWord);
    TENON_STACK_ARRAY(local, count, TENON_STACK_WORDS);
    TenonWord *words = local ? local : malloc(count * sizeof *words);
    if (!words)
        return tenon_raise("MemoryError", "out of memory");
    TenonFfiCall call = {function, .values = words, .slots = (TenonSlot *)(void *)(words + values),
                         .stack = (TenonAny *)(void *)(words + values + slot_words)};
    memset(call.slots, 0, values * sizeof(TenonSlot));

    int status = tenon_convert_and_call(&call, exported, arguments);
    for (size_t i = 0; i < values; i++) {
        if (call.slots[i].sizes)
            free(call.slots[i].sizes);
        if (i >= (size_t)function->parameter_count)
            tenon_release_result(&call.slots[i].tensor);
    }
    if (!local)
        free(words);
    return status;
}

#endif

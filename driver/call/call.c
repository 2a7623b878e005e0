#include "driver/call/call.h"

#include "core/support/spelling.h"
#include "driver/call/transfer.h"
#include "driver/compile/incremental.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SHAPE_PREFIX "shape:"
enum { MOST_NAMES = 8 /* In one message. */ };

/* Loading */

static void unload(void *handle, size_t size) {
    (void)size;
    dlclose(handle);
}

static const TenonLibrary *load(Command *command, const char *path) {
    void *handle = dlopen(path_absolute(command->diagnostics, path), RTLD_NOW);
    if (!handle) {
        const char *reason = dlerror(), *symbol = strstr(reason, "undefined symbol: ");
        if (symbol)
            diagnostics_fail(command->diagnostics, NO_LOCATION,
                             "the library calls an external function (%s); link it into a program, or name a library "
                             "that has it in LD_PRELOAD",
                             symbol);
        diagnostics_fail(command->diagnostics, NO_LOCATION, "cannot load %s", reason);
    }
    arena_defer(command->arena, unload, handle, 0);
    const TenonLibrary *library = dlsym(handle, TENON_MANIFEST_SYMBOL);
    if (!library || library->version != TENON_MANIFEST_VERSION)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "%s was not built by this version of Tenon", path);
    return library;
}

/* Without --entry or a `main`, a library's only function will do. */
static const TenonFunction *find_entry(Command *command, const TenonVariant *variant) {
    Suggestion suggestion = {.wanted = request_entry(command)};
    Text names = {.arena = command->arena};
    int count = 0;
    for (; count < variant->function_count && variant->functions[count].is_public; count++) {
        const char *name = variant->functions[count].name;
        if (!strcmp(name, suggestion.wanted))
            return &variant->functions[count];
        suggestion_consider(&suggestion, name);
        if (count <= MOST_NAMES)
            text_print(&names, "%s%s", count ? ", " : "", count < MOST_NAMES ? name : "...");
    }
    if (count == 1 && !command_option(command, OPTION_ENTRY))
        return variant->functions;
    diagnostics_fail(command->diagnostics, NO_LOCATION, "%s has no public function '%s'%s%s%s",
                     command->operands.items[0], suggestion.wanted, count ? "; choose with --entry from " : "",
                     text_string(&names), suggestion_text(command->arena, &suggestion));
}

Call *call_open(Command *command) {
    Call *call = ARENA_NEW(command->arena, Call, 1);
    const char *file = command->operands.items[0];
    call->command = command;
    if (is_shared_library(file) && command_option(command, OPTION_DUMP))
        command_misused(command, "--dump needs the script, not a library");
    if (is_shared_library(file)) {
        call->library = load(command, file);
    } else {
        const Build *build = build_run(command, &file, 1, NULL);
        call->library = load(command, build->library);
        call->exposed = build->recipe->exposed;
        build_close(build);
    }
    call->function = find_entry(command, call->library->variants);
    size_t count = (size_t)call->function->parameter_count + (size_t)call->function->result_count;
    call->words = ARENA_NEW(command->arena, TenonWord, count);
    call->tensors = ARENA_NEW(command->arena, TenonTensor, count);
    call->scalars = ARENA_NEW(command->arena, TenonWord, count);
    return call;
}

/* Arguments */

static DataType dtype_of(const TenonPattern *pattern) {
    return (DataType){(uint8_t)pattern->dtype, (uint8_t)(pattern->dtype >> 8), (uint16_t)(pattern->dtype >> 16)};
}

static _Noreturn void refuse(const Call *call, const TenonPattern *pattern, const char *word, const char *reason) {
    diagnostics_fail(call->command->diagnostics, NO_LOCATION, "%s: cannot pass '%s' as '%s': %s", call->function->name,
                     word, pattern->name, reason);
}

static bool parse_integer(const char *word, DataType dtype, int64_t *value) {
    char *end;
    errno = 0;
    *value = dtype.code == TYPE_UINT && *word != '-' ? (int64_t)strtoull(word, &end, 10) : strtoll(word, &end, 10);
    if (!strcasecmp(word, "true") || !strcasecmp(word, "false")) {
        *value = !strcasecmp(word, "true");
        return true;
    }
    return end != word && !*end && !errno && dtype_wrap(dtype, *value) == *value &&
           !(dtype.code == TYPE_UINT && *word == '-' && *value);
}

static bool is_number(const char *word) {
    char *end;
    strtod(word, &end);
    return (end != word && !*end) || !strcasecmp(word, "true") || !strcasecmp(word, "false");
}

static Array parse_number(const Call *call, const TenonPattern *pattern, const char *word) {
    DataType dtype = dtype_element(dtype_of(pattern));
    int64_t integer;
    if (dtype_is_void(dtype))
        dtype = parse_integer(word, DTYPE_INDEX, &integer) ? DTYPE_INDEX : DTYPE_FLOAT(32);
    Array array = array_create(call->command->diagnostics, dtype, 0, NULL);
    if (dtype_is_float(dtype))
        array_set_real(&array, 0, strtod(word, NULL));
    else if (parse_integer(word, dtype, &integer))
        array_set_integer(&array, 0, integer);
    else
        refuse(call, pattern, word,
               text_format(call->command->arena, "it is not a value of %s", dtype_name(dtype).text));
    return array;
}

static Array parse_shape(const Call *call, const TenonPattern *pattern, const char *word) {
    Strings sizes = text_split(call->command->arena, word + strlen(SHAPE_PREFIX), ',');
    sizes.count -= !*sizes.items[sizes.count - 1];
    Array array = array_create(call->command->diagnostics, DTYPE_INDEX, 1, &(int64_t){(int64_t)sizes.count});
    for (size_t i = 0; i < sizes.count; i++) {
        int64_t size;
        if (!parse_integer(sizes.items[i], DTYPE_INDEX, &size))
            refuse(call, pattern, word, "a shape is written as shape:2,3");
        array_set_integer(&array, i, size);
    }
    return array;
}

static Array read_argument(const Call *call, const TenonPattern *pattern, const char *word) {
    Diagnostics *diagnostics = call->command->diagnostics;
    if (text_starts_with(word, SHAPE_PREFIX))
        return parse_shape(call, pattern, word);
    if (is_number(word))
        return parse_number(call, pattern, word);
    Array array = npy_parse(diagnostics, word, file_read(diagnostics, word));
    DataType wanted = dtype_of(pattern);
    if (wanted.code == TYPE_BFLOAT && dtype_equal(array.dtype, DTYPE_FLOAT(32)))
        array = array_convert(diagnostics, &array, DTYPE_BFLOAT16);
    if (wanted.lanes > 1 && array.rank && array.shape[array.rank - 1] == wanted.lanes)
        array.dtype.lanes = (uint16_t)array.shape[--array.rank];
    return array;
}

/* Floats are small, varied and positive, as a variance must be. Integers may be indices or sizes. */
static Array invent_argument(const Call *call, const TenonPattern *pattern) {
    Diagnostics *diagnostics = call->command->diagnostics;
    bool is_known = pattern->kind == TENON_KIND_SCALAR ||
                    (pattern->rank != TENON_ANY && (pattern->dtype || pattern->kind == TENON_KIND_SHAPE));
    for (int i = 0; is_known && i < pattern->rank; i++)
        is_known = pattern->sizes[i] != TENON_ANY;
    if (!is_known)
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "%s: the shape of '%s' is not fixed; pass an argument for it, or fix its sizes with --dim",
                         call->function->name, pattern->name);
    if (pattern->kind == TENON_KIND_SHAPE)
        return (Array){DTYPE_INDEX,
                       1,
                       arena_copy(diagnostics->arena, &(int64_t){pattern->rank}, sizeof(int64_t)),
                       {(const char *)pattern->sizes, (size_t)pattern->rank * sizeof(int64_t)}};
    Array array = array_create(diagnostics, dtype_of(pattern), pattern->kind == TENON_KIND_SCALAR ? 0 : pattern->rank,
                               pattern->sizes);
    for (size_t i = 0, count = array_count(&array) * array.dtype.lanes; i < count; i++) {
        if (dtype_is_float(array.dtype))
            array_set_real(&array, i, (double)(1 + i * 40503 % 1021) / 65536);
        else if (pattern->kind == TENON_KIND_SCALAR)
            array_set_integer(&array, i, 1);
    }
    return array;
}

static void pass_argument(Call *call, int index, const Array *array, const char *word) {
    const TenonPattern *pattern = &call->function->patterns[index];
    if (pattern->kind != TENON_KIND_SCALAR) {
        call->tensors[index] =
            tenon_tensor(array->bytes.data, array->dtype.code, array->dtype.bits, array->rank, array->shape);
        call->tensors[index].dtype.lanes = array->dtype.lanes;
        call->words[index].pointer = &call->tensors[index];
        if (call->library->accelerator && pattern->kind == TENON_KIND_TENSOR)
            transfer_to_device(call->command->diagnostics, call->library->accelerator, &call->tensors[index],
                               array->bytes);
    } else if (array->rank || (dtype_is_float(array->dtype) && !dtype_is_float(dtype_of(pattern)))) {
        refuse(call, pattern, word,
               text_format(call->command->arena, "it takes one %s", dtype_name(dtype_of(pattern)).text));
    } else if (dtype_is_float(dtype_of(pattern))) {
        call->words[index].real = array_real(array, 0);
    } else {
        call->words[index].integer = array_integer(array, 0);
    }
}

static _Noreturn void refuse_count(const Call *call, int given) {
    const TenonFunction *function = call->function;
    Text names = {.arena = call->command->arena};
    for (int i = 0; i < function->parameter_count && i <= MOST_NAMES; i++)
        text_print(&names, "%s%s", i ? ", " : "", i < MOST_NAMES ? function->patterns[i].name : "...");
    diagnostics_fail(call->command->diagnostics, NO_LOCATION, "%s(%s) takes %d argument%s, not %d%s", function->name,
                     text_string(&names), function->parameter_count, function->parameter_count == 1 ? "" : "s", given,
                     given && given + 1 < function->parameter_count ? "; to bind weights, pass --params" : "");
}

void call_read_arguments(Call *call, bool invent) {
    const TenonFunction *function = call->function;
    const char *const *words = call->command->operands.items + 1;
    int given = (int)call->command->operands.count - 1;
    if (given > function->parameter_count || (given < function->parameter_count && !invent))
        refuse_count(call, given);
    for (int i = 0; i < function->parameter_count; i++) {
        Array array = i < given ? read_argument(call, &function->patterns[i], words[i])
                                : invent_argument(call, &function->patterns[i]);
        pass_argument(call, i, &array, i < given ? words[i] : "");
    }
    for (int i = function->parameter_count; i < function->parameter_count + function->result_count; i++)
        call->words[i].pointer =
            function->patterns[i].kind == TENON_KIND_SCALAR ? (void *)&call->scalars[i] : &call->tensors[i];
}

/* Results */

void call_invoke(Call *call, TenonTiming *timings) {
    const TenonLibrary *library = call->library;
    if (library->runtime->call(library, (int32_t)(call->function - library->variants->functions), call->words, NULL,
                               timings))
        diagnostics_fail(call->command->diagnostics, NO_LOCATION, "%s", library->runtime->error());
}

/* A vector's lanes become a last dimension. */
static Array copy_tensor(const Call *call, const TenonTensor *tensor) {
    int64_t shape[MAXIMUM_RANK + 1];
    for (int i = 0; i < tensor->ndim; i++)
        shape[i] = tensor->shape[i];
    shape[tensor->ndim] = tensor->dtype.lanes;
    Array array = array_create(call->command->diagnostics, (DataType){tensor->dtype.code, tensor->dtype.bits, 1},
                               tensor->ndim + (tensor->dtype.lanes > 1), shape);
    const char *source = array.bytes.size ? (const char *)tensor->data + tensor->byte_offset : NULL;
    if (source && tensor->device.device_type > TENON_CPU)
        transfer_to_host(call->command->diagnostics, call->library->accelerator, (char *)array.bytes.data, source,
                         array.bytes.size);
    else if (source)
        memcpy((char *)array.bytes.data, source, array.bytes.size);
    return array;
}

static Array copy_scalar(const Call *call, int index) {
    Array array = array_create(call->command->diagnostics, dtype_of(&call->function->patterns[index]), 0, NULL);
    if (dtype_is_float(array.dtype))
        array_set_real(&array, 0, call->scalars[index].real);
    else
        array_set_integer(&array, 0, call->scalars[index].integer);
    return array;
}

Arrays call_results(Call *call) {
    const TenonFunction *function = call->function;
    Arrays results = {0};
    for (int i = function->is_kernel ? 0 : function->parameter_count;
         i < function->parameter_count + function->result_count; i++) {
        if (function->patterns[i].kind != TENON_KIND_SCALAR)
            LIST_PUSH(call->command->arena, &results, copy_tensor(call, &call->tensors[i]));
        else if (i >= function->parameter_count)
            LIST_PUSH(call->command->arena, &results, copy_scalar(call, i));
    }
    return results;
}

void call_release(Call *call) {
    const TenonFunction *function = call->function;
    for (int i = function->parameter_count; i < function->parameter_count + function->result_count; i++) {
        call->library->runtime->release(&call->tensors[i]);
        call->tensors[i] = (TenonTensor){0};
    }
}

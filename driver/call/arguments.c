/* A call's arguments, from the words of the command line or made up. */
#include "core/support/file.h"
#include "driver/call/call.h"
#include "driver/call/transfer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SHAPE_PREFIX "shape:"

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
    DataType dtype = dtype_element(pattern_dtype(pattern));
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
    DataType wanted = pattern_dtype(pattern);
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
    Array array = array_create(diagnostics, pattern_dtype(pattern),
                               pattern->kind == TENON_KIND_SCALAR ? 0 : pattern->rank, pattern->sizes);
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
    } else if (array->rank || (dtype_is_float(array->dtype) && !dtype_is_float(pattern_dtype(pattern)))) {
        refuse(call, pattern, word,
               text_format(call->command->arena, "it takes one %s", dtype_name(pattern_dtype(pattern)).text));
    } else if (dtype_is_float(pattern_dtype(pattern))) {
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

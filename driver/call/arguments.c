/* A call's arguments, from the words of the command line or made up. */
#include "core/support/file.h"
#include "core/support/spelling.h"
#include "driver/call/call.h"
#include "driver/call/transfer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SHAPE_PREFIX "shape:"
#define SHAPE_ADVICE "a shape is written as " SHAPE_PREFIX "2,3"

static _Noreturn void refuse(const Call *call, const TenonSpec *spec, const char *word, const char *reason) {
    diagnostics_fail(call->command->diagnostics, NO_LOCATION, "%s: cannot pass '%s' as '%s': %s", call->function->name,
                     word, spec->name, reason);
}

static _Noreturn void refuse_value(const Call *call, const TenonSpec *spec, const char *word, DataType dtype) {
    refuse(call, spec, word, text_format(call->command->arena, "it is not a value of %s", dtype_name(dtype).text));
}

/* Whether an integer of one dtype keeps its value in another. A uint64 is given by its bits. */
static bool integer_fits(int64_t value, DataType from, DataType to) {
    bool reads_top_bit_alike = (from.code == TYPE_UINT) == (to.code == TYPE_UINT);
    return dtype_wrap(to, value) == value && (value >= 0 || reads_top_bit_alike);
}

static bool parse_integer(const char *word, DataType dtype, int64_t *value) {
    bool is_negative = strchr(word, '-');
    char *end;
    errno = 0;
    *value = is_negative ? strtoll(word, &end, 10) : (int64_t)strtoull(word, &end, 10);
    return end != word && !*end && !errno && integer_fits(*value, is_negative ? DTYPE_INT(64) : DTYPE_UINT(64), dtype);
}

/* The word itself, or the digit for `true` or `false`. NULL if it is not a number. */
static const char *number_in(const char *word) {
    if (word_number(word, &(double){0}))
        return word;
    return !strcasecmp(word, "true") ? "1" : !strcasecmp(word, "false") ? "0" : NULL;
}

static Array parse_number(const Call *call, const TenonSpec *spec, const char *word) {
    DataType dtype = dtype_element(spec_dtype(spec));
    int64_t integer;
    if (dtype_is_void(dtype))
        dtype = parse_integer(word, DTYPE_INDEX, &integer) ? DTYPE_INDEX : DTYPE_FLOAT(32);
    Array array = array_create(call->command->diagnostics, dtype, 0, NULL);
    if (dtype_is_float(dtype))
        array_set_real(&array, 0, strtod(word, NULL));
    else if (parse_integer(word, dtype, &integer))
        array_set_integer(&array, 0, integer);
    else
        refuse_value(call, spec, word, dtype);
    return array;
}

static Array parse_shape(const Call *call, const TenonSpec *spec, const char *word) {
    Strings sizes = text_split(call->command->arena, word + strlen(SHAPE_PREFIX), ',');
    sizes.count -= !*sizes.items[sizes.count - 1]; /* After a last comma, or in a shape with no sizes. */
    Array array = array_create(call->command->diagnostics, DTYPE_INDEX, 1, &(int64_t){(int64_t)sizes.count});
    for (size_t i = 0; i < sizes.count; i++) {
        int64_t size;
        if (!parse_integer(sizes.items[i], DTYPE_INDEX, &size))
            refuse(call, spec, word, SHAPE_ADVICE);
        array_set_integer(&array, i, size);
    }
    return array;
}

static Array read_argument(const Call *call, const TenonSpec *spec, const char *word) {
    Diagnostics *diagnostics = call->command->diagnostics;
    if (text_starts_with(word, SHAPE_PREFIX))
        return parse_shape(call, spec, word);
    if (spec->kind == TENON_KIND_SHAPE && !file_exists(word))
        refuse(call, spec, word, SHAPE_ADVICE);
    if (number_in(word))
        return parse_number(call, spec, number_in(word));
    Array array = npy_read(diagnostics, word);
    DataType wanted = spec_dtype(spec);
    if (wanted.code == TYPE_BFLOAT && dtype_equal(array.dtype, DTYPE_FLOAT(32)))
        array = array_convert(diagnostics, &array, DTYPE_BFLOAT16);
    if (wanted.lanes > 1 && array.rank && array.shape[array.rank - 1] == wanted.lanes)
        array.dtype.lanes = (uint16_t)array.shape[--array.rank];
    return array;
}

static bool is_fixed(const TenonSpec *spec) {
    if (spec->kind == TENON_KIND_SCALAR)
        return true;
    for (int i = 0; i < spec->rank; i++)
        if (spec->sizes[i] == TENON_ANY)
            return false;
    return spec->rank != TENON_ANY && (spec->dtype || spec->kind == TENON_KIND_SHAPE);
}

static Array invent_shape(Diagnostics *diagnostics, const TenonSpec *spec) {
    Array array = array_create(diagnostics, DTYPE_INDEX, 1, &(int64_t){spec->rank});
    for (int i = 0; i < spec->rank; i++)
        array_set_integer(&array, (size_t)i, spec->sizes[i]);
    return array;
}

/* The values are small and varied. They are positive, since an argument may be a variance. They repeat, so that only
 * one period is computed and the rest is copied. */
static void invent_floats(Array *array) {
    enum { PERIOD = 1021, STRIDE = 40503, SCALE = 1 << 16 };
    size_t size = array->dtype.bits / 8, count = array->bytes.size / size;
    for (size_t i = 0; i < count && i < PERIOD; i++)
        array_set_real(array, i, (double)(1 + i * STRIDE % PERIOD) / SCALE);
    for (size_t i = PERIOD; i < count; i += PERIOD)
        memcpy((char *)array->bytes.data + i * size, array->bytes.data,
               (count - i < PERIOD ? count - i : PERIOD) * size);
}

/* Integers may be indices or sizes, so a tensor's are 0 and a scalar is 1. */
static Array invent_argument(const Call *call, const TenonSpec *spec) {
    Diagnostics *diagnostics = call->command->diagnostics;
    if (!is_fixed(spec))
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "%s: the shape of '%s' is not fixed; pass an argument for it, or fix its sizes with --dim",
                         call->function->name, spec->name);
    if (spec->kind == TENON_KIND_SHAPE)
        return invent_shape(diagnostics, spec);
    bool is_scalar = spec->kind == TENON_KIND_SCALAR;
    Array array = array_create(diagnostics, spec_dtype(spec), is_scalar ? 0 : spec->rank, spec->sizes);
    if (dtype_is_float(array.dtype))
        invent_floats(&array);
    else if (is_scalar)
        array_set_integer(&array, 0, 1);
    return array;
}

static void pass_tensor(Call *call, int index, const Array *array) {
    TenonTensor *tensor = call->words[index].pointer = &call->tensors[index];
    *tensor = tenon_tensor(array->bytes.data, array->dtype.code, array->dtype.bits, array->rank, array->shape);
    tensor->dtype.lanes = array->dtype.lanes;
    if (call->library->accelerator && call->function->specs[index].kind == TENON_KIND_TENSOR)
        transfer_to_device(call->command->diagnostics, call->library->accelerator, tensor, array->bytes);
}

static void pass_scalar(Call *call, int index, const Array *array, const char *word) {
    const TenonSpec *spec = &call->function->specs[index];
    DataType wanted = spec_dtype(spec);
    if (array->rank || (dtype_is_float(array->dtype) && !dtype_is_float(wanted)))
        refuse(call, spec, word, text_format(call->command->arena, "it takes one %s", dtype_name(wanted).text));
    if (dtype_is_float(wanted))
        call->words[index].real = array_real(array, 0);
    else if (!integer_fits(call->words[index].integer = array_integer(array, 0), array->dtype, wanted))
        refuse_value(call, spec, word, wanted);
}

static _Noreturn void refuse_count(const Call *call, int given) {
    const TenonFunction *function = call->function;
    Strings names = {0};
    for (int i = 0; i < function->parameter_count; i++)
        LIST_PUSH(call->command->arena, &names, function->specs[i].name);
    diagnostics_fail(call->command->diagnostics, NO_LOCATION, "%s(%s) takes %d argument%s, not %d%s", function->name,
                     names_text(call->command->arena, &names), function->parameter_count,
                     function->parameter_count == 1 ? "" : "s", given,
                     given && given + 1 < function->parameter_count ? "; to bind weights, pass --params" : "");
}

Strings call_own_arguments(const Command *command) {
    size_t count = command->operands.count - 1;
    return (Strings){command->operands.items + 1, count, count};
}

void call_pass_arguments(Call *call, Strings words, MissingArguments missing) {
    const TenonFunction *function = call->function;
    int given = (int)words.count;
    if (given > function->parameter_count || (given < function->parameter_count && missing == REFUSE_MISSING))
        refuse_count(call, given);
    for (int i = 0; i < function->parameter_count; i++) {
        Array array = i < given ? read_argument(call, &function->specs[i], words.items[i])
                                : invent_argument(call, &function->specs[i]);
        if (function->specs[i].kind == TENON_KIND_SCALAR)
            pass_scalar(call, i, &array, i < given ? words.items[i] : "");
        else
            pass_tensor(call, i, &array);
    }
    for (int i = function->parameter_count; i < function->parameter_count + function->result_count; i++)
        call->words[i].pointer =
            function->specs[i].kind == TENON_KIND_SCALAR ? (void *)&call->scalars[i] : &call->tensors[i];
}

#include "driver/arrays/array.h"

#include "core/arithmetic/float16.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64, MOST_PRINTED = 1000, EDGE_PRINTED = 3 };

bool array_measure(const Array *array, size_t *bytes) {
    int64_t size = dtype_bytes(array->dtype);
    bool is_empty = false;
    for (int i = 0; i < array->rank; i++) {
        is_empty |= !array->shape[i];
        if (array->shape[i] < 0 || (array->shape[i] && __builtin_mul_overflow(size, array->shape[i], &size)))
            return false;
    }
    *bytes = is_empty ? 0 : (size_t)size;
    return true;
}

Array array_create(Diagnostics *diagnostics, DataType dtype, int rank, const int64_t *shape) {
    Array array = {dtype, rank, .shape = arena_copy(diagnostics->arena, shape, (size_t)rank * sizeof *shape)};
    if (!array_measure(&array, &array.bytes.size))
        diagnostics_fail(diagnostics, NO_LOCATION, "%s is too large", array_type_text(diagnostics->arena, &array));
    char *room = arena_allocate(diagnostics->arena, array.bytes.size + ALIGNMENT, 1);
    array.bytes.data = room + (ALIGNMENT - (uintptr_t)room % ALIGNMENT) % ALIGNMENT;
    return array;
}

size_t array_count(const Array *array) {
    return array->bytes.size / (size_t)dtype_bytes(array->dtype);
}

typedef union {
    int64_t integer;
    uint32_t word;
    float single;
    double real;
} ElementBits;

static ElementBits element_at(const Array *array, size_t index) {
    ElementBits element = {0};
    memcpy(&element, array->bytes.data + index * array->dtype.bits / 8, array->dtype.bits / 8);
    return element;
}

static void set_element(Array *array, size_t index, ElementBits element) {
    memcpy((char *)array->bytes.data + index * array->dtype.bits / 8, &element, array->dtype.bits / 8);
}

int64_t array_integer(const Array *array, size_t index) {
    return dtype_wrap(array->dtype, element_at(array, index).integer);
}

double array_real(const Array *array, size_t index) {
    if (array->dtype.code == TYPE_UINT)
        return (double)(uint64_t)array_integer(array, index);
    if (!dtype_is_float(array->dtype))
        return (double)array_integer(array, index);
    ElementBits element = element_at(array, index);
    if (array->dtype.bits == 16)
        element.word = (array->dtype.code == TYPE_BFLOAT ? bfloat16_widen : float16_widen)((uint16_t)element.word);
    return array->dtype.bits == 64 ? element.real : element.single;
}

void array_set_real(Array *array, size_t index, double value) {
    ElementBits element = {.real = value};
    if (array->dtype.bits < 64)
        element.single = (float)dtype_round(array->dtype, value);
    if (array->dtype.bits == 16)
        element.word = (array->dtype.code == TYPE_BFLOAT ? bfloat16_narrow : float16_narrow)(element.word);
    set_element(array, index, element);
}

void array_set_integer(Array *array, size_t index, int64_t value) {
    if (dtype_is_float(array->dtype))
        array_set_real(array, index, (double)value);
    else
        set_element(array, index, (ElementBits){dtype_wrap(array->dtype, value)});
}

Array array_convert(Diagnostics *diagnostics, const Array *floats, DataType dtype) {
    Array result = array_create(diagnostics, dtype, floats->rank, floats->shape);
    for (size_t i = 0, count = array_count(floats); i < count; i++)
        array_set_real(&result, i, array_real(floats, i));
    return result;
}

const char *array_type_text(Arena *arena, const Array *array) {
    Text text = {.arena = arena};
    text_print(&text, "%s[", dtype_name(array->dtype).text);
    for (int i = 0; i < array->rank; i++)
        text_print(&text, "%s%" PRId64, i ? ", " : "", array->shape[i]);
    text_append(&text, "]");
    return text.data;
}

/* With as many digits as it takes to read back as the same value. */
static void print_real(Text *out, DataType dtype, double value) {
    char digits[32] = "nan";
    for (int count = FLT_DIG; count <= DBL_DECIMAL_DIG && !isnan(value); count++) {
        snprintf(digits, sizeof digits, "%.*g", count, value);
        if (dtype_round(dtype, strtod(digits, NULL)) == value)
            break;
    }
    text_append(out, digits);
}

void array_print_element(Text *out, const Array *array, size_t index) {
    if (array->dtype.code == TYPE_BOOL)
        text_append(out, array_integer(array, index) ? "true" : "false");
    else if (dtype_is_float(array->dtype))
        print_real(out, array->dtype, array_real(array, index));
    else
        text_print(out, array->dtype.code == TYPE_UINT ? "%" PRIu64 : "%" PRId64, array_integer(array, index));
}

static void print_part(Text *out, const Array *array, int axis, size_t index) {
    if (axis == array->rank) {
        array_print_element(out, array, index);
        return;
    }
    int64_t extent = array->shape[axis];
    const char *separator = axis + 1 == array->rank ? ", " : text_format(out->arena, ",\n%*s", axis + 1, "");
    text_append(out, "[");
    for (int64_t i = 0; i < extent; i++) {
        text_append(out, i ? separator : "");
        if (i == EDGE_PRINTED && extent > 2 * EDGE_PRINTED && array_count(array) > MOST_PRINTED) {
            text_print(out, "...%s", separator);
            i = extent - EDGE_PRINTED;
        }
        print_part(out, array, axis + 1, index * (size_t)extent + (size_t)i);
    }
    text_append(out, "]");
}

const char *array_text(Arena *arena, const Array *array) {
    if (!array->bytes.size)
        return "[]";
    Text text = {.arena = arena};
    print_part(&text, array, 0, 0);
    return text.data;
}

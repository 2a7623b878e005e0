/* Tensors with gaps between their rows. Kernels see only compact ones, so such an argument or result is copied. But a
 * result that extends an argument (core/host/caches.h) is worked on where it lies, since its gaps can be read as unused
 * rows of a longer compact tensor:
 *
 *     shape (8, 5, 64), strides (6400, 64, 1)    is the start of each head of    a compact (8, 100, 64) */
#include "targets/runtime/runtime.h"

/* The first of the last dimensions that are compact together. */
static int32_t tenon_compact_from(const TenonValue *tensor) {
    int64_t stride = 1;
    for (int32_t i = tensor->rank; tensor->strides && i--; stride *= tensor->sizes[i])
        if (tensor->sizes[i] != 1 && tensor->strides[i] != stride)
            return i + 1;
    return 0;
}

static int64_t tenon_count_from(const TenonValue *tensor, int32_t axis) {
    return tenon_value_count(&(TenonValue){.rank = tensor->rank - axis, .sizes = tensor->sizes + axis});
}

static int64_t tenon_stride(const TenonValue *tensor, int32_t axis) {
    return tensor->strides ? tensor->strides[axis] : tenon_count_from(tensor, axis + 1);
}

/* Where `a` has one element, its stride does not matter. */
static bool tenon_strides_differ(const TenonValue *a, const TenonValue *b, int32_t axis) {
    return a->sizes[axis] != 1 && tenon_stride(a, axis) != tenon_stride(b, axis);
}

TENON_INTERNAL int64_t tenon_span(const TenonValue *tensor) {
    int64_t count = 1, reach;
    if (!tensor->strides)
        return tenon_value_bytes(tensor);
    for (int32_t i = 0; i < tensor->rank; i++)
        if (__builtin_mul_overflow(tensor->sizes[i] - 1, tensor->strides[i], &reach) || reach < 0 ||
            __builtin_add_overflow(count, reach, &count))
            return -1;
    return tenon_value_bytes(&(TenonValue){.dtype = tensor->dtype, .rank = 1, .sizes = &count});
}

TENON_INTERNAL bool tenon_take_strides(TenonValue *tensor, const int64_t *strides) {
    tensor->strides = strides && tenon_value_count(tensor) ? strides : NULL;
    int32_t compact = tenon_compact_from(tensor);
    tensor->strides = compact ? strides : NULL;
    return !compact || (compact < tensor->rank && tenon_span(tensor) > 0);
}

typedef struct {
    TenonActivation *active;
    const TenonValue *target, *source;
    int32_t even;   /* From this dimension on, the rows of each tensor are evenly spaced. */
    TenonRows rows; /* Those. */
} TenonStridedCopy;

static int32_t tenon_copy_part(const TenonStridedCopy *copy, char *to, const char *from, int32_t axis) {
    if (axis == copy->even)
        return tenon_copy_rows(copy->active, to, from, &copy->rows);
    int64_t element = tenon_element_bytes(copy->source->dtype);
    int32_t status = TENON_OK;
    for (int64_t i = 0; !status && i < copy->source->sizes[axis]; i++)
        status = tenon_copy_part(copy, to + i * tenon_stride(copy->target, axis) * element,
                                 from + i * tenon_stride(copy->source, axis) * element, axis + 1);
    return status;
}

/* Takes one more dimension into the rows, if they stay evenly spaced and apart. */
static bool tenon_take_rows(TenonStridedCopy *copy, int32_t axis) {
    TenonRows *rows = &copy->rows;
    int64_t element = tenon_element_bytes(copy->source->dtype), size = copy->source->sizes[axis];
    if (size == 1)
        return true;
    int64_t to = tenon_stride(copy->target, axis) * element, from = tenon_stride(copy->source, axis) * element;
    if (rows->count == 1 && to >= rows->bytes && from >= rows->bytes)
        *rows = (TenonRows){size, rows->bytes, to, from};
    else if (to == rows->count * rows->target_pitch && from == rows->count * rows->source_pitch)
        rows->count *= size;
    else
        return false;
    return true;
}

TENON_INTERNAL int32_t tenon_copy_strided(TenonActivation *active, const TenonValue *target, const TenonValue *source) {
    int32_t compact = tenon_compact_from(source);
    for (int32_t i = compact; i < source->rank; i++)
        if (tenon_strides_differ(source, target, i))
            compact = i + 1;
    int64_t bytes = tenon_count_from(source, compact) * tenon_element_bytes(source->dtype);
    TenonStridedCopy copy = {active, target, source, compact, {1, bytes, bytes, bytes}};
    while (copy.even && tenon_take_rows(&copy, copy.even - 1))
        copy.even--;
    return tenon_copy_part(&copy, tenon_address(target->data), tenon_address(source->data), 0);
}

TENON_INTERNAL int32_t tenon_gather_rows(TenonActivation *active, TenonValue *tensor) {
    TenonValue compact = {TENON_KIND_TENSOR, tensor->dtype, tensor->rank, {0}, tensor->sizes, NULL};
    int32_t status = tenon_provide(active, tenon_value_bytes(tensor), &compact.data);
    if (!status)
        status = tenon_copy_strided(active, &compact, tensor);
    *tensor = compact;
    return status;
}

/* The size along the axis that would make the tensor compact, or -1 if no size that holds it would. */
static int64_t tenon_capacity_of(const TenonValue *tensor, int32_t axis) {
    int32_t outer = axis - 1;
    while (outer >= 0 && tensor->sizes[outer] == 1)
        outer--;
    int64_t sizes[TENON_MAXIMUM_RANK];
    __builtin_memcpy(sizes, tensor->sizes, (size_t)tensor->rank * sizeof *sizes);
    if (tensor->strides && outer >= 0)
        sizes[axis] = tensor->strides[outer] / tenon_count_from(tensor, axis + 1);
    TenonValue buffer = {.rank = tensor->rank, .sizes = sizes};
    for (int32_t i = 0; tensor->strides && i < tensor->rank; i++)
        if (tenon_strides_differ(tensor, &buffer, i))
            return -1;
    return sizes[axis] >= tensor->sizes[axis] ? sizes[axis] : -1;
}

static int32_t tenon_find_buffer(TenonActivation *active, int64_t result, int32_t axis, TenonValue *buffer,
                                 int64_t *sizes) {
    const TenonTensor *supplied = result >= 0 ? tenon_supplied(active, result) : NULL;
    if (!supplied)
        return tenon_provide(active, tenon_value_bytes(buffer), &buffer->data);
    const char *name = tenon_result_spec(active->function, result)->name;
    TenonSpec exact = {.name = name, .sizes = sizes, .dtype = buffer->dtype, .rank = buffer->rank};
    TenonValue given = tenon_supplied_value(supplied);
    if (tenon_match(active, TENON_BAD_ARGUMENT, &exact, &given))
        return TENON_BAD_ARGUMENT;

    int64_t capacity = tenon_capacity_of(&given, axis);
    if (capacity >= 0) {
        buffer->data = given.data;
        sizes[axis] = capacity;
        return TENON_OK;
    }
    if (given.data.integer != buffer->data.integer) /* It is not in place, so it may go through a compact copy. */
        return tenon_provide(active, tenon_value_bytes(buffer), &buffer->data);
    return tenon_fail(active, TENON_BAD_ARGUMENT,
                      "`%s` has strides that are not those of a tensor that is as long or longer in dimension %d", name,
                      (int64_t)axis);
}

/* Puts the old rows in the buffer, unless they are there. */
static int32_t tenon_move_in(TenonActivation *active, const TenonValue *buffer, const TenonValue *old) {
    if (old->data.integer != buffer->data.integer)
        return tenon_copy_strided(active, buffer, old);
    for (int32_t i = 0; i < old->rank; i++)
        if (tenon_strides_differ(old, buffer, i))
            return tenon_fail(active, TENON_BAD_ARGUMENT,
                              "a result in its argument's memory must have the same strides");
    return TENON_OK;
}

TENON_INTERNAL int32_t tenon_extend(TenonActivation *active, const TenonSpec *spec, const TenonWord *operands) {
    const TenonFunction *function = active->function;
    int64_t result = operands[TENON_EXTEND_RESULT].integer, sizes[TENON_MAXIMUM_RANK];
    int32_t axis = (int32_t)operands[TENON_EXTEND_AXIS].integer;
    const TenonWord *rest = operands + TENON_EXTEND_FIELDS;
    TenonValue old = tenon_next_value(&rest), buffer = old;
    __builtin_memcpy(sizes, old.sizes, (size_t)old.rank * sizeof *sizes);
    buffer.sizes = sizes;
    if ((sizes[axis] = operands[TENON_EXTEND_LENGTH].integer) < old.sizes[axis])
        return tenon_fail(active, TENON_FAILED, "a tensor would have a negative size");
    int32_t status = tenon_find_buffer(active, result, axis, &buffer, sizes);
    if (status)
        return status;
    tenon_store(active, spec, &buffer);

    const TenonSpec *extension = result >= 0 ? tenon_result_spec(function, result) : NULL;
    if (extension && extension->flags & TENON_SPEC_REUSES && !active->caller)
        tenon_take_strides(&old, tenon_passed_tensor(active, extension->argument)->strides);
    return tenon_value_count(&old) ? tenon_move_in(active, &buffer, &old) : TENON_OK;
}

/* Results: where kernels write them, and how they reach the caller. CLAIM picks the memory before the kernel runs, and
 * FINISH hands the value over. Either way the caller ends up with memory that nothing else refers to:
 *
 *     the caller supplies compact memory    the kernel writes there, and FINISH only checks the shape
 *     it supplies memory with gaps          the kernel writes to a block, which FINISH copies
 *     it supplies none                      the kernel writes to a block, which FINISH gives away */
#include "targets/runtime/runtime.h"

TENON_INTERNAL bool tenon_is_supplied(const TenonTensor *result) {
    return result->data || result->shape;
}

TENON_INTERNAL const TenonTensor *tenon_supplied(const TenonActivation *active, int64_t result) {
    const TenonTensor *tensor = active->caller ? NULL : active->results[result].pointer;
    return tensor && tenon_is_supplied(tensor) ? tensor : NULL;
}

TENON_INTERNAL TenonValue tenon_supplied_value(const TenonTensor *supplied) {
    TenonValue value = tenon_tensor_value(supplied);
    tenon_take_strides(&value, supplied->strides);
    return value;
}

/* Whether that memory holds an argument which the function still needs when it begins the result. */
static bool tenon_is_occupied(const TenonActivation *active, const TenonSpec *result, TenonWord memory) {
    return result->flags & TENON_SPEC_LATE &&
           active->locals[active->function->specs[result->argument].local + TENON_VALUE_DATA].integer == memory.integer;
}

/* A supplied tensor of another size is reported when the result's shape is known. */
TENON_INTERNAL int32_t tenon_claim(TenonActivation *active, int32_t local, const TenonWord *operands) {
    const TenonTensor *supplied = tenon_supplied(active, operands[TENON_CLAIM_RESULT].integer);
    int64_t bytes = operands[TENON_CLAIM_BYTES].integer;
    if (supplied) {
        TenonValue destination = tenon_supplied_value(supplied);
        active->locals[local] = destination.data;
        const TenonSpec *spec = tenon_result_spec(active->function, operands[TENON_CLAIM_RESULT].integer);
        if (!destination.strides && tenon_value_bytes(&destination) == bytes &&
            !tenon_is_occupied(active, spec, destination.data))
            return TENON_OK;
    }
    return tenon_provide(active, bytes, &active->locals[local]);
}

static int32_t tenon_fill(TenonActivation *active, void *data, const TenonValue *value) {
    if (value->kind == TENON_KIND_TENSOR)
        return tenon_copy(active, data, tenon_address(value->data), tenon_value_bytes(value));
    for (int32_t i = 0; i < value->rank; i++)
        ((int64_t *)data)[i] = value->sizes[i];
    return TENON_OK;
}

static int32_t tenon_fill_supplied(TenonActivation *active, const TenonSpec *spec, const TenonTensor *supplied,
                                   const TenonValue *value) {
    int64_t sizes[TENON_MAXIMUM_RANK];
    TenonTensor made = tenon_describe(active->call, value, sizes);
    TenonSpec exact = {.name = spec->name, .sizes = sizes, .dtype = value->dtype, .rank = made.ndim};
    TenonValue destination = tenon_supplied_value(supplied);
    int32_t status = tenon_match(active, TENON_BAD_ARGUMENT, &exact, &destination);
    if (status)
        return status;
    if (!destination.strides)
        return tenon_fill(active, tenon_address(destination.data), value);
    return destination.data.integer == value->data.integer ? TENON_OK : tenon_copy_strided(active, &destination, value);
}

TENON_INTERNAL int32_t tenon_own(TenonActivation *active, TenonValue *value, TenonBlock **block) {
    int64_t bytes = tenon_value_bytes(value);
    if (!(*block = tenon_allocate(active, bytes, value->kind == TENON_KIND_SHAPE)))
        return tenon_fail_memory(active, bytes);
    int32_t status = tenon_fill(active, (*block)->data, value);
    value->data = tenon_word((*block)->data);
    return status;
}

/* A block for the value: the one that it fills already, an empty one if it is a view, or a copy. */
static int32_t tenon_result_block(TenonActivation *active, TenonValue *value, bool is_view, TenonBlock **block) {
    if (is_view)
        return (*block = tenon_allocate(active, 0, true)) ? TENON_OK : tenon_fail_memory(active, 0);
    *block = value->kind == TENON_KIND_TENSOR ? tenon_find_block(active, tenon_address(value->data)) : NULL;
    return *block && (*block)->bytes == tenon_value_bytes(value) ? TENON_OK : tenon_own(active, value, block);
}

static int32_t tenon_return_to_function(TenonActivation *active, int32_t result, TenonValue *value) {
    if (value->kind == TENON_KIND_TENSOR) {
        TenonBlock *block;
        int32_t status = tenon_result_block(active, value, false, &block);
        if (status)
            return status;
        block->depth--;
    }
    return tenon_set(active->caller, TENON_FAILED, &active->result_specs[result], value);
}

/* Whether a result can stay a view of its argument. It cannot if the argument was copied to make it compact, since
 * that copy is freed when the call ends. */
static bool tenon_stays_view(const TenonActivation *active, const TenonSpec *result) {
    if (!(result->flags & TENON_SPEC_VIEW))
        return false;
    const TenonWord *argument = active->locals + active->function->specs[result->argument].local;
    return argument[TENON_VALUE_DATA].integer ==
           tenon_tensor_value(tenon_passed_tensor(active, result->argument)).data.integer;
}

TENON_INTERNAL int32_t tenon_finish(TenonActivation *active, int32_t result, const TenonWord *operands) {
    const TenonSpec *spec = tenon_result_spec(active->function, result);
    TenonValue value = tenon_next_value(&operands);
    if (value.kind == TENON_KIND_SHAPE && tenon_match(active, TENON_FAILED, spec, &value))
        return TENON_FAILED;
    if (active->caller)
        return tenon_return_to_function(active, result, &value);
    if (value.kind == TENON_KIND_SCALAR) {
        __builtin_memcpy(active->results[result].pointer, &value.data, sizeof value.data);
        return TENON_OK;
    }
    if (tenon_supplied(active, result))
        return tenon_fill_supplied(active, spec, tenon_supplied(active, result), &value);

    TenonBlock *block;
    int32_t status = tenon_result_block(active, &value, tenon_stays_view(active, spec), &block);
    if (status)
        return status;
    tenon_make_result(active, block, active->results[result].pointer);
    *block->result = tenon_describe(active->call, &value, block->shape);
    return TENON_OK;
}

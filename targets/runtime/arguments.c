/* The checks on all that an outside caller passes. */
#include "targets/runtime/runtime.h"

static TenonRange tenon_range_of(const TenonValue *value) {
    bool is_tensor = value->kind == TENON_KIND_TENSOR;
    uintptr_t low = (uintptr_t)(is_tensor ? tenon_address(value->data) : value->sizes);
    return (TenonRange){low, low + (uintptr_t)(value->kind == TENON_KIND_SCALAR ? 0 : tenon_span(value))};
}

static bool tenon_is_empty(TenonRange range) {
    return range.low >= range.high;
}

static bool tenon_ranges_overlap(TenonRange a, TenonRange b) {
    return a.low < b.high && b.low < a.high && !tenon_is_empty(a) && !tenon_is_empty(b);
}

static bool tenon_takes_place_of(const TenonSpec *result, int32_t argument) {
    return result->flags & TENON_SPEC_REUSES && result->argument == argument;
}

/* Nothing that the call writes may overlap anything else, but for a result that takes its own argument's place. */
static int32_t tenon_check_written(const TenonActivation *active, const TenonRange *ranges, int32_t written) {
    const TenonSpec *specs = active->function->specs;
    for (int32_t other = 0, count = tenon_passed_count(active->function); other < count; other++) {
        if (!tenon_ranges_overlap(ranges[written], ranges[other]) || other == written)
            continue;
        bool may_share = tenon_takes_place_of(&specs[written], other) || tenon_takes_place_of(&specs[other], written);
        if (!may_share || ranges[written].low != ranges[other].low)
            return tenon_fail(active, TENON_BAD_ARGUMENT, "`%s`, which is written, overlaps `%s`", specs[written].name,
                              specs[other].name);
    }
    return TENON_OK;
}

static int32_t tenon_check_overlaps(const TenonActivation *active, const TenonRange *ranges) {
    const TenonFunction *function = active->function;
    const TenonContext *context = active->call->context;
    TenonRange workspace = {(uintptr_t)context->workspace, (uintptr_t)context->workspace + context->workspace_bytes};
    for (int32_t i = 0; i < tenon_passed_count(function); i++) {
        const TenonSpec *spec = &function->specs[i];
        if (context->workspace && tenon_ranges_overlap(ranges[i], workspace))
            return tenon_fail(active, TENON_BAD_ARGUMENT, "`%s` overlaps the workspace", spec->name);
        bool is_written = i >= function->parameter_count || spec->flags & TENON_SPEC_WRITTEN;
        if (is_written && !tenon_is_empty(ranges[i]) && tenon_check_written(active, ranges, i))
            return TENON_BAD_ARGUMENT;
    }
    return TENON_OK;
}

static int32_t tenon_accept_argument(TenonActivation *active, const TenonSpec *spec, TenonWord argument,
                                     TenonValue *value) {
    *value = (TenonValue){TENON_KIND_SCALAR, spec->dtype, 0, argument, NULL, NULL};
    if (spec->kind == TENON_KIND_SCALAR)
        return tenon_set(active, TENON_BAD_ARGUMENT, spec, value);
    bool may_stride = !(spec->flags & TENON_SPEC_WRITTEN) && !active->function->is_kernel;
    int32_t status = tenon_accept(active, TENON_BAD_ARGUMENT, spec, argument.pointer, may_stride, value);
    TenonValue used = *value;
    if (!status && used.strides && !(spec->flags & TENON_SPEC_STRIDED))
        status = tenon_gather_rows(active, &used);
    if (!status)
        tenon_store(active, spec, &used);
    return status;
}

static int32_t tenon_accept_result(const TenonActivation *active, const TenonSpec *spec, const void *result,
                                   TenonValue *value) {
    *value = (TenonValue){.kind = TENON_KIND_SCALAR};
    if (result && (spec->kind == TENON_KIND_SCALAR || !tenon_is_supplied(result)))
        return TENON_OK;
    return tenon_accept_tensor(active, TENON_BAD_ARGUMENT, spec, result, true, value);
}

/* Checks the caller's arguments and results. No step has run yet, so the memory for operands can hold the range of
 * addresses of each. */
TENON_INTERNAL int32_t tenon_enter_from_outside(TenonActivation *active, const void *arguments) {
    const TenonFunction *function = active->function;
    const TenonWord *values = arguments;
    TenonRange *ranges = (TenonRange *)(void *)active->operands;
    for (int32_t i = 0; i < tenon_passed_count(function); i++) {
        const TenonSpec *spec = &function->specs[i];
        TenonValue value;
        if (i < function->parameter_count ? tenon_accept_argument(active, spec, values[i], &value)
                                          : tenon_accept_result(active, spec, values[i].pointer, &value))
            return active->call->status;
        ranges[i] = tenon_range_of(&value);
    }
    return tenon_check_overlaps(active, ranges);
}

/* A call from outside: the machine is checked once, and the arguments each time. */
#include "targets/runtime/runtime.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

static bool tenon_cpu_has(const uint32_t needs[5]) {
    uint32_t has[5] = {0};
#if defined(__x86_64__)
    enum { TENON_HAS_XCR0 = 1 << 27 };
    unsigned unused;
    __get_cpuid(1, &unused, &unused, &has[0], &unused);
    __get_cpuid_count(7, 0, &unused, &has[1], &has[2], &unused);
    __get_cpuid(0x80000001, &unused, &unused, &has[3], &unused);
    if (has[0] & TENON_HAS_XCR0)
        __asm__ volatile("xgetbv" : "=a"(has[4]), "=d"(unused) : "c"(0));
#endif
    for (int i = 0; i < 5; i++)
        if (needs[i] & ~has[i])
            return false;
    return true;
}

/* The best variant that this machine can run, or NULL. The first call finds it. */
static const TenonVariant *tenon_choose_variant(const TenonLibrary *library) {
    const TenonVariant *chosen = atomic_load_explicit(&library->state->variant, memory_order_relaxed);
    if (!chosen && library->weights)
        tenon_prefer_huge_pages(library->weights, (size_t)library->weights_bytes);
    for (int32_t i = 0; !chosen && i < library->variant_count; i++)
        if (tenon_cpu_has(library->variants[i].needs))
            atomic_store_explicit(&library->state->variant, chosen = &library->variants[i], memory_order_relaxed);
    return chosen;
}

/* Messages are left unset, since clearing them would cost more than the rest of a small call. */
static int32_t tenon_start_call(TenonCall *call, TenonActivation *active, const TenonLibrary *library, int32_t function,
                                TenonContext *context) {
    call->session.library = library;
    call->session.weights = library->weights;
    call->session.stream = context->stream;
    call->session.device_id = 0;
    call->session.state = NULL;
    call->session.failed_at.note = NULL;
    call->session.reason[0] = 0;
    call->variant = tenon_choose_variant(library);
    call->context = context;
    call->timings = NULL;
    call->measures = NULL;
    call->blocks = NULL;
    call->status = TENON_OK;
    call->is_parallel = call->is_starved = false;
    atomic_flag_clear_explicit(&call->lock, memory_order_relaxed);
    tenon_count_call(1);

    const TenonVariant *least = &library->variants[library->variant_count - 1];
    *active = tenon_activation(call, &(call->variant ? call->variant : least)->functions[function]);
    if (call->variant)
        return TENON_OK;
    return tenon_fail(active, TENON_UNAVAILABLE,
                      "this CPU lacks instructions of `%s`, which the library was built for; build it again with --cpu",
                      least->cpu);
}

static int32_t tenon_end_call(TenonCall *call) {
    tenon_settle_blocks(call);
    if (call->status)
        tenon_keep_error(call->message);
    tenon_count_call(-1);
    return call->status;
}

static TenonRange tenon_range_of(const TenonValue *value) {
    bool is_tensor = value->kind == TENON_KIND_TENSOR;
    uintptr_t low = (uintptr_t)(is_tensor ? tenon_address(value->data) : value->sizes);
    return (TenonRange){low, low + (uintptr_t)(value->kind == TENON_KIND_SCALAR ? 0 : tenon_span(value))};
}

static bool tenon_ranges_overlap(TenonRange a, TenonRange b) {
    return a.low < b.high && b.low < a.high && a.low < a.high && b.low < b.high;
}

/* Nothing that the call writes may overlap anything else, but for a result that takes its own argument's place. */
static int32_t tenon_check_overlaps(const TenonActivation *active, const TenonRange *ranges) {
    const TenonFunction *function = active->function;
    const TenonContext *context = active->call->context;
    const TenonPattern *patterns = function->patterns;
    TenonRange workspace = {(uintptr_t)context->workspace, (uintptr_t)context->workspace + context->workspace_bytes};
    int32_t count = function->parameter_count + function->result_count;
    for (int32_t i = 0; i < count; i++) {
        if (context->workspace && tenon_ranges_overlap(ranges[i], workspace))
            return tenon_fail(active, TENON_BAD_ARGUMENT, "`%s` overlaps the workspace", patterns[i].name);
        bool is_written = i >= function->parameter_count || patterns[i].flags & TENON_PATTERN_WRITTEN;
        for (int32_t j = 0; is_written && ranges[i].low < ranges[i].high && j < count; j++) {
            const TenonPattern *later = &patterns[i > j ? i : j];
            bool is_reuse = later->flags & TENON_PATTERN_REUSES && later->argument == (i > j ? j : i) &&
                            ranges[i].low == ranges[j].low;
            if (j != i && !is_reuse && tenon_ranges_overlap(ranges[i], ranges[j]))
                return tenon_fail(active, TENON_BAD_ARGUMENT, "`%s`, which is written, overlaps `%s`", patterns[i].name,
                                  patterns[j].name);
        }
    }
    return TENON_OK;
}

static int32_t tenon_accept_argument(TenonActivation *active, const TenonPattern *pattern, TenonWord argument,
                                     TenonValue *value) {
    *value = (TenonValue){TENON_KIND_SCALAR, pattern->dtype, 0, argument, NULL, NULL};
    if (pattern->kind == TENON_KIND_SCALAR)
        return tenon_set(active, TENON_BAD_ARGUMENT, pattern, value);
    bool may_stride = !(pattern->flags & TENON_PATTERN_WRITTEN) && !active->function->is_kernel;
    int32_t status = tenon_accept(active, TENON_BAD_ARGUMENT, pattern, argument.pointer, may_stride, value);
    TenonValue used = *value;
    if (!status && used.strides && !(pattern->flags & TENON_PATTERN_STRIDED))
        status = tenon_gather_rows(active, &used);
    if (!status)
        tenon_store(active, pattern, &used);
    return status;
}

static int32_t tenon_accept_result(const TenonActivation *active, const TenonPattern *pattern, const void *result,
                                   TenonValue *value) {
    *value = (TenonValue){.kind = TENON_KIND_SCALAR};
    if (result && (pattern->kind == TENON_KIND_SCALAR || !tenon_is_supplied(result)))
        return TENON_OK;
    return tenon_accept_tensor(active, TENON_BAD_ARGUMENT, pattern, result, true, value);
}

/* The room for operands is free as yet, and large enough for a range for each value. */
static int32_t tenon_enter_from_outside(TenonActivation *active, const void *arguments) {
    const TenonFunction *function = active->function;
    const TenonWord *values = arguments;
    TenonRange *ranges = (TenonRange *)(void *)active->operands;
    for (int32_t i = 0; i < function->parameter_count + function->result_count; i++) {
        const TenonPattern *pattern = &function->patterns[i];
        TenonValue value;
        if (i < function->parameter_count ? tenon_accept_argument(active, pattern, values[i], &value)
                                          : tenon_accept_result(active, pattern, values[i].pointer, &value))
            return active->call->status;
        ranges[i] = tenon_range_of(&value);
    }
    return tenon_check_overlaps(active, ranges);
}

static int32_t tenon_find_weights(const TenonActivation *active) {
    TenonSession *session = &active->call->session;
    const char *why = "", *file = session->library->weights_file;
    if (!file || (session->weights = tenon_map_weights(session->library, &why)))
        return TENON_OK;
    return tenon_fail(active, TENON_UNAVAILABLE, "cannot load the weights from `%s`, beside the library: %s", file,
                      why);
}

TENON_INTERNAL int32_t tenon_device_of(const TenonFunction *function, const TenonWord *values) {
    for (int32_t i = 0; i < function->parameter_count + function->result_count; i++) {
        const TenonTensor *tensor = function->patterns[i].kind == TENON_KIND_TENSOR ? values[i].pointer : NULL;
        if (tensor && tensor->device.device_type > TENON_CPU)
            return tensor->device.device_id;
    }
    return 0;
}

static void tenon_call_on_accelerator(TenonActivation *active, const TenonWord *values) {
    TenonSession *session = &active->call->session;
    session->device_id = tenon_device_of(active->function, values);
    if (tenon_relay(active, session->library->accelerator->begin(session)))
        return;
    tenon_activate(active, tenon_enter_from_outside, values);
    active->head.place.note = NULL;
    tenon_relay(active, session->library->accelerator->end(session));
}

static int32_t tenon_make_call(const TenonLibrary *library, int32_t function, const TenonWord *values,
                               TenonContext *context, TenonTiming *timings, bool waits) {
    TenonContext plain = {0};
    TenonCall call;
    TenonActivation active;
    if (tenon_start_call(&call, &active, library, function, context ? context : &plain) || tenon_find_weights(&active))
        return tenon_end_call(&call);
    call.timings = timings;
    call.session.waits = waits;
    active.results = values + active.function->parameter_count;
    if (library->accelerator)
        tenon_call_on_accelerator(&active, values);
    else
        tenon_activate(&active, tenon_enter_from_outside, values);
    return tenon_end_call(&call);
}

TENON_INTERNAL int32_t tenon_call(const TenonLibrary *library, int32_t function, const TenonWord *values,
                                  TenonContext *context, TenonTiming *timings) {
    return tenon_make_call(library, function, values, context, timings, !context || !context->stream);
}

#if TENON_HOSTED
TENON_INTERNAL int32_t tenon_enqueue(const TenonLibrary *library, int32_t function, const TenonWord *values,
                                     TenonContext *context) {
    return tenon_make_call(library, function, values, context, NULL, false);
}
#endif

/* Sizes, from the values of the symbols alone */

TENON_INTERNAL void tenon_note_measures(const TenonActivation *active) {
    const TenonFunction *function = active->function;
    TenonMeasures *measures = active->call->measures;
    measures->workspace = tenon_workspace_room(tenon_operand(active->words, &function->workspace));
    const TenonPattern *result = tenon_result_pattern(function, measures->result);
    for (int32_t i = 0; measures->shape && i < result->rank; i++)
        measures->shape[i] = result->size_words[i] ? active->words[result->size_words[i]].integer : result->sizes[i];
}

static int32_t tenon_enter_symbols(TenonActivation *active, const void *arguments) {
    const TenonWord *symbols = arguments;
    for (int32_t i = 0; i < active->function->symbol_count; i++) {
        if (active->call->measures->signature[i] == 'n' && symbols[i].integer < 0)
            return tenon_fail(active, TENON_BAD_ARGUMENT, "the size %d is negative", symbols[i].integer);
        active->words[active->function->symbol_words[i]] = symbols[i];
    }
    return TENON_OK;
}

static int64_t tenon_measure(const TenonExport *exported, const TenonWord *arguments) {
    TenonContext plain = {0};
    TenonCall call;
    TenonActivation active;
    TenonMeasures measures = {.signature = exported->signature, .workspace = -1, .result = exported->result};
    if (!tenon_start_call(&call, &active, exported->library, exported->function, &plain)) {
        call.measures = &measures;
        measures.shape = exported->kind == TENON_EXPORT_SHAPE ? arguments[active.function->symbol_count].pointer : NULL;
        tenon_activate(&active, tenon_enter_symbols, arguments);
    }
    int32_t status = tenon_end_call(&call);
    return exported->kind == TENON_EXPORT_SHAPE ? status : measures.workspace;
}

TENON_INTERNAL int64_t tenon_export(const TenonExport *exported, const TenonWord *arguments) {
    const TenonFunction *function = &exported->library->variants[0].functions[exported->function];
    switch (exported->kind) {
    case TENON_EXPORT_CALL:
        return tenon_call(exported->library, exported->function, arguments,
                          arguments[function->parameter_count + function->result_count].pointer, NULL);
#if TENON_HOSTED
    case TENON_EXPORT_FFI: return tenon_call_from_ffi(exported, arguments);
#endif
    case TENON_EXPORT_WORKSPACE:
    case TENON_EXPORT_SHAPE: return tenon_measure(exported, arguments);
    case TENON_EXPORT_RELEASE: tenon_release_result(arguments[0].pointer); return 0;
    case TENON_EXPORT_DESTROY: tenon_destroy_context(arguments[0].pointer); return 0;
    case TENON_EXPORT_ERROR: return (intptr_t)tenon_last_error();
    default: return -1;
    }
}

/* A call from outside, from its start to its end. The first one also checks the machine. */
#include "targets/runtime/features.h"
#include "targets/runtime/runtime.h"

/* On huge pages, a few rows of an embedding would make all of it resident. */
TENON_INTERNAL void tenon_advise_weights(const TenonLibrary *library, const char *weights) {
    tenon_advise_pages(weights, (size_t)library->weights_bytes, true);
    tenon_advise_pages(weights + library->table_offset, (size_t)library->table_bytes, false);
}

/* The best variant that this machine can run, or NULL. The first call finds it. */
static const TenonVariant *tenon_choose_variant(const TenonLibrary *library) {
    const TenonVariant *chosen = atomic_load_explicit(&library->state->variant, memory_order_relaxed);
    if (!chosen && library->weights)
        tenon_advise_weights(library, library->weights);
    for (int32_t i = 0; !chosen && i < library->variant_count; i++)
        if (tenon_cpu_has(library->variants[i].needs))
            atomic_store_explicit(&library->state->variant, chosen = &library->variants[i], memory_order_relaxed);
    return chosen;
}

/* Messages are left unset, since clearing them would cost more than the rest of a small call. */
TENON_INTERNAL int32_t tenon_start_call(TenonCall *call, TenonActivation *active, const TenonLibrary *library,
                                        int32_t function, TenonContext *context) {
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
    call->blocks = call->results = NULL;
    call->status = TENON_OK;
    call->is_parallel = call->is_starved = false;
    atomic_flag_clear_explicit(&call->lock, memory_order_relaxed);
    call->callers_mode = tenon_enter_float_mode();
    tenon_count_call(1);

    const TenonVariant *least = &library->variants[library->variant_count - 1];
    tenon_prepare_activation(active, call, &(call->variant ? call->variant : least)->functions[function]);
    if (call->variant)
        return TENON_OK;
    return tenon_fail(active, TENON_UNAVAILABLE,
                      "this CPU lacks instructions of `%s`, which the library was built for; build it again with --cpu",
                      least->cpu);
}

TENON_INTERNAL int32_t tenon_end_call(TenonCall *call) {
    tenon_settle_blocks(call);
    if (call->status)
        tenon_keep_error(call->message);
    tenon_count_call(-1);
    tenon_leave_float_mode(call->callers_mode);
    return call->status;
}

static int32_t tenon_find_weights(const TenonActivation *active) {
    TenonSession *session = &active->call->session;
    const char *why = "", *file = session->library->weights_file;
    if (session->weights && !tenon_are_weights_of(session->library, session->weights))
        return tenon_fail(active, TENON_UNAVAILABLE, "the library lacks its weights, since its build did not finish");
    if (!file || (session->weights = tenon_map_weights(session->library, &why)))
        return TENON_OK;
    if (!why)
        return tenon_fail(active, TENON_OUT_OF_MEMORY, "out of memory: cannot map the weights from `%s`", file);
    return tenon_fail(active, TENON_UNAVAILABLE,
                      "cannot load the weights from `%s`, which must lie beside the shared library, or beside the "
                      "program if it is linked statically: %s",
                      file, why);
}

TENON_INTERNAL int32_t tenon_device_of(const TenonFunction *function, const TenonWord *values) {
    for (int32_t i = 0; i < tenon_passed_count(function); i++) {
        const TenonTensor *tensor = function->specs[i].kind == TENON_KIND_TENSOR ? values[i].pointer : NULL;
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

TENON_INTERNAL int32_t tenon_call(const TenonLibrary *library, int32_t function, const TenonWord *values,
                                  TenonContext *context, TenonTiming *timings) {
    TenonContext plain = {0};
    TenonCall call;
    TenonActivation active;
    if (tenon_start_call(&call, &active, library, function, context ? context : &plain) || tenon_find_weights(&active))
        return tenon_end_call(&call);
    call.timings = timings;
    call.session.waits = !call.session.stream;
    active.results = values + active.function->parameter_count;
    if (library->accelerator)
        tenon_call_on_accelerator(&active, values);
    else
        tenon_activate(&active, tenon_enter_from_outside, values);
    return tenon_end_call(&call);
}

TENON_INTERNAL int64_t tenon_enter(const TenonExport *exports, int32_t index, const TenonWord *arguments) {
    const TenonExport *exported = &exports[index];
    const TenonFunction *function = &exported->library->variants[0].functions[exported->function];
    switch (exported->kind) {
    case TENON_EXPORT_CALL:
        return tenon_call(exported->library, exported->function, arguments,
                          arguments[tenon_passed_count(function)].pointer, NULL);
#if TENON_FFI
    case TENON_EXPORT_FFI_SEED: return tenon_seed_from_ffi(exported, arguments);
    case TENON_EXPORT_FFI: return tenon_call_from_ffi(exported, arguments);
#endif
    case TENON_EXPORT_WORKSPACE:
    case TENON_EXPORT_SHAPE: return tenon_measure(exported, arguments);
    case TENON_EXPORT_RELEASE: tenon_release_result(arguments[0].pointer); return 0;
    case TENON_EXPORT_DESTROY: tenon_destroy_context(arguments[0].pointer); return 0;
    case TENON_EXPORT_SEED: tenon_set_seed(exported->library->state, (uint64_t)arguments[0].integer); return 0;
    case TENON_EXPORT_ERROR: return tenon_word(tenon_last_error()).integer;
    default: return -1;
    }
}

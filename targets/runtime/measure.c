/* The sizes of a workspace and of results, from the values of the symbols alone. Host code computes them before its
 * first run, so a call that only measures goes that far, makes the run's checks of sizes, and stops. */
#include "targets/runtime/runtime.h"

enum { TENON_MEASURED = -1 /* The status that stops host code. It is no failure. */ };

static int32_t tenon_measure_shape(const TenonActivation *active, const TenonSpec *result, int64_t *shape) {
    if (!shape)
        return tenon_fail(active, TENON_BAD_ARGUMENT, "`shape` is a null pointer");
    for (int32_t i = 0; i < result->rank; i++)
        shape[i] = result->size_locals[i] ? active->locals[result->size_locals[i]].integer : result->sizes[i];
    TenonValue value = {.kind = result->kind, .dtype = result->dtype, .rank = result->rank, .sizes = shape};
    return tenon_match(active, TENON_BAD_ARGUMENT, result, &value);
}

TENON_INTERNAL int32_t tenon_measure_run(TenonActivation *active, int32_t end) {
    const TenonFunction *function = active->function;
    TenonMeasures *measures = active->call->measures;
    for (int32_t i = 0; i < end; i++) {
        const TenonStep *step = &function->steps[i];
        if (step->action == TENON_ACTION_CHECK && step->target & TENON_CHECK_MEASURED && tenon_run_step(active, i))
            return active->call->status;
    }
    const TenonExport *exported = measures->exported;
    if (exported->kind == TENON_EXPORT_WORKSPACE)
        measures->workspace = tenon_padded_workspace(tenon_operand(active->locals, &function->workspace));
    else
        tenon_measure_shape(active, tenon_result_spec(function, exported->result), measures->shape);
    return TENON_MEASURED;
}

static int32_t tenon_enter_symbols(TenonActivation *active, const void *arguments) {
    const TenonWord *symbols = arguments;
    for (int32_t i = 0; i < active->function->symbol_count; i++) {
        if (active->call->measures->exported->signature[i] == 'n' && symbols[i].integer < 0)
            return tenon_fail(active, TENON_BAD_ARGUMENT, "the size %d is negative", symbols[i].integer);
        active->locals[active->function->symbol_locals[i]] = symbols[i];
    }
    return TENON_OK;
}

TENON_INTERNAL int64_t tenon_measure(const TenonExport *exported, const TenonWord *arguments) {
    TenonContext plain = {0};
    TenonCall call;
    TenonActivation active;
    TenonMeasures measures = {exported, .workspace = -1};
    bool is_of_shape = exported->kind == TENON_EXPORT_SHAPE;
    if (!tenon_start_call(&call, &active, exported->library, exported->function, &plain)) {
        call.measures = &measures;
        measures.shape = is_of_shape ? arguments[active.function->symbol_count].pointer : NULL;
        tenon_activate(&active, tenon_enter_symbols, arguments);
    }
    int32_t status = tenon_end_call(&call);
    return is_of_shape ? status : measures.workspace;
}

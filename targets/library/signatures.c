/* What the header says of a library's functions, as JSON for other languages. docs/command.md describes it. */
#include "targets/library/exports.h"

#include <string.h>

typedef struct {
    Arena *arena;
    const char *layout;
    const ProgramSpec *next;
} LayoutCursor;

static json_t *describe_value(LayoutCursor *cursor) {
    static const char *const KINDS[] = {
        [TENON_KIND_TENSOR] = "tensor", [TENON_KIND_SHAPE] = "shape", [TENON_KIND_SCALAR] = "scalar"};
    char letter = *cursor->layout++;
    if (letter == '.') {
        const ProgramSpec *spec = cursor->next++;
        return json_pack("{s:o, s:s, s:b}", "name", json_text(cursor->arena, spec->name), "kind", KINDS[spec->kind],
                         "written", (spec->flags & TENON_SPEC_WRITTEN) != 0);
    }
    if (letter != '(')
        return json_null();
    json_t *fields = json_array();
    while (*cursor->layout != ')')
        json_array_append_new(fields, describe_value(cursor));
    cursor->layout++;
    return fields;
}

/* The name by which tvm-ffi finds the function, or null. */
static json_t *ffi_name(const Exports *exports, TenonExportKind kind, size_t function) {
    LIST_FOR_EACH (export, &exports->items)
        if (export->kind == kind && export->function == function)
            return json_text(exports->arena, export->name + strlen(FFI_PREFIX));
    return json_null();
}

static json_t *describe_function(const Exports *exports, size_t index) {
    const ProgramFunction *function = library_function(exports->library, index);
    LayoutCursor parameters = {exports->arena, function->parameter_layout, function->specs.items};
    bool returns = !function->is_kernel || function->results.count;
    LayoutCursor results = {exports->arena, returns ? function->result_layout : "-", function->results.items};
    return json_pack("{s:o, s:o, s:o, s:o}", "name", json_text(exports->arena, function->name), "ffi_name",
                     ffi_name(exports, TENON_EXPORT_FFI, index), "parameters", describe_value(&parameters), "results",
                     describe_value(&results));
}

json_t *library_signatures(Context *context, const Library *library) {
    Exports exports = exports_list(context, library);
    json_t *functions = json_array();
    LIST_FOR_EACH (export, &exports.items)
        if (export->kind == TENON_EXPORT_CALL)
            json_array_append_new(functions, describe_function(&exports, export->function));
    return json_owned(context->arena, json_pack("{s:o, s:o}", "functions", functions, "ffi_seed",
                                                ffi_name(&exports, TENON_EXPORT_FFI_SEED, 0)));
}

/* Chooses the exported functions, their parameters and all of their names. */
#include "targets/library/exports.h"

#include "core/support/identifier.h"

#include <string.h>

/* A name that is taken becomes x_, x__, x___, and then x_4, x_5 and so on. `names` counts each name's clashes. */
static const char *unused_name(Arena *arena, Map *names, const char *wanted) {
    enum { MOST_UNDERSCORES = 3 };
    const char *name = wanted;
    for (int *clashes = map_get_string(names, wanted); map_get_string(names, name);)
        name = ++*clashes <= MOST_UNDERSCORES ? text_format(arena, "%s%.*s", wanted, *clashes, "___")
                                              : text_format(arena, "%s_%d", wanted, *clashes);
    map_put_string(names, name, ARENA_NEW(arena, int, 1));
    return name;
}

const char *exports_claim(Exports *exports, const char *name) {
    /* A library may itself be called `tenon`. */
    if (identifier_is_reserved(name) && !text_starts_with(name, "tenon_") && !text_starts_with(name, "TENON_"))
        name = text_format(exports->arena, "%s_", name);
    return unused_name(exports->arena, &exports->names, name);
}

const ProgramSpec *library_spec(const ProgramFunction *function, size_t index) {
    if (index < function->parameter_count)
        return &function->specs.items[index];
    if (index - function->parameter_count < function->results.count)
        return &function->results.items[index - function->parameter_count];
    return &function->specs.items[index - function->results.count];
}

int64_t library_workspace_bytes(const Library *library, size_t function) {
    int64_t most = 0;
    for (size_t i = 0; i < library->variant_count; i++) {
        TenonOperand bytes = library->variants[i].program->functions.items[function]->workspace;
        if (bytes.offset)
            return -1;
        most = bytes.constant > most ? bytes.constant : most;
    }
    return tenon_padded_workspace(most);
}

/* An export under construction. */
typedef struct {
    Exports *exports;
    Export export;
    Map names;
} ExportDraft;

static ExportDraft draft(Exports *exports, TenonExportKind kind, size_t function, const char *type, const char *name) {
    return (ExportDraft){exports, {kind, function, .type = type, .name = name}, {.arena = exports->arena}};
}

static void add_parameter(ExportDraft *draft, const char *type, const char *name, char letter) {
    Arena *arena = draft->exports->arena;
    const char *stem = unused_name(arena, &draft->names, identifier_for_parameter(arena, name));
    bool may_be_macro = identifier_may_be_macro(stem) && !text_ends_with(stem, "_");
    name = may_be_macro ? unused_name(arena, &draft->names, stem) : stem;
    LIST_PUSH(arena, &draft->export.parameters, (ExportParameter){type, name, letter, stem});
}

static const char *finish(ExportDraft *draft) {
    LIST_PUSH(draft->exports->arena, &draft->exports->items, draft->export);
    return draft->export.name;
}

static void add_scalar(ExportDraft *draft, DataType dtype, const char *name) {
    if (dtype.code == TYPE_BOOL)
        add_parameter(draft, "bool ", name, 'b');
    else if (dtype_is_float(dtype))
        add_parameter(draft, "double ", name, 'f');
    else if (dtype.code == TYPE_HANDLE)
        add_parameter(draft, "void *", name, 'p');
    else
        add_parameter(draft, "int64_t ", name, 'i');
}

static void add_call(Exports *exports, size_t index, const char *name) {
    const ProgramFunction *function = library_function(exports->library, index);
    ExportDraft call = draft(exports, TENON_EXPORT_CALL, index, "int ", name);
    for (size_t i = 0; i < function->parameter_count; i++) {
        const ProgramSpec *parameter = &function->specs.items[i];
        if (parameter->kind == TENON_KIND_SCALAR)
            add_scalar(&call, parameter->dtype, parameter->name);
        else
            add_parameter(&call, "const TenonTensor *", parameter->name, 'p');
    }
    LIST_FOR_EACH (result, &function->results) {
        const char *scalar = dtype_is_float(result->dtype) ? "double *" : "int64_t *";
        add_parameter(&call, result->kind == TENON_KIND_SCALAR ? scalar : "TenonTensor *", result->name, 'p');
    }
    add_parameter(&call, "TenonContext *", "context", 'p');
    finish(&call);
}

static ExportDraft draft_measure(Exports *exports, TenonExportKind kind, size_t function, const char *type,
                                 const char *name) {
    ExportDraft measure = draft(exports, kind, function, type, exports_claim(exports, name));
    LIST_FOR_EACH (symbol, &library_function(exports->library, function)->symbols) {
        const char *own = symbol->variable->name ? symbol->variable->name : "size";
        const Node *low = symbol->variable->operands[VARIABLE_LOW];
        if (low)
            add_parameter(&measure, "int64_t ", own, low->value.integer < 0 ? 'i' : 'n');
        else
            add_scalar(&measure, symbol->variable->dtype, own);
    }
    return measure;
}

static bool has_symbolic_shape(const ProgramSpec *result) {
    bool is_symbolic = false;
    for (int i = 0; i < result->rank; i++) {
        if (!result->sizes[i])
            return false;
        is_symbolic |= result->sizes[i]->kind != NODE_INTEGER;
    }
    return is_symbolic && result->kind == TENON_KIND_TENSOR;
}

static void add_measures(Exports *exports, size_t index, const char *name) {
    const ProgramFunction *function = library_function(exports->library, index);
    if (function->symbols.count) {
        ExportDraft workspace = draft_measure(exports, TENON_EXPORT_WORKSPACE, index, "int64_t ",
                                              text_format(exports->arena, "%s_workspace_bytes", name));
        finish(&workspace);
    }
    LIST_FOR_EACH (result, &function->results) {
        if (!has_symbolic_shape(result))
            continue;
        ExportDraft shape = draft_measure(
            exports, TENON_EXPORT_SHAPE, index, "int ",
            text_format(exports->arena, "%s_%s_shape", name, identifier_for_parameter(exports->arena, result->name)));
        shape.export.result = (size_t)(result - function->results.items);
        add_parameter(&shape, "int64_t *", "shape", 'p');
        finish(&shape);
    }
}

/* Python looks a function up by its own name, so letters of other scripts stay. */
static void add_ffi(Exports *exports, TenonExportKind kind, size_t index, const char *own) {
    char *name = text_identifier(exports->arena, own);
    for (size_t i = 0; own[i]; i++)
        if (own[i] & 0x80)
            name[i] = own[i];
    const char *symbol = text_format(exports->arena, FFI_PREFIX "%s", name);
    ExportDraft ffi = draft(exports, kind, index, "int ", unused_name(exports->arena, &exports->names, symbol));
    /* Emitted C spells these types as TVM's does. */
    add_parameter(&ffi, "void* ", "handle", 'p');
    add_parameter(&ffi, "void* ", "arguments", 'p');
    add_parameter(&ffi, "int32_t ", "count", 'c');
    add_parameter(&ffi, "void* ", "result", 'p');
    finish(&ffi);
}

static const char *prefixed(Exports *exports, const char *name) {
    Arena *arena = exports->arena;
    return exports_claim(exports, text_format(arena, "%s_%s", exports->library->prefix, text_identifier(arena, name)));
}

/* A function that takes one pointer and returns nothing. */
static const char *add_service(Exports *exports, TenonExportKind kind, const char *name, const char *type,
                               const char *parameter) {
    ExportDraft service = draft(exports, kind, 0, "void ", prefixed(exports, name));
    add_parameter(&service, type, parameter, 'p');
    return finish(&service);
}

static void add_services(Exports *exports) {
    ExportDraft error = draft(exports, TENON_EXPORT_ERROR, 0, "const char *", prefixed(exports, "error"));
    finish(&error);
    exports->release = add_service(exports, TENON_EXPORT_RELEASE, "release", "TenonTensor *", "result");
    add_service(exports, TENON_EXPORT_DESTROY, "destroy_context", "TenonContext *", "context");
    if (!exports->library->variants[0].program->draws)
        return;
    ExportDraft seed = draft(exports, TENON_EXPORT_SEED, 0, "void ", prefixed(exports, "seed"));
    add_parameter(&seed, "uint64_t ", "seed", 'i');
    finish(&seed);
}

/* Sizes are measured on whichever variant runs, so all must ask for the same symbols. */
static void check_variants(Context *context, const Library *library, size_t index) {
    const ProgramFunction *first = library_function(library, index);
    for (size_t i = 1; i < library->variant_count; i++) {
        const ProgramFunction *other = library->variants[i].program->functions.items[index];
        bool agrees = other->symbols.count == first->symbols.count;
        for (size_t j = 0; agrees && j < first->symbols.count; j++)
            agrees = other->symbols.items[j].local == first->symbols.items[j].local;
        if (!agrees)
            diagnostics_fail(context->diagnostics, first->location,
                             "to build `%s` for several CPUs, name the sizes of its parameters", first->name);
    }
}

Exports exports_list(Context *context, const Library *library) {
    Exports exports = {library, context->arena, .names.arena = context->arena};
    const Program *program = library->variants[0].program;
    unused_name(exports.arena, &exports.names, "tenon_tensor");
    unused_name(exports.arena, &exports.names, TENON_MANIFEST_SYMBOL);
    LIST_FOR_EACH (external, &program->externals)
        unused_name(exports.arena, &exports.names, external->symbol);

    /* The script's functions have the first choice of names. */
    Strings names = {0};
    for (size_t i = 0; i < program->functions.count && program->functions.items[i]->is_public; i++)
        LIST_PUSH(exports.arena, &names, prefixed(&exports, program->functions.items[i]->name));
    add_services(&exports);
    for (size_t i = 0; i < names.count; i++) {
        check_variants(context, library, i);
        add_call(&exports, i, names.items[i]);
        add_measures(&exports, i, names.items[i]);
    }
    bool has_ffi = library->shared && platform_has_ffi(library_platform(library));
    for (size_t i = 0; has_ffi && i < names.count; i++)
        add_ffi(&exports, TENON_EXPORT_FFI, i, library_function(library, i)->name);
    if (has_ffi && program->draws)
        add_ffi(&exports, TENON_EXPORT_FFI_SEED, 0, "seed");
    exports.table_symbol = prefixed(&exports, "tenon_exports");
    return exports;
}

const char *export_signature(Arena *arena, const Export *export) {
    char *signature = ARENA_NEW(arena, char, export->parameters.count + 1);
    for (size_t i = 0; i < export->parameters.count; i++)
        signature[i] = export->parameters.items[i].letter;
    return signature;
}

char export_result_letter(const Export *export) {
    if (text_ends_with(export->type, "*"))
        return 'p';
    return !strcmp(export->type, "void ") ? 'v' : !strcmp(export->type, "int ") ? 'c' : 'i';
}

void export_write_prototype(Text *text, const Export *export) {
    enum { LINE_LENGTH = 116 };
    size_t line_start = text->size;
    text_print(text, "%s%s(%s", export->type, export->name, export->parameters.count ? "" : "void");
    LIST_FOR_EACH (parameter, &export->parameters) {
        bool is_first = parameter == export->parameters.items;
        bool wraps = text->size - line_start + strlen(parameter->type) + strlen(parameter->name) > LINE_LENGTH;
        line_start = wraps && !is_first ? text->size + 2 : line_start;
        text_print(text, "%s%s%s", is_first ? "" : wraps ? ",\n    " : ", ", parameter->type, parameter->name);
    }
    text_append(text, ")");
}

/* The runtime, the manifest and the entry points as parts of one C file. */
#include "targets/library/embedded.h"
#include "targets/library/tables.h"

#include <string.h>

Bytes library_prelude(void) {
    return EMBEDDED_BYTES(RUNTIME_PRELUDE);
}

static void write_words(Text *text, const Export *export) {
    if (!export->parameters.count)
        return;
    text_append(text, "    const TenonWord tenon_words[] = {\n");
    LIST_FOR_EACH (parameter, &export->parameters) {
        char letter = parameter->letter;
        const char *field = letter == 'p'   ? "pointer = (void *)(uintptr_t)"
                            : letter == 'f' ? "real = "
                                            : "integer = (int64_t)";
        text_print(text, "        {.%s%s},\n", field, parameter->name);
    }
    text_append(text, "    };\n");
}

/* The runtime includes system headers, in which a name from the script may be anything. */
static Export with_numbered_parameters(Arena *arena, Export export) {
    export.parameters.items =
        arena_copy(arena, export.parameters.items, export.parameters.count * sizeof(ExportParameter));
    for (size_t i = 0; i < export.parameters.count; i++)
        export.parameters.items[i].name = text_format(arena, "tenon_%zu", i);
    return export;
}

static void check_name(Context *context, const char *name) {
    if (text_starts_with(name, "tenon_") && strstr(RUNTIME_PRELUDE, text_format(context->arena, " %s(", name)))
        diagnostics_fail(context->diagnostics, NO_LOCATION,
                         "the runtime in emitted C has a function called `%s` too; choose another --prefix", name);
}

/* Several such files may be linked together, and each may have a `main`: so the FFI's symbols are weak. */
static void write_entry(Text *text, const Export *export, const char *table, size_t index) {
    text_append(text, export_is_for_ffi(export) ? "\n#if TENON_FFI\n__attribute__((weak)) " : "\n");
    export_write_prototype(text, export);
    text_append(text, ";\n");
    export_write_prototype(text, export);
    text_append(text, " {\n");
    write_words(text, export);
    char letter = export_result_letter(export);
    const char *use = letter == 'v'   ? ""
                      : letter == 'p' ? text_format(text->arena, "return (%s)(uintptr_t)", export->type)
                      : letter == 'c' ? "return (int)"
                                      : "return ";
    text_print(text, "    %stenon_enter(%s, %zu, %s);\n}\n%s", use, table, index,
               export->parameters.count ? "tenon_words" : "NULL", export_is_for_ffi(export) ? "#endif\n" : "");
}

Bytes library_source(Context *context, const Library *library) {
    Tables tables = tables_start(context->arena, 0);
    Text *text = &tables.source;
    Exports exports = exports_list(context, library);
    text_append(text, "\n/* The manifest */\n\nstatic const TenonRuntime tenon_runtime = TENON_RUNTIME_FUNCTIONS;\n");
    Manifest manifest = manifest_write(context, &tables, &exports, "tenon_runtime");
    text_append(text, "\n/* The entry points */\n");
    for (size_t i = 0; i < exports.items.count; i++) {
        Export export = with_numbered_parameters(context->arena, exports.items.items[i]);
        check_name(context, export.name);
        write_entry(text, &export, manifest.exports.name, i);
    }
    if (library->shared)
        text_print(text,
                   "\n#if TENON_FFI\nextern const TenonLibrary %s __attribute__((weak, alias(\"%s\")));\n#endif\n",
                   TENON_MANIFEST_SYMBOL, manifest.library.name);
    return text_bytes(text);
}

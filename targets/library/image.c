/* The manifest as the data of an object file, and the runtime that it is linked with. */
#include "targets/library/embedded.h"
#include "targets/library/tables.h"

Image library_image(Context *context, const Library *library) {
    Exports exports = exports_list(context, library);
    Tables tables = tables_start(context->arena, platform_pointer_bytes(library_platform(library)));
    Manifest manifest = manifest_write(context, &tables, &exports, library_runtime_symbol());
    ImageSymbol defined[] = {
        {exports.table_symbol, SYMBOL_HIDDEN, manifest.exports.offset, manifest.exports.size},
        {TENON_MANIFEST_SYMBOL, SYMBOL_EXPORTED, manifest.library.offset, manifest.library.size},
    };
    return tables_image(&tables, defined, library->shared ? COUNT_OF(defined) : 1);
}

Bytes library_runtime_object(void) {
    return EMBEDDED_BYTES(RUNTIME_OBJECT);
}

Bytes library_runtime_source(void) {
    return EMBEDDED_BYTES(RUNTIME_SOURCE);
}

const char *library_runtime_symbol(void) {
    return RUNTIME_SYMBOL;
}

const char *library_runtime_options(Arena *arena, Platform platform) {
    return text_format(arena, "%s %s", RUNTIME_OPTIONS, platform_c_options(platform));
}

Bytes library_guest_source(void) {
    return EMBEDDED_BYTES(RUNTIME_GUEST);
}

/* NAME.h: all that a caller needs to read. */
#include "core/ir/print.h"
#include "targets/library/embedded.h"
#include "targets/library/exports.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

typedef struct {
    Context *context;
    Exports exports;
    Text text;
} HeaderWriter;

/* The text without anything that could end a comment, continue its line or be a trigraph. */
static const char *comment_text(Arena *arena, const char *text) {
    char *safe = text_printable(arena, text);
    for (char *at = safe; *at; at++)
        if (strchr("\\?", *at) || text_starts_with(at, "/*") || text_starts_with(at, "*/"))
            *at = '_';
    return safe;
}

static const char *macro_name(HeaderWriter *header, const char *stem, const char *suffix) {
    char *name = text_format(header->context->arena, "%s_%s", stem, suffix);
    for (char *at = name; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return exports_claim(&header->exports, name);
}

static void write_opening(HeaderWriter *header) {
    const Exports *exports = &header->exports;
    const char *prefix = exports->library->prefix;
    text_print(&header->text,
               "/* The functions of the library `%s`. Tenon writes this file.\n"
               " *\n"
               " * Each returns TENON_OK or another status, and may be called from many threads at once. It takes its\n"
               " * arguments, which it does not keep, then a place for each result, then a context or NULL.\n"
               " *\n"
               " * A result that is all zeros is allocated by the library, and the caller frees it with %s().\n"
               " * One that describes memory already is filled in, and stays the caller's. After a failure there is\n"
               " * nothing to free. A shape is a vector of int64 in the CPU's memory. */\n"
               "#ifndef TENON_LIBRARY_%s_H\n#define TENON_LIBRARY_%s_H\n\n%s\n"
               "#ifdef __cplusplus\nextern \"C\" {\n#endif\n",
               prefix, exports->release, prefix, prefix, RUNTIME_TYPES);
}

static void write_declaration(HeaderWriter *header, const char *comment, const Export *export) {
    if (comment)
        text_print(&header->text, "\n/* %s */\n", comment);
    export_write_prototype(&header->text, export);
    text_append(&header->text, ";\n");
}

static const char *describe_type(HeaderWriter *header, const ProgramSpec *spec) {
    Text text = {.arena = header->context->arena};
    text_append(&text, spec->kind == TENON_KIND_SHAPE ? "shape"
                       : dtype_is_void(spec->dtype)   ? "any dtype"
                                                      : dtype_name(spec->dtype).text);
    if (spec->kind == TENON_KIND_SCALAR || spec->rank == TENON_ANY)
        return text_format(text.arena, "%s%s", text_string(&text), spec->rank ? ", any rank" : "");
    text_append(&text, " [");
    for (int i = 0; i < spec->rank; i++) {
        const char *size = spec->sizes[i] ? node_text(header->context, spec->sizes[i]) : "any";
        text_print(&text, "%s%s", i ? ", " : "", comment_text(text.arena, size));
    }
    text_append(&text, "]");
    return text_string(&text);
}

static void describe_value(HeaderWriter *header, const Export *call, const ProgramSpec *spec, const char *name) {
    Text *text = &header->text;
    const char *argument = call->parameters.items[spec->argument].name;
    text_print(text, "\n *   %s", name);
    if (!text_starts_with(name, spec->name))
        text_print(text, " (%s)", comment_text(text->arena, spec->name));
    text_print(text, ": %s", describe_type(header, spec));
    if (spec->flags & TENON_SPEC_WRITTEN)
        text_append(text, "; is written");
    if (spec->flags & TENON_SPEC_VIEW)
        text_print(text, "; unless it is supplied, points into the memory of %s", argument);
    if (spec->flags & TENON_SPEC_REUSES)
        text_print(text, "; may be supplied in the memory of %s", argument);
    if (spec->flags & TENON_SPEC_REUSES && spec->flags & TENON_SPEC_STRIDED)
        text_append(text, ", which it extends, with the same strides");
}

/* That a size is not negative goes without saying. */
static void describe_bounds(HeaderWriter *header, Node *size) {
    const Node *low = size->operands[VARIABLE_LOW], *end = size->operands[VARIABLE_END];
    const char *name = comment_text(header->context->arena, node_text(header->context, size));
    if (low && end)
        text_print(&header->text, "\n * %s is from %" PRId64 " to %" PRId64 ".", name, low->value.integer,
                   end->value.integer - 1);
    else if (end)
        text_print(&header->text, "\n * %s is at most %" PRId64 ".", name, end->value.integer - 1);
    else if (low && low->value.integer)
        text_print(&header->text, "\n * %s is at least %" PRId64 ".", name, low->value.integer);
}

static void describe_call(HeaderWriter *header, const Export *call) {
    const ProgramFunction *function = library_function(header->exports.library, call->function);
    Arena *arena = header->context->arena;
    text_print(&header->text, "\n/* %s", comment_text(arena, function->name));
    for (size_t i = 0; i + 1 < call->parameters.count; i++)
        describe_value(header, call, library_spec(function, i), call->parameters.items[i].name);
    LIST_FOR_EACH (symbol, &function->symbols)
        describe_bounds(header, symbol->variable);
    if (function->allocates)
        text_append(&header->text,
                    "\n * It allocates even when given a workspace: not all of its sizes are known on entry.");
    text_append(&header->text, " */\n");
}

static const char *type_code_name(DataType dtype) {
    static const char *const NAMES[] = {[TYPE_INT] = "TENON_INT",
                                        [TYPE_UINT] = "TENON_UINT",
                                        [TYPE_FLOAT] = "TENON_FLOAT",
                                        [TYPE_BFLOAT] = "TENON_BFLOAT",
                                        [TYPE_BOOL] = "TENON_BOOL"};
    return dtype.lanes == 1 && dtype.code < COUNT_OF(NAMES) ? NAMES[dtype.code] : NULL;
}

/* The number of elements of a tensor of a static type; -1 for any other value, or if there are too many to count. */
static int64_t static_count(const ProgramSpec *spec) {
    int64_t count = 1;
    if (spec->kind != TENON_KIND_TENSOR || spec->rank == TENON_ANY || !type_code_name(spec->dtype))
        return -1;
    for (int i = 0; i < spec->rank; i++)
        if (!node_is(spec->sizes[i], NODE_INTEGER) ||
            __builtin_mul_overflow(count, spec->sizes[i]->value.integer, &count))
            return -1;
    return count;
}

static void write_shape(Text *text, const char *name, const ProgramSpec *spec) {
    text_print(text, "static const int64_t %s[%d] = {", name, spec->rank);
    for (int i = 0; i < spec->rank; i++)
        text_print(text, "%s%" PRId64, i ? ", " : "", spec->sizes[i]->value.integer);
    text_append(text, "};\n");
}

static void write_describer(HeaderWriter *header, const char *name, const ProgramSpec *spec, const char *shape) {
    Text *text = &header->text;
    const char *tensor = text_format(text->arena, "tenon_tensor(data, %s, %d, %d, %s)", type_code_name(spec->dtype),
                                     spec->dtype.bits, spec->rank, shape);
    bool is_on_gpu = header->exports.library->variants[0].target->kind == TARGET_CUDA;
    text_print(text, "static inline TenonTensor %s(const void *data) {\n", name);
    if (is_on_gpu)
        text_print(text, "    TenonTensor tensor = %s;\n    tensor.device.device_type = TENON_CUDA;\n", tensor);
    text_print(text, "    return %s;\n}\n", is_on_gpu ? "tensor" : tensor);
}

/* For a tensor of a static type: its number of elements, its shape, and a function that describes such data. */
static void write_constants(HeaderWriter *header, const char *stem, const ProgramSpec *spec) {
    Text *text = &header->text;
    int64_t count = static_count(spec);
    if (count < 0)
        return;
    text_print(text, "\n#define %s %" PRId64 "\n", macro_name(header, stem, "count"), count);
    const char *shape = "NULL";
    if (spec->rank) {
        shape = exports_claim(&header->exports, text_format(text->arena, "%s_shape", stem));
        write_shape(text, shape, spec);
    }
    write_describer(header, exports_claim(&header->exports, stem), spec, shape);
}

static void write_call(HeaderWriter *header, const Export *call) {
    const Library *library = header->exports.library;
    const ProgramFunction *function = library_function(library, call->function);
    describe_call(header, call);
    write_declaration(header, NULL, call);
    /* With symbols it is a function, even where it happens not to depend on them. */
    if (!function->symbols.count)
        text_print(&header->text, "#define %s %" PRId64 "\n", macro_name(header, call->name, "workspace_bytes"),
                   library_workspace_bytes(library, call->function));
    for (size_t i = 0; i + 1 < call->parameters.count; i++)
        write_constants(header,
                        text_format(header->context->arena, "%s_%s", call->name, call->parameters.items[i].stem),
                        library_spec(function, i));
}

static void write_external(HeaderWriter *header, const ProgramExternal *external) {
    static const char LETTERS[] = "tifsTNIF";
    static const char *const TYPES[] = {"const TenonTensor *", "int64_t ",      "double ",   "const char *",
                                        "TenonTensor *",       "TenonTensor *", "int64_t *", "double *"};
    Arena *arena = header->context->arena;
    Export export = {.type = "int ", .name = external->symbol};
    for (const char *letter = external->signature; *letter; letter++) {
        const char *role = *letter == 'N' ? "described" : isupper((unsigned char)*letter) ? "output" : "argument";
        LIST_PUSH(arena, &export.parameters,
                  (ExportParameter){.type = TYPES[strchr(LETTERS, *letter) - LETTERS],
                                    .name = text_format(arena, "%s_%zu", role, export.parameters.count)});
    }
    const char *more =
        strchr(external->signature, 'N')
            ? "\n * It points each `described` at memory of its own, which is copied as soon as it returns."
            : "";
    write_declaration(
        header,
        text_format(arena, "The script calls \"%s\", so the program must define this. It returns 0 for success.%s",
                    comment_text(arena, external->name), more),
        &export);
}

Bytes library_header(Context *context, const Library *library) {
    static const char *const COMMENTS[] = {
        [TENON_EXPORT_ERROR] = "Why the calling thread's last failed call failed. The text lasts until its next does.",
        [TENON_EXPORT_RELEASE] = "Frees a result that the library allocated, and sets it to zeros.",
        [TENON_EXPORT_DESTROY] = "Joins the threads that the context has started, if any.",
        [TENON_EXPORT_SEED] = "Starts the library's random numbers again, from this seed. At first the seed is 0.",
        [TENON_EXPORT_WORKSPACE] = "The workspace for these sizes; -1 if they are out of range.",
        [TENON_EXPORT_SHAPE] = "The result's shape for these sizes.",
    };
    HeaderWriter header = {context, exports_list(context, library), {.arena = context->arena}};
    write_opening(&header);
    LIST_FOR_EACH (export, &header.exports.items) {
        if (export->kind == TENON_EXPORT_CALL)
            write_call(&header, export);
        else if (!export_is_for_ffi(export))
            write_declaration(&header, COMMENTS[export->kind], export);
    }
    LIST_FOR_EACH (external, &library->variants[0].program->externals)
        write_external(&header, external);
    text_append(&header.text, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return text_bytes(&header.text);
}

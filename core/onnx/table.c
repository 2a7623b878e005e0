/* Finds what a node's operator means. */
#include "core/onnx/families.h"
#include "core/onnx/reader.h"

#include <string.h>

const OnnxFamily ONNX_TABLE[] = {
#define X(array, heading) {array, heading},
    ONNX_FAMILIES(X)
#undef X
        {0},
};

/* The rows of one name are a chain, from the latest opset to the earliest. */
typedef struct Version {
    const OnnxOperator *row;
    OnnxSignature *signature; /* Parsed when first needed. */
    struct Version *earlier;
} Version;

static void add_row(OnnxTable *table, const OnnxOperator *row) {
    Version *latest = map_get_string(&table->latest_rows, row->name), **place = &latest;
    while (*place && (*place)->row->since > row->since)
        place = &(*place)->earlier;
    *place = arena_copy(table->arena, &(Version){row, .earlier = *place}, sizeof(Version));
    map_put_string(&table->latest_rows, row->name, latest);
}

static const char *full_name(Arena *arena, const char *domain, const char *name, const char *overload) {
    if (!*domain && !*overload)
        return name;
    return text_format(arena, "%s%s%s%s%s", domain, *domain ? "." : "", name, *overload ? ":" : "", overload);
}

const char *onnx_operator_name(Arena *arena, const OnnxNode *node) {
    return full_name(arena, node->domain, node->type, node->overload);
}

OnnxTable *onnx_table_create(Arena *arena, const OnnxModel *model) {
    OnnxTable *table = ARENA_NEW(arena, OnnxTable, 1);
    table->arena = table->latest_rows.arena = table->functions.arena = arena;
    for (const OnnxFamily *family = ONNX_TABLE; family->rows; family++)
        for (const OnnxOperator *row = family->rows; row->name; row++)
            add_row(table, row);
    LIST_FOR_EACH (each, &model->functions) {
        OnnxFunction *function = *each;
        map_put_string(&table->functions, full_name(arena, function->domain, function->name, function->overload),
                       function);
    }
    return table;
}

static OnnxSignature *parse_signature(Arena *arena, const char *text) {
    OnnxSignature *signature = ARENA_NEW(arena, OnnxSignature, 1);
    Strings *names = &signature->inputs;
    while (*text) {
        size_t length = strcspn(text, "?.,; ");
        if (length)
            LIST_PUSH(arena, names, arena_copy(arena, text, length));
        else if (*text == '?')
            signature->optional |= (uint64_t)1 << (names->count - 1);
        signature->repeats |= *text == '.';
        names = *text == ';' ? &signature->attributes : names;
        text += length ? length : 1;
    }
    return signature;
}

static int64_t version_of(const OnnxOpsets *opsets, const char *domain) {
    const int64_t *version = map_get_string(opsets, domain);
    return version && *version > 0 ? *version : 0;
}

OnnxMeaning onnx_table_find(OnnxTable *table, const OnnxOpsets *opsets, const OnnxNode *node) {
    const char *name = onnx_operator_name(table->arena, node);
    OnnxMeaning meaning = {.function = map_get_string(&table->functions, name),
                           .opset = version_of(opsets, node->domain)};
    /* ONNX Runtime does not ask that its own domain be imported. */
    if (!meaning.opset && *node->domain)
        meaning.opset = 1;
    Version *version =
        meaning.function || meaning.opset > NEWEST_OPSET ? NULL : map_get_string(&table->latest_rows, name);
    while (version && version->row->since > meaning.opset)
        version = version->earlier;
    if (!version)
        return meaning;
    if (!version->signature)
        version->signature = parse_signature(table->arena, version->row->signature);
    return (OnnxMeaning){version->row, version->signature, .opset = meaning.opset};
}

/* Missing operators */

typedef struct {
    Context *context;
    Diagnostics *diagnostics;
    const OnnxRequest *request;
    OnnxTable *table;
    Map reported, seen_functions;
    LIST(const OnnxFunction *) functions; /* Those that are called. */
    const char *unknown;                  /* The first operator that has no row at all. */
} OperatorSearch;

static void report_missing(OperatorSearch *search, const OnnxNode *node, int64_t opset) {
    const char *name = onnx_operator_name(search->table->arena, node);
    bool is_known = map_get_string(&search->table->latest_rows, name);
    const char *key = is_known && (opset > NEWEST_OPSET || !opset) ? "" : name;
    if (map_get_string(&search->reported, key))
        return;
    map_put_string(&search->reported, key, search);
    search->unknown = search->unknown || is_known ? search->unknown : name;
    if (!is_known)
        diagnostics_error(search->diagnostics, node->location, "the operator %s is not supported", name);
    else if (!opset)
        diagnostics_error(search->diagnostics, node->location, "the file imports no opset of ONNX's own operators");
    else if (opset > NEWEST_OPSET)
        diagnostics_error(search->diagnostics, node->location, "opset %lld is newer than Tenon; export with %d or less",
                          (long long)opset, NEWEST_OPSET);
    else
        diagnostics_error(search->diagnostics, node->location,
                          "the operator %s is not supported in opset %lld; export with a newer one", name,
                          (long long)opset);
}

static void search_graph(OperatorSearch *search, const OnnxOpsets *opsets, const OnnxGraph *graph) {
    LIST_FOR_EACH (node, &graph->nodes) {
        if (onnx_replacement(search->context, search->request, *node))
            continue;
        OnnxMeaning meaning = onnx_table_find(search->table, opsets, *node);
        if (!meaning.row && !meaning.function)
            report_missing(search, *node, meaning.opset);
        if (meaning.function && !map_get(&search->seen_functions, meaning.function)) {
            map_put(&search->seen_functions, meaning.function, search);
            LIST_PUSH(search->table->arena, &search->functions, meaning.function);
        }
        LIST_FOR_EACH (attribute, &(*node)->attributes)
            if (attribute->graph)
                search_graph(search, opsets, attribute->graph);
    }
}

void onnx_require_operators(Context *context, const OnnxRequest *request, OnnxTable *table, const OnnxModel *model) {
    Diagnostics *diagnostics = context->diagnostics;
    OperatorSearch search = {
        context, diagnostics, request, table, {.arena = table->arena}, .seen_functions.arena = table->arena};
    search_graph(&search, &model->opsets, &model->graph);
    for (size_t i = 0; i < search.functions.count; i++)
        search_graph(&search, &search.functions.items[i]->opsets, &search.functions.items[i]->graph);
    if (search.unknown)
        diagnostics_note(diagnostics, NO_LOCATION, "to supply one yourself, pass --replace %s=FILE:NAME",
                         search.unknown);
    if (search.reported.count)
        diagnostics_stop(diagnostics);
}

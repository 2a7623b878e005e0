#include "driver/compile/params.h"

#include "core/arithmetic/evaluate.h"
#include "core/ir/make.h"
#include "core/ir/tensor.h"
#include "core/passes/passes.h"
#include "core/plan/learned.h"
#include "core/support/format.h"
#include "core/support/json.h"
#include "driver/toolchain.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* One for each tensor, in the file's order. It has no padding. */
typedef struct {
    Hash label; /* Of its name and type. */
    Hash values;
    DataType exact_in;
    uint32_t looks_learned;
} Finding;

static Bytes survey(Diagnostics *diagnostics, Params *params, const ParamFile *file) {
    Arena *arena = diagnostics->arena;
    NamedArrays arrays = safetensors_parse(diagnostics, file->path, file->contents);
    Text findings = {.arena = arena};
    LIST_FOR_EACH (named, &arrays) {
        const Array *array = &named->array;
        Finding finding = {hash_combine(hash_string(named->name), hash_string(array_type_text(arena, array))),
                           hash_bytes(array->bytes.data, array->bytes.size),
                           narrowest_exact_dtype(array->dtype, array->bytes),
                           looks_learned(array->dtype, array->bytes, array->rank ? (size_t)array->shape[0] : 0)};
        text_write(&findings, &finding, sizeof finding);
        file_release(array->bytes);
        params->bytes_hashed += array->bytes.size;
    }
    return text_bytes(&findings);
}

static bool is_unchanged(const char *path, FileStamp before) {
    return before.is_settled && hash_equal(file_stamp(path).hash, before.hash);
}

/* A survey is remembered only if no change to the file could have left its stamp as it was. */
static void add_file(Diagnostics *diagnostics, Params *params, const char *path, Store *store) {
    if (file_exists(path_join(diagnostics->arena, path, ".")))
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "%s is a folder; pass the .safetensors files in it, or their .index.json", path);
    FileStamp before = file_stamp(path);
    ParamFile file = {path, store ? path_absolute(diagnostics, path) : path, .contents = file_map(diagnostics, path)};
    Hash question = hash_combine(tenon_identity(), before.hash);
    if (store && is_unchanged(path, before))
        file.survey = store_recall(store, question);
    if (!file.survey.data) {
        file.survey = survey(diagnostics, params, &file);
        if (store && is_unchanged(path, before))
            store_remember(store, question, file.survey.data, file.survey.size);
    }
    params->hash = hash_combine(params->hash, hash_bytes(file.survey.data, file.survey.size));
    LIST_PUSH(diagnostics->arena, &params->files, file);
}

/* The object that maps each weight's name to its file. */
static json_t *read_index(Diagnostics *diagnostics, const char *path) {
    Bytes text = file_read(diagnostics, path);
    size_t mark = text_starts_with(text.data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    json_error_t error;
    json_t *index = json_parse(diagnostics->arena, (Bytes){text.data + mark, text.size - mark}, &error);
    if (!index && format_describe(text))
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot read %s as an index of weights: it is %s", path,
                         format_describe(text));
    if (!index)
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot read %s as an index of weights: line %d is not JSON: %s",
                         path, error.line, error.text);
    json_t *places = json_object_get(index, "weight_map");
    if (!json_is_object(places))
        diagnostics_fail(diagnostics, NO_LOCATION, "%s has no \"weight_map\"; pass .safetensors files, or their index",
                         path);
    return places;
}

static void add_index(Diagnostics *diagnostics, Params *params, const char *path, Store *store) {
    Arena *arena = diagnostics->arena;
    json_t *places = read_index(diagnostics, path), *place;
    Map seen = {.arena = arena};
    const char *name;
    json_object_foreach (places, name, place) {
        const char *file = json_field(places, name);
        if (!*file)
            diagnostics_fail(diagnostics, NO_LOCATION, "%s names no file for the weight '%s'", path, name);
        if (!map_get_string(&seen, file))
            add_file(diagnostics, params, path_join(arena, path_folder(arena, path), file), store);
        map_put_string(&seen, file, place);
    }
}

Params params_open(Diagnostics *diagnostics, const Strings *paths, Store *store) {
    Params params = {0};
    LIST_FOR_EACH (path, paths)
        (text_ends_with(*path, ".json") ? add_index : add_file)(diagnostics, &params, *path, store);
    return params;
}

static Node *constant_for(Context *context, const ParamFile *file, const NamedArray *named, const Finding *finding) {
    const Array *array = &named->array;
    Node *sizes[MAXIMUM_RANK];
    for (int i = 0; i < array->rank; i++)
        sizes[i] = make_index(context, array->shape[i]);
    Node *type = make_tensor_type(context, array->dtype, make_shape(context, sizes, (size_t)array->rank));
    TensorData *tensor = ARENA_NEW(context->arena, TensorData, 1);
    *tensor = (TensorData){.bytes = array->bytes,
                           .hash = finding->values,
                           .exact_in = finding->exact_in,
                           .looks_learned = finding->looks_learned,
                           .path = file->step_path,
                           .offset = (uint64_t)(array->bytes.data - file->contents.data),
                           .name = named->name};
    return node_create(context, NODE_CONSTANT, DTYPE_VOID, (NodeValue){.tensor = tensor}, NODES(type));
}

typedef struct {
    Context *context;
    LIST(Weight) weights;
    Map origins; /* By the weight's name. */
} Gatherer;

typedef struct {
    const ParamFile *file;
    const Finding *finding;
} Origin;

/* Several files may hold a weight, if they agree. */
static void gather_weight(Gatherer *gatherer, const NamedArray *named, Origin origin) {
    Context *context = gatherer->context;
    const Origin *first = map_get_string(&gatherer->origins, named->name);
    if (!first) {
        map_put_string(&gatherer->origins, named->name, arena_copy(context->arena, &origin, sizeof origin));
        LIST_PUSH(context->arena, &gatherer->weights,
                  (Weight){named->name, constant_for(context, origin.file, named, origin.finding)});
    } else if (!hash_equal(first->finding->label, origin.finding->label) ||
               !hash_equal(first->finding->values, origin.finding->values)) {
        diagnostics_fail(context->diagnostics, NO_LOCATION, "%s and %s give different weights the name '%s'",
                         first->file->path, origin.file->path, named->name);
    }
}

Node *params_bind(Context *context, const Params *params, Node *module) {
    Gatherer gatherer = {context, .origins.arena = context->arena};
    LIST_FOR_EACH (file, &params->files) {
        NamedArrays arrays = safetensors_parse(context->diagnostics, file->path, file->contents);
        const Finding *findings = (const Finding *)file->survey.data;
        if (arrays.count * sizeof *findings != file->survey.size)
            diagnostics_fail(context->diagnostics, NO_LOCATION, "%s changed during the build; build again", file->path);
        for (size_t i = 0; i < arrays.count; i++)
            gather_weight(&gatherer, &arrays.items[i], (Origin){file, &findings[i]});
    }
    return params->files.count ? bind_weights(context, module, LIST_ITEMS(&gatherer.weights)) : module;
}

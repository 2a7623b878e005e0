#include "driver/compile/params.h"

#include "core/arithmetic/evaluate.h"
#include "core/ir/make.h"
#include "core/ir/tensor.h"
#include "core/passes/passes.h"
#include "core/plan/evenness.h"
#include "core/support/json.h"
#include "driver/toolchain.h"

#include <string.h>

/* One for each tensor, in the file's order. It has no padding. */
typedef struct {
    Hash label; /* Of its name and type. */
    Hash values;
    DataType exact_in;
    float even_size;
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
                           measure_even_size(array->dtype, array->bytes, array->rank ? (size_t)array->shape[0] : 0)};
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
    FileStamp before = file_stamp(path);
    ParamFile file = {store ? path_absolute(diagnostics, path) : path, .contents = file_map(diagnostics, path)};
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

static void add_index(Diagnostics *diagnostics, Params *params, const char *path, Store *store) {
    Arena *arena = diagnostics->arena;
    json_t *places = json_object_get(json_parse(arena, file_read(diagnostics, path), NULL), "weight_map"), *place;
    if (!json_is_object(places))
        diagnostics_fail(diagnostics, NO_LOCATION, "%s has no \"weight_map\"; pass .safetensors files, or their index",
                         path);
    Map seen = {.arena = arena};
    const char *name;
    json_object_foreach (places, name, place) {
        const char *file = json_field(places, name);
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
    *tensor = (TensorData){array->bytes,       finding->values, finding->exact_in,
                           finding->even_size, file->path,      (uint64_t)(array->bytes.data - file->contents.data),
                           named->name};
    return node_create(context, NODE_CONSTANT, DTYPE_VOID, (NodeValue){.tensor = tensor}, NODES(type));
}

Node *params_bind(Context *context, const Params *params, Node *module) {
    LIST(Weight) weights = {0};
    Map owners = {.arena = context->arena};
    LIST_FOR_EACH (file, &params->files) {
        NamedArrays arrays = safetensors_parse(context->diagnostics, file->path, file->contents);
        const Finding *finding = (const Finding *)file->survey.data;
        if (arrays.count * sizeof *finding != file->survey.size)
            diagnostics_fail(context->diagnostics, NO_LOCATION, "%s changed during the build; build again", file->path);
        LIST_FOR_EACH (named, &arrays) {
            const ParamFile *owner = map_get_string(&owners, named->name);
            const Finding *earlier = owner ? map_get_bytes(&owners, &finding->label, sizeof finding->label) : NULL;
            if (owner && !(earlier && hash_equal(earlier->values, finding->values)))
                diagnostics_fail(context->diagnostics, NO_LOCATION, "%s and %s give different weights the name '%s'",
                                 owner->path, file->path, named->name);
            if (!owner)
                LIST_PUSH(context->arena, &weights, (Weight){named->name, constant_for(context, file, named, finding)});
            map_put_string(&owners, named->name, file);
            map_put_bytes(&owners, &finding->label, sizeof finding->label, (void *)finding);
            finding++;
        }
    }
    return params->files.count ? bind_weights(context, module, LIST_ITEMS(&weights)) : module;
}

#include "driver/compile/params.h"

#include "core/passes/passes.h"
#include "core/script/read.h"
#include "core/support/format.h"
#include "core/support/json.h"
#include "driver/command.h"

#include <string.h>

typedef struct {
    Diagnostics *diagnostics;
    const MappedFile *file;
} FileListing;

static NamedArrays list_arrays(void *state) {
    const FileListing *listing = state;
    return safetensors_parse(listing->diagnostics, listing->file->path, listing->file->contents);
}

static void add_file(Inventory *inventory, Params *params, const char *entry, const char *path) {
    Diagnostics *diagnostics = inventory->diagnostics;
    if (file_exists(path_join(diagnostics->arena, path, ".")))
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "%s is a folder; pass the .safetensors files in it, or their .index.json", path);
    MappedFile *file = file_map_stamped(diagnostics, path);
    Findings findings = inventory_take(inventory, &file, 1, list_arrays, &(FileListing){diagnostics, file});
    LIST_PUSH(diagnostics->arena, params, (ParamFile){file, entry, findings});
}

/* The object that maps each weight's name to its file. */
static json_t *read_index(Diagnostics *diagnostics, const char *path) {
    Bytes text = file_read(diagnostics, path);
    size_t mark = bytes_order_mark_size(text);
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

static void add_index(Inventory *inventory, Params *params, const char *entry, const char *path) {
    Diagnostics *diagnostics = inventory->diagnostics;
    Arena *arena = diagnostics->arena;
    json_t *places = read_index(diagnostics, path), *place;
    Map seen = {.arena = arena};
    const char *name;
    json_object_foreach (places, name, place) {
        const char *file = json_field(places, name);
        if (!*file)
            diagnostics_fail(diagnostics, NO_LOCATION, "%s names no file for the weight '%s'", path, name);
        if (!map_get_string(&seen, file))
            add_file(inventory, params, entry, *file == '/' ? file : path_join(arena, path_folder(arena, path), file));
        map_put_string(&seen, file, place);
    }
}

Params params_open(Inventory *inventory, const Strings *words) {
    Params params = {0};
    LIST_FOR_EACH (word, words) {
        const char *entry = script_input(inventory->diagnostics->arena, *word).entry;
        const char *path = entry ? *word + strlen(entry) + 1 : *word;
        (word_has_suffix(path, ".json") ? add_index : add_file)(inventory, &params, entry, path);
    }
    return params;
}

typedef struct {
    Context *context;
    const Inventory *inventory;
    LIST(Weight) weights;
    Map origins; /* By the hash of the weight's entry and name. */
} Gatherer;

typedef struct {
    const MappedFile *file;
    const Finding *finding;
} WeightOrigin;

/* Several files may hold a weight, if they agree. */
static void gather_weight(Gatherer *gatherer, const char *entry, const NamedArray *named, WeightOrigin origin) {
    Context *context = gatherer->context;
    Hash owner = hash_string(entry ? entry : ""), key = hash_combine(owner, hash_string(named->name));
    const WeightOrigin *first = map_get_bytes(&gatherer->origins, &key, sizeof key);
    if (!first) {
        map_put_bytes(&gatherer->origins, arena_copy(context->arena, &key, sizeof key), sizeof key,
                      arena_copy(context->arena, &origin, sizeof origin));
        Node *constant = inventory_constant(gatherer->inventory, context, named, origin.file, origin.finding,
                                            hash_combine(owner, origin.finding->label));
        LIST_PUSH(context->arena, &gatherer->weights, (Weight){named->name, constant, entry});
    } else if (!hash_equal(first->finding->label, origin.finding->label) ||
               !hash_equal(first->finding->values, origin.finding->values)) {
        diagnostics_fail(context->diagnostics, NO_LOCATION,
                         "%s and %s give different weights the name '%s'; if they are for different functions, say so "
                         "with --params ENTRY=FILE",
                         first->file->path, origin.file->path, named->name);
    }
}

Node *params_bind(Context *context, const Inventory *inventory, const Params *params, Node *module) {
    Gatherer gatherer = {context, inventory, .origins.arena = context->arena};
    LIST_FOR_EACH (file, params) {
        NamedArrays arrays = list_arrays(&(FileListing){context->diagnostics, file->mapped});
        if (arrays.count != file->findings.count)
            diagnostics_fail(context->diagnostics, NO_LOCATION, "%s changed during the build; build again",
                             file->mapped->path);
        for (size_t i = 0; i < arrays.count; i++)
            gather_weight(&gatherer, file->entry, &arrays.items[i],
                          (WeightOrigin){file->mapped, &file->findings.items[i]});
    }
    return params->count ? bind_weights(context, module, LIST_ITEMS(&gatherer.weights)) : module;
}

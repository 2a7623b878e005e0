/* A recipe's file is an archive: a description in JSON, the table of weights, the header, and object files. */
#include "graphgen/recipe.h"

#include <string.h>

enum { MEMBER_DESCRIPTION, MEMBER_WEIGHTS, MEMBER_HEADER, MEMBER_OBJECTS };

json_t *recipe_unit_json(Arena *arena, const RecipeUnit *unit) {
    return json_pack("{s:s, s:o, s:o, s:o, s:i, s:o, s:b, s:s, s:s, s:O}", "symbol", unit->symbol, "name",
                     json_text(arena, unit->name), "function", json_text(arena, unit->function), "file",
                     json_text(arena, unit->file), "line", unit->line, "place", json_text(arena, unit->place), "host",
                     unit->is_host, "key", hash_digits(unit->key).text, "body", hash_digits(unit->body).text, "callees",
                     unit->callees);
}

static bool read_unit(json_t *object, RecipeUnit *unit) {
    const char *key, *body;
    int is_host = 0;
    bool whole =
        !json_unpack(object, "{s:s, s:s, s:s, s:s, s:i, s:s, s:b, s:s, s:s, s:o}", "symbol", &unit->symbol, "name",
                     &unit->name, "function", &unit->function, "file", &unit->file, "line", &unit->line, "place",
                     &unit->place, "host", &is_host, "key", &key, "body", &body, "callees", &unit->callees);
    unit->is_host = is_host;
    return whole && hash_parse(key, &unit->key) && hash_parse(body, &unit->body);
}

/* An array for each object. */
static json_t *describe_symbols(Arena *arena, const Recipe *recipe) {
    json_t *all = json_array();
    LIST_FOR_EACH (object, &recipe->objects) {
        json_t *symbols = json_array();
        LIST_FOR_EACH (symbol, &object->symbols)
            json_array_append_new(symbols, json_text(arena, *symbol));
        json_array_append_new(all, symbols);
    }
    return all;
}

static Member read_object(Arena *arena, Member object, const json_t *symbols) {
    for (size_t i = 0; i < json_array_size(symbols); i++)
        LIST_PUSH(arena, &object.symbols, json_string_value(json_array_get(symbols, i)));
    return object;
}

static json_t *describe(Arena *arena, const Recipe *recipe) {
    json_t *units = json_array();
    LIST_FOR_EACH (unit, &recipe->units)
        json_array_append_new(units, recipe_unit_json(arena, unit));
    return json_owned(arena, json_pack("{s:o, s:I, s:s, s:s, s:o, s:b, s:b, s:b, s:s, s:o, s:o, s:O, s:O*}", "units",
                                       units, "weights_bytes", (json_int_t)recipe->weights_bytes, "weights_hash",
                                       hash_digits(recipe->weights_hash).text, "weights_symbol", recipe->weights_symbol,
                                       "weights_file", json_text(arena, recipe->weights_file), "shared",
                                       recipe->is_shared, "runtime", recipe->has_runtime, "users_compiler",
                                       recipe->is_users_compiler, "triple", recipe->platform.triple, "compiler",
                                       json_text(arena, recipe->compiler), "symbols", describe_symbols(arena, recipe),
                                       "exposed", recipe->exposed, "signatures", recipe->signatures));
}

static bool read_description(Arena *arena, json_t *description, Recipe *recipe) {
    json_t *units;
    json_int_t bytes;
    const char *hash, *triple;
    int is_shared, has_runtime, is_users_compiler;
    if (json_unpack(description, "{s:o, s:I, s:s, s:s, s:s, s:b, s:b, s:b, s:s, s:s, s:o, s?o}", "units", &units,
                    "weights_bytes", &bytes, "weights_hash", &hash, "weights_symbol", &recipe->weights_symbol,
                    "weights_file", &recipe->weights_file, "shared", &is_shared, "runtime", &has_runtime,
                    "users_compiler", &is_users_compiler, "triple", &triple, "compiler", &recipe->compiler, "exposed",
                    &recipe->exposed, "signatures", &recipe->signatures))
        return false;
    recipe->weights_bytes = (uint64_t)bytes;
    recipe->is_shared = is_shared;
    recipe->has_runtime = has_runtime;
    recipe->is_users_compiler = is_users_compiler;
    for (size_t i = 0; i < json_array_size(units); i++) {
        RecipeUnit unit;
        if (!read_unit(json_array_get(units, i), &unit))
            return false;
        LIST_PUSH(arena, &recipe->units, unit);
    }
    return hash_parse(hash, &recipe->weights_hash) && platform_parse(arena, triple, &recipe->platform);
}

void recipe_write(Diagnostics *diagnostics, const Recipe *recipe, const char *path) {
    Arena *arena = diagnostics->arena;
    Bytes weights = {(const char *)recipe->weights.items, recipe->weights.count * sizeof(RecipeWeight)};
    Members members = {0};
    LIST_PUSH(arena, &members, member_of(arena, "recipe.json", json_print(arena, describe(arena, recipe))));
    LIST_PUSH(arena, &members, member_of(arena, "weights", weights));
    LIST_PUSH(arena, &members, member_of(arena, "header.h", recipe->header));
    LIST_FOR_EACH (object, &recipe->objects)
        LIST_PUSH(arena, &members, member_of(arena, object->name, member_bytes(object)));
    archive_write(diagnostics, path, &members);
}

Recipe *recipe_read(Diagnostics *diagnostics, const char *path) {
    Arena *arena = diagnostics->arena;
    Members members = archive_read(diagnostics, path);
    Recipe *recipe = ARENA_NEW(arena, Recipe, 1);
    bool is_whole = members.count >= MEMBER_OBJECTS;
    json_t *description = is_whole ? json_parse(arena, member_bytes(&members.items[MEMBER_DESCRIPTION]), NULL) : NULL;
    if (!read_description(arena, description, recipe))
        diagnostics_fail(diagnostics, NO_LOCATION, "%s is not a recipe from this version of 'tenon split'", path);
    Bytes weights = member_bytes(&members.items[MEMBER_WEIGHTS]);
    recipe->weights.items = arena_copy(arena, weights.data, weights.size);
    recipe->weights.count = recipe->weights.capacity = weights.size / sizeof(RecipeWeight);
    recipe->header = member_bytes(&members.items[MEMBER_HEADER]);
    const json_t *symbols = json_object_get(description, "symbols");
    for (size_t i = MEMBER_OBJECTS; i < members.count; i++)
        LIST_PUSH(arena, &recipe->objects,
                  read_object(arena, members.items[i], json_array_get(symbols, i - MEMBER_OBJECTS)));
    return recipe;
}

/* The manifest names every unit and the weights by their keys. */
Hash recipe_hash(const Recipe *recipe) {
    Hash hash = recipe->weights_hash;
    LIST_FOR_EACH (object, &recipe->objects)
        hash = hash_combine(hash, hash_bytes(member_bytes(object).data, member_bytes(object).size));
    LIST_FOR_EACH (unit, &recipe->units)
        hash = hash_combine(hash, unit->key);
    if (!recipe->is_shared)
        return hash_combine(hash, hash_string("an archive"));
    /* A compiler that the user names links against its own C library, even if it is the usual one. */
    return hash_combine(hash_combine(hash, hash_string(recipe->compiler)), (Hash){.low = recipe->is_users_compiler});
}

Hash recipe_weights_contents(const Recipe *recipe) {
    Hash hash = recipe->weights_hash;
    LIST_FOR_EACH (weight, &recipe->weights)
        hash = hash_combine(hash, weight->key);
    return hash;
}

/* What a library is made of. With the files that its keys name, a recipe is all that a link needs. */
#ifndef TENON_GRAPHGEN_RECIPE_H
#define TENON_GRAPHGEN_RECIPE_H

#include "core/support/archive.h"
#include "core/support/json.h"
#include "core/support/platform.h"

typedef struct {
    Hash key;
    Hash body;                   /* Of its code alone, whatever the options. */
    const char *symbol;          /* The one that its object defines. */
    const char *name, *function; /* Its own, and that of the Relax function which uses it first. */
    const char *file;
    int line;
    const char *place; /* The two in short, or a node of an ONNX file. */
    bool is_host;
    json_t *callees; /* An array of the positions of the units that it calls. */
} RecipeUnit;

typedef struct {
    Hash key;
    uint64_t offset, size; /* Within the block of weights. */
} RecipeWeight;

/* Each weight starts at a multiple of this, and this many bytes can be read past its end. */
enum { WEIGHT_ALIGNMENT = 64 };

typedef struct {
    LIST(RecipeUnit) units;
    LIST(RecipeWeight) weights;
    uint64_t weights_bytes;                    /* The block's size. It ends with its hash. */
    Hash weights_hash;                         /* Of the weights, or only of their layout if they can be replaced. */
    const char *weights_symbol, *weights_file; /* At most one is not "". */

    Platform platform;
    bool is_shared;
    bool has_runtime;       /* It is among the units, so the object that Tenon holds is not linked. */
    const char *compiler;   /* The one that links, or "" for the system's `ld`. */
    bool is_users_compiler; /* The user has named it, so its own C library decides what a shared library needs. */
    Members objects;        /* Those that are no units, with their symbols. The entry points come last. */
    Bytes header;
    json_t *exposed;    /* The names of the intermediates that follow the entry's own results. */
    json_t *signatures; /* The fields of a report that describe the functions. */
} Recipe;

void recipe_write(Diagnostics *diagnostics, const Recipe *recipe, const char *path);
Recipe *recipe_read(Diagnostics *diagnostics, const char *path);

/* A hash of all that reaches the library. Names and lines that are only for reports are left out. */
Hash recipe_hash(const Recipe *recipe);

/* A hash of all that is in the block of weights. */
Hash recipe_weights_contents(const Recipe *recipe);

/* A new reference to a unit as an object. */
json_t *recipe_unit_json(Arena *arena, const RecipeUnit *unit);

#endif

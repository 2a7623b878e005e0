/* The FILEs of a command, scripts and ONNX models alike, and how they become one module. */
#ifndef TENON_DRIVER_COMPILE_SOURCES_H
#define TENON_DRIVER_COMPILE_SOURCES_H

#include "core/onnx/read.h"
#include "core/script/read.h"
#include "driver/command.h"
#include "driver/compile/params.h"

typedef struct {
    const char *entry; /* The name of its function. */
    OnnxModel *model;
    Findings findings; /* One for each of its tensors. */
} ModelSource;

typedef struct {
    const char *what;
    ScriptInput input;
} ReplacementSource;

typedef struct {
    Command *command;
    const char *first_path;
    LIST(ScriptInput) scripts; /* With their texts. */
    LIST(ModelSource) models;
    LIST(ReplacementSource) replacement_sources;
    Replacements replacements; /* Once they have been read. */
    DimList dims;
    StatedShapes shapes;

    /* These are empty until `sources_weigh`. */
    Inventory inventory;
    Params params;
} Sources;

/* Checks --dim and --shape, reads the texts of scripts, of what they import and of --replace, and decodes the
 * models. A file is ONNX if its name says so. */
Sources *sources_open(Command *command, const char *const *files, size_t count);

/* The text of every script that was opened. */
typedef LIST(Bytes) Texts;
Texts sources_texts(const Sources *sources);

/* Opens --params, and hashes all weights. `store` may be NULL. */
void sources_weigh(Sources *sources, Store *store);

/* The hash of all but the weights. With the inventory's, and the options, it decides the module. */
Hash sources_hash(const Sources *sources);

/* After `sources_weigh`: the module to build, with its weights bound. An ONNX model's are its own, whatever their
 * names. */
Node *sources_read(Sources *sources);

/* The module to look at, in which weights are parameters. */
Script sources_inspect(Sources *sources);

/* Reports the faults of each file. They are not joined, so names may repeat. */
void sources_check(Sources *sources);

/* For a single model: its function, and a model's tensor as the array that its parameter takes. */
OnnxTranslation sources_translate(Sources *sources);
NamedArray sources_array(Arena *arena, const OnnxTensor *tensor);

#endif

/* Splits programs into keyed tasks, and lists them in a recipe. Tasks with equal keys are listed once. */
#ifndef TENON_GRAPHGEN_SPLIT_H
#define TENON_GRAPHGEN_SPLIT_H

#include "core/host/program.h"
#include "graphgen/recipe.h"
#include "graphgen/task.h"

/* How code is compiled. */
typedef struct {
    Hash identity;       /* Of the compilers and the options. */
    json_t *description; /* The same for the build steps to read. */
    bool debug;          /* Names and lines are part of the code. */
} Toolchain;

typedef struct {
    Context *context;
    Hash tenon; /* The identity of this build of Tenon. */
    Recipe *recipe;
    Tasks units, weights; /* One for each of the recipe's. */
    Map tasks;            /* By key. */
    Map fold_keys;        /* Of FOLDs and their functions, by node. */
} Split;

/* An empty recipe. It lasts as long as the context. */
Split *split_create(Context *context, Hash tenon);

/* Adds a program's units, and returns the symbol of each. */
const char *const *split_units(Split *split, const Program *program, const Toolchain *toolchain);

/* Adds a C file as a unit. */
void split_source(Split *split, const char *name, const char *symbol, Bytes source, const Toolchain *toolchain);

/* Adds a program's constants to the block of weights, and returns the offset of each. */
const int64_t *split_weights(Split *split, const Program *program);

/* The task with that key, or NULL. */
Task *split_find(const Split *split, Hash key);

/* The symbol that a unit's task defines. */
const char *split_symbol(Arena *arena, Hash key, const json_t *description);

#endif

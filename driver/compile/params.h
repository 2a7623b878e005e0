/* The files given with --params. They are mapped, and what has to be read out of them is remembered in the store. */
#ifndef TENON_DRIVER_COMPILE_PARAMS_H
#define TENON_DRIVER_COMPILE_PARAMS_H

#include "driver/arrays/array.h"
#include "store/store.h"

typedef struct {
    const char *path;      /* As it was given. */
    const char *step_path; /* The same for the steps, which with a store run in another folder. */
    Bytes contents;
    Bytes survey; /* The hash and the narrowest exact dtype of each tensor. */
} ParamFile;

typedef struct {
    LIST(ParamFile) files;
    Hash hash; /* Of the tensors' names, types and values. */
    size_t bytes_hashed;
} Params;

/* A path that ends in `.json` is an index of several files. `store` may be NULL. */
Params params_open(Diagnostics *diagnostics, const Strings *paths, Store *store);

/* Binds the tensors to the module's parameters, if there are any files. */
Node *params_bind(Context *context, const Params *params, Node *module);

#endif

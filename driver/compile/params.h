/* The files given with --params. */
#ifndef TENON_DRIVER_COMPILE_PARAMS_H
#define TENON_DRIVER_COMPILE_PARAMS_H

#include "driver/compile/inventory.h"

typedef struct {
    MappedFile *mapped;
    const char *entry; /* The one function that it is for, or NULL. */
    Findings findings; /* In the file's order. */
} ParamFile;

typedef LIST(ParamFile) Params;

/* Each word is `[ENTRY=]FILE`. A path that ends in `.json` is an index of several files. */
Params params_open(Inventory *inventory, const Strings *words);

/* Binds the tensors to the module's parameters, if there are any files. */
Node *params_bind(Context *context, const Inventory *inventory, const Params *params, Node *module);

#endif

/* What a build has to read out of weights: their hashes, and the facts that the planner asks about them. The store
 * remembers it by the files' stamps, so a rebuild touches no weight. */
#ifndef TENON_DRIVER_COMPILE_INVENTORY_H
#define TENON_DRIVER_COMPILE_INVENTORY_H

#include "core/support/file.h"
#include "driver/arrays/array.h"
#include "store/store.h"

/* What is known of one tensor. The store keeps these as bytes, so there must be no padding. */
typedef struct {
    Hash label; /* Of its name and type. */
    Hash values;
    DataType exact_in; /* This field and the next two are those of TensorData. */
    uint16_t looks_learned, is_zero;
} Finding;

typedef LIST(const Finding) Findings;

typedef struct {
    Diagnostics *diagnostics;
    Store *store;        /* Or NULL. */
    bool is_replaceable; /* The planner is to learn nothing of the values. */
    Hash hash;           /* Of all findings so far. */
    size_t bytes_hashed;
} Inventory;

/* A finding for each of the arrays that `list` gives from the files. It is called only if the store does not know. */
Findings inventory_take(Inventory *inventory, MappedFile *const *files, size_t count, NamedArrays (*list)(void *state),
                        void *state);

/* The array as a weight: a CONSTANT that knows its finding, and its place in `file` unless that is NULL. `role` tells
 * it from all other weights, whatever their values. */
Node *inventory_constant(const Inventory *inventory, Context *context, const NamedArray *named, const MappedFile *file,
                         const Finding *finding, Hash role);

#endif

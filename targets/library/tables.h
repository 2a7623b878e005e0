/* Writes arrays of C structs in either of two ways: as their bytes, or as C source. */
#ifndef TENON_TARGETS_LIBRARY_TABLES_H
#define TENON_TARGETS_LIBRARY_TABLES_H

#include "targets/library/exports.h"

/* An array that has been written; all zeros for a null pointer. */
typedef struct {
    const char *name;
    size_t offset, size;
} Table;

typedef struct {
    Arena *arena;
    int pointer_bytes; /* 0 to write source. */
    Text source;

    /* Private. */
    Table table;
    const char *type;
    size_t table_count, line_start;
    int depth;
    bool needs_comma;
    Text data, strings;
    Image image; /* Until the end, its first two symbols stand for the data and the strings, and none is defined. */
    Map string_offsets, symbols;
} Tables;

Tables tables_start(Arena *arena, int pointer_bytes);

/* Ends tables that are written as bytes, and gives names to some places in them. */
Image tables_image(Tables *tables, const ImageSymbol *defined, size_t count);

/* The items of an array stand between these. In source it is static, and its name is made from `role`. */
void table_begin(Tables *tables, const char *type, const char *role);
Table table_end(Tables *tables);

/* A struct, which is aligned to 8 bytes; or an array inside one. */
void record_begin(Tables *tables);
void record_end(Tables *tables);
void field_array(Tables *tables, const uint64_t *items, size_t count, size_t item_bytes);

void field_int32(Tables *tables, int64_t number);
void field_int64(Tables *tables, int64_t number);
void field_double(Tables *tables, double number);
void field_string(Tables *tables, const char *string); /* May be NULL. */
void field_table(Tables *tables, Table table);

/* The address of a symbol, or NULL. In source, `prefix` stands before its name. */
void field_symbol(Tables *tables, const char *prefix, const char *symbol);
void field_kernel(Tables *tables, const char *symbol);

/* manifest.c: writes all of it, with `runtime` as the TenonRuntime. Gives the TenonLibrary and the TenonExports. */
typedef struct {
    Table library, exports;
} Manifest;

Manifest manifest_write(Context *context, Tables *tables, const Exports *exports, const char *runtime);

#endif

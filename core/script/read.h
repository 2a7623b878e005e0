/* Reads TVMScript. A script is Python text that is never executed: what stands around the TVMScript is skipped, except
 * for the constants and macros that it refers to. docs/language.md describes the language.
 *
 * The result is in script form, and well typed. Relax functions are in A-normal form, with sizes that are int64,
 * simplified, and each function's own. Every fault is reported, and then the work stops. */
#ifndef TENON_CORE_SCRIPT_READ_H
#define TENON_CORE_SCRIPT_READ_H

#include "core/relax/replace.h"
#include "core/script/imports.h"

typedef struct {
    const char *path;
    const char *part;    /* `NAME` or `outer.inner`; NULL for all that the file defines at its top level. */
    const char *entry;   /* The new name of its `main`, or NULL. */
    Bytes text;          /* If `data` is NULL, the file is read. Otherwise it must outlive the context. */
    Neighbors neighbors; /* All that it can import. */
} ScriptInput;

/* Splits an argument of the form `[ENTRY=]FILE[:PART]`. The name of a file that exists is never split. */
ScriptInput script_input(Arena *arena, const char *argument);

typedef struct {
    const ScriptInput *inputs;
    size_t input_count;
    DimList *dims; /* Or NULL. */

    /* The module will be checked, printed or compared, but not built. This admits the dtypes that are not computable,
     * and unbound variables in a function that says `check_well_formed=False`. */
    bool inspecting;
    Replacements *replacements; /* Or NULL. The module calls their definitions, but does not have them. */
} ScriptRequest;

typedef struct {
    Node *module;     /* Its definitions are in the order written. Two of one name are an error. */
    bool bare;        /* The module is one function that stood outside any class. */
    bool unchecked;   /* Part of it was let through by `check_well_formed=False`. */
    bool is_function; /* One function was picked. It is the first definition, and the others are what it calls. */
} Script;

/* Reads the inputs into one MODULE. */
Script script_read(Context *context, const ScriptRequest *request);

/* Reports the faults of each module and bare function of the inputs. They are not joined, so names may repeat. */
void script_check(Context *context, const ScriptRequest *request);

#endif

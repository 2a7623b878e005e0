/* The work behind one key: a unit to compile, or a weight to compute. */
#ifndef TENON_GRAPHGEN_TASK_H
#define TENON_GRAPHGEN_TASK_H

#include "core/ir/stream.h"
#include "core/support/archive.h"
#include "core/support/json.h"

typedef enum { TASK_CODE, TASK_WEIGHT } TaskKind;

typedef struct {
    TaskKind kind;
    Hash key;
    const char *name; /* For people. It has no line, so that moving code about changes no file of tasks. */
    Location location;
    size_t position; /* Among the recipe's units, or among its weights. */
    double estimate; /* In seconds. It is set only for a task that is about to run. */

    /* Code: a unit's stream, or C. The description says how to compile it. */
    const Stream *stream;
    Bytes source;
    json_t *description;

    Node *constant; /* A weight's CONSTANT or FOLD. */

    /* Once it has run. */
    bool is_done;
    double seconds;
    Hash digest; /* Of its product. */
} Task;
typedef LIST(Task *) Tasks;

/* Files of tasks, and a recipe's. */
#define UNITS_SUFFIX ".units"
#define JOBS_SUFFIX ".folds"
#define RECIPE_SUFFIX ".recipe"

/* A file of tasks is an archive whose members are named by key and one of these. */
#define DESCRIPTION_SUFFIX ".json" /* It comes just before its code. */
#define NAME_SUFFIX ".name"
#define UNIT_SUFFIX ".unit"
#define LEGALIZED_SUFFIX ".tir"
#define SOURCE_SUFFIX ".c"
#define JOB_SUFFIX ".fold"
#define DATA_SUFFIX ".data" /* A constant that is in no parameter file. */

/* What the tasks give. */
#define OBJECT_SUFFIX ".o"
#define WEIGHT_SUFFIX ".weight"

/* The key's digits and the suffix. */
const char *key_name(Arena *arena, Hash key, const char *suffix);

/* Whether a name is that of a file which a build makes in its work folder, or of one on its way there. */
bool task_names_file(const char *name);

/* The name of the file that a task gives. */
const char *task_product(Arena *arena, const Task *task);

/* Stops the work with the messages of a task that failed. A step knows only the site, which may be 0; this finds its
 * line. */
_Noreturn void task_fail(Diagnostics *diagnostics, const Task *task, uint32_t site, const char *messages);

/* Writes all that the steps need to know of the tasks. */
void tasks_write(Context *context, const Tasks *tasks, const char *path);

#endif

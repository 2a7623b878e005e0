/* The build plan: tasks in batches, the slowest first, as a static Ninja graph. */
#ifndef TENON_GRAPHGEN_NINJA_H
#define TENON_GRAPHGEN_NINJA_H

#include "graphgen/task.h"

/* Writes `build.ninja` and its inputs into a folder that holds no products. Running it leaves each task's product
 * there. `program` and `identity` are those of `tenon`, and `jobs` is how many edges will run at once. */
void ninja_write(Context *context, const char *folder, const char *program, Hash identity, Tasks *tasks, int jobs);

#endif

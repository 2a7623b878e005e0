/* Why a unit had to be compiled, found by comparing a build with the record of the one before it. */
#ifndef TENON_DRIVER_COMPILE_REASON_H
#define TENON_DRIVER_COMPILE_REASON_H

#include "driver/compile/request.h"
#include "graphgen/recipe.h"
#include "graphgen/task.h"

typedef struct Previous Previous;

/* A new reference to an object with all that reaches the keys beside the code, under the names that a user knows. */
json_t *reason_settings(const Request *request);

/* `record` is NULL before a first build. `scripts` is that build's text; this one's are the diagnostics' sources. */
const Previous *reason_prepare(const Request *request, const json_t *record, const char *scripts);

/* One line, for `tenon explain`. */
const char *reason_for(const Previous *previous, json_t *settings, const RecipeUnit *unit, const Task *task);

#endif

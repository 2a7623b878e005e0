/* From scripts to a recipe and its tasks. */
#ifndef TENON_DRIVER_COMPILE_PIPELINE_H
#define TENON_DRIVER_COMPILE_PIPELINE_H

#include "driver/compile/request.h"
#include "driver/compile/timeline.h"
#include "graphgen/split.h"
#include "store/store.h"
#include "targets/library/library.h"

typedef struct {
    Node *source; /* The module as it was read. */
    Split *split;
    Library library;
} Plan;

/* Reads, plans and splits. It writes no file, and stops the work on bad input. The request's params must be open. */
Plan *pipeline_run(const Request *request, Timeline *timeline);

/* Completes the recipe with the entry points. A store, which may be NULL, spares most edits the start of LLVM. */
void pipeline_add_entries(const Plan *plan, const Request *request, Store *store);

#endif

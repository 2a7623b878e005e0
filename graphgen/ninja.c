/* Starting a process and warming LLVM up cost as much as a small kernel, so an edge takes several tasks. Batches
 * shrink as the work left does, which keeps every core busy to the end. A batch of the units A and B is two edges:
 *
 *     build A.tir: legalize A.units
 *     build A.o B.o: codegen A.tir
 */
#include "graphgen/ninja.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TITLE "# Written by tenon: the units and weights that the store lacked.\n"

/* In seconds. The processes of a batch take about 12 ms to start, so a batch is short only if all the work is. */
static const double SHORTEST_BATCH = 0.02, SHORT_BATCH = 0.06, LONGEST_BATCH = 2;
static const double BATCHES_PER_JOB = 1.5; /* How many of the next batch's size the work that is left would make. */

static const char rules[] = "rule legalize\n"
                            "  command = exec $tenon legalize $in -o $out --log $identity\n"
                            "rule codegen\n"
                            "  command = exec $tenon codegen $in -o ./ --log $identity\n"
                            "rule pack\n"
                            "  command = exec $tenon pack $in -o ./ --log $identity\n\n";

/* Quoted for the shell, and that for Ninja. */
static void write_program(Diagnostics *diagnostics, Text *out, const char *program) {
    if (strpbrk(program, "\r\n"))
        diagnostics_fail(diagnostics, NO_LOCATION, "Ninja cannot run a program with a newline in its path; move tenon");
    text_append(out, "tenon = '");
    for (; *program; program++) {
        if (*program == '\'' || *program == '$')
            text_append(out, *program == '$' ? "$$" : "'\\''");
        else
            text_write(out, program, 1);
    }
    text_append(out, "'\n\n");
}

static int slowest_first(const void *first, const void *second) {
    const Task *a = *(Task *const *)first, *b = *(Task *const *)second;
    if (a->kind != b->kind)
        return a->kind == TASK_WEIGHT ? -1 : 1;
    if (a->estimate != b->estimate)
        return a->estimate > b->estimate ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* Takes tasks from the front of `rest`, and their time from `left`. */
static Tasks next_batch(Tasks *rest, double *left, int jobs, double shortest) {
    double share = *left / (BATCHES_PER_JOB * jobs), taken = 0;
    share = fmin(fmax(share, shortest), LONGEST_BATCH);
    Tasks batch = {.items = rest->items};
    for (; batch.count < rest->count; batch.count++) {
        const Task *next = rest->items[batch.count];
        bool fits = next->kind == rest->items[0]->kind && taken + next->estimate <= share;
        if (batch.count && !fits)
            break;
        taken += next->estimate;
    }
    *rest = (Tasks){.items = rest->items + batch.count, .count = rest->count - batch.count};
    *left -= taken;
    return batch;
}

static void write_batch(Context *context, Text *out, const char *folder, const Tasks *batch) {
    Arena *arena = context->arena;
    bool is_code = batch->items[0]->kind == TASK_CODE;
    const char *input = key_name(arena, batch->items[0]->key, is_code ? UNITS_SUFFIX : JOBS_SUFFIX);
    tasks_write(context, batch, path_join(arena, folder, input));
    if (is_code) {
        const char *legalized = key_name(arena, batch->items[0]->key, LEGALIZED_SUFFIX);
        text_print(out, "build %s: legalize %s\n", legalized, input);
        input = legalized;
    }
    text_append(out, "build");
    LIST_FOR_EACH (task, batch)
        text_print(out, " %s", task_product(arena, *task));
    text_print(out, ": %s %s\n", is_code ? "codegen" : "pack", input);
}

/* A Ninja file that is the user's own must not be overwritten. The log would only grow, as no product stays here. */
static void claim_folder(Diagnostics *diagnostics, const char *folder, const char *path) {
    if (file_stamp(path).size && !text_starts_with(file_read(diagnostics, path).data, TITLE))
        diagnostics_fail(diagnostics, NO_LOCATION, "%s belongs to another build; give -B a folder of its own", path);
    unlink(path_join(diagnostics->arena, folder, ".ninja_log"));
}

void ninja_write(Context *context, const char *folder, const char *program, Hash identity, Tasks *tasks, int jobs) {
    Text out = {.arena = context->arena};
    const char *path = path_join(context->arena, folder, "build.ninja");
    claim_folder(context->diagnostics, folder, path);
    text_print(&out, TITLE "identity = %s\n", hash_digits(identity).text);
    write_program(context->diagnostics, &out, program);
    text_append(&out, rules);
    qsort(tasks->items, tasks->count, sizeof(Task *), slowest_first);
    double left = 0;
    LIST_FOR_EACH (task, tasks)
        left += (*task)->estimate;
    double shortest = fmin(fmax(left / (2 * jobs), SHORTEST_BATCH), SHORT_BATCH);
    for (Tasks rest = *tasks; rest.count;) {
        Tasks batch = next_batch(&rest, &left, jobs, shortest);
        write_batch(context, &out, folder, &batch);
    }
    file_write(context->diagnostics, path, text_bytes(&out));
}

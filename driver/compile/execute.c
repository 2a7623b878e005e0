/* Runs Ninja on a build's missing tasks, and follows what the steps print (driver/compile/steps.h). */
#include "core/support/process.h"
#include "driver/compile/incremental.h"
#include "driver/compile/steps.h"
#include "driver/progress.h"
#include "driver/toolchain.h"
#include "graphgen/estimate.h"
#include "graphgen/ninja.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define STATUS "@status "

typedef struct {
    Build *build;
    size_t done;

    /* The last task that failed, where, and its messages. */
    const Task *failed;
    uint32_t site;
    Text said;
} Follower;

/* Times are remembered by the code alone, so they outlast a change of options or of compiler. */
static Hash time_question(const Build *build, const Task *task) {
    return hash_combine(hash_string("seconds"), build->recipe->units.items[task->position].body);
}

static void show_progress(const Follower *follower, const char *name) {
    progress_show(text_format(follower->said.arena, "[%zu/%zu]", follower->done, follower->build->missing.count), name);
}

static Task *task_named(const Build *build, const char *digits) {
    Hash key;
    return hash_parse(digits, &key) ? split_find(build->plan->split, key) : NULL;
}

static void note_done(Follower *follower, const char *line) {
    Build *build = follower->build;
    Strings words = text_split(build->command->arena, line, ' ');
    Task *task = words.count == DONE_WORDS ? task_named(build, words.items[DONE_KEY]) : NULL;
    Hash digest;
    if (!task || !hash_parse(words.items[DONE_DIGEST], &digest))
        return;
    TimeSpan span = {words.items[DONE_STEP], strtod(words.items[DONE_START], NULL), strtod(words.items[DONE_END], NULL),
                     task, (int)strtol(words.items[DONE_PROCESS], NULL, 10)};
    LIST_PUSH(build->command->arena, &build->timeline.spans, span);
    task->seconds += span.end - span.start;
    if (!strcmp(span.name, "legalize"))
        return;
    task->is_done = true;
    task->digest = digest;
    follower->done++;
    show_progress(follower, task->name);
}

/* Returns whether the line is for the user. */
static bool follow(void *state, const char *line) {
    Follower *follower = state;
    if (text_starts_with(line, LOG_DONE)) {
        note_done(follower, line);
    } else if (text_starts_with(line, LOG_FAILED)) {
        follower->failed = task_named(follower->build, line + strlen(LOG_FAILED));
        follower->site = (uint32_t)strtoul(strrchr(line, ' '), NULL, 10);
        follower->said.size = 0;
    } else if (text_starts_with(line, LOG_SAY)) {
        text_print(&follower->said, "%s\n", line + strlen(LOG_SAY));
    }
    return *line != '@';
}

static _Noreturn void report_failure(const Follower *follower, const Text *printed) {
    Diagnostics *diagnostics = follower->build->command->diagnostics;
    if (follower->failed)
        task_fail(diagnostics, follower->failed, follower->site, text_string(&follower->said));
    diagnostics_fail_quoting(diagnostics, NO_LOCATION, text_string(printed),
                             "a step of the build in %s failed:", follower->build->folder);
}

static int job_count(const Command *command) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    int jobs = command_count(command, OPTION_JOBS, cores);
    return jobs < cores ? jobs : cores;
}

/* A unit is expected to take as long as it did the last time. */
static void estimate_times(Build *build) {
    LIST_FOR_EACH (task, &build->missing) {
        Bytes known = (*task)->kind == TASK_CODE ? store_recall(build->store, time_question(build, *task)) : (Bytes){0};
        if (known.size == sizeof(double))
            memcpy(&(*task)->estimate, known.data, sizeof(double));
        else
            (*task)->estimate = estimate_task(build->command->context, *task);
    }
}

static void keep_product(Build *build, const Task *task) {
    const char *path = build_path(build, task_product(build->command->arena, task));
    if (task->kind == TASK_WEIGHT) {
        build->parts.weights[task->position] = store_adopt(build->store, ROW_WEIGHT, task->key, path, task->digest);
        return;
    }
    build->parts.units[task->position] = store_adopt(build->store, ROW_CODE, task->key, path, task->digest);
    store_remember(build->store, time_question(build, task), &task->seconds, sizeof task->seconds);
}

/* pip puts Ninja beside `tenon`, in a folder that is in PATH only while its environment is active. */
static const char *find_ninja(Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    const char *beside = path_join(arena, path_folder(arena, tenon_path(diagnostics)), "ninja");
    return !process_find(arena, "ninja") && process_find(arena, beside) ? beside : "ninja";
}

/* Without -j, Ninja is given no count, so that it can join the job limit of a build around this one. */
static bool run_ninja(Follower *follower, Text *printed) {
    const Build *build = follower->build;
    const char *jobs = command_option(build->command, OPTION_JOBS);
    Process ninja = {(const char *[]){find_ninja(build->command->diagnostics), jobs ? "-j" : NULL, jobs, NULL},
                     build->folder, "NINJA_STATUS=" STATUS, follow, .state = follower};
    return !process_run(build->command->diagnostics, &ninja, printed);
}

/* Most edits leave one unit to compile. Ninja would have nothing to schedule, and starting it and the two edges would
 * add a fifth to the rebuild. */
static bool run_lone_unit(Follower *follower) {
    const Build *build = follower->build;
    Arena *arena = build->command->arena;
    const char *folder = text_format(arena, "%s/", build->folder);
    const char *input = text_format(arena, "%s%s", folder, key_name(arena, build->missing.items[0]->key, UNITS_SUFFIX));
    return step_run(build->command->diagnostics, &(BuildStep){STEP_CODEGEN, input, folder, follow, .state = follower});
}

void build_execute(Build *build) {
    Command *command = build->command;
    estimate_times(build);
    ninja_write(command->context, build->folder, tenon_path(command->diagnostics), tenon_identity(), &build->missing,
                job_count(command));
    Follower follower = {build, .said.arena = command->arena};
    Text printed = {.arena = command->arena};
    show_progress(&follower, "");
    bool is_lone = build->missing.count == 1 && build->missing.items[0]->kind == TASK_CODE;
    bool succeeded = is_lone ? run_lone_unit(&follower) : run_ninja(&follower, &printed);
    progress_clear();
    timeline_mark(&build->timeline, "compile");
    LIST_FOR_EACH (task, &build->missing)
        if ((*task)->is_done)
            keep_product(build, *task);
    timeline_mark(&build->timeline, "store");
    if (!succeeded || follower.done != build->missing.count)
        report_failure(&follower, &printed);
}

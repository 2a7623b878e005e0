/* The record of a build. docs/command.md describes its fields, since --report writes the same. */
#include "driver/compile/incremental.h"
#include "driver/compile/reason.h"
#include "targets/cuda/cuda.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

static Bytes read_if_present(Diagnostics *diagnostics, const char *folder, const char *name) {
    const char *path = path_join(diagnostics->arena, folder, name);
    return file_exists(path) ? file_read(diagnostics, path) : (Bytes){"", 0};
}

/* NULL if there is none, or it is damaged. */
static json_t *read_record(Diagnostics *diagnostics, const char *folder) {
    return json_parse(diagnostics->arena, read_if_present(diagnostics, folder, RECORD_FILE), NULL);
}

static const Previous *load_previous(const Build *build) {
    Diagnostics *diagnostics = build->command->diagnostics;
    Bytes scripts = read_if_present(diagnostics, build->folder, SCRIPTS_FILE);
    return reason_prepare(build->request, read_record(diagnostics, build->folder), scripts.data);
}

static json_t *describe_units(const Build *build, json_t *settings) {
    Arena *arena = build->command->arena;
    const Previous *previous = build->missing.count ? load_previous(build) : NULL;
    json_t *units = json_array();
    for (size_t i = 0; i < build->recipe->units.count; i++) {
        const RecipeUnit *listed = &build->recipe->units.items[i];
        const Task *task = build->plan ? build->plan->split->units.items[i] : NULL;
        json_t *unit = recipe_unit_json(arena, listed);
        json_object_set_new(unit, "compiled", json_boolean(task && task->is_done));
        json_object_set_new(unit, "seconds", json_real(task ? task->seconds : 0));
        if (task && task->is_done)
            json_object_set_new(unit, "reason", json_text(arena, reason_for(previous, settings, listed, task)));
        json_array_append_new(units, unit);
    }
    return units;
}

/* The seconds of the driver's phases, or of the steps. */
static json_t *total_times(const Timeline *timeline, bool of_steps) {
    json_t *totals = json_object();
    LIST_FOR_EACH (span, &timeline->spans) {
        double before = json_real_value(json_object_get(totals, span->name));
        if ((span->task != NULL) == of_steps)
            json_object_set_new(totals, span->name, json_real(before + span->end - span->start));
    }
    return totals;
}

/* `main`, or else the only public function; NULL if there is neither. */
static const ProgramFunction *find_main(const Program *program) {
    const ProgramFunction *found = NULL;
    size_t count = 0;
    LIST_FOR_EACH (function, &program->functions) {
        if (!(*function)->is_public)
            continue;
        if (!strcmp((*function)->name, "main"))
            return *function;
        found = *function;
        count++;
    }
    return count == 1 ? found : NULL;
}

/* Counting launches means scheduling every kernel. So it is done only for a report, and the store remembers the count.
 */
static json_t *describe_launches(const Build *build) {
    Context *context = build->command->context;
    Hash question = hash_combine(request_hash(build->request), hash_string("launches"));
    Bytes known = store_recall(build->store, question);
    double count = INFINITY;
    if (known.size == sizeof count) {
        memcpy(&count, known.data, sizeof count);
    } else {
        Timeline unreported = timeline_start(context->arena);
        const Program *program =
            (build->plan ? build->plan : pipeline_run(build->request, &unreported))->library.variants->program;
        if (find_main(program))
            count = cuda_count_launches(context, program, find_main(program));
        store_remember(build->store, question, &count, sizeof count);
    }
    return count < INT32_MAX ? json_integer((json_int_t)count) : json_null();
}

static json_t *describe_build(const Build *build) {
    Arena *arena = build->command->arena;
    const Timeline *timeline = &build->timeline;
    const char *subject = build->is_temporary ? build->request->sources->first_path : build->library;
    json_int_t units = (json_int_t)build->recipe->units.count, compiled = 0;
    LIST_FOR_EACH (task, &build->missing)
        compiled += (*task)->kind == TASK_CODE;
    json_t *record = json_owned(arena, json_object()), *settings = reason_settings(build->request);
    json_object_set_new(record, "library", json_text(arena, subject));
    json_object_set_new(record, "units", json_integer(units));
    json_object_set_new(record, "compiled", json_integer(compiled));
    json_object_set_new(record, "reused", json_integer(units - compiled));
    json_object_set_new(record, "weights", json_integer((json_int_t)build->recipe->weights.count));
    json_object_set_new(record, "packed", json_integer((json_int_t)build->missing.count - compiled));
    json_object_set_new(record, "bytes_hashed",
                        json_integer((json_int_t)build->request->sources->inventory.bytes_hashed));
    json_object_set_new(record, "linked", json_boolean(build->library_is_stale));
    json_object_set_new(record, "seconds", json_real(timeline->last - timeline->start));
    json_object_set_new(record, "phases", total_times(timeline, false));
    json_object_set_new(record, "steps", total_times(timeline, true));
    json_object_set_new(record, "request", json_string(hash_digits(request_hash_without_weights(build->request)).text));
    json_object_set_new(record, "settings", settings);
    json_object_set_new(record, "unit_list", describe_units(build, settings));
    if (build->request->targets.items->machine.is_gpu && command_option(build->command, OPTION_REPORT))
        json_object_set_new(record, "launches", describe_launches(build));
    json_object_update(record, build->recipe->signatures);
    return record;
}

/* The driver has a track, and so has each process that ran steps. */
static json_t *describe_span(const Timeline *timeline, const TimeSpan *span) {
    const char *name = span->task ? text_format(timeline->arena, "%s %s", span->name, span->task->name) : span->name;
    double start = (span->start - timeline->start) * 1e6, length = (span->end - span->start) * 1e6;
    return json_pack("{s:o, s:s, s:s, s:f, s:f, s:i, s:i}", "name", json_text(timeline->arena, name), "cat",
                     span->task ? span->name : "driver", "ph", "X", "ts", start, "dur", length, "pid", 1, "tid",
                     span->task ? span->process : 1);
}

/* In Chrome's trace format. */
static json_t *describe_trace(const Timeline *timeline) {
    json_t *events = json_array();
    LIST_FOR_EACH (span, &timeline->spans)
        json_array_append_new(events, describe_span(timeline, span));
    return json_owned(timeline->arena, json_pack("{s:o, s:s}", "traceEvents", events, "displayTimeUnit", "ms"));
}

/* `place` is "" for anywhere. Each user of a store has an answer of their own. */
static Hash last_build_question(const char *place) {
    return hash_combine(hash_combine(hash_string("last build"), (Hash){.low = geteuid()}), hash_string(place));
}

typedef struct {
    const Build *build;
    Bytes record;
} Keeper;

static void keep_record(void *state) {
    const Keeper *keeper = state;
    const Build *build = keeper->build;
    Command *command = build->command;
    Text scripts = {.arena = command->arena};
    Texts texts = sources_texts(build->request->sources);
    LIST_FOR_EACH (text, &texts) {
        text_write(&scripts, text->data, text->size);
        text_append(&scripts, "\n");
    }
    file_write(command->diagnostics, build_path(build, SCRIPTS_FILE), text_bytes(&scripts));
    file_write(command->diagnostics, build_path(build, RECORD_FILE), keeper->record);
    const char *folder = path_absolute(command->diagnostics, build->folder);
    store_remember(build->store, last_build_question(path_absolute(command->diagnostics, ".")), folder, strlen(folder));
    store_remember(build->store, last_build_question(""), folder, strlen(folder));
}

void build_record(Build *build) {
    Command *command = build->command;
    Keeper keeper = {build, json_print(command->arena, describe_build(build))};
    /* The library is in place, so the build has succeeded even if the disk is now full. */
    diagnostics_try(command->diagnostics, keep_record, &keeper);
    const char *report = command_option(command, OPTION_REPORT), *trace = command_option(command, OPTION_TRACE);
    if (report)
        file_write(command->diagnostics, report, keeper.record);
    if (trace)
        file_write(command->diagnostics, trace, json_print(command->arena, describe_trace(&build->timeline)));
}

json_t *record_load(Command *command) {
    const char *folder = command_option(command, OPTION_FOLDER);
    if (!folder) {
        Store *store = store_open(command->diagnostics, NULL);
        if (!(folder = store_recall(store, last_build_question(path_absolute(command->diagnostics, "."))).data))
            folder = store_recall(store, last_build_question("")).data;
    }
    json_t *record = folder ? read_record(command->diagnostics, folder) : NULL;
    if (!record)
        diagnostics_fail(command->diagnostics, NO_LOCATION,
                         "no build is recorded%s%s; run 'tenon build' first, with the same -B", folder ? " in " : "",
                         folder ? folder : "");
    return record;
}

/* The record of a build. docs/command.md describes its fields, since --report writes the same. */
#include "driver/compile/incremental.h"
#include "driver/toolchain.h"

#include <string.h>

#define RECORD_FILE "tenon.json"
#define SCRIPTS_FILE "tenon.scripts"

typedef struct {
    Location start, end;
} Line;

/* What is known of the previous build in the folder. */
typedef struct {
    const json_t *record;
    Map keys, bodies;
    LIST(Line) changed; /* The scripts' lines that it did not have, in order. */
} Previous;

static const char *in_folder(Arena *arena, const char *folder, const char *name) {
    return text_format(arena, "%s/%s", folder, name);
}

static Bytes read_if_present(Diagnostics *diagnostics, const char *path) {
    return file_exists(path) ? file_read(diagnostics, path) : (Bytes){"", 0};
}

static void find_changed_lines(Diagnostics *diagnostics, const char *old_text, Previous *previous) {
    Arena *arena = diagnostics->arena;
    Map known = {.arena = arena};
    Strings lines = text_split(arena, old_text, '\n');
    LIST_FOR_EACH (line, &lines)
        map_put_bytes(&known, *line, strcspn(*line, "\r"), line);
    LIST_FOR_EACH (source, &diagnostics->sources) {
        lines = text_split(arena, arena_copy(arena, source->text.data, source->text.size), '\n');
        Location start = source->start;
        LIST_FOR_EACH (line, &lines) {
            Location end = start + (Location)strlen(*line);
            if (!strchr("#\r", (*line)[strspn(*line, " \t")]) && !map_get_bytes(&known, *line, strcspn(*line, "\r")))
                LIST_PUSH(arena, &previous->changed, (Line){start, end});
            start = end + 1;
        }
    }
}

static Previous load_previous(const Build *build) {
    Arena *arena = build->command->arena;
    Diagnostics *diagnostics = build->command->diagnostics;
    json_t *record =
               json_parse(arena, read_if_present(diagnostics, in_folder(arena, build->folder, RECORD_FILE)), NULL),
           *unit;
    Previous previous = {record, .keys.arena = arena, .bodies.arena = arena};
    size_t index;
    json_array_foreach (json_object_get(record, "unit_list"), index, unit) {
        map_put_string(&previous.keys, json_field(unit, "key"), unit);
        map_put_string(&previous.bodies, json_field(unit, "body"), unit);
    }
    if (record)
        find_changed_lines(diagnostics,
                           read_if_present(diagnostics, in_folder(arena, build->folder, SCRIPTS_FILE)).data, &previous);
    return previous;
}

/* All that reaches the keys beside the code, under the names that a user knows. */
static json_t *settings_of(const Request *request) {
    Arena *arena = request->command->arena;
    Text cpus = {.arena = arena}, identities = {.arena = arena};
    LIST_FOR_EACH (target, &request->targets) {
        text_print(&cpus, "%s%s", cpus.size ? "," : "", target->cpu);
        text_print(&identities, "%s%s", identities.size ? "; " : "", target_identity(arena, target));
    }
    const Target *target = request->targets.items;
    return json_pack(
        "{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:o, s:o, s:o}", "tenon", hash_digits(tenon_identity()).text,
        "--target", target_kind_name(target->kind), "--triple", target->triple, "--cpu", cpus.data, "--cuda-arch",
        target->cuda_architectures ? target->cuda_architectures : "", "--checked", target->checked ? "on" : "off",
        "--plain", target->plain ? "on" : "off", "-g", target->debug ? "on" : "off", "the C compiler",
        json_text(arena, request->compiler_identity), "the CUDA Toolkit", json_text(arena, request->toolkit_identity),
        "the target's tools", json_text(arena, identities.data));
}

/* The last setting repeats the others, so it counts only when it alone differs. */
static const char *changed_settings(Arena *arena, const json_t *before, json_t *now) {
    Text text = {.arena = arena};
    const char *name;
    json_t *value;
    json_object_foreach (now, name, value)
        if (!json_equal(value, json_object_get(before, name)) && !(text.size && !strcmp(name, "the target's tools")))
            text_print(&text, "%s%s changed from '%s' to '%s'", text.size ? "; " : "", name, json_field(before, name),
                       json_string_value(value));
    return text.size ? text.data : NULL;
}

typedef struct {
    Location line, distance;
} Nearest;

static void consider_place(const Previous *previous, Location place, Nearest *nearest) {
    const Line *lines = previous->changed.items;
    size_t low = 0, high = previous->changed.count;
    while (high - low > 1)
        *(lines[(low + high) / 2].start <= place ? &low : &high) = (low + high) / 2;
    for (size_t i = low; place && i <= high && i < previous->changed.count; i++) {
        Location distance = place < lines[i].start ? lines[i].start - place
                            : place > lines[i].end ? place - lines[i].end
                                                   : 0;
        if (distance < nearest->distance)
            *nearest = (Nearest){lines[i].start, distance};
    }
}

/* Fusion keeps only some of a kernel's lines, so the changed line is the nearest to any that it has. */
static Position changed_line(Diagnostics *diagnostics, const Previous *previous, const Task *task) {
    Nearest nearest = {NO_LOCATION, UINT32_MAX};
    if (task->stream)
        LIST_FOR_EACH (node, &task->stream->nodes)
            consider_place(previous, (*node)->location, &nearest);
    consider_place(previous, task->location, &nearest);
    return diagnostics_position(diagnostics, nearest.line);
}

static const char *reason_for(const Build *build, const Previous *previous, json_t *settings, const Task *task) {
    Arena *arena = build->command->arena;
    const RecipeUnit *unit = &build->recipe->units.items[task->position];
    if (!previous->record)
        return "new: this is the first build here, and the store did not have it";
    if (map_get_string(&previous->keys, hash_digits(unit->key).text))
        return "unchanged, but evicted from the store, missing or damaged";
    const char *changes = changed_settings(arena, json_object_get(previous->record, "settings"), settings);
    Position line = changed_line(build->command->diagnostics, previous, task);
    if (map_get_string(&previous->bodies, hash_digits(unit->body).text))
        return changes ? changes : "its name or its lines changed, which -g records";
    if (line.path)
        return text_format(arena, "the source changed at %s:%u%s%s", line.path, line.line, changes ? ", and " : "",
                           changes ? changes : "");
    return changes ? changes : "its code changed with its shapes, its weights' types or what it is fused with";
}

static json_t *describe_units(const Build *build, json_t *settings, int *compiled) {
    Arena *arena = build->command->arena;
    Previous previous = build->missing.count ? load_previous(build) : (Previous){0};
    json_t *units = json_array();
    for (size_t i = 0; i < build->recipe->units.count; i++) {
        const Task *task = build->plan ? build->plan->split->units.items[i] : NULL;
        json_t *unit = recipe_unit_json(arena, &build->recipe->units.items[i]);
        json_object_set_new(unit, "compiled", json_boolean(task && task->is_done));
        json_object_set_new(unit, "seconds", json_real(task ? task->seconds : 0));
        if (task && task->is_done) {
            json_object_set_new(unit, "reason", json_text(arena, reason_for(build, &previous, settings, task)));
            ++*compiled;
        }
        json_array_append_new(units, unit);
    }
    return units;
}

/* The seconds of the driver's phases, or of the steps. */
static json_t *total_times(const Timeline *timeline, bool of_steps) {
    json_t *totals = json_object();
    LIST_FOR_EACH (span, &timeline->spans)
        if (!span->task != of_steps)
            json_object_set_new(
                totals, span->name,
                json_real(json_real_value(json_object_get(totals, span->name)) + span->end - span->start));
    return totals;
}

static json_t *describe_build(const Build *build) {
    Arena *arena = build->command->arena;
    const Timeline *timeline = &build->timeline;
    int units = (int)build->recipe->units.count, compiled = 0;
    json_t *settings = settings_of(build->request), *list = describe_units(build, settings, &compiled);
    const char *subject = build->is_temporary ? build->request->inputs.items->path : build->library;
    return json_owned(arena,
                      json_pack("{s:o, s:i, s:i, s:i, s:i, s:i, s:I, s:b, s:f, s:o, s:o, s:o, s:o}", "library",
                                json_text(arena, subject), "units", units, "compiled", compiled, "reused",
                                units - compiled, "weights", (int)build->recipe->weights.count, "packed",
                                (int)build->missing.count - compiled, "bytes_hashed",
                                (json_int_t)build->request->params.bytes_hashed, "linked", build->writes_library,
                                "seconds", timeline->last - timeline->start, "phases", total_times(timeline, false),
                                "steps", total_times(timeline, true), "settings", settings, "unit_list", list));
}

/* In Chrome's trace format, with a track for the driver and one for each edge. */
static json_t *describe_trace(const Build *build) {
    Arena *arena = build->command->arena;
    json_t *events = json_array();
    LIST_FOR_EACH (span, &build->timeline.spans) {
        const char *name =
            span->task ? text_format(arena, "%s %s", span->name, build_task_name(build, span->task)) : span->name;
        json_array_append_new(events, json_pack("{s:o, s:s, s:s, s:f, s:f, s:i, s:i}", "name", json_text(arena, name),
                                                "cat", span->task ? span->name : "driver", "ph", "X", "ts",
                                                (span->start - build->timeline.start) * 1e6, "dur",
                                                (span->end - span->start) * 1e6, "pid", 1, "tid",
                                                span->task ? span->process : 1));
    }
    return json_owned(arena, json_pack("{s:o, s:s}", "traceEvents", events, "displayTimeUnit", "ms"));
}

/* `place` is "" for anywhere. */
static Hash last_build_question(const char *place) {
    return hash_combine(hash_string("last build"), hash_string(place));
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
    LIST_FOR_EACH (input, &build->request->inputs) {
        text_write(&scripts, input->text.data, input->text.size);
        text_append(&scripts, "\n");
    }
    file_write(command->diagnostics, in_folder(command->arena, build->folder, SCRIPTS_FILE), text_bytes(&scripts));
    file_write(command->diagnostics, in_folder(command->arena, build->folder, RECORD_FILE), keeper->record);
    const char *folder = path_absolute(command->diagnostics, build->folder);
    store_remember(build->store, last_build_question(path_absolute(command->diagnostics, ".")), folder, strlen(folder));
    store_remember(build->store, last_build_question(""), folder, strlen(folder));
}

void build_record(Build *build) {
    Command *command = build->command;
    Keeper keeper = {build, json_print(command->arena, describe_build(build))};
    diagnostics_try(command->diagnostics, keep_record,
                    &keeper); /* The library is in place, even if the disk is now full. */
    const char *report = command_option(command, OPTION_REPORT), *trace = command_option(command, OPTION_TRACE);
    if (report)
        file_write(command->diagnostics, report, keeper.record);
    if (trace)
        file_write(command->diagnostics, trace, json_print(command->arena, describe_trace(build)));
}

json_t *record_load(Command *command) {
    const char *folder = command_option(command, OPTION_FOLDER);
    if (!folder) {
        Store *store = store_open(command->diagnostics, NULL);
        if (!(folder = store_recall(store, last_build_question(path_absolute(command->diagnostics, "."))).data))
            folder = store_recall(store, last_build_question("")).data;
    }
    Bytes text =
        folder ? read_if_present(command->diagnostics, in_folder(command->arena, folder, RECORD_FILE)) : (Bytes){"", 0};
    json_t *record = json_parse(command->arena, text, NULL);
    if (!record)
        diagnostics_fail(command->diagnostics, NO_LOCATION,
                         "no build is recorded%s%s; run 'tenon build' first, with the same -B", folder ? " in " : "",
                         folder ? folder : "");
    return record;
}

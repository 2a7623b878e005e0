/* Says why a unit was compiled, by comparing this build with the record of the last one in its folder:
 *
 *     the last build had the unit's key       the store has lost it
 *     it had the same code under another key  an option or a tool has changed
 *     otherwise                               the source has changed, at the new line that is nearest to the unit
 */
#include "driver/compile/reason.h"

#include "driver/toolchain.h"

#include <string.h>

typedef struct {
    Location start, end;
} SourceRange;

struct Previous {
    Diagnostics *diagnostics;
    const json_t *record;
    Map keys, bodies;          /* Its units, by the digits of either. */
    LIST(SourceRange) changed; /* The scripts' lines that it did not have, in order. */
    bool differs_only_in_weights;
};

static void set_text(Arena *arena, json_t *settings, const char *name, const char *value) {
    json_object_set_new(settings, name, json_text(arena, value ? value : ""));
}

json_t *reason_settings(const Request *request) {
    Arena *arena = request->command->arena;
    Text cpus = {.arena = arena};
    LIST_FOR_EACH (target, &request->targets)
        text_print(&cpus, "%s%s", cpus.size ? "," : "", target->cpu);
    const Target *target = request->targets.items;
    json_t *settings = json_object();
    set_text(arena, settings, "tenon", hash_digits(tenon_identity()).text);
    set_text(arena, settings, "--target", target_kind_name(target->kind));
    set_text(arena, settings, "--triple", target->triple);
    set_text(arena, settings, "--cpu", cpus.data);
    set_text(arena, settings, "--cuda-arch", target->cuda_architectures);
    set_text(arena, settings, "--precision", request->precision->identity);
    set_text(arena, settings, "--checked", target->checked ? "on" : "off");
    set_text(arena, settings, "--checked-all", target->checked_all ? "on" : "off");
    set_text(arena, settings, "--plain", target->plain ? "on" : "off");
    set_text(arena, settings, "-g", target->debug ? "on" : "off");
    set_text(arena, settings, "the C compiler", request->compiler_identity);
    set_text(arena, settings, "the CUDA Toolkit", request->toolkit_identity);
    return settings;
}

/* NULL if none did. */
static const char *changed_settings(Arena *arena, const json_t *before, json_t *now) {
    Text text = {.arena = arena};
    const char *name;
    json_t *value;
    json_object_foreach (now, name, value)
        if (!json_equal(value, json_object_get(before, name)))
            text_print(&text, "%s%s changed from '%s' to '%s'", text.size ? "; " : "", name, json_field(before, name),
                       json_string_value(value));
    return text.size ? text.data : NULL;
}

static bool is_code(const char *line) {
    char first = line[strspn(line, " \t")];
    return first && first != '#' && first != '\r';
}

static void find_changed_lines(Previous *previous, const char *scripts, const char *precision_file) {
    Arena *arena = previous->diagnostics->arena;
    Map known = {.arena = arena};
    Strings lines = text_split(arena, scripts, '\n');
    LIST_FOR_EACH (line, &lines)
        map_put_bytes(&known, *line, strcspn(*line, "\r"), line);
    LIST_FOR_EACH (source, &previous->diagnostics->sources) {
        if (source->is_listing || (precision_file && !strcmp(source->path, precision_file)))
            continue;
        lines = text_split(arena, arena_copy(arena, source->text.data, source->text.size), '\n');
        Location start = source->start;
        LIST_FOR_EACH (line, &lines) {
            Location end = start + (Location)strlen(*line);
            if (is_code(*line) && !map_get_bytes(&known, *line, strcspn(*line, "\r")))
                LIST_PUSH(arena, &previous->changed, (SourceRange){start, end});
            start = end + 1;
        }
    }
}

const Previous *reason_prepare(const Request *request, const json_t *record, const char *scripts) {
    Diagnostics *diagnostics = request->command->diagnostics;
    Arena *arena = diagnostics->arena;
    Previous *previous = ARENA_NEW(arena, Previous, 1);
    *previous = (Previous){diagnostics, record, .keys.arena = arena, .bodies.arena = arena};
    previous->differs_only_in_weights =
        !strcmp(json_field(record, "request"), hash_digits(request_hash_without_weights(request)).text);
    size_t index;
    json_t *unit;
    json_array_foreach (json_object_get(record, "unit_list"), index, unit) {
        map_put_string(&previous->keys, json_field(unit, "key"), unit);
        map_put_string(&previous->bodies, json_field(unit, "body"), unit);
    }
    if (record)
        find_changed_lines(previous, scripts, command_option(request->command, OPTION_PRECISION));
    return previous;
}

typedef struct {
    Location line, distance;
} Nearest;

static void consider_line(const SourceRange *line, Location place, Nearest *nearest) {
    Location distance = place < line->start ? line->start - place : place > line->end ? place - line->end : 0;
    if (distance < nearest->distance)
        *nearest = (Nearest){line->start, distance};
}

/* Considers the changed lines on both sides of a place. */
static void consider_place(const Previous *previous, Location place, Nearest *nearest) {
    size_t low = 0, high = previous->changed.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (previous->changed.items[middle].start <= place)
            low = middle;
        else
            high = middle;
    }
    for (size_t i = low; place && i <= high && i < previous->changed.count; i++)
        consider_line(&previous->changed.items[i], place, nearest);
}

/* Fusion keeps only some of a kernel's lines, so the changed line is the nearest to any that it has. */
static Position changed_line(const Previous *previous, const Task *task) {
    Nearest nearest = {NO_LOCATION, UINT32_MAX};
    if (task->stream)
        LIST_FOR_EACH (node, &task->stream->nodes)
            consider_place(previous, (*node)->location, &nearest);
    consider_place(previous, task->location, &nearest);
    return diagnostics_position(previous->diagnostics, nearest.line);
}

const char *reason_for(const Previous *previous, json_t *settings, const RecipeUnit *unit, const Task *task) {
    Arena *arena = previous->diagnostics->arena;
    if (!previous->record)
        return "new: this is the first build here, and the store did not have it";
    if (map_get_string(&previous->keys, hash_digits(unit->key).text))
        return "unchanged, but evicted from the store, missing or damaged";
    if (previous->differs_only_in_weights)
        return "only weights changed, but that changed a weight's shape, its stored type or its algorithm, or a "
               "constant in the kernel";
    const char *changes = changed_settings(arena, json_object_get(previous->record, "settings"), settings);
    if (map_get_string(&previous->bodies, hash_digits(unit->body).text))
        return changes ? changes : "its name or its lines changed, which -g records";
    Position line = changed_line(previous, task);
    if (line.path)
        return text_format(arena, "the source changed at %s:%u%s%s", line.path, line.line, changes ? ", and " : "",
                           changes ? changes : "");
    return changes ? changes
                   : "its code changed with its operators, its shapes, its weights' types or what it is fused with";
}

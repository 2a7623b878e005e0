/* Each task has an arena of its own, so a long batch needs no more memory than its largest task. */
#include "driver/compile/steps.h"

#include "core/ir/verify.h"
#include "core/support/clock.h"
#include "driver/startup.h"
#include "driver/toolchain.h"
#include "graphgen/split.h"
#include "graphgen/weights.h"

#include <unistd.h>

typedef struct {
    Diagnostics *diagnostics;
    const BuildStep *step;
    Map members;         /* The input's, by name. */
    const char *scratch; /* Where temporary files go. */
    Members products;

    /* The task in hand. */
    Context *context;
    const Member *member, *description;
    Hash key, digest;
} Worker;

static uint32_t *read_lines(Arena *arena, const json_t *array) {
    uint32_t *lines = ARENA_NEW(arena, uint32_t, json_array_size(array));
    for (size_t i = 0; i < json_array_size(array); i++)
        lines[i] = (uint32_t)json_integer_value(json_array_get(array, i));
    return lines;
}

Unit step_read_unit(Context *context, Hash key, const json_t *description, Bytes stream) {
    Unit unit = {stream_read(context, stream), .symbol = split_symbol(context->arena, key, description)};
    const json_t *lines = json_object_get(description, "lines");
    if (lines) {
        unit.name = json_field(description, "name");
        unit.source_path = json_field(description, "file");
        unit.lines = read_lines(context->arena, lines);
        unit.line_count = json_array_size(lines);
    }
    return unit;
}

Bytes step_generate(Context *context, const Target *target, const Unit *unit, OutputKind output) {
    if (output != OUTPUT_C && output != OUTPUT_TIR)
        startup_llvm();
    return target_generate(context, target, unit, output);
}

static json_t *description_of(const Worker *worker) {
    return worker->description ? json_parse(worker->context->arena, member_bytes(worker->description), NULL) : NULL;
}

/* It has a context of its own, so that the code is the same whether or not legalizing was a separate step. */
static Bytes legalize(const Worker *worker) {
    Context *context = context_create(worker->context->diagnostics);
    Target target = target_from_json(context->diagnostics, description_of(worker));
    Node *function = VERIFIED(target_legalize(context, &target, stream_read(context, member_bytes(worker->member))));
    return stream_write(context, function, STREAM_LOCATIONS | (target.debug ? STREAM_NAMES : STREAM_BARE)).bytes;
}

static Bytes generate(const Worker *worker) {
    Context *context = worker->context;
    const json_t *description = description_of(worker);
    const char *compiler = json_field(description, "cc"), *name = worker->member->name;
    Bytes code = text_ends_with(name, UNIT_SUFFIX) ? legalize(worker) : member_bytes(worker->member);
    if (!text_ends_with(name, SOURCE_SUFFIX)) {
        Target target = target_from_json(context->diagnostics, description);
        Unit unit = step_read_unit(context, worker->key, description, code);
        code = step_generate(context, &target, &unit, *compiler ? OUTPUT_C : OUTPUT_OBJECT);
    }
    return *compiler
               ? compiler_run(context->diagnostics, compiler, json_field(description, "options"), code, worker->scratch)
               : code;
}

static Bytes pack(const Worker *worker) {
    return weight_compute(worker->context, member_bytes(worker->member), &worker->members);
}

static const struct {
    const char *name;
    Bytes (*perform)(const Worker *worker);
    const char *gives, *takes[4]; /* Suffixes. */
} kinds[] = {
    [STEP_LEGALIZE] = {"legalize", legalize, LEGALIZED_SUFFIX, {UNIT_SUFFIX}},
    [STEP_CODEGEN] = {"codegen", generate, OBJECT_SUFFIX, {UNIT_SUFFIX, LEGALIZED_SUFFIX, SOURCE_SUFFIX}},
    [STEP_PACK] = {"pack", pack, WEIGHT_SUFFIX, {JOB_SUFFIX}},
};

static bool writes_files(const BuildStep *step) {
    return text_ends_with(step->output, "/");
}

/* A weight for an archive waits in a file, since weights may not fit in memory together. */
static void perform(void *state) {
    Worker *worker = state;
    const BuildStep *step = worker->step;
    Arena *arena = worker->diagnostics->arena;
    Bytes product = kinds[step->kind].perform(worker);
    worker->digest = hash_bytes(product.data, product.size);
    Member member = {.name = key_name(arena, worker->key, kinds[step->kind].gives)};
    Piece piece = {.size = product.size};
    if (writes_files(step) || step->kind == STEP_PACK) {
        piece.path = path_join(arena, worker->scratch, member.name);
        file_write(worker->context->diagnostics, piece.path, product);
    } else {
        piece.data = arena_copy(arena, product.data, product.size);
    }
    LIST_PUSH(arena, &member.contents, piece);
    LIST_PUSH(arena, &worker->products, member);
}

static const char *task_name(const Worker *worker) {
    Arena *arena = worker->diagnostics->arena;
    const Member *member = map_get_string(&worker->members, key_name(arena, worker->key, NAME_SUFFIX));
    Bytes name = member ? member_bytes(member) : (Bytes){0};
    return name.size ? arena_copy(arena, name.data, name.size) : worker->member->name;
}

static void report_failure(const Worker *worker, const Diagnostics *inner) {
    const BuildStep *step = worker->step;
    Arena *arena = worker->diagnostics->arena;
    if (!step->log) {
        text_append(&worker->diagnostics->messages, text_string(&inner->messages));
        diagnostics_error(worker->diagnostics, NO_LOCATION, "%s failed on %s, in %s; 'tenon build' names the line",
                          kinds[step->kind].name, task_name(worker), step->input);
        return;
    }
    step->log(step->state, text_format(arena, LOG_FAILED "%s %u", hash_digits(worker->key).text, inner->last_error));
    Strings lines = text_split(arena, text_string(&inner->messages), '\n');
    for (size_t i = 0; i + 1 < lines.count; i++)
        step->log(step->state, text_format(arena, LOG_SAY "%s", lines.items[i]));
}

static bool run_task(Worker *worker) {
    const BuildStep *step = worker->step;
    double start = clock_seconds();
    Diagnostics *inner = diagnostics_create(arena_create());
    worker->context = context_create(inner);
    bool done = diagnostics_protect(inner, perform, worker);
    if (!done)
        report_failure(worker, inner);
    arena_destroy(inner->arena);
    if (done && step->log)
        step->log(step->state, text_format(worker->diagnostics->arena, LOG_DONE "%s %s %s %.6f %.6f %d",
                                           kinds[step->kind].name, hash_digits(worker->key).text,
                                           hash_digits(worker->digest).text, start, clock_seconds(), (int)getpid()));
    return done;
}

static bool takes(StepKind kind, const char *name) {
    for (const char *const *suffix = kinds[kind].takes; *suffix; suffix++)
        if (text_ends_with(name, *suffix))
            return true;
    return false;
}

bool step_run(Diagnostics *diagnostics, const BuildStep *step) {
    Arena *arena = diagnostics->arena;
    Members members = archive_read(diagnostics, step->input);
    Worker worker = {diagnostics, step, members_by_name(arena, &members), .scratch = path_folder(arena, step->output)};
    if (step->kind == STEP_PACK && !writes_files(step))
        worker.scratch = folder_create_scratch(diagnostics, worker.scratch);
    LIST_FOR_EACH (member, &members) {
        worker.member = member;
        if (text_ends_with(member->name, DESCRIPTION_SUFFIX))
            worker.description = member;
        bool is_task = takes(step->kind, member->name) && hash_parse(member->name, &worker.key);
        if (is_task && !run_task(&worker))
            return false;
        if (!is_task && step->kind == STEP_LEGALIZE)
            LIST_PUSH(arena, &worker.products, member_of(arena, member->name, member_bytes(member)));
    }
    if (!writes_files(step))
        archive_write(diagnostics, step->output, &worker.products);
    return true;
}

/* `tenon legalize`, `codegen` and `pack`. Each task has memory of its own, so a long batch needs no more than one. */
#include "driver/steps.h"

#include "core/support/clock.h"
#include "driver/command.h"
#include "driver/startup.h"
#include "driver/toolchain.h"
#include "graphgen/split.h"
#include "graphgen/weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct Step Step;

struct Step {
    Command *command;
    Bytes (*perform)(const Step *step, Context *context);
    const char *suffix; /* Of its products. */
    Map members;        /* The input's, by name. */
    const char *folder; /* If it is set, each product is a file there. */
    const char *scratch;
    Members products;

    /* The task in hand. */
    Context *context;
    const Member *member, *description;
    Hash key, digest;
};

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

static json_t *description_of(const Step *step, Context *context) {
    return step->description ? json_parse(context->arena, member_bytes(step->description), NULL) : NULL;
}

static Bytes legalize(const Step *step, Context *context) {
    Target target = target_from_json(context->diagnostics, description_of(step, context));
    Node *function = target_legalize(context, &target, stream_read(context, member_bytes(step->member)));
    return stream_write(context, function, STREAM_LOCATIONS | (target.debug ? STREAM_NAMES : STREAM_BARE)).bytes;
}

static Bytes generate(const Step *step, Context *context) {
    const json_t *description = description_of(step, context);
    const char *compiler = json_field(description, "cc"), *name = step->member->name;
    Bytes code = member_bytes(step->member);
    if (!text_ends_with(name, SOURCE_SUFFIX)) {
        Target target = target_from_json(context->diagnostics, description);
        Unit unit = step_read_unit(context, step->key, description, code);
        if (text_ends_with(name, UNIT_SUFFIX))
            unit.function = target_legalize(context, &target, unit.function);
        code = step_generate(context, &target, &unit, *compiler ? OUTPUT_C : OUTPUT_OBJECT);
    }
    return *compiler
               ? compiler_run(context->diagnostics, compiler, json_field(description, "options"), code, step->scratch)
               : code;
}

static Bytes pack(const Step *step, Context *context) {
    return weight_compute(context, member_bytes(step->member), &step->members);
}

/* A product for an archive waits in a scratch folder, since weights may not fit in memory together. */
static void perform(void *state) {
    Step *step = state;
    Arena *arena = step->command->arena;
    Bytes product = step->perform(step, step->context);
    const char *name = key_name(arena, step->key, step->suffix);
    step->digest = hash_bytes(product.data, product.size);
    Member member = {.name = name};
    Piece piece = {.size = product.size};
    if (step->folder || step->perform == pack) {
        piece.path = text_format(arena, "%s/%s", step->folder ? step->folder : step->scratch, name);
        file_write(step->context->diagnostics, piece.path, product);
    } else {
        piece.data = arena_copy(arena, product.data, product.size);
    }
    LIST_PUSH(arena, &member.contents, piece);
    LIST_PUSH(arena, &step->products, member);
}

static _Noreturn void report_failure(const Step *step, const Diagnostics *diagnostics) {
    Diagnostics *outer = step->command->diagnostics;
    if (command_option(step->command, OPTION_LOG)) {
        printf(LOG_FAILED "%s %u\n", hash_digits(step->key).text, diagnostics->last_error);
        Strings lines = text_split(outer->arena, text_string(&diagnostics->messages), '\n');
        for (size_t i = 0; i + 1 < lines.count; i++)
            printf(LOG_SAY "%s\n", lines.items[i]);
    }
    text_append(&outer->messages, text_string(&diagnostics->messages));
    arena_destroy(diagnostics->arena);
    diagnostics_fail(outer, NO_LOCATION, "cannot %s %s; 'tenon build' names the line", step->command->name,
                     step->member->name);
}

static void run_task(Step *step) {
    double start = clock_seconds();
    Diagnostics *diagnostics = diagnostics_create(arena_create());
    step->context = context_create(diagnostics);
    if (!diagnostics_protect(diagnostics, perform, step))
        report_failure(step, diagnostics);
    arena_destroy(diagnostics->arena);
    if (command_option(step->command, OPTION_LOG))
        printf(LOG_DONE "%s %s %s %.6f %.6f %d\n", step->command->name, hash_digits(step->key).text,
               hash_digits(step->digest).text, start, clock_seconds(), (int)getpid());
}

static bool takes(const Step *step, const char *name) {
    if (step->perform == pack)
        return text_ends_with(name, JOB_SUFFIX);
    return text_ends_with(name, UNIT_SUFFIX) || (step->perform == generate && (text_ends_with(name, LEGALIZED_SUFFIX) ||
                                                                               text_ends_with(name, SOURCE_SUFFIX)));
}

static int run_step(Step *step) {
    Command *command = step->command;
    const char *output = command_required(command, OPTION_OUTPUT), *driver = command_option(command, OPTION_LOG);
    if (driver && strcmp(driver, hash_digits(tenon_identity()).text) != 0)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "the tenon program changed during the build; build again");
    step->folder = text_ends_with(output, "/") ? output : NULL;
    step->scratch =
        step->folder ? step->folder : folder_create_scratch(command->diagnostics, path_folder(command->arena, output));
    Members members = archive_read(command->diagnostics, command->operands.items[0]);
    step->members = members_by_name(command->arena, &members);
    LIST_FOR_EACH (member, &members) {
        if (text_ends_with(member->name, DESCRIPTION_SUFFIX))
            step->description = member;
        step->member = member;
        if (takes(step, member->name) && hash_parse(member->name, &step->key))
            run_task(step);
        else if (step->perform == legalize)
            LIST_PUSH(command->arena, &step->products, member_of(command->arena, member->name, member_bytes(member)));
    }
    if (!step->folder)
        archive_write(command->diagnostics, output, &step->products);
    return EXIT_SUCCESS;
}

int command_legalize(Command *command) {
    return run_step(&(Step){command, legalize, .suffix = LEGALIZED_SUFFIX});
}

int command_codegen(Command *command) {
    return run_step(&(Step){command, generate, .suffix = OBJECT_SUFFIX});
}

int command_pack(Command *command) {
    return run_step(&(Step){command, pack, .suffix = WEIGHT_SUFFIX});
}

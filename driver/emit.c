#include "driver/emit.h"

#include "driver/pipeline.h"
#include "driver/steps.h"
#include "graphgen/weights.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    const char *name;
    OutputKind kind;
    const char *comment; /* What starts one. */
    TargetKind needs;    /* Or TARGET_LLVM, if any target with LLVM will do. */
} Format;

static const Format formats[] = {
    {"tir", OUTPUT_TIR, "#", TARGET_LLVM},       {"llvm", OUTPUT_LLVM, ";", TARGET_LLVM},
    {"asm", OUTPUT_ASSEMBLY, "//", TARGET_LLVM}, {"c", OUTPUT_C, "//", TARGET_C},
    {"ptx", OUTPUT_PTX, "//", TARGET_CUDA},
};

static const Format *find_format(const Command *command) {
    const char *name = command_option(command, OPTION_EMIT);
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (!strcmp(formats[i].name, name))
            return &formats[i];
    command_misused(command, "--emit is tir, llvm, asm, c or ptx, not '%s'", name);
}

static void check_target(const Command *command, const Format *format, TargetKind kind) {
    if (format->needs != TARGET_LLVM ? kind != format->needs : kind == TARGET_C && format->kind != OUTPUT_TIR)
        command_misused(command, "--emit %s needs --target %s", format->name, target_kind_name(format->needs));
}

static void write_units(Context *context, const Plan *plan, const Format *format, Output *output) {
    LIST_FOR_EACH (item, &plan->split->units) {
        const Task *task = *item;
        const RecipeUnit *unit = &plan->split->recipe->units.items[task->position];
        const char *title = text_format(context->arena, "\n%s %s, line %d\n", format->comment,
                                        text_identifier(context->arena, unit->name), unit->line);
        Bytes text = step_generate(context, task->key, task->description, task->stream->bytes, false, format->kind);
        output_write(output, title, strlen(title));
        output_write(output, text.data, text.size);
    }
}

void emit_text(Command *command, const char *path) {
    const Format *format = find_format(command);
    Timeline timeline = timeline_start(command->arena);
    Request *request = request_create(command, command->operands.items, command->operands.count, path);
    check_target(command, format, request->targets.items->kind);
    request->params = params_open(command->diagnostics, &command->options[OPTION_PARAMS], NULL);
    const Plan *plan = pipeline_run(request, &timeline);
    Output *output = output_open(command->diagnostics, strcmp(path, "-") != 0 ? path : "/dev/stdout");
    write_units(command->context, plan, format, output);
    output_commit(output);
}

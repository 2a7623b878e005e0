#include "driver/compile/emit.h"

#include "driver/compile/pipeline.h"
#include "driver/compile/steps.h"
#include "driver/link/link.h"
#include "graphgen/weights.h"
#include "targets/c/emit.h"

#include <inttypes.h>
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

static void write_text(Output *output, Bytes text) {
    output_write(output, text.data, text.size);
}

/* People read this text, so a unit gets its names back. */
static Bytes unit_text(Context *context, const Format *format, const Task *task, const RecipeUnit *listed) {
    Text text = {.arena = context->arena};
    Target target = target_from_json(context->diagnostics, task->description);
    Bytes stream = stream_write(context, task->stream->nodes.items[0], STREAM_NAMES).bytes;
    Unit unit = step_read_unit(context, task->key, task->description, stream);
    unit.name = listed->name;
    unit.function = target_legalize(context, &target, unit.function);
    text_print(&text, "\n%s %s, from line %d\n", format->comment, listed->is_host ? "Host code" : "A kernel",
               listed->line);
    if (format->kind == OUTPUT_C) {
        c_emit_unit(context, &text, &target, &unit);
    } else {
        Bytes code = step_generate(context, &target, &unit, format->kind);
        text_write(&text, code.data, code.size);
    }
    return text_bytes(&text);
}

static void write_units(Context *context, const Plan *plan, const Format *format, Output *output) {
    LIST_FOR_EACH (task, &plan->split->units)
        write_text(output, unit_text(context, format, *task, &plan->split->recipe->units.items[(*task)->position]));
}

/* Computes the block of weights, as the steps would, into a file. */
static void write_block(Context *context, const Split *split, const char *path) {
    tasks_write(context, &split->weights, path);
    Members members = archive_read(context->diagnostics, path);
    Map named = members_by_name(context->arena, &members);
    Parts parts = parts_create(context->arena, split->recipe);
    LIST_FOR_EACH (task, &split->weights) {
        const Member *job = map_get_string(&named, key_name(context->arena, (*task)->key, JOB_SUFFIX));
        Bytes bytes = weight_compute(context, member_bytes(job), &named);
        parts.weights[(*task)->position] = (Piece){.data = bytes.data, .size = bytes.size};
    }
    Pieces block = link_weights(context->arena, split->recipe, &parts);
    file_write_pieces(context->diagnostics, path, &block);
}

static void write_weights_array(Context *context, const Split *split, Output *output) {
    enum { WORDS_PER_LINE = 4, FLUSH_SIZE = 1 << 16 };
    const char *symbol = split->recipe->weights_symbol;
    const char *path =
        text_format(context->arena, "%s/weights", folder_create_scratch(context->diagnostics, folder_temporary()));
    write_block(context, split, path);
    Bytes block = file_map(context->diagnostics, path);
    const uint64_t *words = (const uint64_t *)block.data;
    Text text = {.arena = context->arena};
    text_print(&text, "\n// The weights, for a little-endian machine\n#define %s ((const char *)%s_words)\n", symbol,
               symbol);
    text_print(&text, "static const _Alignas(%d) uint64_t %s_words[] = {", WEIGHT_ALIGNMENT, symbol);
    for (size_t i = 0; i < block.size / sizeof *words; i++) {
        text_print(&text, "%s%#" PRIx64 ",", i % WORDS_PER_LINE ? " " : "\n    ", words[i]);
        if (text.size > FLUSH_SIZE) {
            write_text(output, text_bytes(&text));
            text.size = 0;
        }
    }
    text_append(&text, "\n};\n");
    write_text(output, text_bytes(&text));
}

/* One self-contained file. If it is NAME.c, then NAME.h is written beside it. */
static void write_c(const Request *request, Plan *plan, const Format *format, Output *output) {
    Context *context = request->command->context;
    const Recipe *recipe = plan->split->recipe;
    Text prelude = {.arena = context->arena};
    c_emit_prelude(&prelude);
    write_text(output, library_prelude());
    write_text(output, text_bytes(&prelude));
    write_units(context, plan, format, output);
    if (*recipe->weights_symbol)
        write_weights_array(context, plan->split, output);
    if (*recipe->weights_file)
        write_block(context, plan->split, link_weights_path(context->arena, recipe, output->path));
    plan->library.shared = true;
    write_text(output, library_source(context, &plan->library));
    if (text_ends_with(output->path, ".c"))
        file_write(context->diagnostics, request_header(request, output->path), recipe->header);
}

void emit_text(Command *command, const char *path) {
    const Format *format = find_format(command);
    Timeline timeline = timeline_start(command->arena);
    Request *request = request_create(command, command->operands.items, command->operands.count, path);
    check_target(command, format, request->targets.items->kind);
    request->params = params_open(command->diagnostics, &command->options[OPTION_PARAMS], NULL);
    Plan *plan = pipeline_run(request, &timeline);
    Output *output = output_open(command->diagnostics, strcmp(path, "-") != 0 ? path : "/dev/stdout");
    if (format->kind == OUTPUT_C)
        write_c(request, plan, format, output);
    else
        write_units(command->context, plan, format, output);
    output_commit(output);
}

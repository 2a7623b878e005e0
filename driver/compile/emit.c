/* `--emit`: runs the pipeline and then every task in this process, and writes text or weights in place of a library. */
#include "driver/compile/emit.h"

#include "core/host/listing.h"
#include "driver/claim.h"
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
} EmitFormat;

static const EmitFormat formats[] = {
    {"tir", OUTPUT_TIR, "#", TARGET_LLVM},       {"llvm", OUTPUT_LLVM, ";", TARGET_LLVM},
    {"asm", OUTPUT_ASSEMBLY, "//", TARGET_LLVM}, {"c", OUTPUT_C, "//", TARGET_C},
    {"ptx", OUTPUT_PTX, "//", TARGET_CUDA},
};

static const EmitFormat *find_format(const Command *command) {
    const char *name = command_option(command, OPTION_EMIT);
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (!strcmp(formats[i].name, name))
            return &formats[i];
    command_misused(command, "--emit is tir, llvm, asm, c, ptx or weights, not '%s'", name);
}

static void check_target(const Command *command, const EmitFormat *format, TargetKind kind) {
    bool is_served = format->needs == TARGET_LLVM ? kind != TARGET_C : kind == format->needs;
    if (!is_served && format->kind != OUTPUT_TIR)
        command_misused(command, "--emit %s needs --target %s", format->name, target_kind_name(format->needs));
}

typedef struct {
    Command *command;
    const EmitFormat *format;
    const char *path, *header_path, *weights_path; /* The last two are NULL unless they are written. */
    Plan *plan;
    Output *output;
    Text text;           /* On its way to the output. */
    const char *scratch; /* A folder, once weights need one. */
    Map jobs;            /* The members of the weights' file of tasks. */

    /* The task in hand. As in a step, it has a context of its own, whose locations are sites. */
    const Task *task;
    Context *context;
} TextEmitter;

static void flush(TextEmitter *emitter) {
    output_write(emitter->output, emitter->text.data, emitter->text.size);
    emitter->text.size = 0;
}

static void run_task(TextEmitter *emitter, const Task *task, void (*work)(void *emitter)) {
    Diagnostics *inner = diagnostics_create(arena_create());
    emitter->task = task;
    emitter->context = context_create(inner);
    bool done = diagnostics_protect(inner, work, emitter);
    const char *messages = text_format(emitter->command->arena, "%s", text_string(&inner->messages));
    uint32_t site = inner->last_error;
    arena_destroy(inner->arena);
    if (!done)
        task_fail(emitter->command->diagnostics, task, site, messages);
}

/* People read this text, so a unit gets its names back. */
static void generate_unit(void *state) {
    TextEmitter *emitter = state;
    Context *context = emitter->context;
    const Task *task = emitter->task;
    Target target = target_from_json(context->diagnostics, task->description);
    Bytes stream = stream_write(emitter->command->context, task->stream->nodes.items[0], STREAM_NAMES).bytes;
    Unit unit = step_read_unit(context, task->key, task->description, stream);
    unit.name = task->name;
    if (emitter->format->kind == OUTPUT_C) {
        c_emit_unit(context, &emitter->text, &target, &unit);
    } else {
        unit.function = target_legalize(context, &target, unit.function);
        Bytes code = step_generate(context, &target, &unit, emitter->format->kind);
        text_write(&emitter->text, code.data, code.size);
    }
}

static void write_units(TextEmitter *emitter) {
    const Split *split = emitter->plan->split;
    LIST_FOR_EACH (task, &split->units) {
        const RecipeUnit *listed = &split->recipe->units.items[(*task)->position];
        text_print(&emitter->text, "\n%s %s, from line %d\n", emitter->format->comment,
                   listed->is_host ? "Host code" : "A kernel", listed->line);
        run_task(emitter, *task, generate_unit);
        flush(emitter);
    }
}

/* Host code means little without the steps that it runs. Those of the first CPU stand for all. */
static void write_code(TextEmitter *emitter) {
    write_units(emitter);
    if (emitter->format->kind == OUTPUT_TIR)
        program_list_steps(&emitter->text, emitter->plan->library.variants->program);
    flush(emitter);
}

static const char *weight_path(const TextEmitter *emitter, const Task *task) {
    return path_join(emitter->command->arena, emitter->scratch, task_product(emitter->command->arena, task));
}

static void compute_weight(void *state) {
    const TextEmitter *emitter = state;
    Context *context = emitter->context;
    const Member *job = map_get_string(&emitter->jobs, key_name(context->arena, emitter->task->key, JOB_SUFFIX));
    file_write(context->diagnostics, weight_path(emitter, emitter->task),
               weight_compute(context, member_bytes(job), &emitter->jobs));
}

/* The block of weights. Each waits in a file, since they may not fit in memory together. */
static Pieces compute_weights(TextEmitter *emitter) {
    Command *command = emitter->command;
    const Split *split = emitter->plan->split;
    emitter->scratch = folder_create_scratch(command->diagnostics, folder_temporary());
    const char *path = path_join(command->arena, emitter->scratch, "all" JOBS_SUFFIX);
    tasks_write(command->context, &split->weights, path);
    Members members = archive_read(command->diagnostics, path);
    emitter->jobs = members_by_name(command->arena, &members);
    Parts parts = parts_create(command->arena, split->recipe);
    for (size_t i = 0; i < split->weights.count; i++) {
        run_task(emitter, split->weights.items[i], compute_weight);
        parts.weights[i] =
            (Piece){.path = weight_path(emitter, emitter->task), .size = split->recipe->weights.items[i].size};
    }
    return link_weights(command->arena, split->recipe, &parts);
}

static void write_weights_array(TextEmitter *emitter, const Pieces *weights) {
    enum { WORDS_PER_LINE = 4, FLUSH_SIZE = 1 << 16 };
    const char *symbol = emitter->plan->split->recipe->weights_symbol;
    const char *path = path_join(emitter->command->arena, emitter->scratch, "block");
    file_write_pieces(emitter->command->diagnostics, path, weights);
    Bytes block = file_map(emitter->command->diagnostics, path);
    const uint64_t *words = (const uint64_t *)block.data;
    Text *text = &emitter->text;
    text_print(text, "\n// The weights, for a little-endian machine\n#define %s ((const char *)%s_words)\n", symbol,
               symbol);
    text_print(text, "static const _Alignas(%d) uint64_t %s_words[] = {", WEIGHT_ALIGNMENT, symbol);
    for (size_t i = 0; i < block.size / sizeof *words; i++) {
        text_print(text, "%s%#" PRIx64 ",", i % WORDS_PER_LINE ? " " : "\n    ", words[i]);
        if (text->size > FLUSH_SIZE)
            flush(emitter);
    }
    text_append(text, "\n};\n");
}

static void write_weights(TextEmitter *emitter) {
    Diagnostics *diagnostics = emitter->command->diagnostics;
    const Recipe *recipe = emitter->plan->split->recipe;
    Pieces weights = compute_weights(emitter);
    if (!emitter->weights_path)
        write_weights_array(emitter, &weights);
    else if (!file_holds(diagnostics, emitter->weights_path, &weights))
        file_write_pieces(diagnostics, emitter->weights_path, &weights);
    if (emitter->weights_path && *recipe->weights_symbol)
        c_emit_inclusion(&emitter->text, recipe->weights_symbol, path_name(emitter->weights_path),
                         recipe->weights_bytes, WEIGHT_ALIGNMENT);
}

static void write_c(TextEmitter *emitter) {
    const Recipe *recipe = emitter->plan->split->recipe;
    Bytes prelude = library_prelude();
    text_write(&emitter->text, prelude.data, prelude.size);
    c_emit_prelude(&emitter->text);
    /* A `#line` in a unit would hide this file's name from the weights. */
    if (recipe->weights.count)
        write_weights(emitter);
    write_units(emitter);
    emitter->plan->library.shared = true;
    Bytes ending = library_source(emitter->command->context, &emitter->plan->library);
    text_write(&emitter->text, ending.data, ending.size);
    flush(emitter);
    if (emitter->header_path)
        file_write(emitter->command->diagnostics, emitter->header_path, recipe->header);
}

static Request *read_request(Command *command, const EmitFormat *format, const char *path) {
    if (!command_option(command, OPTION_TARGET))
        LIST_PUSH(command->arena, &command->options[OPTION_TARGET], target_kind_name(format->needs));
    Request *request = request_create(command, command->operands.items, command->operands.count, path);
    check_target(command, format, request->targets.items->kind);
    if (format->kind == OUTPUT_C && request->has_external_weights && !strcmp(path, "-"))
        command_misused(command, "external weights lie beside the C file, so -o must name one");
    return request;
}

/* A file that would not change keeps its time, so that a build around this one does not compile it again. */
static void commit_if_changed(Output *output) {
    Hash new, old;
    bool is_unchanged = output->temporary && file_digest(output->path, &old) && file_digest(output->temporary, &new) &&
                        hash_equal(old, new);
    if (!is_unchanged)
        output_commit(output);
}

static const char *included_weights_path(const TextEmitter *emitter) {
    return text_format(emitter->command->arena, "%s" C_WEIGHTS_SUFFIX, emitter->path);
}

/* Whether the weights go in a file that the C includes. As text they take a compiler forty times their size in
 * memory. Only an output named NAME.c has files beside it, and the name in an `#embed` can hold no quote. */
static bool includes_weights(const TextEmitter *emitter) {
    enum { LARGEST_TEXT = 1 << 20 };
    bool can_include = emitter->header_path && !strpbrk(path_name(emitter->path), "\"\\\n?");
    bool are_large = emitter->plan->split->recipe->weights_bytes > LARGEST_TEXT;
    return can_include && are_large && !command_option(emitter->command, OPTION_WEIGHTS);
}

static void claim_outputs(TextEmitter *emitter) {
    Command *command = emitter->command;
    if (emitter->format->kind == OUTPUT_C)
        emitter->weights_path = link_weights_path(command->arena, emitter->plan->split->recipe, emitter->path);
    if (includes_weights(emitter))
        emitter->weights_path = included_weights_path(emitter);
    claim_output(command, emitter->path, CLAIM_EMITTED);
    claim_output(command, emitter->header_path, CLAIM_HEADER);
    claim_output(command, emitter->weights_path, CLAIM_WEIGHTS);
}

static void write_outputs(TextEmitter *emitter, const Request *request) {
    Command *command = emitter->command;
    Timeline timeline = timeline_start(command->arena);
    emitter->plan = pipeline_run(request, &timeline);
    claim_outputs(emitter);
    folder_create(path_folder(command->arena, emitter->path));
    emitter->output = output_open(command->diagnostics, emitter->path);
    (emitter->format->kind == OUTPUT_C ? write_c : write_code)(emitter);
    commit_if_changed(emitter->output);
}

/* A hash of the request and of the stamps of all its outputs. The store has a fact under it if an equal request has
 * left the outputs just as they are now. */
static Hash finished_question(const TextEmitter *emitter, const Request *request) {
    Arena *arena = emitter->command->arena;
    const char *weights = text_format(arena, "%s/%s.weights", path_folder(arena, emitter->path), request->name);
    const char *paths[] = {emitter->path, request_header(request, emitter->path), weights,
                           included_weights_path(emitter)};
    Hash question = hash_combine(hash_string("emitted C"), request_hash(request));
    question = hash_combine(question, hash_string(command_option(emitter->command, OPTION_WEIGHTS) ? "chosen" : ""));
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        question = hash_combine(question, file_stamp(paths[i]).hash);
    return question;
}

void emit_text(Command *command, const char *path) {
    TextEmitter emitter = {command, find_format(command), strcmp(path, "-") != 0 ? path : STANDARD_OUTPUT,
                           .text.arena = command->arena};
    Request *request = read_request(command, emitter.format, path);
    bool is_c_file = emitter.format->kind == OUTPUT_C && text_ends_with(path, ".c");
    emitter.header_path = is_c_file ? request_header(request, path) : NULL;
    /* A build around this one asks for its C each time, so the store remembers when there is nothing to do. */
    Store *store = is_c_file ? store_open(command->diagnostics, NULL) : NULL;
    sources_weigh(request->sources, store);
    if (!store || !store_recall(store, finished_question(&emitter, request)).data)
        write_outputs(&emitter, request);
    if (store) {
        store_remember(store, finished_question(&emitter, request), "", 0);
        store_close(store);
    }
}

void emit_weights(Command *command, const char *path) {
    TextEmitter emitter = {command, .weights_path = path};
    Request *request = request_create(command, command->operands.items, command->operands.count, path);
    if (!request->has_external_weights)
        command_misused(command, "--emit weights needs --weights replaceable or external, as the library had");
    sources_weigh(request->sources, NULL);
    Timeline timeline = timeline_start(command->arena);
    emitter.plan = pipeline_run(request, &timeline);
    if (!emitter.plan->split->weights.count)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "there are no weights to write; a script needs --params");
    claim_output(command, path, CLAIM_WEIGHTS);
    folder_create(path_folder(command->arena, path));
    write_weights(&emitter);
}

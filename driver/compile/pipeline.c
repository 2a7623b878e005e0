#include "driver/compile/pipeline.h"

#include "core/ir/verify.h"
#include "core/passes/passes.h"
#include "driver/link/object.h"
#include "driver/startup.h"
#include "driver/toolchain.h"
#include "graphgen/weights.h"
#include "targets/module.h"

#include <string.h>

/* Makes the entry also return the values that --dump names. */
static Node *expose_dumped(Context *context, const Command *command, Node *module, Recipe *recipe) {
    const char *list = command_option(command, OPTION_DUMP);
    if (!list)
        return module;
    Strings names = strcmp(list, "all") != 0 ? text_split(context->arena, list, ',') : (Strings){0};
    NodeList exposed = {0};
    module = VERIFIED(expose_values(context, module, request_entry(command), names.items, names.count, &exposed));
    LIST_FOR_EACH (variable, &exposed)
        json_array_append_new(recipe->exposed, json_text(context->arena, (*variable)->name));
    return module;
}

/* `options` are those of the C compiler, or NULL for code that does not go through it. */
static Toolchain toolchain_for(const Request *request, const Target *target, const char *options) {
    Arena *arena = request->command->arena;
    Toolchain toolchain = {hash_combine(tenon_identity(), hash_string(target_identity(arena, target))),
                           target_to_json(arena, target), target->debug};
    if (*request->toolkit_identity)
        toolchain.identity = hash_combine(toolchain.identity, hash_string(request->toolkit_identity));
    if (options && request->compiler) {
        toolchain.identity = hash_combine(toolchain.identity, hash_string(request->compiler_identity));
        json_object_set_new(toolchain.description, "cc", json_text(arena, request->compiler));
        json_object_set_new(toolchain.description, "options", json_string(options));
    }
    return toolchain;
}

static LibraryVariant split_program(Split *split, const Request *request, const Target *target,
                                    const Program *program) {
    const char *options = target->kind == TARGET_C ? target_c_options(split->context->arena, target) : NULL;
    Toolchain toolchain = toolchain_for(request, target, options);
    return (LibraryVariant){target, program, split_units(split, program, &toolchain), split_weights(split, program)};
}

static void check_room_for_weights(const Request *request, uint64_t bytes) {
    Platform platform = request->targets.items->platform;
    uint64_t most = platform_most_weights(platform, request->is_shared);
    if (bytes > most && !request->has_external_weights && !command_option(request->command, OPTION_EMIT))
        diagnostics_fail(request->command->diagnostics, NO_LOCATION,
                         "the weights take %.2f GB, and no more than %g GB can be linked from a %s library for %s; "
                         "make them external, with --weights external (EXTERNAL_WEIGHTS in CMake)",
                         (double)bytes / 1e9, (double)most / 1e9, request->is_shared ? "shared" : "static",
                         platform.triple);
}

static void find_largest_table(Library *library) {
    const Program *program = library->variants->program;
    for (size_t i = 0; i < program->constants.count; i++) {
        int64_t bytes = (int64_t)weight_size(program->constants.items[i]);
        if (bytes > library->table_bytes && !map_get(&program->scanned, program->constants.items[i])) {
            library->table_offset = library->variants->constant_offsets[i];
            library->table_bytes = bytes;
        }
    }
}

static void place_weights(Plan *plan, const Request *request) {
    Arena *arena = request->command->arena;
    Recipe *recipe = plan->split->recipe;
    Library *library = &plan->library;
    check_room_for_weights(request, recipe->weights_bytes);
    if (recipe->weights.count && request->has_external_weights)
        library->weights_file = recipe->weights_file = text_format(arena, "%s.weights", request->name);
    else if (recipe->weights.count)
        library->weights_symbol = recipe->weights_symbol =
            text_format(arena, "tenon_weights_%s", hash_digits(recipe->weights_hash).text);
    library->weights_bytes = (int64_t)recipe->weights_bytes;
    library->weights_hash = recipe->weights_hash;
    find_largest_table(library);
}

/* Tenon holds the runtime as an object for its own system. For another system, or for the user's compiler, its source
 * becomes a unit. The same goes for the accelerator. */
static void compile_runtime_part(Plan *plan, const Request *request, const char *name, const char *symbol,
                                 Bytes source) {
    const Target *target = request->targets.items;
    const char *options = library_runtime_options(request->command->arena, target->platform);
    Toolchain toolchain = toolchain_for(request, target, options);
    split_source(plan->split, name, symbol, source, &toolchain);
}

static void add_runtime(Plan *plan, const Request *request) {
    if (request->compiles_runtime)
        compile_runtime_part(plan, request, "runtime", library_runtime_symbol(), library_runtime_source());
}

static void add_accelerator(Plan *plan, const Request *request) {
    Arena *arena = request->command->arena;
    Accelerator accelerator = target_accelerator(request->targets.items);
    if (!accelerator.name)
        return;
    plan->library.accelerator_symbol = accelerator.symbol;
    if (request->compiles_runtime) {
        compile_runtime_part(plan, request, accelerator.name, accelerator.symbol, accelerator.source);
        return;
    }
    Member object = member_of(arena, text_format(arena, "%s" OBJECT_SUFFIX, accelerator.name), accelerator.object);
    LIST_PUSH(arena, &object.symbols, accelerator.symbol);
    LIST_PUSH(arena, &plan->split->recipe->objects, object);
}

static Member manifest_object(Context *context, const Library *library) {
    Image image = library_image(context, library);
    Pieces pieces = object_write(context->arena, library_platform(library), &image);
    Member object = member_of(context->arena, "manifest.o", pieces_join(context->arena, &pieces));
    LIST_FOR_EACH (symbol, &image.symbols)
        if (image_defines(symbol) && symbol->kind != SYMBOL_LOCAL)
            LIST_PUSH(context->arena, &object.symbols, symbol->name);
    return object;
}

static void write_manifest(Plan *plan, const Request *request) {
    Context *context = request->command->context;
    Recipe *recipe = plan->split->recipe;
    recipe->platform = library_platform(&plan->library);
    recipe->is_shared = request->is_shared;
    recipe->has_runtime = request->compiles_runtime;
    recipe->compiler = request->compiler ? request->compiler : "";
    recipe->is_users_compiler = command_option(request->command, OPTION_CC);
    recipe->header = library_header(context, &plan->library);
    recipe->signatures = library_signatures(context, &plan->library);
    LIST_PUSH(context->arena, &recipe->objects, manifest_object(context, &plan->library));
}

static Plan *plan_create(const Request *request, const LibraryVariant *variants) {
    Context *context = request->command->context;
    bool exports = request->is_shared || command_option(request->command, OPTION_EXPORTS);
    Plan *plan = ARENA_NEW(context->arena, Plan, 1);
    plan->split = split_create(context, tenon_identity());
    plan->library = (Library){request->prefix, exports, variants, .variant_count = request->targets.count};
    return plan;
}

Plan *pipeline_run(const Request *request, Timeline *timeline) {
    Context *context = request->command->context;
    const Target *first = request->targets.items; /* The others differ only in their CPU. */
    LibraryVariant *variants = ARENA_NEW(context->arena, LibraryVariant, request->targets.count);
    Plan *plan = plan_create(request, variants);

    Node *module = plan->source = VERIFIED(sources_read(request->sources));
    timeline_mark(timeline, "read");
    module = VERIFIED(expand_sorts(context, module));
    target_check(context, first, module);
    check_dtypes(context, module);
    module = expose_dumped(context, request->command, module, plan->split->recipe);
    module = target_kernel_form(context, first, module);
    timeline_mark(timeline, "lower");
    LIST_FOR_EACH (target, &request->targets) {
        Node *planned = target_plan(context, target, module, &request->precision->precisions);
        timeline_mark(timeline, "plan");
        Program *program = target_program(context, target, planned);
        *variants++ = split_program(plan->split, request, target, program);
        timeline_mark(timeline, "split");
    }
    precision_option_require_used(context->diagnostics, request->precision);
    place_weights(plan, request);
    add_runtime(plan, request);
    add_accelerator(plan, request);
    write_manifest(plan, request);
    timeline_mark(timeline, "manifest");
    return plan;
}

void pipeline_add_entries(const Plan *plan, const Request *request, Store *store) {
    Context *context = request->command->context;
    Interface interface = library_interface(context, &plan->library);
    Hash question = hash_combine(tenon_identity(), interface.hash);
    Bytes code = store ? store_recall(store, question) : (Bytes){0};
    if (!code.data) {
        startup_llvm();
        code = library_entries(context, &plan->library);
        if (store)
            store_remember(store, question, code.data, code.size);
    }
    Member object = {"entries.o", pieces_of(context->arena, code), interface.names};
    LIST_PUSH(context->arena, &plan->split->recipe->objects, object);
}

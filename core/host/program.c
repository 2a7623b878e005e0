/* Gathers a module's functions, kernels, constants and external functions, each once. */
#include "core/host/program.h"

#include "core/host/trace.h"
#include "core/passes/module.h"
#include "core/support/identifier.h"

#include <string.h>

static size_t *boxed(Arena *arena, size_t index) {
    return arena_copy(arena, &index, sizeof index);
}

/* The place of a node in a list of distinct ones. */
static size_t place_of(Arena *arena, Map *places, NodeList *list, Node *node) {
    size_t *place = map_get(places, node);
    if (!place) {
        map_put(places, node, place = boxed(arena, list->count));
        LIST_PUSH(arena, list, node);
    }
    return *place;
}

size_t assembly_function(Assembly *assembly, Node *global) {
    return place_of(assembly->context->arena, &assembly->functions, &assembly->queue, global);
}

size_t assembly_constant(Assembly *assembly, Node *constant) {
    return place_of(assembly->context->arena, &assembly->constants, &assembly->program->constants, constant);
}

static size_t add_unit(Assembly *assembly, ProgramUnit unit) {
    Arena *arena = assembly->context->arena;
    Bytes bytes = unit.stream.bytes;
    size_t *place = map_get_bytes(&assembly->units, bytes.data, bytes.size);
    if (!place) {
        unit.hash = hash_bytes(bytes.data, bytes.size);
        map_put_bytes(&assembly->units, bytes.data, bytes.size, place = boxed(arena, assembly->program->units.count));
        LIST_PUSH(arena, &assembly->program->units, unit);
    }
    return *place;
}

/* Notes the line of each statement, for run-time messages. A kernel of stages gets none: all calls of an operator share
 * its stages, so their lines would mislead. */
static void add_sites(Arena *arena, ProgramKernel *kernel, const Node *function, const NodeList *nodes) {
    for (size_t i = 0; i < nodes->count; i++) {
        const Node *node = nodes->items[i];
        if (node->kind == NODE_STAGE) {
            kernel->sites.count = 0;
            return;
        }
        if (!node_is_in(node, KINDS_STATEMENT) || node->kind == NODE_SEQUENCE)
            continue;
        Location location = node->location == function->location ? NO_LOCATION : node->location;
        if (location != (kernel->sites.count ? kernel->sites.items[kernel->sites.count - 1].location : NO_LOCATION))
            LIST_PUSH(arena, &kernel->sites, (ProgramSite){(uint32_t)i + 1, location});
    }
}

size_t assembly_kernel(Assembly *assembly, Node *function) {
    size_t *place = map_get(&assembly->kernels, function);
    if (place)
        return *place;
    Context *context = assembly->context;
    Program *program = assembly->program;
    map_put(&assembly->kernels, function, place = boxed(context->arena, program->kernels.count));
    LIST_PUSH(context->arena, &program->kernels, (ProgramKernel){0});

    const char *name = function->name ? function->name : "kernel";
    Stream stream = stream_write(context, function, assembly->hints);
    Location location = function->location ? function->location : context->location;
    ProgramUnit unit = {.function = function, .stream = stream, .name = name, .location = location};
    ProgramKernel kernel = {.unit = add_unit(assembly, unit), .name = name};
    add_sites(context->arena, &kernel, function, &stream.nodes);
    LIST_FOR_EACH (external, &stream.externals) {
        Node *callee = map_get(&assembly->definitions, *external);
        if (!node_is(callee, NODE_PRIM_FUNC))
            diagnostics_fail(context->diagnostics, location, "`%s` uses a value that is not a PrimFunc", name);
        LIST_PUSH(context->arena, &kernel.slots, assembly_kernel(assembly, callee));
    }
    program->kernels.items[*place] = kernel;
    return *place;
}

const char *assembly_external(Assembly *assembly, const char *name, const char *signature) {
    Context *context = assembly->context;
    const char *symbol = identifier_for_function(context->arena, name);
    size_t *place = map_get_string(&assembly->externals, symbol);
    if (!place) {
        map_put_string(&assembly->externals, symbol, boxed(context->arena, assembly->program->externals.count));
        LIST_PUSH(context->arena, &assembly->program->externals, (ProgramExternal){name, symbol, signature});
        return symbol;
    }
    const ProgramExternal *known = &assembly->program->externals.items[*place];
    if (strcmp(known->name, name) != 0)
        CONTEXT_FAIL(context, "`%s` and `%s` would both be the C function `%s`; rename one", known->name, name, symbol);
    if (strcmp(known->signature, signature) != 0)
        CONTEXT_FAIL(context, "`%s` is called with other kinds of values elsewhere, but a C function has one signature",
                     name);
    return symbol;
}

static ProgramFunction *build_function(Assembly *assembly, Node *global) {
    Context *context = assembly->context;
    Arena *arena = context->arena;
    Node *definition = map_get(&assembly->definitions, global);
    ProgramFunction *function = ARENA_NEW(arena, ProgramFunction, 1);
    function->name = global->value.text;
    function->location = context->location = definition->location;
    function->is_public = !(definition->value.integer & FUNCTION_PRIVATE);
    function->local_count = TENON_LOCALS_FIXED;

    Trace trace = {.assembly = assembly, .context = context, .arena = arena, .function = function};
    trace.values.arena = trace.locals.arena = trace.checked.arena = trace.tensor_bytes.arena = trace.from_entry.arena =
        arena;
    trace_function(&trace, global);
    trace_find_aliases(&trace);
    trace_offer_states(&trace);
    trace_plan_memory(&trace);
    trace_list_symbols(&trace);
    Node *code = trace_emit(&trace);

    Stream stream = stream_write(context, code, STREAM_BARE);
    function->unit = add_unit(assembly, (ProgramUnit){code, stream, {0}, true, function->name, function->location});
    return function;
}

static void check_calls(const Assembly *assembly) {
    LIST_FOR_EACH (call, &assembly->calls) {
        const ProgramFunction *callee = assembly->program->functions.items[(*call)->target];
        if (strcmp((*call)->text, callee->result_layout) != 0)
            diagnostics_fail(assembly->context->diagnostics, (*call)->location,
                             "`%s` is called recursively, so its result type must spell out the tuples in it",
                             callee->name);
    }
}

Program *program_create(Context *context, Node *module, StreamHints hints, bool is_for_gpu) {
    Arena *arena = context->arena;
    Location location = context->location;
    Map empty = {.arena = arena};
    Assembly assembly = {
        .context = context, .program = ARENA_NEW(arena, Program, 1), .hints = hints, .is_for_gpu = is_for_gpu};
    assembly.definitions = assembly.functions = assembly.kernels = assembly.constants = empty;
    assembly.program->scanned = empty;
    assembly.units = assembly.externals = assembly.facts = assembly.scratch_bytes = empty;

    NODE_FOR_EACH (definition, module->operands[MODULE_DEFINITIONS]) {
        Node *global = (*definition)->operands[DEFINITION_GLOBAL],
             *function = (*definition)->operands[DEFINITION_FUNCTION];
        map_put(&assembly.definitions, global, function);
        if (is_public_function(function))
            assembly_function(&assembly, global);
    }
    for (size_t i = 0; i < assembly.queue.count; i++)
        LIST_PUSH(arena, &assembly.program->functions, build_function(&assembly, assembly.queue.items[i]));
    check_calls(&assembly);
    context->location = location;
    return assembly.program;
}

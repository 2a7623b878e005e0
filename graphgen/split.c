/* Gives each unit and each weight a key, which is a hash of all that its product depends on:
 *
 *     a unit        its canonical stream, and the toolchain
 *     a constant    its bytes
 *     a fold        its function, the keys of its arguments, and this build of Tenon
 *
 * Names and lines are in no key, except with -g. So equal layers share one task, and renaming compiles nothing. */
#include "graphgen/split.h"

#include "core/ir/tensor.h"
#include "graphgen/weights.h"

Split *split_create(Context *context, Hash tenon) {
    Arena *arena = context->arena;
    Split *split = ARENA_NEW(arena, Split, 1);
    *split = (Split){context, tenon, ARENA_NEW(arena, Recipe, 1), .tasks.arena = arena, .fold_keys.arena = arena};
    *split->recipe = (Recipe){.weights_symbol = "", .weights_file = "", .exposed = json_owned(arena, json_array())};
    return split;
}

Task *split_find(const Split *split, Hash key) {
    return map_get_bytes(&split->tasks, &key, sizeof key);
}

static Task *add_task(Split *split, Task model) {
    Tasks *tasks = model.kind == TASK_CODE ? &split->units : &split->weights;
    model.position = tasks->count;
    Task *task = arena_copy(split->context->arena, &model, sizeof model);
    map_put_bytes(&split->tasks, &task->key, sizeof task->key, task);
    LIST_PUSH(split->context->arena, tasks, task);
    return task;
}

/* Units */

static Task *add_unit(Split *split, Task task, RecipeUnit unit) {
    Position position = diagnostics_position(split->context->diagnostics, task.location);
    unit.key = task.key;
    unit.name = task.name;
    unit.function = "";
    unit.file = position.path ? position.path : "";
    unit.line = (int)position.line;
    unit.place = position_text(split->context->arena, position);
    unit.callees = json_owned(split->context->arena, json_array());
    LIST_PUSH(split->context->arena, &split->recipe->units, unit);
    return add_task(split, task);
}

static json_t *describe_for_debugger(Context *context, const ProgramUnit *unit, json_t *plain) {
    Position start = diagnostics_position(context->diagnostics, unit->location);
    json_t *lines = json_pack("[i]", 0), *description = json_owned(context->arena, json_copy(plain));
    LIST_FOR_EACH (node, &unit->stream.nodes) {
        Position position = diagnostics_position(context->diagnostics, (*node)->location);
        bool is_own = position.path == start.path && position.path;
        json_array_append_new(lines, json_integer(is_own ? position.line : *node == unit->function ? start.line : 0));
    }
    json_object_set_new(description, "name", json_text(context->arena, unit->name));
    json_object_set_new(description, "file", json_text(context->arena, start.path ? start.path : ""));
    json_object_set_new(description, "lines", lines);
    return description;
}

static Task *task_for_unit(Split *split, const ProgramUnit *unit, const Toolchain *toolchain) {
    Task task = {TASK_CODE,
                 hash_combine(toolchain->identity, unit->hash),
                 unit->name,
                 unit->location,
                 .stream = &unit->stream,
                 .description = toolchain->description};
    if (toolchain->debug) {
        task.description = describe_for_debugger(split->context, unit, task.description);
        Bytes text = json_print(split->context->arena, task.description);
        task.key = hash_combine(task.key, hash_bytes(text.data, text.size));
    }
    Task *known = split_find(split, task.key);
    if (known)
        return known;
    const char *symbol = split_symbol(split->context->arena, task.key, task.description);
    return add_unit(split, task, (RecipeUnit){.body = unit->hash, .symbol = symbol, .is_host = unit->is_host});
}

const char *split_symbol(Arena *arena, Hash key, const json_t *description) {
    const char *name = json_field(description, "name");
    return text_format(arena, "tenon_%s%s%s", text_identifier(arena, name), *name ? "_" : "", hash_digits(key).text);
}

typedef struct {
    Split *split;
    Task **tasks; /* For each of the program's units. */
    Map calls;    /* The pairs of units that are connected already. */
} CallGraph;

static RecipeUnit *listed(const CallGraph *graph, size_t unit) {
    return &graph->split->recipe->units.items[graph->tasks[unit]->position];
}

static void connect(CallGraph *graph, size_t caller, size_t callee, const char *function) {
    size_t pair[] = {caller, callee};
    if (!*listed(graph, callee)->function)
        listed(graph, callee)->function = function;
    if (map_get_bytes(&graph->calls, pair, sizeof pair))
        return;
    map_put_bytes(&graph->calls, arena_copy(graph->calls.arena, pair, sizeof pair), sizeof pair, graph);
    json_array_append_new(listed(graph, caller)->callees, json_integer((json_int_t)graph->tasks[callee]->position));
}

static void connect_units(Split *split, const Program *program, Task **tasks) {
    CallGraph graph = {split, tasks, {.arena = split->context->arena}};
    LIST_FOR_EACH (function, &program->functions) {
        size_t host = (*function)->unit;
        if (!*listed(&graph, host)->function)
            listed(&graph, host)->function = (*function)->name;
        LIST_FOR_EACH (step, &(*function)->steps) {
            if (step->action == TENON_ACTION_KERNEL)
                connect(&graph, host, program->kernels.items[step->target].unit, step->function ? step->function : "");
            else if (step->action == TENON_ACTION_CALL)
                connect(&graph, host, program->functions.items[step->target]->unit, "");
        }
    }
    LIST_FOR_EACH (kernel, &program->kernels)
        LIST_FOR_EACH (slot, &kernel->slots)
            connect(&graph, kernel->unit, program->kernels.items[*slot].unit, listed(&graph, kernel->unit)->function);
}

const char *const *split_units(Split *split, const Program *program, const Toolchain *toolchain) {
    Arena *arena = split->context->arena;
    const char **symbols = ARENA_NEW(arena, const char *, program->units.count);
    Task **tasks = ARENA_NEW(arena, Task *, program->units.count);
    for (size_t i = 0; i < program->units.count; i++) {
        tasks[i] = task_for_unit(split, &program->units.items[i], toolchain);
        symbols[i] = split->recipe->units.items[tasks[i]->position].symbol;
    }
    connect_units(split, program, tasks);
    return symbols;
}

void split_source(Split *split, const char *name, const char *symbol, Bytes source, const Toolchain *toolchain) {
    Hash body = hash_bytes(source.data, source.size);
    Task task = {TASK_CODE, hash_combine(toolchain->identity, body), name, .source = source,
                 .description = toolchain->description};
    add_unit(split, task, (RecipeUnit){.body = body, .symbol = symbol});
}

/* Weights */

typedef struct {
    Hash product; /* Its key in the store. */
    Hash layout;  /* The same without Tenon's identity, and without the values of weights that can be replaced. */
} WeightKeys;

static WeightKeys remember_keys(Split *split, const Node *node, WeightKeys keys) {
    map_put(&split->fold_keys, node, arena_copy(split->context->arena, &keys, sizeof keys));
    return keys;
}

static WeightKeys computation_keys(Split *split, Node *function) {
    const WeightKeys *known = map_get(&split->fold_keys, function);
    if (known)
        return *known;
    Bytes bytes = stream_write(split->context, function, STREAM_BARE).bytes;
    Hash hash = hash_bytes(bytes.data, bytes.size);
    return remember_keys(split, function, (WeightKeys){hash_combine(split->tenon, hash), hash});
}

/* Two weights that can be replaced stay two, even while their values are equal. */
static WeightKeys constant_keys(const TensorData *tensor) {
    bool is_replaceable = !hash_equal(tensor->role, (Hash){0});
    return is_replaceable ? (WeightKeys){hash_combine(tensor->role, tensor->hash), tensor->role}
                          : (WeightKeys){tensor->hash, tensor->hash};
}

static WeightKeys weight_keys(Split *split, Node *constant) {
    if (constant->kind == NODE_CONSTANT)
        return constant_keys(constant->value.tensor);
    const WeightKeys *known = map_get(&split->fold_keys, constant);
    if (known)
        return *known;
    WeightKeys keys = computation_keys(split, constant->operands[FOLD_FUNCTION]);
    for (size_t i = FOLD_ARGUMENTS; i < constant->count; i++) {
        WeightKeys argument = weight_keys(split, constant->operands[i]);
        keys = (WeightKeys){hash_combine(keys.product, argument.product), hash_combine(keys.layout, argument.layout)};
    }
    return remember_keys(split, constant, keys);
}

static Location weight_location(const Node *constant) {
    if (constant->kind != NODE_FOLD)
        return NO_LOCATION;
    return constant->operands[FOLD_FUNCTION]->operands[FUNCTION_BODY]->location;
}

/* After its last weight the block has WEIGHT_ALIGNMENT spare bytes, and then as many that end with its hash. */
static Task *add_weight(Split *split, Node *constant, WeightKeys keys) {
    Recipe *recipe = split->recipe;
    Hash key = keys.product;
    uint64_t size = weight_size(constant), tail = 2 * WEIGHT_ALIGNMENT;
    uint64_t offset = recipe->weights.count ? recipe->weights_bytes - tail : 0;
    LIST_PUSH(split->context->arena, &recipe->weights, (RecipeWeight){key, offset, size});
    recipe->weights_bytes = offset + (size + WEIGHT_ALIGNMENT - 1) / WEIGHT_ALIGNMENT * WEIGHT_ALIGNMENT + tail;
    recipe->weights_hash = hash_combine(recipe->weights_hash, keys.layout);
    Task task = {TASK_WEIGHT, key, weight_name(split->context, constant), weight_location(constant),
                 .constant = constant};
    return add_task(split, task);
}

const int64_t *split_weights(Split *split, const Program *program) {
    int64_t *offsets = ARENA_NEW(split->context->arena, int64_t, program->constants.count);
    for (size_t i = 0; i < program->constants.count; i++) {
        WeightKeys keys = weight_keys(split, program->constants.items[i]);
        Task *task = split_find(split, keys.product);
        if (!task)
            task = add_weight(split, program->constants.items[i], keys);
        offsets[i] = (int64_t)split->recipe->weights.items[task->position].offset;
    }
    return offsets;
}

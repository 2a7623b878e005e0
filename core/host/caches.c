/* Finds, by their stages, the results that keep most of an argument (core/passes/updates.h).
 *
 * One of the argument's own type starts as a copy of it, which the memory plan lets the caller spare. One that is
 * longer gets an EXTEND. Its kernel then writes only the changes, and what reads it reads the cache, through a stage
 * that the planner inlines:
 *
 *     y[i] = x[i] if i < n else new[i - n]          cache = EXTEND(x, length n + m)
 *     ...                                     =>    cache[n + i] = new[i]
 *     return y                                      y[i] = cache[i]
 *                                                   ...
 *                                                   return TRIM(cache) */
#include "core/host/caches.h"

#include "core/arithmetic/simplify.h"
#include "core/host/ranges.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/updates.h"
#include "core/plan/kernel.h"
#include "core/plan/plan.h"

enum {
    DEEPEST_RESULT = 3, /* Tuples within tuples. */
    MOST_LAYERS = 1024,
    LEAST_KEPT = 4 /* An update that changes more than one element in so many is faster as the planner makes it. */
};

/* A result that is `argument` with more rows along `axis`. */
typedef struct {
    Node *result, *argument;
    size_t axis;
    LIST(Update) layers; /* Equal parts of it, in order. */
    Node *cache;         /* Its variable, once that is defined. */
} Growth;

typedef struct {
    Growth *growth;
    size_t index;
} Layer;

typedef struct {
    Context *context;
    Node *parameters;
    Map makers;   /* The INVOKE, by tensor. */
    Map layers;   /* By INVOKE. */
    Map in_place; /* What stands for an INVOKE that updates. */
    Map growths;  /* By argument, and by result. */
    Map *kernels; /* Equal layers share theirs: a LIST of the writer and the reader, by the old one and the number of
                     layers. */
    NodeList statements;
} Keeper;

static Node *sizes_of(Context *context, Node *tensor) {
    const Node *type = type_of(context, tensor);
    Node *sizes = type->kind == NODE_TENSOR_TYPE && !dtype_is_void(type->dtype) ? type_shape(type) : NULL;
    return node_is(sizes, NODE_SHAPE) ? sizes : NULL;
}

static Node *product_between(Context *context, const Node *sizes, size_t first, size_t end) {
    return make_product(context, items_slice(sizes, (int)first, (int)end));
}

/* The one axis along which two shapes may differ, or -1. */
static int differing_axis(Context *context, const Node *first, const Node *second) {
    int axis = -1;
    for (size_t i = 0; first->count == second->count && i < first->count; i++) {
        if (prove_equal(context, first->operands[i], second->operands[i]))
            continue;
        if (axis >= 0)
            return -1;
        axis = (int)i;
    }
    return axis;
}

static Node *parameters_of(const Node *invoke) {
    return invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_PARAMETERS];
}

/* Finding */

static bool find_update(const Keeper *keeper, Node *tensor, Update *update) {
    Node *invoke = map_get(&keeper->makers, tensor);
    return invoke && !map_get(&keeper->layers, invoke) && update_find(keeper->context, invoke, update);
}

/* Whether the sizes are those of one of `count` equal layers of a tensor, with `axis` standing for its `whole_axis`. */
static bool is_layer_of(Context *context, const Node *sizes, size_t axis, const Node *whole, size_t whole_axis,
                        int64_t count) {
    return prove_equal(context, TIMES(product_between(context, sizes, 0, axis), count),
                       product_between(context, whole, 0, whole_axis)) &&
           prove_equal(context, sizes->operands[axis], whole->operands[whole_axis]) &&
           prove_equal(context, product_between(context, sizes, axis + 1, sizes->count),
                       product_between(context, whole, whole_axis + 1, whole->count));
}

/* The axis along which an update lengthens its data, or -1. */
static int grown_axis(Context *context, const Update *update) {
    return differing_axis(context, buffer_shape(update->data), buffer_shape(update->whole->operands[STAGE_BUFFER]));
}

/* Whether an update turns the argument's layer, which the range of the result is, into the result's. */
static bool extends_layer(const Keeper *keeper, const Growth *growth, const Update *update, ElementRange range,
                          int64_t count) {
    Context *context = keeper->context;
    int axis = grown_axis(context, update);
    Node *before = sizes_for_caller(context, update->invoke, buffer_shape(update->data));
    Node *after = sizes_for_caller(context, update->invoke, buffer_shape(update->whole->operands[STAGE_BUFFER]));
    int64_t index = (int64_t)growth->layers.count;
    ElementRange old = range_origin(&keeper->makers, (ElementRange){update->source, make_index(context, 0)});
    return axis >= 0 && old.tensor == growth->argument &&
           dtype_equal(update->data->dtype, type_of(context, old.tensor)->dtype) &&
           is_layer_of(context, before, (size_t)axis, sizes_of(context, growth->argument), growth->axis, count) &&
           is_layer_of(context, after, (size_t)axis, sizes_of(context, growth->result), growth->axis, count) &&
           prove_equal(context, old.start, TIMES(make_product(context, before), index)) &&
           prove_equal(context, MINUS(make_index(context, 0), range.start), TIMES(make_product(context, after), index));
}

/* Growing in place is for a size that can grow from call to call, and for rows that are worth a copy each. */
static bool find_argument(const Keeper *keeper, Growth *growth, const Update *first) {
    Context *context = keeper->context;
    Node *argument = range_origin(&keeper->makers, (ElementRange){first->source, make_index(context, 0)}).tensor;
    if (node_index_of(keeper->parameters, argument) < 0 || map_get(&keeper->growths, argument))
        return false;
    Node *before = sizes_of(context, argument), *after = sizes_of(context, growth->result);
    int axis = before && after ? differing_axis(context, before, after) : -1;
    if (axis < 0 || !dtype_equal(type_of(context, argument)->dtype, type_of(context, growth->result)->dtype))
        return false;
    growth->argument = argument;
    growth->axis = (size_t)axis;
    bool has_rows = before->count == 1 || growth->axis + 1 < before->count;
    return has_rows && item_of(before, axis)->variables &&
           prove(context, AT_LEAST(item_of(after, axis), item_of(before, axis)));
}

/* `range` gives the result's elements inside its next layer, of `count`. */
static bool add_layer(const Keeper *keeper, Growth *growth, ElementRange range, int64_t count) {
    Update update;
    range = range_origin(&keeper->makers, range);
    if (!range.tensor || !find_update(keeper, range.tensor, &update) ||
        (!growth->layers.count && !find_argument(keeper, growth, &update)) ||
        !extends_layer(keeper, growth, &update, range, count))
        return false;
    LIST_PUSH(keeper->context->arena, &growth->layers, update);
    return true;
}

static bool add_stacked_layers(const Keeper *keeper, Growth *growth) {
    Context *context = keeper->context;
    ElementRange stack = range_origin(&keeper->makers, (ElementRange){growth->result, make_index(context, 0)});
    const Node *sizes = sizes_of(context, stack.tensor), *count = sizes && sizes->count ? item_of(sizes, 0) : NULL;
    if (!node_is(count, NODE_INTEGER) || count->value.integer > MOST_LAYERS || !prove(context, EQUAL(stack.start, 0)) ||
        !prove_equal(context, make_product(context, sizes), make_product(context, sizes_of(context, growth->result))))
        return false;
    for (int64_t i = 0; i < count->value.integer; i++)
        if (!add_layer(keeper, growth, range_source(&keeper->makers, stack.tensor, make_index(context, i)),
                       count->value.integer))
            return false;
    return growth->layers.count;
}

static void find_growth(Keeper *keeper, Node *result) {
    Arena *arena = keeper->context->arena;
    Growth *growth = arena_copy(arena, &(Growth){.result = result}, sizeof(Growth));
    if (!add_layer(keeper, growth, (ElementRange){result, make_index(keeper->context, 0)}, 1) &&
        !add_stacked_layers(keeper, growth))
        return;
    map_put(&keeper->growths, growth->argument, growth);
    map_put(&keeper->growths, result, growth);
    for (size_t i = 0; i < growth->layers.count; i++)
        map_put(&keeper->layers, growth->layers.items[i].invoke, arena_copy(arena, &(Layer){growth, i}, sizeof(Layer)));
}

static bool changes_little(Context *context, const Update *update) {
    const Node *changed = count_points(context, stage_axes(update->changes)),
               *all = count_points(context, stage_axes(update->whole));
    return changed->kind != NODE_INTEGER || all->kind != NODE_INTEGER ||
           changed->value.integer <= all->value.integer / LEAST_KEPT;
}

/* A chain of updates from a parameter to the result. */
static void find_updates(Keeper *keeper, Node *result) {
    Context *context = keeper->context;
    LIST(Update) chain = {0};
    for (Update update; find_update(keeper, result, &update) && update_keeps_type(context, &update) &&
                        changes_little(context, &update);
         result = update.source)
        LIST_PUSH(context->arena, &chain, update);
    for (size_t i = 0; i < chain.count && node_index_of(keeper->parameters, result) >= 0; i++)
        map_put(&keeper->in_place, chain.items[i].invoke, update_in_place(context, &chain.items[i]));
}

static void find_caches(Keeper *keeper, Node *result, int depth) {
    for (size_t i = 0; result->kind == NODE_TUPLE && depth < DEEPEST_RESULT && i < result->count; i++)
        find_caches(keeper, result->operands[i], depth + 1);
    if (map_get(&keeper->makers, result) && sizes_of(keeper->context, result)) {
        find_growth(keeper, result);
        find_updates(keeper, result);
    }
}

/* Rewriting */

static Node *add_binding(Keeper *keeper, NodeKind kind, Node *type, Node *value) {
    Node *variable = make_typed_variable(keeper->context, "cache", type);
    LIST_PUSH(keeper->context->arena, &keeper->statements, MAKE(keeper->context, kind, variable, value));
    return variable;
}

/* The result's own sizes may not have their values yet, so the length is a layer's. */
static void start_extension(Keeper *keeper, Growth *growth, const Update *update) {
    Context *context = keeper->context;
    Node *type = type_of(context, growth->argument), *unshaped = node_with(context, type, TYPE_SHAPE, NULL);
    Node *length = axis_extent(item_of(stage_axes(update->whole), grown_axis(context, update)));
    Node *cache = MAKE(context, NODE_EXTEND, unshaped, growth->argument, make_index(context, (int64_t)growth->axis),
                       sizes_for_caller(context, update->invoke, length));
    Node *sizes = node_with(context, type_shape(type), growth->axis, make_size(context, "capacity"));
    growth->cache = add_binding(keeper, NODE_MATCH_CAST, node_with(context, type, TYPE_SHAPE, sizes), cache);
}

/* A LIST of two kernels: one writes a layer's changes into the cache, and the other reads the layer from it. Both take
 * the cache in place of the data, and last its capacity and the layer's index. The first has no output. */
static Node *make_kernels(Context *context, const Update *update, size_t layer_count) {
    Node *capacity = make_size(context, "capacity"), *count = make_index(context, (int64_t)layer_count);
    Node *layer = make_axis(context, "layer", count), *in_layer = MAKE(context, NODE_LIST, layer);
    Node *sizes = node_with(context, buffer_shape(update->data), (size_t)grown_axis(context, update), capacity);
    sizes = items_join(MAKE(context, NODE_LIST, count), sizes);
    Node *cache =
        make_buffer(context, "cache", update->data->dtype, make_shape(context, sizes->operands, sizes->count));
    Node *parameters = node_substitute(context, parameters_of(update->invoke), &update->data, &cache, 1);
    parameters = items_join(parameters, MAKE(context, NODE_LIST, capacity, layer));

    Node *writing = node_with(context, update->changes, STAGE_INDICES,
                              items_join(in_layer, update->changes->operands[STAGE_INDICES]));
    Node *writer = update_function(context, update, node_with(context, writing, STAGE_BUFFER, cache));
    int output = node_index_of(parameters, update->whole->operands[STAGE_BUFFER]);
    writer = node_with(context, writer, FUNCTION_PARAMETERS, items_splice(parameters, output, 1, NULL));
    writer = node_with(context, writer, FUNCTION_ATTRIBUTES,
                       make_entry(context, NULL, ATTRIBUTE_WRITES_UNREAD, make_bool(context, true)));

    Node *point = items_join(in_layer, stage_axes(update->whole));
    Node *reading =
        node_with(context, update->whole, STAGE_VALUE, make_load(context, cache, point->operands, point->count));
    return MAKE(context, NODE_LIST, writer, make_prim_func(context, parameters, reading));
}

static Node *kernels_for(Keeper *keeper, const Update *update, size_t layer_count) {
    Context *context = keeper->context;
    Node *key =
        MAKE(context, NODE_LIST, update->invoke->operands[INVOKE_FUNCTION], make_index(context, (int64_t)layer_count));
    if (!map_get(keeper->kernels, key))
        map_put(keeper->kernels, key, make_kernels(context, update, layer_count));
    return map_get(keeper->kernels, key);
}

static void add_layer_calls(Keeper *keeper, const Layer *layer) {
    Context *context = keeper->context;
    Growth *growth = layer->growth;
    const Update *update = &growth->layers.items[layer->index];
    if (!growth->cache)
        start_extension(keeper, growth, update);
    Node *kernels = kernels_for(keeper, update, growth->layers.count), *parameters = parameters_of(update->invoke);
    Node *arguments = node_with(context, update->invoke->operands[INVOKE_ARGUMENTS],
                                (size_t)node_index_of(parameters, update->data), growth->cache);
    Node *capacity = sizes_of(context, growth->cache)->operands[growth->axis];
    arguments = items_join(arguments, MAKE(context, NODE_LIST, capacity, make_index(context, (int64_t)layer->index)));
    int output = node_index_of(parameters, update->whole->operands[STAGE_BUFFER]);
    Node *write = MAKE(context, NODE_INVOKE, item_of(kernels, 0), items_splice(arguments, output, 1, NULL),
                       make_list(context, NULL, 0), NULL);
    Node *read =
        MAKE(context, NODE_INVOKE, item_of(kernels, 1), arguments, update->invoke->operands[INVOKE_OUTPUTS], NULL);
    LIST_PUSH(context->arena, &keeper->statements, write);
    LIST_PUSH(context->arena, &keeper->statements, read);
}

/* A result that is returned twice has the cache only once. */
static Node *trim_results(Keeper *keeper, Node *result, int depth) {
    Context *context = keeper->context;
    for (size_t i = 0; result->kind == NODE_TUPLE && depth < DEEPEST_RESULT && i < result->count; i++)
        result = node_with(context, result, i, trim_results(keeper, result->operands[i], depth + 1));
    const Growth *growth = map_get(&keeper->growths, result);
    if (!growth || growth->result != result)
        return result;
    map_put(&keeper->growths, result, NULL);
    return add_binding(keeper, NODE_BIND, type_of(context, result),
                       MAKE(context, NODE_TRIM, type_of(context, result), growth->cache));
}

static Node *rewrite_body(Keeper *keeper, const Node *statements, Node *result) {
    Context *context = keeper->context;
    NODE_FOR_EACH (statement, statements) {
        const Layer *layer = map_get(&keeper->layers, *statement);
        Node *in_place = map_get(&keeper->in_place, *statement);
        context->location = (*statement)->location;
        if (layer)
            add_layer_calls(keeper, layer);
        else
            LIST_PUSH(context->arena, &keeper->statements, in_place ? in_place : *statement);
    }
    result = trim_results(keeper, result, 0);
    return MAKE(context, NODE_BODY, make_node(context, NODE_SEQUENCE, LIST_ITEMS(&keeper->statements)), result);
}

/* In an impure function, these may change a tensor between its making and its return. */
static bool may_write(const Node *statement) {
    if (statement->kind == NODE_INVOKE)
        return !statement->operands[INVOKE_OUTPUTS]->count;
    const Node *value = statement->kind == NODE_BIND ? statement->operands[BIND_VALUE] : NULL;
    bool is_call = node_is(value, NODE_APPLY) && value->operands[APPLY_CALLEE]->kind != NODE_OPERATOR;
    return is_call || node_is(value, NODE_CONDITIONAL) || node_is(value, NODE_LOOP);
}

static Node *keep_in_function(Context *context, Node *function, Map *kernels) {
    Map empty = {.arena = context->arena};
    Keeper keeper = {context, function->operands[FUNCTION_PARAMETERS], empty, empty, empty, empty, .kernels = kernels};
    Node *body = function->operands[FUNCTION_BODY],
         *statements = statements_of(context, body->operands[BODY_STATEMENTS]);
    NODE_FOR_EACH (statement, statements) {
        if (function->value.integer & FUNCTION_IMPURE && may_write(*statement))
            return function;
        for (size_t i = 0; (*statement)->kind == NODE_INVOKE && i < (*statement)->operands[INVOKE_OUTPUTS]->count; i++)
            map_put(&keeper.makers, (*statement)->operands[INVOKE_OUTPUTS]->operands[i], *statement);
    }
    find_caches(&keeper, body->operands[BODY_RESULT], 0);
    if (!keeper.layers.count && !keeper.in_place.count)
        return function;
    return node_with(context, function, FUNCTION_BODY, rewrite_body(&keeper, statements, body->operands[BODY_RESULT]));
}

Node *keep_caches_in_place(Context *context, Node *module) {
    Node *definitions = module->operands[MODULE_DEFINITIONS];
    Map kernels = {.arena = context->arena};
    NodeList kept = {0};
    NODE_FOR_EACH (definition, definitions) {
        Node *function = (*definition)->operands[DEFINITION_FUNCTION];
        if (function->kind == NODE_FUNCTION && !(function->value.integer & FUNCTION_PRIVATE))
            function = keep_in_function(context, function, &kernels);
        LIST_PUSH(context->arena, &kept, node_with(context, *definition, DEFINITION_FUNCTION, function));
    }
    return node_with(context, module, MODULE_DEFINITIONS, make_list(context, LIST_ITEMS(&kept)));
}

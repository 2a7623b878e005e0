/* Finds the results that keep most of an argument, such as KV caches, and makes their kernels write only what changes.
 * They are recognized by their stages (core/passes/updates.h), whichever operators made those.
 *
 * A result of the argument's own type starts as a copy of it. The memory plan drops the copy if the caller supplies the
 * result in the argument's memory. A result that is longer gets a buffer from an EXTEND, which holds the old rows
 * already. Its kernel then writes only the new rows, and its users read the buffer, through a stage that the planner
 * inlines:
 *
 *     y[i] = x[i] if i < n else new[i - n]          cache = EXTEND(x, length n + m)
 *     ...                                     =>    cache[n + i] = new[i]
 *     return y                                      y[i] = cache[i]
 *                                                   ...
 *                                                   return TRIM(cache)
 *
 * One tensor may stack the caches of many layers. Then each layer's kernel writes its own part of the one buffer. */
#include "core/host/caches.h"

#include "core/arithmetic/simplify.h"
#include "core/host/ranges.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/module.h"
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
} CacheLayer;

typedef struct {
    Context *context;
    Node *parameters;
    Map producers; /* The INVOKE that defines each tensor. */
    Map layers;    /* By INVOKE. */
    Map in_place;  /* What stands for an INVOKE that updates. */
    Map growths;   /* By argument, and by result. */
    /* What `make_kernels` gave, by the old kernel and the number of layers, so that equal layers share their kernels.
     */
    Map *kernels;
    NodeList statements;
} CacheRewriter;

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

static bool find_update(const CacheRewriter *rewriter, Node *tensor, Update *update) {
    Node *invoke = map_get(&rewriter->producers, tensor);
    return invoke && !map_get(&rewriter->layers, invoke) && update_find(rewriter->context, invoke, update);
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

/* Whether the update reads the argument's next layer, and its output is the same layer of the result. `range` says
 * where the result's elements come from in that output. */
static bool extends_layer(const CacheRewriter *rewriter, const Growth *growth, const Update *update, ElementRange range,
                          int64_t count) {
    Context *context = rewriter->context;
    int axis = grown_axis(context, update);
    Node *before = sizes_for_caller(context, update->invoke, buffer_shape(update->data));
    Node *after = sizes_for_caller(context, update->invoke, buffer_shape(update->whole->operands[STAGE_BUFFER]));
    int64_t index = (int64_t)growth->layers.count;
    ElementRange old = range_origin(&rewriter->producers, (ElementRange){update->source, make_index(context, 0)});
    if (axis < 0 || old.tensor != growth->argument)
        return false;
    bool has_dtype = dtype_equal(update->data->dtype, type_of(context, old.tensor)->dtype);
    bool has_shapes =
        is_layer_of(context, before, (size_t)axis, sizes_of(context, growth->argument), growth->axis, count) &&
        is_layer_of(context, after, (size_t)axis, sizes_of(context, growth->result), growth->axis, count);
    if (!has_dtype || !has_shapes)
        return false;
    Node *new_start = MINUS(make_index(context, 0), range.start);
    return prove_equal(context, old.start, TIMES(make_product(context, before), index)) &&
           prove_equal(context, new_start, TIMES(make_product(context, after), index));
}

/* Finds the parameter that the first layer's update extends, and along which axis. That size must be symbolic, or the
 * result could not be the next call's argument. It must not be the last of several, whose rows are single elements. */
static bool find_argument(const CacheRewriter *rewriter, Growth *growth, const Update *first) {
    Context *context = rewriter->context;
    Node *argument = range_origin(&rewriter->producers, (ElementRange){first->source, make_index(context, 0)}).tensor;
    if (node_index_of(rewriter->parameters, argument) < 0 || map_get(&rewriter->growths, argument))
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
static bool add_layer(const CacheRewriter *rewriter, Growth *growth, ElementRange range, int64_t count) {
    Update update;
    range = range_origin(&rewriter->producers, range);
    if (!range.tensor || !find_update(rewriter, range.tensor, &update))
        return false;
    bool has_argument = growth->layers.count || find_argument(rewriter, growth, &update);
    if (!has_argument || !extends_layer(rewriter, growth, &update, range, count))
        return false;
    LIST_PUSH(rewriter->context->arena, &growth->layers, update);
    return true;
}

/* For a result that is a stack, perhaps reshaped: each index of the stack's first axis must be a layer. */
static bool add_stacked_layers(const CacheRewriter *rewriter, Growth *growth) {
    Context *context = rewriter->context;
    ElementRange stack = range_origin(&rewriter->producers, (ElementRange){growth->result, make_index(context, 0)});
    const Node *sizes = sizes_of(context, stack.tensor), *count = sizes && sizes->count ? item_of(sizes, 0) : NULL;
    if (!node_is(count, NODE_INTEGER) || count->value.integer > MOST_LAYERS)
        return false;
    Node *result_count = make_product(context, sizes_of(context, growth->result));
    bool is_whole_stack =
        prove(context, EQUAL(stack.start, 0)) && prove_equal(context, make_product(context, sizes), result_count);
    if (!is_whole_stack)
        return false;
    for (int64_t i = 0; i < count->value.integer; i++)
        if (!add_layer(rewriter, growth, range_source(&rewriter->producers, stack.tensor, make_index(context, i)),
                       count->value.integer))
            return false;
    return growth->layers.count;
}

static void find_growth(CacheRewriter *rewriter, Node *result) {
    Arena *arena = rewriter->context->arena;
    Growth *growth = arena_copy(arena, &(Growth){.result = result}, sizeof(Growth));
    if (!add_layer(rewriter, growth, (ElementRange){result, make_index(rewriter->context, 0)}, 1) &&
        !add_stacked_layers(rewriter, growth))
        return;
    map_put(&rewriter->growths, growth->argument, growth);
    map_put(&rewriter->growths, result, growth);
    for (size_t i = 0; i < growth->layers.count; i++)
        map_put(&rewriter->layers, growth->layers.items[i].invoke,
                arena_copy(arena, &(CacheLayer){growth, i}, sizeof(CacheLayer)));
}

static bool changes_little(Context *context, const Update *update) {
    const Node *changed = count_points(context, stage_axes(update->changes)),
               *all = count_points(context, stage_axes(update->whole));
    return changed->kind != NODE_INTEGER || all->kind != NODE_INTEGER ||
           changed->value.integer <= all->value.integer / LEAST_KEPT;
}

/* If a chain of small updates leads from a parameter to the result, each of them is made in place. */
static void find_updates(CacheRewriter *rewriter, Node *result) {
    Context *context = rewriter->context;
    LIST(Update) chain = {0};
    for (Update update; find_update(rewriter, result, &update); result = update.source) {
        if (!update_keeps_type(context, &update) || !changes_little(context, &update))
            break;
        LIST_PUSH(context->arena, &chain, update);
    }
    for (size_t i = 0; i < chain.count && node_index_of(rewriter->parameters, result) >= 0; i++)
        map_put(&rewriter->in_place, chain.items[i].invoke, update_in_place(context, &chain.items[i]));
}

static void find_caches(CacheRewriter *rewriter, Node *result, int depth) {
    for (size_t i = 0; result->kind == NODE_TUPLE && depth < DEEPEST_RESULT && i < result->count; i++)
        find_caches(rewriter, result->operands[i], depth + 1);
    if (map_get(&rewriter->producers, result) && sizes_of(rewriter->context, result)) {
        find_growth(rewriter, result);
        find_updates(rewriter, result);
    }
}

/* Rewriting */

static Node *add_binding(CacheRewriter *rewriter, NodeKind kind, Node *type, Node *value) {
    Node *variable = make_typed_variable(rewriter->context, "cache", type);
    LIST_PUSH(rewriter->context->arena, &rewriter->statements, MAKE(rewriter->context, kind, variable, value));
    return variable;
}

/* The result's own sizes may not have their values yet, so the length is a layer's. */
static void start_extension(CacheRewriter *rewriter, Growth *growth, const Update *update) {
    Context *context = rewriter->context;
    Node *type = type_of(context, growth->argument), *unshaped = node_with(context, type, TYPE_SHAPE, NULL);
    Node *length = axis_extent(item_of(stage_axes(update->whole), grown_axis(context, update)));
    Node *cache = MAKE(context, NODE_EXTEND, unshaped, growth->argument, make_index(context, (int64_t)growth->axis),
                       sizes_for_caller(context, update->invoke, length));
    Node *sizes = node_with(context, type_shape(type), growth->axis, make_size(context, "capacity"));
    growth->cache = add_binding(rewriter, NODE_MATCH_CAST, node_with(context, type, TYPE_SHAPE, sizes), cache);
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

static Node *kernels_for(CacheRewriter *rewriter, const Update *update, size_t layer_count) {
    Context *context = rewriter->context;
    Node *key =
        MAKE(context, NODE_LIST, update->invoke->operands[INVOKE_FUNCTION], make_index(context, (int64_t)layer_count));
    if (!map_get(rewriter->kernels, key))
        map_put(rewriter->kernels, key, make_kernels(context, update, layer_count));
    return map_get(rewriter->kernels, key);
}

static void add_layer_calls(CacheRewriter *rewriter, const CacheLayer *layer) {
    Context *context = rewriter->context;
    Growth *growth = layer->growth;
    const Update *update = &growth->layers.items[layer->index];
    if (!growth->cache)
        start_extension(rewriter, growth, update);
    Node *kernels = kernels_for(rewriter, update, growth->layers.count), *parameters = parameters_of(update->invoke);
    Node *arguments = node_with(context, update->invoke->operands[INVOKE_ARGUMENTS],
                                (size_t)node_index_of(parameters, update->data), growth->cache);
    Node *capacity = sizes_of(context, growth->cache)->operands[growth->axis];
    arguments = items_join(arguments, MAKE(context, NODE_LIST, capacity, make_index(context, (int64_t)layer->index)));
    int output = node_index_of(parameters, update->whole->operands[STAGE_BUFFER]);
    Node *write = MAKE(context, NODE_INVOKE, item_of(kernels, 0), items_splice(arguments, output, 1, NULL),
                       make_list(context, NULL, 0), NULL);
    Node *read =
        MAKE(context, NODE_INVOKE, item_of(kernels, 1), arguments, update->invoke->operands[INVOKE_OUTPUTS], NULL);
    LIST_PUSH(context->arena, &rewriter->statements, write);
    LIST_PUSH(context->arena, &rewriter->statements, read);
}

/* A result that is returned twice has the cache only once. */
static Node *trim_results(CacheRewriter *rewriter, Node *result, int depth) {
    Context *context = rewriter->context;
    for (size_t i = 0; result->kind == NODE_TUPLE && depth < DEEPEST_RESULT && i < result->count; i++)
        result = node_with(context, result, i, trim_results(rewriter, result->operands[i], depth + 1));
    const Growth *growth = map_get(&rewriter->growths, result);
    if (!growth || growth->result != result)
        return result;
    map_put(&rewriter->growths, result, NULL);
    return add_binding(rewriter, NODE_BIND, type_of(context, result),
                       MAKE(context, NODE_TRIM, type_of(context, result), growth->cache));
}

static Node *rewrite_body(CacheRewriter *rewriter, const Node *statements, Node *result) {
    Context *context = rewriter->context;
    NODE_FOR_EACH (statement, statements) {
        const CacheLayer *layer = map_get(&rewriter->layers, *statement);
        Node *in_place = map_get(&rewriter->in_place, *statement);
        context->location = (*statement)->location;
        if (layer)
            add_layer_calls(rewriter, layer);
        else
            LIST_PUSH(context->arena, &rewriter->statements, in_place ? in_place : *statement);
    }
    result = trim_results(rewriter, result, 0);
    return MAKE(context, NODE_BODY, make_node(context, NODE_SEQUENCE, LIST_ITEMS(&rewriter->statements)), result);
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
    CacheRewriter rewriter = {context,           function->operands[FUNCTION_PARAMETERS], empty, empty, empty, empty,
                              .kernels = kernels};
    Node *body = function->operands[FUNCTION_BODY],
         *statements = statements_of(context, body->operands[BODY_STATEMENTS]);
    NODE_FOR_EACH (statement, statements) {
        if (function->value.integer & FUNCTION_IMPURE && may_write(*statement))
            return function;
        for (size_t i = 0; (*statement)->kind == NODE_INVOKE && i < (*statement)->operands[INVOKE_OUTPUTS]->count; i++)
            map_put(&rewriter.producers, (*statement)->operands[INVOKE_OUTPUTS]->operands[i], *statement);
    }
    find_caches(&rewriter, body->operands[BODY_RESULT], 0);
    if (!rewriter.layers.count && !rewriter.in_place.count)
        return function;
    return node_with(context, function, FUNCTION_BODY,
                     rewrite_body(&rewriter, statements, body->operands[BODY_RESULT]));
}

Node *keep_caches_in_place(Context *context, Node *module) {
    Node *definitions = module->operands[MODULE_DEFINITIONS];
    Map kernels = {.arena = context->arena};
    NodeList kept = {0};
    NODE_FOR_EACH (definition, definitions) {
        Node *function = (*definition)->operands[DEFINITION_FUNCTION];
        if (is_public_function(function))
            function = keep_in_function(context, function, &kernels);
        LIST_PUSH(context->arena, &kept, node_with(context, *definition, DEFINITION_FUNCTION, function));
    }
    return node_with(context, module, MODULE_DEFINITIONS, make_list(context, LIST_ITEMS(&kept)));
}

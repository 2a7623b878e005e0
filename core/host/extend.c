/* Finds the results that extend an argument, and rewrites their functions to work in a room. */
#include "core/host/extend.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/module.h"

#include <string.h>

enum { DEEPEST_RESULT = 3 /* Tuples within tuples. */ };

/* A result that is `parameter` with more rows along `axis`. */
typedef struct {
    Node *parameter, *length;
    int axis;
    bool is_stacked; /* Its first dimension counts layers, which are extended one by one. */
    NodeList parts;  /* The variables of the concatenations: one, or one for each layer. */
    Node *room;      /* Its latest state. */
} Extension;

typedef struct {
    Context *context;
    Node *parameters;
    NodeList old, statements;
    Map values;     /* By variable. */
    Map extensions; /* By parameter, and by part. */
    Map results;    /* The same by result, until that has been trimmed. */
    LIST(Extension *) found;
} Extender;

/* Finding */

static void gather_statements(Extender *extender, Node *statement) {
    if (statement->kind == NODE_SEQUENCE || statement->kind == NODE_DATAFLOW) {
        NODE_FOR_EACH (inner, statement)
            gather_statements(extender, *inner);
        return;
    }
    LIST_PUSH(extender->context->arena, &extender->old, statement);
    if (statement->kind == NODE_BIND)
        map_put(&extender->values, statement->operands[BIND_VARIABLE], statement->operands[BIND_VALUE]);
}

/* What an atom is another name for. */
static Node *original(const Extender *extender, Node *atom) {
    for (Node *value; node_is(value = map_get(&extender->values, atom), NODE_VARIABLE) || node_is(value, NODE_TUPLE);)
        atom = value;
    return atom;
}

static Node *call_of(const Extender *extender, Node *variable, const char *name) {
    Node *value = map_get(&extender->values, variable);
    return value && calls_operator(value, name) ? value : NULL;
}

static Node *first_operand(const Extender *extender, const Node *call) {
    return original(extender, call->operands[APPLY_ARGUMENTS]);
}

static Node *sizes_of(const Extender *extender, Node *tensor) {
    Node *type = type_of(extender->context, tensor);
    return type->kind == NODE_TENSOR_TYPE && !dtype_is_void(type->dtype) ? type_shape(type) : NULL;
}

/* -1 if there is none. */
static int axis_of(const Extender *extender, const Node *call, size_t rank) {
    const Node *axis = operator_argument(extender->context, call, "axis");
    return !axis ? -1 : (int)(axis->value.integer < 0 ? axis->value.integer + (int64_t)rank : axis->value.integer);
}

/* Skips operators that keep the order of the elements. */
static Node *before_reshaping(const Extender *extender, Node *variable) {
    for (Node *call;
         (call = call_of(extender, variable, "reshape")) || (call = call_of(extender, variable, "expand_dims"));)
        variable = first_operand(extender, call);
    return variable;
}

static bool is_index(const Node *index, size_t number) {
    if (index->kind != NODE_CONSTANT)
        return node_is_integer(index, (int64_t)number);
    const TensorData *data = index->value.tensor;
    return !index->operands[CONSTANT_TYPE]->value.integer && dtype_is_integer(index->operands[CONSTANT_TYPE]->dtype) &&
           !data->path && data->bytes.size >= sizeof(int32_t) &&
           !memcmp(data->bytes.data, &(uint64_t){number}, data->bytes.size);
}

/* The tensor of which `variable` is that layer, or NULL. */
static Node *whole_of_layer(const Extender *extender, Node *variable, size_t layer) {
    const Node *take = call_of(extender, variable, "take");
    bool is_layer = take && axis_of(extender, take, 0) == 0 && is_index(take->operands[APPLY_ARGUMENTS + 1], layer);
    return is_layer ? first_operand(extender, take) : NULL;
}

/* Adds the concatenation as the extension's next part, if it is one. */
static bool add_part(const Extender *extender, Extension *extension, Node *variable) {
    const Node *concat = call_of(extender, variable, "concat"), *sizes = sizes_of(extender, variable);
    const Node *pieces = concat ? first_operand(extender, concat) : NULL;
    if (!sizes || !pieces || pieces->kind != NODE_TUPLE || pieces->count != 2 ||
        !sizes_of(extender, item_of(pieces, 1)))
        return false;
    Node *old = original(extender, item_of(pieces, 0));
    Node *parameter = extension->is_stacked ? whole_of_layer(extender, old, extension->parts.count) : old;
    int axis = axis_of(extender, concat, sizes->count);
    if (axis < 0 || !parameter)
        return false;
    if (!extension->parts.count) {
        extension->parameter = parameter;
        extension->length = sizes->operands[axis];
        extension->axis = axis + extension->is_stacked;
    }
    LIST_PUSH(extender->context->arena, &extension->parts, variable);
    return parameter == extension->parameter && axis + extension->is_stacked == extension->axis &&
           prove_equal(extender->context, sizes->operands[axis], extension->length);
}

static bool add_layers(const Extender *extender, Extension *extension, Node *result) {
    Node *joined = before_reshaping(extender, result), *call = call_of(extender, joined, "stack");
    call = call ? call : call_of(extender, joined, "concat");
    const Node *layers = call && axis_of(extender, call, 0) == 0 ? first_operand(extender, call) : NULL;
    *extension = (Extension){.is_stacked = true};
    for (size_t i = 0; layers && layers->kind == NODE_TUPLE && i < layers->count; i++)
        if (!add_part(extender, extension, before_reshaping(extender, original(extender, layers->operands[i]))))
            return false;
    const Node *sizes = extension->parameter ? sizes_of(extender, extension->parameter) : NULL;
    return sizes && node_is_integer(item_of(sizes, 0), (int64_t)extension->parts.count);
}

static WalkStep find_later_size(void *state, Node *node) {
    const Extender *extender = state;
    if (node->kind != NODE_VARIABLE)
        return WALK_CONTINUE;
    return node_uses(extender->context, extender->parameters, node) ? WALK_PRUNE : WALK_ABORT;
}

/* Growing in place is for a size that can grow from call to call, and for rows that are worth a copy each. */
static bool is_worthwhile(Extender *extender, const Extension *extension, Node *result) {
    Context *context = extender->context;
    Node *parameter = extension->parameter;
    Node *before = sizes_of(extender, parameter), *after = sizes_of(extender, result);
    if (!before || !after || before->count != after->count)
        return false;
    if (node_index_of(extender->parameters, parameter) < 0 || map_get(&extender->extensions, parameter))
        return false;
    size_t axis = (size_t)extension->axis;
    bool can_grow = before->operands[axis]->variables, has_rows = before->count == 1 || axis + 1 < before->count;
    return can_grow && has_rows && prove_equal(context, node_with(context, before, axis, extension->length), after) &&
           node_walk(context, extension->length, find_later_size, extender);
}

static void find_extensions(Extender *extender, Node *result, int depth) {
    result = original(extender, result);
    for (size_t i = 0; result->kind == NODE_TUPLE && depth < DEEPEST_RESULT && i < result->count; i++)
        find_extensions(extender, result->operands[i], depth + 1);
    Extension found = {0};
    if (!(add_part(extender, &found, result) && is_worthwhile(extender, &found, result)) &&
        !(add_layers(extender, &found, result) && is_worthwhile(extender, &found, result)))
        return;
    Extension *extension = arena_copy(extender->context->arena, &found, sizeof found);
    LIST_PUSH(extender->context->arena, &extender->found, extension);
    map_put(&extender->extensions, extension->parameter, extension);
    map_put(&extender->results, result, extension);
    LIST_FOR_EACH (part, &extension->parts)
        map_put(&extender->extensions, *part, extension);
}

/* Rewriting */

static Node *add_binding(Extender *extender, NodeKind kind, Node *type, Node *value) {
    Node *variable = make_typed_variable(extender->context, "room", type);
    LIST_PUSH(extender->context->arena, &extender->statements, MAKE(extender->context, kind, variable, value));
    return variable;
}

static Node *add_host_call(Extender *extender, const char *name, Node *type, Node *const *arguments, size_t count) {
    Context *context = extender->context;
    Node *call = MAKE(context, NODE_APPLY, type, make_named(context, NODE_OPERATOR, "call_pure_packed"),
                      make_named(context, NODE_EXTERN, name), make_node(context, NODE_TUPLE, arguments, count),
                      make_list(context, &type, 1));
    return add_binding(extender, NODE_BIND, type, call);
}

static void start_room(Extender *extender, Extension *extension) {
    Context *context = extender->context;
    Node *type = type_of(context, extension->parameter);
    Node *size = make_size(context, "room");
    Node *room = add_host_call(extender, EXTEND_START, node_with(context, type, TYPE_SHAPE, NULL),
                               NODES(extension->parameter, make_index(context, extension->axis), extension->length));
    Node *sizes = node_with(context, type_shape(type), (size_t)extension->axis, size);
    extension->room = add_binding(extender, NODE_MATCH_CAST, node_with(context, type, TYPE_SHAPE, sizes), room);
}

static Node *add_operator(Extender *extender, const char *name, Node *const *arguments, size_t count) {
    Node *call = operator_call(extender->context, name, arguments, count);
    return add_binding(extender, NODE_BIND, call->operands[APPLY_TYPE], call);
}

/* A part's new rows, checked as the concatenation would have checked them. */
static Node *checked_rows(Extender *extender, Node *part, size_t axis) {
    Context *context = extender->context;
    Node *rows = item_of(first_operand(extender, map_get(&extender->values, part)), 1);
    Node *sizes = node_with(context, sizes_of(extender, part), axis, sizes_of(extender, rows)->operands[axis]);
    return add_binding(extender, NODE_MATCH_CAST, node_with(context, type_of(context, rows), TYPE_SHAPE, sizes), rows);
}

/* Appends a part's rows, and returns the part as a slice of the room. */
static Node *append_part(Extender *extender, Extension *extension, Node *variable) {
    Context *context = extender->context;
    int64_t position = 0;
    while (extension->parts.items[position] != variable)
        position++;
    Node *part = make_index(context, position), *zero = make_index(context, 0);
    int part_axis = extension->axis - extension->is_stacked;
    Node *rows = checked_rows(extender, variable, (size_t)part_axis);
    Node *old_length = sizes_of(extender, extension->parameter)->operands[extension->axis];
    Node *room = extension->room;
    room = add_host_call(extender, EXTEND_APPEND, type_of(context, room), NODES(room, rows, part, old_length));
    extension->room = room;
    if (extension->is_stacked)
        room = add_operator(extender, "take", NODES(room, part, zero));
    Node *axes = MAKE(context, NODE_TUPLE, make_index(context, part_axis));
    Node *begin = MAKE(context, NODE_TUPLE, zero), *end = MAKE(context, NODE_TUPLE, extension->length);
    return add_operator(extender, "strided_slice", NODES(room, axes, begin, end, NULL, make_bool(context, true)));
}

static Node *trim_results(Extender *extender, Node *result, int depth) {
    Node *atom = original(extender, result);
    for (size_t i = 0; atom->kind == NODE_TUPLE && depth < DEEPEST_RESULT && i < atom->count; i++)
        result = atom = node_with(extender->context, atom, i, trim_results(extender, atom->operands[i], depth + 1));
    const Extension *extension = map_get(&extender->results, atom);
    if (!extension)
        return result;
    map_put(&extender->results, atom, NULL);
    return add_host_call(extender, EXTEND_FINISH, type_of(extender->context, atom), &extension->room, 1);
}

static Node *rewrite_body(Extender *extender, Node *body) {
    Context *context = extender->context;
    LIST_FOR_EACH (extension, &extender->found)
        start_room(extender, *extension);
    LIST_FOR_EACH (statement, &extender->old) {
        Node *variable = (*statement)->operands[BIND_VARIABLE], *kept = *statement;
        Extension *extension = kept->kind == NODE_BIND ? map_get(&extender->extensions, variable) : NULL;
        context->location = kept->location;
        if (extension)
            kept = node_with(context, kept, BIND_VALUE, append_part(extender, extension, variable));
        LIST_PUSH(context->arena, &extender->statements, kept);
    }
    Node *result = trim_results(extender, body->operands[BODY_RESULT], 0);
    return MAKE(context, NODE_BODY, make_node(context, NODE_SEQUENCE, LIST_ITEMS(&extender->statements)), result);
}

static bool has_symbolic_parameter(const Node *function) {
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS]) {
        const Node *sizes = type_shape((*parameter)->operands[VARIABLE_TYPE]);
        if (sizes && sizes->variables)
            return true;
    }
    return false;
}

static Node *extend_function(Context *context, Node *function) {
    Map empty = {.arena = context->arena};
    Node *body = function->operands[FUNCTION_BODY];
    Extender extender = {context, function->operands[FUNCTION_PARAMETERS], .values = empty, .extensions = empty,
                         .results = empty};
    gather_statements(&extender, body->operands[BODY_STATEMENTS]);
    find_extensions(&extender, body->operands[BODY_RESULT], 0);
    context->location = function->location;
    return extender.found.count ? node_with(context, function, FUNCTION_BODY, rewrite_body(&extender, body)) : function;
}

static WalkStep note_callee(void *state, Node *node) {
    if (node->kind == NODE_GLOBAL)
        map_put(state, node, node);
    return node->kind == NODE_PRIM_FUNC || node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

static Map callees_in(Context *context, const Node *definitions) {
    Map callees = {.arena = context->arena};
    NODE_FOR_EACH (definition, definitions)
        node_walk(context, (*definition)->operands[DEFINITION_FUNCTION], note_callee, &callees);
    return callees;
}

/* A function that others call is left alone: its results are not always the caller's. */
Node *extend_results(Context *context, Node *module) {
    Node *definitions = module->operands[MODULE_DEFINITIONS];
    Map callees = {0};
    NodeList extended = {0};
    NODE_FOR_EACH (definition, definitions) {
        Node *function = (*definition)->operands[DEFINITION_FUNCTION], *changed = function;
        if (function->kind == NODE_FUNCTION && !(function->value.integer & FUNCTION_PRIVATE) &&
            has_symbolic_parameter(function))
            changed = extend_function(context, function);
        if (changed != function && !callees.arena)
            callees = callees_in(context, definitions);
        bool is_kept = changed == function || map_get(&callees, (*definition)->operands[DEFINITION_GLOBAL]);
        LIST_PUSH(context->arena, &extended,
                  is_kept ? *definition : node_with(context, *definition, DEFINITION_FUNCTION, changed));
    }
    return node_with(context, module, MODULE_DEFINITIONS, make_list(context, LIST_ITEMS(&extended)));
}

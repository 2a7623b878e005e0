/* Comparing and combining Relax types. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/script/relax/relax.h"

static Node *device_of(const Node *type) {
    return type->kind == NODE_TENSOR_TYPE ? type->operands[TYPE_DEVICE] : NULL;
}

/* A TENSOR_TYPE or a SHAPE_TYPE. */
static Node *shaped_type(Context *context, NodeKind kind, DataType dtype, int64_t rank, Node *shape, Node *device) {
    return node_create(context, kind, dtype, INTEGER_VALUE(rank), (Node *[]){shape, device},
                       kind == NODE_TENSOR_TYPE ? 2 : 1);
}

static Node **new_fields(Reader *reader, const Node *type) {
    reader_spend(reader, 1 + type->count);
    return ARENA_NEW(reader->context->arena, Node *, type->count);
}

static bool shapes_agree(Context *context, const Node *a, const Node *b) {
    for (size_t i = 0; a && b && a != b && i < a->count; i++)
        if (a->operands[i] != b->operands[i] && prove(context, NOT_EQUAL(a->operands[i], b->operands[i])))
            return false;
    return true;
}

static bool all_agree(Reader *reader, const Node *a, const Node *b) {
    reader_spend(reader, a->count);
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!type_agrees(reader, a->operands[i], b->operands[i]))
            return false;
    return a->count == b->count;
}

bool type_agrees(Reader *reader, Node *a, Node *b) {
    if (a == b || a->kind == NODE_ANY_TYPE || b->kind == NODE_ANY_TYPE)
        return true;
    if (a->kind != b->kind ||
        (!dtype_is_void(a->dtype) && !dtype_is_void(b->dtype) && !dtype_equal(a->dtype, b->dtype)))
        return false;
    if (a->kind == NODE_TUPLE_TYPE)
        return all_agree(reader, a, b);
    if (a->kind == NODE_FUNCTION_TYPE)
        return (!a->operands[CALLABLE_PARAMETERS] || !b->operands[CALLABLE_PARAMETERS] ||
                all_agree(reader, a->operands[CALLABLE_PARAMETERS], b->operands[CALLABLE_PARAMETERS])) &&
               type_agrees(reader, a->operands[CALLABLE_RESULT], b->operands[CALLABLE_RESULT]);
    if (!type_has_rank(a))
        return true;
    if (a->value.integer != b->value.integer && a->value.integer != UNKNOWN_RANK && b->value.integer != UNKNOWN_RANK)
        return false;
    return (!device_of(a) || !device_of(b) || device_of(a) == device_of(b)) &&
           shapes_agree(reader->context, type_shape(a), type_shape(b));
}

static bool is_unbound(Reader *reader, const Node *size) {
    const Size *found = size->kind == NODE_VARIABLE ? size_find(reader, size) : NULL;
    return found && !found->bound;
}

static Node *refine_shape(Reader *reader, const Node *type, const Node *other, bool overrides) {
    Node *shape = type_shape(type), *stated = type_shape(other);
    if (!shape || !stated)
        return shape || (type->operands[TYPE_SHAPE] && !stated) ? type->operands[TYPE_SHAPE]
                                                                : other->operands[TYPE_SHAPE];
    for (size_t i = 0; i < shape->count && shape != stated; i++)
        if (is_unbound(reader, stated->operands[i]) ||
            (overrides && !prove_equal(reader->context, shape->operands[i], stated->operands[i])))
            shape = node_with(reader->context, shape, i, stated->operands[i]);
    return shape == type_shape(type) ? type->operands[TYPE_SHAPE] : shape;
}

Node *type_refine(Reader *reader, Node *type, Node *other, bool overrides) {
    if (type == other || other->kind == NODE_ANY_TYPE || type->kind == NODE_ANY_TYPE)
        return type->kind == NODE_ANY_TYPE ? other : type;
    if (type->kind == NODE_TUPLE_TYPE) {
        Node **fields = new_fields(reader, type);
        for (size_t i = 0; i < type->count; i++)
            fields[i] = type_refine(reader, type->operands[i], other->operands[i], overrides);
        return make_node(reader->context, NODE_TUPLE_TYPE, fields, type->count);
    }
    if (!type_has_rank(type))
        return type;
    DataType dtype = dtype_is_void(type->dtype) ? other->dtype : type->dtype;
    int64_t rank = type->value.integer == UNKNOWN_RANK ? other->value.integer : type->value.integer;
    return shaped_type(reader->context, type->kind, dtype, rank, refine_shape(reader, type, other, overrides),
                       device_of(type));
}

Node *type_join(Reader *reader, Node *a, Node *b) {
    Context *context = reader->context;
    if (a == b)
        return a;
    if (a->kind == NODE_FUNCTION_TYPE && b->kind == a->kind && type_agrees(reader, a, b)) {
        Node *less_pure = b->value.integer & ~a->value.integer & FUNCTION_IMPURE ? b : a;
        return node_with(context, less_pure, CALLABLE_RESULT,
                         type_join(reader, a->operands[CALLABLE_RESULT], b->operands[CALLABLE_RESULT]));
    }
    if (a->kind == NODE_TUPLE_TYPE && b->kind == a->kind && a->count == b->count) {
        Node **fields = new_fields(reader, a);
        for (size_t i = 0; i < a->count; i++)
            fields[i] = type_join(reader, a->operands[i], b->operands[i]);
        return make_node(context, NODE_TUPLE_TYPE, fields, a->count);
    }
    if (a->kind != b->kind || !type_has_rank(a))
        return make_any_type(context);
    int64_t rank = a->value.integer == b->value.integer ? a->value.integer : UNKNOWN_RANK;
    bool same =
        rank != UNKNOWN_RANK && type_shape(a) && type_shape(b) && prove_equal(context, type_shape(a), type_shape(b));
    Node *shape = a->operands[TYPE_SHAPE] == b->operands[TYPE_SHAPE] ? a->operands[TYPE_SHAPE]
                  : same                                             ? type_shape(a)
                                                                     : NULL;
    return shaped_type(context, a->kind, dtype_equal(a->dtype, b->dtype) ? a->dtype : DTYPE_VOID, rank, shape,
                       device_of(a) == device_of(b) ? device_of(a) : NULL);
}

/* Forgetting variables */

/* Which variables a type may mention at some place: outside a body, or in a caller. */
typedef struct Horizon {
    Reader *reader;
    bool (*sees)(const struct Horizon *horizon, const Node *variable);
    const Body *body;
    const Function *callee;
    Map values; /* Of the callee's variables. */
} Horizon;

static WalkStep require_seen(void *state, Node *node) {
    const Horizon *horizon = state;
    if (node->kind == NODE_VARIABLE)
        return horizon->sees(horizon, node) ? WALK_PRUNE : WALK_ABORT;
    return node->variables ? WALK_CONTINUE : WALK_PRUNE;
}

static Node *forget(Horizon *horizon, Node *type) {
    Context *context = horizon->reader->context;
    if (type->variables && type->kind == NODE_TUPLE_TYPE) {
        Node **fields = new_fields(horizon->reader, type);
        for (size_t i = 0; i < type->count; i++)
            fields[i] = forget(horizon, type->operands[i]);
        return make_node(context, NODE_TUPLE_TYPE, fields, type->count);
    }
    if (!type->variables || !type_has_rank(type) || node_walk(context, type, require_seen, horizon))
        return type;
    return forget(horizon, node_with(context, type, TYPE_SHAPE,
                                     type->operands[TYPE_SHAPE]->kind == NODE_VARIABLE ? type_shape(type) : NULL));
}

static bool is_outside(const Horizon *horizon, const Node *variable) {
    const Size *size = size_find(horizon->reader, variable);
    if (size)
        return size->bound && (!horizon->body || size->body != horizon->body);
    return !horizon->body || variable->serial < horizon->body->first_serial;
}

Node *type_outside(Reader *reader, Node *type, const Body *body) {
    return forget(&(Horizon){.reader = reader, .sees = is_outside, .body = body}, type);
}

void type_bind_sizes(Reader *reader, Node *type, Body *body) {
    const Node *parts = !type->variables ? NULL : type->kind == NODE_TUPLE_TYPE ? type : type_shape(type);
    for (size_t i = 0; parts && i < parts->count; i++) {
        reader_spend(reader, 1);
        if (parts == type)
            type_bind_sizes(reader, type->operands[i], body);
        else
            size_bind(reader, parts->operands[i], body);
    }
}

/* Calls */

/* Whether each call gives the variable a value of its own. */
static bool is_generic(const Horizon *horizon, const Node *variable) {
    const Size *size = size_find(horizon->reader, variable);
    if (!horizon->callee)
        return size && !size->bound;
    if (size || !horizon->callee->outer)
        return !size || size->owner == horizon->callee;
    LIST_FOR_EACH (parameter, &horizon->callee->parameters)
        if (*parameter == variable)
            return true;
    return false;
}

static bool is_known_to_caller(const Horizon *horizon, const Node *variable) {
    return !is_generic(horizon, variable) || map_get(&horizon->values, variable);
}

static void take_value(Horizon *horizon, Node *size, Node *value) {
    Node *variable = size->kind == NODE_CAST ? size->operands[UNARY_OPERAND] : size;
    if (variable->kind == NODE_VARIABLE && dtype_is_integer(variable->dtype) && dtype_is_integer(value->dtype) &&
        !is_known_to_caller(horizon, variable))
        map_put(&horizon->values, variable, CAST(variable->dtype, value));
}

static void take_values(Horizon *horizon, const Node *wanted, const Node *given) {
    bool is_tuple = wanted->kind == NODE_TUPLE_TYPE;
    const Node *parts = is_tuple ? wanted : type_shape(wanted), *values = is_tuple ? given : type_shape(given);
    if (!wanted->variables || wanted->kind != given->kind || !parts || !values || parts->count != values->count)
        return;
    reader_spend(horizon->reader, parts->count);
    for (size_t i = 0; i < parts->count; i++) {
        if (is_tuple)
            take_values(horizon, parts->operands[i], values->operands[i]);
        else
            take_value(horizon, parts->operands[i], values->operands[i]);
    }
}

static Node *replace_variable(void *state, Node *node) {
    Node *value = node->kind == NODE_VARIABLE ? map_get(state, node) : NULL;
    return value ? value : node->kind == NODE_VARIABLE || !node->variables ? node : NULL;
}

static Node *in_callers_terms(Horizon *horizon, Node *type) {
    Context *context = horizon->reader->context;
    if (!type->variables)
        return type;
    return simplify(context, node_rewrite(context, forget(horizon, type),
                                          &(Rewriter){.before = replace_variable, .state = &horizon->values}));
}

static Node *type_of_parameter(Reader *reader, Node *parameter) {
    Context *context = reader->context;
    if (node_is_type(parameter))
        return parameter;
    if (parameter->kind != NODE_BUFFER)
        return parameter->dtype.code == TYPE_HANDLE ? make_any_type(context) : type_of(context, parameter);
    Node *shape = buffer_shape(parameter);
    for (size_t i = 0; i < shape->count; i++)
        shape = node_with(context, shape, i, CAST(DTYPE_INDEX, shape->operands[i]));
    return make_tensor_type(context, parameter->dtype, shape);
}

/* A kernel's scalar parameter takes any width of its kind. */
static bool converts(const Function *function, const Node *wanted, const Node *given) {
    return function && function->dialect == DIALECT_TIR && wanted->kind == NODE_PRIM_TYPE &&
           given->kind == NODE_PRIM_TYPE && dtype_is_float(wanted->dtype) == dtype_is_float(given->dtype);
}

static Node *type_of_argument(Context *context, Node *argument) {
    return node_is_type(argument) ? argument : type_of(context, argument);
}

static const char *describe_callee(Context *context, const Function *function) {
    return function ? text_format(context->arena, "'%s'", function->name) : "this function";
}

static void check_argument(Horizon *horizon, Node *parameter, size_t position, Node *argument) {
    Context *context = horizon->reader->context;
    Node *wanted = in_callers_terms(horizon, type_of_parameter(horizon->reader, parameter));
    Node *given = type_of_argument(context, argument);
    if (type_agrees(horizon->reader, wanted, given) || converts(horizon->callee, wanted, given))
        return;
    const char *name = parameter->name ? text_format(context->arena, "'%s'", parameter->name)
                                       : text_format(context->arena, "%zu", position + 1);
    CONTEXT_FAIL(context, "parameter %s of %s must be %s, but is given %s", name,
                 describe_callee(context, horizon->callee), node_text(context, wanted), node_text(context, given));
}

Node *type_of_call(Reader *reader, const Function *function, const NodeList *parameters, const NodeList *arguments,
                   Node *result) {
    Context *context = reader->context;
    if (parameters->count != arguments->count)
        CONTEXT_FAIL(context, "%s takes %zu argument%s, but is given %zu", describe_callee(context, function),
                     parameters->count, parameters->count == 1 ? "" : "s", arguments->count);
    Horizon horizon = {
        .reader = reader, .sees = is_known_to_caller, .callee = function, .values.arena = context->arena};
    for (size_t i = 0; i < parameters->count; i++)
        if (parameters->items[i]->kind == NODE_VARIABLE && !node_is_type(arguments->items[i]))
            take_value(&horizon, parameters->items[i], arguments->items[i]);
    for (size_t i = 0; i < parameters->count; i++)
        take_values(&horizon, type_of_parameter(reader, parameters->items[i]),
                    type_of_argument(context, arguments->items[i]));
    for (size_t i = 0; i < parameters->count; i++)
        check_argument(&horizon, parameters->items[i], i, arguments->items[i]);
    return result ? in_callers_terms(&horizon, result) : NULL;
}

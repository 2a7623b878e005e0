/* Makes a LOOP of a function that calls itself in tail position.
 *
 * The function is inlined like any other, but each carried parameter gets a variable of the loop in place of its
 * argument, and each tail call becomes a REPEAT with the next values. Invariant parameters keep their arguments, so a
 * weight stays a constant. A size that changes is carried as a scalar, and a tuple item by item.
 *
 *     y = power(k, x, w)    =>    y = LOOP(i = k, z = x):
 *                                     if i > 0: REPEAT(i - 1, z * w) else: z
 */
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/passes/kernel_form/scope.h"
#include "core/relax/types/type.h"

/* New variables for a value of the type. Returns that value. */
static Node *declare_carried(Context *context, const char *name, Node *type, NodeList *variables) {
    if (type->kind != NODE_TUPLE_TYPE) {
        LIST_PUSH(context->arena, variables, make_typed_variable(context, name, type));
        return variables->items[variables->count - 1];
    }
    NodeList items = {0};
    NODE_FOR_EACH (item, type)
        LIST_PUSH(context->arena, &items, declare_carried(context, name, *item, variables));
    return make_node(context, NODE_TUPLE, LIST_ITEMS(&items));
}

/* Gives the trip's carried parameters their values, and returns the LIST of the loop's variables. */
static Node *declare_variables(ValueScope *trip) {
    Context *context = trip->context;
    NodeList variables = {0};
    LIST_FOR_EACH (carried, &trip->tail_calls->carried) {
        Node *old = *carried, *value;
        if (dtype_is_void(old->dtype)) {
            value = declare_carried(context, old->name, translate(trip, type_of(context, old)), &variables);
        } else {
            value = node_rebuild(context, old, old->operands, old->count);
            LIST_PUSH(context->arena, &variables, value);
        }
        map_put(&trip->values, old, value);
    }
    return make_list(context, LIST_ITEMS(&variables));
}

static void flatten(BodyEmitter *emitter, Node *value, const Node *type, NodeList *leaves) {
    if (type->kind != NODE_TUPLE_TYPE) {
        LIST_PUSH(emitter->context->arena, leaves, value);
        return;
    }
    const Node *fields = emit_fields(emitter, value);
    for (size_t i = 0; i < type->count; i++)
        flatten(emitter, fields->operands[i], type->operands[i], leaves);
}

/* A LIST with a value for each of the loop's variables, from a scope whose parameters are bound. */
static Node *carried_values(ValueScope *scope, const TailCalls *tail_calls) {
    NodeList leaves = {0};
    LIST_FOR_EACH (carried, &tail_calls->carried)
        flatten(scope->emitter, value_of(scope, *carried), type_of(scope->context, *carried), &leaves);
    return make_list(scope->context, LIST_ITEMS(&leaves));
}

static bool is_older(const void *first_serial, const Node *variable) {
    return variable->serial < *(const uint32_t *)first_serial;
}

Node *lower_loop(ValueScope *scope, const TailCalls *tail_calls, const char *name) {
    Context *context = scope->context;
    Location location = context->location;
    Node *initial = carried_values(scope, tail_calls);
    uint32_t first_serial = context->node_count;
    KernelFormer *former = scope->emitter->former;
    if (tail_calls->writes_shared_tensor)
        former->elements = elements_create(context); /* What is known would hold only for the first trip. */
    BodyEmitter emitter = emitter_open(former);
    emitter.is_in_loop = true;
    ValueScope trip = branch_open(scope, &emitter);
    trip.tail_calls = tail_calls;
    Node *variables = declare_variables(&trip);
    Node *body = finish_body(&emitter, lower_body(&trip, scope->function->operands[FUNCTION_BODY]));
    Node *type = type_within(context, type_of(context, body), (VariableSet){is_older, &first_serial});
    context->location = location;
    Node *loop = MAKE(context, NODE_LOOP, type, initial, variables, body);
    return emit_variable(scope->emitter, NODE_BIND, name, type, loop);
}

/* The arguments are checked as those of any call, against the invariant sizes too. */
Node *lower_repeat(ValueScope *scope, const Node *call, const char *name) {
    Context *context = scope->context;
    ValueScope next = function_open(scope->emitter, scope->function, scope);
    NodeList mentioned = node_collect(context, scope->function->operands[FUNCTION_PARAMETERS], NODE_VARIABLE);
    LIST_FOR_EACH (size, &mentioned)
        if (!dtype_is_void((*size)->dtype) && !node_list_has(&scope->tail_calls->carried, *size))
            map_put(&next.values, *size, value_of(scope, *size));
    bind_parameters(&next, call->operands + APPLY_ARGUMENTS);
    Node *type = call->operands[APPLY_TYPE];
    Node *repeat = MAKE(context, NODE_REPEAT, type, carried_values(&next, scope->tail_calls));
    return emit_variable(scope->emitter, NODE_BIND, name, type, repeat);
}

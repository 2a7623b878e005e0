/* Writes the calling convention of core/host/abi.h in TIR. Every unit takes a frame and an array of 64-bit words,
 * and returns a status. It reaches other units only through the frame, so its object holds no symbol of theirs:
 *
 *     r = f(a, b)   becomes   words = [a, b, address of words[3], 0]
 *                             status = frame.call(frame, slot of f, words)
 *                             if status != 0: return status
 *                             r = words[3]
 */
#include "targets/lower/frame.h"

#include "core/ir/notation.h"
#include "targets/lower/common.h"

#include <string.h>

Node *frame_call(const UnitLowering *unit, FrameMember member, DataType result, Node *const *arguments, size_t count) {
    Context *context = unit->context;
    Node **operands = ARENA_NEW(context->arena, Node *, count + 2);
    operands[CALL_CALLEE] = node_create(context, NODE_FIELD, DTYPE_HANDLE, INTEGER_VALUE(member), NODES(unit->frame));
    operands[CALL_ARGUMENTS] = unit->frame;
    memcpy(operands + CALL_ARGUMENTS + 1, arguments, count * sizeof(Node *));
    return node_create(context, NODE_CALL, result, NO_VALUE, operands, count + 2);
}

/* The member of a word that holds a value of the dtype. */
static Node *word_view(Context *context, Node *words, DataType dtype) {
    bool is_handle = dtype.code == TYPE_HANDLE || dtype_is_void(dtype);
    DataType member = is_handle ? DTYPE_HANDLE : dtype_is_float(dtype) ? DTYPE_FLOAT(64) : DTYPE_INDEX;
    return make_view(context, words, member, NULL, make_string(context, SCOPE_WORDS));
}

static Node *store_word(Context *context, Node *words, size_t position, Node *value) {
    Node *view = word_view(context, words, value->dtype);
    if (view->dtype.code != TYPE_HANDLE)
        value = CAST(view->dtype, value);
    return make_store(context, view, value, NODES(make_index(context, (int64_t)position)));
}

static Node *load_word(Context *context, Node *words, size_t position, DataType dtype) {
    Node *word = LOAD(word_view(context, words, dtype), make_index(context, (int64_t)position));
    return CAST(dtype, word);
}

Node *frame_pack(Context *context, NodeList *statements, Node *const *values, size_t count, size_t spare) {
    Node *words = make_pointer(context, "words", DTYPE_INDEX, SCOPE_WORDS);
    Node *size = make_index(context, count + spare ? (int64_t)(count + spare) : 1);
    Node *room = make_view(context, words, DTYPE_INDEX, size, make_string(context, SCOPE_WORDS));
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, room));
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(context->arena, statements, store_word(context, words, i, values[i]));
    return words;
}

Node *frame_propagate(const UnitLowering *unit, Node *call) {
    Context *context = unit->context;
    Node *status = make_variable(context, "status", DTYPE_STATUS), *returned = status;
    NodeList statements = {0};
    LIST_PUSH(context->arena, &statements, MAKE(context, NODE_BIND, status, call));
    /* Without optimization, each value that outlives a branch takes stack of its own, and host code has thousands. */
    if (unit->is_unoptimized)
        returned = load_word(context, frame_pack(context, &statements, &status, 1, 0), 0, DTYPE_STATUS);
    LIST_PUSH(context->arena, &statements,
              make_if(context, NOT_EQUAL(status, 0), MAKE(context, NODE_RETURN, returned), NULL));
    return make_sequence(context, LIST_ITEMS(&statements));
}

static void add_function(UnitLowering *unit, const char *name, NodeList parameters, Node *attributes, Node *body) {
    Context *context = unit->context;
    Node *result = node_create(context, NODE_PRIM_TYPE, DTYPE_STATUS, NO_VALUE, NULL, 0);
    NodeValue flags = INTEGER_VALUE(name == unit->symbol ? 0 : FUNCTION_PRIVATE);
    Node *list = make_list(context, LIST_ITEMS(&parameters));
    Node *function = node_create(context, NODE_PRIM_FUNC, DTYPE_VOID, flags, NODES(list, result, attributes, body));
    function->name = name;
    LIST_PUSH(context->arena, &unit->functions, function);
}

/* Defines the body as a function of its own, and returns the statement that calls it. */
static Node *call_body(UnitLowering *unit, Node *model, Node *extra, const char *name) {
    Context *context = unit->context;
    NodeList parameters = {0}, call = {0};
    node_list_append(context, &parameters, model->operands[FUNCTION_PARAMETERS]);
    if (extra)
        node_list_append(context, &parameters, extra);
    LIST_PUSH(context->arena, &parameters, unit->frame);
    add_function(unit, name, parameters, model->operands[FUNCTION_ATTRIBUTES], model->operands[FUNCTION_BODY]);
    LIST_PUSH(context->arena, &call, make_named(context, NODE_GLOBAL, name));
    node_list_append(context, &call, make_list(context, LIST_ITEMS(&parameters)));
    return MAKE(context, NODE_RETURN, node_create(context, NODE_CALL, DTYPE_STATUS, NO_VALUE, LIST_ITEMS(&call)));
}

void frame_define(UnitLowering *unit, Node *model, Node *extra, const char *name, const char *body_name) {
    Context *context = unit->context;
    context->location = model->location;
    Node *words = make_pointer(context, "arguments", DTYPE_INDEX, SCOPE_ARGUMENTS);
    Node *given = model->operands[FUNCTION_PARAMETERS];
    NodeList statements = {0}, parameters = {0};
    for (size_t i = 0; i < given->count; i++) {
        Node *value = load_word(context, words, i, given->operands[i]->dtype);
        LIST_PUSH(context->arena, &statements, MAKE(context, NODE_BIND, given->operands[i], value));
    }
    Node *body = body_name ? call_body(unit, model, extra, body_name) : model->operands[FUNCTION_BODY];
    LIST_PUSH(context->arena, &statements, body);
    node_list_append(context, &parameters, make_list(context, NODES(unit->frame, words)));
    if (extra)
        node_list_append(context, &parameters, extra);
    add_function(unit, name, parameters, body_name ? NULL : model->operands[FUNCTION_ATTRIBUTES],
                 make_sequence(context, LIST_ITEMS(&statements)));
}

void frame_define_relocation(UnitLowering *unit, const char *rest) {
    Context *context = unit->context;
    Node *words = make_pointer(context, "arguments", DTYPE_INDEX, SCOPE_ARGUMENTS);
    Node *call = frame_call(unit, FRAME_RELOCATE, DTYPE_STATUS, NODES(make_named(context, NODE_GLOBAL, rest), words));
    NodeList parameters = {0};
    node_list_append(context, &parameters, make_list(context, NODES(unit->frame, words)));
    add_function(unit, unit->symbol, parameters, NULL, MAKE(context, NODE_RETURN, call));
}

bool frame_is_distinct(const Node *function, const Node *parameter) {
    return parameter->dtype.code == TYPE_HANDLE && !has_scope(parameter, SCOPE_FRAME) &&
           node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_DISTINCT);
}

typedef struct {
    const UnitLowering *unit;
    Node *result; /* The pointer to the word for the function's own result, or NULL. */
} Calls;

/* The statements that run a unit, and bind `variable`, which may be NULL, to its result. */
static Node *call_slot(const UnitLowering *unit, const Node *call, Node *variable) {
    Context *context = unit->context;
    NodeList statements = {0};
    size_t count = call->count - 1;
    bool has_result = !dtype_is_void(call->dtype);
    Node *words = make_integer(context, DTYPE_HANDLE, 0);
    if (count || has_result)
        words = frame_pack(context, &statements, call->operands + CALL_ARGUMENTS, count, has_result ? 2 : 0);
    if (has_result) {
        Node *result = MATH(ADDRESS_OF, load_word(context, words, count + 1, DTYPE_INDEX));
        LIST_PUSH(context->arena, &statements, store_word(context, words, count, result));
    }
    Node *slot = make_index(context, call->operands[CALL_CALLEE]->value.integer);
    LIST_PUSH(context->arena, &statements,
              frame_propagate(unit, frame_call(unit, FRAME_CALL, DTYPE_STATUS, NODES(slot, words))));
    if (variable)
        LIST_PUSH(context->arena, &statements,
                  MAKE(context, NODE_BIND, variable, load_word(context, words, count + 1, call->dtype)));
    return make_sequence(context, LIST_ITEMS(&statements));
}

/* A BIND of a value to `variable`, or an EVALUATE of it if that is NULL. */
static Node *lower_value(const UnitLowering *unit, Node *variable, Node *value) {
    Context *context = unit->context;
    if (value->kind == NODE_CALL && value->operands[CALL_CALLEE]->kind == NODE_SLOT)
        return call_slot(unit, value, variable);
    return variable ? MAKE(context, NODE_BIND, variable, value) : MAKE(context, NODE_EVALUATE, value);
}

Node *frame_success(Context *context) {
    return MAKE(context, NODE_RETURN, make_integer(context, DTYPE_STATUS, 0));
}

static Node *lower_return(const Calls *calls, Node *value) {
    Context *context = calls->unit->context;
    if (!value)
        return frame_success(context);
    Node *variable = calls->result ? make_variable(context, "value", value->dtype) : NULL;
    Node *store = variable ? store_word(context, calls->result, 0, variable) : NULL;
    return make_sequence(context, NODES(lower_value(calls->unit, variable, value), store, frame_success(context)));
}

static Node *lower_call(void *state, Node *node) {
    const Calls *calls = state;
    switch (node->kind) {
    case NODE_BIND: return lower_value(calls->unit, node->operands[BIND_VARIABLE], node->operands[BIND_VALUE]);
    case NODE_EVALUATE: return lower_value(calls->unit, NULL, node->operands[EVALUATE_VALUE]);
    case NODE_RETURN: return lower_return(calls, node->count ? node->operands[RETURN_VALUE] : NULL);
    case NODE_SEQUENCE: return make_sequence(calls->unit->context, node->operands, node->count);
    default: return node;
    }
}

Node *lower_calls(const UnitLowering *unit, Node *function) {
    Context *context = unit->context;
    const Node *type = function->operands[FUNCTION_RESULT];
    DataType dtype = type ? type->dtype : DTYPE_VOID;
    Calls calls = {unit, NULL};
    if (!dtype_is_void(dtype)) {
        NodeList parameters = {0};
        calls.result = make_pointer(context, "result", DTYPE_INDEX, SCOPE_WORDS);
        node_list_append(context, &parameters, function->operands[FUNCTION_PARAMETERS]);
        LIST_PUSH(context->arena, &parameters, calls.result);
        function = node_with(context, function, FUNCTION_PARAMETERS, make_list(context, LIST_ITEMS(&parameters)));
    }
    Node *body = lower_each(context, function->operands[FUNCTION_BODY], lower_call, &calls);
    Node *ending = lower_return(&calls, calls.result ? make_integer(context, dtype, 0) : NULL);
    return node_with(context, function, FUNCTION_BODY, make_sequence(context, NODES(body, ending)));
}

static Node *lower_assertion(void *state, Node *node) {
    const UnitLowering *unit = state;
    Context *context = unit->context;
    if (node->kind != NODE_ASSERT)
        return node;
    Node *site = make_integer(context, DTYPE_INT(32), node->location);
    Node *failure = MAKE(context, NODE_RETURN,
                         frame_call(unit, FRAME_FAIL, DTYPE_STATUS, NODES(site, node->operands[ASSERT_MESSAGE])));
    return make_if(context, node->operands[ASSERT_CONDITION], make_nothing(context), failure);
}

Node *lower_assertions(const UnitLowering *unit, Node *function) {
    return lower_each(unit->context, function, lower_assertion, &(UnitLowering){unit->context, .frame = unit->frame});
}

/* Finds the calls that a function makes of itself in tail position, and what changes from one such call to the next.
 *
 *     def power(k: R.Prim("int64"), y: R.Tensor((n,)), x: R.Tensor((n,))):
 *         if k > 0:
 *             result = power(k - 1, y * x, x)
 *         ...
 *
 * Here `k` and `y` are carried, while `x` and the size `n` are invariant. */
#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/kernel_form/kernel_form.h"
#include "core/passes/module.h"
#include "core/relax/types/type.h"

typedef struct {
    KernelFormer *former;
    Context *context;
    Node *global, *parameters;
    NodeList bindings;  /* All of the function's, at any depth. */
    Map values;         /* Their values, by variable. */
    NodeList arguments; /* A LIST for each tail call. */
    TailCalls *found;
} TailCallSearch;

/* Tail position */

static bool is_certain_cast(Context *context, const Node *binding) {
    if (binding->kind != NODE_MATCH_CAST)
        return false;
    Node *value = binding->operands[BIND_VALUE], *variable = binding->operands[BIND_VARIABLE];
    return type_fits(context, type_of(context, value), type_of(context, variable));
}

/* Whether a statement only gives a name to values that exist already. */
static bool only_renames(Context *context, const Node *statement) {
    if (statement->kind != NODE_BIND && !is_certain_cast(context, statement))
        return false;
    NodeKind kind = statement->operands[BIND_VALUE]->kind;
    return kind == NODE_VARIABLE || kind == NODE_TUPLE || kind == NODE_FIELD;
}

/* What an atom is another name for. */
static Node *original(const TailCallSearch *search, Node *atom) {
    Node *value = map_get(&search->values, atom);
    while (node_is(value, NODE_VARIABLE))
        value = map_get(&search->values, atom = value);
    return node_is(value, NODE_TUPLE) || node_is(value, NODE_FIELD) || node_is(value, NODE_GLOBAL) ? value : atom;
}

/* Whether the atom is the variable, perhaps taken apart and put together again. */
static bool is_same_value(const TailCallSearch *search, Node *atom, Node *variable) {
    atom = original(search, atom);
    const Node *type = type_of(search->context, variable);
    if (atom->kind != NODE_TUPLE || type->kind != NODE_TUPLE_TYPE || atom->count != type->count)
        return atom == variable;
    for (size_t i = 0; i < atom->count; i++) {
        const Node *field = original(search, atom->operands[i]);
        if (field->kind != NODE_FIELD || field->value.integer != (int64_t)i ||
            original(search, field->operands[FIELD_TUPLE]) != variable)
            return false;
    }
    return true;
}

/* The last statement that does more than rename, or NULL. */
static Node *last_computation(Context *context, Node *statement) {
    if (statement->kind != NODE_SEQUENCE && statement->kind != NODE_DATAFLOW)
        return only_renames(context, statement) ? NULL : statement;
    Node *last = NULL;
    for (size_t i = statement->count; !last && i-- > 0;)
        last = last_computation(context, statement->operands[i]);
    return last;
}

/* The LIST of a call's arguments, those that a closure has captured included, if it calls the function itself. */
static Node *self_call_arguments(const TailCallSearch *search, const Node *call) {
    Node *callee = call->operands[APPLY_CALLEE], *arguments = items_slice(call, APPLY_ARGUMENTS, (int)call->count);
    if (calls_operator(call, "invoke_closure") || calls_operator(call, "invoke_pure_closure")) {
        callee = item_of(arguments, 0);
        arguments = original(search, item_of(arguments, 1));
    }
    callee = original(search, callee);
    const Node *closure = map_get(&search->values, callee);
    Node *captured = make_node(search->context, NODE_TUPLE, NULL, 0);
    if (closure && calls_operator(closure, "make_closure")) {
        callee = original(search, closure->operands[APPLY_ARGUMENTS]);
        captured = original(search, closure->operands[APPLY_ARGUMENTS + 1]);
    }
    bool is_spelled_out =
        (arguments->kind == NODE_LIST || arguments->kind == NODE_TUPLE) && captured->kind == NODE_TUPLE;
    if (callee != search->global || !is_spelled_out || arguments->count + captured->count != search->parameters->count)
        return NULL;
    return items_join(arguments, captured);
}

static void search_body(TailCallSearch *search, const Node *body) {
    Node *last = last_computation(search->context, body->operands[BODY_STATEMENTS]);
    if (!node_is(last, NODE_BIND) || !is_same_value(search, body->operands[BODY_RESULT], last->operands[BIND_VARIABLE]))
        return;
    const Node *value = last->operands[BIND_VALUE];
    if (value->kind == NODE_CONDITIONAL) {
        search_body(search, value->operands[CONDITIONAL_THEN]);
        search_body(search, value->operands[CONDITIONAL_ELSE]);
    }
    Node *arguments = value->kind == NODE_APPLY ? self_call_arguments(search, value) : NULL;
    if (arguments) {
        map_put(&search->found->variables, last->operands[BIND_VARIABLE], last);
        LIST_PUSH(search->context->arena, &search->arguments, arguments);
    }
}

/* What is carried */

/* The sizes that the parameters define, and those of them that one tail call passes on unchanged. */
typedef struct {
    Context *context;
    NodeList defined;
    Map kept;
} Sizes;

static void note_size(void *state, Node *size, Node *value) {
    Sizes *sizes = state;
    LIST_PUSH(sizes->context->arena, &sizes->defined, size);
    if (value &&
        prove_equal(sizes->context, make_shape(sizes->context, &size, 1), make_shape(sizes->context, &value, 1)))
        map_put(&sizes->kept, size, size);
}

static void carry(TailCallSearch *search, Node *variable) {
    if (!node_list_has(&search->found->carried, variable))
        LIST_PUSH(search->context->arena, &search->found->carried, variable);
}

static void carry_scalars(TailCallSearch *search, const Node *arguments) {
    Context *context = search->context;
    Sizes sizes = {context, .kept.arena = context->arena};
    for (size_t i = 0; i < arguments->count; i++) {
        Node *parameter = search->parameters->operands[i], *argument = arguments->operands[i];
        type_match_sizes(type_of(context, parameter), type_of(context, argument), note_size, &sizes);
        if (!dtype_is_void(parameter->dtype) && original(search, argument) != parameter)
            carry(search, parameter);
    }
    LIST_FOR_EACH (size, &sizes.defined)
        if (!map_get(&sizes.kept, *size) && node_index_of(search->parameters, *size) < 0)
            carry(search, *size);
}

static void carry_others(TailCallSearch *search, const Node *arguments) {
    for (size_t i = 0; i < arguments->count; i++)
        if (original(search, arguments->operands[i]) != search->parameters->operands[i])
            carry(search, search->parameters->operands[i]);
}

/* What stays recursion */

static bool can_be_carried(const Node *type) {
    if (type->kind != NODE_TUPLE_TYPE)
        return type->kind != NODE_ANY_TYPE && type->kind != NODE_FUNCTION_TYPE;
    NODE_FOR_EACH (item, type)
        if (!can_be_carried(*item))
            return false;
    return true;
}

/* Whether a value holds no tensor but those that the trip itself has computed. */
static bool is_fresh(const TailCallSearch *search, Node *atom) {
    atom = original(search, atom);
    if (atom->kind == NODE_TUPLE) {
        NODE_FOR_EACH (item, atom)
            if (*item && !is_fresh(search, *item))
                return false;
        return true;
    }
    if (atom->kind != NODE_VARIABLE && atom->kind != NODE_FIELD)
        return true;
    Node *value = map_get(&search->values, atom);
    const Operator *row = node_is(value, NODE_APPLY) ? operator_of(search->context, value) : NULL;
    bool is_computed = row && (!(row->flags & OPERATOR_HOST) || calls_operator(value, "call_tir"));
    return is_computed || !dtype_is_void(atom->dtype) || type_of(search->context, atom)->kind == NODE_SHAPE_TYPE;
}

/* In script form, a call of a PrimFunc is still an APPLY. */
static bool may_write(const TailCallSearch *search, Node *binding) {
    const Node *call = binding->operands[BIND_VALUE];
    const Node *callee = map_get(&search->former->functions, call->operands[APPLY_CALLEE]);
    return node_is(callee, NODE_PRIM_FUNC) || calls_operator(call, "vm.call_tir_dyn") ||
           may_mutate(search->former, binding);
}

static bool writes_shared_tensor(const TailCallSearch *search) {
    LIST_FOR_EACH (binding, &search->bindings) {
        Node *value = (*binding)->operands[BIND_VALUE];
        bool is_tail_call = map_get(&search->found->variables, (*binding)->operands[BIND_VARIABLE]);
        if (is_tail_call || value->kind != NODE_APPLY || !may_write(search, *binding))
            continue;
        Node *used =
            make_node(search->context, NODE_TUPLE, value->operands + APPLY_CALLEE, value->count - APPLY_CALLEE);
        if (!is_fresh(search, used))
            return true;
    }
    return false;
}

/* A loop carries copies of tensors, so it would hide a write from whoever else holds one. */
static bool can_loop(const TailCallSearch *search) {
    bool carries_tensor = false;
    LIST_FOR_EACH (variable, &search->found->carried) {
        const Node *type = type_of(search->context, *variable);
        if (!can_be_carried(type))
            return false;
        carries_tensor |= type->kind == NODE_TENSOR_TYPE || type->kind == NODE_TUPLE_TYPE;
    }
    return search->arguments.count && !(carries_tensor && search->found->writes_shared_tensor);
}

static WalkStep note_binding(void *state, Node *node) {
    TailCallSearch *search = state;
    if (node->kind == NODE_BIND)
        LIST_PUSH(search->context->arena, &search->bindings, node);
    if (node->kind == NODE_BIND || is_certain_cast(search->context, node))
        map_put(&search->values, node->operands[BIND_VARIABLE], node->operands[BIND_VALUE]);
    return node_kind_is_shared(node->kind) || node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

static void search_function(KernelFormer *former, Node *global, const Node *function, TailCalls *found) {
    Context *context = former->context;
    Node *body = function->operands[FUNCTION_BODY];
    TailCallSearch search = {
        former,        context, global, function->operands[FUNCTION_PARAMETERS], .values.arena = context->arena,
        .found = found};
    node_walk(context, body, note_binding, &search);
    search_body(&search, body);
    LIST_FOR_EACH (arguments, &search.arguments)
        carry_scalars(&search, *arguments);
    LIST_FOR_EACH (arguments, &search.arguments)
        carry_others(&search, *arguments);
    found->writes_shared_tensor = search.arguments.count && writes_shared_tensor(&search);
    found->is_loop = can_loop(&search);
}

const TailCalls *tail_calls_of(KernelFormer *former, Node *global) {
    TailCalls *found = map_get(&former->tail_calls, global);
    if (!found) {
        map_put(&former->tail_calls, global, found = ARENA_NEW(former->context->arena, TailCalls, 1));
        found->variables.arena = former->context->arena;
        search_function(former, global, map_get(&former->functions, global), found);
    }
    return found->is_loop ? found : NULL;
}

/* From script form to kernel form, in one forward walk over each Relax function. The walk knows a new value for
 * every old variable, so aliases, tuples and sizes vanish. A callee is inlined by walking it with its arguments as
 * those values, which lets the planner fuse and fold across the call. This is the only inliner.
 *
 *     def double(a): return R.add(a, a)
 *     def main(x):                               def main(x):
 *         pair = (x, x)                    =>        y = INVOKE(add: out[i] = a[i] + b[i], x, x)
 *         return double(pair[0])                     return y
 */
#include "core/passes/kernel_form/scope.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/module.h"
#include "core/relax/types/type.h"

/* Past these, calls stay calls. */
enum { INLINING_DEPTH = 32, INLINED_STATEMENTS = 1 << 18 };

/* Calls */

/* The type that the script states for a value, without the shapes that may be false. */
static Node *trusted_type(const ValueScope *scope, Node *stated, Node *actual) {
    Context *context = scope->context;
    if (!scope->emitter->former->has_false_type || type_fits(context, actual, stated))
        return stated;
    if (stated->kind == NODE_TENSOR_TYPE)
        return node_with(context, stated, TYPE_SHAPE, NULL);
    for (size_t i = 0; stated->kind == NODE_TUPLE_TYPE && actual->kind == stated->kind && i < stated->count; i++)
        stated = node_with(context, stated, i, trusted_type(scope, stated->operands[i], actual->operands[i]));
    return stated;
}

static bool may_inline(const ValueScope *scope, const Node *callee) {
    for (const ValueScope *at = scope; at; at = at->caller)
        if (at->function == callee)
            return false;
    return scope->depth < INLINING_DEPTH && scope->emitter->former->inlined_statements < INLINED_STATEMENTS;
}

/* A loop's result is checked against the type that the call states, as a recursive call's would be. */
static Node *inline_loop(ValueScope *scope, const TailCalls *tail_calls, Node *stated, const char *name) {
    Node *result = lower_loop(scope, tail_calls, name), *type = type_of(scope->context, result);
    stated = trusted_type(scope, stated, type);
    if (type_fits(scope->context, type, stated))
        return result;
    return emit_variable(scope->emitter, NODE_MATCH_CAST, name, stated, result);
}

/* The callee's result, or NULL if the call must stay. */
static Node *inline_call(ValueScope *caller, Node *callee, const Node *call, const char *name) {
    if (callee->operands[FUNCTION_PARAMETERS]->count != call->count - APPLY_ARGUMENTS || !may_inline(caller, callee))
        return NULL;
    ValueScope scope = function_open(caller->emitter, callee, caller);
    bind_parameters(&scope, call->operands + APPLY_ARGUMENTS);
    const TailCalls *tail_calls = tail_calls_of(caller->emitter->former, call->operands[APPLY_CALLEE]);
    if (tail_calls)
        return inline_loop(&scope, tail_calls, call->operands[APPLY_TYPE], name);
    return lower_body(&scope, callee->operands[FUNCTION_BODY]);
}

/* A call of a closure whose making is in sight is a call of its function. */
static Node *resolve_closure(BodyEmitter *emitter, Node *call) {
    Context *context = emitter->context;
    bool is_invoked = calls_operator(call, "invoke_closure") || calls_operator(call, "invoke_pure_closure");
    Node *closure = map_get(&emitter->former->closures, call->operands[is_invoked ? APPLY_ARGUMENTS : APPLY_CALLEE]);
    if (!closure)
        return call;
    const Node *given = is_invoked ? emit_fields(emitter, call->operands[APPLY_ARGUMENTS + 1]) : call;
    const Node *captured = emit_fields(emitter, closure->operands[APPLY_ARGUMENTS + 1]);
    size_t first = is_invoked ? 0 : APPLY_ARGUMENTS;
    call = node_join(context, call, NODES(call->operands[APPLY_TYPE], closure->operands[APPLY_ARGUMENTS]),
                     given->operands + first, given->count - first);
    return node_join(context, call, call->operands, call->count, captured->operands, captured->count);
}

static Node *lower_operator(BodyEmitter *emitter, Node *call, const char *name) {
    Node *value = emit_operator(emitter, call, name);
    emitter->former->has_false_type |=
        !type_fits(emitter->context, type_of(emitter->context, value), call->operands[APPLY_TYPE]);
    return value;
}

/* The value of a call that needs no host code; NULL for any other. */
static Node *evaluate_call(ValueScope *scope, Node *call, const char *name) {
    const Operator *row = operator_of(scope->context, call);
    if (row && !(row->flags & OPERATOR_HOST))
        return lower_operator(scope->emitter, call, name);
    Node *known = emit_known_call(scope->emitter, call, name);
    if (known)
        return known;
    Node *callee = map_get(&scope->emitter->former->functions, call->operands[APPLY_CALLEE]);
    if (node_is(callee, NODE_FUNCTION))
        return inline_call(scope, callee, call, name);
    return emit_kernel_call(scope->emitter, call, name);
}

static Node *lower_call(ValueScope *scope, const Node *variable, Node *call) {
    Location location = scope->context->location;
    call = resolve_closure(scope->emitter, keep_meaning(scope->emitter, call, translate(scope, call)));
    if (scope->tail_calls && map_get(&scope->tail_calls->variables, variable))
        return lower_repeat(scope, call, variable->name);
    if (call->operands[APPLY_CALLEE] == make_named(scope->context, NODE_EXTERN, VIEW_FUNCTION))
        call = operator_call(scope->context, "memory.view", call->operands + APPLY_ARGUMENTS,
                             call->count - APPLY_ARGUMENTS);
    Node *value = evaluate_call(scope, call, variable->name);
    scope->context->location = location;
    if (value)
        return value;
    value = emit_variable(scope->emitter, NODE_BIND, variable->name, call->operands[APPLY_TYPE], call);
    if (calls_operator(call, "make_closure"))
        map_put(&scope->emitter->former->closures, value, call);
    return value;
}

/* Statements */

static Node *lower_branch(const ValueScope *scope, const Node *body) {
    BodyEmitter emitter = emitter_open(scope->emitter->former);
    emitter.is_in_loop = scope->emitter->is_in_loop;
    ValueScope branch = branch_open(scope, &emitter);
    return finish_body(&emitter, lower_body(&branch, body));
}

static Node *lower_conditional(ValueScope *scope, const Node *variable, const Node *conditional) {
    Context *context = scope->context;
    Location location = context->location;
    Node *condition = simplify(context, translate(scope, conditional->operands[CONDITIONAL_CONDITION]));
    Node *known = known_scalar(scope->emitter, condition);
    condition = known ? simplify(context, NOT_EQUAL(known, 0)) : condition;
    if (condition->kind == NODE_INTEGER) {
        ValueScope branch = branch_open(scope, scope->emitter);
        return lower_body(&branch,
                          conditional->operands[condition->value.integer ? CONDITIONAL_THEN : CONDITIONAL_ELSE]);
    }
    Node *type = translate(scope, conditional->operands[CONDITIONAL_TYPE]),
         *then = lower_branch(scope, conditional->operands[CONDITIONAL_THEN]);
    Node *otherwise = lower_branch(scope, conditional->operands[CONDITIONAL_ELSE]);
    type = trusted_type(scope, trusted_type(scope, type, type_of(context, then)), type_of(context, otherwise));
    context->location = location;
    Node *lowered = MAKE(context, NODE_CONDITIONAL, type, condition, then, otherwise);
    return emit_variable(scope->emitter, NODE_BIND, variable->name, type, lowered);
}

static Node *lower_value(ValueScope *scope, const Node *variable, Node *value) {
    switch (value->kind) {
    case NODE_APPLY: return lower_call(scope, variable, value);
    case NODE_CONDITIONAL: return lower_conditional(scope, variable, value);
    case NODE_FIELD:
        return emit_field(scope->emitter, translate(scope, value->operands[FIELD_TUPLE]), value->value.integer,
                          variable->name);
    default: return simplify(scope->context, translate(scope, value));
    }
}

static void lower_statement(ValueScope *scope, Node *statement) {
    Node *const *operands = statement->operands;
    scope->context->location = statement->location;
    scope->emitter->former->inlined_statements += scope->depth > 0;
    switch (statement->kind) {
    case NODE_BIND:
        map_put(&scope->values, operands[BIND_VARIABLE],
                lower_value(scope, operands[BIND_VARIABLE], operands[BIND_VALUE]));
        break;
    case NODE_MATCH_CAST:
        match_value(scope, operands[BIND_VARIABLE], lower_value(scope, operands[BIND_VARIABLE], operands[BIND_VALUE]));
        break;
    case NODE_ASSERT:
        emit_assertion(scope->emitter, translate(scope, operands[ASSERT_CONDITION]),
                       operands[ASSERT_MESSAGE]->value.text);
        break;
    default: NODE_FOR_EACH (inner, statement) lower_statement(scope, *inner);
    }
}

Node *lower_body(ValueScope *scope, const Node *body) {
    lower_statement(scope, body->operands[BODY_STATEMENTS]);
    return translate(scope, body->operands[BODY_RESULT]);
}

static Node *lower_function(KernelFormer *former, Node *global, Node *function) {
    Context *context = former->context;
    BodyEmitter emitter = emitter_open(former);
    ValueScope scope = function_open(&emitter, function, NULL);
    Node *parameters = function->operands[FUNCTION_PARAMETERS];
    define_sizes(&scope, parameters);
    NODE_FOR_EACH (parameter, parameters) {
        if (value_of(&scope, *parameter))
            continue;
        Node *type = translate(&scope, (*parameter)->operands[VARIABLE_TYPE]);
        map_put(&scope.values, *parameter, node_with(context, *parameter, VARIABLE_TYPE, type));
    }
    Node *operands[FUNCTION_OPERANDS] = {translate(&scope, parameters),
                                         translate(&scope, function->operands[FUNCTION_RESULT]),
                                         function->operands[FUNCTION_ATTRIBUTES]};
    const TailCalls *tail_calls = tail_calls_of(former, global);
    Node *result =
        tail_calls ? lower_loop(&scope, tail_calls, "result") : lower_body(&scope, function->operands[FUNCTION_BODY]);
    operands[FUNCTION_RESULT] = trusted_type(&scope, operands[FUNCTION_RESULT], type_of(context, result));
    operands[FUNCTION_BODY] = drop_dead_bindings(former, finish_body(&emitter, result));
    return node_rebuild(context, function, operands, FUNCTION_OPERANDS);
}

/* The module */

/* The functions that are reached from the public ones, in the order found. */
typedef struct {
    Arena *arena;
    NodeList globals;
    Map seen;
} Worklist;

static WalkStep note_global(void *state, Node *node) {
    Worklist *work = state;
    if (node->kind == NODE_GLOBAL && !map_get(&work->seen, node)) {
        map_put(&work->seen, node, node);
        LIST_PUSH(work->arena, &work->globals, node);
    }
    bool is_closed = node->kind == NODE_VARIABLE || (node->kind == NODE_PRIM_FUNC && !(node->summary & HAS_CALL));
    return is_closed ? WALK_PRUNE : WALK_CONTINUE;
}

static Node *lower_definition(KernelFormer *former, Node *global) {
    Node *function = map_get(&former->functions, global);
    if (!function)
        return kernel_subroutine(former, map_get(&former->subroutines, global), global->value.text);
    former->context->location = function->location;
    return function->kind == NODE_FUNCTION ? lower_function(former, global, function) : kernel_entry(former, global);
}

Node *to_kernel_form(Context *context, Node *module, Raising raising) {
    Arena *arena = context->arena;
    Map empty = {.arena = arena};
    module = lift_functions(context, module);
    KernelFormer former = {context, raising, .functions = editor_open(context, module).functions};
    former.kernels = former.subroutines = former.closures = former.mutated = former.made_of_sizes = former.broadcasts =
        former.tail_calls = empty;
    former.elements = elements_create(context);
    Worklist work = {arena, {0}, empty};
    NODE_FOR_EACH (definition, module->operands[MODULE_DEFINITIONS])
        if (!((*definition)->operands[DEFINITION_FUNCTION]->value.integer & FUNCTION_PRIVATE))
            note_global(&work, (*definition)->operands[DEFINITION_GLOBAL]);
    NodeList definitions = {0};
    for (size_t i = 0; i < work.globals.count; i++) {
        Node *function = lower_definition(&former, work.globals.items[i]);
        context->location = function->location;
        LIST_PUSH(arena, &definitions, MAKE(context, NODE_DEFINITION, work.globals.items[i], function));
        node_walk(context, function, note_global, &work);
    }
    context->location = NO_LOCATION;
    return node_with(context, module, MODULE_DEFINITIONS, make_list(context, LIST_ITEMS(&definitions)));
}

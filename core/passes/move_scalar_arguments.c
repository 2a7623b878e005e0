/* Gives `call_tir` one calling convention, so that a script's hash does not depend on the release that printed it.
 * Older releases pass scalars after the outputs, and the callee's parameters move to match:
 *
 *     R.call_tir(f, (x,), out_ty, tir_vars=(n,))    =>    R.call_tir(f, (x, n), out_ty)
 *     def f(X, Y, n)                                      def f(X, n, Y)
 */
#include "core/passes/module.h"
#include "core/passes/passes.h"

#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"

/* How a PrimFunc is called. */
typedef struct {
    size_t inputs, scalars;
    bool varies; /* Its calls disagree, or it has some other use, so it must stay as it is. */
} Convention;

typedef struct {
    Context *context;
    Map conventions; /* GLOBAL -> Convention */
    bool uses_old_form;
} Mover;

/* The scalars of a `call_tir` in the old form, if they and the other arguments are written out. */
static Node *trailing_scalars(Context *context, const Node *node) {
    if (!calls_operator(node, "call_tir") && !calls_operator(node, "call_tir_inplace"))
        return NULL;
    Node *scalars = operator_argument(context, node, "tir_vars");
    return node_is(scalars, NODE_SHAPE) && operator_argument(context, node, "args")->kind == NODE_TUPLE ? scalars
                                                                                                        : NULL;
}

static void note_use(Mover *mover, const Node *global, Convention use) {
    Convention *known = map_get(&mover->conventions, global);
    if (known)
        known->varies |= use.varies || use.inputs != known->inputs || use.scalars != known->scalars;
    else
        map_put(&mover->conventions, global, arena_copy(mover->context->arena, &use, sizeof use));
}

static WalkStep find_uses(void *state, Node *node) {
    Mover *mover = state;
    const Node *scalars = trailing_scalars(mover->context, node);
    mover->uses_old_form |= scalars != NULL;
    if (scalars)
        note_use(mover, operator_argument(mover->context, node, "gvar"),
                 (Convention){operator_argument(mover->context, node, "args")->count, scalars->count, false});
    else if (node->kind == NODE_GLOBAL)
        note_use(mover, node, (Convention){.varies = true});
    bool is_leaf_kernel = node->kind == NODE_PRIM_FUNC && !(node->summary & HAS_CALL);
    return scalars || node->kind == NODE_VARIABLE || is_leaf_kernel ? WALK_PRUNE : WALK_CONTINUE;
}

static const Convention *movable(const Mover *mover, const Node *global) {
    const Convention *convention = map_get(&mover->conventions, global);
    return convention && !convention->varies ? convention : NULL;
}

static Node *move_in_call(Mover *mover, Node *call, const Node *scalars) {
    Context *context = mover->context;
    Node *inputs = operator_argument(context, call, "args");
    call = node_with(context, call, call->count - 1, NULL);
    return node_with(context, call, APPLY_ARGUMENTS + 1,
                     node_join(context, inputs, inputs->operands, inputs->count, scalars->operands, scalars->count));
}

static Node *move_in_function(Context *context, Node *function, const Convention *convention) {
    const Node *old = function->operands[FUNCTION_PARAMETERS];
    size_t outputs_end = old->count - convention->scalars;
    Node *front =
        node_join(context, old, old->operands, convention->inputs, old->operands + outputs_end, convention->scalars);
    return node_with(context, function, FUNCTION_PARAMETERS,
                     node_join(context, old, front->operands, front->count, old->operands + convention->inputs,
                               outputs_end - convention->inputs));
}

static Node *move_one(void *state, Node *node) {
    Mover *mover = state;
    const Node *scalars = trailing_scalars(mover->context, node);
    if (scalars && movable(mover, operator_argument(mover->context, node, "gvar")))
        return move_in_call(mover, node, scalars);
    if (node->kind == NODE_DEFINITION && movable(mover, node->operands[DEFINITION_GLOBAL]))
        return node_with(mover->context, node, DEFINITION_FUNCTION,
                         move_in_function(mover->context, node->operands[DEFINITION_FUNCTION],
                                          movable(mover, node->operands[DEFINITION_GLOBAL])));
    return node->kind == NODE_VARIABLE || node->kind == NODE_PRIM_FUNC ? node : NULL;
}

Node *move_scalar_arguments(Context *context, Node *module) {
    Mover mover = {context, {.arena = context->arena}, false};
    const Node *definitions = module->operands[MODULE_DEFINITIONS];
    NODE_FOR_EACH (definition, definitions)
        node_walk(context, (*definition)->operands[DEFINITION_FUNCTION], find_uses, &mover);
    if (!mover.uses_old_form)
        return module;
    NODE_FOR_EACH (definition, definitions) {
        const Node *function = (*definition)->operands[DEFINITION_FUNCTION];
        Convention *convention = map_get(&mover.conventions, (*definition)->operands[DEFINITION_GLOBAL]);
        if (!convention)
            continue;
        bool is_private_kernel = function->kind == NODE_PRIM_FUNC && function->value.integer & FUNCTION_PRIVATE;
        size_t passed = convention->inputs + convention->scalars;
        convention->varies |= !is_private_kernel || function->operands[FUNCTION_PARAMETERS]->count < passed;
    }
    return node_rewrite(context, module, &(Rewriter){.before = move_one, .state = &mover});
}

/* The verifier makes two passes. The first checks each distinct node by itself: its operands against a table, and then
 * its dtypes. The second goes through the statements in order, with the set of variables and buffers that are in
 * scope. A shared expression is checked at each statement that uses it, since it may be valid at only some. */
#include "core/ir/verify.h"

#include "core/ir/make.h"
#include "core/ir/variables.h"
#include "core/ir/walk.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    Context *context;
    Node *given;
    const char *fault;
    Map visible;      /* The variables and buffers that are in scope. */
    NodeList defined; /* The same in order, so that a scope can end. */
    Map kernels;      /* The PRIM_FUNCs that have been checked. */
} Verifier;

static WalkStep report(Verifier *verifier, const Node *node, const char *fault) {
    if (!verifier->fault)
        verifier->fault = text_format(verifier->context->arena, "%s %s%s%s", node_kind_name(node->kind),
                                      node->name ? node->name : "", node->name ? " " : "", fault);
    return WALK_ABORT;
}

/* Operands */

/* A letter for each operand, in lower case if it may be NULL. A `*` lets the one before it come any number of times.
 *
 *     A anything   B buffer   D dictionary   E expression   F function   G region   H shape
 *     L list       R range    S statement    T type         V variable   W string   Y body
 *
 * A kind that has no row has no operands, unless its class has one below. */
static const char *const OPERANDS[NODE_KIND_COUNT] = {
    [NODE_LIST] = "a*",       [NODE_DICTIONARY] = "a*",   [NODE_VARIABLE] = "tee",     [NODE_REQUIRE] = "EE",
    [NODE_LET] = "VEE",       [NODE_RAMP] = "EE",         [NODE_BROADCAST] = "E",      [NODE_SHUFFLE] = "LL",
    [NODE_LOAD] = "BeE*",     [NODE_DATA] = "B",          [NODE_INTRINSIC] = "EE*",    [NODE_OPAQUE] = "a*",
    [NODE_CALL] = "AA*",      [NODE_REDUCE] = "LEE",      [NODE_BUFFER] = "Helewd",    [NODE_REGION] = "BR*",
    [NODE_RANGE] = "EE",      [NODE_SEQUENCE] = "S*",     [NODE_STORE] = "BeEE*",      [NODE_EVALUATE] = "A",
    [NODE_BIND] = "VA",       [NODE_ALLOCATE] = "B",      [NODE_DECLARE] = "B",        [NODE_FOR] = "VEEewdS",
    [NODE_WHILE] = "ES",      [NODE_IF] = "ESs",          [NODE_RETURN] = "e",         [NODE_ASSERT] = "EW",
    [NODE_ATTRIBUTE] = "aaS", [NODE_BLOCK] = "LeLLLLdsS", [NODE_ITERATOR] = "VRE",     [NODE_MATCH_BUFFER] = "BG",
    [NODE_STAGE] = "BLLEd",   [NODE_PRIM_FUNC] = "LtdS",  [NODE_POINTER_TYPE] = "w",   [NODE_TENSOR_TYPE] = "aw",
    [NODE_SHAPE_TYPE] = "h",  [NODE_TUPLE_TYPE] = "T*",   [NODE_FUNCTION_TYPE] = "lT", [NODE_SHAPE] = "E*",
    [NODE_TUPLE] = "A*",      [NODE_FIELD] = "A",         [NODE_CONSTANT] = "T",       [NODE_FOLD] = "TFA*",
    [NODE_VIEW] = "AE",       [NODE_APPLY] = "TAa*",      [NODE_CONDITIONAL] = "TAYY", [NODE_BODY] = "SA",
    [NODE_MATCH_CAST] = "VA", [NODE_DATAFLOW] = "S*",     [NODE_INVOKE] = "FLLl",      [NODE_FUNCTION] = "LTdY",
    [NODE_DEFINITION] = "AF", [NODE_MODULE] = "Ldd",      [NODE_LOOP] = "TLLY",        [NODE_REPEAT] = "TL",
    [NODE_EXTEND] = "TVEE",   [NODE_TRIM] = "TV",
};

static const char *operand_letters(const Node *node) {
    if (node_is_in(node, KINDS_BINARY | KINDS_UNARY | KINDS_CHOICE))
        return node_is_in(node, KINDS_UNARY) ? "E" : node_is_in(node, KINDS_BINARY) ? "EE" : "EEE";
    return OPERANDS[node->kind] ? OPERANDS[node->kind] : "";
}

static bool suits_letter(const Node *operand, char letter) {
    static const NodeKind KINDS[] = {
        ['B'] = NODE_BUFFER, ['D'] = NODE_DICTIONARY, ['G'] = NODE_REGION, ['H'] = NODE_SHAPE, ['L'] = NODE_LIST,
        ['R'] = NODE_RANGE,  ['V'] = NODE_VARIABLE,   ['W'] = NODE_STRING, ['Y'] = NODE_BODY};
    if (!operand)
        return islower(letter);
    switch (toupper(letter)) {
    case 'A': return true;
    case 'E':
        return !dtype_is_void(operand->dtype) && (node_is_in(operand, KINDS_EXPRESSION) || operand->kind == NODE_FIELD);
    case 'F': return operand->kind == NODE_FUNCTION || operand->kind == NODE_PRIM_FUNC;
    case 'S': return node_is_in(operand, KINDS_STATEMENT | KINDS_RELAX_STATEMENT);
    case 'T': return node_is_in(operand, KINDS_TYPE);
    default: return operand->kind == KINDS[toupper(letter)];
    }
}

static const char *operand_fault(const Node *node) {
    const char *letters = operand_letters(node);
    size_t fixed = strcspn(letters, "*");
    bool repeats = letters[fixed];
    fixed -= repeats;
    if (node->count < fixed || (node->count > fixed && !repeats))
        return text_format(node->context->arena, "has %u operands", node->count);
    for (size_t i = 0; i < node->count; i++)
        if (!suits_letter(node->operands[i], letters[i < fixed ? i : fixed]))
            return text_format(node->context->arena, "has %s for operand %zu",
                               node->operands[i] ? node_kind_name(node->operands[i]->kind) : "nothing", i);
    return NULL;
}

/* Dtypes and ranks */

static bool is_condition(const Node *node) {
    return node->dtype.code == TYPE_BOOL;
}

static bool alike(const Node *a, const Node *b) {
    return dtype_equal(a->dtype, b->dtype);
}

static bool indexes(const Node *buffer, Node *const *indices, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (dtype_is_float(indices[i]->dtype) || (i + 1 < count && indices[i]->dtype.lanes > 1))
            return false;
    return count == buffer_shape(buffer)->count;
}

static bool holds(const Node *buffer, const Node *value) {
    return dtype_equal(dtype_element(buffer->dtype), dtype_element(value->dtype));
}

static bool binary_is_typed(const Node *node) {
    const Node *left = node->operands[BINARY_LEFT];
    if (!alike(left, node->operands[BINARY_RIGHT]))
        return false;
    if (node_is_in(node, KINDS_COMPARISON))
        return is_condition(node) && node->dtype.lanes == left->dtype.lanes;
    return alike(node, left) && (!node_is_in(node, KINDS_CONNECTIVE) || is_condition(left));
}

static bool is_typed(const Node *node) {
    Node *const *operands = node->operands;
    if (node_is_in(node, KINDS_BINARY))
        return binary_is_typed(node);
    switch (node->kind) {
    case NODE_NOT: return is_condition(node) && alike(node, operands[UNARY_OPERAND]);
    case NODE_CAST: return node->dtype.lanes == operands[UNARY_OPERAND]->dtype.lanes;
    case NODE_SELECT:
    case NODE_IF_THEN_ELSE:
        return is_condition(operands[CHOICE_CONDITION]) && alike(node, operands[CHOICE_THEN]) &&
               alike(node, operands[CHOICE_ELSE]);
    case NODE_REQUIRE: return is_condition(operands[REQUIRE_CONDITION]) && alike(node, operands[REQUIRE_RESULT]);
    case NODE_LET: return alike(operands[LET_VARIABLE], operands[LET_VALUE]) && alike(node, operands[LET_RESULT]);
    case NODE_RAMP: return alike(operands[RAMP_BASE], operands[RAMP_STRIDE]) && holds(node, operands[RAMP_BASE]);
    case NODE_BROADCAST: return holds(node, operands[UNARY_OPERAND]);
    case NODE_REDUCE: return alike(node, operands[REDUCE_SOURCE]) && alike(node, operands[REDUCE_INITIAL]);
    case NODE_LOAD:
        return holds(operands[LOAD_BUFFER], node) &&
               indexes(operands[LOAD_BUFFER], operands + LOAD_INDICES, node->count - LOAD_INDICES);
    case NODE_STORE:
        return holds(operands[STORE_BUFFER], operands[STORE_VALUE]) &&
               indexes(operands[STORE_BUFFER], operands + STORE_INDICES, node->count - STORE_INDICES);
    case NODE_STAGE:
        return holds(operands[STAGE_BUFFER], operands[STAGE_VALUE]) &&
               indexes(operands[STAGE_BUFFER], operands[STAGE_INDICES]->operands, operands[STAGE_INDICES]->count);
    case NODE_BIND:
        return !node_is_in(operands[BIND_VALUE], KINDS_OPERATION | KINDS_NUMBER) ||
               alike(operands[BIND_VARIABLE], operands[BIND_VALUE]);
    case NODE_WHILE: return is_condition(operands[WHILE_CONDITION]);
    case NODE_IF: return is_condition(operands[IF_CONDITION]);
    case NODE_ASSERT: return is_condition(operands[ASSERT_CONDITION]);
    case NODE_TENSOR_TYPE:
    case NODE_SHAPE_TYPE:
        return !node_is(operands[TYPE_SHAPE], NODE_SHAPE) || operands[TYPE_SHAPE]->count == node->value.integer;
    case NODE_LOOP: return operands[LOOP_INITIAL]->count == operands[LOOP_VARIABLES]->count;
    case NODE_INVOKE:
        return operands[INVOKE_ARGUMENTS]->count == operands[INVOKE_FUNCTION]->operands[FUNCTION_PARAMETERS]->count;
    default: return true;
    }
}

/* It runs after the node's operands have passed, so it may look into them. */
static Node *check_node(void *state, Node *node) {
    Verifier *verifier = state;
    const char *fault = verifier->fault ? NULL : operand_fault(node);
    if (fault)
        report(verifier, node, fault);
    if (!verifier->fault && !is_typed(node))
        report(verifier, node, "has operands whose dtypes or ranks do not fit");
    return node;
}

/* Scopes */

static void check_scopes(Verifier *verifier, Node *node);

static WalkStep define_one(void *state, Node *node) {
    Verifier *verifier = state;
    if (!node->variables || map_get(&verifier->visible, node))
        return WALK_PRUNE;
    if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER) {
        map_put(&verifier->visible, node, node);
        LIST_PUSH(verifier->context->arena, &verifier->defined, node);
    }
    return node->kind == NODE_VARIABLE && !node->operands[VARIABLE_TYPE] ? WALK_PRUNE : WALK_CONTINUE;
}

/* Defines the variables and buffers in a tree, and the sizes that stand in their types. */
static void define(Verifier *verifier, Node *root) {
    node_walk(verifier->context, root, define_one, verifier);
}

static void end_scope(Verifier *verifier, size_t mark) {
    while (verifier->defined.count > mark)
        map_put(&verifier->visible, verifier->defined.items[--verifier->defined.count], NULL);
}

typedef struct {
    Verifier *verifier;
    Map bound; /* Inside the expression. */
} UseCheck;

static WalkStep check_use(void *state, Node *node) {
    UseCheck *use = state;
    Verifier *verifier = use->verifier;
    /* An attribute, such as an index map, and a function's type have variables of their own. */
    if (!node->variables || map_get(&verifier->visible, node) || map_get(&use->bound, node) ||
        node_is_in(node, KINDS_TYPE))
        return WALK_PRUNE;
    node_note_bound(&use->bound, node);
    if (node->kind == NODE_APPLY)
        NODE_FOR_EACH (argument, node)
            if (node_is(*argument, NODE_LIST))
                map_put(&use->bound, *argument, node);
    /* Lowering makes buffers over handles without declaring them. */
    if (node->kind == NODE_BUFFER && node->operands[BUFFER_DATA])
        check_scopes(verifier, node->operands[BUFFER_DATA]);
    else if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER)
        return report(verifier, node, "is used where it is not defined");
    else if (!node_kind_is_shared(node->kind))
        check_scopes(verifier, node);
    return node_kind_is_shared(node->kind) ? WALK_CONTINUE : WALK_PRUNE;
}

static void check_operands(Verifier *verifier, const Node *node) {
    for (size_t i = 0; i < node->count; i++)
        check_scopes(verifier, node->operands[i]);
}

static void check_within(Verifier *verifier, Node *definitions, Node *body) {
    size_t mark = verifier->defined.count;
    define(verifier, definitions);
    check_scopes(verifier, body);
    end_scope(verifier, mark);
}

/* A PRIM_FUNC sees nothing around it. */
static void check_kernel(Verifier *verifier, Node *function) {
    if (map_get(&verifier->kernels, function))
        return;
    map_put(&verifier->kernels, function, function);
    Map outer = verifier->visible;
    verifier->visible = (Map){.arena = outer.arena};
    Node *parameters = function->operands[FUNCTION_PARAMETERS];
    check_within(verifier, make_list(function->context, NODES(parameters, verifier->given)),
                 function->operands[FUNCTION_BODY]);
    verifier->visible = outer;
}

static void check_block(Verifier *verifier, const Node *block) {
    size_t mark = verifier->defined.count;
    check_scopes(verifier, block->operands[BLOCK_WHERE]);
    NODE_FOR_EACH (iterator, block->operands[BLOCK_ITERATORS]) {
        check_scopes(verifier, (*iterator)->operands[ITERATOR_BINDING]);
        define(verifier, (*iterator)->operands[ITERATOR_VARIABLE]);
    }
    define(verifier, block->operands[BLOCK_ALLOCATIONS]);
    NODE_FOR_EACH (match, block->operands[BLOCK_MATCHES]) {
        check_scopes(verifier, (*match)->operands[MATCH_REGION]);
        define(verifier, (*match)->operands[MATCH_TARGET]);
    }
    check_within(verifier, NULL, block->operands[BLOCK_INIT]);
    check_scopes(verifier, block->operands[BLOCK_BODY]);
    end_scope(verifier, mark);
}

static void check_binding(Verifier *verifier, const Node *binding) {
    Node *variable = binding->operands[BIND_VARIABLE], *value = binding->operands[BIND_VALUE];
    if (binding->kind == NODE_BIND && map_get(&verifier->visible, variable))
        report(verifier, variable, "is defined twice");
    if (value->kind == NODE_FUNCTION) /* It may call itself. */
        check_within(verifier, variable, value);
    else
        check_scopes(verifier, value);
    define(verifier, variable);
}

/* What a statement defines stays defined until the scope around it ends. */
static void check_scopes(Verifier *verifier, Node *node) {
    if (!node || verifier->fault)
        return;
    Node *const *operands = node->operands;
    size_t mark = verifier->defined.count;
    switch (node->kind) {
    case NODE_PRIM_FUNC: check_kernel(verifier, node); break;
    case NODE_FUNCTION: check_within(verifier, operands[FUNCTION_PARAMETERS], operands[FUNCTION_BODY]); break;
    case NODE_LOOP:
        check_scopes(verifier, operands[LOOP_INITIAL]);
        check_within(verifier, operands[LOOP_VARIABLES], operands[LOOP_BODY]);
        break;
    case NODE_MODULE: check_operands(verifier, operands[MODULE_DEFINITIONS]); break;
    case NODE_BIND:
    case NODE_MATCH_CAST: check_binding(verifier, node); break;
    case NODE_ALLOCATE:
    case NODE_DECLARE:
        check_scopes(verifier, buffer_shape(operands[ALLOCATE_BUFFER]));
        define(verifier, operands[ALLOCATE_BUFFER]);
        break;
    case NODE_FOR:
        check_scopes(verifier, operands[FOR_START]);
        check_scopes(verifier, operands[FOR_EXTENT]);
        check_within(verifier, operands[FOR_VARIABLE], operands[FOR_BODY]);
        break;
    case NODE_BLOCK: check_block(verifier, node); break;
    case NODE_ATTRIBUTE: check_within(verifier, operands[ATTRIBUTE_SUBJECT], operands[ATTRIBUTE_BODY]); break;
    case NODE_STAGE:
        check_within(verifier, operands[STAGE_AXES], make_list(node->context, operands, STAGE_PLAN));
        break;
    case NODE_INVOKE:
        check_scopes(verifier, operands[INVOKE_SOURCES]);
        define(verifier, operands[INVOKE_OUTPUTS]);
        check_operands(verifier, node);
        break;
    case NODE_IF:
    case NODE_WHILE:
        NODE_FOR_EACH (part, node)
            check_within(verifier, NULL, *part);
        break;
    case NODE_BODY:
        check_operands(verifier, node);
        end_scope(verifier, mark);
        break;
    default:
        if (node_kind_is_shared(node->kind) || node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER)
            node_walk(node->context, node, check_use, &(UseCheck){verifier, {.arena = node->context->arena}});
        else
            check_operands(verifier, node);
    }
}

const char *verify_fault(Node *root, Node *given) {
    Map empty = {.arena = root->context->arena};
    Verifier verifier = {root->context, given, .visible = empty, .kernels = empty};
    node_rewrite(root->context, root, &(Rewriter){.after = check_node, .state = &verifier});
    check_scopes(&verifier, root);
    return verifier.fault;
}

Node *verify_result(Node *root, Node *given, const char *pass) {
    const char *fault = root->context->verifies ? verify_fault(root, given) : NULL;
    if (!fault)
        return root;
    fprintf(stderr, "tenon: internal error: after %s, %s\n", pass, fault);
    abort();
}

/* Whatever an expression does besides giving a value becomes a statement in front of it. Effects keep their order:
 *
 *                                                v = f(x)
 *     B[0] = f(x) + A[require(i < n, i)]   =>    assert i < n
 *                                                B[0] = v + A[i]
 *
 * An operand that a condition guards keeps its guard, so `b != 0 and a // b > 1` does not fail. */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

/* A deeper expression is named, to stay readable and within what C compilers accept. */
enum { DEEPEST_TREE = 24 };

/* The state for one statement. */
typedef struct {
    Context *context;
    bool names_shared;
    Map shared;          /* The nodes with more than one use. */
    Map values;          /* What each node has become, where that is still in scope. */
    NodeList known;      /* The keys of `values`, oldest first. */
    NodeList statements; /* What must run first. */
} EffectHoister;

static Node *hoist(void *state, Node *node);

static void add_statement(EffectHoister *hoisting, Node *statement) {
    LIST_PUSH(hoisting->context->arena, &hoisting->statements, statement);
}

static Node *name_value(EffectHoister *hoisting, Node *value) {
    Context *context = hoisting->context;
    if (dtype_is_void(value->dtype)) {
        add_statement(hoisting, MAKE(context, NODE_EVALUATE, value));
        return make_index(context, 0);
    }
    Node *variable = make_variable(context, NULL, value->dtype);
    add_statement(hoisting, MAKE(context, NODE_BIND, variable, value));
    return variable;
}

typedef struct {
    NodeList statements;
    Node *value;
} HoistedBranch;

static HoistedBranch hoist_branch(EffectHoister *hoisting, Node *node) {
    NodeList outer = hoisting->statements;
    size_t known = hoisting->known.count;
    hoisting->statements = (NodeList){0};
    Node *value = hoist(hoisting, node);
    HoistedBranch branch = {hoisting->statements, value};
    hoisting->statements = outer;
    while (branch.statements.count && hoisting->known.count > known)
        map_put(&hoisting->values, hoisting->known.items[--hoisting->known.count], NULL);
    return branch;
}

static Node *store_branch(Context *context, HoistedBranch branch, Node *cell, Node *index) {
    LIST_PUSH(context->arena, &branch.statements, make_store(context, cell, branch.value, NODES(index)));
    return make_sequence(context, LIST_ITEMS(&branch.statements));
}

/* The value of a choice between branches that have statements of their own. */
static Node *merge_branches(EffectHoister *hoisting, Node *condition, HoistedBranch then, HoistedBranch otherwise) {
    Context *context = hoisting->context;
    DataType dtype = then.value->dtype;
    Node *cell = make_view(context, make_pointer(context, "chosen", dtype, NULL), dtype,
                           make_index(context, dtype.lanes), make_string(context, "local"));
    Node *index = make_consecutive(context, make_index(context, 0), dtype.lanes);
    add_statement(hoisting, MAKE(context, NODE_ALLOCATE, cell));
    add_statement(hoisting, make_if(context, condition, store_branch(context, then, cell, index),
                                    store_branch(context, otherwise, cell, index)));
    return name_value(hoisting, LOAD(cell, index));
}

static bool is_guarded(const Node *node) {
    if (node->kind == NODE_IF_THEN_ELSE)
        return true;
    bool chooses = node->kind == NODE_SELECT || node->kind == NODE_AND || node->kind == NODE_OR;
    return chooses && node->operands[FIRST_OPERAND]->dtype.lanes == 1 &&
           (node->operands[SECOND_OPERAND]->summary | node->operands[node->count - 1]->summary) &
               (HAS_CALL | HAS_REQUIRE);
}

static Node *hoist_choice(EffectHoister *hoisting, Node *node) {
    Context *context = hoisting->context;
    Node *condition = hoist(hoisting, node->operands[FIRST_OPERAND]);
    HoistedBranch then =
        hoist_branch(hoisting, node->kind == NODE_OR ? make_bool(context, true) : node->operands[SECOND_OPERAND]);
    HoistedBranch otherwise =
        hoist_branch(hoisting, node->kind == NODE_AND ? make_bool(context, false) : node->operands[node->count - 1]);
    if (then.statements.count || otherwise.statements.count)
        return merge_branches(hoisting, condition, then, otherwise);
    if (node->count == 2)
        return node_rebuild(context, node, NODES(condition, node->kind == NODE_AND ? then.value : otherwise.value));
    return node_rebuild(context, node, NODES(condition, then.value, otherwise.value));
}

/* Operands are evaluated from left to right, so one that loads is named before a later one calls anything. */
static Node *hoist_operands(EffectHoister *hoisting, Node *node) {
    Context *context = hoisting->context;
    size_t last_call = 0;
    for (size_t i = 0; node->summary & HAS_CALL && i < node->count; i++)
        if (node->operands[i] && !is_statement(node->operands[i]) && node->operands[i]->summary & HAS_CALL)
            last_call = i;
    if (!last_call)
        return node_map(context, node, hoist, hoisting);
    Node **operands = ARENA_NEW(context->arena, Node *, node->count);
    for (size_t i = 0; i < node->count; i++) {
        Node *value = hoist(hoisting, node->operands[i]);
        bool is_value = node_is_in(value, KINDS_OPERATION | KINDS_APPLIED);
        operands[i] = i < last_call && is_value && value->summary & HAS_LOAD ? name_value(hoisting, value) : value;
    }
    return node_rebuild(context, node, operands, node->count);
}

static bool is_call(const Node *node) {
    return node_is(node, NODE_CALL) || node_is(node, NODE_OPAQUE);
}

static Node *hoist_new(EffectHoister *hoisting, Node *node) {
    Context *context = hoisting->context;
    if (node->kind == NODE_REQUIRE) {
        Node *message = make_string(context, failure_message((Failure)node->value.integer));
        add_statement(hoisting,
                      MAKE(context, NODE_ASSERT, hoist(hoisting, node->operands[REQUIRE_CONDITION]), message));
        return hoist(hoisting, node->operands[REQUIRE_RESULT]);
    }
    if (node->kind == NODE_LET) {
        Node *value = name_value(hoisting, hoist(hoisting, node->operands[LET_VALUE]));
        return hoist(hoisting, node_substitute(context, node->operands[LET_RESULT], node->operands, &value, 1));
    }
    if (node_is_intrinsic(node, INTRINSIC_ADDRESS_OF))
        return node_with(context, node, FIRST_OPERAND, hoist_operands(hoisting, argument_of(node, 0)));
    return is_guarded(node) ? hoist_choice(hoisting, node) : hoist_operands(hoisting, node);
}

/* A short offset reads better where it is used. */
static bool is_short_offset(const Node *node) {
    return node_is_in(node, KINDS_POLYNOMIAL) && dtype_equal(node->dtype, DTYPE_INDEX) && !node->summary &&
           node->depth <= DEEPEST_TREE / 2;
}

static bool deserves_name(const EffectHoister *hoisting, const Node *node, const Node *value) {
    if (!hoisting->names_shared || dtype_is_void(value->dtype) || value->kind == NODE_BUFFER ||
        value->kind == NODE_FIELD)
        return false;
    /* An emitter looks into these, to see which lanes an access reaches. */
    if (value->kind == NODE_RAMP || value->kind == NODE_BROADCAST)
        return false;
    const Node *core = value->kind == NODE_CAST ? value->operands[UNARY_OPERAND] : value;
    return !is_short_offset(node) && core->count && core->kind != NODE_VARIABLE &&
           (map_get(&hoisting->shared, node) || value->depth > DEEPEST_TREE);
}

/* A call may have written anywhere. */
static void forget_loads(EffectHoister *hoisting) {
    LIST_FOR_EACH (node, &hoisting->known)
        if ((*node)->summary & HAS_LOAD)
            map_put(&hoisting->values, *node, NULL);
}

static Node *hoist(void *state, Node *node) {
    EffectHoister *hoisting = state;
    if (!node || node->kind == NODE_VARIABLE || is_statement(node) || (!node->count && !is_call(node)))
        return node;
    Node *value = map_get(&hoisting->values, node);
    if (value)
        return value;
    value = hoist_new(hoisting, node);
    if (is_call(value))
        forget_loads(hoisting);
    if (is_call(value) || deserves_name(hoisting, node, value))
        value = name_value(hoisting, value);
    /* Two equal calls are one node, but they are still two calls. */
    if (!(node->summary & HAS_CALL)) {
        map_put(&hoisting->values, node, value);
        LIST_PUSH(hoisting->context->arena, &hoisting->known, node);
    }
    return value;
}

static void find_shared(EffectHoister *hoisting, Map *seen, const Node *parent) {
    NODE_FOR_EACH (operand, parent) {
        if (!*operand || (*operand)->kind == NODE_VARIABLE || is_statement(*operand))
            continue;
        if (map_get(seen, *operand)) {
            map_put(&hoisting->shared, *operand, *operand);
        } else {
            map_put(seen, *operand, *operand);
            find_shared(hoisting, seen, *operand);
        }
    }
}

static Node *hoist_from(EffectHoister *hoisting, Node *statement) {
    if (statement->kind == NODE_BIND || statement->kind == NODE_EVALUATE || statement->kind == NODE_RETURN) {
        size_t last = statement->count - 1;
        if (statement->count && is_call(statement->operands[last]))
            return node_with(hoisting->context, statement, last, hoist_operands(hoisting, statement->operands[last]));
    }
    return hoist_operands(hoisting, statement);
}

/* A condition that needs statements is tested inside the loop. */
static Node *test_inside(Context *context, Node *loop, NodeList statements) {
    Node *leave = make_node(context, NODE_BREAK, NULL, 0);
    LIST_PUSH(context->arena, &statements, make_if(context, NOT(loop->operands[WHILE_CONDITION]), leave, NULL));
    LIST_PUSH(context->arena, &statements, loop->operands[WHILE_BODY]);
    return MAKE(context, NODE_WHILE, make_bool(context, true), make_sequence(context, LIST_ITEMS(&statements)));
}

static Node *skip_expression(void *state, Node *node) {
    (void)state;
    return is_statement(node) || node->kind == NODE_PRIM_FUNC ? NULL : node;
}

static Node *order_statement(void *state, Node *statement) {
    EffectHoister hoisting = *(EffectHoister *)state;
    Context *context = hoisting.context;
    if (statement->kind == NODE_PRIM_FUNC)
        return statement;
    context->location = statement->location;
    if (statement->kind == NODE_SEQUENCE)
        return make_sequence(context, statement->operands, statement->count);
    if (hoisting.names_shared)
        find_shared(&hoisting, &(Map){.arena = context->arena}, statement);
    statement = hoist_from(&hoisting, statement);
    if (!hoisting.statements.count)
        return statement;
    if (statement->kind == NODE_WHILE)
        return test_inside(context, statement, hoisting.statements);
    add_statement(&hoisting, statement);
    return make_sequence(context, LIST_ITEMS(&hoisting.statements));
}

Node *lower_effects(Context *context, Node *function, bool names_shared) {
    EffectHoister start = {context, names_shared, .shared.arena = context->arena, .values.arena = context->arena};
    return node_rewrite(context, function,
                        &(Rewriter){.before = skip_expression, .after = order_statement, .state = &start});
}

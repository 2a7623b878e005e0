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

static void add_statement(EffectHoister *hoister, Node *statement) {
    LIST_PUSH(hoister->context->arena, &hoister->statements, statement);
}

static Node *name_value(EffectHoister *hoister, Node *value) {
    Context *context = hoister->context;
    if (dtype_is_void(value->dtype)) {
        add_statement(hoister, MAKE(context, NODE_EVALUATE, value));
        return make_index(context, 0);
    }
    Node *variable = make_variable(context, NULL, value->dtype);
    add_statement(hoister, MAKE(context, NODE_BIND, variable, value));
    return variable;
}

typedef struct {
    NodeList statements;
    Node *value;
} HoistedBranch;

static HoistedBranch hoist_branch(EffectHoister *hoister, Node *node) {
    NodeList outer = hoister->statements;
    size_t known = hoister->known.count;
    hoister->statements = (NodeList){0};
    Node *value = hoist(hoister, node);
    HoistedBranch branch = {hoister->statements, value};
    hoister->statements = outer;
    while (branch.statements.count && hoister->known.count > known)
        map_put(&hoister->values, hoister->known.items[--hoister->known.count], NULL);
    return branch;
}

static Node *store_branch(Context *context, HoistedBranch branch, Node *cell, Node *index) {
    LIST_PUSH(context->arena, &branch.statements, make_store(context, cell, branch.value, NODES(index)));
    return make_sequence(context, LIST_ITEMS(&branch.statements));
}

/* The value of a choice between branches that have statements of their own. */
static Node *merge_branches(EffectHoister *hoister, Node *condition, HoistedBranch then, HoistedBranch otherwise) {
    Context *context = hoister->context;
    DataType dtype = then.value->dtype;
    Node *cell = make_view(context, make_pointer(context, "chosen", dtype, NULL), dtype,
                           make_index(context, dtype.lanes), make_string(context, "local"));
    Node *index = make_consecutive(context, make_index(context, 0), dtype.lanes);
    add_statement(hoister, MAKE(context, NODE_ALLOCATE, cell));
    add_statement(hoister, make_if(context, condition, store_branch(context, then, cell, index),
                                   store_branch(context, otherwise, cell, index)));
    return name_value(hoister, LOAD(cell, index));
}

static bool is_guarded(const Node *node) {
    if (node->kind == NODE_IF_THEN_ELSE)
        return true;
    bool chooses = node->kind == NODE_SELECT || node->kind == NODE_AND || node->kind == NODE_OR;
    return chooses && node->operands[FIRST_OPERAND]->dtype.lanes == 1 &&
           (node->operands[SECOND_OPERAND]->summary | node->operands[node->count - 1]->summary) &
               (HAS_CALL | HAS_REQUIRE);
}

static Node *hoist_choice(EffectHoister *hoister, Node *node) {
    Context *context = hoister->context;
    Node *condition = hoist(hoister, node->operands[FIRST_OPERAND]);
    HoistedBranch then =
        hoist_branch(hoister, node->kind == NODE_OR ? make_bool(context, true) : node->operands[SECOND_OPERAND]);
    HoistedBranch otherwise =
        hoist_branch(hoister, node->kind == NODE_AND ? make_bool(context, false) : node->operands[node->count - 1]);
    if (then.statements.count || otherwise.statements.count)
        return merge_branches(hoister, condition, then, otherwise);
    if (node->count == 2)
        return node_rebuild(context, node, NODES(condition, node->kind == NODE_AND ? then.value : otherwise.value));
    return node_rebuild(context, node, NODES(condition, then.value, otherwise.value));
}

/* Operands are evaluated from left to right, so one that loads is named before a later one calls anything. */
static Node *hoist_operands(EffectHoister *hoister, Node *node) {
    Context *context = hoister->context;
    size_t last_call = 0;
    for (size_t i = 0; node->summary & HAS_CALL && i < node->count; i++)
        if (node->operands[i] && !is_statement(node->operands[i]) && node->operands[i]->summary & HAS_CALL)
            last_call = i;
    if (!last_call)
        return node_map(context, node, hoist, hoister);
    Node **operands = ARENA_NEW(context->arena, Node *, node->count);
    for (size_t i = 0; i < node->count; i++) {
        Node *value = hoist(hoister, node->operands[i]);
        bool is_value = node_is_in(value, KINDS_OPERATION | KINDS_APPLIED);
        operands[i] = i < last_call && is_value && value->summary & HAS_LOAD ? name_value(hoister, value) : value;
    }
    return node_rebuild(context, node, operands, node->count);
}

static bool is_call(const Node *node) {
    return node_is(node, NODE_CALL) || node_is(node, NODE_OPAQUE);
}

static Node *hoist_new(EffectHoister *hoister, Node *node) {
    Context *context = hoister->context;
    if (node->kind == NODE_REQUIRE) {
        Node *message = make_string(context, failure_message((Failure)node->value.integer));
        add_statement(hoister, MAKE(context, NODE_ASSERT, hoist(hoister, node->operands[REQUIRE_CONDITION]), message));
        return hoist(hoister, node->operands[REQUIRE_RESULT]);
    }
    if (node->kind == NODE_LET) {
        Node *value = name_value(hoister, hoist(hoister, node->operands[LET_VALUE]));
        return hoist(hoister, node_substitute(context, node->operands[LET_RESULT], node->operands, &value, 1));
    }
    if (node_is_intrinsic(node, INTRINSIC_ADDRESS_OF))
        return node_with(context, node, FIRST_OPERAND, hoist_operands(hoister, argument_of(node, 0)));
    return is_guarded(node) ? hoist_choice(hoister, node) : hoist_operands(hoister, node);
}

/* A short offset reads better where it is used. */
static bool is_short_offset(const Node *node) {
    return node_is_in(node, KINDS_POLYNOMIAL) && dtype_equal(node->dtype, DTYPE_INDEX) && !node->summary &&
           node->depth <= DEEPEST_TREE / 2;
}

static bool deserves_name(const EffectHoister *hoister, const Node *node, Node *value) {
    if (!hoister->names_shared || dtype_is_void(value->dtype) || value->kind == NODE_BUFFER ||
        value->kind == NODE_FIELD)
        return false;
    /* An emitter looks into these, to see which lanes an access reaches. */
    if (value->kind == NODE_RAMP || value->kind == NODE_BROADCAST)
        return false;
    const Node *core = uncast(value);
    bool is_trivial = is_short_offset(node) || !core->count || core->kind == NODE_VARIABLE;
    return !is_trivial && (map_get(&hoister->shared, node) || value->depth > DEEPEST_TREE);
}

/* A call may have written anywhere. */
static void forget_loads(EffectHoister *hoister) {
    LIST_FOR_EACH (node, &hoister->known)
        if ((*node)->summary & HAS_LOAD)
            map_put(&hoister->values, *node, NULL);
}

static Node *hoist(void *state, Node *node) {
    EffectHoister *hoister = state;
    if (!node || node->kind == NODE_VARIABLE || is_statement(node) || (!node->count && !is_call(node)))
        return node;
    Node *value = map_get(&hoister->values, node);
    if (value)
        return value;
    value = hoist_new(hoister, node);
    if (is_call(value))
        forget_loads(hoister);
    if (is_call(value) || deserves_name(hoister, node, value))
        value = name_value(hoister, value);
    /* Two equal calls are one node, but they are still two calls. */
    if (!(node->summary & HAS_CALL)) {
        map_put(&hoister->values, node, value);
        LIST_PUSH(hoister->context->arena, &hoister->known, node);
    }
    return value;
}

static void find_shared(EffectHoister *hoister, Map *seen, const Node *parent) {
    NODE_FOR_EACH (operand, parent) {
        if (!*operand || (*operand)->kind == NODE_VARIABLE || is_statement(*operand))
            continue;
        if (map_get(seen, *operand)) {
            map_put(&hoister->shared, *operand, *operand);
        } else {
            map_put(seen, *operand, *operand);
            find_shared(hoister, seen, *operand);
        }
    }
}

static Node *hoist_from(EffectHoister *hoister, Node *statement) {
    if (statement->kind == NODE_BIND || statement->kind == NODE_EVALUATE || statement->kind == NODE_RETURN) {
        size_t last = statement->count - 1;
        if (statement->count && is_call(statement->operands[last]))
            return node_with(hoister->context, statement, last, hoist_operands(hoister, statement->operands[last]));
    }
    return hoist_operands(hoister, statement);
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
    EffectHoister hoister = *(EffectHoister *)state;
    Context *context = hoister.context;
    if (statement->kind == NODE_PRIM_FUNC)
        return statement;
    context->location = statement->location;
    if (statement->kind == NODE_SEQUENCE)
        return make_sequence(context, statement->operands, statement->count);
    if (hoister.names_shared)
        find_shared(&hoister, &(Map){.arena = context->arena}, statement);
    statement = hoist_from(&hoister, statement);
    if (!hoister.statements.count)
        return statement;
    if (statement->kind == NODE_WHILE)
        return test_inside(context, statement, hoister.statements);
    add_statement(&hoister, statement);
    return make_sequence(context, LIST_ITEMS(&hoister.statements));
}

Node *lower_effects(Context *context, Node *function, bool names_shared) {
    EffectHoister start = {context, names_shared, .shared.arena = context->arena, .values.arena = context->arena};
    return node_rewrite(context, function,
                        &(Rewriter){.before = skip_expression, .after = order_statement, .state = &start});
}

/* A loop that its author marked as vectorized becomes statements on vectors, and a branch inside it becomes a mask:
 *
 *     for j in T.vectorized(8):          =>    B[0:8] = A[0:8] + 1, where ramp(0, 1, 8) < n
 *         if j < n: B[j] = A[j] + 1
 *
 * A loop whose trips may depend on each other, or that cannot be widened, stays a loop and is left to the emitter's
 * own optimizer. */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/dependence.h"
#include "targets/lower/lower.h"
#include "targets/lower/vectorize.h"

enum { LARGEST_BODY = 5000 /* By `statement_size`. */ };

/* `condition` is NULL, or says for a lane whether the statement runs. The result is NULL if it cannot be widened. */
static Node *widen_statement(const Lanes *lanes, Node *statement, Node *condition);

static bool varies(const Lanes *lanes, Node *node) {
    return node_uses(lanes->context, node, lanes->lane);
}

static Node *widen_value(const Lanes *lanes, Node *value, Node *condition) {
    Context *context = lanes->context;
    return vectorize_value(lanes,
                           condition ? IF_THEN_ELSE(condition, value, make_integer(context, value->dtype, 0)) : value);
}

/* A step of a sum of products is fused, as in the kernels that Tenon schedules itself. */
static Node *stored_value(Context *context, const Node *store) {
    Node *value = store->operands[STORE_VALUE];
    Node *old = element_of(context, store);
    if (value->kind != NODE_ADD || value->operands[BINARY_LEFT] != old ||
        value->operands[BINARY_RIGHT]->kind != NODE_MULTIPLY || value->dtype.bits < 32)
        return value;
    return MATH(MULTIPLY_ADD, value->operands[BINARY_RIGHT]->operands[BINARY_LEFT],
                value->operands[BINARY_RIGHT]->operands[BINARY_RIGHT], old);
}

static Node *widen_store(const Lanes *lanes, Node *store, Node *condition) {
    Context *context = lanes->context;
    Node *index = store->operands[STORE_INDICES];
    Node *stride = index->summary ? NULL : stride_of(context, index, lanes->lane);
    if (!stride || !prove(context, NOT_EQUAL(stride, 0)))
        return NULL;
    return vectorize_store(lanes, store->operands[STORE_BUFFER], index,
                           widen_value(lanes, stored_value(context, store), condition), condition);
}

/* Appends statements that compute a value now, and returns what stands for it afterwards. A choice is not written out
 * at each use, as a chain of choices would then double with every link. */
static Node *keep(const Lanes *lanes, NodeList *statements, Node *value, Node *condition) {
    Context *context = lanes->context;
    if (!value->summary && !node_collect(context, value, NODE_IF_THEN_ELSE).count)
        return value;
    Node *cell = make_view(context, make_pointer(context, "lanes", value->dtype, NULL), value->dtype,
                           make_index(context, lanes->count), make_string(context, SCOPE_REGISTERS));
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, cell));
    LIST_PUSH(context->arena, statements,
              vectorize_store(lanes, cell, lanes->lane, widen_value(lanes, value, condition), NULL));
    return LOAD(cell, lanes->lane);
}

static Node *sequence_of(Context *context, NodeList statements) {
    LIST_FOR_EACH (statement, &statements)
        if (!*statement)
            return NULL;
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *widen_if(const Lanes *lanes, Node *branch, Node *condition) {
    Context *context = lanes->context;
    Node *test = branch->operands[IF_CONDITION], *then = branch->operands[IF_THEN];
    Node *otherwise = branch->operands[IF_ELSE] ? branch->operands[IF_ELSE] : make_nothing(context);
    if (!varies(lanes, test) && !(condition && test->summary)) {
        then = widen_statement(lanes, then, condition);
        otherwise = widen_statement(lanes, otherwise, condition);
        return then && otherwise ? make_if(context, test, then, otherwise) : NULL;
    }
    NodeList statements = {0};
    test = keep(lanes, &statements, test, condition);
    LIST_PUSH(context->arena, &statements, widen_statement(lanes, then, AND(condition, test)));
    LIST_PUSH(context->arena, &statements, widen_statement(lanes, otherwise, AND(condition, NOT(test))));
    Node *masked = sequence_of(context, statements);
    if (!masked || condition || test->summary || branch->operands[IF_ELSE])
        return masked;
    /* The guard of a tail: all but the last vector need no mask. An IF on a vector asks whether all lanes hold. */
    Node *whole = widen_statement(lanes, then, NULL);
    return whole ? make_if(context, vectorize_value(lanes, test), whole, masked) : NULL;
}

static Node *simplify_index(void *state, Node *node) {
    size_t last = node->count - 1;
    if ((node->kind != NODE_LOAD && node->kind != NODE_STORE) || node->operands[last]->summary)
        return node;
    return node_with(state, node, last, simplify(state, node->operands[last]));
}

static Node *substitute(Context *context, Node *statement, Node *variable, Node *value) {
    return lower_each(context, lower_specialize(context, statement, variable, value), simplify_index, context);
}

static Node *widen_sequence(const Lanes *lanes, Node *sequence, Node *condition) {
    Context *context = lanes->context;
    NodeList statements = {0};
    for (size_t i = 0; i < sequence->count; i++) {
        Node *item = sequence->operands[i];
        if (item->kind != NODE_BIND) {
            LIST_PUSH(context->arena, &statements, widen_statement(lanes, item, condition));
        } else if (item->operands[BIND_VARIABLE]->dtype.code == TYPE_HANDLE) {
            return NULL;
        } else {
            Node *rest = make_node(context, NODE_SEQUENCE, sequence->operands + i + 1, sequence->count - i - 1);
            rest = substitute(context, rest, item->operands[BIND_VARIABLE],
                              keep(lanes, &statements, item->operands[BIND_VALUE], condition));
            LIST_PUSH(context->arena, &statements, widen_statement(lanes, rest, condition));
            break;
        }
    }
    return sequence_of(context, statements);
}

static Node *widen_loop(const Lanes *lanes, Node *loop, Node *condition) {
    Node *range = make_list(lanes->context, loop->operands + FOR_START, FOR_STEP - FOR_START + 1);
    if (varies(lanes, range) || (condition && range->summary))
        return NULL;
    Node *body = widen_statement(lanes, loop->operands[FOR_BODY], condition);
    return body ? node_with(lanes->context, loop, FOR_BODY, body) : NULL;
}

static Node *widen_statement(const Lanes *lanes, Node *statement, Node *condition) {
    lanes->context->location = statement->location;
    switch (statement->kind) {
    case NODE_STORE: return widen_store(lanes, statement, condition);
    case NODE_IF: return widen_if(lanes, statement, condition);
    case NODE_FOR: return widen_loop(lanes, statement, condition);
    case NODE_SEQUENCE: return widen_sequence(lanes, statement, condition);
    default: return NULL;
    }
}

static WalkStep find_obstacle(void *state, Node *node) {
    (void)state;
    if (node->dtype.lanes > 1 || node_is_intrinsic(node, INTRINSIC_ADDRESS_OF))
        return WALK_ABORT;
    return node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

typedef struct {
    Context *context;
    bool may_fail, has_condition;
} Hazards;

static WalkStep note_hazard(void *state, Node *node) {
    Hazards *hazards = state;
    NodeKind kind = node->kind;
    hazards->has_condition |=
        kind == NODE_IF || kind == NODE_IF_THEN_ELSE || kind == NODE_SELECT || kind == NODE_AND || kind == NODE_OR;
    hazards->may_fail |= kind == NODE_REQUIRE;
    if (node_divides_integers(node) || (node_is_intrinsic(node, INTRINSIC_FMOD) && !dtype_is_float(node->dtype)))
        hazards->may_fail |= bounds_hold(lane_bounds(hazards->context, node->operands[BINARY_RIGHT]), 0);
    return kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

/* A vector would also compute the lanes that such a condition rules out. */
static bool may_guard_a_failure(Context *context, Node *body) {
    Hazards hazards = {.context = context};
    node_walk(context, body, note_hazard, &hazards);
    return hazards.may_fail && hazards.has_condition;
}

static bool can_widen(Context *context, Node *body) {
    return !(body->summary & HAS_CALL) && statement_size(context, body) <= LARGEST_BODY &&
           node_walk(context, body, find_obstacle, NULL) && !may_guard_a_failure(context, body);
}

typedef struct {
    Context *context;
    Map derived_pointers;
} Vectorizer;

static Node *vectorize(void *state, Node *loop) {
    const Vectorizer *vectorizer = state;
    Context *context = vectorizer->context;
    if (loop->kind != NODE_FOR || loop->value.integer != LOOP_VECTORIZED)
        return loop;
    Node *trips = simplify(context, loop_trips(loop)), *body = loop->operands[FOR_BODY];
    bool fits = trips->kind == NODE_INTEGER && trips->value.integer > 1 && trips->value.integer <= MOST_WIDENED_LANES;
    if (!fits || loop->operands[FOR_START]->summary || !can_widen(context, body))
        return make_serial(context, loop);
    Lanes lanes = {.context = context, .lane = make_axis(context, "lane", trips), .count = (int)trips->value.integer};
    body = substitute(context, body, loop->operands[FOR_VARIABLE], loop_value(loop, lanes.lane));
    bool is_free = trips_are_apart(context, &vectorizer->derived_pointers, body, lanes.lane);
    body = is_free ? widen_statement(&lanes, body, NULL) : NULL;
    return body ? body : make_serial(context, loop);
}

Node *lower_vectorized_loops(Context *context, Node *function) {
    return lower_each(context, function, vectorize, &(Vectorizer){context, find_derived_pointers(context, function)});
}

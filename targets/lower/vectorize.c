/* A loop that its author marked as vectorized becomes one statement on vectors; a branch inside it becomes a mask. A
 * loop for which that might change the result stays a loop, and is left to the emitter's own optimizer. */
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

enum { MOST_LANES = 64 };

typedef struct {
    Context *context;
    Node *lane; /* The axis that stands for the lane's number. */
    int lanes;
    Map vectors;      /* The vector for each variable whose value differs between lanes. */
    uint64_t varying; /* Their `variables`. */
    bool failed;
} Vectorizing;

/* The lanes that are active. */
typedef struct {
    Vectorizing *whole;
    Node *mask;   /* NULL for all. */
    bool has_any; /* At least one is, so what does not depend on the lane is safe to compute. */
    Map widened;
} Lanes;

static Node *widen(Lanes *lanes, Node *node);

static Node *fail(Lanes *lanes, Node *node) {
    lanes->whole->failed = true;
    return node;
}

static Lanes narrowed(const Lanes *lanes, Node *condition, bool has_any) {
    Context *context = lanes->whole->context;
    return (Lanes){lanes->whole, make_and(context, lanes->mask, condition), has_any, {.arena = context->arena}};
}

static Node *widen_index(Lanes *lanes, Node *index) {
    const Vectorizing *whole = lanes->whole;
    Context *context = whole->context;
    Node *simple = index->summary ? index : simplify(context, index), *stride = stride_of(context, simple, whole->lane);
    if (!stride || !node_uses(context, simple, whole->lane))
        return widen(lanes, simple);
    Node *base = widen(lanes, lower_specialize(context, simple, whole->lane, make_index(context, 0)));
    stride = widen(lanes, stride);
    return base->dtype.lanes == 1 && stride->dtype.lanes == 1 ? make_ramp(context, base, stride, whole->lanes)
                                                              : widen(lanes, simple);
}

static Node *widen_load(Lanes *lanes, Node *load) {
    Context *context = lanes->whole->context;
    Node *index = widen_index(lanes, load->operands[LOAD_INDICES]);
    if (index->dtype.lanes == 1 && lanes->has_any)
        return node_with(context, load, LOAD_INDICES, index);
    return make_masked_load(context, load->operands[LOAD_BUFFER], lanes->mask,
                            NODES(make_broadcast(context, index, lanes->whole->lanes)));
}

static Node *widen_choice(Lanes *lanes, const Node *choice) {
    Context *context = lanes->whole->context;
    Node *condition = widen(lanes, choice->operands[0]);
    if (condition->dtype.lanes == 1)
        return make_if_then_else(context, condition, widen(lanes, choice->operands[1]),
                                 widen(lanes, choice->operands[2]));
    Lanes then = narrowed(lanes, condition, false), otherwise = narrowed(lanes, make_not(context, condition), false);
    return make_select(context, condition, widen(&then, choice->operands[1]), widen(&otherwise, choice->operands[2]));
}

static Node *widen_operands(Lanes *lanes, Node *node) {
    Context *context = lanes->whole->context;
    Node *operands[3];
    int count = 1;
    for (size_t i = 0; i < node->count; i++) {
        operands[i] = widen(lanes, node->operands[i]);
        count = operands[i]->dtype.lanes > count ? operands[i]->dtype.lanes : count;
    }
    for (size_t i = 0; i < node->count; i++)
        operands[i] = make_broadcast(context, operands[i], count);
    return node_create(context, node->kind, dtype_with_lanes(node->dtype, count), node->value, operands, node->count);
}

static Node *widen_new(Lanes *lanes, Node *node) {
    if (node->kind == NODE_LOAD)
        return widen_load(lanes, node);
    if (node->kind == NODE_IF_THEN_ELSE)
        return widen_choice(lanes, node);
    bool is_lanewise = (node->kind >= NODE_ADD && node->kind <= NODE_SELECT) ||
                       (node->kind == NODE_INTRINSIC && node->value.integer < INTRINSIC_ADDRESS_OF);
    return is_lanewise ? widen_operands(lanes, node) : fail(lanes, node);
}

static Node *widen(Lanes *lanes, Node *node) {
    Node *wide = map_get(node->kind == NODE_VARIABLE ? &lanes->whole->vectors : &lanes->widened, node);
    if (wide || node->kind == NODE_VARIABLE)
        return wide ? wide : node;
    if (!(node->variables & lanes->whole->varying) && (lanes->has_any || !(node->summary & HAS_LOAD)))
        return node;
    map_put(&lanes->widened, node, wide = widen_new(lanes, node));
    return wide;
}

static void set_vector(Vectorizing *whole, Node *variable, Node *vector) {
    map_put(&whole->vectors, variable, vector);
    whole->varying |= variable->variables;
}

static Node *widen_statement(Lanes *lanes, Node *statement);

/* An IF on a vector takes its first arm if all lanes hold. */
static Node *widen_arm(const Lanes *lanes, Node *condition, Node *arm) {
    Context *context = lanes->whole->context;
    if (!arm)
        return NULL;
    Lanes active = narrowed(lanes, condition, true);
    return make_if(context, make_not(context, active.mask), make_nothing(context), widen_statement(&active, arm));
}

static Node *widen_if(Lanes *lanes, Node *branch) {
    Context *context = lanes->whole->context;
    Node *condition = widen(lanes, branch->operands[0]), *otherwise = branch->operands[2];
    if (condition->dtype.lanes == 1)
        return make_if(context, condition, widen_statement(lanes, branch->operands[1]),
                       otherwise ? widen_statement(lanes, otherwise) : NULL);
    Node *taken = make_variable(context, "taken", condition->dtype), *bind = MAKE(context, NODE_BIND, taken, condition);
    return make_sequence(context, NODES(bind, widen_arm(lanes, taken, branch->operands[1]),
                                        widen_arm(lanes, make_not(context, taken), otherwise)));
}

static Node *widen_store(Lanes *lanes, Node *store) {
    Context *context = lanes->whole->context;
    Node *index = widen_index(lanes, store->operands[STORE_INDICES]);
    if (index->kind != NODE_RAMP || !prove(context, make_with_integer(context, NODE_NOT_EQUAL, index->operands[1], 0)))
        return fail(lanes, store);
    Node *value = make_broadcast(context, widen(lanes, store->operands[STORE_VALUE]), lanes->whole->lanes);
    context->location = store->location;
    return make_masked_store(context, store->operands[STORE_BUFFER], lanes->mask, value, NODES(index));
}

static Node *widen_bind(Lanes *lanes, Node *bind) {
    Context *context = lanes->whole->context;
    Node *variable = bind->operands[0], *value = widen(lanes, bind->operands[1]);
    if (value->dtype.lanes == 1)
        return map_get(&lanes->whole->vectors, variable) ? fail(lanes, bind) : node_with(context, bind, 1, value);
    if (variable->dtype.code == TYPE_HANDLE)
        return fail(lanes, bind);
    Node *vector = make_variable(context, variable->name, value->dtype);
    set_vector(lanes->whole, variable, vector);
    lanes->widened = (Map){.arena = context->arena};
    return node_rebuild(context, bind, NODES(vector, value));
}

static Node *widen_statement(Lanes *lanes, Node *statement) {
    Context *context = lanes->whole->context;
    NodeList items = {0};
    switch (statement->kind) {
    case NODE_STORE: return widen_store(lanes, statement);
    case NODE_BIND: return widen_bind(lanes, statement);
    case NODE_IF: return widen_if(lanes, statement);
    case NODE_FOR:
        for (size_t i = FOR_START; i <= FOR_STEP; i++)
            if (statement->operands[i] && widen(lanes, statement->operands[i]) != statement->operands[i])
                return fail(lanes, statement);
        return node_with(context, statement, FOR_BODY, widen_statement(lanes, statement->operands[FOR_BODY]));
    case NODE_SEQUENCE:
        NODE_FOR_EACH (item, statement)
            LIST_PUSH(context->arena, &items, widen_statement(lanes, *item));
        return make_sequence(context, items.items, items.count);
    default: return fail(lanes, statement);
    }
}

/* A division that can fail must not see lanes that would not have run. */
static WalkStep find_obstacle(void *state, Node *node) {
    bool divides = node->kind >= NODE_DIVIDE && node->kind <= NODE_FLOOR_MODULO && !dtype_is_float(node->dtype);
    if (node->dtype.lanes > 1 || (divides && lane_bounds(state, node->operands[1]).low < 1))
        return WALK_ABORT;
    return node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

/* Whether every access to a buffer that the body writes is to one element, so that no lane sees another's. */
static bool lanes_are_apart(Context *context, Node *body) {
    NodeList stores = node_collect(context, body, NODE_STORE), loads = node_collect(context, body, NODE_LOAD);
    Map written = {.arena = context->arena};
    LIST_FOR_EACH (store, &stores)
        map_put(&written, (*store)->operands[STORE_BUFFER]->operands[BUFFER_DATA], *store);
    LIST_FOR_EACH (load, &loads) {
        Node *buffer = (*load)->operands[LOAD_BUFFER];
        bool is_own = !map_get(&written, buffer->operands[BUFFER_DATA]);
        for (size_t i = 0; i < stores.count && !is_own; i++)
            is_own = stores.items[i]->operands[STORE_BUFFER] == buffer &&
                     stores.items[i]->operands[STORE_INDICES] == (*load)->operands[LOAD_INDICES];
        if (!is_own)
            return false;
    }
    return true;
}

static Node *vectorize(void *state, Node *loop) {
    Context *context = state;
    if (loop->kind != NODE_FOR || loop->value.integer != LOOP_VECTORIZED)
        return loop;
    Node *trips = simplify(context, loop_trips(context, loop)), *body = loop->operands[FOR_BODY];
    if (trips->kind != NODE_INTEGER || trips->value.integer < 2 || trips->value.integer > MOST_LANES ||
        loop->operands[FOR_START]->summary || body->summary & (HAS_CALL | HAS_REQUIRE) ||
        !node_walk(context, body, find_obstacle, context) || !lanes_are_apart(context, body))
        return make_serial(context, loop);
    Vectorizing whole = {context, make_axis(context, "lane", trips), (int)trips->value.integer,
                         .vectors.arena = context->arena};
    set_vector(&whole, whole.lane, make_ramp(context, make_index(context, 0), make_index(context, 1), whole.lanes));
    body = lower_specialize(context, body, loop->operands[FOR_VARIABLE], loop_value(context, loop, whole.lane));
    body = widen_statement(&(Lanes){&whole, NULL, true, {.arena = context->arena}}, body);
    return whole.failed ? make_serial(context, loop) : body;
}

Node *lower_vectorized_loops(Context *context, Node *function) {
    return lower_each(context, function, vectorize, context);
}

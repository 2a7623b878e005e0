/* For an emitter without vectors: each vector becomes a scalar for each lane. On the way up from the leaves, a vector
 * is kept as a SHUFFLE that concatenates its scalars. */
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

typedef struct {
    Context *context;
    Map variables; /* The LIST of scalars for each vector variable. */
} Splitting;

static Node *lane_of(Splitting *splitting, Node *value, int lane) {
    Context *context = splitting->context;
    if (!value || value->dtype.lanes <= 1)
        return value;
    if (value->kind != NODE_VARIABLE)
        return value->operands[0]->operands[lane];
    Node *scalars = map_get(&splitting->variables, value);
    if (!scalars) {
        Node **items = ARENA_NEW(context->arena, Node *, value->dtype.lanes);
        for (int i = 0; i < value->dtype.lanes; i++)
            items[i] = make_variable(context, value->name, dtype_element(value->dtype));
        map_put(&splitting->variables, value, scalars = make_list(context, items, value->dtype.lanes));
    }
    return scalars->operands[lane];
}

static Node *all_lanes(Splitting *splitting, Node *condition) {
    Node *all = NULL;
    for (int i = 0; i < condition->dtype.lanes; i++)
        all = make_and(splitting->context, all, lane_of(splitting, condition, i));
    return all;
}

static Node *shuffled_lane(Splitting *splitting, const Node *shuffle, int lane) {
    Node *const *source = shuffle->operands[0]->operands;
    int64_t pick = shuffle->operands[1]->operands[lane]->value.integer;
    for (; pick >= (*source)->dtype.lanes; source++)
        pick -= (*source)->dtype.lanes;
    return lane_of(splitting, *source, (int)pick);
}

/* Lanes lie in memory order, and every target is little-endian. */
static Node *reinterpreted_lane(Splitting *splitting, Node *source, DataType element, int lane) {
    Context *context = splitting->context;
    int from = source->dtype.bits, to = element.bits;
    DataType wide = DTYPE_UINT(from > to ? from : to);
    Node *bits = NULL;
    for (int bit = lane * to; bit < (lane + 1) * to; bit += from) {
        Node *part = make_cast(context, wide,
                               make_reinterpret(context, DTYPE_UINT(from), lane_of(splitting, source, bit / from)));
        if (from > to)
            part = MAKE_INTRINSIC(context, SHIFT_RIGHT, part, make_integer(context, wide, bit % from));
        else if (bits)
            part = MAKE_INTRINSIC(context, SHIFT_LEFT, part, make_integer(context, wide, bit % to));
        bits = bits ? MAKE_INTRINSIC(context, BITWISE_OR, bits, part) : part;
    }
    return make_reinterpret(context, element, make_cast(context, DTYPE_UINT(to), bits));
}

static Node *loaded_lane(Splitting *splitting, const Node *load, int lane) {
    Context *context = splitting->context;
    Node *value =
        make_load(context, load->operands[LOAD_BUFFER], NODES(lane_of(splitting, load->operands[LOAD_INDICES], lane)));
    Node *mask = lane_of(splitting, load->operands[LOAD_MASK], lane);
    return mask ? make_if_then_else(context, mask, value, make_integer(context, value->dtype, 0)) : value;
}

static Node *compute_lane(Splitting *splitting, const Node *node, int lane) {
    Context *context = splitting->context;
    DataType element = dtype_element(node->dtype);
    Node *const *operands = node->operands;
    if (node_is_intrinsic(node, INTRINSIC_REINTERPRET))
        return reinterpreted_lane(splitting, operands[0], element, lane);
    switch (node->kind) {
    case NODE_BROADCAST: return operands[0];
    case NODE_RAMP:
        return make_add(context, operands[0],
                        make_with_integer(context, NODE_MULTIPLY, make_cast(context, element, operands[1]), lane));
    case NODE_SHUFFLE: return shuffled_lane(splitting, node, lane);
    case NODE_LOAD: return loaded_lane(splitting, node, lane);
    case NODE_REQUIRE:
        return make_require(context, (Failure)node->value.integer, all_lanes(splitting, operands[0]),
                            lane_of(splitting, operands[1], lane));
    default: break;
    }
    Node **scalars = ARENA_NEW(context->arena, Node *, node->count);
    for (size_t i = 0; i < node->count; i++)
        scalars[i] = lane_of(splitting, operands[i], lane);
    return node_create(context, node->kind, element, node->value, scalars, node->count);
}

static Node *split_expression(Splitting *splitting, const Node *node) {
    Context *context = splitting->context;
    Node **scalars = ARENA_NEW(context->arena, Node *, node->dtype.lanes);
    int lanes = node->dtype.lanes;
    for (int i = 0; i < lanes; i++)
        scalars[i] = compute_lane(splitting, node, i);
    return lanes == 1 ? scalars[0] : make_lanes(context, scalars, (size_t)lanes, 0, lanes);
}

/* A lane's value as it is before any lane is stored. */
static Node *settle(Splitting *splitting, NodeList *statements, Node *vector, int lane) {
    Context *context = splitting->context;
    Node *value = lane_of(splitting, vector, lane);
    if (!value || !(value->summary & HAS_LOAD))
        return value;
    Node *variable = make_variable(context, "lane", value->dtype);
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_BIND, variable, value));
    return variable;
}

static Node *split_store(Splitting *splitting, const Node *store) {
    Context *context = splitting->context;
    NodeList statements = {0}, stores = {0};
    for (int i = 0; i < store->operands[STORE_VALUE]->dtype.lanes; i++) {
        Node *mask = settle(splitting, &statements, store->operands[STORE_MASK], i);
        Node *index = settle(splitting, &statements, store->operands[STORE_INDICES], i);
        Node *value = settle(splitting, &statements, store->operands[STORE_VALUE], i);
        Node *scalar = make_store(context, store->operands[STORE_BUFFER], value, NODES(index));
        LIST_PUSH(context->arena, &stores, mask ? make_if(context, mask, scalar, NULL) : scalar);
    }
    LIST_PUSH(context->arena, &statements, make_sequence(context, LIST_ITEMS(&stores)));
    return make_sequence(context, LIST_ITEMS(&statements));
}

/* A BIND or EVALUATE for each lane. */
static Node *split_statement(Splitting *splitting, const Node *statement) {
    Context *context = splitting->context;
    NodeList statements = {0};
    for (int i = 0; i < statement->operands[0]->dtype.lanes; i++) {
        Node *scalars[] = {lane_of(splitting, statement->operands[0], i),
                           lane_of(splitting, statement->operands[statement->count - 1], i)};
        LIST_PUSH(context->arena, &statements, node_rebuild(context, statement, scalars, statement->count));
    }
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *split(void *state, Node *node) {
    Splitting *splitting = state;
    bool has_vector = node->count && node->operands[0] && node->operands[0]->dtype.lanes > 1;
    switch (node->kind) {
    case NODE_LIST: return node;
    case NODE_STORE: return node->operands[STORE_VALUE]->dtype.lanes > 1 ? split_store(splitting, node) : node;
    case NODE_BIND:
    case NODE_EVALUATE: return has_vector ? split_statement(splitting, node) : node;
    case NODE_ASSERT: return node_with(splitting->context, node, 0, all_lanes(splitting, node->operands[0]));
    default:
        return has_vector || node->dtype.lanes > 1 || node->kind == NODE_SHUFFLE ? split_expression(splitting, node)
                                                                                 : node;
    }
}

Node *lower_lanes(Context *context, Node *function) {
    return lower_each(context, function, split, &(Splitting){context, {.arena = context->arena}});
}

/* For an emitter without vectors: each vector becomes a scalar for each lane. On the way up from the leaves, a vector
 * is kept as a SHUFFLE that concatenates its scalars. */
#include "core/ir/notation.h"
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
        return value->operands[SHUFFLE_VECTORS]->operands[lane];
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
        all = AND(all, lane_of(splitting, condition, i));
    return all;
}

static Node *shuffled_lane(Splitting *splitting, const Node *shuffle, int lane) {
    Node *const *source = shuffle->operands[SHUFFLE_VECTORS]->operands;
    int64_t pick = shuffle->operands[SHUFFLE_LANES]->operands[lane]->value.integer;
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
        Node *part = CAST(wide, make_reinterpret(context, DTYPE_UINT(from), lane_of(splitting, source, bit / from)));
        if (from > to)
            part = MATH(SHIFT_RIGHT, part, make_integer(context, wide, bit % from));
        else if (bits)
            part = MATH(SHIFT_LEFT, part, make_integer(context, wide, bit % to));
        bits = bits ? MATH(BITWISE_OR, bits, part) : part;
    }
    return make_reinterpret(context, element, CAST(DTYPE_UINT(to), bits));
}

static Node *loaded_lane(Splitting *splitting, const Node *load, int lane) {
    Context *context = splitting->context;
    Node *value = LOAD(load->operands[LOAD_BUFFER], lane_of(splitting, load->operands[LOAD_INDICES], lane));
    Node *mask = lane_of(splitting, load->operands[LOAD_MASK], lane);
    return mask ? IF_THEN_ELSE(mask, value, make_integer(context, value->dtype, 0)) : value;
}

static Node *compute_lane(Splitting *splitting, const Node *node, int lane) {
    Context *context = splitting->context;
    DataType element = dtype_element(node->dtype);
    Node *const *operands = node->operands;
    if (node_is_intrinsic(node, INTRINSIC_REINTERPRET))
        return reinterpreted_lane(splitting, operands[FIRST_OPERAND], element, lane);
    switch (node->kind) {
    case NODE_BROADCAST: return operands[UNARY_OPERAND];
    case NODE_RAMP: return PLUS(operands[RAMP_BASE], TIMES(CAST(element, operands[RAMP_STRIDE]), lane));
    case NODE_SHUFFLE: return shuffled_lane(splitting, node, lane);
    case NODE_LOAD: return loaded_lane(splitting, node, lane);
    case NODE_REQUIRE:
        return make_require(context, (Failure)node->value.integer, all_lanes(splitting, operands[REQUIRE_CONDITION]),
                            lane_of(splitting, operands[REQUIRE_RESULT], lane));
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
    for (int i = 0; i < statement->operands[FIRST_OPERAND]->dtype.lanes; i++) {
        Node *scalars[] = {lane_of(splitting, statement->operands[FIRST_OPERAND], i),
                           lane_of(splitting, statement->operands[statement->count - 1], i)};
        LIST_PUSH(context->arena, &statements, node_rebuild(context, statement, scalars, statement->count));
    }
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *split(void *state, Node *node) {
    Splitting *splitting = state;
    bool has_vector = node->count && node->operands[FIRST_OPERAND] && node->operands[FIRST_OPERAND]->dtype.lanes > 1;
    switch (node->kind) {
    case NODE_LIST: return node;
    case NODE_STORE: return node->operands[STORE_VALUE]->dtype.lanes > 1 ? split_store(splitting, node) : node;
    case NODE_BIND:
    case NODE_EVALUATE: return has_vector ? split_statement(splitting, node) : node;
    case NODE_ASSERT:
        return node_with(splitting->context, node, ASSERT_CONDITION,
                         all_lanes(splitting, node->operands[ASSERT_CONDITION]));
    default:
        return has_vector || node->dtype.lanes > 1 || node->kind == NODE_SHUFFLE ? split_expression(splitting, node)
                                                                                 : node;
    }
}

Node *lower_lanes(Context *context, Node *function) {
    return lower_each(context, function, split, &(Splitting){context, {.arena = context->arena}});
}

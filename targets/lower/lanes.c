/* For the C emitter: an operation on vectors becomes one on each lane, unless the compiler's vectors can do it. On the
 * way up from the leaves, a vector that was split is kept as a SHUFFLE that concatenates its scalars.
 *
 *     sqrt(a + b)   =>   {sqrt(a0 + b0), sqrt(a1 + b1)}   or   {sqrt((a + b)[0]), sqrt((a + b)[1])}
 */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

typedef struct {
    Context *context;
    Map variables; /* The LIST of scalars for each vector variable. */
    bool keeps_operators;
} Splitting;

enum { MOST_KEPT_LANES = 64 };

/* Whether C has the value's type. */
static bool is_kept(const Splitting *splitting, const Node *value) {
    int lanes = value ? value->dtype.lanes : 1;
    if (lanes <= 1)
        return true;
    bool has_usual_length = lanes <= MOST_KEPT_LANES && !(lanes & (lanes - 1));
    return splitting->keeps_operators && has_usual_length && value->dtype.code != TYPE_HANDLE;
}

static Node *compute_lane(Splitting *splitting, const Node *node, int lane);

static Node *lane_of(Splitting *splitting, Node *value, int lane) {
    Context *context = splitting->context;
    if (!value || value->dtype.lanes <= 1)
        return value;
    if (value->kind == NODE_SHUFFLE)
        return value->operands[SHUFFLE_VECTORS]->operands[lane];
    if (value->kind == NODE_RAMP || value->kind == NODE_BROADCAST)
        return compute_lane(splitting, value, lane);
    if (is_kept(splitting, value))
        return make_lane(context, value, lane);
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
            part = MATH(SHIFT_RIGHT, part, bit % from);
        else if (bits)
            part = MATH(SHIFT_LEFT, part, bit % to);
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

/* IS_NAN, ABS or COPYSIGN in terms of comparisons and bits. NULL for integers. */
static Node *from_operators(Context *context, Node *node) {
    Node *a = argument_of(node, 0);
    if (node->value.integer == INTRINSIC_IS_NAN)
        return BINARY(NODE_NOT_EQUAL, a, a);
    if (!dtype_is_float(node->dtype))
        return NULL;
    DataType bits = {TYPE_UINT, node->dtype.bits, node->dtype.lanes};
    Node *all_but_sign = make_integer(context, bits, (int64_t)((UINT64_C(1) << (bits.bits - 1)) - 1));
    Node *result = MATH(BITWISE_AND, make_reinterpret(context, bits, a), all_but_sign);
    if (node->value.integer == INTRINSIC_COPYSIGN) {
        Node *other = make_reinterpret(context, bits, argument_of(node, 1));
        result = MATH(BITWISE_OR, result, MATH(BITWISE_AND, other, MATH(BITWISE_NOT, all_but_sign)));
    }
    return make_reinterpret(context, node->dtype, result);
}

static Node *keep_intrinsic(Context *context, Node *node) {
    switch (node->value.integer) {
    case INTRINSIC_REINTERPRET:
        return node->dtype.code != TYPE_BOOL && argument_of(node, 0)->dtype.code != TYPE_BOOL &&
                       node->dtype.lanes > 1 && argument_of(node, 0)->dtype.lanes > 1
                   ? node
                   : NULL;
    case INTRINSIC_IS_NAN:
    case INTRINSIC_ABS:
    case INTRINSIC_COPYSIGN: return from_operators(context, node);
    case INTRINSIC_NEGATE:
    case INTRINSIC_MULTIPLY_ADD:
    case INTRINSIC_BITWISE_AND:
    case INTRINSIC_BITWISE_OR:
    case INTRINSIC_BITWISE_XOR:
    case INTRINSIC_BITWISE_NOT:
    case INTRINSIC_SHIFT_LEFT:
    case INTRINSIC_SHIFT_RIGHT: return node;
    default: return NULL;
    }
}

/* A mask's lanes are 0 and -1, which are ordered the other way round. */
static Node *keep_binary(Node *node) {
    Node *a = node->operands[BINARY_LEFT], *b = node->operands[BINARY_RIGHT];
    if (node_is_in(node, KINDS_EXTREME))
        return SELECT(BINARY(node->kind == NODE_MINIMUM ? NODE_LESS : NODE_GREATER, a, b), a, b);
    return node_is_in(node, KINDS_ORDERING) && a->dtype.code == TYPE_BOOL ? NULL : node;
}

/* The node in a form that C's vectors can take, or NULL if it is to be split. */
static Node *keep(Splitting *splitting, Node *node) {
    Context *context = splitting->context;
    Node *const *operands = node->operands;
    if (node_is_in(node, KINDS_BINARY))
        return keep_binary(node);
    switch (node->kind) {
    case NODE_SHUFFLE:
    case NODE_ASSERT: return NULL;
    case NODE_INTRINSIC: return keep_intrinsic(context, node);
    case NODE_REQUIRE:
        return node_with(context, node, REQUIRE_CONDITION, all_lanes(splitting, operands[REQUIRE_CONDITION]));
    case NODE_IF_THEN_ELSE:
        return operands[CHOICE_CONDITION]->dtype.lanes == 1
                   ? node
                   : SELECT(operands[CHOICE_CONDITION], operands[CHOICE_THEN], operands[CHOICE_ELSE]);
    case NODE_LOAD: return operands[LOAD_MASK] || is_consecutive(operands[LOAD_INDICES]) ? node : NULL;
    default: return node;
    }
}

static bool has_kept_vectors(const Splitting *splitting, const Node *node) {
    bool has_vectors = node->dtype.lanes > 1, are_kept = is_kept(splitting, node);
    NODE_FOR_EACH (operand, node) {
        has_vectors |= *operand && (*operand)->dtype.lanes > 1;
        are_kept &= is_kept(splitting, *operand);
    }
    return has_vectors && are_kept;
}

static Node *split(void *state, Node *node) {
    Splitting *splitting = state;
    Node *kept = has_kept_vectors(splitting, node) ? keep(splitting, node) : NULL;
    if (kept)
        return kept;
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

Node *lower_lanes(Context *context, Node *function, bool keeps_operators) {
    return lower_each(context, function, split, &(Splitting){context, {.arena = context->arena}, keeps_operators});
}

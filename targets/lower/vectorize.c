/* Widens a scalar expression over a lane variable. What does not depend on the lane stays scalar for as long as it
 * can, and a choice that does becomes a mask on the loads in its arms:
 *
 *     A[i + lane] * s if lane < n else 0    =>    m = ramp(0, 1) < n
 *                                                 select(m, masked(A[ramp(i, 1)], m) * s, 0)
 *
 * A lane that is masked off never touches memory, divides by zero or fails a check. */
#include "targets/lower/vectorize.h"

#include "core/arithmetic/polynomial.h"
#include "core/ir/notation.h"
#include "core/plan/kernel.h"
#include "targets/lower/common.h"

#include <stdlib.h>

enum { FEWEST_SHUFFLED_LANES = 4, INTERLEAVED_BYTES = 16 };

typedef struct {
    Lanes lanes;
    bool guarded; /* It may be that no lane counts, so even a load that all lanes share needs the mask. */
} Widening;

static Node *widen(const Widening *widening, Node *expression);

static Node *full_width(const Widening *widening, Node *value) {
    return make_broadcast(widening->lanes.context, value, widening->lanes.count);
}

/* A RAMP where the address is affine in the lane. */
static Node *widen_address(const Widening *widening, Node *address) {
    Context *context = widening->lanes.context;
    Node *stride = stride_of(context, address, widening->lanes.lane);
    if (!stride || (stride->summary && widening->guarded))
        return widen(widening, address);
    Node *zero = make_integer(context, widening->lanes.lane->dtype, 0);
    Node *base = widen(widening, simplify(context, node_substitute(context, address, &widening->lanes.lane, &zero, 1)));
    if (node_is_integer(stride, 0))
        return base;
    return base->dtype.lanes == 1 ? make_ramp(context, base, stride, widening->lanes.count) : widen(widening, address);
}

/* Whether it compares constant steps of 32 bits with one number, so that an extreme step is sure to fail. */
static bool limits_lane_numbers(const Node *mask) {
    if (!node_is_in(mask, KINDS_ORDERING))
        return false;
    Node *steps = mask->operands[BINARY_LEFT], *limit = mask->operands[BINARY_RIGHT];
    if (steps->kind != NODE_RAMP || steps->variables || steps->dtype.bits != 32 || limit->kind != NODE_BROADCAST)
        return false;
    Bounds bounds = lane_bounds(mask->context, limit);
    return mask->kind == NODE_LESS || mask->kind == NODE_GREATER || (bounds.low > INT32_MIN && bounds.high < INT32_MAX);
}

/* A mask's lanes in another order, where the number of its lanes picks one that is off. Machines cannot shuffle masks,
 * so a comparison with the lanes' numbers is made again with those in that order. */
static Node *reorder_lanes(Node *mask, const int *picks, int count) {
    Context *context = mask->context;
    if (!limits_lane_numbers(mask))
        return make_shuffle(context, NODES(mask, make_integer(context, mask->dtype, 0)), picks, count);
    Node *steps = mask->operands[BINARY_LEFT];
    bool is_upper_limit = mask->kind == NODE_LESS || mask->kind == NODE_LESS_EQUAL;
    Node *failing = make_integer(context, steps->dtype, is_upper_limit ? INT32_MAX : INT32_MIN);
    return node_with(context, mask, BINARY_LEFT, make_shuffle(context, NODES(steps, failing), picks, count));
}

/* The tests of a mask. Those that are the same in all lanes stay apart, so that other masks can share either part. */
typedef struct {
    Node *uniform, *varying;
} MaskParts;

static void reorder_tests(MaskParts *parts, Node *mask, const int *picks, int count) {
    if (mask->kind == NODE_AND) {
        reorder_tests(parts, mask->operands[BINARY_LEFT], picks, count);
        reorder_tests(parts, mask->operands[BINARY_RIGHT], picks, count);
    } else if (mask->kind == NODE_BROADCAST) {
        parts->uniform = AND(parts->uniform, mask->operands[UNARY_OPERAND]);
    } else {
        parts->varying = AND(parts->varying, reorder_lanes(mask, picks, count));
    }
}

static Node *reorder_mask(Node *mask, const int *picks, int count) {
    MaskParts parts = {0};
    reorder_tests(&parts, mask, picks, count);
    return AND(parts.uniform ? make_broadcast(mask->context, parts.uniform, count) : NULL, parts.varying);
}

/* Loads one vector of the elements that a strided load spans, from `offset` on. For each lane whose element is among
 * them, `picks` gets its position. */
static Node *load_run(const Widening *widening, Node *load, int offset, int *picks, int first_pick) {
    Context *context = widening->lanes.context;
    const Node *ramp = load->operands[LOAD_INDICES];
    int count = widening->lanes.count, stride = (int)ramp->operands[RAMP_STRIDE]->value.integer,
        owners[MOST_WIDENED_LANES];
    for (int i = 0; i < count; i++) {
        int lane = (offset + i) / stride;
        bool is_wanted = (offset + i) % stride == 0;
        owners[i] = is_wanted ? lane : count;
        if (is_wanted)
            picks[lane] = first_pick + i;
    }
    Node *mask = load->operands[LOAD_MASK] ? reorder_mask(load->operands[LOAD_MASK], owners, count) : NULL;
    Node *first = simplify(context, PLUS(ramp->operands[RAMP_BASE], offset));
    return make_masked_load(context, load->operands[LOAD_BUFFER], mask, NODES(make_consecutive(context, first, count)));
}

/* A load with a short stride is cheaper as whole runs and a shuffle than as a gather. */
static Node *load_shuffled(const Widening *widening, Node *load) {
    const Node *ramp = load->operands[LOAD_INDICES];
    int64_t stride = ramp->kind == NODE_RAMP && ramp->operands[RAMP_STRIDE]->kind == NODE_INTEGER
                         ? ramp->operands[RAMP_STRIDE]->value.integer
                         : 0;
    int picks[MOST_WIDENED_LANES], count = widening->lanes.count;
    bool is_short = stride == -1 || (stride > 1 && stride <= LONGEST_SHUFFLED_STRIDE);
    bool has_usual_lanes = count >= FEWEST_SHUFFLED_LANES && count <= MOST_WIDENED_LANES;
    bool has_slow_mask = load->operands[LOAD_MASK] && !widening->lanes.masks_guards;
    if (!is_short || !has_usual_lanes || has_slow_mask)
        return load;
    Node *runs[LONGEST_SHUFFLED_STRIDE];
    int run_count = (int)llabs(stride), last = stride < 0 ? 1 - count : (count - 1) * (run_count - 1);
    for (int i = 0; i < run_count; i++)
        runs[i] = load_run(widening, load, i * count < last ? i * count : last, picks, i * count);
    return make_shuffle(widening->lanes.context, runs, (size_t)run_count, picks, count);
}

static bool is_inside(Context *context, const Node *buffer, Node *address) {
    return !address->summary && bounds_of(context, address).low >= 0 &&
           prove(context, LESS(CAST(DTYPE_INDEX, address), CAST(DTYPE_INDEX, item_of(buffer_shape(buffer), 0))));
}

static Node *load_from(const Widening *widening, Node *load, Node *address) {
    Context *context = widening->lanes.context;
    Node *buffer = load->operands[LOAD_BUFFER];
    Node *mask = has_scope(buffer, SCOPE_REGISTERS) ? NULL : widening->lanes.mask;
    if (address->dtype.lanes == 1 && (!(mask && widening->guarded) || is_inside(context, buffer, address)))
        return make_load(context, buffer, &address, 1);
    if (address->dtype.lanes == 1) {
        Node *any =
            mask->kind == NODE_BROADCAST ? mask->operands[UNARY_OPERAND] : vectorize_fold(context, NODE_OR, mask);
        return IF_THEN_ELSE(any, make_load(context, buffer, &address, 1), make_integer(context, load->dtype, 0));
    }
    return load_shuffled(widening, make_masked_load(context, buffer, mask, &address, 1));
}

/* Where only the call knows whether a size broadcasts, the stride is 0 or 1. A branch costs far less than a gather. */
static Node *widen_load(const Widening *widening, Node *load) {
    Context *context = widening->lanes.context;
    Node *address = widen_address(widening, load->operands[LOAD_INDICES]);
    Node *stride = address->kind == NODE_RAMP ? address->operands[RAMP_STRIDE] : NULL;
    if (!stride || !may_broadcast(context, stride))
        return load_from(widening, load, address);
    Node *first = address->operands[RAMP_BASE];
    Node *run = load_from(widening, load, make_consecutive(context, first, widening->lanes.count));
    return IF_THEN_ELSE(EQUAL(stride, 1), run, full_width(widening, load_from(widening, load, first)));
}

/* `start + lane < end` is `lane < end - start`, which takes lanes of 32 bits once the difference is clamped. NULL if
 * the comparison has no such form. */
static Node *compare_narrowly(const Widening *widening, Node *comparison) {
    Context *context = widening->lanes.context;
    Node *a = comparison->operands[BINARY_LEFT], *b = comparison->operands[BINARY_RIGHT], *lane = widening->lanes.lane;
    if (!dtype_equal(a->dtype, DTYPE_INDEX) || comparison->summary || widening->lanes.count == 1)
        return NULL;
    Node *excess = MINUS(a, b), *stride = is_exact_integer(context, excess) ? stride_of(context, excess, lane) : NULL;
    if (!node_is(stride, NODE_INTEGER) || !stride->value.integer || llabs(stride->value.integer) > INT16_MAX)
        return NULL;
    int64_t reach = llabs(stride->value.integer) * widening->lanes.count;
    Node *room = simplify(context, MINUS(0, node_substitute(context, excess, &lane, NODES(make_index(context, 0)))));
    room = widen(widening, simplify(context, LEAST(GREATEST(room, -reach), reach)));
    DataType narrow = DTYPE_INT(32);
    Node *steps = make_ramp(context, make_integer(context, narrow, 0), CAST(narrow, stride), widening->lanes.count);
    return BINARY(comparison->kind, steps, CAST(narrow, room));
}

static Node *widen_under(const Widening *widening, Node *condition, Node *expression) {
    Widening inner = {widening->lanes, true};
    inner.lanes.mask = AND(widening->lanes.mask, full_width(widening, condition));
    return widen(&inner, expression);
}

/* Whether a choice only guards one contiguous load, which a mask can do instead. AVX2 has no masks for elements of
 * under 32 bits. */
static bool is_padding(const Widening *widening, const Node *choice) {
    Node *load = choice->operands[CHOICE_THEN];
    if (load->kind != NODE_LOAD || choice->operands[CHOICE_ELSE]->summary)
        return false;
    Node *address = load->operands[LOAD_INDICES];
    bool can_mask = load->dtype.bits >= 32 && widening->lanes.count > 1;
    bool is_plain_address = !address->summary && dtype_equal(address->dtype, DTYPE_INDEX);
    return can_mask && is_plain_address &&
           node_is_integer(stride_of(widening->lanes.context, address, widening->lanes.lane), 1);
}

/* A masked load that touches nothing still takes hundreds of cycles if its page is not mapped. */
static Node *kept_inside(Context *context, Node *condition, Node *load) {
    Node *ramp = load->operands[LOAD_INDICES];
    if (ramp->kind != NODE_RAMP)
        return load;
    Node *base = ramp->operands[RAMP_BASE];
    if (is_inside(context, load->operands[LOAD_BUFFER], base))
        return load;
    base = SELECT(condition, base, make_integer(context, base->dtype, 0));
    return node_with(context, load, LOAD_INDICES, node_with(context, ramp, RAMP_BASE, base));
}

/* Whether a widened LOAD gives zeros in the lanes that are off. One with a stride may have become a SHUFFLE of several.
 */
static bool is_masked_load(const Node *value) {
    const Node *load = value->kind == NODE_SHUFFLE ? item_of(value->operands[SHUFFLE_VECTORS], 0) : value;
    return load->kind == NODE_LOAD && load->operands[LOAD_MASK];
}

/* Computes each arm in the lanes that take it. */
static Node *blend(const Widening *widening, Node *choice, Node *condition) {
    Context *context = widening->lanes.context;
    Node *otherwise = choice->operands[CHOICE_ELSE];
    Node *then = widen_under(widening, condition, choice->operands[CHOICE_THEN]);
    if (condition->dtype.lanes == 1)
        then = kept_inside(context, condition, then);
    bool is_masked = choice->operands[CHOICE_THEN]->kind == NODE_LOAD && is_masked_load(then);
    if (is_masked && otherwise == make_integer(context, otherwise->dtype, 0))
        return then;
    /* A choice by a scalar would become a branch. */
    return SELECT(full_width(widening, condition), then, widen_under(widening, NOT(condition), otherwise));
}

static bool gathers(Context *context, Node *expression, Node *axis) {
    NodeList loads = loads_in(context, expression);
    LIST_FOR_EACH (load, &loads)
        if (!stride_of(context, address_of(*load), axis))
            return true;
    return false;
}

bool has_slow_border(Context *context, const Node *choice, Node *axis) {
    return gathers(context, choice->operands[CHOICE_ELSE], axis) &&
           !gathers(context, choice->operands[CHOICE_THEN], axis);
}

Node *at_worst_end(Context *context, Node *comparison, Node *axis, Node *first, Node *last) {
    if (!node_is_in(comparison, KINDS_ORDERING))
        return NULL;
    Node *excess = MINUS(comparison->operands[BINARY_LEFT], comparison->operands[BINARY_RIGHT]);
    Node *stride = is_exact_integer(context, excess) ? stride_of(context, excess, axis) : NULL;
    if (!node_is(stride, NODE_INTEGER))
        return NULL;
    bool is_upper_limit = comparison->kind == NODE_LESS || comparison->kind == NODE_LESS_EQUAL;
    return node_replace(context, comparison, axis, (stride->value.integer > 0) == is_upper_limit ? last : first);
}

/* A scalar that implies the condition in all lanes; NULL if there is none. */
static Node *in_all_lanes(const Widening *widening, Node *condition) {
    Context *context = widening->lanes.context;
    Node *lane = widening->lanes.lane;
    if (condition->summary || !node_uses(context, condition, lane))
        return condition->summary ? NULL : condition;
    if (condition->kind == NODE_AND) {
        Node *left = in_all_lanes(widening, condition->operands[BINARY_LEFT]);
        Node *right = left ? in_all_lanes(widening, condition->operands[BINARY_RIGHT]) : NULL;
        return right ? AND(left, right) : NULL;
    }
    if (!axis_extent(lane))
        return NULL;
    Node *first = make_integer(context, lane->dtype, 0), *last = MINUS(axis_extent(lane), 1);
    return simplify(context, at_worst_end(context, condition, lane, first, last));
}

/* The condition under which a vector should take the first arm alone, with no mask; or NULL. */
static Node *when_unmasked(const Widening *widening, Node *choice, Node *condition) {
    bool is_slow = has_slow_border(widening->lanes.context, choice, widening->lanes.lane);
    if (!is_slow && (!widening->lanes.avoids_masks || widening->guarded || widening->lanes.mask))
        return NULL;
    Node *inside = widening->guarded ? NULL : in_all_lanes(widening, choice->operands[CHOICE_CONDITION]);
    return inside || !is_slow ? inside : vectorize_fold(widening->lanes.context, NODE_AND, condition);
}

static Node *widen_choice(const Widening *widening, Node *choice) {
    Node *condition = widen(widening, choice->operands[CHOICE_CONDITION]), *otherwise = choice->operands[CHOICE_ELSE];
    if (condition->dtype.lanes == 1 && !(widening->lanes.masks_guards && is_padding(widening, choice)))
        return IF_THEN_ELSE(condition, widen(widening, choice->operands[CHOICE_THEN]), widen(widening, otherwise));
    /* Most vectors have none of an image's border. */
    Node *inside = condition->dtype.lanes > 1 ? when_unmasked(widening, choice, condition) : NULL;
    if (!inside)
        return blend(widening, choice, condition);
    return IF_THEN_ELSE(inside, full_width(widening, widen(widening, choice->operands[CHOICE_THEN])),
                        full_width(widening, blend(widening, choice, condition)));
}

static Node *widen_special(void *state, Node *node) {
    const Widening *widening = state;
    Context *context = widening->lanes.context;
    if (node == widening->lanes.lane)
        return make_consecutive(context, make_integer(context, node->dtype, 0), widening->lanes.count);
    bool may_trap = widening->guarded && node->count && node->kind != NODE_VARIABLE;
    if (!may_trap && (node->kind == NODE_VARIABLE || !(node->variables & widening->lanes.lane->variables)))
        return node;
    if (node->kind == NODE_LOAD)
        return widen_load(widening, node);
    if (node_is_in(node, KINDS_ORDERING))
        return compare_narrowly(widening, node);
    return node->kind == NODE_IF_THEN_ELSE ? widen_choice(widening, node) : NULL;
}

static Node *widen_binary(const Widening *widening, const Node *node) {
    Context *context = widening->lanes.context;
    Node *a = node->operands[BINARY_LEFT], *b = node->operands[BINARY_RIGHT], *mask = widening->lanes.mask;
    bool may_trap = node_divides_integers(node) && mask &&
                    (b->dtype.lanes > 1 || (widening->guarded && bounds_of(context, b).low <= 0));
    if (!may_trap)
        return BINARY(node->kind, a, b);
    /* A size that is 0 leaves no lane that counts, so it can be raised to 1 for all lanes and stay a scalar. */
    bool divides_by_size = b->dtype.lanes == 1 && !node->summary && bounds_of(context, b).low == 0;
    return BINARY(node->kind, a,
                  divides_by_size ? GREATEST(b, 1) : SELECT(mask, b, make_integer(context, b->dtype, 1)));
}

static Node *widen_require(const Widening *widening, const Node *node) {
    Context *context = widening->lanes.context;
    Node *condition = node->operands[REQUIRE_CONDITION], *mask = widening->lanes.mask;
    if (mask && (widening->guarded || condition->dtype.lanes > 1))
        condition = OR(condition, NOT(mask));
    return make_require(context, (Failure)node->value.integer, condition, node->operands[REQUIRE_RESULT]);
}

/* The walker has put widened operands under a node that still has its scalar dtype. */
static Node *retype(void *state, Node *node) {
    const Widening *widening = state;
    Context *context = widening->lanes.context;
    Node *const *operands = node->operands;
    if (node_is_in(node, KINDS_BINARY))
        return widen_binary(widening, node);
    switch (node->kind) {
    case NODE_NOT: return NOT(operands[UNARY_OPERAND]);
    case NODE_CAST: return CAST(node->dtype, operands[UNARY_OPERAND]);
    case NODE_SELECT: return SELECT(operands[CHOICE_CONDITION], operands[CHOICE_THEN], operands[CHOICE_ELSE]);
    case NODE_REQUIRE: return widen_require(widening, node);
    case NODE_INTRINSIC:
        return node->value.integer == INTRINSIC_REINTERPRET
                   ? make_reinterpret(context, node->dtype, operands[FIRST_OPERAND])
                   : notation_intrinsic((Intrinsic)node->value.integer, operands, node->count);
    default: return node;
    }
}

static Node *widen(const Widening *widening, Node *expression) {
    return node_rewrite(widening->lanes.context, expression,
                        &(Rewriter){.before = widen_special, .after = retype, .state = (void *)widening});
}

Node *vectorize_value(const Lanes *lanes, Node *expression) {
    Widening widening = {*lanes, false};
    return full_width(&widening, widen(&widening, expression));
}

/* On some CPUs a masked store takes as long as twenty others. */
static Node *store_unless_cut(const Lanes *lanes, Node *buffer, Node *address, Node *value) {
    Context *context = lanes->context;
    Node *name = make_variable(context, "stored", value->dtype);
    Node *stores = make_if(context, lanes->is_whole, make_store(context, buffer, name, &address, 1),
                           make_masked_store(context, buffer, lanes->mask, name, &address, 1));
    return make_sequence(context, NODES(MAKE(context, NODE_BIND, name, value), stores));
}

Node *vectorize_store(const Lanes *lanes, Node *buffer, Node *address, Node *value, Node *condition) {
    Context *context = lanes->context;
    Widening widening = {*lanes, false};
    Node *mask = has_scope(buffer, SCOPE_REGISTERS) ? NULL : lanes->mask;
    condition = condition ? widen(&widening, condition) : make_bool(context, true);
    if (condition->dtype.lanes > 1) {
        mask = AND(mask, condition);
        condition = make_bool(context, true);
    }
    address = full_width(&widening, widen_address(&widening, address));
    bool is_often_whole = lanes->is_whole && mask && mask == lanes->mask;
    Node *store = is_often_whole ? store_unless_cut(lanes, buffer, address, value)
                                 : make_masked_store(context, buffer, mask, value, &address, 1);
    return make_if(context, condition, store, NULL);
}

Node *vectorize_fold(Context *context, NodeKind combiner, Node *vector) {
    while (vector->dtype.lanes > 1) {
        int half = (vector->dtype.lanes + 1) / 2;
        vector = BINARY(combiner, make_lanes(context, &vector, 1, 0, half),
                        make_lanes(context, &vector, 1, vector->dtype.lanes - half, half));
    }
    return vector;
}

/* Each round interleaves the first half of the vectors with the second, as one instruction does within 16 bytes. */
static void transpose_by_interleaving(Context *context, Node **vectors, int count) {
    int low[MOST_WIDENED_LANES], high[MOST_WIDENED_LANES];
    for (int lane = 0; lane < count; lane++) {
        low[lane] = lane % 2 * count + lane / 2;
        high[lane] = low[lane] + count / 2;
    }
    for (int bit = 1; bit < count; bit *= 2) {
        Node **old = arena_copy(context->arena, vectors, (size_t)count * sizeof *vectors);
        for (int i = 0; i < count; i++)
            vectors[i] = make_shuffle(context, NODES(old[i / 2], old[i / 2 + count / 2]), i % 2 ? high : low, count);
    }
}

/* Each round swaps one bit of the vector's number with the same bit of the lane's. */
static void transpose_by_swapping(Context *context, Node **vectors, int count) {
    int low[MOST_WIDENED_LANES], high[MOST_WIDENED_LANES];
    for (int bit = 1; bit < count; bit *= 2) {
        for (int lane = 0; lane < count; lane++) {
            low[lane] = lane & bit ? count + lane - bit : lane;
            high[lane] = low[lane] + bit;
        }
        for (int i = 0; i < count; i++)
            if (!(i & bit)) {
                Node *pair[] = {vectors[i], vectors[i + bit]};
                vectors[i] = make_shuffle(context, pair, 2, low, count);
                vectors[i + bit] = make_shuffle(context, pair, 2, high, count);
            }
    }
}

void vectorize_transpose(Context *context, Node **vectors, int count) {
    bool is_narrow = dtype_bytes(vectors[0]->dtype) <= INTERLEAVED_BYTES;
    (is_narrow ? transpose_by_interleaving : transpose_by_swapping)(context, vectors, count);
}

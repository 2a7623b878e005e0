/* What follows a quantized product: scaling its sums, and rounding them to codes again. With few channels that takes
 * longer than the sums do, so this pass writes it, once stages are fused, in as few operations as give the same codes:
 *
 *     uint8(round((float(sum) * (s * t[j]) + b[j]) / u) + z)
 *
 * becomes, where adding 1.5 * 2^23 rounds a float and leaves the integer in its low bits,
 *
 *     uint8(clamp(bits(float(sum) * A[j] + B[j] + 1.5 * 2^23) + (z - bits(1.5 * 2^23)), 0, 255))
 *
 * Only a product's own scales and bias change their order. Any other division is made as the model states it. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/attention/attention.h"
#include "core/plan/product/coding.h"

#include <stdlib.h>

/* In elements: of a constant that is made for a product's columns. */
enum { LARGEST_FOLDED = 1 << 16 };

/* `round(steps) + zero`, saturated. */
typedef struct {
    Node *steps, *zero; /* A float32 and an int32. */
    DataType dtype;
} Rounding;

typedef struct {
    Coding coding;
    Map roundings; /* By their codes. */
} Requantizer;

static bool is_known(const Coding *coding, Node *expression) {
    Node *axes = used_axes(coding->context, stage_axes(coding->value->stage), expression);
    return !(expression->summary & HAS_REDUCE) && coding_is_constant(coding, axes, expression);
}

/* Scales */

/* The sums that the planner has written for codes have an instruction as their term. */
static bool has_coded_sum(Context *context, Node *expression) {
    NodeList sums = node_collect(context, expression, NODE_REDUCE);
    NodeList calls = sums.count ? node_collect(context, sums.items[0], NODE_INTRINSIC) : sums;
    LIST_FOR_EACH (call, &calls)
        if (node_is_intrinsic(*call, INTRINSIC_MULTIPLY_ADD) || node_is_intrinsic(*call, INTRINSIC_DOT_SHORTS))
            return true;
    return false;
}

/* `sum * scale + bias` over the divisor, with that taken into the scale and the bias. NULL for any other form. */
static Node *divide_constants(const Coding *coding, Node *dividend, Node *divisor) {
    if (dividend->kind != NODE_MULTIPLY && dividend->kind != NODE_ADD)
        return NULL;
    int side = dividend->operands[BINARY_LEFT]->summary & HAS_REDUCE ? BINARY_LEFT : BINARY_RIGHT;
    Node *sum = dividend->operands[side], *constant = dividend->operands[!side];
    if (!is_known(coding, constant))
        return NULL;
    if (dividend->kind == NODE_MULTIPLY)
        return TIMES(sum, OVER(constant, divisor));
    sum = divide_constants(coding, sum, divisor);
    return sum ? PLUS(sum, OVER(constant, divisor)) : NULL;
}

static Node *without_division(const Coding *coding, Node *steps) {
    bool may_fold = steps->kind == NODE_DIVIDE && is_known(coding, steps->operands[BINARY_RIGHT]) &&
                    has_coded_sum(coding->context, steps->operands[BINARY_LEFT]);
    Node *folded =
        may_fold ? divide_constants(coding, steps->operands[BINARY_LEFT], steps->operands[BINARY_RIGHT]) : NULL;
    return folded ? folded : steps;
}

/* Stores what each tile would otherwise work out from the constants of its columns. */
static Node *fold_constant(void *state, Node *node) {
    const Coding *coding = state;
    Context *context = coding->context;
    bool is_sealed = node->kind == NODE_LOAD || node->kind == NODE_REDUCE || node->kind == NODE_IF_THEN_ELSE;
    if (is_sealed || !(node->summary & HAS_LOAD))
        return node;
    if (node->kind == NODE_CAST || node->dtype.bits != 32 || !is_known(coding, node))
        return NULL;
    Node *axes = used_axes(context, stage_axes(coding->value->stage), node);
    bool is_worth_storing = axes->count && estimate_points(context, axes) <= LARGEST_FOLDED;
    return is_worth_storing ? coding_add_over(coding, axes, node) : node;
}

/* Rounding */

/* Whether it reads no float that the call computes, and so is NaN only if the model's scales are unusable. */
static bool comes_from_codes(const Coding *coding, Node *steps) {
    NodeList loads = loads_in(coding->context, steps);
    LIST_FOR_EACH (load, &loads)
        if (dtype_is_float((*load)->dtype) && !graph_source(coding->graph, *load)->is_constant)
            return false;
    return true;
}

static bool read_rounding(const Coding *coding, Node *cast, Rounding *rounding) {
    Node *sum = cast->kind == NODE_CAST && is_byte(cast->dtype) ? cast->operands[UNARY_OPERAND] : NULL;
    if (!node_is(sum, NODE_ADD) || !dtype_equal(sum->dtype, DTYPE_FLOAT(32)) ||
        !node_is_intrinsic(sum->operands[BINARY_LEFT], INTRINSIC_ROUND))
        return false;
    Node *steps = without_division(coding, argument_of(sum->operands[BINARY_LEFT], 0));
    *rounding = (Rounding){steps, whole_number(sum->operands[BINARY_RIGHT]), cast->dtype};
    /* A NaN must get the code 0. Clamping gives it the lowest code, which is 0 only for an unsigned byte. */
    if (rounding->zero && cast->dtype.code == TYPE_INT && !comes_from_codes(coding, steps))
        rounding->steps = SELECT(MATH(IS_NAN, steps), MINUS(0, sum->operands[BINARY_RIGHT]), steps);
    return rounding->zero;
}

static int64_t lowest_code(const Rounding *rounding) {
    return rounding->dtype.code == TYPE_INT ? INT8_MIN : 0;
}

/* These two give the bound for a NaN, and so take one instruction each. */
static Node *at_least(Node *value, Node *bound) {
    return SELECT(GREATER(value, bound), value, bound);
}

static Node *at_most(Node *value, Node *bound) {
    return SELECT(LESS(value, bound), value, bound);
}

/* The codes plus a number, as an int32. Floats that are too large to be rounded so still have bits that saturate. */
static Node *shifted_codes(const Rounding *rounding, int64_t shift) {
    Node *steps = at_least(rounding->steps, make_float(rounding->steps->context, DTYPE_FLOAT(32), INT16_MIN * 2.0));
    Node *codes = PLUS(rounded_bits(steps), PLUS(rounding->zero, shift - ROUNDER_BITS));
    int64_t lowest = lowest_code(rounding) + shift;
    return LEAST(GREATEST(codes, lowest), lowest + UINT8_MAX);
}

/* The codes less their zero point, as a float32. */
static Node *rounded_steps(const Rounding *rounding) {
    Node *lowest = CAST(DTYPE_FLOAT(32), MINUS(lowest_code(rounding), rounding->zero));
    return MINUS(PLUS(at_most(at_least(rounding->steps, lowest), PLUS(lowest, UINT8_MAX)), ROUNDER), ROUNDER);
}

/* The rounding whose codes an int32 widens, or has as a term of a sum; or NULL. */
static const Rounding *find_rounding(const Requantizer *requantizer, const Node *sum) {
    if (!dtype_equal(sum->dtype, DTYPE_INT(32)))
        return NULL;
    if (sum->kind == NODE_CAST)
        return map_get(&requantizer->roundings, sum->operands[UNARY_OPERAND]);
    bool is_sum = sum->kind == NODE_ADD || sum->kind == NODE_SUBTRACT;
    return is_sum && sum->operands[BINARY_LEFT]->kind == NODE_CAST
               ? find_rounding(requantizer, sum->operands[BINARY_LEFT])
               : NULL;
}

/* What such a sum adds to the codes. */
static Node *addend_of(Context *context, Node *sum) {
    if (sum->kind == NODE_CAST)
        return make_integer(context, sum->dtype, 0);
    return simplify(context,
                    sum->kind == NODE_ADD ? sum->operands[BINARY_RIGHT] : MINUS(0, sum->operands[BINARY_RIGHT]));
}

/* Codes that are dequantized at once, or moved into another range, need never be bytes. */
static Node *rewrite_use(const Requantizer *requantizer, Node *node) {
    Context *context = node->context;
    Node *sum = node->kind == NODE_CAST ? node->operands[UNARY_OPERAND] : NULL;
    const Rounding *rounding = sum ? find_rounding(requantizer, sum) : NULL;
    if (!rounding)
        return node;
    Node *addend = addend_of(context, sum);
    if (dtype_equal(node->dtype, DTYPE_FLOAT(32)))
        return node_is_integer(simplify(context, PLUS(addend, rounding->zero)), 0) ? rounded_steps(rounding) : node;
    bool is_small = addend->kind == NODE_INTEGER && llabs(addend->value.integer) <= UINT8_MAX;
    return is_small ? CAST(node->dtype, shifted_codes(rounding, addend->value.integer)) : node;
}

static Node *rewrite_rounding(void *state, Node *node) {
    Requantizer *requantizer = state;
    Rounding rounding;
    if (!read_rounding(&requantizer->coding, node, &rounding))
        return rewrite_use(requantizer, node);
    Node *codes = CAST(rounding.dtype, shifted_codes(&rounding, 0));
    map_put(&requantizer->roundings, codes, arena_copy(node->context->arena, &rounding, sizeof rounding));
    return codes;
}

static void shorten_value(Coding coding) {
    Context *context = coding.context;
    Requantizer requantizer = {coding, {.arena = context->arena}};
    Node *expression = node_rewrite(context, stage_value(coding.value->stage),
                                    &(Rewriter){.after = rewrite_rounding, .state = &requantizer});
    if (expression->summary & HAS_REDUCE && has_coded_sum(context, expression))
        expression = node_rewrite(context, expression, &(Rewriter){.before = fold_constant, .state = &coding});
    coding.value->stage = node_with(context, coding.value->stage, STAGE_VALUE, expression);
}

void shorten_requantizing(Graph *graph) {
    Steps steps = {0};
    LIST_FOR_EACH (step, &graph->steps) {
        Value *value = step->value;
        if (value && !value->is_constant && !value->traits.is_irregular && !stage_attends(value->stage))
            shorten_value((Coding){graph, graph->context, .value = value, .steps = &steps});
        LIST_PUSH(graph->context->arena, &steps, *step);
    }
    graph->steps = steps;
}

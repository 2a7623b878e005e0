/* Products on narrow factors: those that a model has quantized, whose meaning stays exact, and those that its precision
 * lets be rounded. The codes, their scales and their sums become ordinary stages, which are folded if they come from
 * weights and otherwise fuse like any other:
 *
 *     y[i, j] = sum(k: x[i, k] * w[k, j])   becomes   s[i]    = length(x[i]) / 32767
 *                                                     a[i, k] = int16(x[i, k] / s[i])
 *                                                     y[i, j] = float(sum(k: a[i, k] * b[j, k])) * (s[i] * t[j])
 */
#include "core/ir/notation.h"
#include "core/plan/product/coding.h"

/* Whether the model itself permits 8 bits for the factor. */
static bool is_coarse(const Coding *coding, const Factor *factor) {
    return factor->value->kind == NODE_LOAD && graph_source(coding->graph, factor->value)->accuracy.is_coarse;
}

/* A table that is looked up too, such as a tied embedding, loses in four bits nearly as much as all other weights. */
static Method method_at(const Coding *coding, Precision precision) {
    const WeightUsage *weight = coding_weight(coding);
    if (precision == PRECISION_INT4 && weight && weight->is_table)
        precision = PRECISION_INT8;
    bool may_be_bytes =
        precision < PRECISION_INT8 && is_coarse(coding, &coding->factors[LEFT]) && coding->factors[RIGHT].codes;
    return choose_method(coding, may_be_bytes ? PRECISION_INT8 : precision);
}

static const char *describe(Arena *arena, Method method) {
    const char *name = (method.dot ? method.dot : plain_dot())->name;
    return method.weight_bits ? text_format(arena, "%s, %d-bit weights", name, method.weight_bits) : name;
}

/* Roughly the time of a product: it multiplies, reads the weights from memory, and rounds the other factor if its
 * instruction needs that. */
static double estimate_cost(const Coding *coding, const ProductNote *note, Method method) {
    const double per_weight_bit = 0.25, per_rounded_element = 10;
    const Factor *right = &coding->factors[RIGHT];
    const Dot *dot = method.dot ? method.dot : plain_dot();
    double bits = method.weight_bits ? method.weight_bits : right->codes ? BYTE_BITS : right->value->dtype.bits;
    double rounded = dot == plain_dot() ? 0 : estimate_points(coding->context, coding->factors[LEFT].axes);
    return note->terms * dot->cost + note->weights * bits * per_weight_bit + rounded * per_rounded_element;
}

static void take_note(const Coding *coding, Method method) {
    Context *context = coding->context;
    const Factor *right = &coding->factors[RIGHT];
    Precisions *precisions = coding->graph->precisions;
    if (!precisions->takes_notes || !coding->value->binding || !right->is_constant || coding->factors[LEFT].codes)
        return;
    double depth = estimate_points(context, reduce_axes(coding->reduce));
    ProductNote note = {coding->value->binding, precisions->entry,
                        estimate_points(context, stage_axes(coding->value->stage)) * depth,
                        estimate_points(context, right->axes), .method = describe(context->arena, method)};
    note.cost = estimate_cost(coding, &note, method);
    coding->value->note = arena_copy(context->arena, &note, sizeof note);
    LIST_PUSH(context->arena, &precisions->notes, coding->value->note);
}

/* `may_wait` is set in the pass before Winograd's. A product whose weight would be rounded is then left for the second
 * pass, since it may become Winograd's first. */
static void encode_product(Coding *coding, bool may_wait) {
    Precision precision = precision_of(coding->graph->precisions, coding->value->binding);
    Contraction contraction;
    if ((!may_wait && precision == PRECISION_FLOAT32) || !find_product(coding, &contraction))
        return;
    if (!read_product(coding, &contraction)) {
        rewrite_depthwise(coding, &contraction);
        return;
    }
    read_codes(coding, &coding->factors[RIGHT]);
    if (coding->factors[RIGHT].codes)
        read_codes(coding, &coding->factors[LEFT]);
    Method method = method_at(coding, precision);
    if (may_wait)
        take_note(coding, method);
    else if (coding->value->note)
        coding->value->note->method = describe(coding->context->arena, method);
    if (!method.dot || (may_wait && method.weight_bits))
        return;
    if (rewrite_with_winograd(coding, method.dot))
        return;
    quantize_factors(coding, method);
    rewrite_product(coding, method);
}

static void read_permission(Value *value) {
    Node *expression = stage_value(value->stage);
    if (node_is_intrinsic(expression, INTRINSIC_COARSE)) {
        value->stage = node_with(expression->context, value->stage, STAGE_VALUE, argument_of(expression, 0));
        value->accuracy.is_coarse = true;
    }
}

static void encode_products(Graph *graph, bool may_wait) {
    Steps steps = {0};
    LIST_FOR_EACH (step, &graph->steps) {
        if (step->value) {
            read_permission(step->value);
            encode_product(&(Coding){graph, graph->context, .value = step->value, .steps = &steps}, may_wait);
        }
        LIST_PUSH(graph->context->arena, &steps, *step);
    }
    graph->steps = steps;
}

void encode_quantized_products(Graph *graph) {
    encode_products(graph, true);
}

void encode_other_products(Graph *graph) {
    encode_products(graph, false);
}

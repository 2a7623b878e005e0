/* Reads a product for encode.c. One axis of its sum counts the channels, along which codes are packed, and any
 * others are taps. Each factor becomes a tensor of its own, and the indices at which the product reads that:
 *
 *     sum(c, r: x[c, i + r] * w[o, c, r])   has   channel c, taps (r), left x at (c, i + r), right w at (o, c, r)
 *
 * The channels are the longest axis along which both factors can be read. A weight always goes to the right. */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/product/coding.h"

enum {
    MOST_PER_ELEMENT = 8, /* Codes in one element of a packed weight. */
    LOW_IMAGE = 32,       /* In rows. */
    SMALLEST_GROUP = 4,   /* In channels, and in columns. */
};

/* If an index is `output / columns * channels + channel`, as in a convolution with groups: that quotient. */
static Node *find_group(const Coding *coding, Node *index, Node *size) {
    Context *context = coding->context;
    Node *group = simplify(context, QUOTIENT(index, coding->channels));
    if (group->kind != NODE_FLOOR_DIVIDE || coding->channels < SMALLEST_GROUP)
        return NULL;
    Node *output = group->operands[BINARY_LEFT], *columns = group->operands[BINARY_RIGHT];
    bool is_stage_axis = node_index_of(stage_axes(coding->value->stage), output) >= 0;
    bool has_fixed_sizes = columns->kind == NODE_INTEGER && size->kind == NODE_INTEGER;
    if (!is_stage_axis || !has_fixed_sizes || columns->value.integer < SMALLEST_GROUP)
        return NULL;
    bool has_form = prove_equal(context, index, PLUS(TIMES(group, coding->channels), coding->channel));
    bool covers_all =
        has_form && prove_equal(context, TIMES(size, columns), TIMES(axis_extent(output), coding->channels));
    return covers_all ? group : NULL;
}

/* Makes two axes of a dimension whose index has a group. That comes last, so that the channels stay in their order. */
static void split_groups(Coding *coding, Factor *factor) {
    Context *context = coding->context;
    for (size_t i = 0; i < factor->axes->count && !factor->channel && !coding->group; i++) {
        Node *whole = factor->axes->operands[i], *size = axis_extent(whole);
        coding->group = find_group(coding, factor->indices->operands[i], size);
        if (!coding->group)
            continue;
        Node *group = coding->group_axis = coding_axis(coding, "group", 0, QUOTIENT(size, coding->channels));
        factor->channel = coding_axis(coding, "i", i, axis_extent(coding->channel));
        factor->axes =
            items_join(node_with(context, factor->axes, i, factor->channel), MAKE(context, NODE_LIST, group));
        factor->indices = items_join(node_with(context, factor->indices, i, coding->channel),
                                     MAKE(context, NODE_LIST, coding->group));
        factor->value =
            node_replace(context, factor->value, whole, PLUS(TIMES(group, coding->channels), factor->channel));
    }
}

/* A tensor that is read in windows, or in another order, is taken as it lies. */
static bool read_tensor(Coding *coding, Node *load, Factor *factor) {
    Context *context = coding->context;
    const Node *shape = buffer_shape(load->operands[LOAD_BUFFER]);
    NodeList axes = {0};
    int uses = 0;
    bool has_lookup = false;
    for (size_t i = 0; i < shape->count; i++) {
        Node *index = load->operands[LOAD_INDICES + i], *size = shape->operands[i];
        LIST_PUSH(context->arena, &axes, coding_axis(coding, "i", i, size));
        has_lookup |= index->summary != 0;
        uses += node_uses(context, index, coding->channel);
        if (index == coding->channel && size == axis_extent(index))
            factor->channel = axes.items[i];
    }
    factor->axes = make_list(context, LIST_ITEMS(&axes));
    factor->indices = make_list(context, load->operands + LOAD_INDICES, shape->count);
    factor->value = make_load(context, load->operands[LOAD_BUFFER], LIST_ITEMS(&axes));
    if (shape->count < MAXIMUM_RANK)
        split_groups(coding, factor);
    factor->value = simplify(context, factor->value);
    return factor->channel && uses == 1 && !has_lookup;
}

/* Any other factor is a tensor over the axes that it uses, unless that is far larger than what it reads. */
static bool read_formula(const Coding *coding, Node *formula, Factor *factor) {
    Context *context = coding->context;
    NodeList indices = {0}, axes = {0}, all = {0};
    node_list_append(context, &all, stage_axes(coding->value->stage));
    node_list_append(context, &all, reduce_axes(coding->reduce));
    LIST_FOR_EACH (axis, &all)
        if (node_uses(context, formula, *axis)) {
            LIST_PUSH(context->arena, &axes, coding_axis(coding, "i", indices.count, axis_extent(*axis)));
            LIST_PUSH(context->arena, &indices, *axis);
        }
    factor->axes = make_list(context, LIST_ITEMS(&axes));
    factor->indices = make_list(context, LIST_ITEMS(&indices));
    factor->channel = item_of(factor->axes, node_index_of(factor->indices, coding->channel));
    factor->value = node_substitute(context, formula, indices.items, LIST_ITEMS(&axes));
    Node *load = graph_largest_load(coding->graph, formula);
    Node *size = load ? value_size(context, graph_source(coding->graph, load)) : NULL;
    return size && !coding->taps->count &&
           estimate_points(context, factor->axes) <= MOST_PER_ELEMENT * (double)estimate_size(context, size);
}

/* Whether it leaves out most pixels, as a pointwise convolution with a stride does. */
static bool skips_most(const Coding *coding, Node *load) {
    Context *context = coding->context;
    const Value *source = graph_source(coding->graph, load);
    double read = estimate_distinct(context, stage_axes(coding->value->stage), load) * (double)coding->channels;
    return !coding->taps->count && !source->is_constant &&
           2 * read <= (double)estimate_size(context, value_size(context, source));
}

static bool read_factor(Coding *coding, Node *operand, Factor *factor) {
    Node *load = uncast(operand);
    bool is_tensor = load->kind == NODE_LOAD && !skips_most(coding, load);
    if (is_tensor && read_tensor(coding, load, factor))
        factor->value = CAST(operand->dtype, factor->value);
    else if (is_tensor || !read_formula(coding, operand, factor))
        return false;
    factor->is_constant = coding_is_constant(coding, factor->axes, factor->value);
    if (factor->is_constant)
        factor->value = from_weights(coding, factor, factor->value);
    else if (!coding->taps->count)
        factor->value = before_moves(coding, factor->value);
    return true;
}

/* False unless both factors can be read with that axis as their channels. */
static bool read_along(Coding *coding, const Contraction *contraction, Node *channel) {
    Context *context = coding->context;
    NodeList taps = {0};
    NODE_FOR_EACH (axis, reduce_axes(coding->reduce))
        if (*axis != channel)
            LIST_PUSH(context->arena, &taps, *axis);
    coding->channel = channel;
    coding->channels = axis_extent(channel)->value.integer;
    coding->taps = make_list(context, LIST_ITEMS(&taps));
    return read_factor(coding, contraction->factors[LEFT], &coding->factors[LEFT]) &&
           read_factor(coding, contraction->factors[RIGHT], &coding->factors[RIGHT]);
}

static bool is_plain_product(Context *context, const Contraction *contraction) {
    Node *reduce = contraction->reduce;
    NODE_FOR_EACH (axis, reduce_axes(reduce))
        if (axis_extent(*axis)->kind != NODE_INTEGER || !node_uses(context, contraction->factors[LEFT], *axis) ||
            !node_uses(context, contraction->factors[RIGHT], *axis))
            return false;
    return (dtype_equal(reduce->dtype, DTYPE_FLOAT(32)) || dtype_equal(reduce->dtype, DTYPE_INT(32))) &&
           !(reduce->summary & HAS_REQUIRE);
}

/* The weight goes to the right. So does the only factor that has axes of its own. */
static void order_factors(Coding *coding, const Contraction *contraction) {
    Factor first = coding->factors[LEFT], second = coding->factors[RIGHT];
    bool swaps = first.is_constant == second.is_constant ? !contraction->own_axes[RIGHT]->count : first.is_constant;
    coding->factors[LEFT] = swaps ? second : first;
    coding->factors[RIGHT] = swaps ? first : second;
    coding->columns = estimate_points(coding->context, contraction->own_axes[swaps ? LEFT : RIGHT]);
    if (coding->group)
        coding->columns *= (double)coding->group->operands[BINARY_RIGHT]->value.integer;
}

/* The parts of a conjunction that use the first tap, and no other axis of the sum. */
static Node *conditions_on_first_tap(const Coding *coding, Node *condition) {
    if (condition->kind == NODE_AND) {
        Node *first = conditions_on_first_tap(coding, condition->operands[BINARY_LEFT]);
        return AND(first, conditions_on_first_tap(coding, condition->operands[BINARY_RIGHT]));
    }
    const Node *used = used_axes(coding->context, reduce_axes(coding->reduce), condition);
    return used->count == 1 && item_of(used, 0) == item_of(coding->taps, 0) && !condition->summary ? condition : NULL;
}

/* If the expression loads a tensor that has been padded with zeros: the choice between its elements and those. */
static Node *find_padding(const Coding *coding, Node *load) {
    const Value *source = load->kind == NODE_LOAD ? graph_source(coding->graph, load) : NULL;
    if (!source || !source->stage || source->is_borrowed || source->segment != coding->value->segment)
        return NULL;
    Node *padded = value_at(coding->context, source, load);
    return pads_with_zeros(padded) ? padded : NULL;
}

/* The condition under which a row of the window lies inside the image. NULL unless the image is so low that a good
 * share of those rows are padding. */
static Node *find_unpadded_rows(const Coding *coding, Node *load) {
    Node *padded = coding->taps->count > 1 && !coding->graph->machine->is_gpu ? find_padding(coding, load) : NULL;
    Node *condition = padded ? conditions_on_first_tap(coding, padded->operands[CHOICE_CONDITION]) : NULL;
    return estimate_distinct(coding->context, stage_axes(coding->value->stage), condition) <= LOW_IMAGE ? condition
                                                                                                        : NULL;
}

bool slides_along(const Coding *coding, const Factor *factor, size_t dimension) {
    return used_axes(coding->context, coding->taps, factor->indices->operands[dimension])->count;
}

Factor without_padding(const Coding *coding, const Factor *image) {
    Context *context = coding->context;
    Node *padded = find_padding(coding, image->value), *load = padded ? padded->operands[CHOICE_THEN] : NULL;
    if (!node_is(load, NODE_LOAD) || load->count != image->value->count || coding->group)
        return *image;
    Factor inner = *image;
    const Node *shape = buffer_shape(load->operands[LOAD_BUFFER]);
    for (size_t i = 0; i < shape->count; i++) {
        if (slides_along(coding, image, i))
            inner.axes = node_with(context, inner.axes, i, coding_axis(coding, "i", i, shape->operands[i]));
        else if (load->operands[LOAD_INDICES + i] != image->value->operands[LOAD_INDICES + i])
            return *image;
    }
    inner.value =
        simplify(context, make_load(context, load->operands[LOAD_BUFFER], inner.axes->operands, shape->count));
    return inner;
}

bool find_product(Coding *coding, Contraction *contraction) {
    const Value *value = coding->value;
    coding->reduce = stage_reduce(value->stage);
    bool may_rewrite = !value->is_constant && !value->traits.is_irregular && !value->stage->operands[STAGE_PLAN];
    return may_rewrite && find_contraction(coding->context, value->stage, coding->reduce, contraction) &&
           is_plain_product(coding->context, contraction);
}

bool read_product(Coding *coding, const Contraction *contraction) {
    Coding best = {0};
    NODE_FOR_EACH (axis, reduce_axes(coding->reduce)) {
        Coding trial = *coding;
        if (axis_extent(*axis)->value.integer > best.channels && read_along(&trial, contraction, *axis))
            best = trial;
    }
    if (!best.channels)
        return false;
    order_factors(&best, contraction);
    if (best.columns <= 1)
        return false;
    *coding = best;
    if (!best.factors[LEFT].is_constant && best.factors[RIGHT].is_constant)
        coding->unpadded = find_unpadded_rows(coding, contraction->factors[LEFT]);
    return true;
}

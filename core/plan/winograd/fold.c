/* Brings any matched convolution into the plain form: a batch of images with no dilation. Every `dilation`th position
 * belongs to one image, so each phase of the dilation, at each point of the outer axes, makes a line of its own:
 *
 *     y[b, t] = sum(k: x[b, t + 3 k] * w[k])    =>    lines[3 b + p, r] = x[b, 3 r + p]
 *                                                     z[l, r]           = sum(k: lines[l, r + k] * w[k])
 *                                                     y[b, t]           = z[3 b + t % 3, t // 3]
 *
 * The copy is filled up with zeros to whole tiles, so that its readers test nothing. Symbolic numbers of lines and rows
 * get names, and then layers that differ only in their padding or dilation share all kernels but the copy. */
#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/winograd/convolution.h"

enum { TYPICAL_ROWS = 256 };

/* A variable for a size. A kernel's key holds the guess at it, which therefore must not depend on the dilation. */
static Node *name_size(const Convolution *convolution, const char *name, Node *size, int64_t typical) {
    Context *context = convolution->graph->context;
    Node *key = MAKE(context, NODE_LIST, make_string(context, name), size, make_index(context, typical));
    Node *variable = map_get(convolution->named_sizes, key);
    if (!variable) {
        variable = size_with_typical(context, make_size(context, name), typical);
        map_put(convolution->named_sizes, key, variable);
        Node *binding = MAKE(context, NODE_BIND, variable, simplify(context, GREATEST(size, 0)));
        LIST_PUSH(context->arena, convolution->steps, (Step){.statement = binding});
    }
    return variable;
}

/* A SHAPE of the outer axes and the two phases, whose points are the lines. */
static Node *shape_of_lines(const Convolution *convolution) {
    Context *context = convolution->graph->context;
    const int64_t *dilations = convolution->dilations;
    Node *phases = MAKE(context, NODE_LIST, make_index(context, dilations[0]), make_index(context, dilations[1]));
    Node *extents = items_join(extents_of(context, convolution->outer), phases);
    return make_shape(context, extents->operands, extents->count);
}

/* Gives it the axes of the folded form. */
static void count_lines_and_rows(Convolution *folded, const Convolution *old) {
    Context *context = old->graph->context;
    bool has_names = old->named_sizes && axis_extent(old->positions[0])->variables;
    Node *lines = simplify(context, make_product(context, shape_of_lines(old)));
    if (has_names)
        lines = name_size(old, "lines", lines, estimate_size(context, count_points(context, old->outer)));
    folded->outer = MAKE(context, NODE_LIST, graph_axis(old->graph, "line", 0, lines));
    for (size_t side = 0; side < 2; side++) {
        Node *length = axis_extent(old->positions[side]);
        Node *rows = simplify(context, CEILING_QUOTIENT(length, old->dilations[side]));
        if (has_names && rows->variables)
            rows = name_size(old, "rows", rows, TYPICAL_ROWS);
        folded->positions[side] = graph_axis(old->graph, "row", side, rows);
        folded->dilations[side] = 1;
        folded->dimensions[side] = LOAD_INDICES + 1 + (int)side;
    }
}

/* The image's element for a line, at a place along each side. */
static Node *unfolded_element(const Convolution *old, Node *line, Node *const *places) {
    Context *context = old->graph->context;
    const Node *outer = old->outer, *digits = unflatten_offset(context, shape_of_lines(old), line);
    Node *load = node_substitute(context, old->image, outer->operands, digits->operands, outer->count), *inside = NULL;
    for (size_t side = 0; side < 2; side++) {
        Node *length = axis_extent(old->positions[side]);
        Node *position = PLUS(TIMES(places[side], old->dilations[side]), digits->operands[outer->count + side]);
        Node *end = PLUS(length, (length_of(old->taps[side]) - 1) * old->dilations[side]);
        inside = AND(inside, AND(GREATER(length, 0), LESS(position, end)));
        Node *axes[] = {old->positions[side], old->taps[side]};
        load = node_substitute(context, load, axes, NODES(position, make_index(context, 0)));
    }
    return IF_THEN_ELSE(inside, load, 0);
}

Convolution fold_convolution(const Convolution *old) {
    Convolution folded = *old;
    count_lines_and_rows(&folded, old);
    cut_into_tiles(&folded);
    Node *line = folded.batch, *places[] = {covered_pixels(&folded, 0), covered_pixels(&folded, 1)};
    Value *copy = convolution_add_stage(old, NODES(line, places[0], places[1], old->channel),
                                        unfolded_element(old, line, places));
    copy->role = VALUE_COPY;
    folded.image = LOAD(copy->buffer, line, PLUS(folded.positions[0], old->taps[0]),
                        PLUS(folded.positions[1], old->taps[1]), old->channel);
    folded.has_whole_tiles = true;
    return folded;
}

Node *unfold_result(const Convolution *old, const Convolution *folded, Node *result) {
    Context *context = old->graph->context;
    Value *value = convolution_add_stage(
        old, NODES(folded->batch, folded->positions[0], folded->positions[1], old->filter), result);
    value->traits.is_ragged = true;
    Node *phases[2], *rows[2];
    for (int side = 0; side < 2; side++) {
        phases[side] = MODULO(old->positions[side], old->dilations[side]);
        rows[side] = QUOTIENT(old->positions[side], old->dilations[side]);
    }
    Node *digits = items_join(old->outer, make_list(context, phases, 2));
    return LOAD(value->buffer, flatten_indices(context, shape_of_lines(old), digits->operands), rows[0], rows[1],
                old->filter);
}

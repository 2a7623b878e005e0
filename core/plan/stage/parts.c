/* A reduction with few results is computed in parts, so that many threads have work. One stage reduces each part into a
 * new buffer, and the original stage then only combines the parts. It does so in their order, so the result does not
 * depend on which thread was first.
 *
 *     y[i] = f(sum(k < 1024: x[i, k]))    =>    parts[p, i] = sum(k < 256: x[i, p * 256 + k])
 *                                               y[i] = f(sum(p < 4: parts[p, i]))
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/kernel.h"

/* The last parts may be short, or empty. */
static Node *reduce_part(Context *context, Node *reduce, Node *axis, Node *part, int64_t alignment) {
    Node *extent = axis_extent(axis), *axes = reduce_axes(reduce);
    Node *length = TIMES(CEILING_QUOTIENT(extent, TIMES(axis_extent(part), alignment)), alignment);
    Node *start = TIMES(part, length), *left = GREATEST(MINUS(extent, start), 0);
    Node *inner = make_axis(context, axis->name, simplify(context, LEAST(length, left)));
    Node *identity = make_identity(context, (NodeKind)reduce->value.integer, reduce->dtype);
    reduce = node_with(context, reduce, REDUCE_INITIAL, identity);
    reduce =
        node_with(context, reduce, REDUCE_AXES, node_with(context, axes, (size_t)node_index_of(axes, axis), inner));
    return simplify(context, node_substitute(context, reduce, &axis, NODES(PLUS(start, inner))));
}

ReductionParts split_reduction(Context *context, Node *stage, Node *reduce, Cut cut) {
    Node *part = make_axis(context, "part", cut.count);
    NodeList listed = {0};
    LIST_PUSH(context->arena, &listed, part);
    node_list_append(context, &listed, stage_axes(stage));
    Node *axes = make_list(context, LIST_ITEMS(&listed)), *address = point_number(context, axes);
    Node *buffer = make_buffer(context, "parts", reduce->dtype, MAKE(context, NODE_SHAPE, count_points(context, axes)));

    Node *partial = node_with(context, node_with(context, stage, STAGE_BUFFER, buffer), STAGE_AXES, axes);
    partial = node_with(context, partial, STAGE_INDICES, MAKE(context, NODE_LIST, address));
    partial = node_with(context, partial, STAGE_VALUE, reduce_part(context, reduce, cut.axis, part, cut.alignment));

    Node *combination = node_with(context, reduce, REDUCE_AXES, MAKE(context, NODE_LIST, part));
    combination = node_with(context, combination, REDUCE_SOURCE, LOAD(buffer, address));
    return (ReductionParts){part, buffer, partial, node_replace(context, stage, reduce, combination)};
}

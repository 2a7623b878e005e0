/* A kernel only copies a range of elements if its stage is one load, whose flat offset is at a fixed distance from the
 * store's. That distance is where the range starts:
 *
 *     y[i, j] = x[1, i, j], with x: [2, n, m]    =>    y is the elements of x from n * m on */
#include "core/host/ranges.h"

#include "core/arithmetic/element.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/passes/updates.h"
#include "core/plan/kernel.h"

static Node *as_passed(void *invoke, Node *node) {
    Node *argument = node->kind == NODE_VARIABLE ? invoke_argument_for(invoke, node) : NULL;
    return argument ? CAST(node->dtype, argument) : NULL;
}

Node *sizes_for_caller(Context *context, Node *invoke, Node *sizes) {
    return node_rewrite(context, sizes, &(Rewriter){.before = as_passed, .state = invoke});
}

/* Replaces the load of a scalar that the script spells out, such as the index of a layer, by its value. */
static Node *read_literal(void *invoke, Node *load) {
    Node *argument = load->count == LOAD_INDICES ? invoke_argument_for(invoke, load->operands[LOAD_BUFFER]) : NULL;
    bool is_literal = node_is(argument, NODE_CONSTANT) && !argument->value.tensor->name &&
                      dtype_equal(type_of(load->context, argument)->dtype, load->dtype);
    return is_literal ? constant_element(load->context, argument, 0) : load;
}

ElementRange range_source(const Map *producers, Node *tensor, Node *layer) {
    Context *context = tensor->context;
    Node *invoke = map_get(producers, tensor);
    const Node *statements =
        invoke ? statements_of(context, invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_BODY]) : NULL;
    Node *stage = statements && statements->count == 1 ? item_of(statements, 0) : NULL;
    bool fills_buffer = node_is(stage, NODE_STAGE) && stage->operands[STAGE_INDICES] == stage_axes(stage);
    if (!fills_buffer || invoke->operands[INVOKE_SOURCES])
        return (ElementRange){0};
    Node *offset = flatten_indices(context, buffer_shape(stage->operands[STAGE_BUFFER]), stage_axes(stage)->operands);
    Node *pair = MAKE(context, NODE_LIST, rewrite_loads(context, stage_value(stage), read_literal, invoke), offset);
    pair = node_substitute(context, pair, stage_axes(stage)->operands, &layer, layer && stage_axes(stage)->count);
    Node *load = simplify(context, item_of(pair, 0));
    Node *source = load->kind == NODE_LOAD && !(load->summary & HAS_REQUIRE)
                       ? invoke_argument_for(invoke, load->operands[LOAD_BUFFER])
                       : NULL;
    if (!source)
        return (ElementRange){0};
    offset = flatten_indices(context, buffer_shape(load->operands[LOAD_BUFFER]), load->operands + LOAD_INDICES);
    Node *start = simplify(context, MINUS(offset, item_of(pair, 1)));
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (node_uses(context, start, *axis))
            return (ElementRange){0};
    return (ElementRange){start->summary ? NULL : source, sizes_for_caller(context, invoke, start)};
}

ElementRange range_origin(const Map *producers, ElementRange range) {
    for (ElementRange source; range.tensor && (source = range_source(producers, range.tensor, NULL)).tensor;)
        range = (ElementRange){source.tensor, PLUS(range.start, source.start)};
    return range;
}

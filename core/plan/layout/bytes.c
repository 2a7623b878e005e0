/* Quantized products. The sum of (a - p) * (w - q) over 8-bit a and w is the sum of a * w, less q times the sum of
 * a - p and p times the sum of w. The first sum goes four terms at a time, on the bytes as they are. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

enum { WORD_BYTES = 4, HALF_RANGE = 128 };

/* A factor as `byte - zero`, where the byte has the signedness that the instruction wants. */
typedef struct {
    Node *load, *byte, *zero;
} Factor;

static bool match_factor(Context *context, Node *factor, Node *depth, DataType wanted, Factor *parts) {
    Node *cast = factor->kind == NODE_SUBTRACT ? factor->operands[0] : factor;
    Node *zero = cast == factor ? make_integer(context, factor->dtype, 0) : factor->operands[1];
    Node *load = cast->kind == NODE_CAST ? cast->operands[0] : NULL;
    if (!node_is(load, NODE_LOAD) || !dtype_is_integer(load->dtype) || load->dtype.bits != 8 ||
        address_of(load)->summary || node_uses(context, zero, depth))
        return false;
    int64_t shift = load->dtype.code == wanted.code ? 0 : wanted.code == TYPE_UINT ? HALF_RANGE : -HALF_RANGE;
    Node *byte = shift ? make_cast(context, wanted, make_with_integer(context, NODE_ADD, cast, shift)) : load;
    *parts = (Factor){load, byte, make_with_integer(context, NODE_ADD, zero, shift)};
    return true;
}

typedef struct {
    Graph *graph;
    Value *value;
    Values *copies;
    Node *depth, *word; /* The reduction's axis, and the one that replaces it. */
} Rewriting;

/* A new value over the axes that the expression uses, then `last` if there is one. Gives the address at last = 0. */
static Value *add_value(const Rewriting *rewriting, Node *expression, Node *last, Node **address) {
    Graph *graph = rewriting->graph;
    Context *context = graph->context;
    NodeList axes = {0}, loads = loads_in(context, expression);
    NODE_FOR_EACH (axis, stage_axes(rewriting->value->stage))
        if (node_uses(context, expression, *axis))
            LIST_PUSH(context->arena, &axes, *axis);
    LIST_PUSH(context->arena, &axes, last ? last : make_axis(context, "unit", make_index(context, 1)));
    Value *value = graph_add_stage(graph, rewriting->value, make_list(context, LIST_ITEMS(&axes)), expression);
    value->is_copy = value->constant = true;
    LIST_FOR_EACH (load, &loads)
        value->constant &= graph_source(graph, *load)->constant;
    LIST_PUSH(context->arena, rewriting->copies, value);
    axes.items[axes.count - 1] = make_index(context, 0);
    *address = flatten_indices(context, buffer_shape(value->buffer), axes.items);
    return value;
}

/* Whether the factor's bytes lie in memory as whole words, from the address `start` on. */
static bool lies_in_words(const Rewriting *rewriting, const Factor *factor, Node *start) {
    Context *context = rewriting->graph->context;
    Node *word = make_index(context, WORD_BYTES), *depth = rewriting->depth;
    Node *size = value_size(context, graph_source(rewriting->graph, factor->load));
    return factor->byte == factor->load && is_contiguous(context, factor->load, depth) &&
           size_divides(context, word, axis_extent(depth)) && size_divides(context, word, start) &&
           size_divides(context, word, size);
}

/* A copy of the factor's bytes that does, padded with zeros. */
static Value *add_padded_copy(const Rewriting *rewriting, const Factor *factor, Node **start) {
    Context *context = rewriting->graph->context;
    Node *length = make_with_integer(context, NODE_MULTIPLY, axis_extent(rewriting->word), WORD_BYTES);
    Node *axis = make_axis(context, "byte", length);
    Node *byte = node_substitute(context, factor->byte, &rewriting->depth, &axis, 1);
    Node *inside = make_binary(context, NODE_LESS, axis, axis_extent(rewriting->depth));
    Node *padded = make_if_then_else(context, inside, byte, make_integer(context, byte->dtype, 0));
    return add_value(rewriting, padded, axis, start);
}

/* The factor's bytes, four to a word. */
static Node *load_words(const Rewriting *rewriting, const Factor *factor) {
    Graph *graph = rewriting->graph;
    Context *context = graph->context;
    Node *word = make_index(context, WORD_BYTES);
    Node *start = node_substitute(context, address_of(factor->load), &rewriting->depth, NODES(make_index(context, 0)));
    Value *bytes = graph_source(graph, factor->load);
    if (!lies_in_words(rewriting, factor, start))
        bytes = add_padded_copy(rewriting, factor, &start);
    Node *count = simplify(context, make_floor_divide(context, value_size(context, bytes), word));
    Value *words = graph_add_value(graph, DTYPE_INT(32), make_shape(context, &count, 1));
    words->owner = bytes;
    words->constant = bytes->constant;
    Node *index = make_add(context, make_floor_divide(context, start, word), rewriting->word);
    return make_load(context, words->buffer, NODES(simplify(context, index)));
}

/* `total`, less `zero` times the sum of `term`. */
static Node *correct(const Rewriting *rewriting, Node *total, Node *zero, Node *term) {
    Context *context = rewriting->graph->context;
    if (node_is_integer(zero, 0))
        return total;
    Node *address, *sum = make_reduce(context, NODE_ADD, MAKE(context, NODE_LIST, rewriting->depth), term);
    Node *buffer = add_value(rewriting, sum, NULL, &address)->buffer;
    return make_subtract(context, total, make_multiply(context, zero, make_load(context, buffer, &address, 1)));
}

bool multiply_bytes(Graph *graph, Value *value, const Product *product, Values *copies) {
    Context *context = graph->context;
    Node *reduce = product->reduce, *axes = reduce_axes(reduce), *depth = axes->operands[0];
    Factor left, right;
    if (!graph->machine->vector_bytes || !dtype_equal(reduce->dtype, DTYPE_INT(32)) || axes->count != 1 ||
        axis_extent(depth)->kind != NODE_INTEGER)
        return false;
    if (!match_factor(context, product->broadcast, depth, DTYPE_UINT(8), &left) ||
        !match_factor(context, product->panel, depth, DTYPE_INT(8), &right))
        return false;
    if (!graph_source(graph, right.load)->constant || !can_pack(graph, value->stage, right.load))
        return false;
    Node *word =
        make_axis(context, "word", make_ceiling_divide(context, axis_extent(depth), make_index(context, WORD_BYTES)));
    if (axis_extent(word)->value.integer < 2)
        return false;
    Rewriting rewriting = {graph, value, copies, depth, word};
    Node *a = load_words(&rewriting, &left), *b = load_words(&rewriting, &right);
    Node *total = node_with(context, reduce, REDUCE_AXES, MAKE(context, NODE_LIST, word));
    total = node_with(context, total, REDUCE_SOURCE,
                      MAKE_INTRINSIC(context, DOT_BYTES, a, b, make_integer(context, reduce->dtype, 0)));
    total = correct(&rewriting, total, right.zero, product->broadcast);
    total = correct(&rewriting, total, left.zero, make_cast(context, reduce->dtype, right.byte));
    value->stage = node_replace(context, value->stage, reduce, total);
    return true;
}

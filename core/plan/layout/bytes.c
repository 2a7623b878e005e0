/* Quantized products. The sum of (a - p) * (w - q) over 8-bit a and w is the sum of a * w, less q times the sum of
 * a - p and p times the sum of w. The first sum goes four terms at a time, on the bytes as they are. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

enum { WORD_BYTES = 4, HALF_RANGE = 128 };

/* A factor as `byte - zero`, where the byte has the signedness that the instruction wants. */
typedef struct {
    Node *load, *byte, *zero;
} Factor;

static bool match_factor(Context *context, Node *factor, Node *depth, DataType wanted, Factor *parts) {
    Node *cast = factor->kind == NODE_SUBTRACT ? factor->operands[BINARY_LEFT] : factor;
    Node *zero = cast == factor ? make_integer(context, factor->dtype, 0) : factor->operands[BINARY_RIGHT];
    Node *load = cast->kind == NODE_CAST ? cast->operands[UNARY_OPERAND] : NULL;
    if (!node_is(load, NODE_LOAD) || !dtype_is_integer(load->dtype) || load->dtype.bits != 8 ||
        address_of(load)->summary || node_uses(context, zero, depth))
        return false;
    int64_t shift = load->dtype.code == wanted.code ? 0 : wanted.code == TYPE_UINT ? HALF_RANGE : -HALF_RANGE;
    Node *byte = shift ? CAST(wanted, PLUS(cast, shift)) : load;
    *parts = (Factor){load, byte, PLUS(zero, shift)};
    return true;
}

typedef struct {
    Graph *graph;
    Packer *packer;
    Node *depth, *word; /* The reduction's axis, and the one that replaces it. */
} Rewriting;

/* Whether the factor's bytes lie in memory as whole words, from the address `start` on. */
static bool lies_in_words(const Rewriting *rewriting, const Factor *factor, Node *start) {
    Context *context = rewriting->graph->context;
    Node *word = make_index(context, WORD_BYTES), *depth = rewriting->depth;
    Node *size = value_size(context, graph_source(rewriting->graph, factor->load));
    return factor->byte == factor->load && is_contiguous(context, factor->load, depth) &&
           size_divides(context, word, axis_extent(depth)) && size_divides(context, word, start) &&
           size_divides(context, word, size);
}

/* A copy of the factor's bytes that does, padded with zeros. Gives the address at which they start in it. */
static Value *add_padded_copy(const Rewriting *rewriting, const Factor *factor, Node **start) {
    Context *context = rewriting->graph->context;
    Node *length = TIMES(axis_extent(rewriting->word), WORD_BYTES);
    Node *axis = make_axis(context, "byte", length);
    Node *byte = node_substitute(context, factor->byte, &rewriting->depth, &axis, 1);
    Node *inside = LESS(axis, axis_extent(rewriting->depth));
    Node *padded = IF_THEN_ELSE(inside, byte, make_integer(context, byte->dtype, 0));
    Node *load = packer_hoist_rows(rewriting->packer, padded, MAKE(context, NODE_LIST, axis));
    *start = simplify(context, node_substitute(context, address_of(load), &axis, NODES(make_index(context, 0))));
    return graph_source(rewriting->graph, load);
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
    Node *count = simplify(context, QUOTIENT(value_size(context, bytes), word));
    Value *words = graph_add_value(graph, DTYPE_INT(32), make_shape(context, &count, 1));
    words->owner = bytes;
    words->constant = bytes->constant;
    Node *index = PLUS(QUOTIENT(start, word), rewriting->word);
    return LOAD(words->buffer, simplify(context, index));
}

/* `total`, less `zero` times the sum of `term`. */
static Node *correct(const Rewriting *rewriting, Node *total, Node *zero, Node *term) {
    Context *context = rewriting->graph->context;
    if (node_is_integer(zero, 0))
        return total;
    Node *sum = REDUCE(NODE_ADD, MAKE(context, NODE_LIST, rewriting->depth), term);
    return MINUS(total, TIMES(zero, packer_hoist(rewriting->packer, sum)));
}

static bool match_factors(const Packer *packer, const Product *product, Factor *left, Factor *right) {
    Graph *graph = packer->graph;
    Node *axes = reduce_axes(product->reduce), *depth = item_of(axes, 0), *length = axis_extent(depth);
    bool is_long_sum = axes->count == 1 && length->kind == NODE_INTEGER && length->value.integer > WORD_BYTES;
    return graph->machine->vector_bytes && is_long_sum && dtype_equal(product->reduce->dtype, DTYPE_INT(32)) &&
           match_factor(graph->context, product->broadcast, depth, DTYPE_UINT(8), left) &&
           match_factor(graph->context, product->panel, depth, DTYPE_INT(8), right) &&
           graph_source(graph, right->load)->constant && can_pack(graph, packer->value->stage, right->load);
}

void multiply_bytes(Packer *packer, const Product *product) {
    Context *context = packer->graph->context;
    Factor left, right;
    if (!match_factors(packer, product, &left, &right))
        return;
    Node *reduce = product->reduce, *depth = item_of(reduce_axes(reduce), 0);
    Node *words = CEILING_QUOTIENT(axis_extent(depth), WORD_BYTES);
    Rewriting rewriting = {packer->graph, packer, depth, make_axis(context, "word", words)};
    Node *a = load_words(&rewriting, &left), *b = load_words(&rewriting, &right);
    Node *total = node_with(context, reduce, REDUCE_AXES, MAKE(context, NODE_LIST, rewriting.word));
    total = node_with(context, total, REDUCE_SOURCE, MATH(DOT_BYTES, a, b, make_integer(context, reduce->dtype, 0)));
    total = correct(&rewriting, total, right.zero, product->broadcast);
    total = correct(&rewriting, total, left.zero, CAST(reduce->dtype, right.byte));
    packer->value->stage = node_replace(context, packer->value->stage, reduce, total);
}

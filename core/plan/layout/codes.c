/* A product keeps a quantized weight as codes in an order of its own. A lookup in the same weight puts each byte
 * together again from those, so that the library need not hold the weight too:
 *
 *     weight[token, i]   becomes   code(token, 2 * i) + 16 * code(token, 2 * i + 1)
 *
 * That this gives the byte back is not assumed from the way in which the model unpacks it, but tried for all 256.
 *
 * If a product has rounded a weight of floats, a lookup gets the rounded elements: `code(token, i) * scale(token)`. */
#include "core/arithmetic/element.h"
#include "core/arithmetic/evaluate.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

#include <limits.h>

typedef struct StoredCodes {
    const Value *holder; /* Of the codes. */
    Map sources;         /* The values that `from_codes` loads from, by their buffers. */
    Node *load;          /* Of one of the weight's elements. */
    Node *from_codes;    /* What stands for that element. */
    Node *from_load;     /* The same in terms of the load, if it must be exactly the element; otherwise NULL. */
} StoredCodes;

static Node *address_in(Context *context, const Node *load) {
    return flatten_indices(context, buffer_shape(load->operands[LOAD_BUFFER]), load->operands + LOAD_INDICES);
}

/* Shifts may come from a table that the model states. */
static Node *read_table(void *state, Node *load) {
    Graph *graph = state;
    const Value *source = graph_source(graph, load);
    Node *address = address_in(graph->context, load);
    bool is_stated = node_is(source->tensor, NODE_CONSTANT) && !source->fold.is_from_weights &&
                     dtype_equal(type_of(graph->context, source->tensor)->dtype, load->dtype);
    return is_stated && address->kind == NODE_INTEGER
               ? constant_element(graph->context, source->tensor, address->value.integer)
               : load;
}

/* The byte that neighbouring codes make, lowest first, once `bias` is taken off each. */
static Node *join_codes(Graph *graph, Node *codes, Node *channel, Node *byte, int per_byte, Node *bias) {
    Context *context = graph->context;
    int bits = CHAR_BIT / per_byte;
    Node *joined = make_integer(context, codes->dtype, 0), *mask = make_integer(context, codes->dtype, (1 << bits) - 1);
    for (int i = 0; i < per_byte; i++) {
        Node *code = simplify(context, node_replace(context, codes, channel, PLUS(TIMES(byte, per_byte), i)));
        code = MATH(BITWISE_AND, MINUS(rewrite_loads(context, code, read_table, graph), bias), mask);
        joined = PLUS(joined, TIMES(code, 1 << (i * bits)));
    }
    return joined;
}

/* NULL if it depends on more than the load. */
static Node *evaluate_for(Context *context, Node *expression, Node *load, int bits) {
    return evaluate_scalar(context, node_replace(context, expression, load, make_integer(context, load->dtype, bits)));
}

static void keep_codes(Graph *graph, WeightUsage *weight, Node *load, Node *from_codes, Node *from_load) {
    Context *context = graph->context;
    const Value *holder = graph_source(graph, graph_largest_load(graph, from_codes));
    StoredCodes codes = {holder, {.arena = context->arena}, load, from_codes, from_load};
    NodeList loads = loads_in(context, from_codes);
    LIST_FOR_EACH (part, &loads)
        map_put(&codes.sources, (*part)->operands[LOAD_BUFFER], graph_source(graph, *part));
    weight->codes = arena_copy(context->arena, &codes, sizeof codes);
    graph->shared->has_duplicate |= weight->is_looked_up_in_full;
}

void note_stored_codes(Graph *graph, Node *channel, Node *codes, Node *stored, int per_byte) {
    Context *context = graph->context;
    Node *load = graph_largest_load(graph, codes), *zero = make_integer(context, codes->dtype, 0);
    WeightUsage *weight = load && load->dtype.bits == CHAR_BIT ? large_weight(graph, graph_source(graph, load)) : NULL;
    if (!weight || weight->codes)
        return;
    Node *byte = make_axis(context, "byte", QUOTIENT(axis_extent(channel), per_byte));
    Node *unbiased = join_codes(graph, codes, channel, byte, per_byte, zero);
    load = graph_largest_load(graph, unbiased);
    Node *bias = evaluate_for(context, unbiased, load, 0); /* Its low bits are the code of a zero. */
    if (bias)
        keep_codes(graph, weight, load, CAST(load->dtype, join_codes(graph, stored, channel, byte, per_byte, bias)),
                   CAST(load->dtype, join_codes(graph, codes, channel, byte, per_byte, bias)));
}

void note_rounded_weight(Graph *graph, Node *element, Node *rounded) {
    Node *load = uncast(element);
    bool is_stored = load->kind == NODE_LOAD && dtype_is_float(load->dtype);
    WeightUsage *weight = is_stored ? large_weight(graph, graph_source(graph, load)) : NULL;
    if (weight && !weight->codes)
        keep_codes(graph, weight, load, CAST(load->dtype, rounded), NULL);
}

static bool gives_bytes_back(Context *context, const StoredCodes *codes) {
    for (int bits = 0; bits <= UINT8_MAX; bits++)
        if (evaluate_for(context, codes->from_load, codes->load, bits) !=
            make_integer(context, codes->load->dtype, bits))
            return false;
    return true;
}

Node *load_from_codes(Graph *graph, const StoredCodes *codes, DataType dtype, Node *address) {
    Context *context = graph->context;
    bool is_faithful = !codes->from_load || gives_bytes_back(context, codes);
    if (!dtype_equal(dtype, codes->load->dtype) || !codes->holder->fold.packing || !is_faithful)
        return NULL;
    Node *size = simplify(context, make_product(context, buffer_shape(codes->load->operands[LOAD_BUFFER])));
    Node *variable = make_axis(context, "address", size);
    Node *element = invert_address(context, address_in(context, codes->load), codes->from_codes, variable);
    NodeList loads = loads_in(context, element);
    LIST_FOR_EACH (load, &loads) {
        const Value *source = map_get(&codes->sources, (*load)->operands[LOAD_BUFFER]);
        element = node_replace(context, element, *load, load_stored(graph, source, address_in(context, *load)));
    }
    return element ? simplify(context, node_replace(context, element, variable, address)) : NULL;
}

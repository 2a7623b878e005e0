/* Infers the regions that a block reads and writes. Each access is carried outward: a loop widens it over the loop's
 * range, and a binding or an inner block substitutes its values. A region always covers every access, so a dimension
 * that cannot be followed becomes the whole dimension.
 *
 *     for k in range(4):                         reads    A[i * 4 : i * 4 + 4], P[i]
 *         B[P[i] * k * k] = A[i * 4 + k]         writes   all of B
 */
#include "core/arithmetic/regions.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

/* Substituting deeper values into each other could make an index grow without bound. */
enum { MAXIMUM_VALUE_DEPTH = 12 };

/* A loop around the access at hand. */
typedef struct EnclosingLoop {
    Node *variable, *start, *extent;
    const struct EnclosingLoop *outer;
} EnclosingLoop;

typedef struct {
    NodeList buffers; /* In the order of first use. */
    Map regions;      /* By buffer. */
} Accesses;

typedef struct {
    Context *context;
    Accesses reads, writes;
    Map inner;  /* The buffers that the block defines, and the variables that are not substituted. */
    Map values; /* Of those that are. */
    const EnclosingLoop *loop;
} Inference;

static Node *make_range(Context *context, Node *start, Node *extent) {
    return MAKE(context, NODE_RANGE, start, CAST(start->dtype, extent));
}

static Node *whole_range(Context *context, Node *size) {
    return make_range(context, make_integer(context, size->dtype, 0), size);
}

static Node *add_as(Node *a, Node *b) {
    return PLUS(a, CAST(a->dtype, b));
}

/* What `range` covers while `variable` takes `count` values from `first` on, or NULL. */
static Node *widen(Context *context, Node *range, Node *variable, Node *first, Node *count) {
    if (!node_uses(context, range, variable))
        return range;
    Node *start = range->operands[RANGE_START], *stride = stride_of(context, start, variable);
    if (!stride || node_uses(context, range->operands[RANGE_EXTENT], variable))
        return NULL;
    Node *steps = MINUS(CAST(stride->dtype, count), 1);
    Node *reach = TIMES(stride, steps);
    start = node_replace(context, start, variable, first);
    if (node_is(stride, NODE_INTEGER) && stride->value.integer < 0) {
        start = add_as(start, reach);
        reach = TIMES(reach, -1);
    }
    return simplify(context, make_range(context, start, add_as(range->operands[RANGE_EXTENT], reach)));
}

static Node *replace_variable(void *state, Node *node) {
    return node->variables && node->kind != NODE_BUFFER ? map_get(state, node) : node;
}

static Node *substituted(Inference *inference, Node *node) {
    if (!inference->values.count)
        return node;
    return node_rewrite(inference->context, node, &(Rewriter){.before = replace_variable, .state = &inference->values});
}

static void define(Inference *inference, Node *variable, Node *value) {
    value = substituted(inference, value);
    map_put(value->depth > MAXIMUM_VALUE_DEPTH ? &inference->inner : &inference->values, variable, value);
}

static Node *range_of_index(Context *context, Node *index) {
    if (index->dtype.lanes == 1)
        return make_range(context, index, make_index(context, 1));
    bool dense = index->kind == NODE_RAMP && node_is_integer(index->operands[RAMP_STRIDE], 1);
    return dense ? make_range(context, index->operands[RAMP_BASE], make_index(context, index->dtype.lanes)) : NULL;
}

/* The least range that holds both, or NULL. */
static Node *join(Context *context, Node *a, Node *b) {
    if (a == b)
        return a;
    Node *start = a->operands[RANGE_START], *other = CAST(start->dtype, b->operands[RANGE_START]);
    Node *shift = simplify(context, MINUS(other, start));
    if (shift->kind != NODE_INTEGER)
        return NULL;
    Node *low = LEAST(shift, 0);
    Node *end = GREATEST(a->operands[RANGE_EXTENT], add_as(shift, b->operands[RANGE_EXTENT]));
    return simplify(context, make_range(context, PLUS(start, low), MINUS(end, low)));
}

static WalkStep avoid_inner(void *state, Node *node) {
    return map_get(state, node) ? WALK_ABORT : node->variables ? WALK_CONTINUE : WALK_PRUNE;
}

/* `ranges` has a RANGE, or NULL, for each dimension. */
static void record(Inference *inference, Accesses *accesses, Node *buffer, Node *const *ranges) {
    Context *context = inference->context;
    Node *definition = map_get(&inference->inner, buffer), *parts[1 + MAXIMUM_RANK] = {buffer};
    if (node_is(definition, NODE_REGION))
        record(inference, accesses, definition->operands[REGION_BUFFER], definition->operands + REGION_RANGES);
    if (definition)
        return;
    const Node *earlier = map_get(&accesses->regions, buffer);
    size_t rank = buffer_shape(buffer)->count;
    for (size_t i = 0; i < rank; i++) {
        Node *range = substituted(inference, ranges[i]);
        for (const EnclosingLoop *loop = inference->loop; loop && range; loop = loop->outer)
            range = widen(context, range, loop->variable, loop->start, loop->extent);
        if (inference->inner.count && !node_walk(context, range, avoid_inner, &inference->inner))
            range = NULL;
        if (range && earlier)
            range = join(context, earlier->operands[REGION_RANGES + i], range);
        parts[REGION_RANGES + i] = range ? range : whole_range(context, buffer_shape(buffer)->operands[i]);
    }
    if (!earlier)
        LIST_PUSH(context->arena, &accesses->buffers, buffer);
    map_put(&accesses->regions, buffer, make_node(context, NODE_REGION, parts, 1 + rank));
}

static void record_element(Inference *inference, Accesses *accesses, Node *access, size_t first_index) {
    Node *ranges[MAXIMUM_RANK] = {0};
    for (size_t i = first_index; i < access->count; i++)
        ranges[i - first_index] = range_of_index(inference->context, access->operands[i]);
    record(inference, accesses, access->operands[ACCESS_BUFFER], ranges);
}

static WalkStep visit_expression(void *state, Node *node) {
    Inference *inference = state;
    Node *whole[MAXIMUM_RANK] = {0};
    if (node->kind == NODE_LOAD)
        record_element(inference, &inference->reads, node, LOAD_INDICES);
    if (node->kind == NODE_DATA) {
        record(inference, &inference->reads, node->operands[DATA_BUFFER], whole);
        record(inference, &inference->writes, node->operands[DATA_BUFFER], whole);
    }
    return node->kind == NODE_BUFFER ? WALK_PRUNE : WALK_CONTINUE;
}

static void visit_inner_block(Inference *inference, Node *block) {
    NODE_FOR_EACH (iterator, block->operands[BLOCK_ITERATORS])
        define(inference, (*iterator)->operands[ITERATOR_VARIABLE], (*iterator)->operands[ITERATOR_BINDING]);
    NODE_FOR_EACH (region, block->operands[BLOCK_READS])
        record(inference, &inference->reads, (*region)->operands[REGION_BUFFER], (*region)->operands + REGION_RANGES);
    NODE_FOR_EACH (region, block->operands[BLOCK_WRITES])
        record(inference, &inference->writes, (*region)->operands[REGION_BUFFER], (*region)->operands + REGION_RANGES);
}

static void visit(Inference *inference, Node *node) {
    if (!node)
        return;
    if (node_kind_is_shared(node->kind) || node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER) {
        node_walk(inference->context, node, visit_expression, inference);
        return;
    }
    const EnclosingLoop *outer = inference->loop;
    EnclosingLoop loop;
    if (node->kind == NODE_ALLOCATE || node->kind == NODE_DECLARE)
        map_put(&inference->inner, node->operands[ALLOCATE_BUFFER], node);
    if (node->kind == NODE_STORE)
        record_element(inference, &inference->writes, node, STORE_INDICES);
    if (node->kind == NODE_FOR) {
        loop = (EnclosingLoop){node->operands[FOR_VARIABLE], substituted(inference, node->operands[FOR_START]),
                               substituted(inference, node->operands[FOR_EXTENT]), outer};
        inference->loop = &loop;
    }
    if (node->kind == NODE_BLOCK) {
        visit_inner_block(inference, node);
    } else {
        NODE_FOR_EACH (operand, node)
            visit(inference, *operand);
    }
    if (node->kind == NODE_DECLARE)
        visit(inference, node->operands[ALLOCATE_BUFFER]->operands[BUFFER_DATA]);
    inference->loop = outer;
    if (node->kind == NODE_BIND)
        define(inference, node->operands[BIND_VARIABLE], node->operands[BIND_VALUE]);
}

static Node *list_regions(Context *context, const Accesses *accesses, const Accesses *excepted) {
    NodeList regions = {0};
    LIST_FOR_EACH (buffer, &accesses->buffers)
        if (!excepted || !map_get(&excepted->regions, *buffer))
            LIST_PUSH(context->arena, &regions, map_get(&accesses->regions, *buffer));
    return make_list(context, regions.items, regions.count);
}

Node *infer_block_regions(Context *context, Node *block) {
    Node *const *parts = block->operands;
    if (parts[BLOCK_READS] && parts[BLOCK_WRITES])
        return block;
    Inference inference = {.context = context};
    inference.reads.regions.arena = inference.writes.regions.arena = inference.inner.arena = inference.values.arena =
        context->arena;
    NODE_FOR_EACH (buffer, parts[BLOCK_ALLOCATIONS])
        map_put(&inference.inner, *buffer, *buffer);
    NODE_FOR_EACH (match, parts[BLOCK_MATCHES])
        map_put(&inference.inner, (*match)->operands[MATCH_TARGET], (*match)->operands[MATCH_REGION]);
    visit(&inference, parts[BLOCK_INIT]);
    visit(&inference, parts[BLOCK_BODY]);
    if (!parts[BLOCK_READS])
        block = node_with(context, block, BLOCK_READS,
                          list_regions(context, &inference.reads, parts[BLOCK_INIT] ? &inference.writes : NULL));
    if (!parts[BLOCK_WRITES])
        block = node_with(context, block, BLOCK_WRITES, list_regions(context, &inference.writes, NULL));
    return block;
}

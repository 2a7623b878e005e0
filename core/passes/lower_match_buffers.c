/* Removes the aliases that `T.match_buffer` makes inside blocks. An access to an alias becomes one to the buffer
 * under it, and a size that the match defines gives way to its value:
 *
 *     Row = T.match_buffer(A[i, 4:4 + n], (m,))    =>    A[i, 4 + j] = n
 *     Row[j] = m
 *
 * A size that the match states but does not define is compared with the region's. */
#include "core/passes/passes.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"

typedef struct {
    Context *context;
    Map regions; /* matched BUFFER -> the REGION of a real buffer that it names */
    Map values;  /* variable in scope -> itself, or its value if a match defined it */
    Map buffers; /* BUFFER -> its replacement, which every walk must agree on */
} BufferMatcher;

static Node *lower(BufferMatcher *matcher, Node *node);

static Node *range_start(const Node *region, size_t dimension) {
    return region->operands[REGION_RANGES + dimension]->operands[RANGE_START];
}

static Node *range_extent(const Node *region, size_t dimension) {
    return region->operands[REGION_RANGES + dimension]->operands[RANGE_EXTENT];
}

/* In the wider of two integer dtypes. */
static Node *combine(NodeKind kind, Node *a, Node *b) {
    DataType dtype = dtype_element(a->dtype.bits >= b->dtype.bits ? a->dtype : b->dtype);
    return BINARY(kind, CAST(dtype, a), CAST(dtype, b));
}

static Node *shift(Context *context, Node *start, Node *index) {
    if (index->kind == NODE_RAMP) {
        Node *base = shift(context, start, index->operands[RAMP_BASE]);
        return make_ramp(context, base, CAST(base->dtype, index->operands[RAMP_STRIDE]), index->dtype.lanes);
    }
    return combine(NODE_ADD, start, index);
}

/* What an alias's index or RANGE comes to along a dimension of its region. */
static Node *place_in(Context *context, const Node *region, size_t dimension, Node *index) {
    Node *start = range_start(region, dimension);
    return index->kind == NODE_RANGE
               ? node_with(context, index, RANGE_START, shift(context, start, index->operands[RANGE_START]))
               : shift(context, start, index);
}

/* A LOAD, STORE or REGION, whose indices start at `first`. An alias may lack its region's leading dimensions. */
static Node *redirect(BufferMatcher *matcher, Node *access, size_t first) {
    Context *context = matcher->context;
    const Node *region = map_get(&matcher->regions, access->operands[ACCESS_BUFFER]);
    if (!region)
        return access;
    size_t rank = region->count - 1, dropped = rank - (access->count - first);
    Node **operands = ARENA_NEW(context->arena, Node *, first + rank);
    for (size_t i = 0; i < first; i++)
        operands[i] = i ? access->operands[i] : region->operands[REGION_BUFFER];
    for (size_t i = 0; i < dropped; i++)
        operands[first + i] =
            access->kind == NODE_REGION ? region->operands[REGION_RANGES + i] : range_start(region, i);
    for (size_t i = dropped; i < rank; i++)
        operands[first + i] = place_in(context, region, i, access->operands[first + i - dropped]);
    return node_rebuild(context, access, operands, first + rank);
}

static Node *stride_at(Context *context, const Node *buffer, size_t dimension) {
    const Node *shape = buffer_shape(buffer);
    if (buffer->operands[BUFFER_STRIDES])
        return buffer->operands[BUFFER_STRIDES]->operands[dimension];
    Node *stride = make_integer(context, DTYPE_INT(32), 1);
    for (size_t i = shape->count; i-- > dimension + 1;)
        stride = combine(NODE_MULTIPLY, shape->operands[i], stride);
    return stride;
}

static Node *offset_of(Context *context, const Node *region) {
    const Node *buffer = region->operands[REGION_BUFFER];
    Node *offset =
        buffer->operands[BUFFER_OFFSET] ? buffer->operands[BUFFER_OFFSET] : make_integer(context, DTYPE_INT(32), 0);
    for (size_t i = 0; i + 1 < region->count; i++)
        offset =
            combine(NODE_ADD, offset, combine(NODE_MULTIPLY, range_start(region, i), stride_at(context, buffer, i)));
    return offset;
}

/* Defines the variable that a match states, or compares what it states with the region's own value. */
static void bind(BufferMatcher *matcher, NodeList *checks, const char *what, Node *stated, Node *value) {
    Context *context = matcher->context;
    if (!dtype_is_integer(stated->dtype))
        CONTEXT_FAIL(context, "the %s of a buffer must be an integer, but '%s' is %s", what, node_text(context, stated),
                     dtype_name(stated->dtype).text);
    if (stated->kind == NODE_VARIABLE && !map_get(&matcher->values, stated)) {
        map_put(&matcher->values, stated, CAST(stated->dtype, value));
        return;
    }
    Node *known = lower(matcher, stated), *equal = simplify(context, combine(NODE_EQUAL, known, value));
    if (node_is_integer(equal, 0))
        CONTEXT_FAIL(context, "the match states a %s of %s%s%s, but the region's is %s", what,
                     node_text(context, stated), known == stated ? "" : ", which is ",
                     known == stated ? "" : node_text(context, known), node_text(context, value));
    if (node_is_integer(equal, 1))
        return;
    const char *message = text_format(context->arena, "a matched buffer's %s is not its region's", what);
    LIST_PUSH(context->arena, checks, MAKE(context, NODE_ASSERT, equal, make_string(context, message)));
}

static void bind_match(BufferMatcher *matcher, NodeList *checks, const Node *match) {
    Context *context = matcher->context;
    Node *buffer = match->operands[MATCH_TARGET], *region = lower(matcher, match->operands[MATCH_REGION]),
         *source = region->operands[REGION_BUFFER];
    const Node *shape = buffer_shape(buffer), *strides = buffer->operands[BUFFER_STRIDES];
    context->location = match->location;
    if (!dtype_equal(buffer->dtype, source->dtype))
        CONTEXT_FAIL(context, "the match is %s, but its region is %s", dtype_name(buffer->dtype).text,
                     dtype_name(source->dtype).text);
    if (shape->count > region->count - 1)
        CONTEXT_FAIL(context, "the match has %u dimensions, but its region has %u", shape->count, region->count - 1);
    size_t dropped = region->count - 1 - shape->count;
    for (size_t i = 0; i < dropped; i++)
        bind(matcher, checks, "leading size", make_integer(context, DTYPE_INT(32), 1), range_extent(region, i));
    for (size_t i = 0; i < shape->count; i++)
        bind(matcher, checks, "size", shape->operands[i], range_extent(region, dropped + i));
    for (size_t i = 0; strides && i < strides->count; i++)
        bind(matcher, checks, "stride", strides->operands[i], stride_at(context, source, dropped + i));
    if (buffer->operands[BUFFER_OFFSET])
        bind(matcher, checks, "offset", buffer->operands[BUFFER_OFFSET], offset_of(context, region));
    map_put(&matcher->regions, buffer, region);
}

/* A variable that two matches state is defined by the first only while its block lasts. */
static Node *lower_block(BufferMatcher *matcher, Node *block) {
    Context *context = matcher->context;
    Node *matches = block->operands[BLOCK_MATCHES];
    NodeList checks = {0}, fresh = {0};
    /* This brings the block's own variables into scope, so that no match defines them. */
    lower(matcher, MAKE(context, NODE_LIST, block->operands[BLOCK_ITERATORS], block->operands[BLOCK_ALLOCATIONS]));
    NODE_FOR_EACH (match, matches) {
        NodeList stated = node_collect(context, (*match)->operands[MATCH_TARGET], NODE_VARIABLE);
        LIST_FOR_EACH (variable, &stated)
            if (!map_get(&matcher->values, *variable))
                LIST_PUSH(context->arena, &fresh, *variable);
        bind_match(matcher, &checks, *match);
    }
    block = lower(matcher, node_with(context, block, BLOCK_MATCHES, make_list(context, NULL, 0)));
    LIST_FOR_EACH (variable, &fresh)
        map_put(&matcher->values, *variable, NULL);
    LIST_PUSH(context->arena, &checks, block->operands[BLOCK_BODY]);
    return node_with(context, block, BLOCK_BODY, make_sequence(context, LIST_ITEMS(&checks)));
}

/* A match's handle is its source's, so it is of use only beside the match's own offset. */
static void check_raw_access(BufferMatcher *matcher, const Node *declare) {
    const Node *buffer = declare->operands[ALLOCATE_BUFFER], *data = buffer->operands[BUFFER_DATA];
    if (node_is(data, NODE_DATA) && map_get(&matcher->regions, data->operands[DATA_BUFFER]) &&
        !buffer->operands[BUFFER_OFFSET])
        diagnostics_fail(
            matcher->context->diagnostics, declare->location,
            "'%s' is a match of a region, so it cannot be read or written through its .data; index it instead",
            node_text(matcher->context, data->operands[DATA_BUFFER]));
}

static Node *lower_data(BufferMatcher *matcher, Node *data) {
    Context *context = matcher->context;
    const Node *buffer = data->operands[DATA_BUFFER], *region = map_get(&matcher->regions, buffer);
    if (!region)
        return data;
    if (!buffer->operands[BUFFER_OFFSET] && !node_is_integer(simplify(context, offset_of(context, region)), 0))
        diagnostics_fail(context->diagnostics, buffer->location,
                         "the .data of '%s' is used, and its region starts at an offset; give it offset_factor=1",
                         node_text(context, data->operands[DATA_BUFFER]));
    return make_data(context, region->operands[REGION_BUFFER]);
}

static Node *lower_buffer(BufferMatcher *matcher, Node *buffer) {
    Node *lowered = map_get(&matcher->regions, buffer) ? buffer : map_get(&matcher->buffers, buffer);
    if (lowered)
        return lowered;
    lowered = buffer;
    for (size_t i = 0; i < buffer->count; i++)
        lowered = node_with(matcher->context, lowered, i, lower(matcher, buffer->operands[i]));
    map_put(&matcher->buffers, buffer, lowered);
    return lowered;
}

static Node *lower_before(void *state, Node *node) {
    BufferMatcher *matcher = state;
    if (node->kind == NODE_DECLARE)
        check_raw_access(matcher, node);
    if (node->kind == NODE_BUFFER)
        return lower_buffer(matcher, node);
    if (node->kind == NODE_VARIABLE) {
        if (!map_get(&matcher->values, node))
            map_put(&matcher->values, node, node);
        return map_get(&matcher->values, node);
    }
    return node->kind == NODE_BLOCK && node->operands[BLOCK_MATCHES]->count ? lower_block(matcher, node) : NULL;
}

static Node *lower_after(void *state, Node *node) {
    switch (node->kind) {
    case NODE_LOAD: return redirect(state, node, LOAD_INDICES);
    case NODE_STORE: return redirect(state, node, STORE_INDICES);
    case NODE_REGION: return redirect(state, node, 1);
    case NODE_DATA: return lower_data(state, node);
    default: return node;
    }
}

static Node *lower(BufferMatcher *matcher, Node *node) {
    return node_rewrite(matcher->context, node,
                        &(Rewriter){.before = lower_before, .after = lower_after, .state = matcher});
}

Node *lower_match_buffers(Context *context, Node *root) {
    if (!node_collect(context, root, NODE_MATCH_BUFFER).count)
        return root;
    Map empty = {.arena = context->arena};
    return lower(&(BufferMatcher){context, empty, empty, empty}, root);
}

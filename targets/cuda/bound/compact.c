/* Hand-written schedules declare shared and local buffers at the size of a whole tensor, and this shrinks them. An
 * index into one is a base, made of the variables that stay fixed while the values are alive, and a rest that has
 * bounds. The base is dropped. With a block `b` and a thread `t` below 32:
 *
 *     S = alloc_buffer(4096, scope="shared")    =>    S = alloc_buffer(32, scope="shared")
 *     S[b * 32 + t] = ...                             S[t] = ...
 *
 * A loop's variable counts as fixed if each of its trips writes all that it then reads. */
#include "core/arithmetic/polynomial.h"
#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "targets/cuda/bound/threads.h"
#include "targets/lower/window.h"

/* The loops and conditions around a statement, innermost first. */
typedef struct Surroundings {
    const struct Surroundings *outer;
    Node *axis, *condition; /* One of them. */
    int loops;              /* Their number, this one included. */
} Surroundings;

typedef struct {
    Node *node; /* LOAD or STORE */
    const Surroundings *place;
} Access;

typedef struct {
    Context *context;
    Node *buffer;
    LIST(Access) accesses; /* In the order in which they run. */
    int outer_loops;       /* Around the ALLOCATE. */
    bool escapes;
    NodeList varying;
    IndexWindow windows[MAXIMUM_RANK];
    const Surroundings *place;
} Compaction;

/* Finding the accesses */

static Node *note_access(void *state, Node *node) {
    Compaction *compaction = state;
    if (is_access_to(node, compaction->buffer)) {
        LIST_PUSH(compaction->context->arena, &compaction->accesses, (Access){node, compaction->place});
        compaction->escapes |=
            node->count > access_first_index(node) && node->operands[node->count - 1]->dtype.lanes > 1;
    }
    compaction->escapes |= exposes_buffer(node, compaction->buffer);
    return node;
}

static void find_accesses(Compaction *compaction, Node *node, const Surroundings *place) {
    Context *context = compaction->context;
    if (!node || !node_uses(context, node, compaction->buffer))
        return;
    if (node->kind == NODE_ALLOCATE) {
        compaction->outer_loops = place->loops;
    } else if (node->kind == NODE_SEQUENCE || node->kind == NODE_IF || node->kind == NODE_FOR) {
        Surroundings inner = {place, .loops = place->loops + (node->kind == NODE_FOR)};
        *(node->kind == NODE_FOR ? &inner.axis : &inner.condition) = node->operands[FIRST_OPERAND];
        size_t inside = node->kind == NODE_FOR ? FOR_BODY : node->kind == NODE_IF ? 1 : node->count;
        for (size_t i = 0; i < node->count; i++)
            find_accesses(compaction, node->operands[i],
                          i == inside ? arena_copy(context->arena, &inner, sizeof inner) : place);
    } else {
        compaction->place = place;
        node_rewrite(context, node, &(Rewriter){.after = note_access, .state = compaction});
    }
}

/* The place of the loop at that depth around an access, or NULL. */
static const Surroundings *loop_at(const Surroundings *place, int depth) {
    while (place && (place->loops > depth || !place->axis))
        place = place->outer;
    return place && place->loops == depth ? place : NULL;
}

static bool all_share_loop(const Compaction *compaction, int depth) {
    const Surroundings *loop = loop_at(compaction->accesses.items[0].place, depth);
    LIST_FOR_EACH (access, &compaction->accesses)
        if (loop_at(access->place, depth) != loop)
            return false;
    return loop;
}

/* Windows */

static bool varies(const Compaction *compaction, Node *node) {
    LIST_FOR_EACH (variable, &compaction->varying)
        if (node_uses(compaction->context, node, *variable))
            return true;
    return node->summary;
}

static Node *base_of(const Compaction *compaction, Node *index) {
    Polynomial whole = polynomial_of(compaction->context, index), base = {.dtype = DTYPE_INDEX};
    for (int i = 0; i < whole.count && !whole.failed; i++)
        if (whole.terms[i].monomial && !varies(compaction, whole.terms[i].monomial))
            polynomial_add_term(&base, whole.terms[i]);
    return polynomial_node(compaction->context, &base);
}

/* Lowers an upper bound on `rest` by a condition around the access. Where a < b holds, `rest` is less than `rest + b
 * - a`, whose bound may be tighter. */
static int64_t highest_under(Context *context, Node *rest, const Node *condition, int64_t high) {
    if (node_is(condition, NODE_AND))
        return highest_under(context, rest, condition->operands[BINARY_LEFT],
                             highest_under(context, rest, condition->operands[BINARY_RIGHT], high));
    bool is_upper_bound = node_is(condition, NODE_LESS) || node_is(condition, NODE_LESS_EQUAL);
    if (!is_upper_bound || condition->summary || condition->operands[BINARY_LEFT]->dtype.code != TYPE_INT)
        return high;
    Node *slack = MINUS(CAST(DTYPE_INDEX, condition->operands[BINARY_RIGHT]),
                        CAST(DTYPE_INDEX, condition->operands[BINARY_LEFT]));
    int64_t bound = bounds_of(context, simplify(context, PLUS(rest, slack))).high;
    return bound < high ? bound - (condition->kind == NODE_LESS) : high;
}

/* The part of a dimension that all accesses stay within; all zeros if that is no smaller than the whole. If the base
 * `moves` from trip to trip, reads must stay within what was written. */
static IndexWindow find_window(const Compaction *compaction, size_t dimension, bool moves) {
    Context *context = compaction->context;
    Node *base = base_of(compaction, access_index(context, compaction->accesses.items[0].node, dimension));
    Bounds written = {INT64_MAX, INT64_MIN}, touched = written, reached = written;
    LIST_FOR_EACH (access, &compaction->accesses) {
        Node *index = access_index(context, access->node, dimension);
        if (base_of(compaction, index) != base)
            return (IndexWindow){0};
        Node *rest = simplify(context, MINUS(index, base));
        Bounds bounds = bounds_of(context, rest);
        touched = join_bounds(touched, bounds);
        written = access->node->kind == NODE_STORE ? join_bounds(written, bounds) : written;
        for (const Surroundings *place = access->place; place; place = place->outer)
            bounds.high = highest_under(context, rest, place->condition, bounds.high);
        reached = join_bounds(reached, bounds);
    }
    bool reads_unwritten = touched.low < written.low || touched.high > written.high;
    bool is_bounded = reached.low >= INT32_MIN && reached.low <= reached.high && reached.high <= INT32_MAX;
    if ((moves && reads_unwritten) || !is_bounded)
        return (IndexWindow){0};
    int64_t size = reached.high - reached.low + 1;
    int64_t whole = bounds_of(context, buffer_shape(compaction->buffer)->operands[dimension]).high;
    return size < whole ? (IndexWindow){PLUS(base, reached.low), size} : (IndexWindow){0};
}

/* Narrows each dimension's window to what it is with the loops up to `depth` fixed, where that is smaller. */
static void try_depth(Compaction *compaction, const NodeList *always_varying, int depth) {
    Arena *arena = compaction->context->arena;
    compaction->varying = (NodeList){0};
    LIST_FOR_EACH (variable, always_varying) {
        bool is_fixed = false;
        for (const Surroundings *place = loop_at(compaction->accesses.items[0].place, depth); place;
             place = place->outer)
            is_fixed |= place->axis == *variable;
        if (!is_fixed)
            LIST_PUSH(arena, &compaction->varying, *variable);
    }
    for (size_t i = 0; i < buffer_shape(compaction->buffer)->count; i++) {
        IndexWindow window = find_window(compaction, i, depth > compaction->outer_loops),
                    *best = &compaction->windows[i];
        if (window.start && (!best->start || window.size < best->size))
            *best = window;
    }
}

static Node *compact_buffer(Context *context, Node *body, Node *buffer, const NodeList *varying) {
    Compaction compaction = {.context = context, .buffer = buffer};
    find_accesses(&compaction, body, ARENA_NEW(context->arena, Surroundings, 1));
    bool is_view = buffer->operands[BUFFER_STRIDES] || buffer->operands[BUFFER_DATA];
    if (compaction.escapes || !compaction.accesses.count || is_view)
        return body;
    int depth = compaction.outer_loops;
    do
        try_depth(&compaction, varying, depth);
    while (compaction.accesses.items[0].node->kind == NODE_STORE && all_share_loop(&compaction, ++depth));
    Node *compact = node_with(context, buffer, BUFFER_SHAPE, window_shape(context, buffer, compaction.windows));
    return compact == buffer ? body : window_redirect(context, body, buffer, compact, compaction.windows);
}

Node *compact_buffers(Context *context, Node *body, Node *const *indices) {
    NodeList allocations = node_collect(context, body, NODE_ALLOCATE);
    LIST_FOR_EACH (allocation, &allocations) {
        Node *buffer = (*allocation)->operands[ALLOCATE_BUFFER];
        NodeList varying = node_bound_variables(context, body);
        for (Tag tag = TAG_THREAD; tag < TAG_BLOCK && is_shared(buffer); tag++)
            if (indices[tag]->kind == NODE_VARIABLE)
                LIST_PUSH(context->arena, &varying, indices[tag]);
        body = compact_buffer(context, body, buffer, &varying);
    }
    return body;
}

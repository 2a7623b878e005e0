/* Where buffers live. A call may use little of its caller's stack, so only the smallest stay there. The others come
 * from the frame, which has them in the thread's scratch memory if they fit, and else on the heap.
 *
 * Those of constant size are allocated once, when the function or the task starts, so a loop pays nothing for them:
 *
 *     for row in range(n):                  rows = allocate(65536)
 *         rows = alloc_buffer(16384)   =>   for row in range(n): ...
 *         ...                               release(rows)
 */
#include "core/host/steps.h"
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"
#include "targets/lower/vectorize.h"

#include <stdlib.h>

/* The stack of a function that calls others adds to theirs. */
enum { CALLER_STACK_BYTES = 512 };

enum { DEVICE_STACK_BYTES = 256 << 10 };

typedef struct {
    const UnitLowering *unit;
    Map on_stack, in_scratch; /* By pointer. */
    NodeList hoisted;         /* An ALLOCATE for each buffer in scratch memory. */
} Placement;

typedef struct {
    int64_t bytes;
    size_t order;
    Node *allocation;
} StackCandidate;

static Node *pointer_of(const Node *allocation) {
    return allocation->operands[ALLOCATE_BUFFER]->operands[BUFFER_DATA];
}

static Node *bytes_of(const Node *allocation) {
    const Node *view = allocation->operands[ALLOCATE_BUFFER];
    return TIMES(item_of(buffer_shape(view), 0), dtype_bytes(view->dtype));
}

static int compare_candidates(const void *first, const void *second) {
    const StackCandidate *a = first, *b = second;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? -1 : 1) : (a->order > b->order) - (a->order < b->order);
}

/* Whether the buffer must be on the stack. Registers mostly take no memory at all. A GPU's frame gives device memory,
 * which the host cannot reach. */
static bool must_stay(const Node *allocation, const Lowering *lowering) {
    const Node *buffer = allocation->operands[ALLOCATE_BUFFER];
    return has_scope(buffer, SCOPE_REGISTERS) || has_scope(buffer, SCOPE_WORDS) ||
           (lowering->allocates_on_device && !has_scope(buffer, "global"));
}

/* Buffers get their places in the order of `bytes`. That is 0 for one that must be on the stack, and INT64_MAX for one
 * that must be allocated where it is declared. */
static StackCandidate candidate_of(Node *allocation, size_t order, const Lowering *lowering) {
    const Node *bytes = bytes_of(allocation);
    if (bytes->kind != NODE_INTEGER)
        return (StackCandidate){INT64_MAX, order, allocation};
    bool is_global = has_scope(allocation->operands[ALLOCATE_BUFFER], "global");
    int64_t size =
        is_global && bytes->value.integer > lowering->largest_stack_buffer ? INT64_MAX : bytes->value.integer;
    return (StackCandidate){must_stay(allocation, lowering) ? 0 : size, order, allocation};
}

static WalkStep find_unit_call(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_FIELD && node->value.integer == FRAME_CALL ? WALK_ABORT : WALK_CONTINUE;
}

static int64_t stack_budget(Context *context, Node *function, const Lowering *lowering) {
    if (lowering->runs_on_device)
        return DEVICE_STACK_BYTES;
    return node_walk(context, function, find_unit_call, NULL) ? TENON_KERNEL_STACK_BYTES : CALLER_STACK_BYTES;
}

/* Returns whether all buffers stay on the stack. */
static bool choose_places(Placement *placement, Node *function, const Lowering *lowering) {
    Context *context = placement->unit->context;
    NodeList allocations = node_collect(context, function, NODE_ALLOCATE);
    StackCandidate *candidates = ARENA_NEW(context->arena, StackCandidate, allocations.count);
    for (size_t i = 0; i < allocations.count; i++)
        candidates[i] = candidate_of(allocations.items[i], i, lowering);
    qsort(candidates, allocations.count, sizeof *candidates, compare_candidates);
    int64_t stack_left = allocations.count ? stack_budget(context, function, lowering) : 0;
    int64_t scratch_left = TENON_SCRATCH_BYTES;
    for (const StackCandidate *next = candidates; next < candidates + allocations.count; next++) {
        Node *pointer = pointer_of(next->allocation);
        if (map_get(&placement->on_stack, pointer) || map_get(&placement->in_scratch, pointer))
            continue;
        if (next->bytes <= stack_left) {
            stack_left -= next->bytes;
            map_put(&placement->on_stack, pointer, pointer);
        } else if (next->bytes <= scratch_left) {
            scratch_left -= tenon_aligned(next->bytes);
            map_put(&placement->in_scratch, pointer, pointer);
            LIST_PUSH(context->arena, &placement->hoisted, next->allocation);
        } else {
            return false;
        }
    }
    return !placement->hoisted.count;
}

static Node *drop_hoisted(void *state, Node *node) {
    const Placement *placement = state;
    bool is_hoisted = node->kind == NODE_ALLOCATE && map_get(&placement->in_scratch, pointer_of(node));
    return is_hoisted ? make_nothing(placement->unit->context) : node;
}

static Node *hoist_scratch(Placement *placement, Node *body) {
    Context *context = placement->unit->context;
    if (!placement->hoisted.count)
        return body;
    LIST_PUSH(context->arena, &placement->hoisted, lower_each(context, body, drop_hoisted, placement));
    return make_sequence(context, LIST_ITEMS(&placement->hoisted));
}

static bool is_on_heap(const Placement *placement, const Node *statement) {
    return node_is(statement, NODE_ALLOCATE) && !map_get(&placement->on_stack, pointer_of(statement));
}

typedef struct {
    Context *context;
    const NodeList *releases; /* Of the buffers allocated so far. */
    bool is_in_loop;
} Exits;

static Node *release_all(const Exits *exits) {
    NodeList latest_first = {0};
    for (size_t i = exits->releases->count; i--;)
        LIST_PUSH(exits->context->arena, &latest_first, exits->releases->items[i]);
    return make_sequence(exits->context, LIST_ITEMS(&latest_first));
}

static Node *release_on_exits(Exits exits, Node *statement);

static Node *release_before_exit(void *state, Node *node) {
    const Exits *exits = state;
    Context *context = exits->context;
    if (!is_statement(node))
        return node;
    if (!exits->is_in_loop && is_loop(node))
        return release_on_exits((Exits){context, exits->releases, true}, node);
    if (node->kind == NODE_RETURN && node->count && node->operands[RETURN_VALUE] &&
        node->operands[RETURN_VALUE]->summary) {
        Node *value = make_variable(context, "value", node->operands[RETURN_VALUE]->dtype);
        return MAKE(context, NODE_SEQUENCE, MAKE(context, NODE_BIND, value, node->operands[RETURN_VALUE]),
                    release_all(exits), MAKE(context, NODE_RETURN, value));
    }
    bool leaves =
        node->kind == NODE_RETURN || (!exits->is_in_loop && (node->kind == NODE_BREAK || node->kind == NODE_CONTINUE));
    return leaves ? MAKE(context, NODE_SEQUENCE, release_all(exits), node) : NULL;
}

static Node *release_on_exits(Exits exits, Node *statement) {
    return node_rewrite(exits.context, statement, &(Rewriter){.before = release_before_exit, .state = &exits});
}

static Node *allocate(const UnitLowering *unit, const Node *allocation) {
    Context *context = unit->context;
    context->location = allocation->location;
    Node *pointer = pointer_of(allocation);
    Node *bytes = GREATEST(bytes_of(allocation), 1);
    Node *exists = NOT_EQUAL(pointer, 0);
    return MAKE(context, NODE_SEQUENCE,
                MAKE(context, NODE_BIND, pointer, frame_call(unit, FRAME_ALLOCATE, DTYPE_HANDLE, NODES(bytes))),
                MAKE(context, NODE_EVALUATE, make_require(context, FAILURE_MEMORY, exists, pointer)));
}

static Node *place_in_sequence(const Placement *placement, const Node *sequence) {
    Context *context = placement->unit->context;
    NodeList statements = {0}, releases = {0};
    Exits exits = {context, &releases, false};
    NODE_FOR_EACH (statement, sequence) {
        if (!is_on_heap(placement, *statement)) {
            LIST_PUSH(context->arena, &statements, releases.count ? release_on_exits(exits, *statement) : *statement);
            continue;
        }
        LIST_PUSH(context->arena, &statements, allocate(placement->unit, *statement));
        Node *release = frame_call(placement->unit, FRAME_RELEASE, DTYPE_VOID, NODES(pointer_of(*statement)));
        LIST_PUSH(context->arena, &releases, MAKE(context, NODE_EVALUATE, release));
    }
    if (!sequence->count || !node_is(item_of(sequence, -1), NODE_RETURN))
        LIST_PUSH(context->arena, &statements, release_all(&exits));
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *place(void *state, Node *node) {
    const Placement *placement = state;
    if (node->kind == NODE_SEQUENCE)
        return place_in_sequence(placement, node);
    /* A buffer that is alone in its scope is never used. */
    for (size_t i = 0; i < node->count; i++)
        if (is_on_heap(placement, node->operands[i]))
            node = node_with(placement->unit->context, node, i, make_nothing(placement->unit->context));
    return node;
}

static Node *use_shared_words(void *shared, Node *node) {
    bool is_words = node->kind == NODE_ALLOCATE && has_scope(node->operands[ALLOCATE_BUFFER], SCOPE_WORDS);
    return is_words ? MAKE(node->context, NODE_BIND, pointer_of(node), shared) : node;
}

/* The arguments of all of a function's calls are packed in one place, that of the longest. */
static Node *share_words(Context *context, Node *body) {
    NodeList allocations = node_collect(context, body, NODE_ALLOCATE);
    Node *longest = NULL;
    size_t count = 0;
    LIST_FOR_EACH (allocation, &allocations) {
        if (!has_scope((*allocation)->operands[ALLOCATE_BUFFER], SCOPE_WORDS))
            continue;
        if (!count++ || bytes_of(*allocation)->value.integer > bytes_of(longest)->value.integer)
            longest = *allocation;
    }
    if (count < 2)
        return body;
    Node *shared = make_pointer(context, "words", DTYPE_INDEX, SCOPE_WORDS);
    Node *buffer = node_with(context, longest->operands[ALLOCATE_BUFFER], BUFFER_DATA, shared);
    return make_sequence(
        context, NODES(MAKE(context, NODE_ALLOCATE, buffer), lower_each(context, body, use_shared_words, shared)));
}

Node *lower_storage(const UnitLowering *unit, Node *function, const Lowering *lowering) {
    Context *context = unit->context;
    Placement placement = {unit, .on_stack.arena = context->arena, .in_scratch.arena = context->arena};
    function = node_with(context, function, FUNCTION_BODY, share_words(context, function->operands[FUNCTION_BODY]));
    if (choose_places(&placement, function, lowering))
        return function;
    function =
        node_with(context, function, FUNCTION_BODY, hoist_scratch(&placement, function->operands[FUNCTION_BODY]));
    return lower_each(context, function, place, &placement);
}

/* Narrower vectors fit a few registers. The wider ones are counted as if all were alive at once. */
enum { WIDE_VECTOR_BYTES = 512, SPILLED_BYTES = 12 << 10 };

static WalkStep add_wide_vector(void *total, Node *node) {
    int64_t bytes =
        node->dtype.lanes > 1 && node_is_in(node, KINDS_OPERATION | KINDS_APPLIED) ? dtype_bytes(node->dtype) : 0;
    *(int64_t *)total += bytes > WIDE_VECTOR_BYTES ? bytes : 0;
    return *(int64_t *)total > SPILLED_BYTES ? WALK_ABORT : WALK_CONTINUE;
}

bool needs_large_stack(Context *context, Node *function) {
    return !node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_SCHEDULED) &&
           !node_walk(context, function, add_wide_vector, &(int64_t){0});
}

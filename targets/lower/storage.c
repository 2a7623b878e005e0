/* Where buffers live. The smallest go on the stack, up to a budget that any thread's stack can bear. */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"

#include <stdlib.h>

enum { STACK_BUDGET = 256 * 1024 };

typedef struct {
    const UnitLowering *unit;
    Map on_stack; /* By pointer. */
} Placement;

typedef struct {
    int64_t bytes;
    size_t order;
    Node *pointer;
} Candidate;

static Node *pointer_of(const Node *allocation) {
    return allocation->operands[ALLOCATE_BUFFER]->operands[BUFFER_DATA];
}

static Node *bytes_of(const Node *allocation) {
    const Node *view = allocation->operands[ALLOCATE_BUFFER];
    return TIMES(item_of(buffer_shape(view), 0), dtype_bytes(view->dtype));
}

static int compare_candidates(const void *first, const void *second) {
    const Candidate *a = first, *b = second;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? -1 : 1) : (a->order > b->order) - (a->order < b->order);
}

/* False if any buffer is left for the heap. */
static bool fill_stack(Placement *placement, NodeList allocations, const Lowering *lowering) {
    Context *context = placement->unit->context;
    Candidate *candidates = ARENA_NEW(context->arena, Candidate, allocations.count);
    for (size_t i = 0; i < allocations.count; i++) {
        Node *allocation = allocations.items[i], *bytes = bytes_of(allocation);
        bool may_fit = bytes->kind == NODE_INTEGER && (bytes->value.integer <= lowering->largest_stack_buffer ||
                                                       !has_scope(allocation->operands[ALLOCATE_BUFFER], "global"));
        candidates[i] = (Candidate){may_fit ? bytes->value.integer : INT64_MAX, i, pointer_of(allocation)};
    }
    qsort(candidates, allocations.count, sizeof *candidates, compare_candidates);
    int64_t room = STACK_BUDGET;
    for (const Candidate *next = candidates; next < candidates + allocations.count; next++) {
        if (map_get(&placement->on_stack, next->pointer))
            continue;
        if (next->bytes > room)
            return false;
        room -= next->bytes;
        map_put(&placement->on_stack, next->pointer, next->pointer);
    }
    return true;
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

Node *lower_storage(const UnitLowering *unit, Node *function, const Lowering *lowering) {
    Context *context = unit->context;
    Placement placement = {unit, {.arena = context->arena}};
    if (fill_stack(&placement, node_collect(context, function, NODE_ALLOCATE), lowering))
        return function;
    return lower_each(context, function, place, &placement);
}

/* From loops that are bound to threads to one launch. All loops with one tag share an index. The grid and the block
 * are then made one-dimensional, which lifts the limits on their y and z:
 *
 *     for y in threadIdx.y(4):            for t in threadIdx.x(128):
 *         for x in threadIdx.x(32):  =>       y = t // 32; x = t % 32
 */
#include "targets/cuda/bound/threads.h"

#include "core/ir/notation.h"

#include <string.h>

Tag tag_of(const Node *loop) {
    static const char *const NAMES[TAG_COUNT] = {"threadIdx.x", "threadIdx.y", "threadIdx.z",
                                                 "blockIdx.x",  "blockIdx.y",  "blockIdx.z"};
    if (!is_launch(loop))
        return TAG_NONE;
    const char *name = loop->operands[FOR_THREAD]->value.text;
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (!strcmp(name, NAMES[i]))
            return (Tag)i;
    return text_starts_with(name, "vthread") || !strcmp(name, "cthread") ? TAG_VIRTUAL : TAG_UNKNOWN;
}

static WalkStep find_threads(void *state, Node *node) {
    (void)state;
    return tag_of(node) < TAG_COUNT ? WALK_ABORT : is_statement(node) ? WALK_CONTINUE : WALK_PRUNE;
}

bool has_threads(Context *context, Node *statement) {
    return !node_walk(context, statement, find_threads, NULL);
}

/* The later passes read indices, so these must be written in the loops' own variables, and those must have bounds. */
static Node *expose_indices(void *state, Node *node) {
    Context *context = state;
    for (size_t i = 0; node->kind == NODE_SEQUENCE && i < node->count; i++) {
        Node *item = node->operands[i];
        bool binds_integer = item->kind == NODE_BIND && dtype_is_integer(item->operands[BIND_VARIABLE]->dtype);
        if (binds_integer && !item->operands[BIND_VALUE]->summary)
            node = node_replace(context, node_with(context, node, i, make_nothing(context)),
                                item->operands[BIND_VARIABLE], item->operands[BIND_VALUE]);
    }
    if (node->kind == NODE_SEQUENCE)
        return make_sequence(context, node->operands, node->count);
    bool is_unbound_loop = node->kind == NODE_FOR && tag_of(node) >= TAG_COUNT;
    if (!is_unbound_loop || node->operands[FOR_START]->summary || node->operands[FOR_EXTENT]->summary)
        return node;
    Node *variable = node->operands[FOR_VARIABLE], *trips = simplify(context, loop_trips(node));
    Node *body = node->operands[FOR_BODY];
    bool is_once = node_is_integer(trips, 1) && !body_cuts_trip(context, body);
    Node *axis = is_once ? make_index(context, 0) : make_axis(context, variable->name, trips);
    body = node_replace(context, body, variable, loop_value(node, axis));
    if (is_once)
        return body;
    return node_with(context, make_loop(context, (LoopKind)node->value.integer, axis, body), FOR_THREAD,
                     node->operands[FOR_THREAD]);
}

/* What a launch allocates belongs to each thread unless it is shared, whatever other scope it names. */
static Node *mark_local_buffers(Context *context, Node *body) {
    NodeList allocations = node_collect(context, body, NODE_ALLOCATE);
    LIST_FOR_EACH (allocation, &allocations) {
        Node *buffer = (*allocation)->operands[ALLOCATE_BUFFER];
        if (has_scope(buffer, "global"))
            body = node_replace(context, body, buffer,
                                node_with(context, buffer, BUFFER_SCOPE, make_string(context, "local")));
    }
    return body;
}

/* One index for each tag */

typedef struct {
    Context *context;
    Node *indices[TAG_COUNT];
    unsigned open; /* The tags of the enclosing loops, as bits. */
} ThreadBinder;

static void create_indices(ThreadBinder *binding, Node *statement) {
    Context *context = binding->context;
    NodeList loops = node_collect(context, statement, NODE_FOR);
    for (Tag tag = 0; tag < TAG_COUNT; tag++) {
        Node *extent = NULL;
        LIST_FOR_EACH (loop, &loops)
            if (tag_of(*loop) == tag)
                extent = extent ? GREATEST(extent, loop_trips(*loop)) : loop_trips(*loop);
        extent = extent ? simplify(context, GREATEST(extent, 0)) : make_index(context, 1);
        if (tag < TAG_BLOCK)
            check_thread_count(context, extent);
        binding->indices[tag] =
            node_is_integer(extent, 1) ? make_index(context, 0) : make_axis(context, "index", extent);
    }
}

static Node *extent_of(Context *context, const Node *index) {
    return index->kind == NODE_VARIABLE ? axis_extent(index) : make_index(context, 1);
}

/* A store that stands outside some tag's loops is meant to happen once, not once for each of its values. */
static Node *store_once(const ThreadBinder *binding, Node *store) {
    Context *context = binding->context;
    const Node *buffer = store->operands[STORE_BUFFER];
    Node *is_first = make_bool(context, true);
    Tag sharers = is_shared(buffer) ? TAG_BLOCK : has_scope(buffer, "global") ? TAG_COUNT : TAG_THREAD;
    for (Tag tag = TAG_THREAD; tag < sharers; tag++)
        if (!(binding->open >> tag & 1))
            is_first = AND(is_first, EQUAL(binding->indices[tag], 0));
    return make_if(context, is_first, store, NULL);
}

static Node *bind_loops(ThreadBinder binding, Node *root);

static Node *bind_loop(void *state, Node *node) {
    ThreadBinder inner = *(ThreadBinder *)state;
    Context *context = inner.context;
    Tag tag = tag_of(node);
    if (node->kind == NODE_STORE)
        return store_once(&inner, node);
    if (tag >= TAG_COUNT)
        return is_statement(node) ? NULL : node;
    inner.open |= 1U << tag;
    Node *index = inner.indices[tag], *body = bind_loops(inner, node->operands[FOR_BODY]);
    body = node_replace(context, body, node->operands[FOR_VARIABLE], loop_value(node, index));
    return make_if(context, simplify(context, LESS(index, loop_trips(node))), body, NULL);
}

static Node *bind_loops(ThreadBinder binding, Node *root) {
    return node_rewrite(binding.context, root, &(Rewriter){.before = bind_loop, .state = &binding});
}

/* Virtual threads */

/* Whether each virtual thread keeps its values in elements of its own, so that their statements may interleave. */
static bool can_interleave(Context *context, Node *body, const Node *axis) {
    NodeList stores = node_collect(context, body, NODE_STORE);
    LIST_FOR_EACH (store, &stores) {
        bool is_own_element = node_uses(context, element_of(context, *store), axis);
        bool is_same_for_all = is_shared((*store)->operands[STORE_BUFFER]) && !node_uses(context, *store, axis);
        if (!is_own_element && !is_same_for_all)
            return false;
    }
    return !node_collect(context, body, NODE_BIND).count;
}

/* Moves the loop inward as far as it goes. What does not depend on it, such as a cooperative fetch, runs once. */
static Node *interleave(Context *context, Node *statement, Node *axis) {
    if (!node_uses(context, statement, axis))
        return statement;
    size_t first = header_length(statement);
    bool can_enter = statement->kind == NODE_SEQUENCE || statement->kind == NODE_FOR || statement->kind == NODE_IF;
    if (!can_enter || node_uses(context, make_list(context, statement->operands, first), axis))
        return make_loop(context, LOOP_UNROLLED, axis, statement);
    for (size_t i = first; i < statement->count; i++)
        if (statement->operands[i])
            statement = node_with(context, statement, i, interleave(context, statement->operands[i], axis));
    return statement;
}

static Node *lower_virtual_thread(void *state, Node *loop) {
    Context *context = state;
    if (tag_of(loop) != TAG_VIRTUAL)
        return loop;
    Node *axis = loop->operands[FOR_VARIABLE], *body = loop->operands[FOR_BODY];
    if (axis_extent(axis) == loop->operands[FOR_EXTENT] && can_interleave(context, body, axis))
        return interleave(context, body, axis);
    return make_for(context, LOOP_UNROLLED, axis, loop->operands[FOR_START], loop->operands[FOR_EXTENT], body);
}

/* A local buffer can live in registers only if its indices are constants. */
static Node *unroll_for_registers(void *state, Node *loop) {
    Context *context = state;
    if (loop->kind != NODE_FOR)
        return loop;
    bool unrolls = loop->value.integer == LOOP_UNROLLED || loop->value.integer == LOOP_VECTORIZED;
    NodeList stores = node_collect(context, loop, NODE_STORE), loads = node_collect(context, loop, NODE_LOAD);
    LIST_FOR_EACH (store, &stores)
        LIST_PUSH(context->arena, &loads, element_of(context, *store));
    LIST_FOR_EACH (load, &loads)
        unrolls |= has_scope((*load)->operands[LOAD_BUFFER], "local") &&
                   node_uses(context, *load, loop->operands[FOR_VARIABLE]);
    return node_create(context, NODE_FOR, DTYPE_VOID, INTEGER_VALUE(unrolls ? LOOP_UNROLLED : LOOP_SERIAL),
                       loop->operands, loop->count);
}

/* One dimension */

/* An axis that counts three tags, x fastest, and takes their place in the body. */
static Node *join_indices(Context *context, Node *const *indices, const char *name, Node **body) {
    Node *shape = MAKE(context, NODE_SHAPE, extent_of(context, indices[2]), extent_of(context, indices[1]),
                       extent_of(context, indices[0]));
    Node *axis = make_axis(context, name, simplify(context, make_product(context, shape)));
    const Node *parts = unflatten_offset(context, shape, axis);
    for (int i = 0; i < 3; i++)
        if (indices[i]->kind == NODE_VARIABLE)
            *body = node_replace(context, *body, indices[i], parts->operands[2 - i]);
    return axis;
}

typedef struct {
    const ThreadBinder *binding;
    Node *thread;
} Reducing;

static Node *expand_reduce(void *state, Node *node) {
    const Reducing *reducing = state;
    Context *context = reducing->binding->context;
    if (node->kind != NODE_EVALUATE || !node_is_opaque(node->operands[EVALUATE_VALUE], THREADS_REDUCE))
        return node;
    Node *const *operands = node->operands[EVALUATE_VALUE]->operands;
    Reducer reducer = reducer_of(operands[THREADS_REDUCER]);
    const Node *cells = operands[THREADS_CELLS];
    Code code = {.context = context};
    for (size_t i = 0; i < cells->count; i++) {
        Node *identity = CAST(cells->operands[i]->dtype, reducer.identities->operands[i]);
        code_add(&code, make_if(context, NOT(operands[THREADS_CONDITION]),
                                make_assignment(context, cells->operands[i], identity), NULL));
    }
    Team team = {reducing->thread, 1, 1};
    for (Tag tag = TAG_THREAD; operands[THREADS_TAGS]->value.integer >> tag && tag < TAG_BLOCK; tag++) {
        const Node *extent = extent_of(context, reducing->binding->indices[tag]);
        if (extent->kind != NODE_INTEGER)
            CONTEXT_FAIL(context, "a reduction across threads needs a constant number of them");
        team.stride *= team.extent;
        team.extent = extent->value.integer;
        bool is_reduced = operands[THREADS_TAGS]->value.integer >> tag & 1;
        if (is_reduced && team.extent > 1 && team.stride)
            code_allreduce(&code, team, &reducer, cells, true);
    }
    return code_sequence(&code);
}

Node *launch_threads(Context *context, Node *statement, const Node *buffers) {
    Code code = {.context = context};
    context->location = statement->location;
    NODE_FOR_EACH (buffer, buffers)
        if (node_uses(context, statement, *buffer))
            code_add(&code, MAKE(context, NODE_ALLOCATE, *buffer));
    code_add(&code, statement);
    ThreadBinder binding = {.context = context};
    Node *body = lower_each(context, mark_local_buffers(context, code_sequence(&code)), expose_indices, context);
    create_indices(&binding, body);
    body = simplify(context, bind_loops(binding, body));
    body = lower_each(context, body, lower_virtual_thread, context);
    body = compact_buffers(context, body, binding.indices);
    body = lower_each(context, body, unroll_for_registers, context);
    Node *thread = join_indices(context, binding.indices + TAG_THREAD, "thread", &body);
    Node *block = join_indices(context, binding.indices + TAG_BLOCK, "block", &body);
    body = place_barriers(context, simplify(context, body), thread);
    body = lower_each(context, body, expand_reduce, &(Reducing){&binding, thread});
    context->location = statement->location;
    return make_launch(context, block, thread, body);
}

/* Puts barriers into a nest that a script has bound to threads. One pass goes through the statements, with the
 * accesses to shared and global memory since the last barrier, and adds a barrier before a statement that might
 * clash with them. A second takes barriers out from under conditions on the thread, since every thread of a block
 * must reach each:
 *
 *     if t < n:                    if t < n: S[t] = A[t]
 *         S[t] = A[t]        =>    barrier()
 *         B[t] = S[0]              if t < n: B[t] = S[0]
 */
#include "core/ir/notation.h"
#include "targets/cuda/bound/threads.h"

typedef struct {
    Context *context;
    Node *thread;
    Map divergent;      /* The variables whose values differ between threads. */
    Map loops;          /* The loops' variables. */
    Map common;         /* The buffers that keep loops in lockstep. All threads read the same from them. */
    Map written;        /* The global buffers that are stored to. */
    bool writes_global; /* There is such a buffer. */
    bool writes_view;   /* One of them is a view, which may lie in any other. */
} BarrierPlacer;

static WalkStep find_divergence(void *state, Node *node) {
    const BarrierPlacer *placer = state;
    const Node *buffer = node->kind == NODE_LOAD ? node->operands[LOAD_BUFFER] : NULL;
    bool is_own = buffer && !has_scope(buffer, "global") && !map_get(&placer->common, buffer);
    bool names_thread = node == placer->thread || map_get(&placer->divergent, node);
    if (is_own || names_thread || node->kind == NODE_OPAQUE)
        return WALK_ABORT;
    return WALK_CONTINUE;
}

/* Whether the first `count` operands have the same values in all threads of a block. */
static bool is_uniform(BarrierPlacer *placer, const Node *node, size_t count) {
    return node_walk(placer->context, make_list(placer->context, node->operands, count), find_divergence, placer);
}

static bool is_uniform_loop(BarrierPlacer *placer, const Node *loop) {
    Context *context = placer->context;
    size_t body = loop->count - 1;
    return is_uniform(placer, loop, body) && !body_cuts_trip(context, loop->operands[body]);
}

/* A thread that skips a statement must not do its loads, so it lacks the values that come from them. */
static WalkStep note_skipped_variable(void *state, Node *node) {
    BarrierPlacer *placer = state;
    bool is_loaded = node->kind == NODE_BIND && node->operands[BIND_VALUE]->summary;
    bool has_loaded_limit = node->kind == NODE_FOR && (node->operands[FOR_START]->summary || loop_trips(node)->summary);
    if (is_loaded || has_loaded_limit)
        map_put(&placer->divergent, node->operands[FIRST_OPERAND], node);
    return is_statement(node) ? WALK_CONTINUE : WALK_PRUNE;
}

static void note_written(BarrierPlacer *placer, Node *buffer) {
    map_put(&placer->written, buffer, buffer);
    placer->writes_global = true;
    placer->writes_view |= buffer->operands[BUFFER_DATA] != NULL;
}

static WalkStep note_statement(void *state, Node *node) {
    BarrierPlacer *placer = state;
    if (node->kind == NODE_STORE && has_scope(node->operands[STORE_BUFFER], "global"))
        note_written(placer, node->operands[STORE_BUFFER]);
    bool some_skip =
        node->kind == NODE_IF ? !is_uniform(placer, node, 1) : is_loop(node) && !is_uniform_loop(placer, node);
    if (some_skip)
        node_walk(placer->context, node, note_skipped_variable, placer);
    if (node->kind == NODE_FOR)
        map_put(&placer->loops, node->operands[FOR_VARIABLE], node);
    bool binds_own_value = node->kind == NODE_BIND && !is_uniform(placer, node, 2);
    if (binds_own_value || (node->kind == NODE_FOR && !is_uniform_loop(placer, node)))
        map_put(&placer->divergent, node->operands[FIRST_OPERAND], node);
    return is_statement(node) ? WALK_CONTINUE : WALK_PRUNE;
}

/* Adding barriers */

/* Whether one thread may read or write there what another writes. */
static bool is_contested(const BarrierPlacer *placer, const Node *buffer) {
    if (!has_scope(buffer, "global"))
        return is_shared(buffer);
    return map_get(&placer->written, buffer) || placer->writes_view ||
           (placer->writes_global && buffer->operands[BUFFER_DATA]);
}

typedef struct {
    const BarrierPlacer *placer;
    NodeList found;
} AccessSearch;

static WalkStep note_access(void *state, Node *node) {
    AccessSearch *search = state;
    if ((node->kind == NODE_LOAD || node->kind == NODE_STORE) &&
        is_contested(search->placer, node->operands[LOAD_BUFFER]))
        LIST_PUSH(search->placer->context->arena, &search->found, node);
    return WALK_CONTINUE;
}

static NodeList accesses_in(const BarrierPlacer *placer, Node *node) {
    AccessSearch search = {.placer = placer};
    node_walk(placer->context, node, note_access, &search);
    return search.found;
}

static Node *place_of(Context *context, const Node *access) {
    Node *const *indices = access->operands + access_first_index(access);
    const Node *shape = buffer_shape(access->operands[LOAD_BUFFER]);
    return shape->count && indices[shape->count - 1]->dtype.lanes > 1 ? NULL : flatten_indices(context, shape, indices);
}

/* Whether no two threads ever touch the same element by that offset. `t * 4 + n` is private, since each thread keeps to
 * one element. With a loop's `k`, `k * 32 + t` is private too, since the thread's number follows from it. */
static bool is_private_place(const BarrierPlacer *placer, Node *place) {
    Context *context = placer->context;
    Node *thread = placer->thread, *stride = place && !place->summary ? stride_of(context, place, thread) : NULL;
    if (!node_is(stride, NODE_INTEGER) || !stride->value.integer)
        return false;
    NodeList variables = node_collect(context, place, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if (map_get(&placer->loops, *variable) || map_get(&placer->divergent, *variable))
            return prove_equal(context, MODULO(QUOTIENT(place, stride), axis_extent(thread)), thread);
    return true;
}

/* Whether two accesses need a barrier between them. The trips of one store are taken to write different elements, as
 * those of a cooperative fetch do. */
static bool clash(const BarrierPlacer *placer, const Node *a, const Node *b) {
    Context *context = placer->context;
    const Node *first = a->operands[LOAD_BUFFER], *second = b->operands[LOAD_BUFFER];
    if (a == b || (a->kind == NODE_LOAD && b->kind == NODE_LOAD))
        return false;
    if (first != second)
        return is_shared(first) == is_shared(second) && (first->operands[BUFFER_DATA] || second->operands[BUFFER_DATA]);
    return place_of(context, a) != place_of(context, b) || !is_private_place(placer, place_of(context, a));
}

static bool any_clash(const BarrierPlacer *placer, const NodeList *earlier, const NodeList *later) {
    LIST_FOR_EACH (a, earlier)
        LIST_FOR_EACH (b, later)
            if (clash(placer, *a, *b))
                return true;
    return false;
}

/* Whether the threads must run a loop in step, although its trips differ among them. A place that depends on the
 * thread is taken to be that thread's own. */
static bool needs_lockstep(BarrierPlacer *placer, const NodeList *accesses) {
    Context *context = placer->context;
    LIST_FOR_EACH (a, accesses)
        LIST_FOR_EACH (b, accesses) {
            if (!clash(placer, *a, *b))
                continue;
            Node *place = place_of(context, *a);
            if (!place || place != place_of(context, *b) || node_walk(context, place, find_divergence, placer))
                return true;
        }
    return false;
}

static NodeList joined(Context *context, NodeList first, NodeList second) {
    NodeList both = {0};
    for (size_t i = 0; i < first.count + second.count; i++)
        LIST_PUSH(context->arena, &both, i < first.count ? first.items[i] : second.items[i - first.count]);
    return both;
}

static bool is_barrier(const Node *node) {
    return node->kind == NODE_EVALUATE && node_is_opaque(node->operands[EVALUATE_VALUE], DEVICE_BARRIER);
}

static Node *separate(BarrierPlacer *placer, Node *statement, NodeList *pending);

/* Adds barriers inside an IF or a loop. The caller has dealt with the `pending` accesses, but they stay pending, since
 * the body may not run. A loop's body is gone through a second time, to part its first accesses from the last ones of
 * the trip before. */
static Node *separate_inside(BarrierPlacer *placer, Node *statement, NodeList *pending) {
    Context *context = placer->context;
    size_t first = header_length(statement);
    NodeList header = accesses_in(placer, make_list(context, statement->operands, first));
    for (size_t i = first; i < statement->count && statement->operands[i]; i++) {
        NodeList inner = header;
        Node *body = separate(placer, statement->operands[i], &inner);
        if (is_loop(statement) && any_clash(placer, &inner, &header)) {
            body = make_sequence(context, NODES(body, make_barrier(context)));
        } else if (is_loop(statement)) {
            inner = joined(context, inner, header);
            body = separate(placer, body, &inner);
        }
        statement = node_with(context, statement, i, body);
        *pending = joined(context, *pending, joined(context, header, inner));
    }
    return statement;
}

/* Returns the statement with the barriers that it needs. `pending` holds the accesses since the last barrier. */
static Node *separate(BarrierPlacer *placer, Node *statement, NodeList *pending) {
    Context *context = placer->context;
    Code code = {.context = context};
    if (statement->kind == NODE_SEQUENCE) {
        NODE_FOR_EACH (item, statement)
            code_add(&code, separate(placer, *item, pending));
        return code_sequence(&code);
    }
    NodeList accesses = accesses_in(placer, statement);
    if (is_loop(statement) && !is_uniform_loop(placer, statement) && needs_lockstep(placer, &accesses))
        return separate(placer, keep_in_lockstep(context, statement, &placer->common), pending);
    if (any_clash(placer, pending, &accesses))
        code_add(&code, make_barrier(context));
    if (code.statements.count || is_barrier(statement))
        *pending = (NodeList){0};
    bool may_hold_barrier = statement->kind == NODE_IF || (is_loop(statement) && is_uniform_loop(placer, statement));
    if (accesses.count && may_hold_barrier)
        statement = separate_inside(placer, statement, pending);
    else
        *pending = joined(context, *pending, accesses);
    code_add(&code, statement);
    return code_sequence(&code);
}

/* Making every thread reach them */

static WalkStep find_meeting(void *state, Node *node) {
    (void)state;
    return node_is_opaque(node, DEVICE_BARRIER) || node_is_opaque(node, THREADS_REDUCE) ? WALK_ABORT : WALK_CONTINUE;
}

/* Whether it holds a barrier or a reduction, at which all threads of the block must meet. */
static bool meets(Context *context, Node *statement) {
    return statement && !node_walk(context, statement, find_meeting, NULL);
}

/* The statement under a condition, which is pushed down past whatever all threads must execute. */
static Node *guard(BarrierPlacer *placer, Node *condition, Node *statement) {
    Context *context = placer->context;
    if (!statement || statement->kind == NODE_ALLOCATE || statement->kind == NODE_DECLARE || is_barrier(statement))
        return statement;
    if (statement->kind == NODE_STORE && map_get(&placer->common, statement->operands[STORE_BUFFER]))
        return statement;
    Node *last = statement->count ? statement->operands[statement->count - 1] : statement;
    if (statement->kind == NODE_BIND)
        return node_with(context, statement, BIND_VALUE,
                         last->summary ? IF_THEN_ELSE(condition, last, make_integer(context, last->dtype, 0)) : last);
    if (statement->kind == NODE_EVALUATE && node_is_opaque(last, THREADS_REDUCE))
        return node_with(
            context, statement, EVALUATE_VALUE,
            node_with(context, last, THREADS_CONDITION,
                      IF_THEN_ELSE(condition, last->operands[THREADS_CONDITION], make_bool(context, false))));
    if (!meets(context, statement) || (is_loop(statement) && !is_uniform_loop(placer, statement)))
        return make_if(context, condition, statement, NULL);
    for (size_t i = header_length(statement); i < statement->count; i++)
        statement = node_with(context, statement, i, guard(placer, condition, statement->operands[i]));
    return statement;
}

static Node *open_condition(void *state, Node *node) {
    BarrierPlacer *placer = state;
    Context *context = placer->context;
    if (node->kind == NODE_SEQUENCE)
        return make_sequence(context, node->operands, node->count);
    if (node->kind != NODE_IF || !meets(context, node) || is_uniform(placer, node, 1))
        return node;
    Node *holds = make_variable(context, "holds", DTYPE_BOOL);
    map_put(&placer->divergent, holds, node);
    return make_sequence(context, NODES(MAKE(context, NODE_BIND, holds, node->operands[IF_CONDITION]),
                                        guard(placer, holds, node->operands[IF_THEN]),
                                        guard(placer, NOT(holds), node->operands[IF_ELSE])));
}

Node *place_barriers(Context *context, Node *body, Node *thread) {
    BarrierPlacer placer = {context,
                            thread,
                            .divergent.arena = context->arena,
                            .loops.arena = context->arena,
                            .common.arena = context->arena,
                            .written.arena = context->arena};
    node_walk(context, body, note_statement, &placer);
    body = separate(&placer, body, &(NodeList){0});
    return lower_each(context, body, open_condition, &placer);
}

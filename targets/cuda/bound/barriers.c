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
    Map divergent; /* The variables whose values differ between threads. */
    Map loops;     /* The loops' variables. */
    Map common;    /* The buffers that keep loops in lockstep. All threads read the same from them. */
    Map written;   /* The global buffers that are stored to. */
    bool writes_global, writes_view;
} Placing;

static WalkStep find_divergence(void *state, Node *node) {
    const Placing *placing = state;
    const Node *buffer = node->kind == NODE_LOAD ? node->operands[LOAD_BUFFER] : NULL;
    bool is_own = buffer && !has_scope(buffer, "global") && !map_get(&placing->common, buffer);
    if (is_own || node == placing->thread || node->kind == NODE_OPAQUE || map_get(&placing->divergent, node))
        return WALK_ABORT;
    return WALK_CONTINUE;
}

/* Whether the first `count` operands have the same values in all threads of a block. */
static bool is_uniform(Placing *placing, const Node *node, size_t count) {
    return node_walk(placing->context, make_list(placing->context, node->operands, count), find_divergence, placing);
}

static bool is_uniform_loop(Placing *placing, const Node *loop) {
    Context *context = placing->context;
    size_t body = loop->count - 1;
    return is_uniform(placing, loop, body) && !body_cuts_trip(context, loop->operands[body]);
}

/* A thread that skips a statement must not do its loads, so it lacks the values that come from them. */
static WalkStep note_skipped_variable(void *state, Node *node) {
    Placing *placing = state;
    bool is_loaded = node->kind == NODE_BIND && node->operands[BIND_VALUE]->summary;
    bool has_loaded_limit = node->kind == NODE_FOR && (node->operands[FOR_START]->summary || loop_trips(node)->summary);
    if (is_loaded || has_loaded_limit)
        map_put(&placing->divergent, node->operands[FIRST_OPERAND], node);
    return is_statement(node) ? WALK_CONTINUE : WALK_PRUNE;
}

static void note_written(Placing *placing, Node *buffer) {
    map_put(&placing->written, buffer, buffer);
    placing->writes_global = true;
    placing->writes_view |= buffer->operands[BUFFER_DATA] != NULL;
}

static WalkStep note_statement(void *state, Node *node) {
    Placing *placing = state;
    if (node->kind == NODE_STORE && has_scope(node->operands[STORE_BUFFER], "global"))
        note_written(placing, node->operands[STORE_BUFFER]);
    if ((node->kind == NODE_IF && !is_uniform(placing, node, 1)) || (is_loop(node) && !is_uniform_loop(placing, node)))
        node_walk(placing->context, node, note_skipped_variable, placing);
    if (node->kind == NODE_FOR)
        map_put(&placing->loops, node->operands[FOR_VARIABLE], node);
    if ((node->kind == NODE_BIND && !is_uniform(placing, node, 2)) ||
        (node->kind == NODE_FOR && !is_uniform_loop(placing, node)))
        map_put(&placing->divergent, node->operands[FIRST_OPERAND], node);
    return is_statement(node) ? WALK_CONTINUE : WALK_PRUNE;
}

/* Adding barriers */

/* Whether one thread may read or write there what another writes. */
static bool is_contested(const Placing *placing, const Node *buffer) {
    if (!has_scope(buffer, "global"))
        return is_shared(buffer);
    return map_get(&placing->written, buffer) || placing->writes_view ||
           (placing->writes_global && buffer->operands[BUFFER_DATA]);
}

typedef struct {
    const Placing *placing;
    NodeList found;
} AccessSearch;

static WalkStep note_access(void *state, Node *node) {
    AccessSearch *search = state;
    if ((node->kind == NODE_LOAD || node->kind == NODE_STORE) &&
        is_contested(search->placing, node->operands[LOAD_BUFFER]))
        LIST_PUSH(search->placing->context->arena, &search->found, node);
    return WALK_CONTINUE;
}

static NodeList accesses_in(const Placing *placing, Node *node) {
    AccessSearch search = {.placing = placing};
    node_walk(placing->context, node, note_access, &search);
    return search.found;
}

static Node *place_of(Context *context, const Node *access) {
    Node *const *indices = access->operands + access_first_index(access);
    const Node *shape = buffer_shape(access->operands[LOAD_BUFFER]);
    return shape->count && indices[shape->count - 1]->dtype.lanes > 1 ? NULL : flatten_indices(context, shape, indices);
}

/* Whether no two threads ever meet at that place. Either each thread always has the same element, or its number can
 * be worked out from the place. */
static bool is_private_place(const Placing *placing, Node *place) {
    Context *context = placing->context;
    Node *thread = placing->thread, *stride = place && !place->summary ? stride_of(context, place, thread) : NULL;
    if (!node_is(stride, NODE_INTEGER) || !stride->value.integer)
        return false;
    NodeList variables = node_collect(context, place, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if (map_get(&placing->loops, *variable) || map_get(&placing->divergent, *variable))
            return prove_equal(context, MODULO(QUOTIENT(place, stride), axis_extent(thread)), thread);
    return true;
}

/* The trips of one store are taken to write different elements, as those of a cooperative fetch do. */
static bool clash(const Placing *placing, const Node *a, const Node *b) {
    Context *context = placing->context;
    const Node *first = a->operands[LOAD_BUFFER], *second = b->operands[LOAD_BUFFER];
    if (a == b || (a->kind == NODE_LOAD && b->kind == NODE_LOAD))
        return false;
    if (first != second)
        return is_shared(first) == is_shared(second) && (first->operands[BUFFER_DATA] || second->operands[BUFFER_DATA]);
    return place_of(context, a) != place_of(context, b) || !is_private_place(placing, place_of(context, a));
}

static bool any_clash(const Placing *placing, const NodeList *earlier, const NodeList *later) {
    LIST_FOR_EACH (a, earlier)
        LIST_FOR_EACH (b, later)
            if (clash(placing, *a, *b))
                return true;
    return false;
}

/* Whether the threads must run a loop in step, although its trips differ among them. A place that depends on the
 * thread is taken to be that thread's own. */
static bool needs_lockstep(Placing *placing, const NodeList *accesses) {
    Context *context = placing->context;
    LIST_FOR_EACH (a, accesses)
        LIST_FOR_EACH (b, accesses) {
            if (!clash(placing, *a, *b))
                continue;
            Node *place = place_of(context, *a);
            if (!place || place != place_of(context, *b) || node_walk(context, place, find_divergence, placing))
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

static Node *separate(Placing *placing, Node *statement, NodeList *pending);

/* What was pending before clashes with nothing inside, but stays pending, as the body may not run. A loop's body is
 * gone through twice, the second time after its own last accesses. */
static Node *separate_inside(Placing *placing, Node *statement, NodeList *pending) {
    Context *context = placing->context;
    size_t first = is_loop(statement) ? statement->count - 1 : 1;
    NodeList header = accesses_in(placing, make_list(context, statement->operands, first));
    for (size_t i = first; i < statement->count && statement->operands[i]; i++) {
        NodeList inner = header;
        Node *body = separate(placing, statement->operands[i], &inner);
        if (is_loop(statement) && any_clash(placing, &inner, &header)) {
            body = make_sequence(context, NODES(body, make_barrier(context)));
        } else if (is_loop(statement)) {
            inner = joined(context, inner, header);
            body = separate(placing, body, &inner);
        }
        statement = node_with(context, statement, i, body);
        *pending = joined(context, *pending, joined(context, header, inner));
    }
    return statement;
}

static Node *separate(Placing *placing, Node *statement, NodeList *pending) {
    Context *context = placing->context;
    Code code = {.context = context};
    if (statement->kind == NODE_SEQUENCE) {
        NODE_FOR_EACH (item, statement)
            code_add(&code, separate(placing, *item, pending));
        return code_sequence(&code);
    }
    NodeList accesses = accesses_in(placing, statement);
    if (is_loop(statement) && !is_uniform_loop(placing, statement) && needs_lockstep(placing, &accesses))
        return separate(placing, keep_in_lockstep(context, statement, &placing->common), pending);
    if (any_clash(placing, pending, &accesses))
        code_add(&code, make_barrier(context));
    if (code.statements.count || is_barrier(statement))
        *pending = (NodeList){0};
    if (accesses.count && (statement->kind == NODE_IF || (is_loop(statement) && is_uniform_loop(placing, statement))))
        statement = separate_inside(placing, statement, pending);
    else
        *pending = joined(context, *pending, accesses);
    code_add(&code, statement);
    return code_sequence(&code);
}

/* Reaching them */

static WalkStep find_meeting(void *state, Node *node) {
    (void)state;
    return node_is_opaque(node, DEVICE_BARRIER) || node_is_opaque(node, THREADS_REDUCE) ? WALK_ABORT : WALK_CONTINUE;
}

static bool meets(Context *context, Node *statement) {
    return statement && !node_walk(context, statement, find_meeting, NULL);
}

/* The statement under a condition, which is pushed down past whatever all threads must execute. */
static Node *guard(Placing *placing, Node *condition, Node *statement) {
    Context *context = placing->context;
    if (!statement || statement->kind == NODE_ALLOCATE || statement->kind == NODE_DECLARE || is_barrier(statement))
        return statement;
    if (statement->kind == NODE_STORE && map_get(&placing->common, statement->operands[STORE_BUFFER]))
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
    if (!meets(context, statement) || (is_loop(statement) && !is_uniform_loop(placing, statement)))
        return make_if(context, condition, statement, NULL);
    for (size_t i = is_loop(statement) ? statement->count - 1 : statement->kind == NODE_IF; i < statement->count; i++)
        statement = node_with(context, statement, i, guard(placing, condition, statement->operands[i]));
    return statement;
}

static Node *open_condition(void *state, Node *node) {
    Placing *placing = state;
    Context *context = placing->context;
    if (node->kind == NODE_SEQUENCE)
        return make_sequence(context, node->operands, node->count);
    if (node->kind != NODE_IF || !meets(context, node) || is_uniform(placing, node, 1))
        return node;
    Node *holds = make_variable(context, "holds", DTYPE_BOOL);
    map_put(&placing->divergent, holds, node);
    return make_sequence(context, NODES(MAKE(context, NODE_BIND, holds, node->operands[IF_CONDITION]),
                                        guard(placing, holds, node->operands[IF_THEN]),
                                        guard(placing, NOT(holds), node->operands[IF_ELSE])));
}

Node *place_barriers(Context *context, Node *body, Node *thread) {
    Placing placing = {context,
                       thread,
                       .divergent.arena = context->arena,
                       .loops.arena = context->arena,
                       .common.arena = context->arena,
                       .written.arena = context->arena};
    node_walk(context, body, note_statement, &placing);
    body = separate(&placing, body, &(NodeList){0});
    return lower_each(context, body, open_condition, &placing);
}

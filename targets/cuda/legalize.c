/* Sorts a function's statements between the host and the device. The host keeps the control flow that reads no
 * memory, and every access to memory ends up inside a launch:
 *
 *     for t in range(n):                     for t in range(n):
 *         for i in T.parallel(m): ...   =>       launch a thread for each i
 *         B[0] = A[0]                            launch one thread
 *
 * A stage gets its schedule, a nest that is bound to threads keeps its own, a parallel loop has a thread for each
 * trip, and whatever is left runs in one thread. */
#include "core/ir/notation.h"
#include "core/passes/passes.h"
#include "targets/cuda/bound/threads.h"
#include "targets/cuda/cuda.h"
#include "targets/cuda/loops.h"
#include "targets/cuda/schedules/lines.h"
#include "targets/cuda/schedules/schedule.h"
#include "targets/lower/lower.h"
#include "targets/lower/window.h"

typedef struct {
    Context *context;
    Node *body;
    Node *private_buffers; /* LIST: those that only bound nests use, each of which gets its own. */
} GpuLegalizer;

/* The host's part */

static WalkStep find_parallelism(void *state, Node *node) {
    if (node->kind == NODE_STAGE || tag_of(node) < TAG_COUNT || is_parallel(state, node))
        return WALK_ABORT;
    return is_statement(node) ? WALK_CONTINUE : WALK_PRUNE;
}

static bool has_parallelism(Context *context, Node *statement) {
    return statement && !node_walk(context, statement, find_parallelism, context);
}

/* A call that only passes sizes and buffers on is the host's: its callee launches for itself. */
static bool is_host_call(Context *context, const Node *statement) {
    const Node *call = statement->kind == NODE_EVALUATE ? statement->operands[EVALUATE_VALUE] : statement;
    if (call->kind != NODE_CALL || call->operands[CALL_CALLEE]->kind != NODE_SLOT || !dtype_is_void(call->dtype))
        return false;
    NODE_FOR_EACH (argument, call) {
        bool is_address = node_is_intrinsic(*argument, INTRINSIC_ADDRESS_OF);
        const Node *element = is_address ? argument_of(*argument, 0) : NULL;
        if ((element ? make_list(context, element->operands, element->count) : *argument)->summary)
            return false;
    }
    return true;
}

static bool stays_on_host(Context *context, const Node *statement) {
    if (statement->kind == NODE_ALLOCATE || statement->kind == NODE_DECLARE || is_host_call(context, statement))
        return true;
    return !statement->summary &&
           (statement->kind == NODE_BIND || statement->kind == NODE_ASSERT || statement->kind == NODE_RETURN);
}

static WalkStep find_write(void *buffer, Node *node) {
    bool writes = node->kind == NODE_STORE ? is_access_to(node, buffer)
                                           : node->kind != NODE_ALLOCATE && exposes_buffer(node, buffer);
    return writes ? WALK_ABORT : WALK_CONTINUE;
}

static bool may_write(Context *context, Node *statement, Node *buffer) {
    return !node_walk(context, statement, find_write, buffer);
}

static Node *launch_bound(const GpuLegalizer *legalizer, Node *statement) {
    Context *context = legalizer->context;
    NODE_FOR_EACH (buffer, legalizer->private_buffers)
        if (node_uses(context, statement, *buffer) && !may_write(context, statement, *buffer) &&
            may_write(context, legalizer->body, *buffer))
            CONTEXT_FAIL(context, "this launch reads what another one left in a shared or local buffer, which does "
                                  "not last; put both inside one blockIdx loop, or use a global buffer");
    return launch_threads(context, statement, legalizer->private_buffers);
}

/* Whether an IF runs at most one nest, which leaves its condition as it is, so that each thread may test that. */
static bool guards_one_nest(Context *context, Node *statement) {
    if (statement->kind != NODE_IF || !is_launch(statement->operands[IF_THEN]))
        return false;
    if (statement->operands[IF_ELSE] && !is_launch(statement->operands[IF_ELSE]))
        return false;
    NodeList stores = node_collect(context, statement, NODE_STORE);
    LIST_FOR_EACH (store, &stores)
        if (node_uses(context, statement->operands[IF_CONDITION], (*store)->operands[STORE_BUFFER]))
            return false;
    return true;
}

static WalkStep find_cooperation(void *state, Node *node) {
    (void)state;
    bool cooperates = node->kind == NODE_OPAQUE || (node->kind == NODE_BUFFER && !has_scope(node, "global"));
    return cooperates ? WALK_ABORT : WALK_CONTINUE;
}

/* Launches bound nests that stand in a loop or a branch which the host cannot follow. One launch could not order
 * several of them, so then it returns NULL, which asks for one thread. */
static Node *launch_dependent(const GpuLegalizer *legalizer, Node *statement) {
    Context *context = legalizer->context;
    if (guards_one_nest(context, statement))
        return launch_bound(legalizer, statement);
    if (!node_walk(context, statement, find_cooperation, NULL))
        CONTEXT_FAIL(context, "a loop or branch around launches cannot depend on a buffer's elements or be left "
                              "early; move it inside the threads' loops, or pass its condition as a parameter");
    return NULL;
}

static Node *place_all(const GpuLegalizer *legalizer, Node *body);

/* Keeps a FOR or an IF on the host, and places what is inside it. NULL if the host would have nothing to do there. */
static Node *place_inside(const GpuLegalizer *legalizer, Node *statement) {
    Context *context = legalizer->context;
    size_t first = header_length(statement);
    bool needs_host =
        body_leaves_by(context, statement, NODE_RETURN) || is_host_call(context, statement->operands[first]);
    if (!needs_host && !has_parallelism(context, statement))
        return NULL;
    for (size_t i = first; i < statement->count && statement->operands[i]; i++)
        statement = node_with(context, statement, i, place_all(legalizer, statement->operands[i]));
    return statement->kind == NODE_FOR ? make_serial(context, statement) : statement;
}

/* What the host runs in the statement's place, or NULL if the statement is left to a single thread. */
static Node *place(const GpuLegalizer *legalizer, Node *statement) {
    Context *context = legalizer->context;
    context->location = statement->location;
    if (statement->kind == NODE_ALLOCATE &&
        node_index_of(legalizer->private_buffers, statement->operands[ALLOCATE_BUFFER]) >= 0)
        return make_nothing(context);
    if (stays_on_host(context, statement))
        return statement;
    if (statement->kind == NODE_STAGE)
        return schedule_stage(context, statement);
    bool is_bound = has_threads(context, statement);
    if (!is_bound && is_parallel(context, statement))
        return launch_parallel(context, statement);
    if (is_launch(statement))
        return is_bound ? launch_bound(legalizer, statement) : NULL;
    if (has_plain_header(context, statement))
        return place_inside(legalizer, statement);
    return is_bound ? launch_dependent(legalizer, statement) : NULL;
}

static void flush_serial(Code *host, Code *serial) {
    if (serial->statements.count)
        code_add(host, launch_serial(host->context, code_sequence(serial)));
    serial->statements.count = 0;
}

static Node *place_all(const GpuLegalizer *legalizer, Node *body) {
    Context *context = legalizer->context;
    Code host = {.context = context}, serial = host;
    body = statements_of(context, body);
    for (size_t i = 0; i < body->count; i++) {
        Node *statement = body->operands[i], *placed = place(legalizer, statement);
        if (!placed && statement->kind == NODE_BIND) { /* Later launches read the value from memory. */
            Node *cell = element_at(
                code_buffer(&host, "value", statement->operands[BIND_VARIABLE]->dtype, make_index(context, 1), NULL),
                make_index(context, 0));
            body = node_replace(context, body, statement->operands[BIND_VARIABLE], cell);
            statement = make_assignment(context, cell, statement->operands[BIND_VALUE]);
        }
        if (placed && statement->kind != NODE_ALLOCATE && statement->kind != NODE_BIND)
            flush_serial(&host, &serial);
        code_add(placed ? &host : &serial, placed ? placed : statement);
    }
    flush_serial(&host, &serial);
    return code_sequence(&host);
}

/* Buffers outside bound nests */

static Node *drop_bound_nest(void *state, Node *node) {
    return tag_of(node) < TAG_COUNT ? make_nothing(state) : NULL;
}

static Node *drop_allocation(void *state, Node *node) {
    return node->kind == NODE_ALLOCATE ? make_nothing(state) : NULL;
}

static Node *find_private_buffers(Context *context, Node *body) {
    Node *outside = node_rewrite(context, body, &(Rewriter){.before = drop_bound_nest, .state = context});
    Node *users = node_rewrite(context, outside, &(Rewriter){.before = drop_allocation, .state = context});
    NodeList allocations = node_collect(context, outside, NODE_ALLOCATE), buffers = {0};
    LIST_FOR_EACH (allocation, &allocations)
        if (!has_scope((*allocation)->operands[ALLOCATE_BUFFER], "global") &&
            !node_uses(context, users, (*allocation)->operands[ALLOCATE_BUFFER]))
            LIST_PUSH(context->arena, &buffers, (*allocation)->operands[ALLOCATE_BUFFER]);
    return make_list(context, LIST_ITEMS(&buffers));
}

static Node *skip_launch(void *state, Node *node) {
    if (node->kind == NODE_ALLOCATE)
        code_add(state, node->operands[ALLOCATE_BUFFER]);
    return is_launch(node) || !is_statement(node) ? node : NULL;
}

/* What the host allocates lies in the device's global memory, whatever its scope was. */
static Node *make_global(Context *context, Node *body) {
    Code buffers = {.context = context};
    node_rewrite(context, body, &(Rewriter){.before = skip_launch, .state = &buffers});
    LIST_FOR_EACH (buffer, &buffers.statements)
        if ((*buffer)->operands[BUFFER_SCOPE])
            body = node_replace(context, body, *buffer, node_with(context, *buffer, BUFFER_SCOPE, NULL));
    return body;
}

/* A RETURN that depends on memory cannot stop the host. */
static bool needs_one_thread(Context *context, Node *body) {
    return !has_threads(context, body) && body_leaves_by(context, body, NODE_RETURN);
}

/* Stages never overlap what they read, and their products may be fused with their sums. */
static Node *mark_scheduled(Context *context, Node *function) {
    Node *yes = make_bool(context, true);
    return with_attribute(context, with_attribute(context, function, ATTRIBUTE_DISTINCT, yes), ATTRIBUTE_SCHEDULED,
                          yes);
}

/* Where no loop is bound to threads, a scope is only a hint. */
static Node *make_unshared(void *state, Node *node) {
    return node->kind == NODE_BUFFER && is_shared(node) ? node_with(state, node, BUFFER_SCOPE, NULL) : node;
}

/* Leaves a function of loops with no blocks, and with its buffers where they belong. */
static Node *open_loops(Context *context, Node *function) {
    function = lower_match_buffers(context, function);
    Node *sorted = parallelize_sorts(context, function);
    bool sorts = sorted != function;
    function = lower_builtins(context, lower_blocks(context, lower_collectives(context, sorted)));
    if (sorts || has_threads(context, function->operands[FUNCTION_BODY]))
        return function;
    return lower_each(context, lower_private_buffers(context, function), make_unshared, context);
}

static WalkStep find_device_work(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_BUFFER || tag_of(node) < TAG_COUNT ? WALK_ABORT : WALK_CONTINUE;
}

/* NULL unless the function is better off with one schedule for all of its statements. */
static Node *place_whole(Context *context, Node *function) {
    Node *body = function->operands[FUNCTION_BODY];
    const Node *prologue_length = node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_PROLOGUE);
    if (prologue_length)
        return schedule_jointly(context, body, (size_t)prologue_length->value.integer);
    return needs_one_thread(context, body) ? launch_serial(context, body) : schedule_small(context, body);
}

Node *cuda_legalize(Context *context, Node *function) {
    bool has_stages = node_collect(context, function, NODE_STAGE).count;
    function = has_stages ? mark_scheduled(context, guard_selects(context, function)) : open_loops(context, function);
    Node *body = function->operands[FUNCTION_BODY];
    context->location = function->location;
    if (node_walk(context, body, find_device_work, NULL))
        return function;
    Node *whole = place_whole(context, function);
    if (whole)
        return node_with(context, function, FUNCTION_BODY, whole);
    GpuLegalizer legalizer = {context, body, find_private_buffers(context, body)};
    return node_with(context, function, FUNCTION_BODY, make_global(context, place_all(&legalizer, body)));
}

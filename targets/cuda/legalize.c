/* Sorts a function's statements between the host and the device. The host keeps the control flow that reads no memory.
 * A stage gets its schedule, a bound nest keeps its own, a parallel loop has a thread for each trip, and whatever is
 * left runs in one thread. */
#include "core/passes/passes.h"
#include "targets/cuda/cuda.h"
#include "targets/cuda/schedule.h"
#include "targets/cuda/threads.h"
#include "targets/lower/lower.h"

enum { LARGEST_LOCAL_BYTES = 1024, LOOP_THREADS = 64 };

typedef struct {
    Context *context;
    Node *private_buffers; /* LIST: those that only bound nests use, each of which gets its own. */
} Legalizer;

/* Loops as they stand */

/* Moves the large buffers of a body that runs `count` times to a slice each of the device's memory. */
static Node *move_large_buffers(Code *host, Node *body, Node *number, Node *count) {
    Context *context = host->context;
    NodeList allocations = node_collect(context, body, NODE_ALLOCATE);
    for (size_t i = 0; i < allocations.count; i++) {
        Node *buffer = allocations.items[i]->operands[0],
             *size = simplify(context, make_product(context, buffer_shape(buffer)));
        int64_t most = bounds_of(context, size).high;
        if ((size->kind == NODE_INTEGER && most <= LARGEST_LOCAL_BYTES / dtype_bytes(buffer->dtype)) ||
            buffer->operands[BUFFER_STRIDES] || buffer->operands[BUFFER_DATA])
            continue;
        size = most <= INT32_MAX ? NUMBER(most) : make_with_integer(context, NODE_MAXIMUM, size, 0);
        Node *slices = code_buffer(host, buffer->name, buffer->dtype, make_multiply(context, size, count), NULL);
        Node *start = MAKE_INTRINSIC(context, ADDRESS_OF, AT(slices, make_multiply(context, size, number)));
        Node *view = node_with(context, node_with(context, buffer, BUFFER_SCOPE, NULL), BUFFER_DATA, start);
        body = node_replace(context,
                            node_replace(context, body, allocations.items[i], MAKE(context, NODE_DECLARE, buffer)),
                            buffer, view);
        allocations = node_collect(context, body, NODE_ALLOCATE);
        i = (size_t)-1;
    }
    return body;
}

/* Where no loop is bound to threads, a scope is only a hint. */
static Node *make_unshared(void *state, Node *node) {
    return node->kind == NODE_BUFFER && is_shared(node) ? node_with(state, node, BUFFER_SCOPE, NULL) : node;
}

static Node *launch_trips(Context *context, const Node *axes, Node *body) {
    Node *count = count_points(context, axes);
    int64_t threads = bounds_of(context, count).high < LOOP_THREADS ? bounds_of(context, count).high : LOOP_THREADS;
    if (threads < 1)
        return make_nothing(context);
    Node *block = make_axis(context, "block", PIECES(count, threads)),
         *thread = make_axis(context, "thread", NUMBER(threads));
    Node *number = JOIN(block, threads, thread);
    Code host = {.context = context};
    body = move_large_buffers(&host, at_number(context, expand_stages(context, body), axes, number), number, count);
    code_add(&host, make_launch(context, block, thread, make_if(context, BELOW(number, count), body, NULL)));
    return code_sequence(&host);
}

static Node *launch_serial(Context *context, Node *statement) {
    return launch_trips(context, make_list(context, NULL, 0), statement);
}

static bool jumps(Context *context, Node *body) {
    return body_leaves_by(context, body, NODE_BREAK) || body_leaves_by(context, body, NODE_CONTINUE) ||
           body_leaves_by(context, body, NODE_RETURN);
}

/* Whether the host can work out when, and how often, the body of a FOR or an IF runs. */
static bool has_plain_header(Context *context, const Node *statement) {
    if (statement->kind == NODE_IF)
        return !statement->operands[0]->summary;
    return statement->kind == NODE_FOR && !make_list(context, statement->operands, FOR_BODY)->summary &&
           !jumps(context, statement->operands[FOR_BODY]);
}

static bool is_parallel(Context *context, const Node *statement) {
    return statement->kind == NODE_FOR && statement->value.integer == LOOP_PARALLEL &&
           has_plain_header(context, statement);
}

static Node *launch_parallel(Context *context, Node *loop) {
    Node *rows = node_collect(context, loop, NODE_STAGE).count ? schedule_rows(context, loop) : NULL;
    if (rows)
        return rows;
    Code axes = {.context = context};
    for (bool is_box = true; is_box && is_parallel(context, loop);) {
        Node *axis = make_axis(
            context, "trip", simplify(context, make_with_integer(context, NODE_MAXIMUM, loop_trips(context, loop), 0)));
        code_add(&axes, axis);
        loop = node_replace(context, loop->operands[FOR_BODY], loop->operands[FOR_VARIABLE],
                            loop_value(context, loop, axis));
        LIST_FOR_EACH (outer, &axes.statements)
            is_box &= loop->kind == NODE_FOR && !node_uses(context, loop->operands[FOR_EXTENT], *outer);
    }
    return launch_trips(context, make_list(context, axes.statements.items, axes.statements.count), loop);
}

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
    const Node *call = statement->kind == NODE_EVALUATE ? statement->operands[0] : NULL;
    if (!node_is(call, NODE_CALL) || call->operands[0]->kind != NODE_SLOT || !dtype_is_void(call->dtype))
        return false;
    NODE_FOR_EACH (argument, call) {
        bool is_address = (*argument)->kind == NODE_INTRINSIC && (*argument)->value.integer == INTRINSIC_ADDRESS_OF;
        const Node *element = is_address ? (*argument)->operands[0] : NULL;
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

static Node *place_all(const Legalizer *legalizer, Node *body);

/* NULL for a statement that needs one thread. */
static Node *place(const Legalizer *legalizer, Node *statement) {
    Context *context = legalizer->context;
    context->location = statement->location;
    if (statement->kind == NODE_ALLOCATE && node_index_of(legalizer->private_buffers, statement->operands[0]) >= 0)
        return make_nothing(context);
    if (stays_on_host(context, statement))
        return statement;
    if (statement->kind == NODE_STAGE)
        return schedule_stage(context, statement);
    bool is_bound = has_threads(context, statement);
    if (!is_bound && is_parallel(context, statement))
        return launch_parallel(context, statement);
    if (is_launch(statement) || !has_plain_header(context, statement))
        return is_bound ? launch_threads(context, statement, legalizer->private_buffers) : NULL;
    if (!has_parallelism(context, statement) && !body_leaves_by(context, statement, NODE_RETURN) &&
        !is_host_call(context, statement->operands[statement->kind == NODE_FOR ? FOR_BODY : 1]))
        return NULL;
    for (size_t i = statement->kind == NODE_FOR ? FOR_BODY : 1; i < statement->count && statement->operands[i]; i++)
        statement = node_with(context, statement, i, place_all(legalizer, statement->operands[i]));
    return statement->kind == NODE_FOR ? make_serial(context, statement) : statement;
}

static void flush_serial(Code *host, Code *serial) {
    if (serial->statements.count)
        code_add(host, launch_serial(host->context, code_sequence(serial)));
    serial->statements.count = 0;
}

static Node *place_all(const Legalizer *legalizer, Node *body) {
    Context *context = legalizer->context;
    Code host = {.context = context}, serial = host;
    body = body->kind == NODE_SEQUENCE ? body : MAKE(context, NODE_SEQUENCE, body);
    for (size_t i = 0; i < body->count; i++) {
        Node *statement = body->operands[i], *placed = place(legalizer, statement);
        if (!placed && statement->kind == NODE_BIND) { /* Later launches read the value from memory. */
            Node *cell = AT(code_buffer(&host, "value", statement->operands[0]->dtype, NUMBER(1), NULL), NUMBER(0));
            body = node_replace(context, body, statement->operands[0], cell);
            statement = make_assignment(context, cell, statement->operands[1]);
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
        if (!has_scope((*allocation)->operands[0], "global") && !node_uses(context, users, (*allocation)->operands[0]))
            LIST_PUSH(context->arena, &buffers, (*allocation)->operands[0]);
    return make_list(context, buffers.items, buffers.count);
}

static Node *skip_launch(void *state, Node *node) {
    if (node->kind == NODE_ALLOCATE)
        code_add(state, node->operands[0]);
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

Node *cuda_legalize(Context *context, Node *function) {
    if (node_collect(context, function, NODE_STAGE).count) {
        Node *attributes =
            make_entry(context, function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_DISTINCT, make_bool(context, true));
        function = node_with(context, function, FUNCTION_ATTRIBUTES,
                             make_entry(context, attributes, ATTRIBUTE_SCHEDULED, make_bool(context, true)));
    } else {
        function = lower_collectives(context, lower_match_buffers(context, function));
        function = lower_builtins(context, lower_blocks(context, function));
        if (!has_threads(context, function->operands[FUNCTION_BODY]))
            function = lower_each(context, lower_private_buffers(context, function), make_unshared, context);
    }
    Node *body = function->operands[FUNCTION_BODY];
    context->location = function->location;
    if (!(body->summary & HAS_LOAD) && !node_collect(context, body, NODE_STORE).count &&
        !node_collect(context, body, NODE_STAGE).count && !has_threads(context, body))
        return function;
    if (needs_one_thread(context, body))
        return node_with(context, function, FUNCTION_BODY, launch_serial(context, body));
    Legalizer legalizer = {context, find_private_buffers(context, body)};
    return node_with(context, function, FUNCTION_BODY, make_global(context, place_all(&legalizer, body)));
}

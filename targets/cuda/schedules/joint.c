/* Several schedules in one launch (core/plan/export/bundle.c). Each statement is scheduled as if it were alone, and
 * gets a range of the blocks. Before that, every block computes the prologue into its own shared memory, where the
 * statements then read it.
 *
 *     n[i] = ...                  launch(a + b):  own_n[i] = ...
 *     launch(a): q(n)       =>                    if block == 0: n[i] = own_n[i]
 *     launch(b): k(n)                             if block < a: q(own_n)  else: k(own_n)
 *
 * A block runs one statement only, so their shared buffers lie over each other. */
#include "core/ir/notation.h"
#include "core/support/integer.h"
#include "targets/cuda/loops.h"
#include "targets/cuda/schedules/schedule.h"

enum {
    /* A larger block would leave too few registers to a schedule that was made for a smaller one. */
    MOST_UNEQUAL_THREADS = 512,
    MOST_JOINT_BYTES = 64 << 10, /* With a prologue's, that fits every GPU's shared memory. */
};

typedef struct {
    Context *context;
    Code host; /* The ALLOCATEs that come before the launches. */
    NodeList launches;
    Node *blocks; /* Of them all. */
    int64_t fewest_threads, most_threads, most_bytes;
} Joint;

static Node *threads_of(const Node *launch) {
    return launch->operands[FOR_BODY];
}

static Node *blocks_of(Context *context, const Node *launch) {
    return simplify(context, GREATEST(launch->operands[FOR_EXTENT], 0));
}

/* Shared memory */

static NodeList shared_allocations(Context *context, Node *launch) {
    NodeList all = node_collect(context, launch, NODE_ALLOCATE), shared = {0};
    LIST_FOR_EACH (allocation, &all)
        if (is_shared((*allocation)->operands[ALLOCATE_BUFFER]))
            LIST_PUSH(context->arena, &shared, *allocation);
    return shared;
}

/* A buffer whose size has no small bound counts as too large. */
static int64_t padded_bytes(Context *context, const Node *allocation) {
    const Node *buffer = allocation->operands[ALLOCATE_BUFFER];
    int64_t count = bounds_of(context, make_product(context, buffer_shape(buffer))).high;
    int64_t bytes = integer_minimum(count, MOST_SHARED_BYTES) * dtype_bytes(buffer->dtype);
    return integer_ceiling_divide(bytes, WIDEST_ACCESS) * WIDEST_ACCESS;
}

static int64_t count_shared_bytes(Context *context, Node *launch) {
    int64_t bytes = 0;
    NodeList allocations = shared_allocations(context, launch);
    LIST_FOR_EACH (allocation, &allocations)
        bytes += padded_bytes(context, *allocation);
    return bytes;
}

/* Turns the shared buffers into views of the room, one after another. */
static Node *move_into_room(Context *context, Node *body, Node *room) {
    int64_t offset = 0;
    NodeList allocations = shared_allocations(context, body);
    LIST_FOR_EACH (allocation, &allocations) {
        Node *buffer = (*allocation)->operands[ALLOCATE_BUFFER];
        Node *start = MATH(ADDRESS_OF, element_at(room, make_index(context, offset)));
        Node *view = node_with(context, node_with(context, buffer, BUFFER_SCOPE, NULL), BUFFER_DATA, start);
        offset += padded_bytes(context, *allocation);
        body = node_replace(context, body, *allocation, MAKE(context, NODE_DECLARE, buffer));
        body = node_replace(context, body, buffer, view);
    }
    return body;
}

/* Side by side */

/* False unless the host's statements are ALLOCATEs and then one launch, with a fixed number of threads. */
static bool add_schedule(Joint *joint, Node *scheduled) {
    Context *context = joint->context;
    Node *statements = statements_of(context, scheduled), *launch = statements->count ? item_of(statements, -1) : NULL;
    if (!is_launch(launch) || threads_of(launch)->operands[FOR_EXTENT]->kind != NODE_INTEGER)
        return false;
    for (size_t i = 0; i + 1 < statements->count; i++) {
        if (statements->operands[i]->kind != NODE_ALLOCATE)
            return false;
        code_add(&joint->host, statements->operands[i]);
    }
    int64_t threads = threads_of(launch)->operands[FOR_EXTENT]->value.integer;
    joint->fewest_threads = integer_minimum(joint->fewest_threads, threads);
    joint->most_threads = integer_maximum(joint->most_threads, threads);
    joint->most_bytes = integer_maximum(joint->most_bytes, count_shared_bytes(context, launch));
    joint->blocks = simplify(context, PLUS(joint->blocks, blocks_of(context, launch)));
    LIST_PUSH(context->arena, &joint->launches, launch);
    return true;
}

/* A launch's body as a part of the joint one. Threads beyond its own number end at once, which is safe, since no
 * barrier waits for a thread that has ended. */
static Node *run_launch(Context *context, const Node *launch, Node *block, Node *thread) {
    const Node *threads = threads_of(launch);
    Node *own_block = MAKE(context, NODE_BIND, launch->operands[FOR_VARIABLE], simplify(context, block));
    Node *own_thread = MAKE(context, NODE_BIND, threads->operands[FOR_VARIABLE], thread);
    Node *body = make_sequence(context, NODES(own_block, own_thread, threads->operands[FOR_BODY]));
    return make_if(context, simplify(context, LESS(thread, threads->operands[FOR_EXTENT])), body, NULL);
}

static void code_side_by_side(Code *code, const Joint *joint, Node *block, Node *thread) {
    Context *context = code->context;
    Node *bytes = make_index(context, joint->most_bytes), *end = joint->blocks, *choice = NULL;
    Node *room = joint->most_bytes ? code_buffer(code, "room", DTYPE_UINT(8), bytes, "shared") : NULL;
    for (size_t i = joint->launches.count; i-- > 0;) {
        Node *launch = joint->launches.items[i];
        Node *start = i ? simplify(context, MINUS(end, blocks_of(context, launch))) : make_index(context, 0);
        Node *body = move_into_room(context, run_launch(context, launch, MINUS(block, start), thread), room);
        choice = choice ? make_if(context, LESS(block, end), body, choice) : body;
        end = start;
    }
    code_add(code, choice);
}

/* The prologue */

static Node *copy_buffer(Context *context, Node *to, Node *from) {
    Node *each = make_axis(context, "each", item_of(buffer_shape(to), 0));
    return make_stage(context, to, MAKE(context, NODE_LIST, each), LOAD(from, each));
}

/* The `rest` of the launch gets the prologue's results from shared memory. The first block also stores them. */
static Node *with_prologue(Context *context, Node *prologue, Node *rest, Node *block, Node *thread) {
    Code code = {.context = context}, copies = code;
    NodeList stages = node_collect(context, prologue, NODE_STAGE),
             allocations = node_collect(context, prologue, NODE_ALLOCATE);
    Node *temporaries = make_list(context, LIST_ITEMS(&allocations));
    LIST_FOR_EACH (stage, &stages) {
        Node *buffer = (*stage)->operands[STAGE_BUFFER];
        if (node_uses(context, temporaries, buffer))
            continue;
        Node *own = code_buffer(&code, "own", buffer->dtype, item_of(buffer_shape(buffer), 0), "shared");
        prologue = node_replace(context, prologue, buffer, own);
        rest = node_replace(context, rest, buffer, own);
        code_add(&copies, compute_in_block(context, copy_buffer(context, buffer, own), thread));
    }
    code_add(&code, compute_in_block(context, prologue, thread));
    code_add(&code, make_barrier(context));
    code_add(&code, make_if(context, EQUAL(block, 0), code_sequence(&copies), NULL));
    code_add(&code, rest);
    return code_sequence(&code);
}

/* The launch */

static bool fits_one_launch(const Joint *joint, const Node *prologue) {
    bool has_block_for_prologue = !prologue->count || bounds_of(joint->context, joint->blocks).low > 0;
    bool threads_agree = joint->fewest_threads == joint->most_threads || joint->most_threads <= MOST_UNEQUAL_THREADS;
    return has_block_for_prologue && threads_agree && joint->most_bytes <= MOST_JOINT_BYTES;
}

static Node *launch_jointly(Joint *joint, Node *prologue) {
    Context *context = joint->context;
    int64_t threads = WARP_SIZE; /* A prologue's teams need a power of two. */
    while (threads < joint->most_threads)
        threads *= 2;
    Node *block = make_axis(context, "block", joint->blocks);
    Node *thread = make_axis(context, "thread", make_index(context, threads));
    Code code = {.context = context};
    code_side_by_side(&code, joint, block, thread);
    Node *body =
        prologue->count ? with_prologue(context, prologue, code_sequence(&code), block, thread) : code_sequence(&code);
    code_add(&joint->host, make_launch(context, block, thread, body));
    return code_sequence(&joint->host);
}

Node *schedule_jointly(Context *context, Node *body, size_t prologue_length) {
    Node *prologue = make_node(context, NODE_SEQUENCE, body->operands, prologue_length);
    Joint joint = {context, {.context = context}, .blocks = make_index(context, 0), .fewest_threads = MOST_THREADS};
    Code apart = {.context = context};
    bool are_single = true;
    for (size_t i = prologue_length; i < body->count; i++) {
        Node *statement = body->operands[i];
        Node *scheduled =
            statement->kind == NODE_STAGE ? schedule_stage(context, statement) : launch_parallel(context, statement);
        are_single &= add_schedule(&joint, scheduled);
        code_add(&apart, scheduled);
    }
    if (are_single && fits_one_launch(&joint, prologue))
        return launch_jointly(&joint, prologue);
    return make_sequence(context,
                         NODES(prologue_length ? launch_one_block(context, prologue) : NULL, code_sequence(&apart)));
}

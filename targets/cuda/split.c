/* Cuts each launch out of a function, and leaves a call for the host. What the launch used of the host's variables
 * become its kernel's parameters:
 *
 *     for b in blockIdx.x(n):                 def kernel(A, B): b = ctaid.x; t = tid.x; ...
 *         for t in threadIdx.x(256):    =>    launch(kernel, n blocks, 256 threads, A, B)
 *             B[b, t] = A[b, t]
 *
 * Its shared buffers are laid out in one block, whose size the host works out. So are its counters. */
#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "targets/cuda/device.h"
#include "targets/runtime/launch.h"

typedef struct {
    Context *context;
    Launches launches;
    Node *attributes;
    Node *shared_bytes, *counter_count; /* So far, in the current launch. */
    Node *counters;                     /* The variable that points to those. */
} Splitter;

static Node *read_register(Context *context, const char *name) {
    return CAST(DTYPE_INDEX, make_opaque(context, DEVICE_REGISTER, DTYPE_UINT(32), NODES(make_string(context, name))));
}

static Node *place_shared(Splitter *splitter, const Node *view) {
    Context *context = splitter->context;
    Node *start = splitter->shared_bytes;
    Node *bytes = TIMES(item_of(buffer_shape(view), 0), dtype_bytes(view->dtype));
    splitter->shared_bytes =
        simplify(context, PLUS(TIMES(count_pieces(context, bytes, WIDEST_ACCESS), WIDEST_ACCESS), start));
    return make_opaque(context, DEVICE_SHARED, DTYPE_HANDLE, NODES(start));
}

static Node *place_counters(Splitter *splitter, const Node *view) {
    Context *context = splitter->context;
    Node *start = splitter->counter_count;
    splitter->counter_count = simplify(context, PLUS(start, GREATEST(item_of(buffer_shape(view), 0), 0)));
    Node *all = make_view(context, splitter->counters, view->dtype, splitter->counter_count, NULL);
    return MATH(ADDRESS_OF, LOAD(all, start));
}

static Node *place_buffers(void *state, Node *node) {
    Splitter *splitter = state;
    Context *context = splitter->context;
    if (node->kind == NODE_FOR && node->value.integer != LOOP_UNROLLED)
        return make_serial(context, node_with(context, node, FOR_THREAD, NULL));
    const Node *view = node->kind == NODE_ALLOCATE ? node->operands[ALLOCATE_BUFFER] : NULL;
    if (view && is_shared(view))
        return MAKE(context, NODE_BIND, view->operands[BUFFER_DATA], place_shared(splitter, view));
    if (view && has_scope(view, SCOPE_COUNTERS))
        return MAKE(context, NODE_BIND, view->operands[BUFFER_DATA], place_counters(splitter, view));
    return node;
}

/* The work of one thread. */
static Node *thread_body(Splitter *splitter, const Node *launch) {
    Context *context = splitter->context;
    const Node *inner = launch->operands[FOR_BODY];
    Node *body = lower_each(context, inner->operands[FOR_BODY], place_buffers, splitter);
    Node *blocks = launch->operands[FOR_EXTENT];
    Node *block = read_register(context, "ctaid.x");
    Code code = {.context = context};
    if (bounds_of(context, blocks).high > TENON_GRID_WIDTH) {
        Node *number = make_variable(context, "number", DTYPE_INDEX);
        code_add(&code, MAKE(context, NODE_BIND, number,
                             PLUS(TIMES(read_register(context, "ctaid.y"), TENON_GRID_WIDTH), block)));
        code_add(&code, make_if(context, AT_LEAST(number, blocks), MAKE(context, NODE_RETURN, NULL), NULL));
        block = number;
    }
    code_add(&code, MAKE(context, NODE_BIND, launch->operands[FOR_VARIABLE], block));
    code_add(&code, MAKE(context, NODE_BIND, inner->operands[FOR_VARIABLE], read_register(context, "tid.x")));
    code_add(&code, body);
    return code_sequence(&code);
}

/* A kernel's own copy of a variable, with its bounds. If a size of 0 would leave the launch with no blocks, then no
 * thread sees that value, and the size is a safe divisor. */
static Node *parameter_for(Context *context, Node *variable, Node *blocks) {
    DataType dtype = variable->dtype;
    if (dtype.code != TYPE_INT || dtype.lanes != 1)
        return variable;
    Bounds bounds = lane_bounds(context, variable);
    Node *blocks_at_zero = node_replace(context, blocks, variable, make_integer(context, dtype, 0));
    if (!bounds.low && node_is_integer(simplify(context, blocks_at_zero), 0))
        bounds.low = 1;
    return make_bounded(context, variable->name, dtype,
                        bounds.low > INT32_MIN ? make_integer(context, dtype, bounds.low) : NULL,
                        bounds.high < INT32_MAX ? make_integer(context, dtype, bounds.high + 1) : NULL);
}

/* Sizes that are known only at run time are checked then. */
static void check_limits(const Splitter *splitter, const Node *launch, Node *threads, size_t parameter_count) {
    Context *context = splitter->context;
    long long least_bytes = bounds_of(context, splitter->shared_bytes).low;
    context->location = launch->location;
    check_thread_count(context, threads);
    if (least_bytes > MOST_SHARED_BYTES)
        CONTEXT_FAIL(context, "a block needs %lld bytes of shared memory, and no GPU has more than %d", least_bytes,
                     MOST_SHARED_BYTES);
    if (parameter_count >= MOST_PARAMETERS)
        CONTEXT_FAIL(context, "a kernel uses %zu buffers and scalars, and a GPU takes at most %d", parameter_count,
                     MOST_PARAMETERS - 1);
}

/* The host's statement that starts the next kernel. Whether that can fail is filled in when it has been lowered. */
static Node *call_to_launch(const Splitter *splitter, Node *blocks, Node *threads, const NodeList *arguments) {
    Context *context = splitter->context;
    Node *words[] = {node_create(context, NODE_SLOT, DTYPE_VOID, INTEGER_VALUE(LAUNCH_SLOT), NULL, 0),
                     [1 + TENON_LAUNCH_KERNEL] = make_index(context, splitter->launches.kernels.count),
                     [1 + TENON_LAUNCH_CAN_FAIL] = make_index(context, 0),
                     [1 + TENON_LAUNCH_BLOCKS] = blocks,
                     [1 + TENON_LAUNCH_THREADS] = threads,
                     [1 + TENON_LAUNCH_SHARED_BYTES] = splitter->shared_bytes,
                     [1 + TENON_LAUNCH_COUNTERS] = splitter->counter_count,
                     [1 + TENON_LAUNCH_PARAMETER_COUNT] = make_index(context, arguments->count)};
    NodeList call = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        LIST_PUSH(context->arena, &call, words[i]);
    LIST_FOR_EACH (argument, arguments)
        LIST_PUSH(context->arena, &call,
                  *argument == splitter->counters ? make_integer(context, DTYPE_HANDLE, 0) : *argument);
    return MAKE(context, NODE_EVALUATE, node_create(context, NODE_CALL, DTYPE_VOID, NO_VALUE, LIST_ITEMS(&call)));
}

static Node *make_kernel(const Splitter *splitter, Node *body, Node *blocks, const NodeList *arguments) {
    Context *context = splitter->context;
    NodeList parameters = {0};
    LIST_FOR_EACH (argument, arguments)
        LIST_PUSH(context->arena, &parameters, parameter_for(context, *argument, blocks));
    body = node_substitute(context, body, arguments->items, parameters.items, arguments->count);
    Node *kernel = make_prim_func(context, make_list(context, LIST_ITEMS(&parameters)), body);
    return node_with(context, kernel, FUNCTION_ATTRIBUTES, splitter->attributes);
}

static Node *split_launch(void *state, Node *launch) {
    Splitter *splitter = state;
    Context *context = splitter->context;
    if (!is_launch(launch))
        return NULL;
    context->location = launch->location;
    splitter->shared_bytes = splitter->counter_count = make_index(context, 0);
    splitter->counters = make_pointer(context, "counters", DTYPE_UINT(32), NULL);
    Node *body = thread_body(splitter, launch);
    Node *blocks = launch->operands[FOR_EXTENT], *threads = launch->operands[FOR_BODY]->operands[FOR_EXTENT];
    Node *first = node_is_integer(splitter->counter_count, 0) ? NULL : splitter->counters;
    NodeList arguments = node_free_variables(context, MAKE(context, NODE_LIST, first, body));
    check_limits(splitter, launch, threads, arguments.count);
    Node *call = call_to_launch(splitter, blocks, threads, &arguments);
    int64_t most = bounds_of(context, threads).high;
    LIST_PUSH(context->arena, &splitter->launches.kernels, make_kernel(splitter, body, blocks, &arguments));
    LIST_PUSH(context->arena, &splitter->launches.threads, most < 1 || most > MOST_THREADS ? MOST_THREADS : most);
    return call;
}

Launches split_launches(Context *context, Node *function) {
    Splitter splitter = {context, .attributes = function->operands[FUNCTION_ATTRIBUTES]};
    Node *body = node_rewrite(context, function->operands[FUNCTION_BODY],
                              &(Rewriter){.before = split_launch, .state = &splitter});
    splitter.launches.host = node_with(context, function, FUNCTION_BODY, body);
    return splitter.launches;
}

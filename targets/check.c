/* Finds the faults in a user's PrimFunc before it is compiled, while its locations are still known: constructs that
 * the target cannot run, and accesses outside a buffer. An access is reported only if no condition guards it, and it
 * is provably outside on the first or last trips of its loops:
 *
 *     for i in range(n):
 *         B[i] = A[i + 1]        is an error if the shape of A is (n,)
 */
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/passes/passes.h"
#include "core/support/identifier.h"
#include "targets/cuda/cuda.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"
#include "targets/module.h"

#include <string.h>

enum { MOST_LANES = 1024 };

typedef struct {
    Context *context;
    const Target *target;
    NodeList loops; /* Around the statement, outermost first. */
} Checker;

#define CHECK_ERROR(checker, ...) \
    diagnostics_error((checker)->context->diagnostics, (checker)->context->location, __VA_ARGS__)

/* The access on the trips on which `offset` is greatest, or least, if it is then certainly outside its buffer.
 * Otherwise, or if a loop has no trips, NULL. */
static Node *extreme_access(const Checker *checker, Node *access, Node *offset, bool greatest) {
    Context *context = checker->context;
    Node *reached = make_bool(context, true);
    for (size_t i = checker->loops.count; i--;) {
        Node *loop = checker->loops.items[i], *variable = loop->operands[FOR_VARIABLE];
        Node *trips = loop_trips(loop);
        Node *stride = stride_of(context, simplify(context, offset), variable);
        bool wants_last = greatest != (stride && bounds_of(context, stride).high < 0);
        Node *value = loop_value(loop, wants_last ? MINUS(trips, 1) : make_index(context, 0));
        access = lower_specialize(context, access, variable, value);
        offset = lower_specialize(context, offset, variable, value);
        reached = lower_specialize(context, reached, variable, value);
        reached = AND(reached, GREATER(trips, 0));
    }
    Node *size = make_product(context, buffer_shape(access->operands[LOAD_BUFFER]));
    Node *outside = greatest ? AT_LEAST(offset, size) : LESS(offset, 0);
    return !node_is_integer(simplify(context, reached), 0) && prove(context, outside) ? access : NULL;
}

/* The index of an access's first or last lane; NULL if only a run could tell. */
static Node *outermost_lane(Node *index, bool last) {
    if (index->kind == NODE_RAMP)
        index =
            PLUS(index->operands[RAMP_BASE], TIMES(index->operands[RAMP_STRIDE], last ? index->dtype.lanes - 1 : 0));
    return index->summary || index->dtype.lanes > 1 ? NULL : CAST(DTYPE_INDEX, index);
}

/* A view may reach past its shape into what it views, and an index may reach into the next row. */
static void check_access(const Checker *checker, Node *buffer, Node *const *indices) {
    Context *context = checker->context;
    Node *shape = buffer_shape(buffer), *wide[MAXIMUM_RANK];
    if (buffer->operands[BUFFER_DATA] || buffer->operands[BUFFER_STRIDES])
        return;
    for (int greatest = 0; greatest < 2; greatest++) {
        for (size_t i = 0; i < shape->count; i++)
            if (!(wide[i] = outermost_lane(indices[i], greatest)))
                return;
        Node *access = make_load(context, buffer, wide, shape->count);
        access = extreme_access(checker, access, flatten_indices(context, shape, wide), greatest);
        if (access) {
            CHECK_ERROR(checker, "%s is outside its buffer, whose shape is %s",
                        node_text(context, simplify(context, access)), node_text(context, shape));
            return;
        }
    }
}

/* Visits the loads that a statement performs whatever its conditions say. */
static WalkStep check_load(void *state, Node *node) {
    const Checker *checker = state;
    bool is_guarded =
        node->kind == NODE_IF_THEN_ELSE || node->kind == NODE_SELECT || node->kind == NODE_AND || node->kind == NODE_OR;
    bool may_only_point = node->kind == NODE_OPAQUE || node_is_intrinsic(node, INTRINSIC_ADDRESS_OF);
    if (is_guarded || may_only_point || node->kind == NODE_VARIABLE)
        return WALK_PRUNE;
    if (node->kind == NODE_LOAD && !node->operands[LOAD_MASK])
        check_access(checker, node->operands[LOAD_BUFFER], node->operands + LOAD_INDICES);
    return WALK_CONTINUE;
}

/* Follows the statements that are certain to run. */
static void check_accesses(Checker *checker, Node *statement) {
    Context *context = checker->context;
    context->location = statement->location;
    if (statement->kind == NODE_SEQUENCE) {
        for (size_t i = 0; i < statement->count && (!i || !body_may_leave(context, statement->operands[i - 1])); i++)
            check_accesses(checker, statement->operands[i]);
    } else if (statement->kind == NODE_FOR) {
        Node *body = statement->operands[FOR_BODY];
        bool depends_on_data = statement->operands[FOR_EXTENT]->summary || statement->operands[FOR_START]->summary;
        if (depends_on_data || body_may_leave(context, body))
            return;
        LIST_PUSH(context->arena, &checker->loops, statement);
        check_accesses(checker, body);
        checker->loops.count--;
    } else if (statement->kind == NODE_IF || statement->kind == NODE_WHILE) {
        node_walk(context, statement->operands[FIRST_OPERAND], check_load, checker);
    } else {
        if (statement->kind == NODE_STORE && !statement->operands[STORE_MASK])
            check_access(checker, statement->operands[STORE_BUFFER], statement->operands + STORE_INDICES);
        node_walk(context, statement, check_load, checker);
    }
}

static void check_call(const Checker *checker, const Node *call) {
    const Node *callee = call->operands[CALL_CALLEE];
    if (callee->kind == NODE_EXTERN && !identifier_is_valid(callee->value.text))
        CHECK_ERROR(checker, "the name of an external function must be a C identifier");
    bool has_vector = call->dtype.lanes > 1;
    for (size_t i = CALL_ARGUMENTS; i < call->count; i++)
        has_vector |= call->operands[i]->kind != NODE_BUFFER && call->operands[i]->dtype.lanes > 1;
    if (has_vector && (callee->kind != NODE_EXTERN || checker->target->kind == TARGET_C))
        CHECK_ERROR(checker, "this call cannot pass or return a vector; pass the address of its lanes");
}

/* Whether a thread may read what a later thread's store puts in shared memory. A CPU runs the threads in order. */
static bool feeds_others(Context *context, Node *loop, Node *store) {
    Node *thread = loop->operands[FOR_VARIABLE], *buffer = store->operands[STORE_BUFFER];
    Node *own = element_of(context, store);
    if (loop->value.integer == LOOP_LAUNCH)
        return true;
    NodeList branches = node_collect(context, loop, NODE_IF), loads = node_collect(context, loop, NODE_LOAD);
    bool skips_first = false;
    LIST_FOR_EACH (branch, &branches) {
        Node *for_first =
            lower_specialize(context, (*branch)->operands[IF_CONDITION], thread, loop->operands[FOR_START]);
        skips_first |= node_uses(context, *branch, store) && prove(context, NOT(for_first));
    }
    LIST_FOR_EACH (load, &loads)
        if ((*load)->operands[LOAD_BUFFER] == buffer && (node_uses(context, own, thread) ? *load != own : skips_first))
            return true;
    return false;
}

/* Threads that run one after another give the same result only if they share nothing. */
static void check_threads(Context *context, Node *loop) {
    const Node *tag = loop->operands[FOR_THREAD];
    if (!tag || node_is_integer(loop->operands[FOR_EXTENT], 1))
        return;
    NodeList stores = node_collect(context, loop, NODE_STORE);
    NodeList inner = node_collect(context, loop->operands[FOR_BODY], NODE_FOR);
    LIST_FOR_EACH (store, &stores)
        if (text_starts_with(tag->value.text, "threadIdx") && is_shared((*store)->operands[STORE_BUFFER]) &&
            feeds_others(context, loop, *store))
            diagnostics_fail(context->diagnostics, (*store)->location,
                             "threads that share memory cannot run on a CPU; build this with --target cuda");
    LIST_FOR_EACH (other, &inner)
        if ((*other)->value.integer == LOOP_LAUNCH && (*other)->operands[FOR_THREAD] == tag)
            diagnostics_fail(
                context->diagnostics, (*other)->location,
                "a thread that is launched inside itself cannot run on a CPU; build this with --target cuda");
}

static WalkStep check_construct(void *state, Node *node) {
    const Checker *checker = state;
    bool is_for_cpu = checker->target->kind != TARGET_CUDA;
    if (is_statement(node))
        checker->context->location = node->location;
    if (node->dtype.lanes > MOST_LANES)
        CONTEXT_FAIL(checker->context, "a vector may have at most %d lanes; use a loop", MOST_LANES);
    if (node->kind == NODE_FOR && is_for_cpu)
        check_threads(checker->context, node);
    if (node->kind == NODE_CALL)
        check_call(checker, node);
    if (node->kind != NODE_OPAQUE || !is_for_cpu)
        return node->kind == NODE_DICTIONARY ? WALK_PRUNE : WALK_CONTINUE;
    bool is_for_gpus = text_starts_with(node->value.text, "tvm_warp") ||
                       !strcmp(node->value.text, "tvm_storage_sync") ||
                       !strcmp(node->value.text, "tvm_thread_allreduce");
    CHECK_ERROR(checker, "T.%s cannot be compiled for a CPU%s", node->value.text,
                is_for_gpus ? "; build this with --target cuda" : "");
    return WALK_PRUNE;
}

static void check_function(Context *context, const Target *target, Node *function) {
    Checker checker = {context, target, {0}};
    Location outer = context->location;
    int errors = context->diagnostics->error_count;
    Node *loops = lower_builtins(context, lower_blocks(context, lower_match_buffers(context, function)));
    node_walk(context, loops, check_construct, &checker);
    check_accesses(&checker, loops->operands[FUNCTION_BODY]);
    if (target->kind == TARGET_CUDA && context->diagnostics->error_count == errors)
        cuda_check(context, function);
    context->location = outer;
    if (context->diagnostics->error_count > errors)
        diagnostics_stop(context->diagnostics);
}

void target_check(Context *context, const Target *target, Node *module) {
    NODE_FOR_EACH (definition, module->operands[MODULE_DEFINITIONS])
        if ((*definition)->operands[DEFINITION_FUNCTION]->kind == NODE_PRIM_FUNC)
            check_function(context, target, (*definition)->operands[DEFINITION_FUNCTION]);
}

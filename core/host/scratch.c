/* How much scratch memory the calling thread needs in the workspace.
 *
 * Kernels are lowered later and apart, so this is an upper bound from the buffers that they declare. Lowering
 * (targets/lower/storage.c) keeps the smallest on the stack and may shrink the rest. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/walk.h"
#include "core/plan/attention/attention.h"
#include "core/support/integer.h"

#include <string.h>

/* Lowering adds a few small buffers of its own. */
enum { LOWERING_BYTES = TENON_KERNEL_STACK_BYTES / 2 };

typedef struct {
    Assembly *assembly;
    int64_t own_bytes, callee_bytes;
    bool has_large_buffer, has_parallel_loop, has_callee;
} ScratchDemand;

static void note_buffer(ScratchDemand *demand, const Node *buffer) {
    Context *context = demand->assembly->context;
    Node *count = simplify(context, make_product(context, buffer_shape(buffer)));
    int64_t element = dtype_bytes(buffer->dtype);
    if (count->kind == NODE_INTEGER && (uint64_t)count->value.integer <= (uint64_t)(TENON_SCRATCH_BYTES / element))
        demand->own_bytes += tenon_aligned(count->value.integer * element);
    else
        demand->has_large_buffer = true;
}

static void note_callee(ScratchDemand *demand, const Node *global) {
    Node *callee = map_get(&demand->assembly->definitions, global);
    demand->has_callee = true;
    if (node_is(callee, NODE_PRIM_FUNC))
        demand->callee_bytes = integer_maximum(demand->callee_bytes, scratch_bytes(demand->assembly, callee));
}

static WalkStep note_demand(void *state, Node *node) {
    ScratchDemand *demand = state;
    switch (node->kind) {
    case NODE_ALLOCATE: note_buffer(demand, node->operands[ALLOCATE_BUFFER]); break;
    case NODE_GLOBAL: note_callee(demand, node); break;
    case NODE_FOR: demand->has_parallel_loop |= node->value.integer == LOOP_PARALLEL; break;
    case NODE_STAGE:
        demand->own_bytes += stage_attends(node) ? TENON_SCRATCH_BYTES : stage_plan(node, PLAN_PARTS) ? PARTS_BYTES : 0;
        break;
    case NODE_BLOCK:
        NODE_FOR_EACH (buffer, node->operands[BLOCK_ALLOCATIONS])
            note_buffer(demand, *buffer);
        break;
    default: break;
    }
    bool may_hold_more = node_is_in(node, KINDS_STATEMENT) ? node->kind != NODE_STAGE : node->summary & HAS_CALL;
    return may_hold_more ? WALK_CONTINUE : WALK_PRUNE;
}

static int64_t total_bytes(const ScratchDemand *demand) {
    /* Each trip of a parallel loop may get its own small part of a large buffer. */
    if (demand->has_large_buffer && demand->has_parallel_loop)
        return TENON_SCRATCH_BYTES;
    int64_t stack_bytes = demand->has_callee ? 0 : TENON_KERNEL_STACK_BYTES - LOWERING_BYTES;
    int64_t own_bytes = demand->own_bytes > stack_bytes ? demand->own_bytes + LOWERING_BYTES : 0;
    return integer_minimum(own_bytes + demand->callee_bytes, TENON_SCRATCH_BYTES);
}

int64_t scratch_bytes(Assembly *assembly, Node *function) {
    int64_t *bytes = map_get(&assembly->scratch_bytes, function);
    if (bytes || assembly->is_for_gpu)
        return bytes ? *bytes : 0;
    map_put(&assembly->scratch_bytes, function, bytes = ARENA_NEW(assembly->context->arena, int64_t, 1));
    ScratchDemand demand = {.assembly = assembly};
    node_walk(assembly->context, function->operands[FUNCTION_BODY], note_demand, &demand);
    return *bytes = total_bytes(&demand);
}

/* Any kernel may take from it, so it is alive from the start. Its one place also stays in the thread's cache. */
static void create_scratch(Trace *trace) {
    StorageList *storages = &trace->segments.items[0]->storages;
    trace->scratch = trace_storage(trace, STORAGE_PLANNED);
    trace->scratch->first = 0;
    trace->scratch->bytes = make_index(trace->context, 0);
    LIST_PUSH(trace->arena, storages, NULL);
    memmove(storages->items + 1, storages->items, (storages->count - 1) * sizeof(Storage *));
    storages->items[0] = trace->scratch;
}

void trace_use_scratch(Trace *trace, int64_t bytes) {
    if (bytes && !trace->scratch)
        create_scratch(trace);
    if (!trace->scratch)
        return;
    trace->scratch->bytes = make_index(trace->context, integer_maximum(bytes, trace->scratch->bytes->value.integer));
    storage_use(trace, trace->scratch);
}

/* Finishing a reduction in the launch that computes its parts (core/plan/stage/parts.c). The blocks that share some
 * results count themselves as they finish, and whichever is last combines the parts:
 *
 *     parts[part, i] = ...
 *     if arrive(counters[group]) == count - 1:
 *         y[i] = f(sum(p < count: parts[p, i]))
 *
 * No block waits for another, so it does not matter how many run at once. The last one also leaves the counter at zero,
 * which is how the runtime hands it to the next launch. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "targets/cuda/schedules/schedule.h"

/* The first barrier puts all of the block's stores before the one thread's release, and the second puts its acquisition
 * before all of the block's loads. */
Node *by_last_block(Context *context, Meeting meeting, Node *body) {
    Code code = {.context = context};
    DataType word = DTYPE_UINT(32);
    Node *counters = code_buffer(&code, "counters", word, meeting.groups, SCOPE_COUNTERS);
    Node *earlier =
        element_at(code_buffer(&code, "earlier", word, make_index(context, 1), "shared"), make_index(context, 0));
    Node *others = CAST(word, MINUS(meeting.blocks, 1));
    Node *counter = MATH(ADDRESS_OF, element_at(counters, meeting.group));
    Node *arrival =
        make_assignment(context, earlier, make_opaque(context, DEVICE_ARRIVE, word, NODES(counter, others)));
    code_add(&code, make_barrier(context));
    code_add(&code, make_if(context, EQUAL(meeting.thread, 0), arrival, NULL));
    code_add(&code, make_barrier(context));
    code_add(&code, make_if(context, EQUAL(earlier, others), body, NULL));
    return code_sequence(&code);
}

bool needs_own_launch(Context *context, const ReductionParts *parts) {
    return node_collect(context, stage_value(parts->total), NODE_REDUCE).count > 1;
}

Node *launch_parts(Context *context, const ReductionParts *parts, Node *launch) {
    Node *rest = needs_own_launch(context, parts) ? schedule_stage(context, parts->total) : NULL;
    return make_sequence(context, NODES(MAKE(context, NODE_ALLOCATE, parts->buffer), launch, rest));
}

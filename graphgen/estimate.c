#include "graphgen/estimate.h"

#include "core/ir/walk.h"
#include "graphgen/weights.h"

static const double UNIT_SECONDS = 3e-3, UNIT_SECONDS_PER_BYTE = 10e-6, SOURCE_SECONDS = 0.5;
static const double WEIGHT_SECONDS = 1e-4, WEIGHT_SECONDS_PER_BYTE = 2e-9, WEIGHT_SECONDS_PER_OPERATION = 2e-9;

/* Sums and products are left out, since most of them only compute addresses. */
static bool is_costly(const Node *node) {
    return node_is_in(node, KINDS_OPERATION | KINDS_APPLIED) && !node_is_in(node, KINDS_POLYNOMIAL);
}

/* Each fold on the way to a weight takes a pass over its result for each of its operations. */
static WalkStep add_fold(void *seconds, Node *node) {
    if (node->kind != NODE_FOLD)
        return WALK_PRUNE;
    int operations = node_count(node->context, node->operands[FOLD_FUNCTION], is_costly);
    *(double *)seconds += WEIGHT_SECONDS_PER_OPERATION * operations * (double)weight_size(node);
    return WALK_CONTINUE;
}

static double estimate_weight(Context *context, Node *constant) {
    double seconds = WEIGHT_SECONDS + WEIGHT_SECONDS_PER_BYTE * (double)weight_size(constant);
    node_walk(context, constant, add_fold, &seconds);
    return seconds;
}

double estimate_task(Context *context, const Task *task) {
    if (task->kind == TASK_WEIGHT)
        return estimate_weight(context, task->constant);
    return task->stream ? UNIT_SECONDS + UNIT_SECONDS_PER_BYTE * (double)task->stream->bytes.size : SOURCE_SECONDS;
}

/* The parts of `export_kernels`: which values share a kernel, what that takes as operands, and its function. */
#ifndef TENON_CORE_PLAN_EXPORT_EXPORT_H
#define TENON_CORE_PLAN_EXPORT_EXPORT_H

#include "core/plan/graph.h"
#include "core/plan/product/product.h"

/* group.c */

/* Neighbouring values that are computed together. Each has leading axes that count the same `rows`. */
typedef struct {
    Values members;
    Node *rows; /* NULL for a lone member, and 1 for small ones that run one after another. */

    /* A task takes `block` rows along the last of those axes. Unless that is 1, `blocked` divides their extents. */
    int64_t block;
    Node *blocked;
    Node *block_rows; /* With a block: how many rows the call gives it, which is `block` at most. */

    size_t last_step; /* Once it is closed. */
} Group;

/* One block of a GPU does that much in the time of a launch. */
enum { GPU_BLOCK_CYCLES = 64000 };

/* Adds the value to the group if it belongs there. */
bool group_join(Graph *graph, Group *group, Value *value);

bool group_has(const Group *group, const Value *value);
bool value_reads_group(Graph *graph, const Value *value, const Group *group);

static inline Value *group_last(const Group *group) {
    return group->members.items[group->members.count - 1];
}

/* How many of a member's leading axes count the rows. */
size_t group_shared_axes(Context *context, const Group *group, const Value *member);

/* How many of its elements make one row. */
Node *group_row_length(Context *context, const Group *group, const Value *member);

/* Whether each row's elements lie side by side, so that a task could keep them to itself. */
bool group_writes_rows(Context *context, const Group *group, const Value *member);

/* blocks.c */

/* Fewer would leave threads idle. */
enum { FEWEST_TASKS = 8 };

/* Sets `blocked` and `block`. False if some member's tile needs a block that the others do not allow. */
bool group_choose_block(Graph *graph, Group *group, double row_cycles);

/* bundle.c */

/* The groups that one kernel computes. Only a GPU's has more than one. */
typedef struct {
    LIST(Group) groups;
    bool has_prologue; /* The others read the first. They never read each other. */
} Bundle;

/* Adds the group to the bundle if that has others, and it belongs with them. */
bool bundle_join(Graph *graph, Bundle *bundle, const Group *group);

/* Moves products that share an input next to each other, where what they read allows it. */
void gather_sibling_products(Graph *graph);

/* merge.c. For a GPU. Each value's `last_read` must be set, and is out of date afterwards. */
void merge_thin_products(Graph *graph);

/* export.c */

/* Whether the step is a constant or concerns only sizes, and so can go ahead of any kernel. */
bool step_needs_no_kernel(const Step *step);

/* operands.c */

typedef struct {
    Value *value;
    Node *buffer;    /* What the stages name. */
    Node *parameter; /* NULL if the scratch always suffices. */
    Node *start;     /* The first of the value's elements that the parameter covers. */

    /* Set if no later kernel reads the value: a buffer for one task's rows. */
    Node *scratch, *row_length;
} GroupOperand;

typedef struct {
    LIST(GroupOperand) list; /* Each member follows the inputs that it is the first to read. */
    Map places;              /* Each value's position in that. */
} GroupOperands;

/* Members that no step after their group reads may get scratch. */
GroupOperands bundle_operands(Graph *graph, const Bundle *bundle);
GroupOperand *operands_find(const GroupOperands *operands, const Value *value); /* NULL if there is none. */

/* function.c */

/* The bundle's kernel, which equal bundles share. Its parameters are the operands', and then the sizes that it uses,
 * which are the caller's own variables. */
Node *bundle_function(Graph *graph, const Bundle *bundle, GroupOperands *operands);

#endif

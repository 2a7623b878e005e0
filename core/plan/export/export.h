/* The parts of `export_kernels`: which values share a kernel, what that takes as operands, and its function. */
#ifndef TENON_CORE_PLAN_EXPORT_EXPORT_H
#define TENON_CORE_PLAN_EXPORT_EXPORT_H

#include "core/plan/graph.h"
#include "core/plan/product/product.h"

/* group.c */

/* Neighbouring values that one kernel computes. Each has leading axes that count the same `rows`. */
typedef struct {
    Values members;
    Node *rows; /* NULL for a lone member, and 1 for small ones that run one after another. */

    /* A task takes `block` rows along the last of those axes. Unless that is 1, `blocked` divides their extents. */
    int64_t block;
    Node *blocked;
} Group;

/* Adds the value to the group if it belongs there. */
bool group_join(Graph *graph, Group *group, Value *value);

bool group_has(const Group *group, const Value *value);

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

/* Members that no step after `last_step` reads may get scratch. */
GroupOperands group_operands(Graph *graph, const Group *group, size_t last_step);
GroupOperand *operands_find(const GroupOperands *operands, const Value *value); /* NULL if there is none. */

/* function.c */

/* The group's kernel, which equal groups share. Its parameters are the operands', and then the sizes that it uses,
 * which are the caller's own variables. */
Node *group_function(Graph *graph, const Group *group, GroupOperands *operands);

#endif

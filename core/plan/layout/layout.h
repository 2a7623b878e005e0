/* The parts of `arrange_stages`. A stage or a load is flat once it has a single index, its address. */
#ifndef TENON_CORE_PLAN_LAYOUT_LAYOUT_H
#define TENON_CORE_PLAN_LAYOUT_LAYOUT_H

#include "core/plan/graph.h"

/* vector_axis.c */

/* The axis along which a flat stage is computed fastest; NULL if there is none. */
Node *choose_vector_axis(Graph *graph, const Value *value);

/* Whether a copy of what a flat load reads, in an order of our choice, can be made; and whether that pays when the
 * copy is made during the call. */
bool can_pack(Graph *graph, const Node *stage, Node *load);
bool should_pack_in_call(Graph *graph, const Node *stage, Node *load);

/* reduction_order.c */

/* Sorts the axes of a flat stage's REDUCE, outermost first. Its vector axis must have been chosen. */
void order_reduction(Graph *graph, Value *value);

/* packer.c */

/* A flat stage, and the values that have been made for it alone. */
typedef struct {
    Graph *graph;
    Value *value;
    Values copies;
} Packer;

/* Adds a compact value over the axes. It is a constant if all that it reads is. */
Value *packer_add(Packer *packer, const NodeList *axes, Node *expression);

/* The same over those of the stage's axes that the expression uses. Returns the load that stands for the expression. */
Node *packer_hoist(Packer *packer, Node *expression);

/* The same with a row at each of those points: a LIST of inner axes. */
Node *packer_hoist_rows(Packer *packer, Node *expression, const Node *inner_axes);

/* pack.c */

/* Redirects the stage's loads to copies that suit its vector axis. Returns the copies. */
Values pack_operands(Graph *graph, Value *value);

/* bytes.c */

/* Turns a product of 8-bit factors into one of DOT_BYTES, and leaves any other alone. */
void multiply_bytes(Packer *packer, const Product *product);

/* partial.c */

/* Leaves the flat stage only the sum of the partial reductions that it returns; NULL if that would not pay. */
Value *take_partial_reductions(Graph *graph, Value *value);

#endif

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

/* pack.c */

/* Redirects the stage's loads to copies that suit its vector axis. Returns the copies. */
Values pack_operands(Graph *graph, Value *value);

/* bytes.c */

/* Turns a flat product of 8-bit factors into one of DOT_BYTES, and appends the values that this needs. False if it is
 * no such product. */
bool multiply_bytes(Graph *graph, Value *value, const Product *product, Values *copies);

/* partial.c */

/* Leaves the flat stage only the sum of the partial reductions that it returns; NULL if that would not pay. */
Value *take_partial_reductions(Graph *graph, Value *value);

#endif

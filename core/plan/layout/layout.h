/* The parts of `arrange_stages`. A stage or a load is flat once it has a single index, its address. */
#ifndef TENON_CORE_PLAN_LAYOUT_LAYOUT_H
#define TENON_CORE_PLAN_LAYOUT_LAYOUT_H

#include "core/plan/graph.h"
#include "core/plan/product/product.h"

/* Whether the value must be row-major. */
static inline bool has_fixed_layout(const Graph *graph, const Value *value) {
    return value->is_pinned || value->role != VALUE_ORDINARY || graph->machine->is_gpu;
}

/* vector_axis.c */

/* The axis along which a flat stage is computed fastest; NULL if there is none. */
Node *choose_vector_axis(Graph *graph, const Value *value);

/* Whether a copy of what a flat load reads, in an order of our choice, can be made; and the condition on the sizes,
 * mostly a constant, under which that pays when the copy is made during the call. */
bool can_pack(Graph *graph, const Node *stage, Node *load);
Node *when_to_pack_in_call(Graph *graph, const Node *stage, Node *load);

/* Writes the instruction into the plan of a stage that is a product, given its vector axis. */
void plan_product(Graph *graph, Value *value);

/* reduction_order.c */

/* Sorts the axes of a flat stage's REDUCE, outermost first. Its vector axis must have been chosen. */
void order_reduction(Graph *graph, Value *value);

/* rows.c */

/* Orders the axes of a flat product so that its tiles take their rows along a long one. */
void order_rows(Graph *graph, Value *value);

/* pack.c */

/* Redirects the stage's loads to copies that suit its vector axis. Returns the copies. */
Values pack_operands(Graph *graph, Value *value);

/* sharing.c */

/* The dtype in which a flat stage should find what it loads. */
DataType choose_stored_dtype(Graph *graph, const Node *stage, Node *load);

/* Says that what a flat load reads is at that address in the copy too. */
void note_packed_copy(Graph *graph, Node *load, const Value *copy, Node *address);

WeightUsage *large_weight(Graph *graph, const Value *value); /* NULL unless the value is a large CONSTANT. */

/* `place` in terms of the variable `address` instead of its axes; NULL unless those are the digits of `old_address`. */
Node *invert_address(Context *context, Node *old_address, Node *place, Node *address);

/* A flat load of a constant's element, from its packed copy if it has one. It may belong to an earlier graph. */
Node *load_stored(Graph *graph, const Value *constant, Node *address);

/* codes.c */

/* The element of a weight in that dtype at an address; NULL unless the codes hold all of it, and have been packed. */
Node *load_from_codes(Graph *graph, const struct StoredCodes *codes, DataType dtype, Node *address);

/* tables.c: redirects the flat stage's slow formulas of its vector axis to tables, which it returns. */
Values tabulate_indices(Graph *graph, Value *value);

/* partial.c */

/* Leaves the flat stage only the sum of the partial reductions that it returns; NULL if that would not pay. */
Value *take_partial_reductions(Graph *graph, Value *value);

#endif

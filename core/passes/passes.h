/* The passes, a file each. A pass returns a new tree and leaves its input alone; on bad input it stops the work with a
 * located error. docs/architecture.md describes the forms that a module goes through. */
#ifndef TENON_CORE_PASSES_PASSES_H
#define TENON_CORE_PASSES_PASSES_H

#include "core/ir/node.h"

/* From script form to script form. Each takes a MODULE. */

typedef struct {
    const char *name;  /* As the parameter file spells it. */
    Node *constant;    /* CONSTANT; of void elements if the file has a dtype that Tenon does not know. */
    const char *entry; /* If it is set, the weight is for that function alone, and there comes before any other. */
} Weight;

/* Puts weights in place of the public Relax functions' parameters that they name, exactly or with `_` for each
 * character that a Python name cannot hold. Bound parameters leave the signature. The first `num_input` are never
 * bound. It is an error if a weight does not fit its parameter's type, if a parameter past `num_input` stays unbound,
 * or if none is bound among the weights for all, or among those for one entry. */
Node *bind_weights(Context *context, Node *module, const Weight *weights, size_t count);

/* Each stops the work at a dtype that is not computable. */
void check_dtypes(Context *context, Node *module);
void dtype_require_computable(Context *context, DataType dtype);

/* Makes the Relax function `entry` return a tuple of its result and the tensors that its outermost bindings give
 * these names, or all but the weights if `count` is 0. Their variables are appended to `exposed`, in that order. */
Node *expose_values(Context *context, Node *module, const char *entry, const char *const *names, size_t count,
                    NodeList *exposed);

/* Nested functions become private functions of the module, with what they captured as further parameters. */
Node *lift_functions(Context *context, Node *module);

/* Each operator becomes `call_tir`s of new private PrimFuncs, unless its sizes need checks when it runs. */
Node *legalize_operators(Context *context, Node *module);

/* An INVOKE's kernel as a PRIM_FUNC of blocks for `call_tir`, and the TUPLE of that call's `inputs`: the tensors, and
 * the scalars that no shape tells it. Its outputs follow those. */
Node *invoke_as_script(Context *context, const Node *invoke, Node **inputs);

/* Scalars that `tir_vars=` passes after the outputs become ordinary arguments, as TVM has had them since 0.26, and the
 * callee's parameters move to match. That is left undone for a callee that is public or is called in other ways too. */
Node *move_scalar_arguments(Context *context, Node *module);

/* `R.memory.view` becomes a call of the packed function that TVM's runtime has for it. */
#define VIEW_FUNCTION "runtime.TVMTensorCreateView"
Node *lower_runtime_builtins(Context *context, Node *module);

/* In PrimFuncs, calls of TVM's `tvm.contrib.sort` functions on whole buffers become loops. */
Node *expand_sorts(Context *context, Node *module);

/* From script form to kernel form. */

typedef enum {
    RAISE_LOOPS, /* Plain PrimFuncs become stages. */
    KEEP_LOOPS,  /* PrimFuncs stay as they are written: for --plain, --checked and -g. */
} Raising;

/* In the result, a BODY's statements are:
 *
 * - INVOKE and ASSERT;
 * - MATCH_CAST, which may define sizes;
 * - BIND of a scalar expression, a FIELD, a CONDITIONAL, a LOOP, a REPEAT or an APPLY. The callee of such an APPLY is
 *   an EXTERN, an operator that has no stages, or a Relax function that was not inlined.
 *
 * No variable is bound to another, or to a CONSTANT or TUPLE. Every definition is a FUNCTION, or a PRIM_FUNC that
 * another PRIM_FUNC calls. Private ones that nothing reaches are gone, and so are pure bindings that nothing uses. */
Node *to_kernel_form(Context *context, Node *module, Raising raising);

/* On PrimFuncs. Each takes a PRIM_FUNC, or any node that holds some. */

/* Each STAGE becomes a nest of serial loops around blocks. Its plan, if it has one, is ignored. */
Node *expand_stages(Context *context, Node *root);

/* The same as a script can say it: a REQUIRE becomes an ASSERT, and variables lose their bounds. */
Node *expand_stages_for_script(Context *context, Node *root);

/* Removes each MATCH_BUFFER: accesses go to the region's own buffer, and the variables that the match defines give way
 * to their values. Sizes that cannot be proved to agree are ASSERTed. */
Node *lower_match_buffers(Context *context, Node *root);

/* For a CPU: the lines of each sweep (see ANNOTATION_ADJACENT_LINES) advance together, in strips. */
Node *interleave_lines(Context *context, Node *root);

/* `simplify`, knowing the range of each loop's and block's variables; branches that cannot be taken go. */
Node *simplify_statements(Context *context, Node *root);

/* A PRIM_FUNC with no free variables as ALLOCATEs and STAGEs, whose int32 parameters and sizes are int64; or the
 * function itself if it is scheduled by hand, or if that might change more than the order and the width of its sums. */
Node *raise_stages(Context *context, Node *function);

#endif

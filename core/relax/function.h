/* Builds a Relax function in script form, one binding at a time. Every reader uses it.
 *
 *     RelaxBuilder *builder = relax_function_open(context, "main", 0, &dims);
 *     Node *shape = MAKE(context, NODE_SHAPE, relax_size(builder, "n"));
 *     Node *x = relax_parameter(builder, "x", make_tensor_type(context, dtype, shape));
 *     Node *y = relax_bind(builder, "y", operator_call(context, "exp", NODES(x)));
 *     Node *function = relax_function_close(builder, y);
 *
 * Faults are reported at the context's location, and stop the work. Names are hints, and are not copied. */
#ifndef TENON_CORE_RELAX_FUNCTION_H
#define TENON_CORE_RELAX_FUNCTION_H

#include "core/ir/node.h"
#include "core/relax/dim.h"
#include "core/relax/elements.h"
#include "core/relax/plain.h"
#include "core/relax/types/type.h"

typedef struct RelaxBuilder RelaxBuilder;

/* Functions. `dims` may be NULL. */

RelaxBuilder *relax_function_open(Context *context, const char *name, FunctionFlags flags, DimList *dims);

/* The signature's size of that name, made when first asked for: a variable, or the constant that a Dim gives. */
Node *relax_size(RelaxBuilder *builder, const char *name);
Node *relax_bounded_size(RelaxBuilder *builder, Dim range); /* The same, with bounds of its own as well. */

/* Adds a parameter, at any time before the function is closed. Sizes that stand alone in its type get their values. */
Node *relax_parameter(RelaxBuilder *builder, const char *name, Node *type);
void relax_add_parameter(RelaxBuilder *builder, Node *variable); /* The same for a variable that exists. */
void relax_attribute(RelaxBuilder *builder, const char *key, Node *value);

/* Makes the function impure, and those around it. None of them may have declared its result yet. */
void relax_allow_effects(RelaxBuilder *builder);

/* States a type for the result, which the call checks if it cannot be inferred. Returns what callers can see of it. */
Node *relax_state_result(RelaxBuilder *builder, Node *type);

/* The FUNCTION. Its result type says all that a caller can know of the result, which is an atom or a TUPLE of atoms. */
Node *relax_function_close(RelaxBuilder *builder, Node *result);

/* The FUNCTION without the pure bindings whose values and sizes nothing uses, at any depth. */
Node *relax_without_unused(Context *context, Node *function);

/* Bindings */

/* Binds an APPLY, a FIELD or an atom to a new variable. Calls among an abbreviation's arguments are bound first. A NULL
 * name is made up. */
Node *relax_bind(RelaxBuilder *builder, const char *name, Node *value);

/* That first step alone: the call, with variables in place of the calls among its arguments. */
Node *relax_bind_arguments(RelaxBuilder *builder, const char *name, Node *call);

/* Binds an atom to a new variable of a type that the call checks. Sizes that stand alone in it get their values. */
Node *relax_match_cast(RelaxBuilder *builder, const char *name, Node *value, Node *type);

/* Appends a statement that defines nothing, as it stands. */
void relax_emit(RelaxBuilder *builder, Node *statement);

/* Whether a variable or a size has a value at the next binding. */
bool relax_has_value(const RelaxBuilder *builder, const Node *variable);
VariableSet relax_visible(const RelaxBuilder *builder); /* All those. */

/* Sizes */

/* A tensor of known rank with its whole shape known: the value itself, or a match_cast of it with one new size for each
 * dimension that truly depends on data. The others keep their expressions: `nonzero` of a matrix is (2, new).
 * A size that is not plain is replaced too. */
Node *relax_with_shape(RelaxBuilder *builder, Node *tensor);

/* An int64 expression as a size for a SHAPE: itself if it is plain (see `size_is_plain`), and otherwise a new size with
 * its value. The call checks that it is not negative. Equal expressions give one size. */
Node *relax_as_size(RelaxBuilder *builder, Node *value);

/* A condition on scalars. One that is provably false is an error, and the call checks any that cannot be proved. */
void relax_require(RelaxBuilder *builder, Node *condition, const char *message);

/* The first says that a condition holds in the rest of the block, as a branch's own does. The second tells whether one
 * is provable, or has been required or assumed in so many words. */
void relax_assume(RelaxBuilder *builder, Node *condition);
bool relax_holds(const RelaxBuilder *builder, Node *condition);

/* A range outside which a variable from `relax_size` makes every call fail, by the checks of the operators and
 * requirements so far that stand in no branch or loop. A reader can start again with that range. */
Dim relax_allowed_range(RelaxBuilder *builder, Node *size);

/* Elements. A small tensor may have elements that are known as scalar expressions: constants, or functions of sizes. */

/* A LIST of the elements of a tensor of any dtype, in row-major order, with NULL for each that depends on data; or NULL
 * if the tensor's shape is not constant or has more than MOST_KNOWN_ELEMENTS. They are found on demand, by evaluating
 * the stages of whatever operators made the tensor, so no operator has a rule of its own. Constants are folded, floats
 * too. */
Node *relax_known_elements(RelaxBuilder *builder, Node *tensor);

/* The same for an integer or bool tensor, with none NULL and all int64: each that depends on data is read by the call
 * into one new scalar variable, which may be negative, and only once however often it is asked for. */
Node *relax_read_elements(RelaxBuilder *builder, Node *tensor);

/* The INTEGER that all elements of a tensor of any shape are known to be, or NULL. */
Node *relax_uniform_element(RelaxBuilder *builder, Node *tensor);

/* Lets those three see a weight's values, which stay out of every kernel. */
void relax_reveal(RelaxBuilder *builder, Node *parameter, Node *constant);

/* Blocks */

/* Between these two calls, bindings go to a DATAFLOW block, which is returned; or NULL if there were none. Their
 * variables are VARIABLE_IN_DATAFLOW until the caller makes them outputs. */
void relax_dataflow_open(RelaxBuilder *builder);
Node *relax_dataflow_close(RelaxBuilder *builder);

/* Between these two, bindings go to a BODY of their own, for a branch. */
struct RelaxBlock *relax_body_open(RelaxBuilder *builder);
Node *relax_body_close(RelaxBuilder *builder, Node *result);

/* Leaves a branch open, to come back to once more is known of what it must give. */
void relax_body_pause(RelaxBuilder *builder);
void relax_body_resume(RelaxBuilder *builder, struct RelaxBlock *block);

/* Whether all variables in an expression or a type have values where the builder stands. */
bool relax_knows(const RelaxBuilder *builder, Node *node);

/* `diagnostics_try`. After a failure, bindings go where they went before, and those that were made there stay. */
bool relax_try(RelaxBuilder *builder, void (*work)(void *state), void *state);

/* Binds a CONDITIONAL of two such BODYs. Its type is what they have in common outside them, dimension by dimension as
 * far as `relax_with_shape` can tell. The condition is a scalar, or a tensor of one element. */
Node *relax_bind_conditional(RelaxBuilder *builder, const char *name, Node *condition, Node *then, Node *otherwise);

/* Nested functions */

/* A function inside another, which sees its variables and sizes. Once its parameters are added, `relax_declare_result`
 * gives the variable by which it and the outer one call it; closing it binds that variable in the outer one. A call of
 * itself in tail position is a loop. A declared result is final, even if the body says more, and any function may
 * have one: there is then no variable. */
RelaxBuilder *relax_nested_open(RelaxBuilder *outer, const char *name); /* As pure as the outer one. */
RelaxBuilder *relax_nested_open_as(RelaxBuilder *outer, const char *name, FunctionFlags flags);
Node *relax_declare_result(RelaxBuilder *builder, Node *type);

/* A function as its callers see it, once its parameters are added. */
Callee relax_callee(const RelaxBuilder *builder);

/* The typed APPLY of such a variable. */
Node *relax_call_function(RelaxBuilder *builder, Node *function, Node *const *arguments, size_t count);

#endif

/* Relations between Relax types, and the one way in which a type gives sizes their values. */
#ifndef TENON_CORE_RELAX_TYPES_TYPE_H
#define TENON_CORE_RELAX_TYPES_TYPE_H

#include "core/ir/node.h"

/* A set of variables, given by a test. */
typedef struct {
    bool (*has)(const void *state, const Node *variable);
    const void *state;
} VariableSet;

/* The set of all variables. */
VariableSet every_variable(void);

/* False if no value can have both types. */
bool type_agrees(Context *context, Node *a, Node *b);

/* Whether every value of `type` is certain to be one of `pattern`. */
bool type_fits(Context *context, const Node *type, const Node *pattern);

/* `type`, with what only `other` knows added. They must agree. A size of `other` that has no value yet is taken over,
 * so that a match gives it one. If `overrides`, so is any that cannot be proved equal. */
Node *type_refine(Context *context, Node *type, Node *other, VariableSet valued, bool overrides);

/* The most that can be said of a value that has one type or the other. */
Node *type_join(Context *context, Node *a, Node *b);

/* Fails if a SHAPE has too many dimensions or elements, or a negative size. */
void shape_check(Context *context, const Node *shape, Location location);

/* Whether the set has every variable that an expression or a type mentions. */
bool uses_only(Context *context, Node *node, VariableSet variables);

/* The type without what it says by means of other variables. */
Node *type_within(Context *context, Node *type, VariableSet variables);

/* Calls `found` for each variable that stands alone as a size in the pattern, perhaps widened, with the size that
 * `type` has in its place. That is NULL if `type` is, or does not say. Whoever has no value for the variable yet takes
 * that one. The pattern and the type may both be SHAPEs instead. */
typedef void (*SizeFound)(void *state, Node *variable, Node *value);
void type_match_sizes(const Node *pattern, const Node *type, SizeFound found, void *state);

/* A Rewriter's `after`, for a PrimFunc's size whose variables and literals have been replaced by int64 values: it makes
 * the arithmetic int64 too. It has no state. */
Node *widen_arithmetic(void *state, Node *node);

/* A function, as its callers see it. */
typedef struct {
    const char *name;    /* NULL if it is known only by its type. */
    NodeList parameters; /* Variables, buffers or types. */
    Node *result;        /* A type, or NULL. */
    VariableSet own;     /* Those to which each call gives values of its own. */
    bool is_kernel;      /* Then a scalar parameter takes any width of its kind. */
} Callee;

/* Checks the arguments, which are values or types, and returns the result's type in the caller's terms. */
Node *type_of_call(Context *context, const Callee *callee, Node *const *arguments, size_t count);

#endif

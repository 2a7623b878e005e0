/* The operator table, as the reader, the printer and the passes see it. builder.h is for those who write rows.
 * Every function here reports bad input at the context's location, and stops the work. */
#ifndef TENON_CORE_OPERATORS_OPERATOR_H
#define TENON_CORE_OPERATORS_OPERATOR_H

#include "core/ir/node.h"

typedef struct Builder Builder;

/* An ATTRIBUTE for a target that would rather sort in its own way. Its subject is the first element of a line, which
 * its body fills with the first positions in the stable order of their keys. Its value is a LET: the variable is a
 * position, the value is how many there are, and the result is the integer key. */
#define ATTRIBUTE_SORTS "tenon.sorts"

/* An annotation on the middle loop of a sweep: a parallel loop over groups, a parallel one over each group's lines, and
 * a serial one along a line, which a scalar's ALLOCATE and first STORE may precede. Its value says whether neighbouring
 * lines are adjacent in memory. */
#define ANNOTATION_ADJACENT_LINES "tenon.adjacent_lines"

typedef enum {
    OPERATOR_IMPURE = 1,
    OPERATOR_HOST = 2,         /* It has no stages: a pass rewrites it, or host code carries it out. */
    OPERATOR_UNSUPPORTED = 4,  /* It is read and typed, but cannot be built. */
    OPERATOR_ABBREVIATION = 8, /* It is respelled as other calls, so it is never in the IR. */
} OperatorFlags;

typedef struct {
    const char *name; /* Without `R.` */

    /* Parameters as `name[:kind][=default]`, the kind being `tensor` if left out: "x, axis:ints=None, keepdims:bool=
     * False". A default is None, True, False, a number, a 'string', or the name of an earlier parameter. */
    const char *signature;

    /* Builds the stages, and returns the result: a BUFFER, a SHAPE, a scalar or a TUPLE of them. */
    Node *(*build)(Builder *builder);
    int variant;    /* Tells apart rows that share a function. */
    unsigned flags; /* OperatorFlags */

    /* Optional. Gives the result's type, knowing the one that `build` gave, if the row has a `build`. */
    Node *(*infer)(Builder *builder, Node *built);

    /* Optional. Edits the bound arguments into their one spelling and returns NULL, or returns a value that replaces
     * the call. */
    Node *(*respell)(Builder *builder);
} Operator;

/* X(kind, name in signatures), and what an APPLY holds for it. Any may be NULL if its default is None. */
#define PARAMETER_KINDS(X)                                                                                 \
    /* Operands */                                                                                         \
    X(TENSOR, "tensor")                                                                                    \
    X(INDICES, "indices") /* a tensor of integers, or an integer scalar */                                 \
    X(MASK, "mask")       /* a tensor of bools */                                                          \
    X(TENSORS, "tensors") /* a TUPLE of tensors, or a variable of that type */                             \
    X(SHAPE, "shape")     /* a SHAPE, or a variable of a shape type */                                     \
    X(SCALAR, "scalar")   /* a scalar expression; a bare number is int64 or float64 */                     \
    X(SCALARS, "scalars") /* a TUPLE of int64 expressions, or a variable */                                \
    X(VALUE, "value")     /* any atom */                                                                   \
    X(TUPLE, "tuple")     /* a TUPLE of atoms, or a variable of a tuple type; a lone atom is wrapped */    \
    X(REST, "rest")       /* a TUPLE of the remaining positional arguments, like Python's `*args` */       \
    X(CALLEE, "callee")   /* a GLOBAL, an EXTERN (which a string becomes) or a variable */                 \
    /* Attributes, from here on */                                                                         \
    X(INT, "int")       /* an int64 INTEGER */                                                             \
    X(INTS, "ints")     /* a LIST of them; a lone one is wrapped, and with `ints2` repeated to fill two */ \
    X(PADS, "pads")     /* `pads2` is a STRING, or a LIST of 4: befores, then afters; 1 or 2 repeat */     \
    X(FLOAT, "float")   /* a float64 FLOAT */                                                              \
    X(FLOATS, "floats") /* a LIST of them; repeated like `ints` */                                         \
    X(BOOL, "bool")     /* a bool INTEGER */                                                               \
    X(STRING, "str")                                                                                       \
    X(DTYPE, "dtype") /* a DTYPE; "void" is None */                                                        \
    X(TYPES, "types") /* a LIST of types; a lone one is wrapped */                                         \
    X(MAP, "map")     /* an index map: a LIST of a LIST of variables and a LIST of expressions */          \
    X(ANY, "any")     /* whatever was given */

#define X(kind, name) PARAMETER_##kind,
typedef enum { PARAMETER_KINDS(X) PARAMETER_KIND_COUNT } ParameterKind;
#undef X

typedef struct {
    const char *name; /* TVM's keyword. */
    ParameterKind kind;
    int length;     /* The digit after the kind, or 0. */
    bool optional;  /* It has a default. */
    Node *fallback; /* That default as an APPLY holds it; NULL for None, or if it is another parameter's value. */
    int follows;    /* The position of that other parameter, or -1. */
} Parameter;

typedef LIST(Parameter) Signature;

/* The row with that name (without `R.`), or NULL. */
const Operator *operator_find(Context *context, const char *name);

/* Row `index` of the whole table, or NULL past its end. */
const Operator *operator_at(size_t index);

/* The row that a value calls; NULL unless it is an APPLY of an OPERATOR. */
const Operator *operator_of(Context *context, const Node *value);
const Signature *operator_signature(Context *context, const Operator *row);

/* The argument of an operator's APPLY for a parameter that its signature has. */
Node *operator_argument(Context *context, const Node *call, const char *name);

/* An argument as a script gave it. None is NULL; a Python number or bool is an int64 or bool INTEGER or a float64
 * FLOAT; a string is a STRING; a list or tuple is a LIST or a TUPLE; a type, an atom or a scalar expression
 * is itself. */
typedef struct {
    const char *keyword; /* NULL if positional. */
    Node *value;
    Location location; /* Optional. */
} Argument;

/* Checks the arguments, fills in defaults and infers the type, so that every spelling of a call gives one APPLY.
 * An abbreviation (`linear`) gives an APPLY with APPLYs among its arguments, which the caller binds to variables. */
Node *operator_apply(Context *context, const Operator *row, const Argument *arguments, size_t count);

/* The same for positional arguments of a row that exists: `operator_call(context, "add", NODES(a, b))`. */
Node *operator_call(Context *context, const char *name, Node *const *arguments, size_t count);

/* Whether a value is an operator's APPLY that `operator_lower` takes without an error. */
bool operator_can_lower(Context *context, const Node *value);

/* The conditions on sizes that such an APPLY checks when it runs; none for any other value. */
NodeList operator_checks(Context *context, const Node *value);

/* Appends the kernel-form statements (MATCH_CAST, ASSERT, INVOKE, and BIND of a scalar, a FIELD or an OPERATOR_HOST
 * call) that compute an operator's APPLY, and returns its value as an atom, or a TUPLE of atoms. That value's type may
 * say more than the APPLY's, or correct it, so put it in place of the bound variable. New tensors are called `name`.
 * The row must not be OPERATOR_HOST. Calls with equal argument types and attributes share their PRIM_FUNCs. */
Node *operator_lower(Context *context, Node *call, const char *name, NodeList *statements);

#endif

/* Every kind of node, with the meaning of its operands and value. An operand in [brackets] may be NULL. */
#ifndef TENON_CORE_IR_KINDS_H
#define TENON_CORE_IR_KINDS_H

/* X(kind, identity, value). SHARED nodes are interned, so equal ones are one pointer; a UNIQUE node is itself only. */
#define NODE_KINDS(X)                                                                                               \
    /* Data */                                                                                                      \
    X(LIST, SHARED, NONE)       /* items... */                                                                      \
    X(DICTIONARY, SHARED, NONE) /* STRING key, value, ...; sorted by key */                                         \
    X(STRING, SHARED, TEXT)                                                                                         \
    X(DTYPE, SHARED, NONE)      /* the node's dtype, as a value */                                                  \
    X(INTEGER, SHARED, INTEGER) /* bool too */                                                                      \
    X(FLOAT, SHARED, REAL)                                                                                          \
    X(VARIABLE, UNIQUE, INTEGER) /* see VARIABLE_TYPE; value: VariableFlags */                                      \
    X(GLOBAL, SHARED, TEXT)      /* a function of the module, by name */                                            \
    X(SLOT, SHARED, INTEGER)     /* what a GLOBAL, CONSTANT or FOLD becomes in a unit: the number of an external */ \
    /* Scalar and vector expressions. Both operands of a binary one have one dtype. */                              \
    X(ADD, SHARED, NONE)                                                                                            \
    X(SUBTRACT, SHARED, NONE)                                                                                       \
    X(MULTIPLY, SHARED, NONE)                                                                                       \
    X(DIVIDE, SHARED, NONE)    /* truncates integers */                                                             \
    X(REMAINDER, SHARED, NONE) /* has the dividend's sign */                                                        \
    X(FLOOR_DIVIDE, SHARED, NONE)                                                                                   \
    X(FLOOR_MODULO, SHARED, NONE)                                                                                   \
    X(MINIMUM, SHARED, NONE) /* NaN if either is */                                                                 \
    X(MAXIMUM, SHARED, NONE)                                                                                        \
    X(EQUAL, SHARED, NONE)                                                                                          \
    X(NOT_EQUAL, SHARED, NONE)                                                                                      \
    X(LESS, SHARED, NONE)                                                                                           \
    X(LESS_EQUAL, SHARED, NONE)                                                                                     \
    X(GREATER, SHARED, NONE)                                                                                        \
    X(GREATER_EQUAL, SHARED, NONE)                                                                                  \
    X(AND, SHARED, NONE) /* may evaluate both operands */                                                           \
    X(OR, SHARED, NONE)                                                                                             \
    X(NOT, SHARED, NONE)                                                                                            \
    X(CAST, SHARED, NONE)                                                                                           \
    X(SELECT, SHARED, NONE)       /* condition, then, else; may evaluate both */                                    \
    X(IF_THEN_ELSE, SHARED, NONE) /* the same, but evaluates one; the condition is scalar */                        \
    X(REQUIRE, SHARED, INTEGER)   /* condition, result: fails the call unless all lanes hold; value: Failure */     \
    X(LET, SHARED, NONE)          /* variable, value, result */                                                     \
    X(RAMP, SHARED, NONE)         /* base, stride */                                                                \
    X(BROADCAST, SHARED, NONE)    /* scalar */                                                                      \
    X(SHUFFLE, SHARED, NONE)      /* LIST of vectors, LIST of INTEGER lanes of their concatenation */               \
    X(LOAD, SHARED, NONE)         /* see LOAD_BUFFER */                                                             \
    X(DATA, SHARED, NONE)         /* buffer: the handle to its storage */                                           \
    X(INTRINSIC, SHARED, INTEGER) /* arguments...; value: Intrinsic */                                              \
    X(OPAQUE, SHARED, TEXT)       /* arguments... of any other `T.name(...)`; value: that name, without `T.` */     \
    X(CALL, SHARED, NONE)         /* callee (GLOBAL, SLOT, EXTERN, or a handle to a C function), arguments... */    \
    X(EXTERN, SHARED, TEXT)       /* a function that the user links, by name */                                     \
    X(REDUCE, SHARED, INTEGER)    /* see REDUCE_AXES; value: the combining NodeKind. Only inside a STAGE. */        \
    X(FALLBACK, SHARED, NONE)     /* quick, sure: equal unless `quick` is not finite. Hides a REDUCE in `sure`. */  \
    /* Memory */                                                                                                    \
    X(BUFFER, UNIQUE, NONE) /* see BUFFER_SHAPE */                                                                  \
    X(REGION, SHARED, NONE) /* buffer, a RANGE for each dimension */                                                \
    X(RANGE, SHARED, NONE)  /* start, extent */                                                                     \
    /* Statements. What BIND, ALLOCATE and DECLARE define lasts to the end of the enclosing SEQUENCE. */            \
    X(SEQUENCE, UNIQUE, NONE) /* statements... */                                                                   \
    X(STORE, UNIQUE, NONE)    /* see STORE_BUFFER */                                                                \
    X(EVALUATE, UNIQUE, NONE) /* expression */                                                                      \
    X(BIND, UNIQUE, NONE)     /* variable, value; also a Relax binding */                                           \
    X(ALLOCATE, UNIQUE, NONE) /* a buffer with storage of its own */                                                \
    X(DECLARE, UNIQUE, NONE)  /* a buffer over other storage */                                                     \
    X(FOR, UNIQUE, INTEGER)   /* see FOR_VARIABLE; value: LoopKind */                                               \
    X(WHILE, UNIQUE, NONE)    /* condition, body */                                                                 \
    X(IF, UNIQUE, NONE)       /* condition, then, [else] */                                                         \
    X(BREAK, UNIQUE, NONE)                                                                                          \
    X(CONTINUE, UNIQUE, NONE)                                                                                       \
    X(RETURN, UNIQUE, NONE)       /* [value] */                                                                     \
    X(ASSERT, UNIQUE, NONE)       /* condition, STRING message; also among Relax bindings */                        \
    X(ATTRIBUTE, UNIQUE, TEXT)    /* [subject], value, body; value: the key */                                      \
    X(BLOCK, UNIQUE, NONE)        /* see BLOCK_ITERATORS */                                                         \
    X(ITERATOR, UNIQUE, INTEGER)  /* variable, RANGE domain, binding; value: IteratorKind */                        \
    X(MATCH_BUFFER, UNIQUE, NONE) /* buffer, REGION that it names */                                                \
    X(STAGE, UNIQUE, NONE)        /* see STAGE_BUFFER */                                                            \
    X(PRIM_FUNC, UNIQUE, INTEGER) /* see FUNCTION_PARAMETERS; value: FunctionFlags */                               \
    /* Relax types */                                                                                               \
    X(ANY_TYPE, SHARED, NONE)                                                                                       \
    X(PRIM_TYPE, SHARED, NONE)        /* a scalar of the node's dtype */                                            \
    X(POINTER_TYPE, SHARED, NONE)     /* [STRING scope]; points to the node's dtype */                              \
    X(TENSOR_TYPE, SHARED, INTEGER)   /* [SHAPE or VARIABLE], [STRING vdevice]; value: rank or UNKNOWN_RANK */      \
    X(SHAPE_TYPE, SHARED, INTEGER)    /* [SHAPE]; value: rank or UNKNOWN_RANK */                                    \
    X(TUPLE_TYPE, SHARED, NONE)       /* types... */                                                                \
    X(FUNCTION_TYPE, SHARED, INTEGER) /* [LIST of parameter types], result type; value: FunctionFlags */            \
    /* Relax values. A scalar expression is one too. Operands are atoms: all but APPLY, FIELD and CONDITIONAL. */   \
    X(SHAPE, SHARED, NONE)       /* sizes... */                                                                     \
    X(TUPLE, SHARED, NONE)       /* values... */                                                                    \
    X(FIELD, SHARED, INTEGER)    /* tuple; value: the index */                                                      \
    X(CONSTANT, SHARED, TENSOR)  /* its TENSOR_TYPE */                                                              \
    X(FOLD, SHARED, NONE)        /* see FOLD_TYPE */                                                                \
    X(VIEW, SHARED, NONE)        /* tensor, offset in bytes: only as an argument of INVOKE */                       \
    X(OPERATOR, SHARED, TEXT)    /* a row of the operator table, by name without `R.` */                            \
    X(APPLY, SHARED, NONE)       /* see APPLY_TYPE */                                                               \
    X(CONDITIONAL, UNIQUE, NONE) /* type, condition, BODY then, BODY else */                                        \
    X(BODY, UNIQUE, NONE)        /* SEQUENCE of BIND, MATCH_CAST, DATAFLOW, INVOKE and ASSERT; the result */        \
    X(MATCH_CAST, UNIQUE, NONE)  /* variable, value: checks the value against the variable's type, binding sizes */ \
    X(DATAFLOW, UNIQUE, NONE)    /* bindings... */                                                                  \
    X(INVOKE, UNIQUE, NONE)      /* see INVOKE_FUNCTION */                                                          \
    X(FUNCTION, UNIQUE, INTEGER) /* see FUNCTION_PARAMETERS; value: FunctionFlags */                                \
    X(DEFINITION, UNIQUE, NONE)  /* GLOBAL, its FUNCTION or PRIM_FUNC */                                            \
    X(MODULE, UNIQUE, NONE)      /* see MODULE_DEFINITIONS */

#define X(kind, identity, value) NODE_##kind,
typedef enum { NODE_KINDS(X) NODE_KIND_COUNT } NodeKind;
#undef X

/* A scalar variable has a dtype and no type, unless it is a typed pointer; any other has a type and no dtype.
 * Its bounds hold wherever it is used. An axis is a variable with LOW 0 whose END is its extent. */
enum { VARIABLE_TYPE, VARIABLE_LOW /* [least value] */, VARIABLE_END /* [one past the greatest] */ };
typedef enum { VARIABLE_IN_DATAFLOW = 1 /* Not visible after its dataflow block. */ } VariableFlags;

enum {
    BUFFER_SHAPE,      /* SHAPE */
    BUFFER_DATA,       /* [handle]; NULL for a parameter, a match or an allocation, which have their own */
    BUFFER_STRIDES,    /* [LIST], in elements; NULL means compact and row-major */
    BUFFER_OFFSET,     /* [elements from the handle to the first one] */
    BUFFER_SCOPE,      /* [STRING]; NULL means "global" */
    BUFFER_ATTRIBUTES, /* [DICTIONARY]: align, offset_factor */
    BUFFER_OPERANDS
};

/* Only the last index may be a vector. A lane whose [mask] is false is not touched, and loads as zero. */
enum { LOAD_BUFFER, LOAD_MASK, LOAD_INDICES };
enum { STORE_BUFFER, STORE_MASK, STORE_VALUE, STORE_INDICES };

enum {
    FOR_VARIABLE,
    FOR_START,
    FOR_EXTENT,      /* The loop ends before start + extent. */
    FOR_STEP,        /* [positive]; NULL means 1 */
    FOR_THREAD,      /* [STRING] such as "threadIdx.x", for LOOP_THREAD and LOOP_LAUNCH */
    FOR_ANNOTATIONS, /* [DICTIONARY] */
    FOR_BODY,
    FOR_OPERANDS
};
typedef enum { LOOP_SERIAL, LOOP_PARALLEL, LOOP_VECTORIZED, LOOP_UNROLLED, LOOP_THREAD, LOOP_LAUNCH } LoopKind;

/* The block's name is the node's name. */
enum {
    BLOCK_ITERATORS,   /* LIST of ITERATOR */
    BLOCK_WHERE,       /* [condition] */
    BLOCK_ALLOCATIONS, /* LIST of BUFFER */
    BLOCK_MATCHES,     /* LIST of MATCH_BUFFER */
    BLOCK_READS,       /* LIST of REGION */
    BLOCK_WRITES,      /* LIST of REGION */
    BLOCK_ATTRIBUTES,  /* [DICTIONARY] */
    BLOCK_INIT,        /* [statement] */
    BLOCK_BODY,
    BLOCK_OPERANDS
};
typedef enum { ITERATOR_SPATIAL, ITERATOR_REDUCE, ITERATOR_SCAN, ITERATOR_OPAQUE } IteratorKind;

/* For every point of the axes, buffer[indices] = value, in any order. The value does not read the buffer. */
enum {
    STAGE_BUFFER,
    STAGE_AXES,    /* LIST of axes */
    STAGE_INDICES, /* LIST. Before planning it is the axes themselves, one for each dimension of the buffer. */
    STAGE_VALUE,
    STAGE_PLAN, /* [DICTIONARY]: the planner's orders to the schedule (core/plan/kernel.h) */
    STAGE_OPERANDS
};

/* Combines `initial` and the source at every point of the axes, in any fixed order and in the node's dtype, by ADD,
 * MULTIPLY, MINIMUM, MAXIMUM, AND or OR. An axis's extent may depend on the stage's axes. */
enum { REDUCE_AXES, REDUCE_SOURCE, REDUCE_INITIAL };

/* A PRIM_FUNC's parameters are BUFFERs and scalar VARIABLEs, and its body is a statement. A FUNCTION's are VARIABLEs,
 * and its body is a BODY. */
enum {
    FUNCTION_PARAMETERS, /* LIST */
    FUNCTION_RESULT,     /* A type; NULL for a PRIM_FUNC that returns nothing. */
    FUNCTION_ATTRIBUTES, /* [DICTIONARY] */
    FUNCTION_BODY,
    FUNCTION_OPERANDS
};
typedef enum {
    FUNCTION_PRIVATE = 1,
    FUNCTION_IMPURE = 2,
    FUNCTION_KERNEL_ENTRY = 4, /* The Relax face of a public PrimFunc: it writes to its parameters. */
} FunctionFlags;

enum { UNKNOWN_RANK = -1 };

/* The callee is an OPERATOR, a GLOBAL, an EXTERN or a VARIABLE. An operator's arguments are all of its parameters,
 * attributes included, in the order of its signature and with defaults filled in; None is NULL. */
enum { APPLY_TYPE, APPLY_CALLEE, APPLY_ARGUMENTS };

/* A call of a kernel. The PRIM_FUNC has no free variables and checks nothing: every size is a scalar parameter, and
 * a tensor argument is only a run of compact bytes, whatever its shape. */
enum {
    INVOKE_FUNCTION,  /* PRIM_FUNC */
    INVOKE_ARGUMENTS, /* LIST, one for each parameter: a scalar, a tensor (the outputs among them) or a VIEW of one */
    INVOKE_OUTPUTS,   /* LIST of the tensor VARIABLEs that it defines, each with a full shape and dtype */
    INVOKE_SOURCES,   /* [LIST]: for each output, NULL or a tensor whose contents it has before the kernel starts */
    INVOKE_OPERANDS
};

/* A tensor computed at build time. The function is ALLOCATEs and STAGEs over static shapes; its parameters are one
 * buffer for each argument (a CONSTANT or FOLD), then the result, whose unwritten elements are zero. */
enum { FOLD_TYPE, FOLD_FUNCTION, FOLD_ARGUMENTS };

enum { MODULE_DEFINITIONS /* LIST */, MODULE_ATTRIBUTES /* [DICTIONARY] */, MODULE_INFOS /* [DICTIONARY] */ };

#endif

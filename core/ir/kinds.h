/* Every kind of node, with the meaning of its operands and value. An operand in [brackets] may be NULL. */
#ifndef TENON_CORE_IR_KINDS_H
#define TENON_CORE_IR_KINDS_H

/* Each kind is in one class. Test a kind with `node_is_in`, against a class or a union of them. */
typedef enum {
    KINDS_CONTAINER = 1 << 0,
    KINDS_WORD = 1 << 1, /* A literal that is no number. */
    KINDS_NUMBER = 1 << 2,
    KINDS_SYMBOL = 1 << 3, /* It names a value that is defined elsewhere. */
    KINDS_SUM = 1 << 4,
    KINDS_PRODUCT = 1 << 5,
    KINDS_DIVISION = 1 << 6,
    KINDS_EXTREME = 1 << 7,
    KINDS_EQUALITY = 1 << 8,
    KINDS_ORDERING = 1 << 9,
    KINDS_CONNECTIVE = 1 << 10,
    KINDS_UNARY = 1 << 11,
    KINDS_CHOICE = 1 << 12,
    KINDS_PRIMITIVE = 1 << 13, /* Any other operation that has a kind of its own. */
    KINDS_APPLIED = 1 << 14,   /* A function that its value or its first operand names, applied to the others. */
    KINDS_MEMORY = 1 << 15,
    KINDS_STATEMENT = 1 << 16,
    KINDS_TYPE = 1 << 17,
    KINDS_RELAX_VALUE = 1 << 18,
    KINDS_RELAX_STATEMENT = 1 << 19,
    KINDS_TOP_LEVEL = 1 << 20, /* What can fill a file. */

    KINDS_LITERAL = KINDS_WORD | KINDS_NUMBER,
    KINDS_POLYNOMIAL = KINDS_SUM | KINDS_PRODUCT,
    KINDS_ARITHMETIC = KINDS_POLYNOMIAL | KINDS_DIVISION | KINDS_EXTREME,
    KINDS_COMPARISON = KINDS_EQUALITY | KINDS_ORDERING,
    KINDS_BINARY = KINDS_ARITHMETIC | KINDS_COMPARISON | KINDS_CONNECTIVE,
    KINDS_LANEWISE = KINDS_BINARY | KINDS_UNARY | KINDS_CHOICE,
    KINDS_OPERATION = KINDS_LANEWISE | KINDS_PRIMITIVE,
    KINDS_EXPRESSION = KINDS_NUMBER | KINDS_SYMBOL | KINDS_OPERATION | KINDS_APPLIED,
} KindClass;

/* X(kind, class, identity, value). SHARED nodes are interned, so equal ones are one pointer; a UNIQUE node is itself
 * only. The order means nothing. A kind with a fixed set of operands has their names below. */
#define NODE_KINDS(X)                                                                                                  \
    /* Data */                                                                                                         \
    X(LIST, CONTAINER, SHARED, NONE)       /* items... */                                                              \
    X(DICTIONARY, CONTAINER, SHARED, NONE) /* STRING key, value, ...; sorted by key */                                 \
    X(STRING, WORD, SHARED, TEXT)                                                                                      \
    X(DTYPE, WORD, SHARED, NONE)        /* the node's dtype, as a value */                                             \
    X(INTEGER, NUMBER, SHARED, INTEGER) /* bool too */                                                                 \
    X(FLOAT, NUMBER, SHARED, REAL)                                                                                     \
    X(VARIABLE, SYMBOL, UNIQUE, INTEGER) /* value: VariableFlags */                                                    \
    X(GLOBAL, SYMBOL, SHARED, TEXT)      /* a function of the module, by name */                                       \
    X(SLOT, SYMBOL, SHARED, INTEGER)     /* a GLOBAL, CONSTANT or FOLD in a unit: the number of an external */         \
    /* Scalar and vector expressions. Both operands of a binary one have one dtype. */                                 \
    X(ADD, SUM, SHARED, NONE)                                                                                          \
    X(SUBTRACT, SUM, SHARED, NONE)                                                                                     \
    X(MULTIPLY, PRODUCT, SHARED, NONE)                                                                                 \
    X(DIVIDE, DIVISION, SHARED, NONE)    /* truncates integers */                                                      \
    X(REMAINDER, DIVISION, SHARED, NONE) /* has the dividend's sign */                                                 \
    X(FLOOR_DIVIDE, DIVISION, SHARED, NONE)                                                                            \
    X(FLOOR_MODULO, DIVISION, SHARED, NONE)                                                                            \
    X(MINIMUM, EXTREME, SHARED, NONE) /* NaN if either is */                                                           \
    X(MAXIMUM, EXTREME, SHARED, NONE)                                                                                  \
    X(EQUAL, EQUALITY, SHARED, NONE)                                                                                   \
    X(NOT_EQUAL, EQUALITY, SHARED, NONE)                                                                               \
    X(LESS, ORDERING, SHARED, NONE)                                                                                    \
    X(LESS_EQUAL, ORDERING, SHARED, NONE)                                                                              \
    X(GREATER, ORDERING, SHARED, NONE)                                                                                 \
    X(GREATER_EQUAL, ORDERING, SHARED, NONE)                                                                           \
    X(AND, CONNECTIVE, SHARED, NONE) /* may evaluate both operands */                                                  \
    X(OR, CONNECTIVE, SHARED, NONE)                                                                                    \
    X(NOT, UNARY, SHARED, NONE)                                                                                        \
    X(CAST, UNARY, SHARED, NONE)                                                                                       \
    X(SELECT, CHOICE, SHARED, NONE)        /* may evaluate both branches */                                            \
    X(IF_THEN_ELSE, CHOICE, SHARED, NONE)  /* evaluates one; the condition is scalar */                                \
    X(REQUIRE, PRIMITIVE, SHARED, INTEGER) /* fails the call unless all lanes hold; value: Failure */                  \
    X(LET, PRIMITIVE, SHARED, NONE)                                                                                    \
    X(RAMP, PRIMITIVE, SHARED, NONE)                                                                                   \
    X(BROADCAST, PRIMITIVE, SHARED, NONE) /* its UNARY_OPERAND is a scalar */                                          \
    X(SHUFFLE, PRIMITIVE, SHARED, NONE)                                                                                \
    X(LOAD, PRIMITIVE, SHARED, NONE)                                                                                   \
    X(DATA, APPLIED, SHARED, NONE)         /* the handle to a buffer's storage */                                      \
    X(INTRINSIC, APPLIED, SHARED, INTEGER) /* arguments...; value: Intrinsic */                                        \
    X(OPAQUE, APPLIED, SHARED, TEXT)       /* arguments... of any other `T.name(...)`; value: the name without `T.` */ \
    X(CALL, APPLIED, SHARED, NONE)                                                                                     \
    X(EXTERN, SYMBOL, SHARED, TEXT)     /* a function that the user links, by name */                                  \
    X(REDUCE, APPLIED, SHARED, INTEGER) /* value: the combining NodeKind. Only inside a STAGE. */                      \
    /* Memory */                                                                                                       \
    X(BUFFER, MEMORY, UNIQUE, NONE)                                                                                    \
    X(REGION, MEMORY, SHARED, NONE)                                                                                    \
    X(RANGE, MEMORY, SHARED, NONE)                                                                                     \
    /* Statements. What BIND, ALLOCATE and DECLARE define lasts to the end of the enclosing SEQUENCE. */               \
    X(SEQUENCE, STATEMENT, UNIQUE, NONE) /* statements... */                                                           \
    X(STORE, STATEMENT, UNIQUE, NONE)                                                                                  \
    X(EVALUATE, STATEMENT, UNIQUE, NONE)                                                                               \
    X(BIND, STATEMENT, UNIQUE, NONE)     /* also a Relax binding */                                                    \
    X(ALLOCATE, STATEMENT, UNIQUE, NONE) /* a buffer with storage of its own */                                        \
    X(DECLARE, STATEMENT, UNIQUE, NONE)  /* a buffer over other storage */                                             \
    X(FOR, STATEMENT, UNIQUE, INTEGER)   /* value: LoopKind */                                                         \
    X(WHILE, STATEMENT, UNIQUE, NONE)                                                                                  \
    X(IF, STATEMENT, UNIQUE, NONE)                                                                                     \
    X(BREAK, STATEMENT, UNIQUE, NONE)                                                                                  \
    X(CONTINUE, STATEMENT, UNIQUE, NONE)                                                                               \
    X(RETURN, STATEMENT, UNIQUE, NONE)                                                                                 \
    X(ASSERT, STATEMENT, UNIQUE, NONE)    /* also among Relax bindings */                                              \
    X(ATTRIBUTE, STATEMENT, UNIQUE, TEXT) /* value: the key */                                                         \
    X(BLOCK, STATEMENT, UNIQUE, NONE)                                                                                  \
    X(ITERATOR, STATEMENT, UNIQUE, INTEGER) /* value: IteratorKind */                                                  \
    X(MATCH_BUFFER, STATEMENT, UNIQUE, NONE)                                                                           \
    X(STAGE, STATEMENT, UNIQUE, NONE)                                                                                  \
    X(PRIM_FUNC, TOP_LEVEL, UNIQUE, INTEGER) /* value: FunctionFlags */                                                \
    /* Relax types */                                                                                                  \
    X(ANY_TYPE, TYPE, SHARED, NONE)                                                                                    \
    X(PRIM_TYPE, TYPE, SHARED, NONE)        /* a scalar of the node's dtype */                                         \
    X(POINTER_TYPE, TYPE, SHARED, NONE)     /* points to the node's dtype */                                           \
    X(TENSOR_TYPE, TYPE, SHARED, INTEGER)   /* value: rank or UNKNOWN_RANK */                                          \
    X(SHAPE_TYPE, TYPE, SHARED, INTEGER)    /* value: rank or UNKNOWN_RANK */                                          \
    X(TUPLE_TYPE, TYPE, SHARED, NONE)       /* types... */                                                             \
    X(FUNCTION_TYPE, TYPE, SHARED, INTEGER) /* value: FunctionFlags */                                                 \
    /* Relax values. A scalar expression is one too. No operand is an APPLY, a FIELD or a CONDITIONAL. */              \
    X(SHAPE, RELAX_VALUE, SHARED, NONE)    /* sizes... */                                                              \
    X(TUPLE, RELAX_VALUE, SHARED, NONE)    /* values... */                                                             \
    X(FIELD, RELAX_VALUE, SHARED, INTEGER) /* value: the index */                                                      \
    X(CONSTANT, RELAX_VALUE, SHARED, TENSOR)                                                                           \
    X(FOLD, RELAX_VALUE, SHARED, NONE)                                                                                 \
    X(VIEW, RELAX_VALUE, SHARED, NONE)     /* only as an argument of INVOKE */                                         \
    X(OPERATOR, RELAX_VALUE, SHARED, TEXT) /* a row of the operator table, by name without `R.` */                     \
    X(APPLY, RELAX_VALUE, SHARED, NONE)                                                                                \
    X(CONDITIONAL, RELAX_VALUE, UNIQUE, NONE)                                                                          \
    X(LOOP, RELAX_VALUE, UNIQUE, NONE) /* only in kernel form */                                                       \
    X(REPEAT, RELAX_VALUE, UNIQUE, NONE)                                                                               \
    X(EXTEND, RELAX_VALUE, UNIQUE, NONE) /* this and the next only in kernel form */                                   \
    X(TRIM, RELAX_VALUE, UNIQUE, NONE)                                                                                 \
    X(BODY, RELAX_STATEMENT, UNIQUE, NONE)                                                                             \
    X(MATCH_CAST, RELAX_STATEMENT, UNIQUE, NONE) /* a BIND that checks the variable's type, binding its sizes */       \
    X(DATAFLOW, RELAX_STATEMENT, UNIQUE, NONE)   /* bindings... */                                                     \
    X(INVOKE, RELAX_STATEMENT, UNIQUE, NONE)                                                                           \
    X(FUNCTION, TOP_LEVEL, UNIQUE, INTEGER) /* value: FunctionFlags */                                                 \
    X(DEFINITION, TOP_LEVEL, UNIQUE, NONE)                                                                             \
    X(MODULE, TOP_LEVEL, UNIQUE, NONE)

#define X(kind, class, identity, value) NODE_##kind,
typedef enum { NODE_KINDS(X) NODE_KIND_COUNT } NodeKind;
#undef X

/* A scalar variable has a dtype and no type, unless it is a typed pointer; any other has a type and no dtype.
 * Its bounds hold wherever it is used. An axis is a variable with LOW 0 whose END is its extent. */
enum { VARIABLE_TYPE, VARIABLE_LOW /* [least value] */, VARIABLE_END /* [one past the greatest] */ };
typedef enum { VARIABLE_IN_DATAFLOW = 1 /* Not visible after its dataflow block. */ } VariableFlags;

/* Above its flags, the value of a planned size holds what it is expected to be, or 0 (core/plan/typical.c). */
enum { VARIABLE_TYPICAL_SHIFT = 8 };

/* For an intrinsic's arguments, and for code that serves kinds whose operands have different names. */
enum { FIRST_OPERAND, SECOND_OPERAND, THIRD_OPERAND, MOST_LANEWISE_OPERANDS };

enum { BINARY_LEFT, BINARY_RIGHT };
enum { UNARY_OPERAND };
enum { CHOICE_CONDITION, CHOICE_THEN, CHOICE_ELSE };
enum { REQUIRE_CONDITION, REQUIRE_RESULT };
enum { LET_VARIABLE, LET_VALUE, LET_RESULT };
enum { RAMP_BASE, RAMP_STRIDE };
enum { SHUFFLE_VECTORS /* LIST */, SHUFFLE_LANES /* LIST of INTEGER lanes of their concatenation */ };
enum { DATA_BUFFER };
enum { CALL_CALLEE /* GLOBAL, SLOT, EXTERN, or a handle to a C function */, CALL_ARGUMENTS };

enum {
    BUFFER_SHAPE,      /* SHAPE */
    BUFFER_DATA,       /* [handle]; NULL for a parameter, a match or an allocation, which have their own */
    BUFFER_STRIDES,    /* [LIST], in elements; NULL means compact and row-major */
    BUFFER_OFFSET,     /* [elements from the handle to the first one] */
    BUFFER_SCOPE,      /* [STRING]; NULL means "global" */
    BUFFER_ATTRIBUTES, /* [DICTIONARY]: align, offset_factor */
    BUFFER_OPERANDS
};

enum { REGION_BUFFER, REGION_RANGES /* one for each dimension */ };
enum { RANGE_START, RANGE_EXTENT };

/* Only the last index may be a vector. A lane whose [mask] is false is not touched, and loads as zero. */
enum { LOAD_BUFFER, LOAD_MASK, LOAD_INDICES };
enum { STORE_BUFFER, STORE_MASK, STORE_VALUE, STORE_INDICES };
enum { ACCESS_BUFFER }; /* Of any node that reads, writes or names a buffer first. */

enum { EVALUATE_VALUE };
enum { BIND_VARIABLE, BIND_VALUE }; /* Of a MATCH_CAST too. */
enum { ALLOCATE_BUFFER };           /* Of a DECLARE too. */
enum { WHILE_CONDITION, WHILE_BODY };
enum { IF_CONDITION, IF_THEN, IF_ELSE /* [statement] */ };
enum { RETURN_VALUE /* [expression] */ };
enum { ASSERT_CONDITION, ASSERT_MESSAGE /* STRING */ };
enum { ATTRIBUTE_SUBJECT /* [anything] */, ATTRIBUTE_VALUE, ATTRIBUTE_BODY };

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
enum { MATCH_TARGET /* BUFFER */, MATCH_REGION /* that it names */ };
enum { ITERATOR_VARIABLE, ITERATOR_DOMAIN /* RANGE */, ITERATOR_BINDING };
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
#define ATTRIBUTE_RESULT_NAMES "result_names" /* Of a FUNCTION: a LIST of STRINGs, for its flattened results. */
typedef enum {
    FUNCTION_PRIVATE = 1,
    FUNCTION_IMPURE = 2,
    FUNCTION_KERNEL_ENTRY = 4, /* The Relax face of a public PrimFunc: it writes to its parameters. */
} FunctionFlags;

enum { POINTER_SCOPE /* [STRING] */ };

/* Of a TENSOR_TYPE; a SHAPE_TYPE has only the first. */
enum { TYPE_SHAPE /* [SHAPE, or for a tensor a VARIABLE] */, TYPE_DEVICE /* [STRING] */ };
enum { UNKNOWN_RANK = -1 };
enum { CALLABLE_PARAMETERS /* [LIST of types] */, CALLABLE_RESULT }; /* Of a FUNCTION_TYPE. */

enum { RESULT_TYPE }; /* Of a CONSTANT, a FOLD, an APPLY, a CONDITIONAL, a LOOP, a REPEAT, an EXTEND or a TRIM. */
enum { FIELD_TUPLE };
enum { CONSTANT_TYPE };
enum { VIEW_TENSOR, VIEW_OFFSET /* in bytes */ };
enum { CONDITIONAL_TYPE, CONDITIONAL_CONDITION, CONDITIONAL_THEN /* BODY */, CONDITIONAL_ELSE /* BODY */ };

/* Runs its BODY with the variables bound to the initial values, and has the body's value. A REPEAT starts the innermost
 * loop's body again with other values; it stands in tail position, and never gives a value itself. */
enum {
    LOOP_TYPE,
    LOOP_INITIAL,   /* LIST of atoms */
    LOOP_VARIABLES, /* LIST: scalars, then tensors and shapes, whose types may use those scalars but define no size */
    LOOP_BODY
};
enum { REPEAT_TYPE, REPEAT_VALUES /* LIST of atoms */ };

/* The memory of a result that is an argument with `length` rows along an axis, and that starts with the argument's
 * rows. It is a compact tensor, whose size along the axis is whatever the strides of the caller's result allow. INVOKEs
 * write the other rows into it. A TRIM is that result, and is only ever returned. */
enum { EXTEND_TYPE, EXTEND_ARGUMENT, EXTEND_AXIS, EXTEND_LENGTH };
enum { TRIM_TYPE, TRIM_BUFFER };

enum { BODY_STATEMENTS /* SEQUENCE of BIND, MATCH_CAST, DATAFLOW, INVOKE and ASSERT */, BODY_RESULT };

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

enum { DEFINITION_GLOBAL, DEFINITION_FUNCTION /* FUNCTION or PRIM_FUNC */ };
enum { MODULE_DEFINITIONS /* LIST */, MODULE_ATTRIBUTES /* [DICTIONARY] */, MODULE_INFOS /* [DICTIONARY] */ };

#endif

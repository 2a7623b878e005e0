/* A module as units and tables: what is left to do is to compile each unit and to lay out the constants. */
#ifndef TENON_CORE_HOST_PROGRAM_H
#define TENON_CORE_HOST_PROGRAM_H

#include "core/host/steps.h"
#include "core/ir/stream.h"
#include "core/support/hash.h"

/* A PRIM_FUNC with this attribute is compiled quickly rather than well. Host code has it. */
#define ATTRIBUTE_RUNS_ONCE "tenon.runs_once"

/* A distinct piece of code: no two units of a program have equal streams. */
typedef struct {
    Node *function; /* A PRIM_FUNC, the first one met. */
    Stream stream;
    Hash hash;    /* Of the stream's bytes. */
    bool is_host; /* The scalar code of a Relax function. Its slots are its runs. */

    /* Of its first use, for reports. A name is never NULL. */
    const char *name;
    Location location;
} ProgramUnit;

/* Sites from this one up to the next entry's lie at the location. */
typedef struct {
    uint32_t site;
    Location location;
} ProgramSite;

/* A unit with its slots filled. */
typedef struct {
    size_t unit;
    const char *name;
    LIST(size_t) slots;      /* Kernels. */
    LIST(ProgramSite) sites; /* Empty unless the kernel is loops that the script wrote. */
} ProgramKernel;

typedef struct {
    TenonOperand operand;
    int32_t constant; /* Unless it is -1, that constant's offset among the weights is to be added. */
} ProgramOperand;

/* A count that is `factor` times a local, or `factor` alone with local 0. */
typedef struct {
    double factor;
    int32_t local;
} ProgramCost;

typedef struct {
    TenonAction action;
    size_t target, first_operand, operand_count;
    const char *text;     /* May be NULL. */
    const char *function; /* The Relax function whose statement this is. */
    Location location;
    ProgramCost operations, bytes; /* Of a kernel, roughly, for profiles. */
} ProgramStep;

/* What a parameter, a result or a checked value must be. Tuples are flattened. */
typedef struct {
    const char *name;
    TenonKind kind;
    DataType dtype; /* Void for any. */
    int rank;       /* Or TENON_ANY. A shape's rank is its length. */

    /* For each dimension: an INTEGER, an expression in the function's symbols, or NULL. */
    Node **sizes;
    int32_t *size_locals; /* For a result's sizes that are expressions: where the first run finds them. */

    int32_t local;   /* The first of the locals that get the value. */
    unsigned flags;  /* TenonSpecFlags */
    size_t argument; /* The parameter that the flags speak of. */
} ProgramSpec;

/* A size, or an integer parameter, that the arguments decide. */
typedef struct {
    Node *variable;
    int32_t local;
} ProgramSymbol;

typedef struct {
    const char *name;
    Location location;
    bool is_public, is_kernel; /* The latter if it only calls a public PrimFunc. */
    size_t unit;               /* Its host code. */

    LIST(ProgramSpec) specs; /* Its parameters, then those that its steps use. */
    size_t parameter_count;
    LIST(ProgramSpec) results;

    /* How the flattened values nest: "." is one, "-" is None, "(...)" a tuple. The parameters form a tuple. */
    const char *parameter_layout, *result_layout;

    LIST(ProgramStep) steps;
    LIST(ProgramOperand) operands;
    LIST(size_t) runs; /* The first step of each run, and then the number of steps. */
    size_t local_count, most_operands;

    /* The workspace's size in bytes. Unless it is constant, host code has computed it from the symbols before its
     * first run. */
    TenonOperand workspace;
    LIST(ProgramSymbol) symbols;
    bool allocates; /* Some temporary tensors are not in the workspace: their sizes depend on data or on a branch. */
} ProgramFunction;

/* A C function that the script calls and the user links. */
typedef struct {
    const char *name, *symbol; /* As the script spells it, and as a C identifier. */

    /* A letter for each parameter: `t` is a const tensor or shape, `i` an integer, `f` a float, `s` a string. A capital
     * is an output: `T` a tensor to fill in, `N` a tensor to describe, `I` and `F` scalars. */
    const char *signature;
} ProgramExternal;

typedef struct {
    LIST(ProgramUnit) units;
    LIST(ProgramKernel) kernels;
    NodeList constants; /* The distinct CONSTANTs and FOLDs that steps use, in the order of first use. */
    Map scanned;        /* Those of them that some kernel reads in order, and not only at indices from data. */
    LIST(ProgramFunction *) functions;
    LIST(ProgramExternal) externals;
    bool draws; /* It draws random numbers. */
} Program;

/* A dtype as locals and manifests hold it. */
static inline int32_t dtype_packed(DataType dtype) {
    return (int32_t)(dtype.code | dtype.bits << 8 | (uint32_t)dtype.lanes << 16);
}

/* Takes a module in kernel form (docs/architecture.md). Units' streams are written with `hints`. A GPU's workspace
 * holds only tensors, since the host cannot reach it. */
Program *program_create(Context *context, Node *module, StreamHints hints, bool is_for_gpu);

#endif

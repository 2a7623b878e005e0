/* What a builder holds, and what the files of the framework share. Rows need none of this. */
#ifndef TENON_CORE_OPERATORS_DRAFT_H
#define TENON_CORE_OPERATORS_DRAFT_H

#include "core/operators/builder.h"

/* A shape variable of unknown values, and the SHAPE of new sizes for it. */
typedef struct {
    Node *variable, *shape;
} ShapeVariable;

/* A buffer, or a scalar parameter, that kernels may share. */
typedef struct DraftBuffer {
    Node *inner;                /* What kernels call it. */
    Node *outer;                /* The Relax value that holds it now; NULL until a kernel has written it. */
    struct DraftBuffer *source; /* What it starts as a copy of, or NULL. */
    bool is_declared;           /* A parameter even if unused. */
    bool is_kept;               /* Needed as a tensor: by host code, or by a copy. */
    const void *last_user;      /* A DraftStep. */
} DraftBuffer;

/* A statement of host code, or a kernel. */
typedef struct {
    enum { STEP_HOST, STEP_STAGES, STEP_LOOPS } kind;
    NodeList statements;
} DraftStep;

/* A loop or a branch that is still open. */
typedef struct {
    NodeKind kind; /* FOR, WHILE, IF or ATTRIBUTE */
    LoopKind loop_kind;
    Node *annotations; /* Of a FOR. */
    Node *head;        /* A LIST of axes; a condition; or a LIST of an attribute's key, subject and value. */
    NodeList statements;
} Construct;

typedef struct Draft {
    Node *const *given; /* The call's own arguments, for messages. */
    int checks_passed;
    const char *obstacle; /* Why the call cannot be built, though it has a type; or NULL. */

    LIST(DraftBuffer *) storages;
    Map storage_of;
    LIST(DraftStep *) steps;
    DraftStep *host; /* The last STEP_HOST: what is added to it precedes every kernel since. */
    LIST(Construct) constructs;

    NodeList new_sizes; /* Sizes that mean nothing outside the call. */
    Map size_names;     /* Those that stand for deeply nested ones. */
    LIST(ShapeVariable) shape_variables;
} Draft;

/* A builder for one call of a row. The arguments are copied. */
Builder *builder_for_call(Context *context, const Operator *row, Node *const *arguments);

/* The position of a parameter in a signature, or -1. */
int signature_find(const Signature *signature, const char *name);

/* An argument in the form that an APPLY holds for the parameter, or NULL if it does not suit. */
Node *parameter_convert(Context *context, const Parameter *parameter, Node *value);

/* The type of a call of the row with those arguments. */
Node *operator_result_type(Context *context, const Operator *row, Node *const *arguments);

DraftBuffer *draft_add_storage(Builder *builder, Node *inner);
void draft_add_host(Builder *builder, Node *statement);
void draft_add_statement(Builder *builder, Node *statement); /* A STAGE, or loop code. */
void draft_end_kernel(Builder *builder);

/* The SHAPE of a shape variable with that rank, with new sizes if its type has none. */
Node *draft_input_shape(Builder *builder, Node *variable, int rank);

#endif

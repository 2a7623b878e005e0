/* What a function builder holds. */
#ifndef TENON_CORE_RELAX_STATE_H
#define TENON_CORE_RELAX_STATE_H

#include "core/relax/function.h"

/* A function's signature, its body or a branch. What it defines is visible in it and in the blocks inside it. */
typedef struct RelaxBlock {
    struct RelaxBlock *outer;
    NodeList statements;
    bool in_dataflow;
    size_t dataflow_start; /* Among the statements. */
} RelaxBlock;

/* What a function shares with those nested in it. */
typedef struct {
    Map homes;   /* variable, or condition that has been checked -> its RelaxBlock */
    Map names;   /* expression, placeholder or call -> the variable that last stood for it */
    Map callees; /* variable of a nested function -> its RelaxBuilder */
    Elements *elements;
} RelaxFamily;

struct RelaxBuilder {
    Context *context;
    RelaxFamily *family;
    RelaxBuilder *outer;
    const char *name;
    Location location;
    FunctionFlags flags;
    DimList *dims;

    Map sizes; /* By name. */
    NodeList parameters;
    Node *attributes;
    Node *result;
    bool is_declared; /* The result is final. */
    Node *variable;   /* Of a nested function, from then on. */
    RelaxBlock signature, body, *block;

    Map ranges;           /* size -> the Dim of what the checks allow */
    size_t checked_count; /* The statements of the body that have been searched for checks. */
};

/* The variable that stands for an expression or a placeholder here, or NULL. */
Node *relax_name_of(const RelaxBuilder *builder, const Node *expression);

#endif

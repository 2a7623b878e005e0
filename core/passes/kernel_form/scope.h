/* The walk that makes kernel form: the values that it knows for the script's variables, and its parts. */
#ifndef TENON_CORE_PASSES_KERNEL_FORM_SCOPE_H
#define TENON_CORE_PASSES_KERNEL_FORM_SCOPE_H

#include "core/passes/kernel_form/kernel_form.h"

/* The values of the variables of one function, one branch or one trip of a loop. */
typedef struct Scope {
    BodyEmitter *emitter;
    Context *context;
    Map values;
    const struct Scope *enclosing; /* For a branch or a trip. */
    const struct Scope *caller;    /* For those, and for an inlined function. */
    Node *function;
    const TailCalls *tail_calls; /* Set if the function is a loop. */
    int depth;
} Scope;

/* scope.c */

Scope function_open(BodyEmitter *emitter, Node *function, const Scope *caller);
Scope branch_open(const Scope *scope, BodyEmitter *emitter);
Node *value_of(const Scope *scope, const Node *variable); /* NULL if it has none. */

/* An atom, a type or a call, with values in place of its variables. */
Node *translate(Scope *scope, Node *node);

/* Gives new variables to the sizes that have no value yet, since a function may be inlined many times. */
void define_sizes(Scope *scope, Node *node);

/* Gives a variable and the sizes in its type their values, with a MATCH_CAST unless the value is sure to fit. */
void match_value(Scope *scope, Node *variable, Node *value);

/* The same for all the parameters of the scope's function. */
void bind_parameters(Scope *scope, Node *const *arguments);

/* kernel_form.c */

/* Emits a BODY's statements, and returns its value. */
Node *lower_body(Scope *scope, const Node *body);

/* loops.c. Each returns the variable that it has bound. */

/* Takes a scope whose parameters are bound, and emits its function as a LOOP. */
Node *lower_loop(Scope *scope, const TailCalls *tail_calls, const char *name);

/* Emits the REPEAT for a tail call, whose arguments are values already. */
Node *lower_repeat(Scope *scope, const Node *call, const char *name);

#endif

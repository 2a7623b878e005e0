/* The walk that makes kernel form: the values that it knows for the script's variables, and its parts. */
#ifndef TENON_CORE_PASSES_KERNEL_FORM_SCOPE_H
#define TENON_CORE_PASSES_KERNEL_FORM_SCOPE_H

#include "core/passes/kernel_form/kernel_form.h"

/* The values of the variables of one function, one branch or one trip of a loop. */
typedef struct ValueScope {
    BodyEmitter *emitter;
    Context *context;
    Map values;
    const struct ValueScope *enclosing; /* For a branch or a trip. */
    const struct ValueScope *caller;    /* For those, and for an inlined function. */
    Node *function;
    const TailCalls *tail_calls; /* Set if the function is a loop. */
    int depth;
} ValueScope;

/* scope.c */

ValueScope function_open(BodyEmitter *emitter, Node *function, const ValueScope *caller);
ValueScope branch_open(const ValueScope *scope, BodyEmitter *emitter);
Node *value_of(const ValueScope *scope, const Node *variable); /* NULL if it has none. */

/* An atom, a type or a call, with values in place of its variables. */
Node *translate(ValueScope *scope, Node *node);

/* Gives new variables to the sizes that have no value yet, since a function may be inlined many times. */
void define_sizes(ValueScope *scope, Node *node);

/* Gives a variable and the sizes in its type their values, with a MATCH_CAST unless the value is sure to fit. */
void match_value(ValueScope *scope, Node *variable, Node *value);

/* The same for all the parameters of the scope's function. */
void bind_parameters(ValueScope *scope, Node *const *arguments);

/* kernel_form.c */

/* Emits a BODY's statements, and returns its value. */
Node *lower_body(ValueScope *scope, const Node *body);

/* loops.c. Each returns the variable that it has bound. */

/* Takes a scope whose parameters are bound, and emits its function as a LOOP. */
Node *lower_loop(ValueScope *scope, const TailCalls *tail_calls, const char *name);

/* Emits the REPEAT for a tail call, whose arguments are values already. */
Node *lower_repeat(ValueScope *scope, const Node *call, const char *name);

#endif

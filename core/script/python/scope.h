/* What scope.c and index.c share. */
#ifndef TENON_CORE_SCRIPT_PYTHON_SCOPE_H
#define TENON_CORE_SCRIPT_PYTHON_SCOPE_H

#include "core/script/reader.h"

/* One branch of a statement that a binding stands in. */
typedef struct Guard {
    const Syntax *statement, *suite;
    const struct Guard *outer;
} Guard;

typedef struct Binding {
    const char *name;
    const Syntax *statement;
    const Guard *guard;
    bool modifies; /* It changes the object in place, which cannot be followed. */
    Object value;  /* ABSENT until it is wanted. */
    struct Binding *earlier;
    struct Binding *origin; /* The last one in the scope that does not modify: itself, an earlier one, or NULL. */
    Strings sharers;        /* Of an origin: other names whose objects change with this one's. */
} Binding;

struct Scope {
    Scope *parent;
    Function *function;
    Map names; /* To an Object, or to the last Binding if the scope is not run. */
    Strings order;
    Scope *defaults; /* See `scope_enclose`. */

    /* If it is not run: */
    const Syntax *owner, *suite;
    Location now; /* The statement that is being evaluated, or past the end. */
    SyntaxList definitions;
    Map outcomes;    /* From a statement to the Scope of what it bound. */
    Strings globals; /* The names that it declares `global` or `nonlocal`. */
    Map callees;     /* From one of its DEFs that is called to the Scope of its body. */
};

/* Lists what each statement of a scope that is not run binds or changes. */
void scope_index(Reader *reader, Scope *scope);

/* The origin of the name's binding, which may be NULL, or else of its last one in a scope around; NULL for none. */
const Binding *scope_origin(const Scope *scope, const char *name, const Binding *binding);

#endif

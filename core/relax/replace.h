/* Puts a user's function in the place of part of a model. Each reader describes the part as a Site. */
#ifndef TENON_CORE_RELAX_REPLACE_H
#define TENON_CORE_RELAX_REPLACE_H

#include "core/relax/function.h"

typedef struct {
    const char *what; /* An operator, or the name of one binding or node. */
    const char *name; /* Of the function, as the user knows it. */
    Node *global, *function;
    bool is_used;
    Location named; /* Of the part that it has matched by name. */
} Replacement;

typedef struct {
    LIST(Replacement) given;
    NodeList definitions; /* For the module: all private, with a number after their names. */

    /* What could have been matched, for a message. */
    Map seen;
    Strings operators, names;
} Replacements;

/* Adds the first function of a MODULE, whose others are those that it calls. */
void replacements_add(Context *context, Replacements *replacements, const char *what, const Node *module);

/* A part of a model, at the context's location. */
typedef struct {
    const char *spelling; /* Of its operator. */
    const char *entry;    /* The function that it stands in. `ENTRY.NAME` names it too. */
    Strings names;
} Part;

/* The replacement for a part, or NULL. One for its name comes before one for its operator. `replacements` may be NULL.
 * It is an error if one name matches two parts. */
Replacement *replacements_find(Context *context, Replacements *replacements, const Part *part);

/* Fails if one has matched nothing. */
void replacements_require_used(Context *context, const Replacements *replacements);

typedef struct {
    const char *spelling;
    NodeList inputs;  /* Tensors. */
    Node *attributes; /* [DICTIONARY] of numbers, lists of them, and any other atoms. */
    Node *type;       /* Of the result, or a TUPLE_TYPE for several. Whatever it leaves open, the function decides. */
} Site;

/* Binds a call of the function, and returns a variable with at least the site's type. Parameters that are named after
 * attributes take those. The others take the inputs in order, and in a PrimFunc then the outputs. If they do not fit,
 * the error shows both sides. */
Node *relax_replace(RelaxBuilder *builder, const char *name, const Replacement *replacement, const Site *site);

#endif

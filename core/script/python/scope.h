/* Scopes, and how the Python around a script is run as far as it can be. A value is known only if no statement that was
 * skipped could have reached it or bound its name. */
#ifndef TENON_CORE_SCRIPT_PYTHON_SCOPE_H
#define TENON_CORE_SCRIPT_PYTHON_SCOPE_H

#include "core/script/reader.h"

/* A `def` or `class` that was run, or another statement that gave a name to a script, or may have taken it away. */
typedef struct {
    const char *name;
    const Syntax *statement;
    Object value;
    bool in_doubt; /* Python may not have come to it. */
} Definition;

struct Scope {
    Scope *parent;
    Function *function;
    Map names; /* To an Object. */
    Strings order;
    Scope *defaults; /* See `scope_enclose`. */

    /* Of a file, a Python class, or a Python function that is entered: */
    LIST(Definition) definitions;
    Location wildcard; /* A skipped statement that may have bound any name. */
    bool is_class;
    Scope *base;
    const char *path; /* Of a file that is imported. */
};

/* scope.c */

Scope *scope_create(Reader *reader, Scope *parent);

/* What a name means in a scope or those around it, whether or not it is still known; ABSENT if nothing defines it. */
Object scope_visible(const Scope *scope, const char *name);

/* The same for a name with attributes and literal subscripts, without running anything. ABSENT if that cannot be told,
 * or if the name is among `excluded`, which may be NULL. */
Object scope_peek(Reader *reader, const Scope *scope, const Syntax *expression, const Map *excluded);

/* outer.c */

/* Runs the file that is to be read, and one that it imports. The second leaves the tree as the one at hand. */
Scope *run_file(Reader *reader, const SyntaxTree *tree, const ScriptInput *input);
void run_imported(Reader *reader, const SyntaxTree *tree, Scope *scope);

/* Runs the body of a plain class, inside the scope at hand. */
Object run_class(Reader *reader, const Syntax *definition);

/* The scope inside a plain function or class of `scope`. A function is run without a call, so its parameters have their
 * defaults; if `heeds_calls` is set, they are unknown where the file may pass it others. */
Scope *run_inside(Reader *reader, Scope *scope, const Definition *definition, bool heeds_calls);

/* Whether a script is defined in a statement, at any depth. */
bool holds_script(const Syntax *statement);

/* import.c. A dotted name is as an import spells it. */

bool import_is_local(Reader *reader, const char *dotted);             /* It is of a script beside this one. */
Object import_member(Reader *reader, Scope *scope, const char *name); /* Faulty if the file has none. */

/* For an import that is skipped: nothing will be known of the files that it may run. Returns a TUPLE of those among
 * them that have run already, for the caller to forget. The second gives all that have run. */
Object import_doubt(Reader *reader, const char *dotted, Location location);
Object import_list_loaded(Reader *reader);

/* reach.c */

/* Takes account of a statement or expression of the scope at hand that is not evaluated. With a complaint, the
 * statement is sure to bind its names, and a use of one gives that. */
void reach_skip(Reader *reader, const Syntax *syntax, Complaint *complaint);

/* The same for an expression whose value may go anywhere. */
void reach_escape(Reader *reader, const Syntax *expression);
void reach_escape_object(Reader *reader, Object object, Location location);

/* For a statement that will be evaluated though Python may not run it: its names may keep the objects that they have.
 */
void reach_old_values(Reader *reader, const Syntax *statement);

/* For a function that is entered at the end of its file: forgets the names that have changed since it may have run. */
void reach_forget_changed(Reader *reader);

/* identity.c */

typedef enum {
    LAZY_NOT,
    LAZY_VIEW,      /* It shows later changes of what it was made from. */
    LAZY_ITERATOR,  /* It can also be used only once. */
    LAZY_GENERATOR, /* It also sees later values of names. */
} Laziness;

/* What the Objects that stand for one list, dictionary, array or class have in common. */
struct Identity {
    Location changed; /* The statement that may have changed it. */
    bool escaped;     /* Skipped code may hold it, and all that is in it. */
    Laziness laziness;
    const Object *linked; /* Whoever holds the object holds this too: what it has become, or the code that it runs. */
    uint64_t serial;      /* Older ones have less. */
    uint64_t checked;     /* The count of changes when it was last known to be whole. */
};

/* Gives a new identity to an object that can change and has none. */
Object identity_give(Reader *reader, Object object);
Object identity_make_lazy(Reader *reader, Object object, Laziness laziness);
void identity_link(Reader *reader, Object object, Object linked);
void identity_change(Reader *reader, Identity *identity, Location location);

/* For a use of the object by that name: fails if it, or anything in it, may have changed. */
void identity_require(Reader *reader, Object object, const char *name);

static inline bool object_is_script(Object object) {
    return object.kind == OBJECT_MODULE || object.kind == OBJECT_FUNCTION;
}

static inline bool object_has_items(Object object) {
    return object_is_sequence(object) || object.kind == OBJECT_DICTIONARY || object.kind == OBJECT_SLICE ||
           object.kind == OBJECT_METHOD || object.kind == OBJECT_META;
}

#endif

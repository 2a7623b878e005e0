/* What the parts of the reader share. A script is evaluated much as Python would evaluate it: expressions give Objects,
 * and statements add nodes to the Body under construction. python/ holds Python itself, tir/ and relax/
 * the dialects. */
#ifndef TENON_CORE_SCRIPT_READER_H
#define TENON_CORE_SCRIPT_READER_H

#include "core/ir/make.h"
#include "core/ir/opaque.h"
#include "core/ir/print.h"
#include "core/relax/function.h"
#include "core/script/python/syntax.h"
#include "core/script/read.h"
#include "core/support/spelling.h"

enum {
    MAXIMUM_ERRORS = 20,
    MAXIMUM_EVALUATION_DEPTH = 3000,
    MAXIMUM_CALL_DEPTH = 100,          /* Of macros, Python functions, and constants that need each other. */
    MAXIMUM_EXPANSION_STEPS = 1000000, /* Work of a statement, beyond what the text accounts for. */
    MAXIMUM_STEPS_IN_ALL = 4 * MAXIMUM_EXPANSION_STEPS,
    STEPS_PER_SYNTAX_NODE = 6,
    STEPS_PER_RESULT = 10,   /* Of an operator that gives a tuple: each costs a build as much as a statement. */
    MAXIMUM_PARAMETERS = 16, /* Of a Builtin. */
};

typedef struct Reader Reader;
typedef struct Scope Scope;
typedef struct Path Path;
typedef struct Module Module;
typedef struct Function Function;
typedef struct Body Body;
typedef struct Identity Identity;
typedef struct Complaint Complaint;

/* Objects */

typedef enum {
    OBJECT_ABSENT, /* An argument that was not given. */
    OBJECT_NONE,
    OBJECT_BOOL,       /* integer */
    OBJECT_INTEGER,    /* integer */
    OBJECT_REAL,       /* real */
    OBJECT_STRING,     /* text */
    OBJECT_TUPLE,      /* items */
    OBJECT_LIST,       /* items */
    OBJECT_DICTIONARY, /* items: key, value, ... */
    OBJECT_SLICE,      /* items: start, stop, step */
    OBJECT_METHOD,     /* items: a PATH, and its first argument */
    OBJECT_META,       /* items: what `T.meta_var` keeps from being bound */
    OBJECT_MATCH_CAST, /* items: value, type */
    OBJECT_NODE,       /* node */
    OBJECT_LOCAL,      /* node: the LOAD of a mutable scalar */
    OBJECT_ARRAY,      /* node: a NumPy array, as a CONSTANT */
    OBJECT_LET,        /* node: the type in `T.let[...]`, or NULL */
    OBJECT_THREAD,     /* thread */
    OBJECT_PATH,       /* path */
    OBJECT_CLOSURE,    /* definition, scope */
    OBJECT_MACRO,      /* definition, and the scope if it is hygienic */
    OBJECT_CLASS,      /* scope: a class that is no module, or a file that is imported */
    OBJECT_MODULE,     /* module */
    OBJECT_FUNCTION,   /* function */
    OBJECT_FAULTY,     /* complaint: the errors that using it reports */
} ObjectKind;

/* A FAULTY object without a complaint is a name that skipped Python at its `location` may have set. If it has no
 * location either, its error has been reported already. */

/* What `T.env_thread` gives. */
typedef struct {
    const char *tag, *name;
    Node *variable; /* While it is launched. */
} Thread;

typedef struct {
    Thread *thread;
    Node *outer_variable;
} Launch;

typedef struct Object {
    ObjectKind kind;
    Location location;  /* Of the expression that gave it. */
    Identity *identity; /* If Python can change it. */
    union {
        WideInteger integer;
        double real;
        const char *text;
        Node *node;
        Thread *thread;
        Path *path;
        Module *module;
        Function *function;
        Complaint *complaint;
        struct {
            const struct Object *items;
            size_t count;
        };
        struct {
            const Syntax *definition;
            Scope *scope;
        };
    };
} Object;

typedef LIST(Object) ObjectList;

#define NONE_OBJECT ((Object){.kind = OBJECT_NONE})
#define OBJECTS(...) (Object[]){__VA_ARGS__}, sizeof((Object[]){__VA_ARGS__}) / sizeof(Object)
#define OBJECT_FOR_EACH(item, object) \
    for (const Object *item = (object).items; item && item < (object).items + (object).count; item++)

static inline Object object_node(Node *node) {
    return (Object){.kind = node ? OBJECT_NODE : OBJECT_NONE, .node = node};
}

static inline Object object_integer(WideInteger integer) {
    return (Object){.kind = OBJECT_INTEGER, .integer = integer};
}

static inline Object object_bool(bool value) {
    return (Object){.kind = OBJECT_BOOL, .integer = value};
}

static inline Object object_real(double real) {
    return (Object){.kind = OBJECT_REAL, .real = real};
}

static inline Object object_string(const char *text) {
    return (Object){.kind = OBJECT_STRING, .text = text};
}

static inline Object object_faulty(Complaint *complaint) {
    return (Object){.kind = OBJECT_FAULTY, .complaint = complaint};
}

/* The items are not copied. */
static inline Object object_of_items(ObjectKind kind, const ObjectList *items) {
    return (Object){.kind = kind, .items = items->items, .count = items->count};
}

/* Neither absent nor None. */
static inline bool object_is_given(Object object) {
    return object.kind > OBJECT_NONE;
}

static inline bool object_is_number(Object object) {
    return object.kind >= OBJECT_BOOL && object.kind <= OBJECT_REAL;
}

static inline bool object_is_sequence(Object object) {
    return object.kind == OBJECT_TUPLE || object.kind == OBJECT_LIST;
}

static inline bool object_is_node(Object object, NodeKind kind) {
    return object.kind == OBJECT_NODE && object.node->kind == kind;
}

static inline bool object_is_opaque(Object object, const char *name) {
    return object.kind == OBJECT_NODE && node_is_opaque(object.node, name);
}

/* The reader's state */

/* A symbolic size, or any other scalar variable that is declared first and bound later. */
typedef struct {
    Node *variable;
    Function *owner;  /* NULL outside functions: then each function that uses it has its own of that name. */
    bool bound;       /* In a PrimFunc: it has a value here. */
    const Body *body; /* That gave it the value; NULL for the signature. */
    Location stray;   /* The first place that used it while it had no value. */
} Size;

typedef LIST(Size *) SizeList;

/* Statements under construction. */
typedef enum { BODY_PLAIN, BODY_LOOP_HEAD, BODY_WITH_HEAD, BODY_INIT, BODY_DATAFLOW } BodyRole;
struct Body {
    Body *outer;
    BodyRole role;
    const Syntax *syntax; /* The expression at its head while that is evaluated. */
    NodeList statements;
    SizeList bound; /* The sizes that lose their values at its end. */
    LIST(Launch) launches;
    NodeList outputs; /* Of a dataflow block. */
    struct Block *block;
    bool in_loop;
    bool has_grid; /* Its head is a `T.grid`, which runs once if it has no extents. */
};

/* A run of a macro, a Python function or a Relax function. */
typedef struct {
    const Syntax *definition;
    Body *body; /* Where it began: only there may it return. */
    bool returned;
    Object result;
    uint64_t first_identity; /* Older objects were made outside it. */
} Run;

typedef enum { DIALECT_PYTHON, DIALECT_TIR, DIALECT_RELAX } Dialect;

/* Where the reader is in the script. `reader_attempt` restores it, even after an error. */
typedef struct {
    Scope *scope;
    Module *module;
    Function *function;
    Body *body;
    Run *run;
    const Syntax *suite; /* Where the names that are bound now end. */
    Dialect dialect;
    int depth, calls;
    struct Builder *builder; /* Inside `R.emit_te`. */
    bool in_compute;
} Place;

/* What is known of the Python in the file at hand, and in those that it imports. */
typedef struct {
    const SyntaxTree *tree;
    const char *part;                      /* The NAME of `FILE:NAME`, or NULL. */
    Map uses;                              /* Where the file uses each name. It is filled when first needed. */
    uint64_t identities;                   /* How many have been made. */
    uint64_t changes, rebindings, skipped; /* Counts of objects changed, names bound again and statements skipped. */
    bool has_lazy;                         /* An iterator or a view has been made. */

    /* For python/reach.c. */
    LIST(struct Loose *) loose; /* The names that functions use which skipped code may call. */
    Map met;                    /* Those names and functions, so that each is looked into once. */
    ObjectList opened;          /* What skipped code has got hold of, and is yet to be looked into. */

    bool has_operators; /* Some file defines a method such as `__add__`. */
    const Neighbors *neighbors;
    Map imports; /* See python/import.c. */
    bool is_importing;
} Python;

struct Reader {
    Context *context;
    const ScriptRequest *request;
    Place place;
    Python python;
    int64_t steps_left;          /* The work that the top-level statement at hand may still do. */
    int64_t steps_for_statement; /* What each such statement starts with. */
    int64_t steps_in_all;        /* The work that all of them together may still do. */
    Complaint *complaint;        /* Where errors are kept back, or NULL; see `reader_try`. */
    int earlier_errors;          /* The count before reading began. */
    Bytes text;                  /* Of the file at hand. */
    size_t outer_sizes;          /* How many were declared outside any function. */
    Map paths;                   /* By name. */
    Map sizes;                   /* From a variable to its Size. */
    Map assignments;             /* From a DEF to where its names are assigned. */
    Map older;                   /* See tir/older.c. */
    Map domains;                 /* From a loop's or a block's variable to its RANGE. */
    Map literals;                /* From a Relax variable to the literal that it is bound to. */
    Map nested;                  /* From a Relax variable to the Function that it is bound to. */
    Map spellings;               /* See relax/replaced.c. */
};

struct Module {
    const char *name;
    LIST(Function *) functions;
    Map members;
    Node *attributes, *infos;
    size_t kernel_count; /* Numbers the PrimFuncs of `R.emit_te`. */
    bool unchecked;
    LIST(Complaint *) complaints; /* Of the statements in its class. */
    bool is_faulty;               /* A statement other than a function is at fault, which spoils them all. */
};

struct Function {
    const char *name;
    const Syntax *syntax;
    Dialect dialect;
    FunctionFlags flags;
    bool is_imported; /* It is private, unless a module of the script takes it in. */
    bool unchecked;   /* It may use variables that nothing binds. */
    enum { FUNCTION_UNREAD, FUNCTION_DECLARING, FUNCTION_DECLARED, FUNCTION_READING, FUNCTION_READ } state;
    bool faulty;
    Complaint *complaint; /* Its faults, once it has been read. */
    bool misprinted;      /* TVM inferred one of its types wrongly, so later annotations may be false too. */
    Module *module;
    Function *outer;  /* The function that it is nested in, or NULL. */
    Function *caller; /* The function that is waiting for it to be read. */
    bool recursive;   /* It was called before its body was known. */
    LIST(Function *) callees;

    Scope *scope;
    NodeList parameters;
    Node *result, *attributes;
    RelaxBuilder *builder; /* Of a Relax function. It holds the statements, and knows which sizes have values. */
    Node *node;

    SizeList sizes;
    Map named_sizes;                   /* From a name to its variable. */
    Map declarations;                  /* From a name to what the text says of it. */
    Map repeated_types;                /* By the syntax that a SYNTAX_REPEAT refers to. */
    Node *lower_bounds, *upper_bounds; /* DICTIONARY */
    Map matched;                       /* From a handle that `T.match_buffer` replaced to its buffer's data. */
    NodeList promises;                 /* What `R.Prim(value=...)` says of parameters, to be asserted. */
    NodeList closed;                   /* The dataflow blocks and branches read so far. */
};

/* Builtins: whatever a dotted name such as `T.grid` or `np.inf` can stand for */

typedef struct {
    const char *name;
    Object value;
    Location location;
} Keyword;

typedef struct {
    Reader *reader;
    Context *context;
    const Syntax *syntax; /* NULL unless the script itself spells the call. */
    const Path *path;
    int variant;
    Object arguments[MAXIMUM_PARAMETERS]; /* By parameter; those not given are ABSENT. */
    Object rest;                          /* A TUPLE of the positional arguments past them. */
    const Keyword *keywords;              /* Those that name no parameter. */
    size_t keyword_count;
} ScriptCall;

typedef struct {
    const char *name;

    /* Names, with `|` before the optional ones; then `*` to take further positional arguments, and `**` further
     * keywords. NULL makes the row a constant, which is computed when it is named. */
    const char *parameters;
    Object (*call)(ScriptCall *call);
    int variant; /* For a function that serves several rows. */
} Builtin;

/* Each is ended by `{0}`. */
extern const Builtin PYTHON_BUILTINS[], ARRAY_BUILTINS[], METADATA_BUILTINS[], MODULE_BUILTINS[], SCALAR_BUILTINS[],
    TIR_CALL_BUILTINS[], BUFFER_BUILTINS[], ACCESS_BUILTINS[], BLOCK_BUILTINS[], STATEMENT_BUILTINS[], TYPE_BUILTINS[],
    RELAX_BUILTINS[], BINDING_BUILTINS[], COMPUTE_BUILTINS[], DEVICE_BUILTINS[];

/* A dotted name, whether or not it means anything. */
struct Path {
    const char *name; /* In today's spelling. */
    Map members;
    Builtin builtin; /* `call` is NULL if it is none. */
    Strings parameters;
    size_t required;
    bool takes_rest, takes_keywords;
    bool is_dtype;
    DataType dtype;
    const void *row; /* Of an operator, or of an opaque intrinsic. */
};

/* Errors and limits: limits.c */

#define FAIL(reader, location, ...) diagnostics_fail((reader)->context->diagnostics, location, __VA_ARGS__)
#define CALL_FAIL(call, ...) CONTEXT_FAIL((call)->context, __VA_ARGS__)

/* Runs `work`, and then puts the place back. False if it stopped at an error. */
bool reader_attempt(Reader *reader, void (*work)(Reader *reader, void *state), void *state);

/* The same, but its errors are kept back, since they count only if something needs the work. NULL if there were none.
 */
Complaint *reader_try(Reader *reader, void (*work)(Reader *reader, void *state), void *state);

/* Reports such errors, unless they have been. The second also stops the work, and takes NULL. */
void reader_report(Reader *reader, Complaint *complaint);
_Noreturn void reader_complain(Reader *reader, Complaint *complaint);

/* After a failed attempt: stops the work if there are errors enough. */
void reader_carry_on(Reader *reader);
_Noreturn void reader_stop(Reader *reader);

/* Counts work, and fails once there has been too much. A step is about one evaluation, or one object kept. */
void reader_spend(Reader *reader, size_t steps);

/* Aliases can double an expression at each step, and it may later be written out in full. */
void reader_spend_on_tree(Reader *reader, const Node *node);
void reader_descend(Reader *reader);    /* The caller takes one from `place.depth` afterwards. */
void reader_enter_call(Reader *reader); /* The same for `place.calls`. */

/* python/interpret.c */

Object evaluate(Reader *reader, const Syntax *expression);
Object evaluate_optional(Reader *reader, const Syntax *expression); /* None for NULL. */

/* The same, but a Relax call is bound to a variable, so that calls come in the order written. */
Object evaluate_operand(Reader *reader, const Syntax *expression);

/* Evaluates the Python expression in a string. `prepare`, unless it is NULL, sees the syntax first. */
Object evaluate_text(Reader *reader, Object string, void (*prepare)(Reader *reader, const Syntax *expression));

/* python/attribute.c. The name is interned. */

Object object_attribute(Reader *reader, Object object, const char *name);

/* python/object.c. A conversion fails, at the object's location, if the object is of another kind. */

Object object_sequence(Reader *reader, ObjectKind kind, const Object *items, size_t count); /* Copies the items. */
Object object_of_nodes(Reader *reader, Node *const *nodes, size_t count);
Object object_of_literal(const Node *literal); /* The Python number that an INTEGER or a FLOAT is. */
void object_spread(Reader *reader, ObjectList *list, Object object); /* Appends its items. */
bool object_equal(Reader *reader, Object a, Object b);
const char *object_describe(Reader *reader, Object object);
const char *object_format(Reader *reader, Object object); /* As `str` does. */
_Noreturn void object_fail(Reader *reader, Object object, const char *wanted);

int64_t as_integer(Reader *reader, Object object);
double as_real(Reader *reader, Object object);
bool as_truth(Reader *reader, Object object);
const char *as_text(Reader *reader, Object object);
DataType as_dtype(Reader *reader, Object object); /* Void for None. */
void require_buildable(Reader *reader, DataType dtype, Location location);
Object as_sequence(Reader *reader, Object object); /* What a loop over it would meet, as a TUPLE or LIST. */
Object as_several(Reader *reader, Object object);  /* The same, but anything else becomes a TUPLE of one. */
Node *as_data(Reader *reader, Object object);      /* As attributes hold it. None is NULL. */
Node *as_nodes(Reader *reader, NodeKind kind, Object sequence, Node *(*convert)(Reader *reader, Object item));

/* python/dictionary.c */

/* From keys and values in turn. A string or an integer that comes again keeps its place and takes the new value. */
Object dictionary_create(Reader *reader, const Object *items, size_t count);
Object dictionary_lookup(Reader *reader, Object dictionary, Object key); /* ABSENT if there is none. */
bool dictionary_equal(Reader *reader, Object a, Object b);

/* Adds a dictionary's entries to a DICTIONARY, which may be NULL. */
Node *as_entries(Reader *reader, Node *entries, Object dictionary);

/* python/operate.c */

Object operate_unary(Reader *reader, TokenKind token, Object operand);
Object operate_binary(Reader *reader, TokenKind token, Object a, Object b);
Object operate_subscript(Reader *reader, Object object, Object index);

/* python/string.c */

Object evaluate_string(Reader *reader, const Syntax *string);
Object string_interpolate(Reader *reader, Object format, Object values); /* `format % values` */
Object string_format(ScriptCall *call);

/* python/scope.c */

/* Opens a scope inside `parent`, and makes it the place's. */
Scope *scope_open(Reader *reader, Scope *parent);
void scope_close(Reader *reader);
void scope_define(Scope *scope, const char *name, Object value);
Object scope_own(const Scope *scope, const char *name);    /* ABSENT unless this very scope defines it. */
Object scope_find(Reader *reader, const char *name);       /* ABSENT if nothing defines it. */
Object scope_find_local(Reader *reader, const char *name); /* The same, within the function at hand. */
Object scope_lookup(Reader *reader, const char *name, Location location);

/* Gives back a value that the name has, if it is still known. */
Object scope_use(Reader *reader, Object value, const char *name);

/* The scope for a DEF or LAMBDA that is defined here to close over, and a parameter's default in that. A macro that is
 * not hygienic has NULL for its scope, and its defaults are evaluated at the call. */
Scope *scope_enclose(Reader *reader, const Syntax *definition);
Object scope_default(Reader *reader, const Scope *enclosed, const Syntax *parameter);

/* Makes the names in the syntax keep, in such a scope, the values that they have now. */
void scope_capture(Reader *reader, Scope *enclosed, const Syntax *syntax);

/* python/execute.c */

/* Gives the object that a name will stand for. */
typedef Object (*Binder)(Reader *reader, const Syntax *name, Object value);

/* Unpacks the value into the target, in the place's scope. `bind` may be NULL. */
void assign(Reader *reader, const Syntax *target, Object value, Binder bind);
void execute(Reader *reader, const Syntax *statement);

/* A suite may be NULL. The names that a branch binds last to the end of the suite around it. */
void execute_suite(Reader *reader, const Syntax *suite);
void execute_branch(Reader *reader, const Syntax *suite);
void execute_return(Reader *reader, const Syntax *statement);
_Noreturn void execute_refuse(Reader *reader, const Syntax *statement);

/* python/import.c */

void execute_import(Reader *reader, const Syntax *import);

/* python/invoke.c */

Object evaluate_call(Reader *reader, const Syntax *call);
Object call_keyword(const ScriptCall *call, const char *name); /* One of its further keywords, or ABSENT. */

/* Calls that the script does not spell. */
Object invoke(Reader *reader, Object callee, const Object *arguments, size_t count);
Object invoke_with_keywords(Reader *reader, Object callee, Object arguments, const Keyword *keywords,
                            size_t keyword_count);
Object invoke_on_nodes(Reader *reader, Object callee, const Node *list);

/* A LIST of new variables for a lambda's parameters, at least `count` of them. They take the dtypes in turn. */
Node *lambda_variables(Reader *reader, Object lambda, size_t count, const DataType *dtypes, size_t dtype_count);

/* python/array.c and metadata.c */

/* A CONSTANT of a number, an array or nested lists. A void dtype means the narrow one that Relax defaults to. */
Node *as_constant(Reader *reader, Object object, DataType dtype);
Object array_scalar(ScriptCall *call); /* `np.float32(x)`, as a literal. */

/* A dictionary from type keys to lists of constants. The text is JSON inside a Python string with those flags. */
Object metadata_read(Reader *reader, Bytes text, StringFlags flags);

/* names.c */

Object path_object(Reader *reader, const char *dotted);
Object path_member(Reader *reader, Path *path, const char *name);
Object path_default(Reader *reader, const char *name); /* What a name means where nothing binds it, or ABSENT. */
void path_define(Reader *reader, Path *path, Builtin builtin);
bool path_is(Object object, const char *name);
bool path_is_in_dialect(const Path *path); /* Under `I`, `R` or `T`. */

/* For a path that is no builtin: says why it cannot be used. */
_Noreturn void path_fail(Reader *reader, Object path);

/* For a suggestion: the builtins named PREFIX and one more word, and the names that need no definition. */
void path_consider_members(Suggestion *suggestion, const char *prefix);
void path_consider_defaults(Suggestion *suggestion);

/* Today's spellings. The last is for an attribute's key. */
const char *respell_keyword(const char *keyword);
const char *respell_dtype(const char *name);
const char *respell_prefix(Arena *arena, const char *name);

/* module.c */

/* Whether a DEF or CLASS looks like a module or a function of one. */
bool definition_is_script(const Syntax *definition);

/* What a DEF or CLASS gives, by its decorators. Modules and bare functions are read at once, but the faults
 * of their functions are kept back. */
Object definition_evaluate(Reader *reader, const Syntax *definition);
Object module_member(Reader *reader, Module *module, const char *name);

/* function.c */

/* A function that is yet to be read, in the scope at hand. The decorator's keywords are its options. */
Function *function_create(Reader *reader, const Syntax *definition, const Syntax *decorator, Dialect dialect);

/* Adds the variable or buffer that `make` gives for each parameter. One at fault does not stop the others. */
typedef Node *(*ParameterMaker)(Reader *reader, const Syntax *parameter);
void function_declare_parameters(Reader *reader, Function *function, ParameterMaker make);

/* Reads the function, unless it is being read or that would go too deep; its signature is then known at least. The
 * first leaves its faults in its complaint, and the second stops at them. */
void function_read(Reader *reader, Function *function);
void function_require(Reader *reader, Function *function);

/* Its GLOBAL, or the variable of a nested one; the function at hand now needs it. */
Node *function_reference(Reader *reader, Function *function);
void function_add_attributes(Reader *reader, Object dictionary);

/* size.c */

Size *size_find(Reader *reader, const Node *variable);

/* A new variable that has neither a name nor a value yet, as `T.int64()` gives. */
Node *size_declare(Reader *reader, Node *type);

/* What the name that such a variable is assigned to stands for. */
Object size_name(Reader *reader, const char *name, Node *variable);

/* The size of that name in the function at hand, which is made if need be. */
Object size_named(Reader *reader, const char *name, DataType dtype);

/* Finds the dtypes that the parameters and the body give to names, which the signature may use before that. */
void size_scan_declarations(Reader *reader, Function *function);
Object size_of_string(Reader *reader, Object string);
Node *size_parameter(Reader *reader, const char *name, DataType dtype); /* A scalar parameter can be a size. */

/* The object with the function's own sizes in place of those made outside it. */
Object size_adopt(Reader *reader, Object object);

/* In a PrimFunc: if `node` is a size without a value, gives it one: to the end of the body, or throughout if that is
 * NULL. */
bool size_bind(Reader *reader, Node *node, Body *body);

/* Notes each size in `node` that has no value here. `size_check_strays` reports them. */
void size_check_uses(Reader *reader, Node *node);
void size_check_strays(Reader *reader);

/* body.c */

/* Opens a body and a scope; closes both. */
void body_open(Reader *reader, Body *body, BodyRole role);
void body_close(Reader *reader);
void body_emit(Reader *reader, Node *statement);

/* The body at hand. Fails, naming `what`, unless it is in a function of that dialect. */
Body *body_require(Reader *reader, Dialect dialect, const char *what);

#endif

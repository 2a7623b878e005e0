/* Private to core/host. A Relax function is first traced: run at build time on descriptions of its values, which leaves
 * a list of events. Then its memory is planned, and last the events become steps and host code (steps.h, which also
 * explains locals and specs). `build_function` in program.c lists the phases.
 *
 * Scalars in a trace are expressions in *symbols*. A symbol is a variable that stands for one local, and that local is
 * written once, or once on each trip of a loop. A tensor is a *storage* and an offset in it. Time is counted in events,
 * so a storage's lifetime is a range of their indices. */
#ifndef TENON_CORE_HOST_TRACE_H
#define TENON_CORE_HOST_TRACE_H

#include "core/host/program.h"
#include "core/ir/make.h"

enum { MAXIMUM_FLATTENED = 1 << 18 };
#define MAXIMUM_TENSOR_BYTES ((int64_t)1 << 44)

typedef struct Event Event;
typedef struct Loop Loop;
typedef struct Extension Extension;
typedef struct Storage Storage;
typedef struct TracedValue TracedValue;
typedef LIST(Event *) EventList;
typedef LIST(Storage *) StorageList;
typedef LIST(TracedValue *) TracedValues;

/* The function's body, a loop's body or one arm of an `if`. What is learnt in a region is forgotten when it closes. */
typedef struct Region {
    struct Region *outer;
    Loop *loop;           /* The innermost one that it is part of, or NULL. */
    size_t start, end;    /* The events that open and close it. */
    size_t construct_end; /* The EVENT_END of its `if` or loop. */
    EventList exit;       /* The SETs that end an arm, and give the `if` its value. */
    bool is_open;
    bool runs_each_trip; /* It is a loop's body, or an arm that leads to a REPEAT. */
    bool repeats;        /* Every path through it ends in a REPEAT. */
} Region;

typedef struct {
    Node *symbol, *value;
} SymbolDefinition;

/* A stretch of events in which no step gives a symbol its value. All sizes in it are therefore known at its start,
 * where its scalar code and its checks run, and where one allocation, its *area*, is made for all its tensors. The
 * first segment's area is the workspace. */
typedef struct {
    const Region *region;
    size_t start;
    LIST(SymbolDefinition) definitions;
    EventList checks;
    StorageList storages;
    Storage *area;
} Segment;

/* One of a loop's variables. */
typedef struct {
    size_t spec; /* Its locals hold the scalar, or the sizes that may change from trip to trip. */
    Node *shape; /* As the type states it, or NULL. */

    /* The rest is for a tensor. The locals of the current buffer come first, and then those of the next. */
    int32_t local;
    Node *bytes;             /* NULL unless it is the same on every trip. */
    Storage *buffers[2];     /* The memory. */
    Storage *current, *next; /* The one that a trip reads, and the one that it fills. */
} Carried;

typedef struct {
    const Region *region;
    TracedValue **values;
} Repeat;

struct Loop {
    Region *region;
    const Loop *outermost; /* Perhaps itself. */
    size_t entry;          /* The last event before it. */
    Segment *segment_before;
    size_t first_local; /* Symbols with earlier locals are invariant. */
    LIST(Carried) carried;
    LIST(Repeat) repeats;
};

typedef enum {
    STORAGE_PLANNED,   /* In an area, in a result or in another storage. */
    STORAGE_PARAMETER, /* The caller's. */
    STORAGE_WEIGHT,
    STORAGE_OWNED,   /* Allocated by a step, and released after its last use. */
    STORAGE_GROWING, /* The same, but kept from trip to trip, and replaced only when it is too small. */
    STORAGE_JOINED,  /* Stands for one of two others: that of the arm which an `if` took. */
    STORAGE_CARRIED  /* Stands for one of a loop variable's two buffers, which swap on each trip. */
} StorageKind;

/* Memory that holds tensors. */
struct Storage {
    StorageKind kind;
    Region *region;           /* In which it is made. */
    size_t first, last;       /* Its lifetime, as indices of events. */
    LIST(size_t) uses;        /* The events that name it. */
    StorageList joins;        /* The joined storages that it may become. */
    const Loop *spanned_loop; /* It lives at least to the end of this one. */

    int32_t local;   /* Holds its address, unless it is a weight or lies inside another. */
    size_t spec;     /* For a parameter or a joined one: the spec that gets its address. */
    Node *bytes;     /* Of a planned one, or of an area. */
    Storage *inside; /* NULL if it lies in no other. */
    Node *offset;    /* Its place inside that. */

    union {
        struct {
            TracedValue *source; /* What it starts as a copy of, or NULL. */
            int result;          /* The result that it becomes, or -1. */
        }; /* PLANNED */
        Node *constant;       /* WEIGHT */
        Extension *extension; /* OWNED: set if it is a result that extends an argument. */
        struct {
            TracedValue *value;
            const Region *region;
        } sides[2];             /* JOINED */
        const Carried *carried; /* CARRIED */
    };
};

/* NULL for any storage, or none, that is no such result. */
static inline Extension *storage_extension(const Storage *storage) {
    return storage && storage->kind == STORAGE_OWNED ? storage->extension : NULL;
}

typedef enum {
    VALUE_IS_TENSOR = TENON_KIND_TENSOR,
    VALUE_IS_SHAPE = TENON_KIND_SHAPE,
    VALUE_IS_SCALAR = TENON_KIND_SCALAR,
    VALUE_IS_TUPLE,
    VALUE_IS_LITERAL,  /* A string, a dtype or None. */
    VALUE_IS_FUNCTION, /* The items are what it has captured. */
    VALUE_IS_CHOICE    /* A function that an `if` chose: the first item if the node is true, else the second. */
} ValueClass;

struct TracedValue {
    ValueClass kind;
    Node *node; /* A scalar's expression; a tensor's or a shape's SHAPE; a literal; a GLOBAL or an EXTERN. */
    DataType dtype;
    int32_t record; /* If its rank or dtype is known only at run time: the first of its spec's locals. */
    Storage *storage;
    Node *offset; /* In bytes. */
    bool is_view; /* The script asked for it to share memory. */
    TracedValues items;
};

/* A tensor, a shape or a scalar: what locals and operands can hold. */
static inline bool value_is_leaf(const TracedValue *value) {
    return value->kind == VALUE_IS_TENSOR || value->kind == VALUE_IS_SHAPE || value->kind == VALUE_IS_SCALAR;
}

static inline bool value_has_sizes(const TracedValue *value) {
    return value->kind == VALUE_IS_TENSOR || value->kind == VALUE_IS_SHAPE;
}

static inline bool value_is_callable(const TracedValue *value) {
    return value->kind == VALUE_IS_FUNCTION || value->kind == VALUE_IS_CHOICE;
}

static inline bool value_is_none(const TracedValue *value) {
    return value->kind == VALUE_IS_LITERAL && !value->node;
}

/* An address inside a storage, or a scalar. Arithmetic on sizes must not overflow; on anything else it wraps. */
typedef struct {
    Storage *storage;
    Node *value;
    bool is_size;
} Operand;

/* Beside these, an event's kind may be any TenonAction. */
enum {
    EVENT_SEGMENT = TENON_ACTION_COUNT,
    EVENT_BIRTH,   /* Of a planned storage. */
    EVENT_IF,      /* Opens the first arm; the operand is the condition. */
    EVENT_ELSE,    /* Closes it and opens the second. */
    EVENT_LOOP,    /* Opens a loop's body. */
    EVENT_END,     /* Closes that, or the second arm. */
    EVENT_REPEAT,  /* Starts the next trip. */
    EVENT_EXTERNAL /* Calls the C function that the text names; the target is a local for its status. */
};

/* A count that is `factor` times an expression. */
typedef struct {
    double factor;
    Node *scale;
} Cost;

struct Event {
    int kind;
    size_t target;
    LIST(Operand) operands;
    const char *text, *function;
    Location location;
    Cost operations, bytes;
    Segment *segment;
    Storage *storage;
    Region *region;
};

/* What all functions of a module share. */
typedef struct {
    Context *context;
    Program *program;
    StreamHints hints;
    bool is_for_gpu;
    Map definitions;                   /* By GLOBAL. */
    Map functions, kernels, constants; /* Places in the program, by node. */
    Map units, externals;              /* The same, by stream and by C name. */
    Map scratch_bytes;                 /* By PRIM_FUNC. */
    Map facts;                         /* KernelFacts, by PRIM_FUNC. */
    NodeList queue;                    /* The GLOBAL of each of the program's functions. */
    LIST(Event *) calls;               /* Their texts are the layouts of the results that they expect. */
} Assembly;

typedef struct {
    Assembly *assembly;
    Context *context;
    Arena *arena;
    ProgramFunction *function;
    Region *region;
    EventList events;
    LIST(Segment *) segments;
    StorageList storages;
    LIST(Loop *) loops;     /* Each after those inside it. */
    TracedValues results;   /* Flattened. */
    Map values;             /* By Relax variable or expression. */
    NodeList entry_symbols; /* By local, for the locals that the arguments fill. */
    Map locals;             /* By symbol. */
    Map checked;            /* The conditions that are known to hold. */
    Map tensor_bytes;       /* Checked sizes, by TENSOR_TYPE. */
    Map from_entry;         /* The answers of `trace_is_from_entry`. */
    Storage *scratch;       /* The calling thread's, if a kernel needs any. It lasts for the whole function. */
    size_t new_values;      /* Since the statement began. */
    bool has_started;       /* The parameters have been matched. */
} Trace;

/* program.c */

/* Each gives a place in the program's list of such things, and adds to the list what is new. */
size_t assembly_function(Assembly *assembly, Node *global);
size_t assembly_kernel(Assembly *assembly, Node *function);
size_t assembly_constant(Assembly *assembly, Node *constant);

/* The C name of an external function. All calls of it must have one signature. */
const char *assembly_external(Assembly *assembly, const char *name, const char *signature);

/* kernel.c */

typedef struct {
    Node *function;   /* What is run: the kernel with a further parameter for each of `scratch`. */
    NodeList scratch; /* BUFFERs that it used to allocate for itself. */
    bool *writes;     /* For each parameter. */
    bool *scans;      /* For each parameter: it is read, and not only at addresses that come from data. */
    bool is_planned;  /* Then it has no aliases, and the planner has seen to its scratch. */
    Cost operations, bytes;
} KernelFacts;

const KernelFacts *kernel_facts(Assembly *assembly, Node *function, bool lend_scratch);

/* scratch.c */

/* At least the scratch memory that a thread needs to run the PRIM_FUNC and its callees, but for recursion. */
int64_t scratch_bytes(Assembly *assembly, Node *function);

/* Makes the function's scratch memory at least so large, up to the latest event. */
void trace_use_scratch(Trace *trace, int64_t bytes);

/* events.c */

/* A map whose entries are forgotten when the current region closes: what one arm of an `if` has checked or computed
 * does not hold after it. */
void trace_remember(Trace *trace, Map *map, const void *key, void *value);
void *trace_recall(const Map *map, const void *key);

int32_t trace_locals(Trace *trace, size_t count); /* The first of so many new ones. */
Node *trace_symbol(Trace *trace, int32_t local, const char *name, DataType dtype, Node *low, Node *end);
Node *trace_local(Trace *trace, int32_t local); /* A new int64 symbol with no bounds. */
Node *trace_local_address(Trace *trace, int32_t local);
int32_t trace_local_of(const Trace *trace, const Node *symbol);

/* Gives a value a symbol, which the segment computes. `low` is its least value, or NULL. */
Node *trace_define(Trace *trace, Segment *segment, Node *value, Node *low);
/* Whether all symbols of an expression stand for locals before `end`, or for those that the arguments fill. */
bool trace_uses_only_locals_before(const Trace *trace, Node *expression, size_t end);
bool trace_is_from_entry(Trace *trace, Node *expression);

Event *event_create(Trace *trace, int kind, size_t target);
Event *trace_event(Trace *trace, int kind, size_t target); /* Creates and appends one. */
void storage_use(Trace *trace, Storage *storage);          /* In the latest event. */
void event_add_scalar(Trace *trace, Event *event, Node *scalar);
void event_add_size(Trace *trace, Event *event, Node *size);
void event_add_address(Trace *trace, Event *event, Storage *storage, Node *offset);
void event_add_value(Trace *trace, Event *event, const TracedValue *value);

/* Call after an event that gives symbols their values. */
void trace_begin_segment(Trace *trace);
Segment *trace_segment(const Trace *trace); /* The latest. */

/* Opening a region appends its opening event. After closing one, the caller must append the closing event. */
Region *trace_open_region(Trace *trace, int event);
void trace_close_region(Trace *trace);

/* checks.c */

/* The first segment at whose start the expression can be computed. */
Segment *trace_earliest_segment(Trace *trace, Node *expression);

/* Checks a condition on sizes, in that segment or as early as may be. Each `{}` of the text stands for one of `shown`,
 * which are sizes too. */
void trace_check_in(Trace *trace, Segment *segment, TenonCheck status, Node *condition, const char *text,
                    Node *const *shown, size_t count);
void trace_check(Trace *trace, TenonCheck status, Node *condition, const char *text, Node *const *shown, size_t count);

/* Escapes braces, so that the text can stand in an event's. */
const char *trace_quote(Trace *trace, const char *text);
const char *trace_quote_names(Trace *trace, const char *text); /* The same, and printable. */

/* storages.c */

Storage *trace_storage(Trace *trace, StorageKind kind);

/* Its address and capacity lie at that local. It lasts as long as the outermost loop around this one. */
Storage *trace_growing_storage(Trace *trace, const Loop *loop, int32_t local);

/* A new tensor, whose contents are those of `source` unless that is NULL. */
TracedValue *trace_allocate(Trace *trace, DataType dtype, Node *shape, TracedValue *source);

/* values.c */

/* A tuple of tuples may hold far more values than its script has tokens. Fails if `count` is too many. */
void value_limit(Trace *trace, size_t count);

TracedValue *value_create(Trace *trace, ValueClass kind, Node *node);
TracedValue *value_copy(Trace *trace, const TracedValue *value);
Node *value_rank(Trace *trace, const TracedValue *value);
Node *value_dtype(Trace *trace, const TracedValue *value); /* As a local holds it. */
Node *value_dimension(Trace *trace, const TracedValue *value, int axis);

typedef enum { DTYPE_FIELD_CODE, DTYPE_FIELD_BITS, DTYPE_FIELD_LANES } DataTypeField;
Node *value_dtype_field(Trace *trace, const TracedValue *value, DataTypeField field);
Node *value_element_bytes(Trace *trace, const TracedValue *tensor);
Node *value_count(Trace *trace, const TracedValue *tensor); /* Of its elements. */
Node *value_bytes(Trace *trace, const TracedValue *tensor);
Node *value_index(Trace *trace, const TracedValue *scalar); /* As a simplified int64. */

/* Appends the tensors, shapes and scalars in a value to `leaves`, and returns their layout (program.h). */
const char *value_flatten(Trace *trace, TracedValue *value, TracedValues *leaves);

/* The value of an atom. NULL is None. */
TracedValue *trace_atom(Trace *trace, Node *atom);
Node *trace_size(Trace *trace, Node *expression); /* The `value_index` of that. */
bool trace_knows(Trace *trace, Node *node);       /* All of the variables in it have values. */

/* Gives a variable its value. An integer is checked against its bounds, and fails with that status. */
void trace_bind(Trace *trace, Node *variable, TracedValue *value, TenonCheck status);

/* specs.c */

/* The name of a spec's symbol until a variable of the script stands for it. */
extern const char UNNAMED_SYMBOL[];

size_t spec_create(Trace *trace, const char *name, ValueClass kind, DataType dtype, int rank);

/* For a type that is no tuple. */
size_t spec_of_type(Trace *trace, const char *name, Node *type);

/* What the spec's locals hold. A tensor has no storage yet. */
TracedValue *spec_describe(Trace *trace, size_t index);

/* The same, and a tensor gets a new storage of that kind, whose address is among those locals. */
TracedValue *spec_value(Trace *trace, size_t index, StorageKind storage);

/* The same for a new spec for each tensor, shape and scalar in the type. */
TracedValue *spec_value_of_type(Trace *trace, const char *name, Node *type, StorageKind storage);

/* The integers in a tensor, as a shape or as one scalar. */
TracedValue *trace_read(Trace *trace, TracedValue *tensor, ValueClass kind, const char *name);

/* match.c */

/* Checks values against the types of variables, defining the sizes that are new, and binds the variables. Messages
 * speak of `name`, or of the variables' own if it is NULL. */
void trace_match(Trace *trace, TracedValue **values, Node *const *variables, const char *name, size_t count,
                 TenonCheck status);

/* The same for one type, which may be NULL. Returns what is then known of the value. */
TracedValue *trace_match_type(Trace *trace, TracedValue *value, Node *type, const char *name);

/* branches.c */

/* The truth of a scalar, or of a tensor with one element. */
Node *trace_condition(Trace *trace, TracedValue *value);

/* Traces the first arm as side 0 and the second as side 1, or only the one that is sure to run, and joins their
 * values. An arm that repeats has the value NULL. */
typedef TracedValue *RegionTracer(Trace *trace, int side, void *state);
TracedValue *trace_branch(Trace *trace, Node *condition, RegionTracer *trace_arm, void *state);

/* loops.c */

TracedValue *trace_loop(Trace *trace, const Node *loop);
void trace_repeat(Trace *trace, const Node *repeat);

/* trace.c */

TracedValue *trace_body(Trace *trace, Node *body); /* NULL if it repeats. */
void trace_function(Trace *trace, Node *global);
TracedValue *trace_call(Trace *trace, TracedValue *callee, TracedValues given,
                        Node *type); /* `type` is the result's. */

/* invoke.c */

/* Allocates the outputs of an INVOKE, binds their variables, and adds its event. */
void trace_invoke(Trace *trace, Node *invoke);

/* builtins.c and externals.c */

TracedValue *trace_builtin(Trace *trace, Node *call);

/* `in_place` is NULL, or a LIST: for each result, the argument that it is made from, or -1. */
TracedValue *trace_external(Trace *trace, const char *name, TracedValues arguments, Node *type, const Node *in_place);

/* extensions.c */

/* An EXTEND gives the buffer of a growing result, and a TRIM the part of it that is filled. The third function says
 * which of the function's results that has become. */
TracedValue *trace_extend(Trace *trace, const Node *extend);
TracedValue *trace_trim(Trace *trace, const Node *trim);
void trace_return_extension(Trace *trace, const Extension *extension, size_t index);

/* aliases.c */

/* Puts storages inside others where that saves a copy, and completes their lifetimes. */
void trace_find_aliases(Trace *trace);

/* states.c */

/* Lets the caller supply a result in the memory of the argument whose next state it may be. It needs the lifetimes. */
void trace_offer_states(Trace *trace);

/* memory.c */

/* Gives each planned storage its place, and each segment that needs one its area. */
void trace_plan_memory(Trace *trace);

/* symbols.c */

/* Fills in the function's symbols: the sizes that its parameters name, and whatever else of the arguments the
 * workspace and the results depend on. A call that only measures is given these and nothing else. */
void trace_list_symbols(Trace *trace);
bool trace_can_measure(Trace *trace, Node *expression); /* It uses only those symbols. */

/* emit.c */

/* Fills in the function's steps, and returns its host code. */
Node *trace_emit(Trace *trace);

#endif

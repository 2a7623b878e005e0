/* The planner's view of one Relax body: every tensor that a stage makes or reads, among the statements that stay. */
#ifndef TENON_CORE_PLAN_GRAPH_H
#define TENON_CORE_PLAN_GRAPH_H

#include "core/plan/kernel.h"
#include "core/plan/product/precision.h"

/* Where the elements of a constant lie in a packed copy that has each once. */
typedef struct {
    const struct Value *copy;
    Node *address, *place; /* A variable for an element's address in the constant, and its address in the copy. */
} Packing;

/* Why the planner made a value. All but an ordinary one have a fixed layout and are never inlined. */
typedef enum {
    VALUE_ORDINARY,
    VALUE_COPY,   /* It lays another value out for the next stage. */
    VALUE_FACTOR, /* It is what a product's instruction reads. */
} ValueRole;

/* What is known of a value that is computed at build time. */
typedef struct {
    bool is_from_weights;   /* Some of what it is made from comes from a parameter file. */
    int depth;              /* The longest chain of stages that it is made by. */
    const Packing *packing; /* Of a large constant, once a product has packed it; or NULL. */
} FoldFacts;

/* What a stage is like, as far as inlining and tiling depend on it. */
typedef struct {
    bool is_irregular;    /* It is empty, or has guarded or several reductions. */
    bool may_be_epilogue; /* It is a reduction, or could follow one in the same kernel. */
    bool is_inflated;     /* It makes a large weight wider, and so is better computed by its users than stored. */
    bool is_ragged;       /* Its axes should be split into tiles even if the tiles overrun. */
    bool is_slight;       /* It has little work, so its vectors run along its reduction, which takes the least code. */
    bool is_gate; /* Its last axis counts the units of a recurrent cell, and no other of its own takes the vectors. */
} StageTraits;

/* How much rounding a value can bear. */
typedef struct {
    bool is_learned;  /* It is a fold of weights that look learned, and looks so too. */
    bool is_decisive; /* It is compared, rounded or made an integer before it enters a product. */
    bool is_coarse;   /* The model permits a product to round it to 8 bits. */

    bool is_transformed; /* It is the product in Winograd's algorithm, and so stands for a convolution. */
    bool is_amplified;   /* Its errors grow tenfold on the way to that result. */
} Accuracy;

/* Where a stage that computes one band of another value writes it. */
typedef struct {
    struct Value *whole; /* That value; NULL if the stage is no such band. */
    Node *origin;        /* A LIST of the band's first indices in it. */
} BandPlace;

/* What fuse.c keeps for each value while it runs. */
typedef struct {
    LIST(struct Value *) users;
    struct Value *last_listed; /* The last value among whose users this one was found, to drop repeats. */
    int absorbed;              /* How many computing stages have been inlined into it. */
    int forks;                 /* How many of those are choices that it read more than once. */
} FusionState;

/* A tensor of the graph: one that comes from outside, or the result of a stage. */
typedef struct Value {
    Node *buffer;  /* What loads name it by. They have an index for each dimension until they are made flat. */
    Node *tensor;  /* The Relax value that holds it, once there is one. */
    Node *stage;   /* NULL for what comes from outside. */
    Node *strides; /* LIST, if it is not row-major. */

    const char *name;    /* Of the operator that does most of its work. */
    const char *binding; /* The name that the model gives that operator's result, or NULL. */
    int segment;         /* Statements that may write to tensors lie between segments; no work moves across them. */
    size_t last_read;    /* The last step that reads it. */
    ProductNote *note;   /* Of the product that it is or was made for, if notes are taken. */

    ValueRole role;
    const struct Value *converted; /* Of a copy that differs only in its dtype: its source. */

    bool is_pinned;   /* A statement needs it as `tensor`, row-major. */
    bool is_borrowed; /* It is pinned, and its tensor exists already: the stage writes into a parameter. */
    bool is_constant; /* It is known at build time, and `fold` says more. */

    FoldFacts fold;
    StageTraits traits;
    Accuracy accuracy;
    BandPlace band;
    FusionState fusion;
} Value;

/* Steps that are taken several times. The position, an axis, goes up by the stride, but stops at its last value. */
typedef struct {
    Node *position;
    Node *stride; /* An INTEGER, or a size that is 0 only if there is nothing to do. */
} Bands;

/* A value or a statement. */
typedef struct {
    Value *value;
    Node *statement;
    /* Only with an empty statement. It repeats the steps from here to the next value that has a `band.whole`. */
    const Bands *bands;
} Step;

typedef LIST(Step) Steps;
typedef LIST(Value *) Values;

/* How the library holds a CONSTANT, and any other that equals it. See layout/sharing.c. */
typedef struct {
    const Value *packed;             /* A value of it that has a packing, or NULL. */
    const struct StoredCodes *codes; /* Or else the codes that a product has made from it, or NULL. */
    bool is_narrow, is_wide;         /* Some product reads it in a narrower dtype; some reads it in its own. */
    bool is_argument;                /* Nothing is made from it at build time, which would take too much room. */
    bool is_table, has_four_bits;    /* It is indexed by data somewhere; some product has rounded it that far. */
    bool is_looked_up_in_full;       /* A lookup has been planned that does not use the copy. */
    bool is_in_panels, is_direct;    /* Some convolution by it is Winograd's; some is not. */
} WeightUsage;

/* What the bodies of a module share. */
typedef struct {
    Map templates; /* A function's stages, by the function and its scalar arguments. */
    Map functions; /* The kernels made so far, by description. */
    Map panels;    /* How many vectors wide each weight is packed. */
    Map folded;    /* The constant Value of each variable that is bound to a FOLD, for the bodies inside. */
    Map axes;      /* Those of the values that are made for products, by their role and extent. */
    Map planned;   /* The BODYs that the planner has made itself. */
    Map weights;   /* Each WeightUsage, by its role or else its hash. */
    Map filters;   /* Winograd's budget: how many convolutions use each stored form of a weight. */

    bool has_duplicate; /* A weight stands twice, and would not if the module were planned again. */
    Node *module;
    double spare_bytes, spent_bytes; /* The budget for transformed filters, which is 0 until one is wanted. */
} SharedPlan;

typedef struct {
    Context *context;
    const Machine *machine;
    Precisions *precisions;
    Steps steps;     /* In the order of execution. */
    Map values;      /* By buffer, and by tensor. */
    Map input_sizes; /* The variables in the shapes of what comes from outside. */
    SharedPlan *shared;
    Node *inner_result; /* The body's result if the module goes on to compute with it, and otherwise NULL. */
} Graph;

/* graph.c */

/* The value in whose memory and layout a stage's results lie. */
static inline Value *value_home(Value *value) {
    return value->band.whole ? value->band.whole : value;
}

Value *graph_add_value(Graph *graph, DataType dtype, Node *shape);

/* A new value with a dimension for each of the axes. The caller puts it among the steps. */
Value *graph_add_stage(Graph *graph, const Value *model, Node *axes, Node *expression);
Value *graph_source(const Graph *graph, const Node *load); /* What a LOAD reads. */
Node *value_size(Context *context, const Value *value);    /* In elements. */

/* The distinct LOADs of a value in a reader's stage. */
NodeList loads_of(Context *context, const Value *reader, const Value *value);

/* For each value, the stages that read it as they now stand, in order, and once for each of their distinct loads. */
Map graph_find_readers(const Graph *graph);
Values readers_of(const Map *readers, const Value *value);

/* Adds the checks of a value's sizes that allocating it would have made. */
void check_sizes(Context *context, const Value *value, Steps *steps);

/* Asks `is_needed` of each stage, the last first, and leaves only those checks of the others. */
void graph_keep_values(Graph *graph, bool (*is_needed)(void *state, Value *value), void *state);

/* An axis for a value that the planner makes. Equal layers get the same one, and so share their kernels. */
Node *graph_axis(Graph *graph, const char *role, size_t position, Node *extent);

WeightUsage *graph_weight(Graph *graph, const Node *constant);

/* The LOAD in an expression whose source has the most elements; NULL if there is none. */
Node *graph_largest_load(const Graph *graph, Node *expression);

/* The named CONSTANT that a constant is mostly made from, or NULL. */
Node *graph_origin(Graph *graph, const Value *value);

/* The value's expression at the indices of a LOAD of it, which is not flat. */
Node *value_at(Context *context, const Value *value, const Node *load);

/* winograd/exactness.c: whether a constant looks like learned weights. A fold is not known to before that pass. */
bool is_learned(Graph *graph, const Value *value);

/* attention/layout.c: for a stage that attends, whose loads are flat. */
void arrange_attention(Graph *graph, Value *value);

/* typical.c: a FUNCTION whose sizes say what `estimate_size` is to take them for. */
Node *guess_typical_sizes(Context *context, Node *function);
Node *size_with_typical(Context *context, const Node *variable, int64_t typical); /* A new variable. */

/* named_sizes.c: the same for the sizes that a BIND names, from their expressions. */
Node *guess_named_sizes(Context *context, Node *function);

/* layout/codes.c. A product has unpacked `codes` from a quantized weight, `per_byte` neighbours along the channel from
 * each byte. They equal `stored`, which loads from one new constant. Both are int32. */
void note_stored_codes(Graph *graph, Node *channel, Node *codes, Node *stored, int per_byte);

/* The same file. A product stores `rounded` in the place of an `element` of a weight of floats. */
void note_rounded_weight(Graph *graph, Node *element, Node *rounded);

/* layout/swelling.c: if the planned module's constants are too large, sets `is_argument` for some, and returns true. */
bool limit_swelling(Context *context, SharedPlan *shared, Node *planned);

/* The passes, in order. */

void import_body(Graph *graph, Node *body);
void mark_constants(Graph *graph);
void crop_values(Graph *graph);
void join_attention(Graph *graph);
void drop_dead_values(Graph *graph); /* graph.c: those on which no result depends, such as attention's scores. */
void cut_into_bands(Graph *graph);
void encode_quantized_products(Graph *graph);
void apply_winograd(Graph *graph);
void encode_other_products(Graph *graph);
void mark_idle_padding(Graph *graph);
void fuse_stages(Graph *graph);
void tidy_stages(Graph *graph);
void cut_gates(Graph *graph);
void shorten_requantizing(Graph *graph);
void arrange_stages(Graph *graph);
void redirect_lookups(Graph *graph);
Node *export_kernels(Graph *graph); /* The body's new SEQUENCE. */

/* recurrence/loops.c: the last pass, which takes the whole planned module. */
Node *fuse_loops(Context *context, Node *module);

#endif

/* What the planner hands to a schedule, and the analyses of one stage that both need.
 *
 * A planned kernel's buffers have one dimension. Its body is one STAGE, or a SEQUENCE of ALLOCATEs and STAGEs that is
 * either small or stands in a parallel loop over rows. A stage has one index, its address. If it has a plan, then it
 * attends (attention/attention.h), or it has at most one REDUCE, which no IF_THEN_ELSE guards, and no axis has a
 * constant extent below two. */
#ifndef TENON_CORE_PLAN_KERNEL_H
#define TENON_CORE_PLAN_KERNEL_H

#include "core/ir/make.h"
#include "core/plan/machine.h"

/* The keys of a plan. */
#define PLAN_VECTOR "vector" /* The axis, perhaps of the REDUCE, along which vectors run; or an INTEGER for none. */
#define PLAN_PANEL "panel"   /* If an operand is packed in panels: how many vectors wide they are. */
#define PLAN_SHARED "shared" /* If the panels that lie in memory have another width: how many columns. */
#define PLAN_DOT "dot"       /* For a product: the name of its instruction (product/product.h). */
#define PLAN_CODED "coded"   /* Set if the planner has written the product's factors itself, and so their layout. */
#define PLAN_AHEAD "ahead"   /* Of a product: a LIST of a flat LOAD and a count of elements, for each step to fetch. */
#define PLAN_PARTS "parts"   /* Of a product: in how many parts to sum it, by its sizes. They fit PARTS_BYTES. */
#define PLAN_WHERE "where"   /* If the axes overrun the buffer: the condition under which a point is stored. */
#define PLAN_SKIPS "skips"   /* Set if the terms in which a factor is padding of zeros may be left out. */
#define PLAN_BATCH "batch"   /* Set if the rows are a recurrent cell's batch: few, and with addends from afar. */
#define PLAN_LAZY "lazy"     /* Set if the value is a SELECT whose second branch is never read. */

/* Of a kernel for a GPU that is meant to be one launch (export/bundle.c): how many of its first statements are its
 * prologue. Each of the others is a STAGE or a parallel loop, and reads nothing that another of them writes. */
#define ATTRIBUTE_PROLOGUE "tenon.prologue"

/* Of a parallel loop on a CPU: how many loops, itself and those right inside it, have their points shared out as one
 * sequence; and the most tasks that those are worth, which is one at least. */
#define ANNOTATION_SHARED_LOOPS "tenon.shared_loops"
#define ANNOTATION_MOST_TASKS "tenon.most_tasks"

/* Below the first number of estimated cycles, work is not worth sharing among threads: handing it over takes up to a
 * microsecond. No task has under the second. */
enum { PARALLEL_CYCLES = 6000, SMALLEST_GRAIN = 400 };

/* The scratch memory of a stage with PLAN_PARTS. */
enum { PARTS_BYTES = 128 << 10 };

/* This many independent sums hide the latency of an addition: two a cycle, each taking four. */
enum { BUSY_ACCUMULATORS = 8 };

/* A sum that runs along its vectors takes an axis of up to this many results whole. */
enum { FEW_SUMS = 4 };

/* Up to this stride, vectors are loaded and stored as whole runs and shuffled. */
enum { LONGEST_SHUFFLED_STRIDE = 4 };

/* Of a LOAD from a flat buffer, or of a STAGE. */
static inline Node *address_of(const Node *access) {
    return access->kind == NODE_STAGE ? item_of(access->operands[STAGE_INDICES], 0) : access->operands[LOAD_INDICES];
}

/* Whether an expression is a float zero wherever a test of its indices fails. */
static inline bool pads_with_zeros(const Node *expression) {
    if (expression->kind != NODE_IF_THEN_ELSE || expression->operands[CHOICE_CONDITION]->summary)
        return false;
    const Node *filler = expression->operands[CHOICE_ELSE];
    return filler->kind == NODE_FLOAT ? filler->value.real == 0 : node_is_integer(filler, 0);
}

Node *stage_plan(const Node *stage, const char *key);
Node *stage_with_plan(Context *context, Node *stage, const char *key, Node *value);

/* The first REDUCE in the value, or NULL. */
Node *stage_reduce(const Node *stage);

/* The LIST of its axes, which is empty if there is none. */
Node *stage_reduce_axes(Context *context, const Node *stage);

/* Whether a node is an axis of the stage or of that REDUCE. */
bool stage_has_axis(const Node *stage, const Node *node);

/* Whether the REDUCE, if there is one, has the same extents at every point of the stage. */
bool stage_is_rectangular(Context *context, const Node *stage);

/* Whether PLAN_VECTOR is one of the stage's own axes, so that each lane has a result of its own. */
bool stage_has_spatial_vector(const Node *stage);

/* Whether a flat LOAD or STAGE moves on by one element with each step of the axis. */
bool is_contiguous(Context *context, const Node *access, Node *axis);

/* Whether a stride, which may be NULL, is 0 or 1 and only the call can tell which. */
bool may_broadcast(Context *context, Node *stride);

/* Whether a REDUCE starts from its combiner's identity, and whether it is also a sum. */
bool starts_afresh(Context *context, const Node *reduce);
bool is_sum_from_zero(Context *context, const Node *reduce);

/* The expression with zero in place of each of a LIST of axes. */
Node *at_first_point(Context *context, Node *expression, const Node *axes);

/* How many distinct FLOOR_DIVIDEs and FLOOR_MODULOs an expression has. */
int count_divisions(Context *context, Node *expression);

/* Whether data can make a stage or a statement fail. That is so if it has a REQUIRE, or divides integers by what may be
 * zero. */
bool may_fail(Node *code);

/* The distinct LOADs in an expression. */
NodeList loads_in(Context *context, Node *expression);
bool is_lookup(const Node *load); /* Some index of it comes from data. */

/* Replaces each LOAD in `root` by what `rewrite` makes of it, those in its indices first. */
Node *rewrite_loads(Context *context, Node *root, Node *(*rewrite)(void *state, Node *load), void *state);

/* Whether a SELECT picks a different formula for each value of a short axis, so that it should be unrolled. */
bool stage_selects_by(Context *context, const Node *stage, const Node *axis);

/* stage/axes.c. These take axes of the stage or of its REDUCE alike, and return simplified stages. */

/* Puts `count` new axes where `axis` stood among its fellows, and `value` wherever it was used. */
Node *stage_replace_axis(Context *context, Node *stage, Node *axis, Node *const *axes, size_t count, Node *value);

/* Splits axes until none is divided by a factor of its extent. With `ragged`, any constant divisor will do. */
Node *stage_split_axes(Context *context, Node *stage, bool ragged);

/* Joins neighbouring axes that every address steps through as one. The stage must be flat. */
Node *stage_merge_axes(Context *context, Node *stage);

/* Whether one size is certainly a multiple of another. */
bool size_divides(Context *context, Node *divisor, Node *size);

/* Their simplified quotient. If it is exact, it holds no division, even by a size such as `n - 1`. */
Node *size_quotient(Context *context, Node *size, Node *divisor);

/* stage/cost.c */

/* What a symbolic size is taken to be, if its bounds allow and typical.c has found no reason for another guess. */
enum { USUAL_SIZE = 64 };

/* A size's value when every variable is as near to `variables` as its bounds allow; at least 1. */
int64_t guess_size(Context *context, Node *size, int64_t variables);

/* Its value, or a guess at it. */
int64_t estimate_size(Context *context, Node *size);

/* Its value when every variable is as small as it is likely to be: mostly 1, but not the sides of an image. */
int64_t least_size(Context *context, Node *size);

/* The place of a point among all those of a LIST of axes, the last axis counting fastest. */
Node *point_number(Context *context, const Node *axes);

/* A SHAPE of the extents of a LIST of axes. */
Node *extents_of(Context *context, const Node *axes);

/* The number of points of a LIST of axes. */
Node *count_points(Context *context, const Node *axes);
double estimate_points(Context *context, const Node *axes);

/* Its two factors: over the axes that an expression uses, and over those along which it stays the same. */
double estimate_distinct(Context *context, const Node *axes, Node *expression);
double estimate_repeats(Context *context, const Node *axes, Node *expression);

/* Roughly the cycles that one evaluation of an expression takes, leaving out its addresses and any REDUCE. */
enum { TRANSCENDENTAL_CYCLES = 12 };
int estimate_operations(Context *context, Node *expression);
double estimate_cycles(Context *context, const Machine *machine, const Node *stage);

/* The same as a float32 expression of the sizes, for the call to work out. Infinite if it depends on data. */
Node *count_cycles(Context *context, const Machine *machine, const Node *stage);

/* Loops over the axes, outermost first, whose points are shared among as many tasks as `cycles` is worth. No extent may
 * use another of the axes. */
Node *make_shared_loops(Context *context, Node *const *axes, size_t count, Node *cycles, Node *body);

/* How many elements of the stage make a vector. */
int stage_lanes(const Machine *machine, const Node *stage);

/* stage/parts.c */

/* One of a REDUCE's axes is cut into `count` parts, which begin at multiples of the alignment. */
typedef struct {
    Node *axis, *count;
    int64_t alignment;
} Cut;

typedef struct {
    Node *part;    /* The axis that counts them. */
    Node *buffer;  /* A new flat one, which holds all results of the first part, then those of the second, and so on. */
    Node *partial; /* The STAGE that fills it. Its axes are `part`, and then the original's. */
    Node *total;   /* The original STAGE, which now only combines the parts. */
} ReductionParts;

ReductionParts split_reduction(Context *context, Node *stage, Node *reduce, Cut cut);

/* stage/blocks.c */

/* How many terms one accumulator takes in a block of a long sum. A product, whose tile has many accumulators to put
 * aside after each block, stays whole up to a greater depth. */
enum { BLOCK_STEPS = 512, DEEPEST_WHOLE_PRODUCT = 8192 };

typedef struct {
    Node *outer, *inner;   /* LISTs of the axes that count the blocks, and the terms of one. */
    Node *axis, *position; /* The one of the REDUCE's axes that may have been split, and its value in those. */
    DataType dtype;        /* In which the blocks' sums are added. */
} SumBlocks;

/* Whether a REDUCE sums floats that are narrower than float64, and may have more terms than that. */
bool may_be_long_sum(Context *context, const Node *reduce, int64_t terms);

/* Divides such a sum into blocks of at most that many terms. */
SumBlocks choose_sum_blocks(Context *context, const Node *reduce, int64_t terms);

/* Turns each long sum into a REDUCE of REDUCEs, for code that takes one term at a time. */
Node *nest_long_sums(Context *context, Node *expression);

#endif

/* The parts of the CPU's schedule. Every stage has the same shape: loops over tiles, where a tile is a few rows of a
 * few vectors. Products, windows, reductions, transposes and elementwise stages differ in the tile's size. */
#ifndef TENON_TARGETS_CPU_TILE_H
#define TENON_TARGETS_CPU_TILE_H

#include "core/ir/notation.h"
#include "core/plan/product/product.h"
#include "core/support/integer.h"
#include "targets/lower/common.h"
#include "targets/lower/vectorize.h"

typedef struct {
    Context *context;
    const Machine *machine;
    Node *stage, *reduce;
    int lanes;
    Node *column_axis; /* The stage's axis along which vectors run, or NULL. */
    Node *sum_axis;    /* Or else the reduction's, or NULL. */
    Node *row_axis;    /* May be NULL. */
    Tile tile;
    NodeList selectors;     /* Axes that are unrolled whole. */
    bool interleaves;       /* The only selector runs along the result, between the lanes. */
    NodeList transposed;    /* Loads that run along the rows. */
    NodeList lookups;       /* Loads whose columns come from a table (lookups.c). */
    Node *branch;           /* A choice in the value that is made once for a whole tile, or NULL. */
    Node *prefetch;         /* A statement for each step of the reduction, or NULL. */
    const Product *product; /* NULL unless the plan makes the stage one. */
    int streams;            /* If it is not 0, a tile takes that many panels, far apart. */
    bool has_whole_strip;   /* The rows are known to be no fewer than a tile's. */
    bool is_part;           /* Of a deeper sum, whose accuracy it must keep. */
    bool has_whole_panel;   /* The same for the columns. */
    bool lacks_rows;        /* They are known to be fewer. Only a transposition can take that. */
    bool lacks_columns;
    bool sweeps;         /* A strip goes along its columns by itself (sweep.c). */
    Node *span;          /* If it does: how many columns a task takes, or NULL for all. */
    bool always_masks;   /* Its vectors seldom pass a guard in all lanes, or there are too many to test. */
    bool avoids_padding; /* All terms of the tile are known to pass the guard that `find_padding` finds. */
} Schedule;

/* The columns of a whole tile. */
static inline int64_t panel_width(const Schedule *schedule) {
    return (int64_t)schedule->tile.vectors * schedule->lanes;
}

/* Whether a tile unrolls some axes whole, along columns of symbolic length. */
static inline bool has_symbolic_selections(const Schedule *schedule) {
    return schedule->selectors.count && schedule->column_axis && axis_extent(schedule->column_axis)->variables;
}

/* AVX-512 masks any load or store at no cost. */
static inline bool masks_are_cheap(const Machine *machine) {
    return machine->vector_bytes >= 64;
}

/* Only what the condition leaves open is emitted. */
#define EITHER(context, condition, then, otherwise) \
    (node_is_integer(condition, 1)   ? (then)       \
     : node_is_integer(condition, 0) ? (otherwise)  \
                                     : make_if(context, condition, then, otherwise))

/* Marks the test that leads to the usual tile. A compiler takes deeper loops for hotter ones, and would otherwise spill
 * that tile's sums to keep the rare code's values in registers. */
static inline Node *usually(Node *condition) {
    return condition->kind == NODE_INTEGER ? condition : MATH(LIKELY, condition);
}

/* One vector's place along an axis. */
typedef struct {
    Lanes lanes;
    Node *position; /* In terms of the lane. */
} VectorRun;

typedef LIST(VectorRun) Runs;

/* point.c: a run of `used` lanes from `start`. If `end` is not NULL, lanes stop there too. */
VectorRun make_run(const Schedule *schedule, Node *start, int used, Node *end);

/* One vector of results. */
typedef struct {
    NodeList axes, positions;
    VectorRun run;
    Node *cell; /* Its place in the tile's registers, in terms of the lane. */
} Point;

typedef LIST(Point) Points;

/* Gives an axis its position, unless it is NULL. */
void place_point(Context *context, Point *point, Node *axis, Node *position);

/* An expression of the stage, at a point: still scalar. */
Node *at_point(const Schedule *schedule, const Point *point, Node *expression);

/* A buffer of `count` elements that is to stay in registers. */
Node *make_registers(Context *context, DataType dtype, int64_t count);

/* Appends a BIND for what several of the values have in common, then each value's statement from `finish`. */
typedef Node *Finish(void *state, size_t index, Node *value);
void emit_shared(Context *context, const NodeList *values, Finish *finish, void *state, NodeList *statements);

/* Appends a BIND of the value, and returns its variable. */
Node *name_value(NodeList *statements, const char *name, Node *value);

/* A Rewriter's `before` that skips each value of which no part can be computed ahead of it. What a guard protects must
 * stay under it. */
Node *stop_at_sealed(void *state, Node *node);

/* activations.c: the calls of functions such as exp that stand outside guards, inner ones first. */
NodeList activations_in(Context *context, Node *expression);

/* A LIST of vector values, in which up to this many of those calls have become one. */
enum { ACTIVATIONS_AT_ONCE = 4 };
Node *join_activations(Context *context, Node *values);

/* choose.c: the tile for a stage that has a plan. */
Schedule choose_schedule(Context *context, const Machine *machine, Node *stage);

/* Whether an elementwise stage does so little that the cost of its loops shows. */
bool is_cheap_value(const Schedule *schedule);

/* Whether a mask slows none of its loads by much. */
bool can_mask_loads(const Schedule *schedule);

/* Whether a node differs among the points of a tile. */
bool varies_in_tile(const Schedule *schedule, Node *node);

/* prefetch.c: what a product's step should fetch, in loops over a LIST of strips; NULL for nothing. */
Node *emit_prefetch(const Schedule *schedule, const Product *product, Node *panel, const Node *strips);

/* Fetches what a product's tile reads after its sums, so that this arrives while it makes them. */
Node *fetch_addends(const Schedule *schedule, Node *first_row, Node *first_column);

/* What its PLAN_AHEAD says instead. */
Node *emit_planned_prefetch(const Schedule *schedule);

/* A core reads memory fastest if it goes through that many places at once. */
enum { CACHE_LINE = 64, MEMORY_STREAMS = 4 };

/* Fetches `count` lines of the load's buffer, from an address on. */
Node *fetch_lines(Context *context, Node *load, Node *first, int64_t count);

/* edges.c: the tile at these counters of strips and panels, whole or not. */
Node *emit_strip(const Schedule *schedule, Node *strip, Node *panel);

/* A whole one, whose columns begin at `start`. */
Node *emit_whole_panel(const Schedule *schedule, Node *first_row, Node *start);

/* All the columns from `start` on, if they turn out fewer than a panel's. */
Node *emit_short_row(const Schedule *schedule, Node *first_row, Node *start);

/* sweep.c: whether a stage should sweep; the `span` for that many strips in all, whose BINDs it appends; and all the
 * tiles of one strip in the span that a counter names. */
bool can_sweep(const Schedule *schedule);
Node *choose_span(const Schedule *schedule, Node *strips, NodeList *statements);
Node *emit_sweep(const Schedule *schedule, Node *first_row, Node *counter);

/* The columns of a strip that one task takes. */
typedef struct {
    const Schedule *schedule;
    Node *first_row, *first, *end;
} StripSpan;

/* Those at which it meets no padding, in any row or term. All of them, if there is none or they are not one range. */
typedef struct {
    Schedule schedule; /* For tiles that lie there. */
    Node *first, *end;
    Node *exists;  /* The part of the guard that no column decides. */
    Node *padding; /* The choice that they need not make, or NULL. */
} Interior;

/* interior.c */
Interior find_interior(const StripSpan *span);

/* streams.c: the condition on the sizes under which a product has so few rows that it waits for its weights; and the
 * body for that case, whose loops it appends. */
Node *when_to_stream(const Schedule *schedule);
Node *emit_streams(Schedule schedule, NodeList *loops);

/* versions.c: the stage's loops, in a version for each range of its sizes that needs its own. */
Node *emit_versions(Schedule schedule, bool parallel);

/* schedule.c: one version. */
Node *emit_tiled_stage(Schedule schedule, bool parallel);

/* lengthwise.c: the condition on the sizes under which a product should go along the rows of a matrix that is not
 * packed; and the parallel loop that does. */
Node *when_to_go_lengthwise(const Schedule *schedule);
Node *emit_lengthwise(const Schedule *schedule);

/* tile.c: the tile whose rows begin at `first_row`. */
Node *emit_tile(const Schedule *schedule, Node *first_row, const Runs *runs);

/* lookups.c: the loads that are worth taking so, for a schedule that has its rows; and a tile that has some. */
NodeList table_lookups_in(const Schedule *schedule);
Node *emit_lookup_tile(const Schedule *schedule, Node *first_row, const Runs *runs);

/* dot.c: a product's `term` for all the terms of one instruction, at a point. It adds them to zero. A step
 * has several parts if its terms take several instructions. */
int count_dot_parts(const Schedule *schedule);
Node *emit_dot(const Schedule *schedule, const Point *point, Node *term, int part);

/* Whether each lane holds two sums of 16 bits; and their total with an addend. */
bool sums_in_halves(const Schedule *schedule);
Node *join_halves(Node *halves, Node *addend);

/* accumulate.c: appends the reduction of all the points, and returns the registers that hold each one's cell. */
Node *emit_reduction(const Schedule *schedule, const Points *points, NodeList *statements);

/* The innermost loop of a tile's reduction, which `emit` writes for any form of its term. */
typedef struct {
    Node *inner, *source;
    Node *(*emit)(const void *state, Node *source);
    const void *state;
    NodeList sums; /* A LOAD of each point's running sum. Empty if a point has several. */
} InnerLoop;

/* padding.c: that loop, in a version for each way in which the tile may lie to the padding that its term reads. */
Node *emit_padded_pass(const Schedule *schedule, const Points *points, const InnerLoop *pass);

/* The first choice in an expression that its indices decide, or NULL. */
Node *find_padding(Context *context, Node *expression);

/* loops.c: loops over the axes, outermost first. The second shares them among threads if the stage is worth it. */
Node *emit_serial_loops(Context *context, Node *const *axes, size_t count, Node *body);
Node *emit_parallel_loops(const Schedule *schedule, NodeList *axes, Node *body);

/* One parallel loop over all points of a LIST of axes. */
Node *emit_fused_loops(Context *context, Node *axes, Node *all_cycles, Node *body);

#endif

/* The parts of the CPU's schedule for attention. A task takes a block of rows, which share their keys, through one
 * block of keys after another. One strip of its rows at a time goes through both products, so that its scores stay in
 * the first cache. The first strip copies the keys and the values into panels, which the others use too. Its buffers
 * are padded to whole tiles; the padding reaches no result. */
#ifndef TENON_TARGETS_CPU_ATTENTION_TASK_H
#define TENON_TARGETS_CPU_ATTENTION_TASK_H

#include "core/host/steps.h"
#include "core/plan/attention/attention.h"
#include "targets/cpu/tile.h"

/* The calling thread holds the parts beside a task's own buffers. */
enum { PART_BYTES = TENON_SCRATCH_BYTES / 5, TASK_BYTES = TENON_SCRATCH_BYTES * 3 / 4 };

enum { MOST_TERMS = 2, MOST_FEW_ROWS = 8, MOST_DIRECT_ROWS = 4 };

/* Some neighbouring rows or keys. */
typedef struct {
    Node *first, *count;
} IndexRange;

/* What the integers of each of some lines are multiplied by, and the reciprocals of that. A line is a query, a key, a
 * value or a row of weights. */
typedef struct {
    Node *scales, *inverses;
} Scales;

typedef struct {
    Context *context;
    const Machine *machine;
    Node *stage;
    Attention attention;
    DataType dtype;
    int lanes;
    Tile tile;
    int64_t most_rows, most_keys; /* In a block. */
    int64_t direct_keys;          /* In a block for few rows. Those wait for memory, which short blocks keep busy. */
    Node *depth, *width;          /* Of a key and of a value, rounded up to whole vectors. */
    bool has_one_block;           /* Of keys, so that nothing is ever scaled down. */

    /* Long keys and values leave no room for all of a block's panels. Then a block of rows is one strip. */
    bool keeps_panels;
    int64_t strip_rows;

    int64_t spare_cells; /* What a task leaves of TASK_BYTES if the keys are divided. The parts get that too. */

    /* 2 if a tile's factors have 16 bits, and otherwise 1. A cell then holds two: those in the same lane of two
     * neighbouring vectors, along the features for the dots and along the keys for the sums. */
    int terms;

    IndexRange rows, keys; /* The blocks in hand, or a strip and the keys that it sees. */
    Node *next_key;        /* The first of the block that is to be fetched meanwhile. */
    Node *strip_row;       /* The strip's first row in its block. */
    Node *strip_key;       /* The same for its keys, which begin with a panel. */
    Node *has_strips;      /* Whether there are several. A lone one needs only one panel at a time. */
    Node *fills_panels;    /* Whether the strip is the first to be taken. */

    Node *queries;      /* [row, depth / terms] */
    Node *scores;       /* [strip_rows, most_keys]: first the dots, then the scores, then the weights. */
    Node *key_panels;   /* [panel, depth / terms, key]: a tile's width of keys that have been turned over. */
    Node *value_panels; /* [panel, most_keys / terms, column]: a tile's width of the values' columns. */
    Node *sums;         /* [row, width] */
    Node *totals;       /* [row, lanes] */
    Node *maxima, *risen_maxima, *decays; /* [row]. The last is what the rise scales the sums by. */

    /* Only if the factors are integers. */
    Scales query_scales, key_scales, value_scales, weight_scales;
    Node *squares; /* [line, lanes]: the lanes add up to the square of the line's length. */
} AttentionTask;

/* task.c */

AttentionTask open_task(Context *context, const Machine *machine, Node *stage); /* As yet without blocks or buffers. */

/* Both append ALLOCATEs. */
void allocate_buffers(AttentionTask *task, Node *blocks, NodeList *statements);
Node *allocate_cells(const AttentionTask *task, NodeList *statements, const char *name, Node *count);

/* vectors.c */

/* Simplified, and with the block's row in place of the row axes. */
Node *at_row(const AttentionTask *task, Node *expression, Node *row);
Node *at_position(Node *expression, Node *axis, Node *position);

/* The row or key at that place in the block, or the last one if the block is shorter. */
Node *kept_inside(const IndexRange *span, Node *place);

/* The place in the task's buffers of a row of the strip in hand. */
Node *block_row(const AttentionTask *task, Node *row);

Node *query_address(const AttentionTask *task, Node *row, Node *cell);
Node *score_address(const AttentionTask *task, Node *row, Node *place);

/* The size, rounded up to a multiple. */
Node *padded(Node *size, int64_t multiple);

/* The index itself if it is constant. Otherwise appends a BIND, and returns its variable. `most` may be INT64_MAX. */
Node *name_index(NodeList *statements, const char *name, Node *index, int64_t least, int64_t most);

/* The `piece`th of `count` nearly equal pieces of a length, which begin at multiples of `unit`. */
IndexRange take_piece(NodeList *statements, Node *length, int64_t unit, Node *piece, Node *count, int64_t most);

/* The lanes from `start` along an axis, up to `end` unless that is NULL. */
VectorRun run_from(const AttentionTask *task, Node *start, Node *end);
Node *vector_at(const VectorRun *run, Node *axis, Node *expression);
Node *load_vector(const AttentionTask *task, Node *buffer, Node *address);
Node *store_vector(Node *buffer, Node *address, Node *value);

/* An axis that counts the vectors in a length. */
Node *count_vectors_in(const AttentionTask *task, Node *length);

/* buffer[address] = value along a whole axis. */
Node *emit_row(const AttentionTask *task, Node *axis, Node *buffer, Node *address, Node *value);

/* The expression where `position` is inside the axis, which it takes the place of, and zero past its end. */
Node *zero_padded(Node *expression, Node *axis, Node *position);

/* The operand's only load that uses the axis, if it runs along that; or NULL. */
Node *contiguous_load(const AttentionTask *task, Node *operand, Node *axis);

/* The `vector`th vector along that axis of an expression, with zeros past its end. */
Node *features_at(const AttentionTask *task, Node *expression, Node *axis, Node *vector);

/* Lane i of the result is the sum of the lanes of vector i. Their count is a power of two, and at most the lanes. */
Node *sum_each(Context *context, Node **vectors, int count);

/* A vector that stays in a register through a loop. `carry` appends its start, and `carry_on` is its update. */
typedef struct {
    Node *registers, *value;
} Accumulator;

Accumulator carry(const AttentionTask *task, NodeList *statements, Node *initial);
Node *carry_on(const Accumulator *carried, Node *value);

/* Whether the rows are too few to repay panels, so that keys and values are read where they lie. */
Node *has_few_rows(const AttentionTask *task);

/* The code for few rows, or else that for many. Only the second gets a task with several `terms`. */
typedef Node *Phase(const AttentionTask *task);
Node *emit_by_rows(const AttentionTask *task, Phase *for_few, Phase *for_many);

/* A loop over a sequence of statements. */
Node *emit_loop(Node *axis, Node *const *statements, size_t count);
Node *emit_small_loop(Node *axis, Node *statement); /* Unrolled if it is short. It must allocate nothing. */

/* rounding.c */

bool takes_integers(const AttentionTask *task);

/* The cells that hold `terms` vectors of factors that are no integers. Unless `keeps_nan` is set, a NaN may become a
 * number. */
Node *pack_terms(const AttentionTask *task, Node *const *vectors, bool keeps_nan);

/* The same for any factors. Each vector is part of one of the `lines`. */
Node *pack_line(const AttentionTask *task, Node *const *vectors, const Scales *scales, Node *const *lines);

/* The sum of the products of two cells, as a float that has yet to be scaled. */
Node *sum_over(const AttentionTask *task, Node *axis, Node *left, Node *right);

/* The rest do nothing unless the factors are integers. */
Node *scaled(const AttentionTask *task, Node *value, const Scales *scales, Node *line);
void allocate_all_scales(AttentionTask *task, NodeList *statements);
Node *emit_query_scales(const AttentionTask *task);
Node *emit_key_and_value_scales(const AttentionTask *task);
Node *emit_rounded_weights(const AttentionTask *task); /* From weights and their `squares` to cells. */

/* tiles.c */

/* buffer[address] = value, which holds a sum of products. */
typedef struct {
    Node *row, *column; /* Axes */
    Node *buffer, *address, *value;
    Node *prefetch; /* For each step of the sum, or NULL. */
} TiledProduct;

TiledProduct open_block(const AttentionTask *task, int64_t columns); /* Sets only the axes. */
int64_t tile_width(const AttentionTask *task);

/* The loop over the block's rows. The second takes the task's tile, or one vector if no more columns are `left`. */
Node *emit_tiles(const AttentionTask *task, const TiledProduct *block, Tile tile);
Node *emit_panel_tiles(const AttentionTask *task, const TiledProduct *block, Node *left);

/* Where a panel begins in its buffer, if each has that many `lines` of a tile's width. */
Node *panel_address(const AttentionTask *task, Node *panel, Node *lines);

/* The tile for a few rows. It takes as many as certainly share keys, or half of those. */
Tile direct_tile(const AttentionTask *task);

/* For few rows, each of the two products fetches one half of the next block's keys and values, a little in each of its
 * `steps`. Memory then sees two even streams. */
typedef enum { FIRST_HALF, SECOND_HALF } BlockHalf;
Node *emit_fetches(const AttentionTask *task, BlockHalf half, Node *step, Node *steps);

/* dots.c and sums.c, for the blocks in hand */

bool keys_run_along_features(const AttentionTask *task);
Node *emit_query_copy(const AttentionTask *task);
Node *emit_dots(const AttentionTask *task);
Node *emit_weighted_sums(const AttentionTask *task);

/* softmax.c */

/* From the dots to the weights. It updates the maxima and the totals, and sets the decays. */
Node *emit_softmax(const AttentionTask *task);

/* A row's sum over the block in hand, added to that over the earlier ones. */
Node *with_earlier(const AttentionTask *task, Node *sum, Node *earlier, Node *row);

/* What sums are scaled by when their maximum rises. */
Node *decay_between(const AttentionTask *task, Node *maximum, Node *risen);

/* keys.c: takes the task's rows through one part of the keys that they need. The axis counts the parts. */
Node *emit_part_of_keys(AttentionTask *task, Node *part);

/* results.c */

/* Where the tasks leave their rows if there are several parts: [batch, row, part], and for the sums a column. */
typedef struct {
    Node *count; /* Of parts. */
    Node *sums, *totals, *maxima;
} PartialRows;

Node *count_possible_parts(const AttentionTask *task); /* One at least. */

/* Divides the keys if there are few `tasks`, and appends the definitions. The buffers are NULL if it never does. */
PartialRows choose_parts(const AttentionTask *task, Node *tasks, NodeList *statements);
Node *emit_task_results(const AttentionTask *task, const PartialRows *parts, Node *part);
Node *emit_merge(AttentionTask task, const PartialRows *parts);

#endif

/* Chooses a product's tile: of those that fit the registers, the fastest by a rough count of issue slots and cache
 * misses. A tile of r rows and v vectors takes r * v accumulators, v registers for the panel and one for the
 * broadcast. So with 16 registers:
 *
 *     6 rows of 2 vectors    12 multiply-adds for 8 loads
 *     4 rows of 3 vectors    12 multiply-adds for 7 loads, but no register to spare
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/plan/product/product.h"
#include "core/support/integer.h"

#include <math.h>

enum {
    MOST_VECTORS = 4,
    MOST_ROWS = 14,
    MOST_UNCOUNTED_ROWS = 8, /* When the number of rows is symbolic. */
    CACHE_WAYS = 8,
    PAGE_BYTES = 4096,
};

typedef struct {
    double rows, vectors, batches, depth;
    bool rows_known;
    double unpacking; /* The slots that each of the panel's vectors takes before it can be multiplied. */
    int lanes, spare_registers;
    bool rows_collide; /* They lie whole pages apart, and so in one set of the first cache. */
} Problem;

/* The time of one step of the sum, in issue slots. A tile needs enough accumulators to hide their latency, but one
 * of a single row splits its sum instead. The small terms only break ties, in favour of fewer loads and longer
 * steps. */
static double step_time(const Problem *problem, int rows, double vectors) {
    const double slots_per_load = 1.25;
    if (rows == 1)
        return vectors + 0.1;
    double loads = rows + vectors;
    return fmax(fmax((rows + problem->unpacking) * vectors, slots_per_load * loads), BUSY_ACCUMULATORS) + 0.15 * loads +
           0.5;
}

/* How many times slower the tile is for what it does to the caches. */
static double cache_penalty(const Machine *machine, const Problem *problem, Tile tile) {
    double penalty = 1, panel_bytes = problem->depth * tile.vectors * machine->vector_bytes;
    bool streams_panel_for_each_row = tile.rows == 1 && problem->rows > 1;
    if (streams_panel_for_each_row)
        penalty *= 2;
    bool rereads_from_afar = panel_bytes > machine->level2_bytes * 0.75 && problem->rows > tile.rows;
    if (rereads_from_afar)
        penalty *= 1 + 0.5 / tile.rows;
    if (problem->rows_collide && tile.rows >= CACHE_WAYS)
        penalty *= tile.rows > CACHE_WAYS ? 2 : 1.05;
    return penalty;
}

static double tile_time(const Machine *machine, const Problem *problem, Tile tile) {
    const double second_copy_of_code = 1.02, unlikely_to_divide_rows = 1.05, no_slack_for_latency = 1.15;
    double panels = floor(problem->vectors / tile.vectors), spare = problem->vectors - panels * tile.vectors;
    /* The last strip of an unknown number of rows is half empty, on average. */
    double strips = problem->rows_known ? ceil(problem->rows / tile.rows) : problem->rows / tile.rows + 0.5;
    double time = panels * step_time(problem, tile.rows, tile.vectors);
    if (spare > 0)
        time = second_copy_of_code * (time + step_time(problem, tile.rows, spare));
    if (!problem->rows_known && tile.rows & (tile.rows - 1))
        time *= unlikely_to_divide_rows;
    else if (!problem->rows_known && tile.rows * tile.vectors <= BUSY_ACCUMULATORS)
        time *= no_slack_for_latency;
    /* Few tasks, or an odd number, leave threads idle at the end. */
    double tasks = strips * (panels + (spare > 0)) * problem->batches,
           idle = problem->rows_known ? 0.5 + fmod(tasks, 2) : 1;
    return time * cache_penalty(machine, problem, tile) * strips * (tasks + idle) / tasks;
}

static bool tile_fits(const Machine *machine, const Problem *problem, Tile tile) {
    int columns = tile.vectors * problem->lanes;
    if (machine->common && columns % SHARED_COLUMNS && SHARED_COLUMNS % columns)
        return false;
    /* Lengths and batches are mostly even, and may be small. */
    if (!problem->rows_known && (tile.rows > MOST_UNCOUNTED_ROWS || tile.rows % 2))
        return false;
    return tile.rows <= problem->rows &&
           (tile.rows + 1) * tile.vectors + 1 + problem->spare_registers <= machine->vector_registers;
}

/* How many registers the tile must leave free. LLVM needs one, unless the sum is a single loop of known length that
 * has no mask to keep. */
static int count_spare_registers(const Product *product) {
    const Node *axes = reduce_axes(product->reduce);
    bool is_plain_sum = axes->count == 1 && axis_extent(item_of(axes, 0))->kind == NODE_INTEGER &&
                        axis_extent(product->column_axis)->kind == NODE_INTEGER;
    return !is_plain_sum;
}

static Problem describe(Context *context, const Machine *machine, const Node *stage, const Product *product) {
    Node *rows = product->row_axis ? axis_extent(product->row_axis) : make_index(context, 1);
    double columns = (double)estimate_size(context, axis_extent(product->column_axis));
    Problem problem = {.rows = (double)estimate_size(context, rows), .rows_known = rows->kind == NODE_INTEGER};
    problem.lanes = stage_lanes(machine, stage);
    problem.vectors = ceil(columns / problem.lanes);
    problem.batches = estimate_points(context, stage_axes(stage)) / problem.rows / columns;
    problem.depth = product_depth(context, product) / product->dot->terms;
    if (stage_plan(stage, PLAN_CODED))
        problem.unpacking = (estimate_operations(context, product->panel) - 1) / 2.0 + dot_is_split(product->dot);
    else if (dtype_equal(uncast(product->panel)->dtype, DTYPE_BFLOAT16) && !machine->is_gpu)
        problem.unpacking = 1; /* An extension and a shift. */
    problem.spare_registers = count_spare_registers(product) + (problem.unpacking >= 1);
    NodeList loads = loads_in(context, product->broadcast);
    Node *stride =
        loads.count && product->row_axis ? stride_of(context, address_of(loads.items[0]), product->row_axis) : NULL;
    problem.rows_collide =
        node_is(stride, NODE_INTEGER) && stride->value.integer * dtype_bytes(loads.items[0]->dtype) % PAGE_BYTES == 0;
    return problem;
}

int even_share(int64_t count, int most) {
    int64_t strips = integer_ceiling_divide(count, most);
    return (int)integer_ceiling_divide(count, strips);
}

Tile product_tile(Context *context, const Machine *machine, const Node *stage, const Product *product) {
    Problem problem = describe(context, machine, stage, product);
    Node *panel = stage_plan(stage, PLAN_PANEL);
    Tile best = {1, panel ? (int)panel->value.integer : 1};
    int most = panel ? best.vectors : (int)fmin(problem.vectors, MOST_VECTORS);
    double least = INFINITY;
    for (Tile tile = best; tile.vectors <= most; tile.vectors++)
        for (tile.rows = 1; tile.rows <= MOST_ROWS; tile.rows++) {
            double time = tile_fits(machine, &problem, tile) ? tile_time(machine, &problem, tile) : INFINITY;
            if (time < least) {
                least = time;
                best = tile;
            }
        }
    return best;
}

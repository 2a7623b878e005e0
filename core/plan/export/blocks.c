/* Chooses how many rows one task of a group takes: enough to fill its members' tiles, and few enough to stay in the
 * cache. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/plan/export/export.h"
#include "core/support/integer.h"

#include <math.h>

enum { SMALLEST_BLOCK = 12, LARGEST_BLOCK = 64, SYMBOLIC_BLOCK = 24, BLOCK_BYTES = 100 << 10 };

enum { AMPLE_GROUP_TASKS = 16 };

/* Short rows go a few at a time, so that their latencies overlap. */
enum { SHORT_ROW_CYCLES = 100, MANY_SHORT_ROWS = 64, SHORT_ROWS_BLOCK = 4 };

static Node *last_shared_axis(Context *context, const Group *group, const Value *member) {
    return stage_axes(member->stage)->operands[group_shared_axes(context, group, member) - 1];
}

/* How many rows of the last shared axis the member's tile takes at once. */
static int tile_rows(Graph *graph, const Group *group, const Value *member) {
    Context *context = graph->context;
    const Node *stage = member->stage, *axes = stage_axes(stage);
    size_t shared = group_shared_axes(context, group, member);
    Product product;
    if (stage_is_product(context, stage, &product)) {
        bool tiles_shared_axis = product.row_axis == axes->operands[shared - 1];
        return tiles_shared_axis ? product_tile(context, graph->machine, stage, &product).rows : 1;
    }
    bool is_window = stage_reduce_axes(context, stage)->count > 1;
    bool vector_is_next = shared < axes->count && axes->operands[shared] == stage_plan(stage, PLAN_VECTOR);
    return is_window && vector_is_next && !graph->machine->is_gpu ? 2 : 1;
}

/* The size of block that wastes least. The last block steps back over its neighbour, and so does the last tile in
 * each block, so both repeat some work. */
static int64_t best_block(int64_t extent, int64_t runs, int tile, int64_t most) {
    int64_t best = 0, smallest = integer_minimum(integer_ceiling_divide(extent, 2), SMALLEST_BLOCK);
    double least = INFINITY;
    for (int64_t block = integer_minimum(extent, most); block >= integer_maximum(smallest, tile) || !best; block--) {
        int64_t tasks = runs * integer_ceiling_divide(extent, block), even_tasks = tasks + tasks % 2;
        double task_work = ceil((double)block / tile) * tile + 0.5;
        double work = (double)even_tasks * task_work * (tasks < FEWEST_TASKS ? 2 : 1);
        if (work < least) {
            least = work;
            best = block;
        }
    }
    return best;
}

/* Of the extents of the members' last shared axes, the one that divides the others, if there is one. */
static Node *shortest_run(Context *context, const Group *group) {
    Node *shortest = axis_extent(last_shared_axis(context, group, group->members.items[0]));
    LIST_FOR_EACH (member, &group->members) {
        Node *extent = axis_extent(last_shared_axis(context, group, *member));
        if (size_divides(context, extent, shortest))
            shortest = extent;
    }
    return shortest;
}

static bool allows_blocks(Graph *graph, const Group *group) {
    Context *context = graph->context;
    LIST_FOR_EACH (member, &group->members) {
        Node *extent = axis_extent(last_shared_axis(context, group, *member));
        if (!size_divides(context, group->blocked, extent) || stage_plan((*member)->stage, PLAN_WHERE))
            return false;
    }
    return !graph->machine->is_gpu;
}

/* The most rows that a block may have, for each member's to stay in the cache. */
static int64_t largest_block(Context *context, const Group *group) {
    int64_t most = LARGEST_BLOCK;
    LIST_FOR_EACH (member, &group->members) {
        int64_t length = estimate_size(context, group_row_length(context, group, *member));
        double row_bytes = (double)length * (double)dtype_bytes((*member)->buffer->dtype);
        most = (int64_t)fmin((double)most, BLOCK_BYTES / (row_bytes + 1));
    }
    return integer_maximum(most, SMALLEST_BLOCK);
}

/* Blocks shrink if the call finds too few rows to make ample tasks. They are then nearly equal, and whole tiles. */
static void choose_symbolic_block(Context *context, Group *group, int64_t tile) {
    /* Every tile for symbolic rows divides it. */
    group->block = largest_block(context, group) >= 2 * SYMBOLIC_BLOCK ? 2 * SYMBOLIC_BLOCK : SYMBOLIC_BLOCK;
    Node *wanted = GREATEST(QUOTIENT(group->rows, AMPLE_GROUP_TASKS), SMALLEST_BLOCK);
    Node *blocks = GREATEST(QUOTIENT(group->blocked, wanted), 1);
    Node *tiles = GREATEST(CEILING_QUOTIENT(group->blocked, TIMES(blocks, tile)), 1);
    group->block_rows = simplify(context, LEAST(TIMES(tiles, tile), group->block));
}

/* The condition under which the rows are many and short. */
static Node *when_rows_are_short(Graph *graph, const Group *group, double row_cycles) {
    Context *context = graph->context;
    Node *are_many = AT_LEAST(group->blocked, MANY_SHORT_ROWS), *length = NULL;
    LIST_FOR_EACH (member, &group->members)
        if (!length && group_row_length(context, group, *member)->variables)
            length = group_row_length(context, group, *member);
    if (!length || row_cycles >= SHORT_ROW_CYCLES * SHORT_ROWS_BLOCK)
        return simplify(context, AND(are_many, make_bool(context, row_cycles < SHORT_ROW_CYCLES)));
    double longest = (double)estimate_size(context, length) * SHORT_ROW_CYCLES / fmax(row_cycles, 1);
    return simplify(context, AND(are_many, LESS(length, (int64_t)longest)));
}

bool group_choose_block(Graph *graph, Group *group, double row_cycles) {
    Context *context = graph->context;
    int64_t tile = 1;
    LIST_FOR_EACH (member, &group->members)
        tile = integer_maximum(tile, tile_rows(graph, group, *member));
    group->blocked = shortest_run(context, group);
    group->block = 1;
    if (!allows_blocks(graph, group))
        return tile == 1;
    if (bounds_of(context, group->blocked).high < tile) /* Another member has split the rows that a tile wants. */
        return false;
    if (tile == 1) {
        Node *are_short = when_rows_are_short(graph, group, row_cycles);
        group->block = node_is_integer(are_short, 0) ? 1 : SHORT_ROWS_BLOCK;
        group->block_rows = SELECT(are_short, SHORT_ROWS_BLOCK, 1);
    } else if (group->blocked->kind == NODE_INTEGER) {
        int64_t extent = group->blocked->value.integer, runs = estimate_size(context, group->rows) / extent;
        group->block = best_block(extent, runs, (int)tile, largest_block(context, group));
        group->block_rows = make_index(context, group->block);
    } else {
        choose_symbolic_block(context, group, tile);
    }
    return true;
}

/* A stage that turns a tensor over. In the order of its stores, each thread of a warp would read another sector of
 * memory. So only one sector of the stores stays innermost, a few threads take a run of that each, and all other axes
 * follow the loads. Both sides then use the whole of each sector that they touch.
 *
 *     for i, j: y[i, j] = x[j, i]    =>    for block, i, j < 8: y[i, block * 8 + j] = x[block * 8 + j, i]
 */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/schedule.h"

enum { SECTOR_BYTES = 32, MOST_TURNED_LANES = 8, FEWEST_TURNED_POINTS = 4 };

/* The load that takes the longest steps along the axis, if each is to another sector; or else NULL. */
static Node *scattered_load(Context *context, Node *value, Node *axis) {
    Node *found = NULL;
    int64_t longest = SECTOR_BYTES - 1;
    NodeList loads = loads_in(context, value);
    LIST_FOR_EACH (load, &loads) {
        int64_t bytes = step_along(context, *load, axis) * dtype_bytes((*load)->dtype);
        if (bytes > longest) {
            found = *load;
            longest = bytes;
        }
    }
    return found;
}

/* The load that is scattered along the stage's last axis, if its elements lie close along another one; or else NULL. */
static Node *turned_load(Context *context, const Node *stage, Node *value) {
    Node *axes = stage_axes(stage), *load = axes->count > 1 ? scattered_load(context, value, item_of(axes, -1)) : NULL;
    int64_t step = load ? step_along(context, load, item_of(order_axes(context, axes, load), -1)) : 0;
    return step == 1 || step == 2 ? load : NULL;
}

Node *turn_reduction(Context *context, Node *stage, const Node *reduce) {
    Node *load = turned_load(context, stage, reduce_source(reduce));
    return load ? node_with(context, stage, STAGE_AXES, order_axes(context, stage_axes(stage), load)) : stage;
}

StageRuns turn_stage(Context *context, Node *stage) {
    Node *load = stage->summary & HAS_REDUCE ? NULL : turned_load(context, stage, stage_value(stage));
    if (!load)
        return (StageRuns){0};
    Node *axes = stage_axes(stage), *last = item_of(axes, -1);
    int64_t bytes = dtype_bytes(stage_value(stage)->dtype), length = SECTOR_BYTES / bytes;
    while (length > 1 && !prove_equal(context, MODULO(axis_extent(last), length), make_index(context, 0)))
        length /= 2;
    if (length < FEWEST_TURNED_POINTS)
        return (StageRuns){0};
    Node *sector = make_axis(context, "sector", simplify(context, QUOTIENT(axis_extent(last), length)));
    Node *within = make_axis(context, "within", make_index(context, length));
    Node *position = PLUS(TIMES(sector, length), within);
    axes = order_axes(context, node_with(context, axes, axes->count - 1, sector),
                      node_replace(context, load, last, position));
    stage = node_with(context, stage, STAGE_AXES, items_join(axes, MAKE(context, NODE_LIST, within)));
    int64_t lanes = integer_minimum(length, integer_minimum(WIDEST_ACCESS / bytes, MOST_TURNED_LANES));
    return (StageRuns){simplify(context, node_replace(context, stage, last, position)), (int)lanes};
}

/* Stages that inlining cannot merge still make one kernel if each row of one needs only the same row of those before
 * it: softmax, the norms, attention, a depthwise and a pointwise convolution. One thread then takes a row, or a block
 * of them, through all the stages while it is in the cache. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

#include <math.h>

enum {
    MOST_MEMBERS = 8,
    FEWEST_TASKS = 8,
    LIGHT_TASK_CYCLES = 8 * PARALLEL_CYCLES, /* Little is lost if a few such tasks leave threads idle. */
    GPU_BLOCK_CYCLES = 16 * PARALLEL_CYCLES, /* One block does that much in the time of a launch. */
    SHORT_ROW_CYCLES = 100,
    SHORT_ROWS_BLOCK = 4,
    SMALLEST_BLOCK = 12,
    LARGEST_BLOCK = 64,
    SYMBOLIC_BLOCK = 32,
    BLOCK_BYTES = 100 << 10,
};

static Node *leading_axes(Context *context, const Node *stage, size_t count) {
    return make_list(context, stage_axes(stage)->operands, count);
}

static size_t count_spare_axes(Context *context, const Node *stage) {
    const Node *axes = stage_axes(stage), *vector = stage_plan(stage, PLAN_VECTOR);
    size_t count = 0;
    while (count < axes->count && axes->operands[count] != vector &&
           !stage_selects_by(context, stage, axes->operands[count]))
        count++;
    return count;
}

/* The number of leading axes that have that many points, or -1. */
static int find_prefix(Context *context, const Node *stage, Node *rows) {
    for (size_t count = count_spare_axes(context, stage) + 1; count-- > 0;)
        if (count_points(context, leading_axes(context, stage, count)) == rows)
            return (int)count;
    return -1;
}

size_t group_shared_axes(Context *context, const Group *group, const Value *member) {
    return node_is_integer(group->rows, 1) ? 0 : (size_t)find_prefix(context, member->stage, group->rows);
}

static Node *last_shared_axis(Context *context, const Group *group, const Value *member) {
    return stage_axes(member->stage)->operands[group_shared_axes(context, group, member) - 1];
}

bool group_has(const Group *group, const Value *value) {
    LIST_FOR_EACH (member, &group->members)
        if (*member == value)
            return true;
    return false;
}

static bool stays_in_row(Context *context, const Group *group, const Value *user, Node *address, const Value *target) {
    Node *row = point_number(context, leading_axes(context, user->stage, group_shared_axes(context, group, user)));
    Node *length = group_row_length(context, group, target);
    Node *offset = simplify(context, make_subtract(context, address, make_multiply(context, row, length)));
    return !address->summary && prove(context, make_with_integer(context, NODE_GREATER_EQUAL, offset, 0)) &&
           prove(context, make_binary(context, NODE_LESS, offset, length));
}

Node *group_row_length(Context *context, const Group *group, const Value *member) {
    const Node *axes = stage_axes(member->stage);
    size_t shared = group_shared_axes(context, group, member);
    /* Axes that overrun the buffer count more points than it has. */
    if (stage_plan(member->stage, PLAN_WHERE))
        return simplify(context, make_floor_divide(context, value_size(context, member), group->rows));
    return count_points(context, make_list(context, axes->operands + shared, axes->count - shared));
}

static bool reads_own_rows(Graph *graph, const Group *group, const Value *value) {
    Context *context = graph->context;
    NodeList loads = loads_in(context, stage_value(value->stage));
    bool depends = false;
    LIST_FOR_EACH (load, &loads) {
        const Value *source = graph_source(graph, *load);
        if (group_has(group, source->owner) ||
            (group_has(group, source) && !(stays_in_row(context, group, value, address_of(*load), source) &&
                                           stays_in_row(context, group, source, address_of(source->stage), source))))
            return false;
        depends |= group_has(group, source);
    }
    return depends;
}

/* Every task goes through a product's panel again, unless it has a panel of its own. That is cheap only while all such
 * panels fit the cache, and are smaller than what they multiply. */
static bool keeps_panels(Graph *graph, const Group *group) {
    Context *context = graph->context;
    double bytes = 0;
    LIST_FOR_EACH (member, &group->members) {
        const Node *stage = (*member)->stage;
        Product product;
        if (!stage_is_product(context, stage, &product))
            continue;
        Node *shared = leading_axes(context, stage, group_shared_axes(context, group, *member));
        double own = estimate_points(context, shared, product.panel, true),
               columns = estimate_points(context, stage_axes(stage), product.broadcast, false);
        double size = estimate_points(context, stage_axes(stage), product.panel, true) / own *
                      estimate_points(context, reduce_axes(product.reduce), NULL, true) *
                      (double)dtype_bytes(product.panel->dtype);
        if (graph->machine->is_gpu ||
            (own == 1 && columns > estimate_points(context, stage_axes(stage), product.panel, false)))
            return false;
        bytes += own > 1 ? size / 4 : size;
    }
    return bytes <= graph->machine->level2_bytes * 0.6;
}

/* How many rows of the last shared axis the member's tile takes at once. */
static int tile_rows(Graph *graph, const Group *group, const Value *member) {
    Context *context = graph->context;
    const Node *axes = stage_axes(member->stage);
    size_t shared = group_shared_axes(context, group, member);
    Product product;
    if (stage_is_product(context, member->stage, &product))
        return product.row_axis == axes->operands[shared - 1]
                   ? product_tile(context, graph->machine, member->stage, &product).rows
                   : 1;
    bool is_window = stage_reduce(member->stage) && shared < axes->count &&
                     axes->operands[shared] == stage_plan(member->stage, PLAN_VECTOR);
    return is_window && reduce_axes(stage_reduce(member->stage))->count > 1 && !graph->machine->is_gpu ? 2 : 1;
}

/* The last block steps back over its neighbour, and so does the last tile in each. This wastes least. */
static int64_t best_block(int64_t extent, int64_t others, int tile, int64_t most) {
    int64_t best = 0;
    double least = INFINITY;
    for (int64_t block = extent < most ? extent : most; block >= SMALLEST_BLOCK || !best; block--) {
        int64_t tasks = others * ((extent + block - 1) / block);
        double work =
            (double)(tasks + tasks % 2) * (ceil((double)block / tile) * tile + 0.5) * (tasks < FEWEST_TASKS ? 2 : 1);
        if (work < least) {
            least = work;
            best = block;
        }
    }
    return best;
}

static bool choose_block(Graph *graph, Group *group, double row_cycles) {
    Context *context = graph->context;
    Node *extent = axis_extent(last_shared_axis(context, group, group->members.items[0]));
    LIST_FOR_EACH (member, &group->members)
        if (size_divides(context, axis_extent(last_shared_axis(context, group, *member)), extent))
            extent = axis_extent(last_shared_axis(context, group, *member));
    bool agree = !graph->machine->is_gpu;
    int tile = 1;
    int64_t most = LARGEST_BLOCK;
    LIST_FOR_EACH (member, &group->members) {
        agree &= size_divides(context, extent, axis_extent(last_shared_axis(context, group, *member))) &&
                 !stage_plan((*member)->stage, PLAN_WHERE);
        tile = (int)fmax(tile, tile_rows(graph, group, *member));
        int64_t bytes =
            estimate_size(context, group_row_length(context, group, *member)) * dtype_bytes((*member)->buffer->dtype);
        most = (int64_t)fmax(SMALLEST_BLOCK, fmin((double)most, BLOCK_BYTES / (double)(bytes + 1)));
    }
    bool is_static = extent->kind == NODE_INTEGER;
    group->blocked = extent;
    if (tile > 1)
        group->block = is_static ? best_block(extent->value.integer,
                                              estimate_size(context, group->rows) / extent->value.integer, tile, most)
                                 : SYMBOLIC_BLOCK;
    else
        group->block =
            agree && is_static && extent->value.integer >= 16 * SHORT_ROWS_BLOCK && row_cycles < SHORT_ROW_CYCLES
                ? SHORT_ROWS_BLOCK
                : 1;
    return agree || tile == 1;
}

/* `group` has the newcomer last, and the rows to try. */
static bool fits_rows(Graph *graph, Group *group) {
    Context *context = graph->context;
    double cycles = 0;
    LIST_FOR_EACH (member, &group->members) {
        if (find_prefix(context, (*member)->stage, group->rows) < 1)
            return false;
        cycles += estimate_cycles(context, graph->machine, (*member)->stage);
    }
    double row_cycles = cycles / (double)estimate_size(context, group->rows);
    if (!reads_own_rows(graph, group, group->members.items[group->members.count - 1]) || !keeps_panels(graph, group) ||
        !choose_block(graph, group, row_cycles))
        return false;
    int64_t extent = least_size(context, group->blocked);
    int64_t tasks = least_size(context, group->rows) / extent * ((extent + group->block - 1) / group->block);
    return tasks >= FEWEST_TASKS || row_cycles * (double)group->block <= LIGHT_TASK_CYCLES;
}

/* Work too small for threads is one kernel, whatever it reads: that saves calls and units. */
static bool is_small(Graph *graph, const Value *value) {
    Context *context = graph->context;
    Node *reduce = stage_reduce(value->stage);
    Product product;
    return value_size(context, value)->kind == NODE_INTEGER &&
           (!reduce || count_points(context, reduce_axes(reduce))->kind == NODE_INTEGER) &&
           !stage_is_product(context, value->stage, &product) &&
           estimate_cycles(context, graph->machine, value->stage) <
               (graph->machine->is_gpu ? GPU_BLOCK_CYCLES : PARALLEL_CYCLES);
}

static bool may_share_kernel(const Group *group, const Value *value) {
    /* A kernel reports one source line, so two checks stay apart. */
    LIST_FOR_EACH (member, &group->members)
        if ((*member)->stage->summary & value->stage->summary & HAS_REQUIRE || (*member)->irregular ||
            (*member)->segment != value->segment)
            return false;
    return group->members.count < MOST_MEMBERS && !value->irregular;
}

static bool find_rows(Graph *graph, const Group *old, Group *group, const Value *value) {
    Context *context = graph->context;
    if (old->rows ? node_is_integer(old->rows, 1) : is_small(graph, old->members.items[0]) && is_small(graph, value)) {
        group->rows = make_index(context, 1);
        return is_small(graph, value);
    }
    for (size_t shared = count_spare_axes(context, value->stage); shared > 0; shared--) {
        group->rows = count_points(context, leading_axes(context, value->stage, shared));
        bool refines = old->rows && find_prefix(context, old->members.items[0]->stage, group->rows) >
                                        (int)group_shared_axes(context, old, old->members.items[0]);
        if (!refines && fits_rows(graph, group))
            return true;
    }
    return false;
}

bool group_join(Graph *graph, Group *group, Value *value) {
    Group larger = {group->members, .block = 1};
    if (!may_share_kernel(group, value) && group->members.count)
        return false;
    LIST_PUSH(graph->context->arena, &larger.members, value);
    if (group->members.count && !find_rows(graph, group, &larger, value))
        return false;
    *group = larger;
    return true;
}

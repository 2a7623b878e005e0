/* Stages that inlining cannot merge still make one kernel if each row of one needs only the same row of those before
 * it: softmax, the norms, a depthwise and a pointwise convolution. One thread then takes a row, or a block of rows,
 * through all the stages while it is in the cache:
 *
 *     m[i]    = max(j: x[i, j])                for i, in parallel:
 *     y[i, j] = exp(x[i, j] - m[i])      =>        m = max(j: x[i, j])
 *                                                  y[i, j] = exp(x[i, j] - m)
 *
 * No task reads what another task of the same kernel writes. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/export/export.h"
#include "core/support/integer.h"

enum {
    MOST_MEMBERS = 8,

    LIGHT_TASK_CYCLES = 32000, /* Little is lost if a few such tasks leave threads idle. */

    /* Longer work loses little by going through memory, and should be able to keep this many threads busy. */
    HEAVY_KERNEL_CYCLES = 400000,
    HEAVY_KERNEL_TASKS = 16,
};

static Node *leading_axes(Context *context, const Node *stage, size_t count) {
    return make_list(context, stage_axes(stage)->operands, count);
}

/* How many leading axes could count rows: the schedule needs the others inside. */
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

static Node *shared_axes(Context *context, const Group *group, const Value *member) {
    return leading_axes(context, member->stage, group_shared_axes(context, group, member));
}

bool group_has(const Group *group, const Value *value) {
    LIST_FOR_EACH (member, &group->members)
        if (*member == value)
            return true;
    return false;
}

bool value_reads_group(Graph *graph, const Value *value, const Group *group) {
    NodeList loads = loads_in(graph->context, stage_value(value->stage));
    LIST_FOR_EACH (load, &loads)
        if (group_has(group, graph_source(graph, *load)))
            return true;
    return false;
}

/* Whether an address that `user` computes for one of its rows lies in the same row of `target`. */
static bool stays_in_row(Context *context, const Group *group, const Value *user, Node *address, const Value *target) {
    Node *row = point_number(context, shared_axes(context, group, user));
    Node *length = group_row_length(context, group, target);
    Node *offset = simplify(context, MINUS(address, TIMES(row, length)));
    return !address->summary && prove(context, AT_LEAST(offset, 0)) && prove(context, LESS(offset, length));
}

Node *group_row_length(Context *context, const Group *group, const Value *member) {
    const Node *axes = stage_axes(member->stage);
    size_t shared = group_shared_axes(context, group, member);
    if (stage_plan(member->stage, PLAN_WHERE)) /* The axes overrun the buffer. */
        return size_quotient(context, value_size(context, member), group->rows);
    return count_points(context, make_list(context, axes->operands + shared, axes->count - shared));
}

bool group_writes_rows(Context *context, const Group *group, const Value *member) {
    return stays_in_row(context, group, member, address_of(member->stage), member);
}

/* Whether both stages have the same extents, and each point of `user` reads what that point of `source` has stored. */
static bool reads_own_point(Graph *graph, const Value *user, Node *address, const Value *source) {
    Context *context = graph->context;
    const Node *own = stage_axes(user->stage), *theirs = stage_axes(source->stage);
    if (graph->machine->is_gpu || extents_of(context, own) != extents_of(context, theirs) ||
        stage_plan(source->stage, PLAN_WHERE))
        return false;
    Node *stored = node_substitute(context, address_of(source->stage), theirs->operands, own->operands, own->count);
    return simplify(context, stored) == address;
}

/* Whether the value reads some member, and of each only what its own task has written. */
static bool reads_own_rows(Graph *graph, const Group *group, const Value *value) {
    Context *context = graph->context;
    NodeList loads = loads_in(context, stage_value(value->stage));
    bool depends = false;
    LIST_FOR_EACH (load, &loads) {
        const Value *source = graph_source(graph, *load);
        if (!group_has(group, source))
            continue;
        bool is_own = group_writes_rows(context, group, source)
                          ? stays_in_row(context, group, value, address_of(*load), source)
                          : reads_own_point(graph, value, address_of(*load), source);
        if (!is_own)
            return false;
        depends = true;
    }
    return depends;
}

/* Every task goes through a product's panel again, unless it has a panel of its own. That is cheap only while all such
 * panels fit the cache, and are smaller than what they multiply. */
static bool keeps_panels(Graph *graph, const Group *group) {
    Context *context = graph->context;
    double total_bytes = 0;
    LIST_FOR_EACH (member, &group->members) {
        const Node *axes = stage_axes((*member)->stage);
        Product product;
        if (graph->machine->is_gpu && stage_dot((*member)->stage)) /* Its tiles take a launch of their own. */
            return false;
        if (!stage_is_product(context, (*member)->stage, &product))
            continue;
        double panels = estimate_distinct(context, shared_axes(context, group, *member), product.panel);
        double columns = estimate_repeats(context, axes, product.broadcast);
        double rows = estimate_repeats(context, axes, product.panel);
        if (panels == 1 && columns > rows)
            return false;
        double width = estimate_distinct(context, axes, product.panel) / panels;
        double bytes = width * product_depth(context, &product) * (double)dtype_bytes(product.panel->dtype);
        total_bytes += panels > 1 ? bytes / 4 : bytes;
    }
    return total_bytes <= resident_bytes(graph->machine);
}

/* Whether a task would go along a symbolic axis by itself that threads could have shared. */
static bool hides_tasks(Context *context, const Group *group) {
    LIST_FOR_EACH (member, &group->members) {
        const Node *axes = stage_axes((*member)->stage);
        for (size_t i = group_shared_axes(context, group, *member); i < count_spare_axes(context, (*member)->stage);
             i++)
            if (axis_extent(axes->operands[i])->variables)
                return true;
    }
    return false;
}

/* Whether a product goes through an image of symbolic width row by row. Such a row is long only in a large image,
 * which has many. */
static bool has_image_rows(Context *context, const Group *group) {
    LIST_FOR_EACH (member, &group->members)
        if (stage_dot((*member)->stage) && group_row_length(context, group, *member)->variables)
            return group->block == 1 && group->blocked->variables;
    return false;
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
    if (!reads_own_rows(graph, group, group_last(group)) || !keeps_panels(graph, group) ||
        !group_choose_block(graph, group, row_cycles))
        return false;
    if (group_last(group)->traits.is_gate) /* Its blocks were cut to be tasks. */
        return true;
    if (!graph->machine->is_gpu && estimate_size(context, group->rows) < FEWEST_TASKS && hides_tasks(context, group))
        return false;
    int64_t extent = least_size(context, group->blocked);
    int64_t tasks = least_size(context, group->rows) / extent * integer_ceiling_divide(extent, group->block);
    if (has_image_rows(context, group))
        tasks = integer_maximum(tasks, estimate_size(context, group->blocked));
    bool is_heavy = row_cycles * (double)least_size(context, group->rows) > HEAVY_KERNEL_CYCLES;
    if (is_heavy && !graph->machine->is_gpu && !group->blocked->variables)
        return tasks >= HEAVY_KERNEL_TASKS;
    /* Symbolic rows are seldom as few as they might be. */
    double light_cycles = LIGHT_TASK_CYCLES * (group->rows->variables && group->block == 1 ? 4 : 1);
    return tasks >= FEWEST_TASKS || row_cycles * (double)group->block <= light_cycles;
}

/* Work too small for threads is one kernel, whatever it reads: that saves calls and units. */
static bool is_small(Graph *graph, const Value *value) {
    Context *context = graph->context;
    Node *depth = count_points(context, stage_reduce_axes(context, value->stage));
    bool is_static = value_size(context, value)->kind == NODE_INTEGER && depth->kind == NODE_INTEGER;
    double most_cycles = graph->machine->is_gpu ? GPU_BLOCK_CYCLES : PARALLEL_CYCLES;
    Product product;
    const Dot *dot = stage_dot(value->stage);
    bool takes_tensor_cores = dot && dot->features & FEATURE_TENSOR_CORES;
    return is_static && !takes_tensor_cores && !stage_is_product(context, value->stage, &product) &&
           estimate_cycles(context, graph->machine, value->stage) < most_cycles;
}

static bool may_share_kernel(const Group *group, const Value *value) {
    LIST_FOR_EACH (member, &group->members) {
        /* A kernel reports one source line, so two checks stay apart. */
        bool both_check = may_fail(value->stage) && may_fail((*member)->stage);
        if (both_check || (*member)->traits.is_irregular || (*member)->segment != value->segment)
            return false;
    }
    return group->members.count < MOST_MEMBERS && !value->traits.is_irregular;
}

/* Sets the rows of `group`, which is `old` and one more value. They may be coarser than before, but not finer. */
static bool find_rows(Graph *graph, const Group *old, Group *group) {
    Context *context = graph->context;
    const Value *first = old->members.items[0], *value = group_last(group);
    bool are_small = old->rows ? node_is_integer(old->rows, 1) : is_small(graph, first) && is_small(graph, value);
    if (are_small) {
        group->rows = make_index(context, 1);
        return is_small(graph, value);
    }
    for (size_t shared = count_spare_axes(context, value->stage); shared > 0; shared--) {
        group->rows = count_points(context, leading_axes(context, value->stage, shared));
        bool is_finer =
            old->rows && find_prefix(context, first->stage, group->rows) > (int)group_shared_axes(context, old, first);
        if (!is_finer && fits_rows(graph, group))
            return true;
    }
    return false;
}

bool group_join(Graph *graph, Group *group, Value *value) {
    Group larger = {group->members, .block = 1};
    if (group->members.count && !may_share_kernel(group, value))
        return false;
    LIST_PUSH(graph->context->arena, &larger.members, value);
    if (group->members.count && !find_rows(graph, group, &larger))
        return false;
    *group = larger;
    return true;
}

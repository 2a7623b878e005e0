/* A small model keeps a GPU waiting for launches, so there one kernel takes several groups:
 *
 * - Groups that need nothing of each other run side by side, each in blocks of its own.
 * - A small group just before them is their prologue. Every block computes it for itself, since no block can wait for
 *   another.
 *
 *     n = norm(x);  q = n @ wq;  k = n @ wk;  v = n @ wv    =>    one kernel: n, and then q | k | v
 *
 * So only the prologue's results are both written and read in a kernel. */
#include "core/ir/walk.h"
#include "core/plan/export/export.h"

#include <string.h>

enum {
    MOST_GROUPS = 6,
    MOST_LOADS = 128, /* In a group. It keeps a kernel's parameters within what every driver takes. */

    PROLOGUE_CYCLES = GPU_BLOCK_CYCLES / 4,
    PROLOGUE_BYTES = 16 << 10,
    GPU_CYCLES = 128 * GPU_BLOCK_CYCLES, /* The whole GPU does that much in the time of a launch. */

    /* Beside more work than this a launch is nothing, and the kernels are quicker to compile apart. */
    SIDE_CYCLES = 32 * GPU_CYCLES,

    FARTHEST_SIBLING = 64, /* In steps. */
};

static bool multiplies(Context *context, const Value *value) {
    return !value->traits.is_irregular &&
           find_contraction(context, value->stage, stage_reduce(value->stage), &(Contraction){0});
}

/* What follows a failed check may rely on it, and a write into a parameter may be read under another name. */
static bool is_free_to_move(const Value *value) {
    return !may_fail(value->stage) && !value->is_borrowed && !value->band.whole;
}

/* Groups */

typedef struct {
    double cycles, bytes;
    size_t loads;
    bool must_stay_alone, is_symbolic, is_irregular, multiplies;
} GroupSummary;

static GroupSummary summarize(Graph *graph, const Group *group) {
    Context *context = graph->context;
    GroupSummary summary = {0};
    LIST_FOR_EACH (member, &group->members) {
        Node *stage = (*member)->stage, *size = value_size(context, *member);
        Node *depth = count_points(context, stage_reduce_axes(context, stage));
        summary.cycles += estimate_cycles(context, graph->machine, stage);
        summary.bytes += (double)estimate_size(context, size) * (double)dtype_bytes((*member)->buffer->dtype);
        summary.loads += loads_in(context, stage).count;
        summary.must_stay_alone |= !is_free_to_move(*member);
        summary.is_symbolic |= size->kind != NODE_INTEGER || depth->kind != NODE_INTEGER;
        summary.is_irregular |= (*member)->traits.is_irregular;
        summary.multiplies |= multiplies(context, *member);
    }
    summary.must_stay_alone |= summary.loads > MOST_LOADS;
    return summary;
}

static bool reads_group(Graph *graph, const Group *reader, const Group *source) {
    LIST_FOR_EACH (member, &reader->members)
        if (value_reads_group(graph, *member, source))
            return true;
    return false;
}

/* Whether its stages simply run one after another. */
static bool is_chain(const Group *group) {
    return node_is_integer(group->rows, 1);
}

static bool can_be_prologue(Graph *graph, const Group *group) {
    GroupSummary summary = summarize(graph, group);
    bool fits_one_block = (!group->rows || is_chain(group)) && !summary.is_irregular;
    bool is_small = !summary.is_symbolic && summary.cycles <= PROLOGUE_CYCLES && summary.bytes <= PROLOGUE_BYTES;
    return fits_one_block && is_small && !summary.must_stay_alone;
}

/* Every block of a launch gets as many registers as the kernel's most demanding part needs. A product needs many, so it
 * stands only beside other products. */
static bool can_stand_beside(Graph *graph, const Group *group, const Group *earlier) {
    GroupSummary own = summarize(graph, group), other = summarize(graph, earlier);
    bool takes_company = !is_chain(earlier) && !other.must_stay_alone && other.cycles <= SIDE_CYCLES;
    bool are_alike = own.multiplies == other.multiplies && !own.is_irregular && !other.is_irregular;
    return takes_company && are_alike && !reads_group(graph, group, earlier);
}

bool bundle_join(Graph *graph, Bundle *bundle, const Group *group) {
    const Group *first = bundle->groups.items;
    if (!bundle->groups.count || bundle->groups.count >= MOST_GROUPS || is_chain(group) ||
        group_last(group)->segment != group_last(first)->segment)
        return false;
    bool has_prologue = bundle->groups.count > 1 ? bundle->has_prologue : reads_group(graph, group, first);
    GroupSummary summary = summarize(graph, group);
    if (summary.must_stay_alone || summary.cycles > (has_prologue ? GPU_CYCLES : SIDE_CYCLES))
        return false;
    if (has_prologue && (!can_be_prologue(graph, first) || !reads_group(graph, group, first)))
        return false;
    for (size_t i = has_prologue; i < bundle->groups.count; i++)
        if (!can_stand_beside(graph, group, &first[i]))
            return false;
    bundle->has_prologue = has_prologue;
    LIST_PUSH(graph->context->arena, &bundle->groups, *group);
    return true;
}

/* The order of steps */

static bool share_an_input(Graph *graph, const Value *first, const Value *second) {
    NodeList loads = loads_in(graph->context, stage_reduce(first->stage));
    LIST_FOR_EACH (load, &loads) {
        const Value *source = graph_source(graph, *load);
        if (!source->is_constant && node_uses(graph->context, stage_reduce(second->stage), source->buffer))
            return true;
    }
    return false;
}

static bool is_movable_product(Graph *graph, const Value *value) {
    return value && !value->is_constant && is_free_to_move(value) && multiplies(graph->context, value);
}

/* Whether the step may move up to the leader: it is a product of one of the leader's inputs, or needs no kernel.
 * `passed` holds the values that it would move past. */
static bool may_follow_leader(Graph *graph, const Step *step, const Value *leader, const Group *passed) {
    const Value *value = step->value;
    if (step_needs_no_kernel(step))
        return true;
    return is_movable_product(graph, value) && value->segment == leader->segment &&
           share_an_input(graph, leader, value) && !value_reads_group(graph, value, passed);
}

/* Returns the position of the last step that now follows the leader directly. */
static size_t gather_after(Graph *graph, size_t leader) {
    Step *steps = graph->steps.items;
    Group passed = {0};
    size_t last = leader;
    for (size_t i = leader + 1; i < graph->steps.count && i <= leader + FARTHEST_SIBLING; i++) {
        Step step = steps[i];
        if (may_follow_leader(graph, &step, steps[leader].value, &passed)) {
            last++;
            memmove(&steps[last + 1], &steps[last], (i - last) * sizeof step);
            steps[last] = step;
        } else if (step.value && !step.value->is_borrowed && !step.value->band.whole) {
            LIST_PUSH(graph->context->arena, &passed.members, step.value);
        } else {
            break;
        }
    }
    return last;
}

void gather_sibling_products(Graph *graph) {
    for (size_t i = 0; i < graph->steps.count; i++)
        if (is_movable_product(graph, graph->steps.items[i].value))
            i = gather_after(graph, i);
}

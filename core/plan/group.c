/* Stages that inlining cannot merge still make one kernel if each row of one needs only the same row of those before
 * it: softmax, the norms, attention. One thread then takes a row through all of them while it is in the cache. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

enum { MOST_MEMBERS = 8, FEWEST_ROWS = 8 };

static Node *leading_axes(Context *context, const Node *stage, size_t count) {
    return make_list(context, stage_axes(stage)->operands, count);
}

/* A product may give up an axis that its panel does not use only if the panel can stay in the cache meanwhile. */
static bool can_share(Graph *graph, const Node *stage, const Product *product, Node *axis) {
    Context *context = graph->context;
    if (!product)
        return true;
    double bytes = estimate_points(context, stage_axes(stage), product->panel, true) *
                   estimate_points(context, product->reduce->operands[REDUCE_AXES], NULL, true) *
                   (double)dtype_bytes(product->panel->dtype);
    return !graph->machine->is_gpu && axis != product->row_axis &&
           (node_uses(context, product->panel, axis) || bytes <= graph->machine->level2_bytes * 0.6);
}

/* How many leading axes the stage's own schedule can do without. */
static size_t count_spare_axes(Graph *graph, const Value *value) {
    Context *context = graph->context;
    const Node *stage = value->stage, *axes = stage_axes(stage);
    Node *vector = stage_plan(stage, PLAN_VECTOR);
    Product product;
    bool is_product = stage_is_product(context, stage, &product);
    size_t count = 0;
    while (count < axes->count && axes->operands[count] != vector &&
           !stage_selects_by(context, stage, axes->operands[count]) &&
           can_share(graph, stage, is_product ? &product : NULL, axes->operands[count]))
        count++;
    /* A window's tile needs one more axis beside its vectors. */
    return count && !is_product && stage_reduce(stage) && count < axes->count && axes->operands[count] == vector
               ? count - 1
               : count;
}

/* The number of leading axes that have that many points, or -1. */
static int find_prefix(Context *context, const Node *stage, size_t most, Node *rows) {
    for (size_t count = 0; count <= most; count++)
        if (count_points(context, leading_axes(context, stage, count)) == rows)
            return (int)count;
    return -1;
}

size_t group_shared_axes(Context *context, const Group *group, const Value *member) {
    return (size_t)find_prefix(context, member->stage, stage_axes(member->stage)->count, group->rows);
}

static bool stays_in_row(Context *context, const Node *stage, size_t shared, Node *address, const Value *target) {
    Node *axes = leading_axes(context, stage, shared), *row = make_index(context, 0);
    NODE_FOR_EACH (axis, axes)
        row = make_add(context, make_multiply(context, row, axis_extent(*axis)), *axis);
    Node *length = simplify(
        context, make_binary(context, NODE_FLOOR_DIVIDE, value_size(context, target), count_points(context, axes)));
    Node *offset = simplify(context, make_subtract(context, address, make_multiply(context, row, length)));
    return !address->summary && prove(context, make_with_integer(context, NODE_GREATER_EQUAL, offset, 0)) &&
           prove(context, make_binary(context, NODE_LESS, offset, length));
}

bool group_has(const Group *group, const Value *value) {
    LIST_FOR_EACH (member, &group->members)
        if (*member == value)
            return true;
    return false;
}

/* Whether the value can join with `shared` of its axes as the rows. */
static bool fits_rows(Graph *graph, const Group *group, const Value *value, size_t shared) {
    Context *context = graph->context;
    Node *rows = count_points(context, leading_axes(context, value->stage, shared));
    if (rows->kind == NODE_INTEGER && rows->value.integer < FEWEST_ROWS)
        return false;
    LIST_FOR_EACH (member, &group->members) {
        size_t most = group->rows ? group_shared_axes(context, group, *member) : count_spare_axes(graph, *member);
        if (find_prefix(context, (*member)->stage, most, rows) < 0)
            return false;
    }
    NodeList loads = loads_in(context, stage_value(value->stage));
    bool depends = value->is_copy;
    LIST_FOR_EACH (load, &loads) {
        const Value *source = graph_source(graph, *load);
        if (!group_has(group, source))
            continue;
        size_t own = (size_t)find_prefix(context, source->stage, stage_axes(source->stage)->count, rows);
        if (!stays_in_row(context, value->stage, shared, address_of(*load), source) ||
            !stays_in_row(context, source->stage, own, address_of(source->stage), source))
            return false;
        depends = true;
    }
    return depends;
}

/* Work too small for threads is one kernel, whatever it reads: that saves calls and units. */
static bool is_small(Graph *graph, const Value *value) {
    Product product;
    return !graph->machine->is_gpu && value_size(graph->context, value)->kind == NODE_INTEGER &&
           (!stage_reduce(value->stage) ||
            count_points(graph->context, stage_reduce(value->stage)->operands[REDUCE_AXES])->kind == NODE_INTEGER) &&
           !stage_is_product(graph->context, value->stage, &product) &&
           estimate_cycles(graph->context, graph->machine, value->stage) < PARALLEL_CYCLES;
}

static bool find_rows(Graph *graph, Group *group, const Value *value) {
    Context *context = graph->context;
    const Value *first = group->members.items[0];
    /* A kernel reports one source line, so two checks stay apart. */
    LIST_FOR_EACH (member, &group->members)
        if ((*member)->stage->summary & value->stage->summary & HAS_REQUIRE)
            return false;
    if (group->members.count == MOST_MEMBERS || value->irregular || first->irregular ||
        value->segment != first->segment)
        return false;
    if (group->rows ? node_is_integer(group->rows, 1) : is_small(graph, first) && is_small(graph, value))
        return is_small(graph, value) && (group->rows = make_index(context, 1));
    for (size_t shared = count_spare_axes(graph, value); shared > 0; shared--)
        if (fits_rows(graph, group, value, shared))
            return (group->rows = count_points(context, leading_axes(context, value->stage, shared)));
    return false;
}

bool group_join(Graph *graph, Group *group, Value *value) {
    if (group->members.count && !find_rows(graph, group, value))
        return false;
    LIST_PUSH(graph->context->arena, &group->members, value);
    return true;
}

/* A vector times a matrix, and other reductions whose elements are narrow. With one element for each thread, a warp's
 * requests would be too small to keep memory busy, so a thread reads runs of them. Those lie along the terms or across
 * the team's points, as the elements do in memory. Of a sum with blocks, each run is scaled once:
 *
 *     sum(b, k: x[b, k] * w[b, k] * s[b])    =>    total += (x[b, 0] * w[b, 0] + ... + x[b, 15] * w[b, 15]) * s[b]
 */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/plan/product/product.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/teams.h"

enum {
    WIDEST_RUN = 8, /* Of points. */
    MOST_SHARING_POINTS = 4,
};

/* The LIST of the narrowest loads that differ from point to point of the axes, if those are worth runs. */
static Node *narrow_loads(Context *context, const Node *reduce, const Node *axes) {
    Node *source = reduce_source(reduce);
    bool multiplies = source->kind == NODE_MULTIPLY && reduce->value.integer == NODE_ADD;
    bool is_plain = !(source->summary & HAS_REDUCE) && reduce->dtype.lanes <= 1;
    int bits = !is_plain ? 0 : multiplies ? 32 : 16; /* No wider load is worth a run. */
    Code narrow = {.context = context};
    NodeList loads = loads_in(context, source);
    LIST_FOR_EACH (load, &loads) {
        if ((*load)->dtype.bits > bits || estimate_distinct(context, axes, *load) <= 1)
            continue;
        if ((*load)->dtype.bits < bits)
            narrow.statements.count = 0;
        bits = (*load)->dtype.bits;
        code_add(&narrow, *load);
    }
    return code_list(&narrow);
}

/* The planner has put the axes of a coded product in order. */
static Node *ordered_terms(Context *context, const Node *stage, const Node *reduce) {
    Node *axes = reduce_axes(reduce);
    return stage_plan(stage, PLAN_CODED) ? axes : order_axes(context, axes, reduce_source(reduce));
}

static bool find_coded_product(Context *context, const Node *stage, Node *reduce, Contraction *contraction) {
    return stage_plan(stage, PLAN_CODED) && find_contraction(context, stage, reduce, contraction);
}

int64_t choose_run(Context *context, const Node *stage, Node *reduce) {
    Node *axes = ordered_terms(context, stage, reduce);
    Contraction contraction;
    if (find_coded_product(context, stage, reduce, &contraction))
        axes = items_slice(axes, contraction.block_axes, (int)axes->count);
    return longest_run(context, narrow_loads(context, reduce, axes), axes, LONGEST_RUN);
}

/* Whether neighbouring points read the same vector, which is wider than the elements that differ. */
static bool shares_vector(Context *context, const Node *stage, const Node *reduce) {
    bool has_vector = false, has_narrow = false;
    NodeList loads = loads_in(context, reduce_source(reduce));
    LIST_FOR_EACH (load, &loads) {
        bool differs = node_uses(context, *load, item_of(stage_axes(stage), -1));
        has_vector |= !differs && (*load)->dtype.bits > 16;
        has_narrow |= differs && (*load)->dtype.bits <= 16;
    }
    return has_vector && has_narrow;
}

int64_t choose_width(Context *context, const Node *stage, Node *reduce, bool is_adjacent) {
    Node *axes = stage_axes(stage);
    if (!axes->count || reduction_length(context, reduce)->kind != NODE_INTEGER)
        return 1;
    if (!is_adjacent)
        return longest_run(context, narrow_loads(context, reduce, axes), axes, WIDEST_RUN);
    Node *columns = axis_extent(item_of(axes, -1));
    if (choose_run(context, stage, reduce) == 1 || columns->kind != NODE_INTEGER ||
        !shares_vector(context, stage, reduce))
        return 1;
    int64_t width = MOST_SHARING_POINTS;
    while (width > 1 &&
           (columns->value.integer % width || columns->value.integer / width < BUSY_BLOCKS * MOST_SHARING_POINTS))
        width /= 2;
    return width;
}

/* The statements for a run, in terms of the reduction's axes. The first sets a cell, the next combines one term with
 * it, and the last combines the cell with the total. */
typedef struct {
    Node *first, *next, *total;
} RunSteps;

static RunSteps spell_run(Context *context, const Node *stage, Node *reduce, Node *total, Code *code) {
    NodeKind combiner = (NodeKind)reduce->value.integer;
    Contraction product;
    bool is_coded = find_coded_product(context, stage, reduce, &product) && product.term->kind == NODE_INTRINSIC;
    DataType dtype = is_coded ? product.term->dtype : reduce->dtype;
    Node *point = total->operands[LOAD_INDICES];
    Node *cell = LOAD(code_buffer(code, "run", dtype, axis_extent(point), "local"), point);
    if (!is_coded)
        return (RunSteps){make_assignment(context, cell, make_identity(context, combiner, dtype)),
                          make_assignment(context, cell, BINARY(combiner, cell, reduce_source(reduce))),
                          make_assignment(context, total, BINARY(combiner, total, cell))};
    Node *sum = CAST(total->dtype, cell);
    return (RunSteps){make_assignment(context, cell, product.term->operands[THIRD_OPERAND]),
                      make_assignment(context, cell, node_with(context, product.term, THIRD_OPERAND, cell)),
                      make_assignment(context, total, PLUS(total, product.scale ? TIMES(sum, product.scale) : sum))};
}

/* The statements for one run, whose first term has that number. */
static Node *reduce_run(const TeamShare *share, Node *reduce, Node *total, Node *first, int64_t lanes) {
    Context *context = total->context;
    Code code = {.context = context};
    Node *axes = ordered_terms(context, share->stage, reduce),
         *lane = make_axis(context, "lane", make_index(context, lanes));
    RunSteps steps = spell_run(context, share->stage, reduce, total, &code);
    Node *next = at_number(context, steps.next->operands[STORE_VALUE], axes, PLUS(first, lane));
    next = lanes > 1 ? code_read_rounds(&code, next, lane, share->point) : code_read_runs(&code, next, share->point);
    Node *terms = make_loop(context, LOOP_UNROLLED, lane, node_with(context, steps.next, STORE_VALUE, next));
    Node *body = make_sequence(context, NODES(at_number(context, steps.first, axes, first), terms,
                                              at_number(context, steps.total, axes, first)));
    code_add(&code, make_loop(context, LOOP_UNROLLED, share->point, body));
    return code_sequence(&code);
}

Node *code_reduce_runs(Code *code, const TeamShare *share, Node *reduce) {
    Context *context = code->context;
    int64_t lanes = share->team.stride == 1 ? choose_run(context, share->stage, reduce) : 1;
    Node *runs = simplify(context, QUOTIENT(reduction_length(context, reduce), lanes));
    Node *step = make_axis(context, "step", count_pieces(context, runs, share->team.extent));
    bool has_runs = lanes > 1 || !node_is_integer(axis_extent(share->point), 1);
    if (!has_runs || reduce_source(reduce)->summary & HAS_REDUCE ||
        bounds_of(context, axis_extent(step)).high > BLOCK_STEPS)
        return NULL;
    Node *identity = make_identity(context, (NodeKind)reduce->value.integer, reduce->dtype);
    Node *total = code_cells(code, "total", share->point, identity);
    Node *run = PLUS(TIMES(step, share->team.extent), rank_in(context, share->team));
    Node *exists = AND(share->is_active, simplify(context, LESS(run, runs)));
    Node *body = make_if(context, exists, reduce_run(share, reduce, total, TIMES(run, lanes), lanes), NULL);
    code_add(code, make_loop(context, LOOP_SERIAL, step, body));
    return total;
}

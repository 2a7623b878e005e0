/* The loops of a tile's reduction, with every accumulator in a register. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

enum {
    LONGEST_WINDOW = 7,
    LARGEST_STEP = 64, /* Vectors accumulated in one pass of the innermost loop. */
    CHEAP_TERM = 12,
};

typedef struct {
    const Schedule *schedule;
    const Points *points;
    NodeKind combiner;
    Node *source, *inner; /* The innermost axis. */
    Node *prefetch;
    Node *registers;
    int steps;  /* In one pass of the innermost loop. */
    int chains; /* Each point has this many accumulators, which are combined at the end. */
} Accumulation;

/* The accumulators that a step's terms go to. */
typedef struct {
    Context *context;
    NodeKind combiner;
    Node *registers;
    NodeList cells;
} Updates;

/* How far one step goes along the innermost axis. */
static int step_width(const Schedule *schedule) {
    return schedule->sum_axis ? schedule->lanes : 1;
}

static int chain_lanes(const Accumulation *sum, const Point *point) {
    return sum->schedule->sum_axis ? sum->schedule->lanes : point->run.lanes.count;
}

static Node *chain_cell(const Accumulation *sum, size_t point, int chain) {
    Context *context = sum->schedule->context;
    int64_t first = (int64_t)(chain * sum->points->count + point) * sum->schedule->lanes;
    return make_consecutive(context, make_index(context, first), chain_lanes(sum, &sum->points->items[point]));
}

static Node *combine(Context *context, NodeKind combiner, Node *total, Node *term) {
    bool can_fuse = combiner == NODE_ADD && dtype_is_float(term->dtype) && term->dtype.bits >= 32;
    if (can_fuse && term->kind == NODE_MULTIPLY)
        return MATH(MULTIPLY_ADD, term->operands[BINARY_LEFT], term->operands[BINARY_RIGHT], total);
    if (combiner == NODE_ADD && node_is_intrinsic(term, INTRINSIC_DOT_BYTES))
        return node_with(context, term, THIRD_OPERAND, total);
    return BINARY(combiner, total, term);
}

static Node *update(void *state, size_t index, Node *term) {
    const Updates *updates = state;
    Context *context = updates->context;
    Node *cell = updates->cells.items[index], *total = make_load(context, updates->registers, &cell, 1);
    return make_store(context, updates->registers, combine(context, updates->combiner, total, term), &cell, 1);
}

static Node *term_at(const Accumulation *sum, const Point *point, const Run *place, Node *source) {
    Context *context = sum->schedule->context;
    Node *term = at_point(sum->schedule, point, node_substitute(context, source, &sum->inner, &place->position, 1));
    if (!sum->schedule->sum_axis)
        return vectorize_value(&point->run.lanes, term);
    Lanes lanes = place->lanes;
    term = vectorize_value(&lanes, term);
    return lanes.mask ? SELECT(lanes.mask, term, make_identity(context, sum->combiner, term->dtype)) : term;
}

static Node *emit_updates(const Accumulation *sum, const Runs *places, Node *source) {
    Context *context = sum->schedule->context;
    Updates updates = {context, sum->combiner, sum->registers, {0}};
    NodeList terms = {0}, statements = {0};
    for (size_t i = 0; i < places->count; i++) {
        Node *ahead = node_substitute(context, sum->prefetch, &sum->inner, &places->items[i].position, 1);
        LIST_PUSH(context->arena, &statements, simplify(context, ahead));
        for (size_t j = 0; j < sum->points->count; j++) {
            LIST_PUSH(context->arena, &terms, term_at(sum, &sum->points->items[j], &places->items[i], source));
            LIST_PUSH(context->arena, &updates.cells, chain_cell(sum, j, (int)i % sum->chains));
        }
    }
    emit_shared(context, &terms, update, &updates, &statements);
    return make_sequence(context, LIST_ITEMS(&statements));
}

/* `count` steps along the innermost axis. If that has the vectors, a step is a vector, which stops at `end`. */
static Node *emit_steps(const Accumulation *sum, Node *start, int count, Node *end) {
    const Schedule *schedule = sum->schedule;
    Context *context = schedule->context;
    int width = step_width(schedule);
    Runs places = {0};
    for (int i = 0; i < count; i++) {
        Node *first = PLUS(start, (int64_t)i * width);
        Node *next = PLUS(first, width);
        bool is_cut = end && !prove(context, AT_MOST(next, end));
        LIST_PUSH(context->arena, &places, make_run(schedule, first, width, is_cut ? end : NULL));
    }
    return count ? emit_updates(sum, &places, sum->source) : NULL;
}

static Node *emit_passes(const Accumulation *sum, Node *start, Node *passes, int steps, Node *end) {
    Context *context = sum->schedule->context;
    int64_t width = (int64_t)steps * step_width(sum->schedule);
    Node *pass = make_axis(context, sum->inner->name, simplify(context, passes));
    if (node_is_integer(axis_extent(pass), 0))
        return NULL;
    Node *body = emit_steps(sum, PLUS(start, TIMES(pass, width)), steps, end);
    return node_is_integer(axis_extent(pass), 1) ? body : make_loop(context, LOOP_SERIAL, pass, body);
}

static Node *emit_inner_loop(const Accumulation *sum, Node *extent) {
    Context *context = sum->schedule->context;
    int width = step_width(sum->schedule), steps = sum->steps;
    Node *passes = QUOTIENT(extent, (int64_t)steps * width);
    Node *done = simplify(context, TIMES(passes, (int64_t)steps * width));
    Node *left = count_pieces(context, MINUS(extent, done), width);
    Node *rest = left->kind == NODE_INTEGER ? emit_steps(sum, done, (int)left->value.integer, extent)
                                            : emit_passes(sum, done, left, 1, extent);
    return make_sequence(context, NODES(emit_passes(sum, make_index(context, 0), passes, steps, NULL), rest));
}

/* How many steps make one pass of the innermost loop. */
static int choose_steps(Accumulation *sum) {
    const Schedule *schedule = sum->schedule;
    int points = (int)sum->points->count, width = step_width(schedule);
    Node *extent = axis_extent(sum->inner);
    int64_t length = integer_ceiling_divide(estimate_size(schedule->context, extent), width);
    int wanted = points < BUSY_ACCUMULATORS - 2 ? BUSY_ACCUMULATORS / points : 1;
    if (schedule->sum_axis || estimate_operations(schedule->context, sum->source) > CHEAP_TERM)
        wanted = (wanted + 1) / 2;
    sum->chains = length < wanted ? (int)length + !length : wanted;
    /* LLVM hoists an unrolled step's loads, so a tile that fills the registers would spill. */
    bool is_window = extent->kind == NODE_INTEGER && length <= LONGEST_WINDOW && length * points <= LARGEST_STEP &&
                     2 * points <= schedule->machine->vector_registers;
    return is_window ? (int)length : sum->chains;
}

static void emit_identities(const Accumulation *sum, NodeList *statements) {
    Context *context = sum->schedule->context;
    for (int chain = 0; chain < sum->chains; chain++)
        for (size_t point = 0; point < sum->points->count; point++) {
            Node *cell = chain_cell(sum, point, chain);
            DataType dtype = dtype_with_lanes(sum->registers->dtype, cell->dtype.lanes);
            Node *identity = make_identity(context, sum->combiner, dtype);
            LIST_PUSH(context->arena, statements, make_store(context, sum->registers, identity, &cell, 1));
        }
}

/* The first chain gets each point's total: in the first lane, if the vectors ran along the reduction. */
static void emit_totals(const Accumulation *sum, NodeList *statements) {
    Context *context = sum->schedule->context;
    for (size_t point = 0; point < sum->points->count && (sum->chains > 1 || sum->schedule->sum_axis); point++) {
        Node *parts[BUSY_ACCUMULATORS], *cell = chain_cell(sum, point, 0);
        for (int chain = 0; chain < sum->chains; chain++)
            parts[chain] = LOAD(sum->registers, chain_cell(sum, point, chain));
        for (int count = sum->chains; count > 1; count -= count / 2)
            for (int i = 0; i < count / 2; i++)
                parts[i] = BINARY(sum->combiner, parts[i], parts[count - 1 - i]);
        Node *total = sum->schedule->sum_axis ? vectorize_fold(context, sum->combiner, parts[0]) : parts[0];
        LIST_PUSH(context->arena, statements,
                  make_store(context, sum->registers, make_broadcast(context, total, cell->dtype.lanes), &cell, 1));
    }
}

/* The whole reduction over a LIST of axes. */
static void emit_accumulation(Accumulation *sum, const Node *axes, NodeList *statements) {
    Context *context = sum->schedule->context;
    sum->inner = item_of(axes, -1);
    emit_identities(sum, statements);
    Node *loops = emit_inner_loop(sum, simplify(context, GREATEST(axis_extent(sum->inner), 0)));
    LIST_PUSH(context->arena, statements, emit_serial_loops(context, axes->operands, axes->count - 1, loops));
    emit_totals(sum, statements);
}

/* Sets each point's cell in `to` to its cell in `from`, or adds that. Without `from` it is set to zero. */
static void emit_transfer(const Accumulation *sum, Node *to, Node *from, bool adds, NodeList *statements) {
    Context *context = sum->schedule->context;
    for (size_t point = 0; point < sum->points->count; point++) {
        Node *cell = chain_cell(sum, point, 0), *old = LOAD(to, cell);
        Node *value = from ? CAST(to->dtype, LOAD(from, cell)) : make_integer(context, old->dtype, 0);
        LIST_PUSH(context->arena, statements, make_store(context, to, adds ? PLUS(old, value) : value, &cell, 1));
    }
}

static void emit_blocks(Accumulation *sum, int64_t terms, NodeList *statements) {
    Context *context = sum->schedule->context;
    SumBlocks blocks = choose_sum_blocks(context, sum->schedule->reduce, terms);
    sum->source = node_replace(context, sum->source, blocks.axis, blocks.position);
    sum->prefetch = node_replace(context, sum->prefetch, blocks.axis, blocks.position);
    Node *totals = make_registers(context, blocks.dtype, (int64_t)sum->points->count * sum->schedule->lanes);
    NodeList block = {0};
    emit_accumulation(sum, blocks.inner, &block);
    emit_transfer(sum, totals, sum->registers, true, &block);

    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, totals));
    emit_transfer(sum, totals, NULL, false, statements);
    Node *body = make_sequence(context, LIST_ITEMS(&block));
    LIST_PUSH(context->arena, statements,
              emit_serial_loops(context, blocks.outer->operands, blocks.outer->count, body));
    emit_transfer(sum, sum->registers, totals, false, statements);
}

Node *emit_reduction(const Schedule *schedule, const Points *points, NodeList *statements) {
    Context *context = schedule->context;
    /* The extents may depend on the stage's axes, but not on those that differ among the points. */
    const Node *reduce = schedule->reduce, *axes = reduce_axes(reduce);
    Accumulation sum = {schedule,
                        points,
                        .combiner = (NodeKind)reduce->value.integer,
                        .source = reduce_source(reduce),
                        .inner = item_of(axes, -1),
                        .prefetch = schedule->prefetch,
                        .chains = 1};
    sum.steps = choose_steps(&sum);
    sum.registers = make_registers(context, reduce->dtype, (int64_t)points->count * sum.chains * schedule->lanes);
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, sum.registers));
    int64_t block = (int64_t)BLOCK_STEPS * step_width(schedule);
    bool is_product = stage_is_product(context, schedule->stage, &(Product){0});
    if (may_be_long_sum(context, reduce, is_product ? DEEPEST_WHOLE_PRODUCT : block))
        emit_blocks(&sum, block, statements);
    else
        emit_accumulation(&sum, axes, statements);
    return sum.registers;
}

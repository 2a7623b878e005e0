/* Emits the loops of a tile's reduction, with every accumulator in a register. A tile with too few points to hide
 * the latency of an addition gives each point several chains, which are combined at the end:
 *
 *                                  for k in range(0, n - 1, 2): a += x[k]; b += x[k + 1]
 *     sum(k < n: x[k])     =>      for the rest: a += x[k]
 *                                  total = a + b
 *
 * A long float sum goes in blocks (core/plan/stage/blocks.c), and so does a product whose scale changes along its
 * depth. */
#include "core/ir/items.h"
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
    Node *guard;  /* Under which the sum's first loop does anything, or NULL. */
    Node *offset; /* What the sums of a block start from, or NULL. */
    Node *registers;
    int steps;  /* In one pass of the innermost loop. */
    int chains; /* Each point has this many accumulators, which are combined at the end. */
} Accumulation;

/* The accumulators that a step's terms go to. */
typedef struct {
    Context *context;
    NodeKind combiner;
    Node *registers;
    bool has_dots; /* Each term is an instruction that has yet to get its addend. */
    NodeList cells;
} Updates;

static bool has_dots(const Schedule *schedule) {
    return schedule->product && schedule->product->term_axis;
}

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

static Node *combine(NodeKind combiner, Node *total, Node *term) {
    bool can_fuse = combiner == NODE_ADD && dtype_is_float(term->dtype) && term->dtype.bits >= 32;
    if (can_fuse && term->kind == NODE_MULTIPLY)
        return MATH(MULTIPLY_ADD, term->operands[BINARY_LEFT], term->operands[BINARY_RIGHT], total);
    bool has_addend = node_is_intrinsic(term, INTRINSIC_MULTIPLY_ADD) ||
                      node_is_intrinsic(term, INTRINSIC_DOT_SHORTS) || node_is_intrinsic(term, INTRINSIC_DOT_BFLOATS);
    if (combiner == NODE_ADD && has_addend && term->dtype.bits >= 32 &&
        argument_of(term, THIRD_OPERAND) == make_integer(term->context, term->dtype, 0))
        return node_with(term->context, term, THIRD_OPERAND, total);
    return BINARY(combiner, total, term);
}

static Node *update(void *state, size_t index, Node *term) {
    const Updates *updates = state;
    Context *context = updates->context;
    Node *cell = updates->cells.items[index], *total = make_load(context, updates->registers, &cell, 1);
    total =
        updates->has_dots ? node_with(context, term, THIRD_OPERAND, total) : combine(updates->combiner, total, term);
    return make_store(context, updates->registers, total, &cell, 1);
}

static Node *term_at(const Accumulation *sum, const Point *point, const VectorRun *place, Node *source, int part) {
    Context *context = sum->schedule->context;
    source = node_substitute(context, source, &sum->inner, &place->position, 1);
    if (has_dots(sum->schedule))
        return emit_dot(sum->schedule, point, source, part);
    Node *term = at_point(sum->schedule, point, source);
    if (!sum->schedule->sum_axis)
        return vectorize_value(&point->run.lanes, term);
    Lanes lanes = place->lanes;
    term = vectorize_value(&lanes, term);
    return lanes.mask ? SELECT(lanes.mask, term, make_identity(context, sum->combiner, term->dtype)) : term;
}

static Node *emit_updates(const Accumulation *sum, const Runs *places, Node *source) {
    Context *context = sum->schedule->context;
    Updates updates = {context, sum->combiner, sum->registers, has_dots(sum->schedule), {0}};
    NodeList terms = {0}, statements = {0};
    for (size_t i = 0; i < places->count; i++) {
        Node *ahead = node_substitute(context, sum->prefetch, &sum->inner, &places->items[i].position, 1);
        if (!i || ahead != sum->prefetch)
            LIST_PUSH(context->arena, &statements, simplify(context, ahead));
        for (int part = 0; part < count_dot_parts(sum->schedule); part++)
            for (size_t j = 0; j < sum->points->count; j++) {
                LIST_PUSH(context->arena, &terms,
                          term_at(sum, &sum->points->items[j], &places->items[i], source, part));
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
                 : steps == 1 ? make_if(context, LESS(done, extent), emit_steps(sum, done, 1, extent), NULL)
                              : emit_passes(sum, done, left, 1, extent);
    return make_sequence(context, NODES(emit_passes(sum, make_index(context, 0), passes, steps, NULL), rest));
}

static Node *emit_version(const void *state, Node *source) {
    Accumulation sum = *(const Accumulation *)state;
    sum.source = source;
    return emit_inner_loop(&sum, simplify(sum.schedule->context, GREATEST(axis_extent(sum.inner), 0)));
}

/* Whether the axis only says which half of each of the panel's bytes to take. */
static bool picks_nibbles(const Schedule *schedule, Node *axis) {
    if (!schedule->product || !stage_plan(schedule->stage, PLAN_CODED) || !node_is_integer(axis_extent(axis), 2))
        return false;
    NodeList loads = loads_in(schedule->context, schedule->product->panel);
    return !node_uses(schedule->context, make_list(schedule->context, LIST_ITEMS(&loads)), axis);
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
    if (schedule->product && schedule->product->dot->adds_apart)
        sum->chains = 1;
    if (picks_nibbles(schedule, sum->inner))
        return (int)length;
    /* LLVM hoists an unrolled step's loads, so a tile that fills the registers would spill. */
    bool is_window = extent->kind == NODE_INTEGER && length <= LONGEST_WINDOW && length * points <= LARGEST_STEP &&
                     2 * points <= schedule->machine->vector_registers;
    return is_window ? (int)length : sum->chains;
}

static Node *value_at_point(const Accumulation *sum, size_t index, Node *expression) {
    const Point *point = &sum->points->items[index];
    return vectorize_value(&point->run.lanes, at_point(sum->schedule, point, expression));
}

static void emit_identities(const Accumulation *sum, NodeList *statements) {
    Context *context = sum->schedule->context;
    for (int chain = 0; chain < sum->chains; chain++)
        for (size_t point = 0; point < sum->points->count; point++) {
            Node *cell = chain_cell(sum, point, chain);
            DataType dtype = dtype_with_lanes(sum->registers->dtype, cell->dtype.lanes);
            Node *identity = make_identity(context, sum->combiner, dtype);
            Node *start = sum->offset && !chain ? value_at_point(sum, point, sum->offset) : identity;
            LIST_PUSH(context->arena, statements, make_store(context, sum->registers, start, &cell, 1));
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

/* The LIST of the axes that become loops, of which there is one at least. An instruction's terms take none. */
static Node *looped_axes(const Schedule *schedule, Node *axes) {
    Context *context = schedule->context;
    axes = has_dots(schedule) ? items_slice(axes, 0, (int)axes->count - 1) : axes;
    return axes->count ? axes : MAKE(context, NODE_LIST, make_axis(context, "once", make_index(context, 1)));
}

static Node *emit_loops(const Accumulation *sum, Node *const *axes, size_t count, Node *body) {
    Context *context = sum->schedule->context;
    if (!count || !sum->guard || axes[0] != item_of(reduce_axes(sum->schedule->reduce), 0))
        return emit_serial_loops(context, axes, count, body);
    body = make_if(context, sum->guard, emit_serial_loops(context, axes + 1, count - 1, body), NULL);
    return emit_serial_loops(context, axes, 1, body);
}

/* The whole reduction over a LIST of axes. */
static void emit_accumulation(Accumulation *sum, Node *axes, NodeList *statements) {
    Context *context = sum->schedule->context;
    axes = looped_axes(sum->schedule, axes);
    sum->inner = item_of(axes, -1);
    emit_identities(sum, statements);
    InnerLoop pass = {sum->inner, sum->source, emit_version, sum, {0}};
    for (size_t point = 0; point < sum->points->count && sum->chains == 1; point++)
        LIST_PUSH(context->arena, &pass.sums, LOAD(sum->registers, chain_cell(sum, point, 0)));
    Node *loops =
        has_dots(sum->schedule) ? emit_version(sum, sum->source) : emit_padded_pass(sum->schedule, sum->points, &pass);
    LIST_PUSH(context->arena, statements, emit_loops(sum, axes->operands, axes->count - 1, loops));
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

/* The same for all cells, in a loop. Its variable index keeps both buffers out of the registers. */
static Node *transfer_in_memory(Context *context, Node *to, Node *from, bool adds, int lanes) {
    Node *vector = make_axis(context, "vector", QUOTIENT(item_of(buffer_shape(to), 0), lanes));
    Node *cell = make_consecutive(context, TIMES(vector, lanes), lanes), *old = LOAD(to, cell);
    Node *value = from ? CAST(to->dtype, LOAD(from, cell)) : make_integer(context, old->dtype, 0);
    return make_loop(context, LOOP_SERIAL, vector, make_store(context, to, adds ? PLUS(old, value) : value, &cell, 1));
}

/* Each block's sums go to memory, so that the totals take no registers from its loop. */
static Node *emit_blocks(Accumulation sum, int64_t terms) {
    Context *context = sum.schedule->context;
    int lanes = sum.schedule->lanes;
    SumBlocks blocks = choose_sum_blocks(context, sum.schedule->reduce, terms);
    sum.source = node_replace(context, sum.source, blocks.axis, blocks.position);
    sum.prefetch = node_replace(context, sum.prefetch, blocks.axis, blocks.position);
    Node *totals = make_registers(context, blocks.dtype, (int64_t)sum.points->count * lanes);
    Node *sums = make_registers(context, sum.registers->dtype, (int64_t)sum.points->count * lanes);
    NodeList block = {0}, statements = {0};
    emit_accumulation(&sum, blocks.inner, &block);
    emit_transfer(&sum, sums, sum.registers, false, &block);
    LIST_PUSH(context->arena, &block, transfer_in_memory(context, totals, sums, true, lanes));

    Node *body = make_sequence(context, LIST_ITEMS(&block));
    node_list_append(context, &statements,
                     MAKE(context, NODE_LIST, MAKE(context, NODE_ALLOCATE, totals), MAKE(context, NODE_ALLOCATE, sums),
                          transfer_in_memory(context, totals, NULL, false, lanes),
                          transfer_in_memory(context, sums, NULL, false, lanes),
                          emit_serial_loops(context, blocks.outer->operands, blocks.outer->count, body),
                          transfer_in_memory(context, sums, totals, false, lanes)));
    emit_transfer(&sum, sum.registers, sums, false, &statements);
    return make_sequence(context, LIST_ITEMS(&statements));
}

static Node *emit_whole_sum(Accumulation sum) {
    NodeList statements = {0};
    emit_accumulation(&sum, reduce_axes(sum.schedule->reduce), &statements);
    return make_sequence(sum.schedule->context, LIST_ITEMS(&statements));
}

/* The condition under which a reduction needs no blocks. With symbolic sizes, the call decides. */
static Node *when_short(Context *context, const Node *reduce, int64_t most_terms) {
    if (!may_be_long_sum(context, reduce, most_terms))
        return make_bool(context, true);
    Node *terms = count_points(context, reduce_axes(reduce));
    bool is_known_ahead = !terms->summary && at_first_point(context, terms, reduce_axes(reduce)) == terms;
    return is_known_ahead ? simplify(context, AT_MOST(terms, most_terms)) : make_bool(context, false);
}

/* Adds each point's sum of one block, times the block's scale, to its total. */
static void emit_scaling(const Accumulation *sum, Node *totals, NodeList *statements) {
    const Schedule *schedule = sum->schedule;
    const Product *product = schedule->product;
    Context *context = schedule->context;
    Updates updates = {context, NODE_ADD, totals, false, {0}};
    NodeList terms = {0};
    for (size_t point = 0; point < sum->points->count; point++) {
        Node *cell = chain_cell(sum, point, 0), *term = LOAD(sum->registers, cell);
        if (sums_in_halves(schedule))
            term = join_halves(term, product->offset ? value_at_point(sum, point, product->offset)
                                                     : make_integer(context, term->dtype, 0));
        term = CAST(totals->dtype, term);
        LIST_PUSH(context->arena, &terms,
                  product->scale ? TIMES(term, value_at_point(sum, point, product->scale)) : term);
        LIST_PUSH(context->arena, &updates.cells, cell);
    }
    emit_shared(context, &terms, update, &updates, statements);
}

/* Returns the registers of the totals. */
static Node *emit_scaled_blocks(Accumulation *sum, NodeList *statements) {
    const Schedule *schedule = sum->schedule;
    Context *context = schedule->context;
    Node *axes = reduce_axes(schedule->reduce);
    int outer = schedule->product->block_axes;
    Node *totals = make_registers(context, schedule->reduce->dtype, (int64_t)sum->points->count * schedule->lanes);
    NodeList block = {0};
    sum->offset = sums_in_halves(schedule) ? NULL : schedule->product->offset;
    emit_accumulation(sum, items_slice(axes, outer, (int)axes->count), &block);
    emit_scaling(sum, totals, &block);

    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, totals));
    emit_transfer(sum, totals, NULL, false, statements);
    Node *body = make_sequence(context, LIST_ITEMS(&block));
    LIST_PUSH(context->arena, statements, emit_loops(sum, axes->operands, (size_t)outer, body));
    return totals;
}

/* An instruction takes a coded product's term whole. Plain arithmetic takes the product in it. */
static Node *term_of(const Schedule *schedule) {
    const Product *product = schedule->product;
    if (!product || product->term->kind == NODE_MULTIPLY)
        return reduce_source(schedule->reduce);
    Node *term = product->term;
    return product->term_axis ? term : TIMES(term->operands[FIRST_OPERAND], term->operands[SECOND_OPERAND]);
}

/* A product's guard, if it holds or fails for a whole tile. */
static Node *guard_of(const Schedule *schedule) {
    Node *guard = schedule->product ? schedule->product->guard : NULL;
    if (!guard || varies_in_tile(schedule, guard))
        return NULL;
    const Node *axes = reduce_axes(schedule->reduce);
    return node_uses(schedule->context, guard, item_of(axes, 0)) ? guard : NULL;
}

/* Whether a product's sums must be converted or scaled after each block, before they are added up. */
static bool has_scaled_blocks(const Schedule *schedule, const Node *term) {
    const Product *product = schedule->product;
    bool is_converted = !dtype_equal(term->dtype, schedule->reduce->dtype) || sums_in_halves(schedule);
    return product && (product->scale || product->offset || is_converted);
}

Node *emit_reduction(const Schedule *schedule, const Points *points, NodeList *statements) {
    Context *context = schedule->context;
    /* The extents may depend on the stage's axes, but not on those that differ among the points. */
    Node *reduce = schedule->reduce, *axes = reduce_axes(reduce);
    const Product *product = schedule->product;
    Accumulation sum = {schedule,
                        points,
                        .combiner = (NodeKind)reduce->value.integer,
                        .source = term_of(schedule),
                        .inner = item_of(looped_axes(schedule, axes), -1),
                        .prefetch = schedule->prefetch,
                        .guard = guard_of(schedule),
                        .chains = 1};
    sum.steps = choose_steps(&sum);
    sum.registers = make_registers(context, sum.source->dtype, (int64_t)points->count * sum.chains * schedule->lanes);
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_ALLOCATE, sum.registers));
    if (has_scaled_blocks(schedule, sum.source))
        return emit_scaled_blocks(&sum, statements);
    int64_t block = (int64_t)BLOCK_STEPS * step_width(schedule);
    Node *is_short =
        usually(when_short(context, reduce, product && !schedule->is_part ? DEEPEST_WHOLE_PRODUCT : block));
    LIST_PUSH(context->arena, statements, EITHER(context, is_short, emit_whole_sum(sum), emit_blocks(sum, block)));
    return sum.registers;
}

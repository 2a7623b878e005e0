/* Emits one tile: its reduction or its transposed loads into registers, then the rest of the expression and the
 * stores. For `y[i, j] = max(sum(k: x[i, k] * w[k, j]), 0)`, with two rows of one vector:
 *
 *     a = 0; b = 0
 *     for k: a += x[i, k] * w[k, j:j + 8]; b += x[i + 1, k] * w[k, j:j + 8]
 *     y[i, j:j + 8] = max(a, 0); y[i + 1, j:j + 8] = max(b, 0)
 *
 * Registers are always indexed by constants, so that they never need memory. */
#include "targets/cpu/tile.h"

#include "core/ir/notation.h"

/* Past this many operations, the end of a product is a loop over its rows: it would take long to compile. */
enum { LARGEST_UNROLLED_EPILOGUE = 160 };

typedef struct {
    const Schedule *schedule;
    Node *first_row;
    const Runs *runs;
    Node *cell;  /* Stands for a point's cell in `value`. */
    Node *value; /* The stage's, reading registers for what is in them. */
    NodeList statements;
} TileEmitter;

static void add_row(const TileEmitter *emitter, Node *ordinal, Points *points) {
    const Schedule *schedule = emitter->schedule;
    Context *context = schedule->context;
    int64_t choices = 1, runs = (int64_t)emitter->runs->count;
    LIST_FOR_EACH (selector, &schedule->selectors)
        choices *= axis_extent(*selector)->value.integer;
    for (int64_t i = 0; i < runs * choices; i++) {
        Point point = {.run = emitter->runs->items[i / choices]};
        Node *slot = PLUS(TIMES(ordinal, runs * choices), i);
        point.cell = PLUS(TIMES(slot, schedule->lanes), point.run.lanes.lane);
        place_point(context, &point, emitter->cell, point.cell);
        place_point(context, &point, schedule->column_axis, point.run.position);
        place_point(context, &point, schedule->row_axis, simplify(context, PLUS(emitter->first_row, ordinal)));
        int64_t rest = i;
        LIST_FOR_EACH (selector, &schedule->selectors) {
            place_point(context, &point, *selector, make_index(context, rest % axis_extent(*selector)->value.integer));
            rest /= axis_extent(*selector)->value.integer;
        }
        LIST_PUSH(context->arena, points, point);
    }
}

typedef struct {
    const Schedule *schedule;
    const Points *points;
    Node *pending[LONGEST_SHUFFLED_STRIDE];
} Stores;

/* Stores several vectors as one long one, in which their lanes take turns: a0 b0 a1 b1 ... */
static Node *store_ways(const Schedule *schedule, const Point *first, Node *const *values, int ways) {
    Context *context = schedule->context;
    int lanes = values[0]->dtype.lanes, total = lanes * ways;
    int *picks = ARENA_NEW(context->arena, int, total), *owners = ARENA_NEW(context->arena, int, total);
    for (int i = 0; i < total; i++) {
        owners[i] = i / ways;
        picks[i] = i % ways * lanes + i / ways;
    }
    Node *address = at_point(schedule, first, address_of(schedule->stage));
    address = node_substitute(context, address, &first->run.lanes.lane, NODES(make_index(context, 0)));
    address = make_consecutive(context, simplify(context, address), total);
    Node *mask = first->run.lanes.mask ? make_shuffle(context, &first->run.lanes.mask, 1, owners, total) : NULL;
    Node *value = make_shuffle(context, values, (size_t)ways, picks, total);
    return make_masked_store(context, schedule->stage->operands[STAGE_BUFFER], mask, value, &address, 1);
}

/* Each run's points come together, and the last one stores them all. */
static Node *store_interleaved(Stores *stores, size_t index, Node *value) {
    const Schedule *schedule = stores->schedule;
    Context *context = schedule->context;
    int ways = (int)axis_extent(schedule->selectors.items[0])->value.integer, way = (int)index % ways;
    stores->pending[way] = make_variable(context, "way", value->dtype);
    Node *bind = MAKE(context, NODE_BIND, stores->pending[way], value);
    if (way + 1 < ways)
        return bind;
    const Point *first = &stores->points->items[index - (size_t)way];
    return make_sequence(context, NODES(bind, store_ways(schedule, first, stores->pending, ways)));
}

static Node *store_point(void *state, size_t index, Node *value) {
    Stores *stores = state;
    const Schedule *schedule = stores->schedule;
    const Point *point = &stores->points->items[index];
    if (schedule->interleaves)
        return store_interleaved(stores, index, value);
    return vectorize_store(&point->run.lanes, schedule->stage->operands[STAGE_BUFFER],
                           at_point(schedule, point, address_of(schedule->stage)), value,
                           at_point(schedule, point, stage_plan(schedule->stage, PLAN_WHERE)));
}

static void emit_stores(const TileEmitter *emitter, const Points *points, NodeList *statements) {
    const Schedule *schedule = emitter->schedule;
    NodeList values = {0};
    LIST_FOR_EACH (point, points)
        LIST_PUSH(schedule->context->arena, &values,
                  vectorize_value(&point->run.lanes, at_point(schedule, point, emitter->value)));
    emit_shared(schedule->context, &values, store_point, &(Stores){schedule, points, {0}}, statements);
}

static void read_registers(TileEmitter *emitter, Node *part, Node *registers) {
    Context *context = emitter->schedule->context;
    Node *load = make_load(context, registers, &emitter->cell, 1);
    if (part->kind == NODE_REDUCE && !starts_afresh(context, part))
        load = BINARY((NodeKind)part->value.integer, part->operands[REDUCE_INITIAL], load);
    emitter->value = node_replace(context, emitter->value, part, load);
}

typedef struct {
    const Schedule *schedule;
    Node *registers;
} Filling;

static Node *fill_registers(void *state, size_t index, Node *value) {
    const Filling *filling = state;
    Context *context = filling->schedule->context;
    int lanes = filling->schedule->lanes;
    Node *cell = make_consecutive(context, make_index(context, (int64_t)index * lanes), lanes);
    return make_store(context, filling->registers, value, &cell, 1);
}

/* Loads a run along the rows for each lane, and turns the square over. */
static void emit_transposed(TileEmitter *emitter, Node *load) {
    const Schedule *schedule = emitter->schedule;
    Context *context = schedule->context;
    const VectorRun *run = &emitter->runs->items[0];
    Node *end = schedule->lacks_rows ? axis_extent(schedule->row_axis) : NULL;
    VectorRun down = make_run(schedule, emitter->first_row, schedule->lanes, end);
    Node **square = ARENA_NEW(context->arena, Node *, schedule->lanes);
    Node *last = MINUS(axis_extent(schedule->column_axis), 1);
    for (int i = 0; i < schedule->lanes; i++) {
        Point point = {0};
        Node *column = node_substitute(context, run->position, &run->lanes.lane, NODES(make_index(context, i)));
        place_point(context, &point, schedule->column_axis, schedule->has_whole_panel ? column : LEAST(column, last));
        place_point(context, &point, schedule->row_axis, down.position);
        square[i] = vectorize_value(&down.lanes, at_point(schedule, &point, load));
    }
    vectorize_transpose(context, square, schedule->lanes);
    Node *registers = make_registers(context, load->dtype, (int64_t)schedule->lanes * schedule->lanes);
    LIST_PUSH(context->arena, &emitter->statements, MAKE(context, NODE_ALLOCATE, registers));
    emit_shared(context, &(NodeList){square, schedule->lanes, schedule->lanes}, fill_registers,
                &(Filling){schedule, registers}, &emitter->statements);
    read_registers(emitter, load, registers);
}

/* One row, or as many as make enough vectors for their activations to be joined. */
static int count_rows_in_trip(const TileEmitter *emitter) {
    const Schedule *schedule = emitter->schedule;
    if (!activations_in(schedule->context, emitter->value).count)
        return 1;
    int count = (int)integer_maximum(ACTIVATIONS_AT_ONCE / (int64_t)emitter->runs->count, 1);
    while (schedule->tile.rows % count)
        count--;
    return count;
}

/* Indexing the accumulators by a variable would keep them out of registers, so they are copied first. */
static void emit_rolled_epilogue(TileEmitter *emitter, const Points *points, Node *accumulators) {
    const Schedule *schedule = emitter->schedule;
    Context *context = schedule->context;
    Node *copy = make_registers(context, accumulators->dtype, (int64_t)points->count * schedule->lanes);
    LIST_PUSH(context->arena, &emitter->statements, MAKE(context, NODE_ALLOCATE, copy));
    LIST_FOR_EACH (point, points) {
        Node *value = vectorize_value(&point->run.lanes, make_load(context, accumulators, &point->cell, 1));
        LIST_PUSH(context->arena, &emitter->statements,
                  vectorize_store(&point->run.lanes, copy, point->cell, value, NULL));
    }
    read_registers(emitter, schedule->reduce, copy);
    int count = count_rows_in_trip(emitter);
    Node *trip = make_axis(context, "rows", make_index(context, schedule->tile.rows / count));
    Points some = {0};
    NodeList body = {0};
    for (int row = 0; row < count; row++)
        add_row(emitter, PLUS(TIMES(trip, count), row), &some);
    emit_stores(emitter, &some, &body);
    LIST_PUSH(context->arena, &emitter->statements,
              make_loop(context, LOOP_SERIAL, trip, make_sequence(context, LIST_ITEMS(&body))));
}

/* The rows of a square from that one on, for as long as they exist. */
static Node *emit_existing_rows(const TileEmitter *emitter, int row) {
    const Schedule *schedule = emitter->schedule;
    Context *context = schedule->context;
    if (row == schedule->tile.rows - 1)
        return NULL;
    Points points = {0};
    NodeList body = {0};
    add_row(emitter, make_index(context, row), &points);
    emit_stores(emitter, &points, &body);
    LIST_PUSH(context->arena, &body, emit_existing_rows(emitter, row + 1));
    return make_if(context, GREATER(axis_extent(schedule->row_axis), row), make_sequence(context, LIST_ITEMS(&body)),
                   NULL);
}

static bool has_long_epilogue(const TileEmitter *emitter, const Points *points) {
    int operations = estimate_operations(emitter->schedule->context, emitter->value);
    return emitter->schedule->tile.rows > 2 && points->count * operations > LARGEST_UNROLLED_EPILOGUE;
}

Node *emit_tile(const Schedule *schedule, Node *first_row, const Runs *runs) {
    Context *context = schedule->context;
    if (schedule->lookups.count)
        return emit_lookup_tile(schedule, first_row, runs);
    TileEmitter emitter = {
        schedule, first_row, runs, make_variable(context, "cell", DTYPE_INDEX), stage_value(schedule->stage), {0}};
    Points points = {0};
    for (int row = 0; row < schedule->tile.rows; row++)
        add_row(&emitter, make_index(context, row), &points);
    LIST_FOR_EACH (load, &schedule->transposed)
        emit_transposed(&emitter, *load);
    Node *accumulators = schedule->reduce ? emit_reduction(schedule, &points, &emitter.statements) : NULL;
    if (schedule->lacks_rows) {
        LIST_PUSH(context->arena, &emitter.statements, emit_existing_rows(&emitter, 0));
    } else if (accumulators && has_long_epilogue(&emitter, &points)) {
        emit_rolled_epilogue(&emitter, &points, accumulators);
    } else {
        if (accumulators)
            read_registers(&emitter, schedule->reduce, accumulators);
        emit_stores(&emitter, &points, &emitter.statements);
    }
    return make_sequence(context, LIST_ITEMS(&emitter.statements));
}

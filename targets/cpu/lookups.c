/* Where a table gives the columns, as in a resize, neighbouring results mostly read neighbouring elements. A tile
 * looks at its entries once. If they lie within one vector, each row loads that and permutes it, which takes a quarter
 * of a gather's time:
 *
 *     y[i, j] = x[i, t[j]]    =>    picks = t[j:j + 8] - t[j];  last = t[j + 7] - t[j]
 *                                   if last < 8 and all(0 <= picks <= last):
 *                                       y[i, j:j + 8] = x[i, t[j]:t[j] + last + 1][picks]
 */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

/* The table's LOAD in a lookup's address; NULL unless that is all that moves it along the columns. */
static Node *entry_of(const Schedule *schedule, Node *load) {
    Context *context = schedule->context;
    Node *address = address_of(load);
    NodeList loads = loads_in(context, address);
    Node *entry = loads.count == 1 && !(address->summary & HAS_REQUIRE) ? loads.items[0] : NULL;
    if (!entry || !dtype_equal(entry->dtype, DTYPE_INDEX) || !is_contiguous(context, entry, schedule->column_axis) ||
        node_uses(context, entry, schedule->row_axis))
        return NULL;
    Node *column = make_variable(context, "column", DTYPE_INDEX);
    address = node_replace(context, address, entry, column);
    bool is_plain =
        !node_uses(context, address, schedule->column_axis) && node_is_integer(stride_of(context, address, column), 1);
    return is_plain ? entry : NULL;
}

NodeList table_lookups_in(const Schedule *schedule) {
    Context *context = schedule->context;
    Node *value = stage_value(schedule->stage);
    NodeList loads = loads_in(context, value), lookups = {0};
    bool can_permute = schedule->machine->vector_bytes >= 32 && schedule->lanes * 4 == schedule->machine->vector_bytes;
    LIST_FOR_EACH (load, &loads)
        if (can_permute && (*load)->dtype.bits == 32 && entry_of(schedule, *load))
            LIST_PUSH(context->arena, &lookups, *load);
    NodeList choices = node_collect(context, value, NODE_IF_THEN_ELSE);
    LIST_FOR_EACH (choice, &choices)
        if ((*choice)->summary) /* A guarded load may name elements that are not there. */
            return (NodeList){0};
    return lookups;
}

typedef struct {
    Schedule schedule; /* Its stage reads registers in place of the lookups that have been taken. */
    Node *first_row;
    const VectorRun *run;
    NodeList naming, permuting; /* The statements before the test, and those after it. */
    Node *are_near;
} LookupTile;

static Node *column_at(const LookupTile *tile, int lane) {
    Context *context = tile->schedule.context;
    return node_replace(context, tile->run->position, tile->run->lanes.lane, make_index(context, lane));
}

static Node *at_column(const LookupTile *tile, Node *expression, Node *column) {
    Context *context = tile->schedule.context;
    return simplify(context, node_replace(context, expression, tile->schedule.column_axis, column));
}

/* Returns the registers that get each row's vector. `first` is the address of a row's first element. */
static Node *permute_rows(LookupTile *tile, Node *load, Node *first, Node *picks, Node *last) {
    Context *context = tile->schedule.context;
    int lanes = tile->schedule.lanes, rows = tile->schedule.tile.rows;
    Node *results = make_registers(context, load->dtype, (int64_t)rows * lanes);
    Node *source = make_registers(context, load->dtype, lanes);
    Node *mask = LESS(make_consecutive(context, make_integer(context, last->dtype, 0), lanes), PLUS(last, 1));
    node_list_append(
        context, &tile->permuting,
        MAKE(context, NODE_LIST, MAKE(context, NODE_ALLOCATE, results), MAKE(context, NODE_ALLOCATE, source)));
    for (int64_t row = 0; row < rows; row++) {
        Node *start = node_replace(context, first, tile->schedule.row_axis, PLUS(tile->first_row, row));
        start = make_consecutive(context, simplify(context, start), lanes);
        Node *loaded = make_masked_load(context, load->operands[LOAD_BUFFER], mask, &start, 1);
        Node *all = make_consecutive(context, make_index(context, 0), lanes);
        Node *cell = make_consecutive(context, make_index(context, row * lanes), lanes);
        LIST_PUSH(context->arena, &tile->permuting, make_store(context, source, loaded, &all, 1));
        LIST_PUSH(context->arena, &tile->permuting,
                  make_store(context, results, LOAD(source, CAST(DTYPE_INDEX, picks)), &cell, 1));
    }
    return results;
}

static void take_lookup(LookupTile *tile, Node *load) {
    Schedule *schedule = &tile->schedule;
    Context *context = schedule->context;
    DataType narrow = DTYPE_UINT(32);
    Node *entry = entry_of(schedule, load);
    Node *first = name_value(&tile->naming, "entry", at_column(tile, entry, column_at(tile, 0)));
    Node *entries = vectorize_value(&tile->run->lanes, at_column(tile, entry, tile->run->position));
    Node *picks = name_value(&tile->naming, "picks", MINUS(CAST(narrow, entries), CAST(narrow, first)));
    Node *last = at_column(tile, entry, column_at(tile, schedule->lanes - 1));
    last = name_value(&tile->naming, "last", MINUS(CAST(narrow, last), CAST(narrow, first)));

    /* In a vast tensor, entries that are far apart could look near in 32 bits. */
    Node *is_small = AT_MOST(item_of(buffer_shape(load->operands[LOAD_BUFFER]), 0), INT32_MAX);
    Node *are_between = vectorize_fold(context, NODE_AND, AT_MOST(picks, last));
    tile->are_near = AND(tile->are_near, AND(AND(is_small, LESS(last, schedule->lanes)), are_between));

    Node *results = permute_rows(tile, load, node_replace(context, address_of(load), entry, first), picks,
                                 CAST(DTYPE_INT(32), last));
    Node *row = MINUS(schedule->row_axis, tile->first_row), *lane = MINUS(schedule->column_axis, column_at(tile, 0));
    schedule->stage =
        node_replace(context, schedule->stage, load, LOAD(results, PLUS(TIMES(row, schedule->lanes), lane)));
}

/* Entries that turn out far apart are gathered, a row at a time. */
Node *emit_lookup_tile(const Schedule *schedule, Node *first_row, const Runs *runs) {
    Context *context = schedule->context;
    LookupTile tile = {*schedule, first_row, &runs->items[0], {0}, {0}, NULL};
    tile.schedule.lookups = (NodeList){0};
    Schedule single = tile.schedule;
    single.tile.rows = 1;
    Node *row = make_axis(context, "row", make_index(context, schedule->tile.rows));
    Node *gathering = make_loop(context, LOOP_SERIAL, row, emit_tile(&single, PLUS(first_row, row), runs));
    if (tile.run->lanes.mask || tile.run->lanes.count < schedule->lanes)
        return gathering;
    LIST_FOR_EACH (load, &schedule->lookups)
        take_lookup(&tile, *load);
    LIST_PUSH(context->arena, &tile.permuting, emit_tile(&tile.schedule, first_row, runs));
    LIST_PUSH(context->arena, &tile.naming,
              make_if(context, usually(tile.are_near), make_sequence(context, LIST_ITEMS(&tile.permuting)), gathering));
    return make_sequence(context, LIST_ITEMS(&tile.naming));
}

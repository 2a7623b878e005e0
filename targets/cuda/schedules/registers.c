/* Runs of elements in registers, and the wide accesses that move them. */
#include "targets/cuda/schedules/registers.h"

#include "core/ir/notation.h"
#include "core/support/integer.h"

#define DTYPE_WORD DTYPE_UINT(32)

static int length_of(const HeldRun *run) {
    return (int)axis_extent(run->slot)->value.integer;
}

HeldRun hold_run(Code *code, DataType dtype, Node *slot, Node *round) {
    Context *context = code->context;
    HeldRun run = {dtype, slot, .per_cell = 1};
    bool is_narrow = (dtype.bits == 8 || dtype.bits == 16) && dtype.code != TYPE_BOOL && dtype.lanes == 1;
    if (is_narrow && length_of(&run) * dtype.bits >= DTYPE_WORD.bits)
        run.per_cell = DTYPE_WORD.bits / dtype.bits;
    Node *cells = make_index(context, length_of(&run) / run.per_cell);
    run.first = round ? TIMES(round, cells) : make_index(context, 0);
    run.buffer = code_buffer(code, "run", run.per_cell > 1 ? DTYPE_WORD : dtype,
                             round ? TIMES(axis_extent(round), cells) : cells, "local");
    return run;
}

static Node *cell_of(const HeldRun *run, Node *place) {
    return element_at(run->buffer, PLUS(run->first, QUOTIENT(place, run->per_cell)));
}

Node *held_element(const HeldRun *run, Node *place) {
    if (run->per_cell == 1)
        return cell_of(run, place);
    Node *shift = CAST(DTYPE_WORD, TIMES(MODULO(place, run->per_cell), run->dtype.bits));
    Node *bits = CAST(DTYPE_UINT(run->dtype.bits), MATH(SHIFT_RIGHT, cell_of(run, place), shift));
    return make_reinterpret(place->context, run->dtype, bits);
}

Node *fill_held(const HeldRun *run, Node *value) {
    Context *context = value->context;
    Node *cell = make_axis(context, "cell", make_index(context, length_of(run) / run->per_cell));
    Node *first = TIMES(cell, run->per_cell), *content = NULL;
    for (int i = 0; i < run->per_cell; i++) {
        Node *element = simplify(context, node_replace(context, value, run->slot, PLUS(first, i)));
        if (run->per_cell > 1)
            element = CAST(DTYPE_WORD, make_reinterpret(context, DTYPE_UINT(run->dtype.bits), element));
        Node *shift = make_integer(context, DTYPE_WORD, (int64_t)i * run->dtype.bits);
        content = content ? MATH(BITWISE_OR, content, MATH(SHIFT_LEFT, element, shift)) : element;
    }
    return make_loop(context, LOOP_UNROLLED, cell, make_assignment(context, cell_of(run, first), content));
}

int64_t access_bytes(const HeldRun *run) {
    return integer_minimum(length_of(run) * dtype_bytes(run->dtype), WIDEST_ACCESS);
}

static Node *move_held(const HeldRun *run, Node *element, bool is_load) {
    Context *context = element->context;
    int lanes = (int)integer_maximum(access_bytes(run) / dtype_bytes(run->dtype), 1);
    DataType cell = run->buffer->dtype;
    cell = dtype_is_float(cell) && cell.bits > 16 ? cell : DTYPE_UINT(cell.bits);
    Node *model = make_integer(context, dtype_with_lanes(cell, lanes / run->per_cell), 0);
    Code code = {.context = context};
    for (int first = 0; first < length_of(run); first += lanes) {
        Node *held = cell_of(run, make_index(context, first));
        Node *stored = simplify(context, node_replace(context, element, run->slot, make_index(context, first)));
        Node *to = is_load ? held : stored, *from = is_load ? stored : held;
        Node *copy =
            make_opaque(context, DEVICE_COPY, DTYPE_VOID, NODES(model, MATH(ADDRESS_OF, to), MATH(ADDRESS_OF, from)));
        code_add(&code, lanes > 1 ? MAKE(context, NODE_EVALUATE, copy) : make_assignment(context, to, from));
    }
    return code_sequence(&code);
}

Node *load_held(const HeldRun *run, Node *element) {
    return move_held(run, element, true);
}

Node *store_held(const HeldRun *run, Node *element) {
    return move_held(run, element, false);
}

Node *store_aligned_run(Node *element, Node *value, Node *lane) {
    Code code = {.context = element->context};
    HeldRun run = hold_run(&code, element->dtype, lane, NULL);
    code_add(&code, fill_held(&run, value));
    code_add(&code, store_held(&run, element));
    return code_sequence(&code);
}

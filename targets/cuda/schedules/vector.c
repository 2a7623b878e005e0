/* Wide loads and stores. Callers promise only the alignment of an element, so a kernel tests its pointers, and has a
 * second path for its accesses; the arithmetic is not repeated. */
#include "core/ir/notation.h"
#include "targets/cuda/schedules/schedule.h"

static int lanes_of(const Node *lane) {
    return (int)axis_extent(lane)->value.integer;
}

static Node *buffer_of(const Node *access) {
    return access->operands[access->kind == NODE_STAGE ? STAGE_BUFFER : LOAD_BUFFER];
}

static Node *in_first_lane(Context *context, Node *node, Node *lane) {
    return simplify(context, node_replace(context, node, lane, make_index(context, 0)));
}

bool is_aligned_run(Context *context, const Node *access, Node *lane) {
    const Node *buffer = buffer_of(access);
    if (buffer->operands[BUFFER_STRIDES] || buffer->operands[BUFFER_OFFSET] || buffer->dtype.lanes > 1 ||
        dtype_bytes(buffer->dtype) * lanes_of(lane) > WIDEST_ACCESS)
        return false;
    Node *offset = offset_of(context, access);
    return !offset->summary && node_is_integer(stride_of(context, offset, lane), 1) &&
           prove_equal(context, MODULO(in_first_lane(context, offset, lane), lanes_of(lane)), make_index(context, 0));
}

static Node *is_aligned(Context *context, Node *buffer, const Node *lane) {
    Node *address = make_reinterpret(context, DTYPE_UINT(64), make_data(context, buffer));
    Node *mask = make_integer(context, address->dtype, dtype_bytes(buffer->dtype) * lanes_of(lane) - 1);
    return EQUAL(MATH(BITWISE_AND, address, mask), 0);
}

/* The two ways to move some runs, and the test that picks one. */
typedef struct {
    Code *code;
    Node *lane, *aligned;
    Code wide, narrow;
    Node *value;
} Moves;

static void add_move(Moves *moves, Node *to, Node *from, Node *buffer) {
    Context *context = moves->code->context;
    Node *lane = moves->lane;
    moves->aligned = AND(moves->aligned, is_aligned(context, buffer, lane));
    code_add(&moves->wide, make_wide_copy(context, in_first_lane(context, to, lane), in_first_lane(context, from, lane),
                                          lanes_of(lane)));
    code_add(&moves->narrow, make_loop(context, LOOP_UNROLLED, lane, make_assignment(context, to, from)));
}

static void finish_moves(const Moves *moves) {
    if (moves->aligned)
        code_add(moves->code, make_if(moves->code->context, moves->aligned, code_sequence(&moves->wide),
                                      code_sequence(&moves->narrow)));
}

static void read_run(void *state, Node *load) {
    Moves *moves = state;
    Context *context = moves->code->context;
    if (load->kind != NODE_LOAD || !is_aligned_run(context, load, moves->lane))
        return;
    Node *held =
        element_at(code_buffer(moves->code, "run", load->dtype, axis_extent(moves->lane), "local"), moves->lane);
    add_move(moves, held, load, buffer_of(load));
    moves->value = node_replace(context, moves->value, load, held);
}

Node *code_read_runs(Code *code, Node *value, Node *lane) {
    Moves moves = {code, lane, .wide.context = code->context, .narrow.context = code->context, .value = value};
    if (lanes_of(lane) > 1)
        for_each_evaluated(code->context, value, false, read_run, &moves);
    finish_moves(&moves);
    return moves.value;
}

Node *store_run(Context *context, Node *stage, Node *lane) {
    Code code = {.context = context};
    Node *value = code_read_runs(&code, stage_value(stage), lane), *indices = stage->operands[STAGE_INDICES];
    Node *held = element_at(code_buffer(&code, "results", value->dtype, axis_extent(lane), "local"), lane);
    code_add(&code, make_loop(context, LOOP_UNROLLED, lane, make_assignment(context, held, value)));
    Moves moves = {&code, lane, .wide.context = context, .narrow.context = context};
    add_move(&moves, make_load(context, buffer_of(stage), indices->operands, indices->count), held, buffer_of(stage));
    finish_moves(&moves);
    return code_sequence(&code);
}

/* Wide loads and stores. A run is a few adjacent elements that one thread takes, and that one access can move.
 * Callers promise only the alignment of an element, so a kernel tests its pointers and has a second path for its
 * accesses. The arithmetic is not repeated:
 *
 *     for lane in range(4):                     if x is aligned: held = x[4 * t : 4 * t + 4], in one load
 *         ... exp(x[4 * t + lane])        ->    else: held = the same, in four loads
 *                                               for lane in range(4): ... exp(held[lane])
 */
#include "core/ir/notation.h"
#include "core/support/integer.h"
#include "targets/cuda/schedules/registers.h"
#include "targets/cuda/schedules/schedule.h"

/* Runs */

static int lanes_of(const Node *lane) {
    return (int)axis_extent(lane)->value.integer;
}

static Node *buffer_of(const Node *access) {
    return access->operands[access->kind == NODE_STAGE ? STAGE_BUFFER : LOAD_BUFFER];
}

static Node *in_lane(Context *context, Node *node, Node *lane, int number) {
    return simplify(context, node_replace(context, node, lane, make_index(context, number)));
}

/* Adjacent elements that whole accesses can move. Lanes may share one, as they do a byte of two codes. */
typedef struct {
    Node *place; /* A lane's, in the run. */
    int length;  /* 0 if the access is no such run. */
} AccessRun;

static AccessRun find_run(Context *context, const Node *access, Node *lane) {
    const Node *buffer = buffer_of(access);
    Node *offset = offset_of(context, access);
    bool has_layout = buffer->operands[BUFFER_STRIDES] || buffer->operands[BUFFER_OFFSET];
    if (has_layout || buffer->dtype.lanes > 1 || offset->summary)
        return (AccessRun){0};
    Node *first = in_lane(context, offset, lane, 0), *place = simplify(context, MINUS(offset, first));
    Bounds bounds = bounds_of(context, place);
    if (bounds.low || bounds.high >= lanes_of(lane) || node_collect(context, place, NODE_VARIABLE).count > 1)
        return (AccessRun){0};
    int length = (int)bounds.high + 1;
    int64_t alignment = integer_minimum(length, WIDEST_ACCESS / dtype_bytes(buffer->dtype));
    bool is_whole =
        !(length & (length - 1)) && node_is_integer(in_lane(context, place, lane, lanes_of(lane) - 1), length - 1);
    bool is_run = is_whole && (length > 1 || lanes_of(lane) == 1) &&
                  prove_equal(context, MODULO(first, alignment), make_index(context, 0));
    return (AccessRun){place, is_run ? length : 0};
}

bool is_aligned_run(Context *context, const Node *access, Node *lane) {
    return find_run(context, access, lane).length == lanes_of(lane);
}

/* The most bytes in a run of the value's loads; 0 unless all that move with the lane are runs. */
static int64_t widest_run(Context *context, Node *value, Node *lane) {
    int64_t widest = 0;
    NodeList loads = loads_in(context, value);
    LIST_FOR_EACH (load, &loads) {
        int length = find_run(context, *load, lane).length;
        if (!length && node_uses(context, *load, lane))
            return 0;
        widest = integer_maximum(widest, length * dtype_bytes((*load)->dtype));
    }
    return widest;
}

int longest_run(Context *context, Node *value, const Node *axes, int most) {
    Node *count = count_points(context, axes);
    for (int lanes = most; lanes > 1; lanes /= 2) {
        if (!prove_equal(context, MODULO(count, lanes), make_index(context, 0)))
            continue;
        Node *run = make_axis(context, "run", simplify(context, QUOTIENT(count, lanes)));
        Node *lane = make_axis(context, "lane", make_index(context, lanes));
        int64_t bytes = widest_run(context, at_number(context, value, axes, PLUS(TIMES(run, lanes), lane)), lane);
        if (bytes && bytes <= WIDEST_ACCESS)
            return lanes;
    }
    return 1;
}

/* Moves */

/* The two ways to move some runs, and the test that picks one. */
typedef struct {
    Code *code;
    Node *lane, *aligned;
    Node *round; /* An axis, if the runs are read for each of its values; or NULL. */
    Code wide, narrow;
    Node *value;
} Moves;

static Moves open_moves(Code *code, Node *lane, Node *value) {
    return (Moves){code, lane, .wide.context = code->context, .narrow.context = code->context, .value = value};
}

/* `round` is an axis to loop over, or NULL. */
static void add_move(Moves *moves, const HeldRun *run, Node *buffer, Node *wide, Node *narrow, Node *round) {
    Context *context = moves->code->context;
    Node *address = make_reinterpret(context, DTYPE_UINT(64), make_data(context, buffer));
    Node *mask = make_integer(context, address->dtype, access_bytes(run) - 1);
    moves->aligned = AND(moves->aligned, EQUAL(MATH(BITWISE_AND, address, mask), 0));
    code_add(&moves->wide, round ? make_loop(context, LOOP_UNROLLED, round, wide) : wide);
    code_add(&moves->narrow, round ? make_loop(context, LOOP_UNROLLED, round, narrow) : narrow);
}

static void finish_moves(const Moves *moves) {
    if (moves->aligned)
        code_add(moves->code, make_if(moves->code->context, moves->aligned, code_sequence(&moves->wide),
                                      code_sequence(&moves->narrow)));
}

/* The element of a LOAD's run at a slot. */
static Node *run_element(Context *context, Node *load, Node *lane, Node *slot) {
    Node *first = in_lane(context, load, lane, 0);
    size_t last = first->count - 1;
    Node *index = PLUS(first->operands[last], CAST(first->operands[last]->dtype, slot));
    return node_with(context, first, last, simplify(context, index));
}

static void read_run(void *state, Node *load) {
    Moves *moves = state;
    Context *context = moves->code->context;
    AccessRun run = load->kind == NODE_LOAD ? find_run(context, load, moves->lane) : (AccessRun){0};
    if (!run.length || has_scope(buffer_of(load), "local"))
        return;
    Node *slot = make_axis(context, "slot", make_index(context, run.length));
    Node *round = moves->round && node_uses(context, load, moves->round) ? moves->round : NULL;
    Node *element = run_element(context, load, moves->lane, slot);
    HeldRun held = hold_run(moves->code, load->dtype, slot, round);
    add_move(moves, &held, buffer_of(load), load_held(&held, element), fill_held(&held, element), round);
    moves->value = node_replace(context, moves->value, load, held_element(&held, run.place));
}

Node *code_read_rounds(Code *code, Node *value, Node *lane, Node *round) {
    Moves moves = open_moves(code, lane, value);
    moves.round = round;
    if (lanes_of(lane) > 1)
        for_each_evaluated(code->context, value, false, read_run, &moves);
    finish_moves(&moves);
    return moves.value;
}

Node *code_read_runs(Code *code, Node *value, Node *lane) {
    return code_read_rounds(code, value, lane, NULL);
}

/* Carries out a STAGE with no axes for every lane. */
static Node *store_run(Context *context, Node *stage, Node *lane) {
    Code code = {.context = context};
    Node *value = code_read_runs(&code, stage_value(stage), lane), *indices = stage->operands[STAGE_INDICES];
    Node *element = make_load(context, buffer_of(stage), indices->operands, indices->count);
    HeldRun held = hold_run(&code, value->dtype, lane, NULL);
    code_add(&code, fill_held(&held, value));
    Node *narrow =
        make_loop(context, LOOP_UNROLLED, lane, make_assignment(context, element, held_element(&held, lane)));
    Moves moves = open_moves(&code, lane, NULL);
    add_move(&moves, &held, buffer_of(stage), store_held(&held, element), narrow, NULL);
    finish_moves(&moves);
    return code_sequence(&code);
}

Node *compute_run(Context *context, StageRuns runs, Node *number) {
    Node *points = count_points(context, stage_axes(runs.stage));
    bool is_elementwise = !(runs.stage->summary & HAS_REDUCE) && !stage_plan(runs.stage, PLAN_WHERE);
    if (runs.lanes < 2 || !is_elementwise || !prove_equal(context, MODULO(points, runs.lanes), make_index(context, 0)))
        return NULL;
    Node *lane = make_axis(context, "lane", make_index(context, runs.lanes));
    Node *point = stage_at(context, runs.stage, PLUS(TIMES(number, runs.lanes), lane));
    if (!is_aligned_run(context, point, lane))
        return NULL;
    Node *exists = simplify(context, LESS(number, QUOTIENT(points, runs.lanes)));
    return make_if(context, exists, store_run(context, point, lane), NULL);
}

/* Fetching ahead */

/* What the value is converted or unpacked from, by steps that leave zero as it is. */
static Node *raw_operand(Node *value) {
    bool unpacks = node_is_intrinsic(value, INTRINSIC_SHIFT_RIGHT) || node_is_intrinsic(value, INTRINSIC_BITWISE_AND);
    bool is_step = value->kind == NODE_CAST || (unpacks && !argument_of(value, 1)->summary);
    return is_step ? raw_operand(value->operands[FIRST_OPERAND]) : value;
}

/* A choice that is the same for a whole run becomes a branch, so that the loads inside it can be wide. */
static Node *fill_run(const HeldRun *held, Node *value) {
    Context *context = value->context;
    if (value->kind == NODE_IF_THEN_ELSE && !node_uses(context, value->operands[CHOICE_CONDITION], held->slot))
        return make_if(context, value->operands[CHOICE_CONDITION], fill_run(held, value->operands[CHOICE_THEN]),
                       fill_run(held, value->operands[CHOICE_ELSE]));
    Code code = {.context = context};
    code_add(&code, fill_held(held, code_read_runs(&code, value, held->slot)));
    return code_sequence(&code);
}

Node *code_fetch(Code *code, const Fetch *fetch, Node *value, Node *exists) {
    Context *context = code->context;
    Node *raw = raw_operand(value), *lane = fetch->lane;
    AccessRun run = raw->kind == NODE_LOAD ? find_run(context, raw, lane) : (AccessRun){0};
    Node *slot = run.length ? make_axis(context, "slot", make_index(context, run.length)) : lane;
    Node *element = run.length ? run_element(context, raw, lane, slot) : raw;
    HeldRun held = hold_run(fetch->registers, raw->dtype, slot, fetch->round);
    element = IF_THEN_ELSE(in_lane(context, exists, lane, 0), element, make_integer(context, raw->dtype, 0));
    code_add(code, make_loop(context, LOOP_UNROLLED, fetch->round, fill_run(&held, element)));
    return node_replace(context, value, raw, held_element(&held, run.length ? run.place : lane));
}

/* Loop and Scan. */
#include "core/onnx/families.h"
#include "core/onnx/operators/flow/flow.h"

#include <string.h>

static OnnxValue *given_inputs(OnnxCall *call, size_t first, size_t count) {
    OnnxValue *values = ARENA_NEW(call->context->arena, OnnxValue, count);
    for (size_t i = 0; i < count; i++)
        if (!onnx_is_given(values[i] = call->inputs[first + i]))
            ONNX_FAIL(call, "its input number %zu is left out", first + i + 1);
    return values;
}

/* A loop whose body gives the carried values and then the rows, after `skipped` other outputs. */
typedef struct {
    OnnxLoop loop;
    const OnnxGraph *body;
    size_t skipped;
    const OnnxElement **narrows; /* Of the rows. */
} Iteration;

static Iteration iteration_of(OnnxCall *call, OnnxValue *carried, size_t carried_count, size_t skipped) {
    const OnnxGraph *body = onnx_graph(call, "body");
    size_t needed = skipped + (carried_count > call->output_count ? carried_count : call->output_count);
    if (body->outputs.count < needed)
        ONNX_FAIL(call, "its body must have at least %zu outputs, but has %zu", needed, body->outputs.count);
    size_t stack_count = body->outputs.count - skipped - carried_count;
    return (Iteration){{.carried = carried, .carried_count = carried_count, .stack_count = stack_count},
                       body,
                       skipped,
                       ARENA_NEW(call->context->arena, const OnnxElement *, stack_count)};
}

/* Gives the body's outputs. */
static OnnxValue *run_body(OnnxCall *call, Iteration *iteration, const OnnxValue *inputs, size_t count,
                           OnnxValue *carried, Node **rows) {
    OnnxValue *outputs = onnx_subgraph(call, iteration->body, inputs, count), *next = outputs + iteration->skipped;
    for (size_t i = 0; i < iteration->body->outputs.count; i++)
        if (!onnx_is_given(outputs[i]))
            ONNX_FAIL(call, "its body's output number %zu is left out", i + 1);
    for (size_t i = 0; i < iteration->loop.carried_count; i++)
        carried[i] = *next++;
    for (size_t i = 0; i < iteration->loop.stack_count; i++) {
        iteration->narrows[i] = next->narrow;
        rows[i] = onnx_tensor(call, *next++);
    }
    return outputs;
}

static OnnxValue result_of(const Iteration *iteration, size_t position) {
    const OnnxLoop *loop = &iteration->loop;
    size_t stack = position - loop->carried_count;
    return position < loop->carried_count ? loop->carried[position]
                                          : (OnnxValue){loop->stacks[stack], .narrow = iteration->narrows[stack]};
}

static Node *give_results(OnnxCall *call, const Iteration *iteration) {
    for (size_t i = 0; i < call->output_count; i++)
        call->outputs[i] = result_of(iteration, i);
    return NULL;
}

/* Loop */

enum { LOOP_NUMBER, LOOP_CONDITION, LOOP_CARRIED }; /* The order of its inputs, and of its body's. */

/* Inside a trip the condition is true. */
static Node *loop_trip(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows) {
    Iteration *iteration = state;
    size_t count = LOOP_CARRIED + iteration->loop.carried_count;
    OnnxValue *inputs = ARENA_NEW(call->context->arena, OnnxValue, count);
    Node *first = onnx_input(call, "cond"), *sizes = items_repeat(INDEX(1), first ? tensor_rank(first) : 0);
    inputs[LOOP_NUMBER].node = onnx_count_tensor(call, index);
    if (count == iteration->body->inputs.count && iteration->body->inputs.items[LOOP_NUMBER].shape.count)
        inputs[LOOP_NUMBER].node = onnx_reshape(call, inputs[LOOP_NUMBER].node, LIST_OF(INDEX(1)));
    inputs[LOOP_CONDITION].node = onnx_literal(call, DTYPE_BOOL, sizes, LIST_OF(INDEX(1)));
    memcpy(inputs + LOOP_CARRIED, carried, iteration->loop.carried_count * sizeof *carried);
    return onnx_truth(call, "cond", onnx_tensor(call, *run_body(call, iteration, inputs, count, carried, rows)));
}

static Node *translate_loop(OnnxCall *call) {
    size_t count = call->input_count > LOOP_CARRIED ? call->input_count - LOOP_CARRIED : 0;
    Iteration iteration = iteration_of(call, given_inputs(call, LOOP_CARRIED, count), count, 1);
    iteration.loop.most_trips = onnx_index(call, "M");
    iteration.loop.starts = onnx_truth(call, "cond", onnx_input(call, "cond"));
    iteration.loop.trip = loop_trip;
    iteration.loop.state = &iteration;
    onnx_loop(call, &iteration.loop);
    return give_results(call, &iteration);
}

/* Scan */

typedef struct {
    Iteration iteration;
    const OnnxValue *scanned;
    size_t scanned_count;
    Node *axes, *directions; /* LISTs, with an item for each scanned value. */
} OnnxScan;

/* An attribute with an integer for each of so many things, which are 0 without it. */
static Node *setting_for_each(OnnxCall *call, const char *name, size_t count) {
    Node *numbers = onnx_indices(call, name);
    if (numbers && numbers->count != count)
        ONNX_FAIL(call, "'%s' must have %zu items, but has %u", name, count, numbers->count);
    return numbers ? numbers : items_repeat(INDEX(0), (int)count);
}

static int scanned_axis(OnnxCall *call, const OnnxScan *scan, size_t position) {
    int rank = tensor_rank(onnx_tensor(call, scan->scanned[position]));
    return onnx_axis(call, item_of(scan->axes, (int)position)->value.integer, rank);
}

static Node *scan_trip(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows) {
    OnnxScan *scan = state;
    const OnnxLoop *loop = &scan->iteration.loop;
    size_t count = loop->carried_count + scan->scanned_count;
    OnnxValue *inputs = ARENA_NEW(call->context->arena, OnnxValue, count);
    memcpy(inputs, carried, loop->carried_count * sizeof *carried);
    for (size_t i = 0; i < scan->scanned_count; i++) {
        Node *position =
            item_of(scan->directions, (int)i)->value.integer ? MINUS(MINUS(loop->most_trips, 1), index) : index;
        Node *slice =
            R("take(axis)", onnx_tensor(call, scan->scanned[i]), position, INDEX(scanned_axis(call, scan, i)));
        inputs[loop->carried_count + i] = (OnnxValue){slice, .narrow = scan->scanned[i].narrow};
    }
    run_body(call, &scan->iteration, inputs, count, carried, rows);
    return NULL;
}

/* The operands are the states, and then what is scanned. */
static OnnxScan scan_of(OnnxCall *call, OnnxValue *operands, size_t count, const char *directions) {
    int64_t scanned =
        onnx_in_range(call, "num_scan_inputs", onnx_required_integer(call, "num_scan_inputs"), 1, (int64_t)count);
    size_t states = count - (size_t)scanned;
    OnnxScan scan = {iteration_of(call, operands, states, 0), operands + states, (size_t)scanned,
                     setting_for_each(call, "scan_input_axes", (size_t)scanned),
                     setting_for_each(call, directions, (size_t)scanned)};
    Node **trips = &scan.iteration.loop.most_trips;
    for (size_t i = 0; i < scan.scanned_count; i++) {
        Node *length = tensor_size(onnx_tensor(call, scan.scanned[i]), scanned_axis(call, &scan, i));
        *trips = *trips ? *trips : length;
        relax_require(call->builder, EQUAL(length, *trips), "the scanned inputs must have one length");
    }
    return scan;
}

static void run_scan(OnnxCall *call, OnnxScan *scan) {
    scan->iteration.loop.trip = scan_trip;
    scan->iteration.loop.state = scan;
    onnx_loop(call, &scan->iteration.loop);
}

static Node *translate_scan(OnnxCall *call) {
    OnnxScan scan = scan_of(call, given_inputs(call, 0, call->input_count), call->input_count, "scan_input_directions");
    OnnxLoop *loop = &scan.iteration.loop;
    Node *axes = setting_for_each(call, "scan_output_axes", loop->stack_count);
    Node *directions = setting_for_each(call, "scan_output_directions", loop->stack_count);
    run_scan(call, &scan);
    for (int i = 0; i < (int)loop->stack_count; i++) {
        Node *stack = item_of(directions, i)->value.integer ? R("flip", loop->stacks[i], INDEX(0)) : loop->stacks[i];
        loop->stacks[i] =
            onnx_move_axis(call, stack, 0, onnx_axis(call, item_of(axes, i)->value.integer, tensor_rank(stack)));
    }
    return give_results(call, &scan.iteration);
}

/* In opset 8 every operand has a batch axis. A trip of this loop scans one sequence, and pads it with zeros. */
static Node *batch_trip(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows) {
    (void)carried;
    const Node *batched = state;
    OnnxValue *operands = ARENA_NEW(call->context->arena, OnnxValue, batched->count);
    for (int i = 0; i < (int)batched->count; i++)
        operands[i].node = R("take(axis)", item_of(batched, i), index, INDEX(0));
    OnnxScan scan = scan_of(call, operands, batched->count, "directions");
    OnnxLoop *loop = &scan.iteration.loop;
    Node *lengths = onnx_input(call, "sequence_lens"), *longest = loop->most_trips;
    if (lengths) {
        loop->most_trips = onnx_read_integer(call, "sequence_lens", R("take(axis)", lengths, index, INDEX(0)));
        relax_require(call->builder, INSIDE(loop->most_trips, PLUS(longest, 1)), "a sequence's length is out of range");
    }
    run_scan(call, &scan);
    for (size_t i = 0; i < call->output_count; i++) {
        rows[i] = onnx_tensor(call, result_of(&scan.iteration, i));
        if (!lengths || i < loop->carried_count)
            continue;
        Node *padded =
            R("zeros", node_with(call->context, tensor_shape(rows[i]), 0, longest), DTYPE(tensor_dtype(rows[i])));
        rows[i] = R("slice_scatter", padded, rows[i], INDEX(0), tensor_size(rows[i], 0), INDEX(1));
    }
    return NULL;
}

static Node *translate_batched_scan(OnnxCall *call) {
    Node *batched = onnx_inputs(call, "operands");
    NODE_FOR_EACH (operand, batched) {
        onnx_require_rank(call, "operands", *operand, 1, MAXIMUM_RANK);
        relax_require(call->builder, EQUAL(tensor_size(*operand, 0), tensor_size(item_of(batched, 0), 0)),
                      "the batch sizes differ");
    }
    OnnxLoop loop = {tensor_size(item_of(batched, 0), 0), .stack_count = call->output_count, .trip = batch_trip,
                     .state = batched};
    onnx_loop(call, &loop);
    for (size_t i = 0; i < call->output_count; i++)
        onnx_output(call, i, loop.stacks[i]);
    return NULL;
}

const OnnxOperator ONNX_ITERATION_OPERATORS[] = {
    {"Loop", 1, "M?, cond?, v_initial?...; body", translate_loop, NULL},
    {"Scan", 8, "sequence_lens?, operands...; body, num_scan_inputs, directions", translate_batched_scan, NULL},
    {"Scan", 9,
     "operands...; body, num_scan_inputs, scan_input_axes, scan_input_directions, scan_output_axes, "
     "scan_output_directions",
     translate_scan, NULL},
    {0},
};

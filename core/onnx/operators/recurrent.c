/* RNN, GRU and LSTM. Each direction is one product for the inputs of all steps, and then a loop whose trip multiplies
 * only the state. */
#include "core/onnx/families.h"
#include "core/onnx/operators/activations.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/flow/flow.h"
#include "core/onnx/operators/quantized.h"

#include <string.h>

enum { HIDDEN, CELL, MOST_STATES };
enum { GATE_FUNCTION, CANDIDATE_FUNCTION, OUTPUT_FUNCTION };
enum { INPUT_BIAS, STATE_BIAS };
typedef enum { FORWARD, REVERSE, BIDIRECTIONAL } Direction;

typedef struct RecurrentLayer RecurrentLayer;

typedef struct {
    const char *name;
    int gate_count, state_count;
    const char *functions; /* The default activations. */

    /* Replaces the states, given this step's share of the inputs' product. */
    void (*step)(OnnxCall *call, const RecurrentLayer *layer, Node *input, Node **states);
} Cell;

typedef struct {
    const OnnxActivation *row;
    double parameters[2];
} GateFunction;

struct RecurrentLayer {
    const Cell *cell;
    Node *steps, *batch, *width;
    Node *lengths; /* An int64 column, or NULL. */
    int direction_count;

    /* Of the direction at hand. */
    int direction;
    bool is_reversed;
    Node *products;
    const GateFunction *functions;
};

/* Weights. A trip takes its part of them itself. Passed in from outside the loop, they would not be constants to the
 * planner, which then could not pack them. */

static Node *own_part(OnnxCall *call, const RecurrentLayer *layer, Node *tensor) {
    return onnx_widen(call, R("take(axis)", tensor, INDEX(layer->direction), INDEX(0)));
}

static Node *gates_of(OnnxCall *call, const RecurrentLayer *layer, Node *tensor, int first, int count) {
    return onnx_slice(call, tensor, tensor_rank(tensor) - 1, TIMES(layer->width, first),
                      TIMES(layer->width, first + count));
}

static Node *gate_of(OnnxCall *call, const RecurrentLayer *layer, Node *tensor, int gate) {
    return gates_of(call, layer, tensor, gate, 1);
}

/* Quantized weights lie transposed. */
static bool is_quantized(OnnxCall *call) {
    return onnx_has(call, "W_scale");
}

static Node *weigh_quantized(OnnxCall *call, const RecurrentLayer *layer, Node *x, const char *name) {
    Arena *arena = call->context->arena;
    OnnxQuantized all =
        onnx_quantized(call, name, text_format(arena, "%s_scale", name), text_format(arena, "%s_zero_point", name));
    OnnxQuantized own = {own_part(call, layer, all.codes), own_part(call, layer, all.scale),
                         own_part(call, layer, all.zero)};
    return onnx_quantized_product(call, onnx_quantize_dynamically(call, x), own);
}

/* The product with so many gates of W or R. An LSTM, which alone may be quantized, takes all at once. */
static Node *weigh(OnnxCall *call, const RecurrentLayer *layer, Node *x, const char *name, int first, int count) {
    if (is_quantized(call))
        return weigh_quantized(call, layer, x, name);
    Node *matrix = R("permute_dims", own_part(call, layer, onnx_input(call, name)));
    return R("matmul", x, gates_of(call, layer, matrix, first, count));
}

static Node *bias_of(OnnxCall *call, const RecurrentLayer *layer, int which) {
    int count = layer->cell->gate_count;
    return gates_of(call, layer, own_part(call, layer, onnx_input(call, "B")), which * count, count);
}

/* A GRU may apply its reset gate to the state's product, bias and all. */
static bool resets_product(OnnxCall *call) {
    return onnx_integer(call, "linear_before_reset", 0);
}

static Node *input_products(OnnxCall *call, const RecurrentLayer *layer, Node *x) {
    Node *products = weigh(call, layer, x, "W", 0, layer->cell->gate_count);
    if (!onnx_has(call, "B"))
        return products;
    Node *bias = bias_of(call, layer, INPUT_BIAS);
    return R("add", products, resets_product(call) ? bias : R("add", bias, bias_of(call, layer, STATE_BIAS)));
}

/* Cells */

static Node *apply(OnnxCall *call, const RecurrentLayer *layer, int function, Node *x) {
    const GateFunction *activation = &layer->functions[function];
    double bound = onnx_real(call, "clip", 0);
    if (onnx_has(call, "clip") && function != OUTPUT_FUNCTION)
        x = R("clip", x, REAL(-bound), REAL(bound));
    return onnx_activate(call, activation->row, x, activation->parameters[0], activation->parameters[1]);
}

static Node *complement(OnnxCall *call, Node *gate) {
    return R("subtract", onnx_like(call, gate, 1), gate);
}

static void step_rnn(OnnxCall *call, const RecurrentLayer *layer, Node *input, Node **states) {
    states[HIDDEN] = apply(call, layer, GATE_FUNCTION, R("add", weigh(call, layer, states[HIDDEN], "R", 0, 1), input));
}

static void step_gru(OnnxCall *call, const RecurrentLayer *layer, Node *input, Node **states) {
    enum { UPDATE, RESET, CANDIDATE, GATES };
    bool resets_after = resets_product(call);
    Node *old = states[HIDDEN], *products = weigh(call, layer, old, "R", 0, resets_after ? GATES : CANDIDATE),
         *gates[CANDIDATE];
    if (resets_after && onnx_has(call, "B"))
        products = R("add", products, bias_of(call, layer, STATE_BIAS));
    for (int i = 0; i < CANDIDATE; i++)
        gates[i] = apply(call, layer, GATE_FUNCTION,
                         R("add", gate_of(call, layer, products, i), gate_of(call, layer, input, i)));
    Node *recalled = resets_after ? R("multiply", gates[RESET], gate_of(call, layer, products, CANDIDATE))
                                  : weigh(call, layer, R("multiply", gates[RESET], old), "R", CANDIDATE, 1);
    Node *candidate =
        apply(call, layer, CANDIDATE_FUNCTION, R("add", recalled, gate_of(call, layer, input, CANDIDATE)));
    states[HIDDEN] =
        R("add", R("multiply", complement(call, gates[UPDATE]), candidate), R("multiply", gates[UPDATE], old));
}

static Node *lstm_gate(OnnxCall *call, const RecurrentLayer *layer, Node *sums, int gate, Node *cell) {
    Node *sum = gate_of(call, layer, sums, gate), *peepholes = onnx_input(call, "P");
    if (peepholes)
        sum = R("add", sum, R("multiply", gate_of(call, layer, own_part(call, layer, peepholes), gate), cell));
    return apply(call, layer, GATE_FUNCTION, sum);
}

static void step_lstm(OnnxCall *call, const RecurrentLayer *layer, Node *input, Node **states) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE, GATES };
    Node *sums = R("add", weigh(call, layer, states[HIDDEN], "R", 0, GATES), input), *cell = states[CELL];
    Node *admitted = lstm_gate(call, layer, sums, INPUT, cell);
    Node *kept =
        onnx_integer(call, "input_forget", 0) ? complement(call, admitted) : lstm_gate(call, layer, sums, FORGET, cell);
    Node *candidate = apply(call, layer, CANDIDATE_FUNCTION, gate_of(call, layer, sums, CANDIDATE));
    states[CELL] = cell = R("add", R("multiply", kept, cell), R("multiply", admitted, candidate));
    states[HIDDEN] =
        R("multiply", lstm_gate(call, layer, sums, OUTPUT, cell), apply(call, layer, OUTPUT_FUNCTION, cell));
}

static const Cell CELLS[] = {
    {"RNN", 1, 1, "Tanh", step_rnn},
    {"GRU", 3, 1, "Sigmoid Tanh", step_gru},
    {"LSTM", 4, 2, "Sigmoid Tanh Tanh", step_lstm},
};

/* One direction */

/* Past a sequence's end, its states stay as they are and its output is zero. */
static Node *unless_past(OnnxCall *call, const RecurrentLayer *layer, Node *time, Node *value, Node *otherwise) {
    if (!layer->lengths)
        return value;
    Node *is_inside = R("less", onnx_count_tensor(call, time), layer->lengths);
    return R("where", is_inside, value, otherwise ? otherwise : onnx_like(call, value, 0));
}

/* The inputs' products for one step. A slice is read in place, so both directions share their kernels. With no steps
 * the trip never runs, and any tensor of the right shape will do. */
static Node *products_at(OnnxCall *call, const RecurrentLayer *layer, Node *time) {
    if (node_is_integer(layer->steps, 0))
        return R("sum", layer->products, LIST_OF(INDEX(0)));
    return R("squeeze", onnx_slice(call, layer->products, 0, time, PLUS(time, 1)), LIST_OF(INDEX(0)));
}

static Node *layer_trip(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows) {
    const RecurrentLayer *layer = state;
    Node *time = layer->is_reversed ? relax_as_size(call->builder, MINUS(MINUS(layer->steps, 1), index)) : index;
    Node *input = products_at(call, layer, time);
    Node *states[MOST_STATES];
    for (int i = 0; i < layer->cell->state_count; i++)
        states[i] = carried[i].node;
    layer->cell->step(call, layer, input, states);
    for (int i = 0; i < layer->cell->state_count; i++)
        carried[i].node = unless_past(call, layer, time, states[i], carried[i].node);
    if (onnx_wants(call, 0))
        *rows = unless_past(call, layer, time, states[HIDDEN], NULL);
    return NULL;
}

/* With a layout of 1 the batch is the first axis. */
static Node *batch_second(OnnxCall *call, Node *tensor) {
    return onnx_move_axis(call, tensor, 0, onnx_integer(call, "layout", 0) != 0);
}

static const char *const INITIAL_STATES[] = {"initial_h", "initial_c"};

/* Sets the direction's share of each output. */
static void run_direction(OnnxCall *call, RecurrentLayer *layer, Node *x, Node **outputs) {
    OnnxValue states[MOST_STATES] = {0};
    for (int i = 0; i < layer->cell->state_count; i++) {
        Node *given = onnx_input(call, INITIAL_STATES[i]),
             *shape = MAKE(call->context, NODE_SHAPE, layer->batch, layer->width);
        states[i].node = given ? onnx_reshape(call, own_part(call, layer, batch_second(call, given)), shape)
                               : R("zeros", shape, DTYPE(tensor_dtype(x)));
    }
    layer->products = input_products(call, layer, x);
    OnnxLoop loop = {layer->steps,
                     .carried = states,
                     .carried_count = (size_t)layer->cell->state_count,
                     .stack_count = onnx_wants(call, 0),
                     .trip = layer_trip,
                     .state = layer};
    onnx_loop(call, &loop);
    if (loop.stack_count)
        outputs[0] = layer->is_reversed ? R("flip", *loop.stacks, INDEX(0)) : *loop.stacks;
    for (int i = 0; i < layer->cell->state_count; i++)
        outputs[i + 1] = unless_past(call, layer, INDEX(0), states[i].node, NULL);
}

/* The layer */

/* Each activation takes as many numbers from the lists as it has parameters. */
static GateFunction *read_activations(OnnxCall *call, const RecurrentLayer *layer, size_t each) {
    static const char *const LISTS[] = {"activation_alpha", "activation_beta"};
    const OnnxAttribute *given = onnx_attribute(call, "activations", ONNX_STRINGS);
    Strings names =
        given && given->strings.count ? given->strings : text_split(call->context->arena, layer->cell->functions, ' ');
    size_t count = each * (size_t)layer->direction_count, taken[COUNT_OF(LISTS)] = {0};
    if (names.count != each && names.count != 2 * each)
        ONNX_FAIL(call, "'activations' must name %zu functions, but names %zu", count, names.count);
    GateFunction *activations = ARENA_NEW(call->context->arena, GateFunction, count);
    for (size_t i = 0; i < count; i++) {
        const OnnxActivation *row = activations[i].row = onnx_activation(call, names.items[i % names.count]);
        for (int j = 0; j < row->parameter_count && j < (int)COUNT_OF(LISTS); j++) {
            const OnnxAttribute *list = onnx_attribute(call, LISTS[j], ONNX_FLOATS);
            activations[i].parameters[j] =
                list && taken[j] < list->floats.count ? list->floats.items[taken[j]++] : row->defaults[j];
        }
    }
    return activations;
}

static Node *matrix_sizes(OnnxCall *call, Node *directions, Node *gates, Node *inputs) {
    return is_quantized(call) ? LIST_OF(directions, inputs, gates) : LIST_OF(directions, gates, inputs);
}

static void check_shapes(OnnxCall *call, const RecurrentLayer *layer, Node *x) {
    Node *directions = INDEX(layer->direction_count), *gates = TIMES(layer->width, layer->cell->gate_count);
    onnx_require_shape(call, "W", matrix_sizes(call, directions, gates, tensor_size(x, -1)));
    onnx_require_shape(call, "R", matrix_sizes(call, directions, gates, layer->width));
    onnx_require_shape(call, "B", LIST_OF(directions, TIMES(gates, 2)));
    onnx_require_shape(call, "P", LIST_OF(directions, TIMES(layer->width, 3)));
    onnx_require_shape(call, "sequence_lens", LIST_OF(layer->batch));
    Node *state = onnx_integer(call, "layout", 0) ? LIST_OF(layer->batch, directions, layer->width)
                                                  : LIST_OF(directions, layer->batch, layer->width);
    for (size_t i = 0; i < COUNT_OF(INITIAL_STATES); i++)
        onnx_require_shape(call, INITIAL_STATES[i], state);
}

static Node *read_lengths(OnnxCall *call, const RecurrentLayer *layer) {
    Node *lengths = onnx_input(call, "sequence_lens");
    if (!lengths)
        return NULL;
    lengths = R("expand_dims", onnx_cast(call, lengths, DTYPE_INDEX), INDEX(1));
    Node *is_outside = R("logical_or", R("less", lengths, onnx_like(call, lengths, 0)),
                         R("greater", lengths, onnx_count_tensor(call, layer->steps)));
    Node *faults = onnx_read_integer(call, "sequence_lens", R("sum", onnx_cast(call, is_outside, DTYPE_INDEX)));
    relax_require(call->builder, EQUAL(faults, 0), "a sequence's length is negative, or more than the steps");
    return lengths;
}

static RecurrentLayer read_layer(OnnxCall *call, Node *x, Direction direction) {
    RecurrentLayer layer = {CELLS, tensor_size(x, 0), tensor_size(x, 1),
                            .direction_count = direction == BIDIRECTIONAL ? 2 : 1};
    while (strcmp(layer.cell->name, call->row->variant) != 0)
        layer.cell++;
    onnx_require_rank(call, "R", onnx_input(call, "R"), 3, 3);
    layer.width = tensor_size(onnx_input(call, "R"), is_quantized(call) ? 1 : 2);
    if (onnx_has(call, "hidden_size")) {
        Node *stated = INDEX(onnx_integer(call, "hidden_size", 0));
        relax_require(call->builder, EQUAL(layer.width, stated), "'hidden_size' does not suit 'R'");
    }
    check_shapes(call, &layer, x);
    layer.lengths = read_lengths(call, &layer);
    return layer;
}

static Node *translate_layer(OnnxCall *call) {
    Node *given = onnx_input(call, "X"), *outputs[2][1 + MOST_STATES] = {0};
    onnx_require_rank(call, "X", given, 3, 3);
    Node *x = onnx_widen(call, batch_second(call, given));
    Direction direction = (Direction)onnx_choice(call, "direction", "forward|reverse|bidirectional");
    RecurrentLayer layer = read_layer(call, x, direction);
    size_t each = text_split(call->context->arena, layer.cell->functions, ' ').count;
    layer.functions = read_activations(call, &layer, each);
    for (; layer.direction < layer.direction_count; layer.direction++, layer.functions += each) {
        layer.is_reversed = direction == REVERSE || layer.direction > 0;
        run_direction(call, &layer, x, outputs[layer.direction]);
    }
    for (int i = 0; i <= layer.cell->state_count; i++) {
        if (!onnx_wants(call, (size_t)i))
            continue;
        /* The directions are the second axis of Y, and the first of a state. The batch follows them. */
        int axis = i == 0;
        Node *both =
            R("stack", items_slice(LIST_OF(outputs[0][i], outputs[1][i]), 0, layer.direction_count), INDEX(axis));
        both = onnx_integer(call, "layout", 0) ? onnx_move_axis(call, both, axis + 1, 0) : both;
        onnx_output(call, (size_t)i, onnx_cast(call, both, tensor_dtype(given)));
    }
    return NULL;
}

#define INPUTS "X, W, R, B?, sequence_lens?, initial_h?"
#define ATTRIBUTES "; activation_alpha, activation_beta, activations, clip, direction, hidden_size, layout"

const OnnxOperator ONNX_RECURRENT_OPERATORS[] = {
    {"GRU", 7, INPUTS ATTRIBUTES ", linear_before_reset", translate_layer, "GRU"},
    {"LSTM", 7, INPUTS ", initial_c?, P?" ATTRIBUTES ", input_forget", translate_layer, "LSTM"},
    {"RNN", 7, INPUTS ATTRIBUTES, translate_layer, "RNN"},
    {"com.microsoft.DynamicQuantizeLSTM", 1,
     INPUTS ", initial_c?, P?, W_scale, W_zero_point, R_scale, R_zero_point" ATTRIBUTES ", input_forget",
     translate_layer, "LSTM"},
    {0},
};

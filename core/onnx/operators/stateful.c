/* Layers that carry a state of fixed size from call to call, in place of a cache that grows. */
#include "core/onnx/families.h"
#include "core/onnx/operators/attention.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/flow/flow.h"

/* ONNX Runtime's forms have these further attributes. With their defaults, they mean what the standard forms do. */
static void refuse_extensions(OnnxCall *call) {
    if (onnx_integer(call, "ndim", 1) != 1 || onnx_integer(call, "channels_last", 0) ||
        onnx_integer(call, "state_window", 0))
        ONNX_FAIL(call, "'ndim', 'channels_last' and 'state_window' are supported only with their defaults");
}

static Node *read_state(OnnxCall *call, Node *sizes, DataType dtype) {
    Node *state = onnx_input(call, "past_state");
    onnx_require_shape(call, "past_state", sizes);
    return state ? onnx_reshape(call, state, sizes) : R("zeros", sizes, DTYPE(dtype));
}

/* CausalConvWithState */

static Node *depthwise(OnnxCall *call, Node *samples, Node *weight, Node *length, int64_t dilation) {
    if (node_is_integer(length, 0))
        return onnx_slice(call, samples, 2, length, length);
    return R("nn.conv1d(dilation, groups)", samples, weight, INDEX(dilation), tensor_size(weight, 0));
}

static Node *translate_causal_convolution(OnnxCall *call) {
    refuse_extensions(call);
    Node *input = onnx_input(call, "input"), *weight = onnx_input(call, "weight"), *bias = onnx_input(call, "bias");
    onnx_require_rank(call, "input", input, 3, 3);
    onnx_require_rank(call, "weight", weight, 3, 3);
    int64_t dilation = onnx_in_range(call, "dilation", onnx_integer(call, "dilation", 1), 1, INT32_MAX);
    Node *length = tensor_size(input, 2);
    Node *history = relax_as_size(call->builder, TIMES(MINUS(tensor_size(weight, 2), 1), dilation));
    Node *past = read_state(call, items_splice(tensor_shape(input), 2, 1, LIST_OF(history)), tensor_dtype(input));
    Node *samples = R("concat", LIST_OF(past, input), INDEX(2));
    onnx_output(call, 1, onnx_slice(call, samples, 2, length, PLUS(length, history)));
    Node *output = depthwise(call, onnx_widen(call, samples), onnx_widen(call, weight), length, dilation);
    if (bias)
        output = R("add", output, onnx_reshape(call, onnx_widen(call, bias), LIST_OF(tensor_size(input, 1), INDEX(1))));
    if (onnx_choice(call, "activation", "none|silu|swish"))
        output = R("nn.silu", output);
    return onnx_cast(call, output, tensor_dtype(input));
}

/* LinearAttention. Each head has a matrix, with a row for each feature of a key and a column for each one of a value.
 */

typedef struct {
    /* In float32, as (batch, token, head, row, column), so that a token's part goes with the state. The queries that
     * share a state are its rows. The last two may be NULL. */
    Node *queries, *keys, *values, *decays, *rates;
    DataType state_dtype;
} Recurrence;

/* A tensor by token, with each head repeated so that there are that many. */
static Node *repeat_heads(OnnxCall *call, Node *tensor, int64_t heads) {
    Node *own = tensor_size(tensor, 2), *sizes = tensor_shape(tensor);
    relax_require(call->builder, AND(GREATER(own, 0), EQUAL(MODULO(heads, GREATEST(own, 1)), 0)),
                  "one number of heads must divide the other");
    Node *repeats = simplify(call->context, QUOTIENT(heads, GREATEST(own, 1)));
    tensor = R("broadcast_to", R("expand_dims", tensor, INDEX(3)), items_splice(sizes, 3, 0, LIST_OF(repeats)));
    return onnx_reshape(call, tensor, items_splice(sizes, 2, 1, LIST_OF(INDEX(heads))));
}

static Node *read_floats(OnnxCall *call, const char *name) {
    Node *tensor = onnx_input(call, name), *query = onnx_input(call, "query");
    onnx_require_rank(call, name, tensor, 3, 3);
    for (int i = 0; i < 2; i++)
        relax_require(call->builder, EQUAL(tensor_size(tensor, i), tensor_size(query, i)),
                      "the inputs must agree on the batch and the tokens");
    tensor = onnx_reshape(call, tensor, items_splice(tensor_shape(query), 2, 1, LIST_OF(tensor_size(tensor, 2))));
    return onnx_cast(call, tensor, DTYPE_FLOAT(32));
}

static void read_projections(OnnxCall *call, Recurrence *recurrence, int64_t heads) {
    int64_t query_heads = onnx_head_count(call, "q_num_heads");
    Node *queries = onnx_split_heads(call, read_floats(call, "query"), query_heads), *keys = read_floats(call, "key");
    Node *tokens = items_slice(tensor_shape(queries), 0, 2), *width = tensor_size(queries, 3);
    if (query_heads < heads)
        queries = repeat_heads(call, queries, query_heads = heads);
    recurrence->queries =
        onnx_reshape(call, queries, items_join(tokens, LIST_OF(INDEX(heads), INDEX(query_heads / heads), width)));
    keys = onnx_reshape(call, keys,
                        items_join(tokens, LIST_OF(QUOTIENT(tensor_size(keys, 2), GREATEST(width, 1)), width)));
    recurrence->keys = R("expand_dims", repeat_heads(call, keys, heads), INDEX(4));
    recurrence->values = R("expand_dims", onnx_split_heads(call, read_floats(call, "value"), heads), INDEX(3));
}

static void read_gates(OnnxCall *call, Recurrence *recurrence, int64_t heads) {
    enum { GATED_DELTA, GATED, DELTA, LINEAR };
    int rule = onnx_choice(call, "update_rule", "gated_delta|gated|delta|linear");
    bool decays = rule == GATED_DELTA || rule == GATED, corrects = rule == GATED_DELTA || rule == DELTA;
    if ((decays && !onnx_has(call, "decay")) || (corrects && !onnx_has(call, "beta")))
        ONNX_FAIL(call, "a gated rule needs the input 'decay', and a delta rule 'beta'");
    if (decays)
        recurrence->decays =
            R("expand_dims", R("exp", onnx_split_heads(call, read_floats(call, "decay"), heads)), INDEX(4));
    if (corrects)
        recurrence->rates = R("expand_dims", read_floats(call, "beta"), LIST_OF(INDEX(3), INDEX(4)));
}

static Node *of_token(OnnxCall *call, Node *tensor, Node *token) {
    return R("take(axis, mode)", tensor, token, INDEX(1), STRING("clip"));
}

static Node *scaled_by(OnnxCall *call, Node *tensor, Node *factors, Node *token) {
    return R("multiply", tensor, R("broadcast_to", of_token(call, factors, token), tensor_shape(tensor)));
}

static Node *recurrence_trip(OnnxCall *call, void *data, Node *token, OnnxValue *carried, Node **rows) {
    const Recurrence *recurrence = data;
    Node *state = recurrence->decays ? scaled_by(call, carried->node, recurrence->decays, token) : carried->node;
    Node *key = of_token(call, recurrence->keys, token), *value = of_token(call, recurrence->values, token);
    if (recurrence->rates) {
        Node *recalled = R("sum", R("multiply", state, key), INDEX(2), BOOLEAN(true));
        value = scaled_by(call, R("subtract", value, recalled), recurrence->rates, token);
    }
    carried->node = R("add", state, R("multiply", key, value));
    rows[0] = R("matmul", of_token(call, recurrence->queries, token), carried->node);
    if (onnx_wants(call, 2))
        rows[1] = onnx_cast(call, carried->node, recurrence->state_dtype);
    return NULL;
}

static Node *scaled_output(OnnxCall *call, Node *output, Node *width) {
    double scale = onnx_real(call, "scale", 0);
    if (scale != 0)
        return onnx_scale(call, output, scale);
    return R("multiply", output, R("rsqrt", onnx_cast(call, onnx_count_tensor(call, width), DTYPE_FLOAT(32))));
}

static Node *translate_linear_attention(OnnxCall *call) {
    refuse_extensions(call);
    int64_t heads = onnx_head_count(call, onnx_integer(call, "v_num_heads", 0) ? "v_num_heads" : "kv_num_heads");
    Recurrence recurrence = {0};
    read_projections(call, &recurrence, heads);
    read_gates(call, &recurrence, heads);
    Node *query = onnx_input(call, "query"), *width = tensor_size(recurrence.keys, 3);
    Node *sizes = LIST_OF(tensor_size(query, 0), INDEX(heads), width, tensor_size(recurrence.values, 4));
    Node *past = read_state(call, sizes, tensor_dtype(query));
    recurrence.state_dtype = tensor_dtype(past);
    OnnxValue state = {.node = onnx_cast(call, past, DTYPE_FLOAT(32))};
    OnnxLoop loop = {tensor_size(query, 1),   .carried = &state,
                     .carried_count = 1,      .stack_count = 1 + onnx_wants(call, 2),
                     .trip = recurrence_trip, .state = &recurrence};
    onnx_loop(call, &loop);
    onnx_output(call, 1, onnx_cast(call, state.node, recurrence.state_dtype));
    if (onnx_wants(call, 2))
        onnx_output(call, 2, onnx_move_axis(call, loop.stacks[1], 0, 1));
    Node *output = scaled_output(call, onnx_move_axis(call, loop.stacks[0], 0, 1), width);
    Node *features = make_product(call->context, items_slice(tensor_shape(output), 2, 5));
    return onnx_cast(call, onnx_reshape(call, output, items_splice(tensor_shape(query), 2, 1, LIST_OF(features))),
                     tensor_dtype(query));
}

#define RECURRENCE \
    "query, key, value, past_state?, decay?, beta?; q_num_heads, kv_num_heads, update_rule, scale, chunk_size"
#define CONVOLUTION "input, weight, bias?, past_state?; activation, dilation"

const OnnxOperator ONNX_STATEFUL_OPERATORS[] = {
    {"CausalConvWithState", 1, CONVOLUTION, translate_causal_convolution, NULL},
    {"com.microsoft.CausalConvWithState", 1, CONVOLUTION ", ndim, channels_last, state_window",
     translate_causal_convolution, NULL},
    {"LinearAttention", 1, RECURRENCE ", v_num_heads", translate_linear_attention, NULL},
    {"com.microsoft.LinearAttention", 1, RECURRENCE ", state_window", translate_linear_attention, NULL},
    {0},
};

/* Operators that draw random numbers. Each time that one runs it takes a new key from the library. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"

#include <string.h>

/* A node's own seed is mixed into the library's key. So it changes the numbers, but each call still draws new ones. */
static Node *new_key(OnnxCall *call, uint32_t seed) {
    relax_allow_effects(call->builder);
    Node *key = onnx_apply(call, "random_key", NULL, 0);
    Node *salt = onnx_literal(call, DTYPE_INDEX, EMPTY_LIST, LIST_OF(INDEX((int64_t)seed << 31)));
    return seed ? R("bitwise_xor", key, salt) : key;
}

static Node *draw(OnnxCall *call, const char *distribution, const Node *sizes, DataType dtype) {
    float real = (float)onnx_real(call, "seed", 0);
    uint32_t seed;
    memcpy(&seed, &real, sizeof seed);
    return R(distribution, new_key(call, seed), make_shape(call->context, sizes->operands, sizes->count), DTYPE(dtype));
}

static DataType result_dtype(OnnxCall *call, DataType fallback) {
    const OnnxElement *element = onnx_element_type(call, "dtype");
    if (element && onnx_element_is_narrow(element))
        ONNX_FAIL(call, "'dtype' cannot be %s", element->name);
    return element ? element->dtype : fallback;
}

/* The variant is Tenon's operator. The numbers are stretched in float64, so that every target rounds them alike. */
static Node *translate_random(OnnxCall *call) {
    Node *model = onnx_input(call, "input"), *sizes = model ? tensor_shape(model) : onnx_indices(call, "shape");
    if (!sizes)
        ONNX_FAIL(call, "it needs the attribute 'shape'");
    DataType dtype = result_dtype(call, model ? tensor_dtype(model) : DTYPE_FLOAT(32));
    double offset = onnx_real(call, "mean", onnx_real(call, "low", 0));
    double factor =
        strcmp(call->row->variant, "random_normal") ? onnx_real(call, "high", 1) - offset : onnx_real(call, "scale", 1);
    Node *numbers = draw(call, call->row->variant, onnx_sizes(call, sizes), dtype);
    if (offset == 0 && factor == 1)
        return numbers;
    numbers = onnx_scale(call, onnx_cast(call, numbers, DTYPE_FLOAT(64)), factor);
    return onnx_cast(call, R("add", numbers, onnx_like(call, numbers, offset)), dtype);
}

static Node *translate_bernoulli(OnnxCall *call) {
    Node *given = onnx_input(call, "input"), *odds = onnx_widen(call, given);
    Node *is_hit = R("less", draw(call, "random_uniform", tensor_shape(odds), tensor_dtype(odds)), odds);
    return onnx_cast(call, is_hit, result_dtype(call, tensor_dtype(given)));
}

static Node *translate_multinomial(OnnxCall *call) {
    Node *scores = onnx_input(call, "input");
    onnx_require_rank(call, "input", scores, 2, 2);
    Node *each = relax_as_size(call->builder, INDEX(onnx_integer(call, "sample_size", 1)));
    Node *shape = MAKE(call->context, NODE_SHAPE, tensor_size(scores, 0), each);
    Node *rows = R("broadcast_to", R("expand_dims", R("arange", tensor_size(scores, 0)), INDEX(1)), shape);
    rows = R("expand_dims", R("flatten", rows), INDEX(1));
    Node *samples = draw(call, "random_uniform", tensor_shape(rows), DTYPE_FLOAT(64));
    Node *odds = R("nn.softmax", onnx_cast(call, scores, DTYPE_FLOAT(64)));
    return onnx_reshape(
        call, R("multinomial_from_uniform", odds, samples, rows, DTYPE(result_dtype(call, DTYPE_INT(32)))), shape);
}

/* The share of elements to drop, as a float32; NULL if that is sure to be none. */
static Node *dropped_share(OnnxCall *call) {
    Node *mode = onnx_scalar(call, "training_mode", onnx_input(call, "training_mode"));
    Node *known = onnx_constants_if_known(call, "training_mode");
    if (!mode || (known && node_is_integer(item_of(known, 0), 0)))
        return NULL;
    Node *switched = onnx_cast(call, mode, DTYPE_FLOAT(32)),
         *ratio = onnx_scalar(call, "ratio", onnx_input(call, "ratio"));
    return R("multiply", switched, ratio ? onnx_cast(call, ratio, DTYPE_FLOAT(32)) : onnx_like(call, switched, 0.5));
}

static Node *translate_dropout(OnnxCall *call) {
    Node *data = onnx_input(call, "data"), *share = dropped_share(call);
    if (!share) {
        if (onnx_wants(call, 1))
            onnx_output(call, 1,
                        R("ones", tensor_shape(data), DTYPE(call->opset < 10 ? tensor_dtype(data) : DTYPE_BOOL)));
        return data;
    }
    Node *key = new_key(call, (uint32_t)onnx_integer(call, "seed", 0)), *wide = onnx_widen(call, data);
    Node *is_kept = R("greater_equal", R("random_uniform", key, tensor_shape(data)), share);
    Node *kept_share = onnx_cast(call, R("subtract", onnx_like(call, share, 1), share), tensor_dtype(wide));
    onnx_output(call, 1, is_kept);
    Node *masked = R("multiply", wide, onnx_cast(call, is_kept, tensor_dtype(wide)));
    return onnx_cast(call, R("divide", masked, kept_share), tensor_dtype(data));
}

const OnnxOperator ONNX_RANDOM_OPERATORS[] = {
    {"Bernoulli", 15, "input; dtype, seed", translate_bernoulli, NULL},
    {"Dropout", 7, "data; ratio", translate_dropout, NULL},
    {"Dropout", 12, "data, ratio?, training_mode?; seed", translate_dropout, NULL},
    {"Multinomial", 7, "input; dtype, sample_size, seed", translate_multinomial, NULL},
    {"RandomNormal", 1, "; dtype, mean, scale, seed, shape", translate_random, "random_normal"},
    {"RandomNormalLike", 1, "input; dtype, mean, scale, seed", translate_random, "random_normal"},
    {"RandomUniform", 1, "; dtype, high, low, seed, shape", translate_random, "random_uniform"},
    {"RandomUniformLike", 1, "input; dtype, high, low, seed", translate_random, "random_uniform"},
    {0},
};

/* Fourier transforms, windows and mel filters. */
#include "core/arithmetic/element.h"
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/flow/flow.h"

#include <math.h>
#include <stdlib.h>

/* Up to this length, a product with the transform's matrix is faster than `fft`. */
enum { LONGEST_BASIS = 1024 };

typedef struct {
    int64_t length, terms, parts; /* A real term has one part, and a complex one two. */
    bool is_inverse, is_onesided;
} Basis;

/* cos(pi / 2 * quarters / length), which is exact at the multiples of a right angle. */
static double cosine(int64_t quarters, int64_t length) {
    static const double AXES[] = {1, 0, -1, 0};
    return quarters % length ? cos(M_PI / 2 * (double)quarters / (double)length) : AXES[quarters / length];
}

/* A row for each part of each term, and a column for each part of each result. */
static Node *basis_matrix(OnnxCall *call, Basis basis, DataType dtype, int64_t results, int64_t result_parts) {
    int64_t length = basis.length, turn = 4 * length, rows = basis.terms * basis.parts,
            columns = results * result_parts;
    double *cosines = ARENA_NEW(call->context->arena, double, (size_t)turn);
    for (int64_t i = 0; i < turn; i++)
        cosines[i] = cosine(i, length);
    size_t width = (size_t)dtype_bytes(dtype);
    char *bytes = arena_allocate(call->context->arena, (size_t)(rows * columns), width), *next = bytes;
    for (int64_t row = 0; row < rows; row++) {
        int64_t term = row / basis.parts;
        bool stands_for_two = basis.is_inverse && basis.is_onesided && term > 0 && 2 * term < length;
        double weight = basis.is_inverse ? (stands_for_two ? 2.0 : 1.0) / (double)length : 1;
        for (int64_t column = 0; column < columns; column++, next += width) {
            /* An imaginary part is a quarter of a turn away from a real one. */
            int64_t angle = 4 * term * (column / result_parts) * (basis.is_inverse ? 1 : -1);
            angle += (row % basis.parts - column % result_parts) * length;
            element_store(dtype, (NodeValue){.real = weight * cosines[llabs(angle) % turn]}, next);
        }
    }
    Node *shape = MAKE(call->context, NODE_SHAPE, INDEX(rows), INDEX(columns));
    return make_constant(call->context, dtype, shape, (Bytes){bytes, (size_t)(next - bytes)});
}

static Node *transform_by_product(OnnxCall *call, Node *x, Basis basis) {
    int64_t half = basis.length / 2 + 1, result_parts = basis.is_inverse && basis.is_onesided ? 1 : 2;
    int64_t results = basis.is_onesided && !basis.is_inverse ? half : basis.length,
            most = result_parts == 1 ? half : basis.length;
    basis.terms = basis.terms < most ? basis.terms : most;
    Node *batch = items_slice(tensor_shape(x), 0, tensor_rank(x) - 2);
    Node *terms = onnx_widen(call, onnx_slice(call, x, tensor_rank(x) - 2, INDEX(0), INDEX(basis.terms)));
    terms = onnx_reshape(call, terms, items_join(batch, LIST_OF(INDEX(basis.terms * basis.parts))));
    Node *sums = R("matmul", terms, basis_matrix(call, basis, tensor_dtype(terms), results, result_parts));
    return onnx_reshape(call, sums, items_join(batch, LIST_OF(INDEX(results), INDEX(result_parts))));
}

/* Along the last axis but one. */
static Node *transform(OnnxCall *call, Node *x, Node *length, bool is_inverse, bool is_onesided) {
    Node *terms = tensor_size(x, -2), *parts = tensor_size(x, -1);
    if (!dtype_is_float(tensor_dtype(x)) || !(node_is_integer(parts, 1) || node_is_integer(parts, 2)))
        ONNX_FAIL(call, "the signal must hold floats, and have a last size of 1 or 2");
    bool is_short = length->kind == NODE_INTEGER && length->value.integer > 0 && length->value.integer <= LONGEST_BASIS;
    if (!is_short || terms->kind != NODE_INTEGER)
        return R("fft", x, length, BOOLEAN(is_inverse), BOOLEAN(is_onesided));
    Basis basis = {length->value.integer, terms->value.integer, parts->value.integer, is_inverse, is_onesided};
    return transform_by_product(call, x, basis);
}

static Node *size_input(OnnxCall *call, const char *name, Node *fallback) {
    return relax_as_size(call->builder, onnx_has(call, name) ? onnx_index(call, name) : fallback);
}

static Node *translate_dft(OnnxCall *call) {
    Node *x = onnx_input(call, "input"), *given = onnx_constants(call, "axis");
    onnx_require_rank(call, "input", x, 2, MAXIMUM_RANK);
    if (given && (given->count != 1 || item_of(given, 0)->kind != NODE_INTEGER))
        ONNX_FAIL(call, "'axis' must be one integer");
    int last = tensor_rank(x) - 2;
    int axis = onnx_axis(call, given ? item_of(given, 0)->value.integer : call->opset < 20 ? 1 : -2, tensor_rank(x));
    if (axis > last)
        ONNX_FAIL(call, "the last axis holds the parts of a complex number, and cannot be transformed");
    bool is_inverse = onnx_integer(call, "inverse", 0), is_onesided = onnx_integer(call, "onesided", 0);
    Node *size = tensor_size(x, axis);
    Node *length = size_input(call, "dft_length", is_inverse && is_onesided ? TIMES(MINUS(size, 1), 2) : size);
    Node *spectra = transform(call, onnx_move_axis(call, x, axis, last), length, is_inverse, is_onesided);
    return onnx_cast(call, onnx_move_axis(call, spectra, last, axis), tensor_dtype(x));
}

static Node *translate_stft(OnnxCall *call) {
    Node *given = onnx_input(call, "signal"), *window = onnx_input(call, "window");
    onnx_require_rank(call, "signal", given, 2, 3);
    if (window)
        onnx_require_rank(call, "window", window, 1, 1);
    /* PyTorch leaves out the last axis of a real signal. */
    Node *signal = onnx_widen(call, tensor_rank(given) == 2 ? R("expand_dims", given, INDEX(2)) : given);
    Node *total = tensor_size(signal, 1), *step = size_input(call, "frame_step", NULL);
    Node *length = size_input(call, "frame_length", window ? tensor_size(window, 0) : total);
    relax_require(call->builder, GREATER(step, 0), "'frame_step' must be positive");
    relax_require(call->builder, AT_MOST(length, total), "the signal is shorter than a frame");
    if (window)
        relax_require(call->builder, EQUAL(tensor_size(window, 0), length),
                      "the window must have the length of a frame");
    Node *count = relax_as_size(call->builder, PLUS(QUOTIENT(MINUS(total, length), GREATEST(step, 1)), 1));
    Node *starts = R("multiply", R("expand_dims", R("arange", count), INDEX(1)), onnx_count_tensor(call, step));
    Node *frames = R("take(axis, mode)", signal, R("add", starts, R("arange", length)), INDEX(1), STRING("clip"));
    if (window)
        frames = R("multiply", frames, onnx_reshape(call, onnx_widen(call, window), LIST_OF(length, INDEX(1))));
    return onnx_cast(call, transform(call, frames, length, false, onnx_integer(call, "onesided", 1)),
                     tensor_dtype(given));
}

/* Windows and filters, which are computed in float64 */

static Node *as_output(OnnxCall *call, Node *tensor) {
    const OnnxElement *element = onnx_element_type(call, "output_datatype");
    if (element && onnx_element_is_narrow(element))
        ONNX_FAIL(call, "'output_datatype' cannot be %s", element->name);
    return onnx_cast(call, tensor, element ? element->dtype : DTYPE_FLOAT(32));
}

static Node *real_range(OnnxCall *call, Node *count) {
    return R("arange(dtype)", count, DTYPE(DTYPE_FLOAT(64)));
}

static Node *real_count(OnnxCall *call, Node *count) {
    return onnx_cast(call, onnx_count_tensor(call, count), DTYPE_FLOAT(64));
}

/* A sum of the cosines of multiples of an angle that goes round once. */
static Node *cosine_window(OnnxCall *call, const double *weights, int count) {
    Node *size = size_input(call, "size", NULL), *steps = real_range(call, size);
    Node *period = R("subtract", real_count(call, size), onnx_like(call, steps, !onnx_integer(call, "periodic", 1)));
    Node *angles = R("divide", onnx_scale(call, steps, 2 * M_PI), period), *window = onnx_like(call, steps, weights[0]);
    for (int i = 1; i < count; i++)
        window = R("add", window, onnx_scale(call, R("cos", onnx_scale(call, angles, i)), weights[i]));
    return as_output(call, window);
}

static Node *translate_hann(OnnxCall *call) {
    return cosine_window(call, (const double[]){0.5, -0.5}, 2);
}

static Node *translate_hamming(OnnxCall *call) {
    bool is_rounded = call->opset >= 29;
    double alpha = onnx_real(call, "alpha", is_rounded ? 0.54 : 25.0 / 46),
           beta = onnx_real(call, "beta", is_rounded ? 0.46 : 21.0 / 46);
    return cosine_window(call, (const double[]){alpha, -beta}, 2);
}

static Node *translate_blackman(OnnxCall *call) {
    return cosine_window(call, (const double[]){0.42, -0.5, 0.08}, 3);
}

static Node *real_input(OnnxCall *call, const char *name) {
    return onnx_cast(call, onnx_scalar(call, name, onnx_input(call, name)), DTYPE_FLOAT(64));
}

/* The bins at which the triangles have their corners, which are equally far apart on the mel scale. */
static Node *mel_corners(OnnxCall *call, Node *count, Node *length) {
    Node *positions = real_range(call, count), *knee = onnx_like(call, positions, 700);
    Node *low = R("log1p", R("divide", real_input(call, "lower_edge_hertz"), knee));
    Node *high = R("log1p", R("divide", real_input(call, "upper_edge_hertz"), knee));
    Node *mels =
        R("add", R("multiply", positions, R("divide", R("subtract", high, low), real_count(call, count))), low);
    Node *hertz = R("multiply", R("expm1", mels), knee);
    return R("floor",
             R("divide", R("multiply", hertz, real_count(call, PLUS(length, 1))), real_input(call, "sample_rate")));
}

/* It is 0 at the foot and 1 at the peak. A slope of no width is a step. */
static Node *slope(OnnxCall *call, Node *bins, Node *foot, Node *peak) {
    return R("where", R("equal", foot, peak), onnx_like(call, bins, 0),
             R("divide", R("subtract", bins, foot), R("subtract", peak, foot)));
}

static Node *translate_mel_weights(OnnxCall *call) {
    Node *bands = size_input(call, "num_mel_bins", NULL), *length = size_input(call, "dft_length", NULL);
    Node *corners = mel_corners(call, PLUS(bands, 2), length),
         *peaks = onnx_slice(call, corners, 0, INDEX(1), PLUS(bands, 1));
    Node *bins = R("expand_dims", real_range(call, PLUS(QUOTIENT(length, 2), 1)), INDEX(1));
    Node *rising = slope(call, bins, onnx_slice(call, corners, 0, INDEX(0), bands), peaks);
    Node *falling = slope(call, bins, onnx_slice(call, corners, 0, INDEX(2), PLUS(bands, 2)), peaks);
    Node *sides = R("nn.relu", R("where", R("less", bins, peaks), rising, falling));
    return as_output(call, R("where", R("equal", bins, peaks), onnx_like(call, bins, 1), sides));
}

#define WINDOW "size; output_datatype, periodic"

const OnnxOperator ONNX_SIGNAL_OPERATORS[] = {
    {"BlackmanWindow", 17, WINDOW, translate_blackman, NULL},
    {"DFT", 17, "input, dft_length?; axis, inverse, onesided", translate_dft, NULL},
    {"DFT", 20, "input, dft_length?, axis?; inverse, onesided", translate_dft, NULL},
    {"HammingWindow", 17, WINDOW ", alpha, beta", translate_hamming, NULL},
    {"HannWindow", 17, WINDOW, translate_hann, NULL},
    {"MelWeightMatrix", 17,
     "num_mel_bins, dft_length, sample_rate, lower_edge_hertz, upper_edge_hertz; output_datatype",
     translate_mel_weights, NULL},
    {"STFT", 17, "signal, frame_step, window?, frame_length?; onesided", translate_stft, NULL},
    {0},
};

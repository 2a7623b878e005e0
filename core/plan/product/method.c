/* The choice of a product's instruction, and of the width of its weights. How those are stored never depends on the
 * number of rows, so that entries which share a weight share its codes; and it is made once for all of a library's
 * CPUs. */
#include "core/ir/make.h"
#include "core/plan/product/coding.h"
#include "core/support/integer.h"

enum {
    SMALLEST_NARROWED = 1 << 14, /* In elements. A smaller weight is narrowed only for speed. */
    FEWEST_BYTES = 1 << 12,      /* A smaller one loses much in 8 bits, and its sums are too short to gain from them. */
    LARGE_MATRIX = 1 << 17,      /* Only these get four bits. */
    FEWEST_MMA_BYTES = 32,       /* Of channels. A block with fewer leaves part of each instruction idle. */
};

static double count_taps(const Coding *coding) {
    return estimate_points(coding->context, coding->taps);
}

static double count_weights(const Coding *coding) {
    return estimate_points(coding->context, coding->factors[RIGHT].axes);
}

/* Whether an instruction on integers can take the factors. Codes of four bits are never negative, so they must go to
 * its unsigned side. On the signed side they would need an offset that is wider than they are. */
static bool suits(const Dot *dot, bool has_four_bits, int64_t block) {
    if (dot->intrinsic == INTRINSIC_DOT_BYTE_PAIRS)
        return has_four_bits && block && block <= MOST_PAIRED_TERMS;
    return dtype_is_integer(dot->sum) && !(has_four_bits && dot->left.code == TYPE_UINT);
}

static DataType byte_for(const Factor *factor) {
    return factor->codes && factor->range.low >= 0 ? DTYPE_UINT(BYTE_BITS) : DTYPE_INT(BYTE_BITS);
}

static const Dot *fastest_suitable(const Machine *machine, bool has_four_bits, int64_t block) {
    const Dot *best = NULL;
    for (const Dot *dot = NULL; (dot = next_dot(machine, dot));)
        if (suits(dot, has_four_bits, block) && (!best || dot->cost < best->cost))
            best = dot;
    return best;
}

/* Tensor cores take codes of either sign as they come. */
static const Dot *fastest_on_integers(const Coding *coding, bool has_four_bits, int64_t block) {
    const Machine *machine = machine_of_weights(coding->graph->machine);
    if (machine->features & FEATURE_TENSOR_CORES)
        return find_dot(machine, byte_for(&coding->factors[LEFT]), byte_for(&coding->factors[RIGHT]));
    return fastest_suitable(machine, has_four_bits, block);
}

static const Dot *dot_on_shorts(const Machine *machine) {
    return find_dot(machine, DTYPE_INT(SHORT_BITS), DTYPE_INT(SHORT_BITS));
}

bool takes_picture(const Coding *coding, const Dot *dot) {
    return dot->right.bits == BYTE_BITS && coding->channels <= dot->terms && coding->taps->count > 1 && !coding->group;
}

/* A product with few rows does not use the tensor cores, since its time goes to reading its weights anyway. */
static bool fills_tensor_cores(const Coding *coding, const Dot *dot) {
    double rows = estimate_points(coding->context, stage_axes(coding->value->stage)) / coding->columns;
    bool fills_blocks = !dtype_is_integer(dot->sum) || coding->channels >= FEWEST_MMA_BYTES;
    return rows >= SHORTEST_TILED_SIDE && coding->columns >= SHORTEST_TILED_SIDE && fills_blocks;
}

/* Whether the instruction saves clearly more than it takes to round a row for it, and to scale the sums. */
static bool pays(const Coding *coding, const Dot *dot) {
    const double cycles_per_term = 0.5, cycles_per_scale = 20, cycles_per_element = 0.3, margin = 1.25;
    bool fills_vector =
        !coding->group || coding->columns * sizeof(float) >= machine_of_weights(coding->graph->machine)->vector_bytes;
    if (!dot || !fills_vector || coding->channels > MOST_INTEGER_TERMS)
        return false;
    if (dot->features & FEATURE_TENSOR_CORES)
        return fills_tensor_cores(coding, dot);
    double sums = count_taps(coding) * coding->columns * (double)dtype_bytes(dot->sum) /
                  machine_of_weights(coding->graph->machine)->vector_bytes;
    double channels = (double)coding->channels,
           padded = (double)(integer_ceiling_divide(coding->channels, dot->terms) * dot->terms);
    double saved = sums * cycles_per_term * (channels - padded * dot->cost);
    double scaling = dtype_is_integer(dot->sum) && !takes_picture(coding, dot) ? cycles_per_scale + sums : 0;
    double spent = cycles_per_element * channels + scaling;
    return saved > margin * spent;
}

/* Without a better instruction, a weight is widened where it is used. */
static Method plain_method(const Coding *coding, int weight_bits) {
    return (Method){coding->factors[RIGHT].is_constant ? plain_dot() : NULL, weight_bits};
}

/* The row of 16 bits that takes codes, less their zero point, without loss. */
static const Dot *dot_on_centred_codes(const Machine *machine) {
    return machine->features & FEATURE_TENSOR_CORES ? find_dot(machine, DTYPE_BFLOAT16, DTYPE_BFLOAT16)
                                                    : dot_on_shorts(machine);
}

static Method method_for_codes(const Coding *coding, Precision precision) {
    const Machine *machine = machine_of_weights(coding->graph->machine);
    int64_t block = common_block(coding);
    const Dot *dot = fastest_on_integers(coding, has_nibbles(&coding->factors[RIGHT]), block);
    if (coding->factors[LEFT].codes) {
        bool is_exact = dtype_is_integer(coding->reduce->dtype)
                            ? !block
                            : (double)(block ? block : coding->channels) * count_taps(coding) <= MOST_INTEGER_TERMS;
        return dot && is_exact ? (Method){dot, 0} : plain_method(coding, 0);
    }
    dot = precision >= PRECISION_INT8 ? dot : precision == PRECISION_BFLOAT16 ? dot_on_centred_codes(machine) : NULL;
    return coding->factors[RIGHT].is_constant && pays(coding, dot) ? (Method){dot, 0} : plain_method(coding, 0);
}

/* bfloat16 needs no scales. Integers of 16 bits do, but lose a tenth as much, so they are for errors that will grow. */
static const Dot *dot_in_16_bits(const Machine *machine, bool is_amplified) {
    const Dot *dot = find_dot(machine, DTYPE_BFLOAT16, DTYPE_BFLOAT16);
    return dot && !is_amplified ? dot : dot_on_shorts(machine);
}

const Dot *dot_for_rounding(const Machine *machine, Precision precision, bool is_amplified) {
    machine = machine_of_weights(machine);
    const Dot *dot = precision >= PRECISION_INT8 && !is_amplified ? fastest_suitable(machine, false, 0)
                                                                  : dot_in_16_bits(machine, is_amplified);
    return dot && precision != PRECISION_FLOAT32 ? dot : plain_dot();
}

static Method method_in_16_bits(const Coding *coding) {
    const Dot *dot = dot_in_16_bits(machine_of_weights(coding->graph->machine), coding->value->accuracy.is_amplified);
    if (pays(coding, dot))
        return (Method){dot, SHORT_BITS};
    bool shrinks =
        !coding->value->accuracy.is_amplified && !coding->taps->count && count_weights(coding) >= SMALLEST_NARROWED;
    return shrinks ? plain_method(coding, SHORT_BITS) : (Method){0};
}

static Method method_for_reals(const Coding *coding, Precision precision) {
    if (precision == PRECISION_BFLOAT16 || coding->value->accuracy.is_amplified)
        return method_in_16_bits(coding);
    bool is_large_matrix =
        !coding->taps->count && !coding->value->accuracy.is_transformed && count_weights(coding) >= LARGE_MATRIX;
    bool has_four_bits = precision == PRECISION_INT4 && is_large_matrix && coding->channels > NIBBLE_BLOCK;
    int bits = has_four_bits ? NIBBLE_BITS : BYTE_BITS;
    const Dot *dot = fastest_on_integers(coding, has_four_bits, NIBBLE_BLOCK);
    Method wider = method_in_16_bits(coding);
    if (dot && wider.dot && count_weights(coding) < (dot->right.bits == BYTE_BITS ? FEWEST_BYTES : SMALLEST_NARROWED))
        return wider;
    if (pays(coding, dot))
        return (Method){dot, bits};
    return count_weights(coding) >= SMALLEST_NARROWED && !coding->taps->count ? plain_method(coding, bits) : wider;
}

static Method method_for_library(const Coding *coding, Precision precision) {
    const Factor *right = &coding->factors[RIGHT];
    bool is_real = dtype_is_float(coding->reduce->dtype);
    if (right->codes)
        return is_real || (coding->factors[LEFT].codes && !common_block(coding)) ? method_for_codes(coding, precision)
                                                                                 : (Method){0};
    bool may_round = precision != PRECISION_FLOAT32 && is_real && right->is_constant;
    return may_round ? method_for_reals(coding, precision) : (Method){0};
}

/* The library's weights may be coded for an instruction that this CPU lacks. This finds the CPU's fastest one that
 * takes the same weights. If there is none, the library's stays, and is computed by its definition. */
static const Dot *stand_in(const Coding *coding, Method method) {
    const Factor *right = &coding->factors[RIGHT];
    bool is_rounded = method.weight_bits == NIBBLE_BITS, has_four_bits = is_rounded || has_nibbles(right);
    const Dot *best = NULL;
    for (const Dot *dot = NULL; (dot = next_dot(coding->graph->machine, dot));) {
        bool is_alike =
            dot->terms == method.dot->terms && (has_four_bits || dtype_equal(dot->right, method.dot->right));
        bool fits = is_alike && suits(dot, has_four_bits, is_rounded ? NIBBLE_BLOCK : common_block(coding));
        best = fits && (!best || dot->cost < best->cost) ? dot : best;
    }
    return best ? best : method.dot;
}

Method choose_method(const Coding *coding, Precision precision) {
    Method method = method_for_library(coding, precision);
    if (method.dot && method.dot->features & ~coding->graph->machine->features)
        method.dot = stand_in(coding, method);
    return method;
}

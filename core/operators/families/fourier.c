/* The discrete Fourier transform of any length n, in float64 and in time n log n. A tensor's last axis holds a real
 * part, and perhaps an imaginary one; the axis before it is transformed.
 *
 * A power of two takes Cooley and Tukey's butterflies. Any other length is Bluestein's convolution: with the chirp
 * w[j] = exp(-i pi j^2 / n), the result is w times the convolution of x * w with the conjugate of w, and that is done
 * by transforms of a power of two. An inverse is the conjugate of the transform of the conjugate. */
#include "core/operators/families.h"

#include <math.h>

typedef struct {
    Node *real, *imaginary;
} Complex;

static Complex times(Complex a, Complex b) {
    return (Complex){MINUS(TIMES(a.real, b.real), TIMES(a.imaginary, b.imaginary)),
                     PLUS(TIMES(a.real, b.imaginary), TIMES(a.imaginary, b.real))};
}

static Complex conjugate(Complex z) {
    return (Complex){z.real, MINUS(0, z.imaginary)};
}

static Complex or_zero(Node *condition, Complex z) {
    return (Complex){IF_THEN_ELSE(condition, z.real, 0), IF_THEN_ELSE(condition, z.imaginary, 0)};
}

/* exp(-i pi numerator / denominator) */
static Complex rotation(Node *numerator, Node *denominator) {
    Node *angle = OVER(TIMES(CAST(DTYPE_FLOAT(64), numerator), -M_PI), CAST(DTYPE_FLOAT(64), denominator));
    return (Complex){MATH(COS, angle), MATH(SIN, angle)};
}

/* One place among signals: the indices of a signal, and a position along it. */
typedef struct {
    Node *signal, *position;
} SignalPlace;

static SignalPlace new_place(Builder *builder, const Node *batch, Node *length) {
    return (SignalPlace){builder_axes(builder, batch), AXIS("position", length)};
}

static Node *batch_of(const Node *signals) {
    return items_slice(buffer_shape(signals), 0, rank_of(signals) - 2);
}

static Node *load_part(Builder *builder, Node *signals, SignalPlace place, int part) {
    return builder_load(builder, signals, items_join(place.signal, LIST_OF(place.position, INDEX(part))));
}

static Complex load(Builder *builder, Node *signals, Node *signal, Node *position) {
    SignalPlace place = {signal, position};
    return (Complex){load_part(builder, signals, place, 0), load_part(builder, signals, place, 1)};
}

static Node *stage_parts(Builder *builder, SignalPlace place, Complex z, int count) {
    Node *part = AXIS("part", INDEX(count));
    return builder_stage(builder, "signals", items_join(place.signal, LIST_OF(place.position, part)),
                         SELECT(EQUAL(part, 0), z.real, z.imaginary));
}

static Node *stage(Builder *builder, SignalPlace place, Complex z) {
    return stage_parts(builder, place, z, 2);
}

/* Powers of two */

typedef struct {
    Node *levels, *length;
    Node *twiddles, *reversed; /* Tables. */
} Radix;

static Node *power_of_two(Node *exponent) {
    return MATH(SHIFT_LEFT, 1, exponent);
}

/* For the least power of two, from 2 on, that is at least `least`. */
static Radix radix_for(Builder *builder, Node *least) {
    Node *below = simplify(builder->context, GREATEST(MINUS(least, 1), 1));
    Radix radix = {0};
    if (below->kind == NODE_INTEGER) {
        radix.levels = INDEX(64 - __builtin_clzll((uint64_t)below->value.integer));
        radix.length = TIMES(INDEX((int64_t)1 << (radix.levels->value.integer - 1)), 2);
    } else {
        radix.levels = builder_name_size(builder, MINUS(64, MATH(COUNT_LEADING_ZEROS, below)));
        radix.length = builder_name_size(builder, power_of_two(radix.levels));
    }
    SignalPlace place = new_place(builder, EMPTY_LIST, radix.length);
    radix.twiddles = stage(builder, place, rotation(TIMES(place.position, 2), radix.length));
    Node *position = AXIS("position", radix.length), *bit = AXIS("bit", radix.levels);
    Node *digit = MATH(BITWISE_AND, MATH(SHIFT_RIGHT, position, bit), 1);
    Node *mirrored = MATH(SHIFT_LEFT, digit, MINUS(MINUS(radix.levels, 1), bit));
    radix.reversed = builder_stage(builder, "reversed", LIST_OF(position), REDUCE(NODE_ADD, LIST_OF(bit), mirrored));
    return radix;
}

static Complex keep(Builder *builder, Complex z) {
    Node *real = builder_let(builder, "real", z.real);
    return (Complex){real, builder_let(builder, "imaginary", z.imaginary)};
}

static void butterfly(Builder *builder, Complex low, Complex high, Complex twiddle) {
    Complex a = keep(builder, low), b = keep(builder, times(high, twiddle));
    builder_assign(builder, low.real, PLUS(a.real, b.real));
    builder_assign(builder, low.imaginary, PLUS(a.imaginary, b.imaginary));
    builder_assign(builder, high.real, MINUS(a.real, b.real));
    builder_assign(builder, high.imaginary, MINUS(a.imaginary, b.imaginary));
}

static Node *transform(Builder *builder, const Radix *radix, Node *signals) {
    SignalPlace place = new_place(builder, batch_of(signals), radix->length);
    Node *shuffled = stage(builder, place, load(builder, signals, place.signal, LOAD(radix->reversed, place.position)));
    Node *work = builder_copy(builder, "spectra", shuffled);
    Node *signal = builder_for_each(builder, LOOP_PARALLEL, batch_of(signals));
    Node *level = builder_for(builder, "level", radix->levels);
    Node *span = builder_let(builder, "span", power_of_two(level));
    Node *pair = builder_for(builder, "pair", QUOTIENT(radix->length, 2));
    Node *within = builder_let(builder, "within", MATH(BITWISE_AND, pair, MINUS(span, 1)));
    Node *low = builder_let(builder, "low", MINUS(TIMES(pair, 2), within));
    Node *turn = MATH(SHIFT_LEFT, within, MINUS(MINUS(radix->levels, 1), level));
    butterfly(builder, load(builder, work, signal, low), load(builder, work, signal, PLUS(low, span)),
              load(builder, radix->twiddles, EMPTY_LIST, turn));
    for (int loops = 0; loops < 3; loops++)
        builder_end(builder);
    return work;
}

/* Any length */

static Node *convolve(Builder *builder, const Radix *radix, Node *signals, Node *filter) {
    Node *spectra = transform(builder, radix, signals), *response = transform(builder, radix, filter);
    SignalPlace at = new_place(builder, batch_of(signals), radix->length);
    Complex product =
        times(load(builder, spectra, at.signal, at.position), load(builder, response, EMPTY_LIST, at.position));
    Node *back = transform(builder, radix, stage(builder, at, conjugate(product)));
    at = new_place(builder, batch_of(signals), radix->length);
    Complex sum = conjugate(load(builder, back, at.signal, at.position));
    Node *length = CAST(DTYPE_FLOAT(64), radix->length);
    return stage(builder, at, (Complex){OVER(sum.real, length), OVER(sum.imaginary, length)});
}

static Node *transform_any(Builder *builder, Node *signals, Node *length) {
    Radix radix = radix_for(builder, MINUS(TIMES(length, 2), 1));
    SignalPlace at = new_place(builder, EMPTY_LIST, length);
    Node *chirp =
        stage(builder, at, rotation(MODULO(TIMES(at.position, at.position), GREATEST(TIMES(length, 2), 1)), length));

    at = new_place(builder, EMPTY_LIST, radix.length);
    Node *distance = LEAST(at.position, MINUS(radix.length, at.position));
    Node *filter =
        stage(builder, at, or_zero(LESS(distance, length), conjugate(load(builder, chirp, EMPTY_LIST, distance))));

    at = new_place(builder, batch_of(signals), radix.length);
    Complex term = times(load(builder, signals, at.signal, at.position), load(builder, chirp, EMPTY_LIST, at.position));
    Node *sums = convolve(builder, &radix, stage(builder, at, or_zero(LESS(at.position, length), term)), filter);

    at = new_place(builder, batch_of(signals), length);
    return stage(builder, at,
                 times(load(builder, sums, at.signal, at.position), load(builder, chirp, EMPTY_LIST, at.position)));
}

/* The operator */

/* The operand, cut or padded to the length. Half of a spectrum stands for the whole, which mirrors it. */
static Node *read_signals(Builder *builder, Node *x, Node *length) {
    bool is_inverse = builder_integer(builder, "inverse"), is_half = is_inverse && builder_integer(builder, "onesided");
    SignalPlace place = new_place(builder, batch_of(x), length);
    SignalPlace source = {place.signal,
                          is_half ? LEAST(place.position, MINUS(length, place.position)) : place.position};
    Node *real = CAST(DTYPE_FLOAT(64), load_part(builder, x, source, 0));
    Complex z = {real, make_float(builder->context, DTYPE_FLOAT(64), 0)};
    if (node_is_integer(size_of(x, -1), 2))
        z.imaginary = CAST(DTYPE_FLOAT(64), load_part(builder, x, source, 1));
    if (is_inverse)
        z.imaginary = SELECT(EQUAL(source.position, place.position), conjugate(z).imaginary, z.imaginary);
    return stage(builder, place, or_zero(LESS(source.position, size_of(x, -2)), z));
}

static Node *give_spectra(Builder *builder, Node *spectra, Node *length, DataType dtype) {
    bool is_inverse = builder_integer(builder, "inverse"), is_onesided = builder_integer(builder, "onesided");
    SignalPlace place =
        new_place(builder, batch_of(spectra), is_onesided && !is_inverse ? PLUS(QUOTIENT(length, 2), 1) : length);
    Complex z = load(builder, spectra, place.signal, place.position);
    if (is_inverse)
        z = (Complex){OVER(z.real, CAST(DTYPE_FLOAT(64), length)),
                      OVER(conjugate(z).imaginary, CAST(DTYPE_FLOAT(64), length))};
    return stage_parts(builder, place, (Complex){CAST(dtype, z.real), CAST(dtype, z.imaginary)},
                       is_inverse && is_onesided ? 1 : 2);
}

static Node *build_fft(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *length = simplify(builder->context, builder_index(builder, "length"));
    builder_require_float(builder, x);
    if (rank_of(x) < 2 || !(node_is_integer(size_of(x, -1), 1) || node_is_integer(size_of(x, -1), 2)))
        builder_fail(builder, "x must have a rank of at least 2, and a last size of 1 or 2");
    builder_require(builder, AND(GREATER(length, 0), LESS(length, (int64_t)1 << 31)),
                    "the length must be from 1 to 2**31 - 1");
    Node *signals = read_signals(builder, x, length);
    int64_t constant = length->kind == NODE_INTEGER ? length->value.integer : 0;
    if (constant < 2 || constant & (constant - 1))
        return give_spectra(builder, transform_any(builder, signals, length), length, x->dtype);
    Radix radix = radix_for(builder, length);
    return give_spectra(builder, transform(builder, &radix, signals), length, x->dtype);
}

const Operator FOURIER_OPERATORS[] = {
    {"fft", "x, length:scalar, inverse:bool=False, onesided:bool=False", .build = build_fft},
    {0},
};

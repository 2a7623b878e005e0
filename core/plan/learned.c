/* Tells learned weights from handmade ones by how finely their values are spread. A Sobel filter has only the
 * magnitudes 0, 1 and 2, and so is coarse. A trained filter has hundreds of magnitudes, which are no small multiples of
 * one step. */
#include "core/plan/learned.h"

#include "core/arithmetic/float16.h"

#include <math.h>
#include <string.h>

enum { LONG_ROW = 128, BUCKET_BITS = 12 };

/* Training makes no weight this large. A filter whose weights are all this small has died in training. */
static const float HUGE_WEIGHT = 0x1p10F, DEAD_WEIGHT = 0x1p-14F;

/* Coarse elements have at most so many distinct magnitudes, or are at most so many steps from zero. Weights that were
 * learned in bfloat16 lie well beyond both limits, so that the verdict is the same for every checkpoint. */
typedef struct {
    int magnitudes;
    float steps;
} Coarseness;

static const Coarseness COARSE_TENSOR = {256, 0x1p15F}, COARSE_ROW = {16, 0x1p8F};

typedef struct {
    DataType dtype;
    const char *bytes;
    size_t count;
} WeightElements;

/* The bits of the element's magnitude as a float32. They have the order of the magnitudes, with NaN last. */
static inline uint32_t magnitude_at(WeightElements elements, size_t index) {
    Float32 number;
    if (elements.dtype.bits == 32) {
        memcpy(&number, elements.bytes + index * sizeof number, sizeof number);
    } else if (elements.dtype.bits == 16) {
        uint16_t bits;
        memcpy(&bits, elements.bytes + index * sizeof bits, sizeof bits);
        number.bits = elements.dtype.code == TYPE_BFLOAT ? bfloat16_widen(bits) : float16_widen(bits);
    } else {
        double wide;
        memcpy(&wide, elements.bytes + index * sizeof wide, sizeof wide);
        number.real = (float)wide;
    }
    return number.bits & INT32_MAX;
}

static float largest_magnitude(WeightElements elements) {
    int32_t largest = 0;
    for (size_t i = 0; i < elements.count; i++) {
        int32_t magnitude = (int32_t)magnitude_at(elements, i);
        largest = magnitude > largest ? magnitude : largest;
    }
    return (Float32){.bits = (uint32_t)largest}.real;
}

/* Magnitudes that hash alike count as one. */
static bool has_few_magnitudes(WeightElements elements, int most) {
    const uint32_t golden_ratio = 0x9E3779B9;
    bool is_seen[1 << BUCKET_BITS] = {0};
    int count = 0;
    for (size_t i = 0; i < elements.count && count <= most; i++) {
        uint32_t bucket = (uint32_t)((uint64_t)magnitude_at(elements, i) * golden_ratio) >> (32 - BUCKET_BITS);
        count += !is_seen[bucket];
        is_seen[bucket] = true;
    }
    return count <= most;
}

static bool are_multiples(WeightElements elements, double step) {
    for (size_t i = 0; i < elements.count; i++) {
        double steps = (Float32){.bits = magnitude_at(elements, i)}.real / step;
        if (steps != floor(steps))
            return false;
    }
    return true;
}

static bool is_coarse(WeightElements elements, float largest, Coarseness limits) {
    int exponent;
    frexpf(largest, &exponent);
    return has_few_magnitudes(elements, limits.magnitudes) ||
           are_multiples(elements, ldexp(1, exponent) / limits.steps);
}

bool looks_learned(DataType dtype, Bytes bytes, size_t rows) {
    if (!dtype_is_float(dtype) || dtype.bits < 16 || !bytes.size || !rows)
        return false;
    WeightElements whole = {dtype, bytes.data, bytes.size / (size_t)dtype_bytes(dtype)};
    bool has_long_rows = whole.count / rows >= LONG_ROW;
    size_t pieces = has_long_rows ? rows : 1;
    float largest = 0;
    for (size_t i = 0; i < pieces; i++) {
        WeightElements piece = {dtype, bytes.data + i * (bytes.size / pieces), whole.count / pieces};
        float own = largest_magnitude(piece);
        if (!(own < HUGE_WEIGHT) || (own > DEAD_WEIGHT && is_coarse(piece, own, COARSE_ROW)))
            return false;
        largest = fmaxf(largest, own);
    }
    return !is_coarse(whole, largest, COARSE_TENSOR);
}

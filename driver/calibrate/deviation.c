#include "driver/calibrate/deviation.h"

#include <math.h>
#include <string.h>

/* Sums of squares, of the differences and of the wanted elements. */
typedef struct {
    double difference, wanted;
} Squares;

/* Equal infinities, as in masked logits, are no error and have no length. False for those, and for equal NaNs. */
static bool read_pair(const Array *got, const Array *wanted, size_t index, double *difference, double *exact) {
    double found = array_real(got, index);
    *exact = array_real(wanted, index);
    *difference = found - *exact;
    bool is_same = found == *exact || (isnan(found) && isnan(*exact));
    return isfinite(*exact) || !is_same;
}

static void add_row(const Array *got, const Array *wanted, size_t start, size_t end, Squares *plain, Squares *centred) {
    double difference, exact, difference_sum = 0, exact_sum = 0, count = 0;
    for (size_t i = start; i < end; i++) {
        if (read_pair(got, wanted, i, &difference, &exact)) {
            *plain = (Squares){plain->difference + difference * difference, plain->wanted + exact * exact};
            difference_sum += difference;
            exact_sum += exact;
            count++;
        }
    }
    for (size_t i = start; i < end; i++) {
        if (read_pair(got, wanted, i, &difference, &exact)) {
            centred->difference += pow(difference - difference_sum / count, 2);
            centred->wanted += pow(exact - exact_sum / count, 2);
        }
    }
}

static double ratio_of(Squares squares) {
    const double shortest = 1e-30;
    double ratio = sqrt(squares.difference) / fmax(sqrt(squares.wanted), shortest);
    return isnan(ratio) ? INFINITY : ratio;
}

static size_t place_of_largest(const Array *array, size_t start, size_t end) {
    size_t place = start;
    double largest = -INFINITY;
    for (size_t i = start; i < end; i++) {
        double element = array_real(array, i);
        place = element > largest ? i : place;
        largest = fmax(largest, element);
    }
    return place;
}

static bool has_shape_of(const Array *got, const Array *wanted) {
    bool is_same = got->rank == wanted->rank;
    for (int i = 0; is_same && i < got->rank; i++)
        is_same = got->shape[i] == wanted->shape[i];
    return is_same;
}

Deviation deviation_measure(const Array *got, const Array *wanted) {
    enum { SHORTEST_CENTRED_ROW = 8 };
    if (!dtype_equal(got->dtype, wanted->dtype) || !has_shape_of(got, wanted))
        return (Deviation){.error = INFINITY};
    if (!dtype_is_float(wanted->dtype))
        return (Deviation){.error = memcmp(got->bytes.data, wanted->bytes.data, got->bytes.size) ? INFINITY : 0};
    size_t count = array_count(wanted), length = wanted->rank ? (size_t)wanted->shape[wanted->rank - 1] : 1;
    Squares plain = {0}, centred = {0};
    Deviation deviation = {0};
    for (size_t start = 0, end = length; start < count; start = end, end += length) {
        add_row(got, wanted, start, end, &plain, &centred);
        deviation.rows += length > 1;
        deviation.same_rows += length > 1 && place_of_largest(got, start, end) == place_of_largest(wanted, start, end);
    }
    deviation.error = fmax(ratio_of(plain), length >= SHORTEST_CENTRED_ROW ? ratio_of(centred) : 0);
    return deviation;
}

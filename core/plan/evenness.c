#include "core/plan/evenness.h"

#include "core/arithmetic/float16.h"

#include <math.h>
#include <string.h>

enum { SHORTEST_SIDE = 128, LANES = 16 };

/* Ratios of squares. A row or column may be 16 times smaller or larger than the whole, and an element is tiny at a
 * thousandth of its row's size, as one in 1,250 normally distributed ones is. */
static const float WIDEST_SPREAD = 256, TINY_SQUARE = 1e-6F, MOST_TINY_SHARE = 0.01F;

/* Within this range of mean squares, no paired product overflows or vanishes. */
static const float LEAST_MEAN = 0x1p-60F, GREATEST_MEAN = 0x1p60F;

typedef struct {
    DataType dtype;
    size_t width, tiny_count;
    float *squares;     /* Of the row in hand, then zeros up to a multiple of LANES. */
    float *column_sums; /* Of squares. */
} Survey;

static void widen_row(float *restrict wide, const char *restrict row, size_t width, uint32_t (*widen)(uint16_t bits)) {
    for (size_t i = 0; i < width; i++) {
        uint16_t bits;
        memcpy(&bits, row + i * sizeof bits, sizeof bits);
        wide[i] = (Float32){.bits = widen(bits)}.real;
    }
}

static void load_row(const Survey *survey, const char *row) {
    if (survey->dtype.code == TYPE_BFLOAT)
        widen_row(survey->squares, row, survey->width, bfloat16_widen);
    else if (survey->dtype.bits == 16)
        widen_row(survey->squares, row, survey->width, float16_widen);
    else
        memcpy(survey->squares, row, survey->width * sizeof(float));
}

/* Returns the row's mean square. The sum has lanes so that it is vectorized without being reordered. */
static float add_row(Survey *survey, const char *row) {
    load_row(survey, row);
    float *restrict squares = survey->squares, *restrict column_sums = survey->column_sums, sums[LANES] = {0};
    size_t width = survey->width;

    for (size_t i = 0; i < width; i++) {
        squares[i] *= squares[i];
        column_sums[i] += squares[i];
    }
    for (size_t start = 0; start < width; start += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += squares[start + lane];
    float mean = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        mean += sums[lane] / (float)width;
    uint32_t tiny_count = 0;
    for (size_t i = 0; i < width; i++)
        tiny_count += squares[i] <= mean * TINY_SQUARE;
    survey->tiny_count += tiny_count;
    return mean;
}

static bool are_near(const float *values, size_t count, double middle) {
    for (size_t i = 0; i < count; i++)
        if (!(values[i] >= middle / WIDEST_SPREAD && values[i] <= middle * WIDEST_SPREAD))
            return false;
    return true;
}

static float measure_matrix(Arena *arena, DataType dtype, const char *elements, size_t rows, size_t width) {
    Survey survey = {dtype, width, 0, ARENA_NEW(arena, float, width + LANES), ARENA_NEW(arena, float, width)};
    float *row_means = ARENA_NEW(arena, float, rows);
    double mean = 0;
    for (size_t row = 0; row < rows; row++) {
        row_means[row] = add_row(&survey, elements + row * width * (size_t)dtype_bytes(dtype));
        mean += row_means[row] / (double)rows;
    }
    bool is_even = mean >= LEAST_MEAN && mean <= GREATEST_MEAN &&
                   (double)survey.tiny_count <= MOST_TINY_SHARE * (double)(rows * width) &&
                   are_near(row_means, rows, mean) && are_near(survey.column_sums, width, mean * (double)rows);
    return is_even ? (float)sqrt(mean) : 0;
}

float measure_even_size(DataType dtype, Bytes elements, size_t rows) {
    if (!dtype_is_float(dtype) || (dtype.bits != 16 && dtype.bits != 32) || rows < SHORTEST_SIDE)
        return 0;
    size_t width = elements.size / (size_t)dtype_bytes(dtype) / rows;
    if (width < SHORTEST_SIDE)
        return 0;
    Arena *arena = arena_create();
    float size = measure_matrix(arena, dtype, elements.data, rows, width);
    arena_destroy(arena);
    return size;
}

/* Determinants, by Gaussian elimination in float64. Each step exchanges the row with the largest entry of a column up
 * to the diagonal, which flips the sign, and clears the entries below it. The result is the product of the diagonal:
 *
 *     [[1, 2], [3, 4]]  ->  -[[3, 4], [0, 2/3]]  ->  -2 */
#include "core/operators/families.h"

typedef struct {
    Node *storage, *batch; /* The matrix is in the last two axes of the storage, at a LIST of the other indices. */
    Node *size;
} Matrix;

static Node *entry(Builder *builder, const Matrix *matrix, Node *row, Node *column) {
    return builder_load(builder, matrix->storage, items_join(matrix->batch, LIST_OF(row, column)));
}

/* Opens a loop from `first` to the end of the matrix. */
static Node *for_rest(Builder *builder, const Matrix *matrix, const char *name, Node *first) {
    return PLUS(first, builder_for(builder, name, MINUS(matrix->size, first)));
}

/* A NaN is chosen too, so that it reaches the result. */
static Node *find_pivot_row(Builder *builder, const Matrix *matrix, Node *step) {
    Node *best = builder_local(builder, "best", step), *row = for_rest(builder, matrix, "row", step);
    Node *magnitude = MATH(ABS, entry(builder, matrix, row, step));
    Node *is_better = OR(GREATER(magnitude, MATH(ABS, entry(builder, matrix, best, step))), MATH(IS_NAN, magnitude));
    builder_assign(builder, best, SELECT(is_better, row, best));
    builder_end(builder);
    return builder_let(builder, "pivot_row", best);
}

static void exchange_rows(Builder *builder, const Matrix *matrix, Node *step, Node *other) {
    Node *column = for_rest(builder, matrix, "column", step);
    Node *kept = builder_let(builder, "kept", entry(builder, matrix, step, column));
    builder_assign(builder, entry(builder, matrix, step, column), entry(builder, matrix, other, column));
    builder_assign(builder, entry(builder, matrix, other, column), kept);
    builder_end(builder);
}

static void eliminate_below(Builder *builder, const Matrix *matrix, Node *step, Node *pivot) {
    Node *row = for_rest(builder, matrix, "row", PLUS(step, 1));
    Node *factor =
        builder_let(builder, "factor", SELECT(EQUAL(pivot, 0), 0, OVER(entry(builder, matrix, row, step), pivot)));
    Node *column = for_rest(builder, matrix, "column", PLUS(step, 1)), *target = entry(builder, matrix, row, column);
    builder_assign(builder, target, MINUS(target, TIMES(factor, entry(builder, matrix, step, column))));
    builder_end(builder);
    builder_end(builder);
}

static Node *determinant_of(Builder *builder, const Matrix *matrix) {
    Node *product = builder_local(builder, "product", make_float(builder->context, DTYPE_FLOAT(64), 1));
    Node *step = builder_for(builder, "step", matrix->size), *row = find_pivot_row(builder, matrix, step);
    exchange_rows(builder, matrix, step, row);
    Node *pivot = builder_let(builder, "pivot", entry(builder, matrix, step, step));
    builder_assign(builder, product, TIMES(product, SELECT(EQUAL(row, step), pivot, MINUS(0, pivot))));
    eliminate_below(builder, matrix, step, pivot);
    builder_end(builder);
    return product;
}

static Node *build_determinant(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *axes = builder_axes(builder, buffer_shape(x));
    builder_require_float(builder, x);
    if (rank_of(x) < 2)
        builder_fail(builder, "x must have a rank of at least 2");
    builder_require(builder, EQUAL(size_of(x, -2), size_of(x, -1)), "the matrices must be square");
    Node *wide = builder_stage(builder, "wide", axes, CAST(DTYPE_FLOAT(64), builder_load(builder, x, axes)));
    Node *storage = builder_copy(builder, "eliminated", wide), *sizes = items_slice(buffer_shape(x), 0, rank_of(x) - 2);
    Node *result = builder_allocate(builder, "determinant", x->dtype, sizes);
    Matrix matrix = {storage, builder_for_each(builder, LOOP_PARALLEL, sizes), size_of(x, -1)};
    Node *value = CAST(x->dtype, determinant_of(builder, &matrix));
    builder_assign(builder, builder_load(builder, result, matrix.batch), value);
    builder_end(builder);
    return result;
}

const Operator DETERMINANT_OPERATORS[] = {
    {"det", "x", .build = build_determinant},
    {0},
};

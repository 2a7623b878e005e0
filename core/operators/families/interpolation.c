/* The neighbours of a point between pixels, and their weighted sum. The dimensions are taken one inside another, so
 * a bilinear sample is
 *
 *     (x[i, j] * near_j + x[i, j + 1] * far_j) * near_i + (x[i + 1, j] * near_j + x[i + 1, j + 1] * far_j) * far_i */
#include "core/operators/families/interpolation.h"

Neighbours neighbours_linear(Node *whole, Node *fraction) {
    return (Neighbours){2, {whole, PLUS(whole, 1)}, {MINUS(1, fraction), fraction}};
}

Neighbours neighbours_cubic(Node *whole, Node *fraction, double slope) {
    Neighbours neighbours = {4, {MINUS(whole, 1), whole, PLUS(whole, 1), PLUS(whole, 2)}, {0}};
    Node *distances[] = {fraction, MINUS(1, fraction)};
    for (int side = 0; side < 2; side++) {
        Node *own = distances[side], *other = distances[!side];
        neighbours.weights[1 + side] = PLUS(TIMES(TIMES(own, own), MINUS(TIMES(own, slope + 2), slope + 3)), 1);
        neighbours.weights[side ? 3 : 0] = TIMES(TIMES(own, slope), TIMES(other, other));
    }
    return neighbours;
}

void neighbours_clamp(Neighbours *neighbours, Node *size) {
    for (int i = 0; i < neighbours->count; i++)
        neighbours->indices[i] = GREATEST(LEAST(neighbours->indices[i], MINUS(size, 1)), 0);
}

Node *interpolate(Builder *builder, const ImageOperand *image, const Node *leading, const Neighbours *neighbours,
                  bool has_margin, NodeKind combiner) {
    if (leading->count == image->sizes->count)
        return image_load(builder, image, leading);
    Node *sum = NULL, *size = item_of(image->sizes, (int)leading->count);
    for (int i = 0; i < neighbours->count; i++) {
        Node *index = neighbours->indices[i], *weight = neighbours->weights[i], *end = CAST(index->dtype, size);
        /* A guard would cost a branch for each lane, so some pixel is read even where none is wanted. */
        Node *read = CAST(DTYPE_INDEX, has_margin ? SELECT(INSIDE(index, end), index, 0) : index);
        Node *term =
            interpolate(builder, image, items_join(leading, LIST_OF(read)), neighbours + 1, has_margin, combiner);
        if (has_margin)
            term = IF_THEN_ELSE(GREATER(size, 0), SELECT(INSIDE(index, end), term, 0), 0);
        term = weight ? TIMES(CAST(weight->dtype, term), weight) : term;
        sum = sum ? BINARY(combiner, sum, term) : term;
    }
    return sum;
}

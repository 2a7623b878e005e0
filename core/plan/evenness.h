/* Whether a weight suits paired products (layout/paired.c), which are accurate in proportion to the sizes of a whole
 * row and column and not of each term. That is as good if the weight is even, as trained dense layers are. It is far
 * worse if the weight picks some inputs and ignores others that are much larger, as a mask or a filter bank does. */
#ifndef TENON_CORE_PLAN_EVENNESS_H
#define TENON_CORE_PLAN_EVENNESS_H

#include "core/ir/dtype.h"
#include "core/support/text.h"

/* Takes a tensor as a matrix of `rows` rows. It is even if it has 16- or 32-bit floats, all finite, if it is large, if
 * every row and column is about as large as the whole, and if hardly any element is tiny. Returns its root mean square
 * then, and otherwise 0.
 */
float measure_even_size(DataType dtype, Bytes elements, size_t rows);

#endif

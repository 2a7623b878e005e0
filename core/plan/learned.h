/* Whether a tensor looks like learned weights. Sums of products with those round at every step, so an algorithm that
 * rounds otherwise does not show. Masks, counts and classical filters give exact sums, which must stay exact. */
#ifndef TENON_CORE_PLAN_LEARNED_H
#define TENON_CORE_PLAN_LEARNED_H

#include "core/ir/dtype.h"
#include "core/support/text.h"

/* Takes a tensor as a matrix of `rows` rows. It looks learned if it holds floats that are all finite and moderate, and
 * neither the whole nor any long row has only a few distinct values, or only small multiples of one power of two. */
bool looks_learned(DataType dtype, Bytes elements, size_t rows);

#endif

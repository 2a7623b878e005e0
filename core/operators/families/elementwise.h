/* Formulas of the elementwise operators that other families share. */
#ifndef TENON_CORE_OPERATORS_FAMILIES_ELEMENTWISE_H
#define TENON_CORE_OPERATORS_FAMILIES_ELEMENTWISE_H

#include "core/operators/builder.h"

/* `log(exp(a) + exp(b))` of two floats, without overflow. */
Node *log_of_summed_exponentials(Node *a, Node *b);

#endif

/* Integer expressions as sums of products: the simplifier's working form. An atom is any simplified expression that
 * is not a sum, a product or a constant. */
#ifndef TENON_CORE_ARITHMETIC_POLYNOMIAL_H
#define TENON_CORE_ARITHMETIC_POLYNOMIAL_H

#include "core/arithmetic/simplify.h"

enum { MAXIMUM_TERMS = 40, MAXIMUM_DEGREE = 10 };

typedef struct {
    int64_t coefficient;
    Node *monomial; /* A product of atoms in canonical order; NULL for the constant term. */
} Term;

/* Terms are in canonical order, the constant last, and no coefficient is zero. A zeroed one with a dtype is 0. */
typedef struct {
    DataType dtype;
    bool failed; /* It outgrew its limits or a coefficient overflowed, so it means nothing. */
    int count;
    Term terms[MAXIMUM_TERMS];
} Polynomial;

/* `node` must be simplified, or be sums and products of what is. */
Polynomial polynomial_of(Context *context, Node *node);

/* The canonical expression; NULL if the polynomial has failed. */
Node *polynomial_node(Context *context, const Polynomial *polynomial);

void polynomial_add_term(Polynomial *sum, Term term);

/* sum += addend * factor */
void polynomial_add(Polynomial *sum, const Polynomial *addend, Term factor);
void polynomial_add_node(Context *context, Polynomial *sum, Node *addend, Term factor);
int64_t polynomial_constant(const Polynomial *polynomial);

/* Splits `polynomial` into `quotient * divisor + remainder`, by which of its terms the divisor divides. */
void polynomial_split(const Polynomial *polynomial, Term divisor, Polynomial *quotient, Polynomial *remainder);

/* Writes a term's atoms, of which there are at most MAXIMUM_DEGREE, and returns their number. */
int term_atoms(Term term, Node **atoms);
Node *term_node(Context *context, DataType dtype, Term term);

/* The greatest term, with a positive coefficient, that divides both. */
Term term_common_factor(Term a, Term b);

/* bounds.c */

Bounds polynomial_bounds(Context *context, const Polynomial *polynomial);
bool polynomial_is_nonnegative(Context *context, const Polynomial *polynomial);

/* Whether algebra applies to a node: it is a signed scalar of 32 bits or more, and no sum or product in it wraps. */
bool is_exact_integer(Context *context, Node *node);

/* Whether `a + gap <= b` for certain. Both are simplified and exact. */
bool is_at_most(Context *context, Node *a, int64_t gap, Node *b);

/* divide.c. The operands are simplified and exact, and the divisor is not negative. */

Node *simplify_quotient(Context *context, Node *dividend, Node *divisor);
Node *simplify_modulo(Context *context, Node *dividend, Node *divisor);

/* The same for a divisor such as `n - 1`, which may be negative, of an index. NULL unless a proper remainder, or none,
 * is left: a proper remainder shows that the divisor is positive. */
Node *simplify_by_any_divisor(Context *context, Node *dividend, Node *divisor, bool wants_quotient);

/* `multiple / divisor` if that is exact whatever their signs, or NULL. */
Node *exact_quotient(Context *context, Node *multiple, Node *divisor);

/* Joins the pieces of a split number again: `x // d * d + x % d` becomes `x`. */
void polynomial_recombine(Context *context, Polynomial *polynomial);

#endif

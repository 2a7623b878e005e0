/* Polynomials and their canonical expressions. Products are multiplied out, like terms are combined, and atoms and
 * terms are sorted, so that equal polynomials become one node:
 *
 *     (j + i * 2) * 4 - j   becomes   i * 8 + j * 3
 *
 * A polynomial has a fixed size. One that outgrows it is marked as failed, and callers keep the original expression. */
#include "core/arithmetic/polynomial.h"

#include "core/ir/notation.h"
#include "core/support/integer.h"

#include <stdlib.h>
#include <string.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static const Node *first_leaf(const Node *node) {
    while (node->count && node->operands[FIRST_OPERAND] && node_kind_is_shared(node->kind))
        node = node->operands[FIRST_OPERAND];
    return node;
}

static int compare_structure(const Node *a, const Node *b) {
    if (a == b || !a || !b)
        return ORDER(!b, !a);
    if (a->kind != b->kind)
        return ORDER(a->kind, b->kind);
    if (!node_kind_is_shared(a->kind))
        return ORDER(a->serial, b->serial);
    int order = ORDER(a->count, b->count);
    for (size_t i = 0; !order && i < a->count; i++)
        order = compare_structure(a->operands[i], b->operands[i]);
    if (order || a->value.integer == b->value.integer)
        return order ? order : memcmp(&a->dtype, &b->dtype, sizeof a->dtype);
    if (node_value_kind(a->kind) == VALUE_TEXT)
        return strcmp(a->value.text, b->value.text);
    return ORDER(a->value.integer, b->value.integer);
}

/* Older variables come first, which puts outer loops first. The age of a shared node depends on what else the file
 * holds, so it must not count: an edit would reorder terms, and so change keys, elsewhere. */
static int compare(const Node *a, const Node *b) {
    int order = a && b ? compare_structure(first_leaf(a), first_leaf(b)) : 0;
    return order ? order : a && b ? compare_structure(a, b) : ORDER(!a, !b);
}

void polynomial_add_term(Polynomial *sum, Term term) {
    if (!term.coefficient)
        return;
    int at = 0;
    while (at < sum->count && sum->terms[at].monomial != term.monomial)
        at++;
    if (at < sum->count) {
        int64_t *coefficient = &sum->terms[at].coefficient;
        sum->failed |= __builtin_add_overflow(*coefficient, term.coefficient, coefficient) || *coefficient == INT64_MIN;
        if (!*coefficient)
            memmove(&sum->terms[at], &sum->terms[at + 1], (--sum->count - at) * sizeof(Term));
    } else if (sum->count == MAXIMUM_TERMS || term.coefficient == INT64_MIN) {
        sum->failed = true;
    } else {
        for (sum->count++; at > 0 && compare(sum->terms[at - 1].monomial, term.monomial) > 0; at--)
            sum->terms[at] = sum->terms[at - 1];
        sum->terms[at] = term;
    }
}

int term_atoms(Term term, Node **atoms) {
    if (!node_is(term.monomial, NODE_MULTIPLY)) {
        atoms[0] = term.monomial;
        return term.monomial != NULL;
    }
    int count = term_atoms((Term){1, term.monomial->operands[BINARY_LEFT]}, atoms);
    atoms[count] = term.monomial->operands[BINARY_RIGHT];
    return count + 1;
}

static Node *monomial_of(Node *const *atoms, int count) {
    Node *product = count ? atoms[0] : NULL;
    for (int i = 1; i < count; i++)
        product = TIMES(product, atoms[i]);
    return product;
}

static bool multiply_terms(Term a, Term b, Term *product) {
    product->monomial = a.monomial ? a.monomial : b.monomial;
    if (a.monomial && b.monomial) {
        Node *atoms[2 * MAXIMUM_DEGREE + 1];
        int count = term_atoms(a, atoms);
        count += term_atoms(b, atoms + count);
        if (count > MAXIMUM_DEGREE)
            return false;
        for (int i = 1; i < count; i++)
            for (int j = i; j > 0 && compare(atoms[j - 1], atoms[j]) > 0; j--) {
                Node *later = atoms[j - 1];
                atoms[j - 1] = atoms[j];
                atoms[j] = later;
            }
        product->monomial = monomial_of(atoms, count);
    }
    return !__builtin_mul_overflow(a.coefficient, b.coefficient, &product->coefficient);
}

static void add_product(Polynomial *sum, Term a, Term b) {
    Term product;
    if (multiply_terms(a, b, &product))
        polynomial_add_term(sum, product);
    else
        sum->failed = true;
}

void polynomial_add(Polynomial *sum, const Polynomial *addend, Term factor) {
    sum->failed |= addend->failed;
    for (int i = 0; i < addend->count && !sum->failed; i++)
        add_product(sum, addend->terms[i], factor);
}

static void add_multiplication(Context *context, Polynomial *sum, Node *product, Term factor) {
    Polynomial right = {.dtype = sum->dtype}, left = polynomial_of(context, product->operands[BINARY_LEFT]);
    if (!left.failed)
        polynomial_add_node(context, &right, product->operands[BINARY_RIGHT], factor);
    sum->failed |= left.failed || right.failed;
    for (int i = 0; i < right.count; i++)
        polynomial_add(sum, &left, right.terms[i]);
}

/* Whether an expression is too large to expand in reasonable time. Such a one is left as it stands. */
static bool is_unexpanded(const Node *node) {
    return node->depth > 3 * MAXIMUM_TERMS ||
           (node->kind == NODE_MULTIPLY && node->operands[BINARY_LEFT] == node->operands[BINARY_RIGHT] &&
            node->depth > MAXIMUM_DEGREE && node_is_in(node->operands[BINARY_LEFT], KINDS_POLYNOMIAL));
}

void polynomial_add_node(Context *context, Polynomial *sum, Node *addend, Term factor) {
    if (sum->failed || factor.coefficient == INT64_MIN || is_unexpanded(addend)) {
        sum->failed = true;
    } else if (addend->kind == NODE_ADD || addend->kind == NODE_SUBTRACT) {
        polynomial_add_node(context, sum, addend->operands[BINARY_LEFT], factor);
        factor.coefficient *= addend->kind == NODE_ADD ? 1 : -1;
        polynomial_add_node(context, sum, addend->operands[BINARY_RIGHT], factor);
    } else if (addend->kind == NODE_MULTIPLY && addend->operands[BINARY_RIGHT]->kind == NODE_INTEGER) {
        sum->failed = __builtin_mul_overflow(factor.coefficient, addend->operands[BINARY_RIGHT]->value.integer,
                                             &factor.coefficient);
        polynomial_add_node(context, sum, addend->operands[BINARY_LEFT], factor);
    } else if (addend->kind == NODE_MULTIPLY) {
        add_multiplication(context, sum, addend, factor);
    } else {
        add_product(sum, addend->kind == NODE_INTEGER ? (Term){addend->value.integer, NULL} : (Term){1, addend},
                    factor);
    }
}

Polynomial polynomial_of(Context *context, Node *node) {
    Polynomial polynomial;
    polynomial.dtype = node->dtype;
    polynomial.failed = false;
    polynomial.count = 0;
    polynomial_add_node(context, &polynomial, node, (Term){1, NULL});
    return polynomial;
}

Node *term_node(Context *context, DataType dtype, Term term) {
    Node *coefficient = make_integer(context, dtype, term.coefficient);
    return term.monomial ? TIMES(term.monomial, coefficient) : coefficient;
}

Node *polynomial_node(Context *context, const Polynomial *polynomial) {
    if (polynomial->failed)
        return NULL;
    int first = 0;
    while (first < polynomial->count && polynomial->terms[first].coefficient < 0)
        first++;
    first = first < polynomial->count ? first : 0;
    Node *sum = term_node(context, polynomial->dtype, polynomial->count ? polynomial->terms[first] : (Term){0});
    for (int i = 0; i < polynomial->count; i++) {
        Term term = polynomial->terms[i];
        Node *size = term_node(context, polynomial->dtype, (Term){llabs(term.coefficient), term.monomial});
        if (i != first)
            sum = BINARY(term.coefficient < 0 ? NODE_SUBTRACT : NODE_ADD, sum, size);
    }
    return sum;
}

int64_t polynomial_constant(const Polynomial *polynomial) {
    int last = polynomial->count - 1;
    return last >= 0 && !polynomial->terms[last].monomial ? polynomial->terms[last].coefficient : 0;
}

/* Sorts the atoms of `a` into those that `b` has too and the others. Returns how many of b's were not found. */
static int partition_atoms(Term a, Term b, Node **common, Node **others) {
    Node *own[MAXIMUM_DEGREE], *wanted[MAXIMUM_DEGREE], *found[MAXIMUM_DEGREE];
    int own_count = term_atoms(a, own), wanted_count = term_atoms(b, wanted), found_count = 0, other_count = 0;
    for (int i = 0; i < own_count; i++) {
        int at = 0;
        while (at < wanted_count && wanted[at] != own[i])
            at++;
        if (at < wanted_count) {
            found[found_count++] = own[i];
            wanted[at] = wanted[--wanted_count];
        } else {
            own[other_count++] = own[i];
        }
    }
    *common = monomial_of(found, found_count);
    *others = monomial_of(own, other_count);
    return wanted_count;
}

void polynomial_split(const Polynomial *polynomial, Term divisor, Polynomial *quotient, Polynomial *remainder) {
    quotient->dtype = remainder->dtype = polynomial->dtype;
    quotient->failed = remainder->failed = polynomial->failed;
    quotient->count = remainder->count = 0;
    for (int i = 0; i < polynomial->count; i++) {
        Term term = polynomial->terms[i];
        Node *common, *others = term.monomial;
        if (term.coefficient % divisor.coefficient == 0 &&
            (!divisor.monomial || !partition_atoms(term, divisor, &common, &others)))
            polynomial_add_term(quotient, (Term){term.coefficient / divisor.coefficient, others});
        else
            polynomial_add_term(remainder, term);
    }
}

Term term_common_factor(Term a, Term b) {
    Node *common, *others;
    partition_atoms(a, b, &common, &others);
    return (Term){integer_common_divisor(llabs(a.coefficient), llabs(b.coefficient)), common};
}

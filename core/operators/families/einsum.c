/* Einstein summation. Operands are contracted in pairs from the left, so that a chain costs what its products do. A
 * pair keeps only the labels that a later operand or the result still uses:
 *
 *     ij,jk,kl->il   becomes   t[i, k] = sum(j: a[i, j] * b[j, k])
 *                              y[i, l] = sum(k: t[i, k] * c[k, l])
 */
#include "core/operators/families.h"

#include <string.h>

/* A label is a letter, or after those one of the dimensions that `...` stands for, counted from the last. */
static const char LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LETTER_COUNT = sizeof LETTERS - 1, LABEL_COUNT = LETTER_COUNT + MAXIMUM_RANK };

typedef struct {
    Node *buffer;
    int rank, labels[MAXIMUM_RANK];
} EinsumOperand;

typedef struct {
    Node *sizes[LABEL_COUNT];
    int uses[LABEL_COUNT]; /* By the terms that are still to be contracted, and by the result. */
    int unnamed;           /* The most dimensions that any `...` stands for. */
} Labels;

static void add_label(Builder *builder, EinsumOperand *term, int label) {
    if (term->rank == MAXIMUM_RANK)
        builder_fail(builder, "a term may have at most %d dimensions", MAXIMUM_RANK);
    term->labels[term->rank++] = label;
}

static void add_unnamed(Builder *builder, EinsumOperand *term, int count) {
    while (count > 0)
        add_label(builder, term, LETTER_COUNT + --count);
}

/* Reads letters and at most one `...`, which stands for `unnamed` dimensions. Returns the rest of the text. */
static const char *read_term(Builder *builder, const char *text, int unnamed, EinsumOperand *term) {
    bool has_ellipsis = false;
    for (term->rank = 0; *text && *text != ',' && *text != '-'; text++) {
        const char *letter = strchr(LETTERS, *text);
        if (letter) {
            add_label(builder, term, (int)(letter - LETTERS));
        } else if (!has_ellipsis && text_starts_with(text, "...")) {
            add_unnamed(builder, term, unnamed);
            has_ellipsis = true;
            text += 2;
        } else if (*text != ' ') {
            builder_fail(builder, "a term of the subscripts may hold only letters and one `...`");
        }
    }
    return text;
}

static const char *read_operand(Builder *builder, const char *text, Labels *labels, EinsumOperand *term) {
    read_term(builder, text, 0, term);
    int unnamed = rank_of(term->buffer) - term->rank;
    text = read_term(builder, text, unnamed, term);
    builder_require_rank(builder, term->buffer, term->rank);
    labels->unnamed = unnamed > labels->unnamed ? unnamed : labels->unnamed;
    for (int i = 0; i < term->rank; i++) {
        Node **size = &labels->sizes[term->labels[i]], *own = size_of(term->buffer, i);
        *size = *size ? item_of(builder_broadcast(builder, LIST_OF(*size), LIST_OF(own)), 0) : own;
        labels->uses[term->labels[i]]++;
    }
    return text;
}

/* Without an arrow, the result has the unnamed dimensions and then the letters that occur once. */
static void read_result(Builder *builder, const char *text, Labels *labels, EinsumOperand *result) {
    if (*text) {
        if (!text_starts_with(text, "->") || *read_term(builder, text + 2, labels->unnamed, result))
            builder_fail(builder, "the subscripts must have a term for each operand, and then at most `->` and a term");
    } else {
        add_unnamed(builder, result, labels->unnamed);
        for (int label = 0; label < LETTER_COUNT; label++)
            if (labels->uses[label] == 1)
                add_label(builder, result, label);
    }
    bool seen[LABEL_COUNT] = {0};
    for (int i = 0; i < result->rank; i++) {
        int label = result->labels[i];
        if (seen[label] || !labels->uses[label]++)
            builder_fail(builder, "each letter of the result must occur once in it, and in some operand");
        seen[label] = true;
    }
}

static void count_uses(Labels *labels, const EinsumOperand *term, int change) {
    for (int i = 0; i < term->rank; i++)
        labels->uses[term->labels[i]] += change;
}

/* The labels of a pair that something else still uses. */
static EinsumOperand surviving(Builder *builder, Labels *labels, const EinsumOperand pair[2]) {
    EinsumOperand result = {0};
    bool seen[LABEL_COUNT] = {0};
    count_uses(labels, &pair[0], -1);
    count_uses(labels, &pair[1], -1);
    for (const EinsumOperand *term = pair; term < pair + 2; term++) {
        for (int i = 0; i < term->rank; i++) {
            if (labels->uses[term->labels[i]] && !seen[term->labels[i]])
                add_label(builder, &result, term->labels[i]);
            seen[term->labels[i]] = true;
        }
    }
    count_uses(labels, &result, 1);
    return result;
}

/* The product of the terms, summed over the labels that the result lacks. A void dtype keeps the accumulator's. */
static Node *contract(Builder *builder, const Labels *labels, const EinsumOperand *terms, size_t count,
                      const EinsumOperand *result, DataType dtype) {
    Context *context = builder->context;
    Node *axis_of[LABEL_COUNT] = {0}, *axes[MAXIMUM_RANK], *value = NULL;
    NodeList summed = {0};
    for (int i = 0; i < result->rank; i++)
        axes[i] = axis_of[result->labels[i]] = AXIS("i", labels->sizes[result->labels[i]]);
    for (const EinsumOperand *term = terms; term < terms + count; term++) {
        Node *indices[MAXIMUM_RANK];
        for (int i = 0; i < term->rank; i++) {
            Node **axis = &axis_of[term->labels[i]];
            if (!*axis)
                LIST_PUSH(context->arena, &summed, *axis = AXIS("k", labels->sizes[term->labels[i]]));
            indices[i] = *axis;
        }
        Node *element = builder_load_broadcast(builder, term->buffer, make_list(context, indices, (size_t)term->rank));
        value = value ? TIMES(value, builder_widen(element)) : builder_widen(element);
    }
    if (summed.count)
        value = REDUCE(NODE_ADD, make_list(context, LIST_ITEMS(&summed)), value);
    return builder_stage(builder, "einsum", make_list(context, axes, (size_t)result->rank),
                         dtype_is_void(dtype) ? value : CAST(dtype, value));
}

static Node *einsum(Builder *builder) {
    Node *operands = builder_argument(builder, "operands");
    const char *text = builder_argument(builder, "subscripts")->value.text;
    EinsumOperand *terms = ARENA_NEW(builder->context->arena, EinsumOperand, operands->count), result = {0};
    Labels labels = {0};
    if (!operands->count)
        builder_fail(builder, "there must be at least one operand");
    for (size_t i = 0; i < operands->count; i++) {
        if (i && *text++ != ',')
            builder_fail(builder, "the subscripts must have a term for each operand");
        terms[i].buffer = operands->operands[i];
        builder_require_same_dtype(builder, terms[0].buffer, terms[i].buffer);
        text = read_operand(builder, text, &labels, &terms[i]);
    }
    read_result(builder, text, &labels, &result);
    size_t count = operands->count;
    for (; count > 2; count--, terms++) {
        EinsumOperand partial = surviving(builder, &labels, terms);
        partial.buffer = contract(builder, &labels, terms, 2, &partial, DTYPE_VOID);
        terms[1] = partial;
    }
    return contract(builder, &labels, terms, count, &result, item_of(operands, 0)->dtype);
}

const Operator EINSUM_OPERATORS[] = {
    {"einsum", "operands:tensors, subscripts:str", .build = einsum},
    {0},
};

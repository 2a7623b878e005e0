/* The builder's access to a call's arguments, and its checks on them. */
#include "core/ir/print.h"
#include "core/operators/draft.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* Arguments */

static Node **find_argument(Builder *builder, const char *name) {
    int position = signature_find(operator_signature(builder->context, builder->row), name);
    assert(position >= 0);
    return &builder->arguments[position];
}

Node *builder_argument(Builder *builder, const char *name) {
    return *find_argument(builder, name);
}

void builder_set_argument(Builder *builder, const char *name, Node *value) {
    *find_argument(builder, name) = value;
}

int64_t builder_integer(Builder *builder, const char *name) {
    return builder_argument(builder, name)->value.integer;
}

Node *builder_index(Builder *builder, const char *name) {
    Node *scalar = builder_argument(builder, name);
    if (!dtype_is_integer(scalar->dtype))
        builder_fail(builder, "'%s' must be an integer", name);
    return CAST(DTYPE_INDEX, scalar);
}

double builder_real(Builder *builder, const char *name) {
    return builder_argument(builder, name)->value.real;
}

DataType builder_dtype(Builder *builder, const char *name, DataType if_none) {
    const Node *given = builder_argument(builder, name);
    if (given && (given->dtype.lanes != 1 || given->dtype.code == TYPE_HANDLE))
        builder_fail(builder, "'%s' cannot be %s", name, dtype_name(given->dtype).text);
    return given ? given->dtype : if_none;
}

int builder_choice(Builder *builder, const char *name, const char *choices) {
    const char *given = builder_argument(builder, name)->value.text;
    Text listed = {.arena = builder->context->arena};
    const char *at = choices;
    for (int position = 0;; position++) {
        size_t length = strcspn(at, "|");
        if (strlen(given) == length && !strncmp(at, given, length))
            return position;
        text_print(&listed, "%s\"%.*s\"", !position ? "" : at[length] ? ", " : " or ", (int)length, at);
        if (!at[length])
            builder_fail(builder, "'%s' must be %s, but it is \"%s\"", name, text_string(&listed), given);
        at += length + 1;
    }
}

/* Checks */

static void describe_operands(Builder *builder, Text *message) {
    const Signature *signature = operator_signature(builder->context, builder->row);
    const char *separator = "; ";
    for (size_t i = 0; i < signature->count; i++) {
        Node *given = builder->draft->given[i];
        Node *type = given && signature->items[i].kind < PARAMETER_INT ? type_of(builder->context, given) : NULL;
        if (!type || type->kind == NODE_ANY_TYPE)
            continue;
        bool as_written =
            given->kind == NODE_SHAPE || type->kind == NODE_PRIM_TYPE || signature->items[i].kind == PARAMETER_SCALARS;
        text_print(message, "%s%s is %s", separator, signature->items[i].name,
                   node_text(builder->context, as_written ? given : type));
        separator = ", ";
    }
}

void builder_fail(Builder *builder, const char *format, ...) {
    Text message = {.arena = builder->context->arena};
    builder->context->sized_operator = NULL;
    if (builder->row)
        text_print(&message, "R.%s: ", builder->row->name);
    va_list arguments;
    va_start(arguments, format);
    text_print_list(&message, format, arguments);
    va_end(arguments);
    if (builder->row)
        describe_operands(builder, &message);
    CONTEXT_FAIL(builder->context, "%s", text_string(&message));
}

Node *builder_unknown_rank(Builder *builder, DataType dtype, const char *message) {
    builder->draft->obstacle = message;
    return node_create(builder->context, NODE_TENSOR_TYPE, dtype, INTEGER_VALUE(UNKNOWN_RANK), NODES(NULL, NULL));
}

/* Counts a check that passes, and says whether this one did. */
static bool passes(Builder *builder, bool holds) {
    builder->draft->checks_passed += holds;
    return holds;
}

int builder_wrap_axis(Builder *builder, int64_t axis, int rank) {
    if (!passes(builder, axis >= -rank && axis < rank))
        builder_fail(builder, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

int builder_axis(Builder *builder, const char *name, int rank) {
    return builder_wrap_axis(builder, builder_integer(builder, name), rank);
}

uint64_t builder_axis_set(Builder *builder, const Node *axes, int rank) {
    builder_check_rank(builder, rank);
    if (!axes)
        return ((uint64_t)1 << rank) - 1;
    uint64_t set = 0;
    NODE_FOR_EACH (given, axes) {
        int axis = builder_wrap_axis(builder, (*given)->value.integer, rank);
        if (set >> axis & 1)
            builder_fail(builder, "axis %d is repeated", axis);
        set |= (uint64_t)1 << axis;
    }
    return set;
}

void builder_require_when_run(Builder *builder, Node *condition, const char *message) {
    Context *context = builder->context;
    if (prove(context, condition))
        return;
    if (builder->row)
        message = text_format(context->arena, "R.%s: %s", builder->row->name, message);
    draft_add_host(builder, MAKE(context, NODE_ASSERT, condition, make_string(context, message)));
}

void builder_require(Builder *builder, Node *condition, const char *message) {
    if (!passes(builder, !prove(builder->context, NOT(condition))))
        builder_fail(builder, "%s", message);
    builder_require_when_run(builder, condition, message);
}

void builder_check_rank(Builder *builder, int64_t rank) {
    if (rank > MAXIMUM_RANK)
        builder_fail(builder, "a tensor may have at most %d dimensions", MAXIMUM_RANK);
}

void builder_check_shape(Builder *builder, const Node *sizes) {
    builder_check_rank(builder, sizes->count);
    int64_t bytes = sizeof(int64_t); /* As for the widest dtype. */
    NODE_FOR_EACH (size, sizes) {
        int64_t constant = (*size)->kind == NODE_INTEGER ? (*size)->value.integer : 1;
        if (constant < 0)
            builder_fail(builder, "a size of %s is negative", node_text(builder->context, (Node *)sizes));
        if (__builtin_mul_overflow(bytes, constant ? constant : 1, &bytes))
            builder_fail(builder, "a tensor of shape %s is too large", node_text(builder->context, (Node *)sizes));
    }
}

static const char *name_of(const Node *operand) {
    return operand->kind == NODE_BUFFER ? operand->name : "an operand";
}

void builder_require_rank(Builder *builder, const Node *buffer, int rank) {
    if (!passes(builder, buffer->kind == NODE_BUFFER && rank_of(buffer) == rank))
        builder_fail(builder, "%s must be a tensor of rank %d", name_of(buffer), rank);
}

void builder_require_sizes(Builder *builder, const Node *buffer, const Node *sizes, const char *message) {
    builder_require_rank(builder, buffer, (int)sizes->count);
    for (int i = 0; i < rank_of(buffer); i++)
        builder_require(builder, EQUAL(size_of(buffer, i), item_of(sizes, i)), message);
}

void builder_require_float(Builder *builder, const Node *buffer) {
    if (!passes(builder, dtype_is_float(buffer->dtype)))
        builder_fail(builder, "%s must have a floating-point dtype", name_of(buffer));
}

void builder_require_integer(Builder *builder, const Node *buffer) {
    if (!passes(builder, dtype_is_integer(buffer->dtype)))
        builder_fail(builder, "%s must have an integer dtype", name_of(buffer));
}

void builder_require_same_dtype(Builder *builder, const Node *a, const Node *b) {
    if (!passes(builder, dtype_equal(a->dtype, b->dtype)))
        builder_fail(builder, "the dtypes %s and %s differ (convert one with R.astype)", dtype_name(a->dtype).text,
                     dtype_name(b->dtype).text);
}

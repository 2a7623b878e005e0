/* What rows are written with: arguments, checks, lists, broadcasting and stages. */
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
    if (rank > MAXIMUM_RANK)
        builder_fail(builder, "a tensor may have at most %d dimensions", MAXIMUM_RANK);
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

static const char *name_of(const Node *operand) {
    return operand->kind == NODE_BUFFER ? operand->name : "an operand";
}

void builder_require_rank(Builder *builder, const Node *buffer, int rank) {
    if (!passes(builder, buffer->kind == NODE_BUFFER && rank_of(buffer) == rank))
        builder_fail(builder, "%s must be a tensor of rank %d", name_of(buffer), rank);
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

/* Lists */

Node *builder_slice(Builder *builder, const Node *list, int begin, int end) {
    assert(begin >= 0 && begin <= end && end <= (int)list->count);
    return make_list(builder->context, list->operands + begin, (size_t)(end - begin));
}

Node *builder_splice(Builder *builder, const Node *list, int position, int removed, const Node *inserted) {
    size_t at = (size_t)(position < 0 ? position + (int)list->count : position), added = inserted ? inserted->count : 0;
    assert(at + (size_t)removed <= list->count);
    size_t count = list->count - (size_t)removed + added;
    Node **items = ARENA_NEW(builder->context->arena, Node *, count);
    for (size_t i = 0; i < count; i++)
        items[i] = i < at           ? list->operands[i]
                   : i < at + added ? inserted->operands[i - at]
                                    : list->operands[i - added + (size_t)removed];
    return make_list(builder->context, items, count);
}

Node *builder_join(Builder *builder, const Node *first, const Node *second) {
    return builder_splice(builder, first, (int)first->count, 0, second);
}

Node *builder_pick(Builder *builder, const Node *list, uint64_t set) {
    Node *items[64];
    size_t count = 0;
    for (size_t i = 0; i < list->count && i < COUNT_OF(items); i++)
        if (set >> i & 1)
            items[count++] = list->operands[i];
    return make_list(builder->context, items, count);
}

Node *builder_place(Builder *builder, const Node *list, uint64_t set, const Node *items) {
    Node **placed = ARENA_NEW(builder->context->arena, Node *, list->count);
    for (size_t i = 0, next = 0; i < list->count; i++)
        placed[i] = i < 64 && set >> i & 1 ? items->operands[next++] : list->operands[i];
    return make_list(builder->context, placed, list->count);
}

Node *builder_repeat(Builder *builder, Node *item, int count) {
    Node **items = ARENA_NEW(builder->context->arena, Node *, (size_t)count);
    for (int i = 0; i < count; i++)
        items[i] = item;
    return make_list(builder->context, items, (size_t)count);
}

Node *builder_item_at(Builder *builder, const Node *sizes, Node *position) {
    Node *item = sizes->count ? item_of(sizes, -1) : INDEX(0);
    for (int i = (int)sizes->count - 2; i >= 0; i--)
        item = SELECT(EQUAL(position, i), item_of(sizes, i), item);
    return item;
}

/* Broadcasting */

static Node *broadcast_sizes(Builder *builder, Node *a, Node *b) {
    Context *context = builder->context;
    if (prove_equal(context, a, b) || prove_equal(context, b, INDEX(1)))
        return a;
    if (prove_equal(context, a, INDEX(1)))
        return b;
    builder_require(builder, OR(EQUAL(a, b), OR(EQUAL(a, 1), EQUAL(b, 1))), "the shapes cannot be broadcast together");
    if (b->kind == NODE_INTEGER)
        return b;
    if (prove(context, NOT_EQUAL(a, 1)))
        return a;
    return prove(context, NOT_EQUAL(b, 1)) ? b : builder_name_size(builder, SELECT(EQUAL(a, 1), b, a));
}

Node *builder_broadcast(Builder *builder, const Node *first, const Node *second) {
    int rank = (int)(first->count > second->count ? first->count : second->count);
    Node **sizes = ARENA_NEW(builder->context->arena, Node *, (size_t)rank);
    for (int i = -rank; i < 0; i++)
        sizes[rank + i] = -i > (int)first->count    ? item_of(second, i)
                          : -i > (int)second->count ? item_of(first, i)
                                                    : broadcast_sizes(builder, item_of(first, i), item_of(second, i));
    return make_shape(builder->context, sizes, (size_t)rank);
}

static Node *broadcast_index(Builder *builder, Node *size, Node *index) {
    Context *context = builder->context;
    Node *extent = index->kind == NODE_VARIABLE ? axis_extent(index) : NULL;
    if ((extent && prove_equal(context, size, extent)) || prove(context, NOT_EQUAL(size, 1)))
        return index;
    return prove_equal(context, size, INDEX(1)) ? INDEX(0) : TIMES(index, SELECT(EQUAL(size, 1), 0, 1));
}

Node *builder_broadcast_indices(Builder *builder, const Node *shape, const Node *axes) {
    Node **indices = ARENA_NEW(builder->context->arena, Node *, shape->count);
    for (int i = -(int)shape->count; i < 0; i++)
        indices[(int)shape->count + i] = broadcast_index(builder, item_of(shape, i), item_of(axes, i));
    return make_list(builder->context, indices, shape->count);
}

/* Stages */

Node *builder_axes(Builder *builder, const Node *sizes) {
    Node **axes = ARENA_NEW(builder->context->arena, Node *, sizes->count);
    for (size_t i = 0; i < sizes->count; i++)
        axes[i] = AXIS(text_format(builder->context->arena, "i%zu", i), sizes->operands[i]);
    return make_list(builder->context, axes, sizes->count);
}

Node *builder_load(Builder *builder, Node *buffer, const Node *indices) {
    assert((int)indices->count == rank_of(buffer));
    return make_load(builder->context, buffer, indices->operands, indices->count);
}

Node *builder_load_broadcast(Builder *builder, Node *buffer, const Node *axes) {
    return builder_load(builder, buffer, builder_broadcast_indices(builder, buffer_shape(buffer), axes));
}

static bool is_empty(const Node *sizes) {
    NODE_FOR_EACH (size, sizes)
        if (node_is_integer(*size, 0))
            return true;
    return false;
}

Node *builder_stage(Builder *builder, const char *name, Node *axes, Node *value) {
    Context *context = builder->context;
    Node **sizes = ARENA_NEW(context->arena, Node *, axes->count);
    for (size_t i = 0; i < axes->count; i++)
        sizes[i] = axis_extent(axes->operands[i]);
    Node *shape = make_shape(context, sizes, axes->count);
    draft_check_shape(builder, shape);
    Node *buffer = make_buffer(context, name, value->dtype, shape);
    draft_add_storage(builder, buffer);
    /* With no point to compute, the indices may be nonsense, such as a division by zero. */
    draft_add_statement(
        builder, make_stage(context, buffer, axes, is_empty(shape) ? make_integer(context, value->dtype, 0) : value));
    return buffer;
}

Node *builder_unflatten(Builder *builder, const Node *sizes, Node *offset) {
    if (is_empty(sizes))
        return builder_repeat(builder, INDEX(0), (int)sizes->count);
    return unflatten_offset(builder->context, make_shape(builder->context, sizes->operands, sizes->count), offset);
}

Node *builder_reshape(Builder *builder, const char *name, Node *buffer, const Node *sizes) {
    Context *context = builder->context;
    Node *shape = make_shape(context, sizes->operands, sizes->count);
    draft_check_shape(builder, shape);
    Node *axes = builder_axes(builder, shape);
    Node *offset = flatten_indices(context, shape, axes->operands);
    return builder_stage(builder, name, axes,
                         builder_load(builder, buffer, builder_unflatten(builder, buffer_shape(buffer), offset)));
}

Node *builder_widen(Builder *builder, Node *value) {
    return dtype_is_float(value->dtype) && value->dtype.bits < 32 ? CAST(DTYPE_FLOAT(32), value) : value;
}

Node *builder_checked_index(Builder *builder, Node *index, Node *size) {
    bool is_signed = index->dtype.code == TYPE_INT;
    index = CAST(DTYPE_INDEX, index);
    if (is_signed)
        index = SELECT(LESS(index, 0), PLUS(index, size), index);
    Node *inside = AND(AT_LEAST(index, 0), LESS(index, size));
    return prove(builder->context, inside) ? simplify(builder->context, index)
                                           : make_require(builder->context, FAILURE_INDEX, inside, index);
}

/* Shorthand */

static Node *operand_as(Builder *builder, Operand operand, Operand other) {
    DataType dtype = other.node ? other.node->dtype : operand.is_real || other.is_real ? DTYPE_FLOAT(64) : DTYPE_INDEX;
    if (operand.node)
        return operand.node;
    assert(!operand.is_real || dtype_is_float(dtype));
    return operand.is_real ? make_float(builder->context, dtype, operand.real)
                           : make_integer(builder->context, dtype, operand.integer);
}

Node *builder_binary(Builder *builder, NodeKind kind, Operand a, Operand b) {
    return make_binary(builder->context, kind, operand_as(builder, a, b), operand_as(builder, b, a));
}

Node *builder_choose(Builder *builder, NodeKind kind, Node *condition, Operand then, Operand otherwise) {
    return (kind == NODE_SELECT ? make_select : make_if_then_else)(
        builder->context, condition, operand_as(builder, then, otherwise), operand_as(builder, otherwise, then));
}

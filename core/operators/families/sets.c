/* Operators whose results' sizes depend on the data. Each counts in one kernel and fills in another. */
#include "core/operators/families.h"
#include "core/operators/families/sort.h"

static Node *build_nonzero(Builder *builder) {
    Node *x = builder_argument(builder, "x");
    if (!rank_of(x))
        x = builder_reshape(builder, "vector", x, LIST_OF(INDEX(1)));
    Node *axes = builder_axes(builder, buffer_shape(x));
    Node *is_set = CAST(DTYPE_INDEX, CAST(DTYPE_BOOL, builder_load(builder, x, axes)));
    Node *count = builder_read_size(builder, REDUCE(NODE_ADD, axes, is_set));
    Node *result = builder_allocate(builder, "positions", DTYPE_INDEX, LIST_OF(INDEX(rank_of(x)), count));
    Node *found = builder_local(builder, "found", INDEX(0));
    Node *position = builder_for_each(builder, LOOP_SERIAL, buffer_shape(x));
    builder_if(builder, CAST(DTYPE_BOOL, builder_load(builder, x, position)));
    for (int i = 0; i < rank_of(x); i++)
        builder_assign(builder, LOAD(result, INDEX(i), found), item_of(position, i));
    builder_assign(builder, found, PLUS(found, 1));
    builder_end(builder);
    builder_end(builder);
    return result;
}

/* unique works on the rows of a matrix: each is one slice of x along the axis. NaNs are equal, and come last. */

static Node *is_nan(Builder *builder, Node *value) {
    return dtype_is_float(value->dtype) ? MATH(IS_NAN, value) : make_bool(builder->context, false);
}

static Node *differ(Builder *builder, Node *a, Node *b) {
    return AND(NOT_EQUAL(a, b), NOT(AND(is_nan(builder, a), is_nan(builder, b))));
}

static Node *row_precedes(Builder *builder, void *state, Node *i, Node *j) {
    Node *rows = state, *precedes = builder_local(builder, "precedes", make_bool(builder->context, false));
    Node *column = builder_for(builder, "column", size_of(rows, 1)), *a = LOAD(rows, i, column);
    Node *b = LOAD(rows, j, column);
    builder_if(builder, differ(builder, a, b));
    builder_assign(builder, precedes, OR(LESS(a, b), is_nan(builder, b)));
    builder_break(builder);
    builder_end(builder);
    builder_end(builder);
    return precedes;
}

/* The rows' numbers in a stable order. */
static Node *sort_rows(Builder *builder, Node *rows) {
    Node *count = size_of(rows, 0);
    if (node_is_integer(size_of(rows, 1), 1))
        return sort_lines(builder, builder_reshape(builder, "values", rows, LIST_OF(count)), 0, count, false);
    Node *order = builder_allocate(builder, "order", DTYPE_INDEX, LIST_OF(count));
    sort_indices(builder, order, row_precedes, rows);
    return order;
}

/* For each rank in the order, whether its row is the first of a group of equal ones. */
static Node *find_openers(Builder *builder, Node *rows, Node *order) {
    Node *rank = AXIS("rank", size_of(order, 0)), *column = AXIS("column", size_of(rows, 1));
    Node *own = LOAD(rows, LOAD(order, rank), column);
    Node *previous = LOAD(rows, LOAD(order, GREATEST(MINUS(rank, 1), 0)), column);
    Node *differs = REDUCE(NODE_OR, LIST_OF(column), differ(builder, own, previous));
    return builder_stage(builder, "openers", LIST_OF(rank), OR(EQUAL(rank, 0), differs));
}

typedef struct {
    Node *firsts, *counts;
    Node *inverse; /* NULL if it is not wanted. */
} Groups;

/* Numbers the groups of equal rows in the order. */
static Groups number_groups(Builder *builder, Node *openers, Node *order) {
    Node *each = AXIS("each", size_of(order, 0));
    Node *total = builder_read_size(builder, REDUCE(NODE_ADD, LIST_OF(each), CAST(DTYPE_INDEX, LOAD(openers, each))));
    Groups groups = {.firsts = builder_allocate(builder, "firsts", DTYPE_INDEX, LIST_OF(total))};
    groups.counts = builder_allocate(builder, "counts", DTYPE_INDEX, LIST_OF(total));
    if (builder_integer(builder, "return_inverse"))
        groups.inverse = builder_allocate(builder, "inverse", DTYPE_INDEX, buffer_shape(order));
    Node *group = builder_local(builder, "group", INDEX(-1)), *opener = builder_local(builder, "opener", INDEX(0));
    Node *rank = builder_for(builder, "rank", size_of(order, 0));
    builder_if(builder, LOAD(openers, rank));
    builder_assign(builder, group, PLUS(group, 1));
    builder_assign(builder, opener, rank);
    builder_assign(builder, LOAD(groups.firsts, group), LOAD(order, rank));
    builder_end(builder);
    builder_assign(builder, LOAD(groups.counts, group), PLUS(MINUS(rank, opener), 1));
    if (groups.inverse)
        builder_assign(builder, LOAD(groups.inverse, LOAD(order, rank)), group);
    builder_end(builder);
    return groups;
}

/* values[indices] */
static Node *pick(Builder *builder, Node *values, Node *indices) {
    Node *each = AXIS("each", size_of(indices, 0));
    return builder_stage(builder, "picked", LIST_OF(each), LOAD(values, LOAD(indices, each)));
}

/* The same groups, numbered as they first appear. */
static Groups by_appearance(Builder *builder, Groups groups) {
    Node *total = size_of(groups.firsts, 0), *order = sort_lines(builder, groups.firsts, 0, total, false);
    Groups met = {.firsts = pick(builder, groups.firsts, order)};
    met.counts = pick(builder, groups.counts, order);
    if (!groups.inverse)
        return met;
    Node *numbers = builder_allocate(builder, "numbers", DTYPE_INDEX, LIST_OF(total));
    Node *number = builder_for(builder, "number", total);
    builder_assign(builder, LOAD(numbers, LOAD(order, number)), number);
    builder_end(builder);
    met.inverse = pick(builder, numbers, groups.inverse);
    return met;
}

static Node *build_unique(Builder *builder) {
    Context *context = builder->context;
    Node *x = builder_argument(builder, "x");
    size_t axis = builder_argument(builder, "axis") ? (size_t)builder_axis(builder, "axis", rank_of(x)) : 0;
    if (!builder_argument(builder, "axis") && rank_of(x) != 1)
        x = builder_reshape(builder, "flat", x, LIST_OF(make_product(context, buffer_shape(x))));
    Node *rows = builder_merge(builder, x, ~((uint64_t)1 << axis)), *order = sort_rows(builder, rows);
    Groups groups = number_groups(builder, find_openers(builder, rows, order), order);
    if (!builder_integer(builder, "sorted"))
        groups = by_appearance(builder, groups);
    Node *axes = builder_axes(builder, node_with(context, buffer_shape(x), axis, size_of(groups.firsts, 0)));
    Node *value = builder_load(builder, x, node_with(context, axes, axis, LOAD(groups.firsts, axes->operands[axis])));
    Node *results[4] = {builder_stage(builder, "unique", axes, value)};
    size_t count = 1;
    if (builder_integer(builder, "return_index"))
        results[count++] = groups.firsts;
    if (builder_integer(builder, "return_inverse"))
        results[count++] = groups.inverse;
    if (builder_integer(builder, "return_counts"))
        results[count++] = groups.counts;
    return count == 1 ? results[0] : make_node(context, NODE_TUPLE, results, count);
}

const Operator SET_OPERATORS[] = {
    {"nonzero", "x", .build = build_nonzero},
    {"unique",
     "x, sorted:bool=True, return_index:bool=False, return_inverse:bool=False, return_counts:bool=False, axis:int=None",
     .build = build_unique},
    {0},
};

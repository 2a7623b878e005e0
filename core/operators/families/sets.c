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

/* For each row, the first that equals it. */
static Node *find_leaders(Builder *builder, Node *rows, Node *order) {
    Node *leaders = builder_allocate(builder, "leaders", DTYPE_INDEX, buffer_shape(order));
    Node *leader = builder_local(builder, "leader", INDEX(-1));
    Node *row = builder_let(builder, "row", LOAD(order, builder_for(builder, "rank", size_of(order, 0))));
    builder_assign(builder, leader, SELECT(LESS(leader, 0), row, leader));
    Node *column = builder_for(builder, "column", size_of(rows, 1));
    builder_assign(builder, leader,
                   SELECT(differ(builder, LOAD(rows, row, column), LOAD(rows, leader, column)), row, leader));
    builder_end(builder);
    builder_assign(builder, LOAD(leaders, row), leader);
    builder_end(builder);
    return leaders;
}

typedef struct {
    Node *firsts, *inverse, *counts;
} Groups;

/* Numbers the groups of equal rows as they are met, in `order` or, if that is NULL, in the rows' own. */
static Groups number_groups(Builder *builder, Node *leaders, Node *order) {
    Node *each = AXIS("each", size_of(leaders, 0));
    Node *total = builder_read_size(
        builder, REDUCE(NODE_ADD, LIST_OF(each), CAST(DTYPE_INDEX, EQUAL(LOAD(leaders, each), each))));
    Groups groups;
    groups.firsts = builder_allocate(builder, "firsts", DTYPE_INDEX, LIST_OF(total));
    groups.inverse = builder_allocate(builder, "inverse", DTYPE_INDEX, buffer_shape(leaders));
    groups.counts = builder_allocate(builder, "counts", DTYPE_INDEX, LIST_OF(total));
    Node *found = builder_local(builder, "found", INDEX(0)), *step = builder_for(builder, "step", size_of(leaders, 0));
    Node *row = builder_let(builder, "row", order ? LOAD(order, step) : step), *group = LOAD(groups.inverse, row);
    builder_if(builder, EQUAL(LOAD(leaders, row), row));
    builder_assign(builder, group, found);
    builder_assign(builder, LOAD(groups.firsts, found), row);
    builder_assign(builder, LOAD(groups.counts, found), INDEX(1));
    builder_assign(builder, found, PLUS(found, 1));
    builder_else(builder);
    builder_assign(builder, group, LOAD(groups.inverse, LOAD(leaders, row)));
    builder_assign(builder, LOAD(groups.counts, group), PLUS(LOAD(groups.counts, group), 1));
    builder_end(builder);
    builder_end(builder);
    return groups;
}

static Node *build_unique(Builder *builder) {
    Context *context = builder->context;
    Node *x = builder_argument(builder, "x");
    size_t axis = builder_argument(builder, "axis") ? (size_t)builder_axis(builder, "axis", rank_of(x)) : 0;
    if (!builder_argument(builder, "axis") && rank_of(x) != 1)
        x = builder_reshape(builder, "flat", x, LIST_OF(make_product(context, buffer_shape(x))));
    Node *rows = builder_merge(builder, x, ~((uint64_t)1 << axis)), *order = sort_rows(builder, rows);
    Groups groups =
        number_groups(builder, find_leaders(builder, rows, order), builder_integer(builder, "sorted") ? order : NULL);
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

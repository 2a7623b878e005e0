/* What a function's checks say of its signature's sizes. A call with any other sizes would fail sooner or later, so a
 * reader may as well build the function again with those bounds, and much then simplifies: given `2 * n - 1 >= 0`, the
 * slice `[n - 1:]` of that many elements has just `n`. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/relax/state.h"

/* A lower bound is found by trying each value in turn, up to HIGHEST_LEAST. An upper bound above HIGHEST_GREATEST is
 * not used: the simplifier trusts unbounded sizes not to overflow, but with vast bounds it would see that they can. */
enum { HIGHEST_LEAST = 4096, HIGHEST_GREATEST = 1 << 20 };

/* NULL for any variable but a size from `relax_size`. */
static Dim *range_of(const RelaxBuilder *builder, const Node *size) {
    return map_get(&builder->ranges, size);
}

/* Solves an equation that is linear in its only variable. */
static void note_equation(RelaxBuilder *builder, Node *a, Node *b) {
    Context *context = builder->context;
    Node *difference = simplify(context, MINUS(CAST(DTYPE_INDEX, a), CAST(DTYPE_INDEX, b)));
    NodeList variables = node_collect(context, difference, NODE_VARIABLE);
    Node *size = variables.count == 1 ? variables.items[0] : NULL;
    Dim *range = size ? range_of(builder, size) : NULL;
    Node *slope = range ? stride_of(context, difference, size) : NULL;
    if (!node_is(slope, NODE_INTEGER) || !slope->value.integer)
        return;
    Node *rest = simplify(context, MINUS(TIMES(size, slope), difference));
    if (rest->kind != NODE_INTEGER || !node_is_integer(MODULO(rest, slope), 0))
        return;
    int64_t root = QUOTIENT(rest, slope)->value.integer;
    if (root >= range->low && root <= range->high)
        range->low = range->high = root;
}

static bool fails_at(Context *context, Node *condition, Node *size, Node *value) {
    return prove(context, NOT(node_substitute(context, condition, &size, &value, 1)));
}

static void raise_least(Context *context, Node *condition, Node *size, Dim *range) {
    while (range->low < range->high && range->low < HIGHEST_LEAST &&
           fails_at(context, condition, size, make_index(context, range->low)))
        range->low++;
}

/* Tries each constant of the condition, such as the 512 of `n == min(n, 512)`. */
static void lower_greatest(Context *context, Node *condition, Node *size, Dim *range) {
    NodeList constants = node_collect(context, condition, NODE_INTEGER);
    LIST_FOR_EACH (constant, &constants) {
        int64_t limit = (*constant)->value.integer;
        if (limit < range->low || limit >= range->high || limit > HIGHEST_GREATEST)
            continue;
        Node *larger = make_bounded(context, size->name, DTYPE_INDEX, make_index(context, limit + 1), NULL);
        range->high = fails_at(context, condition, size, larger) ? limit : range->high;
    }
}

static void note_bounds(RelaxBuilder *builder, Node *condition) {
    NodeList variables = node_collect(builder->context, condition, NODE_VARIABLE);
    LIST_FOR_EACH (size, &variables) {
        Dim *range = range_of(builder, *size);
        if (!range)
            continue;
        raise_least(builder->context, condition, *size, range);
        lower_greatest(builder->context, condition, *size, range);
    }
}

static void note_condition(RelaxBuilder *builder, Node *condition) {
    condition = simplify(builder->context, condition);
    if (condition->kind == NODE_AND) {
        NODE_FOR_EACH (part, condition)
            note_condition(builder, *part);
        return;
    }
    if (condition->kind == NODE_EQUAL && dtype_is_integer(condition->operands[BINARY_LEFT]->dtype))
        note_equation(builder, condition->operands[BINARY_LEFT], condition->operands[BINARY_RIGHT]);
    note_bounds(builder, condition);
}

static void note_binding(RelaxBuilder *builder, Node *variable, Node *value) {
    Context *context = builder->context;
    NodeList checks = operator_checks(context, value);
    LIST_FOR_EACH (check, &checks)
        note_condition(builder, *check);
    const Node *given = type_shape(type_of(context, value)), *wanted = type_shape(type_of(context, variable));
    for (size_t i = 0; given && wanted && given != wanted && i < given->count; i++)
        note_condition(builder, EQUAL(given->operands[i], wanted->operands[i]));
}

static void note_statement(RelaxBuilder *builder, const Node *statement) {
    if (statement->kind == NODE_ASSERT)
        note_condition(builder, statement->operands[ASSERT_CONDITION]);
    else if (statement->kind != NODE_DATAFLOW)
        note_binding(builder, statement->operands[BIND_VARIABLE], statement->operands[BIND_VALUE]);
    else
        NODE_FOR_EACH (binding, statement)
            note_statement(builder, *binding);
}

Dim relax_allowed_range(RelaxBuilder *builder, Node *size) {
    while (builder->checked_count < builder->body.statements.count)
        note_statement(builder, builder->body.statements.items[builder->checked_count++]);
    return *range_of(builder, size);
}

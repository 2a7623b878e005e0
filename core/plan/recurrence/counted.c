/* Finds how many trips a loop makes. Each of its scalars must move by a constant step, and its condition must compare
 * sums of them:
 *
 *     LOOP(i = 2): if i < n: ...; REPEAT(i + 3)     makes (n - 2 + 2) // 3 trips, on which i is 2 + 3 * trip
 */
#include "core/plan/recurrence/counted.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

typedef struct {
    CountedLoop *counted;
    const Map *places;
    Node *claims; /* What the matches that have been left out would check. */
} LoopCounter;

Node *in_trip(const CountedLoop *counted, Node *node) {
    return simplify(counted->context, node_substitute_map(counted->context, node, &counted->scalars));
}

/* The value of the last statement, if that binds what the body gives. */
static Node *tail_of(Context *context, const Node *body, NodeKind kind) {
    const Node *statements = statements_of(context, body->operands[BODY_STATEMENTS]);
    const Node *last = statements->count ? item_of(statements, -1) : NULL;
    bool is_tail = node_is(last, NODE_BIND) && last->operands[BIND_VARIABLE] == body->operands[BODY_RESULT];
    return is_tail && last->operands[BIND_VALUE]->kind == kind ? last->operands[BIND_VALUE] : NULL;
}

static void list_statements(Context *context, const Node *body, size_t left_out, NodeList *list) {
    const Node *statements = statements_of(context, body->operands[BODY_STATEMENTS]);
    for (size_t i = 0; i + left_out < statements->count; i++)
        LIST_PUSH(context->arena, list, statements->operands[i]);
}

/* Lists the statements, and returns the condition on which the loop goes on; NULL if it has another form. */
static Node *take_apart(CountedLoop *counted) {
    Context *context = counted->context;
    const Node *body = counted->loop->operands[LOOP_BODY], *branch = tail_of(context, body, NODE_CONDITIONAL);
    if (!branch || !dtype_equal(branch->operands[CONDITIONAL_CONDITION]->dtype, DTYPE_BOOL))
        return NULL;
    bool then_repeats = tail_of(context, branch->operands[CONDITIONAL_THEN], NODE_REPEAT);
    Node *again = branch->operands[then_repeats ? CONDITIONAL_THEN : CONDITIONAL_ELSE];
    Node *done = branch->operands[then_repeats ? CONDITIONAL_ELSE : CONDITIONAL_THEN];
    const Node *repeat = tail_of(context, again, NODE_REPEAT);
    if (!repeat || node_collect(context, done, NODE_REPEAT).count)
        return NULL;
    counted->next = repeat->operands[REPEAT_VALUES];
    counted->result = done->operands[BODY_RESULT];
    list_statements(context, body, 1, &counted->statements);
    list_statements(context, again, 1, &counted->statements);
    list_statements(context, body, 1, &counted->ending);
    list_statements(context, done, 0, &counted->ending);
    return then_repeats ? branch->operands[CONDITIONAL_CONDITION] : NOT(branch->operands[CONDITIONAL_CONDITION]);
}

/* Names of scalars */

/* Whether a match is the first to mention it, and so gives it its value. */
static bool is_new_size(const LoopCounter *counter, const Node *size) {
    const Node *variables = counter->counted->loop->operands[LOOP_VARIABLES];
    if (size->kind != NODE_VARIABLE || map_get(&counter->counted->scalars, size) || node_index_of(variables, size) >= 0)
        return false;
    const size_t *own = map_get(counter->places, size), *first = map_get(counter->places, item_of(variables, 0));
    return *own > *first;
}

static void match_size(LoopCounter *counter, Node *pattern, Node *value) {
    if (!is_new_size(counter, pattern)) {
        counter->claims = AND(counter->claims, EQUAL(pattern, value));
        return;
    }
    map_put(&counter->counted->scalars, pattern, in_trip(counter->counted, value));
    counter->claims = AND(counter->claims, AT_LEAST(value, 0));
    if (pattern->operands[VARIABLE_LOW])
        counter->claims = AND(counter->claims, AT_LEAST(value, pattern->operands[VARIABLE_LOW]));
    if (pattern->operands[VARIABLE_END])
        counter->claims = AND(counter->claims, LESS(value, pattern->operands[VARIABLE_END]));
}

static bool are_plain_indices(const Node *shape) {
    NODE_FOR_EACH (size, shape)
        if (!dtype_equal((*size)->dtype, DTYPE_INDEX) || (*size)->summary)
            return false;
    return true;
}

/* Whether the statement only names scalars, which it then notes. */
static bool names_scalars(LoopCounter *counter, const Node *statement) {
    if (statement->kind != NODE_BIND && statement->kind != NODE_MATCH_CAST)
        return false;
    Node *variable = statement->operands[BIND_VARIABLE], *value = statement->operands[BIND_VALUE];
    if (statement->kind == NODE_BIND) {
        bool is_scalar = !dtype_is_void(variable->dtype) && dtype_equal(variable->dtype, value->dtype);
        if (!is_scalar || value->summary || !node_is_in(value, KINDS_EXPRESSION))
            return false;
        map_put(&counter->counted->scalars, variable, in_trip(counter->counted, value));
        return true;
    }
    const Node *patterns = value->kind == NODE_SHAPE ? type_shape(type_of(statement->context, variable)) : NULL;
    if (!patterns || patterns->count != value->count || !are_plain_indices(patterns) || !are_plain_indices(value))
        return false;
    for (size_t i = 0; i < value->count; i++)
        match_size(counter, patterns->operands[i], value->operands[i]);
    return true;
}

/* Each scalar that a trip names then stands for an expression of the loop's variables. Returns those scalars. */
static NodeList take_scalars(LoopCounter *counter) {
    CountedLoop *counted = counter->counted;
    NodeList others = {0}, names = {0};
    LIST_FOR_EACH (statement, &counted->statements)
        LIST_PUSH(counted->context->arena, names_scalars(counter, *statement) ? &names : &others, *statement);
    counted->statements = others;
    return node_collect(counted->context, make_list(counted->context, LIST_ITEMS(&names)), NODE_VARIABLE);
}

/* Counting */

/* Maps each of the loop's scalar variables to its value on a trip. False unless all have constant steps. */
static bool follow_variables(const CountedLoop *counted, Node *trip, Map *values) {
    const Node *variables = counted->loop->operands[LOOP_VARIABLES], *initial = counted->loop->operands[LOOP_INITIAL];
    for (size_t i = 0; i < variables->count; i++) {
        Node *variable = variables->operands[i], *first = initial->operands[i], *next = counted->next->operands[i];
        if (dtype_is_void(variable->dtype))
            continue;
        if (!are_plain_indices(MAKE(counted->context, NODE_LIST, variable, first, next)))
            return false;
        Node *step = in_trip(counted, MINUS(next, variable));
        if (step->kind != NODE_INTEGER)
            return false;
        map_put(values, variable, PLUS(first, TIMES(trip, step)));
    }
    return true;
}

/* An expression that is positive until the condition first fails, such as `n - i` for `i < n`; or NULL. */
static Node *slack_of(Context *context, Node *condition, Node *trip) {
    bool is_negated = condition->kind == NODE_NOT;
    Node *comparison = is_negated ? condition->operands[UNARY_OPERAND] : condition;
    if (!node_is_in(comparison, KINDS_COMPARISON) || !are_plain_indices(comparison))
        return NULL;
    Node *excess = MINUS(comparison->operands[BINARY_LEFT], comparison->operands[BINARY_RIGHT]);
    if (node_is_in(comparison, KINDS_EQUALITY)) {
        /* A counter that is tested for equality must not step over its end. */
        Node *slack = node_is_integer(stride_of(context, excess, trip), -1) ? excess : MINUS(0, excess);
        bool ends = node_is_integer(stride_of(context, slack, trip), -1) &&
                    prove(context, AT_LEAST(node_replace(context, slack, trip, make_index(context, 0)), 0));
        return ends && (comparison->kind == NODE_EQUAL) == is_negated ? slack : NULL;
    }
    bool is_less = comparison->kind == NODE_LESS || comparison->kind == NODE_LESS_EQUAL;
    bool is_strict = comparison->kind == NODE_LESS || comparison->kind == NODE_GREATER;
    return PLUS(is_less != is_negated ? MINUS(0, excess) : excess, is_strict == is_negated);
}

static Node *count_trips(const CountedLoop *counted, Node *condition) {
    Context *context = counted->context;
    Node *trip = make_size(context, "trip");
    Map values = {.arena = context->arena};
    if (!follow_variables(counted, trip, &values))
        return NULL;
    condition = node_substitute_map(context, node_substitute_map(context, condition, &counted->scalars), &values);
    Node *slack = slack_of(context, condition, trip), *stride = slack ? stride_of(context, slack, trip) : NULL;
    if (!node_is(stride, NODE_INTEGER) || stride->value.integer >= 0 || stride->value.integer < INT32_MIN)
        return NULL;
    Node *first_trip = make_index(context, 0),
         *at_first = simplify(context, node_replace(context, slack, trip, first_trip));
    /* The difference of two scalars that lie far apart wraps, and would then be positive though the condition fails. */
    bool may_wrap = at_first->kind != NODE_VARIABLE && bounds_of(context, at_first).low == INT64_MIN;
    if (may_wrap)
        at_first = SELECT(node_replace(context, condition, trip, first_trip), at_first, 0);
    return simplify(context, CEILING_QUOTIENT(GREATEST(at_first, 0), -stride->value.integer));
}

bool count_loop(const Node *loop, const Map *places, CountedLoop *counted) {
    Context *context = loop->context;
    *counted = (CountedLoop){context, loop, .scalars.arena = context->arena};
    Node *condition = loop->operands[LOOP_VARIABLES]->count ? take_apart(counted) : NULL;
    if (!condition)
        return false;
    LoopCounter counter = {counted, places, make_bool(context, true)};
    NodeList named = take_scalars(&counter);
    Node *trips = count_trips(counted, condition);
    if (!trips || bounds_of(context, trips).high < 2)
        return false;
    counted->trip = make_axis(context, "trip", trips);
    follow_variables(counted, counted->trip, &counted->scalars);
    LIST_FOR_EACH (variable, &named)
        if (map_get(&counted->scalars, *variable))
            map_put(&counted->scalars, *variable, in_trip(counted, map_get(&counted->scalars, *variable)));
    return prove(context, in_trip(counted, counter.claims));
}

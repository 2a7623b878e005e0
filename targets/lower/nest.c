/* Threads share the points of several nested loops as one sequence, so a thread's part may begin and end anywhere in
 * them. It divides only to find its first point, and goes on from there in the same loops:
 *
 *     for i in parallel(m):            start = first % n
 *         for j in range(n):    =>     for i in range(first // n, m):
 *             body                         run = min(n - start, left)
 *                                          for j in range(start, start + run): body
 *                                          start = 0; left -= run
 *                                          if left == 0: return
 */
#include "targets/lower/nest.h"

#include "core/ir/notation.h"
#include "core/plan/kernel.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"

static Node *count_trips(Node *loop) {
    Node *trips = loop_trips(loop);
    return lane_bounds(loop->context, trips).low < 0 ? GREATEST(trips, 0) : trips;
}

SharedNest nest_open(Node *loop, bool is_planned, NodeList *statements) {
    Context *context = loop->context;
    const Node *annotations = is_planned ? loop->operands[FOR_ANNOTATIONS] : NULL;
    const Node *depth = node_lookup(annotations, ANNOTATION_SHARED_LOOPS);
    SharedNest nest = {context, .points = make_index(context, 1), .task_points = make_index(context, 1)};
    size_t count = depth ? (size_t)depth->value.integer : 1;
    for (; nest.loops.count < count && loop->kind == NODE_FOR; loop = loop->operands[FOR_BODY]) {
        Node *trips = count > 1 ? name_count(statements, "trips", count_trips(loop), 0) : count_trips(loop);
        LIST_PUSH(context->arena, &nest.loops, loop);
        LIST_PUSH(context->arena, &nest.trips, trips);
        nest.points = TIMES(nest.points, trips);
    }
    Node *most = node_lookup(annotations, ANNOTATION_MOST_TASKS);
    if (most) {
        nest.points = name_count(statements, "points", nest.points, 0);
        Node *further = QUOTIENT(GREATEST(MINUS(nest.points, 1), 0), GREATEST(most, 1));
        nest.task_points = name_count(statements, "task_points", PLUS(further, 1), 1);
    }
    nest.tasks = most ? CEILING_QUOTIENT(nest.points, nest.task_points) : nest.points;
    return nest;
}

/* The trips of a loop from `begin` up to `end`, with that body. */
static Node *part_of(Node *loop, Node *begin, Node *end, Node *body) {
    Context *context = loop->context;
    Node *variable = loop->operands[FOR_VARIABLE], *trip = variable;
    if (!dtype_equal(variable->dtype, DTYPE_INDEX) || loop_value(loop, variable) != variable) {
        trip = make_variable(context, "trip", DTYPE_INDEX);
        body = make_sequence(context, NODES(MAKE(context, NODE_BIND, variable, loop_value(loop, trip)), body));
    }
    return make_for(context, LOOP_SERIAL, trip, begin, MINUS(end, begin), body);
}

/* The LOAD of a new cell, which begins with that value. */
static Node *make_cell(NodeList *statements, const char *name, Node *value) {
    Context *context = value->context;
    Node *buffer = make_view(context, make_pointer(context, name, DTYPE_INDEX, NULL), DTYPE_INDEX,
                             make_index(context, 1), make_string(context, "local"));
    Node *cell = LOAD(buffer, make_index(context, 0));
    node_list_append(
        context, statements,
        MAKE(context, NODE_LIST, MAKE(context, NODE_ALLOCATE, buffer), make_assignment(context, cell, value)));
    return cell;
}

/* One pass of a loop, from where its cell says. Later passes start at 0. The innermost counts down `left`. */
static Node *emit_pass(const SharedNest *nest, size_t level, Node *cell, Node *left, Node *body) {
    Context *context = nest->context;
    NodeList statements = {0};
    Node *start = name_count(&statements, "start", cell, 0), *end = nest->trips.items[level];
    Node *run = left ? name_count(&statements, "run", LEAST(MINUS(end, start), left), 1) : NULL;
    LIST_PUSH(context->arena, &statements,
              part_of(nest->loops.items[level], start, run ? PLUS(start, run) : end, body));
    LIST_PUSH(context->arena, &statements, make_assignment(context, cell, make_index(context, 0)));
    if (left) {
        LIST_PUSH(context->arena, &statements, make_assignment(context, left, MINUS(left, run)));
        LIST_PUSH(context->arena, &statements, make_if(context, EQUAL(left, 0), frame_success(context), NULL));
    }
    return make_sequence(context, LIST_ITEMS(&statements));
}

Node *nest_part(const SharedNest *nest, Node *begin, Node *end) {
    Context *context = nest->context;
    size_t last = nest->loops.count - 1;
    Node *body = nest->loops.items[last]->operands[FOR_BODY], *first = TIMES(begin, nest->task_points);
    Node *stop = node_is_integer(nest->task_points, 1) ? end : LEAST(TIMES(end, nest->task_points), nest->points);
    if (!last)
        return part_of(nest->loops.items[0], first, stop, body);
    NodeList statements = {0};
    Node *left = make_cell(&statements, "left", MINUS(stop, first));
    for (size_t level = last; level > 0; level--) {
        Node *trips = GREATEST(nest->trips.items[level], 1), *point = name_count(&statements, "point", first, 0);
        Node *start = make_cell(&statements, "start", MODULO(point, trips));
        body = emit_pass(nest, level, start, level == last ? left : NULL, body);
        first = QUOTIENT(point, trips);
    }
    LIST_PUSH(context->arena, &statements, part_of(nest->loops.items[0], first, nest->trips.items[0], body));
    return make_sequence(context, LIST_ITEMS(&statements));
}

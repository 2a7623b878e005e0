/* A tile with a FALLBACK is computed the quick way. If any of that is not finite, plain loops then do it again. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

/* One result, the sure way, at a point whose positions are loop variables. */
static Node *redo_point(const Schedule *schedule, const Point *point) {
    Context *context = schedule->context;
    const Node *stage = schedule->stage;
    Node *sure =
        node_replace(context, stage_value(stage), schedule->fallback, schedule->fallback->operands[FALLBACK_SURE]);
    Node *address = MAKE(context, NODE_LIST, at_point(schedule, point, address_of(stage)));
    Node *redo = MAKE(context, NODE_STAGE, stage->operands[STAGE_BUFFER], make_list(context, NULL, 0), address,
                      at_point(schedule, point, sure), NULL);
    Node *inside = make_bool(context, true);
    if (schedule->column_axis)
        inside = LESS(schedule->column_axis, axis_extent(schedule->column_axis));
    inside = AND(inside, stage_plan(stage, PLAN_WHERE));
    return make_if(context, at_point(schedule, point, inside), redo, NULL);
}

static Node *redo_run(const Schedule *schedule, Node *first_row, int rows, const Run *run) {
    Context *context = schedule->context;
    Node *row = make_axis(context, "row", make_index(context, rows));
    Point point = {0};
    place_point(context, &point, schedule->column_axis, run->position);
    place_point(context, &point, schedule->row_axis, PLUS(first_row, row));
    Node *loops = make_loop(context, LOOP_SERIAL, run->lanes.lane, redo_point(schedule, &point));
    LIST_FOR_EACH (selector, &schedule->selectors)
        loops = make_loop(context, LOOP_SERIAL, *selector, loops);
    return make_loop(context, LOOP_SERIAL, row, loops);
}

Node *emit_repair(const Schedule *schedule, Node *first_row, int rows, const Runs *runs, Node *sum) {
    Context *context = schedule->context;
    NodeList statements = {0};
    LIST_FOR_EACH (run, runs)
        LIST_PUSH(context->arena, &statements, redo_run(schedule, first_row, rows, run));
    Node *is_wrong = MATH(IS_NAN, MINUS(sum, sum));
    return make_if(context, vectorize_fold(context, NODE_OR, is_wrong), make_sequence(context, LIST_ITEMS(&statements)),
                   NULL);
}

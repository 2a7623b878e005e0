/* A sweep, such as a cumulative sum, runs along each line of a tensor. A CPU that finishes one line before it starts
 * the next waits for each step's result, and may use only one element of every cache line that it fetches. So a task
 * takes a strip of lines, and moves all of them a step at a time:
 *
 *     for line:                      for strip:
 *         for step: body       =>        for step:
 *                                            for line in strip: body
 *
 * The steps of each line keep their order, so the results are the same. */
#include "core/passes/passes.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/support/integer.h"

/* Adjacent lines are taken in runs that are long enough to be prefetched. Of distant ones, a few fill the pipeline. */
enum { ADJACENT_LINES = 1024, DISTANT_LINES = 4 };

/* Runs are shorter, by whole multiples of the shortest, if there would be too few tasks. */
enum { SHORTEST_RUN = 128, AMPLE_STRIPS = 16 };

typedef struct {
    Context *context;
    Node *lines, *steps; /* The two inner FORs of the three. */
    Node *start;         /* The STORE of a line's first carried value, or NULL if it carries none. */
    bool is_adjacent;

    Node *first, *count; /* Of the strip's lines. */
    int64_t width;       /* The most that there are. */
    Node *carried;       /* A BUFFER with a value for each. */
    Node *lane;          /* The axis over them, for `use_lane`. */
} Strip;

static bool is_counting_loop(const Node *loop, LoopKind kind) {
    if (!node_is(loop, NODE_FOR) || loop->value.integer != kind)
        return false;
    bool counts_from_zero = node_is_integer(loop->operands[FOR_START], 0) && !loop->operands[FOR_STEP];
    return counts_from_zero && dtype_equal(loop->operands[FOR_VARIABLE]->dtype, DTYPE_INDEX);
}

/* Whether a line allocates one scalar, stores its first value, and then has one more statement. */
static bool begins_with_carried(const Node *body) {
    if (body->kind != NODE_SEQUENCE || body->count != 3)
        return false;
    const Node *allocation = item_of(body, 0), *store = item_of(body, 1);
    bool stores_scalar = store->kind == NODE_STORE && store->count == STORE_INDICES;
    return allocation->kind == NODE_ALLOCATE && stores_scalar &&
           store->operands[STORE_BUFFER] == allocation->operands[ALLOCATE_BUFFER];
}

static bool is_ragged_in(const Node *inner, const Node *outer) {
    return node_uses(inner->context, inner->operands[FOR_EXTENT], outer->operands[FOR_VARIABLE]);
}

/* A script may hold the annotation too, on loops of any form. */
static bool read_sweep(Strip *strip, Node *loop) {
    if (!is_counting_loop(loop, LOOP_PARALLEL) || !is_counting_loop(loop->operands[FOR_BODY], LOOP_PARALLEL))
        return false;
    strip->lines = loop->operands[FOR_BODY];
    Node *body = strip->lines->operands[FOR_BODY];
    strip->start = begins_with_carried(body) ? item_of(body, 1) : NULL;
    strip->steps = strip->start ? item_of(body, 2) : body;
    const Node *annotation = node_lookup(strip->lines->operands[FOR_ANNOTATIONS], ANNOTATION_ADJACENT_LINES);
    strip->is_adjacent = node_is_integer(annotation, 1);
    if (!annotation || !is_counting_loop(strip->steps, LOOP_SERIAL))
        return false;
    return !is_ragged_in(strip->lines, loop) && !is_ragged_in(strip->steps, strip->lines);
}

static Node *use_lane(void *state, Node *node) {
    Strip *strip = state;
    if ((node->kind != NODE_LOAD && node->kind != NODE_STORE) ||
        node->operands[ACCESS_BUFFER] != strip->start->operands[STORE_BUFFER])
        return node;
    return node->kind == NODE_LOAD
               ? make_load(strip->context, strip->carried, &strip->lane, 1)
               : make_store(strip->context, strip->carried, node->operands[STORE_VALUE], &strip->lane, 1);
}

/* Runs a statement for each line of the strip. A few lines are unrolled, so that their values stay in registers. */
static Node *for_each_line(Strip *strip, Node *statement) {
    Context *context = strip->context;
    strip->lane = make_axis(context, "lane", strip->is_adjacent ? strip->count : make_index(context, strip->width));
    if (strip->start)
        statement = node_rewrite(context, statement, &(Rewriter){.after = use_lane, .state = strip});
    statement = node_replace(context, statement, strip->lines->operands[FOR_VARIABLE], PLUS(strip->first, strip->lane));
    Node *exists = simplify(context, LESS(strip->lane, strip->count));
    return make_loop(context, strip->is_adjacent ? LOOP_SERIAL : LOOP_UNROLLED, strip->lane,
                     strip->is_adjacent ? statement : make_if(context, exists, statement, NULL));
}

/* Whether it binds what is the same on every line. */
static bool is_shared_binding(const Strip *strip, Node *statement) {
    if (statement->kind != NODE_BIND)
        return false;
    bool uses_carried = strip->start && node_uses(strip->context, statement, strip->start->operands[STORE_BUFFER]);
    return !uses_carried && !node_uses(strip->context, statement, strip->lines->operands[FOR_VARIABLE]);
}

static Node *step_all_lines(Strip *strip) {
    Context *context = strip->context;
    const Node *body = statements_of(context, strip->steps->operands[FOR_BODY]);
    size_t shared = 0;
    while (shared < body->count && is_shared_binding(strip, body->operands[shared]))
        shared++;
    Node *once = make_sequence(context, body->operands, shared);
    Node *each = for_each_line(strip, make_sequence(context, body->operands + shared, body->count - shared));
    return node_with(context, strip->steps, FOR_BODY, make_sequence(context, NODES(once, each)));
}

static Node *sweep_strip(Strip *strip) {
    Context *context = strip->context;
    if (!strip->start)
        return step_all_lines(strip);
    strip->carried = make_buffer(context, "carried", strip->start->operands[STORE_BUFFER]->dtype,
                                 make_shape(context, NODES(make_index(context, strip->width))));
    Node *allocation = MAKE(context, NODE_ALLOCATE, strip->carried), *start = for_each_line(strip, strip->start);
    return make_sequence(context, NODES(allocation, start, step_all_lines(strip)));
}

static Node *count_strip_lines(const Strip *strip, Node *groups) {
    Context *context = strip->context;
    Node *most = make_index(context, strip->width);
    if (!strip->is_adjacent || strip->width <= SHORTEST_RUN)
        return most;
    Node *strips = CEILING_QUOTIENT(make_index(context, AMPLE_STRIPS), GREATEST(groups, 1));
    Node *runs = CEILING_QUOTIENT(strip->lines->operands[FOR_EXTENT], TIMES(GREATEST(strips, 1), SHORTEST_RUN));
    return simplify(context, LEAST(TIMES(GREATEST(runs, 1), SHORTEST_RUN), most));
}

static Node *interleave(void *state, Node *node) {
    Context *context = state;
    Strip strip = {.context = context};
    if (!read_sweep(&strip, node))
        return node_kind_is_shared(node->kind) ? node : NULL;
    context->location = node->location;
    Node *lines = strip.lines->operands[FOR_EXTENT];
    int64_t most_lines = integer_maximum(bounds_of(context, lines).high, 1);
    strip.width = integer_minimum(strip.is_adjacent ? ADJACENT_LINES : DISTANT_LINES, most_lines);
    Node *width = count_strip_lines(&strip, node->operands[FOR_EXTENT]), *strips = CEILING_QUOTIENT(lines, width);
    Node *tasks = make_shape(context, NODES(node->operands[FOR_EXTENT], simplify(context, strips)));
    Node *task = make_axis(context, "task", simplify(context, make_product(context, tasks)));
    Node *place = unflatten_offset(context, tasks, task);
    strip.first = TIMES(item_of(place, 1), width);
    strip.count = simplify(context, LEAST(MINUS(lines, strip.first), width));
    Node *body = node_replace(context, sweep_strip(&strip), node->operands[FOR_VARIABLE], item_of(place, 0));
    return make_loop(context, LOOP_PARALLEL, task, body);
}

Node *interleave_lines(Context *context, Node *root) {
    return node_rewrite(context, root, &(Rewriter){.before = interleave, .state = context});
}

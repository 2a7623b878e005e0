/* A loop is a nested function that ends by calling itself:
 *
 *     def loop(i, h, stack):
 *         if i < trips: ...; return loop(i + 1, next_h, slice_scatter(stack, row, i, i + 1))
 *         else: return i, h, stack
 *
 * The forms of the carried values are found by trial. At first each is taken to stay the very value that it starts as.
 * If the trip gives anything else, its form is widened and the trip is built again. Forms only widen, so this ends. */
#include "core/onnx/operators/flow/flow.h"
#include "core/onnx/operators/flow/form.h"

typedef struct {
    OnnxCall *call;
    OnnxLoop *loop;
    RelaxBuilder *outer;
    Form *forms;

    /* Of the latest trial. */
    PartSource parameters;
    Node *index, *goes_on;
    OnnxValue *next;
    Node **rows;
    const char *obstacle;

    NodeList first, again; /* The arguments of the call from outside, and of that from the end of a trip. */
    Node *trips;           /* How many there are, if that is known at the start. */
    Node **row_sizes;      /* For each row, a LIST with NULL for each size that only a trip knows. */
} LoopTrial;

static void try_trip(LoopTrial *trial) {
    OnnxCall *call = trial->call;
    const OnnxLoop *loop = trial->loop;
    call->builder = relax_nested_open(trial->outer, "loop");
    trial->parameters = (PartSource){0};
    trial->index = part_take_scalar(call, &trial->parameters, "trip");
    for (size_t i = 0; i < loop->carried_count; i++)
        trial->next[i] = form_take(call, trial->forms[i], &trial->parameters);
    relax_body_open(call->builder);
    Node *goes_on = loop->trip(call, loop->state, relax_as_size(call->builder, trial->index), trial->next, trial->rows);
    trial->goes_on = goes_on && !prove(call->context, goes_on) ? goes_on : NULL;
}

/* True if the trip needs any form to be wider, and it can be. */
static bool widen_forms(LoopTrial *trial) {
    OnnxCall *call = trial->call, outside = *call;
    outside.builder = trial->outer;
    bool has_widened = false;
    for (size_t i = 0; i < trial->loop->carried_count && !trial->obstacle; i++) {
        Form before = trial->forms[i], after = form_of(call, trial->next[i]);
        if (!form_join(&outside, &trial->forms[i], after))
            trial->obstacle =
                text_format(call->context->arena, "its carried value number %zu is %s, but a trip makes it %s", i + 1,
                            form_text(call->context, before), form_text(call->context, after));
        has_widened |= !form_equal(before, trial->forms[i]);
    }
    return has_widened && !trial->obstacle;
}

/* Parameters */

static void pass(LoopTrial *trial, Node *first, Node *again) {
    LIST_PUSH(trial->call->context->arena, &trial->first, first);
    LIST_PUSH(trial->call->context->arena, &trial->again, again);
}

static void pass_carried(LoopTrial *trial, OnnxCall *outside) {
    OnnxCall *call = trial->call;
    pass(trial, INDEX(0), PLUS(trial->index, 1));
    for (size_t i = 0; i < trial->loop->carried_count; i++) {
        form_give(outside, trial->forms[i], trial->loop->carried[i], &trial->first);
        form_give(call, trial->forms[i], trial->next[i], &trial->again);
    }
}

static Node *stack_sizes(const LoopTrial *trial, size_t position) {
    Node *sizes = trial->row_sizes[position];
    return items_join(MAKE(sizes->context, NODE_LIST, sizes_vary(sizes) ? NULL : trial->trips), sizes);
}

static void pass_stack(LoopTrial *trial, OnnxCall *outside, size_t position) {
    OnnxCall *call = trial->call;
    Node *row = trial->rows[position];
    NodeList known = {0};
    NODE_FOR_EACH (size, tensor_shape(row))
        LIST_PUSH(call->context->arena, &known, relax_knows(trial->outer, *size) ? *size : NULL);
    trial->row_sizes[position] = make_list(call->context, LIST_ITEMS(&known));
    Node *sizes = stack_sizes(trial, position);
    Node *stack = part_take_tensor(call, &trial->parameters, tensor_dtype(row), sizes);
    Node *next = stack;
    /* A loop that makes no trips has an empty stack, in which no row would fit. */
    if (!node_is_integer(trial->trips, 0))
        next = (sizes_vary(sizes) ? pile_push : pile_put)(call, stack, trial->index, R("expand_dims", row, INDEX(0)));
    pass(trial, zeros_of(outside, tensor_dtype(row), sizes), next);
}

/* Gives the condition on which a trip is made. */
static Node *pass_condition(LoopTrial *trial) {
    OnnxCall *call = trial->call;
    const OnnxLoop *loop = trial->loop;
    if (trial->trips)
        return LESS(trial->index, trial->trips);
    Node *goes_on = part_take_scalar(call, &trial->parameters, "goes_on");
    pass(trial, loop->starts ? CAST(DTYPE_INDEX, loop->starts) : INDEX(1),
         trial->goes_on ? CAST(DTYPE_INDEX, trial->goes_on) : INDEX(1));
    return AND(NOT_EQUAL(goes_on, 0), loop->most_trips ? LESS(trial->index, loop->most_trips) : NULL);
}

/* Closing */

static Node *result_type(const LoopTrial *trial) {
    Context *context = trial->call->context;
    NodeList types = {0};
    LIST_FOR_EACH (parameter, &trial->parameters.parts) {
        Node *type = type_of(context, *parameter);
        LIST_PUSH(context->arena, &types,
                  relax_knows(trial->outer, type) ? type : node_with(context, type, TYPE_SHAPE, NULL));
    }
    return make_node(context, NODE_TUPLE_TYPE, LIST_ITEMS(&types));
}

/* Gives the tuple of the parameters' last values. */
static Node *close_and_call(LoopTrial *trial, Node *condition) {
    OnnxCall *call = trial->call;
    RelaxBuilder *inner = call->builder;
    Node *function = relax_declare_result(inner, result_type(trial));
    Node *again = relax_bind(inner, "rest", relax_call_function(inner, function, LIST_ITEMS(&trial->again)));
    Node *then = relax_body_close(inner, again);
    relax_body_open(inner);
    Node *otherwise =
        relax_body_close(inner, make_node(call->context, NODE_TUPLE, LIST_ITEMS(&trial->parameters.parts)));
    relax_function_close(inner, relax_bind_conditional(inner, "last", condition, then, otherwise));
    call->builder = trial->outer;
    return relax_bind(call->builder, "last", relax_call_function(call->builder, function, LIST_ITEMS(&trial->first)));
}

static void take_results(LoopTrial *trial, Node *tuple) {
    OnnxCall *call = trial->call;
    const OnnxLoop *loop = trial->loop;
    PartSource results = {.tuple = tuple};
    Node *made = part_take_scalar(call, &results, "trips");
    for (size_t i = 0; i < loop->carried_count; i++)
        loop->carried[i] = form_take(call, trial->forms[i], &results);
    for (size_t i = 0; i < loop->stack_count; i++) {
        Node *sizes = stack_sizes(trial, i),
             *stack = part_take_tensor(call, &results, tensor_dtype(trial->rows[i]), sizes);
        loop->stacks[i] = sizes_vary(sizes) ? pile_front(call, stack, trial->trips ? trial->trips : made) : stack;
    }
}

static Node *limit_of(OnnxCall *call, const OnnxLoop *loop) {
    if (!loop->most_trips)
        return NULL;
    Node *limit = GREATEST(loop->most_trips, 0);
    return relax_as_size(call->builder, loop->starts ? SELECT(loop->starts, limit, 0) : limit);
}

/* Builds the loop and gives NULL; or builds nothing, and says why no forms can hold its values. */
static const char *build_loop(OnnxCall *call, OnnxLoop *loop) {
    Arena *arena = call->context->arena;
    Node *limit = limit_of(call, loop);
    OnnxCall outside = *call;
    LoopTrial trial = {call, loop, call->builder, .forms = ARENA_NEW(arena, Form, loop->carried_count)};
    trial.next = ARENA_NEW(arena, OnnxValue, loop->carried_count);
    trial.rows = ARENA_NEW(arena, Node *, loop->stack_count);
    trial.row_sizes = ARENA_NEW(arena, Node *, loop->stack_count);
    for (size_t i = 0; i < loop->carried_count; i++)
        trial.forms[i] = form_of(call, loop->carried[i]);
    do
        try_trip(&trial);
    while (widen_forms(&trial));
    if (trial.obstacle) {
        call->builder = trial.outer;
        return trial.obstacle;
    }
    trial.trips = trial.goes_on ? NULL : limit;
    pass_carried(&trial, &outside);
    for (size_t i = 0; i < loop->stack_count; i++)
        pass_stack(&trial, &outside, i);
    take_results(&trial, close_and_call(&trial, pass_condition(&trial)));
    return NULL;
}

/* A first trip that stands apart */

/* Gives the condition for another. */
static Node *make_first_trip(OnnxCall *call, OnnxLoop *loop) {
    Node *goes_on = loop->trip(call, loop->state, INDEX(0), loop->carried, loop->stacks);
    for (size_t i = 0; i < loop->stack_count; i++)
        loop->stacks[i] = R("expand_dims", loop->stacks[i], INDEX(0));
    return goes_on;
}

static Node *later_trip(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows) {
    const OnnxLoop *whole = state;
    return whole->trip(call, whole->state, PLUS(index, 1), carried, rows);
}

/* A value may start as a placeholder of another rank, as a sum of tensors starts as the number 0. */
static void peel(OnnxCall *call, OnnxLoop *loop, const char *obstacle) {
    Node *starts =
        AND(loop->starts ? loop->starts : BOOLEAN(true), loop->most_trips ? GREATER(loop->most_trips, 0) : NULL);
    relax_require(call->builder, starts,
                  text_format(call->context->arena, "the loop must make a trip, since %s", obstacle));
    OnnxLoop rest = {loop->most_trips ? MINUS(loop->most_trips, 1) : NULL,
                     make_first_trip(call, loop),
                     loop->carried,
                     loop->carried_count,
                     ARENA_NEW(call->context->arena, Node *, loop->stack_count),
                     loop->stack_count,
                     later_trip,
                     loop};
    obstacle = build_loop(call, &rest);
    if (obstacle)
        ONNX_FAIL(call, "%s", obstacle);
    for (size_t i = 0; i < loop->stack_count; i++)
        loop->stacks[i] = R("concat", LIST_OF(loop->stacks[i], rest.stacks[i]));
}

void onnx_loop(OnnxCall *call, OnnxLoop *loop) {
    loop->stacks = ARENA_NEW(call->context->arena, Node *, loop->stack_count);
    /* A loop of one trip, as in a streaming model that makes one step in each call, is built without the loop. */
    bool is_single = node_is_integer(limit_of(call, loop), 1);
    const char *obstacle = is_single ? NULL : build_loop(call, loop);
    if (is_single)
        make_first_trip(call, loop);
    else if (obstacle)
        peel(call, loop, obstacle);
}

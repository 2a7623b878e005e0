/* The kernel that makes all trips of a counted loop. It holds the bodies of the kernels that a trip calls, each with
 * its operands redirected to their places:
 *
 * - A tensor from outside, or one that a trip makes for itself, is a parameter.
 * - So is one that the loop carries and only updates in place.
 * - Any other that it carries has a pair of buffers. A trip reads one, and computes its successor in the other.
 *
 *     pair[0] = h
 *     for trip in range(n):
 *         if trip == 0: packed = pack(w)                      what is the same on all trips is computed once
 *         pair[1 - trip % 2] = tanh(pair[trip % 2] @ packed)
 *     h = pair[n % 2]
 */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/variables.h"
#include "core/ir/walk.h"
#include "core/plan/attention/attention.h"
#include "core/plan/recurrence/counted.h"

/* A longer trip would gain little, and its kernels are better compiled apart and shared. */
enum { MOST_TRIP_KERNELS = 12 };

/* Where a tensor lies. */
typedef struct {
    Node *buffer, *offset;
    bool varies;         /* Its contents differ among the trips. */
    bool is_overwritten; /* An update has taken its memory. */
} TensorPlace;

typedef struct {
    Context *context;
    const CountedLoop *counted;
    Node *parity;     /* Of the trip. */
    Map places;       /* By tensor. */
    Map sources;      /* Each tensor that a trip makes: the one that it updates, or else itself. */
    Map updated;      /* The tensors that some kernel updates. */
    Map temporaries;  /* The buffers that each trip fills for itself. */
    Map inner;        /* The variables that the loop defines. */
    Location failure; /* The line of what can fail, if anything can. */
    bool can_fail;
    NodeList parameters, arguments, outputs, output_sources;
    NodeList before, trip, after; /* Statements. */
} TripKernel;

/* Places */

/* In elements. NULL unless that is the same on all trips, and could be allocated even if there were none. */
static Node *count_elements(const TripKernel *kernel, Node *tensor) {
    Context *context = kernel->context;
    const Node *type = type_of(context, tensor);
    Node *shape = type->kind == NODE_TENSOR_TYPE && !dtype_is_void(type->dtype) ? type_shape(type) : NULL;
    if (!shape || node_uses(context, shape = in_trip(kernel->counted, shape), kernel->counted->trip))
        return NULL;
    NODE_FOR_EACH (size, shape)
        if (map_get(&kernel->sources, tensor) && !prove(context, AT_LEAST(*size, 0)))
            return NULL;
    return simplify(context, make_product(context, shape));
}

static Node *add_parameter(TripKernel *kernel, Node *tensor, Node *elements) {
    Context *context = kernel->context;
    Node *buffer = make_buffer(context, NULL, type_of(context, tensor)->dtype, MAKE(context, NODE_SHAPE, elements));
    LIST_PUSH(context->arena, &kernel->parameters, buffer);
    LIST_PUSH(context->arena, &kernel->arguments, tensor);
    return buffer;
}

static Node *add_output(TripKernel *kernel, Node *tensor, Node *elements, Node *source) {
    LIST_PUSH(kernel->context->arena, &kernel->outputs, tensor);
    LIST_PUSH(kernel->context->arena, &kernel->output_sources, source);
    return add_parameter(kernel, tensor, elements);
}

/* Memory that nothing reads after the kernel. */
static Node *add_temporary(TripKernel *kernel, Node *model, Node *elements) {
    Context *context = kernel->context;
    Node *type = make_tensor_type(context, type_of(context, model)->dtype, MAKE(context, NODE_SHAPE, elements));
    return add_output(kernel, make_typed_variable(context, model->name, type), elements, NULL);
}

static TensorPlace *set_place(TripKernel *kernel, const Node *tensor, Node *buffer, Node *offset, bool varies) {
    TensorPlace place = {buffer, offset ? offset : make_index(kernel->context, 0), .varies = varies};
    map_put(&kernel->places, tensor, arena_copy(kernel->context->arena, &place, sizeof place));
    return map_get(&kernel->places, tensor);
}

/* NULL if the kernel cannot read the tensor. */
static TensorPlace *find_place(TripKernel *kernel, Node *tensor) {
    TensorPlace *place = map_get(&kernel->places, tensor);
    if (place || map_get(&kernel->inner, tensor))
        return place && !place->is_overwritten ? place : NULL;
    Node *elements = count_elements(kernel, tensor);
    return elements ? set_place(kernel, tensor, add_parameter(kernel, tensor, elements), NULL, false) : NULL;
}

/* Stages */

/* A stage that has no plan becomes a flat one with vectors along its last axis. NULL if it cannot. */
static Node *plan_copy(Context *context, Node *stage) {
    Node *axes = stage_axes(stage), *vector = make_index(context, 0);
    NODE_FOR_EACH (axis, axes) {
        Node *extent = axis_extent(*axis);
        bool is_ragged = extent->summary || at_first_point(context, extent, axes) != extent;
        if (is_ragged || stage->summary & HAS_REDUCE || (extent->kind == NODE_INTEGER && extent->value.integer < 1))
            return NULL;
        if (node_is_integer(extent, 1))
            stage = stage_replace_axis(context, stage, *axis, NULL, 0, make_index(context, 0));
        else
            vector = *axis;
    }
    return stage_with_plan(context, stage, PLAN_VECTOR, vector);
}

static Node *copy_elements(Context *context, Node *to, Node *from, Node *first, Node *elements) {
    Node *axis = make_axis(context, "i", elements);
    return plan_copy(context, make_stage(context, to, MAKE(context, NODE_LIST, axis), LOAD(from, PLUS(first, axis))));
}

/* The carried tensors */

/* The tensor from which updates in place lead to this one. */
static Node *origin_of(const TripKernel *kernel, Node *tensor) {
    for (Node *source; (source = map_get(&kernel->sources, tensor)) && source != tensor;)
        tensor = source;
    return tensor;
}

static bool carry_in_pair(TripKernel *kernel, Node *variable, Node *initial, Node *successor, Node *elements) {
    Context *context = kernel->context;
    const TensorPlace *start = find_place(kernel, initial);
    DataType dtype = type_of(context, variable)->dtype;
    bool is_made_for_it = map_get(&kernel->sources, successor) && !map_get(&kernel->places, successor) &&
                          count_elements(kernel, successor) == elements;
    if (!start || !is_made_for_it || !dtype_equal(type_of(context, successor)->dtype, dtype))
        return false;
    Node *pair = add_temporary(kernel, variable, simplify(context, TIMES(elements, 2)));
    set_place(kernel, variable, pair, TIMES(kernel->parity, elements), true);
    set_place(kernel, successor, pair, TIMES(MINUS(1, kernel->parity), elements), true);
    Node *last = TIMES(MODULO(axis_extent(kernel->counted->trip), 2), elements);
    Node *copy_in = copy_elements(context, pair, start->buffer, start->offset, elements);
    Node *copy_out = copy_elements(context, add_output(kernel, variable, elements, NULL), pair, last, elements);
    LIST_PUSH(context->arena, &kernel->before, copy_in);
    LIST_PUSH(context->arena, &kernel->after, simplify(context, copy_out));
    return true;
}

static bool carry(TripKernel *kernel, size_t position) {
    const Node *loop = kernel->counted->loop;
    Node *variable = loop->operands[LOOP_VARIABLES]->operands[position];
    Node *initial = loop->operands[LOOP_INITIAL]->operands[position];
    if (!dtype_is_void(variable->dtype))
        return true;
    Node *elements = count_elements(kernel, variable), *type = type_of(kernel->context, variable);
    if (!elements || in_trip(kernel->counted, type) != simplify(kernel->context, type))
        return false;
    Node *successor = origin_of(kernel, kernel->counted->next->operands[position]);
    if (successor != variable)
        return carry_in_pair(kernel, variable, initial, successor, elements);
    set_place(kernel, variable, add_output(kernel, variable, elements, initial), NULL, true);
    return true;
}

/* One call */

/* What the parameters of a called kernel stand for. */
typedef struct {
    Context *context;
    Map scalars, places, shapes;
    bool varies, has_failed;
} InlinedCall;

static Node *keep_parameter(void *state, Node *node) {
    const InlinedCall *call = state;
    return map_get(&call->places, node) ? node : map_get(&call->scalars, node);
}

static Node *placed_address(const InlinedCall *call, const Node *buffer, Node *const *indices) {
    const TensorPlace *place = map_get(&call->places, buffer);
    Node *address = flatten_indices(call->context, map_get(&call->shapes, buffer), indices);
    return simplify(call->context, PLUS(place->offset, address));
}

static Node *redirect_stage(InlinedCall *call, Node *stage) {
    Context *context = call->context;
    const Node *buffer = stage->operands[STAGE_BUFFER];
    const TensorPlace *place = map_get(&call->places, buffer);
    if (place) {
        Node *address = placed_address(call, buffer, stage->operands[STAGE_INDICES]->operands);
        stage = node_with(context, stage, STAGE_INDICES, MAKE(context, NODE_LIST, address));
        stage = node_with(context, stage, STAGE_BUFFER, place->buffer);
    }
    stage = simplify(context, stage);
    Node *planned = stage->operands[STAGE_PLAN] ? stage : place ? plan_copy(context, stage) : NULL;
    call->has_failed |= !planned || stage_attends(stage);
    return planned ? planned : stage;
}

/* The kernel's own variables and buffers are made anew, since a trip may call it twice. */
static Node *redirect(void *state, Node *node) {
    InlinedCall *call = state;
    Context *context = call->context;
    if (node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER) {
        node = node_rebuild(context, node, node->operands, node->count);
        bool is_axis = node->kind == NODE_VARIABLE && axis_extent(node);
        return is_axis ? node_with(context, node, VARIABLE_END, simplify(context, axis_extent(node))) : node;
    }
    if (node->kind == NODE_STAGE)
        return redirect_stage(call, node);
    call->has_failed |= node->kind == NODE_STORE || node->kind == NODE_BLOCK || node->kind == NODE_RETURN ||
                        node->summary & HAS_CALL || node->dtype.lanes > 1;
    const TensorPlace *place = node->kind == NODE_LOAD ? map_get(&call->places, node->operands[LOAD_BUFFER]) : NULL;
    if (!place)
        return node;
    return LOAD(place->buffer, placed_address(call, node->operands[LOAD_BUFFER], node->operands + LOAD_INDICES));
}

static bool pass_tensor(TripKernel *kernel, InlinedCall *call, Node *parameter, Node *argument) {
    Context *context = kernel->context;
    bool is_view = argument->kind == NODE_VIEW;
    const TensorPlace *whole = find_place(kernel, is_view ? argument->operands[VIEW_TENSOR] : argument);
    if (!whole || !dtype_equal(whole->buffer->dtype, parameter->dtype) || buffer_has_layout(parameter))
        return false;
    TensorPlace *place = arena_copy(context->arena, whole, sizeof *whole);
    if (is_view) {
        Node *bytes = in_trip(kernel->counted, argument->operands[VIEW_OFFSET]);
        Node *size = make_index(context, dtype_bytes(parameter->dtype));
        if (!size_divides(context, size, bytes))
            return false;
        place->offset = PLUS(place->offset, size_quotient(context, bytes, size));
    }
    call->varies |= place->varies || node_uses(context, place->offset, kernel->counted->trip);
    map_put(&call->places, parameter, place);
    map_put(&call->shapes, parameter, node_substitute_map(context, buffer_shape(parameter), &call->scalars));
    return true;
}

static bool pass_arguments(TripKernel *kernel, InlinedCall *call, const Node *invoke) {
    const Node *parameters = invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_PARAMETERS];
    Node *const *arguments = invoke->operands[INVOKE_ARGUMENTS]->operands;
    for (size_t i = 0; i < parameters->count; i++) {
        Node *parameter = parameters->operands[i];
        if (parameter->kind == NODE_BUFFER)
            continue;
        if (dtype_is_void(arguments[i]->dtype) || parameter->dtype.code == TYPE_HANDLE)
            return false;
        Node *value = in_trip(kernel->counted, CAST(parameter->dtype, arguments[i]));
        call->varies |= node_uses(kernel->context, value, kernel->counted->trip);
        map_put(&call->scalars, parameter, value);
    }
    for (size_t i = 0; i < parameters->count; i++)
        if (parameters->operands[i]->kind == NODE_BUFFER &&
            !pass_tensor(kernel, call, parameters->operands[i], arguments[i]))
            return false;
    return true;
}

/* An update takes the memory of its source, which nothing may read afterwards. */
static bool place_output(TripKernel *kernel, Node *output) {
    Node *source = map_get(&kernel->sources, output), *elements = count_elements(kernel, output);
    if (!elements)
        return false;
    if (source != output) {
        TensorPlace *old = map_get(&kernel->inner, source) ? find_place(kernel, source) : NULL;
        if (!old || count_elements(kernel, source) != elements)
            return false;
        old->is_overwritten = true;
        set_place(kernel, output, old->buffer, old->offset, true);
    } else if (!map_get(&kernel->places, output)) {
        set_place(kernel, output, add_temporary(kernel, output, elements), NULL, map_get(&kernel->updated, output));
    }
    return true;
}

/* A kernel reports one source line. */
static bool note_failure(TripKernel *kernel, const Node *statement) {
    bool agrees = !kernel->can_fail || statement->location == kernel->failure;
    kernel->failure = statement->location;
    kernel->can_fail = true;
    return agrees;
}

static bool inline_call(TripKernel *kernel, const Node *invoke) {
    Context *context = kernel->context;
    Map empty = {.arena = context->arena};
    InlinedCall call = {context, .scalars = empty, .places = empty, .shapes = empty};
    const Node *outputs = invoke->operands[INVOKE_OUTPUTS], *function = invoke->operands[INVOKE_FUNCTION];
    NODE_FOR_EACH (output, outputs)
        if (!place_output(kernel, *output))
            return false;
    if (!outputs->count || !pass_arguments(kernel, &call, invoke))
        return false;
    NODE_FOR_EACH (output, outputs) {
        TensorPlace *place = map_get(&kernel->places, *output);
        if (call.varies && !place->varies)
            map_put(&kernel->temporaries, place->buffer, place);
        place->varies = call.varies;
    }
    Node *body = function->operands[FUNCTION_BODY];
    body = node_rewrite(context, body, &(Rewriter){keep_parameter, redirect, NULL, &call});
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS])
        call.has_failed |= (*parameter)->kind == NODE_BUFFER && node_uses(context, body, *parameter);
    LIST_PUSH(context->arena, &kernel->trip,
              call.varies ? body : make_if(context, EQUAL(kernel->counted->trip, 0), body, NULL));
    bool can_fail = may_fail(body) || node_collect(context, body, NODE_ASSERT).count;
    return !call.has_failed && (!can_fail || note_failure(kernel, invoke));
}

/* The whole */

static bool add_statement(TripKernel *kernel, Node *statement) {
    if (statement->kind == NODE_INVOKE)
        return inline_call(kernel, statement);
    if (statement->kind == NODE_BIND && statement->operands[BIND_VALUE]->kind == NODE_FOLD) {
        TensorPlace *place = find_place(kernel, statement->operands[BIND_VALUE]);
        return place && set_place(kernel, statement->operands[BIND_VARIABLE], place->buffer, NULL, false);
    }
    if (statement->kind != NODE_ASSERT || !dtype_equal(statement->operands[ASSERT_CONDITION]->dtype, DTYPE_BOOL))
        return false;
    Node *condition = in_trip(kernel->counted, statement->operands[ASSERT_CONDITION]);
    if (prove(kernel->context, condition))
        return true;
    LIST_PUSH(kernel->context->arena, &kernel->trip,
              node_with(kernel->context, statement, ASSERT_CONDITION, condition));
    return !condition->summary && note_failure(kernel, statement);
}

/* Notes what each tensor is made from, and returns the number of calls. */
static int note_sources(TripKernel *kernel) {
    int calls = 0;
    node_note_bound(&kernel->inner, kernel->counted->loop);
    LIST_FOR_EACH (statement, &kernel->counted->statements) {
        node_note_bound(&kernel->inner, *statement);
        if ((*statement)->kind != NODE_INVOKE)
            continue;
        const Node *outputs = (*statement)->operands[INVOKE_OUTPUTS], *sources = (*statement)->operands[INVOKE_SOURCES];
        for (size_t i = 0; i < outputs->count; i++) {
            Node *output = outputs->operands[i], *source = sources ? sources->operands[i] : NULL;
            map_put(&kernel->sources, output, source ? source : output);
            if (source)
                map_put(&kernel->updated, source, source);
        }
        calls++;
    }
    return calls;
}

static bool fill_kernel(TripKernel *kernel) {
    const Node *next = kernel->counted->next;
    int calls = note_sources(kernel);
    if (!calls || calls > MOST_TRIP_KERNELS)
        return false;
    for (size_t i = 0; i < next->count; i++)
        if (!carry(kernel, i))
            return false;
    LIST_FOR_EACH (statement, &kernel->counted->statements)
        if (!add_statement(kernel, *statement))
            return false;
    NODE_FOR_EACH (value, next)
        if (dtype_is_void((*value)->dtype) && !find_place(kernel, *value))
            return false;
    return true;
}

static Node *kernel_body(TripKernel *kernel) {
    Context *context = kernel->context;
    Node *trip = kernel->counted->trip, *parity = MAKE(context, NODE_BIND, kernel->parity, MODULO(trip, 2));
    Node *each = make_sequence(context, NODES(parity, make_sequence(context, LIST_ITEMS(&kernel->trip))));
    each = collect_in_place(context, each, &kernel->temporaries);
    return make_sequence(context, NODES(make_sequence(context, LIST_ITEMS(&kernel->before)),
                                        make_loop(context, LOOP_SERIAL, trip, each),
                                        make_sequence(context, LIST_ITEMS(&kernel->after))));
}

Node *invoke_trips(const CountedLoop *counted) {
    Context *context = counted->context;
    Map empty = {.arena = context->arena};
    Node *parity = make_axis(context, "parity", make_index(context, 2));
    TripKernel kernel = {context,          counted,          parity,         .places = empty,
                         .sources = empty, .updated = empty, .inner = empty, .temporaries = empty};
    if (!fill_kernel(&kernel))
        return NULL;
    Node *body = kernel_body(&kernel);
    Node *whole = MAKE(context, NODE_LIST, make_list(context, LIST_ITEMS(&kernel.parameters)), body);
    NodeList variables = node_collect(context, whole, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &variables)
        if ((*variable)->serial < counted->trip->serial) {
            LIST_PUSH(context->arena, &kernel.parameters, *variable);
            LIST_PUSH(context->arena, &kernel.arguments, *variable);
        }
    context->location = kernel.can_fail ? kernel.failure : context->location;
    Node *function = make_prim_func(context, make_list(context, LIST_ITEMS(&kernel.parameters)), body);
    function->name = "loop";
    return MAKE(context, NODE_INVOKE, function, make_list(context, LIST_ITEMS(&kernel.arguments)),
                make_list(context, LIST_ITEMS(&kernel.outputs)),
                make_list(context, LIST_ITEMS(&kernel.output_sources)));
}

/* The rows for sequences and optionals inside a graph; flow/container.h says how those are held. Whatever goes through
 * all items is written once, as a loop's trip. For a short list that loop is unrolled, so the result is a list again:
 *
 *     SequenceErase([a, b, c], 1)    is the list [a, c], and builds nothing
 *     SequenceErase(packed, i)       is a loop that appends the items before i, and one for those after it */
#include "core/onnx/families.h"
#include "core/onnx/operators/flow/container.h"
#include "core/onnx/operators/flow/flow.h"

/* Each item of a list has code of its own, so a sequence with more items than this is packed. */
enum { LONGEST_LIST = 256 };

static OnnxContainer sequence_input(OnnxCall *call) {
    OnnxValue value = onnx_value(call, "input_sequence");
    if (!value.container || value.container->kind == CONTAINER_OPTIONAL)
        ONNX_FAIL(call, "'input_sequence' must be a sequence");
    return *value.container;
}

static Node *give(OnnxCall *call, OnnxContainer container) {
    call->outputs[0] = container_value(call, container);
    return NULL;
}

/* The position, counted from the start and checked to be below `end`. */
static Node *position_input(OnnxCall *call, Node *length, Node *end, Node *fallback) {
    Node *given = onnx_index(call, "position");
    Node *position = simplify(call->context, given ? SELECT(LESS(given, 0), PLUS(given, length), given) : fallback);
    if (position != length || given)
        relax_require(call->builder, INSIDE(position, end), "the position lies outside the sequence");
    return position;
}

/* Loops over sequences */

/* A loop without rows. A short one is unrolled, so that lists stay lists. */
static void repeat(OnnxCall *call, OnnxLoop *loop) {
    Node *count = simplify(call->context, loop->most_trips);
    if (count->kind == NODE_INTEGER && count->value.integer <= LONGEST_LIST)
        for (int64_t i = 0; i < count->value.integer; i++)
            loop->trip(call, loop->state, INDEX(i), loop->carried, NULL);
    else
        onnx_loop(call, loop);
}

/* Appends what `item` gives for each index below a count. */
typedef struct {
    Node *(*item)(OnnxCall *call, const void *state, Node *index);
    const void *state;
} Appender;

static Node *append_trip(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows) {
    (void)rows;
    const Appender *appender = state;
    *carried =
        container_value(call, sequence_append(call, *carried->container, appender->item(call, appender->state, index)));
    return NULL;
}

static OnnxContainer append_all(OnnxCall *call, OnnxContainer sequence, Node *count, Appender appender) {
    OnnxValue value = container_value(call, sequence);
    repeat(call, &(OnnxLoop){count, .carried = &value, .carried_count = 1, .trip = append_trip, .state = &appender});
    return *value.container;
}

typedef struct {
    OnnxContainer sequence;
    Node *start;
} Subsequence;

static Node *subsequence_item(OnnxCall *call, const void *state, Node *index) {
    const Subsequence *part = state;
    return sequence_at(call, part->sequence, simplify(call->context, PLUS(part->start, index)));
}

/* The sequence with so many items at a position removed, and a tensor put there unless it is NULL. */
static OnnxContainer splice(OnnxCall *call, OnnxContainer sequence, Node *position, int removed, Node *tensor) {
    if (sequence.kind == CONTAINER_LISTED && position->kind != NODE_INTEGER && sequence.items->count)
        sequence = sequence_pack(call, sequence, sequence_dtype(sequence), NULL);
    Subsequence before = {sequence, INDEX(0)}, after = {sequence, PLUS(position, removed)};
    if (node_is_integer(sequence.length, 0))
        return sequence_append(call, sequence, tensor);
    OnnxContainer result =
        append_all(call, sequence_listed(EMPTY_LIST), position, (Appender){subsequence_item, &before});
    result = tensor ? sequence_append(call, result, tensor) : result;
    return append_all(call, result, MINUS(sequence.length, after.start), (Appender){subsequence_item, &after});
}

/* Making and changing */

static Node *translate_construct(OnnxCall *call) {
    OnnxContainer sequence = sequence_listed(onnx_inputs(call, "inputs"));
    NODE_FOR_EACH (item, sequence.items)
        if (!dtype_equal(tensor_dtype(*item), sequence_dtype(sequence)))
            ONNX_FAIL(call, "the tensors of a sequence must have one dtype");
    return give(call, sequence);
}

static Node *translate_insert(OnnxCall *call) {
    OnnxContainer sequence = sequence_input(call);
    Node *position = position_input(call, sequence.length, PLUS(sequence.length, 1), sequence.length);
    Node *tensor = onnx_input(call, "tensor");
    call->narrow = onnx_value(call, "tensor").narrow;
    bool is_last = prove_equal(call->context, position, sequence.length);
    return give(call, is_last ? sequence_append(call, sequence, tensor) : splice(call, sequence, position, 0, tensor));
}

static Node *translate_erase(OnnxCall *call) {
    OnnxContainer sequence = sequence_input(call);
    Node *last = simplify(call->context, MINUS(sequence.length, 1));
    Node *position = position_input(call, sequence.length, sequence.length, last);
    if (sequence.kind == CONTAINER_LISTED || position != last)
        return give(call, splice(call, sequence, position, 1, NULL));
    sequence.length = last;
    if (sequence.elements)
        sequence.used = item_of(relax_read_elements(call->builder, R("take(axis)", sequence.rows, last, INDEX(0))), 0);
    return give(call, sequence);
}

static Node *translate_at(OnnxCall *call) {
    OnnxContainer sequence = sequence_input(call);
    return sequence_at(call, sequence, position_input(call, sequence.length, sequence.length, NULL));
}

static Node *translate_length(OnnxCall *call) {
    return onnx_count_tensor(call, sequence_input(call).length);
}

/* SequenceMap */

static Node *map_trip(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows) {
    (void)rows;
    const OnnxGraph *body = state;
    OnnxValue *inputs = arena_copy(call->context->arena, call->inputs, call->input_count * sizeof(OnnxValue));
    for (size_t i = 0; i < call->input_count; i++)
        if (inputs[i].container)
            inputs[i] = (OnnxValue){sequence_at(call, *inputs[i].container, index), .narrow = inputs[i].narrow};
    const OnnxValue *outputs = onnx_subgraph(call, body, inputs, call->input_count);
    for (size_t i = 0; i < call->output_count; i++) {
        if (!onnx_is_given(outputs[i]))
            ONNX_FAIL(call, "its body's output number %zu is left out", i + 1);
        call->narrow = outputs[i].narrow;
        carried[i] = container_value(call, sequence_append(call, *carried[i].container, onnx_tensor(call, outputs[i])));
    }
    return NULL;
}

static Node *translate_map(OnnxCall *call) {
    OnnxGraph *body = (OnnxGraph *)onnx_graph(call, "body");
    Node *length = sequence_input(call).length;
    if (body->outputs.count < call->output_count)
        ONNX_FAIL(call, "it has %zu outputs, but its body has %zu", call->output_count, body->outputs.count);
    for (size_t i = 0; i < call->input_count; i++) {
        if (value_is_container(call->inputs[i], CONTAINER_OPTIONAL))
            ONNX_FAIL(call, "its inputs must be sequences or tensors");
        if (call->inputs[i].container)
            relax_require(call->builder, EQUAL(call->inputs[i].container->length, length),
                          "the sequences must have one length");
    }
    for (size_t i = 0; i < call->output_count; i++)
        call->outputs[i] = container_value(call, sequence_listed(EMPTY_LIST));
    repeat(call, &(OnnxLoop){length, .carried = call->outputs, .carried_count = call->output_count, .trip = map_trip,
                             .state = body});
    return NULL;
}

/* SplitToSequence */

typedef struct {
    Node *tensor;
    int axis;
    Node *step;           /* The size of all pieces but the last, or NULL if they differ. */
    Node *sizes, *starts; /* Without a step: vectors with an element for each piece. */
} SequenceSplit;

static Node *size_at(OnnxCall *call, Node *vector, Node *index) {
    return relax_as_size(call->builder, onnx_read_integer(call, "split", R("take", vector, index)));
}

static Node *split_piece(OnnxCall *call, const void *state, Node *index) {
    const SequenceSplit *split = state;
    if (!split->step) {
        Node *start = size_at(call, split->starts, index);
        return onnx_slice(call, split->tensor, split->axis, start, PLUS(start, size_at(call, split->sizes, index)));
    }
    Node *start = TIMES(index, split->step);
    return R("strided_slice", split->tensor, LIST_OF(INDEX(split->axis)), LIST_OF(start),
             LIST_OF(PLUS(start, split->step)));
}

/* An item for each position of the first axis. */
static OnnxContainer unbind(OnnxCall *call, Node *rows) {
    Node *length = tensor_size(rows, 0);
    OnnxContainer packed = {CONTAINER_PACKED, length, .sizes = items_slice(tensor_shape(rows), 1, tensor_rank(rows)),
                            .rows = rows};
    if (length->kind != NODE_INTEGER || length->value.integer > LONGEST_LIST)
        return packed;
    return append_all(call, sequence_listed(EMPTY_LIST), length,
                      (Appender){subsequence_item, &(Subsequence){packed, INDEX(0)}});
}

/* Pieces of one size need no loop, and a loop that takes them knows that size. */
static OnnxContainer split_evenly(OnnxCall *call, SequenceSplit split, Node *count) {
    Node *sizes = items_splice(tensor_shape(split.tensor), split.axis, 1, LIST_OF(count, split.step));
    return unbind(call, onnx_move_axis(call, onnx_reshape(call, split.tensor, sizes), split.axis, 0));
}

static OnnxContainer split_by_step(OnnxCall *call, SequenceSplit split, Node *step) {
    Node *whole = tensor_size(split.tensor, split.axis);
    relax_require(call->builder, GREATER(step, 0), "'split' must be positive");
    split.step = relax_as_size(call->builder, GREATEST(step, 1));
    Node *divisor = GREATEST(split.step, 1);
    if (prove(call->context, EQUAL(MODULO(whole, divisor), 0)))
        return split_evenly(call, split, QUOTIENT(whole, divisor));
    return append_all(call, sequence_listed(EMPTY_LIST), PLUS(QUOTIENT(MINUS(whole, 1), divisor), 1),
                      (Appender){split_piece, &split});
}

static OnnxContainer split_by_sizes(OnnxCall *call, SequenceSplit split, Node *sizes) {
    Node *count = tensor_size(sizes, 0), *uniform = relax_uniform_element(call->builder, sizes);
    Node *total = uniform ? TIMES(count, uniform) : onnx_read_integer(call, "split", R("sum", sizes));
    relax_require(call->builder, EQUAL(total, tensor_size(split.tensor, split.axis)),
                  "the pieces must add up to the whole");
    if (uniform) {
        split.step = relax_as_size(call->builder, uniform);
        return split_evenly(call, split, count);
    }
    split.sizes = sizes;
    split.starts = R("cumsum(exclusive)", sizes, BOOLEAN(true));
    return append_all(call, sequence_listed(EMPTY_LIST), count, (Appender){split_piece, &split});
}

static Node *translate_split(OnnxCall *call) {
    SequenceSplit split = {.tensor = onnx_input(call, "input")};
    split.axis = onnx_axis(call, onnx_integer(call, "axis", 0), tensor_rank(split.tensor));
    Node *given = onnx_input(call, "split");
    if (!given)
        return give(call, onnx_integer(call, "keepdims", 1)
                              ? split_by_step(call, split, INDEX(1))
                              : unbind(call, onnx_move_axis(call, split.tensor, split.axis, 0)));
    onnx_require_rank(call, "split", given, 0, 1);
    if (dtype_is_float(tensor_dtype(given)))
        ONNX_FAIL(call, "'split' must hold integers");
    return give(call, tensor_rank(given) ? split_by_sizes(call, split, onnx_cast(call, given, DTYPE_INDEX))
                                         : split_by_step(call, split, onnx_index(call, "split")));
}

/* ConcatFromSequence */

typedef struct {
    OnnxContainer sequence;
    int axis;
    Node *starts; /* Of the items, along the axis. */
} Concatenation;

static Node *stack_trip(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows) {
    (void)carried;
    *rows = sequence_at(call, *(const OnnxContainer *)state, index);
    return NULL;
}

/* The items along a new first axis. */
static Node *stack_packed(OnnxCall *call, OnnxContainer sequence) {
    if (!sequence.elements)
        return pile_front(call, sequence.rows, sequence.length);
    OnnxLoop loop = {sequence.length, .stack_count = 1, .trip = stack_trip, .state = &sequence};
    onnx_loop(call, &loop);
    return *loop.stacks;
}

static Node *concatenation_trip(OnnxCall *call, void *state, Node *index, OnnxValue *carried, Node **rows) {
    (void)rows;
    const Concatenation *whole = state;
    Node *item = onnx_move_axis(call, sequence_at(call, whole->sequence, index), whole->axis, 0);
    carried->node = pile_put(call, carried->node, size_at(call, whole->starts, index), item);
    return NULL;
}

static Node *concatenate_ragged(OnnxCall *call, OnnxContainer sequence, int axis) {
    Node *sizes = R("take(axis)", pile_front(call, sequence.rows, sequence.length), INDEX(axis + 1), INDEX(1));
    Node *total = relax_as_size(call->builder, onnx_read_integer(call, "input_sequence", R("sum", sizes)));
    Node *others = items_splice(tensor_shape(sequence_at(call, sequence, INDEX(0))), axis, 1, NULL);
    OnnxValue result = {.node = zeros_of(call, sequence_dtype(sequence), items_join(LIST_OF(total), others))};
    Concatenation whole = {sequence, axis, R("cumsum(exclusive)", sizes, BOOLEAN(true))};
    onnx_loop(call, &(OnnxLoop){sequence.length, .carried = &result, .carried_count = 1, .trip = concatenation_trip,
                                .state = &whole});
    return onnx_move_axis(call, result.node, 0, axis);
}

static Node *translate_concat(OnnxCall *call) {
    OnnxContainer sequence = sequence_input(call);
    bool is_new = onnx_integer(call, "new_axis", 0);
    relax_require(call->builder, GREATER(sequence.length, 0), "the sequence is empty");
    int axis = onnx_axis(call, onnx_required_integer(call, "axis"),
                         (int)item_of(sequence_shapes(sequence), 0)->count + is_new);
    if (sequence.kind == CONTAINER_LISTED)
        return R(is_new ? "stack" : "concat", sequence.items, INDEX(axis));
    if (!is_new && !item_of(sequence.sizes, axis))
        return concatenate_ragged(call, sequence, axis);
    Node *stack = onnx_move_axis(call, stack_packed(call, sequence), 0, axis);
    if (is_new)
        return stack;
    Node *merged = TIMES(tensor_size(stack, axis), tensor_size(stack, axis + 1));
    return onnx_reshape(call, stack, items_splice(tensor_shape(stack), axis, 2, LIST_OF(merged)));
}

/* Optionals */

static Node *translate_optional(OnnxCall *call) {
    if (!onnx_has(call, "input"))
        return give(call, (OnnxContainer){CONTAINER_OPTIONAL, .length = INDEX(0)});
    call->outputs[0] = call->inputs[0];
    return NULL;
}

static Node *presence_of(OnnxCall *call, OnnxValue value) {
    return value_is_container(value, CONTAINER_OPTIONAL) ? value.container->length : INDEX(onnx_is_given(value));
}

static Node *translate_has_element(OnnxCall *call) {
    return onnx_cast(call, onnx_count_tensor(call, presence_of(call, onnx_value(call, "input"))), DTYPE_BOOL);
}

static Node *translate_get_element(OnnxCall *call) {
    OnnxValue value = onnx_value(call, "input");
    value = value_is_container(value, CONTAINER_OPTIONAL) ? value.container->content : value;
    Node *presence = onnx_is_given(value) ? presence_of(call, onnx_value(call, "input")) : INDEX(0);
    relax_require(call->builder, NOT_EQUAL(presence, 0), "the optional is empty");
    call->outputs[0] = value;
    return NULL;
}

const OnnxOperator ONNX_SEQUENCE_OPERATORS[] = {
    {"ConcatFromSequence", 11, "input_sequence; axis, new_axis", translate_concat, NULL},
    {"Optional", 15, "input?; type", translate_optional, NULL},
    {"OptionalGetElement", 15, "input", translate_get_element, NULL},
    {"OptionalHasElement", 15, "input?", translate_has_element, NULL},
    {"SequenceAt", 11, "input_sequence, position", translate_at, NULL},
    {"SequenceConstruct", 11, "inputs...", translate_construct, NULL},
    {"SequenceEmpty", 11, "; dtype", translate_construct, NULL},
    {"SequenceErase", 11, "input_sequence, position?", translate_erase, NULL},
    {"SequenceInsert", 11, "input_sequence, tensor, position?", translate_insert, NULL},
    {"SequenceLength", 11, "input_sequence", translate_length, NULL},
    {"SequenceMap", 17, "input_sequence, additional_inputs?...; body", translate_map, NULL},
    {"SplitToSequence", 11, "input, split?; axis, keepdims", translate_split, NULL},
    {0},
};

/* Finds an element of a tensor by evaluating, at that element's indices, the stage that computes it. Each load asks in
 * turn for an element of an operand, and ends at a constant or a size. So no operator has a rule of its own:
 *
 *     s = shape_to_tensor((n, 8))       s[i] = i == 0 ? n : 8
 *     t = multiply(take(s, 0), 2)       t[] = s[0] * 2            gives    n * 2
 *
 * An integer that cannot be found becomes a placeholder. Answers are remembered, and the work for each is bounded. */
#include "core/relax/elements.h"

#include "core/arithmetic/element.h"
#include "core/arithmetic/evaluate.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/relax/plain.h"

enum {
    MOST_STEPS = 20000,  /* For one question. */
    DEEPEST_WALK = 3000, /* The summed depths of the expressions that are being evaluated. */
    LONGEST_ELEMENT = 400,
    MOST_PLACEHOLDERS = 2, /* In one element. Past that, reading the element itself is cheaper. */
};

struct Elements {
    Context *context;
    Map definitions; /* variable -> its value, or the INVOKE that has it as an output */
    Map revealed;    /* variable -> CONSTANT */
    Map temporaries; /* The variables that lowering made here, which the caller does not know. */
    Map answers;     /* LIST of a tensor and an offset -> the element, or that LIST if there is none */
    Map sources;     /* placeholder -> such a LIST */
    int steps_left, depth;
};

Elements *elements_create(Context *context) {
    Map empty = {.arena = context->arena};
    Elements elements = {context, empty, empty, empty, empty, empty, 0, 0};
    return arena_copy(context->arena, &elements, sizeof elements);
}

/* Definitions */

static void note_definitions(Map *definitions, Node *statement) {
    if (statement->kind == NODE_BIND || statement->kind == NODE_MATCH_CAST)
        map_put(definitions, statement->operands[BIND_VARIABLE], statement->operands[BIND_VALUE]);
    if (statement->kind == NODE_INVOKE)
        NODE_FOR_EACH (output, statement->operands[INVOKE_OUTPUTS])
            map_put(definitions, *output, statement);
}

void elements_note(Elements *elements, Node *statement) {
    note_definitions(&elements->definitions, statement);
}

void elements_reveal(Elements *elements, Node *variable, Node *constant) {
    map_put(&elements->revealed, variable, constant);
}

/* A variable's definition. The call of an operator is lowered when it is first asked for. */
static Node *definition_of(Elements *elements, Node *variable) {
    Node *value = map_get(&elements->definitions, variable);
    if (!value || !operator_can_lower(elements->context, value))
        return value;
    NodeList statements = {0};
    value = operator_lower(elements->context, value, variable->name, &statements);
    LIST_FOR_EACH (statement, &statements) {
        note_definitions(&elements->definitions, *statement);
        note_definitions(&elements->temporaries, *statement);
    }
    map_put(&elements->definitions, variable, value);
    return value;
}

/* The value that another merely stands for, or NULL. */
static Node *alias_of(Elements *elements, Node *value) {
    if (value->kind == NODE_FIELD) {
        Node *tuple = elements_origin(elements, value->operands[FIELD_TUPLE]);
        bool has_field = tuple->kind == NODE_TUPLE && value->value.integer < tuple->count;
        return has_field ? tuple->operands[value->value.integer] : NULL;
    }
    Node *definition = value->kind == NODE_VARIABLE ? definition_of(elements, value) : NULL;
    return node_is(definition, NODE_INVOKE) ? NULL : definition;
}

Node *elements_origin(Elements *elements, Node *value) {
    if (elements->depth > DEEPEST_WALK)
        return value;
    elements->depth++;
    for (Node *alias = value; alias; alias = alias_of(elements, value))
        value = alias;
    elements->depth--;
    return value;
}

int elements_count(Context *context, Node *tensor) {
    const Node *type = type_of(context, tensor), *shape = type->kind == NODE_TENSOR_TYPE ? type_shape(type) : NULL;
    if (!shape || dtype_is_void(type->dtype))
        return -1;
    int64_t count = 1;
    NODE_FOR_EACH (size, shape)
        if ((*size)->kind != NODE_INTEGER || __builtin_mul_overflow(count, (*size)->value.integer, &count))
            return -1;
    return count <= MOST_KNOWN_ELEMENTS ? (int)count : -1;
}

/* Evaluating a stage */

typedef struct {
    Elements *elements;
    Context *context;
    const Node *invoke;
    Map values; /* Of axes, and of what a LET binds. */
    bool failed;
} KernelFrame;

static Node *element_at(Elements *elements, Node *tensor, Node *offset);
static Node *evaluate(KernelFrame *frame, Node *expression);

/* The walk goes on to its end, so it needs a value of the right dtype. */
static Node *give_up(KernelFrame *frame, Node *node) {
    frame->failed = true;
    return node;
}

static Node *argument_for(const KernelFrame *frame, const Node *parameter) {
    int position = node_index_of(frame->invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_PARAMETERS], parameter);
    return position < 0 ? NULL : frame->invoke->operands[INVOKE_ARGUMENTS]->operands[position];
}

static Node *evaluate_indices(KernelFrame *frame, Node *const *indices, size_t count) {
    Node **values = ARENA_NEW(frame->context->arena, Node *, count);
    for (size_t i = 0; i < count; i++)
        values[i] = simplify(frame->context, CAST(DTYPE_INDEX, evaluate(frame, indices[i])));
    return make_shape(frame->context, values, count);
}

static Node *evaluate_shape(KernelFrame *frame, const Node *buffer) {
    return evaluate_indices(frame, buffer_shape(buffer)->operands, buffer_shape(buffer)->count);
}

/* The stage that fills a buffer; NULL unless there is just one, in a kernel that is only stages. */
static Node *stage_for(const KernelFrame *frame, const Node *buffer) {
    Node *body = frame->invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_BODY], *found = NULL;
    Node *statements = body->kind == NODE_SEQUENCE ? body : MAKE(frame->context, NODE_LIST, body);
    NODE_FOR_EACH (statement, statements) {
        if ((*statement)->kind == NODE_ALLOCATE)
            continue;
        if ((*statement)->kind != NODE_STAGE || (*statement)->operands[STAGE_INDICES] != stage_axes(*statement))
            return NULL;
        if ((*statement)->operands[STAGE_BUFFER] != buffer)
            continue;
        if (found)
            return NULL;
        found = *statement;
    }
    return found;
}

static Node *stage_element(const KernelFrame *outer, const Node *stage, const Node *indices) {
    KernelFrame frame = {outer->elements, outer->context, outer->invoke, {.arena = outer->context->arena}, false};
    for (size_t i = 0; i < indices->count; i++)
        map_put(&frame.values, stage_axes(stage)->operands[i], indices->operands[i]);
    Node *element = evaluate(&frame, stage_value(stage));
    return frame.failed ? NULL : element;
}

static bool may_lie_inside(Context *context, const Node *shape, const Node *indices) {
    for (size_t i = 0; i < shape->count; i++)
        if (prove(context, NOT(INSIDE(indices->operands[i], shape->operands[i]))))
            return false;
    return true;
}

static Node *evaluate_load(KernelFrame *frame, Node *load) {
    Node *buffer = load->operands[LOAD_BUFFER], *shape = evaluate_shape(frame, buffer);
    Node *indices = evaluate_indices(frame, load->operands + LOAD_INDICES, load->count - LOAD_INDICES);
    if (frame->failed || load->operands[LOAD_MASK] || buffer_has_layout(buffer) ||
        !may_lie_inside(frame->context, shape, indices))
        return give_up(frame, load);
    Node *stage = stage_for(frame, buffer), *tensor = argument_for(frame, buffer), *element = NULL;
    if (stage)
        element = stage_element(frame, stage, indices);
    else if (tensor)
        element = element_at(frame->elements, tensor, flatten_indices(frame->context, shape, indices->operands));
    return element && dtype_equal(element->dtype, load->dtype) ? element : give_up(frame, load);
}

/* A slice to the end gives min(n, INT64_MAX) or the like, which is n for any real size. */
static Node *without_vast_limit(Node *node) {
    Node *limit = node->kind == NODE_MINIMUM ? node->operands[BINARY_RIGHT] : NULL;
    bool is_vast = node_is(limit, NODE_INTEGER) && limit->value.integer >= (int64_t)1 << 60;
    return is_vast && size_is_plain(node) ? node->operands[BINARY_LEFT] : node;
}

static Node *fold(void *state, Node *node) {
    KernelFrame *frame = state;
    if (frame->failed || !node_is_in(node, KINDS_EXPRESSION))
        return node;
    Node *folded = without_vast_limit(simplify(frame->context, node));
    if (!folded->variables)
        folded = evaluate_scalar(frame->context, folded);
    bool is_usable = folded && !folded->summary && folded->depth <= LONGEST_ELEMENT;
    return is_usable ? folded : give_up(frame, node);
}

/* Combines `total` with the source at every point of the axes from `first` on. */
static Node *unroll(KernelFrame *frame, Node *reduce, size_t first, Node *total) {
    if (first == reduce_axes(reduce)->count)
        return fold(frame, BINARY((NodeKind)reduce->value.integer, total,
                                  CAST(reduce->dtype, evaluate(frame, reduce_source(reduce)))));
    Node *axis = reduce_axes(reduce)->operands[first], *extent = evaluate(frame, axis_extent(axis));
    if (extent->kind != NODE_INTEGER || extent->value.integer > MOST_KNOWN_ELEMENTS)
        return give_up(frame, total);
    for (int64_t i = 0; i < extent->value.integer && !frame->failed; i++) {
        map_put(&frame->values, axis, make_integer(frame->context, axis->dtype, i));
        total = unroll(frame, reduce, first + 1, total);
    }
    return total;
}

static Node *evaluate_variable(KernelFrame *frame, Node *variable) {
    Node *value = map_get(&frame->values, variable);
    value = value ? value : argument_for(frame, variable);
    bool is_scalar = value && !dtype_is_void(value->dtype);
    return is_scalar ? CAST(variable->dtype, value) : give_up(frame, variable);
}

/* A branch that is not taken may load outside its buffer, or from data. */
static Node *evaluate_choice(KernelFrame *frame, Node *choice) {
    Node *condition = evaluate(frame, choice->operands[CHOICE_CONDITION]);
    if (condition->kind == NODE_INTEGER)
        return evaluate(frame, choice->operands[condition->value.integer ? CHOICE_THEN : CHOICE_ELSE]);
    Node *then = evaluate(frame, choice->operands[CHOICE_THEN]);
    return fold(frame, CHOICE(choice->kind, condition, then, evaluate(frame, choice->operands[CHOICE_ELSE])));
}

static Node *evaluate_specially(void *state, Node *node) {
    KernelFrame *frame = state;
    if (frame->failed || --frame->elements->steps_left < 0 || node->summary & HAS_CALL || node->dtype.lanes != 1)
        return give_up(frame, node);
    switch (node->kind) {
    case NODE_VARIABLE: return evaluate_variable(frame, node);
    case NODE_LOAD: return evaluate_load(frame, node);
    case NODE_REDUCE: return unroll(frame, node, 0, evaluate(frame, node->operands[REDUCE_INITIAL]));
    case NODE_SELECT:
    case NODE_IF_THEN_ELSE: return evaluate_choice(frame, node);
    case NODE_LET:
        map_put(&frame->values, node->operands[LET_VARIABLE], evaluate(frame, node->operands[LET_VALUE]));
        return evaluate(frame, node->operands[LET_RESULT]);
    default: return NULL;
    }
}

static Node *evaluate(KernelFrame *frame, Node *expression) {
    Elements *elements = frame->elements;
    int depth = expression->depth + 1;
    if (elements->depth + depth > DEEPEST_WALK)
        return give_up(frame, expression);
    elements->depth += depth;
    Node *value = node_rewrite(frame->context, expression, &(Rewriter){evaluate_specially, fold, .state = frame});
    elements->depth -= depth;
    return value;
}

/* Elements */

static Node *output_element(Elements *elements, const Node *invoke, Node *output, Node *offset) {
    Context *context = elements->context;
    KernelFrame frame = {elements, context, invoke, {.arena = context->arena}, false};
    int position = node_index_of(invoke->operands[INVOKE_ARGUMENTS], output);
    const Node *parameters = invoke->operands[INVOKE_FUNCTION]->operands[FUNCTION_PARAMETERS];
    Node *stage = position < 0 ? NULL : stage_for(&frame, parameters->operands[position]);
    Node *shape = stage ? evaluate_shape(&frame, stage->operands[STAGE_BUFFER]) : NULL;
    if (!stage || frame.failed || node_index_of(shape, make_index(context, 0)) >= 0)
        return NULL;
    return stage_element(&frame, stage, unflatten_offset(context, shape, offset));
}

static Node *stored_element(Context *context, const Node *constant, const Node *offset) {
    DataType dtype = constant->operands[CONSTANT_TYPE]->dtype;
    if (offset->kind != NODE_INTEGER || !dtype_is_computable(dtype) || dtype.lanes != 1)
        return NULL;
    size_t count = constant->value.tensor->bytes.size / (size_t)dtype_bytes(dtype), at = (size_t)offset->value.integer;
    return at < count ? constant_element(context, constant, at) : NULL;
}

static Node *derive_element(Elements *elements, Node *tensor, Node *offset) {
    Node *revealed = map_get(&elements->revealed, tensor), *alias = alias_of(elements, tensor);
    if (revealed)
        return stored_element(elements->context, revealed, offset);
    if (alias)
        return element_at(elements, alias, offset);
    Node *invoke = map_get(&elements->definitions, tensor);
    return invoke ? output_element(elements, invoke, tensor, offset) : NULL;
}

static bool is_short(const Elements *elements, Node *element) {
    if (!element->variables)
        return true;
    NodeList variables = node_collect(elements->context, element, NODE_VARIABLE);
    int placeholders = 0;
    LIST_FOR_EACH (variable, &variables)
        placeholders += elements_source(elements, *variable) != NULL;
    return placeholders <= MOST_PLACEHOLDERS && expression_is_short(element, LONGEST_ELEMENT);
}

static Node *new_placeholder(Elements *elements, Node *tensor, Node *offset) {
    Context *context = elements->context;
    if (tensor->kind != NODE_VARIABLE || map_get(&elements->temporaries, tensor) || offset->kind != NODE_INTEGER)
        return NULL;
    DataType dtype = type_of(context, tensor)->dtype;
    if (dtype_is_float(dtype) || elements_count(context, tensor) < 0)
        return NULL;
    Node *placeholder = make_variable(context, tensor->name, dtype);
    map_put(&elements->sources, placeholder, MAKE(context, NODE_LIST, tensor, offset));
    return placeholder;
}

static Node *element_at(Elements *elements, Node *tensor, Node *offset) {
    Context *context = elements->context;
    if (tensor->kind == NODE_CONSTANT)
        return tensor->value.tensor->name ? NULL : stored_element(context, tensor, offset);
    Node *question = MAKE(context, NODE_LIST, tensor, offset), *element = map_get(&elements->answers, question);
    if (element)
        return element == question ? NULL : element;
    element = ++elements->depth > DEEPEST_WALK ? NULL : derive_element(elements, tensor, offset);
    elements->depth--;
    if (!element || !is_short(elements, element))
        element = new_placeholder(elements, tensor, offset);
    map_put(&elements->answers, question, element ? element : question);
    return element;
}

Node *elements_at(Elements *elements, Node *tensor, int64_t offset) {
    elements->steps_left = MOST_STEPS;
    return element_at(elements, tensor, make_index(elements->context, offset));
}

Node *elements_uniform(Elements *elements, Node *tensor) {
    elements->steps_left = MOST_STEPS;
    Node *element = element_at(elements, tensor, make_size(elements->context, "offset"));
    return node_is(element, NODE_INTEGER) ? element : NULL;
}

Node *elements_source(const Elements *elements, const Node *variable) {
    return map_get(&elements->sources, variable);
}

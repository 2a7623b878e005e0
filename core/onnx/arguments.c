/* A row's access to its node's inputs, attributes and outputs. */
#include "core/onnx/reader.h"
#include "core/support/spelling.h"

#include <string.h>

static size_t position_of(const Strings *names, const char *name) {
    size_t position = 0;
    while (position < names->count && strcmp(names->items[position], name) != 0)
        position++;
    return position;
}

void onnx_check_arguments(OnnxCall *call) {
    const OnnxSignature *signature = call->signature;
    for (size_t i = signature->inputs.count; !signature->repeats && i < call->input_count; i++)
        if (onnx_is_given(call->inputs[i]))
            ONNX_FAIL(call, "its input number %zu, '%s', is not supported", i + 1, call->node->inputs.items[i]);
    for (size_t i = 0; i < signature->inputs.count; i++)
        if (!(signature->optional >> i & 1) && (i >= call->input_count || !onnx_is_given(call->inputs[i])))
            ONNX_FAIL(call, "it needs the input '%s'", signature->inputs.items[i]);
    LIST_FOR_EACH (attribute, &call->node->attributes)
        if (!text_is_among(attribute->name, LIST_ITEMS(&signature->attributes)) &&
            !text_starts_with(attribute->name, "_"))
            ONNX_FAIL(call, "the attribute '%s' is not supported", attribute->name);
}

/* Inputs */

OnnxValue onnx_value(OnnxCall *call, const char *name) {
    size_t position = position_of(&call->signature->inputs, name);
    return position < call->signature->inputs.count && position < call->input_count ? call->inputs[position]
                                                                                    : (OnnxValue){0};
}

Node *onnx_tensor(OnnxCall *call, OnnxValue value) {
    if (value.node && type_of(call->context, value.node)->kind != NODE_TENSOR_TYPE)
        ONNX_FAIL(call, "a tensor is needed here, not a sequence or an optional");
    return value.stored ? onnx_stored_tensor(call, value.stored, true) : value.node;
}

Node *onnx_input(OnnxCall *call, const char *name) {
    return onnx_tensor(call, onnx_value(call, name));
}

Node *onnx_weight(OnnxCall *call, const char *name) {
    return onnx_as_weight(call, onnx_value(call, name));
}

Node *onnx_as_weight(OnnxCall *call, OnnxValue value) {
    return value.stored ? onnx_stored_tensor(call, value.stored, false) : onnx_tensor(call, value);
}

Node *onnx_inputs(OnnxCall *call, const char *name) {
    NodeList tensors = {0};
    for (size_t i = position_of(&call->signature->inputs, name); i < call->input_count; i++) {
        if (!onnx_is_given(call->inputs[i]))
            ONNX_FAIL(call, "its input number %zu is left out", i + 1);
        LIST_PUSH(call->context->arena, &tensors, onnx_tensor(call, call->inputs[i]));
    }
    return make_node(call->context, NODE_TUPLE, LIST_ITEMS(&tensors));
}

/* Attributes */

static const OnnxAttribute *find_among(const OnnxAttributes *attributes, const char *name) {
    LIST_FOR_EACH (attribute, attributes)
        if (!strcmp(attribute->name, name))
            return attribute;
    return NULL;
}

/* Inside a function an attribute may stand for one of the caller's, which has the function's default. */
const OnnxAttribute *onnx_find_attribute(const OnnxCall *call, const char *name) {
    const OnnxAttribute *own = find_among(&call->node->attributes, name);
    if (!own || !own->reference)
        return own;
    const OnnxScope *scope = call->scope;
    const OnnxAttribute *given = scope->caller ? onnx_find_attribute(scope->caller, own->reference) : NULL;
    given = given || !scope->caller ? given : find_among(&scope->function->defaults, own->reference);
    return given && !given->reference ? given : NULL;
}

const OnnxAttribute *onnx_attribute(OnnxCall *call, const char *name, OnnxAttributeType type) {
    static const char *const TYPES[] = {[ONNX_FLOAT] = "a float",
                                        [ONNX_INTEGER] = "an integer",
                                        [ONNX_STRING] = "a string",
                                        [ONNX_TENSOR] = "a tensor",
                                        [ONNX_GRAPH] = "a graph",
                                        [ONNX_FLOATS] = "a list of floats",
                                        [ONNX_INTEGERS] = "a list of integers",
                                        [ONNX_STRINGS] = "a list of strings",
                                        [ONNX_TYPE] = "a type"};
    const OnnxAttribute *attribute = onnx_find_attribute(call, name);
    if (attribute && attribute->type != type)
        ONNX_FAIL(call, "the attribute '%s' must be %s", name, TYPES[type]);
    return attribute;
}

bool onnx_has(OnnxCall *call, const char *name) {
    return onnx_find_attribute(call, name) || onnx_is_given(onnx_value(call, name));
}

static void note_default(OnnxCall *call, const char *name, Node *value) {
    if (text_is_among(name, LIST_ITEMS(&call->signature->attributes)))
        *call->defaults = make_entry(call->context, *call->defaults, name, value);
}

int64_t onnx_integer(OnnxCall *call, const char *name, int64_t fallback) {
    const OnnxAttribute *attribute = onnx_attribute(call, name, ONNX_INTEGER);
    if (call->defaults)
        note_default(call, name, INDEX(fallback));
    return attribute ? attribute->integers.items[0] : fallback;
}

int64_t onnx_required_integer(OnnxCall *call, const char *name) {
    if (!onnx_find_attribute(call, name))
        ONNX_FAIL(call, "it needs the attribute '%s'", name);
    return onnx_integer(call, name, 0);
}

int64_t onnx_in_range(OnnxCall *call, const char *name, int64_t number, int64_t least, int64_t most) {
    if (number < least || number > most)
        ONNX_FAIL(call, "'%s' must be from %lld to %lld, but is %lld", name, (long long)least, (long long)most,
                  (long long)number);
    return number;
}

int64_t onnx_count(OnnxCall *call, const char *name) {
    return onnx_in_range(call, name, onnx_required_integer(call, name), 1, INT32_MAX);
}

double onnx_real(OnnxCall *call, const char *name, double fallback) {
    const OnnxAttribute *attribute = onnx_attribute(call, name, ONNX_FLOAT);
    if (call->defaults)
        note_default(call, name, REAL(fallback));
    return attribute ? attribute->floats.items[0] : fallback;
}

const char *onnx_string(OnnxCall *call, const char *name, const char *fallback) {
    const OnnxAttribute *attribute = onnx_attribute(call, name, ONNX_STRING);
    if (call->defaults && fallback)
        note_default(call, name, STRING(fallback));
    return attribute ? attribute->strings.items[0] : fallback;
}

int onnx_choice(OnnxCall *call, const char *name, const char *choices) {
    Strings words = text_split(call->context->arena, choices, '|');
    const char *given = onnx_string(call, name, words.items[0]);
    size_t position = position_of(&words, given);
    if (position == words.count)
        ONNX_FAIL(call, "'%s' cannot be '%s'%s", name, given,
                  choices_text(call->context->arena, given, "choices", &words));
    return (int)position;
}

const OnnxElement *onnx_element_type(OnnxCall *call, const char *name) {
    int64_t code = onnx_integer(call, name, 0);
    const OnnxElement *element = code ? onnx_element(code) : NULL;
    if (element && dtype_is_void(element->dtype))
        ONNX_FAIL(call, "'%s' is %s, which is not supported", name, element->name);
    return element;
}

/* Numbers */

Node *onnx_attribute_numbers(OnnxCall *call, const OnnxAttribute *attribute) {
    if (attribute->type != ONNX_INTEGERS && attribute->type != ONNX_FLOATS && !attribute->integers.count &&
        !attribute->floats.count)
        ONNX_FAIL(call, "the attribute '%s' must hold numbers", attribute->name);
    NodeList numbers = {0};
    LIST_FOR_EACH (integer, &attribute->integers)
        LIST_PUSH(call->context->arena, &numbers, INDEX(*integer));
    LIST_FOR_EACH (real, &attribute->floats)
        LIST_PUSH(call->context->arena, &numbers, make_float(call->context, DTYPE_FLOAT(32), *real));
    return make_list(call->context, LIST_ITEMS(&numbers));
}

Node *onnx_indices(OnnxCall *call, const char *name) {
    const OnnxAttribute *attribute = onnx_find_attribute(call, name);
    Node *tensor = attribute ? NULL : onnx_input(call, name);
    if ((attribute && attribute->floats.count) || (tensor && dtype_is_float(tensor_dtype(tensor))))
        ONNX_FAIL(call, "'%s' must hold integers", name);
    if (!tensor)
        return attribute ? onnx_attribute_numbers(call, attribute) : NULL;
    if (!relax_known_elements(call->builder, tensor))
        ONNX_FAIL(call, "'%s' must have a fixed number of elements, at most %d; fix it with --dim or --shape", name,
                  MOST_KNOWN_ELEMENTS);
    return relax_read_elements(call->builder, tensor);
}

Node *onnx_constants_if_known(OnnxCall *call, const char *name) {
    const OnnxAttribute *attribute = onnx_find_attribute(call, name);
    if (attribute)
        return onnx_attribute_numbers(call, attribute);
    Node *tensor = onnx_input(call, name), *numbers = tensor ? relax_known_elements(call->builder, tensor) : NULL;
    for (size_t i = 0; numbers && i < numbers->count; i++) {
        Node *number = numbers->operands[i];
        if (!node_is_in(number, KINDS_NUMBER))
            return NULL;
        if (number->kind == NODE_INTEGER)
            numbers = node_with(call->context, numbers, i, CAST(DTYPE_INDEX, number));
    }
    return numbers;
}

Node *onnx_constants(OnnxCall *call, const char *name) {
    Node *numbers = onnx_constants_if_known(call, name);
    if (!numbers && onnx_has(call, name))
        ONNX_FAIL(call, "'%s' must be a constant, but here it depends on the model's inputs", name);
    return numbers;
}

int onnx_axis(OnnxCall *call, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        ONNX_FAIL(call, "axis %lld is out of range for rank %d", (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

void onnx_require_rank(OnnxCall *call, const char *name, const Node *tensor, int least, int most) {
    int rank = tensor_rank(tensor);
    if (rank < least || rank > most)
        ONNX_FAIL(call, "'%s' must have %s%d dimensions, but has %d", name,
                  least == most  ? ""
                  : rank < least ? "at least "
                                 : "at most ",
                  rank < least ? least : most, rank);
}

void onnx_require_shape(OnnxCall *call, const char *name, const Node *sizes) {
    const Node *tensor = onnx_input(call, name);
    if (!tensor)
        return;
    onnx_require_rank(call, name, tensor, (int)sizes->count, (int)sizes->count);
    const char *message = text_format(call->context->arena, "the shape of '%s' does not suit the layer", name);
    for (int axis = 0; axis < (int)sizes->count; axis++)
        relax_require(call->builder, EQUAL(tensor_size(tensor, axis), item_of(sizes, axis)), message);
}

/* Outputs */

bool onnx_wants(const OnnxCall *call, size_t output) {
    return output < call->output_count && *call->node->outputs.items[output];
}

void onnx_output(OnnxCall *call, size_t output, Node *value) {
    bool is_narrow = call->narrow && dtype_equal(tensor_dtype(value), call->narrow->dtype);
    if (onnx_wants(call, output))
        call->outputs[output] = (OnnxValue){value, .narrow = is_narrow ? call->narrow : NULL};
}

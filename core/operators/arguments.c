/* From the arguments that a script gives to the one form that an APPLY holds. */
#include "core/ir/print.h"
#include "core/operators/draft.h"
#include "core/support/spelling.h"

#include <assert.h>

typedef Node *Converter(Context *context, Node *value);

static bool is_sequence(const Node *value) {
    return value->kind == NODE_LIST || value->kind == NODE_TUPLE || value->kind == NODE_SHAPE;
}

static bool has_type(Context *context, Node *value, NodeKind kind) {
    return !node_is_type(value) && type_of(context, value)->kind == kind;
}

/* A node of that kind with every item converted, or NULL if one does not convert. A lone value is one item. */
static Node *convert_items(Context *context, NodeKind kind, Node *value, Converter *convert) {
    size_t count = is_sequence(value) ? value->count : 1;
    Node **items = ARENA_NEW(context->arena, Node *, count);
    for (size_t i = 0; i < count; i++) {
        Node *item = is_sequence(value) ? value->operands[i] : value;
        if (!item || !(items[i] = convert(context, item)))
            return NULL;
    }
    return make_node(context, kind, items, count);
}

static Node *to_tensor(Context *context, Node *value) {
    return has_type(context, value, NODE_TENSOR_TYPE) ? value : NULL;
}

static Node *to_mask(Context *context, Node *value) {
    DataType dtype = type_of(context, value)->dtype;
    return dtype_is_void(dtype) || dtype.code == TYPE_BOOL ? to_tensor(context, value) : NULL;
}

static Node *to_scalar(Context *context, Node *value) {
    return has_type(context, value, NODE_PRIM_TYPE) && value->dtype.lanes == 1 && value->dtype.code != TYPE_HANDLE
               ? value
               : NULL;
}

static Node *to_index(Context *context, Node *value) {
    return to_scalar(context, value) && dtype_is_integer(value->dtype) ? CAST(DTYPE_INDEX, value) : NULL;
}

static Node *to_indices(Context *context, Node *value) {
    return to_tensor(context, value) ? value : to_index(context, value);
}

static Node *to_tensors(Context *context, Node *value) {
    if (is_sequence(value) || !has_type(context, value, NODE_TUPLE_TYPE))
        return convert_items(context, NODE_TUPLE, value, to_tensor);
    NODE_FOR_EACH (field, type_of(context, value))
        if ((*field)->kind != NODE_TENSOR_TYPE)
            return NULL;
    return value;
}

static Node *to_shape(Context *context, Node *value) {
    if (is_sequence(value) || value->kind == NODE_INTEGER)
        return convert_items(context, NODE_SHAPE, value, to_index);
    return has_type(context, value, NODE_SHAPE_TYPE) ? value : NULL;
}

static Node *to_scalars(Context *context, Node *value) {
    if (is_sequence(value))
        return convert_items(context, NODE_TUPLE, value, to_index);
    if (!has_type(context, value, NODE_TUPLE_TYPE))
        return NULL;
    NODE_FOR_EACH (field, type_of(context, value))
        if ((*field)->kind != NODE_PRIM_TYPE || !dtype_is_integer((*field)->dtype))
            return NULL;
    return value;
}

static Node *to_value(Context *context, Node *value) {
    if (value->kind == NODE_LIST || value->kind == NODE_TUPLE)
        return convert_items(context, NODE_TUPLE, value, to_value);
    return node_is_type(value) || value->kind == NODE_DICTIONARY ? NULL : value;
}

static Node *to_tuple(Context *context, Node *value) {
    value = to_value(context, value);
    return !value || has_type(context, value, NODE_TUPLE_TYPE) ? value : MAKE(context, NODE_TUPLE, value);
}

static Node *to_callee(Context *context, Node *value) {
    if (value->kind == NODE_STRING)
        return make_named(context, NODE_EXTERN, value->value.text);
    return value->kind == NODE_GLOBAL || value->kind == NODE_EXTERN || value->kind == NODE_VARIABLE ? value : NULL;
}

static Node *to_int(Context *context, Node *value) {
    return value->kind == NODE_INTEGER ? make_index(context, value->value.integer) : NULL;
}

static Node *to_ints(Context *context, Node *value) {
    return convert_items(context, NODE_LIST, value, to_int);
}

static Node *to_pads(Context *context, Node *value) {
    return value->kind == NODE_STRING ? value : to_ints(context, value);
}

static Node *to_float(Context *context, Node *value) {
    if (value->kind == NODE_INTEGER)
        return make_integer(context, DTYPE_FLOAT(64), value->value.integer);
    return value->kind == NODE_FLOAT ? make_float(context, DTYPE_FLOAT(64), value->value.real) : NULL;
}

static Node *to_floats(Context *context, Node *value) {
    return convert_items(context, NODE_LIST, value, to_float);
}

static Node *to_bool(Context *context, Node *value) {
    return value->kind == NODE_INTEGER ? make_bool(context, value->value.integer) : NULL;
}

static Node *to_string(Context *context, Node *value) {
    (void)context;
    return value->kind == NODE_STRING ? value : NULL;
}

static Node *to_dtype(Context *context, Node *value) {
    DataType dtype = value->dtype;
    bool names_one = value->kind == NODE_STRING ? dtype_parse(value->value.text, &dtype)
                                                : value->kind == NODE_DTYPE || value->kind == NODE_PRIM_TYPE;
    return names_one ? make_dtype(context, dtype) : NULL;
}

static Node *to_type(Context *context, Node *value) {
    (void)context;
    return node_is_type(value) ? value : NULL;
}

static Node *to_types(Context *context, Node *value) {
    return convert_items(context, NODE_LIST, value, to_type);
}

static Node *to_map(Context *context, Node *value) {
    if (value->kind != NODE_LIST || value->count != 2 || !node_is(item_of(value, 0), NODE_LIST) || !item_of(value, 1))
        return NULL;
    NODE_FOR_EACH (variable, item_of(value, 0))
        if (!node_is(*variable, NODE_VARIABLE) || !dtype_equal((*variable)->dtype, DTYPE_INDEX))
            return NULL;
    Node *indices = convert_items(context, NODE_LIST, item_of(value, 1), to_index);
    return indices ? node_with(context, value, 1, indices) : NULL;
}

static const struct {
    Converter *convert;
    const char *wanted;
} KINDS[PARAMETER_KIND_COUNT] = {
    [PARAMETER_TENSOR] = {to_tensor, "a tensor"},
    [PARAMETER_INDICES] = {to_indices, "a tensor of integers"},
    [PARAMETER_MASK] = {to_mask, "a tensor of bools"},
    [PARAMETER_TENSORS] = {to_tensors, "a tuple of tensors"},
    [PARAMETER_SHAPE] = {to_shape, "a shape"},
    [PARAMETER_SCALAR] = {to_scalar, "a scalar"},
    [PARAMETER_SCALARS] = {to_scalars, "a tuple of integer scalars"},
    [PARAMETER_VALUE] = {to_value, "a value"},
    [PARAMETER_TUPLE] = {to_tuple, "a tuple of values"},
    [PARAMETER_REST] = {to_tuple, "values"},
    [PARAMETER_CALLEE] = {to_callee, "a function"},
    [PARAMETER_INT] = {to_int, "a constant integer"},
    [PARAMETER_INTS] = {to_ints, "a list of constant integers"},
    [PARAMETER_PADS] = {to_pads, "a list of constant integers"},
    [PARAMETER_FLOAT] = {to_float, "a constant number"},
    [PARAMETER_FLOATS] = {to_floats, "a list of constant numbers"},
    [PARAMETER_BOOL] = {to_bool, "True or False"},
    [PARAMETER_STRING] = {to_string, "a string"},
    [PARAMETER_DTYPE] = {to_dtype, "the name of a dtype"},
    [PARAMETER_TYPES] = {to_types, "a type or a list of types"},
    [PARAMETER_MAP] = {to_map, "a lambda that maps indices to indices"},
    [PARAMETER_ANY] = {NULL, "anything"},
};

static size_t full_length(const Parameter *parameter) {
    return (size_t)parameter->length * (parameter->kind == PARAMETER_PADS ? 2 : 1);
}

/* Repeats a short list to the parameter's length. */
static Node *fill_out(Context *context, const Parameter *parameter, Node *list) {
    size_t length = full_length(parameter);
    Node **items = ARENA_NEW(context->arena, Node *, length);
    if (list->count != 1 && list->count != (size_t)parameter->length && list->count != length)
        return NULL;
    for (size_t i = 0; i < length; i++)
        items[i] = list->operands[i % list->count];
    return make_list(context, items, length);
}

Node *parameter_convert(Context *context, const Parameter *parameter, Node *value) {
    Converter *convert = KINDS[parameter->kind].convert;
    value = convert ? convert(context, value) : value;
    return node_is(value, NODE_LIST) && parameter->length ? fill_out(context, parameter, value) : value;
}

/* One call being bound. */
typedef struct {
    Context *context;
    const Operator *row;
    const Signature *signature;
    Argument *slots; /* One for each parameter. Its keyword is set once it is filled. */
} ArgumentBinder;

#define REJECT(binding, argument, format, ...)                                                                    \
    diagnostics_fail((binding)->context->diagnostics,                                                             \
                     (argument)->location ? (argument)->location : (binding)->context->location, "R.%s: " format, \
                     (binding)->row->name, __VA_ARGS__)

static void fill_slot(const ArgumentBinder *binding, size_t position, const Argument *argument) {
    const char *name = binding->signature->items[position].name;
    if (binding->slots[position].keyword)
        REJECT(binding, argument, "'%s' is given twice", name);
    binding->slots[position] = (Argument){name, argument->value, argument->location};
}

static void fill_by_keyword(const ArgumentBinder *binding, const Argument *argument) {
    int position = signature_find(binding->signature, argument->keyword);
    if (position < 0) {
        Strings names = {0};
        LIST_FOR_EACH (parameter, binding->signature)
            LIST_PUSH(binding->context->arena, &names, parameter->name);
        REJECT(binding, argument, "there is no parameter '%s'%s", argument->keyword,
               choices_text(binding->context->arena, argument->keyword, "parameters", &names));
    }
    fill_slot(binding, (size_t)position, argument);
}

static void fill_slots(const ArgumentBinder *binding, const Argument *arguments, size_t count) {
    const Signature *signature = binding->signature;
    size_t position = 0;
    NodeList rest = {0};
    for (const Argument *argument = arguments; argument < arguments + count; argument++) {
        if (argument->keyword)
            fill_by_keyword(binding, argument);
        else if (position == signature->count)
            REJECT(binding, argument, "too many arguments: it takes at most %zu", signature->count);
        else if (signature->items[position].kind == PARAMETER_REST)
            LIST_PUSH(binding->context->arena, &rest, argument->value);
        else
            fill_slot(binding, position++, argument);
    }
    if (position < signature->count && signature->items[position].kind == PARAMETER_REST)
        fill_slot(binding, position, &(Argument){.value = make_list(binding->context, LIST_ITEMS(&rest))});
}

static const char *describe_argument(Context *context, Node *value) {
    bool by_type = value->kind == NODE_VARIABLE || value->kind == NODE_CONSTANT;
    return node_text(context, by_type ? type_of(context, value) : value);
}

static Node *convert_slot(const ArgumentBinder *binding, size_t position, Node *const *earlier) {
    Context *context = binding->context;
    const Parameter *parameter = &binding->signature->items[position];
    const Argument *slot = &binding->slots[position];
    Node *value = slot->value ? parameter_convert(context, parameter, slot->value) : NULL;
    if (slot->value && !value) {
        const char *length =
            parameter->length ? text_format(context->arena, " of length %zu", full_length(parameter)) : "";
        bool is_mistyped = parameter->kind == PARAMETER_DTYPE && slot->value->kind == NODE_STRING;
        REJECT(binding, slot, "'%s' must be %s%s, but it is %s%s", parameter->name, KINDS[parameter->kind].wanted,
               length, describe_argument(context, slot->value),
               is_mistyped ? dtype_advice(context->arena, slot->value->value.text) : "");
    }
    if (value && !(parameter->kind == PARAMETER_DTYPE && dtype_is_void(value->dtype)))
        return value;
    if (!parameter->optional)
        REJECT(binding, slot, "it needs '%s', which is %s", parameter->name, KINDS[parameter->kind].wanted);
    return parameter->follows >= 0 ? earlier[parameter->follows] : parameter->fallback;
}

static Node *make_call(Context *context, const Operator *row, Node *const *arguments, size_t count) {
    Node **operands = ARENA_NEW(context->arena, Node *, APPLY_ARGUMENTS + count);
    operands[APPLY_TYPE] = operator_result_type(context, row, arguments);
    operands[APPLY_CALLEE] = make_named(context, NODE_OPERATOR, row->name);
    for (size_t i = 0; i < count; i++)
        operands[APPLY_ARGUMENTS + i] = arguments[i];
    return make_node(context, NODE_APPLY, operands, APPLY_ARGUMENTS + count);
}

Node *operator_apply(Context *context, const Operator *row, const Argument *arguments, size_t count) {
    const Signature *signature = operator_signature(context, row);
    ArgumentBinder binding = {context, row, signature, ARENA_NEW(context->arena, Argument, signature->count)};
    fill_slots(&binding, arguments, count);
    Node **values = ARENA_NEW(context->arena, Node *, signature->count);
    for (size_t i = 0; i < signature->count; i++)
        values[i] = convert_slot(&binding, i, values);
    if (row->respell) {
        Builder builder = {context, row, values, &(Draft){.given = values}};
        Node *replacement = row->respell(&builder);
        if (replacement)
            return replacement;
    }
    return make_call(context, row, values, signature->count);
}

Node *operator_call(Context *context, const char *name, Node *const *arguments, size_t count) {
    const Operator *row = operator_find(context, name);
    assert(row);
    Argument *positional = ARENA_NEW(context->arena, Argument, count);
    for (size_t i = 0; i < count; i++)
        positional[i].value = arguments[i];
    return operator_apply(context, row, positional, count);
}

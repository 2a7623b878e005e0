/* Fits a function to a site, and calls it there. Its parameters are filled first from the site's attributes, by
 * name, then from its tensors, in order, and last from the sizes of those. For example:
 *
 *     def leaky(x: T.Buffer((n,)), alpha: T.float32, y: T.Buffer((n,))): ...
 *
 *     b = R.nn.leakyrelu(a, alpha=0.1)   becomes   b = R.call_tir(leaky, (T.float32(0.1), a), R.Tensor((8,)))
 *
 * The result is an ordinary call, so later passes inline, raise and fuse it as they do any other. */
#include "core/relax/replace.h"

#include "core/arithmetic/element.h"
#include "core/arithmetic/evaluate.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/relax/state.h"

typedef struct {
    Context *context;
    RelaxBuilder *builder;
    const char *name;
    const Replacement *replacement;
    const Site *site;
    Node *parameters;
    Node **arguments; /* For each parameter: an atom, the type of an output, or NULL so far. */
    Map sizes;        /* From a PrimFunc's sizes to their values. */
    Node *result;
} Fit;

#define MISFIT(fit, format, ...)                                                                                     \
    CONTEXT_FAIL((fit)->context, "'%s' cannot replace %s: " format, (fit)->replacement->name, (fit)->site->spelling, \
                 __VA_ARGS__)

static Node *declared_type(Context *context, Node *parameter) {
    return parameter->kind == NODE_BUFFER ? make_tensor_type(context, parameter->dtype, buffer_shape(parameter))
                                          : type_of(context, parameter);
}

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

/* Attributes */

/* A LIST of the scalars that an attribute consists of, or NULL. */
static Node *numbers_in(Context *context, Node *value) {
    value = type_of(context, value)->kind == NODE_SHAPE_TYPE ? type_shape(type_of(context, value)) : value;
    bool is_sequence = node_is(value, NODE_LIST) || node_is(value, NODE_TUPLE) || node_is(value, NODE_SHAPE);
    Node *items = is_sequence ? make_list(context, value->operands, value->count) : MAKE(context, NODE_LIST, value);
    NODE_FOR_EACH (item, items)
        if (!*item || !node_is_in(*item, KINDS_EXPRESSION) || dtype_is_void((*item)->dtype))
            return NULL;
    return items;
}

static bool fit_dtype(const Node *numbers, DataType dtype) {
    NODE_FOR_EACH (number, numbers)
        if (dtype_is_float((*number)->dtype) && !dtype_is_float(dtype))
            return false;
    return true;
}

static Node *tensor_of_numbers(Context *context, const Node *numbers, const Node *type) {
    size_t width = (size_t)dtype_bytes(type->dtype);
    char *bytes = arena_allocate(context->arena, numbers->count, width);
    for (size_t i = 0; i < numbers->count; i++)
        element_store(type->dtype, evaluate_scalar(context, CAST(type->dtype, numbers->operands[i]))->value,
                      bytes + i * width);
    bool is_scalar = !type->value.integer && numbers->count == 1;
    Node *count = make_index(context, numbers->count);
    return make_constant(context, type->dtype, make_shape(context, &count, !is_scalar),
                         (Bytes){bytes, numbers->count * width});
}

/* Numbers become the scalar, shape or tensor that the parameter is. Any other attribute stays as it is. */
static Node *convert_attribute(const Fit *fit, Node *parameter, Node *value) {
    Context *context = fit->context;
    Node *type = declared_type(context, parameter), *numbers = numbers_in(context, value);
    bool converts = numbers && fit_dtype(numbers, type->dtype);
    if (converts && type->kind == NODE_PRIM_TYPE && numbers->count == 1)
        return simplify(context, CAST(type->dtype, item_of(numbers, 0)));
    if (converts && type->kind == NODE_SHAPE_TYPE)
        return make_shape(context, numbers->operands, numbers->count);
    if (converts && type->kind == NODE_TENSOR_TYPE && !dtype_is_void(type->dtype) && !numbers->variables)
        return tensor_of_numbers(context, numbers, type);
    if (numbers || value->kind == NODE_LIST || (node_is_in(value, KINDS_WORD) && type->kind != NODE_ANY_TYPE))
        MISFIT(fit, "its parameter '%s' is %s, but that attribute is %s", parameter->name, node_text(context, type),
               node_text(context, value));
    return value;
}

static void take_attributes(Fit *fit) {
    for (size_t i = 0; i < fit->parameters->count; i++) {
        Node *parameter = fit->parameters->operands[i];
        Node *value = node_lookup(fit->site->attributes, parameter->name);
        fit->arguments[i] = value ? convert_attribute(fit, parameter, value) : NULL;
    }
}

/* Inputs and outputs */

static bool takes_tensor(const Fit *fit, size_t position) {
    const Node *type = declared_type(fit->context, fit->parameters->operands[position]);
    return !fit->arguments[position] && type->kind != NODE_PRIM_TYPE && type->kind != NODE_SHAPE_TYPE;
}

static void take_tensors(Fit *fit, const Node *output_types) {
    const NodeList *inputs = &fit->site->inputs;
    size_t count = 0;
    for (size_t i = 0; i < fit->parameters->count; i++)
        count += takes_tensor(fit, i);
    if (count != inputs->count + output_types->count && output_types->count)
        MISFIT(fit, "it takes %zu buffer%s, but there are %zu input%s and %u output%s", count, plural(count),
               inputs->count, plural(inputs->count), output_types->count, plural(output_types->count));
    if (count != inputs->count + output_types->count)
        MISFIT(fit, "it takes %zu tensor%s, not %zu", count, plural(count), inputs->count);
    for (size_t i = 0, next = 0; i < fit->parameters->count; i++) {
        if (takes_tensor(fit, i)) {
            fit->arguments[i] =
                next < inputs->count ? inputs->items[next] : item_of(output_types, (int)(next - inputs->count));
            next++;
        }
    }
}

static Node *given_type(const Fit *fit, size_t position) {
    Node *argument = fit->arguments[position];
    return node_is_type(argument) ? argument : type_of(fit->context, argument);
}

/* Sizes */

static void learn_size(void *state, Node *size, Node *value) {
    Fit *fit = state;
    Context *context = fit->context;
    if (value && dtype_is_integer(size->dtype) && !map_get(&fit->sizes, size))
        map_put(&fit->sizes, size, simplify(context, CAST(DTYPE_INDEX, value)));
}

/* A scalar parameter that is named after no attribute must be a size. */
static void learn_sizes(Fit *fit) {
    Context *context = fit->context;
    Node *const *parameters = fit->parameters->operands;
    for (size_t i = 0; i < fit->parameters->count; i++)
        if (fit->arguments[i] && parameters[i]->kind == NODE_VARIABLE)
            learn_size(fit, parameters[i], fit->arguments[i]);
    for (size_t i = 0; i < fit->parameters->count; i++)
        if (fit->arguments[i])
            type_match_sizes(declared_type(context, parameters[i]), given_type(fit, i), learn_size, fit);
    for (size_t i = 0; i < fit->parameters->count; i++)
        if (!fit->arguments[i] && !(fit->arguments[i] = map_get(&fit->sizes, parameters[i])))
            MISFIT(fit, "its parameter '%s' is neither an attribute that is set here nor a size of a tensor",
                   parameters[i]->name);
}

static Node *size_at_site(void *state, Node *node) {
    const Fit *fit = state;
    if (node->kind == NODE_VARIABLE && !map_get(&fit->sizes, node))
        MISFIT(fit, "nothing gives its size '%s' a value; make that a size of an input, or an attribute", node->name);
    return node->kind == NODE_VARIABLE  ? map_get(&fit->sizes, node)
           : node->kind == NODE_INTEGER ? CAST(DTYPE_INDEX, node)
                                        : NULL;
}

/* The tensor that a buffer is at this site, which must agree with what the site has there. */
static Node *check_buffer(Fit *fit, size_t position) {
    Context *context = fit->context;
    Node *buffer = fit->parameters->operands[position], *given = given_type(fit, position);
    Node *type = node_create(context, NODE_TENSOR_TYPE, buffer->dtype, INTEGER_VALUE(buffer_shape(buffer)->count),
                             NODES(NULL, NULL));
    if (type_agrees(context, type, given)) {
        Rewriter rewriter = {.before = size_at_site, .after = widen_arithmetic, .state = fit};
        Node *shape = simplify(context, node_rewrite(context, buffer_shape(buffer), &rewriter));
        type = make_tensor_type(context, buffer->dtype, shape);
    }
    if (!type_agrees(context, type, given))
        MISFIT(fit, "its buffer '%s' is %s, but the tensor is %s", buffer->name,
               node_text(context, type_shape(type) ? type : declared_type(context, buffer)), node_text(context, given));
    return type_shape(given) && !dtype_is_void(given->dtype) ? given : type;
}

/* Calls */

static Node *call_kernel(Fit *fit) {
    Context *context = fit->context;
    Node *type = fit->site->type;
    take_tensors(fit, type->kind == NODE_TUPLE_TYPE ? type : MAKE(context, NODE_LIST, type));
    learn_sizes(fit);
    NodeList inputs = {0}, outputs = {0};
    for (size_t i = 0; i < fit->parameters->count; i++) {
        Node *parameter = fit->parameters->operands[i], *argument = fit->arguments[i];
        Node *checked = parameter->kind == NODE_BUFFER ? check_buffer(fit, i) : NULL;
        if (node_is_type(argument) ? !checked : outputs.count)
            MISFIT(fit, "its outputs must be its last buffers, and '%s' is in their way", parameter->name);
        LIST_PUSH(context->arena, node_is_type(argument) ? &outputs : &inputs,
                  node_is_type(argument) ? checked : argument);
    }
    Node *tuple = make_node(context, NODE_TUPLE, LIST_ITEMS(&inputs)),
         *types = make_list(context, LIST_ITEMS(&outputs));
    return operator_call(context, "call_tir", NODES(fit->replacement->global, tuple, types));
}

static Node *call_function(Fit *fit) {
    Context *context = fit->context;
    size_t count = fit->parameters->count;
    take_tensors(fit, make_list(context, NULL, 0));
    learn_sizes(fit);
    Callee callee = {fit->replacement->name,
                     {fit->parameters->operands, count, 0},
                     fit->replacement->function->operands[FUNCTION_RESULT],
                     .own = every_variable()};
    Node *head =
        MAKE(context, NODE_LIST, type_of_call(context, &callee, fit->arguments, count), fit->replacement->global);
    Node *operands = items_join(head, make_list(context, fit->arguments, count));
    return make_node(context, NODE_APPLY, operands->operands, operands->count);
}

/* A PrimFunc with one output gives no tuple, though some operators give one of one tensor. */
static void bind_call(void *state) {
    Fit *fit = state;
    Context *context = fit->context;
    take_attributes(fit);
    Node *call = fit->replacement->function->kind == NODE_PRIM_FUNC ? call_kernel(fit) : call_function(fit);
    Node *wanted = fit->site->type, *result = relax_bind(fit->builder, fit->name, call);
    if (wanted->kind == NODE_TUPLE_TYPE && wanted->count == 1 && type_of(context, result)->kind == NODE_TENSOR_TYPE)
        result = relax_bind(fit->builder, fit->name, MAKE(context, NODE_TUPLE, result));
    Node *type = type_of(context, result);
    if (!type_agrees(context, type, wanted))
        MISFIT(fit, "it gives %s, not %s", node_text(context, type), node_text(context, wanted));
    Node *refined = type_refine(context, type, wanted, relax_visible(fit->builder), true);
    fit->result = refined == type ? result : relax_match_cast(fit->builder, fit->name, result, refined);
}

/* Both sides */

static const char *describe_site(Context *context, const Site *site) {
    Text text = {.arena = context->arena};
    LIST_FOR_EACH (input, &site->inputs)
        text_print(&text, "%s%s", text.size ? ", " : "", node_text(context, type_of(context, *input)));
    for (size_t i = 0; site->attributes && i < site->attributes->count; i += 2)
        text_print(&text, "%s%s=%s", text.size ? ", " : "", site->attributes->operands[i]->value.text,
                   node_text(context, site->attributes->operands[i + 1]));
    return text_format(context->arena, "%s(%s) -> %s", site->spelling, text_string(&text),
                       node_text(context, site->type));
}

static const char *describe_function(Context *context, const Replacement *replacement) {
    Text text = {.arena = context->arena};
    NODE_FOR_EACH (parameter, replacement->function->operands[FUNCTION_PARAMETERS])
        text_print(&text, "%s%s: %s", text.size ? ", " : "", (*parameter)->name,
                   node_text(context, declared_type(context, *parameter)));
    Node *result = replacement->function->operands[FUNCTION_RESULT];
    return text_format(context->arena, "%s(%s)%s%s", replacement->name, text_string(&text), result ? " -> " : "",
                       result ? node_text(context, result) : "");
}

Node *relax_replace(RelaxBuilder *builder, const char *name, const Replacement *replacement, const Site *site) {
    Context *context = builder->context;
    Node *parameters = replacement->function->operands[FUNCTION_PARAMETERS];
    Fit fit = {context,
               builder,
               name,
               replacement,
               site,
               parameters,
               ARENA_NEW(context->arena, Node *, parameters->count),
               .sizes.arena = context->arena};
    if (diagnostics_protect(context->diagnostics, bind_call, &fit))
        return fit.result;
    diagnostics_note(context->diagnostics, NO_LOCATION, "the model has %s", describe_site(context, site));
    diagnostics_note(context->diagnostics, replacement->function->location, "the replacement is %s",
                     describe_function(context, replacement));
    diagnostics_stop(context->diagnostics);
}

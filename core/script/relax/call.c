/* Calls in Relax: of operators, which their table types, and of functions. */
#include "core/arithmetic/simplify.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/passes.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

static void check_effects(Reader *reader, const char *callee) {
    const Function *function = reader->place.function;
    Node *forced = node_lookup(function->attributes, "relax.force_pure");
    if (function->unchecked)
        return;
    if (reader->place.body->role == BODY_DATAFLOW)
        CONTEXT_FAIL(reader->context, "%s may have effects, so it cannot be called in a dataflow block", callee);
    if (!(function->flags & FUNCTION_IMPURE) && (!forced || node_is_integer(forced, 0)))
        CONTEXT_FAIL(reader->context, "%s may have effects, so '%s' must be declared with @R.function(pure=False)",
                     callee, function->name);
}

bool relax_is_null(const Node *value) {
    return node_is(value, NODE_APPLY) && value->operands[APPLY_CALLEE]->kind == NODE_OPERATOR &&
           !strcmp(value->operands[APPLY_CALLEE]->value.text, "null_value");
}

static Node *as_argument(Reader *reader, Object object);

static Node *as_items(Reader *reader, Object sequence) {
    Node *list = as_nodes(reader, NODE_LIST, sequence, as_argument);
    NODE_FOR_EACH (item, list)
        if (!*item || node_is_type(*item) || (*item)->kind == NODE_LIST)
            return list;
    if (list->variables)
        list = simplify(reader->context, list);
    return sequence.kind == OBJECT_LIST ? list : make_node(reader->context, NODE_TUPLE, list->operands, list->count);
}

static Node *as_argument(Reader *reader, Object object) {
    Context *context = reader->context;
    if (object.kind == OBJECT_CLOSURE)
        object = invoke(reader, path_object(reader, "T.index_map"), &object, 1);
    if (object_is_opaque(object, "index_map"))
        return make_list(context, object.node->operands, 2);
    if (object_is_opaque(object, "I.vdevice"))
        return as_device(reader, object);
    if (object_is_opaque(object, "R.device"))
        return object.node;
    if (object_is_sequence(object))
        return as_items(reader, object);
    if (object.kind == OBJECT_PATH && object.path->is_dtype && object.path->name[0] != 'T')
        return make_dtype(context, as_dtype(reader, object));
    if (object.kind == OBJECT_PATH || (object.kind == OBJECT_NODE && node_is_type(object.node)))
        return as_type(reader, object);
    if (!object_is_given(object) || object.kind == OBJECT_DICTIONARY)
        return as_data(reader, object);
    Node *atom = as_atom(reader, object);
    Node *literal = atom->kind == NODE_VARIABLE ? map_get(&reader->literals, atom) : NULL;
    return literal && !relax_is_null(literal) ? literal : atom;
}

static void append_items(Reader *reader, NodeList *list, Node *tuple) {
    Node *items = !tuple || tuple->kind != NODE_VARIABLE ? tuple : type_of(reader->context, tuple);
    items = node_is(items, NODE_SHAPE_TYPE) ? type_shape(items) : items;
    for (size_t i = 0; items && i < items->count; i++)
        LIST_PUSH(reader->context->arena, list, items->operands[i]);
}

static Node *argument_if_any(Context *context, const Operator *row, const Node *call, const char *name) {
    const Signature *signature = operator_signature(context, row);
    for (size_t i = 0; i < signature->count; i++)
        if (!strcmp(signature->items[i].name, name))
            return call->operands[APPLY_ARGUMENTS + i];
    return NULL;
}

static Node *type_of_known_call(Reader *reader, const Function *function, const NodeList *arguments) {
    Context *context = reader->context;
    Node *result = function->result ? function->result : make_node(context, NODE_TUPLE_TYPE, NULL, 0);
    Callee kernel = {function->name, function->parameters, result, every_variable(), .is_kernel = true};
    Callee callee = function->builder ? relax_callee(function->builder) : kernel;
    return type_of_call(context, &callee, LIST_ITEMS(arguments));
}

/* A kernel takes the arguments, then the new outputs, then the scalars of `tir_vars`. */
static void check_kernel_call(Reader *reader, Function *kernel, const Operator *row, Node *call) {
    Context *context = reader->context;
    if (kernel->dialect != DIALECT_TIR)
        CONTEXT_FAIL(context, "R.%s calls a PrimFunc, but '%s' is a Relax function", row->name, kernel->name);
    function_require(reader, kernel);
    Node *outputs = operator_argument(context, call, "out_ty");
    Node *places = argument_if_any(context, row, call, "inplace_indices");
    NodeList arguments = {0};
    append_items(reader, &arguments, operator_argument(context, call, "args"));
    for (size_t i = 0; outputs && i < outputs->count; i++)
        if (!places || i >= places->count || node_is_integer(places->operands[i], -1))
            LIST_PUSH(context->arena, &arguments, outputs->operands[i]);
    append_items(reader, &arguments, argument_if_any(context, row, call, "tir_vars"));
    if (!reader->place.function->unchecked)
        type_of_known_call(reader, kernel, &arguments);
}

static Node *as_argument_of(Reader *reader, const Operator *row, size_t position, Object value) {
    if (position == 1 && !strcmp(row->name, "to_vdevice"))
        return as_device(reader, value);
    /* TVM fills the arguments that a view leaves out with `R.null_value()`. */
    bool is_null = value.kind == OBJECT_NODE && relax_is_null(map_get(&reader->literals, value.node));
    return is_null && !strcmp(row->name, "memory.view") ? NULL : as_argument(reader, value);
}

static Node *apply(ScriptCall *call, const Operator *row) {
    Reader *reader = call->reader;
    size_t count = call->rest.count + call->keyword_count, at = 0;
    Argument few[12], *arguments = count <= COUNT_OF(few) ? few : ARENA_NEW(call->context->arena, Argument, count);
    for (; at < call->rest.count; at++) {
        Object value = call->rest.items[at];
        arguments[at] = (Argument){NULL, as_argument_of(reader, row, at, value), value.location};
    }
    for (; at < count; at++) {
        const Keyword *keyword = &call->keywords[at - call->rest.count];
        arguments[at] = (Argument){respell_keyword(keyword->name), as_argument_of(reader, row, at, keyword->value),
                                   keyword->location};
    }
    Node *value = operator_apply(call->context, row, arguments, count);
    if (row->flags & OPERATOR_ABBREVIATION)
        size_check_uses(reader, value);
    value = relax_bind_arguments(reader->place.function->builder, NULL, value);
    relax_note_spelling(reader, value, row, arguments, count);
    return value;
}

/* The functions of TVM's runtime that its passes put in place of operators. */
static const struct {
    const char *function, *operator;
    int format; /* The position of the format among the arguments, or -1. The values to show follow it. */
} RUNTIME_FUNCTIONS[] = {
    {"relax.run.assert_op", "R.assert_op", 1}, {"relax.run.nonzero", "R.nonzero", -1},
    {"relax.run.print", "R.print", 0},         {"relax.run.shape_to_tensor", "R.shape_to_tensor", -1},
    {"relax.run.unique", "R.unique", -1},      {"vm.builtin.reshape", "R.reshape", -1},
    {"vm.builtin.shape_of", "R.shape_of", -1}, {"vm.builtin.tensor_to_shape", "R.tensor_to_shape", -1},
};

static Object invoke_with_format(Reader *reader, Object callee, const Object *items, size_t count, size_t position) {
    Keyword format = {context_intern_string(reader->context, "format"), items[position], items[position].location};
    Object shown = {.kind = OBJECT_TUPLE, .items = items + position + 1, .count = count - position - 1};
    Object checked = {.kind = OBJECT_TUPLE, .items = (Object[]){items[0], shown}, .count = 2};
    return invoke_with_keywords(reader, callee, position ? checked : shown, &format, 1);
}

/* A packed call of one of those is read as the operator. Any other gives no object. */
static Object call_runtime_function(ScriptCall *call) {
    const Operator *row = call->path->row;
    bool is_packed = !strcmp(row->name, "call_packed") || !strcmp(row->name, "call_pure_packed");
    bool names_callee = call->rest.count && call->rest.items[0].kind == OBJECT_STRING;
    if (!is_packed || !names_callee)
        return (Object){0};
    const Object *items = call->rest.items + 1;
    size_t count = call->rest.count - 1;
    for (size_t i = 0; i < COUNT_OF(RUNTIME_FUNCTIONS); i++) {
        int format = RUNTIME_FUNCTIONS[i].format;
        if (strcmp(RUNTIME_FUNCTIONS[i].function, call->rest.items[0].text) || (int64_t)count <= format)
            continue;
        Object callee = path_object(call->reader, RUNTIME_FUNCTIONS[i].operator);
        return format < 0 ? invoke(call->reader, callee, items, count)
                          : invoke_with_format(call->reader, callee, items, count, (size_t)format);
    }
    return (Object){0};
}

Object relax_call_operator(ScriptCall *call) {
    Reader *reader = call->reader;
    const Operator *row = call->path->row;
    if (reader->place.builder)
        CALL_FAIL(call, "%s cannot be used in a function for R.emit_te; write it with te.compute", call->path->name);
    body_require(reader, DIALECT_RELAX, call->path->name);
    Object known = call_runtime_function(call);
    if (known.kind)
        return known;
    Object first = call->rest.count ? call->rest.items[0] : call->keyword_count ? call->keywords[0].value : NONE_OBJECT;
    bool calls_kernel = text_starts_with(row->name, "call_tir");
    /* Until 2023 `call_tir` also called external functions. */
    bool is_external = first.kind == OBJECT_STRING || object_is_node(first, NODE_EXTERN);
    if (calls_kernel && is_external && !strcmp(row->name, "call_tir"))
        row = operator_find(call->context, "call_dps_packed");
    Node *value = apply(call, row);
    if (node_is(value, NODE_APPLY) && node_is(value->operands[APPLY_TYPE], NODE_TUPLE_TYPE))
        reader_spend(reader, (size_t)STEPS_PER_RESULT * value->operands[APPLY_TYPE]->count);
    if (calls_kernel && first.kind == OBJECT_FUNCTION && value->kind == NODE_APPLY)
        check_kernel_call(reader, first.function, row, value);
    if (row->flags & OPERATOR_IMPURE ||
        (value->kind == NODE_APPLY && value->operands[APPLY_CALLEE]->kind == NODE_EXTERN))
        check_effects(reader, call->path->name);
    return object_node(value);
}

static WalkStep avoid_effects(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_STORE || node->kind == NODE_ASSERT || node->summary & HAS_CALL ? WALK_ABORT
                                                                                             : WALK_CONTINUE;
}

static bool may_write_arguments(Context *context, const Function *kernel) {
    LIST_FOR_EACH (parameter, &kernel->parameters)
        if ((*parameter)->kind == NODE_BUFFER || (*parameter)->dtype.code == TYPE_HANDLE)
            return !kernel->node || !node_walk(context, kernel->node, avoid_effects, NULL);
    return false;
}

static Node *call_known(Reader *reader, Function *function, NodeList *arguments) {
    Context *context = reader->context;
    function_require(reader, function);
    if (function->dialect == DIALECT_TIR ? may_write_arguments(context, function) : function->flags & FUNCTION_IMPURE)
        check_effects(reader, text_format(context->arena, "'%s'", function->name));
    for (size_t i = 0; i < arguments->count && i < function->parameters.count; i++) {
        const Node *parameter = function->parameters.items[i];
        Node **argument = &arguments->items[i];
        bool is_literal =
            (*argument)->kind == NODE_INTEGER || ((*argument)->kind == NODE_FLOAT && dtype_is_float(parameter->dtype));
        if (is_literal && node_is_scalar(parameter) && parameter->dtype.code != TYPE_HANDLE)
            *argument = as_typed(reader, object_node(*argument), parameter->dtype);
    }
    return type_of_known_call(reader, function, arguments);
}

static bool lacks_value(const void *builder, const Node *variable) {
    return !relax_has_value(builder, variable);
}

static Node *call_by_type(Reader *reader, Object callee, const NodeList *arguments) {
    Node *type = type_of(reader->context, callee.node);
    if (callee.node == make_named(reader->context, NODE_EXTERN, VIEW_FUNCTION)) {
        Node *list = make_list(reader->context, LIST_ITEMS(arguments));
        return type_of(reader->context, invoke_on_nodes(reader, path_object(reader, "R.memory.view"), list).node);
    }
    if (type->kind != NODE_FUNCTION_TYPE && type->kind != NODE_ANY_TYPE)
        object_fail(reader, callee, "a function");
    if (type->kind != NODE_FUNCTION_TYPE || type->value.integer & FUNCTION_IMPURE)
        check_effects(reader, "this function");
    if (type->kind != NODE_FUNCTION_TYPE || !type->operands[CALLABLE_PARAMETERS])
        return type->kind == NODE_FUNCTION_TYPE ? type->operands[CALLABLE_RESULT] : type;
    Node *parameters = type->operands[CALLABLE_PARAMETERS];
    Callee typed = {.parameters = {parameters->operands, parameters->count, 0},
                    .result = type->operands[CALLABLE_RESULT],
                    .own = {lacks_value, reader->place.function->builder}};
    return type_of_call(reader->context, &typed, LIST_ITEMS(arguments));
}

Node *relax_call(Reader *reader, Object callee, Object arguments) {
    Context *context = reader->context;
    Node *head = as_atom(reader, callee);
    Node **parts = ARENA_NEW(context->arena, Node *, APPLY_ARGUMENTS + arguments.count);
    Function *function = callee.kind == OBJECT_FUNCTION ? callee.function : map_get(&reader->nested, head);
    NodeList atoms = {parts + APPLY_ARGUMENTS, arguments.count, 0};
    for (size_t i = 0; i < arguments.count; i++)
        atoms.items[i] = as_atom(reader, arguments.items[i]);
    callee = (Object){.kind = OBJECT_NODE, .location = callee.location, .node = head};
    parts[APPLY_TYPE] = function ? call_known(reader, function, &atoms) : call_by_type(reader, callee, &atoms);
    parts[APPLY_CALLEE] = head;
    return make_node(context, NODE_APPLY, parts, APPLY_ARGUMENTS + arguments.count);
}

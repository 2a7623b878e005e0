/* A Relax function's signature, and its body as a whole. */
#include "core/ir/notation.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

static void read_bounds(Reader *reader, Function *function, const char *key, Object bounds) {
    if (!strcmp(key, "tir_var_lower_bound"))
        function->lower_bounds = as_entries(reader, function->lower_bounds, bounds);
    if (!strcmp(key, "tir_var_upper_bound"))
        function->upper_bounds = as_entries(reader, function->upper_bounds, bounds);
    bounds = strcmp(key, "tir_non_negative_var") ? (Object){0} : as_several(reader, bounds);
    OBJECT_FOR_EACH (name, bounds)
        if (!node_lookup(function->lower_bounds, as_text(reader, *name)))
            function->lower_bounds = make_entry(reader->context, function->lower_bounds, as_text(reader, *name),
                                                make_index(reader->context, 0));
}

/* Sizes are made with their bounds, so those are looked for first. Other attributes may need the parameters. */
static void find_bounds(Reader *reader, Function *function, const Syntax *attributes) {
    Object whole = attributes->kind == SYNTAX_DICTIONARY ? NONE_OBJECT : evaluate(reader, attributes);
    for (size_t i = 0; whole.kind == OBJECT_DICTIONARY && i < whole.count; i += 2)
        read_bounds(reader, function, as_text(reader, whole.items[i]), whole.items[i + 1]);
    for (size_t i = 0; attributes->kind == SYNTAX_DICTIONARY && i < attributes->count; i += 2) {
        if (!attributes->children[i + 1]) {
            find_bounds(reader, function, attributes->children[i]->children[0]);
            continue;
        }
        const char *key = as_text(reader, evaluate(reader, attributes->children[i]));
        if (text_starts_with(key, "tir_"))
            read_bounds(reader, function, key, evaluate(reader, attributes->children[i + 1]));
    }
}

static void scan_attributes(Reader *reader, Function *function, const Syntax *suite) {
    SYNTAX_FOR_EACH (statement, suite) {
        const Syntax *call = (*statement)->kind == SYNTAX_EXPRESSION ? (*statement)->children[0] : NULL;
        if ((*statement)->kind == SYNTAX_WITH)
            scan_attributes(reader, function, (*statement)->children[1]);
        const Syntax *callee = syntax_is(call, SYNTAX_CALL) && call->count == 2 ? call->children[0] : NULL;
        if (syntax_is(callee, SYNTAX_ATTRIBUTE) && !strcmp(callee->text, "func_attr"))
            find_bounds(reader, function,
                        call->children[1]->kind == SYNTAX_KEYWORD ? call->children[1]->children[0] : call->children[1]);
    }
}

/* Until 2026, `R.Prim(value=...)` named a size or stated the parameter's value. */
static Node *declare_scalar(Reader *reader, Function *function, const Syntax *parameter, Node *type) {
    const Syntax *annotation = parameter->children[PARAMETER_ANNOTATION];
    const Syntax *last = annotation->kind == SYNTAX_CALL ? annotation->children[annotation->count - 1] : NULL;
    if (!syntax_is(last, SYNTAX_KEYWORD) || strcmp(last->text, "value"))
        return size_parameter(reader, parameter->text, type->dtype);
    Object stated = evaluate(reader, last->children[0]);
    Node *value = as_typed(reader, stated.kind == OBJECT_STRING ? size_of_string(reader, stated) : stated, type->dtype);
    const Size *size = size_find(reader, value);
    if (size && size->owner == function && !node_list_has(&function->parameters, value))
        return value;
    Node *variable = make_typed_variable(reader->context, parameter->text, type);
    LIST_PUSH(reader->context->arena, &function->promises, EQUAL(variable, value));
    return variable;
}

static Node *make_parameter(Reader *reader, const Syntax *parameter) {
    Function *function = reader->place.function;
    Node *type = as_type(reader, evaluate(reader, parameter->children[PARAMETER_ANNOTATION]));
    Node *variable = type->kind == NODE_PRIM_TYPE ? declare_scalar(reader, function, parameter, type)
                                                  : make_typed_variable(reader->context, parameter->text, type);
    relax_add_parameter(function->builder, variable);
    return variable;
}

void relax_declare(Reader *reader, Function *function) {
    Syntax *const *parts = function->syntax->children;
    RelaxBuilder *outer = function->outer ? function->outer->builder : NULL;
    function->builder = outer ? relax_nested_open_as(outer, function->name, function->flags)
                              : relax_function_open(reader->context, function->name, function->flags, NULL);
    scan_attributes(reader, function, parts[DEF_BODY]);
    function_declare_parameters(reader, function, make_parameter);
    LIST_FOR_EACH (parameter, &function->parameters) {
        reader->context->location = (*parameter)->location;
        size_check_uses(reader, (*parameter)->operands[VARIABLE_TYPE]);
    }
    Object result = parts[DEF_RESULT] ? evaluate(reader, parts[DEF_RESULT]) : (Object){0};
    bool is_stated = result.kind && !path_is(result, "R.Tuple");
    function->result =
        relax_state_result(function->builder, is_stated ? as_type(reader, result) : make_any_type(reader->context));
}

static Node *close_function(Reader *reader, Function *function, Object returned) {
    Context *context = reader->context;
    context->location = returned.location ? returned.location : function->syntax->location;
    Node *value = object_is_given(returned) ? as_atom(reader, returned) : make_node(context, NODE_TUPLE, NULL, 0);
    size_check_uses(reader, value);
    reader_spend_on_type(reader, type_of(context, value));
    if (function->recursive)
        relax_declare_result(function->builder, function->result);
    if (function->misprinted)
        relax_state_result(function->builder, make_any_type(context));
    for (size_t i = 0; function->attributes && i < function->attributes->count; i += 2)
        relax_attribute(function->builder, function->attributes->operands[i]->value.text,
                        function->attributes->operands[i + 1]);
    Node *node = relax_function_close(function->builder, value);
    function->result = node->operands[FUNCTION_RESULT];
    return node;
}

Node *relax_define(Reader *reader, Function *function) {
    Context *context = reader->context;
    Run *run = reader->place.run;
    Body body;
    body_open(reader, run->body = &body, BODY_PLAIN);
    LIST_FOR_EACH (promise, &function->promises)
        body_emit(reader, MAKE(context, NODE_ASSERT, *promise,
                               make_string(context, "a scalar argument does not have its stated value")));
    execute_suite(reader, function->syntax->children[DEF_BODY]);
    if (function->faulty)
        reader_stop(reader);
    if (!run->returned)
        FAIL(reader, function->syntax->location, "'%s' must end by returning a value", function->name);
    Node *node = close_function(reader, function, run->result);
    body_close(reader);
    return node;
}

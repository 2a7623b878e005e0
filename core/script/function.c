/* What Relax functions and PrimFuncs have in common. A function is read when it is first called, so that the caller
 * knows its type, whatever their order in the file. */
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

static void read_option(Reader *reader, Function *function, const Syntax *option) {
    static const char *const OPTIONS[] = {"private", "pure", "check_well_formed", "s_tir", "persistent"};
    if (option->kind != SYNTAX_KEYWORD)
        FAIL(reader, option->location, "the options of a function are given by keyword");
    if (!text_is_among(option->text, OPTIONS, COUNT_OF(OPTIONS))) {
        Suggestion suggestion = {.wanted = option->text};
        suggestion_consider_all(&suggestion, OPTIONS, COUNT_OF(OPTIONS));
        FAIL(reader, option->location, "a function has no option '%s'%s", option->text,
             suggestion_text(reader->context->arena, &suggestion));
    }
    bool value = as_truth(reader, evaluate(reader, option->children[0]));
    if (value && !strcmp(option->text, "private"))
        function->flags |= FUNCTION_PRIVATE;
    if (!value && !strcmp(option->text, "pure") && function->dialect == DIALECT_RELAX)
        function->flags |= FUNCTION_IMPURE;
    if (!value && !strcmp(option->text, "check_well_formed"))
        function->unchecked = reader->request->inspecting;
}

Function *function_create(Reader *reader, const Syntax *definition, const Syntax *decorator, Dialect dialect) {
    Arena *arena = reader->context->arena;
    Function *function = ARENA_NEW(arena, Function, 1), *outer = reader->place.function;
    reader_spend(reader, 8);
    *function = (Function){.name = definition->text,
                           .syntax = definition,
                           .dialect = dialect,
                           .module = reader->place.module,
                           .outer = outer,
                           .is_imported = reader->python.is_importing,
                           .scope = reader->place.scope};
    function->named_sizes.arena = function->declarations.arena = arena;
    function->repeated_types.arena = function->matched.arena = arena;
    function->flags = outer ? FUNCTION_PRIVATE : 0;
    function->unchecked = outer ? outer->unchecked : function->module->unchecked;
    for (size_t i = 1; decorator->kind == SYNTAX_CALL && i < decorator->count; i++)
        read_option(reader, function, decorator->children[i]);
    return function;
}

typedef struct {
    const Syntax *parameter;
    ParameterMaker make;
} Declaring;

static void declare_parameter(Reader *reader, void *state) {
    const Declaring *declaring = state;
    const Syntax *parameter = declaring->parameter;
    Function *function = reader->place.function;
    reader->context->location = parameter->location;
    Node *node = declaring->make(reader, parameter);
    Object earlier = scope_own(function->scope, parameter->text);
    if (earlier.kind == OBJECT_NODE && earlier.location)
        FAIL(reader, parameter->location, "there are two parameters named '%s'", parameter->text);
    node->name = parameter->text;
    node->location = parameter->location;
    LIST_PUSH(reader->context->arena, &function->parameters, node);
    scope_define(function->scope, parameter->text,
                 (Object){.kind = OBJECT_NODE, .location = parameter->location, .node = node});
}

void function_declare_parameters(Reader *reader, Function *function, ParameterMaker make) {
    size_scan_declarations(reader, function);
    SYNTAX_FOR_EACH (parameter, function->syntax->children[DEF_PARAMETERS]) {
        if (reader_attempt(reader, declare_parameter, &(Declaring){*parameter, make}))
            continue;
        reader_carry_on(reader);
        function->faulty = true;
        scope_define(function->scope, (*parameter)->text, object_faulty(NULL));
    }
}

void function_add_attributes(Reader *reader, Object dictionary) {
    static const char *const BOUNDS[] = {"tir_var_lower_bound", "tir_var_upper_bound", "tir_non_negative_var"};
    Context *context = reader->context;
    Function *function = reader->place.function;
    if (!function)
        CONTEXT_FAIL(context, "this must stand in the body of a function");
    Node *attributes = as_entries(reader, function->attributes, dictionary);
    /* The sizes carry their bounds, and a function's name is no part of its structure. */
    for (size_t i = 0; function->dialect == DIALECT_RELAX && i < COUNT_OF(BOUNDS); i++)
        attributes = make_entry(context, attributes, BOUNDS[i], NULL);
    if (node_lookup(attributes, "global_symbol") == make_string(context, function->name))
        attributes = make_entry(context, attributes, "global_symbol", NULL);
    function->attributes = attributes;
}

typedef struct {
    Function *function;
    bool whole;
} Reading;

static void read_function(Reader *reader, void *state) {
    const Reading *reading = state;
    Function *function = reading->function;
    Place *place = &reader->place;
    bool is_tir = function->dialect == DIALECT_TIR;
    Run run = {.definition = function->syntax};
    *place = (Place){.scope = function->scope,
                     .module = function->module,
                     .function = function,
                     .run = &run,
                     .dialect = function->dialect,
                     .depth = place->depth,
                     .calls = place->calls + 1};
    reader->context->location = function->syntax->location;
    if (function->state == FUNCTION_UNREAD) {
        function->state = FUNCTION_DECLARING;
        function->scope = scope_open(reader, function->scope);
        (is_tir ? tir_declare : relax_declare)(reader, function);
        function->state = FUNCTION_DECLARED;
    }
    if (!reading->whole)
        return;
    function->state = FUNCTION_READING;
    function->node = (is_tir ? tir_define : relax_define)(reader, function);
    function->node->name = function->name;
    function->node->location = function->syntax->location;
    size_check_strays(reader);
    function->state = FUNCTION_READ;
}

void function_read(Reader *reader, Function *function) {
    if (function->state == FUNCTION_READ)
        return;
    /* Far down a chain of calls, only the signature is read, and the module reads the rest later. */
    bool is_far = reader->place.function && !function->outer && reader->place.calls >= MAXIMUM_CALL_DEPTH / 2;
    Reading reading = {function, .whole = !is_far};
    function->recursive |= !reading.whole;
    function->caller = reader->place.function;
    function->complaint = reader_try(reader, read_function, &reading);
    if (function->complaint) {
        function->faulty = true;
        function->state = FUNCTION_READ;
    }
}

void function_require(Reader *reader, Function *function) {
    if (function->state == FUNCTION_DECLARING)
        CONTEXT_FAIL(reader->context, "'%s' is used in its own signature", function->name);
    if (function->state == FUNCTION_READING) {
        for (Function *caller = reader->place.function; caller && caller != function; caller = caller->caller)
            caller->recursive = true;
        function->recursive = true;
        return;
    }
    function_read(reader, function);
    if (function->complaint)
        reader_complain(reader, function->complaint);
}

static Node *nested_variable(Reader *reader, Function *function) {
    function_require(reader, function);
    Node *variable = relax_declare_result(function->builder, function->result);
    map_put(&reader->nested, variable, function);
    return variable;
}

Node *function_reference(Reader *reader, Function *function) {
    if (function->outer)
        return nested_variable(reader, function);
    Function *user = reader->place.function;
    while (user && user->outer)
        user = user->outer;
    if (!user)
        CONTEXT_FAIL(reader->context, "a function can only be used inside another");
    LIST_PUSH(reader->context->arena, &user->callees, function);
    if (function->module != user->module && function->name != function->module->name &&
        map_get(&user->module->members, function->name))
        CONTEXT_FAIL(reader->context, "this is the '%s' of '%s', but '%s' has one of its own", function->name,
                     function->module->name, user->module->name);
    return make_named(reader->context, NODE_GLOBAL, function->name);
}

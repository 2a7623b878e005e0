/* Calls: evaluates the arguments, and binds them to the parameters of a builtin, a Python function or a macro. */
#include "core/script/python/scope.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

typedef struct {
    const Syntax *syntax;
    ObjectList positional;
    LIST(Keyword) keywords;
} Arguments;

static _Noreturn void fail_keyword(Reader *reader, const char *callee, Keyword keyword, const Strings *names) {
    FAIL(reader, keyword.location, "%s has no parameter '%s'%s", callee, keyword.name,
         choices_text(reader->context->arena, keyword.name, "parameters", names));
}

static _Noreturn void fail_lacking(Reader *reader, const char *callee, const char *parameter) {
    CONTEXT_FAIL(reader->context, "%s needs the argument '%s'", callee, parameter);
}

/* Fills a slot for each name. Leaves in `arguments` those that found no slot. */
static void bind_arguments(Reader *reader, const char *callee, const Strings *names, size_t positional,
                           Arguments *arguments, Object *slots) {
    size_t taken = arguments->positional.count < positional ? arguments->positional.count : positional, kept = 0;
    if (taken) {
        memcpy(slots, arguments->positional.items, taken * sizeof(Object));
        arguments->positional.items += taken;
        arguments->positional.count -= taken;
    }
    LIST_FOR_EACH (keyword, &arguments->keywords) {
        size_t at = 0;
        while (at < names->count && names->items[at] != keyword->name)
            at++;
        reader_spend(reader, at / 16);
        if (at == names->count)
            arguments->keywords.items[kept++] = *keyword;
        else if (slots[at].kind)
            FAIL(reader, keyword->location, "%s is given '%s' twice", callee, keyword->name);
        else
            slots[at] = keyword->value;
    }
    arguments->keywords.count = kept;
}

static void refuse_extras(Reader *reader, const char *callee, const Strings *names, const Arguments *extras,
                          bool takes_rest, bool takes_keywords) {
    if (extras->positional.count && !takes_rest)
        FAIL(reader, extras->positional.items[0].location, "%s is given too many arguments", callee);
    if (extras->keywords.count && !takes_keywords)
        fail_keyword(reader, callee, extras->keywords.items[0], names);
}

static Object call_builtin(Reader *reader, const Path *path, Arguments *arguments) {
    ScriptCall call = {.reader = reader,
                       .context = reader->context,
                       .syntax = arguments->syntax,
                       .path = path,
                       .variant = path->builtin.variant};
    bind_arguments(reader, path->name, &path->parameters, path->parameters.count, arguments, call.arguments);
    refuse_extras(reader, path->name, &path->parameters, arguments, path->takes_rest, path->takes_keywords);
    for (size_t i = 0; i < path->required; i++)
        if (!call.arguments[i].kind)
            fail_lacking(reader, path->name, path->parameters.items[i]);
    call.rest = (Object){.kind = OBJECT_TUPLE,
                         .location = reader->context->location,
                         .items = arguments->positional.items,
                         .count = arguments->positional.count};
    call.keywords = arguments->keywords.items;
    call.keyword_count = arguments->keywords.count;
    Object result = path->builtin.call(&call);
    /* The arguments lie on the caller's stack. */
    return object_is_sequence(result) && result.items == call.rest.items
               ? object_sequence(reader, result.kind, LIST_ITEMS(&result))
               : result;
}

Object call_keyword(const ScriptCall *call, const char *name) {
    for (size_t i = 0; i < call->keyword_count; i++)
        if (!strcmp(call->keywords[i].name, name))
            return call->keywords[i].value;
    return (Object){0};
}

static Object gather_keywords(Reader *reader, const Arguments *arguments) {
    ObjectList items = {0};
    LIST_FOR_EACH (keyword, &arguments->keywords) {
        LIST_PUSH(reader->context->arena, &items, object_string(keyword->name));
        LIST_PUSH(reader->context->arena, &items, keyword->value);
    }
    return object_sequence(reader, OBJECT_DICTIONARY, LIST_ITEMS(&items));
}

static bool has_starred(const Syntax *parameters, TokenKind star) {
    SYNTAX_FOR_EACH (parameter, parameters)
        if ((*parameter)->token == star)
            return true;
    return false;
}

/* A name for each parameter, empty for a starred one. Returns how many take arguments by position. */
static size_t list_parameters(Arena *arena, const Syntax *parameters, Strings *names) {
    size_t positional = 0;
    SYNTAX_FOR_EACH (parameter, parameters) {
        bool is_plain = (*parameter)->token == TOKEN_NAME;
        positional += is_plain && positional == names->count;
        LIST_PUSH(arena, names, is_plain ? (*parameter)->text : "");
    }
    return positional;
}

/* The value of a parameter that no argument went to. */
static Object unfilled_value(Reader *reader, Object callee, const Syntax *parameter, const Arguments *extras) {
    if (parameter->token == TOKEN_STAR)
        return object_sequence(reader, OBJECT_TUPLE, LIST_ITEMS(&extras->positional));
    if (parameter->token == TOKEN_DOUBLE_STAR)
        return gather_keywords(reader, extras);
    if (!parameter->children[PARAMETER_DEFAULT])
        fail_lacking(reader, callee.definition->text, parameter->text);
    return scope_default(reader, callee.scope, parameter);
}

static void define_parameters(Reader *reader, Object callee, Arguments *arguments) {
    const Syntax *parameters = callee.definition->children[DEF_PARAMETERS];
    const char *name = callee.definition->text;
    Strings names = {0};
    reader_spend(reader, parameters->count);
    size_t positional = list_parameters(reader->context->arena, parameters, &names);
    Object *slots = ARENA_NEW(reader->context->arena, Object, names.count);
    bind_arguments(reader, name, &names, positional, arguments, slots);
    refuse_extras(reader, name, &names, arguments, has_starred(parameters, TOKEN_STAR),
                  has_starred(parameters, TOKEN_DOUBLE_STAR));
    for (size_t i = 0; i < names.count; i++)
        if (!slots[i].kind)
            slots[i] = unfilled_value(reader, callee, parameters->children[i], arguments);
    for (size_t i = 0; i < names.count; i++)
        scope_define(reader->place.scope, parameters->children[i]->text, slots[i]);
}

typedef struct {
    Object callee;
    Run run;
    Arguments *arguments;
} Expansion;

static void expand(Reader *reader, void *state) {
    Expansion *expansion = state;
    Object callee = expansion->callee;
    Place *place = &reader->place;
    const Syntax *body = callee.definition->children[DEF_BODY];
    reader_enter_call(reader);
    scope_open(reader, callee.scope ? callee.scope : place->scope);
    define_parameters(reader, callee, expansion->arguments);
    place->run = &expansion->run;
    place->dialect = callee.kind == OBJECT_MACRO && place->body ? place->function->dialect : DIALECT_PYTHON;
    if (body->kind == SYNTAX_SUITE)
        execute_suite(reader, body);
    else
        expansion->run.result = evaluate(reader, body);
}

static Object call_closure(Reader *reader, Object callee, Arguments *arguments) {
    Diagnostics *diagnostics = reader->context->diagnostics;
    Expansion expansion = {
        callee, {callee.definition, reader->place.body, false, NONE_OBJECT, reader->python.identities}, arguments};
    int errors = diagnostics->error_count;
    if (reader_attempt(reader, expand, &expansion))
        return expansion.run.result;
    bool outermost = !reader->place.run ||
                     (reader->place.function && reader->place.run->definition == reader->place.function->syntax);
    if (outermost && diagnostics->error_count > errors && callee.definition->kind == SYNTAX_DEF)
        diagnostics_note(diagnostics, reader->context->location, "in this call of '%s'", callee.definition->text);
    reader_stop(reader);
}

static Object call_object(Reader *reader, Object callee, Arguments *arguments) {
    if (callee.kind == OBJECT_PATH && callee.path->builtin.call)
        return call_builtin(reader, callee.path, arguments);
    if (callee.kind == OBJECT_CLOSURE || callee.kind == OBJECT_MACRO)
        return call_closure(reader, callee, arguments);
    if (callee.kind == OBJECT_PATH && tir_declares_intrinsic(reader, callee.path))
        return call_builtin(reader, callee.path, arguments);
    if (arguments->keywords.count && callee.kind == OBJECT_FUNCTION)
        FAIL(reader, arguments->keywords.items[0].location, "a function of the module takes its arguments by position");
    Object positional = object_of_items(OBJECT_TUPLE, &arguments->positional);
    if (object_is_node(callee, NODE_BUFFER))
        return object_node(buffer_subscript(reader, callee, positional));
    bool is_callable = callee.kind == OBJECT_FUNCTION || relax_is_value(callee);
    if (!reader->place.body || arguments->keywords.count || !is_callable)
        object_fail(reader, callee, "a function");
    return object_node(reader->place.function->dialect == DIALECT_TIR ? tir_call(reader, callee, positional)
                                                                      : relax_call(reader, callee, positional));
}

/* A method's object is its first argument. */
static Object take_method(Reader *reader, Object callee, Arguments *arguments) {
    if (callee.kind != OBJECT_METHOD)
        return callee;
    LIST_PUSH(reader->context->arena, &arguments->positional, callee.items[1]);
    return callee.items[0];
}

static void spread_keywords(Reader *reader, Arguments *arguments, Object dictionary) {
    if (dictionary.kind != OBJECT_DICTIONARY)
        object_fail(reader, dictionary, "a dictionary");
    reader_spend(reader, dictionary.count);
    for (size_t i = 0; i < dictionary.count; i += 2) {
        const char *name = context_intern_string(reader->context, as_text(reader, dictionary.items[i]));
        LIST_PUSH(reader->context->arena, &arguments->keywords,
                  (Keyword){name, dictionary.items[i + 1], dictionary.location});
    }
}

static void add_argument(Reader *reader, Arguments *arguments, const Syntax *argument) {
    Arena *arena = reader->context->arena;
    bool wrapped = argument->kind >= SYNTAX_KEYWORD && argument->kind <= SYNTAX_DOUBLE_STAR;
    Object value = evaluate_operand(reader, wrapped ? argument->children[0] : argument);
    if (argument->kind == SYNTAX_KEYWORD)
        LIST_PUSH(arena, &arguments->keywords, (Keyword){argument->text, value, argument->location});
    else if (argument->kind == SYNTAX_STAR)
        object_spread(reader, &arguments->positional, as_sequence(reader, value));
    else if (argument->kind == SYNTAX_DOUBLE_STAR)
        spread_keywords(reader, arguments, value);
    else
        LIST_PUSH(arena, &arguments->positional, value);
}

Object evaluate_call(Reader *reader, const Syntax *call) {
    Object callee = evaluate_operand(reader, call->children[0]), positional[6];
    /* Metadata can be huge, so it is decoded straight from the file's text. */
    if (call->count == 2 && call->children[1]->kind == SYNTAX_STRING && path_is(callee, "I.load_json"))
        return metadata_read(reader, syntax_raw(call->children[1]), call->children[1]->token);
    Keyword keywords[4];
    Arguments arguments = {call, {positional, 0, COUNT_OF(positional)}, {keywords, 0, COUNT_OF(keywords)}};
    callee = take_method(reader, callee, &arguments);
    for (size_t i = 1; i < call->count; i++)
        add_argument(reader, &arguments, call->children[i]);
    return call_object(reader, callee, &arguments);
}

Object invoke_with_keywords(Reader *reader, Object callee, Object arguments, const Keyword *keywords,
                            size_t keyword_count) {
    Arguments given = {0};
    reader_spend(reader, 1 + keyword_count);
    reader_descend(reader);
    callee = take_method(reader, callee, &given);
    object_spread(reader, &given.positional, arguments);
    for (size_t i = 0; i < keyword_count; i++)
        LIST_PUSH(reader->context->arena, &given.keywords, keywords[i]);
    Object result = identity_give(reader, call_object(reader, callee, &given));
    reader->place.depth--;
    result.location = result.location ? result.location : reader->context->location;
    return result;
}

Object invoke(Reader *reader, Object callee, const Object *arguments, size_t count) {
    return invoke_with_keywords(reader, callee, (Object){.kind = OBJECT_TUPLE, .items = arguments, .count = count},
                                NULL, 0);
}

Node *lambda_variables(Reader *reader, Object lambda, size_t count, const DataType *dtypes, size_t dtype_count) {
    if (lambda.kind != OBJECT_CLOSURE)
        object_fail(reader, lambda, "a lambda");
    const Syntax *parameters = lambda.definition->children[DEF_PARAMETERS];
    NodeList variables = {0};
    for (size_t i = 0; i < parameters->count || i < count; i++) {
        bool named = i < parameters->count && parameters->children[i]->token == TOKEN_NAME;
        if (i >= count && (!named || parameters->children[i]->children[PARAMETER_DEFAULT]))
            break;
        const char *name = named ? parameters->children[i]->text : text_format(reader->context->arena, "i%zu", i);
        LIST_PUSH(reader->context->arena, &variables, make_variable(reader->context, name, dtypes[i % dtype_count]));
    }
    return make_list(reader->context, LIST_ITEMS(&variables));
}

Object invoke_on_nodes(Reader *reader, Object callee, const Node *list) {
    Object arguments = object_of_nodes(reader, list->operands, list->count);
    return invoke(reader, callee, LIST_ITEMS(&arguments));
}

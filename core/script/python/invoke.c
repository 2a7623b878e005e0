/* Calls: evaluates the arguments, and binds them to the parameters of a builtin, a Python function or a macro. */
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

typedef struct {
    const Syntax *syntax;
    ObjectList positional;
    LIST(Keyword) keywords;
} Arguments;

static _Noreturn void fail_keyword(Reader *reader, const char *callee, Keyword keyword, const Strings *names) {
    Suggestion suggestion = {.wanted = keyword.name};
    LIST_FOR_EACH (name, names)
        suggestion_consider(&suggestion, *name);
    FAIL(reader, keyword.value.location, "%s has no parameter '%s'%s", callee, keyword.name,
         suggestion_text(reader->context->arena, &suggestion));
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
            FAIL(reader, keyword->value.location, "%s is given '%s' twice", callee, keyword->name);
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
    Call call = {.reader = reader,
                 .context = reader->context,
                 .syntax = arguments->syntax,
                 .path = path,
                 .variant = path->builtin.variant};
    bind_arguments(reader, path->name, &path->parameters, path->parameters.count, arguments, call.arguments);
    refuse_extras(reader, path->name, &path->parameters, arguments, path->takes_rest, path->takes_keywords);
    for (size_t i = 0; i < path->required; i++)
        if (!call.arguments[i].kind)
            CONTEXT_FAIL(reader->context, "%s needs the argument '%s'", path->name, path->parameters.items[i]);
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

static Object gather_keywords(Reader *reader, const Arguments *arguments) {
    ObjectList items = {0};
    LIST_FOR_EACH (keyword, &arguments->keywords) {
        LIST_PUSH(reader->context->arena, &items, object_string(keyword->name));
        LIST_PUSH(reader->context->arena, &items, keyword->value);
    }
    return object_sequence(reader, OBJECT_DICTIONARY, LIST_ITEMS(&items));
}

static const Syntax *starred_parameter(const Syntax *parameters, TokenKind star) {
    SYNTAX_FOR_EACH (parameter, parameters)
        if ((*parameter)->token == star)
            return *parameter;
    return NULL;
}

static void define_parameters(Reader *reader, const Syntax *definition, Arguments *arguments) {
    Arena *arena = reader->context->arena;
    const Syntax *parameters = definition->children[DEF_PARAMETERS];
    const Syntax *rest = starred_parameter(parameters, TOKEN_STAR),
                 *more = starred_parameter(parameters, TOKEN_DOUBLE_STAR);
    Strings names = {0};
    size_t positional = 0;
    reader_spend(reader, parameters->count);
    SYNTAX_FOR_EACH (parameter, parameters) {
        LIST_PUSH(arena, &names, (*parameter)->token == TOKEN_NAME ? (*parameter)->text : "");
        positional += (*parameter)->token == TOKEN_NAME && positional + 1 == names.count;
    }
    Object *slots = ARENA_NEW(arena, Object, names.count);
    bind_arguments(reader, definition->text, &names, positional, arguments, slots);
    refuse_extras(reader, definition->text, &names, arguments, rest, more);
    for (size_t i = 0; i < names.count; i++) {
        const Syntax *parameter = parameters->children[i];
        if (parameter == rest)
            slots[i] = object_sequence(reader, OBJECT_TUPLE, LIST_ITEMS(&arguments->positional));
        else if (parameter == more)
            slots[i] = gather_keywords(reader, arguments);
        else if (!slots[i].kind && !parameter->children[1])
            CONTEXT_FAIL(reader->context, "%s needs the argument '%s'", definition->text, parameter->text);
        else if (!slots[i].kind)
            slots[i] = evaluate(reader, parameter->children[1]);
    }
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
    define_parameters(reader, callee.definition, expansion->arguments);
    place->run = &expansion->run;
    place->dialect = callee.kind == OBJECT_MACRO && place->body ? place->function->dialect : DIALECT_PYTHON;
    if (body->kind == SYNTAX_SUITE)
        execute_suite(reader, body);
    else
        expansion->run.result = evaluate(reader, body);
}

static Object call_closure(Reader *reader, Object callee, Arguments *arguments) {
    Diagnostics *diagnostics = reader->context->diagnostics;
    Expansion expansion = {callee, {callee.definition, reader->place.body, false, NONE_OBJECT}, arguments};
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
        FAIL(reader, arguments->keywords.items[0].value.location,
             "a function of the module takes its arguments by position");
    Object positional = {
        .kind = OBJECT_TUPLE, .items = arguments->positional.items, .count = arguments->positional.count};
    if (object_is_node(callee, NODE_BUFFER))
        return object_node(buffer_subscript(reader, callee, positional));
    if (!reader->place.body || arguments->keywords.count || (callee.kind != OBJECT_FUNCTION && !relax_is_value(callee)))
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

static void add_argument(Reader *reader, Arguments *arguments, const Syntax *argument) {
    Arena *arena = reader->context->arena;
    bool wrapped = argument->kind >= SYNTAX_KEYWORD && argument->kind <= SYNTAX_DOUBLE_STAR;
    Object value = evaluate_operand(reader, wrapped ? argument->children[0] : argument);
    if (argument->kind == SYNTAX_KEYWORD) {
        value.location = value.kind == OBJECT_STRING ? value.location : argument->location;
        LIST_PUSH(arena, &arguments->keywords, (Keyword){argument->text, value});
    } else if (argument->kind == SYNTAX_STAR) {
        value = as_sequence(reader, value);
        reader_spend(reader, value.count);
        OBJECT_FOR_EACH (item, value)
            LIST_PUSH(arena, &arguments->positional, *item);
    } else if (argument->kind == SYNTAX_DOUBLE_STAR) {
        if (value.kind != OBJECT_DICTIONARY)
            object_fail(reader, value, "a dictionary");
        reader_spend(reader, value.count);
        for (size_t i = 0; i < value.count; i += 2) {
            const char *name = as_text(reader, value.items[i]);
            LIST_PUSH(arena, &arguments->keywords,
                      (Keyword){context_intern_string(reader->context, name), value.items[i + 1]});
        }
    } else {
        LIST_PUSH(arena, &arguments->positional, value);
    }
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
    reader_spend(reader, 1 + arguments.count + keyword_count);
    reader_descend(reader);
    callee = take_method(reader, callee, &given);
    OBJECT_FOR_EACH (argument, arguments)
        LIST_PUSH(reader->context->arena, &given.positional, *argument);
    for (size_t i = 0; i < keyword_count; i++)
        LIST_PUSH(reader->context->arena, &given.keywords, keywords[i]);
    Object result = call_object(reader, callee, &given);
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
        if (i >= count && (!named || parameters->children[i]->children[1]))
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

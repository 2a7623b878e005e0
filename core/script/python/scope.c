/* Names, which are bound as statements are read. */
#include "core/script/python/scope.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

/* Of a scope's names, so that many faults among many names do not take quadratic time. */
enum { MOST_SUGGESTED = 2000 };

Scope *scope_create(Reader *reader, Scope *parent) {
    reader_spend(reader, 2);
    Scope *scope = ARENA_NEW(reader->context->arena, Scope, 1);
    scope->parent = parent;
    scope->names.arena = reader->context->arena;
    return scope;
}

Scope *scope_open(Reader *reader, Scope *parent) {
    Scope *scope = scope_create(reader, parent);
    scope->function = reader->place.function;
    return reader->place.scope = scope;
}

void scope_close(Reader *reader) {
    reader->place.scope = reader->place.scope->parent;
}

void scope_define(Scope *scope, const char *name, Object value) {
    Object *slot = map_get(&scope->names, name);
    if (!slot) {
        map_put(&scope->names, name, slot = ARENA_NEW(scope->names.arena, Object, 1));
        LIST_PUSH(scope->names.arena, &scope->order, name);
    }
    *slot = value;
}

Object scope_own(const Scope *scope, const char *name) {
    const Object *slot = map_get(&scope->names, name);
    return slot ? *slot : (Object){0};
}

Object scope_visible(const Scope *scope, const char *name) {
    Object value = {0};
    for (; scope && !value.kind; scope = scope->parent)
        value = scope_own(scope, name);
    return value;
}

Object scope_use(Reader *reader, Object value, const char *name) {
    if (value.kind == OBJECT_FAULTY && !value.complaint && value.location)
        FAIL(reader, value.location, "the script needs '%s', which Python code that is not run may set here", name);
    if (value.kind == OBJECT_FAULTY)
        reader_complain(reader, value.complaint);
    identity_require(reader, value, name);
    return value;
}

static Object peek_item(Reader *reader, Object object, const Syntax *index) {
    bool is_plain = syntax_is(index, SYNTAX_STRING) && !(index->token & STRING_FORMATTED);
    if (object.kind == OBJECT_DICTIONARY && (is_plain || index->kind == SYNTAX_INTEGER))
        return dictionary_lookup(reader, object, evaluate(reader, index));
    bool is_inside = object_is_sequence(object) && index->kind == SYNTAX_INTEGER && index->integer < object.count;
    return is_inside ? object.items[index->integer] : (Object){0};
}

Object scope_peek(Reader *reader, const Scope *scope, const Syntax *expression, const Map *excluded) {
    if (expression->kind == SYNTAX_NAME) {
        Object value = scope_visible(scope, expression->text);
        if (excluded && map_get(excluded, expression->text))
            return (Object){0};
        return value.kind ? value : path_default(reader, expression->text);
    }
    if (expression->kind != SYNTAX_ATTRIBUTE && expression->kind != SYNTAX_SUBSCRIPT)
        return (Object){0};
    reader_spend(reader, 1);
    Object object = scope_peek(reader, scope, expression->children[0], excluded);
    if (expression->kind == SYNTAX_SUBSCRIPT)
        return peek_item(reader, object, expression->children[1]);
    return object.kind == OBJECT_PATH    ? path_member(reader, object.path, expression->text)
           : object.kind == OBJECT_CLASS ? scope_own(object.scope, expression->text)
                                         : (Object){0};
}

/* Functions and macros */

typedef struct {
    const Syntax *expression;
    Object value;
} Default;

static void evaluate_default(Reader *reader, void *state) {
    Default *wanted = state;
    wanted->value = evaluate(reader, wanted->expression);
}

/* A default may be anything, so one that cannot be evaluated is a fault only in a call that needs it. */
static Object default_of(Reader *reader, const Syntax *expression) {
    Default wanted = {.expression = expression};
    Complaint *complaint = reader_try(reader, evaluate_default, &wanted);
    if (!complaint)
        return wanted.value;
    reach_escape(reader, expression);
    return object_faulty(complaint);
}

Scope *scope_enclose(Reader *reader, const Syntax *definition) {
    Scope *around = reader->place.scope;
    while (around->is_class)
        around = around->parent;
    Scope *enclosed = scope_create(reader, around);
    enclosed->function = around->function;
    SYNTAX_FOR_EACH (parameter, definition->children[DEF_PARAMETERS]) {
        if (!(*parameter)->children[PARAMETER_DEFAULT])
            continue;
        enclosed->defaults = enclosed->defaults ? enclosed->defaults : scope_create(reader, NULL);
        scope_define(enclosed->defaults, (*parameter)->text,
                     default_of(reader, (*parameter)->children[PARAMETER_DEFAULT]));
    }
    return enclosed;
}

void scope_capture(Reader *reader, Scope *enclosed, const Syntax *syntax) {
    reader_spend(reader, 1);
    Object value = syntax->kind == SYNTAX_NAME ? scope_visible(enclosed, syntax->text) : (Object){0};
    if (value.kind)
        scope_define(enclosed, syntax->text, value);
    SYNTAX_FOR_EACH (child, syntax)
        if (*child)
            scope_capture(reader, enclosed, *child);
}

Object scope_default(Reader *reader, const Scope *enclosed, const Syntax *parameter) {
    return enclosed ? scope_use(reader, scope_own(enclosed->defaults, parameter->text), parameter->text)
                    : evaluate(reader, parameter->children[PARAMETER_DEFAULT]);
}

/* Looking up */

Object scope_find(Reader *reader, const char *name) {
    for (Scope *scope = reader->place.scope; scope; scope = scope->parent) {
        Object value = scope_own(scope, name);
        if (value.kind)
            return reader->outer_sizes && reader->place.function && !scope->function ? size_adopt(reader, value)
                                                                                     : value;
    }
    return (Object){0};
}

Object scope_find_local(Reader *reader, const char *name) {
    Object value = {0};
    for (Scope *scope = reader->place.scope; !value.kind && scope && scope->function; scope = scope->parent)
        value = scope_own(scope, name);
    return value;
}

/* What a name means that nothing has bound, or ABSENT. A script's own words are taken to mean what they always do. */
static Object builtin_named(Reader *reader, const char *name) {
    Object builtin = path_default(reader, name);
    bool is_python = builtin.kind && builtin.path->builtin.call && strcmp(name, "range") != 0;
    for (const Scope *scope = reader->place.scope; scope && is_python; scope = scope->parent)
        if (scope->wildcard)
            return (Object){.kind = OBJECT_FAULTY, .location = scope->wildcard};
    return builtin;
}

static _Noreturn void fail_undefined(Reader *reader, const char *name, Location location) {
    if (!strcmp(name, "metadata"))
        FAIL(reader, location,
             "this script was printed without the data of its constants; print it with `script(show_meta=True)`");
    const char *reason = reader->place.function ? relax_why_hidden(reader, name) : NULL;
    if (reason)
        FAIL(reader, location, "'%s' is not visible here: %s", name, reason);
    Suggestion suggestion = {.wanted = name};
    for (Scope *scope = reader->place.scope; scope; scope = scope->parent)
        for (size_t i = 0; i < scope->order.count && i < MOST_SUGGESTED; i++)
            if (scope->order.items[i] != name)
                suggestion_consider(&suggestion, scope->order.items[i]);
    path_consider_defaults(&suggestion);
    const Function *function = reader->place.function;
    bool is_slip = suggestion.best && suggestion.distance <= 1;
    if (!is_slip && function && function->state == FUNCTION_DECLARING)
        FAIL(reader, location, "'%s' is not defined here; if it is a symbolic size, write \"%s\"", name, name);
    FAIL(reader, location, "'%s' is not defined here%s", name, suggestion_text(reader->context->arena, &suggestion));
}

Object scope_lookup(Reader *reader, const char *name, Location location) {
    Function *function = reader->place.function;
    bool declared = function && function->state == FUNCTION_DECLARING && map_get(&function->declarations, name);
    Object value = scope_find(reader, name);
    if (!value.kind)
        value = declared ? size_named(reader, name, DTYPE_VOID) : builtin_named(reader, name);
    /* Until 2023 a function of the module was named without its class. */
    if (!value.kind && function && map_get(&function->module->members, name))
        value = module_member(reader, function->module, name);
    if (!value.kind)
        fail_undefined(reader, name, location);
    scope_use(reader, value, name);
    if (value.kind == OBJECT_LOCAL)
        older_note_read(reader, value, location);
    return value.kind == OBJECT_THREAD && value.thread->variable ? object_node(value.thread->variable) : value;
}

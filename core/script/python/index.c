/* The names that Python code binds, and the objects that it changes in place: directly, under another name, or in a
 * function that it calls. The code is not run, so a script that needs a changed object is refused. */
#include "core/script/python/scope.h"

#include <string.h>

typedef struct {
    Reader *reader;
    Scope *scope;
    const Syntax *statement;
    const Guard *guard;
} Site;

static Binding *add_binding(const Site *site, const char *name, bool modifies) {
    Scope *scope = site->scope;
    Binding *binding = ARENA_NEW(scope->names.arena, Binding, 1), *earlier = map_get(&scope->names, name);
    *binding = (Binding){name, site->statement, site->guard, modifies, .earlier = earlier};
    binding->origin = !modifies ? binding : earlier ? earlier->origin : NULL;
    map_put(&scope->names, name, binding);
    if (!earlier)
        LIST_PUSH(scope->names.arena, &scope->order, name);
    return binding;
}

const Binding *scope_origin(const Scope *scope, const char *name, const Binding *binding) {
    while (!(binding && binding->origin) && (scope = scope->parent))
        binding = scope->suite ? map_get(&scope->names, name) : NULL;
    return binding ? binding->origin : NULL;
}

/* Changes */

/* The `a` of `a`, `a[i]` or `a.b`; NULL for any other expression. */
static const char *root_name(const Syntax *expression) {
    while (syntax_is(expression, SYNTAX_SUBSCRIPT) || syntax_is(expression, SYNTAX_ATTRIBUTE))
        expression = expression->children[0];
    return syntax_is(expression, SYNTAX_NAME) ? expression->text : NULL;
}

static void index_change(const Site *site, const char *name) {
    Arena *arena = site->scope->names.arena;
    Strings names = {0};
    if (name)
        LIST_PUSH(arena, &names, name);
    for (size_t i = 0; i < names.count; i++) {
        const Binding *last = map_get(&site->scope->names, names.items[i]);
        if (last && last->modifies && last->statement == site->statement)
            continue;
        const Binding *origin = add_binding(site, names.items[i], true)->origin;
        for (size_t j = 0; origin && j < origin->sharers.count; j++) {
            reader_spend(site->reader, 1);
            LIST_PUSH(arena, &names, origin->sharers.items[j]);
        }
    }
}

/* After `a = b`, a change to either shows in the other. After `a = b[i]`, a change to `a` shows in `b`. */
static void index_sharing(const Site *site, const Syntax *target, const Syntax *value) {
    Scope *scope = site->scope;
    if (target->kind != SYNTAX_NAME || !root_name(value))
        return;
    Binding *own = map_get(&scope->names, target->text), *other = map_get(&scope->names, root_name(value));
    LIST_PUSH(scope->names.arena, &own->sharers, root_name(value));
    if (value->kind == SYNTAX_NAME && other && other->origin)
        LIST_PUSH(scope->names.arena, &other->origin->sharers, target->text);
}

/* The indexed body of a plain function of this scope or one around it; NULL for any other name, and in a recursion. */
static const Scope *callee_scope(const Site *site, const char *name) {
    Scope *home = site->scope;
    while (home && !(home->suite && map_get(&home->names, name)))
        home = home->parent;
    const Syntax *definition = home ? ((const Binding *)map_get(&home->names, name))->statement : NULL;
    if (!syntax_is(definition, SYNTAX_DEF) || definition->children[DEF_DECORATORS]->count)
        return NULL;
    if (!map_get(&home->callees, definition)) {
        map_put(&home->callees, definition, home);
        reader_descend(site->reader);
        map_put(&home->callees, definition, scope_enter(site->reader, home, definition));
        site->reader->place.depth--;
    }
    const Scope *body = map_get(&home->callees, definition);
    return body == home ? NULL : body;
}

/* What a call passes for a parameter; NULL if it leaves that out. */
static const Syntax *argument_for(const Syntax *call, const Syntax *parameters, const Syntax *parameter) {
    for (size_t i = 1; i < call->count; i++) {
        const Syntax *argument = call->children[i];
        if (argument->kind == SYNTAX_KEYWORD && argument->text == parameter->text)
            return argument->children[0];
        if (argument->kind != SYNTAX_KEYWORD && i <= parameters->count && parameters->children[i - 1] == parameter)
            return argument;
    }
    return NULL;
}

static void index_call(const Site *site, const Syntax *call) {
    const Scope *body = callee_scope(site, call->children[0]->text);
    if (!body)
        return;
    LIST_FOR_EACH (name, &body->globals)
        index_change(site, map_get(&body->names, *name) ? *name : NULL);
    LIST_FOR_EACH (name, &body->order)
        for (const Binding *binding = map_get(&body->names, *name); binding; binding = binding->earlier) {
            const Syntax *origin = binding->origin ? binding->origin->statement : NULL;
            reader_spend(site->reader, 1);
            if (!origin)
                index_change(site, *name);
            else if (binding->modifies && origin->kind == SYNTAX_PARAMETER)
                index_change(site, root_name(argument_for(call, body->owner->children[DEF_PARAMETERS], origin)));
        }
}

static bool is_modifier(const Syntax *callee) {
    static const char *const MODIFIERS[] = {"append", "extend",  "insert", "pop",        "remove", "clear",
                                            "sort",   "reverse", "update", "setdefault", "fill"};
    return callee->kind == SYNTAX_ATTRIBUTE && text_is_among(callee->text, MODIFIERS, COUNT_OF(MODIFIERS));
}

static void index_expression(const Site *site, const Syntax *expression) {
    if (!expression || expression->kind == SYNTAX_LAMBDA)
        return;
    if (expression->kind == SYNTAX_CALL && is_modifier(expression->children[0]))
        index_change(site, root_name(expression->children[0]));
    else if (expression->kind == SYNTAX_CALL && expression->children[0]->kind == SYNTAX_NAME)
        index_call(site, expression);
    /* `a < b < c` has `b` twice, so nested comparisons could take exponential time. */
    reader_spend(site->reader, expression->kind == SYNTAX_BINARY);
    SYNTAX_FOR_EACH (part, expression)
        index_expression(site, *part);
}

/* Statements */

static void index_target(const Site *site, const Syntax *target) {
    if (syntax_is(target, SYNTAX_NAME))
        add_binding(site, target->text, false);
    else if (syntax_is(target, SYNTAX_SUBSCRIPT) || syntax_is(target, SYNTAX_ATTRIBUTE))
        index_change(site, root_name(target));
    else if (target)
        SYNTAX_FOR_EACH (item, target)
            index_target(site, *item);
}

static void index_assignment(const Site *site) {
    const Syntax *statement = site->statement, *value = statement->children[ASSIGN_VALUE];
    index_expression(site, value);
    for (size_t i = ASSIGN_TARGETS; value && i < statement->count; i++) {
        index_target(site, statement->children[i]);
        index_sharing(site, statement->children[i], value);
    }
}

/* `global`, `nonlocal` or `del`. */
static void index_declaration(const Site *site, const Syntax *items) {
    SYNTAX_FOR_EACH (item, items) {
        if (!strcmp(site->statement->text, "'del'"))
            index_change(site, root_name(*item));
        else if ((*item)->kind == SYNTAX_NAME)
            LIST_PUSH(site->scope->names.arena, &site->scope->globals, (*item)->text);
    }
}

static void index_suite(Site site, const Syntax *suite);

static void index_branches(const Site *site) {
    const Syntax *statement = site->statement;
    SYNTAX_FOR_EACH (part, statement) {
        if (!syntax_is(*part, SYNTAX_SUITE)) {
            index_expression(site, *part);
            continue;
        }
        Site inside = *site;
        inside.guard = arena_copy(site->scope->names.arena, &(Guard){statement, *part, site->guard}, sizeof(Guard));
        if (statement->kind == SYNTAX_FOR)
            index_target(&inside, statement->children[0]);
        index_suite(inside, *part);
    }
}

static void index_statement(const Site *site, Syntax *statement) {
    if (statement->kind == SYNTAX_DEF || statement->kind == SYNTAX_CLASS) {
        add_binding(site, statement->text, false);
        LIST_PUSH(site->scope->names.arena, &site->scope->definitions, statement);
    } else if (statement->kind == SYNTAX_IMPORT) {
        SYNTAX_FOR_EACH (item, statement)
            add_binding(site, (*item)->text, false);
    } else if (statement->kind == SYNTAX_ASSIGN) {
        index_assignment(site);
    } else if (statement->kind == SYNTAX_UPDATE) {
        index_target(site, statement->children[0]);
    } else if (statement->kind == SYNTAX_OTHER && syntax_is(statement->children[0], SYNTAX_LIST)) {
        index_declaration(site, statement->children[0]);
    } else {
        index_branches(site);
    }
}

static void index_suite(Site site, const Syntax *suite) {
    SYNTAX_FOR_EACH (statement, suite) {
        site.statement = *statement;
        index_statement(&site, *statement);
    }
}

void scope_index(Reader *reader, Scope *scope) {
    if (syntax_is(scope->owner, SYNTAX_DEF))
        SYNTAX_FOR_EACH (parameter, scope->owner->children[DEF_PARAMETERS])
            add_binding(&(Site){reader, scope, *parameter, NULL}, (*parameter)->text, false);
    index_suite((Site){reader, scope, NULL, NULL}, scope->suite);
}

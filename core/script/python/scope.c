/* Names. Inside a script they are bound as its statements are read. The Python around it is not run: each statement
 * there is evaluated when a name that it binds is first wanted, and sees the names that were bound before it. */
#include "core/script/python/scope.h"
#include "core/script/relax/relax.h"

#include <string.h>

static Scope *create(Reader *reader, Scope *parent) {
    reader_spend(reader, 2);
    Scope *scope = ARENA_NEW(reader->context->arena, Scope, 1);
    scope->parent = parent;
    scope->names.arena = scope->outcomes.arena = reader->context->arena;
    return scope;
}

Scope *scope_open(Reader *reader, Scope *parent) {
    Scope *scope = create(reader, parent);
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

Scope *scope_of_suite(Reader *reader, Scope *parent, const Syntax *owner, const Syntax *suite) {
    Scope *scope = create(reader, parent);
    scope->owner = owner;
    scope->suite = suite;
    scope->now = UINT32_MAX;
    scope->callees.arena = reader->context->arena;
    scope_index(reader, scope);
    return scope;
}

Scope *scope_enter(Reader *reader, Scope *scope, const Syntax *definition) {
    return scope_of_suite(reader, scope, definition, definition->children[DEF_BODY]);
}

SyntaxList scope_definitions(Scope *scope) {
    return scope->definitions;
}

/* Evaluating a statement on demand */

static Object first_of(Reader *reader, const Syntax *sequence) {
    if (syntax_is_display(sequence) && sequence->count && sequence->children[0]->kind != SYNTAX_STAR)
        return evaluate(reader, sequence->children[0]);
    return operate_subscript(reader, as_sequence(reader, evaluate(reader, sequence)), object_integer(0));
}

static bool is_parametrize(const Syntax *decorator) {
    return decorator->kind == SYNTAX_CALL && decorator->count >= 3 &&
           decorator->children[0]->kind == SYNTAX_ATTRIBUTE && !strcmp(decorator->children[0]->text, "parametrize");
}

/* The first value that a `pytest.mark.parametrize` gives to that name, or ABSENT. */
static Object parametrized_value(Reader *reader, const Syntax *decorator, const char *name) {
    Object names = evaluate(reader, decorator->children[1]);
    Strings pieces = names.kind == OBJECT_STRING ? text_split(reader->context->arena, names.text, ',') : (Strings){0};
    for (size_t i = 0; object_is_sequence(names) && i < names.count; i++)
        LIST_PUSH(reader->context->arena, &pieces, as_text(reader, names.items[i]));
    for (size_t i = 0; i < pieces.count; i++) {
        const char *piece = pieces.items[i] + strspn(pieces.items[i], " ");
        if (strcspn(piece, " ") != strlen(name) || !text_starts_with(piece, name))
            continue;
        Object row = first_of(reader, decorator->children[2]);
        return pieces.count == 1 && names.kind == OBJECT_STRING ? row
                                                                : operate_subscript(reader, row, object_integer(i));
    }
    return (Object){0};
}

static Object fixture_value(Reader *reader, const char *name);

/* A parameter of a Python function that holds the script has its default, or else a test's first value. */
static Object parameter_value(Reader *reader, const Syntax *owner, const Syntax *parameter) {
    if (parameter->children[PARAMETER_DEFAULT])
        return evaluate(reader, parameter->children[PARAMETER_DEFAULT]);
    Object value = {0};
    SYNTAX_FOR_EACH (decorator, owner->children[DEF_DECORATORS])
        if (!value.kind && is_parametrize(*decorator))
            value = parametrized_value(reader, *decorator, parameter->text);
    if (!value.kind && text_starts_with(owner->text, "test"))
        value = fixture_value(reader, parameter->text);
    if (!value.kind)
        FAIL(reader, parameter->location,
             "the script needs the parameter '%s' of the Python function '%s'; give it a default", parameter->text,
             owner->text);
    return value;
}

typedef struct {
    Scope *scope;
    const Syntax *statement;
    bool truth; /* Of an `if`. */
    Scope *outcome;
} Demand;

static void evaluate_demand(Reader *reader, void *state) {
    Demand *demand = state;
    const Syntax *statement = demand->statement;
    reader_enter_call(reader);
    reader->place = (Place){.depth = reader->place.depth, .calls = reader->place.calls};
    demand->outcome = scope_open(reader, demand->scope);
    if (statement->kind == SYNTAX_IF)
        demand->truth = as_truth(reader, evaluate(reader, statement->children[0]));
    else if (statement->kind == SYNTAX_FOR)
        assign(reader, statement->children[0], first_of(reader, statement->children[1]), NULL);
    else if (statement->kind == SYNTAX_PARAMETER)
        scope_define(demand->outcome, statement->text, parameter_value(reader, demand->scope->owner, statement));
    else
        execute(reader, statement);
}

static const Demand *demand_statement(Reader *reader, Scope *scope, const Syntax *statement) {
    Demand *demand = map_get(&scope->outcomes, statement);
    if (!demand) {
        demand = arena_copy(reader->context->arena, &(Demand){scope, statement, false, NULL}, sizeof(Demand));
        Location now = scope->now;
        scope->now = statement->kind == SYNTAX_PARAMETER ? 0 : statement->location;
        if (!reader_attempt(reader, evaluate_demand, demand))
            demand->outcome = NULL;
        scope->now = now;
        map_put(&scope->outcomes, statement, demand);
    }
    if (!demand->outcome)
        reader_stop(reader);
    return demand;
}

static bool is_handler(const Syntax *statement) {
    return statement->kind == SYNTAX_OTHER && !strcmp(statement->text, "'except'");
}

/* Whether Python would have run the binding on its way to the statement at hand. */
static bool is_reached(Reader *reader, Scope *scope, const Binding *binding, const Guard *guard) {
    if (!guard || syntax_holds(guard->suite, scope->now))
        return true;
    const Syntax *statement = guard->statement;
    if (syntax_holds(statement, scope->now) || is_handler(statement) ||
        !is_reached(reader, scope, binding, guard->outer))
        return false;
    if (statement->kind == SYNTAX_IF)
        return demand_statement(reader, scope, statement)->truth == (guard->suite == statement->children[1]);
    if (statement->kind != SYNTAX_WITH && (statement->kind != SYNTAX_OTHER || strcmp(statement->text, "'try'")))
        FAIL(reader, binding->statement->location,
             "the script needs '%s', which is set here by Python code that is not run", binding->name);
    return true;
}

static Object demand_name(Reader *reader, Scope *scope, const char *name) {
    for (Binding *binding = map_get(&scope->names, name); binding; binding = binding->earlier) {
        reader_spend(reader, 1);
        if (binding->statement->location >= scope->now || !is_reached(reader, scope, binding, binding->guard))
            continue;
        if (!binding->modifies && !binding->value.kind)
            binding->value = scope_own(demand_statement(reader, scope, binding->statement)->outcome, name);
        if (!binding->modifies)
            return binding->value;
        /* What is set on an imported module, as in `os.environ[...] = ...`, is no concern of a script. */
        const Binding *origin = scope_origin(scope, name, binding);
        if (origin && origin->statement->kind != SYNTAX_IMPORT)
            FAIL(reader, binding->statement->location,
                 "the script needs '%s', which is changed here by Python code that is not run", name);
    }
    return (Object){0};
}

Object scope_member(Reader *reader, Scope *scope, const char *name) {
    return scope->suite ? demand_name(reader, scope, name) : scope_own(scope, name);
}

Object scope_evaluate_definition(Reader *reader, Scope *scope, const Syntax *definition) {
    return scope_own(demand_statement(reader, scope, definition)->outcome, definition->text);
}

/* Defaults. Python computes them where a function is defined. Here they wait for a call that needs them, since they may
 * be anything, so the names in them keep the values that they had. */

static bool is_bound_later(const Scope *scope, const char *name, Location location) {
    const Binding *last = map_get(&scope->names, name);
    return last && last->statement->location >= location;
}

/* ABSENT if the name will mean the same later. */
static Object passing_value(Reader *reader, const Syntax *name) {
    for (Scope *scope = reader->place.scope; scope; scope = scope->parent) {
        if (scope->suite && map_get(&scope->names, name->text))
            return is_bound_later(scope, name->text, scope->now) ? demand_name(reader, scope, name->text) : (Object){0};
        if (!scope->suite && scope_own(scope, name->text).kind)
            return scope_own(scope, name->text);
    }
    return (Object){0};
}

static void keep_values(Reader *reader, Scope *defaults, const Syntax *syntax) {
    reader_spend(reader, 1);
    Object value = syntax->kind == SYNTAX_NAME ? passing_value(reader, syntax) : (Object){0};
    if (value.kind)
        scope_define(defaults, syntax->text, value);
    SYNTAX_FOR_EACH (child, syntax)
        if (*child)
            keep_values(reader, defaults, *child);
}

Scope *scope_enclose(Reader *reader, const Syntax *definition) {
    Scope *around = reader->place.scope, *enclosed = NULL;
    SYNTAX_FOR_EACH (parameter, definition->children[DEF_PARAMETERS]) {
        if (!(*parameter)->children[PARAMETER_DEFAULT])
            continue;
        if (!enclosed) {
            enclosed = create(reader, around);
            enclosed->defaults = create(reader, around);
            enclosed->function = enclosed->defaults->function = around->function;
        }
        keep_values(reader, enclosed->defaults, (*parameter)->children[PARAMETER_DEFAULT]);
    }
    return enclosed ? enclosed : around;
}

Object scope_evaluate_default(Reader *reader, Scope *enclosed, const Syntax *expression) {
    Scope *outer = reader->place.scope;
    reader->place.scope = enclosed ? enclosed->defaults : outer;
    Object value = evaluate(reader, expression);
    reader->place.scope = outer;
    return value;
}

/* Looking up */

Object scope_find(Reader *reader, const char *name) {
    for (Scope *scope = reader->place.scope; scope; scope = scope->parent) {
        Object value = scope_member(reader, scope, name);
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

static Object fixture_value(Reader *reader, const char *name) {
    Object value = scope_find(reader, name);
    return value.kind == OBJECT_CLOSURE ? (Object){0} : value;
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
        LIST_FOR_EACH (candidate, &scope->order)
            if (*candidate != name)
                suggestion_consider(&suggestion, *candidate);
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
        value = declared ? size_named(reader, name, DTYPE_VOID) : path_default(reader, name);
    /* Until 2023 a function of the module was named without its class. */
    if (!value.kind && function && map_get(&function->module->members, name))
        value = module_member(reader, function->module, name);
    if (!value.kind)
        fail_undefined(reader, name, location);
    if (value.kind == OBJECT_FAULTY)
        reader_stop(reader);
    return value.kind == OBJECT_THREAD && value.thread->variable ? object_node(value.thread->variable) : value;
}

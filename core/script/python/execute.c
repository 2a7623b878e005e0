/* Runs statements: those of Python functions that a script calls, and those that both dialects share. */
#include "core/script/python/scope.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

void execute_refuse(Reader *reader, const Syntax *statement) {
    static const char *const WORDS[] = {
        [SYNTAX_STAR] = "'*'",        [SYNTAX_DOUBLE_STAR] = "'**'", [SYNTAX_UPDATE] = "an update in place",
        [SYNTAX_RETURN] = "'return'", [SYNTAX_ASSERT] = "'assert'",  [SYNTAX_IF] = "'if'",
        [SYNTAX_FOR] = "a loop",      [SYNTAX_WHILE] = "a loop",     [SYNTAX_WITH] = "'with'",
        [SYNTAX_JUMP] = "a jump",     [SYNTAX_CLASS] = "a class",    [SYNTAX_ERROR] = NULL,
    };
    static const char *const PLACES[] = {"Python code that a script needs", "a PrimFunc", "a Relax function"};
    if (statement->kind == SYNTAX_ERROR)
        FAIL(reader, statement->location, "%s", statement->text);
    const char *what = statement->kind == SYNTAX_OTHER ? statement->text : WORDS[statement->kind];
    FAIL(reader, statement->location, "%s is not supported at this place in %s", what ? what : "this",
         PLACES[reader->place.dialect]);
}

static Object unpacked_items(Reader *reader, Object value) {
    if (value.kind != OBJECT_META)
        return as_sequence(reader, relax_settle(reader, value));
    Object inner = as_sequence(reader, value.items[0]), *items = ARENA_NEW(reader->context->arena, Object, inner.count);
    for (size_t i = 0; i < inner.count; i++)
        items[i] = (Object){.kind = OBJECT_META, .items = &inner.items[i], .count = 1};
    return (Object){.kind = OBJECT_TUPLE, .items = items, .count = inner.count};
}

static void unpack(Reader *reader, const Syntax *targets, Object value, Binder bind) {
    Object items = unpacked_items(reader, value);
    size_t stars = 0, at = 0;
    SYNTAX_FOR_EACH (target, targets)
        stars += (*target)->kind == SYNTAX_STAR;
    if (stars > 1 || (stars ? items.count + 1 < targets->count : items.count != targets->count))
        FAIL(reader, targets->location, "there are %u names here, but %zu value%s", targets->count, items.count,
             items.count == 1 ? "" : "s");
    SYNTAX_FOR_EACH (target, targets) {
        size_t taken = (*target)->kind == SYNTAX_STAR ? items.count + 1 - targets->count : 1;
        if ((*target)->kind == SYNTAX_STAR)
            assign(reader, (*target)->children[0],
                   object_sequence(reader, OBJECT_LIST, taken ? items.items + at : NULL, taken), bind);
        else
            assign(reader, *target, items.items[at], bind);
        at += taken;
    }
}

void assign(Reader *reader, const Syntax *target, Object value, Binder bind) {
    reader_spend(reader, 1);
    if (syntax_is_display(target))
        unpack(reader, target, value, bind);
    else if (target->kind == SYNTAX_SUBSCRIPT && reader->place.dialect == DIALECT_TIR)
        buffer_store(reader, evaluate(reader, target), value);
    else if (target->kind != SYNTAX_NAME)
        FAIL(reader, target->location, "only a name can be assigned to here");
    else if (value.kind == OBJECT_META)
        scope_define(reader->place.scope, target->text, value.items[0]);
    else if (object_is_node(value, NODE_VARIABLE) && !value.node->name && size_find(reader, value.node))
        scope_define(reader->place.scope, target->text, size_name(reader, target->text, value.node));
    else
        scope_define(reader->place.scope, target->text, bind ? bind(reader, target, value) : value);
}

void execute_return(Reader *reader, const Syntax *statement) {
    Run *run = reader->place.run;
    if (!run || run->body != reader->place.body)
        FAIL(reader, statement->location, "'return' must stand at the top level of a function");
    run->result = evaluate_optional(reader, statement->children[0]);
    run->returned = true;
}

static bool has_returned(const Reader *reader) {
    return reader->place.run && reader->place.run->returned;
}

static Object note_rebinding(Reader *reader, const Syntax *name, Object value) {
    reader->python.rebindings += scope_own(reader->place.scope, name->text).kind != OBJECT_ABSENT;
    return value;
}

static void execute_loop(Reader *reader, const Syntax *loop) {
    Object sequence = as_sequence(reader, evaluate(reader, loop->children[1]));
    Location changed = sequence.identity ? sequence.identity->changed : NO_LOCATION;
    for (size_t i = 0; i < sequence.count && !has_returned(reader); i++) {
        assign(reader, loop->children[0], sequence.items[i], note_rebinding);
        execute_suite(reader, loop->children[2]);
        if (sequence.identity && changed != sequence.identity->changed)
            FAIL(reader, sequence.identity->changed, "this changes a sequence while a loop runs over it");
    }
}

/* Python changes a list in place. Here the name gets a new one, and whatever else holds the old one is lost. */
static void execute_update(Reader *reader, const Syntax *update) {
    const Syntax *target = update->children[0];
    Object old = evaluate(reader, target), operand = evaluate_operand(reader, update->children[1]);
    const Run *run = reader->place.run;
    if (old.identity && run && old.identity->serial < run->first_identity)
        FAIL(reader, update->location, "this changes an object that the function did not make, which is not supported");
    Object result = identity_give(reader, relax_settle(reader, operate_binary(reader, update->token, old, operand)));
    result.location = update->location;
    assign(reader, target, result, note_rebinding);
    if (!old.identity)
        return;
    identity_change(reader, old.identity, update->location);
    identity_link(reader, old, result);
}

/* Binds every name or none, since a statement that fails is accounted for as if it had not begun. */
static void execute_assignment(Reader *reader, const Syntax *statement) {
    if (!statement->children[ASSIGN_VALUE])
        return;
    Object value = evaluate_operand(reader, statement->children[ASSIGN_VALUE]);
    Scope *bound = scope_open(reader, reader->place.scope);
    for (size_t i = ASSIGN_TARGETS; i < statement->count; i++)
        assign(reader, statement->children[i], value, NULL);
    scope_close(reader);
    LIST_FOR_EACH (name, &bound->order) {
        Object item = scope_own(bound, *name);
        /* Such a name may stand for something that is not there, and then Python would have raised an error. */
        reader->python.skipped += item.kind == OBJECT_PATH && !item.path->builtin.call;
        reader->python.rebindings += scope_own(reader->place.scope, *name).kind != OBJECT_ABSENT;
        scope_define(reader->place.scope, *name, item);
    }
}

typedef struct {
    const Syntax *statement;
    bool holds; /* False for an assertion that fails. */
} Simple;

static void execute_simple(Reader *reader, void *state) {
    Simple *simple = state;
    if (simple->statement->kind == SYNTAX_ASSIGN) {
        execute_assignment(reader, simple->statement);
        return;
    }
    Object value = evaluate(reader, simple->statement->children[0]);
    simple->holds = simple->statement->kind != SYNTAX_ASSERT || as_truth(reader, value);
}

/* A function may skip a statement, such as a `print`, that can change nothing that is known. */
static void execute_or_skip(Reader *reader, const Syntax *statement) {
    const Python *python = &reader->python;
    Simple simple = {statement, true};
    Complaint *complaint = reader_try(reader, execute_simple, &simple);
    if (!simple.holds)
        FAIL(reader, statement->location, "this assertion fails");
    if (!complaint)
        return;
    uint64_t changes = python->changes + python->rebindings;
    if (reader->steps_left >= 0)
        reach_skip(reader, statement, complaint);
    if (reader->steps_left < 0 || changes != python->changes + python->rebindings)
        reader_complain(reader, complaint);
}

static void execute_python(Reader *reader, const Syntax *statement) {
    Syntax *const *parts = statement->children;
    bool is_simple = statement->kind == SYNTAX_ASSIGN || statement->kind == SYNTAX_EXPRESSION;
    bool is_outside_scripts = reader->place.run && !reader->place.module;
    if (statement->kind == SYNTAX_ASSERT || (is_simple && is_outside_scripts))
        execute_or_skip(reader, statement);
    else if (is_simple)
        execute_simple(reader, &(Simple){statement, true});
    else if (statement->kind == SYNTAX_UPDATE)
        execute_update(reader, statement);
    else if (statement->kind == SYNTAX_IF)
        execute_branch(reader, parts[as_truth(reader, evaluate(reader, parts[0])) ? 1 : 2]);
    else if (statement->kind == SYNTAX_FOR)
        execute_loop(reader, statement);
    else if (statement->kind == SYNTAX_RETURN)
        execute_return(reader, statement);
    else
        execute_refuse(reader, statement);
}

static void execute_definition(Reader *reader, const Syntax *definition) {
    Object value = definition_evaluate(reader, definition);
    if (value.kind == OBJECT_FUNCTION && value.function->outer)
        value = object_node(function_reference(reader, value.function));
    value.location = definition->location;
    scope_define(reader->place.scope, definition->text, note_rebinding(reader, definition, value));
}

static bool does_nothing(const Syntax *statement) {
    const Syntax *value = statement->kind == SYNTAX_EXPRESSION ? statement->children[0] : NULL;
    return syntax_is(value, SYNTAX_STRING) || syntax_is(value, SYNTAX_CONSTANT) ||
           (statement->kind == SYNTAX_JUMP && statement->token == TOKEN_PASS);
}

void execute(Reader *reader, const Syntax *statement) {
    reader->context->location = statement->location;
    reader_spend(reader, 1);
    if (does_nothing(statement))
        return;
    if (statement->kind == SYNTAX_IMPORT)
        execute_import(reader, statement);
    else if (statement->kind == SYNTAX_DEF || statement->kind == SYNTAX_CLASS)
        execute_definition(reader, statement);
    else if (reader->place.dialect == DIALECT_TIR)
        tir_execute(reader, statement);
    else if (reader->place.dialect == DIALECT_RELAX)
        relax_execute(reader, statement);
    else
        execute_python(reader, statement);
}

/* Marks what a failed statement would have bound, so that its uses give no further errors. */
static void mark_faulty(Reader *reader, const Syntax *syntax) {
    if (syntax_is(syntax, SYNTAX_NAME) || syntax_is(syntax, SYNTAX_DEF)) {
        scope_define(reader->place.scope, syntax->text, object_faulty(NULL));
    } else if (syntax_is(syntax, SYNTAX_ASSIGN) || syntax_is_display(syntax) || syntax_is(syntax, SYNTAX_SUITE)) {
        for (size_t i = syntax->kind == SYNTAX_ASSIGN ? ASSIGN_TARGETS : 0; i < syntax->count; i++)
            mark_faulty(reader, syntax->children[i]);
    } else if (reader->place.dialect == DIALECT_RELAX &&
               (syntax_is(syntax, SYNTAX_IF) || syntax_is(syntax, SYNTAX_WITH))) {
        for (size_t i = 1; i < syntax->count; i++)
            mark_faulty(reader, syntax->children[i]);
    }
}

static void execute_attempted(Reader *reader, void *statement) {
    execute(reader, statement);
}

void execute_branch(Reader *reader, const Syntax *suite) {
    Place *place = &reader->place;
    bool recovers = place->function && place->run && place->run->definition == place->function->syntax;

    reader_descend(reader);
    for (size_t i = 0; suite && i < suite->count && !has_returned(reader); i++) {
        if (!recovers) {
            execute(reader, suite->children[i]);
        } else if (!reader_attempt(reader, execute_attempted, suite->children[i])) {
            reader_carry_on(reader);
            mark_faulty(reader, suite->children[i]);
            place->function->faulty = true;
        }
    }
    place->depth--;
}

void execute_suite(Reader *reader, const Syntax *suite) {
    const Syntax *outer = reader->place.suite;
    reader->place.suite = suite;
    execute_branch(reader, suite);
    reader->place.suite = outer;
}

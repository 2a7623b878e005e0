/* The Python around a script. Its statements are evaluated in order, as Python would run them. One that cannot be is
 * skipped without a word: reach.c then forgets all that it could have touched, and a script that needs any of that is
 * refused. Where it is not known whether Python runs a suite, the suite is skipped too, once the scripts in it have
 * been read as if it did. */
#include "core/script/python/scope.h"

#include <string.h>

typedef struct {
    Reader *reader;
    Scope *scope;
    bool is_outermost; /* Each statement has steps of its own. */
    bool in_doubt;
} Runner;

/* Where a file uses a name. */
typedef struct {
    Location first, last;
    Location passed; /* Where it is more than called without arguments. */
} Uses;

static void note_uses(Reader *reader, const Syntax *syntax, const Syntax *parent) {
    Map *all = &reader->python.uses;
    reader_spend(reader, syntax->kind == SYNTAX_BINARY);
    if (syntax->kind == SYNTAX_NAME || syntax->kind == SYNTAX_ATTRIBUTE) {
        Uses *uses = map_get(all, syntax->text);
        if (!uses)
            map_put(all, syntax->text, uses = arena_copy(all->arena, &(Uses){.first = UINT32_MAX}, sizeof(Uses)));
        uses->first = syntax->location < uses->first ? syntax->location : uses->first;
        uses->last = syntax->location > uses->last ? syntax->location : uses->last;
        if (!uses->passed && (parent->kind != SYNTAX_CALL || parent->count > 1))
            uses->passed = syntax->location;
    }
    SYNTAX_FOR_EACH (child, syntax)
        if (*child)
            note_uses(reader, *child, syntax);
}

/* NULL if there are none. */
static const Uses *uses_of(Reader *reader, const char *name) {
    if (!reader->python.uses.count)
        note_uses(reader, reader->python.tree->root, NULL);
    return map_get(&reader->python.uses, name);
}

bool holds_script(const Syntax *statement) {
    if (syntax_is_definition(statement) && definition_is_script(statement))
        return true;
    SYNTAX_FOR_EACH (child, statement)
        if (*child && (statement->kind == SYNTAX_SUITE || (*child)->kind == SYNTAX_SUITE) && holds_script(*child))
            return true;
    return false;
}

/* Evaluating and skipping */

static void renew_steps(const Runner *runner, int64_t most) {
    Reader *reader = runner->reader;
    if (runner->is_outermost)
        reader->steps_left = most < reader->steps_in_all ? most : reader->steps_in_all;
}

static Complaint *attempt(const Runner *runner, void (*work)(Reader *reader, void *state), void *state) {
    renew_steps(runner, runner->reader->steps_for_statement);
    Complaint *complaint = reader_try(runner->reader, work, state);
    renew_steps(runner, INT64_MAX);
    return complaint;
}

static void skip(const Runner *runner, const Syntax *syntax) {
    reach_skip(runner->reader, syntax, NULL);
}

typedef struct {
    const Syntax *syntax;
    Object value;
} Question;

static void ask_truth(Reader *reader, void *state) {
    Question *question = state;
    question->value = object_bool(as_truth(reader, evaluate(reader, question->syntax)));
}

static void ask_last_item(Reader *reader, void *state) {
    Question *question = state;
    Object sequence = as_sequence(reader, evaluate(reader, question->syntax));
    question->value = operate_subscript(reader, sequence, object_integer(-1));
}

static void bind_answer(Reader *reader, void *state) {
    const Question *question = state;
    assign(reader, question->syntax, question->value, NULL);
}

static void execute_statement(Reader *reader, void *statement) {
    execute(reader, statement);
}

static void add_definition(const Runner *runner, const Syntax *statement, const char *name) {
    Definition definition = {name, statement, scope_own(runner->scope, name), runner->in_doubt};
    if (syntax_is_definition(statement) || object_is_script(definition.value))
        LIST_PUSH(runner->reader->context->arena, &runner->scope->definitions, definition);
}

static void add_targets(const Runner *runner, const Syntax *statement, const Syntax *target) {
    if (target->kind == SYNTAX_NAME)
        add_definition(runner, statement, target->text);
    else if (syntax_is_display(target))
        SYNTAX_FOR_EACH (item, target)
            add_targets(runner, statement, *item);
}

static void add_definitions(const Runner *runner, const Syntax *statement) {
    if (syntax_is_definition(statement))
        add_definition(runner, statement, statement->text);
    for (size_t i = ASSIGN_TARGETS; statement->kind == SYNTAX_ASSIGN && i < statement->count; i++)
        add_targets(runner, statement, statement->children[i]);
}

/* A script that was not asked for, and that nothing else in the file names. */
static bool is_unwanted(const Runner *runner, const Syntax *statement) {
    const char *part = runner->reader->python.part;
    if (!part || !syntax_is_definition(statement) || !definition_is_script(statement) || strstr(part, statement->text))
        return false;
    bool is_top = !runner->scope->parent;
    const Uses *uses = is_top ? uses_of(runner->reader, statement->text) : NULL;
    return is_top && (!uses || (syntax_holds(statement, uses->first) && syntax_holds(statement, uses->last)));
}

static void run_simple(const Runner *runner, const Syntax *statement) {
    Complaint *complaint = NULL;
    if (is_unwanted(runner, statement))
        scope_define(runner->scope, statement->text, (Object){.kind = OBJECT_FAULTY, .location = statement->location});
    else
        complaint = attempt(runner, execute_statement, (void *)statement);
    if (complaint)
        reach_skip(runner->reader, statement, complaint);
    add_definitions(runner, statement);
}

/* Suites */

static void run_suite(const Runner *runner, const Syntax *suite, size_t first);

/* Runs the rest of a suite that Python may not run. */
static void run_in_doubt(const Runner *runner, const Syntax *suite, size_t first) {
    if (suite && holds_script(suite)) {
        for (size_t i = first; i < suite->count; i++)
            reach_old_values(runner->reader, suite->children[i]);
        run_suite(&(Runner){runner->reader, runner->scope, runner->is_outermost, .in_doubt = true}, suite, first);
    }
    for (size_t i = first; suite && i < suite->count; i++)
        skip(runner, suite->children[i]);
}

static void run_if(const Runner *runner, const Syntax *statement) {
    Question condition = {.syntax = statement->children[0]};
    if (!attempt(runner, ask_truth, &condition)) {
        run_suite(runner, statement->children[condition.value.integer ? 1 : 2], 0);
        return;
    }
    skip(runner, condition.syntax);
    run_in_doubt(runner, statement->children[1], 0);
    run_in_doubt(runner, statement->children[2], 0);
}

static bool holds_jump(const Syntax *statement) {
    SYNTAX_FOR_EACH (child, statement)
        if (*child && (statement->kind == SYNTAX_SUITE || (*child)->kind == SYNTAX_SUITE) && holds_jump(*child))
            return true;
    return statement->kind == SYNTAX_JUMP && statement->token != TOKEN_PASS;
}

/* A loop is skipped. A script in it is the one that the last trip leaves behind. */
static void run_loop(const Runner *runner, const Syntax *loop) {
    Reader *reader = runner->reader;
    bool has_script = holds_script(loop);
    Question last = {.syntax = loop->children[1]};
    bool is_known =
        has_script && loop->kind == SYNTAX_FOR && !holds_jump(loop) && !attempt(runner, ask_last_item, &last);
    Object sequence = is_known ? scope_peek(reader, runner->scope, last.syntax, NULL) : (Object){0};
    skip(runner, loop);
    if (!has_script)
        return;
    if (is_known && !(sequence.identity && sequence.identity->changed))
        attempt(runner, bind_answer, &(Question){loop->children[0], last.value});
    run_in_doubt(runner, loop->children[loop->count - 1], 0);
    skip(runner, loop);
}

/* Whether an import is of something that a script's author surely has. */
static bool is_sure_import(Reader *reader, const Syntax *import) {
    static const char *const PACKAGES[] = {"I", "R", "T", "tvm", "tvm.script", "te", "topi", "np", "math"};
    bool is_sure = import->token != TOKEN_STAR;
    SYNTAX_FOR_EACH (item, import) {
        Object path = path_object(reader, (*item)->children[IMPORT_LOADED]->text);
        is_sure &= path.kind != OBJECT_PATH || path.path->builtin.call ||
                   text_is_among(path.path->name, PACKAGES, COUNT_OF(PACKAGES));
    }
    return is_sure;
}

/* Runs a suite whose exceptions may be caught. Returns whether it surely raises none. */
static bool run_guarded(const Runner *runner, const Syntax *suite) {
    Reader *reader = runner->reader;
    for (size_t i = 0; i < suite->count; i++) {
        const Syntax *statement = suite->children[i];
        uint64_t skipped = reader->python.skipped;
        bool is_simple = statement->kind == SYNTAX_ASSIGN || statement->kind == SYNTAX_JUMP ||
                         syntax_is_definition(statement) ||
                         (statement->kind == SYNTAX_IMPORT && is_sure_import(reader, statement));
        bool is_done = is_simple && !attempt(runner, execute_statement, (void *)statement);
        if (is_done)
            add_definitions(runner, statement);
        if (is_done && skipped == reader->python.skipped)
            continue;
        if (is_done)
            skip(runner, statement);
        run_in_doubt(runner, suite, i + is_done);
        return false;
    }
    return true;
}

/* A clause of `try` or `match`, or the `else` of a loop. `is_clean` says whether the `try` before raised nothing. */
static void run_clause(const Runner *runner, const Syntax *clause, bool *is_clean) {
    const Syntax *suite = clause->children[clause->count - 1];
    if (clause->token == TOKEN_TRY) {
        *is_clean = run_guarded(runner, suite);
    } else if (clause->token == TOKEN_FINALLY || (clause->token == TOKEN_ELSE && *is_clean)) {
        run_suite(runner, suite, 0);
    } else if (clause->token != TOKEN_EXCEPT || !*is_clean) {
        for (size_t i = 0; i + 1 < clause->count; i++)
            reach_escape(runner->reader, clause->children[i]);
        run_in_doubt(runner, suite, 0);
    }
}

static void run_statement(const Runner *runner, const Syntax *statement) {
    bool is_wildcard = statement->kind == SYNTAX_IMPORT && statement->token == TOKEN_STAR &&
                       !import_is_local(runner->reader, statement->text);
    if (statement->kind == SYNTAX_IF) {
        run_if(runner, statement);
    } else if (statement->kind == SYNTAX_FOR || statement->kind == SYNTAX_WHILE) {
        run_loop(runner, statement);
    } else if (statement->kind == SYNTAX_WITH) {
        skip(runner, statement->children[0]);
        run_guarded(runner, statement->children[1]);
    } else if (is_wildcard || statement->kind == SYNTAX_OTHER || statement->kind == SYNTAX_RETURN) {
        skip(runner, statement);
    } else {
        run_simple(runner, statement);
    }
}

static void run_suite(const Runner *runner, const Syntax *suite, size_t first) {
    bool is_clean = false;
    for (size_t i = first; suite && i < suite->count; i++) {
        const Syntax *statement = suite->children[i];
        runner->reader->context->location = statement->location;
        if (statement->kind == SYNTAX_OTHER && statement->count &&
            syntax_is(statement->children[statement->count - 1], SYNTAX_SUITE)) {
            run_clause(runner, statement, &is_clean);
        } else {
            is_clean = false;
            run_statement(runner, statement);
        }
    }
}

static void run_in(const Runner *runner, const Syntax *suite) {
    Reader *reader = runner->reader;
    Place place = reader->place;
    reader->place = (Place){.scope = runner->scope, .depth = place.depth, .calls = place.calls};
    reader_enter_call(reader);
    renew_steps(runner, INT64_MAX);
    run_suite(runner, suite, 0);
    reader->place = place;
}

static void run_tree(Reader *reader, const SyntaxTree *tree, const char *part, Scope *scope) {
    Python *python = &reader->python;
    python->tree = tree;
    python->part = part;
    python->uses = (Map){.arena = reader->context->arena};
    python->has_operators |= tree->has_operators;
    run_in(&(Runner){reader, scope, .is_outermost = true}, tree->root);
}

Scope *run_file(Reader *reader, const SyntaxTree *tree, const ScriptInput *input) {
    Map empty = {.arena = reader->context->arena};
    reader->python = (Python){.met = empty, .neighbors = &input->neighbors, .imports = empty};
    Scope *scope = scope_create(reader, NULL);
    run_tree(reader, tree, input->part, scope);
    return scope;
}

void run_imported(Reader *reader, const SyntaxTree *tree, Scope *scope) {
    reader->python.is_importing = true;
    run_tree(reader, tree, NULL, scope);
}

/* Classes and functions */

/* A base or a metaclass may do anything to a class, unless it is a plain class of the file. */
static Scope *base_of(Reader *reader, const Syntax *definition) {
    const Syntax *bases = definition->children[DEF_RESULT];
    const Syntax *first = bases && bases->count > 1 ? bases->children[1] : NULL;
    Object base = first && bases->count == 2 ? scope_peek(reader, reader->place.scope, first, NULL) : (Object){0};
    bool is_object = syntax_is(first, SYNTAX_NAME) && bases->count == 2 && !strcmp(first->text, "object");
    if (!first || is_object || path_is(base, "enum.IntEnum"))
        return NULL;
    if (base.kind != OBJECT_CLASS || base.scope->path ||
        scope_own(base.scope, context_intern_string(reader->context, "__init_subclass__")).kind)
        FAIL(reader, first->location, "the script needs the class '%s', whose bases are Python code that is not run",
             definition->text);
    return base.scope;
}

static Scope *class_scope(Reader *reader, Scope *around) {
    Scope *scope = scope_create(reader, around);
    scope->is_class = true;
    return scope;
}

Object run_class(Reader *reader, const Syntax *definition) {
    Scope *scope = class_scope(reader, reader->place.scope);
    scope->base = base_of(reader, definition);
    run_in(&(Runner){.reader = reader, .scope = scope}, definition->children[DEF_BODY]);
    return identity_give(reader, (Object){.kind = OBJECT_CLASS, .scope = scope});
}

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

typedef struct {
    Scope *around;
    const Definition *function;
    const Syntax *parameter;
    Location passed; /* Where the file may give the function arguments. */
    Object value;
} OuterParameter;

/* The first value that a test gives to its parameter, or ABSENT. */
static Object test_value(Reader *reader, const Syntax *test, const char *name) {
    Object value = {0};
    SYNTAX_FOR_EACH (decorator, test->children[DEF_DECORATORS])
        if (!value.kind && is_parametrize(*decorator))
            value = parametrized_value(reader, *decorator, name);
    if (!value.kind && text_starts_with(test->text, "test"))
        value = scope_find(reader, name);
    return value.kind == OBJECT_CLOSURE ? (Object){0} : value;
}

static void find_parameter(Reader *reader, void *state) {
    OuterParameter *wanted = state;
    const Syntax *function = wanted->function->statement, *parameter = wanted->parameter;
    Object closure = wanted->function->value;
    reader->place.scope = wanted->around;
    if (wanted->passed)
        FAIL(reader, wanted->passed,
             "the script needs the parameter '%s' of the Python function '%s', which may be given here; assign what "
             "the function returns to a name at the top level, and pick that with FILE:NAME",
             parameter->text, function->text);
    bool has_defaults = closure.kind == OBJECT_CLOSURE && closure.definition == function;
    wanted->value = parameter->children[PARAMETER_DEFAULT]
                        ? scope_default(reader, has_defaults ? closure.scope : NULL, parameter)
                        : test_value(reader, function, parameter->text);
    if (!wanted->value.kind)
        FAIL(reader, parameter->location,
             "the script needs the parameter '%s' of the Python function '%s'; give it a default", parameter->text,
             function->text);
}

static Scope *function_scope(Reader *reader, Scope *around, const Definition *function, bool heeds_calls) {
    Runner runner = {reader, scope_create(reader, around->is_class ? around->parent : around), .is_outermost = true};
    const Uses *uses = heeds_calls ? uses_of(reader, function->name) : NULL;
    SYNTAX_FOR_EACH (parameter, function->statement->children[DEF_PARAMETERS]) {
        OuterParameter wanted = {around, function, *parameter, .passed = uses ? uses->passed : NO_LOCATION};
        Complaint *complaint = attempt(&runner, find_parameter, &wanted);
        scope_define(runner.scope, (*parameter)->text, complaint ? object_faulty(complaint) : wanted.value);
    }
    return runner.scope;
}

Scope *run_inside(Reader *reader, Scope *scope, const Definition *definition, bool heeds_calls) {
    bool is_class = definition->statement->kind == SYNTAX_CLASS;
    if (is_class && definition->value.kind == OBJECT_CLASS)
        return definition->value.scope;
    reach_forget_changed(reader);
    Scope *inside = is_class ? class_scope(reader, scope) : function_scope(reader, scope, definition, heeds_calls);
    run_in(&(Runner){reader, inside, .is_outermost = true}, definition->statement->children[DEF_BODY]);
    return inside;
}

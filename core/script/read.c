/* Parses files, finds the scripts that were asked for, and reads them. */
#include "core/script/files.h"
#include "core/script/open.h"
#include "core/script/python/scope.h"

#include <string.h>

static void report_syntax_errors(Reader *reader, const File *file, const Syntax *within) {
    int count = 0;
    LIST_FOR_EACH (error, &file->tree.errors)
        if ((!within || syntax_holds(within, (*error)->location)) && count++ < MAXIMUM_ERRORS)
            diagnostics_error(reader->context->diagnostics, (*error)->location, "%s", (*error)->text);
    if (count)
        reader_stop(reader);
}

static const char *dotted(Reader *reader, const char *outer, const char *name) {
    return outer ? text_format(reader->context->arena, "%s.%s", outer, name) : name;
}

static bool is_script(const Definition *definition) {
    const Syntax *statement = definition->statement;
    return !syntax_is_definition(statement) || definition_is_script(statement);
}

/* The last definition of each name. One that Python may not come to cannot take the place of another. */
typedef struct {
    const Definition *last, *rival;
    bool is_decorated; /* The name is that of a `def` or `class`, and not only assigned. */
} Meaning;

static Map find_meanings(Reader *reader, const Scope *scope) {
    Map meanings = {.arena = reader->context->arena};
    LIST_FOR_EACH (definition, &scope->definitions) {
        Meaning *meaning = map_get(&meanings, definition->name);
        if (!meaning)
            map_put(&meanings, definition->name, meaning = ARENA_NEW(meanings.arena, Meaning, 1));
        meaning->rival = definition->in_doubt ? meaning->last : NULL;
        meaning->last = definition;
        meaning->is_decorated |= syntax_is_definition(definition->statement) && is_script(definition);
    }
    return meanings;
}

static void require_certain(Reader *reader, const File *file, const Meaning *meaning) {
    Diagnostics *diagnostics = reader->context->diagnostics;
    if (!meaning->rival || !file->joined)
        return;
    diagnostics_error(diagnostics, meaning->last->statement->location,
                      "Python code that is not run decides which definition of '%s' counts; rename one",
                      meaning->last->name);
    diagnostics_note(diagnostics, meaning->rival->statement->location, "the other is here");
    reader_stop(reader);
}

static void add_scripts(Reader *reader, File *file, const Scope *scope, const char *prefix, bool decorated) {
    Map meanings = find_meanings(reader, scope);
    LIST_FOR_EACH (definition, &scope->definitions) {
        const Meaning *meaning = map_get(&meanings, definition->name);
        bool counts = definition == meaning->last || definition == meaning->rival;
        if (!counts || !is_script(definition) || meaning->is_decorated != decorated)
            continue;
        require_certain(reader, file, meaning);
        LIST_PUSH(reader->context->arena, &file->found,
                  (Found){definition->statement, .part = dotted(reader, prefix, definition->name),
                          .value = definition->value});
    }
}

/* The scripts that a scope defines. If there are none, those that it assigns to names, and else those inside its Python
 * functions and classes. */
static void find_scripts(Reader *reader, File *file, Scope *scope, const char *prefix) {
    size_t before = file->found.count;
    add_scripts(reader, file, scope, prefix, true);
    if (file->found.count == before)
        add_scripts(reader, file, scope, prefix, false);
    if (file->found.count > before)
        return;
    Map meanings = find_meanings(reader, scope);
    LIST_FOR_EACH (definition, &scope->definitions) {
        const Meaning *meaning = map_get(&meanings, definition->name);
        bool counts = definition == meaning->last || definition == meaning->rival;
        if (counts && !is_script(definition) && holds_script(definition->statement))
            find_scripts(reader, file, run_inside(reader, scope, definition, file->joined),
                         dotted(reader, prefix, definition->name));
    }
    for (size_t i = before; i < file->found.count; i++)
        file->found.items[i].is_nested = true;
}

static void find_all(Reader *reader, File *file, Scope *scope, const char *prefix) {
    find_scripts(reader, file, scope, prefix);
    if (!file->found.count)
        FAIL(reader, file->start,
             "there is no TVMScript here: nothing is decorated with @I.ir_module, @R.function or @T.prim_func");
    const Found *first = &file->found.items[0];
    if (file->joined && file->found.count > 1 && first->is_nested)
        FAIL(reader, first->definition->location, "the scripts here stand inside Python code; pick one, as in %s:%s",
             file->input->path, first->part);
}

static bool defines(const Syntax *outer, const char *name) {
    SYNTAX_FOR_EACH (statement, outer->children[DEF_BODY])
        if (syntax_is_definition(*statement) && (*statement)->text == name)
            return true;
    return false;
}

static _Noreturn void fail_missing(Reader *reader, const File *file, Scope *scope, const char *name) {
    Suggestion suggestion = {.wanted = name};
    LIST_FOR_EACH (definition, &scope->definitions) {
        suggestion_consider(&suggestion, definition->name);
        if (syntax_is_definition(definition->statement) && defines(definition->statement, name))
            suggestion = (Suggestion){name, dotted(reader, definition->name, name), 0};
    }
    report_syntax_errors(reader, file, NULL);
    FAIL(reader, NO_LOCATION, "%s does not define '%s'%s", file->input->path, file->input->part,
         suggestion_text(reader->context->arena, &suggestion));
}

/* A function of a module. If there is none of that name, a syntax error in the module may be why. */
static Object pick_member(Reader *reader, const File *file, const Found *found, const char *name) {
    Object value = scope_use(reader, found->value, found->part);
    Module *module = value.kind == OBJECT_MODULE ? value.module : NULL;
    if (module && !map_get(&module->members, name))
        report_syntax_errors(reader, file, found->definition);
    for (size_t i = 0; module && module->is_faulty && i < module->complaints.count; i++)
        reader_report(reader, module->complaints.items[i]);
    return object_attribute(reader, value, name);
}

static void find_part(Reader *reader, File *file, Scope *scope) {
    Context *context = reader->context;
    Strings names = text_split(context->arena, file->input->part, '.');
    Found found = {.part = file->input->part};
    bool is_member = false;
    LIST_FOR_EACH (piece, &names) {
        const char *name = context_intern_string(context, *piece);
        Map meanings = find_meanings(reader, scope);
        const Meaning *meaning = map_get(&meanings, name);
        if ((is_member = found.value.kind)) {
            found.value = pick_member(reader, file, &found, name);
        } else if (!meaning) {
            if (!(found.value = scope_own(scope, name)).kind)
                fail_missing(reader, file, scope, name);
        } else {
            require_certain(reader, file, meaning);
            found.definition = meaning->last->statement;
            if (is_script(meaning->last))
                found.value = meaning->last->value;
            else
                scope = run_inside(reader, scope, meaning->last, false);
        }
    }
    if (found.definition && !is_member)
        report_syntax_errors(reader, file, found.definition);
    if (found.value.kind)
        LIST_PUSH(context->arena, &file->found, found);
    else
        find_all(reader, file, scope, file->input->part);
}

/* Reports the faults of the functions, and of all that they call. */
static void report_functions(Reader *reader, Function *const *functions, size_t count) {
    Map seen = {.arena = reader->context->arena};
    LIST(Function *) pending = {0};
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(seen.arena, &pending, functions[i]);
    for (size_t i = 0; i < pending.count; i++) {
        Function *function = pending.items[i];
        if (map_get(&seen, function))
            continue;
        map_put(&seen, function, function);
        if (function->complaint)
            reader_report(reader, function->complaint);
        LIST_FOR_EACH (callee, &function->callees)
            LIST_PUSH(seen.arena, &pending, *callee);
    }
}

static void report_found(Reader *reader, void *state) {
    const Found *found = state;
    Object value = scope_use(reader, found->value, found->part);
    if (value.kind == OBJECT_FUNCTION) {
        report_functions(reader, &value.function, 1);
    } else if (value.kind == OBJECT_MODULE) {
        LIST_FOR_EACH (complaint, &value.module->complaints)
            reader_report(reader, *complaint);
        report_functions(reader, LIST_ITEMS(&value.module->functions));
    }
}

/* The work that the text itself spells out. A short string may hold an expression, but a long one is data. */
static int64_t steps_for_text(const SyntaxTree *tree, size_t size) {
    size_t data = tree->long_text < size ? tree->long_text : size;
    return (int64_t)(STEPS_PER_SYNTAX_NODE * tree->size + (size - data) / 2 + data / (LONG_STRING / 4));
}

void parse_file(Reader *reader, File *file) {
    Diagnostics *diagnostics = reader->context->diagnostics;
    reader->text = file->input->text.data ? file->input->text : script_open(diagnostics, file->input->path);
    script_require_text(diagnostics, file->input->path, reader->text);
    reader->context->location = file->start = diagnostics_add_source(diagnostics, file->input->path, reader->text);
    file->tree = syntax_parse_file(reader->context, reader->text, file->start);
    int64_t spelled = steps_for_text(&file->tree, reader->text.size);
    reader->steps_for_statement = MAXIMUM_EXPANSION_STEPS + spelled;
    reader->steps_left = reader->steps_in_all += 2 * spelled;
    if (!file->input->part)
        report_syntax_errors(reader, file, NULL);
}

static void read_file(Reader *reader, void *state) {
    File *file = state;
    parse_file(reader, file);
    Scope *scope = run_file(reader, &file->tree, file->input);
    if (file->input->part)
        find_part(reader, file, scope);
    else
        find_all(reader, file, scope, NULL);
    LIST_FOR_EACH (found, &file->found) {
        if (!reader_attempt(reader, report_found, found))
            reader_carry_on(reader);
        else if (file->input->part && !object_is_script(found->value))
            FAIL(reader, file->start, "'%s' is %s, not a module or a function", found->part,
                 object_describe(reader, found->value));
    }
}

static Reader *create_reader(Context *context, const ScriptRequest *request) {
    Reader *reader = ARENA_NEW(context->arena, Reader, 1);
    *reader = (Reader){.context = context, .request = request, .steps_in_all = MAXIMUM_STEPS_IN_ALL};
    reader->earlier_errors = context->diagnostics->error_count;
    reader->paths.arena = reader->sizes.arena = reader->assignments.arena = context->arena;
    reader->domains.arena = reader->literals.arena = reader->nested.arena = reader->older.arena = context->arena;
    reader->spellings.arena = context->arena;
    return reader;
}

File *read_files(Context *context, const ScriptRequest *request, bool joined) {
    Reader *reader = create_reader(context, request);
    File *files = ARENA_NEW(reader->context->arena, File, request->input_count);
    for (size_t i = 0; i < request->input_count; i++) {
        files[i] = (File){.input = &request->inputs[i], .joined = joined};
        if (!reader_attempt(reader, read_file, &files[i]))
            reader_carry_on(reader);
    }
    if (reader->context->diagnostics->error_count > reader->earlier_errors)
        reader_stop(reader);
    return files;
}

void script_check(Context *context, const ScriptRequest *request) {
    read_files(context, request, false);
}

/* Parses files, finds the scripts that were asked for, and reads them. */
#include "core/script/files.h"
#include "core/support/format.h"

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

/* The scripts that a scope defines; if there are none, those inside its Python functions and classes. */
static void find_scripts(Reader *reader, File *file, Scope *scope, const char *prefix) {
    SyntaxList definitions = scope_definitions(scope);
    size_t before = file->found.count;
    LIST_FOR_EACH (definition, &definitions)
        if (definition_is_script(*definition))
            LIST_PUSH(reader->context->arena, &file->found,
                      (Found){scope, *definition, dotted(reader, prefix, (*definition)->text), {0}});
    if (file->found.count == before)
        LIST_FOR_EACH (definition, &definitions)
            find_scripts(reader, file, scope_enter(reader, scope, *definition),
                         dotted(reader, prefix, (*definition)->text));
}

static void find_all(Reader *reader, File *file, Scope *scope, const char *prefix) {
    find_scripts(reader, file, scope, prefix);
    if (!file->found.count)
        FAIL(reader, file->start,
             "there is no TVMScript here: nothing is decorated with @I.ir_module, @R.function or @T.prim_func");
    const Found *first = &file->found.items[0];
    if (file->joined && file->found.count > 1 && first->scope != scope)
        FAIL(reader, first->definition->location, "the scripts here stand inside Python code; pick one, as in %s:%s",
             file->input->path, first->part);
}

static const Syntax *last_definition(Scope *scope, const char *name) {
    SyntaxList definitions = scope_definitions(scope);
    for (size_t i = definitions.count; i > 0; i--)
        if (definitions.items[i - 1]->text == name)
            return definitions.items[i - 1];
    return NULL;
}

static bool defines(const Syntax *outer, const char *name) {
    SYNTAX_FOR_EACH (statement, outer->children[DEF_BODY])
        if (((*statement)->kind == SYNTAX_DEF || (*statement)->kind == SYNTAX_CLASS) && (*statement)->text == name)
            return true;
    return false;
}

static _Noreturn void fail_missing(Reader *reader, const File *file, Scope *scope, const char *name) {
    SyntaxList definitions = scope_definitions(scope);
    Suggestion suggestion = {.wanted = name};
    LIST_FOR_EACH (definition, &definitions) {
        suggestion_consider(&suggestion, (*definition)->text);
        if (defines(*definition, name))
            suggestion = (Suggestion){name, dotted(reader, (*definition)->text, name), 0};
    }
    report_syntax_errors(reader, file, NULL);
    FAIL(reader, NO_LOCATION, "%s does not define '%s'%s", file->input->path, file->input->part,
         suggestion_text(reader->context->arena, &suggestion));
}

static void find_part(Reader *reader, File *file, Scope *scope) {
    Context *context = reader->context;
    Strings names = text_split(context->arena, file->input->part, '.');
    const Syntax *definition = NULL;
    Object value = {0};
    LIST_FOR_EACH (piece, &names) {
        const char *name = context_intern_string(context, *piece);
        if (value.kind) {
            value = object_attribute(reader, value, name);
        } else if (!(definition = last_definition(scope, name))) {
            if (!(value = scope_member(reader, scope, name)).kind)
                fail_missing(reader, file, scope, name);
        } else if (definition_is_script(definition)) {
            report_syntax_errors(reader, file, definition);
            value = scope_evaluate_definition(reader, scope, definition);
        } else {
            scope = scope_enter(reader, scope, definition);
        }
    }
    if (value.kind) {
        LIST_PUSH(context->arena, &file->found, (Found){scope, definition, file->input->part, value});
        return;
    }
    report_syntax_errors(reader, file, definition);
    find_all(reader, file, scope, file->input->part);
}

static void require_text(Diagnostics *diagnostics, const char *path, Bytes text) {
    enum { BEGINNING = 4096 };
    const char *what = format_describe(text);
    if (!what && memchr(text.data, '\0', text.size < BEGINNING ? text.size : BEGINNING))
        what = "binary, or UTF-16 text; a script is text in UTF-8";
    /* The place is given without its line, which would be noise. */
    if (what)
        diagnostics_fail(diagnostics, diagnostics_add_source(diagnostics, path, (Bytes){"", 0}),
                         "this is not a script: it is %s", what);
}

static void read_found(Reader *reader, void *state) {
    Found *found = state;
    if (!found->value.kind)
        found->value = scope_evaluate_definition(reader, found->scope, found->definition);
}

/* The work that the text itself spells out. A short string may hold an expression, but a long one is data. */
static int64_t steps_for_text(const SyntaxTree *tree, size_t size) {
    size_t data = tree->long_text < size ? tree->long_text : size;
    return (int64_t)(STEPS_PER_SYNTAX_NODE * tree->size + (size - data) / 2 + data / (LONG_STRING / 4));
}

static void read_file(Reader *reader, void *state) {
    File *file = state;
    Diagnostics *diagnostics = reader->context->diagnostics;
    reader->text = file->input->text.data ? file->input->text : format_read_script(diagnostics, file->input->path);
    require_text(diagnostics, file->input->path, reader->text);
    reader->context->location = file->start = diagnostics_add_source(diagnostics, file->input->path, reader->text);
    file->tree = syntax_parse_file(reader->context, reader->text, file->start);
    reader->steps_left += steps_for_text(&file->tree, reader->text.size);
    if (!file->input->part)
        report_syntax_errors(reader, file, NULL);
    Scope *scope = scope_of_suite(reader, NULL, NULL, file->tree.root);
    if (file->input->part)
        find_part(reader, file, scope);
    else
        find_all(reader, file, scope, NULL);
    LIST_FOR_EACH (found, &file->found) {
        if (!reader_attempt(reader, read_found, found))
            reader_carry_on(reader);
        else if (file->input->part && found->value.kind != OBJECT_MODULE && found->value.kind != OBJECT_FUNCTION)
            FAIL(reader, file->start, "'%s' is %s, not a module or a function", found->part,
                 object_describe(reader, found->value));
    }
}

static Reader *create_reader(Context *context, const ScriptRequest *request) {
    Reader *reader = ARENA_NEW(context->arena, Reader, 1);
    *reader = (Reader){.context = context, .request = request, .steps_left = MAXIMUM_EXPANSION_STEPS};
    reader->earlier_errors = context->diagnostics->error_count;
    reader->dims_used = ARENA_NEW(context->arena, bool, request->dim_count);
    reader->paths.arena = reader->sizes.arena = reader->constants.arena = reader->assignments.arena = context->arena;
    reader->domains.arena = reader->literals.arena = reader->nested.arena = context->arena;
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
    for (size_t i = 0; i < request->dim_count; i++)
        if (!reader->dims_used[i])
            FAIL(reader, NO_LOCATION, "--dim %s: no public Relax function has a size of that name%s",
                 request->dims[i].name,
                 choices_text(context->arena, request->dims[i].name, "sizes", &reader->dim_names));
    return files;
}

void script_check(Context *context, const ScriptRequest *request) {
    read_files(context, request, false);
}

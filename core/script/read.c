/* From files to a module: finds the scripts that were asked for, and joins their functions. */
#include "core/ir/walk.h"
#include "core/passes/passes.h"
#include "core/script/reader.h"
#include "core/support/file.h"
#include "core/support/format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

ScriptInput script_input(Arena *arena, const char *argument) {
    ScriptInput input = {.path = argument};
    const char *colon = file_exists(argument) ? NULL : strrchr(argument, ':');
    if (colon && colon[1] && !strchr(colon, '/')) {
        input.part = colon + 1;
        input.path = arena_copy(arena, argument, (size_t)(colon - argument));
    }
    size_t entry_size = strcspn(input.path, "=/");
    if (entry_size && input.path[entry_size] == '=' && !file_exists(input.path)) {
        input.entry = arena_copy(arena, input.path, entry_size);
        input.path += entry_size + 1;
    }
    return input;
}

static const char *parse_size(const char *text, int64_t *size) {
    char *rest;
    errno = 0;
    *size = strtoll(text, &rest, 10);
    return *text >= '0' && *text <= '9' && !errno ? rest : NULL;
}

bool script_dim(Arena *arena, const char *argument, ScriptDim *dim) {
    const char *equals = strchr(argument, '='),
               *rest = equals && equals > argument ? parse_size(equals + 1, &dim->low) : NULL;
    if (!rest)
        return false;
    dim->name = arena_copy(arena, argument, (size_t)(equals - argument));
    dim->high = dim->low;
    rest = text_starts_with(rest, "..") ? parse_size(rest + 2, &dim->high) : rest;
    return rest && !*rest && dim->low <= dim->high;
}

/* Finding scripts */

typedef struct {
    Scope *scope;
    const Syntax *definition;
    const char *part; /* Its dotted name. */
    Object value;     /* ABSENT until it is read. */
} Found;

typedef struct {
    const ScriptInput *input;
    Location start;
    SyntaxTree tree;
    LIST(Found) found;
    bool joined; /* Its scripts will make one module. */
} File;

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

static _Noreturn void fail_missing(Reader *reader, const File *file, Scope *scope, const char *name) {
    SyntaxList definitions = scope_definitions(scope);
    Suggestion suggestion = {.wanted = name};
    LIST_FOR_EACH (definition, &definitions)
        suggestion_consider(&suggestion, (*definition)->text);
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
    const char *what = format_describe(text);
    if (!what && memchr(text.data, '\0', text.size < 4096 ? text.size : 4096))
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

static void read_file(Reader *reader, void *state) {
    File *file = state;
    Diagnostics *diagnostics = reader->context->diagnostics;
    reader->text = file->input->text.data ? file->input->text : format_read_script(diagnostics, file->input->path);
    require_text(diagnostics, file->input->path, reader->text);
    reader->context->location = file->start = diagnostics_add_source(diagnostics, file->input->path, reader->text);
    file->tree = syntax_parse_file(reader->context, reader->text, file->start);
    reader->steps_left += (int64_t)(STEPS_PER_SYNTAX_NODE * file->tree.size + reader->text.size / 2);
    Scope *scope = scope_of_suite(reader, NULL, NULL, file->tree.root);
    if (file->input->part) {
        find_part(reader, file, scope);
    } else {
        report_syntax_errors(reader, file, NULL);
        find_all(reader, file, scope, NULL);
    }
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

static File *read_files(Reader *reader, bool joined) {
    const ScriptRequest *request = reader->request;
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
            FAIL(reader, NO_LOCATION, "--dim %s: no public Relax function has a size of that name",
                 request->dims[i].name);
    return files;
}

void script_check(Context *context, const ScriptRequest *request) {
    read_files(create_reader(context, request), false);
}

/* Joining */

typedef struct {
    Function *function;
    const File *file;
    const char *name; /* In the joined module. */
} Member;

typedef struct {
    Reader *reader;
    LIST(Member *) members;
    Map by_function, by_name;
    Node *attributes, *infos;
} Joined;

static void add_function(Joined *joined, const File *file, Function *function) {
    Arena *arena = joined->reader->context->arena;
    if (map_get(&joined->by_function, function))
        return;
    bool renamed = file->input->entry && !strcmp(function->name, "main");
    Member *member =
        arena_copy(arena, &(Member){function, file, renamed ? file->input->entry : function->name}, sizeof(Member));
    map_put(&joined->by_function, function, member);
    LIST_PUSH(arena, &joined->members, member);
}

static Node *merge_entries(Context *context, Node *entries, const Node *more) {
    for (size_t i = 0; more && i < more->count; i += 2)
        if (!node_lookup(entries, more->operands[i]->value.text))
            entries = make_entry(context, entries, more->operands[i]->value.text, more->operands[i + 1]);
    return entries;
}

static void add_file(Joined *joined, const File *file) {
    Context *context = joined->reader->context;
    size_t first = joined->members.count;
    LIST_FOR_EACH (found, &file->found) {
        if (found->value.kind == OBJECT_FUNCTION)
            add_function(joined, file, found->value.function);
        if (found->value.kind != OBJECT_MODULE)
            continue;
        LIST_FOR_EACH (function, &found->value.module->functions)
            add_function(joined, file, *function);
        joined->attributes = merge_entries(context, joined->attributes, found->value.module->attributes);
        joined->infos = merge_entries(context, joined->infos, found->value.module->infos);
    }
    bool has_entry = !file->input->entry;
    for (size_t i = first; i < joined->members.count; i++) {
        has_entry |= joined->members.items[i]->name == file->input->entry;
        LIST_FOR_EACH (callee, &joined->members.items[i]->function->callees)
            add_function(joined, file, *callee);
    }
    if (!has_entry)
        FAIL(joined->reader, file->start, "there is no function 'main' to be renamed '%s'", file->input->entry);
}

static void claim_public_name(Joined *joined, Member *member) {
    Diagnostics *diagnostics = joined->reader->context->diagnostics;
    const Member *other = map_get_string(&joined->by_name, member->name);
    if (other) {
        const char *remedy = other->file == member->file
                                 ? "pick one module with FILE:NAME"
                                 : "rename one, or give a file's 'main' another name with ENTRY=FILE";
        diagnostics_error(diagnostics, member->function->syntax->location, "there are two functions named '%s'; %s",
                          member->name, remedy);
        diagnostics_note(diagnostics, other->function->syntax->location, "the other is here");
        diagnostics_stop(diagnostics);
    }
    map_put_string(&joined->by_name, member->name, member);
}

/* Private functions of different modules may share a name, and get numbers after it. */
static void claim_names(Joined *joined) {
    LIST_FOR_EACH (member, &joined->members)
        if (!((*member)->function->flags & FUNCTION_PRIVATE))
            claim_public_name(joined, *member);
    size_t number = 0;
    LIST_FOR_EACH (member, &joined->members) {
        if (!((*member)->function->flags & FUNCTION_PRIVATE))
            continue;
        while (map_get_string(&joined->by_name, (*member)->name))
            (*member)->name =
                text_format(joined->reader->context->arena, "%s_%zu", (*member)->function->name, ++number);
        map_put_string(&joined->by_name, (*member)->name, *member);
    }
}

static Node *rename_global(void *state, Node *node) {
    return node->kind == NODE_GLOBAL ? map_get(state, node->value.text) : NULL;
}

static Node *define_member(Joined *joined, const Member *member) {
    Context *context = joined->reader->context;
    Map renamed = {.arena = context->arena};
    LIST_FOR_EACH (callee, &member->function->callees) {
        const Member *target = map_get(&joined->by_function, *callee);
        if (target->name != (*callee)->name)
            map_put(&renamed, (*callee)->name, make_named(context, NODE_GLOBAL, target->name));
    }
    Node *function = member->function->node, *global = make_named(context, NODE_GLOBAL, member->name);
    if (renamed.count)
        function = node_rewrite(context, function, &(Rewriter){.before = rename_global, .state = &renamed});
    Node *definition = MAKE(context, NODE_DEFINITION, global, function);
    definition->name = function->name = global->value.text;
    definition->location = function->location;
    return definition;
}

Script script_read(Context *context, const ScriptRequest *request) {
    Joined joined = {.reader = create_reader(context, request)};
    joined.by_function.arena = joined.by_name.arena = context->arena;
    const File *files = read_files(joined.reader, true);
    for (size_t i = 0; i < request->input_count; i++)
        add_file(&joined, &files[i]);
    claim_names(&joined);
    NodeList definitions = {0};
    bool unchecked = false;
    LIST_FOR_EACH (member, &joined.members) {
        LIST_PUSH(context->arena, &definitions, define_member(&joined, *member));
        unchecked |= (*member)->function->unchecked;
    }
    Node *module =
        MAKE(context, NODE_MODULE, make_list(context, LIST_ITEMS(&definitions)), joined.attributes, joined.infos);
    module->location = request->input_count ? files->start : NO_LOCATION;
    return (Script){move_scalar_arguments(context, module),
                    definitions.count == 1 && files->found.items[0].value.kind == OBJECT_FUNCTION, unchecked};
}

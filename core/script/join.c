/* Joins the functions of all the scripts that were read into one module. */
#include "core/ir/walk.h"
#include "core/passes/passes.h"
#include "core/script/files.h"

#include <string.h>

typedef struct {
    Function *function;
    const File *file;
    const char *name; /* In the joined module. */
    bool is_private;
} JoinedFunction;

typedef struct {
    Context *context;
    LIST(JoinedFunction *) members;
    Map by_function, by_name;
    Node *attributes, *infos;
} Joined;

static void add_function(Joined *joined, const File *file, Function *function, bool is_callee) {
    Arena *arena = joined->context->arena;
    if (map_get(&joined->by_function, function))
        return;
    bool is_borrowed = is_callee && function->is_imported;
    bool renamed = file->input->entry && !strcmp(function->name, "main") && !is_borrowed;
    JoinedFunction *member = ARENA_NEW(arena, JoinedFunction, 1);
    *member = (JoinedFunction){function, file, renamed ? file->input->entry : function->name,
                               .is_private = is_borrowed || function->flags & FUNCTION_PRIVATE};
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
    Context *context = joined->context;
    size_t first = joined->members.count;
    LIST_FOR_EACH (found, &file->found) {
        if (found->value.kind == OBJECT_FUNCTION)
            add_function(joined, file, found->value.function, false);
        if (found->value.kind != OBJECT_MODULE)
            continue;
        LIST_FOR_EACH (function, &found->value.module->functions)
            add_function(joined, file, *function, false);
        joined->attributes = merge_entries(context, joined->attributes, found->value.module->attributes);
        joined->infos = merge_entries(context, joined->infos, found->value.module->infos);
    }
    bool has_entry = !file->input->entry;
    for (size_t i = first; i < joined->members.count; i++) {
        has_entry |= joined->members.items[i]->name == file->input->entry;
        LIST_FOR_EACH (callee, &joined->members.items[i]->function->callees)
            add_function(joined, file, *callee, true);
    }
    if (!has_entry)
        diagnostics_fail(context->diagnostics, file->start, "there is no function 'main' to be renamed '%s'",
                         file->input->entry);
}

static void claim_public_name(Joined *joined, JoinedFunction *member) {
    Diagnostics *diagnostics = joined->context->diagnostics;
    const JoinedFunction *other = map_get_string(&joined->by_name, member->name);
    if (other) {
        const char *remedy =
            other->file == member->file
                ? "pick one module with FILE:NAME"
                : "rename one, make one private=True, or give a file's 'main' another name with ENTRY=FILE";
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
        if (!(*member)->is_private)
            claim_public_name(joined, *member);
    size_t number = 0;
    LIST_FOR_EACH (member, &joined->members) {
        if (!(*member)->is_private)
            continue;
        while (map_get_string(&joined->by_name, (*member)->name))
            (*member)->name = text_format(joined->context->arena, "%s_%zu", (*member)->function->name, ++number);
        map_put_string(&joined->by_name, (*member)->name, *member);
    }
}

static Node *rename_global(void *state, Node *node) {
    return node->kind == NODE_GLOBAL ? map_get(state, node->value.text) : NULL;
}

static Node *define_member(Joined *joined, const JoinedFunction *member) {
    Context *context = joined->context;
    Map renamed = {.arena = context->arena}, called = renamed;
    LIST_FOR_EACH (callee, &member->function->callees) {
        const Function *namesake = map_get(&called, (*callee)->name);
        if (namesake && namesake != *callee)
            diagnostics_fail(context->diagnostics, member->function->syntax->location,
                             "'%s' calls two functions named '%s'; rename one", member->function->name, namesake->name);
        map_put(&called, (*callee)->name, *callee);
        const JoinedFunction *target = map_get(&joined->by_function, *callee);
        if (target->name != (*callee)->name)
            map_put(&renamed, (*callee)->name, make_named(context, NODE_GLOBAL, target->name));
    }
    Node *function = member->function->node, *global = make_named(context, NODE_GLOBAL, member->name);
    if (renamed.count)
        function = node_rewrite(context, function, &(Rewriter){.before = rename_global, .state = &renamed});
    if (member->is_private)
        function->value.integer |= FUNCTION_PRIVATE;
    Node *definition = MAKE(context, NODE_DEFINITION, global, function);
    definition->name = function->name = global->value.text;
    definition->location = function->location;
    return definition;
}

Script script_read(Context *context, const ScriptRequest *request) {
    Joined joined = {.context = context};
    joined.by_function.arena = joined.by_name.arena = context->arena;
    const File *files = read_files(context, request, true);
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
    bool is_function =
        request->input_count == 1 && files->found.count == 1 && files->found.items->value.kind == OBJECT_FUNCTION;
    return (Script){move_scalar_arguments(context, module), is_function && definitions.count == 1, unchecked,
                    is_function};
}

/* The list of replacements, and which of them a part of a model gets. */
#include "core/relax/replace.h"

#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/support/spelling.h"

#include <string.h>

/* Adding */

typedef struct {
    Context *context;
    size_t number;
} Renamer;

static Node *rename_global(void *state, Node *node) {
    const Renamer *renamer = state;
    if (node->kind != NODE_GLOBAL)
        return NULL;
    const char *name = text_format(renamer->context->arena, "%s__%zu", node->value.text, renamer->number);
    return make_named(renamer->context, NODE_GLOBAL, name);
}

static Node *privately(Context *context, const Node *function, Node *parameters) {
    Node model = *function;
    model.value.integer |= FUNCTION_PRIVATE;
    return node_with(context, node_rebuild(context, &model, function->operands, function->count), FUNCTION_PARAMETERS,
                     parameters);
}

/* `call_tir` passes the outputs last, wherever the user has put the scalars. */
static Node *scalars_first(Context *context, const Node *parameters) {
    NodeList ordered = {0};
    for (int takes_buffers = 0; takes_buffers <= 1; takes_buffers++)
        NODE_FOR_EACH (parameter, parameters)
            if (((*parameter)->kind == NODE_BUFFER) == takes_buffers)
                LIST_PUSH(context->arena, &ordered, *parameter);
    return make_list(context, LIST_ITEMS(&ordered));
}

static void define(Context *context, Replacements *replacements, Node *global, Node *function) {
    context->location = function->location;
    Node *definition = MAKE(context, NODE_DEFINITION, global, function);
    definition->name = global->value.text;
    LIST_PUSH(context->arena, &replacements->definitions, definition);
}

void replacements_add(Context *context, Replacements *replacements, const char *what, const Node *module) {
    Rewriter renaming = {.before = rename_global, .state = &(Renamer){context, replacements->given.count + 1}};
    const Node *definitions = node_rewrite(context, module->operands[MODULE_DEFINITIONS], &renaming);
    size_t first = replacements->definitions.count;
    NODE_FOR_EACH (definition, definitions) {
        const Node *function = (*definition)->operands[DEFINITION_FUNCTION];
        define(context, replacements, (*definition)->operands[DEFINITION_GLOBAL],
               privately(context, function, function->operands[FUNCTION_PARAMETERS]));
    }
    Node *global = replacements->definitions.items[first]->operands[DEFINITION_GLOBAL];
    Node *function = replacements->definitions.items[first]->operands[DEFINITION_FUNCTION];
    Node *ordered = scalars_first(context, function->operands[FUNCTION_PARAMETERS]);
    if (ordered != function->operands[FUNCTION_PARAMETERS]) {
        /* A function that makes calls may come to call itself, with its old order. */
        if (!node_collect(context, function, NODE_GLOBAL).count)
            replacements->definitions.count = first;
        else
            global = rename_global(renaming.state, global);
        define(context, replacements, global, function = privately(context, function, ordered));
    }
    LIST_PUSH(context->arena, &replacements->given, (Replacement){what, function->name, global, .function = function});
    replacements->seen.arena = context->arena;
}

/* Finding */

static void note_seen(Replacements *replacements, Strings *list, const char *word) {
    if (!*word || map_get_string(&replacements->seen, word))
        return;
    map_put_string(&replacements->seen, word, list);
    LIST_PUSH(replacements->seen.arena, list, word);
}

static bool has_name(const Part *part, const char *what) {
    bool is_qualified = text_starts_with(what, part->entry) && what[strlen(part->entry)] == '.';
    return text_is_among(what, LIST_ITEMS(&part->names)) ||
           (is_qualified && text_is_among(what + strlen(part->entry) + 1, LIST_ITEMS(&part->names)));
}

static void claim_name(Context *context, Replacement *replacement, const Part *part) {
    if (replacement->named && replacement->named != context->location) {
        diagnostics_error(context->diagnostics, context->location,
                          "--replace %s: two parts have this name; rename one, or say in which function, as in %s.NAME",
                          replacement->what, part->entry);
        diagnostics_note(context->diagnostics, replacement->named, "the other is here");
        diagnostics_stop(context->diagnostics);
    }
    replacement->named = context->location;
}

Replacement *replacements_find(Context *context, Replacements *replacements, const Part *part) {
    if (!replacements || !replacements->given.count)
        return NULL;
    note_seen(replacements, &replacements->operators, part->spelling);
    LIST_FOR_EACH (name, &part->names)
        note_seen(replacements, &replacements->names, *name);
    Replacement *by_operator = NULL, *by_name = NULL;
    LIST_FOR_EACH (replacement, &replacements->given) {
        if (!strcmp(replacement->what, part->spelling))
            by_operator = replacement;
        else if (has_name(part, replacement->what))
            claim_name(context, by_name = replacement, part);
        replacement->is_used |= replacement == by_operator || replacement == by_name;
    }
    return by_name ? by_name : by_operator;
}

static _Noreturn void fail_unused(Context *context, const Replacements *replacements, const Replacement *unused) {
    Suggestion suggestion = {.wanted = unused->what};
    suggestion_consider_all(&suggestion, LIST_ITEMS(&replacements->operators));
    suggestion_consider_all(&suggestion, LIST_ITEMS(&replacements->names));
    Text operators = {.arena = context->arena};
    LIST_FOR_EACH (spelling, &replacements->operators)
        text_print(&operators, "%s%s", operators.size ? ", " : "", *spelling);
    diagnostics_error(context->diagnostics, NO_LOCATION,
                      "--replace %s matches nothing: the model has no operator, binding or node of that name%s",
                      unused->what, suggestion_text(context->arena, &suggestion));
    if (operators.size)
        diagnostics_note(context->diagnostics, NO_LOCATION, "its operators are %s; its names are %s", operators.data,
                         names_text(context->arena, &replacements->names));
    diagnostics_stop(context->diagnostics);
}

void replacements_require_used(Context *context, const Replacements *replacements) {
    LIST_FOR_EACH (replacement, &replacements->given)
        if (!replacement->is_used)
            fail_unused(context, replacements, replacement);
}

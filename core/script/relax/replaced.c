/* The bindings of a script that --replace names, as sites for core/relax/replace.h. */
#include "core/script/relax/relax.h"

#include <string.h>

/* A call as the script spells it, with an argument for each parameter of its row. */
typedef struct {
    const Operator *row;
    Node *const *arguments;
} Spelled;

void relax_note_spelling(Reader *reader, Node *value, const Operator *row, const Argument *given, size_t count) {
    if (!reader->request->replacements || !(row->flags & OPERATOR_ABBREVIATION) ||
        value->operands[APPLY_CALLEE]->kind == NODE_EXTERN)
        return;
    Arena *arena = reader->context->arena;
    const Signature *signature = operator_signature(reader->context, row);
    Node **arguments = ARENA_NEW(arena, Node *, signature->count);
    for (size_t i = 0; i < signature->count; i++)
        for (size_t j = 0; j < count; j++)
            if (given[j].keyword ? !strcmp(given[j].keyword, signature->items[i].name) : i == j)
                arguments[i] = given[j].value;
    map_put(&reader->spellings, value, arena_copy(arena, &(Spelled){row, arguments}, sizeof(Spelled)));
}

static Spelled spelling_of(Reader *reader, Node *call) {
    const Spelled *known = map_get(&reader->spellings, call);
    return known ? *known : (Spelled){operator_of(reader->context, call), call->operands + APPLY_ARGUMENTS};
}

static bool holds_tensors(Context *context, Node *value) {
    NodeKind kind = type_of(context, value)->kind;
    for (size_t i = 0; value->kind == NODE_TUPLE && i < value->count; i++)
        if (holds_tensors(context, value->operands[i]))
            return true;
    return kind == NODE_TENSOR_TYPE || (kind == NODE_TUPLE_TYPE && value->kind == NODE_VARIABLE);
}

static void add_inputs(Reader *reader, Site *site, Node *value) {
    const Node *type = type_of(reader->context, value);
    if (type->kind == NODE_TENSOR_TYPE)
        LIST_PUSH(reader->context->arena, &site->inputs, value);
    for (size_t i = 0; type->kind == NODE_TUPLE_TYPE && i < type->count; i++)
        add_inputs(reader, site, as_atom(reader, relax_field(reader, object_node(value), object_integer(i))));
}

/* Tensors are inputs, and any other argument of an operator is an attribute. */
static Site site_of(Reader *reader, Node *call, Spelled spelled, const char *spelling) {
    Context *context = reader->context;
    Site site = {spelling, .type = type_of(context, call)};
    const Signature *signature = spelled.row ? operator_signature(context, spelled.row) : NULL;
    for (size_t i = 0; i < (signature ? signature->count : call->count - APPLY_ARGUMENTS); i++) {
        Node *argument = spelled.arguments[i];
        bool is_operand = argument && (!signature || signature->items[i].kind < PARAMETER_INT);
        if (is_operand && holds_tensors(context, argument))
            add_inputs(reader, &site, argument);
        else if (argument && signature)
            site.attributes = make_entry(context, site.attributes, signature->items[i].name, argument);
    }
    return site;
}

/* A call of a function or of a kernel goes by the name of that. */
static const char *operator_spelling(Context *context, const Node *call, Spelled spelled) {
    bool passes_callee = spelled.row && operator_signature(context, spelled.row)->count &&
                         operator_signature(context, spelled.row)->items->kind == PARAMETER_CALLEE;
    if (spelled.row && !passes_callee)
        return text_format(context->arena, "R.%s", spelled.row->name);
    const Node *callee = passes_callee ? *spelled.arguments : call->operands[APPLY_CALLEE];
    return callee->kind == NODE_VARIABLE ? callee->name : callee->value.text;
}

Node *relax_bind_replaced(Reader *reader, const char *name, Node *value) {
    if (!reader->request->replacements || value->kind != NODE_APPLY)
        return NULL;
    Context *context = reader->context;
    const Function *function = reader->place.function;
    Spelled spelled = spelling_of(reader, value);
    Part part = {operator_spelling(context, value, spelled), function->name, {&name, name != NULL, 0}};
    const Replacement *replacement = replacements_find(context, reader->request->replacements, &part);
    if (!replacement)
        return NULL;
    Site site = site_of(reader, value, spelled, part.spelling);
    return relax_replace(function->builder, name, replacement, &site);
}

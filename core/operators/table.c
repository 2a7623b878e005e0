/* Finding rows, and reading their signatures. */
#include "core/operators/draft.h"
#include "core/operators/families.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const Operator *const FAMILIES[] = {
#define X(array, heading) array,
    OPERATOR_FAMILIES(X)
#undef X
};

static const char *const KIND_NAMES[] = {
#define X(kind, name) name,
    PARAMETER_KINDS(X)
#undef X
};

const Operator *operator_at(size_t index) {
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        for (const Operator *row = FAMILIES[i]; row->name; row++)
            if (!index--)
                return row;
    return NULL;
}

/* `name` is interned. */
static const Operator *find_row(Context *context, const char *name) {
    const Operator *known = map_get(&context->operator_calls, name);
    for (size_t i = 0; !known && i < COUNT_OF(FAMILIES); i++)
        for (const Operator *row = FAMILIES[i]; !known && row->name; row++)
            if (!strcmp(row->name, name))
                map_put(&context->operator_calls, name, (void *)(known = row));
    return known;
}

const Operator *operator_find(Context *context, const char *name) {
    return find_row(context, context_intern(context, name, strlen(name)));
}

const Operator *operator_of(Context *context, const Node *value) {
    if (!node_is(value, NODE_APPLY) || value->operands[APPLY_CALLEE]->kind != NODE_OPERATOR)
        return NULL;
    return find_row(context, value->operands[APPLY_CALLEE]->value.text);
}

int signature_find(const Signature *signature, const char *name) {
    for (size_t i = 0; i < signature->count; i++)
        if (!strcmp(signature->items[i].name, name))
            return (int)i;
    return -1;
}

/* The text up to the first of the stops, which is left unread. */
static const char *take_until(Context *context, const char **at, const char *stops) {
    size_t length = strcspn(*at, stops);
    *at += length;
    return context_intern(context, *at - length, length);
}

static bool accept(const char **at, char wanted) {
    bool found = **at == wanted;
    *at += found;
    return found;
}

static void parse_kind(Context *context, const char **at, Parameter *parameter) {
    const char *name = take_until(context, at, "123456789=,");
    while (parameter->kind < PARAMETER_ANY && strcmp(KIND_NAMES[parameter->kind], name) != 0)
        parameter->kind++;
    assert(!strcmp(KIND_NAMES[parameter->kind], name));
    if (isdigit((unsigned char)**at))
        parameter->length = *(*at)++ - '0';
}

static Node *parse_literal(Context *context, const char **at) {
    if (accept(at, '\'')) {
        Node *string = make_string(context, take_until(context, at, "'"));
        accept(at, '\'');
        return string;
    }
    const char *word = take_until(context, at, ",");
    if (!strcmp(word, "None"))
        return NULL;
    if (!strcmp(word, "True") || !strcmp(word, "False"))
        return make_bool(context, *word == 'T');
    if (strpbrk(word, ".e"))
        return make_float(context, DTYPE_FLOAT(64), strtod(word, NULL));
    return make_index(context, strtoll(word, NULL, 10));
}

static void parse_default(Context *context, const char **at, const Signature *earlier, Parameter *parameter) {
    parameter->optional = true;
    if (islower((unsigned char)**at)) {
        parameter->follows = signature_find(earlier, take_until(context, at, ","));
        assert(parameter->follows >= 0);
        return;
    }
    Node *literal = parse_literal(context, at);
    parameter->fallback = literal ? parameter_convert(context, parameter, literal) : NULL;
}

const Signature *operator_signature(Context *context, const Operator *row) {
    Signature *signature = map_get(&context->operator_calls, row);
    if (signature)
        return signature;
    signature = ARENA_NEW(context->arena, Signature, 1);
    for (const char *at = row->signature; *at; at += strspn(at, ", ")) {
        Parameter parameter = {.name = take_until(context, &at, ":=,"), .follows = -1};
        if (accept(&at, ':'))
            parse_kind(context, &at, &parameter);
        if (accept(&at, '='))
            parse_default(context, &at, signature, &parameter);
        LIST_PUSH(context->arena, signature, parameter);
    }
    map_put(&context->operator_calls, row, signature);
    return signature;
}

Node *operator_argument(Context *context, const Node *call, const char *name) {
    int position = signature_find(operator_signature(context, operator_of(context, call)), name);
    assert(position >= 0);
    return call->operands[APPLY_ARGUMENTS + position];
}

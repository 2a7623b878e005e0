/* Evaluates expressions. */
#include "core/script/python/scope.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

static Object evaluate_display(Reader *reader, const Syntax *display) {
    Arena *arena = reader->context->arena;
    ObjectList items = {ARENA_NEW(arena, Object, display->count), 0, display->count};
    SYNTAX_FOR_EACH (child, display) {
        if ((*child)->kind == SYNTAX_STAR)
            object_spread(reader, &items, as_sequence(reader, evaluate_operand(reader, (*child)->children[0])));
        else
            LIST_PUSH(arena, &items, evaluate_operand(reader, *child));
    }
    return object_of_items(display->kind == SYNTAX_TUPLE ? OBJECT_TUPLE : OBJECT_LIST, &items);
}

static void append_entries(Reader *reader, const Syntax *dictionary, ObjectList *items) {
    Arena *arena = reader->context->arena;
    for (size_t i = 0; i < dictionary->count; i += 2) {
        if (dictionary->children[i + 1]) {
            LIST_PUSH(arena, items, evaluate_operand(reader, dictionary->children[i]));
            LIST_PUSH(arena, items, evaluate_operand(reader, dictionary->children[i + 1]));
            continue;
        }
        Object spread = evaluate(reader, dictionary->children[i]->children[0]);
        if (spread.kind != OBJECT_DICTIONARY)
            object_fail(reader, spread, "a dictionary");
        object_spread(reader, items, spread);
    }
}

static void comprehend(Reader *reader, const Syntax *comprehension, size_t position, ObjectList *items) {
    const Syntax *element = comprehension->children[0];
    const Syntax *clause = position < comprehension->count ? comprehension->children[position] : NULL;
    reader_descend(reader);
    if (!clause && comprehension->token == TOKEN_COLON) {
        append_entries(reader, element, items);
    } else if (!clause) {
        LIST_PUSH(reader->context->arena, items, evaluate_operand(reader, element));
    } else if (clause->kind == SYNTAX_CLAUSE) {
        Object sequence = as_sequence(reader, evaluate_operand(reader, clause->children[1]));
        OBJECT_FOR_EACH (item, sequence) {
            assign(reader, clause->children[0], *item, NULL);
            comprehend(reader, comprehension, position + 1, items);
        }
    } else if (as_truth(reader, evaluate(reader, clause))) {
        comprehend(reader, comprehension, position + 1, items);
    }
    reader->place.depth--;
}

static Object evaluate_collection(Reader *reader, const Syntax *syntax) {
    ObjectList items = {0};
    if (syntax->kind == SYNTAX_DICTIONARY) {
        append_entries(reader, syntax, &items);
    } else {
        scope_open(reader, reader->place.scope);
        comprehend(reader, syntax, 1, &items);
        scope_close(reader);
    }
    bool is_dictionary = syntax->kind == SYNTAX_DICTIONARY || syntax->token == TOKEN_COLON;
    if (is_dictionary)
        return dictionary_create(reader, LIST_ITEMS(&items));
    Object list = object_of_items(OBJECT_LIST, &items);
    if (!syntax_is_generator(syntax))
        return list;
    list = identity_make_lazy(reader, list, LAZY_GENERATOR);
    identity_link(reader, list, (Object){.kind = OBJECT_CLOSURE, .definition = syntax, .scope = reader->place.scope});
    return list;
}

static Object evaluate_slice(Reader *reader, const Syntax *slice) {
    Object parts[3];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = evaluate_optional(reader, slice->children[i]);
    return object_sequence(reader, OBJECT_SLICE, parts, COUNT_OF(parts));
}

static bool is_symbolic(Object object) {
    return object.kind == OBJECT_LOCAL || (object.kind == OBJECT_NODE && object.node->kind != NODE_INTEGER);
}

static Object evaluate_kind(Reader *reader, const Syntax *syntax);

static Object evaluate_binary(Reader *reader, const Syntax *binary) {
    Object left = evaluate_operand(reader, binary->children[0]);
    bool connects = binary->token == TOKEN_AND || binary->token == TOKEN_OR;
    if (connects && left.kind != OBJECT_NODE && left.kind != OBJECT_LOCAL)
        return as_truth(reader, left) == (binary->token == TOKEN_OR) ? left : evaluate(reader, binary->children[1]);
    bool searches = binary->token == TOKEN_IN || binary->token == TOKEN_NOT_IN;
    Object right = searches && syntax_is_set(binary->children[1]) ? evaluate_kind(reader, binary->children[1])
                                                                  : evaluate_operand(reader, binary->children[1]);
    reader->context->location = binary->location;
    return operate_binary(reader, binary->token, left, right);
}

static Object evaluate_conditional(Reader *reader, const Syntax *conditional) {
    Object condition = evaluate(reader, conditional->children[0]);
    if (!is_symbolic(condition))
        return evaluate(reader, conditional->children[as_truth(reader, condition) ? 1 : 2]);
    Object then = evaluate(reader, conditional->children[1]), otherwise = evaluate(reader, conditional->children[2]);
    reader->context->location = conditional->location;
    return object_node(scalar_choice(reader, NODE_IF_THEN_ELSE, condition, then, otherwise));
}

/* An attribute, a subscript or a unary operator. */
static Object evaluate_suffix(Reader *reader, const Syntax *syntax) {
    Object object = evaluate_operand(reader, syntax->children[0]);
    Object index = syntax->kind == SYNTAX_SUBSCRIPT ? evaluate(reader, syntax->children[1]) : NONE_OBJECT;
    reader->context->location = syntax->location;
    if (syntax->kind == SYNTAX_ATTRIBUTE)
        return object_attribute(reader, object, syntax->text);
    return syntax->kind == SYNTAX_UNARY ? operate_unary(reader, syntax->token, object)
                                        : operate_subscript(reader, object, index);
}

/* The first time in each function the text is read again, so that an error in it has the right place. */
static Object evaluate_repeat(Reader *reader, const Syntax *repeat) {
    Function *function = reader->place.function;
    Node *type = function ? map_get(&function->repeated_types, repeat->children[0]) : NULL;
    if (type)
        return object_node(type);
    Object value =
        evaluate(reader, syntax_parse_expression(reader->context, syntax_raw(repeat), repeat->location).root);
    if (function && value.kind == OBJECT_NODE && node_is_type(value.node) && !value.node->variables)
        map_put(&function->repeated_types, repeat->children[0], value.node);
    return value;
}

static Object evaluate_kind(Reader *reader, const Syntax *syntax) {
    switch (syntax->kind) {
    case SYNTAX_NAME: return scope_lookup(reader, syntax->text, syntax->location);
    case SYNTAX_INTEGER: return object_integer(syntax->integer);
    case SYNTAX_REAL: return object_real(syntax->real);
    case SYNTAX_STRING:
    case SYNTAX_JOIN: return evaluate_string(reader, syntax);
    case SYNTAX_CONSTANT:
        return syntax->token == TOKEN_TRUE || syntax->token == TOKEN_FALSE ? object_bool(syntax->token == TOKEN_TRUE)
                                                                           : NONE_OBJECT;
    case SYNTAX_TUPLE:
    case SYNTAX_LIST: return evaluate_display(reader, syntax);
    case SYNTAX_DICTIONARY:
    case SYNTAX_COMPREHENSION: return evaluate_collection(reader, syntax);
    case SYNTAX_ATTRIBUTE:
    case SYNTAX_SUBSCRIPT:
    case SYNTAX_UNARY: return evaluate_suffix(reader, syntax);
    case SYNTAX_REPEAT: return evaluate_repeat(reader, syntax);
    case SYNTAX_SLICE: return evaluate_slice(reader, syntax);
    case SYNTAX_CALL: return evaluate_call(reader, syntax);
    case SYNTAX_BINARY: return evaluate_binary(reader, syntax);
    case SYNTAX_CONDITIONAL: return evaluate_conditional(reader, syntax);
    case SYNTAX_LAMBDA:
        return (Object){.kind = OBJECT_CLOSURE, .definition = syntax, .scope = scope_enclose(reader, syntax)};
    default: execute_refuse(reader, syntax);
    }
}

Object evaluate(Reader *reader, const Syntax *expression) {
    Location outer = reader->context->location;
    reader->context->location = expression->location;
    reader_spend(reader, 1);
    reader_descend(reader);
    Object value = identity_give(reader, evaluate_kind(reader, expression));
    if (syntax_is_set(expression) && value.count > 1)
        CONTEXT_FAIL(reader->context, "a set has no order, so it can only stand after 'in'; write a tuple");
    reader->place.depth--;
    reader->context->location = outer;
    value.location = expression->location;
    return value;
}

Object evaluate_operand(Reader *reader, const Syntax *expression) {
    return relax_settle(reader, evaluate(reader, expression));
}

Object evaluate_optional(Reader *reader, const Syntax *expression) {
    return expression ? evaluate(reader, expression) : NONE_OBJECT;
}

Object evaluate_text(Reader *reader, Object string, void (*prepare)(Reader *reader, const Syntax *expression)) {
    Bytes text = {string.text, strlen(string.text)};
    reader_spend(reader, text.size / 4);
    Syntax *expression = syntax_parse_expression(reader->context, text, string.location).root;
    if (prepare)
        prepare(reader, expression);
    Object value = evaluate(reader, expression);
    value.location = string.location;
    return value;
}

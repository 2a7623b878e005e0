/* Python's expressions: a function for each rule. */
#include "core/script/python/parser.h"

enum { PRECEDENCE_NOT = 3, PRECEDENCE_COMPARISON = 4, PRECEDENCE_SIGN = 11 };

static const uint8_t PRECEDENCES[] = {
#define X(token, spelling, precedence) precedence,
    TOKENS(X)
#undef X
};

static const char *describe(Parser *parser, TokenKind kind) {
    const char *spelling = token_spelling(kind);
    return kind < TOKEN_NOT_IN ? spelling : text_format(parser->context->arena, "'%s'", spelling);
}

static _Noreturn void fail_expecting(Parser *parser, const char *wanted) {
    const Token *token = &parser->token;
    const char *found = token->kind == TOKEN_NAME ? text_format(parser->context->arena, "'%s'", token->text)
                                                  : describe(parser, token->kind);
    parser_fail(parser, token->location, "expected %s, but found %s", wanted, found);
}

bool parser_accept(Parser *parser, TokenKind kind) {
    if (parser->token.kind != kind)
        return false;
    lexer_advance(parser);
    return true;
}

void parser_expect(Parser *parser, TokenKind kind) {
    if (!parser_accept(parser, kind))
        fail_expecting(parser, describe(parser, kind));
}

const char *parser_name(Parser *parser) {
    const char *name = parser->token.text;
    parser_expect(parser, TOKEN_NAME);
    return name;
}

void parser_push(Parser *parser, Syntax *child) {
    LIST_PUSH(parser->context->arena, &parser->pending, child);
}

static _Noreturn void fail_deep(Parser *parser, Location location) {
    parser_fail(parser, location, "this is nested more than %d levels deep", MAXIMUM_SYNTAX_DEPTH);
}

static _Noreturn void fail_large(Parser *parser, Location location, int limit, const char *what) {
    parser->tree.is_too_large |= !parser->tree.errors.count;
    /* The rest of the file is not parsed. */
    parser->next = parser->end;
    parser->bracket_count = 0;
    parser_fail(parser, location, "the file has more than %d %s", limit, what);
}

Syntax *parser_node(Parser *parser, SyntaxKind kind, Location location, Syntax *const *children, size_t count) {
    Syntax *node = arena_allocate(parser->context->arena, 1, sizeof(Syntax) + count * sizeof(Syntax *));
    *node = (Syntax){.kind = kind, .count = (uint32_t)count, .location = location, .end = parser->previous_end};
    for (size_t i = 0; i < count; i++)
        if ((node->children[i] = children[i]) && children[i]->depth >= node->depth)
            node->depth = children[i]->depth + 1;
    if (node->depth > MAXIMUM_SYNTAX_DEPTH && kind < SYNTAX_SUITE)
        fail_deep(parser, location);
    if (++parser->tree.size > MAXIMUM_SYNTAX_NODES && kind != SYNTAX_SUITE)
        fail_large(parser, location, MAXIMUM_SYNTAX_NODES, "names, numbers and operators");
    if (kind == SYNTAX_NAME && parser->context->texts.count > MAXIMUM_DIFFERENT_NAMES)
        fail_large(parser, location, MAXIMUM_DIFFERENT_NAMES, "different names");
    return node;
}

Syntax *parser_collect(Parser *parser, SyntaxKind kind, Location location, size_t mark) {
    size_t count = parser->pending.count - mark;
    parser->pending.count = mark;
    return parser_node(parser, kind, location, count ? parser->pending.items + mark : NULL, count);
}

static Syntax *wrap(Parser *parser, SyntaxKind kind, Location location, Syntax *child, const char *text) {
    Syntax *node = parser_node(parser, kind, location, &child, 1);
    node->text = text;
    return node;
}

static Syntax *unsupported(Parser *parser, Location location, const char *what, Syntax *inner) {
    return wrap(parser, SYNTAX_OTHER, location, inner, what);
}

/* A node for the token at hand. */
static Syntax *take_leaf(Parser *parser, SyntaxKind kind) {
    Token token = parser->token;
    lexer_advance(parser);
    Syntax *leaf = parser_node(parser, kind, token.location, NULL, 0);
    leaf->token = (uint8_t)token.kind;
    leaf->integer = token.integer;
    if (kind == SYNTAX_STRING) {
        leaf->token = token.detail;
        leaf->location = parser->start + (Location)(token.raw.data - parser->text.data);
        leaf->end = leaf->location + (Location)token.raw.size;
    }
    return leaf;
}

static void descend(Parser *parser) {
    if (++parser->nesting > MAXIMUM_SYNTAX_DEPTH)
        fail_deep(parser, parser->token.location);
}

static Syntax *parse_binary(Parser *parser, int least);

static bool starts_expression(const Parser *parser) {
    TokenKind kind = parser->token.kind;
    bool is_leaf = (kind >= TOKEN_NAME && kind <= TOKEN_STRING) || kind == TOKEN_ELLIPSIS;
    bool is_bracket = kind >= TOKEN_OPEN_ROUND && kind <= TOKEN_OPEN_CURLY;
    bool is_keyword = (kind >= TOKEN_NONE && kind <= TOKEN_YIELD) || kind == TOKEN_NOT;
    bool is_prefix = (kind >= TOKEN_PLUS && kind <= TOKEN_STAR) || kind == TOKEN_TILDE;
    return is_leaf || is_bracket || is_keyword || is_prefix;
}

/* item: ['*' | '**'] expression */
static Syntax *parse_item(Parser *parser) {
    Location location = parser->token.location;
    if (parser_accept(parser, TOKEN_STAR))
        return wrap(parser, SYNTAX_STAR, location, parse_expression(parser), NULL);
    if (parser_accept(parser, TOKEN_DOUBLE_STAR))
        return wrap(parser, SYNTAX_DOUBLE_STAR, location, parse_expression(parser), NULL);
    return parse_expression(parser);
}

/* Items separated by commas, as a tuple unless there is one and no comma. */
static Syntax *parse_series(Parser *parser, Syntax *first, Syntax *(*parse)(Parser *parser)) {
    if (parser->token.kind != TOKEN_COMMA && first->kind != SYNTAX_STAR)
        return first;
    size_t mark = parser->pending.count;
    parser_push(parser, first);
    while (parser_accept(parser, TOKEN_COMMA) &&
           (starts_expression(parser) || (parser->token.kind == TOKEN_COLON && parser->bracket_count)))
        parser_push(parser, parse(parser));
    return parser_collect(parser, SYNTAX_TUPLE, first->location, mark);
}

Syntax *parse_expressions(Parser *parser) {
    return parse_series(parser, parse_item(parser), parse_item);
}

Syntax *parse_target(Parser *parser) {
    Location location = parser->token.location;
    bool starred = parser_accept(parser, TOKEN_STAR);
    Syntax *target = parse_binary(parser, PRECEDENCE_COMPARISON + 1);
    return starred ? wrap(parser, SYNTAX_STAR, location, target, NULL) : target;
}

Syntax *parse_targets(Parser *parser) {
    return parse_series(parser, parse_target(parser), parse_target);
}

/* comprehension: element ('for' targets 'in' disjunction | 'if' disjunction)+ */
static Syntax *parse_comprehension(Parser *parser, Syntax *element, TokenKind token) {
    size_t mark = parser->pending.count;
    parser_push(parser, element);
    for (;;) {
        Location location = parser->token.location;
        parser_accept(parser, TOKEN_ASYNC);
        if (parser_accept(parser, TOKEN_FOR)) {
            Syntax *target = parse_targets(parser);
            parser_expect(parser, TOKEN_IN);
            Syntax *sequence = parse_binary(parser, 1);
            parser_push(parser, parser_node(parser, SYNTAX_CLAUSE, location, CHILDREN(target, sequence)));
        } else if (parser_accept(parser, TOKEN_IF)) {
            parser_push(parser, parse_binary(parser, 1));
        } else {
            break;
        }
    }
    if (parser->pending.count == mark + 1 || parser->pending.items[mark + 1]->kind != SYNTAX_CLAUSE)
        fail_expecting(parser, "'for'");
    Syntax *comprehension = parser_collect(parser, SYNTAX_COMPREHENSION, element->location, mark);
    comprehension->token = (uint8_t)token;
    return comprehension;
}

static bool starts_comprehension(const Parser *parser) {
    return parser->token.kind == TOKEN_FOR || parser->token.kind == TOKEN_ASYNC;
}

static void expect_closer(Parser *parser, TokenKind closer) {
    if (parser_accept(parser, closer))
        return;
    lexer_check_brackets(parser);
    fail_expecting(parser, text_format(parser->context->arena, "',' or '%s'", token_spelling(closer)));
}

/* The rest of a tuple, list or set, or of an expression in round brackets. */
static Syntax *parse_display(Parser *parser, Location location, Syntax *first, TokenKind closer) {
    Syntax *inner = first && starts_comprehension(parser) ? parse_comprehension(parser, first, closer) : NULL;
    if (!inner && first && closer == TOKEN_CLOSE_ROUND && parser->token.kind != TOKEN_COMMA)
        inner = first;
    size_t mark = parser->pending.count;
    if (first && !inner) {
        parser_push(parser, first);
        while (parser_accept(parser, TOKEN_COMMA) && parser->token.kind != closer)
            parser_push(parser, parse_item(parser));
    }
    expect_closer(parser, closer);
    if (inner)
        return inner;
    Syntax *display = parser_collect(parser, closer == TOKEN_CLOSE_ROUND ? SYNTAX_TUPLE : SYNTAX_LIST, location, mark);
    display->token = (uint8_t)closer;
    return display;
}

/* dictionary: (expression ':' expression | '**' expression) (',' ...)* '}' */
static Syntax *parse_dictionary(Parser *parser, Location location, Syntax *key) {
    size_t mark = parser->pending.count;
    while (key) {
        parser_push(parser, key);
        if (key->kind != SYNTAX_DOUBLE_STAR)
            parser_expect(parser, TOKEN_COLON);
        parser_push(parser, key->kind == SYNTAX_DOUBLE_STAR ? NULL : parse_expression(parser));
        key = parser_accept(parser, TOKEN_COMMA) && parser->token.kind != TOKEN_CLOSE_CURLY ? parse_item(parser) : NULL;
    }
    Syntax *dictionary = parser_collect(parser, SYNTAX_DICTIONARY, location, mark);
    if (dictionary->count == 2 && starts_comprehension(parser))
        dictionary = parse_comprehension(parser, dictionary, TOKEN_COLON);
    expect_closer(parser, TOKEN_CLOSE_CURLY);
    return dictionary;
}

static Syntax *parse_brackets(Parser *parser) {
    Location location = parser->token.location;
    TokenKind closer = parser->token.kind - TOKEN_OPEN_ROUND + TOKEN_CLOSE_ROUND;
    lexer_advance(parser);
    Syntax *first = parser->token.kind == closer ? NULL : parse_item(parser);
    bool begins_like_dictionary = !first || first->kind == SYNTAX_DOUBLE_STAR || parser->token.kind == TOKEN_COLON;
    if (closer == TOKEN_CLOSE_CURLY && begins_like_dictionary)
        return parse_dictionary(parser, location, first);
    return parse_display(parser, location, first, closer);
}

static Syntax *parse_strings(Parser *parser) {
    Syntax *first = take_leaf(parser, SYNTAX_STRING);
    if (parser->token.kind != TOKEN_STRING)
        return first;
    size_t mark = parser->pending.count;
    parser_push(parser, first);
    while (parser->token.kind == TOKEN_STRING)
        parser_push(parser, take_leaf(parser, SYNTAX_STRING));
    return parser_collect(parser, SYNTAX_JOIN, first->location, mark);
}

static Syntax *parse_atom(Parser *parser) {
    switch (parser->token.kind) {
    case TOKEN_NAME: return take_leaf(parser, SYNTAX_NAME);
    case TOKEN_INTEGER: return take_leaf(parser, SYNTAX_INTEGER);
    case TOKEN_REAL: return take_leaf(parser, SYNTAX_REAL);
    case TOKEN_IMAGINARY:
        return unsupported(parser, take_leaf(parser, SYNTAX_REAL)->location, "a complex number", NULL);
    case TOKEN_ODD_INTEGER:
        return unsupported(parser, take_leaf(parser, SYNTAX_INTEGER)->location, "a number that is no 64-bit integer",
                           NULL);
    case TOKEN_STRING: return parse_strings(parser);
    case TOKEN_NONE:
    case TOKEN_TRUE:
    case TOKEN_FALSE:
    case TOKEN_ELLIPSIS: return take_leaf(parser, SYNTAX_CONSTANT);
    case TOKEN_OPEN_ROUND:
    case TOKEN_OPEN_SQUARE:
    case TOKEN_OPEN_CURLY: return parse_brackets(parser);
    default: fail_expecting(parser, "an expression");
    }
}

/* argument: item | name '=' expression | comprehension */
static Syntax *parse_argument(Parser *parser) {
    Syntax *argument = parse_item(parser);
    if (argument->kind == SYNTAX_NAME && parser_accept(parser, TOKEN_ASSIGN))
        return wrap(parser, SYNTAX_KEYWORD, argument->location, parse_expression(parser), argument->text);
    return starts_comprehension(parser) ? parse_comprehension(parser, argument, TOKEN_CLOSE_ROUND) : argument;
}

Syntax *parse_arguments(Parser *parser, Syntax *callee) {
    size_t mark = parser->pending.count;
    parser_push(parser, callee);
    parser_expect(parser, TOKEN_OPEN_ROUND);
    for (bool keywords = false; parser->token.kind != TOKEN_CLOSE_ROUND;) {
        Syntax *argument = parse_argument(parser);
        if (keywords && (argument->kind < SYNTAX_KEYWORD || argument->kind > SYNTAX_DOUBLE_STAR))
            parser_fail(parser, argument->location, "an argument without a keyword cannot follow one that has one");
        keywords |= argument->kind == SYNTAX_KEYWORD;
        parser_push(parser, argument);
        if (!parser_accept(parser, TOKEN_COMMA))
            break;
    }
    expect_closer(parser, TOKEN_CLOSE_ROUND);
    return parser_collect(parser, SYNTAX_CALL, callee->location, mark);
}

/* index: item | [expression] ':' [expression] [':' [expression]] */
static Syntax *parse_index(Parser *parser) {
    Location location = parser->token.location;
    Syntax *parts[3] = {parser->token.kind == TOKEN_COLON ? NULL : parse_item(parser)};
    if (parser->token.kind != TOKEN_COLON)
        return parts[0];
    for (size_t i = 1; i < COUNT_OF(parts) && parser_accept(parser, TOKEN_COLON); i++)
        parts[i] = starts_expression(parser) ? parse_expression(parser) : NULL;
    return parser_node(parser, SYNTAX_SLICE, location, parts, COUNT_OF(parts));
}

/* primary: atom ('.' name | '(' arguments ')' | '[' indices ']')* */
Syntax *parse_suffixes(Parser *parser, Syntax *value) {
    for (;;) {
        if (parser_accept(parser, TOKEN_DOT)) {
            const char *name = parser_name(parser);
            value = wrap(parser, SYNTAX_ATTRIBUTE, value->location, value, name);
        } else if (parser->token.kind == TOKEN_OPEN_ROUND) {
            value = parse_arguments(parser, value);
        } else if (parser_accept(parser, TOKEN_OPEN_SQUARE)) {
            Syntax *index = parse_series(parser, parse_index(parser), parse_index);
            expect_closer(parser, TOKEN_CLOSE_SQUARE);
            value = parser_node(parser, SYNTAX_SUBSCRIPT, value->location, CHILDREN(value, index));
        } else {
            return value;
        }
    }
}

/* unary: ('not' | '-' | '+' | '~' | 'await') binary | primary */
static Syntax *parse_unary(Parser *parser) {
    TokenKind kind = parser->token.kind;
    Location location = parser->token.location;
    bool is_sign = kind == TOKEN_MINUS || kind == TOKEN_PLUS || kind == TOKEN_TILDE;
    if (!is_sign && kind != TOKEN_NOT && kind != TOKEN_AWAIT)
        return parse_suffixes(parser, parse_atom(parser));
    lexer_advance(parser);
    Syntax *operand = parse_binary(parser, kind == TOKEN_NOT ? PRECEDENCE_NOT : PRECEDENCE_SIGN);
    Syntax *unary = wrap(parser, SYNTAX_UNARY, location, operand, NULL);
    unary->token = (uint8_t)kind;
    return kind == TOKEN_AWAIT ? unsupported(parser, location, "'await'", operand) : unary;
}

static TokenKind take_operator(Parser *parser) {
    TokenKind kind = parser->token.kind;
    lexer_advance(parser);
    if (kind == TOKEN_NOT) {
        parser_expect(parser, TOKEN_IN);
        return TOKEN_NOT_IN;
    }
    return kind == TOKEN_IS && parser_accept(parser, TOKEN_NOT) ? TOKEN_IS_NOT : kind;
}

static Syntax *binary(Parser *parser, TokenKind kind, Syntax *left, Syntax *right) {
    Syntax *node = parser_node(parser, SYNTAX_BINARY, left->location, CHILDREN(left, right));
    node->token = (uint8_t)kind;
    return node;
}

/* binary: unary (operator binary)*, of the operators whose precedence is at least `least` */
static Syntax *parse_binary(Parser *parser, int least) {
    descend(parser);
    Syntax *left = parse_unary(parser), *compared = NULL;
    for (int precedence; (precedence = PRECEDENCES[parser->token.kind]) >= least;) {
        TokenKind kind = take_operator(parser);
        Syntax *right = parse_binary(parser, kind == TOKEN_DOUBLE_STAR ? PRECEDENCE_SIGN : precedence + 1);
        if (compared && precedence == PRECEDENCE_COMPARISON)
            left = binary(parser, TOKEN_AND, left, binary(parser, kind, compared, right));
        else
            left = binary(parser, kind, left, right);
        compared = precedence == PRECEDENCE_COMPARISON ? right : NULL;
    }
    parser->nesting--;
    return left;
}

/* parameter: ['*' | '**'] name [':' expression] ['=' expression]; NULL for a lone '*' or '/' */
static Syntax *parse_parameter(Parser *parser, bool annotated) {
    Token first = parser->token;
    if (parser_accept(parser, TOKEN_SLASH) || (parser_accept(parser, TOKEN_STAR) && parser->token.kind == TOKEN_COMMA))
        return NULL;
    parser_accept(parser, TOKEN_DOUBLE_STAR);
    const char *name = parser_name(parser);
    Syntax *annotation = annotated && parser_accept(parser, TOKEN_COLON) ? parse_item(parser) : NULL;
    Syntax *fallback = parser_accept(parser, TOKEN_ASSIGN) ? parse_expression(parser) : NULL;
    Syntax *parameter = parser_node(parser, SYNTAX_PARAMETER, first.location, CHILDREN(annotation, fallback));
    parameter->text = name;
    parameter->token = (uint8_t)first.kind;
    return parameter;
}

Syntax *parse_parameters(Parser *parser, TokenKind closer) {
    Location location = parser->token.location;
    size_t mark = parser->pending.count;
    while (parser->token.kind != closer) {
        Syntax *parameter = parse_parameter(parser, closer != TOKEN_COLON);
        if (parameter)
            parser_push(parser, parameter);
        if (!parser_accept(parser, TOKEN_COMMA))
            break;
    }
    expect_closer(parser, closer);
    return parser_collect(parser, SYNTAX_LIST, location, mark);
}

/* lambda: 'lambda' parameters ':' expression */
static Syntax *parse_lambda(Parser *parser, Location location) {
    Syntax *children[DEF_CHILDREN] = {[DEF_PARAMETERS] = parse_parameters(parser, TOKEN_COLON)};
    children[DEF_BODY] = parse_expression(parser);
    Syntax *lambda = parser_node(parser, SYNTAX_LAMBDA, location, children, DEF_CHILDREN);
    lambda->text = "lambda";
    return lambda;
}

/* conditional: binary ['if' binary 'else' expression | ':=' expression] */
static Syntax *parse_conditional(Parser *parser) {
    Syntax *value = parse_binary(parser, 1);
    if (parser_accept(parser, TOKEN_WALRUS)) {
        Syntax *assigned = parse_expression(parser);
        Syntax *clause = parser_node(parser, SYNTAX_CLAUSE, value->location, CHILDREN(value, assigned));
        return unsupported(parser, value->location, "':='", clause);
    }
    if (!parser_accept(parser, TOKEN_IF))
        return value;
    Syntax *condition = parse_binary(parser, 1);
    parser_expect(parser, TOKEN_ELSE);
    Syntax *otherwise = parse_expression(parser);
    return parser_node(parser, SYNTAX_CONDITIONAL, value->location, CHILDREN(condition, value, otherwise));
}

/* yield: 'yield' ['from'] [expressions] */
static Syntax *parse_yield(Parser *parser, Location location) {
    parser_accept(parser, TOKEN_FROM);
    return unsupported(parser, location, "'yield'", starts_expression(parser) ? parse_expressions(parser) : NULL);
}

Syntax *parse_expression(Parser *parser) {
    Location location = parser->token.location;
    descend(parser);
    Syntax *value = parser_accept(parser, TOKEN_LAMBDA)  ? parse_lambda(parser, location)
                    : parser_accept(parser, TOKEN_YIELD) ? parse_yield(parser, location)
                                                         : parse_conditional(parser);
    parser->nesting--;
    return value;
}

static void parse_whole_expression(Parser *parser) {
    jmp_buf recovery;
    parser->recovery = &recovery;
    if (setjmp(recovery)) {
        parser->tree.root = parser->tree.errors.items[0];
    } else {
        lexer_advance(parser);
        parser->tree.root = parse_expressions(parser);
        parser_expect(parser, TOKEN_NEWLINE);
    }
    parser->recovery = NULL;
}

SyntaxTree syntax_parse_expression(Context *context, Bytes text, Location start) {
    Parser parser;
    lexer_start(&parser, context, text, start);
    parse_whole_expression(&parser);
    return parser.tree;
}

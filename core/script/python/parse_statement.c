/* Python's statements. One that cannot be parsed becomes an ERROR, and parsing goes on after it.
 * Each rule leaves the token at the start of the next line, or at the NEWLINE before it. */
#include "core/script/python/parser.h"
#include "core/support/spelling.h"

#include <string.h>

/* Recovery may go back, so without a limit a file of unclosed brackets would take quadratic time. */
enum { MAXIMUM_SYNTAX_ERRORS = 50 };

static Syntax *parse_block(Parser *parser, int outer_indent);

static Syntax *named(Syntax *syntax, const char *text) {
    syntax->text = text;
    return syntax;
}

static Syntax *with_token(Syntax *syntax, TokenKind kind) {
    syntax->token = (uint8_t)kind;
    return syntax;
}

static bool ends_statement(const Parser *parser) {
    return parser->token.kind <= TOKEN_NEWLINE || parser->token.kind == TOKEN_SEMICOLON;
}

static Syntax *check_target(Parser *parser, Syntax *target) {
    if (syntax_is_display(target) || target->kind == SYNTAX_STAR) {
        SYNTAX_FOR_EACH (item, target)
            check_target(parser, *item);
    } else if (target->kind != SYNTAX_NAME && target->kind != SYNTAX_ATTRIBUTE && target->kind != SYNTAX_SUBSCRIPT) {
        parser_fail(parser, target->location, "this cannot be assigned to");
    }
    return target;
}

/* Whether an annotation means the same wherever it stands: it names only `R.` things, and no size in a string. */
static bool is_closed(const Syntax *syntax) {
    if (!syntax)
        return true;
    if (syntax->kind == SYNTAX_ATTRIBUTE)
        return syntax->children[0]->kind == SYNTAX_NAME && !strcmp(syntax->children[0]->text, "R");
    if (syntax->kind == SYNTAX_STRING)
        return !(syntax->token & STRING_FORMATTED);
    if (syntax->kind == SYNTAX_NAME || syntax->kind == SYNTAX_BINARY)
        return false;
    SYNTAX_FOR_EACH (child, syntax)
        if (!is_closed(*child) || (syntax_is_display(syntax) && (*child)->kind == SYNTAX_STRING))
            return false;
    return true;
}

/* The text from the token at hand through the `)` of the next `) = `, or none. */
static Bytes annotation_text(const Parser *parser) {
    const char *first = parser->text.data + (parser->token.location - parser->start);
    const char *end = parser->end - first > LONG_STRING ? first + LONG_STRING : parser->end;
    for (const char *at = first; parser->token.kind == TOKEN_NAME && (at = memchr(at, ')', (size_t)(end - at))); at++)
        if (end - at >= 4 && !memcmp(at, ") = ", 4))
            return (Bytes){first, (size_t)(at + 1 - first)};
    return (Bytes){first, 0};
}

/* Half of a printed model's text is annotations, most of them repeats. Each text is parsed once, and a repeat becomes a
 * SYNTAX_REPEAT of the first. */
static Syntax *parse_annotation(Parser *parser) {
    Location location = parser->token.location;
    Bytes text = annotation_text(parser);
    Syntax *first = map_get_bytes(&parser->annotations, text.data, text.size);
    if (first) {
        parser->next = text.data + text.size;
        lexer_advance(parser);
        return named(parser_node(parser, SYNTAX_REPEAT, location, &first, 1), text.data);
    }
    first = parse_expression(parser);
    if (first->kind == SYNTAX_CALL && first->end - location == text.size && is_closed(first))
        map_put_bytes(&parser->annotations, text.data, text.size, first);
    return first;
}

/* assignment: target ':' expression ['=' expressions] | (targets '=')+ expressions */
static Syntax *parse_assignment(Parser *parser, Syntax *first) {
    size_t mark = parser->pending.count;
    parser_push(parser, NULL);
    parser_push(parser, parser_accept(parser, TOKEN_COLON) ? parse_annotation(parser) : NULL);
    Syntax *value = first;
    do {
        parser_push(parser, check_target(parser, value));
        value = parser_accept(parser, TOKEN_ASSIGN) ? parse_expressions(parser) : NULL;
    } while (value && parser->token.kind == TOKEN_ASSIGN);
    parser->pending.items[mark + ASSIGN_VALUE] = value;
    return parser_collect(parser, SYNTAX_ASSIGN, first->location, mark);
}

/* For a name that begins a statement, and that something follows which cannot follow a name. */
static void check_for_mistyped_keyword(Parser *parser, const Syntax *name) {
    Suggestion suggestion = {.wanted = name->text};
    for (TokenKind kind = TOKEN_IF; kind < TOKEN_COUNT; kind++)
        suggestion_consider(&suggestion, token_spelling(kind));
    if (suggestion.best)
        parser_fail(parser, name->location, "'%s' begins no statement%s", name->text,
                    suggestion_text(parser->context->arena, &suggestion));
}

static Syntax *parse_expression_statement(Parser *parser, Location location) {
    Syntax *first = parse_expressions(parser);
    if (first->kind == SYNTAX_NAME && parser->token.kind >= TOKEN_NAME && parser->token.kind <= TOKEN_STRING)
        check_for_mistyped_keyword(parser, first);
    TokenKind operation = parser->token.detail;
    if (parser_accept(parser, TOKEN_UPDATE)) {
        Syntax *value = parse_expressions(parser);
        return with_token(parser_node(parser, SYNTAX_UPDATE, location, CHILDREN(check_target(parser, first), value)),
                          operation);
    }
    if (parser->token.kind == TOKEN_COLON || parser->token.kind == TOKEN_ASSIGN)
        return parse_assignment(parser, first);
    return parser_node(parser, SYNTAX_EXPRESSION, location, &first, 1);
}

/* dotted: '.'* name ('.' name)*, appended to `path` */
static void parse_dotted(Parser *parser, Text *path) {
    while (parser_accept(parser, TOKEN_DOT) || parser_accept(parser, TOKEN_ELLIPSIS))
        text_append(path, ".");
    while (parser->token.kind == TOKEN_NAME) {
        text_append(path, parser_name(parser));
        if (!parser_accept(parser, TOKEN_DOT))
            return;
        text_append(path, ".");
    }
}

/* imported: dotted ['as' name] */
static Syntax *parse_imported(Parser *parser, const char *package) {
    Token first = parser->token;
    if (first.kind != TOKEN_NAME)
        parser_expect(parser, TOKEN_NAME);
    Text path = {.arena = parser->context->arena};
    text_append(&path, package);
    parse_dotted(parser, &path);
    bool renamed = parser_accept(parser, TOKEN_AS);
    const char *name = renamed ? parser_name(parser) : first.text;
    Syntax *loaded = named(parser_node(parser, SYNTAX_NAME, first.location, NULL, 0), text_string(&path));
    Syntax *bound =
        renamed || *package ? loaded : named(parser_node(parser, SYNTAX_NAME, first.location, NULL, 0), name);
    return named(parser_node(parser, SYNTAX_KEYWORD, first.location, CHILDREN(bound, loaded)), name);
}

/* import: ['from' dotted] 'import' ('*' | ['('] imported (',' imported)* [')']) */
static Syntax *parse_import(Parser *parser, Location location) {
    Text package = {.arena = parser->context->arena};
    if (parser_accept(parser, TOKEN_FROM)) {
        parse_dotted(parser, &package);
        text_append(&package, ".");
    }
    parser_expect(parser, TOKEN_IMPORT);
    if (parser_accept(parser, TOKEN_STAR))
        return with_token(named(parser_node(parser, SYNTAX_IMPORT, location, NULL, 0), text_string(&package)),
                          TOKEN_STAR);
    size_t mark = parser->pending.count;
    bool bracketed = parser_accept(parser, TOKEN_OPEN_ROUND);
    for (bool more = true; more && parser->token.kind != TOKEN_CLOSE_ROUND;) {
        parser_push(parser, parse_imported(parser, text_string(&package)));
        more = parser_accept(parser, TOKEN_COMMA);
    }
    if (bracketed)
        parser_expect(parser, TOKEN_CLOSE_ROUND);
    return parser_collect(parser, SYNTAX_IMPORT, location, mark);
}

/* A node of the children since `mark`, for the statement that `first` begins. */
static Syntax *other(Parser *parser, Token first, size_t mark) {
    const char *what = text_format(parser->context->arena, "'%s'", first.text);
    return with_token(named(parser_collect(parser, SYNTAX_OTHER, first.location, mark), what), first.kind);
}

static Syntax *parse_name(Parser *parser) {
    Location location = parser->token.location;
    const char *name = parser_name(parser);
    return named(parser_node(parser, SYNTAX_NAME, location, NULL, 0), name);
}

/* declaration: 'del' target (',' target)* [','] | ('global' | 'nonlocal') name (',' name)* */
static Syntax *parse_declaration(Parser *parser, Token first) {
    size_t mark = parser->pending.count;
    lexer_advance(parser);
    do
        parser_push(parser, first.kind == TOKEN_DEL ? check_target(parser, parse_target(parser)) : parse_name(parser));
    while (parser_accept(parser, TOKEN_COMMA) && !ends_statement(parser));
    return other(parser, first, mark);
}

static Syntax *parse_simple(Parser *parser) {
    Token first = parser->token;
    if (first.kind == TOKEN_IMPORT || first.kind == TOKEN_FROM)
        return parse_import(parser, first.location);
    if (parser_accept(parser, TOKEN_PASS) || parser_accept(parser, TOKEN_BREAK) ||
        parser_accept(parser, TOKEN_CONTINUE))
        return with_token(parser_node(parser, SYNTAX_JUMP, first.location, NULL, 0), first.kind);
    if (parser_accept(parser, TOKEN_RETURN)) {
        Syntax *value = ends_statement(parser) ? NULL : parse_expressions(parser);
        return parser_node(parser, SYNTAX_RETURN, first.location, &value, 1);
    }
    if (parser_accept(parser, TOKEN_ASSERT)) {
        Syntax *condition = parse_expression(parser);
        Syntax *message = parser_accept(parser, TOKEN_COMMA) ? parse_expression(parser) : NULL;
        return parser_node(parser, SYNTAX_ASSERT, first.location, CHILDREN(condition, message));
    }
    if (first.kind < TOKEN_RAISE)
        return parse_expression_statement(parser, first.location);
    if (first.kind != TOKEN_RAISE)
        return parse_declaration(parser, first);
    size_t mark = parser->pending.count;
    lexer_advance(parser);
    for (bool more = !ends_statement(parser); more; more = parser_accept(parser, TOKEN_FROM))
        parser_push(parser, parse_expression(parser));
    return other(parser, first, mark);
}

/* line: simple (';' simple)* [';']; pushes the statements */
static void parse_line(Parser *parser) {
    do
        parser_push(parser, parse_simple(parser));
    while (parser_accept(parser, TOKEN_SEMICOLON) && !ends_statement(parser));
    if (parser->token.kind != TOKEN_NEWLINE)
        parser_expect(parser, TOKEN_NEWLINE);
}

/* suite: ':' (line | NEWLINE block) */
static Syntax *parse_suite(Parser *parser, int indent) {
    parser_expect(parser, TOKEN_COLON);
    Location location = parser->token.location;
    if (parser->token.kind != TOKEN_NEWLINE) {
        size_t mark = parser->pending.count;
        parse_line(parser);
        return parser_collect(parser, SYNTAX_SUITE, location, mark);
    }
    if (++parser->indents > MAXIMUM_INDENTS)
        parser_fail(parser, location, "blocks are nested more than %d deep", MAXIMUM_INDENTS);
    Syntax *block = parse_block(parser, indent);
    parser->indents--;
    if (!block->count)
        parser_fail(parser, location, "expected an indented block after this line");
    return block;
}

static Syntax *parse_condition(Parser *parser) {
    Syntax *condition = parse_expression(parser);
    if (parser->token.kind == TOKEN_ASSIGN)
        parser_fail(parser, parser->token.location, "a condition cannot assign; did you mean '=='?");
    return condition;
}

/* if: 'if' expression suite ('elif' expression suite)* ['else' suite] */
static Syntax *parse_if(Parser *parser, int indent) {
    Location location = parser->token.location;
    if (++parser->nesting > MAXIMUM_BRANCHES)
        parser_fail(parser, location, "there are more than %d branches in this 'if'", MAXIMUM_BRANCHES);
    lexer_advance(parser);
    Syntax *condition = parse_condition(parser), *then = parse_suite(parser, indent), *otherwise = NULL;
    parser_accept(parser, TOKEN_NEWLINE);
    if (parser->indent == indent && parser->token.kind == TOKEN_ELIF) {
        otherwise = parse_if(parser, indent);
        otherwise = parser_node(parser, SYNTAX_SUITE, otherwise->location, &otherwise, 1);
    } else if (parser->indent == indent && parser_accept(parser, TOKEN_ELSE)) {
        if (parser->token.kind == TOKEN_IF)
            parser_fail(parser, parser->token.location, "Python spells 'else if' as 'elif'");
        otherwise = parse_suite(parser, indent);
    }
    parser->nesting--;
    return parser_node(parser, SYNTAX_IF, location, CHILDREN(condition, then, otherwise));
}

/* loop: 'for' targets 'in' expressions suite | 'while' expression suite */
static Syntax *parse_loop(Parser *parser, Location location, int indent) {
    if (parser_accept(parser, TOKEN_WHILE)) {
        Syntax *condition = parse_condition(parser), *body = parse_suite(parser, indent);
        return parser_node(parser, SYNTAX_WHILE, location, CHILDREN(condition, body));
    }
    parser_expect(parser, TOKEN_FOR);
    Syntax *target = check_target(parser, parse_targets(parser));
    parser_expect(parser, TOKEN_IN);
    Syntax *sequence = parse_expressions(parser), *body = parse_suite(parser, indent);
    return parser_node(parser, SYNTAX_FOR, location, CHILDREN(target, sequence, body));
}

/* with: 'with' ['('] expression ['as' target] (',' ...)* [')'] suite */
static Syntax *parse_with(Parser *parser, Location location, int indent) {
    size_t mark = parser->pending.count;
    lexer_advance(parser);
    bool bracketed = parser_accept(parser, TOKEN_OPEN_ROUND);
    do {
        Syntax *value = parse_expression(parser);
        if (bracketed && parser_accept(parser, TOKEN_CLOSE_ROUND)) {
            bracketed = false; /* The brackets were the item's own, as in `with (a / b).open() as f`. */
            value = parse_suffixes(parser, value);
        }
        Syntax *target = parser_accept(parser, TOKEN_AS) ? check_target(parser, parse_target(parser)) : NULL;
        parser_push(parser, parser_node(parser, SYNTAX_CLAUSE, value->location, CHILDREN(target, value)));
    } while (parser_accept(parser, TOKEN_COMMA) && parser->token.kind != TOKEN_CLOSE_ROUND);
    if (bracketed)
        parser_expect(parser, TOKEN_CLOSE_ROUND);
    Syntax *items = parser_collect(parser, SYNTAX_LIST, location, mark), *body = parse_suite(parser, indent);
    return parser_node(parser, SYNTAX_WITH, location, CHILDREN(items, body));
}

/* decorators: ('@' expression NEWLINE)* */
static Syntax *parse_decorators(Parser *parser, int indent) {
    Location location = parser->token.location;
    size_t mark = parser->pending.count;
    while (parser_accept(parser, TOKEN_AT)) {
        parser_push(parser, parse_expression(parser));
        parser_expect(parser, TOKEN_NEWLINE);
        if (parser->indent != indent && parser->token.kind != TOKEN_END)
            parser_fail(parser, parser->token.location, "this line must be indented as the decorator before it is");
    }
    return parser_collect(parser, SYNTAX_LIST, location, mark);
}

static bool is_operator(const char *name) {
    static const char *const OTHERS[] = {"__init__", "__post_init__", "__call__", "__enter__", "__exit__",
                                         "__len__",  "__iter__",      "__repr__", "__str__"};
    return text_starts_with(name, "__") && !text_is_among(name, OTHERS, COUNT_OF(OTHERS));
}

/* definition: decorators ('def' | 'class') name ['[' parameters ']'] ['(' ... ')'] ['->' expression] suite */
static Syntax *parse_definition(Parser *parser, int indent) {
    Syntax *children[DEF_CHILDREN] = {[DEF_DECORATORS] = parse_decorators(parser, indent)};
    Location location = parser->token.location;
    parser_accept(parser, TOKEN_ASYNC);
    bool is_class = parser_accept(parser, TOKEN_CLASS);
    if (!is_class)
        parser_expect(parser, TOKEN_DEF);
    const char *name = parser_name(parser);
    if (parser_accept(parser, TOKEN_OPEN_SQUARE))
        children[DEF_TYPE_PARAMETERS] = parse_parameters(parser, TOKEN_CLOSE_SQUARE);
    if (!is_class) {
        parser_expect(parser, TOKEN_OPEN_ROUND);
        children[DEF_PARAMETERS] = parse_parameters(parser, TOKEN_CLOSE_ROUND);
        parser->tree.has_operators |= is_operator(name);
        children[DEF_RESULT] = parser_accept(parser, TOKEN_ARROW) ? parse_expression(parser) : NULL;
    } else if (parser->token.kind == TOKEN_OPEN_ROUND) {
        children[DEF_RESULT] = parse_arguments(parser, parser_node(parser, SYNTAX_LIST, location, NULL, 0));
    }
    children[DEF_BODY] = parse_suite(parser, indent);
    return named(parser_node(parser, is_class ? SYNTAX_CLASS : SYNTAX_DEF, location, children, DEF_CHILDREN), name);
}

/* A CLAUSE that binds the name to something that the text does not spell. */
static Syntax *capture(Parser *parser, Syntax *name) {
    return parser_node(parser, SYNTAX_CLAUSE, name->location, CHILDREN(name, NULL));
}

/* Of a pattern, only the names are kept: those that it captures, and those of classes and constants. */
static void parse_pattern(Parser *parser) {
    for (bool is_member = false; parser->token.kind > TOKEN_NEWLINE;) {
        if (!parser->bracket_count && (parser->token.kind == TOKEN_COLON || parser->token.kind == TOKEN_IF))
            return;
        if (parser->token.kind != TOKEN_NAME || is_member) {
            is_member = parser->token.kind == TOKEN_DOT;
            lexer_advance(parser);
            continue;
        }
        Syntax *name = parse_name(parser);
        if (parser->token.kind != TOKEN_ASSIGN) {
            bool is_read = parser->token.kind == TOKEN_DOT || parser->token.kind == TOKEN_OPEN_ROUND;
            parser_push(parser, is_read ? name : capture(parser, name));
        }
    }
}

/* clause: ('try' | 'else' | 'finally' | 'except' ['*'] [expressions ['as' name]] | 'match' expressions |
 *          'case' pattern ['if' expression]) suite */
static Syntax *parse_other_clause(Parser *parser, int indent) {
    Token first = parser->token;
    size_t mark = parser->pending.count;
    lexer_advance(parser);
    if (!strcmp(first.text, "case")) {
        parse_pattern(parser);
        parser_accept(parser, TOKEN_IF);
    }
    if (parser->token.kind != TOKEN_COLON && (first.kind == TOKEN_NAME || first.kind == TOKEN_EXCEPT))
        parser_push(parser, parse_expressions(parser));
    if (first.kind == TOKEN_EXCEPT && parser_accept(parser, TOKEN_AS))
        parser_push(parser, capture(parser, parse_name(parser)));
    parser_push(parser, parse_suite(parser, indent));
    return other(parser, first, mark);
}

/* Whether the rest of the logical line holds a colon outside brackets, with no `=` before it. */
static bool finds_colon(Parser *parser) {
    while (parser->token.kind > TOKEN_NEWLINE) {
        if (!parser->bracket_count && (parser->token.kind == TOKEN_COLON || parser->token.kind == TOKEN_ASSIGN))
            return parser->token.kind == TOKEN_COLON;
        lexer_advance(parser);
    }
    return false;
}

/* `match` and `case` are keywords only where they begin a clause, which takes reading ahead to tell. */
static bool starts_soft_clause(Parser *parser) {
    if (strcmp(parser->token.text, "match") && strcmp(parser->token.text, "case"))
        return false;
    Token word = parser->token;
    const char *next = parser->next;
    lexer_advance(parser);
    bool is_clause = parser->token.kind != TOKEN_COLON && finds_colon(parser);
    parser->token = word;
    parser->next = next;
    return is_clause;
}

/* NULL if the statement is not compound. */
static Syntax *parse_compound(Parser *parser, int indent) {
    Location location = parser->token.location;
    parser_accept(parser, TOKEN_ASYNC);
    switch (parser->token.kind) {
    case TOKEN_IF: return parse_if(parser, indent);
    case TOKEN_FOR:
    case TOKEN_WHILE: return parse_loop(parser, location, indent);
    case TOKEN_WITH: return parse_with(parser, location, indent);
    case TOKEN_AT:
    case TOKEN_DEF:
    case TOKEN_CLASS: return parse_definition(parser, indent);
    case TOKEN_ELSE:
    case TOKEN_TRY:
    case TOKEN_EXCEPT:
    case TOKEN_FINALLY: return parse_other_clause(parser, indent);
    case TOKEN_NAME: return starts_soft_clause(parser) ? parse_other_clause(parser, indent) : NULL;
    default: return NULL;
    }
}

typedef struct {
    int outer_indent, indent; /* `indent` is -1 until the block's first line has been met. */
    Location statement;
    size_t pending_count; /* Before the statement at hand. */
} IndentedBlock;

/* Pushes the block's statements, up to its end or a fault. */
static void parse_statements(Parser *parser, IndentedBlock *block) {
    for (;;) {
        block->pending_count = parser->pending.count;
        block->statement = parser->token.location;
        parser_accept(parser, TOKEN_NEWLINE);
        if (parser->indent <= block->outer_indent || parser->tree.errors.count >= MAXIMUM_SYNTAX_ERRORS)
            return;
        block->statement = parser->token.location;
        if (block->indent < 0)
            block->indent = parser->indent;
        if (parser->indent != block->indent)
            parser_fail(parser, block->statement, "this line is not indented as any block around it is");
        Syntax *compound = parse_compound(parser, block->indent);
        if (compound)
            parser_push(parser, compound);
        else
            parse_line(parser);
    }
}

/* False if a statement was at fault, and has been skipped. */
static bool try_statements(Parser *parser, IndentedBlock *block) {
    jmp_buf recovery, *outer = parser->recovery;
    int nesting = parser->nesting, indents = parser->indents;
    parser->recovery = &recovery;
    if (!setjmp(recovery)) {
        parse_statements(parser, block);
        parser->recovery = outer;
        return true;
    }
    parser->recovery = outer;
    parser->nesting = nesting;
    parser->indents = indents;
    parser->pending.count = block->pending_count;
    parser_push(parser, parser->tree.errors.items[parser->tree.errors.count - 1]);
    lexer_recover(parser, block->statement, block->indent < 0 ? parser->indent : block->indent);
    return false;
}

/* block: statement+, each on a line that is indented further than `outer_indent` */
static Syntax *parse_block(Parser *parser, int outer_indent) {
    Location location = parser->token.location;
    size_t mark = parser->pending.count;
    IndentedBlock block = {outer_indent, -1, location, mark};
    while (!try_statements(parser, &block) && parser->tree.errors.count < MAXIMUM_SYNTAX_ERRORS)
        continue;
    return parser_collect(parser, SYNTAX_SUITE, location, mark);
}

SyntaxTree syntax_parse_file(Context *context, Bytes text, Location start) {
    Parser parser;
    lexer_start(&parser, context, text, start);
    parser.token.location = start;
    parser.tree.root = parse_block(&parser, -1);
    return parser.tree;
}

/* Python's syntax, as a tree. Nothing here knows of TVM. */
#ifndef TENON_CORE_SCRIPT_PYTHON_SYNTAX_H
#define TENON_CORE_SCRIPT_PYTHON_SYNTAX_H

#include "core/ir/node.h"

enum {
    MAXIMUM_BRACKETS = 200,
    MAXIMUM_INDENTS = 200,
    MAXIMUM_BRANCHES = 500,
    MAXIMUM_SYNTAX_DEPTH = 2000,
    MAXIMUM_SYNTAX_NODES = 8000000,
    MAXIMUM_DIFFERENT_NAMES = 1000000
};

enum { LONG_STRING = 256 };

/* Wide enough for both int64 and uint64. */
__extension__ typedef __int128 WideInteger __attribute__((aligned(8)));

/* X(token, spelling, precedence as a binary operator). Tokens are tested by ranges, so the order matters: those that
 * are only described, brackets, other punctuation, operators that may take `=`, and last the keywords. */
// clang-format off
#define TOKENS(X) \
    X(END, "the end of the file", 0) X(NEWLINE, "the end of the line", 0) \
    X(NAME, "a name", 0) X(INTEGER, "a number", 0) X(REAL, "a number", 0) X(IMAGINARY, "a number", 0) \
    X(ODD_INTEGER, "a number", 0) /* after 0x, 0o or 0b, and too large or with other digits */ \
    X(STRING, "a string", 0) X(UPDATE, "an assignment", 0) X(NOT_IN, "not in", 4) X(IS_NOT, "is not", 4) \
    X(OPEN_ROUND, "(", 0) X(OPEN_SQUARE, "[", 0) X(OPEN_CURLY, "{", 0) \
    X(CLOSE_ROUND, ")", 0) X(CLOSE_SQUARE, "]", 0) X(CLOSE_CURLY, "}", 0) \
    X(COMMA, ",", 0) X(COLON, ":", 0) X(SEMICOLON, ";", 0) X(DOT, ".", 0) X(ASSIGN, "=", 0) X(TILDE, "~", 0) \
    X(LESS, "<", 4) X(GREATER, ">", 4) X(EQUAL, "==", 4) X(NOT_EQUAL, "!=", 4) \
    X(LESS_EQUAL, "<=", 4) X(GREATER_EQUAL, ">=", 4) X(ARROW, "->", 0) X(WALRUS, ":=", 0) X(ELLIPSIS, "...", 0) \
    X(BAR, "|", 5) X(CARET, "^", 6) X(AMPERSAND, "&", 7) X(SHIFT_LEFT, "<<", 8) X(SHIFT_RIGHT, ">>", 8) \
    X(PLUS, "+", 9) X(MINUS, "-", 9) X(STAR, "*", 10) X(SLASH, "/", 10) X(PERCENT, "%", 10) X(AT, "@", 10) \
    X(DOUBLE_SLASH, "//", 10) X(DOUBLE_STAR, "**", 12) \
    X(OR, "or", 1) X(AND, "and", 2) X(NOT, "not", 4) X(IN, "in", 4) X(IS, "is", 4) \
    X(NONE, "None", 0) X(TRUE, "True", 0) X(FALSE, "False", 0) X(LAMBDA, "lambda", 0) X(AWAIT, "await", 0) \
    X(YIELD, "yield", 0) X(IF, "if", 0) X(ELIF, "elif", 0) X(ELSE, "else", 0) X(FOR, "for", 0) X(AS, "as", 0) \
    X(FROM, "from", 0) X(ASYNC, "async", 0) X(DEF, "def", 0) X(CLASS, "class", 0) X(RETURN, "return", 0) \
    X(WHILE, "while", 0) X(WITH, "with", 0) X(ASSERT, "assert", 0) X(PASS, "pass", 0) X(BREAK, "break", 0) \
    X(CONTINUE, "continue", 0) X(IMPORT, "import", 0) X(TRY, "try", 0) X(EXCEPT, "except", 0) \
    X(FINALLY, "finally", 0) X(RAISE, "raise", 0) X(DEL, "del", 0) X(GLOBAL, "global", 0) X(NONLOCAL, "nonlocal", 0)
// clang-format on

#define X(token, spelling, precedence) TOKEN_##token,
typedef enum { TOKENS(X) TOKEN_COUNT } TokenKind;
#undef X

const char *token_spelling(TokenKind kind);

/* The comments give the children. One in [brackets] may be NULL. */
typedef enum {
    SYNTAX_NAME,          /* has `text` */
    SYNTAX_INTEGER,       /* has `integer` */
    SYNTAX_REAL,          /* has `real` */
    SYNTAX_STRING,        /* has `raw`; `token` holds its StringFlags */
    SYNTAX_JOIN,          /* adjacent strings... */
    SYNTAX_CONSTANT,      /* `token` is None, True, False or the ellipsis */
    SYNTAX_TUPLE,         /* items... */
    SYNTAX_LIST,          /* items...; a set too, whose `token` is its bracket, and any list of other syntax */
    SYNTAX_DICTIONARY,    /* key, [value], ...; a DOUBLE_STAR has no value */
    SYNTAX_ATTRIBUTE,     /* object; has `text` */
    SYNTAX_SUBSCRIPT,     /* object, index */
    SYNTAX_SLICE,         /* [start], [stop], [step] */
    SYNTAX_CALL,          /* callee, arguments... */
    SYNTAX_KEYWORD,       /* value; has `text` */
    SYNTAX_STAR,          /* value */
    SYNTAX_DOUBLE_STAR,   /* value */
    SYNTAX_UNARY,         /* operand; has `token` */
    SYNTAX_BINARY,        /* left, right; has `token`. `a < b < c` is `a < b and b < c`. */
    SYNTAX_CONDITIONAL,   /* condition, then, else */
    SYNTAX_LAMBDA,        /* as SYNTAX_DEF, with an expression for its body */
    SYNTAX_PARAMETER,     /* see PARAMETER_ANNOTATION; has `text`, and `token` is a star, a double star or a name */
    SYNTAX_COMPREHENSION, /* element (a DICTIONARY of one pair, if `token` is a colon), CLAUSEs and conditions...;
                             otherwise `token` is its closing bracket */
    SYNTAX_CLAUSE,        /* target, sequence */
    SYNTAX_REPEAT,        /* the first annotation with this text, which means the same everywhere; has `raw` */
    SYNTAX_SUITE,         /* statements... */
    SYNTAX_EXPRESSION,    /* value */
    SYNTAX_ASSIGN,        /* see ASSIGN_VALUE */
    SYNTAX_UPDATE,        /* target, value; `token` is the binary operator */
    SYNTAX_RETURN,        /* [value] */
    SYNTAX_ASSERT,        /* condition, [message] */
    SYNTAX_JUMP,          /* `token` is pass, break or continue */
    SYNTAX_IF,            /* condition, suite, [suite] */
    SYNTAX_FOR,           /* target, sequence, suite */
    SYNTAX_WHILE,         /* condition, suite */
    SYNTAX_WITH,          /* LIST of CLAUSEs with optional targets, suite */
    SYNTAX_DEF,           /* see DEF_DECORATORS; has `text` */
    SYNTAX_CLASS,         /* the same, with no parameters; its result is a CALL whose arguments are its bases */
    SYNTAX_IMPORT,        /* a KEYWORD for each name, see IMPORT_BOUND; or `token` is a star, and `text` the module */
    SYNTAX_OTHER,         /* expressions, targets or CLAUSEs..., and a suite if it has one. No script may use it. `text`
                             says what it is, and `token` is its keyword. */
    SYNTAX_ERROR,         /* a statement that could not be parsed; `text` is the message */
} SyntaxKind;

enum { PARAMETER_ANNOTATION /* [annotation] */, PARAMETER_DEFAULT /* [value] */ };
enum { ASSIGN_VALUE /* [value] */, ASSIGN_ANNOTATION /* [annotation] */, ASSIGN_TARGETS };
enum { IMPORT_BOUND, IMPORT_LOADED }; /* NAMEs with dots, which differ for `import a.b`. */
enum { DEF_DECORATORS, DEF_PARAMETERS, DEF_RESULT /* [annotation] */, DEF_TYPE_PARAMETERS, DEF_BODY, DEF_CHILDREN };
typedef enum { STRING_RAW = 1, STRING_FORMATTED = 2, STRING_TRIPLE = 4 } StringFlags;

typedef struct Syntax {
    uint8_t kind, token;
    uint16_t depth;
    uint32_t count;
    Location location, end;
    union {
        const char *text; /* Interned in the context. */
        const char *raw;  /* The text from `location` to `end`. For a string, those leave out the quotes. */
        uint64_t integer;
        double real;
    };
    struct Syntax *children[];
} Syntax;

typedef LIST(Syntax *) SyntaxList;

typedef struct {
    Syntax *root;       /* A SUITE, or an expression. */
    SyntaxList errors;  /* Every ERROR in it, in order. None has been reported. */
    size_t size;        /* How many nodes it has. */
    size_t long_text;   /* How many bytes of its text are in long strings. */
    bool has_operators; /* It defines a special method that takes operands, such as `__add__`. */
    bool is_too_large;  /* Its first error is that it has too many nodes or names. */
} SyntaxTree;

/* `start` is the location of the text's first byte. The text must outlive the tree. */
SyntaxTree syntax_parse_file(Context *context, Bytes text, Location start);

/* The same for text that holds one expression. If it does not, the root is an ERROR. */
SyntaxTree syntax_parse_expression(Context *context, Bytes text, Location start);

static inline Bytes syntax_raw(const Syntax *string) {
    return (Bytes){string->raw, string->end - string->location};
}

/* Appends a string's raw text with its escapes decoded. */
void syntax_unescape(Text *out, Bytes raw, StringFlags flags);

static inline bool syntax_is(const Syntax *syntax, SyntaxKind kind) {
    return syntax && syntax->kind == kind;
}

static inline bool syntax_is_display(const Syntax *syntax) {
    return syntax_is(syntax, SYNTAX_TUPLE) || syntax_is(syntax, SYNTAX_LIST);
}

static inline bool syntax_is_definition(const Syntax *syntax) {
    return syntax_is(syntax, SYNTAX_DEF) || syntax_is(syntax, SYNTAX_CLASS);
}

static inline bool syntax_is_generator(const Syntax *syntax) {
    return syntax_is(syntax, SYNTAX_COMPREHENSION) && syntax->token == TOKEN_CLOSE_ROUND;
}

static inline bool syntax_is_set(const Syntax *syntax) {
    return (syntax_is(syntax, SYNTAX_LIST) || syntax_is(syntax, SYNTAX_COMPREHENSION)) &&
           syntax->token == TOKEN_CLOSE_CURLY;
}

static inline bool syntax_holds(const Syntax *syntax, Location location) {
    return location >= syntax->location && location < syntax->end;
}

/* Declares `item` as a pointer to each child in turn. */
#define SYNTAX_FOR_EACH(item, syntax) \
    for (Syntax *const *item = (syntax)->children; item < (syntax)->children + (syntax)->count; item++)

#endif

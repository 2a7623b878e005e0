/* Reads a PTX module: its tokens, directives, variables and functions. */
#include "core/support/text.h"
#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/memory.h"
#include "tests/cuda/driver/parser.h"
#include "tests/cuda/driver/thread.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

void parser_fail(Parser *parser, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "stand-in driver: PTX line %d: ", parser->line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    longjmp(parser->recovery, 1);
}

/* Tokens */

static const char *past(const char *text, const char *end) {
    const char *found = strstr(text, end);
    return found ? found + strlen(end) : text + strlen(text);
}

static const char *skip_space(const char *text) {
    for (;;) {
        if (isspace((unsigned char)*text))
            text++;
        else if (text[0] == '/' && (text[1] == '/' || text[1] == '*'))
            text = past(text + 2, text[1] == '/' ? "\n" : "*/");
        else
            return text;
    }
}

static const char *token_end(const char *start) {
    if (*start == '"')
        return past(start + 1, "\"");
    const char *end = start;
    while (isalnum((unsigned char)*end) || (*end && strchr("_$%.", *end)) || (end[0] == ':' && end[1] == ':'))
        end += *end == ':' ? 2 : 1;
    return end == start && *start ? start + 1 : end;
}

const char *parser_next(Parser *parser) {
    const char *token = parser->token, *start = skip_space(parser->cursor);
    if (token && !*token)
        parser_fail(parser, "the text ends too soon");
    for (; parser->cursor < start; parser->cursor++)
        parser->line += *parser->cursor == '\n';
    parser->cursor = token_end(start);
    parser->token = arena_copy(parser->arena, start, (size_t)(parser->cursor - start));
    return token;
}

bool parser_accept(Parser *parser, const char *token) {
    return !strcmp(parser->token, token) && parser_next(parser);
}

void parser_expect(Parser *parser, const char *token) {
    if (!parser_accept(parser, token))
        parser_fail(parser, "expected '%s', found '%s'", token, parser->token);
}

uint64_t parser_number(Parser *parser) {
    bool is_negative = parser_accept(parser, "-");
    const char *word = parser_next(parser);
    bool is_float = word[0] == '0' && word[1] && strchr("fFdD", word[1]);
    char *end;
    uint64_t value = is_float ? strtoull(word + 2, &end, 16) : strtoull(word, &end, 0);
    if (end == word || (*end && strcmp(end, "U") != 0))
        parser_fail(parser, "expected a number, found '%s'", word);
    return is_negative ? -value : value;
}

static void skip_line(Parser *parser) {
    for (int line = parser->line; parser->line == line && *parser->token;)
        parser_next(parser);
}

/* Symbols */

Symbol *scope_find(const Scope *scope, const char *name) {
    Symbol *symbol = NULL;
    for (; scope && !symbol; scope = scope->outer)
        symbol = map_get_string(&scope->symbols, name);
    return symbol;
}

static void open_scope(Parser *parser) {
    Scope *scope = ARENA_NEW(parser->arena, Scope, 1);
    *scope = (Scope){parser->scope, {.arena = parser->arena}};
    parser->scope = scope;
}

static Symbol *define(Parser *parser, const char *name, Symbol symbol) {
    Symbol *copy = arena_copy(parser->arena, &symbol, sizeof symbol);
    map_put_string(&parser->scope->symbols, name, copy);
    return copy;
}

bool type_parse(const char *name, Type *type) {
    static const Type others[] = {{CLASS_UNSIGNED, 1, false}, {CLASS_FLOAT, 16, false}, {CLASS_FLOAT, 16, true},
                                  {CLASS_BFLOAT, 16, false},  {CLASS_BFLOAT, 16, true}, {CLASS_FLOAT, 32, false},
                                  {CLASS_FLOAT, 64, false}};
    int other = word_position("pred f16 f16x2 bf16 bf16x2 f32 f64", name);
    int width = *name && strchr("bus", *name) ? word_position("8 16 32 64", name + 1) : -1;
    if (other >= 0)
        *type = others[other];
    else if (width >= 0)
        *type = (Type){*name == 's' ? CLASS_SIGNED : CLASS_UNSIGNED, (uint8_t)(8 << width), false};
    return other >= 0 || width >= 0;
}

/* Variables */

static Type parse_type(Parser *parser) {
    Type type;
    const char *word = parser_next(parser);
    if (*word != '.' || !type_parse(word + 1, &type))
        parser_fail(parser, "expected a type, found '%s'", word);
    return type;
}

/* .reg TYPE NAME[<COUNT>], ... ; */
static void parse_registers(Parser *parser) {
    uint32_t size = (uint32_t)type_bytes(parse_type(parser));
    do {
        const char *name = parser_next(parser);
        bool is_range = parser_accept(parser, "<");
        uint64_t count = is_range ? parser_number(parser) : 1;
        for (unsigned i = 0; i < count; i++)
            define(parser, is_range ? text_format(parser->arena, "%s%u", name, i) : name,
                   (Symbol){SYMBOL_REGISTER, {.slot = parser->function->slot_count++}, .size = size});
        if (is_range)
            parser_expect(parser, ">");
    } while (parser_accept(parser, ","));
    parser_expect(parser, ";");
}

static uint32_t reserve(uint32_t *used, uint32_t size, uint32_t alignment) {
    uint32_t offset = (*used + alignment - 1) / alignment * alignment;
    *used = offset + size;
    return offset;
}

/* [= NUMBER | = { NUMBER, ... }] */
static uint64_t parse_global(Parser *parser, uint32_t size, int element_bytes) {
    uint64_t address = size ? memory_allocate(size) : 0;
    if (!address)
        parser_fail(parser, "a global variable has no size, or is too large");
    LIST_PUSH(parser->program->arena, &parser->program->allocations, address);
    memset(memory_find(address, size), 0, size);
    if (!parser_accept(parser, "="))
        return address;
    bool is_list = parser_accept(parser, "{");
    uint64_t next = address;
    do {
        uint64_t value = parser_number(parser);
        char *bytes = memory_find(next, (size_t)element_bytes);
        if (!bytes)
            parser_fail(parser, "too many initial values");
        memcpy(bytes, &value, (size_t)element_bytes);
        next += (uint64_t)element_bytes;
    } while (is_list && parser_accept(parser, ","));
    if (is_list)
        parser_expect(parser, "}");
    return address;
}

/* [.align N] TYPE [.ptr [SPACE] [.align N]] NAME [ '[' [N] ']' ]... */
static Symbol *parse_variable(Parser *parser, Space space) {
    uint32_t alignment = parser_accept(parser, ".align") ? (uint32_t)parser_number(parser) : 0;
    int element_bytes = type_bytes(parse_type(parser));
    while (*parser->token == '.')
        if (!strcmp(parser_next(parser), ".align"))
            parser_number(parser);
    Symbol *symbol = define(parser, parser_next(parser), (Symbol){SYMBOL_VARIABLE, .size = (uint32_t)element_bytes});
    for (; parser_accept(parser, "["); parser_expect(parser, "]"))
        symbol->size *= *parser->token == ']' ? 0 : (uint32_t)parser_number(parser);
    alignment = alignment ? alignment : (uint32_t)element_bytes;

    Function *function = parser->function;
    symbol->start.kind = START_CONSTANT;
    if (space == SPACE_GLOBAL || space == SPACE_CONSTANT) {
        symbol->start.value = parse_global(parser, symbol->size, element_bytes);
    } else if (space == SPACE_SHARED && !symbol->size) {
        symbol->start.kind = START_DYNAMIC_SHARED;
    } else if (space == SPACE_SHARED && (!function || function->is_entry)) {
        uint32_t *used = function ? &function->shared_bytes : &parser->shared_bytes;
        symbol->start.value = reserve(used, symbol->size, alignment);
    } else if (space != SPACE_SHARED && function) {
        symbol->start = (Start){0, START_FRAME, reserve(&function->frame_bytes, symbol->size, alignment)};
    } else {
        parser_fail(parser, "a variable of this space is not supported here");
    }
    return symbol;
}

static bool accept_variable(Parser *parser) {
    int space = *parser->token == '.' ? word_position(SPACE_NAMES, parser->token + 1) : -1;
    if (space < 0)
        return false;
    parser_next(parser);
    parse_variable(parser, (Space)space);
    parser_expect(parser, ";");
    return true;
}

/* Functions */

/* [( .param VARIABLE, ... )] */
static void parse_parameters(Parser *parser, ExtentList *extents) {
    if (!parser_accept(parser, "(") || parser_accept(parser, ")"))
        return;
    do {
        parser_expect(parser, ".param");
        const Symbol *symbol = parse_variable(parser, SPACE_PARAMETER);
        LIST_PUSH(parser->program->arena, extents, (Extent){(uint32_t)symbol->start.value, symbol->size});
    } while (parser_accept(parser, ","));
    parser_expect(parser, ")");
}

/* .maxntid X[, Y[, Z]] and the like */
static void parse_tuning(Parser *parser) {
    while (*parser->token == '.') {
        const char *directive = parser_next(parser);
        uint32_t sizes[3] = {1, 1, 1};
        for (int i = 0; i < 3 && (i ? parser_accept(parser, ",") : isdigit((unsigned char)*parser->token)); i++)
            sizes[i] = (uint32_t)parser_number(parser);
        if (!strcmp(directive, ".maxntid"))
            parser->function->thread_limit = sizes[0] * sizes[1] * sizes[2];
        else if (!strcmp(directive, ".reqntid"))
            memcpy(parser->function->required_block, sizes, sizeof sizes);
    }
}

static void parse_braces(Parser *parser);

static void parse_statement(Parser *parser) {
    if (*parser->token == '{') {
        parse_braces(parser);
    } else if (parser_accept(parser, ".reg")) {
        parse_registers(parser);
    } else if (word_position(".loc .pragma", parser->token) >= 0) {
        skip_line(parser);
    } else if (!accept_variable(parser)) {
        const char *word = parser_next(parser);
        if (parser_accept(parser, ":"))
            define(parser, word, (Symbol){SYMBOL_LABEL, .position = (uint32_t)parser->function->code.count});
        else
            parse_instruction(parser, word);
    }
}

static void parse_braces(Parser *parser) {
    parser_expect(parser, "{");
    open_scope(parser);
    while (!parser_accept(parser, "}"))
        parse_statement(parser);
    parser->scope = parser->scope->outer;
}

static void parse_body(Parser *parser) {
    Function *function = parser->function;
    parser->jumps.count = 0;
    parse_braces(parser);
    LIST_PUSH(parser->program->arena, &function->code, (Instruction){.run = run_return});
    LIST_FOR_EACH (jump, &parser->jumps) {
        const Symbol *label = scope_find(jump->scope, jump->label);
        if (!label || label->kind != SYMBOL_LABEL)
            parser_fail(parser, "there is no label '%s'", jump->label);
        function->code.items[jump->position].offset = (int64_t)label->position - jump->position;
    }
}

/* Calls may hold the function of an earlier declaration, so a definition takes that one's place. */
static Function *declare_function(Parser *parser, Scope *module, const Function *header) {
    Symbol *symbol = scope_find(module, header->name);
    if (!symbol || symbol->kind != SYMBOL_FUNCTION) {
        symbol = ARENA_NEW(parser->arena, Symbol, 1);
        *symbol = (Symbol){SYMBOL_FUNCTION, .function = ARENA_NEW(parser->program->arena, Function, 1)};
        map_put_string(&module->symbols, header->name, symbol);
        LIST_PUSH(parser->program->arena, &parser->program->functions, symbol->function);
    }
    *symbol->function = *header;
    return symbol->function;
}

/* [PARAMETERS] NAME [PARAMETERS] TUNING (BODY | ;) */
static void parse_function(Parser *parser, bool is_entry) {
    Scope *module = parser->scope;
    Function header = {.is_entry = is_entry, .shared_bytes = parser->shared_bytes};
    parser->function = &header;
    open_scope(parser);
    parse_parameters(parser, &header.results);
    header.name = text_format(parser->program->arena, "%s", parser_next(parser));
    parse_parameters(parser, &header.parameters);
    parse_tuning(parser);
    parser->function = declare_function(parser, module, &header);
    if (!parser_accept(parser, ";"))
        parse_body(parser);
    parser->function = NULL;
    parser->scope = module;
}

static void parse_module(Parser *parser) {
    open_scope(parser);
    parser_next(parser);
    parser_expect(parser, ".version");
    parser->program->version = text_format(parser->program->arena, "%s", parser_next(parser));
    parser_expect(parser, ".target");
    if (!text_starts_with(parser->token, "sm_"))
        parser_fail(parser, "'%s' is no architecture", parser->token);
    parser->program->architecture = (int)strtol(parser->token + 3, NULL, 10);
    skip_line(parser);
    parser_expect(parser, ".address_size");
    parser_expect(parser, "64");
    while (*parser->token) {
        if (word_position(".visible .extern .weak", parser->token) >= 0)
            parser_next(parser);
        else if (word_position(".file .pragma", parser->token) >= 0)
            skip_line(parser);
        else if (word_position(".entry .func", parser->token) >= 0)
            parse_function(parser, !strcmp(parser_next(parser), ".entry"));
        else if (!accept_variable(parser))
            parser_fail(parser, "'%s' is not supported", parser->token);
    }
}

static bool parses(Parser *parser) {
    if (setjmp(parser->recovery))
        return false;
    parse_module(parser);
    return true;
}

Program *program_parse(const char *text) {
    Arena *arena = arena_create();
    Program *program = ARENA_NEW(arena, Program, 1);
    program->arena = arena;
    Parser parser = {.program = program, .arena = arena_create(), .cursor = text, .line = 1};
    bool is_valid = parses(&parser);
    arena_destroy(parser.arena);
    if (!is_valid)
        program_destroy(program);
    return is_valid ? program : NULL;
}

void program_destroy(Program *program) {
    LIST_FOR_EACH (address, &program->allocations)
        memory_free(*address);
    arena_destroy(program->arena);
}

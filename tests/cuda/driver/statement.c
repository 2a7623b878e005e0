/* Reads one PTX instruction: its guard, mnemonic and operands. */
#include "tests/cuda/driver/decode.h"
#include "tests/cuda/driver/parser.h"

#include <ctype.h>
#include <fenv.h>

int word_position(const char *words, const char *word) {
    size_t size = strlen(word);
    for (int position = 0; *words; position++) {
        size_t length = strcspn(words, " ");
        if (length == size && !memcmp(words, word, size))
            return position;
        words += length + (words[length] == ' ');
    }
    return -1;
}

int statement_take(Statement *statement, const char *words) {
    for (int i = 0; i < statement->suffix_count; i++) {
        int position = word_position(words, statement->suffixes[i]);
        if (position >= 0) {
            statement->suffixes[i] = statement->suffixes[--statement->suffix_count];
            return position;
        }
    }
    return -1;
}

static uint32_t add_slot(Parser *parser, StartKind kind, uint64_t value) {
    Function *function = parser->function;
    Start start = {function->slot_count++, kind, value};
    if (kind < START_CONSTANT)
        LIST_PUSH(parser->program->arena, &function->specials, start);
    else
        LIST_PUSH(parser->program->arena, &function->constants, start);
    return start.slot;
}

static Symbol *parse_symbol(Parser *parser, SymbolKind kind) {
    const char *name = parser_next(parser);
    Symbol *symbol = scope_find(parser->scope, name);
    if (!symbol || symbol->kind != kind)
        parser_fail(parser, "'%s' is not declared, or cannot stand here", name);
    return symbol;
}

/* NUMBER | REGISTER | VARIABLE | _ */
static uint32_t parse_value(Parser *parser) {
    if (isdigit((unsigned char)*parser->token) || *parser->token == '-')
        return add_slot(parser, START_CONSTANT, parser_number(parser));
    if (parser_accept(parser, "_"))
        return parser->function->slot_count++;
    if (parser_accept(parser, "WARP_SZ"))
        return add_slot(parser, START_CONSTANT, WARP_SIZE);
    const Symbol *known = scope_find(parser->scope, parser->token);
    int special = known ? -1 : word_position(SPECIAL_REGISTERS, parser->token);
    if (special >= 0 && parser_next(parser))
        return add_slot(parser, (StartKind)special, 0);
    if (known && known->kind == SYMBOL_REGISTER)
        return parse_symbol(parser, SYMBOL_REGISTER)->start.slot;
    Symbol *variable = parse_symbol(parser, SYMBOL_VARIABLE);
    if (variable->function != parser->function) {
        variable->function = parser->function;
        variable->start.slot = add_slot(parser, variable->start.kind, variable->start.value);
    }
    return variable->start.slot;
}

static void parse_slot(Parser *parser, Instruction *instruction) {
    if (instruction->count == MAXIMUM_OPERANDS)
        parser_fail(parser, "too many operands");
    instruction->slots[instruction->count++] = parse_value(parser);
}

/* '[' VALUE [+ NUMBER] ']' | { VALUE, ... } | VALUE ['|' VALUE] */
static void parse_operand(Parser *parser, Instruction *instruction) {
    if (parser_accept(parser, "[")) {
        const Symbol *base = scope_find(parser->scope, parser->token);
        instruction->has_short_address = base && base->kind == SYMBOL_REGISTER && base->size == 4;
        parse_slot(parser, instruction);
        if (parser_accept(parser, "+"))
            instruction->offset = (int64_t)parser_number(parser);
        parser_expect(parser, "]");
    } else if (parser_accept(parser, "{")) {
        do
            parse_slot(parser, instruction);
        while (parser_accept(parser, ","));
        parser_expect(parser, "}");
    } else {
        parse_slot(parser, instruction);
        if (parser_accept(parser, "|")) {
            instruction->has_second_result = true;
            parse_slot(parser, instruction);
        }
    }
}

/* ( [VARIABLE, ...] ) */
static void parse_extents(Parser *parser, ExtentList *extents) {
    parser_expect(parser, "(");
    while (!parser_accept(parser, ")")) {
        const Symbol *symbol = parse_symbol(parser, SYMBOL_VARIABLE);
        LIST_PUSH(parser->program->arena, extents, (Extent){(uint32_t)symbol->start.value, symbol->size});
        parser_accept(parser, ",");
    }
}

/* [EXTENTS ,] FUNCTION [, EXTENTS] */
static const Call *parse_call(Parser *parser) {
    Call *call = ARENA_NEW(parser->program->arena, Call, 1);
    if (*parser->token == '(') {
        parse_extents(parser, &call->results);
        parser_expect(parser, ",");
    }
    call->callee = parse_symbol(parser, SYMBOL_FUNCTION)->function;
    if (parser_accept(parser, ","))
        parse_extents(parser, &call->arguments);
    if (call->arguments.count != call->callee->parameters.count || call->results.count != call->callee->results.count)
        parser_fail(parser, "the call does not match '%s'", call->callee->name);
    return call;
}

static void parse_operands(Parser *parser, Statement *statement) {
    if (statement_is(statement, "bra")) {
        Jump jump = {(uint32_t)parser->function->code.count, parser_next(parser), parser->scope};
        LIST_PUSH(parser->arena, &parser->jumps, jump);
    } else if (statement_is(statement, "call")) {
        statement->instruction->call = parse_call(parser);
    } else if (*parser->token != ';') {
        parse_operand(parser, statement->instruction);
        statement->first_width = statement->instruction->count;
        while (parser_accept(parser, ","))
            parse_operand(parser, statement->instruction);
    }
}

static void split_mnemonic(Parser *parser, Statement *statement, const char *mnemonic) {
    Instruction *instruction = statement->instruction;
    char *rest = arena_copy(parser->arena, mnemonic, strlen(mnemonic));
    statement->opcode = strsep(&rest, ".");
    while (rest && statement->suffix_count < MAXIMUM_SUFFIXES) {
        const char *suffix = strsep(&rest, ".");
        Type type;
        if (!type_parse(suffix, &type))
            statement->suffixes[statement->suffix_count++] = suffix;
        else if (!instruction->type.bits)
            instruction->type = type;
        else if (!instruction->source.bits)
            instruction->source = type;
        else if (!instruction->second_source.bits)
            instruction->second_source = type;
    }
}

static Handler *decode(Statement *statement) {
    static Handler *(*const families[])(Statement *) = {decode_control, decode_access, decode_warp,
                                                        decode_compare, decode_float,  decode_integer};
    Handler *handler = NULL;
    for (size_t i = 0; i < COUNT_OF(families) && !handler; i++)
        handler = families[i](statement);
    return statement->suffix_count ? NULL : handler;
}

static void note_cost(const Statement *statement) {
    enum { MATRIX_BITS = 16 * 8 * 256 };
    Instruction *instruction = statement->instruction;
    bool is_product = statement_is(statement, "mma") && instruction->source.bits;
    instruction->multiply_adds =
        is_product ? (uint8_t)(MATRIX_BITS / instruction->source.bits / WARP_SIZE) : statement_is(statement, "fma");
    instruction->divides = word_position("div rem", statement->opcode) >= 0 && instruction->type.kind < CLASS_FLOAT;
}

/* [@[!]PREDICATE] MNEMONIC [OPERAND, ...] ; */
void parse_instruction(Parser *parser, const char *word) {
    Function *function = parser->function;
    if (*word == '@') {
        Instruction guard = {.run = run_guard, .variant = !parser_accept(parser, "!")};
        parse_slot(parser, &guard);
        LIST_PUSH(parser->program->arena, &function->code, guard);
        word = parser_next(parser);
    }
    Instruction instruction = {.line = parser->line, .rounding = FE_TONEAREST};
    Statement statement = {.instruction = &instruction};
    split_mnemonic(parser, &statement, word);
    parse_operands(parser, &statement);
    note_cost(&statement);
    instruction.run = decode(&statement);
    if (!instruction.run)
        parser_fail(parser, "'%s' with %d operands is not supported", word, instruction.count);
    parser_expect(parser, ";");
    LIST_PUSH(parser->program->arena, &function->code, instruction);
}

/* Expressions as C. Each has its node's type, or what C promotes that to, and has parentheses only where C or a
 * compiler's warnings need them. */
#include "targets/c/writer.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum { LOOSE, CONJUNCTION, COMPARISON, SUM, PRODUCT, PREFIX, PRIMARY } CPrecedence;

typedef struct {
    const char *text;
    CPrecedence precedence;
} Fragment;

/* What the place of an expression lets its text leave out. An int64 is `(int64_t)4` where it must be exact, and just
 * `4` as an argument. */
typedef enum {
    EXACT = 0,
    CONVERTED = 1, /* A literal may have a narrower type, and a pointer any type. */
    OFFSET = 2,    /* The same, and 64-bit arithmetic does not wrap. */
} Slack;

#define CODE(writer, precedence, ...) ((Fragment){text_format((writer)->context->arena, __VA_ARGS__), precedence})

static const char *const OPERATORS[] = {
    [NODE_ADD] = "+",         [NODE_SUBTRACT] = "-", [NODE_MULTIPLY] = "*",       [NODE_DIVIDE] = "/",
    [NODE_REMAINDER] = "%",   [NODE_EQUAL] = "==",   [NODE_NOT_EQUAL] = "!=",     [NODE_LESS] = "<",
    [NODE_LESS_EQUAL] = "<=", [NODE_GREATER] = ">",  [NODE_GREATER_EQUAL] = ">=", [NODE_AND] = "&&",
    [NODE_OR] = "||",
};

static const char *const BITWISE[INTRINSIC_COUNT] = {
    [INTRINSIC_BITWISE_AND] = "&", [INTRINSIC_BITWISE_OR] = "|",   [INTRINSIC_BITWISE_XOR] = "^",
    [INTRINSIC_SHIFT_LEFT] = "<<", [INTRINSIC_SHIFT_RIGHT] = ">>",
};

static const char *const FRAME_FUNCTIONS[] = {
    [FRAME_PARALLEL] = "parallel", [FRAME_CALL] = "call",         [FRAME_FAIL] = "fail",
    [FRAME_LAUNCH] = "launch",     [FRAME_RELOCATE] = "relocate",
};

static Fragment write_code(CWriter *writer, Node *node, Slack place);

/* The text, in parentheses if it binds more loosely than that. */
static const char *bound(CWriter *writer, Fragment code, CPrecedence least) {
    return code.precedence >= least ? code.text : text_format(writer->context->arena, "(%s)", code.text);
}

static const char *write_at(CWriter *writer, Node *node, Slack place, CPrecedence least) {
    return bound(writer, write_code(writer, node, place), least);
}

static Fragment cast_to(CWriter *writer, DataType dtype, Fragment code) {
    return CODE(writer, PREFIX, "(%s)%s", c_type(dtype), bound(writer, code, PREFIX));
}

/* Undoes C's promotion to int. */
static Fragment narrowed(CWriter *writer, DataType dtype, Fragment code) {
    return dtype_is_integer(dtype) && dtype.bits < 32 ? cast_to(writer, dtype, code) : code;
}

static Fragment write_integer(CWriter *writer, const Node *literal, Slack place) {
    int64_t value = literal->value.integer;
    DataType dtype = literal->dtype;
    if (dtype.code == TYPE_BOOL)
        return (Fragment){value ? "true" : "false", PRIMARY};
    if (dtype.code == TYPE_HANDLE)
        return value ? CODE(writer, PREFIX, "(void*)(intptr_t)%" PRId64, value) : (Fragment){"NULL", PRIMARY};
    if (dtype.code == TYPE_UINT && dtype.bits >= 32)
        return dtype.bits == 64 ? CODE(writer, PRIMARY, "UINT64_C(%" PRIu64 ")", (uint64_t)value)
                                : CODE(writer, PRIMARY, "%" PRId64 "u", value);
    if (value == INT64_MIN || (value == INT32_MIN && dtype.bits == 32))
        return CODE(writer, PRIMARY, "INT%d_MIN", dtype.bits);
    Fragment code = CODE(writer, value < 0 ? PREFIX : PRIMARY, "%" PRId64, value);
    return dtype.bits == 64 && place == EXACT ? cast_to(writer, dtype, code) : code;
}

/* With the fewest digits that read back as the same value. */
static Fragment write_float(CWriter *writer, const Node *literal) {
    double value = literal->value.real;
    bool is_single = literal->dtype.bits == 32;
    if (literal->dtype.bits == 16)
        return CODE(writer, PRIMARY, "0x%04x", narrow_bits(literal));
    const char *widening = is_single ? "" : "(double)";
    if (isnan(value))
        return CODE(writer, PREFIX, "%sNAN", widening);
    if (isinf(value))
        return CODE(writer, PREFIX, "%s%sINFINITY", widening, value < 0 ? "-" : "");
    const char *digits = NULL;
    for (int count = FLT_DIG; !digits || (is_single ? strtof(digits, NULL) : strtod(digits, NULL)) != value; count++)
        digits = text_format(writer->context->arena, "%.*g", count, value);
    return CODE(writer, signbit(value) ? PREFIX : PRIMARY, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0",
                is_single ? "f" : "");
}

static Local *find_local(const CWriter *writer, const Node *variable) {
    Local *local = map_get(&writer->locals, variable);
    if (!local)
        fail_unbound(writer->context);
    return local;
}

static Fragment write_variable(CWriter *writer, const Node *variable, Slack place) {
    Local *local = find_local(writer, variable);
    Fragment code = {local->name, PRIMARY};
    local->is_read = true;
    return variable->operands[VARIABLE_TYPE] && place == EXACT ? cast_to(writer, DTYPE_HANDLE, code) : code;
}

static bool may_overflow(const CWriter *writer, Node *node) {
    bool wraps_by_itself = dtype_is_float(node->dtype) || (node->dtype.code == TYPE_UINT && node->dtype.bits >= 32);
    return node_is_in(node, KINDS_POLYNOMIAL) && !wraps_by_itself && !never_wraps(writer->context, node);
}

/* Signed overflow is undefined in C, so arithmetic that may wrap is done on unsigned numbers. The result has the
 * node's low bits. */
static Fragment write_unsigned(CWriter *writer, Node *node) {
    if (node->kind == NODE_INTEGER && node->value.integer >= 0 && node->dtype.bits < 64)
        return CODE(writer, PRIMARY, "%" PRId64 "u", node->value.integer);
    if (!may_overflow(writer, node))
        return cast_to(writer, DTYPE_UINT(node->dtype.bits < 64 ? 32 : 64), write_code(writer, node, CONVERTED));
    CPrecedence precedence = node->kind == NODE_MULTIPLY ? PRODUCT : SUM;
    const char *left = bound(writer, write_unsigned(writer, node->operands[BINARY_LEFT]), precedence);
    return CODE(writer, precedence, "%s %s %s", left, OPERATORS[node->kind],
                bound(writer, write_unsigned(writer, node->operands[BINARY_RIGHT]), precedence + 1));
}

/* A literal takes the type of the other operand. */
static Slack place_beside(const Node *operand, const Node *other) {
    return operand->kind == NODE_INTEGER && other->kind != NODE_INTEGER ? CONVERTED : EXACT;
}

static Fragment write_extreme(CWriter *writer, const Node *node) {
    const char *sign = node->dtype.code == TYPE_UINT ? "unsigned_" : "",
               *name = node->kind == NODE_MINIMUM ? "min" : "max";
    const char *left = c_expression(writer, node->operands[BINARY_LEFT]),
               *right = c_expression(writer, node->operands[BINARY_RIGHT]);
    Fragment call = CODE(writer, PRIMARY, "tenon_%s%s(%s, %s)", sign, name, left, right);
    return node->dtype.bits < 64 ? cast_to(writer, node->dtype, call) : call;
}

static Fragment write_arithmetic(CWriter *writer, Node *node, Slack place) {
    Node *a = node->operands[BINARY_LEFT], *b = node->operands[BINARY_RIGHT];
    bool is_offset = place == OFFSET && node_is_in(node, KINDS_POLYNOMIAL) && dtype_equal(node->dtype, DTYPE_INDEX);
    if (!is_offset && may_overflow(writer, node))
        return cast_to(writer, node->dtype, write_unsigned(writer, node));
    CPrecedence precedence = node_is_in(node, KINDS_SUM) ? SUM : PRODUCT;
    const char *left = write_at(writer, a, is_offset ? OFFSET : place_beside(a, b), precedence);
    const char *right = write_at(writer, b, is_offset ? OFFSET : place_beside(b, a), precedence + 1);
    return CODE(writer, precedence, "%s %s %s", left, OPERATORS[node->kind], right);
}

/* A bool is compared as a number, which compilers would otherwise question. */
static const char *write_compared(CWriter *writer, Node *operand, const Node *other) {
    if (operand->dtype.code == TYPE_BOOL)
        return text_format(writer->context->arena, "(%s ? 1 : 0)", write_at(writer, operand, EXACT, COMPARISON));
    return write_at(writer, operand, other->kind == NODE_INTEGER ? CONVERTED : place_beside(operand, other), SUM);
}

static Fragment write_binary(CWriter *writer, Node *node, Slack place) {
    Node *a = node->operands[BINARY_LEFT], *b = node->operands[BINARY_RIGHT];
    if (node_is_in(node, KINDS_POLYNOMIAL | KINDS_DIVISION))
        return write_arithmetic(writer, node, place);
    if (node_is_in(node, KINDS_EXTREME))
        return write_extreme(writer, node);
    if (node_is_in(node, KINDS_COMPARISON)) {
        const char *left = write_compared(writer, a, b);
        return CODE(writer, COMPARISON, "%s %s %s", left, OPERATORS[node->kind], write_compared(writer, b, a));
    }
    CPrecedence precedence = node->kind == NODE_AND ? CONJUNCTION : LOOSE;
    const char *left = write_at(writer, a, EXACT, a->kind == node->kind ? precedence : COMPARISON);
    return CODE(writer, precedence, "%s %s %s", left, OPERATORS[node->kind], write_at(writer, b, EXACT, COMPARISON));
}

static Fragment write_choice(CWriter *writer, const Node *node) {
    Node *a = node->operands[CHOICE_THEN], *b = node->operands[CHOICE_ELSE];
    const char *condition = write_at(writer, node->operands[CHOICE_CONDITION], EXACT, CONJUNCTION);
    const char *then = write_at(writer, a, place_beside(a, b), CONJUNCTION);
    return CODE(writer, LOOSE, "%s ? %s : %s", condition, then, write_at(writer, b, place_beside(b, a), CONJUNCTION));
}

static Fragment write_conversion(CWriter *writer, DataType to, Node *value) {
    Fragment code = write_code(writer, value, CONVERTED);
    if (to.code == TYPE_HANDLE || value->dtype.code == TYPE_HANDLE)
        code = CODE(writer, PREFIX, "(intptr_t)%s", bound(writer, code, PREFIX));
    return cast_to(writer, to, code);
}

/* Narrow floats are integers in C. */
static bool is_real(DataType dtype) {
    return dtype.code == TYPE_FLOAT && dtype.bits > 16;
}

static Fragment write_reinterpretation(CWriter *writer, DataType to, Node *value) {
    if (!is_real(to) && !is_real(value->dtype))
        return to.code == TYPE_BOOL ? CODE(writer, COMPARISON, "%s != 0", c_operand(writer, value))
                                    : write_conversion(writer, to, value);
    return CODE(writer, PRIMARY, "TENON_REINTERPRET(%s, %s, %s)", c_type(to), c_type(value->dtype),
                c_expression(writer, value));
}

static const char *write_arguments(CWriter *writer, Node *const *arguments, size_t count) {
    Text text = {.arena = writer->context->arena};
    for (size_t i = 0; i < count; i++)
        text_print(&text, "%s%s", i ? ", " : "", c_expression(writer, arguments[i]));
    return text_string(&text);
}

static Fragment write_integer_intrinsic(CWriter *writer, const Node *node) {
    Node *a = argument_of(node, 0);
    Intrinsic intrinsic = (Intrinsic)node->value.integer;
    DataType dtype = node->dtype;
    if (BITWISE[intrinsic]) {
        bool wraps = intrinsic == INTRINSIC_SHIFT_LEFT && (dtype.code == TYPE_INT || dtype.bits < 32);
        const char *left = wraps ? bound(writer, write_unsigned(writer, a), PREFIX) : c_operand(writer, a);
        Fragment code = CODE(writer, LOOSE, "%s %s %s", left, BITWISE[intrinsic],
                             write_at(writer, argument_of(node, 1), CONVERTED, PREFIX));
        return wraps ? cast_to(writer, dtype, code) : code;
    }
    if (intrinsic == INTRINSIC_BITWISE_NOT)
        return narrowed(writer, dtype, CODE(writer, PREFIX, "~%s", c_operand(writer, a)));
    if (intrinsic == INTRINSIC_ABS)
        return cast_to(writer, dtype, CODE(writer, PRIMARY, "tenon_abs(%s)", c_expression(writer, a)));
    const char *bits = write_conversion(writer, DTYPE_UINT(dtype.bits), a).text;
    return cast_to(writer, dtype,
                   intrinsic == INTRINSIC_POPCOUNT
                       ? CODE(writer, PRIMARY, "tenon_popcount(%s)", bits)
                       : CODE(writer, PRIMARY, "tenon_leading_zeros(%s, %d)", bits, dtype.bits));
}

static const char *word_member(DataType dtype) {
    return dtype.code == TYPE_HANDLE ? "pointer" : dtype.code == TYPE_FLOAT ? "real" : "integer";
}

static const char *write_element(CWriter *writer, const Node *access, bool reads) {
    const Node *buffer = access->operands[LOAD_BUFFER];
    Node *data = buffer->operands[BUFFER_DATA];
    DataType dtype = buffer->dtype;
    Arena *arena = writer->context->arena;
    const char *index = write_code(writer, access->operands[access->count - 1], OFFSET).text;
    if (has_scope(buffer, SCOPE_WORDS))
        return text_format(arena, "%s[%s].%s", c_expression(writer, data), index, word_member(dtype));
    const Node *type = data->kind == NODE_VARIABLE ? data->operands[VARIABLE_TYPE] : NULL;
    if (type && dtype_equal(dtype_element(type->dtype), dtype)) {
        Local *local = find_local(writer, data);
        local->is_read |= reads || !local->is_array;
        return text_format(arena, "%s[%s]", local->name, index);
    }
    bool is_bits = dtype.code == TYPE_BOOL || (dtype_is_float(dtype) && dtype.bits == 16);
    return text_format(arena, "((tenon_any_%s*)%s)[%s]", dtype_name(is_bits ? DTYPE_UINT(dtype.bits) : dtype).text,
                       write_at(writer, data, CONVERTED, PREFIX), index);
}

static Fragment write_intrinsic(CWriter *writer, const Node *node) {
    Node *a = argument_of(node, 0);
    const char *name = intrinsic_name((Intrinsic)node->value.integer);
    switch (node->value.integer) {
    case INTRINSIC_REINTERPRET: return write_reinterpretation(writer, node->dtype, a);
    case INTRINSIC_ADDRESS_OF: return CODE(writer, PREFIX, "(void*)&%s", write_element(writer, a, true));
    case INTRINSIC_PREFETCH: return CODE(writer, PRIMARY, "TENON_PREFETCH(%s)", c_expression(writer, a));
    case INTRINSIC_NEGATE: return CODE(writer, PREFIX, "-%s", write_at(writer, a, EXACT, PRIMARY));
    case INTRINSIC_IS_NAN: return CODE(writer, COMPARISON, "isnan(%s) != 0", c_expression(writer, a));
    case INTRINSIC_ROUND:
    case INTRINSIC_NEARBYINT: name = "rint"; break;
    case INTRINSIC_MULTIPLY_ADD: name = "tenon_fma"; break;
    default: break;
    }
    if (!dtype_is_float(node->dtype))
        return write_integer_intrinsic(writer, node);
    return CODE(writer, PRIMARY, "%s%s(%s)", name, node->dtype.bits == 32 ? "f" : "",
                write_arguments(writer, node->operands, node->count));
}

static const char *declare_external(CWriter *writer, const Node *call) {
    Arena *arena = writer->context->arena;
    const char *name = call->operands[CALL_CALLEE]->value.text;
    Text parameters = {.arena = arena};
    for (size_t i = 1; i < call->count; i++)
        text_print(&parameters, "%s%s", i > 1 ? ", " : "",
                   call->operands[i]->kind == NODE_STRING ? "const char*" : c_type(call->operands[i]->dtype));
    const char *rest = text_format(arena, "%s, (%s)", name, parameters.size ? parameters.data : "void");
    const char *signature = text_format(arena, "%s %s", c_type(call->dtype), rest);
    char *local = map_get_string(&writer->externals, signature);
    if (!local) {
        local = text_format(arena, "%s_%zu_extern_%s", writer->unit->symbol, writer->externals.count, name);
        map_put_string(&writer->externals, signature, local);
        text_print(&writer->declarations, "TENON_EXTERN(%s, %s, %s);\n", c_type(call->dtype), local, rest);
    }
    return local;
}

static const char *write_callee(CWriter *writer, const Node *call) {
    const Node *callee = call->operands[CALL_CALLEE];
    if (callee->kind != NODE_FIELD)
        return callee->kind == NODE_EXTERN ? declare_external(writer, call) : callee->value.text;
    if (callee->value.integer == FRAME_ALLOCATE || callee->value.integer == FRAME_RELEASE)
        return callee->value.integer == FRAME_ALLOCATE ? "TVMBackendAllocWorkspace" : "TVMBackendFreeWorkspace";
    return text_format(writer->context->arena, "%s->%s", c_expression(writer, callee->operands[FIELD_TUPLE]),
                       FRAME_FUNCTIONS[callee->value.integer]);
}

static Fragment write_code(CWriter *writer, Node *node, Slack place) {
    if (node->dtype.lanes > 1 && node->kind != NODE_VARIABLE)
        return (Fragment){c_vector(writer, node), PRIMARY};
    if (node_is_in(node, KINDS_BINARY))
        return write_binary(writer, node, place);
    switch (node->kind) {
    case NODE_INTEGER: return write_integer(writer, node, place);
    case NODE_FLOAT: return write_float(writer, node);
    case NODE_STRING: return (Fragment){c_string(writer->context->arena, node->value.text), PRIMARY};
    case NODE_GLOBAL: return (Fragment){node->value.text, PRIMARY};
    case NODE_VARIABLE: return write_variable(writer, node, place);
    case NODE_SHUFFLE: return (Fragment){c_lane(writer, node), PRIMARY};
    case NODE_NOT:
        return CODE(writer, COMPARISON, "!%s", write_at(writer, node->operands[UNARY_OPERAND], EXACT, PRIMARY));
    case NODE_CAST: return write_conversion(writer, node->dtype, node->operands[UNARY_OPERAND]);
    case NODE_SELECT:
    case NODE_IF_THEN_ELSE: return write_choice(writer, node);
    case NODE_INTRINSIC: return write_intrinsic(writer, node);
    case NODE_LOAD:
        return node->dtype.code == TYPE_BOOL ? CODE(writer, COMPARISON, "%s != 0", write_element(writer, node, true))
                                             : (Fragment){write_element(writer, node, true), PRIMARY};
    case NODE_CALL: {
        const char *callee = write_callee(writer, node);
        return CODE(writer, PRIMARY, "%s(%s)", callee,
                    write_arguments(writer, node->operands + CALL_ARGUMENTS, node->count - CALL_ARGUMENTS));
    }
    default: CONTEXT_FAIL(writer->context, "a %s cannot be written as C", node_kind_name(node->kind));
    }
}

const char *c_operator(const Node *node) {
    return node->kind == NODE_INTRINSIC ? BITWISE[node->value.integer] : OPERATORS[node->kind];
}

const char *c_expression(CWriter *writer, Node *node) {
    return write_code(writer, node, CONVERTED).text;
}

const char *c_index(CWriter *writer, Node *node) {
    return write_at(writer, node, OFFSET, SUM);
}

const char *c_operand(CWriter *writer, Node *node) {
    return write_at(writer, node, EXACT, PREFIX);
}

const char *c_element(CWriter *writer, const Node *access) {
    return write_element(writer, access, false);
}

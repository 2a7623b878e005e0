/* Writes expressions so that reading the text gives the same nodes again. Brackets follow Python's precedence, and a
 * literal is left bare only where the reader would give it its dtype anyway:
 *
 *     n * 2    T.int64(2) * T.int64(3)    T.min(x, T.float32(0.0)) */
#include "core/ir/print.h"

#include "core/ir/notation.h"
#include "core/ir/opaque.h"
#include "core/ir/walk.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE_LIMIT = 400 };

/* Python's, loosest first. */
typedef enum {
    BINDS_OR,
    BINDS_AND,
    BINDS_NOT,
    BINDS_COMPARISON,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_ATOM
} PythonPrecedence;

/* A kind is written with its symbol where Python has one with the right meaning, and else as a call. */
static const struct {
    const char *symbol, *function;
    PythonPrecedence precedence;
} SPELLINGS[NODE_KIND_COUNT] = {
    [NODE_ADD] = {"+", NULL, BINDS_SUM},
    [NODE_SUBTRACT] = {"-", NULL, BINDS_SUM},
    [NODE_MULTIPLY] = {"*", NULL, BINDS_PRODUCT},
    [NODE_DIVIDE] = {"/", "T.Div(", BINDS_PRODUCT},
    [NODE_REMAINDER] = {NULL, "T.truncmod(", BINDS_ATOM},
    [NODE_FLOOR_DIVIDE] = {"//", "T.FloorDiv(", BINDS_PRODUCT},
    [NODE_FLOOR_MODULO] = {"%", "T.FloorMod(", BINDS_PRODUCT},
    [NODE_MINIMUM] = {NULL, "T.min(", BINDS_ATOM},
    [NODE_MAXIMUM] = {NULL, "T.max(", BINDS_ATOM},
    [NODE_EQUAL] = {"==", NULL, BINDS_COMPARISON},
    [NODE_NOT_EQUAL] = {"!=", NULL, BINDS_COMPARISON},
    [NODE_LESS] = {"<", NULL, BINDS_COMPARISON},
    [NODE_LESS_EQUAL] = {"<=", NULL, BINDS_COMPARISON},
    [NODE_GREATER] = {">", NULL, BINDS_COMPARISON},
    [NODE_GREATER_EQUAL] = {">=", NULL, BINDS_COMPARISON},
    [NODE_AND] = {"and", NULL, BINDS_AND},
    [NODE_OR] = {"or", NULL, BINDS_OR},
    [NODE_SELECT] = {NULL, "T.Select(", BINDS_ATOM},
    [NODE_IF_THEN_ELSE] = {NULL, "T.if_then_else(", BINDS_ATOM},
    [NODE_REQUIRE] = {NULL, "T.require(", BINDS_ATOM},
    [NODE_SHUFFLE] = {NULL, "T.Shuffle(", BINDS_ATOM},
    [NODE_VIEW] = {NULL, "R.view(", BINDS_ATOM},
    [NODE_EXTEND] = {NULL, "R.extend(", BINDS_ATOM},
    [NODE_TRIM] = {NULL, "R.trim(", BINDS_ATOM},
};

static bool in_message(const Printer *printer) {
    return dtype_is_void(printer->bare);
}

static bool in_prim_func(const Printer *printer) {
    return dtype_equal(printer->bare, DTYPE_INT(32));
}

void print_items(Printer *printer, const char *open, Node *const *items, size_t count, const char *close) {
    text_append(&printer->out, open);
    for (size_t i = 0; i < count; i++) {
        text_append(&printer->out, i ? ", " : "");
        print_node(printer, items[i]);
    }
    text_append(&printer->out, close);
}

static void print_operands(Printer *printer, const char *open, const Node *node, const char *close) {
    print_items(printer, open, node->operands, node->count, close);
}

void print_tuple(Printer *printer, const Node *items) {
    print_operands(printer, "(", items, items->count == 1 ? ",)" : ")");
}

void print_keyword(Printer *printer, const char *keyword, Node *value) {
    if (!value)
        return;
    PRINT(printer, ", %s=", keyword);
    print_node(printer, value);
}

void print_string(Printer *printer, const char *text) {
    PRINT(printer, "\"");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            PRINT(printer, "\\%c", *text);
        else if (*text == '\n')
            PRINT(printer, "\\n");
        else if ((unsigned char)*text < ' ' || *text == 0x7F)
            PRINT(printer, "\\x%02x", *text);
        else
            text_write(&printer->out, text, 1);
    }
    PRINT(printer, "\"");
}

/* Literals */

/* The shortest digits that give back the same value of that dtype; infinities and NaN as strings. */
static void print_real(Printer *printer, DataType dtype, double value) {
    if (!isfinite(value)) {
        print_string(printer, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
        return;
    }
    char digits[40];
    for (int precision = 6; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        double read = strtod(digits, NULL);
        /* TVM refuses a literal past the dtype's greatest value, even one that rounds to it. */
        bool overshoots = fabs(read) > fabs(value) && isinf(dtype_round(dtype, value * 1.01));
        if (dtype_round(dtype, read) == value && !overshoots)
            break;
    }
    PRINT(printer, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

static void print_digits(Printer *printer, const Node *integer) {
    if (integer->dtype.code == TYPE_BOOL)
        PRINT(printer, "%s", integer->value.integer ? "True" : "False");
    else if (integer->dtype.code == TYPE_UINT)
        PRINT(printer, "%" PRIu64, (uint64_t)integer->value.integer);
    else
        PRINT(printer, "%" PRId64, integer->value.integer);
}

void print_literal(Printer *printer, const Node *literal, bool is_bare) {
    if (!is_bare)
        PRINT(printer, "T.%s(", dtype_name(literal->dtype).text);
    if (literal->kind == NODE_FLOAT)
        print_real(printer, literal->dtype, literal->value.real);
    else
        print_digits(printer, literal);
    if (!is_bare)
        PRINT(printer, ")");
}

/* Attributes */

static void print_data_items(Printer *printer, const char *open, const Node *node, const char *close) {
    text_append(&printer->out, open);
    for (size_t i = 0; i < node->count; i++) {
        text_append(&printer->out, !i ? "" : node->kind == NODE_DICTIONARY && i % 2 ? ": " : ", ");
        print_data(printer, node->operands[i]);
    }
    text_append(&printer->out, close);
}

void print_data(Printer *printer, Node *node) {
    if (node_is(node, NODE_LIST)) {
        print_data_items(printer, "[", node, "]");
    } else if (node_is(node, NODE_FLOAT) && node->dtype.bits == 64) {
        PRINT(printer, "%s", isfinite(node->value.real) ? "" : "float(");
        print_literal(printer, node, true);
        PRINT(printer, "%s", isfinite(node->value.real) ? "" : ")");
    } else if (node_is(node, NODE_INTEGER)) {
        print_literal(printer, node, node->dtype.code == TYPE_BOOL || dtype_equal(node->dtype, DTYPE_INDEX));
    } else {
        print_node(printer, node);
    }
}

/* Expressions */

static const char *symbol_of(const Node *node) {
    bool floors = node->kind == NODE_FLOOR_DIVIDE || node->kind == NODE_FLOOR_MODULO;
    if (dtype_is_float(node->dtype) ? floors : node->kind == NODE_DIVIDE)
        return NULL;
    return SPELLINGS[node->kind].symbol;
}

static PythonPrecedence precedence_of(const Node *node) {
    return node->kind == NODE_NOT ? BINDS_NOT : symbol_of(node) ? SPELLINGS[node->kind].precedence : BINDS_ATOM;
}

/* Inside an expression a bare integer is an int32, unless it stands beside an int64 that is no literal. */
static void print_operand(Printer *printer, Node *operand, const Node *beside, PythonPrecedence least) {
    if (operand && operand->kind == NODE_INTEGER) {
        bool is_paired = beside && beside->kind != NODE_INTEGER;
        bool is_small = operand->value.integer == (int32_t)operand->value.integer;
        bool is_bare = (dtype_equal(operand->dtype, DTYPE_INT(32)) && (!beside || is_paired)) ||
                       (dtype_equal(operand->dtype, DTYPE_INDEX) && is_paired && is_small);
        print_literal(printer, operand, is_bare || in_message(printer));
    } else {
        bool is_loose = operand && precedence_of(operand) < least && !map_get(&printer->shorthands, operand);
        print_items(printer, is_loose ? "(" : "", &operand, 1, is_loose ? ")" : "");
    }
}

static void print_infix(Printer *printer, const Node *node) {
    PythonPrecedence precedence = precedence_of(node);
    print_operand(printer, node->operands[BINARY_LEFT], node->operands[BINARY_RIGHT],
                  precedence + (precedence == BINDS_COMPARISON));
    PRINT(printer, " %s ", symbol_of(node));
    print_operand(printer, node->operands[BINARY_RIGHT], node->operands[BINARY_LEFT], precedence + 1);
}

static void print_arguments(Printer *printer, const Node *node, size_t first) {
    bool is_paired = node->kind == NODE_MINIMUM || node->kind == NODE_MAXIMUM;
    for (size_t i = first; i < node->count; i++) {
        text_append(&printer->out, i > first ? ", " : "");
        print_operand(printer, node->operands[i], is_paired ? node->operands[1 - i] : NULL, BINDS_OR);
    }
}

/* `T.function("dtype", operands...)` */
static void print_conversion(Printer *printer, const char *function, const Node *node) {
    PRINT(printer, "T.%s(\"%s\", ", function, dtype_name(node->dtype).text);
    print_arguments(printer, node, 0);
    PRINT(printer, ")");
}

static void print_function(Printer *printer, const char *open, const Node *node) {
    text_append(&printer->out, open);
    print_arguments(printer, node, 0);
    if (node->kind == NODE_RAMP || node->kind == NODE_BROADCAST)
        PRINT(printer, ", %s%d", node->dtype.lanes & SCALABLE_LANES ? "T.vscale() * " : "",
              node->dtype.lanes & ~SCALABLE_LANES);
    if (node->kind == NODE_OPAQUE && !dtype_is_void(node->dtype) && !opaque_find(node->value.text))
        PRINT(printer, "%sdtype=\"%s\"", node->count ? ", " : "", dtype_name(node->dtype).text);
    PRINT(printer, ")");
}

static void print_named_function(Printer *printer, const char *name, const Node *node) {
    PRINT(printer, "T.%s", name);
    print_function(printer, "(", node);
}

static void print_intrinsic(Printer *printer, const Node *node) {
    Intrinsic intrinsic = (Intrinsic)node->value.integer;
    if (intrinsic == INTRINSIC_REINTERPRET) {
        print_conversion(printer, intrinsic_name(intrinsic), node);
    } else if (intrinsic == INTRINSIC_NEGATE) {
        PRINT(printer, "-");
        print_operand(printer, argument_of(node, 0), argument_of(node, 0), BINDS_ATOM);
    } else {
        print_named_function(printer, intrinsic_name(intrinsic), node);
    }
}

static void print_lambda(Printer *printer, const char *open, const Node *first, const Node *second) {
    print_items(printer, open, first->operands, first->count, "");
    if (second)
        print_items(printer, ", ", second->operands, second->count, "");
    PRINT(printer, ": ");
}

static void print_opaque(Printer *printer, const Node *node) {
    Node *const *operands = node->operands;
    const char *name = node->value.text;
    bool has_namespace = text_starts_with(name, "I.") || text_starts_with(name, "R.");
    if (!strcmp(name, "comm_reducer")) {
        print_lambda(printer, "T.comm_reducer(lambda ", operands[REDUCER_LEFT], operands[REDUCER_RIGHT]);
        print_tuple(printer, operands[REDUCER_RESULTS]);
        print_items(printer, ", ", &operands[REDUCER_IDENTITIES], 1, ")");
    } else if (!strcmp(name, "index_map")) {
        print_lambda(printer, "T.index_map(lambda ", operands[INDEX_MAP_VARIABLES], NULL);
        print_tuple(printer, operands[INDEX_MAP_RESULTS]);
        PRINT(printer, ")");
    } else if (!strcmp(name, "target") || has_namespace) {
        PRINT(printer, "%s%s", has_namespace ? "" : "T.", name);
        print_data_items(printer, "(", node, ")");
    } else {
        print_named_function(printer, name, node);
    }
}

static void print_call(Printer *printer, const Node *call) {
    Node *callee = call->operands[CALL_CALLEE];
    if (callee->kind == NODE_EXTERN) {
        PRINT(printer, "T.call_extern(\"%s\", ", dtype_name(call->dtype).text);
        print_string(printer, callee->value.text);
        PRINT(printer, "%s", call->count > 1 ? ", " : "");
    } else {
        print_items(printer, "", &callee, 1, "(");
    }
    print_arguments(printer, call, 1);
    PRINT(printer, ")");
}

static void print_let(Printer *printer, const Node *let) {
    PRINT(printer, "T.Let(");
    print_arguments(printer, let, 2);
    print_items(printer, ", where={", let->operands, 1, ": ");
    print_operand(printer, let->operands[LET_VALUE], NULL, BINDS_OR);
    PRINT(printer, "})");
}

void print_access(Printer *printer, Node *buffer, Node *const *indices, size_t count) {
    print_node(printer, buffer);
    print_items(printer, count ? "[" : "[()", indices, count, "]");
}

static void print_load(Printer *printer, const Node *load) {
    Node *const *indices = load->operands + LOAD_INDICES;
    if (!load->operands[LOAD_MASK]) {
        print_access(printer, load->operands[LOAD_BUFFER], indices, load->count - LOAD_INDICES);
        return;
    }
    PRINT(printer, "T.masked_load(\"%s\", ", dtype_name(load->dtype).text);
    print_items(printer, "", &load->operands[LOAD_BUFFER], 1, ", ");
    print_items(printer, "", indices, load->count - LOAD_INDICES, load->count > LOAD_INDICES ? ", " : "");
    print_items(printer, "", &load->operands[LOAD_MASK], 1, ")");
}

/* The reader makes `range(i, n)` a start of i and an extent of n - i. Its end is then n, and not i + (n - i). */
Node *range_end(Node *start, Node *extent) {
    bool subtracts_start = extent->kind == NODE_SUBTRACT && extent->operands[BINARY_RIGHT] == start;
    bool has_plain_start = start->kind == NODE_VARIABLE || start->kind == NODE_INTEGER;
    if (subtracts_start && has_plain_start && extent->operands[BINARY_LEFT]->kind == NODE_VARIABLE)
        return extent->operands[BINARY_LEFT];
    return PLUS(start, CAST(start->dtype, extent));
}

static void print_range(Printer *printer, const Node *range) {
    print_node(printer, range->operands[RANGE_START]);
    if (node_is_integer(range->operands[RANGE_EXTENT], 1))
        return;
    PRINT(printer, ":");
    print_node(printer, range_end(range->operands[RANGE_START], range->operands[RANGE_EXTENT]));
}

static void print_reduce(Printer *printer, const Node *reduce) {
    static const char *const NAMES[NODE_KIND_COUNT] = {
        [NODE_ADD] = "sum",     [NODE_MULTIPLY] = "prod", [NODE_MINIMUM] = "min",
        [NODE_MAXIMUM] = "max", [NODE_AND] = "all",       [NODE_OR] = "any",
    };
    NodeKind combiner = (NodeKind)reduce->value.integer;
    PRINT(printer, "%s(", NAMES[combiner]);
    print_node(printer, reduce_source(reduce));
    NODE_FOR_EACH (axis, reduce_axes(reduce)) {
        print_items(printer, " for ", axis, 1, " in range");
        print_items(printer, "(", NODES(axis_extent(*axis)), ")");
    }
    if (reduce->operands[REDUCE_INITIAL] != make_identity(printer->context, combiner, reduce->dtype))
        print_keyword(printer, "initial", reduce->operands[REDUCE_INITIAL]);
    PRINT(printer, ")");
}

/* Types */

/* Single quotes go around an expression, since it may hold strings. */
static const char *quote_for(const Printer *printer, Node *size) {
    for (size_t i = 0; printer->not_yet_defined && i < printer->not_yet_defined->count && size->variables; i++)
        if (node_uses(printer->context, size, printer->not_yet_defined->operands[i]))
            return size->kind == NODE_VARIABLE ? "\"" : "'";
    return "";
}

static void print_sizes(Printer *printer, const char *open, const Node *shape, const char *close) {
    text_append(&printer->out, open);
    for (size_t i = 0; i < shape->count; i++) {
        const char *quote = quote_for(printer, shape->operands[i]);
        text_append(&printer->out, i ? ", " : "");
        print_items(printer, quote, &shape->operands[i], 1, quote);
    }
    text_append(&printer->out, close);
}

static void print_shape_tuple(Printer *printer, const Node *shape) {
    print_sizes(printer, "(", shape, shape->count == 1 ? ",)" : ")");
}

static void print_tensor_type(Printer *printer, const Node *type) {
    Node *shape = type->operands[TYPE_SHAPE], *device = type->operands[TYPE_DEVICE];
    PRINT(printer, "R.Tensor(");
    size_t start = printer->out.size;
    if (node_is(shape, NODE_SHAPE))
        print_shape_tuple(printer, shape);
    else if (shape)
        print_node(printer, shape);
    if (!dtype_is_void(type->dtype))
        PRINT(printer, "%sdtype=\"%s\"", shape ? ", " : "", dtype_name(type->dtype).text);
    if (!shape && type->value.integer != UNKNOWN_RANK)
        PRINT(printer, "%sndim=%" PRId64, printer->out.size > start ? ", " : "", type->value.integer);
    if (device)
        print_items(printer, printer->out.size > start ? ", vdevice=" : "vdevice=", &device, 1, "");
    PRINT(printer, ")");
}

static void print_shape_type(Printer *printer, const Node *type) {
    if (type->operands[TYPE_SHAPE])
        print_sizes(printer, "R.Shape([", type->operands[TYPE_SHAPE], "])");
    else
        PRINT(printer, "R.Shape(ndim=%" PRId64 ")", type->value.integer);
}

static void print_function_type(Printer *printer, const Node *type) {
    PRINT(printer, "R.Callable(");
    if (type->operands[CALLABLE_PARAMETERS])
        print_tuple(printer, type->operands[CALLABLE_PARAMETERS]);
    print_items(printer, type->operands[CALLABLE_PARAMETERS] ? ", " : "ret=", &type->operands[CALLABLE_RESULT], 1, "");
    PRINT(printer, ", purity=%s)", type->value.integer & FUNCTION_IMPURE ? "False" : "True");
}

static void print_pointer_type(Printer *printer, const Node *type) {
    PRINT(printer, "T.handle(\"%s\"", dtype_name(type->dtype).text);
    if (type->count && type->operands[POINTER_SCOPE])
        print_items(printer, ", ", type->operands, 1, "");
    PRINT(printer, ")");
}

static void print_shape(Printer *printer, const Node *shape) {
    if (in_message(printer))
        print_shape_tuple(printer, shape);
    else
        print_sizes(printer, "R.shape([", shape, "])");
}

void print_node(Printer *printer, Node *node) {
    if (printer->out.size > printer->limit)
        return;
    const char *word = node ? map_get(&printer->shorthands, node) : "None";
    if (word) {
        text_append(&printer->out, word);
        return;
    }
    switch (node->kind) {
    case NODE_LIST: print_operands(printer, "[", node, "]"); break;
    case NODE_DICTIONARY: print_data_items(printer, "{", node, "}"); break;
    case NODE_STRING: print_string(printer, node->value.text); break;
    case NODE_DTYPE: print_string(printer, dtype_name(node->dtype).text); break;
    case NODE_INTEGER:
    case NODE_FLOAT:
        print_literal(printer, node, in_message(printer) || dtype_equal(node->dtype, printer->bare));
        break;
    case NODE_SLOT: PRINT(printer, "slot[%" PRId64 "]", node->value.integer); break;
    case NODE_NOT:
        PRINT(printer, "not ");
        print_operand(printer, node->operands[UNARY_OPERAND], NULL, BINDS_NOT);
        break;
    case NODE_CAST: print_conversion(printer, "Cast", node); break;
    case NODE_LET: print_let(printer, node); break;
    case NODE_RAMP: print_function(printer, "T.Ramp(", node); break;
    case NODE_BROADCAST: print_function(printer, "T.Broadcast(", node); break;
    case NODE_LOAD: print_load(printer, node); break;
    case NODE_DATA: print_operands(printer, "", node, ".data"); break;
    case NODE_INTRINSIC: print_intrinsic(printer, node); break;
    case NODE_OPAQUE: print_opaque(printer, node); break;
    case NODE_CALL: print_call(printer, node); break;
    case NODE_EXTERN:
        print_items(printer, "R.ExternFunc(", NODES(make_string(printer->context, node->value.text)), ")");
        break;
    case NODE_REDUCE: print_reduce(printer, node); break;
    case NODE_REGION:
        print_access(printer, node->operands[REGION_BUFFER], node->operands + REGION_RANGES,
                     node->count - REGION_RANGES);
        break;
    case NODE_RANGE: print_range(printer, node); break;
    case NODE_ANY_TYPE: PRINT(printer, "R.Any"); break;
    case NODE_PRIM_TYPE:
        PRINT(printer, in_prim_func(printer) ? "T.%s" : "R.Prim(\"%s\")", dtype_name(node->dtype).text);
        break;
    case NODE_POINTER_TYPE: print_pointer_type(printer, node); break;
    case NODE_TENSOR_TYPE: print_tensor_type(printer, node); break;
    case NODE_SHAPE_TYPE: print_shape_type(printer, node); break;
    case NODE_TUPLE_TYPE: print_operands(printer, "R.Tuple(", node, ")"); break;
    case NODE_FUNCTION_TYPE: print_function_type(printer, node); break;
    case NODE_SHAPE: print_shape(printer, node); break;
    case NODE_TUPLE:
        print_operands(printer, node->count ? "(" : "R.tuple(", node, node->count == 1 ? ",)" : ")");
        break;
    case NODE_FIELD:
        print_node(printer, node->operands[FIELD_TUPLE]);
        PRINT(printer, "[%" PRId64 "]", node->value.integer);
        break;
    case NODE_OPERATOR: PRINT(printer, "R.%s", node->value.text); break;
    default:
        if (symbol_of(node))
            print_infix(printer, node);
        else if (SPELLINGS[node->kind].function)
            print_function(printer, SPELLINGS[node->kind].function, node);
        else
            printer->write_other(printer, node);
    }
}

static void describe_other(Printer *printer, Node *node) {
    if (node->kind == NODE_GLOBAL) {
        PRINT(printer, "%s", node->value.text);
    } else if (node->kind == NODE_CONSTANT) {
        print_operands(printer, "a constant ", node, "");
    } else if (node->kind == NODE_APPLY) {
        print_node(printer, node->operands[APPLY_CALLEE]);
        print_items(printer, "(", node->operands + APPLY_ARGUMENTS, node->count - APPLY_ARGUMENTS, ")");
    } else {
        PRINT(printer, "%s", node->name ? node->name : node->kind == NODE_VARIABLE ? "_" : node_kind_name(node->kind));
    }
}

const char *node_text(Context *context, Node *node) {
    Printer printer = {context, {.arena = context->arena}, .limit = MESSAGE_LIMIT, .write_other = describe_other};
    print_node(&printer, node);
    if (printer.out.size > MESSAGE_LIMIT) {
        size_t size = MESSAGE_LIMIT;
        while (size && !text_starts_character(printer.out.data[size]))
            size--;
        text_truncate(&printer.out, size);
        text_append(&printer.out, "...");
    }
    return text_string(&printer.out);
}

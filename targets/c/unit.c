/* Statements, functions and whole units as C. */
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/support/embed.h"
#include "targets/c/writer.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"

#include <inttypes.h>
#include <string.h>

EMBED(C_ABI_TEXT, "core/host/abi.h");
EMBED(C_PRELUDE_TEXT, "targets/c/prelude.h");
EMBED(C_VECTORS_TEXT, "targets/c/vectors.h");
EMBED(C_WEIGHTS_TEXT, "targets/c/weights.h");
DECLARE_EMBEDDED(C_ABI_TEXT);
DECLARE_EMBEDDED(C_PRELUDE_TEXT);
DECLARE_EMBEDDED(C_VECTORS_TEXT);
DECLARE_EMBEDDED(C_WEIGHTS_TEXT);

static void write_statement(CWriter *writer, Node *statement);

static void write_line(CWriter *writer, const char *format, ...) PRINTF_LIKE(2);
static void write_line(CWriter *writer, const char *format, ...) {
    Text line = {.arena = writer->context->arena};
    va_list arguments;
    text_print(&line, "%*s", 4 * writer->depth, "");
    va_start(arguments, format);
    text_print_list(&line, format, arguments);
    va_end(arguments);
    LIST_PUSH(writer->context->arena, &writer->lines, text_string(&line));
}

/* Keeps a line free after a declaration, to mark it as unused if nothing turns out to read it. */
static void leave_room_after(CWriter *writer, Local *local) {
    local->line = writer->lines.count;
    local->depth = writer->depth;
    LIST_PUSH(writer->context->arena, &writer->lines, NULL);
}

static void write_body(CWriter *writer, Node *body) {
    const Local *mark = writer->latest;
    writer->depth++;
    write_statement(writer, body);
    writer->depth--;
    c_leave_scope(writer, mark);
}

static void write_bind(CWriter *writer, const Node *variable, Node *value) {
    const char *type = c_variable_type(writer->context->arena, variable), *text = c_expression(writer, value);
    if (value->kind == NODE_STRING || (variable->operands[VARIABLE_TYPE] && value->kind != NODE_LOAD))
        text = text_format(writer->context->arena, "((%s)%s)", type, c_operand(writer, value));
    Local *local = c_declare(writer, variable);
    write_line(writer, "%s %s = %s;", type, local->name, text);
    leave_room_after(writer, local);
}

static void write_store(CWriter *writer, const Node *store) {
    if (store->operands[STORE_VALUE]->dtype.lanes > 1) {
        write_line(writer, "%s;", c_vector_store(writer, store));
        return;
    }
    const char *element = c_element(writer, store);
    write_line(writer, "%s = %s;", element, c_expression(writer, store->operands[STORE_VALUE]));
}

static void write_allocation(CWriter *writer, const Node *buffer) {
    int64_t count = item_of(buffer_shape(buffer), 0)->value.integer;
    bool is_words = has_scope(buffer, SCOPE_WORDS);
    Local *local = c_declare(writer, buffer->operands[BUFFER_DATA]);
    local->is_array = true;
    write_line(writer, "%s%s %s[%" PRId64 "];", count > 1 && !is_words ? "_Alignas(16) " : "",
               is_words ? "TenonWord" : c_stored_type(buffer->dtype), local->name, count ? count : 1);
    leave_room_after(writer, local);
}

/* A limit that loads is read once, before the first trip. */
static const char *write_limit(CWriter *writer, const char *name, Node *limit) {
    if (!(limit->summary & HAS_LOAD))
        return c_index(writer, limit);
    Node *variable = make_variable(writer->context, name, limit->dtype);
    write_bind(writer, variable, limit);
    return c_index(writer, variable);
}

/* A narrow variable might overflow on its last step, so a wide one counts for it. */
static Node *with_wide_counter(Context *context, Node *loop) {
    Node *variable = loop->operands[FOR_VARIABLE];
    if (!loop->operands[FOR_STEP] || variable->dtype.bits == 64)
        return loop;
    Node *counter = make_variable(context, "counter", DTYPE_INDEX);
    Node *bind = MAKE(context, NODE_BIND, variable, CAST(variable->dtype, counter));
    loop = node_with(context, loop, FOR_BODY, make_sequence(context, NODES(bind, loop->operands[FOR_BODY])));
    return node_with(context, loop, FOR_VARIABLE, counter);
}

static void write_for(CWriter *writer, const Node *loop) {
    Node *variable = loop->operands[FOR_VARIABLE];
    const char *end = write_limit(writer, "end", loop_end(loop));
    const char *first = c_index(writer, loop->operands[FOR_START]);
    const char *step = loop->operands[FOR_STEP] ? write_limit(writer, "step", loop->operands[FOR_STEP]) : NULL;
    const Local *mark = writer->latest;
    const char *name = c_declare(writer, variable)->name;
    write_line(writer, "for (%s %s = %s; %s < %s; %s%s%s) {", c_type(variable->dtype), name, first, name, end, name,
               step ? " += " : "++", step ? step : "");
    write_body(writer, loop->operands[FOR_BODY]);
    write_line(writer, "}");
    c_leave_scope(writer, mark);
}

static void write_if(CWriter *writer, const Node *branch) {
    Node *condition = branch->operands[IF_CONDITION], *then = branch->operands[IF_THEN],
         *otherwise = branch->operands[IF_ELSE];
    if (otherwise && is_nothing(then)) {
        condition = NOT(condition);
        then = otherwise;
        otherwise = NULL;
    }
    write_line(writer, "if (%s) {", c_expression(writer, condition));
    write_body(writer, then);
    for (; node_is(otherwise, NODE_IF) && !writer->writes_line_numbers; otherwise = otherwise->operands[IF_ELSE]) {
        write_line(writer, "} else if (%s) {", c_expression(writer, otherwise->operands[IF_CONDITION]));
        write_body(writer, otherwise->operands[IF_THEN]);
    }
    if (otherwise) {
        write_line(writer, "} else {");
        write_body(writer, otherwise);
    }
    write_line(writer, "}");
}

static void write_line_number(CWriter *writer, const Node *node) {
    uint32_t line = writer->writes_line_numbers ? unit_line(writer->unit, node) : 0;
    if (line)
        write_line(writer, "#line %" PRIu32 " %s", line, c_string(writer->context->arena, writer->unit->source_path));
}

static void write_statement(CWriter *writer, Node *statement) {
    Node **operands = statement->operands;
    if (statement->kind != NODE_SEQUENCE)
        write_line_number(writer, statement);
    switch (statement->kind) {
    case NODE_SEQUENCE:
        NODE_FOR_EACH (item, statement)
            write_statement(writer, *item);
        break;
    case NODE_STORE: write_store(writer, statement); break;
    case NODE_EVALUATE:
        if (operands[EVALUATE_VALUE]->kind == NODE_CALL || dtype_is_void(operands[EVALUATE_VALUE]->dtype))
            write_line(writer, "%s;", c_expression(writer, operands[EVALUATE_VALUE]));
        break;
    case NODE_BIND: write_bind(writer, operands[BIND_VARIABLE], operands[BIND_VALUE]); break;
    case NODE_ALLOCATE: write_allocation(writer, operands[ALLOCATE_BUFFER]); break;
    case NODE_FOR: write_for(writer, with_wide_counter(writer->context, statement)); break;
    case NODE_WHILE:
        write_line(writer, "while (%s) {", c_expression(writer, operands[WHILE_CONDITION]));
        write_body(writer, operands[WHILE_BODY]);
        write_line(writer, "}");
        break;
    case NODE_IF: write_if(writer, statement); break;
    case NODE_BREAK: write_line(writer, "break;"); break;
    case NODE_CONTINUE: write_line(writer, "continue;"); break;
    case NODE_RETURN: write_line(writer, "return %s;", c_expression(writer, operands[RETURN_VALUE])); break;
    default: CONTEXT_FAIL(writer->context, "a %s cannot be written as C", node_kind_name(statement->kind));
    }
}

static bool has_integer_accumulators(Context *context, const Node *function) {
    NodeList allocations = node_collect(context, function->operands[FUNCTION_BODY], NODE_ALLOCATE);
    int64_t count = 0;
    LIST_FOR_EACH (allocation, &allocations) {
        const Node *buffer = (*allocation)->operands[ALLOCATE_BUFFER];
        if (!dtype_is_float(buffer->dtype) && !has_scope(buffer, SCOPE_WORDS))
            count += item_of(buffer_shape(buffer), 0)->value.integer;
    }
    return count > 1;
}

/* Writes the definition, and returns the head that declares it. */
static const char *write_function(CWriter *writer, const Node *function, const char *linkage) {
    Text head = {.arena = writer->context->arena};
    const Node *parameters = function->operands[FUNCTION_PARAMETERS];
    text_print(&head, "%s %sint32_t %s(", linkage,
               has_integer_accumulators(writer->context, function) ? "TENON_SCALAR_LOOPS " : "", function->name);
    NODE_FOR_EACH (parameter, parameters) {
        const char *promise = frame_is_distinct(function, *parameter) ? "restrict " : "";
        text_print(&head, "%s%s %s%s", parameter == parameters->operands ? "" : ", ",
                   c_variable_type(head.arena, *parameter), promise, c_declare(writer, *parameter)->name);
    }
    text_append(&head, ")");
    write_line_number(writer, function);
    write_line(writer, "\n%s {", text_string(&head));
    writer->depth++;
    for (Local *local = writer->latest; local; local = local->older)
        leave_room_after(writer, local);
    write_statement(writer, function->operands[FUNCTION_BODY]);
    writer->depth--;
    write_line(writer, "}");
    c_leave_scope(writer, NULL);
    return text_string(&head);
}

static void write_unit(Context *context, Text *text, const Target *target, const Unit *unit, const char *linkage) {
    Arena *arena = context->arena;
    const char *body_name = text_format(arena, "%s_%s", unit->symbol, c_identifier(arena, unit->name, "body"));
    Lowering lowering = lowering_for(target, unit->function);
    Node *functions = lower_unit(context, unit->function, unit->symbol, body_name, &lowering);
    CWriter writer = {context,
                      unit,
                      &target->machine,
                      .declarations.arena = arena,
                      .externals.arena = arena,
                      .locals.arena = arena,
                      .taken.arena = arena,
                      .writes_line_numbers = target->debug && unit->source_path};
    text_append(text, "\n");
    NODE_FOR_EACH (function, functions) {
        bool is_private = (*function)->value.integer & FUNCTION_PRIVATE;
        text_print(text, "%s;\n", write_function(&writer, *function, is_private ? "static" : linkage));
    }
    text_append(text, text_string(&writer.declarations));
    LIST_FOR_EACH (line, &writer.lines)
        if (*line)
            text_print(text, "%s\n", *line);
}

void c_emit_prelude(Text *text) {
    text_print(text, "\n%s\n%s", C_PRELUDE_TEXT, C_VECTORS_TEXT);
}

void c_emit_inclusion(Text *text, const char *symbol, const char *file, uint64_t size, int alignment) {
    text_print(text,
               "\n#define TENON_WEIGHTS_SYMBOL %s_bytes\n#define TENON_WEIGHTS_NAME \"%s\"\n#define "
               "TENON_WEIGHTS_SUFFIX \"%s\"\n"
               "#define TENON_WEIGHTS_BYTES %" PRIu64
               "\n#define TENON_WEIGHTS_ALIGNMENT %d\n%s#define %s TENON_WEIGHTS_START\n",
               symbol, file, C_WEIGHTS_SUFFIX, size, alignment, C_WEIGHTS_TEXT, symbol);
}

/* Half as wide, down to the narrowest vectors and then to none. Only the widest have many registers. */
static Machine narrower(Machine machine) {
    enum { NARROWEST_VECTOR_BYTES = 16, FEWEST_REGISTERS = 16 };
    machine.vector_bytes = machine.vector_bytes > NARROWEST_VECTOR_BYTES ? machine.vector_bytes / 2 : 0;
    machine.vector_registers = FEWEST_REGISTERS;
    return machine;
}

static void write_scheduled(Context *context, Text *text, const Target *target, Unit unit) {
    unit.function = target_legalize(context, target, unit.function);
    write_unit(context, text, target, &unit, "static");
}

void c_emit_unit(Context *context, Text *text, const Target *target, const Unit *unit) {
    Target variant = *target;
    bool has_variants = !target->plain && node_collect(context, unit->function, NODE_STAGE).count;
    for (const char *test = "if"; has_variants && variant.machine.vector_bytes; test = "elif") {
        text_print(text, "#%s TENON_VECTOR_BYTES >= %d", test, variant.machine.vector_bytes);
        write_scheduled(context, text, &variant, *unit);
        variant.machine = narrower(variant.machine);
    }
    text_append(text, has_variants ? "#else" : "");
    write_scheduled(context, text, &variant, *unit);
    text_append(text, has_variants ? "#endif\n" : "");
}

Bytes c_generate(Context *context, const Target *target, const Unit *unit) {
    Text text = {.arena = context->arena};
    text_print(&text, "%s\n#define TENON_VECTOR_BYTES %d\n", C_ABI_TEXT, target->machine.vector_bytes);
    c_emit_prelude(&text);
    write_unit(context, &text, target, unit, "TENON_UNIT");
    return text_bytes(&text);
}

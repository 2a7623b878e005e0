/* PrimFuncs and their statements as text. */
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/script/printer/writer.h"

static bool is_empty(const Node *statement) {
    if (!node_is(statement, NODE_SEQUENCE))
        return !statement;
    NODE_FOR_EACH (inner, statement)
        if (!is_empty(*inner))
            return false;
    return true;
}

/* The indented statements after a colon. Names claimed since `mark` end with them. */
static void write_suite(ScriptWriter *writer, Node *body, size_t mark) {
    PRINT(&writer->printer, ":");
    writer->indent++;
    if (is_empty(body))
        write_line(writer, "T.evaluate(0)");
    write_statement(writer, body);
    writer->indent--;
    release_names(writer, mark);
}

static void write_call_line(ScriptWriter *writer, const char *open, Node *const *arguments, size_t count) {
    new_line(writer);
    print_items(&writer->printer, open, arguments, count, ")");
}

/* Buffers */

/* The arguments that describe a buffer, and the closing bracket. */
static void write_buffer_arguments(ScriptWriter *writer, const Node *buffer) {
    Printer *printer = &writer->printer;
    const Node *attributes = buffer->operands[BUFFER_ATTRIBUTES];
    print_tuple(printer, buffer_shape(buffer));
    PRINT(printer, ", \"%s\"", dtype_name(buffer->dtype).text);
    print_keyword(printer, "data", buffer->operands[BUFFER_DATA]);
    print_keyword(printer, "strides", buffer->operands[BUFFER_STRIDES]);
    print_keyword(printer, "elem_offset", buffer->operands[BUFFER_OFFSET]);
    print_keyword(printer, "scope", buffer->operands[BUFFER_SCOPE]);
    for (size_t i = 0; attributes && i < attributes->count; i += 2) {
        PRINT(printer, ", %s=", attributes->operands[i]->value.text);
        print_data(printer, attributes->operands[i + 1]);
    }
    PRINT(printer, ")");
}

static void write_buffer(ScriptWriter *writer, const char *function, const Node *buffer) {
    write_line(writer, "%s = T.%s(", define_name(writer, buffer), function);
    write_buffer_arguments(writer, buffer);
}

static void write_match(ScriptWriter *writer, const Node *match) {
    write_line(writer, "%s = T.match_buffer(", define_name(writer, match->operands[MATCH_TARGET]));
    print_items(&writer->printer, "", &match->operands[MATCH_REGION], 1, ", ");
    write_buffer_arguments(writer, match->operands[MATCH_TARGET]);
}

static void write_store(ScriptWriter *writer, const Node *store) {
    Printer *printer = &writer->printer;
    Node *const *indices = store->operands + STORE_INDICES;
    new_line(writer);
    if (!store->operands[STORE_MASK]) {
        print_access(printer, store->operands[STORE_BUFFER], indices, store->count - STORE_INDICES);
        print_items(printer, " = ", &store->operands[STORE_VALUE], 1, "");
        return;
    }
    print_items(printer, "T.masked_store(", NODES(store->operands[STORE_BUFFER], store->operands[STORE_VALUE]), ", ");
    print_items(printer, "", indices, store->count - STORE_INDICES, store->count > STORE_INDICES ? ", " : "");
    print_items(printer, "", &store->operands[STORE_MASK], 1, ")");
}

/* Loops */

/* A start that is left out reads back as an int32 zero, which would widen a narrower range. */
static bool goes_without_saying(const Node *start) {
    return node_is_integer(start, 0) && start->dtype.bits >= 32;
}

static bool is_plain_loop(const Node *loop) {
    if (!node_is(loop, NODE_FOR) || loop->value.integer != LOOP_SERIAL)
        return false;
    bool has_options = loop->operands[FOR_STEP] || loop->operands[FOR_ANNOTATIONS];
    return !has_options && goes_without_saying(loop->operands[FOR_START]);
}

static const char *define_loop(ScriptWriter *writer, Node *loop) {
    map_put(&writer->loops, loop->operands[FOR_VARIABLE], loop);
    return define_name(writer, loop->operands[FOR_VARIABLE]);
}

/* Plain loops nested directly, whose extents are known before the first begins, make one `T.grid`. */
static Node *write_plain_loops(ScriptWriter *writer, Node *loop) {
    NodeList variables = {0}, extents = {0};
    for (bool joins = true; joins;) {
        define_loop(writer, loop);
        LIST_PUSH(writer->context->arena, &variables, loop->operands[FOR_VARIABLE]);
        LIST_PUSH(writer->context->arena, &extents, loop->operands[FOR_EXTENT]);
        loop = loop->operands[FOR_BODY];
        joins = is_plain_loop(loop);
        LIST_FOR_EACH (variable, &variables)
            joins = joins && !node_uses(writer->context, loop->operands[FOR_EXTENT], *variable);
    }
    new_line(writer);
    print_items(&writer->printer, "for ", variables.items, variables.count, " in ");
    print_items(&writer->printer, extents.count == 1 ? "range(" : "T.grid(", extents.items, extents.count, ")");
    return loop;
}

static Node *write_other_loop(ScriptWriter *writer, Node *loop) {
    static const char *const FUNCTIONS[] = {[LOOP_SERIAL] = "serial",
                                            [LOOP_PARALLEL] = "parallel",
                                            [LOOP_VECTORIZED] = "vectorized",
                                            [LOOP_UNROLLED] = "unroll",
                                            [LOOP_THREAD] = "thread_binding"};
    Printer *printer = &writer->printer;
    Node *start = loop->operands[FOR_START], *extent = loop->operands[FOR_EXTENT];
    if (loop->value.integer == LOOP_LAUNCH) {
        write_call_line(writer, "with T.launch_thread(", NODES(loop->operands[FOR_THREAD], extent));
        PRINT(printer, " as %s", define_loop(writer, loop));
        return loop->operands[FOR_BODY];
    }
    write_line(writer, "for %s in T.%s(", define_loop(writer, loop), FUNCTIONS[loop->value.integer]);
    if (!goes_without_saying(start))
        print_items(printer, "", &start, 1, ", ");
    print_node(printer, range_end(start, extent));
    print_keyword(printer, "thread", loop->operands[FOR_THREAD]);
    print_keyword(printer, "step", loop->operands[FOR_STEP]);
    print_keyword(printer, "annotations", loop->operands[FOR_ANNOTATIONS]);
    PRINT(printer, ")");
    return loop->operands[FOR_BODY];
}

static void write_for(ScriptWriter *writer, Node *loop) {
    size_t mark = writer->claims.count;
    write_suite(writer, (is_plain_loop(loop) ? write_plain_loops : write_other_loop)(writer, loop), mark);
}

static void write_if(ScriptWriter *writer, const Node *choice) {
    for (const char *keyword = "if "; node_is(choice, NODE_IF); choice = choice->operands[IF_ELSE], keyword = "elif ") {
        new_line(writer);
        print_items(&writer->printer, keyword, choice->operands, 1, "");
        write_suite(writer, choice->operands[IF_THEN], writer->claims.count);
    }
    if (choice) {
        write_line(writer, "else");
        write_suite(writer, (Node *)choice, writer->claims.count);
    }
}

/* Blocks */

/* Whether a block's iterator is just a loop's variable, over the same range, so that `T.axis.remap` can spell it. */
static bool mirrors_loop(const ScriptWriter *writer, const Node *iterator) {
    const Node *loop = map_get(&writer->loops, iterator->operands[ITERATOR_BINDING]),
               *domain = iterator->operands[ITERATOR_DOMAIN];
    if (!loop || loop->value.integer == LOOP_LAUNCH || iterator->value.integer > ITERATOR_REDUCE)
        return false;
    return loop->operands[FOR_START] == domain->operands[RANGE_START] &&
           loop->operands[FOR_EXTENT] == domain->operands[RANGE_EXTENT];
}

static void write_remap(ScriptWriter *writer, Node *const *iterators, size_t count) {
    Printer *printer = &writer->printer;
    new_line(writer);
    for (size_t i = 0; i < count; i++)
        PRINT(printer, "%s%s", i ? ", " : "", define_name(writer, iterators[i]->operands[ITERATOR_VARIABLE]));
    PRINT(printer, " = T.axis.remap(\"");
    for (size_t i = 0; i < count; i++)
        PRINT(printer, "%c", iterators[i]->value.integer == ITERATOR_REDUCE ? 'R' : 'S');
    for (size_t i = 0; i < count; i++)
        print_items(printer, i ? ", " : "\", [", &iterators[i]->operands[ITERATOR_BINDING], 1, "");
    PRINT(printer, "])");
}

static void write_iterator(ScriptWriter *writer, const Node *iterator) {
    static const char *const KINDS[] = {[ITERATOR_SPATIAL] = "spatial",
                                        [ITERATOR_REDUCE] = "reduce",
                                        [ITERATOR_SCAN] = "scan",
                                        [ITERATOR_OPAQUE] = "opaque"};
    Node *start = iterator->operands[ITERATOR_DOMAIN]->operands[RANGE_START],
         *extent = iterator->operands[ITERATOR_DOMAIN]->operands[RANGE_EXTENT];
    write_line(writer, "%s = T.axis.%s(", define_name(writer, iterator->operands[ITERATOR_VARIABLE]),
               KINDS[iterator->value.integer]);
    if (goes_without_saying(start))
        print_node(&writer->printer, extent);
    else
        print_items(&writer->printer, "(", NODES(start, range_end(start, extent)), ")");
    print_items(&writer->printer, ", ", &iterator->operands[ITERATOR_BINDING], 1, ")");
}

static void write_iterators(ScriptWriter *writer, const Node *iterators) {
    for (size_t i = 0, run = 0; i < iterators->count; i += run > 1 ? run : 1) {
        for (run = 0; i + run < iterators->count && mirrors_loop(writer, iterators->operands[i + run]);)
            run++;
        if (run > 1)
            write_remap(writer, iterators->operands + i, run);
        else
            write_iterator(writer, iterators->operands[i]);
    }
}

static void write_block_head(ScriptWriter *writer, Node *const *operands) {
    write_iterators(writer, operands[BLOCK_ITERATORS]);
    if (operands[BLOCK_WHERE])
        write_call_line(writer, "T.where(", &operands[BLOCK_WHERE], 1);
    if (operands[BLOCK_ATTRIBUTES])
        write_call_line(writer, "T.sblock_attr(", &operands[BLOCK_ATTRIBUTES], 1);
    NODE_FOR_EACH (buffer, operands[BLOCK_ALLOCATIONS])
        write_buffer(writer, "sblock_alloc_buffer", *buffer);
    NODE_FOR_EACH (match, operands[BLOCK_MATCHES])
        write_match(writer, *match);
    for (size_t i = BLOCK_READS; i <= BLOCK_WRITES; i++)
        if (operands[i])
            write_call_line(writer, i == BLOCK_READS ? "T.reads(" : "T.writes(", operands[i]->operands,
                            operands[i]->count);
}

static void write_block(ScriptWriter *writer, const Node *block) {
    Node *const *operands = block->operands;
    size_t mark = writer->claims.count;
    write_line(writer, "with T.sblock(");
    print_string(&writer->printer, block->name ? block->name : "");
    PRINT(&writer->printer, "):");
    writer->indent++;
    write_block_head(writer, operands);
    if (operands[BLOCK_INIT]) {
        write_line(writer, "with T.init()");
        write_suite(writer, operands[BLOCK_INIT], writer->claims.count);
    }
    if (is_empty(operands[BLOCK_BODY]))
        write_line(writer, "T.evaluate(0)");
    write_statement(writer, operands[BLOCK_BODY]);
    writer->indent--;
    release_names(writer, mark);
}

static void write_stage(ScriptWriter *writer, const Node *stage) {
    Printer *printer = &writer->printer;
    const Node *axes = stage_axes(stage), *indices = stage->operands[STAGE_INDICES];
    size_t mark = writer->claims.count;
    write_line(writer, "for %s", axes->count ? "" : "()");
    NODE_FOR_EACH (axis, axes)
        PRINT(printer, "%s%s", axis > axes->operands ? ", " : "", define_name(writer, *axis));
    PRINT(printer, " in T.stage(");
    NODE_FOR_EACH (axis, axes)
        print_items(printer, axis > axes->operands ? ", " : "", NODES(axis_extent(*axis)), "");
    print_keyword(printer, "plan", stage->operands[STAGE_PLAN]);
    PRINT(printer, ")");
    write_suite(writer,
                make_store(writer->context, stage->operands[STAGE_BUFFER], stage_value(stage), indices->operands,
                           indices->count),
                mark);
}

/* Statements */

static void write_bind(ScriptWriter *writer, Node *bind) {
    Node *variable = bind->operands[BIND_VARIABLE];
    if (dtype_is_void(variable->dtype)) {
        write_binding(writer, bind);
        return;
    }
    write_line(writer, "%s: T.let[", define_name(writer, variable));
    print_items(&writer->printer, "", NODES(type_of(writer->context, variable)), "] = ");
    print_node(&writer->printer, bind->operands[BIND_VALUE]);
}

static void write_attribute(ScriptWriter *writer, const Node *attribute) {
    Node *key = make_string(writer->context, attribute->value.text);
    Node *subject = attribute->operands[ATTRIBUTE_SUBJECT] ? attribute->operands[ATTRIBUTE_SUBJECT]
                                                           : make_integer(writer->context, DTYPE_INT(32), 0);
    write_call_line(writer, "with T.attr(", NODES(subject, key, attribute->operands[ATTRIBUTE_VALUE]));
    write_suite(writer, attribute->operands[ATTRIBUTE_BODY], writer->claims.count);
}

static void write_keyword_statement(ScriptWriter *writer, const char *keyword, const Node *statement, size_t count) {
    write_line(writer, "%s", keyword);
    if (count && statement->operands[FIRST_OPERAND])
        print_items(&writer->printer, " ", statement->operands, count, "");
}

void write_statement(ScriptWriter *writer, Node *statement) {
    if (!statement)
        return;
    Node *const *operands = statement->operands;
    write_shorthands(writer, statement);
    switch (statement->kind) {
    case NODE_SEQUENCE:
        NODE_FOR_EACH (inner, statement)
            write_statement(writer, *inner);
        break;
    case NODE_STORE: write_store(writer, statement); break;
    case NODE_EVALUATE: write_call_line(writer, "T.evaluate(", operands, 1); break;
    case NODE_BIND: write_bind(writer, statement); break;
    case NODE_ALLOCATE: write_buffer(writer, "alloc_buffer", operands[ALLOCATE_BUFFER]); break;
    case NODE_DECLARE: write_buffer(writer, "decl_buffer", operands[ALLOCATE_BUFFER]); break;
    case NODE_FOR: write_for(writer, statement); break;
    case NODE_WHILE:
        write_keyword_statement(writer, "while", statement, 1);
        write_suite(writer, operands[WHILE_BODY], writer->claims.count);
        break;
    case NODE_IF: write_if(writer, statement); break;
    case NODE_BREAK: write_line(writer, "break"); break;
    case NODE_CONTINUE: write_line(writer, "continue"); break;
    case NODE_RETURN: write_keyword_statement(writer, "return", statement, statement->count); break;
    case NODE_ASSERT: write_keyword_statement(writer, "assert", statement, 2); break;
    case NODE_ATTRIBUTE: write_attribute(writer, statement); break;
    case NODE_BLOCK: write_block(writer, statement); break;
    case NODE_ITERATOR: write_iterator(writer, statement); break;
    case NODE_MATCH_BUFFER: write_match(writer, statement); break;
    case NODE_STAGE: write_stage(writer, statement); break;
    default: write_binding(writer, statement);
    }
    writer->printer.shorthands = (Map){.arena = writer->context->arena};
}

/* Functions */

static void declare_variables(ScriptWriter *writer, Node *function) {
    NodeList variables = variables_to_declare(writer, function);
    LIST_FOR_EACH (variable, &variables) {
        write_line(writer, "%s = ", define_name(writer, *variable));
        print_node(&writer->printer, type_of(writer->context, *variable));
        PRINT(&writer->printer, "%s", (*variable)->operands[VARIABLE_TYPE] ? "" : "()");
    }
}

/* A buffer whose description holds variables is a handle, matched once those are declared. */
static bool needs_handle(const Node *parameter) {
    bool needs = false;
    NODE_FOR_EACH (operand, parameter)
        needs = needs || (*operand && (*operand)->variables);
    return needs && parameter->kind == NODE_BUFFER;
}

/* Returns each parameter's handle, or NULL. */
static const char **write_parameters(ScriptWriter *writer, const Node *parameters) {
    Printer *printer = &writer->printer;
    Arena *arena = writer->context->arena;
    const char **handles = ARENA_NEW(arena, const char *, parameters->count);
    NODE_FOR_EACH (parameter, parameters)
        define_name(writer, *parameter);
    for (size_t i = 0; i < parameters->count; i++) {
        Node *parameter = parameters->operands[i];
        const char *name = name_of(writer, parameter);
        handles[i] = needs_handle(parameter) ? claim_name(writer, text_format(arena, "%s_handle", name)) : NULL;
        PRINT(printer, "%s%s: ", i ? ", " : "", handles[i] ? handles[i] : name);
        if (handles[i]) {
            PRINT(printer, "T.handle");
        } else if (parameter->kind == NODE_BUFFER) {
            PRINT(printer, "T.Buffer(");
            write_buffer_arguments(writer, parameter);
        } else {
            print_node(printer, type_of(writer->context, parameter));
        }
    }
    return handles;
}

/* In a function of blocks, the allocations that open the body are the root block's. */
static void write_body(ScriptWriter *writer, Node *body) {
    size_t first = 0;
    if (is_empty(body))
        write_line(writer, "T.evaluate(0)");
    if (!node_is(body, NODE_SEQUENCE) || !node_collect(writer->context, body, NODE_BLOCK).count) {
        write_statement(writer, body);
        return;
    }
    for (; body->operands[first]->kind == NODE_ALLOCATE; first++)
        write_buffer(writer, "sblock_alloc_buffer", body->operands[first]->operands[ALLOCATE_BUFFER]);
    for (; first < body->count; first++)
        write_statement(writer, body->operands[first]);
}

void write_prim_func(ScriptWriter *writer, Node *function, const char *name) {
    Printer *printer = &writer->printer;
    Node *const *operands = function->operands;
    const Node *parameters = operands[FUNCTION_PARAMETERS];
    printer->bare = DTYPE_INT(32);
    write_decorator(writer, "T.prim_func", function->value.integer & FUNCTION_PRIVATE ? "private=True" : NULL,
                    "s_tir=True");
    write_line(writer, "def %s(", name);
    const char **handles = write_parameters(writer, parameters);
    print_items(printer, operands[FUNCTION_RESULT] ? ") -> " : ")", &operands[FUNCTION_RESULT],
                operands[FUNCTION_RESULT] != NULL, ":");
    writer->indent++;
    declare_variables(writer, function);
    if (operands[FUNCTION_ATTRIBUTES])
        write_call_line(writer, "T.func_attr(", &operands[FUNCTION_ATTRIBUTES], 1);
    for (size_t i = 0; i < parameters->count; i++) {
        if (!handles[i])
            continue;
        write_line(writer, "%s = T.match_buffer(%s, ", name_of(writer, parameters->operands[i]), handles[i]);
        write_buffer_arguments(writer, parameters->operands[i]);
    }
    write_body(writer, operands[FUNCTION_BODY]);
    writer->indent--;
}

/* Relax functions and their bindings as text. */
#include "core/ir/make.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/passes/passes.h"
#include "core/script/printer/writer.h"

enum { MOST_PARAMETERS_IN_A_LINE = 6 };

/* An atom, or a call, where Python's own numbers and strings would not do. */
static void write_value(ScriptWriter *writer, Node *value) {
    Printer *printer = &writer->printer;
    if (node_is(value, NODE_TUPLE) && value->count) {
        for (size_t i = 0; i < value->count && printer->out.size <= printer->limit; i++) {
            PRINT(printer, "%s", i ? ", " : "(");
            write_value(writer, value->operands[i]);
        }
        PRINT(printer, "%s", value->count == 1 ? ",)" : ")");
    } else if (node_is(value, NODE_STRING) || node_is(value, NODE_DTYPE)) {
        print_items(printer, value->kind == NODE_STRING ? "R.str(" : "R.dtype(", &value, 1, ")");
    } else if (node_is_in(value, KINDS_EXPRESSION) && value->kind != NODE_VARIABLE && !dtype_is_void(value->dtype)) {
        print_items(printer, "R.prim_value(", &value, 1, ")");
    } else {
        print_node(printer, value);
    }
}

/* Calls */

static void write_comma(ScriptWriter *writer) {
    const Text *out = &writer->printer.out;
    if (out->data[out->size - 1] != '(')
        PRINT(&writer->printer, ", ");
}

static void write_values(ScriptWriter *writer, Node *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        write_comma(writer);
        write_value(writer, values[i]);
    }
}

static void write_index_map(ScriptWriter *writer, const Node *map) {
    size_t mark = writer->claims.count;
    NODE_FOR_EACH (variable, item_of(map, 0))
        define_name(writer, *variable);
    print_items(&writer->printer, "lambda ", item_of(map, 0)->operands, item_of(map, 0)->count, ": ");
    print_tuple(&writer->printer, item_of(map, 1));
    release_names(writer, mark);
}

static void write_argument(ScriptWriter *writer, ParameterKind kind, Node *value) {
    if (value && kind == PARAMETER_MAP)
        write_index_map(writer, value);
    else if (node_is(value, NODE_EXTERN) && kind == PARAMETER_CALLEE)
        print_string(&writer->printer, value->value.text);
    else if (value && kind == PARAMETER_TYPES && value->count == 1)
        print_node(&writer->printer, item_of(value, 0));
    else if (kind >= PARAMETER_INT || (kind == PARAMETER_SCALAR && node_is(value, NODE_INTEGER)))
        print_data(&writer->printer, value);
    else if (kind == PARAMETER_SCALAR || kind == PARAMETER_SCALARS)
        print_node(&writer->printer, value);
    else
        write_value(writer, value);
}

/* Operands go by position until one is left out, attributes by keyword, and defaults are left out. */
static void write_operator_arguments(ScriptWriter *writer, const Node *call, const Signature *signature) {
    Node *const *arguments = call->operands + APPLY_ARGUMENTS;
    bool by_position = true;
    for (size_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->items[i];
        Node *fallback = parameter->follows < 0 ? parameter->fallback : arguments[parameter->follows];
        bool is_default = parameter->optional && arguments[i] == fallback;
        by_position = by_position && !is_default && parameter->kind < PARAMETER_INT;
        if (is_default)
            continue;
        if (parameter->kind == PARAMETER_REST) {
            write_values(writer, arguments[i]->operands, arguments[i]->count);
            by_position = false;
            continue;
        }
        write_comma(writer);
        if (!by_position)
            PRINT(&writer->printer, "%s=", parameter->name);
        write_argument(writer, parameter->kind, arguments[i]);
    }
}

void write_call(ScriptWriter *writer, Node *call) {
    Printer *printer = &writer->printer;
    Node *callee = call->operands[APPLY_CALLEE];
    const Operator *row = operator_of(writer->context, call);
    bool is_view = callee == make_named(writer->context, NODE_EXTERN, VIEW_FUNCTION);
    if (is_view) {
        PRINT(printer, "R.ExternFunc(\"" VIEW_FUNCTION
                       "\", R.Callable(derive_func=\"tvm.relax.type.infer_view_ty\", purity=True))(");
    } else if (callee->kind == NODE_EXTERN) {
        PRINT(printer, "R.call_packed(");
        print_string(printer, callee->value.text);
    } else {
        print_items(printer, "", &callee, 1, "(");
    }
    if (row)
        write_operator_arguments(writer, call, operator_signature(writer->context, row));
    else
        write_values(writer, call->operands + APPLY_ARGUMENTS, call->count - APPLY_ARGUMENTS);
    if (callee->kind == NODE_EXTERN && !is_view)
        print_keyword(printer, "ty_args", call->operands[APPLY_TYPE]);
    PRINT(printer, ")");
}

/* Bindings */

static void write_target(ScriptWriter *writer, const char *name, Node *variable) {
    write_line(writer, "%s", name);
    print_items(&writer->printer, ": ", NODES(type_of(writer->context, variable)), " = ");
}

static void write_branch(ScriptWriter *writer, const char *name, const Node *body) {
    size_t mark = writer->claims.count;
    writer->indent++;
    write_binding(writer, body->operands[BODY_STATEMENTS]);
    write_line(writer, "%s = ", name);
    write_value(writer, body->operands[BODY_RESULT]);
    writer->indent--;
    release_names(writer, mark);
}

static void write_conditional(ScriptWriter *writer, const char *name, const Node *conditional) {
    new_line(writer);
    print_items(&writer->printer, "if ", &conditional->operands[CONDITIONAL_CONDITION], 1, ":");
    write_branch(writer, name, conditional->operands[CONDITIONAL_THEN]);
    write_line(writer, "else:");
    write_branch(writer, name, conditional->operands[CONDITIONAL_ELSE]);
}

static void write_loop_call(ScriptWriter *writer, const char *name, Node *variable, const Node *values) {
    write_target(writer, name, variable);
    PRINT(&writer->printer, "%s(", writer->loop_name);
    write_values(writer, values->operands, values->count);
    PRINT(&writer->printer, ")");
}

/* A loop is a nested function that calls itself in tail position. */
static void write_loop(ScriptWriter *writer, const char *name, Node *variable, const Node *loop) {
    Node *function = MAKE(writer->context, NODE_FUNCTION, loop->operands[LOOP_VARIABLES], loop->operands[LOOP_TYPE],
                          NULL, loop->operands[LOOP_BODY]);
    const char *outer_name = writer->loop_name;
    writer->loop_name = claim_name(writer, "loop");
    size_t mark = writer->claims.count;
    write_function(writer, function, writer->loop_name);
    release_names(writer, mark);
    write_loop_call(writer, name, variable, loop->operands[LOOP_INITIAL]);
    writer->loop_name = outer_name;
}

static void write_bind(ScriptWriter *writer, Node *variable, Node *value) {
    const char *name = define_name(writer, variable);
    if (value->kind == NODE_CONDITIONAL) {
        write_conditional(writer, name, value);
    } else if (value->kind == NODE_LOOP) {
        write_loop(writer, name, variable, value);
    } else if (value->kind == NODE_REPEAT) {
        write_loop_call(writer, name, variable, value->operands[REPEAT_VALUES]);
    } else if (value->kind == NODE_FUNCTION) {
        size_t mark = writer->claims.count;
        write_function(writer, value, name);
        release_names(writer, mark);
    } else {
        if (type_of(writer->context, variable)->kind == NODE_FUNCTION_TYPE)
            write_line(writer, "%s = ", name);
        else
            write_target(writer, name, variable);
        write_value(writer, value);
    }
}

static void write_match_cast(ScriptWriter *writer, Node *variable, Node *value) {
    write_line(writer, "%s = R.match_cast(", define_name(writer, variable));
    write_value(writer, value);
    print_items(&writer->printer, ", ", NODES(type_of(writer->context, variable)), ")");
}

static void write_dataflow(ScriptWriter *writer, const Node *block) {
    NodeList outputs = {0};
    write_line(writer, "with R.dataflow():");
    writer->indent++;
    NODE_FOR_EACH (binding, block) {
        write_binding(writer, *binding);
        if (!((*binding)->operands[BIND_VARIABLE]->value.integer & VARIABLE_IN_DATAFLOW))
            LIST_PUSH(writer->context->arena, &outputs, (*binding)->operands[BIND_VARIABLE]);
    }
    new_line(writer);
    print_items(&writer->printer, "R.output(", outputs.items, outputs.count, ")");
    writer->indent--;
}

static void write_invoke(ScriptWriter *writer, const Node *invoke) {
    Printer *printer = &writer->printer;
    const Node *outputs = invoke->operands[INVOKE_OUTPUTS], *arguments = invoke->operands[INVOKE_ARGUMENTS];
    new_line(writer);
    NODE_FOR_EACH (output, outputs) {
        PRINT(printer, "%s", define_name(writer, *output));
        print_items(printer, ": ", NODES(type_of(writer->context, *output)),
                    output + 1 < outputs->operands + outputs->count ? ", " : " = ");
    }
    print_node(printer, invoke->operands[INVOKE_FUNCTION]);
    print_items(printer, "(", arguments->operands, arguments->count, "");
    print_keyword(printer, "sources", invoke->operands[INVOKE_SOURCES]);
    PRINT(printer, ")");
}

void write_binding(ScriptWriter *writer, Node *binding) {
    Node *const *operands = binding->operands;
    switch (binding->kind) {
    case NODE_SEQUENCE:
        NODE_FOR_EACH (inner, binding)
            write_binding(writer, *inner);
        break;
    case NODE_BIND: write_bind(writer, operands[BIND_VARIABLE], operands[BIND_VALUE]); break;
    case NODE_MATCH_CAST: write_match_cast(writer, operands[BIND_VARIABLE], operands[BIND_VALUE]); break;
    case NODE_DATAFLOW: write_dataflow(writer, binding); break;
    case NODE_INVOKE: write_invoke(writer, binding); break;
    case NODE_CONDITIONAL: write_conditional(writer, "_", binding); break;
    case NODE_ASSERT: write_statement(writer, binding); break;
    case NODE_BODY:
        write_binding(writer, operands[BODY_STATEMENTS]);
        write_line(writer, "return ");
        write_value(writer, operands[BODY_RESULT]);
        break;
    default: new_line(writer); print_node(&writer->printer, binding);
    }
}

/* Functions */

static Node *with_bound(ScriptWriter *writer, Node *attributes, const char *key, const Node *size, int64_t bound) {
    Context *context = writer->context;
    Node *bounds = make_entry(context, node_lookup(attributes, key), name_of(writer, size), make_index(context, bound));
    return make_entry(context, attributes, key, bounds);
}

/* The reader moves the bounds that attributes state into the variables. A size is at least 0 without saying. */
static Node *with_bounds(ScriptWriter *writer, Node *attributes, const Node *variable, bool is_parameter) {
    const Node *low = variable->operands[VARIABLE_LOW], *end = variable->operands[VARIABLE_END];
    if (node_is(low, NODE_INTEGER) && (low->value.integer || is_parameter))
        attributes = with_bound(writer, attributes, "tir_var_lower_bound", variable, low->value.integer);
    if (node_is(end, NODE_INTEGER))
        attributes = with_bound(writer, attributes, "tir_var_upper_bound", variable, end->value.integer - 1);
    return attributes;
}

/* The scalars that the signature cannot name yet: parameters, sizes, and those that a function type in it defines. */
static Node *defined_by_signature(ScriptWriter *writer, Node *function, const NodeList *sizes) {
    Context *context = writer->context;
    NodeList not_yet_defined = {0};
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS])
        if (!dtype_is_void((*parameter)->dtype))
            LIST_PUSH(context->arena, &not_yet_defined, *parameter);
    LIST_FOR_EACH (size, sizes)
        LIST_PUSH(context->arena, &not_yet_defined, *size);
    NodeList mentioned =
        node_collect(context, make_list(context, function->operands, FUNCTION_RESULT + 1), NODE_VARIABLE);
    LIST_FOR_EACH (variable, &mentioned)
        if (!map_get(&writer->names, *variable))
            LIST_PUSH(context->arena, &not_yet_defined, *variable);
    return make_list(context, LIST_ITEMS(&not_yet_defined));
}

static void write_signature(ScriptWriter *writer, Node *function, const char *name, const Node *not_yet_defined) {
    Printer *printer = &writer->printer;
    const Node *parameters = function->operands[FUNCTION_PARAMETERS];
    bool is_nested = writer->indent > writer->in_class, is_long = parameters->count > MOST_PARAMETERS_IN_A_LINE;
    write_decorator(writer, "R.function", function->value.integer & FUNCTION_IMPURE ? "pure=False" : NULL,
                    function->value.integer & FUNCTION_PRIVATE && !is_nested ? "private=True" : NULL);
    write_line(writer, "def %s(", name);
    printer->not_yet_defined = not_yet_defined;
    NODE_FOR_EACH (parameter, parameters) {
        if (is_long)
            write_line(writer, "    ");
        else
            write_comma(writer);
        print_items(printer, "", parameter, 1, ": ");
        print_items(printer, "", NODES(type_of(writer->context, *parameter)), is_long ? "," : "");
    }
    if (is_long)
        new_line(writer);
    print_items(printer, ") -> ", &function->operands[FUNCTION_RESULT], 1, ":");
    printer->not_yet_defined = NULL;
}

/* Names the parameters and the sizes, and returns the latter. */
static NodeList define_variables(ScriptWriter *writer, Node *function) {
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS])
        define_name(writer, *parameter);
    NodeList sizes = variables_to_declare(writer, function);
    LIST_FOR_EACH (size, &sizes)
        define_name(writer, *size);
    return sizes;
}

static Node *attributes_with_bounds(ScriptWriter *writer, const Node *function, const NodeList *sizes) {
    Node *attributes = function->operands[FUNCTION_ATTRIBUTES];
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS])
        attributes = with_bounds(writer, attributes, *parameter, true);
    LIST_FOR_EACH (size, sizes)
        attributes = with_bounds(writer, attributes, *size, false);
    return attributes;
}

void write_function(ScriptWriter *writer, Node *function, const char *name) {
    writer->printer.bare = DTYPE_INDEX;
    NodeList sizes = define_variables(writer, function);
    Node *attributes = attributes_with_bounds(writer, function, &sizes);
    write_signature(writer, function, name, defined_by_signature(writer, function, &sizes));
    writer->indent++;
    LIST_FOR_EACH (size, &sizes)
        write_line(writer, "%s = T.%s()", name_of(writer, *size), dtype_name((*size)->dtype).text);
    if (attributes) {
        new_line(writer);
        print_items(&writer->printer, "R.func_attr(", &attributes, 1, ")");
    }
    write_binding(writer, function->operands[FUNCTION_BODY]);
    writer->indent--;
}

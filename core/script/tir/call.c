/* Calls in TIR: of intrinsics, of the module's PrimFuncs, of C functions, and those that stay opaque. */
#include "core/ir/notation.h"
#include "core/ir/opaque.h"
#include "core/script/tir/tir.h"

#include <string.h>

static Node *as_argument(Reader *reader, Object object) {
    if (object_is_sequence(object))
        return as_nodes(reader, NODE_LIST, object, as_argument);
    if (object_is_number(object) || object_is_node(object, NODE_REGION) || object.kind == OBJECT_THREAD)
        return as_scalar(reader, object);
    if (object.kind == OBJECT_NODE && object.node->kind != NODE_BUFFER &&
        !node_is_in(object.node, KINDS_CONTAINER | KINDS_WORD | KINDS_EXPRESSION))
        object_fail(reader, object, "a scalar, a string or a buffer");
    return object.kind == OBJECT_NODE ? object.node : as_data(reader, object);
}

/* The positional arguments and then the keywords' values, but for the dtype: that goes to `dtype_position`, if any. */
static Object arguments_in_order(ScriptCall *call, size_t dtype_position) {
    Arena *arena = call->context->arena;
    Object dtype = call_keyword(call, "dtype");
    ObjectList items = {0};
    for (size_t i = 0; i <= call->rest.count; i++) {
        if (dtype.kind && i == dtype_position &&
            (i == call->rest.count || !object_equal(call->reader, dtype, call->rest.items[i])))
            LIST_PUSH(arena, &items, dtype);
        if (i < call->rest.count)
            LIST_PUSH(arena, &items, call->rest.items[i]);
    }
    for (size_t i = 0; i < call->keyword_count; i++)
        if (strcmp(call->keywords[i].name, "dtype"))
            LIST_PUSH(arena, &items, call->keywords[i].value);
    return object_of_items(OBJECT_TUPLE, &items);
}

static Object call_opaque(ScriptCall *call) {
    Reader *reader = call->reader;
    const OpaqueRow *row = call->path->row;
    int rule = row ? row->result[0] : 0;
    size_t position = rule == '#' || rule == '=' ? (size_t)(row->result[1] - '0') : SIZE_MAX;
    Object given = arguments_in_order(call, rule == '#' ? position : SIZE_MAX);
    if (position != SIZE_MAX && position >= given.count)
        CALL_FAIL(call, "%s is given too few arguments", call->path->name);
    DataType dtype = rule == '#'   ? as_dtype(reader, given.items[position])
                     : rule == '=' ? as_scalar(reader, given.items[position])->dtype
                                   : as_dtype(reader, row ? object_string(row->result) : call_keyword(call, "dtype"));
    Node *arguments = as_nodes(reader, NODE_LIST, given, as_argument);
    return object_node(
        make_opaque(call->context, call->path->name + strlen("T."), dtype, arguments->operands, arguments->count));
}

static Object call_intrinsic(ScriptCall *call) {
    return object_node(scalar_intrinsic(call->reader, call->variant, call->arguments));
}

Builtin tir_find_call(Path *path) {
    static const char *const PARAMETERS[] = {"x | dtype", "x y | dtype", "x y z | dtype"};
    const char *name = path->name + strlen("T.");
    for (Intrinsic i = 0; i < INTRINSIC_COUNT; i++)
        if (!strcmp(intrinsic_name(i), name))
            return (Builtin){path->name, PARAMETERS[intrinsic_arity(i) - 1], call_intrinsic, (int)i};
    path->row = strchr(name, '.') ? NULL : opaque_find(name);
    return path->row ? (Builtin){path->name, "* **", call_opaque, 0} : (Builtin){0};
}

bool tir_declares_intrinsic(Reader *reader, Path *path) {
    static const char *const PREFIXES[] = {"\"tir.", "'tir.", "\"tirx.", "'tirx."};
    for (size_t i = 0; i < COUNT_OF(PREFIXES) && text_starts_with(path->name, "T."); i++) {
        const char *quoted =
            text_format(reader->context->arena, "%s%s%c", PREFIXES[i], path->name + strlen("T."), PREFIXES[i][0]);
        reader_spend(reader, reader->text.size / 1024);
        if (memmem(reader->text.data, reader->text.size, quoted, strlen(quoted))) {
            path_define(reader, path, (Builtin){path->name, "* **", call_opaque, 0});
            return true;
        }
    }
    return false;
}

static Node *as_passed(Reader *reader, Object object) {
    if (object_is_node(object, NODE_BUFFER))
        return make_data(reader->context, object.node);
    return object.kind == OBJECT_STRING || object_is_node(object, NODE_STRING) ? as_data(reader, object)
                                                                               : as_scalar(reader, object);
}

static Object call_extern(ScriptCall *call) {
    Reader *reader = call->reader;
    Object given = arguments_in_order(call, 0);
    if (given.count < 2)
        CALL_FAIL(call, "T.call_extern needs a dtype and the name of a function");
    DataType dtype = as_dtype(reader, given.items[0]);
    NodeList operands = {0};
    LIST_PUSH(call->context->arena, &operands, make_named(call->context, NODE_EXTERN, as_text(reader, given.items[1])));
    for (size_t i = 2; i < given.count; i++)
        LIST_PUSH(call->context->arena, &operands, as_passed(reader, given.items[i]));
    return object_node(node_create(call->context, NODE_CALL, dtype, NO_VALUE, LIST_ITEMS(&operands)));
}

Node *tir_call(Reader *reader, Object callee, Object arguments) {
    Context *context = reader->context;
    if (callee.kind != OBJECT_FUNCTION || callee.function->dialect != DIALECT_TIR)
        CONTEXT_FAIL(context, "a PrimFunc can only call PrimFuncs");
    Function *function = callee.function;
    function_require(reader, function);
    if (arguments.count != function->parameters.count)
        CONTEXT_FAIL(context, "'%s' takes %zu arguments, but is given %zu", function->name, function->parameters.count,
                     arguments.count);
    NodeList operands = {0};
    LIST_PUSH(context->arena, &operands, function_reference(reader, function));
    for (size_t i = 0; i < arguments.count; i++) {
        Node *parameter = function->parameters.items[i];
        Object argument = arguments.items[i];
        if (object_is_node(argument, NODE_BUFFER))
            argument.node = make_data(context, argument.node);
        LIST_PUSH(context->arena, &operands,
                  as_typed(reader, argument, parameter->kind == NODE_BUFFER ? DTYPE_HANDLE : parameter->dtype));
    }
    DataType dtype = !function->result                             ? DTYPE_VOID
                     : function->result->kind == NODE_POINTER_TYPE ? DTYPE_HANDLE
                                                                   : function->result->dtype;
    return node_create(context, NODE_CALL, dtype, NO_VALUE, LIST_ITEMS(&operands));
}

static Object call_address_of(ScriptCall *call) {
    Object place = call->arguments[0];
    if (object_is_node(place, NODE_BUFFER)) {
        Object zeros = operate_binary(call->reader, TOKEN_STAR, as_several(call->reader, object_integer(0)),
                                      object_integer(buffer_shape(place.node)->count));
        place.node = buffer_subscript(call->reader, place, zeros);
    }
    Node *load = as_scalar(call->reader, place);
    if (load->kind != NODE_LOAD)
        object_fail(call->reader, place, "an element of a buffer");
    return object_node(MATH(ADDRESS_OF, load));
}

static Node *results_of(Reader *reader, Object lambda, const Node *variables) {
    return as_nodes(reader, NODE_LIST, as_several(reader, invoke_on_nodes(reader, lambda, variables)), as_scalar);
}

static Object call_comm_reducer(ScriptCall *call) {
    Reader *reader = call->reader;
    Context *context = call->context;
    Node *identities = as_nodes(reader, NODE_LIST, call->arguments[1], as_scalar);
    size_t count = identities->count;
    DataType *dtypes = ARENA_NEW(context->arena, DataType, count);
    for (size_t i = 0; i < count; i++)
        dtypes[i] = identities->operands[i]->dtype;
    Node *variables = count ? lambda_variables(reader, call->arguments[0], 2 * count, dtypes, count) : NULL;
    Node *results = count ? results_of(reader, call->arguments[0], variables) : NULL;
    if (!count || variables->count != 2 * count || results->count != count)
        CALL_FAIL(call, "a reducer has two parameters and one result for each identity");
    for (size_t i = 0; i < count; i++)
        results = node_with(context, results, i, as_typed(reader, object_node(results->operands[i]), dtypes[i]));
    Node *left = make_list(context, variables->operands, count);
    Node *right = make_list(context, variables->operands + count, count);
    return object_node(make_opaque(context, "comm_reducer", DTYPE_VOID, NODES(left, right, results, identities)));
}

static Object call_index_map(ScriptCall *call) {
    Reader *reader = call->reader;
    DataType dtype = call->arguments[2].kind ? as_dtype(reader, call->arguments[2]) : DTYPE_INDEX;
    if (!dtype_is_integer(dtype))
        object_fail(reader, call->arguments[2], "an integer dtype");
    dtype = reader->place.dialect == DIALECT_RELAX ? DTYPE_INDEX : dtype;
    Node *variables = lambda_variables(reader, call->arguments[0], 0, &dtype, 1);
    return object_node(make_opaque(call->context, "index_map", DTYPE_VOID,
                                   NODES(variables, results_of(reader, call->arguments[0], variables))));
}

static Object call_target(ScriptCall *call) {
    if (object_is_node(call->arguments[0], NODE_OPAQUE) && !object_is_given(call->arguments[1]))
        return call->arguments[0];
    Node *operands[] = {as_data(call->reader, call->arguments[0]), as_data(call->reader, call->arguments[1])};
    return object_node(make_opaque(call->context, "target", DTYPE_VOID, operands, operands[SECOND_OPERAND] ? 2 : 1));
}

/* TVM's registry names TIR's operations `tirx.NAME` and Relax's `relax.NAME`. */
Object registered_operation(Reader *reader, Object name) {
    if (name.kind != OBJECT_STRING)
        return name;
    const char *dot = strchr(name.text, '.');
    if (!dot)
        object_fail(reader, name, "the name of an operation, such as \"tirx.exp\"");
    return path_object(
        reader, text_format(reader->context->arena, "%s%s", text_starts_with(name.text, "relax.") ? "R" : "T", dot));
}

static Object call_operation(ScriptCall *call) {
    return registered_operation(call->reader, call->arguments[0]);
}

static Object call_generic(ScriptCall *call) {
    Reader *reader = call->reader;
    Object callee = registered_operation(reader, call->arguments[1]);
    Keyword dtype = {context_intern_string(call->context, "dtype"), call->arguments[0], call->arguments[0].location};
    return invoke_with_keywords(reader, callee, as_sequence(reader, call->arguments[2]), &dtype,
                                callee.kind == OBJECT_PATH);
}

const Builtin TIR_CALL_BUILTINS[] = {
    {"I.Op.get", "op_name", call_operation, 0},
    {"T.Call", "dtype op args", call_generic, 0},
    {"T.call_extern", "* **", call_extern, 0},
    {"T.address_of", "obj | dtype", call_address_of, 0},
    {"T.comm_reducer", "combiner identity", call_comm_reducer, 0},
    {"T.index_map", "mapping | inverse_index_map index_dtype", call_index_map, 0},
    {"T.target", "target_config | host", call_target, 0},
    {0},
};

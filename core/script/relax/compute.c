/* `R.emit_te`: runs a Python function on buffers, and makes its `te.compute`s a new PrimFunc and a `call_tir` of it. */
#include "core/ir/walk.h"
#include "core/operators/builder.h"
#include "core/passes/passes.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"
#include "core/support/identifier.h"

#include <string.h>

static Builder *builder_at_hand(ScriptCall *call) {
    if (!call->reader->place.builder)
        CALL_FAIL(call, "%s must stand in a function that is given to R.emit_te", call->path->name);
    return call->reader->place.builder;
}

static Object call_compute(ScriptCall *call) {
    Reader *reader = call->reader;
    Builder *builder = builder_at_hand(call);
    if (reader->place.in_compute)
        CALL_FAIL(call, "te.compute cannot stand inside another");
    Node *shape = as_nodes(reader, NODE_SHAPE, as_several(reader, call->arguments[0]), as_size);
    shape_check(reader->context, shape, call->arguments[0].location);
    if (shape->summary)
        FAIL(reader, call->arguments[0].location, "the shape of te.compute cannot depend on a tensor's elements");
    Node *axes = builder_axes(builder, shape);
    Node *names = lambda_variables(reader, call->arguments[1], shape->count, &DTYPE_INDEX, 1);
    for (size_t i = 0; i < axes->count; i++)
        axes->operands[i]->name = names->operands[i]->name;
    reader->place.in_compute = true;
    Node *value = as_scalar(reader, invoke_on_nodes(reader, call->arguments[1], axes));
    reader->place.in_compute = false;
    if (value->dtype.lanes != 1 || value->dtype.code == TYPE_HANDLE)
        CALL_FAIL(call, "an element of a tensor cannot be %s", dtype_name(value->dtype).text);
    size_check_uses(reader, value);
    return object_node(
        builder_stage(builder, call->arguments[2].kind ? as_text(reader, call->arguments[2]) : "compute", axes, value));
}

/* Until a reduction takes it, the axis is a size without a value. */
static Object call_reduce_axis(ScriptCall *call) {
    Reader *reader = call->reader;
    builder_at_hand(call);
    Object domain = as_sequence(reader, call->arguments[0]);
    if (domain.count != 2)
        object_fail(reader, call->arguments[0], "a start and a stop");
    Node *start = as_size(reader, domain.items[0]);
    Node *extent = simplify(call->context, MINUS(as_size(reader, domain.items[1]), start));
    Node *variable = size_declare(reader, type_of(call->context, extent));
    variable->name = call->arguments[1].kind ? as_text(reader, call->arguments[1]) : "k";
    map_put(&reader->domains, variable, MAKE(call->context, NODE_RANGE, start, extent));
    return object_node(variable);
}

static Node *domain_of(Reader *reader, Object axis) {
    return axis.kind == OBJECT_NODE && size_find(reader, axis.node) ? map_get(&reader->domains, axis.node) : NULL;
}

static Object call_reduction(ScriptCall *call) {
    Reader *reader = call->reader;
    Context *context = call->context;
    Object given = as_several(reader, call->arguments[1]);
    if (call->variant != NODE_ADD && !object_is_sequence(call->arguments[1]) && !domain_of(reader, call->arguments[1]))
        return object_node(scalar_binary(reader, call->variant, call->arguments[0], call->arguments[1]));
    builder_at_hand(call);
    Node *source = as_scalar(reader, call->arguments[0]);
    if (source->dtype.lanes != 1 || source->dtype.code == TYPE_HANDLE || source->summary & HAS_REDUCE)
        object_fail(reader, call->arguments[0], "a number that is no reduction itself");
    if (object_is_given(call->arguments[2]))
        source = IF_THEN_ELSE(as_condition(reader, call->arguments[2]), source,
                              make_identity(context, call->variant, source->dtype));
    NodeList axes = {0};
    OBJECT_FOR_EACH (item, given) {
        Node *domain = domain_of(reader, *item);
        if (!domain)
            object_fail(reader, *item, "an axis from te.reduce_axis");
        size_check_uses(reader, domain);
        LIST_PUSH(context->arena, &axes, make_axis(context, item->node->name, domain->operands[RANGE_EXTENT]));
        source =
            node_replace(context, source, item->node, PLUS(axes.items[axes.count - 1], domain->operands[RANGE_START]));
    }
    return object_node(REDUCE(call->variant, make_list(context, LIST_ITEMS(&axes)), source));
}

static Object as_input(Reader *reader, Object argument) {
    if (object_is_node(argument, NODE_SHAPE))
        return as_sequence(reader, argument);
    if (argument.kind == OBJECT_NODE && (relax_is_value(argument) || node_is_scalar(argument.node)))
        argument.node = builder_input(reader->place.builder, as_atom(reader, argument));
    if (!object_is_sequence(argument))
        return argument;
    ObjectList items = {0};
    reader_descend(reader);
    OBJECT_FOR_EACH (item, argument)
        LIST_PUSH(reader->context->arena, &items, as_input(reader, *item));
    reader->place.depth--;
    return object_sequence(reader, argument.kind, LIST_ITEMS(&items));
}

static Node *as_output(Reader *reader, Object result) {
    if (object_is_sequence(result))
        return as_nodes(reader, NODE_TUPLE, result, as_output);
    if (!object_is_node(result, NODE_BUFFER))
        object_fail(reader, result, "the result of a te.compute");
    return result.node;
}

/* A private PrimFunc of the module at hand, with a name that it does not have yet. */
static Node *add_kernel(Reader *reader, const char *wanted, Node *node, const Syntax *syntax) {
    Context *context = reader->context;
    Module *module = reader->place.module;
    const char *name = context_intern_string(context, wanted);
    while (map_get(&module->members, name)) {
        const char *numbered = text_format(context->arena, "%s%zu", wanted, ++module->kernel_count);
        name = context_intern_string(context, numbered);
    }
    Function kernel = {.name = name,
                       .syntax = syntax,
                       .dialect = DIALECT_TIR,
                       .flags = FUNCTION_PRIVATE,
                       .state = FUNCTION_READ,
                       .module = module,
                       .node = node};
    Object member = {.kind = OBJECT_FUNCTION, .function = arena_copy(context->arena, &kernel, sizeof kernel)};
    map_put(&module->members, name, arena_copy(context->arena, &member, sizeof member));
    return function_reference(reader, member.function);
}

/* The kernel was built from the Relax function's sizes. As a PrimFunc it has its own, without bounds. */
static Node *own_variable(void *context, Node *node) {
    return node->kind == NODE_VARIABLE ? make_variable(context, node->name, node->dtype) : NULL;
}

static Node *call_of_invoke(Reader *reader, const char *name, const Node *invoke, const Syntax *syntax) {
    Context *context = reader->context;
    Node *inputs, *kernel = invoke_as_script(context, invoke, &inputs), *types = invoke->operands[INVOKE_OUTPUTS];
    kernel = node_rewrite(context, kernel, &(Rewriter){.before = own_variable, .state = context});
    for (size_t i = 0; i < types->count; i++)
        types = node_with(context, types, i, type_of(context, types->operands[i]));
    return operator_call(context, "call_tir", NODES(add_kernel(reader, name, kernel, syntax), inputs, types));
}

/* Emits what the builder made, and returns its result in terms of the function's own variables. */
static Node *emit_built(Reader *reader, const char *name, const Node *body, const Syntax *syntax) {
    Context *context = reader->context;
    Node *result = body->operands[BODY_RESULT];
    NODE_FOR_EACH (statement, body->operands[BODY_STATEMENTS]) {
        if ((*statement)->kind != NODE_INVOKE)
            CONTEXT_FAIL(context, "R.emit_te needs tensors of known shape; use R.match_cast first");
        const Node *outputs = (*statement)->operands[INVOKE_OUTPUTS];
        Node *call = call_of_invoke(reader, name, *statement, syntax);
        bool is_whole = outputs->count == 1
                            ? result == item_of(outputs, 0)
                            : result == make_node(context, NODE_TUPLE, outputs->operands, outputs->count);
        if (is_whole)
            return call;
        Object bound = object_node(bind_value(reader, NULL, call));
        for (size_t i = 0; i < outputs->count; i++)
            result = node_replace(context, result, outputs->operands[i],
                                  outputs->count == 1 ? bound.node
                                                      : as_atom(reader, relax_field(reader, bound, object_integer(i))));
    }
    return result;
}

/* It must be able to stand in a printed script. */
static const char *kernel_name(ScriptCall *call, const Syntax *function) {
    Object hint = call_keyword(call, "primfunc_name_hint");
    if (!hint.kind)
        return function->kind == SYNTAX_DEF ? function->text : "compute";
    const char *name = text_identifier(call->context->arena, as_text(call->reader, hint));
    return identifier_is_valid(name) ? name : text_format(call->context->arena, "compute%s", name);
}

/* Calls the function with the call's other arguments. If there is a builder, tensors among them become its inputs. */
static Object invoke_on_inputs(ScriptCall *call, Object function) {
    Reader *reader = call->reader;
    Object arguments = reader->place.builder ? as_input(reader, call->rest) : call->rest;
    LIST(Keyword) keywords = {0};
    for (size_t i = 0; i < call->keyword_count; i++) {
        Keyword keyword = call->keywords[i];
        if (!strcmp(keyword.name, "primfunc_name_hint") || !strcmp(keyword.name, "primfunc_attrs"))
            continue;
        keyword.value = reader->place.builder ? as_input(reader, keyword.value) : keyword.value;
        LIST_PUSH(call->context->arena, &keywords, keyword);
    }
    return invoke_with_keywords(reader, function, arguments, LIST_ITEMS(&keywords));
}

static Object call_emit_te(ScriptCall *call) {
    Reader *reader = call->reader;
    Object function = call->arguments[0];
    body_require(reader, DIALECT_RELAX, call->path->name);
    if (reader->place.builder)
        CALL_FAIL(call, "R.emit_te cannot stand inside another");
    bool is_operator = function.kind == OBJECT_PATH && function.path->builtin.call == relax_call_operator;
    if (!is_operator && function.kind != OBJECT_CLOSURE)
        object_fail(reader, function, "a Python function");
    Builder *builder = reader->place.builder = is_operator ? NULL : builder_create(call->context);
    Object result = invoke_on_inputs(call, function);
    reader->place.builder = NULL;
    if (!builder)
        return result;
    Node *built = builder_finish(builder, as_output(reader, result));
    return object_node(emit_built(reader, kernel_name(call, function.definition), built, function.definition));
}

const Builtin COMPUTE_BUILTINS[] = {
    {"R.emit_te", "func * **", call_emit_te, 0},
    {"te.compute", "shape fcompute | name tag attrs varargs_names", call_compute, 0},
    {"te.reduce_axis", "dom | name", call_reduce_axis, 0},
    {"te.sum", "expr axis | where", call_reduction, NODE_ADD},
    {"te.max", "expr axis | where", call_reduction, NODE_MAXIMUM},
    {"te.min", "expr axis | where", call_reduction, NODE_MINIMUM},
    {0},
};

/* A PrimFunc's signature, and its body as a whole. */
#include "core/ir/walk.h"
#include "core/script/tir/tir.h"

Node *as_scalar_type(Reader *reader, Object annotation) {
    if (object_is_node(annotation, NODE_VARIABLE) && node_is_scalar(annotation.node))
        return type_of(reader->context, annotation.node);
    if (object_is_node(annotation, NODE_POINTER_TYPE))
        return annotation.node;
    bool names_dtype = (annotation.kind == OBJECT_PATH && annotation.path->is_dtype) ||
                       annotation.kind == OBJECT_STRING || object_is_node(annotation, NODE_PRIM_TYPE);
    if (!names_dtype || dtype_is_void(as_dtype(reader, annotation)))
        object_fail(reader, annotation, "a type such as T.int32, T.handle or T.Buffer(...)");
    return make_prim_type(reader->context, as_dtype(reader, annotation));
}

static Node *make_parameter(Reader *reader, const Syntax *parameter) {
    Object annotation = evaluate(reader, parameter->children[PARAMETER_ANNOTATION]);
    if (object_is_node(annotation, NODE_BUFFER)) {
        Node *buffer = node_rebuild(reader->context, annotation.node, annotation.node->operands, BUFFER_OPERANDS);
        buffer_bind_parameter(reader, buffer);
        return buffer;
    }
    Node *type = as_scalar_type(reader, annotation);
    if (type->kind == NODE_POINTER_TYPE || type->dtype.code == TYPE_HANDLE)
        return make_typed_variable(reader->context, parameter->text, type);
    return size_parameter(reader, parameter->text, type->dtype);
}

void tir_declare(Reader *reader, Function *function) {
    function_declare_parameters(reader, function, make_parameter);
    Object result = evaluate_optional(reader, function->syntax->children[DEF_RESULT]);
    if (object_is_given(result) && !path_is(result, "T.void"))
        function->result = as_scalar_type(reader, result);
}

static bool is_root(const Node *block) {
    Node *const *parts = block->operands;
    if (block->kind != NODE_BLOCK || parts[BLOCK_ITERATORS]->count || parts[BLOCK_MATCHES]->count)
        return false;
    return !parts[BLOCK_WHERE] && !parts[BLOCK_ATTRIBUTES] && !parts[BLOCK_INIT];
}

/* Releases differ in whether they print the block around a whole function, so the IR has none. */
static Node *without_root(Context *context, Node *body) {
    while (is_root(body)) {
        NodeList statements = {0};
        NODE_FOR_EACH (buffer, body->operands[BLOCK_ALLOCATIONS]) {
            context->location = (*buffer)->location;
            LIST_PUSH(context->arena, &statements, MAKE(context, NODE_ALLOCATE, *buffer));
        }
        LIST_PUSH(context->arena, &statements, body->operands[BLOCK_BODY]);
        body = make_sequence(context, LIST_ITEMS(&statements));
    }
    return body;
}

Node *tir_define(Reader *reader, Function *function) {
    Context *context = reader->context;
    Body body;
    body_open(reader, &body, BODY_PLAIN);
    execute_suite(reader, function->syntax->children[DEF_BODY]);
    context->location = function->syntax->location;
    Node *statements = without_root(context, tir_gather(reader, &body));
    body_close(reader);
    Node *parameters = make_list(context, LIST_ITEMS(&function->parameters));
    Node *node = node_create(context, NODE_PRIM_FUNC, DTYPE_VOID, INTEGER_VALUE(function->flags),
                             NODES(parameters, function->result, function->attributes, statements));
    return function->matched.count ? node_substitute_map(context, node, &function->matched) : node;
}

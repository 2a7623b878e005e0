/* The nodes of a model that --replace names, as sites for core/relax/replace.h. */
#include "core/onnx/reader.h"

const Replacement *onnx_replacement(Context *context, const OnnxRequest *request, const OnnxNode *node) {
    if (!request->replacements)
        return NULL;
    Part part = {onnx_operator_name(context->arena, node), .entry = request->entry};
    LIST_PUSH(context->arena, &part.names, node->name);
    LIST_FOR_EACH (output, &node->outputs)
        LIST_PUSH(context->arena, &part.names, *output);
    context->location = node->location;
    return replacements_find(context, request->replacements, &part);
}

/* NULL for one that no parameter can take, such as a graph. */
static Node *attribute_value(OnnxCall *call, const OnnxAttribute *attribute) {
    if (attribute->type == ONNX_TENSOR)
        return onnx_tensor(call, onnx_stored_value(attribute->tensor));
    if (attribute->type == ONNX_STRING)
        return STRING(attribute->strings.items[0]);
    if (attribute->type == ONNX_FLOAT || attribute->type == ONNX_INTEGER)
        return item_of(onnx_attribute_numbers(call, attribute), 0);
    bool is_list = attribute->type == ONNX_FLOATS || attribute->type == ONNX_INTEGERS;
    return is_list ? onnx_attribute_numbers(call, attribute) : NULL;
}

static Node *with_attributes(OnnxCall *call, Node *entries, const OnnxAttributes *attributes, bool are_defaults) {
    LIST_FOR_EACH (stated, attributes) {
        const OnnxAttribute *attribute = are_defaults ? stated : onnx_find_attribute(call, stated->name);
        Node *value = attribute ? attribute_value(call, attribute) : NULL;
        entries = value ? make_entry(call->context, entries, stated->name, value) : entries;
    }
    return entries;
}

/* Where Tenon cannot translate the node, only the function can say what its outputs are. */
static Node *output_types(const OnnxCall *call, const OnnxCall *original) {
    Context *context = call->context;
    Node *open = node_create(context, NODE_TENSOR_TYPE, DTYPE_VOID, INTEGER_VALUE(UNKNOWN_RANK), NODES(NULL, NULL));
    NodeList types = {0};
    for (size_t i = 0; i < call->output_count; i++) {
        OnnxValue value = original ? original->outputs[i] : (OnnxValue){0};
        if (onnx_wants(call, i))
            LIST_PUSH(context->arena, &types, value.node && !value.container ? type_of(context, value.node) : open);
    }
    return types.count == 1 ? types.items[0] : make_node(context, NODE_TUPLE_TYPE, LIST_ITEMS(&types));
}

/* The node is first translated as it stands, to learn the types of its outputs and the defaults of its attributes.
 * Nothing uses those bindings, so they are dropped. A branch is left out, since it may take the rest of the graph. */
static bool translate_original(OnnxCall *original) {
    LIST_FOR_EACH (attribute, &original->node->attributes)
        if (attribute->graph)
            return false;
    return relax_try(original->builder, onnx_translate_call, original);
}

void onnx_replace(OnnxCall *call, const Replacement *replacement) {
    Context *context = call->context;
    Site site = {.spelling = onnx_operator_name(context->arena, call->node)};
    OnnxCall original = *call;
    original.outputs = ARENA_NEW(context->arena, OnnxValue, call->output_count + 1);
    original.defaults = &site.attributes;
    site.type = output_types(call, translate_original(&original) ? &original : NULL);
    context->location = call->node->location;
    const OnnxFunction *function =
        onnx_table_find(call->scope->reader->table, call->scope->opsets, call->node).function;
    if (function)
        site.attributes = with_attributes(call, site.attributes, &function->defaults, true);
    site.attributes = with_attributes(call, site.attributes, &call->node->attributes, false);
    for (size_t i = 0; i < call->input_count; i++)
        if (onnx_is_given(call->inputs[i]))
            LIST_PUSH(context->arena, &site.inputs, onnx_tensor(call, call->inputs[i]));

    Node *result = onnx_settle(call, relax_replace(call->builder, replacement->name, replacement, &site));
    for (size_t i = 0, next = 0; i < call->output_count; i++)
        if (onnx_wants(call, i))
            onnx_output(call, i, result->kind == NODE_TUPLE ? result->operands[next++] : result);
}

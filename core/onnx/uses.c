/* Looks ahead from the node in hand, at what the rest of its graph does with its outputs. */
#include "core/onnx/reader.h"

#include <string.h>

/* Bounds the search, which many nodes of one graph may start. */
enum { FARTHEST_LOOK = 1000 };

static bool is_product(const OnnxNode *node) {
    static const char *const PARTS_OF_NAMES[] = {"Attention", "Conv", "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN"};
    for (size_t i = 0; i < COUNT_OF(PARTS_OF_NAMES); i++)
        if (strstr(node->type, PARTS_OF_NAMES[i]))
            return true;
    return false;
}

static bool has_any(const Map *reached, const Strings *names) {
    LIST_FOR_EACH (name, names)
        if (**name && map_get_string(reached, *name))
            return true;
    return false;
}

static void add_outputs(Map *reached, const OnnxNode *node) {
    LIST_FOR_EACH (name, &node->outputs)
        map_put_string(reached, *name, reached);
}

/* A function or a graph that takes one of the values counts as a product, without a look inside. */
static bool may_multiply(const OnnxScope *scope, const OnnxNode *node, const Map *reached) {
    bool takes_value = has_any(reached, &node->inputs);
    LIST_FOR_EACH (attribute, &node->attributes)
        if (attribute->graph && (takes_value || has_any(reached, &attribute->graph->captures)))
            return true;
    return takes_value && (is_product(node) || onnx_table_find(scope->reader->table, scope->opsets, node).function);
}

bool onnx_may_feed_product(const OnnxCall *call) {
    const OnnxScope *scope = call->scope;
    if (scope->graph->nodes.count - scope->next_node > FARTHEST_LOOK)
        return true;
    Map reached = {.arena = call->context->arena};
    add_outputs(&reached, call->node);
    for (size_t i = scope->next_node; i < scope->graph->nodes.count; i++) {
        const OnnxNode *node = scope->graph->nodes.items[i];
        if (may_multiply(scope, node, &reached))
            return true;
        if (has_any(&reached, &node->inputs))
            add_outputs(&reached, node);
    }
    return scope->host ? onnx_may_feed_product(scope->host) : scope->depth > 0;
}

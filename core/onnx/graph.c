/* Translates a graph, a node at a time. A call of one of the model's functions is expanded where it stands. */
#include "core/ir/print.h"
#include "core/onnx/reader.h"

enum { MOST_DESCRIBED_INPUTS = 12, MOST_NOTES = 5 };

static void define(OnnxScope *scope, const char *name, OnnxValue value) {
    map_put_string(&scope->values, name, arena_copy(scope->values.arena, &value, sizeof value));
}

static OnnxValue look_up(const OnnxScope *scope, const char *name) {
    Context *context = scope->reader->context;
    for (; *name && scope; scope = scope->outer) {
        const OnnxValue *value = map_get_string(&scope->values, name);
        if (value)
            return *value;
    }
    if (*name)
        CONTEXT_FAIL(context, "nothing gives '%s' a value: it is no input, initializer or output of a node", name);
    return (OnnxValue){0};
}

/* Nested graphs */

static OnnxValue *translate_inner(OnnxCall *call, OnnxScope *scope, const OnnxGraph *graph, const OnnxValue *inputs) {
    scope->depth = call->scope->depth + 1;
    if (scope->depth > MOST_NESTED_GRAPHS)
        ONNX_FAIL(call, "graphs and calls of functions are nested more than %d deep", MOST_NESTED_GRAPHS);
    OnnxValue *outputs = onnx_translate_graph(scope, call->builder, graph, inputs);
    call->context->location = call->node->location;
    return outputs;
}

static OnnxScope inner_scope(const OnnxCall *call, OnnxCall *host) {
    OnnxScope scope = *call->scope;
    scope.host = host;
    scope.outer = call->scope;
    scope.values = (Map){.arena = call->context->arena};
    return scope;
}

static void require_inputs(OnnxCall *call, const OnnxGraph *graph, size_t count) {
    if (count != graph->inputs.count)
        ONNX_FAIL(call, "its graph must have %zu inputs, but has %zu", count, graph->inputs.count);
}

OnnxValue *onnx_subgraph(OnnxCall *call, const OnnxGraph *graph, const OnnxValue *inputs, size_t count) {
    require_inputs(call, graph, count);
    OnnxScope scope = inner_scope(call, NULL);
    return translate_inner(call, &scope, graph, inputs);
}

void onnx_inline(OnnxCall *call, const OnnxGraph *graph) {
    require_inputs(call, graph, 0);
    OnnxScope scope = inner_scope(call, call);
    call->outputs = translate_inner(call, &scope, graph, NULL);
}

static void expand_function(OnnxCall *call, const OnnxFunction *function) {
    const OnnxGraph *graph = &function->graph;
    if (call->input_count > graph->inputs.count || call->output_count > graph->outputs.count)
        ONNX_FAIL(call, "the function has only %zu inputs and %zu outputs", graph->inputs.count, graph->outputs.count);
    OnnxValue *inputs = ARENA_NEW(call->context->arena, OnnxValue, graph->inputs.count);
    for (size_t i = 0; i < call->input_count; i++)
        inputs[i] = call->inputs[i];
    OnnxScope scope = {
        call->scope->reader, &function->opsets, NULL, call, function, .values.arena = call->context->arena,
        .host = call};
    call->outputs = translate_inner(call, &scope, graph, inputs);
}

/* Nodes */

static void run_row(OnnxCall *call) {
    onnx_check_arguments(call);
    call->narrow = call->input_count ? call->inputs[0].narrow : NULL;
    Node *first = call->row->translate(call);
    if (first)
        onnx_output(call, 0, first);
}

void onnx_translate_call(void *state) {
    OnnxCall *call = state;
    OnnxMeaning meaning = onnx_table_find(call->scope->reader->table, call->scope->opsets, call->node);
    call->row = meaning.row;
    call->signature = meaning.signature;
    call->opset = meaning.opset;
    if (meaning.function)
        expand_function(call, meaning.function);
    else if (meaning.row)
        run_row(call);
    else
        ONNX_FAIL(call, "this operator is not supported in opset %lld", (long long)meaning.opset);
}

static void translate_or_replace(void *state) {
    OnnxCall *call = state;
    const Replacement *replacement = onnx_replacement(call->context, call->scope->reader->request, call->node);
    if (replacement)
        onnx_replace(call, replacement);
    else
        onnx_translate_call(call);
}

static const char *describe_value(Context *context, OnnxValue value) {
    if (value.container)
        return "a sequence or an optional";
    if (value.node)
        return node_text(context, type_of(context, value.node));
    Text text = {.arena = context->arena};
    text_print(&text, "a constant of %s and shape (", value.stored->element->name);
    for (size_t i = 0; i < value.stored->shape.count; i++)
        text_print(&text, "%s%lld", i ? ", " : "", (long long)value.stored->shape.items[i]);
    text_put(&text, ')');
    return text_string(&text);
}

/* Ends the message of an error inside a node with the shapes of its inputs. */
static _Noreturn void fail_in(const OnnxCall *call) {
    Context *context = call->context;
    Text inputs = {.arena = context->arena};
    for (size_t i = 0; i < call->input_count && i < MOST_DESCRIBED_INPUTS; i++)
        if (onnx_is_given(call->inputs[i]))
            text_print(&inputs, "%s'%s' is %s", inputs.size ? ", " : "", call->node->inputs.items[i],
                       describe_value(context, call->inputs[i]));
    if (inputs.size && call->scope->reader->notes++ < MOST_NOTES)
        diagnostics_note(context->diagnostics, call->node->location, "%s", text_string(&inputs));
    diagnostics_stop(context->diagnostics);
}

/* A variable that the node made takes the name of the output that it is. */
static void define_outputs(OnnxScope *scope, const OnnxCall *call, uint32_t first_serial) {
    for (size_t i = call->output_count; i-- > 0;) {
        const char *name = call->node->outputs.items[i];
        Node *node = call->outputs[i].node;
        if (*name && node_is(node, NODE_VARIABLE) && node->serial >= first_serial &&
            !map_get(&scope->reader->parameters, node))
            node->name = name;
        if (*name)
            define(scope, name, call->outputs[i]);
    }
}

static void translate_node(OnnxScope *scope, RelaxBuilder *builder, const OnnxNode *node) {
    Context *context = scope->reader->context;
    context->location = node->location;
    onnx_spend(scope->reader, 1 + node->inputs.count + node->outputs.count);
    OnnxCall call = {
        context, builder, node, .input_count = node->inputs.count, .output_count = node->outputs.count, .scope = scope};
    call.inputs = ARENA_NEW(context->arena, OnnxValue, call.input_count);
    call.outputs = ARENA_NEW(context->arena, OnnxValue, call.output_count + 1);
    for (size_t i = 0; i < call.input_count; i++)
        call.inputs[i] = look_up(scope, node->inputs.items[i]);
    uint32_t first_serial = context->node_count;
    if (!diagnostics_protect(context->diagnostics, translate_or_replace, &call))
        fail_in(&call);
    if (scope->results)
        return;
    for (size_t i = 0; call.row && i < call.output_count; i++)
        if (onnx_wants(&call, i) && !onnx_is_given(call.outputs[i]))
            CONTEXT_FAIL(context, "its output number %zu, '%s', is not supported", i + 1, node->outputs.items[i]);
    define_outputs(scope, &call, first_serial);
}

static OnnxValue *translate_nodes(OnnxScope *scope, RelaxBuilder *builder) {
    Context *context = scope->reader->context;
    const OnnxGraph *graph = scope->graph;
    while (!scope->results && scope->next_node < graph->nodes.count)
        translate_node(scope, builder, graph->nodes.items[scope->next_node++]);
    if (scope->results)
        return scope->results;
    OnnxValue *outputs = ARENA_NEW(context->arena, OnnxValue, graph->outputs.count);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        context->location = graph->outputs.items[i].location;
        outputs[i] = look_up(scope, graph->outputs.items[i].name);
    }
    return outputs;
}

OnnxValue *onnx_translate_graph(OnnxScope *scope, RelaxBuilder *builder, const OnnxGraph *graph,
                                const OnnxValue *inputs) {
    onnx_spend(scope->reader, 1 + graph->initializers.count + graph->inputs.count + graph->outputs.count);
    scope->graph = graph;
    scope->next_node = 0;
    LIST_FOR_EACH (tensor, &graph->initializers)
        define(scope, (*tensor)->name, onnx_stored_value(*tensor));
    for (size_t i = 0; i < graph->inputs.count; i++)
        define(scope, graph->inputs.items[i].name, inputs[i]);
    return translate_nodes(scope, builder);
}

/* The rest of a graph. When the branches of an If give values that no one type can hold, the nodes after it are
 * translated once in each branch, and the outer translation skips them. */

const OnnxGraph *onnx_outermost_graph(const OnnxCall *call) {
    return call->scope->host ? onnx_outermost_graph(call->scope->host) : call->scope->graph;
}

/* The call and its hosts, each with a scope of its own. */
static OnnxCall *fork_call(const OnnxCall *call) {
    Arena *arena = call->context->arena;
    OnnxScope scope = inner_scope(call, call->scope->host ? fork_call(call->scope->host) : NULL);
    OnnxCall *copy = arena_copy(arena, call, sizeof *call);
    copy->scope = arena_copy(arena, &scope, sizeof scope);
    return copy;
}

OnnxValue *onnx_translate_rest(const OnnxCall *call) {
    OnnxValue *outputs = call->outputs;
    for (OnnxCall *at = fork_call(call); at; at = at->scope->host) {
        at->outputs = outputs;
        if (!at->scope->results)
            define_outputs(at->scope, at, call->context->node_count);
        outputs = translate_nodes(at->scope, call->builder);
    }
    return outputs;
}

void onnx_skip_rest(OnnxCall *call, OnnxValue *results) {
    for (; call; call = call->scope->host)
        call->scope->results = results;
}

/* Turns a body's INVOKEs into one graph of stages. Each buffer of a kernel gives way to the value that the call
 * passes for it, so that a stage loads straight from the stages of earlier calls:
 *
 *     y = INVOKE(exp: b[i] = exp(a[i]), x)       =>    y[i] = exp(x[i])
 *     z = INVOKE(neg: b[i] = -a[i], y)                 z[i] = -y[i]
 *
 * Any other statement stays as a step of its own, and pins the values that it uses. One that may write to a tensor
 * also ends a segment. */
#include "core/arithmetic/element.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/plan/graph.h"
#include "core/plan/plan.h"

/* A function's stages, for one set of scalar arguments. Calls of equal layers share it, and so their axes. */
typedef struct {
    Node *parameters;
    NodeList stages; /* Empty if the function is opaque. */
    Map written;     /* The buffers that they write. */
} Template;

typedef struct {
    Graph *graph;
    int segment;
    Map buffers;      /* The value that each buffer of the call in hand stands for. */
    Map arguments;    /* The argument for each of its parameters. */
    Map outputs;      /* The call that defines each tensor. */
    bool has_literal; /* One has taken the place of a load in the stage in hand. */
} Importer;

static WalkStep find_unplannable(void *state, Node *node) {
    (void)state;
    bool has_layout = node->kind == NODE_BUFFER && buffer_has_layout(node);
    bool is_masked = node->kind == NODE_LOAD && node->operands[LOAD_MASK];
    bool is_general = node->kind == NODE_STAGE && node->operands[STAGE_INDICES] != stage_axes(node);
    bool is_plain = node->dtype.lanes <= 1 && node->dtype.code != TYPE_HANDLE && !(node->summary & HAS_CALL);
    return has_layout || is_masked || is_general || !is_plain ? WALK_ABORT : WALK_CONTINUE;
}

/* Whether the body is only ALLOCATEs, and STAGEs that each write a buffer of their own. */
static bool is_plannable(Context *context, Node *body) {
    if (!node_walk(context, body, find_unplannable, NULL))
        return false;
    Map written = {.arena = context->arena};
    Node *statements = statements_of(context, body);
    NODE_FOR_EACH (item, statements) {
        if (node_is(*item, NODE_ALLOCATE))
            continue;
        if (!node_is(*item, NODE_STAGE) || map_get(&written, (*item)->operands[STAGE_BUFFER]))
            return false;
        map_put(&written, (*item)->operands[STAGE_BUFFER], *item);
    }
    return true;
}

/* An axis of extent 1 simplifies to 0. */
static Node *without_units(Context *context, const Node *axes) {
    NodeList kept = {0};
    NODE_FOR_EACH (axis, axes)
        if (simplify(context, *axis) == *axis || node_is_integer(axis_extent(*axis), 0))
            LIST_PUSH(context->arena, &kept, *axis);
    return make_list(context, LIST_ITEMS(&kept));
}

static Node *without_unit_axes(Context *context, Node *stage) {
    NodeList indices = {0};
    NODE_FOR_EACH (axis, stage_axes(stage))
        LIST_PUSH(context->arena, &indices, simplify(context, *axis));
    stage = node_with(context, stage, STAGE_INDICES, make_list(context, LIST_ITEMS(&indices)));
    stage = node_with(context, stage, STAGE_VALUE, simplify(context, stage_value(stage)));
    return node_with(context, stage, STAGE_AXES, without_units(context, stage_axes(stage)));
}

/* Without axes of extent 1. A reduction of one term, or of none, is no REDUCE at all. */
static Node *normal_reduce(Context *context, Node *reduce) {
    Node *axes = without_units(context, reduce_axes(reduce)), *initial = reduce->operands[REDUCE_INITIAL];
    if (node_is_integer(count_points(context, reduce_axes(reduce)), 0))
        return initial;
    if (axes->count)
        return node_with(context, reduce, REDUCE_AXES, axes);
    Node *source = reduce_source(reduce);
    return starts_afresh(context, reduce) ? source : BINARY((NodeKind)reduce->value.integer, initial, source);
}

static Node *normalize(void *state, Node *node) {
    Context *context = state;
    switch (node->kind) {
    case NODE_VARIABLE: return node_with(context, node, VARIABLE_END, simplify(context, axis_extent(node)));
    case NODE_BUFFER: return node_with(context, node, BUFFER_SHAPE, simplify(context, buffer_shape(node)));
    case NODE_LET:
        return node_substitute(context, node->operands[LET_RESULT], &node->operands[LET_VARIABLE],
                               &node->operands[LET_VALUE], 1);
    case NODE_REDUCE: return normal_reduce(context, node);
    default: return node;
    }
}

static Template *create_template(Context *context, Node *function, const NodeList *names, const NodeList *values) {
    Template *template = ARENA_NEW(context->arena, Template, 1);
    if (!is_plannable(context, function->operands[FUNCTION_BODY]))
        return template;
    function = node_substitute(context, function, names->items, values->items, names->count);
    function = node_rewrite(context, function, &(Rewriter){.after = normalize, .state = context});
    template->parameters = function->operands[FUNCTION_PARAMETERS];
    template->stages = node_collect(context, function->operands[FUNCTION_BODY], NODE_STAGE);
    template->written.arena = context->arena;
    LIST_FOR_EACH (stage, &template->stages) {
        *stage = without_unit_axes(context, *stage);
        map_put(&template->written, (*stage)->operands[STAGE_BUFFER], *stage);
    }
    return template;
}

static Node *argument_at(const Node *invoke, size_t position) {
    return invoke->operands[INVOKE_ARGUMENTS]->operands[position];
}

static Template *template_of(Graph *graph, const Node *invoke) {
    Context *context = graph->context;
    Node *function = invoke->operands[INVOKE_FUNCTION], *parameters = function->operands[FUNCTION_PARAMETERS];
    NodeList names = {0}, values = {0};
    for (size_t i = 0; i < parameters->count; i++) {
        Node *parameter = parameters->operands[i];
        if (parameter->kind != NODE_VARIABLE)
            continue;
        LIST_PUSH(context->arena, &names, parameter);
        LIST_PUSH(context->arena, &values, CAST(parameter->dtype, argument_at(invoke, i)));
    }
    Node *key = values.count ? MAKE(context, NODE_LIST, function, make_list(context, LIST_ITEMS(&values))) : function;
    Template *template = map_get(&graph->shared->templates, key);
    if (!template) {
        template = create_template(context, function, &names, &values);
        map_put(&graph->shared->templates, key, template);
    }
    return template;
}

static bool is_written(const Template *template, const Node *buffer) {
    return map_get(&template->written, buffer);
}

/* The stages must write the outputs and nothing else, unless there are none: a public PrimFunc fills its arguments. */
static bool can_import(const Importer *importer, const Template *template, const Node *invoke) {
    const Node *outputs = invoke->operands[INVOKE_OUTPUTS];
    if (!template->stages.count || invoke->operands[INVOKE_SOURCES])
        return false;
    for (size_t i = 0; i < template->parameters->count; i++) {
        Node *parameter = template->parameters->operands[i], *argument = argument_at(invoke, i);
        if (parameter->kind != NODE_BUFFER)
            continue;
        const Value *known = map_get(&importer->graph->values, argument);
        bool is_reinterpreted = known && !dtype_equal(known->buffer->dtype, parameter->dtype);
        bool is_output = map_get(&importer->outputs, argument) == invoke;
        if (argument->kind == NODE_VIEW || is_reinterpreted ||
            (outputs->count && is_written(template, parameter) != is_output))
            return false;
    }
    return true;
}

/* A branch or a loop reads what the body around it has folded as a constant of its own. */
static void take_folded(Graph *graph, Value *value) {
    const Value *folded = map_get(&graph->shared->folded, value->tensor);
    if (!folded || !node_is(folded->tensor, NODE_FOLD))
        return;
    value->tensor = folded->tensor;
    value->is_constant = true;
    value->fold.is_from_weights = folded->fold.is_from_weights;
    value->fold.depth = folded->fold.depth;
}

static Value *input_value(Graph *graph, Node *tensor, const Node *parameter) {
    Value *value = map_get(&graph->values, tensor);
    if (!value) {
        value = graph_add_value(graph, parameter->dtype, buffer_shape(parameter));
        value->tensor = tensor;
        value->is_constant = tensor->kind == NODE_CONSTANT;
        value->fold.is_from_weights = value->is_constant && tensor->value.tensor->name;
        value->is_constant &= !value->fold.is_from_weights || !graph_weight(graph, tensor)->is_argument;
        take_folded(graph, value);
        NodeList sizes = node_collect(graph->context, buffer_shape(parameter), NODE_VARIABLE);
        LIST_FOR_EACH (size, &sizes)
            map_put(&graph->input_sizes, *size, *size);
        map_put(&graph->values, tensor, value);
    }
    return value;
}

/* A scalar that the script states goes into the code; a weight never does. */
static Node *literal_of(Context *context, const Value *value) {
    if (!node_is(value->tensor, NODE_CONSTANT) || value->fold.is_from_weights)
        return NULL;
    DataType dtype = value->buffer->dtype;
    bool is_scalar = (int64_t)value->tensor->value.tensor->bytes.size == dtype_bytes(dtype);
    if (!is_scalar || !dtype_equal(dtype, type_of(context, value->tensor)->dtype))
        return NULL;
    return constant_element(context, value->tensor, 0);
}

static Node *redirect_load(void *state, Node *load) {
    Importer *importer = state;
    Context *context = importer->graph->context;
    Value *value = map_get(&importer->buffers, load->operands[LOAD_BUFFER]);
    /* A temporary that no stage has written is zero. */
    Node *literal = value ? literal_of(context, value) : make_integer(context, load->dtype, 0);
    if (!value || (literal && !(load->summary & HAS_REQUIRE))) {
        importer->has_literal = true;
        return literal;
    }
    Node *shape = buffer_shape(load->operands[LOAD_BUFFER]);
    if (prove_equal(context, shape, buffer_shape(value->buffer)))
        return node_with(context, load, LOAD_BUFFER, value->buffer);
    Node *offset = flatten_indices(context, shape, load->operands + LOAD_INDICES);
    Node *indices = unflatten_offset(context, buffer_shape(value->buffer), offset);
    return make_load(context, value->buffer, indices->operands, indices->count);
}

static void import_stage(Importer *importer, const Node *invoke, Node *stage) {
    Graph *graph = importer->graph;
    Context *context = graph->context;
    Node *buffer = stage->operands[STAGE_BUFFER];
    Node *expression = rewrite_loads(context, stage_value(stage), redirect_load, importer);
    if (importer->has_literal)
        expression = simplify(context, expression);
    importer->has_literal = false;
    Value *value = graph_add_value(graph, buffer->dtype, buffer_shape(buffer));
    value->stage =
        MAKE(context, NODE_STAGE, value->buffer, stage_axes(stage), stage->operands[STAGE_INDICES], expression, NULL);
    value->stage->location = invoke->location;
    value->name = invoke->operands[INVOKE_FUNCTION]->name;
    const Node *outputs = invoke->operands[INVOKE_OUTPUTS];
    value->binding = outputs->count ? item_of(outputs, 0)->name : NULL;
    value->segment = importer->segment;
    value->tensor = map_get(&importer->arguments, buffer);
    if (value->tensor) {
        value->is_pinned = value->is_borrowed = !invoke->operands[INVOKE_OUTPUTS]->count;
        map_put(&graph->values, value->tensor, value);
    }
    map_put(&importer->buffers, buffer, value);
    LIST_PUSH(context->arena, &graph->steps, (Step){.value = value});
}

static bool import_invoke(Importer *importer, Node *invoke) {
    const Template *template = template_of(importer->graph, invoke);
    NODE_FOR_EACH (output, invoke->operands[INVOKE_OUTPUTS])
        map_put(&importer->outputs, *output, invoke);
    if (!can_import(importer, template, invoke))
        return false;
    for (size_t i = 0; i < template->parameters->count; i++) {
        Node *parameter = template->parameters->operands[i], *argument = argument_at(invoke, i);
        map_put(&importer->arguments, parameter, argument);
        if (parameter->kind == NODE_BUFFER && map_get(&importer->outputs, argument) != invoke)
            map_put(&importer->buffers, parameter, input_value(importer->graph, argument, parameter));
    }
    LIST_FOR_EACH (stage, &template->stages)
        import_stage(importer, invoke, *stage);
    return true;
}

static WalkStep pin_tensor(void *state, Node *node) {
    const Graph *graph = state;
    Value *value = node->kind == NODE_VARIABLE ? map_get(&graph->values, node) : NULL;
    if (value)
        value->is_pinned = true;
    return node->kind == NODE_PRIM_FUNC || node->kind == NODE_VARIABLE || !node->variables ? WALK_PRUNE : WALK_CONTINUE;
}

static bool may_write(Context *context, const Node *statement) {
    if (statement->kind == NODE_INVOKE) {
        const Node *attributes = statement->operands[INVOKE_FUNCTION]->operands[FUNCTION_ATTRIBUTES];
        bool fills_arguments =
            !statement->operands[INVOKE_OUTPUTS]->count && !node_lookup(attributes, ATTRIBUTE_WRITES_UNREAD);
        return statement->operands[INVOKE_SOURCES] || fills_arguments;
    }
    const Node *value = statement->kind == NODE_BIND ? statement->operands[BIND_VALUE] : NULL;
    const Operator *row = value ? operator_of(context, value) : NULL;
    return row ? row->flags & OPERATOR_IMPURE
               : node_is(value, NODE_APPLY) || node_is(value, NODE_CONDITIONAL) || node_is(value, NODE_LOOP);
}

void import_body(Graph *graph, Node *body) {
    Context *context = graph->context;
    Map empty = {.arena = context->arena};
    Importer importer = {graph, .buffers = empty, .arguments = empty, .outputs = empty};
    Node *statements = statements_of(context, body->operands[BODY_STATEMENTS]);
    NODE_FOR_EACH (statement, statements) {
        importer.segment += may_write(context, *statement);
        if ((*statement)->kind != NODE_INVOKE || !import_invoke(&importer, *statement)) {
            node_walk(context, *statement, pin_tensor, graph);
            LIST_PUSH(context->arena, &graph->steps, (Step){.statement = *statement});
        }
        importer.segment += may_write(context, *statement);
    }
    node_walk(context, body->operands[BODY_RESULT], pin_tensor, graph);
}

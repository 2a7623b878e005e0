/* Translates the main graph, with its signature and results.
 *
 * A size that the file leaves open may turn out to be forced or bounded by the operators' checks. The model is then
 * translated again with that knowledge, which every call that succeeds satisfies anyway:
 *
 *     x: (n, c, h, w), Conv with a filter (8, 3, 5, 5)    gives    x: (n, 3, h, w), with h and w at least 5 */
#include "core/arithmetic/simplify.h"
#include "core/ir/variables.h"
#include "core/ir/walk.h"
#include "core/onnx/reader.h"

#include <string.h>

/* Each further attempt has fixed or bounded at least one size. After this many, those that are left are only checked.
 */
enum { MOST_ATTEMPTS = 8 };

typedef struct {
    Context *context;
    const OnnxModel *model;
    OnnxTable *table;
    const OnnxRequest *request;
    Map forced;   /* From a size's name to the Dim that the model allows. */
    Map declared; /* The names that the file has for the sizes of its inputs. */
    OnnxBudget budget;

    /* Of the latest attempt. */
    OnnxReader reader;
    NodeList sizes;
    Node *function;
} Translation;

/* Inputs */

static bool has_name(OnnxSize size) {
    return size.name && *size.name && strcmp(size.name, "?") != 0 && strcmp(size.name, "-1") != 0;
}

static Map declared_names(Arena *arena, const OnnxGraph *graph) {
    Map names = {.arena = arena};
    LIST_FOR_EACH (input, &graph->inputs)
        LIST_FOR_EACH (size, &input->shape)
            if (size->name)
                map_put_string(&names, size->name, size);
    return names;
}

static bool is_declared(const Translation *translation, const char *name) {
    return map_get_string(&translation->declared, name);
}

/* The third size of `x` is `x_2`, unless the file has that name for another. */
static const char *own_name(const Translation *translation, const char *input, size_t axis) {
    const char *name = text_format(translation->context->arena, "%s_%zu", input, axis);
    while (is_declared(translation, name))
        name = text_format(translation->context->arena, "%s_", name);
    return name;
}

static Node *declare_size(Translation *translation, const char *input, size_t axis, OnnxSize declared) {
    Context *context = translation->context;
    if (declared.value >= 0)
        return make_index(context, declared.value);
    const char *name =
        context_intern_string(context, has_name(declared) ? declared.name : own_name(translation, input, axis));
    const Dim *forced = map_get(&translation->forced, name);
    Node *size =
        forced ? relax_bounded_size(translation->reader.main, *forced) : relax_size(translation->reader.main, name);
    if (size->kind == NODE_VARIABLE && !node_list_has(&translation->sizes, size))
        LIST_PUSH(context->arena, &translation->sizes, size);
    if (translation->sizes.count > MOST_SYMBOLIC_SIZES)
        CONTEXT_FAIL(context, "the inputs have more than %d symbolic sizes; give equal ones one name with --shape",
                     MOST_SYMBOLIC_SIZES);
    return size;
}

static const OnnxShape *shape_for(Translation *translation, const OnnxDeclaration *input) {
    const OnnxShape *shape = input->has_shape ? &input->shape : NULL;
    LIST_FOR_EACH (stated, translation->request->shapes) {
        if (strcmp(stated->input, input->name) != 0)
            continue;
        stated->is_used = true;
        shape = &stated->sizes;
    }
    if (!shape)
        CONTEXT_FAIL(translation->context, "the file does not say its rank; state its shape, as in --shape '%s=1,n'",
                     input->name);
    if (shape->count > MAXIMUM_RANK)
        CONTEXT_FAIL(translation->context, "a tensor may have at most %d dimensions", MAXIMUM_RANK);
    return shape;
}

static void require_plain(Context *context, const OnnxElement *element) {
    if (dtype_is_void(element->dtype) || onnx_element_is_narrow(element))
        CONTEXT_FAIL(context, "it is of %s, which a library cannot take or give", element->name);
}

static OnnxValue declare_input(Translation *translation, const OnnxDeclaration *input) {
    Context *context = translation->context;
    context->location = input->location;
    if (input->container)
        CONTEXT_FAIL(context, "a library takes only tensors, and no %s", input->container);
    require_plain(context, input->element);
    const OnnxShape *declared = shape_for(translation, input);
    Node *sizes[MAXIMUM_RANK];
    for (size_t axis = 0; axis < declared->count; axis++)
        sizes[axis] = declare_size(translation, input->name, axis, declared->items[axis]);
    Node *shape = make_shape(context, sizes, declared->count);
    const char *name = onnx_claim_name(&translation->reader, input->name);
    return (OnnxValue){.node = relax_parameter(translation->reader.main, name,
                                               make_tensor_type(context, input->element->dtype, shape))};
}

/* Results */

/* A size that depends on data takes the name that the file has for it, though not the file's word for its value. */
static void name_sizes(const Translation *translation, const Node *tensor, const OnnxDeclaration *output) {
    const Node *shape = tensor_shape(tensor);
    for (size_t axis = 0; shape && shape->count == output->shape.count && axis < shape->count; axis++) {
        Node *size = shape->operands[axis];
        OnnxSize declared = output->shape.items[axis];
        if (size->kind == NODE_VARIABLE && !node_list_has(&translation->sizes, size) && has_name(declared) &&
            !is_declared(translation, declared.name))
            size->name = declared.name;
    }
}

static Node *give_output(Translation *translation, OnnxScope *scope, const OnnxDeclaration *output, OnnxValue value) {
    Context *context = translation->context;
    context->location = output->location;
    if (value.narrow)
        require_plain(context, value.narrow);
    if (!value.stored && (!value.node || type_of(context, value.node)->kind != NODE_TENSOR_TYPE))
        CONTEXT_FAIL(context, "a library gives only tensors, and no sequence or optional");
    OnnxCall call = {context, translation->reader.main, &(OnnxNode){.name = output->name}, .scope = scope};
    Node *tensor = onnx_tensor(&call, value);
    name_sizes(translation, tensor, output);
    bool is_named = tensor->kind == NODE_VARIABLE && tensor->name && !strcmp(tensor->name, output->name);
    return is_named ? tensor : relax_bind(translation->reader.main, output->name, tensor);
}

static Node *output_names(Context *context, const OnnxGraph *graph) {
    NodeList names = {0};
    LIST_FOR_EACH (output, &graph->outputs)
        LIST_PUSH(context->arena, &names, make_string(context, output->name));
    return make_list(context, LIST_ITEMS(&names));
}

/* Weights that only gave their values to sizes are not needed. */
static Node *drop_unused_weights(OnnxReader *reader, Node *function, size_t input_count) {
    Context *context = reader->context;
    NodeList free = node_free_variables(context, function->operands[FUNCTION_BODY]), parameters = {0};
    Map used = {.arena = context->arena};
    LIST_FOR_EACH (variable, &free)
        map_put(&used, *variable, *variable);
    node_list_append(context, &parameters, items_slice(function->operands[FUNCTION_PARAMETERS], 0, (int)input_count));
    size_t kept = 0;
    LIST_FOR_EACH (weight, &reader->weights) {
        if (!map_get(&used, weight->parameter))
            continue;
        LIST_PUSH(context->arena, &parameters, weight->parameter);
        reader->weights.items[kept++] = *weight;
    }
    reader->weights.count = kept;
    return node_with(context, function, FUNCTION_PARAMETERS, make_list(context, LIST_ITEMS(&parameters)));
}

static void attempt(void *state) {
    Translation *translation = state;
    Context *context = translation->context;
    const OnnxGraph *graph = &translation->model->graph;
    Map empty = {.arena = context->arena};
    context->location = translation->model->location;
    RelaxBuilder *main = relax_function_open(context, "main", 0, translation->request->dims);
    translation->reader = (OnnxReader){context,
                                       translation->request,
                                       translation->table,
                                       main,
                                       .parameters = empty,
                                       .parameter_names = empty,
                                       .budget = translation->budget};
    translation->sizes.count = 0;
    OnnxValue *inputs = ARENA_NEW(context->arena, OnnxValue, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++)
        inputs[i] = declare_input(translation, &graph->inputs.items[i]);
    OnnxScope scope = {&translation->reader, &translation->model->opsets, .values = empty};
    OnnxValue *outputs = onnx_translate_graph(&scope, main, graph, inputs);
    Node **results = ARENA_NEW(context->arena, Node *, graph->outputs.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        results[i] = give_output(translation, &scope, &graph->outputs.items[i], outputs[i]);
    context->location = translation->model->location;
    relax_attribute(main, ATTRIBUTE_RESULT_NAMES, output_names(context, graph));
    relax_attribute(main, "num_input", make_index(context, (int64_t)graph->inputs.count));
    translation->function = relax_function_close(
        main, graph->outputs.count == 1 ? *results : make_node(context, NODE_TUPLE, results, graph->outputs.count));
}

/* True if the latest attempt, though it may have failed, found any. */
static bool learn_forced_sizes(Translation *translation) {
    Context *context = translation->context;
    bool has_learned = false;
    LIST_FOR_EACH (size, &translation->sizes) {
        Dim range = relax_allowed_range(translation->reader.main, *size);
        Bounds bounds = bounds_of(context, *size);
        bool is_narrower = range.low > bounds.low || range.high < bounds.high;
        bool is_first_bound = is_narrower && !map_get(&translation->forced, range.name);
        if (range.low != range.high && !is_first_bound)
            continue;
        map_put(&translation->forced, range.name, arena_copy(context->arena, &range, sizeof range));
        has_learned = true;
    }
    return has_learned;
}

static bool try_attempt(Translation *translation) {
    bool has_worked = diagnostics_try(translation->context->diagnostics, attempt, translation);
    onnx_require_budget(&translation->reader);
    return has_worked;
}

OnnxTranslation onnx_read(Context *context, const OnnxModel *model, const OnnxRequest *request) {
    Translation translation = {context,
                               model,
                               onnx_table_create(context->arena, model),
                               request,
                               .forced.arena = context->arena,
                               .declared = declared_names(context->arena, &model->graph)};
    onnx_require_operators(context, request, translation.table, model);
    translation.budget = onnx_budget(context, translation.table, model);
    bool has_worked = try_attempt(&translation);
    for (int attempts = 1; attempts < MOST_ATTEMPTS && learn_forced_sizes(&translation); attempts++)
        has_worked = try_attempt(&translation);
    if (!has_worked)
        attempt(&translation);
    Node *function = relax_without_unused(context, translation.function);
    function = drop_unused_weights(&translation.reader, function, model->graph.inputs.count);
    return (OnnxTranslation){function, translation.reader.weights};
}

/* What host code needs to know of a kernel: what it writes, what it costs, and what memory it could borrow. */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/walk.h"

/* Smaller buffers are better off on the kernel's stack. */
enum { LEAST_SCRATCH_BYTES = 1024 };
enum { TYPICAL_SIZE = 128, GREATEST_TYPICAL_SIZE = 4096 };

static Node *typical_variable(void *state, Node *node) {
    if (node->kind != NODE_VARIABLE)
        return NULL;
    Bounds bounds = dtype_is_integer(node->dtype) ? bounds_of(state, node) : (Bounds){1, 1};
    int64_t value = bounds.high <= GREATEST_TYPICAL_SIZE ? bounds.high : TYPICAL_SIZE;
    return make_integer(state, node->dtype, value < bounds.low ? bounds.low : value);
}

double typical_size(Context *context, Node *size) {
    if (size->variables)
        size =
            simplify(context, node_rewrite(context, size, &(Rewriter){.before = typical_variable, .state = context}));
    return size->kind == NODE_INTEGER && size->value.integer >= 0 ? (double)size->value.integer : TYPICAL_SIZE;
}

typedef struct {
    Context *context;
    const Node *parameters;
    bool *writes;
    bool has_plans;
    Cost scale; /* How often the part that is being walked runs. */
    Cost *total;
} Survey;

static WalkStep find_local(void *state, Node *node) {
    const Survey *survey = state;
    if (node->kind == NODE_VARIABLE)
        return node_index_of(survey->parameters, node) < 0 ? WALK_ABORT : WALK_PRUNE;
    return node->kind == NODE_BUFFER ? WALK_ABORT : WALK_CONTINUE;
}

/* Whether the caller can compute it. */
static bool follows_from_parameters(Survey *survey, Node *node) {
    return !(node->summary & (HAS_LOAD | HAS_CALL)) && node_walk(survey->context, node, find_local, survey);
}

static Cost scaled(Survey *survey, Cost cost, Node *size) {
    Context *context = survey->context;
    if (size->kind == NODE_INTEGER) {
        cost.factor *= (double)size->value.integer;
    } else if (follows_from_parameters(survey, size)) {
        size = make_cast(context, DTYPE_INDEX, size);
        cost.scale = cost.scale ? make_multiply(context, cost.scale, size) : size;
    }
    return cost;
}

/* Only one term is kept. The lesser goes in at its typical share. */
static void add_cost(Context *context, Cost *total, Cost term) {
    double old = total->scale ? typical_size(context, total->scale) : 1;
    double new = term.scale ? typical_size(context, term.scale) : 1;
    double sum = total->factor * old + term.factor * new;
    if (term.factor * new > total->factor * old)
        *total = (Cost){sum / new, term.scale};
    else if (old > 0)
        total->factor = sum / old;
}

static WalkStep survey_node(void *state, Node *node);

static void survey_repeated(Survey *survey, const Node *axes, Node *body, int operations) {
    Survey inner = *survey;
    NODE_FOR_EACH (axis, axes)
        inner.scale = scaled(survey, inner.scale, axis_extent(*axis));
    add_cost(survey->context, survey->total, (Cost){inner.scale.factor * operations, inner.scale.scale});
    if (body->summary & HAS_REDUCE)
        node_walk(survey->context, body, survey_node, &inner);
}

static WalkStep survey_node(void *state, Node *node) {
    Survey *survey = state;
    if (node->kind == NODE_STORE || node->kind == NODE_STAGE) {
        int parameter = node_index_of(survey->parameters, node->operands[0]);
        if (parameter >= 0)
            survey->writes[parameter] = true;
    }
    if (node->kind == NODE_STAGE) {
        survey->has_plans |= node->operands[STAGE_PLAN] != NULL;
        survey_repeated(survey, node->operands[STAGE_AXES], node->operands[STAGE_VALUE], 1);
    } else if (node->kind == NODE_REDUCE) {
        Node *source = node->operands[REDUCE_SOURCE];
        survey_repeated(survey, node->operands[REDUCE_AXES], source, source->kind == NODE_MULTIPLY ? 2 : 1);
    } else if (node->kind >= NODE_SEQUENCE || node->kind == NODE_LIST || node->summary & HAS_REDUCE) {
        return WALK_CONTINUE;
    }
    return WALK_PRUNE;
}

static Cost buffer_bytes(Survey *survey, const Node *buffer) {
    Cost bytes = {(double)dtype_bytes(buffer->dtype), NULL};
    NODE_FOR_EACH (size, buffer_shape(buffer))
        bytes = scaled(survey, bytes, *size);
    return bytes;
}

static bool is_scratch(Survey *survey, const Node *statement) {
    if (statement->kind != NODE_ALLOCATE)
        return false;
    const Node *buffer = statement->operands[0];
    if (buffer->operands[BUFFER_SCOPE] || buffer->operands[BUFFER_STRIDES] || buffer->operands[BUFFER_DATA] ||
        buffer->operands[BUFFER_OFFSET] || !follows_from_parameters(survey, buffer_shape(buffer)))
        return false;
    Cost bytes = buffer_bytes(survey, buffer);
    return bytes.scale || bytes.factor >= LEAST_SCRATCH_BYTES;
}

/* Turns the kernel's outermost allocations into parameters, so that they lie in the workspace. */
static void lend_scratch_to(Survey *survey, KernelFacts *facts) {
    Context *context = survey->context;
    Node *body = facts->function->operands[FUNCTION_BODY];
    NodeList statements = {0}, parameters = {0};
    for (size_t i = 0; body->kind == NODE_SEQUENCE && i < body->count; i++) {
        if (is_scratch(survey, body->operands[i]))
            LIST_PUSH(context->arena, &facts->scratch, body->operands[i]->operands[0]);
        else
            LIST_PUSH(context->arena, &statements, body->operands[i]);
    }
    if (!facts->scratch.count)
        return;
    NODE_FOR_EACH (parameter, survey->parameters)
        LIST_PUSH(context->arena, &parameters, *parameter);
    LIST_FOR_EACH (buffer, &facts->scratch)
        LIST_PUSH(context->arena, &parameters, *buffer);
    Node *function = node_with(context, facts->function, FUNCTION_BODY,
                               node_rebuild(context, body, statements.items, statements.count));
    facts->function =
        node_with(context, function, FUNCTION_PARAMETERS, make_list(context, parameters.items, parameters.count));
}

const KernelFacts *kernel_facts(Assembly *assembly, Node *function, bool lend_scratch) {
    KernelFacts *facts = map_get(&assembly->facts, function);
    if (facts)
        return facts;
    Context *context = assembly->context;
    const Node *parameters = function->operands[FUNCTION_PARAMETERS];
    map_put(&assembly->facts, function, facts = ARENA_NEW(context->arena, KernelFacts, 1));
    facts->function = function;
    facts->writes = ARENA_NEW(context->arena, bool, parameters->count);

    Survey survey = {context, parameters, facts->writes, .scale.factor = 1, .total = &facts->operations};
    node_walk(context, function->operands[FUNCTION_BODY], survey_node, &survey);
    NODE_FOR_EACH (parameter, parameters)
        if ((*parameter)->kind == NODE_BUFFER)
            add_cost(context, &facts->bytes, buffer_bytes(&survey, *parameter));

    /* The planner has already seen to the kernels that it planned. */
    if (lend_scratch && !survey.has_plans)
        lend_scratch_to(&survey, facts);
    return facts;
}

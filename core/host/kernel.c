/* What host code needs to know of a kernel: what it writes, what it costs, and what memory it could borrow. */
#include "core/host/trace.h"

#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/writes.h"
#include "core/plan/kernel.h"

/* Smaller buffers are better off on the kernel's stack. */
enum { LEAST_SCRATCH_BYTES = 1024 };

typedef struct Loop {
    const struct Loop *outer;
    Node *variable, *extent;
} Loop;

typedef struct {
    Context *context;
    const Node *parameters;
    KernelFacts *facts;
    Cost *touched;     /* Elements, for each parameter. */
    Map places;        /* In `touched`, by parameter. */
    const Loop *loops; /* Around the part that is being walked. */
} Survey;

static WalkStep find_local(void *state, Node *node) {
    const Survey *survey = state;
    if (node->kind == NODE_VARIABLE)
        return map_get(&survey->places, node) ? WALK_PRUNE : WALK_ABORT;
    return node->kind == NODE_BUFFER ? WALK_ABORT : WALK_CONTINUE;
}

/* Whether the caller can compute it. */
static bool follows_from_parameters(Survey *survey, Node *node) {
    return !(node->summary & (HAS_LOAD | HAS_CALL)) && node_walk(survey->context, node, find_local, survey);
}

static Cost scaled(Survey *survey, Cost cost, Node *size) {
    if (size->kind == NODE_INTEGER) {
        cost.factor *= (double)size->value.integer;
    } else if (follows_from_parameters(survey, size)) {
        size = CAST(DTYPE_INDEX, size);
        cost.scale = cost.scale ? TIMES(cost.scale, size) : size;
    }
    return cost;
}

static double typical_scale(Context *context, Cost cost) {
    return cost.scale ? (double)estimate_size(context, cost.scale) : 1;
}

static double typical_cost(Context *context, Cost cost) {
    return cost.factor * typical_scale(context, cost);
}

/* Only one term is kept. The lesser goes in at its typical share. */
static void add_cost(Context *context, Cost *total, Cost term) {
    double old = typical_scale(context, *total), new = typical_scale(context, term);
    double sum = total->factor * old + term.factor * new;
    if (term.factor * new > total->factor * old)
        *total = (Cost){sum / new, term.scale};
    else if (old > 0)
        total->factor = sum / old;
}

/* `each` for every point of the loops, or of only those that `user` uses. */
static Cost repeated(Survey *survey, double each, Node *user) {
    Cost cost = {each, NULL};
    for (const Loop *loop = survey->loops; loop; loop = loop->outer)
        if (!user || node_uses(survey->context, user, loop->variable))
            cost = scaled(survey, cost, loop->extent);
    return cost;
}

static void note_access(Survey *survey, Node *buffer, Node *indices, bool writes) {
    Cost *touched = map_get(&survey->places, buffer);
    if (!touched)
        return;
    survey->facts->writes[touched - survey->touched] |= writes;
    add_cost(survey->context, touched, repeated(survey, 1, indices));
}

static Survey inside(const Survey *survey, Node *variable, Node *extent) {
    Survey inner = *survey;
    inner.loops = arena_copy(survey->context->arena, &(Loop){survey->loops, variable, extent}, sizeof(Loop));
    return inner;
}

static WalkStep survey_node(void *state, Node *node);

/* A STAGE or a REDUCE. */
static void survey_points(Survey survey, Node *node, const Node *axes, Node *value) {
    NODE_FOR_EACH (axis, axes)
        survey = inside(&survey, *axis, axis_extent(*axis));
    double each = node->kind == NODE_REDUCE && value->kind == NODE_MULTIPLY ? 2 : 1; /* It is added too. */
    add_cost(survey.context, &survey.facts->operations, repeated(&survey, each, NULL));
    if (node->kind == NODE_STAGE)
        note_access(&survey, node->operands[STAGE_BUFFER], node->operands[STAGE_INDICES], true);
    node_walk(survey.context, value, survey_node, &survey);
}

static WalkStep survey_node(void *state, Node *node) {
    Survey *survey = state, inner;
    Node **operands = node->operands;
    switch (node->kind) {
    case NODE_STAGE:
        survey->facts->is_planned |= operands[STAGE_PLAN] != NULL;
        if (stage_plan(node, PLAN_LAZY)) /* It seldom does anything. */
            note_access(survey, operands[STAGE_BUFFER], operands[STAGE_INDICES], true);
        else
            survey_points(*survey, node, operands[STAGE_AXES], operands[STAGE_VALUE]);
        return WALK_PRUNE;
    case NODE_REDUCE: survey_points(*survey, node, operands[REDUCE_AXES], operands[REDUCE_SOURCE]); return WALK_PRUNE;
    case NODE_FOR:
        inner = inside(survey, operands[FOR_VARIABLE], operands[FOR_EXTENT]);
        node_walk(survey->context, operands[FOR_BODY], survey_node, &inner);
        return WALK_PRUNE;
    case NODE_STORE:
        add_cost(survey->context, &survey->facts->operations, repeated(survey, 1, NULL));
        note_access(survey, operands[STORE_BUFFER], NULL, true);
        return WALK_CONTINUE;
    case NODE_LOAD: note_access(survey, operands[LOAD_BUFFER], node, false); return WALK_CONTINUE;
    default:
        return node_is_in(node, KINDS_STATEMENT | KINDS_TOP_LEVEL) || node->summary & HAS_LOAD ? WALK_CONTINUE
                                                                                               : WALK_PRUNE;
    }
}

/* Loops may also write a parameter through an alias, or by a function that is given its address. */
static void note_indirect_writes(Context *context, KernelFacts *facts) {
    const Node *parameters = facts->function->operands[FUNCTION_PARAMETERS];
    Map written = written_storage(context, facts->function, STORES_AND_CALLS);
    for (size_t i = 0; i < parameters->count; i++)
        facts->writes[i] |= map_get(&written, parameters->operands[i]) != NULL;
}

static Cost buffer_bytes(Survey *survey, const Node *buffer) {
    Cost bytes = {(double)dtype_bytes(buffer->dtype), NULL};
    NODE_FOR_EACH (size, buffer_shape(buffer))
        bytes = scaled(survey, bytes, *size);
    return bytes;
}

static Cost touched_bytes(Survey *survey, const Node *buffer, Cost touched) {
    Cost whole = buffer_bytes(survey, buffer);
    touched.factor *= (double)dtype_bytes(buffer->dtype);
    return typical_cost(survey->context, touched) < typical_cost(survey->context, whole) ? touched : whole;
}

static bool is_scratch(Survey *survey, const Node *statement) {
    if (statement->kind != NODE_ALLOCATE)
        return false;
    const Node *buffer = statement->operands[ALLOCATE_BUFFER];
    if (buffer->operands[BUFFER_SCOPE] || buffer_has_layout(buffer) ||
        !follows_from_parameters(survey, buffer_shape(buffer)))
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
            LIST_PUSH(context->arena, &facts->scratch, body->operands[i]->operands[ALLOCATE_BUFFER]);
        else
            LIST_PUSH(context->arena, &statements, body->operands[i]);
    }
    if (!facts->scratch.count)
        return;
    node_list_append(context, &parameters, survey->parameters);
    LIST_FOR_EACH (buffer, &facts->scratch)
        LIST_PUSH(context->arena, &parameters, *buffer);
    Node *function =
        node_with(context, facts->function, FUNCTION_BODY, node_rebuild(context, body, LIST_ITEMS(&statements)));
    facts->function = node_with(context, function, FUNCTION_PARAMETERS, make_list(context, LIST_ITEMS(&parameters)));
}

static Survey survey_kernel(Context *context, KernelFacts *facts) {
    const Node *parameters = facts->function->operands[FUNCTION_PARAMETERS];
    Survey survey = {context, parameters, facts, ARENA_NEW(context->arena, Cost, parameters->count),
                     .places.arena = context->arena};
    for (size_t i = 0; i < parameters->count; i++)
        map_put(&survey.places, parameters->operands[i], &survey.touched[i]);
    node_walk(context, facts->function->operands[FUNCTION_BODY], survey_node, &survey);
    for (size_t i = 0; i < parameters->count; i++)
        if (parameters->operands[i]->kind == NODE_BUFFER)
            add_cost(context, &facts->bytes, touched_bytes(&survey, parameters->operands[i], survey.touched[i]));
    return survey;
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

    Survey survey = survey_kernel(context, facts);
    if (facts->is_planned)
        return facts;
    note_indirect_writes(context, facts);
    if (lend_scratch)
        lend_scratch_to(&survey, facts);
    return facts;
}

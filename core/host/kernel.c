/* What host code needs to know of a kernel: which parameters it writes, which of its own buffers could lie in the
 * workspace, and roughly what it costs. Costs are only for profiles. They are expressions in the kernel's parameters:
 *
 *     y[i, j] = sum(k: x[i, k] * w[k, j]), with x: [n, 64]    =>    about 2 * 64 operations for each element of y */
#include "core/host/trace.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/writes.h"
#include "core/plan/attention/attention.h"

#include <math.h>

static const double MOST_COUNTED = 0x1p40; /* In one factor of a sum, so that it stays an int64. */

/* Smaller buffers are better off on the kernel's stack. */
enum { LEAST_SCRATCH_BYTES = 1024 };

typedef struct LoopChain {
    const struct LoopChain *outer;
    Node *variable, *extent;
} LoopChain;

typedef struct {
    Context *context;
    const Node *parameters;
    KernelFacts *facts;
    Cost *touched;          /* Elements, for each parameter. */
    Map places;             /* In `touched`, by parameter. */
    const LoopChain *loops; /* Around the part that is being walked. */
} KernelAnalysis;

static WalkStep find_local(void *state, Node *node) {
    const KernelAnalysis *analysis = state;
    if (node->kind == NODE_VARIABLE)
        return map_get(&analysis->places, node) ? WALK_PRUNE : WALK_ABORT;
    return node->kind == NODE_BUFFER ? WALK_ABORT : WALK_CONTINUE;
}

/* Whether the caller can compute it. */
static bool follows_from_parameters(KernelAnalysis *analysis, Node *node) {
    return !(node->summary & (HAS_LOAD | HAS_CALL)) && node_walk(analysis->context, node, find_local, analysis);
}

static Cost scaled(KernelAnalysis *analysis, Cost cost, Node *size) {
    if (size->kind == NODE_INTEGER) {
        cost.factor *= (double)size->value.integer;
    } else if (follows_from_parameters(analysis, size)) {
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

static Node *whole_cost(Context *context, Cost cost) {
    Node *factor = make_index(context, (int64_t)fmin(cost.factor, MOST_COUNTED));
    return cost.scale ? TIMES(cost.scale, factor) : factor;
}

static void add_cost(Context *context, Cost *total, Cost term) {
    if (total->factor <= 0 || total->scale == term.scale)
        *total = (Cost){total->factor + term.factor, term.scale};
    else
        *total = (Cost){1, simplify(context, PLUS(whole_cost(context, *total), whole_cost(context, term)))};
}

/* An extent that varies with the loops around it counts as it is on their first trips, or on their middle ones. */
static Node *extent_at(Context *context, const LoopChain *loop, Node *extent, bool is_first) {
    Node *given = extent;
    for (const LoopChain *outer = loop->outer; outer && extent->variables; outer = outer->outer) {
        if (!node_uses(context, extent, outer->variable))
            continue;
        Node *trip = CAST(outer->variable->dtype, is_first ? make_index(context, 0) : QUOTIENT(outer->extent, 2));
        extent = node_substitute(context, extent, &outer->variable, &trip, 1);
    }
    return extent == given ? extent : simplify(context, extent);
}

/* The average number of a loop's trips. A loop over one block of rows has the extent `min(all - start, most)`, whose
 * average is `all` over the number of blocks; that number goes to `divisor`. Any other extent that varies is taken at
 * the middle trip of the loops around it, which is exact for a triangle. */
static Node *mean_extent(KernelAnalysis *analysis, const LoopChain *loop, Node **divisor) {
    Context *context = analysis->context;
    Node *extent = loop->extent;
    bool is_cut = extent->kind == NODE_MINIMUM && extent->operands[BINARY_RIGHT]->kind == NODE_INTEGER &&
                  extent->operands[BINARY_RIGHT]->value.integer > 0;
    if (!is_cut || follows_from_parameters(analysis, extent))
        return extent_at(context, loop, extent, false);
    Node *all = CAST(DTYPE_INDEX, extent_at(context, loop, extent->operands[BINARY_LEFT], true));
    if (!follows_from_parameters(analysis, all) || *divisor)
        return extent->operands[BINARY_RIGHT];
    *divisor = simplify(context, GREATEST(CEILING_QUOTIENT(all, extent->operands[BINARY_RIGHT]->value.integer), 1));
    return all;
}

/* `each` for every point of the loops, or of only those that `user` uses. */
static Cost repeated(KernelAnalysis *analysis, double each, Node *user) {
    Cost cost = {each, NULL};
    Node *divisor = NULL;
    for (const LoopChain *loop = analysis->loops; loop; loop = loop->outer)
        if (!user || node_uses(analysis->context, user, loop->variable))
            cost = scaled(analysis, cost, mean_extent(analysis, loop, &divisor));
    if (node_is(divisor, NODE_INTEGER))
        cost.factor /= (double)divisor->value.integer;
    else if (divisor)
        cost.scale = QUOTIENT(cost.scale, divisor);
    return cost;
}

static void note_access(KernelAnalysis *analysis, Node *buffer, Node *indices, bool writes) {
    Cost *touched = map_get(&analysis->places, buffer);
    if (!touched)
        return;
    analysis->facts->writes[touched - analysis->touched] |= writes;
    analysis->facts->scans[touched - analysis->touched] |= !node_is(indices, NODE_LOAD) || !is_lookup(indices);
    add_cost(analysis->context, touched, repeated(analysis, 1, indices));
}

static KernelAnalysis inside(const KernelAnalysis *analysis, Node *variable, Node *extent) {
    KernelAnalysis inner = *analysis;
    inner.loops =
        arena_copy(analysis->context->arena, &(LoopChain){analysis->loops, variable, extent}, sizeof(LoopChain));
    return inner;
}

static WalkStep analyze_node(void *state, Node *node);

/* Whether a sum's term is a product, in any of the planner's forms. */
static bool multiplies(const Node *term) {
    if (term->kind == NODE_SELECT || term->kind == NODE_CAST)
        return multiplies(term->operands[term->kind == NODE_SELECT ? CHOICE_THEN : UNARY_OPERAND]);
    return term->kind == NODE_MULTIPLY || node_is_intrinsic(term, INTRINSIC_MULTIPLY_ADD) ||
           node_is_intrinsic(term, INTRINSIC_DOT_SHORTS);
}

/* A STAGE or a REDUCE. */
static void analyze_points(KernelAnalysis analysis, Node *node, const Node *axes, Node *value) {
    NODE_FOR_EACH (axis, axes)
        analysis = inside(&analysis, *axis, axis_extent(*axis));
    double each = node->kind == NODE_REDUCE && multiplies(value) ? 2 : 1; /* It is added too. */
    add_cost(analysis.context, &analysis.facts->operations, repeated(&analysis, each, NULL));
    if (node->kind == NODE_STAGE)
        note_access(&analysis, node->operands[STAGE_BUFFER], node->operands[STAGE_INDICES], true);
    node_walk(analysis.context, value, analyze_node, &analysis);
}

/* Attention's expression repeats each score for every column and every reduction, but a schedule computes it once. */
static void analyze_attention(KernelAnalysis analysis, Node *stage) {
    Cost before = analysis.facts->operations;
    analyze_points(analysis, stage, stage_axes(stage), stage_value(stage));
    analysis.facts->operations = before;
    Attention attention = attention_of(analysis.context, stage);
    NODE_FOR_EACH (axis, stage_axes(stage))
        if (*axis != attention.column_axis)
            analysis = inside(&analysis, *axis, axis_extent(*axis));
    Node *features = attention.dot ? axis_extent(attention.feature_axis) : make_index(analysis.context, 0);
    analysis = inside(&analysis, attention.key_axis, axis_extent(attention.key_axis));
    analysis = inside(&analysis, attention.column_axis, PLUS(features, axis_extent(attention.column_axis)));
    add_cost(analysis.context, &analysis.facts->operations, repeated(&analysis, 2, NULL));
}

static WalkStep analyze_node(void *state, Node *node) {
    KernelAnalysis *analysis = state, inner;
    Node **operands = node->operands;
    switch (node->kind) {
    case NODE_STAGE:
        analysis->facts->is_planned |= operands[STAGE_PLAN] != NULL;
        if (stage_plan(node, PLAN_LAZY)) /* It seldom does anything. */
            note_access(analysis, operands[STAGE_BUFFER], operands[STAGE_INDICES], true);
        else if (stage_attends(node))
            analyze_attention(*analysis, node);
        else
            analyze_points(*analysis, node, operands[STAGE_AXES], operands[STAGE_VALUE]);
        return WALK_PRUNE;
    case NODE_REDUCE:
        analyze_points(*analysis, node, operands[REDUCE_AXES], operands[REDUCE_SOURCE]);
        return WALK_PRUNE;
    case NODE_FOR:
        inner = inside(analysis, operands[FOR_VARIABLE], operands[FOR_EXTENT]);
        node_walk(analysis->context, operands[FOR_BODY], analyze_node, &inner);
        return WALK_PRUNE;
    case NODE_STORE:
        add_cost(analysis->context, &analysis->facts->operations, repeated(analysis, 1, NULL));
        note_access(analysis, operands[STORE_BUFFER], NULL, true);
        return WALK_CONTINUE;
    case NODE_LOAD: note_access(analysis, operands[LOAD_BUFFER], node, false); return WALK_CONTINUE;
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

static Cost buffer_bytes(KernelAnalysis *analysis, const Node *buffer) {
    Cost bytes = {(double)dtype_bytes(buffer->dtype), NULL};
    NODE_FOR_EACH (size, buffer_shape(buffer))
        bytes = scaled(analysis, bytes, *size);
    return bytes;
}

static Cost touched_bytes(KernelAnalysis *analysis, const Node *buffer, Cost touched) {
    Cost whole = buffer_bytes(analysis, buffer);
    touched.factor *= (double)dtype_bytes(buffer->dtype);
    return typical_cost(analysis->context, touched) < typical_cost(analysis->context, whole) ? touched : whole;
}

static bool is_scratch(KernelAnalysis *analysis, const Node *statement) {
    if (statement->kind != NODE_ALLOCATE)
        return false;
    const Node *buffer = statement->operands[ALLOCATE_BUFFER];
    if (buffer->operands[BUFFER_SCOPE] || buffer_has_layout(buffer) ||
        !follows_from_parameters(analysis, buffer_shape(buffer)))
        return false;
    Cost bytes = buffer_bytes(analysis, buffer);
    return bytes.scale || bytes.factor >= LEAST_SCRATCH_BYTES;
}

/* Turns the kernel's outermost allocations into parameters, so that they lie in the workspace. */
static void lend_scratch_to(KernelAnalysis *analysis, KernelFacts *facts) {
    Context *context = analysis->context;
    Node *body = facts->function->operands[FUNCTION_BODY];
    NodeList statements = {0}, parameters = {0};
    for (size_t i = 0; body->kind == NODE_SEQUENCE && i < body->count; i++) {
        if (is_scratch(analysis, body->operands[i]))
            LIST_PUSH(context->arena, &facts->scratch, body->operands[i]->operands[ALLOCATE_BUFFER]);
        else
            LIST_PUSH(context->arena, &statements, body->operands[i]);
    }
    if (!facts->scratch.count)
        return;
    node_list_append(context, &parameters, analysis->parameters);
    LIST_FOR_EACH (buffer, &facts->scratch)
        LIST_PUSH(context->arena, &parameters, *buffer);
    Node *function =
        node_with(context, facts->function, FUNCTION_BODY, node_rebuild(context, body, LIST_ITEMS(&statements)));
    facts->function = node_with(context, function, FUNCTION_PARAMETERS, make_list(context, LIST_ITEMS(&parameters)));
}

/* A planned kernel binds axes to parts of its task's number. Extents are followed back to that. */
static Node *without_bound_axes(Context *context, Node *body) {
    NodeList bindings = node_collect(context, body, NODE_BIND);
    for (size_t i = bindings.count; i-- > 0;) {
        Node *const *operands = bindings.items[i]->operands;
        if (operands[BIND_VARIABLE]->operands[VARIABLE_END])
            body = node_substitute(context, body, &operands[BIND_VARIABLE], &operands[BIND_VALUE], 1);
    }
    return body;
}

static KernelAnalysis analyze_kernel(Context *context, KernelFacts *facts) {
    const Node *parameters = facts->function->operands[FUNCTION_PARAMETERS];
    KernelAnalysis analysis = {context, parameters, facts, ARENA_NEW(context->arena, Cost, parameters->count),
                               .places.arena = context->arena};
    for (size_t i = 0; i < parameters->count; i++)
        map_put(&analysis.places, parameters->operands[i], &analysis.touched[i]);
    node_walk(context, without_bound_axes(context, facts->function->operands[FUNCTION_BODY]), analyze_node, &analysis);
    for (size_t i = 0; i < parameters->count; i++)
        if (parameters->operands[i]->kind == NODE_BUFFER)
            add_cost(context, &facts->bytes, touched_bytes(&analysis, parameters->operands[i], analysis.touched[i]));
    return analysis;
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
    facts->scans = ARENA_NEW(context->arena, bool, parameters->count);

    KernelAnalysis analysis = analyze_kernel(context, facts);
    if (facts->is_planned)
        return facts;
    note_indirect_writes(context, facts);
    if (lend_scratch)
        lend_scratch_to(&analysis, facts);
    return facts;
}

/* Where a last bit could show. A sum may be exact unless its weights were learned, which is known of a constant and
 * flows forward through folds. A step function turns a last bit into a whole step, which makes its operand decisive,
 * and that flows backward as far as a product.
 *
 *     w = permute_dims(weight) * scale    learned, if `weight` is
 *     y = conv2d(x, w)                    decisive, but `x` is not
 *     z = round(y + bias)
 */
#include "core/arithmetic/evaluate.h"
#include "core/ir/notation.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/plan/learned.h"
#include "core/plan/winograd/convolution.h"

#include <math.h>

/* How many operators may make one branch of an activation. */
enum { DEEPEST_BRANCH = 6 };

/* Step functions */

/* Each load gets a number of its own, so that two expressions are hardly equal by chance. */
static Node *load_as_number(void *count, Node *load) {
    return CAST(load->dtype, make_float(load->context, DTYPE_FLOAT(64), sqrt(1.1 + ++*(int *)count)));
}

/* Whether a choice's branches meet where it switches, as those of a leaky ReLU do. */
static bool is_continuous(Context *context, const Node *choice) {
    const Node *condition = choice->operands[CHOICE_CONDITION];
    if (!node_is_in(condition, KINDS_ORDERING) || condition->operands[BINARY_RIGHT]->kind != NODE_FLOAT)
        return false;
    Node *meet = EQUAL(choice->operands[CHOICE_THEN], choice->operands[CHOICE_ELSE]);
    meet = node_replace(context, meet, condition->operands[BINARY_LEFT], condition->operands[BINARY_RIGHT]);
    return node_is_integer(evaluate_scalar(context, rewrite_loads(context, meet, load_as_number, &(int){0})), 1);
}

static bool is_step_function(const Node *node) {
    bool rounds = node_is_intrinsic_in(node, INTRINSICS_ROUNDING) || node_is_intrinsic(node, INTRINSIC_FMOD) ||
                  (node_is_in(node, KINDS_DIVISION) && node->kind != NODE_DIVIDE) ||
                  (node->kind == NODE_CAST && !dtype_is_float(node->dtype));
    bool takes_bits = node_is_intrinsic(node, INTRINSIC_COPYSIGN) || node_is_intrinsic(node, INTRINSIC_REINTERPRET);
    return rounds || takes_bits || node_is_in(node, KINDS_COMPARISON);
}

typedef struct {
    Context *context;
    Map harmless; /* The conditions of continuous choices. */
} StepSearch;

static WalkStep find_step_function(void *state, Node *node) {
    StepSearch *search = state;
    if (node_is_in(node, KINDS_CHOICE) && is_continuous(search->context, node))
        map_put(&search->harmless, node->operands[CHOICE_CONDITION], node);
    bool steps = is_step_function(node) && dtype_is_float(node->operands[FIRST_OPERAND]->dtype);
    return steps && !map_get(&search->harmless, node) ? WALK_ABORT : WALK_CONTINUE;
}

/* Whether it compares a float, rounds one, or makes one an integer. */
static bool has_step_function(Context *context, Node *expression) {
    return !node_walk(context, expression, find_step_function, &(StepSearch){context, {.arena = context->arena}});
}

typedef struct {
    Graph *graph;
    const Value *compared; /* Its loads stay. */
} BranchExpansion;

static Node *expand_branch(void *state, Node *load) {
    const BranchExpansion *expansion = state;
    const Value *source = graph_source(expansion->graph, load);
    bool stays = source == expansion->compared || !source->stage || source->stage->summary & HAS_REDUCE;
    return stays ? load : value_at(load->context, source, load);
}

/* Whether the reader makes a continuous choice by a comparison that is a stage of its own, as in
 * `where(greater(x, 0), x, x * slope)`. */
static bool chooses_continuously(Graph *graph, const Value *reader, const Value *comparison) {
    Context *context = graph->context;
    Node *choice = stage_value(reader->stage), *left = stage_value(comparison->stage)->operands[BINARY_LEFT];
    if (!node_is_in(choice, KINDS_CHOICE) || left->kind != NODE_LOAD ||
        choice->operands[CHOICE_CONDITION]->kind != NODE_LOAD ||
        graph_source(graph, choice->operands[CHOICE_CONDITION]) != comparison)
        return false;
    for (int depth = 0; depth < DEEPEST_BRANCH; depth++)
        choice = rewrite_loads(context, choice, expand_branch, &(BranchExpansion){graph, graph_source(graph, left)});
    return node_is_in(choice, KINDS_CHOICE) && is_continuous(context, choice);
}

static bool is_harmless_comparison(Graph *graph, const Map *all_readers, const Value *value) {
    if (value->is_pinned || !node_is_in(stage_value(value->stage), KINDS_ORDERING))
        return false;
    Values readers = readers_of(all_readers, value);
    LIST_FOR_EACH (reader, &readers)
        if (!chooses_continuously(graph, *reader, value))
            return false;
    return true;
}

/* Learned values */

static bool holds_learned(Context *context, const Value *input) {
    if (!node_is(input->tensor, NODE_CONSTANT))
        return false;
    const TensorData *tensor = input->tensor->value.tensor;
    const Node *type = type_of(context, input->tensor), *shape = type_shape(type);
    if (tensor->name || !shape->count)
        return tensor->looks_learned;
    return looks_learned(type->dtype, tensor->bytes, (size_t)item_of(shape, 0)->value.integer);
}

static WalkStep find_clipping(void *state, Node *node) {
    (void)state;
    return node_is_in(node, KINDS_EXTREME) && dtype_is_float(node->dtype) ? WALK_ABORT : WALK_CONTINUE;
}

bool is_learned(Graph *graph, const Value *value) {
    return value->stage ? value->accuracy.is_learned : holds_learned(graph->context, value);
}

/* A fold is learned if it has no more elements than it reads learned ones, and sends no range of those to one value. */
static bool folds_learned(Graph *graph, const Value *value) {
    Context *context = graph->context;
    Node *expression = stage_value(value->stage);
    NodeList loads = loads_in(context, expression);
    Map counted = {.arena = context->arena};
    int64_t elements = 0;
    LIST_FOR_EACH (load, &loads) {
        Value *source = graph_source(graph, *load);
        if (map_get(&counted, source))
            continue;
        map_put(&counted, source, source);
        if (is_learned(graph, source))
            elements += estimate_size(context, value_size(context, source));
    }
    return elements >= estimate_size(context, value_size(context, value)) && !has_step_function(context, expression) &&
           node_walk(context, expression, find_clipping, NULL);
}

/* Decisive values */

typedef struct {
    Graph *graph;
    Map tensors; /* The decisive Relax variables. */
    Map readers;
} Marker;

static WalkStep mark_tensor(void *state, Node *node) {
    Marker *marker = state;
    if (node->kind == NODE_VARIABLE)
        map_put(&marker->tensors, node, node);
    return node->kind == NODE_PRIM_FUNC || node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

/* What another function, a branch or a loop does with a tensor is not looked into. */
static bool is_decisive_statement(const Marker *marker, const Node *statement) {
    if (statement->kind == NODE_INVOKE) {
        NODE_FOR_EACH (output, statement->operands[INVOKE_OUTPUTS])
            if (map_get(&marker->tensors, *output))
                return true;
        return has_step_function(marker->graph->context, statement->operands[INVOKE_FUNCTION]);
    }
    if (statement->kind != NODE_BIND && statement->kind != NODE_MATCH_CAST)
        return false;
    const Node *value = statement->operands[BIND_VALUE];
    bool is_loop = value->kind == NODE_LOOP || value->kind == NODE_REPEAT;
    return value->kind == NODE_APPLY || value->kind == NODE_CONDITIONAL || is_loop ||
           map_get(&marker->tensors, statement->operands[BIND_VARIABLE]);
}

static bool is_product(const Node *node) {
    const Node *term = node->kind == NODE_REDUCE && node->value.integer == NODE_ADD ? reduce_source(node) : NULL;
    return node_is(term, NODE_MULTIPLY) && term->operands[BINARY_LEFT] != term->operands[BINARY_RIGHT];
}

static WalkStep mark_source(void *state, Node *node) {
    Marker *marker = state;
    Value *source = node->kind == NODE_LOAD ? graph_source(marker->graph, node) : NULL;
    if (source)
        source->accuracy.is_decisive = true;
    if (source && source->tensor)
        map_put(&marker->tensors, source->tensor, source->tensor);
    return is_product(node) && !has_step_function(marker->graph->context, node) ? WALK_PRUNE : WALK_CONTINUE;
}

static void mark_decisive(Marker *marker, const Step *step) {
    Context *context = marker->graph->context;
    Value *value = step->value;
    if (!value) {
        if (is_decisive_statement(marker, step->statement))
            node_walk(context, step->statement, mark_tensor, marker);
        return;
    }
    bool steps = has_step_function(context, stage_value(value->stage)) &&
                 !is_harmless_comparison(marker->graph, &marker->readers, value);
    value->accuracy.is_decisive |=
        value_home(value)->accuracy.is_decisive || (value->tensor && map_get(&marker->tensors, value->tensor)) || steps;
    if (value->accuracy.is_decisive)
        node_walk(context, stage_value(value->stage), mark_source, marker);
}

void mark_exactness(Graph *graph) {
    Marker marker = {graph, {.arena = graph->context->arena}, graph_find_readers(graph)};
    LIST_FOR_EACH (step, &graph->steps)
        if (step->value && step->value->is_constant)
            step->value->accuracy.is_learned = folds_learned(graph, step->value);
    node_walk(graph->context, graph->inner_result, mark_tensor, &marker);
    for (size_t i = graph->steps.count; i-- > 0;)
        mark_decisive(&marker, &graph->steps.items[i]);
}

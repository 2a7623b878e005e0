/* Computes only the part of a value that is read. A classifier keeps one token of its last layer, and a language model
 * the last, so most of that layer's rows are never needed:
 *
 *     h[i, j] = sum(k: x[i, k] * w[k, j])          h[0, j] = sum(k: x[n - 1, k] * w[k, j])
 *     m[i]    = max(j: h[i, j])              =>    m[0]    = max(j: h[0, j])
 *     y[j]    = h[n - 1, j] - m[n - 1]             y[j]    = h[0, j] - m[0]
 *
 * A dimension is cropped if all loads take the same evenly spaced indices along it. Readers go first, so that one
 * slice passes up a whole chain. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

/* A cropped stage shares no kernel with its equals in other layers, and may lose a faster method such as Winograd's. */
enum { LEAST_SHRINKAGE = 4 };

/* The indices `first + step * i` for each `i` below `count`. */
typedef struct {
    Node *first, *step, *count;
} Progression;

/* The stage's axes that an index uses. */
static NodeList axes_in(Context *context, const Node *stage, Node *index) {
    NodeList variables = node_collect(context, index, NODE_VARIABLE), axes = {0};
    LIST_FOR_EACH (variable, &variables)
        if (stage_has_axis(stage, *variable))
            LIST_PUSH(context->arena, &axes, *variable);
    return axes;
}

/* False unless the index is affine in at most one of the reader's axes. */
static bool find_progression(Context *context, const Value *reader, Node *index, Progression *found) {
    NodeList axes = axes_in(context, reader->stage, index);
    if (index->summary || reader->traits.is_irregular || axes.count > 1)
        return false;
    *found = (Progression){CAST(DTYPE_INDEX, index), make_index(context, 0), make_index(context, 1)};
    if (!axes.count)
        return true;
    Node *axis = axes.items[0];
    found->step = stride_of(context, found->first, axis);
    found->first = at_first_point(context, found->first, MAKE(context, NODE_LIST, axis));
    found->count = axis_extent(axis);
    return found->step && !found->count->summary;
}

static bool is_worth_cropping(Context *context, const Progression *progression, Node *extent) {
    return estimate_size(context, progression->count) * LEAST_SHRINKAGE <= estimate_size(context, extent) &&
           !node_is_integer(progression->count, 0);
}

/* Sets what all loads of a value take along a dimension. False if they differ, or if that is most of it. */
static bool find_demand(Graph *graph, const Value *value, const Values *readers, size_t dimension,
                        Progression *demand) {
    Context *context = graph->context;
    Node *extent = buffer_shape(value->buffer)->operands[dimension];
    *demand = (Progression){0};
    LIST_FOR_EACH (reader, readers) {
        NodeList loads = loads_of(context, *reader, value);
        LIST_FOR_EACH (load, &loads) {
            Node *index = (*load)->operands[LOAD_INDICES + dimension];
            Progression own;
            if (node_is(index, NODE_VARIABLE) && axis_extent(index) == extent) /* Most are, and this is quick. */
                return false;
            if (!find_progression(context, *reader, index, &own) || !is_worth_cropping(context, &own, extent))
                return false;
            if (demand->first && (own.first != demand->first || own.step != demand->step || own.count != demand->count))
                return false;
            *demand = own;
        }
    }
    return demand->first;
}

typedef struct {
    const Value *reader;
    Node *old, *buffer;
    size_t place; /* Of the cropped index, among a load's operands. */
} CroppedLoads;

static Node *load_cropped(void *state, Node *load) {
    const CroppedLoads *cropped = state;
    Context *context = load->context;
    if (load->operands[LOAD_BUFFER] != cropped->old)
        return load;
    NodeList axes = axes_in(context, cropped->reader->stage, load->operands[cropped->place]);
    load = node_with(context, load, cropped->place, axes.count ? axes.items[0] : make_index(context, 0));
    return node_with(context, load, LOAD_BUFFER, cropped->buffer);
}

/* Gives the value a new buffer and stage, in which `axis` counts the places `index` of that dimension. */
static void shrink(Graph *graph, Value *value, const Values *readers, size_t dimension, Node *axis, Node *index) {
    Context *context = graph->context;
    Node *old = value->stage->operands[STAGE_INDICES]->operands[dimension];
    Node *shape = node_with(context, buffer_shape(value->buffer), dimension, axis_extent(axis));
    Node *buffer = make_buffer(context, NULL, value->buffer->dtype, shape);
    LIST_FOR_EACH (reader, readers) {
        CroppedLoads loads = {*reader, value->buffer, buffer, LOAD_INDICES + dimension};
        (*reader)->stage = rewrite_loads(context, (*reader)->stage, load_cropped, &loads);
    }
    Node *own = simplify(context, axis), *indices = value->stage->operands[STAGE_INDICES];
    Node *stage = stage_replace_axis(context, value->stage, old, &axis, own == axis, index);
    stage = node_with(context, stage, STAGE_INDICES, node_with(context, indices, dimension, own));
    value->stage = node_with(context, stage, STAGE_BUFFER, buffer);
    value->buffer = buffer;
    value->tensor = NULL;
    map_put(&graph->values, buffer, value);
}

/* Any other size may have no value yet where the stage runs. */
static bool has_own_sizes(Context *context, const Value *value, const Progression *demand) {
    Node *parts = MAKE(context, NODE_LIST, demand->first, demand->step, demand->count);
    NodeList sizes = node_collect(context, parts, NODE_VARIABLE);
    LIST_FOR_EACH (size, &sizes)
        if (!node_uses(context, buffer_shape(value->buffer), *size))
            return false;
    return true;
}

/* The cropped indices must be proved to lie inside the value. A reader may rely on a guard or on a check of the sizes
 * for that, but the value's own stage runs under neither. */
static bool crop_dimension(Graph *graph, Value *value, const Values *readers, size_t dimension) {
    Context *context = graph->context;
    Node *old = value->stage->operands[STAGE_INDICES]->operands[dimension];
    Progression demand;
    if (old->kind != NODE_VARIABLE || !find_demand(graph, value, readers, dimension, &demand))
        return false;
    Node *axis = graph_axis(graph, "cropped", dimension, demand.count);
    Node *index = simplify(context, PLUS(demand.first, TIMES(demand.step, axis)));
    if (!has_own_sizes(context, value, &demand) ||
        !prove(context, AND(AT_LEAST(index, 0), LESS(index, axis_extent(old)))))
        return false;
    shrink(graph, value, readers, dimension, axis, index);
    return true;
}

static bool may_crop(const Value *value) {
    bool is_needed_whole = value->is_pinned || may_fail(value->stage);
    bool is_weight = value->is_constant || value->traits.is_inflated;
    return !is_needed_whole && !is_weight && !value->traits.is_irregular;
}

void crop_values(Graph *graph) {
    Context *context = graph->context;
    Map all_readers = graph_find_readers(graph);
    Steps old = graph->steps;
    Value *uncropped = ARENA_NEW(context->arena, Value, old.count);
    for (size_t i = old.count; i-- > 0;) {
        Value *value = old.items[i].value;
        if (!value || !may_crop(value))
            continue;
        Values readers = readers_of(&all_readers, value);
        Value before = *value;
        for (size_t dimension = 0; dimension < buffer_shape(value->buffer)->count; dimension++)
            if (crop_dimension(graph, value, &readers, dimension))
                uncropped[i] = before;
    }
    graph->steps = (Steps){0};
    for (size_t i = 0; i < old.count; i++) {
        if (uncropped[i].stage)
            check_sizes(context, &uncropped[i], &graph->steps);
        LIST_PUSH(context->arena, &graph->steps, old.items[i]);
    }
}

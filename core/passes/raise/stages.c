/* Raises a plain PrimFunc to stages, so that the planner can fuse and schedule it like an operator. Each loop nest
 * is run on symbols (execute.c). A loop whose variable indexes the cells becomes an axis, and each buffer that the
 * axes cover exactly becomes a stage:
 *
 *     for i in range(n):
 *         B[i] = 0                      =>   B[i] = sum(k < m: A[i, k])
 *         for k in range(m):
 *             B[i] = B[i] + A[i, k]
 *
 * Each new buffer is defined by one stage, before any stage reads it. Whatever does not fit leaves the whole
 * function as it is. */
#include "core/passes/passes.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/raise/raiser.h"

/* Stages */

/* The axes of the stage that writes the cell; NULL unless the spatial loops visit each element of its buffer once. */
static Node *covering_axes(Context *context, const Node *cell, const NodeList *spatial) {
    const Node *shape = buffer_shape(cell->operands[LOAD_BUFFER]);
    NodeList axes = {0};
    size_t found = 0;
    for (size_t i = 0; i < shape->count; i++) {
        Node *index = cell->operands[LOAD_INDICES + i], *size = shape->operands[i];
        if (node_is_integer(index, 0) && node_is_integer(size, 1))
            index = make_axis(context, "unit", size);
        else if (node_list_has(spatial, index) && !node_list_has(&axes, index) && axis_extent(index) == size)
            found++;
        else
            return NULL;
        LIST_PUSH(context->arena, &axes, index);
    }
    return found == spatial->count ? make_list(context, LIST_ITEMS(&axes)) : NULL;
}

/* A nest that updates a buffer goes on from the stage that filled it. The two become one stage. */
static Node *continue_stage(Raiser *raiser, const RaisedBuffer *storage, Node *cell, Node *value) {
    Context *context = raiser->context;
    if (!storage->stage || !node_uses(context, value, cell))
        return value;
    const Node *axes = stage_axes(storage->stage);
    Node *earlier = node_substitute(context, stage_value(storage->stage), axes->operands, cell->operands + LOAD_INDICES,
                                    axes->count);
    value = node_replace(context, value, cell, earlier);
    return value->depth > MAXIMUM_VALUE_DEPTH ? raiser_give_up(raiser, cell) : value;
}

/* Sums and products of 16-bit floats accumulate in float32, as those of operators do. */
static Node *accumulate_wide(void *state, Node *node) {
    Context *context = state;
    NodeKind combiner = (NodeKind)node->value.integer;
    bool is_narrow = dtype_is_float(node->dtype) && node->dtype.bits == 16;
    if (node->kind != NODE_REDUCE || !is_narrow || !kind_is_in(combiner, KINDS_POLYNOMIAL))
        return node;
    Node *source = reduce_source(node);
    DataType wide = DTYPE_FLOAT(32);
    source = source->kind == NODE_MULTIPLY
                 ? TIMES(CAST(wide, source->operands[BINARY_LEFT]), CAST(wide, source->operands[BINARY_RIGHT]))
                 : CAST(wide, source);
    Node *reduce = REDUCE(combiner, reduce_axes(node), source);
    return CAST(node->dtype, node_with(context, reduce, REDUCE_INITIAL, CAST(wide, node->operands[REDUCE_INITIAL])));
}

/* A buffer that the nest leaves partly written, or in no known state, must be a temporary that nothing reads. */
static void define(Raiser *raiser, const CellValues *state, size_t number, const NodeList *spatial) {
    Context *context = raiser->context;
    Node *cell = raiser->cells[number], *value = state->values[number];
    RaisedBuffer *storage = map_get(&raiser->storage, raiser->written[number]);
    if (!value)
        return;
    Node *axes = value == raiser->unknown ? NULL : covering_axes(context, cell, spatial);
    value = axes ? continue_stage(raiser, storage, cell, value) : NULL;
    raiser->failed |= storage->is_read;
    if (storage->stage)
        raiser->statements.items[storage->place] = storage->stage = NULL;
    if (!value || raiser_uses_written_cell(raiser, state, value)) {
        raiser->failed |= storage->is_parameter;
        return;
    }
    NodeList loads = node_collect(context, value, NODE_LOAD);
    LIST_FOR_EACH (load, &loads) {
        RaisedBuffer *source = map_get(&raiser->storage, (*load)->operands[LOAD_BUFFER]);
        raiser->failed |= !source || !(source->is_parameter || source->stage);
        if (source)
            source->is_read = true;
    }
    storage->stage = make_stage(context, storage->buffer, axes, simplify(context, value));
    storage->place = raiser->statements.count;
    LIST_PUSH(context->arena, &raiser->statements, storage->stage);
}

/* Notes the buffers that a nest writes to. */
static void find_cells(Raiser *raiser, Node *statement) {
    NodeList stores = node_collect(raiser->context, statement, NODE_STORE);
    raiser->cell_count = 0;
    LIST_FOR_EACH (store, &stores) {
        Node *buffer = (*store)->operands[STORE_BUFFER];
        raiser->context->location = (*store)->location;
        if (raiser_cell_number(raiser, buffer) >= 0)
            continue;
        if (raiser->cell_count == MAXIMUM_CELLS) {
            raiser->failed = true;
            return;
        }
        raiser->cells[raiser->cell_count] = NULL;
        raiser->written[raiser->cell_count++] = buffer;
    }
}

static void raise_nest(Raiser *raiser, Node *statement) {
    find_cells(raiser, statement);
    PerfectNest nest = raiser_enter_nest(raiser, statement);
    CellValues step = {0}, state = {0};
    raiser_run(raiser, &step, nest.body);
    NodeList spatial = {0}, others = {0};
    LIST_FOR_EACH (axis, &nest.axes) {
        bool indexes = false;
        for (size_t i = 0; i < raiser->cell_count; i++)
            indexes = indexes || node_uses(raiser->context, raiser->cells[i], *axis);
        LIST_PUSH(raiser->context->arena, indexes ? &spatial : &others, *axis);
    }
    raiser_run_reduction(raiser, &state, &nest, &step, others);
    for (size_t i = 0; i < raiser->cell_count && !raiser->failed; i++)
        define(raiser, &state, i, &spatial);
    raiser->cell_count = 0;
}

static void raise_statement(Raiser *raiser, Node *statement) {
    if (raiser->failed)
        return;
    if (statement->kind == NODE_SEQUENCE) {
        NODE_FOR_EACH (inner, statement)
            raise_statement(raiser, *inner);
    } else if (statement->kind == NODE_BIND || statement->kind == NODE_ALLOCATE) {
        raiser->failed = statement->summary; /* A load here would have to outlast the stages that follow. */
        raiser_run(raiser, &(CellValues){0}, statement);
    } else {
        raise_nest(raiser, statement);
    }
}

/* The function */

/* An int32 parameter becomes an int64 that keeps its range, so that sizes are indices. */
static Node *raise_scalar(Raiser *raiser, Node *parameters, Node *old) {
    Context *context = raiser->context;
    Node *fresh = make_variable(context, old->name, old->dtype);
    if (old->dtype.code == TYPE_INT && old->dtype.bits >= 32) {
        bool is_size = false, is_narrow = old->dtype.bits == 32;
        NODE_FOR_EACH (parameter, parameters)
            is_size =
                is_size || ((*parameter)->kind == NODE_BUFFER && node_index_of(buffer_shape(*parameter), old) >= 0);
        Node *low = is_size ? make_index(context, 0) : is_narrow ? make_index(context, INT32_MIN) : NULL;
        fresh = make_bounded(context, old->name, DTYPE_INDEX, low,
                             is_narrow ? make_index(context, (int64_t)INT32_MAX + 1) : NULL);
    }
    raiser->failed |= old->dtype.code == TYPE_HANDLE;
    map_put(&raiser->variables, old, raiser->failed ? old : CAST(old->dtype, fresh));
    return fresh;
}

static Node *raise_parameters(Raiser *raiser, Node *old) {
    Node **parameters = ARENA_NEW(raiser->context->arena, Node *, old->count);
    for (size_t i = 0; i < old->count; i++)
        if (old->operands[i]->kind == NODE_VARIABLE)
            parameters[i] = raise_scalar(raiser, old, old->operands[i]);
    for (size_t i = 0; i < old->count; i++) {
        if (parameters[i])
            continue;
        raiser_declare(raiser, old->operands[i], true);
        parameters[i] = ((RaisedBuffer *)map_get(&raiser->storage, old->operands[i]))->buffer;
    }
    return make_list(raiser->context, parameters, old->count);
}

/* The stages that the parameters need, each after the allocation of its buffer. */
static Node *needed_stages(Raiser *raiser) {
    Context *context = raiser->context;
    Map needed = {.arena = context->arena};
    Node **kept = ARENA_NEW(context->arena, Node *, 2 * raiser->statements.count);
    for (size_t i = raiser->statements.count; i-- > 0;) {
        Node *stage = raiser->statements.items[i];
        const RaisedBuffer *storage = stage ? map_get(&raiser->storage, stage->operands[STAGE_BUFFER]) : NULL;
        if (!storage || !(storage->is_parameter || map_get(&needed, storage->buffer)))
            continue;
        NodeList buffers = node_collect(context, stage, NODE_BUFFER);
        LIST_FOR_EACH (buffer, &buffers)
            map_put(&needed, *buffer, *buffer);
        context->location = stage->location;
        kept[2 * i] = storage->is_parameter ? NULL : MAKE(context, NODE_ALLOCATE, storage->buffer);
        kept[2 * i + 1] = node_rewrite(context, stage, &(Rewriter){.after = accumulate_wide, .state = context});
    }
    return make_sequence(context, kept, 2 * raiser->statements.count);
}

static bool is_scheduled(const Node *function) {
    const Node *flag = node_lookup(function->operands[FUNCTION_ATTRIBUTES], "tirx.is_scheduled");
    return flag && !node_is_integer(flag, 0);
}

Node *raise_stages(Context *context, Node *function) {
    if (function->summary & HAS_CALL || function->operands[FUNCTION_RESULT] || is_scheduled(function))
        return function;
    Location location = context->location;
    Raiser raiser = {context, .unknown = make_variable(context, "unknown", DTYPE_BOOL),
                     .variables.arena = context->arena, .storage.arena = context->arena,
                     .dimensions.arena = context->arena};
    Node *parameters = raise_parameters(&raiser, function->operands[FUNCTION_PARAMETERS]);
    raise_statement(&raiser, function->operands[FUNCTION_BODY]);
    Node *body = raiser.failed ? NULL : needed_stages(&raiser);
    context->location = location;
    if (!body || !body->count)
        return function;
    return node_rebuild(context, function, NODES(parameters, NULL, NULL, body));
}

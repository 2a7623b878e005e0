/* Raises a plain PrimFunc to stages, by running each loop nest on symbols. Inside a nest, each buffer that is written
 * must be touched at one element only, its cell; a LOAD of the cell stands for its value when the iteration began.
 * A loop whose variable indexes the cells becomes an axis of the stages, and any other must only accumulate, and
 * becomes a REDUCE. Whatever does not fit leaves the whole function as it is. */
#include "core/passes/passes.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

enum { MAXIMUM_CELLS = 16, MAXIMUM_LOOPS = 2 * MAXIMUM_RANK, MAXIMUM_VALUE_DEPTH = 200 };

/* A buffer of the raised function. */
typedef struct {
    Node *buffer;
    bool is_parameter;
    bool is_read; /* By some stage, so it can no longer be defined. */
    Node *stage;  /* What defines it now, if anything. */
    size_t place; /* Of that stage among the statements. */
} RaisedBuffer;

/* What each cell holds: NULL if it has not been written, or `Raiser.unknown`. */
typedef struct {
    Node *values[MAXIMUM_CELLS];
} State;

typedef struct {
    Context *context;
    bool failed;
    Node *unknown;
    Map variables;       /* old variable -> its value */
    Map storage;         /* old or new BUFFER -> Storage */
    Map dimensions;      /* The sizes of those buffers, which cannot be negative. */
    NodeList statements; /* NULL where a stage was replaced by a later one. */

    /* The nest at hand. */
    Node *written[MAXIMUM_CELLS], *cells[MAXIMUM_CELLS]; /* Old BUFFERs, and LOADs of the new ones. */
    size_t cell_count;
    const State *state; /* For the rewriters. */
} Raiser;

/* Gives up; the value keeps the caller's expressions well typed meanwhile. */
static Node *give_up(Raiser *raiser, Node *value) {
    raiser->failed = true;
    return value;
}

/* Expressions */

static Node *as_index(Context *context, Node *value) {
    return simplify(context, CAST(DTYPE_INDEX, value));
}

static int cell_number(const Raiser *raiser, const Node *buffer) {
    for (size_t i = 0; i < raiser->cell_count; i++)
        if (raiser->written[i] == buffer)
            return (int)i;
    return -1;
}

/* The LOAD of a new buffer for an access whose indices are translated already. */
static Node *element_of(Raiser *raiser, Node *buffer, Node *const *indices, size_t count) {
    const RaisedBuffer *storage = map_get(&raiser->storage, buffer);
    Node *wide[MAXIMUM_RANK];
    if (!storage || count != buffer_shape(buffer)->count)
        return give_up(raiser, make_load(raiser->context, buffer, indices, count));
    for (size_t i = 0; i < count; i++)
        wide[i] = as_index(raiser->context, indices[i]);
    Node *element = make_load(raiser->context, storage->buffer, wide, count);
    int cell = cell_number(raiser, buffer);
    if (cell < 0)
        return storage->is_parameter || storage->stage ? element : give_up(raiser, element);
    if (raiser->cells[cell] && raiser->cells[cell] != element)
        return give_up(raiser, element);
    return raiser->cells[cell] = element;
}

static Node *current_value(Raiser *raiser, const State *state, int cell) {
    Node *value = state->values[cell];
    return !value ? raiser->cells[cell] : value == raiser->unknown ? give_up(raiser, raiser->cells[cell]) : value;
}

static bool is_pure_scalar(const Node *node) {
    if (node->dtype.lanes != 1 || node->dtype.code == TYPE_HANDLE)
        return false;
    if (node->kind == NODE_LOAD)
        return !node->operands[LOAD_MASK];
    return node_is_in(node, KINDS_LANEWISE) || node->kind == NODE_INTRINSIC || node->kind == NODE_INTEGER ||
           node->kind == NODE_FLOAT || node->kind == NODE_LET || node->kind == NODE_VARIABLE;
}

static Node *translate(Raiser *raiser, const State *state, Node *expression);

static Node *translate_before(void *state, Node *node) {
    Raiser *raiser = state;
    if (node->kind == NODE_BUFFER)
        return node;
    if (!is_pure_scalar(node))
        return give_up(raiser, node);
    if (node->kind == NODE_LET) {
        map_put(&raiser->variables, node->operands[LET_VARIABLE],
                translate(raiser, raiser->state, node->operands[LET_VALUE]));
        return translate(raiser, raiser->state, node->operands[LET_RESULT]);
    }
    if (node->kind != NODE_VARIABLE)
        return NULL;
    Node *value = map_get(&raiser->variables, node);
    return value ? value : give_up(raiser, node);
}

static Node *translate_after(void *state, Node *node) {
    Raiser *raiser = state;
    Context *context = raiser->context;
    Node *const *operands = node->operands;
    if (raiser->failed)
        return node;
    if (node->kind == NODE_LOAD) {
        Node *element = element_of(raiser, operands[LOAD_BUFFER], operands + LOAD_INDICES, node->count - LOAD_INDICES);
        int cell = cell_number(raiser, operands[LOAD_BUFFER]);
        return cell < 0 || raiser->failed ? element : current_value(raiser, raiser->state, cell);
    }
    if (node_is_intrinsic(node, INTRINSIC_LIKELY))
        return operands[FIRST_OPERAND];
    /* Conditions on indices are in 64 bits like the indices, so that the planner can relate the two. */
    if (node_is_in(node, KINDS_COMPARISON) && !node->summary &&
        dtype_equal(operands[BINARY_LEFT]->dtype, DTYPE_INT(32)))
        return BINARY(node->kind, as_index(context, operands[BINARY_LEFT]), as_index(context, operands[BINARY_RIGHT]));
    return node;
}

static Node *translate(Raiser *raiser, const State *state, Node *expression) {
    raiser->state = state;
    Rewriter rewriter = {.before = translate_before, .after = translate_after, .state = raiser};
    Node *value = node_rewrite(raiser->context, expression, &rewriter);
    return value->depth > MAXIMUM_VALUE_DEPTH ? give_up(raiser, expression) : value;
}

/* An extent or a size, which must not depend on memory. */
static Node *translate_size(Raiser *raiser, Node *size) {
    Node *value = translate(raiser, &(State){0}, size);
    return value->summary || size->summary ? give_up(raiser, make_index(raiser->context, 0))
                                           : as_index(raiser->context, value);
}

/* Reductions */

/* Splits `value` into `cell OP rest` and returns the rest, or NULL if it is not of that form. */
static Node *without_cell(Context *context, Node *value, Node *cell, NodeKind combiner) {
    Node *const *operands = value->operands;
    Node *identity = make_identity(context, combiner, value->dtype), *rest = NULL, *other = NULL;
    if (value == cell)
        return identity;
    if (value->kind == combiner) {
        bool is_first = node_uses(context, operands[BINARY_LEFT], cell);
        rest = without_cell(context, operands[!is_first], cell, combiner);
        other = operands[is_first];
        return !rest ? NULL : rest == identity ? other : BINARY(combiner, rest, other);
    }
    if (value->kind == NODE_REDUCE && value->value.integer == combiner) {
        rest = without_cell(context, operands[REDUCE_INITIAL], cell, combiner);
        return rest ? node_with(context, value, REDUCE_INITIAL, rest) : NULL;
    }
    /* Only a branch that leaves the cell alone is followed, so that the work stays linear. */
    if (value->kind == NODE_IF_THEN_ELSE && (operands[CHOICE_THEN] == cell || operands[CHOICE_ELSE] == cell)) {
        rest = without_cell(context, operands[CHOICE_THEN], cell, combiner);
        other = without_cell(context, operands[CHOICE_ELSE], cell, combiner);
    }
    return rest && other ? IF_THEN_ELSE(operands[CHOICE_CONDITION], rest, other) : NULL;
}

static bool uses_changing_cell(const Raiser *raiser, const State *state, Node *value) {
    for (size_t i = 0; i < raiser->cell_count; i++)
        if (state->values[i] && node_uses(raiser->context, value, raiser->cells[i]))
            return true;
    return false;
}

/* Reduces over one more axis, in the same REDUCE if the source is one whose extents do not depend on it. */
static Node *reduce_over(Context *context, NodeKind combiner, Node *axis, Node *source) {
    NodeList axes = {0};
    LIST_PUSH(context->arena, &axes, axis);
    if (source->kind == NODE_REDUCE && source->value.integer == combiner &&
        source->operands[REDUCE_INITIAL] == make_identity(context, combiner, source->dtype) &&
        !node_uses(context, reduce_axes(source), axis)) {
        node_list_append(context, &axes, reduce_axes(source));
        source = reduce_source(source);
    }
    return REDUCE(combiner, make_list(context, LIST_ITEMS(&axes)), source);
}

/* What a cell holds after all iterations over the axes, given what one iteration does. */
static Node *repeat(Raiser *raiser, const State *step, size_t cell, NodeList axes) {
    static const NodeKind COMBINERS[] = {NODE_ADD, NODE_MULTIPLY, NODE_MINIMUM, NODE_MAXIMUM, NODE_AND, NODE_OR};
    Context *context = raiser->context;
    Node *value = step->values[cell], *element = raiser->cells[cell];
    if (!value || value == raiser->unknown || !axes.count)
        return value;
    LIST_FOR_EACH (axis, &axes)
        if (node_uses(context, element, *axis))
            return give_up(raiser, raiser->unknown);
    for (size_t i = 0; i < COUNT_OF(COMBINERS); i++) {
        Node *source = without_cell(context, value, element, COMBINERS[i]);
        if (!source || uses_changing_cell(raiser, step, source))
            continue;
        for (size_t k = axes.count; k-- > 0;)
            source = reduce_over(context, COMBINERS[i], axes.items[k], source);
        return node_with(context, source, REDUCE_INITIAL, element);
    }
    return raiser->unknown;
}

static Node *read_cell(void *state, Node *node) {
    Raiser *raiser = state;
    for (size_t i = 0; node->kind == NODE_LOAD && i < raiser->cell_count; i++)
        if (raiser->cells[i] == node)
            return current_value(raiser, raiser->state, (int)i);
    return node->summary & HAS_LOAD ? NULL : node;
}

/* Carries out `step`, whose values speak of the cells as they are in `state`. */
static void advance(Raiser *raiser, State *state, const State *step) {
    State before = *state;
    raiser->state = &before;
    for (size_t i = 0; i < raiser->cell_count; i++)
        if (step->values[i])
            state->values[i] =
                node_rewrite(raiser->context, step->values[i], &(Rewriter){.before = read_cell, .state = raiser});
    raiser->state = NULL;
}

/* Statements */

/* Loops and blocks that hold nothing but each other, down to the first block with an init. */
typedef struct {
    NodeList axes;    /* Of the loops, but for those that run once. */
    NodeList reduced; /* Those whose first iteration runs the init. */
    Node *guard, *init, *body;
} PerfectNest;

static void run(Raiser *raiser, State *state, Node *statement);

static void declare(Raiser *raiser, Node *old, bool is_parameter) {
    Context *context = raiser->context;
    Node *sizes[MAXIMUM_RANK];
    size_t rank = buffer_shape(old)->count;
    if (old->dtype.lanes != 1 || old->dtype.code == TYPE_HANDLE || old->operands[BUFFER_DATA] ||
        old->operands[BUFFER_STRIDES] || rank > MAXIMUM_RANK) {
        raiser->failed = true;
        rank = 0;
    }
    for (size_t i = 0; i < rank; i++) {
        sizes[i] = translate_size(raiser, buffer_shape(old)->operands[i]);
        map_put(&raiser->dimensions, sizes[i], sizes[i]);
    }
    RaisedBuffer *storage = ARENA_NEW(context->arena, RaisedBuffer, 1);
    *storage = (RaisedBuffer){make_buffer(context, old->name, old->dtype, make_shape(context, sizes, rank)),
                              .is_parameter = is_parameter};
    map_put(&raiser->storage, old, storage);
    map_put(&raiser->storage, storage->buffer, storage);
}

/* A loop's extent may be negative, but not an axis's. */
static Node *count_trips(Raiser *raiser, const Node *loop) {
    Node *extent = translate_size(raiser, loop->operands[FOR_EXTENT]);
    if (extent->variables && map_get(&raiser->dimensions, extent))
        return extent;
    return simplify(raiser->context, GREATEST(extent, 0));
}

static void enter_loop(Raiser *raiser, PerfectNest *nest, const Node *loop) {
    Context *context = raiser->context;
    Node *variable = loop->operands[FOR_VARIABLE], *value = translate_size(raiser, loop->operands[FOR_START]);
    Node *extent = count_trips(raiser, loop);
    if (loop->value.integer != LOOP_SERIAL || loop->operands[FOR_STEP] || loop->operands[FOR_ANNOTATIONS] ||
        nest->axes.count >= MAXIMUM_LOOPS)
        raiser->failed = true;
    if (!node_is_integer(extent, 1)) {
        Node *axis = make_axis(context, variable->name, extent);
        LIST_PUSH(context->arena, &nest->axes, axis);
        value = PLUS(value, axis);
    }
    map_put(&raiser->variables, variable, CAST(variable->dtype, value));
}

static void enter_block(Raiser *raiser, PerfectNest *nest, const Node *block) {
    Context *context = raiser->context;
    nest->init = block->operands[BLOCK_INIT];
    NODE_FOR_EACH (iterator, block->operands[BLOCK_ITERATORS]) {
        Node *variable = (*iterator)->operands[ITERATOR_VARIABLE],
             *value = translate_size(raiser, (*iterator)->operands[ITERATOR_BINDING]);
        map_put(&raiser->variables, variable, CAST(variable->dtype, value));
        if (!nest->init || (*iterator)->value.integer != ITERATOR_REDUCE)
            continue;
        Node *start = translate_size(raiser, (*iterator)->operands[ITERATOR_DOMAIN]->operands[RANGE_START]);
        Node *offset = simplify(context, MINUS(value, start));
        if (!node_is_integer(offset, 0))
            LIST_PUSH(context->arena, &nest->reduced, offset);
    }
    NODE_FOR_EACH (buffer, block->operands[BLOCK_ALLOCATIONS])
        declare(raiser, *buffer, false);
    if (block->operands[BLOCK_WHERE])
        nest->guard = AND(nest->guard, block->operands[BLOCK_WHERE]);
    if (block->operands[BLOCK_MATCHES]->count || (nest->guard && nest->init))
        raiser->failed = true;
}

static PerfectNest enter_nest(Raiser *raiser, Node *statement) {
    PerfectNest nest = {.body = statement};
    while (!nest.init && !raiser->failed && (nest.body->kind == NODE_FOR || nest.body->kind == NODE_BLOCK)) {
        bool is_loop = nest.body->kind == NODE_FOR;
        (is_loop ? enter_loop : enter_block)(raiser, &nest, nest.body);
        nest.body = nest.body->operands[is_loop ? FOR_BODY : BLOCK_BODY];
    }
    if (nest.guard && nest.guard->summary)
        raiser->failed = true;
    if (nest.guard)
        nest.body = make_if(raiser->context, nest.guard, nest.body, NULL);
    return nest;
}

/* The init must run exactly once, before the first of the iterations over `axes`. */
static void run_init(Raiser *raiser, State *state, const PerfectNest *nest, NodeList axes) {
    run(raiser, state, nest->init);
    raiser->failed |= axes.count != nest->reduced.count;
    LIST_FOR_EACH (axis, &axes) {
        raiser->failed |= !node_list_has(&nest->reduced, *axis);
        for (size_t i = 0; i < raiser->cell_count; i++)
            raiser->failed |= node_uses(raiser->context, state->values[i], *axis);
    }
}

/* Runs a nest's iterations over the axes that index no cell. */
static void run_reduction(Raiser *raiser, State *state, const PerfectNest *nest, const State *step, NodeList axes) {
    State total = {0};
    if (nest->init)
        run_init(raiser, state, nest, axes);
    for (size_t i = 0; i < raiser->cell_count && !raiser->failed; i++)
        total.values[i] = repeat(raiser, step, i, axes);
    advance(raiser, state, &total);
}

static void run_nest(Raiser *raiser, State *state, Node *statement) {
    PerfectNest nest = enter_nest(raiser, statement);
    /* A variable that holds a cell's earlier value would be mistaken for the cell inside the loop. */
    NodeList used = node_collect(raiser->context, statement, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &used)
        for (size_t i = 0; i < raiser->cell_count; i++)
            raiser->failed |= raiser->cells[i] &&
                              node_uses(raiser->context, map_get(&raiser->variables, *variable), raiser->cells[i]);
    State step = {0};
    run(raiser, &step, nest.body);
    run_reduction(raiser, state, &nest, &step, nest.axes);
}

static void run_store(Raiser *raiser, State *state, const Node *store) {
    Node *indices[MAXIMUM_RANK] = {0}, *buffer = store->operands[STORE_BUFFER];
    for (size_t i = STORE_INDICES; i < store->count; i++)
        indices[i - STORE_INDICES] = translate_size(raiser, store->operands[i]);
    Node *value = translate(raiser, state, store->operands[STORE_VALUE]);
    element_of(raiser, buffer, indices, store->count - STORE_INDICES);
    state->values[cell_number(raiser, buffer)] = value;
    raiser->failed |= store->operands[STORE_MASK] || !dtype_equal(value->dtype, buffer->dtype);
}

static void run_if(Raiser *raiser, State *state, const Node *choice) {
    Node *condition = translate(raiser, state, choice->operands[IF_CONDITION]);
    State then = *state, otherwise = *state;
    run(raiser, &then, choice->operands[IF_THEN]);
    run(raiser, &otherwise, choice->operands[IF_ELSE]);
    for (size_t i = 0; i < raiser->cell_count && !raiser->failed; i++) {
        Node *a = then.values[i], *b = otherwise.values[i];
        if (a == b)
            state->values[i] = a;
        else if (a == raiser->unknown || b == raiser->unknown)
            state->values[i] = raiser->unknown;
        else
            state->values[i] = IF_THEN_ELSE(condition, a ? a : raiser->cells[i], b ? b : raiser->cells[i]);
    }
}

static void run(Raiser *raiser, State *state, Node *statement) {
    if (!statement || raiser->failed)
        return;
    Node *const *operands = statement->operands;
    switch (statement->kind) {
    case NODE_SEQUENCE:
        NODE_FOR_EACH (inner, statement)
            run(raiser, state, *inner);
        break;
    case NODE_FOR:
    case NODE_BLOCK: run_nest(raiser, state, statement); break;
    case NODE_STORE: run_store(raiser, state, statement); break;
    case NODE_IF: run_if(raiser, state, statement); break;
    case NODE_BIND:
        map_put(&raiser->variables, operands[BIND_VARIABLE], translate(raiser, state, operands[BIND_VALUE]));
        break;
    case NODE_ALLOCATE: declare(raiser, operands[ALLOCATE_BUFFER], false); break;
    default: raiser->failed = true;
    }
}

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

/* A nest that updates a buffer continues the stage that filled it, which nothing has read. */
static Node *continue_stage(Raiser *raiser, const RaisedBuffer *storage, Node *cell, Node *value) {
    Context *context = raiser->context;
    if (!storage->stage || !node_uses(context, value, cell))
        return value;
    const Node *axes = stage_axes(storage->stage);
    Node *earlier = node_substitute(context, stage_value(storage->stage), axes->operands, cell->operands + LOAD_INDICES,
                                    axes->count);
    value = node_replace(context, value, cell, earlier);
    return value->depth > MAXIMUM_VALUE_DEPTH ? give_up(raiser, cell) : value;
}

/* Sums and products of 16-bit floats accumulate in float32, as those of operators do. */
static Node *accumulate_wide(void *state, Node *node) {
    Context *context = state;
    NodeKind combiner = (NodeKind)node->value.integer;
    if (node->kind != NODE_REDUCE || !dtype_is_float(node->dtype) || node->dtype.bits != 16 ||
        !kind_is_in(combiner, KINDS_POLYNOMIAL))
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
static void define(Raiser *raiser, const State *state, size_t number, const NodeList *spatial) {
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
    if (!value || uses_changing_cell(raiser, state, value)) {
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
        if (cell_number(raiser, buffer) >= 0)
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
    PerfectNest nest = enter_nest(raiser, statement);
    State step = {0}, state = {0};
    run(raiser, &step, nest.body);
    NodeList spatial = {0}, others = {0};
    LIST_FOR_EACH (axis, &nest.axes) {
        bool indexes = false;
        for (size_t i = 0; i < raiser->cell_count; i++)
            indexes = indexes || node_uses(raiser->context, raiser->cells[i], *axis);
        LIST_PUSH(raiser->context->arena, indexes ? &spatial : &others, *axis);
    }
    run_reduction(raiser, &state, &nest, &step, others);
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
        run(raiser, &(State){0}, statement);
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
        declare(raiser, old->operands[i], true);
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

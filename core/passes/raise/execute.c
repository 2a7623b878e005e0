/* Runs statements on symbols. The state holds, for each cell, one expression in the values that the cells had
 * before. A branch becomes a choice. An inner loop is run once, and becomes a REDUCE if all that it does is
 * accumulate:
 *
 *     for k in range(m):
 *         if A[i, k] > 0:               gives   B[i] + sum(k < m: A[i, k] if A[i, k] > 0 else 0)
 *             B[i] = B[i] + A[i, k]
 *
 * Any other loop leaves its cell unknown, which is harmless as long as nothing reads it. */
#include "core/passes/raise/raiser.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

/* Expressions */

static Node *as_index(Context *context, Node *value) {
    return simplify(context, CAST(DTYPE_INDEX, value));
}

int raiser_cell_number(const Raiser *raiser, const Node *buffer) {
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
        return raiser_give_up(raiser, make_load(raiser->context, buffer, indices, count));
    for (size_t i = 0; i < count; i++)
        wide[i] = as_index(raiser->context, indices[i]);
    Node *element = make_load(raiser->context, storage->buffer, wide, count);
    int cell = raiser_cell_number(raiser, buffer);
    if (cell < 0)
        return storage->is_parameter || storage->stage ? element : raiser_give_up(raiser, element);
    if (raiser->cells[cell] && raiser->cells[cell] != element)
        return raiser_give_up(raiser, element);
    return raiser->cells[cell] = element;
}

static Node *current_value(Raiser *raiser, const CellValues *state, int cell) {
    Node *value = state->values[cell];
    return !value                     ? raiser->cells[cell]
           : value == raiser->unknown ? raiser_give_up(raiser, raiser->cells[cell])
                                      : value;
}

static bool is_pure_scalar(const Node *node) {
    if (node->dtype.lanes != 1 || node->dtype.code == TYPE_HANDLE)
        return false;
    if (node->kind == NODE_LOAD)
        return !node->operands[LOAD_MASK];
    return node_is_in(node, KINDS_LANEWISE | KINDS_NUMBER) || node->kind == NODE_INTRINSIC || node->kind == NODE_LET ||
           node->kind == NODE_VARIABLE;
}

static Node *translate(Raiser *raiser, const CellValues *state, Node *expression);

static Node *translate_before(void *state, Node *node) {
    Raiser *raiser = state;
    if (node->kind == NODE_BUFFER)
        return node;
    if (!is_pure_scalar(node))
        return raiser_give_up(raiser, node);
    if (node->kind == NODE_LET) {
        map_put(&raiser->variables, node->operands[LET_VARIABLE],
                translate(raiser, raiser->state, node->operands[LET_VALUE]));
        return translate(raiser, raiser->state, node->operands[LET_RESULT]);
    }
    if (node->kind != NODE_VARIABLE)
        return NULL;
    Node *value = map_get(&raiser->variables, node);
    return value ? value : raiser_give_up(raiser, node);
}

static Node *translate_after(void *state, Node *node) {
    Raiser *raiser = state;
    Context *context = raiser->context;
    Node *const *operands = node->operands;
    if (raiser->failed)
        return node;
    if (node->kind == NODE_LOAD) {
        Node *element = element_of(raiser, operands[LOAD_BUFFER], operands + LOAD_INDICES, node->count - LOAD_INDICES);
        int cell = raiser_cell_number(raiser, operands[LOAD_BUFFER]);
        return cell < 0 || raiser->failed ? element : current_value(raiser, raiser->state, cell);
    }
    if (node_is_intrinsic(node, INTRINSIC_LIKELY))
        return operands[FIRST_OPERAND];
    /* Conditions on indices are in 64 bits like the indices, so that the planner can relate the two. */
    bool compares_indices = node_is_in(node, KINDS_COMPARISON) && !node->summary;
    if (compares_indices && dtype_equal(operands[BINARY_LEFT]->dtype, DTYPE_INT(32)))
        return BINARY(node->kind, as_index(context, operands[BINARY_LEFT]), as_index(context, operands[BINARY_RIGHT]));
    return node;
}

static Node *translate(Raiser *raiser, const CellValues *state, Node *expression) {
    raiser->state = state;
    Rewriter rewriter = {.before = translate_before, .after = translate_after, .state = raiser};
    Node *value = node_rewrite(raiser->context, expression, &rewriter);
    return value->depth > MAXIMUM_VALUE_DEPTH ? raiser_give_up(raiser, expression) : value;
}

/* An extent or a size, which must not depend on memory. */
static Node *translate_size(Raiser *raiser, Node *size) {
    Node *value = translate(raiser, &(CellValues){0}, size);
    return value->summary || size->summary ? raiser_give_up(raiser, make_index(raiser->context, 0))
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
        rest = without_cell(context, operands[is_first ? BINARY_LEFT : BINARY_RIGHT], cell, combiner);
        other = operands[is_first ? BINARY_RIGHT : BINARY_LEFT];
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

bool raiser_uses_written_cell(const Raiser *raiser, const CellValues *state, Node *value) {
    for (size_t i = 0; i < raiser->cell_count; i++)
        if (state->values[i] && node_uses(raiser->context, value, raiser->cells[i]))
            return true;
    return false;
}

/* Reduces over one more axis, in the same REDUCE if the source is one whose extents do not depend on it. */
static Node *reduce_over(Context *context, NodeKind combiner, Node *axis, Node *source) {
    NodeList axes = {0};
    LIST_PUSH(context->arena, &axes, axis);
    bool is_alike = source->kind == NODE_REDUCE && source->value.integer == combiner &&
                    source->operands[REDUCE_INITIAL] == make_identity(context, combiner, source->dtype);
    if (is_alike && !node_uses(context, reduce_axes(source), axis)) {
        node_list_append(context, &axes, reduce_axes(source));
        source = reduce_source(source);
    }
    return REDUCE(combiner, make_list(context, LIST_ITEMS(&axes)), source);
}

/* What a cell holds after all iterations over the axes, given what one iteration does. */
static Node *repeat(Raiser *raiser, const CellValues *step, size_t cell, NodeList axes) {
    static const NodeKind COMBINERS[] = {NODE_ADD, NODE_MULTIPLY, NODE_MINIMUM, NODE_MAXIMUM, NODE_AND, NODE_OR};
    Context *context = raiser->context;
    Node *value = step->values[cell], *element = raiser->cells[cell];
    if (!value || value == raiser->unknown || !axes.count)
        return value;
    LIST_FOR_EACH (axis, &axes)
        if (node_uses(context, element, *axis))
            return raiser_give_up(raiser, raiser->unknown);
    for (size_t i = 0; i < COUNT_OF(COMBINERS); i++) {
        Node *source = without_cell(context, value, element, COMBINERS[i]);
        if (!source || raiser_uses_written_cell(raiser, step, source))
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

/* Carries out `step`. Where its values load a cell, they get what `state` holds for it. */
static void advance(Raiser *raiser, CellValues *state, const CellValues *step) {
    CellValues before = *state;
    raiser->state = &before;
    for (size_t i = 0; i < raiser->cell_count; i++)
        if (step->values[i])
            state->values[i] =
                node_rewrite(raiser->context, step->values[i], &(Rewriter){.before = read_cell, .state = raiser});
    raiser->state = NULL;
}

/* Statements */

void raiser_declare(Raiser *raiser, Node *old, bool is_parameter) {
    Context *context = raiser->context;
    Node *sizes[MAXIMUM_RANK];
    size_t rank = buffer_shape(old)->count;
    bool holds_numbers = old->dtype.lanes == 1 && old->dtype.code != TYPE_HANDLE;
    bool is_view = old->operands[BUFFER_DATA] || old->operands[BUFFER_STRIDES];
    if (!holds_numbers || is_view || rank > MAXIMUM_RANK) {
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
    bool is_plain = loop->value.integer == LOOP_SERIAL && !loop->operands[FOR_STEP] && !loop->operands[FOR_ANNOTATIONS];
    raiser->failed |= !is_plain || nest->axes.count >= MAXIMUM_LOOPS;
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
        raiser_declare(raiser, *buffer, false);
    if (block->operands[BLOCK_WHERE])
        nest->guard = AND(nest->guard, block->operands[BLOCK_WHERE]);
    if (block->operands[BLOCK_MATCHES]->count || (nest->guard && nest->init))
        raiser->failed = true;
}

PerfectNest raiser_enter_nest(Raiser *raiser, Node *statement) {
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
static void run_init(Raiser *raiser, CellValues *state, const PerfectNest *nest, NodeList axes) {
    raiser_run(raiser, state, nest->init);
    raiser->failed |= axes.count != nest->reduced.count;
    LIST_FOR_EACH (axis, &axes) {
        raiser->failed |= !node_list_has(&nest->reduced, *axis);
        for (size_t i = 0; i < raiser->cell_count; i++)
            raiser->failed |= node_uses(raiser->context, state->values[i], *axis);
    }
}

void raiser_run_reduction(Raiser *raiser, CellValues *state, const PerfectNest *nest, const CellValues *step,
                          NodeList axes) {
    CellValues total = {0};
    if (nest->init)
        run_init(raiser, state, nest, axes);
    for (size_t i = 0; i < raiser->cell_count && !raiser->failed; i++)
        total.values[i] = repeat(raiser, step, i, axes);
    advance(raiser, state, &total);
}

static void run_nest(Raiser *raiser, CellValues *state, Node *statement) {
    PerfectNest nest = raiser_enter_nest(raiser, statement);
    /* A variable may hold a value that was loaded from a cell before the loop. Inside the loop, that load would be
     * taken for the cell's current value. */
    NodeList used = node_collect(raiser->context, statement, NODE_VARIABLE);
    LIST_FOR_EACH (variable, &used)
        for (size_t i = 0; i < raiser->cell_count; i++)
            raiser->failed |= raiser->cells[i] &&
                              node_uses(raiser->context, map_get(&raiser->variables, *variable), raiser->cells[i]);
    CellValues step = {0};
    raiser_run(raiser, &step, nest.body);
    raiser_run_reduction(raiser, state, &nest, &step, nest.axes);
}

static void run_store(Raiser *raiser, CellValues *state, const Node *store) {
    Node *indices[MAXIMUM_RANK] = {0}, *buffer = store->operands[STORE_BUFFER];
    for (size_t i = STORE_INDICES; i < store->count; i++)
        indices[i - STORE_INDICES] = translate_size(raiser, store->operands[i]);
    Node *value = translate(raiser, state, store->operands[STORE_VALUE]);
    element_of(raiser, buffer, indices, store->count - STORE_INDICES);
    state->values[raiser_cell_number(raiser, buffer)] = value;
    raiser->failed |= store->operands[STORE_MASK] || !dtype_equal(value->dtype, buffer->dtype);
}

static void run_if(Raiser *raiser, CellValues *state, const Node *choice) {
    Node *condition = translate(raiser, state, choice->operands[IF_CONDITION]);
    CellValues then = *state, otherwise = *state;
    raiser_run(raiser, &then, choice->operands[IF_THEN]);
    raiser_run(raiser, &otherwise, choice->operands[IF_ELSE]);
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

void raiser_run(Raiser *raiser, CellValues *state, Node *statement) {
    if (!statement || raiser->failed)
        return;
    Node *const *operands = statement->operands;
    switch (statement->kind) {
    case NODE_SEQUENCE:
        NODE_FOR_EACH (inner, statement)
            raiser_run(raiser, state, *inner);
        break;
    case NODE_FOR:
    case NODE_BLOCK: run_nest(raiser, state, statement); break;
    case NODE_STORE: run_store(raiser, state, statement); break;
    case NODE_IF: run_if(raiser, state, statement); break;
    case NODE_BIND:
        map_put(&raiser->variables, operands[BIND_VARIABLE], translate(raiser, state, operands[BIND_VALUE]));
        break;
    case NODE_ALLOCATE: raiser_declare(raiser, operands[ALLOCATE_BUFFER], false); break;
    default: raiser->failed = true;
    }
}

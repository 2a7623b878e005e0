/* Blocks become plain statements. An init moves in front of its outermost reduction loop where that gives the same
 * result. This keeps a test out of the inner loop, and lets an empty reduction run its init:
 *
 *     for k in range(m):                        B[i] = 0
 *         with T.sblock():                =>    for k in range(m):
 *             with T.init(): B[i] = 0               B[i] += A[i, k]
 *             B[i] += A[i, k]
 *
 * Any other init runs under `if k == 0`. */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

static bool reduces(const Node *iterator) {
    return iterator->value.integer == ITERATOR_REDUCE;
}

static Node *domain_start(const Node *iterator) {
    Node *start = iterator->operands[ITERATOR_DOMAIN]->operands[RANGE_START];
    return CAST(iterator->operands[ITERATOR_BINDING]->dtype, start);
}

static bool feeds(Context *context, const Node *loop, const Node *block, bool reduction) {
    NODE_FOR_EACH (iterator, block->operands[BLOCK_ITERATORS])
        if (reduces(*iterator) == reduction &&
            node_uses(context, (*iterator)->operands[ITERATOR_BINDING], loop->operands[FOR_VARIABLE]))
            return true;
    return false;
}

/* `condition` without the tests that keep a split reduction inside its domain. */
static Node *without_tail_guards(Context *context, const Node *block, Node *condition) {
    if (node_is(condition, NODE_AND))
        return AND(without_tail_guards(context, block, condition->operands[BINARY_LEFT]),
                   without_tail_guards(context, block, condition->operands[BINARY_RIGHT]));
    NODE_FOR_EACH (iterator, block->operands[BLOCK_ITERATORS])
        if (reduces(*iterator) && node_is(condition, NODE_LESS) &&
            prove_equal(context, condition->operands[BINARY_LEFT], (*iterator)->operands[ITERATOR_BINDING]) &&
            prove_equal(context, condition->operands[BINARY_RIGHT],
                        (*iterator)->operands[ITERATOR_DOMAIN]->operands[RANGE_EXTENT]))
            return NULL;
    return condition;
}

/* The block with its init for a body, inside those of `loops` (outermost first) that do not reduce. NULL unless the
 * init runs exactly on the first trip of the others. */
static Node *init_nest(Context *context, NodeList loops, Node *block) {
    Node *nest = node_with(context, block, BLOCK_BODY, block->operands[BLOCK_INIT]);
    nest = node_with(context, nest, BLOCK_INIT, NULL);
    nest = node_with(context, nest, BLOCK_WHERE, without_tail_guards(context, block, block->operands[BLOCK_WHERE]));
    Node *iterators = block->operands[BLOCK_ITERATORS];
    for (size_t i = loops.count; i--;) {
        Node *loop = loops.items[i], *variable = loop->operands[FOR_VARIABLE];
        if (!feeds(context, loop, block, true)) {
            nest = node_with(context, loop, FOR_BODY, nest);
            continue;
        }
        if (feeds(context, loop, block, false))
            return NULL;
        nest = lower_specialize(context, nest, variable, loop->operands[FOR_START]);
        iterators = lower_specialize(context, iterators, variable, loop->operands[FOR_START]);
    }
    NODE_FOR_EACH (iterator, iterators)
        if (reduces(*iterator) &&
            !prove_equal(context, (*iterator)->operands[ITERATOR_BINDING], domain_start(*iterator)))
            return NULL;
    return nest;
}

/* Whether the init gives the same result, and is seen by the same statements, if it runs before the whole loop. */
static bool init_is_independent(Context *context, Node *loop, Node *block) {
    Node *init = block->operands[BLOCK_INIT], *others = node_replace(context, loop, block, make_nothing(context));
    if (init->summary & HAS_CALL || block->operands[BLOCK_ITERATORS]->summary & HAS_LOAD ||
        block->operands[BLOCK_ALLOCATIONS]->count || body_leaves_by(context, loop, NODE_RETURN))
        return false;
    NodeList written = node_collect(context, init, NODE_STORE), all_written = node_collect(context, loop, NODE_STORE);
    LIST_FOR_EACH (store, &written)
        if (node_uses(context, others, (*store)->operands[STORE_BUFFER]))
            return false;
    NodeList read = node_collect(context, MAKE(context, NODE_LIST, init, block->operands[BLOCK_WHERE]), NODE_LOAD);
    LIST_FOR_EACH (load, &read)
        LIST_FOR_EACH (store, &all_written)
            if ((*load)->operands[LOAD_BUFFER] == (*store)->operands[STORE_BUFFER])
                return false;
    return true;
}

typedef struct {
    Context *context;
    NodeList loops, inits;
} InitHoister;

/* Takes the inits that can precede the outermost of `loops` out of a statement. */
static Node *take_inits(InitHoister *hoister, Node *statement) {
    Context *context = hoister->context;
    if (statement->kind == NODE_FOR) {
        LIST_PUSH(context->arena, &hoister->loops, statement);
        statement = node_with(context, statement, FOR_BODY, take_inits(hoister, statement->operands[FOR_BODY]));
        hoister->loops.count--;
    } else if (statement->kind == NODE_SEQUENCE) {
        /* Any other statement might define something that an init needs, or leave the loop. */
        for (size_t i = 0; i < statement->count; i++) {
            Node *item = statement->operands[i];
            if (item->kind != NODE_FOR && item->kind != NODE_BLOCK && item->kind != NODE_STORE)
                break;
            statement = node_with(context, statement, i, take_inits(hoister, item));
        }
    } else if (statement->kind == NODE_BLOCK && statement->operands[BLOCK_INIT]) {
        Node *outermost = hoister->loops.items[0];
        Node *nest = feeds(context, outermost, statement, true) ? init_nest(context, hoister->loops, statement) : NULL;
        if (nest && init_is_independent(context, outermost, statement)) {
            LIST_PUSH(context->arena, &hoister->inits, nest);
            statement = node_with(context, statement, BLOCK_INIT, NULL);
        }
    }
    return statement;
}

static Node *hoist_inits(void *state, Node *node) {
    InitHoister hoister = {.context = state};
    if (node->kind != NODE_FOR || node->operands[FOR_THREAD])
        return node;
    node = take_inits(&hoister, node);
    LIST_PUSH(hoister.context->arena, &hoister.inits, node);
    return make_sequence(hoister.context, LIST_ITEMS(&hoister.inits));
}

static Node *guarded_init(Context *context, const Node *block) {
    Node *first = make_bool(context, true);
    NODE_FOR_EACH (iterator, block->operands[BLOCK_ITERATORS])
        if (reduces(*iterator)) {
            Node *variable = (*iterator)->operands[ITERATOR_VARIABLE];
            Node *start = CAST(variable->dtype, domain_start(*iterator));
            first = AND(first, EQUAL(variable, start));
        }
    return make_if(context, first, block->operands[BLOCK_INIT], NULL);
}

static Node *open_block(Context *context, const Node *block) {
    NodeList statements = {0}, variables = {0}, bindings = {0};
    NODE_FOR_EACH (iterator, block->operands[BLOCK_ITERATORS]) {
        Node *variable = (*iterator)->operands[ITERATOR_VARIABLE];
        Node *binding = CAST(variable->dtype, (*iterator)->operands[ITERATOR_BINDING]);
        if (binding->summary & (HAS_LOAD | HAS_CALL)) {
            LIST_PUSH(context->arena, &statements, MAKE(context, NODE_BIND, variable, binding));
        } else {
            LIST_PUSH(context->arena, &variables, variable);
            LIST_PUSH(context->arena, &bindings, binding);
        }
    }
    NODE_FOR_EACH (buffer, block->operands[BLOCK_ALLOCATIONS])
        LIST_PUSH(context->arena, &statements, MAKE(context, NODE_ALLOCATE, *buffer));
    if (block->operands[BLOCK_INIT])
        LIST_PUSH(context->arena, &statements, guarded_init(context, block));
    LIST_PUSH(context->arena, &statements, block->operands[BLOCK_BODY]);
    Node *body = make_sequence(context, LIST_ITEMS(&statements));
    if (block->operands[BLOCK_WHERE])
        body = make_if(context, block->operands[BLOCK_WHERE], body, NULL);
    return node_substitute(context, body, variables.items, bindings.items, variables.count);
}

/* A script's loop variable has no bounds yet, and later passes and the emitters prove much from them. */
static Node *bound_variable(Context *context, Node *loop) {
    Node *variable = loop->operands[FOR_VARIABLE], *start = loop->operands[FOR_START];
    Node *extent = loop->operands[FOR_EXTENT];
    if (variable->operands[VARIABLE_END] || start->summary || extent->summary || variable->dtype.code != TYPE_INT)
        return loop;
    Node *end = simplify(context, loop_end(loop));
    Node *bounded = make_bounded(context, variable->name, variable->dtype, start, end);
    return node_substitute(context, loop, &variable, &bounded, 1);
}

/* The reader subtracts in the variable's own dtype, where the extent of `range(a, b)` may wrap. Its end never does. */
static Node *widen_extent(Context *context, Node *loop) {
    Node *start = loop->operands[FOR_START], *extent = loop->operands[FOR_EXTENT];
    bool is_exact = extent->dtype.code == TYPE_INT && lane_bounds(context, extent).low >= 0;
    if (is_exact || extent->dtype.bits == 64 || node_is_integer(start, 0) || extent->summary & HAS_CALL)
        return loop;
    Node *end = CAST(DTYPE_INDEX, simplify(context, loop_end(loop)));
    return node_with(context, loop, FOR_EXTENT, MINUS(end, CAST(DTYPE_INDEX, start)));
}

static Node *check_step(Context *context, Node *loop) {
    Node *step = loop->operands[FOR_STEP];
    if (!step || lane_bounds(context, step).low > 0)
        return loop;
    Node *message = make_string(context, "the step of a loop must be positive");
    return MAKE(context, NODE_SEQUENCE, MAKE(context, NODE_ASSERT, GREATER(step, 0), message), loop);
}

static Node *remove_block(void *state, Node *node) {
    switch (node->kind) {
    case NODE_BLOCK: return open_block(state, node);
    case NODE_FOR: return check_step(state, widen_extent(state, bound_variable(state, node)));
    case NODE_ATTRIBUTE: return node->operands[ATTRIBUTE_BODY];
    case NODE_SEQUENCE: return make_sequence(state, node->operands, node->count);
    default: return node;
    }
}

Node *lower_blocks(Context *context, Node *function) {
    if (node_collect(context, function, NODE_BLOCK).count)
        function = lower_each(context, function, hoist_inits, context);
    return lower_each(context, function, remove_block, context);
}

/* Lowers what the threads of a hand-scheduled kernel do together: reductions across threads, warp shuffles and
 * barriers. A script calls T.tvm_thread_allreduce, T.tvm_warp_shuffle or T.tvm_storage_sync for these, or binds a
 * block's reduction axis to threadIdx. Such a block is taken apart:
 *
 *     for t in T.thread_binding(32, "threadIdx.x"):        own = 0
 *         for k in range(8):                               for k in range(8):
 *             with T.init(): B[i] = 0                ->        own += A[i, k * 32 + t]
 *             B[i] += A[i, k * 32 + t]                     own = the sum of every thread's own
 *                                                          if t == 0: B[i] = 0 + own
 *
 * The block's condition guards only a thread's own terms and the final store, so every thread reaches the exchange. */
#include "core/ir/items.h"
#include "core/ir/notation.h"
#include "targets/cuda/bound/threads.h"

#include <string.h>

typedef struct {
    Context *context;
    NodeList bound; /* The loops that are bound to threads. */
    Node *reducer;  /* The T.comm_reducer of the enclosing `reduce_scope`. */
} Collectives;

/* The tags of the bound loops whose variables a node uses. */
static int tag_bits(const Collectives *collectives, Node *user) {
    int bits = 0;
    LIST_FOR_EACH (loop, &collectives->bound)
        if (node_uses(collectives->context, user, (*loop)->operands[FOR_VARIABLE]))
            bits |= 1 << tag_of(*loop);
    return bits;
}

Reducer reducer_of(const Node *members) {
    Node *const *lists = members->operands;
    return (Reducer){lists[REDUCER_LEFT], lists[REDUCER_RIGHT], lists[REDUCER_RESULTS], lists[REDUCER_IDENTITIES]};
}

static Node *make_thread_reduce(Context *context, Reducer reducer, Node *cells, Node *condition, int tags) {
    Node *members = MAKE(context, NODE_LIST, reducer.left, reducer.right, reducer.results, reducer.identities);
    return MAKE(
        context, NODE_EVALUATE,
        make_opaque(context, THREADS_REDUCE, DTYPE_VOID, NODES(members, cells, condition, make_index(context, tags))));
}

/* Reduction blocks */

/* A block at the bottom of a perfect nest, in terms of the loops' variables. */
typedef struct {
    Collectives *collectives;
    NodeList loops; /* Outermost first. */
    Node *block;
    Node *spatial, *reducing; /* LISTs of bindings. */
    Code targets, terms, initials;
    Reducer reducer;
} CrossReduction;

static Node *bindings_of(Context *context, const Node *block, bool reducing) {
    Code bindings = {.context = context};
    NODE_FOR_EACH (iterator, block->operands[BLOCK_ITERATORS])
        if (((*iterator)->value.integer == ITERATOR_REDUCE) == reducing)
            code_add(&bindings, (*iterator)->operands[ITERATOR_BINDING]);
    return code_list(&bindings);
}

static _Noreturn void refuse(Context *context, const Node *block) {
    diagnostics_fail(context->diagnostics, block->location,
                     "this block cannot be reduced across threads: it must only combine each element that it writes "
                     "with one other value");
}

/* The stores of a body or an init, with the block's variables and its BINDs written out. */
static NodeList stores_of(Context *context, const Node *block, Node *body) {
    NodeList stores = {0};
    body = statements_of(context, body);
    NODE_FOR_EACH (iterator, block->operands[BLOCK_ITERATORS]) {
        Node *variable = (*iterator)->operands[ITERATOR_VARIABLE];
        body = node_replace(context, body, variable, CAST(variable->dtype, (*iterator)->operands[ITERATOR_BINDING]));
    }
    for (size_t i = 0; i < body->count; i++) {
        Node *statement = body->operands[i];
        if (statement->kind == NODE_BIND)
            body = node_replace(context, body, statement->operands[BIND_VARIABLE], statement->operands[BIND_VALUE]);
        else if (statement->kind == NODE_STORE)
            LIST_PUSH(context->arena, &stores, statement);
        else
            refuse(context, block);
    }
    return stores;
}

/* An update is `element OP term`, or a choice between the two as in an argmax, whose identity is then its init. */
static void add_update(CrossReduction *reduction, const Node *store, const NodeList *inits, Code *identities) {
    Context *context = reduction->collectives->context;
    Node *element = element_of(context, store), *value = store->operands[STORE_VALUE], *initial = NULL;
    LIST_FOR_EACH (init, inits)
        if (element_of(context, *init) == element)
            initial = (*init)->operands[STORE_VALUE];
    bool chooses = value->kind == NODE_SELECT && initial;
    Node *const *pair = value->operands + chooses;
    if (!(chooses || is_combiner(value->kind)) || (pair[0] != element && pair[1] != element))
        refuse(context, reduction->block);
    code_add(&reduction->targets, element);
    code_add(&reduction->terms, pair[pair[0] == element]);
    code_add(&reduction->initials, initial ? initial : element);
    code_add(identities, chooses ? initial : make_identity(context, value->kind, value->dtype));
}

typedef struct {
    const Node *from, *to;
} Swap;

static Node *swap_item(void *state, Node *node) {
    const Swap *swap = state;
    int position = node_index_of(swap->from, node);
    return position < 0 ? NULL : swap->to->operands[position];
}

/* Replaces the items of one LIST, which may be expressions, by those of another. */
static Node *swap(Context *context, Node *root, const Node *from, const Node *to) {
    return node_rewrite(context, root, &(Rewriter){.before = swap_item, .state = &(Swap){from, to}});
}

static void find_reducer(CrossReduction *reduction) {
    Context *context = reduction->collectives->context;
    Node *block = reduction->block, *init = block->operands[BLOCK_INIT];
    NodeList stores = stores_of(context, block, block->operands[BLOCK_BODY]);
    NodeList inits = init ? stores_of(context, block, init) : (NodeList){0};
    Code left = {.context = context}, right = left, results = left, identities = left;
    LIST_FOR_EACH (store, &stores) {
        Node *value = (*store)->operands[STORE_VALUE];
        add_update(reduction, *store, &inits, &identities);
        code_add(&left, make_variable(context, "left", value->dtype));
        code_add(&right, make_variable(context, "right", value->dtype));
        code_add(&results, value);
    }
    Reducer *reducer = &reduction->reducer;
    *reducer = (Reducer){code_list(&left), code_list(&right), code_list(&results), code_list(&identities)};
    reducer->results = swap(context, reducer->results, code_list(&reduction->terms), reducer->right);
    reducer->results = swap(context, reducer->results, code_list(&reduction->targets), reducer->left);
    if (!stores.count || reducer->results->summary)
        refuse(context, block);
}

/* targets = reducer(left, right), for LISTs of expressions. */
static Node *apply(Context *context, const Reducer *reducer, const Node *targets, const Node *left, const Node *right) {
    Code code = {.context = context}, cells = code;
    Node *results = swap(context, swap(context, reducer->results, reducer->left, left), reducer->right, right);
    NODE_FOR_EACH (result, results)
        code_add(&cells, code_cell(&code, "next", *result));
    for (size_t i = 0; i < cells.statements.count; i++)
        code_add(&code, make_assignment(context, targets->operands[i], cells.statements.items[i]));
    return code_sequence(&code);
}

/* Whether a loop only steps through the terms, in one thread. */
static bool is_private_loop(const CrossReduction *reduction, const Node *loop) {
    Context *context = reduction->collectives->context;
    return tag_of(loop) >= TAG_COUNT && node_uses(context, reduction->reducing, loop->operands[FOR_VARIABLE]) &&
           !node_uses(context, reduction->spatial, loop->operands[FOR_VARIABLE]);
}

static bool is_shared_loop(const CrossReduction *reduction, const Node *loop) {
    return tag_of(loop) < TAG_COUNT &&
           node_uses(reduction->collectives->context, reduction->reducing, loop->operands[FOR_VARIABLE]);
}

/* `node` for the first term of the first thread. */
static Node *at_start(const CrossReduction *reduction, Node *node) {
    Context *context = reduction->collectives->context;
    LIST_FOR_EACH (loop, &reduction->loops)
        if (is_private_loop(reduction, *loop))
            node = lower_specialize(context, node, (*loop)->operands[FOR_VARIABLE], (*loop)->operands[FOR_START]);
    LIST_FOR_EACH (loop, &reduction->collectives->bound)
        if (is_shared_loop(reduction, *loop))
            node = lower_specialize(context, node, (*loop)->operands[FOR_VARIABLE], (*loop)->operands[FOR_START]);
    return node;
}

/* The part of a block's condition that says whether its element exists. */
static Node *spatial_part(const CrossReduction *reduction, Node *condition) {
    Context *context = reduction->collectives->context;
    if (node_is(condition, NODE_AND))
        return AND(spatial_part(reduction, condition->operands[BINARY_LEFT]),
                   spatial_part(reduction, condition->operands[BINARY_RIGHT]));
    return condition && at_start(reduction, condition) == condition ? condition : make_bool(context, true);
}

/* Has one thread combine the team's total with the init, and store it. A loop outside the nest may reduce too, and then
 * its later trips go on from the stored element. */
static Node *write_back(const CrossReduction *reduction, const Node *cells) {
    Context *context = reduction->collectives->context;
    Node *is_first = make_bool(context, true);
    Node *writes = spatial_part(reduction, reduction->block->operands[BLOCK_WHERE]);
    NODE_FOR_EACH (iterator, reduction->block->operands[BLOCK_ITERATORS]) {
        Node *binding = (*iterator)->operands[ITERATOR_BINDING];
        Node *start = CAST(binding->dtype, (*iterator)->operands[ITERATOR_DOMAIN]->operands[RANGE_START]);
        if ((*iterator)->value.integer == ITERATOR_REDUCE)
            is_first = AND(is_first, EQUAL(at_start(reduction, binding), start));
    }
    Node *targets = code_list(&reduction->targets), *before = code_list(&reduction->initials);
    for (size_t i = 0; i < targets->count; i++)
        before = node_with(context, before, i,
                           IF_THEN_ELSE(simplify(context, is_first), before->operands[i], targets->operands[i]));
    LIST_FOR_EACH (loop, &reduction->collectives->bound)
        if (is_shared_loop(reduction, *loop) && !has_scope(item_of(targets, 0)->operands[LOAD_BUFFER], "local"))
            writes = AND(writes, EQUAL((*loop)->operands[FOR_VARIABLE], (*loop)->operands[FOR_START]));
    return make_if(context, writes, apply(context, &reduction->reducer, targets, before, cells), NULL);
}

typedef enum { OTHER_LOOPS, PRIVATE_LOOPS } Loops;

static Node *wrap_in_loops(const CrossReduction *reduction, Node *body, Loops which) {
    for (size_t i = reduction->loops.count; i--;)
        if (is_private_loop(reduction, reduction->loops.items[i]) == (which == PRIVATE_LOOPS))
            body = node_with(reduction->collectives->context, reduction->loops.items[i], FOR_BODY, body);
    return body;
}

/* Each thread first reduces its own terms. NULL unless the statement is such a nest. */
static Node *lower_reduction(Collectives *collectives, Node *statement) {
    Context *context = collectives->context;
    Code code = {.context = context}, cells = code;
    CrossReduction reduction = {collectives, .targets = code, .terms = code, .initials = code};
    for (; statement->kind == NODE_FOR; statement = statement->operands[FOR_BODY])
        LIST_PUSH(context->arena, &reduction.loops, statement);
    if (statement->kind != NODE_BLOCK)
        return NULL;
    reduction.block = statement;
    reduction.spatial = bindings_of(context, statement, false);
    reduction.reducing = bindings_of(context, statement, true);
    int tags = tag_bits(collectives, reduction.reducing);
    if (!tags)
        return NULL;
    context->location = statement->location;
    if (tags >= 1 << TAG_BLOCK || tags & tag_bits(collectives, reduction.spatial))
        CONTEXT_FAIL(context, "a reduction can be bound only to a threadIdx that selects no element");
    find_reducer(&reduction);
    NODE_FOR_EACH (identity, reduction.reducer.identities)
        code_add(&cells, code_cell(&code, "own", *identity));
    Node *own = code_list(&cells), *where = statement->operands[BLOCK_WHERE];
    Node *update = apply(context, &reduction.reducer, own, own, code_list(&reduction.terms));
    code_add(&code, wrap_in_loops(&reduction, where ? make_if(context, where, update, NULL) : update, PRIVATE_LOOPS));
    code_add(&code, make_thread_reduce(context, reduction.reducer, own, make_bool(context, true), tags));
    code_add(&code, write_back(&reduction, own));
    return wrap_in_loops(&reduction, code_sequence(&code), OTHER_LOOPS);
}

/* Calls */

/* The arguments of tvm_thread_allreduce(count, values..., condition, destinations..., threads...) */
typedef struct {
    Reducer reducer;
    Node *values, *condition, *destinations, *threads; /* All but the condition are LISTs. */
} AllreduceCall;

static bool read_allreduce(const Node *reducer, const Node *call, AllreduceCall *read) {
    if (!reducer)
        return false;
    read->reducer = reducer_of(reducer);
    int count = (int)read->reducer.left->count, condition = 1 + count, threads = condition + 1 + count;
    bool is_complete = count && (int)call->count >= threads && node_index_of(call, NULL) < 0;
    if (!is_complete || !node_is_integer(argument_of(call, 0), count))
        return false;
    read->values = items_slice(call, 1, condition);
    read->condition = argument_of(call, condition);
    read->destinations = items_slice(call, condition + 1, threads);
    read->threads = items_slice(call, threads, (int)call->count);
    for (int i = 0; i < count; i++) {
        const Node *destination = item_of(read->destinations, i);
        if (destination->kind != NODE_LOAD || !dtype_equal(destination->dtype, item_of(read->reducer.left, i)->dtype))
            return false;
    }
    return true;
}

static Node *lower_allreduce(const Collectives *collectives, const Node *node) {
    Context *context = collectives->context;
    AllreduceCall call;
    if (!read_allreduce(collectives->reducer, node, &call))
        CONTEXT_FAIL(context, "T.tvm_thread_allreduce needs a T.comm_reducer around it, and a value and an element for "
                              "each of its results");
    Code code = {.context = context}, cells = code;
    for (size_t i = 0; i < call.values->count; i++)
        code_add(&cells,
                 code_cell(&code, "own", CAST(call.destinations->operands[i]->dtype, call.values->operands[i])));
    code_add(&code, make_thread_reduce(context, call.reducer, code_list(&cells), CAST(DTYPE_BOOL, call.condition),
                                       tag_bits(collectives, call.threads)));
    for (size_t i = 0; i < call.values->count; i++)
        code_add(&code, make_assignment(context, call.destinations->operands[i], cells.statements.items[i]));
    return code_sequence(&code);
}

/* tvm_warp_shuffle*(members, value, lane or distance, width, ...). PTX takes the width as a mask, a byte above the
 * lane at which a segment ends. */
static Node *lower_shuffle(Context *context, Node *call) {
    static const char *const MODES[][2] = {{"tvm_warp_shuffle", "idx"},
                                           {"tvm_warp_shuffle_up", "up"},
                                           {"tvm_warp_shuffle_down", "down"},
                                           {"tvm_warp_shuffle_xor", "bfly"}};
    DataType word = DTYPE_UINT(32);
    for (size_t i = 0; i < COUNT_OF(MODES); i++) {
        bool is_complete = call->count >= 4 && node_index_of(call, NULL) < 0;
        if (!node_is_opaque(call, MODES[i][0]) || !is_complete || call->dtype.lanes != 1)
            continue;
        Node *segments = MINUS(make_integer(context, word, WARP_SIZE), CAST(word, argument_of(call, 3)));
        Node *clamp = make_integer(context, word, strcmp(MODES[i][1], "up") ? WARP_SIZE - 1 : 0);
        return make_warp_shuffle(context, MODES[i][1], argument_of(call, 1), CAST(word, argument_of(call, 2)),
                                 PLUS(TIMES(segments, 1 << 8), clamp), CAST(word, argument_of(call, 0)));
    }
    return node_is_opaque(call, "tvm_warp_activemask") ? make_opaque(context, DEVICE_ACTIVE_LANES, word, NULL, 0)
                                                       : call;
}

static Node *lower_sync(Context *context, const Node *call) {
    if (call->count && argument_of(call, 0) == make_string(context, "warp"))
        return MAKE(context, NODE_EVALUATE, make_opaque(context, DEVICE_WARP_BARRIER, DTYPE_VOID, NULL, 0));
    if (call->count && argument_of(call, 0) == make_string(context, "global"))
        CONTEXT_FAIL(context, "the blocks of a kernel cannot wait for each other; split it in two");
    return make_barrier(context);
}

static Node *cross(Collectives collectives, Node *root);

static Node *cross_before(void *state, Node *node) {
    Collectives *collectives = state;
    Context *context = collectives->context;
    if (is_statement(node))
        context->location = node->location;
    if (node->kind == NODE_ATTRIBUTE && node_is_opaque(node->operands[ATTRIBUTE_SUBJECT], "comm_reducer"))
        return cross((Collectives){context, collectives->bound, node->operands[ATTRIBUTE_SUBJECT]},
                     node->operands[ATTRIBUTE_BODY]);
    if (node->kind == NODE_EVALUATE && node_is_opaque(node->operands[EVALUATE_VALUE], "tvm_thread_allreduce"))
        return lower_allreduce(collectives, node->operands[EVALUATE_VALUE]);
    if (node->kind == NODE_EVALUATE && node_is_opaque(node->operands[EVALUATE_VALUE], "tvm_storage_sync"))
        return lower_sync(context, node->operands[EVALUATE_VALUE]);
    return node->kind == NODE_FOR || node->kind == NODE_BLOCK ? lower_reduction(collectives, node) : NULL;
}

static Node *cross_after(void *state, Node *node) {
    return node->kind == NODE_OPAQUE ? lower_shuffle(((Collectives *)state)->context, node) : node;
}

static Node *cross(Collectives collectives, Node *root) {
    return node_rewrite(collectives.context, root,
                        &(Rewriter){.before = cross_before, .after = cross_after, .state = &collectives});
}

Node *lower_collectives(Context *context, Node *function) {
    Collectives collectives = {.context = context};
    NodeList loops = node_collect(context, function, NODE_FOR);
    LIST_FOR_EACH (loop, &loops)
        if (tag_of(*loop) < TAG_COUNT)
            LIST_PUSH(context->arena, &collectives.bound, *loop);
    return collectives.bound.count ? cross(collectives, function) : function;
}

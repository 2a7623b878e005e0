/* Blocks, and the calls that make up their heads. */
#include "core/arithmetic/regions.h"
#include "core/ir/walk.h"
#include "core/script/tir/tir.h"

#include <string.h>

Block *block_at_hand(ScriptCall *call) {
    Body *body = call->reader->place.body;
    if (!body || !body->block)
        CALL_FAIL(call, "%s must stand directly inside a block", call->path->name);
    body->block->head_end = body->statements.count;
    return body->block;
}

static Body *with_head(ScriptCall *call) {
    Body *body = call->reader->place.body;
    if (!body || body->role != BODY_WITH_HEAD || body->block)
        CALL_FAIL(call, "%s must stand in a 'with' statement of a PrimFunc", call->path->name);
    return body;
}

static Object call_block(ScriptCall *call) {
    Block block = {.location = call->context->location};
    if (call->arguments[0].kind && *as_text(call->reader, call->arguments[0]))
        block.name = as_text(call->reader, call->arguments[0]);
    with_head(call)->block = arena_copy(call->context->arena, &block, sizeof block);
    return NONE_OBJECT;
}

static Object call_init(ScriptCall *call) {
    Body *body = with_head(call), *outer = body->outer;
    if (!outer->block || outer->block->init)
        CALL_FAIL(call, outer->block ? "this block has an init already" : "T.init must stand directly inside a block");
    outer->block->head_end = outer->statements.count;
    body->role = BODY_INIT;
    body->in_loop = false;
    return NONE_OBJECT;
}

static Object call_where(ScriptCall *call) {
    Block *block = block_at_hand(call);
    if (block->where)
        CALL_FAIL(call, "this block has a T.where already");
    block->where = as_condition(call->reader, call->arguments[0]);
    size_check_uses(call->reader, block->where);
    return NONE_OBJECT;
}

static Object call_regions(ScriptCall *call) {
    Block *block = block_at_hand(call);
    Node **regions = call->variant == BLOCK_READS ? &block->reads : &block->writes;
    if (*regions)
        CALL_FAIL(call, "this block has a %s already", call->path->name);
    bool listed = call->rest.count == 1 && object_is_sequence(call->rest.items[0]);
    *regions = as_nodes(call->reader, NODE_LIST, listed ? call->rest.items[0] : call->rest, as_region);
    return NONE_OBJECT;
}

static Object call_attributes(ScriptCall *call) {
    Block *block = block_at_hand(call);
    block->attributes = as_entries(call->reader, block->attributes, call->arguments[0]);
    return NONE_OBJECT;
}

static Object add_iterator(ScriptCall *call, IteratorKind kind, Node *domain, Object binding) {
    Reader *reader = call->reader;
    Context *context = call->context;
    Block *block = block_at_hand(call);
    Node *parts[3];
    scalar_unify(reader,
                 OBJECTS(object_node(domain->operands[RANGE_START]), object_node(domain->operands[RANGE_EXTENT]),
                         object_node(as_index(reader, binding))),
                 parts);
    Node *variable = make_variable(context, NULL, parts[0]->dtype);
    domain = MAKE(context, NODE_RANGE, parts[0], parts[1]);
    map_put(&reader->domains, variable, domain);
    Node *iterator =
        node_create(context, NODE_ITERATOR, DTYPE_VOID, INTEGER_VALUE(kind), NODES(variable, domain, parts[2]));
    size_check_uses(reader, domain);
    size_check_uses(reader, parts[2]);
    /* A block's iterators cannot refer to each other, so an earlier one is replaced by the value that it is bound
     * to. */
    LIST_FOR_EACH (earlier, &block->iterators)
        if (node_uses(context, domain, (*earlier)->operands[ITERATOR_VARIABLE]) ||
            node_uses(context, parts[2], (*earlier)->operands[ITERATOR_VARIABLE]))
            iterator = node_replace(context, iterator, (*earlier)->operands[ITERATOR_VARIABLE],
                                    (*earlier)->operands[ITERATOR_BINDING]);
    reader_spend(reader, block->iterators.count / 8);
    LIST_PUSH(context->arena, &block->iterators, iterator);
    return object_node(variable);
}

static Object call_axis(ScriptCall *call) {
    Reader *reader = call->reader;
    Object domain = call->arguments[0];
    if (object_is_opaque(domain, "Range"))
        domain = object_of_nodes(reader, domain.node->operands, domain.node->count);
    if (object_is_sequence(domain) && domain.count != 2)
        object_fail(reader, domain, "an extent, or a start and a stop");
    Node *range = object_is_sequence(domain) ? range_between(reader, domain.items[0], domain.items[1])
                                             : range_between(reader, object_integer(0), domain);
    return add_iterator(call, call->variant, range, call->arguments[1]);
}

static Object call_remap(ScriptCall *call) {
    Reader *reader = call->reader;
    const char *kinds = as_text(reader, call->arguments[0]);
    Object loops = as_several(reader, call->arguments[1]);
    if (strlen(kinds) != loops.count || kinds[strspn(kinds, "SR")])
        FAIL(reader, call->arguments[0].location, "expected an 'S' or an 'R' for each of the %zu loops", loops.count);
    ObjectList variables = {0};
    OBJECT_FOR_EACH (loop, loops) {
        Node *domain = loop->kind == OBJECT_NODE ? map_get(&reader->domains, loop->node) : NULL;
        if (!domain)
            object_fail(reader, *loop, "the variable of a loop");
        LIST_PUSH(call->context->arena, &variables,
                  add_iterator(call, *kinds++ == 'S' ? ITERATOR_SPATIAL : ITERATOR_REDUCE, domain, *loop));
    }
    return variables.count == 1 ? variables.items[0] : object_of_items(OBJECT_TUPLE, &variables);
}

/* The head is outside the body, though it may be written after the body's first statements. Where it uses a variable
 * that such a statement binds, it gets the variable's value instead. */
static void take_out_of_head(Reader *reader, Node **parts, const Node *statement) {
    Context *context = reader->context;
    if (statement->kind != NODE_BIND && statement->kind != NODE_ALLOCATE && statement->kind != NODE_DECLARE &&
        statement->kind != NODE_FOR)
        return;
    for (size_t i = 0; i < BLOCK_BODY; i++) {
        reader_spend(reader, 4);
        if (!node_uses(context, parts[i], statement->operands[BIND_VARIABLE]))
            continue;
        bool takes_expressions = i == BLOCK_READS || i == BLOCK_WRITES || i == BLOCK_WHERE || i == BLOCK_ITERATORS;
        if (statement->kind != NODE_BIND || !takes_expressions)
            FAIL(reader, statement->location,
                 "the head and the init of a block cannot use this, which is defined in its body");
        parts[i] = node_replace(context, parts[i], statement->operands[BIND_VARIABLE], statement->operands[BIND_VALUE]);
    }
}

Node *block_finish(Reader *reader, Body *body, Node *statements) {
    Context *context = reader->context;
    const Block *block = body->block;
    Node *parts[BLOCK_OPERANDS] = {
        [BLOCK_ITERATORS] = make_list(context, LIST_ITEMS(&block->iterators)),
        [BLOCK_WHERE] = node_is_integer(block->where, 1) ? NULL : block->where,
        [BLOCK_ALLOCATIONS] = make_list(context, LIST_ITEMS(&block->allocations)),
        [BLOCK_MATCHES] = make_list(context, LIST_ITEMS(&block->matches)),
        [BLOCK_READS] = block->reads,
        [BLOCK_WRITES] = block->writes,
        [BLOCK_ATTRIBUTES] = block->attributes,
        [BLOCK_INIT] = block->init,
        [BLOCK_BODY] = statements,
    };
    for (size_t i = block->head_end; i > 0; i--)
        take_out_of_head(reader, parts, body->statements.items[i - 1]);
    LIST_FOR_EACH (iterator, &block->iterators)
        parts[BLOCK_WHERE] = node_replace(context, parts[BLOCK_WHERE], (*iterator)->operands[ITERATOR_VARIABLE],
                                          (*iterator)->operands[ITERATOR_BINDING]);
    context->location = block->location;
    size_check_uses(reader, block->reads);
    size_check_uses(reader, block->writes);
    Node *node = make_node(context, NODE_BLOCK, parts, BLOCK_OPERANDS);
    node->name = block->name;
    return infer_block_regions(context, node);
}

const Builtin BLOCK_BUILTINS[] = {
    {"T.sblock", "| name no_realize", call_block, 0},
    {"T.init", "", call_init, 0},
    {"T.where", "predicate", call_where, 0},
    {"T.reads", "*", call_regions, BLOCK_READS},
    {"T.writes", "*", call_regions, BLOCK_WRITES},
    {"T.sblock_attr", "attrs", call_attributes, 0},
    {"T.axis.spatial", "dom binding | dtype", call_axis, ITERATOR_SPATIAL},
    {"T.axis.reduce", "dom binding | dtype", call_axis, ITERATOR_REDUCE},
    {"T.axis.scan", "dom binding | dtype", call_axis, ITERATOR_SCAN},
    {"T.axis.opaque", "dom binding | dtype", call_axis, ITERATOR_OPAQUE},
    {"T.axis.remap", "kinds bindings | dtype", call_remap, 0},
    {0},
};

/* Finds the storage that a PrimFunc may write. It starts from the buffers of stores, and follows each alias back to
 * what it names: a store to `T.decl_buffer(data=A.data)` writes `A`. */
#include "core/passes/writes.h"

#include "core/ir/make.h"
#include "core/ir/walk.h"

typedef struct {
    Context *context;
    Writers writers;
    Map definitions;  /* handle or matched BUFFER -> what it is defined as */
    NodeList pending; /* Expressions that name written storage. */
    Map written;
} WriteSearch;

static WalkStep note_statement(void *state, Node *node) {
    WriteSearch *search = state;
    if (node->kind == NODE_STORE)
        LIST_PUSH(search->context->arena, &search->pending, node->operands[STORE_BUFFER]);
    else if ((node->kind == NODE_CALL || node->kind == NODE_OPAQUE) && search->writers == STORES_AND_CALLS)
        LIST_PUSH(search->context->arena, &search->pending, node);
    else if (node->kind == NODE_MATCH_BUFFER || node->kind == NODE_BIND || node->kind == NODE_LET)
        map_put(&search->definitions, node->operands[FIRST_OPERAND], node->operands[SECOND_OPERAND]);
    return WALK_CONTINUE;
}

static WalkStep note_storage(void *state, Node *node) {
    WriteSearch *search = state;
    Node *source = NULL;
    if (node->kind == NODE_BUFFER || (node->kind == NODE_VARIABLE && node->dtype.code == TYPE_HANDLE)) {
        if (map_get(&search->written, node))
            return WALK_PRUNE;
        map_put(&search->written, node, node);
        source = map_get(&search->definitions, node);
    } else if (node_is_intrinsic(node, INTRINSIC_ADDRESS_OF)) {
        source = argument_of(node, 0)->operands[LOAD_BUFFER];
    }
    if (source)
        LIST_PUSH(search->context->arena, &search->pending, source);
    /* The elements that an address is computed from are only read. */
    return node->kind == NODE_LOAD ? WALK_PRUNE : WALK_CONTINUE;
}

Map written_storage(Context *context, const Node *function, Writers writers) {
    WriteSearch search = {context, writers, .definitions.arena = context->arena, .written.arena = context->arena};
    node_walk(context, function->operands[FUNCTION_BODY], note_statement, &search);
    for (size_t i = 0; i < search.pending.count; i++)
        node_walk(context, search.pending.items[i], note_storage, &search);
    return search.written;
}

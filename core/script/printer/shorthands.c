/* Expressions share their parts, so one may be exponentially larger as text. `T.meta_var` names a part without
 * computing it, so a statement that is written with such names reads back as the same nodes. */
#include "core/ir/walk.h"
#include "core/script/printer/writer.h"

/* In nodes, as written out. */
enum { LONG_STATEMENT = 300, LARGE_PART = 8 };

typedef struct {
    double size;
    size_t uses;
} Tally;

typedef struct {
    ScriptWriter *writer;
    Map tallies;
    NodeList parts; /* Operands before their users. */
} UseCounts;

/* A lambda's variables have no names outside it. */
static Node *skip_leaf(void *state, Node *node) {
    (void)state;
    bool is_leaf = node->kind == NODE_VARIABLE || node->kind == NODE_BUFFER ||
                   (node->kind == NODE_OPAQUE && dtype_is_void(node->dtype) && node->count &&
                    node_is(argument_of(node, 0), NODE_LIST));
    return is_leaf ? node : NULL;
}

static double size_with_operands(const UseCounts *counts, const Node *node) {
    double size = 1;
    NODE_FOR_EACH (operand, node) {
        const Tally *tally = *operand ? map_get(&counts->tallies, *operand) : NULL;
        size += tally ? tally->size : 1;
    }
    return size;
}

static Node *measure(void *state, Node *node) {
    UseCounts *counts = state;
    Arena *arena = counts->writer->context->arena;
    map_put(&counts->tallies, node, arena_copy(arena, &(Tally){size_with_operands(counts, node), 1}, sizeof(Tally)));
    LIST_PUSH(arena, &counts->parts, node);
    return node;
}

static void count_use(void *state, Node *node) {
    Tally *tally = node ? map_get(&((UseCounts *)state)->tallies, node) : NULL;
    if (tally)
        tally->uses++;
}

static void name_shared_parts(UseCounts *counts) {
    ScriptWriter *writer = counts->writer;
    LIST_FOR_EACH (part, &counts->parts) {
        Tally *tally = map_get(&counts->tallies, *part);
        tally->size = size_with_operands(counts, *part);
        if (tally->uses < 2 || tally->size < LARGE_PART || dtype_is_void((*part)->dtype))
            continue;
        const char *name = claim_name(writer, "part");
        write_line(writer, "%s = ", name);
        print_items(&writer->printer, "T.meta_var(", part, 1, ")");
        map_put(&writer->printer.shorthands, *part, (void *)name);
        tally->size = 1;
    }
}

void write_shorthands(ScriptWriter *writer, Node *statement) {
    Context *context = writer->context;
    UseCounts counts = {writer, {.arena = context->arena}, {0}};
    NodeList expressions = {0};
    writer->printer.shorthands = (Map){.arena = context->arena};
    NODE_FOR_EACH (operand, statement)
        if (*operand && !dtype_is_void((*operand)->dtype))
            LIST_PUSH(context->arena, &expressions, *operand);
    Node *all = node_create(context, NODE_LIST, DTYPE_VOID, NO_VALUE, LIST_ITEMS(&expressions));
    node_rewrite(context, all, &(Rewriter){skip_leaf, measure, count_use, &counts});
    if (size_with_operands(&counts, all) >= LONG_STATEMENT)
        name_shared_parts(&counts);
}

/* What the emitters of a tile have in common: runs, points, and the sharing of values among points. */
#include "core/ir/notation.h"
#include "targets/cpu/tile.h"

VectorRun make_run(const Schedule *schedule, Node *start, int used, Node *end) {
    Context *context = schedule->context;
    Node *lane = make_axis(context, "lane", make_index(context, used));
    bool masks_guards = schedule->machine->vector_bytes >= 32;
    bool avoids_masks = !schedule->reduce && !schedule->always_masks;
    VectorRun run = {{context, lane, 1, NULL, masks_guards, avoids_masks, NULL}, simplify(context, PLUS(start, lane))};
    while (run.lanes.count < used)
        run.lanes.count *= 2;
    if (run.lanes.count > 1 && (end || used < run.lanes.count)) {
        /* Comparing 32-bit lanes takes one instruction. */
        Node *left = end ? LEAST(MINUS(end, start), used) : axis_extent(lane);
        Node *numbers = make_consecutive(context, make_integer(context, DTYPE_INT(32), 0), run.lanes.count);
        run.lanes.mask = LESS(numbers, CAST(DTYPE_INT(32), simplify(context, left)));
    }
    return run;
}

void place_point(Context *context, Point *point, Node *axis, Node *position) {
    if (axis) {
        LIST_PUSH(context->arena, &point->axes, axis);
        LIST_PUSH(context->arena, &point->positions, position);
    }
}

Node *at_point(const Schedule *schedule, const Point *point, Node *expression) {
    Context *context = schedule->context;
    return simplify(context,
                    node_substitute(context, expression, point->axes.items, point->positions.items, point->axes.count));
}

Node *make_registers(Context *context, DataType dtype, int64_t count) {
    Node *buffer = make_buffer(context, "tile", dtype, MAKE(context, NODE_SHAPE, make_index(context, count)));
    return node_with(context, buffer, BUFFER_SCOPE, make_string(context, SCOPE_REGISTERS));
}

/* The emitter forgets what it has loaded at each store, so values that outlive one get a name. */
typedef struct {
    Context *context;
    Map names; /* A shared node's variable, or the node itself until it has one. */
    NodeList *statements;
} ValueNamer;

static bool is_sealed(const Node *node) {
    return !(node->summary & HAS_LOAD) || node->kind == NODE_IF_THEN_ELSE || node->kind == NODE_LOAD ||
           node->kind == NODE_REQUIRE;
}

Node *stop_at_sealed(void *state, Node *node) {
    (void)state;
    return is_sealed(node) ? node : NULL;
}

static void note_shared(void *state, Node *node) {
    if (!node || !(node->summary & HAS_LOAD))
        return;
    if (node->kind != NODE_LIST)
        map_put(&((ValueNamer *)state)->names, node, node);
    else
        NODE_FOR_EACH (item, node)
            note_shared(state, *item);
}

static Node *name_shared(void *state, Node *node) {
    ValueNamer *sharing = state;
    Context *context = sharing->context;
    Node *name = map_get(&sharing->names, node);
    if (name != node)
        return name ? name : is_sealed(node) ? node : NULL;
    map_put(&sharing->names, node, NULL);
    Node *value = node_rewrite(context, node, &(Rewriter){.before = name_shared, .state = sharing});
    name = make_variable(context, "shared", node->dtype);
    map_put(&sharing->names, node, name);
    LIST_PUSH(context->arena, sharing->statements, MAKE(context, NODE_BIND, name, value));
    return name;
}

void emit_shared(Context *context, const NodeList *values, Finish *finish, void *state, NodeList *statements) {
    ValueNamer sharing = {context, {.arena = context->arena}, statements};
    Node *all = join_activations(context, make_list(context, LIST_ITEMS(values)));
    node_rewrite(context, all, &(Rewriter){.before = stop_at_sealed, .again = note_shared, .state = &sharing});
    for (size_t i = 0; i < values->count; i++) {
        Node *value = node_rewrite(context, all->operands[i], &(Rewriter){.before = name_shared, .state = &sharing});
        LIST_PUSH(context->arena, statements, finish(state, i, value));
    }
}

Node *name_value(NodeList *statements, const char *name, Node *value) {
    Context *context = value->context;
    Node *variable = make_variable(context, name, value->dtype);
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_BIND, variable, value));
    return variable;
}

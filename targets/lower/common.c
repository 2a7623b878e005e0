/* Helpers of the lowering passes. */
#include "targets/lower/common.h"

#include "core/arithmetic/float16.h"
#include "core/ir/notation.h"
#include "core/support/integer.h"

#include <string.h>

typedef struct {
    Context *context;
    Node *(*after)(void *state, Node *node);
    void *state;
} LocatedRewrite;

static Node *keep_variable(void *state, Node *node) {
    (void)state;
    return node->kind == NODE_VARIABLE ? node : NULL;
}

static Node *apply_located(void *state, Node *node) {
    LocatedRewrite *rewrite = state;
    if (is_statement(node))
        rewrite->context->location = node->location;
    return rewrite->after(rewrite->state, node);
}

Node *lower_each(Context *context, Node *root, Node *(*after)(void *state, Node *node), void *state) {
    LocatedRewrite rewrite = {context, after, state};
    return node_rewrite(context, root, &(Rewriter){.before = keep_variable, .after = apply_located, .state = &rewrite});
}

typedef struct {
    Context *context;
    Node *variable, *value;
} Specialization;

static Node *specialize_before(void *state, Node *node) {
    const Specialization *specialization = state;
    if (node == specialization->variable)
        return specialization->value;
    return node->variables & specialization->variable->variables ? NULL : node;
}

static Node *fold_constants(void *state, Node *node) {
    Context *context = ((Specialization *)state)->context;
    Node **operands = node->operands;
    if (node_is_in(node, KINDS_BINARY))
        return BINARY(node->kind, operands[BINARY_LEFT], operands[BINARY_RIGHT]);
    switch (node->kind) {
    case NODE_NOT: return NOT(operands[UNARY_OPERAND]);
    case NODE_CAST: return CAST(node->dtype, operands[UNARY_OPERAND]);
    case NODE_SELECT:
    case NODE_IF_THEN_ELSE:
    case NODE_IF:
        if (operands[CHOICE_CONDITION]->kind != NODE_INTEGER)
            return node;
        return operands[IF_CONDITION]->value.integer ? operands[CHOICE_THEN]
               : operands[IF_ELSE]                   ? operands[IF_ELSE]
                                                     : make_nothing(context);
    default: return node;
    }
}

Node *lower_specialize(Context *context, Node *root, Node *variable, Node *value) {
    Specialization specialization = {context, variable, value};
    return node_rewrite(context, root,
                        &(Rewriter){.before = specialize_before, .after = fold_constants, .state = &specialization});
}

bool is_statement(const Node *node) {
    return node_is_in(node, KINDS_STATEMENT);
}

bool is_loop(const Node *node) {
    return node->kind == NODE_FOR || node->kind == NODE_WHILE;
}

static WalkStep find_exit(void *state, Node *node) {
    NodeKind kind = *(NodeKind *)state;
    if (node->kind == kind)
        return WALK_ABORT;
    bool catches = kind != NODE_RETURN && is_loop(node);
    return is_statement(node) && !catches ? WALK_CONTINUE : WALK_PRUNE;
}

bool body_leaves_by(Context *context, Node *body, NodeKind kind) {
    return !node_walk(context, body, find_exit, &kind);
}

bool body_cuts_trip(Context *context, Node *body) {
    return body_leaves_by(context, body, NODE_BREAK) || body_leaves_by(context, body, NODE_CONTINUE);
}

bool body_may_leave(Context *context, Node *body) {
    return body_cuts_trip(context, body) || body_leaves_by(context, body, NODE_RETURN);
}

bool is_access_to(const Node *node, const Node *buffer) {
    return (node->kind == NODE_LOAD || node->kind == NODE_STORE) && node->operands[LOAD_BUFFER] == buffer;
}

Node *element_of(Context *context, const Node *store) {
    return make_load(context, store->operands[STORE_BUFFER], store->operands + STORE_INDICES,
                     store->count - STORE_INDICES);
}

static WalkStep count_node(void *state, Node *node) {
    ++*(int64_t *)state;
    return node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
}

/* The copies that unrolling makes of a statement may all be one node, which a walk would meet only once. */
static int64_t count_statements(const Node *statement) {
    int64_t count = 1;
    NODE_FOR_EACH (operand, statement)
        count += is_statement(*operand) ? count_statements(*operand) : 0;
    return count;
}

int64_t statement_size(Context *context, Node *statement) {
    enum { NODES_PER_STATEMENT = 4 };
    int64_t nodes = 0;
    node_walk(context, statement, count_node, &nodes);
    return integer_maximum(nodes, NODES_PER_STATEMENT * count_statements(statement));
}

Node *uniform_literal(Node *value) {
    if (value->kind == NODE_BROADCAST)
        value = value->operands[UNARY_OPERAND];
    return value->kind == NODE_INTEGER || value->kind == NODE_FLOAT ? value : NULL;
}

uint16_t narrow_bits(const Node *literal) {
    uint32_t bits = (Float32){(float)literal->value.real}.bits;
    return literal->dtype.code == TYPE_BFLOAT ? bfloat16_narrow(bits) : float16_narrow(bits);
}

static bool is_inside(Bounds inner, Bounds outer) {
    return inner.low >= outer.low && inner.high <= outer.high;
}

Bounds lane_bounds(Context *context, Node *value) {
    if (value->kind == NODE_BROADCAST)
        value = value->operands[UNARY_OPERAND];
    Bounds widest = dtype_bounds(value->dtype);
    if (value->kind == NODE_INTEGER)
        return (Bounds){value->value.integer, value->value.integer};
    if (!dtype_is_integer(value->dtype))
        return widest;
    Bounds bounds = bounds_of(context, value);
    if (value->kind == NODE_VARIABLE && bounds.high > widest.high)
        bounds.high = widest.high;
    return is_inside(bounds, widest) ? bounds : widest;
}

static bool overflows(NodeKind kind, int64_t a, int64_t b, Bounds limits) {
    int64_t result;
    bool overflowed = kind == NODE_ADD        ? __builtin_add_overflow(a, b, &result)
                      : kind == NODE_SUBTRACT ? __builtin_sub_overflow(a, b, &result)
                                              : __builtin_mul_overflow(a, b, &result);
    return overflowed || !bounds_hold(limits, result);
}

bool never_wraps(Context *context, Node *value) {
    if (value->dtype.code != TYPE_INT || value->dtype.lanes > 1)
        return false;
    Bounds a = lane_bounds(context, value->operands[BINARY_LEFT]),
           b = lane_bounds(context, value->operands[BINARY_RIGHT]);
    Bounds limits = dtype_bounds(value->dtype);
    return !overflows(value->kind, a.low, b.low, limits) && !overflows(value->kind, a.low, b.high, limits) &&
           !overflows(value->kind, a.high, b.low, limits) && !overflows(value->kind, a.high, b.high, limits);
}

Node *name_count(NodeList *statements, const char *name, Node *value, int64_t least) {
    Context *context = value->context;
    if (value->kind == NODE_INTEGER)
        return value;
    Node *variable = make_bounded(context, name, DTYPE_INDEX, make_index(context, least), NULL);
    LIST_PUSH(context->arena, statements, MAKE(context, NODE_BIND, variable, value));
    return variable;
}

Node *count_pieces(Context *context, Node *length, int64_t size) {
    return simplify(context, CEILING_QUOTIENT(length, size));
}

Node *loop_end(const Node *loop) {
    Node *extent = loop->operands[FOR_EXTENT], *start = CAST(extent->dtype, loop->operands[FOR_START]);
    bool is_difference = extent->kind == NODE_SUBTRACT && extent->operands[BINARY_RIGHT] == start;
    return is_difference ? extent->operands[BINARY_LEFT] : PLUS(start, extent);
}

Node *loop_trips(Node *loop) {
    Node *extent = CAST(DTYPE_INDEX, loop->operands[FOR_EXTENT]), *step = loop->operands[FOR_STEP];
    return step ? CEILING_QUOTIENT(extent, CAST(DTYPE_INDEX, step)) : extent;
}

Node *loop_value(Node *loop, Node *trip) {
    DataType dtype = loop->operands[FOR_VARIABLE]->dtype;
    Node *step = loop->operands[FOR_STEP], *distance = CAST(dtype, trip);
    if (step)
        distance = TIMES(distance, CAST(dtype, step));
    return PLUS(CAST(dtype, loop->operands[FOR_START]), distance);
}

void fail_unbound(Context *context) {
    CONTEXT_FAIL(context, "a size or a variable has no value here; a PrimFunc that another one calls gets only the "
                          "addresses of its buffers, so pass their sizes as parameters");
}

Node *make_nothing(Context *context) {
    return make_node(context, NODE_SEQUENCE, NULL, 0);
}

bool is_nothing(const Node *statement) {
    return !statement || (statement->kind == NODE_SEQUENCE && !statement->count);
}

Node *make_consecutive(Context *context, Node *first, int lanes) {
    return make_ramp(context, first, make_integer(context, first->dtype, 1), lanes);
}

bool is_consecutive(const Node *indices) {
    return indices->kind == NODE_RAMP && node_is_integer(indices->operands[RAMP_STRIDE], 1);
}

Node *make_lanes(Context *context, Node *const *vectors, size_t vector_count, int first, int count) {
    int *picks = ARENA_NEW(context->arena, int, count);
    for (int i = 0; i < count; i++)
        picks[i] = first + i;
    return make_shuffle(context, vectors, vector_count, picks, count);
}

Node *make_concatenation(Context *context, Node *const *vectors, size_t count) {
    if (count == 1)
        return vectors[0];
    Node *low = make_concatenation(context, vectors, count / 2);
    Node *high = make_concatenation(context, vectors + count / 2, count - count / 2);
    return make_lanes(context, NODES(low, high), 0, low->dtype.lanes + high->dtype.lanes);
}

Node *make_lane(Context *context, Node *vector, int lane) {
    if (vector->kind == NODE_BROADCAST)
        return vector->operands[UNARY_OPERAND];
    return vector->dtype.lanes == 1 ? vector : make_shuffle(context, NODES(vector), &lane, 1);
}

Node *make_serial(Context *context, Node *loop) {
    Node model = *loop;
    model.value.integer = LOOP_SERIAL;
    return node_rebuild(context, &model, loop->operands, loop->count);
}

Node *make_pointer(Context *context, const char *name, DataType dtype, const char *scope) {
    Node *named_scope = scope ? make_string(context, scope) : NULL;
    Node *type = node_create(context, NODE_POINTER_TYPE, dtype_element(dtype), NO_VALUE, NODES(named_scope));
    return make_typed_variable(context, name, type);
}

Node *make_view(Context *context, Node *data, DataType dtype, Node *size, Node *scope) {
    Node *shape = make_shape(context, NODES(size ? size : make_index(context, 0)));
    Node *operands[BUFFER_OPERANDS] = {[BUFFER_SHAPE] = shape, [BUFFER_DATA] = data, [BUFFER_SCOPE] = scope};
    Node *view = node_create(context, NODE_BUFFER, dtype_element(dtype), NO_VALUE, operands, BUFFER_OPERANDS);
    view->name = data->name;
    return view;
}

bool has_scope(const Node *node, const char *scope) {
    const Node *name = NULL;
    if (node->kind == NODE_BUFFER)
        name = node->operands[BUFFER_SCOPE];
    else if (node->kind == NODE_VARIABLE && node_is(node->operands[VARIABLE_TYPE], NODE_POINTER_TYPE))
        name = node->operands[VARIABLE_TYPE]->operands[POINTER_SCOPE];
    return !strcmp(name && *name->value.text ? name->value.text : "global", scope);
}

bool is_shared(const Node *buffer) {
    return has_scope(buffer, "shared") || has_scope(buffer, "shared.dyn") || has_scope(buffer, "warp");
}

Node *with_attribute(Context *context, Node *function, const char *key, Node *value) {
    Node *attributes = make_entry(context, function->operands[FUNCTION_ATTRIBUTES], key, value);
    return node_with(context, function, FUNCTION_ATTRIBUTES, attributes);
}

/* Types are ordered by how much they say. With `?` for an unknown dtype:
 *
 *     Tensor((n, 4), ?) and Tensor(ndim=2, float32)    agree, and refine to Tensor((n, 4), float32)
 *     Tensor((n, 4), ?) and Tensor((n, 8), float32)    do not agree, and join to Tensor(ndim=2, ?)
 *
 * A shape is known whole or not at all, so a type that loses one size keeps only its rank. */
#include "core/relax/types/type.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"

static Node *device_of(const Node *type) {
    return type->kind == NODE_TENSOR_TYPE ? type->operands[TYPE_DEVICE] : NULL;
}

/* A TENSOR_TYPE or a SHAPE_TYPE. */
static Node *shaped_type(Context *context, NodeKind kind, DataType dtype, int64_t rank, Node *shape, Node *device) {
    return node_create(context, kind, dtype, INTEGER_VALUE(rank), (Node *[]){shape, device},
                       kind == NODE_TENSOR_TYPE ? 2 : 1);
}

static bool shapes_agree(Context *context, const Node *a, const Node *b) {
    for (size_t i = 0; a && b && a != b && i < a->count; i++)
        if (a->operands[i] != b->operands[i] && prove(context, NOT_EQUAL(a->operands[i], b->operands[i])))
            return false;
    return true;
}

static bool all_agree(Context *context, const Node *a, const Node *b) {
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!type_agrees(context, a->operands[i], b->operands[i]))
            return false;
    return a->count == b->count;
}

static bool functions_agree(Context *context, const Node *a, const Node *b) {
    const Node *of_a = a->operands[CALLABLE_PARAMETERS], *of_b = b->operands[CALLABLE_PARAMETERS];
    bool parameters_agree = !of_a || !of_b || all_agree(context, of_a, of_b);
    return parameters_agree && type_agrees(context, a->operands[CALLABLE_RESULT], b->operands[CALLABLE_RESULT]);
}

bool type_agrees(Context *context, Node *a, Node *b) {
    if (a == b || a->kind == NODE_ANY_TYPE || b->kind == NODE_ANY_TYPE)
        return true;
    bool have_dtypes = !dtype_is_void(a->dtype) && !dtype_is_void(b->dtype);
    if (a->kind != b->kind || (have_dtypes && !dtype_equal(a->dtype, b->dtype)))
        return false;
    if (a->kind == NODE_TUPLE_TYPE)
        return all_agree(context, a, b);
    if (a->kind == NODE_FUNCTION_TYPE)
        return functions_agree(context, a, b);
    if (!type_has_rank(a))
        return true;
    if (a->value.integer != b->value.integer && a->value.integer != UNKNOWN_RANK && b->value.integer != UNKNOWN_RANK)
        return false;
    return (!device_of(a) || !device_of(b) || device_of(a) == device_of(b)) &&
           shapes_agree(context, type_shape(a), type_shape(b));
}

bool type_fits(Context *context, const Node *type, const Node *pattern) {
    if (pattern == type || pattern->kind == NODE_ANY_TYPE || pattern->kind == NODE_FUNCTION_TYPE)
        return true;
    if (pattern->kind != type->kind || (!dtype_is_void(pattern->dtype) && !dtype_equal(pattern->dtype, type->dtype)))
        return false;
    if (pattern->kind == NODE_TUPLE_TYPE) {
        for (size_t i = 0; pattern->count == type->count && i < type->count; i++)
            if (!type_fits(context, type->operands[i], pattern->operands[i]))
                return false;
        return pattern->count == type->count;
    }
    if (pattern->kind != NODE_TENSOR_TYPE && pattern->kind != NODE_SHAPE_TYPE)
        return false;
    if (pattern->value.integer != UNKNOWN_RANK && pattern->value.integer != type->value.integer)
        return false;
    Node *wanted = type_shape(pattern), *known = type_shape(type);
    return !pattern->operands[TYPE_SHAPE] || (wanted && known && prove_equal(context, wanted, known));
}

static bool lacks_value(VariableSet valued, const Node *size) {
    return size->kind == NODE_VARIABLE && !valued.has(valued.state, size);
}

static Node *refine_shape(Context *context, const Node *type, const Node *other, VariableSet valued, bool overrides) {
    Node *shape = type_shape(type), *stated = type_shape(other);
    if (!shape || !stated) {
        bool says_as_much = shape || (type->operands[TYPE_SHAPE] && !stated);
        return (says_as_much ? type : other)->operands[TYPE_SHAPE];
    }
    for (size_t i = 0; i < shape->count && shape != stated; i++)
        if (lacks_value(valued, stated->operands[i]) ||
            (overrides && !prove_equal(context, shape->operands[i], stated->operands[i])))
            shape = node_with(context, shape, i, stated->operands[i]);
    return shape == type_shape(type) ? type->operands[TYPE_SHAPE] : shape;
}

Node *type_refine(Context *context, Node *type, Node *other, VariableSet valued, bool overrides) {
    if (type == other || other->kind == NODE_ANY_TYPE || type->kind == NODE_ANY_TYPE)
        return type->kind == NODE_ANY_TYPE ? other : type;
    if (type->kind == NODE_TUPLE_TYPE) {
        Node **fields = ARENA_NEW(context->arena, Node *, type->count);
        for (size_t i = 0; i < type->count; i++)
            fields[i] = type_refine(context, type->operands[i], other->operands[i], valued, overrides);
        return make_node(context, NODE_TUPLE_TYPE, fields, type->count);
    }
    if (!type_has_rank(type))
        return type;
    DataType dtype = dtype_is_void(type->dtype) ? other->dtype : type->dtype;
    int64_t rank = type->value.integer == UNKNOWN_RANK ? other->value.integer : type->value.integer;
    return shaped_type(context, type->kind, dtype, rank, refine_shape(context, type, other, valued, overrides),
                       device_of(type));
}

Node *type_join(Context *context, Node *a, Node *b) {
    if (a == b)
        return a;
    if (a->kind == NODE_FUNCTION_TYPE && b->kind == a->kind && type_agrees(context, a, b)) {
        Node *less_pure = b->value.integer & ~a->value.integer & FUNCTION_IMPURE ? b : a;
        return node_with(context, less_pure, CALLABLE_RESULT,
                         type_join(context, a->operands[CALLABLE_RESULT], b->operands[CALLABLE_RESULT]));
    }
    if (a->kind == NODE_TUPLE_TYPE && b->kind == a->kind && a->count == b->count) {
        Node **fields = ARENA_NEW(context->arena, Node *, a->count);
        for (size_t i = 0; i < a->count; i++)
            fields[i] = type_join(context, a->operands[i], b->operands[i]);
        return make_node(context, NODE_TUPLE_TYPE, fields, a->count);
    }
    if (a->kind != b->kind || !type_has_rank(a))
        return make_any_type(context);
    int64_t rank = a->value.integer == b->value.integer ? a->value.integer : UNKNOWN_RANK;
    bool same =
        rank != UNKNOWN_RANK && type_shape(a) && type_shape(b) && prove_equal(context, type_shape(a), type_shape(b));
    Node *shape = a->operands[TYPE_SHAPE] == b->operands[TYPE_SHAPE] ? a->operands[TYPE_SHAPE]
                  : same                                             ? type_shape(a)
                                                                     : NULL;
    return shaped_type(context, a->kind, dtype_equal(a->dtype, b->dtype) ? a->dtype : DTYPE_VOID, rank, shape,
                       device_of(a) == device_of(b) ? device_of(a) : NULL);
}

void shape_check(Context *context, const Node *shape, Location location) {
    if (shape->count > MAXIMUM_RANK)
        diagnostics_fail(context->diagnostics, location, "a shape may have at most %d dimensions", MAXIMUM_RANK);
    int64_t bytes = sizeof(int64_t);
    NODE_FOR_EACH (size, shape) {
        if ((*size)->kind != NODE_INTEGER)
            continue;
        if ((*size)->value.integer < 0)
            diagnostics_fail(context->diagnostics, location, "the size %s is negative%s", node_text(context, *size),
                             node_is_integer(*size, -1) ? "; give a size that varies a name, such as \"n\"" : "");
        if ((*size)->value.integer && __builtin_mul_overflow(bytes, (*size)->value.integer, &bytes))
            diagnostics_fail(context->diagnostics, location, "the shape %s has more elements than can be addressed",
                             node_text(context, (Node *)shape));
    }
}

/* Variables in types */

static WalkStep require_member(void *state, Node *node) {
    const VariableSet *variables = state;
    if (node->kind == NODE_VARIABLE)
        return variables->has(variables->state, node) ? WALK_PRUNE : WALK_ABORT;
    return node->variables ? WALK_CONTINUE : WALK_PRUNE;
}

bool uses_only(Context *context, Node *node, VariableSet variables) {
    return !node->variables || node_walk(context, node, require_member, &variables);
}

Node *type_within(Context *context, Node *type, VariableSet variables) {
    if (type->variables && type->kind == NODE_TUPLE_TYPE) {
        Node **fields = ARENA_NEW(context->arena, Node *, type->count);
        for (size_t i = 0; i < type->count; i++)
            fields[i] = type_within(context, type->operands[i], variables);
        return make_node(context, NODE_TUPLE_TYPE, fields, type->count);
    }
    if (!type_has_rank(type) || uses_only(context, type, variables))
        return type;
    Node *sizes = type->operands[TYPE_SHAPE]->kind == NODE_VARIABLE ? type_shape(type) : NULL;
    return type_within(context, node_with(context, type, TYPE_SHAPE, sizes), variables);
}

void type_match_sizes(const Node *pattern, const Node *type, SizeFound found, void *state) {
    if (!pattern || !pattern->variables)
        return;
    type = node_is(type, pattern->kind) ? type : NULL;
    if (pattern->kind != NODE_TUPLE_TYPE && pattern->kind != NODE_SHAPE) {
        type_match_sizes(type_shape(pattern), type ? type_shape(type) : NULL, found, state);
        return;
    }
    for (size_t i = 0; i < pattern->count; i++) {
        Node *part = pattern->operands[i], *value = type && type->count == pattern->count ? type->operands[i] : NULL;
        while (part->kind == NODE_CAST)
            part = part->operands[UNARY_OPERAND];
        if (part->kind == NODE_VARIABLE)
            found(state, part, value);
        else if (node_is_type(part))
            type_match_sizes(part, value, found, state);
    }
}

/* Lowers calls of operators, with what the function's earlier statements tell and a row by itself cannot know. */
#include "core/passes/kernel_form/kernel_form.h"

#include "core/ir/walk.h"
#include "core/operators/builder.h"
#include "core/passes/module.h"

enum {
    MOST_LISTED_ELEMENTS = 8, /* A tensor of sizes that has no more is made by one stage, which lists them. */
    MOST_BROADCAST_PARTS = 32,
};

/* In the shape of a `reshape`, a written 0 copies the old size and -1 takes what is left. A size `n` that only becomes
 * 0 by inlining must not gain that meaning, so it is passed as a new size with the same value. */
Node *keep_meaning(BodyEmitter *emitter, const Node *written, Node *call) {
    Context *context = emitter->context;
    if (!calls_operator(call, "reshape"))
        return call;
    const Node *stated = type_shape(type_of(context, operator_argument(context, written, "shape")));
    Node *found = type_shape(type_of(context, operator_argument(context, call, "shape"))), *sizes = found;
    for (size_t i = 0; found && i < found->count; i++) {
        Node *size = found->operands[i];
        if (size->kind == NODE_INTEGER && size->value.integer <= 0 && (!stated || stated->operands[i] != size))
            sizes = node_with(context, sizes, i, emit_named_size(emitter, size));
    }
    return sizes == found ? call
                          : operator_call(context, "reshape", NODES(operator_argument(context, call, "x"), sizes));
}

/* Slices */

/* With bounds that are known, the slice's addresses are affine, and the planner can see through it. */
static Node *with_known_bounds(BodyEmitter *emitter, Node *call) {
    Context *context = emitter->context;
    Node *begin = known_indices(emitter, operator_argument(context, call, "begin"));
    Node *end = known_indices(emitter, operator_argument(context, call, "end"));
    Node *strides = known_indices(emitter, operator_argument(context, call, "strides")), *axes = strides;
    if (!begin || !end || !strides || !operator_can_lower(context, call))
        return call;
    for (size_t i = 0; i < strides->count; i++) {
        if (!prove(context, NOT_EQUAL(strides->operands[i], 0)))
            return call;
        axes = node_with(context, axes, i, make_index(context, (int64_t)i));
    }
    return operator_call(context, "strided_slice",
                         NODES(operator_argument(context, call, "x"), axes, begin, end, strides));
}

/* Sizes that operators make */

/* The sizes that one was broadcast from, as a LIST. */
static Node *broadcast_parts(const BodyEmitter *emitter, Node *size) {
    Node *parts = map_get(&emitter->former->broadcasts, size);
    return parts ? parts : MAKE(emitter->context, NODE_LIST, size);
}

/* A size that is broadcast against one of its own parts stays as it is. Otherwise, each layer that adds the same mask
 * would make a new size, and every operator after it would have to compare that with the last one. */
static Node *earlier_broadcast(BodyEmitter *emitter, Node *size, Node *value) {
    if (value->kind != NODE_SELECT || value->operands[CHOICE_CONDITION] != EQUAL(value->operands[CHOICE_ELSE], 1))
        return NULL;
    Node *a = value->operands[CHOICE_ELSE], *b = value->operands[CHOICE_THEN];
    Node *of_a = broadcast_parts(emitter, a), *of_b = broadcast_parts(emitter, b), *parts = of_a;
    NODE_FOR_EACH (part, of_b)
        if (node_index_of(parts, *part) < 0)
            parts = items_join(parts, MAKE(emitter->context, NODE_LIST, *part));
    if (parts == of_a || parts->count == of_b->count)
        return parts == of_a ? a : b;
    if (parts->count <= MOST_BROADCAST_PARTS)
        map_put(&emitter->former->broadcasts, size, parts);
    return NULL;
}

/* Emits an operator's statements. The last item of `lowered` is its value, which is returned. Two kinds of statement
 * define new sizes, and are dropped if those sizes are known already: the BIND of a broadcast size, and a BIND of
 * `tensor_to_shape` with the MATCH_CAST after it. */
static Node *emit_lowered(BodyEmitter *emitter, Node *const *lowered, size_t count) {
    Context *context = emitter->context;
    for (size_t i = 0; i + 1 < count; i++) {
        Node *statement = lowered[i], *made = NULL, *known = NULL;
        Node *value = statement->kind == NODE_BIND ? statement->operands[BIND_VALUE] : NULL;
        if (value && calls_operator(value, "tensor_to_shape")) {
            known = emit_known_call(emitter, value, "sizes");
            made = known ? type_shape(type_of(context, lowered[++i]->operands[BIND_VARIABLE])) : NULL;
        } else if (value && (known = earlier_broadcast(emitter, statement->operands[BIND_VARIABLE], value))) {
            made = MAKE(context, NODE_SHAPE, statement->operands[BIND_VARIABLE]);
            known = MAKE(context, NODE_SHAPE, known);
        }
        if (known) {
            Node *rest = make_list(context, lowered + i + 1, count - i - 1);
            rest = node_substitute(context, rest, made->operands, known->operands, known->count);
            return emit_lowered(emitter, rest->operands, rest->count);
        }
        emit(emitter, statement);
    }
    return lowered[count - 1];
}

/* Tensors of sizes */

static bool depends_on_sizes(const BodyEmitter *emitter, const NodeList *statements) {
    LIST_FOR_EACH (statement, statements) {
        const Node *arguments = (*statement)->kind == NODE_INVOKE ? (*statement)->operands[INVOKE_ARGUMENTS] : NULL;
        for (size_t i = 0; arguments && i < arguments->count; i++) {
            const Node *argument = arguments->operands[i];
            if (!dtype_is_void(argument->dtype) || map_get(&emitter->former->made_of_sizes, argument))
                return true;
        }
    }
    return false;
}

/* The tensor made afresh from its elements, if all are known. The chain of operators that led to it is then unused. */
static Node *emit_listed(BodyEmitter *emitter, Node *tensor, int count, const char *kernel_name) {
    Context *context = emitter->context;
    Node *items[MOST_LISTED_ELEMENTS], *shape = type_shape(type_of(context, tensor));
    for (int i = 0; i < count; i++)
        if (!(items[i] = known_element(emitter, tensor, i)))
            return NULL;
    Builder *builder = builder_create(context);
    Node *axes = builder_axes(builder, shape), *offset = flatten_indices(context, shape, axes->operands);
    Node *value = builder_item_at(builder, make_list(context, items, (size_t)count), offset);
    Node *body = builder_finish(builder, builder_stage(builder, tensor->name, axes, simplify(context, value)));
    Node *invoke = item_of(body->operands[BODY_STATEMENTS], 0);
    invoke->operands[INVOKE_FUNCTION]->name = kernel_name;
    emit(emitter, invoke);
    return body->operands[BODY_RESULT];
}

Node *emit_operator(BodyEmitter *emitter, Node *call, const char *name) {
    Context *context = emitter->context;
    if (calls_operator(call, "dynamic_strided_slice"))
        call = with_known_bounds(emitter, call);
    NodeList lowered = {0};
    LIST_PUSH(context->arena, &lowered, operator_lower(context, call, name, &lowered));
    Node *value = emit_lowered(emitter, LIST_ITEMS(&lowered));
    int count = value->kind == NODE_VARIABLE ? elements_count(context, value) : -1;
    if (count <= 0 || !depends_on_sizes(emitter, &lowered))
        return value;
    if (count <= MOST_LISTED_ELEMENTS) {
        Node *listed = emit_listed(emitter, value, count, operator_of(context, call)->name);
        if (!listed)
            return value;
        value = listed;
    }
    map_put(&emitter->former->made_of_sizes, value, value);
    return value;
}

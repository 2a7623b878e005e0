/* Lowers operators, using what is known of small tensors' elements (core/relax/elements.h). So a shape that the script
 * computes needs no kernel and no wait, and only a size that depends on data is new:
 *
 *     tensor_to_shape(concat(shape_to_tensor((n,)) * 2, k))     gives     (n * 2, size)                              */
#include "core/passes/kernel_form/kernel_form.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/operators/builder.h"
#include "core/passes/module.h"

/* A tensor of sizes that has no more elements than this is made by one stage, which lists them. */
enum { MOST_LISTED_ELEMENTS = 8 };

static Node *replace_placeholder(void *state, Node *node) {
    const Emitter *emitter = state;
    if (node->kind != NODE_VARIABLE)
        return node->variables ? NULL : node;
    Node *size = map_get(&emitter->sizes, node);
    return size ? CAST(node->dtype, size) : node;
}

static bool is_no_placeholder(const void *elements, const Node *variable) {
    return !elements_source(elements, variable);
}

/* An element of an integer or bool tensor, as an int64; NULL if it depends on data that has not been read. */
static Node *known_index(Emitter *emitter, Node *tensor, int offset) {
    Context *context = emitter->context;
    Elements *elements = emitter->lowering->elements;
    Node *element = node_rewrite(context, elements_at(elements, tensor, offset),
                                 &(Rewriter){.before = replace_placeholder, .state = emitter});
    if (!element || dtype_is_float(element->dtype) ||
        !uses_only(context, element, (VariableSet){is_no_placeholder, elements}))
        return NULL;
    Node *assumed, *index = element_as_index(context, element, &assumed);
    emit_assertion(emitter, assumed, NARROWED_SIZE_MESSAGE);
    return index;
}

Node *known_scalar(Emitter *emitter, Node *tensor) {
    return elements_count(emitter->context, tensor) == 1 ? known_index(emitter, tensor, 0) : NULL;
}

/* Shapes */

static Node *emit_size(Emitter *emitter, Node *value) {
    Context *context = emitter->context;
    if (size_is_plain(value)) {
        emit_assertion(emitter, AT_LEAST(value, 0), NEGATIVE_SIZE_MESSAGE);
        return value;
    }
    if (!map_get(&emitter->sizes, value)) {
        Node *named = make_unknown_shape(context, 1);
        emit_variable(emitter, NODE_MATCH_CAST, "sizes", type_of(context, named), MAKE(context, NODE_SHAPE, value));
        map_put(&emitter->sizes, value, item_of(named, 0));
    }
    return map_get(&emitter->sizes, value);
}

/* A size that has been read is the same one wherever else its element turns up. */
static void note_read(Emitter *emitter, Node *vector, int offset, Node *size) {
    Node *element = elements_at(emitter->lowering->elements, vector, offset);
    if (element && elements_source(emitter->lowering->elements, element))
        map_put(&emitter->sizes, element, size);
}

/* The SHAPE that an APPLY of `tensor_to_shape` gives; NULL if its length is not known. */
static Node *emit_shape(Emitter *emitter, Node *call, const char *name) {
    Context *context = emitter->context;
    Node *vector = call->operands[APPLY_ARGUMENTS], *sizes[MAXIMUM_RANK], *read = NULL;
    int rank = elements_count(context, vector);
    if (rank < 0 || rank > MAXIMUM_RANK || type_of(context, vector)->value.integer != 1 ||
        !dtype_is_integer(type_of(context, vector)->dtype))
        return NULL;
    for (int i = 0; i < rank; i++) {
        Node *known = known_index(emitter, vector, i);
        if (known && !prove(context, LESS(known, 0))) {
            sizes[i] = emit_size(emitter, known);
            continue;
        }
        if (!read) {
            read = make_unknown_shape(context, (size_t)rank);
            Node *shape = emit_variable(emitter, NODE_BIND, name, call->operands[APPLY_TYPE], call);
            emit_variable(emitter, NODE_MATCH_CAST, name, type_of(context, read), shape);
        }
        note_read(emitter, vector, i, sizes[i] = item_of(read, i));
    }
    return make_shape(context, sizes, (size_t)rank);
}

Node *emit_known_call(Emitter *emitter, Node *call, const char *name) {
    if (calls_operator(call, "shape_of"))
        return type_shape(type_of(emitter->context, call->operands[APPLY_ARGUMENTS]));
    if (calls_operator(call, "tensor_to_scalar"))
        return known_scalar(emitter, call->operands[APPLY_ARGUMENTS]);
    return calls_operator(call, "tensor_to_shape") ? emit_shape(emitter, call, name) : NULL;
}

/* Operators */

/* A TUPLE of all of a vector's elements, or NULL. */
static Node *known_indices(Emitter *emitter, Node *vector) {
    Node *items[MOST_KNOWN_ELEMENTS];
    int count = elements_count(emitter->context, vector);
    for (int i = 0; i < count; i++)
        if (!(items[i] = known_index(emitter, vector, i)))
            return NULL;
    return count < 0 ? NULL : make_node(emitter->context, NODE_TUPLE, items, (size_t)count);
}

/* With bounds that are known, the slice's addresses are affine, and the planner can see through it. */
static Node *with_known_bounds(Emitter *emitter, Node *call) {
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

/* Emits an operator's statements, which end with its value, and returns that. An operator reads sizes with a
 * BIND of `tensor_to_shape` and then a MATCH_CAST, and those two give way to what is known. */
static Node *emit_lowered(Emitter *emitter, Node *const *lowered, size_t count) {
    Context *context = emitter->context;
    for (size_t i = 0; i + 1 < count; i++) {
        Node *statement = lowered[i];
        Node *call = statement->kind == NODE_BIND ? statement->operands[BIND_VALUE] : NULL;
        Node *shape = call && calls_operator(call, "tensor_to_shape") ? emit_shape(emitter, call, "sizes") : NULL;
        if (!shape) {
            emit(emitter, statement);
            continue;
        }
        Node *sizes = type_shape(type_of(context, lowered[i + 1]->operands[BIND_VARIABLE]));
        Node *rest = make_list(context, lowered + i + 2, count - i - 2);
        rest = node_substitute(context, rest, sizes->operands, shape->operands, shape->count);
        return emit_lowered(emitter, rest->operands, rest->count);
    }
    return lowered[count - 1];
}

static bool depends_on_sizes(const Emitter *emitter, const NodeList *statements) {
    LIST_FOR_EACH (statement, statements) {
        const Node *arguments = (*statement)->kind == NODE_INVOKE ? (*statement)->operands[INVOKE_ARGUMENTS] : NULL;
        for (size_t i = 0; arguments && i < arguments->count; i++) {
            const Node *argument = arguments->operands[i];
            if (!dtype_is_void(argument->dtype) || map_get(&emitter->lowering->made_of_sizes, argument))
                return true;
        }
    }
    return false;
}

/* The tensor made afresh from its elements, if all are known. The chain of operators that led to it is then unused. */
static Node *emit_listed(Emitter *emitter, Node *tensor, int count, const char *kernel_name) {
    Context *context = emitter->context;
    Elements *elements = emitter->lowering->elements;
    Node *items[MOST_LISTED_ELEMENTS], *shape = type_shape(type_of(context, tensor));
    for (int i = 0; i < count; i++) {
        items[i] = elements_at(elements, tensor, i);
        if (!items[i] || !uses_only(context, items[i], (VariableSet){is_no_placeholder, elements}))
            return NULL;
    }
    Builder *builder = builder_create(context);
    Node *axes = builder_axes(builder, shape), *offset = flatten_indices(context, shape, axes->operands);
    Node *value = builder_item_at(builder, make_list(context, items, (size_t)count), offset);
    Node *body = builder_finish(builder, builder_stage(builder, tensor->name, axes, simplify(context, value)));
    Node *invoke = item_of(body->operands[BODY_STATEMENTS], 0);
    invoke->operands[INVOKE_FUNCTION]->name = kernel_name;
    emit(emitter, invoke);
    return body->operands[BODY_RESULT];
}

Node *emit_operator(Emitter *emitter, Node *call, const char *name) {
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
    map_put(&emitter->lowering->made_of_sizes, value, value);
    return value;
}

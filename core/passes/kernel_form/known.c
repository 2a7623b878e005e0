/* What is known of small tensors' elements (core/relax/elements.h), in kernel form. A shape that the script computes
 * needs no kernel and no wait, and only a size that depends on data is new:
 *
 *     tensor_to_shape(concat(shape_to_tensor((n,)) * 2, k))     gives     (n * 2, size)                              */
#include "core/passes/kernel_form/kernel_form.h"

#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/passes/module.h"

static Node *replace_placeholder(void *state, Node *node) {
    const BodyEmitter *emitter = state;
    if (node->kind != NODE_VARIABLE)
        return node->variables ? NULL : node;
    Node *size = map_get(&emitter->sizes, node);
    return size ? CAST(node->dtype, size) : node;
}

static bool is_no_placeholder(const void *elements, const Node *variable) {
    return !elements_source(elements, variable);
}

Node *known_element(BodyEmitter *emitter, Node *tensor, int offset) {
    Context *context = emitter->context;
    Elements *elements = emitter->former->elements;
    Node *element = node_rewrite(context, elements_at(elements, tensor, offset),
                                 &(Rewriter){.before = replace_placeholder, .state = emitter});
    return element && uses_only(context, element, (VariableSet){is_no_placeholder, elements}) ? element : NULL;
}

/* The same as an int64, unless it is a float. */
static Node *known_index(BodyEmitter *emitter, Node *tensor, int offset) {
    Context *context = emitter->context;
    Node *element = known_element(emitter, tensor, offset);
    if (!element || dtype_is_float(element->dtype))
        return NULL;
    Node *assumed, *index = element_as_index(context, element, &assumed);
    emit_assertion(emitter, assumed, NARROWED_SIZE_MESSAGE);
    return index;
}

Node *known_indices(BodyEmitter *emitter, Node *vector) {
    Node *items[MOST_KNOWN_ELEMENTS];
    int count = elements_count(emitter->context, vector);
    for (int i = 0; i < count; i++)
        if (!(items[i] = known_index(emitter, vector, i)))
            return NULL;
    return count < 0 ? NULL : make_node(emitter->context, NODE_TUPLE, items, (size_t)count);
}

Node *known_scalar(BodyEmitter *emitter, Node *tensor) {
    return elements_count(emitter->context, tensor) == 1 ? known_index(emitter, tensor, 0) : NULL;
}

/* Shapes */

Node *emit_named_size(BodyEmitter *emitter, Node *value) {
    Context *context = emitter->context;
    if (!map_get(&emitter->sizes, value)) {
        Node *named = make_unknown_shape(context, 1);
        emit_variable(emitter, NODE_MATCH_CAST, "sizes", type_of(context, named), MAKE(context, NODE_SHAPE, value));
        map_put(&emitter->sizes, value, item_of(named, 0));
    }
    return map_get(&emitter->sizes, value);
}

static Node *emit_size(BodyEmitter *emitter, Node *value) {
    if (!size_is_plain(value))
        return emit_named_size(emitter, value);
    emit_assertion(emitter, AT_LEAST(value, 0), NEGATIVE_SIZE_MESSAGE);
    return value;
}

/* A size that has been read is the same one wherever else its element turns up. */
static void note_read(BodyEmitter *emitter, Node *vector, int offset, Node *size) {
    Node *element = elements_at(emitter->former->elements, vector, offset);
    if (element && elements_source(emitter->former->elements, element))
        map_put(&emitter->sizes, element, size);
}

/* The SHAPE that an APPLY of `tensor_to_shape` gives; NULL if its length is not known. */
static Node *emit_shape(BodyEmitter *emitter, Node *call, const char *name) {
    Context *context = emitter->context;
    Node *vector = call->operands[APPLY_ARGUMENTS], *sizes[MAXIMUM_RANK], *read = NULL;
    int rank = elements_count(context, vector);
    if (rank < 0 || rank > MAXIMUM_RANK)
        return NULL;
    const Node *type = type_of(context, vector);
    if (type->value.integer != 1 || !dtype_is_integer(type->dtype))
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

Node *emit_known_call(BodyEmitter *emitter, Node *call, const char *name) {
    if (calls_operator(call, "shape_of"))
        return type_shape(type_of(emitter->context, call->operands[APPLY_ARGUMENTS]));
    if (calls_operator(call, "tensor_to_scalar"))
        return known_scalar(emitter, call->operands[APPLY_ARGUMENTS]);
    return calls_operator(call, "tensor_to_shape") ? emit_shape(emitter, call, name) : NULL;
}

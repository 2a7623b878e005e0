/* Turns integers that are known only while a function runs into sizes that types can mention. An element that
 * follows from other sizes stays an expression (elements.c). Any other is read from its tensor, and a MATCH_CAST
 * gives it a name:
 *
 *     t[0], where t = shape_to_tensor((n * 2,))   is        n * 2
 *     t[0], where t is a parameter                becomes   scalar = tensor_to_scalar(t)
 *                                                           match_cast(shape(scalar), Shape(size))
 *
 * The same expression gets the same name wherever that is visible, so sizes that are equal can be proven so. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/print.h"
#include "core/ir/walk.h"
#include "core/operators/operator.h"
#include "core/relax/state.h"

/* New sizes */

static bool is_usable(RelaxBuilder *builder, Node *size) {
    return size_is_plain(size) && uses_only(builder->context, size, relax_visible(builder));
}

static Node *new_size(RelaxBuilder *builder, const Node *meaning) {
    Node *size = make_size(builder->context, "size");
    if (meaning)
        map_put(&builder->family->names, meaning, size);
    return size;
}

/* Replaces a placeholder with the scalar that has been read for it, and that scalar with its size if it has one. */
static Node *use_name(void *state, Node *node) {
    const RelaxBuilder *builder = state;
    if (node->kind != NODE_VARIABLE)
        return node->variables ? NULL : node;
    Node *name = relax_name_of(builder, node);
    return name ? CAST(node->dtype, use_name(state, name)) : node;
}

static Node *with_names(RelaxBuilder *builder, Node *expression) {
    return simplify(builder->context,
                    node_rewrite(builder->context, expression, &(Rewriter){.before = use_name, .state = builder}));
}

Node *relax_as_size(RelaxBuilder *builder, Node *value) {
    Context *context = builder->context;
    value = with_names(builder, value);
    if (prove(context, LESS(value, 0)))
        CONTEXT_FAIL(context, "the size %s is negative", node_text(context, value));
    if (size_is_plain(value)) {
        relax_require(builder, AT_LEAST(value, 0), NEGATIVE_SIZE_MESSAGE);
        return value;
    }
    Node *size = relax_name_of(builder, value);
    if (size)
        return size;
    size = new_size(builder, value);
    relax_match_cast(builder, "sizes", MAKE(context, NODE_SHAPE, value),
                     type_of(context, MAKE(context, NODE_SHAPE, size)));
    return size;
}

/* A dimension of a tensor, as whatever made the tensor sees it; NULL if it does not say. */
static Node *inner_size(RelaxBuilder *builder, Node *tensor, size_t dimension) {
    Context *context = builder->context;
    Elements *elements = builder->family->elements;
    const Node *shape = type_shape(type_of(context, tensor));
    if (!shape)
        shape = type_shape(type_of(context, tensor = elements_origin(elements, tensor)));
    if (shape)
        return shape->operands[dimension];
    bool is_field = tensor->kind == NODE_FIELD;
    Node *choice = is_field ? elements_origin(elements, tensor->operands[FIELD_TUPLE]) : tensor, *sizes[2];
    if (choice->kind != NODE_CONDITIONAL)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        Node *result = choice->operands[CONDITIONAL_THEN + i]->operands[BODY_RESULT];
        sizes[i] =
            inner_size(builder, is_field ? make_field(context, result, tensor->value.integer) : result, dimension);
    }
    return prove_equal(context, sizes[0], sizes[1]) ? sizes[0] : NULL;
}

static Node *match_shape(RelaxBuilder *builder, Node *tensor) {
    Context *context = builder->context;
    Node *type = type_of(context, tensor), *sizes[MAXIMUM_RANK], *meanings[MAXIMUM_RANK];
    size_t rank = (size_t)type->value.integer;
    for (size_t i = 0; i < rank; i++) {
        Node *meaning = meanings[i] = inner_size(builder, tensor, i);
        sizes[i] = !meaning ? NULL : is_usable(builder, meaning) ? meaning : relax_name_of(builder, meaning);
        for (size_t j = 0; meaning && j < i; j++)
            sizes[i] = meanings[j] == meaning ? sizes[j] : sizes[i];
        sizes[i] = sizes[i] ? sizes[i] : new_size(builder, meaning);
    }
    Node *shape = make_shape(context, sizes, rank);
    if (shape == type_shape(type))
        return tensor;
    return relax_match_cast(builder, tensor->name, tensor, node_with(context, type, TYPE_SHAPE, shape));
}

/* The call of a pure operator that the latest statement bound to the variable, or NULL. */
static Node *latest_call(const RelaxBuilder *builder, const Node *variable) {
    const NodeList *statements = &builder->block->statements;
    const Node *latest = statements->count ? statements->items[statements->count - 1] : NULL;
    if (!node_is(latest, NODE_BIND) || latest->operands[BIND_VARIABLE] != variable)
        return NULL;
    const Operator *row = operator_of(builder->context, latest->operands[BIND_VALUE]);
    return row && !(row->flags & OPERATOR_IMPURE) ? latest->operands[BIND_VALUE] : NULL;
}

/* Equal calls give one tensor. Exporters repeat `nonzero` for each use of a mask, and the sizes have to agree. */
Node *relax_with_shape(RelaxBuilder *builder, Node *tensor) {
    const Node *type = type_of(builder->context, tensor);
    if (type->kind != NODE_TENSOR_TYPE || type->value.integer == UNKNOWN_RANK)
        return tensor;
    Node *call = type_shape(type) ? NULL : latest_call(builder, tensor);
    if (call && !relax_name_of(builder, call))
        map_put(&builder->family->names, call, match_shape(builder, tensor));
    return call ? relax_name_of(builder, call) : match_shape(builder, tensor);
}

/* Elements */

void relax_reveal(RelaxBuilder *builder, Node *parameter, Node *constant) {
    elements_reveal(builder->family->elements, parameter, constant);
}

/* The element with what has been read in place of its placeholders; NULL if it needs anything more. */
static Node *visible_element(RelaxBuilder *builder, Node *element) {
    Context *context = builder->context;
    element = with_names(builder, element);
    if (!element || !uses_only(context, element, relax_visible(builder)))
        return NULL;
    if (!dtype_equal(element->dtype, DTYPE_INDEX))
        return element;
    Node *assumed, *index = element_as_index(context, element, &assumed);
    relax_require(builder, assumed, NARROWED_SIZE_MESSAGE);
    return index;
}

Node *relax_known_elements(RelaxBuilder *builder, Node *tensor) {
    Node *items[MOST_KNOWN_ELEMENTS];
    int count = elements_count(builder->context, tensor);
    for (int i = 0; i < count; i++)
        items[i] = visible_element(builder, elements_at(builder->family->elements, tensor, i));
    return count < 0 ? NULL : make_list(builder->context, items, (size_t)count);
}

Node *relax_uniform_element(RelaxBuilder *builder, Node *tensor) {
    return elements_uniform(builder->family->elements, tensor);
}

/* A tensor that holds only the element at an offset. */
static Node *single_element(RelaxBuilder *builder, Node *tensor, Node *offset) {
    Context *context = builder->context;
    if (elements_count(context, tensor) == 1)
        return tensor;
    if (type_of(context, tensor)->value.integer != 1)
        tensor = relax_bind(builder, tensor->name, operator_call(context, "flatten", NODES(tensor)));
    return relax_bind(builder, tensor->name, operator_call(context, "take", NODES(tensor, offset)));
}

static Node *read_scalar(RelaxBuilder *builder, Node *single) {
    return relax_bind(builder, single->name, operator_call(builder->context, "tensor_to_scalar", NODES(single)));
}

/* Reads the placeholders that have not been read. All their kernels come first, so that the call waits only once. */
static void read_placeholders(RelaxBuilder *builder, Node *expressions) {
    NodeList variables = node_collect(builder->context, expressions, NODE_VARIABLE);
    Node **singles = ARENA_NEW(builder->context->arena, Node *, variables.count);
    for (size_t i = 0; i < variables.count; i++) {
        const Node *source = elements_source(builder->family->elements, variables.items[i]);
        if (source && !relax_name_of(builder, variables.items[i]))
            singles[i] = single_element(builder, item_of(source, 0), item_of(source, 1));
    }
    for (size_t i = 0; i < variables.count; i++)
        if (singles[i])
            map_put(&builder->family->names, variables.items[i], read_scalar(builder, singles[i]));
}

Node *relax_read_elements(RelaxBuilder *builder, Node *tensor) {
    Context *context = builder->context;
    Node *items[MOST_KNOWN_ELEMENTS];
    int count = elements_count(context, tensor);
    if (count < 0)
        return NULL;
    for (int i = 0; i < count; i++) {
        Node *element = elements_at(builder->family->elements, tensor, i);
        items[i] = element ? CAST(DTYPE_INDEX, element) : NULL;
    }
    read_placeholders(builder, make_list(context, items, (size_t)count));
    for (int i = 0; i < count; i++) {
        items[i] = visible_element(builder, items[i]);
        if (items[i])
            continue;
        Node *offset = make_index(context, i), *place = MAKE(context, NODE_LIST, tensor, offset);
        if (!relax_name_of(builder, place))
            map_put(&builder->family->names, place, read_scalar(builder, single_element(builder, tensor, offset)));
        items[i] = relax_name_of(builder, place);
    }
    return make_list(context, items, (size_t)count);
}

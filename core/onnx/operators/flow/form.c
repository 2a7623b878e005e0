/* Joins forms, and takes values apart and together by them (form.h). Joining only ever widens a form, and every value
 * that fitted either side fits the result:
 *
 *     a tensor (2, 4) and a tensor (5, 4)        join to a tensor (varies, 4), whose one part is the tensor
 *     a list [(4,)] and a list [(4,), (4,)]      join to a packed sequence of (4,), whose parts are a length and rows
 *
 * `form_give` and `form_take` must list the parts in the same order. */
#include "core/onnx/operators/flow/form.h"

#include "core/ir/print.h"

Form form_of(OnnxCall *call, OnnxValue value) {
    const OnnxContainer *container = value.container;
    if (!container) {
        Node *tensor = onnx_tensor(call, value), *sizes = items_slice(tensor_shape(tensor), 0, tensor_rank(tensor));
        return (Form){value, FORM_TENSOR, false, tensor_dtype(tensor), value.narrow, LIST_OF(sizes)};
    }
    if (container->kind != CONTAINER_OPTIONAL)
        return (Form){value,        container->kind == CONTAINER_LISTED ? FORM_LISTED : FORM_PACKED,
                      false,        sequence_dtype(*container),
                      value.narrow, sequence_shapes(*container)};
    Form form = onnx_is_given(container->content) ? form_of(call, container->content) : (Form){.shapes = EMPTY_LIST};
    form.only = value;
    form.is_optional = true;
    return form;
}

/* Joining */

static bool is_same_value(OnnxValue a, OnnxValue b) {
    return a.node == b.node && a.stored == b.stored && a.container == b.container;
}

bool form_equal(Form a, Form b) {
    return is_same_value(a.only, b.only) && a.kind == b.kind && a.is_optional == b.is_optional && a.shapes == b.shapes;
}

/* Each of these gives NULL if ranks differ. */
static Node *join_each(Node *first, const Node *second) {
    NodeList shapes = {0};
    for (int i = 0; i < (int)first->count; i++)
        LIST_PUSH(first->context->arena, &shapes, sizes_join(item_of(first, i), item_of(second, i)));
    return node_list_has(&shapes, NULL) ? NULL : make_list(first->context, LIST_ITEMS(&shapes));
}

static Node *join_all(const Node *shapes) {
    Node *shared = item_of(shapes, 0);
    NODE_FOR_EACH (shape, shapes)
        shared = shared ? sizes_join(shared, *shape) : NULL;
    return shared ? MAKE(shapes->context, NODE_LIST, shared) : NULL;
}

static Node *known_shapes(OnnxCall *call, const Node *shapes) {
    NodeList known = {0};
    NODE_FOR_EACH (shape, shapes) {
        Node *sizes = *shape;
        for (int axis = 0; axis < (int)sizes->count; axis++)
            if (item_of(sizes, axis) && !relax_knows(call->builder, item_of(sizes, axis)))
                sizes = node_with(call->context, sizes, (size_t)axis, NULL);
        LIST_PUSH(call->context->arena, &known, sizes);
    }
    return make_list(call->context, LIST_ITEMS(&known));
}

bool form_join(OnnxCall *call, Form *form, Form other) {
    if (onnx_is_given(form->only) && is_same_value(form->only, other.only))
        return true;
    Form a = form->kind == FORM_NOTHING ? other : *form, b = other.kind == FORM_NOTHING ? a : other;
    bool dtypes_differ = a.shapes->count && b.shapes->count && !dtype_equal(a.dtype, b.dtype);
    if (dtypes_differ || (a.kind == FORM_TENSOR) != (b.kind == FORM_TENSOR))
        return false;
    bool are_alike = a.kind == b.kind && a.shapes->count == b.shapes->count;
    Node *shapes = are_alike ? join_each(a.shapes, b.shapes) : join_all(items_join(a.shapes, b.shapes));
    if (shapes)
        *form = (Form){.kind = are_alike ? a.kind : FORM_PACKED,
                       .is_optional = form->is_optional || other.is_optional,
                       .dtype = a.shapes->count ? a.dtype : b.dtype,
                       .narrow = a.narrow ? a.narrow : b.narrow,
                       .shapes = known_shapes(call, shapes)};
    return shapes;
}

const char *form_text(Context *context, Form form) {
    if (!form.shapes->count)
        return form.kind == FORM_NOTHING ? "an empty optional" : "an empty sequence";
    return text_format(context->arena, "%s of %s and rank %u", form.kind == FORM_TENSOR ? "a tensor" : "a sequence",
                       dtype_name(form.dtype).text, item_of(form.shapes, 0)->count);
}

/* Giving parts */

/* Any value of the form, for an empty optional to hand over. */
static OnnxValue stand_in(OnnxCall *call, Form form) {
    NodeList tensors = {0};
    for (int i = 0; form.kind != FORM_PACKED && i < (int)form.shapes->count; i++)
        LIST_PUSH(call->context->arena, &tensors, zeros_of(call, form.dtype, item_of(form.shapes, i)));
    return form.kind == FORM_TENSOR
               ? (OnnxValue){.node = tensors.items[0]}
               : container_value(call, sequence_listed(make_list(call->context, LIST_ITEMS(&tensors))));
}

static Node *parts_of(OnnxCall *call, Form form, OnnxValue value) {
    if (form.kind == FORM_NOTHING)
        return EMPTY_LIST;
    if (form.kind != FORM_PACKED)
        return form.kind == FORM_TENSOR ? LIST_OF(onnx_tensor(call, value)) : value.container->items;
    OnnxContainer packed = sequence_pack(call, *value.container, form.dtype, item_of(form.shapes, 0));
    return packed.elements ? LIST_OF(packed.length, packed.rows, packed.used, packed.elements)
                           : LIST_OF(packed.length, packed.rows);
}

void form_give(OnnxCall *call, Form form, OnnxValue value, NodeList *parts) {
    if (onnx_is_given(form.only))
        return;
    bool is_optional = value_is_container(value, CONTAINER_OPTIONAL);
    if (form.is_optional)
        LIST_PUSH(call->context->arena, parts, is_optional ? value.container->length : INDEX(1));
    if (is_optional)
        value = onnx_is_given(value.container->content) ? value.container->content : stand_in(call, form);
    node_list_append(call->context, parts, parts_of(call, form, value));
}

/* Taking parts */

static Node *take_part(OnnxCall *call, PartSource *source, const char *name, Node *type) {
    Context *context = call->context;
    Node *part;
    if (source->tuple) {
        part = relax_bind(call->builder, name, make_field(context, source->tuple, (int64_t)source->parts.count));
        part = type_of(context, part) == type ? part : relax_match_cast(call->builder, name, part, type);
    } else {
        part = relax_parameter(call->builder, name, type);
    }
    LIST_PUSH(context->arena, &source->parts, part);
    return part;
}

Node *part_take_scalar(OnnxCall *call, PartSource *source, const char *name) {
    return take_part(call, source, name, make_prim_type(call->context, DTYPE_INDEX));
}

Node *part_take_tensor(OnnxCall *call, PartSource *source, DataType dtype, const Node *sizes) {
    NodeList all = {0};
    NODE_FOR_EACH (size, sizes)
        LIST_PUSH(call->context->arena, &all, *size ? *size : make_size(call->context, "size"));
    if (all.count > MAXIMUM_RANK)
        ONNX_FAIL(call, "a tensor may have at most %d dimensions", MAXIMUM_RANK);
    Node *shape = make_shape(call->context, LIST_ITEMS(&all));
    return take_part(call, source, "carried", make_tensor_type(call->context, dtype, shape));
}

static OnnxContainer take_packed(OnnxCall *call, Form form, PartSource *source) {
    OnnxContainer packed = {CONTAINER_PACKED, part_take_scalar(call, source, "length"),
                            .sizes = item_of(form.shapes, 0)};
    if (!sizes_vary(packed.sizes)) {
        packed.rows = part_take_tensor(call, source, form.dtype, items_join(LIST_OF(NULL), packed.sizes));
        return packed;
    }
    packed.rows = part_take_tensor(call, source, DTYPE_INDEX, LIST_OF(NULL, INDEX(packed.sizes->count + 1)));
    packed.used = part_take_scalar(call, source, "used");
    packed.elements = part_take_tensor(call, source, form.dtype, LIST_OF(NULL));
    return packed;
}

static OnnxValue take_content(OnnxCall *call, Form form, PartSource *source) {
    if (form.kind == FORM_PACKED)
        return container_value(call, take_packed(call, form, source));
    NodeList tensors = {0};
    NODE_FOR_EACH (sizes, form.shapes)
        LIST_PUSH(call->context->arena, &tensors, part_take_tensor(call, source, form.dtype, *sizes));
    if (form.kind == FORM_LISTED)
        return container_value(call, sequence_listed(make_list(call->context, LIST_ITEMS(&tensors))));
    return (OnnxValue){.node = tensors.count ? tensors.items[0] : NULL};
}

OnnxValue form_take(OnnxCall *call, Form form, PartSource *source) {
    if (onnx_is_given(form.only))
        return form.only;
    Node *presence = form.is_optional ? part_take_scalar(call, source, "is_present") : NULL;
    OnnxValue value = take_content(call, form, source);
    value.narrow = form.narrow;
    return presence ? container_value(call, (OnnxContainer){CONTAINER_OPTIONAL, presence, .content = value}) : value;
}

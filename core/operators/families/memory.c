/* Views and explicit storage, which are only typed here: host code carries them out. */
#include "core/ir/print.h"
#include "core/operators/families.h"

/* A `dtype` operand may be a string, a dtype, or a value known only at run time. */
static Node *respell_dtype(Builder *builder) {
    Node *given = builder_argument(builder, "dtype");
    DataType dtype;
    if (!node_is(given, NODE_STRING))
        return NULL;
    if (!dtype_parse(given->value.text, &dtype))
        builder_fail(builder, "\"%s\" is not a dtype", given->value.text);
    builder_set_argument(builder, "dtype", make_dtype(builder->context, dtype));
    return NULL;
}

static DataType dtype_operand(Builder *builder) {
    Node *given = builder_argument(builder, "dtype");
    if (given->kind == NODE_DTYPE ? dtype_is_void(given->dtype)
                                  : type_of(builder->context, given)->kind != NODE_ANY_TYPE)
        builder_fail(builder, "'dtype' must be a dtype other than void");
    return given->kind == NODE_DTYPE ? given->dtype : DTYPE_VOID;
}

static Node *tensor_type(Builder *builder, DataType dtype, Node *shape, Node *vdevice) {
    Node *type = type_of(builder->context, shape);
    shape = type_shape(type) ? type_shape(type) : shape;
    return node_create(builder->context, NODE_TENSOR_TYPE, dtype, type->value, NODES(shape, vdevice));
}

/* TVM prints an empty tuple for an operand that was left out. */
static Node *view_operand(Builder *builder, const char *name) {
    Node *given = builder_argument(builder, name), *nothing = make_node(builder->context, NODE_TUPLE_TYPE, NULL, 0);
    return given && type_of(builder->context, given) != nothing ? given : NULL;
}

static Node *view_shape(Builder *builder) {
    Node *shape = view_operand(builder, "shape");
    if (node_is(shape, NODE_TUPLE)) {
        NODE_FOR_EACH (size, shape)
            builder_require_integer(builder, *size);
        return make_shape(builder->context, shape->operands, shape->count);
    }
    if (shape && type_of(builder->context, shape)->kind != NODE_SHAPE_TYPE)
        builder_fail(builder, "'shape' must be a shape");
    return shape;
}

static Node *respell_view(Builder *builder) {
    builder_set_argument(builder, "shape", view_shape(builder));
    builder_set_argument(builder, "dtype", view_operand(builder, "dtype"));
    Node *offset = view_operand(builder, "relative_byte_offset");
    if (offset && (type_of(builder->context, offset)->kind != NODE_PRIM_TYPE || !dtype_is_integer(offset->dtype)))
        builder_fail(builder, "'relative_byte_offset' must be an integer");
    builder_set_argument(builder, "relative_byte_offset", offset ? CAST(DTYPE_INDEX, offset) : NULL);
    return respell_dtype(builder);
}

/* Whether a view certainly reaches past its source. What is left as it was cancels out, even if it is unknown. */
static bool overruns(Builder *builder, const Node *source, const Node *view, Node *offset) {
    Context *context = builder->context;
    bool keeps_shape = !builder_argument(builder, "shape"), keeps_dtype = !builder_argument(builder, "dtype");
    if (keeps_shape && keeps_dtype)
        return prove(context, GREATER(offset, 0));
    Node *have = type_shape(source), *want = type_shape(view);
    bool knows_dtypes = !dtype_is_void(source->dtype) && !dtype_is_void(view->dtype);
    if (!have || !want || !(knows_dtypes || keeps_dtype))
        return false;
    if (!knows_dtypes)
        return prove(context, GREATER(make_product(context, want), make_product(context, have)));
    Node *end = PLUS(TIMES(make_product(context, want), dtype_bytes(view->dtype)), offset);
    return prove(context, GREATER(end, TIMES(make_product(context, have), dtype_bytes(source->dtype))));
}

static Node *infer_view(Builder *builder, Node *built) {
    (void)built;
    Context *context = builder->context;
    Node *source = type_of(context, builder_argument(builder, "data")), *shape = builder_argument(builder, "shape");
    Node *offset = builder_argument(builder, "relative_byte_offset");
    DataType dtype = builder_argument(builder, "dtype") ? dtype_operand(builder) : source->dtype;
    Node *view = shape ? tensor_type(builder, dtype, shape, source->operands[TYPE_DEVICE])
                       : node_create(context, NODE_TENSOR_TYPE, dtype, source->value, source->operands, source->count);
    if (offset && prove(context, LESS(offset, 0)))
        builder_fail(builder, "the offset is negative");
    if (overruns(builder, source, view, offset ? offset : INDEX(0)))
        builder_fail(builder, "a view of type %s reaches past the end of its source", node_text(context, view));
    return view;
}

static Node *infer_allocated(Builder *builder, Node *built) {
    (void)built;
    return tensor_type(builder, dtype_operand(builder), builder_argument(builder, "shape"), NULL);
}

#define TENSOR_IN_STORAGE "storage:value, offset:scalar, shape:shape, dtype:value, runtime_device_ind:scalar=0"

const Operator MEMORY_OPERATORS[] = {
    {"builtin.alloc_tensor", "shape:shape, dtype:value, runtime_device_index:scalar, storage_scope:value='global'",
     .flags = PURE, .infer = infer_allocated, .respell = respell_dtype},
    {"memory.alloc_storage", "size:shape, virtual_device_index:scalar, storage_scope:value, dtype:value", .flags = PURE,
     .infer = infer_any, .respell = respell_dtype},
    {"memory.alloc_tensor", TENSOR_IN_STORAGE, .flags = PURE, .infer = infer_allocated, .respell = respell_dtype},
    {"memory.ensure_zero_offset", "data", .flags = PURE, .infer = infer_unchanged},
    {"memory.kill_storage", "storage:value", .flags = IMPURE, .infer = infer_nothing},
    {"memory.kill_tensor", "tensor:value", .flags = IMPURE, .infer = infer_nothing},
    {"memory.view", "data, shape:value=None, dtype:value=None, relative_byte_offset:value=None", .flags = PURE,
     .infer = infer_view, .respell = respell_view},
    {"vm.alloc_storage", "shape:shape, runtime_device_index:scalar, dtype:value, storage_scope:value='global'",
     .flags = PURE, .infer = infer_any, .respell = respell_dtype},
    {"vm.alloc_tensor", TENSOR_IN_STORAGE, .flags = PURE, .infer = infer_allocated, .respell = respell_dtype},
    {"vm.call_tir_dyn", "func:callee, args:tuple", .flags = IMPURE, .infer = infer_nothing},
    {"vm.kill_object", "obj:value", .flags = IMPURE, .infer = infer_nothing},
    {0},
};

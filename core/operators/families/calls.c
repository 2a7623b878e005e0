/* Calls, effects and queries. Most are only typed here: passes and host code carry them out. */
#include "core/ir/print.h"
#include "core/operators/families.h"
#include "core/relax/types/type.h"

#include <inttypes.h>

Node *infer_any(Builder *builder, Node *built) {
    (void)built;
    return make_node(builder->context, NODE_ANY_TYPE, NULL, 0);
}

Node *infer_nothing(Builder *builder, Node *built) {
    (void)built;
    return make_node(builder->context, NODE_TUPLE_TYPE, NULL, 0);
}

/* No types mean any value, and several a tuple. */
static Node *listed_type(Builder *builder, const char *name) {
    Node *types = builder_argument(builder, name);
    if (!types || !types->count)
        return infer_any(builder, NULL);
    return types->count == 1 ? item_of(types, 0)
                             : make_node(builder->context, NODE_TUPLE_TYPE, types->operands, types->count);
}

static Node *infer_declared(Builder *builder, Node *built) {
    (void)built;
    return listed_type(builder, "ty_args");
}

/* Calls that are handed their outputs */

static Node *output_types(Builder *builder) {
    Node *types = builder_argument(builder, "out_ty");
    return types->count == 1 && item_of(types, 0)->kind == NODE_TUPLE_TYPE ? item_of(types, 0) : types;
}

Node *infer_outputs(Builder *builder, Node *built) {
    Node *types = output_types(builder);
    NODE_FOR_EACH (type, types)
        if ((*type)->kind != NODE_TENSOR_TYPE || !(*type)->operands[TYPE_SHAPE])
            builder_fail(builder, "each output must be a tensor with a shape, but one is %s",
                         node_text(builder->context, *type));
    return types->count ? listed_type(builder, "out_ty") : infer_nothing(builder, built);
}

static void check_overwritten(Builder *builder, Node *argument, Node *output) {
    Context *context = builder->context;
    if (argument->kind != NODE_TENSOR_TYPE || output->kind != NODE_TENSOR_TYPE)
        return;
    if (!type_agrees(context, node_with(context, argument, TYPE_DEVICE, NULL), output))
        builder_fail(builder, "an output of type %s cannot be written over an argument of type %s",
                     node_text(context, output), node_text(context, argument));
}

/* Each output is a different argument, or new if its index is -1. */
static void check_in_place(Builder *builder, const Node *outputs) {
    Node *indices = builder_argument(builder, "inplace_indices");
    Node *arguments = type_of(builder->context, builder_argument(builder, "args"));
    if (outputs->count != indices->count)
        builder_fail(builder, "'inplace_indices' must have one index for each output");
    bool *is_taken = ARENA_NEW(builder->context->arena, bool, arguments->count), takes_any = false;
    for (size_t i = 0; i < indices->count; i++) {
        int64_t index = indices->operands[i]->value.integer;
        if (index == -1)
            continue;
        if (index < 0 || index >= arguments->count || is_taken[index])
            builder_fail(builder, "the in-place index %" PRId64 " is repeated, or is neither -1 nor an argument's",
                         index);
        takes_any = is_taken[index] = true;
        check_overwritten(builder, arguments->operands[index], outputs->operands[i]);
    }
    if (!takes_any)
        builder_fail(builder, "at least one output must be in place");
}

static Node *infer_outputs_in_place(Builder *builder, Node *built) {
    check_in_place(builder, output_types(builder));
    return infer_outputs(builder, built);
}

static Node *infer_declared_in_place(Builder *builder, Node *built) {
    Node *type = infer_declared(builder, built);
    check_in_place(builder, type->kind == NODE_TUPLE_TYPE ? type : LIST_OF(type));
    return type;
}

static Node *respell_call_packed(Builder *builder) {
    Node *head = LIST_OF(listed_type(builder, "ty_args"), builder_argument(builder, "func"));
    Node *operands = items_join(head, builder_argument(builder, "args"));
    return make_node(builder->context, NODE_APPLY, operands->operands, operands->count);
}

/* Effects */

static Node *respell_assert(Builder *builder) {
    if (!builder_argument(builder, "format_args"))
        builder_set_argument(builder, "format_args", make_node(builder->context, NODE_TUPLE, NULL, 0));
    return NULL;
}

static Node *infer_assert(Builder *builder, Node *built) {
    Node *type = type_of(builder->context, builder_argument(builder, "condition"));
    bool is_scalar = type->kind == NODE_PRIM_TYPE || (type->kind == NODE_TENSOR_TYPE && type->value.integer <= 0);
    bool may_be_bool = dtype_is_void(type->dtype) || type->dtype.code == TYPE_BOOL;
    if (type->kind != NODE_ANY_TYPE && !(is_scalar && may_be_bool))
        builder_fail(builder, "the condition must be one bool");
    return infer_nothing(builder, built);
}

/* Shapes and fields of tensors */

static Node *shape_type(Builder *builder, int64_t rank, Node *shape) {
    return node_create(builder->context, NODE_SHAPE_TYPE, DTYPE_VOID, INTEGER_VALUE(rank), NODES(shape));
}

static Node *infer_shape_of(Builder *builder, Node *built) {
    (void)built;
    Node *type = type_of(builder->context, builder->arguments[0]);
    return shape_type(builder, type->value.integer, type_shape(type));
}

static Node *infer_tensor_to_shape(Builder *builder, Node *built) {
    (void)built;
    Node *type = type_of(builder->context, builder->arguments[0]), *shape = type_shape(type);
    bool may_be_vector = type->value.integer == 1 || type->value.integer == UNKNOWN_RANK;
    bool may_hold_integers = dtype_is_void(type->dtype) || dtype_is_integer(type->dtype);
    if (!may_be_vector || !may_hold_integers)
        builder_fail(builder, "the tensor must be a vector of integers");
    Node *length = shape ? item_of(shape, 0) : NULL;
    if (node_is(length, NODE_INTEGER) && length->value.integer > MAXIMUM_RANK)
        builder_fail(builder, "a shape may have at most %d dimensions", MAXIMUM_RANK);
    return shape_type(builder, node_is(length, NODE_INTEGER) ? length->value.integer : UNKNOWN_RANK, NULL);
}

static Node *infer_tensor_to_scalar(Builder *builder, Node *built) {
    (void)built;
    Node *type = type_of(builder->context, builder->arguments[0]), *shape = type_shape(type);
    bool has_other_count = shape && prove(builder->context, NOT_EQUAL(make_product(builder->context, shape), 1));
    if (dtype_is_float(type->dtype) || has_other_count)
        builder_fail(builder, "the tensor must hold one integer or one bool");
    return make_prim_type(builder->context, DTYPE_INDEX);
}

/* The variant is the result's width in bits, negative if it is signed. */
static Node *infer_field(Builder *builder, Node *built) {
    (void)built;
    int bits = builder->row->variant;
    return type_of(builder->context,
                   make_integer(builder->context, bits < 0 ? DTYPE_INT((uint8_t)-bits) : DTYPE_UINT((uint8_t)bits), 0));
}

static Node *infer_axis_field(Builder *builder, Node *built) {
    Node *axis = builder_argument(builder, "axis");
    int64_t rank = type_of(builder->context, builder->arguments[0])->value.integer;
    builder_require_integer(builder, axis);
    if (axis->kind == NODE_INTEGER &&
        (axis->value.integer < 0 || (rank != UNKNOWN_RANK && axis->value.integer >= rank)))
        builder_fail(builder, "the axis is out of range");
    return infer_field(builder, built);
}

/* Markers. A library has one device. */

static Node *build_unchanged(Builder *builder) {
    return builder->arguments[0];
}

Node *infer_unchanged(Builder *builder, Node *built) {
    (void)built;
    return type_of(builder->context, builder->arguments[0]);
}

static Node *infer_to_vdevice(Builder *builder, Node *built) {
    return node_with(builder->context, infer_unchanged(builder, built), TYPE_DEVICE,
                     builder_argument(builder, "dst_vdevice"));
}

const Operator CALL_OPERATORS[] = {
    {"assert_op", "condition:value, format_args:tuple=None, format:str=''", .flags = IMPURE, .infer = infer_assert,
     .respell = respell_assert},
    {"builtin.stop_lift_params", "x", .build = build_unchanged, .infer = infer_unchanged},
    {"call_builtin_with_ctx", "func:callee, args:tuple, ty_args:types=None", .flags = IMPURE, .infer = infer_declared},
    {"call_dps_packed", "func:callee, args:tuple, out_ty:types", .flags = PURE, .infer = infer_outputs},
    {"call_inplace_packed", "func:callee, args:rest, inplace_indices:ints, ty_args:types", .flags = PURE,
     .infer = infer_declared_in_place},
    {"call_packed", "func:callee, args:rest, ty_args:types=None", .flags = OPERATOR_ABBREVIATION | OPERATOR_IMPURE,
     .respell = respell_call_packed},
    {"call_pure_packed", "func:callee, args:rest, ty_args:types=None", .flags = PURE, .infer = infer_declared},
    {"call_tir", "gvar:callee, args:tuple, out_ty:types, tir_vars:shape=None", .flags = PURE, .infer = infer_outputs},
    {"call_tir_inplace", "gvar:callee, args:tuple, inplace_indices:ints, out_ty:types, tir_vars:shape=None",
     .flags = PURE, .infer = infer_outputs_in_place},
    {"hint_on_device", "data, dst_vdevice:any, memory_scope:str='global'", .build = build_unchanged,
     .infer = infer_unchanged},
    {"inspect.tensor_byte_offset", "tensor", .variant = 64, .flags = PURE, .infer = infer_field},
    {"inspect.tensor_dtype_bits", "tensor", .variant = 8, .flags = PURE, .infer = infer_field},
    {"inspect.tensor_dtype_code", "tensor", .variant = 8, .flags = PURE, .infer = infer_field},
    {"inspect.tensor_dtype_lanes", "tensor", .variant = 16, .flags = PURE, .infer = infer_field},
    {"inspect.tensor_elem_offset", "tensor", .variant = 64, .flags = PURE, .infer = infer_field},
    {"inspect.tensor_ndim", "tensor", .variant = -32, .flags = PURE, .infer = infer_field},
    {"inspect.tensor_shape_i", "tensor, axis:scalar", .variant = -64, .flags = PURE, .infer = infer_axis_field},
    {"inspect.tensor_stride_i", "tensor, axis:scalar", .variant = -64, .flags = PURE, .infer = infer_axis_field},
    {"invoke_closure", "closure:value, args:tuple, ty_args:types=None", .flags = IMPURE, .infer = infer_declared},
    {"invoke_pure_closure", "closure:value, args:tuple, ty_args:types=None", .flags = PURE, .infer = infer_declared},
    {"make_closure", "func:callee, args:tuple", .flags = PURE, .infer = infer_any},
    {"null_value", "", .flags = PURE, .infer = infer_any},
    {"print", "values:rest, format:str=''", .flags = IMPURE, .infer = infer_nothing},
    {"shape_of", "expr", .flags = PURE, .infer = infer_shape_of},
    {"tensor_to_scalar", "expr", .flags = PURE, .infer = infer_tensor_to_scalar},
    {"tensor_to_shape", "expr", .flags = PURE, .infer = infer_tensor_to_shape},
    {"to_vdevice", "data, dst_vdevice:str", .build = build_unchanged, .infer = infer_to_vdevice},
    {0},
};

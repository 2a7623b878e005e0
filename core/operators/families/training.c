/* Operators for training and for several devices. They are read and typed, but cannot be built. */
#include "core/operators/families.h"

/* The variant is the position of the argument whose type the result has. */
static Node *infer_gradient(Builder *builder, Node *built) {
    (void)built;
    return type_of(builder->context, builder->arguments[builder->row->variant]);
}

/* The variant says whether an axis is multiplied or divided by the number of workers. */
static Node *infer_redistributed(Builder *builder, Node *built) {
    Node *type = infer_unchanged(builder, built), *shape = type_shape(type),
         *workers = builder_argument(builder, "num_workers");
    NodeKind kind = (NodeKind)builder->row->variant;
    if (workers->value.integer < 1)
        builder_fail(builder, "'num_workers' must be positive");
    if (!shape)
        return node_with(builder->context, type, TYPE_SHAPE, NULL);
    int axis =
        builder_wrap_axis(builder, kind == NODE_MULTIPLY ? 0 : builder_integer(builder, "axis"), (int)shape->count);
    Node *size = simplify(builder->context, BINARY(kind, CAST(DTYPE_INDEX, item_of(shape, axis)), workers));
    return node_with(builder->context, type, TYPE_SHAPE, node_with(builder->context, shape, (size_t)axis, size));
}

#define POOL_GRADIENT                                                                                                  \
    "output_grad, data, pool_size:ints2=1, strides:ints2=1, padding:pads2=0, dilation:ints2=1, ceil_mode:bool=False, " \
    "count_include_pad:bool=False, layout:str='NCHW', out_layout:str=layout"

const Operator TRAINING_OPERATORS[] = {
    {"call_py_func", "py_func_name:any, args:tuple, out_ty:types", .flags = OPERATOR_UNSUPPORTED,
     .infer = infer_outputs},
    {"call_tir_with_grad",
     "gvar:callee, args:tuple, out_ty:types, te_grad_name:str, te_grad_kwargs:any=None, tir_vars:shape=None",
     .flags = OPERATOR_UNSUPPORTED, .infer = infer_outputs},
    {"ccl.allgather", "x, num_workers:int, in_group:bool=True", .variant = NODE_MULTIPLY, .flags = OPERATOR_UNSUPPORTED,
     .infer = infer_redistributed},
    {"ccl.allreduce", "x, op_type:str='sum', in_group:bool=True", .flags = OPERATOR_UNSUPPORTED,
     .infer = infer_unchanged},
    {"ccl.broadcast_from_worker0", "x", .flags = OPERATOR_UNSUPPORTED, .infer = infer_unchanged},
    {"ccl.scatter_from_worker0", "x, num_workers:int, axis:int=0", .variant = NODE_FLOOR_DIVIDE,
     .flags = OPERATOR_UNSUPPORTED, .infer = infer_redistributed},
    {"dist.annotate_sharding", "value, device_mesh:any, placement:any", .flags = OPERATOR_UNSUPPORTED,
     .infer = infer_unchanged},
    {"dist.call_tir_local_view", "gvar:callee, args:tuple, out_ty:types, tir_vars:shape=None",
     .flags = OPERATOR_UNSUPPORTED, .infer = infer_outputs},
    {"dist.redistribute", "value, device_mesh:any, placement:any", .flags = OPERATOR_UNSUPPORTED,
     .infer = infer_unchanged},
    {"dist.redistribute_replica_to_shard", "input, num_workers:int, axis:int", .variant = NODE_FLOOR_DIVIDE,
     .flags = OPERATOR_UNSUPPORTED, .infer = infer_redistributed},
    {"grad.avg_pool2d_backward", POOL_GRADIENT, .variant = 1, .flags = OPERATOR_UNSUPPORTED, .infer = infer_gradient},
    {"grad.end_checkpoint", "input:value", .flags = OPERATOR_UNSUPPORTED, .infer = infer_unchanged},
    {"grad.max_pool2d_backward", POOL_GRADIENT, .variant = 1, .flags = OPERATOR_UNSUPPORTED, .infer = infer_gradient},
    {"grad.nll_loss_backward",
     "output_grad, predictions, targets, weights=None, reduction:str='mean', ignore_index:int=-100", .variant = 1,
     .flags = OPERATOR_UNSUPPORTED, .infer = infer_gradient},
    {"grad.no_grad", "input:value", .flags = OPERATOR_UNSUPPORTED, .infer = infer_unchanged},
    {"grad.start_checkpoint", "input:value", .flags = OPERATOR_UNSUPPORTED, .infer = infer_unchanged},
    {"grad.take_backward", "output_grad, x, indices, axis:int=None", .variant = 1, .flags = OPERATOR_UNSUPPORTED,
     .infer = infer_gradient},
    {0},
};

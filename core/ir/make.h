/* Constructors, and names for the operands that are asked for most.
 * Arithmetic is written with notation.h. Operands must suit each other: the callers check users' input. */
#ifndef TENON_CORE_IR_MAKE_H
#define TENON_CORE_IR_MAKE_H

#include "core/ir/failure.h"
#include "core/ir/intrinsic.h"
#include "core/ir/node.h"

/* A node with no dtype and no value: `MAKE(context, NODE_WHILE, condition, body)`. */
Node *make_node(Context *context, NodeKind kind, Node *const *operands, size_t count);
#define MAKE(context, kind, ...) make_node(context, kind, NODES(__VA_ARGS__))

/* Data */

Node *make_list(Context *context, Node *const *items, size_t count);
Node *make_named(Context *context, NodeKind kind, const char *text); /* STRING, GLOBAL, EXTERN or OPERATOR */
Node *make_string(Context *context, const char *text);
Node *make_dtype(Context *context, DataType dtype);

/* `dictionary`, which may be NULL, with the key set; a NULL value removes it. An empty dictionary is NULL. */
Node *make_entry(Context *context, Node *dictionary, const char *key, Node *value);

/* Literals. They take the nearest value of the dtype, and are broadcast if it has lanes. */

Node *make_integer(Context *context, DataType dtype, int64_t value); /* Of any dtype, floats too. */
Node *make_float(Context *context, DataType dtype, double value);
Node *make_index(Context *context, int64_t value);
Node *make_bool(Context *context, bool value);

/* The value that a combiner (see REDUCE_AXES) leaves alone; for MINIMUM and MAXIMUM of floats, an infinity. */
Node *make_identity(Context *context, NodeKind combiner, DataType dtype);

/* Variables and buffers. Names are not copied. */

Node *make_variable(Context *context, const char *name, DataType dtype);
Node *make_bounded(Context *context, const char *name, DataType dtype, Node *low, Node *end);
Node *make_size(Context *context, const char *name); /* An index that is not negative. */
Node *make_axis(Context *context, const char *name, Node *extent);
Node *make_typed_variable(Context *context, const char *name, Node *type); /* A PRIM_TYPE gives a scalar one. */
Node *make_buffer(Context *context, const char *name, DataType dtype, Node *shape);

static inline Node *axis_extent(const Node *axis) {
    return axis->operands[VARIABLE_END];
}

static inline Node *buffer_shape(const Node *buffer) {
    return buffer->operands[BUFFER_SHAPE];
}

/* Whether it names storage, strides or an offset, and so is more than a compact array of its own. */
static inline bool buffer_has_layout(const Node *buffer) {
    return buffer->operands[BUFFER_DATA] || buffer->operands[BUFFER_STRIDES] || buffer->operands[BUFFER_OFFSET];
}

/* Expressions other than those of notation.h. */

/* The product of a SHAPE's or LIST's items, as an index. */
Node *make_product(Context *context, const Node *sizes);

Node *make_reinterpret(Context *context, DataType element, Node *value);
Node *make_require(Context *context, Failure failure, Node *condition, Node *result);
Node *make_ramp(Context *context, Node *base, Node *stride, int lanes);
Node *make_broadcast(Context *context, Node *value, int lanes); /* A value that has the lanes is returned as it is. */

/* Lane i of the result is lane `lanes[i]` of the concatenated vectors. */
Node *make_shuffle(Context *context, Node *const *vectors, size_t vector_count, const int *lanes, int lane_count);
Node *make_opaque(Context *context, const char *name, DataType dtype, Node *const *arguments, size_t count);
Node *make_load(Context *context, Node *buffer, Node *const *indices, size_t count);
Node *make_masked_load(Context *context, Node *buffer, Node *mask, Node *const *indices, size_t count);
Node *make_data(Context *context, Node *buffer);

static inline bool node_is_intrinsic(const Node *node, Intrinsic intrinsic) {
    return node_is(node, NODE_INTRINSIC) && node->value.integer == intrinsic;
}

static inline bool node_is_intrinsic_in(const Node *node, unsigned classes) {
    return node_is(node, NODE_INTRINSIC) && intrinsic_is_in((Intrinsic)node->value.integer, classes);
}

/* The operand of a CAST, or any other value as it is. */
static inline Node *uncast(Node *value) {
    return value->kind == NODE_CAST ? value->operands[UNARY_OPERAND] : value;
}

static inline Node *reduce_axes(const Node *reduce) {
    return reduce->operands[REDUCE_AXES];
}

static inline Node *reduce_source(const Node *reduce) {
    return reduce->operands[REDUCE_SOURCE];
}

/* Statements */

Node *make_store(Context *context, Node *buffer, Node *value, Node *const *indices, size_t count);
Node *make_masked_store(Context *context, Node *buffer, Node *mask, Node *value, Node *const *indices, size_t count);

/* A store to the element that a LOAD names. */
Node *make_assignment(Context *context, const Node *element, Node *value);

/* The position of the first index among the operands of a LOAD or a STORE. */
static inline size_t access_first_index(const Node *access) {
    return access->kind == NODE_LOAD ? (size_t)LOAD_INDICES : (size_t)STORE_INDICES;
}

/* NULL items are dropped and nested sequences spliced in. A lone statement is returned as it is. */
Node *make_sequence(Context *context, Node *const *statements, size_t count);

/* A SEQUENCE, even of a lone statement, to go through. */
Node *statements_of(Context *context, Node *body);

Node *make_for(Context *context, LoopKind kind, Node *variable, Node *start, Node *extent, Node *body);
Node *make_loop(Context *context, LoopKind kind, Node *axis, Node *body); /* Over an axis's whole extent. */
Node *make_if(Context *context, Node *condition, Node *then, Node *otherwise);
Node *make_stage(Context *context, Node *buffer, Node *axes, Node *value);
Node *make_prim_func(Context *context, Node *parameters, Node *body); /* Private, with no result or attributes. */

static inline Node *stage_axes(const Node *stage) {
    return stage->operands[STAGE_AXES];
}

static inline Node *stage_value(const Node *stage) {
    return stage->operands[STAGE_VALUE];
}

/* Relax */

Node *make_shape(Context *context, Node *const *sizes, size_t count);
Node *make_tensor_type(Context *context, DataType dtype, Node *shape); /* `shape` is a SHAPE. */

/* Equal constants are one node. The bytes are not copied. */
Node *make_constant(Context *context, DataType dtype, Node *shape, Bytes bytes);

Node *make_field(Context *context, Node *tuple, int64_t position); /* Even of a TUPLE: it is not folded. */
Node *make_any_type(Context *context);
Node *make_prim_type(Context *context, DataType dtype);

static inline bool node_is_type(const Node *node) {
    return node_is_in(node, KINDS_TYPE);
}

/* The type of a Relax value. A function named by a GLOBAL or EXTERN, a string and a dtype have ANY_TYPE. */
Node *type_of(Context *context, Node *value);

/* Whether it is a TENSOR_TYPE or a SHAPE_TYPE. */
static inline bool type_has_rank(const Node *type) {
    return node_is(type, NODE_TENSOR_TYPE) || node_is(type, NODE_SHAPE_TYPE);
}

/* The SHAPE that a TENSOR_TYPE or SHAPE_TYPE is known to have, or NULL. */
Node *type_shape(const Node *type);

#endif

/* Vectors as expressions of GNU C, with the types and macros of vectors.h. Lowering has split whatever is not here into
 * lanes. Each text is a primary expression, so none needs parentheses around it:
 *
 *     x * T.Broadcast(2.0, 8)    =>    (x * ((float)2.0f - (tenon_float32x8){0}))
 */
#include "targets/c/writer.h"
#include "targets/lower/common.h"

#define FORMAT(...) text_format(writer->context->arena, __VA_ARGS__)

enum { MASK_BITS = 32, FEWEST_NATIVE_LANES = 4 };

/* The type of a vector's lanes in a C variable, and then in memory. C has no narrow floats, and a bool is a mask. */
static DataType held_as(DataType dtype) {
    if (dtype.code == TYPE_BOOL)
        return dtype_with_lanes(DTYPE_INT(MASK_BITS), dtype.lanes);
    return dtype_is_float(dtype) && dtype.bits == 16 ? dtype_with_lanes(DTYPE_UINT(16), dtype.lanes) : dtype;
}

static DataType stored_as(DataType dtype) {
    return dtype.code == TYPE_BOOL ? dtype_with_lanes(DTYPE_UINT(8), dtype.lanes) : held_as(dtype);
}

const char *c_vector_type(Arena *arena, DataType dtype) {
    return text_format(arena, "tenon_%s", dtype_name(held_as(dtype)).text);
}

static const char *type_name(const CWriter *writer, DataType dtype) {
    return c_vector_type(writer->context->arena, dtype);
}

static const char *integers_like(const CWriter *writer, DataType dtype, TypeCode code) {
    return type_name(writer, (DataType){code, held_as(dtype).bits, dtype.lanes});
}

static const char *converted(CWriter *writer, const char *vector, DataType from, DataType to) {
    return dtype_equal(held_as(from), held_as(to))
               ? vector
               : FORMAT("__builtin_convertvector(%s, %s)", vector, type_name(writer, to));
}

/* Whether vectors.h has functions for the type. */
static bool has_functions(const CWriter *writer, DataType dtype) {
    return dtype_equal(dtype_element(dtype), DTYPE_FLOAT(32)) && dtype.lanes >= FEWEST_NATIVE_LANES &&
           dtype_bytes(dtype) <= writer->machine->vector_bytes;
}

/* Lanes */

static const char *write_lane_value(CWriter *writer, Node *scalar) {
    const char *text = c_operand(writer, scalar);
    return scalar->dtype.code == TYPE_BOOL ? FORMAT("-(int32_t)%s", text)
                                           : FORMAT("(%s)%s", c_type(scalar->dtype), text);
}

/* Subtracting zero changes nothing, not even the sign of a zero. */
static const char *write_broadcast(CWriter *writer, Node *scalar, DataType dtype) {
    return FORMAT("(%s - (%s){0})", write_lane_value(writer, scalar), type_name(writer, dtype));
}

static const char *write_lane_numbers(CWriter *writer, const char *type, int lanes) {
    Text text = {.arena = writer->context->arena};
    for (int i = 0; i < lanes; i++)
        text_print(&text, "%s%d", i ? ", " : "", i);
    return FORMAT("((%s){%s})", type, text.data);
}

/* Signed overflow is undefined in vectors too. */
static const char *write_ramp(CWriter *writer, const Node *ramp) {
    DataType dtype = {TYPE_UINT, ramp->dtype.bits, ramp->dtype.lanes};
    const char *element = c_type(dtype_element(dtype));
    return FORMAT("((%s)((%s)%s + (%s)%s * %s))", type_name(writer, ramp->dtype), element,
                  c_operand(writer, ramp->operands[RAMP_BASE]), element, c_operand(writer, ramp->operands[RAMP_STRIDE]),
                  write_lane_numbers(writer, type_name(writer, dtype), dtype.lanes));
}

/* Compilers turn a list of lanes from other vectors back into a shuffle. */
static const char *write_concatenation(CWriter *writer, const Node *shuffle) {
    Text text = {.arena = writer->context->arena};
    NODE_FOR_EACH (scalar, shuffle->operands[SHUFFLE_VECTORS])
        text_print(&text, "%s%s", text.size ? ", " : "",
                   shuffle->dtype.code == TYPE_BOOL ? write_lane_value(writer, *scalar)
                                                    : c_expression(writer, *scalar));
    return FORMAT("((%s){%s})", type_name(writer, shuffle->dtype), text.data);
}

const char *c_lane(CWriter *writer, const Node *shuffle) {
    const char *vector = c_vector(writer, item_of(shuffle->operands[SHUFFLE_VECTORS], 0));
    int lane = (int)item_of(shuffle->operands[SHUFFLE_LANES], 0)->value.integer;
    return FORMAT(shuffle->dtype.code == TYPE_BOOL ? "(%s[%d] != 0)" : "%s[%d]", vector, lane);
}

/* Memory */

/* The condition of a mask that is the same in all lanes, or NULL. */
static Node *uniform_condition(const Node *mask) {
    return node_is(mask, NODE_BROADCAST) ? mask->operands[UNARY_OPERAND] : NULL;
}

/* The address of a dense access's first lane, or else the one that its indices count from. */
static const char *write_pointer(CWriter *writer, const Node *access, DataType dtype) {
    Node *data = access->operands[LOAD_BUFFER]->operands[BUFFER_DATA], *index = access->operands[access->count - 1];
    const char *pointer =
        FORMAT("(tenon_any_%s*)%s", dtype_name(dtype_element(stored_as(dtype))).text, c_expression(writer, data));
    return is_consecutive(index) ? FORMAT("(%s + (%s))", pointer, c_index(writer, index->operands[RAMP_BASE]))
                                 : FORMAT("(%s)", pointer);
}

/* What TENON_GATHER and TENON_SCATTER take to find their lanes. */
static const char *write_places(CWriter *writer, const Node *access, DataType dtype) {
    Node *index = access->operands[access->count - 1], *mask = access->operands[LOAD_MASK];
    const char *integers = type_name(writer, dtype_with_lanes(DTYPE_BOOL, dtype.lanes));
    return FORMAT("%s, %s, %s", write_pointer(writer, access, dtype),
                  is_consecutive(index) ? write_lane_numbers(writer, integers, dtype.lanes) : c_vector(writer, index),
                  mask ? c_vector(writer, mask) : FORMAT("(~(%s){0})", integers));
}

static const char *write_whole(CWriter *writer, const Node *access, DataType dtype) {
    return FORMAT("*(tenon_any_%s*)%s", dtype_name(stored_as(dtype)).text, write_pointer(writer, access, dtype));
}

static const char *write_stored_lanes(CWriter *writer, const Node *load) {
    Node *mask = load->operands[LOAD_MASK], *condition = uniform_condition(mask);
    DataType dtype = load->dtype;
    const char *type = type_name(writer, stored_as(dtype));
    bool is_run = is_consecutive(load->operands[LOAD_INDICES]);
    if (is_run && !mask)
        return FORMAT("(%s)", write_whole(writer, load, dtype));
    if (is_run && condition)
        return FORMAT("(%s ? (%s)%s : (%s){0})", c_operand(writer, condition), type, write_whole(writer, load, dtype),
                      type);
    if (is_run && has_functions(writer, dtype))
        return FORMAT("tenon_load_%s(%s, %s)", dtype_name(dtype).text, write_pointer(writer, load, dtype),
                      c_vector(writer, mask));
    return FORMAT("TENON_GATHER(%s, %s)", type, write_places(writer, load, dtype));
}

static const char *write_load(CWriter *writer, const Node *load) {
    const char *lanes = write_stored_lanes(writer, load);
    if (load->dtype.code != TYPE_BOOL)
        return lanes;
    return converted(writer, FORMAT("(%s != 0)", lanes), stored_as(load->dtype), load->dtype);
}

const char *c_vector_store(CWriter *writer, const Node *store) {
    Node *mask = store->operands[STORE_MASK];
    DataType dtype = store->operands[STORE_VALUE]->dtype;
    const char *value = c_vector(writer, store->operands[STORE_VALUE]);
    if (dtype.code == TYPE_BOOL)
        value = converted(writer, FORMAT("(-%s)", value), dtype, stored_as(dtype));
    bool is_run = is_consecutive(store->operands[STORE_INDICES]);
    if (is_run && !mask)
        return FORMAT("%s = %s", write_whole(writer, store, dtype), value);
    if (is_run && has_functions(writer, dtype))
        return FORMAT("tenon_store_%s(%s, %s, %s)", dtype_name(dtype).text, write_pointer(writer, store, dtype),
                      c_vector(writer, mask), value);
    return FORMAT("TENON_SCATTER(%s, %s)", write_places(writer, store, dtype), value);
}

/* Operations */

static const char *write_infix(CWriter *writer, const Node *node, const char *operator, bool may_wrap) {
    const char *left = c_vector(writer, node->operands[FIRST_OPERAND]);
    const char *right = c_vector(writer, node->operands[SECOND_OPERAND]);
    if (!may_wrap || node->dtype.code != TYPE_INT)
        return FORMAT("(%s %s %s)", left, operator, right);
    const char *bits = integers_like(writer, node->dtype, TYPE_UINT);
    return FORMAT("((%s)((%s)%s %s (%s)%s))", type_name(writer, node->dtype), bits, left, operator, bits, right);
}

/* A comparison gives lanes as wide as its operands', of a type that each compiler names in its own way. */
static const char *as_mask(CWriter *writer, const char *comparison, DataType dtype) {
    return FORMAT("__builtin_convertvector(%s, %s)", comparison, type_name(writer, dtype));
}

static const char *write_binary(CWriter *writer, const Node *node) {
    if (node->kind == NODE_AND || node->kind == NODE_OR)
        return write_infix(writer, node, node->kind == NODE_AND ? "&" : "|", false);
    const char *text = write_infix(writer, node, c_operator(node), node_is_in(node, KINDS_POLYNOMIAL));
    return node_is_in(node, KINDS_COMPARISON) ? as_mask(writer, text, node->dtype) : text;
}

static const char *write_choice(CWriter *writer, const Node *node) {
    Node *condition = node->operands[CHOICE_CONDITION];
    Node *uniform = condition->dtype.lanes == 1 ? condition : uniform_condition(condition);
    const char *then = c_vector(writer, node->operands[CHOICE_THEN]);
    const char *otherwise = c_vector(writer, node->operands[CHOICE_ELSE]), *type = type_name(writer, node->dtype);
    if (uniform)
        return FORMAT("(%s ? (%s)%s : (%s)%s)", c_operand(writer, uniform), type, then, type, otherwise);
    return FORMAT("TENON_SELECT(%s, %s, %s, %s, %s)", type, integers_like(writer, node->dtype, TYPE_INT),
                  c_vector(writer, condition), then, otherwise);
}

static const char *write_cast(CWriter *writer, const Node *cast) {
    Node *value = cast->operands[UNARY_OPERAND];
    const char *text = c_vector(writer, value);
    return converted(writer, value->dtype.code == TYPE_BOOL ? FORMAT("(-%s)", text) : text, value->dtype, cast->dtype);
}

static const char *write_multiply_add(CWriter *writer, const Node *node) {
    const char *a = c_vector(writer, argument_of(node, 0)), *b = c_vector(writer, argument_of(node, 1)),
               *c = c_vector(writer, argument_of(node, 2));
    return has_functions(writer, node->dtype)
               ? FORMAT("tenon_fma_%s(%s, %s, %s)", dtype_name(node->dtype).text, a, b, c)
               : FORMAT("(%s * %s + %s)", a, b, c);
}

static const char *write_intrinsic(CWriter *writer, const Node *node) {
    Node *first = argument_of(node, 0);
    switch (node->value.integer) {
    case INTRINSIC_REINTERPRET: return FORMAT("((%s)%s)", type_name(writer, node->dtype), c_vector(writer, first));
    case INTRINSIC_NEGATE: return FORMAT("(-%s)", c_vector(writer, first));
    case INTRINSIC_BITWISE_NOT: return FORMAT("(~%s)", c_vector(writer, first));
    case INTRINSIC_MULTIPLY_ADD: return write_multiply_add(writer, node);
    default: return write_infix(writer, node, c_operator(node), node->value.integer == INTRINSIC_SHIFT_LEFT);
    }
}

const char *c_vector(CWriter *writer, Node *node) {
    if (node_is_in(node, KINDS_BINARY))
        return write_binary(writer, node);
    switch (node->kind) {
    case NODE_VARIABLE: return c_expression(writer, node);
    case NODE_BROADCAST: return write_broadcast(writer, node->operands[UNARY_OPERAND], node->dtype);
    case NODE_RAMP: return write_ramp(writer, node);
    case NODE_SHUFFLE: return write_concatenation(writer, node);
    case NODE_LOAD: return write_load(writer, node);
    case NODE_NOT: return FORMAT("(~%s)", c_vector(writer, node->operands[UNARY_OPERAND]));
    case NODE_CAST: return write_cast(writer, node);
    case NODE_SELECT:
    case NODE_IF_THEN_ELSE: return write_choice(writer, node);
    case NODE_INTRINSIC: return write_intrinsic(writer, node);
    default: CONTEXT_FAIL(writer->context, "a %s of vectors cannot be written as C", node_kind_name(node->kind));
    }
}

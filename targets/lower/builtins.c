/* TVM's built-in calls that have a meaning on every target become ordinary expressions. The rest stay OPAQUE. */
#include "core/ir/notation.h"
#include "targets/lower/common.h"
#include "targets/lower/lower.h"

#include <string.h>

/* Each gives NULL for arguments that it does not understand. */
typedef Node *Expander(Context *context, const Node *call, Node *const *arguments);

static Node *address_in(Context *context, Node *data, DataType dtype, Node *offset) {
    if (data->dtype.code != TYPE_HANDLE || !dtype_equal(dtype_element(offset->dtype), offset->dtype) ||
        !dtype_is_integer(offset->dtype))
        return NULL;
    Node *index = TIMES(CAST(DTYPE_INDEX, offset), dtype.lanes);
    return MATH(ADDRESS_OF, LOAD(make_view(context, data, dtype, NULL, NULL), index));
}

static Node *access_pointer(Context *context, const Node *call, Node *const *arguments) {
    DataType dtype = arguments[0]->dtype;
    (void)call;
    if (arguments[0]->kind == NODE_STRING)
        dtype_parse(arguments[0]->value.text, &dtype);
    return dtype_is_void(dtype) || !dtype_is_computable(dtype) ? NULL
                                                               : address_in(context, arguments[1], dtype, arguments[2]);
}

static Node *add_bytes(Context *context, const Node *call, Node *const *arguments) {
    (void)call;
    return address_in(context, arguments[0], DTYPE_UINT(8), arguments[1]);
}

static Node *is_null(Context *context, const Node *call, Node *const *arguments) {
    (void)context;
    (void)call;
    return arguments[0]->dtype.code == TYPE_HANDLE ? EQUAL(arguments[0], 0) : NULL;
}

static Node *any_value(Context *context, const Node *call, Node *const *arguments) {
    (void)arguments;
    return make_integer(context, dtype_is_void(call->dtype) ? DTYPE_INT(32) : call->dtype,
                        call->dtype.code == TYPE_BOOL);
}

static Node *first_argument(Context *context, const Node *call, Node *const *arguments) {
    (void)context;
    return dtype_equal(arguments[0]->dtype, call->dtype) ? arguments[0] : NULL;
}

static Node *run_of_lanes(Context *context, const Node *call, Node *const *vectors, size_t count, int first) {
    int available = 0;
    for (size_t i = 0; i < count; i++) {
        if (!dtype_equal(dtype_element(vectors[i]->dtype), dtype_element(call->dtype)))
            return NULL;
        available += vectors[i]->dtype.lanes;
    }
    return first + call->dtype.lanes <= available ? make_lanes(context, vectors, count, first, call->dtype.lanes)
                                                  : NULL;
}

static Node *join_vectors(Context *context, const Node *call, Node *const *arguments) {
    return run_of_lanes(context, call, arguments + 1, call->count - 1, 0);
}

static Node *high_half(Context *context, const Node *call, Node *const *arguments) {
    return run_of_lanes(context, call, arguments + 1, 1, arguments[1]->dtype.lanes / 2);
}

static bool are_integers(Node *const *values, size_t count, int lanes) {
    for (size_t i = 0; i < count; i++)
        if (!dtype_is_integer(values[i]->dtype) || (values[i]->dtype.lanes != 1 && values[i]->dtype.lanes != lanes))
            return false;
    return true;
}

static Node *active_lanes(Context *context, const Node *call, Node *const *arguments) {
    if (!are_integers(arguments + 1, 2, 1))
        return NULL;
    Node *ramp = make_consecutive(context, CAST(DTYPE_INDEX, arguments[1]), call->dtype.lanes);
    return CAST(call->dtype, LESS(ramp, CAST(DTYPE_INDEX, arguments[2])));
}

/* round(x * y * 2^s / 2^q), with ties rounded up. */
static Node *fixed_point_multiply(Context *context, const Node *call, Node *const *arguments) {
    if (!are_integers(arguments, 4, call->dtype.lanes))
        return NULL;
    Node *wide[4], *one = make_index(context, 1);
    for (size_t i = 0; i < COUNT_OF(wide); i++)
        wide[i] = make_broadcast(context, CAST(DTYPE_INDEX, arguments[i]), call->dtype.lanes);
    Node *left = GREATEST(wide[3], 0);
    Node *right = PLUS(wide[2], MINUS(left, wide[3]));
    Node *product = TIMES(MATH(SHIFT_LEFT, wide[0], left), wide[1]);
    Node *half = MATH(SHIFT_LEFT, one, MINUS(right, one));
    return CAST(call->dtype, MATH(SHIFT_RIGHT, PLUS(product, half), right));
}

static Node *dot_product(Context *context, const Node *call, Node *const *arguments) {
    if (!are_integers(arguments, 2, 4) || !are_integers(arguments + 2, call->count - 2, 1))
        return NULL;
    Node *products = TIMES(CAST(call->dtype, arguments[0]), CAST(call->dtype, arguments[1]));
    Node *sum = call->count > 2 ? CAST(call->dtype, arguments[2]) : make_integer(context, call->dtype, 0);
    for (int i = 0; i < products->dtype.lanes; i++)
        sum = PLUS(sum, make_lane(context, products, i));
    return sum;
}

/* LLVM's names, where they differ from a script's. */
static const char *respelled(const char *name) {
    static const char *const NAMES[][2] = {{"ctlz", "clz"},
                                           {"ctpop", "popcount"},
                                           {"fmuladd", "fma"},
                                           {"rint", "round"},
                                           {"round", "" /* It sends ties away from zero. */}};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (!strcmp(name, NAMES[i][0]))
            return NAMES[i][1];
    return name;
}

/* The intrinsic for a name such as "tirx.exp" or "llvm.sqrt.f32", among those that TVM has and that keep their
 * arguments' dtype; or INTRINSIC_COUNT. */
static Intrinsic find_intrinsic(Context *context, const Node *given) {
    /* Older scripts wrap the name in `T.llvm_lookup_intrinsic_id`. */
    if (given->kind == NODE_OPAQUE && given->count)
        given = argument_of(given, 0);
    Strings words = text_split(context->arena, node_is(given, NODE_STRING) ? given->value.text : "", '.');
    if (words.count < 2)
        return INTRINSIC_COUNT;
    const char *name = strcmp(words.items[0], "llvm") ? words.items[1] : respelled(words.items[1]);
    for (Intrinsic intrinsic = 0; intrinsic < INTRINSIC_COUNT; intrinsic++)
        if (!intrinsic_is_in(intrinsic, INTRINSICS_OTHER | INTRINSICS_DOT) && !strcmp(intrinsic_name(intrinsic), name))
            return intrinsic;
    return INTRINSIC_COUNT;
}

/* A dtype, a name, and the arguments. */
static Node *intrinsic_by_name(Context *context, const Node *call, Node *const *arguments) {
    Intrinsic intrinsic = find_intrinsic(context, arguments[1]);
    if (intrinsic == INTRINSIC_COUNT)
        return NULL;
    /* LLVM's ctlz has a flag after its argument. */
    size_t flags = intrinsic == INTRINSIC_COUNT_LEADING_ZEROS;
    size_t count = (size_t)intrinsic_arity(intrinsic), given = call->count - 2;
    /* Until TVM 0.22 the number of arguments came before them. */
    bool is_counted = given == count + flags + 1 && node_is_integer(arguments[2], (int64_t)given - 1);
    if (!flags && given - is_counted != count)
        return NULL;
    Node *const *operands = arguments + 2 + is_counted;
    bool suits =
        intrinsic_is_in(intrinsic, INTRINSICS_BITWISE) ? dtype_is_integer(call->dtype) : dtype_is_float(call->dtype);
    for (size_t i = 0; i < count; i++)
        suits &= dtype_equal(operands[i]->dtype, call->dtype);
    return suits ? notation_intrinsic(intrinsic, operands, count) : NULL;
}

static const struct {
    const char *name;
    size_t least_arguments;
    Expander *expand;
} BUILTINS[] = {
    {"assume", 0, any_value},
    {"call_intrin", 3, intrinsic_by_name},
    {"call_llvm_intrin", 3, intrinsic_by_name},
    {"call_llvm_pure_intrin", 3, intrinsic_by_name},
    {"dp4a", 2, dot_product},
    {"end_profile_intrinsic", 0, any_value},
    {"get_active_lane_mask", 3, active_lanes},
    {"handle_add_byte_offset", 2, add_bytes},
    {"ignore_loop_partition", 1, first_argument},
    {"isnullptr", 1, is_null},
    {"ptr_byte_offset", 2, add_bytes},
    {"q_multiply_shift", 4, fixed_point_multiply},
    {"start_profile_intrinsic", 0, any_value},
    {"tvm_access_ptr", 3, access_pointer},
    {"tvm_thread_invariant", 1, first_argument},
    {"type_annotation", 0, any_value},
    {"undef", 0, any_value},
    {"vectorcombine", 3, join_vectors},
    {"vectorhigh", 2, high_half},
    {"vectorlow", 2, join_vectors},
};

static Node *expand(void *state, Node *node) {
    if (node->kind != NODE_OPAQUE)
        return node;
    NODE_FOR_EACH (argument, node)
        if (!*argument)
            return node;
    Node *expansion = NULL;
    for (size_t i = 0; i < COUNT_OF(BUILTINS); i++)
        if (!strcmp(BUILTINS[i].name, node->value.text) && node->count >= BUILTINS[i].least_arguments)
            expansion = BUILTINS[i].expand(state, node, node->operands);
    return expansion ? expansion : node;
}

Node *lower_builtins(Context *context, Node *function) {
    return function->summary & HAS_CALL ? lower_each(context, function, expand, context) : function;
}

/* Operators that make a tensor from sizes and scalars, or mask one by position. */
#include "core/operators/families.h"

#include <math.h>

enum { ZEROS, ONES, FILL_VALUE };

/* The first argument is a shape, or a tensor that lends its shape and dtype. */
static Node *build_full(Builder *builder) {
    Node *model = builder->arguments[0], *value = INDEX(builder->row->variant);
    if (builder->row->variant == FILL_VALUE) {
        Node *fill = builder_argument(builder, "fill_value");
        builder_require_rank(builder, fill, 0);
        value = builder_load(builder, fill, EMPTY_LIST);
    }
    bool is_like = model->kind == NODE_BUFFER;
    DataType dtype = builder_dtype(builder, "dtype", is_like ? model->dtype : value->dtype);
    return builder_stage(builder, "full", builder_axes(builder, is_like ? buffer_shape(model) : model),
                         CAST(dtype, value));
}

/* The diagonal that an element lies on, as the `k` of eye, tril and triu counts them. */
static Node *diagonal(const Node *axes) {
    return MINUS(item_of(axes, -1), item_of(axes, -2));
}

static Node *identity_matrix(Builder *builder, const Node *sizes, DataType dtype) {
    Node *axes = builder_axes(builder, sizes);
    return builder_stage(builder, "eye", axes, CAST(dtype, EQUAL(diagonal(axes), builder_index(builder, "k"))));
}

static Node *build_eye(Builder *builder) {
    Node *sizes = LIST_OF(builder_index(builder, "n"), builder_index(builder, "m"));
    return identity_matrix(builder, sizes, builder_dtype(builder, "dtype", DTYPE_VOID));
}

static Node *build_eye_like(Builder *builder) {
    Node *x = builder_argument(builder, "x");
    builder_require_rank(builder, x, 2);
    return identity_matrix(builder, buffer_shape(x), builder_dtype(builder, "dtype", x->dtype));
}

static Node *build_triangle(Builder *builder) {
    Node *x = builder_argument(builder, "x");
    if (rank_of(x) < 2)
        builder_fail(builder, "x must have a rank of at least 2");
    Node *axes = builder_axes(builder, buffer_shape(x));
    Node *is_kept = BINARY((NodeKind)builder->row->variant, diagonal(axes), builder_index(builder, "k"));
    return builder_stage(builder, "triangle", axes, SELECT(is_kept, builder_load(builder, x, axes), 0));
}

static bool has_float_bounds(Builder *builder) {
    return dtype_is_float(builder_argument(builder, "start")->dtype) ||
           dtype_is_float(builder_argument(builder, "end")->dtype) ||
           dtype_is_float(builder_argument(builder, "step")->dtype);
}

/* A lone bound is the end. */
static Node *respell_arange(Builder *builder) {
    if (!builder_argument(builder, "end")) {
        builder_set_argument(builder, "end", builder_argument(builder, "start"));
        builder_set_argument(builder, "start", INDEX(0));
    }
    DataType dtype = has_float_bounds(builder) ? DTYPE_FLOAT(32) : DTYPE_INDEX;
    if (!builder_argument(builder, "dtype"))
        builder_set_argument(builder, "dtype", make_dtype(builder->context, dtype));
    return NULL;
}

static Node *float_range_length(Builder *builder, Node *start, Node *end, Node *step) {
    if (start->kind != NODE_FLOAT || end->kind != NODE_FLOAT || step->kind != NODE_FLOAT) {
        builder_require(builder, NOT_EQUAL(step, 0), "the step is zero");
        return builder_read_size(builder, GREATEST(CAST(DTYPE_INDEX, MATH(CEIL, OVER(MINUS(end, start), step))), 0));
    }
    double length = ceil((end->value.real - start->value.real) / step->value.real);
    if (step->value.real == 0 || !(length < 0x1p62))
        builder_fail(builder, "the range has no end");
    return INDEX(length > 0 ? (int64_t)length : 0);
}

static Node *integer_range_length(Builder *builder, Node *start, Node *end, Node *step) {
    builder_require(builder, NOT_EQUAL(step, 0), "the step is zero");
    Node *backward = simplify(builder->context, LESS(step, 0));
    Node *stride = GREATEST(SELECT(backward, MINUS(0, GREATEST(step, -INT64_MAX)), step), 1);
    Node *distance = SELECT(backward, MINUS(start, end), MINUS(end, start));
    /* Rounded up in a way that no stride can make overflow. */
    return GREATEST(PLUS(QUOTIENT(MINUS(distance, 1), stride), 1), 0);
}

static Node *build_arange(Builder *builder) {
    bool is_float = has_float_bounds(builder);
    DataType working = is_float ? DTYPE_FLOAT(64) : DTYPE_INDEX;
    Node *start = CAST(working, builder_argument(builder, "start"));
    Node *end = CAST(working, builder_argument(builder, "end"));
    Node *step = CAST(working, builder_argument(builder, "step"));
    Node *i = AXIS("i", (is_float ? float_range_length : integer_range_length)(builder, start, end, step));
    Node *value = PLUS(start, TIMES(CAST(working, i), step));
    return builder_stage(builder, "arange", LIST_OF(i), CAST(builder_dtype(builder, "dtype", working), value));
}

static Node *build_hamming_window(Builder *builder) {
    DataType real = DTYPE_FLOAT(64);
    Node *size = builder_index(builder, "window_size"), *i = AXIS("i", size);
    Node *period = SELECT(CAST(DTYPE_BOOL, builder_argument(builder, "periodic")), size, MINUS(size, 1));
    Node *wave = MATH(COS, OVER(TIMES(CAST(real, i), 2 * M_PI), CAST(real, period)));
    Node *value = MINUS(CAST(real, builder_argument(builder, "alpha")),
                        TIMES(CAST(real, builder_argument(builder, "beta")), wave));
    value = CAST(builder_dtype(builder, "dtype", real), SELECT(EQUAL(size, 1), 1, value));
    builder_require_float(builder, value);
    return builder_stage(builder, "window", LIST_OF(i), value);
}

static Node *build_one_hot(Builder *builder) {
    Node *indices = builder_argument(builder, "indices");
    Node *on = builder_argument(builder, "on_value"), *off = builder_argument(builder, "off_value");
    builder_require_integer(builder, indices);
    builder_require_same_dtype(builder, on, off);
    int axis = builder_axis(builder, "axis", rank_of(indices) + 1);
    Node *depth = LIST_OF(builder_argument(builder, "depth"));
    Node *axes = builder_axes(builder, items_splice(buffer_shape(indices), axis, 0, depth));
    Node *hot = CAST(DTYPE_INDEX, builder_load(builder, indices, items_splice(axes, axis, 1, NULL)));
    return builder_stage(builder, "one_hot", axes, SELECT(EQUAL(hot, item_of(axes, axis)), on, off));
}

static Node *build_shape_to_tensor(Builder *builder) {
    Node *shape = builder_argument(builder, "expr"), *i = AXIS("i", INDEX(shape->count));
    return builder_stage(builder, "sizes", LIST_OF(i), builder_item_at(builder, shape, i));
}

static Node *build_size(Builder *builder) {
    Node *shape = buffer_shape(builder_argument(builder, "expr"));
    return builder_stage(builder, "size", EMPTY_LIST, make_product(builder->context, shape));
}

const Operator CREATION_OPERATORS[] = {
    {"arange", "start:scalar, end:scalar=None, step:scalar=1, dtype:dtype=None", .build = build_arange,
     .respell = respell_arange},
    {"eye", "n:scalar, m:scalar=n, k:scalar=0, dtype:dtype='float32'", .build = build_eye},
    {"eye_like", "x, k:scalar=0, dtype:dtype=None", .build = build_eye_like},
    {"full", "shape:shape, fill_value, dtype:dtype=None", .build = build_full, .variant = FILL_VALUE},
    {"full_like", "x, fill_value, dtype:dtype=None", .build = build_full, .variant = FILL_VALUE},
    {"hamming_window", "window_size:scalar, periodic:scalar, alpha:scalar, beta:scalar, dtype:dtype",
     .build = build_hamming_window},
    {"one_hot", "indices, on_value:scalar, off_value:scalar, depth:int, axis:int=-1", .build = build_one_hot},
    {"ones", "shape:shape, dtype:dtype", .build = build_full, .variant = ONES},
    {"ones_like", "x, dtype:dtype=None", .build = build_full, .variant = ONES},
    {"shape_to_tensor", "expr:shape", .build = build_shape_to_tensor},
    {"size", "expr", .build = build_size},
    {"tril", "x, k:scalar=0", .build = build_triangle, .variant = NODE_LESS_EQUAL},
    {"triu", "x, k:scalar=0", .build = build_triangle, .variant = NODE_GREATER_EQUAL},
    {"zeros", "shape:shape, dtype:dtype", .build = build_full, .variant = ZEROS},
    {"zeros_like", "x, dtype:dtype=None", .build = build_full, .variant = ZEROS},
    {0},
};

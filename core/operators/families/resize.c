/* Resizing. Interpolation is a pass for each dimension, which reads its pixels and weights from small tables. A
 * linear pass along the rows is
 *
 *     y[i, j] = x[first[i], j] * near[i] + x[second[i], j] * far[i]
 *
 * so positions are worked out once for each row, and not for each pixel. */
#include "core/ir/walk.h"
#include "core/operators/families.h"
#include "core/operators/families/interpolation.h"
#include "core/operators/families/source_position.h"

typedef enum { NEAREST, LINEAR, CUBIC } ResizeMethod;

static ResizeMethod read_method(Builder *builder) {
    return (ResizeMethod)builder_choice(builder, "method", "nearest_neighbor|linear|cubic");
}

static DataType interpolated_dtype(const Node *buffer) {
    return DTYPE_FLOAT(buffer->dtype.bits == 64 ? 64 : 32);
}

/* Gives no weight to pixels outside the image, and more to the others. */
static void exclude_outside(Neighbours *neighbours, Node *size) {
    Node *total = NULL;
    for (int i = 0; i < neighbours->count; i++) {
        Node *index = neighbours->indices[i];
        neighbours->weights[i] = SELECT(INSIDE(index, size), neighbours->weights[i], 0);
        total = total ? PLUS(total, neighbours->weights[i]) : neighbours->weights[i];
    }
    for (int i = 0; i < neighbours->count; i++)
        neighbours->weights[i] = OVER(neighbours->weights[i], total);
}

/* Computes an expression of the axis once for each of its values, and returns the table's entry at the index. */
static Node *tabulate(Builder *builder, Node *axis, Node *value, Node *index) {
    Node *own = AXIS("pixel", axis_extent(axis));
    Node *table = builder_stage(builder, "table", LIST_OF(own), node_replace(builder->context, value, axis, own));
    return LOAD(table, index);
}

static Neighbours find_neighbours(Builder *builder, const Stretch *stretch, Node *index, DataType dtype) {
    Node *pixel = AXIS("pixel", stretch->count);
    Origin source = stretch_origin(builder, stretch, pixel);
    Node *fraction = OVER(CAST(dtype, source.part), CAST(dtype, source.unit));
    bool is_cubic = read_method(builder) == CUBIC;
    Neighbours near = is_cubic ? neighbours_cubic(source.whole, fraction, builder_real(builder, "cubic_alpha"))
                               : neighbours_linear(source.whole, fraction);
    if (is_cubic && builder_integer(builder, "cubic_exclude"))
        exclude_outside(&near, stretch->size);
    neighbours_clamp(&near, stretch->size);
    for (int i = 0; i < near.count; i++) {
        near.indices[i] = tabulate(builder, pixel, near.indices[i], index);
        near.weights[i] = tabulate(builder, pixel, near.weights[i], index);
    }
    return near;
}

static Node *add_weighted(Node *sum, Node *pixel, Node *weight) {
    Node *term = TIMES(CAST(weight->dtype, pixel), weight);
    return sum ? PLUS(sum, term) : term;
}

static Node *extrapolate(Builder *builder, Node *is_inside, Node *value) {
    return SELECT(is_inside, value, CAST(value->dtype, builder_argument(builder, "extrapolation_value")));
}

/* Images */

typedef struct {
    ImageOperand image;
    Node *sizes;                     /* Canonical, of the result. */
    Stretch stretches[MOST_LETTERS]; /* For the spatial dimensions, at their canonical positions. */
} Resize;

static ImageOperand interpolate_along(Builder *builder, const Stretch *stretch, const ImageOperand *image,
                                      int dimension) {
    Context *context = builder->context;
    Node *axes =
        layout_axes(builder, &image->layout, node_with(context, image->sizes, (size_t)dimension, stretch->count));
    Node *indices = layout_indices(builder, &image->layout, axes), *sum = NULL;
    Neighbours near = find_neighbours(builder, stretch, item_of(indices, dimension), interpolated_dtype(image->buffer));
    for (int i = 0; i < near.count; i++) {
        Node *at = node_with(context, indices, (size_t)dimension, near.indices[i]);
        sum = add_weighted(sum, image_load(builder, image, at), near.weights[i]);
    }
    return image_stage(builder, "interpolated", &image->layout, axes, sum);
}

/* The pass along the last dimension gathers, so it runs while the image is smallest. */
static ImageOperand interpolate_all(Builder *builder, const Resize *resize) {
    Context *context = builder->context;
    ImageOperand image = resize->image;
    int rank = builder->row->variant;
    bool shrinks = prove(context, LESS(make_product(context, resize->sizes), make_product(context, image.sizes)));
    for (int i = 0; i < rank; i++) {
        int dimension = shrinks ? i + 2 : rank + 1 - i;
        const Stretch *stretch = &resize->stretches[dimension];
        bool shifts = stretch->transformation == TF_HALF_PIXEL || stretch->transformation == CROP;
        if (shifts || !prove_equal(context, stretch->size, stretch->count))
            image = interpolate_along(builder, stretch, &image, dimension);
    }
    return image;
}

static Resize read_resize(Builder *builder) {
    int rank = builder->row->variant;
    Resize resize = {.image = image_read(builder, "data", "layout", "NC", rank)};
    Node *size = builder_argument(builder, "size"), *roi = builder_argument(builder, "roi");
    if ((int)size->count != rank)
        builder_fail(builder, "size must have %d values, but has %u", rank, size->count);
    for (int i = 0; i < rank; i++) {
        Stretch *stretch = &resize.stretches[i + 2];
        *stretch = stretch_read(builder, item_of(resize.image.sizes, i + 2), item_of(size, i));
        if (stretch->transformation != CROP)
            continue;
        if ((int)roi->count != 2 * rank)
            builder_fail(builder, "roi must have %d values, but has %u", 2 * rank, roi->count);
        stretch->start = item_of(roi, i);
        stretch->end = item_of(roi, i + rank);
    }
    resize.sizes = items_join(items_slice(resize.image.sizes, 0, 2), size);
    return resize;
}

static Node *resize_image(Builder *builder) {
    Resize resize = read_resize(builder);
    bool is_nearest = read_method(builder) == NEAREST;
    ImageOperand image = is_nearest ? resize.image : interpolate_all(builder, &resize);
    Node *axes = layout_axes(builder, &image.layout, resize.sizes);
    Node *indices = layout_indices(builder, &image.layout, axes), *at = indices, *is_inside = NULL;
    for (int i = 2; i < (int)indices->count; i++) {
        const Stretch *stretch = &resize.stretches[i];
        if (is_nearest)
            at = node_with(builder->context, at, (size_t)i, stretch_nearest(builder, stretch, item_of(indices, i)));
        if (stretch->transformation == CROP)
            is_inside = AND(is_inside, stretch_is_inside(stretch, item_of(indices, i)));
    }
    Node *value =
        CAST(builder_dtype(builder, "out_dtype", resize.image.buffer->dtype), image_load(builder, &image, at));
    return builder_stage(builder, "resized", axes, is_inside ? extrapolate(builder, is_inside, value) : value);
}

/* One axis of any tensor */

static Node *filter_weight(Builder *builder, Node *distance) {
    if (read_method(builder) == LINEAR)
        return GREATEST(MINUS(1, distance), 0);
    Neighbours cubic =
        neighbours_cubic(INDEX(0), MINUS(distance, MATH(FLOOR, distance)), builder_real(builder, "cubic_alpha"));
    return SELECT(LESS(distance, 1), cubic.weights[1], SELECT(LESS(distance, 2), cubic.weights[0], 0));
}

/* A filter that widens as the axis shrinks. Its taps suffice for any scale that rounds to the result's size. */
static Node *antialias(Builder *builder, const Stretch *stretch, Node *data, const Node *axes, int axis) {
    DataType dtype = interpolated_dtype(data);
    Node *width = CEILING_QUOTIENT(TIMES(stretch->size, 2), GREATEST(MINUS(TIMES(stretch->count, 2), 1), 1));
    Node *radius = TIMES(width, read_method(builder) == LINEAR ? 1 : 2), *taps = TIMES(radius, 2);
    Node *scale =
        stretch->scale ? CAST(dtype, stretch->scale) : OVER(CAST(dtype, stretch->count), CAST(dtype, stretch->size));

    Node *pixel = AXIS("pixel", stretch->count), *tap = AXIS("tap", taps), *step = MINUS(PLUS(tap, 1), radius);
    Origin source = stretch_origin(builder, stretch, pixel);
    Node *distance = MINUS(CAST(dtype, step), OVER(CAST(dtype, source.part), CAST(dtype, source.unit)));
    Node *weight = filter_weight(builder, TIMES(MATH(ABS, distance), LEAST(scale, 1)));
    if (builder_integer(builder, "cubic_exclude"))
        weight = SELECT(INSIDE(PLUS(source.whole, step), stretch->size), weight, 0);
    Node *weights = builder_stage(builder, "weights", LIST_OF(pixel, tap), weight), *index = item_of(axes, axis);
    Node *first = tabulate(builder, pixel, MINUS(PLUS(source.whole, 1), radius), index);

    tap = AXIS("tap", taps);
    Node *total = tabulate(builder, pixel, REDUCE(NODE_ADD, LIST_OF(tap), LOAD(weights, pixel, tap)), index);
    tap = AXIS("tap", taps);
    Node *place = GREATEST(LEAST(PLUS(first, tap), MINUS(stretch->size, 1)), 0);
    Node *element = builder_load(builder, data, items_splice(axes, axis, 1, LIST_OF(place)));
    weight = LOAD(weights, index, tap);
    Node *term = SELECT(EQUAL(weight, 0), 0, add_weighted(NULL, element, weight));
    return OVER(REDUCE(NODE_ADD, LIST_OF(tap), term), total);
}

static Node *sample_axis(Builder *builder, const Stretch *stretch, Node *data, const Node *axes, int axis) {
    Node *index = item_of(axes, axis), *sum = NULL;
    if (read_method(builder) == NEAREST) {
        Node *pixel = AXIS("pixel", stretch->count), *place = stretch_nearest(builder, stretch, pixel);
        place = place->summary & HAS_LOAD ? tabulate(builder, pixel, place, index)
                                          : stretch_nearest(builder, stretch, index);
        return builder_load(builder, data, items_splice(axes, axis, 1, LIST_OF(place)));
    }
    if (builder_integer(builder, "antialias") && !prove(builder->context, GREATER(stretch->count, stretch->size)))
        return antialias(builder, stretch, data, axes, axis);
    Neighbours near = find_neighbours(builder, stretch, index, interpolated_dtype(data));
    for (int i = 0; i < near.count; i++) {
        Node *at = items_splice(axes, axis, 1, LIST_OF(near.indices[i]));
        sum = add_weighted(sum, builder_load(builder, data, at), near.weights[i]);
    }
    return sum;
}

/* An element of an argument that must be a float vector of that length. */
static Node *read_real(Builder *builder, const char *name, int length, int position) {
    Node *vector = builder_argument(builder, name);
    if (!vector)
        builder_fail(builder, "it needs '%s'", name);
    builder_require_float(builder, vector);
    builder_require_sizes(builder, vector, LIST_OF(INDEX(length)), "scale must have one value, and roi two");
    return builder_widen(LOAD(vector, INDEX(position)));
}

static Node *resize_axis(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *size = builder_argument(builder, "size");
    int axis = builder_axis(builder, "axis", rank_of(data));
    if (size->count != 1)
        builder_fail(builder, "size must have one value, but has %u", size->count);
    Stretch stretch = stretch_read(builder, size_of(data, axis), item_of(size, 0));
    if (builder_argument(builder, "scale"))
        stretch.scale = read_real(builder, "scale", 1, 0);
    if (stretch.transformation == CROP) {
        stretch.start = read_real(builder, "roi", 2, 0);
        stretch.end = read_real(builder, "roi", 2, 1);
    }
    Node *axes = builder_axes(builder, items_splice(buffer_shape(data), axis, 1, size));
    Node *value = CAST(data->dtype, sample_axis(builder, &stretch, data, axes, axis));
    if (stretch.transformation == CROP)
        value = extrapolate(builder, stretch_is_inside(&stretch, item_of(axes, axis)), value);
    return builder_stage(builder, "resized", axes, value);
}

/* No region is a region of zeros, and one size stands for all. */
static Node *respell_resize(Builder *builder) {
    Context *context = builder->context;
    int rank = builder->row->variant;
    Node *size = builder_argument(builder, "size"), *roi = builder_argument(builder, "roi");
    if (!roi || roi->count == 1) {
        Node *edge = roi ? item_of(roi, 0) : make_float(context, DTYPE_FLOAT(64), 0);
        builder_set_argument(builder, "roi", items_repeat(edge, 2 * rank));
    }
    if (node_is(size, NODE_SHAPE) && size->count == 1) {
        Node *sizes = items_repeat(item_of(size, 0), rank);
        builder_set_argument(builder, "size", make_shape(context, sizes->operands, sizes->count));
    }
    return NULL;
}

#define RESIZE(n, layout, rounding)                                                                       \
    {"image.resize" #n "d",                                                                               \
     "data, size:shape, roi:floats=None, layout:str='" layout "', method:str='linear', "                  \
     "coordinate_transformation_mode:str='half_pixel', rounding_method:str='" rounding "', "              \
     "cubic_alpha:float=-0.75, cubic_exclude:int=0, extrapolation_value:float=0.0, out_dtype:dtype=None", \
     .build = resize_image, .variant = (n), .respell = respell_resize}

const Operator RESIZE_OPERATORS[] = {
    RESIZE(2, "NCHW", "round"),
    RESIZE(3, "NCDHW", ""),
    {"image.resize_axis",
     "data, size:shape, scale=None, roi=None, axis:int=-1, method:str='linear', "
     "coordinate_transformation_mode:str='half_pixel', rounding_method:str='round_prefer_floor', "
     "cubic_alpha:float=-0.75, cubic_exclude:int=0, extrapolation_value:float=0.0, antialias:bool=False",
     .build = resize_axis},
    {0},
};

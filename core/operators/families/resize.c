/* Resizing images. Source positions are exact fractions, so no tie depends on rounding. Interpolation is a pass for
 * each dimension, which reads its pixels and weights from small tables. */
#include "core/ir/walk.h"
#include "core/operators/families.h"
#include "core/operators/families/interpolation.h"

typedef enum { NEAREST, LINEAR, CUBIC } Method;
typedef enum { HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, PYTORCH_HALF_PIXEL, TF_HALF_PIXEL, CROP } Transformation;

typedef struct {
    Image image;
    Node *sizes; /* Canonical, of the result. */
    Method method;
    Transformation transformation;
} Resize;

/* whole + part / unit, with the part below the unit. These two are floats for a crop. */
typedef struct {
    Node *whole, *part, *unit;
} Origin;

/* Where a pixel of a cropped result lies in the image. */
static Node *crop_position(Builder *builder, const Resize *resize, int dimension, Node *index) {
    Node *roi = builder_argument(builder, "roi"), *count = item_of(resize->sizes, dimension);
    Node *start = item_of(roi, dimension - 2), *end = item_of(roi, dimension - 2 + builder->row->variant);
    Node *last = CAST(start->dtype, MINUS(item_of(resize->image.sizes, dimension), 1));
    Node *along = OVER(CAST(start->dtype, index), CAST(start->dtype, GREATEST(MINUS(count, 1), 1)));
    return TIMES(PLUS(start, TIMES(MINUS(end, start), SELECT(GREATER(count, 1), along, 0.5))), last);
}

static Origin find_source(Builder *builder, const Resize *resize, int dimension, Node *index) {
    Context *context = builder->context;
    Node *size = item_of(resize->image.sizes, dimension), *count = GREATEST(item_of(resize->sizes, dimension), 1);
    Node *centre = TIMES(PLUS(TIMES(index, 2), 1), size), *top = MINUS(centre, count), *unit = TIMES(count, 2);
    switch (resize->transformation) {
    case HALF_PIXEL: break;
    case PYTORCH_HALF_PIXEL: top = SELECT(GREATER(count, 1), top, 0); break;
    case TF_HALF_PIXEL: top = centre; break;
    case ASYMMETRIC:
        top = TIMES(index, size);
        unit = count;
        break;
    case ALIGN_CORNERS:
        top = TIMES(index, MINUS(size, 1));
        unit = GREATEST(MINUS(count, 1), 1);
        break;
    case CROP: {
        Node *position = crop_position(builder, resize, dimension, index), *whole = MATH(FLOOR, position);
        return (Origin){CAST(DTYPE_INDEX, whole), MINUS(position, whole), make_float(context, whole->dtype, 1)};
    }
    }
    return (Origin){simplify(context, QUOTIENT(top, unit)), simplify(context, MODULO(top, unit)), unit};
}

static Node *nearest_pixel(Builder *builder, const Resize *resize, int dimension, Node *index) {
    enum { UNSTATED, EVEN, PREFER_FLOOR, PREFER_CEILING, FLOOR, CEILING };
    int rounding = builder_choice(builder, "rounding_method", "|round|round_prefer_floor|round_prefer_ceil|floor|ceil");
    if (rounding == UNSTATED)
        rounding = resize->transformation == ALIGN_CORNERS ? EVEN : FLOOR;
    Origin source = find_source(builder, resize, dimension, index);
    Node *twice = TIMES(source.part, 2), *is_past = GREATER(twice, source.unit);
    Node *reaches = AT_LEAST(twice, source.unit);
    Node *goes_up[] = {
        [EVEN] = OR(is_past, AND(reaches, EQUAL(MODULO(source.whole, 2), 1))),
        [PREFER_FLOOR] = is_past,
        [PREFER_CEILING] = reaches,
        [FLOOR] = make_bool(builder->context, false),
        [CEILING] = GREATER(source.part, 0),
    };
    Node *pixel = PLUS(source.whole, CAST(DTYPE_INDEX, goes_up[rounding]));
    return simplify(builder->context, LEAST(GREATEST(pixel, 0), MINUS(item_of(resize->image.sizes, dimension), 1)));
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

static Image interpolate_along(Builder *builder, const Resize *resize, const Image *image, int dimension,
                               DataType dtype) {
    Context *context = builder->context;
    Node *size = item_of(image->sizes, dimension), *pixel = AXIS("pixel", item_of(resize->sizes, dimension));
    Origin source = find_source(builder, resize, dimension, pixel);
    Node *fraction = OVER(CAST(dtype, source.part), CAST(dtype, source.unit));
    Neighbours near = resize->method == LINEAR
                          ? neighbours_linear(source.whole, fraction)
                          : neighbours_cubic(source.whole, fraction, builder_real(builder, "cubic_alpha"));
    if (resize->method == CUBIC && builder_integer(builder, "cubic_exclude"))
        exclude_outside(&near, size);
    neighbours_clamp(&near, size);
    Node *axes =
        layout_axes(builder, &image->layout, node_with(context, image->sizes, (size_t)dimension, axis_extent(pixel)));
    Node *indices = layout_indices(builder, &image->layout, axes), *index = item_of(indices, dimension), *sum = NULL;
    for (int i = 0; i < near.count; i++) {
        Node *at = node_with(context, indices, (size_t)dimension, tabulate(builder, pixel, near.indices[i], index));
        Node *term =
            TIMES(CAST(dtype, image_load(builder, image, at)), tabulate(builder, pixel, near.weights[i], index));
        sum = sum ? PLUS(sum, term) : term;
    }
    return image_stage(builder, "interpolated", &image->layout, axes, sum);
}

/* The pass along the last dimension gathers, so it runs while the image is smallest. */
static Image interpolate_all(Builder *builder, const Resize *resize) {
    Context *context = builder->context;
    Image image = resize->image;
    int rank = builder->row->variant;
    DataType dtype = DTYPE_FLOAT(image.buffer->dtype.bits == 64 ? 64 : 32);
    bool shrinks = prove(context, LESS(make_product(context, resize->sizes), make_product(context, image.sizes)));
    for (int i = 0; i < rank; i++) {
        int dimension = shrinks ? i + 2 : rank + 1 - i;
        if (resize->transformation >= TF_HALF_PIXEL ||
            !prove_equal(context, item_of(image.sizes, dimension), item_of(resize->sizes, dimension)))
            image = interpolate_along(builder, resize, &image, dimension, dtype);
    }
    return image;
}

static Node *extrapolate(Builder *builder, const Resize *resize, const Node *indices, Node *value) {
    Node *is_inside = NULL;
    for (int i = 2; i < (int)indices->count; i++) {
        Node *position = crop_position(builder, resize, i, item_of(indices, i));
        Node *last = CAST(position->dtype, MINUS(item_of(resize->image.sizes, i), 1));
        is_inside = AND(is_inside, AND(AT_LEAST(position, 0), AT_MOST(position, last)));
    }
    return SELECT(is_inside, value, CAST(value->dtype, builder_argument(builder, "extrapolation_value")));
}

static Resize read_resize(Builder *builder) {
    int rank = builder->row->variant;
    Resize resize = {
        .image = image_read(builder, "data", "layout", "NC", rank),
        .method = (Method)builder_choice(builder, "method", "nearest_neighbor|linear|cubic"),
        .transformation = (Transformation)builder_choice(
            builder, "coordinate_transformation_mode",
            "half_pixel|align_corners|asymmetric|pytorch_half_pixel|tf_half_pixel_for_nn|tf_crop_and_resize"),
    };
    Node *size = builder_argument(builder, "size"), *roi = builder_argument(builder, "roi");
    if ((int)size->count != rank)
        builder_fail(builder, "size must have %d values, but has %u", rank, size->count);
    if (resize.transformation == CROP && (int)roi->count != 2 * rank)
        builder_fail(builder, "roi must have %d values, but has %u", 2 * rank, roi->count);
    for (int i = 0; i < rank; i++)
        builder_require(builder, OR(GREATER(item_of(resize.image.sizes, i + 2), 0), EQUAL(item_of(size, i), 0)),
                        "an empty image cannot be enlarged");
    resize.sizes = items_join(items_slice(resize.image.sizes, 0, 2), size);
    return resize;
}

static Node *resize_image(Builder *builder) {
    Resize resize = read_resize(builder);
    Image image = resize.method == NEAREST ? resize.image : interpolate_all(builder, &resize);
    Node *axes = layout_axes(builder, &image.layout, resize.sizes);
    Node *indices = layout_indices(builder, &image.layout, axes), *at = indices;
    for (int i = 2; resize.method == NEAREST && i < (int)indices->count; i++)
        at = node_with(builder->context, at, (size_t)i, nearest_pixel(builder, &resize, i, item_of(indices, i)));
    Node *value =
        CAST(builder_dtype(builder, "out_dtype", resize.image.buffer->dtype), image_load(builder, &image, at));
    return builder_stage(builder, "resized", axes,
                         resize.transformation == CROP ? extrapolate(builder, &resize, indices, value) : value);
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

const Operator RESIZE_OPERATORS[] = {RESIZE(2, "NCHW", "round"), RESIZE(3, "NCDHW", ""), {0}};

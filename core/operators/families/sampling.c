/* Operators that sample an image at places that data gives. */
#include "core/operators/families.h"
#include "core/operators/families/interpolation.h"

#include <string.h>

/* Grids. Their coordinates run from -1 to 1 across the image, and come last dimension first. */

typedef enum { BILINEAR, NEAREST, BICUBIC } SamplingMethod;
typedef enum { ZEROS, BORDER, REFLECTION } Margin;

/* A coordinate in pixels, brought inside the image if the margin is not zeros. */
static Node *fold_coordinate(Builder *builder, Margin margin, Node *x, Node *size) {
    Node *last = CAST(x->dtype, MINUS(size, 1));
    if (margin == REFLECTION) {
        double edge = builder_integer(builder, "align_corners") ? 0 : 0.5;
        Node *span = PLUS(last, 2 * edge), *turned = MATH(FMOD, MATH(ABS, PLUS(x, edge)), TIMES(GREATEST(span, 1), 2));
        x = MINUS(LEAST(turned, MINUS(TIMES(span, 2), turned)), edge);
    }
    return margin == ZEROS ? x : GREATEST(LEAST(x, last), 0);
}

static Neighbours grid_neighbours(Builder *builder, SamplingMethod method, Margin margin, Node *x, Node *size) {
    Node *extent = CAST(x->dtype, size);
    x = builder_integer(builder, "align_corners") ? TIMES(TIMES(PLUS(x, 1), 0.5), MINUS(extent, 1))
                                                  : TIMES(MINUS(TIMES(PLUS(x, 1), extent), 1), 0.5);
    if (method != BICUBIC)
        x = fold_coordinate(builder, margin, x, size);
    if (method == NEAREST)
        return (Neighbours){1, {CAST(DTYPE_INT(32), MATH(ROUND, x))}, {0}};
    Node *whole = MATH(FLOOR, x), *fraction = MINUS(x, whole);
    Neighbours near =
        method == BILINEAR ? neighbours_linear(whole, fraction) : neighbours_cubic(whole, fraction, -0.75);
    for (int i = 0; i < near.count; i++)
        near.indices[i] =
            CAST(DTYPE_INT(32), fold_coordinate(builder, method == BICUBIC ? margin : ZEROS, near.indices[i], size));
    return near;
}

/* All channels have the same neighbours, which take longer to find than to read. `places` is a LIST of axes. */
static void keep_neighbours(Builder *builder, Node *places, Neighbours *near) {
    for (int i = 0; i < near->count; i++) {
        near->indices[i] =
            builder_load(builder, builder_stage(builder, "neighbours", places, near->indices[i]), places);
        if (near->weights[i])
            near->weights[i] =
                builder_load(builder, builder_stage(builder, "weights", places, near->weights[i]), places);
    }
}

static Node *grid_sample(Builder *builder) {
    const char *layout = builder_argument(builder, "layout")->value.text;
    int rank = strchr(layout, 'D') ? 3 : strchr(layout, 'H') ? 2 : 1;
    ImageOperand image = image_read(builder, "data", "layout", "NC", rank);
    Node *grid = builder_argument(builder, "grid");
    SamplingMethod method = (SamplingMethod)builder_choice(builder, "method", "bilinear|nearest|bicubic");
    Margin margin = (Margin)builder_choice(builder, "padding_mode", "zeros|border|reflection");
    builder_require_float(builder, grid);
    builder_require_rank(builder, grid, rank + 2);
    builder_require(builder, AND(EQUAL(size_of(grid, 0), item_of(image.sizes, 0)), EQUAL(size_of(grid, 1), rank)),
                    "the grid must be (batch, one coordinate for each spatial dimension, places...)");
    Node *sizes = node_with(builder->context, buffer_shape(grid), 1, item_of(image.sizes, 1));
    Node *axes = layout_axes(builder, &image.layout, sizes), *indices = layout_indices(builder, &image.layout, axes);
    Neighbours near[MOST_SPATIAL];
    for (int i = 0; i < rank; i++) {
        Node *x = builder_load(builder, grid, node_with(builder->context, indices, 1, INDEX(rank - 1 - i)));
        x = image.buffer->dtype.bits == 64 ? CAST(DTYPE_FLOAT(64), x) : builder_widen(x);
        near[i] = grid_neighbours(builder, method, margin, x, item_of(image.sizes, i + 2));
        builder_require(builder, AT_MOST(item_of(image.sizes, i + 2), INT32_MAX), "each side must be below 2^31");
        keep_neighbours(builder, items_splice(indices, 1, 1, NULL), &near[i]);
    }
    Node *value = interpolate(builder, &image, items_slice(indices, 0, 2), near, true, NODE_ADD);
    return builder_stage(builder, "sampled", axes, CAST(image.buffer->dtype, value));
}

static Node *affine_grid(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *size = builder_argument(builder, "size");
    if (size->count == 1)
        size = LIST_OF(item_of(size, 0), item_of(size, 0));
    int rank = (int)size->count;
    if (rank != 2 && rank != 3)
        builder_fail(builder, "size must have two or three values, but has %d", rank);
    builder_require_float(builder, data);
    builder_require_rank(builder, data, 3);
    builder_require_sizes(builder, data, LIST_OF(size_of(data, 0), INDEX(rank), INDEX(rank + 1)),
                          "each matrix must have a row for each spatial dimension, and one more column");
    Node *axes = builder_axes(builder, items_splice(buffer_shape(data), 2, 1, size));
    Node *batch = item_of(axes, 0), *row = item_of(axes, 1);
    Node *sum = builder_widen(LOAD(data, batch, row, INDEX(rank)));
    for (int i = 0; i < rank; i++) {
        Node *count = item_of(size, i), *from_middle = MINUS(PLUS(TIMES(item_of(axes, i + 2), 2), 1), count);
        Node *span = builder_integer(builder, "align_corners") ? GREATEST(MINUS(count, 1), 1) : count;
        Node *coordinate = OVER(CAST(sum->dtype, from_middle), CAST(sum->dtype, span));
        sum = PLUS(sum, TIMES(builder_widen(LOAD(data, batch, row, INDEX(rank - 1 - i))), coordinate));
    }
    return builder_stage(builder, "grid", axes, CAST(data->dtype, sum));
}

/* Regions of interest, each a row (batch, left, top, right, bottom) that is cut into bins. */

typedef struct {
    ImageOperand image;
    Node *element;             /* Of the result. */
    Node *leading;             /* The batch and the channel to read. */
    Node *bins[2], *counts;    /* The element's bin along each dimension, and how many there are. */
    Node *starts[2], *ends[2]; /* Of the region, in pixels. */
} RegionOfInterest;

/* Opens the loop over the result's elements. */
static RegionOfInterest begin_region(Builder *builder) {
    Node *rois = builder_argument(builder, "rois");
    RegionOfInterest region = {image_read(builder, "data", "layout", "NC", 2),
                               .counts = builder_argument(builder, "pooled_size")};
    builder_require_float(builder, region.image.buffer);
    builder_require_float(builder, rois);
    builder_require_rank(builder, rois, 2);
    builder_require(builder, EQUAL(size_of(rois, 1), 5), "each region must have five values");
    builder_require(builder, AND(GREATER(item_of(region.counts, 0), 0), GREATER(item_of(region.counts, 1), 0)),
                    "pooled_size must be positive");
    Node *sizes = items_join(LIST_OF(size_of(rois, 0), item_of(region.image.sizes, 1)), region.counts);
    Node *shape = layout_shape(builder, &region.image.layout, sizes);
    Node *result = builder_allocate(builder, "pooled", region.image.buffer->dtype, shape);
    Node *at = builder_for_each(builder, LOOP_PARALLEL, shape);
    Node *indices = layout_indices(builder, &region.image.layout, at);
    Node *row = item_of(indices, 0), *batch = CAST(DTYPE_INDEX, LOAD(rois, row, INDEX(0)));
    batch = builder_let(builder, "batch", builder_checked_index(builder, batch, item_of(region.image.sizes, 0)));
    region.element = builder_load(builder, result, at);
    region.leading = LIST_OF(batch, item_of(indices, 1));
    double scale = builder_real(builder, "spatial_scale");
    for (int i = 0; i < 2; i++) {
        region.bins[i] = item_of(indices, i + 2);
        region.starts[i] = TIMES(builder_widen(LOAD(rois, row, INDEX(2 - i))), scale);
        region.ends[i] = TIMES(builder_widen(LOAD(rois, row, INDEX(4 - i))), scale);
    }
    return region;
}

/* Closes the loops over a bin and over the result. A bin with nothing in it gives zero. */
static Node *end_region(Builder *builder, const RegionOfInterest *region, Node *const counts[2], Node *value) {
    builder_end(builder);
    builder_end(builder);
    Node *has_any = AND(GREATER(counts[0], 0), GREATER(counts[1], 0));
    builder_assign(builder, region->element, CAST(region->element->dtype, SELECT(has_any, value, 0)));
    builder_end(builder);
    return region->element->operands[LOAD_BUFFER];
}

/* How many samples a bin of that width gets along one dimension. */
static Node *count_samples(Builder *builder, Node *width) {
    int64_t ratio = builder_integer(builder, "sample_ratio");
    if (ratio > INT16_MAX)
        builder_fail(builder, "'sample_ratio' must be at most %d", INT16_MAX);
    /* The cast saturates, which bounds the work for a region of absurd size. */
    return ratio > 0 ? INDEX(ratio) : CAST(DTYPE_INDEX, CAST(DTYPE_INT(16), MATH(CEIL, width)));
}

/* Opens the loops over a bin's samples, and returns the value of one. More than a pixel outside, it is zero. */
static Node *for_each_sample(Builder *builder, const RegionOfInterest *region, Node *const widths[2],
                             Node *const counts[2], NodeKind mixer) {
    DataType dtype = widths[0]->dtype;
    Neighbours near[2];
    Node *is_near = NULL;
    for (int i = 0; i < 2; i++) {
        Node *size = item_of(region->image.sizes, i + 2);
        Node *sample = CAST(dtype, builder_for(builder, "sample", counts[i]));
        Node *x = PLUS(PLUS(region->starts[i], TIMES(CAST(dtype, region->bins[i]), widths[i])),
                       OVER(TIMES(PLUS(sample, 0.5), widths[i]), CAST(dtype, counts[i])));
        is_near = AND(is_near, AND(AND(AT_LEAST(x, -1), AT_MOST(x, CAST(dtype, size))), GREATER(size, 0)));
        x = fold_coordinate(builder, BORDER, x, size);
        near[i] = neighbours_linear(CAST(DTYPE_INDEX, x), MINUS(x, MATH(FLOOR, x)));
        neighbours_clamp(&near[i], size);
    }
    return IF_THEN_ELSE(is_near, interpolate(builder, &region->image, region->leading, near, false, mixer), 0);
}

static Node *roi_align(Builder *builder) {
    /* With MAXIMUM_TERM a sample is the largest of its weighted neighbours and not their sum, as in ONNX. */
    enum { AVERAGE, MAXIMUM, MAXIMUM_TERM };
    int mode = builder_choice(builder, "mode", "avg|max|max_term");
    NodeKind combiner = mode == AVERAGE ? NODE_ADD : NODE_MAXIMUM;
    RegionOfInterest region = begin_region(builder);
    DataType dtype = region.starts[0]->dtype;
    Node *total = builder_local(builder, "total", make_identity(builder->context, combiner, dtype));
    Node *widths[2], *counts[2];
    for (int i = 0; i < 2; i++) {
        Node *extent = MINUS(region.ends[i], region.starts[i]);
        extent = builder_integer(builder, "aligned") ? extent : GREATEST(extent, 1);
        widths[i] = builder_let(builder, "width", OVER(extent, CAST(dtype, item_of(region.counts, i))));
        counts[i] = builder_let(builder, "count", count_samples(builder, widths[i]));
    }
    Node *value = for_each_sample(builder, &region, widths, counts, mode == MAXIMUM_TERM ? NODE_MAXIMUM : NODE_ADD);
    builder_assign(builder, total, BINARY(combiner, total, value));
    return end_region(builder, &region, counts,
                      combiner == NODE_ADD ? OVER(total, CAST(dtype, TIMES(counts[0], counts[1]))) : total);
}

static Node *roi_pool(Builder *builder) {
    RegionOfInterest region = begin_region(builder);
    DataType dtype = region.starts[0]->dtype;
    Node *best = builder_local(builder, "best", make_identity(builder->context, NODE_MAXIMUM, region.element->dtype));
    Node *firsts[2], *counts[2], *at = region.leading;
    for (int i = 0; i < 2; i++) {
        Node *start = MATH(FLOOR, PLUS(region.starts[i], 0.5)), *end = MATH(FLOOR, PLUS(region.ends[i], 0.5));
        Node *width = OVER(GREATEST(PLUS(MINUS(end, start), 1), 1), CAST(dtype, item_of(region.counts, i)));
        Node *bin = CAST(dtype, region.bins[i]), *size = item_of(region.image.sizes, i + 2);
        Node *first = CAST(DTYPE_INDEX, PLUS(start, MATH(FLOOR, TIMES(bin, width))));
        Node *past = CAST(DTYPE_INDEX, PLUS(start, MATH(CEIL, TIMES(PLUS(bin, 1), width))));
        firsts[i] = builder_let(builder, "first", LEAST(GREATEST(first, 0), size));
        counts[i] = builder_let(builder, "count", MINUS(LEAST(GREATEST(past, 0), size), firsts[i]));
    }
    for (int i = 0; i < 2; i++)
        at = items_join(at, LIST_OF(PLUS(firsts[i], builder_for(builder, "pixel", counts[i]))));
    builder_assign(builder, best, GREATEST(best, image_load(builder, &region.image, at)));
    return end_region(builder, &region, counts, best);
}

const Operator SAMPLING_OPERATORS[] = {
    {"image.grid_sample",
     "data, grid, method:str='bilinear', layout:str='NCHW', padding_mode:str='zeros', align_corners:bool=False",
     .build = grid_sample},
    {"image.affine_grid", "data, size:shape, align_corners:bool=True", .build = affine_grid},
    {"vision.roi_align",
     "data, rois, pooled_size:ints2, spatial_scale:float, sample_ratio:int=-1, aligned:bool=False, "
     "layout:str='NCHW', mode:str='avg'",
     .build = roi_align},
    {"vision.roi_pool", "data, rois, pooled_size:ints2, spatial_scale:float, layout:str='NCHW'", .build = roi_pool},
    {0},
};

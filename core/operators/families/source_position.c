/* Maps a pixel of a resized dimension back to the original. The position is a whole pixel and a fraction, both in
 * integers where that is possible. With `half_pixel`, pixel i of 6 lies in an original of 4 at
 *
 *     (i + 1/2) * 4/6 - 1/2  =  ((2 * i + 1) * 4 - 6) / 12,    so pixel 2 is at 1 + 2/12 */
#include "core/operators/families/source_position.h"

enum { LARGEST_WHOLE_FACTOR = 32 };

/* A float32 position this near to half a pixel counts as a tie, as it does in ONNX Runtime. */
static const double TIE_WIDTH = 1e-6;

Stretch stretch_read(Builder *builder, Node *size, Node *count) {
    builder_require(builder, OR(GREATER(size, 0), EQUAL(count, 0)), "an empty image cannot be enlarged");
    int transformation = builder_choice(builder, "coordinate_transformation_mode",
                                        "half_pixel|align_corners|asymmetric|pytorch_half_pixel|half_pixel_symmetric|"
                                        "tf_half_pixel_for_nn|tf_crop_and_resize");
    return (Stretch){(Transformation)transformation, size, count, NULL, NULL, NULL};
}

static Node *crop_position(const Stretch *stretch, Node *index) {
    DataType dtype = stretch->start->dtype;
    Node *last = CAST(dtype, MINUS(stretch->size, 1)), *gaps = CAST(dtype, GREATEST(MINUS(stretch->count, 1), 1));
    Node *steps = SELECT(GREATER(stretch->count, 1), CAST(dtype, index), 0.5);
    Node *offset = OVER(TIMES(TIMES(steps, MINUS(stretch->end, stretch->start)), last), gaps);
    return PLUS(TIMES(stretch->start, last), offset);
}

Node *stretch_is_inside(const Stretch *stretch, Node *index) {
    Node *position = crop_position(stretch, index);
    return AND(AT_LEAST(position, 0), AT_MOST(position, CAST(position->dtype, MINUS(stretch->size, 1))));
}

/* Each step rounds in the scale's dtype, which decides the ties as ONNX Runtime does. */
static Node *scaled_position(const Stretch *stretch, Node *index) {
    DataType dtype = stretch->scale->dtype;
    Node *pixel = CAST(dtype, index), *centre = OVER(PLUS(pixel, 0.5), stretch->scale);
    switch (stretch->transformation) {
    case ASYMMETRIC: return OVER(pixel, stretch->scale);
    case TF_HALF_PIXEL: return centre;
    case PYTORCH_HALF_PIXEL: return SELECT(GREATER(stretch->count, 1), MINUS(centre, 0.5), 0);
    case HALF_PIXEL_SYMMETRIC: {
        Node *size = CAST(dtype, stretch->size);
        Node *covered = OVER(CAST(dtype, stretch->count), TIMES(size, stretch->scale));
        return MINUS(PLUS(TIMES(TIMES(size, 0.5), MINUS(1, covered)), centre), 0.5);
    }
    default: return MINUS(centre, 0.5);
    }
}

static Origin exact_origin(Context *context, const Stretch *stretch, Node *index) {
    Node *size = stretch->size, *count = GREATEST(stretch->count, 1);
    Node *centre = TIMES(PLUS(TIMES(index, 2), 1), size), *top = MINUS(centre, count), *unit = TIMES(count, 2);
    switch (stretch->transformation) {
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
    default: break;
    }
    return (Origin){simplify(context, QUOTIENT(top, unit)), simplify(context, MODULO(top, unit)), unit};
}

/* A symbolic size that grows by a whole factor cancels. Stretching n to 2 * n is then as stretching 1 to 2, whose
 * divisor is a constant. */
static Stretch in_lowest_terms(Context *context, Stretch stretch) {
    Node *one = make_index(context, 1);
    if (stretch.transformation == ALIGN_CORNERS || stretch.size->kind == NODE_INTEGER)
        return stretch;
    for (int factor = 1; factor <= LARGEST_WHOLE_FACTOR; factor++)
        if (prove_equal(context, stretch.count, TIMES(stretch.size, factor)))
            return (Stretch){stretch.transformation, one, make_index(context, factor), NULL, NULL, NULL};
    return stretch;
}

Origin stretch_origin(Builder *builder, const Stretch *stretch, Node *index) {
    Context *context = builder->context;
    bool is_crop = stretch->transformation == CROP;
    if (!is_crop && (!stretch->scale || stretch->transformation == ALIGN_CORNERS)) {
        Stretch reduced = in_lowest_terms(context, *stretch);
        return exact_origin(context, &reduced, index);
    }
    Node *position = is_crop ? crop_position(stretch, index) : scaled_position(stretch, index);
    Node *whole = MATH(FLOOR, position);
    return (Origin){CAST(DTYPE_INDEX, whole), MINUS(position, whole), make_float(context, whole->dtype, 1)};
}

Node *stretch_nearest(Builder *builder, const Stretch *stretch, Node *index) {
    enum { UNSTATED, EVEN, PREFER_FLOOR, PREFER_CEILING, FLOOR, CEILING, CEILING_IF_SHRINKING };
    int rounding = builder_choice(builder, "rounding_method",
                                  "|round|round_prefer_floor|round_prefer_ceil|floor|ceil|ceil_if_shrinking");
    if (rounding == UNSTATED)
        rounding = stretch->transformation == ALIGN_CORNERS ? EVEN : FLOOR;
    Origin source = stretch_origin(builder, stretch, index);
    Node *twice = TIMES(source.part, 2), *excess = MINUS(twice, source.unit);
    bool is_rounded = dtype_equal(excess->dtype, DTYPE_FLOAT(32));
    Node *is_past = is_rounded ? GREATER(excess, 2 * TIE_WIDTH) : GREATER(twice, source.unit);
    Node *reaches = is_rounded ? AT_LEAST(excess, -2 * TIE_WIDTH) : AT_LEAST(twice, source.unit);
    Node *goes_up[] = {
        [EVEN] = OR(is_past, AND(reaches, EQUAL(MODULO(source.whole, 2), 1))),
        [PREFER_FLOOR] = is_past,
        [PREFER_CEILING] = reaches,
        [FLOOR] = make_bool(builder->context, false),
        [CEILING] = GREATER(source.part, 0),
        [CEILING_IF_SHRINKING] = AND(GREATER(source.part, 0), LESS(stretch->count, stretch->size)),
    };
    Node *pixel = PLUS(source.whole, CAST(DTYPE_INDEX, goes_up[rounding]));
    return simplify(builder->context, LEAST(GREATEST(pixel, 0), MINUS(stretch->size, 1)));
}

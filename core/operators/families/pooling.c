/* Maximum, sum, average and adaptive pooling, over one to three spatial dimensions. */
#include "core/operators/families.h"
#include "core/operators/families/window.h"

typedef struct {
    ImageOperand data;
    Window declared, window; /* The second has the further padding that `ceil_mode` needs. */
    DataLayout layout;
    Node *positions, *axes, *indices;
} Pooling;

static Pooling start_pooling(Builder *builder) {
    int rank = builder->row->variant;
    return (Pooling){image_read(builder, "data", "layout", "NC", rank),
                     .layout = layout_read(builder, "out_layout", "NC", rank)};
}

static void set_result(Builder *builder, Pooling *pooling, Node *positions) {
    pooling->positions = positions;
    NODE_FOR_EACH (count, positions)
        builder_require(builder, AT_LEAST(*count, 0), "the result must not have a negative size");
    Node *sizes = items_join(items_slice(pooling->data.sizes, 0, 2), positions);
    pooling->axes = layout_axes(builder, &pooling->layout, sizes);
    pooling->indices = layout_indices(builder, &pooling->layout, pooling->axes);
}

/* Rounds the number of windows up, but adds none that starts in the padding. */
static Node *round_positions_up(Builder *builder, Pooling *pooling) {
    Context *context = builder->context;
    for (int i = 0; i < pooling->window.rank; i++)
        pooling->window.slides[i].after = PLUS(pooling->window.slides[i].after, pooling->window.slides[i].stride - 1);
    Node *positions = window_positions(builder, &pooling->window, &pooling->data);
    for (int i = 0; i < pooling->window.rank; i++) {
        Slide *slide = &pooling->window.slides[i];
        Node *count = item_of(positions, i), *end = PLUS(item_of(pooling->data.sizes, i + 2), slide->before);
        count = simplify(context,
                         IF_THEN_ELSE(AT_LEAST(TIMES(MINUS(count, 1), slide->stride), end), MINUS(count, 1), count));
        Node *needed = MINUS(PLUS(TIMES(MINUS(count, 1), slide->stride), slide_span(slide)), end);
        if (needed->kind == NODE_INTEGER)
            slide->after = GREATEST(needed, pooling->declared.slides[i].after);
        positions = node_with(context, positions, (size_t)i, count);
    }
    return positions;
}

static Pooling read_pooling(Builder *builder) {
    Pooling pooling = start_pooling(builder);
    pooling.declared = pooling.window =
        window_read(builder, builder_argument(builder, "pool_size"), pooling.data.sizes);
    bool rounds_up = builder_integer(builder, "ceil_mode") && !pooling.window.slides[0].positions;
    set_result(builder, &pooling,
               rounds_up ? round_positions_up(builder, &pooling)
                         : window_positions(builder, &pooling.window, &pooling.data));
    return pooling;
}

static Node *load_at(Builder *builder, const Pooling *pooling, const ImageOperand *image, const Node *places) {
    return image_load(builder, image, items_join(items_slice(pooling->indices, 0, 2), places));
}

/* The elements under the window, along new axes. */
static Node *under_window(Builder *builder, const Pooling *pooling, NodeKind combiner, Node **taps) {
    Node *fill = make_identity(builder->context, combiner, pooling->data.buffer->dtype);
    ImageOperand padded = window_pad(builder, &pooling->window, &pooling->data, fill);
    *taps = window_taps(builder, &pooling->window);
    return load_at(builder, pooling, &padded, window_at(builder, &pooling->window, pooling->indices, *taps));
}

static ImageOperand window_maximum(Builder *builder, const Pooling *pooling) {
    Node *taps, *element = under_window(builder, pooling, NODE_MAXIMUM, &taps);
    return image_stage(builder, "max_pool", &pooling->layout, pooling->axes, REDUCE(NODE_MAXIMUM, taps, element));
}

/* Large windows that overlap cost less as a pass along each dimension. */
static bool is_worth_separating(const Window *window) {
    double together = 1, apart = 0;
    for (int i = 0; i < window->rank; i++) {
        const Slide *slide = &window->slides[i];
        together *= (double)slide->taps->value.integer;
        apart = apart * (double)slide->stride + (double)slide->taps->value.integer;
    }
    return together > 2 * apart;
}

static Node *max_pool(Builder *builder) {
    Pooling whole = read_pooling(builder), pass = whole;
    if (!is_worth_separating(&whole.window))
        return window_maximum(builder, &whole).buffer;
    int rank = whole.window.rank;
    for (int along = 0; along < rank; along++) {
        for (int i = 0; i < rank; i++)
            pass.window.slides[i] =
                i == along ? whole.window.slides[i] : (Slide){INDEX(1), INDEX(0), INDEX(0), 1, .dilation = 1};
        Node *positions = items_slice(pass.data.sizes, 2, rank + 2);
        set_result(builder, &pass,
                   node_with(builder->context, positions, (size_t)along, item_of(whole.positions, along)));
        pass.data = window_maximum(builder, &pass);
    }
    return pass.data.buffer;
}

/* The row-major offset in the spatial dimensions of the first element under each window that is its maximum. */
static Node *argmax_pool(Builder *builder) {
    Context *context = builder->context;
    Pooling first = read_pooling(builder), pooling = read_pooling(builder);
    ImageOperand maxima = window_maximum(builder, &first);
    Node *taps, *element = under_window(builder, &pooling, NODE_MAXIMUM, &taps);
    Node *places = window_at(builder, &pooling.window, pooling.indices, taps);
    Node *wins = OR(EQUAL(element, image_load(builder, &maxima, pooling.indices)), NOT_EQUAL(element, element));
    Node *sizes = items_slice(pooling.data.sizes, 2, pooling.window.rank + 2);
    for (int i = 0; i < pooling.window.rank; i++) {
        Node *place = MINUS(item_of(places, i), pooling.window.slides[i].before);
        wins = AND(wins, INSIDE(place, item_of(sizes, i)));
        places = node_with(context, places, (size_t)i, place);
    }
    Node *offset = SELECT(wins, flatten_indices(context, sizes, places->operands), make_product(context, sizes));
    return builder_stage(builder, "argmax_pool", pooling.axes, REDUCE(NODE_MINIMUM, taps, offset));
}

static Node *sum_pool(Builder *builder) {
    Pooling pooling = read_pooling(builder);
    builder_require_float(builder, pooling.data.buffer);
    Node *taps, *element = under_window(builder, &pooling, NODE_ADD, &taps);
    Node *sum = REDUCE(NODE_ADD, taps, builder_widen(element));
    return builder_stage(builder, "sum_pool", pooling.axes, CAST(element->dtype, sum));
}

/* Converts a window's count of elements factor by factor, so that each conversion depends on one axis only. */
static Node *count_as(Context *context, DataType dtype, Node *count) {
    if (count->kind != NODE_MULTIPLY)
        return CAST(dtype, simplify(context, count));
    return TIMES(count_as(context, dtype, count->operands[BINARY_LEFT]),
                 count_as(context, dtype, count->operands[BINARY_RIGHT]));
}

static Node *average(Builder *builder, const Pooling *pooling, Node *taps, Node *element, Node *count) {
    Node *wide = dtype_is_float(element->dtype) ? builder_widen(element) : CAST(DTYPE_INT(64), element);
    count = count_as(builder->context, wide->dtype, dtype_is_float(element->dtype) ? count : GREATEST(count, 1));
    Node *mean = OVER(REDUCE(NODE_ADD, taps, wide), count);
    return builder_stage(builder, "average_pool", pooling->axes, CAST(element->dtype, mean));
}

/* How many taps of the window at `position` fall from `low` up to `end`, in the padded input. */
static Node *taps_between(Builder *builder, const Slide *slide, Node *position, Node *low, Node *end) {
    Node *start = TIMES(position, slide->stride), *dilation = INDEX(slide->dilation);
    Node *first = GREATEST(CEILING_QUOTIENT(MINUS(low, start), dilation), 0);
    Node *past = LEAST(CEILING_QUOTIENT(MINUS(end, start), dilation), slide->taps);
    return GREATEST(MINUS(past, first), 1);
}

static Node *average_pool(Builder *builder) {
    Pooling pooling = read_pooling(builder);
    bool counts_padding = builder_integer(builder, "count_include_pad");
    Node *count = INDEX(1);
    for (int i = 0; i < pooling.window.rank; i++) {
        const Slide *slide = &pooling.declared.slides[i];
        Node *end = PLUS(item_of(pooling.data.sizes, i + 2), slide->before);
        Node *low = counts_padding ? INDEX(0) : slide->before;
        Node *counted_after = counts_padding ? slide->after : INDEX(0);
        bool is_whole = node_is_integer(low, 0) && pooling.window.slides[i].after == counted_after;
        Node *position = item_of(pooling.indices, i + 2);
        count = TIMES(count,
                      is_whole ? slide->taps : taps_between(builder, slide, position, low, PLUS(end, counted_after)));
    }
    Node *taps, *element = under_window(builder, &pooling, NODE_ADD, &taps);
    return average(builder, &pooling, taps, element, count);
}

static Node *adaptive_average_pool(Builder *builder) {
    Context *context = builder->context;
    Pooling pooling = start_pooling(builder);
    int rank = builder->row->variant;
    Node *positions = builder_argument(builder, "output_size");
    if (!positions)
        positions = items_slice(pooling.data.sizes, 2, rank + 2);
    set_result(builder, &pooling, positions);
    Node *taps[MOST_SPATIAL], *places[MOST_SPATIAL], *count = INDEX(1);
    for (int i = 0; i < rank; i++) {
        Node *size = item_of(pooling.data.sizes, i + 2), *parts = GREATEST(item_of(positions, i), 1);
        Node *position = item_of(pooling.indices, i + 2), *start, *extent;
        if (size == item_of(positions, i) || prove(context, EQUAL(MODULO(size, parts), 0))) {
            extent = size == item_of(positions, i) ? INDEX(1) : QUOTIENT(size, parts);
            start = TIMES(position, extent);
        } else {
            start = QUOTIENT(TIMES(position, size), parts);
            extent = MINUS(CEILING_QUOTIENT(TIMES(PLUS(position, 1), size), parts), start);
        }
        taps[i] = AXIS("tap", extent);
        places[i] = PLUS(start, taps[i]);
        count = TIMES(count, extent);
    }
    Node *element = load_at(builder, &pooling, &pooling.data, make_list(context, places, (size_t)rank));
    return average(builder, &pooling, make_list(context, taps, (size_t)rank), element, count);
}

#define LAYOUTS(spatial) "layout:str='NC" spatial "', out_layout:str=layout"
#define POOL(name, function, n, spatial, counts_padding)                                                 \
    {"nn." name #n "d",                                                                                  \
     "data, pool_size:ints" #n "=1, strides:ints" #n "=1, padding:pads" #n "=0, dilation:ints" #n "=1, " \
     "ceil_mode:bool=False, count_include_pad:bool=" counts_padding ", " LAYOUTS(spatial),               \
     .build = (function), .variant = (n)}
#define ADAPTIVE(n, spatial)                                                                \
    {"nn.adaptive_avg_pool" #n "d", "data, output_size:ints" #n "=None, " LAYOUTS(spatial), \
     .build = adaptive_average_pool, .variant = (n)}

const Operator POOLING_OPERATORS[] = {
    POOL("max_pool", max_pool, 1, "W", "False"),
    POOL("max_pool", max_pool, 2, "HW", "False"),
    POOL("max_pool", max_pool, 3, "DHW", "False"),
    POOL("argmax_pool", argmax_pool, 1, "W", "False"),
    POOL("argmax_pool", argmax_pool, 2, "HW", "False"),
    POOL("argmax_pool", argmax_pool, 3, "DHW", "False"),
    POOL("sum_pool", sum_pool, 1, "W", "False"),
    POOL("sum_pool", sum_pool, 2, "HW", "False"),
    POOL("sum_pool", sum_pool, 3, "DHW", "False"),
    POOL("avg_pool", average_pool, 1, "W", "True"),
    POOL("avg_pool", average_pool, 2, "HW", "False"),
    POOL("avg_pool", average_pool, 3, "DHW", "True"),
    ADAPTIVE(1, "W"),
    ADAPTIVE(2, "HW"),
    ADAPTIVE(3, "DHW"),
    {0},
};

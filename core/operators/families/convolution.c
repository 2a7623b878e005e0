/* Convolution and its transpose, over one to three spatial dimensions. A convolution is a stage that pads, and a sum
 * over channels and taps. A transpose is written as ordinary convolutions whose results are interleaved, so it needs
 * no scatter and multiplies no inserted zeros. With a stride of 2 and four taps:
 *
 *     y[2 * i + k] += x[i] * w[k]   becomes   y[2 * i]     = x[i] * w[0] + x[i - 1] * w[2]
 *                                             y[2 * i + 1] = x[i] * w[1] + x[i - 1] * w[3]
 */
#include "core/operators/families.h"
#include "core/operators/families/window.h"
#include "core/support/integer.h"

typedef struct {
    ImageOperand data, weight; /* The weight is (output channel, input channel in its group, taps...). */
    Window window;
    int64_t groups;
    DataLayout layout; /* Of the result. */
    DataType dtype;
} ConvolutionOperands;

static ConvolutionOperands read_convolution(Builder *builder, const char *weight_letters) {
    int rank = builder->row->variant;
    ConvolutionOperands convolution = {
        .data = image_read(builder, "data", "data_layout", "NC", rank),
        .weight = image_read(builder, "weight", "kernel_layout", weight_letters, rank),
        .groups = builder_integer(builder, "groups"),
        .layout = layout_read(builder, "out_layout", "NC", rank),
    };
    convolution.window =
        window_read(builder, items_slice(convolution.weight.sizes, 2, rank + 2), convolution.data.sizes);
    convolution.dtype = builder_dtype(builder, "out_dtype", convolution.data.buffer->dtype);
    if (!builder_argument(builder, "out_dtype"))
        builder_require_same_dtype(builder, convolution.data.buffer, convolution.weight.buffer);
    if (convolution.groups < 1)
        builder_fail(builder, "groups must be positive");
    builder_require(builder, EQUAL(MODULO(item_of(convolution.weight.sizes, 0), convolution.groups), 0),
                    "the groups must divide the channels");
    return convolution;
}

static ImageOperand convolve(Builder *builder, const ConvolutionOperands *convolution) {
    const ImageOperand *weight = &convolution->weight;
    Node *outputs = item_of(weight->sizes, 0), *inputs = item_of(weight->sizes, 1);
    Node *positions = window_positions(builder, &convolution->window, &convolution->data);
    NODE_FOR_EACH (count, positions)
        builder_require(builder, AT_LEAST(*count, 0), "the window must fit in the padded input");
    Window window = window_close_gaps(builder, convolution->window, positions);
    ImageOperand padded = window_pad(builder, &window, &convolution->data,
                                     make_integer(builder->context, convolution->data.buffer->dtype, 0));
    Node *sizes = items_join(LIST_OF(item_of(padded.sizes, 0), outputs), positions);
    Node *axes = layout_axes(builder, &convolution->layout, sizes);
    Node *at = layout_indices(builder, &convolution->layout, axes), *output = item_of(at, 1);
    Node *input = AXIS("channel", inputs), *taps = window_taps(builder, &window), *channel = input;
    if (convolution->groups > 1) {
        Node *group = QUOTIENT(output, GREATEST(QUOTIENT(outputs, convolution->groups), 1));
        channel = PLUS(TIMES(group, inputs), input);
    }
    Node *place = items_join(LIST_OF(item_of(at, 0), channel), window_at(builder, &window, at, taps));
    DataType wide = wide_dtype(convolution->dtype);
    Node *product = TIMES(CAST(wide, image_load(builder, &padded, place)),
                          CAST(wide, image_load(builder, weight, items_join(LIST_OF(output, input), taps))));
    Node *sum = REDUCE(NODE_ADD, items_join(LIST_OF(input), taps), product);
    return image_stage(builder, "convolution", &convolution->layout, axes, CAST(convolution->dtype, sum));
}

static Node *convolution(Builder *builder) {
    ConvolutionOperands plan = read_convolution(builder, "OI");
    builder_require(builder, EQUAL(item_of(plan.data.sizes, 1), TIMES(item_of(plan.weight.sizes, 1), plan.groups)),
                    "the data's channels must equal the weight's input channels times the groups");
    return convolve(builder, &plan).buffer;
}

/* The transpose adds data[i] * weight[k] to the result at i * stride + k * dilation - before. Taps that are a `period`
 * apart reach the same positions, so each of the first `period` taps begins a phase, which is an ordinary convolution,
 * and the result interleaves the phases. Along a dimension the first phases may have one tap more than the rest, so
 * there are two classes; each combination of classes is one convolution, with its phases as further channels. */
typedef struct {
    Slide slide;
    Node *size;     /* Of the result. */
    int64_t common; /* The greatest common divisor of the stride and the dilation. */
    int64_t period;
    Node *long_phases; /* How many have the extra tap. */
    Node *first;       /* The first position of a phase that is used. */
} Phases;

/* The x below the modulus for which a * x leaves the remainder 1. The two have no common divisor. */
static int64_t modular_inverse(int64_t a, int64_t modulus) {
    a %= modulus;
    return a <= 1 ? a : modulus - (modular_inverse(modulus, a) * modulus - 1) / a;
}

static Phases find_phases(Builder *builder, const ConvolutionOperands *transpose, int dimension) {
    Slide slide = transpose->window.slides[dimension];
    Node *extra = item_of(builder_argument(builder, "output_padding"), dimension);
    if (extra->value.integer < 0 || (extra->value.integer >= slide.stride && extra->value.integer >= slide.dilation))
        builder_fail(builder, "output_padding must not be negative, and must be less than the stride or the dilation");
    Node *reach = TIMES(MINUS(item_of(transpose->data.sizes, dimension + 2), 1), slide.stride);
    Phases phases = {slide, .common = integer_common_divisor(slide.stride, slide.dilation)};
    phases.size = PLUS(PLUS(reach, slide_span(&slide)), MINUS(extra, PLUS(slide.before, slide.after)));
    builder_require(builder, AT_LEAST(phases.size, 0), "the padding must not exceed the result");
    phases.period = slide.stride / phases.common;
    phases.long_phases = MODULO(slide.taps, phases.period);
    Node *lowest = MINUS(slide.before, (phases.period - 1) * slide.dilation);
    phases.first = CEILING_QUOTIENT(lowest, INDEX(slide.stride));
    return phases;
}

/* One combination of classes. */
typedef struct {
    Node *counts, *starts; /* The number of phases, and the first one, along each dimension. */
    Window window;
    bool has_taps;
    Node *run; /* So many output channels stay side by side within each phase. */
} PhaseClass;

/* With this many, vectors will run along the channels, and the phases are best kept apart. Fewer channels need their
 * phases to fill a vector. */
enum { MANY_CHANNELS = 16 };

/* Bit i of `longs` picks the class along dimension i. False if the class has no phases. */
static bool find_class(Builder *builder, const ConvolutionOperands *transpose, const Phases *all, unsigned longs,
                       PhaseClass *class) {
    Context *context = builder->context;
    Node *counts[MOST_SPATIAL], *starts[MOST_SPATIAL];
    *class = (PhaseClass){.window.rank = transpose->window.rank, .has_taps = true};
    for (int i = 0; i < class->window.rank; i++) {
        const Phases *phases = &all[i];
        bool is_long = longs >> i & 1;
        counts[i] = is_long ? phases->long_phases : MINUS(phases->period, phases->long_phases);
        starts[i] = is_long ? INDEX(0) : phases->long_phases;
        if (node_is_integer(counts[i], 0))
            return false;
        int64_t dilation = phases->slide.dilation / phases->common;
        Node *taps = PLUS(QUOTIENT(phases->slide.taps, phases->period), is_long);
        Node *last = QUOTIENT(MINUS(PLUS(phases->slide.before, phases->size), 1), phases->slide.stride);
        Node *after = simplify(context, MINUS(PLUS(last, 1), item_of(transpose->data.sizes, i + 2)));
        class->window.slides[i] =
            (Slide){taps, MINUS(TIMES(MINUS(taps, 1), dilation), phases->first), after, 1, .dilation = dilation};
        class->has_taps &= !node_is_integer(taps, 0);
    }
    Node *outputs = item_of(transpose->weight.sizes, 1);
    class->run = outputs->kind == NODE_INTEGER && outputs->value.integer >= MANY_CHANNELS ? outputs : INDEX(1);
    class->counts = make_shape(context, counts, (size_t)class->window.rank);
    class->starts = make_list(context, starts, (size_t)class->window.rank);
    return true;
}

/* The weight of a class's convolution: the transpose's taps of each phase, in reverse. */
static ImageOperand phase_weight(Builder *builder, const ConvolutionOperands *transpose, const Phases *all,
                                 const PhaseClass *class) {
    Context *context = builder->context;
    Node *inputs = QUOTIENT(item_of(transpose->weight.sizes, 0), transpose->groups);
    Node *outputs = item_of(transpose->weight.sizes, 1), *taps = window_taps(builder, &class->window);
    Node *shape = items_join(LIST_OF(INDEX(transpose->groups), QUOTIENT(outputs, class->run)), class->counts);
    shape = items_join(shape, LIST_OF(class->run));
    Node *channel = AXIS("output", make_product(context, shape)), *input = AXIS("input", inputs);
    Node *parts = builder_unflatten(builder, shape, channel);
    Node *at[MOST_LETTERS] = {PLUS(TIMES(item_of(parts, 0), inputs), input),
                              PLUS(item_of(parts, 1), item_of(parts, -1))};
    for (int i = 0; i < class->window.rank; i++) {
        Node *reversed = MINUS(MINUS(class->window.slides[i].taps, 1), item_of(taps, i));
        at[i + 2] = PLUS(PLUS(item_of(class->starts, i), item_of(parts, i + 2)), TIMES(reversed, all[i].period));
    }
    DataLayout plain = layout_plain(class->window.rank);
    Node *value = image_load(builder, &transpose->weight, make_list(context, at, taps->count + 2));
    return image_stage(builder, "phase_weight", &plain, items_join(LIST_OF(channel, input), taps), value);
}

/* The result at canonical indices: the class's value if they belong to it, else `otherwise`. */
static Node *interleave(Builder *builder, const Phases *all, const PhaseClass *class, const ImageOperand *convolved,
                        const Node *indices, Node *otherwise) {
    Context *context = builder->context;
    Node *at[MOST_LETTERS] = {item_of(indices, 0), QUOTIENT(item_of(indices, 1), class->run)},
         *belongs = make_bool(context, true);
    for (int i = 0; i < class->window.rank; i++) {
        const Phases *phases = &all[i];
        Node *position = PLUS(item_of(indices, i + 2), phases->slide.before), *count = item_of(class->counts, i);
        int64_t inverse = modular_inverse(phases->slide.dilation / phases->common, phases->period);
        Node *phase = MODULO(TIMES(QUOTIENT(position, phases->common), inverse), phases->period);
        Node *member = MINUS(phase, item_of(class->starts, i));
        belongs = AND(belongs, AND(EQUAL(MODULO(position, phases->common), 0), INSIDE(member, count)));
        at[1] = PLUS(TIMES(at[1], count), member);
        if (phases->slide.dilation > 1)
            position = MINUS(position, TIMES(phase, phases->slide.dilation));
        at[i + 2] = MINUS(QUOTIENT(position, phases->slide.stride), phases->first);
    }
    at[1] = PLUS(TIMES(at[1], class->run), MODULO(item_of(indices, 1), class->run));
    Node *value = image_load(builder, convolved, make_list(context, at, indices->count));
    return simplify(context, IF_THEN_ELSE(belongs, value, otherwise));
}

static Node *transposed_convolution(Builder *builder) {
    if (builder_argument(builder, "padding")->kind == NODE_STRING)
        builder_fail(builder, "padding must be a list of constant integers");
    ConvolutionOperands transpose = read_convolution(builder, "IO");
    builder_require(builder, EQUAL(item_of(transpose.data.sizes, 1), item_of(transpose.weight.sizes, 0)),
                    "the data's channels must equal the weight's input channels");
    Phases all[MOST_SPATIAL];
    Node *sizes =
        LIST_OF(item_of(transpose.data.sizes, 0), TIMES(item_of(transpose.weight.sizes, 1), transpose.groups));
    for (int i = 0; i < transpose.window.rank; i++) {
        all[i] = find_phases(builder, &transpose, i);
        sizes = items_join(sizes, LIST_OF(all[i].size));
    }
    Node *axes = layout_axes(builder, &transpose.layout, sizes);
    Node *indices = layout_indices(builder, &transpose.layout, axes);
    Node *value = make_integer(builder->context, transpose.dtype, 0);
    for (unsigned longs = 0; longs < 1U << transpose.window.rank; longs++) {
        PhaseClass class;
        if (!find_class(builder, &transpose, all, longs, &class) || !class.has_taps)
            continue;
        ConvolutionOperands ordinary = transpose;
        ordinary.weight = phase_weight(builder, &transpose, all, &class);
        ordinary.window = class.window;
        ImageOperand convolved = convolve(builder, &ordinary);
        value = interleave(builder, all, &class, &convolved, indices, value);
    }
    return builder_stage(builder, "interleaved", axes, value);
}

#define SIGNATURE(n, extra, spatial, kernel)                                                                   \
    "data, weight, strides:ints" #n "=1, padding:pads" #n "=0, " extra "dilation:ints" #n "=1, groups:int=1, " \
    "data_layout:str='NC" spatial "', kernel_layout:str='" kernel spatial "', out_layout:str=data_layout, "    \
    "out_dtype:dtype=None"
#define FORWARD(n, spatial) {"nn.conv" #n "d", SIGNATURE(n, "", spatial, "OI"), .build = convolution, .variant = (n)}
#define TRANSPOSED(n, spatial)                                                                 \
    {"nn.conv" #n "d_transpose", SIGNATURE(n, "output_padding:ints" #n "=0, ", spatial, "IO"), \
     .build = transposed_convolution, .variant = (n)}

const Operator CONVOLUTION_OPERATORS[] = {
    FORWARD(1, "W"),
    FORWARD(2, "HW"),
    FORWARD(3, "DHW"),
    TRANSPOSED(1, "W"),
    TRANSPOSED(2, "HW"),
    TRANSPOSED(3, "DHW"),
    {0},
};

/* Operators that move elements by their positions alone. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"

static Node *translate_transpose(OnnxCall *call) {
    return R("permute_dims(axes)", onnx_input(call, "data"), onnx_indices(call, "perm"));
}

/* Exporters leave empty vectors beside tensors of other shapes, as PyTorch allows. */
static Node *translate_concat(OnnxCall *call) {
    Node *inputs = onnx_inputs(call, "inputs"), *empty = MAKE(call->context, NODE_SHAPE, INDEX(0));
    NodeList parts = {0};
    NODE_FOR_EACH (input, inputs)
        if (tensor_shape(*input) != empty)
            LIST_PUSH(call->context->arena, &parts, *input);
    Node *first = parts.count ? parts.items[0] : item_of(inputs, 0);
    int axis = onnx_axis(call, onnx_required_integer(call, "axis"), tensor_rank(first));
    return parts.count > 1 ? R("concat(axis)", make_list(call->context, LIST_ITEMS(&parts)), INDEX(axis)) : first;
}

/* From opset 18 on, the last of equal parts may be shorter. */
static Node *equal_parts(OnnxCall *call, Node *size) {
    int count = (int)call->output_count;
    if (!count || onnx_integer(call, "num_outputs", count) != count)
        ONNX_FAIL(call, "'num_outputs' must be the number of its outputs");
    if (call->opset < 18)
        return items_repeat(QUOTIENT(size, count), count);
    Node *length = CEILING_QUOTIENT(size, count);
    return items_join(items_repeat(length, count - 1), LIST_OF(MINUS(size, TIMES(length, count - 1))));
}

static Node *translate_split(OnnxCall *call) {
    Node *input = onnx_input(call, "input"), *lengths = onnx_indices(call, "split"), *start = INDEX(0);
    int axis = onnx_axis(call, onnx_integer(call, "axis", 0), tensor_rank(input));
    lengths = lengths && lengths->count ? lengths : equal_parts(call, tensor_size(input, axis));
    if (lengths->count != call->output_count)
        ONNX_FAIL(call, "'split' must have a length for each output");
    for (size_t i = 0; i < lengths->count; i++) {
        Node *end = simplify(call->context, PLUS(start, relax_as_size(call->builder, lengths->operands[i])));
        if (onnx_wants(call, i))
            onnx_output(call, i, onnx_slice(call, input, axis, start, end));
        start = end;
    }
    relax_require(call->builder, EQUAL(start, tensor_size(input, axis)), "the parts do not add up to the axis");
    return NULL;
}

/* Exporters leave many slices and expansions that change nothing. */
static Node *unless_whole(Node *result, Node *input) {
    return tensor_shape(result) == tensor_shape(input) ? input : result;
}

/* Slice */

typedef struct {
    Node *axes, *starts, *ends, *steps;
} Slice;

/* The same slice with constant axes: all of them. */
static Slice over_every_axis(OnnxCall *call, Slice slice, int rank) {
    Slice every = {onnx_first_axes(call, rank), EMPTY_LIST, EMPTY_LIST, EMPTY_LIST};
    for (int i = 0; i < rank; i++) {
        every.starts = items_join(every.starts, LIST_OF(onnx_value_for(slice.axes, slice.starts, i, INDEX(0))));
        every.ends = items_join(every.ends, LIST_OF(onnx_value_for(slice.axes, slice.ends, i, INDEX(INT64_MAX))));
        every.steps = items_join(every.steps, LIST_OF(onnx_value_for(slice.axes, slice.steps, i, INDEX(1))));
    }
    return every;
}

static Slice read_slice(OnnxCall *call, int rank) {
    Slice slice = {.starts = onnx_indices(call, "starts")};
    slice.ends = onnx_indices(call, "ends");
    if (!slice.starts || !slice.ends || (int)slice.starts->count > rank)
        ONNX_FAIL(call, "it needs 'starts' and 'ends', with at most one number for each axis");
    size_t count = slice.starts->count;
    slice.axes = onnx_has(call, "axes") ? onnx_axes(call, "axes", rank) : onnx_first_axes(call, (int)count);
    slice.steps = onnx_has(call, "steps") ? onnx_indices(call, "steps") : items_repeat(INDEX(1), (int)count);
    if (slice.ends->count != count || slice.axes->count != count || slice.steps->count != count)
        ONNX_FAIL(call, "'starts', 'ends', 'axes' and 'steps' must have one length");
    return onnx_are_constant(slice.axes) ? slice : over_every_axis(call, slice, rank);
}

/* Exporters spell "to the end" as a billion, or as INT32_MAX. Taken at its word, that would turn a symbolic size n into
 * min(n, 1000000000), which later operators could not tell to be n. */
static Node *open_end(OnnxCall *call, Node *end, Node *size) {
    bool is_open = end->kind == NODE_INTEGER && end->value.integer >= 1000000000 && end->value.integer <= UINT32_MAX;
    if (!is_open || size->kind == NODE_INTEGER)
        return end;
    relax_require(call->builder, AT_MOST(size, end), "a dimension is longer than the slice that should take it all");
    return INDEX(INT64_MAX);
}

/* A backward slice that starts before the first element takes that element, where Python's would be empty. */
static Node *translate_slice(OnnxCall *call) {
    Node *data = onnx_input(call, "data");
    Slice slice = read_slice(call, tensor_rank(data));
    for (int i = 0; i < (int)slice.axes->count; i++) {
        Node *start = item_of(slice.starts, i), *size = tensor_size(data, (int)item_of(slice.axes, i)->value.integer);
        Node *may_precede = simplify(call->context, AND(LESS(item_of(slice.steps, i), 0), LESS(start, -1)));
        slice.starts = node_with(call->context, slice.starts, (size_t)i,
                                 SELECT(may_precede, GREATEST(start, MINUS(0, size)), start));
        slice.ends = node_with(call->context, slice.ends, (size_t)i, open_end(call, item_of(slice.ends, i), size));
    }
    Node *part = R("strided_slice", data, slice.axes, slice.starts, slice.ends, slice.steps);
    bool is_forward = slice.steps == items_repeat(INDEX(1), (int)slice.steps->count);
    return is_forward ? unless_whole(part, data) : part;
}

/* Repeating */

static Node *translate_expand(OnnxCall *call) {
    Node *input = onnx_input(call, "input");
    return unless_whole(R("expand", input, onnx_sizes(call, onnx_indices(call, "shape"))), input);
}

static Node *translate_tile(OnnxCall *call) {
    Node *tiled = onnx_input(call, "input"), *counts = onnx_sizes(call, onnx_indices(call, "repeats"));
    if ((int)counts->count != tensor_rank(tiled))
        ONNX_FAIL(call, "'repeats' must have a number for each axis");
    if (onnx_are_constant(counts))
        return R("tile", tiled, counts);
    for (int i = 0; i < (int)counts->count; i++) {
        Node *count = item_of(counts, i), *shape = tensor_shape(tiled);
        if (node_is_integer(count, 1))
            continue;
        Node *copies = R("broadcast_to", R("expand_dims", tiled, INDEX(i)), items_splice(shape, i, 0, LIST_OF(count)));
        tiled = onnx_reshape(call, copies, items_splice(shape, i, 1, LIST_OF(TIMES(count, item_of(shape, i)))));
    }
    return tiled;
}

/* Padding */

static Node *translate_pad(OnnxCall *call) {
    static const char *const MODES[] = {"constant", "reflect", "replicate", "circular"};
    Node *data = onnx_input(call, "data"), *pads = onnx_indices(call, "pads"), *widths = EMPTY_LIST;
    int rank = tensor_rank(data), mode = onnx_choice(call, "mode", "constant|reflect|edge|wrap");
    Node *axes = onnx_has(call, "axes") ? onnx_axes(call, "axes", rank) : onnx_first_axes(call, rank);
    if (!pads || pads->count != 2 * axes->count)
        ONNX_FAIL(call, "'pads' must have two numbers for each axis");
    Node *afters = items_slice(pads, (int)axes->count, (int)pads->count);
    for (int i = 0; i < rank; i++)
        widths = items_join(
            widths, LIST_OF(onnx_value_for(axes, pads, i, INDEX(0)), onnx_value_for(axes, afters, i, INDEX(0))));
    Node *value = mode ? NULL : onnx_input(call, "constant_value");
    if (!value || node_index_of(tensor_shape(value), INDEX(0)) >= 0)
        value = onnx_like(call, data, onnx_real(call, "value", 0));
    return R("nn.dynamic_pad(pad_mode)", data, widths, onnx_scalar(call, "constant_value", value), STRING(MODES[mode]));
}

/* An odd difference puts the extra element at the end, whether it is added or removed. */
static Node *translate_center_crop_pad(OnnxCall *call) {
    Node *data = onnx_input(call, "input_data"), *sizes = onnx_sizes(call, onnx_indices(call, "shape"));
    int rank = tensor_rank(data);
    Node *axes = onnx_has(call, "axes") ? onnx_axes(call, "axes", rank) : onnx_first_axes(call, rank);
    if (sizes->count != axes->count)
        ONNX_FAIL(call, "'shape' must have a size for each axis");
    Node *widths = EMPTY_LIST;
    for (int i = 0; i < rank; i++) {
        Node *growth = MINUS(onnx_value_for(axes, sizes, i, tensor_size(data, i)), tensor_size(data, i));
        widths = items_join(widths, LIST_OF(OVER(growth, 2), MINUS(growth, OVER(growth, 2))));
    }
    return R("nn.dynamic_pad", data, simplify(call->context, widths), onnx_like(call, data, 0));
}

/* Blocks of pixels */

static Node *block_size(OnnxCall *call, const Node *image) {
    onnx_require_rank(call, "input", image, 4, 4);
    return INDEX(onnx_count(call, "blocksize"));
}

static Node *whole_quotient(OnnxCall *call, Node *size, Node *divisor) {
    relax_require(call->builder, EQUAL(MODULO(size, divisor), 0), "the block does not divide the size");
    return QUOTIENT(size, divisor);
}

static Node *permute(OnnxCall *call, Node *tensor, const char *order) {
    Node *axes = EMPTY_LIST;
    for (; *order; order++)
        axes = items_join(axes, LIST_OF(INDEX(*order - '0')));
    return R("permute_dims(axes)", tensor, axes);
}

static Node *translate_depth_to_space(OnnxCall *call) {
    Node *x = onnx_input(call, "input"), *block = block_size(call, x);
    if (onnx_choice(call, "mode", "DCR|CRD"))
        return R("nn.pixel_shuffle", x, block);
    Node *batch = tensor_size(x, 0), *height = tensor_size(x, 2), *width = tensor_size(x, 3);
    Node *depth = whole_quotient(call, tensor_size(x, 1), TIMES(block, block));
    Node *blocks = permute(call, onnx_reshape(call, x, LIST_OF(batch, block, block, depth, height, width)), "034152");
    return onnx_reshape(call, blocks, LIST_OF(batch, depth, TIMES(height, block), TIMES(width, block)));
}

static Node *translate_space_to_depth(OnnxCall *call) {
    Node *x = onnx_input(call, "input"), *block = block_size(call, x);
    Node *batch = tensor_size(x, 0), *depth = tensor_size(x, 1);
    Node *height = whole_quotient(call, tensor_size(x, 2), block),
         *width = whole_quotient(call, tensor_size(x, 3), block);
    Node *blocks = onnx_reshape(call, x, LIST_OF(batch, depth, height, block, width, block));
    blocks = permute(call, blocks, onnx_choice(call, "mode", "DCR|CRD") ? "013524" : "035124");
    return onnx_reshape(call, blocks, LIST_OF(batch, TIMES(depth, TIMES(block, block)), height, width));
}

/* Masks and reversals */

static Node *translate_trilu(OnnxCall *call) {
    Node *input = onnx_input(call, "input");
    return R(onnx_integer(call, "upper", 1) ? "triu" : "tril", input, onnx_index(call, "k"));
}

static Node *translate_reverse_sequence(OnnxCall *call) {
    Node *input = onnx_input(call, "input");
    int64_t time = onnx_integer(call, "time_axis", 0), batch = onnx_integer(call, "batch_axis", 1);
    if ((time != 0 || batch != 1) && (time != 1 || batch != 0))
        ONNX_FAIL(call, "one of 'time_axis' and 'batch_axis' must be 0, and the other 1");
    return R("reverse_sequence(seq_axis, batch_axis)", input, onnx_input(call, "sequence_lens"), INDEX(time),
             INDEX(batch));
}

const OnnxOperator ONNX_MOVEMENT_OPERATORS[] = {
    {"CenterCropPad", 1, "input_data, shape; axes", translate_center_crop_pad, NULL},
    {"Concat", 4, "inputs...; axis", translate_concat, NULL},
    {"DepthToSpace", 1, "input; blocksize, mode", translate_depth_to_space, NULL},
    {"Expand", 1, "input, shape", translate_expand, NULL},
    {"Pad", 2, "data; pads, mode, value", translate_pad, NULL},
    {"Pad", 11, "data, pads, constant_value?, axes?; mode", translate_pad, NULL},
    {"ReverseSequence", 1, "input, sequence_lens; batch_axis, time_axis", translate_reverse_sequence, NULL},
    {"Slice", 1, "data; starts, ends, axes", translate_slice, NULL},
    {"Slice", 10, "data, starts, ends, axes?, steps?", translate_slice, NULL},
    {"SpaceToDepth", 1, "input; blocksize, mode", translate_space_to_depth, NULL},
    {"Split", 2, "input; axis, split", translate_split, NULL},
    {"Split", 13, "input, split?; axis, num_outputs", translate_split, NULL},
    {"Tile", 6, "input, repeats", translate_tile, NULL},
    {"Transpose", 1, "data; perm", translate_transpose, NULL},
    {"Trilu", 1, "input, k?; upper", translate_trilu, NULL},
    {"com.microsoft.Trilu", 1, "input, k?; upper", translate_trilu, NULL},
    {0},
};

/* `nn.pad`, and its form for widths and a value that are not constants. The constant mode is the padding of a window.
 */
#include "core/arithmetic/evaluate.h"
#include "core/operators/families.h"
#include "core/operators/families/window.h"

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_REPLICATE, PAD_CIRCULAR } PadMode;
enum { STATIC, DYNAMIC };

/* The index in the data that stands for one which may be as far as `reach` outside it. */
static Node *fold_index(Builder *builder, PadMode mode, Node *index, Node *size, Node *reach) {
    Node *last = MINUS(size, 1), *period = TIMES(last, 2);
    if (mode == PAD_REPLICATE)
        return LEAST(GREATEST(index, 0), last);
    if (mode == PAD_CIRCULAR)
        return MODULO(index, size);
    Node *reflects_once = simplify(builder->context, LESS(reach, size));
    index = IF_THEN_ELSE(reflects_once, GREATEST(index, MINUS(0, index)), MODULO(index, GREATEST(period, 1)));
    return LEAST(index, MINUS(period, index));
}

/* The same for an axis that negative widths crop. `nn.dynamic_pad` repeats only what is left of it. */
static Node *source_index(Builder *builder, PadMode mode, Node *index, Node *size, Node *before, Node *after) {
    Node *reach = GREATEST(before, after), *first = INDEX(0);
    if (prove(builder->context, AT_MOST(reach, 0)))
        return index;
    if (builder->row->variant == DYNAMIC) {
        first = GREATEST(MINUS(0, before), 0);
        size = PLUS(MINUS(size, first), LEAST(after, 0));
    }
    builder_require(builder, OR(GREATER(size, 0), AT_MOST(reach, 0)),
                    "an empty dimension can only be padded with a constant");
    size = reach->kind == NODE_INTEGER ? size : GREATEST(size, 1);
    return PLUS(first, fold_index(builder, mode, MINUS(index, first), size, reach));
}

static Node *pad_value(Builder *builder, Node *data) {
    Node *value = builder_argument(builder, "pad_value");
    if (builder->row->variant == STATIC)
        return evaluate_scalar(builder->context, CAST(data->dtype, value));
    builder_require_rank(builder, value, 0);
    builder_require_same_dtype(builder, data, value);
    return builder_load_only(builder, value);
}

static Node *pad(Builder *builder) {
    Context *context = builder->context;
    Node *data = builder_argument(builder, "data"), *widths = builder_argument(builder, "pad_width");
    PadMode mode = (PadMode)builder_choice(builder, "pad_mode", "constant|reflect|replicate|circular");
    if ((int)widths->count != 2 * rank_of(data))
        builder_fail(builder, "pad_width must have two numbers for each dimension, but has %u", widths->count);
    Node *axes[MAXIMUM_RANK], *indices[MAXIMUM_RANK], *folded[MAXIMUM_RANK], *condition = NULL;
    for (int i = 0; i < rank_of(data); i++) {
        Node *size = size_of(data, i), *before = item_of(widths, 2 * i), *after = item_of(widths, 2 * i + 1);
        axes[i] = AXIS("i", padded_size(builder, size, before, after));
        indices[i] = MINUS(axes[i], before);
        condition = AND(condition, padding_spares(builder, axes[i], size, before, after));
        if (mode != PAD_CONSTANT)
            folded[i] = source_index(builder, mode, indices[i], size, before, after);
    }
    /* The folded indices would be right for the interior too, but only a load at the plain ones is seen to be
     * contiguous. */
    size_t rank = (size_t)rank_of(data);
    Node *value = make_load(context, data, indices, rank);
    if (condition)
        value = IF_THEN_ELSE(condition, value,
                             mode == PAD_CONSTANT ? pad_value(builder, data) : make_load(context, data, folded, rank));
    return builder_stage(builder, "padded", make_list(context, axes, rank), value);
}

const Operator PADDING_OPERATORS[] = {
    {"nn.pad", "data, pad_width:ints, pad_mode:str='constant', pad_value:float=0.0", .build = pad},
    {"nn.dynamic_pad", "data, pad_width:scalars, pad_value, pad_mode:str='constant'", .build = pad, .variant = DYNAMIC},
    {0},
};

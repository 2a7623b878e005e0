/* Operators that rearrange elements by position alone. */
#include "core/ir/print.h"
#include "core/ir/walk.h"
#include "core/operators/families.h"

/* The stage that holds `source[indices]`. */
static Node *move(Builder *builder, Node *axes, Node *source, const Node *indices) {
    return builder_stage(builder, builder->row->name, axes, builder_load(builder, source, indices));
}

static Node *element_count(Builder *builder, const Node *sizes) {
    return simplify(builder->context, make_product(builder->context, sizes));
}

/* Reshaping */

/* The sizes with none left at -1. A zero copies the size at its place in `copied`, if there is one. */
static Node *resolve_sizes(Builder *builder, const Node *old, Node *sizes, const Node *copied) {
    Context *context = builder->context;
    int missing = -1;
    for (int i = 0; i < (int)sizes->count; i++) {
        if (node_is_integer(item_of(sizes, i), -1)) {
            if (missing >= 0)
                builder_fail(builder, "only one size may be -1");
            missing = i;
        } else if (node_is_integer(item_of(sizes, i), 0) && i < (int)copied->count) {
            sizes = node_with(context, sizes, (size_t)i, item_of(copied, i));
        }
    }
    if (missing < 0)
        return sizes;
    Node *given = items_splice(sizes, missing, 1, NULL);
    builder_check_shape(builder, given);
    Node *others = element_count(builder, given);
    if (node_is_integer(others, 0))
        builder_fail(builder, "a size of -1 cannot be worked out beside a size of 0");
    Node *size = QUOTIENT(element_count(builder, old), others);
    return node_with(context, sizes, (size_t)missing, simplify(context, size));
}

/* A size of -1 takes what is left. One of 0 copies the old size, unless only an empty result would fit. */
static Node *reshaped_sizes(Builder *builder, const Node *old, Node *sizes) {
    Node *count = element_count(builder, old), *resolved = resolve_sizes(builder, old, sizes, old);
    bool zeros_are_literal = node_is_integer(count, 0) && !node_is_integer(element_count(builder, resolved), 0);
    return zeros_are_literal ? resolve_sizes(builder, old, sizes, EMPTY_LIST) : resolved;
}

static Node *respell_reshape(Builder *builder) {
    Context *context = builder->context;
    Node *old = type_shape(type_of(context, builder_argument(builder, "x")));
    Node *sizes = builder_argument(builder, "shape");
    if (old && sizes->kind == NODE_SHAPE &&
        (node_index_of(sizes, INDEX(0)) >= 0 || node_index_of(sizes, INDEX(-1)) >= 0))
        builder_set_argument(builder, "shape", reshaped_sizes(builder, old, sizes));
    return NULL;
}

static Node *build_reshape(Builder *builder) {
    Node *x = builder_argument(builder, "x");
    Node *sizes = reshaped_sizes(builder, buffer_shape(x), builder_argument(builder, "shape"));
    builder_require(builder, EQUAL(element_count(builder, buffer_shape(x)), element_count(builder, sizes)),
                    "the new shape has another number of elements");
    return builder_reshape(builder, "reshape", x, sizes);
}

static Node *flattened(Builder *builder, Node *x) {
    return builder_reshape(builder, "flatten", x, LIST_OF(element_count(builder, buffer_shape(x))));
}

static Node *build_flatten(Builder *builder) {
    return flattened(builder, builder_argument(builder, "x"));
}

static Node *build_expand_dims(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *added = builder_argument(builder, "axis");
    int rank = rank_of(x) + (int)added->count;
    uint64_t kept = ~builder_axis_set(builder, added, rank);
    Node *axes = builder_axes(builder, items_place(items_repeat(INDEX(1), rank), kept, buffer_shape(x)));
    return move(builder, axes, x, items_pick(axes, kept));
}

/* A listed axis whose size is a constant other than 1 stays. Without a list, so does every symbolic one. */
static Node *build_squeeze(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *listed = builder_argument(builder, "axis");
    uint64_t candidates = builder_axis_set(builder, listed, rank_of(x)), kept = ~(uint64_t)0;
    for (int i = 0; i < rank_of(x); i++) {
        Node *size = simplify(builder->context, size_of(x, i));
        if (candidates >> i & 1 && (size->kind == NODE_INTEGER ? size->value.integer == 1 : listed != NULL)) {
            builder_require(builder, EQUAL(size, 1), "the size of a squeezed axis is not 1");
            kept &= ~((uint64_t)1 << i);
        }
    }
    Node *axes = builder_axes(builder, items_pick(buffer_shape(x), kept));
    return move(builder, axes, x, items_place(items_repeat(INDEX(0), rank_of(x)), kept, axes));
}

static Node *infer_squeeze(Builder *builder, Node *built) {
    Node *type = type_of(builder->context, builder_argument(builder, "x"));
    if (type_shape(type) || builder_argument(builder, "axis") || !type->value.integer)
        return built;
    return node_create(builder->context, built->kind, built->dtype, INTEGER_VALUE(UNKNOWN_RANK),
                       NODES(NULL, built->operands[TYPE_DEVICE]));
}

/* Reordering and repeating */

static Node *build_permute_dims(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *order = builder_argument(builder, "axes");
    int rank = rank_of(x);
    if (order && (int)order->count != rank)
        builder_fail(builder, "'axes' must name each of the %d axes once", rank);
    builder_axis_set(builder, order, rank);
    Node *axes[MAXIMUM_RANK], *indices[MAXIMUM_RANK];
    for (int i = 0; i < rank; i++) {
        int from = order ? builder_wrap_axis(builder, item_of(order, i)->value.integer, rank) : rank - 1 - i;
        axes[i] = indices[from] = AXIS(text_format(builder->context->arena, "i%d", i), size_of(x, from));
    }
    return move(builder, make_list(builder->context, axes, (size_t)rank), x,
                make_list(builder->context, indices, (size_t)rank));
}

static Node *build_broadcast_to(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *shape = builder_argument(builder, "shape");
    Node *axes = builder_axes(builder, shape);
    Node *element = builder_load_expanded(builder, x, shape, axes, "the tensor cannot be broadcast to the shape");
    return builder_stage(builder, "broadcast_to", axes, element);
}

/* Unlike for broadcast_to, a size of 1 in the shape leaves the tensor's own. */
static Node *build_expand(Builder *builder) {
    Node *x = builder_argument(builder, "x");
    Node *axes = builder_axes(builder, builder_broadcast(builder, builder_argument(builder, "shape"), buffer_shape(x)));
    return builder_stage(builder, "expand", axes, builder_load_broadcast(builder, x, axes));
}

static Node *build_flip(Builder *builder) {
    Node *x = builder_argument(builder, "data"), *axes = builder_axes(builder, buffer_shape(x));
    int axis = builder_axis(builder, "axis", rank_of(x));
    Node *mirrored = MINUS(MINUS(size_of(x, axis), 1), item_of(axes, axis));
    return move(builder, axes, x, node_with(builder->context, axes, (size_t)axis, mirrored));
}

static Node *repeated_size(Builder *builder, Node *size, Node *count) {
    if (count->value.integer < 0)
        builder_fail(builder, "'repeats' cannot be negative");
    return TIMES(size, count);
}

static Node *build_repeat(Builder *builder) {
    Context *context = builder->context;
    Node *x = builder_argument(builder, "data"), *count = builder_argument(builder, "repeats");
    size_t axis = 0;
    if (builder_argument(builder, "axis"))
        axis = (size_t)builder_axis(builder, "axis", rank_of(x));
    else
        x = flattened(builder, x);
    Node *size = repeated_size(builder, size_of(x, (int)axis), count);
    Node *axes = builder_axes(builder, node_with(context, buffer_shape(x), axis, size));
    return move(builder, axes, x, node_with(context, axes, axis, QUOTIENT(axes->operands[axis], count)));
}

/* The list with ones before it, up to `count` items. */
static Node *pad_with_ones(Builder *builder, const Node *list, int count) {
    int missing = count - (int)list->count;
    return items_join(items_repeat(INDEX(1), missing > 0 ? missing : 0), list);
}

static Node *build_tile(Builder *builder) {
    Context *context = builder->context;
    Node *x = builder_argument(builder, "data");
    Node *counts = pad_with_ones(builder, builder_argument(builder, "repeats"), rank_of(x));
    Node *sizes = pad_with_ones(builder, buffer_shape(x), (int)counts->count);
    builder_check_rank(builder, counts->count);
    for (size_t i = 0; i < counts->count; i++)
        sizes = node_with(context, sizes, i, repeated_size(builder, sizes->operands[i], counts->operands[i]));
    Node *axes = builder_axes(builder, sizes);
    Node *indices = items_slice(axes, (int)axes->count - rank_of(x), (int)axes->count);
    for (int i = 0; i < rank_of(x); i++)
        indices = node_with(context, indices, (size_t)i, simplify(context, MODULO(item_of(indices, i), size_of(x, i))));
    return move(builder, axes, x, indices);
}

static bool is_cartesian(Builder *builder) {
    enum { MATRIX, CARTESIAN };
    return builder_choice(builder, "indexing", "ij|xy") == CARTESIAN;
}

static Node *build_meshgrid(Builder *builder) {
    Context *context = builder->context;
    Node *vectors = builder_argument(builder, "tensors"), *sizes = vectors, *grids = vectors;
    bool exchanges = is_cartesian(builder) && vectors->count > 1;
    if (vectors->count > MAXIMUM_RANK || !vectors->count)
        builder_fail(builder, "it takes 1 to %d tensors", MAXIMUM_RANK);
    for (size_t i = 0; i < vectors->count; i++) {
        builder_require_rank(builder, vectors->operands[i], 1);
        builder_require_same_dtype(builder, item_of(vectors, 0), vectors->operands[i]);
        sizes = node_with(context, sizes, exchanges && i < 2 ? 1 - i : i, size_of(vectors->operands[i], 0));
    }
    for (size_t i = 0; i < vectors->count; i++) {
        Node *axes = builder_axes(builder, sizes), *along = axes->operands[exchanges && i < 2 ? 1 - i : i];
        grids = node_with(context, grids, i, move(builder, axes, vectors->operands[i], LIST_OF(along)));
    }
    return grids;
}

/* TVM gives "xy" grids the type of "ij" ones, and its scripts say so, though their first two axes are exchanged. */
static Node *infer_meshgrid(Builder *builder, Node *built) {
    Context *context = builder->context;
    Node *shape = built->count > 1 ? type_shape(item_of(built, 0)) : NULL;
    if (!shape || !is_cartesian(builder))
        return built;
    shape = node_with(context, node_with(context, shape, 0, item_of(shape, 1)), 1, item_of(shape, 0));
    Node *types = items_repeat(node_with(context, item_of(built, 0), TYPE_SHAPE, shape), (int)built->count);
    return node_rebuild(context, built, types->operands, types->count);
}

/* Layouts */

/* The extreme of one of an index map's results over the tensor. A remainder counts as taking all its values, so that
 * tiles are whole. */
static Node *map_extreme(Builder *builder, Node *index, bool greatest) {
    Node *variables = item_of(builder_argument(builder, "index_map"), 0);
    int axis = node_index_of(variables, index);
    if (axis >= 0)
        return greatest ? MINUS(size_of(builder_argument(builder, "x"), axis), 1) : INDEX(0);
    if (!(index->variables & variables->variables) || index->kind == NODE_VARIABLE || !index->count)
        return index;
    Node *a = index->operands[BINARY_LEFT], *b = item_of(index, -1);
    switch (index->kind) {
    case NODE_ADD: return PLUS(map_extreme(builder, a, greatest), map_extreme(builder, b, greatest));
    case NODE_MULTIPLY:
        return TIMES(map_extreme(builder, a, greatest != prove(builder->context, LESS(b, 0))),
                     map_extreme(builder, b, greatest != prove(builder->context, LESS(a, 0))));
    case NODE_SUBTRACT:
    case NODE_FLOOR_DIVIDE:
        return BINARY(index->kind, map_extreme(builder, a, greatest), map_extreme(builder, b, !greatest));
    case NODE_FLOOR_MODULO: return greatest ? MINUS(map_extreme(builder, b, true), 1) : INDEX(0);
    default: break;
    }
    NODE_FOR_EACH (variable, variables)
        if (node_uses(builder->context, index, *variable))
            builder_fail(builder, "an index map may use only +, -, *, // and %%, but it has %s",
                         node_text(builder->context, index));
    return index;
}

static Node *build_layout_transform(Builder *builder) {
    Context *context = builder->context;
    Node *x = builder_argument(builder, "x"), *map = builder_argument(builder, "index_map");
    Node *variables = item_of(map, 0), *places = item_of(map, 1), *padding = builder_argument(builder, "pad_value");
    builder_require_rank(builder, x, (int)variables->count);
    Node *sizes = places;
    for (size_t i = 0; i < places->count; i++)
        sizes = node_with(context, sizes, i, PLUS(map_extreme(builder, places->operands[i], true), 1));
    if (prove(context, LESS(element_count(builder, sizes), element_count(builder, buffer_shape(x)))))
        builder_fail(builder, "the index map must give each element a place of its own");
    Node *blank =
        builder_stage(builder, "padding", builder_axes(builder, sizes), CAST(x->dtype, padding ? padding : INDEX(0)));
    Node *result = builder_copy(builder, "transformed", blank);
    Node *indices = builder_for_each(builder, LOOP_PARALLEL, buffer_shape(x));
    places = node_substitute(context, places, variables->operands, indices->operands, variables->count);
    for (size_t i = 0; i < places->count; i++)
        places =
            node_with(context, places, i, builder_checked_index(builder, places->operands[i], size_of(result, (int)i)));
    builder_assign(builder, builder_load(builder, result, places), builder_load(builder, x, indices));
    builder_end(builder);
    return result;
}

/* Axis separators, which older scripts have, do not change a compact tensor. */
static Node *respell_layout_transform(Builder *builder) {
    DataType dtype = type_of(builder->context, builder_argument(builder, "x"))->dtype;
    Node *padding = builder_argument(builder, "pad_value");
    if (padding && !dtype_is_void(dtype))
        builder_set_argument(builder, "pad_value", CAST(dtype, padding));
    builder_set_argument(builder, "axis_separators", NULL);
    builder_set_argument(builder, "input_axis_separators", NULL);
    return NULL;
}

const Operator MANIPULATION_OPERATORS[] = {
    {"broadcast_to", "x, shape:shape", .build = build_broadcast_to},
    {"expand", "x, shape:shape", .build = build_expand},
    {"expand_dims", "x, axis:ints", .build = build_expand_dims},
    {"flatten", "x", .build = build_flatten},
    {"flip", "data, axis:int", .build = build_flip},
    {"layout_transform",
     "x, index_map:map, pad_value:scalar=None, axis_separators:any=None, input_axis_separators:any=None",
     .build = build_layout_transform, .respell = respell_layout_transform},
    {"meshgrid", "tensors:tensors, indexing:str='ij'", .build = build_meshgrid, .infer = infer_meshgrid},
    {"permute_dims", "x, axes:ints=None", .build = build_permute_dims},
    {"repeat", "data, repeats:int, axis:int=None", .build = build_repeat},
    {"reshape", "x, shape:shape", .build = build_reshape, .respell = respell_reshape},
    {"squeeze", "x, axis:ints=None", .build = build_squeeze, .infer = infer_squeeze},
    {"tile", "data, repeats:ints", .build = build_tile},
    {0},
};

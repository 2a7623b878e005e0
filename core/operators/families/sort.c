/* Sorting and searching. A partial heapsort serves for all: the first k of n items cost O(n log k) and no scratch. Only
 * a whole vector is worth the scratch of a radix sort (radix.c). */
#include "core/operators/families/sort.h"

#include "core/operators/families.h"

/* An item is an int64 that stands for an element. No two are equal, so the order is stable. */
typedef struct Heap {
    Node *storage, *row; /* The items are along the last dimension of `storage`, at the LIST of other indices. */
    Node *(*item)(Builder *builder, const struct Heap *heap, Node *position); /* NULL if it is the position. */
    Precedes *before; /* Of positions; NULL if the items themselves compare. */
    void *state;
} Heap;

static Node *slot(Builder *builder, const Heap *heap, Node *index) {
    return builder_load(builder, heap->storage, items_join(heap->row, LIST_OF(index)));
}

static Node *item_at(Builder *builder, const Heap *heap, Node *position) {
    return builder_let(builder, "item", heap->item ? heap->item(builder, heap, position) : position);
}

static Node *precedes(Builder *builder, const Heap *heap, Node *a, Node *b) {
    if (!heap->before)
        return LESS(a, b);
    Node *forward = heap->before(builder, heap->state, a, b), *backward = heap->before(builder, heap->state, b, a);
    return OR(forward, AND(NOT(backward), LESS(a, b)));
}

/* Puts an item at `start`, or as far below it as it belongs. The root of the heap is its last item in order. */
static void sift(Builder *builder, const Heap *heap, Node *item, Node *start, Node *size) {
    Node *hole = builder_local(builder, "hole", start), *first_child = PLUS(TIMES(hole, 2), 1);
    builder_while(builder, LESS(first_child, size));
    Node *left = builder_let(builder, "left", first_child);
    Node *right = builder_let(builder, "right", LEAST(PLUS(left, 1), MINUS(size, 1)));
    Node *a = builder_let(builder, "a", slot(builder, heap, left));
    Node *b = builder_let(builder, "b", slot(builder, heap, right));
    Node *goes_right = builder_let(builder, "goes_right", precedes(builder, heap, a, b));
    Node *child = builder_let(builder, "child", SELECT(goes_right, b, a));
    builder_if(builder, NOT(precedes(builder, heap, item, child)));
    builder_break(builder);
    builder_end(builder);
    builder_assign(builder, slot(builder, heap, hole), child);
    builder_assign(builder, hole, PLUS(left, CAST(DTYPE_INDEX, goes_right)));
    builder_end(builder);
    builder_assign(builder, slot(builder, heap, hole), item);
}

/* Each of `count` items from `first` on takes the root's place if it comes before it. */
static void offer(Builder *builder, const Heap *heap, Node *first, Node *count) {
    Node *item = item_at(builder, heap, PLUS(first, builder_for(builder, "seen", count)));
    builder_if(builder, precedes(builder, heap, item, slot(builder, heap, INDEX(0))));
    sift(builder, heap, item, INDEX(0), size_of(heap->storage, -1));
    builder_end(builder);
    builder_end(builder);
}

/* Few items of a long line enter the heap, so a loop without branches first rules out whole runs of them. */
static void offer_rest(Builder *builder, const Heap *heap, Node *total) {
    enum { RUN = 16 };
    Node *size = size_of(heap->storage, -1), *rest = SELECT(GREATER(size, 0), MINUS(total, size), 0);
    if (heap->before || prove(builder->context, LESS(rest, TIMES(size, RUN)))) {
        offer(builder, heap, size, rest);
        return;
    }
    Node *runs = QUOTIENT(rest, RUN);
    Node *first = builder_let(builder, "first", PLUS(size, TIMES(builder_for(builder, "run", runs), RUN)));
    Node *least = builder_local(builder, "least", make_identity(builder->context, NODE_MINIMUM, DTYPE_INDEX));
    Node *item = item_at(builder, heap, PLUS(first, builder_for(builder, "screened", INDEX(RUN))));
    builder_assign(builder, least, LEAST(least, item));
    builder_end(builder);
    builder_if(builder, LESS(least, slot(builder, heap, INDEX(0))));
    offer(builder, heap, first, INDEX(RUN));
    builder_end(builder);
    builder_end(builder);
    offer(builder, heap, PLUS(size, TIMES(runs, RUN)), MINUS(rest, TIMES(runs, RUN)));
}

/* Leaves the first of `total` items in the storage, in order. */
static void heap_sort(Builder *builder, const Heap *heap, Node *total) {
    Node *size = size_of(heap->storage, -1), *root = slot(builder, heap, INDEX(0));
    Node *position = MINUS(MINUS(size, 1), builder_for(builder, "filled", size));
    sift(builder, heap, item_at(builder, heap, position), position, size);
    builder_end(builder);
    if (!prove_equal(builder->context, total, size))
        offer_rest(builder, heap, total);
    position = MINUS(MINUS(size, 1), builder_for(builder, "placed", GREATEST(MINUS(size, 1), 0)));
    Node *displaced = builder_let(builder, "displaced", slot(builder, heap, position));
    builder_assign(builder, slot(builder, heap, position), root);
    sift(builder, heap, displaced, INDEX(0), position);
    builder_end(builder);
}

void sort_indices(Builder *builder, Node *order, Precedes *before, void *state) {
    heap_sort(builder, &(Heap){order, EMPTY_LIST, NULL, before, state}, size_of(order, 0));
}

typedef struct {
    Node *data, *row;
    int axis;
    bool descending;
} SortedLine;

/* A signed integer, of 32 bits where that is enough, that rises as the value does. */
static Node *ordered_bits(Builder *builder, Node *value) {
    DataType dtype = DTYPE_INT(value->dtype.bits == 64 ? 64 : 32);
    Node *greatest = make_identity(builder->context, NODE_MINIMUM, dtype);
    if (value->dtype.code == TYPE_UINT)
        return MATH(BITWISE_XOR, CAST(dtype, value), make_identity(builder->context, NODE_MAXIMUM, dtype));
    if (!dtype_is_float(value->dtype))
        return CAST(dtype, value);
    value = builder_widen(value);
    Node *bits = make_reinterpret(builder->context, dtype, value), *magnitude = MATH(BITWISE_AND, bits, greatest);
    return SELECT(MATH(IS_NAN, value), greatest, SELECT(LESS(bits, 0), MINUS(0, magnitude), magnitude));
}

static Node *key_at(Builder *builder, const SortedLine *line, Node *position) {
    Node *indices = items_splice(line->row, line->axis, 0, LIST_OF(position));
    Node *key = ordered_bits(builder, builder_load(builder, line->data, indices));
    return line->descending ? MATH(BITWISE_NOT, key) : key;
}

static Node *key_is_less(Builder *builder, void *state, Node *i, Node *j) {
    return LESS(key_at(builder, state, i), key_at(builder, state, j));
}

/* A narrow key shares an item with its position, so that comparing two needs no load. */
static Node *packed_item(Builder *builder, const Heap *heap, Node *position) {
    return MATH(BITWISE_OR, MATH(SHIFT_LEFT, CAST(DTYPE_INDEX, key_at(builder, heap->state, position)), 32), position);
}

static void sort_by_heap(Builder *builder, SortedLine *line, Node *order, bool packs) {
    Heap heap = {order, line->row, packs ? packed_item : NULL, packs ? NULL : key_is_less, line};
    heap_sort(builder, &heap, size_of(line->data, line->axis));
    if (packs) {
        Node *item = slot(builder, &heap, builder_for(builder, "unpacked", size_of(order, -1)));
        builder_assign(builder, item, MATH(BITWISE_AND, item, UINT32_MAX));
        builder_end(builder);
    }
}

Node *sort_lines(Builder *builder, Node *data, int axis, Node *count, bool descending) {
    enum { SHORTEST_RADIX_SORT = 256 };
    Context *context = builder->context;
    Node *total = size_of(data, axis), *others = items_splice(buffer_shape(data), axis, 1, NULL);
    bool takes_radix =
        !others->count && prove_equal(context, count, total) && !prove(context, LESS(total, SHORTEST_RADIX_SORT));
    bool packs = !takes_radix && data->dtype.bits <= 32 && !prove(context, GREATER(total, UINT32_MAX));
    if (packs)
        builder_require(builder, AT_MOST(total, UINT32_MAX), "a sorted dimension of symbolic size must be below 2^32");
    Node *order = builder_allocate(builder, "order", DTYPE_INDEX, items_join(others, LIST_OF(count)));
    SortedLine line = {data, builder_for_each(builder, LOOP_PARALLEL, others), axis, descending};
    Node *position = make_variable(context, "position", DTYPE_INDEX), *key = key_at(builder, &line, position);
    builder_attribute(builder, ATTRIBUTE_SORTS, builder_load(builder, order, items_join(line.row, LIST_OF(INDEX(0)))),
                      node_create(context, NODE_LET, key->dtype, NO_VALUE, NODES(position, total, key)));
    if (takes_radix)
        radix_sort(builder, order, key, position);
    else
        sort_by_heap(builder, &line, order, packs);
    builder_end(builder);
    builder_end(builder);
    return order;
}

/* The ordered positions as a `dtype`, or if that is void the elements at them, along the data's own axis. */
static Node *ordered(Builder *builder, Node *data, int axis, Node *order, DataType dtype) {
    Node *axes =
        builder_axes(builder, node_with(builder->context, buffer_shape(data), (size_t)axis, size_of(order, -1)));
    Node *row = items_splice(axes, axis, 1, NULL);
    Node *position = builder_load(builder, order, items_join(row, LIST_OF(item_of(axes, axis))));
    if (!dtype_is_void(dtype))
        return builder_stage(builder, "positions", axes, CAST(dtype, position));
    return builder_stage(builder, "sorted", axes,
                         builder_load(builder, data, node_with(builder->context, axes, (size_t)axis, position)));
}

static Node *sort(Builder *builder) {
    Node *data = builder->arguments[0];
    int axis = builder_axis(builder, "axis", rank_of(data));
    Node *order = sort_lines(builder, data, axis, size_of(data, axis), builder_integer(builder, "descending"));
    bool gives_positions = builder->row->variant;
    return ordered(builder, data, axis, order,
                   gives_positions ? builder_dtype(builder, "dtype", DTYPE_INT(32)) : DTYPE_VOID);
}

static Node *top_k(Builder *builder) {
    enum { BOTH, VALUES, INDICES };
    Node *data = builder_argument(builder, "data");
    int axis = builder_axis(builder, "axis", rank_of(data));
    int wanted = builder_choice(builder, "ret_type", "both|values|indices");
    bool is_dynamic = builder->row->variant, takes_all = !is_dynamic && builder_integer(builder, "k") <= 0;
    Node *count = takes_all ? size_of(data, axis) : builder_index(builder, "k");
    builder_require(builder, AT_LEAST(count, 0), "k must not be negative");
    builder_require(builder, AT_MOST(count, size_of(data, axis)), "k must not exceed the size of the axis");
    Node *order = sort_lines(builder, data, axis, count, builder_integer(builder, "largest"));
    Node *values = wanted == INDICES ? NULL : ordered(builder, data, axis, order, DTYPE_VOID);
    if (wanted == VALUES)
        return values;
    Node *positions = ordered(builder, data, axis, order, builder_dtype(builder, "dtype", DTYPE_INT(32)));
    return values ? TUPLE_OF(values, positions) : positions;
}

/* The position of the lower middle element of each line along the last dimension, or of its first NaN. */
static Node *middle_positions(Builder *builder, Node *lines) {
    int last = rank_of(lines) - 1;
    Node *total = size_of(lines, last), *middle = QUOTIENT(MINUS(total, 1), 2);
    builder_require(builder, GREATER(total, 0), "an empty axis has no median");
    Node *order = sort_lines(builder, lines, last, PLUS(middle, 1), false);
    Node *axes = builder_axes(builder, buffer_shape(lines)), *row = items_slice(axes, 0, last);
    Node *position = builder_load(builder, order, items_join(row, LIST_OF(middle)));
    if (dtype_is_float(lines->dtype)) {
        Node *along = item_of(axes, last), *is_nan = MATH(IS_NAN, builder_load(builder, lines, axes));
        Node *first_nan = builder_stage(builder, "first_nan", row,
                                        REDUCE(NODE_MINIMUM, LIST_OF(along), SELECT(is_nan, along, total)));
        row = builder_axes(builder, buffer_shape(first_nan));
        Node *found = builder_load(builder, first_nan, row);
        position = SELECT(LESS(found, total), found, builder_load(builder, order, items_join(row, LIST_OF(middle))));
    }
    return builder_stage(builder, "middle", row, position);
}

static Node *median(Builder *builder) {
    Node *x = builder_argument(builder, "x"), *given = builder_argument(builder, "axis");
    uint64_t set = builder_axis_set(builder, given && given->count ? given : NULL, rank_of(x));
    Node *lines = builder_merge(builder, x, set), *middle = middle_positions(builder, lines);
    bool keeps = builder_integer(builder, "keepdims");
    Node *sizes = buffer_shape(keeps ? x : middle), *results[2];
    for (int i = 0; keeps && i < rank_of(x); i++)
        sizes = set >> i & 1 ? node_with(builder->context, sizes, (size_t)i, INDEX(1)) : sizes;
    int count = given && given->count == 1 ? 2 : 1;
    for (int i = 0; i < count; i++) {
        Node *axes = builder_axes(builder, sizes), *row = keeps ? items_pick(axes, ~set) : axes;
        Node *position = builder_load(builder, middle, row);
        results[i] = builder_stage(builder, "median", axes,
                                   i ? position : builder_load(builder, lines, items_join(row, LIST_OF(position))));
    }
    return count == 2 ? TUPLE_OF(results[0], results[1]) : results[0];
}

static Node *bucketize(Builder *builder) {
    Node *input = builder_argument(builder, "input_tensor"), *boundaries = builder_argument(builder, "boundaries");
    builder_require_rank(builder, boundaries, 1);
    DataType compared = input->dtype;
    if (!dtype_equal(compared, boundaries->dtype))
        compared = dtype_is_float(compared) || dtype_is_float(boundaries->dtype) ? DTYPE_FLOAT(64) : DTYPE_INT(64);
    DataType dtype = DTYPE_INT(builder_integer(builder, "out_int32") ? 32 : 64);
    Node *result = builder_allocate(builder, "buckets", dtype, buffer_shape(input));
    Node *at = builder_for_each(builder, LOOP_PARALLEL, buffer_shape(input));
    Node *low = builder_local(builder, "low", INDEX(0)), *high = builder_local(builder, "high", size_of(boundaries, 0));
    builder_while(builder, LESS(low, high));
    Node *middle = builder_let(builder, "middle", MATH(SHIFT_RIGHT, PLUS(low, high), 1));
    Node *value = ordered_bits(builder, CAST(compared, builder_load(builder, input, at)));
    Node *boundary = ordered_bits(builder, CAST(compared, LOAD(boundaries, middle)));
    Node *is_below = builder_let(builder, "is_below",
                                 builder_integer(builder, "right") ? LESS(value, boundary) : AT_MOST(value, boundary));
    builder_assign(builder, high, SELECT(is_below, middle, high));
    builder_assign(builder, low, SELECT(is_below, low, PLUS(middle, 1)));
    builder_end(builder);
    builder_assign(builder, builder_load(builder, result, at), CAST(dtype, low));
    builder_end(builder);
    return result;
}

const Operator SORT_OPERATORS[] = {
    {"sort", "x, axis:int=-1, descending:bool=False", .build = sort},
    {"argsort", "data, axis:int=-1, descending:bool=False, dtype:dtype='int32'", .build = sort, .variant = true},
    {"topk", "data, k:int=1, axis:int=-1, ret_type:str='both', largest:bool=True, dtype:dtype='int32'", .build = top_k},
    {"dynamic_topk", "data, k:scalar, axis:int=-1, ret_type:str='both', largest:bool=True, dtype:dtype='int32'",
     .build = top_k, .variant = true},
    {"median", "x, axis:ints=None, keepdims:bool=False", .build = median},
    {"bucketize", "input_tensor, boundaries, out_int32:bool=False, right:bool=False", .build = bucketize},
    {0},
};

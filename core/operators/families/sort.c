/* A partial heapsort: the first k of n items cost O(n log k) and no scratch. The heap holds the best k items so far,
 * with the worst of them at its root, and a later item enters only if it beats the root. For the least two of 5 1 4 2:
 *
 *     fill: 5 1     4 replaces 5: 4 1     2 replaces 4: 2 1     take the roots off, from the back: 1 2
 *
 * Only a whole vector is worth the scratch of a radix sort (radix.c). */
#include "core/operators/families/sort.h"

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

Node *sort_key(Builder *builder, Node *value) {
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
    Node *key = sort_key(builder, builder_load(builder, line->data, indices));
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

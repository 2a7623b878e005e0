/* Joining tensors and splitting one. A join is one stage, which finds the piece that holds an element by bisection. A
 * split is a stage for each section. For vectors of 2, 3 and 4 elements:
 *
 *     concat[i] = a[i] if i < 2 else (b[i - 2] if i < 5 else c[i - 5]) */
#include "core/operators/families.h"

enum { MAXIMUM_SECTIONS = 1 << 16 };

typedef struct {
    Node *start, *element;
} JoinedPiece;

static Node *choose_piece(Builder *builder, Node *position, const JoinedPiece *pieces, size_t count) {
    if (count == 1)
        return pieces->element;
    size_t half = count / 2;
    return IF_THEN_ELSE(LESS(position, pieces[half].start), choose_piece(builder, position, pieces, half),
                        choose_piece(builder, position, pieces + half, count - half));
}

/* The sizes that the tensors must share, along with a dtype. Those along `free_axis` may differ. */
static Node *require_alike(Builder *builder, const Node *tensors, int free_axis) {
    Node *first = item_of(tensors, 0);
    NODE_FOR_EACH (tensor, tensors) {
        builder_require_same_dtype(builder, first, *tensor);
        if (rank_of(*tensor) != rank_of(first))
            builder_fail(builder, "the tensors' ranks differ");
    }
    Node *sizes = buffer_shape(first);
    NODE_FOR_EACH (tensor, tensors) {
        for (int i = 0; i < rank_of(first); i++) {
            if (i == free_axis || size_of(*tensor, i) == item_of(sizes, i))
                continue;
            builder_require(builder, EQUAL(size_of(*tensor, i), item_of(sizes, i)), "the tensors' sizes differ");
            if (size_of(*tensor, i)->kind == NODE_INTEGER)
                sizes = node_with(builder->context, sizes, (size_t)i, size_of(*tensor, i));
        }
    }
    return sizes;
}

static Node *joined_tensors(Builder *builder) {
    Node *tensors = builder_argument(builder, "tensors");
    if (!tensors->count)
        builder_fail(builder, "it needs at least one tensor");
    return tensors;
}

/* Joins the tensors along an axis of the result, whose other sizes are given. */
typedef Node *Joiner(Builder *builder, const Node *tensors, Node *sizes, int axis);
static Joiner concatenate;

/* The time to compile a kernel grows faster than its operands do, so many tensors are joined in batches first. */
static Node *join_in_batches(Builder *builder, Joiner *join, const Node *tensors, Node *sizes, int axis) {
    enum { BATCH = 64 };
    int count = (int)tensors->count;
    if (count <= 2 * BATCH)
        return join(builder, tensors, sizes, axis);
    NodeList batches = {0};
    for (int first = 0; first < count; first += BATCH) {
        Node *batch = items_slice(tensors, first, first + BATCH < count ? first + BATCH : count);
        LIST_PUSH(builder->context->arena, &batches, join(builder, batch, sizes, axis));
    }
    return join_in_batches(builder, concatenate, make_list(builder->context, LIST_ITEMS(&batches)), sizes, axis);
}

static Node *concatenate(Builder *builder, const Node *tensors, Node *sizes, int axis) {
    Context *context = builder->context;
    size_t count = 0;
    Node **starts = ARENA_NEW(context->arena, Node *, tensors->count + 1);
    starts[0] = INDEX(0);
    for (size_t i = 0; i < tensors->count; i++) {
        Node *end = simplify(context, PLUS(starts[i], size_of(tensors->operands[i], axis)));
        starts[i + 1] = end->depth > DEEPEST_SIZE ? builder_name_size(builder, end) : end;
    }
    Node *axes = builder_axes(builder, node_with(context, sizes, (size_t)axis, starts[tensors->count]));
    JoinedPiece *pieces = ARENA_NEW(context->arena, JoinedPiece, tensors->count);
    for (size_t i = 0; i < tensors->count; i++) {
        Node *indices = node_with(context, axes, (size_t)axis, MINUS(axes->operands[axis], starts[i]));
        if (starts[i + 1] != starts[i] || (!count && i + 1 == tensors->count))
            pieces[count++] = (JoinedPiece){starts[i], builder_load(builder, tensors->operands[i], indices)};
    }
    return builder_stage(builder, "concat", axes, choose_piece(builder, axes->operands[axis], pieces, count));
}

static Node *build_concat(Builder *builder) {
    Node *tensors = joined_tensors(builder);
    int axis = builder_axis(builder, "axis", rank_of(item_of(tensors, 0)));
    return join_in_batches(builder, concatenate, tensors, require_alike(builder, tensors, axis), axis);
}

static Node *stack(Builder *builder, const Node *tensors, Node *sizes, int axis) {
    Node *axes = builder_axes(builder, node_with(builder->context, sizes, (size_t)axis, INDEX(tensors->count)));
    Node *indices = items_splice(axes, axis, 1, NULL);
    JoinedPiece *pieces = ARENA_NEW(builder->context->arena, JoinedPiece, tensors->count);
    for (int i = 0; i < (int)tensors->count; i++)
        pieces[i] = (JoinedPiece){INDEX(i), builder_load(builder, item_of(tensors, i), indices)};
    return builder_stage(builder, "stack", axes, choose_piece(builder, item_of(axes, axis), pieces, tensors->count));
}

static Node *build_stack(Builder *builder) {
    Node *tensors = joined_tensors(builder), *sizes = require_alike(builder, tensors, -1);
    int axis = builder_axis(builder, "axis", (int)sizes->count + 1);
    return join_in_batches(builder, stack, tensors, items_splice(sizes, axis, 0, LIST_OF(INDEX(0))), axis);
}

static Node *respell_split(Builder *builder) {
    Context *context = builder->context;
    Node *given = builder_argument(builder, "indices_or_sections");
    bool is_list = given->kind == NODE_LIST || given->kind == NODE_TUPLE;
    Node **numbers = ARENA_NEW(context->arena, Node *, given->count + 1);
    for (size_t i = 0; i < (is_list ? given->count : 1); i++) {
        Node *number = is_list ? given->operands[i] : given;
        if (!node_is(number, NODE_INTEGER))
            builder_fail(builder, "'indices_or_sections' must be a constant integer or a list of them");
        numbers[i] = INDEX(number->value.integer);
    }
    builder_set_argument(builder, "indices_or_sections",
                         is_list ? make_list(context, numbers, given->count) : numbers[0]);
    return NULL;
}

/* Where section `number` of `count` starts. */
static Node *section_start(Builder *builder, Node *size, int64_t number, int64_t count) {
    Node *given = builder_argument(builder, "indices_or_sections");
    if (number == 0 || number == count)
        return number ? size : INDEX(0);
    Node *start =
        given->kind == NODE_LIST ? item_of(given, (size_t)number - 1) : TIMES(CEILING_QUOTIENT(size, given), number);
    if (given->kind == NODE_LIST && start->value.integer < 0)
        start = GREATEST(PLUS(size, start), 0);
    return simplify(builder->context, LEAST(start, size));
}

/* A section whose indices are reversed is empty. If only one counts from the end, that depends on the size. */
static Node *length_between(Builder *builder, const Node *first, const Node *end, Node *difference) {
    if ((first->value.integer < 0) != (end->value.integer < 0))
        return simplify(builder->context, GREATEST(difference, 0));
    return end->value.integer < first->value.integer ? INDEX(0) : difference;
}

static Node *build_split(Builder *builder) {
    Context *context = builder->context;
    Node *x = builder_argument(builder, "x"), *given = builder_argument(builder, "indices_or_sections");
    size_t axis = (size_t)builder_axis(builder, "axis", rank_of(x));
    int64_t count = given->kind == NODE_LIST ? (int64_t)given->count + 1 : given->value.integer;
    if (count < 1 || count > MAXIMUM_SECTIONS)
        builder_fail(builder, "the number of sections must be 1 to %d", MAXIMUM_SECTIONS);
    Node **sections = ARENA_NEW(context->arena, Node *, (size_t)count);
    for (int64_t i = 0; i < count; i++) {
        Node *start = section_start(builder, size_of(x, (int)axis), i, count);
        Node *length = MINUS(section_start(builder, size_of(x, (int)axis), i + 1, count), start);
        if (given->kind == NODE_LIST && i > 0 && i < count - 1)
            length = length_between(builder, item_of(given, (size_t)i - 1), item_of(given, (size_t)i), length);
        Node *axes = builder_axes(builder, node_with(context, buffer_shape(x), axis, length));
        Node *indices = node_with(context, axes, axis, PLUS(axes->operands[axis], start));
        sections[i] = builder_stage(builder, "split", axes, builder_load(builder, x, indices));
    }
    return count == 1 ? sections[0] : make_node(context, NODE_TUPLE, sections, (size_t)count);
}

const Operator JOINING_OPERATORS[] = {
    {"concat", "tensors:tensors, axis:int=0", .build = build_concat},
    {"split", "x, indices_or_sections:any, axis:int=0", .build = build_split, .respell = respell_split},
    {"stack", "tensors:tensors, axis:int=0", .build = build_stack},
    {0},
};

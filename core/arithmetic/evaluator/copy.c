/* Strided copies. The box of a stage's axes is halved until a piece lies on one side of every bound and fits in the
 * cache. Such a tile is read in the source's order, converted, and written in the target's order. */
#include "core/arithmetic/evaluator/copy.h"

#include "core/arithmetic/evaluate.h"
#include "core/arithmetic/float16.h"
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"

#include <stdlib.h>
#include <string.h>

enum { TILE = 8192, MOST_AXES = 16, MOST_BOUNDS = 16 };

/* Small enough that no sum over a box overflows. */
#define LARGEST_TERM (INT64_MAX / 4 / MOST_AXES)

typedef struct {
    int64_t base, strides[MOST_AXES];
} Affine;

typedef struct {
    int64_t starts[MOST_AXES], extents[MOST_AXES];
} CopiedBox;

typedef void Conversion(void *restrict to, const void *restrict from, size_t count);

typedef struct {
    Context *context;
    Node *axes;
    size_t rank;
    CopiedBox whole;
    Affine from, to;
    Affine bounds[MOST_BOUNDS]; /* The load is performed where all of these are negative. */
    size_t bound_count;
    const FlatArray *source, *target;
    size_t source_size, target_size;
    Conversion *convert;
} Copy;

#define CONVERSION(function, To, From)                                                       \
    static void function##_all(void *restrict to, const void *restrict from, size_t count) { \
        for (size_t i = 0; i < count; i++)                                                   \
            ((To *)to)[i] = function(((const From *)from)[i]);                               \
    }
CONVERSION(bfloat16_narrow, uint16_t, uint32_t)
CONVERSION(float16_narrow, uint16_t, uint32_t)
CONVERSION(bfloat16_widen, uint32_t, uint16_t)
CONVERSION(float16_widen, uint32_t, uint16_t)

static Conversion *find_conversion(DataType from, DataType to) {
    if (dtype_equal(from, DTYPE_FLOAT(32)) && dtype_is_float(to) && to.bits == 16)
        return to.code == TYPE_BFLOAT ? bfloat16_narrow_all : float16_narrow_all;
    if (dtype_equal(to, DTYPE_FLOAT(32)) && dtype_is_float(from) && from.bits == 16)
        return from.code == TYPE_BFLOAT ? bfloat16_widen_all : float16_widen_all;
    return NULL;
}

/* Recognizing a copy */

static bool read_term(const Node *value, int64_t extent, int64_t *term) {
    if (!node_is(value, NODE_INTEGER))
        return false;
    *term = value->value.integer;
    return *term <= LARGEST_TERM / extent && *term >= -LARGEST_TERM / extent;
}

static bool read_affine(const Copy *copy, Node *index, Affine *affine) {
    Context *context = copy->context;
    Node *zeros[MOST_AXES];
    if (index->summary)
        return false;
    for (size_t i = 0; i < copy->rank; i++) {
        Node *axis = copy->axes->operands[i];
        int64_t extent = copy->whole.extents[i];
        zeros[i] = make_integer(context, axis->dtype, 0);
        if (extent > 1 && !read_term(stride_of(context, index, axis), extent, &affine->strides[i]))
            return false;
    }
    Node *at_origin = node_substitute(context, index, copy->axes->operands, zeros, copy->rank);
    return read_term(evaluate_scalar(context, at_origin), 1, &affine->base);
}

static bool read_bounds(Copy *copy, Node *condition) {
    NodeKind kind = condition->kind;
    if (kind == NODE_AND)
        return read_bounds(copy, condition->operands[BINARY_LEFT]) &&
               read_bounds(copy, condition->operands[BINARY_RIGHT]);
    if (!kind_is_in(kind, KINDS_ORDERING) || copy->bound_count == MOST_BOUNDS ||
        !dtype_equal(condition->operands[BINARY_LEFT]->dtype, DTYPE_INDEX))
        return false;
    bool reversed = kind == NODE_GREATER || kind == NODE_GREATER_EQUAL;
    Node *gap = MINUS(condition->operands[reversed], condition->operands[!reversed]);
    gap = MINUS(gap, kind == NODE_LESS_EQUAL || kind == NODE_GREATER_EQUAL);
    return read_affine(copy, gap, &copy->bounds[copy->bound_count++]);
}

static bool has_zero_bits(const Node *value) {
    return (value->kind == NODE_INTEGER || value->kind == NODE_FLOAT) && !value->value.integer;
}

/* The LOAD under the value's cast and bounds, or NULL. */
static Node *read_value(Copy *copy, Node *value) {
    switch (value->kind) {
    case NODE_LOAD: return !value->operands[LOAD_MASK] || read_bounds(copy, value->operands[LOAD_MASK]) ? value : NULL;
    case NODE_CAST:
        if (copy->convert)
            return NULL;
        copy->convert = find_conversion(value->operands[UNARY_OPERAND]->dtype, value->dtype);
        return copy->convert ? read_value(copy, value->operands[UNARY_OPERAND]) : NULL;
    case NODE_SELECT:
    case NODE_IF_THEN_ELSE:
        if (!has_zero_bits(value->operands[CHOICE_ELSE]) || !read_bounds(copy, value->operands[CHOICE_CONDITION]))
            return NULL;
        return read_value(copy, value->operands[CHOICE_THEN]);
    default: return NULL;
    }
}

/* Moving a tile */

typedef struct {
    int64_t extent, from, to; /* The strides are in bytes. */
} Dimension;

static inline void move_rows(char *to, const char *from, const Dimension inner[2], size_t size) {
    Dimension row = inner[0], rows = inner[1];
    for (int64_t i = 0; i < rows.extent; i++, to += rows.to, from += rows.from) {
        if (row.from == (int64_t)size && row.to == (int64_t)size) {
            memcpy(to, from, (size_t)row.extent * size);
            continue;
        }
#pragma GCC unroll 4
        for (int64_t j = 0; j < row.extent; j++)
            memcpy(to + j * row.to, from + j * row.from, size);
    }
}

/* The dimensions are innermost first, and at least two. */
static void move(char *to, const char *from, const Dimension *dimensions, size_t rank, size_t size) {
    const Dimension *outer = &dimensions[rank - 1];
    if (rank > 2)
        for (int64_t i = 0; i < outer->extent; i++)
            move(to + i * outer->to, from + i * outer->from, dimensions, rank - 1, size);
    else if (size == 1)
        move_rows(to, from, dimensions, 1);
    else if (size == 2)
        move_rows(to, from, dimensions, 2);
    else if (size == 4)
        move_rows(to, from, dimensions, 4);
    else
        move_rows(to, from, dimensions, 8);
}

/* The axes that vary in the box, by rising stride. Returns how many they are. */
static size_t order_axes(const Copy *copy, const CopiedBox *box, const Affine *affine, size_t *order) {
    size_t count = 0;
    for (size_t axis = 0; axis < copy->rank; axis++) {
        if (box->extents[axis] == 1)
            continue;
        size_t at = count++;
        for (; at && llabs(affine->strides[order[at - 1]]) > llabs(affine->strides[axis]); at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
    return count;
}

static int64_t first_in_box(const Copy *copy, const CopiedBox *box, const Affine *affine) {
    int64_t value = affine->base;
    for (size_t i = 0; i < copy->rank; i++)
        value += affine->strides[i] * box->starts[i];
    return value;
}

/* Visits the box in the order of `to_layout`, with neighbouring dimensions merged where both sides allow it. */
static void move_box(const Copy *copy, const CopiedBox *box, char *to, const Affine *to_layout, const char *from,
                     const Affine *from_layout, size_t size) {
    size_t order[MOST_AXES], count = order_axes(copy, box, to_layout, order), rank = 0;
    Dimension dimensions[MOST_AXES] = {{.extent = 1}, {.extent = 1}};
    for (size_t i = 0; i < count; i++) {
        size_t axis = order[i];
        Dimension next = {box->extents[axis], from_layout->strides[axis] * (int64_t)size,
                          to_layout->strides[axis] * (int64_t)size};
        Dimension *last = &dimensions[rank ? rank - 1 : 0];
        if (rank && next.from == last->from * last->extent && next.to == last->to * last->extent)
            last->extent *= next.extent;
        else
            dimensions[rank++] = next;
    }
    move(to + first_in_box(copy, box, to_layout) * (int64_t)size,
         from + first_in_box(copy, box, from_layout) * (int64_t)size, dimensions, rank > 2 ? rank : 2, size);
}

static void copy_tile(const Copy *copy, const CopiedBox *box) {
    uint64_t loaded[TILE];
    uint32_t converted[TILE];
    Affine tile = {0};
    size_t order[MOST_AXES], count = order_axes(copy, box, &copy->from, order), volume = 1;
    for (size_t i = 0; i < count; i++) {
        tile.strides[order[i]] = (int64_t)volume;
        volume *= (size_t)box->extents[order[i]];
    }
    tile.base = -first_in_box(copy, box, &tile);
    move_box(copy, box, (char *)loaded, &tile, copy->source->bytes, &copy->from, copy->source_size);
    if (copy->convert)
        copy->convert(converted, loaded, volume);
    const char *elements = copy->convert ? (char *)converted : (char *)loaded;
    move_box(copy, box, copy->target->bytes, &copy->to, elements, &tile, copy->target_size);
}

/* Halving the box */

static Bounds range_in_box(const Copy *copy, const CopiedBox *box, const Affine *affine) {
    int64_t first = first_in_box(copy, box, affine);
    Bounds range = {first, first};
    for (size_t i = 0; i < copy->rank; i++)
        *(affine->strides[i] < 0 ? &range.low : &range.high) += affine->strides[i] * (box->extents[i] - 1);
    return range;
}

static bool stays_inside(const Copy *copy, const CopiedBox *box, const Affine *affine, const FlatArray *array) {
    Bounds range = range_in_box(copy, box, affine);
    return range.low >= 0 && range.high < array->count;
}

/* The axis that spans the most in whichever of the two it spans less. */
static size_t widest_axis(const Copy *copy, const CopiedBox *box, const Affine *one, const Affine *other) {
    size_t widest = 0;
    int64_t most = -1;
    for (size_t i = 0; i < copy->rank; i++) {
        int64_t a = llabs(one->strides[i]), b = llabs(other->strides[i]), span = (a < b ? a : b) * box->extents[i];
        if (box->extents[i] > 1 && span > most) {
            widest = i;
            most = span;
        }
    }
    return widest;
}

static bool copy_box(const Copy *copy, const CopiedBox *box);

static bool copy_halves(const Copy *copy, const CopiedBox *box, size_t axis) {
    CopiedBox half = *box;
    half.extents[axis] /= 2;
    if (!copy_box(copy, &half))
        return false;
    half.starts[axis] += half.extents[axis];
    half.extents[axis] = box->extents[axis] - half.extents[axis];
    return copy_box(copy, &half);
}

static bool copy_box(const Copy *copy, const CopiedBox *box) {
    const Affine *crossed = NULL;
    for (size_t i = 0; i < copy->bound_count; i++) {
        Bounds range = range_in_box(copy, box, &copy->bounds[i]);
        if (range.low >= 0) {
            move_box(copy, box, copy->target->bytes, &copy->to, (char[8]){0}, &(Affine){0}, copy->target_size);
            return true;
        }
        crossed = range.high >= 0 ? &copy->bounds[i] : crossed;
    }
    if (crossed)
        return copy_halves(copy, box, widest_axis(copy, box, crossed, crossed));
    double volume = 1;
    for (size_t i = 0; i < copy->rank; i++)
        volume *= (double)box->extents[i];
    if (volume > TILE)
        return copy_halves(copy, box, widest_axis(copy, box, &copy->from, &copy->to));
    if (!stays_inside(copy, box, &copy->from, copy->source))
        return false;
    copy_tile(copy, box);
    return true;
}

bool evaluate_copy(Context *context, const Map *arrays, Node *stage) {
    Node *axes = stage_axes(stage), *target = stage->operands[STAGE_BUFFER];
    Copy copy = {.context = context, .axes = axes, .rank = axes->count};
    if (copy.rank > MOST_AXES)
        return false;
    for (size_t i = 0; i < copy.rank; i++)
        copy.whole.extents[i] = axis_extent(axes->operands[i])->value.integer;
    Node *load = read_value(&copy, stage_value(stage));
    if (!load)
        return false;
    Node *source = load->operands[LOAD_BUFFER];
    copy.source = map_get(arrays, source);
    copy.target = map_get(arrays, target);
    copy.source_size = (size_t)dtype_bytes(source->dtype);
    copy.target_size = (size_t)dtype_bytes(target->dtype);
    Node *from = flatten_indices(context, buffer_shape(source), load->operands + LOAD_INDICES);
    Node *to = flatten_indices(context, buffer_shape(target), stage->operands[STAGE_INDICES]->operands);
    return read_affine(&copy, from, &copy.from) && read_affine(&copy, to, &copy.to) &&
           stays_inside(&copy, &copy.whole, &copy.to, copy.target) && copy_box(&copy, &copy.whole);
}

/* Exact dtypes */

static bool survives(Conversion *narrow, Conversion *widen, Bytes elements) {
    enum { BLOCK = 1024 };
    uint32_t original[BLOCK] = {0}, restored[BLOCK];
    uint16_t narrowed[BLOCK];
    for (size_t at = 0; at < elements.size; at += sizeof original) {
        memcpy(original, elements.data + at,
               elements.size - at < sizeof original ? elements.size - at : sizeof original);
        narrow(narrowed, original, BLOCK);
        widen(restored, narrowed, BLOCK);
        if (memcmp(original, restored, sizeof original) != 0)
            return false;
    }
    return true;
}

static void bfloat16_truncate_all(void *restrict to, const void *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++)
        ((uint16_t *)to)[i] = (uint16_t)(((const uint32_t *)from)[i] >> 16);
}

DataType narrowest_exact_dtype(DataType dtype, Bytes elements) {
    if (!dtype_equal(dtype, DTYPE_FLOAT(32)))
        return dtype;
    if (survives(bfloat16_truncate_all, bfloat16_widen_all, elements))
        return DTYPE_BFLOAT16;
    return survives(float16_narrow_all, float16_widen_all, elements) ? DTYPE_FLOAT(16) : dtype;
}

/* The last steps of object detectors: decoding boxes, and non-maximum suppression. */
#include "core/operators/families.h"
#include "core/operators/families/normalization.h"
#include "core/operators/families/sort.h"

#include <math.h>

typedef struct {
    Node *boxes;  /* (batch, box, two corners) */
    Node *scores; /* (batch, list, box): each list is thinned on its own. */
    Node *labels; /* (batch, box), or NULL: boxes with different labels never suppress each other. */
    Node *most, *least_score, *overlap;
    NodeKind too_much; /* How an overlap compares with `overlap` when it suppresses. */
    double sigma;      /* If positive, a smaller overlap lowers the score. */

    /* Set by `suppress`: the boxes and their scores in the order chosen, shaped like `scores`; and their number. */
    Node *kept, *kept_scores, *counts;
} Suppression;

/* The boxes of one list that are still in play. */
typedef struct {
    Node *batch, *list;
    Node *boxes, *scores, *count;
} Candidates;

typedef struct {
    Node *low, *high;
} BoxSide;

/* A box may name its corners in either order. */
static BoxSide side_of(Builder *builder, Node *boxes, Node *batch, Node *box, int dimension) {
    Node *one = builder_widen(LOAD(boxes, batch, box, INDEX(dimension)));
    Node *other = builder_widen(LOAD(boxes, batch, box, INDEX(dimension + 2)));
    return (BoxSide){LEAST(one, other), GREATEST(one, other)};
}

static Node *area_of(BoxSide height, BoxSide width) {
    return TIMES(MINUS(height.high, height.low), MINUS(width.high, width.low));
}

static Node *overlap_of(BoxSide a, BoxSide b) {
    return GREATEST(MINUS(LEAST(a.high, b.high), GREATEST(a.low, b.low)), 0);
}

static Node *intersection_over_union(Builder *builder, Node *boxes, Node *batch, Node *first, Node *second) {
    BoxSide height = side_of(builder, boxes, batch, first, 0), width = side_of(builder, boxes, batch, first, 1);
    BoxSide other_height = side_of(builder, boxes, batch, second, 0);
    BoxSide other_width = side_of(builder, boxes, batch, second, 1);
    Node *shared = TIMES(overlap_of(height, other_height), overlap_of(width, other_width));
    Node *covered = MINUS(PLUS(area_of(height, width), area_of(other_height, other_width)), shared);
    return SELECT(GREATER(covered, 0), OVER(shared, covered), 0);
}

static Node *in_list(const Candidates *candidates, Node *buffer, Node *position) {
    return LOAD(buffer, candidates->batch, candidates->list, position);
}

/* Appends a box to the candidates if it scores enough. */
static void offer(Builder *builder, const Suppression *suppression, const Candidates *candidates, Node *box,
                  Node *score) {
    builder_if(builder, GREATER(score, CAST(score->dtype, suppression->least_score)));
    builder_assign(builder, in_list(candidates, candidates->boxes, candidates->count), box);
    builder_assign(builder, in_list(candidates, candidates->scores, candidates->count), score);
    builder_assign(builder, candidates->count, PLUS(candidates->count, 1));
    builder_end(builder);
}

static Node *best_candidate(Builder *builder, const Candidates *candidates) {
    Node *best = builder_local(builder, "best", INDEX(0));
    Node *i = builder_for(builder, "i", builder_let(builder, "count", candidates->count));
    Node *is_better =
        GREATER(in_list(candidates, candidates->scores, i), in_list(candidates, candidates->scores, best));
    builder_assign(builder, best, SELECT(is_better, i, best));
    builder_end(builder);
    return best;
}

/* Takes the chosen box, and those that it suppresses, out of the candidates. */
static void thin(Builder *builder, const Suppression *suppression, const Candidates *candidates, Node *chosen) {
    Node *count = builder_let(builder, "count", candidates->count), *batch = candidates->batch;
    builder_assign(builder, candidates->count, INDEX(0));
    Node *i = builder_for(builder, "i", count);
    Node *box = builder_let(builder, "box", in_list(candidates, candidates->boxes, i));
    Node *score = in_list(candidates, candidates->scores, i), *changed = score;
    Node *overlap = intersection_over_union(builder, suppression->boxes, batch, chosen, box);
    if (suppression->sigma > 0)
        changed =
            TIMES(score, CAST(score->dtype, MATH(EXP, TIMES(TIMES(overlap, overlap), -0.5 / suppression->sigma))));
    changed =
        SELECT(BINARY(suppression->too_much, overlap, CAST(overlap->dtype, suppression->overlap)), -INFINITY, changed);
    if (suppression->labels)
        changed = SELECT(EQUAL(LOAD(suppression->labels, batch, box), LOAD(suppression->labels, batch, chosen)),
                         changed, score);
    offer(builder, suppression, candidates, box,
          builder_let(builder, "score", SELECT(EQUAL(box, chosen), -INFINITY, changed)));
    builder_end(builder);
}

/* Keeps the best candidate, drops those that overlap it too much, and repeats. That needs no sort, and costs the
 * number of boxes kept times the number that score enough. */
static void suppress(Builder *builder, Suppression *suppression) {
    Node *shape = buffer_shape(suppression->scores), *lists = items_slice(shape, 0, 2);
    DataType dtype = suppression->scores->dtype;
    suppression->kept = builder_allocate(builder, "kept", DTYPE_INDEX, shape);
    suppression->kept_scores = builder_allocate(builder, "kept_scores", dtype, shape);
    suppression->counts = builder_allocate(builder, "counts", DTYPE_INDEX, lists);
    Candidates candidates = {.boxes = builder_allocate(builder, "candidates", DTYPE_INDEX, shape)};
    candidates.scores = builder_allocate(builder, "candidate_scores", dtype, shape);
    Node *at = builder_for_each(builder, LOOP_PARALLEL, lists), *kept = builder_local(builder, "kept", INDEX(0));
    candidates.batch = item_of(at, 0);
    candidates.list = item_of(at, 1);
    candidates.count = builder_local(builder, "remaining", INDEX(0));
    Node *box = builder_for(builder, "box", item_of(shape, 2));
    offer(builder, suppression, &candidates, box, in_list(&candidates, suppression->scores, box));
    builder_end(builder);

    builder_while(builder, AND(GREATER(candidates.count, 0), LESS(kept, suppression->most)));
    Node *best = best_candidate(builder, &candidates);
    Node *chosen = builder_let(builder, "chosen", in_list(&candidates, candidates.boxes, best));
    builder_assign(builder, in_list(&candidates, suppression->kept, kept), chosen);
    builder_assign(builder, in_list(&candidates, suppression->kept_scores, kept),
                   in_list(&candidates, candidates.scores, best));
    builder_assign(builder, kept, PLUS(kept, 1));
    thin(builder, suppression, &candidates, chosen);
    builder_end(builder);
    builder_assign(builder, builder_load(builder, suppression->counts, at), kept);
    builder_end(builder);
}

/* Storage for loop code, which starts with one value throughout. */
static Node *filled(Builder *builder, const char *name, DataType dtype, const Node *sizes, int64_t value) {
    Node *constant =
        builder_stage(builder, name, builder_axes(builder, sizes), make_integer(builder->context, dtype, value));
    return builder_copy(builder, name, constant);
}

/* Suppression for each class */

static Node *only_element(Builder *builder, const char *name) {
    Node *tensor = builder_argument(builder, name);
    builder_require(builder, EQUAL(make_product(builder->context, buffer_shape(tensor)), 1),
                    "the limit and the thresholds must each have one element");
    return builder_load_only(builder, tensor);
}

/* Opens loops over a batch's kept boxes, class by class, and returns the indices of one. */
static Node *for_each_kept(Builder *builder, const Suppression *suppression, Node *batch) {
    Node *class = builder_for(builder, "class", size_of(suppression->scores, 1));
    Node *count = builder_let(builder, "count", LOAD(suppression->counts, batch, class));
    return LIST_OF(batch, class, builder_for(builder, "i", count));
}

/* Counts a row of the result, and closes the three constructs around it. */
static void end_row(Builder *builder, Node *row) {
    builder_assign(builder, row, PLUS(row, 1));
    for (int i = 0; i < 3; i++)
        builder_end(builder);
}

static Node *collect_as_onnx(Builder *builder, const Suppression *suppression) {
    Node *lists = builder_axes(builder, buffer_shape(suppression->counts));
    Node *total = builder_stage(builder, "total", LIST_OF(AXIS("one", INDEX(1))),
                                REDUCE(NODE_ADD, lists, builder_load(builder, suppression->counts, lists)));
    Node *sizes = LIST_OF(builder_read_size(builder, LOAD(total, INDEX(0))), INDEX(3));
    Node *selected = builder_allocate(builder, "selected", DTYPE_INDEX, sizes);
    Node *row = builder_local(builder, "row", INDEX(0));
    Node *at = for_each_kept(builder, suppression, builder_for(builder, "batch", size_of(suppression->scores, 0)));
    for (int i = 0; i < 3; i++)
        builder_assign(builder, LOAD(selected, row, INDEX(i)),
                       i < 2 ? item_of(at, i) : builder_load(builder, suppression->kept, at));
    end_row(builder, row);
    return TUPLE_OF(selected, total);
}

static Node *collect_as_tensorflow(Builder *builder, const Suppression *suppression) {
    Node *scores = suppression->scores, *batches = size_of(scores, 0);
    Node *rows = TIMES(size_of(scores, 1), size_of(scores, 2));
    Node *selected = filled(builder, "selected", DTYPE_INDEX, LIST_OF(batches, rows, INDEX(2)), 0);
    Node *selected_scores = filled(builder, "selected_scores", DTYPE_FLOAT(32), LIST_OF(batches, rows), 0);
    Node *totals = filled(builder, "totals", DTYPE_INDEX, LIST_OF(batches), 0);
    Node *batch = item_of(builder_for_each(builder, LOOP_PARALLEL, LIST_OF(batches)), 0), *row = LOAD(totals, batch);
    Node *at = for_each_kept(builder, suppression, batch);
    builder_assign(builder, LOAD(selected, batch, row, INDEX(0)), item_of(at, 1));
    builder_assign(builder, LOAD(selected, batch, row, INDEX(1)), builder_load(builder, suppression->kept, at));
    builder_assign(builder, LOAD(selected_scores, batch, row),
                   CAST(DTYPE_FLOAT(32), builder_load(builder, suppression->kept_scores, at)));
    end_row(builder, row);
    return TUPLE_OF(selected, selected_scores, totals);
}

static Node *suppress_each_class(Builder *builder) {
    Suppression suppression = {
        .boxes = builder_argument(builder, "boxes"),
        .scores = builder_argument(builder, "scores"),
        .most = CAST(DTYPE_INDEX, only_element(builder, "max_output_boxes_per_class")),
        .least_score = only_element(builder, "score_threshold"),
        .overlap = only_element(builder, "iou_threshold"),
        .too_much = NODE_GREATER,
    };
    builder_require_float(builder, suppression.boxes);
    builder_require_float(builder, suppression.scores);
    builder_require_rank(builder, suppression.scores, 3);
    builder_require_sizes(builder, suppression.boxes,
                          LIST_OF(size_of(suppression.scores, 0), size_of(suppression.scores, 2), INDEX(4)),
                          "the boxes must be (batch, boxes, 4), and the scores (batch, classes, boxes)");
    suppress(builder, &suppression);
    enum { ONNX, TENSORFLOW, INDICES };
    switch (builder_choice(builder, "output_format", "onnx|tensorflow|indices")) {
    case TENSORFLOW: return collect_as_tensorflow(builder, &suppression);
    case INDICES: return item_of(collect_as_onnx(builder, &suppression), 0);
    default: return collect_as_onnx(builder, &suppression);
    }
}

/* TVM types the selection as having a row for every score, and its scripts say so, though it returns fewer. */
static Node *infer_selection(Builder *builder, Node *built) {
    Context *context = builder->context;
    Node *scores = type_shape(type_of(context, builder_argument(builder, "scores")));
    if (!scores || !node_is(built, NODE_TUPLE_TYPE) || built->count != 2)
        return built;
    Node *rows = simplify(context, make_product(context, scores));
    return node_with(context, built, 0,
                     make_tensor_type(context, DTYPE_INDEX, make_shape(context, NODES(rows, INDEX(3)))));
}

/* Suppression of records, which hold a box, a score and perhaps a class: (batch, record, field) */

static Node *read_field(Builder *builder, const char *name, int width) {
    Node *data = builder_argument(builder, "data"), *field = builder_argument(builder, name);
    builder_require_float(builder, data);
    builder_require_rank(builder, data, 3);
    builder_require(builder, AND(AT_LEAST(field, 0), AT_MOST(field, MINUS(size_of(data, 2), width))),
                    text_format(builder->context->arena, "%s must lie within a record", name));
    return field;
}

static Node *read_label_field(Builder *builder) {
    return builder_integer(builder, "id_index") < 0 ? NULL : read_field(builder, "id_index", 1);
}

static void copy_record(Builder *builder, Node *to, Node *from, Node *batch, Node *target, Node *source) {
    Node *field = builder_for(builder, "field", size_of(from, 2));
    builder_assign(builder, LOAD(to, batch, target, field), LOAD(from, batch, source, field));
    builder_end(builder);
}

static Node *valid_counts(Builder *builder) {
    Node *data = builder_argument(builder, "data"), *score = read_field(builder, "score_index", 1);
    Node *label = read_label_field(builder), *batches = LIST_OF(size_of(data, 0));
    Node *counts = filled(builder, "counts", DTYPE_INT(32), batches, 0);
    Node *records = filled(builder, "records", data->dtype, buffer_shape(data), -1);
    Node *origins = filled(builder, "origins", DTYPE_INT(32), items_slice(buffer_shape(data), 0, 2), -1);
    Node *batch = item_of(builder_for_each(builder, LOOP_PARALLEL, batches), 0);
    Node *record = builder_for(builder, "record", size_of(data, 1)), *count = LOAD(counts, batch);
    Node *scores_enough = GREATER(LOAD(data, batch, record, score), builder_real(builder, "score_threshold"));
    builder_if(builder, AND(scores_enough, label ? AT_LEAST(LOAD(data, batch, record, label), 0) : NULL));
    copy_record(builder, records, data, batch, CAST(DTYPE_INDEX, count), record);
    builder_assign(builder, LOAD(origins, batch, CAST(DTYPE_INDEX, count)), CAST(DTYPE_INT(32), record));
    end_row(builder, count);
    return TUPLE_OF(counts, records, origins);
}

/* The records' positions by falling score, and those scores, which are minus infinity past the valid ones. */
static Node *rank_records(Builder *builder, Node *field, Node **scores) {
    Node *data = builder_argument(builder, "data"), *counts = builder_argument(builder, "valid_count");
    Node *sizes = items_slice(buffer_shape(data), 0, 2), *axes = builder_axes(builder, sizes);
    builder_require_integer(builder, counts);
    builder_require_sizes(builder, counts, LIST_OF(size_of(data, 0)), "there must be one count for each batch");
    Node *batch = item_of(axes, 0), *record = item_of(axes, 1);
    Node *is_valid = LESS(record, CAST(DTYPE_INDEX, LOAD(counts, batch)));
    Node *valid = builder_stage(builder, "valid", axes, SELECT(is_valid, LOAD(data, batch, record, field), -INFINITY));
    Node *order = sort_lines(builder, valid, 1, size_of(data, 1), true);
    int64_t top = builder_integer(builder, "top_k");
    batch = AXIS("batch", size_of(data, 0));
    record = AXIS("record", size_of(data, 1));
    Node *score = LOAD(valid, batch, LOAD(order, batch, record));
    *scores = builder_stage(builder, "ranked", LIST_OF(batch, AXIS("list", INDEX(1)), record),
                            top > 0 ? SELECT(LESS(record, top), score, -INFINITY) : score);
    return order;
}

/* Some fields of the ranked records: a last dimension of that width, or none if the width is 0. */
static Node *ranked_fields(Builder *builder, Node *order, Node *first, int width) {
    Node *axes = builder_axes(builder, buffer_shape(order)), *offset = width ? AXIS("field", INDEX(width)) : INDEX(0);
    Node *value = LOAD(builder_argument(builder, "data"), item_of(axes, 0), builder_load(builder, order, axes),
                       PLUS(first, offset));
    return builder_stage(builder, "fields", width ? items_join(axes, LIST_OF(offset)) : axes, value);
}

static Node *collect_records(Builder *builder, const Suppression *suppression, Node *order, Node *score) {
    Node *data = builder_argument(builder, "data"), *given = builder_argument(builder, "indices");
    builder_require_integer(builder, given);
    builder_require_sizes(builder, given, buffer_shape(order), "there must be one index for each record");
    bool is_soft = suppression->sigma > 0, closes_gaps = is_soft || builder_integer(builder, "invalid_to_bottom");
    Node *records = filled(builder, "records", data->dtype, buffer_shape(data), -1);
    Node *origins = filled(builder, "origins", DTYPE_INT(32), buffer_shape(order), -1);
    Node *counts = filled(builder, "counts", DTYPE_INT(32), buffer_shape(suppression->counts), 0);
    Node *batch = item_of(builder_for_each(builder, LOOP_PARALLEL, LIST_OF(size_of(data, 0))), 0);
    Node *at = for_each_kept(builder, suppression, batch), *rank = builder_load(builder, suppression->kept, at);
    Node *source = LOAD(order, batch, rank), *target = closes_gaps ? item_of(at, 2) : rank;
    copy_record(builder, records, data, batch, target, source);
    builder_assign(builder, LOAD(records, batch, target, score), builder_load(builder, suppression->kept_scores, at));
    builder_assign(builder, LOAD(origins, batch, item_of(at, 2)), CAST(DTYPE_INT(32), LOAD(given, batch, source)));
    end_row(builder, LOAD(counts, batch, INDEX(0)));
    if (!builder_integer(builder, "return_indices"))
        return records;
    return is_soft ? TUPLE_OF(records, origins, counts) : TUPLE_OF(origins, counts);
}

static Node *suppress_records(Builder *builder) {
    Node *score = read_field(builder, "score_index", 1), *label = read_label_field(builder);
    int64_t most = builder_integer(builder, "max_output_size");
    Suppression suppression = {
        .most = INDEX(most > 0 ? most : INT64_MAX),
        .overlap = builder_argument(builder, "iou_threshold"),
        .too_much = NODE_GREATER_EQUAL,
        .sigma = builder_real(builder, "soft_nms_sigma"),
    };
    suppression.least_score = suppression.sigma > 0 ? builder_argument(builder, "score_threshold") : INDEX(0);
    Node *order = rank_records(builder, score, &suppression.scores);
    suppression.boxes = ranked_fields(builder, order, read_field(builder, "coord_start", 4), 4);
    if (label && !builder_integer(builder, "force_suppress"))
        suppression.labels = ranked_fields(builder, order, label, 0);
    suppress(builder, &suppression);
    return collect_records(builder, &suppression, order, score);
}

/* Decoding. An anchor is (left, top, right, bottom), its offsets are (x, y, width, height), and a box is (top, left,
 * bottom, right). */

static Node *decode_boxes(Builder *builder, Node *offsets, Node *anchors) {
    Node *variances = builder_argument(builder, "variances"), *edges[2];
    Node *batch = AXIS("batch", size_of(offsets, 0)), *box = AXIS("box", size_of(anchors, 1));
    Node *edge = AXIS("edge", INDEX(4));
    for (int i = 0; i < 2; i++) {
        Node *low = builder_widen(LOAD(anchors, INDEX(0), box, INDEX(i)));
        Node *high = builder_widen(LOAD(anchors, INDEX(0), box, INDEX(i + 2))), *moves[2];
        for (int j = 0; j < 2; j++)
            moves[j] = TIMES(builder_widen(LOAD(offsets, batch, PLUS(TIMES(box, 4), i + 2 * j))),
                             item_of(variances, i + 2 * j)->value.real);
        Node *half =
            TIMES(MATH(EXP, moves[1]), SELECT(LESS(edge, 2), make_float(builder->context, low->dtype, -0.5), 0.5));
        edges[i] = PLUS(TIMES(PLUS(low, high), 0.5), TIMES(PLUS(moves[0], half), MINUS(high, low)));
    }
    Node *value = SELECT(EQUAL(MODULO(edge, 2), 0), edges[1], edges[0]);
    if (builder_integer(builder, "clip"))
        value = GREATEST(LEAST(value, 1), 0);
    return builder_stage(builder, "boxes", LIST_OF(batch, box, edge), CAST(offsets->dtype, value));
}

static Node *multibox(Builder *builder) {
    Node *scores = builder_argument(builder, "cls_pred"), *offsets = builder_argument(builder, "loc_pred");
    Node *anchors = builder_argument(builder, "anchor");
    builder_require_float(builder, scores);
    builder_require_rank(builder, scores, 3);
    builder_require_same_dtype(builder, scores, offsets);
    builder_require_same_dtype(builder, scores, anchors);
    builder_require_sizes(builder, offsets, LIST_OF(size_of(scores, 0), TIMES(size_of(scores, 2), 4)),
                          "loc_pred must have four values for each anchor of each batch");
    builder_require_sizes(builder, anchors, LIST_OF(INDEX(1), size_of(scores, 2), INDEX(4)),
                          "the anchors must be (1, anchors, 4)");
    Node *boxes = decode_boxes(builder, offsets, anchors);
    if (builder_integer(builder, "apply_softmax"))
        scores = softmax_along(builder, scores, 1);
    Node *axes = builder_axes(builder, buffer_shape(scores)), *score = builder_load(builder, scores, axes);
    Node *is_dropped = LESS(score, builder_real(builder, "threshold"));
    if (!builder_integer(builder, "keep_background"))
        is_dropped = OR(is_dropped, EQUAL(item_of(axes, 1), 0));
    return TUPLE_OF(boxes, builder_stage(builder, "scores", axes, SELECT(is_dropped, 0, score)));
}

const Operator DETECTION_OPERATORS[] = {
    {"vision.all_class_non_max_suppression",
     "boxes, scores, max_output_boxes_per_class, iou_threshold, score_threshold, output_format:str='onnx'",
     .build = suppress_each_class, .infer = infer_selection},
    {"vision.get_valid_counts", "data, score_threshold:float=0.0, id_index:int=0, score_index:int=1",
     .build = valid_counts},
    {"vision.non_max_suppression",
     "data, valid_count, indices, max_output_size:int=-1, iou_threshold:float=0.5, force_suppress:bool=False, "
     "top_k:int=-1, coord_start:int=2, score_index:int=1, id_index:int=0, return_indices:bool=True, "
     "invalid_to_bottom:bool=False, soft_nms_sigma:float=0.0, score_threshold:float=0.0",
     .build = suppress_records},
    {"vision.multibox_transform_loc",
     "cls_pred, loc_pred, anchor, clip:bool=False, threshold:float=0.0, variances:floats4=1.0, "
     "keep_background:bool=True, apply_softmax:bool=True",
     .build = multibox},
    {0},
};

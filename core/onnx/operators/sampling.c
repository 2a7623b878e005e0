/* Sampling by grids and regions, and the suppression of boxes. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"
#include "core/onnx/operators/window.h"

#include <math.h>

/* Grids. ONNX keeps a point's coordinates in the last dimension, and Tenon in the second. */

static Node *translate_grid_sample(OnnxCall *call) {
    static const char *const METHODS[] = {"bilinear", "bilinear", "nearest", "bicubic", "bicubic"};
    static const char *const LAYOUTS[] = {"NCW", "NCHW", "NCDHW"};
    Node *image = onnx_input(call, "X"), *grid = onnx_input(call, "grid");
    int rank = onnx_spatial_rank(call, image);
    onnx_require_rank(call, "grid", grid, rank + 2, rank + 2);
    grid = onnx_move_axis(call, grid, rank + 1, 1);
    const char *method = METHODS[onnx_choice(call, "mode", "linear|bilinear|nearest|cubic|bicubic")];
    return R("image.grid_sample", image, grid, STRING(method), STRING(LAYOUTS[rank - 1]),
             STRING(onnx_string(call, "padding_mode", "zeros")), BOOLEAN(onnx_integer(call, "align_corners", 0)));
}

static Node *translate_affine_grid(OnnxCall *call) {
    Node *size = onnx_indices(call, "size");
    int rank = (int)size->count;
    if (rank != 4 && rank != 5)
        ONNX_FAIL(call, "'size' must have 4 or 5 values, but has %d", rank);
    Node *grid = R("image.affine_grid", onnx_input(call, "theta"), onnx_sizes(call, items_slice(size, 2, rank)),
                   BOOLEAN(onnx_integer(call, "align_corners", 0)));
    return onnx_move_axis(call, grid, 1, rank - 1);
}

/* Regions */

static Node *translate_roi_align(OnnxCall *call) {
    Node *image = onnx_input(call, "X"), *corners = onnx_widen(call, onnx_input(call, "rois"));
    Node *batches = onnx_input(call, "batch_indices");
    onnx_require_rank(call, "rois", corners, 2, 2);
    bool is_aligned = !onnx_choice(call, "coordinate_transformation_mode", "half_pixel|output_half_pixel") &&
                      (call->opset >= 16 || onnx_has(call, "coordinate_transformation_mode"));
    corners = onnx_scale(call, corners, onnx_real(call, "spatial_scale", 1));
    if (is_aligned)
        corners = R("subtract", corners, onnx_like(call, corners, 0.5));
    batches = onnx_along(call, onnx_cast(call, batches, tensor_dtype(corners)), 0, 2);
    Node *size = LIST_OF(INDEX(onnx_integer(call, "output_height", 1)), INDEX(onnx_integer(call, "output_width", 1)));
    return R("vision.roi_align(mode)", image, R("concat", LIST_OF(batches, corners), INDEX(1)), size, REAL(1),
             INDEX(onnx_integer(call, "sampling_ratio", 0)), BOOLEAN(is_aligned),
             STRING(onnx_choice(call, "mode", "avg|max") ? "max_term" : "avg"));
}

/* ONNX rounds a corner's halves away from zero, and Tenon's operator would round them up. */
static Node *translate_roi_pool(OnnxCall *call) {
    Node *image = onnx_input(call, "X"), *regions = onnx_widen(call, onnx_input(call, "rois"));
    onnx_require_rank(call, "rois", regions, 2, 2);
    Node *batches = onnx_slice(call, regions, 1, INDEX(0), INDEX(1));
    Node *corners = onnx_slice(call, regions, 1, INDEX(1), tensor_size(regions, 1));
    corners = onnx_scale(call, corners, onnx_real(call, "spatial_scale", 1));
    corners = R("trunc", R("add", corners, onnx_scale(call, R("sign", corners), 0.5)));
    regions = R("concat", LIST_OF(batches, corners), INDEX(1));
    return R("vision.roi_pool", image, regions, onnx_steps(call, "pooled_shape", 2, 0), REAL(1));
}

/* Boxes */

static Node *corners_from_centres(OnnxCall *call, Node *boxes) {
    onnx_require_rank(call, "boxes", boxes, 3, 3);
    relax_require(call->builder, EQUAL(tensor_size(boxes, 2), 4), "a box must have four values");
    Node *centres = onnx_slice(call, boxes, 2, INDEX(0), INDEX(2));
    Node *halves = onnx_scale(call, onnx_slice(call, boxes, 2, INDEX(2), INDEX(4)), 0.5);
    Node *lows = R("subtract", centres, halves);
    return R("concat", LIST_OF(lows, R("add", centres, halves)), INDEX(2));
}

static Node *input_or(OnnxCall *call, const char *name, DataType dtype, double fallback) {
    Node *given = onnx_input(call, name);
    bool is_empty = !given || node_is_integer(make_product(call->context, tensor_shape(given)), 0);
    return is_empty ? onnx_literal(call, dtype, EMPTY_LIST, LIST_OF(REAL(fallback))) : given;
}

static Node *translate_suppression(OnnxCall *call) {
    Node *boxes = onnx_input(call, "boxes"), *scores = onnx_input(call, "scores");
    if (onnx_integer(call, "center_point_box", 0))
        boxes = corners_from_centres(call, boxes);
    Node *most = input_or(call, "max_output_boxes_per_class", DTYPE_INDEX, 0);
    Node *overlap = input_or(call, "iou_threshold", DTYPE_FLOAT(32), 0);
    Node *least_score = input_or(call, "score_threshold", DTYPE_FLOAT(32), -INFINITY);
    return R("vision.all_class_non_max_suppression", boxes, scores, most, overlap, least_score, STRING("indices"));
}

#define GRID_SIGNATURE "X, grid; align_corners, mode, padding_mode"

const OnnxOperator ONNX_SAMPLING_OPERATORS[] = {
    {"GridSample", 16, GRID_SIGNATURE, translate_grid_sample, NULL},
    {"com.microsoft.GridSample", 1, GRID_SIGNATURE, translate_grid_sample, NULL},
    {"AffineGrid", 20, "theta, size; align_corners", translate_affine_grid, NULL},
    {"RoiAlign", 10,
     "X, rois, batch_indices; coordinate_transformation_mode, mode, output_height, output_width, sampling_ratio, "
     "spatial_scale",
     translate_roi_align, NULL},
    {"MaxRoiPool", 1, "X, rois; pooled_shape, spatial_scale", translate_roi_pool, NULL},
    {"NonMaxSuppression", 10,
     "boxes, scores, max_output_boxes_per_class?, iou_threshold?, score_threshold?; center_point_box",
     translate_suppression, NULL},
    {0},
};

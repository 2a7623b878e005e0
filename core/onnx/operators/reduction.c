/* Reductions, running totals and orderings along axes. */
#include "core/onnx/families.h"
#include "core/onnx/operators/axes.h"

#include <string.h>

/* Reduce operators */

typedef struct {
    Node *axes; /* A LIST of constants. If it is empty, ReduceL2, say, still squares and takes the root. */
    bool keeps;
} OnnxReduction;

typedef Node *Reducer(OnnxCall *call, Node *x, OnnxReduction reduction);

static Node *combine(OnnxCall *call, const char *operator_name, Node *x, OnnxReduction reduction) {
    if (!reduction.axes->count)
        return x;
    return R(text_format(call->context->arena, "%s(axis, keepdims)", operator_name), x, reduction.axes,
             BOOLEAN(reduction.keeps));
}

static Node *as_float(OnnxCall *call, Node *x) {
    return dtype_is_float(tensor_dtype(x)) ? onnx_widen(call, x) : onnx_cast(call, x, DTYPE_FLOAT(64));
}

static Node *plain(OnnxCall *call, Node *x, OnnxReduction reduction) {
    return combine(call, call->row->variant, x, reduction);
}

static Node *sum_of_magnitudes(OnnxCall *call, Node *x, OnnxReduction reduction) {
    return combine(call, "sum", R("abs", x), reduction);
}

static Node *sum_of_squares(OnnxCall *call, Node *x, OnnxReduction reduction) {
    return combine(call, "sum", R("square", onnx_widen(call, x)), reduction);
}

static Node *euclidean_norm(OnnxCall *call, Node *x, OnnxReduction reduction) {
    return R("sqrt", sum_of_squares(call, as_float(call, x), reduction));
}

static Node *log_sum(OnnxCall *call, Node *x, OnnxReduction reduction) {
    return R("log", combine(call, "sum", as_float(call, x), reduction));
}

/* The greatest element is taken out first, so that nothing overflows; but not if it is infinite, which would give NaN.
 */
static Node *log_sum_exp(OnnxCall *call, Node *x, OnnxReduction reduction) {
    x = as_float(call, x);
    Node *greatest = combine(call, "max", x, (OnnxReduction){reduction.axes, true});
    Node *shift = R("where", R("isfinite", greatest), greatest, onnx_like(call, x, 0));
    Node *rest = log_sum(call, R("exp", R("subtract", x, shift)), reduction);
    return R("add", rest, onnx_reshape(call, shift, tensor_shape(rest)));
}

/* For axes that are data, each axis is split in two, of which one has the size 1, and every second one is reduced:
 * (n, m) with axes [1] becomes (n, 1, 1, m). */
static Node *reduce_by_data(OnnxCall *call, Reducer *reducer, Node *x, const Node *axes, bool keeps) {
    Node *sizes = EMPTY_LIST, *odd = EMPTY_LIST;
    for (int i = 0; i < tensor_rank(x); i++) {
        Node *is_reduced = onnx_is_listed(call, axes, i), *size = tensor_size(x, i);
        sizes = items_join(sizes, LIST_OF(SELECT(is_reduced, 1, size), SELECT(is_reduced, size, 1)));
        odd = items_join(odd, LIST_OF(INDEX(2 * i + 1)));
    }
    Node *kept = reducer(call, onnx_reshape(call, x, onnx_sizes(call, sizes)), (OnnxReduction){odd, false});
    return keeps ? kept : onnx_reshape(call, kept, onnx_unlisted(call, tensor_shape(x), axes));
}

static Node *reduce(OnnxCall *call, Reducer *reducer) {
    Node *x = onnx_input(call, "data"), *axes = onnx_axes(call, "axes", tensor_rank(x));
    bool keeps = onnx_integer(call, "keepdims", 1);
    if (!axes || !axes->count)
        axes = onnx_first_axes(call, onnx_integer(call, "noop_with_empty_axes", 0) ? 0 : tensor_rank(x));
    Node *result = onnx_are_constant(axes) ? reducer(call, x, (OnnxReduction){axes, keeps})
                                           : reduce_by_data(call, reducer, x, axes, keeps);
    return onnx_cast(call, result, tensor_dtype(x));
}

static Node *translate_reduce(OnnxCall *call) {
    static const struct {
        const char *name;
        Reducer *reducer;
    } FORMULAS[] = {{"ReduceL1", sum_of_magnitudes},
                    {"ReduceL2", euclidean_norm},
                    {"ReduceLogSum", log_sum},
                    {"ReduceLogSumExp", log_sum_exp},
                    {"ReduceSumSquare", sum_of_squares}};
    for (size_t i = 0; i < COUNT_OF(FORMULAS); i++)
        if (!strcmp(FORMULAS[i].name, call->row->name))
            return reduce(call, FORMULAS[i].reducer);
    return reduce(call, plain);
}

/* Positions of extremes */

static Node *translate_arg_extreme(OnnxCall *call) {
    Node *x = onnx_input(call, "data"), *keeps = BOOLEAN(onnx_integer(call, "keepdims", 1));
    int axis = onnx_axis(call, onnx_integer(call, "axis", 0), tensor_rank(x));
    if (!onnx_integer(call, "select_last_index", 0))
        return R(call->row->variant, x, INDEX(axis), keeps);
    Node *from_end = R(call->row->variant, R("flip", x, INDEX(axis)), INDEX(axis), keeps);
    return R("subtract", MINUS(tensor_size(x, axis), 1), from_end);
}

/* The tensor as (before, along, after), where `along` has the axes from `first` to `last`. */
static Node *as_three_axes(OnnxCall *call, Node *x, Node *first, Node *last) {
    Node *before = INDEX(1), *along = before, *after = before;
    for (int i = 0; i < tensor_rank(x); i++) {
        before = TIMES(before, SELECT(LESS(i, first), tensor_size(x, i), 1));
        along = TIMES(along, SELECT(AND(AT_LEAST(i, first), AT_MOST(i, last)), tensor_size(x, i), 1));
        after = TIMES(after, SELECT(GREATER(i, last), tensor_size(x, i), 1));
    }
    return onnx_reshape(call, x, onnx_sizes(call, LIST_OF(before, along, after)));
}

/* Before opset 13, the axes from `axis` on count as one. */
static Node *translate_hardmax(OnnxCall *call) {
    Node *x = onnx_input(call, "input");
    bool merges = call->opset < 13;
    Node *axis = INDEX(onnx_axis(call, onnx_integer(call, "axis", merges ? 1 : -1), tensor_rank(x)));
    Node *lines = as_three_axes(call, x, axis, merges ? INDEX(tensor_rank(x)) : axis);
    Node *positions = R("expand_dims", R("arange", tensor_size(lines, 1)), INDEX(1));
    Node *is_first = R("equal", positions, R("argmax(axis, keepdims)", lines, INDEX(1), BOOLEAN(true)));
    return onnx_reshape(call, onnx_cast(call, is_first, tensor_dtype(x)), tensor_shape(x));
}

/* Running totals */

static Node *accumulate(OnnxCall *call, Node *x, Node *axis) {
    bool is_reversed = onnx_integer(call, "reverse", 0);
    Node *totals =
        R(call->row->variant, is_reversed ? R("flip", x, axis) : x, axis, BOOLEAN(onnx_integer(call, "exclusive", 0)));
    return is_reversed ? R("flip", totals, axis) : totals;
}

static Node *translate_scan(OnnxCall *call) {
    Node *x = onnx_input(call, "x"), *axes = onnx_axes(call, "axis", tensor_rank(x));
    if (axes->count != 1)
        ONNX_FAIL(call, "it needs one axis");
    Node *axis = item_of(axes, 0);
    if (axis->kind == NODE_INTEGER)
        return accumulate(call, x, axis);
    return onnx_reshape(call, accumulate(call, as_three_axes(call, x, axis, axis), INDEX(1)), tensor_shape(x));
}

static Node *translate_log_scan(OnnxCall *call) {
    return R("logcumsumexp(axis)", onnx_input(call, "X"), INDEX(onnx_integer(call, "axis", 0)));
}

/* Orderings. Their results are always sorted, which also suits a node that does not ask for that. */

static Node *translate_top_k(OnnxCall *call) {
    Node *x = onnx_input(call, "X"), *k = onnx_index(call, call->opset < 10 ? "k" : "K");
    if (!k)
        ONNX_FAIL(call, "it needs the attribute 'k'");
    Node *both =
        R("dynamic_topk(axis, largest, dtype)", x, relax_as_size(call->builder, k),
          INDEX(onnx_integer(call, "axis", -1)), BOOLEAN(onnx_integer(call, "largest", 1)), DTYPE(DTYPE_INDEX));
    onnx_output(call, 1, item_of(both, 1));
    return item_of(both, 0);
}

static Node *translate_unique(OnnxCall *call) {
    Node *yes = BOOLEAN(true), *axis = onnx_index(call, "axis");
    Node *results = R("unique(sorted, return_index, return_inverse, return_counts, axis)", onnx_input(call, "X"),
                      BOOLEAN(onnx_integer(call, "sorted", 1)), yes, yes, yes, axis);
    for (size_t i = 0; i < results->count; i++)
        onnx_output(call, i, results->operands[i]);
    return NULL;
}

/* The axes are an attribute in older opsets and an input in newer ones. */
#define REDUCE_INPUTS "data, axes?; axes, keepdims, noop_with_empty_axes"

const OnnxOperator ONNX_REDUCTION_OPERATORS[] = {
    {"ArgMax", 1, "data; axis, keepdims, select_last_index", translate_arg_extreme, "argmax(axis, keepdims)"},
    {"ArgMin", 1, "data; axis, keepdims, select_last_index", translate_arg_extreme, "argmin(axis, keepdims)"},
    {"CumProd", 1, "x, axis; exclusive, reverse", translate_scan, "cumprod(axis, exclusive)"},
    {"CumSum", 1, "x, axis; exclusive, reverse", translate_scan, "cumsum(axis, exclusive)"},
    {"Hardmax", 1, "input; axis", translate_hardmax, NULL},
    {"LogCumSumExp", 1, "X; axis", translate_log_scan, NULL},
    {"ReduceL1", 1, REDUCE_INPUTS, translate_reduce, NULL},
    {"ReduceL2", 1, REDUCE_INPUTS, translate_reduce, NULL},
    {"ReduceLogSum", 1, REDUCE_INPUTS, translate_reduce, NULL},
    {"ReduceLogSumExp", 1, REDUCE_INPUTS, translate_reduce, NULL},
    {"ReduceMax", 1, REDUCE_INPUTS, translate_reduce, "max"},
    {"ReduceMean", 1, REDUCE_INPUTS, translate_reduce, "mean"},
    {"ReduceMin", 1, REDUCE_INPUTS, translate_reduce, "min"},
    {"ReduceProd", 1, REDUCE_INPUTS, translate_reduce, "prod"},
    {"ReduceSum", 1, REDUCE_INPUTS, translate_reduce, "sum"},
    {"ReduceSumSquare", 1, REDUCE_INPUTS, translate_reduce, NULL},
    {"TopK", 1, "X; axis, k", translate_top_k, NULL},
    {"TopK", 10, "X, K; axis, largest, sorted", translate_top_k, NULL},
    {"Unique", 1, "X; axis, sorted", translate_unique, NULL},
    {0},
};

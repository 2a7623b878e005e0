/* Copies of operands in the order and the dtype in which a stage reads them fastest. A product's right factor goes
 * into panels, each as wide as a tile, so that the innermost loop reads straight on. With panels of 24:
 *
 *     sum(k: x[i, k] * w[j, k])    =>    copy[p, k, c] = w[24 * p + c, k]
 *                                        sum(k: x[i, k] * copy[j // 24, k, j % 24])
 *
 * A copy of a constant is made at build time, and so is free. The others are stages like any other. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/plan/layout/layout.h"

enum { CONVERTED_REREADS = 32 };

/* A flat stage, and the copies that have been made for it. */
typedef struct {
    Graph *graph;
    Value *value;
    Values copies;
} Packer;

static Value *add_copy(Packer *packer, const NodeList *axes, Node *expression, const Value *source) {
    Graph *graph = packer->graph;
    Value *copy = graph_add_stage(graph, packer->value, make_list(graph->context, LIST_ITEMS(axes)), expression);
    copy->name = "pack";
    copy->role = VALUE_COPY;
    copy->is_constant = source->is_constant;
    LIST_PUSH(graph->context->arena, &packer->copies, copy);
    return copy;
}

static void redirect(Packer *packer, Node *old, Node *condition, const Value *copy, Node *address) {
    Context *context = packer->graph->context;
    Node *load = CAST(old->dtype, make_load(context, copy->buffer, &address, 1));
    packer->value->stage = node_replace(context, packer->value->stage, old, IF_THEN_ELSE(condition, load, old));
}

/* The whole source in another dtype, in the order that it has. `use` is the load, or a cast of it. */
static void convert(Packer *packer, Node *use, Node *load, DataType dtype) {
    Context *context = packer->graph->context;
    const Value *source = graph_source(packer->graph, load);
    Node *axis = make_axis(context, "i", value_size(context, source));
    Node *element = CAST(dtype, make_load(context, source->buffer, &axis, 1));
    Value *copy = add_copy(packer, &(NodeList){&axis, 1, 1}, element, source);
    copy->converted = source;
    redirect(packer, use, make_bool(context, true), copy, address_of(load));
}

static void list_used_axes(Context *context, const Node *axes, const Node *vector, Node *load, NodeList *used) {
    NODE_FOR_EACH (axis, axes)
        if (*axis != vector && node_uses(context, load, *axis))
            LIST_PUSH(context->arena, used, *axis);
}

/* What fills up the last panel is never used. A copy that is turned over during the call cannot be guarded. */
static Node *padded_element(const Packer *packer, Node *load, Node *position, DataType dtype) {
    Context *context = packer->graph->context;
    Node *vector = stage_plan(packer->value->stage, PLAN_VECTOR);
    Node *last = MINUS(axis_extent(vector), 1);
    if (!graph_source(packer->graph, load)->is_constant && !is_contiguous(context, load, vector))
        return node_substitute(context, load, &vector, NODES(LEAST(position, last)));
    Node *element = CAST(dtype, node_substitute(context, load, &vector, &position, 1));
    Node *inside = LESS(position, axis_extent(vector));
    return IF_THEN_ELSE(inside, element, make_integer(context, dtype, 0));
}

/* The copy is [other axes, panel, reduction axes, column in the panel, terms of one instruction]. Where the
 * condition fails it is empty, and the stage reads the source as it lies. */
static void pack(Packer *packer, Node *load, Node *width, Node *term_axis, DataType dtype, Node *condition) {
    Context *context = packer->graph->context;
    const Node *stage = packer->value->stage;
    Node *vector = stage_plan(stage, PLAN_VECTOR), *extent = axis_extent(vector);
    NodeList axes = {0};
    list_used_axes(context, stage_axes(stage), vector, load, &axes);
    Node *panels = width == extent ? make_index(context, 1) : simplify(context, CEILING_QUOTIENT(extent, width));
    Node *panel = make_axis(context, "panel", SELECT(condition, panels, 0)),
         *column = make_axis(context, "column", width);
    size_t panel_place = axes.count;
    LIST_PUSH(context->arena, &axes, panel);
    list_used_axes(context, stage_reduce_axes(context, stage), term_axis ? term_axis : vector, load, &axes);
    size_t column_place = axes.count;
    LIST_PUSH(context->arena, &axes, column);
    if (term_axis && node_uses(context, load, term_axis))
        LIST_PUSH(context->arena, &axes, term_axis);

    Node *element = padded_element(packer, load, PLUS(TIMES(panel, width), column), dtype);
    Value *copy = add_copy(packer, &axes, element, graph_source(packer->graph, load));

    axes.items[panel_place] = QUOTIENT(vector, width);
    axes.items[column_place] = MODULO(vector, width);
    Node *address = flatten_indices(context, buffer_shape(copy->buffer), axes.items);
    note_packed_copy(packer->graph, load, copy, address);
    redirect(packer, load, condition, copy, address);
}

/* A weight keeps the width that its first user chose, so that functions which share it share its copy. What is made
 * from it in another size, such as Winograd's filters, chooses for itself. */
static Node *choose_panel(Graph *graph, Node *stage, const Value *source) {
    Context *context = graph->context;
    Node *origin = graph_origin(graph, source);
    const Node *weight = origin ? MAKE(context, NODE_LIST, origin, value_size(context, source)) : NULL;
    Node *vectors = stage_plan(stage, PLAN_PANEL);
    if (!vectors && weight)
        vectors = map_get(&graph->shared->panels, weight);
    if (!vectors) {
        Node *merged = stage_merge_axes(context, stage);
        Product product;
        bool is_product = stage_is_product(context, merged, &product);
        vectors = make_index(context, is_product ? product_tile(context, graph->machine, merged, &product).vectors : 1);
    }
    if (weight)
        map_put(&graph->shared->panels, weight, vectors);
    return vectors;
}

/* Whether an earlier stage of the call has already laid the operand out for the instruction: each column's terms side
 * by side, and the columns in whole vectors. */
static bool is_in_words(Graph *graph, const Node *stage, const Product *product, Node *load) {
    Context *context = graph->context;
    Node *lanes = make_index(context, stage_lanes(graph->machine, stage));
    if (!product->term_axis || graph_source(graph, load)->is_constant)
        return false;
    Node *column_stride = stride_of(context, address_of(load), product->column_axis);
    bool has_words =
        is_contiguous(context, load, product->term_axis) && node_is_integer(column_stride, product->dot->terms);
    return has_words && size_divides(context, lanes, axis_extent(product->column_axis));
}

static Node *when_to_pack(Graph *graph, const Node *stage, const Product *product, Node *load) {
    if (!node_uses(graph->context, load, product->column_axis) || is_in_words(graph, stage, product, load))
        return make_bool(graph->context, false);
    bool is_needed = product->term_axis && node_uses(graph->context, product->panel, load);
    return is_needed || graph_source(graph, load)->is_constant ? make_bool(graph->context, can_pack(graph, stage, load))
                                                               : when_to_pack_in_call(graph, stage, load);
}

static void pack_panel(Packer *packer, const Product *product) {
    Graph *graph = packer->graph;
    Context *context = graph->context;
    Value *value = packer->value;
    NodeList loads = loads_in(context, MAKE(context, NODE_LIST, product->panel, product->scale, product->offset));
    LIST_FOR_EACH (load, &loads) {
        const Value *source = graph_source(graph, *load);
        Node *condition = when_to_pack(graph, value->stage, product, *load);
        if (node_is_integer(condition, 0))
            continue;
        DataType dtype = choose_stored_dtype(graph, value->stage, *load);
        Node *widened = CAST((*load)->dtype, CAST(dtype, *load)); /* The tile must leave time for that. */
        Node *vectors = choose_panel(graph, node_replace(context, value->stage, *load, widened), source);
        value->stage = stage_with_plan(context, value->stage, PLAN_PANEL, vectors);
        Node *width = TIMES(vectors, stage_lanes(graph->machine, value->stage));
        if (source->is_constant && graph->machine->common && graph->machine->vector_bytes) {
            width = make_index(context, SHARED_COLUMNS);
            value->stage = stage_with_plan(context, value->stage, PLAN_SHARED, width);
        }
        pack(packer, *load, width, product->term_axis, dtype, condition);
    }
}

/* Widening a scalar in the innermost loop would cost as much as the products that it feeds. */
static void widen_broadcast(Packer *packer, const Product *product) {
    Graph *graph = packer->graph;
    Node *factor = product->broadcast;
    bool casts_load = factor->kind == NODE_CAST && factor->operands[UNARY_OPERAND]->kind == NODE_LOAD;
    if (!casts_load || !product->row_axis || graph->machine->is_gpu)
        return;
    if (estimate_repeats(graph->context, stage_axes(packer->value->stage), factor) >= CONVERTED_REREADS)
        convert(packer, factor, factor->operands[UNARY_OPERAND], factor->dtype);
}

static void pack_constant(Packer *packer, Node *load) {
    Graph *graph = packer->graph;
    Context *context = graph->context;
    const Node *stage = packer->value->stage;
    Node *vector = stage_plan(stage, PLAN_VECTOR);
    if (vector->kind != NODE_VARIABLE) /* What sums partial reductions may have no vectors. */
        return;
    Node *stride = stride_of(context, address_of(load), vector);
    if (node_is_integer(stride, 0))
        return;
    DataType dtype = choose_stored_dtype(graph, stage, load);
    if (!node_is_integer(stride, 1) && can_pack(graph, stage, load))
        pack(packer, load, axis_extent(vector), NULL, dtype, make_bool(context, true));
    else if (!dtype_equal(dtype, load->dtype))
        convert(packer, load, load, dtype);
}

Values pack_operands(Graph *graph, Value *value) {
    Packer packer = {.graph = graph, .value = value};
    Product product;
    if (stage_is_product(graph->context, value->stage, &product)) {
        pack_panel(&packer, &product);
        widen_broadcast(&packer, &product);
    }
    NodeList loads = loads_in(graph->context, stage_value(value->stage));
    LIST_FOR_EACH (load, &loads)
        if (graph_source(graph, *load)->is_constant && graph_source(graph, *load)->role != VALUE_COPY)
            pack_constant(&packer, *load);
    return packer.copies;
}

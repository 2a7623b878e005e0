/* A function for each message of onnx.proto. Fields that are not named here are skipped. */
#include "core/onnx/file/decoder.h"
#include "core/support/file.h"
#include "core/support/format.h"

#include <string.h>

#define NESTED(wire, what) wire_message(&(wire), what)

static void descend(Decoder *decoder, const Wire *wire) {
    if (++decoder->depth > MOST_NESTED_GRAPHS)
        diagnostics_fail(decoder->diagnostics, wire_location(wire->file), "%s is nested more than %d deep", wire->what,
                         MOST_NESTED_GRAPHS);
}

static const char *decode_domain(const Wire *field) {
    const char *domain = wire_name(field);
    return strcmp(domain, "ai.onnx") ? domain : "";
}

/* Types */

static OnnxSize decode_size(Wire wire) {
    enum { DIM_VALUE = 1, DIM_PARAM = 2 };
    OnnxSize size = {-1, NULL};
    while (wire_next(&wire)) {
        if (wire.number == DIM_VALUE)
            size = (OnnxSize){wire_integer(&wire), NULL};
        if (wire.number == DIM_PARAM)
            size = (OnnxSize){-1, wire_name(&wire)};
    }
    return size;
}

static void decode_tensor_type(Decoder *decoder, Wire wire, OnnxDeclaration *declaration) {
    enum { ELEM_TYPE = 1, SHAPE = 2, SHAPE_DIM = 1 };
    while (wire_next(&wire)) {
        if (wire.number == ELEM_TYPE)
            declaration->element = onnx_element(wire_integer(&wire));
        if (wire.number != SHAPE)
            continue;
        declaration->has_shape = true;
        for (Wire shape = NESTED(wire, "a shape"); wire_next(&shape);)
            if (shape.number == SHAPE_DIM)
                LIST_PUSH(decoder->arena, &declaration->shape, decode_size(NESTED(shape, "a shape")));
    }
}

static void decode_type(Decoder *decoder, Wire wire, OnnxDeclaration *declaration) {
    enum { TENSOR = 1, SEQUENCE = 4, MAP = 5, OPAQUE = 7, SPARSE_TENSOR = 8, OPTIONAL = 9, ELEM_TYPE = 1 };
    static const char *const CONTAINERS[] = {[SEQUENCE] = "sequence",
                                             [MAP] = "map",
                                             [OPAQUE] = "custom type",
                                             [SPARSE_TENSOR] = "sparse tensor",
                                             [OPTIONAL] = "optional"};
    descend(decoder, &wire);
    while (wire_next(&wire)) {
        if (wire.number == TENSOR)
            decode_tensor_type(decoder, NESTED(wire, "a type"), declaration);
        if (wire.number == SEQUENCE || wire.number == OPTIONAL)
            for (Wire container = NESTED(wire, "a type"); wire_next(&container);)
                if (container.number == ELEM_TYPE)
                    decode_type(decoder, NESTED(container, "a type"), declaration);
        if (wire.number < COUNT_OF(CONTAINERS) && CONTAINERS[wire.number])
            declaration->container = CONTAINERS[wire.number];
    }
    decoder->depth--;
}

static OnnxDeclaration declare(const char *name) {
    return (OnnxDeclaration){name, .element = onnx_element(0)};
}

static OnnxDeclaration decode_value_info(Decoder *decoder, Wire wire) {
    enum { NAME = 1, TYPE = 2 };
    OnnxDeclaration declaration = declare("");
    while (wire_next(&wire)) {
        if (wire.number == NAME)
            declaration.name = wire_name(&wire);
        if (wire.number == TYPE)
            decode_type(decoder, NESTED(wire, "a type"), &declaration);
    }
    return declaration;
}

/* Nodes */

static void decode_graph(Decoder *decoder, Wire wire, OnnxGraph *graph);

static void decode_floats(Decoder *decoder, const Wire *field, OnnxAttribute *attribute) {
    Bytes run = wire_fixed(field, sizeof(float));
    wire_count(field, (OnnxBulk){.entries = run.size / sizeof(float)});
    for (size_t at = 0; at < run.size; at += sizeof(float)) {
        float value;
        memcpy(&value, run.data + at, sizeof value);
        LIST_PUSH(decoder->arena, &attribute->floats, value);
    }
}

/* Writers leave out a field that holds zero or "", and the oldest leave out the type. */
static void complete_attribute(Decoder *decoder, const Wire *wire, OnnxAttribute *attribute) {
    OnnxAttributeType type = attribute->type = attribute->type == ONNX_SPARSE_TENSOR ? ONNX_TENSOR : attribute->type;
    if (type == ONNX_INTEGER && !attribute->integers.count)
        LIST_PUSH(decoder->arena, &attribute->integers, 0);
    if (type == ONNX_FLOAT && !attribute->floats.count)
        LIST_PUSH(decoder->arena, &attribute->floats, 0);
    if (type == ONNX_STRING && !attribute->strings.count)
        LIST_PUSH(decoder->arena, &attribute->strings, "");
    bool is_hollow = (type == ONNX_TENSOR && !attribute->tensor) || (type == ONNX_GRAPH && !attribute->graph);
    if (is_hollow && !attribute->reference)
        wire_fail(wire, "lacks its value");
}

/* Reads a field that holds the attribute's value, and returns the type that it implies. */
static OnnxAttributeType decode_attribute_value(Decoder *decoder, Wire field, OnnxAttribute *attribute) {
    enum { F = 2, I = 3, S = 4, T = 5, G = 6, FLOATS = 7, INTS = 8, STRINGS = 9, TP = 14, SPARSE_TENSOR = 22 };
    switch (field.number) {
    case F: decode_floats(decoder, &field, attribute); return ONNX_FLOAT;
    case FLOATS: decode_floats(decoder, &field, attribute); return ONNX_FLOATS;
    case I: decode_integers(decoder, &field, &attribute->integers); return ONNX_INTEGER;
    case INTS: decode_integers(decoder, &field, &attribute->integers); return ONNX_INTEGERS;
    case S: LIST_PUSH(decoder->arena, &attribute->strings, wire_text(&field)); return ONNX_STRING;
    case STRINGS: LIST_PUSH(decoder->arena, &attribute->strings, wire_text(&field)); return ONNX_STRINGS;
    case T: attribute->tensor = decode_tensor(decoder, NESTED(field, "a tensor")); return ONNX_TENSOR;
    case SPARSE_TENSOR:
        attribute->tensor = decode_sparse_tensor(decoder, NESTED(field, "a tensor"));
        return ONNX_TENSOR;
    case G:
        decode_graph(decoder, NESTED(field, "a graph"), attribute->graph = ARENA_NEW(decoder->arena, OnnxGraph, 1));
        return ONNX_GRAPH;
    case TP: decode_type(decoder, NESTED(field, "a type"), &attribute->declaration); return ONNX_TYPE;
    default: return ONNX_UNDEFINED;
    }
}

static void decode_attribute(Decoder *decoder, Wire wire, OnnxAttributes *attributes) {
    enum { NAME = 1, TYPE = 20, REF_ATTR_NAME = 21 };
    OnnxAttribute attribute = {"", .declaration = declare("")};
    while (wire_next(&wire)) {
        OnnxAttributeType implied = decode_attribute_value(decoder, wire, &attribute);
        attribute.type = attribute.type ? attribute.type : implied;
        if (wire.number == NAME)
            attribute.name = wire_name(&wire);
        if (wire.number == TYPE)
            attribute.type = (OnnxAttributeType)(wire_integer(&wire) & UINT8_MAX);
        if (wire.number == REF_ATTR_NAME && wire.bytes.size)
            attribute.reference = wire_name(&wire);
    }
    complete_attribute(decoder, &wire, &attribute);
    if (attributes->count == MOST_ATTRIBUTES)
        diagnostics_fail(decoder->diagnostics, wire_location(wire.file),
                         "a node or a function has more than %d attributes", MOST_ATTRIBUTES);
    LIST_PUSH(decoder->arena, attributes, attribute);
}

static OnnxNode *decode_node(Decoder *decoder, Wire wire) {
    enum { INPUT = 1, OUTPUT = 2, NAME = 3, OP_TYPE = 4, ATTRIBUTE = 5, DOMAIN = 7, OVERLOAD = 8 };
    Arena *arena = decoder->arena;
    OnnxNode *node = ARENA_NEW(arena, OnnxNode, 1);
    node->name = node->domain = node->type = node->overload = "";
    while (wire_next(&wire)) {
        switch (wire.number) {
        case INPUT: LIST_PUSH(arena, &node->inputs, wire_name(&wire)); break;
        case OUTPUT: LIST_PUSH(arena, &node->outputs, wire_name(&wire)); break;
        case NAME: node->name = wire_name(&wire); break;
        case OP_TYPE: node->type = wire_name(&wire); break;
        case ATTRIBUTE: decode_attribute(decoder, NESTED(wire, "an attribute"), &node->attributes); break;
        case DOMAIN: node->domain = decode_domain(&wire); break;
        case OVERLOAD: node->overload = wire_name(&wire); break;
        default: break;
        }
    }
    LIST_FOR_EACH (attribute, &node->attributes) {
        if (attribute->tensor && node->outputs.count) {
            attribute->tensor->name = node->outputs.items[0];
            attribute->tensor->is_attribute = true;
        }
    }
    return node;
}

/* Graphs and functions */

/* Older exporters list every initializer among the inputs as well. */
static void drop_initialized_inputs(Decoder *decoder, OnnxGraph *graph) {
    Map initialized = {.arena = decoder->arena};
    LIST_FOR_EACH (tensor, &graph->initializers)
        map_put_string(&initialized, (*tensor)->name, *tensor);
    size_t kept = 0;
    LIST_FOR_EACH (input, &graph->inputs)
        if (!map_get_string(&initialized, input->name))
            graph->inputs.items[kept++] = *input;
    graph->inputs.count = kept;
}

static void decode_graph(Decoder *decoder, Wire wire, OnnxGraph *graph) {
    enum { NODE = 1, INITIALIZER = 5, INPUT = 11, OUTPUT = 12, SPARSE_INITIALIZER = 15 };
    Arena *arena = decoder->arena;
    descend(decoder, &wire);
    while (wire_next(&wire)) {
        switch (wire.number) {
        case NODE: LIST_PUSH(arena, &graph->nodes, decode_node(decoder, NESTED(wire, "a node"))); break;
        case INPUT: LIST_PUSH(arena, &graph->inputs, decode_value_info(decoder, NESTED(wire, "an input"))); break;
        case OUTPUT: LIST_PUSH(arena, &graph->outputs, decode_value_info(decoder, NESTED(wire, "an output"))); break;
        case INITIALIZER:
            LIST_PUSH(arena, &graph->initializers, decode_tensor(decoder, NESTED(wire, "a tensor")));
            break;
        case SPARSE_INITIALIZER:
            LIST_PUSH(arena, &graph->initializers, decode_sparse_tensor(decoder, NESTED(wire, "a tensor")));
            break;
        default: break;
        }
    }
    decoder->depth--;
    drop_initialized_inputs(decoder, graph);
}

/* A file may import a domain twice, and the higher version then counts. */
static void decode_opset(Wire wire, OnnxOpsets *opsets) {
    enum { DOMAIN = 1, VERSION = 2 };
    const char *domain = "";
    int64_t *version = ARENA_NEW(opsets->arena, int64_t, 1);
    while (wire_next(&wire)) {
        if (wire.number == DOMAIN)
            domain = decode_domain(&wire);
        if (wire.number == VERSION)
            *version = wire_integer(&wire);
    }
    const int64_t *earlier = map_get_string(opsets, domain);
    if (!earlier || *earlier < *version)
        map_put_string(opsets, domain, version);
}

static OnnxBulk bulk_without(OnnxBulk whole, OnnxBulk part) {
    return (OnnxBulk){whole.records - part.records, whole.entries - part.entries};
}

/* A function's input or output is only a name in the file, but becomes as large as a record. */
static OnnxDeclaration decode_parameter(const Wire *field) {
    wire_count(field, (OnnxBulk){.records = 1});
    return declare(wire_name(field));
}

static OnnxFunction *decode_function(Decoder *decoder, Wire wire) {
    enum { NAME = 1, INPUT = 4, OUTPUT = 5, NODE = 7, OPSET_IMPORT = 9, DOMAIN = 10, DEFAULT = 11, OVERLOAD = 13 };
    Arena *arena = decoder->arena;
    OnnxFunction *function = ARENA_NEW(arena, OnnxFunction, 1);
    function->name = function->domain = function->overload = "";
    function->opsets.arena = arena;
    OnnxBulk before = wire.file->bulk;
    while (wire_next(&wire)) {
        switch (wire.number) {
        case NAME: function->name = wire_name(&wire); break;
        case INPUT: LIST_PUSH(arena, &function->graph.inputs, decode_parameter(&wire)); break;
        case OUTPUT: LIST_PUSH(arena, &function->graph.outputs, decode_parameter(&wire)); break;
        case NODE: LIST_PUSH(arena, &function->graph.nodes, decode_node(decoder, NESTED(wire, "a node"))); break;
        case OPSET_IMPORT: decode_opset(NESTED(wire, "an opset"), &function->opsets); break;
        case DOMAIN: function->domain = decode_domain(&wire); break;
        case DEFAULT: decode_attribute(decoder, NESTED(wire, "an attribute"), &function->defaults); break;
        case OVERLOAD: function->overload = wire_name(&wire); break;
        default: break;
        }
    }
    function->bulk = bulk_without(wire.file->bulk, before);
    return function;
}

static void decode_model(Decoder *decoder, Wire wire) {
    enum { GRAPH = 7, OPSET_IMPORT = 8, FUNCTION = 25 };
    OnnxModel *model = decoder->model;
    while (wire_next(&wire)) {
        if (wire.number == GRAPH)
            decode_graph(decoder, NESTED(wire, "the graph"), &model->graph);
        if (wire.number == OPSET_IMPORT)
            decode_opset(NESTED(wire, "an opset"), &model->opsets);
        if (wire.number == FUNCTION)
            LIST_PUSH(decoder->arena, &model->functions, decode_function(decoder, NESTED(wire, "a function")));
    }
    if (!model->graph.outputs.count)
        wire_fail(&wire, "has no graph with outputs");
    if (!model->opsets.count)
        wire_fail(&wire, "imports no opset");
    model->bulk = wire.file->bulk;
    LIST_FOR_EACH (function, &model->functions)
        model->bulk = bulk_without(model->bulk, (*function)->bulk);
}

OnnxModel *onnx_decode(Diagnostics *diagnostics, MappedFile *mapped) {
    Arena *arena = diagnostics->arena;
    WireFile file = {diagnostics, mapped->path, .contents = mapped->contents};
    const char *format = file.contents.size ? format_describe(file.contents) : "empty";
    if (format && !format_is_onnx(file.contents))
        diagnostics_fail(diagnostics, wire_location(&file), "this is not an ONNX model: it is %s", format);
    OnnxModel *model = ARENA_NEW(arena, OnnxModel, 1);
    LIST_PUSH(arena, &model->files, mapped);
    model->opsets.arena = arena;
    Decoder decoder = {&file, diagnostics, arena, model, .files.arena = arena};
    decode_model(&decoder, (Wire){&file, "the model", .rest = file.contents});
    densify_sparse_tensors(&decoder);
    model_locate(diagnostics, model);
    graph_order(diagnostics, &model->graph);
    LIST_FOR_EACH (function, &model->functions)
        graph_order(diagnostics, &(*function)->graph);
    return model;
}

Hash onnx_outline_hash(const OnnxModel *model) {
    const MappedFile *file = model->files.items[0];
    const char *at = file->contents.data;
    Hash hash = {0};
    LIST_FOR_EACH (tensor, &model->tensors) {
        if ((*tensor)->file != file)
            continue;
        hash = hash_combine(hash, hash_bytes(at, (size_t)((*tensor)->bytes.data - at)));
        at = (*tensor)->bytes.data + (*tensor)->bytes.size;
    }
    return hash_combine(hash, hash_bytes(at, (size_t)(file->contents.data + file->contents.size - at)));
}

/* Constants as text: a few numbers inline, and any other tensor in the `metadata` section, which is TVM's object graph
 * as JSON. Its nodes refer to each other by their places in one array. */
#include "core/arithmetic/element.h"
#include "core/ir/make.h"
#include "core/ir/tensor.h"
#include "core/script/printer/writer.h"
#include "core/script/saved_tensor.h"

#include <inttypes.h>
#include <math.h>

#define CONSTANTS_KEY "ir.GenericConst"

enum { MOST_INLINE_ELEMENTS = 16 };

/* Whether nested lists of Python's numbers can say it, in a way that TVM reads. A NaN would lose its bits. */
static bool is_inline(Context *context, const Node *constant) {
    const Node *type = constant->operands[CONSTANT_TYPE];
    DataType dtype = type->dtype;
    int64_t count = make_product(context, type_shape(type))->value.integer;
    bool is_plain = dtype.code == TYPE_INT || dtype.code == TYPE_BOOL || dtype.code == TYPE_FLOAT ||
                    (dtype.code == TYPE_UINT && dtype.bits < 64);
    bool is_short = count && count <= MOST_INLINE_ELEMENTS, is_weight = constant->value.tensor->name;
    if (!is_plain || !dtype_is_computable(dtype) || !is_short || is_weight)
        return false;
    for (size_t i = 0; dtype.code == TYPE_FLOAT && i < (size_t)count; i++)
        if (isnan(constant_element(context, constant, i)->value.real))
            return false;
    return true;
}

/* Writes the part that starts at an offset and spans the axes from `axis` on, and returns the offset after it. */
static size_t write_elements(Printer *printer, const Node *constant, size_t axis, size_t offset) {
    const Node *shape = type_shape(constant->operands[CONSTANT_TYPE]);
    if (axis == shape->count) {
        const Node *element = constant_element(printer->context, constant, offset);
        bool is_infinite = element->kind == NODE_FLOAT && isinf(element->value.real);
        PRINT(printer, "%s", is_infinite ? "float(" : "");
        print_literal(printer, element, true);
        PRINT(printer, "%s", is_infinite ? ")" : "");
        return offset + 1;
    }
    for (int64_t i = 0; i < shape->operands[axis]->value.integer; i++) {
        PRINT(printer, "%s", i ? ", " : "[");
        offset = write_elements(printer, constant, axis + 1, offset);
    }
    PRINT(printer, "]");
    return offset;
}

void write_constant(ScriptWriter *writer, Node *constant) {
    Printer *printer = &writer->printer;
    if (!is_inline(writer->context, constant)) {
        PRINT(printer, "metadata[\"" CONSTANTS_KEY "\"][%zu]", number_of(writer, &writer->constants, constant));
        return;
    }
    PRINT(printer, "R.const(");
    write_elements(printer, constant, 0, 0);
    PRINT(printer, ", \"%s\")", dtype_name(constant->operands[CONSTANT_TYPE]->dtype).text);
}

static void write_base64(Text *out, Bytes bytes) {
    for (size_t at = 0; at < bytes.size; at += 3) {
        size_t count = bytes.size - at < 3 ? bytes.size - at : 3;
        uint32_t group = 0;
        char digits[] = "====";
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)(uint8_t)bytes.data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i <= count; i++)
            digits[i] = BASE64_DIGITS[group >> (18 - 6 * i) & 63];
        text_write(out, digits, 4);
    }
}

static Bytes saved_tensor(Arena *arena, const Node *constant) {
    const Node *type = constant->operands[CONSTANT_TYPE], *shape = type_shape(type);
    Bytes data = constant->value.tensor->bytes;
    TensorHead head = {TENSOR_MAGIC, .device_type = 1 /* a CPU */, .rank = (int32_t)shape->count, .dtype = type->dtype};
    uint64_t size = data.size;
    Text saved = {.arena = arena};
    text_write(&saved, &head, sizeof head);
    NODE_FOR_EACH (extent, shape)
        text_write(&saved, &(*extent)->value.integer, sizeof(int64_t));
    text_write(&saved, &size, sizeof size);
    text_write(&saved, data.data, data.size);
    return text_bytes(&saved);
}

typedef struct {
    Text *out;
    size_t count;
} MetadataWriter;

/* The nodes that every graph starts with. */
enum { NONE, KEY, INDEX_TYPE };

PRINTF_LIKE(3) static size_t add_node(MetadataWriter *graph, const char *type, const char *format, ...) {
    va_list arguments;
    text_print(graph->out, ",\n{\"type\": \"%s\", \"data\": ", type);
    va_start(arguments, format);
    text_print_list(graph->out, format, arguments);
    va_end(arguments);
    text_append(graph->out, "}");
    return graph->count++;
}

static size_t add_dtype(MetadataWriter *graph, DataType dtype) {
    return add_node(graph, "ir.PrimType", "{\"span\": %d, \"dtype\": \"%s\"}", NONE, dtype_name(dtype).text);
}

static size_t add_type(MetadataWriter *graph, const Node *type) {
    const Node *shape = type_shape(type);
    Text sizes = {.arena = graph->out->arena};
    NODE_FOR_EACH (size, shape) {
        size_t value = add_node(graph, "int", "%" PRId64, (*size)->value.integer);
        size_t integer =
            add_node(graph, "ir.IntImm", "{\"span\": %d, \"ty\": %d, \"value\": %zu}", NONE, INDEX_TYPE, value);
        text_print(&sizes, "%s%zu", sizes.size ? ", " : "", integer);
    }
    size_t values = add_node(graph, "ffi.Array", "[%s]", text_string(&sizes));
    size_t shape_type =
        add_node(graph, "relax.ShapeType", "{\"span\": %d, \"values\": %zu, \"ndim\": %u}", NONE, values, shape->count);
    size_t expression = add_node(graph, "relax.expr.ShapeExpr", "{\"span\": %d, \"ty\": %zu, \"values\": %zu}", NONE,
                                 shape_type, values);
    size_t dtype = add_dtype(graph, type->dtype);
    return add_node(graph, "relax.TensorType",
                    "{\"span\": %d, \"shape\": %zu, \"dtype\": %zu, \"vdevice\": %d, \"ndim\": %u}", NONE, expression,
                    dtype, NONE, shape->count);
}

static size_t add_constant(MetadataWriter *graph, const Node *constant) {
    size_t type = add_type(graph, constant->operands[CONSTANT_TYPE]), tensor = graph->count++;
    text_append(graph->out, ",\n{\"type\": \"ffi.Tensor\", \"data\": \"");
    write_base64(graph->out, saved_tensor(graph->out->arena, constant));
    text_append(graph->out, "\"}");
    return add_node(graph, CONSTANTS_KEY, "{\"span\": %d, \"ty\": %zu, \"value\": %zu}", NONE, type, tensor);
}

void write_metadata(ScriptWriter *writer, Text *out) {
    if (!writer->constants.count)
        return;
    MetadataWriter graph = {out, KEY};
    Text constants = {.arena = out->arena};
    text_append(out, "metadata = tvm.ir.load_json(\"\"\"{\"nodes\": [\n{\"type\": \"None\"}");
    add_node(&graph, "ffi.String", "\"" CONSTANTS_KEY "\"");
    add_dtype(&graph, DTYPE_INDEX);
    LIST_FOR_EACH (constant, &writer->constants) {
        size_t place = add_constant(&graph, *constant);
        text_print(&constants, "%s%zu", constants.size ? ", " : "", place);
    }
    size_t list = add_node(&graph, "ffi.Array", "[%s]", text_string(&constants));
    size_t root = add_node(&graph, "ffi.Map", "[%d, %zu]", KEY, list);
    text_print(out, "\n], \"root_index\": %zu, \"metadata\": {\"tvm_version\": \"0.27.0\"}}\"\"\")\n\n", root);
}

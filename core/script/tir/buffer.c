/* Buffers: declaring, allocating and matching them. */
#include "core/arithmetic/simplify.h"
#include "core/ir/notation.h"
#include "core/ir/walk.h"
#include "core/script/tir/tir.h"

#include <string.h>

/* The parameters of every function that makes a buffer, in order. `T.match_buffer` has its source before them. */
enum {
    GIVEN_SHAPE,
    GIVEN_DTYPE,
    GIVEN_DATA,
    GIVEN_STRIDES,
    GIVEN_OFFSET,
    GIVEN_SCOPE,
    GIVEN_ALIGN,
    GIVEN_FACTOR,
    GIVEN_LAYOUT,
    GIVEN_BYTE_OFFSET
};
#define BUFFER_PARAMETERS                                                                                      \
    "dtype data strides elem_offset scope align offset_factor layout byte_offset buffer_type axis_separators " \
    "annotations"

enum { DEFAULT_ALIGNMENT = 64 };

enum { IN_GLOBAL, IN_LOCAL, IN_SHARED };
static const char *const SCOPES[] = {[IN_GLOBAL] = "global", [IN_LOCAL] = "local", [IN_SHARED] = "shared"};

static Node *as_extent(Reader *reader, Object object) {
    return as_index(reader, object.kind == OBJECT_STRING ? size_of_string(reader, object) : object);
}

static Node *as_buffer_shape(Reader *reader, Object sizes) {
    Node *shape = as_nodes(reader, NODE_SHAPE, as_several(reader, sizes), as_extent);
    shape_check(reader->context, shape, sizes.location);
    return shape;
}

static Node *pointer_scope(const Node *data) {
    if (node_is(data, NODE_DATA))
        return data->operands[DATA_BUFFER]->operands[BUFFER_SCOPE];
    const Node *type = node_is(data, NODE_VARIABLE) ? data->operands[VARIABLE_TYPE] : NULL;
    return type ? type->operands[POINTER_SCOPE] : NULL;
}

Node *storage_scope(Context *context, const char *scope) {
    return *scope && strcmp(scope, "global") ? make_string(context, scope) : NULL;
}

static Node *given_offset(Reader *reader, const Object *given, DataType dtype) {
    Node *offset = object_is_given(given[GIVEN_OFFSET]) ? as_extent(reader, given[GIVEN_OFFSET]) : NULL;
    if (object_is_given(given[GIVEN_BYTE_OFFSET]))
        offset = QUOTIENT(as_index(reader, given[GIVEN_BYTE_OFFSET]), dtype_bytes(dtype));
    return node_is_integer(offset, 0) ? NULL : offset;
}

static Node *given_attributes(Reader *reader, const Object *given) {
    Context *context = reader->context;
    int64_t align = object_is_given(given[GIVEN_ALIGN]) ? as_integer(reader, given[GIVEN_ALIGN]) : 0;
    int64_t factor = object_is_given(given[GIVEN_FACTOR]) ? as_integer(reader, given[GIVEN_FACTOR]) : 0;
    Node *attributes =
        align > 0 && align != DEFAULT_ALIGNMENT ? make_entry(context, NULL, "align", make_index(context, align)) : NULL;
    return factor > 1 ? make_entry(context, attributes, "offset_factor", make_index(context, factor)) : attributes;
}

static bool is_default_layout(Object layout) {
    return layout.kind == OBJECT_STRING ? !*layout.text || !strcmp(layout.text, "default") : !object_is_given(layout);
}

static Node *given_buffer(Reader *reader, const Object *given) {
    Context *context = reader->context;
    DataType dtype = object_is_given(given[GIVEN_DTYPE]) ? as_dtype(reader, given[GIVEN_DTYPE]) : DTYPE_FLOAT(32);
    if (dtype_is_void(dtype))
        FAIL(reader, given[GIVEN_DTYPE].location, "a buffer cannot be void");
    if (!is_default_layout(given[GIVEN_LAYOUT]))
        FAIL(reader, given[GIVEN_LAYOUT].location, "layouts belong to the tile-level dialect, which is not supported");
    Node *parts[BUFFER_OPERANDS] = {as_buffer_shape(reader, given[GIVEN_SHAPE])};
    if (object_is_given(given[GIVEN_DATA]))
        parts[BUFFER_DATA] = as_typed(reader, given[GIVEN_DATA], DTYPE_HANDLE);
    parts[BUFFER_SCOPE] = pointer_scope(parts[BUFFER_DATA]);
    if (as_truth(reader, given[GIVEN_STRIDES]))
        parts[BUFFER_STRIDES] = as_nodes(reader, NODE_LIST, given[GIVEN_STRIDES], as_extent);
    if (parts[BUFFER_STRIDES] && parts[BUFFER_STRIDES]->count != parts[BUFFER_SHAPE]->count)
        FAIL(reader, given[GIVEN_STRIDES].location, "a buffer of %u dimensions needs as many strides",
             parts[BUFFER_SHAPE]->count);
    if (object_is_given(given[GIVEN_SCOPE]))
        parts[BUFFER_SCOPE] = storage_scope(context, as_text(reader, given[GIVEN_SCOPE]));
    parts[BUFFER_OFFSET] = given_offset(reader, given, dtype);
    parts[BUFFER_ATTRIBUTES] = given_attributes(reader, given);
    return node_create(context, NODE_BUFFER, dtype, NO_VALUE, parts, BUFFER_OPERANDS);
}

/* A buffer that is matched to other storage. With an offset factor, it may start anywhere in that. */
static Node *matched_buffer(Reader *reader, const Object *given) {
    Context *context = reader->context;
    Node *buffer = node_with(context, given_buffer(reader, given), BUFFER_DATA, NULL), *shape = buffer_shape(buffer);
    if (object_is_given(given[GIVEN_OFFSET]) || !as_truth(reader, given[GIVEN_FACTOR]))
        return buffer;
    DataType dtype = shape->count ? item_of(shape, 0)->dtype : DTYPE_INT(32);
    Node *offset = size_declare(reader, make_prim_type(context, dtype));
    offset->name = reader->place.function ? "elem_offset" : NULL;
    return node_with(context, buffer, BUFFER_OFFSET, offset);
}

static void check_uses(Reader *reader, const Node *buffer) {
    NODE_FOR_EACH (part, buffer)
        size_check_uses(reader, *part);
}

static void bind_sizes(Reader *reader, const Node *buffer, Body *body) {
    const Node *strides = buffer->operands[BUFFER_STRIDES];
    for (size_t i = 0; i < buffer_shape(buffer)->count; i++) {
        size_bind(reader, buffer_shape(buffer)->operands[i], body);
        size_bind(reader, strides ? strides->operands[i] : NULL, body);
    }
    size_bind(reader, buffer->operands[BUFFER_OFFSET], body);
    check_uses(reader, buffer);
}

static WalkStep require_size(void *reader, Node *node) {
    if (node->kind != NODE_VARIABLE)
        return node->kind == NODE_BUFFER ? WALK_ABORT : WALK_CONTINUE;
    const Size *size = size_find(reader, node);
    bool is_computed = !size || (size->bound && size->body);
    return is_computed ? WALK_ABORT : WALK_CONTINUE;
}

void buffer_bind_parameter(Reader *reader, Node *buffer) {
    NODE_FOR_EACH (part, buffer)
        if (!node_walk(reader->context, *part, require_size, reader))
            CONTEXT_FAIL(reader->context, "the sizes of a parameter cannot depend on what the function computes");
    bind_sizes(reader, buffer, NULL);
}

/* An allocation that comes before a block's first statement belongs to the block, however a release spells it. */
void buffer_allocate(Reader *reader, Node *buffer) {
    Body *body = body_require(reader, DIALECT_TIR, "this");
    check_uses(reader, buffer);
    if (body->block && !body->statements.count && !buffer->operands[BUFFER_DATA])
        LIST_PUSH(reader->context->arena, &body->block->allocations, buffer);
    else
        body_emit(reader, MAKE(reader->context, buffer->operands[BUFFER_DATA] ? NODE_DECLARE : NODE_ALLOCATE, buffer));
}

/* The buffer behind what `T.allocate` gave, if nothing has been declared over it yet. */
static Node *bare_allocation(const Node *data) {
    return node_is(data, NODE_DATA) && !data->operands[DATA_BUFFER]->name ? data->operands[DATA_BUFFER] : NULL;
}

static bool same_layout(Context *context, const Node *buffer, Node *storage) {
    Node *const *parts = buffer->operands;
    bool is_plain = !parts[BUFFER_STRIDES] && !parts[BUFFER_OFFSET] && !parts[BUFFER_ATTRIBUTES];
    return storage && is_plain && dtype_equal(buffer->dtype, storage->dtype) &&
           prove_equal(context, buffer_shape(buffer), buffer_shape(storage));
}

static Object call_declare(ScriptCall *call) {
    if (call->variant != IN_GLOBAL && !call->arguments[GIVEN_SCOPE].kind)
        call->arguments[GIVEN_SCOPE] = object_string(SCOPES[call->variant]);
    Node *buffer = given_buffer(call->reader, call->arguments);
    Node *storage = bare_allocation(buffer->operands[BUFFER_DATA]);
    if (same_layout(call->context, buffer, storage))
        return object_node(storage);
    buffer_allocate(call->reader, buffer);
    return object_node(buffer);
}

/* An annotation, or in a body a declaration. */
static Object call_buffer(ScriptCall *call) {
    return call->reader->place.body ? call_declare(call) : object_node(matched_buffer(call->reader, call->arguments));
}

static Object call_allocate(ScriptCall *call) {
    Object given[MAXIMUM_PARAMETERS] = {call->arguments[0], call->arguments[1], [GIVEN_SCOPE] = call->arguments[2]};
    Node *buffer = given_buffer(call->reader, given);
    buffer_allocate(call->reader, buffer);
    return object_node(make_data(call->context, buffer));
}

static Object call_allocate_constant(ScriptCall *call) {
    Reader *reader = call->reader;
    Object values = as_sequence(reader, call->arguments[0]);
    Object given[MAXIMUM_PARAMETERS] = {call->arguments[2], call->arguments[1]};
    if (!node_is_integer(make_product(call->context, buffer_shape(given_buffer(reader, given))), (int64_t)values.count))
        CALL_FAIL(call, "T.allocate_const needs a flat list with one value for each element");
    given[GIVEN_SHAPE] = object_integer((int64_t)values.count);
    Object buffer = object_node(given_buffer(reader, given));
    body_emit(reader, MAKE(call->context, NODE_ALLOCATE, buffer.node));
    for (size_t i = 0; i < values.count; i++)
        buffer_store(reader, object_node(buffer_subscript(reader, buffer, object_integer((int64_t)i))),
                     values.items[i]);
    return object_node(make_data(call->context, buffer.node));
}

static Object call_scalar(ScriptCall *call) {
    DataType dtype = call->arguments[0].kind ? as_dtype(call->reader, call->arguments[0]) : DTYPE_FLOAT(32);
    const char *scope = call->arguments[1].kind ? as_text(call->reader, call->arguments[1]) : SCOPES[call->variant];
    return tir_local(call->reader, NULL, dtype, scope);
}

Object tir_local(Reader *reader, const char *name, DataType dtype, const char *scope) {
    Context *context = reader->context;
    if (dtype_is_void(dtype))
        CONTEXT_FAIL(context, "a variable cannot be void");
    Node *buffer =
        make_buffer(context, name, dtype, make_shape(context, NODES(make_integer(context, DTYPE_INT(32), 1))));
    buffer = node_with(context, buffer, BUFFER_SCOPE, storage_scope(context, scope));
    buffer_allocate(reader, buffer);
    return (Object){.kind = OBJECT_LOCAL, .node = LOAD(buffer, make_integer(context, DTYPE_INT(32), 0))};
}

static void stand_for_data(Reader *reader, Object handle, Node *buffer) {
    if (!object_is_node(handle, NODE_VARIABLE) || handle.node->dtype.code != TYPE_HANDLE)
        return;
    size_bind(reader, handle.node, NULL);
    map_put(&reader->place.function->matched, handle.node, make_data(reader->context, buffer));
}

static Node *match_parameter(ScriptCall *call, Object handle) {
    Reader *reader = call->reader;
    Function *function = reader->place.function;
    size_t at = 0;
    while (at < function->parameters.count && function->parameters.items[at] != handle.node)
        at++;
    reader_spend(reader, at / 64);
    if (at == function->parameters.count || handle.node->dtype.code != TYPE_HANDLE)
        FAIL(reader, handle.location, "only a region, or a handle parameter that is not matched yet, can be matched");
    if (!call->arguments[1 + GIVEN_SHAPE].kind)
        CALL_FAIL(call, "T.match_buffer of a parameter needs a shape");
    Node *buffer = function->parameters.items[at] = matched_buffer(reader, call->arguments + 1);
    buffer_bind_parameter(reader, buffer);
    stand_for_data(reader, handle, buffer);
    stand_for_data(reader, call->arguments[1 + GIVEN_DATA], buffer);
    return buffer;
}

static Node *match_region(ScriptCall *call, Node *region) {
    Reader *reader = call->reader;
    Block *block = block_at_hand(call);
    Object *given = call->arguments + 1;
    Node *source = region->operands[REGION_BUFFER], *extents[MAXIMUM_RANK];
    for (size_t i = 1; i < region->count; i++)
        extents[i - 1] = region->operands[i]->operands[RANGE_EXTENT];
    if (!object_is_given(given[GIVEN_SHAPE]))
        given[GIVEN_SHAPE] = object_of_nodes(reader, extents, region->count - 1);
    if (!object_is_given(given[GIVEN_DTYPE]))
        given[GIVEN_DTYPE] = object_node(make_dtype(call->context, source->dtype));
    Node *buffer = matched_buffer(reader, given);
    if (!dtype_equal(buffer->dtype, source->dtype) || buffer_shape(buffer)->count >= region->count)
        CALL_FAIL(call, "a buffer of %s %s cannot name a region of %s %s", dtype_name(buffer->dtype).text,
                  node_text(call->context, buffer_shape(buffer)), dtype_name(source->dtype).text,
                  node_text(call->context, make_shape(call->context, extents, region->count - 1)));
    size_check_uses(reader, region);
    bind_sizes(reader, buffer, reader->place.body);
    LIST_PUSH(call->context->arena, &block->matches, MAKE(call->context, NODE_MATCH_BUFFER, buffer, region));
    return buffer;
}

static Object call_match_buffer(ScriptCall *call) {
    Object source = call->arguments[0];
    body_require(call->reader, DIALECT_TIR, call->path->name);
    return object_node(object_is_node(source, NODE_VARIABLE) ? match_parameter(call, source)
                                                             : match_region(call, as_region(call->reader, source)));
}

const Builtin BUFFER_BUILTINS[] = {
    {"T.Buffer", "shape | " BUFFER_PARAMETERS, call_buffer, 0},
    {"T.decl_buffer", "shape | " BUFFER_PARAMETERS, call_declare, IN_GLOBAL},
    {"T.alloc_buffer", "shape | " BUFFER_PARAMETERS, call_declare, IN_GLOBAL},
    {"T.sblock_alloc_buffer", "shape | " BUFFER_PARAMETERS, call_declare, IN_GLOBAL},
    {"T.alloc_local", "shape | " BUFFER_PARAMETERS, call_declare, IN_LOCAL},
    {"T.alloc_shared", "shape | " BUFFER_PARAMETERS, call_declare, IN_SHARED},
    {"T.allocate", "extents dtype | scope condition annotations", call_allocate, 0},
    {"T.allocate_const", "data dtype extents | annotations", call_allocate_constant, 0},
    {"T.alloc_scalar", "| dtype scope", call_scalar, IN_GLOBAL},
    {"T.local_scalar", "| dtype", call_scalar, IN_LOCAL},
    {"T.shared_scalar", "| dtype", call_scalar, IN_SHARED},
    {"T.match_buffer", "param | shape " BUFFER_PARAMETERS, call_match_buffer, 0},
    {0},
};

/* Constructors for device code. */
#include "targets/cuda/launch.h"

#include "core/ir/notation.h"

void code_add(Code *code, Node *statement) {
    LIST_PUSH(code->context->arena, &code->statements, statement);
}

Node *code_sequence(const Code *code) {
    return make_sequence(code->context, LIST_ITEMS(&code->statements));
}

Node *code_list(const Code *code) {
    return make_list(code->context, LIST_ITEMS(&code->statements));
}

Node *code_buffer(Code *code, const char *name, DataType dtype, Node *size, const char *scope) {
    Context *context = code->context;
    Node *buffer = make_buffer(context, name, dtype, make_shape(context, NODES(simplify(context, size))));
    if (scope)
        buffer = node_with(context, buffer, BUFFER_SCOPE, make_string(context, scope));
    code_add(code, MAKE(context, NODE_ALLOCATE, buffer));
    return buffer;
}

Node *code_cell(Code *code, const char *name, Node *value) {
    Context *context = code->context;
    Node *cell =
        element_at(code_buffer(code, name, value->dtype, make_index(context, 1), "local"), make_index(context, 0));
    code_add(code, make_assignment(context, cell, value));
    return cell;
}

Node *code_cells(Code *code, const char *name, Node *axis, Node *value) {
    Context *context = code->context;
    Node *cell = LOAD(code_buffer(code, name, value->dtype, axis_extent(axis), "local"), axis);
    code_add(code, make_loop(context, LOOP_UNROLLED, axis, make_assignment(context, cell, value)));
    return cell;
}

Node *cells_of(Context *context, Node *buffer) {
    Code cells = {.context = context};
    for (int64_t i = 0; i < item_of(buffer_shape(buffer), 0)->value.integer; i++)
        code_add(&cells, element_at(buffer, make_index(context, i)));
    return code_list(&cells);
}

Node *code_bind(Code *code, const char *name, Node *value, Node *end) {
    Node *variable = make_axis(code->context, name, simplify(code->context, end));
    code_add(code, MAKE(code->context, NODE_BIND, variable, value));
    return variable;
}

Node *make_barrier(Context *context) {
    return MAKE(context, NODE_EVALUATE, make_opaque(context, DEVICE_BARRIER, DTYPE_VOID, NULL, 0));
}

Node *make_warp_shuffle(Context *context, const char *mode, Node *value, Node *amount, Node *control, Node *members) {
    DataType word = DTYPE_UINT(32), whole = DTYPE_UINT(value->dtype.bits);
    Node *bits = make_reinterpret(context, whole, value), *result = NULL;
    for (int shift = 0; shift < whole.bits; shift += word.bits) {
        Node *count = make_integer(context, whole, shift);
        Node *part = CAST(word, shift ? MATH(SHIFT_RIGHT, bits, count) : bits);
        part = make_opaque(context, DEVICE_SHUFFLE, word,
                           NODES(make_string(context, mode), part, amount, control, members));
        part = CAST(whole, part);
        result = shift ? MATH(BITWISE_OR, result, MATH(SHIFT_LEFT, part, count)) : part;
    }
    return make_reinterpret(context, value->dtype, result);
}

static Node *bind_to(Context *context, const char *tag, Node *axis, Node *body) {
    return node_with(context, make_loop(context, LOOP_THREAD, axis, body), FOR_THREAD, make_string(context, tag));
}

Node *make_launch(Context *context, Node *block, Node *thread, Node *body) {
    return bind_to(context, "blockIdx.x", block, bind_to(context, "threadIdx.x", thread, body));
}

bool is_launch(const Node *node) {
    return node_is(node, NODE_FOR) && node->operands[FOR_THREAD];
}

size_t header_length(const Node *statement) {
    return is_loop(statement) ? statement->count - 1 : statement->kind == NODE_IF ? IF_THEN : 0;
}

void check_thread_count(Context *context, Node *threads) {
    long long least = bounds_of(context, threads).low;
    if (least > MOST_THREADS)
        CONTEXT_FAIL(context, "a block of %lld threads is more than the %d that a GPU runs", least, MOST_THREADS);
}

Node *element_at(Node *buffer, Node *index) {
    return LOAD(buffer, simplify(buffer->context, index));
}

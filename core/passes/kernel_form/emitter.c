/* Appends kernel-form statements. */
#include "core/arithmetic/simplify.h"
#include "core/ir/make.h"
#include "core/ir/print.h"
#include "core/passes/kernel_form/kernel_form.h"
#include "core/passes/updates.h"

BodyEmitter emitter_open(KernelFormer *former) {
    return (BodyEmitter){former, former->context, .sizes.arena = former->context->arena};
}

void emit(BodyEmitter *emitter, Node *statement) {
    KernelFormer *former = emitter->former;
    LIST_PUSH(emitter->context->arena, &emitter->statements, statement);
    if (may_mutate(former, statement))
        former->elements = elements_create(emitter->context);
    elements_note(former->elements, statement);
}

Node *finish_body(BodyEmitter *emitter, Node *result) {
    Context *context = emitter->context;
    /* Outside loops an update is left as it is, since the planner can fuse it. */
    LIST_FOR_EACH (statement, &emitter->statements) {
        Update update;
        bool may_update = emitter->is_in_loop && (*statement)->kind == NODE_INVOKE;
        if (may_update && update_find(context, *statement, &update) && update_keeps_type(context, &update))
            *statement = update_in_place(context, &update);
    }
    return MAKE(context, NODE_BODY, make_node(context, NODE_SEQUENCE, LIST_ITEMS(&emitter->statements)), result);
}

void emit_assertion(BodyEmitter *emitter, Node *condition, const char *message) {
    Context *context = emitter->context;
    if (!prove(context, condition))
        emit(emitter, MAKE(context, NODE_ASSERT, simplify(context, condition), make_string(context, message)));
}

Node *emit_variable(BodyEmitter *emitter, NodeKind definition, const char *name, Node *type, Node *value) {
    Node *variable = make_typed_variable(emitter->context, name, type);
    emit(emitter, MAKE(emitter->context, definition, variable, value));
    return variable;
}

Node *emit_field(BodyEmitter *emitter, Node *tuple, int64_t index, const char *name) {
    if (tuple->kind == NODE_TUPLE)
        return tuple->operands[index];
    Node *field = make_field(emitter->context, tuple, index);
    return emit_variable(emitter, NODE_BIND, name, type_of(emitter->context, field), field);
}

Node *emit_fields(BodyEmitter *emitter, Node *tuple) {
    Context *context = emitter->context;
    if (tuple->kind == NODE_TUPLE)
        return tuple;
    Node *type = type_of(context, tuple);
    if (type->kind != NODE_TUPLE_TYPE)
        CONTEXT_FAIL(context, "the arguments must be a tuple of known length; give its type with R.match_cast");
    Node **fields = ARENA_NEW(context->arena, Node *, type->count);
    for (size_t i = 0; i < type->count; i++)
        fields[i] = emit_field(emitter, tuple, (int64_t)i, tuple->name);
    return make_node(context, NODE_TUPLE, fields, type->count);
}

Node *make_unknown_shape(Context *context, size_t rank) {
    Node **sizes = ARENA_NEW(context->arena, Node *, rank);
    for (size_t i = 0; i < rank; i++)
        sizes[i] = make_size(context, "size");
    return make_shape(context, sizes, rank);
}

Node *emit_sizes(BodyEmitter *emitter, Node *shape) {
    Context *context = emitter->context;
    Node *type = type_of(context, shape);
    if (type_shape(type))
        return type_shape(type);
    if (type->kind != NODE_SHAPE_TYPE || type->value.integer == UNKNOWN_RANK)
        CONTEXT_FAIL(context, "wanted a shape of known length, but got %s", node_text(context, type));
    Node *sizes = make_unknown_shape(context, (size_t)type->value.integer);
    emit_variable(emitter, NODE_MATCH_CAST, shape->name, type_of(context, sizes), shape);
    return sizes;
}

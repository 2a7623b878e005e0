/* Expressions. Each node is emitted once in a scope, so the time is linear however much is shared. */
#include "core/ir/notation.h"
#include "targets/llvm/emitter.h"
#include "targets/lower/common.h"

LLVMTypeRef emit_type(const LlvmEmitter *emitter, DataType dtype) {
    LLVMContextRef llvm = emitter->llvm;
    LLVMTypeRef element;
    if (dtype_is_void(dtype))
        return LLVMVoidTypeInContext(llvm);
    if (dtype.code == TYPE_HANDLE)
        element = LLVMPointerTypeInContext(llvm, 0);
    else if (dtype.code == TYPE_FLOAT && dtype.bits > 16)
        element = dtype.bits == 32 ? LLVMFloatTypeInContext(llvm) : LLVMDoubleTypeInContext(llvm);
    else /* Narrow floats travel as integers: even moving LLVM's own can call a helper. */
        element = LLVMIntTypeInContext(llvm, dtype.code == TYPE_BOOL ? 1 : dtype.bits);
    return dtype.lanes > 1 ? LLVMVectorType(element, dtype.lanes) : element;
}

LLVMValueRef emit_int32(const LlvmEmitter *emitter, int64_t value) {
    return LLVMConstInt(LLVMInt32TypeInContext(emitter->llvm), (uint64_t)value, true);
}

LLVMBasicBlockRef emit_block(const LlvmEmitter *emitter) {
    return LLVMAppendBasicBlockInContext(emitter->llvm, emitter->function, "");
}

void emit_enter(const LlvmEmitter *emitter, LLVMBasicBlockRef block) {
    LLVMBasicBlockRef last = LLVMGetLastBasicBlock(emitter->function);
    if (block != last)
        LLVMMoveBasicBlockAfter(block, last);
    LLVMPositionBuilderAtEnd(emitter->builder, block);
}

static void remember(LlvmEmitter *emitter, const Node *node, LLVMValueRef value) {
    Known *known = ARENA_NEW(emitter->context->arena, Known, 1);
    *known = (Known){node, value, emitter->time, map_get(&emitter->known, node), emitter->latest};
    map_put(&emitter->known, node, known);
    emitter->latest = known;
}

void emit_bind(LlvmEmitter *emitter, const Node *variable, LLVMValueRef value) {
    if (map_get(&emitter->known, variable))
        emitter->rebound_at = ++emitter->time;
    remember(emitter, variable, value);
}

void emit_forget_loads(LlvmEmitter *emitter) {
    emitter->written_at = ++emitter->time;
}

void emit_leave_scope(LlvmEmitter *emitter, const Known *mark) {
    for (; emitter->latest != mark; emitter->latest = emitter->latest->older) {
        const Known *known = emitter->latest;
        map_put(&emitter->known, known->node, known->hidden);
    }
}

static LLVMValueRef emit_literal(const LlvmEmitter *emitter, const Node *node) {
    LLVMTypeRef type = emit_type(emitter, node->dtype);
    if (node->dtype.code == TYPE_HANDLE)
        return LLVMConstIntToPtr(LLVMConstInt(emit_type(emitter, DTYPE_INDEX), (uint64_t)node->value.integer, false),
                                 type);
    if (node->kind == NODE_INTEGER)
        return LLVMConstInt(type, (uint64_t)node->value.integer, node->dtype.code == TYPE_INT);
    return node->dtype.bits > 16 ? LLVMConstReal(type, node->value.real) : LLVMConstInt(type, narrow_bits(node), false);
}

LLVMValueRef emit_splat(LlvmEmitter *emitter, LLVMValueRef scalar, int lanes) {
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), (unsigned)lanes));
    LLVMValueRef first = LLVMBuildInsertElement(emitter->builder, empty, scalar, emit_int32(emitter, 0), "");
    LLVMValueRef zeros = LLVMConstNull(LLVMVectorType(LLVMInt32TypeInContext(emitter->llvm), (unsigned)lanes));
    return LLVMBuildShuffleVector(emitter->builder, first, empty, zeros, "");
}

static LLVMValueRef emit_ramp(LlvmEmitter *emitter, const Node *ramp) {
    int lanes = ramp->dtype.lanes;
    LLVMValueRef *counts = ARENA_NEW(emitter->context->arena, LLVMValueRef, lanes);
    for (int i = 0; i < lanes; i++)
        counts[i] = emit_literal(emitter, make_integer(emitter->context, dtype_element(ramp->dtype), i));
    LLVMValueRef base = emit_splat(emitter, emit_value(emitter, ramp->operands[RAMP_BASE]), lanes);
    Node *stride = CAST(ramp->dtype, ramp->operands[RAMP_STRIDE]);
    LLVMValueRef strides = emit_splat(emitter, emit_value(emitter, stride), lanes);
    LLVMValueRef steps = LLVMConstVector(counts, (unsigned)lanes);
    return LLVMBuildAdd(emitter->builder, base, LLVMBuildMul(emitter->builder, strides, steps, ""), "");
}

/* Takes into `result`, which is NULL at first, the lanes that come from one vector of the concatenation. */
static LLVMValueRef merge_lanes(LlvmEmitter *emitter, LLVMValueRef result, const Node *picks, Node *source,
                                int64_t first) {
    LLVMBuilderRef builder = emitter->builder;
    LLVMValueRef *spread = ARENA_NEW(emitter->context->arena, LLVMValueRef, 2 * picks->count);
    LLVMValueRef *blend = spread + picks->count;
    bool is_used = false;
    for (uint32_t i = 0; i < picks->count; i++) {
        int64_t lane = picks->operands[i]->value.integer - first;
        bool is_here = lane >= 0 && lane < source->dtype.lanes;
        spread[i] = is_here ? emit_int32(emitter, lane) : LLVMGetPoison(LLVMInt32TypeInContext(emitter->llvm));
        blend[i] = emit_int32(emitter, is_here ? picks->count + i : i);
        is_used |= is_here;
    }
    if (!is_used)
        return result;
    LLVMValueRef vector = emit_value(emitter, source);
    if (picks->count == 1)
        return source->dtype.lanes == 1 ? vector : LLVMBuildExtractElement(builder, vector, spread[0], "");
    vector = source->dtype.lanes == 1 ? emit_splat(emitter, vector, 1) : vector;
    vector = LLVMBuildShuffleVector(builder, vector, LLVMGetPoison(LLVMTypeOf(vector)),
                                    LLVMConstVector(spread, picks->count), "");
    return result ? LLVMBuildShuffleVector(builder, result, vector, LLVMConstVector(blend, picks->count), "") : vector;
}

static LLVMValueRef emit_shuffle(LlvmEmitter *emitter, const Node *shuffle) {
    const Node *sources = shuffle->operands[SHUFFLE_VECTORS], *picks = shuffle->operands[SHUFFLE_LANES];
    Node *a = item_of(sources, 0), *b = sources->operands[sources->count - 1];
    if (sources->count == 2 && picks->count > 1 && a->dtype.lanes > 1 && dtype_equal(a->dtype, b->dtype)) {
        LLVMValueRef *lanes = ARENA_NEW(emitter->context->arena, LLVMValueRef, picks->count);
        for (size_t i = 0; i < picks->count; i++)
            lanes[i] = emit_int32(emitter, picks->operands[i]->value.integer);
        LLVMValueRef first = emit_value(emitter, a), second = emit_value(emitter, b);
        return LLVMBuildShuffleVector(emitter->builder, first, second, LLVMConstVector(lanes, picks->count), "");
    }
    LLVMValueRef result = NULL;
    int64_t first = 0;
    NODE_FOR_EACH (source, sources) {
        result = merge_lanes(emitter, result, picks, *source, first);
        first += (*source)->dtype.lanes;
    }
    return result;
}

static LLVMValueRef emit_select(LlvmEmitter *emitter, const Node *select) {
    LLVMValueRef condition = emit_value(emitter, select->operands[CHOICE_CONDITION]),
                 then = emit_value(emitter, select->operands[CHOICE_THEN]);
    return LLVMBuildSelect(emitter->builder, condition, then, emit_value(emitter, select->operands[CHOICE_ELSE]), "");
}

static LLVMValueRef emit_if_then_else(LlvmEmitter *emitter, const Node *choice) {
    if (choice->operands[CHOICE_CONDITION]->dtype.lanes > 1 ||
        !((choice->operands[CHOICE_THEN]->summary | choice->operands[CHOICE_ELSE]->summary) & HAS_LOAD))
        return emit_select(emitter, choice);
    LLVMValueRef condition = emit_value(emitter, choice->operands[CHOICE_CONDITION]), values[2];
    LLVMBasicBlockRef blocks[] = {emit_block(emitter), emit_block(emitter)}, join = emit_block(emitter);
    LLVMBuildCondBr(emitter->builder, condition, blocks[0], blocks[1]);
    for (int i = 0; i < 2; i++) {
        const Known *mark = emitter->latest;
        emit_enter(emitter, blocks[i]);
        values[i] = emit_value(emitter, choice->operands[CHOICE_THEN + i]);
        blocks[i] = LLVMGetInsertBlock(emitter->builder);
        LLVMBuildBr(emitter->builder, join);
        emit_leave_scope(emitter, mark);
    }
    emit_enter(emitter, join);
    LLVMValueRef result = LLVMBuildPhi(emitter->builder, LLVMTypeOf(values[0]), "");
    LLVMAddIncoming(result, values, blocks, 2);
    return result;
}

static LLVMValueRef emit_field(LlvmEmitter *emitter, const Node *field) {
    LLVMTypeRef pointer = emit_type(emitter, DTYPE_HANDLE);
    LLVMValueRef position = emit_int32(emitter, field->value.integer),
                 record = emit_value(emitter, field->operands[FIELD_TUPLE]);
    return LLVMBuildLoad2(emitter->builder, pointer,
                          LLVMBuildInBoundsGEP2(emitter->builder, pointer, record, &position, 1, ""), "");
}

static LLVMValueRef emit_opaque(LlvmEmitter *emitter, Node *node) {
    if (!emitter->backend->opaque)
        CONTEXT_FAIL(emitter->context, "T.%s cannot be compiled for this target", node->value.text);
    LLVMValueRef *arguments = ARENA_NEW(emitter->context->arena, LLVMValueRef, node->count);
    for (size_t i = 0; i < node->count; i++)
        arguments[i] = node_is(node->operands[i], NODE_STRING) ? NULL : emit_value(emitter, node->operands[i]);
    emit_forget_loads(emitter);
    return emitter->backend->opaque(emitter->backend->state, emitter->builder, node, arguments);
}

static LLVMValueRef emit_new(LlvmEmitter *emitter, Node *node) {
    if (node_is_in(node, KINDS_BINARY))
        return emit_binary(emitter, node);
    switch (node->kind) {
    case NODE_STRING:
    case NODE_LIST: return emit_table(emitter, node);
    case NODE_GLOBAL:
    case NODE_EXTERN:
        return llvm_declare(emitter->module, node->value.text,
                            LLVMFunctionType(emit_type(emitter, DTYPE_VOID), NULL, 0, false));
    case NODE_NOT: return LLVMBuildNot(emitter->builder, emit_value(emitter, node->operands[UNARY_OPERAND]), "");
    case NODE_CAST: return emit_cast(emitter, node);
    case NODE_SELECT: return emit_select(emitter, node);
    case NODE_IF_THEN_ELSE: return emit_if_then_else(emitter, node);
    case NODE_RAMP: return emit_ramp(emitter, node);
    case NODE_BROADCAST:
        return emit_splat(emitter, emit_value(emitter, node->operands[UNARY_OPERAND]), node->dtype.lanes);
    case NODE_SHUFFLE: return emit_shuffle(emitter, node);
    case NODE_LOAD: return emit_load(emitter, node);
    case NODE_INTRINSIC: return emit_intrinsic(emitter, node);
    case NODE_FIELD: return emit_field(emitter, node);
    case NODE_VARIABLE: fail_unbound(emitter->context);
    default: CONTEXT_FAIL(emitter->context, "a %s cannot be compiled as a value", node_kind_name(node->kind));
    }
}

static bool is_fresh(const LlvmEmitter *emitter, const Known *known) {
    return known->node->kind == NODE_VARIABLE ||
           (known->time >= emitter->rebound_at &&
            (!(known->node->summary & HAS_LOAD) || known->time >= emitter->written_at));
}

LLVMValueRef emit_value(LlvmEmitter *emitter, Node *node) {
    if (node->kind == NODE_INTEGER || node->kind == NODE_FLOAT)
        return emit_literal(emitter, node);
    if (node->kind == NODE_CALL)
        return emit_call(emitter, node);
    if (node->kind == NODE_OPAQUE)
        return emit_opaque(emitter, node);
    const Known *known = map_get(&emitter->known, node);
    if (known && is_fresh(emitter, known))
        return known->value;
    LLVMValueRef value = emit_new(emitter, node);
    if (!dtype_is_void(node->dtype))
        remember(emitter, node, value);
    return value;
}

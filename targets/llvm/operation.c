/* Arithmetic, comparisons, casts, intrinsics and calls. */
#include "targets/llvm/aarch64.h"
#include "targets/llvm/x86.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"

#include <string.h>

/* Each has a column for signed integers, unsigned ones and floats. */
enum { SIGNED, UNSIGNED, FLOATING, COLUMN_COUNT };

static const LLVMOpcode OPCODES[][COLUMN_COUNT] = {
    [NODE_ADD] = {LLVMAdd, LLVMAdd, LLVMFAdd},
    [NODE_SUBTRACT] = {LLVMSub, LLVMSub, LLVMFSub},
    [NODE_MULTIPLY] = {LLVMMul, LLVMMul, LLVMFMul},
    [NODE_DIVIDE] = {LLVMSDiv, LLVMUDiv, LLVMFDiv},
    [NODE_REMAINDER] = {LLVMSRem, LLVMURem, LLVMFRem},
    [NODE_AND] = {LLVMAnd, LLVMAnd},
    [NODE_OR] = {LLVMOr, LLVMOr},
};

static const int PREDICATES[][COLUMN_COUNT] = {
    [NODE_EQUAL] = {LLVMIntEQ, LLVMIntEQ, LLVMRealOEQ},
    [NODE_NOT_EQUAL] = {LLVMIntNE, LLVMIntNE, LLVMRealUNE},
    [NODE_LESS] = {LLVMIntSLT, LLVMIntULT, LLVMRealOLT},
    [NODE_LESS_EQUAL] = {LLVMIntSLE, LLVMIntULE, LLVMRealOLE},
    [NODE_GREATER] = {LLVMIntSGT, LLVMIntUGT, LLVMRealOGT},
    [NODE_GREATER_EQUAL] = {LLVMIntSGE, LLVMIntUGE, LLVMRealOGE},
};

static const char *const EXTREMES[][COLUMN_COUNT] = {
    [NODE_MINIMUM] = {"llvm.smin", "llvm.umin", "llvm.minimum"},
    [NODE_MAXIMUM] = {"llvm.smax", "llvm.umax", "llvm.maximum"},
};

static const LLVMOpcode BITWISE[INTRINSIC_COUNT][COLUMN_COUNT] = {
    [INTRINSIC_BITWISE_AND] = {LLVMAnd, LLVMAnd},   [INTRINSIC_BITWISE_OR] = {LLVMOr, LLVMOr},
    [INTRINSIC_BITWISE_XOR] = {LLVMXor, LLVMXor},   [INTRINSIC_SHIFT_LEFT] = {LLVMShl, LLVMShl},
    [INTRINSIC_SHIFT_RIGHT] = {LLVMAShr, LLVMLShr},
};

/* An intrinsic with no row here, and no case below, is libm's function of the same name. */
static const char *const BUILTINS[INTRINSIC_COUNT] = {
    [INTRINSIC_ABS] = "llvm.fabs",       [INTRINSIC_FLOOR] = "llvm.floor",
    [INTRINSIC_CEIL] = "llvm.ceil",      [INTRINSIC_TRUNC] = "llvm.trunc",
    [INTRINSIC_ROUND] = "llvm.rint",     [INTRINSIC_NEARBYINT] = "llvm.rint",
    [INTRINSIC_SQRT] = "llvm.sqrt",      [INTRINSIC_COPYSIGN] = "llvm.copysign",
    [INTRINSIC_POPCOUNT] = "llvm.ctpop", [INTRINSIC_MULTIPLY_ADD] = "llvm.fmuladd",
};

static int column_of(DataType dtype) {
    return dtype_is_float(dtype) ? FLOATING : dtype.code == TYPE_INT ? SIGNED : UNSIGNED;
}

LLVMValueRef emit_builtin(LlvmEmitter *emitter, const char *name, LLVMTypeRef *types, size_t type_count,
                          LLVMValueRef *arguments, size_t count) {
    LLVMValueRef callee =
        LLVMGetIntrinsicDeclaration(emitter->module, LLVMLookupIntrinsicID(name, strlen(name)), types, type_count);
    /* Versions of LLVM differ on how some builtins' vectors are divided into lanes. */
    for (unsigned i = 0; i < count; i++)
        arguments[i] = LLVMBuildBitCast(emitter->builder, arguments[i], LLVMTypeOf(LLVMGetParam(callee, i)), "");
    return LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(callee), callee, arguments, (unsigned)count, "");
}

/* A builtin that is overloaded on its first argument. */
static LLVMValueRef emit_like_first(LlvmEmitter *emitter, const char *name, LLVMValueRef *arguments, size_t count) {
    return emit_builtin(emitter, name, (LLVMTypeRef[]){LLVMTypeOf(arguments[0])}, 1, arguments, count);
}

LLVMValueRef emit_binary(LlvmEmitter *emitter, Node *node) {
    Context *context = emitter->context;
    Node *a = node->operands[BINARY_LEFT], *b = node->operands[BINARY_RIGHT];
    LLVMValueRef left = emit_value(emitter, a), right = emit_value(emitter, b);
    int column = column_of(a->dtype);
    if (node_is_in(node, KINDS_EXTREME))
        return emit_like_first(emitter, EXTREMES[node->kind][column], (LLVMValueRef[]){left, right}, 2);
    if (node_is_in(node, KINDS_COMPARISON))
        return column == FLOATING
                   ? LLVMBuildFCmp(emitter->builder, (LLVMRealPredicate)PREDICATES[node->kind][column], left, right, "")
                   : LLVMBuildICmp(emitter->builder, (LLVMIntPredicate)PREDICATES[node->kind][column], left, right, "");
    bool divides = node->kind == NODE_DIVIDE || node->kind == NODE_REMAINDER;
    if (column == SIGNED && divides && lane_bounds(context, a).low >= 0 && lane_bounds(context, b).low >= 0)
        column = UNSIGNED;
    LLVMValueRef result = LLVMBuildBinOp(emitter->builder, OPCODES[node->kind][column], left, right, "");
    /* LLVM rebuilds a loop's addresses from their formulas, and keeps inside the loop whatever holds a division that
     * might trap. Freezing the quotient hides its formula. */
    if (divides && column == UNSIGNED && !LLVMIsConstant(right))
        return LLVMBuildFreeze(emitter->builder, result, "");
    if (!LLVMIsAInstruction(result) || divides)
        return result;
    if (column == FLOATING && emitter->contracts)
        LLVMSetFastMathFlags(result, LLVMFastMathAllowContract);
    else if (column == SIGNED && never_wraps(context, node))
        LLVMSetNSW(result, true);
    return result;
}

static LLVMTypeRef half_type(const LlvmEmitter *emitter, int lanes) {
    LLVMTypeRef half = LLVMHalfTypeInContext(emitter->llvm);
    return lanes > 1 ? LLVMVectorType(half, (unsigned)lanes) : half;
}

static LLVMValueRef reinterpret(const LlvmEmitter *emitter, LLVMValueRef value, DataType from, DataType to) {
    LLVMBuilderRef builder = emitter->builder;
    if (from.code == TYPE_HANDLE)
        value = LLVMBuildPtrToInt(builder, value, emit_type(emitter, dtype_with_lanes(DTYPE_INDEX, from.lanes)), "");
    else if (from.code == TYPE_BOOL)
        value = LLVMBuildZExt(builder, value, emit_type(emitter, dtype_with_lanes(DTYPE_INT(8), from.lanes)), "");
    if (to.code != TYPE_HANDLE && to.code != TYPE_BOOL)
        return LLVMBuildBitCast(builder, value, emit_type(emitter, to), "");
    value = LLVMBuildBitCast(builder, value, emit_type(emitter, (DataType){TYPE_INT, to.bits, to.lanes}), "");
    if (to.code == TYPE_BOOL)
        return LLVMBuildICmp(builder, LLVMIntNE, value, LLVMConstNull(LLVMTypeOf(value)), "");
    return LLVMBuildIntToPtr(builder, value, emit_type(emitter, to), "");
}

LLVMValueRef emit_cast(LlvmEmitter *emitter, const Node *node) {
    LLVMBuilderRef builder = emitter->builder;
    DataType from = node->operands[UNARY_OPERAND]->dtype, to = node->dtype;
    LLVMValueRef value = emit_value(emitter, node->operands[UNARY_OPERAND]);
    LLVMTypeRef type = emit_type(emitter, to);
    if (dtype_is_float(from) && dtype_is_float(to)) {
        if (from.bits == 16)
            value = LLVMBuildBitCast(builder, value, half_type(emitter, from.lanes), "");
        value = LLVMBuildFPCast(builder, value, to.bits == 16 ? half_type(emitter, to.lanes) : type, "");
        return LLVMBuildBitCast(builder, value, type, "");
    }
    if (dtype_is_float(from))
        return LLVMBuildCast(builder, to.code == TYPE_INT ? LLVMFPToSI : LLVMFPToUI, value, type, "");
    if (dtype_is_float(to))
        return LLVMBuildCast(builder, from.code == TYPE_INT ? LLVMSIToFP : LLVMUIToFP, value, type, "");
    if (from.code == TYPE_HANDLE || to.code == TYPE_HANDLE)
        return LLVMBuildCast(builder, to.code == TYPE_HANDLE ? LLVMIntToPtr : LLVMPtrToInt, value, type, "");
    return LLVMBuildIntCast2(builder, value, type, from.code == TYPE_INT, "");
}

static LLVMTypeRef signature_of(const LlvmEmitter *emitter, DataType result, const LLVMValueRef *arguments,
                                size_t count) {
    LLVMTypeRef *types = ARENA_NEW(emitter->context->arena, LLVMTypeRef, count);
    for (size_t i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    return LLVMFunctionType(emit_type(emitter, result), types, (unsigned)count, false);
}

static LLVMValueRef declare_external(const LlvmEmitter *emitter, const char *name, LLVMTypeRef type) {
    const char *prefix = emitter->backend->external_prefix;
    if (!text_starts_with(name, prefix))
        name = text_format(emitter->context->arena, "%s%s", prefix, name);
    return llvm_declare(emitter->module, name, type);
}

static LLVMValueRef call_libm(LlvmEmitter *emitter, const Node *node, LLVMValueRef *arguments) {
    const char *name = text_format(emitter->context->arena, "%s%s", intrinsic_name((Intrinsic)node->value.integer),
                                   node->dtype.bits == 32 ? "f" : "");
    LLVMTypeRef type = signature_of(emitter, dtype_element(node->dtype), arguments, node->count);
    LLVMValueRef call =
        LLVMBuildCall2(emitter->builder, type, declare_external(emitter, name, type), arguments, node->count, "");
    /* Nothing reads errno, so the call touches no memory. */
    static const char *const PROMISES[] = {"memory", "nounwind", "willreturn"};
    for (size_t i = 0; i < COUNT_OF(PROMISES); i++)
        LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, llvm_attribute(emitter->llvm, PROMISES[i], 0));
    return call;
}

static LLVMValueRef call_libm_by_lane(LlvmEmitter *emitter, const Node *node, LLVMValueRef *arguments) {
    if (node->dtype.lanes == 1)
        return call_libm(emitter, node, arguments);
    LLVMValueRef result = LLVMGetPoison(emit_type(emitter, node->dtype)), scalars[3];
    for (int i = 0; i < node->dtype.lanes; i++) {
        LLVMValueRef lane = emit_int32(emitter, i);
        for (size_t j = 0; j < node->count; j++)
            scalars[j] = LLVMBuildExtractElement(emitter->builder, arguments[j], lane, "");
        result = LLVMBuildInsertElement(emitter->builder, result, call_libm(emitter, node, scalars), lane, "");
    }
    return result;
}

static LLVMValueRef emit_prefetch(LlvmEmitter *emitter, LLVMValueRef address) {
    enum { FOR_READING = 0, INTO_LEVEL_2 = 2, OF_DATA = 1 };
    LLVMValueRef arguments[] = {address, emit_int32(emitter, FOR_READING), emit_int32(emitter, INTO_LEVEL_2),
                                emit_int32(emitter, OF_DATA)};
    return emit_like_first(emitter, "llvm.prefetch", arguments, COUNT_OF(arguments));
}

LLVMValueRef emit_intrinsic(LlvmEmitter *emitter, const Node *node) {
    LLVMBuilderRef builder = emitter->builder;
    Intrinsic intrinsic = (Intrinsic)node->value.integer;
    if (intrinsic == INTRINSIC_ADDRESS_OF)
        return emit_address(emitter, argument_of(node, 0));
    /* An integer's `abs` and `ctlz` take a flag that would make their edge case undefined. */
    LLVMValueRef arguments[3] = {NULL, LLVMConstNull(emit_type(emitter, DTYPE_BOOL))};
    for (size_t i = 0; i < node->count; i++)
        arguments[i] = emit_value(emitter, node->operands[i]);
    int column = column_of(argument_of(node, 0)->dtype);
    if (BITWISE[intrinsic][column])
        return LLVMBuildBinOp(builder, BITWISE[intrinsic][column], arguments[0], arguments[1], "");
    if (intrinsic == INTRINSIC_ABS && column == SIGNED)
        return emit_like_first(emitter, "llvm.abs", arguments, 2);
    if (intrinsic == INTRINSIC_LDEXP && dtype_is_float(argument_of(node, 1)->dtype))
        return x86_scale(emitter, arguments[0], arguments[1]);
    if (intrinsic_is_in(intrinsic, INTRINSICS_DOT))
        return (emitter->backend->features & FEATURE_SSE2 ? x86_dot : aarch64_dot)(emitter, node, arguments);
    switch (intrinsic) {
    case INTRINSIC_LIKELY: return arguments[0];
    case INTRINSIC_NEGATE: return LLVMBuildFNeg(builder, arguments[0], "");
    case INTRINSIC_IS_NAN: return LLVMBuildFCmp(builder, LLVMRealUNO, arguments[0], arguments[0], "");
    case INTRINSIC_BITWISE_NOT: return LLVMBuildNot(builder, arguments[0], "");
    case INTRINSIC_COUNT_LEADING_ZEROS: return emit_like_first(emitter, "llvm.ctlz", arguments, 2);
    case INTRINSIC_REINTERPRET: return reinterpret(emitter, arguments[0], argument_of(node, 0)->dtype, node->dtype);
    case INTRINSIC_PREFETCH: return emit_prefetch(emitter, arguments[0]);
    default: break;
    }
    return BUILTINS[intrinsic] ? emit_like_first(emitter, BUILTINS[intrinsic], arguments, node->count)
                               : call_libm_by_lane(emitter, node, arguments);
}

LLVMValueRef emit_call(LlvmEmitter *emitter, const Node *node) {
    Node *callee = node->operands[CALL_CALLEE];
    unsigned count = node->count - CALL_ARGUMENTS;
    LLVMValueRef *arguments = ARENA_NEW(emitter->context->arena, LLVMValueRef, count);
    for (size_t i = 0; i < count; i++)
        arguments[i] = emit_value(emitter, node->operands[CALL_ARGUMENTS + i]);
    LLVMTypeRef type = signature_of(emitter, node->dtype, arguments, count);
    LLVMValueRef target =
        callee->kind == NODE_EXTERN ? declare_external(emitter, callee->value.text, type) : emit_value(emitter, callee);
    LLVMValueRef call = LLVMBuildCall2(emitter->builder, type, target, arguments, count, "");
    for (unsigned i = 1; i <= count; i++) {
        DataType dtype = node->operands[i]->dtype;
        if (dtype.lanes == 1 && dtype.bits < 32)
            LLVMAddCallSiteAttribute(call, i,
                                     llvm_attribute(emitter->llvm, dtype.code == TYPE_INT ? "signext" : "zeroext", 0));
    }
    if (callee->kind == NODE_FIELD && callee->value.integer == FRAME_ALLOCATE)
        LLVMAddCallSiteAttribute(call, LLVMAttributeReturnIndex, llvm_attribute(emitter->llvm, "noalias", 0));
    emit_forget_loads(emitter);
    return call;
}

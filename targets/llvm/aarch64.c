#include "targets/llvm/aarch64.h"

#include "core/ir/make.h"

LLVMValueRef aarch64_dot(LlvmEmitter *emitter, const Node *dot, const LLVMValueRef *arguments) {
    enum { VECTOR_BYTES = 16 };
    bool takes_floats = node_is_intrinsic(dot, INTRINSIC_DOT_BFLOATS);
    const char *name = takes_floats                                  ? "llvm.aarch64.neon.bfdot"
                       : node_is_intrinsic(dot, INTRINSIC_DOT_BYTES) ? "llvm.aarch64.neon.usdot"
                                                                     : "llvm.aarch64.neon.sdot";
    LLVMTypeRef factor = takes_floats ? LLVMVectorType(LLVMBFloatTypeInContext(emitter->llvm), VECTOR_BYTES / 2)
                                      : LLVMVectorType(LLVMInt8TypeInContext(emitter->llvm), VECTOR_BYTES);
    LLVMTypeRef types[] = {emit_type(emitter, dot->dtype), factor};
    LLVMValueRef operands[] = {arguments[THIRD_OPERAND], arguments[FIRST_OPERAND], arguments[SECOND_OPERAND]};
    return emit_builtin(emitter, name, types, COUNT_OF(types), operands, COUNT_OF(operands));
}

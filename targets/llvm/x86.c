#include "targets/llvm/x86.h"

#include "core/ir/make.h"

LLVMValueRef x86_scale(Emitter *emitter, LLVMValueRef fraction, LLVMValueRef exponent) {
    enum { CURRENT_ROUNDING = 4 };
    LLVMValueRef all_lanes = LLVMConstAllOnes(LLVMInt16TypeInContext(emitter->llvm));
    LLVMValueRef arguments[] = {fraction, exponent, fraction, all_lanes, emit_int32(emitter, CURRENT_ROUNDING)};
    return emit_builtin(emitter, "llvm.x86.avx512.mask.scalef.ps.512", NULL, 0, arguments, COUNT_OF(arguments));
}

/* The even or the odd bytes, each extended to the 16 bits that it lies in. */
static LLVMValueRef spread_bytes(Emitter *emitter, LLVMValueRef vector, int lanes, bool odd, LLVMOpcode shift_right) {
    LLVMValueRef eight =
        emit_value(emitter, make_integer(emitter->context, dtype_with_lanes(DTYPE_INT(16), 2 * lanes), 8));
    LLVMValueRef pairs = LLVMBuildBitCast(emitter->builder, vector, LLVMTypeOf(eight), "");
    return LLVMBuildBinOp(emitter->builder, shift_right, odd ? pairs : LLVMBuildShl(emitter->builder, pairs, eight, ""),
                          eight, "");
}

/* Without VNNI this multiplies words, as the instruction that multiplies bytes would saturate. */
LLVMValueRef x86_dot_bytes(Emitter *emitter, int lanes, const LLVMValueRef *arguments) {
    static const char *const NAMES[][2] = {
        {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx512.vpdpbusd.128"},
        {"llvm.x86.avx2.pmadd.wd", "llvm.x86.avx512.vpdpbusd.256"},
        {"llvm.x86.avx512.pmaddw.d.512", "llvm.x86.avx512.vpdpbusd.512"},
    };
    const char *name = NAMES[lanes / 8][emitter->backend->has_vnni];
    LLVMValueRef sum = arguments[2];
    if (emitter->backend->has_vnni)
        return emit_builtin(emitter, name, NULL, 0, (LLVMValueRef[]){sum, arguments[0], arguments[1]}, 3);
    for (int odd = 0; odd < 2; odd++) {
        LLVMValueRef words[] = {spread_bytes(emitter, arguments[0], lanes, odd, LLVMLShr),
                                spread_bytes(emitter, arguments[1], lanes, odd, LLVMAShr)};
        sum = LLVMBuildAdd(emitter->builder, sum, emit_builtin(emitter, name, NULL, 0, words, COUNT_OF(words)), "");
    }
    return sum;
}

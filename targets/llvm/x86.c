#include "targets/llvm/x86.h"

#include "core/ir/make.h"

#include <string.h>

LLVMValueRef x86_scale(LlvmEmitter *emitter, LLVMValueRef fraction, LLVMValueRef exponent) {
    enum { CURRENT_ROUNDING = 4 };
    LLVMValueRef all_lanes = LLVMConstAllOnes(LLVMInt16TypeInContext(emitter->llvm));
    LLVMValueRef arguments[] = {fraction, exponent, fraction, all_lanes, emit_int32(emitter, CURRENT_ROUNDING)};
    return emit_builtin(emitter, "llvm.x86.avx512.mask.scalef.ps.512", NULL, 0, arguments, COUNT_OF(arguments));
}

/* LLVM 19 widens a vector of bools without clearing the other bits. If one register's part of it then turns out to be
 * constant, as the last eight lanes of `c and lane < 8` are, it takes lanes that are off for lanes that are on. So this
 * joins the mask with a false that LLVM cannot see through. What `lower_masks` has combined is one test. */
LLVMValueRef x86_load_mask(LlvmEmitter *emitter, Node *mask) {
    LLVMValueRef value = emit_value(emitter, mask), zero = emit_int32(emitter, 0);
    bool is_one_test = LLVMIsConstant(value) || LLVMIsAICmpInst(value) || mask->kind == NODE_BROADCAST;
    if (is_one_test)
        return value;
    LLVMTypeRef word = LLVMTypeOf(zero), type = LLVMFunctionType(word, &word, 1, false);
    LLVMValueRef copy =
        LLVMGetInlineAsm(type, "", 0, "=r,0", strlen("=r,0"), false, false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef hidden = LLVMBuildCall2(emitter->builder, type, copy, &zero, 1, "");
    LLVMAddCallSiteAttribute(hidden, LLVMAttributeFunctionIndex, llvm_attribute(emitter->llvm, "memory", 0));
    LLVMValueRef never = LLVMBuildICmp(emitter->builder, LLVMIntNE, hidden, zero, "");
    return LLVMBuildOr(emitter->builder, value, emit_splat(emitter, never, mask->dtype.lanes), "");
}

enum { CACHE_LINE_BYTES = 64 };

/* The builtins for 4, 8 and 16 lanes. Of a row that the machine has, the first counts. */
static const struct {
    Intrinsic intrinsic;
    unsigned features;
    bool adds; /* It takes the sum too. */
    const char *names[3];
} DOT_BUILTINS[] = {
    {INTRINSIC_DOT_BYTES, FEATURE_VNNI, true, {"avx512.vpdpbusd.128", "avx512.vpdpbusd.256", "avx512.vpdpbusd.512"}},
    {INTRINSIC_DOT_SHORTS, FEATURE_VNNI, true, {"avx512.vpdpwssd.128", "avx512.vpdpwssd.256", "avx512.vpdpwssd.512"}},
    {INTRINSIC_DOT_SHORTS, FEATURE_SSE2, false, {"sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"}},
    {INTRINSIC_DOT_BYTE_PAIRS,
     FEATURE_SSSE3,
     false,
     {"ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"}},
    {INTRINSIC_DOT_BFLOATS,
     FEATURE_AVX512_BFLOAT16,
     true,
     {"avx512bf16.dpbf16ps.128", "avx512bf16.dpbf16ps.256", "avx512bf16.dpbf16ps.512"}},
};

LLVMValueRef x86_dot(LlvmEmitter *emitter, const Node *dot, const LLVMValueRef *arguments) {
    size_t row = 0;
    while (DOT_BUILTINS[row].intrinsic != dot->value.integer ||
           DOT_BUILTINS[row].features & ~emitter->backend->features)
        row++;
    /* The totals of blocks do not fit the registers, and LLVM would spill them across lines of the cache. */
    if (dtype_is_integer(dot->dtype))
        llvm_mark(emitter->function, "alignstack", CACHE_LINE_BYTES);
    const char *name =
        text_format(emitter->context->arena, "llvm.x86.%s", DOT_BUILTINS[row].names[dot->dtype.lanes / 8]);
    LLVMValueRef sum = arguments[THIRD_OPERAND],
                 operands[] = {sum, arguments[FIRST_OPERAND], arguments[SECOND_OPERAND]};
    if (DOT_BUILTINS[row].adds)
        return emit_builtin(emitter, name, NULL, 0, operands, COUNT_OF(operands));
    LLVMValueRef products = emit_builtin(emitter, name, NULL, 0, operands + 1, COUNT_OF(operands) - 1);
    LLVMValueRef addend = LLVMBuildBitCast(emitter->builder, sum, LLVMTypeOf(products), "");
    return LLVMBuildBitCast(emitter->builder, LLVMBuildAdd(emitter->builder, addend, products, ""), LLVMTypeOf(sum),
                            "");
}

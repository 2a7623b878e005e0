/* The x86 instructions that LLVM does not find by itself. */
#ifndef TENON_TARGETS_LLVM_X86_H
#define TENON_TARGETS_LLVM_X86_H

#include "targets/llvm/emitter.h"

/* See `Lowering.scales_floats`. */
LLVMValueRef x86_scale(Emitter *emitter, LLVMValueRef fraction, LLVMValueRef exponent);

/* See `Lowering.dot_lanes`. */
LLVMValueRef x86_dot_bytes(Emitter *emitter, int lanes, const LLVMValueRef *arguments);

#endif

/* The x86 instructions that LLVM does not find by itself. */
#ifndef TENON_TARGETS_LLVM_X86_H
#define TENON_TARGETS_LLVM_X86_H

#include "targets/llvm/emitter.h"

/* See `Lowering.scales_floats`. */
LLVMValueRef x86_scale(LlvmEmitter *emitter, LLVMValueRef fraction, LLVMValueRef exponent);

/* The value of a dense load's mask, for a machine that masks by signs. */
LLVMValueRef x86_load_mask(LlvmEmitter *emitter, Node *mask);

/* A DOT intrinsic that the machine has, of 4, 8 or 16 lanes. */
LLVMValueRef x86_dot(LlvmEmitter *emitter, const Node *dot, const LLVMValueRef *arguments);

#endif

/* The AArch64 instructions that LLVM does not find by itself. */
#ifndef TENON_TARGETS_LLVM_AARCH64_H
#define TENON_TARGETS_LLVM_AARCH64_H

#include "targets/llvm/emitter.h"

/* A DOT intrinsic of four lanes that the machine has. */
LLVMValueRef aarch64_dot(LlvmEmitter *emitter, const Node *dot, const LLVMValueRef *arguments);

#endif

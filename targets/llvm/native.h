/* Code for a CPU, by way of LLVM. */
#ifndef TENON_TARGETS_LLVM_NATIVE_H
#define TENON_TARGETS_LLVM_NATIVE_H

#include "targets/llvm/emit.h"

/* Sets LLVM up, once. Its options are the whole process's, so this comes before any back end runs, a GPU's too. */
void native_initialize(Architecture architecture);

/* An empty module for the target; and, once it is filled, what the platform asks of all modules. */
LlvmUnit native_create(Context *context, const Target *target, LLVMCodeGenOptLevel level);
void native_finish(Context *context, const Target *target, LlvmUnit code);

/* Gives a function the tables by which a debugger finds its caller. */
void native_describe_unwinding(LLVMValueRef function);

/* Compiles what `lower_unit` made of the unit. */
Bytes native_generate(Context *context, const Target *target, const Unit *unit, Node *functions, OutputKind output);

/* LLVM's name for the build machine's CPU. */
const char *native_cpu_name(Arena *arena);

#endif

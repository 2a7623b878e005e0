/* Code for a CPU, by way of LLVM. */
#ifndef TENON_TARGETS_LLVM_NATIVE_H
#define TENON_TARGETS_LLVM_NATIVE_H

#include "targets/target.h"

/* Sets LLVM up, once. Its options are the whole process's, so this comes before any back end runs, a GPU's too. */
void native_initialize(Architecture architecture);

/* Compiles what `lower_unit` made of the unit. */
Bytes native_generate(Context *context, const Target *target, const Unit *unit, Node *functions, OutputKind output);

/* LLVM's name for the build machine's CPU. */
const char *native_cpu_name(Arena *arena);

#endif

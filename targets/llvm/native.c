/* The CPUs' back ends: their attributes, and how hard each kind of function is optimized. */
#include "targets/llvm/native.h"

#include "core/host/program.h"
#include "targets/llvm/emit.h"

#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <string.h>

/* Scheduled code is already tiled and vectorized: its accumulators need only become registers. */
#define SCHEDULED_PASSES "function(sroa,early-cse,simplifycfg,loop-mssa(licm))"
#define OTHER_PASSES "default<O2>"

const char *native_cpu_name(Arena *arena) {
    char *name = LLVMGetHostCPUName();
    const char *copy = arena_copy(arena, name, strlen(name));
    LLVMDisposeMessage(name);
    return copy;
}

static void initialize(Architecture architecture) {
    if (architecture == ARCHITECTURE_X86_64) {
        LLVMInitializeX86TargetInfo();
        LLVMInitializeX86Target();
        LLVMInitializeX86TargetMC();
        LLVMInitializeX86AsmPrinter();
        /* These CPUs reorder instructions themselves, and a schedule's own order needs the fewest registers. */
        const char *options[] = {"tenon", "-enable-misched=false", "-disable-post-ra"};
        LLVMParseCommandLineOptions(COUNT_OF(options), options, "");
    } else {
        LLVMInitializeAArch64TargetInfo();
        LLVMInitializeAArch64Target();
        LLVMInitializeAArch64TargetMC();
        LLVMInitializeAArch64AsmPrinter();
    }
}

static void set_option(LLVMValueRef function, const char *key, const char *value) {
    LLVMContextRef llvm = LLVMGetModuleContext(LLVMGetGlobalParent(function));
    LLVMAttributeRef option =
        LLVMCreateStringAttribute(llvm, key, (unsigned)strlen(key), value, (unsigned)strlen(value));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, option);
}

static void set_options(const Target *target, LLVMValueRef function) {
    enum { ASYNCHRONOUS_UNWINDING = 2 };
    /* Two libraries in one program may hold the same unit. */
    if (LLVMGetLinkage(function) != LLVMInternalLinkage) {
        LLVMSetLinkage(function, LLVMWeakAnyLinkage);
        LLVMSetVisibility(function, LLVMHiddenVisibility);
    }
    set_option(function, "tune-cpu", target->cpu);
    if (target->machine.vector_bytes == 64)
        set_option(function, "prefer-vector-width", "512");
    if (target->debug) {
        LLVMContextRef llvm = LLVMGetModuleContext(LLVMGetGlobalParent(function));
        LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                llvm_attribute(llvm, "uwtable", ASYNCHRONOUS_UNWINDING));
    }
}

Bytes native_generate(Context *context, const Target *target, const Unit *unit, Node *functions, OutputKind output) {
    const Node *attributes = unit->function->operands[FUNCTION_ATTRIBUTES];
    bool runs_once = node_lookup(attributes, ATTRIBUTE_RUNS_ONCE);
    initialize(target->architecture);
    LlvmUnit code = llvm_create(context, target->triple, target->baseline, target->features,
                                runs_once ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault);
    Backend backend = {
        .math_prefix = "", .has_vnni = strstr(target->features, "+avx512vnni"), .debug = target->debug ? unit : NULL};
    NODE_FOR_EACH (function, functions)
        set_options(target, llvm_emit(context, code.module, *function, &backend));
    llvm_verify(context, code);
    if (!runs_once)
        llvm_optimize(context, code, node_lookup(attributes, ATTRIBUTE_SCHEDULED) ? SCHEDULED_PASSES : OTHER_PASSES);
    return llvm_write(context, code, output);
}

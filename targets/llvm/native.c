/* The CPUs' back ends: their attributes, and how hard each kind of function is optimized. */
#include "targets/llvm/native.h"

#include "core/host/program.h"

#include <llvm-c/Comdat.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <string.h>
#include <threads.h>

/* Scheduled code is already tiled and vectorized: its accumulators need only become registers. */
#define SCHEDULED_PASSES "function(sroa,early-cse,simplifycfg,loop-mssa(licm))"
#define OTHER_PASSES "default<O2>"

const char *native_cpu_name(Arena *arena) {
    char *name = LLVMGetHostCPUName();
    const char *copy = arena_copy(arena, name, strlen(name));
    LLVMDisposeMessage(name);
    return copy;
}

static void initialize_x86(void) {
    static const char *const OPTIONS[] = {
        "tenon",
        /* These CPUs reorder instructions themselves, and a schedule's own order needs the fewest registers. */
        "-enable-misched=false",
        "-disable-post-ra",
        /* These passes take time, and change nothing in a model's kernels. */
        "-disable-constant-hoisting",
        "-disable-early-ifcvt",
        "-disable-early-taildup",
        "-disable-mergeicmps",
        "-disable-x86-domain-reassignment",
        "-x86-disable-avoid-SFB",
    };
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMParseCommandLineOptions(COUNT_OF(OPTIONS), OPTIONS, "");
}

static void initialize_aarch64(void) {
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
}

static void initialize_wasm(void) {
    LLVMInitializeWebAssemblyTargetInfo();
    LLVMInitializeWebAssemblyTarget();
    LLVMInitializeWebAssemblyTargetMC();
    LLVMInitializeWebAssemblyAsmPrinter();
}

void native_initialize(Architecture architecture) {
    static struct {
        once_flag once;
        void (*initialize)(void);
    } backends[] = {[ARCHITECTURE_X86_64] = {ONCE_FLAG_INIT, initialize_x86},
                    [ARCHITECTURE_AARCH64] = {ONCE_FLAG_INIT, initialize_aarch64},
                    [ARCHITECTURE_WASM32] = {ONCE_FLAG_INIT, initialize_wasm}};
    call_once(&backends[architecture].once, backends[architecture].initialize);
}

LlvmUnit native_create(Context *context, const Target *target, LLVMCodeGenOptLevel level) {
    native_initialize(target->platform.architecture);
    return llvm_create(context, target->triple, target->baseline, target->features, level);
}

static void set_flag(LLVMModuleRef module, const char *key) {
    LLVMValueRef one = LLVMConstInt(LLVMInt32TypeInContext(LLVMGetModuleContext(module)), 1, false);
    LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorOverride, key, strlen(key), LLVMValueAsMetadata(one));
}

/* A program keeps its protection against stray branches only if each of its objects has the note that these give. */
static void add_landing_pads(const Target *target, LLVMModuleRef module) {
    if (target->platform.architecture == ARCHITECTURE_X86_64) {
        set_flag(module, "cf-protection-branch");
        set_flag(module, "cf-protection-return");
        return;
    }
    set_flag(module, "branch-target-enforcement");
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function))
        if (!LLVMIsDeclaration(function))
            llvm_set_option(function, "branch-target-enforcement", "");
}

/* Gives a declaration such as `hypotf` a body that calls `hypot`. */
static void define_by_double(Context *context, LLVMModuleRef module, LLVMValueRef function, const char *name) {
    LLVMContextRef llvm = LLVMGetModuleContext(module);
    LLVMTypeRef narrow = LLVMFloatTypeInContext(llvm), wide = LLVMDoubleTypeInContext(llvm);
    unsigned count = LLVMCountParams(function);
    LLVMTypeRef *types = ARENA_NEW(context->arena, LLVMTypeRef, count);
    LLVMValueRef *arguments = ARENA_NEW(context->arena, LLVMValueRef, count);
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(llvm);
    LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(llvm, function, ""));
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef given = LLVMGetParam(function, i);
        arguments[i] = LLVMTypeOf(given) == narrow ? LLVMBuildFPExt(builder, given, wide, "") : given;
        types[i] = LLVMTypeOf(arguments[i]);
    }
    LLVMTypeRef type = LLVMFunctionType(wide, types, count, false);
    LLVMValueRef callee = llvm_declare(module, arena_copy(context->arena, name, strlen(name) - 1), type);
    LLVMBuildRet(builder,
                 LLVMBuildFPTrunc(builder, LLVMBuildCall2(builder, type, callee, arguments, count, ""), narrow, ""));
    LLVMDisposeBuilder(builder);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    native_describe_unwinding(function);
}

static void supply_missing_math(Context *context, const char *list, LLVMModuleRef module) {
    Strings names = text_split(context->arena, list, ' ');
    LIST_FOR_EACH (name, &names) {
        LLVMValueRef function = LLVMGetNamedFunction(module, *name);
        if (function &&
            LLVMGetReturnType(LLVMGlobalGetValueType(function)) == LLVMFloatTypeInContext(LLVMGetModuleContext(module)))
            define_by_double(context, module, function, *name);
    }
}

void native_finish(Context *context, const Target *target, LlvmUnit code) {
    if (target->platform.system->missing_math)
        supply_missing_math(context, target->platform.system->missing_math, code.module);
    if (platform_has_landing_pads(target->platform))
        add_landing_pads(target, code.module);
    llvm_verify(context, code);
}

void native_describe_unwinding(LLVMValueRef function) {
    enum { ASYNCHRONOUS_UNWINDING = 2 };
    llvm_mark(function, "uwtable", ASYNCHRONOUS_UNWINDING);
}

/* Two libraries in one program may hold the same unit, so it is weak. COFF has no weak definitions, but it has
 * groups of which the linker keeps one. */
static void let_repeat(LLVMValueRef function, ObjectFormat format) {
    LLVMSetLinkage(function, LLVMWeakAnyLinkage);
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    if (format == FORMAT_COFF)
        LLVMSetComdat(function,
                      LLVMGetOrInsertComdat(LLVMGetGlobalParent(function), LLVMGetValueName2(function, &(size_t){0})));
}

static void set_options(const Target *target, LLVMValueRef function) {
    ObjectFormat format = target->platform.system->format;
    if (LLVMGetLinkage(function) != LLVMInternalLinkage)
        let_repeat(function, format);
    llvm_set_option(function, "tune-cpu", target->cpu);
    if (target->machine.vector_bytes == AVX512_BYTES)
        llvm_set_option(function, "prefer-vector-width", "512");
    /* Windows asks for this of all code, and Apple for a chain of frames on AArch64. */
    if (target->debug || format == FORMAT_COFF)
        native_describe_unwinding(function);
    if (format == FORMAT_MACH_O && target->platform.architecture == ARCHITECTURE_AARCH64)
        llvm_set_option(function, "frame-pointer", "non-leaf");
}

Bytes native_generate(Context *context, const Target *target, const Unit *unit, Node *functions, OutputKind output) {
    const Node *attributes = unit->function->operands[FUNCTION_ATTRIBUTES];
    bool runs_once = node_lookup(attributes, ATTRIBUTE_RUNS_ONCE);
    bool is_scheduled = node_lookup(attributes, ATTRIBUTE_SCHEDULED);
    LlvmUnit code = native_create(context, target, runs_once ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault);
    Backend backend = {.external_prefix = "",
                       .features = target->machine.features,
                       .masks_by_signs = target->machine.vector_bytes == AVX512_BYTES / 2,
                       .debug = target->debug ? unit : NULL};
    NODE_FOR_EACH (function, functions)
        set_options(target, llvm_emit(context, code.module, *function, &backend));
    native_finish(context, target, code);
    if (!runs_once)
        llvm_optimize(context, code, is_scheduled ? SCHEDULED_PASSES : OTHER_PASSES);
    return llvm_write(context, code, output);
}

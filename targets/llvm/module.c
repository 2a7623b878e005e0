/* A module's life: its machine, its passes and its output. */
#include "targets/llvm/emit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

/* A copy of one of LLVM's messages, which is released. */
static const char *take_message(Context *context, char *message) {
    const char *copy = arena_copy(context->arena, message, strlen(message));
    LLVMDisposeMessage(message);
    return copy;
}

static void dispose_unit(void *data, size_t size) {
    const LlvmUnit *unit = data;
    (void)size;
    LLVMContextDispose(LLVMGetModuleContext(unit->module));
    LLVMDisposeTargetMachine(unit->machine);
}

LlvmUnit llvm_create(Context *context, const char *triple, const char *cpu, const char *features,
                     LLVMCodeGenOptLevel level) {
    LLVMTargetRef backend;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &backend, &message))
        diagnostics_fail(context->diagnostics, NO_LOCATION, "LLVM cannot compile for '%s': %s", triple,
                         take_message(context, message));
    LlvmUnit *unit = ARENA_NEW(context->arena, LlvmUnit, 1);
    /* In WebAssembly, position-independent code is only for a loader that few engines have. */
    LLVMRelocMode mode = text_starts_with(triple, "wasm") ? LLVMRelocStatic : LLVMRelocPIC;
    unit->machine = LLVMCreateTargetMachine(backend, triple, cpu, features, level, mode, LLVMCodeModelDefault);
    unit->module = LLVMModuleCreateWithNameInContext("unit", LLVMContextCreate());
    arena_defer(context->arena, dispose_unit, unit, 0);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
    LLVMSetModuleDataLayout(unit->module, layout);
    LLVMDisposeTargetData(layout);
    LLVMSetTarget(unit->module, triple);
    return *unit;
}

LLVMValueRef llvm_declare(LLVMModuleRef module, const char *name, LLVMTypeRef type) {
    LLVMValueRef function = LLVMGetNamedFunction(module, name);
    return function ? function : LLVMAddFunction(module, name, type);
}

LLVMAttributeRef llvm_attribute(LLVMContextRef llvm, const char *name, uint64_t value) {
    return LLVMCreateEnumAttribute(llvm, LLVMGetEnumAttributeKindForName(name, strlen(name)), value);
}

static LLVMContextRef context_of(LLVMValueRef function) {
    return LLVMGetModuleContext(LLVMGetGlobalParent(function));
}

void llvm_mark(LLVMValueRef function, const char *name, uint64_t value) {
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, llvm_attribute(context_of(function), name, value));
}

void llvm_set_option(LLVMValueRef function, const char *key, const char *value) {
    LLVMAttributeRef option =
        LLVMCreateStringAttribute(context_of(function), key, (unsigned)strlen(key), value, (unsigned)strlen(value));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, option);
}

void llvm_verify(Context *context, LlvmUnit unit) {
    char *message;
    bool is_broken = LLVMVerifyModule(unit.module, LLVMReturnStatusAction, &message);
    const char *reason = take_message(context, message);
    if (is_broken)
        diagnostics_fail(context->diagnostics, NO_LOCATION, "LLVM rejects the code made for this function: %s", reason);
}

void llvm_optimize(Context *context, LlvmUnit unit, const char *passes) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetSLPVectorization(options, true);
    LLVMErrorRef error = LLVMRunPasses(unit.module, passes, unit.machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error)
        return;
    char *message = LLVMGetErrorMessage(error);
    diagnostics_error(context->diagnostics, NO_LOCATION, "LLVM cannot run its passes: %s", message);
    LLVMDisposeErrorMessage(message);
    diagnostics_stop(context->diagnostics);
}

Bytes llvm_write(Context *context, LlvmUnit unit, OutputKind output) {
    if (output == OUTPUT_LLVM) {
        const char *text = take_message(context, LLVMPrintModuleToString(unit.module));
        return (Bytes){text, strlen(text)};
    }
    char *message;
    LLVMMemoryBufferRef buffer;
    LLVMCodeGenFileType type = output == OUTPUT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit.machine, unit.module, type, &message, &buffer))
        diagnostics_fail(context->diagnostics, NO_LOCATION, "LLVM cannot write code: %s",
                         take_message(context, message));
    size_t size = LLVMGetBufferSize(buffer);
    Bytes code = {arena_copy(context->arena, LLVMGetBufferStart(buffer), size), size};
    LLVMDisposeMemoryBuffer(buffer);
    return code;
}

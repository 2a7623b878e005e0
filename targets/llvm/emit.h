/* The LLVM emitter: lowered PRIM_FUNCs (targets/lower/lower.h) to a module, and the module to code. */
#ifndef TENON_TARGETS_LLVM_EMIT_H
#define TENON_TARGETS_LLVM_EMIT_H

#include "targets/target.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

/* What differs between back ends. */
typedef struct {
    const char *external_prefix; /* Put before the names of libm's functions and the user's: "" or "__nv_". */
    unsigned features;           /* The Machine's. */
    bool masks_by_signs;         /* Its masked loads take a vector, of which they read the signs. */

    /* The value of an OPAQUE, given its arguments' values (NULL for a STRING); anything, if it has no dtype. NULL for
     * a back end that has none. */
    LLVMValueRef (*opaque)(void *state, LLVMBuilderRef builder, Node *node, LLVMValueRef *arguments);
    void *state;

    const Unit *debug; /* Where lines come from; NULL for no debugging information. */
} Backend;

/* An empty module and its machine. They last as long as the context. The back end must have been initialized. */
typedef struct {
    LLVMModuleRef module;
    LLVMTargetMachineRef machine;
} LlvmUnit;

LlvmUnit llvm_create(Context *context, const char *triple, const char *cpu, const char *features,
                     LLVMCodeGenOptLevel level);

/* Defines a function under the PRIM_FUNC's `name`, with internal linkage if it is private. It may hold no ASSERT, and
 * all of its loops run serially. It heeds ATTRIBUTE_SCHEDULED and ATTRIBUTE_DISTINCT. */
LLVMValueRef llvm_emit(Context *context, LLVMModuleRef module, Node *function, const Backend *backend);

/* The module's function of that name, which is declared if there is none yet. */
LLVMValueRef llvm_declare(LLVMModuleRef module, const char *name, LLVMTypeRef type);

/* An attribute that has no text, such as "noalias"; `value` is 0 for most. */
LLVMAttributeRef llvm_attribute(LLVMContextRef llvm, const char *name, uint64_t value);

/* Gives a function such an attribute, or one with a text. */
void llvm_mark(LLVMValueRef function, const char *name, uint64_t value);
void llvm_set_option(LLVMValueRef function, const char *key, const char *value);

/* Fails, rather than letting LLVM crash later, if the module is malformed. */
void llvm_verify(Context *context, LlvmUnit unit);

/* Runs a list of passes, spelled as for `opt -passes=`. */
void llvm_optimize(Context *context, LlvmUnit unit, const char *passes);

/* OUTPUT_OBJECT, OUTPUT_LLVM, or else assembly. */
Bytes llvm_write(Context *context, LlvmUnit unit, OutputKind output);

#endif

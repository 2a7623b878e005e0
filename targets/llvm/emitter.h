/* The state that the emitter's files share while they define one function. */
#ifndef TENON_TARGETS_LLVM_EMITTER_H
#define TENON_TARGETS_LLVM_EMITTER_H

#include "targets/llvm/emit.h"

/* A node's value, in a block that dominates the one being filled. */
typedef struct Known {
    const Node *node;
    LLVMValueRef value;
    uint64_t time;
    struct Known *hidden, *older; /* The node's value in an outer scope; the entry made before this one. */
} Known;

typedef struct {
    LLVMBasicBlockRef next, exit;
} LoopTargets;

typedef struct {
    Context *context;
    const Backend *backend;
    LLVMContextRef llvm;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    LLVMBasicBlockRef entry; /* Holds the stack's buffers. */
    LLVMMetadataRef subprogram;
    bool contracts; /* A product and a sum of floats may be fused. */
    bool has_nested_addresses;

    Map known;  /* By node. */
    Map places; /* The addresses of tables, by node, and of the stack's buffers, by pointer. */
    Known *latest;

    /* A value is stale if it is older than the latest rebinding, or loads and is older than the latest write. */
    uint64_t time, written_at, rebound_at;
    LoopTargets loop;
} LlvmEmitter;

/* value.c */

LLVMTypeRef emit_type(const LlvmEmitter *emitter, DataType dtype);
LLVMValueRef emit_value(LlvmEmitter *emitter, Node *node);
void emit_bind(LlvmEmitter *emitter, const Node *variable, LLVMValueRef value);
void emit_forget_loads(LlvmEmitter *emitter);

/* Forgets what has been learned since `latest` was that entry. */
void emit_leave_scope(LlvmEmitter *emitter, const Known *mark);

LLVMValueRef emit_int32(const LlvmEmitter *emitter, int64_t value);
LLVMValueRef emit_splat(LlvmEmitter *emitter, LLVMValueRef scalar, int lanes);
LLVMBasicBlockRef emit_block(const LlvmEmitter *emitter);

/* Fills `block` from now on, and lays it out last. */
void emit_enter(const LlvmEmitter *emitter, LLVMBasicBlockRef block);

/* operation.c: arithmetic, comparisons, casts, intrinsics and calls. */

LLVMValueRef emit_binary(LlvmEmitter *emitter, Node *node);
LLVMValueRef emit_cast(LlvmEmitter *emitter, const Node *node);
LLVMValueRef emit_intrinsic(LlvmEmitter *emitter, const Node *node);
LLVMValueRef emit_call(LlvmEmitter *emitter, const Node *node);

/* One of LLVM's own intrinsics, with the types that it is overloaded on. */
LLVMValueRef emit_builtin(LlvmEmitter *emitter, const char *name, LLVMTypeRef *types, size_t type_count,
                          LLVMValueRef *arguments, size_t count);

/* memory.c */

LLVMValueRef emit_address(LlvmEmitter *emitter, const Node *load);
LLVMValueRef emit_load(LlvmEmitter *emitter, const Node *load);
void emit_store(LlvmEmitter *emitter, const Node *store);
void emit_allocation(LlvmEmitter *emitter, Node *buffer);

/* The address of a STRING's or LIST's bytes. */
LLVMValueRef emit_table(LlvmEmitter *emitter, const Node *node);

#endif

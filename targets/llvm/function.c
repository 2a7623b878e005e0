/* Transcribes lowered statements, and the function around them, into LLVM's IR. A value is remembered by its node
 * for as long as its block dominates, so a shared subexpression is built once. Loads are forgotten at each store and
 * at the top of each loop. */
#include "core/ir/notation.h"
#include "targets/llvm/emitter.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

static void emit_statement(LlvmEmitter *emitter, Node *statement);

static void emit_scope(LlvmEmitter *emitter, Node *statement) {
    const Known *mark = emitter->latest;
    emit_statement(emitter, statement);
    emit_leave_scope(emitter, mark);
}

static bool is_open(const LlvmEmitter *emitter) {
    return !LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(emitter->builder));
}

static void fall_into(const LlvmEmitter *emitter, LLVMBasicBlockRef block) {
    if (is_open(emitter))
        LLVMBuildBr(emitter->builder, block);
}

/* A vector holds if all of its lanes do. */
static LLVMValueRef emit_condition(LlvmEmitter *emitter, Node *condition) {
    LLVMValueRef value = emit_value(emitter, condition);
    if (condition->dtype.lanes == 1)
        return value;
    return emit_builtin(emitter, "llvm.vector.reduce.and", (LLVMTypeRef[]){LLVMTypeOf(value)}, 1, &value, 1);
}

/* LLVM takes a loop to run 32 times. The second odds outweigh one more loop in the other arm, but do not make it cold.
 */
enum { ODDS_OF_SUCCESS = 2000, LIKELY_ODDS = 128 };

static void mark_likely(const LlvmEmitter *emitter, LLVMValueRef branch, int odds) {
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(emitter->llvm, "branch_weights", strlen("branch_weights")),
                                 LLVMValueAsMetadata(emit_int32(emitter, odds)),
                                 LLVMValueAsMetadata(emit_int32(emitter, 1))};
    LLVMMetadataRef profile = LLVMMDNodeInContext2(emitter->llvm, weights, COUNT_OF(weights));
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(emitter->llvm, "prof", strlen("prof")),
                    LLVMMetadataAsValue(emitter->llvm, profile));
}

static void emit_if(LlvmEmitter *emitter, const Node *statement) {
    Node *const *arms = statement->operands + IF_THEN;
    LLVMValueRef condition = emit_condition(emitter, statement->operands[IF_CONDITION]);
    LLVMBasicBlockRef join = emit_block(emitter), blocks[2];
    for (int i = 0; i < 2; i++)
        blocks[i] = is_nothing(arms[i]) ? join : emit_block(emitter);
    LLVMValueRef branch = LLVMBuildCondBr(emitter->builder, condition, blocks[0], blocks[1]);
    if (blocks[0] == join && node_is(arms[1], NODE_RETURN))
        mark_likely(emitter, branch, ODDS_OF_SUCCESS);
    else if (node_is_intrinsic(statement->operands[IF_CONDITION], INTRINSIC_LIKELY))
        mark_likely(emitter, branch, LIKELY_ODDS);
    for (int i = 0; i < 2; i++)
        if (blocks[i] != join) {
            emit_enter(emitter, blocks[i]);
            emit_scope(emitter, arms[i]);
            fall_into(emitter, join);
        }
    emit_enter(emitter, join);
}

static void emit_loop_body(LlvmEmitter *emitter, Node *body, LoopTargets targets) {
    LoopTargets outer = emitter->loop;
    emitter->loop = targets;
    emit_statement(emitter, body);
    fall_into(emitter, targets.next);
    emitter->loop = outer;
}

static LLVMValueRef emit_as(LlvmEmitter *emitter, DataType dtype, Node *value) {
    return emit_value(emitter, CAST(dtype, value));
}

/* The test stands at the bottom, where the optimizer would move it. The counter has 64 bits, so that it never wraps. */
static void emit_for(LlvmEmitter *emitter, const Node *loop) {
    LLVMBuilderRef builder = emitter->builder;
    Node *variable = loop->operands[FOR_VARIABLE], *step = loop->operands[FOR_STEP];
    LLVMValueRef start = emit_as(emitter, DTYPE_INDEX, loop->operands[FOR_START]);
    LLVMValueRef end = LLVMBuildNSWAdd(builder, start, emit_as(emitter, DTYPE_INDEX, loop->operands[FOR_EXTENT]), "");
    LLVMValueRef increment = emit_as(emitter, DTYPE_INDEX, step ? step : make_index(emitter->context, 1));
    LLVMBasicBlockRef before = LLVMGetInsertBlock(builder), head = emit_block(emitter);
    LoopTargets targets = {emit_block(emitter), emit_block(emitter)};
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, start, end, ""), head, targets.exit);

    const Known *mark = emitter->latest;
    emit_enter(emitter, head);
    emit_forget_loads(emitter);
    LLVMValueRef counter = LLVMBuildPhi(builder, LLVMTypeOf(start), "");
    emit_bind(emitter, variable, LLVMBuildIntCast2(builder, counter, emit_type(emitter, variable->dtype), true, ""));
    if (dtype_equal(variable->dtype, DTYPE_INT(32)))
        emit_bind(emitter, CAST(DTYPE_INDEX, variable), counter);
    emit_loop_body(emitter, loop->operands[FOR_BODY], targets);
    emit_leave_scope(emitter, mark);

    emit_enter(emitter, targets.next);
    LLVMValueRef next = LLVMBuildNSWAdd(builder, counter, increment, "");
    LLVMAddIncoming(counter, (LLVMValueRef[]){start, next}, (LLVMBasicBlockRef[]){before, targets.next}, 2);
    LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLT, next, end, ""), head, targets.exit);
    emit_enter(emitter, targets.exit);
}

static void emit_while(LlvmEmitter *emitter, const Node *loop) {
    LLVMBasicBlockRef body = emit_block(emitter);
    LoopTargets targets = {emit_block(emitter), emit_block(emitter)};
    LLVMBuildBr(emitter->builder, targets.next);
    const Known *mark = emitter->latest;
    emit_enter(emitter, targets.next);
    emit_forget_loads(emitter);
    LLVMBuildCondBr(emitter->builder, emit_condition(emitter, loop->operands[WHILE_CONDITION]), body, targets.exit);
    emit_enter(emitter, body);
    emit_loop_body(emitter, loop->operands[WHILE_BODY], targets);
    emit_leave_scope(emitter, mark);
    emit_enter(emitter, targets.exit);
}

static void emit_return(LlvmEmitter *emitter, Node *value) {
    LLVMValueRef result = value ? emit_value(emitter, value) : NULL;
    if (node_is(value, NODE_CALL) && value->operands[CALL_CALLEE]->kind == NODE_GLOBAL)
        LLVMSetTailCall(result, true);
    if (result)
        LLVMBuildRet(emitter->builder, result);
    else
        LLVMBuildRetVoid(emitter->builder);
}

static void emit_location(const LlvmEmitter *emitter, const Node *statement) {
    unsigned line = emitter->subprogram ? unit_line(emitter->backend->debug, statement) : 0;
    if (line)
        LLVMSetCurrentDebugLocation2(
            emitter->builder, LLVMDIBuilderCreateDebugLocation(emitter->llvm, line, 0, emitter->subprogram, NULL));
}

static void emit_statement(LlvmEmitter *emitter, Node *statement) {
    Node **operands = statement->operands;
    emit_location(emitter, statement);
    switch (statement->kind) {
    case NODE_SEQUENCE:
        for (size_t i = 0; i < statement->count && is_open(emitter); i++)
            emit_statement(emitter, operands[i]);
        break;
    case NODE_STORE: emit_store(emitter, statement); break;
    case NODE_EVALUATE: emit_value(emitter, operands[EVALUATE_VALUE]); break;
    case NODE_BIND: emit_bind(emitter, operands[BIND_VARIABLE], emit_value(emitter, operands[BIND_VALUE])); break;
    case NODE_ALLOCATE: emit_allocation(emitter, operands[ALLOCATE_BUFFER]); break;
    case NODE_FOR: emit_for(emitter, statement); break;
    case NODE_WHILE: emit_while(emitter, statement); break;
    case NODE_IF: emit_if(emitter, statement); break;
    case NODE_BREAK: LLVMBuildBr(emitter->builder, emitter->loop.exit); break;
    case NODE_CONTINUE: LLVMBuildBr(emitter->builder, emitter->loop.next); break;
    case NODE_RETURN: emit_return(emitter, statement->count ? operands[RETURN_VALUE] : NULL); break;
    default: CONTEXT_FAIL(emitter->context, "a %s cannot be compiled as a statement", node_kind_name(statement->kind));
    }
}

static LLVMValueRef declare_function(const LlvmEmitter *emitter, const Node *function) {
    const Node *parameters = function->operands[FUNCTION_PARAMETERS], *result = function->operands[FUNCTION_RESULT];
    LLVMTypeRef *types = ARENA_NEW(emitter->context->arena, LLVMTypeRef, parameters->count);
    for (size_t i = 0; i < parameters->count; i++)
        types[i] = emit_type(emitter, parameters->operands[i]->dtype);
    LLVMTypeRef type =
        LLVMFunctionType(emit_type(emitter, result ? result->dtype : DTYPE_VOID), types, parameters->count, false);
    LLVMValueRef declared = LLVMAddFunction(emitter->module, function->name, type);
    if (function->value.integer & FUNCTION_PRIVATE)
        LLVMSetLinkage(declared, LLVMInternalLinkage);
    llvm_mark(declared, "nounwind", 0);
    return declared;
}

static void bind_parameters(LlvmEmitter *emitter, const Node *function) {
    const Node *parameters = function->operands[FUNCTION_PARAMETERS];
    for (unsigned i = 0; i < parameters->count; i++) {
        const Node *parameter = parameters->operands[i];
        if (frame_is_distinct(function, parameter))
            LLVMAddAttributeAtIndex(emitter->function, i + 1, llvm_attribute(emitter->llvm, "noalias", 0));
        emit_bind(emitter, parameter, LLVMGetParam(emitter->function, i));
    }
}

/* Line tables only, and a compile unit for each function. */
static void describe_function(LlvmEmitter *emitter, const Node *function) {
    const Unit *unit = emitter->backend->debug;
    const char *path = unit->source_path ? unit->source_path : "", *name = unit->name ? unit->name : function->name;
    unsigned line = unit_line(unit, function);
    LLVMDIBuilderRef builder = LLVMCreateDIBuilder(emitter->module);
    LLVMMetadataRef file = LLVMDIBuilderCreateFile(builder, path, strlen(path), "", 0);
    LLVMDIBuilderCreateCompileUnit(builder, LLVMDWARFSourceLanguageC11, file, "Tenon", strlen("Tenon"), true, "", 0, 0,
                                   "", 0, LLVMDWARFEmissionFull, 0, false, false, "", 0, "", 0);
    LLVMMetadataRef type = LLVMDIBuilderCreateSubroutineType(builder, file, NULL, 0, LLVMDIFlagZero);
    emitter->subprogram = LLVMDIBuilderCreateFunction(builder, file, name, strlen(name), "", 0, file, line, type, true,
                                                      true, line, LLVMDIFlagZero, true);
    LLVMSetSubprogram(emitter->function, emitter->subprogram);
    LLVMDIBuilderFinalize(builder);
    LLVMDisposeDIBuilder(builder);
    LLVMSetCurrentDebugLocation2(emitter->builder,
                                 LLVMDIBuilderCreateDebugLocation(emitter->llvm, line, 0, emitter->subprogram, NULL));
    const char *key = "Debug Info Version";
    if (!LLVMGetModuleFlag(emitter->module, key, strlen(key)))
        LLVMAddModuleFlag(emitter->module, LLVMModuleFlagBehaviorWarning, key, strlen(key),
                          LLVMValueAsMetadata(emit_int32(emitter, LLVMDebugMetadataVersion())));
}

static void dispose_builder(void *builder, size_t size) {
    (void)size;
    LLVMDisposeBuilder(builder);
}

LLVMValueRef llvm_emit(Context *context, LLVMModuleRef module, Node *function, const Backend *backend) {
    LlvmEmitter emitter = {context,
                           backend,
                           LLVMGetModuleContext(module),
                           module,
                           .known.arena = context->arena,
                           .places.arena = context->arena};
    emitter.builder = LLVMCreateBuilderInContext(emitter.llvm);
    arena_defer(context->arena, dispose_builder, emitter.builder, 0);
    emitter.contracts = node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_SCHEDULED);
    emitter.has_nested_addresses = node_lookup(function->operands[FUNCTION_ATTRIBUTES], ATTRIBUTE_NESTED);
    emitter.function = declare_function(&emitter, function);
    emitter.entry = emit_block(&emitter);
    if (backend->debug)
        describe_function(&emitter, function);
    bind_parameters(&emitter, function);

    LLVMBasicBlockRef first = emit_block(&emitter);
    emit_enter(&emitter, first);
    emit_statement(&emitter, function->operands[FUNCTION_BODY]);
    if (is_open(&emitter) && function->operands[FUNCTION_RESULT])
        LLVMBuildUnreachable(emitter.builder);
    else if (is_open(&emitter))
        LLVMBuildRetVoid(emitter.builder);
    LLVMPositionBuilderAtEnd(emitter.builder, emitter.entry);
    LLVMBuildBr(emitter.builder, first);
    return emitter.function;
}

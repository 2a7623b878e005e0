/* Device code through LLVM: the meaning of the device's OPAQUEs, the marks of a kernel, and libdevice. */
#include "targets/cuda/device.h"
#include "targets/llvm/emit.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>
#include <string.h>

#define LIBDEVICE_PREFIX "__nv_"

/* ptxas does the rest, and unrolls loops as it sees fit. */
#define PASSES                                                                                                  \
    "function(nvvm-reflect),cgscc(inline),globaldce,function(sroa,early-cse,simplifycfg,instcombine<no-verify-" \
    "fixpoint>,loop-mssa(licm))"

enum { SHARED_SPACE = 3, PTX_KERNEL_CONVENTION = 71, MOST_OPERANDS = 10 };

typedef struct {
    Context *context;
    LLVMModuleRef module;
    LLVMContextRef llvm;
    LLVMBuilderRef builder;
    LLVMTypeRef word, real;
} Nvptx;

/* LLVM's own intrinsics for PTX change from release to release. */
static LLVMValueRef build_assembly(const Nvptx *nvptx, LLVMTypeRef result, const char *text, const char *constraints,
                                   LLVMValueRef *arguments, unsigned count, bool is_pinned) {
    LLVMTypeRef types[MOST_OPERANDS];
    for (unsigned i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(result ? result : LLVMVoidTypeInContext(nvptx->llvm), types, count, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), is_pinned, false,
                                         LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(nvptx->builder, type, code, arguments, count, "");
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex,
                             llvm_attribute(nvptx->llvm, is_pinned ? "convergent" : "memory", 0));
    return call;
}

/* One that LLVM must neither move nor copy. */
static LLVMValueRef build_instruction(const Nvptx *nvptx, LLVMTypeRef result, const char *text, const char *constraints,
                                      LLVMValueRef *arguments, unsigned count) {
    return build_assembly(nvptx, result, text, constraints, arguments, count, true);
}

static char register_class(DataType dtype) {
    return dtype.bits == 16 ? 'h' : dtype_is_float(dtype) ? 'f' : 'r';
}

static LLVMValueRef build_computation(const Nvptx *nvptx, const Node *node, LLVMValueRef *arguments) {
    Text text = {.arena = nvptx->context->arena}, constraints = text;
    text_print(&text, "%s $0", argument_of(node, 0)->value.text);
    text_print(&constraints, "=%c", register_class(node->dtype));
    for (size_t i = 1; i < node->count; i++) {
        text_print(&text, ", $%zu", i);
        text_print(&constraints, ",%c", register_class(argument_of(node, i)->dtype));
    }
    text_print(&text, ";");
    LLVMTypeRef result =
        dtype_is_float(node->dtype) ? nvptx->real : LLVMIntTypeInContext(nvptx->llvm, node->dtype.bits);
    return build_assembly(nvptx, result, text_string(&text), text_string(&constraints), arguments + 1, node->count - 1,
                          false);
}

static LLVMValueRef build_register(const Nvptx *nvptx, const char *name) {
    name = text_format(nvptx->context->arena, "llvm.nvvm.read.ptx.sreg.%s", name);
    LLVMValueRef reader =
        LLVMGetIntrinsicDeclaration(nvptx->module, LLVMLookupIntrinsicID(name, strlen(name)), NULL, 0);
    return LLVMBuildCall2(nvptx->builder, LLVMGlobalGetValueType(reader), reader, NULL, 0, "");
}

static LLVMValueRef build_shared(const Nvptx *nvptx, LLVMValueRef offset) {
    LLVMTypeRef byte = LLVMInt8TypeInContext(nvptx->llvm);
    LLVMValueRef block = LLVMGetNamedGlobal(nvptx->module, "shared");
    if (!block) {
        block = LLVMAddGlobalInAddressSpace(nvptx->module, LLVMArrayType2(byte, 0), "shared", SHARED_SPACE);
        LLVMSetAlignment(block, WIDEST_ACCESS);
    }
    LLVMValueRef start = LLVMBuildGEP2(nvptx->builder, byte, block, &offset, 1, "");
    return LLVMBuildAddrSpaceCast(nvptx->builder, start, LLVMPointerTypeInContext(nvptx->llvm, 0), "");
}

static LLVMValueRef build_copy(const Nvptx *nvptx, const Node *node, LLVMValueRef *arguments) {
    unsigned bytes = (unsigned)dtype_bytes(argument_of(node, 0)->dtype);
    LLVMValueRef value = LLVMBuildLoad2(nvptx->builder, LLVMTypeOf(arguments[0]), arguments[2], "");
    LLVMSetAlignment(value, bytes);
    LLVMSetAlignment(LLVMBuildStore(nvptx->builder, value, arguments[1]), bytes);
    return value;
}

static LLVMValueRef word_at(const Nvptx *nvptx, LLVMValueRef start, unsigned position) {
    LLVMValueRef offset = LLVMConstInt(nvptx->word, position, false);
    return LLVMBuildInBoundsGEP2(nvptx->builder, nvptx->word, start, &offset, 1, "");
}

/* Every shape that is used has these numbers of registers. */
static LLVMValueRef build_product(const Nvptx *nvptx, const char *suffixes, LLVMTypeRef sum, LLVMValueRef sums,
                                  LLVMValueRef a, LLVMValueRef b) {
    enum { A_WORDS = 4, B_WORDS = 2, SUMS = 4 };
    LLVMValueRef operands[A_WORDS + B_WORDS + SUMS], *next = operands;
    for (unsigned i = 0; i < A_WORDS; i++)
        *next++ = LLVMBuildLoad2(nvptx->builder, nvptx->word, word_at(nvptx, a, i), "");
    for (unsigned i = 0; i < B_WORDS; i++)
        *next++ = LLVMBuildLoad2(nvptx->builder, nvptx->word, word_at(nvptx, b, i), "");
    for (unsigned i = 0; i < SUMS; i++)
        *next++ = LLVMBuildLoad2(nvptx->builder, sum, word_at(nvptx, sums, i), "");
    const char *text = text_format(
        nvptx->context->arena,
        "mma.sync.aligned.%s {$0, $1, $2, $3}, {$4, $5, $6, $7}, {$8, $9}, {$10, $11, $12, $13};", suffixes);
    const char *constraints =
        sum == nvptx->real ? "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f" : "=r,=r,=r,=r,r,r,r,r,r,r,r,r,r,r";
    LLVMTypeRef fields[SUMS] = {sum, sum, sum, sum};
    LLVMValueRef results = build_instruction(nvptx, LLVMStructTypeInContext(nvptx->llvm, fields, SUMS, false), text,
                                             constraints, operands, COUNT_OF(operands));
    for (unsigned i = 0; i < SUMS; i++)
        LLVMBuildStore(nvptx->builder, LLVMBuildExtractValue(nvptx->builder, results, i, ""), word_at(nvptx, sums, i));
    return results;
}

static LLVMValueRef build_load_matrices(const Nvptx *nvptx, const char *order, unsigned count, LLVMValueRef words,
                                        LLVMValueRef row) {
    LLVMTypeRef fields[] = {nvptx->word, nvptx->word, nvptx->word, nvptx->word};
    bool has_four = count == COUNT_OF(fields);
    row = LLVMBuildAddrSpaceCast(nvptx->builder, row, LLVMPointerTypeInContext(nvptx->llvm, SHARED_SPACE), "");
    row = LLVMBuildPtrToInt(nvptx->builder, row, nvptx->word, "");
    const char *text = text_format(nvptx->context->arena, "ldmatrix.sync.aligned.m8n8.x%u%s.shared.b16 %s;", count,
                                   order, has_four ? "{$0, $1, $2, $3}, [$4]" : "{$0, $1}, [$2]");
    LLVMValueRef results = build_instruction(nvptx, LLVMStructTypeInContext(nvptx->llvm, fields, count, false), text,
                                             has_four ? "=r,=r,=r,=r,r,~{memory}" : "=r,=r,r,~{memory}", &row, 1);
    for (unsigned i = 0; i < count; i++)
        LLVMBuildStore(nvptx->builder, LLVMBuildExtractValue(nvptx->builder, results, i, ""), word_at(nvptx, words, i));
    return results;
}

/* Several threads may fail at once, so the store is volatile. */
static LLVMValueRef build_failure(const Nvptx *nvptx, LLVMValueRef *arguments) {
    build_instruction(nvptx, NULL,
                      "{ .reg .pred none; setp.eq.u64 none, $0, 0; @none trap; st.volatile.global.b32 [$0+4], $1; }",
                      "l,r", arguments, 2);
    return arguments[1];
}

static LLVMValueRef build_earlier_failure(const Nvptx *nvptx, LLVMValueRef *arguments) {
    return build_instruction(
        nvptx, nvptx->word,
        "{ .reg .pred some; setp.ne.u64 some, $1, 0; mov.b32 $0, 0; @some ld.global.b32 $0, [$1]; }", "=&r,l",
        arguments, 1);
}

static LLVMValueRef build_opaque(void *state, LLVMBuilderRef builder, Node *node, LLVMValueRef *arguments) {
    Nvptx *nvptx = state;
    nvptx->builder = builder;
    const char *text =
        node->count && node_is(argument_of(node, 0), NODE_STRING) ? argument_of(node, 0)->value.text : "";
    if (node_is_opaque(node, DEVICE_BARRIER))
        return build_instruction(nvptx, NULL, "bar.sync 0;", "~{memory}", NULL, 0);
    if (node_is_opaque(node, DEVICE_WARP_BARRIER))
        return build_instruction(nvptx, NULL, "bar.warp.sync -1;", "~{memory}", NULL, 0);
    if (node_is_opaque(node, DEVICE_ACTIVE_LANES))
        return build_instruction(nvptx, nvptx->word, "activemask.b32 $0;", "=r", NULL, 0);
    if (node_is_opaque(node, DEVICE_SHUFFLE))
        return build_instruction(nvptx, nvptx->word,
                                 text_format(nvptx->context->arena, "shfl.sync.%s.b32 $0, $1, $2, $3, $4;", text),
                                 "=r,r,r,r,r", arguments + 1, 4);
    if (node_is_opaque(node, DEVICE_ARRIVE))
        return build_instruction(nvptx, nvptx->word, "atom.acq_rel.gpu.global.inc.u32 $0, [$1], $2;",
                                 "=r,l,r,~{memory}", arguments, 2);
    if (node_is_opaque(node, DEVICE_COMPUTE))
        return build_computation(nvptx, node, arguments);
    if (node_is_opaque(node, DEVICE_COPY))
        return build_copy(nvptx, node, arguments);
    if (node_is_opaque(node, DEVICE_PRODUCT))
        return build_product(nvptx, text, LLVMTypeOf(arguments[1]), arguments[2], arguments[3], arguments[4]);
    if (node_is_opaque(node, DEVICE_LOAD_MATRICES))
        return build_load_matrices(nvptx, text, (unsigned)argument_of(node, 1)->value.integer, arguments[2],
                                   arguments[3]);
    if (node_is_opaque(node, DEVICE_REGISTER))
        return build_register(nvptx, text);
    if (node_is_opaque(node, DEVICE_SHARED))
        return build_shared(nvptx, arguments[0]);
    if (node_is_opaque(node, DEVICE_EARLIER_FAILURE))
        return build_earlier_failure(nvptx, arguments);
    if (node_is_opaque(node, DEVICE_FAIL))
        return build_failure(nvptx, arguments);
    CONTEXT_FAIL(nvptx->context, "T.%s cannot be compiled here for a GPU", node->value.text);
}

/* The bound on threads is what lets ptxas budget registers. LLVM reads it from the metadata up to release 20, and from
 * the attribute after that. */
static void mark_kernel(const Nvptx *nvptx, LLVMValueRef kernel, int64_t threads) {
    LLVMSetLinkage(kernel, LLVMExternalLinkage);
    LLVMSetFunctionCallConv(kernel, PTX_KERNEL_CONVENTION);
    llvm_set_option(kernel, "nvvm.maxntid", text_format(nvptx->context->arena, "%d", (int)threads));
    LLVMMetadataRef fields[] = {LLVMValueAsMetadata(kernel),
                                LLVMMDStringInContext2(nvptx->llvm, "maxntidx", strlen("maxntidx")),
                                LLVMValueAsMetadata(LLVMConstInt(nvptx->word, (uint64_t)threads, false))};
    LLVMAddNamedMetadataOperand(
        nvptx->module, "nvvm.annotations",
        LLVMMetadataAsValue(nvptx->llvm, LLVMMDNodeInContext2(nvptx->llvm, fields, COUNT_OF(fields))));
}

/* libdevice */

/* The name of a function that is called and not defined, or NULL. */
static const char *find_missing(LLVMModuleRef module) {
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        const char *name = LLVMGetValueName2(function, &(size_t){0});
        if (LLVMIsDeclaration(function) && text_starts_with(name, LIBDEVICE_PREFIX))
            return name + strlen(LIBDEVICE_PREFIX);
    }
    return NULL;
}

/* The module is read lazily, and the linker takes a `linkonce` function only if it is used. */
static void link_libdevice(const Nvptx *nvptx) {
    Bytes bytes = toolkit_libdevice(nvptx->context->diagnostics);
    LLVMModuleRef library;
    if (LLVMGetBitcodeModuleInContext2(
            nvptx->llvm, LLVMCreateMemoryBufferWithMemoryRange(bytes.data, bytes.size, "libdevice", false), &library))
        diagnostics_fail(nvptx->context->diagnostics, NO_LOCATION, "LLVM cannot read the CUDA Toolkit's libdevice");
    LLVMSetTarget(library, LLVMGetTarget(nvptx->module));
    LLVMSetDataLayout(library, LLVMGetDataLayoutStr(nvptx->module));
    for (LLVMValueRef function = LLVMGetFirstFunction(library); function; function = LLVMGetNextFunction(function))
        if (!LLVMIsDeclaration(function) && LLVMGetLinkage(function) == LLVMExternalLinkage)
            LLVMSetLinkage(function, LLVMLinkOnceODRLinkage);
    if (LLVMLinkModules2(nvptx->module, library))
        diagnostics_fail(nvptx->context->diagnostics, NO_LOCATION, "LLVM cannot link the CUDA Toolkit's libdevice");
    if (find_missing(nvptx->module))
        CONTEXT_FAIL(nvptx->context, "a GPU cannot call the external function '%s'", find_missing(nvptx->module));
}

/* The oldest version of PTX that will do, since older drivers refuse a newer one. */
static const char *choose_version(const DeviceProgram *program) {
    enum { MOST_PARAMETERS_BEFORE_8_1 = 4096 / 8 };
    LIST_FOR_EACH (kernel, &program->kernels)
        if ((*kernel)->operands[FUNCTION_PARAMETERS]->count > MOST_PARAMETERS_BEFORE_8_1)
            return "+ptx81";
    return "+ptx78";
}

Bytes nvptx_generate(Context *context, const DeviceProgram *program, const int64_t *threads, OutputKind output) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LlvmUnit unit =
        llvm_create(context, "nvptx64-nvidia-cuda", "sm_80", choose_version(program), LLVMCodeGenLevelDefault);
    Nvptx nvptx = {context, unit.module, .llvm = LLVMGetModuleContext(unit.module)};
    nvptx.word = LLVMInt32TypeInContext(nvptx.llvm);
    nvptx.real = LLVMFloatTypeInContext(nvptx.llvm);
    Backend backend = {.external_prefix = LIBDEVICE_PREFIX, .opaque = build_opaque, .state = &nvptx};
    LIST_FOR_EACH (helper, &program->helpers)
        LLVMSetLinkage(llvm_emit(context, unit.module, *helper, &backend), LLVMInternalLinkage);
    LIST_FOR_EACH (kernel, &program->kernels)
        mark_kernel(&nvptx, llvm_emit(context, unit.module, *kernel, &backend), *threads++);
    llvm_verify(context, unit);
    if (find_missing(unit.module))
        link_libdevice(&nvptx);
    llvm_optimize(context, unit, PASSES);
    return llvm_write(context, unit, output == OUTPUT_LLVM ? OUTPUT_LLVM : OUTPUT_PTX);
}

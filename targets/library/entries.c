/* The entry points, as an object file. Each is an ordinary function, so LLVM knows the platform's calling convention:
 *
 *   int model_main(const TenonTensor *x, double scale, TenonTensor *y, TenonContext *context) {
 *       TenonWord words[] = {{.pointer = x}, {.real = scale}, {.pointer = y}, {.pointer = context}};
 *       return tenon_runtime.enter(model_tenon_exports, 3, words);
 *   }
 *
 * They hold nothing of the manifest but its symbol, so an edit that keeps the prototypes keeps the object. */
#include "targets/library/exports.h"
#include "targets/llvm/emit.h"
#include "targets/llvm/native.h"

#include <string.h>

enum { RUNTIME_ENTER = offsetof(TenonRuntime, enter) / sizeof(void *) };

typedef struct {
    Arena *arena;
    Platform platform;
    LLVMModuleRef module;
    LLVMContextRef llvm;
    LLVMBuilderRef builder;
    LLVMTypeRef word, pointer;
    LLVMValueRef runtime, table;
} EntryWriter;

static LLVMTypeRef type_of(const EntryWriter *writer, char letter) {
    switch (letter) {
    case 'v': return LLVMVoidTypeInContext(writer->llvm);
    case 'b': return LLVMInt1TypeInContext(writer->llvm);
    case 'c': return LLVMInt32TypeInContext(writer->llvm);
    case 'f': return LLVMDoubleTypeInContext(writer->llvm);
    case 'p': return writer->pointer;
    default: return writer->word;
    }
}

static LLVMValueRef declare_data(const EntryWriter *writer, const char *name) {
    LLVMValueRef data = LLVMAddGlobal(writer->module, writer->pointer, name);
    LLVMSetVisibility(data, LLVMHiddenVisibility);
    return data;
}

static LLVMValueRef declare_entry(const EntryWriter *writer, const Export *export) {
    LLVMTypeRef *types = ARENA_NEW(writer->arena, LLVMTypeRef, export->parameters.count);
    for (size_t i = 0; i < export->parameters.count; i++)
        types[i] = type_of(writer, export->parameters.items[i].letter);
    LLVMTypeRef result = type_of(writer, export_result_letter(export));
    LLVMValueRef function = LLVMAddFunction(writer->module, export->name,
                                            LLVMFunctionType(result, types, (unsigned)export->parameters.count, false));
    llvm_mark(function, "nounwind", 0);
    native_describe_unwinding(function);
    return function;
}

/* In ELF and Mach-O a symbol is exported unless it is hidden. */
static void export_from_library(const EntryWriter *writer, LLVMValueRef function, const char *name) {
    if (writer->platform.system->format == FORMAT_COFF)
        LLVMSetDLLStorageClass(function, LLVMDLLExportStorageClass);
    if (writer->platform.system->format == FORMAT_WASM)
        llvm_set_option(function, "wasm-export-name", name);
}

static LLVMValueRef as_word(const EntryWriter *writer, LLVMValueRef argument, char letter) {
    if (letter == 'p')
        return LLVMBuildPtrToInt(writer->builder, argument, writer->word, "");
    return letter == 'f' ? argument : LLVMBuildIntCast2(writer->builder, argument, writer->word, letter != 'b', "");
}

static LLVMValueRef item_address(const EntryWriter *writer, LLVMTypeRef type, LLVMValueRef array, size_t index) {
    LLVMValueRef position = LLVMConstInt(writer->word, index, false);
    return LLVMBuildInBoundsGEP2(writer->builder, type, array, &position, 1, "");
}

static LLVMValueRef gather_words(const EntryWriter *writer, LLVMValueRef function, const Export *export) {
    LLVMValueRef words =
        LLVMBuildAlloca(writer->builder, LLVMArrayType2(writer->word, export->parameters.count + 1), "");
    for (unsigned i = 0; i < export->parameters.count; i++)
        LLVMBuildStore(writer->builder, as_word(writer, LLVMGetParam(function, i), export->parameters.items[i].letter),
                       item_address(writer, writer->word, words, i));
    return words;
}

static LLVMValueRef call_runtime(const EntryWriter *writer, size_t index, LLVMValueRef words) {
    LLVMTypeRef types[] = {writer->pointer, type_of(writer, 'c'), writer->pointer};
    LLVMValueRef arguments[] = {writer->table, LLVMConstInt(types[1], index, false), words};
    LLVMValueRef place = item_address(writer, writer->pointer, writer->runtime, RUNTIME_ENTER);
    return LLVMBuildCall2(writer->builder, LLVMFunctionType(writer->word, types, COUNT_OF(types), false),
                          LLVMBuildLoad2(writer->builder, writer->pointer, place, ""), arguments, COUNT_OF(arguments),
                          "");
}

static void give_result(const EntryWriter *writer, LLVMValueRef word, char letter) {
    LLVMTypeRef type = type_of(writer, letter);
    if (letter == 'v')
        LLVMBuildRetVoid(writer->builder);
    else
        LLVMBuildRet(writer->builder, letter == 'p' ? LLVMBuildIntToPtr(writer->builder, word, type, "")
                                                    : LLVMBuildTruncOrBitCast(writer->builder, word, type, ""));
}

static void define_entries(const EntryWriter *writer, const Exports *exports) {
    for (size_t i = 0; i < exports->items.count; i++) {
        const Export *export = &exports->items.items[i];
        LLVMValueRef function = declare_entry(writer, export);
        if (exports->library->shared)
            export_from_library(writer, function, export->name);
        LLVMPositionBuilderAtEnd(writer->builder, LLVMAppendBasicBlockInContext(writer->llvm, function, ""));
        give_result(writer, call_runtime(writer, i, gather_words(writer, function, export)),
                    export_result_letter(export));
    }
}

/* They run before the CPU has been checked, so they are compiled for the baseline. */
Bytes library_entries(Context *context, const Library *library) {
    Exports exports = exports_list(context, library);
    Target baseline = {.triple = library_platform(library).triple, .is_cross = true};
    target_resolve(context->diagnostics, &baseline);
    LlvmUnit code = native_create(context, &baseline, LLVMCodeGenLevelNone);
    LLVMContextRef llvm = LLVMGetModuleContext(code.module);
    EntryWriter writer = {context->arena,
                          baseline.platform,
                          code.module,
                          llvm,
                          LLVMCreateBuilderInContext(llvm),
                          LLVMInt64TypeInContext(llvm),
                          .pointer = LLVMPointerTypeInContext(llvm, 0)};
    writer.runtime = declare_data(&writer, library_runtime_symbol());
    writer.table = declare_data(&writer, exports.table_symbol);
    define_entries(&writer, &exports);
    LLVMDisposeBuilder(writer.builder);
    native_finish(context, &baseline, code);
    return llvm_write(context, code, OUTPUT_OBJECT);
}

Interface library_interface(Context *context, const Library *library) {
    Exports exports = exports_list(context, library);
    Interface interface = {0};
    Text text = {.arena = context->arena};
    text_print(&text, "%s %d %s", library_platform(library).triple, library->shared, exports.table_symbol);
    LIST_FOR_EACH (export, &exports.items) {
        LIST_PUSH(context->arena, &interface.names, export->name);
        text_print(&text, "\n%c %s %s", export_result_letter(export), export->name,
                   export_signature(context->arena, export));
    }
    interface.hash = hash_bytes(text.data, text.size);
    return interface;
}

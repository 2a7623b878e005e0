/* Loads, stores, the stack and constant tables. Only the alignment of one element is assumed. */
#include "core/ir/notation.h"
#include "targets/llvm/emitter.h"
#include "targets/llvm/x86.h"
#include "targets/lower/common.h"
#include "targets/lower/frame.h"
#include "targets/lower/lower.h"
#include "targets/lower/vectorize.h"

#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <string.h>

enum { CACHE_LINE = 64, STACK_ALIGNMENT = 16 };

/* A handle takes 64 bits in memory, even where a pointer has fewer. */
static bool is_widened_handle(const LlvmEmitter *emitter, DataType dtype) {
    return dtype.code == TYPE_HANDLE && LLVMPointerSize(LLVMGetModuleDataLayout(emitter->module)) * 8 < dtype.bits;
}

/* A bool is a byte in memory. */
static LLVMTypeRef stored_type(const LlvmEmitter *emitter, DataType dtype) {
    if (is_widened_handle(emitter, dtype))
        dtype = dtype_with_lanes(DTYPE_INDEX, dtype.lanes);
    return emit_type(emitter, dtype.code == TYPE_BOOL ? dtype_with_lanes(DTYPE_UINT(8), dtype.lanes) : dtype);
}

static bool is_dense(const Node *index) {
    return index->dtype.lanes == 1 || is_consecutive(index);
}

static LLVMValueRef step_pointer(LlvmEmitter *emitter, LLVMTypeRef element, LLVMValueRef pointer, LLVMValueRef steps) {
    return LLVMBuildGEP2(emitter->builder, element, pointer, &steps, 1, "");
}

static WalkStep find_changing(void *emitter, Node *node) {
    if (node->kind != NODE_VARIABLE)
        return node->summary ? WALK_ABORT : WALK_CONTINUE;
    return LLVMIsAArgument(emit_value(emitter, node)) ? WALK_PRUNE : WALK_ABORT;
}

/* Whether an index ends with a symbolic distance that is the same throughout the function. */
static bool ends_with_distance(LlvmEmitter *emitter, Node *index) {
    Node *last = index->kind == NODE_ADD ? index->operands[BINARY_RIGHT] : NULL;
    return last && last->variables && node_walk(emitter->context, last, find_changing, emitter);
}

/* The rows of a tile are at distances from one pointer, and share a few registers: `p + s`, `p + 2 * s`, `p + t`. LLVM
 * would rather keep a pointer for each row, and run out of registers. Freezing both parts hides their formulas. */
static LLVMValueRef pointer_at_distance(LlvmEmitter *emitter, const Node *buffer, Node *index) {
    Node *distance = index->operands[BINARY_RIGHT];
    Node *factor = distance->kind == NODE_MULTIPLY ? distance->operands[BINARY_RIGHT] : NULL;
    int64_t scale =
        node_is(factor, NODE_INTEGER) && factor->value.integer > 0 && LARGEST_ADDRESS_SCALE % factor->value.integer == 0
            ? factor->value.integer
            : 1;
    Node *bytes = TIMES(scale > 1 ? distance->operands[BINARY_LEFT] : distance, dtype_bytes(buffer->dtype));
    LLVMValueRef first =
        step_pointer(emitter, stored_type(emitter, buffer->dtype), emit_value(emitter, buffer->operands[BUFFER_DATA]),
                     emit_value(emitter, index->operands[BINARY_LEFT]));
    LLVMTypeRef unit = LLVMArrayType(LLVMInt8TypeInContext(emitter->llvm), (unsigned)scale);
    return step_pointer(emitter, unit, LLVMBuildFreeze(emitter->builder, first, ""),
                        LLVMBuildFreeze(emitter->builder, emit_value(emitter, bytes), ""));
}

static LLVMValueRef offset_pointer(LlvmEmitter *emitter, const Node *buffer, Node *index, bool is_inside) {
    LLVMValueRef base = emit_value(emitter, buffer->operands[BUFFER_DATA]);
    LLVMTypeRef element = stored_type(emitter, buffer->dtype);
    if (emitter->has_nested_addresses && index->kind == NODE_ADD && dtype_equal(index->dtype, DTYPE_INDEX)) {
        if (index->operands[BINARY_RIGHT]->kind == NODE_INTEGER)
            return step_pointer(emitter, element, offset_pointer(emitter, buffer, index->operands[BINARY_LEFT], false),
                                emit_value(emitter, index->operands[BINARY_RIGHT]));
        if (ends_with_distance(emitter, index))
            return pointer_at_distance(emitter, buffer, index);
    }
    LLVMValueRef offset = emit_value(emitter, index);
    return is_inside ? LLVMBuildInBoundsGEP2(emitter->builder, element, base, &offset, 1, "")
                     : LLVMBuildGEP2(emitter->builder, element, base, &offset, 1, "");
}

/* One pointer for a dense access, and otherwise one for each lane. */
static LLVMValueRef access_pointer(LlvmEmitter *emitter, const Node *access) {
    Node *buffer = access->operands[LOAD_BUFFER], *index = access->operands[access->count - 1];
    bool is_inside = !access->operands[LOAD_MASK];
    if (index->kind != NODE_RAMP)
        return offset_pointer(emitter, buffer, index, is_inside);
    LLVMValueRef first = offset_pointer(emitter, buffer, index->operands[RAMP_BASE], is_inside);
    if (is_dense(index))
        return first;
    /* Constant steps from a scalar base let a gather use 32-bit offsets. */
    LLVMValueRef steps =
        emit_value(emitter, node_with(emitter->context, index, RAMP_BASE, make_index(emitter->context, 0)));
    return LLVMBuildGEP2(emitter->builder, stored_type(emitter, buffer->dtype), first, &steps, 1, "");
}

LLVMValueRef emit_address(LlvmEmitter *emitter, const Node *load) {
    Node *index = load->operands[LOAD_INDICES];
    Node *first = index->kind == NODE_RAMP ? index->operands[RAMP_BASE] : make_lane(emitter->context, index, 0);
    return offset_pointer(emitter, load->operands[LOAD_BUFFER], first, false);
}

/* A masked or scattered access; it loads if `value` is NULL. */
static LLVMValueRef access_lanes(LlvmEmitter *emitter, const Node *access, LLVMValueRef value) {
    static const char *const NAMES[2][2] = {{"llvm.masked.gather", "llvm.masked.load"},
                                            {"llvm.masked.scatter", "llvm.masked.store"}};
    Node *index = access->operands[access->count - 1], *mask = access->operands[LOAD_MASK];
    DataType dtype = dtype_with_lanes(access->operands[LOAD_BUFFER]->dtype, index->dtype.lanes);
    LLVMValueRef pointer = access_pointer(emitter, access), arguments[4];
    LLVMTypeRef types[] = {stored_type(emitter, dtype), LLVMTypeOf(pointer)};
    size_t count = 0;
    if (value)
        arguments[count++] = value;
    arguments[count++] = pointer;
    if (LLVM_VERSION_MAJOR < 22)
        arguments[count++] = emit_int32(emitter, dtype.bits / 8);
    mask = mask ? mask : make_integer(emitter->context, dtype_with_lanes(DTYPE_BOOL, dtype.lanes), 1);
    bool loads_by_signs = !value && is_dense(index) && dtype.lanes > 1 && emitter->backend->masks_by_signs;
    arguments[count++] = loads_by_signs ? x86_load_mask(emitter, mask) : emit_value(emitter, mask);
    if (!value)
        arguments[count++] = LLVMConstNull(types[0]);
    return emit_builtin(emitter, NAMES[value != NULL][is_dense(index)], types, COUNT_OF(types), arguments, count);
}

static bool is_plain(const Node *access) {
    return !access->operands[LOAD_MASK] && is_dense(access->operands[access->count - 1]);
}

/* Whether a load picks its lanes by 32-bit numbers from registers that hold one vector. */
static bool permutes(const Node *load) {
    const Node *buffer = load->operands[LOAD_BUFFER], *index = load->operands[LOAD_INDICES];
    return has_scope(buffer, SCOPE_REGISTERS) && index->dtype.lanes > 1 && index->kind == NODE_CAST &&
           index->operands[UNARY_OPERAND]->dtype.bits == 32 && !load->operands[LOAD_MASK] &&
           node_is_integer(item_of(buffer_shape(buffer), 0), index->dtype.lanes);
}

/* LLVM makes one instruction of this. */
static LLVMValueRef emit_permutation(LlvmEmitter *emitter, const Node *load) {
    Node *in_order = make_consecutive(emitter->context, make_index(emitter->context, 0), load->dtype.lanes);
    LLVMValueRef source = emit_value(emitter, LOAD(load->operands[LOAD_BUFFER], in_order));
    LLVMValueRef picks = emit_value(emitter, load->operands[LOAD_INDICES]->operands[UNARY_OPERAND]), result = source;
    for (int i = 0; i < load->dtype.lanes; i++) {
        LLVMValueRef lane = emit_int32(emitter, i), pick = LLVMBuildExtractElement(emitter->builder, picks, lane, "");
        result = LLVMBuildInsertElement(emitter->builder, result,
                                        LLVMBuildExtractElement(emitter->builder, source, pick, ""), lane, "");
    }
    return result;
}

LLVMValueRef emit_load(LlvmEmitter *emitter, const Node *load) {
    if (permutes(load))
        return emit_permutation(emitter, load);
    LLVMTypeRef type = stored_type(emitter, load->dtype);
    LLVMValueRef value;
    if (is_plain(load)) {
        value = LLVMBuildLoad2(emitter->builder, type, access_pointer(emitter, load), "");
        LLVMSetAlignment(value, load->dtype.bits / 8);
    } else {
        value = access_lanes(emitter, load, NULL);
    }
    if (is_widened_handle(emitter, load->dtype))
        return LLVMBuildIntToPtr(emitter->builder, value, emit_type(emitter, load->dtype), "");
    return load->dtype.code == TYPE_BOOL ? LLVMBuildICmp(emitter->builder, LLVMIntNE, value, LLVMConstNull(type), "")
                                         : value;
}

void emit_store(LlvmEmitter *emitter, const Node *store) {
    DataType dtype = store->operands[STORE_VALUE]->dtype;
    LLVMValueRef value = emit_value(emitter, store->operands[STORE_VALUE]);
    if (dtype.code == TYPE_BOOL)
        value = LLVMBuildZExt(emitter->builder, value, stored_type(emitter, dtype), "");
    if (is_widened_handle(emitter, dtype))
        value = LLVMBuildPtrToInt(emitter->builder, value, stored_type(emitter, dtype), "");
    if (is_plain(store))
        LLVMSetAlignment(LLVMBuildStore(emitter->builder, value, access_pointer(emitter, store)),
                         store->operands[STORE_BUFFER]->dtype.bits / 8);
    else
        access_lanes(emitter, store, value);
    emit_forget_loads(emitter);
}

static LLVMValueRef reserve_stack(LlvmEmitter *emitter, const Node *buffer) {
    uint64_t count = (uint64_t)item_of(buffer_shape(buffer), 0)->value.integer;
    LLVMBasicBlockRef current = LLVMGetInsertBlock(emitter->builder);
    LLVMPositionBuilderAtEnd(emitter->builder, emitter->entry);
    LLVMValueRef place =
        LLVMBuildAlloca(emitter->builder, LLVMArrayType2(stored_type(emitter, buffer->dtype), count), "");
    LLVMPositionBuilderAtEnd(emitter->builder, current);
    /* Realigning the stack costs a register, so small buffers do without. */
    bool is_large = count * (buffer->dtype.bits / 8) >= CACHE_LINE && !has_scope(buffer, SCOPE_WORDS);
    LLVMSetAlignment(place, is_large ? CACHE_LINE : STACK_ALIGNMENT);
    return place;
}

void emit_allocation(LlvmEmitter *emitter, Node *buffer) {
    const Node *pointer = buffer->operands[BUFFER_DATA];
    LLVMValueRef place = map_get(&emitter->places, pointer); /* The copies of an unrolled body share one. */
    if (!place) {
        place = reserve_stack(emitter, buffer);
        map_put(&emitter->places, pointer, place);
    }
    emit_bind(emitter, pointer, place);
}

static LLVMValueRef table_contents(LlvmEmitter *emitter, const Node *node) {
    if (node->kind == NODE_STRING)
        return LLVMConstStringInContext2(emitter->llvm, node->value.text, strlen(node->value.text), false);
    LLVMValueRef *items = ARENA_NEW(emitter->context->arena, LLVMValueRef, node->count);
    for (size_t i = 0; i < node->count; i++)
        items[i] = emit_value(emitter, node->operands[i]);
    return LLVMConstArray2(node->count ? LLVMTypeOf(items[0]) : emit_type(emitter, DTYPE_INDEX), items, node->count);
}

LLVMValueRef emit_table(LlvmEmitter *emitter, const Node *node) {
    LLVMValueRef table = map_get(&emitter->places, node);
    if (table)
        return table;
    LLVMValueRef contents = table_contents(emitter, node);
    table = LLVMAddGlobal(emitter->module, LLVMTypeOf(contents), ".table"); /* No external function has such a name. */
    LLVMSetInitializer(table, contents);
    LLVMSetGlobalConstant(table, true);
    LLVMSetLinkage(table, LLVMPrivateLinkage);
    LLVMSetUnnamedAddress(table, LLVMGlobalUnnamedAddr);
    LLVMSetAlignment(table, node->kind == NODE_STRING ? 1 : 8);
    map_put(&emitter->places, node, table);
    return table;
}

#include "core/ir/opaque.h"

#include <string.h>

static const OpaqueRow ROWS[] = {
    {"tvm_access_ptr", "handle"},
    {"tvm_stack_alloca", "handle"},
    {"tvm_stack_make_shape", "handle"},
    {"tvm_stack_make_array", "handle"},
    {"tvm_tuple", "handle"},
    {"handle_add_byte_offset", "handle"},
    {"ptr_byte_offset", "handle"},
    {"lookup_param", "handle"},
    {"TVMBackendAllocWorkspace", "handle"},
    {"anylist_getitem", "handle"},
    {"tvm_static_handle", "handle"},
    {"tvm_thread_context", "handle"},
    {"tvm_context_id", "handle"},
    {"call_packed", "int32"},
    {"call_cpacked", "int32"},
    {"call_packed_lowered", "int32"},
    {"call_cpacked_lowered", "int32"},
    {"call_ffi_kernel", "int32"},
    {"tvm_struct_set", "int32"},
    {"tvm_throw_last_error", "int32"},
    {"TVMBackendFreeWorkspace", "int32"},
    {"anylist_resetitem", "int32"},
    {"anylist_setitem_call_packed", "int32"},
    {"anylist_setitem_call_cpacked", "int32"},
    {"undef", "int32"},
    {"vscale", "int32"},
    {"dp4a", "int32"},
    {"q_multiply_shift", "int32"},
    {"q_multiply_shift_per_axis", "int32"},
    {"llvm_lookup_intrinsic_id", "int32"},
    {"tvm_warp_activemask", "uint32"},
    {"assume", "bool"},
    {"isnullptr", "bool"},
    {"ignore_loop_partition", "bool"},
    {"tvm_storage_sync", "void"},
    {"tvm_thread_allreduce", "void"},
    {"tvm_global_barrier_kinit", "void"},
    {"tvm_kernel_replace_point", "void"},
    {"thread_return", "void"},
    {"start_profile_intrinsic", "void"},
    {"end_profile_intrinsic", "void"},
    {"print_buffer", "void"},

    /* Descriptions, which have no value */
    {"comm_reducer", "void"},
    {"index_map", "void"},
    {"target", "void"},
    {"iter_var", "void"},
    {"Range", "void"},
    {"I.vdevice", "void"},
    {"R.device", "void"},
    {"I.dummy_global_info", "void"},

    /* Those whose arguments decide */
    {"type_annotation", "#0"},
    {"call_intrin", "#0"},
    {"call_llvm_intrin", "#0"},
    {"call_llvm_pure_intrin", "#0"},
    {"vectorlow", "#0"},
    {"vectorhigh", "#0"},
    {"vectorcombine", "#0"},
    {"get_active_lane_mask", "#0"},
    {"tvm_struct_get", "#3"},
    {"tvm_thread_invariant", "=0"},
    {"tvm_warp_shuffle", "=1"},
    {"tvm_warp_shuffle_up", "=1"},
    {"tvm_warp_shuffle_down", "=1"},
    {"tvm_warp_shuffle_xor", "=1"},
};

bool node_is_opaque(const Node *node, const char *name) {
    return node_is(node, NODE_OPAQUE) && !strcmp(node->value.text, name);
}

const OpaqueRow *opaque_row(size_t index) {
    return index < COUNT_OF(ROWS) ? &ROWS[index] : NULL;
}

const OpaqueRow *opaque_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(ROWS); i++)
        if (!strcmp(ROWS[i].name, name))
            return &ROWS[i];
    return NULL;
}

/* Values: in operands, in locals and in callers' tensors, and how they are checked against specs. */
#include "targets/runtime/runtime.h"

enum { TENON_INT64 = TENON_INT | 64 << 8 | 1 << 16 };

TENON_INTERNAL TenonValue tenon_next_value(const TenonWord **operands) {
    const TenonWord *fields = *operands;
    TenonValue value = {(int32_t)fields[TENON_VALUE_KIND].integer, (int32_t)fields[TENON_VALUE_DTYPE].integer,
                        (int32_t)fields[TENON_VALUE_RANK].integer, fields[TENON_VALUE_DATA],
                        tenon_address(fields[TENON_VALUE_SIZES]),  NULL};
    *operands += TENON_VALUE_FIELDS + (value.sizes ? 0 : value.rank);
    value.sizes = value.sizes ? value.sizes : &fields[TENON_VALUE_FIELDS].integer;
    return value;
}

TENON_INTERNAL int64_t tenon_value_count(const TenonValue *value) {
    int64_t count = 1;
    bool overflows = false;
    for (int32_t i = 0; i < value->rank; i++) {
        if (!value->sizes[i])
            return 0;
        overflows |= __builtin_mul_overflow(count, value->sizes[i], &count);
    }
    return overflows ? -1 : count;
}

TENON_INTERNAL int64_t tenon_value_bytes(const TenonValue *value) {
    int64_t count = value->kind == TENON_KIND_SHAPE ? value->rank : tenon_value_count(value), bytes;
    return __builtin_mul_overflow(count, tenon_element_bytes(value->dtype), &bytes) ? -1 : bytes;
}

static double tenon_widen_float32(uint32_t bits) {
    union {
        uint32_t bits;
        float real;
    } single = {bits};
    return single.real;
}

/* With its fields moved into a float32, a finite float16 is only too small by the difference of their biases. */
static double tenon_widen_float16(uint32_t bits) {
    enum { SIGN = 0x8000, EXPONENT = 0x7C00, WIDE_EXPONENT = 0x7F800000 };
    uint32_t not_finite = (bits & EXPONENT) == EXPONENT ? WIDE_EXPONENT : 0;
    return tenon_widen_float32((bits & SIGN) << 16 | (bits & ~(uint32_t)SIGN) << 13 | not_finite) * 0x1p112;
}

/* The low bits, extended as their dtype is. */
static int64_t tenon_widen_integer(int32_t dtype, uint64_t bits) {
    int spare = 64 - tenon_bits(dtype);
    if (spare <= 0 || spare == 64)
        return (int64_t)bits;
    return tenon_code(dtype) == TENON_INT ? (int64_t)(bits << spare) >> spare : (int64_t)(bits << spare >> spare);
}

TENON_INTERNAL TenonWord tenon_element(int32_t dtype, const void *host, int64_t index) {
    int32_t code = tenon_code(dtype), bytes = tenon_bits(dtype) / 8;
    uint64_t bits = 0;
    for (int32_t i = 0; i < bytes && i < 8; i++)
        bits |= (uint64_t)((const uint8_t *)host)[index * bytes + i] << 8 * i;
    if (code == TENON_BFLOAT)
        return (TenonWord){.real = tenon_widen_float32((uint32_t)bits << 16)};
    if (code == TENON_FLOAT && bytes < 8)
        return (TenonWord){.real = (bytes == 2 ? tenon_widen_float16 : tenon_widen_float32)((uint32_t)bits)};
    return (TenonWord){.integer = tenon_widen_integer(dtype, bits)};
}

TENON_INTERNAL int32_t tenon_pack_dtype(TenonDataType dtype) {
    /* Before DLPack had a code for bool, it was a one-bit integer in a byte. */
    if (dtype.code == TENON_UINT && dtype.bits == 1)
        dtype = (TenonDataType){TENON_BOOL, 8, dtype.lanes};
    return (int32_t)(dtype.code | (uint32_t)dtype.bits << 8 | (uint32_t)dtype.lanes << 16);
}

static int32_t tenon_match_scalar(const TenonActivation *active, int32_t status, const TenonSpec *spec,
                                  int64_t number) {
    int32_t code = tenon_code(spec->dtype);
    if ((code == TENON_INT || code == TENON_UINT) && tenon_widen_integer(spec->dtype, (uint64_t)number) != number)
        return tenon_fail(active, status, "`%s` is %d, which does not fit in %t", spec->name, number, spec->dtype);
    return TENON_OK;
}

TENON_INTERNAL int32_t tenon_match(const TenonActivation *active, int32_t status, const TenonSpec *spec,
                                   const TenonValue *value) {
    static const char *const kinds[] = {"a tensor", "a shape", "a scalar"};
    const char *name = spec->name;
    if (value->kind != spec->kind)
        return tenon_fail(active, status, "`%s` is %s, but must be %s", name, kinds[value->kind], kinds[spec->kind]);
    if (value->kind == TENON_KIND_SCALAR)
        return tenon_match_scalar(active, status, spec, value->data.integer);
    if (spec->dtype && value->dtype != spec->dtype)
        return tenon_fail(active, status, "`%s` has dtype %t, but must have %t", name, value->dtype, spec->dtype);
    if (spec->rank != TENON_ANY && value->rank != spec->rank)
        return tenon_fail(active, status, "`%s` has shape %v, but must have rank %d", name, value, (int64_t)spec->rank);
    for (int32_t i = 0; i < value->rank; i++) {
        int64_t wanted = spec->rank == TENON_ANY ? TENON_ANY : spec->sizes[i];
        if (value->sizes[i] < 0)
            return tenon_fail(active, status, "`%s` has a negative size: %v", name, value);
        if (wanted != TENON_ANY && value->sizes[i] != wanted)
            return tenon_fail(active, status, "`%s` has shape %v, but dimension %d must be %d", name, value, (int64_t)i,
                              wanted);
    }
    return TENON_OK;
}

TENON_INTERNAL void tenon_store(TenonActivation *active, const TenonSpec *spec, const TenonValue *value) {
    TenonWord *locals = active->locals + spec->local;
    locals[TENON_VALUE_KIND].integer = value->kind;
    locals[TENON_VALUE_DATA] = value->data;
    locals[TENON_VALUE_DTYPE].integer = value->dtype;
    locals[TENON_VALUE_RANK].integer = value->rank;
    locals[TENON_VALUE_SIZES] = tenon_word(locals + TENON_VALUE_FIELDS);
    for (int32_t i = 0; i < value->rank; i++)
        locals[TENON_VALUE_FIELDS + i].integer = value->sizes[i];
    if (spec->rank == TENON_ANY)
        locals[TENON_VALUE_COUNT].integer = tenon_value_count(value);
}

static bool tenon_is_weight(const TenonSession *session, const TenonValue *value) {
    uintptr_t offset = (uintptr_t)value->data.integer - (uintptr_t)session->weights;
    return value->kind == TENON_KIND_TENSOR && offset < (uint64_t)session->library->weights_bytes;
}

TENON_INTERNAL int32_t tenon_set(TenonActivation *active, int32_t status, const TenonSpec *spec,
                                 const TenonValue *value) {
    TenonValue stored = *value;
    TenonBlock *block;
    status = tenon_match(active, status, spec, value);
    if (!status && spec->flags & TENON_SPEC_WRITTEN && tenon_is_weight(&active->call->session, value))
        status = tenon_own(active, &stored, &block);
    if (!status)
        tenon_store(active, spec, &stored);
    return status;
}

TENON_INTERNAL TenonValue tenon_tensor_value(const TenonTensor *tensor) {
    TenonWord data = {.integer = (int64_t)((uint64_t)(intptr_t)tensor->data + tensor->byte_offset)};
    return (TenonValue){TENON_KIND_TENSOR, tenon_pack_dtype(tensor->dtype), tensor->ndim, data, tensor->shape, NULL};
}

static const char *tenon_layout_fault(const TenonActivation *active, const TenonTensor *tensor, TenonValue *value,
                                      bool on_host, bool may_stride) {
    const TenonSession *session = &active->call->session;
    const TenonAccelerator *accelerator = on_host ? NULL : session->library->accelerator;
    int32_t device = tensor->device.device_type ? tensor->device.device_type : TENON_CPU;
    int64_t bytes = tenon_value_bytes(value), unit = tenon_bits(value->dtype) / 8;
    if (bytes <= 0)
        return bytes ? "is too large" : NULL;
    if (!accelerator && device != TENON_CPU)
        return "must be in the CPU's memory";
    if (accelerator && (device != accelerator->device_type || tensor->device.device_id != session->device_id))
        return "must be on the GPU, and on the same one as the other arguments";
    if (!tensor->data)
        return "has no data";
    if (unit && value->data.integer & (unit - 1))
        return "is not aligned to the size of its elements";
    bool is_fit = tenon_take_strides(value, tensor->strides) && (!value->strides || may_stride);
    return is_fit ? NULL : "has strides that are not supported; pass a compact row-major one";
}

TENON_INTERNAL int32_t tenon_accept_tensor(const TenonActivation *active, int32_t status, const TenonSpec *spec,
                                           const TenonTensor *tensor, bool may_stride, TenonValue *value) {
    if (!tensor)
        return tenon_fail(active, status, "`%s` is a null pointer", spec->name);
    if (tensor->ndim < 0 || tensor->ndim > TENON_MAXIMUM_RANK || (tensor->ndim && !tensor->shape))
        return tenon_fail(active, status, "`%s` has no valid shape", spec->name);
    *value = tenon_tensor_value(tensor);

    bool is_shape = spec->kind == TENON_KIND_SHAPE;
    int64_t length = spec->rank;
    TenonSpec vector = {.name = spec->name, .sizes = &length, .dtype = TENON_INT64, .rank = 1};
    if (tenon_match(active, status, is_shape ? &vector : spec, value))
        return status;
    const char *fault = tenon_layout_fault(active, tensor, value, is_shape, may_stride);
    return fault ? tenon_fail(active, status, "`%s` %s", spec->name, fault) : TENON_OK;
}

TENON_INTERNAL int32_t tenon_accept(const TenonActivation *active, int32_t status, const TenonSpec *spec,
                                    const TenonTensor *tensor, bool may_stride, TenonValue *value) {
    if (tenon_accept_tensor(active, status, spec, tensor, may_stride, value))
        return status;
    if (spec->kind != TENON_KIND_SHAPE)
        return TENON_OK;
    if (value->sizes[0] > TENON_MAXIMUM_RANK)
        return tenon_fail(active, status, "`%s` has more than %d sizes", spec->name, (int64_t)TENON_MAXIMUM_RANK);
    *value =
        (TenonValue){TENON_KIND_SHAPE, TENON_INT64, (int32_t)value->sizes[0], {0}, tenon_address(value->data), NULL};
    return tenon_match(active, status, spec, value);
}

TENON_INTERNAL TenonTensor tenon_describe(const TenonCall *call, const TenonValue *value, int64_t *shape) {
    const TenonAccelerator *accelerator = call->session.library->accelerator;
    bool is_shape = value->kind == TENON_KIND_SHAPE;
    TenonTensor tensor = tenon_tensor(tenon_address(value->data), (uint8_t)tenon_code(value->dtype),
                                      (uint8_t)tenon_bits(value->dtype), is_shape ? 1 : value->rank, shape);
    tensor.dtype.lanes = (uint16_t)tenon_lanes(value->dtype);
    for (int32_t i = 0; i < tensor.ndim; i++)
        shape[i] = is_shape ? value->rank : value->sizes[i];
    if (accelerator && !is_shape)
        tensor.device = (TenonDevice){accelerator->device_type, call->session.device_id};
    return tensor;
}

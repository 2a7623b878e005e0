/* The driver API for the device, its context and modules. With STAND_IN_TRACE set, calls are listed on standard
 * error. An empty CUDA_VISIBLE_DEVICES hides the device. */
#include "tests/cuda/driver/driver.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CUctx_st {
    int users;
    CUresult fault;
    bool is_active;
    unsigned long long id;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_initialized;
static struct CUctx_st primary;
static _Thread_local int pushed; /* The depth of the thread's stack of contexts. */

CUresult driver_enter(const char *name) {
    pthread_mutex_lock(&lock);
    if (getenv("STAND_IN_TRACE"))
        fprintf(stderr, "%s\n", name);
    if (!is_initialized)
        return CUDA_ERROR_NOT_INITIALIZED;
    return pushed && primary.is_active ? primary.fault : CUDA_ERROR_INVALID_CONTEXT;
}

void driver_leave(const CUresult *status) {
    (void)status;
    pthread_mutex_unlock(&lock);
}

bool driver_is_strict(void) {
    return getenv("STAND_IN_STRICT");
}

void driver_poison(CUresult status) {
    primary.fault = status;
}

CUresult cuGetErrorName(CUresult status, const char **name) {
#define X(error) \
    case CUDA_ERROR_##error: *name = "CUDA_ERROR_" #error; return CUDA_SUCCESS
    switch (status) {
        X(INVALID_VALUE);
        X(OUT_OF_MEMORY);
        X(NOT_INITIALIZED);
        X(NO_DEVICE);
        X(INVALID_DEVICE);
        X(INVALID_CONTEXT);
        X(NO_BINARY_FOR_GPU);
        X(INVALID_PTX);
        X(INVALID_HANDLE);
        X(NOT_FOUND);
        X(ILLEGAL_ADDRESS);
        X(LAUNCH_OUT_OF_RESOURCES);
        X(LAUNCH_TIMEOUT);
        X(ILLEGAL_INSTRUCTION);
        X(MISALIGNED_ADDRESS);
        X(INVALID_PC);
        X(LAUNCH_FAILED);
        X(NOT_SUPPORTED);
        X(CONTEXT_IS_DESTROYED);
        X(STREAM_CAPTURE_UNSUPPORTED);
        X(STREAM_CAPTURE_INVALIDATED);
    default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
#undef X
}

CUresult cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (flags || (visible && *visible != '0'))
        return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NO_DEVICE;
    is_initialized = true;
    return CUDA_SUCCESS;
}

static CUresult check_device(int ordinal) {
    return !is_initialized ? CUDA_ERROR_NOT_INITIALIZED : ordinal ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return check_device(ordinal);
}

static CUresult count_users(CUdevice device, int change) {
    pthread_mutex_lock(&lock);
    CUresult status = primary.users + change < 0 ? CUDA_ERROR_INVALID_CONTEXT : check_device(device);
    primary.users += status ? 0 : change;
    if (!status && change > 0 && !primary.is_active)
        primary = (struct CUctx_st){primary.users, .is_active = true, .id = primary.id + 1};
    primary.is_active &= primary.users > 0;
    pthread_mutex_unlock(&lock);
    return status;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = &primary;
    return count_users(device, 1);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return count_users(device, -1);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    pthread_mutex_lock(&lock);
    work_finish();
    memory_reset();
    primary.is_active = false;
    pthread_mutex_unlock(&lock);
    return check_device(device);
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    pthread_mutex_lock(&lock);
    CUresult status = context->is_active ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *id = context->id;
    pthread_mutex_unlock(&lock);
    return status;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    pushed += context == &primary;
    return context == &primary ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    if (!pushed)
        return CUDA_ERROR_INVALID_CONTEXT;
    pushed--;
    if (context)
        *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER;
    CUresult status = capture_check_wait(NULL, true);
    return status ? status : work_finish();
}

/* Machine code is for other GPUs than this one, whatever its architecture. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER;
    if (!strncmp(image, "\177ELF", 4))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    Program *program = program_parse(image);
    if (!program)
        return CUDA_ERROR_INVALID_PTX;
    bool fits = program->architecture <= ARCHITECTURE;
    uint32_t parameter_bytes = strcmp(program->version, "8.1") < 0 ? OLD_PARAMETER_BYTES : MAXIMUM_PARAMETER_BYTES;
    LIST_FOR_EACH (item, &program->functions) {
        Function *function = *item;
        fits &= function->shared_bytes <= DEFAULT_SHARED_BYTES;
        LIST_FOR_EACH (extent, &function->parameters)
            fits &= extent->offset + extent->size <= parameter_bytes;
        function->dynamic_shared_limit = DEFAULT_SHARED_BYTES - function->shared_bytes;
    }
    if (!fits)
        program_destroy(program);
    *module = fits ? (CUmodule)program : NULL;
    return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER;
    CUresult status = work_finish();
    program_destroy((Program *)module);
    return status;
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module, const char *name) {
    ENTER;
    LIST_FOR_EACH (function, &((Program *)module)->functions)
        if ((*function)->is_entry && !strcmp((*function)->name, name)) {
            *handle = (CUfunction)*function;
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
    ENTER;
    Function *function = (Function *)handle;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return CUDA_ERROR_NOT_SUPPORTED;
    uint32_t limit = driver_is_strict() ? LEAST_SHARED_BYTES : MAXIMUM_SHARED_BYTES;
    if (value < 0 || (uint32_t)value > limit - function->shared_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    function->dynamic_shared_limit = (uint32_t)value;
    return CUDA_SUCCESS;
}

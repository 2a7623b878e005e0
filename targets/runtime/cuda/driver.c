/* The driver's library, its errors, and the units' modules. */
#include "targets/runtime/cuda/cuda.h"

#include <dlfcn.h>
#include <stdio.h>

enum { TENON_DEFAULT_SHARED_BYTES = 48 << 10, TENON_SHARED_BYTES_ATTRIBUTE = 8 };

static int32_t tenon_refuse(TenonSession *session, int32_t status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(session->reason, sizeof session->reason, format, arguments);
    va_end(arguments);
    return status;
}

static int32_t tenon_check_driver(TenonSession *session, int result, const char *action) {
    const char *name = NULL;
    if (!result)
        return TENON_OK;
    tenon_driver.name_error(result, &name);
    return tenon_refuse(session, result == TENON_DRIVER_OUT_OF_MEMORY ? TENON_OUT_OF_MEMORY : TENON_FAILED,
                        "cannot %s: the CUDA driver gives %s (%d)", action, name ? name : "an unknown error", result);
}

/* The library is never closed: it has threads of its own. */
static int32_t tenon_load_driver(TenonSession *session) {
#define X(member, symbol, ...) {#symbol, offsetof(TenonDriver, member)},
    static const struct {
        const char *name;
        size_t offset;
    } functions[] = {TENON_DRIVER_FUNCTIONS(X)};
#undef X
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return tenon_refuse(session, TENON_UNAVAILABLE,
                            "this library needs an NVIDIA GPU, but its driver cannot be loaded: %s", dlerror());
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function)
            return tenon_refuse(session, TENON_UNAVAILABLE,
                                "NVIDIA's driver lacks %s; install one for CUDA 12 or later", functions[i].name);
        memcpy((char *)&tenon_driver + functions[i].offset, &function, sizeof function);
    }
    return tenon_check_driver(session, tenon_driver.initialize(0), "find a GPU") ? TENON_UNAVAILABLE : TENON_OK;
}

typedef struct {
    void *function;
    int64_t shared_bytes; /* The most that it may be launched with. */
} TenonLoadedKernel;

typedef struct {
    const TenonDeviceCode *code; /* First, as the key of a tree. */
    void *module;
    TenonLoadedKernel *kernels;
    size_t kernel_count;
} TenonModule;

static void tenon_forget_module(void *module) {
    free(((TenonModule *)module)->kernels);
    free(module);
}

static void tenon_unload_module(void *item) {
    TenonModule *module = item;
    if (module->module)
        tenon_driver.unload_module(module->module);
    tenon_forget_module(module);
}

static void tenon_drop_modules(TenonGpu *gpu, bool exists) {
    tdestroy(gpu->modules, exists ? tenon_unload_module : tenon_forget_module);
    gpu->modules = NULL;
    gpu->cubin_count = gpu->ptx_count = 0;
}

/* The record of a unit, with room for that kernel; NULL if there is no memory. */
static TenonModule *tenon_module_of(TenonGpu *gpu, const TenonDeviceCode *code, size_t kernel) {
    TenonModule **known = tfind(&code, &gpu->modules, tenon_compare_keys);
    TenonModule *module = known ? *known : calloc(1, sizeof *module);
    if (module && !known) {
        module->code = code;
        if (!tsearch(module, &gpu->modules, tenon_compare_keys)) {
            free(module);
            return NULL;
        }
    }
    if (!module || kernel < module->kernel_count)
        return module;
    TenonLoadedKernel *kernels = realloc(module->kernels, (kernel + 1) * sizeof *kernels);
    if (!kernels)
        return NULL;
    for (module->kernels = kernels; module->kernel_count <= kernel; module->kernel_count++)
        kernels[module->kernel_count] = (TenonLoadedKernel){NULL, TENON_DEFAULT_SHARED_BYTES};
    return module;
}

static int tenon_load_module(TenonGpu *gpu, TenonModule *module) {
    int result = 0;
    for (const void *const *image = module->code->images; *image; image++)
        if (!(result = tenon_driver.load_module(&module->module, *image))) {
            ++*(image[1] ? &gpu->cubin_count : &gpu->ptx_count);
            return 0;
        }
    module->module = NULL;
    return result;
}

static int32_t tenon_load_kernel(TenonSession *session, TenonModule *module, size_t kernel) {
    int result = module->module ? 0 : tenon_load_module(((TenonQueue *)session->state)->gpu, module);
    if (tenon_check_driver(session, result, "load the kernels, which need a GPU of sm_80 or later"))
        return result == TENON_DRIVER_OUT_OF_MEMORY ? TENON_OUT_OF_MEMORY : TENON_UNAVAILABLE;
    char name[32];
    snprintf(name, sizeof name, "kernel%zu", kernel);
    return tenon_check_driver(
        session, tenon_driver.get_function(&module->kernels[kernel].function, module->module, name), "find a kernel");
}

static int32_t tenon_allow_shared(TenonSession *session, TenonLoadedKernel *kernel, int64_t bytes) {
    if (bytes <= kernel->shared_bytes)
        return TENON_OK;
    if (bytes > INT32_MAX || tenon_driver.set_attribute(kernel->function, TENON_SHARED_BYTES_ATTRIBUTE, (int)bytes))
        return tenon_refuse(session, TENON_FAILED, "a block needs %lld bytes of shared memory, more than this GPU has",
                            (long long)bytes);
    kernel->shared_bytes = bytes;
    return TENON_OK;
}

static int32_t tenon_find_kernel(TenonSession *session, const TenonDeviceCode *code, const TenonWord *launch,
                                 void **function) {
    TenonGpu *gpu = ((TenonQueue *)session->state)->gpu;
    size_t kernel = (size_t)launch[TENON_LAUNCH_KERNEL].integer;
    pthread_mutex_lock(&gpu->lock);
    TenonModule *module = tenon_module_of(gpu, code, kernel);
    int32_t status = module ? TENON_OK : tenon_refuse(session, TENON_OUT_OF_MEMORY, "out of memory");
    if (module && !module->kernels[kernel].function)
        status = tenon_load_kernel(session, module, kernel);
    if (module && !status) {
        status = tenon_allow_shared(session, &module->kernels[kernel], launch[TENON_LAUNCH_SHARED_BYTES].integer);
        *function = module->kernels[kernel].function;
    }
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

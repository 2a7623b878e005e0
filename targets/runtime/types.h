/* The types that all libraries share. Every generated header repeats the guarded part. */
#ifndef TENON_TYPES_1
#define TENON_TYPES_1

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What functions return. Each library has a function that puts the calling thread's last failure into words. */
enum {
    TENON_OK = 0,
    TENON_BAD_ARGUMENT = 1, /* A wrong dtype, shape, stride or overlap. */
    TENON_FAILED = 2,       /* An index out of range, a failed assertion and the like. */
    TENON_OUT_OF_MEMORY = 3,
    TENON_UNAVAILABLE = 4 /* The machine lacks the instructions, the device or the weights' file. */
};

enum { TENON_INT = 0, TENON_UINT = 1, TENON_FLOAT = 2, TENON_BFLOAT = 4, TENON_BOOL = 6 };
enum { TENON_CPU = 1, TENON_CUDA = 2 };

typedef struct TenonDataType {
    uint8_t code, bits; /* float32 is TENON_FLOAT, 32. bool is TENON_BOOL, 8. */
    uint16_t lanes;     /* 1 */
} TenonDataType;

typedef struct TenonDevice {
    int32_t device_type, device_id;
} TenonDevice;

/* Laid out as DLPack's DLTensor, so that a pointer to one can be cast to the other. */
typedef struct TenonTensor {
    void *data;
    TenonDevice device;
    int32_t ndim;
    TenonDataType dtype;
    const int64_t *shape;
    const int64_t *strides; /* In elements. NULL means compact and row-major. */
    uint64_t byte_offset;
} TenonTensor;

/* Options for calls. Start from zeros and set any of them. A context serves one library, and one call at a time. */
typedef struct TenonContext {
    /* Memory for temporary tensors, of any alignment and of at least the size that the header gives. */
    void *workspace;
    size_t workspace_bytes;

    /* Used in place of malloc and free. Set both or neither. */
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *memory);

    /* 0 shares the library's threads, 1 uses the calling thread alone, and more gives the context its own. */
    int32_t threads;

    /* Used in place of those threads: runs work(job, 0) to work(job, threads - 1), in any order and on any threads,
     * and returns when all have. */
    void (*parallel)(void *user, void (*work)(void *job, int32_t index), void *job, int32_t threads);

    void *user;
    void *stream; /* A CUDA stream. */
    void *state;  /* The library's own. */
} TenonContext;

#if defined __cplusplus && defined __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wold-style-cast"
#endif

/* Describes compact data in the CPU's memory. The shape is not copied. */
static inline TenonTensor tenon_tensor(const void *data, int code, int bits, int ndim, const int64_t *shape) {
    TenonTensor tensor = {NULL, {TENON_CPU, 0}, ndim, {(uint8_t)code, (uint8_t)bits, 1}, shape, NULL, 0};
    tensor.data = (void *)(uintptr_t)data;
    return tensor;
}

#if defined __cplusplus && defined __GNUC__
#pragma GCC diagnostic pop
#endif

#endif

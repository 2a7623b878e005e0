/* The driver API for streams, which need no state but for their captures. A thread captures one stream at a time. */
#include "tests/cuda/driver/driver.h"

#include <stdlib.h>

struct CUstream_st {
    CUgraph graph;
    cuuint64_t id;
    CUstreamCaptureMode mode;
    bool is_invalidated;
};

static _Thread_local CUstream captured;
static _Thread_local CUstreamCaptureMode thread_mode;

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER;
    if (flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    *stream = calloc(1, sizeof **stream);
    return *stream ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER;
    free(stream);
    return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUgraph capture_graph(CUstream stream) {
    return (uintptr_t)stream > (uintptr_t)CU_STREAM_PER_THREAD ? stream->graph : NULL;
}

static CUresult invalidate(void) {
    captured->is_invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult capture_check_wait(CUstream stream, bool is_for_device) {
    return captured && (is_for_device || stream == captured) ? invalidate() : CUDA_SUCCESS;
}

CUresult capture_check_allocation(void) {
    bool is_relaxed =
        !captured || captured->mode == CU_STREAM_CAPTURE_MODE_RELAXED || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED;
    return is_relaxed ? CUDA_SUCCESS : invalidate();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode old = thread_mode;
    thread_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    static _Atomic cuuint64_t count;
    *stream = (struct CUstream_st){.id = count++, .mode = mode};
    captured = stream;
    return cuGraphCreate(&stream->graph, 0);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    *graph = stream->graph;
    stream->graph = NULL;
    captured = NULL;
    return stream->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

/* Every driver since CUDA 11.3 has this version, but newer headers hide it. */
__attribute__((visibility("default"))) CUresult cuStreamGetCaptureInfo_v2(CUstream stream,
                                                                          CUstreamCaptureStatus *status, cuuint64_t *id,
                                                                          CUgraph *graph,
                                                                          const CUgraphNode **dependencies,
                                                                          size_t *count);

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, size_t *count) {
    ENTER;
    if (dependencies || count)
        return CUDA_ERROR_NOT_SUPPORTED;
    *status = !capture_graph(stream)   ? CU_STREAM_CAPTURE_STATUS_NONE
              : stream->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                       : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (*status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        *id = stream->id;
        *graph = stream->graph;
    }
    return CUDA_SUCCESS;
}

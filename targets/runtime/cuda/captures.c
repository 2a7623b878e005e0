/* Calls on a stream that the caller is capturing into a graph of its own. Their work is recorded and runs later, any
 * number of times, so all the memory that it uses is kept from other calls until that graph is gone. */
#include "targets/runtime/cuda/cuda.h"

enum { TENON_RELAXED_MODE = 2, TENON_NO_DESTRUCTOR_SYNC = 1, TENON_MOVE_REFERENCE = 1 }; /* The driver's own numbers. */

struct TenonCapture {
    TenonCapture *next;
    uint64_t id;
    sem_t ended; /* The driver posts it. A callback of this library's could outlive the library. */
};

static bool tenon_is_captured(const TenonGpu *gpu, uint64_t id) {
    const TenonCapture *capture = id ? gpu->captures : NULL;
    while (capture && capture->id != id)
        capture = capture->next;
    return capture;
}

static void tenon_forget_ended_captures(TenonGpu *gpu) {
    for (TenonCapture **link = &gpu->captures, *capture; (capture = *link);) {
        if (sem_trywait(&capture->ended)) {
            link = &capture->next;
            continue;
        }
        *link = capture->next;
        free(capture);
    }
}

/* The graph, its copies and its instances share an object, which the driver destroys after the last of them. */
static int tenon_watch_graph(TenonGpu *gpu, uint64_t id, void *graph) {
    TenonCapture *capture = malloc(sizeof *capture);
    if (!capture)
        return TENON_DRIVER_OUT_OF_MEMORY;
    *capture = (TenonCapture){.next = gpu->captures, .id = id};
    sem_init(&capture->ended, 0, 0);
    void *object = NULL;
    int result = tenon_driver.create_object(&object, &capture->ended, sem_post, 1, TENON_NO_DESTRUCTOR_SYNC);
    if (result) {
        free(capture);
        return result;
    }
    gpu->captures = capture;
    result = tenon_driver.give_object(graph, object, 1, TENON_MOVE_REFERENCE);
    if (result)
        tenon_driver.release_object(object, 1);
    return result;
}

static int32_t tenon_join_capture(TenonSession *session) {
    TenonQueue *queue = session->state;
    int state = 0;
    uint64_t id = 0;
    void *graph = NULL;
    tenon_forget_ended_captures(queue->gpu);
    int result = session->stream ? tenon_driver.find_capture(session->stream, &state, &id, &graph, NULL, NULL) : 0;
    if (result || !state)
        return tenon_check_driver(session, result, "use the stream");
    if (!graph)
        return tenon_refuse(session, TENON_BAD_ARGUMENT, "the capture of the stream has already failed");

    id++; /* So that it is never 0. */
    result = tenon_is_captured(queue->gpu, id) ? 0 : tenon_watch_graph(queue->gpu, id, graph);
    queue->callers_mode = TENON_RELAXED_MODE; /* No other mode lets a thread allocate during a capture. */
    result = result ? result : tenon_driver.exchange_mode(&queue->callers_mode);
    if (!result) {
        queue->capture = id;
        session->is_captured = true;
    }
    return tenon_check_driver(session, result, "join the capture of the stream");
}

static void tenon_leave_capture(TenonQueue *queue) {
    if (queue->capture)
        tenon_driver.exchange_mode(&queue->callers_mode);
    queue->capture = 0;
}

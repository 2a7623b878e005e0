/* WebAssembly, through WASI's C library. It has one thread, and cannot map memory. */
#include "targets/runtime/system.h"

#if TENON_HOSTED && defined(__wasi__)

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

TENON_INTERNAL bool tenon_start_worker(TenonWorker *worker) {
    (void)worker;
    return false;
}

TENON_INTERNAL void tenon_join_worker(TenonWorker *worker) {
    (void)worker;
}

TENON_INTERNAL bool tenon_stay_loaded(void) {
    return false;
}

TENON_INTERNAL bool tenon_try_acquire(TenonLock *lock) {
    (void)lock;
    return true;
}

TENON_INTERNAL void tenon_acquire(TenonLock *lock) {
    (void)lock;
}

TENON_INTERNAL void tenon_let_go(TenonLock *lock) {
    (void)lock;
}

TENON_INTERNAL void tenon_wait_for(TenonCondition *condition, TenonLock *lock) {
    (void)condition, (void)lock;
}

TENON_INTERNAL void tenon_notify_all(TenonCondition *condition) {
    (void)condition;
}

TENON_INTERNAL void tenon_retire(TenonCondition *condition, TenonLock *lock) {
    (void)condition, (void)lock;
}

TENON_INTERNAL void tenon_yield(void) {
}

TENON_INTERNAL uintptr_t tenon_thread_id(void) {
    return 0;
}

TENON_INTERNAL long tenon_process_id(void) {
    return 0;
}

TENON_INTERNAL long tenon_usable_processors(void) {
    return 1;
}

TENON_INTERNAL double tenon_seconds(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

TENON_INTERNAL void *tenon_map_pages(size_t bytes) {
    return malloc(bytes);
}

TENON_INTERNAL void tenon_unmap_pages(void *memory, size_t bytes) {
    (void)bytes;
    free(memory);
}

TENON_INTERNAL void tenon_advise_pages(const void *memory, size_t bytes, bool are_huge) {
    (void)memory, (void)bytes, (void)are_huge;
}

/* A module does not know where it came from, so the file is read from the working folder. */
TENON_INTERNAL char *tenon_map_file(const TenonLibrary *library, const char **why) {
    size_t size = (size_t)library->weights_bytes;
    FILE *file = fopen(library->weights_file, "rb");
    *why = file ? NULL : strerror(errno);
    if (!file)
        return NULL;
    void *data = NULL;
    bool has_room = (int64_t)size == library->weights_bytes && !posix_memalign(&data, TENON_ALIGNMENT, size);
    if (has_room && (fread(data, 1, size, file) != size || fgetc(file) != EOF)) {
        *why = TENON_WRONG_WEIGHTS;
        free(data);
        data = NULL;
    }
    fclose(file);
    return data;
}

TENON_INTERNAL void tenon_unmap_file(char *data, size_t bytes) {
    tenon_unmap_pages(data, bytes);
}

#endif

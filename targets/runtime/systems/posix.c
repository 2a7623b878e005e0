/* What Linux, Android, macOS and the other Unixes have in common. */
#include "targets/runtime/system.h"

#ifdef TENON_POSIX

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static void *tenon_run_worker(void *state) {
    const TenonWorker *worker = state;
    worker->run(worker->argument);
    return NULL;
}

/* It blocks all signals, which are the program's business. */
TENON_INTERNAL bool tenon_start_worker(TenonWorker *worker) {
    pthread_attr_t attributes;
    sigset_t all, before;
    if (pthread_attr_init(&attributes))
        return false;
    pthread_attr_setstacksize(&attributes, TENON_WORKER_STACK);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = !pthread_create(&worker->handle, &attributes, tenon_run_worker, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

TENON_INTERNAL void tenon_join_worker(TenonWorker *worker) {
    pthread_join(worker->handle, NULL);
}

TENON_INTERNAL bool tenon_stay_loaded(void) {
    return false;
}

TENON_INTERNAL bool tenon_try_acquire(TenonLock *lock) {
    return !pthread_mutex_trylock(lock);
}

TENON_INTERNAL void tenon_acquire(TenonLock *lock) {
    pthread_mutex_lock(lock);
}

TENON_INTERNAL void tenon_let_go(TenonLock *lock) {
    pthread_mutex_unlock(lock);
}

TENON_INTERNAL void tenon_wait_for(TenonCondition *condition, TenonLock *lock) {
    pthread_cond_wait(condition, lock);
}

TENON_INTERNAL void tenon_notify_all(TenonCondition *condition) {
    pthread_cond_broadcast(condition);
}

TENON_INTERNAL void tenon_retire(TenonCondition *condition, TenonLock *lock) {
    pthread_cond_destroy(condition);
    pthread_mutex_destroy(lock);
}

TENON_INTERNAL void tenon_yield(void) {
    sched_yield();
}

TENON_INTERNAL uintptr_t tenon_thread_id(void) {
    return (uintptr_t)pthread_self();
}

TENON_INTERNAL long tenon_process_id(void) {
    return getpid();
}

TENON_INTERNAL double tenon_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The pages must start on the boundary of a huge page, so this maps one more of those and unmaps both ends. */
TENON_INTERNAL void *tenon_map_pages(size_t bytes) {
    char *room = mmap(NULL, bytes + TENON_HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)room % TENON_HUGE_PAGE;
    if (before)
        munmap(room, before);
    munmap(room + before + bytes, TENON_HUGE_PAGE - before);
    return room + before;
}

TENON_INTERNAL void tenon_unmap_pages(void *memory, size_t bytes) {
    munmap(memory, bytes);
}

/* Inlined, its buffer would stay on the stack for the whole call. */
__attribute__((noinline)) TENON_INTERNAL char *tenon_map_file(const TenonLibrary *library, const char **why) {
    char path[4096 + 256]; /* The longest path, and what stands before it in Linux's list of mappings. */
    errno = 0;
    if (!tenon_path_beside(library, library->weights_file, path, sizeof path)) {
        *why = errno == ENOMEM ? NULL : TENON_NO_FOLDER;
        return NULL;
    }
    int file = open(path, O_RDONLY | O_CLOEXEC);
    off_t length = file < 0 ? -1 : lseek(file, 0, SEEK_END); /* Before 2.33, glibc has no symbol for `fstat`. */
    bool is_open = length >= 0, fits = length == library->weights_bytes;
    char *data = fits ? mmap(NULL, (size_t)length, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    int error = !is_open || (fits && data == MAP_FAILED) ? errno : 0;
    *why = error == ENOMEM ? NULL : error ? strerror(error) : TENON_WRONG_WEIGHTS;
    if (file >= 0)
        close(file);
    return data == MAP_FAILED ? NULL : data;
}

TENON_INTERNAL void tenon_unmap_file(char *data, size_t bytes) {
    munmap(data, bytes);
}

#endif

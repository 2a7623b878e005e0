/* All that the runtime asks of an operating system. The files of systems/ answer it, and each is empty on the others:
 *
 *   Linux and Android        posix.c, linux.c and cgroups.c
 *   macOS and other Unixes   posix.c and unix.c
 *   Windows                  windows.c
 *   WebAssembly              wasi.c
 *
 * All but Windows also use stdio.c. Without a system, bare.c stands in for this layer and for the files that use it.
 * Those files include no header of the C library, so that Clang can compile the runtime for Windows without its SDK. */
#ifndef TENON_TARGETS_RUNTIME_SYSTEM_H
#define TENON_TARGETS_RUNTIME_SYSTEM_H

#include "targets/runtime/runtime.h"

#if TENON_HOSTED

#if defined(_WIN32) || defined(__wasi__)
typedef void *TenonLock, *TenonCondition, *TenonThreadHandle;
#define TENON_NEW_LOCK NULL
#define TENON_NEW_CONDITION NULL
#else
#define TENON_POSIX
#include <pthread.h>
typedef pthread_mutex_t TenonLock;
typedef pthread_cond_t TenonCondition;
typedef pthread_t TenonThreadHandle;
#define TENON_NEW_LOCK PTHREAD_MUTEX_INITIALIZER
#define TENON_NEW_CONDITION PTHREAD_COND_INITIALIZER
#endif

/* Threads */

typedef struct {
    void (*run)(void *argument);
    void *argument;
    TenonThreadHandle handle;
} TenonWorker;

enum { TENON_WORKER_STACK = 8 << 20 };

/* False if no more threads can be had. The worker must stay in its place until it has been joined. */
TENON_INTERNAL bool tenon_start_worker(TenonWorker *worker);
TENON_INTERNAL void tenon_join_worker(TenonWorker *worker);

/* Where workers cannot be joined while the library is being unloaded, this keeps it loaded for good, and is true. */
TENON_INTERNAL bool tenon_stay_loaded(void);

TENON_INTERNAL bool tenon_try_acquire(TenonLock *lock);
TENON_INTERNAL void tenon_acquire(TenonLock *lock);
TENON_INTERNAL void tenon_let_go(TenonLock *lock);
TENON_INTERNAL void tenon_wait_for(TenonCondition *condition, TenonLock *lock);
TENON_INTERNAL void tenon_notify_all(TenonCondition *condition);
TENON_INTERNAL void tenon_retire(TenonCondition *condition, TenonLock *lock);

TENON_INTERNAL void tenon_yield(void);
TENON_INTERNAL uintptr_t tenon_thread_id(void);
TENON_INTERNAL long tenon_process_id(void); /* It only has to change in the child of a `fork`. */
TENON_INTERNAL long tenon_usable_processors(void);

/* Memory and files */

/* For TENON_HUGE_PAGE bytes or more, in whole pages. Unlike the heap's, they go back to the system at once. */
TENON_INTERNAL void *tenon_map_pages(size_t bytes);
TENON_INTERNAL void tenon_unmap_pages(void *memory, size_t bytes);

/* The contents of the library's file of weights, if it has the right size; or NULL, and `why` as for
 * `tenon_map_weights`. */
TENON_INTERNAL char *tenon_map_file(const TenonLibrary *library, const char **why);
TENON_INTERNAL void tenon_unmap_file(char *data, size_t bytes);

#define TENON_WRONG_WEIGHTS "it belongs to another build of the library"
#define TENON_NO_FOLDER "the library's folder cannot be found"

/* The C library */

TENON_INTERNAL const char *tenon_setting(const char *name); /* A variable of the environment, or NULL. */
TENON_INTERNAL void tenon_print_float(char *text, size_t room, double number, int digits); /* As `%.*g` does. */

#ifdef TENON_POSIX
/* The path of a file beside the one that holds the library. If that fails, `errno` is ENOMEM for a lack of memory. */
TENON_INTERNAL bool tenon_path_beside(const TenonLibrary *library, const char *name, char *path, size_t room);
#endif

#ifdef __linux__
/* The count, or as many processors as the process's control groups allow. /proc and /sys are looked for in `root`. */
TENON_INTERNAL long tenon_limit_by_quota(long count, const char *root);
#endif

#endif
#endif

/* LLVM's static constructors register some thousands of options, which takes longer than a build with nothing to do.
 * startup.ld collects them, and they run when code is first generated. A program linked without it has run them. */
#include "driver/startup.h"

#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef void (*Constructor)(void);
extern const Constructor llvm_constructors_start[] __attribute__((weak)), llvm_constructors_end[] __attribute__((weak));

enum { HUGE_PAGE = 2 << 20, HEAP_STEP = 4 * HUGE_PAGE };

static atomic_bool is_rehearsing;

/* Compiling a unit takes a few megabytes from malloc, and a fault for each small page is a tenth of its time. This has
 * the kernel use huge pages for the calling thread's heap, and returns a block that fills the gap before the first. */
static void *use_huge_heap(void) {
    mallopt(M_TOP_PAD, HEAP_STEP);
    mallopt(M_MMAP_THRESHOLD, HEAP_STEP);
    char *room = malloc(HEAP_STEP - HUGE_PAGE);
    if (!room)
        return NULL;
    size_t gap = HUGE_PAGE - (uintptr_t)room % HUGE_PAGE;
    madvise(room + gap, HEAP_STEP, MADV_HUGEPAGE);
    char *filler = realloc(room, gap);
    return filler ? filler : room;
}

static void construct(void) {
    static void *filler __attribute__((used));
    filler = use_huge_heap();
    for (const Constructor *constructor = llvm_constructors_start; constructor != llvm_constructors_end; constructor++)
        (*constructor)();
}

void startup_llvm(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, construct);
}

static void *rehearse(void *unused) {
    startup_llvm();
    target_rehearse();
    is_rehearsing = false;
    return unused;
}

/* Left to the kernel, a new thread often waits for its parent's core. False if there is no other. */
static bool keep_off_this_core(pthread_attr_t *attributes) {
    cpu_set_t others;
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof others, &others))
        return false;
    CPU_CLR(own, &others);
    return CPU_COUNT(&others) && !pthread_attr_setaffinity_np(attributes, sizeof others, &others);
}

void startup_rehearse(const Target *target) {
    static void *filler;
    pthread_attr_t attributes;
    bool has_rehearsed = filler, is_for_here = target->kind == TARGET_LLVM && !platform_is_foreign(target->platform);
    if (has_rehearsed || !is_for_here || pthread_attr_init(&attributes))
        return;
    filler = use_huge_heap();
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    is_rehearsing = true;
    if (!keep_off_this_core(&attributes) || pthread_create(&(pthread_t){0}, &attributes, rehearse, NULL))
        is_rehearsing = false;
    pthread_attr_destroy(&attributes);
}

void startup_exit(int status) {
    if (!is_rehearsing)
        exit(status);
    /* `exit` would destroy LLVM's globals under the other thread. */
    fflush(NULL);
    _Exit(status);
}

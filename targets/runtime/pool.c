/* The thread pool. A parallel loop is dealt out in contiguous shares, the same ones each time, and the caller has
 * the first. A thread takes pieces from the front of its own share, and then from the backs of the others. With 64
 * trips and a worker that wakes late:
 *
 *     caller    0..15, 16..23, ... 31, and then 48..63
 *     worker    32..39, 40..43, ... 47
 *
 * So a loop ends even if no worker ever turns up: one that sleeps, that has no processor, or that `fork` has left
 * behind. A share's whole state is one word in a cache line of its own, which its worker watches. */
#include "targets/runtime/system.h"

#if TENON_HOSTED

enum { TENON_MOST_THREADS = 256 };

/* A share is cut into at most so many units, and a piece is half of the units that are left. */
enum { TENON_UNITS = 16 };

/* A share's word counts the units taken from its front, those that are left, and the threads at work on it. */
enum { TENON_TAKEN = 1, TENON_LEFT = 1 << 8, TENON_WORKING = 1 << 16 };

/* An idle worker spins, then spins and yields, and at last sleeps. A caller that waits for a worker is slower to yield:
 * on a busy machine that costs it a whole time slice. */
enum { TENON_SPINS_PER_LOOK = 64 };
#define TENON_YIELD_SECONDS 50e-6
#define TENON_SLEEP_SECONDS 500e-6

/* A child of `fork` inherits the pool without its workers. After so many loops without help, the caller checks
 * whether it is such a child. */
enum { TENON_LONELY_LOOPS = 16 };

typedef struct {
    _Alignas(128) atomic_uint state; /* Two lines, since processors fetch them in pairs. */
    TenonTask *task;
    TenonFrame *frame;
    const TenonWord *closure;
    int64_t begin, end, unit;
    TenonPool *pool;
    TenonWorker worker;
} TenonShare;

struct TenonPool {
    void *memory;
    long process;
    int wanted, threads; /* How many were asked for, and how many there are. */
    atomic_bool is_stopping, has_sleepers;
    bool is_permanent; /* Its workers are never stopped, since the library stays loaded. */
    TenonLock mutex;
    TenonCondition wake;

    _Alignas(128) atomic_bool is_busy;
    unsigned lonely_loops;
    TenonShare shares[];
};

static _Atomic(TenonPool *) tenon_shared_pool;

/* A program may be built with ThreadSanitizer while this library is not. The library must then tell it how its
 * threads hand work over. */
#ifdef __ELF__
extern void __tsan_acquire(void *address) __attribute__((weak));
extern void __tsan_release(void *address) __attribute__((weak));
#else
#define __tsan_acquire NULL
#define __tsan_release NULL
#endif

static void tenon_tell_sanitizer(void (*annotation)(void *address), void *address) {
    if (annotation)
        annotation(address);
}

static unsigned tenon_units_left(unsigned state) {
    return state % TENON_WORKING / TENON_LEFT;
}

/* A worker brings its own scratch memory. The caller passes NULL, and uses its frame's. */
static void tenon_run_units(TenonShare *share, char *scratch, int64_t first, int64_t count) {
    tenon_tell_sanitizer(__tsan_acquire, share);
    int64_t begin = share->begin + first * share->unit, size = count * share->unit;
    TenonSessionFrame own;
    if (scratch)
        tenon_prepare_task(&own, share->frame, scratch, TENON_SCRATCH_BYTES);
    share->task(scratch ? &own.frame : share->frame, share->closure, begin,
                size < share->end - begin ? begin + size : share->end);
    tenon_tell_sanitizer(__tsan_release, share);
}

/* Runs pieces until none is left, and returns how many units they had. The share's other fields are read only while
 * its word says that this thread is at work, which keeps the caller from moving on. */
static unsigned tenon_drain(TenonShare *share, char *scratch, bool from_front) {
    unsigned state = atomic_load_explicit(&share->state, memory_order_relaxed), working = 0, done = 0;
    while (tenon_units_left(state)) {
        unsigned left = tenon_units_left(state), taken = state % TENON_LEFT, count = (left + 1) / 2;
        unsigned next = state - count * TENON_LEFT + (from_front ? count * TENON_TAKEN : 0) + TENON_WORKING - working;
        if (!atomic_compare_exchange_weak_explicit(&share->state, &state, next, memory_order_acq_rel,
                                                   memory_order_relaxed))
            continue;
        tenon_run_units(share, scratch, from_front ? taken : taken + left - count, count);
        working = TENON_WORKING;
        done += count;
        state = next;
    }
    if (working)
        atomic_fetch_sub_explicit(&share->state, TENON_WORKING, memory_order_release);
    return done;
}

static unsigned tenon_help(TenonPool *pool, int self, char *scratch, int threads) {
    unsigned done = tenon_drain(&pool->shares[self], scratch, true);
    for (int i = 1; i < threads; i++)
        done += tenon_drain(&pool->shares[self + i < threads ? self + i : self + i - threads], scratch, false);
    return done;
}

typedef struct {
    unsigned spins;
    double since;
} TenonWait;

/* One turn of waiting. False once it has gone on for long enough to sleep. */
static bool tenon_spin(TenonWait *wait, double yield_after) {
    tenon_pause();
    if (++wait->spins % TENON_SPINS_PER_LOOK)
        return true;
    double now = tenon_seconds();
    wait->since = wait->spins == TENON_SPINS_PER_LOOK ? now : wait->since;
    if (now - wait->since > yield_after)
        tenon_yield();
    return now - wait->since < TENON_SLEEP_SECONDS;
}

static void tenon_sleep(TenonPool *pool, const TenonShare *share) {
    tenon_acquire(&pool->mutex);
    atomic_store(&pool->has_sleepers, true);
    if (!atomic_load(&pool->is_stopping) && !tenon_units_left(atomic_load(&share->state)))
        tenon_wait_for(&pool->wake, &pool->mutex);
    tenon_let_go(&pool->mutex);
}

static void tenon_wake(TenonPool *pool) {
    tenon_acquire(&pool->mutex);
    atomic_store(&pool->has_sleepers, false);
    tenon_let_go(&pool->mutex);
    tenon_notify_all(&pool->wake);
}

static void tenon_work(void *argument) {
    TenonShare *share = argument;
    TenonPool *pool = share->pool;
    _Alignas(TENON_ALIGNMENT) char scratch[TENON_SCRATCH_BYTES];
    tenon_acquire(&pool->mutex);
    int threads = pool->threads;
    tenon_let_go(&pool->mutex);
    for (TenonWait wait = {0, 0}; !atomic_load_explicit(&pool->is_stopping, memory_order_relaxed);) {
        if (tenon_units_left(atomic_load_explicit(&share->state, memory_order_relaxed)))
            tenon_help(pool, (int)(share - pool->shares), scratch, threads);
        else if (tenon_spin(&wait, TENON_YIELD_SECONDS))
            continue;
        else
            tenon_sleep(pool, share);
        wait.spins = 0;
    }
}

/* Makes do with the threads that can be had. */
static void tenon_start_workers(TenonPool *pool, int threads) {
    tenon_acquire(&pool->mutex);
    while (pool->threads < threads && tenon_start_worker(&pool->shares[pool->threads].worker))
        pool->threads++;
    tenon_let_go(&pool->mutex);
}

/* Also starts it afresh in a child process, whatever state it was copied in. */
static void tenon_start_pool(TenonPool *pool, int threads) {
    pool->process = tenon_process_id();
    pool->threads = 1;
    pool->mutex = (TenonLock)TENON_NEW_LOCK;
    pool->wake = (TenonCondition)TENON_NEW_CONDITION;
    atomic_store(&pool->has_sleepers, false);
    for (int i = 0; i < threads; i++) {
        atomic_store(&pool->shares[i].state, 0);
        pool->shares[i].pool = pool;
        pool->shares[i].worker = (TenonWorker){.run = tenon_work, .argument = &pool->shares[i]};
    }
    tenon_start_workers(pool, threads);
}

/* Threads beyond the processors could only take turns, and would spin away the time of those that have work. */
static int tenon_useful_threads(int wanted) {
    long usable = wanted > 1 ? tenon_usable_processors() : 1;
    int most = usable < 1 ? 1 : usable < TENON_MOST_THREADS ? (int)usable : TENON_MOST_THREADS;
    return wanted < most ? wanted : most;
}

static TenonPool *tenon_create_pool(int wanted) {
    int threads = tenon_useful_threads(wanted);
    size_t alignment = _Alignof(TenonPool);
    char *memory = __builtin_calloc(1, sizeof(TenonPool) + (size_t)threads * sizeof(TenonShare) + alignment);
    if (!memory)
        return NULL;
    TenonPool *pool = (TenonPool *)(void *)(memory + alignment - (uintptr_t)memory % alignment);
    pool->memory = memory;
    pool->wanted = wanted;
    tenon_start_pool(pool, threads);
    return pool;
}

static void tenon_destroy_pool(TenonPool *pool) {
    if (!pool)
        return;
    if (pool->process == tenon_process_id()) {
        atomic_store(&pool->is_stopping, true);
        tenon_wake(pool);
        for (int i = 1; i < pool->threads; i++)
            tenon_join_worker(&pool->shares[i].worker);
        tenon_retire(&pool->wake, &pool->mutex);
    }
    __builtin_free(pool->memory);
}

TENON_INTERNAL void tenon_destroy_shared_pool(void) {
    const TenonPool *pool = atomic_load(&tenon_shared_pool);
    if (pool && !pool->is_permanent)
        tenon_destroy_pool(atomic_exchange(&tenon_shared_pool, NULL));
}

TENON_INTERNAL void tenon_destroy_context(TenonContext *context) {
    if (!context)
        return;
    tenon_destroy_pool(context->state);
    context->state = NULL;
}

/* The caller may change the number of threads between calls. */
static TenonPool *tenon_context_pool(TenonContext *context) {
    const TenonPool *pool = context->state;
    if (context->threads == 1)
        return NULL;
    if (!pool || pool->wanted != context->threads) {
        tenon_destroy_context(context);
        context->state = tenon_create_pool(context->threads);
    }
    return context->state;
}

static int tenon_default_threads(void) {
    const char *setting = tenon_setting("TENON_NUM_THREADS");
    uint64_t wanted = setting ? tenon_scan_number(&setting, 10) : 0;
    return wanted && wanted < TENON_MOST_THREADS ? (int)wanted : TENON_MOST_THREADS;
}

static TenonPool *tenon_library_pool(void) {
    TenonPool *pool = atomic_load_explicit(&tenon_shared_pool, memory_order_acquire), *other = NULL;
    if (!pool && (pool = tenon_create_pool(tenon_default_threads()))) {
        pool->is_permanent = pool->threads > 1 && tenon_stay_loaded();
        tenon_tell_sanitizer(__tsan_release, &tenon_shared_pool);
        if (!atomic_compare_exchange_strong(&tenon_shared_pool, &other, pool)) {
            tenon_destroy_pool(pool);
            pool = other;
        }
    }
    tenon_tell_sanitizer(__tsan_acquire, &tenon_shared_pool);
    return pool;
}

/* Returns the number of units in all. */
static unsigned tenon_deal(TenonPool *pool, TenonFrame *frame, TenonTask *task, const TenonWord *closure, int64_t count,
                           int threads) {
    int64_t each = count / threads, spare = count % threads, end = count;
    unsigned dealt = 0;
    for (int i = threads; i--;) {
        TenonShare *share = &pool->shares[i];
        int64_t size = each + (i < spare), unit = (size + TENON_UNITS - 1) / TENON_UNITS;
        unsigned units = (unsigned)((size + unit - 1) / unit);
        share->task = task;
        share->frame = frame;
        share->closure = closure;
        share->end = end;
        share->begin = end -= size;
        share->unit = unit;
        tenon_tell_sanitizer(__tsan_release, share);
        atomic_store_explicit(&share->state, units * TENON_LEFT, memory_order_release);
        dealt += units;
    }
    return dealt;
}

static void tenon_await(TenonShare *share) {
    TenonWait wait = {0, 0};
    while (atomic_load_explicit(&share->state, memory_order_acquire) >= TENON_WORKING)
        tenon_spin(&wait, TENON_SLEEP_SECONDS);
    tenon_tell_sanitizer(__tsan_acquire, share);
}

static void tenon_run_loop(TenonPool *pool, TenonFrame *frame, TenonTask *task, const TenonWord *closure,
                           int64_t count) {
    bool must_wake = atomic_load_explicit(&pool->has_sleepers, memory_order_relaxed);
    bool is_lonely = pool->lonely_loops % TENON_LONELY_LOOPS == TENON_LONELY_LOOPS - 1;
    if ((must_wake || is_lonely) && pool->process != tenon_process_id())
        tenon_start_pool(pool, pool->threads);
    int threads = count < pool->threads ? (int)count : pool->threads;
    unsigned dealt = tenon_deal(pool, frame, task, closure, count, threads);
    if (must_wake)
        tenon_wake(pool);
    pool->lonely_loops = tenon_help(pool, 0, NULL, threads) == dealt ? pool->lonely_loops + 1 : 0;
    for (int i = 0; i < threads; i++)
        tenon_await(&pool->shares[i]);
}

/* While another caller has the pool, this one works alone. */
TENON_INTERNAL void tenon_share(TenonContext *context, TenonFrame *frame, TenonTask *task, const TenonWord *closure,
                                int64_t count) {
    TenonPool *pool = context->threads > 0 ? tenon_context_pool(context) : tenon_library_pool();
    if (!pool || atomic_exchange_explicit(&pool->is_busy, true, memory_order_acquire)) {
        task(frame, closure, 0, count);
        return;
    }
    if (pool->threads > 1)
        tenon_run_loop(pool, frame, task, closure, count);
    else
        task(frame, closure, 0, count);
    atomic_store_explicit(&pool->is_busy, false, memory_order_release);
}

#endif
